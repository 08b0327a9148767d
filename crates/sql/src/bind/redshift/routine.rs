//! The functions that the catalog supplies: users' SQL functions, and closures over values.

use std::rc::Rc;
use std::sync::Arc;

use sqlparser::ast::{self, GroupByExpr, SelectItem, SetExpr};

use super::Redshift;
use super::api::{Body, Catalog, Context, Function};
use crate::bind::{Binder, Place, Step};
use crate::error::{Error, Result};
use crate::functions::redshift as functions;
use crate::ops::kernel::{Call, Nulls};
use crate::ops::redshift::{self as ops, Coercion, can_cast, cast, settle};
use crate::ops::{Typed, nested};
use crate::syntax::redshift::Query;
use crate::types::Type;
use crate::values::redshift::Facts;

/// Of views and functions together.
const NESTING_MAX: usize = 64;

fn is_alike(a: &Type, b: &Type) -> bool {
    (a.is_text() && b.is_text()) || a.pg().oid == b.pg().oid
}

/// How many arguments match exactly, and how many are of the same kind. None if one does not fit.
fn fit(function: &Function<'_>, args: &[Typed]) -> Option<(usize, usize)> {
    let pairs = || args.iter().map(|arg| &arg.ty).zip(&function.parameters);
    let fits =
        |(from, to): (_, &Type)| *to == Type::Unknown || can_cast(from, to, Coercion::Implicit);
    (args.len() == function.parameters.len() && pairs().all(fits)).then(|| {
        let is_near = |(from, to): &(&Type, &Type)| from.is_integral() == to.is_integral();
        (pairs().filter(|(from, to)| is_alike(from, to)).count(), pairs().filter(is_near).count())
    })
}

/// As in PostgreSQL, the types in a SQL function's signature have no length, precision or scale.
fn unsized_cast(value: Typed, to: &Type, facts: &Facts) -> Result<Typed> {
    let to = match (&value.ty, to) {
        (Type::Unknown, _) => to.clone(),
        (from, Type::Char(_) | Type::Varchar(_)) if from.is_text() => return Ok(settle(value)),
        (_, Type::Char(_) | Type::Varchar(_)) => Type::Varchar(Some(65_535)),
        (Type::Untyped, Type::Decimal(..))
            if let Some(Ok(number)) =
                value.constant().map(|text| ops::number(text.text().trim())) =>
        {
            return unsized_cast(number, to, facts);
        }
        (from, Type::Decimal(..)) => {
            let (precision, scale) = from.as_decimal().unwrap_or((38, 15));
            Type::Decimal(precision, scale)
        }
        _ => to.clone(),
    };
    cast(value, &to, Coercion::Assignment, facts)
}

/// The one expression of a query that has nothing else.
fn sole_expression(query: &ast::Query) -> Option<&ast::Expr> {
    let is_bare = query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none();
    match query.body.as_ref() {
        SetExpr::Query(inner) if is_bare => sole_expression(inner),
        SetExpr::Select(select)
            if is_bare
                && select.from.is_empty()
                && select.selection.is_none()
                && select.having.is_none()
                && select.qualify.is_none()
                && select.connect_by.is_empty()
                && select.group_by == GroupByExpr::Expressions(Vec::new(), Vec::new()) =>
        {
            match &select.projection[..] {
                [SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }] => {
                    Some(expr)
                }
                _ => None,
            }
        }
        _ => None,
    }
}

