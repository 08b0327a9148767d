//! Items and their values, in the one form in which they are stored, compared and changed.
//!
//! A value is a tag, a length and a body. A list's or a set's body is its members' values, and a
//! map's is a name and a value for each entry. The form is canonical: maps are sorted by name,
//! sets by value, and numbers have one spelling. So equal values have equal bytes, and a reader
//! steps over what it does not need and builds no tree.
//!
//! - `build` makes values, and holds them to AWS's rules.
//! - `number` has the 38-digit decimals. `json` and `ion` are the text forms.

mod build;
pub mod ion;
pub mod json;
pub mod number;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Ordering;

pub use build::{DEPTH_MAX, push_value, too_deep};
use lakeyard_store::Raw;
use serde::{Deserialize, Serialize};

pub const ITEM_SIZE_MAX: usize = 400 * 1024;

/// The layout's number, and the item's size as AWS counts it.
const HEADER_LENGTH: usize = 5;
const LAYOUT: u8 = 1;
/// On the tag of a string that JSON cannot take as it is.
const ESCAPED: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    String,
    Number,
    Binary,
    Bool,
    Null,
    List,
    Map,
    StringSet,
    NumberSet,
    BinarySet,
}

/// In the order of their tags.
const KINDS: [(Kind, &str); 10] = [
    (Kind::String, "S"),
    (Kind::Number, "N"),
    (Kind::Binary, "B"),
    (Kind::Bool, "BOOL"),
    (Kind::Null, "NULL"),
    (Kind::List, "L"),
    (Kind::Map, "M"),
    (Kind::StringSet, "SS"),
    (Kind::NumberSet, "NS"),
    (Kind::BinarySet, "BS"),
];

impl Kind {
    /// As the API spells it, such as `SS`.
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        KINDS.iter().find(|(_, known)| *known == name).map(|(kind, _)| *kind)
    }

    /// Whether its values have an order, and so can be keys and members of sets.
    pub(crate) fn is_scalar(self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Binary)
    }

    /// For a set, the kind of its members.
    pub fn member(self) -> Option<Self> {
        match self {
            Self::StringSet => Some(Self::String),
            Self::NumberSet => Some(Self::Number),
            Self::BinarySet => Some(Self::Binary),
            _ => None,
        }
    }
}

/// A value within an [`Item`] or an [`Attribute`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value<'a> {
    tag: u8,
    body: &'a [u8],
}

impl<'a> Value<'a> {
    pub fn kind(self) -> Kind {
        KINDS.get(usize::from(self.tag & !ESCAPED)).map_or(Kind::Null, |(kind, _)| *kind)
    }

    /// A string's UTF-8, a number's plain decimal text, or a binary value's bytes.
    pub fn bytes(self) -> &'a [u8] {
        self.body
    }

    /// The text of a string or a number.
    pub fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.body)
    }

    pub fn is_true(self) -> bool {
        self.kind() == Kind::Bool && self.body == [1]
    }

    /// The members of a list or a set.
    pub fn members(self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let has_members = self.kind() == Kind::List || self.kind().member().is_some();
        Values(if has_members { self.body } else { &[] })
    }

    /// The names and values of a map, in the order of the names' bytes.
    pub fn entries(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> + use<'a> {
        let mut values = Values(if self.kind() == Kind::Map { self.body } else { &[] });
        std::iter::from_fn(move || values.next().zip(values.next()))
    }

    pub fn get(self, name: &str) -> Option<Self> {
        let (found, value) = self.entries().find(|(found, _)| found.body >= name.as_bytes())?;
        (found.body == name.as_bytes()).then_some(value)
    }

    /// `None` unless both are strings, numbers or binary.
    pub(crate) fn compare(self, other: Value) -> Option<Ordering> {
        match self.kind() {
            kind if kind != other.kind() || !kind.is_scalar() => None,
            Kind::Number => Some(number::compare(self.body, other.body)),
            _ => Some(self.body.cmp(other.body)),
        }
    }

    /// The bytes that AWS counts for it.
    pub(crate) fn size(self) -> usize {
        match self.kind() {
            Kind::String | Kind::Binary => self.body.len(),
            Kind::Number => number::size(self.body),
            Kind::Bool | Kind::Null => 1,
            Kind::List => 3 + self.members().map(|member| 1 + member.size()).sum::<usize>(),
            Kind::Map => 3 + self.entries().map(|entry| 1 + entry_size(entry)).sum::<usize>(),
            _ => self.members().map(Value::size).sum(),
        }
    }

    /// How many values nest in it, itself included.
    pub(crate) fn depth(self) -> usize {
        let deepest = match self.kind() {
            Kind::List => self.members().map(Value::depth).max(),
            Kind::Map => self.entries().map(|(_, value)| value.depth()).max(),
            _ => None,
        };
        1 + deepest.unwrap_or(0)
    }

    pub(crate) fn owned(self) -> Attribute {
        Attribute { tag: self.tag, body: self.body.into() }
    }
}

fn entry_size((name, value): (Value, Value)) -> usize {
    name.body.len() + value.size()
}

/// Values one after another.
struct Values<'a>(&'a [u8]);

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let tag = *self.0.split_off_first()?;
        let mut length = 0;
        for shift in (0..35).step_by(7) {
            let byte = *self.0.split_off_first()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Some(Value { tag, body: self.0.split_off(..length)? })
    }
}

/// A value that stands alone. Clones share its bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Attribute {
    tag: u8,
    body: Raw,
}

impl Attribute {
    pub fn value(&self) -> Value<'_> {
        Value { tag: self.tag, body: &self.body }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.value().kind()
    }
}

/// An item, or the attributes of a key. Clones share its bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Item(Raw);

impl Item {
    pub(crate) fn stored(bytes: Raw) -> Self {
        Self(bytes)
    }

    pub(crate) fn raw(&self) -> &Raw {
        &self.0
    }

    /// The item whose attributes are the entries in a map's body.
    pub(crate) fn of_body(body: &[u8]) -> Self {
        let map = Value { tag: Kind::Map as u8, body };
        let size = u32::try_from(map.entries().map(entry_size).sum::<usize>()).unwrap_or(u32::MAX);
        let [a, b, c, d] = size.to_le_bytes();
        Self([&[LAYOUT, a, b, c, d], body].concat().into())
    }

    /// The item as a map.
    pub fn value(&self) -> Value<'_> {
        Value { tag: Kind::Map as u8, body: self.0.get(HEADER_LENGTH..).unwrap_or_default() }
    }

    pub fn get(&self, name: &str) -> Option<Value<'_>> {
        self.value().get(name)
    }

    /// The bytes that AWS counts for it.
    pub fn size(&self) -> usize {
        let size = self.0.get(1..HEADER_LENGTH).and_then(|size| size.try_into().ok());
        size.map_or(0, u32::from_le_bytes) as usize
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.value().body.is_empty()
    }

    /// The attributes whose names `is_kept` accepts.
    pub(crate) fn only(&self, is_kept: impl Fn(&[u8]) -> bool) -> Self {
        let mut body = Vec::new();
        for (name, value) in self.value().entries().filter(|(name, _)| is_kept(name.body)) {
            push_value(&mut body, name);
            push_value(&mut body, value);
        }
        Self::of_body(&body)
    }
}

impl Default for Item {
    fn default() -> Self {
        Self::of_body(&[])
    }
}

impl Default for Attribute {
    fn default() -> Self {
        Self::null()
    }
}
