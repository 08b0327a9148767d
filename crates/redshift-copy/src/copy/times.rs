//! DATEFORMAT and TIMEFORMAT. What 'auto' takes is what a cast takes.

use chrono::{Month, NaiveDate};
use lakeyard_formats::parts::{parse_decimal, plain_date};
use lakeyard_sql::Result;

use crate::options::invalid;

pub const DAY_MICROS: i64 = 86_400_000_000;
/// Redshift's timestamps, from 4713 BC to AD 294276, as far as 64 bits count them from 1970.
const MICROS: std::ops::Range<i128> = -210_866_803_200_000_000..i64::MAX as i128;

const PARTS: [(&str, Part); 12] = [
    ("YYYY", Part::Year),
    ("YY", Part::ShortYear),
    ("MON", Part::MonthName),
    ("MM", Part::Month),
    ("DD", Part::Day),
    ("HH24", Part::Hour),
    ("HH12", Part::Hour12),
    ("HH", Part::Hour),
    ("MI", Part::Minute),
    ("SS", Part::Second),
    ("AM", Part::Meridian),
    ("PM", Part::Meridian),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Year,
    ShortYear,
    Month,
    MonthName,
    Day,
    Hour,
    Hour12,
    Minute,
    Second,
    Meridian,
    Mark(u8),
}

#[derive(Clone)]
pub enum TimeFormat {
    Pattern {
        text: String,
        parts: Vec<Part>,
        starts_plainly: bool,
    },
    Auto,
    /// A count since 1970, with this many decimals down to a microsecond.
    Epoch(u8),
}

impl TimeFormat {
    pub fn usual_dates() -> Self {
        Self::pattern("YYYY-MM-DD")
    }

    pub fn usual_timestamps() -> Self {
        Self::pattern("YYYY-MM-DD HH24:MI:SS")
    }

    pub fn of_dates(text: &str) -> Result<Self> {
        if text == "auto" { Ok(Self::Auto) } else { Self::checked(text, "DATEFORMAT") }
    }

    pub fn of_timestamps(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "epochsecs" => Ok(Self::Epoch(6)),
            "epochmillisecs" => Ok(Self::Epoch(3)),
            _ => Self::checked(text, "TIMEFORMAT"),
        }
    }

    fn checked(text: &str, option: &str) -> Result<Self> {
        let format = Self::pattern(text);
        let Self::Pattern { parts, .. } = &format else { return Ok(format) };
        let has = |wanted: &[u8]| {
            parts.windows(2).any(|pair| pair == [Part::Mark(wanted[0]), Part::Mark(wanted[1])])
        };
        if has(b"TZ") || has(b"OF") {
            return Err(
                invalid(format!("{option} cannot have a time zone")).with_hint("Use 'auto'.")
            );
        }
        if parts.iter().all(|part| matches!(part, Part::Mark(_))) {
            let hint =
                "Give a pattern such as 'MM/DD/YYYY', or a keyword such as 'auto' in lower case.";
            return Err(invalid(format!("Invalid {option} '{text:.100}'")).with_hint(hint));
        }
        Ok(format)
    }

    fn pattern(text: &str) -> Self {
        let (upper, mut parts) = (text.trim().to_ascii_uppercase(), Vec::new());
        let mut rest = upper.as_bytes();
        while let Some(&first) = rest.first() {
            let known = PARTS.iter().find(|(name, _)| rest.starts_with(name.as_bytes()));
            parts.push(known.map_or(Part::Mark(first), |(_, part)| *part));
            rest = &rest[known.map_or(1, |(name, _)| name.len())..];
        }
        Self::Pattern { text: text.into(), parts, starts_plainly: upper.starts_with("YYYY-MM-DD") }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Pattern { text, .. } => text,
            Self::Auto => "auto",
            Self::Epoch(6) => "epochsecs",
            Self::Epoch(_) => "epochmillisecs",
        }
    }

    /// Whether it reads `2025-03-04` as that day.
    pub fn takes_plain_dates(&self) -> bool {
        matches!(self, Self::Auto | Self::Pattern { starts_plainly: true, .. })
    }

    /// The microseconds since 1970 with which the text starts, and what follows them.
    #[inline]
    pub fn read<'a>(&self, text: &'a str) -> Option<(i64, &'a [u8])> {
        match self {
            Self::Auto => None,
            Self::Epoch(decimals) => {
                let micros = parse_decimal(text, 38, *decimals)?.0;
                MICROS.contains(&micros).then_some((micros as i64, &[]))
            }
            Self::Pattern { parts, starts_plainly, .. } => {
                let plain = plain_date(text.as_bytes()).filter(|_| *starts_plainly);
                match plain {
                    Some((days, rest)) => read_parts(&parts[5..], rest, Some(days)),
                    None => read_parts(parts, text.as_bytes(), None),
                }
            }
        }
    }
}

