//! A sort key as bytes for each row, whose order is that of the rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, Rows, SortField};
use lakeyard_sql::Result;
use twox_hash::XxHash64;

/// How finely an interleaved key tells a column's values apart.
const RANK_BITS_MAX: usize = 16;

pub enum Keys {
    /// With the places of the key's columns.
    Compound(Vec<usize>),
    /// A row's place on a Z-order curve through the ranks of its values, so that each column has
    /// the same weight whatever its values are.
    Interleaved(Vec<Scale>),
}

/// A sample of one column, in order.
pub struct Scale {
    place: usize,
    sample: Vec<Box<[u8]>>,
}

/// Comparable bytes for each row, with NULL last.
pub fn comparable(arrays: &[ArrayRef]) -> Result<Rows> {
    let options = SortOptions::default().nulls_last();
    let fields =
        arrays.iter().map(|it| SortField::new_with_options(it.data_type().clone(), options));
    Ok(RowConverter::new(fields.collect())?.convert_columns(arrays)?)
}

/// The same on every machine.
pub fn hashes(array: &ArrayRef) -> Result<impl Iterator<Item = u64> + use<>> {
    let values = comparable(std::slice::from_ref(array))?;
    Ok((0..values.num_rows()).map(move |row| XxHash64::oneshot(0, values.row(row).data())))
}

impl Scale {
    pub fn new(place: usize, mut sample: Vec<Box<[u8]>>) -> Self {
        sample.sort_unstable();
        Self { place, sample }
    }

    fn rank(&self, value: &[u8], bits: usize) -> u64 {
        let below = self.sample.partition_point(|other| **other < *value) as u64;
        (below << bits) / (self.sample.len() as u64 + 1)
    }
}

impl Keys {
    pub fn of(&self, batch: &RecordBatch) -> Result<Rows> {
        let scales = match self {
            Self::Compound(places) => {
                return comparable(&Vec::from_iter(
                    places.iter().map(|at| batch.column(*at).clone()),
                ));
            }
            Self::Interleaved(scales) => scales,
        };
        let bits = RANK_BITS_MAX.min(u64::BITS as usize / scales.len());
        let mut places = vec![0_u64; batch.num_rows()];
        for (nth, scale) in scales.iter().rev().enumerate() {
            let values = comparable(&[batch.column(scale.place).clone()])?;
            for (place, value) in places.iter_mut().zip(values.iter()) {
                let rank = scale.rank(value.data(), bits);
                (0..bits).for_each(|bit| *place |= (rank >> bit & 1) << (bit * scales.len() + nth));
            }
        }
        comparable(&[Arc::new(UInt64Array::from(places))])
    }
}
