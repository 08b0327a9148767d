//! Redshift's sessions and statements, between the protocols above and the warehouse below.
//!
//! - [`Redshift`] is the service: its [`Namespace`]s, their `logins`, and `activity`, which lists
//!   and stops sessions and remembers their statements with the `secrets` masked.
//! - A [`Session`] parses a text into [`Statement`]s, describes them and runs them, each to an
//!   [`Outcome`]. `transaction` has its transactions, and `settings` its configuration.
//! - `statement` has the table from a statement's first words to its parser.
//! - `scope` finds objects by their `names`, and `rights` is the one check of privileges.
//!   `resolver` answers the planner with both, and `host` answers the system views.
//! - The statements are in `query`, `dml`, `explain`, `cursors`, `prepared`, `ddl`, `users` and
//!   `grants`. `copy` has COPY and UNLOAD, `spectrum` the external tables, and `procedures`
//!   PL/pgSQL.

mod activity;
mod connection_log;
mod copy;
mod cursors;
mod ddl;
mod dml;
mod explain;
mod grants;
mod host;
mod logins;
mod names;
mod outcome;
mod prepared;
mod procedures;
mod query;
mod resolver;
mod rights;
mod scope;
mod secrets;
mod service;
mod session;
mod settings;
mod show;
mod spectrum;
mod statement;
mod transaction;
mod users;

pub use activity::Handle;
pub use lakeyard_redshift_catalog::{Visit, Visitor};
pub use logins::Login;
pub use outcome::{Description, Notice, Outcome, Rows, Tag};
pub use prepared::decimal_for;
pub use secrets::mask_secrets;
pub use service::{
    ADMIN, DEFAULT_DATABASE, DEFAULT_NAMESPACE, DEFAULT_WORKGROUP, Namespace, Parts, Redshift,
};
pub use session::Session;
pub use settings::is_setting;
pub use statement::{Arguments, Statement};
pub use transaction::TransactionStatus;

/// Returns early with an error of the given SQLSTATE.
macro_rules! fail {
    ($state:literal, $($cause:tt)+) => {
        return Err(lakeyard_sql::Error::state($state, format!($($cause)+)))
    };
}
pub(crate) use fail;
