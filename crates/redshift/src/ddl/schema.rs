//! CREATE, ALTER and DROP SCHEMA.

use async_trait::async_trait;
use lakeyard_sql::redshift::{Cursor, quote_name};
use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::{LockMode, Privilege, Schema};

use super::cascades;
use crate::scope::{Scope, system_schema};
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::users::user_name;
use crate::{Outcome, Session, fail, spectrum};

/// A schema's name, and its database's if that is given.
pub(crate) struct SchemaName(pub Option<String>, pub String);

impl SchemaName {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let first = cursor.name()?;
        Ok(match cursor.after(".", Cursor::name)? {
            Some(second) => Self(Some(first), second),
            None => Self(None, first),
        })
    }

    pub fn find(&self, scope: &Scope) -> Result<std::sync::Arc<Schema>> {
        scope.schema_named(self.0.as_deref(), &self.1)
    }
}

pub(crate) fn check_schema_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        fail!(
            "42939",
            "unacceptable schema name \"{name}\": the prefix \"pg_\" is reserved for system schemas"
        );
    }
    if system_schema(name).is_some() {
        fail!("42P06", "Schema \"{name}\" already exists");
    }
    Ok(())
}

/// What follows QUOTA, in megabytes.
fn quota(cursor: &mut Cursor<'_>) -> Result<Option<u64>> {
    if cursor.take("UNLIMITED") {
        return Ok(None);
    }
    let size: u32 = cursor.integer()?;
    let units = [("MB", 0), ("GB", 10), ("TB", 20)];
    let shift = units.iter().find(|(unit, _)| cursor.take(unit)).map_or(10, |(_, shift)| *shift);
    Ok(Some(u64::from(size) << shift))
}

struct Create {
    name: SchemaName,
    if_not_exists: bool,
    owner: Option<String>,
    quota_megabytes: Option<u64>,
    /// The statements for the tables and views to make in it.
    elements: Vec<String>,
}

pub(crate) fn parse_create(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("CREATE SCHEMA")?;
    let if_not_exists = cursor.take("IF NOT EXISTS");
    let name = (!cursor.sees("AUTHORIZATION")).then(|| SchemaName::parse(cursor)).transpose()?;
    let owner = cursor.after("AUTHORIZATION", user_name)?;
    let name = name.unwrap_or_else(|| SchemaName(None, owner.clone().unwrap_or_default()));
    let quota_megabytes = cursor.after("QUOTA", quota)?.flatten();
    let mut elements = Vec::new();
    while cursor.sees("CREATE TABLE|VIEW") {
        let start = cursor.mark();
        cursor.advance();
        cursor.until("CREATE|GRANT")?;
        elements.push(cursor.since(start).to_owned());
    }
    cursor.refuse("CREATE SCHEMA", &["CREATE", "GRANT"])?;
    if if_not_exists && !elements.is_empty() {
        fail!("0A000", "CREATE SCHEMA IF NOT EXISTS cannot include schema elements");
    }
    Ok(Box::new(Create { name, if_not_exists, owner, quota_megabytes, elements }))
}

#[async_trait]
impl Command for Create {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (scope, SchemaName(database, name)) = (session.scope(), &self.name);
        let database = database.as_ref().map(|name| scope.database_named(name)).transpose()?;
        let database = database.as_ref().unwrap_or(scope.current_database());
        if self.if_not_exists && scope.catalog.schema_named(database.oid, name).is_some() {
            session.notice("INFO", format!("Schema \"{name}\" already exists and will be skipped"));
            return Ok(Outcome::done("CREATE SCHEMA"));
        }
        scope.require(Privilege::Create, database)?;
        check_schema_name(name)?;
        let owner = self.owner.as_ref().map(|owner| scope.new_owner(owner)).transpose()?;
        session.transaction().put(Schema {
            oid: session.warehouse.new_oid(),
            database: database.oid,
            name: name.clone(),
            owner: owner.unwrap_or(scope.user.oid),
            quota_megabytes: self.quota_megabytes,
            ..Schema::default()
        })?;
        if !self.elements.is_empty() {
            if database.oid != scope.database {
                return Err(Error::unsupported("CREATE SCHEMA with elements in another database"));
            }
            // They are the owner's, and their names are looked up in the new schema first.
            let path = scope.settings.text("search_path");
            session.set_local("search_path", &format!("{}, {path}", quote_name(name)))?;
            let user = session.act_as(owner.unwrap_or(scope.user.oid));
            let made = make_all(session, &self.elements).await;
            session.act_as(user);
            session.set_local("search_path", path)?;
            made.map_err(Error::without_position)?;
        }
        Ok(Outcome::done("CREATE SCHEMA"))
    }
}

