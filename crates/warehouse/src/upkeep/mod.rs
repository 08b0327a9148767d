//! Keeping tables in shape: `vacuum`, `analyze`, the `figures` that show the need, and here the
//! work that nobody asks for.
//!
//! A commit sets a timer for each table whose rows it changed. The handler works on one thread of
//! its own, takes on a bounded amount, and gives way to any transaction that holds the table.

mod analyze;
mod figures;
mod vacuum;

use std::collections::BTreeSet;
use std::time::Duration;

use lakeyard_sql::{Error, Result};
use lakeyard_store::{StoreError, Timers, Transaction as Records};

pub use self::analyze::{ColumnStatistics, TableStatistics};
pub use self::figures::Figures;
use self::vacuum::Goal;
pub use self::vacuum::{Vacuum, VacuumKind};
use crate::error::from_store;
use crate::rows::{Held, Rows, Segment};
use crate::warehouse::blocking;
use crate::{LockMode, Oid, Transaction, Warehouse, Warehouses};

const UPKEEP_TIMER: &str = "warehouse.upkeep";
const UPKEEP_AFTER: Duration = Duration::from_secs(10 * 60);
/// Fires at once, whenever a table has gained this many segments.
const MERGE_TIMER: &str = "warehouse.merge";
const MERGE_EVERY_SEGMENTS: usize = 64;
/// Writers that come later wait behind a request for a lock.
const LOCK_WAIT: Duration = Duration::from_millis(200);
/// Fewer held rows than this take less room than a file's footer.
const FLUSHED_ROWS_MIN: u32 = 32;
const ANALYZE_PERCENT: f64 = 10.0;
/// The most that one firing rewrites, and the largest table that it analyzes.
const BACKGROUND_BYTES_MAX: u64 = 128 << 20;

impl Warehouses {
    pub fn handle_timers(&self, timers: &mut Timers) {
        for (kind, goal) in [(UPKEEP_TIMER, Goal::Upkeep), (MERGE_TIMER, Goal::Merge)] {
            let all = self.clone();
            timers.on(kind, move |subject| {
                let all = all.clone();
                blocking(move || {
                    let (namespace, table) = subject.split_once(' ').unwrap_or_default();
                    let warehouse = all.open(namespace.parse().map_err(Error::internal)?)?;
                    let table = table.parse().map_err(Error::internal)?;
                    let thread =
                        tokio::runtime::Builder::new_current_thread().enable_time().build();
                    thread.map_err(Error::internal)?.block_on(warehouse.keep_up(table, goal))
                })
            });
        }
    }
}

impl Warehouse {
    pub(crate) fn timer_subject(&self, oid: Oid) -> String {
        format!("{} {oid}", self.0.namespace)
    }

    pub(crate) fn plan_upkeep(
        &self,
        records: &mut Records,
        table: Oid,
        [before, after]: [&Rows; 2],
    ) -> Result<(), StoreError> {
        let subject = self.timer_subject(table);
        let step = |rows: &Rows| rows.segments.size() / MERGE_EVERY_SEGMENTS;
        if step(after) > step(before) {
            records.fire_by(MERGE_TIMER, &subject, self.now())?;
        }
        records.fire_by(UPKEEP_TIMER, &subject, self.now() + UPKEEP_AFTER)
    }

    /// If it fails, the rows stay held until the table's upkeep.
    pub(crate) fn flush_soon(&self, table: Oid, segment: Segment) {
        let warehouse = self.clone();
        tokio::spawn(async move {
            if let Err(error) = warehouse.flush(table, segment).await {
                tracing::warn!(%error, table, "a table's newest rows could not be made a file");
            }
        });
    }

    /// Makes a held segment a file, unless it has grown or gone meanwhile.
    async fn flush(&self, table: Oid, segment: Segment) -> Result<()> {
        let filed = self.filed(self.catalog().relation(table), segment).await?;
        let warehouse = self.clone();
        self.amend(move |state, records| {
            let Some(before) = state.tables.get(&table) else { return Ok(()) };
            let is_same = |now: &&Segment| now.held().is_some_and(|it| it.rows == filed.rows());
            let Some(now) = before.segments.get(&filed.id).filter(is_same) else { return Ok(()) };
            let mut rows = before.clone();
            rows.put(Segment { data: filed.data, ..now.clone() });
            if state.stores(table) {
                warehouse.save_rows(
                    records,
                    table,
                    before,
                    &mut rows,
                    &BTreeSet::from([now.id]),
                )?;
            }
            state.tables.insert_mut(table, rows);
            Ok(())
        })
        .await
    }

    async fn keep_up(&self, table: Oid, goal: Goal) -> Result<()> {
        let state = self.latest();
        let Some((relation, rows)) = state.catalog.relation(table).zip(state.tables.get(&table))
        else {
            return Ok(());
        };
        let is_large = rows.bytes() > BACKGROUND_BYTES_MAX;
        let mut is_done = true;
        if goal.has_work(relation, rows) {
            let vacuum = async |it: &Transaction| it.rewrite(table, goal).await;
            let has_worked = self.if_free(table, LockMode::Vacuum, vacuum).await?;
            is_done = has_worked.is_some_and(|has_worked| !(has_worked && is_large));
        }
        if goal == Goal::Upkeep {
            let latest = self.latest();
            let segments =
                latest.tables.get(&table).into_iter().flat_map(|it| it.segments.values());
            let is_due = |held: &Held| held.rows >= FLUSHED_ROWS_MIN || held.is_full();
            for segment in segments.filter(|it| it.held().is_some_and(is_due)) {
                self.flush(table, segment.clone()).await?;
            }
            let analyze = async |it: &Transaction| it.analyze(table, None, ANALYZE_PERCENT).await;
            is_done &= is_large || self.if_free(table, LockMode::Read, analyze).await?.is_some();
        }
        if is_done {
            return Ok(());
        }
        let (subject, due) = (self.timer_subject(table), self.now() + UPKEEP_AFTER);
        let again = move |records: &mut Records| records.fire_by(UPKEEP_TIMER, &subject, due);
        self.0.store.write(again).await.map_err(from_store)
    }

    /// Runs a transaction, unless the table is gone or its lock is not to be had soon.
    async fn if_free<T>(
        &self,
        table: Oid,
        mode: LockMode,
        work: impl AsyncFnOnce(&Transaction) -> Result<T>,
    ) -> Result<Option<T>> {
        let transaction = self.connect(0, 0, 0).begin(true);
        let locked = tokio::time::timeout(LOCK_WAIT, transaction.locked(table, mode)).await;
        if !matches!(locked, Ok(Ok(_))) {
            return Ok(None);
        }
        let outcome = work(&transaction).await?;
        transaction.commit().await.map(|()| Some(outcome))
    }
}
