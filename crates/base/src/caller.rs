//! Who a piece of work is done for. Every call between services carries one.

use std::net::IpAddr;
use std::sync::Arc;

use crate::UnixMillis;
use crate::arn::{self, ACCOUNT_ID};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Principal {
    /// An S3 request without a signature.
    Anonymous,
    Root,
    User {
        id: String,
        name: String,
        arn: String,
    },
    Role(RoleSession),
}

/// An assumed role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoleSession {
    pub role_id: String,
    pub role_name: String,
    pub role_arn: String,
    pub session_name: String,
    pub issued_at: UnixMillis,
    /// A policy document that narrows the role's permissions for this session.
    pub policy: Option<String>,
}

impl Principal {
    /// The ARN that STS reports.
    pub fn arn(&self) -> String {
        match self {
            Self::Anonymous => "anonymous".into(),
            Self::Root => arn::global("iam", "root"),
            Self::User { arn, .. } => arn.clone(),
            Self::Role(RoleSession { role_name, session_name, .. }) => {
                arn::global("sts", format_args!("assumed-role/{role_name}/{session_name}"))
            }
        }
    }

    /// The id that owns this principal's findings. It is never reused, as a name may be.
    pub fn owner_id(&self) -> &str {
        match self {
            Self::Anonymous => "anonymous",
            Self::Root => ACCOUNT_ID,
            Self::User { id, .. } => id,
            Self::Role(session) => &session.role_id,
        }
    }
}

/// How a request arrived, as far as policy conditions can ask.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub source_ip: Option<IpAddr>,
    pub secure_transport: bool,
    pub user_agent: Option<String>,
    pub referer: Option<String>,
    /// The name and port under which the client reached the server.
    pub host: Option<String>,
    /// The service that makes this call for the principal, such as `athena.amazonaws.com`.
    pub called_via: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub principal: Arc<Principal>,
    /// The region that the request was signed for.
    pub region: Arc<str>,
    pub origin: Origin,
}

impl Caller {
    /// A caller for work that no request is waiting on.
    pub fn new(principal: Principal, region: &str) -> Self {
        Self { principal: Arc::new(principal), region: region.into(), origin: Origin::default() }
    }

    pub fn is_root(&self) -> bool {
        *self.principal == Principal::Root
    }

    /// The same principal, as other services see it when `service` calls on its behalf.
    /// As on AWS, such a call is encrypted and does not come from the client's address.
    pub fn via(&self, service: &'static str) -> Self {
        let origin =
            Origin { secure_transport: true, called_via: Some(service), ..Origin::default() };
        Self { origin, ..self.clone() }
    }
}
