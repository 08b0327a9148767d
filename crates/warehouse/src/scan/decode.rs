//! Reads the stored columns of one piece.

use std::iter::once;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use lakeyard_formats::FormatError;
use lakeyard_sql::Result;
use lakeyard_tables::from_format;
use lakeyard_tables::scan::{self, Decoded, Decoding, OpenFile, ParquetFile, Pruning};

use super::spans::fences;
use super::{Piece, TableScan};
use crate::Value;
use crate::rows::{BLOCK_ROWS, Bounds, Data, File};

/// The most that a read of one file may take through the cache.
const CACHED_ROWS_MAX: usize = 2 * BLOCK_ROWS as usize;
const CACHED_BYTES_MAX: u64 = 8 << 20;

/// A column's place in the relation, and in the segment.
type Stored = (usize, usize);

pub fn suits_cache(file: &File, rows: &Range<u32>) -> bool {
    let bytes = file.facts.decoded_bytes * rows.len() as u64 / u64::from(file.facts.rows.max(1));
    rows.len() <= CACHED_ROWS_MAX && bytes <= CACHED_BYTES_MAX
}

/// Files hold their columns in the table's types.
struct AsStored {
    name: String,
    has_nan: bool,
}

impl scan::FileColumn for AsStored {
    fn name(&self) -> &str {
        &self.name
    }

    fn convert(&self, array: &ArrayRef) -> Result<ArrayRef, FormatError> {
        Ok(array.clone())
    }

    /// Parquet's bounds leave NaN out, which is greater than all numbers here.
    fn keeps_order(&self) -> bool {
        !self.has_nan
    }
}

fn decoded(columns: Vec<ArrayRef>, first: u32, rows: usize) -> Decoded {
    Decoded {
        columns,
        positions: Vec::from_iter(once(first.into()..u64::from(first) + rows as u64)),
    }
}

fn blocks(rows: Range<u32>) -> impl Iterator<Item = Range<u32>> {
    let end = rows.end;
    rows.step_by(BLOCK_ROWS as usize).map(move |first| first..end.min(first + BLOCK_ROWS))
}

impl TableScan {
    pub(super) fn decode(&self, piece: &Piece, stored: &[Stored]) -> Result<Decoding> {
        let Piece { segment, rows, is_cached, .. } = piece;
        let ready: Vec<_> = match &segment.data {
            _ if stored.is_empty() => {
                blocks(rows.clone()).map(|it| decoded(Vec::new(), it.start, it.len())).collect()
            }
            Data::Held(held) => {
                let mut next = 0;
                let batches = held.batches.iter().map(|batch| {
                    let columns = stored.iter().map(|(_, at)| batch.column(*at).clone()).collect();
                    let end = next + batch.num_rows() as u32;
                    decoded(columns, std::mem::replace(&mut next, end), batch.num_rows())
                });
                batches.collect()
            }
            Data::File(file) if *is_cached => {
                let read = |block| self.cached_block(piece, file, stored, block);
                blocks(rows.clone()).map(read).collect::<Result<_>>()?
            }
            Data::File(file) => {
                let pruning =
                    self.pruning.get_or_init(|| Pruning::new(&self.filters, &self.schema));
                return self.read_file(file, stored, rows, pruning.clone());
            }
        };
        Ok(Box::new(ready.into_iter().map(Ok)))
    }

    fn read_file(
        &self,
        file: &File,
        stored: &[Stored],
        rows: &Range<u32>,
        pruning: Option<Pruning>,
    ) -> Result<Decoding> {
        let source = OpenFile::new(self.relation.name.as_str().into(), file.body.clone());
        let mut parquet = ParquetFile::open(source, &self.reading.shared).map_err(from_format)?;
        let is_nan = |bound: &Value| matches!(bound, Value::Float(number) if number.is_nan());
        for &(column, root) in stored {
            let bounds = file.facts.columns[root].bounds.as_ref();
            let has_nan = bounds.is_some_and(|Bounds(a, b)| is_nan(a) || is_nan(b));
            let column = AsStored { name: self.relation.columns[column].name.clone(), has_nan };
            parquet.columns.push(scan::Held { root, column: Arc::new(column) });
        }
        Ok(parquet.read_rows(rows.start.into()..rows.end.into(), pruning))
    }

    /// Of a file that is sorted by a column with a span, only the rows in that span.
    fn cached_block(
        &self,
        piece: &Piece,
        file: &File,
        stored: &[Stored],
        rows: Range<u32>,
    ) -> Result<Decoded> {
        let cache = &self.reading.blocks.0;
        let key = |(_, place): &Stored| (file.serial, *place, rows.start / BLOCK_ROWS);
        let mut columns = Vec::from_iter(stored.iter().map(|column| cache.get(&key(column))));
        let missing = Vec::from_iter((0..stored.len()).filter(|at| columns[*at].is_none()));
        if !missing.is_empty() {
            let wanted = Vec::from_iter(missing.iter().map(|at| stored[*at]));
            let parts = self.read_file(file, &wanted, &rows, None)?;
            let parts = parts.collect::<Result<Vec<_>, _>>().map_err(from_format)?;
            for (nth, at) in missing.into_iter().enumerate() {
                let parts = Vec::from_iter(parts.iter().map(|part| part.columns[nth].as_ref()));
                cache.insert(key(&stored[at]), columns[at].insert(concat(&parts)?).clone());
            }
        }
        let columns = Vec::from_iter(columns.into_iter().flatten());
        for span in &self.spans {
            if fences(&piece.segment, &self.relation.columns[span.column]).is_some()
                && let Some(at) = stored.iter().position(|(column, _)| *column == span.column)
            {
                let passing = span.rows_of_sorted(&columns[at])?;
                let columns = columns.iter().map(|it| it.slice(passing.start, passing.len()));
                let first = rows.start + passing.start as u32;
                return Ok(decoded(columns.collect(), first, passing.len()));
            }
        }
        Ok(decoded(columns, rows.start, rows.len()))
    }
}
