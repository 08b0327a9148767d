//! The aggregate functions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use datafusion::functions_aggregate::{bit_and_or_xor as bits, bool_and_or as truths};
use datafusion::logical_expr::{AggregateUDF, lit};

use super::keeper::{Gives, Keep};
use super::moments::{Paired, Shape, Spread};
use super::summary::{self, Summary, Takes};
use super::{Aggregation, histograms, total};
use crate::error::{Error, Result, fail};
use crate::functions::sketch::{self, HyperLogLog, SetDigest, TDigest, hyperloglog};
use crate::functions::{OrderedMap, call, exactly, hash, map, strict};
use crate::ops::Typed;
use crate::ops::arithmetic::Arithmetic;
use crate::ops::conditional::{case, choose, coalesce};
use crate::ops::kernel::{Batch, Call, Nulls, RowFn};
use crate::ops::rows::{map_array, nested, rows};
use crate::types::{Sketch, Type};
use crate::values::{Value, number};

/// The most values that `max(x, n)` and its kin return.
const TOP_MAX: i64 = 10_000;
const LISTED_BYTES_MAX: usize = 1 << 20;
const STANDARD_ERROR: f64 = 0.023;
const SET: Type = Type::Sketch(Sketch::HyperLogLog);
const SET_DIGEST: Type = Type::Sketch(Sketch::SetDigest);
const DIGEST: Type = Type::Sketch(Sketch::TDigest);

