//! Mathematical and bitwise functions, and `greatest` and `least`.

use std::f64::consts;

use arrow::array::ArrayRef;
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use rand::Rng;

use super::Kernel::{Expand, Random, Strict, Vector};
use super::{Table, exactly, strict};
use crate::error::{Error, Result, fail};
use crate::ops::arithmetic::{Arithmetic, checked};
use crate::ops::compare::nested_order;
use crate::ops::kernel::{Args, Batch, Call, Nulls, RowFn};
use crate::ops::rows::{Cell, Operand, Row, rows};
use crate::ops::{Typed, unify, vector};
use crate::types::Type;
use crate::values::Value;
use crate::values::number::{ascii_digits, divide_rounding, fit, integer_max, ten_to};

macro_rules! of_double {
    ($compute:expr) => {
        Vector(|batch| vector::map::<Float64Type, Float64Type>(batch, $compute))
    };
}

/// For a real too.
macro_rules! of_float {
    ($compute:expr) => {
        Vector(|batch| rows::<f64>(batch)?.map(|float| Ok($compute(float))))
    };
}

pub const TABLE: Table = &[
    ("abs(integral) $1", Vector(absolute)),
    ("abs(decimal) $1", Vector(absolute)),
    ("abs(float) $1", Vector(absolute)),
    ("sign(integral) $1", Vector(|b| rows::<i64>(b)?.map(|n| Ok(n.signum())))),
    ("sign(decimal) decimal", Strict(|a| Ok(a[0].exact().signum().into()))),
    ("sign(float) $1", of_float!(|x: f64| if x == 0.0 { x } else { x.signum() })),
    ("ceil|ceiling|floor|round(integral) $1", Expand(|args| exactly(args).map(|[same]| same))),
    (
        "ceil|ceiling(decimal) decimal",
        Expand(|args| whole("ceil", args, |a| Ok((-(-a[0].exact()).div_euclid(one(a))).into()))),
    ),
    ("ceil|ceiling(float) $1", of_float!(f64::ceil)),
    (
        "floor(decimal) decimal",
        Expand(|args| whole("floor", args, |a| Ok(a[0].exact().div_euclid(one(a)).into()))),
    ),
    ("floor(float) $1", of_float!(f64::floor)),
    (
        "round(integral, integer) $1",
        Strict(|a| {
            let rounded = to_digits(a[0].exact(), 0, a.int(1), divide_rounding);
            let rounded = rounded.filter(|_| a.int(1) >= -18);
            Ok(checked(rounded.and_then(|rounded| i64::try_from(rounded).ok()), a.returns)?.into())
        }),
    ),
    (
        "round(decimal) decimal",
        Expand(|args| whole("round", args, |a| Ok(divide_rounding(a[0].exact(), one(a)).into()))),
    ),
    (
        "round(decimal, integer) decimal",
        Expand(|mut args| {
            let (precision, scale) = args[0].ty.as_decimal().unwrap_or_default();
            let widened = (precision + 1).min(38);
            let call = Call::new("round", Type::Decimal(widened, scale)).strict();
            args[1] = args[1].clone().cast(&Type::BigInt)?;
            Ok(call.batches(args, move |batch| {
                vector::binary::<Decimal128Type, Int64Type, Decimal128Type>(
                    batch,
                    |value, digits| fit(to_digits(value, scale, digits, divide_rounding)?, widened),
                    |_, _| Error::out_of_range("Decimal overflow"),
                )
            }))
        }),
    ),
    ("round(float, integer?) $1", Vector(|b| to_float_digits(b, round_float))),
    (
        "truncate(decimal) decimal",
        Expand(|args| {
            let (precision, scale) = args[0].ty.as_decimal().unwrap_or_default();
            strict("truncate", args, Type::Decimal((precision - scale).max(1), 0), |a| {
                Ok((a[0].exact() / one(a)).into())
            })
        }),
    ),
    (
        "truncate(decimal, integer) $1",
        Strict(|a| {
            Ok(to_digits(a[0].exact(), a.types[0].scale(), a.int(1), |value, unit| value / unit)
                .into())
        }),
    ),
    (
        "truncate(integral, integer?) decimal",
        Expand(|mut args| {
            let (precision, _) = args[0].ty.as_decimal().unwrap_or_default();
            args[0] = args[0].clone().cast(&Type::Decimal(precision, 0))?;
            super::call("truncate", args)
        }),
    ),
    ("truncate(float) $1", of_float!(f64::trunc)),
    (
        "mod(any, any) any",
        Expand(|args| exactly(args).and_then(|[a, b]| Arithmetic::Modulus.apply(a, b))),
    ),
    ("sqrt(double) double", of_double!(f64::sqrt)),
    ("cbrt(double) double", of_double!(f64::cbrt)),
    ("exp(double) double", of_double!(f64::exp)),
    ("ln(double) double", of_double!(f64::ln)),
    ("log2(double) double", of_double!(|x| x.ln() / consts::LN_2)),
    ("log10(double) double", of_double!(f64::log10)),
    (
        "log(double, double) double",
        Vector(|b| rows::<(f64, f64)>(b)?.map(|(base, x)| Ok(x.ln() / base.ln()))),
    ),
    (
        "pow|power(double, double) double",
        Vector(|b| {
            rows::<(f64, f64)>(b)?.map(|(base, exponent)| {
                // C gives 1 for these, and Java NaN.
                let is_undefined = base.abs() == 1.0 && !exponent.is_finite();
                Ok(if is_undefined { f64::NAN } else { base.powf(exponent) })
            })
        }),
    ),
    ("sin(double) double", of_double!(f64::sin)),
    ("cos(double) double", of_double!(f64::cos)),
    ("tan(double) double", of_double!(f64::tan)),
    ("asin(double) double", of_double!(f64::asin)),
    ("acos(double) double", of_double!(f64::acos)),
    ("atan(double) double", of_double!(f64::atan)),
    ("atan2(double, double) double", Strict(|a| Ok(a.float(0).atan2(a.float(1)).into()))),
    ("sinh(double) double", of_double!(f64::sinh)),
    ("cosh(double) double", of_double!(f64::cosh)),
    ("tanh(double) double", of_double!(f64::tanh)),
    ("degrees(double) double", of_double!(f64::to_degrees)),
    ("radians(double) double", of_double!(f64::to_radians)),
    ("pi() double", Strict(|_| Ok(consts::PI.into()))),
    ("e() double", Strict(|_| Ok(consts::E.into()))),
    ("nan() double", Strict(|_| Ok(f64::NAN.into()))),
    ("infinity() double", Strict(|_| Ok(f64::INFINITY.into()))),
    ("is_nan(double) boolean", of_float!(f64::is_nan)),
    ("is_finite(double) boolean", of_float!(f64::is_finite)),
    ("is_infinite(double) boolean", of_float!(f64::is_infinite)),
    ("rand|random() double", Random(|_| Ok(rand::random::<f64>().into()))),
    ("rand|random(integral) $1", Random(|a| random(0, a.int(0)))),
    (
        "rand|random(integral, integral) any",
        Expand(|args| {
            let (args, ty) = unify(args, "The bounds of random")?;
            let call = Call::new("random", ty).volatile();
            Ok(call.rows(args, Nulls::Propagate, |a| random(a.int(0), a.int(1))))
        }),
    ),
    (
        "from_base(varchar, bigint) bigint",
        Strict(|a| {
            let invalid =
                |_| Error::argument(format!("Not a valid base-{} number: {}", a.int(1), a.text(0)));
            Ok(i64::from_str_radix(&ascii_digits(a.text(0)), radix(a.int(1))?)
                .map_err(invalid)?
                .into())
        }),
    ),
    (
        "to_base(bigint, bigint) varchar(64)",
        Strict(|a| {
            let radix = radix(a.int(1))?;
            let shorter = |rest: &u64| Some(rest / u64::from(radix)).filter(|rest| *rest > 0);
            let digits = std::iter::successors(Some(a.int(0).unsigned_abs()), shorter)
                .filter_map(|rest| char::from_digit((rest % u64::from(radix)) as u32, radix));
            let reversed: Vec<_> = digits.chain((a.int(0) < 0).then_some('-')).collect();
            Ok(String::from_iter(reversed.iter().rev()).into())
        }),
    ),
    ("width_bucket(double, double, double, bigint) bigint", Strict(width_bucket)),
    (
        "width_bucket(double, array(double)) bigint",
        Strict(|a| {
            let bins = a.list(1);
            let is_bound = |bin: &Value<'_>| !bin.is_null() && bin.float().is_finite();
            if bins.is_empty()
                || a[0].is_nan()
                || !bins.iter().all(is_bound)
                || !bins.is_sorted_by_key(Value::float)
            {
                fail!(
                    INVALID_FUNCTION_ARGUMENT,
                    "Bins must be finite and ascending, and the operand not NaN"
                );
            }
            Ok(bins.partition_point(|bin| bin.float() <= a.float(0)).into())
        }),
    ),
    ("wilson_interval_lower(bigint, bigint, double) double", Strict(|a| wilson(a, -1.0))),
    ("wilson_interval_upper(bigint, bigint, double) double", Strict(|a| wilson(a, 1.0))),
    ("greatest(O...) O", Vector(|b| extremes(b, true))),
    ("least(O...) O", Vector(|b| extremes(b, false))),
    ("bitwise_and(bigint, bigint) bigint", Vector(|b| bitwise(b, |x, y| x & y))),
    ("bitwise_or(bigint, bigint) bigint", Vector(|b| bitwise(b, |x, y| x | y))),
    ("bitwise_xor(bigint, bigint) bigint", Vector(|b| bitwise(b, |x, y| x ^ y))),
    ("bitwise_not(bigint) bigint", Vector(|b| vector::map::<Int64Type, Int64Type>(b, |x| !x))),
    (
        "bit_count(bigint, bigint) bigint",
        Vector(|b| {
            rows::<(i64, i64)>(b)?.map(|(number, bits)| {
                if !(2..=64).contains(&bits) || !matches!(number >> (bits - 1), 0 | -1) {
                    fail!(
                        INVALID_FUNCTION_ARGUMENT,
                        "{number} cannot be represented with {bits} bits, from 2 to 64"
                    );
                }
                Ok(i64::from((number << (64 - bits)).count_ones()))
            })
        }),
    ),
    (
        "bitwise_left_shift(integral, integer) $1",
        Vector(|b| shift(b, |bits, by| bits.unbounded_shl(by))),
    ),
    (
        "bitwise_right_shift(integral, integer) $1",
        Vector(|b| shift(b, |bits, by| (bits as u64).unbounded_shr(by) as i64)),
    ),
    (
        "bitwise_right_shift_arithmetic(integral, integer) $1",
        Vector(|b| shift(b, i64::unbounded_shr)),
    ),
];

