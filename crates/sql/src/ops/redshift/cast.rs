//! Casts of expressions and of whole columns. The commonest have loops of their own.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Decimal128Type;
use datafusion::logical_expr::Expr;

use super::coerce::{caseless_super, is_clock, is_dated};
use super::convert::Converter;
use super::{Coercion, can_cast};
use crate::error::{Error, Result};
use crate::ops::body::Body;
use crate::ops::cast::is_exact_widening;
use crate::ops::kernel::{Batch, Call, Input, Nulls};
use crate::ops::rows::rows;
use crate::ops::{Typed, parameter, vector};
use crate::plan::new_column;
use crate::types::Type;
use crate::values::number::integer_max;
use crate::values::redshift::input::{fit_decimal, fit_text, overflow};
use crate::values::redshift::{parse_redshift, write_redshift};
use crate::values::time::Zoned;
use crate::values::{Facts, Value};

/// Text that is cast on purpose keeps its collation.
pub fn cast(value: Typed, to: &Type, how: Coercion, facts: &Facts) -> Result<Typed> {
    check(&value, to, how)?;
    let to = match how == Coercion::Explicit && value.ty.is_caseless() {
        true => to.clone().caseless(),
        false => to.clone(),
    };
    let (from, bare) = (value.ty.uncollated().clone(), to.uncollated());
    // A function may have made more bytes than its type says.
    let is_checked = how == Coercion::Assignment && bare.is_text();
    if is_relabel(&from, bare) && !is_checked {
        return Ok(Typed::new(value.expr, to));
    }
    let converter = Converter::new(how, value.is_literal(), facts);
    if let Some(constant) = value.constant() {
        match converter.convert(&constant, &from, bare) {
            Ok(converted) => return Typed::literal(converted, to),
            // Any other error belongs to the rows that reach it.
            Err(error) if from == Type::Untyped => return Err(error),
            Err(_) => {}
        }
    } else if from == Type::Unknown {
        return Typed::null(to);
    } else if from.is_numeric() && from != to && (to == Type::Double || is_widening(&from, &to)) {
        return value.cast(&to);
    }
    let call = Call::new(format!("{how:?}_cast_to_{to}_{}", converter.truncates), to);
    Ok(call.batches(vec![value], move |batch| converter.column(batch)))
}

/// NULL where the cast would fail on a value.
pub fn try_cast(value: Typed, to: &Type, facts: &Facts) -> Result<Typed> {
    check(&value, to, Coercion::Explicit)?;
    let converter = Converter::new(Coercion::Explicit, value.is_literal(), facts);
    let call = Call::new(format!("try_cast_to_{to}"), to.clone());
    Ok(call.batches(vec![value], move |batch| {
        batch.map_rows(Nulls::Propagate, |a| {
            Ok(converter.convert(&a[0], &a.types[0], a.returns).unwrap_or_default())
        })
    }))
}

fn check(value: &Typed, to: &Type, how: Coercion) -> Result<()> {
    parameter::infer(&value.expr, to);
    if value.ty.is_caseless() && *to == Type::Super {
        return Err(caseless_super());
    }
    if can_cast(&value.ty, to, how) {
        return Ok(());
    }
    let (from_name, to_name) = (value.ty.pg_bare_name(), to.pg_bare_name());
    if how == Coercion::Explicit {
        return Err(Error::state("42846", format!("cannot cast type {from_name} to {to_name}")));
    }
    let cause = format!("expected a value of type {to_name} but expression is of type {from_name}");
    Err(Error::state("42804", cause).with_hint("You will need to rewrite or cast the expression."))
}

fn is_widening(from: &Type, to: &Type) -> bool {
    is_exact_widening(from, to) && (from.is_integral() || !to.is_integral())
}

/// Whether every value stays as it is.
fn is_relabel(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (_, Type::Varchar(None)) => from.is_text(),
        (Type::Varchar(Some(a)) | Type::Char(a), Type::Varchar(Some(b)))
        | (Type::Char(a), Type::Char(b))
        | (Type::Varbyte(a), Type::Varbyte(b)) => a <= b,
        (Type::Timestamp(..=6), Type::Timestamp(6)) | (&Type::OID, Type::BigInt) => true,
        _ => from == to,
    }
}

