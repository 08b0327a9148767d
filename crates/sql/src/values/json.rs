//! JSON text: reading it, Trino's canonical form of it, and its casts to and from SQL values.
//!
//! It is read here, but for the escapes in strings, so that numbers keep their digits and a path
//! can stop reading as soon as it has its value.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Value, number, render};
use crate::error::{Error, Result, fail};
use crate::ops::cast;
use crate::types::Type;

pub(super) const NESTING_MAX: usize = 200;
const SKIPPED_NESTING_MAX: usize = 1000;

#[derive(Clone, Debug)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    Text(Cow<'a, str>),
    /// A string with half of a surrogate pair, as UTF-16.
    Broken(Vec<u16>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

/// The text that is still to be read.
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.0.bytes().next()? {
                first @ b'!'.. => return Some(first),
                b' ' | b'\t' | b'\n' | b'\r' => self.0 = &self.0[1..],
                other => return Some(other),
            }
        }
    }

    #[inline]
    pub fn take(&mut self, mark: u8) -> bool {
        (self.peek() == Some(mark)).then(|| self.0 = &self.0[1..]).is_some()
    }

    /// Passes over one value. Gives the number of its elements or members, if it has any.
    pub fn skip(&mut self) -> Option<usize> {
        self.skip_nested(0)
    }

    fn skip_nested(&mut self, depth: usize) -> Option<usize> {
        let end = match self.peek()? {
            _ if depth > SKIPPED_NESTING_MAX => return None,
            b'[' => b']',
            b'{' => b'}',
            _ => return self.scalar().map(|_| 0),
        };
        self.0 = &self.0[1..];
        let mut count = 0;
        while !self.take(end) {
            (count == 0 || self.take(b',')).then_some(())?;
            if end == b'}' {
                self.string().filter(|_| self.take(b':'))?;
            }
            self.skip_nested(depth + 1)?;
            count += 1;
        }
        Some(count)
    }

    /// Reads `"name":`.
    #[inline(always)]
    pub fn key(&mut self) -> Option<Cow<'a, str>> {
        unquote(self.string()?).filter(|_| self.take(b':'))
    }

    /// A string with its quotes, and whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<(&'a str, bool)> {
        self.peek().filter(|first| *first == b'"')?;
        let (bytes, mut at, mut has_escapes) = (self.0.as_bytes(), 1, false);
        loop {
            at += plain_length(&bytes[at..]);
            at += match &bytes[at..] {
                [b'"', ..] => return Some((self.advance(at + 1), has_escapes)),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return None,
            };
            has_escapes = true;
        }
    }

    /// The text of a value that is not an array or object, and whether it has escapes.
    #[inline]
    pub(super) fn scalar(&mut self) -> Option<(&'a str, bool)> {
        let (first, bytes) = (self.peek()?, self.0.as_bytes());
        let word = |word: &[u8]| bytes.starts_with(word).then_some(word.len());
        let length = match first {
            b'"' => return self.string(),
            b'n' => word(b"null"),
            b't' => word(b"true"),
            b'f' => word(b"false"),
            _ => number_length(bytes),
        }?;
        let goes_on = bytes.get(length).is_some_and(|next| next.is_ascii_alphanumeric());
        (!goes_on).then(|| (self.advance(length), false))
    }

    #[inline]
    fn advance(&mut self, length: usize) -> &'a str {
        let passed;
        (passed, self.0) = self.0.split_at(length);
        passed
    }

    /// Passes over one value, and notes where some nested members lead in it, if they do. Of members
    /// that share a name, the last counts.
    pub fn locate(&mut self, names: &[impl AsRef<str>], found: &mut Option<&'a str>) -> Option<()> {
        *found = names.is_empty().then_some(self.0);
        let Some((name, rest)) = names.split_first().filter(|_| self.take(b'{')) else {
            return self.skip().map(drop);
        };
        let mut is_first = true;
        while !self.take(b'}') {
            (std::mem::take(&mut is_first) || self.take(b',')).then_some(())?;
            if self.key()? == name.as_ref() {
                self.locate(rest, found)?
            } else {
                self.skip().map(drop)?
            }
        }
        Some(())
    }

    pub fn value(&mut self) -> Option<Json<'a>> {
        self.nested_value(0)
    }

    fn nested_value(&mut self, depth: usize) -> Option<Json<'a>> {
        if depth > NESTING_MAX {
            return None;
        }
        if self.take(b'[') {
            return self.list(b']', |cursor| cursor.nested_value(depth + 1)).map(Json::Array);
        }
        if self.take(b'{') {
            let member = |cursor: &mut Self| Some((cursor.key()?, cursor.nested_value(depth + 1)?));
            return self.list(b'}', member).map(Json::Object);
        }
        Some(match self.scalar()? {
            string if string.0.starts_with('"') => {
                unquote(string).map(Json::Text).or_else(|| Some(Json::Broken(units(string.0)?)))?
            }
            ("null", _) => Json::Null,
            ("true", _) => Json::Bool(true),
            ("false", _) => Json::Bool(false),
            (digits, _) => Json::Number(digits),
        })
    }

    fn list<T>(&mut self, end: u8, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(end) {
            if !items.is_empty() && !self.take(b',') {
                return None;
            }
            items.push(item(self)?);
        }
        Some(items)
    }
}

