//! A Parquet file, and what its record says of it so that a scan need not open it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, downcast_primitive_array};
use arrow::compute::{max, max_boolean, max_string_view, min, min_boolean, min_string_view};
use arrow::datatypes::DataType;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use lakeyard_sql::{Error, Result};
use lakeyard_store::Body;
use serde::{Deserialize, Serialize};

use crate::{ColumnId, SortKey, Value};

/// The rows of a page, of a fence and of a record of deleted positions. Stored data depends on it.
pub const BLOCK_ROWS: u32 = 8192;
/// Longer text is cut in bounds.
const BOUND_BYTES_MAX: usize = 64;

pub struct File {
    pub body: Body,
    pub facts: Facts,
    /// Tells it from all other files while this process runs.
    pub serial: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    pub rows: u32,
    /// What the rows take in memory.
    pub decoded_bytes: u64,
    /// In the file's order.
    pub columns: Vec<FileColumn>,
    /// Of columns that it gained when it was moved to this table.
    pub constants: Vec<(ColumnId, Value)>,
    pub order: Option<Order>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileColumn {
    /// 0 for a column that was left behind in another table.
    pub id: ColumnId,
    pub bytes: u64,
    pub bounds: Option<Bounds>,
}

/// How the rows of a file are sorted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub key: SortKey,
    /// Files of one run lie on one curve of an interleaved key.
    pub run: u64,
    /// The first and the last row's values of a compound key.
    pub first: Vec<Value>,
    pub last: Vec<Value>,
    /// For each block, the bounds of a compound key's first column. Here NULL counts, as greatest.
    pub fences: Vec<Bounds>,
}

/// The least and the greatest value. Both are NULL if there is none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bounds(pub Value, pub Value);

impl File {
    pub fn new(body: Body, facts: Facts) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Self { body, facts, serial: SERIALS.fetch_add(1, Relaxed) }
    }
}

impl Bounds {
    /// Long text gives way to shorter text further out.
    pub fn new(least: Value, greatest: Value) -> Self {
        let cut = |value, end: &[u8]| match value {
            Value::Bytes(text) if text.len() > BOUND_BYTES_MAX => {
                Value::Bytes([&text[..BOUND_BYTES_MAX], end].concat().into())
            }
            value => value,
        };
        // No byte of UTF-8 is as great as 0xff.
        Self(cut(least, &[]), cut(greatest, &[0xff]))
    }

    pub fn of(array: &ArrayRef) -> Result<Self> {
        let text = |it: Option<&str>| {
            it.map_or(Value::Null, |text| Value::Bytes(Bytes::copy_from_slice(text.as_bytes())))
        };
        let truth = |it: Option<bool>| it.map_or(Value::Null, |truth| Value::Int(truth.into()));
        let (least, greatest) = downcast_primitive_array!(
            array => (primitive(array, min(array))?, primitive(array, max(array))?),
            DataType::Utf8View => {
                let array = array.as_string_view();
                (text(min_string_view(array)), text(max_string_view(array)))
            }
            DataType::Boolean => {
                (truth(min_boolean(array.as_boolean())), truth(max_boolean(array.as_boolean())))
            }
            other => return Err(Error::internal(format!("{other} has no bounds"))),
        );
        Ok(Self::new(least, greatest))
    }

    pub fn include(&mut self, other: &Self) {
        if other.0 < self.0 {
            self.0 = other.0.clone();
        }
        if self.1.is_null() || (!other.1.is_null() && other.1 > self.1) {
            self.1 = other.1.clone();
        }
    }
}

fn primitive<T: arrow::datatypes::ArrowPrimitiveType>(
    array: &arrow::array::PrimitiveArray<T>,
    value: Option<T::Native>,
) -> Result<Value> {
    let scalar = ScalarValue::new_primitive::<T>(value, array.data_type())?;
    Value::of_scalar(scalar).ok_or_else(|| Error::internal("a value cannot be stored"))
}
