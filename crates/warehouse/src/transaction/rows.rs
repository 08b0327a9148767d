//! Inserting, deleting and moving rows. A statement that fails changes nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, RecordBatch};
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, stream};
use lakeyard_sql::{Error, Result};
use lakeyard_tables::changes::ChangeSink;
use roaring::RoaringBitmap;

use super::Transaction;
use crate::error::{no_table, not_serializable};
use crate::rows::{Columns, Data, File, Held, Identities, Positions, Rows, Segment, follow};
use crate::warehouse::blocking;
use crate::write::{Batches, Written};
use crate::{Column, ColumnId, ColumnType, LockMode, Oid, Relation, SortKey, Value};

/// IDENTITY values are reserved this far ahead, and a restart skips what is left of them.
const IDENTITIES_AHEAD: u64 = 1024;

impl Transaction {
    /// The batches have all the table's columns, in their types. Gives the number of rows.
    pub async fn insert(&self, table: Oid, streams: Vec<SendableRecordBatchStream>) -> Result<u64> {
        let streams = streams.into_iter().map(|it| it.map(|batch| Ok(batch?)).boxed());
        self.insert_all(table, streams.collect()).await
    }

    pub async fn insert_batch(&self, table: Oid, batch: RecordBatch) -> Result<u64> {
        self.insert_all(table, vec![stream::iter([Ok(batch)]).boxed()]).await
    }

    async fn insert_all(&self, table: Oid, streams: Vec<Batches>) -> Result<u64> {
        let relation = self.locked(table, LockMode::Insert).await?;
        let rows = self.work(|work| work.view(table))?;
        let segments = self.write(&relation, &rows, streams).await?;
        let count = segments.iter().map(Segment::visible_rows).sum();
        self.add(&relation, segments).await.map(|()| count)
    }

    /// Takes the rows of a `lakeyard_sql::Changes` plan, and gives the number that were affected.
    pub async fn change(&self, table: Oid, streams: Vec<SendableRecordBatchStream>) -> Result<u64> {
        let relation = self.locked(table, LockMode::Write).await?;
        let (rows, sink) = (self.work(|work| work.view(table))?, ChangeSink::default());
        let new_rows = |it| Ok(sink.new_rows(it)?.map(|batch| Ok(batch?)).boxed());
        let streams = streams.into_iter().map(new_rows).collect::<Result<_>>()?;
        let segments = self.write(&relation, &rows, streams).await?;
        let mut affected = sink.finish();
        let mut gone = Positions::new();
        for (place, segment) in rows.segments.values().enumerate() {
            if let Some(positions) = affected.gone.remove(&place) {
                let positions = positions.bitmaps().next().map(|(_, low)| low.clone());
                gone.insert(segment.id, (segment.lineage.clone(), positions.unwrap_or_default()));
            }
        }
        self.delete(table, gone).await?;
        self.add(&relation, segments).await.map(|()| affected.rows)
    }

    /// Deletes all rows that it sees, without reading them.
    pub async fn clear(&self, table: Oid) -> Result<u64> {
        self.locked(table, LockMode::Write).await?;
        let (rows, mut gone) = (self.read(table)?, Positions::new());
        for segment in rows.segments.values().filter(|segment| segment.visible_rows() > 0) {
            let mut all = RoaringBitmap::new();
            all.insert_range(0..segment.rows());
            gone.insert(segment.id, (segment.lineage.clone(), all - &*segment.deleted));
        }
        self.delete(table, gone).await.map(|()| rows.visible_rows())
    }

    /// Drops all rows, also for older snapshots. IDENTITY values go on.
    pub async fn truncate(&self, table: Oid) -> Result<()> {
        self.locked(table, LockMode::Exclusive).await?;
        self.work(|work| work.write(table).map(|draft| draft.empty()))
    }

