//! Data between S3 and the warehouse. It knows no session: `redshift` finds the tables, checks the
//! user's privileges and runs the queries.
//!
//! - [`Gateway`] is a namespace's way to S3 and Glue, always as the role or the keys that a
//!   statement names.
//! - [`copy`]: COPY's grammar, and files as streams of a table's rows.
//! - [`unload`]: UNLOAD's grammar, and streams of rows as files.
//! - [`spectrum`]: external schemas and tables, over the catalog's Hive and Iceberg tables.
//! - [`log`]: what the system views show of loads and unloads.
//! - `options`: what the grammars of COPY and UNLOAD share.

pub mod copy;
mod gateway;
pub mod log;
mod options;
pub mod spectrum;
pub mod unload;

pub use gateway::{Gateway, Roles};
pub use spectrum::{ExternalColumn, ExternalTable, Spectrum};
