//! Loops over rows whose arguments are plain Rust values, for kernels that NULL makes NULL.
//!
//! `rows::<(&str, i64)>(batch)?.map(|(text, count)| ..)` compiles to one loop with no `Value` in
//! it. Use it where the work on a row is small, and `Batch::map_rows` elsewhere.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, BooleanBuilder, Float64Builder,
    Int64Builder, ListArray, MapArray, NullBufferBuilder, StringViewArray, StringViewBuilder,
    StructArray, UInt32Builder,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};

use super::kernel::Batch;
use super::vector::primitive;
use crate::error::{Error, Result};
use crate::types::{Type, entries_field, entry_fields};
use crate::values::time::{DAY, Zoned};
use crate::values::{BYTES_MAX, ELEMENTS_MAX, check_size};

/// What an argument, or a tuple of them, is read as.
pub trait Operand<'a>: Sized {
    type Column;
    fn column(batch: &'a Batch<'_>, at: usize) -> Result<Self::Column>;
    fn get(column: &Self::Column, row: usize) -> Self;
}

/// An argument's values, and the mask that turns a row into its place among them.
pub struct Column<T>(T, usize);

fn column<'a, T>(
    batch: &'a Batch<'_>,
    at: usize,
    read: impl FnOnce(&'a ArrayRef) -> Result<T>,
) -> Result<Column<T>> {
    let input = &batch.inputs[at];
    Ok(Column(read(&input.array)?, if input.is_constant { 0 } else { usize::MAX }))
}

fn unexpected(array: &dyn Array) -> Error {
    Error::internal(format!("a kernel did not expect {}", array.data_type()))
}

/// The numbers of any type that is held as a whole number.
pub fn integers(array: &dyn Array) -> Result<Cow<'_, [i64]>> {
    fn widened<T: Copy + Into<i64>>(values: &[T]) -> Cow<'static, [i64]> {
        values.iter().map(|value| (*value).into()).collect()
    }
    Ok(match array.data_type() {
        DataType::Int8 => widened(primitive::<Int8Type>(array)?.values()),
        DataType::Int16 => widened(primitive::<Int16Type>(array)?.values()),
        DataType::Int32 => widened(primitive::<Int32Type>(array)?.values()),
        DataType::Date32 => widened(primitive::<Date32Type>(array)?.values()),
        DataType::Int64 => Cow::Borrowed(primitive::<Int64Type>(array)?.values()),
        _ => Cow::Borrowed(primitive::<TimestampMicrosecondType>(array)?.values()),
    })
}

pub fn floats(array: &dyn Array) -> Result<Cow<'_, [f64]>> {
    Ok(match array.as_primitive_opt::<Float32Type>() {
        Some(reals) => reals.values().iter().map(|real| f64::from(*real)).collect(),
        None => Cow::Borrowed(primitive::<Float64Type>(array)?.values()),
    })
}

/// The offsets of arrays or maps, and the elements or entries that they point into.
pub fn nested(array: &dyn Array) -> Result<(&[i32], &dyn Array)> {
    match (array.as_list_opt::<i32>(), array.as_map_opt()) {
        (Some(list), _) => Ok((list.value_offsets(), list.values())),
        (_, Some(map)) => Ok((map.value_offsets(), map.entries())),
        _ => Err(unexpected(array)),
    }
}

macro_rules! operand {
    ($ty:ty, $values:ty, $read:expr, |$from:ident, $at:ident| $get:expr) => {
        impl<'a> Operand<'a> for $ty {
            type Column = Column<$values>;

            fn column(batch: &'a Batch<'_>, at: usize) -> Result<Self::Column> {
                column(batch, at, $read)
            }

            #[inline(always)]
            fn get(Column($from, mask): &Self::Column, row: usize) -> Self {
                let $at = row & mask;
                $get
            }
        }
    };
}
operand!(i64, Cow<'a, [i64]>, |array| integers(array), |values, at| values[at]);
operand!(f64, Cow<'a, [f64]>, |array| floats(array), |values, at| values[at]);
operand!(
    &'a str,
    &'a StringViewArray,
    |array| array.as_string_view_opt().ok_or_else(|| unexpected(array)),
    |texts, at| (*texts).value(at)
);
operand!(
    &'a [u8],
    &'a BinaryViewArray,
    |array| array.as_binary_view_opt().ok_or_else(|| unexpected(array)),
    |bytes, at| (*bytes).value(at)
);
// Where an array's elements or a map's entries lie.
operand!(Range<usize>, &'a [i32], |array| Ok(nested(array)?.0), |offsets, at| {
    offsets[at] as usize..offsets[at + 1] as usize
});
// Where a value of any type lies in its argument.
operand!(usize, (), |_| Ok(()), |_none, at| at);

pub enum Instants<'a> {
    /// With whether they count picoseconds.
    Zoned(&'a [i128], bool),
    /// With the microseconds in one of their units.
    Plain(Cow<'a, [i64]>, i64),
}

impl<'a> Operand<'a> for Zoned {
    type Column = Column<Instants<'a>>;

    fn column(batch: &'a Batch<'_>, at: usize) -> Result<Self::Column> {
        let ty = &batch.types[at];
        column(batch, at, |array| {
            Ok(match array.as_primitive_opt::<Decimal128Type>() {
                Some(packed) => Instants::Zoned(packed.values(), ty.is_fine()),
                None => Instants::Plain(integers(array)?, if *ty == Type::Date { DAY } else { 1 }),
            })
        })
    }

    #[inline(always)]
    fn get(Column(instants, mask): &Self::Column, row: usize) -> Self {
        match instants {
            Instants::Zoned(packed, is_fine) => Self::unpack(packed[row & mask], *is_fine),
            Instants::Plain(counts, unit) => Self::utc(counts[row & mask].saturating_mul(*unit)),
        }
    }
}

/// An argument that the call may leave out.
impl<'a, T: Operand<'a>> Operand<'a> for Option<T> {
    type Column = Option<T::Column>;

    fn column(batch: &'a Batch<'_>, at: usize) -> Result<Self::Column> {
        (at < batch.inputs.len()).then(|| T::column(batch, at)).transpose()
    }

    #[inline(always)]
    fn get(column: &Self::Column, row: usize) -> Self {
        column.as_ref().map(|column| T::get(column, row))
    }
}

/// The row's own number, for a kernel that reads some of its arguments itself.
pub struct Row(pub usize);

impl Operand<'_> for Row {
    type Column = ();

    fn column(_: &Batch<'_>, _: usize) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn get((): &(), row: usize) -> Self {
        Self(row)
    }
}

