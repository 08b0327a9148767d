//! SUPER values, and the bytes that hold them in Arrow and on disk.
//!
//! A value is a tag and what the tag calls for. Lengths let a path pass over a value unread.
//!
//! | Tag | Value | What follows |
//! | --- | --- | --- |
//! | 0, 1, 2 | null, false, true | nothing |
//! | 3 | integer | a zigzag varint |
//! | 4 | decimal | its scale in a byte, and a zigzag varint |
//! | 5 | float | 8 bytes |
//! | 6 | string | a varint of its length, and UTF-8 |
//! | 7 | array | 4 bytes of length, 2 of depth, and the elements |
//! | 8 | object | the same, with a string before each value |
//!
//! Numbers of a fixed width are little-endian. Damaged bytes read as null.

mod json_text;
mod order;

pub(crate) use json_text::parse;
pub use json_text::{super_from_json, super_to_json};
pub(crate) use order::{compare, write_key};

use super::redshift::{excerpt, write_redshift};
use super::{Facts, Value};
use crate::error::{Error, Result};
use crate::types::Type;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INTEGER: u8 = 3;
const DECIMAL: u8 = 4;
const FLOAT: u8 = 5;
const STRING: u8 = 6;
const ARRAY: u8 = 7;
const OBJECT: u8 = 8;
/// Of an array or object, with its tag.
const HEADER_BYTES: usize = 7;

const BYTES_MAX: usize = 16 << 20;
pub const DEPTH_MAX: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    Null,
    Bool(bool),
    /// Unscaled, and the scale. An integer has the scale 0.
    Exact(i128, u8),
    Float(f64),
    Text(&'a str),
    Array(Elements<'a>),
    Object(Members<'a>),
}

/// Gives the bytes of each element.
#[derive(Clone, Copy, Debug)]
pub struct Elements<'a>(&'a [u8]);

#[derive(Clone, Copy, Debug)]
pub struct Members<'a>(&'a [u8]);

impl<'a> Elements<'a> {
    pub fn iter(mut self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let first;
            (first, self.0) = self.0.split_at_checked(size(self.0)?)?;
            Some(first)
        })
    }
}

impl<'a> Members<'a> {
    fn pairs(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut parts = Elements(self.0).iter();
        std::iter::from_fn(move || Some((text_bytes(parts.next()?)?, parts.next()?)))
    }

    /// Each attribute's name, and the bytes of its value.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.pairs().map(|(name, value)| (str::from_utf8(name).unwrap_or_default(), value))
    }

    #[inline]
    pub fn get(self, name: &str) -> Option<&'a [u8]> {
        self.pairs().find(|(own, _)| *own == name.as_bytes()).map(|(_, value)| value)
    }
}

/// The number, and how many bytes it took.
#[inline]
fn varint(bytes: &[u8]) -> Option<(u128, usize)> {
    if let [small @ ..0x80, ..] = *bytes {
        return Some((small.into(), 1));
    }
    let count = bytes.iter().take(19).position(|byte| *byte < 0x80)? + 1;
    let sum = bytes[..count].iter().rev().fold(0, |sum, byte| sum << 7 | u128::from(byte & 0x7f));
    Some((sum, count))
}

#[inline]
fn text_bytes(string: &[u8]) -> Option<&[u8]> {
    string.get(1 + varint(string.get(1..)?)?.1..)
}

/// Of the first value in `bytes`.
#[inline]
fn size(bytes: &[u8]) -> Option<usize> {
    let (tag, rest) = bytes.split_first()?;
    Some(match *tag {
        INTEGER => 1 + varint(rest)?.1,
        DECIMAL => 2 + varint(rest.get(1..)?)?.1,
        FLOAT => 9,
        STRING => varint(rest).map(|(length, count)| 1 + count + length as u32 as usize)?,
        ARRAY | OBJECT => HEADER_BYTES + u32::from_le_bytes(*rest.first_chunk()?) as usize,
        _ => 1,
    })
}

fn depth(bytes: &[u8]) -> usize {
    match *bytes {
        [ARRAY | OBJECT, _, _, _, _, low, high, ..] => u16::from_le_bytes([low, high]).into(),
        _ => 0,
    }
}

