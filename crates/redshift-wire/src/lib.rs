//! PostgreSQL's wire protocol as Redshift speaks it. [`serve`] gives each connection a session of
//! `lakeyard_redshift`, and [`Tls`] is the certificate that it offers.
//!
//! The messages are pgwire's. The loop is ours, since it must watch the socket while a statement
//! runs: a client that leaves takes its work, transaction and locks with it.
//!
//! - `listener` and `login`: accepting, encrypting, passwords and cancel requests.
//! - `link`: messages in and out, and the limits on their size.
//! - `conversation`: the loop and simple queries. `extended`: prepared statements and portals.
//! - `rows`, `parameters` and `binary`: values on their way out and in.

mod binary;
mod conversation;
mod extended;
mod link;
mod listener;
mod login;
mod parameters;
mod rows;
mod tls;

pub use listener::serve;
pub use tls::Tls;
