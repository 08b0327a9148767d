//! Functions that make one SUPER object from another.

use indexmap::IndexMap;

use super::Kernel::{Expand, Strict};
use super::super_values::to_super;
use super::{Table, invalid};
use crate::error::Result;
use crate::ops::Typed;
use crate::ops::kernel::{Call, Nulls};
use crate::types::Type;
use crate::values::dynamic::{DEPTH_MAX, Item, Writer, build};
use crate::values::redshift::excerpt;
use crate::values::{Facts, Value};

pub const TABLE: Table = &[
    (
        "get_number_attributes(super) integer",
        Strict(|a| match Item::of(a.bytes(0)) {
            Item::Object(members) => Ok(members.iter().count().into()),
            _ => Ok(Value::Null),
        }),
    ),
    (
        "lower_attribute_names(super) super",
        Strict(|a| build(|to| rename(a.bytes(0), str::to_lowercase, to))),
    ),
    (
        "upper_attribute_names(super) super",
        Strict(|a| build(|to| rename(a.bytes(0), str::to_uppercase, to))),
    ),
    ("object_transform(super, any...) super", Expand(transform)),
];

/// Names that become the same are an error.
fn rename(value: &[u8], change: fn(&str) -> String, to: &mut Writer) -> Result<()> {
    match Item::of(value) {
        Item::Array(elements) => {
            to.begin_array()?;
            for element in elements.iter() {
                rename(element, change, to)?;
            }
        }
        Item::Object(members) => {
            to.begin_object()?;
            for (name, value) in members.iter() {
                to.text(&change(name));
                rename(value, change, to)?;
            }
        }
        _ => return to.copy(value),
    }
    to.end()
}

/// Reads `"a"."b"`.
fn path(constant: &Typed) -> Result<Vec<String>> {
    let constant = constant.constant().filter(|value| matches!(value, Value::Text(_)));
    let text =
        constant.ok_or_else(|| invalid("a path of OBJECT_TRANSFORM must be a string constant"))?;
    let inner = text.text().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let steps = inner
        .map(|inner| Vec::from_iter(inner.split("\".\"").map(|step| step.replace("\"\"", "\""))));
    steps.filter(|steps| steps.len() < DEPTH_MAX).ok_or_else(|| {
        invalid(format!("invalid path {} in OBJECT_TRANSFORM", excerpt(text.text())))
            .with_hint("Write each name in double quotes, with dots between them.")
    })
}

/// The arguments are the object, the count of the paths to keep, those paths, and then each path to
/// set with its value.
fn transform(mut args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let rest = args.split_off(2);
    let count =
        args.pop().and_then(|count| count.constant()).map_or(0, |count| count.int() as usize);
    let split = rest.split_at_checked(count).map(|(kept, set)| (kept, set.as_chunks::<2>()));
    let Some((kept, (set, []))) = split else {
        return Err(invalid("each path after SET in OBJECT_TRANSFORM needs a value"));
    };
    let kept = kept.iter().map(path).collect::<Result<Vec<_>>>()?;
    let mut paths = Vec::new();
    for [written, value] in set {
        paths.push(path(written)?);
        args.push(to_super("object_transform", value.clone(), facts)?);
    }
    let call = Call::new(format!("object_transform_{kept:?}_{paths:?}"), Type::Super);
    Ok(call.batches(args, move |batch| {
        batch.map_rows(Nulls::Accept, |a| {
            if !matches!(Item::of(a.bytes(0)), Item::Object(_)) || kept.len() + paths.len() == 0 {
                return Ok(a[0].clone());
            }
            let mut result = Node::Object(IndexMap::new());
            for path in &kept {
                let found = path.iter().try_fold(a.bytes(0), |value, name| match Item::of(value) {
                    Item::Object(members) => members.get(name),
                    _ => None,
                });
                found.into_iter().for_each(|value| result.set(path, value));
            }
            paths
                .iter()
                .zip(&a.values[1..])
                .for_each(|(path, value)| result.set(path, value.bytes()));
            build(|writer| result.write(writer))
        })
    }))
}

/// An object that is opened only as far as a path leads into it.
enum Node<'a> {
    Closed(&'a [u8]),
    Object(IndexMap<&'a str, Node<'a>>),
}

impl<'a> Node<'a> {
    fn set(&mut self, path: &'a [String], value: &'a [u8]) {
        let Some((name, rest)) = path.split_first() else { return *self = Self::Closed(value) };
        if let Self::Closed(bytes) = *self {
            *self = Self::Object(match Item::of(bytes) {
                Item::Object(members) => {
                    members.iter().map(|(name, it)| (name, Self::Closed(it))).collect()
                }
                _ => IndexMap::new(),
            });
        }
        if let Self::Object(members) = self {
            members.entry(name).or_insert(Self::Closed(&[])).set(rest, value);
        }
    }

    fn write(&self, to: &mut Writer) -> Result<()> {
        match self {
            Self::Closed(bytes) => to.copy(bytes),
            Self::Object(members) => {
                to.begin_object()?;
                for (name, node) in members {
                    to.text(name);
                    node.write(to)?;
                }
                to.end()
            }
        }
    }
}
