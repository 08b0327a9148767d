//! Functions on dates, times and intervals. Those that read or write text are in `time_format`.

use arrow::array::ArrayRef;
use arrow::datatypes::{Date32Type, Int64Type, TimestampMicrosecondType};

use super::Kernel::{Expand, Strict, Vector};
use super::{Table, strict};
use crate::error::{Error, Result, fail};
use crate::ops::kernel::{Args, Batch, Call, Nulls};
use crate::ops::rows::rows;
use crate::ops::{Typed, unify, vector};
use crate::types::Type;
use crate::values::calendar::{Civil, iso_week, weekday};
use crate::values::time::{self, DAY, HOUR, MINUTE, SECOND, Zone, Zoned};
use crate::values::{Reader, Value, number};

pub const TABLE: Table = &[
    ("year(dated) bigint", Vector(|b| of_day(b, |days| Civil::of(days).year))),
    ("quarter(dated) bigint", Vector(|b| of_day(b, |days| (Civil::of(days).month + 2) / 3))),
    ("month(dated) bigint", Vector(|b| of_day(b, |days| Civil::of(days).month))),
    ("week|week_of_year(dated) bigint", Vector(|b| of_day(b, |days| iso_week(days).1))),
    ("year_of_week|yow(dated) bigint", Vector(|b| of_day(b, |days| iso_week(days).0))),
    ("day|day_of_month(dated) bigint", Vector(|b| of_day(b, |days| Civil::of(days).day))),
    ("day_of_week|dow(dated) bigint", Vector(|b| of_day(b, weekday))),
    ("day_of_year|doy(dated) bigint", Vector(|b| of_day(b, |days| Civil::of(days).day_of_year()))),
    ("hour(temporal) bigint", Vector(clock_field::<HOUR, 24>)),
    ("minute(temporal) bigint", Vector(clock_field::<MINUTE, 60>)),
    ("second(temporal) bigint", Vector(clock_field::<SECOND, 60>)),
    ("millisecond(temporal) bigint", Vector(clock_field::<1000, 1000>)),
    ("year(months) bigint", Strict(|a| Ok((a.int(0) / 12).into()))),
    ("month(months) bigint", Strict(|a| Ok((a.int(0) % 12).into()))),
    ("day|day_of_month(interval) bigint", Strict(|a| Ok((a.int(0) / 86_400_000).into()))),
    ("hour(interval) bigint", Strict(|a| Ok((a.int(0) / 3_600_000 % 24).into()))),
    ("minute(interval) bigint", Strict(|a| Ok((a.int(0) / 60_000 % 60).into()))),
    ("second(interval) bigint", Strict(|a| Ok((a.int(0) / 1000 % 60).into()))),
    ("millisecond(interval) bigint", Strict(|a| Ok((a.int(0) % 1000).into()))),
    ("to_milliseconds(interval) bigint", Strict(|a| Ok(a.int(0).into()))),
    ("timezone_hour(offset) bigint", Strict(|a| Ok((a.instant(0).offset() / HOUR).into()))),
    (
        "timezone_minute(offset) bigint",
        Strict(|a| Ok((a.instant(0).offset() / MINUTE % 60).into())),
    ),
    ("current_timezone() varchar", Strict(|_| Ok("UTC".into()))),
    ("date(dated) date", Expand(to_date)),
    ("date(varchar) date", Expand(to_date)),
    (
        "last_day_of_month(dated) date",
        Strict(|a| {
            let month = Unit::Months(1).floor(a.instant(0).local())?;
            Ok((time::add_months(month, 1)? / DAY - 1).into())
        }),
    ),
    ("date_trunc(varchar, temporal) $2", Vector(date_trunc)),
    ("date_add(varchar, bigint, temporal) $3", Vector(date_add)),
    (
        "date_diff(varchar, temporal, temporal) bigint",
        Expand(|mut args| {
            let (ends, _) = unify(args.split_off(1), "The operands of date_diff")?;
            let call = Call::new("date_diff", Type::BigInt).strict();
            Ok(call.batches([args, ends].concat(), date_diff))
        }),
    ),
    (
        "at_timezone(zoned, varchar) $1",
        Strict(|a| Ok(Zoned { zone: Zone::named(a.text(1))?, ..a.instant(0) }.into())),
    ),
    (
        "at_timezone(zoned, interval) $1",
        Strict(|a| {
            let zone = offset_zone(Some(a.int(1) / 60_000).filter(|_| a.int(1) % 60_000 == 0))?;
            Ok(Zoned { zone, ..a.instant(0) }.into())
        }),
    ),
    (
        "with_timezone(timestamp, varchar) zoned",
        Expand(|args| {
            let returns = Type::TimestampTz(args[0].ty.scale());
            strict("with_timezone", args, returns, |a| {
                // Of a time that occurs twice, Trino takes the one nearer to that time in UTC.
                let near = Zoned { zone: Zone::named(a.text(1))?, ..a.instant(0) };
                Ok(near.with_local(near.micros).into())
            })
        }),
    ),
    (
        "to_unixtime(instant) double",
        Vector(|b| {
            rows::<Zoned>(b)?.map(|it| Ok(it.micros as f64 / 1e6 + f64::from(it.picos) / 1e12))
        }),
    ),
    (
        "from_unixtime(double) timestamp",
        Vector(|b| rows::<f64>(b)?.map(|seconds| Ok(from_seconds(seconds, Zone::UTC)?.micros))),
    ),
    (
        "from_unixtime(double, varchar) zoned",
        Strict(|a| Ok(from_seconds(a.float(0), Zone::named(a.text(1))?)?.into())),
    ),
    (
        "from_unixtime(double, bigint, bigint) zoned",
        Strict(|a| {
            let minutes =
                a.int(1).checked_mul(60).and_then(|minutes| minutes.checked_add(a.int(2)));
            Ok(from_seconds(a.float(0), offset_zone(minutes)?)?.into())
        }),
    ),
    ("from_unixtime_nanos(bigint) zoned", Expand(from_nanos)),
    ("from_unixtime_nanos(decimal) zoned", Expand(from_nanos)),
    ("human_readable_seconds(double) varchar", Strict(human_readable)),
    ("parse_duration(varchar) interval", Strict(parse_duration)),
];

