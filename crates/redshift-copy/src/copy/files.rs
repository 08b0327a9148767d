//! COPY from S3: finds the files in one snapshot, checks the right to each, and gives their parts.

use std::io::Read;
use std::sync::Arc;

use lakeyard_base::{Caller, Finding, FindingKind, Findings, S3Url};
use lakeyard_formats::parts::batch_rows_max;
use lakeyard_formats::{AvroJson, MemorySource, Source};
use lakeyard_s3::{ObjectInfo, S3Error};
use lakeyard_sql::{Error, Result, Type};
use lakeyard_store::Snapshot;
use lakeyard_tables::manifest::{ManifestError, Manifests};
use lakeyard_tables::{BodySource, is_folder_marker};

use super::columnar::ColumnarFile;
use super::decoding::{open_plain, open_text, unreadable};
use super::errors::Fault;
use super::json::Selection;
use super::pieces::{Cutter, PIECE_BYTES, Supply, Syntax};
use super::syntax::{Format, Mapping, Reading};
use super::text::TextFile;
use super::workers::Parts;
use super::{Column, Copy, Target};
use crate::Gateway;
use crate::gateway::{failure, from_s3};
use crate::options::{check_widths, invalid};

const JSONPATHS_BYTES_MAX: u64 = 1 << 20;
/// An Avro file that is compressed as a whole is unpacked in memory.
const PACKED_AVRO_BYTES_MAX: u64 = 256 << 20;

pub struct Finder<'a> {
    pub gateway: &'a Gateway,
    pub snapshot: Snapshot,
    pub caller: Caller,
    pub copy: &'a Copy,
    pub findings: &'a Findings,
}

impl Finder<'_> {
    pub fn files(&self, url: &S3Url, is_manifest: bool) -> Result<Vec<Arc<dyn Source>>> {
        self.check_region(url)?;
        let objects = if is_manifest { self.in_manifest(url)? } else { self.listed(url)? };
        objects.iter().map(|object| self.open(object)).collect()
    }

    fn check_region(&self, url: &S3Url) -> Result<()> {
        self.gateway.check_region(&self.snapshot, url, self.copy.region.as_deref())
    }

    fn open(&self, object: &ObjectInfo) -> Result<Arc<dyn Source>> {
        let body = self.gateway.lake.s3.open(&self.snapshot, &self.caller, object);
        let body = body.map_err(|error| from_s3(error, &object.url))?;
        Ok(Arc::new(BodySource::new(object.url.to_string(), body)))
    }

    fn head(&self, url: &S3Url, what: &str) -> Result<ObjectInfo> {
        self.gateway.lake.s3.head(&self.snapshot, &self.caller, url).map_err(|error| match error {
            S3Error::NoSuchKey(_) => failure(format!("The {what} '{url}' does not exist"))
                .with_hint("It needs the full path of an S3 object."),
            _ => from_s3(error, url),
        })
    }

    fn listed(&self, prefix: &S3Url) -> Result<Vec<ObjectInfo>> {
        let listed = self.gateway.lake.s3.list(&self.snapshot, &self.caller, prefix);
        let mut objects = listed
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|it| from_s3(it, prefix))?;
        if objects.is_empty() {
            return Err(failure(format!(
                "The specified S3 prefix '{}' does not exist",
                prefix.key
            )));
        }
        objects.retain(|object| !is_folder_marker(object));
        if let [first, second, ..] = &objects[..]
            && first.url == *prefix
        {
            let cause = "The path names a file, but it is a prefix, so this file was loaded too";
            let finding = Finding::new(FindingKind::Choice, cause).file(second.url.to_string());
            let finding = finding.count(objects.len() as u64 - 1);
            self.findings.add(finding.fix("List the files in a MANIFEST"));
        }
        Ok(objects)
    }

    fn in_manifest(&self, url: &S3Url) -> Result<Vec<ObjectInfo>> {
        let manifests = Manifests {
            s3: &self.gateway.lake.s3,
            snapshot: &self.snapshot,
            caller: &self.caller,
            findings: self.findings,
            needs_lengths: matches!(self.copy.format, Format::Parquet | Format::Orc),
        };
        let objects =
            manifests.files(&self.head(url, "manifest file")?).map_err(|error| match error {
                ManifestError::Invalid(what) => failure(format!("Manifest file '{url}' {what}")),
                ManifestError::S3(file, S3Error::NoSuchKey(_)) => {
                    failure(format!("Mandatory url is not present in manifest file: {file}"))
                }
                ManifestError::S3(file, error) => from_s3(error, &file),
            })?;
        if objects.is_empty() {
            return Err(failure(format!("None of the files of the manifest '{url}' was found")));
        }
        for in_bucket in objects.chunk_by(|a, b| a.url.bucket == b.url.bucket) {
            self.check_region(&in_bucket[0].url)?;
        }
        Ok(objects)
    }

    /// `None` for Parquet and ORC.
    pub fn syntax(&self, columns: &[Column]) -> Result<Option<Syntax>> {
        let (format, options) = (&self.copy.format, &self.copy.conversion);
        let has = |wanted: fn(&Type) -> bool| columns.iter().any(|column| wanted(&column.ty));
        Ok(Some(match format {
            Format::Parquet | Format::Orc
                if !options.serializes && has(|ty| *ty == Type::Super) =>
            {
                return Err(invalid("SUPER column in COPY query requires SERIALIZETOJSON option"));
            }
            Format::Parquet | Format::Orc => return Ok(None),
            Format::FixedWidth(_) if has(|ty| matches!(ty, Type::Varbyte(_))) => {
                return Err(Error::unsupported("FIXEDWIDTH with a VARBYTE column"));
            }
            Format::FixedWidth(widths) => {
                check_widths(widths, columns.len())?;
                Syntax::FixedWidth(widths.clone())
            }
            Format::Delimited(format) => {
                Syntax::Delimited(*format, options.null.clone().unwrap_or_default())
            }
            Format::Json(mapping) | Format::Avro(mapping) => {
                Syntax::Json(self.selection(mapping, columns)?, batch_rows_max(columns.len()))
            }
        }))
    }

    fn selection(&self, mapping: &Mapping, columns: &[Column]) -> Result<Selection> {
        let url = match mapping {
            Mapping::Names { ignore_case } => {
                return Ok(Selection::by_names(columns, *ignore_case));
            }
            Mapping::Whole => return Selection::whole(columns),
            Mapping::Paths(url) => url,
        };
        self.check_region(url)?;
        let file = self.open(&self.head(url, "JSONPaths file")?)?;
        if file.size() > JSONPATHS_BYTES_MAX {
            return Err(invalid(format!("The JSONPaths file '{url}' is larger than 1 MB")));
        }
        let bytes = file.read_range(0..file.size()).map_err(Error::internal)?;
        Ok(Selection::by_paths(&bytes, columns)?.unwrap_or_else(|| {
            let cause =
                "The file has no key \"jsonpaths\", so values were matched by name, as for 'auto'";
            let finding = Finding::new(FindingKind::Choice, cause).file(url.to_string());
            self.findings.add(finding.fix("Name its list of paths \"jsonpaths\", in lower case"));
            Selection::by_names(columns, false)
        }))
    }
}

