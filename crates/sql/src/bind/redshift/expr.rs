//! Literals, parameters, casts and operators, and the names of unnamed columns.

use datafusion::logical_expr::{Expr, lit};
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, DataType, Expr as Ast, UnaryOperator,
};

use super::Redshift;
use super::api::Parameter;
use crate::bind::expr::comparison;
use crate::bind::{Binder, Dialect, name_parts};
use crate::error::{Error, Result};
use crate::functions::redshift::{self as functions, Matching};
use crate::ops::redshift::{self as ops, Coercion};
use crate::ops::{Typed, nested, not, parameter};
use crate::types::Type;

pub fn resolve(written: &DataType) -> Result<Type> {
    match written {
        DataType::Custom(name, _) if let [name] = name_parts(name)[..] => {
            Type::parse_redshift(&name.value).map_err(|error| error.at(name.span.start))
        }
        other => Err(Error::unsupported(format!("The type {other}"))),
    }
}

/// The text of a TIMETZ literal.
fn zoned_time(expr: &Ast) -> Option<String> {
    let (data_type, literal) = match expr {
        Ast::TypedString(typed) => (&typed.data_type, &typed.value),
        Ast::Cast { expr, data_type, .. } if let Ast::Value(it) = expr.as_ref() => (data_type, it),
        _ => return None,
    };
    resolve(data_type)
        .ok()
        .filter(|ty| *ty == Type::UtcTime)
        .and(literal.value.clone().into_string())
}

/// The operators that match patterns. A `!` before one negates it.
fn matching(operator: &str) -> Option<Matching> {
    Some(match operator.strip_prefix('!').unwrap_or(operator) {
        "~" => Matching::Regex,
        "~*" => Matching::RegexIgnoringCase,
        "~~" => Matching::Like,
        "~~*" => Matching::ILike,
        _ => return None,
    })
}

