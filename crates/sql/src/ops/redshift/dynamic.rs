//! Arithmetic on SUPER values, each of which has its own type.

use super::numeric::decimal_result;
use super::{Coercion, can_cast, cast, no_operator};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::arithmetic::{Arithmetic, division_by_zero};
use crate::ops::kernel::{Call, Nulls};
use crate::types::Type;
use crate::values::dynamic::{Item, build, precision};
use crate::values::number::{decimal_to_double, divide_truncating, fit, widen};
use crate::values::{Facts, Value};
use Arithmetic::*;

/// Gives NULL unless both operands are numbers, or `+` joins two strings.
pub(super) fn arithmetic(
    op: Arithmetic,
    left: Typed,
    right: Typed,
    facts: &Facts,
) -> Result<Typed> {
    let types = [&left.ty, &right.ty];
    if !types.iter().all(|ty| can_cast(ty, &Type::Super, Coercion::Implicit)) {
        return Err(no_operator(op, &types));
    }
    let args = [left, right].map(|side| cast(side, &Type::Super, Coercion::Implicit, facts));
    let call = Call::new(format!("super_{op:?}"), Type::Super);
    Ok(call.batches(args.into_iter().collect::<Result<_>>()?, move |batch| {
        batch.map_rows(Nulls::Propagate, |a| apply(op, Item::of(a.bytes(0)), Item::of(a.bytes(1))))
    }))
}

pub fn apply(op: Arithmetic, left: Item<'_>, right: Item<'_>) -> Result<Value<'static>> {
    let float = |item| match item {
        Item::Exact(unscaled, scale) => Some(decimal_to_double(unscaled, scale)),
        Item::Float(float) => Some(float),
        _ => None,
    };
    let (value, ty) = match (left, right) {
        (Item::Text(a), Item::Text(b)) if op == Add => ([a, b].concat().into(), Type::VARCHAR),
        (Item::Exact(..) | Item::Float(_), _)
            if matches!(op, Divide | Modulus) && float(right) == Some(0.0) =>
        {
            return Err(division_by_zero());
        }
        (Item::Exact(a, s1), Item::Exact(b, s2)) => {
            let (unscaled, scale) = on_exact(op, (a, s1), (b, s2))?;
            (unscaled.into(), Type::Decimal(38, scale))
        }
        _ if let Some((a, b)) = float(left).zip(float(right)) => {
            let result = match op {
                Add => a + b,
                Subtract => a - b,
                Multiply => a * b,
                Divide => a / b,
                Modulus => a % b,
            };
            (result.into(), Type::Double)
        }
        _ => return Ok(Value::Null),
    };
    build(|writer| writer.value(&value, &ty))
}

/// The divisor is not zero. The quotient of two integers is an integer.
fn on_exact(op: Arithmetic, (a, s1): (i128, u8), (b, s2): (i128, u8)) -> Result<(i128, u8)> {
    let scale = match (s1, s2) {
        (0, 0) => 0,
        _ => decimal_result(op, (precision(a, s1), s1), (precision(b, s2), s2))?.1,
    };
    let aligned = || widen(a, scale - s1).zip(widen(b, scale - s2));
    let result = match op {
        Add => aligned().and_then(|(a, b)| a.checked_add(b)?.to_i128()),
        Subtract => aligned().and_then(|(a, b)| a.checked_sub(b)?.to_i128()),
        Multiply => a.checked_mul(b),
        Divide => divide_truncating(a, scale + s2 - s1, b),
        Modulus => aligned().and_then(|(a, b)| a.checked_rem(b)?.to_i128()),
    };
    let fitting = result.and_then(|unscaled| fit(unscaled, 38));
    Ok((fitting.ok_or_else(|| Error::state("22003", "Numeric data overflow"))?, scale))
}
