//! Follows a statement from its start to its final record.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use lakeyard_redshift::{Arguments, Outcome, Session, TransactionStatus};
use lakeyard_sql::Error;
use lakeyard_sql::redshift::Datum;
use lakeyard_store::{Body, StoreError, Transaction};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::history::{Statement, Status};
use super::parameters::Bound;
use crate::RedshiftApi;
use crate::error::{RedshiftApiError, Result};
use crate::login::Allowed;

const ACTIVE_MAX: usize = 500;

/// The statements that have not ended, by id. One on disk that is not final and not here was cut
/// short by a stop of the server.
#[derive(Default)]
pub struct Active(Mutex<HashMap<String, Arc<Progress>>>);

pub struct Progress {
    statement: Mutex<Statement>,
    stop: CancellationToken,
    ended: CancellationToken,
}

impl Active {
    pub(super) fn add(&self, statement: Statement) -> Result<Arc<Progress>> {
        let mut all = self.0.lock();
        if all.len() >= ACTIVE_MAX {
            return Err(RedshiftApiError::TooManyStatements(ACTIVE_MAX));
        }
        let (id, (stop, ended)) = (statement.id.clone(), Default::default());
        let progress = Arc::new(Progress { statement: statement.into(), stop, ended });
        all.insert(id, progress.clone());
        Ok(progress)
    }

    pub(super) fn remove(&self, id: &str) {
        self.0.lock().remove(id).inspect(|progress| progress.ended.cancel());
    }

    fn get(&self, id: &str) -> Option<Arc<Progress>> {
        self.0.lock().get(id).cloned()
    }

    pub(super) fn statement(&self, id: &str) -> Option<Statement> {
        self.get(id).map(|progress| progress.statement.lock().clone())
    }

    pub(super) async fn wait(&self, id: &str) {
        if let Some(progress) = self.get(id) {
            progress.ended.cancelled().await;
        }
    }

    /// Returns once it has ended, with whether it was running.
    pub(super) async fn stop(&self, id: &str) -> bool {
        let was_running = self.get(id).map(|progress| progress.stop.cancel()).is_some();
        self.wait(id).await;
        was_running
    }
}

pub struct Run {
    pub api: Arc<RedshiftApi>,
    pub progress: Arc<Progress>,
    pub statement: Statement,
    /// The parts' results, until a record counts them.
    pub bodies: Vec<Body>,
}

impl Run {
    pub async fn follow(mut self, login: Allowed, session: Option<Session>, texts: Vec<Bound>) {
        let api = self.api.clone();
        let connected = match session {
            Some(session) => Ok(session),
            None => api.connect(&login).await,
        };
        let (session, is_recorded) = match connected {
            Ok(mut session) => {
                let is_recorded = self.run_all(&mut session, texts).await;
                (Some(session), is_recorded)
            }
            Err(error) => {
                self.statement.end(Status::Failed, Some(format!("FATAL: {}", error.cause())));
                (None, false)
            }
        };
        // A client that sees the end may at once use the session again, or need its locks.
        if let Some(id) = &self.statement.session_id {
            api.release_session(id, session).await;
        } else {
            drop(session);
        }
        if !is_recorded && let Err(error) = api.store.write(self.record()).await {
            tracing::error!(%error, "cannot record the end of a statement");
        }
        api.active.remove(&self.statement.id);
    }

