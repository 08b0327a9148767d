//! The types that Redshift has beyond Trino's, and what PostgreSQL's catalogs say of each type.

use std::fmt;
use std::sync::Arc;

use super::Type;
use crate::error::{Error, Result};

/// In bytes.
pub(crate) const VARCHAR_MAX: u32 = 65_535;
pub(crate) const CHAR_MAX: u32 = 4096;
pub(crate) const VARBYTE_MAX: u32 = 16_777_216;
/// The length of a column that is declared without one.
pub(crate) const TEXT_DEFAULT: u32 = 256;
pub(crate) const VARBYTE_DEFAULT: u32 = 64_000;
/// PostgreSQL's type modifiers count the four bytes that hold a value's length.
const HEADER: i32 = 4;
pub(crate) const RECORD_OID: u32 = 2249;

/// A type that only the catalogs and the leader node know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SystemType {
    Oid,
    Xid,
    Name,
    /// `"char"`.
    Char,
    AclItem,
    RefCursor,
    /// This and the next two are held as an OID, a space and a name.
    RegClass,
    RegProc,
    RegType,
    /// Subscripts of vectors start at 0.
    Int2Vector,
    OidVector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PeriodField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

/// The qualifier of an interval, such as `DAY TO SECOND(3)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Period {
    pub first: PeriodField,
    pub last: PeriodField,
    /// Of the second.
    pub digits: u8,
}

impl PeriodField {
    pub(crate) const ALL: [Self; 6] =
        [Self::Year, Self::Month, Self::Day, Self::Hour, Self::Minute, Self::Second];

    pub(crate) fn name(self) -> &'static str {
        ["year", "month", "day", "hour", "minute", "second"][self as usize]
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.name().eq_ignore_ascii_case(name))
    }
}

impl Period {
    pub fn new(first: PeriodField, last: Option<PeriodField>, digits: Option<u64>) -> Result<Self> {
        let period = Self { first, last: last.unwrap_or(first), digits: 6 };
        let crosses = (first <= PeriodField::Month) != period.is_months();
        if crosses || last.is_some_and(|last| last <= first) {
            return Err(Error::state("42601", format!("invalid interval qualifier: {period}")));
        }
        match digits {
            None => Ok(period),
            Some(digits @ 0..=6) if period.last == PeriodField::Second => {
                Ok(Self { digits: digits as u8, ..period })
            }
            Some(_) => {
                let cause = "only an interval's seconds have a precision, between 0 and 6";
                Err(Error::state("22023", cause))
            }
        }
    }

    /// Whether values count months, not microseconds.
    pub fn is_months(self) -> bool {
        self.last <= PeriodField::Month
    }

    /// PostgreSQL's type modifier: a bit for each field, and the precision.
    fn modifier(self) -> i32 {
        let fields = &[2, 1, 3, 10, 11, 12][self.first as usize..=self.last as usize];
        let digits = if self.digits < 6 { i32::from(self.digits) } else { 0xffff };
        fields.iter().map(|bit| 1 << (16 + bit)).sum::<i32>() | digits
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.first.name())?;
        if self.last != self.first {
            write!(f, " to {}", self.last.name())?;
        }
        if self.digits < 6 { write!(f, "({})", self.digits) } else { Ok(()) }
    }
}

/// A type as `pg_type` and the wire describe it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PgType {
    pub oid: u32,
    /// In bytes, or negative if it varies.
    pub length: i16,
    /// `atttypmod`, or -1.
    pub modifier: i32,
    pub typname: &'static str,
    /// `data_type` in `information_schema`.
    pub sql_name: &'static str,
    /// Of the array of this type, or 0.
    pub array_oid: u32,
    /// Of this array's elements, or 0.
    pub element_oid: u32,
}

/// A type without its modifier, with its OID, its array's OID and length, its array's name (which
/// is its own after the underscore) and its name in SQL.
type Entry = (Type, u32, u32, i16, &'static str, &'static str);

