//! Takes values out of an Arrow array, which is downcast once.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::{Array, AsArray, BinaryViewArray, BooleanArray, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};

use super::Value;
use super::time::Zoned;
use crate::error::{Error, Result};
use crate::types::Type;

pub struct Reader<'a> {
    nulls: Option<&'a NullBuffer>,
    data: Data<'a>,
}

enum Data<'a> {
    Bool(&'a BooleanArray),
    I8(&'a [i8]),
    I16(&'a [i16]),
    I32(&'a [i32]),
    I64(&'a [i64]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Decimal(&'a [i128]),
    /// With whether they count picoseconds.
    Zoned(&'a [i128], bool),
    Text(&'a StringViewArray),
    Bytes(&'a BinaryViewArray),
    List(&'a [i32], Box<Reader<'a>>),
    Map(&'a [i32], Box<[Reader<'a>; 2]>),
    Row(Vec<Reader<'a>>),
}

impl<'a> Reader<'a> {
    pub fn new(array: &'a dyn Array, ty: &Type) -> Result<Self> {
        Self::downcast(array, ty).ok_or_else(|| {
            Error::internal(format!("a column of {ty} is laid out as {}", array.data_type()))
        })
    }

    fn downcast(array: &'a dyn Array, ty: &Type) -> Option<Self> {
        fn slice<T: ArrowPrimitiveType>(array: &dyn Array) -> Option<&[T::Native]> {
            Some(array.as_primitive_opt::<T>()?.values())
        }
        let data = match ty {
            Type::Unknown | Type::Boolean => Data::Bool(array.as_boolean_opt()?),
            Type::TinyInt => Data::I8(slice::<Int8Type>(array)?),
            Type::SmallInt => Data::I16(slice::<Int16Type>(array)?),
            Type::Integer | Type::IntervalYearToMonth | Type::Color => {
                Data::I32(slice::<Int32Type>(array)?)
            }
            Type::Date => Data::I32(slice::<Date32Type>(array)?),
            Type::BigInt | Type::IntervalDayToSecond | Type::Time(..=6) => {
                Data::I64(slice::<Int64Type>(array)?)
            }
            Type::Timestamp(..=6) => Data::I64(slice::<TimestampMicrosecondType>(array)?),
            Type::Real => Data::F32(slice::<Float32Type>(array)?),
            Type::Double => Data::F64(slice::<Float64Type>(array)?),
            Type::Decimal(..) => Data::Decimal(slice::<Decimal128Type>(array)?),
            Type::Time(_) | Type::TimeTz(_) | Type::Timestamp(_) | Type::TimestampTz(_) => {
                Data::Zoned(slice::<Decimal128Type>(array)?, ty.is_fine())
            }
            Type::Varchar(_) | Type::Char(_) | Type::Json => {
                Data::Text(array.as_string_view_opt()?)
            }
            Type::Varbinary | Type::Uuid | Type::IpAddress | Type::Sketch(_) => {
                Data::Bytes(array.as_binary_view_opt()?)
            }
            Type::Array(element) => {
                let list = array.as_list_opt::<i32>()?;
                Data::List(list.value_offsets(), Box::new(Self::downcast(list.values(), element)?))
            }
            Type::Map(key, value) => {
                let map = array.as_map_opt()?;
                let parts =
                    [Self::downcast(map.keys(), key)?, Self::downcast(map.values(), value)?];
                Data::Map(map.value_offsets(), Box::new(parts))
            }
            Type::Row(fields) => {
                let columns = array.as_struct_opt()?.columns().iter().zip(fields.iter());
                Data::Row(
                    columns
                        .map(|(c, field)| Self::downcast(c, &field.ty))
                        .collect::<Option<_>>()?,
                )
            }
            _ => return Self::downcast(array, &ty.held_as()?),
        };
        Some(Self { nulls: array.nulls(), data })
    }

    /// As [`Self::get`], but overwrites an earlier row's value, which spares dropping it and keeps
    /// an array's allocation.
    #[inline(always)]
    pub fn read(&self, row: usize, slot: &mut Value<'a>) {
        match (&self.data, &mut *slot) {
            _ if self.nulls.is_some_and(|nulls| nulls.is_null(row)) => *slot = Value::Null,
            (Data::I32(values), Value::Int(old)) => *old = values[row].into(),
            (Data::I64(values), Value::Int(old)) => *old = values[row],
            (Data::F64(values), Value::Float(old)) => *old = values[row],
            (Data::Text(array), Value::Text(Cow::Borrowed(old))) => *old = (*array).value(row),
            (Data::List(offsets, items), Value::List(old)) => {
                items.read_all(offsets[row] as usize..offsets[row + 1] as usize, old);
            }
            _ => *slot = self.get(row),
        }
    }

    fn read_all(&self, rows: Range<usize>, slots: &mut Vec<Value<'a>>) {
        if slots.len() != rows.len() {
            slots.resize_with(rows.len(), Value::default);
        }
        for (row, slot) in rows.zip(slots) {
            self.read(row, slot);
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Value::Null;
        }
        let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.data {
            Data::Bool(array) => Value::Bool(array.value(row)),
            Data::I8(values) => Value::Int(values[row].into()),
            Data::I16(values) => Value::Int(values[row].into()),
            Data::I32(values) => Value::Int(values[row].into()),
            Data::I64(values) => Value::Int(values[row]),
            Data::F32(values) => Value::Float(values[row].into()),
            Data::F64(values) => Value::Float(values[row]),
            Data::Decimal(values) => Value::Decimal(values[row]),
            Data::Zoned(values, is_fine) => Value::Zoned(Zoned::unpack(values[row], *is_fine)),
            Data::Text(array) => (*array).value(row).into(),
            Data::Bytes(array) => (*array).value(row).into(),
            Data::List(offsets, items) => span(offsets).map(|at| items.get(at)).collect(),
            Data::Map(offsets, parts) => {
                Value::Map(span(offsets).map(|at| (parts[0].get(at), parts[1].get(at))).collect())
            }
            Data::Row(fields) => fields.iter().map(|field| field.get(row)).collect(),
        }
    }
}
