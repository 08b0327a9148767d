//! Which slice a row is in. That is computed: slices are not stored apart.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array};
use lakeyard_sql::Result;

use crate::rows::Rows;
use crate::write::hashes;
use crate::{Distribution, Relation};

pub const SLICES: usize = 4;
/// The hidden column with each row's slice.
pub const SLICE: &str = "$slice";
/// DISTSTYLE AUTO is ALL below this many rows, and then EVEN.
const AUTO_ALL_ROWS: u64 = 1_000_000;

/// Never `Auto`, but what that is at this size.
pub fn distribution(relation: &Relation, rows: &Rows) -> Distribution {
    let count = || rows.segments.values().map(|it| u64::from(it.rows())).sum::<u64>();
    match relation.table.as_ref().map_or(Distribution::All, |table| table.distribution) {
        Distribution::Auto if count() < AUTO_ALL_ROWS => Distribution::All,
        Distribution::Auto => Distribution::Even,
        chosen => chosen,
    }
}

/// `numbers` are the hashes of the rows' keys, or their places in the table.
pub fn slices(numbers: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(numbers.map(|number| (number % SLICES as u64) as i32)))
}

pub fn slices_of_keys(keys: &ArrayRef) -> Result<ArrayRef> {
    hashes(keys).map(slices)
}
