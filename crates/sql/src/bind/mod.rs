//! Turns a syntax tree into relations of typed expressions.
//!
//! Every field of the tree is either used or refused by name. One file handles each construct:
//! `query` (WITH, ORDER BY, LIMIT), `recursion`, `set`, `select`, `grouping`, `from`, `scan`, `expr`,
//! `call`, `window` and `subquery`. `scope` looks up names, and `dml` plans changes of rows.
//!
//! `dialect` lists all that these ask of a dialect, and `athena` and `redshift` answer.

mod api;
mod athena;
mod call;
mod dialect;
mod dml;
mod expr;
mod from;
mod grouping;
mod query;
mod recursion;
pub(crate) mod redshift;
mod scan;
mod scope;
mod select;
mod set;
mod subquery;
mod window;

use std::collections::HashMap;
use std::rc::Rc;

use arrow::compute::SortOptions;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use indexmap::IndexMap;
use sqlparser::ast;

pub use api::{AsOf, Context, OutputColumn, Plan, Table, TableColumn, Tables};
pub use athena::View;
use dialect::{Dialect, Meeting};
pub use dml::{Changes, ROW_ID};
use scope::{Field, Relation, Scope};

use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::plan::{Computed, Rel};

/// Bounds the work of binding, which visits a lambda's body again when its types widen.
const EXPRESSIONS_MAX: usize = 2_000_000;

struct Binder<D> {
    dialect: D,
    /// The WITH queries in reach, innermost last.
    named_queries: Vec<HashMap<String, Relation>>,
    recursion: Option<recursion::Recursion>,
    /// The columns in reach, innermost last.
    scopes: Vec<Scope>,
    block: Block,
    expressions: usize,
    /// Of the expressions around the one being bound, through all the views above it.
    expression_depth: usize,
}

/// What binding the expressions of one SELECT gathers.
#[derive(Default)]
struct Block {
    /// What must be added to the input before the expressions bound so far can be evaluated.
    steps: Vec<Step>,
    /// The same for the operands of aggregates and for grouping keys.
    steps_before_grouping: Vec<Step>,
    aggregates: IndexMap<Expr, Column>,
    windows: HashMap<Expr, Column>,
    named_windows: HashMap<String, ast::WindowSpec>,
    /// The operands of each call of `grouping`.
    groupings: Vec<(Column, Vec<Expr>)>,
    /// The order that its sorting aggregates have, where the dialect allows only one.
    sort_order: Vec<(Typed, SortOptions)>,
    /// The select list's aliases, and how many of them are in reach.
    aliases: (Rc<[(String, ast::Expr)]>, usize),
    /// The parent's row, after CONNECT BY.
    prior: Option<Vec<Field>>,
    /// The array that its set-returning calls expand, and the column of the elements.
    expansion: Option<(Expr, Column)>,
    place: Place,
}

enum Step {
    Compute(Computed),
    Window(Computed),
    /// A subquery with exactly one row for each row of the input, or any rows that do not depend on it.
    Attach(Rel),
    /// A row for each element of this column.
    Expand(Column),
    Filter(Vec<Expr>),
}

/// Where an expression stands, which decides what it may contain.
#[derive(Clone, Copy)]
struct Place {
    name: &'static str,
    allows_aggregates: bool,
    allows_windows: bool,
    allows_subqueries: bool,
}

impl Place {
    const fn scalar(name: &'static str) -> Self {
        Self { name, allows_aggregates: false, allows_windows: false, allows_subqueries: true }
    }

    const fn grouped(name: &'static str) -> Self {
        Self { allows_aggregates: true, ..Self::scalar(name) }
    }

    const fn output(name: &'static str) -> Self {
        Self { allows_windows: true, ..Self::grouped(name) }
    }

    const fn closed(name: &'static str) -> Self {
        Self { allows_subqueries: false, ..Self::scalar(name) }
    }
}

impl Default for Place {
    fn default() -> Self {
        Self::scalar("This clause")
    }
}

impl<D: Dialect> Binder<D> {
    fn new(dialect: D) -> Self {
        Self {
            dialect,
            named_queries: Vec::new(),
            recursion: None,
            scopes: Vec::new(),
            block: Block::default(),
            expressions: 0,
            expression_depth: 0,
        }
    }

    /// Binds a stored text, which shares this binder's budget and none of its names.
    fn apart<E: Dialect, T>(&mut self, dialect: E, bind: impl FnOnce(&mut Binder<E>) -> T) -> T {
        let Self { expressions, expression_depth, .. } = *self;
        let mut apart = Binder { expressions, expression_depth, ..Binder::new(dialect) };
        let bound = bind(&mut apart);
        self.expressions = apart.expressions;
        bound
    }

    fn in_block<T>(&mut self, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::take(&mut self.block);
        let bound = bind(self);
        self.block = outer;
        bound
    }

    fn in_place<T>(&mut self, place: Place, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.block.place, place);
        let bound = bind(self);
        self.block.place = outer;
        bound
    }

    fn in_scope<T>(&mut self, fields: Vec<Field>, bind: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(Scope::new::<D>(fields));
        let bound = bind(self);
        self.scopes.pop();
        bound
    }

    fn take_steps(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.block.steps)
    }
}

fn apply_steps(input: Rel, steps: Vec<Step>) -> Result<Rel> {
    steps.into_iter().try_fold(input, |rel, step| match step {
        Step::Compute(computed) => rel.extend(computed),
        Step::Window(calls) => rel.window(calls),
        Step::Attach(one_row) => rel.attach(&one_row),
        Step::Filter(conditions) => rel.filter(conditions),
        Step::Expand(array) => rel.unnest(vec![array], false),
    })
}

/// Refuses the first of these constructs that is present.
fn refuse<const N: usize>(constructs: [(bool, &str); N]) -> Result<()> {
    match constructs.iter().find(|(is_present, _)| *is_present) {
        Some((_, name)) => Err(Error::unsupported(name)),
        None => Ok(()),
    }
}

fn name_parts(name: &ast::ObjectName) -> Vec<&ast::Ident> {
    name.0.iter().filter_map(ast::ObjectNamePart::as_ident).collect()
}
