//! The open sessions, their recent statements, and how one is stopped from outside.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use lakeyard_base::{UnixMillis, id};
use lakeyard_redshift_catalog::{Last, QueryInfo};
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result};
use lakeyard_store::{Key, Record, Store};
use lakeyard_warehouse::{Database, Oid, User, Warehouse};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::connection_log::ConnectionLog;
use crate::service::stored;
use crate::settings::Layers;
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Outcome, Redshift, Session, fail};

const HISTORY_MAX: usize = 10_000;
/// Redshift's limit for a workgroup.
const CONNECTIONS_MAX: usize = 2000;
const FIRST_PROCESS_ID: i32 = 1 << 30;
/// Query ids are reserved on disk in runs, so that a restart gives none twice.
const QUERY_ID_RUN: i64 = 100_000;

/// No query has had an id as high as this.
#[derive(Serialize, Deserialize)]
struct QueryIds(i64);

impl Record for QueryIds {
    const SPACE: &'static str = "redshift.query-ids";
}

pub(crate) struct Activity {
    sessions: Mutex<(i32, BTreeMap<i32, Arc<Shared>>)>,
    /// With the id of the namespace, oldest first.
    history: Mutex<VecDeque<(u64, QueryInfo)>>,
    pub connections: ConnectionLog,
    next_query_id: AtomicI64,
    reserved_query_ids: AtomicI64,
}

/// The part of a session that others reach.
pub(crate) struct Shared {
    pub service: Arc<Redshift>,
    pub warehouse: Warehouse,
    pub namespace: u64,
    pub namespace_name: String,
    pub process_id: i32,
    pub secret: i32,
    /// Who logged in, and where, as they were then.
    pub login: Arc<User>,
    pub database: Arc<Database>,
    pub started_at: UnixMillis,
    pub state: Mutex<State>,
    /// A commit is never stopped, since its outcome would be unknown.
    pub is_committing: AtomicBool,
    stop_asked: Notify,
    terminated: CancellationToken,
}

pub(crate) struct State {
    pub settings: Layers,
    pub last: Last,
    pub running: Option<QueryInfo>,
    /// Why the running statement must stop.
    pub stop: Option<Error>,
    /// `None` from a request's first statement to its end.
    pub idle_since: Option<Instant>,
    /// The running statement's, once it has met an external table.
    pub findings: Option<lakeyard_base::Findings>,
}

impl Activity {
    pub fn new(store: &Store) -> Result<Self> {
        let used = stored(store.snapshot().get(&Key::<QueryIds>::new()))?.map_or(1, |ids| ids.0);
        Ok(Self {
            sessions: Mutex::new((FIRST_PROCESS_ID, BTreeMap::new())),
            history: Mutex::default(),
            connections: ConnectionLog::default(),
            next_query_id: AtomicI64::new(used),
            reserved_query_ids: AtomicI64::new(used),
        })
    }

