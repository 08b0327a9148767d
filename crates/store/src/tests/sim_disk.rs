//! A disk in memory that knows what is synced, and that can lose power at any step.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use fjall::Slice;
use parking_lot::{Mutex, MutexGuard};
use rand::prelude::*;

use crate::blob::BlobId;
use crate::disk::{BlobFile, Changes, Disk, Pairs, Records, Span};
use crate::{Store, StoreError};

type Tree = BTreeMap<Vec<u8>, Slice>;

#[derive(Clone, Default)]
pub struct State {
    records: Tree,
    /// Records that were written when the power went, before their sync.
    unsynced: Option<Tree>,
    pub files: BTreeMap<BlobId, SimFile>,
    /// Files whose removal was never synced.
    removed: BTreeMap<BlobId, SimFile>,
    /// The steps left before the power goes.
    pub steps_left: Option<usize>,
    pub is_full: bool,
}

#[derive(Clone, Default)]
pub struct SimFile {
    pub bytes: Vec<u8>,
    synced: usize,
    name_synced: bool,
}

#[derive(Clone, Default)]
pub struct SimDisk(Arc<Mutex<State>>);

impl SimDisk {
    pub fn open(&self) -> Store {
        Store::on(Box::new(self.clone())).unwrap()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// What a restart finds: all that was synced, and each other change if `survives` says so.
    pub fn reboot(&self, mut survives: impl FnMut() -> bool) -> Self {
        let State { records, unsynced, mut files, removed, .. } = self.state().clone();
        files.extend(removed.into_iter().filter(|_| !survives()));
        files.retain(|_, file| file.name_synced || survives());
        for file in files.values_mut() {
            if !survives() {
                file.bytes.truncate(file.synced);
            }
            (file.synced, file.name_synced) = (file.bytes.len(), true);
        }
        let records = unsynced.filter(|_| survives()).unwrap_or(records);
        Self(Arc::new(Mutex::new(State { records, files, ..State::default() })))
    }

    pub fn reboot_at_random(&self, rng: &mut StdRng) -> Self {
        self.reboot(|| rng.random())
    }

    fn step(&self) -> Result<MutexGuard<'_, State>, StoreError> {
        let mut state = self.state();
        if let Some(left) = &mut state.steps_left {
            *left = left.checked_sub(1).ok_or(StoreError::Io("the power is off".into()))?;
        }
        Ok(state)
    }
}

impl Disk for SimDisk {
    fn records(&self) -> Box<dyn Records> {
        Box::new(self.state().records.clone())
    }

    fn write_records(&self, changes: Changes) -> Result<(), StoreError> {
        let mut records = self.state().records.clone();
        for (key, value) in changes {
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
        self.step()?.unsynced = Some(records);
        let mut state = self.step()?;
        state.records = state.unsynced.take().unwrap();
        Ok(())
    }

    fn create_blob(&self, id: BlobId) -> Result<Box<dyn BlobFile>, StoreError> {
        self.step()?.files.insert(id, SimFile::default());
        Ok(Box::new((self.clone(), id)))
    }

    fn sync_blob_name(&self, id: BlobId) -> Result<(), StoreError> {
        self.step()?.files.get_mut(&id).unwrap().name_synced = true;
        Ok(())
    }

    fn read_blob(&self, id: BlobId, spans: [Span; 2]) -> Result<[Vec<u8>; 2], StoreError> {
        let state = self.state();
        Ok(spans.map(|span| state.files[&id].bytes[span.offset as usize..][..span.length].to_vec()))
    }

    fn remove_blob(&self, id: BlobId) -> Result<(), StoreError> {
        let mut state = self.step()?;
        let file = state.files.remove_entry(&id);
        state.removed.extend(file);
        Ok(())
    }

    fn list_blobs(&self) -> Result<Vec<BlobId>, StoreError> {
        Ok(self.state().files.keys().copied().collect())
    }

    fn free_bytes(&self) -> Result<u64, StoreError> {
        Ok(if self.state().is_full { 1 << 20 } else { u64::MAX })
    }
}

impl Records for Tree {
    fn get(&self, key: &[u8]) -> Result<Option<Slice>, StoreError> {
        Ok(Tree::get(self, key).cloned())
    }

    fn range(&self, start: &[u8], end: &[u8]) -> Pairs<'_> {
        let pairs = Tree::range::<[u8], _>(self, (Included(start), Excluded(end)));
        Box::new(pairs.map(|(key, value)| Ok((key.as_slice().into(), value.clone()))))
    }

    fn range_back(&self, start: &[u8], end: &[u8]) -> Pairs<'_> {
        Box::new(Records::range(self, start, end).collect::<Vec<_>>().into_iter().rev())
    }
}

impl BlobFile for (SimDisk, BlobId) {
    fn append(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.0.step()?.files.get_mut(&self.1).unwrap().bytes.extend(bytes);
        Ok(())
    }

    fn sync(&mut self) -> Result<(), StoreError> {
        let mut state = self.0.step()?;
        let file = state.files.get_mut(&self.1).unwrap();
        file.synced = file.bytes.len();
        Ok(())
    }
}
