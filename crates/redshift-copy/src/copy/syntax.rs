//! COPY's grammar, and the combinations of options that Redshift refuses.

use encoding_rs::{UTF_16BE, UTF_16LE};
use lakeyard_base::S3Url;
use lakeyard_formats::Codec;
use lakeyard_sql::redshift::{Cursor, Token};
use lakeyard_sql::{Error, Result};

use super::decoding::Encoding;
use super::delimited::{Delimited, Quoting};
use super::times::TimeFormat;
use super::values::Conversion;
use crate::gateway::{Authorization, Credentials};
use crate::options::{self, Given, ascii, invalid, mark, s3_url, switch};

const MAXERROR_MAX: u64 = 100_000;
const FORMATS: &[&str] = &["CSV", "JSON", "AVRO", "PARQUET", "ORC", "FIXEDWIDTH"];
const SWITCHES: &[&str] = &[
    "ACCEPTANYDATE",
    "BLANKSASNULL",
    "BZIP2",
    "CSV",
    "EMPTYASNULL",
    "ESCAPE",
    "EXPLICIT_IDS",
    "FILLRECORD",
    "GZIP",
    "IGNOREALLERRORS",
    "IGNOREBLANKLINES",
    "LZOP",
    "MANIFEST",
    "NOLOAD",
    "ORC",
    "PARQUET",
    "REMOVEQUOTES",
    "ROUNDEC",
    "SERIALIZETOJSON",
    "TRIMBLANKS",
    "TRUNCATECOLUMNS",
    "ZSTD",
];
const NOT_WITH_RECORDS: &[&str] =
    &["DELIMITER", "ESCAPE", "FILLRECORD", "IGNOREBLANKLINES", "NULL", "REMOVEQUOTES"];
const NOT_WITH_ITEMS: &[&str] =
    &["ACCEPTINVCHARS", "BZIP2", "ENCODING", "GZIP", "IGNOREHEADER", "LZOP", "MANIFEST", "ZSTD"];
const WITH_COLUMNAR: &[&str] = &[
    "ACCEPTINVCHARS",
    "ACCESS_KEY_ID",
    "CREDENTIALS",
    "EXPLICIT_IDS",
    "FILLRECORD",
    "IAM_ROLE",
    "MANIFEST",
    "ORC",
    "PARQUET",
    "SECRET_ACCESS_KEY",
    "SERIALIZETOJSON",
    "SESSION_TOKEN",
    "STATUPDATE",
];

/// Where the rows come from.
#[derive(Clone)]
pub enum Source {
    /// A manifest, or else the objects whose keys start so.
    S3 { url: S3Url, is_manifest: bool },
    /// A table's name.
    DynamoDb(String),
}

#[derive(Clone)]
pub(crate) enum Format {
    Delimited(Delimited),
    FixedWidth(Vec<usize>),
    Json(Mapping),
    Avro(Mapping),
    Parquet,
    Orc,
}

/// How a record's values find their columns.
#[derive(Clone)]
pub(crate) enum Mapping {
    Names {
        ignore_case: bool,
    },
    /// The file that has a path for each column.
    Paths(S3Url),
    /// The whole record is one SUPER value.
    Whole,
}

#[derive(Clone)]
pub struct Copy {
    pub table: Vec<String>,
    pub columns: Option<Vec<String>>,
    pub explicit_ids: bool,
    /// NOLOAD.
    pub only_checks: bool,
    /// STATUPDATE, if it is given.
    pub updates_statistics: Option<bool>,
    /// COMPUPDATE ON or PRESET.
    pub chooses_encodings: bool,
    pub(crate) source: Source,
    pub(crate) authorization: Authorization,
    pub(crate) region: Option<String>,
    pub(crate) format: Format,
    pub(crate) format_name: &'static str,
    pub(crate) reading: Reading,
    pub(crate) conversion: Conversion,
    /// The load fails at this many rejected rows.
    pub(crate) errors_limit: u64,
}

