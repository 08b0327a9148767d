//! The catalog as one statement sees it, and the finding of objects by name.

use std::sync::Arc;

use lakeyard_base::UnixMillis;
use lakeyard_redshift_catalog::is_system_relation;
use lakeyard_sql::{Error, Facts, Result, redshift};
use lakeyard_warehouse::{
    Catalog, Collation, Database, Oid, Privilege, Relation, Schema, Transaction, User,
};

use crate::activity::Shared;
use crate::names::Name;
use crate::settings::Settings;
use crate::{Redshift, fail};

const SYSTEM_SCHEMAS: [&str; 2] = ["pg_catalog", "information_schema"];
const TEMPORARY_SCHEMA: &str = "pg_temp";

pub(crate) type SystemScope = lakeyard_redshift_catalog::Scope;

#[derive(Clone)]
pub(crate) struct Scope {
    pub catalog: Catalog,
    /// Whose rights count.
    pub user: Arc<User>,
    /// Where names of one or two parts are looked up.
    pub database: Oid,
    pub settings: Arc<Settings>,
    pub shared: Arc<Shared>,
    pub transaction: Transaction,
    pub started_at: UnixMillis,
    pub deadline: Option<tokio::time::Instant>,
}

/// Where a relation's name leads.
pub(crate) enum Place {
    Local(Arc<Relation>),
    /// To this schema of the system.
    System(&'static str),
    /// To a schema of the lake, which may not have the table.
    External(Arc<Schema>),
}

pub(crate) fn system_schema(name: &str) -> Option<&'static str> {
    SYSTEM_SCHEMAS.into_iter().find(|schema| *schema == name)
}

pub(crate) fn no_relation(name: &Name) -> Error {
    Error::state("42P01", format!("relation \"{name}\" does not exist"))
}

pub(crate) fn no_schema(name: &str) -> Error {
    Error::state("3F000", format!("schema \"{name}\" does not exist"))
}

impl Scope {
    pub fn service(&self) -> &Arc<Redshift> {
        &self.shared.service
    }

    /// What the system's views and functions work from.
    pub fn system(&self) -> Arc<SystemScope> {
        Arc::new(SystemScope {
            catalog: self.catalog.clone(),
            namespace: self.shared.namespace,
            database: self.database,
            transaction: self.transaction.clone(),
            user: self.user.clone(),
            session_user: self.catalog.user(self.settings.user).unwrap_or(&self.user).clone(),
            search_path: self.search_path().map(str::to_owned).collect(),
            host: Arc::new(self.clone()),
            tables_of_constraints: Default::default(),
        })
    }

    pub fn planning(&self, system: &Arc<SystemScope>) -> redshift::Session {
        let facts = Facts {
            statement_start: self.started_at.0 * 1000,
            transaction_start: self.transaction.started_at().0 * 1000,
            is_database_caseless: self.current_database().collation == Collation::CaseInsensitive,
            names: Some(system.clone()),
            ..self.settings.facts.clone()
        };
        redshift::Session {
            user: self.user.name.clone(),
            database: self.current_database().name.clone(),
            case: self.settings.case,
            facts,
            error_on_nondeterministic_update: self
                .settings
                .is_on("error_on_nondeterministic_update"),
            max_recursion_rows: self.settings.text("max_recursion_rows").parse().ok(),
        }
    }

    pub fn current_database(&self) -> &Arc<Database> {
        self.catalog.database(self.database).unwrap_or(&self.shared.database)
    }

    fn search_path(&self) -> impl Iterator<Item = &str> {
        let session_user = self.catalog.user(self.settings.user).map_or("", |user| &user.name);
        let path = self.settings.search_path.iter();
        path.map(move |schema| if schema == "$user" { session_user } else { schema })
    }

    pub fn user_named(&self, name: &str) -> Result<Arc<User>> {
        let missing = || Error::state("42704", format!("user \"{name}\" does not exist"));
        self.catalog.user_named(name).cloned().ok_or_else(missing)
    }

    pub fn database_named(&self, name: &str) -> Result<Arc<Database>> {
        let missing = || match name {
            "awsdatacatalog" => Error::unsupported("The database awsdatacatalog")
                .with_hint("Reach the Glue catalog with CREATE EXTERNAL SCHEMA."),
            _ => Error::state("3D000", format!("database \"{name}\" does not exist")),
        };
        self.catalog.database_named(name).cloned().ok_or_else(missing)
    }

    /// Never another session's temporary schema.
    pub fn find_schema(&self, database: Option<&str>, name: &str) -> Result<Option<Arc<Schema>>> {
        let database = database.map(|name| self.database_named(name)).transpose()?;
        let own = self.shared.process_id;
        let found = match name {
            TEMPORARY_SCHEMA => self.catalog.temporary_schema(self.shared.database.oid, own),
            _ => self.catalog.schema_named(database.map_or(self.database, |it| it.oid), name),
        };
        Ok(found.filter(|schema| schema.temporary_of.is_none_or(|of| of == own)).cloned())
    }

