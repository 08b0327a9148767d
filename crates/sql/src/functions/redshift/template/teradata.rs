//! Numbers as Teradata casts them from text: with a sign at either end, a currency and separators.

use crate::error::{Error, Result};
use crate::functions::redshift::invalid;
use crate::values::number::parse_decimal;

const CURRENCIES: [&str; 3] = ["US Dollars", "USD", "$"];
/// The last character of a signed zoned decimal, for each digit. The first row is positive.
const ZONES: [&str; 3] = ["{ABCDEFGHI", "}JKLMNOPQR", "pqrstuvwxy"];
/// How many digits `9(I)` and `9(F)` stand for.
const ANY_DIGITS: usize = 38;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Down,
    HalfEven,
}

#[derive(Default)]
struct Format {
    /// The digits before and after the point.
    digits: [usize; 2],
    point: Option<char>,
    is_zoned: bool,
}

impl Format {
    fn parse(text: &str) -> Option<Self> {
        let (mut format, mut rest) = (Self::default(), text);
        while let Some(mark) = rest.chars().next().filter(|_| !format.is_zoned) {
            rest = &rest[mark.len_utf8()..];
            let side = usize::from(format.point.is_some());
            match mark.to_ascii_uppercase() {
                '9' | 'Z' if let Some(inside) = rest.strip_prefix('(') => {
                    let count;
                    (count, rest) = inside.split_once(')')?;
                    let count = if matches!(count, "I" | "F") {
                        ANY_DIGITS
                    } else {
                        count.parse::<u8>().ok()?.into()
                    };
                    format.digits[side] += count;
                }
                '9' | 'Z' => format.digits[side] += 1,
                'S' if format.point.is_none_or(|point| point == 'V') => {
                    format.digits[side] += 1;
                    format.is_zoned = true;
                }
                point @ ('.' | 'D' | 'V') if side == 0 => format.point = Some(point),
                '$' | 'L' | 'C' | 'N' | 'O' | 'U' | 'A' => {}
                _ => return None,
            }
        }
        rest.is_empty().then_some(format)
    }
}

/// The number's digits at a scale, or `None` if they are too many. Blanks are 0.
pub fn read(
    text: &str,
    format: Option<&str>,
    scale: u8,
    rounding: Rounding,
) -> Result<Option<i128>> {
    let parse = |format| {
        Format::parse(format).ok_or_else(|| invalid(format!("invalid format phrase \"{format}\"")))
    };
    let format = format.map(parse).transpose()?;
    if text.trim().is_empty() {
        return Ok(Some(0));
    }
    let unfit = || Error::state("22P02", format!("\"{text}\" is not a number of this format"));
    let (is_negative, digits, point) = split(text, format.as_ref()).ok_or_else(unfit)?;
    let leading = digits.len() - digits.trim_start_matches('0').len();
    if format.is_some_and(|format| {
        leading < digits.len() && point - leading as i64 > format.digits[0] as i64
    }) {
        return Err(unfit());
    }
    let end = point + i64::from(scale);
    let (kept, dropped) = digits.split_at(end.clamp(0, digits.len() as i64) as usize);
    let zeros = (end - kept.len() as i64).clamp(0, 99);
    let Some(whole) = parse_decimal(&format!("0{kept}e{zeros}"), 0).flatten() else {
        return Ok(None);
    };
    let dropped = dropped.trim_end_matches('0');
    let rounds = rounding == Rounding::HalfEven
        && end >= 0
        && (dropped > "5" || (dropped == "5" && whole % 2 == 1));
    Ok(whole.checked_add(rounds.into()).map(|it| if is_negative { -it } else { it }))
}

/// The sign, the digits, and how many of them stand before the point.
fn split(text: &str, format: Option<&Format>) -> Option<(bool, String, i64)> {
    let mut plain = text.replace(['/', ',', ':', '%'], "");
    if let Some(currency) = CURRENCIES.iter().find(|it| plain.contains(**it)) {
        plain = plain.replacen(currency, "", 1);
    }
    let mut number = plain.trim().to_owned();
    let mut is_negative = number.starts_with('-') || number.ends_with('-');
    let zone =
        |last: char| ZONES.iter().enumerate().find_map(|(row, zone)| Some((row, zone.find(last)?)));
    if format.is_some_and(|it| it.is_zoned)
        && let Some((row, digit)) = number.chars().last().and_then(zone)
    {
        number.replace_range(number.len() - 1.., &digit.to_string());
        is_negative = row > 0;
    }
    let unsigned = number
        .strip_prefix(['+', '-'])
        .or(number.strip_suffix(['+', '-']))
        .unwrap_or(&number)
        .trim();
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let mantissa = mantissa.replace('-', "");
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((&mantissa, ""));
    let implied = format
        .filter(|it| it.point == Some('V') && !mantissa.contains('.'))
        .map_or(0, |it| it.digits[1]);
    let point = whole.len() as i64 - implied as i64 + i64::from(exponent.parse::<i32>().ok()?);
    let digits = [whole, fraction].concat();
    (!digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit())).then_some((
        is_negative,
        digits,
        point,
    ))
}
