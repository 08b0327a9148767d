//! Values in their owner's own layout, for data that is too plentiful to be typed records.
//!
//! They are read and written with the records, in the same snapshots and transactions, but have a
//! tree of their own on disk.

use crate::disk::{KEY_MAX, Pairs, RAW_PREFIX};
use crate::key::end_of;
use crate::{Key, Record, Snapshot, StoreError, Transaction};

/// Stored bytes. Clones share them.
pub type Raw = fjall::Slice;

const PREFIX_LENGTH: usize = 10;

/// An ordered map of bytes to bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawSpace([u8; PREFIX_LENGTH]);

impl RawSpace {
    /// `kind` says what the space holds, and `id` is that of the resource whose it is.
    pub fn new(kind: u8, id: u64) -> Self {
        let mut prefix = [RAW_PREFIX, kind, 0, 0, 0, 0, 0, 0, 0, 0];
        prefix[2..].copy_from_slice(&id.to_be_bytes());
        Self(prefix)
    }

    fn key(self, key: &[u8]) -> Vec<u8> {
        [&self.0, key].concat()
    }
}

pub struct RawEntry {
    key: Raw,
    pub value: Raw,
}

impl RawEntry {
    pub fn key(&self) -> &[u8] {
        &self.key[PREFIX_LENGTH..]
    }
}

/// The keys from `start` up to but without `end`. With no end, the range runs to that of its space.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl RawRange {
    pub fn from(start: impl Into<Vec<u8>>) -> Self {
        Self { start: start.into(), end: None }
    }

    pub fn after(key: &[u8]) -> Self {
        Self::from([key, &[0]].concat())
    }

    /// The keys that start with `prefix`.
    pub fn within(prefix: Vec<u8>) -> Self {
        let end = prefix.iter().any(|byte| *byte < 0xff).then(|| end_of(&prefix));
        Self { start: prefix, end }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        *self.start <= *key && self.end.as_ref().is_none_or(|end| *key < **end)
    }
}

impl Snapshot {
    pub fn get_raw(&self, space: RawSpace, key: &[u8]) -> Result<Option<Raw>, StoreError> {
        self.get_bytes(&space.key(key))
    }

    /// The entries in `range`, in key order or against it.
    pub fn raw_entries<'a>(
        &'a self,
        space: RawSpace,
        range: &RawRange,
        is_forward: bool,
    ) -> impl Iterator<Item = Result<RawEntry, StoreError>> + use<'a> {
        let start = space.key(&range.start);
        let end = range.end.as_ref().map_or_else(|| end_of(&space.0), |end| space.key(end));
        let pairs: Pairs = match () {
            () if start.len().max(end.len()) > KEY_MAX => {
                Box::new(std::iter::once(Err(StoreError::KeyTooLong)))
            }
            () if start >= end => Box::new(std::iter::empty()),
            () if !self.pending.is_empty() => {
                let all = self.pairs(&space.0, &start);
                let all =
                    all.take_while(move |pair| !matches!(pair, Ok((key, _)) if **key >= *end));
                match is_forward {
                    true => Box::new(all),
                    false => Box::new(all.collect::<Vec<_>>().into_iter().rev()),
                }
            }
            () if is_forward => self.committed.records.range(&start, &end),
            () => self.committed.records.range_back(&start, &end),
        };
        pairs.map(|pair| pair.map(|(key, value)| RawEntry { key, value }))
    }
}

impl Transaction {
    pub fn put_raw(&mut self, space: RawSpace, key: &[u8], value: Raw) -> Result<(), StoreError> {
        if PREFIX_LENGTH + key.len() > KEY_MAX {
            return Err(StoreError::KeyTooLong);
        }
        self.change(&space.key(key), Some(value));
        Ok(())
    }

    pub fn delete_raw(&mut self, space: RawSpace, key: &[u8]) {
        if PREFIX_LENGTH + key.len() <= KEY_MAX {
            self.change(&space.key(key), None);
        }
    }

    /// Empties the space in the background. Its id must never be used again.
    pub fn clear_later(&mut self, space: RawSpace) -> Result<(), StoreError> {
        self.delete_later(&Key::<Untyped>::from_bytes(space.0.to_vec()))
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Untyped;

impl Record for Untyped {
    const SPACE: &'static str = "";
}
