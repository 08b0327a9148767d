//! Numbers. The parsers take the plain spelling, and [`respell_number`] turns others into it.

use std::str::FromStr;

use arrow::datatypes::MAX_DECIMAL128_FOR_EACH_PRECISION;
use serde::{Deserialize, Serialize};

/// So many digits always fit 64 bits.
const SHORT_DIGITS: usize = 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub(crate) fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "." | "point" | "dot" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err("the decimal mark is '.' or ','"),
        }
    }
}

#[inline]
fn power_of_ten(exponent: usize) -> Option<i128> {
    MAX_DECIMAL128_FOR_EACH_PRECISION.get(exponent).map(|nines| nines + 1)
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// The leading digits appended to `value`, and what follows them. It wraps past 19 digits.
#[inline]
fn take_digits(mut value: u64, mut text: &[u8]) -> (u64, &[u8]) {
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        text = rest;
    }
    (value, text)
}

#[inline(always)]
pub fn parse_integer(text: &str) -> Option<i64> {
    let (negative, digits) = split_sign(text.as_bytes());
    if digits.is_empty() || digits.len() > SHORT_DIGITS {
        return text.parse().ok();
    }
    let (value, rest) = take_digits(0, digits);
    rest.is_empty().then_some(if negative { -(value as i64) } else { value as i64 })
}

/// The value in units of `10^-scale`, rounded half up, and whether that is exact.
#[inline(always)]
pub fn parse_decimal(text: &str, precision: u8, scale: u8) -> Option<(i128, bool)> {
    let (value, exact) = match short_decimal(text.as_bytes(), scale.into()) {
        Some(value) => (value.into(), true),
        None => Numeral::parse(text.trim_ascii())?.scaled(scale, true)?,
    };
    (value.abs() < power_of_ten(usize::from(precision))?).then_some((value, exact))
}

/// The usual case: few digits, and no more decimals than the scale.
#[inline]
fn short_decimal(text: &[u8], scale: usize) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    if digits.len() + scale > SHORT_DIGITS || !digits.first()?.is_ascii_digit() {
        return None;
    }
    let (value, decimals) = short_digits(digits)?;
    let value = value as i64 * power_of_ten(scale.checked_sub(decimals)?)? as i64;
    Some(if negative { -value } else { value })
}

/// The digits of `12` or `12.50` as one number, and how many follow the point.
#[inline]
pub fn short_digits(text: &[u8]) -> Option<(u64, usize)> {
    match take_digits(0, text) {
        (whole, []) => Some((whole, 0)),
        (whole, [b'.', fraction @ ..]) => match take_digits(whole, fraction) {
            (value, []) => Some((value, fraction.len())),
            _ => None,
        },
        _ => None,
    }
}

/// As Java reads it: spaces around it do not matter, and the words are `NaN` and `Infinity`.
#[inline]
pub fn parse_float<T: FromStr>(text: &str) -> Option<T> {
    let text = text.trim_ascii();
    let is_word = text.as_bytes().last()?.is_ascii_alphabetic();
    if is_word && !matches!(split_sign(text.as_bytes()).1, b"NaN" | b"Infinity") {
        return None;
    }
    text.parse().ok()
}

/// A number in the plain spelling, taken apart.
pub struct Numeral<'a> {
    negative: bool,
    pub whole: &'a [u8],
    pub fraction: &'a [u8],
    pub exponent: i32,
}

impl<'a> Numeral<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let split_digits =
            |text: &'a [u8]| text.split_at(text.len() - take_digits(0, text).1.len());
        let (negative, rest) = split_sign(text.as_bytes());
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', power @ ..] => str::from_utf8(power).ok()?.parse::<i16>().ok()?.into(),
            _ => return None,
        };
        let numeral = Self { negative, whole, fraction, exponent };
        (whole.len() + fraction.len() > 0).then_some(numeral)
    }

    /// The digits from the first that is not zero.
    pub fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0').skip_while(|&d| d == 0)
    }

    /// How many of the digits lie after the point. It is negative if zeros are left out.
    pub fn scale(&self) -> i64 {
        self.fraction.len() as i64 - i64::from(self.exponent)
    }

    /// In units of `10^-scale`, rounded half up or cut off, and whether that is exact.
    pub fn scaled(&self, scale: u8, rounds: bool) -> Option<(i128, bool)> {
        let shift = i64::from(scale) - self.scale();
        let kept = self.digits().count() as i64 + shift.min(0);
        let (mut value, mut exact) = (0i128, true);
        for (at, digit) in (0..).zip(self.digits()) {
            if at < kept {
                value = value.checked_mul(10)?.checked_add(digit.into())?;
            } else {
                value = value.checked_add((rounds && at == kept && digit >= 5).into())?;
                exact &= digit == 0;
            }
        }
        if shift > 0 && value != 0 {
            value = value.checked_mul(power_of_ten(shift as usize)?)?;
        }
        Some((if self.negative { -value } else { value }, exact))
    }
}

