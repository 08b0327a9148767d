//! One connection's state, and the path that each of its statements takes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lakeyard_base::UnixMillis;
use lakeyard_redshift_catalog::QueryInfo;
use lakeyard_sql::redshift::{self, Case};
use lakeyard_sql::{Error, Facts, Result, Type};
use lakeyard_warehouse::{Connection, Database, Oid, User, Warehouse};
use tokio::time::Instant;

use crate::activity::{Handle, Shared};
use crate::cursors::OpenCursor;
use crate::outcome::{Description, Notice, Outcome, Rows};
use crate::prepared::Prepared;
use crate::procedures::Nest;
use crate::scope::Scope;
use crate::settings::{Layers, Settings};
use crate::statement::{Arguments, Effect, Statement};
use crate::transaction::{Block, Work};
use crate::{Namespace, Redshift, fail};

/// Past this, a statement's further notices are dropped.
const NOTICE_BYTES_MAX: usize = 16 << 20;
/// As much as the history keeps of an error.
const ERROR_BYTES_MAX: usize = 512;

/// Dropping it rolls back, frees its locks and drops its temporary tables.
pub struct Session {
    pub(crate) shared: Arc<Shared>,
    pub(crate) warehouse: Warehouse,
    pub(crate) connection: Connection,
    pub(crate) block: Block,
    /// The open transaction, which begins when a statement first needs it.
    pub(crate) work: Option<Work>,
    pub(crate) cursors: HashMap<String, OpenCursor>,
    pub(crate) prepared: HashMap<String, Prepared>,
    pub(crate) current: Current,
    notices: Vec<Notice>,
    notice_bytes: usize,
    /// The settings that the client was last told of.
    reported: Option<Arc<Settings>>,
}

/// What holds for one statement.
#[derive(Default)]
pub(crate) struct Current {
    query_id: i32,
    started_at: UnixMillis,
    deadline: Option<Instant>,
    /// Whose rights count, if not the session user's: a procedure's caller, or an object's owner.
    acting_as: Option<Oid>,
    /// How many procedures lie around the statement that runs.
    pub nesting: usize,
    pub procedures: Nest,
}

impl Session {
    pub(crate) fn open(
        service: &Arc<Redshift>,
        namespace: &Namespace,
        user: &Arc<User>,
        database: &Arc<Database>,
        settings: Settings,
    ) -> Result<Self> {
        let shared = service.admit(namespace, user, database, Layers::new(settings))?;
        let warehouse = shared.warehouse.clone();
        Ok(Self {
            connection: warehouse.connect(shared.process_id, user.oid, database.oid),
            current: Current { started_at: shared.started_at, ..Current::default() },
            shared,
            warehouse,
            block: Block::None,
            work: None,
            cursors: HashMap::new(),
            prepared: HashMap::new(),
            notices: Vec::new(),
            notice_bytes: 0,
            reported: None,
        })
    }

    pub fn process_id(&self) -> i32 {
        self.shared.process_id
    }

    pub fn secret(&self) -> i32 {
        self.shared.secret
    }

    pub fn handle(&self) -> Handle {
        Handle(self.shared.clone())
    }

    /// Has no effect, except that an error fails an open transaction.
    pub fn parse(&mut self, text: &str) -> Result<Vec<Statement>> {
        let parsed = self.parse_nested(text);
        self.settle(parsed)
    }

    /// Has no effect, except that an error fails an open transaction.
    pub async fn describe(
        &mut self,
        statement: &Statement,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        let (command, mut declared) = (&statement.0.command, declared.to_vec());
        declared.resize(declared.len().max(statement.0.parameter_count), None);
        let described = match self.check_not_failed(command.effect()) {
            Ok(()) => command.describe(self, &declared).await,
            Err(error) => Err(error),
        };
        self.settle(described)
    }

    /// Outside a block, its changes wait for [`Self::sync`].
    pub async fn execute(
        &mut self,
        statement: &Statement,
        arguments: &Arguments,
    ) -> Result<Outcome> {
        self.start(statement);
        let (shared, deadline) = (self.shared.clone(), self.current.deadline);
        let outcome = shared.unless_stopped(deadline, self.run(statement, arguments)).await;
        self.current.acting_as = None;
        self.current.nesting = 0;
        if let Ok(Outcome::Done(tag)) = &outcome {
            self.count_rows(tag.count.unwrap_or(0));
            self.finish(None);
        }
        self.settle(outcome)
    }

