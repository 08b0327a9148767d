//! Functions on SUPER arrays. They give NULL for what is no array, and null is an element like any.

use std::collections::{HashMap, HashSet};

use super::Kernel::{Expand, Strict};
use super::Table;
use crate::error::Result;
use crate::ops::Typed;
use crate::ops::kernel::{Args, Call, Nulls, RowFn};
use crate::types::Type;
use crate::values::dynamic::{Elements, Item, Writer, build, is_null, write_key};
use crate::values::{Facts, Value};

pub const TABLE: Table = &[
    (
        "get_array_length(super) bigint",
        Strict(|a| Ok(array(a, 0).map(|it| it.iter().count()).into())),
    ),
    (
        "array_concat(super, super) super",
        Strict(|a| listed(array(a, 0).zip(array(a, 1)).map(|(x, y)| x.iter().chain(y.iter())))),
    ),
    ("array_flatten(super...) super", Strict(flatten)),
    ("subarray(super, bigint, bigint?) super", Strict(subarray)),
    ("split_to_array(varchar, varchar?) super", Strict(split)),
    ("array_distinct(super) super", Strict(|a| listed(array(a, 0).map(|it| distinct(it.iter()))))),
    (
        "array_union(super, super) super",
        Strict(|a| {
            listed(array(a, 0).zip(array(a, 1)).map(|(x, y)| distinct(x.iter().chain(y.iter()))))
        }),
    ),
    ("array_intersection(super, super, boolean?) super", Strict(|a| listed(sift(a, true)))),
    ("array_except(super, super, boolean?) super", Strict(|a| listed(sift(a, false)))),
    (
        "arrays_overlap(super, super) boolean",
        Strict(|a| Ok(sift(a, true).map(|it| !it.is_empty()).into())),
    ),
    ("array_sort(super, boolean?, boolean?) super", Strict(sort)),
    (
        "array_contains(super, super, boolean?) boolean",
        Expand(|args, facts| {
            search("array_contains", Type::Boolean, args, facts, |a| {
                Ok(positions(a).map(|found| !found.is_empty()).into())
            })
        }),
    ),
    (
        "array_position(super, super, boolean?) integer",
        Expand(|args, facts| {
            search("array_position", Type::Integer, args, facts, |a| {
                Ok(positions(a).map(|found| found.first().map_or(-1, |at| *at as i64)).into())
            })
        }),
    ),
    (
        "array_positions(super, super, boolean?) super",
        Expand(|args, facts| {
            search("array_positions", Type::Super, args, facts, |a| match positions(a) {
                Some(found) => build(|writer| {
                    writer.value(&Value::from_iter(found), &Type::array(Type::BigInt))
                }),
                None => Ok(Value::Null),
            })
        }),
    ),
];

fn array<'a>(args: &Args<'a>, at: usize) -> Option<Elements<'a>> {
    if let Item::Array(elements) = Item::of(args.bytes(at)) { Some(elements) } else { None }
}

fn array_of(fill: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Value<'static>> {
    build(|writer| {
        writer.begin_array()?;
        fill(writer)?;
        writer.end()
    })
}

fn listed<'a>(elements: Option<impl IntoIterator<Item = &'a [u8]>>) -> Result<Value<'static>> {
    let Some(elements) = elements else { return Ok(Value::Null) };
    array_of(|writer| elements.into_iter().try_for_each(|element| writer.copy(element)))
}

fn key(element: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    write_key(&mut key, element);
    key
}

fn flatten<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    fn copy_leaves(value: &[u8], writer: &mut Writer) -> Result<()> {
        match Item::of(value) {
            Item::Array(elements) => elements.iter().try_for_each(|it| copy_leaves(it, writer)),
            _ => writer.copy(value),
        }
    }
    if (0..a.values.len()).any(|at| array(a, at).is_none()) {
        return Ok(Value::Null);
    }
    array_of(|writer| a.values.iter().try_for_each(|value| copy_leaves(value.bytes(), writer)))
}

/// A negative start counts from the end.
fn subarray<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    listed(array(a, 0).map(|elements| {
        let start = match a.int(1) {
            start @ 0.. => start as usize,
            back => elements.iter().count().saturating_sub(back.unsigned_abs() as usize),
        };
        elements.iter().skip(start).take(a.int_or(2, i64::MAX).max(0) as usize)
    }))
}

fn split<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    let (text, delimiter) = (a.text(0), a.optional(1).map_or(",", Value::text));
    array_of(|writer| {
        match (text, delimiter) {
            ("", _) => {}
            (_, "") => writer.text(text),
            _ => text.split(delimiter).for_each(|part| writer.text(part)),
        }
        Ok(())
    })
}

fn distinct<'a>(elements: impl Iterator<Item = &'a [u8]>) -> Vec<&'a [u8]> {
    let mut seen = HashSet::new();
    elements.filter(|element| seen.insert(key(element))).collect()
}

/// The elements of the first array that are matched in the second, or those that are not. Each
/// element of the second matches once, unless the third argument asks for sets.
fn sift<'a>(args: &Args<'a>, keeps_matched: bool) -> Option<Vec<&'a [u8]>> {
    let (first, second) = array(args, 0).zip(array(args, 1))?;
    let mut unmatched = HashMap::<_, usize>::new();
    second.iter().for_each(|element| *unmatched.entry(key(element)).or_default() += 1);
    let mut kept = if args[2].is_true() { distinct(first.iter()) } else { first.iter().collect() };
    kept.retain(|element| {
        let count = unmatched.get_mut(&key(element)).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some() == keeps_matched
    });
    Some(kept)
}

fn sort<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    let is_ascending = a.optional(1).is_none_or(Value::is_true);
    let nulls_first = a.optional(2).map_or(!is_ascending, Value::is_true);
    listed(array(a, 0).map(|elements| {
        let mut sorted = Vec::from_iter(elements.iter());
        sorted.sort_by_cached_key(|element| key(element));
        if !is_ascending {
            sorted.reverse();
        }
        sorted.sort_by_key(|element| is_null(element) != nulls_first);
        sorted
    }))
}

/// The session says whether null matches null, if the call does not.
fn search(
    name: &str,
    ty: Type,
    mut args: Vec<Typed>,
    facts: &Facts,
    compute: RowFn,
) -> Result<Typed> {
    if args.len() == 2 {
        args.push(Typed::literal(facts.default_array_search_null_handling, Type::Boolean)?);
    }
    Ok(Call::new(name, ty).rows(args, Nulls::Accept, compute))
}

/// Where a value is in an array, unless a null that does not match leaves that unknown.
fn positions(args: &Args<'_>) -> Option<Vec<usize>> {
    let (elements, wanted) = (array(args, 0)?, key(args.bytes(1)));
    let found = elements.iter().enumerate().filter(|(_, element)| key(element) == wanted);
    let found = Vec::from_iter(found.map(|(at, _)| at));
    let is_open = || is_null(args.bytes(1)) || found.is_empty() && elements.iter().any(is_null);
    (args[2].is_true() || !is_open()).then_some(found)
}
