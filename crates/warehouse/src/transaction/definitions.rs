//! Creating, changing and dropping objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lakeyard_sql::{Error, Result};

use super::{Transaction, Work};
use crate::catalog::temporary_schema_name;
use crate::error::concurrent_change;
use crate::rows::{Draft, Rows};
use crate::{Catalog, ConstraintKind, LockMode, Object, Oid, Relation, Schema};

/// How many dependents an error lists.
const LISTED_MAX: usize = 20;

pub struct Definitions {
    /// The version of the committed catalog under `catalog`.
    base: u64,
    pub catalog: Catalog,
    pub changes: BTreeMap<Oid, Change>,
}

pub struct Change {
    /// What was committed when the transaction first changed it.
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Definitions {
    pub fn new(catalog: Catalog) -> Self {
        Self { base: catalog.version(), catalog, changes: BTreeMap::new() }
    }

    /// Lays the changes over a later catalog. Whether they still fit is found out at the commit.
    pub fn follow(&mut self, latest: &Catalog) {
        if self.base != latest.version() {
            (self.base, self.catalog) = (latest.version(), latest.clone());
            self.changes.keys().for_each(|oid| self.catalog.remove(*oid));
            let objects = self.changes.values().filter_map(|change| change.after.clone());
            objects.for_each(|object| self.catalog.insert(object));
        }
    }

    fn note(&mut self, oid: Oid, after: Option<Object>) {
        let before = self.catalog.object(oid).cloned();
        self.changes.entry(oid).or_insert(Change { before, after: None }).after = after;
    }

    /// Makes the changes in the latest catalog, unless others have got in their way.
    pub fn apply(&self, catalog: &mut Catalog) -> Result<()> {
        for (&oid, Change { before, after }) in &self.changes {
            match (before, catalog.object(oid)) {
                (Some(before), Some(now)) if before.is(now) => {}
                (Some(_), None) if after.is_none() => {}
                (None, _) => {}
                (Some(before), _) => {
                    let (noun, name) = (before.noun(), before.name());
                    return Err(concurrent_change(format!("{noun} {name} was changed meanwhile")));
                }
            }
            catalog.remove(oid);
        }
        for object in self.changes.values().filter_map(|change| change.after.as_ref()) {
            catalog.check_name(object)?;
            catalog.insert(object.clone());
        }
        self.changes.iter().try_for_each(|(&oid, change)| match &change.after {
            Some(object) => catalog.check_references(object),
            None => catalog.check_unused(oid),
        })
    }
}

impl Work {
    fn put(&mut self, object: Object) -> Result<()> {
        let (oid, mut catalog) = (object.oid(), self.catalog().clone());
        let mut is_new_table = false;
        if let Object::Relation(relation) = &object {
            let before = catalog.relation(oid);
            relation.check(before.map(Arc::as_ref))?;
            is_new_table = before.is_none() && relation.table.is_some();
        }
        catalog.check_name(&object)?;
        catalog.insert(object.clone());
        catalog.check_references(&object)?;
        self.definitions.note(oid, Some(object));
        self.definitions.catalog = catalog;
        if is_new_table {
            self.drafts.insert(oid, Draft::new(Rows::default()));
        }
        Ok(())
    }

    fn remove(&mut self, oid: Oid) {
        self.definitions.note(oid, None);
        self.definitions.catalog.remove(oid);
        self.drafts.remove(&oid);
    }
}

impl Transaction {
    /// Creates an object, or replaces the one with its OID. Lock that one before you read it.
    pub fn put(&self, object: impl Into<Object>) -> Result<()> {
        let mut object = object.into();
        if let Object::Relation(relation) = &mut object {
            Arc::make_mut(relation).altered_at = self.warehouse().now();
        }
        self.work(|work| work.put(object))
    }

    /// The schema of the connection's temporary relations, which is made when it is first wanted.
    pub fn temporary_schema(&self) -> Result<Arc<Schema>> {
        let link = &self.connection().0;
        if let Some(schema) = self.catalog().temporary_schema(link.database, link.process_id) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(Schema {
            oid: link.warehouse.new_oid(),
            database: link.database,
            name: temporary_schema_name(link.process_id),
            owner: link.user,
            temporary_of: Some(link.process_id),
            ..Schema::default()
        });
        link.has_temporary_schema.store(true, Relaxed);
        self.put(Object::Schema(schema.clone())).map(|()| schema)
    }

