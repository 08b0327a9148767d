//! A namespace's definitions at one moment, in memory.
//!
//! The maps share their structure, so a copy is free and a change costs a few nodes.
//! `objects`, `relation`, `acl` and `types` are what is stored, and `rules` is what must hold.

mod acl;
mod objects;
mod relation;
mod rules;
mod types;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync};

pub use self::acl::{Acl, Grant, Grantee, Privilege};
pub use self::objects::*;
pub use self::relation::*;
pub use self::types::{ColumnType, Encoding, TimeField};

/// Lower numbers are those of the system's own users and objects, which are not in a catalog.
pub(crate) const USER_OID_FIRST: Oid = 100;
pub(crate) const OID_FIRST: Oid = 100_000;

static VERSIONS: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Default)]
pub struct Catalog {
    version: u64,
    objects: RedBlackTreeMapSync<Oid, Object>,
    names: RedBlackTreeMapSync<Name, Oid>,
    /// An object, and one that refers to it.
    references: RedBlackTreeSetSync<(Oid, Oid)>,
}

/// What no two objects share.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    parent: Oid,
    class: Class,
    name: String,
    signature: Vec<ColumnType>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    User,
    Database,
    Schema,
    Relation,
    Routine,
}

impl Name {
    fn new(parent: Oid, class: Class, name: &str) -> Self {
        Self { parent, class, name: name.into(), signature: Vec::new() }
    }

    fn of(object: &Object) -> Self {
        let (class, signature) = match object {
            Object::User(_) => (Class::User, Vec::new()),
            Object::Database(_) => (Class::Database, Vec::new()),
            Object::Schema(_) => (Class::Schema, Vec::new()),
            Object::Relation(_) => (Class::Relation, Vec::new()),
            Object::Routine(routine) => (Class::Routine, routine.signature()),
        };
        Self { signature, ..Self::new(object.parent().unwrap_or(0), class, object.name()) }
    }
}

macro_rules! by_oid {
    ($($name:ident: $kind:ident),+) => {$(
        pub fn $name(&self, oid: Oid) -> Option<&Arc<$kind>> {
            match self.object(oid)? {
                Object::$kind(object) => Some(object),
                _ => None,
            }
        }
    )+};
}

impl Catalog {
    /// Catalogs of one version have the same definitions.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn object(&self, oid: Oid) -> Option<&Object> {
        self.objects.get(&oid)
    }

    by_oid!(user: User, database: Database, schema: Schema, relation: Relation, routine: Routine);

    fn named(&self, parent: Oid, class: Class, name: &str) -> Option<Oid> {
        self.names.get(&Name::new(parent, class, name)).copied()
    }

    pub fn user_named(&self, name: &str) -> Option<&Arc<User>> {
        self.user(self.named(0, Class::User, name)?)
    }

    pub fn database_named(&self, name: &str) -> Option<&Arc<Database>> {
        self.database(self.named(0, Class::Database, name)?)
    }

    pub fn schema_named(&self, database: Oid, name: &str) -> Option<&Arc<Schema>> {
        self.schema(self.named(database, Class::Schema, name)?)
    }

    pub fn relation_named(&self, schema: Oid, name: &str) -> Option<&Arc<Relation>> {
        self.relation(self.named(schema, Class::Relation, name)?)
    }

    pub fn routines_named(&self, schema: Oid, name: &str) -> Vec<&Arc<Routine>> {
        let routines = self.listed(schema, Class::Routine, name).filter_map(|it| self.routine(it));
        routines.take_while(|routine| routine.name == name).collect()
    }

    pub fn temporary_schema(&self, database: Oid, process_id: i32) -> Option<&Arc<Schema>> {
        let schema = self.schema_named(database, &temporary_schema_name(process_id))?;
        schema.temporary_of.map(|_| schema)
    }

    /// In the order of their names, from `first`.
    fn listed(
        &self,
        parent: Oid,
        class: Class,
        first: &str,
    ) -> impl Iterator<Item = Oid> + use<'_> {
        let rest = self.names.range(Name::new(parent, class, first)..);
        rest.take_while(move |(it, _)| (it.parent, it.class) == (parent, class)).map(|it| *it.1)
    }

    pub fn users(&self) -> impl Iterator<Item = &Arc<User>> {
        self.listed(0, Class::User, "").filter_map(|oid| self.user(oid))
    }

    pub fn databases(&self) -> impl Iterator<Item = &Arc<Database>> {
        self.listed(0, Class::Database, "").filter_map(|oid| self.database(oid))
    }

    pub fn schemas(&self, database: Oid) -> impl Iterator<Item = &Arc<Schema>> {
        self.listed(database, Class::Schema, "").filter_map(|oid| self.schema(oid))
    }

    pub fn relations(&self, schema: Oid) -> impl Iterator<Item = &Arc<Relation>> {
        self.listed(schema, Class::Relation, "").filter_map(|oid| self.relation(oid))
    }

    pub fn routines(&self, schema: Oid) -> impl Iterator<Item = &Arc<Routine>> {
        self.listed(schema, Class::Routine, "").filter_map(|oid| self.routine(oid))
    }

    /// What lies in it, is bound to it or has a foreign key to it. For a user, what they own or
    /// have been granted something on.
    pub fn dependents(&self, oid: Oid) -> impl Iterator<Item = &Object> {
        let references = self.references.range((oid, 0)..=(oid, Oid::MAX));
        references.filter_map(|(_, dependent)| self.object(*dependent))
    }

    /// Whether it goes with its connection, and so is never stored.
    pub fn is_temporary(&self, object: &Object) -> bool {
        let schema = match object {
            Object::Schema(schema) => Some(schema),
            _ => object.parent().and_then(|parent| self.schema(parent)),
        };
        schema.is_some_and(|schema| schema.temporary_of.is_some())
    }

    /// Adds or replaces, and checks nothing.
    pub(crate) fn insert(&mut self, object: Object) {
        let oid = object.oid();
        self.remove(oid);
        self.names.insert_mut(Name::of(&object), oid);
        referred_to(&object).into_iter().for_each(|it| self.references.insert_mut((it, oid)));
        self.objects.insert_mut(oid, object);
    }

    pub(crate) fn remove(&mut self, oid: Oid) {
        self.version = VERSIONS.fetch_add(1, Relaxed);
        let Some(object) = self.object(oid).cloned() else { return };
        let name = Name::of(&object);
        if self.names.get(&name) == Some(&oid) {
            self.names.remove_mut(&name);
        }
        for other in referred_to(&object) {
            self.references.remove_mut(&(other, oid));
        }
        self.objects.remove_mut(&oid);
    }
}

pub(crate) fn temporary_schema_name(process_id: i32) -> String {
    format!("pg_temp_{process_id}")
}

/// All that must exist for as long as the object does.
fn referred_to(object: &Object) -> Vec<Oid> {
    let mut oids = Vec::from_iter(object.parent());
    if let Some((owner, acl)) = object.rights() {
        oids.extend(acl.users().chain([owner]));
    }
    if let Object::Relation(relation) = object {
        let bindings = relation.view.iter().flat_map(|it| it.bindings.iter().chain(&it.routines));
        oids.extend(bindings.map(|binding| binding.oid).filter(|oid| *oid >= OID_FIRST));
        oids.extend(relation.foreign_keys().map(|(table, _)| table));
        oids.extend(relation.columns.iter().flat_map(|column| column.acl.users()));
    }
    oids.retain(|&oid| oid != object.oid() && oid >= USER_OID_FIRST);
    oids
}
