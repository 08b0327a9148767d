//! From conditions on keys to the ranges of stored keys that can meet them.

use lakeyard_store::RawRange;

use crate::error::{Result, invalid, invalid_parameter};
use crate::expression::{Comparison, Condition, Operand, Path};
use crate::read::Span;
use crate::table::{KeyAttribute, KeySchema, SORT_KEY_SIZE_MAX, push_part};
use crate::{Attribute, Item};

/// The most alternatives that a condition is taken apart into.
const ALTERNATIVES_MAX: usize = 1024;

/// A test of one attribute against constants.
#[derive(Clone, Copy)]
pub struct KeyTest<'a> {
    pub name: &'a str,
    bound: Bound<'a>,
}

#[derive(Clone, Copy)]
enum Bound<'a> {
    Compare(Comparison, &'a Attribute),
    Between(&'a Attribute, &'a Attribute),
    BeginsWith(&'a Attribute),
}

/// The path that `condition` tests, and how, if a range of keys can answer it.
fn bound(condition: &Condition) -> Option<(&Path, Bound<'_>)> {
    use Operand::{Path as Named, Value as Given};
    match condition {
        Condition::Compare(_, Comparison::NotEqual, _) => None,
        Condition::Compare(Named(path), how, Given(value)) => {
            Some((path, Bound::Compare(*how, value)))
        }
        Condition::Compare(Given(value), how, Named(path)) => {
            Some((path, Bound::Compare(how.mirrored(), value)))
        }
        Condition::BeginsWith(Named(path), Given(value)) => Some((path, Bound::BeginsWith(value))),
        Condition::Between(operands) => match &**operands {
            [Named(path), Given(low), Given(high)] => Some((path, Bound::Between(low, high))),
            _ => None,
        },
        _ => None,
    }
}

impl<'a> KeyTest<'a> {
    pub fn equal_to(&self) -> Option<&'a Attribute> {
        if let Bound::Compare(Comparison::Equal, value) = self.bound { Some(value) } else { None }
    }

    fn values(&self) -> [&'a Attribute; 2] {
        match self.bound {
            Bound::Between(low, high) => [low, high],
            Bound::Compare(_, value) | Bound::BeginsWith(value) => [value, value],
        }
    }

    /// Whether its constants have the type of the key attribute that it tests.
    pub fn fits(&self, keys: &KeySchema) -> bool {
        let attribute = keys.attributes().find(|attribute| attribute.name == self.name);
        attribute.is_some_and(|attribute| {
            self.values().iter().all(|value| value.kind() == attribute.kind)
        })
    }

    /// Narrows `range`, whose keys have the tested attribute right after `prefix`.
    fn narrow(&self, range: &mut RawRange, prefix: &[u8]) {
        let [low, high] = self.values().map(|value| {
            let mut key = prefix.to_vec();
            push_part(&mut key, value.value(), !matches!(self.bound, Bound::BeginsWith(_)));
            RawRange::within(key)
        });
        let (start, end) = match self.bound {
            Bound::Compare(Comparison::Less, _) => (None, Some(high.start)),
            Bound::Compare(Comparison::LessOrEqual, _) => (None, high.end),
            Bound::Compare(Comparison::Greater, _) => (low.end, None),
            Bound::Compare(Comparison::GreaterOrEqual, _) => (Some(low.start), None),
            _ => (Some(low.start), high.end),
        };
        if let Some(start) = start.filter(|start| *start > range.start) {
            range.start = start;
        }
        range.end = range.end.take().into_iter().chain(end).min();
    }
}

/// The values of `attributes`, if `tests` fix them all.
pub fn fixed<'a>(
    tests: &[KeyTest],
    attributes: impl IntoIterator<Item = &'a KeyAttribute>,
) -> Option<Item> {
    let entries = attributes.into_iter().map(|KeyAttribute { name, .. }| {
        let value = tests.iter().filter(|test| test.name == name).find_map(KeyTest::equal_to)?;
        Some((name.clone(), value.clone()))
    });
    Item::of(entries.collect::<Option<_>>()?).ok()
}

/// Whether each of the `alternatives` fixes a partition.
pub fn are_keyed(alternatives: &[Vec<KeyTest>], keys: &KeySchema) -> bool {
    alternatives.iter().all(|tests| {
        let is_fixed = |name| tests.iter().any(|it| it.name == name && it.equal_to().is_some());
        keys.partition.iter().all(|attribute| is_fixed(attribute.name.as_str()))
    })
}

/// The keys that pass all of `tests`, which fit. `None` unless they fix the partition.
pub fn span(tests: &[KeyTest], keys: &KeySchema) -> Result<Option<Span>> {
    let Some(partition) = fixed(tests, &keys.partition) else { return Ok(None) };
    for attribute in keys.attributes() {
        for value in
            tests.iter().filter(|test| test.name == attribute.name).flat_map(KeyTest::values)
        {
            attribute.check_filled(value.value())?;
            if value.value().size() > SORT_KEY_SIZE_MAX {
                keys.check_sizes(&Item::of(vec![(attribute.name.clone(), value.clone())])?)?;
            }
        }
    }
    let Some(mut prefix) = keys.partition_prefix(&partition) else { return Ok(None) };
    let mut range = RawRange::within(prefix.clone());
    for attribute in &keys.sort {
        let mut own = tests.iter().filter(|test| test.name == attribute.name);
        own.clone().for_each(|test| test.narrow(&mut range, &prefix));
        let Some(value) = own.find_map(KeyTest::equal_to) else { break };
        push_part(&mut prefix, value.value(), true);
    }
    Ok(Some(Span { range, partition: Some(partition) }))
}