async fn make_all(session: &mut Session, texts: &[String]) -> Result<()> {
    for text in texts {
        for statement in session.parse_nested(text)? {
            session.run_nested(&statement, &Arguments::default()).await?;
        }
    }
    Ok(())
}

struct Alter(SchemaName, Change);

enum Change {
    Rename(String),
    Owner(String),
    Quota(Option<u64>),
}

pub(crate) fn parse_alter(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("ALTER SCHEMA")?;
    let name = SchemaName::parse(cursor)?;
    let change = if cursor.take("RENAME TO") {
        Change::Rename(cursor.name()?)
    } else if cursor.take("OWNER TO") {
        Change::Owner(user_name(cursor)?)
    } else {
        cursor.expect("QUOTA")?;
        Change::Quota(quota(cursor)?)
    };
    Ok(Box::new(Alter(name, change)))
}

#[async_trait]
impl Command for Alter {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let find = |scope: &Scope| {
            let schema = self.0.find(scope)?;
            scope.require_owner_or(Privilege::Alter, &schema).map(|()| schema)
        };
        let mut schema = Schema::clone(&*session.lock(LockMode::Exclusive, find).await?);
        let scope = session.scope();
        match &self.1 {
            Change::Rename(name) => {
                check_schema_name(name)?;
                // A schema with a user's name leads that user's search path.
                let database = scope.catalog.database(schema.database);
                database.map(|database| scope.require(Privilege::Create, database)).transpose()?;
                schema.name = name.clone();
            }
            Change::Owner(user) => {
                scope.require_owner(&schema)?;
                scope.hand_over(&mut schema.owner, &mut schema.acl, user)?;
            }
            Change::Quota(megabytes) => {
                scope.require_superuser("change a schema's quota")?;
                schema.quota_megabytes = *megabytes;
            }
        }
        session.transaction().put(schema)?;
        Ok(Outcome::done("ALTER SCHEMA"))
    }
}

struct DropSchemas {
    names: Vec<SchemaName>,
    if_exists: bool,
    drops_external_database: bool,
    cascade: bool,
}

pub(crate) fn parse_drop(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("DROP SCHEMA")?;
    let (if_exists, names) = (cursor.take("IF EXISTS"), cursor.list(SchemaName::parse)?);
    let drops_external_database = cursor.take("DROP EXTERNAL DATABASE");
    Ok(Box::new(DropSchemas {
        names,
        if_exists,
        drops_external_database,
        cascade: cascades(cursor),
    }))
}

#[async_trait]
impl Command for DropSchemas {
    fn effect(&self) -> Effect {
        if self.drops_external_database {
            Effect::Alone("DROP EXTERNAL DATABASE")
        } else {
            Effect::Writes
        }
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let mut schemas = Vec::new();
        for name in &self.names {
            let find = |scope: &Scope| match name.find(scope) {
                Ok(schema) => {
                    scope.require_owner_or(Privilege::Drop, &schema).map(|()| Some(schema))
                }
                Err(error) if error.sqlstate() == "3F000" => Ok(None),
                Err(error) => Err(error),
            };
            match session.lock_found(LockMode::Exclusive, find).await? {
                Some(schema) => schemas.push(schema),
                None => {
                    session.missing(self.if_exists, "3F000", &format!("Schema \"{}\"", name.1))?
                }
            }
        }
        let oids: Vec<_> = schemas.iter().map(|schema| schema.oid).collect();
        session.drop_objects(&oids, self.cascade).await?;
        for schema in schemas.iter().filter(|_| self.drops_external_database) {
            match schema.external {
                Some(_) => spectrum::drop_database(session, schema, self.cascade).await?,
                None => session
                    .notice("INFO", format!("Schema \"{}\" has no external database", schema.name)),
            }
        }
        Ok(Outcome::done("DROP SCHEMA"))
    }
}
