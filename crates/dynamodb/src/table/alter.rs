//! UpdateTable's changes to a definition, and the work that they start.

use std::time::Duration;

use lakeyard_base::UnixMillis;
use lakeyard_store::Transaction;

use super::define::{self, Definitions};
use super::{Scope, Site, Table, Throughput};
use crate::error::{DynamoError, Result, invalid, invalid_parameter};
use crate::stream::{Stream, View};
use crate::{DynamoDb, backfill, spaces, wire};

/// After this many decreases in one day of UTC, there is one an hour.
const DECREASES_FREE: usize = 4;
const HOUR: Duration = Duration::from_secs(3600);
/// More than AWS has regions.
const REPLICAS_MAX: usize = 50;

/// `count` is of a table's replicas, or of the changes to them in one request.
pub fn check_replica_count(count: usize) -> Result<()> {
    match count {
        ..=REPLICAS_MAX => Ok(()),
        _ => Err(DynamoError::LimitExceeded(format!(
            "A global table has at most {REPLICAS_MAX} replicas"
        ))),
    }
}

pub struct Alteration<'a> {
    pub dynamo: &'a DynamoDb,
    pub transaction: &'a mut Transaction,
    pub table: &'a mut Table,
    pub site: usize,
}

impl Alteration<'_> {
    pub fn apply(&mut self, request: &wire::UpdateTableRequest) -> Result<()> {
        self.billing(request)?;
        let updates = request.global_secondary_index_updates.as_deref().unwrap_or_default();
        if updates.iter().filter(|it| it.create.is_some() || it.delete.is_some()).count() > 1 {
            return Err(one_index_at_a_time());
        }
        for update in updates {
            self.index(update, request.attribute_definitions.as_deref())?;
        }
        self.table.check_billing()?;
        if let Some(specification) = &request.stream_specification {
            self.stream(specification)?;
        }
        if request.sse_specification.is_some() {
            self.table.is_encrypted = define::is_encrypted(request.sse_specification.as_ref())?;
        }
        let site = &mut self.table.sites[self.site];
        site.is_protected = request.deletion_protection_enabled.unwrap_or(site.is_protected);
        site.class = request.table_class.clone().or(site.class.take());
        self.consistency(request)?;
        request.replica_updates.iter().flatten().try_for_each(|update| self.replica(update))
    }

    fn billing(&mut self, request: &wire::UpdateTableRequest) -> Result<()> {
        let (now, table) = (self.dynamo.now(), &mut *self.table);
        let is_provisioned = request
            .billing_mode
            .as_deref()
            .map_or(table.is_provisioned, |mode| mode == "PROVISIONED");
        let units = request.provisioned_throughput.as_ref().map(define::units);
        if !is_provisioned && units.is_some() {
            return Err(define::needless_throughput());
        }
        if request.billing_mode.is_some() && is_provisioned && units.is_none() {
            return Err(invalid_parameter(
                "ProvisionedThroughput must be specified when BillingMode is PROVISIONED",
            ));
        }
        if is_provisioned != table.is_provisioned {
            table.is_provisioned = is_provisioned;
            table.on_demand_since = if is_provisioned { table.on_demand_since } else { Some(now) };
            for index in table.indexes.iter_mut().chain([&mut table.primary]) {
                (index.throughput.provisioned, index.throughput.on_demand_max) = (None, [None; 2]);
            }
        }
        let throughput = &mut table.primary.throughput;
        if let Some(units) = units {
            let is_alone = request.global_secondary_index_updates.is_none();
            if is_alone && throughput.provisioned == Some(units) {
                return Err(unchanged("the table", units));
            }
            throughput.provision(units, now, self.dynamo.options.aws_quotas)?;
        }
        throughput.set_warm(request.warm_throughput.as_ref());
        throughput.set_maxima(request.on_demand_throughput.as_ref(), is_provisioned)
    }

    fn index(
        &mut self,
        update: &wire::GlobalSecondaryIndexUpdate,
        definitions: Option<&Definitions>,
    ) -> Result<()> {
        match (&update.create, &update.update, &update.delete) {
            (Some(create), None, None) => self.create_index(create.clone(), definitions),
            (None, Some(update), None) => {
                let (at, is_provisioned) =
                    (self.global_index(&update.index_name)?, self.table.is_provisioned);
                let throughput = &mut self.table.indexes[at].throughput;
                if let Some(units) = update.provisioned_throughput.as_ref().map(define::units) {
                    if throughput.provisioned == Some(units) {
                        return Err(unchanged(&format!("the index {}", update.index_name), units));
                    }
                    throughput.provision(
                        units,
                        self.dynamo.now(),
                        self.dynamo.options.aws_quotas,
                    )?;
                }
                throughput.set_warm(update.warm_throughput.as_ref());
                throughput.set_maxima(update.on_demand_throughput.as_ref(), is_provisioned)
            }
            (None, None, Some(delete)) => {
                let at = self.global_index(&delete.index_name)?;
                let index = self.table.indexes.remove(at);
                self.dynamo.meters.forget(index.id);
                spaces::clear(self.transaction, index.id, &[spaces::items])
            }
            _ => Err(invalid_parameter(
                "One of GlobalSecondaryIndexUpdate.Update, GlobalSecondaryIndexUpdate.Create, \
                 GlobalSecondaryIndexUpdate.Delete must not be null",
            )),
        }
    }

    fn global_index(&self, name: &str) -> Result<usize> {
        let found =
            self.table.indexes.iter().position(|it| it.scope == Scope::Global && it.name == name);
        found.ok_or_else(|| {
            DynamoError::NotFound(format!("Requested resource not found: Index: {name} not found"))
        })
    }

    fn create_index(
        &mut self,
        given: wire::CreateGlobalSecondaryIndexAction,
        definitions: Option<&Definitions>,
    ) -> Result<()> {
        let Some(definitions) = definitions else {
            return Err(invalid_parameter(
                "AttributeDefinitions is not specified for index creation",
            ));
        };
        if self.table.indexes.iter().any(|index| index.name == given.index_name) {
            return Err(invalid("Attempting to create an index which already exists"));
        }
        if self.table.indexes.iter().any(|index| index.is_backfilling) {
            return Err(one_index_at_a_time());
        }
        for known in self.table.attribute_definitions() {
            let name = &known.attribute_name;
            if definitions.iter().any(|it| it.attribute_name == *name && *it != known) {
                return Err(invalid_parameter(format_args!(
                    "Cannot change the type of the key attribute {name}, which is {}",
                    known.attribute_type
                )));
            }
        }
        let index = wire::GlobalSecondaryIndex {
            index_name: given.index_name,
            key_schema: given.key_schema,
            projection: given.projection,
            provisioned_throughput: given.provisioned_throughput,
            on_demand_throughput: given.on_demand_throughput,
            warm_throughput: given.warm_throughput,
        };
        self.table.add_global_index(&index, definitions)?;
        let table_id = self.table.id();
        let Some(index) = self.table.indexes.last_mut() else { return Ok(()) };
        index.is_backfilling = true;
        backfill::start(self.transaction, table_id, index.id, self.dynamo.now())
    }

    pub fn stream(&mut self, specification: &wire::StreamSpecification) -> Result<()> {
        let (name, now) = (&self.table.name, self.dynamo.now());
        let is_open = self.table.sites[self.site].open_stream().is_some();
        match (View::requested(specification)?, is_open) {
            (Some(_), true) => {
                Err(invalid(format!("Table already has an enabled stream: TableName: {name}")))
            }
            (Some(view), false) => self.open_stream(self.site, view),
            (None, false) => {
                Err(invalid(format!("Table has no stream to disable: TableName: {name}")))
            }
            (None, true) if self.table.sites.len() > 1 => {
                Err(invalid("Disabling Stream is not allowed for a Global Table replica."))
            }
            (None, true) => {
                let mut stream = self.table.sites[self.site].stream.iter_mut();
                stream.try_for_each(|stream| stream.close(self.transaction, now))
            }
        }
    }

    pub fn open_stream(&mut self, site: usize, view: View) -> Result<()> {
        let region = &self.table.sites[site].region;
        let stream = Stream::open(self.transaction, self.table, region, view, self.dynamo.now())?;
        self.table.sites[site].stream = Some(stream);
        Ok(())
    }

    fn consistency(&mut self, request: &wire::UpdateTableRequest) -> Result<()> {
        let Some(consistency) = request.multi_region_consistency.as_deref() else { return Ok(()) };
        let created =
            request.replica_updates.iter().flatten().filter(|it| it.create.is_some()).count();
        let is_strong = consistency == "STRONG";
        let is_empty = spaces::Totals::of(self.transaction, self.table.id())?.count == 0;
        let fault = match self.table.sites.len() {
            _ if created == 0 => "MultiRegionConsistency is only valid when replicas are created",
            2.. if is_strong != self.table.is_strongly_consistent => {
                "The MultiRegionConsistency of a global table cannot be changed"
            }
            sites if is_strong && (sites + created != 3 || !is_empty) => {
                "A global table with MultiRegionConsistency STRONG must start empty, in three Regions"
            }
            _ if is_strong && (self.table.has_collections() || self.table.expiry.is_some()) => {
                "A global table with MultiRegionConsistency STRONG can have no local index and no time to live"
            }
            _ => {
                self.table.is_strongly_consistent = is_strong;
                return Ok(());
            }
        };
        Err(invalid(fault))
    }

    fn replica(&mut self, update: &wire::ReplicationGroupUpdate) -> Result<()> {
        let (at, units, units_max, class) = match (&update.create, &update.update, &update.delete) {
            (Some(it), None, None) => (
                self.create_replica(&it.region_name)?,
                &it.provisioned_throughput_override,
                &it.on_demand_throughput_override,
                &it.table_class_override,
            ),
            (None, Some(it), None) => (
                self.replica_in(&it.region_name)?,
                &it.provisioned_throughput_override,
                &it.on_demand_throughput_override,
                &it.table_class_override,
            ),
            (None, None, Some(it)) => return self.delete_replica(&it.region_name),
            _ => return Err(invalid("A ReplicationGroupUpdate must have exactly one action")),
        };
        let site = &mut self.table.sites[at];
        site.read_units = units.as_ref().map_or(site.read_units, |it| it.read_capacity_units);
        let units_max = units_max.as_ref().and_then(|it| it.max_read_request_units);
        site.read_units_max = define::maximum(units_max, site.read_units_max)?;
        site.class = class.clone().or(site.class.take());
        Ok(())
    }

    fn replica_in(&self, region: &str) -> Result<usize> {
        self.table.sites.iter().position(|site| site.region == region).ok_or_else(|| {
            invalid(format!(
                "Update global table operation failed because one or more replicas were not part \
                 of the global table. Please retry the request without these replicas: [{region}]."
            ))
        })
    }

    fn create_replica(&mut self, region: &str) -> Result<usize> {
        let is_plain =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        let is_region =
            region.len() <= 32 && region.split('-').count() >= 3 && region.bytes().all(is_plain);
        if !is_region {
            return Err(invalid(format!("Region {region:.40} is not supported.")));
        }
        if self.replica_in(region).is_ok()
            || self.dynamo.tables.find(self.transaction, region, &self.table.name)?.is_some()
        {
            return Err(invalid(format!(
                "Failed to create a the new replica of table with name: '{}' because one or more \
                 replicas already existed as tables.",
                self.table.name
            )));
        }
        check_replica_count(self.table.sites.len() + 1)?;
        let home = &self.table.sites[self.site];
        let view = home.open_stream().map(|stream| stream.view);
        let site = Site { class: home.class.clone(), ..Site::new(region, self.dynamo.now()) };
        self.table.sites.push(site);
        let at = self.table.sites.len() - 1;
        if !self.table.is_strongly_consistent {
            if view.is_none() {
                self.open_stream(self.site, View::Both)?;
            }
            self.open_stream(at, view.unwrap_or(View::Both))?;
        }
        Ok(at)
    }

    fn delete_replica(&mut self, region: &str) -> Result<()> {
        let at = self.replica_in(region)?;
        if at == self.site {
            return Err(invalid(
                "Cannot add or delete the local region through ReplicaUpdates. Use CreateTable, \
                 DeleteTable, or UpdateTable as required.",
            ));
        }
        self.table.sites[at].check_unprotected()?;
        self.table.remove_site(self.transaction, at, self.dynamo.now())?;
        self.site -= usize::from(at < self.site);
        Ok(())
    }
}

