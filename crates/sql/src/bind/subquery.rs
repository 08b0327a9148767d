//! Subqueries in expressions, and conditions that hold them.
//!
//! EXISTS and IN as whole conditions become semi joins. Any other subquery is first aggregated
//! into exactly one row, which is then attached to each row of the outer query.

use datafusion::common::{Column, JoinType};
use datafusion::functions_aggregate::expr_fn::{count, max};
use datafusion::logical_expr::{Expr, Operator, lit};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::query::Order;
use super::{Binder, Dialect, Place, Relation, Step, apply_steps};
use crate::error::{Error, Result, fail};
use crate::functions::aggregate::first_value;
use crate::ops::conditional::choose;
use crate::ops::kernel::{Call, Nulls};
use crate::ops::{Typed, nested, not};
use crate::plan::{Rel, Slice, new_column};
use crate::types::Type;

/// A part of a condition that needs more than a filter.
enum Later {
    Filter(Expr),
    Join(JoinType, Rel, Vec<Expr>),
}

/// The operands of the outermost ANDs, in their order.
pub fn conjuncts(condition: &ast::Expr) -> Vec<&ast::Expr> {
    let (mut parts, mut rest) = (Vec::new(), vec![condition]);
    while let Some(next) = rest.pop() {
        match next {
            ast::Expr::Nested(inner) => rest.push(inner),
            ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                rest.extend([right.as_ref(), left.as_ref()]);
            }
            _ => parts.push(next),
        }
    }
    parts
}

impl<D: Dialect> Binder<D> {
    pub(super) fn filter(
        &mut self,
        input: Rel,
        condition: &ast::Expr,
        clause: &'static str,
    ) -> Result<Rel> {
        self.filter_all(input, vec![condition], clause)
    }

    pub(super) fn filter_all(
        &mut self,
        input: Rel,
        conditions: Vec<&ast::Expr>,
        clause: &'static str,
    ) -> Result<Rel> {
        self.block.place = Place::scalar(clause);
        let (mut plain, mut later) = (Vec::new(), Vec::new());
        for next in conditions.into_iter().flat_map(conjuncts) {
            let parts = self.conjunct(next, clause).map_err(|e| e.at(super::expr::start(next)))?;
            match (self.take_steps(), parts) {
                (steps, Later::Filter(condition)) if steps.is_empty() => plain.push(condition),
                other => later.push(other),
            }
        }
        // Plain conditions go first, where they can make joins of the comma list below.
        later.into_iter().try_fold(input.filter(plain)?, |rel, (steps, part)| {
            let rel = apply_steps(rel, steps)?;
            match part {
                Later::Filter(condition) => rel.filter(vec![condition]),
                Later::Join(JoinType::LeftSemi, right, on) if right.free.is_empty() => {
                    rel.semi_join_early(&right, on)
                }
                Later::Join(kind, right, on) => {
                    let skips_a_level = right.free.iter().any(|it| !rel.columns.contains(it));
                    if kind == JoinType::LeftAnti && skips_a_level {
                        self.dialect
                            .check_correlation("under NOT EXISTS that skips a query block")?;
                    }
                    rel.join_lateral(kind, &right, on)
                }
            }
        })
    }

