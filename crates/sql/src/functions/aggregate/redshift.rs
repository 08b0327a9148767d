//! Redshift's aggregate functions.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use arrow::compute::SortOptions;
use arrow::datatypes::{Decimal128Type, Int64Type};
use datafusion::functions_aggregate::{bit_and_or_xor as bits, bool_and_or as truths};
use datafusion::logical_expr::AggregateUDF;

use super::dynamic_total::{DynamicTotal, numbers};
use super::keeper::{Finish, Gives, Keep};
use super::moments::Spread;
use super::summary::{self, Takes};
use super::table::{set_of, statistic, sum};
use super::{Aggregation, Modifiers, percentile};
use crate::error::{Error, Result};
use crate::functions::redshift::overloads::{Resolved, resolve};
use crate::functions::redshift::{constant, convert, sketch};
use crate::functions::signature::Registry;
use crate::functions::sketch::HyperLogLog;
use crate::functions::{exactly, hash, strict};
use crate::ops::conditional::coalesce;
use crate::ops::kernel::Call;
use crate::ops::redshift::{binary, key};
use crate::ops::rows::nested;
use crate::ops::{Typed, vector};
use crate::types::Type;
use crate::values::{BYTES_MAX, Facts, Span, check_size};

const LISTED_BYTES_MAX: usize = 65_535;

type Definition = fn(&mut Aggregation<'_>, Vec<Typed>, &Facts) -> Result<Typed>;

pub const TABLE: &[(&str, Definition)] = &[
    ("count(value?) bigint", count),
    ("sum(double) double", |a, args, _| sum(a, args)),
    ("sum(bigint) bigint", |a, args, _| sum(a, args)),
    ("sum(decimal) decimal", |a, args, _| sum(a, args)),
    ("sum(period) $1", sum_of_periods),
    ("sum(interval) $1", sum_of_intervals),
    ("sum(super) $1", |a, args, _| {
        a.accumulate(
            summary::function::<DynamicTotal>(Takes::Rows),
            vec![numbers(args)?],
            Type::Super,
        )
    }),
    ("avg(super) $1", |a, args, facts| average(a, vec![numbers(args)?], facts)),
    ("avg(double) double", average),
    ("avg(integer) bigint", average),
    ("avg(bigint) bigint", average),
    ("avg(decimal) decimal", average),
    ("avg(period) $1", average),
    ("avg(interval) $1", average),
    ("min(value) $1", |a, args, _| extreme(a, args, false)),
    ("max(value) $1", |a, args, _| extreme(a, args, true)),
    ("any_value(value) $1", |a, args, _| a.keep(args, Keep::first())),
    ("bool_and(boolean) boolean", |a, args, facts| truth(a, truths::bool_and_udaf(), args, facts)),
    ("bool_and(bigint) boolean", |a, args, facts| truth(a, truths::bool_and_udaf(), args, facts)),
    ("bool_or(boolean) boolean", |a, args, facts| truth(a, truths::bool_or_udaf(), args, facts)),
    ("bool_or(bigint) boolean", |a, args, facts| truth(a, truths::bool_or_udaf(), args, facts)),
    ("bit_and(smallint) $1", all_bits),
    ("bit_and(integer) $1", all_bits),
    ("bit_and(bigint) $1", all_bits),
    ("bit_or(smallint) $1", any_bits),
    ("bit_or(integer) $1", any_bits),
    ("bit_or(bigint) $1", any_bits),
    ("stddev|stddev_samp(double) double", |a, args, _| {
        spread(a, args, "stddev", |s| s.of_sample().map(f64::sqrt))
    }),
    ("stddev_pop(double) double", |a, args, _| {
        spread(a, args, "stddev_pop", |s| s.of_population().map(f64::sqrt))
    }),
    ("variance|var_samp(double) double", |a, args, _| {
        spread(a, args, "variance", Spread::of_sample)
    }),
    ("var_pop(double) double", |a, args, _| spread(a, args, "var_pop", Spread::of_population)),
    ("listagg(value, varchar?) varchar", list),
    ("median(value) any", percentile::median),
    ("percentile_cont(any) any", percentile::continuous),
    ("percentile_disc|approximate percentile_disc(any) any", percentile::discrete),
    ("hll|approximate count(value) bigint", |a, args, _| {
        let count = sketch::cardinality(sketch_of(a, args)?);
        coalesce(vec![count, Typed::literal(0, Type::BigInt)?])
    }),
    ("hll_create_sketch(value) hllsketch", |a, args, _| {
        Ok(sketch::written(sketch_of(a, args)?, true))
    }),
    ("hll_combine(hllsketch) hllsketch", |a, args, _| {
        let merge = summary::function::<HyperLogLog>(Takes::Summaries);
        Ok(sketch::written(a.emit(merge, vec![sketch::read(args)?], Type::Varbinary)?, false))
    }),
];

static AGGREGATES: LazyLock<Registry<Definition>> = LazyLock::new(|| Registry::new(&[TABLE]));

pub fn is_aggregate(name: &str) -> bool {
    AGGREGATES.has(name)
}

/// A call without OVER.
pub fn aggregate(
    aggregation: &mut Aggregation<'_>,
    name: &str,
    args: Vec<Typed>,
    facts: &Facts,
) -> Result<Typed> {
    if name == "percentile_disc" {
        let error = Error::unsupported("The aggregate function percentile_disc");
        return Err(error.with_hint("Use APPROXIMATE PERCENTILE_DISC, or add OVER ()."));
    }
    aggregation.call_redshift(name, args, facts)
}

/// All aggregates of a query that sort must sort alike. `earlier` remembers how.
pub fn check_sort_order(
    earlier: &mut Vec<(Typed, SortOptions)>,
    name: &str,
    args: &[Typed],
    modifiers: &Modifiers,
) -> Result<()> {
    let order = match (name, args) {
        ("median", [value]) => vec![(value.clone(), SortOptions::new(false, false))],
        ("listagg" | "percentile_cont", _) => modifiers.order.clone(),
        _ => Vec::new(),
    };
    if earlier.is_empty() {
        *earlier = order;
    } else if !order.is_empty() && order != *earlier {
        let cause = "within group ORDER BY clauses for aggregate functions must be the same";
        return Err(Error::state("0A000", cause));
    }
    Ok(())
}

impl Aggregation<'_> {
    pub fn call_redshift(&mut self, name: &str, args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
        let Resolved { kernel, values, .. } = resolve(&AGGREGATES, name, args, facts)?;
        let Modifiers { is_distinct, ref order } = self.modifiers;
        let is_percentile = name.contains("percentile_");
        let cause = match order.len() {
            0 | 2.. if is_percentile => "needs WITHIN GROUP (ORDER BY ...) with one expression",
            1.. if !is_percentile && name != "listagg" => "cannot have WITHIN GROUP or ORDER BY",
            _ if is_distinct && (is_percentile || name == "median") => "cannot have DISTINCT",
            _ if !is_distinct && name == "approximate count" => "needs DISTINCT",
            _ => return kernel(self, values, facts),
        };
        Err(Error::state("42809", format!("{name} {cause}")))
    }
}

