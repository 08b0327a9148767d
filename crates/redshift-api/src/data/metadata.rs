//! Databases, schemas, tables and columns: queries on the SVV views, as the user who logs in.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_redshift::{Arguments, Outcome};
use lakeyard_sql::Type;
use lakeyard_sql::redshift::Datum;

use super::columns::Column;
use super::results::each_row;
use super::wire;
use crate::RedshiftApi;
use crate::error::{Result, internal};
use crate::login::{Target, target_of};

const PAGE_SIZE_DEFAULT: i64 = 1000;

type Row<const N: usize> = [Option<String>; N];

struct Listing<'a> {
    target: Target,
    /// The database to log in to, if it is not the one that is listed.
    connected: Option<String>,
    sql: &'static str,
    /// Its parameters, which all match anything when they are left out.
    patterns: &'a [Option<String>],
    size: Option<i64>,
    token: Option<String>,
}

impl RedshiftApi {
    fn to_list(
        &self,
        action: &'static str,
        caller: &Caller,
        workgroup: &Option<String>,
    ) -> Result<Vec<Access>> {
        Ok(vec![self.on_workgroup(action, caller, workgroup.as_deref().unwrap_or_default())])
    }

    async fn list<const N: usize>(
        &self,
        caller: &Caller,
        listing: Listing<'_>,
    ) -> Result<(Vec<Row<N>>, Option<String>)> {
        let Listing { mut target, connected, sql, patterns, size, token } = listing;
        let skipped: usize = paging::start(token.as_deref())?.unwrap_or_default();
        target.database = connected.or(target.database);
        let mut session = self.connect(&self.allow(caller, target)?).await?;
        let patterns =
            patterns.iter().map(|pattern| Datum::untyped(pattern.as_deref().or(Some("%"))));
        let arguments = Arguments { positional: patterns.collect(), variables: None };
        let mut all = Vec::new();
        for statement in session.parse(sql)? {
            let Outcome::Rows(mut rows) = session.execute(&statement, &arguments).await? else {
                return Err(internal("a listing gave no rows"));
            };
            while let Some(batch) = session.fetch(&mut rows, usize::MAX).await? {
                each_row(&batch, &rows.columns, &session.facts(), |row| {
                    all.push(std::array::from_fn(|at| row[at].map(str::to_owned)));
                    Ok(())
                })?;
            }
        }
        let size = size.filter(|size| *size > 0).unwrap_or(PAGE_SIZE_DEFAULT) as usize;
        let end = skipped.saturating_add(size);
        let next_token = (end < all.len()).then(|| paging::token(end));
        Ok((all.into_iter().take(end).skip(skipped).collect(), next_token))
    }
}

impl Operation<RedshiftApi> for wire::ListDatabasesRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        api.to_list("redshift-data:ListDatabases", caller, &self.workgroup_name)
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let listing = Listing {
            target: target_of!(self),
            connected: None,
            sql: "SELECT database_name FROM pg_catalog.svv_redshift_databases ORDER BY 1",
            patterns: &[],
            size: self.max_results,
            token: self.next_token,
        };
        let (rows, next_token) = api.list(caller, listing).await?;
        let databases = Some(rows.into_iter().filter_map(|[name]| name).collect());
        Ok(wire::ListDatabasesResponse { databases, next_token })
    }
}

impl Operation<RedshiftApi> for wire::ListSchemasRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        api.to_list("redshift-data:ListSchemas", caller, &self.workgroup_name)
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let listing = Listing {
            target: target_of!(self),
            connected: self.connected_database,
            sql: "SELECT schema_name FROM pg_catalog.svv_all_schemas
                  WHERE database_name = $1 AND schema_name LIKE $2 ORDER BY 1",
            patterns: &[Some(self.database), self.schema_pattern],
            size: self.max_results,
            token: self.next_token,
        };
        let (rows, next_token) = api.list(caller, listing).await?;
        let schemas = Some(rows.into_iter().filter_map(|[name]| name).collect());
        Ok(wire::ListSchemasResponse { schemas, next_token })
    }
}

impl Operation<RedshiftApi> for wire::ListTablesRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        api.to_list("redshift-data:ListTables", caller, &self.workgroup_name)
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let listing = Listing {
            target: target_of!(self),
            connected: self.connected_database,
            sql: "SELECT schema_name, table_name, table_type FROM pg_catalog.svv_all_tables
                  WHERE database_name = $1 AND schema_name LIKE $2 AND table_name LIKE $3
                  ORDER BY 1, 2",
            patterns: &[Some(self.database), self.schema_pattern, self.table_pattern],
            size: self.max_results,
            token: self.next_token,
        };
        let (rows, next_token) = api.list(caller, listing).await?;
        let tables = rows.into_iter().map(|[schema, name, r#type]| wire::TableMember {
            name,
            r#type,
            schema,
        });
        Ok(wire::ListTablesResponse { tables: Some(tables.collect()), next_token })
    }
}

impl Operation<RedshiftApi> for wire::DescribeTableRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        api.to_list("redshift-data:DescribeTable", caller, &self.workgroup_name)
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let listing = Listing {
            target: target_of!(self),
            connected: self.connected_database,
            sql: "SELECT schema_name, table_name, column_name, is_nullable, column_default,
                      data_type || CASE
                          WHEN data_type = 'numeric'
                              THEN '(' || numeric_precision || ',' || numeric_scale || ')'
                          ELSE nvl('(' || character_maximum_length || ')', '') END
                  FROM pg_catalog.svv_all_columns
                  WHERE database_name = $1 AND schema_name LIKE $2 AND table_name LIKE $3
                  ORDER BY 1, 2, ordinal_position",
            patterns: &[Some(self.database), self.schema, self.table.clone()],
            size: self.max_results,
            token: self.next_token,
        };
        let (rows, next_token) = api.list(caller, listing).await?;
        let to_wire = |[schema_name, table_name, name, is_nullable, column_default, ty]: Row<6>| {
            let known = Type::parse_redshift(ty.as_deref().unwrap_or_default()).ok();
            let column =
                Column::new(&name.unwrap_or_default(), known.as_ref().unwrap_or(&Type::Super))
                    .to_wire();
            wire::ColumnMetadata {
                nullable: Some((is_nullable.as_deref() != Some("NO")).into()),
                length: column.precision,
                // An external table's nested types have only Hive's names.
                type_name: if known.is_some() { column.type_name } else { ty },
                schema_name,
                table_name,
                column_default,
                ..column
            }
        };
        let column_list = Some(rows.into_iter().map(to_wire).collect());
        Ok(wire::DescribeTableResponse { table_name: self.table, column_list, next_token })
    }
}
