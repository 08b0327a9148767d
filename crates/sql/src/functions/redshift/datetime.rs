//! Functions on dates, times and zones. Those that take a date part are in `date_parts`.

use arrow::array::ArrayRef;
use datafusion::logical_expr::Operator;

use super::Kernel::{Expand, Strict, Vector};
use super::{Table, call, convert, invalid};
use crate::error::{Error, Result};
use crate::functions::recent::Latest;
use crate::functions::{exactly, strict};
use crate::ops::kernel::{Args, Batch};
use crate::ops::redshift::{binary, compare, unify};
use crate::ops::rows::rows;
use crate::ops::{Typed, conditional};
use crate::types::Type;
use crate::values::calendar::WEEKDAYS;
use crate::values::calendar::{Civil, weekday};
use crate::values::redshift::check_timestamp;
use crate::values::time::{DAY, Zone, add_months};
use crate::values::{Facts, Span, Value};

pub const TABLE: Table = &[
    ("trunc|date(timestamp) date", Expand(to_date)),
    ("trunc|date(timestamptz) date", Expand(to_date)),
    ("trunc|date(date) date", Expand(to_date)),
    ("date(varchar) date", Expand(to_date)),
    (
        "date_part_year(date) integer",
        Vector(|b| rows::<i64>(b)?.map(|days| Ok(Civil::of(days).year))),
    ),
    (
        "add_months(timestamp, bigint) timestamp",
        Vector(|b| {
            rows::<(i64, i64)>(b)?.map(|(micros, count)| {
                // From a month's last day, the next day is a first, which every month has.
                let shift = if is_last_of_month(micros) { DAY } else { 0 };
                check_timestamp(add_months(micros + shift, count)?.saturating_sub(shift))
            })
        }),
    ),
    (
        "months_between(timestamp, timestamp) double",
        Vector(|b| rows::<(i64, i64)>(b)?.map(months_between)),
    ),
    (
        "last_day(timestamp) date",
        Vector(|b| {
            rows::<i64>(b)?
                .map(|micros| Ok(Civil { day: 1, ..date_of(micros) }.days_after_months(1) - 1))
        }),
    ),
    ("next_day(timestamp, varchar) date", Vector(|b| rows::<(i64, &str)>(b)?.map(next_day))),
    ("convert_timezone(varchar, timestamp) timestamp", Vector(from_utc)),
    (
        "convert_timezone(varchar, varchar, timestamp) timestamp",
        Expand(|args, facts| {
            let [source, target, local] = exactly(args)?;
            call("timezone", vec![target, call("timezone", vec![source, local], facts)?], facts)
        }),
    ),
    ("timezone(varchar, timestamptz) timestamp", Vector(from_utc)),
    ("timezone(varchar, timestamp) timestamptz", Vector(to_utc)),
    ("timezone(interval, timestamptz) timestamp", Strict(|a| shifted(a, 1))),
    ("timezone(interval, timestamp) timestamptz", Strict(|a| shifted(a, -1))),
    ("date_cmp(date, date) integer", Expand(order)),
    ("date_cmp_timestamp(date, timestamp) integer", Expand(order)),
    ("date_cmp_timestamptz(date, timestamptz) integer", Expand(order)),
    ("timestamp_cmp(timestamp, timestamp) integer", Expand(order)),
    ("timestamp_cmp_date(timestamp, date) integer", Expand(order)),
    ("timestamp_cmp_timestamptz(timestamp, timestamptz) integer", Expand(order)),
    ("timestamptz_cmp(timestamptz, timestamptz) integer", Expand(order)),
    ("timestamptz_cmp_date(timestamptz, date) integer", Expand(order)),
    ("timestamptz_cmp_timestamp(timestamptz, timestamp) integer", Expand(order)),
    (
        "interval_cmp(interval, interval) integer",
        Strict(|a| Ok((Span::of(&a[0]).length().cmp(&Span::of(&a[1]).length()) as i64).into())),
    ),
    ("isfinite(timestamp) boolean", Strict(|_| Ok(true.into()))),
    ("isfinite(interval) boolean", Strict(|_| Ok(true.into()))),
    ("age(timestamp, timestamp) interval", Strict(age)),
    (
        "age(timestamp) interval",
        Expand(|args, facts| {
            call("age", [vec![call("current_date", Vec::new(), facts)?], args].concat(), facts)
        }),
    ),
    ("overlaps(any, any, any, any) boolean", Expand(overlaps)),
];

