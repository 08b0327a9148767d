//! `+ - * / %` on numbers, times and intervals. Nothing overflows silently.

use std::fmt::{self, Display};

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::{
    ArrowPrimitiveType, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::kernel::{Args, Batch, Call, Nulls, RowFn};
use super::{Typed, vector};
use crate::error::{Error, Result, fail};
use crate::types::Type;
use crate::values::Value;
use crate::values::number::{divide_shifted, divide_truncating, fit, ten_to, widen};
use crate::values::time::{self, DAY, Zoned};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulus,
}
use Arithmetic::*;

/// What becomes of the digits that a decimal quotient has no room for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quotient {
    Rounded,
    Truncated,
}

impl Arithmetic {
    pub fn apply(self, left: Typed, right: Typed) -> Result<Typed> {
        let common = left.ty.common(&right.ty).unwrap_or(Type::Boolean);
        let common = if common == Type::Unknown { Type::Integer } else { common };
        let call = Call::new(format!("{self:?}"), common.clone()).strict();
        match common {
            Type::Decimal(..) => {
                let result = self.decimal_result(&left, &right)?;
                self.on_decimals(left, right, result, Quotient::Rounded)
            }
            Type::Real | Type::Double => {
                let (left, right) = (left.cast(&common)?.expr, right.cast(&common)?.expr);
                Ok(Typed::new(binary_expr(left, self.native(), right), common))
            }
            _ if common.is_integral() || (common.is_interval() && self.is_additive()) => {
                let args = vec![left.cast(&common)?, right.cast(&common)?];
                Ok(call.batches(args, move |batch| match batch.returns {
                    Type::TinyInt => self.on_integers::<Int8Type>(batch),
                    Type::SmallInt => self.on_integers::<Int16Type>(batch),
                    Type::Integer | Type::IntervalYearToMonth => {
                        self.on_integers::<Int32Type>(batch)
                    }
                    _ => self.on_integers::<Int64Type>(batch),
                }))
            }
            _ => self.on_times(left, right),
        }
    }

    fn is_additive(self) -> bool {
        matches!(self, Add | Subtract)
    }

    fn native(self) -> Operator {
        match self {
            Add => Operator::Plus,
            Subtract => Operator::Minus,
            Multiply => Operator::Multiply,
            Divide => Operator::Divide,
            Modulus => Operator::Modulo,
        }
    }