    /// Moves the source's files to the target. Columns pair by name, and `fill` has the values of
    /// those that only the target has.
    pub async fn append(
        &self,
        target: Oid,
        source: Oid,
        fill: &[(ColumnId, Value)],
    ) -> Result<u64> {
        if target == source {
            return Err(Error::state("42809", "a table cannot be appended to itself"));
        }
        self.lock(target.min(source), LockMode::Exclusive).await?;
        let to = self.locked(target, LockMode::Exclusive).await?;
        let from = self.locked(source, LockMode::Exclusive).await?;
        self.renew_snapshot();
        let rows = self.read(source)?;
        self.require_current(source)?;
        let mut segments = Vec::new();
        for segment in rows.segments.values().filter(|segment| segment.visible_rows() > 0) {
            let segment = self.warehouse().filed(Some(&from), segment.clone()).await?;
            let moved = self.warehouse().new_segment(moved(&segment, &from, &to, fill)?);
            segments.push(Segment { deleted: segment.deleted, ..moved });
        }
        self.work(|work| work.write(target).map(drop))?;
        self.truncate(source).await?;
        self.add(&to, segments).await.map(|()| rows.visible_rows())
    }

    /// For a statement that replaces all rows. Fails if any have changed since the snapshot.
    pub fn require_current(&self, table: Oid) -> Result<()> {
        let seen =
            self.work(|work| Ok(work.snapshot().tables.get(&table).map(|it| it.progress)))?;
        match self.warehouse().latest().tables.get(&table) {
            Some(latest) if seen != Some(latest.progress) => {
                Err(not_serializable(table, "which another transaction has changed"))
            }
            _ => Ok(()),
        }
    }

    /// The next values of an IDENTITY column. No rollback or restart gives them out again.
    pub fn next_identities(&self, table: Oid, column: ColumnId, count: usize) -> Result<Vec<i64>> {
        let catalog = self.catalog();
        let column = catalog.relation(table).and_then(|relation| relation.column(column));
        let identity =
            column.and_then(|column| Some((column, column.identity?, self.glance(table)?)));
        let (column, identity, rows) = identity.ok_or_else(|| no_table(table))?;
        let first = rows.identities.drawn.fetch_add(count as u64, Relaxed);
        let value = |nth: u64| {
            let value = i128::from(identity.seed) + i128::from(identity.step) * i128::from(nth);
            let value = match column.ty {
                ColumnType::BigInt => i64::try_from(value).ok(),
                _ => i32::try_from(value).ok().map(i64::from),
            };
            let cause = || format!("identity column \"{}\" has run out of values", column.name);
            value.ok_or_else(|| Error::state("22003", cause()))
        };
        (first..first + count as u64).map(value).collect()
    }

    /// Puts on disk that the values are taken, before anybody can see them.
    async fn reserve(&self, table: Oid, identities: Arc<Identities>) -> Result<()> {
        let drawn = identities.drawn.load(Relaxed);
        if drawn <= identities.reserved.load(Relaxed) || !self.warehouse().latest().stores(table) {
            return Ok(());
        }
        let (place, count) = (self.warehouse().place(table), drawn + IDENTITIES_AHEAD);
        self.warehouse().amend(move |_, records| place.reserve(records, count)).await?;
        identities.reserved.fetch_max(count, Relaxed);
        Ok(())
    }

    async fn write(
        &self,
        relation: &Arc<Relation>,
        rows: &Rows,
        streams: Vec<Batches>,
    ) -> Result<Vec<Segment>> {
        let columns = Columns::of(relation);
        let checked = |batches: Batches| {
            let (relation, schema) = (relation.clone(), columns.schema.clone());
            let check = move |batch: RecordBatch| {
                let mut pairs = relation.columns.iter().zip(batch.columns());
                match pairs.find(|(column, array)| is_required(column) && array.null_count() > 0) {
                    Some((column, _)) => Err(null_in(column)),
                    None => Ok(RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?),
                }
            };
            batches.map(move |batch| check(batch?)).boxed()
        };
        let streams = streams.into_iter().map(checked).collect();
        // The first rows of a table are its sorted region, however few they are.
        let is_first = rows.segments.is_empty();
        let reading = &self.connection().0.window.reading;
        let written = self.warehouse().write(reading, relation, columns, streams, is_first).await?;
        self.reserve(relation.oid, rows.identities.clone()).await?;
        let data = match written {
            Written::Few(held) if held.rows == 0 => Vec::new(),
            Written::Few(held) => vec![Data::Held(held.into())],
            Written::Files(files) => {
                files.into_iter().map(|it| Data::File(it.file.into())).collect()
            }
        };
        Ok(data.into_iter().map(|data| self.warehouse().new_segment(data)).collect())
    }