/// How many bytes come before a quote, a backslash or a control character. Looks at eight at a time.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let (words, rest) = bytes.as_chunks();
    for (at, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (equal(b'"') | equal(b'\\') | below(word, b' ')) & ONES << 7;
        if found != 0 {
            return 8 * at + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

#[inline]
fn number_length(bytes: &[u8]) -> Option<usize> {
    let after_digits = |start: usize| {
        let count = bytes.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let start = usize::from(bytes.first() == Some(&b'-'));
    let mut end = after_digits(start).filter(|end| bytes[start] != b'0' || *end == start + 1)?;
    if bytes.get(end) == Some(&b'.') {
        end = after_digits(end + 1)?;
    }
    match bytes[end..] {
        [b'e' | b'E', b'+' | b'-', ..] => after_digits(end + 2),
        [b'e' | b'E', ..] => after_digits(end + 1),
        _ => Some(end),
    }
}

#[inline(always)]
fn unquote((quoted, has_escapes): (&str, bool)) -> Option<Cow<'_, str>> {
    if has_escapes {
        return unescaped(quoted).map(Cow::Owned);
    }
    Some(Cow::Borrowed(&quoted[1..quoted.len() - 1]))
}

#[cold]
fn unescaped(quoted: &str) -> Option<String> {
    serde_json::from_str(quoted).ok()
}

/// Decodes a valid string that serde_json refuses for its `\u` escapes.
fn units(quoted: &str) -> Option<Vec<u16>> {
    let (mut rest, mut units) = (&quoted[1..quoted.len() - 1], Vec::new());
    while let Some((plain, escape)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let code;
        (code, rest) = escape.split_at(if escape.starts_with('u') { 5 } else { 1 });
        units.push(match "bfnrt".find(code) {
            Some(at) => b"\x08\x0c\n\r\t"[at].into(),
            None if code.len() == 1 => code.as_bytes()[0].into(),
            None => u16::from_str_radix(&code[1..], 16).ok()?,
        });
    }
    units.extend(rest.encode_utf16());
    Some(units)
}

/// Java puts a question mark for half of a pair.
pub fn mended(units: &[u16]) -> String {
    char::decode_utf16(units.iter().copied()).map(|c| c.unwrap_or('?')).collect()
}

pub fn parse(text: &str) -> Result<Json<'_>> {
    let mut cursor = Cursor(text);
    cursor.value().filter(|_| cursor.peek().is_none()).ok_or_else(|| invalid(text))
}

pub fn invalid(text: &str) -> Error {
    Error::argument(format!("Cannot convert value to JSON: '{text}'"))
}

/// The order in which an object's members are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Members {
    AsRead,
    /// The same, with characters beyond 16 bits left as they are.
    AsReadUnescaped,
    /// By name, the last of each name only. This is the form of the JSON type.
    Sorted,
}

