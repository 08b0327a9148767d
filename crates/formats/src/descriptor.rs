//! A [`Format`] as the Glue Data Catalog stores it: class names and properties.
//!
//! A property that Athena ignores is ignored. One that changes Athena's result works or is refused.

use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8};

use crate::codec::Codec;
use crate::error::{ErrorKind, FormatError, Result, excerpt};
use crate::format::{Csv, Format, Json, Lazy, Pattern, Serde, TextFormat, TypedFormat};
use crate::text::pattern::Matcher;
use crate::typed::avro::Schema;
use crate::value::TimestampPatterns;

const LAZY_SERDE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const CSV_SERDE: &str = "org.apache.hadoop.hive.serde2.OpenCSVSerde";
const OPENX_SERDE: &str = "org.openx.data.jsonserde.JsonSerDe";
const HIVE_JSON_SERDE: &str = "org.apache.hive.hcatalog.data.JsonSerDe";
const HIVE_3_JSON_SERDE: &str = "org.apache.hadoop.hive.serde2.JsonSerDe";
const CLOUDTRAIL_SERDE: &str = "com.amazon.emr.hive.serde.CloudTrailSerde";
const PARQUET_SERDE: &str = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe";
const REGEX_SERDE: &str = "org.apache.hadoop.hive.serde2.RegexSerDe";
const CONTRIB_REGEX_SERDE: &str = "org.apache.hadoop.hive.contrib.serde2.RegexSerDe";
const GROK_SERDE: &str = "com.amazonaws.glue.serde.GrokSerDe";
const AVRO_SERDE: &str = "org.apache.hadoop.hive.serde2.avro.AvroSerDe";
const AVRO_INPUT: &str = "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat";
const AVRO_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat";
const ORC_SERDE: &str = "org.apache.hadoop.hive.ql.io.orc.OrcSerde";
const ORC_INPUT: &str = "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat";
const ORC_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat";
const TEXT_INPUT: &str = "org.apache.hadoop.mapred.TextInputFormat";
const CLOUDTRAIL_INPUT: &str = "com.amazon.emr.cloudtrail.CloudTrailInputFormat";
/// With any SerDe. The table's files list the files that a [`Format`] reads.
pub const SYMLINK_INPUT: &str = "org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat";
const TEXT_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat";
const PARQUET_INPUT: &str = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat";
const PARQUET_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat";

const HEADER_LINES: &str = "skip.header.line.count";
const FOOTER_LINES: &str = "skip.footer.line.count";
const NULL_FOR_INVALID: &str = "use.null.for.invalid.data";
const BY_INDEX: &str = "parquet.column.index.access";
const ORC_BY_INDEX: &str = "orc.column.index.access";
const AVRO_LITERAL: &str = "avro.schema.literal";
const REGEX_IGNORES_CASE: &str = "input.regex.case.insensitive";
const GROK_CUSTOM: &str = "input.grokCustomPatterns";
const CLOUDTRAIL_RECORDS: &str = "$.Records[*]";
const SKIP_EMPTY_ROWS: &str = "lakeyard.skip.empty.rows";
const SKIP_SPACES: &str = "lakeyard.skip.initial.spaces";
const DECIMAL_MARK: &str = "lakeyard.decimal.mark";

/// OpenCSVSerde cannot be told to have no escape, so it is given one that text does not contain.
const NO_ESCAPE: u8 = 0x7f;

/// Switches that change a result and that we lack.
const LACKING_SWITCHES: [&str; 4] = [
    "serialization.last.column.takes.rest",
    "serialization.escape.crlf",
    "hive.lazysimple.extended_boolean_literal",
    "explicit.null",
];

/// The parts of a table or partition that say how its files are read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    /// `SerdeInfo.SerializationLibrary`
    pub serde: String,
    pub input_format: String,
    /// Reading does not look at it.
    pub output_format: String,
    pub serde_parameters: BTreeMap<String, String>,
    /// As in Hive, these win over the SerDe's parameters of the same name.
    pub table_parameters: BTreeMap<String, String>,
}

