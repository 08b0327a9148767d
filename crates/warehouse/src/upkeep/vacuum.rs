//! Sorts rows, frees the space of deleted ones, and merges small files.
//!
//! A vacuum is a transaction like any other. It keeps deletes out while it runs, and readers and
//! inserts go on. Snapshots that are older than it keep the files that it replaced.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use lakeyard_sql::{Error, Result};

use super::BACKGROUND_BYTES_MAX;
use super::figures::{order_of, sorted_region};
use crate::rows::{Data, Move, Positions, Rows, Segment, SegmentId, Target};
use crate::write::{GROUP_ROWS, NewFile, Rewrite};
use crate::{Distribution, LockMode, Oid, Relation, SortKey, Transaction};

/// A segment under both of these is small.
const SMALL_ROWS: u32 = GROUP_ROWS / 2;
const SMALL_BYTES: u64 = 4 << 20;
/// Fewer small segments than this are not worth merging for that alone.
const MERGED_MIN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vacuum {
    pub kind: VacuumKind,
    /// A table is left alone if this much of it is sorted, and this much is not deleted.
    pub percent: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VacuumKind {
    Full,
    SortOnly,
    DeleteOnly,
    Reindex,
    /// Sorts the unsorted rows among themselves.
    Recluster,
}

impl Vacuum {
    pub const FULL: Self = Self { kind: VacuumKind::Full, percent: 100 };
}

impl Default for Vacuum {
    fn default() -> Self {
        Self { kind: VacuumKind::Full, percent: 95 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Asked(Vacuum),
    /// What a plain VACUUM does, as far as the background's limit allows.
    Upkeep,
    /// Only small segments.
    Merge,
}

impl Goal {
    pub fn has_work(self, relation: &Relation, rows: &Rows) -> bool {
        let segments = rows.segments.values().cloned().collect();
        relation.table.as_ref().is_some_and(|it| !jobs(segments, &it.sort_key, self).is_empty())
    }
}

/// Segments that are written again together.
struct Job {
    segments: Vec<Segment>,
    sorts: bool,
}

impl Transaction {
    /// Gives whether it rewrote anything. The transaction's own changes are left as they are.
    pub async fn vacuum(&self, table: Oid, vacuum: Vacuum) -> Result<bool> {
        self.rewrite(table, Goal::Asked(vacuum)).await
    }

    pub(super) async fn rewrite(&self, table: Oid, goal: Goal) -> Result<bool> {
        let relation = self.locked(table, LockMode::Vacuum).await?;
        let design = relation.table.clone().unwrap_or_default();
        let kind = if let Goal::Asked(vacuum) = goal { vacuum.kind } else { VacuumKind::Full };
        if kind == VacuumKind::Recluster
            && (matches!(design.sort_key, SortKey::Interleaved(_))
                || design.distribution == Distribution::All)
        {
            let what = "VACUUM RECLUSTER of a table with an interleaved sort key or DISTSTYLE ALL";
            return Err(Error::unsupported(what));
        }
        let jobs = jobs(self.settled_segments(table).await?, &design.sort_key, goal);
        let (warehouse, reading) = (self.warehouse(), &self.connection().0.window.reading);
        let keeps_deleted = kind == VacuumKind::SortOnly;
        for Job { segments, sorts } in &jobs {
            let how = Rewrite { sorts: *sorts, keeps_deleted, traces: true };
            let files = warehouse.rewrite(reading, &relation, segments, how).await?;
            let sources = segments.iter().map(|segment| segment.id).collect();
            let (mut new, mut how) = (Vec::new(), Move { sources, targets: Vec::new() });
            for NewFile { file, origins } in files {
                let segment = warehouse.new_segment(Data::File(file.into()));
                how.targets.push(Target {
                    id: segment.id,
                    lineage: segment.lineage.clone(),
                    origins,
                });
                new.push(segment);
            }
            if keeps_deleted {
                let deleted = |it: &Segment| (it.id, (it.lineage.clone(), (*it.deleted).clone()));
                let mut deleted = Positions::from_iter(segments.iter().map(deleted));
                how.apply(&mut deleted)?;
                for segment in &mut new {
                    segment.deleted = deleted.remove(&segment.id).unwrap_or_default().1.into();
                }
            }
            self.work(|work| work.draft(table).map(|draft| draft.replace(segments, new, how)))?;
        }
        Ok(!jobs.is_empty())
    }

    /// Those that it sees just as they are committed, and that cannot change before its commit.
    async fn settled_segments(&self, table: Oid) -> Result<Vec<Segment>> {
        let before = self.warehouse().latest();
        for segment in before.tables.get(&table).into_iter().flat_map(|it| it.segments.values()) {
            segment.lineage.is_sealed.store(true, Relaxed);
        }
        // Once this has passed the committer, so have all inserts that found a segment open.
        self.warehouse().amend(|_, _| Ok(())).await?;
        self.renew_snapshot();
        let seen = self.work(|work| work.view(table))?;
        let latest = self.warehouse().latest();
        let counts = |segment: &Segment| (segment.rows(), segment.deleted.len());
        let is_settled = |segment: &&Segment| {
            let in_state = |state: &crate::warehouse::State| {
                state.tables.get(&table).and_then(|rows| rows.segments.get(&segment.id)).cloned()
            };
            let is_same =
                |now: Segment| counts(&now) == counts(segment) && now.deleted == segment.deleted;
            in_state(&before).is_some() && in_state(&latest).is_some_and(is_same)
        };
        Ok(seen.segments.values().filter(is_settled).cloned().collect())
    }
}

fn is_small(segment: &Segment) -> bool {
    segment.rows() < SMALL_ROWS && segment.bytes() < SMALL_BYTES
}

fn bytes(segments: &[Segment]) -> u64 {
    segments.iter().map(Segment::bytes).sum()
}

/// Whether less than `percent` of the rows are `good`.
fn falls_short<'a>(
    segments: impl IntoIterator<Item = &'a Segment>,
    percent: u8,
    good: impl Fn(&Segment) -> u64,
) -> bool {
    let add = |(good_rows, rows), it: &Segment| (good_rows + good(it), rows + u64::from(it.rows()));
    let (good_rows, rows) = segments.into_iter().fold((0, 0), add);
    good_rows * 100 < rows * u64::from(percent)
}

fn jobs(mut rest: Vec<Segment>, key: &SortKey, goal: Goal) -> Vec<Job> {
    let Vacuum { kind, percent } = match goal {
        Goal::Asked(Vacuum {
            kind: kind @ (VacuumKind::Reindex | VacuumKind::Recluster), ..
        }) => Vacuum { kind, percent: 100 },
        Goal::Asked(vacuum) => vacuum,
        Goal::Upkeep => Vacuum::default(),
        Goal::Merge => Vacuum { kind: VacuumKind::Full, percent: 0 },
    };
    let is_asked = matches!(goal, Goal::Asked(_));
    let mut budget = if is_asked { u64::MAX } else { BACKGROUND_BYTES_MAX };
    let (mut jobs, mut deleted_percent) = (Vec::new(), percent);
    let mut add = |rest: &mut Vec<Segment>, segments: Vec<Segment>, sorts| {
        let fits = !segments.is_empty() && bytes(&segments) <= budget;
        if fits {
            budget -= bytes(&segments);
            let taken = BTreeSet::from_iter(segments.iter().map(|segment| segment.id));
            rest.retain(|segment| !taken.contains(&segment.id));
            jobs.push(Job { segments, sorts });
        }
        fits
    };
    let has_key = !key.columns().is_empty();
    let mut reclaims = falls_short(&rest, percent, Segment::visible_rows);
    if has_key && kind != VacuumKind::DeleteOnly {
        let sorted = sorted_region(&rest, key);
        let good = |it: &Segment| if sorted.contains(&it.id) { it.rows().into() } else { 0 };
        let segments = match kind {
            VacuumKind::Reindex => rest.clone(),
            VacuumKind::Recluster => rest.iter().filter(|it| good(it) == 0).cloned().collect(),
            _ if falls_short(&rest, percent, good) => to_sort(&rest, key, &sorted),
            _ => Vec::new(),
        };
        if add(&mut rest, segments, true) && is_asked {
            (reclaims, deleted_percent) = (true, 100);
        }
    }
    if matches!(kind, VacuumKind::SortOnly | VacuumKind::Recluster) {
        return jobs;
    }
    let is_holed = |it: &Segment| {
        let percent = if is_small(it) { 100 } else { deleted_percent };
        reclaims && falls_short([it], percent, Segment::visible_rows)
    };
    // Without sorting, only segments that have no order can be merged and lose nothing by it.
    let sorts = has_key && !is_asked;
    let can_merge = |it: &&Segment| is_small(it) && (sorts || order_of(it, key).is_none());
    let mut small = Vec::from_iter(rest.iter().filter(can_merge).cloned());
    if (small.len() >= MERGED_MIN && !(is_asked && percent == 0)) || small.iter().any(is_holed) {
        while !is_asked && bytes(&small) > BACKGROUND_BYTES_MAX {
            small.truncate(small.len() / 2);
        }
        add(&mut rest, small, sorts);
    }
    for segment in rest.into_iter().filter(is_holed) {
        add(&mut Vec::new(), vec![segment], false);
    }
    jobs
}

/// The unsorted segments, and those of the sorted region among which their rows may belong.
fn to_sort(segments: &[Segment], key: &SortKey, sorted: &BTreeSet<SegmentId>) -> Vec<Segment> {
    let least = |segment: &Segment| {
        let SortKey::Compound(ids) = key else { return None };
        let at = segment.place_of(*ids.first()?)?;
        match &segment.data {
            Data::File(file) => Some(file.facts.columns[at].bounds.clone()?.0),
            Data::Held(held) => {
                let bounds = held.batches.iter().map(|it| crate::rows::Bounds::of(it.column(at)));
                bounds.map(|bounds| Some(bounds.ok()?.0)).min()?
            }
        }
    };
    let unsorted = segments.iter().filter(|segment| !sorted.contains(&segment.id));
    let first = unsorted.map(least).min().flatten();
    let ends_before = |segment: &Segment| {
        let last = order_of(segment, key).and_then(|order| order.last.first());
        last.zip(first.as_ref()).is_some_and(|(last, first)| last < first)
    };
    segments.iter().filter(|it| !(sorted.contains(&it.id) && ends_before(it))).cloned().collect()
}
