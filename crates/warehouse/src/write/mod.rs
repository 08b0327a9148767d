//! Streams of batches become files that nobody sees until a commit, or a few held rows.
//!
//! The streams are dealt to a task for each core. Without a sort key it fills files as the rows come, and
//! with one it makes runs for `sort`. What the tasks hold of short streams is pooled, so a small
//! write makes one file at most. `gather` joins tiny batches, `keys` orders rows, and `file` encodes them.

mod file;
mod gather;
mod keys;
mod sort;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{BoxStream, SelectAll};
use futures::{StreamExt, TryStreamExt};
use lakeyard_sql::{Error, Result};
use lakeyard_tables::write::{cores, in_parallel};

use self::file::{Design, Files};
pub use self::file::{GROUP_ROWS, NewFile};
pub use self::keys::hashes;
use self::keys::{Keys, Scale, comparable};
use crate::rows::{Columns, Data, Held, Segment, size_of_batch};
use crate::scan::{Reading, TableScan};
use crate::warehouse::blocking;
use crate::{Relation, SortKey, Warehouse};

/// A stream with less than this is pooled with the others.
const POOLED_BYTES: usize = 4 << 20;
/// What sorting takes for each row, and what an array takes however short it is.
const SORTED_ROW_BYTES: usize = 48;
const ARRAY_BYTES: usize = 256;
/// How many values of each column of an interleaved key decide its scale.
const SAMPLE_ROWS: u64 = 4096;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

pub enum Written {
    Few(Held),
    Files(Vec<NewFile>),
}

/// How the rows of segments are written again.
#[derive(Clone, Copy)]
pub struct Rewrite {
    pub sorts: bool,
    pub keeps_deleted: bool,
    /// Whether [`NewFile::origins`] is wanted.
    pub traces: bool,
}

/// One task's part of a write.
#[derive(Default)]
struct Share {
    files: Vec<NewFile>,
    runs: Vec<Vec<sort::Part>>,
    rest: Vec<RecordBatch>,
}

#[derive(Clone)]
struct Write {
    design: Arc<Design>,
    keys: Option<Arc<Keys>>,
}

impl Write {
    fn new(design: Design, keys: Option<Keys>) -> Self {
        let design = if keys.is_some() { design.in_order() } else { design };
        Self { design: design.into(), keys: keys.map(Arc::new) }
    }

    async fn read(self, batches: Batches) -> Result<Share> {
        let mut batches = gather::gathered(batches);
        let (mut share, mut files) = (Share::default(), Files::new(self.design.clone()));
        let mut bytes = 0;
        while let Some(batch) = batches.try_next().await? {
            bytes += size_of_batch(&batch) + batch.num_columns() * ARRAY_BYTES;
            bytes += self.keys.as_ref().map_or(0, |_| batch.num_rows() * SORTED_ROW_BYTES);
            share.rest.push(batch);
            match &self.keys {
                Some(keys) if bytes >= sort::task_bytes() => {
                    share.runs.push(sort::run(&share.rest, keys, Some(&self.design.store))?);
                    (share.rest, bytes) = Default::default();
                }
                None if bytes >= POOLED_BYTES => {
                    share.rest.drain(..).try_for_each(|batch| files.write(&batch))?;
                }
                _ => continue,
            }
            tokio::task::yield_now().await;
        }
        if let Some(keys) = self.keys.filter(|_| bytes >= POOLED_BYTES) {
            share.runs.push(sort::run(&std::mem::take(&mut share.rest), &keys, None)?);
        }
        Ok(Share { files: files.finish()?, ..share })
    }

    async fn read_all(&self, mut streams: Vec<Batches>) -> Result<Share> {
        if streams.len() == 1 {
            return self.clone().read(streams.remove(0)).await;
        }
        // A UNION has any number of streams, and each task holds rows and a file.
        let mut hands = Vec::from_iter((0..cores().min(streams.len())).map(|_| SelectAll::new()));
        for (at, batches) in (0..hands.len()).cycle().zip(streams) {
            hands[at].push(batches);
        }
        let tasks = hands.into_iter().map(|batches| self.clone().read(batches.boxed()));
        let mut all = Share::default();
        for Share { files, runs, rest } in in_parallel(tasks.collect(), usize::MAX).await? {
            all.files.extend(files);
            all.runs.extend(runs);
            all.rest.extend(rest);
        }
        Ok(all)
    }

    async fn finish(self, Share { mut files, mut runs, rest }: Share) -> Result<Vec<NewFile>> {
        let Some(keys) = self.keys else {
            files.extend(blocking(move || encoded(self.design, &rest)).await?);
            return Ok(files);
        };
        runs.push(sort::run(&rest, &keys, None)?);
        sort::merge(self.design, keys, runs).await
    }
}

fn encoded(design: Arc<Design>, batches: &[RecordBatch]) -> Result<Vec<NewFile>> {
    let mut files = Files::new(design);
    batches.iter().try_for_each(|batch| files.write(batch))?;
    files.finish()
}

fn compound_keys(design: &Design) -> Option<Keys> {
    let is_compound = matches!(&design.key, SortKey::Compound(ids) if !ids.is_empty());
    design.key_places().filter(|_| is_compound).map(Keys::Compound)
}