impl Binder<Redshift<'_>> {
    pub(super) fn value(&mut self, expr: &Ast) -> Result<Typed> {
        let facts = self.dialect.facts();
        match expr {
            Ast::Value(value) => self.literal(&value.value),
            Ast::TypedString(ast::TypedString { data_type, value, .. }) => {
                let text = value.value.clone().into_string().unwrap_or_default();
                match resolve(data_type)? {
                    Type::Interval => ops::interval_literal(&text, None),
                    Type::Period(fields) => ops::interval_literal(&text, Some(fields)),
                    ty => ops::typed_literal(&ty, &text, facts),
                }
            }
            Ast::Cast { kind: CastKind::TryCast, expr, data_type, .. } => {
                ops::try_cast(self.expr(expr)?, &resolve(data_type)?, facts)
            }
            Ast::Cast { expr, data_type, .. } => {
                let (value, ty) = (self.expr(expr)?, resolve(data_type)?);
                let is_bare =
                    matches!(ty, Type::Varchar(Some(_))) && !data_type.to_string().contains('(');
                let ty = if is_bare { ops::varchar_for(&value) } else { ty };
                ops::cast(value, &ty, Coercion::Explicit, facts)
            }
            Ast::UnaryOp { op, expr } if *op != UnaryOperator::Not => match (op, expr.as_ref()) {
                (UnaryOperator::Minus, Ast::Value(it))
                    if let ast::Value::Number(digits, _) = &it.value =>
                {
                    ops::number(&format!("-{digits}"))
                }
                _ => ops::unary(&op.to_string(), self.expr(expr)?, facts),
            },
            Ast::BinaryOp { left, op: BinaryOperator::Custom(op), right } => match matching(op) {
                Some(kind) => self.matches(kind, op.starts_with('!'), [left, right], None),
                None => {
                    let result = ops::binary(op, self.expr(left)?, self.expr(right)?, facts)?;
                    match zoned_time(left).or(zoned_time(right)) {
                        Some(time) if result.ty == Type::Instant => {
                            ops::binary("+", result, ops::days_carried(&time, facts)?, facts)
                        }
                        _ => Ok(result),
                    }
                }
            },
            Ast::Like { negated, expr, pattern, escape_char, .. } => {
                self.matches(Matching::Like, *negated, [expr, pattern], escape_char.as_ref())
            }
            Ast::ILike { negated, expr, pattern, escape_char, .. } => {
                self.matches(Matching::ILike, *negated, [expr, pattern], escape_char.as_ref())
            }
            Ast::SimilarTo { negated, expr, pattern, escape_char } => {
                self.matches(Matching::SimilarTo, *negated, [expr, pattern], escape_char.as_ref())
            }
            Ast::IsTrue(value) => self.test(value, "IS TRUE", Expr::is_true),
            Ast::IsNotTrue(value) => self.test(value, "IS NOT TRUE", Expr::is_not_true),
            Ast::IsFalse(value) => self.test(value, "IS FALSE", Expr::is_false),
            Ast::IsNotFalse(value) => self.test(value, "IS NOT FALSE", Expr::is_not_false),
            Ast::IsUnknown(value) => self.test(value, "IS UNKNOWN", Expr::is_null),
            Ast::IsNotUnknown(value) => self.test(value, "IS NOT UNKNOWN", Expr::is_not_null),
            Ast::AnyOp { left, compare_op, right, .. } | Ast::AllOp { left, compare_op, right }
                if !matches!(right.as_ref(), Ast::Subquery(_)) =>
            {
                let (value, op, array) =
                    (self.expr(left)?, comparison(compare_op)?, self.expr(right)?);
                let is_all = matches!(expr, Ast::AllOp { .. });
                ops::any_element(value, op, array, is_all, facts).map(Typed::boolean)
            }
            Ast::Array(array) => ops::array(self.exprs(&array.elem)?, facts),
            Ast::Tuple(fields) => Ok(nested::row(self.exprs(fields)?)),
            Ast::Function(call) => self.call(call),
            // The joins have been made by now, and elsewhere the mark means nothing.
            Ast::OuterJoin(column) => self.expr(column),
            Ast::Prior(value) => match self.block.prior.clone() {
                Some(parent) => self.in_scope(parent, |binder| binder.expr(value)),
                None => Err(Error::state("42601", "PRIOR is not allowed here")),
            },
            Ast::CompoundIdentifier(_) | Ast::CompoundFieldAccess { .. }
                if self.dialect.is_merge =>
            {
                let (value, is_in_subquery) =
                    (self.shared_form(expr)?, self.named_queries.len() > 1);
                if value.ty == Type::Super && value.expr.try_as_col().is_none() && !is_in_subquery {
                    let cause =
                        "Partial reference of SUPER column is not supported in MERGE statement.";
                    return Err(Error::state("0A000", cause));
                }
                Ok(value)
            }
            _ => self.shared_form(expr),
        }
    }

    fn test(&mut self, value: &Ast, clause: &str, test: fn(Expr) -> Expr) -> Result<Typed> {
        Ok(Typed::boolean(test(self.condition(value, clause)?)))
    }

    fn matches(
        &mut self,
        kind: Matching,
        is_negated: bool,
        [value, pattern]: [&Ast; 2],
        escape: Option<&ast::ValueWithSpan>,
    ) -> Result<Typed> {
        let (value, pattern) = (self.expr(value)?, self.expr(pattern)?);
        let escape = escape.map(|escape| self.literal(&escape.value)).transpose()?;
        let holds = functions::matches(kind, value, pattern, escape, self.dialect.facts())?;
        Ok(Typed::boolean(if is_negated { not(holds) } else { holds }))
    }

    fn literal(&self, value: &ast::Value) -> Result<Typed> {
        match value {
            ast::Value::Null => Typed::null(Type::Unknown),
            ast::Value::Boolean(truth) => Ok(Typed::boolean(lit(*truth))),
            ast::Value::Number(digits, _) => ops::number(digits),
            // As in PostgreSQL 8, a zero byte ends a literal.
            ast::Value::SingleQuotedString(text) => {
                Typed::literal(text.split('\0').next(), Type::Untyped)
            }
            ast::Value::Placeholder(number) if let Ok(number @ 1..) = number.parse() => {
                self.parameter(number)
            }
            other => Err(Error::unsupported(format!("The literal {other}"))),
        }
    }

    fn parameter(&self, number: usize) -> Result<Typed> {
        let (Redshift { context, arguments, inferred, .. }, at) = (&self.dialect, number - 1);
        match (context.parameters.get(at), inferred) {
            _ if let Some(argument) = arguments.get(at) => Ok(argument.clone()),
            (Some(Parameter::Value(value)), _) => Ok(value.clone().typed()),
            (Some(Parameter::Unbound(Some(ty))), Some(_)) if *ty != Type::Untyped => {
                Typed::null(ty.clone())
            }
            _ if let Some(value) = self.dialect.variable(&[format!("${number}")])? => Ok(value),
            (_, Some(inferred)) => {
                let unbound = parameter::unbound(inferred.borrow_mut().entry(at).or_default());
                Ok(Typed::new(unbound, Type::Untyped))
            }
            _ => Err(Error::state("42P02", format!("there is no parameter ${number}"))),
        }
    }
}

/// The name of an item without an alias, and whether it is one that outlives a cast.
pub fn column_name(item: &Ast) -> Option<(String, bool)> {
    let own = |name: &ast::Ident| Some((Redshift::name(name), true));
    let or_else = |inner: Option<&Ast>, name: &str| {
        inner.and_then(column_name).filter(|(_, is_own)| *is_own).or(Some((name.into(), false)))
    };
    match item {
        Ast::Identifier(name) => own(name),
        Ast::CompoundIdentifier(path) => own(path.last()?),
        Ast::CompoundFieldAccess { root, access_chain } => {
            match access_chain.iter().rfind(|step| matches!(step, AccessExpr::Dot(_))) {
                Some(AccessExpr::Dot(name)) => column_name(name),
                _ => column_name(root),
            }
        }
        Ast::Nested(inner) | Ast::OuterJoin(inner) => column_name(inner),
        Ast::Function(call) => {
            let name = Redshift::name(name_parts(&call.name).last()?);
            Some((functions::column_name(name.trim_start_matches("approximate ")).into(), true))
        }
        Ast::Cast { expr, data_type, .. } => {
            or_else(Some(expr), resolve(data_type).ok()?.pg().typname)
        }
        Ast::TypedString(literal) => or_else(None, resolve(&literal.data_type).ok()?.pg().typname),
        Ast::Value(literal) if matches!(literal.value, ast::Value::Boolean(_)) => {
            or_else(None, "bool")
        }
        Ast::Case { else_result, .. } => or_else(else_result.as_deref(), "case"),
        Ast::Array(_) => Some(("array".into(), true)),
        Ast::Tuple(_) => Some(("row".into(), true)),
        _ => None,
    }
}
