//! Turns a column as a Parquet or ORC file holds it into the type that the table declares.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, Fields, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use lakeyard_base::{HiveColumn, HiveType};

use crate::coerce::coerced;
use crate::error::{ErrorKind, FormatError, Result};
use crate::service::Service;
use crate::text::column::nest;
use crate::types::{arrow_type, is_text};

/// How ORC's timestamps are decoded: as seconds since 1970.
pub const NANOS_AS_DECIMAL: DataType = DataType::Decimal128(38, 9);

/// `array` with the [`arrow_type`] of `column`. What Athena would not convert is `BadData`, to
/// which the caller adds the file's name. A struct's missing fields are NULL.
pub fn conform(array: &ArrayRef, column: &HiveColumn) -> Result<ArrayRef> {
    Service::Athena.conform(array, column)
}

impl Service {
    /// [`conform`], for this service.
    pub fn conform(self, array: &ArrayRef, column: &HiveColumn) -> Result<ArrayRef> {
        convert(array, &column.ty, &column.name, Rules::File, self)
    }

    /// Like [`conform`], but integers also become doubles if each of them stays exact.
    pub fn conform_widening(self, array: &ArrayRef, column: &HiveColumn) -> Result<ArrayRef> {
        convert(array, &column.ty, &column.name, Rules::Widening, self)
    }

    /// Like [`conform`], for an `array` that already has the type which its partition declares.
    pub fn coerce(self, array: &ArrayRef, column: &HiveColumn) -> Result<ArrayRef> {
        convert(array, &column.ty, &column.name, Rules::Partition, self)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Rules {
    File,
    Widening,
    Partition,
}

pub(crate) fn exact_double(integer: i64) -> Option<f64> {
    Some(integer as f64).filter(|&double| double as i128 == integer.into())
}

fn convert(
    array: &ArrayRef,
    ty: &HiveType,
    name: &str,
    rules: Rules,
    service: Service,
) -> Result<ArrayRef> {
    use DataType as T;
    let convert =
        |array: &ArrayRef, ty: &HiveType, name: &str| convert(array, ty, name, rules, service);
    let invalid = |error| {
        ErrorKind::BadData.because(format!("A value of field {name} is no valid {ty}: {error}"))
    };
    let fitted = |array| if is_text(ty) { fit_all(array, ty, service) } else { array };
    if rules == Rules::Partition
        && let Some(array) = coerced(array, ty).map_err(invalid)?
    {
        return Ok(fitted(array));
    }
    let cast = |array: &dyn Array, to: &DataType| {
        let checked = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(array, to, &checked).map_err(invalid)
    };
    let nulls = || array.nulls().cloned();
    match (array.data_type(), ty) {
        (T::Null, _) => Ok(new_null_array(&arrow_type(ty), array.len())),
        (T::Dictionary(_, values), _) => convert(&cast(array, values)?, ty, name),
        (T::LargeList(item) | T::FixedSizeList(item, _), HiveType::Array(_)) => {
            convert(&cast(array, &T::List(item.clone()))?, ty, name)
        }
        (T::List(_), HiveType::Array(item)) => {
            let list = array.as_list::<i32>();
            nest(ty, vec![convert(list.values(), item, name)?], list.offsets().clone(), nulls())
        }
        (T::Map(..), HiveType::Map(key, value)) => {
            let map = array.as_map();
            let pair = vec![convert(map.keys(), key, name)?, convert(map.values(), value, name)?];
            nest(ty, pair, map.offsets().clone(), nulls())
        }
        (T::Struct(held), HiveType::Struct(fields)) => {
            let child = |field: &HiveColumn| match find_field(held, &field.name) {
                Some(at) => {
                    let path = format!("{name}.{}", field.name);
                    convert(array.as_struct().column(at), &field.ty, &path)
                }
                None => Ok(new_null_array(&arrow_type(&field.ty), array.len())),
            };
            let children = fields.iter().map(child).collect::<Result<_>>()?;
            nest(ty, children, OffsetBuffer::new_empty(), nulls())
        }
        (T::Timestamp(unit, _), HiveType::Timestamp) => {
            timestamps(&cast(array, &T::Int64)?, *unit, name, service)
        }
        (&NANOS_AS_DECIMAL, HiveType::Timestamp) => {
            let micros = |nanos: i128| i64::try_from(nanos.div_euclid(1000));
            let micros =
                array.as_primitive::<Decimal128Type>().try_unary::<_, Int64Type, _>(micros);
            let micros: ArrayRef = Arc::new(micros.map_err(|_| too_far(name))?);
            timestamps(&micros, TimeUnit::Microsecond, name, service)
        }
        (T::Int64, HiveType::Timestamp) => timestamps(array, TimeUnit::Millisecond, name, service),
        (held, HiveType::Double) if rules == Rules::Widening && held.is_integer() => {
            let integers = cast(array, &T::Int64)?;
            let doubles = (integers.as_primitive::<Int64Type>())
                .try_unary::<_, Float64Type, _>(|it| exact_double(it).ok_or(it));
            Ok(Arc::new(doubles.map_err(|integer| {
                let cause = format!("Field {name} is read as double, which cannot hold {integer}");
                ErrorKind::BadData.because(cause).fix("Give this file a table of its own")
            })?))
        }
        (held, _) if is_convertible(held, ty) => {
            let converted = match held {
                T::FixedSizeBinary(_) => cast(&cast(array, &T::Binary)?, &arrow_type(ty))?,
                T::Time32(_) => cast(&cast(array, &T::Int32)?, &arrow_type(ty))?,
                _ => cast(array, &arrow_type(ty))?,
            };
            Ok(fitted(converted))
        }
        (held, _) => Err(incompatible(name, held, ty)),
    }
}

pub(crate) fn incompatible(name: &str, held: &dyn std::fmt::Display, ty: &HiveType) -> FormatError {
    ErrorKind::BadData.because(format!(
        "Field {name}'s type {held} in the file is incompatible with type {ty} defined in table schema"
    ))
}

fn is_convertible(held: &DataType, ty: &HiveType) -> bool {
    use DataType as T;
    let is_bytes = held.is_string()
        || matches!(held, T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_));
    let is_int32 = held.is_integer() && !matches!(held, T::Int64 | T::UInt64);
    match ty {
        HiveType::Boolean => *held == T::Boolean,
        // Parquet stores all of these as INT32.
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int => {
            is_int32 || matches!(held, T::Time32(_))
        }
        HiveType::BigInt => held.is_integer() || matches!(held, T::Time32(_) | T::Time64(_)),
        HiveType::Float => matches!(held, T::Float16 | T::Float32),
        HiveType::Double => held.is_floating(),
        HiveType::Decimal { .. } => held.is_numeric() && !held.is_floating(),
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) | HiveType::Binary => is_bytes,
        HiveType::Date => matches!(held, T::Date32 | T::Date64 | T::Int32),
        HiveType::Timestamp | HiveType::Array(_) | HiveType::Map(..) | HiveType::Struct(_) => false,
    }
}

