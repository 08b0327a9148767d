//! Athena's and Redshift's grammars, typing rules and functions. Text goes in and a DataFusion plan
//! comes out. Redshift's ways in are in [`redshift`], and Athena's are these:
//!
//! - [`Query::parse`] checks a query's syntax and needs no catalog. [`ddl`] reads other statements.
//! - [`Query::plan`] finds its tables through [`Tables`] and gives a [`Plan`].
//! - [`Dml`] is an UPDATE, DELETE or MERGE, whose plan gives the [`Changes`] to its table.
//! - [`Type`] is a column's type in either dialect, and [`ColumnText`] writes its values as Athena does.
//! - [`Error`] has Athena's name and Redshift's SQLSTATE for whatever fails, during execution too.
//!
//! Inside, a query passes through these stages. DataFusion's SQL planner, coercion and scalar
//! functions take no part, so nothing can answer in its dialect by accident.
//!
//! - `syntax`: Trino's grammar on sqlparser, Redshift's, and the limits on a query's size.
//! - `bind`: resolves names and gives every expression its type, asking the dialect for its rules.
//! - `ops` and `functions`: operators and casts; the table of signatures and their kernels.
//! - `plan`: relations, the rewriting of subqueries as joins, and the step to DataFusion's plan.
//! - `types` and `values`: what all of them work on.

mod bind;
pub mod ddl;
mod error;
mod functions;
mod ops;
mod plan;
pub mod redshift;
mod syntax;
mod types;
mod values;

pub use bind::{
    AsOf, Changes, Context, OutputColumn, Plan, ROW_ID, Table, TableColumn, Tables, View,
};
pub use error::{Error, Result, find_cause};
pub use functions::redshift::SeededRandom;
pub use ops::redshift::{assign_array, implied_bounds, super_from_arrow};
pub use syntax::{Dml, DmlKind, Query};
pub use types::{ColumnInfo, Period, PeriodField, PgType, RowField, Sketch, SystemType, Type};
pub use values::dynamic::{super_from_json, super_to_json};
pub use values::redshift::{
    DateOrder, DateStyle, Facts, IntervalStyle, ObjectNames, RedshiftText, Span, parse_redshift,
    write_redshift,
};
pub use values::time::Zone;
pub use values::{Builder as ValueBuilder, ColumnText, Reader as ValueReader, Value};
