//! Spectrum: the Glue catalog's tables, reached as the role of an external schema.
//!
//! - `syntax`: the statements. This file: those that change only the catalog, and the lists.
//! - `read` and `write`: a table's rows, in Redshift's `types`. `show`: its definition.

mod read;
mod show;
mod syntax;
mod types;
mod write;

use std::sync::Arc;

use lakeyard_base::{Caller, Findings, HiveType};
use lakeyard_catalog::{
    CatalogError, Column, DatabaseDefinition, PartitionDefinition, SerDe, Table as Record,
    TableDefinition,
};
use lakeyard_formats::Descriptor;
use lakeyard_iceberg::is_iceberg;
use lakeyard_sql::ddl::{self, Alteration, CreateTable, TableName};
use lakeyard_sql::{Error, Result, Table, Tables, Type};
use lakeyard_store::{Snapshot, Transaction};
use lakeyard_tables::{
    DefineError, Definer, Lake, Reading, check_spectrum_properties, from_catalog,
};
use lakeyard_warehouse::ExternalSchema;

pub use self::syntax::{Change, NewIceberg, NewSchema, NewTable};
pub use self::write::ExternalWrite;
use crate::Gateway;
use crate::gateway::Authorization;
use crate::unload::Failed;

const ROW_COUNT: &str = "numRows";

#[derive(Clone)]
pub struct Spectrum(pub Gateway);

/// A database of the catalog, as an external schema's role sees it.
#[derive(Clone)]
pub struct ExternalDatabase {
    lake: Arc<Lake>,
    caller: Caller,
    name: String,
}

pub struct ExternalTable {
    pub name: String,
    pub record: Record,
    pub columns: Vec<ExternalColumn>,
}

pub struct ExternalColumn {
    pub name: String,
    /// As the catalog has it.
    pub external_type: String,
    pub ty: Type,
    /// Its place among the partition keys from 1, or 0.
    pub partition_key: usize,
}

impl Spectrum {
    /// Assumes the schema's role.
    pub fn database(&self, schema: &ExternalSchema) -> Result<ExternalDatabase> {
        let role = Authorization::Role(schema.iam_role.clone());
        let caller = self.0.caller(&role, schema.region.as_deref())?;
        Ok(ExternalDatabase { lake: self.0.lake.clone(), caller, name: schema.database.clone() })
    }

    /// Empty if the role may not list them, so that one such schema does not fail a system view.
    pub fn tables(&self, schema: &ExternalSchema) -> Result<Vec<ExternalTable>> {
        Ok(self.database(schema).and_then(|database| database.tables()).unwrap_or_default())
    }
}

impl ExternalDatabase {
    fn reading(&self, findings: &Findings) -> Reading {
        self.lake.reading(&self.caller, findings).for_spectrum()
    }

