//! A namespace in the store. It is read once, when the namespace is opened.
//!
//! | Record | Key, after the namespace | Written when |
//! | --- | --- | --- |
//! | `Counters` | | a definition changes |
//! | `Definition` | OID | it changes |
//! | `Tally`, `Statistics`, `Reserved` | table | rows change; ANALYZE; IDENTITY values run low |
//! | `StoredFile` | table, segment | a file is added |
//! | `HeldRows` | table, segment, first position | a few rows are added |
//! | `Deleted` | table, segment, block | rows of that block are deleted |

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lakeyard_store::{Content, Key, Record, Snapshot, Store, StoreError, Transaction};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::catalog::{OID_FIRST, USER_OID_FIRST};
use crate::error::Refusal;
use crate::rows::{BLOCK_ROWS, Columns, Data, Facts, File, Held, Identities, Progress, Rows};
use crate::rows::{Segment, SegmentId};
use crate::warehouse::State;
use crate::{ColumnId, ColumnType, Object, Oid, TableStatistics, Value};

type Result<T> = std::result::Result<T, Refusal>;

#[derive(Serialize, Deserialize)]
pub struct Counters {
    pub next_oid: Oid,
    pub next_user_oid: Oid,
}

#[derive(Serialize, Deserialize)]
struct Definition(Object);

#[derive(Serialize, Deserialize)]
struct Tally(Progress);

#[derive(Serialize, Deserialize)]
struct Statistics(Arc<TableStatistics>);

#[derive(Serialize, Deserialize)]
struct Reserved(u64);

#[derive(Serialize, Deserialize)]
struct StoredFile {
    segment: SegmentId,
    content: Content,
    facts: Facts,
}

#[derive(Serialize, Deserialize)]
struct HeldRows {
    segment: SegmentId,
    /// Only in a segment's first record.
    columns: Vec<(ColumnId, ColumnType)>,
    /// One row after another.
    values: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct Deleted {
    segment: SegmentId,
    block: u32,
    /// A bit for each row of the block, from the lowest of the first word.
    words: Vec<u64>,
}

macro_rules! spaces {
    ($($record:ty: $space:literal),+) => {$(
        impl Record for $record {
            const SPACE: &'static str = $space;
        }
    )+};
}
spaces!(
    Counters: "warehouse.counters",
    Definition: "warehouse.object",
    Tally: "warehouse.tally",
    Statistics: "warehouse.statistics",
    Reserved: "warehouse.identity",
    StoredFile: "warehouse.file",
    HeldRows: "warehouse.rows",
    Deleted: "warehouse.deleted"
);

/// Where the records of an object are.
#[derive(Clone, Copy)]
pub struct Place {
    pub namespace: u64,
    pub oid: Oid,
}

pub fn load(store: &Store, namespace: u64) -> Result<(State, Counters)> {
    let (snapshot, mut state) = (store.snapshot(), State::default());
    for definition in snapshot.scan(&Key::<Definition>::new().number(namespace)) {
        let Definition(object) = definition?;
        if matches!(&object, Object::Relation(relation) if relation.table.is_some()) {
            let rows = Place { namespace, oid: object.oid() }.load_rows(store, &snapshot)?;
            state.tables.insert_mut(object.oid(), rows);
        }
        state.catalog.insert(object);
    }
    let counters = snapshot.get(&Key::new().number(namespace))?;
    Ok((state, counters.unwrap_or(Counters { next_oid: OID_FIRST, next_user_oid: USER_OID_FIRST })))
}

impl Counters {
    pub fn save(&self, transaction: &mut Transaction, namespace: u64) -> Result<()> {
        Ok(transaction.put(&Key::new().number(namespace), self)?)
    }
}

impl Place {
    fn key<R: Record>(self) -> Key<R> {
        Key::new().number(self.namespace).number(self.oid.into())
    }

    fn load_rows(self, store: &Store, snapshot: &Snapshot) -> Result<Rows> {
        let reserved = snapshot.get(&self.key())?.map_or(0, |Reserved(count)| count);
        let mut rows = Rows {
            progress: snapshot.get(&self.key())?.map(|Tally(it)| it).unwrap_or_default(),
            statistics: snapshot.get(&self.key())?.map(|Statistics(it)| it),
            identities: Arc::new(Identities { drawn: reserved.into(), reserved: reserved.into() }),
            ..Rows::default()
        };
        for file in snapshot.scan(&self.key()) {
            let StoredFile { segment, content, facts } = file?;
            let file = File::new(store.open_body(content, snapshot), facts);
            rows.put(Segment::new(segment, Data::File(file.into())));
        }
        let mut held = BTreeMap::<SegmentId, (Vec<_>, Vec<_>)>::new();
        for record in snapshot.scan(&self.key()) {
            let HeldRows { segment, columns, values } = record?;
            held.entry(segment).or_insert((columns, Vec::new())).1.extend(values);
        }
        for (segment, (columns, values)) in held {
            let held = Held::from_values(Columns::new(columns.into()), &values)?;
            rows.put(Segment::new(segment, Data::Held(held.into())));
        }
        for deleted in snapshot.scan(&self.key()) {
            let Deleted { segment, block, words } = deleted?;
            let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
            rows.delete(segment, &RoaringBitmap::from_lsb0_bytes(block * BLOCK_ROWS, &bytes));
        }
        Ok(rows)
    }

