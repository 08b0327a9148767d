//! Versions of tables.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, Operation, paging};

use super::{failures, own_catalog};
use crate::Glue;
use crate::convert::all;
use crate::error::{Result, invalid};
use crate::wire::*;

pub fn version_number(version_id: &str) -> Result<u64> {
    version_id.parse().map_err(|_| invalid(format!("The version {version_id} is not a number.")))
}

impl Operation<Glue> for GetTableVersionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetTableVersionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = &self.table_scope;
        let version = self.version_id.as_deref().map(version_number).transpose()?;
        let found =
            glue.catalog.table_version(&glue.store.snapshot(), caller, database, table, version)?;
        Ok(GetTableVersionResponse { table_version: Some(found.into()) })
    }
}

impl Operation<Glue> for GetTableVersionsRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetTableVersionsResponse> {
        let TableScope { database_name: database, table_name: table, .. } = &self.table_scope;
        let newest = paging::start(self.next_token.as_deref())?.unwrap_or(u64::MAX);
        let snapshot = glue.store.snapshot();
        let versions = glue.catalog.table_versions(&snapshot, caller, database, table, newest)?;
        let (page, next_token) =
            paging::take(versions, self.max_results, |_| true, |next| next.version)?;
        Ok(GetTableVersionsResponse { table_versions: Some(all(page)), next_token })
    }
}

impl Operation<Glue> for DeleteTableVersionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<DeleteTableVersionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = self.table_scope;
        let version = version_number(&self.version_id)?;
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.delete_table_version(
                transaction,
                caller,
                &database,
                &table,
                version,
            )?)
        })
        .await?;
        Ok(DeleteTableVersionResponse {})
    }
}

impl Operation<Glue> for BatchDeleteTableVersionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(
        self,
        glue: &Arc<Glue>,
        caller: &Caller,
    ) -> Result<BatchDeleteTableVersionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = self.table_scope;
        let versions: Vec<_> =
            self.version_ids.iter().map(|id| version_number(id)).collect::<Result<_>>()?;
        glue.write(caller, move |glue, transaction, caller| {
            let outcomes = glue.catalog.delete_table_versions(
                transaction,
                caller,
                &database,
                &table,
                &versions,
            )?;
            let errors = failures(self.version_ids, outcomes, |version_id, error_detail| {
                TableVersionError { table_name: Some(table.clone()), version_id, error_detail }
            });
            Ok(BatchDeleteTableVersionResponse { errors })
        })
        .await
    }
}
