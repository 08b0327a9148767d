//! Intervals: months and microseconds, as in PostgreSQL 8.0, where a day is always 24 hours.

use std::fmt::Write;

use super::datetime::micros_of;
use super::output::{write_clock, write_fraction};
use super::{IntervalStyle, check_timestamp, excerpt, out_of_calendar};
use crate::error::{Error, Result};
use crate::types::{Period, PeriodField, Type};
use crate::values::Value;
use crate::values::time::{DAY, HOUR, MINUTE, SECOND, add_months};
use crate::values::time_text::number;

/// Where months must be compared with days, or split.
const MONTH: i64 = 30 * DAY;
const MONTH_BITS: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub months: i32,
    pub micros: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Months(i32),
    Micros(i64),
}

/// A unit of time by any of its names, in lower case.
pub fn unit(word: &str) -> Option<Unit> {
    Some(match word {
        "millennium" | "millennia" | "millenniums" | "mil" | "mils" => Unit::Months(12_000),
        "century" | "centuries" | "c" | "cent" | "cents" => Unit::Months(1200),
        "decade" | "decades" | "dec" | "decs" => Unit::Months(120),
        "year" | "years" | "y" | "yr" | "yrs" => Unit::Months(12),
        "quarter" | "quarters" | "qtr" | "qtrs" => Unit::Months(3),
        "month" | "months" | "mon" | "mons" => Unit::Months(1),
        "week" | "weeks" | "w" => Unit::Micros(7 * DAY),
        "day" | "days" | "d" => Unit::Micros(DAY),
        "hour" | "hours" | "h" | "hr" | "hrs" => Unit::Micros(HOUR),
        "minute" | "minutes" | "m" | "min" | "mins" => Unit::Micros(MINUTE),
        "second" | "seconds" | "s" | "sec" | "secs" => Unit::Micros(SECOND),
        "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" | "msecond" | "mseconds"
        | "millisec" | "millisecs" | "millisecon" => Unit::Micros(1000),
        "microsecond" | "microseconds" | "us" | "usec" | "usecs" | "usecond" | "useconds"
        | "microsec" | "microsecs" | "microsecon" => Unit::Micros(1),
        _ => return None,
    })
}

fn unit_of(field: PeriodField) -> Unit {
    unit(field.name()).unwrap_or(Unit::Micros(SECOND))
}

impl Span {
    /// From a value of [`Type::Interval`].
    pub fn of(value: &Value<'_>) -> Self {
        Self::unpack(value.exact())
    }

    /// From an interval of any type.
    pub(crate) fn of_type(value: &Value<'_>, ty: &Type) -> Self {
        match ty {
            Type::Interval => Self::of(value),
            Type::Period(period) if period.is_months() => {
                Self { months: value.int() as i32, micros: 0 }
            }
            _ => Self::micros(value.int()),
        }
    }

    pub(crate) fn micros(micros: i64) -> Self {
        Self { months: 0, micros }
    }

    /// The value of an interval type, which drops the fields below the type's last.
    pub(crate) fn to(self, ty: &Type) -> Result<Value<'static>> {
        let Type::Period(period) = ty else { return Ok(self.into()) };
        let kept = match unit_of(period.last) {
            Unit::Months(unit) => (self.months / unit * unit).into(),
            _ if self.months != 0 => {
                let cause = format!("interval {period} cannot hold years or months");
                return Err(Error::state("22015", cause));
            }
            Unit::Micros(SECOND) => {
                let unit = 10_i64.pow(6 - u32::from(period.digits));
                let nudged = self.micros.checked_add(self.micros.signum() * (unit / 2));
                nudged.ok_or_else(too_long)? / unit * unit
            }
            Unit::Micros(unit) => self.micros / unit * unit,
        };
        Ok(Value::Int(kept))
    }

    /// The length and then the months, so that packed intervals sort by their lengths.
    #[inline]
    pub(crate) fn pack(self) -> i128 {
        self.length() << MONTH_BITS | i128::from(self.months as u32)
    }

    #[inline]
    pub(crate) fn unpack(packed: i128) -> Self {
        let months = packed as i32;
        let micros = (packed >> MONTH_BITS) - i128::from(months) * i128::from(MONTH);
        Self { months, micros: micros as i64 }
    }

    /// A number that is the same for packed intervals of the same length.
    #[inline]
    pub(crate) fn key(packed: i128) -> i128 {
        packed >> MONTH_BITS << MONTH_BITS
    }

    /// In microseconds, with months of 30 days.
    #[inline]
    pub fn length(self) -> i128 {
        i128::from(self.months) * i128::from(MONTH) + i128::from(self.micros)
    }

    /// Adds the months, and then the rest, to what a clock shows.
    #[inline]
    pub fn add_to(self, local: i64) -> Result<i64> {
        let moved = match self.months {
            0 => Some(local),
            months => add_months(local, months.into()).ok(),
        };
        let sum = moved.and_then(|moved| moved.checked_add(self.micros));
        check_timestamp(sum.ok_or_else(|| out_of_calendar("timestamp"))?)
    }

    pub(crate) fn plus(self, other: Self) -> Result<Self> {
        let sums = self.months.checked_add(other.months).zip(self.micros.checked_add(other.micros));
        sums.map(|(months, micros)| Self { months, micros }).ok_or_else(too_long)
    }

    pub(crate) fn times(self, factor: i64) -> Result<Self> {
        let months = i64::from(self.months).checked_mul(factor).and_then(|it| it.try_into().ok());
        let products = months.zip(self.micros.checked_mul(factor));
        products.map(|(months, micros)| Self { months, micros }).ok_or_else(too_long)
    }

    /// Applies a multiplication or division. A part of a month becomes days.
    pub(crate) fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let months = scale(self.months.into());
        let micros = (scale(self.micros as f64) + months.fract() * MONTH as f64).round();
        let fits = months.abs() <= i32::MAX.into() && micros.abs() < i64::MAX as f64;
        fits.then_some(Self { months: months as i32, micros: micros as i64 }).ok_or_else(too_long)
    }
}