static ENTRIES: [Entry; 34] = {
    use SystemType as S;
    use Type::*;
    [
        (Untyped, 705, 0, -2, "_unknown", "unknown"),
        (Boolean, 16, 1000, 1, "_bool", "boolean"),
        (Varbinary, 17, 1001, -1, "_bytea", "bytea"),
        (System(S::Char), 18, 1002, 1, "_char", "\"char\""),
        (System(S::Name), 19, 1003, 128, "_name", "name"),
        (BigInt, 20, 1016, 8, "_int8", "bigint"),
        (SmallInt, 21, 1005, 2, "_int2", "smallint"),
        (System(S::Int2Vector), 22, 1006, -1, "_int2vector", "int2vector"),
        (Integer, 23, 1007, 4, "_int4", "integer"),
        (System(S::RegProc), 24, 1008, 4, "_regproc", "regproc"),
        (Varchar(None), 25, 1009, -1, "_text", "text"),
        (System(S::Oid), 26, 1028, 4, "_oid", "oid"),
        (System(S::Xid), 28, 1011, 4, "_xid", "xid"),
        (System(S::OidVector), 30, 1013, -1, "_oidvector", "oidvector"),
        (Real, 700, 1021, 4, "_float4", "real"),
        (Double, 701, 1022, 8, "_float8", "double precision"),
        (System(S::AclItem), 1033, 1034, 12, "_aclitem", "aclitem"),
        (Char(CHAR_MAX), 1042, 1014, -1, "_bpchar", "character"),
        (Varchar(Some(VARCHAR_MAX)), 1043, 1015, -1, "_varchar", "character varying"),
        (Date, 1082, 1182, 4, "_date", "date"),
        (Type::TIME, 1083, 1183, 8, "_time", "time without time zone"),
        (Type::TIMESTAMP, 1114, 1115, 8, "_timestamp", "timestamp without time zone"),
        (Instant, 1184, 1185, 8, "_timestamptz", "timestamp with time zone"),
        (Interval, 1186, 1187, 12, "_interval", "interval"),
        (Type::YEAR_TO_MONTH, 1188, 1189, 4, "_intervaly2m", "interval year to month"),
        (Type::DAY_TO_SECOND, 1190, 1191, 8, "_intervald2s", "interval day to second"),
        (UtcTime, 1266, 1270, 12, "_timetz", "time with time zone"),
        (Decimal(38, 18), 1700, 1231, -1, "_numeric", "numeric"),
        (System(S::RefCursor), 1790, 2201, -1, "_refcursor", "refcursor"),
        (System(S::RegClass), 2205, 2210, 4, "_regclass", "regclass"),
        (System(S::RegType), 2206, 2211, 4, "_regtype", "regtype"),
        (HllSketch, 2935, 0, -1, "_hllsketch", "hllsketch"),
        (Super, 4000, 0, -1, "_super", "super"),
        (Varbyte(VARBYTE_MAX), 6551, 0, -1, "_varbyte", "binary varying"),
    ]
};

impl Type {
    pub const TIME: Self = Self::Time(6);
    pub const TIMESTAMP: Self = Self::Timestamp(6);
    pub const OID: Self = Self::System(SystemType::Oid);
    pub const NAME: Self = Self::System(SystemType::Name);
    pub const YEAR_TO_MONTH: Self =
        Self::Period(Period { first: PeriodField::Year, last: PeriodField::Month, digits: 6 });
    pub const DAY_TO_SECOND: Self =
        Self::Period(Period { first: PeriodField::Day, last: PeriodField::Second, digits: 6 });

    /// For a type that only Redshift has, one of Trino's whose values are held in the same way.
    pub(crate) fn held_as(&self) -> Option<Self> {
        Some(match self {
            Self::Super | Self::Varbyte(_) => Self::Varbinary,
            Self::Instant => Self::TIMESTAMP,
            Self::Interval => Self::Decimal(38, 0),
            Self::UtcTime | Self::Period(_) => Self::BigInt,
            Self::System(SystemType::Oid | SystemType::Xid) => Self::BigInt,
            Self::System(SystemType::Int2Vector) => Self::array(Self::SmallInt),
            Self::System(SystemType::OidVector) => Self::array(Self::OID),
            Self::Caseless(_) | Self::HllSketch | Self::Untyped | Self::System(_) => Self::VARCHAR,
            _ => return None,
        })
    }

