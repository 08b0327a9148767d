//! Writes files for a new table, for an old one or for none.
//!
//! What can refuse it is checked before any work is done, and again in the one transaction that
//! makes the objects, the table and its partitions visible. A failure or a kill leaves none of them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use lakeyard_base::{Caller, Finding, Findings, HiveColumn, HiveType, S3Url};
use lakeyard_catalog::{
    CatalogError, Column, DatabaseDefinition, Parameters, PartitionDefinition, SerDe, Storage,
    Table, TableDefinition,
};
use lakeyard_formats::arrow_type;
use lakeyard_sql::{Error, Result};
use lakeyard_store::{Snapshot, Transaction};

use super::listing::is_folder_marker;
use super::partition::{Values, folder_of};
use super::{HiveTable, spectrum};
use crate::error::{from_catalog, from_s3};
use crate::write::{Buckets, Destination, Destinations, Encoder, Files, Output, Target, write};
use crate::{FileFormat, Lake};

/// Athena's quota for one write.
const PARTITIONS_MAX: usize = 100;

pub struct NewTable {
    pub database: String,
    pub name: String,
    /// A folder, which must be empty.
    pub location: S3Url,
    /// All columns of the batches, partition keys included.
    pub columns: Vec<HiveColumn>,
    /// The names of the last columns, in their order.
    pub partitioned_by: Vec<String>,
    pub format: FileFormat,
    pub comment: Option<String>,
    /// The id of the query or load, with which each file's name starts.
    pub write_id: String,
    pub aws_quotas: bool,
    /// Whether a table of this name gives way. Its files are the caller's to delete.
    pub replace: bool,
}

/// Files without a table. Its fields are those of [`NewTable`].
pub struct Unload {
    /// A folder, which must be empty unless there are partitions.
    pub location: S3Url,
    pub columns: Vec<HiveColumn>,
    pub partitioned_by: Vec<String>,
    pub format: FileFormat,
    pub write_id: String,
    pub aws_quotas: bool,
}

pub(super) enum Purpose {
    Table,
    /// A table, and its database if that is missing.
    Load,
    Unload,
    Insert(Arc<HiveTable>),
}

/// A write that could be made a moment ago.
pub struct Creation {
    lake: Arc<Lake>,
    caller: Caller,
    table: NewTable,
    purpose: Purpose,
    buckets: Option<Buckets>,
    files: Files,
    /// A new table's, beside those that its format needs.
    parameters: Parameters,
    findings: Findings,
}

/// Files that nobody sees yet. Dropping this leaves nothing behind.
pub struct Written {
    creation: Creation,
    output: Output,
}

impl Lake {
    /// Checks the columns and the permissions, that the database exists and the table does not,
    /// and that the location is empty. It writes nothing.
    pub fn create_table(self: &Arc<Self>, caller: &Caller, table: NewTable) -> Result<Creation> {
        self.creation(caller, table, Purpose::Table)?.with_checked_columns()
    }

    /// For a load, which learns its columns late and gives them to [`Loading::with_columns`].
    /// The commit also creates the database if that is missing.
    pub fn begin_load(self: &Arc<Self>, caller: &Caller, table: NewTable) -> Result<Loading> {
        self.creation(caller, table, Purpose::Load).map(Loading)
    }

    /// Checks the columns and the location. It writes nothing.
    pub fn unload(self: &Arc<Self>, caller: &Caller, unload: Unload) -> Result<Creation> {
        let Unload { location, columns, partitioned_by, format, write_id, aws_quotas } = unload;
        let (database, name, comment) = Default::default();
        let table = NewTable {
            database,
            name,
            location,
            columns,
            partitioned_by,
            format,
            comment,
            write_id,
            aws_quotas,
            replace: false,
        };
        let creation =
            Creation::new(self, caller, table, Purpose::Unload).with_checked_columns()?;
        creation.check_location(&self.store.snapshot())?;
        Ok(creation)
    }