/// A zoned timestamp already counts in UTC, so its zone is simply dropped.
fn timestamps(counts: &ArrayRef, unit: TimeUnit, name: &str, service: Service) -> Result<ArrayRef> {
    let micros =
        counts.as_primitive::<Int64Type>().try_unary::<_, TimestampMicrosecondType, _>(|count| {
            let micros = match unit {
                TimeUnit::Second => count.checked_mul(1_000_000),
                TimeUnit::Millisecond => count.checked_mul(1000),
                TimeUnit::Microsecond => service.fit_micros(count),
                TimeUnit::Nanosecond => service.fit_micros(count.div_euclid(1000)),
            };
            micros.ok_or(())
        });
    Ok(Arc::new(micros.map_err(|()| too_far(name))?))
}

fn too_far(name: &str) -> FormatError {
    ErrorKind::BadData.because(format!("A timestamp of field {name} is out of range"))
}

fn fit_all(array: ArrayRef, ty: &HiveType, service: Service) -> ArrayRef {
    let texts = array.as_string_view();
    let changes = |text: &str| service.fit_text(text, ty).len() < text.len();
    if *ty == HiveType::String || !texts.iter().flatten().any(changes) {
        return array;
    }
    Arc::new(
        texts.iter().map(|text| Some(service.fit_text(text?, ty))).collect::<StringViewArray>(),
    )
}

/// The place of the file's field for a column or a struct's field. Letter case counts only to
/// choose between fields that differ in nothing else.
pub fn find_field(fields: &Fields, name: &str) -> Option<usize> {
    fields.iter().position(|field| field.name() == name).or_else(|| {
        let name = name.to_lowercase();
        fields.iter().position(|field| field.name().to_lowercase() == name)
    })
}

/// The Parquet and ORC libraries panic on some damaged files. This makes that an error.
pub fn guarded<T>(format: &str, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let damaged =
        || ErrorKind::BadData.because(format!("Malformed {format} file: it cannot be decoded"));
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(damaged()))
}

pub(crate) fn has_fine_timestamps(ty: &DataType) -> bool {
    match ty {
        DataType::Timestamp(unit, _) => *unit > TimeUnit::Millisecond,
        DataType::List(inner) | DataType::Map(inner, _) => has_fine_timestamps(inner.data_type()),
        DataType::Struct(fields) => {
            fields.iter().any(|field| has_fine_timestamps(field.data_type()))
        }
        _ => false,
    }
}
