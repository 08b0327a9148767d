//! Brings the catalog up to date with what a crawl found, as far as the crawler's policies allow.
//! What has not changed is not written, so it gets no new version.

use std::collections::{BTreeMap, HashMap, HashSet};

use lakeyard_base::HiveType;
use lakeyard_catalog::{
    CatalogError, Column, Parameters, PartitionDefinition, Storage, Table, TableDefinition,
};
use lakeyard_iceberg::METADATA_LOCATION;

use super::changes::{Change, Changes};
use super::describe::{self, Described, UPDATED_BY, classification, generated_key};
use super::dynamodb::FoundItems;
use super::grouping::{FILE_KEY, Found, Part};
use super::iceberg::FoundIceberg;
use super::known::Known;
use super::schema::add_new_fields;
use super::{Context, Locations, Result, as_folder, naming, register, split_name};
use crate::crawler::{Crawler, OnChange, OnDelete, target_url};

pub const DEPRECATED: &str = "DEPRECATED_BY_CRAWLER";

/// What happens to a definition that differs from the files.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    Replace,
    AddColumns,
    Keep,
}

impl Context<'_> {
    pub fn policy(&self) -> Policy {
        match self.crawler.on_change {
            _ if self.crawler.new_folders_only => Policy::Keep,
            _ if self.configuration.merges_new_columns() => Policy::AddColumns,
            OnChange::Update => Policy::Replace,
            OnChange::Log => Policy::Keep,
        }
    }
}

pub struct Publisher<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) changes: Changes<'a>,
    /// The database's tables that no found table has claimed.
    pub(super) unclaimed: BTreeMap<String, Table>,
    pub(super) claimed: HashSet<String>,
    /// The names of its Iceberg tables, by the folders of their metadata files.
    pub(super) iceberg_names: HashMap<String, String>,
}

impl<'a> Publisher<'a> {
    pub fn new(context: &'a Context<'a>, mut changes: Changes<'a>) -> Result<Self> {
        let (Context { glue, role, database, .. }, mut unclaimed) = (context, BTreeMap::new());
        match glue.catalog.tables(&glue.store.snapshot(), role, database, "") {
            Err(CatalogError::DatabaseNotFound(_)) => changes.push(Change::CreateDatabase)?,
            tables => {
                for table in tables? {
                    let table = table?;
                    unclaimed.insert(table.definition.name.clone(), table);
                }
            }
        }
        let iceberg_names = unclaimed.values().filter_map(register::by_metadata_folder).collect();
        Ok(Self { context, changes, unclaimed, claimed: HashSet::new(), iceberg_names })
    }

    pub(super) fn is_own(&self, table: &Table) -> bool {
        table.definition.parameters.get(UPDATED_BY) == Some(&self.context.crawler.name)
    }

    fn partitions(&self, table: &Table) -> Result<BTreeMap<Vec<String>, PartitionDefinition>> {
        if table.definition.partition_keys.is_empty() {
            return Ok(BTreeMap::new());
        }
        let Context { glue, role, .. } = self.context;
        let snapshot = glue.store.snapshot();
        let all = glue.catalog.partitions(&snapshot, role, table, &[], &[])?;
        all.map(|partition| Ok(partition.map(|it| (it.definition.values.clone(), it.definition))?))
            .collect()
    }

    pub fn known(&self) -> Result<Known> {
        let mut known = Known::default();
        let own = self.unclaimed.values().filter(|table| self.is_own(table) && is_hive(table));
        for table in own.filter(|_| self.context.crawler.new_folders_only) {
            known.add(&table.definition, self.partitions(table)?.values());
        }
        Ok(known)
    }