    fn conjunct(&mut self, condition: &ast::Expr, clause: &str) -> Result<Later> {
        let (is_negated, positive) = match condition {
            ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } => (true, expr.as_ref()),
            _ => (false, condition),
        };
        match positive {
            ast::Expr::Exists { subquery, negated } => {
                let rel = self.subquery(subquery)?.rel;
                if rel.free.is_empty() {
                    let exists = self.has_rows(&rel)?;
                    return Ok(Later::Filter(if *negated == is_negated {
                        exists
                    } else {
                        not(exists)
                    }));
                }
                let kind =
                    if *negated == is_negated { JoinType::LeftSemi } else { JoinType::LeftAnti };
                Ok(Later::Join(kind, rel, Vec::new()))
            }
            ast::Expr::InSubquery { expr, subquery, negated } if *negated == is_negated => {
                let (value, (rel, item)) = (self.expr(expr)?, self.single_column(subquery)?);
                let value = if value.expr.is_volatile() { self.computed(value) } else { value };
                Ok(Later::Join(JoinType::LeftSemi, rel, self.dialect.join_conditions(value, item)?))
            }
            _ => Ok(Later::Filter(self.condition(condition, clause)?)),
        }
    }

    pub(super) fn check_subqueries_allowed(&self) -> Result<()> {
        if !self.block.place.allows_subqueries {
            fail!(NOT_SUPPORTED, "{} cannot contain subqueries", self.block.place.name);
        }
        Ok(())
    }

    fn subquery(&mut self, query: &ast::Query) -> Result<Relation> {
        self.check_subqueries_allowed()?;
        self.query(query, Order::Ignored)?.renamed()
    }

    /// Several columns count as one row value.
    fn single_column(&mut self, query: &ast::Query) -> Result<(Rel, Typed)> {
        let relation = self.subquery(query)?;
        let mut values = relation.values();
        let value = if values.len() == 1 { values.remove(0) } else { nested::row(values) };
        Ok((relation.rel, value))
    }

    /// A column of the outer query that holds `value`, unless that still has to get its type.
    fn computed(&mut self, value: Typed) -> Typed {
        if value.ty == Type::Untyped {
            return value;
        }
        let column = new_column();
        self.block.steps.push(Step::Compute(vec![(column.clone(), value.expr)]));
        Typed::new(column, value.ty)
    }

    pub(super) fn attach_aggregates<const N: usize>(
        &mut self,
        rel: &Rel,
        calls: [Expr; N],
    ) -> Result<[Expr; N]> {
        let calls = calls.map(|call| (new_column(), call));
        self.block.steps.push(Step::Attach(rel.aggregate(Vec::new(), calls.to_vec())?));
        Ok(calls.map(|(column, _): (Column, _)| column.into()))
    }

    fn has_rows(&mut self, rel: &Rel) -> Result<Expr> {
        let first = Slice { fetch: rel.free.is_empty().then_some(1), ..Default::default() };
        let [rows] =
            self.attach_aggregates(&rel.project(Vec::new())?.slice(first)?, [count(lit(1_i64))])?;
        Ok(rows.gt(lit(0_i64)))
    }

    pub(super) fn exists(&mut self, query: &ast::Query) -> Result<Expr> {
        let rel = self.subquery(query)?.rel;
        self.has_rows(&rel)
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        let (rel, value) = self.single_column(query)?;
        if rel.columns.len() > 1 && !D::RULES.has_row_subqueries {
            fail!(SYNTAX_ERROR, "subquery must return only one column");
        } else if rel.is_one_row() {
            self.block.steps.push(Step::Attach(rel));
            return Ok(value);
        }
        let ty = value.ty.clone();
        let [first, rows] =
            self.attach_aggregates(&rel, [first_value(value), count(lit(1_i64))])?;
        let args = vec![Typed::new(first, ty.clone()), Typed::new(rows, Type::BigInt)];
        Ok(Call::new("only_row", ty).rows(args, Nulls::Accept, |a| match a.int(1) {
            ..=1 => Ok(a[0].clone()),
            _ => Err(Error::new(
                "SUBQUERY_MULTIPLE_ROWS",
                "Scalar sub-query has returned multiple rows",
            )
            .in_redshift("single-row subquery returns more than one row")),
        }))
    }

    /// `value op ANY (query)`, of which IN is the case of `=`. With `is_inverted`, it asks whether
    /// the comparison is false for any row.
    pub(super) fn any(
        &mut self,
        value: &ast::Expr,
        op: Operator,
        is_inverted: bool,
        query: &ast::Query,
    ) -> Result<Expr> {
        let value = self.expr(value)?;
        let (value, (rel, item)) = (self.computed(value), self.single_column(query)?);
        let holds = self.dialect.compare(value.clone(), op, item.clone())?;
        let is_membership = op == if is_inverted { Operator::NotEq } else { Operator::Eq };
        let is_hashed = is_membership && !value.ty.is_nested();
        let Some(rel) = (if is_hashed { rel.for_rereading()? } else { None }) else {
            let holds = if is_inverted { not(holds) } else { holds };
            let rank = choose(vec![(holds.clone(), lit(2_i8)), (holds.is_null(), lit(1_i8))], None);
            let [best] = self.attach_aggregates(&rel, [max(rank)])?;
            return Ok(choose(
                vec![(best.clone().is_null(), lit(false)), (best.eq(lit(2_i8)), lit(true))],
                None,
            ));
        };
        // A hash join finds a match. Without one, a NULL on either side makes the answer unknown.
        let is_found = self
            .has_rows(&rel.filter(self.dialect.join_conditions(value.clone(), item.clone())?)?)?;
        let [rows, values] = self.attach_aggregates(&rel, [count(lit(1_i64)), count(item.expr)])?;
        let is_absent =
            rows.clone().eq(lit(0_i64)).or(value.expr.is_not_null().and(rows.eq(values)));
        Ok(choose(vec![(is_found, lit(true)), (is_absent, lit(false))], None))
    }
}
