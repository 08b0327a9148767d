//! Equality and order among SUPER values.
//!
//! Numbers compare by value whatever their types, strings without their trailing blanks, and
//! objects whatever the order of their attributes.

use std::cmp::Ordering;

use super::Item;

/// Ends a list, and sorts before all that could go on with it.
const END: u8 = 0;

/// The order of two scalars of one kind. Other values have none, except in ORDER BY.
pub(crate) fn compare(left: &[u8], right: &[u8]) -> Option<Ordering> {
    Some(match (Item::of(left), Item::of(right)) {
        (Item::Bool(a), Item::Bool(b)) => a.cmp(&b),
        (Item::Text(a), Item::Text(b)) => a.trim_end_matches(' ').cmp(b.trim_end_matches(' ')),
        (Item::Exact(a, a_scale), Item::Exact(b, b_scale)) if a_scale == b_scale => a.cmp(&b),
        (Item::Exact(..) | Item::Float(_), Item::Exact(..) | Item::Float(_)) => {
            let (mut a, mut b) = (Vec::new(), Vec::new());
            write_key(&mut a, left);
            write_key(&mut b, right);
            a.cmp(&b)
        }
        _ => return None,
    })
}

/// Bytes that are equal for equal values, and sort booleans, numbers, strings, arrays and objects
/// in that order.
pub(crate) fn write_key(out: &mut Vec<u8>, value: &[u8]) {
    match Item::of(value) {
        Item::Bool(truth) => out.extend([1, truth.into()]),
        Item::Exact(unscaled, scale) => {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(unscaled.unsigned_abs());
            write_number(out, unscaled < 0, digits, digits.len() as i32 - 1 - i32::from(scale));
        }
        Item::Float(float) => write_float(out, float),
        Item::Text(text) => {
            out.push(3);
            write_text(out, text.trim_end_matches(' '));
        }
        Item::Array(elements) => {
            out.push(4);
            elements.iter().for_each(|element| write_key(out, element));
            out.push(END);
        }
        Item::Object(members) => {
            let mut sorted = Vec::from_iter(members.iter());
            sorted.sort_unstable();
            out.push(5);
            for (name, value) in sorted {
                out.push(1);
                write_text(out, name);
                write_key(out, value);
            }
            out.push(END);
        }
        Item::Null => out.push(6),
    }
}

/// UTF-8 never has the byte 255, so there is room to move each byte up.
fn write_text(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes().map(|byte| byte + 1));
    out.push(END);
}

fn write_float(out: &mut Vec<u8>, float: f64) {
    let text = format!("{:e}", float.abs());
    match text.split_once('e') {
        Some((digits, power)) => {
            write_number(out, float < 0.0, &digits.replace('.', ""), power.parse().unwrap_or(0));
        }
        None => write_number(out, float < 0.0, if float.is_nan() { "2" } else { "1" }, 9999),
    }
}

/// `power` is that of the first digit.
fn write_number(out: &mut Vec<u8>, is_negative: bool, digits: &str, power: i32) {
    let digits = digits.trim_end_matches('0');
    if digits.is_empty() {
        return out.extend([2, 1]);
    }
    out.extend([2, if is_negative { 0 } else { 2 }]);
    let magnitude = ((power + 0x8000) as u16).to_be_bytes().into_iter().chain(digits.bytes());
    out.extend(magnitude.chain([END]).map(|byte| if is_negative { !byte } else { byte }));
}
