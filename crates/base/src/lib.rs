//! The vocabulary that every other crate shares. Nothing here does I/O.
//!
//! - [`Clock`] and [`UnixMillis`]: service time, which tests can move, and real time.
//! - [`Caller`] and [`arn`]: who is asking, and the names of what they ask for.
//! - [`id`]: generated names.
//! - [`HiveType`] and [`S3Url`]: column types and locations as the catalog spells them.
//! - [`csv_row`]: a row of a result as text.
//! - [`Findings`]: what happened that AWS's replies have no place for.

pub mod arn;
mod caller;
mod clock;
mod csv;
mod findings;
mod hive_type;
pub mod id;
mod s3_url;

pub use caller::{Caller, Origin, Principal, RoleSession};
pub use clock::{Clock, UnixMillis};
pub use csv::csv_row;
pub use findings::{Finding, FindingKind, Findings};
pub use hive_type::{HiveColumn, HiveType, HiveTypeError};
pub use s3_url::{S3Url, S3UrlError};
