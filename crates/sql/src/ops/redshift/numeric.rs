//! The types of Redshift's arithmetic on numbers. The loops are those of `ops::arithmetic`.

use arrow::array::ArrayRef;
use arrow::compute::kernels::numeric;

use super::no_operator;
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::arithmetic::{Arithmetic, Quotient, division_by_zero};
use crate::ops::kernel::{Batch, Call};
use crate::ops::rows::{Row, floats, rows};
use crate::types::Type;
use Arithmetic::*;

/// A quotient has at least this many digits after the point.
const QUOTIENT_SCALE_MIN: u8 = 4;

pub(super) fn arithmetic(op: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
    if left.ty.is_integral() && right.ty.is_integral() {
        return op.apply(left, right);
    }
    if let Some((a, b)) = left.ty.as_decimal().zip(right.ty.as_decimal()) {
        return op.on_decimals(left, right, decimal_result(op, a, b)?, Quotient::Truncated);
    }
    if op == Modulus {
        return Err(no_operator(op, &[&left.ty, &right.ty]));
    }
    let ty = if left.ty == right.ty { left.ty.clone() } else { Type::Double };
    let args = vec![left.cast(&ty)?, right.cast(&ty)?];
    Ok(Call::new(format!("checked_{op:?}"), ty).batches(args, move |batch| on_floats(op, batch)))
}

/// Only a result that is not finite calls for a look at the operands.
fn on_floats(op: Arithmetic, batch: &Batch<'_>) -> Result<ArrayRef> {
    let compute = match op {
        Add => numeric::add,
        Subtract => numeric::sub,
        Multiply => numeric::mul,
        _ => numeric::div,
    };
    let array = compute(&batch.inputs[0], &batch.inputs[1])?;
    let results = floats(&array)?;
    if !results.iter().fold(true, |all, result| all & result.is_finite()) {
        rows::<(f64, f64, Row)>(batch)?.collect(|(a, b, Row(row))| match op {
            Divide if b == 0.0 => Err(division_by_zero()),
            _ if results[row].is_finite() || !a.is_finite() || !b.is_finite() => Ok(true),
            _ => Err(Error::state("22003", "value out of range: overflow")),
        })?;
    }
    Ok(array)
}

/// The precision, before it is held to 38 digits, and the scale.
pub(super) fn decimal_result(
    op: Arithmetic,
    (p1, s1): (u8, u8),
    (p2, s2): (u8, u8),
) -> Result<(u8, u8)> {
    let larger = s1.max(s2);
    Ok(match op {
        Add | Subtract => ((p1 - s1).max(p2 - s2) + 1 + larger, larger),
        Multiply if s1 + s2 > 38 => {
            return Err(Error::state("22003", "Numeric data overflow (result scale)"));
        }
        Multiply => (p1 + p2 + 1, s1 + s2),
        Divide => {
            let whole = p1 - s1 + s2;
            let scale = (s1 + p2 - s2 + 1).min(38_u8.saturating_sub(whole)).max(QUOTIENT_SCALE_MIN);
            (whole + scale, scale)
        }
        Modulus => ((p1 - s1).min(p2 - s2) + larger, larger),
    })
}
