//! How each Rust type is read from a [`Node`] and written to an [`Output`].

use std::collections::BTreeMap;

use base64::prelude::*;
use bytes::Bytes;
use chrono::{DateTime, Datelike, SecondsFormat};
use lakeyard_base::UnixMillis;

use super::{ANY, Input, Invalid, Member, Node, Output, Place, Rule, Structure, Syntax};
use crate::{Download, Upload};

pub type Map<V> = BTreeMap<String, V>;

pub trait Value: Sized {
    fn read(node: Node, rule: &Rule) -> Result<Self, Invalid>;
    fn write(self, name: &str, rule: &Rule, output: &mut Output);

    /// Writes it as a header, or as the headers that start with `name`.
    fn write_header(self, _name: &str, _output: &mut Output) {}

    /// Takes it from among its parent's members, if it is a structure.
    fn take_inline(_input: &mut Input) -> Result<Self, Invalid> {
        Err(Invalid::must_be("a structure"))
    }

    fn put_inline(self, _output: &mut Output) {}
}

/// The type of a structure's field: a value that is required or optional, or a streamed body.
pub trait Field: Sized {
    fn take(member: Member, input: &mut Input) -> Result<Self, Invalid>;
    fn put(self, member: Member, output: &mut Output);
}

fn missing() -> Invalid {
    Invalid::must("not be null").by(Node::Null)
}

impl<V: Value> Field for V {
    fn take(member: Member, input: &mut Input) -> Result<Self, Invalid> {
        if member.place == Place::Inline {
            return V::take_inline(input);
        }
        V::read(input.node(member).ok_or_else(missing)?, member.rule)
    }

    fn put(self, member: Member, output: &mut Output) {
        match member.place {
            Place::Header(name) | Place::Headers(name) if output.is_rest => {
                self.write_header(name, output)
            }
            Place::Inline => self.put_inline(output),
            _ => self.write(member.name, member.rule, output),
        }
    }
}

impl<V: Value> Field for Option<V> {
    fn take(member: Member, input: &mut Input) -> Result<Self, Invalid> {
        input.node(member).map(|node| V::read(node, member.rule)).transpose()
    }

    fn put(self, member: Member, output: &mut Output) {
        if let Some(value) = self {
            value.put(member, output);
        }
    }
}

impl Field for Upload {
    fn take(_: Member, input: &mut Input) -> Result<Self, Invalid> {
        let upload = input.bindings.as_mut().and_then(|bindings| bindings.upload.take());
        upload.ok_or_else(missing)
    }

    fn put(self, _: Member, _: &mut Output) {}
}

impl Field for Download {
    fn take(_: Member, _: &mut Input) -> Result<Self, Invalid> {
        Ok(Self::default())
    }

    fn put(self, _: Member, output: &mut Output) {
        output.download = Some(self);
    }
}

impl<S: Structure> Value for S {
    fn read(node: Node, _: &Rule) -> Result<Self, Invalid> {
        Input::new(node, None)?.read()
    }

    fn write(self, name: &str, _: &Rule, output: &mut Output) {
        output.structure(name, |output| self.put_fields(output));
    }

    fn take_inline(input: &mut Input) -> Result<Self, Invalid> {
        S::take_fields(input)
    }

    fn put_inline(self, output: &mut Output) {
        self.put_fields(output);
    }
}

impl Value for String {
    fn read(node: Node, rule: &Rule) -> Result<Self, Invalid> {
        let (Node::String(text) | Node::Text(text)) = node else {
            return Err(Invalid::must_be("a string"));
        };
        match rule.check_text(&text) {
            Ok(()) => Ok(text),
            Err(invalid) => Err(invalid.by(Node::String(text))),
        }
    }

    fn write(self, name: &str, _: &Rule, output: &mut Output) {
        output.text(name, &self);
    }

    fn write_header(self, name: &str, output: &mut Output) {
        output.header(name, self);
    }
}

impl Value for bool {
    fn read(node: Node, _: &Rule) -> Result<Self, Invalid> {
        let value = match node {
            Node::Bool(value) => Some(value),
            Node::Text(text) => text.trim().to_ascii_lowercase().parse().ok(),
            _ => None,
        };
        value.ok_or_else(|| Invalid::must_be("true or false"))
    }

    fn write(self, name: &str, _: &Rule, output: &mut Output) {
        output.bare(name, if self { "true" } else { "false" });
    }

    fn write_header(self, name: &str, output: &mut Output) {
        output.header(name, self.to_string());
    }
}

impl Value for i64 {
    fn read(node: Node, rule: &Rule) -> Result<Self, Invalid> {
        let number = match node {
            Node::Number(number) => number.as_i64(),
            Node::Text(text) => text.trim().parse().ok(),
            _ => None,
        };
        let number = number.ok_or_else(|| Invalid::must_be("a whole number"))?;
        let by_number = |invalid: Invalid| invalid.by(Node::Number(number.into()));
        rule.check_bounds("value", number).map(|()| number).map_err(by_number)
    }

    fn write(self, name: &str, _: &Rule, output: &mut Output) {
        output.bare(name, itoa::Buffer::new().format(self));
    }

    fn write_header(self, name: &str, output: &mut Output) {
        output.header(name, self.to_string());
    }
}

