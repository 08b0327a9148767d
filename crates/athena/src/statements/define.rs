//! Creates and drops databases and tables, as Athena stores them in Glue.
//! No statement here touches a file.

use lakeyard_catalog::{CatalogError, DatabaseDefinition, Table};
use lakeyard_sql::ddl::{CreateDatabase, CreateTable, TableName};
use lakeyard_store::Transaction;
use lakeyard_tables::{Definer, stored_location};

use super::Job;
use super::sources::check_reachable;
use crate::failure::{Attempt, Failure};

impl Job {
    pub(super) fn create_database(
        &self,
        transaction: &mut Transaction,
        new: CreateDatabase,
    ) -> Attempt<()> {
        let definition = DatabaseDefinition {
            name: new.name,
            description: new.comment,
            location: new.location.as_ref().map(stored_location),
            parameters: new.properties,
            ..Default::default()
        };
        match self.athena.catalog.create_database(transaction, &self.caller, definition) {
            Err(CatalogError::DatabaseExists(_)) if new.if_not_exists => Ok(()),
            created => Ok(created.map(drop)?),
        }
    }

    pub(super) fn drop_database(
        &self,
        transaction: &mut Transaction,
        name: &str,
        if_exists: bool,
        cascade: bool,
    ) -> Attempt<()> {
        let catalog = &self.athena.catalog;
        let has_tables = match catalog.has_tables(transaction, &self.caller, name) {
            Err(CatalogError::DatabaseNotFound(_)) if if_exists => return Ok(()),
            found => found?,
        };
        if has_tables && !cascade {
            let cause = format!("Database {name} is not empty. Add CASCADE to drop its tables too");
            return Err(Failure::new("SCHEMA_NOT_EMPTY", cause));
        }
        Ok(catalog.delete_database(transaction, &self.caller, name)?)
    }

    pub(super) fn create_table(
        &self,
        transaction: &mut Transaction,
        new: CreateTable,
    ) -> Attempt<()> {
        let database = self.database_of(&new.table).to_owned();
        check_reachable(&database, &new.table.name)?;
        Ok(self.definer().create_table(transaction, &database, new)?)
    }

    /// `check` refuses a view for DROP TABLE, and a table for DROP VIEW.
    pub(super) fn drop_table(
        &self,
        transaction: &mut Transaction,
        name: &TableName,
        if_exists: bool,
        check: fn(Table) -> Attempt<Table>,
    ) -> Attempt<()> {
        let (catalog, database) = (&self.athena.catalog, self.database_of(name));
        match catalog.table(transaction, &self.caller, database, &name.name) {
            Err(CatalogError::TableNotFound { .. } | CatalogError::DatabaseNotFound(_))
                if if_exists =>
            {
                return Ok(());
            }
            found => check(found?)?,
        };
        Ok(catalog.delete_table(transaction, &self.caller, database, &name.name)?)
    }

    pub(super) fn definer(&self) -> Definer<'_> {
        Definer { catalog: &self.athena.catalog, caller: &self.caller, now: self.submitted_at }
    }
}