    /// Writes only when half of a run is used.
    pub async fn reserve_query_ids(&self, store: &Store) -> Result<()> {
        let next = self.next_query_id.load(Ordering::Relaxed);
        if next + QUERY_ID_RUN / 2 > self.reserved_query_ids.load(Ordering::Relaxed) {
            let end = next + QUERY_ID_RUN;
            stored(store.write(move |write| write.put(&Key::new(), &QueryIds(end))).await)?;
            self.reserved_query_ids.fetch_max(end, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Redshift's system tables hold it in an INTEGER.
    pub fn new_query_id(&self) -> i32 {
        (self.next_query_id.fetch_add(1, Ordering::Relaxed) % i64::from(i32::MAX)) as i32
    }

    pub fn leave(&self, process_id: i32) {
        self.sessions.lock().1.remove(&process_id);
    }

    pub fn sessions(&self, namespace: u64) -> Vec<Arc<Shared>> {
        let sessions = self.sessions.lock();
        sessions.1.values().filter(|session| session.namespace == namespace).cloned().collect()
    }

    pub fn session(&self, namespace: u64, process_id: i32) -> Option<Arc<Shared>> {
        let found = self.sessions.lock().1.get(&process_id).cloned();
        found.filter(|session| session.namespace == namespace)
    }

    pub fn remember(&self, namespace: u64, query: QueryInfo) {
        let mut history = self.history.lock();
        if history.len() == HISTORY_MAX {
            history.pop_front();
        }
        history.push_back((namespace, query));
    }

    /// Those that have ended, then those that run.
    pub fn queries(&self, namespace: u64) -> Vec<QueryInfo> {
        let own = |(of, query): &(u64, QueryInfo)| (*of == namespace).then(|| query.clone());
        let mut queries: Vec<_> = self.history.lock().iter().filter_map(own).collect();
        let sessions = self.sessions(namespace);
        queries.extend(sessions.iter().filter_map(|it| it.state.lock().running.clone()));
        queries
    }
}

impl Redshift {
    /// Lists a new session, if the limits on connections leave room for it.
    pub(crate) fn admit(
        self: &Arc<Self>,
        namespace: &crate::Namespace,
        user: &Arc<User>,
        database: &Arc<Database>,
        settings: Layers,
    ) -> Result<Arc<Shared>> {
        let warehouse = self.warehouses.open(namespace.id)?;
        let (last_id, sessions) = &mut *self.activity.sessions.lock();
        let is_full = |limit: Option<u32>, counts: &dyn Fn(&Shared) -> bool| {
            let open = sessions.values().filter(|it| it.namespace == namespace.id && counts(it));
            !user.is_superuser && limit.is_some_and(|limit| open.count() >= limit as usize)
        };
        if is_full(user.connection_limit, &|it| it.login.oid == user.oid) {
            fail!("53300", "too many connections for user \"{}\"", user.name);
        }
        if is_full(database.connection_limit, &|it| it.database.oid == database.oid) {
            fail!("53300", "too many connections for database \"{}\"", database.name);
        }
        if is_full(self.aws_quotas.then_some(CONNECTIONS_MAX as u32), &|_| true) {
            fail!("53300", "connection limit \"{CONNECTIONS_MAX}\" exceeded for non-superusers");
        }
        let process_id = loop {
            *last_id = last_id.checked_add(1).unwrap_or(FIRST_PROCESS_ID);
            if !sessions.contains_key(last_id) {
                break *last_id;
            }
        };
        let last =
            Last { query_id: -1, copy_id: -1, copy_count: 0, unload_id: -1, unload_count: 0 };
        let idle_since = Some(Instant::now());
        let shared = Arc::new(Shared {
            service: self.clone(),
            warehouse,
            namespace: namespace.id,
            namespace_name: namespace.name.clone(),
            process_id,
            secret: id::resource() as i32,
            login: user.clone(),
            database: database.clone(),
            started_at: self.store.clock().now(),
            state: Mutex::new(State {
                settings,
                last,
                running: None,
                stop: None,
                idle_since,
                findings: None,
            }),
            is_committing: AtomicBool::new(false),
            stop_asked: Notify::new(),
            terminated: CancellationToken::new(),
        });
        sessions.insert(process_id, shared.clone());
        Ok(shared)
    }

    /// The wire protocol's request to cancel, which needs the session's secret.
    pub fn cancel(&self, process_id: i32, secret: i32) {
        let session = self.activity.sessions.lock().1.get(&process_id).cloned();
        if let Some(session) = session.filter(|session| session.secret == secret) {
            session.cancel(None);
        }
    }
}

impl Shared {
    /// Has no effect on an idle session.
    pub fn cancel(&self, message: Option<&str>) {
        let mut state = self.state.lock();
        if state.idle_since.is_none() {
            let id = state.running.as_ref().map_or(0, |query| query.id);
            let cause = match message {
                Some(message) => format!("Query ({id}) cancelled on user's request: {message}"),
                None => format!("Query ({id}) cancelled on user's request"),
            };
            state.stop = Some(Error::state("57014", cause));
            self.stop_asked.notify_waiters();
        }
    }

    /// The client's request is over, and with it any wish to cancel.
    pub fn rest(&self) {
        let mut state = self.state.lock();
        (state.stop, state.idle_since) = (None, Some(Instant::now()));
    }

    pub fn terminate(&self) {
        self.terminated.cancel();
        self.stop_asked.notify_waiters();
    }

    pub fn check_stopped(&self, deadline: Option<Instant>) -> Result<()> {
        if self.terminated.is_cancelled() {
            fail!("57P01", "terminating connection due to administrator command");
        }
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            fail!("57014", "canceling statement due to statement timeout");
        }
        self.state.lock().stop.clone().map_or(Ok(()), Err)
    }

    async fn stopped(&self, deadline: Option<Instant>) -> Error {
        loop {
            let asked = self.stop_asked.notified();
            if let Err(error) = self.check_stopped(deadline) {
                return error;
            }
            match deadline {
                Some(deadline) => _ = tokio::time::timeout_at(deadline, asked).await,
                None => asked.await,
            }
        }
    }

    /// Drops the work when it is cancelled or late, except in the middle of a commit.
    pub async fn unless_stopped<T>(
        &self,
        deadline: Option<Instant>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.check_stopped(deadline)?;
        let (mut work, mut stopped) =
            (std::pin::pin!(work), std::pin::pin!(self.stopped(deadline)));
        std::future::poll_fn(|context| match work.as_mut().poll(context) {
            std::task::Poll::Pending if !self.is_committing.load(Ordering::Relaxed) => {
                stopped.as_mut().poll(context).map(Err)
            }
            polled => polled,
        })
        .await
    }

    /// Whether its statements resolve names in this database, or it is connected there.
    pub fn uses(&self, database: Oid) -> bool {
        self.database.oid == database || self.state.lock().settings.current.database == database
    }
}

/// Reaches a session while it is busy.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

impl Handle {
    pub fn cancel(&self) {
        self.0.cancel(None);
    }

    /// Resolves when the session must end: it was terminated, or idle for its user's timeout.
    pub async fn terminated(&self) {
        let Some(seconds) = self.0.login.session_timeout_seconds else {
            return self.0.terminated.cancelled().await;
        };
        loop {
            let idle_since = self.0.state.lock().idle_since.unwrap_or_else(Instant::now);
            let end = idle_since + Duration::from_secs(seconds.into());
            let ended = tokio::time::timeout_at(end, self.0.terminated.cancelled());
            if end <= Instant::now() || ended.await.is_ok() {
                return;
            }
        }
    }
}

struct Cancel {
    process_id: i32,
    message: Option<String>,
}

pub(crate) fn parse_cancel(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("CANCEL")?;
    let process_id = cursor.integer()?;
    let message = (!cursor.at_end()).then(|| cursor.string()).transpose()?;
    Ok(Box::new(Cancel { process_id, message }))
}

#[async_trait]
impl Command for Cancel {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let scope = session.scope();
        let activity = &scope.service().activity;
        let Some(other) = activity.session(scope.shared.namespace, self.process_id) else {
            fail!("42704", "Session {} does not exist", self.process_id);
        };
        if other.login.oid != scope.user.oid {
            scope.require_superuser("cancel another user's query")?;
        }
        other.cancel(self.message.as_deref());
        Ok(Outcome::done("CANCEL"))
    }
}