impl Json<'_> {
    pub fn to_text(&self, members: Members) -> String {
        let mut out = String::new();
        self.write(&mut out, members);
        out
    }

    pub fn write(&self, out: &mut String, order: Members) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(truth) => out.push_str(if *truth { "true" } else { "false" }),
            Self::Number(text) => write_number(out, text),
            Self::Text(text) => write_string(out, text, order != Members::AsReadUnescaped),
            Self::Broken(units) => {
                out.push('"');
                for c in char::decode_utf16(units.iter().copied()) {
                    match c {
                        Ok(c) => write_char(out, c, true),
                        Err(half) => out.push_str(&format!("\\u{:04X}", half.unpaired_surrogate())),
                    }
                }
                out.push('"');
            }
            Self::Array(items) => write_list(out, "[]", items, |out, item| item.write(out, order)),
            Self::Object(members) => {
                let mut members: Vec<_> = members.iter().map(|(name, json)| (name, json)).collect();
                if order == Members::Sorted {
                    members = BTreeMap::from_iter(members).into_iter().collect();
                }
                write_list(out, "{}", members, |out, (name, json)| {
                    write_string(out, name, order != Members::AsReadUnescaped);
                    out.push(':');
                    json.write(out, order);
                });
            }
        }
    }
}

pub(super) fn write_number(out: &mut String, text: &str) {
    match text.contains(['.', 'e', 'E']).then(|| text.parse()) {
        Some(Ok(float)) => write_float(out, float, &Type::Double),
        _ => out.push_str(if text == "-0" { "0" } else { text }),
    }
}

fn write_float(out: &mut String, float: f64, ty: &Type) {
    let quote = if float.is_finite() { "" } else { "\"" };
    out.push_str(quote);
    number::write_float(out, float, ty);
    out.push_str(quote);
}

/// As Jackson does, which escapes characters beyond 16 bits if it is writing bytes.
pub fn write_string(out: &mut String, text: &str, escapes_wide: bool) {
    let is_plain = plain_length(text.as_bytes()) == text.len() && text.is_ascii();
    let (plain, rest) = text.split_at(if is_plain { text.len() } else { 0 });
    out.extend(["\"", plain]);
    rest.chars().for_each(|c| write_char(out, c, escapes_wide));
    out.push('"');
}

fn write_char(out: &mut String, c: char, escapes_wide: bool) {
    match c {
        '"' | '\\' => out.extend(['\\', c]),
        '\u{8}' => out.push_str("\\b"),
        '\t' => out.push_str("\\t"),
        '\n' => out.push_str("\\n"),
        '\u{c}' => out.push_str("\\f"),
        '\r' => out.push_str("\\r"),
        _ if c < ' ' || (escapes_wide && c.len_utf16() > 1) => {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")));
        }
        _ => out.push(c),
    }
}

/// As Java's `BigDecimal` does, which gives a number below a millionth an exponent.
fn write_decimal(out: &mut String, unscaled: i128, scale: u8) {
    let digits = unscaled.checked_abs().and_then(i128::checked_ilog10).unwrap_or(0) as u8;
    match scale.checked_sub(digits) {
        Some(exponent @ 7..) => {
            number::write_decimal(out, unscaled, digits);
            out.push_str(&format!("E-{exponent}"));
        }
        _ => number::write_decimal(out, unscaled, scale),
    }
}

fn write_list<T>(
    out: &mut String,
    brackets: &str,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut String, T),
) {
    out.push_str(&brackets[..1]);
    for (at, item) in items.into_iter().enumerate() {
        out.push_str(if at == 0 { "" } else { "," });
        write(out, item);
    }
    out.push_str(&brackets[1..]);
}