/// One for each file that is not empty.
pub fn parts(
    copy: &Copy,
    target: &Arc<Target>,
    syntax: Option<Syntax>,
    files: Vec<Arc<dyn Source>>,
) -> Vec<Parts> {
    let syntax = syntax.map(Arc::new);
    let parts = |(place, source): (usize, Arc<dyn Source>)| {
        let target = target.clone();
        let Some(syntax) = syntax.clone() else {
            let format = if matches!(copy.format, Format::Orc) { "ORC" } else { "Parquet" };
            return ColumnarFile { target, place, source, format }.parts();
        };
        let avro_rows =
            matches!(copy.format, Format::Avro(_)).then(|| batch_rows_max(target.columns.len()));
        let (reading, name) = (copy.reading.clone(), source.name().into());
        TextFile { target, syntax, place, name }.parts(move || cutter(source, &reading, avro_rows))
    };
    files.into_iter().enumerate().filter(|(_, file)| file.size() > 0).map(parts).collect()
}

pub fn cutter(
    source: Arc<dyn Source>,
    reading: &Reading,
    avro_rows: Option<usize>,
) -> Result<Cutter, Fault> {
    let supply = match avro_rows {
        None => {
            Supply::Text { input: open_text(source, reading)?, rest: Vec::new(), has_ended: false }
        }
        Some(rows_max) => {
            let records = AvroJson::open(&plain_avro(source, reading)?).map_err(unreadable)?;
            Supply::Avro(records.into(), rows_max)
        }
    };
    Ok(Cutter { supply, line: reading.header_lines + 1, piece_bytes: PIECE_BYTES })
}

fn plain_avro(source: Arc<dyn Source>, reading: &Reading) -> Result<Arc<dyn Source>, Fault> {
    let input = open_plain(source.clone(), reading.codec)?;
    if reading.codec.is_none() {
        return Ok(source);
    }
    let mut plain = Vec::new();
    if input.take(PACKED_AVRO_BYTES_MAX).read_to_end(&mut plain).map_err(unreadable)? as u64
        == PACKED_AVRO_BYTES_MAX
    {
        return Err(unreadable("A compressed Avro file may hold 256 MB. Use Avro's own codecs"));
    }
    Ok(MemorySource::shared(source.name(), plain))
}
