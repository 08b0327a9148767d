//! What the front door and the services ask of identity.

use std::sync::Arc;

use lakeyard_base::{Caller, Principal};

use crate::Fault;

pub struct Credentials {
    pub secret: Arc<str>,
    pub principal: Arc<Principal>,
}

/// One action on one resource, as a policy names them.
#[derive(Clone, Debug)]
pub struct Access {
    /// Such as `s3:GetObject`.
    pub action: &'static str,
    /// An ARN, or `*` for an action that has no resource.
    pub resource: String,
    /// The service's own condition keys, such as `s3:prefix`. A key that repeats has several values.
    pub context: Vec<(String, String)>,
}

impl Access {
    pub fn new(action: &'static str, resource: impl Into<String>) -> Self {
        Self { action, resource: resource.into(), context: Vec::new() }
    }

    /// Adds a condition key, if the request has a value for it.
    pub fn with(mut self, key: &str, value: Option<impl ToString>) -> Self {
        self.context.extend(value.map(|value| (key.into(), value.to_string())));
        self
    }

    /// What a caller needs in order to hand a role to a service such as `glue.amazonaws.com`.
    pub fn pass_role(role_arn: &str, service: &str) -> Self {
        Self::new("iam:PassRole", role_arn).with("iam:PassedToService", Some(service))
    }
}

pub trait Authorizer: Send + Sync {
    /// The secret and owner of an active key. A temporary key needs its own unexpired token,
    /// and any other key must come with none.
    fn credentials(&self, access_key_id: &str, token: Option<&str>) -> Result<Credentials, Fault>;

    /// Evaluates the caller's policies as they are now. A refusal is a `Denied` fault.
    fn authorize(&self, caller: &Caller, access: &Access) -> Result<(), Fault>;

    /// The full ARN, path included, of a role given by name or by ARN.
    fn role_arn(&self, role: &str) -> Result<Option<String>, Fault>;

    /// A session of the role for the caller, if STS would give them one.
    fn assume(
        &self,
        caller: &Caller,
        role_arn: &str,
        session_name: &str,
    ) -> Result<Principal, Fault>;

    /// A session of the role for a service such as `glue.amazonaws.com`, if the role trusts it.
    /// `source_arn` is the resource that the service acts for.
    fn assume_for_service(
        &self,
        service: &'static str,
        role_arn: &str,
        session_name: &str,
        source_arn: &str,
    ) -> Result<Principal, Fault>;
}
