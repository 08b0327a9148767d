//! INSERT INTO: new files beside a table's others, each in the folder and format of its partition.

use lakeyard_base::{Finding, FindingKind, HiveColumn};
use lakeyard_catalog::{CatalogError, PartitionDefinition, Table};
use lakeyard_sql::{Error, Result};
use lakeyard_store::Transaction;

use super::create::{Purpose, add_partitions};
use super::partition::{Values, name_of};
use super::projection::template_of;
use super::table::typed;
use super::{Creation, HiveTable, NewTable};
use crate::error::from_catalog;
use crate::write::{Destination, Output};
use crate::{FileFormat, Reading};

impl Reading {
    /// Checks that rows can be added to the table. The batches have [`Creation::columns`].
    pub fn insert_into(
        self,
        database: &str,
        name: &str,
        write_id: &str,
        aws_quotas: bool,
    ) -> Result<Creation> {
        let Self { lake, caller, snapshot, .. } = &self.clone();
        let record = match lake.catalog.table(snapshot, caller, database, name) {
            Err(CatalogError::TableNotFound { .. }) => {
                let cause = format!("Table 'awsdatacatalog.{database}.{name}' does not exist");
                return Err(Error::new("TABLE_NOT_FOUND", cause));
            }
            record => record.map_err(from_catalog)?,
        };
        let table = HiveTable::new(self, record)?;
        let definition = &table.record.definition;
        if definition.storage.as_ref().is_some_and(|it| !it.bucket_columns.is_empty()) {
            let cause =
                format!("INSERT INTO is not supported for the bucketed table {}", table.name);
            return Err(Error::new("NOT_SUPPORTED", cause));
        }
        if template_of(&definition.parameters).is_some() {
            let cause = "As on AWS, new partitions get key=value folders, which the table reads \
                only if its storage.location.template leads there";
            table.reading.shared.findings.add(Finding::new(FindingKind::Choice, cause));
        }
        let new = NewTable {
            database: database.into(),
            name: name.into(),
            location: table.location()?,
            columns: [&table.columns[..], &table.keys].concat(),
            partitioned_by: table.keys.iter().map(|key| key.name.clone()).collect(),
            format: FileFormat::of_table(table.format(None)?, &definition.parameters)?,
            comment: None,
            write_id: write_id.into(),
            aws_quotas,
            replace: false,
        };
        Creation::new(lake, caller, new, Purpose::Insert(table.into())).with_checked_columns()
    }
}

impl HiveTable {
    fn registered(
        &self,
        snapshot: &lakeyard_store::Snapshot,
        values: &Values,
    ) -> Result<Option<PartitionDefinition>> {
        if values.is_empty() {
            return Ok(Some(PartitionDefinition::default()));
        }
        let Reading { lake, caller, .. } = &self.reading;
        let found = lake.catalog.partitions(snapshot, caller, &self.record, values, &[]);
        let found = found.and_then(|mut found| found.next().transpose()).map_err(from_catalog)?;
        Ok(found.map(|partition| partition.definition))
    }

    /// Where a partition's rows go, as the catalog was when the statement began.
    pub(super) fn destination(&self, values: &Values) -> Result<Destination> {
        self.destination_of(self.registered(&self.reading.snapshot, values)?, values)
    }

    fn destination_of(
        &self,
        known: Option<PartitionDefinition>,
        values: &Values,
    ) -> Result<Destination> {
        let partition = PartitionDefinition { values: values.clone(), ..known.unwrap_or_default() };
        let own = partition.storage.as_ref();
        if self.has_symlinks(own) {
            let cause = format!("INSERT INTO is not supported for the symlink table {}", self.name);
            return Err(Error::new("NOT_SUPPORTED", cause));
        }
        let format = self.format(own)?;
        let held = typed(own.map_or(&[], |own| &own.columns), &self.name)?;
        let is_retyped = |it: &HiveColumn| {
            self.columns.iter().any(|column| column.name == it.name && column.ty != it.ty)
        };
        let reads_back = match format.matches_by_name() {
            true => !held.iter().any(is_retyped),
            false => held.is_empty() || held == self.columns,
        };
        if !reads_back {
            let cause = format!(
                "Partition '{}' of table '{}' has other columns than the table, so rows cannot be \
                 added to it. Give the partition the table's columns",
                name_of(&self.keys, values),
                self.name
            );
            return Err(Error::new("HIVE_PARTITION_SCHEMA_MISMATCH", cause));
        }
        let format = FileFormat::of_table(format, &self.record.definition.parameters)?;
        Ok(Destination { folder: self.folder(&partition)?, format })
    }

    /// Checks that the files are still where and how the table wants them, and adds its partitions.
    pub(super) fn commit_insert(
        &self,
        transaction: &mut Transaction,
        output: &Output,
    ) -> Result<()> {
        let Reading { lake, caller, .. } = &self.reading;
        let Table { database, definition, .. } = &self.record;
        let record = lake.catalog.table(transaction, caller, database, &definition.name);
        let now = Self::new(self.reading.clone(), record.map_err(from_catalog)?)?;
        let mut is_unchanged = (&now.record.id, &now.columns, &now.keys)
            == (&self.record.id, &self.columns, &self.keys);
        let mut new = Vec::new();
        for (values, written) in &output.partitions {
            let known = now.registered(transaction, values)?;
            new.extend(known.is_none().then_some((values, written)));
            is_unchanged &= now.destination_of(known, values)? == *written;
        }
        if !is_unchanged {
            let cause =
                format!("Table {} changed while rows were written. None were added", self.name);
            return Err(Error::new("HIVE_CONCURRENT_MODIFICATION_DETECTED", cause));
        }
        add_partitions(lake, transaction, caller, &now.record, new).map_err(from_catalog)
    }
}
