//! Types and encodings, as they are stored.

use arrow::datatypes::DataType;
use lakeyard_sql::{Error, Period, PeriodField, Result, Type};
use serde::{Deserialize, Serialize};

const VARCHAR_MAX: u32 = 65_535;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ColumnType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    Char(u32),
    Varchar(u32),
    Varbyte(u32),
    Date,
    Time,
    TimeTz,
    Timestamp,
    TimestampTz,
    /// Of months and microseconds together.
    Interval,
    /// Such as INTERVAL DAY TO SECOND(3).
    Period {
        first: TimeField,
        last: TimeField,
        digits: u8,
    },
    Super,
    HllSketch,
    /// One that only views and routines have, such as `name` or `refcursor`, by PostgreSQL's OID.
    Catalog(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TimeField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl TimeField {
    fn of(field: PeriodField) -> Self {
        match field {
            PeriodField::Year => Self::Year,
            PeriodField::Month => Self::Month,
            PeriodField::Day => Self::Day,
            PeriodField::Hour => Self::Hour,
            PeriodField::Minute => Self::Minute,
            PeriodField::Second => Self::Second,
        }
    }

    fn sql(self) -> PeriodField {
        match self {
            Self::Year => PeriodField::Year,
            Self::Month => PeriodField::Month,
            Self::Day => PeriodField::Day,
            Self::Hour => PeriodField::Hour,
            Self::Minute => PeriodField::Minute,
            Self::Second => PeriodField::Second,
        }
    }
}

impl ColumnType {
    /// A collation is left out: it belongs to the column.
    pub fn of(ty: &Type) -> Result<Self> {
        Ok(match *ty.uncollated() {
            Type::Boolean => Self::Boolean,
            Type::SmallInt => Self::SmallInt,
            Type::Integer => Self::Integer,
            Type::BigInt => Self::BigInt,
            Type::Real => Self::Real,
            Type::Double => Self::Double,
            Type::Decimal(precision, scale) => Self::Decimal(precision, scale),
            Type::Char(length) => Self::Char(length),
            Type::Varchar(length) => Self::Varchar(length.unwrap_or(VARCHAR_MAX)),
            Type::Varbyte(length) => Self::Varbyte(length),
            Type::Date => Self::Date,
            Type::Time(..=6) => Self::Time,
            Type::UtcTime => Self::TimeTz,
            Type::Timestamp(..=6) => Self::Timestamp,
            Type::Instant => Self::TimestampTz,
            Type::Interval => Self::Interval,
            Type::Period(Period { first, last, digits }) => {
                Self::Period { first: TimeField::of(first), last: TimeField::of(last), digits }
            }
            Type::Super => Self::Super,
            Type::HllSketch => Self::HllSketch,
            Type::System(_) | Type::Array(_) | Type::Varbinary
                if Type::from_oid(ty.pg().oid, -1).is_some_and(|it| it.arrow() == ty.arrow()) =>
            {
                Self::Catalog(ty.pg().oid)
            }
            _ => return Err(Error::unsupported(format!("A column of type {}", ty.pg_name()))),
        })
    }

    pub fn sql(self) -> Type {
        match self {
            Self::Boolean => Type::Boolean,
            Self::SmallInt => Type::SmallInt,
            Self::Integer => Type::Integer,
            Self::BigInt => Type::BigInt,
            Self::Real => Type::Real,
            Self::Double => Type::Double,
            Self::Decimal(precision, scale) => Type::Decimal(precision, scale),
            Self::Char(length) => Type::Char(length),
            Self::Varchar(length) => Type::Varchar(Some(length)),
            Self::Varbyte(length) => Type::Varbyte(length),
            Self::Date => Type::Date,
            Self::Time => Type::Time(6),
            Self::TimeTz => Type::UtcTime,
            Self::Timestamp => Type::Timestamp(6),
            Self::TimestampTz => Type::Instant,
            Self::Interval => Type::Interval,
            Self::Period { first, last, digits } => {
                Type::Period(Period { first: first.sql(), last: last.sql(), digits })
            }
            Self::Super => Type::Super,
            Self::HllSketch => Type::HllSketch,
            Self::Catalog(oid) => Type::from_oid(oid, -1).unwrap_or(Type::Unknown),
        }
    }

    pub fn arrow(self) -> DataType {
        self.sql().arrow()
    }

    /// The same for all types that differ only in length, precision or scale.
    pub fn without_size(self) -> Self {
        match self {
            Self::Decimal(..) => Self::Decimal(0, 0),
            Self::Char(_) => Self::Char(0),
            Self::Varchar(_) => Self::Varchar(0),
            Self::Varbyte(_) => Self::Varbyte(0),
            other => other,
        }
    }

    /// Whether values are in the order of their bits, so that bounds of them are of use.
    pub(crate) fn has_bounds(self) -> bool {
        !matches!(self, Self::Varbyte(_) | Self::Super | Self::HllSketch | Self::Catalog(_))
    }
}

/// What ENCODE names. It is recorded and shown; the writer chooses the encodings of files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Raw,
    Az64,
    ByteDict,
    Delta,
    Delta32k,
    Lzo,
    Mostly8,
    Mostly16,
    Mostly32,
    RunLength,
    Text255,
    Text32k,
    Zstd,
}

