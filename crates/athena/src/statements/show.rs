//! SHOW, whose rows are lines of text as Hive prints them.

use std::sync::Arc;

use lakeyard_catalog::{NamePattern, Table};
use lakeyard_iceberg::is_iceberg;
use lakeyard_sql::ddl::{Properties, Show, TableName};
use lakeyard_store::Snapshot;
use lakeyard_tables::check_partitioned;
use lakeyard_tables::partition_path::path_of;

use super::views::is_view;
use super::{Job, Outcome, describe, iceberg, refuse_view, show_create};
use crate::failure::{Attempt, Failure};

/// The names of a result's columns, and its lines.
pub type Printed = (&'static [&'static str], Vec<String>);

impl Job {
    pub(super) fn show(self: Arc<Self>, snapshot: &Snapshot, show: Show) -> Attempt<Outcome> {
        let (catalog, caller) = (&self.athena.catalog, &self.caller);
        let (columns, lines): Printed = match show {
            Show::Databases { pattern } => {
                let all = catalog.databases(snapshot, caller, "")?;
                (&["database_name"], matching(all.map(|next| Ok(next?.definition.name)), pattern)?)
            }
            Show::Tables { database, pattern } => {
                let database = database.as_ref().unwrap_or(&self.database);
                let all = catalog.tables(snapshot, caller, database, "")?;
                (&["tab_name"], matching(all.map(|next| Ok(next?.definition.name)), pattern)?)
            }
            Show::Views { database, pattern } => {
                let database = database.as_ref().unwrap_or(&self.database);
                let all = catalog.tables(snapshot, caller, database, "")?;
                let views = all.filter(|next| next.as_ref().map_or(true, is_view));
                (&["views"], matching(views.map(|next| Ok(next?.definition.name)), pattern)?)
            }
            Show::CreateView(name) => {
                (&["create view"], vec![self.view_statement(snapshot, &name)?])
            }
            Show::Columns(name) => match self.table(snapshot, &name)? {
                view if is_view(&view) => describe::view(&view.definition),
                record if is_iceberg(&record.definition) => {
                    (&["field"], iceberg::show::columns(&self.load(snapshot, record)?))
                }
                Table { definition: table, .. } => {
                    let all = table.columns().iter().chain(&table.partition_keys);
                    (&["field"], all.map(|column| format!("{:20}", column.name)).collect())
                }
            },
            Show::Partitions(name) => {
                let table = iceberg::refuse(self.table(snapshot, &name)?, "SHOW PARTITIONS")?;
                (&["partition"], self.partition_names(snapshot, &table)?)
            }
            Show::Properties(name, None) => {
                let all = self.properties(snapshot, &name)?.into_iter();
                let lines = all.map(|(key, value)| format!("{key}\t{value}"));
                (&["prpt_name", "prpt_value"], lines.collect())
            }
            Show::Properties(name, Some(key)) => {
                let value = self.properties(snapshot, &name)?.remove(&key);
                let absent = || format!("Table {} does not have property: {key}", name.name);
                (&["prpt_name"], vec![value.unwrap_or_else(absent)])
            }
            Show::CreateTable(name) => {
                let table = refuse_view(self.table(snapshot, &name)?)?;
                let statement = match is_iceberg(&table.definition) {
                    true => iceberg::show::statement(&self.load(snapshot, table)?),
                    false => show_create::statement(&name, &table.definition),
                };
                (&["createtab_stmt"], vec![statement])
            }
            Show::Describe(describe) => self.describe(snapshot, describe)?,
        };
        self.printed(columns, &lines)
    }

    fn properties(&self, snapshot: &Snapshot, name: &TableName) -> Attempt<Properties> {
        let table = self.table(snapshot, name)?;
        Ok(match is_iceberg(&table.definition) {
            true => iceberg::show::properties(&self.load(snapshot, table)?),
            false => table.definition.parameters,
        })
    }

    fn partition_names(&self, snapshot: &Snapshot, table: &Table) -> Attempt<Vec<String>> {
        check_partitioned(table)?;
        let all = self.athena.catalog.partitions(snapshot, &self.caller, table, &[], &[])?;
        all.map(|partition| Ok(path_of(table, &partition?.definition.values))).collect()
    }
}

fn matching(
    names: impl Iterator<Item = Attempt<String>>,
    pattern: Option<String>,
) -> Attempt<Vec<String>> {
    let pattern = NamePattern::new(pattern.as_deref());
    let pattern = pattern.map_err(|error| Failure::new("INVALID_ARGUMENTS", error))?;
    names.filter(|name| name.as_ref().map_or(true, |name| pattern.matches(name))).collect()
}
