//! Which types Redshift converts, how readily, and what several types have in common.

use super::cast;
use super::literal::{adopt, literal_text, widest};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::types::{RowField, SystemType, Type};
use crate::values::Facts;

/// Each allows all that those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    /// Into a column or a variable.
    Assignment,
    Explicit,
}
use Coercion::*;

pub fn can_cast(from: &Type, to: &Type, how: Coercion) -> bool {
    readiness(from.uncollated(), to.uncollated()).is_some_and(|needed| needed <= how)
}

impl Type {
    /// Whether Redshift takes a value of this type where one of `to` is wanted.
    pub fn converts_implicitly(&self, to: &Self) -> bool {
        can_cast(self, to, Implicit)
    }
}

/// The place of a number's type, or a day's, in the order in which it widens.
fn rank(ty: &Type) -> Option<u8> {
    Some(match ty {
        Type::TinyInt | Type::Date => 0,
        Type::SmallInt | Type::Timestamp(_) => 1,
        Type::Integer | Type::Instant | Type::TimestampTz(_) => 2,
        Type::BigInt => 3,
        Type::Decimal(..) => 4,
        Type::Real => 5,
        Type::Double => 6,
        _ => return None,
    })
}

/// A date, or a timestamp of either kind.
pub(super) fn is_dated(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp(_) | Type::Instant | Type::TimestampTz(_))
}

pub(super) fn is_clock(ty: &Type) -> bool {
    matches!(ty, Type::Time(_) | Type::UtcTime)
}

pub(super) fn is_span(ty: &Type) -> bool {
    matches!(ty, Type::Interval | Type::Period(_))
}

pub(super) fn is_oid(ty: &Type) -> bool {
    matches!(ty, Type::System(SystemType::Oid | SystemType::Xid)) || ty.is_reference()
}

/// The least that it takes to convert, if anything does.
fn readiness(from: &Type, to: &Type) -> Option<Coercion> {
    use Type::*;
    let is_time = |ty| is_dated(ty) || is_clock(ty) || is_span(ty);
    let widening = |widens| if widens { Implicit } else { Assignment };
    Some(match (from, to) {
        _ if from == to => Implicit,
        (_, Unknown | Untyped) => return None,
        (Unknown | Untyped, _) => Implicit,
        (_, Super) if from.is_numeric() || from.is_text() || *from == Boolean => Implicit,
        (Array(_) | Map(..) | Row(_), Super) => Assignment,
        (Super, _) if to.is_numeric() || to.is_text() || is_time(to) || *to == Boolean => Implicit,
        (Row(a), Row(b)) if a.len() == b.len() => {
            let mut pairs = a.iter().zip(b.iter());
            pairs.try_fold(Implicit, |most, (a, b)| Some(most.max(readiness(&a.ty, &b.ty)?)))?
        }
        _ if let Some((from, to)) = from.element().zip(to.element()) => readiness(&from, &to)?,
        _ if from.is_numeric() && to.is_numeric() || is_dated(from) && is_dated(to) => {
            widening(rank(from) <= rank(to))
        }
        (_, Boolean) if from.is_integral() => Implicit,
        (Boolean, _) if to.is_integral() => Assignment,
        (Boolean, _) | (_, Boolean) => return None,
        (Timestamp(_) | Instant, Time(_)) | (Instant, UtcTime) | (UtcTime, Time(_)) => Assignment,
        (Time(_), Time(_) | UtcTime | Interval) | (Period(_), Interval) => Implicit,
        (Time(_), Period(period)) if !period.is_months() => Implicit,
        (Period(a), Period(b)) if a.is_months() == b.is_months() => widening(a.last <= b.last),
        (Interval, Period(_) | Time(_)) => Assignment,
        (Varbyte(_) | Varbinary, Varbyte(_) | Varbinary) => Implicit,
        (Varbyte(_) | Varbinary, other) | (other, Varbyte(_) | Varbinary) => {
            (other.is_text() || other.is_integral()).then_some(Explicit)?
        }
        _ if is_oid(to) && (is_oid(from) || from.is_integral()) => Implicit,
        _ if is_oid(from) && to.is_integral() => widening(*to == BigInt),
        _ if to.is_text() => match from {
            Array(_) | Row(_) | HllSketch => Explicit,
            _ if from.is_text() || from.is_numeric() || is_time(from) => Implicit,
            System(_) => Implicit,
            _ => return None,
        },
        (_, Decimal(..)) if from.is_text() => Implicit,
        (_, System(SystemType::RegClass | SystemType::RefCursor)) if from.is_text() => Implicit,
        (_, Map(..) | Row(_)) => return None,
        _ if from.is_text() => Explicit,
        _ => return None,
    })
}