impl<'a> Item<'a> {
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        let signed = |bytes| varint(bytes).map(|(it, _)| (it >> 1) as i128 ^ -((it & 1) as i128));
        let read = || {
            let (tag, rest) = bytes.split_first()?;
            Some(match *tag {
                FALSE | TRUE => Self::Bool(*tag == TRUE),
                INTEGER => Self::Exact(signed(rest)?, 0),
                DECIMAL => Self::Exact(signed(rest.get(1..)?)?, rest[0].min(38)),
                FLOAT => Self::Float(f64::from_le_bytes(*rest.first_chunk()?)),
                STRING => Self::Text(str::from_utf8(text_bytes(bytes)?).ok()?),
                ARRAY => Self::Array(Elements(bytes.get(HEADER_BYTES..)?)),
                OBJECT => Self::Object(Members(bytes.get(HEADER_BYTES..)?)),
                _ => return None,
            })
        };
        read().unwrap_or(Self::Null)
    }

    /// What `json_typeof` gives.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Exact(..) | Self::Float(_) => "number",
            Self::Text(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// A scalar as a value of the narrowest static type that holds it.
    pub fn typed(self) -> Option<(Value<'a>, Type)> {
        Some(match self {
            Self::Bool(truth) => (truth.into(), Type::Boolean),
            Self::Exact(whole, 0) if let Ok(whole) = i64::try_from(whole) => {
                (whole.into(), Type::BigInt)
            }
            Self::Exact(unscaled, scale) => {
                (unscaled.into(), Type::Decimal(precision(unscaled, scale), scale))
            }
            Self::Float(float) => (float.into(), Type::Double),
            Self::Text(text) => (text.into(), Type::VARCHAR),
            Self::Null | Self::Array(_) | Self::Object(_) => return None,
        })
    }
}

/// No bytes, as SQL's NULL has, count too.
pub fn is_null(value: &[u8]) -> bool {
    value.first().is_none_or(|tag| *tag == NULL)
}

/// The digits that a decimal needs.
pub fn precision(unscaled: i128, scale: u8) -> u8 {
    (unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1).max(scale)
}

/// Makes one value, and checks its size, its depth and the names of its attributes.
#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    /// Where each open array or object starts, and the depth of its deepest part.
    open: Vec<(usize, usize)>,
    /// Whether the last of the attributes that share a name is kept. If not, they are an error.
    pub keeps_last_duplicate: bool,
}

impl Writer {
    fn varint(&mut self, mut number: u128) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    pub fn null(&mut self) {
        self.bytes.push(NULL);
    }

    pub fn boolean(&mut self, truth: bool) {
        self.bytes.push(if truth { TRUE } else { FALSE });
    }

    pub fn exact(&mut self, unscaled: i128, scale: u8) {
        match scale {
            0 => self.bytes.push(INTEGER),
            _ => self.bytes.extend([DECIMAL, scale]),
        }
        self.varint((unscaled << 1 ^ unscaled >> 127) as u128);
    }

    pub fn float(&mut self, float: f64) {
        self.bytes.push(FLOAT);
        self.bytes.extend(float.to_le_bytes());
    }

    /// A string, or an attribute's name.
    pub fn text(&mut self, text: &str) {
        self.bytes.push(STRING);
        self.varint(text.len() as u128);
        self.bytes.extend(text.as_bytes());
    }

    /// A value that is already encoded. No bytes stand for null.
    pub fn copy(&mut self, value: &[u8]) -> Result<()> {
        self.bytes.extend(if value.is_empty() { &[NULL] } else { value });
        self.note_depth(depth(value));
        self.check_size()
    }

    pub fn begin_array(&mut self) -> Result<()> {
        self.begin(ARRAY)
    }

    pub fn begin_object(&mut self) -> Result<()> {
        self.begin(OBJECT)
    }

    fn begin(&mut self, tag: u8) -> Result<()> {
        self.open.push((self.bytes.len(), 0));
        self.bytes.extend([tag, 0, 0, 0, 0, 0, 0]);
        check_depth(self.open.len())
    }