impl Binder<Redshift<'_>> {
    /// Binds a view's or a function's text, which sees no name of this one and is not where an
    /// error can point.
    pub(super) fn stored_text<T>(
        &mut self,
        catalog: Option<&dyn Catalog>,
        tokens: usize,
        bind: impl FnOnce(&mut Binder<Redshift<'_>>) -> Result<T>,
    ) -> Result<T> {
        let Redshift { context, stack, nesting, .. } = &self.dialect;
        if *nesting == NESTING_MAX {
            let cause =
                format!("views and functions nest more than {NESTING_MAX} deep, or in a cycle");
            return Err(Error::state("54001", cause));
        }
        stack.reserve(tokens)?;
        let context = Context::new(catalog.unwrap_or(context.catalog), context.session);
        let inner = Redshift { nesting: nesting + 1, ..Redshift::new(context, Rc::clone(stack)) };
        let (bound, is_volatile) = self.apart(inner, |it| (bind(it), it.dialect.is_volatile));
        self.dialect.is_volatile |= is_volatile;
        bound.map_err(Error::without_position)
    }

    pub(super) fn routine(&mut self, path: &[String], args: Vec<Typed>) -> Result<Typed> {
        let (name, facts) = (path.join("."), self.dialect.facts());
        let overloads = self.dialect.context.catalog.functions(path)?;
        // Among equals the first wins.
        let fitting = overloads.iter().rev().filter_map(|it| Some((fit(it, &args)?, it)));
        let Some((_, function)) = fitting.max_by_key(|(fit, _)| *fit) else {
            // In a select list, a table function gives a record for each of its rows.
            if self.block.place.allows_windows
                && let Some(rows) = self.supplied_rows(path, &args)?
            {
                let record = nested::row(rows.values());
                self.block.steps.push(Step::Attach(rows.rel));
                return Ok(record);
            }
            let known = self.session_value(&name).filter(|_| args.is_empty());
            return known.unwrap_or_else(|| Err(functions::no_such_function(&name, &args)));
        };
        self.dialect.functions.extend((function.id != 0).then_some(function.id));
        let convert = |(arg, to): (Typed, &Type)| match to {
            Type::Unknown => Ok(settle(arg)),
            _ if matches!(function.body, Body::Sql { .. }) => unsized_cast(arg, to, facts),
            _ => cast(arg, to, Coercion::Implicit, facts),
        };
        let args =
            args.into_iter().zip(&function.parameters).map(convert).collect::<Result<_>>()?;
        match &function.body {
            Body::Native { run, is_strict, is_volatile } => {
                let call = Call::new(&name, function.returns.clone());
                let call = if *is_volatile { call.volatile() } else { call };
                let (run, nulls) =
                    (Arc::clone(run), if *is_strict { Nulls::Propagate } else { Nulls::Accept });
                Ok(call.batches(args, move |batch| batch.map_rows(nulls, |row| run(row.values))))
            }
            Body::Sql { query, catalog } => {
                self.stored_text(catalog.as_deref(), query.tokens(), |binder| {
                    binder.inlined(query, &function.returns, args.into_iter())
                })
            }
        }
    }

    /// Each argument is computed once, however often the body uses it.
    fn inlined(
        &mut self,
        query: &Query,
        returns: &Type,
        mut args: std::vec::IntoIter<Typed>,
    ) -> Result<Typed> {
        let Some(argument) = args.next() else { return self.function_body(query, returns) };
        argument.share(|argument| {
            self.dialect.arguments.push(argument);
            self.inlined(query, returns, args)
        })
    }

    pub(super) fn function_body(&mut self, query: &Query, returns: &Type) -> Result<Typed> {
        let expr = sole_expression(query.tree()).ok_or_else(|| {
            let cause = "The select expression can not have subqueries, table references, or a \
                FROM, INTO, WHERE, GROUP BY, ORDER BY or LIMIT clause";
            Error::state("0A000", cause)
        })?;
        let value = self.in_place(Place::closed("A SQL function"), |binder| binder.expr(expr))?;
        if !matches!(value.ty, Type::Unknown | Type::Untyped) && !is_alike(&value.ty, returns) {
            let (declared, actual) = (returns.pg_bare_name(), value.ty.pg_bare_name());
            let cause = format!("return type mismatch in function declared to return {declared}");
            return Err(Error::state("42P13", cause)
                .with_detail(format!("Actual return type is {actual}.")));
        }
        unsized_cast(value, returns, self.dialect.facts())
    }
}
