//! A transaction: what it sees, and what it waits for.
//!
//! As on Redshift, it sees the latest definitions and the rows of its snapshot, both with its own
//! changes. Those stay in memory, but for the files of their rows, until `commit` writes them in one
//! store transaction. `definitions` and `rows` make the changes.

mod commit;
mod definitions;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lakeyard_base::UnixMillis;
use lakeyard_sql::Result;
use parking_lot::Mutex;

pub use self::commit::REFRESH_TIMER;
use self::commit::{Ending, Stage};
use self::definitions::Definitions;
use crate::error::{ended, newer_than_snapshot, no_table};
use crate::rows::{Draft, Rows};
use crate::warehouse::State;
use crate::{Catalog, Connection, Isolation, LockInfo, LockMode, Oid, Relation};
use crate::{TransactionInfo, Warehouse};

/// Clones are one transaction. It rolls back when the last is dropped.
#[derive(Clone)]
pub struct Transaction(pub(crate) Arc<Open>);

pub(crate) struct Open {
    info: TransactionInfo,
    /// `None` once it has ended.
    work: Mutex<Option<Work>>,
    connection: Connection,
}

pub(crate) struct Work {
    is_single: bool,
    /// The table whose lock it shares with other inserts.
    shares: Option<Oid>,
    is_serializable: bool,
    /// A violation is final, also if the caller tries the same access again.
    verdict: Result<()>,
    snapshot: Option<Arc<State>>,
    definitions: Definitions,
    drafts: BTreeMap<Oid, Draft>,
    stages: Vec<Stage>,
    ending: Ending,
}

impl Transaction {
    pub(crate) fn new(connection: Connection, is_single: bool) -> Self {
        let link = &connection.0;
        let warehouse = link.warehouse.clone();
        let id = warehouse.0.next_transaction.fetch_add(1, Relaxed);
        let (process_id, user, database) = (link.process_id, link.user, link.database);
        let info = TransactionInfo { id, process_id, user, database, started_at: warehouse.now() };
        warehouse.0.locks.admit(id);
        warehouse.0.live.lock().open.insert(id, info);
        let catalog = warehouse.catalog();
        let isolation = catalog.database(database).map(|database| database.isolation);
        let work = Work {
            is_single,
            shares: None,
            is_serializable: isolation == Some(Isolation::Serializable),
            verdict: Ok(()),
            snapshot: None,
            definitions: Definitions::new(catalog),
            drafts: BTreeMap::new(),
            stages: Vec::new(),
            ending: Ending { warehouse, id },
        };
        Self(Arc::new(Open { info, work: Mutex::new(Some(work)), connection }))
    }

    pub fn id(&self) -> u64 {
        self.0.info.id
    }

    pub fn started_at(&self) -> UnixMillis {
        self.0.info.started_at
    }

    pub fn connection(&self) -> &Connection {
        &self.0.connection
    }

    pub fn warehouse(&self) -> &Warehouse {
        self.0.connection.warehouse()
    }

    /// Says that further statements may follow.
    pub fn make_block(&self) {
        self.0.work.lock().iter_mut().for_each(|work| work.is_single = false);
    }

    /// For a statement that commits by itself and must see all that it has waited for.
    pub(crate) fn renew_snapshot(&self) {
        let is_alone = |work: &&mut Work| work.is_single && work.drafts.is_empty();
        self.0.work.lock().iter_mut().filter(is_alone).for_each(|work| work.snapshot = None);
    }

    pub(crate) fn work<T>(&self, step: impl FnOnce(&mut Work) -> Result<T>) -> Result<T> {
        self.0.work.lock().as_mut().map_or_else(ended, step)
    }

    /// The latest definitions, with its own changes.
    pub fn catalog(&self) -> Catalog {
        self.work(|work| Ok(work.catalog().clone())).unwrap_or_else(|_| self.warehouse().catalog())
    }

    /// Waits for a lock, and takes no snapshot. Dropping the future gives up the wait.
    pub async fn lock(&self, object: Oid, mode: LockMode) -> Result<()> {
        let mode = self.work(|work| Ok(work.mode_for(object, mode)))?;
        let TransactionInfo { id: transaction, process_id, .. } = self.0.info;
        let since = self.warehouse().now();
        let lock = LockInfo { object, transaction, process_id, mode, is_granted: false, since };
        self.warehouse().0.locks.acquire(lock).await
    }

