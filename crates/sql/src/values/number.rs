//! Arithmetic on single numbers, and their text forms, as Trino and Java have them.

use std::borrow::Cow;
use std::fmt::{LowerExp, Write};
use std::sync::LazyLock;

use arrow::datatypes::i256;
use regex::Regex;

use crate::types::Type;

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// Ten to the power of `digits`, which is at most 38.
#[inline]
pub fn ten_to(digits: u8) -> i128 {
    POWERS_OF_TEN[usize::from(digits.min(38))]
}

/// The largest value of a type that is held as an integer.
pub fn integer_max(ty: &Type) -> i64 {
    match ty {
        Type::TinyInt => i8::MAX.into(),
        Type::SmallInt => i16::MAX.into(),
        Type::Integer | Type::Date | Type::IntervalYearToMonth => i32::MAX.into(),
        _ => i64::MAX,
    }
}

/// The unscaled value, if it has no more than `precision` digits.
#[inline]
pub fn fit(unscaled: i128, precision: u8) -> Option<i128> {
    (unscaled.unsigned_abs() < ten_to(precision).unsigned_abs()).then_some(unscaled)
}

/// One bit pattern for all zeros, and one for all NaNs.
#[inline]
pub fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }
}

/// Rounds halves away from zero. The divisor is not zero.
#[inline]
pub fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    let (quotient, rest) = match (i64::try_from(dividend), i64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor @ 1..)) => {
            ((dividend / divisor).into(), (dividend % divisor).into())
        }
        _ => (dividend / divisor, dividend % divisor),
    };
    let rounds = rest.unsigned_abs() >= divisor.unsigned_abs() - rest.unsigned_abs();
    quotient + if rounds { dividend.signum() * divisor.signum() } else { 0 }
}

/// `dividend * 10^shift / divisor`, rounded as above. The divisor is not zero.
pub fn divide_shifted(dividend: i128, shift: u8, divisor: i128) -> Option<i128> {
    if let Some(shifted) = dividend.checked_mul(ten_to(shift)).filter(|_| shift <= 38) {
        return Some(divide_rounding(shifted, divisor));
    }
    let shifted = widen(dividend.abs(), shift)?;
    let magnitude = i256::from_i128(divisor.abs());
    let rounded =
        shifted.checked_add(i256::from_i128(divisor.abs() / 2))?.checked_div(magnitude)?;
    Some(rounded.to_i128()? * dividend.signum() * divisor.signum())
}

/// As [`divide_shifted`], but rounded towards zero.
pub fn divide_truncating(dividend: i128, shift: u8, divisor: i128) -> Option<i128> {
    match dividend.checked_mul(ten_to(shift)).filter(|_| shift <= 38) {
        Some(shifted) => shifted.checked_div(divisor),
        None => widen(dividend, shift)?.checked_div(i256::from_i128(divisor))?.to_i128(),
    }
}

/// `value * 10^shift` in 256 bits.
pub fn widen(value: i128, shift: u8) -> Option<i256> {
    i256::from_i128(10).checked_pow(shift.into())?.checked_mul(i256::from_i128(value))
}

#[inline]
pub fn rescale(unscaled: i128, from: u8, to: u8) -> Option<i128> {
    if to >= from {
        unscaled.checked_mul(ten_to(to - from))
    } else {
        Some(divide_rounding(unscaled, ten_to(from - to)))
    }
}

#[inline]
pub fn decimal_to_double(unscaled: i128, scale: u8) -> f64 {
    match i64::try_from(unscaled) {
        // Both operands are exact, so the quotient is the nearest double.
        Ok(small) if scale == 0 || (small.unsigned_abs() < 1 << 53 && scale <= 18) => {
            small as f64 / ten_to(scale) as i64 as f64
        }
        _ => format!("{unscaled}e-{scale}").parse().unwrap_or(f64::NAN),
    }
}

/// Reads a number with an optional exponent, rounded to `scale`. The outer `None` means that the
/// text is no number, and the inner one that the number is too large.
pub fn parse_decimal(text: &str, scale: u8) -> Option<Option<i128>> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let written = (whole.len() + fraction.len()) as i64;
    let mut unscaled = Some(0_i128);
    for _ in 0..kept.min(written + 40) {
        let digit = i128::from(digits.next().map_or(0, |digit| digit - b'0'));
        unscaled = unscaled.and_then(|so_far| so_far.checked_mul(10)?.checked_add(digit));
    }
    let rounds = kept >= 0 && digits.next().is_some_and(|digit| digit >= b'5');
    let magnitude = unscaled.and_then(|unscaled| unscaled.checked_add(rounds.into()));
    Some(magnitude.map(|magnitude| if mantissa.starts_with('-') { -magnitude } else { magnitude }))
}

