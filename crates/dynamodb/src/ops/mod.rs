//! The operations, a file for each family.

/// Serves each request with a function of the service, the caller and the request. The function
/// checks the permissions, through `access`, since they depend on the table's keys and tags.
macro_rules! serve {
    ($($request:ty => $function:ident,)*) => {$(
        impl lakeyard_protocol::Operation<crate::DynamoDb> for $request {
            fn access(
                &self,
                _: &crate::DynamoDb,
                _: &lakeyard_base::Caller,
            ) -> crate::Result<Vec<lakeyard_protocol::Access>> {
                Ok(Vec::new())
            }

            fn run(
                self,
                dynamo: &std::sync::Arc<crate::DynamoDb>,
                caller: &lakeyard_base::Caller,
            ) -> impl Future<Output = crate::Result<Self::Response>> + Send {
                $function(dynamo, caller, self)
            }
        }
    )*};
}

mod backups;
mod batch;
mod items;
mod query;
mod settings;
mod statements;
mod streams;
mod tables;
mod transact;
mod transfers;

use std::sync::Arc;

use crate::DynamoDb;

type Dynamo<'a> = &'a Arc<DynamoDb>;

/// Up to `limit` items, and whether there are more.
fn page<T, E>(
    items: impl Iterator<Item = Result<T, E>>,
    limit: Option<i64>,
    default: usize,
) -> Result<(Vec<T>, bool), E> {
    let limit = limit.map_or(default, |limit| limit as usize);
    let mut page = items.take(limit.saturating_add(1)).collect::<Result<Vec<_>, E>>()?;
    let has_more = page.len() > limit;
    page.truncate(limit);
    Ok((page, has_more))
}
