//! Iceberg's types and single values as ours, and back.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate};
use datafusion::common::ScalarValue;
use iceberg::spec::{
    self, ListType, MapType, NestedField, NestedFieldRef, PrimitiveLiteral, PrimitiveType,
    StructType, Transform,
};
use lakeyard_catalog::Column;
use lakeyard_sql::{Error, Result, RowField, Type};

/// A zoned timestamp has its instant above this many bits of zone, which are 0 for UTC.
const ZONE_BITS: u32 = 16;

/// An instant as a timestamp with the time zone UTC.
pub fn zoned(micros: i64) -> i128 {
    i128::from(micros) << ZONE_BITS
}

/// The microseconds since 1970 of a timestamp with a time zone.
pub fn instant(zoned: i128) -> i64 {
    (zoned >> ZONE_BITS) as i64
}

/// Glue's list of an Iceberg table's columns also has those that were dropped or renamed.
pub fn is_current(column: &Column) -> bool {
    column.parameters.get("iceberg.field.current").is_none_or(|value| value != "false")
}

/// The fields directly inside a type.
pub fn children(ty: &spec::Type) -> Vec<&NestedFieldRef> {
    match ty {
        spec::Type::List(list) => vec![&list.element_field],
        spec::Type::Map(map) => vec![&map.key_field, &map.value_field],
        spec::Type::Struct(fields) => fields.fields().iter().collect(),
        spec::Type::Primitive(_) | spec::Type::Variant(_) => Vec::new(),
    }
}

/// The type that queries see.
pub fn sql_type(ty: &spec::Type) -> Result<Type> {
    let lacking = |name: &dyn std::fmt::Display| {
        Error::new("NOT_SUPPORTED", format!("The Iceberg type {name} is not supported"))
    };
    let inner = |field: &NestedField| sql_type(&field.field_type).map(Arc::new);
    Ok(match ty {
        spec::Type::Primitive(primitive) => match *primitive {
            PrimitiveType::Boolean => Type::Boolean,
            PrimitiveType::Int => Type::Integer,
            PrimitiveType::Long => Type::BigInt,
            PrimitiveType::Float => Type::Real,
            PrimitiveType::Double => Type::Double,
            PrimitiveType::Decimal { precision: precision @ 1..=38, scale }
                if scale <= precision =>
            {
                Type::Decimal(precision as u8, scale as u8)
            }
            PrimitiveType::Date => Type::Date,
            PrimitiveType::Time => Type::Time(6),
            PrimitiveType::Timestamp => Type::Timestamp(6),
            PrimitiveType::Timestamptz => Type::TimestampTz(6),
            PrimitiveType::String => Type::VARCHAR,
            PrimitiveType::Uuid => Type::Uuid,
            PrimitiveType::Fixed(_) | PrimitiveType::Binary => Type::Varbinary,
            PrimitiveType::Decimal { .. }
            | PrimitiveType::TimestampNs
            | PrimitiveType::TimestamptzNs => return Err(lacking(primitive)),
        },
        spec::Type::List(list) => Type::Array(inner(&list.element_field)?),
        spec::Type::Map(map) => Type::Map(inner(&map.key_field)?, inner(&map.value_field)?),
        spec::Type::Struct(fields) => {
            let field = |field: &NestedFieldRef| {
                let name = Some(field.name.to_lowercase());
                Ok(RowField { name, ty: sql_type(&field.field_type)? })
            };
            Type::Row(fields.fields().iter().map(field).collect::<Result<_>>()?)
        }
        spec::Type::Variant(_) => return Err(lacking(&"variant")),
    })
}

/// The type of a column that stores `ty`. The fields inside it take their ids from `next_id`.
pub fn iceberg_type(ty: &Type, next_id: &mut i32) -> Result<spec::Type> {
    let lacking = || Error::new("NOT_SUPPORTED", format!("Type not supported for Iceberg: {ty}"));
    let mut field = |name: &str, ty: &Type, required: bool| {
        let id = *next_id;
        *next_id += 1;
        Ok(Arc::new(NestedField::new(id, name, iceberg_type(ty, next_id)?, required)))
    };
    Ok(spec::Type::Primitive(match ty {
        Type::Boolean => PrimitiveType::Boolean,
        Type::TinyInt | Type::SmallInt | Type::Integer => PrimitiveType::Int,
        Type::BigInt => PrimitiveType::Long,
        Type::Real => PrimitiveType::Float,
        Type::Double => PrimitiveType::Double,
        &Type::Decimal(precision, scale) => {
            PrimitiveType::Decimal { precision: precision.into(), scale: scale.into() }
        }
        Type::Varchar(_) | Type::Char(_) => PrimitiveType::String,
        Type::Varbinary => PrimitiveType::Binary,
        Type::Uuid => PrimitiveType::Uuid,
        Type::Date => PrimitiveType::Date,
        Type::Time(_) => PrimitiveType::Time,
        Type::Timestamp(_) => PrimitiveType::Timestamp,
        Type::TimestampTz(_) => PrimitiveType::Timestamptz,
        Type::Array(element) => {
            return Ok(spec::Type::List(ListType::new(field("element", element, false)?)));
        }
        Type::Map(key, value) => {
            let map = MapType::new(field("key", key, true)?, field("value", value, false)?);
            return Ok(spec::Type::Map(map));
        }
        Type::Row(fields) => {
            let named = |RowField { name, ty }: &RowField| match name {
                Some(name) => field(&name.to_lowercase(), ty, false),
                None => Err(lacking()),
            };
            let fields = fields.iter().map(named).collect::<Result<_>>()?;
            return Ok(spec::Type::Struct(StructType::new(fields)));
        }
        _ => return Err(lacking()),
    }))
}