#[inline]
fn number(rest: &mut &[u8], digits_min: usize, digits_max: usize) -> Option<u32> {
    let count = rest.iter().take(digits_max).take_while(|byte| byte.is_ascii_digit()).count();
    let digits = rest.split_off(..count).filter(|_| count >= digits_min)?;
    Some(digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
}

fn take_while<'a>(rest: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    rest.split_off(..rest.iter().take_while(|byte| wanted(byte)).count()).unwrap_or_default()
}

/// The text may end where only the time of day is left of the pattern.
#[inline]
fn read_parts<'a>(
    parts: &[Part],
    mut text: &'a [u8],
    days: Option<i32>,
) -> Option<(i64, &'a [u8])> {
    let (rest, mut date, mut clock, mut micros) = (&mut text, [1, 1, 1], [0; 3], 0);
    for part in parts {
        match *part {
            Part::Year => date[0] = number(rest, 4, 4)?,
            Part::ShortYear => {
                date[0] = number(rest, 2, 2).map(|it| it + if it < 70 { 2000 } else { 1900 })?
            }
            Part::Month => date[1] = number(rest, 1, 2)?,
            Part::MonthName => {
                let name = str::from_utf8(take_while(rest, u8::is_ascii_alphabetic)).ok()?;
                date[1] = name.parse::<Month>().ok()?.number_from_month();
            }
            Part::Day => date[2] = number(rest, 1, 2)?,
            Part::Meridian if rest.is_empty() && clock[0] > 0 => return None,
            _ if rest.is_empty() => {}
            Part::Hour => clock[0] = number(rest, 1, 2)?,
            Part::Hour12 => clock[0] = number(rest, 1, 2).filter(|hour| (1..=12).contains(hour))?,
            Part::Minute => clock[1] = number(rest, 1, 2)?,
            Part::Second => {
                clock[2] = number(rest, 1, 2)?;
                if let [b'.', b'0'..=b'9', ..] = rest {
                    *rest = &rest[1..];
                    let digits = take_while(rest, u8::is_ascii_digit).iter().chain(&[b'0'; 7]);
                    let tenths =
                        digits.take(7).fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
                    micros = (tenths + 5) / 10;
                }
            }
            Part::Meridian => match rest.split_off(..2).filter(|_| clock[0] <= 12)? {
                [b'A' | b'a', b'M' | b'm'] => clock[0] %= 12,
                [b'P' | b'p', b'M' | b'm'] => clock[0] = clock[0] % 12 + 12,
                _ => return None,
            },
            Part::Mark(b' ') => {
                take_while(rest, |byte| *byte == b' ');
            }
            Part::Mark(mark) => {
                rest.split_off_first().filter(|own| own.eq_ignore_ascii_case(&mark)).map(drop)?
            }
        }
    }
    let days = match days {
        Some(days) => days,
        None => NaiveDate::from_ymd_opt(date[0] as i32, date[1], date[2])?.to_epoch_days(),
    };
    const FIRST_DAY: i32 = -719_162;
    let [hour, minute, second] = clock.map(i64::from);
    let micros = ((hour * 60 + minute) * 60 + second) * 1_000_000 + micros;
    let is_valid = days >= FIRST_DAY && hour < 24 && minute < 60 && second < 60;
    is_valid.then_some((i64::from(days) * DAY_MICROS + micros, text))
}

/// The microseconds east of `Z`, `+02`, `-8:00` or `+0530`.
pub fn offset(text: &[u8]) -> Option<i64> {
    let (sign, mut rest) = match text.trim_ascii_start() {
        b"Z" => return Some(0),
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let mut seconds = number(&mut rest, 1, 2).filter(|hours| *hours < 16)? * 3600;
    for unit in [60, 1] {
        if !rest.is_empty() {
            rest = rest.strip_prefix(b":").unwrap_or(rest);
            seconds += number(&mut rest, 2, 2).filter(|count| *count < 60)? * unit;
        }
    }
    rest.is_empty().then_some(sign * i64::from(seconds) * 1_000_000)
}
