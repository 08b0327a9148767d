//! Writing records, and counting the blobs that they refer to.

use std::ops::Deref;
use std::sync::Arc;

use fjall::Slice;
use serde::{Deserialize, Serialize};

use crate::blob::{BlobId, Pins};
use crate::disk::KEY_MAX;
use crate::key::encode;
use crate::{Body, Content, Key, Record, Snapshot, StoreError};

/// How many references there are to a blob. A blob with none has no such record.
#[derive(Serialize, Deserialize)]
pub(crate) struct References(pub u64);

impl Record for References {
    const SPACE: &'static str = "store.blob";
}

/// Marks a blob that has lost its last reference, until the sweep deletes it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Garbage(pub BlobId);

impl Record for Garbage {
    const SPACE: &'static str = "store.garbage";
}

/// Reads as a [`Snapshot`] of everything written so far, its own writes included.
pub struct Transaction {
    pub(crate) view: Snapshot,
    /// What the view's pending changes held before this transaction touched them.
    undo: Vec<(Vec<u8>, Option<Option<Slice>>)>,
    pub(crate) effects: Effects,
    pub(crate) sequels: Vec<Box<dyn FnOnce()>>,
}

/// What the committer does in memory once a group is on disk.
#[derive(Default)]
pub(crate) struct Effects {
    /// Blobs that gained their first reference (`true`) or lost their last, in order.
    pub counted: Vec<(BlobId, bool)>,
    pub pins: Vec<Arc<Pins>>,
    pub timer_set: bool,
    pub bytes: usize,
}

impl Deref for Transaction {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.view
    }
}

impl Transaction {
    pub(crate) fn new(view: Snapshot) -> Self {
        Self { view, undo: Vec::new(), effects: Effects::default(), sequels: Vec::new() }
    }

    /// Runs one member of the group, and takes its writes back unless it returns true.
    pub(crate) fn member(&mut self, run: impl FnOnce(&mut Self) -> bool) {
        let (counted, sequels) = (self.effects.counted.len(), self.sequels.len());
        if run(self) {
            return self.undo.clear();
        }
        self.effects.counted.truncate(counted);
        self.sequels.truncate(sequels);
        for (key, before) in self.undo.drain(..).rev() {
            match before {
                Some(value) => self.view.pending.insert(key, value),
                None => self.view.pending.remove(&key),
            };
        }
    }

    pub fn put<R: Record>(&mut self, key: &Key<R>, record: &R) -> Result<(), StoreError> {
        if key.bytes.len() > KEY_MAX {
            return Err(StoreError::KeyTooLong);
        }
        self.change(&key.bytes, Some(encode(record)?.into()));
        Ok(())
    }

    pub fn delete<R: Record>(&mut self, key: &Key<R>) {
        if key.bytes.len() <= KEY_MAX {
            self.change(&key.bytes, None);
        }
    }

    pub(crate) fn change(&mut self, key: &[u8], value: Option<Slice>) {
        self.effects.bytes += key.len() + value.as_ref().map_or(0, |value| value.len());
        let before = self.view.pending.insert(key.to_vec(), value);
        self.undo.push((key.to_vec(), before));
    }

    /// Runs `sequel` on the committer, in commit order, once the writes are durable and before the
    /// reply. It is for bringing memory up to date, whether or not the caller still waits.
    pub fn after_commit(&mut self, sequel: impl FnOnce() + 'static) {
        self.sequels.push(Box::new(sequel));
    }

    /// Counts a reference to `body`, and returns what the referring record must keep.
    pub fn retain(&mut self, body: &Body) -> Result<Content, StoreError> {
        self.effects.pins.push(body.pins.clone());
        for id in body.content().blob_ids() {
            let key = id.key::<References>();
            if let Some(References(count)) = self.get(&key)? {
                self.put(&key, &References(count + 1))?;
                continue;
            }
            self.put(&key, &References(1))?;
            self.effects.counted.push((id, true));
            if let Some(bytes) = &body.unsaved {
                self.change(&id.body_key(), Some(bytes.as_ref().into()));
            }
            if self.get(&id.key::<Garbage>())?.is_some() {
                self.delete(&id.key::<Garbage>());
            }
        }
        Ok(body.content().clone())
    }

    /// Gives up the reference of a record that is deleted or overwritten.
    pub fn release(&mut self, content: &Content) -> Result<(), StoreError> {
        for id in content.blob_ids() {
            let key = id.key::<References>();
            match self.get(&key)? {
                Some(References(count @ 2..)) => self.put(&key, &References(count - 1))?,
                Some(_) => {
                    self.delete(&key);
                    self.put(&id.key(), &Garbage(id))?;
                    self.effects.counted.push((id, false));
                }
                None => return Err(StoreError::Corrupt(format!("blob {id} is not counted"))),
            }
        }
        Ok(())
    }
}