/// A value, or NULL, as a column of type `ty` holds it. The column may have been widened since the
/// value or since `ty`. `None` if it is not of that type.
pub fn scalar(value: Option<&PrimitiveLiteral>, ty: &PrimitiveType) -> Option<ScalarValue> {
    use {PrimitiveLiteral as L, PrimitiveType as T, ScalarValue as S};
    let Some(value) = value else {
        return S::try_from(sql_type(&spec::Type::Primitive(ty.clone())).ok()?.arrow()).ok();
    };
    Some(match (value, ty) {
        (&L::Boolean(it), T::Boolean) => it.into(),
        (&L::Int(it), T::Int) => it.into(),
        (&L::Int(it), T::Long) => i64::from(it).into(),
        (&L::Long(it), T::Int) => i32::try_from(it).ok()?.into(),
        (&L::Long(it), T::Long | T::Time) => it.into(),
        (L::Float(it), T::Float) => it.0.into(),
        (L::Float(it), T::Double) => f64::from(it.0).into(),
        (L::Double(it), T::Double) => it.0.into(),
        (L::Double(it), T::Float) => (it.0 as f32).into(),
        (&L::Int128(it), &T::Decimal { precision, scale }) => {
            S::Decimal128(Some(it), precision.try_into().ok()?, scale.try_into().ok()?)
        }
        (&L::Int(it), T::Date) => S::Date32(Some(it)),
        (&L::Long(it), T::Timestamp) => S::TimestampMicrosecond(Some(it), None),
        (&L::Long(it), T::Timestamptz) => S::Decimal128(Some(zoned(it)), 38, 0),
        (L::String(it), T::String) => S::Utf8View(Some(it.clone())),
        (L::UInt128(it), T::Uuid) => S::BinaryView(Some(it.to_be_bytes().into())),
        (L::Binary(it), T::Binary | T::Fixed(_) | T::Uuid) => S::BinaryView(Some(it.clone())),
        _ => return None,
    })
}

/// The reverse of [`scalar`]. `None` for NULL too.
pub fn literal(value: &ScalarValue, ty: &PrimitiveType) -> Option<PrimitiveLiteral> {
    use {PrimitiveLiteral as L, PrimitiveType as T, ScalarValue as S};
    Some(match (value, ty) {
        (&S::Boolean(it), T::Boolean) => L::Boolean(it?),
        (&S::Int32(it), T::Int) | (&S::Date32(it), T::Date) => L::Int(it?),
        (&S::Int64(it), T::Long | T::Time) | (&S::TimestampMicrosecond(it, _), T::Timestamp) => {
            L::Long(it?)
        }
        (&S::Float32(it), T::Float) => L::Float(it?.into()),
        (&S::Float64(it), T::Double) => L::Double(it?.into()),
        (&S::Decimal128(it, _, own), &T::Decimal { scale, .. }) if own as u32 == scale => {
            L::Int128(it?)
        }
        (&S::Decimal128(it, ..), T::Timestamptz) => L::Long(instant(it?)),
        (S::Utf8View(it), T::String) => L::String(it.clone()?),
        (S::BinaryView(it), T::Uuid) => {
            L::UInt128(u128::from_be_bytes(it.as_deref()?.try_into().ok()?))
        }
        (S::BinaryView(it), T::Binary | T::Fixed(_)) => L::Binary(it.clone()?),
        _ => return None,
    })
}

/// A partition value or a bound, as Iceberg writes it for people. `ty` is the value's own.
pub fn text_of(
    transform: Transform,
    ty: &PrimitiveType,
    value: &PrimitiveLiteral,
) -> Option<String> {
    use {PrimitiveLiteral as L, PrimitiveType as T};
    let time = |micros, form| {
        Some(
            DateTime::from_timestamp_micros(micros)?
                .format(form)
                .to_string()
                .replace(".000000", ""),
        )
    };
    Some(match (transform, ty, value) {
        (Transform::Year, _, &L::Int(years)) => format!("{:04}", 1970 + i64::from(years)),
        (Transform::Month, _, &L::Int(months)) => {
            format!("{:04}-{:02}", 1970 + months.div_euclid(12), 1 + months.rem_euclid(12))
        }
        (Transform::Hour, _, &L::Int(hours)) => {
            time(i64::from(hours) * 3_600_000_000, "%Y-%m-%d-%H")?
        }
        (_, T::Date, &L::Int(days)) => NaiveDate::from_epoch_days(days)?.to_string(),
        (_, T::Time, &L::Long(micros)) => time(micros, "%T%.6f")?,
        (_, T::Timestamp, &L::Long(micros)) => time(micros, "%FT%T%.6f")?,
        (_, T::Timestamptz, &L::Long(micros)) => time(micros, "%FT%T%.6f%:z")?,
        (_, _, L::Binary(bytes)) => BASE64_STANDARD.encode(bytes),
        (_, _, &L::UInt128(bits)) => uuid::Uuid::from_u128(bits).to_string(),
        _ => scalar(Some(value), ty).and_then(|value| {
            let array = value.to_array().ok()?;
            arrow::util::display::array_value_to_string(&array, 0).ok()
        })?,
    })
}