impl Site {
    pub fn check_unprotected(&self) -> Result<()> {
        match self.is_protected {
            true => Err(invalid(
                "Resource cannot be deleted as it is currently protected against deletion. \
                 Disable deletion protection first.",
            )),
            false => Ok(()),
        }
    }
}

impl Throughput {
    pub fn decreases_today(&self, now: UnixMillis) -> usize {
        self.decreased_at
            .iter()
            .filter(|time| time.utc().date_naive() == now.utc().date_naive())
            .count()
    }

    fn provision(&mut self, units: [i64; 2], now: UnixMillis, has_quota: bool) -> Result<()> {
        let old = self.provisioned.replace(units).unwrap_or(units);
        if units[0] > old[0] || units[1] > old[1] {
            self.increased_at = Some(now);
        }
        if units[0] >= old[0] && units[1] >= old[1] {
            return Ok(());
        }
        let today = self.decreases_today(now);
        let is_recent = self.decreased_at.last().is_some_and(|last| now.since(*last) < HOUR);
        if has_quota && today >= DECREASES_FREE && is_recent {
            return Err(DynamoError::LimitExceeded(format!(
                "Subscriber limit exceeded: Provisioned throughput decreases are limited within a \
                 given UTC day. After the first {DECREASES_FREE} decreases, each subsequent \
                 decrease in the same UTC day can be performed at most once every 3600 seconds. \
                 Number of decreases today: {today}."
            )));
        }
        self.decreased_at.drain(..self.decreased_at.len() - today);
        self.decreased_at.push(now);
        Ok(())
    }
}

fn one_index_at_a_time() -> DynamoError {
    DynamoError::LimitExceeded(
        "Subscriber limit exceeded: Only 1 online index can be created or deleted simultaneously \
         per table"
            .into(),
    )
}

fn unchanged(what: &str, [reads, writes]: [i64; 2]) -> DynamoError {
    invalid(format!(
        "The provisioned throughput for {what} will not change. The requested value equals the \
         current value. Current ReadCapacityUnits provisioned for {what}: {reads}. Requested \
         ReadCapacityUnits: {reads}. Current WriteCapacityUnits provisioned for {what}: {writes}. \
         Requested WriteCapacityUnits: {writes}. Refer to the Amazon DynamoDB Developer Guide for \
         current limits and how to request higher limits."
    ))
}
