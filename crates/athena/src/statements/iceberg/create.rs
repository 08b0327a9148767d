//! CREATE TABLE, with or without AS.

use std::sync::Arc;

use lakeyard_iceberg::Partitioning;
use lakeyard_sql::ddl::{Column, CreateIceberg, IcebergOptions, TableName};
use lakeyard_sql::{TableColumn, Type};
use lakeyard_tables::{IcebergWrite, NewIcebergTable, check_distinct, check_lengths};

use super::{invalid_property, stored_properties};
use crate::failure::{Attempt, Failure};
use crate::statements::sources::check_reachable;
use crate::statements::{Job, Outcome};

impl Job {
    pub(in crate::statements) async fn create_iceberg(
        self: Arc<Self>,
        new: CreateIceberg,
    ) -> Attempt<Outcome> {
        self.progress.start();
        check_reachable(self.database_of(&new.table), &new.table.name)?;
        check_distinct(new.columns.iter().map(|column| &column.name))?;
        let column = |Column { name, ty, comment }| {
            check_lengths(&name, comment.as_deref())?;
            Ok((TableColumn::new(name, Type::from(&ty)), comment))
        };
        let table = NewIcebergTable {
            columns: new.columns.into_iter().map(column).collect::<Attempt<_>>()?,
            ..self.new_iceberg(&new.table, new.comment, &new.options)?
        };
        let write = match self.begin_iceberg(table).await {
            Err(failure) if new.if_not_exists && failure.is_taken_name() => {
                return self.committing(None);
            }
            write => write?,
        };
        let outcome = self.committing(write.append(Vec::new()).await?.commit)?;
        if new.if_not_exists { self.excusing(outcome, Failure::is_taken_name) } else { Ok(outcome) }
    }

    /// All but its columns.
    pub(in crate::statements) fn new_iceberg(
        &self,
        table: &TableName,
        comment: Option<String>,
        options: &IcebergOptions,
    ) -> Attempt<NewIcebergTable> {
        let mut properties = stored_properties(&options.properties)?;
        properties.extend(comment.map(|comment| ("comment".into(), comment)));
        let field = |text: &String| {
            let Partitioning { column, transform } = text.parse().map_err(invalid_property)?;
            Ok((column, transform))
        };
        Ok(NewIcebergTable {
            database: self.database_of(table).into(),
            name: table.name.clone(),
            location: options.location.clone(),
            columns: Vec::new(),
            partitioning: options.partitioning.iter().map(field).collect::<Attempt<_>>()?,
            properties,
            must_be_empty: false,
        })
    }

    pub(in crate::statements) async fn begin_iceberg(
        &self,
        table: NewIcebergTable,
    ) -> Attempt<IcebergWrite> {
        Ok(self.athena.lake.create_iceberg(&self.caller, table, self.write_job()).await?)
    }
}