    pub(crate) fn check_empty(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        location: &S3Url,
        whose: &str,
    ) -> Result<()> {
        let folder = location.as_folder();
        let failed = |error| from_s3(error, &folder);
        for object in self.s3.list(snapshot, caller, &folder).map_err(failed)? {
            if !is_folder_marker(&object.map_err(failed)?) {
                let cause = format!(
                    "Target directory for {whose} already exists: {location}. Delete its objects, \
                     or choose an empty location"
                );
                return Err(Error::new("HIVE_PATH_ALREADY_EXISTS", cause));
            }
        }
        Ok(())
    }

    fn creation(
        self: &Arc<Self>,
        caller: &Caller,
        table: NewTable,
        purpose: Purpose,
    ) -> Result<Creation> {
        let NewTable { database, name, .. } = &table;
        self.catalog
            .allow_table(caller, "glue:CreateTable", database, name)
            .map_err(from_catalog)?;
        let creation = Creation::new(self, caller, table, purpose);
        creation.check(&self.store.snapshot())?;
        Ok(creation)
    }
}

/// A [`Creation`] that still lacks its columns.
pub struct Loading(Creation);

impl Loading {
    pub fn with_columns(mut self, columns: Vec<HiveColumn>) -> Result<Creation> {
        self.0.table.columns = columns;
        self.0.with_checked_columns()
    }
}

fn check_columns(NewTable { columns, partitioned_by, .. }: &NewTable) -> Result<()> {
    let mut names = HashSet::new();
    if let Some(twice) = columns.iter().find(|column| !names.insert(&column.name)) {
        let cause = format!("Column name '{}' specified more than once", twice.name);
        return Err(Error::new("DUPLICATE_COLUMN_NAME", cause));
    }
    if let Some(missing) = partitioned_by.iter().find(|name| !names.contains(name)) {
        let cause = format!("Partition column '{missing}' is not present in the schema");
        return Err(Error::new("INVALID_TABLE_PROPERTY", cause));
    }
    let (in_files, keys) = columns.split_at(columns.len().saturating_sub(partitioned_by.len()));
    if !keys.iter().map(|key| &key.name).eq(partitioned_by) {
        let cause = format!(
            "Partition keys must be the last columns in the table and in the same order as the \
             table properties: [{}]",
            partitioned_by.join(", ")
        );
        return Err(Error::new("HIVE_COLUMN_ORDER_MISMATCH", cause));
    }
    if in_files.is_empty() {
        return Err(Error::new("INVALID_TABLE_PROPERTY", "Table contains only partition columns"));
    }
    match keys.iter().find(|key| key.ty == HiveType::Binary || arrow_type(&key.ty).is_nested()) {
        Some(HiveColumn { name, ty }) => {
            Err(Error::new("NOT_SUPPORTED", format!("Unsupported type {ty} for partition: {name}")))
        }
        None => Ok(()),
    }
}

/// What the commit finds in the catalog.
enum Found {
    NoDatabase,
    NoTable,
    TableToReplace,
}

impl Creation {
    pub(super) fn new(
        lake: &Arc<Lake>,
        caller: &Caller,
        table: NewTable,
        purpose: Purpose,
    ) -> Self {
        let findings = match &purpose {
            Purpose::Insert(table) => table.reading.shared.findings.clone(),
            _ => Findings::default(),
        };
        let (buckets, files, parameters) = Default::default();
        Self {
            lake: lake.clone(),
            caller: caller.clone(),
            table,
            purpose,
            buckets,
            files,
            parameters,
            findings,
        }
    }

    /// What the batches hold, with the partition keys last.
    pub fn columns(&self) -> &[HiveColumn] {
        &self.table.columns
    }

    /// Spreads each partition's rows over `count` files, by Hive's hash of these columns.
    pub fn bucketed(self, by: Vec<String>, count: u32) -> Result<Self> {
        Ok(Self { buckets: Some(Buckets::new(self.columns_and_keys().0, &by, count)?), ..self })
    }