    async fn add(&self, relation: &Arc<Relation>, segments: Vec<Segment>) -> Result<()> {
        for segment in segments {
            let full = self.work(|work| {
                let draft = work.write(relation.oid)?;
                let id = draft.add(segment)?;
                let segment = draft.view.segments.get(&id);
                Ok(segment.filter(|it| it.held().is_some_and(Held::is_full)).cloned())
            })?;
            if let Some(full) = full {
                let filed = self.warehouse().filed(Some(relation), full).await?;
                self.work(|work| work.draft(relation.oid).map(|draft| draft.view.put(filed)))?;
            }
        }
        Ok(())
    }

    /// Refuses a row that another transaction has deleted since the snapshot. The table's lock keeps
    /// any more from doing so.
    async fn delete(&self, table: Oid, seen: Positions) -> Result<()> {
        if seen.is_empty() {
            return Ok(());
        }
        let mut others = seen.clone();
        self.work(|work| {
            let draft = work.drafts.get(&table);
            others.retain(|id, _| !draft.is_some_and(|draft| draft.owns(*id)));
            Ok(())
        })?;
        let count = |all: &Positions| all.values().map(|(_, rows)| rows.len()).sum::<u64>();
        let wanted = count(&others);
        if others.values().any(|(lineage, _)| lineage.moved.get().is_some()) {
            others = blocking(move || follow(&mut others).map(|()| others)).await?;
        }
        let latest = self.warehouse().latest();
        let is_there = |(id, (_, positions)): (&_, &(_, RoaringBitmap))| {
            let segment = latest.tables.get(&table).and_then(|rows| rows.segments.get(id));
            segment.is_some_and(|segment: &Segment| segment.deleted.is_disjoint(positions))
        };
        if count(&others) < wanted || !others.iter().all(is_there) {
            let (id, process_id) = (self.id(), self.connection().0.process_id);
            let cause = format!(
                "transaction {id} changes a row that a concurrent transaction has updated or \
                 deleted (pid:{process_id})"
            );
            return Err(not_serializable(table, cause));
        }
        self.work(|work| work.write(table).map(|draft| draft.delete(&seen, others)))
    }
}

fn is_required(column: &Column) -> bool {
    column.not_null || column.identity.is_some()
}

fn null_in(column: &Column) -> Error {
    Error::state("23502", format!("Cannot insert a NULL value into column {}", column.name))
}

/// The same file, with the target's ids for its columns.
fn moved(
    segment: &Segment,
    from: &Relation,
    to: &Relation,
    fill: &[(ColumnId, Value)],
) -> Result<Data> {
    let file = segment.file().ok_or_else(|| Error::internal("held rows cannot be moved"))?;
    let paired = |id| Some(to.column_named(&from.column(id)?.name)?.id);
    let mut facts = file.facts.clone();
    facts.columns.iter_mut().for_each(|column| column.id = paired(column.id).unwrap_or(0));
    facts.constants.clear();
    for column in &to.columns {
        let value = match from.column_named(&column.name) {
            Some(old) if old.ty.arrow() != column.ty.arrow() => {
                let cause = format!("Columns don't match: \"{}\" differs in type", column.name);
                return Err(Error::state("42804", cause));
            }
            Some(old) if segment.place_of(old.id).is_some() => continue,
            Some(old) => segment.constant(old.id, &old.backfill),
            None => fill.iter().find(|(id, _)| *id == column.id).map_or(&Value::Null, |it| &it.1),
        };
        if value.is_null() && is_required(column) {
            return Err(null_in(column));
        }
        facts.constants.push((column.id, value.clone()));
    }
    facts.order = facts.order.and_then(|mut order| {
        let (SortKey::Compound(ids) | SortKey::Interleaved(ids)) = &mut order.key else {
            return None;
        };
        *ids = ids.iter().map(|id| paired(*id)).collect::<Option<_>>()?;
        Some(order)
    });
    Ok(Data::File(File::new(file.body.clone(), facts).into()))
}
