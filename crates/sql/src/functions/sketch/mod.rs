//! Functions on sketches: summaries of many values that are small, and can be stored and merged.
//! The aggregates that make them are in `aggregate`.

pub mod hyperloglog;
mod set_digest;
mod tdigest;
mod text;

use arrow::array::ArrayRef;
pub use hyperloglog::HyperLogLog;
pub use set_digest::SetDigest;
pub use tdigest::TDigest;

use super::Kernel::{Strict, Vector};
use super::Table;
use super::aggregate::Summary;
use crate::error::{Result, fail};
use crate::ops::kernel::Batch;
use crate::ops::rows::rows;
use crate::types::Sketch;
use crate::values::Value;

/// The bits that choose a bucket in the sets of `approx_set`.
pub const SET_BITS: u32 = 12;

pub(super) const TABLE: Table = &[
    ("cardinality(hyperloglog) bigint", Vector(cardinality)),
    (
        "cardinality(setdigest) bigint",
        Strict(|a| Ok(SetDigest::read(a.bytes(0))?.cardinality().into())),
    ),
    (
        "hash_counts(setdigest) map(bigint, smallint)",
        Strict(|a| {
            let counts = SetDigest::read(a.bytes(0))?.least.into_iter();
            Ok(Value::Map(
                counts.map(|(hash, count)| (hash.into(), i64::from(count).into())).collect(),
            ))
        }),
    ),
    (
        "intersection_cardinality(setdigest, setdigest) bigint",
        Strict(|a| {
            SetDigest::read(a.bytes(0))?
                .intersection_cardinality(SetDigest::read(a.bytes(1))?)
                .map(Value::Int)
        }),
    ),
    (
        "jaccard_index(setdigest, setdigest) double",
        Strict(|a| {
            Ok(SetDigest::read(a.bytes(0))?.jaccard_index(&SetDigest::read(a.bytes(1))?).into())
        }),
    ),
    ("empty_approx_set() hyperloglog", Strict(|_| Ok(bytes_of(HyperLogLog::new(SET_BITS))))),
    (
        "value_at_quantile(tdigest, double) double",
        Strict(|a| Ok(TDigest::read(a.bytes(0))?.value_at(a.float(1))?.into())),
    ),
    (
        "values_at_quantiles(tdigest, array(double)) array(double)",
        Strict(|a| {
            if !a.list(1).is_sorted_by_key(Value::float) {
                fail!(INVALID_FUNCTION_ARGUMENT, "percentiles must be sorted in increasing order");
            }
            let digest = TDigest::read(a.bytes(0))?;
            a.list(1).iter().map(|quantile| digest.value_at(quantile.float())).collect()
        }),
    ),
];

pub fn cardinality(batch: &Batch<'_>) -> Result<ArrayRef> {
    rows::<&[u8]>(batch)?.map(|set| Ok(HyperLogLog::read(set)?.cardinality()))
}

pub fn bytes_of(summary: impl Summary) -> Value<'static> {
    let mut bytes = Vec::new();
    summary.write(&mut bytes);
    bytes.into()
}

/// Casts a sketch or its bytes to a kind of sketch.
pub fn convert(bytes: &[u8], to: Sketch) -> Result<Value<'_>> {
    if to != Sketch::P4HyperLogLog {
        return Ok(bytes.into());
    }
    let mut set = HyperLogLog::read(bytes)?;
    set.make_dense();
    Ok(bytes_of(set))
}

/// The bytes that are still to be read.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}
