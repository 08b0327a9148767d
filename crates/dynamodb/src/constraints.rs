//! DynamoDB's wording for requests that break the model's constraints. Unlike other services, it
//! lists all the breaches and quotes their values.

use std::fmt::Write;

use lakeyard_protocol::wire::{Breach, Cause, Invalid, Node};
use lakeyard_protocol::{ApiError, Fault, FaultKind};

use crate::error::invalid;

/// The most of a list that is quoted.
const QUOTED_MAX: usize = 4096;

/// Parts of constraints that AWS spells otherwise than the model, such as the order of an enumeration.
const SPELLINGS: [(&str, &str); 5] = [
    ("pattern: arn:.*|", "pattern: "),
    ("[S, N, B]", "[B, N, S]"),
    (
        "[ALL_ATTRIBUTES, ALL_PROJECTED_ATTRIBUTES, SPECIFIC_ATTRIBUTES, COUNT]",
        "[SPECIFIC_ATTRIBUTES, COUNT, ALL_ATTRIBUTES, ALL_PROJECTED_ATTRIBUTES]",
    ),
    (
        "[NONE, ALL_OLD, UPDATED_OLD, ALL_NEW, UPDATED_NEW]",
        "[ALL_NEW, UPDATED_OLD, ALL_OLD, NONE, UPDATED_NEW]",
    ),
    ("[ALL, KEYS_ONLY, INCLUDE]", "[ALL, INCLUDE, KEYS_ONLY]"),
];

struct Broken {
    /// Outermost first.
    path: Vec<String>,
    constraint: String,
    value: Option<Node>,
}

pub fn refuse(operation: &str, breaches: Invalid) -> ApiError {
    let (mut broken, mut other) = (Vec::new(), None);
    for mut breach in breaches.into_breaches() {
        match breach {
            Breach { cause: Cause::Type(kind), mut path, .. } => {
                path.reverse();
                let message = format!("The value at '{}' must be {kind}.", path.join("."));
                return FaultKind::MalformedBody.because(message).into();
            }
            Breach { cause: Cause::Must(..), .. } => {
                let Cause::Must(constraint, value) = breach.cause else { continue };
                breach.path.reverse();
                broken.push(Broken { path: breach.path, constraint, value });
            }
            breach => other = other.or(Some(placed(breach))),
        }
    }
    if let Some(fault) = other.filter(|_| broken.is_empty()) {
        return fault.into();
    }
    // A bad table name is reported alone.
    if let Some(at) = broken.iter().position(|one| one.path == ["TableName"]) {
        broken = vec![broken.swap_remove(at)];
    }
    if let Some(message) = broken.iter().find_map(|one| one.missing_parameter(operation)) {
        return invalid(message).into();
    }
    let sentences: Vec<_> = broken.iter().map(|one| one.sentence(operation)).collect();
    let (count, plural) = (sentences.len(), if sentences.len() == 1 { "" } else { "s" });
    invalid(format!("{count} validation error{plural} detected: {}", sentences.join("; "))).into()
}

/// A fault in the value of a placeholder names the placeholder.
fn placed(breach: Breach) -> Fault {
    let key = match &breach.path[..] {
        [key, map, ..] if map == "ExpressionAttributeValues" => Some(key.clone()),
        _ => None,
    };
    let fault = Fault::from(breach);
    match key.filter(|_| fault.kind == FaultKind::InvalidMember) {
        Some(key) => fault.kind.because(format!(
            "ExpressionAttributeValues contains invalid value: {fault} for key {key}"
        )),
        None => fault,
    }
}

impl Broken {
    fn missing_parameter(&self, operation: &str) -> Option<String> {
        let [member] = &self.path[..] else { return None };
        match (operation, member.as_str(), self.value.as_ref()?) {
            (
                "CreateTable" | "DescribeTable" | "UpdateTable" | "DeleteTable",
                "TableName",
                Node::Null,
            ) => Some(
                "The parameter 'TableName' is required but was not present in the request".into(),
            ),
            (_, "RequestItems", Node::Object(tables)) if tables.is_empty() => {
                Some(format!("The requestItems parameter is required for {operation}"))
            }
            _ => None,
        }
    }

    fn sentence(&self, operation: &str) -> String {
        let mut constraint = self.constraint.clone();
        for (model, aws) in SPELLINGS {
            constraint = constraint.replace(model, aws);
        }
        let failed = "failed to satisfy constraint:";
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        let mut value = String::new();
        if let Some(node) = &self.value {
            quote(node, &mut value);
        }
        match (operation, &path[..]) {
            ("Query", ["Limit"]) => format!("Value at 'Limit' {failed} Member must {constraint}"),
            ("BatchGetItem", ["RequestItems", table, "Keys"]) => format!(
                "Value at 'RequestItems.{table}.member.Keys' {failed} Member must {constraint}"
            ),
            ("BatchWriteItem", ["RequestItems", table]) => format!(
                "Value '{{{table}={value}}}' at 'requestItems' {failed} Map value must satisfy \
                 constraint: [Member must have length less than or equal to 25, Member must have \
                 length greater than or equal to 1]"
            ),
            _ => {
                let value = match self.value {
                    None => String::new(),
                    Some(Node::Null) => "null ".into(),
                    Some(_) => format!("'{value}' "),
                };
                format!("Value {value}at '{}' {failed} Member must {constraint}", java_path(&path))
            }
        }
    }
}

/// `KeySchema.1.KeyType` becomes `keySchema.1.member.keyType`.
fn java_path(path: &[&str]) -> String {
    let steps = path.iter().map(|step| match step.chars().next() {
        _ if step.parse::<usize>().is_ok() => format!("{step}.member"),
        Some(first) => format!("{}{}", first.to_ascii_lowercase(), &step[first.len_utf8()..]),
        None => String::new(),
    });
    steps.collect::<Vec<_>>().join(".")
}

/// As Java prints lists and maps.
fn quote(node: &Node, text: &mut String) {
    let separate = |at: usize, text: &mut String| {
        text.push_str(if at == 0 { "" } else { ", " });
        let is_full = text.len() > QUOTED_MAX;
        text.push_str(if is_full { "..." } else { "" });
        !is_full
    };
    match node {
        Node::Null => text.push_str("null"),
        Node::Bool(value) => _ = write!(text, "{value}"),
        Node::Number(number) => _ = write!(text, "{number}"),
        Node::String(value) | Node::Text(value) => text.extend(value.chars().take(QUOTED_MAX)),
        Node::List(items) => {
            text.push('[');
            for (at, item) in items.iter().enumerate() {
                if !separate(at, text) {
                    break;
                }
                quote(item, text);
            }
            text.push(']');
        }
        Node::Object(members) | Node::Elements(members) => {
            text.push('{');
            for (at, (name, member)) in members.iter().enumerate() {
                if !separate(at, text) {
                    break;
                }
                _ = write!(text, "{name}=");
                quote(member, text);
            }
            text.push('}');
        }
    }
}