/// Computes from the days since 1970 on the value's own clocks.
fn of_day(batch: &Batch<'_>, field: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    match batch.types[0] {
        Type::Date => vector::map::<Date32Type, Int64Type>(batch, |days| field(days.into())),
        _ => of_clock(batch, |micros| field(micros.div_euclid(DAY))),
    }
}

fn of_clock(batch: &Batch<'_>, field: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    match batch.types[0] {
        Type::Timestamp(..=6) => vector::map::<TimestampMicrosecondType, Int64Type>(batch, field),
        _ => rows::<Zoned>(batch)?.map(|instant| Ok(field(instant.local()))),
    }
}

fn clock_field<const UNIT: i64, const COUNT: i64>(batch: &Batch<'_>) -> Result<ArrayRef> {
    of_clock(batch, |micros| micros.div_euclid(UNIT).rem_euclid(COUNT))
}

fn date_trunc(batch: &Batch<'_>) -> Result<ArrayRef> {
    match (Unit::of_all(batch), batch.returns) {
        (Some(unit), Type::Timestamp(..=6)) => {
            vector::unary::<TimestampMicrosecondType, TimestampMicrosecondType>(
                &batch.rest(),
                |micros| unit.floor(micros).ok(),
                |_| time::out_of_range(),
            )
        }
        (Some(unit), Type::Date) => {
            rows::<Zoned>(&batch.rest())?.map(|day| Ok(unit.floor(day.micros)? / DAY))
        }
        _ => batch.map_rows(Nulls::Propagate, |a| {
            let instant = Zoned { picos: 0, ..a.instant(1) };
            Ok(instant.with_local(Unit::of(a)?.floor(instant.local())?).to(a.returns))
        }),
    }
}

