//! ALTER TABLE of a Hive table. It changes the catalog, and no file.

use lakeyard_catalog::{Column, PartitionDefinition, Storage, Table, TableUpdate};
use lakeyard_iceberg::is_iceberg;
use lakeyard_sql::ddl::{Alteration, ColumnChange, ColumnPlace};
use lakeyard_store::Transaction;

use super::define::{
    DefineError, Defined, Definer, check_columns, refusal, stored_columns, stored_location,
};
use super::register::all_values;

fn iceberg_only(what: &str) -> DefineError {
    refusal("NOT_SUPPORTED", format!("{what} is supported only for Iceberg tables"))
}

impl Definer<'_> {
    /// `table` was read in this transaction.
    pub fn alter_table(
        &self,
        transaction: &mut Transaction,
        mut table: Table,
        alteration: Alteration,
    ) -> Defined<()> {
        match alteration {
            Alteration::AddPartitions { if_not_exists, partitions } => {
                return self.add_partitions(transaction, &table, partitions, if_not_exists);
            }
            Alteration::DropPartitions { if_exists, filters } => {
                return self.drop_partitions(transaction, &table, filters, if_exists);
            }
            Alteration::RenamePartition { old, new } => {
                return self.change_partition(transaction, &table, old, |partition| {
                    all_values(&table, new).map(|values| partition.values = values)
                });
            }
            Alteration::SetLocation { partition: Some(spec), location } => {
                return self.change_partition(transaction, &table, spec, |partition| {
                    storage_of(partition).location = Some(stored_location(&location));
                    Ok(())
                });
            }
            Alteration::Columns { partition: Some(spec), change } => {
                return self.change_partition(transaction, &table, spec, |partition| {
                    change_columns(storage_of(partition), &table.definition.partition_keys, change)
                });
            }
            Alteration::SetLocation { partition: None, location } => {
                let storage = table.definition.storage.get_or_insert_default();
                storage.location = Some(stored_location(&location));
            }
            Alteration::Columns { partition: None, change } => {
                let storage = table.definition.storage.get_or_insert_default();
                change_columns(storage, &table.definition.partition_keys, change)?;
            }
            Alteration::SetProperties(properties) => table.definition.parameters.extend(properties),
            Alteration::UnsetProperties(_) => return Err(iceberg_only("UNSET TBLPROPERTIES")),
            Alteration::Rename(_) => return Err(iceberg_only("RENAME TO")),
        }
        self.update_table(transaction, table)
    }

    /// Stores a record that was read in this transaction and then changed.
    pub fn update_table(&self, transaction: &mut Transaction, table: Table) -> Defined<()> {
        if is_iceberg(&table.definition) {
            let cause =
                "A property cannot make a table Iceberg. `lakeyard table migrate` does that";
            return Err(refusal("INVALID_TABLE_PROPERTY", cause));
        }
        let (definition, update) = (self.dated(table.definition), TableUpdate::default());
        let catalog = self.catalog;
        catalog.update_table(transaction, self.caller, &table.database, definition, update)?;
        Ok(())
    }
}

fn storage_of(partition: &mut PartitionDefinition) -> &mut Storage {
    partition.storage.get_or_insert_default()
}

fn change_columns(storage: &mut Storage, keys: &[Column], change: ColumnChange) -> Defined<()> {
    let columns = &mut storage.columns;
    match change {
        ColumnChange::Add(new) if new.iter().all(|(parent, _)| parent.is_empty()) => {
            columns.extend(stored_columns(new.into_iter().map(|(_, column)| column).collect())?);
        }
        ColumnChange::Add(_) => return Err(iceberg_only("Adding a field to a struct")),
        ColumnChange::Drop(_) => return Err(iceberg_only("DROP COLUMN")),
        ColumnChange::Replace(new) => *columns = stored_columns(new)?,
        ColumnChange::Change { old, mut new, place } => {
            let at = position(columns, &old.join("."))?;
            let comment = columns.remove(at).comment;
            new.comment = new.comment.or(comment);
            let at = match place {
                ColumnPlace::Same => at,
                ColumnPlace::First => 0,
                ColumnPlace::After(other) => position(columns, &other)? + 1,
            };
            columns.splice(at..at, stored_columns(vec![new])?);
        }
    }
    check_columns(storage, keys)
}

fn position(columns: &[Column], name: &str) -> Defined<usize> {
    let missing = || refusal("COLUMN_NOT_FOUND", format!("Invalid column reference {name}"));
    columns.iter().position(|column| column.name == name).ok_or_else(missing)
}