    fn definer(&self) -> Definer<'_> {
        Definer {
            catalog: &self.lake.catalog,
            caller: &self.caller,
            now: self.lake.store.clock().now(),
        }
    }

    fn no_table(&self, name: &str) -> Error {
        Error::state(
            "42P01",
            format!(
                "relation \"{name}\" does not exist in the external database \"{}\"",
                self.name
            ),
        )
    }

    fn existing(&self, at: &Snapshot, name: &str) -> Result<Record> {
        self.lake.record(at, &self.caller, &self.name, name)?.ok_or_else(|| self.no_table(name))
    }

    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Self, &mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let own = self.clone();
        let changed =
            self.lake.store.write(move |transaction| change(&own, transaction).map_err(Failed));
        changed.await.map_err(|Failed(error)| error)
    }

    /// `None` if the database lacks it.
    pub fn table(&self, name: &str, findings: &Findings) -> Result<Option<Table>> {
        let table = self.reading(findings).table(&self.name, name)?;
        table.map(|table| read::for_redshift(table, name)).transpose()
    }

    pub fn has_table(&self, name: &str) -> Result<bool> {
        Ok(self.lake.record(&self.lake.store.snapshot(), &self.caller, &self.name, name)?.is_some())
    }

    pub fn record(&self) -> Result<DatabaseDefinition> {
        let found =
            self.lake.catalog.database(&self.lake.store.snapshot(), &self.caller, &self.name);
        Ok(found.map_err(from_catalog)?.definition)
    }

    pub fn tables(&self) -> Result<Vec<ExternalTable>> {
        let snapshot = self.lake.store.snapshot();
        let records = self.lake.catalog.tables(&snapshot, &self.caller, &self.name, "");
        records.and_then(|all| all.map(|record| record.map(listed)).collect()).map_err(from_catalog)
    }

    pub fn partitions(&self, table: &Record) -> Result<Vec<PartitionDefinition>> {
        if table.definition.partition_keys.is_empty() {
            return Ok(Vec::new());
        }
        let snapshot = self.lake.store.snapshot();
        let found = self.lake.catalog.partitions(&snapshot, &self.caller, table, &[], &[]);
        found.and_then(|all| all.map(|it| Ok(it?.definition)).collect()).map_err(from_catalog)
    }

    /// Whether it had to be created.
    pub async fn create_if_missing(&self) -> Result<bool> {
        self.change(|Self { lake, caller, name }, transaction| {
            match lake.catalog.database(transaction, caller, name) {
                Err(CatalogError::DatabaseNotFound(_)) => {}
                found => return found.map(|_| false).map_err(from_catalog),
            }
            let new = DatabaseDefinition { name: name.clone(), ..Default::default() };
            lake.catalog
                .create_database(transaction, caller, new)
                .map(|_| true)
                .map_err(from_catalog)
        })
        .await
    }

    /// Its tables' files stay.
    pub async fn drop_database(&self, cascade: bool) -> Result<()> {
        self.change(move |Self { lake, caller, name }, transaction| {
            match lake.catalog.has_tables(transaction, caller, name) {
                Err(CatalogError::DatabaseNotFound(_)) => Ok(()),
                Ok(true) if !cascade => {
                    let cause =
                        format!("cannot drop external database \"{name}\" because it has tables");
                    Err(Error::state("2BP01", cause)
                        .with_hint("Use DROP ... CASCADE to drop them too."))
                }
                found => found
                    .and_then(|_| lake.catalog.delete_database(transaction, caller, name))
                    .map_err(from_catalog),
            }
        })
        .await
    }

    /// Without AS.
    pub async fn create_table(&self, name: &str, new: NewTable) -> Result<()> {
        check_spectrum_properties(&new.properties)?;
        let new = CreateTable {
            table: TableName { database: None, name: name.into() },
            if_not_exists: false,
            columns: new.columns,
            comment: None,
            partitioned_by: new.keys,
            bucketed_by: Vec::new(),
            bucket_count: None,
            storage: new.storage,
            location: new.location,
            properties: new.properties,
        };
        self.change(|own, transaction| {
            checked(own.definer().create_table(transaction, &own.name, new))
        })
        .await
    }

    /// Whether there was one. Its files stay, an Iceberg table's too.
    pub async fn drop_table(&self, name: &str) -> Result<bool> {
        let table = name.to_owned();
        self.change(move |Self { lake, caller, name }, transaction| {
            match lake.catalog.delete_table(transaction, caller, name, &table) {
                Err(CatalogError::TableNotFound { .. } | CatalogError::DatabaseNotFound(_)) => {
                    Ok(false)
                }
                dropped => dropped.map(|()| true).map_err(from_catalog),
            }
        })
        .await
    }

    pub async fn alter_table(&self, name: &str, change: Change) -> Result<()> {
        let name = name.to_owned();
        self.change(move |own, transaction| {
            let mut record = own.existing(transaction, &name)?;
            if is_iceberg(&record.definition) || record.definition.view_original_text.is_some() {
                return Err(Error::unsupported(
                    "ALTER TABLE of an Iceberg table or of Athena's view",
                ));
            }
            match change {
                Change::AsInAthena(alteration) => {
                    check_alteration(&record, &alteration)?;
                    return checked(own.definer().alter_table(transaction, record, alteration));
                }
                Change::SetFormat(new) => set_format(&mut record.definition, new),
                Change::DropColumn(column) => {
                    let (at, columns) = column_of(&mut record.definition, &column)?;
                    if columns.len() == 1 {
                        return Err(Error::state(
                            "0A000",
                            "cannot drop the last column of a table",
                        ));
                    }
                    columns.remove(at);
                }
                Change::RenameColumn(old, new) => {
                    let TableDefinition { storage, partition_keys, .. } = &record.definition;
                    let names = storage.iter().flat_map(|it| &it.columns).chain(partition_keys);
                    checked(lakeyard_tables::check_distinct(
                        names.map(|it| &it.name).chain([&new]),
                    ))?;
                    let (at, columns) = column_of(&mut record.definition, &old)?;
                    columns[at].name = new;
                }
            }
            checked(own.definer().update_table(transaction, record))
        })
        .await
    }
}

