//! ALTER DATABASE and ALTER TABLE. They change the catalog, and no file.

use lakeyard_sql::ddl::{Alteration, Properties, TableName};
use lakeyard_store::Transaction;

use super::{Job, only_hive};
use crate::failure::Attempt;

impl Job {
    pub(super) fn alter_database(
        &self,
        transaction: &mut Transaction,
        name: &str,
        properties: Properties,
    ) -> Attempt<()> {
        let catalog = &self.athena.catalog;
        let mut definition = catalog.database(transaction, &self.caller, name)?.definition;
        definition.parameters.extend(properties);
        Ok(catalog.update_database(transaction, &self.caller, definition)?)
    }

    pub(super) fn alter_table(
        &self,
        transaction: &mut Transaction,
        name: &TableName,
        alteration: Alteration,
    ) -> Attempt<()> {
        let table = only_hive(self.table(transaction, name)?)?;
        Ok(self.definer().alter_table(transaction, table, alteration)?)
    }
}
