//! Who is looking at the catalog, from where, and what they may see.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use lakeyard_sql::redshift::{Case, Cursor, quote_name};
use lakeyard_sql::{Error, ObjectNames, Result, SystemType};
use lakeyard_warehouse::{
    Acl, Catalog, Database, Oid, Privilege, Relation, Routine, Schema, Transaction, User,
};

use crate::classes::Class;
use crate::host::Host;
use crate::relation;

pub(crate) const PG_CATALOG: Namespace = Namespace::system(11, "pg_catalog");
pub(crate) const INFORMATION_SCHEMA: Namespace = Namespace::system(12, "information_schema");
/// Owns what is built in, and cannot log in.
pub(crate) const SYSTEM_USER: (Oid, &str) = (1, "rdsdb");

/// One statement's view of the catalog. Nothing is built until a relation is scanned or a function
/// is called. A plan that was made with it must not outlive the statement.
pub struct Scope {
    pub catalog: Catalog,
    pub transaction: Transaction,
    pub namespace: u64,
    pub database: Oid,
    pub user: Arc<User>,
    pub session_user: Arc<User>,
    /// With `$user` replaced.
    pub search_path: Vec<String>,
    pub host: Arc<dyn Host>,
    /// Starts empty, and is filled if a constraint is looked up by its OID.
    pub tables_of_constraints: OnceLock<HashMap<Oid, Oid>>,
}

/// A schema, built in or stored.
#[derive(Clone, Copy)]
pub(crate) struct Namespace<'a> {
    pub oid: Oid,
    pub name: &'a str,
    pub stored: Option<&'a Schema>,
}

impl<'a> Namespace<'a> {
    const fn system(oid: Oid, name: &'a str) -> Self {
        Self { oid, name, stored: None }
    }

    pub fn of(schema: &'a Schema) -> Self {
        Self { oid: schema.oid, name: &schema.name, stored: Some(schema) }
    }

    pub fn owner(self) -> Oid {
        self.stored.map_or(SYSTEM_USER.0, |schema| schema.owner)
    }

    pub fn is_temporary(self) -> bool {
        self.stored.is_some_and(|schema| schema.temporary_of.is_some())
    }

    pub fn is_external(self) -> bool {
        self.stored.is_some_and(|schema| schema.external.is_some())
    }

    pub fn qualify(self, name: &str) -> String {
        format!("{}.{}", quote_name(self.name), quote_name(name))
    }
}

impl Scope {
    /// Whether the logs show the user what another did.
    pub(crate) fn sees_rows_of(&self, user: Oid) -> bool {
        self.user.is_superuser || self.user.sees_all_logs || self.user.oid == user
    }

    pub(crate) fn owns(&self, owner: Oid) -> bool {
        self.user.is_superuser || self.user.oid == owner
    }

    /// Whether the user owns an object or holds any privilege on it.
    pub(crate) fn has_any_right(&self, owner: Oid, acl: &Acl) -> bool {
        self.owns(owner) || acl.0.iter().any(|it| acl.allows(owner, &self.user, it.privilege))
    }

    /// Whether the user may reach into a schema. Other sessions' temporary ones are closed to all.
    pub(crate) fn uses(&self, schema: Namespace) -> bool {
        schema.stored.is_none_or(|schema| match schema.temporary_of {
            Some(pid) => pid == self.host.pid(),
            None => schema.acl.allows(schema.owner, &self.user, Privilege::Usage),
        })
    }

    pub(crate) fn user_name(&self, user: Oid) -> Option<&str> {
        let stored = self.catalog.user(user).map(|user| user.name.as_str());
        stored.or((user == SYSTEM_USER.0).then_some(SYSTEM_USER.1))
    }

    pub(crate) fn database_name(&self) -> &str {
        self.catalog.database(self.database).map_or("", |database| &database.name)
    }

    /// The stored schemas of the current database.
    pub(crate) fn schemas(&self) -> impl Iterator<Item = &Arc<Schema>> {
        self.catalog.schemas(self.database)
    }