    /// Tables and partitions with a file in `unreadable` are never taken for gone.
    pub fn publish(
        mut self,
        tables: Vec<Found>,
        icebergs: Vec<FoundIceberg>,
        items: Vec<FoundItems>,
        unreadable: &Locations,
    ) -> Result<()> {
        items.iter().try_for_each(|found| self.check_dynamodb_table(found))?;
        for found in &tables {
            self.table(found, unreadable)?;
        }
        icebergs.iter().try_for_each(|found| self.iceberg_table(found))?;
        items.iter().try_for_each(|found| self.dynamodb_table(found))?;
        let Crawler { targets, iceberg_targets, .. } = self.context.crawler;
        let s3_folders = folders(targets.iter().map(|target| &target.path))?;
        let iceberg_folders = folders(iceberg_targets.iter().flat_map(|target| &target.paths))?;
        for table in std::mem::take(&mut self.unclaimed).into_values() {
            let (location, targets) = match register::crawled_folder(&table) {
                Some(folder) => (folder, &iceberg_folders),
                None if is_hive(&table) => {
                    (table.definition.location().unwrap_or_default(), &s3_folders)
                }
                None => continue,
            };
            let is_crawled = targets.iter().any(|target| as_folder(location).starts_with(target));
            let is_unseen = unreadable.any_within(location) || unreadable.any_around(location);
            if self.is_own(&table) && is_crawled && !is_unseen {
                self.table_is_gone(table)?;
            }
        }
        self.changes.commit()
    }

    /// The table's name, and the table that the catalog has for the same files.
    pub(super) fn claim(
        &mut self,
        source: &str,
        is_same: impl Fn(&Table) -> bool,
    ) -> Option<(String, Option<Table>)> {
        let names =
            naming::names(self.context.crawler.table_prefix.as_deref().unwrap_or_default(), source);
        let existing = names.iter().find(|name| self.unclaimed.get(*name).is_some_and(&is_same));
        let is_free =
            |name: &&String| !self.unclaimed.contains_key(*name) && !self.claimed.contains(*name);
        let (chosen, fix) =
            (existing.or(names.iter().find(is_free)), "Give the crawler a TablePrefix");
        if chosen != Some(&names[0]) {
            let fate = chosen.map_or("was not made".into(), |name| format!("is called {name}"));
            self.context.chose(
                source,
                format!("Another table is called {}, so this one {fate}", names[0]),
                fix,
            );
        }
        self.claimed.extend(chosen.cloned());
        Some((chosen?.clone(), self.unclaimed.remove(chosen?)))
    }

    fn table(&mut self, found: &Found, unreadable: &Locations) -> Result<()> {
        let source = found.file.as_ref().unwrap_or(&found.location);
        let is_same = |table: &Table| {
            let location = as_folder(table.definition.location().unwrap_or_default());
            is_hive(table)
                && (location == as_folder(source)
                    || (found.file.is_some() && location == split_name(source).0))
        };
        let Some((name, old)) = self.claim(source, is_same) else { return Ok(()) };
        let described = Described::new(self.context, found, name);
        let policy = self.context.policy();
        let Some(old) = old else {
            self.changes.push(Change::CreateTable(Box::new(described.table.clone())))?;
            return self.parts(found, &described, &described.table, policy, &mut BTreeMap::new());
        };

        // A table that its user declared as something else is the user's to change.
        let is_declared = !old.definition.parameters.contains_key(UPDATED_BY)
            && classification(&old.definition) != classification(&described.table);
        let policy = if is_declared { Policy::Keep } else { policy };
        let table =
            self.revised(&old.definition, &described.table, policy, found.layouts.all().len() == 1);
        if table != old.definition {
            self.changes.push(Change::UpdateTable(Box::new(table.clone()), old.version))?;
        }
        let (keys, old_keys) = (&table.partition_keys, &old.definition.partition_keys);
        if keys.len() != found.keys.len() {
            let cause = format!(
                "The folders are {} deep, but {} has {} partition keys",
                found.keys.len(),
                table.name,
                keys.len()
            );
            self.context.chose(&found.location, cause, "Delete the table, and crawl again");
            return Ok(());
        }
        let mut partitions = self.partitions(&old)?;
        for (values, _) in partitions.extract_if(.., |_, _| keys != old_keys) {
            self.changes.push(Change::DeletePartition(table.name.clone(), values))?;
        }
        self.parts(found, &described, &table, policy, &mut partitions)?;
        // A folder and its files must not both be partitions, or their rows would count twice.
        let folders: HashSet<_> =
            found.parts.iter().map(|part| split_name(&part.location).0).collect();
        let is_by_file = keys.last().is_some_and(|key| key.name == FILE_KEY);
        for partition in partitions.into_values() {
            let location = partition.location().unwrap_or_default();
            if is_by_file
                && folders.contains(split_name(location).0)
                && !unreadable.0.contains(location)
            {
                self.changes.push(Change::DeletePartition(table.name.clone(), partition.values))?;
            } else if location.starts_with(&found.location) && !unreadable.any_within(location) {
                self.partition_is_gone(&table.name, partition)?;
            }
        }
        Ok(())
    }

