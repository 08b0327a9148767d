//! UNLOAD's grammar, and the combinations of options that Redshift refuses.

use std::ops::RangeInclusive;

use lakeyard_base::S3Url;
use lakeyard_formats::Codec;
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result};

use crate::gateway::{Authorization, Credentials};
use crate::options::{self, Given, invalid, mark, refuse_limit, s3_url, switch};

/// 6.2 GB.
pub const FILE_MEGABYTES: RangeInclusive<f64> = 5.0..=6.2 * 1024.0;
const ROW_GROUP_MEGABYTES: RangeInclusive<f64> = 32.0..=128.0;
const FORMATS: &[&str] = &["CSV", "JSON", "PARQUET"];
const SWITCHES: &[&str] = &[
    "ADDQUOTES",
    "ALLOWOVERWRITE",
    "BZIP2",
    "CLEANPATH",
    "CSV",
    "ESCAPE",
    "GZIP",
    "HEADER",
    "JSON",
    "PARQUET",
    "ZSTD",
];
const OF_TEXT: &[&str] = &["DELIMITER", "FIXEDWIDTH", "ADDQUOTES", "ESCAPE", "NULL", "HEADER"];

#[derive(Clone, PartialEq)]
pub(super) enum Format {
    Delimited { delimiter: u8, adds_quotes: bool, escapes: bool },
    Csv { delimiter: u8 },
    FixedWidth(Vec<usize>),
    Json,
    Parquet,
}

/// What becomes of the objects that are under the prefix already.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Existing {
    Refuse,
    Overwrite,
    Remove,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manifest {
    Plain,
    Verbose,
}

#[derive(Clone)]
pub struct Unload {
    /// The text of the query.
    pub query: String,
    pub is_parallel: bool,
    pub(super) prefix: S3Url,
    pub(super) authorization: Authorization,
    pub(super) region: Option<String>,
    pub(super) format: Format,
    pub(super) codec: Option<Codec>,
    pub(super) has_header: bool,
    pub(super) null: String,
    pub(super) partition_by: Vec<String>,
    pub(super) includes_keys: bool,
    pub(super) manifest: Option<Manifest>,
    pub(super) existing: Existing,
    pub(super) file_bytes: Option<usize>,
    pub(super) row_group_bytes: usize,
    pub(super) extension: Option<String>,
}