    fn on_integers<T>(self, batch: &Batch<'_>) -> Result<ArrayRef>
    where
        T: ArrowPrimitiveType<Native: Into<i64> + TryFrom<i64>>,
    {
        let error = |a: T::Native, b: T::Native| match self {
            Divide | Modulus if b.is_zero() => division_by_zero(),
            _ => {
                let (ty, a, b): (_, i64, i64) = (batch.returns, a.into(), b.into());
                Error::out_of_range(format!("{ty} overflow: {a} {self} {b}"))
            }
        };
        macro_rules! checked {
            ($compute:expr) => {
                vector::binary::<T, T, T>(
                    batch,
                    |a, b| $compute(a.into(), b.into())?.try_into().ok(),
                    error,
                )
            };
        }
        match self {
            Add => checked!(i64::checked_add),
            Subtract => checked!(i64::checked_sub),
            Multiply => checked!(i64::checked_mul),
            Divide => checked!(i64::checked_div),
            Modulus => checked!(|a: i64, b| (b != 0).then(|| a.wrapping_rem(b))),
        }
    }

    /// Trino's precision, before it is held to 38 digits, and its scale.
    fn decimal_result(self, left: &Typed, right: &Typed) -> Result<(u8, u8)> {
        let [(p1, s1), (p2, s2)] = [left, right].map(digits);
        let larger = s1.max(s2);
        let (precision, scale) = match self {
            Add | Subtract => (1 + (p1 - s1).max(p2 - s2) + larger, larger),
            Multiply => (p1 + p2, s1 + s2),
            Divide => (p1 + s2 + s2.saturating_sub(s1), larger),
            Modulus => ((p1 - s1).min(p2 - s2) + larger, larger),
        };
        if scale > 38 {
            fail!(INVALID_FUNCTION_ARGUMENT, "DECIMAL scale must be in range [0, 38]: {scale}");
        }
        Ok((precision, scale))
    }

    /// A `precision` above 38 says that a result may overflow.
    pub fn on_decimals(
        self,
        left: Typed,
        right: Typed,
        (precision, scale): (u8, u8),
        quotient: Quotient,
    ) -> Result<Typed> {
        let [(p1, s1), (p2, s2)] = [&left, &right].map(digits);
        let larger = s1.max(s2);
        let args = vec![left.cast(&Type::Decimal(p1, s1))?, right.cast(&Type::Decimal(p2, s2))?];
        let returns = Type::Decimal(precision.clamp(1, 38), scale);
        let (up1, up2) = (larger - s1, larger - s2);
        Ok(Call::new(format!("{self:?}"), returns).strict().batches(args, move |batch| {
            let error = |_, b| match self {
                Divide | Modulus if b == 0 => division_by_zero(),
                _ => Error::out_of_range("Decimal overflow"),
            };
            macro_rules! each {
                ($compute:expr) => {
                    vector::binary::<Decimal128Type, Decimal128Type, Decimal128Type>(
                        batch, $compute, error,
                    )
                };
            }
            let (f1, f2) = (ten_to(up1), if self == Subtract { -ten_to(up2) } else { ten_to(up2) });
            match self {
                // A result type that was not capped at 38 digits holds every result.
                Add | Subtract if precision <= 38 => {
                    each!(|a, b| Some(a.wrapping_mul(f1).wrapping_add(b.wrapping_mul(f2))))
                }
                Multiply if precision <= 38 => each!(|a, b| Some(a.wrapping_mul(b))),
                Add | Subtract => each!(|a, b| fit(times(a, f1)?.checked_add(times(b, f2)?)?, 38)),
                Multiply => each!(|a, b| fit(times(a, b)?, 38)),
                Divide => each!(|a, b| match b {
                    0 => None,
                    _ if quotient == Quotient::Rounded => {
                        fit(divide_shifted(a, scale + s2 - s1, b)?, 38)
                    }
                    _ => fit(divide_truncating(a, scale + s2 - s1, b)?, 38),
                }),
                Modulus => each!(|a, b| widen(a, up1)?.checked_rem(widen(b, up2)?)?.to_i128()),
            }
        }))
    }

    fn on_times(self, left: Typed, right: Typed) -> Result<Typed> {
        use Type::*;
        let is_point = Type::is_temporal;
        let is_factor = |ty: &Type| ty.coerces_to(&Type::Double);
        let (a, b) = (left.ty.clone(), right.ty.clone());
        let call = |returns, args, compute: RowFn| {
            Ok(Call::new(format!("{self:?}"), returns).rows(args, Nulls::Propagate, compute))
        };
        match self {
            Add if (a.is_interval() || a == Unknown) && is_point(&b) => self.on_times(right, left),
            Add | Subtract if b == Unknown && (a == Date || (self == Add && is_point(&a))) => {
                self.on_times(left, right.cast(&IntervalDayToSecond)?)
            }
            Multiply if b.is_interval() && is_factor(&a) => self.on_times(right, left),
            Add | Subtract if is_point(&a) && b.is_interval() => {
                let returns = match (a, b) {
                    (Time(_) | TimeTz(_), IntervalYearToMonth) => {
                        return Err(self.mismatch(&left, &right));
                    }
                    (Time(digits), _) => Time(digits.max(3)),
                    (TimeTz(digits), _) => TimeTz(digits.max(3)),
                    (Timestamp(digits), IntervalDayToSecond) => Timestamp(digits.max(3)),
                    (TimestampTz(digits), IntervalDayToSecond) => TimestampTz(digits.max(3)),
                    (same, _) => same,
                };
                let interval = if self == Subtract { negate(right)? } else { right };
                call(returns, vec![left, interval], add_interval)
            }
            Subtract if let Some(common) = a.common(&b).filter(is_point) => {
                call(IntervalDayToSecond, vec![left.cast(&common)?, right.cast(&common)?], |a| {
                    let [end, start] = [0, 1].map(|at| match a.types[0] {
                        // Here alone Trino leaves out the digits past the sixth.
                        Timestamp(_) => Zoned::utc(a.instant(at).micros),
                        _ => a.instant(at),
                    });
                    let span = Zoned::from_picos(end.in_picos() - start.in_picos(), end.zone)?;
                    Ok((time::round(span.micros, 3) / 1000).into())
                })
            }
            Multiply if a.is_interval() && b.is_integral() => call(a, vec![left, right], |a| {
                Ok(checked(a.int(0).checked_mul(a.int(1)), a.returns)?.into())
            }),
            Multiply if a.is_interval() && is_factor(&b) => {
                let args = vec![left, right.cast(&Type::Double)?];
                call(a, args, |a| scaled_interval(a.int(0) as f64 * a.float(1)))
            }
            Divide if a.is_interval() && is_factor(&b) => {
                let args = vec![left, right.cast(&Type::Double)?];
                call(a, args, |a| scaled_interval(a.int(0) as f64 / a.float(1)))
            }
            _ => Err(self.mismatch(&left, &right)),
        }
    }

    fn mismatch(self, left: &Typed, right: &Typed) -> Error {
        Error::new(
            "TYPE_MISMATCH",
            format!("Cannot apply operator: {} {self} {}", left.ty, right.ty),
        )
    }
}

impl Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.native().fmt(f)
    }
}

