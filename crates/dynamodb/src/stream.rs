//! A table's stream: one shard, with a record of each change, kept for 24 hours. It outlives its
//! closing, and its table, by as long.

use std::time::Duration;

use lakeyard_base::UnixMillis;
use lakeyard_store::{Key, Record, Snapshot, Transaction};
use serde::{Deserialize, Serialize};

use crate::change::Change;
use crate::error::{Result, invalid_parameter};
use crate::log::{Log, LogEntry};
use crate::spaces::{damaged, subject_id};
use crate::table::{KeySchema, Table, table_arn};
use crate::{DynamoDb, Item, wire};

pub const TRIM_TIMER: &str = "dynamodb.stream.trim";
/// Its subject is the region, the table and the label, with spaces between.
pub const END_TIMER: &str = "dynamodb.stream.end";
const RETENTION: Duration = Duration::from_secs(24 * 3600);

/// Bits of a record's first byte.
const HAD_ITEM: u8 = 1;
const HAS_ITEM: u8 = 2;
const EXPIRED: u8 = 4;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum View {
    Keys,
    New,
    Old,
    Both,
}

impl View {
    const NAMES: [(Self, &str); 4] = [
        (Self::Keys, "KEYS_ONLY"),
        (Self::New, "NEW_IMAGE"),
        (Self::Old, "OLD_IMAGE"),
        (Self::Both, "NEW_AND_OLD_IMAGES"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// `None` if the request wants no stream.
    pub fn requested(specification: &wire::StreamSpecification) -> Result<Option<Self>> {
        let named = specification.stream_view_type.as_deref();
        match (specification.stream_enabled, Self::NAMES.iter().find(|it| Some(it.1) == named)) {
            (true, None) => Err(invalid_parameter(
                "If stream is being enabled, then stream view type is required",
            )),
            (false, Some(_)) => Err(invalid_parameter(
                "If stream is being disabled, then no stream view type is allowed",
            )),
            (_, view) => Ok(view.map(|it| it.0)),
        }
    }
}

/// Keyed by its region, its table's name and its label.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stream {
    pub id: u64,
    pub region: String,
    pub table_name: String,
    pub label: String,
    pub view: View,
    pub keys: KeySchema,
    pub created_at: UnixMillis,
    pub closed_at: Option<UnixMillis>,
}

impl Record for Stream {
    const SPACE: &'static str = "dynamodb.stream";
}

pub struct StreamRecord {
    /// INSERT, MODIFY or REMOVE.
    pub event: &'static str,
    pub is_expiry: bool,
    pub keys: Option<Item>,
    pub old: Option<Item>,
    pub new: Option<Item>,
}

impl Stream {
    pub fn key(region: &str, table_name: &str, label: &str) -> Key<Self> {
        Key::new().text(region).text(table_name).tail(label)
    }

    pub fn open(
        transaction: &mut Transaction,
        table: &Table,
        region: &str,
        view: View,
        now: UnixMillis,
    ) -> Result<Self> {
        let label = |time: UnixMillis| time.utc().format("%Y-%m-%dT%H:%M:%S%.3f").to_string();
        let mut created_at = now;
        while transaction.get(&Self::key(region, &table.name, &label(created_at)))?.is_some() {
            created_at.0 += 1;
        }
        let stream = Self {
            id: lakeyard_base::id::resource(),
            region: region.into(),
            table_name: table.name.clone(),
            label: label(created_at),
            view,
            keys: table.primary.keys.clone(),
            created_at,
            closed_at: None,
        };
        stream.log().keep_for(transaction, RETENTION, now)?;
        stream.save(transaction).map(|()| stream)
    }

    fn save(&self, transaction: &mut Transaction) -> Result<()> {
        Ok(transaction.put(&Self::key(&self.region, &self.table_name, &self.label), self)?)
    }

    pub fn close(&mut self, transaction: &mut Transaction, now: UnixMillis) -> Result<()> {
        if self.closed_at.is_some() {
            return Ok(());
        }
        self.closed_at = Some(now);
        let subject = [&*self.region, &self.table_name, &self.label].join(" ");
        transaction.set_timer(END_TIMER, &subject, now + RETENTION)?;
        self.save(transaction)
    }

    pub fn log(&self) -> Log {
        Log { id: self.id, timer: TRIM_TIMER }
    }

    pub fn arn(&self) -> String {
        format!("{}/stream/{}", table_arn(&self.region, &self.table_name), self.label)
    }

    /// A record is its bits, the lengths of the keys and of the old item, and then those and the new item.
    pub fn append(
        &self,
        transaction: &mut Transaction,
        change: &Change,
        is_expiry: bool,
        now: UnixMillis,
    ) -> Result<()> {
        let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        let bits = bit(change.old.is_some(), HAD_ITEM)
            | bit(change.new.is_some(), HAS_ITEM)
            | bit(is_expiry, EXPIRED);
        let keys = change.item().map(|item| item.only(|name| self.keys.has(name)));
        let shows = |view: View| self.view == view || self.view == View::Both;
        let items = [
            keys.as_ref(),
            change.old.as_ref().filter(|_| shows(View::Old)),
            change.new.as_ref().filter(|_| shows(View::New)),
        ];
        let [keys, old, new] = items.map(|item| item.map_or(&[][..], |item| item.raw()));
        let lengths = [keys, old].map(|bytes| (bytes.len() as u32).to_be_bytes());
        self.log()
            .append(transaction, &[&[bits], lengths.as_flattened(), keys, old, new], now)
            .map(drop)
    }

    pub fn find(
        snapshot: &Snapshot,
        region: &str,
        table_name: &str,
        label: &str,
    ) -> Result<Option<Self>> {
        Ok(snapshot.get(&Self::key(region, table_name, label))?)
    }
}

impl StreamRecord {
    pub fn of(entry: &LogEntry) -> Result<Self> {
        let read = || {
            let (bits, rest) = entry.payload().split_first()?;
            let (keys_length, rest) = rest.split_first_chunk()?;
            let (old_length, rest) = rest.split_first_chunk()?;
            let (keys, rest) = rest.split_at_checked(u32::from_be_bytes(*keys_length) as usize)?;
            let (old, new) = rest.split_at_checked(u32::from_be_bytes(*old_length) as usize)?;
            let [keys, old, new] = [keys, old, new]
                .map(|bytes| (!bytes.is_empty()).then(|| Item::stored(bytes.into())));
            let event = match bits & (HAD_ITEM | HAS_ITEM) {
                HAS_ITEM => "INSERT",
                HAD_ITEM => "REMOVE",
                _ => "MODIFY",
            };
            Some(Self { event, is_expiry: bits & EXPIRED != 0, keys, old, new })
        };
        Ok(read().ok_or_else(|| damaged("a stream record"))?)
    }

    pub fn size(&self) -> usize {
        [&self.keys, &self.old, &self.new].into_iter().flatten().map(Item::size).sum()
    }
}

pub fn trim(dynamo: &DynamoDb, transaction: &mut Transaction, subject: &str) -> Result<()> {
    Log { id: subject_id(subject)?, timer: TRIM_TIMER }.trim(transaction, dynamo.now()).map(drop)
}

pub fn end(_: &DynamoDb, transaction: &mut Transaction, subject: &str) -> Result<()> {
    let [region, table_name, label] = subject.split(' ').collect::<Vec<_>>()[..] else {
        return Err(damaged("a timer").into());
    };
    let Some(stream) = Stream::find(transaction, region, table_name, label)? else { return Ok(()) };
    transaction.delete(&Stream::key(region, table_name, label));
    stream.log().end(transaction, &[])
}
