//! Adds, drops and changes a table's partitions in the catalog.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::str::FromStr;

use chrono::NaiveDate;
use lakeyard_base::{HiveType, S3Url};
use lakeyard_catalog::{CatalogError, PartitionDefinition, Table};
use lakeyard_sql::ddl::{Condition, PartitionSpec};
use lakeyard_store::Transaction;

use super::define::{Defined, Definer, refusal, stored_location};
use crate::partition_path::{DEFAULT_PARTITION, path_of};

impl Definer<'_> {
    pub(super) fn add_partitions(
        &self,
        transaction: &mut Transaction,
        table: &Table,
        partitions: Vec<(PartitionSpec, Option<S3Url>)>,
        if_not_exists: bool,
    ) -> Defined<()> {
        let definition = |(spec, location): (PartitionSpec, Option<S3Url>)| {
            let values = all_values(table, spec)?;
            let location = match location {
                Some(location) => location,
                None => location_of(table)?.join(&path_of(table, &values)),
            };
            Ok(new_partition(table, values, &location))
        };
        let definitions = partitions.into_iter().map(definition).collect::<Defined<_>>()?;
        self.create_partitions(transaction, table, definitions, if_not_exists)
    }

    pub fn create_partitions(
        &self,
        transaction: &mut Transaction,
        table: &Table,
        definitions: Vec<PartitionDefinition>,
        if_not_exists: bool,
    ) -> Defined<()> {
        let (catalog, database, name) = (self.catalog, &table.database, &table.definition.name);
        for outcome in
            catalog.create_partitions(transaction, self.caller, database, name, definitions)?
        {
            match outcome {
                Err(CatalogError::PartitionExists(_)) if if_not_exists => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    pub(super) fn drop_partitions(
        &self,
        transaction: &mut Transaction,
        table: &Table,
        filters: Vec<Vec<Condition>>,
        if_exists: bool,
    ) -> Defined<()> {
        let (catalog, mut unwanted) = (self.catalog, BTreeSet::new());
        for filter in filters {
            let (equal, others): (Vec<_>, Vec<_>) =
                filter.iter().partition(|condition| condition.accepts == [Ordering::Equal]);
            let spec = equal.into_iter().map(|equal| (equal.key.clone(), equal.value.clone()));
            let wanted = given_values(table, spec.collect())?;
            let bounds = others.into_iter().map(|other| bound(table, other));
            let bounds = bounds.collect::<Defined<Vec<_>>>()?;
            let leading: Vec<String> = wanted.iter().map_while(Clone::clone).collect();
            let mut is_found = if_exists;
            for partition in catalog.partitions(transaction, self.caller, table, &leading, &[])? {
                let values = partition?.definition.values;
                let agrees = |(wanted, value): (&Option<String>, &String)| {
                    wanted.as_ref().is_none_or(|wanted| wanted == value)
                };
                if wanted.iter().zip(&values).all(agrees)
                    && bounds.iter().all(|holds| holds(&values))
                {
                    is_found = true;
                    unwanted.insert(values);
                }
            }
            if !is_found {
                let values = filter.iter().map(|condition| condition.value.clone()).collect();
                return Err(CatalogError::PartitionNotFound(values).into());
            }
        }
        let (database, name) = (&table.database, &table.definition.name);
        let unwanted = Vec::from_iter(unwanted);
        let outcomes =
            catalog.delete_partitions(transaction, self.caller, database, name, &unwanted)?;
        Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
    }

    pub(super) fn change_partition(
        &self,
        transaction: &mut Transaction,
        table: &Table,
        spec: PartitionSpec,
        change: impl FnOnce(&mut PartitionDefinition) -> Defined<()>,
    ) -> Defined<()> {
        let (catalog, database, name) = (self.catalog, &table.database, &table.definition.name);
        let values = all_values(table, spec)?;
        let mut changed =
            catalog.partition(transaction, self.caller, database, name, &values)?.definition;
        change(&mut changed)?;
        Ok(catalog.update_partition(transaction, self.caller, database, name, &values, changed)?)
    }
}

pub fn check_partitioned(table: &Table) -> Defined<()> {
    if table.definition.partition_keys.is_empty() {
        let cause = format!("Table {} is not a partitioned table", table.definition.name);
        return Err(refusal("INVALID_ARGUMENTS", cause));
    }
    Ok(())
}

/// As a folder.
pub fn location_of(table: &Table) -> Defined<S3Url> {
    let location = table.definition.location().unwrap_or_default().parse::<S3Url>();
    Ok(location.map_err(|error| refusal("HIVE_INVALID_METADATA", error))?.as_folder())
}

/// A new partition, stored as its table is now.
pub fn new_partition(table: &Table, values: Vec<String>, location: &S3Url) -> PartitionDefinition {
    let mut storage = table.definition.storage.clone().unwrap_or_default();
    storage.location = Some(stored_location(location));
    PartitionDefinition { values, storage: Some(storage), ..Default::default() }
}

/// Whether a partition's values meet an inequality. NULL, and text that is not of the key's type,
/// meet none.
fn bound<'a>(
    table: &Table,
    condition: &'a Condition,
) -> Defined<impl Fn(&[String]) -> bool + use<'a>> {
    let Condition { key, accepts, value: limit } = condition;
    let invalid = |cause| refusal("INVALID_ARGUMENTS", format!("In PARTITION, '{key}' {cause}"));
    let keys = &table.definition.partition_keys;
    let at = keys.iter().position(|own| own.name == *key);
    let at = at.ok_or_else(|| invalid("is not a partition column"))?;
    let compare: fn(&str, &str) -> Option<Ordering> =
        match keys[at].ty.as_deref().unwrap_or_default().parse() {
            Ok(HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt) => {
                compare_as::<i64>
            }
            Ok(HiveType::Date) => compare_as::<NaiveDate>,
            Ok(HiveType::String | HiveType::Varchar(_) | HiveType::Char(_)) => {
                |a, b| Some(a.cmp(b))
            }
            _ => return Err(invalid("is not a whole number, date or text, so it takes only =")),
        };
    compare(limit, limit).ok_or_else(|| invalid("is compared with a value of another type"))?;
    Ok(move |values: &[String]| {
        let value = values.get(at).filter(|value| *value != DEFAULT_PARTITION);
        value.and_then(|value| compare(value, limit)).is_some_and(|order| accepts.contains(&order))
    })
}

