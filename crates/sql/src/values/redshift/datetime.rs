//! Reads dates and times in the many spellings that Redshift takes from PostgreSQL.

use super::zones::offset;
use super::{DateOrder, Facts, check_date, check_timestamp, excerpt};
use crate::error::{Error, Result};
use crate::types::Type;
use crate::values::calendar::{Civil, MONTHS, WEEKDAYS};
use crate::values::time::{DAY, HOUR, MINUTE, SECOND, Zone};
use crate::values::time_text::number;

const JULIAN_1970: i64 = 2_440_588;

enum Fault {
    Syntax,
    Range,
    Other(Error),
}
use Fault::{Range, Syntax};

/// What the text has said so far.
#[derive(Default)]
struct Fields {
    is_time_only: bool,
    /// The date's numbers with the counts of their digits, in the order in which they came.
    numbers: Vec<(i64, usize)>,
    month: Option<i64>,
    has_dots: bool,
    days: Option<i64>,
    clock: Option<i64>,
    is_afternoon: Option<bool>,
    is_bc: bool,
    offset: Option<i64>,
    zone: Option<Zone>,
}

/// Gives the number that holds a date, a time or a timestamp, with or without a zone.
pub(super) fn parse(text: &str, ty: &Type, facts: &Facts) -> Result<i64> {
    let is_time_only = matches!(ty, Type::Time(_) | Type::UtcTime);
    let mut fields = Fields { is_time_only, ..Fields::default() };
    let read = match plain(text.as_bytes()).filter(|_| !is_time_only) {
        Some((days, clock)) => {
            (fields.days, fields.clock) = (Some(days), Some(clock));
            Ok(())
        }
        None => fields.read(text.trim(), facts),
    };
    read.and_then(|()| fields.value(ty, facts)).map_err(|fault| match fault {
        Syntax => {
            let name = ty.pg_bare_name().replace(" without time zone", "");
            let cause = format!("invalid input syntax for type {name}: {}", excerpt(text));
            Error::state("22007", cause)
        }
        Range => {
            Error::state("22008", format!("date/time field value out of range: {}", excerpt(text)))
        }
        Fault::Other(error) => error,
    })
}

/// `2024-03-09` or `2024-03-09 17:05:01`, as nearly all loaded data has it.
#[inline]
fn plain(text: &[u8]) -> Option<(i64, i64)> {
    let pair = |at: usize| match (text[at].wrapping_sub(b'0'), text[at + 1].wrapping_sub(b'0')) {
        (tens @ 0..=9, ones @ 0..=9) => Some(i64::from(tens * 10 + ones)),
        _ => None,
    };
    let clock = match text {
        [_, _, _, _, b'-', _, _, b'-', _, _] => 0,
        [
            _,
            _,
            _,
            _,
            b'-',
            _,
            _,
            b'-',
            _,
            _,
            b' ' | b'T',
            _,
            _,
            b':',
            _,
            _,
            b':',
            _,
            _,
            rest @ ..,
        ] => {
            let fraction = match rest {
                [] => 0,
                [b'.', digits @ ..] => micros_of(str::from_utf8(digits).ok()?)?,
                _ => return None,
            };
            clock_of(pair(11)?, pair(14)?, pair(17)?, fraction).ok()?
        }
        _ => return None,
    };
    let year = Some(pair(0)? * 100 + pair(2)?).filter(|year| *year > 0)?;
    Some((days_of(year, pair(5)?, pair(8)?).ok()?, clock))
}

#[inline]
fn days_of(year: i64, month: i64, day: i64) -> Result<i64, Fault> {
    let date = Civil { year, month, day };
    let is_valid = (1..=12).contains(&month)
        && (1..=31).contains(&day)
        && (day <= 28 || Civil::of(date.days()) == date);
    if is_valid { Ok(date.days()) } else { Err(Range) }
}

#[inline]
fn clock_of(hour: i64, minute: i64, second: i64, micros: i64) -> Result<i64, Fault> {
    let clock = hour * HOUR + minute * MINUTE + second * SECOND + micros;
    if minute < 60 && second <= 60 && clock <= DAY { Ok(clock) } else { Err(Range) }
}

/// The digits after a point, rounded to microseconds.
pub(super) fn micros_of(digits: &str) -> Option<i64> {
    digits.bytes().all(|digit| digit.is_ascii_digit()).then(|| {
        let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(7);
        (padded.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')) + 5) / 10
    })
}

/// The place of a name among `names`, written in full or with three letters.
fn position(names: &[&str], word: &str) -> Option<i64> {
    let is_longer_short = ["sept", "tues", "weds", "thur", "thurs"];
    let is_longer_short = is_longer_short.iter().any(|short| short.eq_ignore_ascii_case(word));
    let word = if is_longer_short { &word[..3] } else { word };
    let matches = |name: &&str| [*name, &name[..3]].iter().any(|it| it.eq_ignore_ascii_case(word));
    names.iter().position(matches).map(|at| at as i64)
}

fn take(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()))
}

fn once<T>(slot: &mut Option<T>, value: T) -> Result<(), Fault> {
    if slot.replace(value).is_none() { Ok(()) } else { Err(Syntax) }
}

