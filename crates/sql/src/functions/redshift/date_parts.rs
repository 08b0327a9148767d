//! The functions that take a date part: EXTRACT, DATE_PART, DATE_TRUNC, DATEADD and DATEDIFF.
//!
//! Their kernels work on what the clocks show. A TIMESTAMPTZ is converted to that first.

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{
    ArrowPrimitiveType, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType as Micros,
};

use super::Kernel::Expand;
use super::{Table, convert, invalid};
use crate::error::{Error, Result};
use crate::functions::datetime::Unit;
use crate::functions::exactly;
use crate::ops::kernel::{Batch, Call, Input, Nulls};
use crate::ops::rows::rows;
use crate::ops::{Typed, vector};
use crate::types::Type;
use crate::values::calendar::{Civil, iso_week, weekday};
use crate::values::redshift::{is_timestamp, out_of_calendar};
use crate::values::time::{self, DAY, HOUR, MINUTE, SECOND};
use crate::values::{Facts, Span, Value};

pub const TABLE: Table = &[
    ("extract(varchar, timestamp) integer", Expand(extract)),
    ("extract(varchar, time) integer", Expand(extract)),
    ("extract(varchar, timetz) integer", Expand(extract)),
    ("extract(varchar, interval) integer", Expand(extract)),
    ("extract(varchar, period) integer", Expand(extract)),
    ("extract(varchar, timestamptz) double", Expand(date_part)),
    ("date_part|datepart|pgdate_part(varchar, timestamp) double", Expand(date_part)),
    ("date_part|datepart|pgdate_part(varchar, timestamptz) double", Expand(date_part)),
    ("date_part|datepart|pgdate_part(varchar, time) double", Expand(date_part)),
    ("date_part|datepart|pgdate_part(varchar, timetz) double", Expand(date_part)),
    ("date_part|datepart|pgdate_part(varchar, interval) double", Expand(date_part)),
    ("date_part|datepart|pgdate_part(varchar, period) double", Expand(date_part)),
    ("date_trunc(varchar, timestamp) timestamp", Expand(|args, _| truncate(args))),
    (
        "date_trunc(varchar, timestamptz) timestamptz",
        Expand(|args, facts| {
            let [part, instant] = exactly(args)?;
            convert(
                truncate(vec![part, convert(instant, &Type::TIMESTAMP, facts)?])?,
                &Type::Instant,
                facts,
            )
        }),
    ),
    ("dateadd|date_add(varchar, bigint, timestamp) $3", Expand(add)),
    ("dateadd|date_add(varchar, bigint, time) $3", Expand(add)),
    ("dateadd|date_add(varchar, bigint, timetz) $3", Expand(add)),
    ("datediff|date_diff(varchar, timestamp, timestamp) bigint", Expand(difference)),
    ("datediff|date_diff(varchar, time, time) bigint", Expand(difference)),
    ("datediff|date_diff(varchar, timetz, timetz) bigint", Expand(difference)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// A year, decade, century or millennium.
    Years(i64),
    Months(i64),
    Week,
    Day,
    /// From an hour down, in microseconds.
    Clock(i64),
    DayOfWeek,
    DayOfYear,
    Epoch,
    /// A zone's offset in seconds, hours or minutes, given in microseconds.
    Offset(i64),
}
use Part::*;

const NAMES: [(&str, Part); 19] = [
    ("day days d", Day),
    ("month months mon mons", Months(1)),
    ("year years y yr yrs", Years(1)),
    ("hour hours h hr hrs", Clock(HOUR)),
    ("minute minutes m min mins", Clock(MINUTE)),
    ("second seconds s sec secs", Clock(SECOND)),
    ("week weeks w", Week),
    ("quarter quarters qtr qtrs", Months(3)),
    ("epoch", Epoch),
    ("dayofweek dow dw weekday", DayOfWeek),
    ("dayofyear doy dy yearday", DayOfYear),
    (
        "millisecond milliseconds ms msec msecs msecond mseconds millisec millisecs millisecon",
        Clock(1000),
    ),
    (
        "microsecond microseconds us usec usecs usecond useconds microsec microsecs microsecon",
        Clock(1),
    ),
    ("decade decades dec decs", Years(10)),
    ("century centuries c cent cents", Years(100)),
    ("millennium millennia mil mils", Years(1000)),
    ("timezone", Offset(SECOND)),
    ("timezone_hour", Offset(HOUR)),
    ("timezone_minute", Offset(MINUTE)),
];

impl Part {
    /// The part must be one that the type has, and for some functions one that has a length.
    fn named(name: &str, ty: &Type, needs_length: bool) -> Result<Self> {
        let found = NAMES
            .iter()
            .find(|(names, _)| names.split(' ').any(|it| it.eq_ignore_ascii_case(name)));
        let complaint = |what: &str| format!("{} units \"{name}\" not {what}", ty.pg_bare_name());
        let part = found.ok_or_else(|| invalid(complaint("recognized")))?.1;
        let is_had = match (part, ty) {
            (DayOfWeek | DayOfYear | Epoch | Offset(_), _) if needs_length => false,
            (Clock(_) | Epoch, _) | (_, Type::Instant) => true,
            (Offset(_), _) | (_, Type::Time(_) | Type::UtcTime) => false,
            (Week | DayOfWeek | DayOfYear, Type::Interval) => false,
            _ => true,
        };
        if is_had { Ok(part) } else { Err(Error::state("0A000", complaint("supported"))) }
    }

    /// How many of these lie between some fixed start and a time. Weeks start on Sunday here.
    #[inline]
    fn ordinal(self, micros: i64) -> i64 {
        let days = micros.div_euclid(DAY);
        match self {
            Clock(length) => micros.div_euclid(length),
            Week => (days + 4).div_euclid(7),
            Months(count) => Civil::of(days).months().div_euclid(count),
            Years(count @ ..=10) => Civil::of(days).year.div_euclid(count),
            Years(count) => (Civil::of(days).year - 1).div_euclid(count),
            _ => days,
        }
    }

    /// This part of a time alone.
    #[inline]
    fn of(self, micros: i64) -> i64 {
        let days = micros.div_euclid(DAY);
        match self {
            Clock(length) => micros.div_euclid(length).rem_euclid(per_next(length)),
            Day => Civil::of(days).day,
            Week => iso_week(days).1,
            Months(count) => (Civil::of(days).month - 1) / count + 1,
            // There is no year 0.
            Years(1) => self.ordinal(micros) - i64::from(self.ordinal(micros) <= 0),
            Years(_) => self.ordinal(micros) + i64::from(self.ordinal(micros) >= 0),
            DayOfWeek => weekday(days) % 7,
            DayOfYear => Civil::of(days).day_of_year(),
            Epoch | Offset(_) => micros.div_euclid(SECOND),
        }
    }

    /// As [`Self::of`], but seconds keep their fraction.
    #[inline]
    fn exactly_of(self, micros: i64) -> f64 {
        match self {
            Epoch => micros as f64 / 1e6,
            Clock(SECOND) => micros.rem_euclid(MINUTE) as f64 / 1e6,
            Clock(1) => micros.rem_euclid(SECOND) as f64,
            _ => self.of(micros) as f64,
        }
    }

    fn of_span(self, Span { months, micros }: Span, is_exact: bool) -> f64 {
        let months = i64::from(months);
        let whole = match self {
            Epoch => {
                let days = (months / 12) as f64 * 365.25 + (months % 12 * 30) as f64;
                return days * 86_400.0 + micros as f64 / 1e6;
            }
            Clock(SECOND | 1) if is_exact => {
                return self.exactly_of(micros.saturating_abs()) * micros.signum() as f64;
            }
            Clock(length) => micros / length % per_next(length),
            Months(1) => months % 12,
            Months(count) => months % 12 / count + 1,
            Years(count) => months / 12 / count,
            _ => micros / DAY,
        };
        whole as f64
    }

    #[inline]
    fn floor(self, micros: i64) -> Result<i64> {
        match self {
            Clock(length) => Unit::Exact(length).floor(micros),
            Week => Unit::Days(7).floor(micros),
            Months(count) => Unit::Months(count).floor(micros),
            Years(count) => {
                let year = self.ordinal(micros) * count + i64::from(count > 10);
                Civil { year, month: 1, day: 1 }
                    .days()
                    .checked_mul(DAY)
                    .ok_or_else(time::out_of_range)
            }
            _ => Unit::Days(1).floor(micros),
        }
    }

    /// A month that is too short ends in its last day, but February 29 plus a year is March 1.
    #[inline]
    fn add(self, micros: i64, count: i64) -> Option<i64> {
        let (length, count) = match self {
            Months(months) => return time::add_months(micros, count.checked_mul(months)?).ok(),
            Years(years) => {
                let (days, years) =
                    (micros.div_euclid(DAY), i32::try_from(count.checked_mul(years)?).ok()?);
                let date = Civil::of(days);
                (DAY, Civil { year: date.year + i64::from(years), ..date }.days() - days)
            }
            Clock(length) => (length, count),
            Week => (7 * DAY, count),
            _ => (DAY, count),
        };
        micros.checked_add(count.checked_mul(length)?)
    }
}

/// How many of a clock's unit make up its next.
#[inline]
fn per_next(length: i64) -> i64 {
    match length {
        HOUR => 24,
        MINUTE | SECOND => 60,
        _ => 1000,
    }
}

/// A call whose first argument names a part of its last. `run` is given the other arguments.
fn by_part(
    call: Call,
    args: Vec<Typed>,
    needs_length: bool,
    run: impl Fn(Part, &Batch<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Typed> {
    let ty = args[args.len() - 1].ty.clone();
    if let Some(Value::Text(name)) = args[0].constant() {
        Part::named(&name, &ty, needs_length)?;
    }
    let of_one = move |batch: &Batch<'_>| match batch.inputs[0]
        .array
        .as_string_view()
        .iter()
        .next()
        .flatten()
    {
        Some(name) => run(Part::named(name, &ty, needs_length)?, &batch.rest()),
        None => Ok(new_null_array(&batch.returns.arrow(), batch.rows)),
    };
    Ok(call.strict().batches(args, move |batch| {
        if batch.inputs[0].is_constant {
            return of_one(batch);
        }
        let row = |at: usize| {
            let slice = |input: &Input| Input {
                array: input.array.slice(if input.is_constant { 0 } else { at }, 1),
                ..*input
            };
            of_one(&Batch { inputs: batch.inputs.iter().map(slice).collect(), rows: 1, ..*batch })
        };
        let results = (0..batch.rows).map(row).collect::<Result<Vec<_>>>()?;
        Ok(concat(&Vec::from_iter(results.iter().map(AsRef::as_ref)))?)
    }))
}

fn with_interval(mut args: Vec<Typed>, facts: &Facts) -> Result<Vec<Typed>> {
    if matches!(args[1].ty, Type::Period(_)) {
        args[1] = convert(args[1].clone(), &Type::Interval, facts)?;
    }
    Ok(args)
}

/// The seconds since 1970 are a bigint, so that they outlast 2038.
fn extract(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let is_epoch = args[0].constant().is_none_or(|name| name.text().eq_ignore_ascii_case("epoch"));
    let call = Call::new("extract", if is_epoch { Type::BigInt } else { Type::Integer });
    by_part(call, with_interval(args, facts)?, false, |part, batch| match batch.types[0] {
        Type::Interval => batch.map_rows(Nulls::Propagate, |a| {
            Ok((part.of_span(Span::of(&a[0]), false) as i64).into())
        }),
        _ if *batch.returns == Type::BigInt => {
            of_micros::<Int64Type>(batch, |micros| part.of(micros))
        }
        _ => of_micros::<Int32Type>(batch, |micros| part.of(micros) as i32),
    })
}

fn date_part(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let zone = facts.zone;
    let call = Call::new(format!("date_part {zone:?}"), Type::Double);
    by_part(call, with_interval(args, facts)?, false, move |part, batch| match &batch.types[0] {
        Type::Interval => {
            batch.map_rows(Nulls::Propagate, |a| Ok(part.of_span(Span::of(&a[0]), true).into()))
        }
        Type::Instant if part != Epoch => rows::<i64>(batch)?.map(|micros| {
            let offset = zone.offset_at(micros);
            Ok(match part {
                Offset(MINUTE) => (offset % HOUR / MINUTE) as f64,
                Offset(length) => (offset / length) as f64,
                _ => part.exactly_of(micros.saturating_add(offset)),
            })
        }),
        _ => of_micros::<Float64Type>(batch, |micros| part.exactly_of(micros)),
    })
}

/// The microseconds of a timestamp or time, with one loop over all rows, NULL or not.
fn of_micros<O: ArrowPrimitiveType>(
    batch: &Batch<'_>,
    compute: impl Fn(i64) -> O::Native,
) -> Result<ArrayRef> {
    match batch.types[0] {
        Type::Time(_) | Type::UtcTime => vector::map::<Int64Type, O>(batch, compute),
        _ => vector::map::<Micros, O>(batch, compute),
    }
}

fn truncate(args: Vec<Typed>) -> Result<Typed> {
    by_part(Call::new("date_trunc", Type::TIMESTAMP), args, true, |part, batch| {
        vector::unary::<Micros, Micros>(
            batch,
            |micros| part.floor(micros).ok(),
            |_| out_of_calendar("timestamp"),
        )
    })
}

fn add(args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    by_part(Call::new("date_add", args[2].ty.clone()), args, true, |part, batch| {
        match (part, batch.returns) {
            (Clock(length), Type::Time(_) | Type::UtcTime) => {
                rows::<(i64, i64)>(batch)?.map(|(count, micros)| {
                    Ok((micros + count % (DAY / length) * length).rem_euclid(DAY))
                })
            }
            _ => vector::binary::<Int64Type, Micros, Micros>(
                batch,
                |count, micros| part.add(micros, count).filter(|later| is_timestamp(*later)),
                |_, _| out_of_calendar("timestamp"),
            ),
        }
    })
}

/// Counts the boundaries that are crossed, and not whole parts.
fn difference(args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    by_part(Call::new("date_diff", Type::BigInt), args, true, |part, batch| {
        let crossed = |from, to| part.ordinal(to).checked_sub(part.ordinal(from));
        let overflow = |_, _| Error::state("22003", "bigint out of range");
        match batch.types[0] {
            Type::Timestamp(_) => {
                vector::binary::<Micros, Micros, Int64Type>(batch, crossed, overflow)
            }
            _ => vector::binary::<Int64Type, Int64Type, Int64Type>(batch, crossed, overflow),
        }
    })
}