fn date_add(batch: &Batch<'_>) -> Result<ArrayRef> {
    let digits = batch.returns.scale();
    match (Unit::of_all(batch), batch.returns) {
        (Some(unit), Type::Timestamp(..=6)) => {
            vector::binary::<Int64Type, TimestampMicrosecondType, TimestampMicrosecondType>(
                &batch.rest(),
                |count, micros| {
                    Some(unit.add(Zoned::utc(micros), count).ok()?.rounded(digits).micros)
                },
                |count, micros| {
                    unit.add(Zoned::utc(micros), count).err().unwrap_or_else(time::out_of_range)
                },
            )
        }
        (Some(unit), Type::Date) => rows::<(i64, Zoned)>(&batch.rest())?
            .map(|(count, day)| Ok(unit.add(day, count)?.micros / DAY)),
        _ => batch.map_rows(Nulls::Propagate, |a| {
            let count = if a.returns.is_time() { a.int(1) % (DAY / 1000) } else { a.int(1) };
            Ok(Unit::of(a)?.add(a.instant(2), count)?.rounded(digits).to(a.returns))
        }),
    }
}

fn date_diff(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (ty, known) = (&batch.types[2], Unit::of_all(batch));
    if let (Some(Unit::Days(length)), Type::Date) = (known, ty) {
        let days = |from: i32, to: i32| i64::from(to) - i64::from(from);
        return vector::binary::<Date32Type, Date32Type, Int64Type>(
            &batch.rest(),
            |from, to| Some(if length == 7 { days(from, to) / 7 } else { days(from, to) }),
            |_, _| time::out_of_range(),
        );
    }
    rows::<(&str, Zoned, Zoned)>(batch)?.map(|(name, from, to)| {
        match known.map_or_else(|| Unit::named(name, ty), Ok)? {
            Unit::Exact(length) if ty.is_time() => {
                Ok(((to.in_picos() - from.in_picos()) / Zoned::utc(length).in_picos()) as i64)
            }
            unit => unit.between(from, to),
        }
    })
}

fn to_date(args: Vec<Typed>) -> Result<Typed> {
    super::exactly(args).and_then(|[value]| value.cast(&Type::Date))
}

fn offset_zone(minutes: Option<i64>) -> Result<Zone> {
    minutes.and_then(Zone::from_minutes).ok_or_else(|| Error::argument("Invalid time zone offset"))
}

#[inline]
fn from_seconds(seconds: f64, zone: Zone) -> Result<Zoned> {
    let micros = ((seconds * 1000.0 + 0.5).floor() as i64).checked_mul(1000);
    let overflow = || Error::argument(format!("Millis overflow: {seconds} seconds"));
    Ok(Zoned::new(
        micros.filter(|micros| micros.abs() / 1000 < 1 << 51).ok_or_else(overflow)?,
        zone,
    ))
}

fn from_nanos(args: Vec<Typed>) -> Result<Typed> {
    strict("from_unixtime_nanos", args, Type::TimestampTz(9), |a| {
        let nanos = number::divide_rounding(a[0].exact(), number::ten_to(a.types[0].scale()));
        Ok(Zoned::from_picos(nanos.saturating_mul(1000), Zone::UTC)?.into())
    })
}

fn human_readable<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    if !args.float(0).is_finite() {
        fail!(INVALID_FUNCTION_ARGUMENT, "Invalid argument found: {}", args.float(0));
    }
    let (mut rest, mut parts) = (args.float(0).abs().round() as i64, Vec::new());
    for (unit, seconds) in
        [("week", 604_800), ("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1)]
    {
        let count = rest / seconds;
        rest %= seconds;
        if count > 0 || (seconds == 1 && parts.is_empty()) {
            parts.push(format!("{count} {unit}{}", if count == 1 { "" } else { "s" }));
        }
    }
    Ok(parts.join(", ").into())
}

fn parse_duration<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    let text = args.text(0).trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(0));
    let units = [
        ("ns", 1e-6),
        ("us", 1e-3),
        ("ms", 1.0),
        ("s", 1e3),
        ("m", 6e4),
        ("h", 3.6e6),
        ("d", 8.64e7),
    ];
    let number = if number.starts_with('.') || number.ends_with('.') { "" } else { number };
    match (number.parse::<f64>(), units.iter().find(|(name, _)| *name == unit.trim_start())) {
        (Ok(number), Some((_, millis))) => Ok(((number * millis).round() as i64).into()),
        _ => {
            fail!(INVALID_FUNCTION_ARGUMENT, "duration is not a valid data duration string: {text}")
        }
    }
}

