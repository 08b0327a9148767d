//! Where the plentiful data is stored. Each space has the generated id of its owner, so what is
//! dropped is unreachable at once, and is cleared in the background.

use lakeyard_store::{RawSpace, Snapshot, StoreError, Transaction};

use crate::error::Result;

/// The items of a table or a backup, or the entries of an index, by key.
pub fn items(id: u64) -> RawSpace {
    RawSpace::new(b'i', id)
}

/// A few numbers about the owner under the empty key, and the sizes of a table's item collections.
fn counters(id: u64) -> RawSpace {
    RawSpace::new(b'c', id)
}

/// The entries of a stream or a history, by sequence number.
pub fn log(id: u64) -> RawSpace {
    RawSpace::new(b'l', id)
}

/// A history's former items, by key and sequence number.
pub fn versions(id: u64) -> RawSpace {
    RawSpace::new(b'v', id)
}

/// The keys of the items that expire, by time.
pub fn expiries(id: u64) -> RawSpace {
    RawSpace::new(b'e', id)
}

/// Drops an owner's counters and its `spaces`.
pub fn clear(transaction: &mut Transaction, id: u64, spaces: &[fn(u64) -> RawSpace]) -> Result<()> {
    transaction.delete_raw(counters(id), &[]);
    for space in spaces.iter().map(|space| space(id)).chain([counters(id)]) {
        transaction.clear_later(space)?;
    }
    Ok(())
}

pub fn numbers<const N: usize>(
    snapshot: &Snapshot,
    id: u64,
    key: &[u8],
) -> Result<Option<[i64; N]>> {
    let Some(bytes) = snapshot.get_raw(counters(id), key)? else { return Ok(None) };
    let numbers =
        <[[u8; 8]; N]>::try_from(bytes.as_chunks().0).map_err(|_| damaged("a counter"))?;
    Ok(Some(numbers.map(i64::from_be_bytes)))
}

/// `None` removes them.
pub fn set_numbers<const N: usize>(
    transaction: &mut Transaction,
    id: u64,
    key: &[u8],
    numbers: Option<[i64; N]>,
) -> Result<()> {
    match numbers {
        Some(numbers) => transaction.put_raw(
            counters(id),
            key,
            numbers.map(i64::to_be_bytes).as_flattened().into(),
        )?,
        None => transaction.delete_raw(counters(id), key),
    }
    Ok(())
}

pub fn damaged(what: &str) -> StoreError {
    StoreError::Corrupt(format!("{what} of DynamoDB has an unknown layout"))
}

/// The id in a timer's subject.
pub fn subject_id(subject: &str) -> Result<u64> {
    Ok(subject.parse().map_err(|_| damaged("a timer"))?)
}

/// How many items a space has, and their size as AWS counts it.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub count: i64,
    pub size: i64,
}

impl Totals {
    pub fn of(snapshot: &Snapshot, id: u64) -> Result<Self> {
        let [count, size] = numbers(snapshot, id, &[])?.unwrap_or_default();
        Ok(Self { count, size })
    }

    pub fn add(transaction: &mut Transaction, id: u64, count: i64, size: i64) -> Result<()> {
        let old = Self::of(transaction, id)?;
        set_numbers(transaction, id, &[], Some([old.count + count, old.size + size]))
    }
}

/// Background work takes the committer for this many items or bytes at a time.
const BATCH_ITEMS_MAX: usize = 500;
const BATCH_BYTES_MAX: usize = 1 << 20;

/// The next batch. It is empty only at the end.
pub fn batch<T, E>(
    source: &mut impl Iterator<Item = Result<T, E>>,
    size: impl Fn(&T) -> usize,
) -> Result<Vec<T>, E> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_ITEMS_MAX && bytes < BATCH_BYTES_MAX {
        let Some(next) = source.next().transpose()? else { break };
        bytes += size(&next);
        batch.push(next);
    }
    Ok(batch)
}
