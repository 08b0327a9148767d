//! Tables.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_catalog::{self as catalog, NamePattern, TableDefinition, TableUpdate};
use lakeyard_iceberg::{Commit, is_iceberg};
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_store::Snapshot;

use super::version::version_number;
use super::{failures, iceberg_table, lists_own, own_catalog};
use crate::Glue;
use crate::error::{Result, invalid};
use crate::wire::*;

fn definition(name: Option<String>, input: Option<TableInput>) -> Result<TableDefinition> {
    let input = input.ok_or_else(|| invalid("TableInput is required."))?;
    if name.is_some_and(|name| name.to_lowercase() != input.name.to_lowercase()) {
        return Err(invalid("Name and TableInput.Name differ. A table cannot be renamed."));
    }
    Ok(input.into())
}

/// The table with the attributes that were asked for.
fn shown(
    glue: &Glue,
    snapshot: &Snapshot,
    caller: &Caller,
    table: catalog::Table,
    attributes: &Option<Vec<String>>,
) -> Result<Table> {
    let attributes = attributes.as_deref().unwrap_or_default();
    let wants = |attribute| attributes.iter().any(|wanted| wanted == attribute);
    let iceberg_table_metadata = match wants("LATEST_ICEBERG_METADATA") {
        true if is_iceberg(&table.definition) => {
            Some(glue.lake.iceberg.load(snapshot, caller, table.clone())?.into())
        }
        _ => None,
    };
    if attributes.is_empty() || wants("DEFAULT") {
        return Ok(Table { iceberg_table_metadata, ..table.into() });
    }
    let table_type = table.definition.table_type.filter(|_| wants("TABLE_TYPE"));
    Ok(Table {
        name: table.definition.name,
        table_type,
        iceberg_table_metadata,
        ..Default::default()
    })
}

impl Operation<Glue> for CreateTableRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<CreateTableResponse> {
        if let Some(input) = self.open_table_format_input.and_then(|given| given.iceberg_input) {
            let definition = match (self.name, self.table_input) {
                (Some(name), None) => TableDefinition { name, ..Default::default() },
                (name, input) => definition(name, input)?,
            };
            iceberg_table::create(glue, caller, &self.database_name, definition, input).await?;
            return Ok(CreateTableResponse {});
        }
        let definition = definition(self.name, self.table_input)?;
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.create_table(transaction, caller, &self.database_name, definition)?)
        })
        .await?;
        Ok(CreateTableResponse {})
    }
}

impl Operation<Glue> for GetTableRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetTableResponse> {
        let may_read_files = self.attributes_to_get.is_some();
        let get = move |glue: &Glue, snapshot: &Snapshot, caller: &Caller| {
            let table = glue.catalog.table(snapshot, caller, &self.database_name, &self.name)?;
            let table = shown(glue, snapshot, caller, table, &self.attributes_to_get)?;
            Ok(GetTableResponse { table: Some(table) })
        };
        match may_read_files {
            true => glue.read(caller, get).await,
            false => get(glue, &glue.store.snapshot(), caller),
        }
    }
}

impl Operation<Glue> for GetTablesRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetTablesResponse> {
        let start: String = paging::start(self.next_token.as_deref())?.unwrap_or_default();
        let expression = self.expression.as_deref().filter(|text| !text.is_empty());
        let pattern = NamePattern::new(expression)?;
        glue.read(caller, move |glue, snapshot, caller| {
            let tables = glue.catalog.tables(snapshot, caller, &self.database_name, &start)?;
            let wanted = |table: &catalog::Table| {
                lists_own(&self.resource_share_type) && pattern.matches(&table.definition.name)
            };
            let (page, next_token) =
                paging::take(tables, self.max_results, wanted, |next| next.definition.name)?;
            let page = page
                .into_iter()
                .map(|table| shown(glue, snapshot, caller, table, &self.attributes_to_get));
            Ok(GetTablesResponse { table_list: Some(page.collect::<Result<_>>()?), next_token })
        })
        .await
    }
}

impl Operation<Glue> for UpdateTableRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<UpdateTableResponse> {
        let expected_version = self.version_id.as_deref().map(version_number).transpose()?;
        if let Some(input) =
            self.update_open_table_format_input.and_then(|it| it.update_iceberg_input)
        {
            let name = self.name.filter(|_| self.table_input.is_none()).ok_or_else(|| {
                invalid("UpdateOpenTableFormatInput takes the table's Name, and no TableInput.")
            })?;
            iceberg_table::update(
                glue,
                caller,
                &self.database_name,
                &name,
                expected_version,
                input,
            )
            .await?;
            return Ok(UpdateTableResponse {});
        }
        let definition = definition(self.name, self.table_input)?;
        let skip_archive = self.skip_archive.unwrap_or_default();
        if is_iceberg(&definition) {
            let commit = Commit::replace(&self.database_name, definition, skip_archive);
            glue.lake.iceberg.commit(caller, commit.at_version(expected_version)).await?;
            return Ok(UpdateTableResponse {});
        }
        let update = TableUpdate { expected_version, skip_archive };
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.update_table(
                transaction,
                caller,
                &self.database_name,
                definition,
                update,
            )?)
        })
        .await?;
        Ok(UpdateTableResponse {})
    }
}

impl Operation<Glue> for DeleteTableRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<DeleteTableResponse> {
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.delete_table(transaction, caller, &self.database_name, &self.name)?)
        })
        .await?;
        Ok(DeleteTableResponse {})
    }
}

impl Operation<Glue> for BatchDeleteTableRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<BatchDeleteTableResponse> {
        let Self { database_name, tables_to_delete: names, .. } = self;
        glue.write(caller, move |glue, transaction, caller| {
            let outcomes =
                glue.catalog.delete_tables(transaction, caller, &database_name, &names)?;
            let errors = failures(names, outcomes, |table_name, error_detail| TableError {
                table_name,
                error_detail,
            });
            Ok(BatchDeleteTableResponse { errors })
        })
        .await
    }
}
