//! Decoded blocks, for reads that want only one or two of a file: lookups, and small tables.
//! Files never change, so an entry is never stale. Larger reads pass it by.

use arrow::array::{Array, ArrayRef};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

const CACHE_BYTES: u64 = 256 << 20;
/// The cache has a shard for each 32 entries that it expects, and an entry must fit its shard.
const ENTRIES_EXPECTED: usize = 256;

/// A file's serial, a column's place in it, and a block's number.
pub type BlockKey = (u64, usize, u32);

pub struct Blocks(pub Cache<BlockKey, ArrayRef, ByMemory>);

#[derive(Clone)]
pub struct ByMemory;

impl Weighter<BlockKey, ArrayRef> for ByMemory {
    fn weight(&self, _: &BlockKey, array: &ArrayRef) -> u64 {
        array.get_array_memory_size() as u64
    }
}

impl Default for Blocks {
    fn default() -> Self {
        Self(Cache::with_weighter(ENTRIES_EXPECTED, CACHE_BYTES, ByMemory))
    }
}
