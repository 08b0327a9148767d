//! Makes values in their canonical form, and refuses those that AWS refuses.

use std::cmp::Ordering;

use super::{Attribute, ESCAPED, Item, Kind, Value, number};
use crate::error::{DynamoError, Result, invalid, invalid_parameter};

/// The most values that nest in one attribute.
pub const DEPTH_MAX: usize = 32;
const NAME_LENGTH_MAX: usize = 65_535;

pub fn too_deep() -> DynamoError {
    invalid("Nesting Levels have exceeded supported limits")
}

/// Appends `value` to the body of a list, a set or a map.
pub fn push_value(body: &mut Vec<u8>, value: Value) {
    body.push(value.tag);
    let mut length = value.body.len();
    while length >= 0x80 {
        body.push(length as u8 | 0x80);
        length >>= 7;
    }
    body.push(length as u8);
    body.extend_from_slice(value.body);
}

impl<'a> Value<'a> {
    pub(crate) fn string(text: &'a str) -> Self {
        // Without an early exit, the compiler checks many bytes at once.
        let is_special = |byte: u8| byte < 0x20 || byte == b'"' || byte == b'\\';
        let is_escaped = text.bytes().fold(false, |found, byte| found | is_special(byte));
        let tag = Kind::String as u8 | if is_escaped { ESCAPED } else { 0 };
        Self { tag, body: text.as_bytes() }
    }

    /// `body` must be canonical for `kind`, which is not that of strings.
    pub(crate) fn new(kind: Kind, body: &'a [u8]) -> Self {
        Self { tag: kind as u8, body }
    }
}

impl Attribute {
    pub(crate) fn string(text: &str) -> Self {
        Value::string(text).owned()
    }

    pub(crate) fn number(text: &str) -> Result<Self> {
        Ok(Value::new(Kind::Number, number::canonical(text)?.as_bytes()).owned())
    }

    pub(crate) fn count(count: usize) -> Self {
        Value::new(Kind::Number, count.to_string().as_bytes()).owned()
    }

    pub(crate) fn bool(value: bool) -> Self {
        Value::new(Kind::Bool, &[value.into()]).owned()
    }

    pub(crate) fn null() -> Self {
        Value::new(Kind::Null, &[]).owned()
    }

    pub(crate) fn list<'a>(members: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self::sequence(Kind::List, members)
    }

    fn sequence<'a>(kind: Kind, members: impl IntoIterator<Item = Value<'a>>) -> Self {
        let mut body = Vec::new();
        members.into_iter().for_each(|member| push_value(&mut body, member));
        Value::new(kind, &body).owned()
    }

    /// A set as a request gives it: not empty, and with no member twice.
    pub(crate) fn set(kind: Kind, members: &[Self]) -> Result<Self> {
        if members.is_empty() {
            return Err(invalid_parameter(match kind {
                Kind::StringSet => "An string set  may not be empty",
                Kind::NumberSet => "An number set  may not be empty",
                _ => "Binary sets should not be empty",
            }));
        }
        let sorted = distinct(members.iter().map(Self::value).collect());
        if sorted.len() == members.len() {
            return Ok(Self::sequence(kind, sorted));
        }
        let quoted: Vec<_> = members.iter().take(100).map(|one| one.value().plain()).collect();
        Err(match kind {
            Kind::NumberSet => invalid("Input collection contains duplicates"),
            _ => invalid_parameter(format_args!(
                "Input collection [{}] contains duplicates.",
                quoted.join(", ")
            )),
        })
    }

    /// The members of either of two sets of one kind.
    pub(crate) fn union(left: Value, right: Value) -> Self {
        Self::sequence(left.kind(), distinct(left.members().chain(right.members()).collect()))
    }

    /// The members of `left` that `right` lacks. `None` if there are none, as no set is empty.
    pub(crate) fn difference(left: Value, right: Value) -> Option<Self> {
        let removed: Vec<_> = right.members().collect();
        let is_kept = |member: &Value| removed.binary_search_by(|it| order(it, member)).is_err();
        let kept = Self::sequence(left.kind(), left.members().filter(is_kept));
        (!kept.body.is_empty()).then_some(kept)
    }

    pub(crate) fn map(entries: Vec<(String, Self)>) -> Result<Self> {
        Ok(Value::new(
            Kind::Map,
            &map_body(entries, |body, value| {
                push_value(body, value.value());
                Ok(())
            })?,
        )
        .owned())
    }
}

impl Item {
    pub(crate) fn of(entries: Vec<(String, Attribute)>) -> Result<Self> {
        Ok(Self::of_body(&Attribute::map(entries)?.body))
    }
}

/// The body of a map. Of two entries with one name, the later stands.
pub(super) fn map_body<T>(
    mut entries: Vec<(String, T)>,
    mut push: impl FnMut(&mut Vec<u8>, T) -> Result<()>,
) -> Result<Vec<u8>> {
    entries.reverse();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|a, b| a.0 == b.0);
    let mut body = Vec::with_capacity(entries.len() * 64);
    for (name, value) in entries {
        if name.is_empty() {
            return Err(invalid_parameter("Empty attribute name"));
        }
        if name.len() > NAME_LENGTH_MAX {
            return Err(invalid_parameter(
                "Attribute name is too large, must be less than 65536 bytes",
            ));
        }
        push_value(&mut body, Value::string(&name));
        push(&mut body, value)?;
    }
    Ok(body)
}

fn order(left: &Value, right: &Value) -> Ordering {
    left.compare(*right).unwrap_or(Ordering::Equal)
}

fn distinct(mut members: Vec<Value>) -> Vec<Value> {
    members.sort_by(order);
    members.dedup();
    members
}
