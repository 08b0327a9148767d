//! What Redshift Spectrum makes of a table's properties and location, where Athena differs.

use lakeyard_base::S3Url;
use lakeyard_catalog::Parameters;
use lakeyard_formats::{Descriptor, Format, Service};
use lakeyard_s3::ObjectInfo;
use lakeyard_sql::{Error, Result};

use super::HiveTable;
use super::manifest::{ManifestError, Manifests};
use crate::error::from_s3;
use crate::write::Files;
use crate::{FileFormat, Reading};

const FILE_MEGABYTES: std::ops::RangeInclusive<usize> = 5..=6200;

/// The ways of handling data that may be asked for: those that reading has anyway.
const HANDLINGS: [(&str, &[&str]); 5] = [
    ("surplus_char_handling", &["DISABLED", "TRUNCATE"]),
    ("surplus_bytes_handling", &["DISABLED"]),
    ("column_count_mismatch_handling", &["DISABLED", "SET_TO_NULL"]),
    ("numeric_overflow_handling", &["DISABLED", "FAIL"]),
    ("invalid_char_handling", &["DISABLED"]),
];

fn invalid(name: &str, expected: &str) -> Error {
    Error::new("INVALID_TABLE_PROPERTY", format!("The table property '{name}' must be {expected}"))
}

/// Refuses properties that are invalid, or that ask for what we do not do.
pub fn check_spectrum_properties(parameters: &Parameters) -> Result<()> {
    let is_among = |name: &str, values: &[&str]| {
        parameters.get(name).is_none_or(|own| values.iter().any(|it| it.eq_ignore_ascii_case(own)))
    };
    let lacking = HANDLINGS.iter().find(|(name, values)| !is_among(name, values));
    let lacking = lacking.filter(|_| is_among("data_cleansing_enabled", &["true"]));
    let has_key = parameters.get("write.kms.key.id").is_some_and(|key| key != "auto");
    if let Some(name) = lacking.map(|it| it.0).or(has_key.then_some("write.kms.key.id")) {
        let cause =
            format!("The table property '{name}' = '{}' is not supported", parameters[name]);
        return Err(Error::new("NOT_SUPPORTED", cause));
    }
    if !is_among("compression_type", &["bzip2", "gzip", "none", "snappy"]) {
        return Err(invalid("compression_type", "bzip2, gzip, none or snappy"));
    }
    if !is_among("write.parallel", &["on", "off"]) {
        return Err(invalid("write.parallel", "on or off"));
    }
    files(parameters).map(drop)
}

pub(super) fn files(parameters: &Parameters) -> Result<Files> {
    const NAME: &str = "write.maxfilesize.mb";
    let megabytes = parameters.get(NAME).map_or(Ok(*FILE_MEGABYTES.end()), |text| {
        let number = text.parse().ok().filter(|number| FILE_MEGABYTES.contains(number));
        number.ok_or_else(|| invalid(NAME, "a whole number from 5 to 6200"))
    })?;
    Ok(Files { bytes_max: megabytes << 20, service: Service::Spectrum })
}

/// Says in Athena's properties what Spectrum's mean.
pub(super) fn translate(parameters: &mut Parameters) -> Result<()> {
    check_spectrum_properties(parameters)?;
    let by_name = parameters.get("orc.schema.resolution").is_none_or(|way| way == "name");
    parameters.insert("orc.column.index.access".into(), (!by_name).to_string());
    parameters.remove("projection.enabled");
    if let Some(codec) = parameters.get("compression_type").cloned() {
        for name in ["compressionType", "parquet.compression", "write.compression"] {
            parameters.insert(name.into(), codec.clone());
        }
    }
    if !parameters.contains_key("write.compression") {
        parameters.entry("parquet.compression".into()).or_insert("SNAPPY".into());
        parameters.insert("write.compression".into(), "NONE".into());
    }
    Ok(())
}

pub(super) fn translate_serde(descriptor: &mut Descriptor) {
    let own = [&descriptor.serde_parameters, &descriptor.table_parameters];
    if own.iter().any(|it| it.get("strip.outer.array").is_some_and(|value| value == "true")) {
        descriptor.table_parameters.insert("jsonPath".into(), "$[*]".into());
    }
}

/// The format in which Spectrum writes a new table with this descriptor.
pub fn spectrum_format(mut descriptor: Descriptor) -> Result<FileFormat> {
    translate(&mut descriptor.table_parameters)?;
    let format = Format::from_descriptor(&descriptor).map_err(crate::from_format)?;
    FileFormat::of_table(format, &descriptor.table_parameters)
}

/// `None` unless Spectrum reads, and the location names a file, which is then a manifest.
pub(super) fn files_in_manifest(
    table: &HiveTable,
    location: &S3Url,
) -> Result<Option<Vec<ObjectInfo>>> {
    let Reading { lake, caller, snapshot, shared, service, .. } = &table.reading;
    if *service != Service::Spectrum || table.is_crawled() || *location == location.as_folder() {
        return Ok(None);
    }
    let Ok(manifest) = lake.s3.head(snapshot, caller, location) else { return Ok(None) };
    let findings = &shared.findings;
    let manifests = Manifests { s3: &lake.s3, snapshot, caller, findings, needs_lengths: true };
    let files = manifests.files(&manifest).map_err(|error| match error {
        ManifestError::S3(url, error) => from_s3(error, &url),
        ManifestError::Invalid(what) => {
            let cause = format!("The location {location} names a file, which as a manifest {what}");
            Error::new("HIVE_BAD_DATA", cause)
        }
    })?;
    Ok(Some(files.into_iter().filter(|file| file.size > 0).collect()))
}