/// The tests of a Query's key condition, as far as they can be checked without the table.
pub fn tests(condition: &Condition, is_expression: bool) -> Result<Vec<KeyTest<'_>>> {
    let mut tests: Vec<KeyTest> = Vec::new();
    for part in condition.conjuncts() {
        let Some((path, bound)) = bound(part) else {
            return Err(invalid(match is_expression {
                true => unfit(part),
                false => "Attempted conditional constraint is not an indexable operation".into(),
            }));
        };
        if path.is_nested() {
            return Err(invalid(
                "KeyConditionExpressions cannot have conditions on nested attributes",
            ));
        }
        if tests.iter().any(|test| test.name == path.attribute()) {
            return Err(invalid("KeyConditionExpressions must only contain one condition per key"));
        }
        tests.push(KeyTest { name: path.attribute(), bound });
    }
    Ok(tests)
}

fn unfit(condition: &Condition) -> String {
    let operator = match condition {
        Condition::Any(_) => "OR",
        Condition::Not(inner) if matches!(**inner, Condition::Exists(_)) => "attribute_not_exists",
        Condition::Not(_) => "NOT",
        Condition::In(..) => "IN",
        Condition::Exists(_) => "attribute_exists",
        Condition::HasType(..) => "attribute_type",
        Condition::Contains(..) => "contains",
        Condition::Compare(_, Comparison::NotEqual, _) => "<>",
        Condition::Compare(Operand::Size(_), ..) | Condition::Compare(.., Operand::Size(_)) => {
            return "KeyConditionExpressions cannot contain nested operations".into();
        }
        _ => {
            let cause = match condition.paths().len() {
                0 => "No key attribute specified",
                1 => "The key attribute must be the first operand",
                _ => "Multiple attribute names used in one condition",
            };
            return format!("Invalid condition in KeyConditionExpression: {cause}");
        }
    };
    format!("Invalid operator used in KeyConditionExpression: {operator}")
}

/// The keys that a Query reads.
pub fn query_span(tests: &[KeyTest], keys: &KeySchema) -> Result<Span> {
    let unsupported = || invalid("Query key condition not supported");
    let missed = |name: &str| invalid(format!("Query condition missed key schema element: {name}"));
    let test_of = |name: &str| tests.iter().find(|test| test.name == name);
    if tests.len() > keys.attributes().count().max(2) {
        return Err(invalid("Conditions can be of length 1 or 2 only"));
    }
    if let Some(attribute) = keys.partition.iter().find(|it| test_of(&it.name).is_none()) {
        return Err(missed(&attribute.name));
    }
    // The sort key's attributes are tested from the left, and all but the last for equality.
    let sorted = keys.sort.get(..tests.len() - keys.partition.len()).ok_or_else(unsupported)?;
    for (at, attribute) in sorted.iter().enumerate() {
        let test = test_of(&attribute.name).ok_or_else(|| missed(&attribute.name))?;
        if at + 1 < sorted.len() && test.equal_to().is_none() {
            return Err(unsupported());
        }
    }
    if !tests.iter().all(|test| test.fits(keys)) {
        return Err(invalid_parameter("Condition parameter type does not match schema type"));
    }
    span(tests, keys)?.ok_or_else(unsupported)
}

/// Tests of `keys` such that whatever meets `condition` passes all the tests of one alternative.
pub fn alternatives<'a>(condition: &'a Condition, keys: &KeySchema) -> Vec<Vec<KeyTest<'a>>> {
    let is_key = |path: &Path| !path.is_nested() && keys.has(path.attribute().as_bytes());
    let found = match condition {
        Condition::Any(parts) => {
            Some(parts.iter().flat_map(|part| alternatives(part, keys)).collect())
        }
        Condition::All(parts) => {
            Some(parts.iter().map(|part| alternatives(part, keys)).fold(vec![Vec::new()], both))
        }
        Condition::In(Operand::Path(path), list) if is_key(path) => {
            let equal = |operand: &'a Operand| {
                let Operand::Value(value) = operand else { return None };
                Some(vec![KeyTest {
                    name: path.attribute(),
                    bound: Bound::Compare(Comparison::Equal, value),
                }])
            };
            list.iter().map(equal).collect()
        }
        other => bound(other)
            .filter(|(path, _)| is_key(path))
            .map(|(path, bound)| vec![vec![KeyTest { name: path.attribute(), bound }]]),
    };
    found
        .filter(|found: &Vec<_>| found.len() <= ALTERNATIVES_MAX)
        .unwrap_or_else(|| vec![Vec::new()])
}

/// The alternatives of two conditions together, or those of the first if that makes too many.
fn both<'a>(
    mut first: Vec<Vec<KeyTest<'a>>>,
    second: Vec<Vec<KeyTest<'a>>>,
) -> Vec<Vec<KeyTest<'a>>> {
    match &second[..] {
        [only] => first.iter_mut().for_each(|tests| tests.extend(only)),
        _ if first.len() * second.len() > ALTERNATIVES_MAX => {}
        _ => {
            let pairs = first.iter().flat_map(|a| second.iter().map(move |b| [&a[..], b].concat()));
            return pairs.collect();
        }
    }
    first
}
