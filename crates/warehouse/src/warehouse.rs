//! A namespace that is open: its state in memory, and the one way in which that changes.
//!
//! Each change runs on the store's committer against the *staged* state, which has all changes
//! before it, synced or not. So any number of them share a sync. Readers get the *published*
//! state, which follows once the sync is done.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use lakeyard_base::UnixMillis;
use lakeyard_sql::{Error, Result};
use lakeyard_store::{Store, Transaction};
use lakeyard_tables::scan::Footers;
use parking_lot::Mutex;
use rpds::RedBlackTreeMapSync;

use crate::error::Refusal;
use crate::locks::Locks;
use crate::records::{self, Counters, Place};
use crate::rows::{Data, File, Rows, Segment, SegmentId};
use crate::scan::{Blocks, Reading};
use crate::serial::Precedence;
use crate::{Catalog, LockInfo, Oid};

const TRANSACTION_ID_FIRST: u64 = 1000;

/// All that is committed at one moment. Its files are pinned, and it holds no snapshot of the store.
#[derive(Clone, Default)]
pub struct State {
    /// Counts the commits since the namespace was opened.
    pub number: u64,
    pub catalog: Catalog,
    pub tables: RedBlackTreeMapSync<Oid, Rows>,
}

#[derive(Clone, Copy, Debug)]
pub struct TransactionInfo {
    pub id: u64,
    pub process_id: i32,
    pub user: Oid,
    pub database: Oid,
    pub started_at: UnixMillis,
}

/// The namespaces of one store. Clones share them.
#[derive(Clone)]
pub struct Warehouses {
    store: Store,
    open: Arc<Mutex<HashMap<u64, Warehouse>>>,
    footers: Arc<Footers>,
    blocks: Arc<Blocks>,
}

impl Warehouses {
    pub fn new(store: &Store) -> Self {
        let (open, footers, blocks) = Default::default();
        Self { store: store.clone(), open, footers, blocks }
    }

    /// A namespace that has never been written to is empty.
    pub fn open(&self, namespace: u64) -> Result<Warehouse> {
        let mut open = self.open.lock();
        if let Some(warehouse) = open.get(&namespace) {
            return Ok(warehouse.clone());
        }
        let (state, counters) = records::load(&self.store, namespace).map_err(|it| it.0)?;
        let segments = state.tables.values().filter_map(|rows| rows.segments.last());
        let next_segment = segments.map(|(id, _)| id + 1).max().unwrap_or(0);
        let published = Arc::new(state);
        let warehouse = Warehouse(Arc::new(Shared {
            namespace,
            store: self.store.clone(),
            staged: Mutex::new(published.clone()),
            live: Mutex::new(Live { published, ..Live::default() }),
            locks: Locks::default(),
            next_oid: counters.next_oid.into(),
            next_user_oid: counters.next_user_oid.into(),
            next_segment: next_segment.into(),
            next_transaction: TRANSACTION_ID_FIRST.into(),
            footers: self.footers.clone(),
            blocks: self.blocks.clone(),
        }));
        Ok(open.entry(namespace).or_insert(warehouse).clone())
    }
}

/// Clones share one namespace.
#[derive(Clone)]
pub struct Warehouse(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub namespace: u64,
    pub store: Store,
    /// Only the committer uses it.
    staged: Mutex<Arc<State>>,
    pub live: Mutex<Live>,
    pub locks: Locks,
    next_oid: AtomicU32,
    next_user_oid: AtomicU32,
    next_segment: AtomicU64,
    pub next_transaction: AtomicU64,
    footers: Arc<Footers>,
    blocks: Arc<Blocks>,
}

/// Under one lock, so that a snapshot and the order of transactions agree on what has committed.
#[derive(Default)]
pub(crate) struct Live {
    pub published: Arc<State>,
    pub open: BTreeMap<u64, TransactionInfo>,
    pub precedence: Precedence,
}

impl Warehouse {
    /// The latest that is committed.
    pub fn catalog(&self) -> Catalog {
        self.latest().catalog.clone()
    }

