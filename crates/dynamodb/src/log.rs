//! An append-only log whose entries are kept for a time. Streams and histories are such logs.
//!
//! Entries are numbered from 1 without gaps, and their times never fall.

use std::time::Duration;

use lakeyard_base::UnixMillis;
use lakeyard_store::{Raw, RawRange, RawSpace, Snapshot, Transaction};

use crate::error::Result;
use crate::spaces::{self, damaged};

/// The least time between two trims of a log that is written steadily.
const TRIM_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Log {
    pub id: u64,
    /// The kind of the timer that trims it, whose subject is the id.
    pub timer: &'static str,
}

#[derive(Clone, Copy)]
pub struct Head {
    /// The number of the oldest entry that is kept, and of the one to come.
    pub first: u64,
    pub next: u64,
    last_time: UnixMillis,
    retention: Duration,
}

pub struct LogEntry {
    pub number: u64,
    pub time: UnixMillis,
    bytes: Raw,
}

impl LogEntry {
    fn new(number: u64, bytes: Raw) -> Result<Self> {
        let time = i64::from_be_bytes(*bytes.first_chunk().ok_or_else(|| damaged("a log entry"))?);
        Ok(Self { number, time: UnixMillis(time), bytes })
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes[8..]
    }
}

impl Log {
    /// `None` once the log has ended.
    pub fn head(self, snapshot: &Snapshot) -> Result<Option<Head>> {
        Ok(spaces::numbers(snapshot, self.id, &[])?.map(
            |[first, next, last_time, retention_ms]| Head {
                first: first as u64,
                next: next as u64,
                last_time: UnixMillis(last_time),
                retention: Duration::from_millis(retention_ms as u64),
            },
        ))
    }

    fn set_head(self, transaction: &mut Transaction, head: Head) -> Result<()> {
        let numbers = [
            head.first as i64,
            head.next as i64,
            head.last_time.0,
            head.retention.as_millis() as i64,
        ];
        spaces::set_numbers(transaction, self.id, &[], Some(numbers))
    }

    /// Starts the log, or changes how long it keeps its entries.
    pub fn keep_for(
        self,
        transaction: &mut Transaction,
        retention: Duration,
        now: UnixMillis,
    ) -> Result<()> {
        let head = self.head(transaction)?.unwrap_or(Head {
            first: 1,
            next: 1,
            last_time: now,
            retention,
        });
        if head.first < head.next {
            transaction.set_timer(self.timer, &self.id.to_string(), now)?;
        }
        self.set_head(transaction, Head { retention, ..head })
    }

    /// `others` are the spaces that its owner has beside the log.
    pub fn end(self, transaction: &mut Transaction, others: &[fn(u64) -> RawSpace]) -> Result<()> {
        transaction.cancel_timer(self.timer, &self.id.to_string())?;
        spaces::clear(transaction, self.id, &[others, &[spaces::log]].concat())
    }

    /// Returns the entry's number. Its payload is `parts`, joined.
    pub fn append(
        self,
        transaction: &mut Transaction,
        parts: &[&[u8]],
        now: UnixMillis,
    ) -> Result<u64> {
        let head = self.head(transaction)?.ok_or_else(|| damaged("a log"))?;
        let time = now.max(head.last_time);
        if head.first == head.next {
            transaction.set_timer(self.timer, &self.id.to_string(), time + head.retention)?;
        }
        let bytes = [&[&time.0.to_be_bytes()[..]], parts].concat().concat();
        transaction.put_raw(spaces::log(self.id), &head.next.to_be_bytes(), bytes.into())?;
        self.set_head(transaction, Head { next: head.next + 1, last_time: time, ..head })?;
        Ok(head.next)
    }

    pub fn entries(self, snapshot: &Snapshot, from: u64) -> impl Iterator<Item = Result<LogEntry>> {
        let entries =
            snapshot.raw_entries(spaces::log(self.id), &RawRange::from(from.to_be_bytes()), true);
        entries.map(|entry| {
            let entry = entry?;
            let number = entry.key().try_into().map_err(|_| damaged("a log entry"))?;
            LogEntry::new(u64::from_be_bytes(number), entry.value)
        })
    }

    /// The number of the first entry that is or will be later than `time`.
    pub fn first_after(self, snapshot: &Snapshot, time: UnixMillis) -> Result<u64> {
        let Head { first: mut low, next: mut high, .. } =
            self.head(snapshot)?.ok_or_else(|| damaged("a log"))?;
        while low < high {
            let middle = low.midpoint(high);
            let bytes = snapshot.get_raw(spaces::log(self.id), &middle.to_be_bytes())?;
            match LogEntry::new(middle, bytes.unwrap_or_default())?.time > time {
                true => high = middle,
                false => low = middle + 1,
            }
        }
        Ok(low)
    }

    /// Removes a batch of the entries that are too old, returns them, and sets the timer again.
    pub fn trim(self, transaction: &mut Transaction, now: UnixMillis) -> Result<Vec<LogEntry>> {
        let Some(mut head) = self.head(transaction)? else { return Ok(Vec::new()) };
        let mut old =
            spaces::batch(&mut self.entries(transaction, head.first), |entry| entry.bytes.len())?;
        let kept = old.split_off(old.partition_point(|entry| entry.time + head.retention <= now));
        for entry in &old {
            transaction.delete_raw(spaces::log(self.id), &entry.number.to_be_bytes());
        }
        head.first += old.len() as u64;
        if head.first < head.next {
            let due = kept
                .first()
                .map_or(now, |entry| (entry.time + head.retention).max(now + TRIM_PAUSE));
            transaction.set_timer(self.timer, &self.id.to_string(), due)?;
        }
        self.set_head(transaction, head).map(|()| old)
    }
}