    /// Names and sizes the files as Spectrum does for a table with these parameters, which a new
    /// table gets.
    pub fn for_spectrum(self, parameters: Parameters) -> Result<Self> {
        Ok(Self { files: spectrum::files(&parameters)?, parameters, ..self })
    }

    fn destinations(&self) -> Destinations {
        if let Purpose::Insert(table) = &self.purpose {
            let table = table.clone();
            return Box::new(move |values| table.destination(values));
        }
        let (location, format) = (self.table.location.clone(), self.table.format.clone());
        let keys = self.columns_and_keys().1.to_vec();
        Box::new(move |values| {
            Ok(Destination { folder: folder_of(&location, &keys, values), format: format.clone() })
        })
    }

    /// Writes each stream in a task of its own. Batches match the table's columns by position.
    pub async fn write(self, streams: Vec<SendableRecordBatchStream>) -> Result<Written> {
        let (columns, keys) = self.columns_and_keys();
        let target = Target {
            store: self.lake.store.clone(),
            s3: self.lake.s3.clone(),
            caller: self.caller.clone(),
            destinations: self.destinations(),
            columns: columns.to_vec(),
            partition_keys: keys.to_vec(),
            buckets: self.buckets.clone(),
            findings: self.findings.clone(),
            write_id: self.table.write_id.clone(),
            files: self.files,
            partitions_max: self.table.aws_quotas.then_some(PARTITIONS_MAX),
        };
        Ok(Written { output: write(target, streams).await?, creation: self })
    }

    pub(super) fn with_checked_columns(mut self) -> Result<Self> {
        let NewTable { columns, partitioned_by, .. } = &mut self.table;
        let names = columns.iter_mut().map(|column| &mut column.name).chain(partitioned_by);
        names.for_each(|name| *name = name.to_lowercase());
        check_columns(&self.table)?;
        Encoder::new(
            &self.table.format,
            self.columns_and_keys().0,
            std::io::sink(),
            &self.findings,
        )?;
        Ok(self)
    }

    fn columns_and_keys(&self) -> (&[HiveColumn], &[HiveColumn]) {
        let NewTable { columns, partitioned_by, .. } = &self.table;
        columns.split_at(columns.len() - partitioned_by.len())
    }

    fn check(&self, snapshot: &Snapshot) -> Result<Found> {
        let Self { lake, caller, table, purpose, .. } = self;
        let found = match lake.catalog.table(snapshot, caller, &table.database, &table.name) {
            Ok(_) if table.replace => Found::TableToReplace,
            Ok(old) => {
                let (database, name) = (old.database, old.definition.name);
                return Err(from_catalog(CatalogError::TableExists { database, name }));
            }
            Err(CatalogError::TableNotFound { .. }) => Found::NoTable,
            Err(CatalogError::DatabaseNotFound(_)) if matches!(purpose, Purpose::Load) => {
                Found::NoDatabase
            }
            Err(error) => return Err(from_catalog(error)),
        };
        self.check_location(snapshot).map(|()| found)
    }

    fn check_location(&self, snapshot: &Snapshot) -> Result<()> {
        let Self { lake, caller, table, purpose, .. } = self;
        let whose = match purpose {
            Purpose::Unload if !table.partitioned_by.is_empty() => return Ok(()),
            Purpose::Unload => "UNLOAD".into(),
            _ => format!("table '{}.{}'", table.database, table.name),
        };
        lake.check_empty(snapshot, caller, &table.location, &whose)
    }

