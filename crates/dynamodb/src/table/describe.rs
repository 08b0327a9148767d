//! A table's definition as the API reports it.

use lakeyard_base::{UnixMillis, arn};
use lakeyard_store::Snapshot;

use super::{Index, KeySchema, Scope, Site, Table, Target, Throughput, table_arn};
use crate::error::Result;
use crate::spaces::Totals;
use crate::wire;

/// What AWS gives a new table on demand, in reads and writes a second.
const WARM_UNITS: [i64; 2] = [12_000, 4_000];

pub fn listed<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}

impl KeySchema {
    /// Each attribute's name and its key type.
    pub fn elements(&self) -> impl Iterator<Item = (String, String)> {
        let parts = [(&self.partition, "HASH"), (&self.sort, "RANGE")].into_iter();
        parts.flat_map(|(part, role)| part.iter().map(move |it| (it.name.clone(), role.into())))
    }

    pub fn to_wire(&self) -> Vec<wire::KeySchemaElement> {
        self.elements()
            .map(|(attribute_name, key_type)| wire::KeySchemaElement { attribute_name, key_type })
            .collect()
    }
}

impl Index {
    pub fn projection(&self) -> wire::Projection {
        let kind = match self.included.as_deref() {
            None => "ALL",
            Some([]) => "KEYS_ONLY",
            Some(_) => "INCLUDE",
        };
        wire::Projection {
            projection_type: Some(kind.into()),
            non_key_attributes: self.included.clone().and_then(listed),
        }
    }
}

impl Throughput {
    pub fn units(&self) -> wire::ProvisionedThroughput {
        let [read_capacity_units, write_capacity_units] = self.provisioned.unwrap_or_default();
        wire::ProvisionedThroughput { read_capacity_units, write_capacity_units }
    }

    pub fn maxima(&self) -> Option<wire::OnDemandThroughput> {
        let [max_read_request_units, max_write_request_units] =
            self.on_demand_max.map(|it| it.or(Some(-1)));
        (self.on_demand_max != [None; 2])
            .then_some(wire::OnDemandThroughput { max_read_request_units, max_write_request_units })
    }

    fn describe(
        &self,
        read_units: Option<i64>,
        now: UnixMillis,
    ) -> wire::ProvisionedThroughputDescription {
        let [reads, writes] = self.provisioned.unwrap_or_default();
        wire::ProvisionedThroughputDescription {
            last_increase_date_time: self.increased_at,
            last_decrease_date_time: self.decreased_at.last().copied(),
            number_of_decreases_today: Some(self.decreases_today(now) as i64),
            read_capacity_units: self.provisioned.and(read_units).or(Some(reads)),
            write_capacity_units: Some(writes),
        }
    }

    fn warm(&self) -> [Option<i64>; 2] {
        let usual = self.provisioned.unwrap_or(WARM_UNITS);
        [0, 1].map(|at| self.warm[at].or(Some(usual[at])))
    }
}

impl Table {
    /// The attributes of all its keys, by name.
    pub fn attribute_definitions(&self) -> Vec<wire::AttributeDefinition> {
        let all =
            self.indexes.iter().chain([&self.primary]).flat_map(|index| index.keys.attributes());
        let mut all: Vec<_> = all.map(|it| (it.name.clone(), it.kind.name().to_owned())).collect();
        all.sort();
        all.dedup();
        let define = |(attribute_name, attribute_type)| wire::AttributeDefinition {
            attribute_name,
            attribute_type,
        };
        all.into_iter().map(define).collect()
    }