/// Unlike Athena, Redshift drops one partition at a time, named by all its keys.
fn check_alteration(record: &Record, alteration: &Alteration) -> Result<()> {
    match alteration {
        Alteration::SetProperties(new) => check_spectrum_properties(new),
        Alteration::DropPartitions { filters, .. } => filters.iter().try_for_each(|filter| {
            let spec = filter.iter().map(|it| (it.key.clone(), it.value.clone())).collect();
            checked(lakeyard_tables::all_values(record, spec)).map(drop)
        }),
        _ => Ok(()),
    }
}

fn set_format(table: &mut TableDefinition, new: ddl::Storage) {
    let storage = table.storage.get_or_insert_default();
    if storage.input_format.as_ref() != Some(&new.input_format) {
        storage.serde =
            Some(SerDe { name: None, library: Some(new.serde), parameters: new.serde_properties });
    }
    (storage.input_format, storage.output_format) =
        (Some(new.input_format), Some(new.output_format));
}

/// The place of a column that is no partition key, and all of those.
fn column_of<'a>(
    table: &'a mut TableDefinition,
    name: &str,
) -> Result<(usize, &'a mut Vec<Column>)> {
    if table.partition_keys.iter().any(|key| key.name == name) {
        return Err(Error::unsupported("Dropping or renaming a partition column"));
    }
    let columns = &mut table.storage.get_or_insert_default().columns;
    let missing = || Error::state("42703", format!("column \"{name}\" does not exist"));
    Ok((columns.iter().position(|it| it.name == name).ok_or_else(missing)?, columns))
}

fn checked<T>(defined: Result<T, DefineError>) -> Result<T> {
    defined.map_err(|error| match error {
        DefineError::Catalog(CatalogError::TableExists { name, .. }) => {
            Error::state("42P07", format!("relation \"{name}\" already exists"))
        }
        DefineError::Catalog(error @ CatalogError::PartitionExists(_)) => {
            Error::state("42710", error.to_string())
        }
        DefineError::Catalog(error @ CatalogError::PartitionNotFound(_)) => {
            Error::state("42704", error.to_string())
        }
        DefineError::Catalog(error) => from_catalog(error),
        DefineError::Statement(error) => error,
    })
}

/// A list or a map of texts, as the system views show it.
pub fn json_of(texts: &impl serde::Serialize) -> String {
    serde_json::to_string(texts).unwrap_or_default()
}

/// How the table's own record says that its files are read.
pub fn descriptor(table: &TableDefinition) -> Descriptor {
    let storage = table.storage.clone().unwrap_or_default();
    let serde = storage.serde.unwrap_or_default();
    Descriptor {
        serde: serde.library.unwrap_or_default(),
        input_format: storage.input_format.unwrap_or_default(),
        output_format: storage.output_format.unwrap_or_default(),
        serde_parameters: serde.parameters,
        table_parameters: table.parameters.clone(),
    }
}

fn listed(record: Record) -> ExternalTable {
    let table = &record.definition;
    let current = table.columns().iter().filter(|column| lakeyard_tables::is_current(column));
    let column = |(column, partition_key): (&Column, usize)| {
        let external_type = column.ty.clone().unwrap_or_default();
        let ty = Type::from(&external_type.parse().unwrap_or(HiveType::String));
        ExternalColumn {
            name: column.name.clone(),
            external_type,
            ty: types::redshift_type(&ty),
            partition_key,
        }
    };
    let columns =
        current.map(|it| (it, 0)).chain(table.partition_keys.iter().zip(1..)).map(column).collect();
    ExternalTable { name: table.name.clone(), columns, record }
}
