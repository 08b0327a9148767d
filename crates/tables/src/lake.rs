//! What all queries share, and what one query sees.

use std::collections::HashMap;
use std::sync::Arc;

use lakeyard_base::{Caller, Findings};
use lakeyard_catalog::{Catalog, CatalogError, Table as Record};
use lakeyard_formats::Service;
use lakeyard_iceberg::{Iceberg, is_iceberg};
use lakeyard_s3::S3;
use lakeyard_sql::{AsOf, Error, Result, Table, Tables};
use lakeyard_store::{Snapshot, Store};
use parking_lot::Mutex;

use crate::error::{from_catalog, from_iceberg};
use crate::hive::HiveTable;
use crate::iceberg::{IcebergTable, MetadataTable, PositionCache};
use crate::scan::{Footers, Shared};

pub struct Lake {
    pub store: Store,
    pub catalog: Arc<Catalog>,
    pub s3: Arc<S3>,
    pub iceberg: Arc<Iceberg>,
    footers: Arc<Footers>,
    pub(crate) positions: PositionCache,
}

impl Lake {
    pub fn new(store: Store, catalog: Arc<Catalog>, s3: Arc<S3>) -> Arc<Self> {
        let iceberg = Iceberg::new(store.clone(), catalog.clone(), s3.clone());
        let (footers, positions) = Default::default();
        Arc::new(Self { store, catalog, s3, iceberg, footers, positions })
    }

    /// The tables as they are now, and as far as `caller` may read them.
    pub fn reading(self: &Arc<Self>, caller: &Caller, findings: &Findings) -> Reading {
        Reading {
            lake: self.clone(),
            caller: caller.clone(),
            snapshot: Arc::new(self.store.snapshot()),
            shared: Shared {
                footers: self.footers.clone(),
                findings: findings.clone(),
                bytes_scanned: Default::default(),
                rows_scanned: Default::default(),
            },
            service: Service::Athena,
            iceberg_tables: Arc::default(),
        }
    }
}

/// One query's view: its tables, partitions and files all come from one snapshot.
/// Clones share the counts of what is scanned, and what is known to have been read.
#[derive(Clone)]
pub struct Reading {
    pub(crate) lake: Arc<Lake>,
    pub(crate) caller: Caller,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) shared: Shared,
    pub(crate) service: Service,
    /// At their current snapshots, by the ids of their records.
    iceberg_tables: Arc<Mutex<HashMap<u64, Arc<IcebergTable>>>>,
}

impl Reading {
    /// The same tables, by Redshift Spectrum's rules.
    pub fn for_spectrum(self) -> Self {
        Self { service: Service::Spectrum, ..self }
    }

    /// The bytes of files read so far, as they are stored. Parquet's footers do not count.
    pub fn bytes_scanned(&self) -> u64 {
        self.shared.bytes_scanned.get()
    }

    /// The rows that scans have given so far.
    pub fn rows_scanned(&self) -> u64 {
        self.shared.rows_scanned.get()
    }

    /// The table as the statement's scans have it. `None` if there is no such Iceberg table.
    pub(crate) fn iceberg(&self, database: &str, name: &str) -> Result<Option<Arc<IcebergTable>>> {
        self.iceberg_record(database, name)?.map(|it| self.load(it, None)).transpose()
    }

    fn record(&self, database: &str, name: &str) -> Result<Option<Record>> {
        match self.lake.catalog.table(&self.snapshot, &self.caller, database, name) {
            Ok(record) => Ok(Some(record)),
            Err(CatalogError::TableNotFound { .. }) => Ok(None),
            Err(error) => Err(from_catalog(error)),
        }
    }

    fn iceberg_record(&self, database: &str, name: &str) -> Result<Option<Record>> {
        Ok(self.record(database, name)?.filter(|record| is_iceberg(&record.definition)))
    }

    fn load(&self, record: Record, as_of: Option<&AsOf>) -> Result<Arc<IcebergTable>> {
        let (id, mut tables) = (record.id, self.iceberg_tables.lock());
        if let Some(known) = tables.get(&id).filter(|_| as_of.is_none()) {
            return Ok(known.clone());
        }
        let loaded = self.lake.iceberg.load(&self.snapshot, &self.caller, record);
        // A table that held the map which holds it would never be freed.
        let own = Self { iceberg_tables: Arc::default(), ..self.clone() };
        let table = IcebergTable::new(own, loaded.map_err(from_iceberg)?, as_of)?;
        if as_of.is_none() {
            tables.insert(id, table.clone());
        }
        Ok(table)
    }

    fn find(&self, database: &str, name: &str, as_of: Option<&AsOf>) -> Result<Option<Table>> {
        let described = match MetadataTable::named(name) {
            Some((table, kind)) => match self.iceberg_record(database, table) {
                Ok(Some(record)) => return kind.of(&*self.load(record, as_of)?).map(Some),
                other => other.map(|_| None),
            },
            None => Ok(None),
        };
        match self.record(database, name)? {
            None => described,
            Some(record) if is_iceberg(&record.definition) => {
                Ok(Some(self.load(record, as_of)?.into_sql()))
            }
            Some(_) if as_of.is_some() => {
                let cause =
                    format!("Only Iceberg tables have versions, and {database}.{name} is none");
                Err(Error::new("NOT_SUPPORTED", cause))
            }
            Some(record) => Ok(Some(HiveTable::new(self.clone(), record)?.into_sql())),
        }
    }
}

impl Tables for Reading {
    fn table(&self, schema: &str, name: &str) -> Result<Option<Table>> {
        self.find(schema, name, None)
    }

    fn table_as_of(&self, schema: &str, name: &str, as_of: &AsOf) -> Result<Option<Table>> {
        self.find(schema, name, Some(as_of))
    }
}
