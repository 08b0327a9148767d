//! The parameters from before expressions: `Expected`, `KeyConditions`, `QueryFilter`,
//! `ScanFilter`, `AttributeUpdates` and `AttributesToGet`.

use std::cmp::Ordering;

use lakeyard_protocol::wire::Map;

use super::{Action, Comparison, Condition, Operand, Path, Projection, Update};
use crate::error::{Result, invalid, invalid_parameter};
use crate::{Attribute, Kind, wire};

/// An expression is bounded by its length. This bounds the same work for the older conditions.
const COMPARISONS_MAX: usize = 1000;

/// Refuses a request that has parameters of both generations. Each comes with whether it is set.
pub fn check_unmixed(older: &[(&str, bool)], expressions: &[(&str, bool)]) -> Result<()> {
    if !(older.iter().any(|it| it.1) && expressions.iter().any(|it| it.1)) {
        return Ok(());
    }
    let [older, expressions] = [older, expressions].map(|parameters| {
        parameters.iter().filter(|it| it.1).map(|it| it.0).collect::<Vec<_>>().join(", ")
    });
    Err(invalid(format!(
        "Can not use both expression and non-expression parameters in the same request: \
         Non-expression parameters: {{{older}}} Expression parameters: {{{expressions}}}"
    )))
}

pub fn projection(names: Option<Vec<String>>) -> Result<Option<Projection>> {
    let Some(mut names) = names else { return Ok(None) };
    names.sort();
    if let Some(twice) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(invalid_parameter(format_args!(
            "Duplicate value in attribute name: {}",
            twice[0]
        )));
    }
    let paths: Vec<_> = names.into_iter().map(Path::new).collect();
    Projection::of_paths(&paths).map(Some).map_err(invalid)
}

/// `joiner` is the request's `ConditionalOperator`.
pub fn filter(
    tests: Option<Map<wire::Condition>>,
    joiner: Option<&str>,
) -> Result<Option<Condition>> {
    let parts = tests.into_iter().flatten().map(|(name, test)| {
        comparison(name, &test.comparison_operator, test.attribute_value_list.unwrap_or_default())
    });
    join(parts.collect::<Result<_>>()?, joiner)
}

pub fn expectation(expectation: wire::Expectation) -> Result<Option<Condition>> {
    let parts = expectation.expected.into_iter().flatten().map(|(name, test)| expected(name, test));
    join(parts.collect::<Result<_>>()?, expectation.conditional_operator.as_deref())
}

fn join(parts: Vec<Condition>, joiner: Option<&str>) -> Result<Option<Condition>> {
    let tests = |part: &Condition| if let Condition::In(_, list) = part { list.len() } else { 1 };
    match joiner {
        _ if parts.iter().map(tests).sum::<usize>() > COMPARISONS_MAX => Err(invalid_parameter(
            format_args!("The conditions have more than {COMPARISONS_MAX} comparisons"),
        )),
        Some(_) if parts.is_empty() => Err(invalid_parameter(
            "ConditionalOperator cannot be used without Expected, QueryFilter or ScanFilter",
        )),
        _ if parts.is_empty() => Ok(None),
        Some("OR") => Ok(Some(Condition::joined(parts, Condition::Any))),
        _ => Ok(Some(Condition::joined(parts, Condition::All))),
    }
}

fn expected(name: String, test: wire::ExpectedAttributeValue) -> Result<Condition> {
    let wire::ExpectedAttributeValue { value, exists, comparison_operator, attribute_value_list } =
        test;
    let fault = match (comparison_operator, value, attribute_value_list, exists) {
        (_, Some(_), Some(_), _) => "Value and AttributeValueList cannot be used together",
        (Some(_), _, _, Some(_)) => "Exists and ComparisonOperator cannot be used together",
        (Some(operator), value, list, _) => {
            return comparison(name, &operator, list.unwrap_or_else(|| Vec::from_iter(value)));
        }
        (None, _, Some(_), _) => "AttributeValueList can only be used with a ComparisonOperator",
        (None, None, _, None) => "Value must be provided when Exists is null",
        (None, None, _, Some(true)) => "Value must be provided when Exists is true",
        (None, Some(_), _, Some(false)) => "Value cannot be used when Exists is false",
        (None, None, _, Some(false)) => return comparison(name, "NULL", Vec::new()),
        (None, Some(value), ..) => return comparison(name, "EQ", vec![value]),
    };
    Err(invalid_parameter(format_args!("{fault} for Attribute: {name}")))
}