/// Writes a number as people spell it, such as `(1.234,50)`, to `plain` as `-1234.50`.
/// Returns `None` if the marks are misplaced, and otherwise the thousands separator if it has one.
pub fn respell_number(text: &str, mark: DecimalMark, plain: &mut String) -> Option<Option<char>> {
    plain.clear();
    let text = text.trim();
    let negated = (text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-')))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negated.unwrap_or(text.strip_prefix('+').unwrap_or(text));
    plain.extend(negated.map(|_| '-'));
    for (word, spelled) in [("nan", "NaN"), ("inf", "Infinity"), ("infinity", "Infinity")] {
        if unsigned.eq_ignore_ascii_case(word) {
            plain.push_str(spelled);
            return Some(None);
        }
    }

    let whole_end = unsigned.find([mark.symbol(), 'e', 'E']).unwrap_or(unsigned.len());
    let (whole, rest) = unsigned.split_at(whole_end);
    let separator = whole.chars().find(|c| !c.is_ascii_digit());
    match separator {
        None => plain.push_str(whole),
        Some(separator @ (',' | '.' | ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '’')) => {
            let last = whole.matches(separator).count();
            for (at, group) in whole.split(separator).enumerate() {
                let fits = match at {
                    0 => (1..=3).contains(&group.len()) && !group.starts_with('0'),
                    // India groups by two above the thousands.
                    _ => group.len() == 3 || (group.len() == 2 && at < last && separator == ','),
                };
                (fits && group.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
                plain.push_str(group);
            }
        }
        Some(_) => return None,
    }
    if let Some(fraction) = rest.strip_prefix(mark.symbol()) {
        plain.push('.');
        plain.push_str(fraction);
    } else {
        plain.push_str(rest);
    }
    Numeral::parse(plain).map(|_| separator)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn decimals_round_half_up_and_keep_to_their_precision() {
        for (text, expected) in [
            ("12.345", Some((1235, false))),
            ("-0.005", Some((-1, false))),
            ("0.0005", Some((0, false))),
            (" .5 ", Some((50, true))),
            ("1.2e2", Some((12000, true))),
            ("0e999", Some((0, true))),
            ("999.995", None),
            ("1e999", None),
            (".", None),
            ("1.2.3", None),
        ] {
            assert_eq!(parse_decimal(text, 5, 2), expected, "{text}");
        }
    }

    #[test]
    fn the_fast_paths_agree_with_the_general_ones() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let text: String = (0..rng.random_range(0..22))
                .map(|_| *b"0011223344556677889999.-+".choose(&mut rng).unwrap() as char)
                .collect();
            assert_eq!(parse_integer(&text), text.parse().ok(), "{text}");
            let scale = rng.random_range(0..12);
            let general = Numeral::parse(&text).and_then(|numeral| numeral.scaled(scale, true));
            assert_eq!(parse_decimal(&text, 38, scale), general, "{text}");
        }
    }

    #[test]
    fn marks_count_only_where_people_put_them() {
        let respelled = |text, mark| {
            let mut plain = String::new();
            respell_number(text, mark, &mut plain).map(|_| plain)
        };
        assert_eq!(respelled("(1.234,50)", DecimalMark::Comma).unwrap(), "-1234.50");
        assert_eq!(respelled("12,34,567.8-", DecimalMark::Point).unwrap(), "-1234567.8");
        for bad in ["1,23", "0,123", "1,234,56", "1.2,3", "--1", "-", "e5", "1 2"] {
            assert_eq!(respelled(bad, DecimalMark::Point), None, "{bad}");
        }
    }
}
