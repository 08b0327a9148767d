//! Athena's dialect, which is Trino's.
//!
//! `expr`, `literal`, `call`, `window` and `session` bind its expressions. `from`, `table`, `view`,
//! `sample`, `sequence` and `recursion` give its rows, and `insert` fits a query to a table.

mod call;
mod expr;
mod from;
mod insert;
mod literal;
mod recursion;
mod sample;
mod sequence;
mod session;
mod table;
mod view;
mod window;

use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, Operator};
use sqlparser::ast::{self, Ident, TableFactor};
pub use view::View;

use super::dialect::{Dialect, Meeting, Rules};
use super::dml::Target;
use super::query::Order;
use super::{
    AsOf, Binder, Changes, Context, Field, OutputColumn, Place, Plan, ROW_ID, Relation, Table,
    TableColumn, refuse,
};
use crate::error::{Error, Result, fail};
use crate::functions::aggregate::first_value;
use crate::ops::{self, Typed, compare, nested};
use crate::plan::{Computed, Rel, new_column};
use crate::syntax::{Dml, Query};
use crate::types::Type;

struct Athena<'a> {
    context: Context<'a>,
    tables: HashMap<(String, String, Option<AsOf>), Table>,
    views: view::Views,
}

impl<'a> Athena<'a> {
    fn new(context: Context<'a>) -> Self {
        Self { context, tables: HashMap::new(), views: view::Views::default() }
    }
}

impl Query {
    /// Call this on the engine's threads, whose stacks hold the deepest query allowed.
    pub fn plan(&self, context: Context<'_>) -> Result<Plan> {
        context.check_parameters(self.parameter_count)?;
        let relation =
            Binder::new(Athena::new(context)).query(&self.tree, Order::Matters)?.renamed()?;
        let column = |(at, field): (usize, Field)| OutputColumn {
            is_named: field.name.is_some(),
            name: field.name.unwrap_or_else(|| format!("_col{at}")),
            ty: field.value.ty,
        };
        let columns = relation.fields.into_iter().enumerate().map(column).collect();
        Ok(Plan { logical: relation.rel.lower()?, columns })
    }
}

impl Dml {
    /// Call this on the engine's threads, as [`crate::Query::plan`].
    pub fn plan(&self, context: Context<'_>) -> Result<Changes> {
        context.check_parameters(self.parameter_count)?;
        let mut binder = Binder::new(Athena::new(context));
        let target = binder.target(&self.tree)?;
        binder.changes(&target, target.rows.clone(), &self.tree)
    }
}

/// Names do not depend on letter case, even in quotes.
fn lower(name: &Ident) -> String {
    name.value.to_lowercase()
}