/// The expression as a condition of `clause`.
pub fn condition(value: Typed, clause: &str, facts: &Facts) -> Result<Expr> {
    if !can_cast(&value.ty, &Type::Boolean, Coercion::Implicit) {
        let ty = value.ty.pg_bare_name();
        let cause = format!("argument of {clause} must be type boolean, not type {ty}");
        return Err(Error::state("42804", cause));
    }
    Ok(cast(value, &Type::Boolean, Coercion::Implicit, facts)?.expr)
}

/// Converts values for a column of type `to`, and checks that they fit it even if `from` is `to`.
pub fn assign_array(array: &ArrayRef, from: &Type, to: &Type, facts: &Facts) -> Result<ArrayRef> {
    let is_bounded = to.is_text() || matches!(to, Type::Decimal(..) | Type::Varbyte(_));
    if from == to && is_bounded {
        return convert_array(array, from, to, facts);
    }
    let column = new_column();
    let assigned = cast(Typed::column(&column, from), to, Coercion::Assignment, facts)?;
    if matches!(assigned.expr, Expr::Column(_)) {
        return Ok(Arc::clone(array));
    }
    Body::new(&[column], assigned)?.0.evaluate(vec![Arc::clone(array)], array.len())
}

/// A column of any type as SUPER. Rows and maps become objects, and dates become strings.
pub fn super_from_arrow(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    convert_array(array, ty, &Type::Super, &Facts::default())
}

fn convert_array(array: &ArrayRef, from: &Type, to: &Type, facts: &Facts) -> Result<ArrayRef> {
    Converter::new(Coercion::Assignment, false, facts).column(&Batch {
        inputs: vec![Input { array: Arc::clone(array), is_constant: false }],
        rows: array.len(),
        types: std::slice::from_ref(from),
        returns: to,
        is_tolerant: false,
    })
}

impl Converter {
    fn column(&self, batch: &Batch<'_>) -> Result<ArrayRef> {
        let (from, to) = (batch.types[0].uncollated(), batch.returns.uncollated());
        let is_moment = |ty| is_dated(ty) || is_clock(ty);
        let max = integer_max(to);
        let integer = |wide: i128| match (-i128::from(max) - 1..=max.into()).contains(&wide) {
            true => Ok(wide as i64),
            false => Err(overflow(to)),
        };
        match (from, to) {
            _ if from.is_text() && to.is_text() => self.texts(batch, to),
            _ if from.is_text() && (to.is_integral() || is_moment(to)) => {
                rows::<&str>(batch)?.map(|text| Ok(parse_redshift(text, to, &self.facts)?.int()))
            }
            _ if from.is_integral() && to.is_integral() => {
                rows::<i64>(batch)?.map(|wide| integer(wide.into()))
            }
            _ if is_moment(from) && is_moment(to) => {
                rows::<Zoned>(batch)?.map(|point| self.moment(point.micros, from, to))
            }
            _ if to.is_text() && (from.is_integral() || is_moment(from) && !from.is_packed()) => {
                rows::<i64>(batch)?.write(|number, out| {
                    write_redshift(out, &Value::Int(number), from, &self.facts);
                    out.truncate(fit_text(out, to, self.excess)?.len());
                    Ok(())
                })
            }
            (&Type::Decimal(_, from_scale), &Type::Decimal(precision, scale)) => {
                vector::unary::<Decimal128Type, Decimal128Type>(
                    batch,
                    |unscaled| fit_decimal(self.rescale(unscaled, from_scale, scale)?, precision),
                    |_| overflow(to),
                )
            }
            _ => batch.map_rows(Nulls::Propagate, |a| self.convert(&a[0], from, to)),
        }
    }

    /// Nothing is copied if all the values stay as they are.
    fn texts(&self, batch: &Batch<'_>, to: &Type) -> Result<ArrayRef> {
        let array = &batch.inputs[0].array;
        let stays = array.as_string_view_opt().is_some_and(|texts| match *to {
            Type::Varchar(bytes) => {
                texts.lengths().all(|length| length <= bytes.unwrap_or(u32::MAX))
            }
            Type::Char(bytes) => texts.bytes_iter().all(|text| {
                text.len() <= bytes as usize && text.is_ascii() && text.last() != Some(&b' ')
            }),
            _ => false,
        });
        if stays {
            return Ok(Arc::clone(array));
        }
        rows::<&str>(batch)?.map(|text| fit_text(text, to, self.excess))
    }
}
