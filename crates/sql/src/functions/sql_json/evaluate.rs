//! Follows an SQL/JSON path through one document.
//!
//! Every part of a path gives a sequence of items. In lax mode arrays are opened or implied as a
//! step needs, and what is missing is passed over. In strict mode both are errors.

use datafusion::logical_expr::Operator;

use super::path::{Node, Predicate, Step};
use crate::error::{Error, Result, fail};
use crate::functions;
use crate::ops::arithmetic::negate;
use crate::ops::compare::holds;
use crate::ops::{Typed, cast};
use crate::types::Type;
use crate::values::json::{self, Json, Members};
use crate::values::{Value, all, any};

const ITEMS_MAX: usize = 1 << 22;
const FAILED: &str = "PATH_EVALUATION_ERROR";

#[derive(Clone)]
pub enum Item<'a> {
    Json(&'a Json<'a>),
    /// A literal, a parameter or a computed value. NULL stands for JSON's null.
    Sql(Value<'a>, Type),
}

#[derive(Clone, Copy)]
pub struct Scope<'s, 'a> {
    pub is_lax: bool,
    pub input: &'a Json<'a>,
    pub variables: &'s [Option<Item<'a>>],
    pub current: Option<&'s Item<'a>>,
    pub last: i64,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(FAILED, format!("path evaluation failed: {cause}"))
}

/// Gives none for a failure that the document caused, and not a limit.
pub fn caught<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.name() == FAILED => Ok(None),
        other => other.map(Some),
    }
}

/// A JSON number as SQL has it. There is no type for a whole number past a bigint.
pub fn number(text: &str) -> Option<(Value<'static>, Type)> {
    if text.contains(['.', 'e', 'E']) {
        return Some((text.parse::<f64>().ok()?.into(), Type::Double));
    }
    let integer: i64 = text.parse().ok()?;
    Some((
        integer.into(),
        if i32::try_from(integer).is_ok() { Type::Integer } else { Type::BigInt },
    ))
}

impl<'a> Item<'a> {
    pub fn is_container(&self) -> bool {
        matches!(self, Self::Json(Json::Array(_) | Json::Object(_)))
    }

    fn is_null(&self) -> bool {
        matches!(self, Self::Json(Json::Null) | Self::Sql(Value::Null, _))
    }

    pub fn scalar(&self) -> Result<(Value<'a>, Type)> {
        Ok(match self {
            Self::Sql(value, ty) => (value.clone(), ty.clone()),
            Self::Json(Json::Null) => (Value::Null, Type::Unknown),
            Self::Json(Json::Bool(truth)) => ((*truth).into(), Type::Boolean),
            Self::Json(Json::Text(text)) => (text.as_ref().into(), Type::VARCHAR),
            Self::Json(Json::Broken(units)) => (json::mended(units).into(), Type::VARCHAR),
            Self::Json(Json::Number(text)) => {
                number(text).ok_or_else(|| failed("value too big"))?
            }
            Self::Json(_) => return Err(failed("expected a scalar, not an array or an object")),
        })
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Json(Json::Text(text)) | Self::Sql(Value::Text(text), _) => Some(text),
            _ => None,
        }
    }

    pub fn to_json(&self) -> String {
        match self {
            Self::Json(json) => json.to_text(Members::AsRead),
            Self::Sql(value, ty) => {
                let mut text = String::new();
                json::write_value(&mut text, value, ty);
                text
            }
        }
    }

    fn numeric(&self) -> Result<Typed> {
        match self.scalar()? {
            (value, ty) if ty.is_numeric() => Typed::literal(value, ty),
            (_, ty) => Err(failed(format!("expected a number, not {ty}"))),
        }
    }

    /// The value of an SQL expression over literals.
    fn computed(expression: Result<Typed>) -> Result<Self> {
        let folded = expression.map_err(|error| failed(error.message()))?.folded();
        let value = folded.constant().ok_or_else(|| failed("overflow or division by zero"))?;
        Ok(Self::Sql(value, folded.ty))
    }

    fn converted(&self, to: Type) -> Result<Value<'static>> {
        match self.scalar()? {
            (value, ty) if ty.is_numeric() || (to == Type::Double && self.text().is_some()) => {
                Ok(cast::convert(&value, &ty, &to).map_err(|e| failed(e.message()))?.into_owned())
            }
            (_, ty) => Err(failed(format!("expected a number, not {ty}"))),
        }
    }

    fn type_name(&self) -> &'static str {
        match self {
            _ if self.is_null() => "null",
            _ if self.text().is_some() => "string",
            Self::Json(Json::Broken(_)) => "string",
            Self::Json(Json::Array(_)) => "array",
            Self::Json(Json::Object(_)) => "object",
            Self::Json(Json::Bool(_)) | Self::Sql(_, Type::Boolean) => "boolean",
            _ => "number",
        }
    }
}

