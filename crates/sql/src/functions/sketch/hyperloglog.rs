//! HyperLogLog, with Trino's buckets and in its binary format.
//!
//! A small set keeps the first 26 bits of each hash, and so counts almost exactly. A large one
//! keeps for each bucket the longest run of zeros that began a hash's remaining bits.

use arrow::array::ArrayRef;

use super::Input;
use crate::error::{Error, Result, fail};
use crate::functions::aggregate::Summary;
use crate::ops::rows::integers;

const SPARSE_TAG: u8 = 2;
const DENSE_TAG: u8 = 3;
/// The bits of a hash that a sparse entry keeps. Its others count the zeros after them.
pub(super) const PREFIX_BITS: u32 = 26;
pub(super) const ZEROS_BITS: u32 = u32::BITS - PREFIX_BITS;
/// A stored bucket is at most this far above the lowest, unless it is listed apart.
const DELTA_MAX: u8 = 15;

pub struct HyperLogLog {
    /// How many of a hash's bits choose its bucket.
    pub(super) bits: u32,
    pub(super) store: Store,
}

pub(super) enum Store {
    /// In order.
    Sparse(Vec<u32>),
    /// For each bucket, one more than its longest run, or zero.
    Dense(Box<[u8]>),
}

/// The bits that it takes to keep the standard error within a bound.
pub fn bits_for(error: f64) -> Result<i64> {
    if !(0.0040625..=0.26).contains(&error) {
        fail!(
            INVALID_FUNCTION_ARGUMENT,
            "Max standard error must be in [0.0040625, 0.26]: {error}"
        );
    }
    Ok(((1.0816 / (error * error)).ceil() as u32).next_power_of_two().ilog2().into())
}

fn zeros_after(hash: u64, bits: u32) -> u32 {
    (hash << bits | 1 << (bits - 1)).leading_zeros()
}

fn linear_count(empty: usize, buckets: usize) -> f64 {
    buckets as f64 * (buckets as f64 / empty as f64).ln()
}

impl HyperLogLog {
    pub fn new(bits: u32) -> Self {
        Self { bits, store: Store::Sparse(Vec::new()) }
    }

    #[inline]
    pub(super) fn add(&mut self, hash: u64) {
        match &mut self.store {
            Store::Dense(buckets) => {
                let bucket = &mut buckets[(hash >> (64 - self.bits)) as usize];
                *bucket = (zeros_after(hash, self.bits) as u8 + 1).max(*bucket);
            }
            Store::Sparse(_) => {
                let prefix = (hash >> (64 - PREFIX_BITS)) as u32;
                self.add_entry(prefix << ZEROS_BITS | zeros_after(hash, PREFIX_BITS));
            }
        }
    }

    pub(super) fn add_entry(&mut self, entry: u32) {
        match &mut self.store {
            Store::Dense(buckets) => {
                let (between, zeros) =
                    (PREFIX_BITS - self.bits, (entry << self.bits).leading_zeros());
                let zeros =
                    if zeros < between { zeros } else { between + entry % (1 << ZEROS_BITS) };
                let bucket = &mut buckets[(entry >> (32 - self.bits)) as usize];
                *bucket = (zeros as u8 + 1).max(*bucket);
            }
            Store::Sparse(entries) => {
                match entries.binary_search_by_key(&(entry >> ZEROS_BITS), |e| e >> ZEROS_BITS) {
                    Ok(at) => entries[at] = entries[at].max(entry),
                    Err(at) => entries.insert(at, entry),
                }
                // Trino changes over when its entries, which grow by tens, take up more memory.
                if (entries.len() - 1).next_multiple_of(10) + 1 > 4 + (1 << self.bits) / 8 {
                    self.make_dense();
                }
            }
        }
    }

    pub fn make_dense(&mut self) {
        if let Store::Sparse(entries) = &mut self.store {
            let entries = std::mem::take(entries);
            self.store = Store::Dense(vec![0; 1 << self.bits].into());
            entries.into_iter().for_each(|entry| self.add_entry(entry));
        }
    }