impl From<Span> for Value<'_> {
    fn from(span: Span) -> Self {
        Self::Decimal(span.pack())
    }
}

fn too_long() -> Error {
    out_of_calendar("interval")
}

/// Reads `2 days 3 hours`, `1-6`, `3 04:05:06`, `1w, 2h ago` and the like. A number without a unit
/// counts the qualifier's last field, or else seconds.
pub(crate) fn parse(text: &str, qualifier: Option<Period>) -> Result<Span> {
    let invalid = || {
        Error::state("22007", format!("invalid input syntax for type interval: {}", excerpt(text)))
    };
    let lower = text.to_ascii_lowercase();
    let words = words(&lower).ok_or_else(invalid)?;
    let (words, is_past) =
        words.strip_suffix(&["ago"]).map_or((&words[..], false), |it| (it, true));
    let mut bare = unit_of(qualifier.map_or(PeriodField::Second, |period| period.last));
    let mut span = Span::default();
    let mut seen = Vec::new();
    // With a qualifier, SQL's leading sign covers the fields that have none of their own.
    let is_all_negative = qualifier.is_some()
        && matches!(words, [first, second] if first.starts_with('-') && second.starts_with(|c: char| c.is_ascii_digit()));
    let mut rest = words.iter().rev().peekable();
    rest.peek().ok_or_else(invalid)?;
    while let Some(mut word) = rest.next() {
        let named = unit(word);
        if named.is_some() {
            word = rest.next().ok_or_else(invalid)?;
        }
        let digits = word.strip_prefix(['-', '+']).unwrap_or(word).trim_start();
        let sign = if (word.starts_with('-') || is_all_negative) == is_past { 1 } else { -1 };
        let (part, used) = if digits.contains(':') {
            let has_no_hours = qualifier.is_some_and(|period| period.first == PeriodField::Minute);
            (
                Span::micros(clock(digits, has_no_hours).ok_or_else(invalid)? * sign),
                Unit::Micros(HOUR),
            )
        } else if let Some((years, months)) = digits.split_once('-') {
            let months = number(months, 1, 2).filter(|months| *months < 12);
            let (years, months) = number(years, 1, 17).zip(months).ok_or_else(invalid)?;
            (Span { months: 1, micros: 0 }.times((years * 12 + months) * sign)?, Unit::Months(1))
        } else {
            let unit = named.unwrap_or(bare);
            (quantity(digits, unit, sign).ok_or_else(invalid)??, unit)
        };
        if seen.contains(&used) {
            return Err(invalid());
        }
        seen.push(used);
        bare = if used == Unit::Micros(HOUR) { Unit::Micros(DAY) } else { used };
        span = span.plus(part)?;
    }
    Ok(span)
}

/// The numbers, with their signs, and the words.
fn words(mut text: &str) -> Option<Vec<&str>> {
    const WORDS_MAX: usize = 32;
    let mut words = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == ',' || c == '@');
        let Some(first) = text.chars().next() else { return Some(words) };
        let rest = match first {
            'a'..='z' => text.trim_start_matches(|c: char| c.is_ascii_lowercase()),
            _ => {
                let unsigned = text.strip_prefix(['-', '+']).map_or(text, str::trim_start);
                unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || ":.-".contains(c))
            }
        };
        (rest.len() < text.len() && words.len() < WORDS_MAX).then_some(())?;
        words.push(&text[..text.len() - rest.len()]);
        text = rest;
    }
}

