//! Templates for times, such as `YYYY-MM-DD HH24:MI`, and writing by them.

use std::fmt::Write;

use super::{Case, Token, ordinal_suffix, roman, tokens};
use crate::error::Result;
use crate::values::calendar::{Civil, iso_week, weekday};
use crate::values::calendar::{MONTHS, WEEKDAYS};
use crate::values::time::{DAY, HOUR, MINUTE, SECOND, Zoned};
use crate::values::time_text::write_offset;

/// The Julian day of 1970-01-01.
pub(super) const JULIAN_EPOCH: i64 = 2_440_588;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Year,
    IsoYear,
    Century,
    Quarter,
    Month,
    WeekOfMonth,
    WeekOfYear,
    IsoWeek,
    Day,
    DayOfYear,
    IsoDayOfYear,
    /// From 1 for Sunday.
    DayOfWeek,
    /// From 1 for Monday.
    IsoDayOfWeek,
    JulianDay,
    Hour,
    HourOfHalfDay,
    Minute,
    Second,
    SecondOfDay,
    Millisecond,
    Microsecond,
    /// From 1 for AM.
    HalfOfDay,
    /// From 1 for AD.
    Era,
}
use Field::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keyword {
    /// With its digits.
    Number(Field, usize),
    /// One of these, the first for 1, padded or cut to a width.
    Name(Field, &'static [&'static str], usize),
    YearWithComma,
    RomanMonth,
    ZoneName,
    ZoneOffset,
    /// The prefix that drops padding.
    Fill,
    Ordinal,
    /// Asks that blanks in the input are not skipped.
    Fixed,
}
use Keyword::*;

const KEYWORDS: &[(&str, Keyword)] = &[
    ("YYYY", Number(Year, 4)),
    ("Y,YYY", YearWithComma),
    ("YYY", Number(Year, 3)),
    ("YY", Number(Year, 2)),
    ("Y", Number(Year, 1)),
    ("MM", Number(Month, 2)),
    ("MI", Number(Minute, 2)),
    ("MS", Number(Millisecond, 3)),
    ("MONTH", Name(Month, &MONTHS, 9)),
    ("MON", Name(Month, &MONTHS, 3)),
    ("DAY", Name(IsoDayOfWeek, &WEEKDAYS, 9)),
    ("DY", Name(IsoDayOfWeek, &WEEKDAYS, 3)),
    ("DDD", Number(DayOfYear, 3)),
    ("DD", Number(Day, 2)),
    ("D", Number(DayOfWeek, 1)),
    ("HH24", Number(Hour, 2)),
    ("HH12", Number(HourOfHalfDay, 2)),
    ("HH", Number(HourOfHalfDay, 2)),
    ("SSSS", Number(SecondOfDay, 1)),
    ("SS", Number(Second, 2)),
    ("US", Number(Microsecond, 6)),
    ("AM", Name(HalfOfDay, &["AM", "PM"], 2)),
    ("PM", Name(HalfOfDay, &["AM", "PM"], 2)),
    ("A.M.", Name(HalfOfDay, &["A.M.", "P.M."], 4)),
    ("P.M.", Name(HalfOfDay, &["A.M.", "P.M."], 4)),
    ("AD", Name(Era, &["AD", "BC"], 2)),
    ("BC", Name(Era, &["AD", "BC"], 2)),
    ("A.D.", Name(Era, &["A.D.", "B.C."], 4)),
    ("B.C.", Name(Era, &["A.D.", "B.C."], 4)),
    ("IYYY", Number(IsoYear, 4)),
    ("IYY", Number(IsoYear, 3)),
    ("IY", Number(IsoYear, 2)),
    ("IW", Number(IsoWeek, 2)),
    ("IDDD", Number(IsoDayOfYear, 3)),
    ("ID", Number(IsoDayOfWeek, 1)),
    ("I", Number(IsoYear, 1)),
    ("CC", Number(Century, 2)),
    ("Q", Number(Quarter, 1)),
    ("WW", Number(WeekOfYear, 2)),
    ("W", Number(WeekOfMonth, 1)),
    ("J", Number(JulianDay, 1)),
    ("RM", RomanMonth),
    ("TZ", ZoneName),
    ("OF", ZoneOffset),
    ("FM", Fill),
    ("FX", Fixed),
    ("TH", Ordinal),
];

pub(super) enum Item {
    Text(char),
    Keyword { keyword: Keyword, case: Case, is_padded: bool, ordinal: Option<Case> },
}

pub struct TimeTemplate {
    pub(super) items: Vec<Item>,
    pub(super) is_fixed: bool,
}