fn count(aggregation: &mut Aggregation<'_>, mut args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    let is_distinct = aggregation.modifiers.is_distinct;
    // The key of SUPER's null is NULL.
    let counted = |it: Typed| if is_distinct || it.ty == Type::Super { key(it) } else { it };
    aggregation.count(args.pop().map(counted), is_distinct)
}

fn sum_of_periods(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    let [Typed { expr, ty }] = exactly(args)?;
    Ok(Typed::new(sum(aggregation, vec![Typed::new(expr, Type::BigInt)])?.expr, ty))
}

/// The months and the microseconds are summed apart.
fn sum_of_intervals(
    aggregation: &mut Aggregation<'_>,
    args: Vec<Typed>,
    _: &Facts,
) -> Result<Typed> {
    if aggregation.modifiers.is_distinct {
        return Err(Error::unsupported("DISTINCT in a sum or average of intervals"));
    }
    let months =
        strict("months_of", args.clone(), Type::BigInt, |a| Ok(Span::of(&a[0]).months.into()))?;
    let micros = strict("micros_of", args, Type::BigInt, |a| Ok(Span::of(&a[0]).micros.into()))?;
    let sums = vec![sum(aggregation, vec![months])?, sum(aggregation, vec![micros])?];
    strict("interval_of", sums, Type::Interval, |a| {
        let months =
            a.int(0).try_into().map_err(|_| Error::state("22015", "interval out of range"))?;
        Ok(Span { months, micros: a.int(1) }.into())
    })
}

/// Integers and decimals keep their scale, and lose the digits beyond it.
fn average(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let ty = args[0].ty.clone();
    let count = count(aggregation, args.clone(), facts)?;
    let total = match ty {
        // A sum of bigints may overflow where their average does not.
        Type::BigInt => {
            sum(aggregation, vec![convert(args[0].clone(), &Type::Decimal(19, 0), facts)?])?
        }
        _ => aggregation.call_redshift("sum", args, facts)?,
    };
    if !matches!(total.ty, Type::Decimal(..)) {
        return binary("/", total, count, facts);
    }
    let mean =
        Call::new("average", total.ty.clone()).strict().batches(vec![total, count], |batch| {
            vector::binary::<Decimal128Type, Int64Type, Decimal128Type>(
                batch,
                |total, count| total.checked_div(count.into()),
                |_, _| Error::internal("a sum of no rows"),
            )
        });
    if ty == Type::BigInt { convert(mean, &ty, facts) } else { Ok(mean) }
}

