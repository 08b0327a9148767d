//! Redshift's dialect.
//!
//! `api` has what callers give and get, and `statement` starts the work. `expr`, `call` and
//! `routine` bind expressions. `table`, `expansion`, `pivot`, `outer_join` and `recursion` give
//! rows, and `write` stores them. Types and comparison are in [`crate::ops::redshift`].

pub mod api;
mod call;
mod expansion;
mod expr;
mod outer_join;
mod pivot;
mod recursion;
mod routine;
mod stack;
mod statement;
mod table;
mod write;
mod zones;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use arrow::array::ArrayRef;
use datafusion::common::Column;
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::{Expr, Operator};
use indexmap::{IndexMap, IndexSet};
use sqlparser::ast::{self, Ident, TableFactor};

use self::api::{ColumnDefault, Context, Datum};
use self::stack::Stack;
use super::dialect::{Dialect, Meeting, Rules};
use super::dml::Target;
use super::query::Order;
use super::{Binder, Relation, TableColumn};
use crate::error::{Error, Result};
use crate::ops::body::Body;
use crate::ops::parameter::Inferred;
use crate::ops::redshift::{self as ops, Coercion};
use crate::ops::{Typed, conditional};
use crate::plan::{Computed, Rel, new_column};
use crate::types::Type;
use crate::values::redshift::Facts;

struct Redshift<'a> {
    context: Context<'a>,
    stack: Rc<Stack>,
    /// How many views and functions lie around this text.
    nesting: usize,
    /// By their names as written.
    relations: IndexMap<Vec<String>, table::Known>,
    functions: IndexSet<u64>,
    is_volatile: bool,
    /// What `$n` stands for in the body of a function.
    arguments: Vec<Typed>,
    /// The types of parameters, while a statement is only being described.
    inferred: Option<RefCell<HashMap<usize, Inferred>>>,
    /// Of the table that is written.
    defaults: Vec<ColumnDefault>,
    /// The rows of UPDATE's table, while FROM may still name that table again and mean them.
    updated: Option<(Vec<String>, Relation)>,
    is_merge: bool,
}

impl<'a> Redshift<'a> {
    fn new(context: Context<'a>, stack: Rc<Stack>) -> Self {
        Self {
            context,
            stack,
            nesting: 0,
            relations: IndexMap::new(),
            functions: IndexSet::new(),
            is_volatile: false,
            arguments: Vec::new(),
            inferred: None,
            defaults: Vec::new(),
            updated: None,
            is_merge: false,
        }
    }

    fn facts(&self) -> &'a Facts {
        &self.context.session.facts
    }
}

/// That many values of an expression that reads no column.
fn evaluate(value: Typed, rows: usize) -> Result<ArrayRef> {
    Body::new(&[], value)?.0.evaluate(Vec::new(), rows)
}

fn folded(path: &[&Ident]) -> Vec<String> {
    path.iter().map(|part| Redshift::name(part)).collect()
}

