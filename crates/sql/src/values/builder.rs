//! Puts values into an Arrow array, and refuses those that are too large for their type.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewBuilder, BooleanArray, NullBufferBuilder, PrimitiveArray,
    StringViewBuilder, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};

use super::{Value, number};
use crate::error::{Error, Result, fail};
use crate::ops::rows::{list_array, map_array};
use crate::types::{Type, struct_fields};

/// What the arrays and maps of one batch may hold together.
pub(crate) const ELEMENTS_MAX: usize = 1 << 26;
/// What the strings of one batch may hold together.
pub(crate) const BYTES_MAX: usize = 1 << 30;

pub struct Builder {
    ty: Type,
    nulls: NullBufferBuilder,
    bytes: usize,
    data: Data,
}

enum Data {
    Bool(Vec<bool>),
    Int(Vec<i64>, i64),
    Float(Vec<f64>),
    Wide(Vec<i128>),
    Text(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    /// The lengths of the arrays or maps, and a builder for each of the type's parts.
    Nested(Vec<usize>, Vec<Builder>),
}

impl Builder {
    pub fn new(ty: &Type, rows: usize) -> Self {
        if let Some(held) = ty.held_as() {
            return Self::new(&held, rows);
        }
        let data = match ty {
            Type::Unknown | Type::Boolean => Data::Bool(Vec::with_capacity(rows)),
            Type::Real | Type::Double => Data::Float(Vec::with_capacity(rows)),
            Type::Decimal(..) => Data::Wide(Vec::with_capacity(rows)),
            _ if ty.is_packed() => Data::Wide(Vec::with_capacity(rows)),
            Type::Varchar(_) | Type::Char(_) | Type::Json => {
                Data::Text(StringViewBuilder::with_capacity(rows))
            }
            Type::Varbinary | Type::Uuid | Type::IpAddress | Type::Sketch(_) => {
                Data::Bytes(BinaryViewBuilder::with_capacity(rows))
            }
            Type::Array(_) | Type::Map(..) | Type::Row(_) => {
                Data::Nested(Vec::new(), ty.parts().iter().map(|p| Self::new(p, rows)).collect())
            }
            _ => Data::Int(Vec::with_capacity(rows), number::integer_max(ty)),
        };
        Self { ty: ty.clone(), nulls: NullBufferBuilder::new(rows), bytes: 0, data }
    }

    pub fn array<'v, 'a: 'v>(
        ty: &Type,
        values: impl IntoIterator<Item = &'v Value<'a>>,
    ) -> Result<ArrayRef> {
        let values = values.into_iter();
        let mut builder = Self::new(ty, values.size_hint().0);
        for value in values {
            builder.push(value)?;
        }
        builder.finish()
    }

