//! The expressions whose shape both dialects share: names, conditions, comparisons and CASE.

use datafusion::logical_expr::{Expr, Operator, lit};
use sqlparser::ast::{self, AccessExpr, BinaryOperator, Expr as Ast, Subscript, UnaryOperator};
use sqlparser::tokenizer::Location;

use super::{Binder, Dialect, EXPRESSIONS_MAX, Meeting, name_parts};
use crate::error::{Error, Result, fail};
use crate::ops::parameter::is_unbound;
use crate::ops::{Typed, conditional, not};
use crate::types::Type;

/// How errors name an operand of AND or OR.
pub const LOGIC: &str = "Logical expression term";

impl<D: Dialect> Binder<D> {
    pub(super) fn expr(&mut self, expr: &Ast) -> Result<Typed> {
        self.expressions += 1;
        if self.expressions > EXPRESSIONS_MAX {
            fail!(QUERY_TEXT_TOO_LARGE, "The query has too many expressions");
        }
        self.expression_depth += 1;
        let value = D::value(self, expr);
        self.expression_depth -= 1;
        let value = value.and_then(|value| match value.expr {
            Expr::Column(_) if matches!(expr, Ast::Identifier(_)) => Ok(value),
            _ if is_unbound(&value.expr) => Ok(value),
            _ => value.ty.check_size().map(|()| value.folded()),
        });
        value.map_err(|error| error.at(start(expr)))
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Ast>,
    ) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// Binds a condition of `clause`.
    pub(super) fn condition(&mut self, written: &Ast, clause: &str) -> Result<Expr> {
        let value = self.expr(written)?;
        self.dialect.condition(value, clause).map_err(|error| error.at(start(written)))
    }

    /// Converts `values` to their common type.
    pub(super) fn unify(&self, values: Vec<Typed>, meeting: Meeting) -> Result<(Vec<Typed>, Type)> {
        let ty = self.dialect.common_type(&Vec::from_iter(&values), meeting)?;
        let values = values.into_iter().map(|value| self.dialect.coerce(value, &ty));
        Ok((values.collect::<Result<_>>()?, ty))
    }

    pub(super) fn shared_form(&mut self, expr: &Ast) -> Result<Typed> {
        match expr {
            Ast::Nested(inner) => self.expr(inner),
            Ast::Identifier(name) => self.column(&[name]),
            Ast::CompoundIdentifier(path) => self.column(&path.iter().collect::<Vec<_>>()),
            Ast::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Ast::Subquery(query) => self.scalar_subquery(query),
            Ast::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            _ => self.predicate(expr).map(Typed::boolean),
        }
    }

