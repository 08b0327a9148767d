//! The statements about Iceberg tables. Each ends in a [`Commit`], which the query's end makes.
//!
//! `create` makes a table, `alter` changes its metadata, `upkeep` is OPTIMIZE and VACUUM, and
//! `show` prints it. Their rows are written as any table's, in [`super::write`].

mod alter;
mod create;
pub mod show;
mod upkeep;

use std::collections::BTreeMap;

use lakeyard_catalog::{CatalogError, Table as Record};
use lakeyard_iceberg::{Commit, Table, is_iceberg, properties};
use lakeyard_protocol::FaultKind;
use lakeyard_sql::ddl::{Properties, TableName};
use lakeyard_store::Snapshot;
use lakeyard_tables::{IcebergWrite, WriteJob};

use super::sources::Sources;
use super::{Effects, Excuse, Job, Outcome, iceberg_only};
use crate::failure::{Attempt, Failure};

impl Job {
    /// `None` for anything else, whose faults the statement's Hive form reports.
    pub(super) fn iceberg_record(&self, name: &TableName) -> Option<Record> {
        let record = self.table(&self.athena.store.snapshot(), name).ok()?;
        is_iceberg(&record.definition).then_some(record)
    }

    pub(super) fn load(&self, snapshot: &Snapshot, record: Record) -> Attempt<Table> {
        Ok(self.athena.lake.iceberg.load(snapshot, &self.caller, record)?)
    }

    pub(super) fn drop_iceberg(&self, record: Record, if_exists: bool) -> Attempt<Outcome> {
        let outcome = self.committing(Some(Commit::drop(record, true)))?;
        if if_exists { self.excusing(outcome, Failure::is_absent_name) } else { Ok(outcome) }
    }

    fn excusing(&self, outcome: Outcome, covers: fn(&Failure) -> bool) -> Attempt<Outcome> {
        let excuse = Excuse { covers, outcome: self.committing(None)? };
        Ok(Outcome { excuse: Some(Box::new(excuse)), ..outcome })
    }

    /// For DROP DATABASE CASCADE. A table that the caller may not list goes without its files.
    pub(super) fn iceberg_drops(&self, snapshot: &Snapshot, name: &str) -> Attempt<Vec<Commit>> {
        let tables = match self.athena.catalog.tables(snapshot, &self.caller, name, "") {
            Err(CatalogError::DatabaseNotFound(_)) => return Ok(Vec::new()),
            Err(CatalogError::Fault(fault)) if fault.kind == FaultKind::Denied => {
                return Ok(Vec::new());
            }
            tables => tables?,
        };
        let own = tables.filter(|next| next.as_ref().map_or(true, |it| is_iceberg(&it.definition)));
        own.map(|record| Ok(Commit::drop(record?, true))).collect()
    }

    /// Starts a write to the table as the statement read it.
    pub(super) fn iceberg_write(
        &self,
        sources: &Sources<'_>,
        table: &TableName,
    ) -> Attempt<Option<IcebergWrite>> {
        Ok(sources.reading.iceberg_write(self.database_of(table), &table.name, self.write_job())?)
    }

    pub(super) fn only_iceberg_write(
        &self,
        sources: &Sources<'_>,
        table: &TableName,
        statement: &str,
    ) -> Attempt<IcebergWrite> {
        match self.iceberg_write(sources, table)? {
            Some(write) => Ok(write),
            None => {
                self.table(&self.athena.store.snapshot(), table).and(Err(iceberg_only(statement)))
            }
        }
    }

    fn write_job(&self) -> WriteJob {
        WriteJob { id: self.id.clone(), aws_quotas: self.athena.options.aws_quotas }
    }

    /// For a statement that prints nothing.
    pub(super) fn committing(&self, commit: Option<Commit>) -> Attempt<Outcome> {
        self.progress.start();
        Ok(self.printed(&[], &[])?.after(Effects::committing(commit)))
    }
}

/// For a statement that only a Hive table takes.
pub fn refuse(table: Record, statement: &str) -> Attempt<Record> {
    if is_iceberg(&table.definition) { Err(hive_only(statement)) } else { Ok(table) }
}

fn hive_only(statement: &str) -> Failure {
    let cause = format!("Query type not supported by Athena Iceberg at this time: {statement}");
    Failure::new("NOT_SUPPORTED", cause)
}

fn invalid_property(error: lakeyard_iceberg::Error) -> Failure {
    Failure::new("INVALID_TABLE_PROPERTY", error)
}

/// Under the names that the table's metadata has for them.
fn stored_properties(given: &Properties) -> Attempt<BTreeMap<String, String>> {
    let stored = |(name, value): (&String, &String)| match name.as_str() {
        "comment" => {
            Err(Failure::new("INVALID_TABLE_PROPERTY", "Unsupported table property key: comment"))
        }
        _ => properties::from_athena(name, value).map_err(invalid_property),
    };
    given.iter().map(stored).collect()
}
