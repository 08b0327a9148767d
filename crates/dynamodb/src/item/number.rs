//! Decimals of up to 38 digits, from 1E-130 to just under 1E+126. Each is kept as its one plain
//! spelling, which is also what AWS returns: no exponent, no plus and no needless zero.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;

use crate::error::{Result, invalid};

const DIGITS_MAX: usize = 38;
const EXPONENT_MIN: i64 = -130;
const EXPONENT_MAX: i64 = 125;

/// A number as `d.ddd` times a power of ten.
struct Parts {
    is_negative: bool,
    /// Without zeros at either end, and so empty for zero.
    digits: Vec<u8>,
    exponent: i64,
}

impl Parts {
    fn of(text: &[u8]) -> Option<Self> {
        let (is_negative, text) = sign(text);
        let (mantissa, power) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&text[..at], power(&text[at + 1..])?),
            None => (text, 0),
        };
        let point = mantissa.iter().position(|byte| *byte == b'.').unwrap_or(mantissa.len());
        let mut digits =
            [&mantissa[..point], mantissa.get(point + 1..).unwrap_or_default()].concat();
        if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let leading = digits.iter().take_while(|digit| **digit == b'0').count();
        digits.truncate(digits.iter().rposition(|digit| *digit != b'0').map_or(0, |at| at + 1));
        digits.drain(..leading.min(digits.len()));
        Some(Self { is_negative, digits, exponent: power + point as i64 - leading as i64 - 1 })
    }

    fn of_canonical(text: &[u8]) -> Self {
        Self::of(text).unwrap_or(Self { is_negative: false, digits: Vec::new(), exponent: 0 })
    }
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

/// A huge exponent stays huge, and is then refused as out of range.
fn power(text: &[u8]) -> Option<i64> {
    let (is_negative, digits) = sign(text);
    let add = |sum: i64, digit: &u8| (sum * 10 + i64::from(digit - b'0')).min(1 << 40);
    let is_number = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    is_number.then(|| digits.iter().fold(0, add) * if is_negative { -1 } else { 1 })
}

pub fn canonical(text: &str) -> Result<String> {
    let Some(Parts { is_negative, digits, exponent }) = Parts::of(text.as_bytes()) else {
        return Err(invalid(match text {
            "" => "The parameter cannot be converted to a numeric value".into(),
            _ => format!("The parameter cannot be converted to a numeric value: {text:.200}"),
        }));
    };
    if digits.is_empty() {
        return Ok("0".into());
    }
    if digits.len() > DIGITS_MAX {
        return Err(invalid("Attempting to store more than 38 significant digits in a Number"));
    }
    if !(EXPONENT_MIN..=EXPONENT_MAX).contains(&exponent) {
        let (flow, side) = if exponent > 0 { ("over", "larger") } else { ("under", "smaller") };
        return Err(invalid(format!(
            "Number {flow}flow. Attempting to store a number with magnitude {side} than supported range"
        )));
    }
    let mut plain = String::from(if is_negative { "-" } else { "" });
    let last = exponent + 1 - digits.len() as i64;
    for place in (last.min(0)..=exponent.max(0)).rev() {
        if place == -1 {
            plain.push('.');
        }
        let digit = usize::try_from(exponent - place).ok().and_then(|at| digits.get(at));
        plain.push(digit.map_or('0', |digit| char::from(*digit)));
    }
    Ok(plain)
}

pub fn compare(left: &[u8], right: &[u8]) -> Ordering {
    let whole = |text: &[u8]| text.iter().position(|byte| *byte == b'.').unwrap_or(text.len());
    let magnitudes =
        |left, right| whole(left).cmp(&whole(right)).then_with(|| Ord::cmp(left, right));
    match (sign(left), sign(right)) {
        ((false, left), (false, right)) => magnitudes(left, right),
        ((true, left), (true, right)) => magnitudes(right, left),
        ((is_negative, _), (other, _)) => other.cmp(&is_negative),
    }
}

/// AWS stores a byte of exponent, a byte for each pair of digits on either side of the point, and
/// one more for a minus.
pub fn size(text: &[u8]) -> usize {
    let Parts { is_negative, digits, exponent } = Parts::of_canonical(text);
    if digits.is_empty() {
        return 1;
    }
    let last = exponent + 1 - digits.len() as i64;
    let pairs = (exponent.div_euclid(2) - last.div_euclid(2) + 1) as usize;
    (1 + pairs + usize::from(is_negative)).min(21)
}

/// The exact sum or difference, not yet held to the limits.
pub fn add(left: &str, right: &str, subtracts: bool) -> String {
    let [left, right] = [left, right].map(|text| text.parse::<BigDecimal>().unwrap_or_default());
    if subtracts { left - right } else { left + right }.to_plain_string()
}

/// Appends bytes that sort as the number does, and that begin no other number's.
pub fn push_key(key: &mut Vec<u8>, text: &[u8]) {
    let Parts { is_negative, digits, exponent } = Parts::of_canonical(text);
    if digits.is_empty() {
        return key.push(2);
    }
    key.push(if is_negative { 1 } else { 3 });
    let magnitude = [(exponent - EXPONENT_MIN) as u8].into_iter().chain(digits).chain([0]);
    key.extend(magnitude.map(|byte| if is_negative { !byte } else { byte }));
}
