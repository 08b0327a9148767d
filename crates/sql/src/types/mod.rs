//! The types of both dialects, how each lies in Arrow, and what Athena and Hive call Trino's.

mod coerce;
pub(crate) mod redshift;
mod redshift_names;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use lakeyard_base::{HiveColumn, HiveType};
pub use redshift::{Period, PeriodField, PgType, SystemType};

use crate::error::{Result, fail};

/// The most digits of a second that a time or timestamp holds.
pub(crate) const PRECISION_MAX: u8 = 12;
const PARTS_MAX: usize = 10_000;
const DEPTH_MAX: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// The type of a bare NULL.
    Unknown,
    Boolean,
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    Varchar(Option<u32>),
    /// Values are held without their padding.
    Char(u32),
    Varbinary,
    Json,
    Uuid,
    /// Held as the 16 bytes of an IPv6 address.
    IpAddress,
    /// Held as the bytes that it is cast to.
    Sketch(Sketch),
    Color,
    Date,
    Time(u8),
    /// Each value has its own offset.
    TimeTz(u8),
    Timestamp(u8),
    /// Each value has its own zone.
    TimestampTz(u8),
    /// Held as months.
    IntervalYearToMonth,
    /// Held as milliseconds.
    IntervalDayToSecond,
    Array(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Row(Arc<[RowField]>),
    /// This and those that follow are Redshift's alone. A literal or parameter that takes its type
    /// from where it stands.
    Untyped,
    /// CHAR or VARCHAR with the collation `case_insensitive`.
    Caseless(Arc<Type>),
    Varbyte(u32),
    /// TIMESTAMPTZ: microseconds in UTC, shown in the session's zone.
    Instant,
    /// TIMETZ: microseconds since midnight in UTC.
    UtcTime,
    /// An interval without a qualifier, held as a packed `Span`.
    Interval,
    /// An interval with a qualifier, held as months or microseconds.
    Period(Period),
    Super,
    /// Held as its text.
    HllSketch,
    System(SystemType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sketch {
    HyperLogLog,
    /// One that is always in the dense form.
    P4HyperLogLog,
    TDigest,
    SetDigest,
}

impl Sketch {
    fn name(self) -> &'static str {
        match self {
            Self::HyperLogLog => "HyperLogLog",
            Self::P4HyperLogLog => "P4HyperLogLog",
            Self::TDigest => "tdigest",
            Self::SetDigest => "SetDigest",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::HyperLogLog, Self::P4HyperLogLog, Self::TDigest, Self::SetDigest];
        all.into_iter().find(|sketch| sketch.name().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowField {
    pub name: Option<String>,
    pub ty: Type,
}

/// A type as the `ColumnInfo` of Athena's results describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnInfo {
    pub name: &'static str,
    pub precision: i32,
    pub scale: i32,
    pub case_sensitive: bool,
}

impl Type {
    pub const VARCHAR: Self = Self::Varchar(None);

    pub fn array(element: Self) -> Self {
        Self::Array(Arc::new(element))
    }

    pub(crate) fn map(key: Self, value: Self) -> Self {
        Self::Map(Arc::new(key), Arc::new(value))
    }

    /// A row whose fields have no names.
    pub(crate) fn tuple(fields: impl IntoIterator<Item = Self>) -> Self {
        Self::Row(fields.into_iter().map(|ty| RowField { name: None, ty }).collect())
    }

    pub(crate) fn is_integral(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub(crate) fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_float() || matches!(self, Self::Decimal(..))
    }

    pub(crate) fn is_interval(&self) -> bool {
        matches!(self, Self::IntervalYearToMonth | Self::IntervalDayToSecond)
    }

    /// A date, time or timestamp of any kind.
    pub(crate) fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp(_) | Self::TimestampTz(_)) || self.is_time()
    }

    pub(crate) fn is_time(&self) -> bool {
        matches!(self, Self::Time(_) | Self::TimeTz(_))
    }

    pub(crate) fn has_zone(&self) -> bool {
        matches!(self, Self::TimeTz(_) | Self::TimestampTz(_))
    }

    /// Whether a time counts picoseconds, not microseconds.
    pub(crate) fn is_fine(&self) -> bool {
        self.is_temporal() && self.scale() > 6
    }

    /// Whether a time takes 128 bits, for its zone or its digits.
    pub(crate) fn is_packed(&self) -> bool {
        self.has_zone() || self.is_fine()
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Row(_))
    }

    pub(crate) fn is_orderable(&self) -> bool {
        !self.contains(&|ty| {
            matches!(ty, Self::Map(..) | Self::Color | Self::Json | Self::Sketch(_))
        })
    }

    /// The types directly inside this one.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Array(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            Self::Row(fields) => fields.iter().map(|field| &field.ty).collect(),
            _ => Vec::new(),
        }
    }

    /// An array's element, a map's key or value, or a row's field.
    pub(crate) fn part(&self, at: usize) -> &Self {
        match (self, at) {
            (Self::Array(part) | Self::Map(part, _), 0) | (Self::Map(_, part), 1) => part,
            (Self::Row(fields), _) => fields.get(at).map_or(&Self::Unknown, |field| &field.ty),
            _ => &Self::Unknown,
        }
    }

    /// Whether this type, or one at any depth inside it, passes the test.
    pub(crate) fn contains(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.contains(test))
    }

    /// A few words of SQL can double a type's size, so each type that they make is checked.
    pub(crate) fn check_size(&self) -> Result<()> {
        let (mut rest, mut count) = (vec![(self, 0)], 0);
        while let Some((ty, depth)) = rest.pop() {
            count += 1;
            if count > PARTS_MAX || depth > DEPTH_MAX {
                fail!(NOT_SUPPORTED, "A type may have {PARTS_MAX} parts, nested {DEPTH_MAX} deep");
            }
            rest.extend(ty.parts().into_iter().map(|part| (part, depth + 1)));
        }
        Ok(())
    }

    /// The decimal digits after the point: of the number, or of the seconds.
    pub(crate) fn scale(&self) -> u8 {
        match self {
            Self::Decimal(_, scale) => *scale,
            Self::Time(digits) | Self::TimeTz(digits) => *digits,
            Self::Timestamp(digits) | Self::TimestampTz(digits) => *digits,
            _ => 0,
        }
    }

    /// How a column of this type lies in Arrow.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Unknown | Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Integer | Self::IntervalYearToMonth | Self::Color => DataType::Int32,
            Self::BigInt | Self::IntervalDayToSecond | Self::Time(..=6) => DataType::Int64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::Varchar(_) | Self::Char(_) | Self::Json => DataType::Utf8View,
            Self::Varbinary | Self::Uuid | Self::IpAddress | Self::Sketch(_) => {
                DataType::BinaryView
            }
            Self::Date => DataType::Date32,
            Self::Timestamp(..=6) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Time(_) | Self::TimeTz(_) | Self::Timestamp(_) | Self::TimestampTz(_) => {
                DataType::Decimal128(38, 0)
            }
            Self::Array(element) => DataType::new_list(element.arrow(), true),
            Self::Map(key, value) => DataType::Map(entries_field(key, value), false),
            Self::Row(fields) => DataType::Struct(struct_fields(fields)),
            _ => self.held_as().map_or(DataType::Null, |held| held.arrow()),
        }
    }

    pub fn column_info(&self) -> ColumnInfo {
        let length = |length: u32| i32::try_from(length).unwrap_or(i32::MAX);
        let (name, precision) = match self {
            Self::Unknown => ("unknown", 0),
            Self::Boolean => ("boolean", 0),
            Self::TinyInt => ("tinyint", 3),
            Self::SmallInt => ("smallint", 5),
            Self::Integer => ("integer", 10),
            Self::BigInt => ("bigint", 19),
            Self::Real => ("float", 17),
            Self::Double => ("double", 17),
            Self::Decimal(precision, _) => ("decimal", i32::from(*precision)),
            Self::Varchar(bound) => ("varchar", bound.map_or(i32::MAX, length)),
            Self::Char(bound) => ("char", length(*bound)),
            Self::Varbinary => ("varbinary", 1 << 30),
            Self::Json => ("json", 0),
            Self::Uuid => ("uuid", 0),
            Self::IpAddress => ("ipaddress", 0),
            Self::Sketch(sketch) => (sketch.name(), 0),
            Self::Date => ("date", 0),
            Self::Color => ("color", 0),
            Self::Time(_) => ("time", 3),
            Self::TimeTz(_) => ("time with time zone", 3),
            Self::Timestamp(_) => ("timestamp", 3),
            Self::TimestampTz(_) => ("timestamp with time zone", 3),
            Self::IntervalYearToMonth => ("interval year to month", 0),
            Self::IntervalDayToSecond => ("interval day to second", 0),
            Self::Array(_) => ("array", 0),
            Self::Map(..) => ("map", 0),
            Self::Row(_) => ("row", 0),
            _ => (self.pg().typname, 0),
        };
        let scale = if let Self::Decimal(_, scale) = self { i32::from(*scale) } else { 0 };
        let case_sensitive = matches!(self, Self::Varchar(_) | Self::Char(_));
        ColumnInfo { name, precision, scale, case_sensitive }
    }

    /// The type of a Hive column that stores this one. Both lie in Arrow in the same way.
    pub fn hive(&self) -> Result<HiveType> {
        Ok(match self {
            Self::Boolean => HiveType::Boolean,
            Self::TinyInt => HiveType::TinyInt,
            Self::SmallInt => HiveType::SmallInt,
            Self::Integer => HiveType::Int,
            Self::BigInt => HiveType::BigInt,
            Self::Real => HiveType::Float,
            Self::Double => HiveType::Double,
            &Self::Decimal(precision, scale) => HiveType::Decimal { precision, scale },
            Self::Varchar(None) => HiveType::String,
            Self::Varchar(Some(length @ 0..=65_535)) => HiveType::Varchar((*length).max(1)),
            Self::Char(length @ 1..=255) => HiveType::Char(*length),
            Self::Varbinary => HiveType::Binary,
            Self::Date => HiveType::Date,
            Self::Timestamp(0..=3) => HiveType::Timestamp,
            Self::Array(element) => HiveType::Array(Box::new(element.hive()?)),
            Self::Map(key, value) => HiveType::Map(Box::new(key.hive()?), Box::new(value.hive()?)),
            Self::Row(fields) => {
                let column = |field: &RowField| match &field.name {
                    Some(name) => Ok(HiveColumn::new(name.to_lowercase(), field.ty.hive()?)),
                    None => fail!(
                        NOT_SUPPORTED,
                        "Anonymous row type is not supported in Hive. Please give each field a \
                         name: {self}"
                    ),
                };
                HiveType::Struct(fields.iter().map(column).collect::<Result<_>>()?)
            }
            _ => fail!(NOT_SUPPORTED, "Unsupported Hive type: {self}"),
        })
    }
}