    /// The plainest values are handled here, in few enough steps to be inlined.
    #[inline(always)]
    pub fn push(&mut self, value: &Value<'_>) -> Result<()> {
        match (&mut self.data, value) {
            (Data::Bool(values), Value::Bool(value)) => values.push(*value),
            (Data::Int(values, max), Value::Int(value)) if (-*max - 1..=*max).contains(value) => {
                values.push(*value);
            }
            (Data::Float(values), Value::Float(value)) => values.push(*value),
            _ => return self.push_any(value),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    fn push_any(&mut self, value: &Value<'_>) -> Result<()> {
        self.nulls.append(!value.is_null());
        match &mut self.data {
            Data::Bool(values) => values.push(value.is_true()),
            Data::Int(values, max) => {
                if !(-*max - 1..=*max).contains(&value.int()) {
                    fail!(
                        NUMERIC_VALUE_OUT_OF_RANGE,
                        "Out of range for {}: {}",
                        self.ty,
                        value.int()
                    );
                }
                values.push(value.int());
            }
            Data::Float(values) => values.push(value.float()),
            Data::Wide(values) => values.push(match (value, &self.ty) {
                (Value::Zoned(zoned), ty) => zoned.pack(ty.is_fine()),
                (_, Type::Decimal(precision, _)) => number::fit(value.exact(), *precision)
                    .ok_or_else(|| Error::out_of_range("Decimal overflow"))?,
                _ => 0,
            }),
            Data::Text(builder) if value.is_null() => builder.append_null(),
            Data::Bytes(builder) if value.is_null() => builder.append_null(),
            Data::Text(builder) => {
                grow(&mut self.bytes, value.text().len(), BYTES_MAX)?;
                builder.append_value(value.text());
            }
            Data::Bytes(builder) => {
                grow(&mut self.bytes, value.bytes().len(), BYTES_MAX)?;
                builder.append_value(value.bytes());
            }
            Data::Nested(lengths, parts) => match (&self.ty, parts.as_mut_slice()) {
                (Type::Array(_), [items]) => {
                    grow(&mut self.bytes, value.list().len(), ELEMENTS_MAX)?;
                    lengths.push(value.list().len());
                    value.list().iter().try_for_each(|item| items.push(item))?;
                }
                (Type::Map(..), [keys, values]) => {
                    grow(&mut self.bytes, value.entries().len(), ELEMENTS_MAX)?;
                    lengths.push(value.entries().len());
                    for (key, value) in value.entries() {
                        if key.is_null() {
                            fail!(INVALID_FUNCTION_ARGUMENT, "map key cannot be null");
                        }
                        keys.push(key)?;
                        values.push(value)?;
                    }
                }
                (_, fields) => {
                    for (at, field) in fields.iter_mut().enumerate() {
                        field.push(value.list().get(at).unwrap_or(&Value::Null))?;
                    }
                }
            },
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let (nulls, ty) = (self.nulls.finish(), &self.ty);
        Ok(match self.data {
            Data::Bool(values) => Arc::new(BooleanArray::new(values.into(), nulls)),
            Data::Int(values, _) => match ty {
                Type::TinyInt => primitive::<Int8Type>(narrow(values, |v| v as _), nulls, ty),
                Type::SmallInt => primitive::<Int16Type>(narrow(values, |v| v as _), nulls, ty),
                Type::Integer | Type::IntervalYearToMonth | Type::Color => {
                    primitive::<Int32Type>(narrow(values, |v| v as _), nulls, ty)
                }
                Type::Date => primitive::<Date32Type>(narrow(values, |v| v as _), nulls, ty),
                Type::Timestamp(_) => primitive::<TimestampMicrosecondType>(values, nulls, ty),
                _ => primitive::<Int64Type>(values, nulls, ty),
            },
            Data::Float(values) if *ty == Type::Real => {
                primitive::<Float32Type>(narrow(values, |v| v as _), nulls, ty)
            }
            Data::Float(values) => primitive::<Float64Type>(values, nulls, ty),
            Data::Wide(values) => primitive::<Decimal128Type>(values, nulls, ty),
            Data::Text(mut builder) => Arc::new(builder.finish()),
            Data::Bytes(mut builder) => Arc::new(builder.finish()),
            Data::Nested(lengths, parts) => {
                let mut parts = parts.into_iter().map(Self::finish).collect::<Result<Vec<_>>>()?;
                let offsets = OffsetBuffer::from_lengths(lengths);
                match ty {
                    Type::Map(..) => map_array(ty, offsets, parts, nulls)?,
                    Type::Row(fields) => {
                        Arc::new(StructArray::try_new(struct_fields(fields), parts, nulls)?)
                    }
                    _ => list_array(offsets, parts.swap_remove(0), nulls)?,
                }
            }
        })
    }
}

fn grow(used: &mut usize, more: usize, max: usize) -> Result<()> {
    *used += more;
    check_size(*used, max)
}

#[inline]
pub(crate) fn check_size(size: usize, max: usize) -> Result<()> {
    if size > max {
        fail!(EXCEEDED_FUNCTION_MEMORY_LIMIT, "The values that a function makes are too large");
    }
    Ok(())
}

fn narrow<A, B>(values: Vec<A>, convert: impl Fn(A) -> B) -> Vec<B> {
    values.into_iter().map(convert).collect()
}

fn primitive<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    ty: &Type,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.arrow()))
}