    /// A schema that is itself the object of a statement.
    pub fn schema_named(&self, database: Option<&str>, name: &str) -> Result<Arc<Schema>> {
        if system_schema(name).is_some() {
            fail!("42501", "permission denied for schema {name}");
        }
        let found = self.find_schema(database, name)?;
        found.filter(|schema| schema.temporary_of.is_none()).ok_or_else(|| no_schema(name))
    }

    fn require_usage(&self, schema: &Schema) -> Result<()> {
        if schema.temporary_of.is_some() { Ok(()) } else { self.require(Privilege::Usage, schema) }
    }

    /// A schema of the search path. One that is missing or may not be used is passed over.
    fn searched(&self, name: &str) -> Option<Arc<Schema>> {
        let found = self.find_schema(None, name).ok().flatten();
        found.filter(|schema| schema.external.is_none() && self.require_usage(schema).is_ok())
    }

    pub fn locate(&self, name: &Name) -> Result<Option<Place>> {
        let in_system = |schema: &'static str| {
            is_system_relation(schema, &name.name).then_some(Place::System(schema))
        };
        let in_schema = |schema: Arc<Schema>| {
            self.catalog.relation_named(schema.oid, &name.name).cloned().map(Place::Local)
        };
        let Some(schema) = &name.schema else {
            let is_listed = |schema: &&str| self.search_path().any(|listed| listed == *schema);
            let implied =
                [TEMPORARY_SCHEMA, SYSTEM_SCHEMAS[0]].into_iter().filter(|it| !is_listed(it));
            return Ok(implied.chain(self.search_path()).find_map(|schema| {
                system_schema(schema).map_or_else(|| in_schema(self.searched(schema)?), in_system)
            }));
        };
        let found = self.find_schema(name.database.as_deref(), schema)?;
        let found = match (found, system_schema(schema)) {
            (Some(found), _) => found,
            (None, Some(system)) => {
                if name.database.as_ref().is_some_and(|it| *it != self.current_database().name) {
                    fail!("0A000", "cross-database reference to \"{name}\" is not supported");
                }
                return Ok(in_system(system));
            }
            (None, None) if schema == TEMPORARY_SCHEMA => return Ok(None),
            (None, None) => return Err(no_schema(schema)),
        };
        self.require_usage(&found)?;
        Ok(if found.external.is_some() { Some(Place::External(found)) } else { in_schema(found) })
    }

    /// The schema of the lake that the name lies in, if it does.
    pub fn external_schema(&self, name: &Name) -> Result<Option<Arc<Schema>>> {
        if name.schema.is_none() {
            return Ok(None);
        }
        Ok(match self.locate(name)? {
            Some(Place::External(schema)) => Some(schema),
            _ => None,
        })
    }

    /// A relation of the warehouse, for a statement that does more than read it.
    pub fn relation(&self, name: &Name) -> Result<Option<Arc<Relation>>> {
        match self.locate(name)? {
            Some(Place::Local(relation)) => Ok(Some(relation)),
            Some(Place::System(_)) => {
                fail!("42501", "permission denied: \"{}\" is a system catalog", name.name)
            }
            Some(Place::External(_)) => {
                fail!("0A000", "Operation not supported on external tables: \"{name}\"")
            }
            None => Ok(None),
        }
    }

    pub fn existing(&self, name: &Name) -> Result<Arc<Relation>> {
        self.relation(name)?.ok_or_else(|| no_relation(name))
    }

    /// Not a view of any kind.
    pub fn table(&self, name: &Name) -> Result<Arc<Relation>> {
        let relation = self.existing(name)?;
        if relation.view.is_some() {
            fail!("42809", "\"{}\" is not a table", relation.name);
        }
        Ok(relation)
    }

    pub fn is_temporary(&self, relation: &Relation) -> bool {
        self.catalog.schema(relation.schema).is_some_and(|schema| schema.temporary_of.is_some())
    }

    /// Where to look for a routine.
    pub fn schemas_for(&self, name: &Name) -> Result<Vec<Arc<Schema>>> {
        let Some(schema) = &name.schema else {
            let schemas = self.search_path().filter_map(|schema| self.searched(schema));
            return Ok(schemas.filter(|schema| schema.temporary_of.is_none()).collect());
        };
        if system_schema(schema).is_some() {
            return Ok(Vec::new());
        }
        let schema = self.schema_named(name.database.as_deref(), schema)?;
        self.require_usage(&schema)?;
        Ok(vec![schema])
    }

    /// Where a permanent object of this name goes.
    pub fn schema_for_new(&self, name: &Name) -> Result<Arc<Schema>> {
        let schema = match &name.schema {
            Some(schema) => self.schema_named(name.database.as_deref(), schema)?,
            None => match self.schemas_for(name)?.into_iter().next() {
                Some(first) => first,
                None => fail!("3F000", "no schema has been selected to create in"),
            },
        };
        self.require(Privilege::Create, &schema)?;
        if schema.external.is_some() {
            fail!("0A000", "Cannot create a local object in external schema \"{}\"", schema.name);
        }
        Ok(schema)
    }
}
