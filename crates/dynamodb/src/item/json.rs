//! Values as the API spells them, such as `{"N": "1"}`.

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use lakeyard_protocol::FaultKind;
use lakeyard_protocol::wire::{self, Invalid, Node, Output, Rule};

use super::build::map_body;
use super::{Attribute, DEPTH_MAX, ESCAPED, Item, Kind, Value, number, push_value, too_deep};
use crate::error::{DynamoError, Result, invalid, invalid_parameter};

impl Item {
    pub(crate) fn from_json(node: Node) -> Result<Self> {
        Ok(Self::of_body(&read_map(node, 1)?))
    }
}

impl Attribute {
    /// A string, a number or a binary value, from the text that the API has within its quotes.
    pub(crate) fn scalar(kind: Kind, text: &str) -> Result<Self> {
        read_scalar(kind, Node::String(text.into()), |value| value.owned())
    }
}

fn malformed(expected: &str) -> DynamoError {
    FaultKind::MalformedBody.because(format!("An attribute value must hold {expected}.")).into()
}

/// `depth` is that of the map's values.
fn read_map(node: Node, depth: usize) -> Result<Vec<u8>> {
    let Node::Object(mut entries) = node else { return Err(malformed("a map")) };
    entries.retain(|(_, value)| !matches!(value, Node::Null));
    map_body(entries, |body, node| read(node, depth, |value| push_value(body, value)))
}

fn read<T>(node: Node, depth: usize, take: impl FnOnce(Value) -> T) -> Result<T> {
    if depth > DEPTH_MAX {
        return Err(too_deep());
    }
    let Node::Object(members) = node else { return Err(malformed("its type and its value")) };
    let given = members.into_iter().filter(|(_, node)| !matches!(node, Node::Null));
    let mut typed = given.filter_map(|(name, node)| Kind::named(&name).map(|kind| (kind, node)));
    let one = "must contain exactly one of the supported datatypes";
    match (typed.next(), typed.next()) {
        (None, _) => Err(invalid(format!("Supplied AttributeValue is empty, {one}"))),
        (_, Some(_)) => {
            Err(invalid(format!("Supplied AttributeValue has more than one datatypes set, {one}")))
        }
        (Some((Kind::Map, node)), _) => {
            Ok(take(Value::new(Kind::Map, &read_map(node, depth + 1)?)))
        }
        (Some((Kind::List, node)), _) => {
            Ok(take(Value::new(Kind::List, &read_list(node, depth + 1)?)))
        }
        (Some((kind, node)), _) => match kind.member() {
            Some(member) => Ok(take(read_set(kind, member, node)?.value())),
            None => read_scalar(kind, node, take),
        },
    }
}

fn read_list(node: Node, depth: usize) -> Result<Vec<u8>> {
    let Node::List(members) = node else { return Err(malformed("a list")) };
    let mut body = Vec::with_capacity(members.len() * 16);
    for member in members {
        read(member, depth, |value| push_value(&mut body, value))?;
    }
    Ok(body)
}

fn read_set(kind: Kind, member: Kind, node: Node) -> Result<Attribute> {
    let Node::List(members) = node else { return Err(malformed("a list")) };
    let members = members.into_iter().map(|node| read_scalar(member, node, |value| value.owned()));
    Attribute::set(kind, &members.collect::<Result<Vec<_>>>()?)
}

fn read_scalar<T>(kind: Kind, node: Node, take: impl FnOnce(Value) -> T) -> Result<T> {
    Ok(match (kind, node) {
        (Kind::String, Node::String(text)) => take(Value::string(&text)),
        (Kind::Number, Node::String(text)) => {
            take(Value::new(kind, number::canonical(&text)?.as_bytes()))
        }
        (Kind::Binary, Node::String(text)) => {
            take(Value::new(kind, &BASE64_STANDARD.decode(text).map_err(|_| malformed("base64"))?))
        }
        (Kind::Bool, Node::Bool(value)) => take(Value::new(kind, &[value.into()])),
        (Kind::Null, Node::Bool(true)) => take(Value::new(kind, &[])),
        (Kind::Null, Node::Bool(false)) => {
            return Err(invalid_parameter(
                "Null attribute value types must have the value of true",
            ));
        }
        (Kind::Bool | Kind::Null, _) => return Err(malformed("true or false")),
        _ => return Err(malformed("a string")),
    })
}

impl<'a> Value<'a> {
    /// A scalar as the API spells it within its quotes.
    pub fn plain(self) -> Cow<'a, str> {
        match self.kind() {
            Kind::Binary => BASE64_STANDARD.encode(self.body).into(),
            _ => self.text(),
        }
    }

    pub(crate) fn write_json(self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"{\"");
        out.extend_from_slice(self.kind().name().as_bytes());
        out.extend_from_slice(b"\":");
        self.write_untyped(out);
        out.push(b'}');
    }

    /// What follows the type's name. For a map, that is also how an item is written.
    pub(crate) fn write_untyped(self, out: &mut Vec<u8>) {
        match self.kind() {
            Kind::String | Kind::Number | Kind::Binary => self.write_quoted(out),
            Kind::Bool if !self.is_true() => out.extend_from_slice(b"false"),
            Kind::Bool | Kind::Null => out.extend_from_slice(b"true"),
            Kind::List => write_all(out, b"[]", self.members(), Self::write_json),
            Kind::Map => write_all(out, b"{}", self.entries(), |(name, value), out| {
                name.write_quoted(out);
                out.push(b':');
                value.write_json(out);
            }),
            _ => write_all(out, b"[]", self.members(), Self::write_quoted),
        }
    }

    pub(super) fn write_quoted(self, out: &mut Vec<u8>) {
        if self.tag & ESCAPED != 0 {
            return serde_json::to_writer(out, &self.text()).expect("a Vec takes any string");
        }
        out.push(b'"');
        match self.kind() {
            Kind::Binary => out.extend_from_slice(self.plain().as_bytes()),
            _ => out.extend_from_slice(self.body),
        }
        out.push(b'"');
    }
}

/// Writes `parts` between `brackets`, with commas.
pub(super) fn write_all<T>(
    out: &mut Vec<u8>,
    brackets: &[u8; 2],
    parts: impl Iterator<Item = T>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(brackets[0]);
    for (at, part) in parts.enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write(part, out);
    }
    out.push(brackets[1]);
}

fn refused(error: DynamoError) -> Invalid {
    match error {
        DynamoError::Fault(fault) => fault.into(),
        other => FaultKind::InvalidMember.because(other).into(),
    }
}

impl wire::Value for Attribute {
    fn read(node: Node, _: &Rule) -> Result<Self, Invalid> {
        read(node, 1, |value| value.owned()).map_err(refused)
    }

    fn write(self, name: &str, _: &Rule, output: &mut Output) {
        output.json(name, |out| self.value().write_json(out));
    }
}

impl wire::Value for Item {
    fn read(node: Node, _: &Rule) -> Result<Self, Invalid> {
        Self::from_json(node).map_err(refused)
    }

    fn write(self, name: &str, _: &Rule, output: &mut Output) {
        output.json(name, |out| {
            out.reserve(self.raw().len() * 2);
            self.value().write_untyped(out);
        });
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut json = Vec::new();
        self.write_json(&mut json);
        f.write_str(&String::from_utf8_lossy(&json))
    }
}

impl fmt::Debug for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.value().fmt(f)
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.value().fmt(f)
    }
}
