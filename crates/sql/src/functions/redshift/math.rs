//! Mathematical functions. Outside its domain a function fails, where Athena's gives NaN.

use std::f64::consts;

use arrow::array::ArrayRef;
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};

use super::Kernel::{Expand, Strict, Vector};
use super::Table;
use crate::error::{Error, Result};
use crate::functions::exactly;
use crate::functions::math::{absolute, round_float, to_digits, to_float_digits};
use crate::ops::kernel::{Batch, Call};
use crate::ops::redshift::binary;
use crate::ops::rows::rows;
use crate::ops::{Typed, vector};
use crate::types::Type;
use crate::values::number::{divide_rounding, fit, ten_to};

macro_rules! of_double {
    ($compute:expr) => {
        Vector(|batch| vector::map::<Float64Type, Float64Type>(batch, $compute))
    };
    ($compute:expr, $error:expr) => {
        Vector(|batch| partial(batch, $compute, $error))
    };
}

const SAME: super::Kernel = Expand(|args, _| exactly(args).map(|[same]| same));

pub const TABLE: Table = &[
    ("abs(double) $1", Vector(absolute)),
    ("abs(smallint) $1", Vector(absolute)),
    ("abs(integer) $1", Vector(absolute)),
    ("abs(bigint) $1", Vector(absolute)),
    ("abs(decimal) $1", Vector(absolute)),
    ("abs(real) $1", Vector(absolute)),
    ("sign(double) double", of_double!(|x| if x == 0.0 { 0.0 } else { x.signum() })),
    (
        "sign(decimal) decimal",
        Expand(|args, _| {
            Ok(Call::new("sign", Type::Decimal(1, 0)).strict().batches(args, |batch| {
                vector::map::<Decimal128Type, Decimal128Type>(batch, i128::signum)
            }))
        }),
    ),
    ("ceil|ceiling|floor(smallint) $1", SAME),
    ("ceil|ceiling|floor(integer) $1", SAME),
    ("ceil|ceiling|floor(bigint) $1", SAME),
    ("ceil|ceiling(double) $1", of_double!(f64::ceil)),
    ("ceil|ceiling(real) $1", Vector(|b| rows::<f64>(b)?.map(|real| Ok(real.ceil())))),
    (
        "ceil|ceiling(decimal) decimal",
        Expand(|args, _| cut("ceil", args, |value, unit| -(-value).div_euclid(unit))),
    ),
    ("floor(double) $1", of_double!(f64::floor)),
    ("floor(real) $1", Vector(|b| rows::<f64>(b)?.map(|real| Ok(real.floor())))),
    ("floor(decimal) decimal", Expand(|args, _| cut("floor", args, i128::div_euclid))),
    ("round(double, bigint?) double", Vector(|b| to_float_digits(b, round_float))),
    ("round(decimal, bigint?) decimal", Expand(|args, _| cut("round", args, divide_rounding))),
    ("trunc(double, bigint?) double", Vector(|b| to_float_digits(b, truncate_float))),
    (
        "trunc(decimal, bigint?) decimal",
        Expand(|args, _| cut("trunc", args, |value, unit| value / unit)),
    ),
    (
        "mod(any, any) any",
        Expand(|args, facts| exactly(args).and_then(|[a, b]| binary("%", a, b, facts))),
    ),
    (
        "sqrt|dsqrt(double) double",
        of_double!(f64::sqrt, |_| Error::state(
            "2201F",
            "cannot take square root of a negative number"
        )),
    ),
    ("cbrt|dcbrt(double) double", of_double!(f64::cbrt)),
    ("exp|dexp(double) double", of_double!(f64::exp, |_| overflow())),
    ("ln|dlog1(double) double", of_double!(f64::ln, no_logarithm)),
    ("log|dlog10(double) double", of_double!(f64::log10, no_logarithm)),
    (
        "log(double, double) double",
        Vector(|b| {
            rows::<(f64, f64)>(b)?.map(|(base, x)| match base.min(x) {
                least if least <= 0.0 => Err(no_logarithm(least)),
                _ if base == 1.0 => Err(Error::state("22012", "division by zero")),
                _ => Ok(x.log2() / base.log2()),
            })
        }),
    ),
    ("pow|power|dpow(double, double) double", Vector(|b| rows::<(f64, f64)>(b)?.map(power))),
    ("sin(double) double", of_double!(f64::sin)),
    ("cos(double) double", of_double!(f64::cos)),
    ("tan(double) double", of_double!(f64::tan)),
    ("cot(double) double", of_double!(|x| 1.0 / x.tan(), outside_domain)),
    ("asin(double) double", of_double!(f64::asin, outside_domain)),
    ("acos(double) double", of_double!(f64::acos, outside_domain)),
    ("atan(double) double", of_double!(f64::atan)),
    (
        "atan2(double, double) double",
        Vector(|b| rows::<(f64, f64)>(b)?.map(|(y, x)| Ok(y.atan2(x)))),
    ),
    ("degrees(double) double", of_double!(f64::to_degrees)),
    ("radians(double) double", of_double!(f64::to_radians)),
    ("pi() double", Strict(|_| Ok(consts::PI.into()))),
];