/// CAST(value AS JSON).
pub fn write_value(out: &mut String, value: &Value<'_>, ty: &Type) {
    let text = |value, ty| {
        let mut text = String::new();
        render(&mut text, value, ty);
        text
    };
    let member = |out: &mut String, name: &str, value, ty| {
        write_string(out, name, true);
        out.push(':');
        write_value(out, value, ty);
    };
    match (value, ty) {
        (Value::List(values), Type::Row(fields)) => {
            write_list(out, "{}", fields.iter().zip(values), |out, (field, value)| {
                member(out, field.name.as_deref().unwrap_or_default(), value, &field.ty);
            });
        }
        (Value::List(items), _) => {
            write_list(out, "[]", items, |out, item| write_value(out, item, ty.part(0)));
        }
        (Value::Map(entries), _) => {
            let named = entries.iter().map(|(key, value)| (text(key, ty.part(0)), value));
            write_list(out, "{}", BTreeMap::from_iter(named), |out, (name, value)| {
                member(out, &name, value, ty.part(1));
            });
        }
        (Value::Decimal(unscaled), _) => write_decimal(out, *unscaled, ty.scale()),
        (Value::Float(float), _) => write_float(out, *float, ty),
        (
            Value::Text(_) | Value::Int(_) | Value::Zoned(_),
            Type::Varchar(_) | Type::Date | Type::Timestamp(_),
        ) => {
            write_string(out, &text(value, ty), true);
        }
        _ => render(out, value, ty),
    }
}

/// CAST(json AS ty).
pub fn to_value(json: &Json<'_>, ty: &Type) -> Result<Value<'static>> {
    let cast =
        |value: Value<'_>, from: Type| cast::convert(&value, &from, ty).map(Value::into_owned);
    match (json, ty) {
        (_, Type::Json) => Ok(json.to_text(Members::Sorted).into()),
        (Json::Null, _) => Ok(Value::Null),
        (Json::Broken(units), _) => to_value(&Json::Text(mended(units).into()), ty),
        (Json::Array(items), Type::Array(element)) => {
            items.iter().map(|item| to_value(item, element)).collect()
        }
        (Json::Array(items), Type::Row(fields)) if items.len() == fields.len() => {
            items.iter().zip(fields.iter()).map(|(item, field)| to_value(item, &field.ty)).collect()
        }
        (Json::Object(members), Type::Row(fields)) if fields.iter().all(|f| f.name.is_some()) => {
            let field = |field: &crate::types::RowField| {
                let wanted = field.name.as_deref().unwrap_or_default().to_lowercase();
                let mut named = members.iter().filter(|(name, _)| name.to_lowercase() == wanted);
                let (member, None) = (named.next(), named.next()) else {
                    fail!(INVALID_CAST_ARGUMENT, "Cannot cast to {ty}. Duplicate field: {wanted}");
                };
                member.map_or(Ok(Value::Null), |(_, json)| to_value(json, &field.ty))
            };
            fields.iter().map(field).collect()
        }
        (Json::Object(members), Type::Map(key, value)) => {
            let entry = |(name, json): &(Cow<'_, str>, _)| {
                Ok((to_value(&Json::Text(name.clone()), key)?, to_value(json, value)?))
            };
            Value::map(members.iter().map(entry).collect::<Result<_>>()?)
        }
        (Json::Bool(truth), _) if !ty.is_nested() => cast((*truth).into(), Type::Boolean),
        (Json::Text(text), _) if !ty.is_nested() => cast(text.as_ref().into(), Type::VARCHAR),
        (Json::Number(text), Type::Decimal(..)) => cast((*text).into(), Type::VARCHAR),
        (Json::Number(text), _) if !ty.is_nested() => match text.parse::<i64>() {
            Ok(integer) => cast(integer.into(), Type::BigInt),
            Err(_) if !text.contains(['.', 'e', 'E']) => cast((*text).into(), Type::VARCHAR),
            Err(_) => cast(text.parse().unwrap_or(f64::NAN).into(), Type::Double),
        },
        _ => fail!(INVALID_CAST_ARGUMENT, "Cannot cast {} to {ty}", json.to_text(Members::AsRead)),
    }
}