/// The precision and scale of an exact number or a NULL.
fn digits(operand: &Typed) -> (u8, u8) {
    operand.ty.as_decimal().unwrap_or((1, 0))
}

pub fn negate(operand: Typed) -> Result<Typed> {
    let ty = operand.ty.clone();
    match ty {
        Type::Unknown => Typed::null(Type::Integer),
        Type::Real | Type::Double if !operand.is_literal() => {
            Ok(Typed::new(Expr::Negative(Box::new(operand.expr)), ty))
        }
        _ if ty.is_numeric() || ty.is_interval() => {
            Ok(Call::new("negate", ty).rows(vec![operand], Nulls::Propagate, |a| match a[0] {
                Value::Float(value) => Ok((-value).into()),
                Value::Decimal(value) => Ok((-value).into()),
                _ => Ok(checked(a.int(0).checked_neg(), a.returns)?.into()),
            }))
        }
        _ => fail!(TYPE_MISMATCH, "Cannot negate {ty}"),
    }
}

pub fn checked<T>(result: Option<T>, ty: &Type) -> Result<T> {
    result.ok_or_else(|| Error::out_of_range(format!("{ty} overflow")))
}

pub fn division_by_zero() -> Error {
    Error::new("DIVISION_BY_ZERO", "Division by zero")
}

/// Checking a product of 128 bits is slow, and needless if both factors fit in 64.
#[inline]
fn times(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

fn scaled_interval(length: f64) -> Result<Value<'static>> {
    if length.is_nan() || length.abs() >= i64::MAX as f64 {
        fail!(NUMERIC_VALUE_OUT_OF_RANGE, "The interval is out of range");
    }
    Ok((length as i64).into())
}

fn add_interval<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    let (point, length) = (a.instant(0), a.int(1));
    if a.types[1] == Type::IntervalYearToMonth {
        return Ok(point.with_local(time::add_months(point.local(), length)?).to(a.returns));
    }
    if a.types[0] == Type::Date && length % (DAY / 1000) != 0 {
        fail!(INVALID_FUNCTION_ARGUMENT, "Cannot add hour, minutes or seconds to a date");
    }
    let micros = length.checked_mul(1000).and_then(|micros| micros.checked_add(point.micros));
    Ok(Zoned { micros: micros.ok_or_else(time::out_of_range)?, ..point }.to(a.returns))
}