/// Fails where a finite number has no finite result.
fn partial(
    batch: &Batch<'_>,
    compute: impl Fn(f64) -> f64,
    error: impl Fn(f64) -> Error,
) -> Result<ArrayRef> {
    let checked = |x: f64| Some(compute(x)).filter(|y| y.is_finite() || !x.is_finite());
    vector::unary::<Float64Type, Float64Type>(batch, checked, error)
}

fn overflow() -> Error {
    Error::state("22003", "value out of range: overflow")
}

fn outside_domain(_: f64) -> Error {
    Error::state("22003", "input is out of range")
}

fn no_logarithm(x: f64) -> Error {
    let what = if x == 0.0 { "zero" } else { "a negative number" };
    Error::state("2201E", format!("cannot take logarithm of {what}"))
}

fn power((base, exponent): (f64, f64)) -> Result<f64> {
    let result = base.powf(exponent);
    let cause = match result {
        _ if result.is_finite() || !base.is_finite() || !exponent.is_finite() => return Ok(result),
        _ if base == 0.0 => "zero raised to a negative power is undefined",
        _ if result.is_nan() => {
            "a negative number raised to a non-integer power yields a complex result"
        }
        _ => return Err(overflow()),
    };
    Err(Error::state("2201F", cause))
}

/// A value such as 0.29, which scales to just under 29, already has its digits and stays.
pub(super) fn truncate_float(value: f64, factor: f64) -> f64 {
    match round_float(value, factor) {
        rounded if rounded == value || rounded == 0.0 => rounded,
        _ => (value * factor).trunc() / factor + 0.0,
    }
}

/// Drops a decimal's digits. If their count is a constant, the scale narrows with them.
fn cut(name: &str, mut args: Vec<Typed>, divide: fn(i128, i128) -> i128) -> Result<Typed> {
    if args.len() == 1 {
        args.push(Typed::literal(0, Type::BigInt)?);
    }
    let (precision, scale) = args[0].ty.as_decimal().unwrap_or_default();
    let kept = args[1].constant().map_or(scale, |n| n.int().clamp(0, scale.into()) as u8);
    let carry = u8::from(name != "trunc");
    let precision = (precision - scale + kept + carry).clamp(1, 38);
    let unit = ten_to(scale - kept);
    Ok(Call::new(name, Type::Decimal(precision, kept)).strict().batches(args, move |batch| {
        vector::binary::<Decimal128Type, Int64Type, Decimal128Type>(
            batch,
            |value, digits| match digits == i64::from(kept) {
                true => fit(divide(value, unit), precision),
                false => {
                    fit(to_digits(value, scale, digits.clamp(-99, 99), divide)? / unit, precision)
                }
            },
            |_, _| Error::state("22003", "numeric data overflow (result precision)"),
        )
    }))
}