fn to_date(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    exactly(args).and_then(|[value]| convert(value, &Type::Date, facts))
}

#[inline]
fn date_of(micros: i64) -> Civil {
    Civil::of(micros.div_euclid(DAY))
}

#[inline]
fn is_last_of_month(micros: i64) -> bool {
    Civil::of(micros.div_euclid(DAY) + 1).day == 1
}

/// What is left over is counted in months of 31 days.
fn months_between((later, earlier): (i64, i64)) -> Result<f64> {
    let (to, from) = (date_of(later), date_of(earlier));
    let is_whole = to.day == from.day || (is_last_of_month(later) && is_last_of_month(earlier));
    let rest = (to.day - from.day) * DAY + later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
    Ok((to.months() - from.months()) as f64
        + if is_whole { 0.0 } else { rest as f64 / (31 * DAY) as f64 })
}

/// A day's name may be cut short, as long as it is then no other day's.
fn next_day((micros, name): (i64, &str)) -> Result<i64> {
    let is_named =
        |day: &&str| day.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    match (WEEKDAYS.iter().position(is_named), WEEKDAYS.iter().rposition(is_named)) {
        (Some(first), Some(last)) if first == last => {
            let days = micros.div_euclid(DAY);
            Ok(days + 1 + (first as i64 - weekday(days)).rem_euclid(7))
        }
        _ => Err(invalid(format!("\"{name}\" is not a day of the week"))),
    }
}

fn from_utc(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, i64)>(batch)?
        .map(|(zone, micros)| check_timestamp(latest.get(zone, Zone::redshift)?.local_at(micros)))
}

fn to_utc(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, i64)>(batch)?
        .map(|(zone, local)| check_timestamp(latest.get(zone, Zone::redshift)?.instant_of(local)))
}

/// For a zone that is given as its distance east of UTC.
fn shifted(args: &Args<'_>, sign: i64) -> Result<Value<'static>> {
    match Span::of(&args[0]) {
        Span { months: 0, micros } => {
            Ok(check_timestamp(args.int(1).saturating_add(micros.saturating_mul(sign)))?.into())
        }
        _ => Err(invalid("An interval for a time zone must not have months")),
    }
}

fn order(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    strict("order", unify(args, "A comparison", facts)?.0, Type::Integer, |a| {
        Ok((a.int(0).cmp(&a.int(1)) as i64).into())
    })
}

/// Field by field. Days are borrowed from the month of the earlier time.
fn age<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    let (earlier, later) = (args.int(0).min(args.int(1)), args.int(0).max(args.int(1)));
    let (from, to) = (date_of(earlier), date_of(later));
    let mut months = to.months() - from.months();
    let mut micros = (to.day - from.day) * DAY + later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
    if micros < 0 {
        let first = Civil { day: 1, ..from };
        (months, micros) = (months - 1, micros + (first.days_after_months(1) - first.days()) * DAY);
    }
    let sign = if args.int(0) < args.int(1) { -1 } else { 1 };
    Ok(Span { months: (months * sign).try_into().map_err(Error::internal)?, micros: micros * sign }
        .into())
}

/// Each period is its two ends in any order, or a start and a length. It does not hold its end.
fn overlaps(mut args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    for at in [1, 3] {
        if matches!(args[at].ty, Type::Interval | Type::Period(_)) {
            args[at] = binary("+", args[at - 1].clone(), args[at].clone(), facts)?;
        }
    }
    let args = unify(args, "OVERLAPS", facts)?.0;
    let mut periods = Vec::new();
    for ends in args.chunks(2) {
        let are_known = ends[0].expr.clone().is_not_null().and(ends[1].expr.clone().is_not_null());
        let end =
            conditional::case(vec![(are_known, call("greatest", ends.to_vec(), facts)?)], None)?;
        periods.push((call("least", ends.to_vec(), facts)?, end));
    }
    let starts_within = |(start, _): &(Typed, Typed), (from, until): &(Typed, Typed)| {
        let is_after = compare(start.clone(), Operator::Gt, from.clone(), facts)?;
        Ok::<_, Error>(is_after.and(compare(start.clone(), Operator::Lt, until.clone(), facts)?))
    };
    let start_together = compare(periods[0].0.clone(), Operator::Eq, periods[1].0.clone(), facts)?;
    Ok(Typed::boolean(
        start_together
            .or(starts_within(&periods[0], &periods[1])?)
            .or(starts_within(&periods[1], &periods[0])?),
    ))
}
