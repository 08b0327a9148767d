//! Where a vacuum put the rows, for the transactions whose snapshots are older than it.
//!
//! They can then delete a row wherever it is now, and a vacuum never fails one of them. A move is
//! reached only from the segments that it replaced, and goes with the last snapshot of those.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakeyard_sql::Result;
use lakeyard_store::Body;
use lakeyard_tables::scan::POSITION_BITS;
use roaring::RoaringBitmap;

use super::{Lineage, SegmentId};
use crate::error::from_store;

/// Some rows of a table, by segment.
pub type Positions = BTreeMap<SegmentId, (Arc<Lineage>, RoaringBitmap)>;

pub struct Move {
    /// In the order of their places in row ids.
    pub sources: Vec<SegmentId>,
    pub targets: Vec<Target>,
}

pub struct Target {
    pub id: SegmentId,
    pub lineage: Arc<Lineage>,
    /// The old id of each row, in 8 bytes. No record refers to it, so a restart frees it.
    pub origins: Body,
}

impl Move {
    /// Takes its sources out of `positions`, and puts in where those rows went. Rows that were
    /// left out, as deleted ones are, get lost.
    pub fn apply(&self, positions: &mut Positions) -> Result<()> {
        let take = |id| positions.remove(id).map(|(_, rows)| rows).unwrap_or_default();
        let wanted = Vec::from_iter(self.sources.iter().map(take));
        for Target { id, lineage, origins } in &self.targets {
            let bytes = origins.read_blocking(0..origins.size()).map_err(from_store)?;
            let origins = bytes.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes));
            let is_wanted =
                |origin: u64| wanted[(origin >> POSITION_BITS) as usize].contains(origin as u32);
            let found = (0..).zip(origins).filter(|(_, origin)| is_wanted(*origin));
            let found = RoaringBitmap::from_iter(found.map(|(position, _)| position));
            if !found.is_empty() {
                positions.insert(*id, (lineage.clone(), found));
            }
        }
        Ok(())
    }
}

/// Follows all the moves there have been. It may block.
pub fn follow(positions: &mut Positions) -> Result<()> {
    while let Some(next) = positions.values().find_map(|(lineage, _)| lineage.moved.get().cloned())
    {
        next.apply(positions)?;
    }
    Ok(())
}
