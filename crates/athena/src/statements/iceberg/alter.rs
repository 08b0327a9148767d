//! ALTER TABLE, which writes new metadata and no rows.

use lakeyard_catalog::Table as Record;
use lakeyard_iceberg::{Alteration, Commit, NewColumn, Position, from_hive, properties};
use lakeyard_sql::ddl::{self, Column, ColumnChange, ColumnPlace};
use lakeyard_store::Snapshot;
use lakeyard_tables::check_lengths;
use lakeyard_tables::check_write_properties;

use super::{hive_only, invalid_property, stored_properties};
use crate::failure::Attempt;
use crate::statements::sources::check_reachable;
use crate::statements::{Job, Outcome};

impl Job {
    pub(in crate::statements) fn alter_iceberg(
        &self,
        snapshot: &Snapshot,
        record: Record,
        alteration: ddl::Alteration,
    ) -> Attempt<Outcome> {
        let alterations = match alteration {
            ddl::Alteration::Rename(new) => {
                let database = self.database_of(&new);
                check_reachable(database, &new.name)?;
                return self.committing(Some(Commit::rename(record, database, &new.name)));
            }
            ddl::Alteration::SetProperties(given) => {
                let stored = stored_properties(&given)?.into_iter().collect();
                check_write_properties(&stored)?;
                vec![Alteration::SetProperties(stored)]
            }
            ddl::Alteration::UnsetProperties(names) => {
                let stored = names.iter().map(|name| properties::stored_name(name).map(Into::into));
                let stored = stored.collect::<Result<_, _>>().map_err(invalid_property)?;
                vec![Alteration::RemoveProperties(stored)]
            }
            ddl::Alteration::Columns { partition: None, change } => of_columns(change)?,
            ddl::Alteration::SetLocation { .. } => return Err(hive_only("SET LOCATION")),
            ddl::Alteration::AddPartitions { .. } => return Err(hive_only("ADD PARTITION")),
            ddl::Alteration::DropPartitions { .. } => return Err(hive_only("DROP PARTITION")),
            ddl::Alteration::RenamePartition { .. } | ddl::Alteration::Columns { .. } => {
                return Err(hive_only("ALTER TABLE ... PARTITION"));
            }
        };
        self.committing(Some(Commit::alter(self.load(snapshot, record)?, alterations)))
    }
}

fn of_columns(change: ColumnChange) -> Attempt<Vec<Alteration>> {
    match change {
        ColumnChange::Add(columns) => {
            let add = |(parent, new)| Ok(Alteration::AddColumn { parent, column: column(new)? });
            columns.into_iter().map(add).collect()
        }
        ColumnChange::Drop(path) => Ok(vec![Alteration::DropColumn(path)]),
        ColumnChange::Change { old: path, new, place } => {
            let NewColumn { name, ty, comment } = column(new)?;
            let position = match place {
                ColumnPlace::Same => None,
                ColumnPlace::First => Some(Position::First),
                ColumnPlace::After(other) => Some(Position::After(other)),
            };
            let (name, ty) = (Some(name), Some(ty));
            Ok(vec![Alteration::ChangeColumn { path, name, ty, comment, position }])
        }
        ColumnChange::Replace(_) => Err(hive_only("REPLACE COLUMNS")),
    }
}

fn column(Column { name, ty, comment }: Column) -> Attempt<NewColumn> {
    check_lengths(&name, comment.as_deref())?;
    Ok(NewColumn { name, ty: from_hive(&ty)?, comment })
}