    pub fn uncollated(&self) -> &Self {
        if let Self::Caseless(text) = self { text } else { self }
    }

    pub fn is_caseless(&self) -> bool {
        matches!(self, Self::Caseless(_))
    }

    /// CHAR or VARCHAR with the collation `case_insensitive`. Other types have no collation.
    pub fn caseless(self) -> Self {
        match self {
            Self::Varchar(_) | Self::Char(_) => Self::Caseless(Arc::new(self)),
            other => other,
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(
            self.uncollated(),
            Self::Varchar(_)
                | Self::Char(_)
                | Self::Untyped
                | Self::System(SystemType::Name | SystemType::Char)
        )
    }

    /// Whether it is `regclass` or one of its kin.
    pub(crate) fn is_reference(&self) -> bool {
        use SystemType::*;
        matches!(self, Self::System(RegClass | RegProc | RegType))
    }

    /// The type of the elements of an array or vector.
    pub(crate) fn element(&self) -> Option<Self> {
        match self.held_as().as_ref().unwrap_or(self) {
            Self::Array(element) => Some(element.as_ref().clone()),
            _ => None,
        }
    }

    fn entry(&self) -> &'static Entry {
        let bare = match self.uncollated() {
            Self::TinyInt => Self::SmallInt,
            Self::Decimal(..) => Self::Decimal(38, 18),
            Self::Varchar(Some(_)) => Self::Varchar(Some(VARCHAR_MAX)),
            Self::Char(_) => Self::Char(CHAR_MAX),
            Self::Varbyte(_) => Self::Varbyte(VARBYTE_MAX),
            Self::Timestamp(_) => Self::TIMESTAMP,
            Self::TimestampTz(_) => Self::Instant,
            Self::Time(_) => Self::TIME,
            Self::Period(period) if period.is_months() => Self::YEAR_TO_MONTH,
            Self::Period(_) => Self::DAY_TO_SECOND,
            Self::Array(_) | Self::Map(..) | Self::Row(_) => Self::Super,
            other => other.clone(),
        };
        ENTRIES.iter().find(|entry| entry.0 == bare).unwrap_or(&ENTRIES[0])
    }

    /// Whether it is a row whose fields have no names. Other rows, and maps, are shown as SUPER.
    pub(crate) fn is_record(&self) -> bool {
        matches!(self, Self::Row(fields) if fields.iter().all(|field| field.name.is_none()))
    }

    pub fn pg(&self) -> PgType {
        if self.is_record() {
            return PgType {
                oid: RECORD_OID,
                typname: "record",
                sql_name: "record",
                array_oid: 0,
                ..Self::VARCHAR.pg()
            };
        }
        if let Self::Array(element) = self
            && let &(_, element_oid, oid @ 1.., _, typname, _) = element.entry()
        {
            let (length, modifier, sql_name) = (-1, -1, "ARRAY");
            return PgType { oid, length, modifier, typname, sql_name, array_oid: 0, element_oid };
        }
        let modifier = match *self.uncollated() {
            Self::Varchar(Some(bytes)) | Self::Char(bytes) | Self::Varbyte(bytes) => {
                (bytes as i32).saturating_add(HEADER)
            }
            Self::Decimal(precision, scale) => {
                (i32::from(precision) << 16 | i32::from(scale)) + HEADER
            }
            Self::Period(period) => period.modifier(),
            _ => -1,
        };
        let &(_, oid, array_oid, length, array_name, sql_name) = self.entry();
        let vector = self.element().filter(|_| matches!(self, Self::System(_)));
        let element_oid = vector.map_or(0, |element| element.entry().1);
        PgType {
            oid,
            length,
            modifier,
            typname: &array_name[1..],
            sql_name,
            array_oid,
            element_oid,
        }
    }

    /// What `format_type` gives, such as `character varying(256)`.
    pub fn pg_name(&self) -> String {
        match self.uncollated() {
            Self::Varchar(Some(bytes)) | Self::Char(bytes) | Self::Varbyte(bytes) => {
                format!("{}({bytes})", self.pg_bare_name())
            }
            Self::Decimal(precision, scale) => format!("numeric({precision},{scale})"),
            Self::Period(period) => format!("interval {period}"),
            _ => self.pg_bare_name(),
        }
    }