fn whole(digits: &str) -> Result<i64, Fault> {
    number(digits, 1, usize::MAX).ok_or(Syntax).and_then(|it| match it {
        ..=999_999_999 => Ok(it),
        _ => Err(Range),
    })
}

impl Fields {
    fn read(&mut self, mut text: &str, facts: &Facts) -> Result<(), Fault> {
        while let Some(first) = text.chars().next() {
            text = match first {
                '0'..='9' => self.numeric(text)?,
                'a'..='z' | 'A'..='Z' => self.word(text, facts)?,
                '+' | '-' => {
                    let signed = text[1..].trim_start();
                    let (_, rest) = take(signed, |c| c.is_ascii_digit() || c == ':');
                    let written = offset(&text[..text.len() - rest.len()]).ok_or(Syntax)?;
                    once(&mut self.offset, written).map(|()| rest)?
                }
                ',' | '.' | '(' | ')' | '_' | ':' | ' ' | '\t' | '\n' | '\r' => &text[1..],
                _ => return Err(Syntax),
            };
        }
        Ok(())
    }

    fn has_date(&self) -> bool {
        self.days.is_some() || self.numbers.len() + usize::from(self.month.is_some()) >= 3
    }

    /// Reads a field that starts with a digit, and gives what follows it.
    fn numeric<'t>(&mut self, text: &'t str) -> Result<&'t str, Fault> {
        let (digits, rest) = take(text, |c| c.is_ascii_digit());
        let (dotted, after_dots) = take(text, |c| c.is_ascii_digit() || c == '.');
        let is_clock = (self.has_date() || self.is_time_only && !rest.starts_with('/'))
            && (digits.len() == 6 || digits.len() == 4 && rest.matches('-').count() < 2);
        match rest.chars().next() {
            Some(':') => {
                let (clock, rest) = take(text, |c| c.is_ascii_digit() || c == ':' || c == '.');
                self.clock(clock).map(|()| rest)
            }
            _ if is_clock => {
                let fraction = dotted.split_once('.').map_or("", |(_, fraction)| fraction);
                let pair = |at| digits.get(at..at + 2).map_or(Ok(0), whole);
                let micros = micros_of(fraction).ok_or(Syntax)?;
                once(&mut self.clock, clock_of(pair(0)?, pair(2)?, pair(4)?, micros)?)?;
                Ok(after_dots)
            }
            Some(mark @ ('-' | '/' | '.')) if rest[1..].starts_with(char::is_alphanumeric) => {
                self.date(text, mark)
            }
            _ if digits.len() >= 6 && self.numbers.is_empty() && self.month.is_none() => {
                let (year, month_and_day) = digits.split_at(digits.len() - 4);
                let (month, day) = month_and_day.split_at(2);
                // The day's length says that the year came first, whatever the session's order.
                self.numbers =
                    vec![(whole(year)?, year.len()), (whole(month)?, 2), (whole(day)?, 0)];
                Ok(rest)
            }
            _ => self.date_number(digits).map(|()| rest),
        }
    }

    fn date_number(&mut self, digits: &str) -> Result<(), Fault> {
        if self.has_date() {
            return Err(Syntax);
        }
        self.numbers.push((whole(digits)?, digits.len()));
        Ok(())
    }

    /// Reads up to three numbers or names with `mark` between them.
    fn date<'t>(&mut self, mut text: &'t str, mark: char) -> Result<&'t str, Fault> {
        self.has_dots = mark == '.';
        loop {
            let is_number = text.starts_with(|c: char| c.is_ascii_digit());
            let (part, rest) =
                take(text, |c| c.is_ascii_alphanumeric() && c.is_ascii_digit() == is_number);
            match is_number {
                true => self.date_number(part)?,
                false => once(&mut self.month, position(&MONTHS, part).ok_or(Syntax)? + 1)?,
            }
            if let [(year, 4..), (day, 3)] = self.numbers[..] {
                let first = days_of(year, 1, 1)?;
                (Civil::of(first + day - 1).year == year).then_some(()).ok_or(Range)?;
                self.numbers.clear();
                once(&mut self.days, first + day - 1)?;
            }
            match rest.strip_prefix(mark) {
                Some(next) if !self.has_date() => text = next,
                _ => return Ok(rest),
            }
        }
    }

    fn clock(&mut self, text: &str) -> Result<(), Fault> {
        let (clock, fraction) = text.split_once('.').unzip();
        let micros = micros_of(fraction.unwrap_or_default()).ok_or(Syntax)?;
        let mut parts = clock.unwrap_or(text).split(':').map(whole);
        let clock = match [parts.next(), parts.next(), parts.next(), parts.next()] {
            [Some(minute), Some(second), None, _] if fraction.is_some() => {
                clock_of(0, minute?, second?, micros)
            }
            [Some(hour), Some(minute), second, None] => {
                clock_of(hour?, minute?, second.unwrap_or(Ok(0))?, micros)
            }
            _ => Err(Syntax),
        };
        once(&mut self.clock, clock?)
    }

    /// Reads a field that starts with a letter, and gives what follows it.
    fn word<'t>(&mut self, text: &'t str, facts: &Facts) -> Result<&'t str, Fault> {
        let (word, rest) = take(text, |c| c.is_ascii_alphabetic());
        let is_before_digit = rest.starts_with(|c: char| c.is_ascii_digit());
        let now = || facts.zone.local_at(facts.transaction_start);
        let today = || now().div_euclid(DAY);
        match word.to_ascii_lowercase().as_str() {
            "t" if is_before_digit => {}
            "at" | "on" | "ad" => {}
            "bc" => self.is_bc = true,
            "am" => once(&mut self.is_afternoon, false)?,
            "pm" => once(&mut self.is_afternoon, true)?,
            "today" => once(&mut self.days, today())?,
            "tomorrow" => once(&mut self.days, today() + 1)?,
            "yesterday" => once(&mut self.days, today() - 1)?,
            "epoch" => once(&mut self.days, 0).and(once(&mut self.offset, 0))?,
            "allballs" => once(&mut self.clock, 0).and(once(&mut self.offset, 0))?,
            "now" => {
                once(&mut self.days, today())?;
                once(&mut self.clock, now().rem_euclid(DAY))?;
                once(&mut self.offset, now() - facts.transaction_start)?;
            }
            "j" if is_before_digit => {
                let (digits, rest) = take(rest, |c| c.is_ascii_digit());
                return once(&mut self.days, whole(digits)? - JULIAN_1970).map(|()| rest);
            }
            "infinity" => return Err(Fault::Other(Error::unsupported("An infinite date or time"))),
            _ if let Some(month) = position(&MONTHS, word) => match rest.as_bytes() {
                &[mark @ (b'-' | b'/' | b'.'), b'0'..=b'9', ..] => {
                    return self.date(text, mark.into());
                }
                _ => once(&mut self.month, month + 1)?,
            },
            _ if position(&WEEKDAYS, word).is_some() => {}
            _ => {
                let (name, rest) = take(text, |c| c.is_ascii_alphanumeric() || "/_+-:".contains(c));
                let zone = Zone::redshift(name);
                let fault = |error| if name.contains('/') { Fault::Other(error) } else { Syntax };
                return once(&mut self.zone, zone.map_err(fault)?).map(|()| rest);
            }
        }
        Ok(rest)
    }

    fn date_days(&self, order: DateOrder) -> Result<Option<i64>, Fault> {
        let is_year_first = |digits| digits > 2 || order == DateOrder::Ymd;
        let ((year, digits), month, day) = match (&self.numbers[..], self.month) {
            ([], None) => return Ok(self.days),
            _ if self.days.is_some() => return Err(Syntax),
            (&[year, (day, ..=2)], Some(month)) if is_year_first(year.1) => (year, month, day),
            (&[(day, _), year], Some(month)) => (year, month, day),
            (&[year, (month, _), (day, last)], None) if last == 0 || is_year_first(year.1) => {
                (year, month, day)
            }
            (&[(day, _), (month, _), year], None)
                if order == DateOrder::Dmy || (self.has_dots && day > 12) =>
            {
                (year, month, day)
            }
            (&[(month, _), (day, _), year], None) => (year, month, day),
            _ => return Err(Syntax),
        };
        let year = match year {
            1.. if self.is_bc => 1 - year,
            ..70 if digits <= 2 && !self.is_bc => year + 2000,
            70.. if digits <= 2 => year + 1900,
            0 => return Err(Range),
            _ => year,
        };
        days_of(year, month, day).map(Some)
    }

    fn value(&self, ty: &Type, facts: &Facts) -> Result<i64, Fault> {
        if self.offset.is_some() && self.zone.is_some() {
            return Err(Syntax);
        }
        let days = self.date_days(facts.date_order)?;
        let days = days.map(|days| check_date(days).map_err(|_| Range)).transpose()?;
        let clock = match (self.clock, self.is_afternoon) {
            (Some(clock), Some(_)) if clock >= 13 * HOUR => return Err(Range),
            (Some(clock), Some(is_afternoon)) => {
                clock % (12 * HOUR) + if is_afternoon { 12 * HOUR } else { 0 }
            }
            (None, _) if self.is_time_only => return Err(Syntax),
            (clock, _) => clock.unwrap_or(0),
        };
        let instant = |local: i64| match (self.offset, self.zone) {
            (Some(offset), _) => local.saturating_sub(offset),
            (_, zone) => zone.unwrap_or(facts.zone).instant_of(local),
        };
        let checked = |micros| check_timestamp(micros).map_err(|_| Range);
        let local = |days: i64| days.saturating_mul(DAY).saturating_add(clock);
        match ty {
            Type::Time(_) => Ok(clock % DAY),
            Type::UtcTime => {
                let days = days.unwrap_or(facts.transaction_start.div_euclid(DAY));
                Ok(instant(local(days)).rem_euclid(DAY))
            }
            Type::Date => days.ok_or(Syntax),
            Type::Instant => checked(instant(local(days.ok_or(Syntax)?))),
            _ => checked(local(days.ok_or(Syntax)?)),
        }
    }
}
