//! Statistics of columns, for the join planner and the system views.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use lakeyard_base::UnixMillis;
use lakeyard_sql::Result;
use lakeyard_tables::write::{cores, in_parallel};
use serde::{Deserialize, Serialize};

use crate::rows::bytes_of;
use crate::scan::TableScan;
use crate::write::hashes;
use crate::{ColumnId, LockMode, Oid, Transaction};

/// Up to this many distinct values are counted exactly. More are off by about 2%.
const HASHES_KEPT: usize = 2048;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableStatistics {
    pub analyzed_at: UnixMillis,
    pub rows: u64,
    /// How many rows had ever come or gone by then.
    pub changes: u64,
    pub columns: BTreeMap<ColumnId, ColumnStatistics>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ColumnStatistics {
    pub null_share: f64,
    pub distinct: u64,
    pub average_bytes: u32,
}

#[derive(Clone, Default)]
struct Tally {
    nulls: u64,
    bytes: u64,
    /// The least hashes of the values. The more values there are, the closer these lie.
    least: BTreeSet<u64>,
}

impl Tally {
    fn add(&mut self, array: &ArrayRef) -> Result<()> {
        self.nulls += array.null_count() as u64;
        self.bytes += match array.data_type() {
            DataType::Utf8View => array.as_string_view().iter().flatten().map(str::len).sum(),
            DataType::BinaryView => array.as_binary_view().iter().flatten().map(<[u8]>::len).sum(),
            _ => bytes_of(array) / array.len().max(1) * (array.len() - array.null_count()),
        } as u64;
        let hashes = hashes(array)?.enumerate().filter(|(row, _)| array.is_valid(*row));
        self.keep(hashes.map(|(_, hash)| hash));
        Ok(())
    }

    fn keep(&mut self, hashes: impl IntoIterator<Item = u64>) {
        let mut bound = self.bound();
        for hash in hashes {
            if hash < bound && self.least.insert(hash) && self.least.len() > HASHES_KEPT {
                self.least.pop_last();
                bound = self.bound();
            }
        }
    }

    fn bound(&self) -> u64 {
        self.least.last().filter(|_| self.least.len() == HASHES_KEPT).map_or(u64::MAX, |it| *it)
    }

    fn finish(self, rows: u64) -> ColumnStatistics {
        let values = rows - self.nulls;
        let distinct = self.least.len() as f64 * (u64::MAX as f64 / self.bound() as f64);
        ColumnStatistics {
            null_share: self.nulls as f64 / rows.max(1) as f64,
            distinct: values.min(distinct as u64),
            average_bytes: (self.bytes / values.max(1)) as u32,
        }
    }
}

async fn tally(mut batches: SendableRecordBatchStream) -> Result<Vec<Tally>> {
    let mut tallies = vec![Tally::default(); batches.schema().fields().len()];
    while let Some(batch) = batches.try_next().await? {
        tallies.iter_mut().zip(batch.columns()).try_for_each(|(tally, array)| tally.add(array))?;
    }
    Ok(tallies)
}

impl Transaction {
    pub fn statistics(&self, table: Oid) -> Option<Arc<TableStatistics>> {
        self.glance(table)?.statistics
    }

    /// Does nothing and gives false if the columns have statistics, and less than the threshold of
    /// the rows have changed since.
    pub async fn analyze(
        &self,
        table: Oid,
        columns: Option<&[ColumnId]>,
        threshold_percent: f64,
    ) -> Result<bool> {
        let relation = self.locked(table, LockMode::Read).await?;
        let rows = self.work(|work| work.view(table))?;
        let is_wanted =
            |at: &usize| columns.is_none_or(|it| it.contains(&relation.columns[*at].id));
        let places = Vec::from_iter((0..relation.columns.len()).filter(is_wanted));
        let ids = Vec::from_iter(places.iter().map(|at| relation.columns[*at].id));
        let mut known = rows.statistics.as_ref().map(|it| it.columns.clone()).unwrap_or_default();
        if ids.iter().all(|id| known.contains_key(id))
            && rows.unanalyzed_percent() < threshold_percent
        {
            return Ok(false);
        }
        let scan = TableScan::of(&self.connection().0.window.reading, &relation, places);
        let streams = scan.over(rows.segments.values(), cores()).streams();
        let mut all = vec![Tally::default(); ids.len()];
        for tallies in in_parallel(streams.into_iter().map(tally).collect(), usize::MAX).await? {
            for (sum, Tally { nulls, bytes, least }) in all.iter_mut().zip(tallies) {
                (sum.nulls, sum.bytes) = (sum.nulls + nulls, sum.bytes + bytes);
                sum.keep(least);
            }
        }
        let count = rows.visible_rows();
        known.retain(|id, _| relation.column(*id).is_some());
        known.extend(ids.into_iter().zip(all).map(|(id, tally)| (id, tally.finish(count))));
        let (analyzed_at, changes) = (self.warehouse().now(), rows.progress.changes);
        let statistics = TableStatistics { analyzed_at, rows: count, changes, columns: known };
        self.work(|work| work.draft(table).map(|draft| draft.analyzed(statistics)))?;
        Ok(true)
    }
}