    fn definition(&self) -> Result<TableDefinition> {
        let declared = |columns: &[HiveColumn]| {
            columns.iter().map(|column| Column::new(&column.name, &column.ty)).collect()
        };
        let (columns, keys) = self.columns_and_keys();
        let descriptor = self.table.format.descriptor(columns)?;
        let mut parameters = descriptor.table_parameters;
        parameters.extend(self.parameters.clone());
        parameters.insert("EXTERNAL".into(), "TRUE".into());
        parameters.extend(self.table.comment.clone().map(|comment| ("comment".into(), comment)));
        let library = Some(descriptor.serde);
        let storage = Storage {
            columns: declared(columns),
            location: Some(self.table.location.as_folder().to_string()),
            input_format: Some(descriptor.input_format),
            output_format: Some(descriptor.output_format),
            serde: Some(SerDe { name: None, library, parameters: descriptor.serde_parameters }),
            bucket_count: self.buckets.as_ref().map_or(0, |buckets| buckets.count),
            bucket_columns: self
                .buckets
                .iter()
                .flat_map(|it| &it.columns)
                .map(|(_, it)| it.name.clone())
                .collect(),
            ..Storage::default()
        };
        Ok(TableDefinition {
            name: self.table.name.clone(),
            storage: Some(storage),
            partition_keys: declared(keys),
            table_type: Some("EXTERNAL_TABLE".into()),
            parameters,
            ..TableDefinition::default()
        })
    }

    fn declare(
        &self,
        transaction: &mut Transaction,
        found: Found,
        definition: TableDefinition,
        output: &Output,
    ) -> Result<(), CatalogError> {
        let Self { lake, caller, table: NewTable { database, name, .. }, .. } = self;
        let catalog = &lake.catalog;
        match found {
            Found::NoDatabase => {
                let new = DatabaseDefinition { name: database.clone(), ..Default::default() };
                catalog.create_database(transaction, caller, new)?;
            }
            Found::TableToReplace => catalog.delete_table(transaction, caller, database, name)?,
            Found::NoTable => {}
        }
        let table = catalog.create_table(transaction, caller, database, definition)?;
        add_partitions(lake, transaction, caller, &table, output.partitions.iter().collect())
    }
}

/// Registers partitions that are declared like their table.
pub(super) fn add_partitions(
    lake: &Lake,
    transaction: &mut Transaction,
    caller: &Caller,
    Table { database, definition, .. }: &Table,
    new: Vec<(&Values, &Destination)>,
) -> Result<(), CatalogError> {
    if definition.partition_keys.is_empty() || new.is_empty() {
        return Ok(());
    }
    let partition = |(values, destination): (&Values, &Destination)| {
        let location = Some(destination.folder.to_string());
        let storage = definition.storage.clone().map(|it| Storage { location, ..it });
        PartitionDefinition { values: values.clone(), storage, ..Default::default() }
    };
    let new = new.into_iter().map(partition).collect();
    let outcomes =
        lake.catalog.create_partitions(transaction, caller, database, &definition.name, new);
    outcomes?.into_iter().collect()
}

impl Written {
    /// Such as for values that the format cannot give back.
    pub fn findings(&self) -> Vec<Finding> {
        self.creation.findings.to_vec()
    }

    pub fn rows(&self) -> u64 {
        self.output.rows
    }

    /// In the order in which S3 lists them.
    pub fn files(&self) -> Vec<S3Url> {
        self.output.files.iter().map(|file| file.url().clone()).collect()
    }

    /// Checks again, and stages the objects, the table and its partitions. The caller may stage
    /// more, and must fail the transaction if this fails.
    pub fn commit(self, transaction: &mut Transaction) -> Result<()> {
        let Self { creation, output } = self;
        match &creation.purpose {
            Purpose::Table | Purpose::Load => {
                let (found, definition) = (creation.check(transaction)?, creation.definition()?);
                creation.declare(transaction, found, definition, &output).map_err(from_catalog)?;
            }
            Purpose::Unload => creation.check_location(transaction)?,
            Purpose::Insert(table) => table.commit_insert(transaction, &output)?,
        }
        for file in output.files {
            file.commit(transaction).map_err(|error| from_s3(error, &creation.table.location))?;
        }
        Ok(())
    }
}