impl Unload {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.expect("UNLOAD (")?;
        let query = cursor.string()?;
        refuse_limit(&query)?;
        cursor.expect(") TO")?;
        let mut prefix = s3_url(&cursor.string()?)?;
        let (mut given, mut credentials) = (Given::default(), Credentials::default());
        let (mut delimiter, mut widths, mut null, mut region, mut extension) = Default::default();
        let (mut partition_by, mut includes_keys, mut manifest) = (Vec::new(), false, None);
        let (mut is_parallel, mut file_bytes, mut row_group_bytes) = (true, None, 32 << 20);
        while !cursor.at_end() {
            cursor.refuse("UNLOAD", &["KMS_KEY_ID", "LZOP"])?;
            if cursor.take("FORMAT AS") || cursor.take("FORMAT") {
                cursor.refuse("UNLOAD", &["AVRO", "ORC"])?;
                given.take_any(cursor, FORMATS)?.ok_or_else(|| cursor.unexpected())?;
                continue;
            }
            if credentials.take(cursor, &mut given)? || given.take_any(cursor, SWITCHES)?.is_some()
            {
                continue;
            }
            let names = [
                "DELIMITER",
                "ENCRYPTED",
                "EXTENSION",
                "FIXEDWIDTH",
                "MANIFEST",
                "MAXFILESIZE",
                "NULL",
                "PARALLEL",
                "PARTITION BY",
                "REGION",
                "ROWGROUPSIZE",
            ];
            match given.take_any(cursor, &names)?.ok_or_else(|| cursor.unexpected())? {
                "DELIMITER" => delimiter = Some(mark(cursor, "UNLOAD delimiter")?),
                // Without a key it asks for what S3 does with every object.
                "ENCRYPTED" => drop(cursor.take("AUTO")),
                "EXTENSION" => extension = Some(cursor.string()?),
                "FIXEDWIDTH" => widths = Some(options::widths(cursor)?),
                "MANIFEST" if cursor.take("VERBOSE") => manifest = Some(Manifest::Verbose),
                "MANIFEST" => manifest = Some(Manifest::Plain),
                "MAXFILESIZE" => {
                    file_bytes = Some(size(
                        cursor,
                        FILE_MEGABYTES,
                        "MAXFILESIZE must be from 5 MB to 6.2 GB",
                    )?)
                }
                "NULL" => null = Some(cursor.string()?),
                "PARALLEL" => is_parallel = switch(cursor).unwrap_or(true),
                "PARTITION BY" => {
                    partition_by = cursor.bracketed(Cursor::name)?;
                    (includes_keys, prefix) = (cursor.take("INCLUDE"), prefix.as_folder());
                }
                "REGION" => region = Some(cursor.string()?),
                _ => {
                    row_group_bytes = size(
                        cursor,
                        ROW_GROUP_MEGABYTES,
                        "ROWGROUPSIZE must be from 32 MB to 128 MB",
                    )?
                }
            }
        }
        check(&given)?;
        Ok(Self {
            query,
            is_parallel,
            prefix,
            authorization: credentials.finish(&given)?,
            region,
            format: format(&given, delimiter, widths),
            codec: given.codec()?,
            has_header: given.has("HEADER"),
            null: null.unwrap_or_default(),
            partition_by,
            includes_keys,
            manifest,
            existing: match (given.has("ALLOWOVERWRITE"), given.has("CLEANPATH")) {
                (true, _) => Existing::Overwrite,
                (_, true) => Existing::Remove,
                _ => Existing::Refuse,
            },
            file_bytes,
            row_group_bytes,
            extension,
        })
    }
}

fn format(given: &Given, delimiter: Option<u8>, widths: Option<Vec<usize>>) -> Format {
    let (adds_quotes, escapes) = (given.has("ADDQUOTES"), given.has("ESCAPE"));
    match widths {
        Some(widths) => Format::FixedWidth(widths),
        None if given.has("PARQUET") => Format::Parquet,
        None if given.has("JSON") => Format::Json,
        None if given.has("CSV") => Format::Csv { delimiter: delimiter.unwrap_or(b',') },
        None => Format::Delimited { delimiter: delimiter.unwrap_or(b'|'), adds_quotes, escapes },
    }
}

fn size(cursor: &mut Cursor<'_>, allowed: RangeInclusive<f64>, refusal: &str) -> Result<usize> {
    let number = cursor.number()?.parse().unwrap_or(f64::NAN);
    let megabytes = if !cursor.take("MB") && cursor.take("GB") { number * 1024.0 } else { number };
    allowed
        .contains(&megabytes)
        .then_some((megabytes * f64::from(1 << 20)) as usize)
        .ok_or_else(|| invalid(refusal))
}

fn check(given: &Given) -> Result<()> {
    given.at_most_one(FORMATS)?;
    given.exclude("CSV", &["FIXEDWIDTH", "ADDQUOTES", "ESCAPE"])?;
    given.exclude("PARQUET", OF_TEXT)?;
    given.exclude("PARQUET", &["GZIP", "BZIP2", "ZSTD"])?;
    given.exclude("JSON", OF_TEXT)?;
    given.exclude("FIXEDWIDTH", &["DELIMITER", "HEADER", "ADDQUOTES", "ESCAPE"])?;
    given.exclude("CLEANPATH", &["ALLOWOVERWRITE"])?;
    if given.has("ROWGROUPSIZE") && !given.has("PARQUET") {
        return Err(Error::state("0A000", "ROWGROUPSIZE can be used only with PARQUET"));
    }
    Ok(())
}