/// The narrowest type that both convert to, if they are of one kind. It has no collation.
pub(super) fn common(a: &Type, b: &Type) -> Option<Type> {
    use Type::*;
    let (a, b) = (a.uncollated(), b.uncollated());
    let bytes = |text: &Type| match text {
        Varchar(bytes) => *bytes,
        Char(bytes) => Some(*bytes),
        _ => None,
    };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Unknown, other) | (other, Unknown) => other.clone(),
        (Untyped, other) | (other, Untyped) => widest(other),
        (Super, other) | (other, Super) => can_cast(other, &Super, Implicit).then_some(Super)?,
        (Char(a), Char(b)) => Char(*a.max(b)),
        _ if a.is_text() && b.is_text() => Varchar(bytes(a).zip(bytes(b)).map(|(a, b)| a.max(b))),
        _ if a.is_numeric() && b.is_numeric() => match a.is_float() || b.is_float() {
            true => Double,
            false => a.common(b)?,
        },
        _ if is_dated(a) && is_dated(b) => match rank(a).max(rank(b)) {
            Some(2) => Instant,
            _ => Type::TIMESTAMP,
        },
        _ if is_clock(a) && is_clock(b) => UtcTime,
        (Period(x), Period(y)) if x.is_months() == y.is_months() => widest(a),
        _ if is_span(a) && is_span(b) => Interval,
        (Varbyte(a), Varbyte(b)) => Varbyte(*a.max(b)),
        (Varbyte(_), Varbinary) | (Varbinary, Varbyte(_)) => widest(&Varbyte(1)),
        _ if is_oid(a) && is_oid(b) => Type::OID,
        _ if is_oid(a) && b.is_integral() || a.is_integral() && is_oid(b) => BigInt,
        (Row(a), Row(b)) if a.len() == b.len() => {
            let field = |(a, b): (&RowField, &RowField)| common(&a.ty, &b.ty);
            Type::tuple(a.iter().zip(b.iter()).map(field).collect::<Option<Vec<_>>>()?)
        }
        _ => Type::array(common(&a.element()?, &b.element()?)?),
    })
}

/// Gives `ty` the collation of some values, which must agree on it. A constant takes any.
pub(super) fn collated<'a>(
    ty: Type,
    values: impl IntoIterator<Item = &'a Typed>,
    facts: &Facts,
) -> Result<Type> {
    let (mut is_caseless, mut is_sensitive) = (false, false);
    for value in values {
        is_caseless |= value.ty.is_caseless();
        is_sensitive |= matches!(value.ty, Type::Varchar(_) | Type::Char(_)) && !value.is_literal();
    }
    match (is_caseless, is_sensitive && !facts.is_database_caseless) {
        (false, _) => Ok(ty),
        _ if ty == Type::Super => Err(caseless_super()),
        (true, false) => Ok(ty.caseless()),
        (true, true) => {
            Err(Error::state("0A000", "Query with different collations is not supported yet."))
        }
    }
}

pub(super) fn caseless_super() -> Error {
    Error::state("0A000", "Coercing from case insensitive string to SUPER is not supported.")
}

/// The type that all of `values` convert to. `what` names them in the error.
pub fn common_type<'a>(
    values: impl IntoIterator<Item = &'a Typed>,
    what: &str,
    facts: &Facts,
) -> Result<Type> {
    let values = Vec::from_iter(values);
    let (untyped, typed): (Vec<&Typed>, _) = values.iter().partition(|it| it.ty == Type::Untyped);
    let mut ty = Type::Unknown;
    for value in typed {
        ty = common(&ty, &value.ty).ok_or_else(|| {
            let (first, second) = (ty.pg_bare_name(), value.ty.pg_bare_name());
            Error::state("42804", format!("{what} types {first} and {second} cannot be matched"))
        })?;
    }
    // A literal never changes the kind of type, but it may be longer than the others.
    for value in untyped {
        let own = match (&ty, literal_text(value)) {
            (Type::Unknown | Type::Varchar(_) | Type::Char(_), Some(text)) => {
                Type::Varchar(Some(text.len().max(1) as u32))
            }
            (Type::Decimal(..), Some(_)) => adopt(value.clone(), &ty, facts)?.ty,
            (Type::Unknown, None) => Type::VARCHAR,
            _ if ty.is_text() => Type::VARCHAR,
            _ => widest(&ty),
        };
        ty = common(&ty, &own).unwrap_or(ty);
    }
    collated(ty, values, facts)
}

/// Converts `values` to their common type.
pub fn unify(values: Vec<Typed>, what: &str, facts: &Facts) -> Result<(Vec<Typed>, Type)> {
    let ty = common_type(&values, what, facts)?;
    let converted = values.into_iter().map(|value| cast(value, &ty, Implicit, facts));
    Ok((converted.collect::<Result<_>>()?, ty))
}

pub fn collate(value: Typed, collation: &str) -> Result<Typed> {
    let value = match value.ty {
        Type::Unknown => Typed::null(Type::VARCHAR)?,
        _ => super::settle(value),
    };
    let text = match value.ty.uncollated() {
        text @ (Type::Varchar(_) | Type::Char(_)) => text.clone(),
        other if other.is_text() => Type::VARCHAR,
        other => {
            let cause = format!("collations are not supported by type {}", other.pg_bare_name());
            return Err(Error::state("42804", cause));
        }
    };
    match collation.to_lowercase().as_str() {
        "case_insensitive" | "ci" => Ok(Typed { ty: text.caseless(), ..value }),
        // PostgreSQL's clients name the collation that compares bytes.
        "case_sensitive" | "cs" | "default" | "c" => Ok(Typed { ty: text, ..value }),
        _ => Err(Error::state("42704", format!("collation \"{collation}\" does not exist"))),
    }
}