impl Warehouse {
    fn design(&self, relation: Option<&Relation>, columns: Columns) -> Design {
        let table = relation.and_then(|relation| relation.table.as_ref());
        let key = table.map_or(SortKey::None, |table| table.sort_key.clone());
        Design { store: self.0.store.clone(), columns, key, run: None }
    }

    /// The first rows of a table with a sort key make a file, unless there is only one.
    pub(crate) async fn write(
        &self,
        reading: &Reading,
        relation: &Arc<Relation>,
        columns: Columns,
        streams: Vec<Batches>,
        is_first: bool,
    ) -> Result<Written> {
        let design = self.design(Some(relation), columns.clone());
        let (has_key, keys) = (!design.key.columns().is_empty(), compound_keys(&design));
        let is_interleaved = has_key && keys.is_none();
        let write = Write::new(design, keys);
        let share = write.read_all(streams).await?;
        let rows = share.rest.iter().map(RecordBatch::num_rows).sum();
        if share.files.is_empty()
            && share.runs.is_empty()
            && Held::are_few(rows, share.rest.iter().map(size_of_batch).sum())
            && !(is_first && has_key && rows > 1)
        {
            return Ok(Written::Few(Held::new(columns, &share.rest)?));
        }
        let files = write.finish(share).await?;
        if !is_interleaved {
            return Ok(Written::Files(files));
        }
        // The curve depends on all the rows, so they are sorted once all are known.
        let segments = files.into_iter().map(|new| Segment::new(0, Data::File(new.file.into())));
        let how = Rewrite { sorts: true, keeps_deleted: false, traces: false };
        self.rewrite(reading, relation, &Vec::from_iter(segments), how).await.map(Written::Files)
    }

    /// Rows that are not sorted keep their order, and one sorted file stays a sorted file.
    pub(crate) async fn rewrite(
        &self,
        reading: &Reading,
        relation: &Arc<Relation>,
        segments: &[Segment],
        how: Rewrite,
    ) -> Result<Vec<NewFile>> {
        let mut design = self.design(Some(relation), Columns::of(relation));
        let keys = match (&design.key, design.key_places()) {
            _ if !how.sorts => None,
            (SortKey::Interleaved(_), Some(places)) if !places.is_empty() => {
                Some(Keys::Interleaved(scales(reading, relation, segments, places).await?))
            }
            _ => compound_keys(&design),
        };
        if let ([only], None) = (segments, &keys) {
            let order = only.file().and_then(|file| file.facts.order.as_ref());
            design.run = order.filter(|order| order.key == design.key).map(|order| order.run);
        }
        let projection = (0..relation.columns.len() + usize::from(how.traces)).collect();
        let scan = TableScan::of(reading, relation, projection).with_deleted(how.keeps_deleted);
        let streams = scan.over(segments, if keys.is_some() { cores() } else { 1 }).streams();
        let streams = streams.into_iter().map(|it| it.map_err(Error::from).boxed()).collect();
        let write = Write::new(design, keys);
        let share = write.read_all(streams).await?;
        write.finish(share).await
    }

    /// The same segment as a file, with each row where it was.
    pub(crate) async fn filed(
        &self,
        relation: Option<&Arc<Relation>>,
        segment: Segment,
    ) -> Result<Segment> {
        let Data::Held(held) = segment.data.clone() else { return Ok(segment) };
        let design = self.design(relation.map(Arc::as_ref), held.columns.clone());
        let mut files = blocking(move || {
            let all = arrow::compute::concat_batches(&held.columns.schema, &held.batches)?;
            let keys = compound_keys(&design).map(|keys| keys.of(&all)).transpose()?;
            let is_sorted = keys.is_some_and(|keys| keys.iter().is_sorted());
            encoded(if is_sorted { design.in_order() } else { design }.into(), &[all])
        })
        .await?;
        match (files.pop(), files.is_empty()) {
            (Some(new), true) => Ok(Segment { data: Data::File(new.file.into()), ..segment }),
            _ => Err(Error::internal("held rows did not make one file")),
        }
    }
}

async fn scales(
    reading: &Reading,
    relation: &Arc<Relation>,
    segments: &[Segment],
    places: Vec<usize>,
) -> Result<Vec<Scale>> {
    let rows: u64 = segments.iter().map(Segment::visible_rows).sum();
    let mut samples = vec![Vec::new(); places.len()];
    let streams = TableScan::of(reading, relation, places.clone()).over(segments, 1).streams();
    let (mut batches, mut seen) = (futures::stream::select_all(streams), 0_u64);
    while let Some(batch) = batches.try_next().await? {
        // Rows at even steps could fall in with a pattern of the data.
        let is_chosen = |row: &u64| {
            twox_hash::XxHash64::oneshot(0, &(seen + row).to_le_bytes()) % rows.max(1) < SAMPLE_ROWS
        };
        let chosen = Vec::from_iter((0..batch.num_rows() as u64).filter(is_chosen));
        let chosen =
            arrow::compute::take_record_batch(&batch, &arrow::array::UInt64Array::from(chosen))?;
        for (sample, array) in samples.iter_mut().zip(chosen.columns()) {
            let values = comparable(std::slice::from_ref(array))?;
            sample.extend(values.iter().map(|value| value.data().into()));
        }
        seen += batch.num_rows() as u64;
    }
    Ok(places.into_iter().zip(samples).map(|(place, sample)| Scale::new(place, sample)).collect())
}