    fn predicate(&mut self, expr: &Ast) -> Result<Expr> {
        let unless = |negated: &bool, holds| if *negated { not(holds) } else { holds };
        Ok(match expr {
            Ast::UnaryOp { op: UnaryOperator::Not, expr } => not(self.condition(expr, "NOT")?),
            Ast::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } => {
                let left = self.condition(left, LOGIC)?;
                let right = self.condition(right, LOGIC)?;
                // A constant either decides the result or has no say.
                match lit(*op == BinaryOperator::Or) {
                    decisive if left == decisive || right == decisive => decisive,
                    _ if left == lit(*op == BinaryOperator::And) => right,
                    _ if right == lit(*op == BinaryOperator::And) => left,
                    _ if *op == BinaryOperator::And => left.and(right),
                    _ => left.or(right),
                }
            }
            Ast::BinaryOp { left, op, right } => {
                let (left, op, right) = (self.expr(left)?, comparison(op)?, self.expr(right)?);
                self.dialect.compare(left, op, right)?
            }
            Ast::IsNull(value) | Ast::IsNotNull(value) => {
                let value = self.expr(value)?;
                match (self.dialect.is_null(value), matches!(expr, Ast::IsNotNull(_))) {
                    (Expr::IsNull(value), true) => value.is_not_null(),
                    (is_null, negated) => unless(&negated, is_null),
                }
            }
            Ast::IsDistinctFrom(left, right) | Ast::IsNotDistinctFrom(left, right) => {
                let (left, right) = (self.expr(left)?, self.expr(right)?);
                unless(&matches!(expr, Ast::IsDistinctFrom(..)), self.dialect.is_same(left, right)?)
            }
            Ast::InList { expr, list, negated } => {
                let (value, list) = (self.expr(expr)?, self.exprs(list)?);
                unless(negated, self.dialect.in_list(value, list)?)
            }
            Ast::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.expr(expr)?, self.expr(low)?, self.expr(high)?);
                let is_between = value.share(|value| {
                    let is_above = self.dialect.compare(value.clone(), Operator::GtEq, low)?;
                    let is_below = self.dialect.compare(value, Operator::LtEq, high)?;
                    Ok(Typed::boolean(is_above.and(is_below)))
                });
                unless(negated, is_between?.expr)
            }
            Ast::Exists { subquery, negated } => unless(negated, self.exists(subquery)?),
            Ast::InSubquery { expr, subquery, negated } => {
                unless(negated, self.any(expr, Operator::Eq, false, subquery)?)
            }
            Ast::AnyOp { left, compare_op, right, .. }
                if let Ast::Subquery(query) = right.as_ref() =>
            {
                self.any(left, comparison(compare_op)?, false, query)?
            }
            Ast::AllOp { left, compare_op, right } if let Ast::Subquery(query) = right.as_ref() => {
                not(self.any(left, comparison(compare_op)?, true, query)?)
            }
            other => return Err(Error::unsupported(format!("The expression '{other}'"))),
        })
    }

    /// `a.b[1].c`: as many leading names as there are, then fields and subscripts.
    fn access(&mut self, root: &Ast, chain: &[AccessExpr]) -> Result<Typed> {
        fn name(step: &AccessExpr) -> Option<&ast::Ident> {
            if let AccessExpr::Dot(Ast::Identifier(name)) = step { Some(name) } else { None }
        }
        let (base, rest) = match root {
            Ast::Identifier(first) => {
                let path: Vec<_> =
                    [first].into_iter().chain(chain.iter().map_while(name)).collect();
                (self.column(&path)?, &chain[path.len() - 1..])
            }
            _ => (self.expr(root)?, chain),
        };
        rest.iter().try_fold(base, |base, step| match step {
            AccessExpr::Subscript(Subscript::Index { index }) => {
                let index = self.expr(index)?;
                self.dialect.subscript(base, index)
            }
            _ if let Some(field) = name(step) => self.dialect.attribute(base, field),
            other => Err(Error::unsupported(format!("The accessor '{other}'"))),
        })
    }

    fn case(
        &mut self,
        operand: Option<&Ast>,
        whens: &[ast::CaseWhen],
        otherwise: Option<&Ast>,
    ) -> Result<Typed> {
        let operand = operand.map(|operand| self.expr(operand)).transpose()?;
        let tests = self.exprs(whens.iter().map(|when| &when.condition))?;
        let results = self.exprs(whens.iter().map(|when| &when.result).chain(otherwise))?;
        let (mut results, _) = self.unify(results, Meeting::Case)?;
        let otherwise = otherwise.and_then(|_| results.pop());
        let choose = |condition: &dyn Fn(Typed) -> Result<Expr>| {
            let conditions = tests.into_iter().map(condition).collect::<Result<Vec<_>>>()?;
            conditional::case(conditions.into_iter().zip(results).collect(), otherwise)
        };
        match operand {
            Some(operand) => operand.share(|value| {
                choose(&|test| self.dialect.compare(value.clone(), Operator::Eq, test))
            }),
            None => choose(&|test| self.dialect.condition(test, "CASE WHEN clause")),
        }
    }
}

pub fn comparison(op: &BinaryOperator) -> Result<Operator> {
    Ok(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        other => return Err(Error::unsupported(format!("The operator {other}"))),
    })
}

/// Where an expression starts, as nearly as the tree tells. sqlparser's own spans visit all of it.
pub fn start(mut expr: &Ast) -> Location {
    loop {
        expr = match expr {
            Ast::Identifier(name) => return name.span.start,
            Ast::CompoundIdentifier(path) if let Some(first) = path.first() => {
                return first.span.start;
            }
            Ast::Function(call) if let Some(first) = name_parts(&call.name).first() => {
                return first.span.start;
            }
            Ast::Value(value) | Ast::TypedString(ast::TypedString { value, .. }) => {
                return value.span.start;
            }
            Ast::Case { case_token, .. } => return case_token.0.span.start,
            Ast::BinaryOp { left: inner, .. }
            | Ast::IsDistinctFrom(inner, _)
            | Ast::IsNotDistinctFrom(inner, _)
            | Ast::CompoundFieldAccess { root: inner, .. }
            | Ast::UnaryOp { expr: inner, .. }
            | Ast::Cast { expr: inner, .. }
            | Ast::InList { expr: inner, .. }
            | Ast::InSubquery { expr: inner, .. }
            | Ast::Between { expr: inner, .. }
            | Ast::Like { expr: inner, .. }
            | Ast::Nested(inner) => inner,
            _ => return Location::empty(),
        };
    }
}
