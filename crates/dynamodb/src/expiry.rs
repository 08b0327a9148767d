//! Time to live. The keys of the items that expire are kept in the order of their times, and one
//! timer for each table stands at the earliest.

use std::time::Duration;

use lakeyard_base::{UnixMillis, id};
use lakeyard_store::{Raw, RawRange, Transaction};
use serde::{Deserialize, Serialize};

use crate::change::Change;
use crate::error::Result;
use crate::spaces::{self, damaged, subject_id};
use crate::table::Table;
use crate::{DynamoDb, Item, Kind, backfill, read};

/// Its subject is the table's id.
pub const TIMER: &str = "dynamodb.expire";
/// A time that is this far back when it is written is taken for a mistake, and never expires.
const AGE_MAX_SECONDS: i64 = 5 * 365 * 24 * 3600;
/// As on AWS, an item that is written already expired can still be read for a while.
const GRACE: Duration = Duration::from_secs(60);
/// Later times never come, as the test clock moves at most a thousand years.
const SECONDS_MAX: f64 = 1e11;

#[derive(Clone, Serialize, Deserialize)]
pub struct Expiry {
    pub id: u64,
    pub attribute: String,
}

fn entry_key(seconds: i64, key: &[u8]) -> Vec<u8> {
    [&seconds.to_be_bytes(), key].concat()
}

impl Expiry {
    pub fn start(
        transaction: &mut Transaction,
        table_id: u64,
        attribute: String,
        now: UnixMillis,
    ) -> Result<Self> {
        let id = id::resource();
        backfill::start(transaction, table_id, id, now).map(|()| Self { id, attribute })
    }

    pub fn end(&self, transaction: &mut Transaction, table_id: u64) -> Result<()> {
        transaction.cancel_timer(TIMER, &table_id.to_string())?;
        spaces::clear(transaction, self.id, &[spaces::expiries])
    }

    /// When the item expires, in whole seconds.
    fn time(&self, item: &Item) -> Option<i64> {
        let value = item.get(&self.attribute).filter(|value| value.kind() == Kind::Number)?;
        let seconds: f64 = value.text().parse().ok()?;
        (0.0..SECONDS_MAX).contains(&seconds).then(|| seconds.ceil() as i64)
    }

    pub fn follow(
        &self,
        transaction: &mut Transaction,
        change: &Change,
        now: UnixMillis,
    ) -> Result<()> {
        let [old, new] =
            [&change.old, &change.new].map(|item| item.as_ref().and_then(|it| self.time(it)));
        if old == new {
            return Ok(());
        }
        if let Some(seconds) = old {
            transaction.delete_raw(spaces::expiries(self.id), &entry_key(seconds, change.key));
        }
        change
            .new
            .iter()
            .try_for_each(|item| self.add(transaction, change.table, change.key, item, now))
    }

    /// Its counters are a time that no entry is before, which spares each sweep the remains of the
    /// last, and the time of the timer.
    pub fn add(
        &self,
        transaction: &mut Transaction,
        table: &Table,
        key: &[u8],
        item: &Item,
        now: UnixMillis,
    ) -> Result<()> {
        let Some(seconds) = self.time(item).filter(|time| *time >= now.seconds() - AGE_MAX_SECONDS)
        else {
            return Ok(());
        };
        transaction.put_raw(spaces::expiries(self.id), &entry_key(seconds, key), Raw::default())?;
        let [floor, set_for] = spaces::numbers(transaction, self.id, &[])?.unwrap_or([i64::MAX; 2]);
        let due = Some(UnixMillis(seconds * 1000)).filter(|due| *due > now).unwrap_or(now + GRACE);
        if due.0 < set_for {
            transaction.set_timer(TIMER, &table.id().to_string(), due)?;
        }
        if seconds < floor || due.0 < set_for {
            spaces::set_numbers(
                transaction,
                self.id,
                &[],
                Some([floor.min(seconds), set_for.min(due.0)]),
            )?;
        }
        Ok(())
    }
}

/// Deletes a batch of a table's expired items, and sets the timer for the next.
pub fn sweep(dynamo: &DynamoDb, transaction: &mut Transaction, subject: &str) -> Result<()> {
    let (table, now) = (Table::by_id(transaction, subject_id(subject)?)?, dynamo.now());
    let Some(table @ Table { expiry: Some(Expiry { id, .. }), .. }) = &table else { return Ok(()) };
    let [floor, _] = spaces::numbers(transaction, *id, &[])?.unwrap_or_default();
    let mut next = None;
    let entries =
        transaction.raw_entries(spaces::expiries(*id), &RawRange::from(floor.to_be_bytes()), true);
    let mut entries = entries.map(|entry| -> Result<_> {
        let entry = entry?;
        let (seconds, key) = entry.key().split_first_chunk().ok_or_else(|| damaged("an expiry"))?;
        let seconds = i64::from_be_bytes(*seconds);
        let item =
            if seconds <= now.seconds() { read::get(transaction, table.id(), key)? } else { None };
        Ok((seconds, key.to_vec(), item))
    });
    let batch = spaces::batch(&mut entries, |(.., item)| item.as_ref().map_or(0, Item::size))?;
    drop(entries);
    for (seconds, key, item) in batch {
        next = Some(seconds);
        if seconds > now.seconds() {
            break;
        }
        transaction.delete_raw(spaces::expiries(*id), &entry_key(seconds, &key));
        let change = Change::new(transaction, table, &key, item, None)?;
        Change { expired_in: Some(0), ..change }.commit(transaction, now)?;
    }
    let counters = next.map(|seconds| [seconds, (seconds * 1000).max(now.0)]);
    if let Some([_, due]) = counters {
        transaction.set_timer(TIMER, subject, UnixMillis(due))?;
    }
    spaces::set_numbers(transaction, *id, &[], counters)
}
