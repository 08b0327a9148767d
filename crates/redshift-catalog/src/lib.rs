//! Redshift's system relations and functions, and what SHOW lists, all computed on demand from the
//! warehouse's records. A [`Scope`] says who asks, and its [`Host`] knows of sessions and settings.
//!
//! - `relation` and `rows`: how a relation is declared, as its columns and a function for its rows.
//!   `lacking` names those that are refused.
//! - `scope` and `classes`: finding objects, and who may see which.
//! - `pg_relations`, `pg_objects`, `pg_server` and `information`: PostgreSQL's catalogs.
//! - `discovery`, `storage`, `activity`, `connections`, `grants`, `loads` and `external`: Redshift's
//!   SVV, STV, STL and SYS views.
//! - `loads` and `external`: those of COPY, UNLOAD and Spectrum.
//! - `functions`, `privileges`, `arrays` and `table_functions`: the functions.
//! - `listings` and `listed_grants`: SHOW. `definitions` and `renames`: objects as SQL.

mod activity;
mod arrays;
mod classes;
mod connections;
mod definitions;
mod discovery;
mod external;
mod functions;
mod grants;
mod host;
mod information;
mod lacking;
mod listed_grants;
mod listings;
mod loads;
mod pg_objects;
mod pg_relations;
mod pg_server;
mod privileges;
mod relation;
mod renames;
mod rows;
mod scope;
mod storage;
mod table_functions;

pub use connections::{ConnectionEvent, Visit, Visitor};
pub use functions::{functions, is_system_function};
pub use host::{Host, Last, QueryInfo, SessionInfo, Signal};
pub use listings::{Listing, Subject};
pub use relation::{is_system_relation, relation};
pub use scope::Scope;
pub use table_functions::table_function;
