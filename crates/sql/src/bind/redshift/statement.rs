//! Where the planning of each kind of statement starts.

use std::cell::RefCell;

use arrow::array::ArrayRef;
use datafusion::logical_expr::LogicalPlan;

use super::api::{
    Body, ColumnDefault, Context, Datum, Description, Function, Inserted, Parameter, Planned, Reads,
};
use super::{Redshift, Stack, evaluate};
use crate::bind::query::Order;
use crate::bind::{
    Binder, Changes, Field, OutputColumn, Place, Relation, TableColumn, apply_steps,
};
use crate::error::Result;
use crate::ops::Typed;
use crate::ops::redshift::{Coercion, cast, settle};
use crate::plan::Rel;
use crate::syntax::redshift::{Change, Expression, Insert, Query, Statement};
use crate::types::Type;

fn bind<'a, T>(
    context: Context<'a>,
    tokens: usize,
    work: impl Fn(&mut Binder<Redshift<'a>>) -> Result<T>,
) -> Result<T> {
    Stack::run(|stack| {
        stack.reserve(tokens)?;
        work(&mut Binder::new(Redshift::new(context, stack)))
    })
}

impl Binder<Redshift<'_>> {
    fn reads(&self) -> Reads {
        let Redshift { relations, functions, is_volatile, .. } = &self.dialect;
        Reads {
            relations: relations.iter().map(|(name, known)| known.read(name)).collect(),
            functions: functions.iter().copied().collect(),
            is_volatile: *is_volatile,
        }
    }

    /// The rows as a client gets them, where even a NULL has a type.
    fn result(&self, mut rows: Relation) -> Result<(Relation, Vec<OutputColumn>)> {
        let mut columns = Vec::new();
        for Field { name, value, .. } in &mut rows.fields {
            *value = match value.ty {
                Type::Unknown => Typed::null(Type::Varchar(Some(1)))?,
                _ => settle(value.clone()),
            };
            let (is_named, ty) = (name.is_some(), value.ty.clone());
            let name = name.clone().unwrap_or_else(|| "?column?".into());
            columns.push(OutputColumn { name, is_named, ty });
        }
        Ok((rows, columns))
    }

    fn planned(&self, rows: Relation) -> Result<Planned> {
        let (rows, columns) = self.result(rows)?;
        let origin =
            |field: &Field| field.origin.as_ref().map(|it| (it.relation, it.column.clone()));
        let origins = rows.fields.iter().map(origin).collect();
        Ok(Planned { logical: lowered(rows)?, columns, origins, reads: self.reads() })
    }
}

pub(super) fn lowered(rows: Relation) -> Result<LogicalPlan> {
    Ok(rows.renamed()?.rel.lower()?)
}

impl Statement {
    /// The types of its parameters and of its result. Nothing is evaluated that has an effect.
    pub fn describe(&self, context: Context<'_>) -> Result<Description> {
        let (tokens, count) = match self {
            Self::Query(query) => (query.tokens(), query.parameter_count()),
            Self::SelectInto(into) => (into.query.tokens(), into.query.parameter_count()),
            Self::Insert(insert) => (0, insert.parameter_count()),
            Self::Change(change) => (change.tokens(), change.parameter_count()),
        };
        bind(context, tokens, |binder| {
            binder.dialect.inferred = Some(RefCell::default());
            let mut columns = None;
            match self {
                Self::Query(query) => {
                    let rows = binder.query(query.tree(), Order::Ignored)?;
                    columns = Some(binder.result(rows)?.1);
                }
                Self::SelectInto(into) => drop(binder.query(into.query.tree(), Order::Ignored)?),
                Self::Insert(insert) => drop(binder.insert(insert)?),
                Self::Change(change) => drop(binder.change(change.tree())?),
            }
            let inferred = binder.dialect.inferred.take().unwrap_or_default().into_inner();
            let parameter = |at: usize| match context.parameters.get(at) {
                Some(Parameter::Unbound(Some(ty)) | Parameter::Value(Datum { ty, .. }))
                    if *ty != Type::Untyped =>
                {
                    ty.clone()
                }
                _ => match inferred.get(&at).and_then(|slot| slot.get()) {
                    Some(ty) if !ty.is_text() && *ty != Type::Unknown => ty.clone(),
                    _ => Type::Varchar(Some(65_535)),
                },
            };
            let parameters = (0..count.max(context.parameters.len())).map(parameter).collect();
            Ok(Description { parameters, columns })
        })
    }
}

impl Query {
    pub fn plan(&self, context: Context<'_>) -> Result<Planned> {
        bind(context, self.tokens(), |binder| {
            let rows = binder.query(self.tree(), Order::Matters)?;
            binder.planned(rows)
        })
    }
}

impl Insert {
    pub fn plan(&self, context: Context<'_>) -> Result<Inserted> {
        bind(context, 0, |binder| binder.insert(self))
    }
}

impl Change {
    pub fn plan(&self, context: Context<'_>) -> Result<Changes> {
        bind(context, self.tokens(), |binder| binder.change(self.tree()))
    }
}

impl Expression {
    /// Its value, unless it has a subquery, for which the engine must run its [`plan`](Self::plan).
    pub fn evaluate(&self, context: Context<'_>) -> Result<Option<Datum>> {
        bind(context, self.tokens(), |binder| {
            let value = binder.expr(self.tree())?;
            binder.take_steps().is_empty().then(|| Datum::of(value)).transpose()
        })
    }

    /// One row of one column.
    pub fn plan(&self, context: Context<'_>) -> Result<Planned> {
        bind(context, self.tokens(), |binder| {
            let fields = vec![Field::new(None, binder.expr(self.tree())?)];
            let rel = apply_steps(Rel::one_row()?, binder.take_steps())?;
            binder.planned(Relation { rel, fields })
        })
    }

    /// Checks that it can be this column's default.
    pub fn check_default(&self, column: &TableColumn, context: Context<'_>) -> Result<Reads> {
        bind(context, self.tokens(), |binder| {
            let value = binder.in_place(Place::closed("DEFAULT"), |b| b.expr(self.tree()))?;
            // A literal must be of the type, but need not fit it until it is used.
            if value.ty == Type::Untyped {
                Datum::of(cast(
                    value.clone(),
                    &column.ty,
                    Coercion::Explicit,
                    binder.dialect.facts(),
                )?)?;
            }
            binder.assignable(column, value, "default expression")?;
            Ok(binder.reads())
        })
    }
}

impl ColumnDefault {
    /// The values of that many new rows.
    pub fn values(&self, ty: &Type, rows: usize, context: Context<'_>) -> Result<ArrayRef> {
        let column = TableColumn::new("", ty.clone());
        bind(context, 0, |binder| evaluate(binder.default_value(self, &column)?, rows))
    }
}

impl Function<'_> {
    /// Checks that its body fits its parameters and its result.
    pub fn check(&self, context: Context<'_>) -> Result<Reads> {
        let Body::Sql { query, .. } = &self.body else { return Ok(Reads::default()) };
        bind(context, query.tokens(), |binder| {
            let unknown = |ty: &Type| Typed::new(crate::plan::new_column(), ty.clone());
            binder.dialect.arguments = self.parameters.iter().map(unknown).collect();
            binder.function_body(query, &self.returns)?;
            Ok(binder.reads())
        })
    }
}
