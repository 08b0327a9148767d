//! Statements on disk. Their text is kept with its secrets masked.

use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::{Caller, Principal, UnixMillis};
use lakeyard_store::{Content, Key, Record, Snapshot, StoreError, Transaction};
use serde::{Deserialize, Serialize};

use super::columns::Column;
use crate::RedshiftApi;
use crate::error::{Result, invalid};

/// The timer that removes a statement. Its subject is the statement's id.
pub const EXPIRE: &str = "redshift-data.expire";
pub const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const TOKEN_KEPT_FOR: Duration = Duration::from_secs(8 * 3600);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Submitted,
    Started,
    Finished,
    Failed,
    Aborted,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Submitted => "SUBMITTED",
            Self::Started => "STARTED",
            Self::Finished => "FINISHED",
            Self::Failed => "FAILED",
            Self::Aborted => "ABORTED",
        }
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Submitted | Self::Started)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub region: String,
    /// The same for all sessions of a role.
    pub id: String,
    /// As in the condition key `aws:userid`.
    pub user_id: String,
}

impl Owner {
    pub fn of(caller: &Caller) -> Self {
        let id = caller.principal.owner_id().to_owned();
        let user_id = match &*caller.principal {
            Principal::Role(session) => format!("{id}:{}", session.session_name),
            _ => id.clone(),
        };
        Self { region: caller.region.to_string(), id, user_id }
    }

    pub fn includes(&self, caller: &Caller) -> bool {
        *self.region == *caller.region && self.id == caller.principal.owner_id()
    }
}

/// Keyed by id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Statement {
    pub id: String,
    pub owner: Owner,
    pub token: Option<String>,
    /// Of the request, to tell a repeated one from another with the same token.
    pub digest: String,
    pub name: Option<String>,
    pub workgroup: String,
    pub database: String,
    pub db_user: String,
    pub secret_arn: Option<String>,
    pub session_id: Option<String>,
    pub parameters: Vec<(String, String)>,
    pub is_batch: bool,
    pub commits_each: bool,
    pub is_csv: bool,
    pub created_at: UnixMillis,
    pub updated_at: UnixMillis,
    pub status: Status,
    pub error: Option<String>,
    pub process_id: Option<i32>,
    /// One, unless it is a batch.
    pub parts: Vec<Part>,
}

impl Record for Statement {
    const SPACE: &'static str = "redshift-data.statement";
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub sql: String,
    pub status: Status,
    pub error: Option<String>,
    pub duration_ns: Option<i64>,
    pub query_id: Option<i32>,
    /// Returned or affected.
    pub rows: Option<u64>,
    pub result: Option<StoredRows>,
}

impl Part {
    pub fn new(sql: String) -> Self {
        let status = Status::Submitted;
        Self {
            sql,
            status,
            error: None,
            duration_ns: None,
            query_id: None,
            rows: None,
            result: None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredRows {
    pub columns: Vec<Column>,
    pub content: Content,
    /// Where each page ends in the content.
    pub page_ends: Vec<u64>,
    pub text_bytes: u64,
}

/// A statement's id, keyed by region, owner and its time, newest first.
#[derive(Serialize, Deserialize)]
struct Listed(String);

impl Record for Listed {
    const SPACE: &'static str = "redshift-data.listed";
}

/// A statement's id, keyed by region, owner and ClientToken.
#[derive(Serialize, Deserialize)]
struct Tokened(String);

impl Record for Tokened {
    const SPACE: &'static str = "redshift-data.token";
}

fn of_owner<R: Record>(owner: &Owner) -> Key<R> {
    Key::new().text(&owner.region).text(&owner.id)
}

fn listed(owner: &Owner, (created_at, id): (UnixMillis, &str)) -> Key<Listed> {
    of_owner(owner).number(!created_at.0.cast_unsigned()).tail(id)
}

impl Statement {
    pub fn get(snapshot: &Snapshot, id: &str) -> Result<Option<Self>, StoreError> {
        snapshot.get(&Key::new().text(id))
    }

    /// The ids of an owner's statements, newest first, from a statement's time and id on.
    pub fn ids<'a>(
        snapshot: &'a Snapshot,
        owner: &Owner,
        start: Option<(UnixMillis, String)>,
    ) -> impl Iterator<Item = Result<String>> + use<'a> {
        let start = start.map_or_else(|| of_owner(owner), |(at, id)| listed(owner, (at, &id)));
        snapshot.entries(&of_owner(owner), &start).map(|entry| Ok(entry?.record()?.0))
    }

    /// The id of the statement that an earlier request with this token started.
    pub fn repeated(
        snapshot: &Snapshot,
        owner: &Owner,
        token: Option<&str>,
        digest: &str,
        now: UnixMillis,
    ) -> Result<Option<String>> {
        let Some(token) = token else { return Ok(None) };
        let Some(Tokened(id)) = snapshot.get(&of_owner(owner).text(token))? else {
            return Ok(None);
        };
        match Self::get(snapshot, &id)?.filter(|first| first.created_at + TOKEN_KEPT_FOR > now) {
            Some(first) if first.digest != digest => {
                invalid("The ClientToken was already used with other parameters.")
            }
            first => Ok(first.map(|_| id)),
        }
    }

    /// Records a new statement, or returns the id of the one that it repeats.
    pub fn add(&self, transaction: &mut Transaction) -> Result<Option<String>> {
        let Self { id, owner, token, digest, created_at, .. } = self;
        let first = Self::repeated(transaction, owner, token.as_deref(), digest, *created_at)?;
        if first.is_none() {
            if let Some(token) = token {
                transaction.put(&of_owner(owner).text(token), &Tokened(id.clone()))?;
            }
            transaction.put(&listed(owner, (*created_at, id)), &Listed(id.clone()))?;
            self.put(transaction)?;
        }
        Ok(first)
    }

    pub fn put(&self, transaction: &mut Transaction) -> Result<(), StoreError> {
        transaction.set_timer(EXPIRE, &self.id, self.updated_at + KEPT_FOR)?;
        transaction.put(&Key::new().text(&self.id), self)
    }

    /// Ends it with the parts that have not run, and the one that was running, in this state.
    pub fn end(&mut self, status: Status, error: Option<String>) {
        for part in self.parts.iter_mut().filter(|part| !part.status.is_final()) {
            let was_running = part.status == Status::Started || !self.is_batch;
            (part.status, part.error) = match was_running {
                true => (status, error.clone()),
                false => (Status::Aborted, Some("Connection or a prior query failed.".into())),
            };
        }
        (self.status, self.error) = (status, error);
    }
}

impl RedshiftApi {
    /// A statement that still runs is stopped, and is then kept for a day like any other.
    pub(super) async fn expire_statement(self: Arc<Self>, id: String) -> Result<()> {
        if self.active.stop(&id).await {
            return Ok(());
        }
        let remove = move |transaction: &mut Transaction| {
            let Some(statement) = Statement::get(transaction, &id)? else { return Ok(()) };
            for rows in statement.parts.iter().filter_map(|part| part.result.as_ref()) {
                transaction.release(&rows.content)?;
            }
            let token = statement.token.map(|token| of_owner(&statement.owner).text(&token));
            if let Some(token) = token
                && transaction.get(&token)?.is_some_and(|Tokened(holder)| holder == id)
            {
                transaction.delete(&token);
            }
            transaction.delete(&listed(&statement.owner, (statement.created_at, &id)));
            transaction.delete(&Key::<Statement>::new().text(&id));
            Ok(())
        };
        self.store.write(remove).await
    }
}
