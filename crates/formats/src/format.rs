//! How a table's files are read, as plain data. `descriptor` converts it from and to Glue's form.

use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8};
use lakeyard_base::HiveColumn;

use crate::codec::Codec;
use crate::error::{ErrorKind, Result};
use crate::service::Service;
use crate::text::JsonPath;
use crate::value::DecimalMark;

/// Equal formats read a file alike, so a format can be part of a cache key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Text(Box<TextFormat>),
    /// `by_index` is `parquet.column.index.access`: columns match by position, not by name.
    Parquet {
        by_index: bool,
    },
    Typed(TypedFormat),
}

impl Format {
    /// Whether a file's values are matched to columns by their place, and not by a name.
    pub fn is_positional(&self) -> bool {
        match self {
            Self::Text(text) => {
                !matches!(text.serde, Serde::Json(_) | Serde::Pattern(Pattern::Grok { .. }))
            }
            Self::Parquet { by_index } | Self::Typed(TypedFormat::Orc { by_index }) => *by_index,
            Self::Typed(TypedFormat::Avro { .. }) => false,
        }
    }

    /// Whether each file lists its own columns, and these are found by name.
    pub fn matches_by_name(&self) -> bool {
        !self.is_positional() && !matches!(self, Self::Text(_))
    }
}

/// The other formats whose files state their own types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TypedFormat {
    /// `literal` is `avro.schema.literal`, which gives fields their aliases and defaults.
    Avro { literal: Option<String> },
    /// `by_index` is `orc.column.index.access`.
    Orc { by_index: bool },
}

impl TypedFormat {
    /// With the schema that is written for these columns.
    pub fn avro_of(columns: &[HiveColumn]) -> Result<Self> {
        Ok(Self::Avro { literal: Some(crate::typed::avro::schema_for(columns)?) })
    }

    pub fn classification(&self) -> &'static str {
        match self {
            Self::Avro { .. } => "avro",
            Self::Orc { .. } => "orc",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TextFormat {
    pub(crate) serde: Serde,
    pub(crate) header_lines: usize,
    pub(crate) footer_lines: usize,
    pub(crate) encoding: &'static Encoding,
    pub(crate) compression: Option<Codec>,
    /// Joda patterns, tried before the SerDe's own spelling.
    pub(crate) timestamp_formats: Vec<String>,
    /// Under OpenCSVSerde and JSON, a value that does not fit is NULL rather than an error.
    pub(crate) null_for_invalid: bool,
    /// Ours: a line of nothing but separators and spaces is no row.
    pub(crate) skip_empty_rows: bool,
    /// Ours: numbers are spelled as people write them, with this mark.
    pub(crate) decimal_mark: Option<DecimalMark>,
    /// Ours, and no property: a header that has the columns in another order says where they are.
    pub(crate) follows_header: bool,
    /// No property either: who reads.
    pub(crate) service: Service,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Serde {
    Lazy(Lazy),
    Csv(Csv),
    Json(Json),
    Pattern(Pattern),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    /// RegexSerDe: the expression matches whole lines, and its groups are the columns in order.
    Regex { regex: String, ignore_case: bool },
    /// GrokSerDe: the pattern matches anywhere in a line, and its fields are the columns by name.
    Grok { format: String, custom: String },
}

/// LazySimpleSerDe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lazy {
    pub field: u8,
    pub collection: u8,
    pub map_key: u8,
    pub escape: Option<u8>,
    pub null: String,
}

/// OpenCSVSerde.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Csv {
    pub separator: u8,
    pub quote: u8,
    pub escape: Option<u8>,
    /// Ours: spaces after a separator are not part of the value.
    pub skip_spaces: bool,
}

/// The OpenX and Hive JSON SerDes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Json {
    pub hive: bool,
    pub case_sensitive: bool,
    pub dots_in_keys: bool,
    pub ignore_malformed: bool,
    /// From a column's or a field's name to its key.
    pub mappings: BTreeMap<String, String>,
    /// For `load`, whose renamed columns must not rename a struct's fields.
    pub maps_columns_only: bool,
    /// With a path the file is a series of documents, and without one a record on each line.
    pub path: Option<JsonPath>,
    /// The path is that of CloudTrailInputFormat, which Athena follows too.
    pub is_cloudtrail: bool,
}

impl Lazy {
    pub fn new(field: u8) -> Self {
        Self { field, collection: 2, map_key: 3, escape: None, null: "\\N".into() }
    }

    /// By level of nesting: the three that a table can set, and Hive's further ones.
    pub fn separators(&self) -> impl Iterator<Item = u8> {
        [self.field, self.collection, self.map_key].into_iter().chain(4..=8)
    }

    pub fn separator(&self, level: usize) -> Result<u8> {
        let cause = "LazySimpleSerDe has separators for only 7 levels of nesting";
        self.separators().nth(level).ok_or_else(|| ErrorKind::Unsupported.because(cause))
    }
}

impl TextFormat {
    /// What Athena writes as `TEXTFILE`.
    pub fn delimited(separator: char) -> Result<Self> {
        let separator = crate::descriptor::ascii_mark("field_delimiter", separator)?;
        Ok(Self::new(Serde::Lazy(Lazy::new(separator))))
    }

    /// What Athena writes as `JSON`.
    pub fn json_lines() -> Self {
        Self::new(Serde::Json(Json { hive: true, ..Json::default() }))
    }

    pub(crate) fn new(serde: Serde) -> Self {
        Self {
            serde,
            header_lines: 0,
            footer_lines: 0,
            encoding: UTF_8,
            compression: None,
            timestamp_formats: Vec::new(),
            null_for_invalid: false,
            skip_empty_rows: false,
            decimal_mark: None,
            follows_header: false,
            service: Service::Athena,
        }
    }

    /// The same, but a header that has the columns in another order says where they are.
    pub fn following_header(&self) -> Self {
        Self { follows_header: true, ..self.clone() }
    }

    /// The same, as `service` reads it.
    pub fn read_by(&self, service: Service) -> Self {
        let null_for_invalid = self.null_for_invalid || service == Service::Spectrum;
        Self { service, null_for_invalid, ..self.clone() }
    }

    /// Whether cutting this file into byte ranges can spread its work. Cutting is never wrong:
    /// if the file cannot be split, the range that starts at 0 reads all of it.
    pub fn is_splittable(&self, file_name: &str) -> bool {
        let record_per_line = match &self.serde {
            Serde::Lazy(_) | Serde::Csv(_) | Serde::Pattern(_) => true,
            Serde::Json(json) => json.path.is_none(),
        };
        record_per_line
            && self.header_lines <= 1
            && self.footer_lines == 0
            && self.encoding.is_ascii_compatible()
            && Codec::of_file_name(file_name).is_none()
    }
}
