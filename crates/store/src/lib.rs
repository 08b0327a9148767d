//! Durable records, blobs and timers. The only crate that touches the data folder.
//!
//! - [`Store::snapshot`] gives a [`Snapshot`]: typed [`Record`]s under ordered [`Key`]s, at one moment.
//! - [`Store::write`] runs a closure as a [`Transaction`]. Transactions run one after another on
//!   the committer, so what one reads cannot change before it commits. A service offers its writes
//!   as functions of `&mut Transaction`, and any number of them then commit together.
//! - A [`RawSpace`] holds bytes in their owner's own layout, such as DynamoDB's items.
//! - [`BlobWriter`] turns bytes into a [`Body`], which is pinned while it is held. A record keeps
//!   the body's [`Content`], and its transaction calls `retain` and `release` to count references.
//! - [`Timers`] fires the timers that transactions set, and moves the test clock. `jumps` remembers
//!   when, for [`Snapshot::real_time_at`].
//! - [`Report`] keeps the findings of a query, load or crawl.
//! - [`DataFolder`] is the folder itself: its format version, its lock and its private files.

mod blob;
mod committer;
mod disk;
mod error;
mod folder;
mod jumps;
mod key;
mod ledger;
mod local_disk;
mod raw;
mod report;
mod snapshot;
mod store;
mod sweep;
#[cfg(test)]
mod tests;
mod texts;
mod timers;
mod transaction;

pub use blob::{BlobWriter, Body, Content, INLINE_MAX};
pub use error::StoreError;
pub use folder::{DataFolder, OpenError};
pub use key::{Key, Record};
pub use raw::{Raw, RawEntry, RawRange, RawSpace};
pub use report::Report;
pub use snapshot::{Entry, Snapshot};
pub use store::Store;
pub use timers::Timers;
pub use transaction::Transaction;
