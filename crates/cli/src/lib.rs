//! The client commands. Each is an ordinary client of the server.
//!
//! - [`ClientCommand`] is `env`, `sql`, `load`, `table`, `why` (in `findings`) and `clock`.
//!   [`demo()`] runs a sample pipeline.
//! - `connection` finds the server through its [`ServerFile`]. `client` signs and sends, and `s3`
//!   and `query` are the calls to S3 and Athena that the commands share. `warehouse` speaks
//!   Redshift's own protocol.
//! - `terminal` is all that is printed, and `interrupts` is Ctrl-C and SIGTERM.

mod client;
mod clock;
mod command;
mod connection;
mod demo;
mod env;
mod findings;
mod interrupts;
mod load;
mod query;
mod s3;
mod sql;
mod table;
mod terminal;
mod warehouse;

pub use command::ClientCommand;
pub use connection::{DEFAULT_DATA, ServerFile};
pub use demo::demo;
