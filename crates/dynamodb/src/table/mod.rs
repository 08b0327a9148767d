//! A table's definition as it is stored, and the cache of definitions.
//!
//! A global table is one table with a [`Site`] in each of its regions. The sites share the items,
//! so no replica lags and none conflicts. Each has its own stream, history, tags and read capacity.
//!
//! - `keys` checks and encodes keys.
//! - `define` reads a definition from a request, `alter` changes one, and `describe` reports one.

pub mod alter;
pub mod define;
mod describe;
mod keys;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use describe::listed;
pub use keys::{
    KeyAttribute, KeySchema, SORT_KEY_SIZE_MAX, key_mismatch, partition_hash, push_part,
};
use lakeyard_base::{UnixMillis, arn, id};
use lakeyard_store::{Key, Record, Snapshot, Transaction};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use crate::backup::Loading;
use crate::error::{Result, invalid, not_found};
use crate::expiry::Expiry;
use crate::history::History;
use crate::spaces::{self, Totals, damaged};
use crate::stream::Stream;

const CACHED_MAX: usize = 4096;

/// Keyed by the id of its items.
#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    /// The table's own keys, throughput and items.
    pub primary: Index,
    pub indexes: Vec<Index>,
    pub is_provisioned: bool,
    pub on_demand_since: Option<UnixMillis>,
    pub expiry: Option<Expiry>,
    pub expiry_changed_at: Option<UnixMillis>,
    /// Whether it was declared with AWS's KMS key, which is only reported back.
    pub is_encrypted: bool,
    pub is_strongly_consistent: bool,
    /// Set until a restore or an import has filled it.
    pub loading: Option<Loading>,
    pub restored: Option<Restored>,
    pub sites: Vec<Site>,
}