/// How a file's bytes become lines.
#[derive(Clone, Default)]
pub(crate) struct Reading {
    pub codec: Option<Codec>,
    pub encoding: Encoding,
    pub header_lines: u64,
}

/// The options that have a value.
#[derive(Default)]
struct Values {
    credentials: Credentials,
    region: Option<String>,
    delimiter: Option<u8>,
    quote: Option<u8>,
    widths: Vec<usize>,
    mapping: Option<Mapping>,
    reading: Reading,
    conversion: Conversion,
    errors_limit: u64,
    statistics: Option<bool>,
    encodings: bool,
}

impl Copy {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.expect("COPY")?;
        if cursor.sees("(") || (cursor.has("TO STDOUT") && !cursor.has("FROM")) {
            return Err(copy_to());
        }
        cursor.refuse("COPY", &["JOB RUN|LIST|SHOW|ALTER|DROP|CREATE"])?;
        let table = cursor.qualified_name()?;
        let columns = cursor.sees("(").then(|| cursor.bracketed(Cursor::name)).transpose()?;
        if cursor.sees("TO") {
            return Err(copy_to());
        }
        cursor.expect("FROM")?;
        if cursor.sees("STDIN") {
            let hint = "Put the file in S3 and COPY it from there.";
            return Err(Error::unsupported("COPY FROM STDIN").with_hint(hint));
        }
        let from = cursor.string()?;
        let (mut given, mut values) = (Given::default(), Values::default());
        while !cursor.at_end() {
            values.read_one(cursor, &mut given)?;
        }
        let source = source(&from, &given)?;
        check(&given, values.encodings)?;
        let Values { mut reading, mut conversion, errors_limit, .. } = values;
        reading.codec = given.codec()?;
        conversion.set_switches(&given);
        let mapping = values.mapping.unwrap_or(Mapping::Names { ignore_case: false });
        let format_name = FORMATS.iter().copied().find(|name| given.has(name)).unwrap_or("TEXT");
        let format = match format_name {
            "JSON" => Format::Json(mapping),
            "AVRO" if matches!(mapping, Mapping::Whole) => {
                return Err(invalid("'noshred' is for JSON only"));
            }
            "AVRO" => Format::Avro(mapping),
            "PARQUET" => Format::Parquet,
            "ORC" => Format::Orc,
            "FIXEDWIDTH" => Format::FixedWidth(values.widths),
            _ => Format::Delimited(delimited(&given, values.delimiter, values.quote)?),
        };
        let is_text = matches!(format, Format::Delimited(_) | Format::FixedWidth(_));
        if is_text && matches!(source, Source::S3 { .. }) {
            conversion.null.get_or_insert("\\N".into());
        }
        Ok(Self {
            table,
            columns,
            explicit_ids: given.has("EXPLICIT_IDS"),
            only_checks: given.has("NOLOAD"),
            updates_statistics: values.statistics,
            chooses_encodings: values.encodings,
            source,
            authorization: values.credentials.finish(&given)?,
            region: values.region,
            format,
            format_name,
            reading,
            conversion,
            errors_limit: if given.has("IGNOREALLERRORS") { u64::MAX } else { errors_limit.max(1) },
        })
    }
}

fn copy_to() -> Error {
    Error::unsupported("COPY TO").with_hint("UNLOAD writes a query's rows to S3.")
}

fn source(text: &str, given: &Given) -> Result<Source> {
    match text.split_once("://") {
        Some(("dynamodb", table)) if given.has("READRATIO") => {
            for others in [FORMATS, NOT_WITH_RECORDS, NOT_WITH_ITEMS] {
                given.exclude("READRATIO", others)?;
            }
            Ok(Source::DynamoDb(table.into()))
        }
        Some(("dynamodb", _)) => Err(invalid("COPY from DynamoDB requires READRATIO")),
        _ if given.has("READRATIO") => Err(invalid("READRATIO is for COPY from DynamoDB only")),
        Some(("emr", _)) => Err(Error::unsupported("COPY from EMR")),
        Some(_) => Ok(Source::S3 { url: s3_url(text)?, is_manifest: given.has("MANIFEST") }),
        None => Err(Error::state("0A000", "LOAD source is not supported")
            .with_hint("Only S3 or DynamoDB based load is allowed: write s3:// or dynamodb://.")),
    }
}