pub fn absolute(batch: &Batch<'_>) -> Result<ArrayRef> {
    match batch.returns {
        Type::Decimal(..) => {
            vector::map::<Decimal128Type, Decimal128Type>(batch, i128::wrapping_abs)
        }
        ty if ty.is_float() => rows::<f64>(batch)?.map(|float| Ok(float.abs())),
        ty => rows::<i64>(batch)?
            .map(|n| checked(n.checked_abs().filter(|n| *n <= integer_max(ty)), ty)),
    }
}

fn bitwise(batch: &Batch<'_>, combine: impl Fn(i64, i64) -> i64) -> Result<ArrayRef> {
    vector::binary::<Int64Type, Int64Type, Int64Type>(
        batch,
        |x, y| Some(combine(x, y)),
        |_, _| Error::internal("a bitwise operation failed"),
    )
}

/// NULL if there is no value or one is NULL. NaN is picked only if all values are NaN.
pub fn extreme<'a>(values: &[Value<'a>], is_max: bool) -> Result<Value<'a>> {
    if let [first @ Value::List(_), rest @ ..] = values {
        // Trino cannot order arrays or rows once it meets a NULL inside.
        rest.iter().take_while(|it| !it.is_null()).try_fold(first, |best, next| {
            let wins = nested_order(next, best)?.is_some_and(|order| order.is_gt() == is_max);
            Ok::<_, Error>(if wins { next } else { best })
        })?;
    }
    let best = values.iter().min_by(|a, b| super::aggregate::rank(a, b, is_max));
    Ok(best.filter(|_| !values.iter().any(Value::is_null)).cloned().into())
}

