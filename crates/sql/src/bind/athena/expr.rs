//! Trino's casts and operators, and the functions that have a syntax of their own.

use sqlparser::ast::{self, BinaryOperator, CastKind, Expr as Ast, TrimWhereField, UnaryOperator};

use super::{Athena, Binder, literal};
use crate::error::{Result, fail};
use crate::functions::{self, like};
use crate::ops::arithmetic::{Arithmetic, negate};
use crate::ops::{Typed, nested, not};
use crate::syntax::type_name;

impl Binder<Athena<'_>> {
    fn apply<'e>(&mut self, name: &str, args: impl IntoIterator<Item = &'e Ast>) -> Result<Typed> {
        functions::call(name, self.exprs(args)?)
    }

    pub(super) fn value(&mut self, expr: &Ast) -> Result<Typed> {
        match expr {
            Ast::Value(value) => self.literal(&value.value),
            Ast::TypedString(typed) => literal::typed(typed),
            Ast::Interval(interval) => literal::interval(interval),
            Ast::Array(array) => nested::array(self.exprs(&array.elem)?),
            Ast::Tuple(fields) if !fields.is_empty() => Ok(nested::row(self.exprs(fields)?)),
            Ast::Function(call) => self.call(call),
            Ast::Cast { kind, expr, data_type, array: false, format: None } => {
                let (value, ty) = (self.expr(expr)?, type_name::resolve(data_type)?);
                let value = self.dated(value, &ty)?;
                if *kind == CastKind::TryCast { value.try_cast(&ty) } else { value.cast(&ty) }
            }
            Ast::UnaryOp { op: UnaryOperator::Minus, expr } => match expr.as_ref() {
                Ast::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                    literal::number(&format!("-{digits}"))
                }
                _ => negate(self.expr(expr)?),
            },
            Ast::UnaryOp { op: UnaryOperator::Plus, expr } => {
                let value = self.expr(expr)?;
                negate(value.clone()).map(|negated| Typed { ty: negated.ty, ..value })
            }
            Ast::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
                self.apply("concat", [left.as_ref(), right.as_ref()])
            }
            Ast::BinaryOp { left, op, right } if let Some(op) = arithmetic(op) => {
                op.apply(self.expr(left)?, self.expr(right)?)
            }
            Ast::AtTimeZone { timestamp, time_zone } => {
                let (value, zone) = (self.expr(timestamp)?, self.expr(time_zone)?);
                self.at_time_zone(value, zone)
            }
            Ast::Extract { field, expr, syntax: _ } => {
                let name = field.to_string().to_lowercase();
                if !EXTRACT_FIELDS.split(' ').any(|field| field == name) {
                    fail!(NOT_SUPPORTED, "Invalid EXTRACT field: {field}");
                }
                self.apply(&name, [expr.as_ref()])
            }
            Ast::Position { expr, r#in } => self.apply("strpos", [r#in.as_ref(), expr.as_ref()]),
            Ast::Substring { expr, substring_from, substring_for, .. }
                if substring_from.is_some() =>
            {
                let args = [Some(expr), substring_from.as_ref(), substring_for.as_ref()];
                self.apply("substring", args.into_iter().flatten().map(Box::as_ref))
            }
            Ast::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                self.apply(name, [expr].into_iter().chain(trim_what).map(Box::as_ref))
            }
            Ast::Lambda(_) => {
                fail!(TYPE_MISMATCH, "Lambda expression should always be used inside a function")
            }
            Ast::Like { negated, any: false, expr, pattern, escape_char } => {
                let escape =
                    escape_char.as_ref().map(|escape| self.literal(&escape.value)).transpose()?;
                let holds = like(self.expr(expr)?, self.expr(pattern)?, escape)?;
                Ok(Typed::boolean(if *negated { not(holds) } else { holds }))
            }
            _ => self.shared_form(expr),
        }
    }
}

const EXTRACT_FIELDS: &str = "year quarter month week day day_of_month day_of_week dow day_of_year \
    doy year_of_week yow hour minute second timezone_hour timezone_minute";

fn arithmetic(op: &BinaryOperator) -> Option<Arithmetic> {
    Some(match op {
        BinaryOperator::Plus => Arithmetic::Add,
        BinaryOperator::Minus => Arithmetic::Subtract,
        BinaryOperator::Multiply => Arithmetic::Multiply,
        BinaryOperator::Divide => Arithmetic::Divide,
        BinaryOperator::Modulo => Arithmetic::Modulus,
        _ => return None,
    })
}
