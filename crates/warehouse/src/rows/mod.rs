//! A table's rows at one moment: a list of segments, each with its deleted positions.
//!
//! A segment is a Parquet file, or rows that are still `held` in records and in memory. Small
//! inserts lengthen the last held segment. It becomes a file with the same id and the same
//! positions, so that needs no lock. Only a vacuum moves rows, and `moves` remembers where to.
//!
//! A segment names its columns by id, so no change of a table's columns rewrites anything.
//! `draft` is a transaction's changes to one table.

mod draft;
mod file;
mod held;
mod moves;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use lakeyard_base::UnixMillis;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use rpds::RedBlackTreeMapSync;
use serde::{Deserialize, Serialize};

pub use self::draft::Draft;
pub use self::file::{BLOCK_ROWS, Bounds, Facts, File, FileColumn, Order};
pub use self::held::{Columns, Held, bytes_of, joined, size_of_batch};
pub use self::moves::{Move, Positions, Target, follow};
use crate::{ColumnId, SLICES, TableStatistics, Value};

pub type SegmentId = u64;

#[derive(Clone, Default)]
pub struct Rows {
    /// In the order of their arrival.
    pub segments: RedBlackTreeMapSync<SegmentId, Segment>,
    pub progress: Progress,
    pub statistics: Option<Arc<TableStatistics>>,
    /// Shared by all moments.
    pub identities: Arc<Identities>,
    /// The commit of the last TRUNCATE, which older snapshots see too.
    pub emptied_in: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// A generated id, which is new after each change of the visible rows.
    pub version: u64,
    /// How many rows have ever been inserted or deleted.
    pub changes: u64,
    pub committed_at: Option<UnixMillis>,
}

/// How many IDENTITY values there have been.
#[derive(Default)]
pub struct Identities {
    pub drawn: AtomicU64,
    /// What the store says, and where a restart goes on.
    pub reserved: AtomicU64,
}

#[derive(Clone)]
pub struct Segment {
    pub id: SegmentId,
    pub data: Data,
    pub deleted: Arc<RoaringBitmap>,
    pub lineage: Arc<Lineage>,
}

#[derive(Clone)]
pub enum Data {
    Held(Arc<Held>),
    File(Arc<File>),
}

/// What all moments of one segment share.
#[derive(Default)]
pub struct Lineage {
    /// Keeps further rows out of a held segment that a vacuum is about to read.
    pub is_sealed: AtomicBool,
    pub moved: OnceLock<Arc<Move>>,
    /// For a file, its rows in each slice if this column were the distribution key.
    pub slices: Mutex<Option<(ColumnId, [u64; SLICES])>>,
}

impl Segment {
    pub fn new(id: SegmentId, data: Data) -> Self {
        Self { id, data, deleted: Arc::default(), lineage: Arc::default() }
    }

    pub fn file(&self) -> Option<&File> {
        match &self.data {
            Data::File(file) => Some(file),
            Data::Held(_) => None,
        }
    }

    pub fn held(&self) -> Option<&Held> {
        match &self.data {
            Data::Held(held) => Some(held),
            Data::File(_) => None,
        }
    }

    /// The deleted ones too.
    pub fn rows(&self) -> u32 {
        match &self.data {
            Data::Held(held) => held.rows,
            Data::File(file) => file.facts.rows,
        }
    }

    pub fn visible_rows(&self) -> u64 {
        u64::from(self.rows()) - self.deleted.len()
    }

    pub fn bytes(&self) -> u64 {
        match &self.data {
            Data::Held(held) => held.bytes as u64,
            Data::File(file) => file.body.size(),
        }
    }

    /// Where the column is among those that are stored here.
    pub fn place_of(&self, column: ColumnId) -> Option<usize> {
        match &self.data {
            Data::Held(held) => held.columns.binary_search_by_key(&column, |it| it.0).ok(),
            Data::File(file) => file.facts.columns.iter().position(|it| it.id == column),
        }
    }

    /// The value in all its rows of a column that is not stored here.
    pub fn constant<'a>(&'a self, column: ColumnId, backfill: &'a Value) -> &'a Value {
        let mut constants = self.file().into_iter().flat_map(|file| &file.facts.constants);
        constants.find(|(id, _)| *id == column).map_or(backfill, |(_, value)| value)
    }
}

impl Rows {
    pub fn put(&mut self, segment: Segment) {
        self.segments.insert_mut(segment.id, segment);
    }

    /// Gives the id of the segment that the rows went to: the last, if `may_lengthen` agrees.
    pub fn hold(
        &mut self,
        new: Segment,
        may_lengthen: impl Fn(SegmentId) -> bool,
    ) -> lakeyard_sql::Result<SegmentId> {
        let is_open =
            |last: &&Segment| may_lengthen(last.id) && !last.lineage.is_sealed.load(Relaxed);
        let last = self.segments.last().map(|(_, last)| last).filter(is_open);
        let segment = match (last, last.and_then(Segment::held), new.held()) {
            (Some(last), Some(held), Some(more)) if held.takes(more) => {
                Segment { data: Data::Held(held.followed_by(more)?.into()), ..last.clone() }
            }
            _ => new,
        };
        let id = segment.id;
        self.put(segment);
        Ok(id)
    }

    pub fn delete(&mut self, segment: SegmentId, positions: &RoaringBitmap) {
        if let Some(segment) = self.segments.get_mut(&segment) {
            *Arc::make_mut(&mut segment.deleted) |= positions;
        }
    }

    pub fn length_of(&self, segment: SegmentId) -> u32 {
        self.segments.get(&segment).map_or(0, Segment::rows)
    }

    pub fn bytes(&self) -> u64 {
        self.segments.values().map(Segment::bytes).sum()
    }

    pub fn visible_rows(&self) -> u64 {
        self.segments.values().map(Segment::visible_rows).sum()
    }

    /// How many rows have come or gone since the last ANALYZE.
    pub fn unanalyzed_changes(&self) -> u64 {
        let analyzed = self.statistics.as_ref().map_or(0, |statistics| statistics.changes);
        self.progress.changes.saturating_sub(analyzed)
    }

    /// The same as a share of the rows that were analyzed, up to 100.
    pub fn unanalyzed_percent(&self) -> f64 {
        let analyzed = self.statistics.as_ref().map_or(0, |statistics| statistics.rows);
        (100.0 * self.unanalyzed_changes() as f64 / analyzed.max(1) as f64).min(100.0)
    }
}
