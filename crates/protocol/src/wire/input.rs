//! The members of a request, wherever they travel.

use http::HeaderMap;

use super::{Cause, Field, Invalid, Member, Place, Structure};
use crate::Upload;
use crate::target::Query;

/// A parsed body, or a part of one.
#[derive(Debug, PartialEq)]
pub enum Node {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    String(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
    /// From XML, a form, a URL or a header, where text stands for any scalar.
    Text(String),
    /// From XML or a form, where a name may repeat.
    Elements(Vec<(String, Node)>),
}

impl Node {
    /// Whether it asks for nothing, as `false` or an empty list does.
    fn is_blank(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) => true,
            Self::Bool(true) | Self::Number(_) => false,
            Self::String(text) => text.is_empty(),
            Self::Text(text) => text.is_empty() || text.eq_ignore_ascii_case("false"),
            Self::List(items) => items.is_empty(),
            Self::Object(fields) | Self::Elements(fields) => {
                fields.iter().all(|(_, node)| node.is_blank())
            }
        }
    }
}

/// What a REST request has beside its parsed body.
pub(crate) struct Bindings<'a> {
    pub headers: &'a HeaderMap,
    pub query: &'a Query,
    pub labels: Vec<(&'static str, String)>,
    pub upload: Option<Upload>,
}

pub struct Input<'a> {
    fields: Vec<(String, Node)>,
    pub(super) bindings: Option<Bindings<'a>>,
    /// What was wrong with the fields taken so far.
    invalid: Option<Invalid>,
}

impl<'a> Input<'a> {
    pub(crate) fn new(body: Node, bindings: Option<Bindings<'a>>) -> Result<Self, Invalid> {
        let fields = match body {
            Node::Object(fields) | Node::Elements(fields) => fields,
            Node::Text(text) if text.trim().is_empty() => Vec::new(),
            Node::Null => Vec::new(),
            _ => return Err(Invalid::must_be("a structure")),
        };
        Ok(Self { fields, bindings, invalid: None })
    }

    /// Reads the structure, and refuses whatever is left over.
    pub(crate) fn read<S: Structure>(mut self) -> Result<S, Invalid> {
        let structure = S::take_fields(&mut self)?;
        match self.fields.iter().find(|(_, node)| !node.is_blank()) {
            Some((name, _)) => Err(Invalid::new(Cause::Unsupported).at(name)),
            None => Ok(structure),
        }
    }

    /// `None` if the member is invalid. [`Self::invalid`] then says why.
    pub fn field<F: Field>(&mut self, member: Member) -> Option<F> {
        F::take(member, self).map_err(|invalid| self.note(member, invalid)).ok()
    }

    fn note(&mut self, member: Member, invalid: Invalid) {
        let invalid = match member.place {
            Place::Inline => invalid,
            Place::Header(name) | Place::Query(name) if self.bindings.is_some() => {
                invalid.at(name).outside_body()
            }
            _ => invalid.at(member.name),
        };
        self.invalid = self.invalid.take().into_iter().chain([invalid]).reduce(Invalid::and);
    }

    pub fn invalid(&mut self) -> Invalid {
        self.invalid.take().unwrap_or_else(|| Invalid::must_be("valid"))
    }

    pub fn refuse(&mut self, places: &[Place]) -> Result<(), Invalid> {
        for place in places {
            if let Place::Header(name) | Place::Query(name) = place
                && self.bound(*place).is_some_and(|node| !node.is_blank())
            {
                return Err(Invalid::new(Cause::Unsupported).at(name));
            }
        }
        Ok(())
    }

    pub(super) fn node(&mut self, member: Member) -> Option<Node> {
        if self.bindings.is_some() && !matches!(member.place, Place::Body | Place::Payload) {
            return self.bound(member.place);
        }
        if member.place == Place::Payload {
            return self.fields.pop().map(|(_root, node)| node);
        }
        if member.rule.item_name.is_none() {
            let items = self.fields.extract_if(.., |(name, _)| name == member.name);
            return Some(Node::Elements(items.collect()));
        }
        self.named(member.name)
    }

    pub(super) fn named(&mut self, name: &str) -> Option<Node> {
        let at = self.fields.iter().position(|(field, _)| field == name)?;
        Some(self.fields.remove(at).1).filter(|node| *node != Node::Null)
    }

    fn bound(&mut self, place: Place) -> Option<Node> {
        let Bindings { headers, query, labels, .. } = self.bindings.as_mut()?;
        match place {
            Place::Path(name) => {
                let at = labels.iter().position(|(label, _)| *label == name)?;
                Some(Node::Text(labels.swap_remove(at).1))
            }
            Place::Query(name) => {
                let values = query.0.iter().filter(|(key, _)| key == name);
                let mut values: Vec<_> =
                    values.map(|(_, value)| Node::Text(value.clone())).collect();
                if values.len() > 1 { Some(Node::List(values)) } else { values.pop() }
            }
            Place::Header(name) => header(headers, name).map(Node::Text),
            Place::Headers(prefix) => {
                let entries = headers.keys().filter_map(|name| {
                    let key = name.as_str().strip_prefix(prefix)?;
                    Some((key.to_owned(), Node::Text(header(headers, name.as_str())?)))
                });
                Some(Node::Object(entries.collect()))
            }
            Place::Body | Place::Payload | Place::Inline => None,
        }
    }
}

/// A header's values, joined by commas. Bytes that are not UTF-8 are HTTP's Latin-1.
fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    let texts = headers.get_all(name).iter().map(|value| match str::from_utf8(value.as_bytes()) {
        Ok(text) => text.to_owned(),
        Err(_) => value.as_bytes().iter().copied().map(char::from).collect(),
    });
    texts.reduce(|joined, text| joined + "," + &text)
}
