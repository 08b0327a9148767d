//! The types of Redshift's arithmetic on numbers. The loops are those of `ops::arithmetic`.

use arrow::datatypes::{Float32Type, Float64Type};

use super::no_operator;
use crate::error::{Error, Result};
use crate::ops::arithmetic::{Arithmetic, Quotient, division_by_zero};
use crate::ops::kernel::Call;
use crate::ops::{Typed, vector};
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
    let (left, right) = (left.cast(&ty)?, right.cast(&ty)?);
    if op != Divide || right.constant().is_some_and(|divisor| divisor.float() != 0.0) {
        return op.apply(left, right);
    }
    Ok(Call::new("divide", ty).batches(vec![left, right], |batch| match batch.returns {
        Type::Real => vector::binary::<Float32Type, Float32Type, Float32Type>(
            batch,
            |a, b| (b != 0.0).then_some(a / b),
            |_, _| division_by_zero(),
        ),
        _ => vector::binary::<Float64Type, Float64Type, Float64Type>(
            batch,
            |a, b| (b != 0.0).then_some(a / b),
            |_, _| division_by_zero(),
        ),
    }))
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
