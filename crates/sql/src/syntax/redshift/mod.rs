//! Redshift's grammar, which is PostgreSQL 8's with additions, read by descent into sqlparser's tree.
//!
//! sqlparser's own parser accepts much that Redshift refuses, has later PostgreSQL's precedence,
//! and takes a hundred bytes for each token. Here a token is a kind and a range of the text.
//!
//! `lexer` finds the tokens, `words` knows the reserved ones, and `cursor` reads names, literals and
//! types for any statement. `expr`, `operand`, `call`, `query`, `from` and `write` are the rules,
//! and `statement` has what they give. Forms that are only a spelling of another, such as TOP or
//! EXTRACT, leave as that other.

mod call;
mod cursor;
mod expr;
mod from;
mod lexer;
mod operand;
mod query;
mod statement;
#[cfg(test)]
mod tests;
mod words;
mod write;

pub use cursor::{Case, Cursor};
pub(crate) use lexer::string_value;
pub use lexer::{STATEMENT_BYTES_MAX, Token, split};
pub use statement::{Change, Expression, Insert, Query, SelectInto, Statement};
pub use words::{NAME_BYTES_MAX, is_reserved, quote_literal, quote_name};
pub(crate) use write::{Cell, CellKind, Rows};

/// The name of the table function that stands for UNPIVOT of an object. No user can write it.
pub(crate) const ATTRIBUTES: &str = "";
