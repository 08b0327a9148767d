//! Rows that are too few for a file. Each commit's are one record, and all are decoded in memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lakeyard_sql::Result;
use lakeyard_tables::write::compacted;
use roaring::RoaringBitmap;

use super::BLOCK_ROWS;
use crate::{ColumnId, ColumnType, Relation, Value};

/// More than this of one statement or transaction is worth a file.
const FEW_ROWS_MAX: usize = 1024;
const FEW_BYTES_MAX: usize = 256 << 10;
/// A segment that has this much, or a block of rows, takes no more and becomes a file.
const FULL_BYTES: usize = 2 << 20;

/// A table's columns as they were when a segment was written.
#[derive(Clone)]
pub struct Columns {
    list: Arc<[(ColumnId, ColumnType)]>,
    /// Its fields are named by id.
    pub schema: SchemaRef,
}

impl Columns {
    pub fn new(list: Arc<[(ColumnId, ColumnType)]>) -> Self {
        let fields = list.iter().map(|(id, ty)| Field::new(format!("c{id}"), ty.arrow(), true));
        Self { schema: Arc::new(Schema::new(Vec::from_iter(fields))), list }
    }

    pub fn of(relation: &Relation) -> Self {
        Self::new(relation.columns.iter().map(|column| (column.id, column.ty)).collect())
    }
}

impl std::ops::Deref for Columns {
    type Target = [(ColumnId, ColumnType)];

    fn deref(&self) -> &Self::Target {
        &self.list
    }
}

#[derive(Clone)]
pub struct Held {
    pub columns: Columns,
    /// Each has over twice the rows of the next, so they are few and a row is seldom copied.
    pub batches: Vec<RecordBatch>,
    pub rows: u32,
    pub bytes: usize,
}

impl Held {
    pub fn new(columns: Columns, batches: &[RecordBatch]) -> Result<Self> {
        let batch = joined(&columns.schema, batches)?;
        let (rows, bytes) = (batch.num_rows() as u32, size_of_batch(&batch));
        Ok(Self { columns, batches: vec![batch], rows, bytes })
    }

    /// `values` has the columns of one row after another.
    pub fn from_values(columns: Columns, values: &[Value]) -> Result<Self> {
        let column = |(at, field): (usize, &Arc<Field>)| {
            Value::array(values.iter().skip(at).step_by(columns.len()), field.data_type())
        };
        let arrays = columns.schema.fields().iter().enumerate().map(column);
        let batch = RecordBatch::try_new(columns.schema.clone(), arrays.collect::<Result<_>>()?)?;
        Self::new(columns, &[batch])
    }

    pub fn values_from(&self, first: u32) -> Result<Vec<Value>> {
        let (mut values, mut skipped) = (Vec::new(), first as usize);
        for batch in &self.batches {
            for row in skipped..batch.num_rows() {
                for column in batch.columns() {
                    values.push(Value::of(column, row)?);
                }
            }
            skipped = skipped.saturating_sub(batch.num_rows());
        }
        Ok(values)
    }

    pub fn are_few(rows: usize, bytes: usize) -> bool {
        rows <= FEW_ROWS_MAX && bytes <= FEW_BYTES_MAX
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BLOCK_ROWS || self.bytes >= FULL_BYTES
    }

    pub fn takes(&self, more: &Self) -> bool {
        !self.is_full() && *self.columns == *more.columns
    }

    pub fn followed_by(&self, more: &Self) -> Result<Self> {
        let mut batches = [&self.batches[..], &more.batches].concat();
        let (mut first, mut rows) = (self.batches.len(), more.rows as usize);
        while first > 0 && batches[first - 1].num_rows() <= 2 * rows {
            first -= 1;
            rows += batches[first].num_rows();
        }
        if batches.len() - first > 1 {
            let last = joined(&self.columns.schema, &batches.split_off(first))?;
            batches.push(last);
        }
        let (rows, bytes) = (self.rows + more.rows, self.bytes + more.bytes);
        Ok(Self { columns: self.columns.clone(), batches, rows, bytes })
    }

    pub fn without(&self, deleted: &RoaringBitmap) -> Result<Self> {
        let stays = BooleanArray::from_iter((0..self.rows).map(|at| Some(!deleted.contains(at))));
        let all = concat_batches(&self.columns.schema, &self.batches)?;
        Self::new(self.columns.clone(), &[filter_record_batch(&all, &stays)?])
    }
}

/// One batch, which keeps no bytes of other rows alive.
pub fn joined(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<RecordBatch> {
    let all = concat_batches(schema, batches)?;
    let columns = all.columns().iter().map(compacted).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}

/// What its own values take, whatever buffers it shares.
pub fn bytes_of(array: &ArrayRef) -> usize {
    const VIEW_BYTES: usize = size_of::<u128>();
    match array.data_type() {
        DataType::Utf8View => {
            array.len() * VIEW_BYTES + array.as_string_view().total_buffer_bytes_used()
        }
        DataType::BinaryView => {
            array.len() * VIEW_BYTES + array.as_binary_view().total_buffer_bytes_used()
        }
        ty => array.len() * ty.primitive_width().unwrap_or(1),
    }
}

pub fn size_of_batch(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(bytes_of).sum()
}