    pub(crate) fn namespaces(&self, database: Oid) -> impl Iterator<Item = Namespace<'_>> {
        let stored = self.catalog.schemas(database).map(|schema| Namespace::of(schema));
        [INFORMATION_SCHEMA, PG_CATALOG].into_iter().chain(stored)
    }

    pub(crate) fn namespace_of(&self, oid: Oid) -> Option<Namespace<'_>> {
        let stored = self.catalog.schema(oid).map(|schema| Namespace::of(schema));
        stored.or([INFORMATION_SCHEMA, PG_CATALOG].into_iter().find(|it| it.oid == oid))
    }

    pub(crate) fn namespace_named(&self, database: Oid, name: &str) -> Result<Namespace<'_>> {
        let system = [INFORMATION_SCHEMA, PG_CATALOG].into_iter().find(|it| it.name == name);
        let stored = || self.catalog.schema_named(database, name).map(|it| Namespace::of(it));
        system.or_else(stored).ok_or_else(|| missing("3F000", "schema", name))
    }

    pub(crate) fn database_named(&self, name: &str) -> Result<&Arc<Database>> {
        self.catalog.database_named(name).ok_or_else(|| missing("3D000", "database", name))
    }

    /// The stored relations of the current database, without other sessions' temporary ones.
    pub(crate) fn relations(&self) -> impl Iterator<Item = (&Schema, &Arc<Relation>)> {
        let is_near = |it: &&Arc<Schema>| it.temporary_of.is_none_or(|pid| pid == self.host.pid());
        self.schemas().filter(move |it| is_near(it)).flat_map(|schema| {
            self.catalog.relations(schema.oid).map(move |relation| (schema.as_ref(), relation))
        })
    }

    pub(crate) fn routines(&self, database: Oid) -> impl Iterator<Item = (&Schema, &Arc<Routine>)> {
        self.catalog.schemas(database).flat_map(|schema| {
            self.catalog.routines(schema.oid).map(move |routine| (schema.as_ref(), routine))
        })
    }

    /// The schemas in which a name is looked for, with or without those that go without saying.
    pub(crate) fn path(&self, with_implicit: bool) -> Vec<Namespace<'_>> {
        let mut path = Vec::<Namespace>::new();
        if with_implicit {
            let temporary = self.catalog.temporary_schema(self.database, self.host.pid());
            path.extend(temporary.map(|schema| Namespace::of(schema)));
            let is_named = self.search_path.iter().any(|name| name == PG_CATALOG.name);
            path.extend((!is_named).then_some(PG_CATALOG));
        }
        for name in &self.search_path {
            let found = self.namespace_named(self.database, name).ok();
            let is_new = |new: &Namespace| path.iter().all(|old| old.oid != new.oid);
            path.extend(found.filter(|it| self.uses(*it) && is_new(it)));
        }
        path
    }

    /// The schemas that `qualifier`, which has up to a database and a schema, stands for.
    pub(crate) fn places(&self, qualifier: &[String]) -> Result<Vec<Namespace<'_>>> {
        Ok(vec![match qualifier {
            [] => return Ok(self.path(true)),
            [schema] => self.namespace_named(self.database, schema)?,
            [database, schema] => {
                self.namespace_named(self.database_named(database)?.oid, schema)?
            }
            _ => {
                let cause = format!("improper qualified name: {}", qualifier.join("."));
                return Err(Error::state("42601", cause));
            }
        }])
    }

    /// A local or system relation in one schema.
    pub(crate) fn class_in<'a>(&'a self, schema: Namespace<'a>, name: &str) -> Option<Class<'a>> {
        match schema.stored {
            Some(_) => {
                self.catalog.relation_named(schema.oid, name).map(|it| Class::of(schema, it))
            }
            None => relation::find(schema.name, name).map(Class::system),
        }
    }

    /// A relation of any kind, by a name of one to three parts.
    pub(crate) fn class_named(&self, name: &[String]) -> Result<Class<'_>> {
        if let Some((last, qualifier)) = name.split_last() {
            for schema in self.places(qualifier)? {
                let found = match schema.is_external() {
                    true => self.external_classes(schema)?.into_iter().find(|it| it.name == **last),
                    false => self.class_in(schema, last),
                };
                if let Some(class) = found {
                    return Ok(class);
                }
            }
        }
        Err(missing("42P01", "relation", &name.join(".")))
    }

    /// A relation by a name that was given as a string, such as `'shop."Sales"'`.
    pub(crate) fn class_called(&self, text: &str) -> Result<Class<'_>> {
        self.class_named(&parts(text, Case::Sensitive)?)
            .or_else(|_| self.class_named(&parts(text, Case::Folded)?))
    }

    pub(crate) fn routines_named(&self, name: &[String]) -> Result<Vec<&Arc<Routine>>> {
        let Some((last, qualifier)) = name.split_last() else { return Ok(Vec::new()) };
        let places = self.places(qualifier)?.into_iter();
        Ok(places.flat_map(|schema| self.catalog.routines_named(schema.oid, last)).collect())
    }

    /// Whether its bare name finds it.
    pub(crate) fn is_visible(&self, class: &Class) -> bool {
        let finds = |it: &Namespace| {
            it.oid == class.schema.oid || self.class_in(*it, &class.name).is_some()
        };
        self.path(true).into_iter().find(finds).is_some_and(|it| it.oid == class.schema.oid)
    }

    /// Its name, with its schema only if it needs that.
    pub(crate) fn shortest_name(&self, class: &Class) -> String {
        match self.is_visible(class) {
            true => quote_name(&class.name),
            false => class.schema.qualify(&class.name),
        }
    }
}

/// The input function by which drivers tell the arrays in `pg_type` from other types.
pub(crate) const ARRAY_IN: (Oid, &str) = (750, "array_in");

impl ObjectNames for Scope {
    fn oid(&self, kind: SystemType, name: &str) -> Option<u32> {
        if kind == SystemType::RegClass {
            return self.class_called(name).ok().map(|class| class.oid);
        }
        let name = parts(name, Case::Folded).ok()?;
        match self.routines_named(&name).ok()?.as_slice() {
            [routine] => Some(routine.oid),
            _ => (name.last()? == ARRAY_IN.1).then_some(ARRAY_IN.0),
        }
    }

    fn name(&self, kind: SystemType, oid: u32) -> Option<String> {
        if kind == SystemType::RegClass {
            return self.class(oid).map(|class| self.shortest_name(&class));
        }
        let stored = self.catalog.routine(oid).map(|routine| quote_name(&routine.name));
        stored.or((oid == ARRAY_IN.0).then(|| ARRAY_IN.1.into()))
    }
}

pub(crate) fn parts(text: &str, case: Case) -> Result<Vec<String>> {
    let mut cursor = Cursor::new(text, case);
    let mut read = || {
        let mut parts = vec![cursor.word()?];
        while cursor.take(".") {
            parts.push(cursor.word()?);
        }
        cursor.end().map(|()| parts)
    };
    read().map_err(|_: Error| Error::state("42602", format!("invalid name syntax: {text}")))
}

pub(crate) fn missing(code: &'static str, noun: &str, name: &str) -> Error {
    Error::state(code, format!("{noun} \"{name}\" does not exist"))
}
