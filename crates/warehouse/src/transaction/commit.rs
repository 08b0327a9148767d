//! How a transaction ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lakeyard_sql::{Error, Result};
use lakeyard_store::Transaction as Records;

use super::definitions::Definitions;
use super::{Transaction, Work};
use crate::error::{Refusal, concurrent_change, ended};
use crate::rows::{Draft, Held, Rows, Segment};
use crate::warehouse::State;
use crate::{Object, Oid, Warehouse};

/// The timer that a change of rows sets for each materialized view over them that refreshes
/// automatically. Its subject is the namespace and the view's OID, with a space between.
pub const REFRESH_TIMER: &str = "warehouse.refresh";
const REFRESH_AFTER: Duration = Duration::from_secs(60);

pub type Stage = Box<dyn FnOnce(&mut Records) -> Result<()> + Send>;

/// Dropping it frees the locks. By then the transaction has been published, or never will be.
pub struct Ending {
    pub warehouse: Warehouse,
    pub id: u64,
}

impl Drop for Ending {
    fn drop(&mut self) {
        let mut live = self.warehouse.0.live.lock();
        live.open.remove(&self.id);
        live.precedence.roll_back(self.id);
        drop(live);
        self.warehouse.0.locks.release(self.id);
    }
}

impl Transaction {
    pub fn rollback(&self) {
        let work = self.0.work.lock().take();
        drop(work);
    }

    /// Adds writes of other records to the commit.
    pub fn stage(&self, stage: impl FnOnce(&mut Records) -> Result<()> + Send + 'static) {
        if let Some(work) = &mut *self.0.work.lock() {
            work.stages.push(Box::new(stage));
        }
    }

    pub async fn commit_with(
        &self,
        stage: impl FnOnce(&mut Records) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.stage(stage);
        self.commit().await
    }

    /// On an error it has rolled back. If the future is dropped, it commits whole or not at all.
    pub async fn commit(&self) -> Result<()> {
        let Some(work) = self.0.work.lock().take() else { return ended() };
        let Work { definitions, mut drafts, stages, ending, verdict, .. } = work;
        verdict?;
        let warehouse = self.warehouse();
        if definitions.changes.is_empty() && drafts.is_empty() && stages.is_empty() {
            let live = &mut *warehouse.0.live.lock();
            live.precedence.commit(ending.id, live.published.number);
            return Ok(());
        }
        for (&table, draft) in &mut drafts {
            let are_many = |it: &Held| !Held::are_few(it.rows as usize, it.bytes);
            let many = draft.held().filter(|segment| segment.held().is_some_and(are_many));
            for segment in Vec::from_iter(many.cloned()) {
                draft
                    .view
                    .put(warehouse.filed(definitions.catalog.relation(table), segment).await?);
            }
        }
        let moves = Vec::from_iter(drafts.values().flat_map(|draft| draft.moves.clone()));
        let commit = Commit { warehouse: warehouse.clone(), definitions, drafts };
        let job = warehouse.amendment(Some(ending.id), move |state, records| {
            commit.change_definitions(state, records)?;
            let full = commit.change_rows(state, records)?;
            stages.into_iter().try_for_each(|stage| stage(records))?;
            Ok(full)
        });
        let job = move |records: &mut Records| {
            let full = job(records)?;
            records.after_commit(move || {
                for (how, sources) in moves {
                    sources.iter().for_each(|source| _ = source.moved.set(how.clone()));
                }
                drop(ending);
            });
            Ok(full)
        };
        let full = warehouse.0.store.write(job).await.map_err(|Refusal(error)| error)?;
        full.into_iter().for_each(|(table, segment)| warehouse.flush_soon(table, segment));
        Ok(())
    }
}

struct Commit {
    warehouse: Warehouse,
    definitions: Definitions,
    drafts: BTreeMap<Oid, Draft>,
}