fn extremes(batch: &Batch<'_>, is_max: bool) -> Result<ArrayRef> {
    fn fold<'a, T: Operand<'a> + Cell>(
        batch: &'a Batch<'_>,
        pick: impl Fn(T, T) -> T,
    ) -> Result<ArrayRef> {
        let columns =
            (1..batch.inputs.len()).map(|at| T::column(batch, at)).collect::<Result<Vec<_>>>()?;
        rows::<(T, Row)>(batch)?.map(|(first, Row(row))| {
            Ok(columns.iter().map(|column| T::get(column, row)).fold(first, &pick))
        })
    }
    match batch.returns {
        ty if ty.is_integral() || matches!(ty, Type::Date | Type::Timestamp(..=6)) => {
            fold::<i64>(batch, |a, b| if is_max { a.max(b) } else { a.min(b) })
        }
        ty if ty.is_float() => fold::<f64>(batch, |best, next| {
            if best.is_nan() || (if is_max { next > best } else { next < best }) {
                next
            } else {
                best
            }
        }),
        _ => batch.map_rows(Nulls::Propagate, |a| extreme(a.values, is_max)),
    }
}

/// 1, in the scale of the first argument.
fn one(args: &Args<'_>) -> i128 {
    ten_to(args.types[0].scale())
}

