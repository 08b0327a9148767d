//! One value of a column, whatever its type.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::*;

pub enum Cell<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f32),
    Double(f64),
    /// The digits and the scale.
    Decimal(i128, i8),
    Text(&'a str),
    Binary(&'a [u8]),
    /// Days since 1970.
    Date(i32),
    /// Milliseconds since 1970, and the microseconds after those.
    Timestamp(i64, u16),
    /// Rows of the items.
    Array(&'a ArrayRef, Range<usize>),
    /// Rows of the keys and of the values.
    Map(&'a ArrayRef, &'a ArrayRef, Range<usize>),
    /// Its fields are in the same row.
    Struct(&'a StructArray),
}

impl<'a> Cell<'a> {
    /// `array` has the [`arrow_type`](crate::arrow_type) of some catalog type.
    #[inline]
    pub fn of(array: &'a dyn Array, row: usize) -> Self {
        fn value<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
            array.as_primitive::<T>().value(row)
        }
        let rows = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match array.data_type() {
            _ if array.is_null(row) => Self::Null,
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int8 => Self::Integer(value::<Int8Type>(array, row).into()),
            DataType::Int16 => Self::Integer(value::<Int16Type>(array, row).into()),
            DataType::Int32 => Self::Integer(value::<Int32Type>(array, row).into()),
            DataType::Int64 => Self::Integer(value::<Int64Type>(array, row)),
            DataType::Float32 => Self::Float(value::<Float32Type>(array, row)),
            DataType::Float64 => Self::Double(value::<Float64Type>(array, row)),
            &DataType::Decimal128(_, scale) => {
                Self::Decimal(value::<Decimal128Type>(array, row), scale)
            }
            DataType::Utf8View => Self::Text(array.as_string_view().value(row)),
            DataType::BinaryView => Self::Binary(array.as_binary_view().value(row)),
            DataType::Date32 => Self::Date(value::<Date32Type>(array, row)),
            DataType::Timestamp(..) => {
                let micros = value::<TimestampMicrosecondType>(array, row);
                Self::Timestamp(micros.div_euclid(1000), micros.rem_euclid(1000) as u16)
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Self::Array(list.values(), rows(list.value_offsets()))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Self::Map(map.keys(), map.values(), rows(map.value_offsets()))
            }
            DataType::Struct(_) => Self::Struct(array.as_struct()),
            other => unreachable!("no catalog type is held as {other}"),
        }
    }
}
