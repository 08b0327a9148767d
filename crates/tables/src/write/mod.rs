//! The one writer: streams of batches become objects that nobody sees until a commit.
//!
//! A kind of table says in its [`Layout`] which partition a row is in and what a file looks like.
//! Each stream is read by a task of its own. Rows without partition keys go straight to that task's
//! file. Others are gathered by `partitions` first, and `spill` if too many files are open, so that
//! memory does not grow with the rows. What the tasks hold at the end is pooled, so a small
//! partition gets one file.
//!
//! - `folders`: Hive's layout, with its `buckets` and its `format`s. Iceberg's is in `iceberg`.
//! - `encoder`: the bytes of one file.

mod buckets;
mod encoder;
mod folders;
mod format;
mod partitions;
mod spill;

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream, select_all};
use futures::{StreamExt, TryStreamExt};
use indexmap::IndexMap;
use lakeyard_base::S3Url;
use lakeyard_s3::{NewObject, ObjectWriter};
use lakeyard_sql::{Error, Result};
use lakeyard_store::Store;
use parking_lot::Mutex;
use parquet::file::metadata::RowGroupMetaData;
use tokio_util::task::AbortOnDropHandle;

pub use self::buckets::Buckets;
pub use self::encoder::{Encoder, parquet_properties};
pub use self::folders::{Destination, Destinations, Files, Output, Target, write};
pub use self::format::{Compression, FileFormat};
use self::partitions::Gathered;
pub use self::spill::{Run, Spill, Spilled, compacted};
use crate::error::{from_s3, internal};

/// The files that one task keeps open. The rows of further partitions are spilled.
const OPEN_FILES_MAX: usize = 128;
/// Up to this many rows of a partition are pooled. More are worth a further thread and file.
const POOLED_ROWS: usize = 512 << 10;

/// How a kind of table lays out its files.
pub trait Layout: Send + Sync + 'static {
    /// The default is the one partition of rows without keys.
    type Partition: Clone + Default + Eq + Hash + Send + Sync;
    /// What is counted of a file's rows while they are written.
    type Tally: Default + Send;

    fn limits(&self) -> Limits;
    /// A batch as the files hold it, and the keys that decide each row's partition.
    fn split(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<ArrayRef>)>;
    fn partition(&self, keys: &[ArrayRef], row: usize) -> Result<Self::Partition>;
    fn begin(&self, partition: &Self::Partition) -> Result<(S3Url, Encoder<ObjectWriter>)>;
    fn tally(&self, _tally: &mut Self::Tally, _batch: &RecordBatch) {}
    fn too_many_open(&self, max: usize) -> Error;
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// A file is closed once it has reached this size. `None` gives each partition one file.
    pub file_bytes: Option<usize>,
    pub partitions: Option<usize>,
}

pub struct NewFile<L: Layout> {
    pub partition: L::Partition,
    pub object: NewObject,
    pub tally: L::Tally,
    /// Of a Parquet file.
    pub row_groups: Vec<RowGroupMetaData>,
}

/// The number of rows, and their files in the order of their URLs.
pub async fn write_files<L: Layout>(
    layout: Arc<L>,
    store: Store,
    streams: Vec<SendableRecordBatchStream>,
) -> Result<(u64, Vec<NewFile<L>>)> {
    let limits = layout.limits();
    let mut streams: Vec<_> = streams.into_iter().map(StreamExt::boxed).collect();
    if limits.file_bytes.is_none() {
        streams = vec![select_all(streams).boxed()];
    }
    let (begun, rows, files) = Default::default();
    let write = Arc::new(Write { layout, store, limits, begun, rows, files });
    let readers: Vec<_> = streams.into_iter().map(|it| write.clone().read(it)).collect();
    let shares = pooled(in_parallel(readers, usize::MAX).await?);
    let writers: Vec<_> = shares.into_iter().map(|it| write.clone().write_share(it)).collect();
    in_parallel(writers, cores()).await?;
    let mut files = std::mem::take(&mut *write.files.lock());
    files.sort_by(|a, b| a.object.url().cmp(b.object.url()));
    Ok((write.rows.load(Relaxed), files))
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Runs each job as a task, and stops them all at the first error. Results come in any order.
pub async fn in_parallel<T: Send + 'static>(
    jobs: Vec<impl Future<Output = Result<T>> + Send + 'static>,
    at_once: usize,
) -> Result<Vec<T>> {
    let mut running = stream::FuturesUnordered::new();
    let (mut jobs, mut results) = (jobs.into_iter(), Vec::new());
    loop {
        for job in jobs.by_ref().take(at_once - running.len()) {
            running.push(AbortOnDropHandle::new(tokio::spawn(job)));
        }
        match running.next().await {
            Some(result) => results.push(result.map_err(internal)??),
            None => return Ok(results),
        }
    }
}

struct Write<L: Layout> {
    layout: Arc<L>,
    store: Store,
    limits: Limits,
    begun: Mutex<HashSet<L::Partition>>,
    rows: AtomicU64,
    files: Mutex<Vec<NewFile<L>>>,
}

struct OpenFile<L: Layout> {
    url: S3Url,
    encoder: Encoder<ObjectWriter>,
    tally: L::Tally,
}

/// What a task has not yet written or closed.
struct Held<L: Layout> {
    open: HashMap<L::Partition, OpenFile<L>>,
    gathered: Gathered<L::Partition>,
}