/// A kernel that rounds a decimal to a whole number, which may take one more digit.
fn whole(name: &str, args: Vec<Typed>, compute: RowFn) -> Result<Typed> {
    let (precision, scale) = args[0].ty.as_decimal().unwrap_or_default();
    strict(name, args, Type::Decimal(precision - scale + scale.min(1), 0), compute)
}

/// Keeps `digits` after the point, and the scale.
#[inline]
pub fn to_digits(
    unscaled: i128,
    scale: u8,
    digits: i64,
    divide: fn(i128, i128) -> i128,
) -> Option<i128> {
    match i64::from(scale) - digits {
        ..=0 => Some(unscaled),
        dropped @ 1..=38 => {
            divide(unscaled, ten_to(dropped as u8)).checked_mul(ten_to(dropped as u8))
        }
        _ => Some(0),
    }
}

/// `cut` is given a value, and ten to the power of the digits that stay.
pub fn to_float_digits(batch: &Batch<'_>, cut: impl Fn(f64, f64) -> f64) -> Result<ArrayRef> {
    let (mut known, mut factor) = (None, 1.0);
    rows::<(f64, Option<i64>)>(batch)?.map(|(value, digits)| {
        if std::mem::replace(&mut known, digits) != digits {
            factor = 10_f64.powf(digits.unwrap_or(0) as f64);
        }
        Ok(cut(value, factor))
    })
}

pub fn round_float(value: f64, factor: f64) -> f64 {
    let scaled = value * factor;
    if !scaled.is_finite() || scaled.abs() >= i64::MAX as f64 {
        return value;
    }
    if value == 0.0 || factor == 0.0 { 0.0 } else { scaled.round() / factor }
}

fn random(from: i64, until: i64) -> Result<Value<'static>> {
    if from >= until {
        fail!(INVALID_FUNCTION_ARGUMENT, "The upper bound must be greater than {from}");
    }
    Ok(rand::rng().random_range(from..until).into())
}

fn radix(radix: i64) -> Result<u32> {
    match radix {
        2..=36 => Ok(radix as u32),
        _ => fail!(INVALID_FUNCTION_ARGUMENT, "Radix must be between 2 and 36"),
    }
}

fn width_bucket<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    let (value, first, last, count) = (a.float(0), a.float(1), a.float(2), a.int(3));
    if !(1..i64::MAX).contains(&count)
        || value.is_nan()
        || !first.is_finite()
        || !last.is_finite()
        || first == last
    {
        fail!(
            INVALID_FUNCTION_ARGUMENT,
            "The bounds must be finite and differ, with at least one bucket"
        );
    }
    let (low, high) = (first.min(last), first.max(last));
    let bucket = match value {
        _ if value < low => 0,
        _ if value >= high => count + 1,
        _ => (count as f64 * (value - low) / (high - low) + 1.0) as i64,
    };
    Ok(if first > last { count - bucket + 1 } else { bucket }.into())
}

fn wilson(a: &Args<'_>, side: f64) -> Result<Value<'static>> {
    if a.int(1) <= 0 || !(0..=a.int(1)).contains(&a.int(0)) || a.float(2) < 0.0 || a[2].is_nan() {
        fail!(
            INVALID_FUNCTION_ARGUMENT,
            "Successes must be from 0 to the trials, and z not negative"
        );
    }
    let (n, z) = (a.int(1) as f64, a.float(2));
    let p = a.int(0) as f64 / n;
    let spread = z * (p * (1.0 - p) / n + z * z / (4.0 * n * n)).sqrt();
    Ok(((p + z * z / (2.0 * n) + side * spread) / (1.0 + z * z / n)).into())
}

/// Shifts within the width of the argument's type, by moving its bits to the top of 64.
fn shift(batch: &Batch<'_>, apply: impl Fn(i64, u32) -> i64) -> Result<ArrayRef> {
    let spare = integer_max(batch.returns).leading_zeros() - 1;
    rows::<(i64, i64)>(batch)?.map(|(bits, by)| {
        // Of a negative count, Java takes the last six bits.
        let by = u32::try_from(by).unwrap_or(by as u32 % 64);
        Ok(apply(bits << spare, by) >> spare)
    })
}