impl Dialect for Athena<'_> {
    const RULES: Rules = Rules {
        nulls_sort_high: false,
        has_lateral_aliases: false,
        takes_fewer_aliases: false,
        has_row_subqueries: true,
        sorts_distinct_freely: false,
        has_standard_joins: false,
        inner_order: Order::Ignored,
    };

    fn name(written: &Ident) -> String {
        lower(written)
    }

    fn fold(name: &str) -> String {
        name.to_lowercase()
    }

    fn column_name(mut item: &ast::Expr) -> Option<String> {
        while let ast::Expr::Nested(inner) = item {
            item = inner;
        }
        match item {
            ast::Expr::Identifier(name) => Some(name.value.clone()),
            ast::Expr::CompoundIdentifier(path) => path.last().map(|name| name.value.clone()),
            _ => None,
        }
    }

    fn value(binder: &mut Binder<Self>, expr: &ast::Expr) -> Result<Typed> {
        binder.value(expr)
    }

    fn factor(
        binder: &mut Binder<Self>,
        factor: &TableFactor,
        input: &Rel,
        keeps_empty: bool,
    ) -> Result<Relation> {
        binder.factor(factor, input, keeps_empty)
    }

    fn expands(_: &mut Binder<Self>, _: &Relation, factor: &TableFactor) -> bool {
        from::is_unnest(factor)
    }

    fn rows<'s>(
        binder: &mut Binder<Self>,
        select: &'s ast::Select,
    ) -> Result<(Relation, Vec<&'s ast::Expr>)> {
        refuse([
            (select.exclude.is_some(), "EXCLUDE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (select.qualify.is_some(), "QUALIFY"),
        ])?;
        Ok((binder.from(&select.from)?, Vec::from_iter(&select.selection)))
    }

    fn recursive_query(binder: &mut Binder<Self>, named: &ast::Cte) -> Result<Relation> {
        binder.levels(named)
    }

    fn target(binder: &mut Binder<Self>, name: &[Ident]) -> Result<Target> {
        let (schema, name) = binder.qualified(&Vec::from_iter(name.iter().map(lower)))?;
        if binder.dialect.context.tables.view(&schema, &name)?.is_some() {
            return Err(Error::unsupported("Changing the rows of a view"));
        }
        let mut table = binder.stored_table(&schema, &name, None)?;
        if table.provider.schema().index_of(ROW_ID).is_err() {
            fail!(
                NOT_SUPPORTED,
                "Modifying Hive table rows is only supported for transactional tables"
            );
        }
        table.hidden.push(TableColumn::new(ROW_ID, Type::BigInt));
        let rows = table::scan(&table, schema, name.clone())?;
        Target::new(name, table.columns, rows)
    }

    fn stored(
        _: &mut Binder<Self>,
        (_, TableColumn { name, ty }): (usize, &TableColumn),
        value: Option<Typed>,
    ) -> Result<Expr> {
        let Some(value) = value else { return Ok(Typed::null(ty.clone())?.expr) };
        if !insert::is_storable(&value.ty, ty) {
            let name = name.to_lowercase();
            fail!(TYPE_MISMATCH, "The column '{name}' is {ty}, and its value is {}", value.ty);
        }
        Ok(insert::stored(value, ty)?.expr)
    }

    fn coerce(&self, value: Typed, to: &Type) -> Result<Typed> {
        value.cast(to)
    }

    fn common_type(&self, values: &[&Typed], meeting: Meeting) -> Result<Type> {
        let (op, at) = match meeting {
            Meeting::Case => return ops::common_type(values.iter().copied(), "All CASE results"),
            Meeting::Using => return ops::common_type(values.iter().copied(), "Joined columns"),
            Meeting::Set(op, at) => (op, at + 1),
        };
        values.iter().try_fold(Type::Unknown, |known, Typed { ty, .. }| match known.common(ty) {
            Some(common) => Ok(common),
            None => fail!(
                TYPE_MISMATCH,
                "column {at} in {op} query has incompatible types: {known}, {ty}"
            ),
        })
    }

    fn condition(&self, value: Typed, clause: &str) -> Result<Expr> {
        value.condition(clause)
    }

    fn compare(&self, left: Typed, op: Operator, right: Typed) -> Result<Expr> {
        compare::compare(left, op, right)
    }

    fn join_conditions(&self, left: Typed, right: Typed) -> Result<Vec<Expr>> {
        compare::join_conditions(left, right)
    }

    fn in_list(&self, value: Typed, list: Vec<Typed>) -> Result<Expr> {
        compare::in_list(value, list)
    }

    fn is_same(&self, left: Typed, right: Typed) -> Result<Expr> {
        compare::is_same(left, right)
    }

    fn is_null(&self, value: Typed) -> Expr {
        value.expr.is_null()
    }

    fn key(&self, value: Typed) -> Typed {
        compare::key(value)
    }

    fn grouped(&self, value: Typed, column: &Column, calls: &mut Computed) -> (Expr, Typed) {
        let mut result = Typed::column(column, &value.ty);
        if compare::needs_key(&value.ty) && !value.ty.is_float() {
            let first = new_column();
            calls.push((first.clone(), first_value(value.clone())));
            result.expr = first.into();
        }
        (compare::key(value).expr, result)
    }

    fn attribute(&self, base: Typed, name: &Ident) -> Result<Typed> {
        nested::named_field(base, &lower(name))
    }

    fn subscript(&self, base: Typed, index: Typed) -> Result<Typed> {
        nested::subscript(base, index)
    }
}
