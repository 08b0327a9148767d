//! The lake's types as Redshift's, and back. Most lie in Arrow in the same way.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, TimestampMicrosecondType};
use lakeyard_base::HiveType;
use lakeyard_sql::{Error, Facts, Result, RowField, Type, assign_array};
use lakeyard_tables::{instant, zoned};

/// What Redshift makes of `string` and `binary`.
const STRING_BYTES: u32 = 16_383;
const BINARY_BYTES: u32 = 64_000;

/// A map is an array of keys and values, which is how queries range over it.
pub fn redshift_type(ty: &Type) -> Type {
    let field = |name: &str, ty| RowField { name: Some(name.into()), ty: redshift_type(ty) };
    match ty {
        Type::TinyInt => Type::SmallInt,
        Type::Varchar(None) => Type::Varchar(Some(STRING_BYTES)),
        Type::Uuid => Type::Varchar(Some(36)),
        Type::Varbinary => Type::Varbyte(BINARY_BYTES),
        Type::Timestamp(_) => Type::TIMESTAMP,
        Type::TimestampTz(_) => Type::Instant,
        Type::Array(item) => Type::array(redshift_type(item)),
        Type::Map(key, value) => {
            Type::array(Type::Row([field("key", key), field("value", value)].into()))
        }
        Type::Row(fields) => Type::Row(
            fields
                .iter()
                .map(|it| RowField { name: it.name.clone(), ty: redshift_type(&it.ty) })
                .collect(),
        ),
        other => other.clone(),
    }
}

/// An array of the lake's type `from`, laid out as its [`redshift_type`].
pub fn as_redshift(array: &ArrayRef, from: &Type) -> Result<ArrayRef> {
    let to = redshift_type(from);
    Ok(match (from, to.arrow()) {
        (_, layout) if layout == *array.data_type() => array.clone(),
        (Type::TimestampTz(_), _) => Arc::new(
            array.as_primitive::<Decimal128Type>().unary::<_, TimestampMicrosecondType>(instant),
        ),
        (Type::Array(item), DataType::List(field)) => {
            let list = array.as_list::<i32>();
            let items = as_redshift(list.values(), item)?;
            Arc::new(ListArray::try_new(
                field,
                list.offsets().clone(),
                items,
                list.nulls().cloned(),
            )?)
        }
        (Type::Map(key, value), DataType::List(ref field))
            if let DataType::Struct(pair) = field.data_type() =>
        {
            let map = array.as_map();
            let both = vec![as_redshift(map.keys(), key)?, as_redshift(map.values(), value)?];
            let entries = Arc::new(StructArray::try_new(pair.clone(), both, None)?);
            Arc::new(ListArray::try_new(
                field.clone(),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
            )?)
        }
        (Type::Row(own), DataType::Struct(fields)) => {
            let children = array.as_struct().columns().iter().zip(own.iter());
            let children =
                children.map(|(child, it)| as_redshift(child, &it.ty)).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields, children, array.nulls().cloned())?)
        }
        (Type::TinyInt, layout) => arrow::compute::cast(array, &layout)?,
        _ => assign_array(array, from, &to, &Facts::default())?,
    })
}

/// The way back, for a scalar type `to`.
pub fn as_stored(array: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    Ok(match to {
        Type::TimestampTz(_) => {
            let packed =
                array.as_primitive::<TimestampMicrosecondType>().unary::<_, Decimal128Type>(zoned);
            Arc::new(packed.with_data_type(to.arrow()))
        }
        Type::TinyInt => {
            let checked = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(array, &to.arrow(), &checked).map_err(|_| {
                Error::state("22003", "value out of range for the external type tinyint")
            })?
        }
        _ => array.clone(),
    })
}

/// The lake's type for a new column of Redshift's type `ty`.
pub fn lake_type(ty: &Type) -> Result<Type> {
    use Type::*;
    Ok(match ty.uncollated() {
        Varbyte(_) => Varbinary,
        Instant => TimestampTz(6),
        Unknown => Type::VARCHAR,
        Char(length @ 256..) => Varchar(Some(*length)),
        own @ (Boolean | SmallInt | Integer | BigInt | Real | Double | Decimal(..) | Varchar(_)
        | Char(_) | Date | Time(_) | Timestamp(_)) => own.clone(),
        _ => return Err(lacking(ty)),
    })
}

pub fn hive_type(ty: &Type) -> Result<HiveType> {
    match lake_type(ty)? {
        Type::Timestamp(_) => Ok(HiveType::Timestamp),
        other => other.hive().map_err(|_| lacking(ty)),
    }
}

pub fn lacking(ty: &Type) -> Error {
    Error::unsupported(format!("Writing the type {} to an external table", ty.pg_bare_name()))
}