/// Java reads the digits of any script as a number's.
pub fn ascii_digits(text: &str) -> Cow<'_, str> {
    static DIGIT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\p{Nd}").ok());
    let is_digit = |code| {
        let letter = char::from_u32(code).zip(DIGIT.as_ref());
        letter.is_some_and(|(letter, digit)| digit.is_match(letter.encode_utf8(&mut [0; 4])))
    };
    // Each script has its ten digits in a row.
    let plain = |letter: char| match (0..=letter as u32).rev().take_while(|c| is_digit(*c)).count()
    {
        count @ 1.. if letter <= '\u{ffff}' => char::from(b'0' + ((count - 1) % 10) as u8),
        _ => letter,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(plain).collect() }
}

#[inline]
pub fn parse_integer(text: &str) -> Option<i64> {
    text.parse().or_else(|_| ascii_digits(text).parse()).ok()
}

/// Reads what follows `0x` in `0x1.8p1`.
fn parse_hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let bits = u128::from_str_radix(&digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
    let exponent = exponent.parse::<i32>().ok()?.saturating_sub(4 * fraction.len() as i32);
    Some(libm::scalbn(bits as f64, exponent))
}

/// Reads a number as Java's `parseDouble` and `parseFloat` do.
pub fn parse_float(text: &str, ty: &Type) -> Option<f64> {
    let text = text.trim_matches(|c| c <= ' ');
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let text = match unsigned {
        "NaN" | "Infinity" => text,
        _ if unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
            text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text)
        }
        _ => return None,
    };
    let hexadecimal = || {
        let unsigned = text.trim_start_matches(['-', '+']);
        let value =
            parse_hexadecimal(unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"))?)?;
        let value = if text.starts_with('-') { -value } else { value };
        Some(if *ty == Type::Real { f64::from(value as f32) } else { value })
    };
    let decimal = if *ty == Type::Real { text.parse::<f32>().map(f64::from) } else { text.parse() };
    decimal.ok().or_else(hexadecimal)
}

pub fn write_decimal(out: &mut String, unscaled: i128, scale: u8) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs());
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    out.push_str(if unscaled < 0 { "-" } else { "" });
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        out.push('.');
        out.extend(std::iter::repeat_n('0', usize::from(scale) - fraction.len()));
        out.push_str(fraction);
    }
}

/// Java's `toString`: plain from 0.001 up to ten million, and otherwise with an exponent.
pub fn write_float(out: &mut String, value: f64, ty: &Type) {
    if value != 0.0 && !(1e-3..1e7).contains(&value.abs()) {
        return write_scientific(out, value, ty);
    }
    let _ = match ty {
        Type::Real => write!(out, "{:?}", value as f32),
        _ => write!(out, "{value:?}"),
    };
}

/// The shortest digits that identify the number, as in `1.25E3`.
pub fn write_scientific(out: &mut String, value: f64, ty: &Type) {
    fn write(out: &mut String, value: impl LowerExp) {
        let start = out.len();
        let _ = write!(out, "{value:e}");
        let mark = start + out[start..].find('e').unwrap_or_default();
        let has_point = out[start..].contains('.');
        out.replace_range(mark..=mark, if has_point { "E" } else { ".0E" });
    }
    match value {
        f64::INFINITY => out.push_str("Infinity"),
        f64::NEG_INFINITY => out.push_str("-Infinity"),
        _ if value.is_nan() => out.push_str("NaN"),
        _ if *ty == Type::Real => write(out, value as f32),
        _ => write(out, value),
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn numbers_read_back_from_their_text() {
        let mut rng = StdRng::seed_from_u64(7);
        for _ in 0..5000 {
            let unscaled = rng.random::<i128>() % ten_to(rng.random_range(1..=38));
            let scale = rng.random_range(0..=38);
            let mut text = String::new();
            write_decimal(&mut text, unscaled, scale);
            assert_eq!(parse_decimal(&text, scale), Some(Some(unscaled)), "{text}");
            assert_eq!(text.parse(), Ok(decimal_to_double(unscaled, scale)), "{text}");
            let coarser = rng.random_range(0..=scale);
            assert_eq!(parse_decimal(&text, coarser), Some(rescale(unscaled, scale, coarser)));

            let double = canonical(f64::from_bits(rng.random()));
            text.clear();
            write_float(&mut text, double, &Type::Double);
            assert_eq!(parse_float(&text, &Type::Double).map(f64::to_bits), Some(double.to_bits()));
        }
    }
}