impl<'a> Scope<'_, 'a> {
    pub fn items(&self, node: &'a Node) -> Result<Vec<Item<'a>>> {
        Ok(vec![match node {
            Node::Literal(value, ty) => Item::Sql(value.clone(), ty.clone()),
            Node::Input => Item::Json(self.input),
            Node::Last => Item::Sql(self.last.into(), Type::Integer),
            Node::Current => return Ok(Vec::from_iter(self.current.cloned())),
            Node::Variable(at) => return Ok(Vec::from_iter(self.variables[*at].clone())),
            Node::Predicate(test) => Item::Sql(self.test(test)?.into(), Type::Boolean),
            Node::Arithmetic(operands, op) => {
                let [left, right] =
                    operands.each_ref().map(|operand| single(self.opened(operand)?)?.numeric());
                Item::computed(op.apply(left?, right?))?
            }
            Node::Step(base, step) => {
                let bases = match step {
                    Step::Elements(_) | Step::Descendants(_) | Step::Size | Step::Type => {
                        self.items(base)?
                    }
                    _ => self.opened(base)?,
                };
                let mut found = Vec::new();
                for base in bases {
                    self.step(base, step, &mut found)?;
                    if found.len() > ITEMS_MAX {
                        fail!(
                            EXCEEDED_FUNCTION_MEMORY_LIMIT,
                            "A JSON path finds over {ITEMS_MAX} items"
                        );
                    }
                }
                return Ok(found);
            }
        }])
    }

    /// The items, with each array's elements in its place if the mode is lax.
    fn opened(&self, node: &'a Node) -> Result<Vec<Item<'a>>> {
        let mut opened = Vec::new();
        for item in self.items(node)? {
            match item {
                Item::Json(Json::Array(all)) if self.is_lax => {
                    opened.extend(all.iter().map(Item::Json))
                }
                other => opened.push(other),
            }
        }
        Ok(opened)
    }

    fn unless_lax(&self, cause: &str) -> Result<()> {
        if self.is_lax { Ok(()) } else { Err(failed(cause)) }
    }

    fn step(&self, base: Item<'a>, step: &'a Step, found: &mut Vec<Item<'a>>) -> Result<()> {
        match (step, &base) {
            (Step::Member(None), Item::Json(Json::Object(members))) => {
                found.extend(members.iter().map(|(_, json)| Item::Json(json)));
            }
            (Step::Member(Some(name)), Item::Json(Json::Object(members))) => {
                match members.iter().find(|(known, _)| known == name) {
                    Some((_, json)) => found.push(Item::Json(json)),
                    None => self.unless_lax(&format!("missing member '{name}' in JSON object"))?,
                }
            }
            (Step::Member(_), _) => self.unless_lax("expected an object")?,
            (Step::Descendants(name), Item::Json(json)) => descend(json, name, found),
            (Step::Descendants(_), _) => {}
            (Step::Elements(ranges), Item::Json(Json::Array(all))) => {
                found.extend(self.positions(ranges, all.len())?.map(|at| Item::Json(&all[at])));
            }
            (Step::Elements(ranges), _) => {
                self.unless_lax("expected an array")?;
                found.extend(self.positions(ranges, 1)?.map(|_| base.clone()));
            }
            (Step::Filter(test), _) => {
                if (Scope { current: Some(&base), ..*self }).test(test)? == Some(true) {
                    found.push(base);
                }
            }
            (Step::Size, Item::Json(Json::Array(all))) => {
                found.push(Item::Sql(all.len().into(), Type::Integer));
            }
            (Step::Size, _) => {
                self.unless_lax("expected an array")?;
                found.push(Item::Sql(1.into(), Type::Integer));
            }
            (Step::Type, _) => found.push(Item::Sql(base.type_name().into(), Type::VARCHAR)),
            (Step::Double, _) => found.push(Item::Sql(base.converted(Type::Double)?, Type::Double)),
            (Step::Numeric(name), _) => found.push(Item::computed(match *name {
                "+" => base.numeric(),
                "-" => negate(base.numeric()?),
                _ => functions::call(name, vec![base.numeric()?]),
            })?),
        }
        Ok(())
    }

    fn positions(
        &self,
        ranges: &'a [(Node, Option<Node>)],
        length: usize,
    ) -> Result<impl Iterator<Item = usize> + use<>> {
        let inner = Scope { last: length as i64 - 1, ..*self };
        let position =
            |node| Ok::<_, Error>(single(inner.items(node)?)?.converted(Type::BigInt)?.int());
        let mut spans = Vec::from_iter(ranges.is_empty().then_some(0..=inner.last));
        for (from, to) in ranges {
            let from = position(from)?;
            let to = to.as_ref().map_or(Ok(from), position)?;
            if from < 0 || from > to || to > inner.last {
                self.unless_lax(&format!(
                    "invalid subscript [{from}, {to}] for an array of {length}"
                ))?;
            }
            spans.push(from.max(0)..=to.min(inner.last));
        }
        Ok(spans.into_iter().flatten().map(|at| at as usize))
    }

    /// A predicate whose operands fail is unknown.
    fn test(&self, predicate: &'a Predicate) -> Result<Option<bool>> {
        Ok(match predicate {
            Predicate::And(both) => all([self.test(&both[0])?, self.test(&both[1])?]),
            Predicate::Or(both) => any([self.test(&both[0])?, self.test(&both[1])?]),
            Predicate::Not(inner) => self.test(inner)?.map(|truth| !truth),
            Predicate::IsUnknown(inner) => Some(self.test(inner)?.is_none()),
            Predicate::Exists(node) => caught(self.items(node))?.map(|items| !items.is_empty()),
            Predicate::Compare(left, op, right) => {
                caught(self.compare(left, *op, right))?.flatten()
            }
            Predicate::StartsWith(whole, start) => {
                let start = caught(self.opened(start).and_then(single))?;
                caught(self.opened(whole))?.zip(start.as_ref().and_then(Item::text)).and_then(
                    |(items, start)| {
                        self.some(items.iter().map(|item| Some(item.text()?.starts_with(start))))
                    },
                )
            }
        })
    }

    /// Whether any is true. Lax mode stops at the first that is, and so overlooks later unknowns.
    fn some(&self, truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
        let mut found = false;
        for truth in truths {
            found |= truth?;
            if found && self.is_lax {
                break;
            }
        }
        Some(found)
    }

    fn compare(&self, left: &'a Node, op: Operator, right: &'a Node) -> Result<Option<bool>> {
        let sides = [self.opened(left)?, self.opened(right)?];
        let has = |test: fn(&Item<'a>) -> bool| sides.each_ref().map(|side| side.iter().any(test));
        let (nulls, others) = (has(Item::is_null), has(|item| !item.is_null()));
        if others == [true; 2] && has(Item::is_container) != [false; 2] {
            return Ok(None);
        }
        let by_nulls = match op {
            Operator::Eq => nulls == [true; 2],
            Operator::NotEq => (nulls[0] && others[1]) || (others[0] && nulls[1]),
            _ => false,
        };
        let [left, right] = sides.each_ref().map(|side| {
            let scalars = side.iter().filter(|item| !item.is_null() && !item.is_container());
            scalars.map(Item::scalar).collect::<Result<Vec<_>>>()
        });
        let (left, right) = (left?, right?);
        let holds = |order| holds(op, order);
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        let truths = pairs.map(|((a, a_type), (b, b_type))| {
            let common = a_type.common(b_type)?;
            let (a, b) =
                (cast::convert(a, a_type, &common).ok()?, cast::convert(b, b_type, &common).ok()?);
            Some(if a.is_nan() || b.is_nan() { op == Operator::NotEq } else { holds(a.order(&b)) })
        });
        Ok(self.some(std::iter::once(Some(by_nulls)).chain(truths)))
    }
}

fn single(items: Vec<Item<'_>>) -> Result<Item<'_>> {
    let [item] = items.try_into().map_err(|_| failed("expected exactly one item"))?;
    Ok(item)
}

fn descend<'a>(json: &'a Json<'a>, name: &str, found: &mut Vec<Item<'a>>) {
    match json {
        Json::Object(members) => {
            found.extend(
                members.iter().filter(|(known, _)| known == name).map(|(_, json)| Item::Json(json)),
            );
            members.iter().for_each(|(_, member)| descend(member, name, found));
        }
        Json::Array(all) => all.iter().for_each(|element| descend(element, name, found)),
        _ => {}
    }
}