    pub fn save_object(self, transaction: &mut Transaction, object: Option<&Object>) -> Result<()> {
        match object {
            Some(object) => transaction.put(&self.key(), &Definition(object.clone()))?,
            None => transaction.delete(&self.key::<Definition>()),
        }
        Ok(())
    }

    /// A restart goes on from `count`, or from what was reserved before if that is more.
    pub fn reserve(self, transaction: &mut Transaction, count: u64) -> Result<()> {
        let before = transaction.get(&self.key())?.map_or(0, |Reserved(count)| count);
        Ok(transaction.put(&self.key(), &Reserved(count.max(before)))?)
    }

    pub fn drop_rows(self, transaction: &mut Transaction, rows: &Rows) -> Result<()> {
        transaction.delete(&self.key::<Tally>());
        transaction.delete(&self.key::<Statistics>());
        transaction.delete(&self.key::<Reserved>());
        rows.segments.values().try_for_each(|it| self.save(transaction, it.id, Some(it), None))
    }

    /// The segments that are not `touched` are the same before and after.
    pub fn save_rows(
        self,
        transaction: &mut Transaction,
        [before, after]: [&Rows; 2],
        touched: &BTreeSet<SegmentId>,
    ) -> Result<()> {
        if after.progress != before.progress {
            transaction.put(&self.key(), &Tally(after.progress))?;
        }
        if let Some(statistics) = &after.statistics
            && before.statistics.as_ref().is_none_or(|old| !Arc::ptr_eq(old, statistics))
        {
            transaction.put(&self.key(), &Statistics(statistics.clone()))?;
        }
        let drawn = after.identities.drawn.load(Relaxed);
        if drawn > after.identities.reserved.load(Relaxed) {
            self.reserve(transaction, drawn)?;
        }
        touched.iter().try_for_each(|id| {
            self.save(transaction, *id, before.segments.get(id), after.segments.get(id))
        })
    }

    fn save(
        self,
        transaction: &mut Transaction,
        segment: SegmentId,
        before: Option<&Segment>,
        after: Option<&Segment>,
    ) -> Result<()> {
        match (before.and_then(Segment::file), after.and_then(Segment::file)) {
            (None, Some(File { body, facts, .. })) => {
                let (content, facts) = (transaction.retain(body)?, facts.clone());
                let record = StoredFile { segment, content, facts };
                transaction.put(&self.key().number(segment), &record)?;
            }
            (Some(file), None) => {
                transaction.release(file.body.content())?;
                transaction.delete(&self.key::<StoredFile>().number(segment));
            }
            _ => {}
        }
        let first = before.and_then(Segment::held).map_or(0, |held| held.rows);
        match after.and_then(Segment::held) {
            Some(held) if held.rows > first => {
                let columns = if first == 0 { held.columns.to_vec() } else { Vec::new() };
                let record = HeldRows { segment, columns, values: held.values_from(first)? };
                transaction.put(&self.key().number(segment).number(first.into()), &record)?;
            }
            None if first > 0 => delete_all(transaction, &self.key::<HeldRows>().number(segment))?,
            _ => {}
        }
        match (before.map(|it| &it.deleted), after.map(|it| &it.deleted)) {
            (Some(old), None) if !old.is_empty() => {
                Ok(delete_all(transaction, &self.key::<Deleted>().number(segment))?)
            }
            (Some(old), Some(all)) if !Arc::ptr_eq(old, all) => {
                self.save_deleted(transaction, segment, all, &(&**all - &**old))
            }
            (None, Some(all)) => self.save_deleted(transaction, segment, all, all),
            _ => Ok(()),
        }
    }

    /// Writes the blocks that have any of the `new` positions.
    fn save_deleted(
        self,
        transaction: &mut Transaction,
        segment: SegmentId,
        all: &RoaringBitmap,
        new: &RoaringBitmap,
    ) -> Result<()> {
        let mut next = new.min();
        while let Some(position) = next {
            let block = position / BLOCK_ROWS;
            let rows = block * BLOCK_ROWS..(block + 1) * BLOCK_ROWS;
            let mut words = vec![u64::MAX; (BLOCK_ROWS / u64::BITS) as usize];
            if !all.contains_range(rows.clone()) {
                words.fill(0);
                for bit in all.range(rows.clone()).map(|position| position - rows.start) {
                    words[(bit / u64::BITS) as usize] |= 1 << (bit % u64::BITS);
                }
            }
            let key = self.key().number(segment).number(block.into());
            transaction.put(&key, &Deleted { segment, block, words })?;
            next = new.range(rows.end..).next();
        }
        Ok(())
    }
}

fn delete_all<R: Record>(
    transaction: &mut Transaction,
    prefix: &Key<R>,
) -> std::result::Result<(), StoreError> {
    let keys = transaction.entries(prefix, prefix).map(|entry| entry.map(|entry| entry.key()));
    for key in keys.collect::<std::result::Result<Vec<_>, _>>()? {
        transaction.delete(&key);
    }
    Ok(())
}
