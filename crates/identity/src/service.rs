//! The handle to identity, and its answers to the front door and the other services.

use std::sync::Arc;

use lakeyard_base::{Caller, Clock, Principal, UnixMillis};
use lakeyard_protocol::{Access, Api, Authorizer, Credentials, Fault, FaultKind, Service};
use lakeyard_store::{Store, Timers};

use crate::error::{IdentityError, Result};
use crate::generated::{iam, sts};
use crate::grants::GrantCache;
use crate::records::{AccessKey, Entity, Role};
use crate::sessions::{self, Session};
use crate::trust::assume_role;

pub struct RootKeys {
    pub access_key_id: String,
    pub secret_access_key: String,
}

pub struct Identity {
    pub(crate) store: Store,
    pub(crate) grants: GrantCache,
    root_key_id: String,
    root: Credentials,
}

impl Service for Identity {
    type Error = IdentityError;
}

impl Identity {
    pub fn new(store: Store, keys: RootKeys, timers: &mut Timers) -> Arc<Self> {
        sessions::forget_old_sessions(&store, timers);
        let root = credentials(keys.secret_access_key, Principal::Root);
        Arc::new(Self { store, grants: GrantCache::new(), root_key_id: keys.access_key_id, root })
    }

    /// IAM and STS.
    pub fn apis(self: &Arc<Self>) -> Vec<Api> {
        vec![iam::api(self), sts::api(self)]
    }

    pub(crate) fn now(&self) -> UnixMillis {
        self.store.clock().now()
    }

    fn lasting_key(&self, access_key_id: &str) -> Result<Option<Credentials>> {
        if access_key_id == self.root_key_id {
            let Credentials { secret, principal } = &self.root;
            return Ok(Some(Credentials { secret: secret.clone(), principal: principal.clone() }));
        }
        let key = self.store.snapshot().get(&AccessKey::key(access_key_id))?;
        Ok(key.filter(|key| key.is_active).map(|key| {
            let user = Principal::User { id: key.user_id, name: key.user_name, arn: key.user_arn };
            credentials(key.secret, user)
        }))
    }

    fn temporary_key(&self, access_key_id: &str, token: &str) -> Result<Option<Credentials>> {
        let snapshot = self.store.snapshot();
        let session = snapshot.get(&Session::key(access_key_id))?;
        let Some(session) = session.filter(|session| session.has_token(token)) else {
            let message = "The security token included in the request is invalid.";
            return Err(FaultKind::BadToken.because(message).into());
        };
        if session.expires_at <= Clock::real_now() {
            let message = "The security token included in the request is expired.";
            return Err(FaultKind::ExpiredToken.because(message).into());
        }
        let principal = Principal::Role(session.role);
        let role_exists = self.grants.of(&snapshot, &principal)?.exists;
        Ok(role_exists.then(|| credentials(session.secret, principal)))
    }
}

fn credentials(secret: String, principal: Principal) -> Credentials {
    Credentials { secret: secret.into(), principal: Arc::new(principal) }
}

impl Authorizer for Identity {
    fn credentials(&self, access_key_id: &str, token: Option<&str>) -> Result<Credentials, Fault> {
        let found = match token {
            Some(token) => self.temporary_key(access_key_id, token)?,
            None => self.lasting_key(access_key_id)?,
        };
        found.ok_or_else(|| {
            let message = "The AWS Access Key Id you provided does not exist in our records.";
            FaultKind::UnknownKey.because(message)
        })
    }

    fn authorize(&self, caller: &Caller, access: &Access) -> Result<(), Fault> {
        match *caller.principal {
            Principal::Root => Ok(()),
            Principal::Anonymous => Err(FaultKind::Denied.because("Access Denied")),
            Principal::User { .. } | Principal::Role(_) => Ok(self.enforce(caller, access)?),
        }
    }

    fn role_arn(&self, role: &str) -> Result<Option<String>, Fault> {
        let find = if role.starts_with("arn:") {
            Entity::<Role>::find_by_arn
        } else {
            Entity::<Role>::find
        };
        Ok(find(&self.store.snapshot(), role)?.map(|role| role.arn))
    }

    fn assume(
        &self,
        caller: &Caller,
        role_arn: &str,
        session_name: &str,
    ) -> Result<Principal, Fault> {
        let role = self.role_for_caller(caller, assume_role(role_arn, session_name))?;
        Ok(Principal::Role(self.role_session(role, session_name.into())))
    }

    fn assume_for_service(
        &self,
        service: &'static str,
        role_arn: &str,
        session_name: &str,
        source_arn: &str,
    ) -> Result<Principal, Fault> {
        let role =
            self.role_for_service(service, source_arn, assume_role(role_arn, session_name))?;
        Ok(Principal::Role(self.role_session(role, session_name.into())))
    }
}
