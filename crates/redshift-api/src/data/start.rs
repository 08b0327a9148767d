//! ExecuteStatement and BatchExecuteStatement.

use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::{Caller, id};
use lakeyard_protocol::{Access, FaultKind, Operation};
use lakeyard_redshift::mask_secrets;
use sha2::{Digest, Sha256};

use super::history::{Owner, Part, Statement, Status};
use super::running::Run;
use super::{parameters, wire};
use crate::RedshiftApi;
use crate::error::{Result, invalid};
use crate::login::target_of;

/// AWS's quota.
const SQL_BYTES_MAX: usize = 200 << 10;

/// A single statement's request is a batch's with one text.
type Request = wire::BatchExecuteStatementRequest;

impl RedshiftApi {
    fn to_execute(
        &self,
        action: &'static str,
        caller: &Caller,
        workgroup: Option<&str>,
        session: Option<&str>,
    ) -> Result<Vec<Access>> {
        let (of_session, owner) = session.and_then(|id| self.sessions.find(caller, id)).unzip();
        let access = self.on_workgroup(
            action,
            caller,
            of_session.as_deref().or(workgroup).unwrap_or_default(),
        );
        let owner = owner.unwrap_or_else(|| Owner::of(caller)).user_id;
        Ok(vec![access.with("redshift-data:session-owner-iam-userid", Some(owner))])
    }

    fn check(&self, request: &Request) -> Result<()> {
        let names_a_login = request.cluster_identifier.is_some()
            || request.workgroup_name.is_some()
            || request.database.is_some()
            || request.secret_arn.is_some()
            || request.db_user.is_some();
        if request.with_event == Some(true) {
            Err(FaultKind::UnsupportedOption.because("lakeyard does not support WithEvent.").into())
        } else if request.sqls.iter().any(|sql| sql.trim().is_empty()) {
            invalid("The SQL text is empty.")
        } else if self.options.aws_quotas
            && request.sqls.iter().any(|sql| sql.len() > SQL_BYTES_MAX)
        {
            invalid("Cannot process query string larger than 200kB")
        } else if request.session_id.is_some() && names_a_login {
            invalid(
                "A SessionId can't be used with a cluster, workgroup, database, user or secret.",
            )
        } else {
            Ok(())
        }
    }

    /// Returns the id of the statement, or of the one that this request repeats.
    async fn start(
        self: &Arc<Self>,
        caller: &Caller,
        mut request: Request,
        is_batch: bool,
    ) -> Result<String> {
        self.check(&request)?;
        let (token, owner, now) =
            (request.client_token.take(), Owner::of(caller), self.store.clock().now());
        let digest = hex::encode(Sha256::digest(format!("{is_batch} {request:?}")));
        if let Some(first) =
            Statement::repeated(&self.store.snapshot(), &owner, token.as_deref(), &digest, now)?
        {
            return Ok(first);
        }
        let given = request.parameters.take().into_iter().flatten();
        let mut parameters =
            Vec::from_iter(given.map(|parameter| (parameter.name, parameter.value)));
        let texts = parameters::bind(&request.sqls, &parameters)?;
        let parts = Vec::from_iter(request.sqls.iter().map(|sql| Part::new(mask_secrets(sql))));
        if parts.iter().zip(&request.sqls).any(|(part, sql)| part.sql != *sql) {
            parameters.iter_mut().for_each(|(_, value)| *value = "***".into());
        }

        let id = id::uuid();
        let keep_alive =
            request.session_keep_alive_seconds.map(|seconds| Duration::from_secs(seconds as u64));
        let (login, session, session_id) = match request.session_id.take() {
            Some(session_id) => {
                let (login, session) = self.sessions.take(caller, &session_id, &id, keep_alive)?;
                (login, Some(session), Some(session_id))
            }
            None => {
                let login = self.allow(caller, target_of!(request))?;
                let open = |span| self.sessions.open(owner.clone(), login.clone(), &id, span, now);
                let session_id = keep_alive.filter(|span| !span.is_zero()).map(open).transpose()?;
                (login, None, session_id)
            }
        };
        let statement = Statement {
            id: id.clone(),
            owner,
            token,
            digest,
            name: request.statement_name,
            workgroup: login.workgroup.clone(),
            database: login.database.clone(),
            db_user: login.user.clone(),
            secret_arn: login.secret_arn.clone(),
            session_id,
            parameters,
            is_batch,
            commits_each: request.execution_mode.as_deref() == Some("AUTO_COMMIT"),
            is_csv: request.result_format.as_deref() == Some("CSV"),
            created_at: now,
            updated_at: now,
            status: Status::Submitted,
            error: None,
            process_id: None,
            parts,
        };
        let admitted = async {
            let (progress, new) = (self.active.add(statement.clone())?, statement.clone());
            self.store
                .write(move |transaction| new.add(transaction))
                .await
                .map(|first| (progress, first))
        };
        match admitted.await {
            Ok((progress, None)) => {
                let run = Run { api: self.clone(), progress, statement, bodies: Vec::new() };
                tokio::spawn(run.follow(login, session, texts));
                Ok(id)
            }
            not_started => {
                self.active.remove(&id);
                if let Some(session_id) = &statement.session_id {
                    self.release_session(session_id, session).await;
                }
                not_started.map(|(_, first)| first.unwrap_or(id))
            }
        }
    }