    /// Gives what else went. Objects that are gone by the time their locks are held are skipped.
    pub async fn drop_objects(&self, objects: &[Oid], cascade: bool) -> Result<Vec<Object>> {
        let mut locked = BTreeSet::new();
        let (doomed, unkeyed) = loop {
            let fall = Fall::of(&self.catalog(), objects, cascade);
            // What a lock's holder does may decide whether there is a reason to refuse.
            let mut wanted = objects.to_vec();
            if let Ok(Fall { doomed, unkeyed }) = &fall {
                wanted.extend(doomed.keys().chain(unkeyed.keys()));
            }
            wanted.retain(|oid| locked.insert(*oid));
            if wanted.is_empty() {
                break fall.map(|Fall { doomed, unkeyed }| (doomed, unkeyed))?;
            }
            for oid in wanted {
                self.lock(oid, LockMode::Exclusive).await?;
            }
        };
        self.work(|work| {
            for table in unkeyed.into_values() {
                let mut table = Relation::clone(&table);
                for constraints in table.table.iter_mut().map(|table| &mut table.constraints) {
                    constraints.retain(|constraint| match constraint.kind {
                        ConstraintKind::ForeignKey { table, .. } => !doomed.contains_key(&table),
                        _ => true,
                    });
                }
                work.put(table.into())?;
            }
            doomed.keys().for_each(|oid| work.remove(*oid));
            Ok(doomed.into_values().filter(|object| !objects.contains(&object.oid())).collect())
        })
    }
}

/// What a DROP takes with it.
#[derive(Default)]
struct Fall {
    doomed: BTreeMap<Oid, Object>,
    /// The tables that stay, and lose foreign keys.
    unkeyed: BTreeMap<Oid, Arc<Relation>>,
}

impl Fall {
    fn of(catalog: &Catalog, objects: &[Oid], cascade: bool) -> Result<Self> {
        let (mut fall, named) = (Self::default(), BTreeSet::from_iter(objects));
        let mut rest = Vec::from_iter(objects.iter().filter_map(|oid| catalog.object(*oid)));
        for object in &rest {
            let others = catalog.dependents(object.oid()).filter(|it| !named.contains(&it.oid()));
            let others = Vec::from_iter(others.take(LISTED_MAX));
            match object {
                _ if others.is_empty() => {}
                Object::User(_) => return Err(is_in_use(object, &others)),
                Object::Database(_) => {}
                _ if !cascade => return Err(has_dependents(object, &others)),
                _ => {}
            }
        }
        while let Some(object) = rest.pop() {
            if fall.doomed.insert(object.oid(), object.clone()).is_some() {
                continue;
            }
            for dependent in catalog.dependents(object.oid()) {
                match dependent {
                    Object::Relation(it) if it.view.is_none() && it.schema != object.oid() => {
                        fall.unkeyed.insert(it.oid, it.clone());
                    }
                    _ => rest.push(dependent),
                }
            }
        }
        fall.unkeyed.retain(|oid, _| !fall.doomed.contains_key(oid));
        Ok(fall)
    }
}

fn has_dependents(object: &Object, dependents: &[&Object]) -> Error {
    let it = format!("{} {}", object.noun(), object.name());
    let lines = dependents.iter().map(|of| format!("{} {} depends on {it}", of.noun(), of.name()));
    Error::state("2BP01", format!("cannot drop {it} because other objects depend on it"))
        .with_detail(Vec::from_iter(lines).join("\n"))
        .with_hint("Use DROP ... CASCADE to drop the dependent objects too.")
}

fn is_in_use(user: &Object, dependents: &[&Object]) -> Error {
    let is_owned = |it: &&Object| it.rights().is_some_and(|(owner, _)| owner == user.oid());
    let line = |it: &&Object| {
        let tie = if is_owned(it) { "owner of" } else { "privileges for" };
        format!("{tie} {} {}", it.noun(), it.name())
    };
    let tie = if dependents.iter().any(is_owned) { "owns" } else { "has a privilege on" };
    let cause =
        format!("user \"{}\" cannot be dropped because the user {tie} some object", user.name());
    Error::state("55006", cause).with_detail(Vec::from_iter(dependents.iter().map(line)).join("\n"))
}