    /// Whether the final record was committed with the statement's changes.
    async fn run_all(&mut self, session: &mut Session, texts: Vec<Bound>) -> bool {
        (self.statement.status, self.statement.process_id) =
            (Status::Started, Some(session.process_id()));
        let (stop, count, mut failure) = (self.progress.stop.clone(), texts.len(), None);
        for (at, text) in texts.into_iter().enumerate() {
            self.statement.parts[at].status = Status::Started;
            *self.progress.statement.lock() = self.statement.clone();
            if count > 1 && !self.statement.commits_each {
                session.begin_implicit_block();
            }
            let (started, handle) = (Instant::now(), session.handle());
            // The session stops its own work, so that a commit is never cut in two.
            let cancel = async {
                stop.cancelled().await;
                loop {
                    handle.cancel();
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
            };
            let mut outcome = match stop.is_cancelled() {
                true => Err(Error::state("57014", "Query cancelled on user's request")),
                false => {
                    tokio::select! { outcome = self.run_part(session, at, text) => outcome, never = cancel => never }
                }
            };
            if outcome.is_ok() && self.statement.commits_each {
                outcome = session.sync().await;
            }
            let part = &mut self.statement.parts[at];
            part.duration_ns = Some(started.elapsed().as_nanos() as i64);
            part.query_id = Some(session.last_query_id());
            let Err(error) = outcome else {
                part.status = Status::Finished;
                continue;
            };
            session.fail();
            let status = if stop.is_cancelled() { Status::Aborted } else { Status::Failed };
            (part.status, part.error) = (status, Some(describe(&error)));
            let place = if self.statement.is_batch {
                format!("Query #{} failed with ", at + 1)
            } else {
                String::new()
            };
            failure.get_or_insert((status, place + &describe(&error)));
            if stop.is_cancelled() || !self.statement.commits_each {
                break;
            }
        }
        match failure {
            Some((status, error)) => {
                let _nothing_to_commit = session.sync().await;
                self.statement.end(status, Some(error));
                false
            }
            None => self.commit(session).await,
        }
    }

    async fn run_part(
        &mut self,
        session: &mut Session,
        at: usize,
        text: Bound,
    ) -> lakeyard_sql::Result<()> {
        let positional = text.values.iter().map(|value| Datum::untyped(Some(value))).collect();
        let (arguments, statements) =
            (Arguments { positional, variables: None }, session.parse(&text.sql)?);
        if statements.len() > 1 {
            session.begin_implicit_block();
        }
        let mut last_rows = None;
        for statement in statements {
            let tag = match session.execute(&statement, &arguments).await? {
                Outcome::Done(tag) => tag,
                Outcome::Rows(mut rows) => {
                    last_rows =
                        Some((self.api.store_rows(session, &mut rows).await?, rows.tag().count));
                    continue;
                }
            };
            self.statement.parts[at].rows = tag.count.or(Some(0));
        }
        if let Some(((stored, body), count)) = last_rows {
            let part = &mut self.statement.parts[at];
            (part.rows, part.result) = (count, Some(stored));
            self.bodies.push(body);
        }
        Ok(())
    }

    /// Whether the final record was part of the commit.
    async fn commit(&mut self, session: &mut Session) -> bool {
        if self.statement.session_id.is_none() && session.status() != TransactionStatus::Idle {
            let cause = "ERROR: the transaction was left open, and is rolled back. End it with COMMIT, \
                         or keep the session with SessionKeepAliveSeconds.";
            self.statement.end(Status::Failed, Some(cause.into()));
            return false;
        }
        self.statement.end(Status::Finished, None);
        if session.status() == TransactionStatus::Idle {
            let record = self.record();
            session.stage(|transaction| record(transaction).map_err(Error::internal));
        }
        if let Err(error) = session.sync().await {
            self.statement.end(Status::Failed, Some(describe(&error)));
        }
        let stored = Statement::get(&self.api.store.snapshot(), &self.statement.id);
        stored.is_ok_and(|stored| stored.is_some_and(|stored| stored.status.is_final()))
    }

    fn record(&self) -> impl FnOnce(&mut Transaction) -> Result<(), StoreError> + Send + use<> {
        let statement =
            Statement { updated_at: self.api.store.clock().now(), ..self.statement.clone() };
        let bodies = self.bodies.clone();
        move |transaction| {
            bodies.iter().try_for_each(|body| transaction.retain(body).map(drop))?;
            statement.put(transaction)
        }
    }
}

fn describe(error: &Error) -> String {
    let more = [("Detail", error.detail()), ("Hint", error.hint()), ("Where", error.context())];
    let more = more.into_iter().filter_map(|(label, text)| Some(format!("\n  {label}: {}", text?)));
    format!("ERROR: {}{}", error.cause(), String::from_iter(more))
}
