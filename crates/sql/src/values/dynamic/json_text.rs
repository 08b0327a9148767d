//! SUPER values from and to JSON text.

use std::fmt::Write;

use super::{Item, Writer};
use crate::error::{Error, Result};
use crate::types::redshift::VARCHAR_MAX;
use crate::values::json::{Cursor, Json, mended, write_string};
use crate::values::redshift::excerpt;
use crate::values::{Facts, number};

/// A string may be as long as the value that holds it, but an attribute's name is a VARCHAR.
const STRING_BYTES_MAX: usize = 16_000_000;

/// As `json_parse` does by default.
pub fn super_from_json(text: &str) -> Result<Vec<u8>> {
    parse(text, &Facts::default())
}

pub(crate) fn parse(text: &str, facts: &Facts) -> Result<Vec<u8>> {
    let mut writer =
        Writer { keeps_last_duplicate: facts.json_parse_dedup_attributes, ..Writer::default() };
    writer.bytes.reserve(text.len().min(super::BYTES_MAX));
    let mut cursor = Cursor(text);
    match read(&mut cursor, &mut writer, facts)? {
        Some(()) if cursor.peek().is_none() => writer.finish(),
        _ => {
            let at = text.len() - cursor.0.len();
            let cause = format!("invalid JSON at byte {at} of {}", excerpt(text));
            Err(Error::state("22P02", cause))
        }
    }
}

/// Copies one value, without recursion. `None` means that the text is not JSON.
fn read(from: &mut Cursor<'_>, to: &mut Writer, facts: &Facts) -> Result<Option<()>> {
    // For each open array or object, the mark that closes it.
    let mut closers = Vec::new();
    loop {
        if closers.last() == Some(&b'}') {
            let Some(name) = from.key() else { return Ok(None) };
            if name.len() > VARCHAR_MAX as usize {
                return Err(Error::state("22001", "attribute name exceeds 65535 bytes"));
            }
            to.text(&name);
        }
        let opened = match from.peek() {
            Some(b'[') if from.take(b'[') => to.begin_array().map(|()| Some(b']'))?,
            Some(b'{') if from.take(b'{') => to.begin_object().map(|()| Some(b'}'))?,
            _ if let Some(scalar) = from.value() => {
                copy_scalar(&scalar, to, facts).map(|()| None)?
            }
            _ => return Ok(None),
        };
        closers.extend(opened);
        if opened.is_some_and(|closer| from.peek() != Some(closer)) {
            continue;
        }
        while closers.pop_if(|closer| from.take(*closer)).is_some() {
            to.end()?;
        }
        if closers.is_empty() || !from.take(b',') {
            return Ok(closers.is_empty().then_some(()));
        }
    }
}

fn copy_scalar(scalar: &Json<'_>, to: &mut Writer, facts: &Facts) -> Result<()> {
    match scalar {
        Json::Bool(truth) => to.boolean(*truth),
        Json::Text(text) if text.len() > STRING_BYTES_MAX && !facts.json_parse_truncate_strings => {
            let cause = format!("string value exceeds the limit of {STRING_BYTES_MAX} bytes");
            return Err(Error::state("22001", cause));
        }
        Json::Text(text) => to.text(&text[..text.floor_char_boundary(STRING_BYTES_MAX)]),
        Json::Broken(units) => to.text(&mended(units)),
        Json::Number(digits) if let Ok(integer) = digits.parse::<i64>() => {
            to.exact(integer.into(), 0)
        }
        Json::Number(digits) => {
            let scale = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let exact = (scale <= 37 && !digits.contains(['e', 'E']))
                .then(|| number::fit(number::parse_decimal(digits, scale as u8)??, 38));
            match (exact.flatten(), digits.parse::<f64>()) {
                (Some(unscaled), _) => to.exact(unscaled, scale as u8),
                (_, Ok(float)) if float.is_finite() => to.float(float),
                _ => {
                    let cause = format!("number {} is out of range", excerpt(digits));
                    return Err(Error::state("22003", cause));
                }
            }
        }
        _ => to.null(),
    }
    to.check_size()
}

/// A float always has an exponent, so that it reads back as a float.
pub fn super_to_json(out: &mut String, value: &[u8]) {
    match Item::of(value) {
        Item::Null => out.push_str("null"),
        Item::Bool(truth) => out.push_str(if truth { "true" } else { "false" }),
        Item::Exact(unscaled, scale) => number::write_decimal(out, unscaled, scale),
        Item::Float(float) => write_float(out, float),
        Item::Text(text) => write_string(out, text, false),
        Item::Array(elements) => {
            out.push('[');
            for (at, element) in elements.iter().enumerate() {
                out.push_str(if at == 0 { "" } else { "," });
                super_to_json(out, element);
            }
            out.push(']');
        }
        Item::Object(members) => {
            out.push('{');
            for (at, (name, value)) in members.iter().enumerate() {
                out.push_str(if at == 0 { "" } else { "," });
                write_string(out, name, false);
                out.push(':');
                super_to_json(out, value);
            }
            out.push('}');
        }
    }
}

fn write_float(out: &mut String, float: f64) {
    if !float.is_finite() {
        out.push('"');
        number::write_scientific(out, float, &crate::types::Type::Double);
        return out.push('"');
    }
    let _ = write!(out, "{float:e}");
    if let Some(mark) = out.rfind('e').filter(|mark| !out[*mark..].contains('-')) {
        out.insert(mark + 1, '+');
    }
}