    /// `old` as the policy leaves it, now that the files are as `new` says.
    pub(super) fn revised(
        &self,
        old: &TableDefinition,
        new: &TableDefinition,
        policy: Policy,
        is_one_layout: bool,
    ) -> TableDefinition {
        let mut table = old.clone();
        let is_same_format = classification(old) == classification(new);
        match (policy, &mut table.storage) {
            (Policy::Replace, _) => return replaced(old, new),
            (Policy::AddColumns, _) if !is_same_format => self.deprecate(&mut table.parameters),
            (Policy::AddColumns, Some(storage)) => {
                add_columns(storage, new.columns(), is_one_layout && is_positional(new))
            }
            _ => {}
        }
        if is_same_format {
            table.parameters.remove(DEPRECATED);
        }
        if !(is_same_format && signature(table.columns()).eq(signature(new.columns()))) {
            let found: Vec<_> =
                signature(new.columns()).map(|(name, ty)| format!("{name} {ty}")).collect();
            let cause = format!(
                "{} was not changed to fit its files, which have the columns {}",
                old.name,
                found.join(", ")
            );
            let fix = "To follow the files, delete the table or let the crawler update it";
            self.context.chose(new.location().unwrap_or_default(), cause, fix);
        }
        table
    }

    /// Creates and updates the partitions of `table`, and takes each out of `old`.
    fn parts(
        &mut self,
        found: &Found,
        described: &Described,
        table: &TableDefinition,
        policy: Policy,
        old: &mut BTreeMap<Vec<String>, PartitionDefinition>,
    ) -> Result<()> {
        let inherited =
            table.storage.as_ref().filter(|_| self.context.configuration.inherits_from_table());
        let mut seen = HashSet::new();
        for part in found.parts.iter().filter(|_| !found.keys.is_empty()) {
            if !seen.insert(&part.values) {
                let cause = "Another folder has the same partition values, so this one is left out";
                self.context.chose(&part.location, cause, "Move its files into that folder");
                continue;
            }
            self.warn_if_misread(part, described.storage_of(part), table);
            let new = describe::partition(part, inherited.unwrap_or(described.storage_of(part)));
            let Some(old) = old.remove(&new.values) else {
                self.changes.push(Change::CreatePartition(table.name.clone(), Box::new(new)))?;
                continue;
            };
            let mut partition = old.clone();
            partition.parameters.remove(DEPRECATED);
            match (&mut partition.storage, &new.storage) {
                _ if policy == Policy::Replace || inherited.is_some() => partition = new,
                (Some(storage), Some(found)) if policy == Policy::AddColumns => {
                    add_columns(storage, &found.columns, is_positional(&described.table));
                }
                _ => {}
            }
            if partition != old {
                self.changes
                    .push(Change::UpdatePartition(table.name.clone(), Box::new(partition)))?;
            }
        }
        Ok(())
    }

    /// A table that was not updated can impose its own layout on a partition.
    fn warn_if_misread(&self, part: &Part, own: &Storage, table: &TableDefinition) {
        const HEADER: &str = "skip.header.line.count";
        let header_lines =
            own.parameters.get(HEADER).or_else(|| own.serde.as_ref()?.parameters.get(HEADER));
        let is_overridden =
            table.parameters.get(HEADER).is_some_and(|lines| Some(lines) != header_lines);
        let is_laid_out_otherwise =
            part.layout > 0 && self.context.configuration.inherits_from_table();
        if is_overridden || is_laid_out_otherwise {
            let cause = format!(
                "The files are laid out otherwise than {} says, so they will be misread",
                table.name
            );
            let fix = "Let the crawler update the table, and do not set InheritFromTable";
            self.context.chose(&part.location, cause, fix);
        }
    }

