//! Hive tables: the files that S3 lists under a table's or its partitions' locations.
//!
//! - `table`: the catalog's record as a table that a query can name, and what is refused.
//! - `plan`: from a query's columns and filters to the files of its scan.
//! - `registered` and `projection`: the partitions in the catalog, or those that properties imply,
//!   within the `spans` that the filters leave. `unregistered` notices folders that are neither.
//! - `listing`: which objects under a location count. `hidden`: the columns that describe them.
//! - `symlinks`: the files that those objects list, in tables of that input format.
//! - `layout`: how the files of one descriptor give the table's columns.
//! - `partition`: values as the catalog's text, as typed columns and as folders.
//! - `create`: new files, with a new table or without, in one transaction. `insert`: for an old one.
//! - `define`, `alter` and `register`: the DDL of tables and their partitions, for both dialects.
//! - `spectrum`: the properties that Redshift gives a meaning. `manifest`: its lists of files.
//! - `holdings`: all of a table's files, for a migration.

mod alter;
mod create;
mod define;
mod hidden;
mod holdings;
mod insert;
mod layout;
mod listing;
pub mod manifest;
pub mod partition;
mod plan;
mod projection;
mod register;
mod registered;
mod spans;
mod spectrum;
mod symlinks;
mod table;
mod unregistered;

pub use create::{Creation, Loading, NewTable, Unload, Written};
pub use define::{DefineError, Definer, check_distinct, check_lengths, stored_location};
pub use hidden::Hidden;
pub use holdings::Holdings;
pub use listing::{is_folder_marker, is_hidden};
pub use register::{all_values, check_partitioned, location_of, new_partition};
pub use spectrum::{check_spectrum_properties, spectrum_format};
pub use table::{HiveTable, fields};