fn comparison(name: String, operator: &str, values: Vec<Attribute>) -> Result<Condition> {
    let is_counted = match operator {
        "NULL" | "NOT_NULL" => values.is_empty(),
        "BETWEEN" => values.len() == 2,
        "IN" => !values.is_empty(),
        _ => values.len() == 1,
    };
    if !is_counted {
        return Err(invalid_parameter(format_args!(
            "Invalid number of argument(s) for the {operator} ComparisonOperator"
        )));
    }
    let is_allowed = |kind: Kind| match operator {
        "EQ" | "NE" => true,
        "BEGINS_WITH" => matches!(kind, Kind::String | Kind::Binary),
        "CONTAINS" | "NOT_CONTAINS" => kind.is_scalar() || matches!(kind, Kind::Bool | Kind::Null),
        _ => kind.is_scalar(),
    };
    if let Some(value) = values.iter().find(|value| !is_allowed(value.kind())) {
        return Err(invalid_parameter(format_args!(
            "ComparisonOperator {operator} is not valid for {} AttributeValue type",
            value.kind().name()
        )));
    }
    if values.windows(2).any(|pair| pair[0].kind() != pair[1].kind()) {
        return Err(invalid_parameter(
            "AttributeValues inside AttributeValueList must be of same type",
        ));
    }
    if let ("BETWEEN", [low, high]) = (operator, &values[..])
        && low.value().compare(high.value()) == Some(Ordering::Greater)
    {
        return Err(invalid(
            "The BETWEEN condition was provided a range where the lower bound is greater than the \
             upper bound",
        ));
    }
    let path = Operand::Path(Path::new(name));
    let value = |at: usize| Operand::Value(values[at].clone());
    let compare = |comparison| Condition::Compare(path.clone(), comparison, value(0));
    Ok(match operator {
        "EQ" => compare(Comparison::Equal),
        "NE" => compare(Comparison::NotEqual),
        "LT" => compare(Comparison::Less),
        "LE" => compare(Comparison::LessOrEqual),
        "GT" => compare(Comparison::Greater),
        "GE" => compare(Comparison::GreaterOrEqual),
        "NULL" => Condition::Exists(path).negated(),
        "NOT_NULL" => Condition::Exists(path),
        "BEGINS_WITH" => Condition::BeginsWith(path, value(0)),
        "CONTAINS" => Condition::Contains(path, value(0)),
        "NOT_CONTAINS" => Condition::All(vec![
            Condition::Exists(path.clone()),
            Condition::Contains(path, value(0)).negated(),
        ]),
        "BETWEEN" => Condition::Between([path, value(0), value(1)].into()),
        _ => Condition::In(path, values.into_iter().map(Operand::Value).collect()),
    })
}

pub fn update(updates: Option<Map<wire::AttributeValueUpdate>>) -> Result<Update> {
    let actions = updates.into_iter().flatten().map(|(name, update)| {
        let is_set = |value: &Attribute| value.kind().member().is_some();
        let unsupported = |action: &str, value: Attribute| {
            let kind = value.kind().name();
            Err(invalid_parameter(format_args!("{action} is not supported for the type {kind}")))
        };
        let action = match (update.action.as_deref().unwrap_or("PUT"), update.value) {
            _ if name.is_empty() => return Err(invalid_parameter("Empty attribute name")),
            ("DELETE", None) => Action::Remove,
            (_, None) => {
                return Err(invalid_parameter(
                    "Only DELETE action is allowed when no attribute value is specified",
                ));
            }
            ("DELETE", Some(value)) if is_set(&value) => Action::Delete(value),
            ("DELETE", Some(value)) => return unsupported("DELETE action with value", value),
            ("ADD", Some(value))
                if is_set(&value) || matches!(value.kind(), Kind::Number | Kind::List) =>
            {
                Action::Add(value)
            }
            ("ADD", Some(value)) => return unsupported("ADD action", value),
            (_, Some(value)) => Action::Set(Operand::Value(value)),
        };
        Ok((Path::new(name), action))
    });
    let actions: Vec<_> = actions.collect::<Result<_>>()?;
    let deletes =
        |(_, action): &(Path, Action)| matches!(action, Action::Remove | Action::Delete(_));
    let only_deletes = !actions.is_empty() && actions.iter().all(deletes);
    let mut update = Update::of(actions).map_err(invalid)?;
    update.creates_item = !only_deletes;
    Ok(update)
}