impl Dialect for Redshift<'_> {
    const RULES: Rules = Rules {
        nulls_sort_high: true,
        has_lateral_aliases: true,
        takes_fewer_aliases: true,
        has_row_subqueries: false,
        sorts_distinct_freely: true,
        has_standard_joins: true,
        inner_order: Order::Kept,
    };

    fn name(written: &Ident) -> String {
        match written.quote_style {
            Some(_) => written.value.clone(),
            None => written.value.to_ascii_lowercase(),
        }
    }

    fn fold(name: &str) -> String {
        name.to_owned()
    }

    fn column_name(item: &ast::Expr) -> Option<String> {
        expr::column_name(item).map(|(name, _)| name)
    }

    fn value(binder: &mut Binder<Self>, expr: &ast::Expr) -> Result<Typed> {
        binder.value(expr)
    }

    fn variable(&self, name: &[String]) -> Result<Option<Typed>> {
        let Some(variables) = self.context.variables else { return Ok(None) };
        Ok(variables.get(name)?.map(Datum::typed))
    }

    fn factor(
        binder: &mut Binder<Self>,
        factor: &TableFactor,
        input: &Rel,
        keeps_empty: bool,
    ) -> Result<Relation> {
        binder.factor(factor, input, keeps_empty)
    }

    fn expands(binder: &mut Binder<Self>, left: &Relation, factor: &TableFactor) -> bool {
        binder.expands(left, factor)
    }

    fn rows<'s>(
        binder: &mut Binder<Self>,
        select: &'s ast::Select,
    ) -> Result<(Relation, Vec<&'s ast::Expr>)> {
        let (mut rows, conditions) = binder.marked_joins(select)?;
        if outer_join::factors(&select.from).nth(1).is_some() || !select.connect_by.is_empty() {
            rows.take_order();
        }
        Ok((binder.hierarchy(rows, select)?, conditions))
    }

    fn recursive_query(binder: &mut Binder<Self>, named: &ast::Cte) -> Result<Relation> {
        binder.fixpoint(named)
    }

    fn target(binder: &mut Binder<Self>, name: &[Ident]) -> Result<Target> {
        binder.changed_table(name)
    }

    fn stored(
        binder: &mut Binder<Self>,
        column: (usize, &TableColumn),
        value: Option<Typed>,
    ) -> Result<Expr> {
        Ok(binder.stored(column, value)?.expr)
    }

    fn updates_once(&self) -> bool {
        !self.context.session.error_on_nondeterministic_update
    }

    /// Redshift runs any pattern over the catalogs alone, as PostgreSQL does.
    fn check_correlation(&self, pattern: &str) -> Result<()> {
        if self.relations.values().all(table::Known::is_catalog) {
            return Ok(());
        }
        let error = Error::unsupported("This type of correlated subquery pattern");
        Err(error.with_detail(format!("It is a subquery {pattern}.")))
    }

    fn coerce(&self, value: Typed, to: &Type) -> Result<Typed> {
        ops::cast(value, to, Coercion::Implicit, self.facts())
    }

    fn common_type(&self, values: &[&Typed], meeting: Meeting) -> Result<Type> {
        let what = match meeting {
            Meeting::Case => "CASE".to_owned(),
            Meeting::Using => "JOIN/USING".to_owned(),
            Meeting::Set(op, _) => op.to_string(),
        };
        ops::common_type(values.iter().copied(), &what, self.facts())
    }

    fn settle(&self, value: Typed) -> Typed {
        ops::settle(value)
    }

    fn row_count(&self, count: Typed, if_null: i64) -> Result<Typed> {
        let count = ops::cast(count, &Type::BigInt, Coercion::Assignment, self.facts())?;
        Ok(conditional::coalesce(vec![count, Typed::literal(if_null, Type::BigInt)?])?.folded())
    }

    fn condition(&self, value: Typed, clause: &str) -> Result<Expr> {
        let clause = if clause == super::expr::LOGIC { "AND or OR" } else { clause };
        ops::condition(value, clause.trim_end_matches(" clause"), self.facts())
    }

    fn compare(&self, left: Typed, op: Operator, right: Typed) -> Result<Expr> {
        ops::compare(left, op, right, self.facts())
    }

    fn join_conditions(&self, left: Typed, right: Typed) -> Result<Vec<Expr>> {
        Ok(vec![self.compare(left, Operator::Eq, right)?])
    }

    fn in_list(&self, value: Typed, list: Vec<Typed>) -> Result<Expr> {
        ops::in_list(value, list, self.facts())
    }

    fn is_same(&self, left: Typed, right: Typed) -> Result<Expr> {
        ops::is_same(left, right, self.facts())
    }

    fn is_null(&self, value: Typed) -> Expr {
        ops::is_null(value)
    }

    fn key(&self, value: Typed) -> Typed {
        ops::key(value)
    }

    fn grouped(&self, value: Typed, column: &Column, calls: &mut Computed) -> (Expr, Typed) {
        let ty = value.ty.clone();
        let (key, residue) = ops::grouped(value);
        let residue = residue.map(|Typed { expr, ty }| {
            let largest = new_column();
            calls.push((largest.clone(), max(expr)));
            Typed::new(largest, ty)
        });
        (key.expr, ops::restore(Typed::column(column, &key.ty), residue, &ty))
    }

    fn attribute(&self, base: Typed, name: &Ident) -> Result<Typed> {
        match name.quote_style {
            Some(_) => {
                let facts = Facts { is_super_case_sensitive: true, ..self.facts().clone() };
                ops::attribute(base, &name.value, &facts)
            }
            None => ops::attribute(base, &name.value, self.facts()),
        }
    }

    fn subscript(&self, base: Typed, index: Typed) -> Result<Typed> {
        ops::subscript(base, index, self.facts())
    }
}
