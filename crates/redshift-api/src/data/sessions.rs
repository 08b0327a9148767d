//! Sessions that outlive a statement. Like any connection, they end when the server stops.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::{Caller, UnixMillis, id};
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_redshift::Session;
use lakeyard_store::Transaction;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::history::{KEPT_FOR, Owner};
use super::wire;
use crate::RedshiftApi;
use crate::error::{RedshiftApiError, Result, invalid};
use crate::login::Allowed;

/// The timer that closes an idle session, and later forgets it. Its subject is the session's id.
pub const CLOSE: &str = "redshift-data.session";
const OPEN_MAX: usize = 500;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Kept>>);

struct Kept {
    owner: Owner,
    login: Allowed,
    created_at: UnixMillis,
    updated_at: UnixMillis,
    keep_alive: Duration,
    state: State,
}

enum State {
    Available {
        session: Box<Session>,
        /// Closes it if it is terminated.
        _watch: AbortOnDropHandle<()>,
    },
    /// With the id of its statement.
    Busy(String),
    Closed,
}

impl Kept {
    fn closes_at(&self) -> UnixMillis {
        (self.updated_at + self.keep_alive).min(self.created_at + KEPT_FOR)
    }

    fn to_wire(&self, id: &str) -> wire::SessionData {
        let (status, statement) = match &self.state {
            State::Available { .. } => ("AVAILABLE", None),
            State::Busy(statement) => ("BUSY", Some(statement.clone())),
            State::Closed => ("CLOSED", None),
        };
        wire::SessionData {
            session_id: id.into(),
            status: status.into(),
            created_at: self.created_at,
            updated_at: Some(self.updated_at),
            database: Some(self.login.database.clone()),
            db_user: Some(self.login.user.clone()),
            cluster_identifier: None,
            workgroup_name: Some(self.login.workgroup.clone()),
            session_alive_seconds: Some(self.keep_alive.as_secs().cast_signed()),
            session_ttl: Some(self.closes_at()),
            current_statement_id: statement,
        }
    }
}

impl Sessions {
    /// A new session's id. It is busy with the statement, which connects it.
    pub(super) fn open(
        &self,
        owner: Owner,
        login: Allowed,
        statement: &str,
        keep_alive: Duration,
        now: UnixMillis,
    ) -> Result<String> {
        let mut all = self.0.lock();
        if all.values().filter(|kept| !matches!(kept.state, State::Closed)).count() >= OPEN_MAX {
            return Err(RedshiftApiError::TooManySessions(OPEN_MAX));
        }
        let (id, state) = (id::uuid(), State::Busy(statement.into()));
        all.insert(
            id.clone(),
            Kept { owner, login, created_at: now, updated_at: now, keep_alive, state },
        );
        Ok(id)
    }

    /// The workgroup and the owner of a session of the caller's.
    pub(super) fn find(&self, caller: &Caller, id: &str) -> Option<(String, Owner)> {
        let all = self.0.lock();
        let kept = all.get(id).filter(|kept| kept.owner.includes(caller))?;
        Some((kept.login.workgroup.clone(), kept.owner.clone()))
    }

    /// Makes a session busy with a statement.
    pub(super) fn take(
        &self,
        caller: &Caller,
        id: &str,
        statement: &str,
        keep_alive: Option<Duration>,
    ) -> Result<(Allowed, Session)> {
        let mut all = self.0.lock();
        let Some(kept) = all.get_mut(id).filter(|kept| kept.owner.includes(caller)) else {
            return invalid(format!("Session with Id: {id} is invalid."));
        };
        match std::mem::replace(&mut kept.state, State::Busy(statement.into())) {
            State::Available { session, .. } => {
                kept.keep_alive = keep_alive.unwrap_or(kept.keep_alive);
                Ok((kept.login.clone(), *session))
            }
            other => {
                let why = if matches!(other, State::Closed) {
                    "has expired"
                } else {
                    "is running a statement"
                };
                kept.state = other;
                invalid(format!("Session is not available: {id} {why}."))
            }
        }
    }
}

