//! Point-in-time recovery. Each change keeps the item that it replaced, as a *version* under the
//! item's key and the change's number in a log. So the table before a given change is one pass
//! over the items and the versions: for each key, its first version since, or else its item.

use std::iter::Peekable;
use std::time::Duration;

use lakeyard_base::{UnixMillis, id};
use lakeyard_store::{RawEntry, RawRange, Snapshot, StoreError, Transaction};
use serde::{Deserialize, Serialize};

use crate::change::Change;
use crate::error::Result;
use crate::log::Log;
use crate::spaces::{self, subject_id};
use crate::{DynamoDb, Item, read};

pub const TRIM_TIMER: &str = "dynamodb.history.trim";
pub const DAYS_MAX: u64 = 35;
const DAY_SECONDS: u64 = 24 * 3600;
const NUMBER_LENGTH: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct History {
    id: u64,
    /// No earlier time can be restored.
    since: UnixMillis,
    pub days: u64,
}

pub fn days(count: u64) -> Duration {
    Duration::from_secs(count * DAY_SECONDS)
}

fn log(id: u64) -> Log {
    Log { id, timer: TRIM_TIMER }
}

impl History {
    /// Starts a history, or carries `known` on with another period.
    pub fn keep(
        transaction: &mut Transaction,
        known: Option<&Self>,
        period_days: u64,
        now: UnixMillis,
    ) -> Result<Self> {
        let (id, since) =
            known.map_or_else(|| (id::resource(), now), |it| (it.id, it.earliest(now)));
        log(id).keep_for(transaction, days(period_days), now)?;
        Ok(Self { id, since, days: period_days })
    }

    pub fn end(&self, transaction: &mut Transaction) -> Result<()> {
        log(self.id).end(transaction, &[spaces::versions])
    }

    pub fn earliest(&self, now: UnixMillis) -> UnixMillis {
        self.since.max(UnixMillis(now.0 - days(self.days).as_millis() as i64))
    }

    /// An empty version says that there was no item.
    pub fn append(
        &self,
        transaction: &mut Transaction,
        change: &Change,
        now: UnixMillis,
    ) -> Result<()> {
        let number = log(self.id).append(transaction, &[change.key], now)?;
        let old = change.old.as_ref().map(|item| item.raw().clone()).unwrap_or_default();
        Ok(transaction.put_raw(spaces::versions(self.id), &version_key(change.key, number), old)?)
    }

    /// The items of the table `table_id` at `time`.
    pub fn moment(&self, snapshot: &Snapshot, table_id: u64, time: UnixMillis) -> Result<Moment> {
        Ok(Moment {
            items: table_id,
            before: Some((self.id, log(self.id).first_after(snapshot, time)?)),
        })
    }
}

fn version_key(key: &[u8], number: u64) -> Vec<u8> {
    [key, &number.to_be_bytes()].concat()
}

/// The item's key and the change's number.
fn split(version: &RawEntry) -> (&[u8], u64) {
    let split = version.key().split_last_chunk::<NUMBER_LENGTH>();
    split.map_or((&[], 0), |(key, number)| (key, u64::from_be_bytes(*number)))
}

fn item_of(version: RawEntry) -> Option<Item> {
    (!version.value.is_empty()).then(|| Item::stored(version.value))
}

pub fn trim(dynamo: &DynamoDb, transaction: &mut Transaction, subject: &str) -> Result<()> {
    let id = subject_id(subject)?;
    for entry in log(id).trim(transaction, dynamo.now())? {
        transaction.delete_raw(spaces::versions(id), &version_key(entry.payload(), entry.number));
    }
    Ok(())
}

/// The items of a table or a backup, as they are or as they were.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    pub items: u64,
    /// A history, and the first of its changes to take back.
    pub before: Option<(u64, u64)>,
}

/// An item that changed between two moments.
pub struct Difference {
    pub old: Option<Item>,
    pub new: Option<Item>,
    /// Of its last change.
    pub time: UnixMillis,
}

impl Moment {
    /// Whether `snapshot` still has all that it is made of.
    pub fn is_whole(&self, snapshot: &Snapshot) -> Result<bool> {
        let has_items = spaces::numbers::<2>(snapshot, self.items, &[])?.is_some();
        let Some((history, number)) = self.before else { return Ok(has_items) };
        Ok(has_items && log(history).head(snapshot)?.is_some_and(|head| head.first <= number))
    }

    /// The versions from this moment on.
    fn versions<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> Peekable<impl Iterator<Item = Result<RawEntry, StoreError>> + use<'a>> {
        let versions = self.before.into_iter().flat_map(|(history, first)| {
            let all = snapshot.raw_entries(spaces::versions(history), &RawRange::default(), true);
            all.filter(move |version| version.as_ref().map_or(true, |it| split(it).1 >= first))
        });
        versions.peekable()
    }

    /// The stored keys and the items, in the keys' order.
    pub fn entries<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = Result<(Vec<u8>, Item)>> + use<'a> {
        let mut items =
            snapshot.raw_entries(spaces::items(self.items), &RawRange::default(), true).peekable();
        let mut versions = self.versions(snapshot);
        let mut next = move || -> Result<_> {
            loop {
                let is_untouched = |item: &Result<RawEntry, _>| match (item, versions.peek()) {
                    (Ok(item), Some(Ok(version))) => item.key() < split(version).0,
                    (Ok(_), Some(Err(_))) => false,
                    _ => true,
                };
                if let Some(item) = items.next_if(is_untouched).transpose()? {
                    return Ok(Some((item.key().to_vec(), Item::stored(item.value))));
                }
                let Some(first) = versions.next().transpose()? else { return Ok(None) };
                let key = split(&first).0.to_vec();
                while versions
                    .next_if(|it| it.as_ref().is_ok_and(|it| split(it).0 == key))
                    .is_some()
                {}
                items.next_if(|it| it.as_ref().is_ok_and(|it| it.key() == key));
                if let Some(item) = item_of(first) {
                    return Ok(Some((key, item)));
                }
            }
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// The items that changed from this moment to a `later` one of the same history.
    pub fn differences<'a>(
        &self,
        snapshot: &'a Snapshot,
        later: Self,
    ) -> impl Iterator<Item = Result<Difference>> + use<'a> {
        let (mut versions, (history, end)) =
            (self.versions(snapshot), later.before.unwrap_or_default());
        let mut next = move || -> Result<_> {
            while let Some(first) = versions.next().transpose()? {
                let (key, mut last) = (split(&first).0.to_vec(), split(&first).1);
                let mut after = None;
                while let Some(version) = versions
                    .next_if(|it| it.as_ref().is_ok_and(|it| split(it).0 == key))
                    .transpose()?
                {
                    match split(&version).1 {
                        number if number < end => last = number,
                        _ => after = after.or(Some(version)),
                    }
                }
                if last >= end {
                    continue;
                }
                let new = after
                    .map_or_else(|| read::get(snapshot, later.items, &key), |it| Ok(item_of(it)))?;
                let time = log(history)
                    .entries(snapshot, last)
                    .next()
                    .transpose()?
                    .map(|entry| entry.time);
                let old = item_of(first);
                if old.is_some() || new.is_some() {
                    return Ok(Some(Difference { old, new, time: time.unwrap_or_default() }));
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }
}
