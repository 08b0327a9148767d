//! Reading records at one moment.

use std::marker::PhantomData;
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use fjall::Slice;
use parking_lot::Mutex;

use crate::disk::{Changes, KEY_MAX, Pairs, Records};
use crate::key::{decode, end_of};
use crate::ledger::Ledger;
use crate::{Key, Record, StoreError};

/// The records as one commit left them.
pub(crate) struct Committed {
    pub number: u64,
    pub records: Box<dyn Records>,
    ledger: Arc<Mutex<Ledger>>,
}

impl Committed {
    pub fn new(number: u64, records: Box<dyn Records>, ledger: &Arc<Mutex<Ledger>>) -> Arc<Self> {
        ledger.lock().snapshots.insert(number);
        Arc::new(Self { number, records, ledger: ledger.clone() })
    }
}

impl Drop for Committed {
    fn drop(&mut self) {
        self.ledger.lock().snapshots.remove(&self.number);
    }
}

/// All records at one moment. It holds back the freeing of space, so drop it soon: to read
/// bytes for longer, open a [`Body`](crate::Body).
pub struct Snapshot {
    pub(crate) committed: Arc<Committed>,
    /// Within a transaction, what it and the earlier members of its group have written.
    pub(crate) pending: Changes,
}

impl Snapshot {
    pub fn get<R: Record>(&self, key: &Key<R>) -> Result<Option<R>, StoreError> {
        self.get_bytes(&key.bytes)?.map(|bytes| decode(&bytes)).transpose()
    }

    pub(crate) fn get_bytes(&self, key: &[u8]) -> Result<Option<Slice>, StoreError> {
        match self.pending.get(key) {
            Some(value) => Ok(value.clone()),
            None if key.len() > KEY_MAX => Ok(None),
            None => self.committed.records.get(key),
        }
    }

    /// The records whose keys start with `prefix`, in key order.
    pub fn scan<'a, R: Record>(
        &'a self,
        prefix: &Key<R>,
    ) -> impl Iterator<Item = Result<R, StoreError>> + use<'a, R> {
        self.entries(prefix, prefix).map(|entry| entry?.record())
    }

    /// The entries whose keys start with `prefix` and are not less than `start`, in key order.
    pub fn entries<'a, R: Record>(
        &'a self,
        prefix: &Key<R>,
        start: &Key<R>,
    ) -> impl Iterator<Item = Result<Entry<R>, StoreError>> + use<'a, R> {
        let pairs = self.pairs(&prefix.bytes, &start.bytes);
        pairs.map(|pair| pair.map(|(key, value)| Entry { key, value, record: PhantomData }))
    }

    pub(crate) fn pairs(&self, prefix: &[u8], start: &[u8]) -> Pairs<'_> {
        let (start, end) = (start.max(prefix), end_of(prefix));
        if start.len() > KEY_MAX || prefix.len() > KEY_MAX {
            return Box::new(std::iter::once(Err(StoreError::KeyTooLong)));
        }
        if *start >= *end {
            return Box::new(std::iter::empty());
        }
        let committed = self.committed.records.range(start, &end);
        if self.pending.is_empty() {
            return committed;
        }
        let mut committed = committed.peekable();
        let mut pending =
            self.pending.range::<[u8], _>((Included(start), Excluded(&*end))).peekable();
        Box::new(std::iter::from_fn(move || {
            while let Some((key, value)) = pending.peek().copied() {
                let is_earlier = |pair: &Result<(Slice, Slice), _>| {
                    pair.as_ref().map_or(true, |(other, _)| **other < **key)
                };
                if let Some(earlier) = committed.next_if(is_earlier) {
                    return Some(earlier);
                }
                committed.next_if(|pair| pair.as_ref().is_ok_and(|(other, _)| **other == **key));
                pending.next();
                if let Some(value) = value {
                    return Some(Ok((key.as_slice().into(), value.clone())));
                }
            }
            committed.next()
        }))
    }
}

/// A record with its key, decoded only if asked.
pub struct Entry<R> {
    key: Slice,
    value: Slice,
    record: PhantomData<fn() -> R>,
}

impl<R: Record> Entry<R> {
    pub fn record(&self) -> Result<R, StoreError> {
        decode(&self.value)
    }

    pub fn key(&self) -> Key<R> {
        Key::from_bytes(self.key.to_vec())
    }

    /// What follows `prefix` in the key: `prefix.tail(rest)` is the key again. It makes a page token.
    pub fn rest(&self, prefix: &Key<R>) -> &[u8] {
        self.key.get(prefix.bytes.len()..).unwrap_or_default()
    }
}
