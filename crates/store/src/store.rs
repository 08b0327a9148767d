//! The handle to an open store, and the two threads behind it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use lakeyard_base::Clock;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, oneshot};

use crate::blob::BlobId;
use crate::committer::{self, Order};
use crate::disk::{Changes, Disk};
use crate::ledger::Ledger;
use crate::local_disk::LocalDisk;
use crate::snapshot::Committed;
use crate::{BlobWriter, Body, Content, DataFolder, Snapshot, StoreError, Transaction};
use crate::{sweep, timers};

/// Clones share one store, which closes when the last is dropped.
#[derive(Clone)]
pub struct Store {
    pub(crate) shared: Arc<Shared>,
    threads: Arc<Threads>,
}

pub(crate) struct Shared {
    pub latest: RwLock<Arc<Committed>>,
    pub disk: Box<dyn Disk>,
    pub ledger: Arc<Mutex<Ledger>>,
    pub timer_set: Notify,
    orders: Sender<Order>,
    clock: Clock,
    /// Blob ids rise within one run, which keeps the tree of small blobs cheap to compact.
    run_started_ms: u64,
    next_blob: AtomicU64,
}

impl Shared {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { committed: self.latest.read().clone(), pending: Changes::new() }
    }

    pub fn submit<T, E, F>(&self, work: F) -> oneshot::Receiver<Result<T, E>>
    where
        F: FnOnce(&mut Transaction) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        let (order, replied) = committer::job(work);
        let _closes_the_reply_if_refused = self.orders.send(order);
        replied
    }

    pub fn new_blob_id(&self) -> BlobId {
        let serial = self.next_blob.fetch_add(1, Ordering::Relaxed);
        BlobId(u128::from(self.run_started_ms) << 64 | u128::from(serial))
    }
}

impl Store {
    pub fn open(folder: &DataFolder) -> Result<Self, StoreError> {
        Self::on(Box::new(LocalDisk::open(folder.clone())?))
    }

    pub(crate) fn on(disk: Box<dyn Disk>) -> Result<Self, StoreError> {
        let ledger = Arc::default();
        let (orders, waiting) = mpsc::channel();
        let shared = Arc::new(Shared {
            latest: RwLock::new(Committed::new(0, disk.records(), &ledger)),
            disk,
            ledger,
            timer_set: Notify::new(),
            orders: orders.clone(),
            clock: Clock::default(),
            run_started_ms: Clock::real_now().0 as u64,
            next_blob: AtomicU64::new(rand::random::<u64>() >> 1),
        });
        shared.clock.set_offset_ms(timers::clock_offset_ms(&shared.snapshot())?);

        let spawn = |name: &str, run: Box<dyn FnOnce(&Shared) + Send>| {
            let shared = shared.clone();
            thread::Builder::new().name(name.into()).spawn(move || run(&shared))
        };
        let (stop_sweep, stopped) = mpsc::channel();
        let running = Running {
            committer: spawn("commit", Box::new(move |shared| committer::run(shared, &waiting)))?,
            sweeper: spawn("sweep", Box::new(move |shared| sweep::run(shared, &stopped)))?,
            orders,
            stop_sweep,
        };
        Ok(Self { shared, threads: Arc::new(Threads(Mutex::new(Some(running)))) })
    }

    /// Service time. Its offset is stored here.
    pub fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    /// Everything that has been acknowledged so far.
    pub fn snapshot(&self) -> Snapshot {
        self.shared.snapshot()
    }

    /// Runs `work` alone on the committer, and returns once its writes are durable and visible.
    /// If it returns an error, none of them happen. All other writers wait meanwhile, so
    /// validate, encode and write blobs before, and do only reads and writes of records inside.
    pub async fn write<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: FnOnce(&mut Transaction) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        self.shared.submit(work).await.unwrap_or_else(|_| Err(StoreError::Closed.into()))
    }

    /// Queues `work` at once, for a caller that cannot wait to learn what became of it.
    pub fn write_unawaited<E: From<StoreError> + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<(), E> + Send + 'static,
    ) {
        drop(self.shared.submit(work));
    }

    pub fn blob_writer(&self) -> BlobWriter {
        BlobWriter::new(self.shared.clone())
    }

    /// Pins `content`, which must come from a record in `seen_in`, so that it stays readable.
    pub fn open_body(&self, content: Content, _seen_in: &Snapshot) -> Body {
        Body::pinned(self.shared.clone(), content)
    }

    /// Commits what is waiting and refuses later writes.
    pub fn close(&self) {
        self.threads.stop();
    }
}

struct Threads(Mutex<Option<Running>>);

struct Running {
    committer: JoinHandle<()>,
    sweeper: JoinHandle<()>,
    orders: Sender<Order>,
    stop_sweep: Sender<()>,
}

impl Threads {
    fn stop(&self) {
        let Some(running) = self.0.lock().take() else { return };
        drop(running.stop_sweep);
        let _ = running.orders.send(Order::Stop);
        // A transaction may own the last handle, and its thread cannot wait for itself.
        if running.committer.thread().id() != thread::current().id() {
            let _ = (running.sweeper.join(), running.committer.join());
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
    }
}
