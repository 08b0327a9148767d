//! The value of an operand and the truth of a condition, for one item.

use super::{Comparison, Condition, Operand, Operator};
use crate::error::{DynamoError, Result, invalid};
use crate::item::{ITEM_SIZE_MAX, number};
use crate::{Attribute, Item, Kind, Value};

pub enum Found<'a> {
    Given(Value<'a>),
    Made(Attribute),
}

impl Found<'_> {
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Given(value) => *value,
            Self::Made(attribute) => attribute.value(),
        }
    }
}

pub fn wrong_type() -> DynamoError {
    invalid("An operand in the update expression has an incorrect data type")
}

pub fn too_large() -> DynamoError {
    invalid("Item size to update has exceeded the maximum allowed size")
}

pub fn missing() -> DynamoError {
    invalid("The provided expression refers to an attribute that does not exist in the item")
}

impl Operand {
    /// `None` if it leads to nothing.
    pub(super) fn find<'a>(&'a self, item: &'a Item) -> Result<Option<Found<'a>>> {
        let (operator, [left, right]) = match self {
            Self::Path(path) => return Ok(path.find(item).map(Found::Given)),
            Self::Value(attribute) => return Ok(Some(Found::Given(attribute.value()))),
            Self::Size(operand) => {
                let length = operand.find(item)?.and_then(|found| length(found.value()));
                return Ok(length.map(|length| Found::Made(Attribute::count(length))));
            }
            Self::Binary(operator, operands) => (*operator, &**operands),
        };
        let left = left.find(item)?;
        if operator == Operator::IfNotExists && left.is_some() {
            return Ok(left);
        }
        let right = right.find(item)?.ok_or_else(missing)?;
        match (operator, left) {
            (Operator::IfNotExists | Operator::SetAdd, None) => Ok(Some(right)),
            (Operator::SetDelete, None) => Ok(None),
            (_, None) => Err(missing()),
            (_, Some(left)) => Ok(operator.apply(left.value(), right.value())?.map(Found::Made)),
        }
    }

    /// Its value as an attribute of its own, or `None` if it has none.
    pub fn attribute(&self, item: &Item) -> Option<Attribute> {
        self.find(item).ok().flatten().map(|found| found.value().owned())
    }
}

impl Operator {
    /// `None` if a set has lost all its members.
    pub(super) fn apply(self, left: Value, right: Value) -> Result<Option<Attribute>> {
        let is_set = left.kind().member().is_some();
        Ok(Some(match (self, left.kind()) {
            (_, kind) if kind != right.kind() => return Err(wrong_type()),
            (Self::Add | Self::Subtract, Kind::Number) => Attribute::number(&number::add(
                &left.text(),
                &right.text(),
                self == Self::Subtract,
            ))?,
            (Self::ListAppend, Kind::List) if left.size() + right.size() > ITEM_SIZE_MAX + 3 => {
                return Err(too_large());
            }
            (Self::ListAppend, Kind::List) => {
                Attribute::list(left.members().chain(right.members()))
            }
            (Self::SetAdd, _) if is_set => Attribute::union(left, right),
            (Self::SetDelete, _) if is_set => return Ok(Attribute::difference(left, right)),
            _ => return Err(wrong_type()),
        }))
    }
}

/// What `size` gives. AWS counts a string's UTF-16 units.
fn length(value: Value) -> Option<usize> {
    match value.kind() {
        Kind::String => Some(value.text().encode_utf16().count()),
        Kind::Binary => Some(value.bytes().len()),
        Kind::Map => Some(value.entries().count()),
        Kind::Number | Kind::Bool | Kind::Null => None,
        _ => Some(value.members().count()),
    }
}

impl Condition {
    /// An absent item is an empty one. What is missing or of another type is equal to nothing.
    pub fn holds(&self, item: &Item) -> bool {
        let both = |left: &Operand, right: &Operand, test: &dyn Fn(Value, Value) -> bool| match (
            left.find(item),
            right.find(item),
        ) {
            (Ok(Some(left)), Ok(Some(right))) => test(left.value(), right.value()),
            _ => false,
        };
        let compares = |left: &Operand, comparison: Comparison, right: &Operand| match comparison {
            Comparison::Equal => both(left, right, &|left, right| left == right),
            Comparison::NotEqual => !both(left, right, &|left, right| left == right),
            _ => both(left, right, &|left, right| {
                left.compare(right).is_some_and(|order| comparison.accepts(order))
            }),
        };
        match self {
            Self::Compare(left, comparison, right) => compares(left, *comparison, right),
            Self::Between(operands) => {
                let [operand, low, high] = &**operands;
                compares(operand, Comparison::GreaterOrEqual, low)
                    && compares(operand, Comparison::LessOrEqual, high)
            }
            Self::In(operand, list) => {
                list.iter().any(|one| compares(operand, Comparison::Equal, one))
            }
            Self::Exists(operand) => matches!(operand.find(item), Ok(Some(_))),
            Self::HasType(operand, name) => both(operand, name, &|value, name| {
                name.kind() == Kind::String && value.kind().name().as_bytes() == name.bytes()
            }),
            Self::BeginsWith(operand, start) => both(operand, start, &|value, start| {
                are_texts(value, start) && value.bytes().starts_with(start.bytes())
            }),
            Self::Contains(operand, part) => both(operand, part, &|value, part| {
                if are_texts(value, part) {
                    // The search reads all of the part, even if it is too long to be found.
                    return part.bytes().len() <= value.bytes().len()
                        && memchr::memmem::find(value.bytes(), part.bytes()).is_some();
                }
                value.members().any(|member| member == part)
            }),
            Self::Not(condition) => !condition.holds(item),
            Self::All(parts) => parts.iter().all(|part| part.holds(item)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(item)),
        }
    }
}

/// Whether both are strings, or both binary.
fn are_texts(left: Value, right: Value) -> bool {
    left.kind() == right.kind() && matches!(left.kind(), Kind::String | Kind::Binary)
}
