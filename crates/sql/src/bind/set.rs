//! UNION, INTERSECT and EXCEPT.
//!
//! The last two are a union of both sides, grouped, which keeps a row by the sides that it came
//! from. With ALL, each copy of a row is first given a number that makes it distinct.

use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, lit};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::query::Order;
use super::{Binder, Dialect, Field, Meeting, Relation};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::plan::{Rel, new_column};
use crate::types::Type;

impl<D: Dialect> Binder<D> {
    pub(super) fn set_expr(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => Ok(self.select(select, &[])?.0),
            SetExpr::Query(query) => self.query(query, Order::Merged),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let keeps_all = match set_quantifier {
                    SetQuantifier::All => true,
                    SetQuantifier::Distinct | SetQuantifier::None => false,
                    other => return Err(Error::unsupported(format!("{op} {other}"))),
                };
                // A long chain becomes one operation, where the order of its steps is no matter.
                let is_flat =
                    *op == SetOperator::Union || (*op == SetOperator::Except && !keeps_all);
                let (mut rest, mut inputs) = (vec![(right, false), (left, true)], Vec::new());
                while let Some((next, is_first)) = rest.pop() {
                    match next.as_ref() {
                        SetExpr::SetOperation { left, op: inner, set_quantifier: alike, right }
                            if is_flat
                                && (inner, alike) == (op, set_quantifier)
                                && (is_first || *op == SetOperator::Union) =>
                        {
                            rest.extend([(right, false), (left, is_first)]);
                        }
                        _ => inputs.push(self.set_expr(next)?),
                    }
                }
                let inputs = self.with_common_types(inputs, *op)?;
                match op {
                    SetOperator::Union if keeps_all => union(inputs),
                    SetOperator::Union => self.distinct(union(inputs)?),
                    SetOperator::Intersect | SetOperator::Except => {
                        self.compare_sides(inputs, op, keeps_all)
                    }
                    SetOperator::Minus => Err(Error::unsupported(op)),
                }
            }
            SetExpr::Table(_) => Err(Error::unsupported("TABLE without a name")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                Err(Error::unsupported("A statement that writes, in place of a query,"))
            }
        }
    }

    pub(super) fn distinct(&self, mut rows: Relation) -> Result<Relation> {
        let (rel, values) = self.group(&rows.rel, rows.values(), Vec::new())?;
        rows.fields.iter_mut().zip(values).for_each(|(field, value)| field.value = value);
        Ok(Relation { rel, ..rows })
    }

    pub(super) fn with_common_types(
        &self,
        mut inputs: Vec<Relation>,
        op: SetOperator,
    ) -> Result<Vec<Relation>> {
        let width = inputs.first().map_or(0, |first| first.fields.len());
        if let Some(other) = inputs.iter().map(|it| it.fields.len()).find(|it| *it != width) {
            let cause = format!("{op} query has different number of fields: {width}, {other}");
            return Err(Error::new("TYPE_MISMATCH", cause)
                .in_redshift(format!("each {op} query must have the same number of columns"))
                .with_state("42601"));
        }
        for at in 0..width {
            let values = inputs.iter().map(|input| input.fields[at].value.clone()).collect();
            let (values, _) = self.unify(values, Meeting::Set(op, at))?;
            inputs.iter_mut().zip(values).for_each(|(input, value)| input.fields[at].value = value);
        }
        Ok(inputs)
    }

    fn compare_sides(
        &self,
        mut sides: Vec<Relation>,
        op: &SetOperator,
        keeps_all: bool,
    ) -> Result<Relation> {
        let width = sides.first().map_or(0, |left| left.fields.len());
        for (at, side) in sides.iter_mut().enumerate() {
            if keeps_all {
                let (copy, mut call) =
                    (new_column(), WindowFunction::new(row_number_udwf(), Vec::new()));
                call.params.partition_by =
                    side.values().into_iter().map(|value| self.dialect.key(value).expr).collect();
                side.rel = side.rel.window(vec![(copy.clone(), call.into())])?;
                side.fields.push(Field::new(None, Typed::column(&copy, &Type::Unknown)));
            }
            side.fields.push(Field::new(None, Typed::new(lit(i8::from(at > 0)), Type::TinyInt)));
        }
        let mut both = union(sides)?;
        let side = both.fields.pop().map_or(lit(0_i8), |field| field.value.expr);
        let (first, last) = (new_column(), new_column());
        let calls = vec![(first.clone(), min(side.clone())), (last.clone(), max(side))];
        let (groups, values) = self.group(&both.rel, both.values(), calls)?;
        let is_in_right = i8::from(*op == SetOperator::Intersect);
        let rel = groups
            .filter(vec![Expr::from(first).eq(lit(0_i8)), Expr::from(last).eq(lit(is_in_right))])?;
        let fields =
            both.fields.into_iter().zip(values).map(|(field, value)| Field { value, ..field });
        Ok(Relation { rel, fields: fields.take(width).collect() })
    }
}

/// The first input names the columns.
pub(super) fn union(inputs: Vec<Relation>) -> Result<Relation> {
    let named = inputs.first().into_iter().flat_map(|first| &first.fields);
    let (columns, fields) = named
        .map(|field| {
            let column = new_column();
            (
                column.clone(),
                Field::new(field.name.clone(), Typed::column(&column, &field.value.ty)),
            )
        })
        .unzip();
    let inputs = inputs.into_iter().map(|input| Ok(input.renamed()?.rel));
    Ok(Relation { rel: Rel::union(inputs.collect::<Result<_>>()?, columns)?, fields })
}