impl TimeTemplate {
    pub fn new(text: &str) -> Self {
        let (mut items, mut is_fixed, mut is_padded) = (Vec::new(), false, true);
        let capitalizes = |keyword| matches!(keyword, Name(Month | IsoDayOfWeek, ..));
        for token in tokens(text, KEYWORDS, capitalizes) {
            let is_padded =
                std::mem::replace(&mut is_padded, !matches!(token, Token::Keyword(Fill, _)));
            match (token, items.last_mut()) {
                (Token::Keyword(Fill, _), _) => {}
                (Token::Keyword(Fixed, _), _) => is_fixed = true,
                (
                    Token::Keyword(Ordinal, case),
                    Some(Item::Keyword { ordinal: ordinal @ None, .. }),
                ) => {
                    *ordinal = Some(case);
                }
                (Token::Keyword(Ordinal, case), _) => {
                    items.extend(ordinal_suffix("", case).chars().map(Item::Text))
                }
                // This one keyword has no form in small letters.
                (Token::Keyword(ZoneOffset, Case::Lower), _) => {
                    items.extend("of".chars().map(Item::Text))
                }
                (Token::Keyword(keyword, case), _) => {
                    items.push(Item::Keyword { keyword, case, is_padded, ordinal: None })
                }
                (Token::Text(c), _) => items.push(Item::Text(c)),
            }
        }
        Self { items, is_fixed }
    }

    pub fn write(&self, instant: Zoned, out: &mut String) -> Result<()> {
        let local = instant.local();
        let (days, time) = (local.div_euclid(DAY), local.rem_euclid(DAY));
        let date = Civil::of(days);
        let get = |field: Field| field.of(date, days, time);
        for item in &self.items {
            let &Item::Keyword { keyword, case, is_padded, ordinal } = item else {
                out.extend(if let Item::Text(c) = item { Some(*c) } else { None });
                continue;
            };
            let start = out.len();
            let mut write_name = |name: &str, width: usize| {
                let _ = write!(out, "{name:0$}", if is_padded { width } else { 0 });
                case.apply(&mut out[start..]);
            };
            match keyword {
                Number(field, width) => {
                    let is_short_year = matches!(field, Year | IsoYear) && width < 4;
                    let number = if is_short_year {
                        get(field) % 10_i64.pow(width as u32)
                    } else {
                        get(field)
                    };
                    let mut buffer = itoa::Buffer::new();
                    let digits = buffer.format(number.abs());
                    out.extend((number < 0).then_some('-'));
                    if is_padded || matches!(field, Millisecond | Microsecond) {
                        (digits.len()..width).for_each(|_| out.push('0'));
                    }
                    out.extend([digits, ordinal.map_or("", |case| ordinal_suffix(digits, case))]);
                }
                YearWithComma => {
                    let digits = format!("{},{:03}", get(Year) / 1000, get(Year) % 1000);
                    out.extend([
                        digits.as_str(),
                        ordinal.map_or("", |case| ordinal_suffix(&digits, case)),
                    ]);
                }
                Name(field, names, width) => {
                    let name = names[get(field) as usize - 1];
                    write_name(&name[..width.min(name.len())], width);
                }
                RomanMonth => write_name(&roman(date.month), 4),
                ZoneName => write_name(&instant.zone.short_name(instant.micros)?, 0),
                ZoneOffset => {
                    write_offset(out, instant.offset(), ":");
                    out.truncate(out.strip_suffix(":00").map_or(out.len(), str::len));
                }
                Fill | Ordinal | Fixed => {}
            }
        }
        Ok(())
    }
}

impl Field {
    #[inline]
    fn of(self, date: Civil, days: i64, time: i64) -> i64 {
        let of_era = |year: i64| if year > 0 { year } else { 1 - year };
        match self {
            Year => of_era(date.year),
            IsoYear => of_era(iso_week(days).0),
            Century => (of_era(date.year) + 99) / 100 * if date.year > 0 { 1 } else { -1 },
            Quarter => (date.month + 2) / 3,
            Month => date.month,
            WeekOfMonth => (date.day + 6) / 7,
            WeekOfYear => (date.day_of_year() + 6) / 7,
            IsoWeek => iso_week(days).1,
            Day => date.day,
            DayOfYear => date.day_of_year(),
            IsoDayOfYear => (iso_week(days).1 - 1) * 7 + weekday(days),
            DayOfWeek => weekday(days) % 7 + 1,
            IsoDayOfWeek => weekday(days),
            JulianDay => days + JULIAN_EPOCH,
            Hour => time / HOUR,
            HourOfHalfDay => (time / HOUR + 11) % 12 + 1,
            Minute => time / MINUTE % 60,
            Second => time / SECOND % 60,
            SecondOfDay => time / SECOND,
            Millisecond => time % SECOND / 1000,
            Microsecond => time % SECOND,
            HalfOfDay => time / (12 * HOUR) + 1,
            Era => 1 + i64::from(date.year <= 0),
        }
    }
}
