//! Describing, listing and cancelling statements. Only their owner and root can find them.

use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_store::Snapshot;

use super::history::{Owner, Part, Statement, Status};
use super::wire;
use crate::RedshiftApi;
use crate::error::{RedshiftApiError, Result, invalid};

const OWNER_KEY: &str = "redshift-data:statement-owner-iam-userid";

impl RedshiftApi {
    /// A statement as it is now. If it has results, `snapshot` holds them.
    fn current(&self, snapshot: &Snapshot, id: &str) -> Result<Option<Statement>> {
        let stored = Statement::get(snapshot, id)?;
        let Some(stored) = stored else { return Ok(None) };
        if let Some(running) = self.active.statement(id) {
            return Ok(Some(running));
        } else if stored.status.is_final() {
            return Ok(Some(stored));
        }
        // It may have ended since the snapshot was taken.
        let has_ended =
            Statement::get(&self.store.snapshot(), id)?.is_none_or(|now| now.status.is_final());
        let mut statement = stored;
        if !has_ended {
            let cause = "The server stopped while the statement ran. What it had not committed was rolled back.";
            statement.end(Status::Failed, Some(cause.into()));
        }
        Ok(Some(statement))
    }

    /// The statement, and the place of its part if `id` ends in `:1`, `:2` and so on.
    pub(super) fn find(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        id: &str,
    ) -> Result<(Statement, Option<usize>)> {
        let missing = || RedshiftApiError::NotFound("Query does not exist", id.into());
        let (whole, number) =
            id.split_once(':').map_or((id, None), |(whole, number)| (whole, Some(number)));
        let is_visible = |statement: &Statement| {
            statement.owner.includes(caller)
                || (caller.is_root() && *statement.owner.region == *caller.region)
        };
        let statement = self.current(snapshot, whole)?.filter(is_visible).ok_or_else(missing)?;
        let place = |number: &str| {
            let at = number.parse::<usize>().ok()?.checked_sub(1)?;
            (statement.is_batch && at < statement.parts.len()).then_some(at)
        };
        let part = number.map(|number| place(number).ok_or_else(missing)).transpose()?;
        Ok((statement, part))
    }

    pub(super) fn on_statement(&self, action: &'static str, caller: &Caller, id: &str) -> Access {
        let found = self.find(&self.store.snapshot(), caller, id);
        let owner = found.map_or_else(|_| Owner::of(caller), |(statement, _)| statement.owner);
        Access::new(action, "*").with(OWNER_KEY, Some(owner.user_id))
    }

    pub(super) async fn wait_for(
        &self,
        caller: &Caller,
        id: &str,
        seconds: Option<i64>,
    ) -> Result<()> {
        if let Some(seconds) = seconds {
            let (statement, _) = self.find(&self.store.snapshot(), caller, id)?;
            let ended = self.active.wait(&statement.id);
            let _may_still_run =
                tokio::time::timeout(Duration::from_secs(seconds as u64), ended).await;
        }
        Ok(())
    }
}

impl Statement {
    fn format(&self) -> Option<String> {
        Some(if self.is_csv { "CSV" } else { "JSON" }.into())
    }

    fn wire_parameters(&self) -> Option<Vec<wire::SqlParameter>> {
        let all =
            self.parameters.iter().cloned().map(|(name, value)| wire::SqlParameter { name, value });
        Some(Vec::from_iter(all)).filter(|all| !all.is_empty())
    }

    fn part_to_wire(&self, at: usize) -> wire::SubStatementData {
        let Part { sql, status, error, duration_ns, query_id, rows, result } = &self.parts[at];
        let size = result.as_ref().map(|result| result.text_bytes).or(rows.map(|_| 0));
        wire::SubStatementData {
            id: format!("{}:{}", self.id, at + 1),
            duration: Some(duration_ns.unwrap_or(-1)),
            error: error.clone(),
            status: Some(status.name().into()),
            created_at: Some(self.created_at),
            updated_at: Some(self.updated_at),
            query_string: Some(sql.clone()),
            result_rows: Some(rows.map_or(-1, u64::cast_signed)),
            result_size: Some(size.map_or(-1, u64::cast_signed)),
            redshift_query_id: Some(query_id.map_or(0, Into::into)),
            has_result_set: Some(result.is_some()),
        }
    }
}