    pub fn new_oid(&self) -> Oid {
        self.0.next_oid.fetch_add(1, Relaxed)
    }

    /// Users have low numbers, for as long as those last.
    pub fn new_user_oid(&self) -> Oid {
        let next = |oid| (oid < crate::catalog::OID_FIRST).then_some(oid + 1);
        self.0.next_user_oid.fetch_update(Relaxed, Relaxed, next).unwrap_or_else(|_| self.new_oid())
    }

    pub fn locks(&self) -> Vec<LockInfo> {
        self.0.locks.list()
    }

    pub fn transactions(&self) -> Vec<TransactionInfo> {
        self.0.live.lock().open.values().copied().collect()
    }

    pub(crate) fn latest(&self) -> Arc<State> {
        self.0.live.lock().published.clone()
    }

    pub(crate) fn now(&self) -> UnixMillis {
        self.0.store.clock().now()
    }

    pub(crate) fn place(&self, oid: Oid) -> Place {
        Place { namespace: self.0.namespace, oid }
    }

    pub(crate) fn counters(&self) -> Counters {
        let next_oid = self.0.next_oid.load(Relaxed);
        Counters { next_oid, next_user_oid: self.0.next_user_oid.load(Relaxed) }
    }

    pub(crate) fn new_segment(&self, data: Data) -> Segment {
        Segment::new(self.0.next_segment.fetch_add(1, Relaxed), data)
    }

    /// With counters of its own.
    pub(crate) fn reading(&self) -> Reading {
        Reading::new(self.0.footers.clone(), self.0.blocks.clone())
    }

    /// A small new file has its bytes in memory. From here on it reads them from the store.
    pub(crate) fn save_rows(
        &self,
        records: &mut Transaction,
        table: Oid,
        before: &Rows,
        after: &mut Rows,
        touched: &BTreeSet<SegmentId>,
    ) -> Result<(), Refusal> {
        self.place(table).save_rows(records, [before, after], touched)?;
        let is_new = |id: &&SegmentId| before.segments.get(id).and_then(Segment::file).is_none();
        for id in touched.iter().filter(is_new) {
            if let Some(Segment { data: Data::File(file), .. }) = after.segments.get_mut(id) {
                let body = self.0.store.open_body(file.body.content().clone(), records);
                *file = Arc::new(File { body, facts: file.facts.clone(), serial: file.serial });
            }
        }
        Ok(())
    }

    /// Makes a change into a job for the store. `change` edits the state and writes the records.
    /// `transaction` is published as committed together with it.
    pub(crate) fn amendment<T, F>(
        &self,
        transaction: Option<u64>,
        change: F,
    ) -> impl FnOnce(&mut Transaction) -> Result<T, Refusal> + use<T, F>
    where
        F: FnOnce(&mut State, &mut Transaction) -> Result<T, Refusal>,
    {
        let shared = self.0.clone();
        move |records| {
            let mut state = State::clone(&shared.staged.lock());
            state.number += 1;
            let outcome = change(&mut state, records)?;
            let state = Arc::new(state);
            *shared.staged.lock() = state.clone();
            records.after_commit(move || {
                let mut live = shared.live.lock();
                if let Some(transaction) = transaction {
                    live.precedence.commit(transaction, state.number);
                }
                let replaced = std::mem::replace(&mut live.published, state);
                drop((live, replaced));
            });
            Ok(outcome)
        }
    }

    /// A change that is no transaction's.
    pub(crate) async fn amend(
        &self,
        change: impl FnOnce(&mut State, &mut Transaction) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<()> {
        self.0.store.write(self.amendment(None, change)).await.map_err(|refusal| refusal.0)
    }
}

impl State {
    /// Whether it is a table that outlives its connection.
    pub fn stores(&self, table: Oid) -> bool {
        self.catalog.object(table).is_some_and(|object| !self.catalog.is_temporary(object))
    }
}

/// For work that waits for the disk.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
