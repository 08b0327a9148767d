//! Passwords, temporary passwords, and the way in.

use std::net::SocketAddr;
use std::sync::Arc;

use lakeyard_base::{UnixMillis, id};
use lakeyard_sql::{Error, Result};
use lakeyard_store::{Key, Record, StoreError};
use lakeyard_warehouse::{User, Warehouse};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::service::stored;
use crate::settings::Settings;
use crate::users::check_user_name;
use crate::{Redshift, Session, fail};

/// For one user. Past it, the oldest stops working.
const TEMPORARY_PASSWORDS_MAX: usize = 1000;
const TEMPORARY_PASSWORD_LENGTH: usize = 48;

pub struct Login {
    pub namespace: String,
    pub database: String,
    pub user: String,
    pub settings: Vec<(String, String)>,
    pub remote: Option<SocketAddr>,
}

/// Oldest first. Keyed by the namespace's id and the user's.
#[derive(Default, Serialize, Deserialize)]
struct TemporaryPasswords(Vec<TemporaryPassword>);

#[derive(Serialize, Deserialize)]
struct TemporaryPassword {
    hash: String,
    expires_at: UnixMillis,
    /// The only one that it logs in to.
    database: Option<String>,
}

impl Record for TemporaryPasswords {
    const SPACE: &'static str = "redshift.temporary-passwords";
}

fn passwords_key(namespace: u64, user: &User) -> Key<TemporaryPasswords> {
    Key::new().number(namespace).number(user.oid.into())
}

pub(crate) fn password_hash(password: &str, user: &str) -> String {
    hex::encode(Md5::new().chain_update(password).chain_update(user).finalize())
}

impl Redshift {
    fn warehouse_named(&self, namespace: &str) -> Result<(u64, Warehouse)> {
        let id = self.existing_namespace(namespace)?.id;
        Ok((id, self.warehouses.open(id)?))
    }

    /// What a login may match, each the MD5 of a password followed by the user's name.
    pub fn password_hashes(
        &self,
        namespace: &str,
        user: &str,
        database: &str,
    ) -> Result<Vec<String>> {
        let (namespace, warehouse) = self.warehouse_named(namespace)?;
        let (catalog, now) = (warehouse.catalog(), self.store.clock().now());
        let Some(user) = catalog.user_named(user) else { return Ok(Vec::new()) };
        let is_valid = user.valid_until.is_none_or(|end| now < end);
        let mut hashes = Vec::from_iter(user.password_md5.clone().filter(|_| is_valid));
        if !user.is_superuser {
            let issued = stored(self.store.snapshot().get(&passwords_key(namespace, user)))?;
            let issued = issued.unwrap_or_default().0.into_iter();
            let serves = |it: &TemporaryPassword| {
                now < it.expires_at && it.database.as_ref().is_none_or(|only| only == database)
            };
            hashes.extend(issued.filter(serves).map(|it| it.hash));
        }
        Ok(hashes)
    }

    pub fn check_password(
        &self,
        namespace: &str,
        user: &str,
        database: &str,
        password: &str,
    ) -> Result<()> {
        let given = password_hash(password, user);
        let matches = |hash: &String| bool::from(hash.as_bytes().ct_eq(given.as_bytes()));
        if !self.password_hashes(namespace, user, database)?.iter().any(matches) {
            fail!("28P01", "password authentication failed for user \"{user}\"");
        }
        Ok(())
    }

    /// Makes the user of a temporary login if it is missing. That is never a superuser.
    pub async fn ensure_user(&self, namespace: &str, user: &str) -> Result<()> {
        ordinary_user(&self.warehouse_named(namespace)?.1, user).await.map(drop)
    }

    pub async fn temporary_password(
        &self,
        namespace: &str,
        user: &str,
        database: Option<String>,
        expires_at: UnixMillis,
    ) -> Result<String> {
        let (namespace, warehouse) = self.warehouse_named(namespace)?;
        let key = passwords_key(namespace, &*ordinary_user(&warehouse, user).await?);
        let password = id::secret(TEMPORARY_PASSWORD_LENGTH);
        let (hash, now) = (password_hash(&password, user), self.store.clock().now());
        let add = self.store.write(move |write| -> Result<(), StoreError> {
            let TemporaryPasswords(mut issued) = write.get(&key)?.unwrap_or_default();
            issued.retain(|it| now < it.expires_at);
            issued.push(TemporaryPassword { hash, expires_at, database });
            issued.drain(..issued.len().saturating_sub(TEMPORARY_PASSWORDS_MAX));
            write.put(&key, &TemporaryPasswords(issued))
        });
        stored(add.await).map(|()| password)
    }

    /// The caller has authenticated the user.
    pub async fn connect(self: &Arc<Self>, login: Login) -> Result<Session> {
        let namespace = self.existing_namespace(&login.namespace)?;
        let catalog = self.warehouses.open(namespace.id)?.catalog();
        let Some(user) = catalog.user_named(&login.user) else {
            fail!("28000", "user \"{}\" does not exist", login.user);
        };
        let Some(database) = catalog.database_named(&login.database) else {
            fail!("3D000", "database \"{}\" does not exist", login.database);
        };
        let mut settings = Settings::new(user.oid, database.oid);
        let own = user.settings.iter();
        for (name, value) in own.chain(login.settings.iter().map(|(name, value)| (name, value))) {
            settings.set(name, value)?;
        }
        self.activity.reserve_query_ids(&self.store).await?;
        Session::open(self, &namespace, user, database, settings)
    }
}

async fn ordinary_user(warehouse: &Warehouse, name: &str) -> Result<Arc<User>> {
    let mut failure = None;
    if warehouse.catalog().user_named(name).is_none() {
        check_user_name(name)?;
        let transaction = warehouse.connect(0, 0, 0).begin(false);
        let user = User { oid: warehouse.new_user_oid(), name: name.into(), ..User::default() };
        // Another login may make the same user meanwhile, which serves as well.
        failure = async {
            transaction.put(user)?;
            transaction.commit().await
        }
        .await
        .err();
    }
    match warehouse.catalog().user_named(name) {
        Some(user) if user.is_superuser => {
            fail!("42501", "temporary credentials cannot be issued for superuser \"{name}\"")
        }
        Some(user) => Ok(user.clone()),
        None => Err(failure.unwrap_or_else(|| Error::internal("a new user was dropped at once"))),
    }
}