    /// The next rows of a statement's outcome, never an empty batch.
    pub async fn fetch(&mut self, rows: &mut Rows, rows_max: usize) -> Result<Option<RecordBatch>> {
        let deadline = {
            // A suspended portal has no statement running, but can be cancelled while it is read.
            let mut state = self.shared.state.lock();
            state.idle_since = None;
            self.current.deadline.filter(|_| state.running.is_some())
        };
        let batch = self.shared.unless_stopped(deadline, rows.next(rows_max)).await;
        self.count_rows(rows.given());
        if let Ok(None) = batch {
            self.finish(None);
        }
        self.settle(batch)
    }

    /// Commits what has run outside a block.
    pub async fn sync(&mut self) -> Result<()> {
        self.finish(None);
        self.shared.rest();
        if matches!(self.block, Block::None | Block::Implicit) {
            self.block = Block::None;
            self.commit_and_continue().await?;
        }
        Ok(())
    }

    /// Aborts the transaction, as an error in a statement does.
    pub fn fail(&mut self) {
        self.abort(&Error::state("57014", "the statement was stopped"));
    }

    fn settle<T>(&mut self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.abort(error))
    }

    fn abort(&mut self, error: &Error) {
        self.finish(Some(error));
        self.shared.rest();
        // A procedure that was stopped in midstream had no chance to.
        self.end_own_block();
        let Current { query_id, started_at, .. } = self.current;
        self.current = Current { query_id, started_at, ..Current::default() };
        self.rollback_and_continue();
        self.block = if self.in_block() { Block::Failed } else { Block::None };
    }

    fn check_not_failed(&self, effect: Effect) -> Result<()> {
        if self.block == Block::Failed && effect != Effect::Ends {
            fail!(
                "25P02",
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    async fn run(&mut self, statement: &Statement, arguments: &Arguments) -> Result<Outcome> {
        // A long run of statements that never wait would otherwise keep the thread.
        tokio::task::coop::consume_budget().await;
        let service = self.service();
        service.activity.reserve_query_ids(&service.store).await?;
        let (command, effect) = (&statement.0.command, statement.0.command.effect());
        self.check_not_failed(effect)?;
        self.enter(effect)?;
        let outcome = command.run(self, arguments).await?;
        if let Effect::Alone(_) = effect {
            self.commit_and_continue().await?;
        } else if let Some(work) = &mut self.work {
            work.has_run = true;
        }
        Ok(outcome)
    }

    /// Puts the statement on the list of those that run.
    fn start(&mut self, statement: &Statement) {
        self.finish(None);
        let transaction = self.transaction();
        let (shared, settings) = (&self.shared, self.settings());
        self.current = Current {
            query_id: shared.service.activity.new_query_id(),
            started_at: shared.service.store.clock().now(),
            deadline: settings.statement_timeout.map(|timeout| Instant::now() + timeout),
            ..Current::default()
        };
        let catalog = transaction.catalog();
        let user = catalog.user(settings.user).unwrap_or(&shared.login);
        let running = QueryInfo {
            id: self.current.query_id.into(),
            pid: shared.process_id,
            xid: transaction.id() as i64,
            user_id: user.oid,
            user: user.name.clone(),
            database: shared.database.name.clone(),
            label: settings.text("query_group").into(),
            kind: statement.0.kind,
            text: statement.0.logged.clone(),
            started_at: self.current.started_at,
            ended_at: None,
            error: None,
            is_canceled: false,
            rows: 0,
            target: None,
        };
        let mut state = shared.state.lock();
        (state.running, state.idle_since) = (Some(running), None);
    }

    fn count_rows(&self, rows: u64) {
        if let Some(running) = &mut self.shared.state.lock().running {
            running.rows = rows as i64;
        }
    }

    /// Moves the statement that runs, if any, to the history.
    fn finish(&self, error: Option<&Error>) {
        let mut state = self.shared.state.lock();
        let findings = state.findings.take();
        let Some(mut query) = state.running.take() else { return };
        drop(state);
        self.keep_findings(findings);
        let service = self.service();
        query.ended_at = Some(service.store.clock().now());
        let cause = error.map(Error::cause);
        query.error = cause.map(|it| it[..it.floor_char_boundary(ERROR_BYTES_MAX)].to_owned());
        query.is_canceled = error.is_some_and(|error| error.sqlstate().starts_with("57"));
        service.activity.remember(self.shared.namespace, query);
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.notice_bytes = 0;
        std::mem::take(&mut self.notices)
    }

    /// The settings that clients track: all of them at first, then those that have changed.
    pub fn take_reported(&mut self) -> Vec<(&'static str, String)> {
        let now = self.settings();
        let before = self.reported.replace(now.clone());
        if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, &now)) {
            return Vec::new();
        }
        let catalog = self.warehouse.catalog();
        let told = before.map_or_else(Vec::new, |before| before.reported(&catalog));
        now.reported(&catalog).into_iter().filter(|setting| !told.contains(setting)).collect()
    }

    pub fn setting(&self, name: &str) -> Option<String> {
        self.settings().show(name, &self.warehouse.catalog()).ok()
    }

    /// The id of the statement that runs, or ran last.
    pub fn last_query_id(&self) -> i32 {
        self.current.query_id
    }

    /// What decides how values are read and written.
    pub fn facts(&self) -> Facts {
        let now = self.service().store.clock().now().0 * 1000;
        Facts { statement_start: now, transaction_start: now, ..self.settings().facts.clone() }
    }

    pub fn planning(&mut self) -> redshift::Session {
        let scope = self.scope();
        scope.planning(&scope.system())
    }

    pub(crate) fn service(&self) -> &Arc<Redshift> {
        &self.shared.service
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.shared.state.lock().settings.current.clone()
    }

    pub(crate) fn case(&self) -> Case {
        self.settings().case
    }

    pub(crate) fn scope(&mut self) -> Scope {
        let (settings, started_at) = (self.settings(), self.current.started_at);
        let transaction = self.transaction();
        let catalog = transaction.catalog();
        let oid = self.current.acting_as.unwrap_or(settings.user);
        // A user who was dropped meanwhile is refused by `enter`.
        let nobody = || Arc::new(User { oid, ..User::default() });
        Scope {
            user: catalog.user(oid).cloned().unwrap_or_else(nobody),
            database: settings.database,
            catalog,
            settings,
            shared: self.shared.clone(),
            transaction,
            started_at,
            // Between statements, the last one's deadline counts for nothing.
            deadline: self.current.deadline.filter(|_| self.shared.state.lock().running.is_some()),
        }
    }

    pub(crate) fn notice(&mut self, severity: &'static str, message: impl Into<String>) {
        let sqlstate = if severity == "WARNING" { "01000" } else { "00000" };
        if self.notice_bytes < NOTICE_BYTES_MAX && self.settings().shows_notices(severity) {
            let message = message.into();
            self.notice_bytes += size_of::<Notice>() + message.capacity();
            self.notices.push(Notice { severity, sqlstate, message });
        }
    }

    pub(crate) fn query_id(&self) -> i32 {
        self.current.query_id
    }

    pub(crate) fn check_stopped(&self) -> Result<()> {
        self.shared.check_stopped(self.current.deadline)
    }

    pub(crate) fn parse_nested(&self, text: &str) -> Result<Vec<Statement>> {
        Statement::parse_all(text, self.case())
    }

    /// Runs a statement of a procedure. An error is the caller's to handle.
    pub(crate) async fn run_nested(
        &mut self,
        statement: &Statement,
        arguments: &Arguments,
    ) -> Result<Outcome> {
        self.check_stopped()?;
        self.current.nesting += 1;
        let outcome = self.run(statement, arguments).await;
        self.current.nesting -= 1;
        outcome
    }

    /// Gives the user before, for the caller to put back.
    pub(crate) fn act_as(&mut self, user: Oid) -> Oid {
        self.current.acting_as.replace(user).unwrap_or_else(|| self.settings().user)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.fail();
        self.connection.close();
        self.service().activity.leave(self.shared.process_id);
    }
}
