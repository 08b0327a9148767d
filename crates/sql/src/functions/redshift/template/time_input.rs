//! Reads a time by a template. Each character of its other text stands for any one of the input.

use super::roman;
use super::time::Field::{self, *};
use super::time::Keyword::{self, *};
use super::time::{Item, JULIAN_EPOCH, TimeTemplate};
use crate::error::{Error, Result};
use crate::values::calendar::{Civil, weekday};
use crate::values::redshift::{check_timestamp, excerpt};
use crate::values::time::{DAY, HOUR, MINUTE, SECOND};

const DIGITS_MAX: usize = 9;

/// What was read, by field.
struct Fields([Option<i64>; Era as usize + 1]);

impl TimeTemplate {
    /// Gives the date's midnight and the time since. Unless it `is_strict`, a field that is too
    /// large carries over into the next.
    pub fn read(&self, text: &str, is_strict: bool) -> Result<(i64, i64)> {
        let (mut fields, mut rest) = (Fields(Default::default()), text);
        for (at, item) in self.items.iter().enumerate() {
            let (keyword, is_padded, is_ordinal) = match *item {
                Item::Keyword { keyword: ZoneName | ZoneOffset, .. } => {
                    return Err(Error::unsupported("TZ or OF in a format for input"));
                }
                Item::Keyword { keyword, is_padded, ordinal, .. } => {
                    (keyword, is_padded, ordinal.is_some())
                }
                // In `DDTHH24`, TH is a suffix and 24 mere text, which would swallow the hour.
                Item::Text(digit @ '0'..='9') if !rest.is_empty() && !rest.starts_with(digit) => {
                    return Err(misfit(text, rest));
                }
                Item::Text(c) => {
                    // A separator that the input lacks does not take a digit's place.
                    let is_passed = |next: char| {
                        self.is_fixed
                            || c.is_alphanumeric()
                            || !next.is_ascii_alphanumeric()
                            || (c == ' ' && next == 'T')
                    };
                    rest = rest.strip_prefix(is_passed).unwrap_or(rest);
                    continue;
                }
            };
            if !self.is_fixed {
                rest = rest.trim_ascii_start();
            }
            if rest.is_empty() {
                continue;
            }
            let is_open = match self.items.get(at + 1) {
                Some(Item::Keyword { keyword, .. }) => {
                    !matches!(keyword, Number(..) | YearWithComma)
                }
                Some(Item::Text(c)) => !c.is_ascii_digit(),
                None => false,
            };
            let Some((field, value)) =
                take(&mut rest, keyword, is_open || !is_padded || is_ordinal)
            else {
                return Err(misfit(text, rest));
            };
            fields.0[field as usize] = Some(value);
            if is_ordinal {
                rest = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
            }
        }
        let (midnight, time) =
            (fields.days(is_strict)?.saturating_mul(DAY), fields.time(is_strict)?);
        check_timestamp(midnight.saturating_add(time))
            .and(check_timestamp(midnight))
            .map(|_| (midnight, time))
    }
}

fn misfit(text: &str, rest: &str) -> Error {
    Error::state("22007", format!("invalid value {} for the format", excerpt(text)))
        .with_detail(format!("It does not fit at {}.", excerpt(rest)))
}

/// Also gives how many digits there were.
fn take_number(rest: &mut &str, most: usize) -> Option<(i64, usize)> {
    let digits = rest.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let number = rest[..digits].parse().ok().filter(|_| digits <= DIGITS_MAX)?;
    *rest = &rest[digits..];
    Some((number, digits))
}

/// The place, from 1, of the longest name that comes next.
fn take_name<N: AsRef<str>>(rest: &mut &str, names: impl Iterator<Item = N>) -> Option<i64> {
    let comes = |name: &str| rest.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
    let found = names.zip(1..).filter(|(name, _)| comes(name.as_ref()));
    let (length, place) = found.map(|(name, place)| (name.as_ref().len(), place)).max()?;
    *rest = &rest[length..];
    Some(place)
}

