//! The one Arrow layout of each catalog type.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use lakeyard_base::{HiveColumn, HiveType};

use crate::error::{ErrorKind, Result};

/// Timestamps are microseconds without a zone. For Athena they hold whole milliseconds.
pub fn arrow_type(ty: &HiveType) -> DataType {
    match ty {
        HiveType::Boolean => DataType::Boolean,
        HiveType::TinyInt => DataType::Int8,
        HiveType::SmallInt => DataType::Int16,
        HiveType::Int => DataType::Int32,
        HiveType::BigInt => DataType::Int64,
        HiveType::Float => DataType::Float32,
        HiveType::Double => DataType::Float64,
        HiveType::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => DataType::Utf8View,
        HiveType::Binary => DataType::BinaryView,
        HiveType::Date => DataType::Date32,
        HiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        HiveType::Array(item) => DataType::List(item_field(item)),
        HiveType::Map(key, value) => DataType::Map(entries_field(entry_fields(key, value)), false),
        HiveType::Struct(fields) => DataType::Struct(struct_fields(fields)),
    }
}

/// Nullable fields with lower-case names.
pub fn arrow_schema(columns: &[HiveColumn]) -> SchemaRef {
    Arc::new(Schema::new(struct_fields(columns)))
}

pub(crate) fn item_field(item: &HiveType) -> FieldRef {
    Arc::new(Field::new("item", arrow_type(item), true))
}

pub(crate) fn entry_fields(key: &HiveType, value: &HiveType) -> Fields {
    let key = Field::new("key", arrow_type(key), false);
    Fields::from(vec![key, Field::new("value", arrow_type(value), true)])
}

pub(crate) fn entries_field(fields: Fields) -> FieldRef {
    Arc::new(Field::new("entries", DataType::Struct(fields), false))
}

pub(crate) fn struct_fields(fields: &[HiveColumn]) -> Fields {
    let field = |HiveColumn { name, ty }: &_| Field::new(name.to_lowercase(), arrow_type(ty), true);
    fields.iter().map(field).collect()
}

pub(crate) fn is_nested(ty: &HiveType) -> bool {
    matches!(ty, HiveType::Array(_) | HiveType::Map(..) | HiveType::Struct(_))
}

pub(crate) fn is_integer(ty: &HiveType) -> bool {
    matches!(ty, HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt)
}

pub(crate) fn is_text(ty: &HiveType) -> bool {
    matches!(ty, HiveType::String | HiveType::Varchar(_) | HiveType::Char(_))
}

/// A file's fields as the catalog would declare them, with lower-case names.
pub(crate) fn hive_columns(fields: &Fields) -> Result<Vec<HiveColumn>> {
    let column =
        |field: &FieldRef| Ok(HiveColumn::new(field.name().to_lowercase(), hive_type(field)?));
    fields.iter().map(column).collect()
}

fn hive_type(field: &Field) -> Result<HiveType> {
    use DataType as T;
    let inner = |field: &Field| hive_type(field).map(Box::new);
    let unsupported = || {
        let (name, ty) = (field.name(), field.data_type());
        ErrorKind::Unsupported.because(format!("Field {name}'s type {ty} is not supported"))
    };
    Ok(match field.data_type() {
        T::Boolean => HiveType::Boolean,
        T::Int8 => HiveType::TinyInt,
        T::Int16 | T::UInt8 => HiveType::SmallInt,
        T::Int32 | T::UInt16 | T::Time32(_) => HiveType::Int,
        T::Int64 | T::UInt32 | T::Time64(_) => HiveType::BigInt,
        T::UInt64 => HiveType::Decimal { precision: 20, scale: 0 },
        T::Float16 | T::Float32 => HiveType::Float,
        T::Float64 => HiveType::Double,
        &T::Decimal128(precision, scale @ 0..) | &T::Decimal256(precision @ ..=38, scale @ 0..) => {
            HiveType::Decimal { precision, scale: scale as u8 }
        }
        T::Utf8 | T::Utf8View | T::Null => HiveType::String,
        T::Binary | T::BinaryView | T::FixedSizeBinary(_) => HiveType::Binary,
        T::Date32 => HiveType::Date,
        T::Timestamp(..) => HiveType::Timestamp,
        T::List(item) => HiveType::Array(inner(item)?),
        T::Struct(fields) => HiveType::Struct(hive_columns(fields)?),
        T::Map(entries, _) => match entries.data_type() {
            T::Struct(pair) if pair.len() == 2 => HiveType::Map(inner(&pair[0])?, inner(&pair[1])?),
            _ => return Err(unsupported()),
        },
        _ => return Err(unsupported()),
    })
}

/// A batch that has its number of rows even if it has no columns.
pub fn batch_of(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}