#[derive(Clone, Copy)]
pub enum Unit {
    /// A fixed number of microseconds.
    Exact(i64),
    /// Days on the zone's clocks, which are not all equally long.
    Days(i64),
    Months(i64),
}

impl Unit {
    /// The unit that the first argument names, which must suit the type of the last.
    fn of(args: &Args<'_>) -> Result<Self> {
        Self::named(args.text(0), &args.types[args.types.len() - 1])
    }

    fn named(text: &str, ty: &Type) -> Result<Self> {
        const UNITS: [(&str, Unit); 9] = [
            ("day", Unit::Days(1)),
            ("month", Unit::Months(1)),
            ("year", Unit::Months(12)),
            ("week", Unit::Days(7)),
            ("quarter", Unit::Months(3)),
            ("hour", Unit::Exact(HOUR)),
            ("minute", Unit::Exact(MINUTE)),
            ("second", Unit::Exact(SECOND)),
            ("millisecond", Unit::Exact(1000)),
        ];
        let named = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        match (named.map(|(_, unit)| *unit), ty) {
            (None, ty)
            | (Some(Self::Exact(_)), ty @ Type::Date)
            | (Some(Self::Days(_) | Self::Months(_)), ty @ (Type::Time(_) | Type::TimeTz(_))) => {
                fail!(INVALID_FUNCTION_ARGUMENT, "'{text}' is not a valid {ty} field")
            }
            (Some(unit), _) => Ok(unit),
        }
    }

    /// The unit, if it is valid and the same in every row.
    fn of_all(batch: &Batch<'_>) -> Option<Self> {
        let name = batch.inputs.first().filter(|name| name.is_constant)?;
        let values = &[Reader::new(&name.array, &batch.types[0]).ok()?.get(0)];
        Self::of(&Args { values, types: batch.types, returns: batch.returns }).ok()
    }

    #[inline]
    pub fn floor(self, local: i64) -> Result<i64> {
        let floored = match self {
            Self::Exact(length) => local.checked_sub(local.rem_euclid(length)),
            // Weeks start on Monday, and 1970 on a Thursday.
            Self::Days(days) => {
                let day = local.div_euclid(DAY);
                (day - (day + 3).rem_euclid(days)).checked_mul(DAY)
            }
            Self::Months(months) => {
                let date = Civil::of(local.div_euclid(DAY));
                let month = date.month - i64::from((date.month - 1) as u8 % months as u8);
                Civil { month, day: 1, ..date }.days().checked_mul(DAY)
            }
        };
        floored.ok_or_else(time::out_of_range)
    }

    #[inline]
    fn add(self, instant: Zoned, count: i64) -> Result<Zoned> {
        i32::try_from(count).map_err(|_| Error::argument(format!("integer overflow: {count}")))?;
        let plus =
            |start: i64, length| count.checked_mul(length).and_then(|span| start.checked_add(span));
        let plus = |start, length| plus(start, length).ok_or_else(time::out_of_range);
        Ok(match self {
            Self::Exact(length) => Zoned { micros: plus(instant.micros, length)?, ..instant },
            Self::Days(days) => instant.with_local(plus(instant.local(), days * DAY)?),
            Self::Months(months) => {
                instant.with_local(time::add_months(instant.local(), plus(0, months)?)?)
            }
        })
    }

    /// The whole units from one instant to another, on the clocks of the first one's zone.
    fn between(self, from: Zoned, to: Zoned) -> Result<i64> {
        let (start, end) = (from.local(), Zoned { zone: from.zone, ..to }.local());
        let millis = |start: i64, end: i64| end.div_euclid(1000) - start.div_euclid(1000);
        Ok(match self {
            Self::Exact(length) => millis(from.micros, to.micros) / (length / 1000),
            Self::Days(days) => millis(start, end) / (days * DAY / 1000),
            Self::Months(months) => {
                let (first, last) = (start.min(end), start.max(end));
                let month = |local: i64| Civil::of(local.div_euclid(DAY)).months();
                let count = month(last) - month(first);
                let whole = count - i64::from(time::add_months(first, count)? > last);
                whole / months * if start <= end { 1 } else { -1 }
            }
        })
    }
}