fn extreme(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, is_max: bool) -> Result<Typed> {
    let ty = &args[0].ty;
    if matches!(ty, Type::Boolean | Type::HllSketch) {
        return Err(crate::functions::redshift::no_such_function(
            if is_max { "max" } else { "min" },
            &args,
        ));
    }
    let [value] = exactly(args)?;
    match value.ty.is_caseless() || value.ty == Type::Super {
        true => aggregation.best(value.clone(), key(value), is_max, Keep::first()),
        false => aggregation.extreme(value, is_max, true),
    }
}

fn truth(
    aggregation: &mut Aggregation<'_>,
    function: Arc<AggregateUDF>,
    args: Vec<Typed>,
    facts: &Facts,
) -> Result<Typed> {
    let [value] = exactly(args)?;
    aggregation.emit(function, vec![convert(value, &Type::Boolean, facts)?], Type::Boolean)
}

fn all_bits(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    let ty = args[0].ty.clone();
    aggregation.emit(bits::bit_and_udaf(), args, ty)
}

fn any_bits(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    let ty = args[0].ty.clone();
    aggregation.emit(bits::bit_or_udaf(), args, ty)
}

fn spread(
    aggregation: &mut Aggregation<'_>,
    args: Vec<Typed>,
    name: &str,
    read: fn(Spread) -> Option<f64>,
) -> Result<Typed> {
    let moments =
        aggregation.accumulate(summary::function::<Spread>(Takes::Rows), args, Type::Varbinary)?;
    Ok(Call::new(name, Type::Double).batches(vec![moments], move |batch| statistic(batch, read)))
}

fn sketch_of(aggregation: &mut Aggregation<'_>, args: Vec<Typed>) -> Result<Typed> {
    let [value] = exactly(args)?;
    if value.ty == Type::HllSketch {
        return Err(Error::state("42883", "A sketch cannot be counted in a sketch")
            .with_hint("Use HLL_COMBINE."));
    }
    let hashes = Call::new("xxhash_of", Type::BigInt).batches(vec![key(value)], hash::xxhash_of);
    let set = set_of(aggregation, hashes, Typed::literal(sketch::BITS, Type::BigInt)?)?;
    Ok(Typed::new(set.expr, Type::Varbinary))
}

/// Leaves out NULLs and empty texts.
fn list(aggregation: &mut Aggregation<'_>, mut args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let delimiter =
        args.split_off(1).pop().map(|it| constant(it, "delimiter of LISTAGG")).transpose()?;
    let delimiter =
        delimiter.flatten().and_then(|it| it.constant()).unwrap_or_default().text().to_owned();
    let [value] = exactly(args)?;
    let text = if value.ty.is_text() { value } else { convert(value, &Type::VARCHAR, facts)? };
    let returns = Type::Varchar(Some(LISTED_BYTES_MAX as u32));
    let returns = if text.ty.is_caseless() { returns.caseless() } else { returns };
    let (mut args, mut keep) = (vec![text.clone()], Keep::present(Gives::Values));
    if aggregation.modifiers.is_distinct {
        keep.identity = vec![super::place(&mut args, key(text))];
    }
    for (sorted, _) in &mut aggregation.modifiers.order {
        *sorted = key(sorted.clone());
    }
    let name = format!("listagg {delimiter}");
    let run = Arc::new(move |lists: &dyn Array| joined(lists, &delimiter));
    aggregation.keep_and_finish(args, keep, Some(Finish { name, returns, run }))
}

/// Where each of some arrays lies among their elements.
pub(super) fn spans(offsets: &[i32]) -> impl Iterator<Item = Range<usize>> {
    offsets.array_windows().map(|[start, end]| *start as usize..*end as usize)
}

fn joined(lists: &dyn Array, delimiter: &str) -> Result<ArrayRef> {
    let (offsets, texts) = nested(lists)?;
    let (texts, mut results) =
        (texts.as_string_view(), StringViewBuilder::with_capacity(lists.len()));
    let (mut out, mut bytes) = (String::new(), 0);
    for span in spans(offsets) {
        out.clear();
        for text in span.map(|at| texts.value(at)).filter(|text| !text.is_empty()) {
            out.extend([if out.is_empty() { "" } else { delimiter }, text]);
            if out.len() > LISTED_BYTES_MAX {
                let error = Error::state("22001", "Result size exceeds LISTAGG limit");
                return Err(error.with_detail(format!("The limit is {LISTED_BYTES_MAX} bytes.")));
            }
        }
        bytes += out.len();
        check_size(bytes, BYTES_MAX)?;
        results.append_option(Some(&out).filter(|out| !out.is_empty()));
    }
    Ok(Arc::new(results.finish()))
}