impl Value for f64 {
    fn read(node: Node, rule: &Rule) -> Result<Self, Invalid> {
        let number = match node {
            Node::Number(number) => number.as_f64(),
            Node::Text(text) => text.trim().parse().ok(),
            _ => None,
        };
        let number = number.ok_or_else(|| Invalid::must_be("a number"))?;
        rule.check_bounds("value", number.floor() as i64)?;
        rule.check_bounds("value", number.ceil() as i64).map(|()| number)
    }

    fn write(self, name: &str, _: &Rule, output: &mut Output) {
        match serde_json::Number::from_f64(self) {
            Some(number) => output.bare(name, &number.to_string()),
            None => output.text(name, &self.to_string().replace("inf", "Infinity")),
        }
    }
}

/// Reads a time as ISO 8601 or as HTTP spells it.
pub fn parse_time(text: &str) -> Option<UnixMillis> {
    let time = DateTime::parse_from_rfc3339(text).or_else(|_| DateTime::parse_from_rfc2822(text));
    time.ok().map(|time| UnixMillis(time.timestamp_millis()))
}

/// `Sun, 03 Jan 2027 12:00:00 GMT`
pub fn http_date(time: UnixMillis) -> String {
    time.utc().format("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

impl Value for UnixMillis {
    fn read(node: Node, _: &Rule) -> Result<Self, Invalid> {
        let time = match node {
            Node::Number(seconds) => {
                seconds.as_f64().map(|seconds| Self((seconds * 1e3).round() as i64))
            }
            Node::String(text) | Node::Text(text) => parse_time(text.trim()),
            _ => None,
        };
        time.filter(|time| (0..=9999).contains(&time.utc().year()))
            .ok_or_else(|| Invalid::must_be("a time"))
    }

    fn write(self, name: &str, rule: &Rule, output: &mut Output) {
        match output.syntax {
            Syntax::Json => (self.0 as f64 / 1e3).write(name, rule, output),
            Syntax::Xml => {
                output.bare(name, &self.utc().to_rfc3339_opts(SecondsFormat::Millis, true))
            }
        }
    }

    fn write_header(self, name: &str, output: &mut Output) {
        output.header(name, http_date(self));
    }
}

impl Value for Bytes {
    fn read(node: Node, rule: &Rule) -> Result<Self, Invalid> {
        let bytes = BASE64_STANDARD
            .decode(String::read(node, &ANY)?)
            .map_err(|_| Invalid::must_be("base64"))?;
        rule.check_bounds("length", bytes.len() as i64).map(|()| bytes.into())
    }

    fn write(self, name: &str, _: &Rule, output: &mut Output) {
        output.text(name, &BASE64_STANDARD.encode(self));
    }
}

impl<V: Value> Value for Vec<V> {
    fn read(node: Node, rule: &Rule) -> Result<Self, Invalid> {
        let items = match node {
            Node::List(items) => items,
            Node::Elements(items) => items.into_iter().map(|(_, item)| item).collect(),
            Node::Text(text) if text.trim().is_empty() => Vec::new(),
            Node::Text(_) => vec![node],
            _ => return Err(Invalid::must_be("a list")),
        };
        if let Err(invalid) = rule.check_bounds("length", items.len() as i64) {
            return Err(invalid.by(Node::List(items)));
        }
        let read =
            |(at, item)| V::read(item, rule.item()).map_err(|invalid| invalid.at(at + 1_usize));
        items.into_iter().enumerate().map(read).collect()
    }

    fn write(self, name: &str, rule: &Rule, output: &mut Output) {
        let items = |name, output: &mut Output| {
            self.into_iter().for_each(|item| item.write(name, rule.item(), output));
        };
        match (output.syntax, rule.item_name) {
            (Syntax::Json, _) => output.nest(name, ["[", "]"], |output| items("", output)),
            (Syntax::Xml, Some(item_name)) => {
                output.structure(name, |output| items(item_name, output))
            }
            (Syntax::Xml, None) => items(name, output),
        }
    }
}

impl<V: Value> Value for Map<V> {
    fn read(node: Node, rule: &Rule) -> Result<Self, Invalid> {
        let Node::Object(entries) = node else { return Err(Invalid::must_be("a map")) };
        if let Err(invalid) = rule.check_bounds("length", entries.len() as i64) {
            return Err(invalid.by(Node::Object(entries)));
        }
        let entries = entries.into_iter().filter(|(_, value)| *value != Node::Null);
        let read = |(key, value): (String, Node)| {
            rule.key.unwrap_or(&ANY).check_text(&key).map_err(|invalid| invalid.at("key"))?;
            let value = V::read(value, rule.item()).map_err(|invalid| invalid.at(&key))?;
            Ok((key, value))
        };
        entries.map(read).collect()
    }

    fn write(self, name: &str, rule: &Rule, output: &mut Output) {
        output.structure(name, |output| {
            for (key, value) in self {
                if output.syntax == Syntax::Json {
                    output.key(&key);
                    value.write("", rule.item(), output);
                } else {
                    output.structure("entry", |output| {
                        output.text("key", &key);
                        value.write("value", rule.item(), output);
                    });
                }
            }
        });
    }

    fn write_header(self, prefix: &str, output: &mut Output) {
        self.into_iter()
            .for_each(|(key, value)| value.write_header(&[prefix, &key].concat(), output));
    }
}