impl Values {
    fn read_one(&mut self, cursor: &mut Cursor<'_>, given: &mut Given) -> Result<()> {
        cursor.refuse("COPY", &["SSH", "SHAPEFILE", "ENCRYPTED", "KMS_KEY_ID", "JOB"])?;
        if cursor.take("FORMAT AS") || cursor.take("FORMAT|AS") {
            let is_format =
                FORMATS.iter().chain(&["SHAPEFILE", "DELIMITER"]).any(|it| cursor.sees(it));
            return if is_format { Ok(()) } else { Err(cursor.unexpected()) };
        }
        if self.credentials.take(cursor, given)?
            || cursor.take("WITH")
            || given.take_any(cursor, SWITCHES)?.is_some()
        {
            return Ok(());
        }
        let has_text = |cursor: &Cursor<'_>| matches!(cursor.peek(), Some((Token::String, _)));
        let names = [
            "ACCEPTINVCHARS",
            "AVRO",
            "COMPROWS",
            "COMPUPDATE",
            "DATEFORMAT",
            "DELIMITER",
            "ENCODING",
            "FIXEDWIDTH",
            "IGNOREHEADER",
            "JSON",
            "MAXERROR",
            "NULL",
            "QUOTE",
            "READRATIO",
            "REGION",
            "STATUPDATE",
            "TIMEFORMAT",
        ];
        match given.take_any(cursor, &names)?.ok_or_else(|| cursor.unexpected())? {
            "ACCEPTINVCHARS" => {
                let text = if has_text(cursor) { cursor.string()? } else { "?".into() };
                let byte = Some(ascii(&text, "ACCEPTINVCHARS")?).filter(|byte| *byte != 0);
                self.conversion.replacement =
                    Some(byte.ok_or_else(|| invalid("ACCEPTINVCHARS cannot be NUL"))?);
            }
            "AVRO" | "JSON" => {
                self.mapping = has_text(cursor).then(|| mapping(&cursor.string()?)).transpose()?
            }
            "COMPROWS" => drop(within(cursor, "COMPROWS", 1000, i32::MAX as u64)?),
            "COMPUPDATE" => {
                self.encodings = cursor.take("PRESET") || switch(cursor).unwrap_or(true)
            }
            "DATEFORMAT" => self.conversion.dates = TimeFormat::of_dates(&cursor.string()?)?,
            "DELIMITER" => self.delimiter = Some(mark(cursor, "COPY delimiter")?),
            "ENCODING" => self.reading.encoding = encoding(cursor)?,
            "FIXEDWIDTH" => self.widths = options::widths(cursor)?,
            "IGNOREHEADER" => {
                self.reading.header_lines = within(cursor, "IGNOREHEADER", 0, i32::MAX as u64)?
            }
            "MAXERROR" => self.errors_limit = within(cursor, "MAXERROR", 0, MAXERROR_MAX)?,
            "NULL" => self.conversion.null = Some(null_text(cursor.string()?)?),
            "QUOTE" => self.quote = Some(mark(cursor, "QUOTE")?),
            "READRATIO" => drop(within(cursor, "READRATIO", 1, 200)?),
            "REGION" => self.region = Some(cursor.string()?),
            "STATUPDATE" => self.statistics = Some(switch(cursor).unwrap_or(true)),
            _ => self.conversion.timestamps = TimeFormat::of_timestamps(&cursor.string()?)?,
        }
        Ok(())
    }
}

