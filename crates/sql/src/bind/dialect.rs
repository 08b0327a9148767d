//! All that the binder asks of a dialect.
//!
//! The binder knows scopes, joins, grouping, windows, subqueries and changes of rows. What a name
//! or a literal means, which types meet and how values compare is settled here.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, Operator};
use sqlparser::ast::{self, Ident, SetOperator, TableFactor};

use super::dml::Target;
use super::query::Order;
use super::{Binder, Relation, TableColumn};
use crate::error::Result;
use crate::ops::Typed;
use crate::plan::{Computed, Rel};
use crate::types::Type;

/// Where the same syntax has another meaning.
pub struct Rules {
    /// Whether NULL sorts above all values. Otherwise it comes last in both directions.
    pub nulls_sort_high: bool,
    /// Whether an alias of the select list stands for its expression wherever no column has that
    /// name. Otherwise only ORDER BY sees aliases, also inside expressions, and before columns.
    pub has_lateral_aliases: bool,
    /// Whether an alias list may name only the first columns.
    pub takes_fewer_aliases: bool,
    /// Whether a subquery of several columns is a row where one value is wanted.
    pub has_row_subqueries: bool,
    /// Whether an aggregate with DISTINCT may be sorted by something else than its arguments.
    pub sorts_distinct_freely: bool,
    /// Whether there is NATURAL, and `t.c` still names a column that USING has merged.
    pub has_standard_joins: bool,
    /// What becomes of the ORDER BY of a query in FROM or WITH.
    pub inner_order: Order,
}

/// Where values must have one type.
#[derive(Clone, Copy)]
pub enum Meeting {
    Case,
    Using,
    /// With the column's position.
    Set(SetOperator, usize),
}

pub trait Dialect: Sized {
    const RULES: Rules;

    /// A name as it is compared.
    fn name(written: &Ident) -> String;

    /// The same for the name of a column that exists.
    fn fold(name: &str) -> String;

    /// The name of a select item without an alias.
    fn column_name(item: &ast::Expr) -> Option<String>;

    /// Binds literals, casts, operators and calls, and leaves the rest to [`Binder::shared_form`].
    fn value(binder: &mut Binder<Self>, expr: &ast::Expr) -> Result<Typed>;

    /// A value that this name has before any column is looked for.
    fn variable(&self, _name: &[String]) -> Result<Option<Typed>> {
        Ok(None)
    }

    /// Binds an item of FROM. One that [`expands`](Self::expands) does so for the rows of `input`.
    fn factor(
        binder: &mut Binder<Self>,
        factor: &TableFactor,
        input: &Rel,
        keeps_empty: bool,
    ) -> Result<Relation>;

    /// Whether an item of FROM makes rows from an array, which may be a column of `left`.
    fn expands(binder: &mut Binder<Self>, left: &Relation, factor: &TableFactor) -> bool;

    /// The rows of a SELECT's FROM, and the parts of its WHERE that still have to be applied.
    fn rows<'s>(
        binder: &mut Binder<Self>,
        select: &'s ast::Select,
    ) -> Result<(Relation, Vec<&'s ast::Expr>)>;

    /// Binds a query of WITH RECURSIVE.
    fn recursive_query(binder: &mut Binder<Self>, named: &ast::Cte) -> Result<Relation>;

    /// The table that UPDATE, DELETE or MERGE changes.
    fn target(binder: &mut Binder<Self>, name: &[Ident]) -> Result<Target>;

    /// What is stored in the target's column at this position for a value, or else by default.
    fn stored(
        binder: &mut Binder<Self>,
        column: (usize, &TableColumn),
        value: Option<Typed>,
    ) -> Result<Expr>;

    /// Whether an UPDATE that matches a row several times takes one match. Otherwise it fails.
    fn updates_once(&self) -> bool {
        true
    }

    /// Is told of each correlated subquery that stands or is made as `pattern` says.
    fn check_correlation(&self, _pattern: &str) -> Result<()> {
        Ok(())
    }

    /// An implicit cast.
    fn coerce(&self, value: Typed, to: &Type) -> Result<Typed>;

    fn common_type(&self, values: &[&Typed], meeting: Meeting) -> Result<Type>;

    /// Gives a type to a literal that its context has left without one.
    fn settle(&self, value: Typed) -> Typed {
        value
    }

    /// The operand of LIMIT or OFFSET as a whole number, where it can be made one.
    fn row_count(&self, count: Typed, _if_null: i64) -> Result<Typed> {
        Ok(count)
    }

    fn condition(&self, value: Typed, clause: &str) -> Result<Expr>;

    fn compare(&self, left: Typed, op: Operator, right: Typed) -> Result<Expr>;

    /// The conditions under which two values are equal, for where NULL counts as false.
    fn join_conditions(&self, left: Typed, right: Typed) -> Result<Vec<Expr>>;

    fn in_list(&self, value: Typed, list: Vec<Typed>) -> Result<Expr>;

    /// IS NOT DISTINCT FROM.
    fn is_same(&self, left: Typed, right: Typed) -> Result<Expr>;

    fn is_null(&self, value: Typed) -> Expr;

    /// A form of the value that Arrow groups and sorts as the dialect does.
    fn key(&self, value: Typed) -> Typed;

    /// The key to group by, and the group's value if `column` holds that key. May add to `calls`.
    fn grouped(&self, value: Typed, column: &Column, calls: &mut Computed) -> (Expr, Typed);

    fn attribute(&self, base: Typed, name: &Ident) -> Result<Typed>;

    fn subscript(&self, base: Typed, index: Typed) -> Result<Typed>;
}