    fn deprecate(&self, parameters: &mut Parameters) {
        parameters
            .entry(DEPRECATED.into())
            .or_insert(self.context.glue.store.clock().now().0.to_string());
    }

    pub(super) fn table_is_gone(
        &mut self,
        Table { mut definition, version, .. }: Table,
    ) -> Result<()> {
        let Crawler { on_delete, new_folders_only, .. } = self.context.crawler;
        if *on_delete != OnDelete::Delete && !new_folders_only {
            let cause = format!(
                "The files no longer make the table {}. It keeps its old definition, so its answers may be incomplete or wrong",
                definition.name
            );
            let fix = "Drop it, or set DeleteBehavior to DELETE_FROM_DATABASE";
            self.context.chose(definition.location().unwrap_or_default(), cause, fix);
        }
        match on_delete {
            OnDelete::Delete => self.changes.push(Change::DeleteTable(definition.name)),
            OnDelete::Deprecate if !definition.parameters.contains_key(DEPRECATED) => {
                self.deprecate(&mut definition.parameters);
                self.changes.push(Change::UpdateTable(Box::new(definition), version))
            }
            _ => Ok(()),
        }
    }

    fn partition_is_gone(&mut self, table: &str, mut partition: PartitionDefinition) -> Result<()> {
        match self.context.crawler.on_delete {
            OnDelete::Delete => {
                self.changes.push(Change::DeletePartition(table.into(), partition.values))
            }
            OnDelete::Deprecate if !partition.parameters.contains_key(DEPRECATED) => {
                self.deprecate(&mut partition.parameters);
                self.changes.push(Change::UpdatePartition(table.into(), Box::new(partition)))
            }
            _ => Ok(()),
        }
    }
}

fn folders<'a>(paths: impl Iterator<Item = &'a String>) -> Result<Vec<String>> {
    paths.map(|path| Ok(target_url(path)?.as_folder().to_string())).collect()
}

fn is_hive(table: &Table) -> bool {
    !table.definition.parameters.contains_key(METADATA_LOCATION)
}

fn is_positional(table: &TableDefinition) -> bool {
    classification(table) == Some("csv")
}

fn signature(columns: &[Column]) -> impl Iterator<Item = (&str, &str)> {
    columns.iter().map(|column| (column.name.as_str(), column.ty.as_deref().unwrap_or_default()))
}

/// `new`, with what files cannot tell: the description, comments, and edits to partition keys.
fn replaced(old: &TableDefinition, new: &TableDefinition) -> TableDefinition {
    let mut table = TableDefinition { description: old.description.clone(), ..new.clone() };
    let comments: HashMap<_, _> =
        old.columns().iter().map(|column| (&column.name, &column.comment)).collect();
    for column in table.storage.iter_mut().flat_map(|storage| &mut storage.columns) {
        column.comment = comments.get(&column.name).and_then(|comment| (*comment).clone());
    }
    let mut pairs = old.partition_keys.iter().zip(&new.partition_keys).enumerate();
    if old.partition_keys.len() == new.partition_keys.len()
        && pairs.all(|(level, (old, new))| old.name == new.name || new.name == generated_key(level))
    {
        table.partition_keys.clone_from(&old.partition_keys);
    }
    table
}

/// Adds new columns and nested fields. By position, a column that the user renamed is not new.
fn add_columns(storage: &mut Storage, found: &[Column], by_position: bool) {
    let places: HashMap<_, _> =
        storage.columns.iter().enumerate().map(|(place, it)| (it.name.clone(), place)).collect();
    let parsed = |column: &Column| column.ty.as_deref()?.parse::<HiveType>().ok();
    for column in found.iter().skip(if by_position { storage.columns.len() } else { 0 }) {
        let Some(&place) = places.get(&column.name) else {
            storage.columns.push(column.clone());
            continue;
        };
        if let Some((known, found)) = parsed(&storage.columns[place]).zip(parsed(column)) {
            let mut grown = known.clone();
            add_new_fields(&mut grown, found);
            if grown != known {
                storage.columns[place].ty = Some(grown.to_string());
            }
        }
    }
}