fn within(cursor: &mut Cursor<'_>, option: &str, least: u64, most: u64) -> Result<u64> {
    let number = cursor.string_or_number()?.parse().ok().filter(|it| (least..=most).contains(it));
    number.ok_or_else(|| invalid(format!("{option} must be a whole number from {least} to {most}")))
}

fn null_text(text: String) -> Result<String> {
    match text.as_str() {
        "\\0" | "\\000" => Ok("\0".into()),
        _ if text.contains('\n') => Err(invalid("NULL AS cannot have a line break")),
        _ => Ok(text),
    }
}

fn mapping(text: &str) -> Result<Mapping> {
    Ok(match text.trim() {
        "auto" => Mapping::Names { ignore_case: false },
        "auto ignorecase" => Mapping::Names { ignore_case: true },
        "noshred" => Mapping::Whole,
        url => Mapping::Paths(s3_url(url).map_err(|error| {
            error.with_hint("Give 'auto', 'auto ignorecase', 'noshred' or a JSONPaths file in S3.")
        })?),
    })
}

fn encoding(cursor: &mut Cursor<'_>) -> Result<Encoding> {
    let name = cursor.string().or_else(|_| cursor.word())?;
    Ok(match name.to_ascii_uppercase().as_str() {
        "UTF8" => Encoding::Utf8,
        "UTF16" => Encoding::Utf16(None),
        "UTF16LE" => Encoding::Utf16(Some(UTF_16LE)),
        "UTF16BE" => Encoding::Utf16(Some(UTF_16BE)),
        "ISO88591" => Encoding::Latin1,
        _ => return Err(invalid("ENCODING must be UTF8, UTF16, UTF16LE, UTF16BE or ISO88591")),
    })
}

fn delimited(given: &Given, delimiter: Option<u8>, quote: Option<u8>) -> Result<Delimited> {
    let (quoting, usual) = match (given.has("CSV"), given.has("REMOVEQUOTES")) {
        (true, _) => (Quoting::Csv(quote.unwrap_or(b'"')), b','),
        (_, true) => (Quoting::Removed, b'|'),
        _ => (Quoting::None, b'|'),
    };
    let format =
        Delimited { delimiter: delimiter.unwrap_or(usual), quoting, escapes: given.has("ESCAPE") };
    if format.is_special(format.delimiter) {
        return Err(invalid("The delimiter cannot be a quote or the escape character"));
    }
    Ok(format)
}

fn check(given: &Given, chooses_encodings: bool) -> Result<()> {
    let unsupported = |cause: String| Err(Error::state("0A000", cause));
    given.at_most_one(FORMATS)?;
    if let Some(format) = ["PARQUET", "ORC"].into_iter().find(|name| given.has(name)) {
        let is_taken = |name: &str| {
            WITH_COLUMNAR.contains(&name) || (name == "COMPUPDATE" && !chooses_encodings)
        };
        return match given.names().iter().find(|name| !is_taken(name)) {
            Some(name) => {
                unsupported(format!("{name} argument is not supported for {format} based COPY"))
            }
            None => Ok(()),
        };
    }
    given.exclude("CSV", &["REMOVEQUOTES", "ESCAPE"])?;
    given.exclude("FIXEDWIDTH", &["DELIMITER", "ESCAPE", "REMOVEQUOTES"])?;
    given.exclude("JSON", NOT_WITH_RECORDS)?;
    given.exclude("AVRO", NOT_WITH_RECORDS)?;
    given.exclude("AVRO", &["IGNOREHEADER", "ENCODING"])?;
    given.exclude("IGNOREALLERRORS", &["MAXERROR"])?;
    if given.has("QUOTE") && !given.has("CSV") {
        return unsupported("QUOTE can be used only with CSV".into());
    }
    if given.has("SERIALIZETOJSON") {
        return unsupported("SERIALIZETOJSON can be used only with PARQUET and ORC".into());
    }
    Ok(())
}
