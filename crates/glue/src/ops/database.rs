//! Databases.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_catalog::{Catalog, database_arn};
use lakeyard_protocol::{Access, Operation, paging};

use super::{lists_own, own_catalog, tags};
use crate::Glue;
use crate::error::{Result, invalid};
use crate::wire::*;

impl Operation<Glue> for CreateDatabaseRequest {
    fn access(&self, _: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)?;
        let arn = database_arn(&caller.region, &self.database_input.name);
        Ok(self.tags.as_ref().and_then(|new| tags::on_new(arn, new)).into_iter().collect())
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<CreateDatabaseResponse> {
        let tags = tags::checked(self.tags.unwrap_or_default())?;
        glue.write(caller, move |glue, transaction, caller| {
            let made =
                glue.catalog.create_database(transaction, caller, self.database_input.into())?;
            Ok(Catalog::set_database_tags(transaction, caller, &made.definition.name, tags)?)
        })
        .await?;
        Ok(CreateDatabaseResponse {})
    }
}

impl Operation<Glue> for GetDatabaseRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetDatabaseResponse> {
        let database = glue.catalog.database(&glue.store.snapshot(), caller, &self.name)?;
        Ok(GetDatabaseResponse { database: Some(database.into()) })
    }
}

impl Operation<Glue> for GetDatabasesRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetDatabasesResponse> {
        let start: String = paging::start(self.next_token.as_deref())?.unwrap_or_default();
        let snapshot = glue.store.snapshot();
        let databases = glue.catalog.databases(&snapshot, caller, &start)?;
        let own = lists_own(&self.resource_share_type);
        let (page, next_token) =
            paging::take(databases, self.max_results, |_| own, |next| next.definition.name)?;
        let names_only = self.attributes_to_get.is_some_and(|wanted| !wanted.is_empty());
        let shown = page.into_iter().map(|database| match names_only {
            true => Database { name: database.definition.name, ..Default::default() },
            false => database.into(),
        });
        Ok(GetDatabasesResponse { database_list: shown.collect(), next_token })
    }
}

impl Operation<Glue> for UpdateDatabaseRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<UpdateDatabaseResponse> {
        if self.name.to_lowercase() != self.database_input.name.to_lowercase() {
            return Err(invalid("A database cannot be renamed."));
        }
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.update_database(transaction, caller, self.database_input.into())?)
        })
        .await?;
        Ok(UpdateDatabaseResponse {})
    }
}

impl Operation<Glue> for DeleteDatabaseRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<DeleteDatabaseResponse> {
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.delete_database(transaction, caller, &self.name)?)
        })
        .await?;
        Ok(DeleteDatabaseResponse {})
    }
}
