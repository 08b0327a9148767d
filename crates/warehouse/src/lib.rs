//! The warehouse's catalog, transactions and tables. It knows no SQL text.
//!
//! - [`Warehouses`] opens a namespace as a [`Warehouse`], which gives [`Connection`]s.
//! - A [`Catalog`] is all definitions at one moment: the [`Object`]s, by OID and by name.
//! - A [`Transaction`] locks, changes definitions and rows, vacuums, analyzes and commits.
//!   [`Connection::table`] gives the planner what the connection's transaction sees.
//!
//! A namespace's definitions, its lists of files and its newest rows are in memory, in maps that
//! share their structure. So a snapshot is a pointer, and a statement decodes no record.
//!
//! - `warehouse`: that state, and how it changes. `records`: the same in the store.
//! - `locks` and `serial`: what transactions wait for, and what serializable isolation refuses.
//! - `rows`: a table's segments. `scan` reads them and `write` makes them. `slices`: distribution.
//! - `upkeep`: vacuum, statistics and figures, and the work in the background.

mod catalog;
mod connection;
mod error;
mod locks;
mod records;
mod rows;
mod scan;
mod serial;
mod slices;
#[cfg(test)]
mod tests;
mod transaction;
mod upkeep;
mod value;
mod warehouse;
mod write;

pub use catalog::*;
pub use connection::Connection;
pub use locks::{LockInfo, LockMode};
pub use slices::SLICES;
pub use transaction::{REFRESH_TIMER, Transaction};
pub use upkeep::{ColumnStatistics, Figures, TableStatistics, Vacuum, VacuumKind};
pub use value::Value;
pub use warehouse::{TransactionInfo, Warehouse, Warehouses};
