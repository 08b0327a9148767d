//! The functions and operators, and what can be said against their operands before any item is read.

use std::cmp::Ordering;

use super::{Comparison, Condition, Operand, Operator};
use crate::{Kind, Value};

const IN_OPERANDS_MAX: usize = 100;

type Checked<T> = Result<T, String>;

/// What a function gives.
pub enum Call {
    Value(Operand),
    Truth(Condition),
}

pub fn call(name: &str, operands: Vec<Operand>) -> Checked<Call> {
    let count = operands.len();
    let miscounted = |_| {
        format!(
            "Incorrect number of operands for operator or function; operator or function: {name}, \
             number of operands: {count}"
        )
    };
    let needs_path = |operand: &Operand| match operand {
        Operand::Path(_) => Ok(()),
        _ => Err(format!(
            "Operator or function requires a document path; operator or function: {name}"
        )),
    };
    let is_text = |kind| matches!(kind, Kind::String | Kind::Binary);
    if let "attribute_exists" | "attribute_not_exists" | "size" = name {
        let [operand] = operands.try_into().map_err(miscounted)?;
        if name == "size" {
            expect(name, [&operand], |kind| {
                !matches!(kind, Kind::Number | Kind::Bool | Kind::Null)
            })?;
            return Ok(Call::Value(Operand::Size(operand.into())));
        }
        needs_path(&operand)?;
        let exists = Condition::Exists(operand);
        return Ok(Call::Truth(if name == "attribute_exists" { exists } else { exists.negated() }));
    }
    let operator = match name {
        "if_not_exists" => Some(Operator::IfNotExists),
        "list_append" => Some(Operator::ListAppend),
        "set_add" => Some(Operator::SetAdd),
        "set_delete" => Some(Operator::SetDelete),
        "attribute_type" | "begins_with" | "contains" => None,
        _ => return Err(unknown(name)),
    };
    let [left, right] = operands.try_into().map_err(miscounted)?;
    match operator {
        Some(Operator::IfNotExists) => needs_path(&left)?,
        Some(Operator::ListAppend) => expect(name, [&left, &right], |kind| kind == Kind::List)?,
        Some(_) => expect(name, [&left, &right], |kind| kind.member().is_some())?,
        None => check_distinct(name, &left, &right)?,
    }
    if let Some(operator) = operator {
        return Ok(Call::Value(Operand::Binary(operator, [left, right].into())));
    }
    Ok(Call::Truth(match name {
        "begins_with" => {
            expect(name, [&left, &right], is_text)?;
            Condition::BeginsWith(left, right)
        }
        "contains" => Condition::Contains(left, right),
        _ => {
            expect(name, [&right], |kind| kind == Kind::String)?;
            if let Some(type_name) = constant(&right).map(Value::text)
                && Kind::named(&type_name).is_none()
            {
                return Err(format!(
                    "Invalid attribute type name found; type: {type_name}, valid types: \
                     {{ B,NULL,SS,BOOL,L,BS,N,NS,S,M }}"
                ));
            }
            Condition::HasType(left, right)
        }
    }))
}

pub fn unknown(name: &str) -> String {
    format!("Invalid function name; function: {name}")
}

pub fn misplaced(name: &str) -> String {
    format!("The function is not allowed to be used this way in an expression; function: {name}")
}

/// `symbol` is a plus or a minus.
pub fn arithmetic(left: Operand, symbol: &str, right: Operand) -> Checked<Operand> {
    expect(symbol, [&left, &right], |kind| kind == Kind::Number)?;
    let operator = if symbol == "+" { Operator::Add } else { Operator::Subtract };
    Ok(Operand::Binary(operator, [left, right].into()))
}

pub fn compare(left: Operand, comparison: Comparison, right: Operand) -> Checked<Condition> {
    check_distinct(comparison.symbol(), &left, &right)?;
    if !matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
        expect(comparison.symbol(), [&left, &right], Kind::is_scalar)?;
    }
    Ok(Condition::Compare(left, comparison, right))
}

pub fn between(operand: Operand, low: Operand, high: Operand) -> Checked<Condition> {
    expect("BETWEEN", [&operand, &low, &high], Kind::is_scalar)?;
    if let (Some(low), Some(high)) = (constant(&low), constant(&high)) {
        let needs = match low.compare(high) {
            None => Some("same data type for lower and upper bounds"),
            Some(Ordering::Greater) => {
                Some("upper bound to be greater than or equal to lower bound")
            }
            Some(_) => None,
        };
        if let Some(needs) = needs {
            let [low, high] =
                [low, high].map(|it| format!("{{{}:{}}}", it.kind().name(), it.plain()));
            return Err(format!(
                "The BETWEEN operator requires {needs}; lower bound operand: AttributeValue: \
                 {low}, upper bound operand: AttributeValue: {high}"
            ));
        }
    }
    Ok(Condition::Between([operand, low, high].into()))
}

pub fn is_in(operand: Operand, list: Vec<Operand>) -> Checked<Condition> {
    match list.len() {
        ..=IN_OPERANDS_MAX => Ok(Condition::In(operand, list)),
        count => Err(format!(
            "The IN operator is provided with too many operands; number of operands: {count}"
        )),
    }
}

pub fn constant(operand: &Operand) -> Option<Value<'_>> {
    if let Operand::Value(attribute) = operand { Some(attribute.value()) } else { None }
}

/// Checks the operands whose types are known.
fn expect<const N: usize>(
    name: &str,
    operands: [&Operand; N],
    is_allowed: impl Fn(Kind) -> bool,
) -> Checked<()> {
    let mut kinds = operands.into_iter().filter_map(|operand| match operand {
        Operand::Size(_) => Some(Kind::Number),
        other => constant(other).map(Value::kind),
    });
    match kinds.find(|kind| !is_allowed(*kind)) {
        Some(kind) => Err(format!(
            "Incorrect operand type for operator or function; operator or function: {name}, \
             operand type: {}",
            kind.name()
        )),
        None => Ok(()),
    }
}

fn check_distinct(name: &str, left: &Operand, right: &Operand) -> Checked<()> {
    match (left, right) {
        (Operand::Path(left), Operand::Path(right)) if left == right => Err(format!(
            "The first operand must be distinct from the remaining operands for this operator or \
             function; operator: {name}, first operand: {left}"
        )),
        _ => Ok(()),
    }
}
