//! Redshift Serverless: each namespace with its one workgroup, and temporary passwords.

use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::Caller;
use lakeyard_base::arn::{self, ACCOUNT_ID};
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_redshift::Namespace;

use crate::RedshiftApi;
use crate::error::{RedshiftApiError, Result, invalid};
use crate::generated::redshift_serverless as wire;
use crate::login::{temporary_user, workgroup_arn};

const PASSWORD_SECONDS: std::ops::RangeInclusive<i64> = 900..=3600;
const ROLES_MAX: usize = 50;

fn namespace_arn(caller: &Caller, id: &str) -> String {
    arn::regional("redshift-serverless", &caller.region, format_args!("namespace/{id}"))
}

fn to_wire(caller: &Caller, namespace: Namespace) -> wire::Namespace {
    wire::Namespace {
        namespace_arn: Some(namespace_arn(caller, &namespace.uuid)),
        namespace_id: Some(namespace.uuid),
        namespace_name: Some(namespace.name),
        admin_username: Some(namespace.admin),
        db_name: Some(namespace.database),
        default_iam_role_arn: namespace.default_iam_role,
        iam_roles: Some(namespace.iam_roles),
        status: Some("AVAILABLE".into()),
        creation_date: Some(namespace.created_at),
    }
}

impl RedshiftApi {
    fn namespace(&self, name: &str) -> Result<Namespace> {
        let missing = || RedshiftApiError::NotFound("Namespace not found", name.into());
        self.redshift.namespace(name)?.ok_or_else(missing)
    }

    fn on_namespace(&self, action: &'static str, caller: &Caller, name: &str) -> Access {
        let id = self.namespace(name).map_or("*".into(), |found| found.uuid);
        Access::new(action, namespace_arn(caller, &id))
    }

    fn workgroup_to_wire(&self, caller: &Caller, namespace: Namespace) -> wire::Workgroup {
        let (address, port) = (Some(self.options.host.clone()), Some(self.options.port.into()));
        wire::Workgroup {
            workgroup_arn: Some(workgroup_arn(caller, &namespace.workgroup_uuid)),
            workgroup_id: Some(namespace.workgroup_uuid),
            workgroup_name: Some(namespace.workgroup),
            namespace_name: Some(namespace.name),
            status: Some("AVAILABLE".into()),
            endpoint: Some(wire::Endpoint { address, port }),
            creation_date: Some(namespace.created_at),
            port,
            ..Default::default()
        }
    }

    fn namespace_page(
        &self,
        size: Option<i64>,
        token: Option<String>,
    ) -> Result<(Vec<Namespace>, Option<String>)> {
        let start: String = paging::start(token.as_deref())?.unwrap_or_default();
        let all = self.redshift.namespaces()?.into_iter().map(Ok);
        paging::take(all, size, |namespace| namespace.name >= start, |next| next.name)
    }
}

impl Operation<RedshiftApi> for wire::GetWorkgroupRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![api.on_workgroup("redshift-serverless:GetWorkgroup", caller, &self.workgroup_name)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let workgroup = api.workgroup_to_wire(caller, api.workgroup(caller, &self.workgroup_name)?);
        Ok(wire::GetWorkgroupResponse { workgroup })
    }
}

impl Operation<RedshiftApi> for wire::ListWorkgroupsRequest {
    fn access(&self, _: &RedshiftApi, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("redshift-serverless:ListWorkgroups", "*")])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        if self.owner_account.is_some_and(|owner| owner != ACCOUNT_ID) {
            return Ok(wire::ListWorkgroupsResponse::default());
        }
        let (page, next_token) = api.namespace_page(self.max_results, self.next_token)?;
        let workgroups = page.into_iter().map(|one| api.workgroup_to_wire(caller, one)).collect();
        Ok(wire::ListWorkgroupsResponse { next_token, workgroups })
    }
}

impl Operation<RedshiftApi> for wire::GetNamespaceRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![api.on_namespace("redshift-serverless:GetNamespace", caller, &self.namespace_name)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let namespace = to_wire(caller, api.namespace(&self.namespace_name)?);
        Ok(wire::GetNamespaceResponse { namespace })
    }
}

impl Operation<RedshiftApi> for wire::ListNamespacesRequest {
    fn access(&self, _: &RedshiftApi, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("redshift-serverless:ListNamespaces", "*")])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let (page, next_token) = api.namespace_page(self.max_results, self.next_token)?;
        let namespaces = page.into_iter().map(|one| to_wire(caller, one)).collect();
        Ok(wire::ListNamespacesResponse { next_token, namespaces })
    }
}

impl Operation<RedshiftApi> for wire::UpdateNamespaceRequest {
    /// SQL may later use any role of the namespace, so the right to pass each is checked here.
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        let roles = self.iam_roles.as_deref().unwrap_or_default();
        if roles.len() > ROLES_MAX {
            return invalid(format!("A namespace has at most {ROLES_MAX} IAM roles."));
        }
        let action = "redshift-serverless:UpdateNamespace";
        let passes = roles.iter().map(|role| Access::pass_role(role, "redshift.amazonaws.com"));
        Ok([api.on_namespace(action, caller, &self.namespace_name)]
            .into_iter()
            .chain(passes)
            .collect())
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let known = api.namespace(&self.namespace_name)?;
        let Some(mut roles) = self.iam_roles else {
            return invalid(
                "Nothing to update: give iamRoles, and defaultIamRoleArn only with it.",
            );
        };
        roles.sort();
        roles.dedup();
        for role in roles.iter().filter(|role| !known.iam_roles.contains(role)) {
            if api.authorizer.role_arn(role)?.as_ref() != Some(role) {
                return invalid(format!("The IAM role {role} does not exist."));
            }
        }
        let default = match self.default_iam_role_arn {
            None => known.default_iam_role.filter(|role| roles.contains(role)),
            Some(role) if role.is_empty() => None,
            Some(role) if roles.contains(&role) => Some(role),
            Some(role) => {
                return invalid(format!("The default role {role} is not among iamRoles."));
            }
        };
        let namespace =
            to_wire(caller, api.redshift.set_iam_roles(&known.name, roles, default).await?);
        Ok(wire::UpdateNamespaceResponse { namespace })
    }
}

impl Operation<RedshiftApi> for wire::GetCredentialsRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        let Some(name) = &self.workgroup_name else { return invalid("workgroupName is required.") };
        Ok(vec![api.on_workgroup("redshift-serverless:GetCredentials", caller, name)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let namespace = api.workgroup(caller, &self.workgroup_name.unwrap_or_default())?;
        let seconds = self.duration_seconds.unwrap_or(*PASSWORD_SECONDS.start());
        if !PASSWORD_SECONDS.contains(&seconds) {
            return invalid("durationSeconds must be between 900 and 3600.");
        }
        let (user, end) =
            (temporary_user(caller), api.store.clock().now() + Duration::from_secs(seconds as u64));
        let password =
            api.redshift.temporary_password(&namespace.name, &user, self.db_name, end).await?;
        Ok(wire::GetCredentialsResponse {
            db_user: Some(user),
            db_password: Some(password),
            expiration: Some(end),
            next_refresh_time: Some(end),
        })
    }
}