pub(crate) fn entry_fields(key: &Type, value: &Type) -> Fields {
    vec![Field::new("key", key.arrow(), false), Field::new("value", value.arrow(), true)].into()
}

pub(crate) fn entries_field(key: &Type, value: &Type) -> FieldRef {
    Arc::new(Field::new("entries", DataType::Struct(entry_fields(key, value)), false))
}

pub(crate) fn struct_fields(fields: &[RowField]) -> Fields {
    let field = |(at, field): (usize, &RowField)| {
        let name = field.name.as_ref().map_or_else(|| format!("field{at}"), |n| n.to_lowercase());
        Field::new(name, field.ty.arrow(), true)
    };
    fields.iter().enumerate().map(field).collect()
}

impl From<&HiveType> for Type {
    fn from(hive: &HiveType) -> Self {
        match hive {
            HiveType::Boolean => Self::Boolean,
            HiveType::TinyInt => Self::TinyInt,
            HiveType::SmallInt => Self::SmallInt,
            HiveType::Int => Self::Integer,
            HiveType::BigInt => Self::BigInt,
            HiveType::Float => Self::Real,
            HiveType::Double => Self::Double,
            HiveType::Decimal { precision, scale } => Self::Decimal(*precision, *scale),
            HiveType::String => Self::VARCHAR,
            HiveType::Varchar(length) => Self::Varchar(Some(*length)),
            HiveType::Char(length) => Self::Char(*length),
            HiveType::Binary => Self::Varbinary,
            HiveType::Date => Self::Date,
            HiveType::Timestamp => Self::Timestamp(3),
            HiveType::Array(element) => Self::array(element.as_ref().into()),
            HiveType::Map(key, value) => Self::map(key.as_ref().into(), value.as_ref().into()),
            HiveType::Struct(fields) => Self::Row(
                fields
                    .iter()
                    .map(|field| RowField {
                        name: Some(field.name.clone()),
                        ty: (&field.ty).into(),
                    })
                    .collect(),
            ),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Real => f.write_str("real"),
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::Varchar(Some(length)) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Time(digits) => write!(f, "time({digits})"),
            Self::TimeTz(digits) => write!(f, "time({digits}) with time zone"),
            Self::Timestamp(digits) => write!(f, "timestamp({digits})"),
            Self::TimestampTz(digits) => write!(f, "timestamp({digits}) with time zone"),
            Self::Array(element) => write!(f, "array({element})"),
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            Self::Row(fields) => {
                f.write_str("row(")?;
                for (at, RowField { name, ty }) in fields.iter().enumerate() {
                    f.write_str(if at == 0 { "" } else { ", " })?;
                    match name {
                        Some(name) => write!(f, "{name} {ty}")?,
                        None => write!(f, "{ty}")?,
                    }
                }
                f.write_str(")")
            }
            Self::Caseless(text) => write!(f, "{text} collate case_insensitive"),
            _ if self.held_as().is_some() => f.write_str(&self.pg_name()),
            _ => f.write_str(self.column_info().name),
        }
    }
}
