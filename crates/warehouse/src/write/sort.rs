//! Sorts any number of rows in bounded memory, on all cores.
//!
//! Each task sorts what it has gathered into a run of parts, and spills all runs but its last.
//! The parts' first keys then cut the whole order into ranges of about a file each, and every range
//! is merged and encoded by itself. Equal keys keep the order of their runs and parts, so a range
//! stays small however many rows share a key.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::row::Rows;
use lakeyard_sql::Result;
use lakeyard_store::Store;
use lakeyard_tables::write::{self, Spill, Spilled, cores, in_parallel};

use super::file::{Design, Files, GROUP_ROWS, NewFile};
use super::keys::Keys;
use crate::rows::{BLOCK_ROWS, size_of_batch};

/// A part of wide rows has fewer than a block of them.
const PART_BYTES: usize = 1 << 20;
/// What the tasks of one sort hold together, and what each holds at least and at most.
const SORT_BYTES: usize = 512 << 20;
const TASK_BYTES_MIN: usize = 16 << 20;
const TASK_BYTES_MAX: usize = 96 << 20;

/// The size of a run, and of a range. Tests have it small, so that they spill.
pub fn task_bytes() -> usize {
    static BYTES: LazyLock<usize> =
        LazyLock::new(|| (SORT_BYTES / cores()).clamp(TASK_BYTES_MIN, TASK_BYTES_MAX));
    if cfg!(test) { 5 << 20 } else { *BYTES }
}

pub struct Part {
    first_key: Box<[u8]>,
    rows: usize,
    bytes: usize,
    kept: Kept,
}

enum Kept {
    InMemory(RecordBatch),
    Spilled(write::Run),
}

/// Where a part's first row is in the whole order: its key, its run, and its place in that.
type Start<'a> = (&'a [u8], usize, usize);

/// The rows in order, with the key of each batch's first. Equal keys keep their order.
fn sorted<'a>(
    batches: &'a [RecordBatch],
    keys: &'a [Rows],
    is_wanted: impl Fn(usize, &[u8]) -> bool,
) -> impl Iterator<Item = Result<(RecordBatch, &'a [u8])>> {
    const HEAD: usize = size_of::<u128>();
    let key = |batch: u32, row: u32| keys[batch as usize].row(row as usize).data();
    let (mut order, mut is_long) = (Vec::new(), false);
    for (batch, keys) in keys.iter().enumerate() {
        for (row, key) in keys.iter().enumerate().filter(|(_, key)| is_wanted(batch, key.data())) {
            let (mut head, key) = ([0; HEAD], key.data());
            head.iter_mut().zip(key).for_each(|(to, byte)| *to = *byte);
            is_long |= key.len() > HEAD;
            order.push((u128::from_be_bytes(head), batch as u32, row as u32));
        }
    }
    match is_long {
        true => order.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1, a.2).cmp(key(b.1, b.2)))),
        false => order.sort_by_key(|entry| entry.0),
    }
    let bytes: usize = batches.iter().map(size_of_batch).sum();
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let step = (PART_BYTES * rows / bytes.max(1)).clamp(1, BLOCK_ROWS as usize);
    let sources = Vec::from_iter(batches);
    (0..order.len()).step_by(step).map(move |first| {
        let part = &order[first..order.len().min(first + step)];
        let (_, batch, row) = part[0];
        let rows = match part.iter().zip(row..).all(|(it, next)| (it.1, it.2) == (batch, next)) {
            true => sources[batch as usize].slice(row as usize, part.len()),
            false => {
                let places = Vec::from_iter(part.iter().map(|it| (it.1 as usize, it.2 as usize)));
                interleave_record_batch(&sources, &places)?
            }
        };
        Ok((rows, key(batch, row)))
    })
}