    /// The request that would create a table with its keys, indexes and billing.
    pub fn definition(&self) -> wire::CreateTableRequest {
        let units = |index: &Index| self.is_provisioned.then(|| index.throughput.units());
        let local = self.indexes_of(Scope::Local).map(|index| wire::LocalSecondaryIndex {
            index_name: index.name.clone(),
            key_schema: index.keys.to_wire(),
            projection: index.projection(),
        });
        let global = self.indexes_of(Scope::Global).map(|index| wire::GlobalSecondaryIndex {
            index_name: index.name.clone(),
            key_schema: index.keys.to_wire(),
            projection: index.projection(),
            provisioned_throughput: units(index),
            on_demand_throughput: index.throughput.maxima(),
            warm_throughput: None,
        });
        wire::CreateTableRequest {
            table_name: self.name.clone(),
            attribute_definitions: Some(self.attribute_definitions()),
            key_schema: Some(self.primary.keys.to_wire()),
            local_secondary_indexes: listed(local.collect()),
            global_secondary_indexes: listed(global.collect()),
            billing_mode: Some(self.billing_mode()),
            provisioned_throughput: units(&self.primary),
            on_demand_throughput: self.primary.throughput.maxima(),
            sse_specification: self
                .is_encrypted
                .then_some(wire::SSESpecification { enabled: Some(true), sse_type: None }),
            ..Default::default()
        }
    }

    pub fn billing_mode(&self) -> String {
        if self.is_provisioned { "PROVISIONED" } else { "PAY_PER_REQUEST" }.into()
    }

    pub fn encryption(&self, region: &str) -> Option<wire::SSEDescription> {
        self.is_encrypted.then(|| wire::SSEDescription {
            status: Some("ENABLED".into()),
            sse_type: Some("KMS".into()),
            kms_master_key_arn: Some(arn::regional("kms", region, "alias/aws/dynamodb")),
            inaccessible_encryption_date_time: None,
        })
    }

    pub fn time_to_live(&self) -> wire::TimeToLiveDescription {
        wire::TimeToLiveDescription {
            time_to_live_status: Some(
                if self.expiry.is_some() { "ENABLED" } else { "DISABLED" }.into(),
            ),
            attribute_name: self.expiry.as_ref().map(|expiry| expiry.attribute.clone()),
        }
    }
}

impl Site {
    pub fn stream_specification(&self) -> Option<wire::StreamSpecification> {
        self.open_stream().map(|stream| wire::StreamSpecification {
            stream_enabled: true,
            stream_view_type: Some(stream.view.name().into()),
        })
    }

    fn class_summary(&self) -> Option<wire::TableClassSummary> {
        let summary = |class| wire::TableClassSummary {
            table_class: Some(class),
            last_update_date_time: None,
        };
        self.class.clone().map(summary)
    }

    fn replica(&self, table_name: &str) -> wire::ReplicaDescription {
        wire::ReplicaDescription {
            region_name: Some(self.region.clone()),
            replica_status: Some("ACTIVE".into()),
            replica_arn: Some(table_arn(&self.region, table_name)),
            provisioned_throughput_override: self.read_units.map(|units| {
                wire::ProvisionedThroughputOverride { read_capacity_units: Some(units) }
            }),
            on_demand_throughput_override: self.read_units_max.map(|units| {
                wire::OnDemandThroughputOverride { max_read_request_units: Some(units) }
            }),
            replica_table_class_summary: self.class_summary(),
            ..Default::default()
        }
    }
}

