//! MySQL's, Joda's and Teradata's formats for times, each compiled to one list of items.

use chrono::Datelike;
use lakeyard_base::Clock;

use crate::error::{Error, Result};
use crate::values::calendar::{MONTHS, WEEKDAYS};

const ERAS: [&str; 2] = ["BC", "AD"];
const HALVES: [&str; 2] = ["AM", "PM"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    /// 1 before the year 1, and else 2.
    Era,
    Century,
    Year,
    /// Counted backwards from 1 before the year 1.
    YearOfEra,
    WeekYear,
    Month,
    Week,
    Weekday,
    Day,
    DayOfYear,
    /// 1 before noon and 2 after.
    Half,
    Hour,
    /// From 1 to 12.
    ClockHour,
    /// From 0 to 11.
    HourOfHalf,
    /// From 1 to 24.
    ClockHourOfDay,
    Minute,
    Second,
}
use Field::*;

#[derive(Clone, Copy)]
pub enum Item {
    Literal(char),
    /// The digits that are written at least, and read at most.
    Number(Field, usize, usize),
    /// The first of the hundred years that two digits stand for, and the digits read at most.
    TwoDigitYear(Field, i64, usize),
    /// Names from 1, and how many of their letters are written.
    Name(Field, &'static [&'static str], usize),
    /// The digits that are written, and read at most.
    Fraction(usize, usize),
    /// With this between hours and minutes.
    Offset(&'static str),
    ZoneName,
    ShortZoneName,
}
use Item::{Fraction, Literal, Name, Number};

#[derive(Clone, Copy)]
pub enum Syntax {
    Mysql,
    Joda,
    Teradata,
}

impl Syntax {
    pub fn compile(self, format: &str) -> Result<Vec<Item>> {
        let items = match self {
            Self::Mysql => compile_mysql(format),
            Self::Joda => compile_joda(format),
            Self::Teradata => compile_teradata(format),
        }?;
        if items.is_empty() {
            return Err(Error::argument(format!("Invalid pattern specification: '{format}'")));
        }
        Ok(items)
    }
}

fn compile_teradata(mut rest: &str) -> Result<Vec<Item>> {
    const FIELDS: [(&str, Item); 8] = [
        ("yyyy", Item::Number(Year, 4, 4)),
        ("yy", Item::TwoDigitYear(Year, 2000, 2)),
        ("mm", Item::Number(Month, 2, 2)),
        ("dd", Item::Number(Day, 2, 2)),
        ("hh24", Item::Number(Hour, 2, 2)),
        ("hh", Item::Number(HourOfHalf, 2, 2)),
        ("mi", Item::Number(Minute, 2, 2)),
        ("ss", Item::Number(Second, 2, 2)),
    ];
    let mut items = Vec::new();
    while let Some(c) = rest.chars().next() {
        let field = FIELDS.iter().find(|(name, _)| rest.starts_with(name));
        let mark = " \t\r\n-/,.;:".contains(c).then_some((1, Literal(c)));
        let (length, item) = field
            .map(|(name, item)| (name.len(), *item))
            .or(mark)
            .ok_or_else(|| Error::argument(format!("Failed to tokenize the format at '{rest}'")))?;
        items.push(item);
        rest = &rest[length..];
    }
    Ok(items)
}