/// Sorts the batches into a run, which goes to disk if a store is given.
pub fn run(batches: &[RecordBatch], keys: &Keys, spill_to: Option<&Store>) -> Result<Vec<Part>> {
    let keys = batches.iter().map(|batch| keys.of(batch)).collect::<Result<Vec<_>>>()?;
    let mut spill = spill_to.map(|store| Spill::new(store.blob_writer()));
    let (mut heads, mut kept) = (Vec::new(), Vec::new());
    for part in sorted(batches, &keys, |_, _| true) {
        let (batch, first_key) = part?;
        heads.push((first_key.into(), batch.num_rows(), size_of_batch(&batch)));
        match &mut spill {
            Some(spill) => spill.add((), &batch)?,
            None => kept.push(Kept::InMemory(batch)),
        }
    }
    let mut spilled = Spilled::default();
    spill.map_or(Ok(()), |spill| spill.finish(&mut spilled))?;
    kept.extend(spilled.into_values().flatten().map(Kept::Spilled));
    let part = |((first_key, rows, bytes), kept)| Part { first_key, rows, bytes, kept };
    Ok(heads.into_iter().zip(kept).map(part).collect())
}

struct Merge {
    design: Arc<Design>,
    keys: Arc<Keys>,
    runs: Vec<Vec<Part>>,
}

/// The rows from the start of one part up to the start of another. Both are a run and a place.
struct KeyRange {
    first: (usize, usize),
    end: Option<(usize, usize)>,
    /// All that may have such rows.
    parts: Vec<(usize, usize)>,
}

/// The files, in the order of the key.
pub async fn merge(
    design: Arc<Design>,
    keys: Arc<Keys>,
    runs: Vec<Vec<Part>>,
) -> Result<Vec<NewFile>> {
    let merge = Arc::new(Merge { design, keys, runs });
    let jobs = merge.ranges().into_iter().enumerate().map(|(nth, range)| {
        let merge = merge.clone();
        async move { Ok((nth, merge.write(range).await?)) }
    });
    let mut files = in_parallel(jobs.collect(), cores()).await?;
    files.sort_by_key(|(nth, _)| *nth);
    Ok(files.into_iter().flat_map(|(_, files)| files).collect())
}

impl Merge {
    fn start(&self, (run, place): (usize, usize)) -> Start<'_> {
        (&self.runs[run][place].first_key, run, place)
    }

    fn ranges(&self) -> Vec<KeyRange> {
        let places = |(run, parts): (usize, &Vec<Part>)| (0..parts.len()).map(move |at| (run, at));
        let mut parts = Vec::from_iter(self.runs.iter().enumerate().flat_map(places));
        parts.sort_by_key(|part| self.start(*part));
        let rows_in_all: usize = self.runs.iter().flatten().map(|part| part.rows).sum();
        let group = GROUP_ROWS as usize;
        let rows_max = rows_in_all.div_ceil(cores()).clamp(group, 8 * group);
        let (mut ranges, mut latest) = (Vec::<KeyRange>::new(), HashMap::new());
        let (mut rows, mut bytes) = (usize::MAX, 0);
        for (run, place) in parts {
            if rows >= rows_max || bytes >= task_bytes() {
                ranges.last_mut().into_iter().for_each(|last| last.end = Some((run, place)));
                // The latest part of each run may reach into this range.
                let parts = Vec::from_iter(latest.clone());
                ranges.push(KeyRange { first: (run, place), end: None, parts });
                (rows, bytes) = (0, 0);
            }
            ranges.last_mut().into_iter().for_each(|last| last.parts.push((run, place)));
            latest.insert(run, place);
            rows += self.runs[run][place].rows;
            bytes += self.runs[run][place].bytes;
        }
        ranges
    }

    async fn write(&self, KeyRange { first, end, mut parts }: KeyRange) -> Result<Vec<NewFile>> {
        parts.sort_unstable();
        let (mut batches, mut keys) = (Vec::new(), Vec::new());
        for &(run, place) in &parts {
            let batch = match &self.runs[run][place].kept {
                Kept::InMemory(batch) => batch.clone(),
                Kept::Spilled(spilled) => spilled.read()?,
            };
            keys.push(self.keys.of(&batch)?);
            batches.push(batch);
            tokio::task::consume_budget().await;
        }
        let (first, end) = (self.start(first), end.map(|end| self.start(end)));
        let is_wanted = |batch: usize, key: &[u8]| {
            let row = (key, parts[batch].0, parts[batch].1);
            row >= first && end.is_none_or(|end| row < end)
        };
        let mut files = Files::new(self.design.clone());
        for part in sorted(&batches, &keys, is_wanted) {
            files.write(&part?.0)?;
            tokio::task::yield_now().await;
        }
        files.finish()
    }
}
