//! What the system views show of a table: its size, how much of it is sorted, and its slices.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;
use lakeyard_base::UnixMillis;
use lakeyard_sql::Result;

use crate::error::no_table;
use crate::rows::{Data, Order, Rows, Segment, SegmentId, bytes_of};
use crate::scan::TableScan;
use crate::slices::{distribution, slices_of_keys};
use crate::{ColumnId, Distribution, Oid, Relation, SLICES, SortKey, Transaction};

#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// With those that are deleted and not yet vacuumed.
    pub rows: u64,
    pub visible_rows: u64,
    /// 0 without a sort key.
    pub unsorted_rows: u64,
    pub bytes: u64,
    pub files: u64,
    /// The last commit that changed rows.
    pub changed_at: Option<UnixMillis>,
    pub changed_since_analyze: u64,
    /// From 0, for statistics that are up to date, to 100.
    pub stats_off: f64,
    /// Never `Auto`, but what that is at this size.
    pub distribution: Distribution,
    /// The size of the largest column outside the sort key, over that of the key's first.
    pub sort_key_skew: Option<f64>,
    pub column_bytes: BTreeMap<ColumnId, u64>,
}

pub fn order_of<'a>(segment: &'a Segment, key: &SortKey) -> Option<&'a Order> {
    segment.file()?.facts.order.as_ref().filter(|order| order.key == *key)
}

/// The files with the most rows that are in the key's order together.
pub fn sorted_region<'a>(
    segments: impl IntoIterator<Item = &'a Segment>,
    key: &SortKey,
) -> BTreeSet<SegmentId> {
    let ordered = segments.into_iter().filter_map(|it| Some((it, order_of(it, key)?)));
    let mut files = Vec::from_iter(ordered);
    if let SortKey::Interleaved(_) = key {
        let mut runs = HashMap::<u64, u64>::new();
        files
            .iter()
            .for_each(|(it, order)| *runs.entry(order.run).or_default() += u64::from(it.rows()));
        let largest = runs.into_iter().max_by_key(|&(run, rows)| (rows, run)).map(|(run, _)| run);
        return files.iter().filter(|it| Some(it.1.run) == largest).map(|it| it.0.id).collect();
    }
    files.sort_by_key(|(_, order)| (&order.last, &order.first));
    let before = |at: usize| files[..at].partition_point(|it| it.1.last <= files[at].1.first);
    // The most rows that the first so many files can give.
    let mut most = vec![0];
    for (at, (segment, _)) in files.iter().enumerate() {
        most.push(u64::max(most[at], most[before(at)] + u64::from(segment.rows())));
    }
    let (mut region, mut count) = (BTreeSet::new(), files.len());
    while count > 0 {
        count -= 1;
        if most[count + 1] > most[count] {
            region.insert(files[count].0.id);
            count = before(count);
        }
    }
    region
}

impl Figures {
    fn of(relation: &Relation, rows: &Rows) -> Option<Self> {
        let table = relation.table.as_ref()?;
        let key = table.sort_key.columns();
        let sorted = sorted_region(rows.segments.values(), &table.sort_key);
        let column_bytes = relation.columns.iter().map(|column| (column.id, 0)).collect();
        let mut all = Self { column_bytes, ..Self::default() };
        for segment in rows.segments.values() {
            all.rows += u64::from(segment.rows());
            all.visible_rows += segment.visible_rows();
            if !key.is_empty() && !sorted.contains(&segment.id) {
                all.unsorted_rows += u64::from(segment.rows());
            }
            all.bytes += segment.bytes();
            all.files += u64::from(segment.file().is_some());
            let mut add =
                |id, bytes| _ = all.column_bytes.entry(id).and_modify(|sum| *sum += bytes);
            match &segment.data {
                Data::File(file) => file.facts.columns.iter().for_each(|it| add(it.id, it.bytes)),
                Data::Held(held) => {
                    let arrays =
                        held.batches.iter().flat_map(|it| held.columns.iter().zip(it.columns()));
                    arrays.for_each(|((id, _), array)| add(*id, bytes_of(array) as u64));
                }
            }
        }
        all.changed_since_analyze = rows.unanalyzed_changes();
        all.changed_at = rows.progress.committed_at;
        all.stats_off = rows.unanalyzed_percent();
        all.distribution = distribution(relation, rows);
        let others = all.column_bytes.iter().filter(|(id, _)| !key.contains(id));
        let first = key.first().and_then(|id| all.column_bytes.get(id)).filter(|it| **it > 0);
        let sizes = others.map(|(_, bytes)| bytes).max().or(first).zip(first);
        all.sort_key_skew = sizes.map(|(largest, first)| *largest as f64 / *first as f64);
        Some(all)
    }
}

impl Transaction {
    pub fn figures(&self, table: Oid) -> Option<Figures> {
        Figures::of(self.catalog().relation(table)?, &self.glance(table)?)
    }

    /// Deleted rows count. Under ALL, the node's first slice has all rows. It may block.
    pub fn rows_per_slice(&self, table: Oid) -> Result<[u64; SLICES]> {
        let known = self.catalog().relation(table).cloned().zip(self.glance(table));
        let (relation, rows) = known.ok_or_else(|| no_table(table))?;
        let figures = Figures::of(&relation, &rows).ok_or_else(|| no_table(table))?;
        let mut slices = [0; SLICES];
        match figures.distribution {
            Distribution::Key(column) => {
                for segment in rows.segments.values() {
                    let counts = self.slices_of(&relation, segment, column)?;
                    slices.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
                }
            }
            Distribution::Even => {
                let dealt = |slice| (figures.rows + (SLICES - 1 - slice) as u64) / SLICES as u64;
                slices = std::array::from_fn(dealt);
            }
            Distribution::All | Distribution::Auto => slices[0] = figures.rows,
        }
        Ok(slices)
    }

    fn slices_of(
        &self,
        relation: &Arc<Relation>,
        segment: &Segment,
        column: ColumnId,
    ) -> Result<[u64; SLICES]> {
        let is_current = |(id, counts): &(ColumnId, [u64; SLICES])| {
            *id == column && counts.iter().sum::<u64>() == u64::from(segment.rows())
        };
        if let Some((_, counts)) = segment.lineage.slices.lock().filter(is_current) {
            return Ok(counts);
        }
        let projection = relation.place_of(column).into_iter().collect();
        let scan = TableScan::of(&self.warehouse().reading(), relation, projection);
        let mut counts = [0; SLICES];
        for batch in scan.with_deleted(true).batches([segment]) {
            for array in batch?.columns() {
                for slice in slices_of_keys(array)?.as_primitive::<Int32Type>().values() {
                    counts[*slice as usize] += 1;
                }
            }
        }
        *segment.lineage.slices.lock() = Some((column, counts));
        Ok(counts)
    }
}