    /// Readies a statement that was planned with the given catalog. It waits for the locks before
    /// it takes the snapshot, so a first statement sees the work of those it waited for. False means
    /// that one of the objects has changed, and the statement must be planned again.
    pub async fn acquire(&self, planned_with: &Catalog, needs: &[(Oid, LockMode)]) -> Result<bool> {
        let mut modes = BTreeMap::new();
        for &(oid, mode) in needs {
            let reads_too = mode == LockMode::Insert && needs.len() > 1;
            let strongest = modes.entry(oid).or_insert(LockMode::Read);
            *strongest = if reads_too { LockMode::Write } else { mode }.max(*strongest);
        }
        for (&oid, &mode) in &modes {
            self.lock(oid, mode).await?;
        }
        self.work(|work| {
            let catalog = work.catalog().clone();
            let is_same = |oid: &Oid| match (planned_with.object(*oid), catalog.object(*oid)) {
                (Some(planned), Some(now)) => planned.is(now),
                (planned, now) => planned.is_none() && now.is_none(),
            };
            if catalog.version() != planned_with.version() && !modes.keys().all(is_same) {
                return Ok(false);
            }
            let relations = modes.keys().filter_map(|oid| catalog.relation(*oid));
            for table in relations.filter(|relation| relation.table.is_some()) {
                work.view(table.oid)?;
            }
            Ok(true)
        })
    }

    /// Locks a table and gives its definition.
    pub(crate) async fn locked(&self, table: Oid, mode: LockMode) -> Result<Arc<Relation>> {
        self.lock(table, mode).await?;
        self.work(|work| {
            let relation = work.catalog().relation(table).filter(|it| it.table.is_some());
            relation.cloned().ok_or_else(|| no_table(table))
        })
    }

    /// The rows that a statement reads.
    pub(crate) fn read(&self, table: Oid) -> Result<Rows> {
        self.work(|work| work.note(table, false).and_then(|()| work.view(table)))
    }

    /// As it sees them, or would if it took its snapshot now. It takes none.
    pub(crate) fn glance(&self, table: Oid) -> Option<Rows> {
        let seen =
            self.work(|work| match work.snapshot.is_some() || work.drafts.contains_key(&table) {
                true => work.view(table).map(Some),
                false => Ok(None),
            });
        seen.ok().flatten().or_else(|| self.warehouse().latest().tables.get(&table).cloned())
    }

    /// Changes whenever the visible rows do.
    pub fn data_version(&self, table: Oid) -> u64 {
        self.glance(table).map_or(0, |rows| rows.progress.version)
    }

    /// Whether a materialized view's tables have changed since its refresh.
    pub fn is_stale(&self, view: &Relation) -> bool {
        view.view.as_ref().and_then(|view| view.refresh.as_ref()).is_some_and(|refresh| {
            let differs = |(table, version): (&Oid, &u64)| self.data_version(*table) != *version;
            refresh.reads_unversioned || refresh.versions.iter().any(differs)
        })
    }
}

impl Work {
    fn warehouse(&self) -> &Warehouse {
        &self.ending.warehouse
    }

    /// A driver's batch of inserts begins as a single statement. It goes on sharing that table, since
    /// two such batches would otherwise wait for each other.
    fn mode_for(&mut self, object: Oid, wanted: LockMode) -> LockMode {
        if wanted != LockMode::Insert {
            return wanted;
        }
        self.shares = self.shares.or(self.is_single.then_some(object));
        if self.shares == Some(object) { wanted } else { LockMode::Write }
    }

    fn catalog(&mut self) -> &Catalog {
        self.definitions.follow(&self.ending.warehouse.latest().catalog);
        &self.definitions.catalog
    }

    fn snapshot(&mut self) -> &State {
        self.snapshot.get_or_insert_with(|| {
            let live = &mut *self.ending.warehouse.0.live.lock();
            if self.is_serializable {
                live.precedence.begin(self.ending.id, live.published.number);
            }
            live.published.clone()
        })
    }

    fn note(&mut self, table: Oid, is_write: bool) -> Result<()> {
        self.snapshot();
        if self.is_serializable && self.verdict.is_ok() {
            let precedence = &mut self.ending.warehouse.0.live.lock().precedence;
            self.verdict = precedence.note(self.ending.id, table, is_write);
        }
        self.verdict.clone()
    }

    pub fn view(&mut self, table: Oid) -> Result<Rows> {
        if let Some(draft) = self.drafts.get(&table) {
            return Ok(draft.view.clone());
        }
        let snapshot = self.snapshot();
        let (number, seen) = (snapshot.number, snapshot.tables.get(&table).cloned());
        let latest = self.warehouse().latest();
        match (seen, latest.tables.get(&table)) {
            (_, None) => Err(no_table(table)),
            (None, _) => Err(newer_than_snapshot(table)),
            (Some(seen), Some(latest)) if latest.emptied_in > number => {
                let mut emptied = Draft::new(seen);
                emptied.empty();
                Ok(emptied.view)
            }
            (Some(seen), _) => Ok(seen),
        }
    }

    /// For a change that leaves the visible rows as they are.
    pub fn draft(&mut self, table: Oid) -> Result<&mut Draft> {
        let view = self.view(table)?;
        Ok(self.drafts.entry(table).or_insert_with(|| Draft::new(view)))
    }

    fn write(&mut self, table: Oid) -> Result<&mut Draft> {
        self.note(table, true)?;
        self.draft(table)
    }
}