impl Record for Table {
    const SPACE: &'static str = "dynamodb.table";
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Restored {
    pub backup_arn: Option<String>,
    pub table_arn: String,
    pub time: UnixMillis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Table,
    Local,
    Global,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Index {
    pub id: u64,
    pub name: String,
    pub scope: Scope,
    pub keys: KeySchema,
    /// The attributes that it has beside the keys. `None` is all of them.
    pub included: Option<Vec<String>>,
    pub throughput: Throughput,
    pub is_backfilling: bool,
}

/// Pairs are units a second of reads and of writes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Throughput {
    pub provisioned: Option<[i64; 2]>,
    pub on_demand_max: [Option<i64>; 2],
    pub warm: [Option<i64>; 2],
    pub increased_at: Option<UnixMillis>,
    /// The decreases of the last day that had any.
    pub decreased_at: Vec<UnixMillis>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Site {
    pub region: String,
    /// AWS's `TableId`.
    pub uuid: String,
    pub created_at: UnixMillis,
    pub tags: BTreeMap<String, String>,
    pub is_protected: bool,
    pub class: Option<String>,
    /// In place of the table's provisioned reads, and of its maximum of reads on demand.
    pub read_units: Option<i64>,
    pub read_units_max: Option<i64>,
    /// The latest, which may be closed.
    pub stream: Option<Stream>,
    pub history: Option<History>,
}

impl Site {
    pub fn new(region: &str, created_at: UnixMillis) -> Self {
        Self { region: region.into(), uuid: id::uuid(), created_at, ..Self::default() }
    }

    pub fn open_stream(&self) -> Option<&Stream> {
        self.stream.as_ref().filter(|stream| stream.closed_at.is_none())
    }
}

/// Leads from a region and a name to a table. Every save draws a new revision, so a cached
/// definition is found only through a snapshot that has that very definition.
#[derive(Serialize, Deserialize)]
pub struct Name {
    id: u64,
    revision: u64,
}

impl Record for Name {
    const SPACE: &'static str = "dynamodb.name";
}

impl Name {
    pub fn all(region: &str) -> Key<Self> {
        Key::new().text(region)
    }
}

pub fn table_arn(region: &str, name: &str) -> String {
    arn::regional("dynamodb", region, format_args!("table/{name}"))
}

impl Table {
    pub fn id(&self) -> u64 {
        self.primary.id
    }

    pub fn by_id(snapshot: &Snapshot, id: u64) -> Result<Option<Self>> {
        Ok(snapshot.get(&Key::new().number(id))?)
    }

    /// The table itself, if no index is named.
    pub fn index(&self, name: Option<&str>) -> Result<&Index> {
        let Some(name) = name else { return Ok(&self.primary) };
        match self.indexes.iter().find(|index| index.name == name) {
            Some(index) if !index.is_backfilling => Ok(index),
            Some(_) => {
                Err(invalid(format!("Cannot read from backfilling global secondary index: {name}")))
            }
            None => Err(invalid(format!("The table does not have the specified index: {name}"))),
        }
    }

    pub fn indexes_of(&self, scope: Scope) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(move |index| index.scope == scope)
    }

    /// Whether its items that share a partition key form a collection of limited size.
    pub fn has_collections(&self) -> bool {
        self.indexes_of(Scope::Local).next().is_some()
    }

    /// Whether `name` is part of the key of an entry in `index`.
    pub fn is_key(&self, index: &Index, name: &[u8]) -> bool {
        index.keys.has(name) || self.primary.keys.has(name)
    }

    pub fn projects(&self, index: &Index, name: &[u8]) -> bool {
        let is_among = |names: &Vec<String>| names.iter().any(|known| known.as_bytes() == name);
        index.included.as_ref().is_none_or(is_among) || self.is_key(index, name)
    }

    pub fn create(&self, transaction: &mut Transaction) -> Result<()> {
        Totals::add(transaction, self.id(), 0, 0)?;
        self.save(transaction)
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        let name = Name { id: self.id(), revision: id::resource() };
        for site in &self.sites {
            transaction.put(&Name::all(&site.region).tail(&self.name), &name)?;
        }
        Ok(transaction.put(&Key::new().number(self.id()), self)?)
    }

    /// Removes the table from one region, and with its last region all but its items. Returns
    /// whether that was the last.
    pub fn remove_site(
        &mut self,
        transaction: &mut Transaction,
        site: usize,
        now: UnixMillis,
    ) -> Result<bool> {
        let mut site = self.sites.remove(site);
        self.is_strongly_consistent &= self.sites.len() > 1;
        transaction.delete(&Name::all(&site.region).tail(&self.name));
        if let Some(stream) = &mut site.stream {
            stream.close(transaction, now)?;
        }
        if let Some(history) = site.history {
            history.end(transaction)?;
        }
        if !self.sites.is_empty() {
            return self.save(transaction).map(|()| false);
        }
        transaction.delete(&Key::<Self>::new().number(self.id()));
        for index in &self.indexes {
            spaces::clear(transaction, index.id, &[spaces::items])?;
        }
        if let Some(expiry) = &self.expiry {
            expiry.end(transaction, self.id())?;
        }
        Ok(true)
    }
}

/// A table as one region has it.
#[derive(Clone)]
pub struct Target {
    pub table: Arc<Table>,
    pub site: usize,
}

impl Target {
    pub fn site(&self) -> &Site {
        &self.table.sites[self.site]
    }

    pub fn arn(&self) -> String {
        table_arn(&self.site().region, &self.table.name)
    }

    pub fn index_arn(&self, index: &Index) -> String {
        match index.scope {
            Scope::Table => self.arn(),
            _ => format!("{}/index/{}", self.arn(), index.name),
        }
    }
}

pub struct Tables(Cache<u64, Arc<Table>>);

impl Tables {
    pub fn new() -> Self {
        Self(Cache::new(CACHED_MAX))
    }

    pub fn find(&self, snapshot: &Snapshot, region: &str, name: &str) -> Result<Option<Target>> {
        let Some(Name { id, revision }) = snapshot.get(&Name::all(region).tail(name))? else {
            return Ok(None);
        };
        let load = || Table::by_id(snapshot, id)?.map(Arc::new).ok_or(damaged("a table").into());
        let table = self.0.get_or_insert_with::<_, crate::DynamoError>(&revision, load)?;
        let site = table.sites.iter().position(|site| site.region == region);
        Ok(site.map(|site| Target { table, site }))
    }

    /// The present definition of a table that an earlier snapshot had.
    pub fn current(&self, snapshot: &Snapshot, earlier: &Target) -> Result<Target> {
        let found = self.find(snapshot, &earlier.site().region, &earlier.table.name)?;
        found.filter(|found| found.table.id() == earlier.table.id()).ok_or_else(not_found)
    }
}