macro_rules! tuple {
    ($($part:ident $at:tt),+) => {
        impl<'a, $($part: Operand<'a>),+> Operand<'a> for ($($part),+) {
            type Column = ($($part::Column),+);

            fn column(batch: &'a Batch<'_>, at: usize) -> Result<Self::Column> {
                Ok(($($part::column(batch, at + $at)?),+))
            }

            #[inline(always)]
            fn get(column: &Self::Column, row: usize) -> Self {
                ($($part::get(&column.$at, row)),+)
            }
        }
    };
}
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);

/// What a row's result is made as.
pub trait Cell {
    type Builder;
    fn builder(rows: usize) -> Self::Builder;
    fn push(self, builder: &mut Self::Builder) -> Result<()>;
    fn push_null(builder: &mut Self::Builder);
    fn finish(builder: Self::Builder) -> ArrayRef;
}

macro_rules! cell {
    ($ty:ty, $builder:ty, |$value:ident| $stored:expr, $bytes:expr) => {
        impl Cell for $ty {
            /// With the bytes of the strings in it.
            type Builder = ($builder, usize);

            fn builder(rows: usize) -> Self::Builder {
                (<$builder>::with_capacity(rows), 0)
            }

            #[inline(always)]
            fn push(self, (builder, bytes): &mut Self::Builder) -> Result<()> {
                let $value = self;
                if $bytes > 0 {
                    *bytes += $bytes;
                    check_size(*bytes, BYTES_MAX)?;
                }
                builder.append_value($stored);
                Ok(())
            }

            fn push_null((builder, _): &mut Self::Builder) {
                builder.append_null();
            }

            fn finish((mut builder, _): Self::Builder) -> ArrayRef {
                Arc::new(builder.finish())
            }
        }
    };
}
cell!(bool, BooleanBuilder, |truth| truth, 0);
cell!(i64, Int64Builder, |integer| integer, 0);
cell!(f64, Float64Builder, |float| float, 0);
cell!(usize, UInt32Builder, |place| place as u32, 0);
cell!(&str, StringViewBuilder, |text| text, text.len());
cell!(Cow<'_, str>, StringViewBuilder, |text| &text, text.len());
cell!(&[u8], BinaryViewBuilder, |bytes| bytes, bytes.len());

impl<T: Cell> Cell for Option<T> {
    type Builder = T::Builder;

    fn builder(rows: usize) -> Self::Builder {
        T::builder(rows)
    }

    #[inline(always)]
    fn push(self, builder: &mut Self::Builder) -> Result<()> {
        match self {
            Some(value) => value.push(builder)?,
            None => T::push_null(builder),
        }
        Ok(())
    }

    fn push_null(builder: &mut Self::Builder) {
        T::push_null(builder);
    }

    fn finish(builder: Self::Builder) -> ArrayRef {
        T::finish(builder)
    }
}

pub struct Rows<'a, A: Operand<'a>> {
    batch: &'a Batch<'a>,
    columns: A::Column,
    nulls: Option<NullBuffer>,
}

pub fn rows<'a, A: Operand<'a>>(batch: &'a Batch<'a>) -> Result<Rows<'a, A>> {
    let mut nulls = None;
    for input in batch.inputs.iter().filter(|input| input.array.null_count() > 0) {
        let all = input.is_constant.then(|| NullBuffer::new_null(batch.rows));
        nulls = NullBuffer::union(nulls.as_ref(), all.as_ref().or(input.array.nulls()));
    }
    Ok(Rows { batch, columns: A::column(batch, 0)?, nulls })
}