    /// Closes the innermost array or object.
    pub fn end(&mut self) -> Result<()> {
        let Some((start, inner_depth)) = self.open.pop() else { return Ok(()) };
        let body = start + HEADER_BYTES;
        if self.bytes[start] == OBJECT {
            self.settle_duplicates(body)?;
        }
        check_depth(inner_depth + 1).and_then(|()| self.check_size())?;
        let length = (self.bytes.len() - body) as u32;
        self.bytes[start + 1..start + 5].copy_from_slice(&length.to_le_bytes());
        self.bytes[start + 5..body].copy_from_slice(&(inner_depth as u16 + 1).to_le_bytes());
        self.note_depth(inner_depth + 1);
        Ok(())
    }

    fn settle_duplicates(&mut self, body: usize) -> Result<()> {
        let members = Members(&self.bytes[body..]);
        let mut names = Vec::from_iter(members.pairs().map(|(name, _)| name));
        names.sort_unstable_by_key(|name| (name.len(), *name));
        let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) else { return Ok(()) };
        if !self.keeps_last_duplicate {
            let name = excerpt(&String::from_utf8_lossy(pair[0]));
            return Err(Error::state("22030", format!("duplicate attribute {name} in an object")));
        }
        let mut distinct = Self::default();
        for (name, value) in indexmap::IndexMap::<_, _>::from_iter(members.iter()) {
            distinct.text(name);
            distinct.copy(value)?;
        }
        self.bytes.splice(body.., distinct.bytes);
        Ok(())
    }

    fn note_depth(&mut self, depth: usize) {
        if let Some((_, deepest)) = self.open.last_mut() {
            *deepest = depth.max(*deepest);
        }
    }

    fn check_size(&self) -> Result<()> {
        if self.bytes.len() > BYTES_MAX {
            return Err(Error::state("54000", "SUPER value exceeds the size limit of 16 MB"));
        }
        Ok(())
    }

    /// A value of any static type. Those that SUPER lacks, such as dates, become strings.
    pub fn value(&mut self, value: &Value<'_>, ty: &Type) -> Result<()> {
        let shown = |value, ty| {
            let mut text = String::new();
            write_redshift(&mut text, value, ty, &Facts::default());
            text
        };
        match value {
            Value::Null => self.null(),
            Value::Bool(truth) => self.boolean(*truth),
            Value::Bytes(bytes) if *ty == Type::Super => self.copy(bytes)?,
            // A real keeps its own shortest digits, not those of the double that equals it.
            Value::Float(float) if *ty == Type::Real => {
                self.float((*float as f32).to_string().parse().unwrap_or(*float));
            }
            Value::Float(float) => self.float(*float),
            _ if ty.is_numeric() => self.exact(value.exact(), ty.scale()),
            Value::Text(text) if ty.is_text() => self.text(text),
            Value::List(values) if let Type::Row(fields) = ty => {
                self.begin_object()?;
                for (at, (field, value)) in fields.iter().zip(values).enumerate() {
                    self.text(&field.name.clone().unwrap_or_else(|| format!("f{}", at + 1)));
                    self.value(value, &field.ty)?;
                }
                self.end()?;
            }
            Value::List(items) => {
                let element = ty.element().unwrap_or(Type::Unknown);
                self.begin_array()?;
                items.iter().try_for_each(|item| self.value(item, &element))?;
                self.end()?;
            }
            Value::Map(entries) => {
                self.begin_object()?;
                for (key, value) in entries {
                    self.text(&shown(key, ty.part(0)));
                    self.value(value, ty.part(1))?;
                }
                self.end()?;
            }
            _ => self.text(&shown(value, ty)),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.check_size().map(|()| self.bytes)
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > DEPTH_MAX {
        let cause = format!("SUPER value exceeds the nesting limit of {DEPTH_MAX} levels");
        return Err(Error::state("54000", cause));
    }
    Ok(())
}

/// The SUPER value that `write` makes.
pub fn build(write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Value<'static>> {
    let mut writer = Writer::default();
    write(&mut writer)?;
    writer.finish().map(Value::from)
}
