//! CREATE, ALTER and DROP DATABASE.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lakeyard_sql::Result;
use lakeyard_sql::redshift::Cursor;
use lakeyard_warehouse::{
    Acl, Collation, Database, Isolation, LockMode, Oid, Privilege, Schema, Transaction, Warehouse,
};

use super::columns::collation;
use super::{connection_limit, once};
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::users::user_name;
use crate::{DEFAULT_DATABASE, Outcome, Session, fail};

const RESERVED_NAMES: [&str; 5] =
    ["template0", "template1", "padb_harvest", "sys:internal", "awsdatacatalog"];
/// A client that has just closed its connection may not have been seen to leave yet.
const LEAVING_WAIT: Duration = Duration::from_millis(20);
const LEAVING_WAITS_MAX: usize = 50;

/// Makes a database with its schema `public`, which is the admin's, and Redshift's default grants.
pub(crate) fn found(
    warehouse: &Warehouse,
    transaction: &Transaction,
    database: Database,
    admin: Oid,
) -> Result<()> {
    let (oid, owner) = (warehouse.new_oid(), database.owner);
    transaction.put(Database {
        oid,
        acl: Acl::public(owner, &[Privilege::Temporary]),
        ..database
    })?;
    transaction.put(Schema {
        oid: warehouse.new_oid(),
        database: oid,
        name: "public".into(),
        owner: admin,
        acl: Acl::public(admin, &[Privilege::Usage, Privilege::Create]),
        comment: Some("Standard public schema".into()),
        ..Schema::default()
    })
}

#[derive(Default)]
struct Options {
    name: Option<String>,
    owner: Option<String>,
    connection_limit: Option<Option<u32>>,
    collation: Option<Collation>,
    isolation: Option<Isolation>,
}

impl Options {
    fn parse(cursor: &mut Cursor<'_>, statement: &str) -> Result<Self> {
        let mut options = Self::default();
        cursor.take("WITH");
        while !cursor.at_end() {
            cursor.refuse(
                statement,
                &["FROM", "INTEGRATION", "PERMISSIONS", "ENCODING", "TEMPLATE"],
            )?;
            if statement == "ALTER DATABASE" && cursor.take("RENAME TO") {
                once(&mut options.name, cursor.name()?, "RENAME")?;
            } else if cursor.take("OWNER") {
                cursor.take("TO|=");
                once(&mut options.owner, user_name(cursor)?, "OWNER")?;
            } else if cursor.take("CONNECTION LIMIT") {
                once(&mut options.connection_limit, connection_limit(cursor)?, "CONNECTION LIMIT")?;
            } else if cursor.take("COLLATE") {
                once(&mut options.collation, collation(cursor)?, "COLLATE")?;
            } else {
                cursor.expect("ISOLATION LEVEL")?;
                let levels =
                    [("SERIALIZABLE", Isolation::Serializable), ("SNAPSHOT", Isolation::Snapshot)];
                once(&mut options.isolation, cursor.one_of(&levels)?, "ISOLATION LEVEL")?;
            }
        }
        Ok(options)
    }

    fn applied(&self, scope: &Scope, mut database: Database) -> Result<Database> {
        if let Some(name) = self.name.as_deref().filter(|name| RESERVED_NAMES.contains(name)) {
            fail!("42P04", "database \"{name}\" already exists");
        }
        if let Some(owner) = &self.owner {
            scope.hand_over(&mut database.owner, &mut database.acl, owner)?;
        }
        Ok(Database {
            name: self.name.clone().unwrap_or(database.name),
            connection_limit: self.connection_limit.unwrap_or(database.connection_limit),
            collation: self.collation.unwrap_or(database.collation),
            isolation: self.isolation.unwrap_or(database.isolation),
            ..database
        })
    }
}

enum Step {
    Create(Options),
    Alter(String, Options),
    Drop(String, bool),
}

pub(crate) fn parse_create(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("CREATE DATABASE")?;
    let name = Some(cursor.name()?);
    Ok(Box::new(Step::Create(Options { name, ..Options::parse(cursor, "CREATE DATABASE")? })))
}