impl<'a, A: Operand<'a>> Rows<'a, A> {
    /// Calls `visit` for each row that has all its arguments, and `skip` for the others.
    #[inline(always)]
    fn each<S>(
        &self,
        state: &mut S,
        mut visit: impl FnMut(A, &mut S) -> Result<()>,
        skip: impl Fn(&mut S),
    ) -> Result<()> {
        for row in 0..self.batch.rows {
            if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                skip(state);
            } else if let Err(error) = visit(A::get(&self.columns, row), state) {
                if !(self.batch.is_tolerant && error.is_about_a_value()) {
                    return Err(error);
                }
                skip(state);
            }
        }
        Ok(())
    }

    /// As [`Self::map`], whatever type the call returns.
    pub fn collect<C: Cell>(&self, mut compute: impl FnMut(A) -> Result<C>) -> Result<ArrayRef> {
        let mut results = C::builder(self.batch.rows);
        self.each(&mut results, |args, results| compute(args)?.push(results), C::push_null)?;
        Ok(C::finish(results))
    }

    pub fn map<C: Cell>(&self, compute: impl FnMut(A) -> Result<C>) -> Result<ArrayRef> {
        narrowed(self.collect(compute)?, self.batch.returns)
    }

    /// For text, which `write` appends to an empty buffer.
    pub fn write(&self, mut write: impl FnMut(A, &mut String) -> Result<()>) -> Result<ArrayRef> {
        self.write_or_null(|args, out| write(args, out).map(|()| true))
    }

    /// As [`Self::write`], but false makes the result NULL.
    pub fn write_or_null(
        &self,
        mut write: impl FnMut(A, &mut String) -> Result<bool>,
    ) -> Result<ArrayRef> {
        let (mut results, mut buffer) = (<&str>::builder(self.batch.rows), String::new());
        let visit = |args, results: &mut _| {
            buffer.clear();
            write(args, &mut buffer)?.then_some(buffer.as_str()).push(results)
        };
        self.each(&mut results, visit, <&str>::push_null)?;
        Ok(<&str>::finish(results))
    }

    /// For one of `values`, which `choose` gives the place of.
    pub fn pick(
        &self,
        values: &dyn Array,
        choose: impl FnMut(A) -> Result<Option<usize>>,
    ) -> Result<ArrayRef> {
        Ok(take(values, &self.collect(choose)?, None)?)
    }

    /// For arrays, whose elements `list` appends to an empty buffer.
    pub fn lists<C: Cell>(
        &self,
        list: impl FnMut(A, &mut Vec<C>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (offsets, elements, nulls) = self.collect_lists(list)?;
        list_array(offsets, narrowed(elements, self.batch.returns.part(0))?, nulls)
    }

    /// For arrays of some of `values`, whose places `list` appends to an empty buffer.
    pub fn pick_lists(
        &self,
        values: &dyn Array,
        list: impl FnMut(A, &mut Vec<usize>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (offsets, places, nulls) = self.collect_lists(list)?;
        list_array(offsets, take(values, &places, None)?, nulls)
    }

    fn collect_lists<C: Cell>(
        &self,
        mut list: impl FnMut(A, &mut Vec<C>) -> Result<()>,
    ) -> Result<(OffsetBuffer<i32>, ArrayRef, Option<NullBuffer>)> {
        let rows = self.batch.rows;
        let (mut elements, mut buffer, mut count) = (C::builder(rows), Vec::new(), 0);
        let mut shape = (Vec::with_capacity(rows), NullBufferBuilder::new(rows));
        let visit = |args, (lengths, nulls): &mut (Vec<usize>, NullBufferBuilder)| {
            buffer.clear();
            list(args, &mut buffer)?;
            count += buffer.len();
            check_size(count, ELEMENTS_MAX)?;
            lengths.push(buffer.len());
            nulls.append_non_null();
            buffer.drain(..).try_for_each(|element| element.push(&mut elements))
        };
        self.each(&mut shape, visit, |(lengths, nulls)| {
            lengths.push(0);
            nulls.append_null();
        })?;
        Ok((OffsetBuffer::from_lengths(shape.0), C::finish(elements), shape.1.finish()))
    }
}

pub fn list_array(
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let field = Field::new_list_field(elements.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(field.into(), offsets, elements, nulls)?))
}

/// `columns` are the keys and the values.
pub fn map_array(
    ty: &Type,
    offsets: OffsetBuffer<i32>,
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (key, value) = (ty.part(0), ty.part(1));
    let entries = StructArray::try_new(entry_fields(key, value), columns, None)?;
    Ok(Arc::new(MapArray::try_new(entries_field(key, value), offsets, entries, nulls, false)?))
}

/// Whole numbers and floats are made in 64 bits, whatever their type.
fn narrowed(array: ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let wanted = ty.arrow();
    if *array.data_type() == wanted {
        return Ok(array);
    }
    cast_with_options(&array, &wanted, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|_| Error::out_of_range(format!("Out of range for {ty}")))
}