fn compile_mysql(format: &str) -> Result<Vec<Item>> {
    let (mut items, mut chars) = (Vec::new(), format.chars());
    while let Some(c) = chars.next() {
        let Some(code) = (c == '%').then(|| chars.next()).flatten() else {
            items.extend((c != '%').then_some(Literal(c)));
            continue;
        };
        let next = chars.as_str().strip_prefix('%').and_then(|rest| rest.chars().next());
        let year_digits =
            if next.is_some_and(|next| "cdefHhIijklmSsTrvxYy".contains(next)) { 4 } else { 9 };
        let item = match code {
            'r' | 'T' => {
                items.extend(compile_mysql(if code == 'T' { "%H:%i:%s" } else { "%h:%i:%s %p" })?);
                continue;
            }
            'a' => Name(Field::Weekday, &WEEKDAYS, 3),
            'W' => Name(Field::Weekday, &WEEKDAYS, 9),
            'b' => Name(Month, &MONTHS, 3),
            'M' => Name(Month, &MONTHS, 9),
            'p' => Name(Half, &HALVES, 2),
            'Y' => Number(Year, 4, year_digits),
            'y' => Item::TwoDigitYear(Year, 1970, 2),
            'x' => Number(WeekYear, 4, year_digits),
            'v' => Number(Week, 2, 2),
            'c' => Number(Month, 1, 2),
            'm' => Number(Month, 2, 2),
            'e' => Number(Day, 1, 2),
            'd' => Number(Day, 2, 2),
            'j' => Number(DayOfYear, 3, 3),
            'k' => Number(Hour, 1, 2),
            'H' => Number(Hour, 2, 2),
            'l' => Number(ClockHour, 1, 2),
            'h' | 'I' => Number(ClockHour, 2, 2),
            'i' => Number(Minute, 2, 2),
            's' | 'S' => Number(Second, 2, 2),
            'f' => Fraction(6, 9),
            'D' | 'U' | 'u' | 'V' | 'w' | 'X' => {
                return Err(Error::argument(format!(
                    "%{code} not supported in date format string"
                )));
            }
            other => Literal(other),
        };
        items.push(item);
    }
    Ok(items)
}

fn compile_joda(format: &str) -> Result<Vec<Item>> {
    let (mut items, mut chars, mut is_quoted) = (Vec::new(), format.chars().peekable(), false);
    while let Some(c) = chars.next() {
        if c == '\'' && chars.next_if_eq(&c).is_none() {
            is_quoted = !is_quoted;
            continue;
        } else if is_quoted || !c.is_ascii_alphabetic() {
            items.push(Literal(c));
            continue;
        }
        let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
        let letters = if count < 4 { 3 } else { 9 };
        // A year takes all the digits that there are, unless another number follows.
        let year_digits = if chars.peek().is_some_and(|next| "yYxMwdDeHhKkmsS".contains(*next)) {
            count
        } else {
            9
        };
        items.push(match (c, count) {
            ('y' | 'Y' | 'x', 2) => {
                let first = i64::from(Clock::real_now().utc().year()) - 80;
                Item::TwoDigitYear(if c == 'x' { WeekYear } else { Year }, first, year_digits)
            }
            ('G', _) => Name(Era, &ERAS, 2),
            ('C', _) => Number(Century, count, count),
            ('y', _) => Number(Year, count, year_digits),
            ('Y', _) => Number(YearOfEra, count, year_digits),
            ('x', _) => Number(WeekYear, count, year_digits),
            ('M', 3..) => Name(Month, &MONTHS, letters),
            ('M', _) => Number(Month, count, 2),
            ('w', _) => Number(Week, count, 2),
            ('E', _) => Name(Field::Weekday, &WEEKDAYS, letters),
            ('e', _) => Number(Field::Weekday, count, 1),
            ('d', _) => Number(Day, count, 2),
            ('D', _) => Number(DayOfYear, count, 3),
            ('a', _) => Name(Half, &HALVES, 2),
            ('H', _) => Number(Hour, count, 2),
            ('h', _) => Number(ClockHour, count, 2),
            ('K', _) => Number(HourOfHalf, count, 2),
            ('k', _) => Number(ClockHourOfDay, count, 2),
            ('m', _) => Number(Minute, count, 2),
            ('s', _) => Number(Second, count, 2),
            ('S', _) => Fraction(count, count.min(18)),
            ('Z', 1) => Item::Offset(""),
            ('Z', 2) => Item::Offset(":"),
            ('Z', _) => Item::ZoneName,
            ('z', ..4) => Item::ShortZoneName,
            ('z', _) => return Err(Error::unsupported("A zone's long name, zzzz,")),
            _ => return Err(Error::argument(format!("Illegal pattern component: {c}"))),
        });
    }
    Ok(items)
}
