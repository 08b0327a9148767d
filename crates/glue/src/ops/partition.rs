//! Partitions.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_catalog::{self as catalog, PartitionDefinition};
use lakeyard_protocol::{Access, Operation, paging};

use super::{failures, own_catalog};
use crate::Glue;
use crate::convert::all;
use crate::error::{Result, invalid};
use crate::expression::Filter;
use crate::wire::*;

const PAGE_SIZE_DEFAULT: i64 = 1000;

impl Segment {
    /// A partition's segment follows from its values alone, so segments never overlap.
    fn holds(&self, values: &[String]) -> bool {
        let mut hasher = DefaultHasher::new();
        values.hash(&mut hasher);
        hasher.finish().checked_rem(self.total_segments as u64) == Some(self.segment_number as u64)
    }
}

fn partition_error(
    partition_values: Option<Vec<String>>,
    error_detail: Option<ErrorDetail>,
) -> PartitionError {
    PartitionError { partition_values, error_detail }
}

impl Operation<Glue> for GetPartitionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetPartitionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = &self.table_scope;
        let snapshot = glue.store.snapshot();
        let found =
            glue.catalog.partition(&snapshot, caller, database, table, &self.partition_values)?;
        Ok(GetPartitionResponse { partition: Some(self.table_scope.partition(found)) })
    }
}

impl Operation<Glue> for GetPartitionsRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetPartitionsResponse> {
        let Self { table_scope: scope, segment, .. } = self;
        if segment.as_ref().is_some_and(|part| part.segment_number >= part.total_segments) {
            return Err(invalid("SegmentNumber must be less than TotalSegments."));
        }
        let start: Vec<String> = paging::start(self.next_token.as_deref())?.unwrap_or_default();
        let page_size = self.max_results.or(Some(PAGE_SIZE_DEFAULT));
        glue.read(caller, move |glue, snapshot, caller| {
            let table = glue.catalog.partitioned_table(
                snapshot,
                caller,
                &scope.database_name,
                &scope.table_name,
            )?;
            let expression = self.expression.unwrap_or_default();
            let filter = Filter::parse(&expression, &table.definition.partition_keys)?;
            let partitions = glue.catalog.partitions(
                snapshot,
                caller,
                &table,
                &filter.leading_values(),
                &start,
            )?;
            let wanted = |partition: &catalog::Partition| {
                let values = &partition.definition.values;
                segment.as_ref().is_none_or(|part| part.holds(values)) && filter.accepts(values)
            };
            let (page, next_token) =
                paging::take(partitions, page_size, wanted, |next| next.definition.values)?;
            let mut page: Vec<_> = page.into_iter().map(|found| scope.partition(found)).collect();
            if self.exclude_column_schema == Some(true) {
                let storages = page.iter_mut().flat_map(|found| &mut found.storage_descriptor);
                storages.for_each(|storage| storage.columns = None);
            }
            Ok(GetPartitionsResponse { partitions: Some(page), next_token })
        })
        .await
    }
}

impl Operation<Glue> for BatchGetPartitionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<BatchGetPartitionResponse> {
        let scope = self.table_scope;
        let wanted: Vec<_> = self.partitions_to_get.into_iter().map(|list| list.values).collect();
        glue.read(caller, move |glue, snapshot, caller| {
            let found = glue.catalog.partitions_at(
                snapshot,
                caller,
                &scope.database_name,
                &scope.table_name,
                &wanted,
            )?;
            let partitions = Some(found.into_iter().map(|found| scope.partition(found)).collect());
            Ok(BatchGetPartitionResponse { partitions, unprocessed_keys: Some(Vec::new()) })
        })
        .await
    }
}

impl Operation<Glue> for CreatePartitionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<CreatePartitionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = self.table_scope;
        let new = self.partition_input.into();
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.create_partition(transaction, caller, &database, &table, new)?)
        })
        .await?;
        Ok(CreatePartitionResponse {})
    }
}

impl Operation<Glue> for BatchCreatePartitionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<BatchCreatePartitionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = self.table_scope;
        let new: Vec<PartitionDefinition> = all(self.partition_input_list);
        let values = new.iter().map(|partition| partition.values.clone()).collect();
        let outcomes = glue
            .write(caller, move |glue, transaction, caller| {
                Ok(glue.catalog.create_partitions(transaction, caller, &database, &table, new)?)
            })
            .await?;
        Ok(BatchCreatePartitionResponse { errors: failures(values, outcomes, partition_error) })
    }
}

impl Operation<Glue> for UpdatePartitionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<UpdatePartitionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = self.table_scope;
        let (values, new) = (self.partition_value_list, self.partition_input.into());
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.update_partition(
                transaction,
                caller,
                &database,
                &table,
                &values,
                new,
            )?)
        })
        .await?;
        Ok(UpdatePartitionResponse {})
    }
}

impl Operation<Glue> for BatchUpdatePartitionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<BatchUpdatePartitionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = self.table_scope;
        let values = self.entries.iter().map(|entry| entry.partition_value_list.clone()).collect();
        let entries = self.entries.into_iter();
        let updates = entries
            .map(|entry| (entry.partition_value_list, entry.partition_input.into()))
            .collect();
        let outcomes = glue
            .write(caller, move |glue, transaction, caller| {
                Ok(glue.catalog.update_partitions(
                    transaction,
                    caller,
                    &database,
                    &table,
                    updates,
                )?)
            })
            .await?;
        let errors = failures(values, outcomes, |partition_value_list, error_detail| {
            BatchUpdatePartitionFailureEntry { partition_value_list, error_detail }
        });
        Ok(BatchUpdatePartitionResponse { errors })
    }
}

impl Operation<Glue> for DeletePartitionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<DeletePartitionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = self.table_scope;
        let values = self.partition_values;
        glue.write(caller, move |glue, transaction, caller| {
            Ok(glue.catalog.delete_partition(transaction, caller, &database, &table, &values)?)
        })
        .await?;
        Ok(DeletePartitionResponse {})
    }
}

impl Operation<Glue> for BatchDeletePartitionRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<BatchDeletePartitionResponse> {
        let TableScope { database_name: database, table_name: table, .. } = self.table_scope;
        let values: Vec<_> =
            self.partitions_to_delete.into_iter().map(|list| list.values).collect();
        glue.write(caller, move |glue, transaction, caller| {
            let outcomes =
                glue.catalog.delete_partitions(transaction, caller, &database, &table, &values)?;
            Ok(BatchDeletePartitionResponse { errors: failures(values, outcomes, partition_error) })
        })
        .await
    }
}

impl Operation<Glue> for GetPartitionIndexesRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.table_scope.catalog_id)
    }

    /// No table has an index.
    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetPartitionIndexesResponse> {
        let TableScope { database_name: database, table_name: table, .. } = &self.table_scope;
        glue.catalog.table_for(
            &glue.store.snapshot(),
            caller,
            "glue:GetPartitionIndexes",
            database,
            table,
        )?;
        Ok(GetPartitionIndexesResponse {
            partition_index_descriptor_list: Some(Vec::new()),
            next_token: None,
        })
    }
}