impl Format {
    pub fn from_descriptor(descriptor: &Descriptor) -> Result<Self> {
        let serde = match descriptor.serde.as_str() {
            PARQUET_SERDE | "parquet.hive.serde.ParquetHiveSerDe" => {
                descriptor.expect_input(PARQUET_INPUT)?;
                return Ok(Self::Parquet { by_index: descriptor.switch(BY_INDEX, false) });
            }
            ORC_SERDE => {
                descriptor.expect_input(ORC_INPUT)?;
                let by_index = descriptor.switch(ORC_BY_INDEX, true);
                return Ok(Self::Typed(TypedFormat::Orc { by_index }));
            }
            AVRO_SERDE => return descriptor.avro().map(Self::Typed),
            REGEX_SERDE | CONTRIB_REGEX_SERDE => checked(Pattern::Regex {
                regex: descriptor.required("input.regex")?,
                ignore_case: descriptor.switch(REGEX_IGNORES_CASE, false),
            })?,
            GROK_SERDE => checked(Pattern::Grok {
                format: descriptor.required("input.format")?,
                custom: descriptor.get(GROK_CUSTOM).unwrap_or_default().into(),
            })?,
            LAZY_SERDE => Serde::Lazy(descriptor.lazy()?),
            CSV_SERDE => Serde::Csv(descriptor.csv()?),
            OPENX_SERDE => Serde::Json(descriptor.json(false)?),
            HIVE_JSON_SERDE | HIVE_3_JSON_SERDE | CLOUDTRAIL_SERDE => {
                Serde::Json(descriptor.json(true)?)
            }
            "" => return Err(ErrorKind::InvalidMetadata.because("The table names no SerDe")),
            other => return Err(unsupported(format!("The SerDe {other}"))),
        };
        descriptor.expect_input(text_input(&serde))?;
        Ok(Self::Text(Box::new(descriptor.text(serde)?)))
    }

    pub fn to_descriptor(&self) -> Descriptor {
        let (mut serde, mut table) = (Written::default(), Written::default());
        let (class, input, output) = match self {
            Self::Parquet { by_index } => {
                serde.put("serialization.format", Some(1));
                serde.switch(BY_INDEX, *by_index);
                (PARQUET_SERDE, PARQUET_INPUT, PARQUET_OUTPUT)
            }
            Self::Typed(TypedFormat::Orc { by_index }) => {
                serde.put(ORC_BY_INDEX, (!by_index).then_some(false));
                (ORC_SERDE, ORC_INPUT, ORC_OUTPUT)
            }
            Self::Typed(TypedFormat::Avro { literal }) => {
                serde.put(AVRO_LITERAL, literal.as_ref());
                (AVRO_SERDE, AVRO_INPUT, AVRO_OUTPUT)
            }
            Self::Text(text) => {
                (write_text(text, &mut serde, &mut table), text_input(&text.serde), TEXT_OUTPUT)
            }
        };
        Descriptor {
            serde: class.into(),
            input_format: input.into(),
            output_format: output.into(),
            serde_parameters: serde.0,
            table_parameters: table.0,
        }
    }
}

fn text_input(serde: &Serde) -> &'static str {
    match serde {
        Serde::Json(json) if json.is_cloudtrail => CLOUDTRAIL_INPUT,
        _ => TEXT_INPUT,
    }
}

fn checked(pattern: Pattern) -> Result<Serde> {
    Matcher::new(&pattern, &[]).map(|_| Serde::Pattern(pattern))
}

fn unsupported(what: String) -> FormatError {
    ErrorKind::Unsupported.because(format!("{what} is not supported"))
}

fn invalid(name: &str, value: &str, expected: &str) -> FormatError {
    let value = excerpt(value);
    ErrorKind::InvalidMetadata.because(format!("The property {name} is {value}, not {expected}"))
}

/// Readers cut UTF-8 at single bytes, which is safe for ASCII alone.
pub(crate) fn ascii_mark(name: &str, mark: char) -> Result<u8> {
    match mark.is_ascii() && mark != '\n' && mark != '\r' {
        true => Ok(mark as u8),
        false => Err(unsupported(format!("{} as {name}", excerpt(&mark.to_string())))
            .fix("Use an ASCII character other than a line break")),
    }
}

impl Descriptor {
    fn get(&self, name: &str) -> Option<&str> {
        self.table_parameters.get(name).or(self.serde_parameters.get(name)).map(String::as_str)
    }