/// The last rows of one file.
struct Share<L: Layout> {
    partition: L::Partition,
    file: Option<OpenFile<L>>,
    sources: Vec<Arc<Gathered<L::Partition>>>,
    rows: usize,
}

fn pooled<L: Layout>(tasks: Vec<Held<L>>) -> Vec<Share<L>> {
    let (mut shares, mut latest) = (Vec::new(), IndexMap::new());
    let mut add = |partition: &L::Partition, file: Option<_>, source: Option<_>, rows| {
        let has_room =
            |it: &Share<L>| (file.is_none() || it.file.is_none()) && it.rows + rows <= POOLED_ROWS;
        if !latest.get(partition).is_some_and(has_room) {
            let new =
                Share { partition: partition.clone(), file: None, sources: Vec::new(), rows: 0 };
            shares.extend(latest.insert(partition.clone(), new));
        }
        let share = &mut latest[partition];
        share.file = share.file.take().or(file);
        share.sources.extend(source);
        share.rows += rows;
    };
    for Held { mut open, gathered } in tasks {
        let gathered = Arc::new(gathered);
        for (partition, rows) in gathered.partitions() {
            add(partition, open.remove(partition), Some(gathered.clone()), rows);
        }
        open.into_iter().for_each(|(partition, file)| add(&partition, Some(file), None, 0));
    }
    shares.extend(latest.into_values());
    shares
}

impl<L: Layout> Write<L> {
    async fn read(
        self: Arc<Self>,
        mut batches: BoxStream<'static, datafusion::error::Result<RecordBatch>>,
    ) -> Result<Held<L>> {
        let mut held = Held { open: HashMap::new(), gathered: Gathered::default() };
        let (mut only_file, mut spilled) = (None, Spilled::default());
        while let Some(batch) = batches.try_next().await? {
            let (batch, keys) = self.layout.split(&batch)?;
            self.rows.fetch_add(batch.num_rows() as u64, Relaxed);
            if keys.is_empty() {
                only_file = self.append(only_file, &L::Partition::default(), &batch)?;
            } else {
                held.gathered.add(batch, &keys, |row| self.admit(&keys, row))?;
            }
            if held.gathered.is_full() {
                self.write_out(&mut held, &mut spilled).await?;
            }
            tokio::task::yield_now().await;
        }
        self.close(only_file, &L::Partition::default())?;
        held.gathered.follow(spilled);
        Ok(held)
    }

    fn admit(&self, keys: &[ArrayRef], row: usize) -> Result<L::Partition> {
        let partition = self.layout.partition(keys, row)?;
        if let Some(max) = self.limits.partitions {
            let mut begun = self.begun.lock();
            begun.insert(partition.clone());
            if begun.len() > max {
                return Err(self.layout.too_many_open(max));
            }
        }
        Ok(partition)
    }

    /// Encodes one partition after another, and leaves none of them with rows in memory.
    async fn write_out(
        &self,
        Held { open, gathered }: &mut Held<L>,
        spilled: &mut Spilled<L::Partition>,
    ) -> Result<()> {
        let mut spill = Spill::new(self.store.blob_writer());
        let gathered = std::mem::take(gathered);
        for (partition, _) in gathered.partitions() {
            let file = open.remove(partition);
            if open.len() >= OPEN_FILES_MAX {
                for batch in gathered.batches(partition) {
                    spill.add(partition.clone(), &batch?)?;
                    tokio::task::yield_now().await;
                }
            } else if let Some(mut file) = self.append_all(file, partition, &gathered).await? {
                file.encoder.flush()?;
                open.insert(partition.clone(), file);
            }
        }
        spill.finish(spilled)
    }

    async fn write_share(self: Arc<Self>, share: Share<L>) -> Result<()> {
        let Share { partition, mut file, sources, .. } = share;
        for gathered in sources {
            file = self.append_all(file, &partition, &gathered).await?;
        }
        self.close(file, &partition)
    }

    async fn append_all(
        &self,
        mut file: Option<OpenFile<L>>,
        partition: &L::Partition,
        gathered: &Gathered<L::Partition>,
    ) -> Result<Option<OpenFile<L>>> {
        for batch in gathered.batches(partition) {
            file = self.append(file, partition, &batch?)?;
            tokio::task::yield_now().await;
        }
        Ok(file)
    }

    /// Begins a file if there is none, and gives it back unless it is full.
    fn append(
        &self,
        file: Option<OpenFile<L>>,
        partition: &L::Partition,
        batch: &RecordBatch,
    ) -> Result<Option<OpenFile<L>>> {
        let mut file = match file {
            _ if batch.num_rows() == 0 => return Ok(file),
            Some(file) => file,
            None => {
                let (url, encoder) = self.layout.begin(partition)?;
                OpenFile { url, encoder, tally: L::Tally::default() }
            }
        };
        self.layout.tally(&mut file.tally, batch);
        file.encoder.write(batch)?;
        match self.limits.file_bytes {
            Some(max) if file.encoder.has_reached(max)? => self.close(Some(file), partition)?,
            _ => return Ok(Some(file)),
        }
        Ok(None)
    }

    fn close(&self, file: Option<OpenFile<L>>, partition: &L::Partition) -> Result<()> {
        let Some(OpenFile { url, encoder, tally }) = file else { return Ok(()) };
        let (object, row_groups) = encoder.finish()?;
        let object = object.finish().map_err(|error| from_s3(error, &url))?;
        self.files.lock().push(NewFile { partition: partition.clone(), object, tally, row_groups });
        Ok(())
    }
}