impl Commit {
    fn change_definitions(&self, state: &mut State, records: &mut Records) -> Result<(), Refusal> {
        let before = state.clone();
        self.definitions.apply(&mut state.catalog)?;
        for (&oid, change) in &self.definitions.changes {
            let place = self.warehouse.place(oid);
            let is_stored = before.stores(oid) || state.stores(oid);
            if is_stored {
                place.save_object(records, change.after.as_ref())?;
                self.warehouse.counters().save(records, place.namespace)?;
            }
            if let Some(rows) = before.tables.get(&oid).filter(|_| change.after.is_none()) {
                state.tables.remove_mut(&oid);
                if is_stored {
                    place.drop_rows(records, rows)?;
                }
            }
        }
        Ok(())
    }

    /// Gives the held segments that are now full.
    fn change_rows(
        &self,
        state: &mut State,
        records: &mut Records,
    ) -> Result<Vec<(Oid, Segment)>, Refusal> {
        let (mut full, mut grown) = (Vec::new(), BTreeSet::new());
        for (&table, draft) in &self.drafts {
            if state.catalog.relation(table).is_none() {
                return Err(concurrent_change(format!("table {table} has been dropped")).into());
            }
            let before = state.tables.get(&table).cloned().unwrap_or_else(|| draft.first_rows());
            let mut rows = before.clone();
            let touched = draft.apply(&mut rows, state.number)?;
            if draft.changes_rows() {
                rows.progress.committed_at = Some(self.warehouse.now());
            }
            if state.stores(table) {
                self.warehouse.save_rows(records, table, &before, &mut rows, &touched)?;
                if draft.changes_rows() {
                    self.warehouse.plan_upkeep(records, table, [&before, &rows])?;
                    self.plan_refreshes(state, records, table)?;
                }
            }
            let is_full = |it: &&Segment| it.held().is_some_and(Held::is_full);
            let has_grown =
                |it: &&Segment| before.segments.get(&it.id).is_none_or(|old| !is_full(&old));
            let segments = touched.iter().filter_map(|id| rows.segments.get(id));
            full.extend(segments.filter(is_full).filter(has_grown).map(|it| (table, it.clone())));
            if touched.iter().any(|id| rows.length_of(*id) > before.length_of(*id))
                && draft.changes_rows()
            {
                grown.extend(state.catalog.relation(table).map(|relation| relation.schema));
            }
            state.tables.insert_mut(table, rows);
        }
        grown.into_iter().try_for_each(|schema| check_quota(state, schema))?;
        Ok(full)
    }

    fn plan_refreshes(
        &self,
        state: &State,
        records: &mut Records,
        table: Oid,
    ) -> Result<(), Refusal> {
        let (mut seen, mut rest) = (BTreeSet::new(), vec![table]);
        while let Some(oid) = rest.pop() {
            for dependent in state.catalog.dependents(oid).filter(|it| seen.insert(it.oid())) {
                let Object::Relation(relation) = dependent else { continue };
                match relation.view.as_ref().map(|view| &view.refresh) {
                    Some(None) => rest.push(relation.oid),
                    Some(Some(refresh)) if refresh.is_automatic => {
                        let subject = self.warehouse.timer_subject(relation.oid);
                        records.fire_by(
                            REFRESH_TIMER,
                            &subject,
                            self.warehouse.now() + REFRESH_AFTER,
                        )?;
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

fn check_quota(state: &State, schema: Oid) -> Result<()> {
    let Some(schema) = state.catalog.schema(schema) else { return Ok(()) };
    let Some(quota) = schema.quota_megabytes else { return Ok(()) };
    let tables = state.catalog.relations(schema.oid).filter_map(|it| state.tables.get(&it.oid));
    let used = tables.map(Rows::bytes).sum::<u64>().div_ceil(1 << 20);
    if used <= quota {
        return Ok(());
    }
    let cause = format!(
        "Transaction is aborted due to exceeding the disk space quota in schema(s): (Schema: {}, \
         Quota: {quota}, Current Disk Usage: {used}).",
        schema.name
    );
    Err(Error::state("53100", cause).with_hint("Free up disk space or request increased quota."))
}