fn clock(text: &str, has_no_hours: bool) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unzip();
    let parts = whole.unwrap_or(text).split(':').map(|part| number(part, 1, 9));
    let seconds = match parts.collect::<Option<Vec<_>>>()?[..] {
        [minutes, seconds @ ..60] if has_no_hours || fraction.is_some() => minutes * 60 + seconds,
        [hours, minutes @ ..60] => (hours * 60 + minutes) * 60,
        [hours, minutes @ ..60, seconds @ ..=60] => (hours * 60 + minutes) * 60 + seconds,
        _ => return None,
    };
    Some(seconds * SECOND + micros_of(fraction.unwrap_or_default())?)
}

/// `None` if the text is no number.
fn quantity(text: &str, unit: Unit, sign: i64) -> Option<Result<Span>> {
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let count = if whole.is_empty() && fraction.len() > 1 { 0 } else { number(whole, 1, 19)? };
    let fraction: f64 = if fraction.len() > 1 { fraction.parse().ok()? } else { 0.0 };
    let one = match unit {
        Unit::Months(months) => Span { months, micros: 0 },
        Unit::Micros(micros) => Span::micros(micros),
    };
    Some(one.scaled(|it| it * fraction).and_then(|part| {
        // A part of a year counts whole months only.
        let part = if one.months > 1 { Span { micros: 0, ..part } } else { part };
        one.times(count * sign)?.plus(part.times(sign)?)
    }))
}

pub(super) fn write(out: &mut String, span: Span, style: IntervalStyle) {
    let (months, days, clock) = (i64::from(span.months), span.micros / DAY, span.micros % DAY);
    let dated = [(months / 12, "year"), (months % 12, "mon"), (days, "day")];
    let plural = |count: i64| if count == 1 { "" } else { "s" };
    let start = out.len();
    match style {
        IntervalStyle::Postgres => {
            let mut follows_negative = false;
            for (count, name) in dated.into_iter().filter(|(count, _)| *count != 0) {
                let plus = if follows_negative && count > 0 { "+" } else { "" };
                let _ = write!(out, "{plus}{count} {name}{} ", plural(count));
                follows_negative = count < 0;
            }
            if clock == 0 && out.len() > start {
                out.pop();
            } else {
                out.push_str(if clock < 0 {
                    "-"
                } else if follows_negative {
                    "+"
                } else {
                    ""
                });
                write_clock(out, clock.abs());
            }
        }
        IntervalStyle::PostgresVerbose => {
            let sign = if months != 0 { months.signum() } else { span.micros.signum() };
            let timed = [(clock / HOUR, "hour"), (clock / MINUTE % 60, "min")];
            out.push('@');
            for (count, name) in dated.into_iter().chain(timed).filter(|(count, _)| *count != 0) {
                let _ = write!(out, " {} {name}{}", count * sign, plural(count * sign));
            }
            let micros = clock % MINUTE * sign;
            if micros != 0 {
                let _ =
                    write!(out, " {}{}", if micros < 0 { "-" } else { "" }, micros.abs() / SECOND);
                write_fraction(out, micros.abs() % SECOND);
                out.push_str(if micros.abs() == SECOND { " sec" } else { " secs" });
            }
            out.push_str(if sign < 0 {
                " ago"
            } else if sign == 0 {
                " 0"
            } else {
                ""
            });
        }
        IntervalStyle::SqlStandard => {
            let is_mixed = months != 0 && span.micros != 0;
            let sign = |of: i64| {
                if of < 0 {
                    "-"
                } else if is_mixed {
                    "+"
                } else {
                    ""
                }
            };
            if months != 0 {
                let _ = write!(out, "{}{}-{}", sign(months), months.abs() / 12, months.abs() % 12);
            }
            if span.micros != 0 {
                out.extend([if is_mixed { " " } else { "" }, sign(span.micros)]);
                if days != 0 || is_mixed {
                    let _ =
                        write!(out, "{} {}", days.abs(), if is_mixed { sign(clock) } else { "" });
                }
                let seconds = clock.abs() / SECOND;
                let _ =
                    write!(out, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
                write_fraction(out, clock.abs() % SECOND);
            }
            out.push_str(if out.len() == start { "0" } else { "" });
        }
    }
}