#[derive(Clone, Copy)]
pub enum Definition {
    Expand(fn(&mut Aggregation<'_>, Vec<Typed>) -> Result<Typed>),
    /// Keeps rows, and makes the result from the array of them.
    Kept(fn() -> Keep, RowFn),
    /// Makes a summary, and reads the result from it.
    Statistic(fn(Takes) -> Arc<AggregateUDF>, fn(&Batch<'_>) -> Result<ArrayRef>),
    /// DataFusion's, where repeated values change nothing.
    Idempotent(fn() -> Arc<AggregateUDF>),
}
use Definition::*;

macro_rules! statistic {
    ($summary:ty, $read:expr) => {
        Statistic(summary::function::<$summary>, |batch| statistic::<$summary>(batch, $read))
    };
}

pub const TABLE: &[(&str, Definition)] = &[
    ("count(any?) bigint", Expand(|a, mut args| a.count(args.pop(), a.modifiers.is_distinct))),
    (
        "count_if(boolean) bigint",
        Expand(|a, args| {
            let [condition] = exactly(args)?;
            let marker = choose(vec![(condition.expr, lit(true))], None);
            a.count(Some(Typed::boolean(marker)), a.modifiers.is_distinct)
        }),
    ),
    ("sum(bigint) bigint", Expand(sum)),
    ("sum(decimal) decimal", Expand(sum)),
    ("sum(float) $1", Expand(sum)),
    ("sum(interval) $1", Expand(sum)),
    ("sum(months) $1", Expand(sum)),
    ("avg(decimal) $1", Expand(average)),
    ("avg(float) $1", Expand(average)),
    ("avg(interval) $1", Expand(average)),
    ("avg(months) $1", Expand(average)),
    ("geometric_mean(float) $1", Expand(geometric_mean)),
    ("min(O) O", Expand(|a, mut args| a.extreme(args.swap_remove(0), false, true))),
    ("max(O) O", Expand(|a, mut args| a.extreme(args.swap_remove(0), true, false))),
    ("min(O, bigint) array(O)", Expand(|a, args| top(a, [&args[..1], &args].concat(), false))),
    ("max(O, bigint) array(O)", Expand(|a, args| top(a, [&args[..1], &args].concat(), true))),
    ("min_by(T, O) T", Expand(|a, args| best(a, args, false))),
    ("max_by(T, O) T", Expand(|a, args| best(a, args, true))),
    ("min_by(T, O, bigint) array(T)", Expand(|a, args| top(a, args, false))),
    ("max_by(T, O, bigint) array(T)", Expand(|a, args| top(a, args, true))),
    ("arbitrary|any_value(T) T", Expand(|a, args| a.keep(args, Keep::first()))),
    (
        "array_agg(T) array(T)",
        Expand(|a, args| a.keep(args, Keep { gives: Gives::Values, ..Keep::ALL })),
    ),
    // The binder applies the lambdas to these values.
    ("reduce_agg(T) array(T)", Expand(|a, args| a.keep(args, Keep::present(Gives::Values)))),
    // The binder adds the filler, and whether a count follows it, of ON OVERFLOW TRUNCATE.
    ("listagg(varchar, varchar?, varchar?, boolean?) varchar", Expand(list)),
    (
        "map_agg(K, V) map(K, V)",
        Expand(|a, args| {
            a.keep(args, Keep { identity: vec![0], ..Keep::present(Gives::Rows) }).map(as_map)
        }),
    ),
    (
        "map_union(map(K, V)) map(K, V)",
        Kept(
            || Keep::present(Gives::Values),
            |a| {
                let mut union = OrderedMap::default();
                for (key, value) in a.list(0).iter().flat_map(Value::entries) {
                    union.entry(key).or_insert(value);
                }
                let entries =
                    Vec::from_iter(union.into_iter().map(|(k, v)| (k.clone(), v.clone())));
                Ok(if entries.is_empty() { Value::Null } else { Value::Map(entries) })
            },
        ),
    ),
    (
        "multimap_agg(K, V) map(K, array(V))",
        Kept(
            || Keep::present(Gives::Rows),
            |a| {
                let rows = a.list(0).iter().map(Value::list);
                Ok(map::multimap(rows.map(|row| (row[0].clone(), row[1].clone()))))
            },
        ),
    ),
    ("histogram(K) map(K, bigint)", Expand(|a, args| a.tally(args).map(as_map))),
    ("approx_most_frequent(bigint, bigint, bigint) map(bigint, bigint)", Expand(most_frequent)),
    ("approx_most_frequent(bigint, varchar, bigint) map(varchar, bigint)", Expand(most_frequent)),
    ("numeric_histogram(bigint, real, double?) map(real, real)", Expand(numeric_histogram)),
    ("numeric_histogram(bigint, double, double?) map(double, double)", Expand(numeric_histogram)),
    ("checksum(any) varbinary", Expand(checksum)),
    ("bool_and|every(boolean) boolean", Idempotent(truths::bool_and_udaf)),
    ("bool_or(boolean) boolean", Idempotent(truths::bool_or_udaf)),
    ("bitwise_and_agg(bigint) bigint", Idempotent(bits::bit_and_udaf)),
    ("bitwise_or_agg(bigint) bigint", Idempotent(bits::bit_or_udaf)),
    (
        "bitwise_xor_agg(bigint) bigint",
        Expand(|a, args| a.accumulate(bits::bit_xor_udaf(), args, Type::BigInt)),
    ),
    ("stddev|stddev_samp(double) double", statistic!(Spread, |s| s.of_sample().map(f64::sqrt))),
    ("stddev_pop(double) double", statistic!(Spread, |s| s.of_population().map(f64::sqrt))),
    ("variance|var_samp(double) double", statistic!(Spread, Spread::of_sample)),
    ("var_pop(double) double", statistic!(Spread, Spread::of_population)),
    ("skewness(double) double", statistic!(Shape, Shape::skewness)),
    ("kurtosis(double) double", statistic!(Shape, Shape::kurtosis)),
    ("covar_samp(real, real) real", statistic!(Paired, Paired::of_sample)),
    ("covar_samp(double, double) double", statistic!(Paired, Paired::of_sample)),
    ("covar_pop(real, real) real", statistic!(Paired, Paired::of_population)),
    ("covar_pop(double, double) double", statistic!(Paired, Paired::of_population)),
    ("corr(real, real) real", statistic!(Paired, Paired::correlation)),
    ("corr(double, double) double", statistic!(Paired, Paired::correlation)),
    ("regr_slope(real, real) real", statistic!(Paired, Paired::slope)),
    ("regr_slope(double, double) double", statistic!(Paired, Paired::slope)),
    ("regr_intercept(real, real) real", statistic!(Paired, Paired::intercept)),
    ("regr_intercept(double, double) double", statistic!(Paired, Paired::intercept)),
    ("approx_distinct(any, double?) bigint", Expand(distinct_count)),
    ("approx_set(bigint) hyperloglog", Expand(set)),
    ("approx_set(double) hyperloglog", Expand(set)),
    ("approx_set(varchar) hyperloglog", Expand(set)),
    (
        "merge(hyperloglog) hyperloglog",
        Expand(|a, args| a.emit(summary::function::<HyperLogLog>(Takes::Summaries), args, SET)),
    ),
    ("merge(tdigest) tdigest", Expand(|a, args| finished(digest(a, args, Takes::Summaries)?))),
    (
        "tdigest_agg(double, double?) tdigest",
        Expand(|a, args| finished(digest(a, args, Takes::Rows)?)),
    ),
    ("make_set_digest(any) setdigest", Expand(set_digest)),
    (
        "merge_set_digest(setdigest) setdigest",
        Expand(|a, args| {
            a.accumulate(summary::function::<SetDigest>(Takes::Summaries), args, SET_DIGEST)
        }),
    ),
    ("approx_percentile(bigint, double, double?) $1", Expand(percentile)),
    ("approx_percentile(bigint, array(double)) array(bigint)", Expand(percentile)),
    ("approx_percentile(bigint, double, array(double)) array(bigint)", Expand(percentile)),
    ("approx_percentile(real, double, double?) $1", Expand(percentile)),
    ("approx_percentile(real, array(double)) array(real)", Expand(percentile)),
    ("approx_percentile(real, double, array(double)) array(real)", Expand(percentile)),
    ("approx_percentile(double, double, double?) $1", Expand(percentile)),
    ("approx_percentile(double, array(double)) array(double)", Expand(percentile)),
    ("approx_percentile(double, double, array(double)) array(double)", Expand(percentile)),
    (
        "approx_percentile(double, double, double, double) $1",
        Expand(|_, _| Err(Error::unsupported("The accuracy of approx_percentile"))),
    ),
];

pub fn statistic<S: Summary>(batch: &Batch<'_>, read: fn(S) -> Option<f64>) -> Result<ArrayRef> {
    rows::<&[u8]>(batch)?.map(|summary| S::read(summary).map(read))
}

pub fn sum(aggregation: &mut Aggregation<'_>, args: Vec<Typed>) -> Result<Typed> {
    let [value] = exactly(args)?;
    let returns = match value.ty {
        Type::Decimal(_, scale) => Type::Decimal(38, scale),
        Type::Real => return sum(aggregation, vec![value.cast(&Type::Double)?])?.cast(&Type::Real),
        Type::IntervalYearToMonth => {
            let months = Typed::new(value.expr, Type::Integer).cast(&Type::BigInt)?;
            let months = sum(aggregation, vec![months])?.cast(&Type::Integer)?;
            return Ok(Typed::new(months.expr, value.ty));
        }
        ref same => same.clone(),
    };
    aggregation.accumulate(total::function(&returns), vec![value], returns)
}

fn average(aggregation: &mut Aggregation<'_>, args: Vec<Typed>) -> Result<Typed> {
    let [value] = exactly(args)?;
    let ty = value.ty.clone();
    let value = if ty.is_float() { value.cast(&Type::Double)? } else { value };
    let count = aggregation.count(Some(value.clone()), aggregation.modifiers.is_distinct)?;
    let sum = sum(aggregation, vec![value])?;
    if ty.is_float() {
        return Arithmetic::Divide.apply(sum, count)?.cast(&ty);
    }
    strict("average", vec![sum, count], ty, |a| {
        let (sum, count) = (a[0].exact(), i128::from(a.int(1).max(1)));
        // An interval's half rounds up, and a decimal's away from zero.
        Ok(match a.returns.is_interval() {
            true => ((2 * sum + count).div_euclid(2 * count) as i64).into(),
            false => number::divide_rounding(sum, count).into(),
        })
    })
}

fn geometric_mean(aggregation: &mut Aggregation<'_>, args: Vec<Typed>) -> Result<Typed> {
    let ty = args[0].ty.clone();
    call("exp", vec![average(aggregation, vec![call("ln", args)?])?])?.cast(&ty)
}

fn best(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, is_max: bool) -> Result<Typed> {
    let [value, by] = exactly(args)?;
    aggregation.best(value, by, is_max, Keep::first())
}

/// A parameter such as a count, which need not be a constant: then it is its first value.
fn setting(aggregation: &mut Aggregation<'_>, parameter: Typed) -> Result<Typed> {
    if parameter.is_literal() {
        Ok(parameter)
    } else {
        aggregation.keep(vec![parameter], Keep::first())
    }
}

/// The value, but NULL in the rows where the parameter is, which then do not count.
fn given(value: Typed, parameter: &Typed) -> Result<Typed> {
    if parameter.constant().is_some_and(|constant| !constant.is_null()) {
        return Ok(value);
    }
    case(vec![(parameter.expr.clone().is_not_null(), value)], None)
}

fn top(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, is_max: bool) -> Result<Typed> {
    let [value, by, count] = exactly(args)?;
    let known = count.constant().map(|count| count.int()).filter(|n| (1..=TOP_MAX).contains(n));
    let limit = Some(known.unwrap_or(TOP_MAX) as usize);
    let keep = Keep { limit, ..Keep::present(Gives::Values) };
    let values = aggregation.best(value, given(by, &count)?, is_max, keep)?;
    if known.is_some() {
        return Ok(values);
    }
    let returns = values.ty.clone();
    strict("top", vec![values, setting(aggregation, count)?], returns, |a| {
        if !(1..=TOP_MAX).contains(&a.int(1)) {
            fail!(INVALID_FUNCTION_ARGUMENT, "The number of values must be from 1 to {TOP_MAX}");
        }
        Ok(a.list(0).iter().take(a.int(1) as usize).cloned().collect())
    })
}

fn list(aggregation: &mut Aggregation<'_>, mut args: Vec<Typed>) -> Result<Typed> {
    let settings = args.split_off(1);
    let mut args = vec![aggregation.keep(args, Keep::present(Gives::Values))?];
    for parameter in settings {
        args.push(setting(aggregation, parameter)?);
    }
    Ok(Call::new("listagg", Type::VARCHAR).batches(args, |batch| {
        let texts = nested(&batch.inputs[0].array)?.1.as_string_view();
        let counts = batch.inputs.get(3).is_some_and(|flag| flag.array.as_boolean().value(0));
        rows::<(Range<usize>, Option<&str>, Option<&str>)>(batch)?.write(|(span, separator, filler), out| {
            for at in span.clone() {
                let separator = separator.filter(|_| at > span.start).unwrap_or_default();
                let fits = out.len() + separator.len() + texts.value(at).len() <= LISTED_BYTES_MAX;
                match filler {
                    _ if fits => out.extend([separator, texts.value(at)]),
                    Some(filler) => {
                        out.extend([separator, filler]);
                        out.extend(counts.then(|| format!("({})", span.end - at)));
                        break;
                    }
                    None => fail!(
                        EXCEEDED_FUNCTION_MEMORY_LIMIT,
                        "Concatenated string has the length in bytes larger than the maximum output length {LISTED_BYTES_MAX}"
                    ),
                }
            }
            Ok(())
        })
    }))
}

/// Takes the first two fields of some rows for the entries of a map.
fn as_map(rows: Typed) -> Typed {
    let [key, value] = [0, 1].map(|at| rows.ty.part(0).part(at).clone());
    Call::new("as_map", Type::map(key, value)).batches(vec![rows], |batch| {
        let rows = batch.inputs[0].array.as_list::<i32>();
        let columns = rows.values().as_struct().columns()[..2].to_vec();
        map_array(batch.returns, rows.offsets().clone(), columns, rows.nulls().cloned())
    })
}

/// Exact, which any capacity allows.
fn most_frequent(aggregation: &mut Aggregation<'_>, args: Vec<Typed>) -> Result<Typed> {
    let [count, value, capacity] = exactly(args)?;
    let value = if value.ty.is_integral() { value } else { value.cast(&Type::VARCHAR)? };
    let returns = Type::map(value.ty.clone(), Type::BigInt);
    let value = given(given(value, &count)?, &capacity)?;
    let tally = aggregation.tally(vec![value, count, capacity])?;
    strict("most_frequent", vec![tally], returns, histograms::most_frequent)
}

fn numeric_histogram(aggregation: &mut Aggregation<'_>, mut args: Vec<Typed>) -> Result<Typed> {
    let returns = Type::map(args[1].ty.clone(), args[1].ty.clone());
    if args.len() < 3 {
        args.push(Typed::literal(1.0, Type::Double)?);
    }
    let rows = aggregation.keep(args, Keep::ALL)?;
    strict("numeric_histogram", vec![rows], returns, histograms::numeric_histogram)
}

/// The low 64 bits of a sum of hashes, so the order of rows has no say.
fn checksum(aggregation: &mut Aggregation<'_>, args: Vec<Typed>) -> Result<Typed> {
    let hashes = Call::new("checksum_term", Type::Decimal(20, 0)).rows(args, Nulls::Accept, |a| {
        Ok(i128::from(hash::checksum_term(&a[0], &a.types[0])?).into())
    });
    strict("checksum", vec![sum(aggregation, vec![hashes])?], Type::Varbinary, |a| {
        Ok((a[0].exact() as u64).to_le_bytes().to_vec().into())
    })
}

pub fn set_of(aggregation: &mut Aggregation<'_>, hashes: Typed, bits: Typed) -> Result<Typed> {
    aggregation.emit(summary::function::<HyperLogLog>(Takes::Rows), vec![hashes, bits], SET)
}

fn set(aggregation: &mut Aggregation<'_>, args: Vec<Typed>) -> Result<Typed> {
    let hashes = strict("murmur_of", args, Type::BigInt, |a| hash::murmur_of(&a[0]))?;
    set_of(aggregation, hashes, Typed::literal(sketch::SET_BITS, Type::BigInt)?)
}

fn distinct_count(aggregation: &mut Aggregation<'_>, mut args: Vec<Typed>) -> Result<Typed> {
    let error = args.split_off(1).pop().map_or(Typed::literal(STANDARD_ERROR, Type::Double), Ok)?;
    let bits = strict("bucket_bits", vec![error], Type::BigInt, |a| {
        hyperloglog::bits_for(a.float(0)).map(Value::Int)
    })?;
    let hashes = Call::new("xxhash_of", Type::BigInt).batches(args, hash::xxhash_of);
    let count = call("cardinality", vec![set_of(aggregation, hashes, bits)?])?;
    coalesce(vec![count, Typed::literal(0, Type::BigInt)?])
}

fn set_digest(aggregation: &mut Aggregation<'_>, args: Vec<Typed>) -> Result<Typed> {
    let ty = &args[0].ty;
    if !(ty.is_integral()
        || matches!(ty, Type::Date | Type::Varchar(_) | Type::Char(_) | Type::Varbinary))
    {
        return Err(Error::unsupported(format!("A set digest of {ty}")));
    }
    let hashes = strict("murmur_of", args, Type::BigInt, |a| hash::murmur_of(&a[0]))?;
    aggregation.accumulate(summary::function::<SetDigest>(Takes::Rows), vec![hashes], SET_DIGEST)
}

fn digest(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, takes: Takes) -> Result<Typed> {
    aggregation.accumulate(summary::function::<TDigest>(takes), args, DIGEST)
}

fn finished(digest: Typed) -> Result<Typed> {
    strict("finished", vec![digest], DIGEST, |a| {
        Ok(sketch::bytes_of(TDigest::read(a.bytes(0))?.finished()))
    })
}

/// Trino would take whichever fractions came last.
fn only_fractions(aggregation: &mut Aggregation<'_>, fractions: Typed) -> Result<Typed> {
    if fractions.is_literal() {
        return Ok(fractions);
    }
    let (ty, keep) = (
        fractions.ty.clone(),
        Keep { identity: vec![0], limit: Some(2), ..Keep::present(Gives::Values) },
    );
    strict("only", vec![aggregation.keep(vec![fractions], keep)?], ty, |a| match a.list(0) {
        [only] => Ok(only.clone()),
        _ => Err(Error::unsupported("A percentile that varies within a group")),
    })
}

fn percentile(aggregation: &mut Aggregation<'_>, mut args: Vec<Typed>) -> Result<Typed> {
    let (fractions, ty) = (args.remove(args.len() - 1), args[0].ty.clone());
    let returns = if fractions.ty.is_nested() { Type::array(ty) } else { ty };
    args[0] = given(args[0].clone().cast(&Type::Double)?, &fractions)?;
    let args =
        vec![digest(aggregation, args, Takes::Rows)?, only_fractions(aggregation, fractions)?];
    strict("percentile", args, returns, |a| {
        let (digest, is_whole) =
            (TDigest::read(a.bytes(0))?.merged(), a.returns.contains(&Type::is_integral));
        let at = |fraction: &Value<'_>| {
            let value =
                digest.value_at(if fraction.is_null() { f64::NAN } else { fraction.float() })?;
            let rounded = value.floor() as i64 + i64::from(value - value.floor() >= 0.5);
            Ok(if is_whole { rounded.into() } else { value.into() })
        };
        if let Value::List(each) = &a[1] { each.iter().map(at).collect() } else { at(&a[1]) }
    })
}
