//! Creating, describing, listing, changing and deleting tables.

use std::collections::BTreeMap;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, check_tags};
use lakeyard_store::Transaction;

use super::backups::FILLING;
use super::{Dynamo, page};
use crate::access::{check_name, table_name};
use crate::error::{DynamoError, Result, invalid};
use crate::stream::View;
use crate::table::alter::{Alteration, check_replica_count};
use crate::table::{Name, Table, Target, define, table_arn};
use crate::{DynamoDb, backup, spaces, wire};

/// In one region.
const TABLES_QUOTA: usize = 2500;
const ACCOUNT_UNITS_QUOTA: i64 = 80_000;
const ENDPOINT_CACHE_MINUTES: i64 = 1440;

serve! {
    wire::CreateTableRequest => create_table,
    wire::DescribeTableRequest => describe_table,
    wire::ListTablesRequest => list_tables,
    wire::UpdateTableRequest => update_table,
    wire::DeleteTableRequest => delete_table,
    wire::DescribeLimitsRequest => describe_limits,
    wire::DescribeEndpointsRequest => describe_endpoints,
}

impl DynamoDb {
    /// Stores a new table, which has one site. `taken` words the refusal of a name that is in use.
    pub(super) fn add_table(
        &self,
        transaction: &mut Transaction,
        table: &Table,
        taken: fn(String) -> DynamoError,
    ) -> Result<()> {
        let names = Name::all(&table.sites[0].region);
        if transaction.get(&names.clone().tail(&table.name))?.is_some() {
            return Err(taken(format!("Table already exists: {}", table.name)));
        }
        if self.options.aws_quotas {
            table.check_quotas()?;
            if transaction.entries(&names, &names).nth(TABLES_QUOTA - 1).is_some() {
                return Err(DynamoError::LimitExceeded(format!(
                    "Subscriber limit exceeded: There is a limit of {TABLES_QUOTA} tables per subscriber"
                )));
            }
        }
        table.create(transaction)
    }

    /// Changes the definition that `target` now has, and returns the table as it is afterwards.
    pub(super) async fn alter(
        self: &std::sync::Arc<Self>,
        target: Target,
        change: impl FnOnce(&mut Alteration) -> Result<()> + Send + 'static,
    ) -> Result<Target> {
        self.write(move |dynamo, transaction| {
            let Target { table, site } = dynamo.tables.current(transaction, &target)?;
            let mut table = Table::clone(&table);
            let mut alteration = Alteration { dynamo, transaction, table: &mut table, site };
            change(&mut alteration)?;
            let site = alteration.site;
            table.save(transaction).map(|()| Target { table: table.into(), site })
        })
        .await
    }
}

pub fn check_filled(table: &Table) -> Result<()> {
    match table.loading {
        Some(_) => Err(DynamoError::InUse(format!(
            "Attempt to change a resource which is still in use: Table is being created: {}",
            table.name
        ))),
        None => Ok(()),
    }
}

async fn create_table(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::CreateTableRequest,
) -> Result<wire::CreateTableResponse> {
    let name = table_name(&request.table_name, caller)?;
    let mut table = define::table(&request, name, &caller.region, dynamo.now())?;
    let view = request.stream_specification.as_ref().map(View::requested).transpose()?.flatten();
    let tags: BTreeMap<_, _> =
        request.tags.iter().flatten().map(|tag| (tag.key.clone(), tag.value.clone())).collect();
    check_tags(&tags).map_err(invalid)?;
    for action in ["dynamodb:CreateTable"]
        .into_iter()
        .chain((!tags.is_empty()).then_some("dynamodb:TagResource"))
    {
        let access = Access::new(action, table_arn(&caller.region, name)).with_request_tags(&tags);
        dynamo.authorizer.authorize(caller, &access)?;
    }
    table.sites[0].tags = tags;
    let created = dynamo.write(move |dynamo, transaction| {
        if let Some(view) = view {
            Alteration { dynamo, transaction, table: &mut table, site: 0 }.open_stream(0, view)?;
        }
        dynamo.add_table(transaction, &table, DynamoError::InUse)?;
        Target { table: table.into(), site: 0 }.describe(
            transaction,
            Some("CREATING"),
            dynamo.now(),
        )
    });
    Ok(wire::CreateTableResponse { table_description: Some(created.await?) })
}

async fn describe_table(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DescribeTableRequest,
) -> Result<wire::DescribeTableResponse> {
    let snapshot = dynamo.store.snapshot();
    let target =
        dynamo.inspect(&snapshot, caller, "dynamodb:DescribeTable", &request.table_name)?;
    Ok(wire::DescribeTableResponse { table: Some(target.describe(&snapshot, None, dynamo.now())?) })
}

async fn list_tables(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ListTablesRequest,
) -> Result<wire::ListTablesResponse> {
    dynamo.allow(caller, "dynamodb:ListTables", &table_arn(&caller.region, "*"))?;
    let (snapshot, all) = (dynamo.store.snapshot(), Name::all(&caller.region));
    let start = match &request.exclusive_start_table_name {
        Some(name) => all.clone().tail(check_name(name, "exclusiveStartTableName")?).next(),
        None => all.clone(),
    };
    let names = snapshot
        .entries(&all, &start)
        .map(|entry| entry.map(|it| String::from_utf8_lossy(it.rest(&all)).into_owned()));
    let (names, has_more) = page(names, request.limit, 100)?;
    Ok(wire::ListTablesResponse {
        last_evaluated_table_name: names.last().filter(|_| has_more).cloned(),
        table_names: Some(names),
    })
}

