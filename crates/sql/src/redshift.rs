//! Redshift's SQL.
//!
//! [`split`] cuts a text into statements, and a [`Cursor`] steps through one. Queries, writes and
//! expressions are read and planned here; other crates read the other statements on that cursor.
//! Planning finds its names through the [`Catalog`] of a [`Context`], and may run on any thread.

pub use crate::bind::redshift::api::{
    Body, Catalog, ColumnDefault, Context, Datum, Description, Function, Inserted, NativeFn,
    NextValues, Parameter, Planned, Read, Reads, Relation, Rows, Session, Target, Variables, View,
};
pub use crate::syntax::redshift::{
    Case, Change, Cursor, Expression, Insert, NAME_BYTES_MAX, Query, STATEMENT_BYTES_MAX,
    SelectInto, Statement, Token, is_reserved, quote_literal, quote_name, split,
};
pub use crate::values::Value;
