//! MSCK REPAIR TABLE: finds the partitions that S3 has and the catalog lacks.

use std::collections::BTreeSet;
use std::sync::Arc;

use lakeyard_base::{Finding, FindingKind, S3Url};
use lakeyard_catalog::{PartitionDefinition, Table};
use lakeyard_sql::ddl::TableName;
use lakeyard_store::Snapshot;
use lakeyard_tables::partition_path::{path_of, values_in};
use lakeyard_tables::{from_s3, is_folder_marker, is_hidden, location_of, new_partition};

use super::{Job, Outcome, iceberg, refuse_view};
use crate::failure::{Attempt, Failure};

impl Job {
    /// It only ever adds partitions.
    pub(super) fn repair(
        self: Arc<Self>,
        snapshot: &Snapshot,
        name: &TableName,
    ) -> Attempt<Outcome> {
        let table =
            iceberg::refuse(refuse_view(self.table(snapshot, name)?)?, "MSCK REPAIR TABLE")?;
        let missing = self.missing_partitions(snapshot, &table)?;
        let named =
            |new: &PartitionDefinition| format!("{}:{}", name.name, path_of(&table, &new.values));
        let names: Vec<String> = missing.iter().map(named).collect();
        if names.is_empty() {
            return self.printed(&[], &[]);
        }
        let mut lines = vec![format!("Partitions not in metastore:\t{}", names.join("\t"))];
        lines.extend(
            names.iter().map(|name| format!("Repair: Added partition to metastore {name}")),
        );
        let (mut outcome, name) = (self.printed(&[], &lines)?, name.clone());
        outcome.effects.changes.push(Box::new(move |transaction| {
            let now = self.table(transaction, &name)?;
            if (now.id, now.version) != (table.id, table.version) {
                let cause = format!("Table {} was changed while it was repaired", name.name);
                return Err(Failure::new("HIVE_CONCURRENT_MODIFICATION_DETECTED", cause));
            }
            Ok(self.definer().create_partitions(transaction, &table, missing, true)?)
        }));
        Ok(outcome)
    }

    fn missing_partitions(
        &self,
        snapshot: &Snapshot,
        table: &Table,
    ) -> Attempt<Vec<PartitionDefinition>> {
        if table.definition.partition_keys.is_empty() {
            return Ok(Vec::new());
        }
        let known = self.athena.catalog.partitions(snapshot, &self.caller, table, &[], &[])?;
        let known = known.map(|partition| Ok(partition?.definition.values));
        let mut known = known.collect::<Attempt<BTreeSet<_>>>()?;

        let (folder, mut missing) = (location_of(table)?, Vec::new());
        let objects = self.athena.s3.list(snapshot, &self.caller, &folder);
        for object in objects.map_err(|error| from_s3(error, &folder))? {
            let object = object.map_err(|error| from_s3(error, &folder))?;
            let path = object.url.key.strip_prefix(&folder.key).unwrap_or_default();
            match values_in(table, path) {
                Some((values, inner)) if known.insert(values.clone()) => {
                    missing.push(new_partition(table, values, &folder.join(inner)));
                }
                None if !is_hidden(path) && !is_folder_marker(&object) => {
                    self.progress.findings.add(outside_partitions(table, &object.url));
                }
                _ => {}
            }
        }
        Ok(missing)
    }
}

fn outside_partitions(table: &Table, file: &S3Url) -> Finding {
    let Table { database, definition, .. } = table;
    let keys = || definition.partition_keys.iter().map(|key| &key.name);
    let path: String = keys().map(|key| format!("{key}=.../")).collect();
    let spec: Vec<String> = keys().map(|key| format!("`{key}` = '...'")).collect();
    let (name, spec) = (&definition.name, spec.join(", "));
    Finding::new(FindingKind::SkippedFile, format!("It is not under {path}, in that letter case"))
        .file(file.to_string())
        .fix(format!("ALTER TABLE `{database}`.`{name}` ADD PARTITION ({spec}) LOCATION '...'"))
}
