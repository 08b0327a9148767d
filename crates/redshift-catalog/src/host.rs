//! What the service knows and the catalog's records do not: sessions, statements and settings.

use std::sync::Arc;

use lakeyard_base::UnixMillis;
use lakeyard_redshift_copy::Spectrum;
use lakeyard_sql::{Result, TableColumn};
use lakeyard_store::Store;
use lakeyard_warehouse::{Oid, Relation, Warehouse};

use crate::connections::ConnectionEvent;

/// A session, as the system views and functions see it. They filter its answers by who asks.
pub trait Host: Send + Sync {
    fn pid(&self) -> i32;
    fn store(&self) -> &Store;
    fn warehouse(&self) -> &Warehouse;
    /// What `current_namespace` gives.
    fn namespace_uuid(&self) -> Result<String>;
    fn spectrum(&self) -> Result<Spectrum>;
    /// Binds a late-binding view as things are now.
    fn view_columns(&self, view: &Arc<Relation>) -> Result<Vec<TableColumn>>;

    fn settings(&self) -> Vec<(String, String)>;
    fn setting(&self, name: &str) -> Result<String>;
    /// Gives the value as SHOW would. A local setting ends with the transaction.
    fn set_setting(&self, name: &str, value: &str, is_local: bool) -> Result<String>;

    fn last(&self) -> Last;
    fn sessions(&self) -> Vec<SessionInfo>;
    /// Those that are running, and the recent ones.
    fn queries(&self) -> Vec<QueryInfo>;
    fn connection_events(&self) -> Vec<ConnectionEvent>;
    /// Gives whether there is such a session. The caller has checked the user's right.
    fn signal(&self, pid: i32, signal: Signal) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Cancel,
    Terminate,
}

/// What the session did before the running statement. An id is -1 if there was none.
#[derive(Clone, Copy, Debug)]
pub struct Last {
    pub query_id: i64,
    pub copy_id: i64,
    pub copy_count: i64,
    pub unload_id: i64,
    pub unload_count: i64,
}

#[derive(Clone, Debug)]
pub struct SessionInfo {
    pub pid: i32,
    pub user_id: Oid,
    pub user: String,
    pub database: String,
    pub started_at: UnixMillis,
    pub application: String,
}

#[derive(Clone, Debug)]
pub struct QueryInfo {
    pub id: i64,
    pub pid: i32,
    pub xid: i64,
    pub user_id: Oid,
    pub user: String,
    pub database: String,
    /// The session's `query_group`.
    pub label: String,
    /// SELECT, INSERT, UPDATE, DELETE, COPY, UNLOAD, CTAS, DDL, UTILITY or OTHER.
    pub kind: &'static str,
    /// With its secrets masked.
    pub text: Arc<str>,
    pub started_at: UnixMillis,
    pub ended_at: Option<UnixMillis>,
    pub error: Option<String>,
    pub is_canceled: bool,
    pub rows: i64,
    /// The table whose rows it wrote.
    pub target: Option<Oid>,
}