/// A number that `is_open` has as many digits as come.
fn take(rest: &mut &str, keyword: Keyword, is_open: bool) -> Option<(Field, i64)> {
    Some(match keyword {
        Number(field @ (Millisecond | Microsecond), width) => {
            let (number, digits) = take_number(rest, if is_open { usize::MAX } else { width })?;
            (field, number * 1_000_000 / 10_i64.pow(digits as u32))
        }
        Number(field, width) => {
            let is_open = is_open || matches!(field, JulianDay | SecondOfDay);
            let (number, digits) = take_number(rest, if is_open { usize::MAX } else { width })?;
            // A short year is the one nearest to 2020.
            let hundreds = match number {
                _ if !matches!(field, Year | IsoYear) || width == 4 || digits >= 4 => 0,
                ..70 | 100..520 => 20,
                70..100 => 19,
                _ => 10,
            };
            (field, number + hundreds * 100)
        }
        YearWithComma => {
            let thousands = take_number(rest, 3)?.0;
            *rest = rest.strip_prefix(',')?;
            (Year, thousands * 1000 + take_number(rest, 3)?.0)
        }
        Name(field, names, width) => {
            let short = names
                .iter()
                .map(|name| &name[..width.min(name.len()).min(4 - usize::from(names.len() > 2))]);
            (field, take_name(rest, names.iter()).or_else(|| take_name(rest, short))?)
        }
        RomanMonth => (Month, take_name(rest, (1..=12).map(roman))?),
        ZoneName | ZoneOffset | Fill | Ordinal | Fixed => return None,
    })
}

impl Fields {
    fn get(&self, field: Field) -> Option<i64> {
        self.0[field as usize]
    }

    fn days(&self, is_strict: bool) -> Result<i64> {
        let from_one = |field: Field| self.get(field).unwrap_or(1).max(1);
        let year = match (self.get(Year).or(self.get(IsoYear)), self.get(Century)) {
            (Some(year), Some(century)) => (century - 1) * 100 + (year + 99) % 100 + 1,
            (None, Some(century)) => (century - 1) * 100 + 1,
            (year, None) => year.unwrap_or(1),
        };
        let year = if self.get(Era) == Some(2) { 1 - year } else { year };
        let first = Civil { year, month: 1, day: 1 };
        if let Some(julian) = self.get(JulianDay) {
            return Ok(julian - JULIAN_EPOCH);
        } else if [IsoWeek, IsoDayOfYear, IsoYear].iter().any(|field| self.get(*field).is_some())
            && self.get(Month).is_none()
        {
            let fourth = first.days() + 3;
            let in_week =
                self.get(DayOfWeek).map_or(from_one(IsoDayOfWeek), |day| (day + 5) % 7 + 1);
            let in_year = self.get(IsoDayOfYear).unwrap_or((from_one(IsoWeek) - 1) * 7 + in_week);
            return Ok(fourth - weekday(fourth) + in_year);
        }
        let week_start = |field: Field| self.get(field).map(|week| week * 7 - 6);
        let in_year =
            self.get(DayOfYear).or(week_start(WeekOfYear)).filter(|_| self.get(Day).is_none());
        let month = if in_year.is_some() { 1 } else { self.get(Month).unwrap_or(1) };
        let day = in_year.or(self.get(Day)).or(week_start(WeekOfMonth)).unwrap_or(1);
        let days = first.days_after_months(month.max(1) as i32 - 1) + day.max(1) - 1;
        let is_valid = if in_year.is_some() {
            day > 0 && Civil::of(days).year == year
        } else {
            Civil::of(days) == Civil { year, month, day }
        };
        if is_strict && !is_valid {
            return Err(Error::state(
                "22008",
                format!("date/time field date value out of range: {year}-{month}-{day}"),
            ));
        }
        Ok(days)
    }

    fn time(&self, is_strict: bool) -> Result<i64> {
        let get = |field: Field| self.get(field).unwrap_or(0);
        let (minute, second, micros) =
            (get(Minute), get(Second), get(Millisecond) + get(Microsecond));
        let hour = match (self.get(Hour).unwrap_or(get(HourOfHalfDay)), self.get(HalfOfDay)) {
            (hour @ ..=12, Some(half)) => hour % 12 + (half - 1) * 12,
            (hour, _) => hour,
        };
        if is_strict
            && (hour > 23 || minute > 59 || second > 59 || get(SecondOfDay) >= DAY / SECOND)
        {
            let cause = format!(
                "date/time field time value out of range: {hour}:{minute}:{second}.{micros}"
            );
            return Err(Error::state("22008", cause));
        }
        let whole = hour * HOUR + minute * MINUTE + second * SECOND;
        Ok(self.get(SecondOfDay).map_or(whole, |seconds| seconds * SECOND) + micros)
    }
}