    /// The name without a length or precision, as messages have it.
    pub fn pg_bare_name(&self) -> String {
        match self {
            Self::Array(element) => format!("{}[]", element.pg_bare_name()),
            Self::Row(_) => "record".into(),
            Self::Map(..) => "map".into(),
            _ => self.entry().5.into(),
        }
    }

    /// One type for each OID.
    pub fn pg_types() -> Vec<Self> {
        let arrays =
            ENTRIES.iter().filter(|entry| entry.2 != 0).map(|it| Self::array(it.0.clone()));
        ENTRIES.iter().map(|entry| entry.0.clone()).chain(arrays).collect()
    }

    /// Without a modifier, a type is as wide as it can be.
    pub fn from_oid(oid: u32, modifier: i32) -> Option<Self> {
        if oid == 0 {
            return Some(Self::Untyped);
        }
        let (bare, own, ..) = ENTRIES.iter().find(|entry| entry.1 == oid || entry.2 == oid)?;
        let size = modifier.checked_sub(HEADER).and_then(|size| u32::try_from(size).ok());
        Some(match (bare, size) {
            _ if *own != oid => Self::array(bare.clone()),
            (Self::Varchar(Some(_)), Some(bytes)) => Self::Varchar(Some(bytes)),
            (Self::Char(_), Some(bytes)) => Self::Char(bytes),
            (Self::Varbyte(_), Some(bytes)) => Self::Varbyte(bytes),
            (Self::Decimal(..), Some(size)) => match (size >> 16, size & 0xffff) {
                (precision @ 1..=38, scale) if scale <= precision => {
                    Self::Decimal(precision as u8, scale as u8)
                }
                _ => return None,
            },
            (Self::Period(_), Some(_)) => {
                let digits = (modifier & 0xffff).min(6) as u8;
                let fields = PeriodField::ALL.into_iter();
                let pairs = fields.flat_map(|first| PeriodField::ALL.map(|last| (first, last)));
                let mut periods = pairs
                    .filter(|(first, last)| first <= last)
                    .map(|(first, last)| Period { first, last, digits });
                periods.find(|it| it.modifier() == modifier).map_or(bare.clone(), Self::Period)
            }
            _ => bare.clone(),
        })
    }

    /// The type whose `typname` this is.
    pub(super) fn from_typname(name: &str) -> Option<Self> {
        let entry = ENTRIES.iter().find(|entry| entry.4 == name || &entry.4[1..] == name)?;
        Some(if entry.4 == name { Self::array(entry.0.clone()) } else { entry.0.clone() })
    }

    /// The type of the column that a table or view makes for an expression of this type.
    pub fn as_column(&self) -> Result<Self> {
        Ok(match self {
            Self::Caseless(text) => text.as_column()?.caseless(),
            Self::Unknown => Self::Varchar(Some(1)),
            Self::Varchar(Some(bytes)) => Self::Varchar(Some((*bytes).clamp(1, VARCHAR_MAX))),
            Self::Varchar(None) | Self::Untyped => Self::Varchar(Some(VARCHAR_MAX)),
            Self::Char(bytes) => Self::Char((*bytes).clamp(1, CHAR_MAX)),
            Self::Varbinary => Self::Varbyte(VARBYTE_DEFAULT),
            Self::TinyInt => Self::SmallInt,
            Self::Timestamp(_) => Self::TIMESTAMP,
            Self::TimestampTz(_) => Self::Instant,
            Self::System(SystemType::Name) => Self::Varchar(Some(128)),
            Self::System(SystemType::Char) => Self::Char(1),
            Self::System(SystemType::Oid | SystemType::Xid) => Self::BigInt,
            Self::System(_) | Self::Array(_) | Self::Map(..) | Self::Row(_) => {
                return Err(self.not_for_columns());
            }
            other => other.clone(),
        })
    }

    pub(super) fn not_for_columns(&self) -> Error {
        Error::state(
            "0A000",
            format!("type \"{}\" is not supported in tables", self.pg_bare_name()),
        )
    }
}
