//! The steps that reach the disk. Tests replace them with a disk that loses power.

use std::collections::BTreeMap;

use fjall::Slice;

use crate::StoreError;
use crate::blob::BlobId;

/// The longest key that the key-value store takes.
pub(crate) const KEY_MAX: usize = u16::MAX as usize;

/// Keys that start with this hold the bytes of small blobs.
pub(crate) const BODY_PREFIX: u8 = 0;
/// Keys that start with this are those of raw spaces.
pub(crate) const RAW_PREFIX: u8 = 1;

/// New values by key. `None` deletes.
pub(crate) type Changes = BTreeMap<Vec<u8>, Option<Slice>>;

pub(crate) type Pairs<'a> = Box<dyn Iterator<Item = Result<(Slice, Slice), StoreError>> + 'a>;

pub(crate) trait Disk: Send + Sync {
    /// All records now. Only the committer calls this, and never during `write_records`.
    fn records(&self) -> Box<dyn Records>;
    /// Applies all of `changes` or none, and returns once they would survive a power cut.
    fn write_records(&self, changes: Changes) -> Result<(), StoreError>;

    fn create_blob(&self, id: BlobId) -> Result<Box<dyn BlobFile>, StoreError>;
    /// Makes the blob's entry in its directory durable.
    fn sync_blob_name(&self, id: BlobId) -> Result<(), StoreError>;
    /// Reads `length` bytes at each `offset`.
    fn read_blob(&self, id: BlobId, spans: [Span; 2]) -> Result<[Vec<u8>; 2], StoreError>;
    /// Succeeds also if there is no such blob.
    fn remove_blob(&self, id: BlobId) -> Result<(), StoreError>;
    fn list_blobs(&self) -> Result<Vec<BlobId>, StoreError>;

    fn free_bytes(&self) -> Result<u64, StoreError>;
}

#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub offset: u64,
    pub length: usize,
}

pub(crate) trait Records: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Slice>, StoreError>;
    /// The pairs from `start` up to but without `end`, which is greater.
    fn range(&self, start: &[u8], end: &[u8]) -> Pairs<'_>;
    /// The same pairs, last first.
    fn range_back(&self, start: &[u8], end: &[u8]) -> Pairs<'_>;
}

pub(crate) trait BlobFile: Send + Sync {
    fn append(&mut self, bytes: &[u8]) -> Result<(), StoreError>;
    fn sync(&mut self) -> Result<(), StoreError>;
}