fn compare_as<T: FromStr + Ord>(a: &str, b: &str) -> Option<Ordering> {
    Some(a.parse::<T>().ok()?.cmp(&b.parse().ok()?))
}

/// For each of the table's keys, the value that the spec gives it.
fn given_values(table: &Table, spec: PartitionSpec) -> Defined<Vec<Option<String>>> {
    check_partitioned(table)?;
    let keys = &table.definition.partition_keys;
    let mut values = vec![None; keys.len()];
    for (name, value) in spec {
        let cause = match keys.iter().zip(&mut values).find(|(key, _)| key.name == name) {
            None => "is not a partition column",
            Some(_) if value.is_empty() => "cannot be empty",
            Some((_, Some(_))) => "is given twice",
            Some((_, place)) => {
                *place = Some(value);
                continue;
            }
        };
        return Err(refusal("INVALID_ARGUMENTS", format!("In PARTITION, '{name}' {cause}")));
    }
    Ok(values)
}

pub fn all_values(table: &Table, spec: PartitionSpec) -> Defined<Vec<String>> {
    let given = given_values(table, spec)?.into_iter().zip(&table.definition.partition_keys);
    let lacking = |name| refusal("INVALID_ARGUMENTS", format!("PARTITION lacks '{name}'"));
    given.map(|(value, key)| value.ok_or_else(|| lacking(&key.name))).collect()
}
