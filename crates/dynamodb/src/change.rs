//! One item's change, with all that must commit with it: its index entries, the totals, its
//! expiry, and each region's stream record and history. Nothing else writes items.

use lakeyard_base::UnixMillis;
use lakeyard_store::{Snapshot, Transaction};

use crate::capacity::Direction;
use crate::error::{DynamoError, Result};
use crate::spaces::{self, Totals};
use crate::table::{Index, Scope, Table};
use crate::{Item, read};

/// Of the items that share a partition key and their entries in local indexes.
const COLLECTION_SIZE_MAX: i64 = 10 << 30;

/// A stored key, and what an index has under it.
type Entry = (Vec<u8>, Item);

/// What changes in one index, or in the table itself.
pub struct Step<'a> {
    pub index: &'a Index,
    old: Option<Entry>,
    new: Option<Entry>,
}

impl<'a> Step<'a> {
    /// `None` if the index stays as it is. `key` is the item's.
    pub fn of(
        snapshot: &Snapshot,
        table: &Table,
        index: &'a Index,
        key: &[u8],
        [old, new]: [Option<&Item>; 2],
    ) -> Result<Option<Self>> {
        let entry =
            |item: &Item| Some((table.entry_key(index, key, item)?, table.entry(index, item)));
        let (mut old, new) = (old.and_then(entry), new.and_then(entry));
        // The backfill may not have come this far.
        if let Some((key, _)) = old.as_ref().filter(|_| index.is_backfilling)
            && read::get(snapshot, index.id, key)?.is_none()
        {
            old = None;
        }
        Ok((old != new).then_some(Self { index, old, new }))
    }

    /// The entry that it leaves, or else the one that it removes.
    pub fn entry(&self) -> Option<&Entry> {
        self.new.as_ref().or(self.old.as_ref())
    }

    fn sizes(&self) -> [usize; 2] {
        [&self.old, &self.new].map(|entry| entry.as_ref().map_or(0, |(_, item)| item.size()))
    }

    fn moves(&self) -> bool {
        self.old.as_ref().zip(self.new.as_ref()).is_some_and(|(old, new)| old.0 != new.0)
    }

    fn growth(&self) -> i64 {
        let [old, new] = self.sizes();
        new as i64 - old as i64
    }

    /// An entry that moves is deleted and put.
    pub fn units(&self) -> f64 {
        let [old, new] = self.sizes().map(|size| Direction::Write.units(size));
        if self.moves() { old + new } else { old.max(new) }
    }

    pub fn commit(&self, transaction: &mut Transaction) -> Result<()> {
        let space = spaces::items(self.index.id);
        if let Some((key, _)) = self.old.as_ref().filter(|_| self.new.is_none() || self.moves()) {
            transaction.delete_raw(space, key);
        }
        if let Some((key, item)) = &self.new {
            transaction.put_raw(space, key, item.raw().clone())?;
        }
        match (i64::from(self.new.is_some()) - i64::from(self.old.is_some()), self.growth()) {
            (0, 0) => Ok(()),
            (count, size) => Totals::add(transaction, self.index.id, count, size),
        }
    }
}

pub struct Change<'a> {
    pub table: &'a Table,
    pub key: &'a [u8],
    pub old: Option<Item>,
    pub new: Option<Item>,
    /// The region whose time to live made it.
    pub expired_in: Option<usize>,
    /// The table's own comes first. There are none if the item stays as it is.
    pub steps: Vec<Step<'a>>,
    /// With local indexes, the item's partition and its size afterwards.
    pub collection: Option<(Vec<u8>, i64)>,
}

impl<'a> Change<'a> {
    /// `old` is what `snapshot` has under `key`.
    pub fn new(
        snapshot: &Snapshot,
        table: &'a Table,
        key: &'a [u8],
        old: Option<Item>,
        new: Option<Item>,
    ) -> Result<Self> {
        let mut steps = Vec::with_capacity(1 + table.indexes.len());
        // The missing entry of an item that stays as it is, is for the backfill to make.
        let is_changed = old != new;
        for index in [&table.primary].into_iter().chain(&table.indexes).filter(|_| is_changed) {
            steps.extend(Step::of(snapshot, table, index, key, [old.as_ref(), new.as_ref()])?);
        }
        let mut change = Self { table, key, old, new, expired_in: None, steps, collection: None };
        change.collection = change.collection_after(snapshot)?;
        Ok(change)
    }

    /// The item as it is left, or else as it was.
    pub fn item(&self) -> Option<&Item> {
        self.new.as_ref().or(self.old.as_ref())
    }

    fn collection_after(&self, snapshot: &Snapshot) -> Result<Option<(Vec<u8>, i64)>> {
        let item = self.item().filter(|_| self.table.has_collections());
        let Some(prefix) = item.and_then(|item| self.table.primary.keys.partition_prefix(item))
        else {
            return Ok(None);
        };
        let [size] = spaces::numbers(snapshot, self.table.id(), &prefix)?.unwrap_or_default();
        let within = self.steps.iter().filter(|step| step.index.scope != Scope::Global);
        match within.map(Step::growth).sum() {
            growth @ 1.. if size + growth > COLLECTION_SIZE_MAX => {
                Err(DynamoError::CollectionTooLarge)
            }
            growth => Ok(Some((prefix, size + growth))),
        }
    }

    pub fn commit(&self, transaction: &mut Transaction, now: UnixMillis) -> Result<()> {
        if self.steps.is_empty() {
            return Ok(());
        }
        // Another change of the same transaction may have been to the same collection.
        if let Some((prefix, size)) = self.collection_after(transaction)? {
            spaces::set_numbers(
                transaction,
                self.table.id(),
                &prefix,
                (size > 0).then_some([size]),
            )?;
        }
        self.steps.iter().try_for_each(|step| step.commit(transaction))?;
        if let Some(expiry) = &self.table.expiry {
            expiry.follow(transaction, self, now)?;
        }
        for (at, site) in self.table.sites.iter().enumerate() {
            if let Some(stream) = site.open_stream() {
                stream.append(transaction, self, self.expired_in == Some(at), now)?;
            }
            if let Some(history) = &site.history {
                history.append(transaction, self, now)?;
            }
        }
        Ok(())
    }
}