    pub fn cardinality(&self) -> i64 {
        let estimate = match &self.store {
            Store::Sparse(entries) => {
                linear_count((1 << PREFIX_BITS) - entries.len(), 1 << PREFIX_BITS)
            }
            Store::Dense(buckets) => estimate(buckets),
        };
        estimate.round() as i64
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut input = Input(bytes);
        let [tag, bits] = input.take()?;
        let bits = Some(u32::from(bits)).filter(|bits| (4..=16).contains(bits))?;
        let store = if tag == SPARSE_TAG {
            let count = u16::from_le_bytes(input.take()?);
            let entries = (0..count).map(|_| input.take().map(u32::from_le_bytes));
            Store::Sparse(entries.collect::<Option<Vec<_>>>().filter(|e| e.is_sorted())?)
        } else {
            let [lowest] = input.take().filter(|_| tag == DENSE_TAG)?;
            let pairs = input.0.split_off(..1 << (bits - 1))?;
            let deltas = pairs.iter().flat_map(|pair| [pair >> 4, pair & DELTA_MAX]);
            let mut buckets: Box<[u8]> = deltas.map(|delta| delta.saturating_add(lowest)).collect();
            let count = usize::from(u16::from_le_bytes(input.take()?));
            let places = input.0.split_off(..2 * count)?.as_chunks().0;
            for (place, excess) in places.iter().zip(input.0.split_off(..count)?) {
                let bucket = buckets.get_mut(usize::from(u16::from_le_bytes(*place)))?;
                *bucket = bucket.saturating_add(*excess);
            }
            Store::Dense(buckets)
        };
        input.0.is_empty().then_some(Self { bits, store })
    }
}

fn estimate(buckets: &[u8]) -> f64 {
    let (count, empty) = (buckets.len() as f64, buckets.iter().filter(|b| **b == 0).count());
    if empty as f64 > 0.4 * count {
        return linear_count(empty, buckets.len());
    }
    let alpha = match buckets.len() {
        16 => 0.673,
        32 => 0.697,
        64 => 0.709,
        _ => 0.7213 / (1.0 + 1.079 / count),
    };
    let sum: f64 = buckets.iter().map(|bucket| 1.0 / (1_u64 << (*bucket).min(63)) as f64).sum();
    let raw = alpha * count * count / sum;
    if raw > 5.0 * count {
        return raw;
    }
    // With few values for each bucket the raw estimate is too high. Trino looks up by how much,
    // and this solves for the load at which a bucket's expected term is the mean that was seen.
    let expected_term = |load: f64| {
        (1..=30).map(|k| (-load * 2.0 / f64::from(1 << k)).exp() / f64::from(1 << k)).sum::<f64>()
    };
    let (mut low, mut high) = (0.0, 6.0);
    for _ in 0..24 {
        let load = f64::midpoint(low, high);
        if expected_term(load) > sum / count { low = load } else { high = load }
    }
    low * count
}

impl Summary for HyperLogLog {
    const NAME: &str = "hyperloglog";

    /// The operands are a hash and the bits that choose its bucket.
    fn adder(operands: &[ArrayRef]) -> Result<impl Fn(&mut Option<Self>, usize) -> Result<()>> {
        let (hashes, bits) = (integers(&operands[0])?, integers(&operands[1])?);
        Ok(move |set: &mut Option<Self>, row: usize| {
            set.get_or_insert_with(|| Self::new(bits[row] as u32)).add(hashes[row] as u64);
            Ok(())
        })
    }

    fn read(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).ok_or_else(|| Error::argument("Cannot deserialize HyperLogLog"))
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        if self.bits != other.bits {
            let [ours, theirs] = [self.bits, other.bits].map(|bits| 1 << bits);
            fail!(
                INVALID_FUNCTION_ARGUMENT,
                "Cannot merge HLLs with different number of buckets: {ours} vs {theirs}"
            );
        }
        match other.store {
            Store::Sparse(entries) => entries.into_iter().for_each(|entry| self.add_entry(entry)),
            Store::Dense(theirs) => {
                self.make_dense();
                if let Store::Dense(ours) = &mut self.store {
                    ours.iter_mut()
                        .zip(theirs)
                        .for_each(|(ours, theirs)| *ours = theirs.max(*ours));
                }
            }
        }
        Ok(())
    }

    fn write(self, out: &mut Vec<u8>) {
        match self.store {
            Store::Sparse(entries) => {
                out.extend([SPARSE_TAG, self.bits as u8]);
                out.extend((entries.len() as u16).to_le_bytes());
                out.extend(entries.into_iter().flat_map(u32::to_le_bytes));
            }
            Store::Dense(buckets) => {
                let lowest = buckets.iter().copied().min().unwrap_or(0);
                let delta = |bucket: u8| (bucket - lowest).min(DELTA_MAX);
                out.extend([DENSE_TAG, self.bits as u8, lowest]);
                out.extend(buckets.as_chunks().0.iter().map(|[a, b]| delta(*a) << 4 | delta(*b)));
                let excesses = buckets.iter().map(|bucket| bucket - lowest - delta(*bucket));
                let listed = Vec::from_iter(excesses.enumerate().filter(|(_, excess)| *excess > 0));
                out.extend((listed.len() as u16).to_le_bytes());
                out.extend(listed.iter().flat_map(|(place, _)| (*place as u16).to_le_bytes()));
                out.extend(listed.iter().map(|(_, excess)| excess));
            }
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.store {
            Store::Sparse(entries) => entries.capacity() * size_of::<u32>(),
            Store::Dense(buckets) => buckets.len(),
        }
    }
}