    fn switch(&self, name: &str, default: bool) -> bool {
        self.get(name).map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    fn count(&self, name: &str) -> Result<usize> {
        let Some(value) = self.get(name) else { return Ok(0) };
        let count = value.parse::<u32>().map_err(|_| invalid(name, value, "a number of lines"))?;
        Ok(count as usize)
    }

    /// The first character counts, however long the value is.
    fn mark(&self, name: &str) -> Result<Option<u8>> {
        let first = self.get(name).and_then(|value| value.chars().next());
        first.map(|mark| ascii_mark(name, mark)).transpose()
    }

    /// LazySimpleSerDe also takes a character's code, such as `9` for a tab.
    fn lazy_mark(&self, names: &[&str]) -> Result<Option<u8>> {
        let Some(name) = names.iter().find(|name| self.get(name).is_some()) else {
            return Ok(None);
        };
        match self.get(name).and_then(|value| value.parse::<i8>().ok()) {
            Some(code) => ascii_mark(name, char::from(code as u8)).map(Some),
            None => self.mark(name),
        }
    }

    fn expect_input(&self, expected: &str) -> Result<()> {
        match self.input_format.as_str() {
            "" => Err(ErrorKind::InvalidMetadata.because("The table names no input format")),
            input if input == expected || input == SYMLINK_INPUT => Ok(()),
            input => Err(unsupported(format!("The input format {input} with {}", self.serde))),
        }
    }

    fn required(&self, name: &str) -> Result<String> {
        let missing = || format!("{} needs the property {name}", self.serde);
        self.get(name).map(Into::into).ok_or_else(|| ErrorKind::InvalidMetadata.because(missing()))
    }

    fn avro(&self) -> Result<TypedFormat> {
        self.expect_input(AVRO_INPUT)?;
        let literal = self.get(AVRO_LITERAL).filter(|&literal| literal != "none");
        match literal {
            Some(literal) => drop(Schema::of_table(literal)?),
            None if self.get("avro.schema.url").is_some() => {
                return Err(unsupported("avro.schema.url".into()).fix("Use avro.schema.literal"));
            }
            None => {}
        }
        Ok(TypedFormat::Avro { literal: literal.map(Into::into) })
    }

    fn lazy(&self) -> Result<Lazy> {
        let escape = self.lazy_mark(&["escape.delim"])?;
        Ok(Lazy {
            field: self.lazy_mark(&["field.delim", "serialization.format"])?.unwrap_or(1),
            // Hive misspelled this name for years, and Athena's DDL still writes it so.
            collection: self.lazy_mark(&["collection.delim", "colelction.delim"])?.unwrap_or(2),
            map_key: self.lazy_mark(&["mapkey.delim"])?.unwrap_or(3),
            escape: escape.or(self.get("escape.delim").map(|_| b'\\')),
            null: self.get("serialization.null.format").unwrap_or("\\N").into(),
        })
    }

    fn csv(&self) -> Result<Csv> {
        let separator = self.mark("separatorChar")?.unwrap_or(b',');
        let quote = self.mark("quoteChar")?.unwrap_or(b'"');
        // Hive takes a double quote here to mean the default, which is the backslash.
        let escape = self.mark("escapeChar")?.filter(|&mark| mark != b'"').unwrap_or(b'\\');
        if separator == quote || separator == escape || quote == escape {
            let cause = "The separator, quote, and escape characters must be different";
            return Err(ErrorKind::InvalidMetadata.because(cause));
        }
        let escape = (escape != NO_ESCAPE).then_some(escape);
        Ok(Csv { separator, quote, escape, skip_spaces: self.switch(SKIP_SPACES, false) })
    }

    fn json(&self, hive: bool) -> Result<Json> {
        let mappings =
            self.serde_parameters.iter().chain(&self.table_parameters).filter_map(|(name, key)| {
                Some((name.strip_prefix("mapping.")?.to_lowercase(), key.clone()))
            });
        let is_cloudtrail = self.input_format == CLOUDTRAIL_INPUT;
        let path = if is_cloudtrail { Some(CLOUDTRAIL_RECORDS) } else { self.get("jsonPath") };
        Ok(Json {
            hive,
            case_sensitive: !hive && !self.switch("case.insensitive", true),
            dots_in_keys: !hive && self.switch("dots.in.keys", false),
            ignore_malformed: self.switch("ignore.malformed.json", false),
            mappings: mappings.filter(|_| !hive).collect(),
            maps_columns_only: false,
            path: path.map(str::parse).transpose()?,
            is_cloudtrail,
        })
    }

    fn text(&self, serde: Serde) -> Result<TextFormat> {
        if let Some(name) = LACKING_SWITCHES.iter().find(|name| self.switch(name, false)) {
            return Err(unsupported(format!("The property {name}")));
        }
        for name in ["line.delim", "textinputformat.record.delimiter"] {
            if self.get(name).is_some_and(|end| !["\n", "\r\n", "\r", "10", "\\n"].contains(&end)) {
                return Err(unsupported(format!("A {name} other than a line break")));
            }
        }
        let encoding = match self.get("serialization.encoding") {
            Some(label) => encoding_named(label)?,
            None => UTF_8,
        };
        let patterns = self.get("timestamp.formats").into_iter().flat_map(|list| list.split(','));
        let timestamp_formats: Vec<_> = patterns.map(String::from).collect();
        TimestampPatterns::new(&timestamp_formats)?;
        let mark = |mark: &str| mark.parse().map_err(|_| invalid(DECIMAL_MARK, mark, "'.' or ','"));
        Ok(TextFormat {
            follows_header: false,
            service: Default::default(),
            serde,
            header_lines: self.count(HEADER_LINES)?,
            footer_lines: self.count(FOOTER_LINES)?,
            encoding,
            compression: self.get("compressionType").and_then(Codec::named),
            timestamp_formats,
            null_for_invalid: self.switch(NULL_FOR_INVALID, false),
            skip_empty_rows: self.switch(SKIP_EMPTY_ROWS, false),
            decimal_mark: self.get(DECIMAL_MARK).map(mark).transpose()?,
        })
    }
}

/// Takes the web's names for an encoding and Java's, such as `ISO8859_1`.
pub(crate) fn encoding_named(name: &str) -> Result<&'static Encoding> {
    [name.to_owned(), name.replace('_', "-"), name.replace('-', "")]
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| unsupported(format!("The encoding {}", excerpt(name))))
}

