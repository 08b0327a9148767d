//! Who a caller is in a warehouse: the user that a secret names, or one named after the caller.

use lakeyard_base::{Caller, Principal, arn};
use lakeyard_protocol::Access;
use lakeyard_redshift::{Login, Namespace, Session};
use serde::Deserialize;

use crate::RedshiftApi;
use crate::error::{RedshiftApiError, Result, invalid};

/// The members with which a request of the Data API says where to connect, and as whom.
pub struct Target {
    pub cluster: Option<String>,
    pub workgroup: Option<String>,
    pub database: Option<String>,
    pub secret_arn: Option<String>,
    pub db_user: Option<String>,
}

/// The [`Target`] of any request that has those members.
macro_rules! target_of {
    ($request:expr) => {
        $crate::login::Target {
            cluster: $request.cluster_identifier.clone(),
            workgroup: $request.workgroup_name.clone(),
            database: $request.database.clone().into(),
            secret_arn: $request.secret_arn.clone(),
            db_user: $request.db_user.clone(),
        }
    };
}
pub(crate) use target_of;

/// A login that the caller has been found to have the right to.
#[derive(Clone)]
pub struct Allowed {
    pub namespace: String,
    pub workgroup: String,
    pub database: String,
    pub user: String,
    pub secret_arn: Option<String>,
    /// The secret's. It is checked on connecting, where AWS reports a wrong one.
    password: Option<String>,
}

#[derive(Deserialize)]
struct Secret {
    username: String,
    password: String,
}

/// The user behind temporary credentials. It is made on first use, with no privileges.
pub fn temporary_user(caller: &Caller) -> String {
    match &*caller.principal {
        Principal::User { name, .. } => format!("IAM:{name}"),
        Principal::Role(session) => format!("IAMR:{}", session.role_name),
        Principal::Root | Principal::Anonymous => "IAM:RootIdentity".into(),
    }
}

pub fn workgroup_arn(caller: &Caller, id: &str) -> String {
    arn::regional("redshift-serverless", &caller.region, format_args!("workgroup/{id}"))
}

impl RedshiftApi {
    /// The namespace of the workgroup with this name or ARN.
    pub(crate) fn workgroup(&self, caller: &Caller, name: &str) -> Result<Namespace> {
        let is_named = |namespace: &Namespace| {
            namespace.workgroup == name || workgroup_arn(caller, &namespace.workgroup_uuid) == name
        };
        let found = self.redshift.namespaces()?.into_iter().find(is_named);
        found.ok_or_else(|| {
            RedshiftApiError::NotFound("Serverless workgroup not found", name.into())
        })
    }

    /// An action on a workgroup, or on all if there is none of this name.
    pub(crate) fn on_workgroup(&self, action: &'static str, caller: &Caller, name: &str) -> Access {
        let id = self.workgroup(caller, name).map_or("*".into(), |found| found.workgroup_uuid);
        Access::new(action, workgroup_arn(caller, &id))
    }

    /// Checks the right to the secret, or to temporary credentials.
    pub(crate) fn allow(&self, caller: &Caller, target: Target) -> Result<Allowed> {
        let namespace = match (&target.cluster, &target.workgroup) {
            (None, Some(name)) => self.workgroup(caller, name)?,
            (Some(cluster), None) => {
                return invalid(format!(
                    "Cluster {cluster} doesn't exist in this region. lakeyard has no provisioned \
                     clusters: give a WorkgroupName."
                ));
            }
            _ => return invalid("Specify either ClusterIdentifier or WorkgroupName."),
        };
        let Some(database) = target.database else { return invalid("Database is required.") };
        if target.db_user.is_some() {
            return invalid("DbUser can't be used with a WorkgroupName.");
        }
        let via = caller.via("redshift-data.amazonaws.com");
        let (user, password) = match &target.secret_arn {
            Some(id) => match serde_json::from_str(&self.secrets.text(&via, id)?) {
                Ok(Secret { username, password }) => (username, Some(password)),
                Err(_) => {
                    return invalid("The secret must be JSON with a username and a password.");
                }
            },
            None => {
                let action = "redshift-serverless:GetCredentials";
                let access = self.on_workgroup(action, caller, &namespace.workgroup);
                self.authorizer.authorize(&via, &access)?;
                (temporary_user(caller), None)
            }
        };
        let Namespace { name: namespace, workgroup, .. } = namespace;
        Ok(Allowed {
            namespace,
            workgroup,
            database,
            user,
            secret_arn: target.secret_arn,
            password,
        })
    }

    pub(crate) async fn connect(&self, login: &Allowed) -> lakeyard_sql::Result<Session> {
        let Allowed { namespace, database, user, password, .. } = login.clone();
        match password {
            Some(password) => {
                self.redshift.check_password(&namespace, &user, &database, &password)?
            }
            None => self.redshift.ensure_user(&namespace, &user).await?,
        }
        // Doubles reach clients as numbers, so their text must keep every digit.
        let settings = [("application_name", "Redshift Data API"), ("extra_float_digits", "2")];
        let settings = settings.map(|(name, value)| (name.into(), value.into())).into();
        self.redshift.connect(Login { namespace, database, user, settings, remote: None }).await
    }
}
