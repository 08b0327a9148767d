//! The service and its namespaces.

use std::sync::Arc;

use lakeyard_base::{UnixMillis, id};
use lakeyard_dynamodb::DynamoDb;
use lakeyard_engine::Engine;
use lakeyard_protocol::Authorizer;
use lakeyard_sql::{Error, Result};
use lakeyard_store::{Key, Record, Store, StoreError, Timers};
use lakeyard_tables::Lake;
use lakeyard_warehouse::{Database, REFRESH_TIMER, User, Warehouses};
use serde::{Deserialize, Serialize};

use crate::activity::Activity;
use crate::ddl::{database, materialized};
use crate::logins::password_hash;

pub const DEFAULT_NAMESPACE: &str = "default-namespace";
pub const DEFAULT_WORKGROUP: &str = "default-workgroup";
pub const DEFAULT_DATABASE: &str = "dev";
pub const ADMIN: &str = "admin";

/// One warehouse, with its own users and databases. Keyed by its name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Namespace {
    pub name: String,
    /// Keys the warehouse's records.
    pub id: u64,
    pub uuid: String,
    pub workgroup: String,
    pub workgroup_uuid: String,
    pub admin: String,
    pub database: String,
    /// The ARNs of the roles that its SQL may use.
    pub iam_roles: Vec<String>,
    pub default_iam_role: Option<String>,
    pub created_at: UnixMillis,
}

impl Record for Namespace {
    const SPACE: &'static str = "redshift.namespace";
}

/// What the service is built from.
pub struct Parts {
    pub store: Store,
    pub lake: Arc<Lake>,
    pub dynamodb: Arc<DynamoDb>,
    pub engine: Arc<Engine>,
    pub authorizer: Arc<dyn Authorizer>,
    pub aws_quotas: bool,
}

pub struct Redshift {
    pub(crate) store: Store,
    pub(crate) lake: Arc<Lake>,
    pub(crate) dynamodb: Arc<DynamoDb>,
    pub(crate) engine: Arc<Engine>,
    pub(crate) authorizer: Arc<dyn Authorizer>,
    pub(crate) aws_quotas: bool,
    pub(crate) warehouses: Warehouses,
    pub(crate) activity: Activity,
}

/// A failure of the store is ours, not the statement's.
pub(crate) fn stored<T>(result: Result<T, StoreError>) -> Result<T> {
    result.map_err(Error::internal)
}

impl Redshift {
    /// Makes the default namespace if it is missing, and gives its admin this password.
    pub async fn start(parts: Parts, password: &str, timers: &mut Timers) -> Result<Arc<Self>> {
        let Parts { store, lake, dynamodb, engine, authorizer, aws_quotas } = parts;
        let (warehouses, activity) = (Warehouses::new(&store), Activity::new(&store)?);
        warehouses.handle_timers(timers);
        let service = Arc::new(Self {
            store,
            lake,
            dynamodb,
            engine,
            authorizer,
            aws_quotas,
            warehouses,
            activity,
        });
        let (refresher, slow) = (service.clone(), materialized::SlowRefreshes::default());
        timers.on(REFRESH_TIMER, move |subject| {
            materialized::refresh_when_due(refresher.clone(), slow.clone(), subject)
        });
        let namespace = match service.namespace(DEFAULT_NAMESPACE)? {
            Some(namespace) => namespace,
            None => service.save(service.default_namespace()).await?,
        };
        service.furnish(&namespace, password).await?;
        Ok(service)
    }

    fn default_namespace(&self) -> Namespace {
        Namespace {
            name: DEFAULT_NAMESPACE.into(),
            id: id::resource(),
            uuid: id::uuid(),
            workgroup: DEFAULT_WORKGROUP.into(),
            workgroup_uuid: id::uuid(),
            admin: ADMIN.into(),
            database: DEFAULT_DATABASE.into(),
            iam_roles: Vec::new(),
            default_iam_role: None,
            created_at: self.store.clock().now(),
        }
    }

    /// Sees to it that the admin can log in to the first database.
    async fn furnish(&self, namespace: &Namespace, password: &str) -> Result<()> {
        let warehouse = self.warehouses.open(namespace.id)?;
        let transaction = warehouse.connect(0, 0, 0).begin(false);
        let catalog = transaction.catalog();
        let known = catalog.user_named(&namespace.admin).map(|admin| User::clone(admin));
        let admin = User {
            name: namespace.admin.clone(),
            password_md5: Some(password_hash(password, &namespace.admin)),
            is_superuser: true,
            creates_databases: true,
            valid_until: None,
            ..known
                .clone()
                .unwrap_or_else(|| User { oid: warehouse.new_user_oid(), ..User::default() })
        };
        let owner = admin.oid;
        if known.as_ref() != Some(&admin) {
            transaction.put(admin)?;
        }
        if catalog.database_named(&namespace.database).is_none() {
            let first = Database { name: namespace.database.clone(), owner, ..Database::default() };
            database::found(&warehouse, &transaction, first, owner)?;
        }
        transaction.commit().await
    }

    async fn save(&self, namespace: Namespace) -> Result<Namespace> {
        let key = Key::new().text(&namespace.name);
        stored(self.store.write(move |write| write.put(&key, &namespace).map(|()| namespace)).await)
    }

    pub fn namespace(&self, name: &str) -> Result<Option<Namespace>> {
        stored(self.store.snapshot().get(&Key::new().text(name)))
    }

    pub(crate) fn existing_namespace(&self, name: &str) -> Result<Namespace> {
        let missing = || Error::state("3D000", format!("namespace \"{name}\" does not exist"));
        self.namespace(name)?.ok_or_else(missing)
    }

    pub fn namespaces(&self) -> Result<Vec<Namespace>> {
        stored(self.store.snapshot().scan(&Key::new()).collect())
    }

    /// The caller has checked that the roles may be passed.
    pub async fn set_iam_roles(
        &self,
        namespace: &str,
        iam_roles: Vec<String>,
        default_iam_role: Option<String>,
    ) -> Result<Namespace> {
        let namespace = self.existing_namespace(namespace)?;
        self.save(Namespace { iam_roles, default_iam_role, ..namespace }).await
    }
}