impl Operation<RedshiftApi> for wire::DescribeStatementRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![api.on_statement("redshift-data:DescribeStatement", caller, &self.id)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        api.wait_for(caller, &self.id, self.wait_time_seconds).await?;
        let (statement, part) = api.find(&api.store.snapshot(), caller, &self.id)?;
        let (status, error) = (Some(statement.status.name().into()), statement.error.clone());
        let is_whole_batch = statement.is_batch && part.is_none();
        let work = match part {
            Some(at) => statement.part_to_wire(at),
            None if is_whole_batch => wire::SubStatementData {
                duration: Some(statement.parts.iter().filter_map(|part| part.duration_ns).sum()),
                result_rows: Some(-1),
                result_size: Some(-1),
                redshift_query_id: Some(0),
                has_result_set: Some(statement.parts.iter().any(|part| part.result.is_some())),
                status,
                error,
                ..Default::default()
            },
            None => wire::SubStatementData { status, error, ..statement.part_to_wire(0) },
        };
        let parts = (0..statement.parts.len()).map(|at| statement.part_to_wire(at));
        let mode = if statement.commits_each { "AUTO_COMMIT" } else { "TRANSACTION" };
        Ok(wire::DescribeStatementResponse {
            id: self.id,
            duration: work.duration,
            error: work.error,
            status: work.status,
            has_result_set: work.has_result_set,
            query_string: work.query_string,
            result_rows: work.result_rows,
            result_size: work.result_size,
            redshift_query_id: work.redshift_query_id,
            sub_statements: is_whole_batch.then(|| parts.collect()),
            execution_mode: statement.is_batch.then(|| mode.into()),
            query_parameters: statement.wire_parameters(),
            result_format: statement.format(),
            created_at: Some(statement.created_at),
            updated_at: Some(statement.updated_at),
            redshift_pid: Some(statement.process_id.map_or(0, Into::into)),
            cluster_identifier: None,
            workgroup_name: Some(statement.workgroup),
            database: Some(statement.database),
            db_user: Some(statement.db_user),
            secret_arn: statement.secret_arn,
            session_id: statement.session_id,
        })
    }
}

impl Operation<RedshiftApi> for wire::CancelStatementRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![api.on_statement("redshift-data:CancelStatement", caller, &self.id)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let (statement, _) = api.find(&api.store.snapshot(), caller, &self.id)?;
        let was_running = api.active.stop(&statement.id).await;
        match api.find(&api.store.snapshot(), caller, &self.id)?.0.status {
            Status::Aborted if was_running => {
                Ok(wire::CancelStatementResponse { status: Some(true) })
            }
            status => invalid(format!(
                "Could not cancel a query that is already in {} state with ID: {}",
                status.name(),
                self.id
            )),
        }
    }
}

impl Operation<RedshiftApi> for wire::ListStatementsRequest {
    fn access(&self, _: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        let owner = Some(Owner::of(caller).user_id);
        Ok(vec![Access::new("redshift-data:ListStatements", "*").with(OWNER_KEY, owner)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let (snapshot, owner) = (api.store.snapshot(), Owner::of(caller));
        let ids = Statement::ids(&snapshot, &owner, paging::start(self.next_token.as_deref())?);
        let all = ids.filter_map(|id| id.and_then(|id| api.current(&snapshot, &id)).transpose());
        let status = self.status.as_deref().unwrap_or("FINISHED");
        let wanted = |statement: &Statement| {
            let name = statement.name.as_deref().unwrap_or_default();
            (status == "ALL" || status == statement.status.name())
                && name.starts_with(self.statement_name.as_deref().unwrap_or_default())
                && (self.role_level != Some(false) || statement.owner == owner)
                && self.database.as_ref().is_none_or(|database| *database == statement.database)
                && self.workgroup_name.as_ref().is_none_or(|name| *name == statement.workgroup)
                && self.cluster_identifier.is_none()
        };
        let size = self.max_results.filter(|size| *size > 0);
        let (page, next_token) =
            paging::take(all, size, wanted, |next| (next.created_at, next.id))?;
        let to_wire = |statement: Statement| {
            let mut texts = statement.parts.iter().map(|part| part.sql.clone());
            wire::StatementData {
                query_string: if statement.is_batch { None } else { texts.next() },
                query_strings: statement.is_batch.then(|| texts.collect()),
                status: Some(statement.status.name().into()),
                created_at: Some(statement.created_at),
                updated_at: Some(statement.updated_at),
                query_parameters: statement.wire_parameters(),
                is_batch_statement: Some(statement.is_batch),
                result_format: statement.format(),
                id: statement.id,
                secret_arn: statement.secret_arn,
                statement_name: statement.name,
                session_id: statement.session_id,
            }
        };
        Ok(wire::ListStatementsResponse {
            statements: page.into_iter().map(to_wire).collect(),
            next_token,
        })
    }
}
