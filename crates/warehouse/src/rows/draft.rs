//! One transaction's changes to one table: how it sees the table, and what it does to the latest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lakeyard_base::id;
use lakeyard_sql::Result;
use roaring::RoaringBitmap;

use super::{Data, Lineage, Move, Positions, Progress, Rows, Segment, SegmentId};

pub struct Draft {
    /// The snapshot with these changes.
    pub view: Rows,
    /// The snapshot's.
    base: Progress,
    /// The segments of `view` that nobody else has.
    own: BTreeSet<SegmentId>,
    /// In the latest segments, which stay as they are while the table's lock is held.
    gone: BTreeMap<SegmentId, RoaringBitmap>,
    is_emptied: bool,
    is_analyzed: bool,
    /// With the lineages of their sources.
    pub moves: Vec<(Arc<Move>, Vec<Arc<Lineage>>)>,
}

impl Draft {
    pub fn new(view: Rows) -> Self {
        let (own, gone, is_emptied, is_analyzed, moves) = Default::default();
        Self { base: view.progress, view, own, gone, is_emptied, is_analyzed, moves }
    }

    /// What the changes apply to, if the transaction made the table.
    pub fn first_rows(&self) -> Rows {
        Rows { identities: self.view.identities.clone(), ..Rows::default() }
    }

    pub fn changes_rows(&self) -> bool {
        self.view.progress != self.base
    }

    pub fn owns(&self, segment: SegmentId) -> bool {
        self.own.contains(&segment)
    }

    /// Its own segments that are not files.
    pub fn held(&self) -> impl Iterator<Item = &Segment> {
        let own = self.own.iter().filter_map(|id| self.view.segments.get(id));
        own.filter(|segment| segment.held().is_some())
    }

    fn count(&mut self, rows: u64) {
        let changes = self.view.progress.changes + rows;
        self.view.progress = Progress { version: id::resource(), changes, ..self.base };
    }

    /// Gives the segment that has the rows.
    pub fn add(&mut self, segment: Segment) -> Result<SegmentId> {
        self.count(segment.visible_rows());
        let id = self.view.hold(segment, |last| self.own.contains(&last))?;
        self.own.insert(id);
        Ok(id)
    }

    /// `seen` is where the rows are in the view, and `latest` where those of others are now.
    pub fn delete(&mut self, seen: &Positions, latest: Positions) {
        for (segment, (_, positions)) in seen {
            self.count(positions.len());
            self.view.delete(*segment, positions);
        }
        for (segment, (_, positions)) in latest {
            *self.gone.entry(segment).or_default() |= positions;
        }
    }

    pub fn empty(&mut self) {
        self.count(self.view.visible_rows());
        (self.view.segments, self.own, self.gone, self.moves) = Default::default();
        self.is_emptied = true;
    }

    /// Puts the same rows in other segments.
    pub fn replace(&mut self, sources: &[Segment], targets: Vec<Segment>, how: Move) {
        for source in sources {
            self.view.segments.remove_mut(&source.id);
        }
        for target in targets {
            self.own.insert(target.id);
            self.view.put(target);
        }
        self.moves.push((how.into(), sources.iter().map(|it| it.lineage.clone()).collect()));
    }

    pub fn analyzed(&mut self, statistics: crate::TableStatistics) {
        (self.view.statistics, self.is_analyzed) = (Some(statistics.into()), true);
    }

    /// Makes these changes in the latest rows, as commit `number`. Gives the segments it touched.
    pub fn apply(&self, rows: &mut Rows, number: u64) -> Result<BTreeSet<SegmentId>> {
        let mut touched = BTreeSet::new();
        if self.is_emptied {
            touched.extend(std::mem::take(&mut rows.segments).keys());
            rows.emptied_in = number;
        }
        for source in self.moves.iter().flat_map(|(how, _)| &how.sources) {
            rows.segments.remove_mut(source);
            touched.insert(*source);
        }
        for (segment, positions) in &self.gone {
            rows.delete(*segment, positions);
            touched.insert(*segment);
        }
        for segment in self.own.iter().filter_map(|id| self.view.segments.get(id)) {
            let segment = match segment.held() {
                _ if segment.visible_rows() == 0 => continue,
                Some(held) if !segment.deleted.is_empty() => {
                    Segment::new(segment.id, Data::Held(held.without(&segment.deleted)?.into()))
                }
                _ => segment.clone(),
            };
            touched.insert(rows.hold(segment, |_| true)?);
        }
        if self.changes_rows() {
            let Progress { version, changes, .. } = self.view.progress;
            let is_as_seen = rows.progress == self.base;
            rows.progress.version = if is_as_seen { version } else { id::resource() };
            rows.progress.changes += changes - self.base.changes;
        }
        if self.is_analyzed {
            rows.statistics = self.view.statistics.clone();
        }
        Ok(touched)
    }
}