impl RedshiftApi {
    /// Ends the session's turn. Without a connection to keep, it is closed.
    pub(super) async fn release_session(self: &Arc<Self>, id: &str, session: Option<Session>) {
        let due = self.sessions.0.lock().get_mut(id).map(|kept| {
            kept.updated_at = self.store.clock().now();
            let session = session.filter(|_| kept.closes_at() > kept.updated_at);
            kept.state = session.map_or(State::Closed, |session| self.available(id, session));
            kept.closes_at()
        });
        if let Some(due) = due
            && let Err(error) = self.set_session_timer(id.into(), due).await
        {
            tracing::error!(%error, "cannot set a session's timer");
        }
    }

    /// No client waits on an idle session, so a task must hear of its termination and free its locks.
    fn available(self: &Arc<Self>, id: &str, session: Session) -> State {
        let (api, id, handle) = (Arc::downgrade(self), id.to_owned(), session.handle());
        let watch = tokio::spawn(async move {
            handle.terminated().await;
            if let Some(api) = api.upgrade()
                && let Some(kept) = api.sessions.0.lock().get_mut(&id)
                && matches!(kept.state, State::Available { .. })
            {
                kept.state = State::Closed;
            }
        });
        State::Available { session: session.into(), _watch: AbortOnDropHandle::new(watch) }
    }

    async fn set_session_timer(&self, id: String, due: UnixMillis) -> Result<()> {
        self.store
            .write(move |transaction: &mut Transaction| Ok(transaction.set_timer(CLOSE, &id, due)?))
            .await
    }

    pub(super) async fn expire_session(self: Arc<Self>, id: String) -> Result<()> {
        let now = self.store.clock().now();
        let forget_at = {
            let mut all = self.sessions.0.lock();
            // A session in use sets its timer again when its statement ends.
            let is_idle =
                |kept: &&mut Kept| !matches!(kept.state, State::Busy(_)) && kept.closes_at() <= now;
            let Some(kept) = all.get_mut(&id).filter(is_idle) else { return Ok(()) };
            kept.state = State::Closed;
            let forget_at = kept.created_at + KEPT_FOR;
            if forget_at <= now {
                all.remove(&id);
                return Ok(());
            }
            forget_at
        };
        self.set_session_timer(id, forget_at).await
    }
}

impl Operation<RedshiftApi> for wire::ListSessionsRequest {
    fn access(&self, _: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        let owner = Some(Owner::of(caller).user_id);
        let access = Access::new("redshift-data:ListSessions", "*");
        Ok(vec![access.with("redshift-data:session-owner-iam-userid", owner)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let (owner, start) =
            (Owner::of(caller), paging::start::<String>(self.next_token.as_deref())?);
        let is_mine = |kept: &Kept| match self.role_level {
            Some(false) => kept.owner == owner,
            _ => kept.owner.includes(caller),
        };
        let mut mine = Vec::from_iter(
            api.sessions
                .0
                .lock()
                .iter()
                .filter(|(_, kept)| is_mine(kept))
                .map(|(id, kept)| kept.to_wire(id)),
        );
        mine.sort_by(|one, other| one.session_id.cmp(&other.session_id));
        let passes = |filter: &Option<String>, value: Option<&String>| {
            filter.is_none() || filter.as_ref() == value
        };
        let wanted = |session: &wire::SessionData| {
            start.as_ref().is_none_or(|start| session.session_id >= *start)
                && (session.status != "CLOSED"
                    || self.status.is_some()
                    || self.session_id.is_some())
                && passes(&self.status, Some(&session.status))
                && passes(&self.session_id, Some(&session.session_id))
                && passes(&self.database, session.database.as_ref())
                && passes(&self.workgroup_name, session.workgroup_name.as_ref())
                && self.cluster_identifier.is_none()
        };
        let (mine, size) = (
            mine.into_iter().map(Ok::<_, RedshiftApiError>),
            self.max_results.filter(|size| *size > 0),
        );
        let (sessions, next_token) = paging::take(mine, size, wanted, |next| next.session_id)?;
        Ok(wire::ListSessionsResponse { sessions, next_token })
    }
}