    async fn execute(
        self: &Arc<Self>,
        caller: &Caller,
        mut request: Request,
        is_batch: bool,
    ) -> Result<wire::BatchExecuteStatementResponse> {
        let wait_seconds = request.wait_time_seconds.take();
        let id = self.start(caller, request, is_batch).await?;
        self.wait_for(caller, &id, wait_seconds).await?;
        let (statement, _) = self.find(&self.store.snapshot(), caller, &id)?;
        Ok(wire::BatchExecuteStatementResponse {
            id: Some(id),
            created_at: Some(statement.created_at),
            cluster_identifier: None,
            db_user: Some(statement.db_user),
            database: Some(statement.database),
            secret_arn: statement.secret_arn,
            workgroup_name: Some(statement.workgroup),
            session_id: statement.session_id,
            status: Some(statement.status.name().into()),
            redshift_pid: statement.process_id.map(Into::into),
            has_result_set: Some(statement.parts.iter().any(|part| part.result.is_some())),
        })
    }
}

impl Operation<RedshiftApi> for wire::BatchExecuteStatementRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        let (workgroup, session) = (self.workgroup_name.as_deref(), self.session_id.as_deref());
        api.to_execute("redshift-data:BatchExecuteStatement", caller, workgroup, session)
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        api.execute(caller, self, true).await
    }
}

impl Operation<RedshiftApi> for wire::ExecuteStatementRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        let (workgroup, session) = (self.workgroup_name.as_deref(), self.session_id.as_deref());
        api.to_execute("redshift-data:ExecuteStatement", caller, workgroup, session)
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let request = Request {
            sqls: vec![self.sql],
            cluster_identifier: self.cluster_identifier,
            secret_arn: self.secret_arn,
            db_user: self.db_user,
            database: self.database,
            with_event: self.with_event,
            statement_name: self.statement_name,
            parameters: self.parameters,
            workgroup_name: self.workgroup_name,
            client_token: self.client_token,
            result_format: self.result_format,
            session_keep_alive_seconds: self.session_keep_alive_seconds,
            session_id: self.session_id,
            execution_mode: None,
            wait_time_seconds: self.wait_time_seconds,
        };
        let started = api.execute(caller, request, false).await?;
        Ok(wire::ExecuteStatementResponse {
            id: started.id,
            created_at: started.created_at,
            cluster_identifier: started.cluster_identifier,
            db_user: started.db_user,
            database: started.database,
            secret_arn: started.secret_arn,
            workgroup_name: started.workgroup_name,
            session_id: started.session_id,
            status: started.status,
            redshift_pid: started.redshift_pid,
            has_result_set: started.has_result_set,
        })
    }
}