const ENCODINGS: [(Encoding, &str); 14] = [
    (Encoding::Raw, "none"),
    (Encoding::Raw, "raw"),
    (Encoding::Az64, "az64"),
    (Encoding::ByteDict, "bytedict"),
    (Encoding::Delta, "delta"),
    (Encoding::Delta32k, "delta32k"),
    (Encoding::Lzo, "lzo"),
    (Encoding::Mostly8, "mostly8"),
    (Encoding::Mostly16, "mostly16"),
    (Encoding::Mostly32, "mostly32"),
    (Encoding::RunLength, "runlength"),
    (Encoding::Text255, "text255"),
    (Encoding::Text32k, "text32k"),
    (Encoding::Zstd, "zstd"),
];

impl Encoding {
    pub fn named(name: &str) -> Option<Self> {
        ENCODINGS.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|(it, _)| *it)
    }

    /// As `pg_table_def` shows it.
    pub fn name(self) -> &'static str {
        ENCODINGS.iter().find(|(known, _)| *known == self).map_or("none", |(_, name)| name)
    }

    pub fn suits(self, ty: ColumnType) -> bool {
        use ColumnType::*;
        let is_exact = matches!(ty, SmallInt | Integer | BigInt | Decimal(..));
        let is_time =
            matches!(ty, Date | Time | TimeTz | Timestamp | TimestampTz | Interval | Period { .. });
        match self {
            Self::Raw => true,
            _ if ty == HllSketch => false,
            Self::Zstd => true,
            Self::Lzo => !matches!(ty, Boolean | Real | Double),
            Self::RunLength => ty != Super,
            Self::ByteDict => !matches!(ty, Boolean | Super | Varbyte(_)),
            Self::Az64 | Self::Delta => is_exact || is_time,
            Self::Delta32k => is_time || (is_exact && ty != SmallInt),
            Self::Mostly8 => is_exact,
            Self::Mostly16 => is_exact && ty != SmallInt,
            Self::Mostly32 => matches!(ty, BigInt | Decimal(..)),
            Self::Text255 | Self::Text32k => matches!(ty, Varchar(_)),
        }
    }

    /// `is_raw` is for the columns of sort keys and of temporary tables.
    pub fn default_for(ty: ColumnType, is_raw: bool) -> Self {
        match ty {
            _ if is_raw => Self::Raw,
            ColumnType::Char(_) | ColumnType::Varchar(_) | ColumnType::Varbyte(_) => Self::Lzo,
            ColumnType::Super => Self::Zstd,
            _ if Self::Az64.suits(ty) => Self::Az64,
            _ => Self::Raw,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files and records hold values as the planner lays them out, so that cannot change.
    #[test]
    fn stored_types_keep_their_layouts() {
        use ColumnType::*;
        let period = Period { first: TimeField::Day, last: TimeField::Second, digits: 6 };
        let layouts = [
            (vec![Boolean], "Boolean"),
            (vec![SmallInt], "Int16"),
            (vec![Integer], "Int32"),
            (vec![BigInt, Time, TimeTz, period], "Int64"),
            (vec![Real], "Float32"),
            (vec![Double], "Float64"),
            (vec![Decimal(38, 0), Interval], "Decimal128(38, 0)"),
            (vec![Char(1), Varchar(1), HllSketch], "Utf8View"),
            (vec![Varbyte(1), Super], "BinaryView"),
            (vec![Date], "Date32"),
            (vec![Timestamp, TimestampTz], "Timestamp(µs)"),
        ];
        for (types, layout) in layouts {
            for ty in types {
                assert_eq!(ty.arrow().to_string(), layout);
                assert_eq!(ColumnType::of(&ty.sql()), Ok(ty));
            }
        }
    }
}
