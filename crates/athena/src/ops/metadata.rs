//! The catalog as Athena's API shows it. The caller needs Glue's permissions too.

use std::sync::Arc;

use lakeyard_base::{Caller, arn};
use lakeyard_catalog::{Column, Database, NamePattern, Table};
use lakeyard_protocol::{Access, Operation};
use lakeyard_tables::is_current;

use super::{first_name, page};
use crate::error::{AthenaError, Result};
use crate::tags::{CATALOG, Resource};
use crate::{Athena, PRINCIPAL, wire};

fn access(
    athena: &Athena,
    action: &'static str,
    caller: &Caller,
    catalog: &str,
) -> Result<Vec<Access>> {
    if !catalog.eq_ignore_ascii_case(CATALOG) {
        return Err(AthenaError::Invalid(format!("Catalog '{catalog}' was not found")));
    }
    Ok(vec![athena.access(action, caller, Resource::Catalog)?])
}

impl Operation<Athena> for wire::ListDataCatalogsRequest {
    fn access(&self, _: &Athena, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("athena:ListDataCatalogs", "*")])
    }

    async fn run(self, _: &Arc<Athena>, _: &Caller) -> Result<Self::Response> {
        let glue = wire::DataCatalogSummary {
            catalog_name: Some(CATALOG.into()),
            r#type: Some("GLUE".into()),
            status: Some("CREATE_COMPLETE".into()),
            error: None,
        };
        Ok(wire::ListDataCatalogsResponse {
            data_catalogs_summary: Some(vec![glue]),
            next_token: None,
        })
    }
}

impl Operation<Athena> for wire::GetDataCatalogRequest {
    fn access(&self, athena: &Athena, caller: &Caller) -> Result<Vec<Access>> {
        access(athena, "athena:GetDataCatalog", caller, &self.name)
    }

    async fn run(self, _: &Arc<Athena>, _: &Caller) -> Result<Self::Response> {
        let glue = wire::DataCatalog {
            name: CATALOG.into(),
            r#type: "GLUE".into(),
            parameters: Some([("catalog-id".into(), arn::ACCOUNT_ID.into())].into()),
            status: Some("CREATE_COMPLETE".into()),
            ..Default::default()
        };
        Ok(wire::GetDataCatalogResponse { data_catalog: Some(glue) })
    }
}

impl Operation<Athena> for wire::GetDatabaseRequest {
    fn access(&self, athena: &Athena, caller: &Caller) -> Result<Vec<Access>> {
        access(athena, "athena:GetDatabase", caller, &self.catalog_name)
    }

    async fn run(self, athena: &Arc<Athena>, caller: &Caller) -> Result<Self::Response> {
        let (snapshot, caller) = (athena.store.snapshot(), caller.via(PRINCIPAL));
        let database = athena.catalog.database(&snapshot, &caller, &self.database_name)?;
        Ok(wire::GetDatabaseResponse { database: Some(database_to_wire(database)) })
    }
}

impl Operation<Athena> for wire::ListDatabasesRequest {
    fn access(&self, athena: &Athena, caller: &Caller) -> Result<Vec<Access>> {
        access(athena, "athena:ListDatabases", caller, &self.catalog_name)
    }

    async fn run(self, athena: &Arc<Athena>, caller: &Caller) -> Result<Self::Response> {
        let (snapshot, caller) = (athena.store.snapshot(), caller.via(PRINCIPAL));
        let all = athena.catalog.databases(&snapshot, &caller, &first_name(self.next_token)?)?;
        let shown = all.map(|database| {
            let mut database = database_to_wire(database?);
            if self.attributes_to_get.as_ref().is_some_and(|wanted| !wanted.is_empty()) {
                database = wire::Database { name: database.name, ..Default::default() };
            }
            Ok((database.name.clone(), database))
        });
        let (databases, next_token) = page(shown, self.max_results)?;
        Ok(wire::ListDatabasesResponse { database_list: Some(databases), next_token })
    }
}

impl Operation<Athena> for wire::GetTableMetadataRequest {
    fn access(&self, athena: &Athena, caller: &Caller) -> Result<Vec<Access>> {
        access(athena, "athena:GetTableMetadata", caller, &self.catalog_name)
    }

    async fn run(self, athena: &Arc<Athena>, caller: &Caller) -> Result<Self::Response> {
        let (snapshot, caller) = (athena.store.snapshot(), caller.via(PRINCIPAL));
        let table =
            athena.catalog.table(&snapshot, &caller, &self.database_name, &self.table_name)?;
        Ok(wire::GetTableMetadataResponse { table_metadata: Some(table_to_wire(table)) })
    }
}

impl Operation<Athena> for wire::ListTableMetadataRequest {
    fn access(&self, athena: &Athena, caller: &Caller) -> Result<Vec<Access>> {
        access(athena, "athena:ListTableMetadata", caller, &self.catalog_name)
    }

    async fn run(self, athena: &Arc<Athena>, caller: &Caller) -> Result<Self::Response> {
        let (snapshot, caller) = (athena.store.snapshot(), caller.via(PRINCIPAL));
        let pattern = NamePattern::new(self.expression.as_deref().filter(|text| !text.is_empty()));
        let pattern = pattern.map_err(|error| AthenaError::Invalid(error.to_string()))?;
        let first = first_name(self.next_token)?;
        let all = athena.catalog.tables(&snapshot, &caller, &self.database_name, &first)?;
        let matching = all.filter(|table| {
            table.as_ref().map_or(true, |table| pattern.matches(&table.definition.name))
        });
        let shown = matching.map(|table| {
            let mut table = table_to_wire(table?);
            if let Some(wanted) = &self.attributes_to_get {
                let table_type = table.table_type.filter(|_| wanted.contains(&"TABLE_TYPE".into()));
                table = wire::TableMetadata { name: table.name, table_type, ..Default::default() };
            }
            Ok((table.name.clone(), table))
        });
        let (tables, next_token) = page(shown, self.max_results)?;
        Ok(wire::ListTableMetadataResponse { table_metadata_list: Some(tables), next_token })
    }
}

fn database_to_wire(Database { definition, .. }: Database) -> wire::Database {
    let parameters = Some(definition.parameters).filter(|parameters| !parameters.is_empty());
    wire::Database { name: definition.name, description: definition.description, parameters }
}

/// Where and how the table is stored is flattened into its parameters.
fn table_to_wire(Table { definition: table, created_at, .. }: Table) -> wire::TableMetadata {
    let (storage, mut parameters) = (table.storage.unwrap_or_default(), table.parameters);
    let serde = storage.serde.unwrap_or_default();
    let flattened = [
        ("location", storage.location),
        ("inputformat", storage.input_format),
        ("outputformat", storage.output_format),
        ("serde.serialization.lib", serde.library),
    ];
    parameters.extend(flattened.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    let of_serde = serde.parameters.into_iter();
    parameters.extend(of_serde.map(|(key, value)| (format!("serde.param.{key}"), value)));
    let columns = |columns: Vec<Column>| {
        let to_wire = |Column { name, ty, comment, .. }| wire::Column { name, r#type: ty, comment };
        Some(columns.into_iter().filter(is_current).map(to_wire).collect())
    };
    wire::TableMetadata {
        name: table.name,
        create_time: Some(created_at),
        last_access_time: table.last_accessed,
        table_type: table.table_type,
        columns: columns(storage.columns),
        partition_keys: columns(table.partition_keys),
        parameters: Some(parameters),
    }
}