impl Target {
    /// `status` is that of the reply to a change, in which AWS says that the change is under way.
    pub fn describe(
        &self,
        snapshot: &Snapshot,
        status: Option<&str>,
        now: UnixMillis,
    ) -> Result<wire::TableDescription> {
        let (table, site) = (&*self.table, self.site());
        let status = status.unwrap_or(if table.loading.is_some() { "CREATING" } else { "ACTIVE" });
        let (totals, throughput) = (Totals::of(snapshot, table.id())?, &table.primary.throughput);
        let local = table.indexes_of(Scope::Local).map(|index| self.local_index(snapshot, index));
        let global = table
            .indexes_of(Scope::Global)
            .map(|index| self.global_index(snapshot, index, status, now));
        let others = table.sites.iter().filter(|other| other.region != site.region);
        let is_global = table.sites.len() > 1;
        let consistency = if table.is_strongly_consistent { "STRONG" } else { "EVENTUAL" };
        let [read_units_per_second, write_units_per_second] = throughput.warm();
        Ok(wire::TableDescription {
            attribute_definitions: Some(table.attribute_definitions()),
            table_name: Some(table.name.clone()),
            key_schema: Some(table.primary.keys.to_wire()),
            table_status: Some(status.into()),
            creation_date_time: Some(site.created_at),
            provisioned_throughput: Some(throughput.describe(site.read_units, now)),
            table_size_bytes: Some(totals.size),
            item_count: Some(totals.count),
            table_arn: Some(self.arn()),
            table_id: Some(site.uuid.clone()),
            billing_mode_summary: table.on_demand_since.map(|since| wire::BillingModeSummary {
                billing_mode: Some(table.billing_mode()),
                last_update_to_pay_per_request_date_time: Some(since),
            }),
            local_secondary_indexes: listed(local.collect::<Result<_>>()?),
            global_secondary_indexes: listed(global.collect::<Result<_>>()?),
            stream_specification: site.stream_specification(),
            latest_stream_label: site.stream.as_ref().map(|stream| stream.label.clone()),
            latest_stream_arn: site.stream.as_ref().map(|stream| stream.arn()),
            global_table_version: is_global.then(|| "2019.11.21".into()),
            replicas: listed(others.map(|other| other.replica(&table.name)).collect()),
            multi_region_consistency: is_global.then(|| consistency.into()),
            restore_summary: table.restored.clone().map(|restored| wire::RestoreSummary {
                source_backup_arn: restored.backup_arn,
                source_table_arn: Some(restored.table_arn),
                restore_date_time: restored.time,
                restore_in_progress: table.loading.is_some(),
            }),
            sse_description: table.encryption(&site.region),
            table_class_summary: site.class_summary(),
            deletion_protection_enabled: Some(site.is_protected),
            on_demand_throughput: throughput.maxima(),
            warm_throughput: Some(wire::TableWarmThroughputDescription {
                read_units_per_second,
                write_units_per_second,
                status: Some("ACTIVE".into()),
            }),
            ..Default::default()
        })
    }

    fn local_index(
        &self,
        snapshot: &Snapshot,
        index: &Index,
    ) -> Result<wire::LocalSecondaryIndexDescription> {
        let totals = Totals::of(snapshot, index.id)?;
        Ok(wire::LocalSecondaryIndexDescription {
            index_name: Some(index.name.clone()),
            key_schema: Some(index.keys.to_wire()),
            projection: Some(index.projection()),
            index_size_bytes: Some(totals.size),
            item_count: Some(totals.count),
            index_arn: Some(self.index_arn(index)),
        })
    }

    fn global_index(
        &self,
        snapshot: &Snapshot,
        index: &Index,
        table_status: &str,
        now: UnixMillis,
    ) -> Result<wire::GlobalSecondaryIndexDescription> {
        let common = self.local_index(snapshot, index)?;
        let status = match table_status {
            _ if index.is_backfilling => "CREATING",
            "UPDATING" => "ACTIVE",
            other => other,
        };
        let [read_units_per_second, write_units_per_second] = index.throughput.warm();
        Ok(wire::GlobalSecondaryIndexDescription {
            index_name: common.index_name,
            key_schema: common.key_schema,
            projection: common.projection,
            index_status: Some(status.into()),
            backfilling: index.is_backfilling.then_some(true),
            provisioned_throughput: Some(index.throughput.describe(None, now)),
            index_size_bytes: common.index_size_bytes,
            item_count: common.item_count,
            index_arn: common.index_arn,
            on_demand_throughput: index.throughput.maxima(),
            warm_throughput: Some(wire::GlobalSecondaryIndexWarmThroughputDescription {
                read_units_per_second,
                write_units_per_second,
                status: Some("ACTIVE".into()),
            }),
        })
    }
}