#[derive(Default)]
struct Written(BTreeMap<String, String>);

impl Written {
    fn put(&mut self, name: &str, value: Option<impl ToString>) {
        self.0.extend(value.map(|value| (name.into(), value.to_string())));
    }

    fn switch(&mut self, name: &str, on: bool) {
        self.put(name, on.then_some(true));
    }

    /// A digit is written as its code, since LazySimpleSerDe would take it for one.
    fn lazy_mark(&mut self, name: &str, mark: Option<u8>) {
        match mark {
            Some(code @ b'0'..=b'9') => self.put(name, Some(code)),
            _ => self.put(name, mark.map(char::from)),
        }
    }
}

/// Writes what differs from the defaults, and returns the SerDe's class.
fn write_text(text: &TextFormat, serde: &mut Written, table: &mut Written) -> &'static str {
    table.put(HEADER_LINES, Some(text.header_lines).filter(|&lines| lines > 0));
    table.put(FOOTER_LINES, Some(text.footer_lines).filter(|&lines| lines > 0));
    table.put("compressionType", text.compression.map(Codec::name));
    table.switch(NULL_FOR_INVALID, text.null_for_invalid);
    // Ours are the SerDe's parameters, so that they go when the user picks another SerDe.
    serde.switch(SKIP_EMPTY_ROWS, text.skip_empty_rows);
    serde.put(DECIMAL_MARK, text.decimal_mark.map(|mark| mark.symbol()));
    serde.put("serialization.encoding", (text.encoding != UTF_8).then(|| text.encoding.name()));
    let patterns = &text.timestamp_formats;
    serde.put("timestamp.formats", (!patterns.is_empty()).then(|| patterns.join(",")));
    match &text.serde {
        Serde::Lazy(lazy) => {
            let usual = Lazy::new(lazy.field);
            let unusual = |mark, usual| (mark != usual).then_some(mark);
            serde.lazy_mark("field.delim", Some(lazy.field));
            serde.lazy_mark("collection.delim", unusual(lazy.collection, usual.collection));
            serde.lazy_mark("mapkey.delim", unusual(lazy.map_key, usual.map_key));
            serde.lazy_mark("escape.delim", lazy.escape);
            serde.put("serialization.null.format", (lazy.null != usual.null).then_some(&lazy.null));
            LAZY_SERDE
        }
        Serde::Csv(csv) => {
            serde.put("separatorChar", Some(char::from(csv.separator)));
            serde.put("quoteChar", Some(char::from(csv.quote)));
            serde.put("escapeChar", Some(char::from(csv.escape.unwrap_or(NO_ESCAPE))));
            serde.switch(SKIP_SPACES, csv.skip_spaces);
            CSV_SERDE
        }
        Serde::Pattern(Pattern::Regex { regex, ignore_case }) => {
            serde.put("input.regex", Some(regex));
            serde.switch(REGEX_IGNORES_CASE, *ignore_case);
            REGEX_SERDE
        }
        Serde::Pattern(Pattern::Grok { format, custom }) => {
            serde.put("input.format", Some(format));
            serde.put(GROK_CUSTOM, Some(custom).filter(|custom| !custom.is_empty()));
            GROK_SERDE
        }
        Serde::Json(json) => {
            serde.put("case.insensitive", json.case_sensitive.then_some(false));
            serde.switch("dots.in.keys", json.dots_in_keys);
            serde.switch("ignore.malformed.json", json.ignore_malformed);
            for (name, key) in &json.mappings {
                serde.put(&format!("mapping.{name}"), Some(key));
            }
            table.put("jsonPath", json.path.as_ref());
            if json.hive { HIVE_JSON_SERDE } else { OPENX_SERDE }
        }
    }
}