pub(crate) fn parse_alter(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("ALTER DATABASE")?;
    Ok(Box::new(Step::Alter(cursor.name()?, Options::parse(cursor, "ALTER DATABASE")?)))
}

pub(crate) fn parse_drop(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("DROP DATABASE")?;
    let if_exists = cursor.take("IF EXISTS");
    let name = cursor.name()?;
    cursor.refuse("DROP DATABASE", &["FORCE"])?;
    Ok(Box::new(Step::Drop(name, if_exists)))
}

fn require_creator(scope: &Scope, action: &str) -> Result<()> {
    if !scope.is_superuser() && !scope.user.creates_databases {
        fail!("42501", "permission denied to {action} database");
    }
    Ok(())
}

async fn require_unused(scope: &Scope, database: &Database) -> Result<()> {
    for _ in 0..LEAVING_WAITS_MAX {
        let sessions = scope.service().activity.sessions(scope.shared.namespace);
        if !sessions
            .iter()
            .any(|it| it.process_id != scope.shared.process_id && it.uses(database.oid))
        {
            return Ok(());
        }
        tokio::time::sleep(LEAVING_WAIT).await;
    }
    fail!("55006", "database \"{}\" is being accessed by other users", database.name)
}

impl Session {
    async fn owned_database(&mut self, name: &str) -> Result<Arc<Database>> {
        let find = |scope: &Scope| {
            let database = scope.database_named(name)?;
            scope.require_owner(&database).map(|()| database)
        };
        self.lock(LockMode::Exclusive, find).await
    }

    async fn alter_database(&mut self, name: &str, options: &Options) -> Result<()> {
        let (database, scope) = (self.owned_database(name).await?, self.scope());
        if options.name.is_some() && scope.shared.uses(database.oid) {
            fail!("0A000", "current database may not be renamed");
        }
        if options.name.is_some() || options.isolation.is_some() {
            if name == DEFAULT_DATABASE {
                fail!(
                    "42501",
                    "the name and isolation level of database \"{name}\" cannot be changed"
                );
            }
            require_creator(&scope, "alter")?;
            self.require_alone("ALTER DATABASE")?;
            require_unused(&scope, &database).await?;
        }
        let is_filled =
            |schema: &Arc<Schema>| scope.catalog.dependents(schema.oid).next().is_some();
        if options.collation.is_some() && scope.catalog.schemas(database.oid).any(is_filled) {
            fail!(
                "55000",
                "the collation of database \"{name}\" cannot be changed, since it is not empty"
            );
        }
        self.transaction().put(options.applied(&scope, Database::clone(&database))?)
    }
}

#[async_trait]
impl Command for Step {
    fn effect(&self) -> Effect {
        match self {
            Self::Create(_) => Effect::Alone("CREATE DATABASE"),
            Self::Alter(..) => Effect::Writes,
            Self::Drop(..) => Effect::Alone("DROP DATABASE"),
        }
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (scope, transaction) = (session.scope(), session.transaction());
        match self {
            Self::Create(options) => {
                require_creator(&scope, "create")?;
                let plain = Database { owner: scope.user.oid, ..Database::default() };
                let admin = scope.user_named(&session.namespace()?.admin)?.oid;
                found(&session.warehouse, &transaction, options.applied(&scope, plain)?, admin)?;
                Ok(Outcome::done("CREATE DATABASE"))
            }
            Self::Alter(name, options) => session
                .alter_database(name, options)
                .await
                .map(|()| Outcome::done("ALTER DATABASE")),
            Self::Drop(name, if_exists) if scope.catalog.database_named(name).is_none() => {
                session.missing(*if_exists, "3D000", &format!("database \"{name}\""))?;
                Ok(Outcome::done("DROP DATABASE"))
            }
            Self::Drop(name, _) => {
                let database = session.owned_database(name).await?;
                if scope.shared.uses(database.oid) {
                    fail!("55006", "cannot drop the currently open database");
                }
                if name == DEFAULT_DATABASE {
                    fail!("42501", "database \"{name}\" cannot be dropped");
                }
                require_unused(&scope, &database).await?;
                transaction.drop_objects(&[database.oid], true).await?;
                Ok(Outcome::done("DROP DATABASE"))
            }
        }
    }
}