/// A replica is made and removed by the caller, in its own region.
fn allow_replicas(
    dynamo: Dynamo,
    caller: &Caller,
    name: &str,
    updates: &[wire::ReplicationGroupUpdate],
) -> Result<()> {
    let creating =
        [&["dynamodb:CreateTable", "dynamodb:CreateTableReplica"], &FILLING[..]].concat();
    const UPDATING: &[&str] = &["dynamodb:UpdateTable"];
    const DELETING: &[&str] = &["dynamodb:DeleteTable", "dynamodb:DeleteTableReplica"];
    check_replica_count(updates.len())?;
    for update in updates {
        let created = update.create.iter().map(|it| (&it.region_name, &creating[..]));
        let updated = update.update.iter().map(|it| (&it.region_name, UPDATING));
        let deleted = update.delete.iter().map(|it| (&it.region_name, DELETING));
        for (region, actions) in created.chain(updated).chain(deleted) {
            let (there, snapshot) = (
                Caller { region: region.as_str().into(), ..caller.clone() },
                dynamo.store.snapshot(),
            );
            for action in actions {
                dynamo.find(&snapshot, &there, action, name, |_| ())?;
            }
        }
    }
    Ok(())
}

async fn update_table(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::UpdateTableRequest,
) -> Result<wire::UpdateTableResponse> {
    let (table_name, attribute_definitions) =
        (request.table_name.clone(), request.attribute_definitions.clone());
    let target =
        dynamo.inspect(&dynamo.store.snapshot(), caller, "dynamodb:UpdateTable", &table_name)?;
    if request
        == (wire::UpdateTableRequest { table_name, attribute_definitions, ..Default::default() })
    {
        return Err(invalid(
            "At least one of ProvisionedThroughput, BillingMode, UpdateStreamEnabled, \
             GlobalSecondaryIndexUpdates or SSESpecification or ReplicaUpdates is required",
        ));
    }
    allow_replicas(
        dynamo,
        caller,
        &target.table.name,
        request.replica_updates.as_deref().unwrap_or_default(),
    )?;
    let altered = dynamo.alter(target, move |it| {
        check_filled(it.table)?;
        it.apply(&request)?;
        if it.dynamo.options.aws_quotas { it.table.check_quotas() } else { Ok(()) }
    });
    let description =
        altered.await?.describe(&dynamo.store.snapshot(), Some("UPDATING"), dynamo.now())?;
    Ok(wire::UpdateTableResponse { table_description: Some(description) })
}

async fn delete_table(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DeleteTableRequest,
) -> Result<wire::DeleteTableResponse> {
    let target = dynamo.inspect(
        &dynamo.store.snapshot(),
        caller,
        "dynamodb:DeleteTable",
        &request.table_name,
    )?;
    let deleted = dynamo.write(move |dynamo, transaction| {
        let (target, now) = (dynamo.tables.current(transaction, &target)?, dynamo.now());
        check_filled(&target.table)?;
        target.site().check_unprotected()?;
        let description = target.describe(transaction, Some("DELETING"), now)?;
        let table = &target.table;
        if Table::clone(table).remove_site(transaction, target.site, now)? {
            table
                .indexes
                .iter()
                .chain([&table.primary])
                .for_each(|index| dynamo.meters.forget(index.id));
            match target.site().history {
                Some(_) => backup::keep_deleted(transaction, &target, now)?,
                None => spaces::clear(transaction, table.id(), &[spaces::items])?,
            }
        }
        Ok(description)
    });
    Ok(wire::DeleteTableResponse { table_description: Some(deleted.await?) })
}

async fn describe_limits(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    _: wire::DescribeLimitsRequest,
) -> Result<wire::DescribeLimitsResponse> {
    dynamo.allow(caller, "dynamodb:DescribeLimits", "*")?;
    Ok(wire::DescribeLimitsResponse {
        account_max_read_capacity_units: Some(ACCOUNT_UNITS_QUOTA),
        account_max_write_capacity_units: Some(ACCOUNT_UNITS_QUOTA),
        table_max_read_capacity_units: Some(define::TABLE_UNITS_QUOTA),
        table_max_write_capacity_units: Some(define::TABLE_UNITS_QUOTA),
    })
}

/// Names the host that the client already uses, so that discovery never leads it elsewhere.
async fn describe_endpoints(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    _: wire::DescribeEndpointsRequest,
) -> Result<wire::DescribeEndpointsResponse> {
    dynamo.allow(caller, "dynamodb:DescribeEndpoints", "*")?;
    let scheme = if caller.origin.secure_transport { "" } else { "http://" };
    let endpoints = caller.origin.host.iter().map(|host| wire::Endpoint {
        address: format!("{scheme}{host}"),
        cache_period_in_minutes: ENDPOINT_CACHE_MINUTES,
    });
    Ok(wire::DescribeEndpointsResponse { endpoints: endpoints.collect() })
}
