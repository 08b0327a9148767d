//! Literals, and the types that untyped ones take.

use super::{Coercion, cast};
use crate::error::Result;
use crate::ops::{Typed, parameter};
use crate::types::redshift::{VARBYTE_MAX, VARCHAR_MAX};
use crate::types::{Period, Type};
use crate::values::redshift::{interval, parse_redshift};
use crate::values::time::DAY;
use crate::values::{Facts, dynamic, number};

/// The narrowest of integer, bigint and decimal that holds the number, or else a double.
pub fn number(text: &str) -> Result<Typed> {
    if let Ok(integer) = text.parse::<i64>() {
        let ty = if i32::try_from(integer).is_ok() { Type::Integer } else { Type::BigInt };
        return Typed::literal(integer, ty);
    }
    match exact(text) {
        Some((unscaled, ty)) => Typed::literal(unscaled, ty),
        None => {
            Typed::literal(parse_redshift(text, &Type::Double, &Facts::default())?, Type::Double)
        }
    }
}

/// A long fraction is rounded to 38 digits, unless an exponent made it.
fn exact(text: &str) -> Option<(i128, Type)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let whole = (whole.trim_start_matches(['-', '+', '0']).len() as i64 + exponent).max(0);
    let written = (fraction.len() as i64 - exponent).max(0);
    let scale = written.min(37).min(38 - whole);
    if scale < 0 || (scale < written && exponent != 0) {
        return None;
    }
    let unscaled = number::fit(number::parse_decimal(text, scale as u8)??, 38)?;
    if unscaled == 0 && scale < written {
        return None;
    }
    let precision = dynamic::precision(unscaled, scale as u8);
    // Only 18 digits always fit in a short decimal.
    let is_long = precision == 19 && i64::try_from(unscaled).is_err();
    Some((unscaled, Type::Decimal(precision + u8::from(is_long), scale as u8)))
}

/// Such as `DATE '2024-03-09'`.
pub fn typed_literal(ty: &Type, text: &str, facts: &Facts) -> Result<Typed> {
    cast(Typed::literal(text, Type::Untyped)?, ty, Coercion::Explicit, facts)
}

pub fn interval_literal(text: &str, qualifier: Option<Period>) -> Result<Typed> {
    let ty = qualifier.map_or(Type::Interval, Type::Period);
    Typed::literal(interval::parse(text, qualifier)?.to(&ty)?, ty)
}

/// Makes text of an untyped value that nothing gives another type.
pub fn settle(value: Typed) -> Typed {
    if value.ty != Type::Untyped {
        return value;
    }
    let ty = Type::Varchar(literal_text(&value).map(|text| text.len().max(1) as u32));
    parameter::infer(&value.expr, &Type::Varchar(Some(VARCHAR_MAX)));
    Typed { ty, ..value }
}

/// The most bytes that the value has as text, if its type tells.
pub(super) fn text_bytes(value: &Typed) -> Option<u32> {
    match value.ty.uncollated() {
        Type::Varchar(bytes) => *bytes,
        Type::Char(bytes) | Type::Varbyte(bytes) => Some(*bytes),
        Type::Untyped => literal_text(value).map(|text| text.len() as u32),
        Type::Unknown => Some(0),
        ty => ty.as_decimal().map(|(precision, scale)| u32::from(precision + 1 + 2 * scale.min(1))),
    }
}

/// What a cast to VARCHAR without a length makes of a value.
pub fn varchar_for(value: &Typed) -> Type {
    let bytes = text_bytes(value).filter(|bytes| *bytes > 0);
    Type::Varchar(Some(bytes.unwrap_or(VARCHAR_MAX).min(VARCHAR_MAX)))
}

/// The days by which a time with a zone passes midnight on its way to UTC. A constant keeps them
/// until it is added to a date.
pub fn days_carried(text: &str, facts: &Facts) -> Result<Typed> {
    let dated = format!("1970-01-01 {text}");
    let instant = parse_redshift(&dated, &Type::Instant, facts).map_or(0, |it| it.int());
    Typed::literal(instant.div_euclid(DAY), Type::Integer)
}

pub(super) fn literal_text(value: &Typed) -> Option<&str> {
    value.expr.as_literal()?.try_as_str()?
}

/// Gives a NULL or an untyped value the type of what stands beside it, but not that type's limits.
pub(super) fn adopt(value: Typed, other: &Type, facts: &Facts) -> Result<Typed> {
    let ty = match (&value.ty, other) {
        (Type::Unknown | Type::Untyped, Type::Unknown) => return Ok(settle(value)),
        (Type::Untyped, _) if other.is_text() && value.is_literal() => return Ok(settle(value)),
        (Type::Untyped, Type::Decimal(..))
            if let Some((unscaled, ty)) = literal_text(&value).and_then(|it| exact(it.trim())) =>
        {
            return Typed::literal(unscaled, ty);
        }
        (Type::Unknown | Type::Untyped, _) => widest(other),
        _ => return Ok(value),
    };
    cast(value, &ty, Coercion::Implicit, facts)
}

/// The type without its length or qualifier.
pub(super) fn widest(ty: &Type) -> Type {
    match ty {
        Type::Caseless(_) => Type::VARCHAR.caseless(),
        Type::Untyped | Type::Varchar(_) | Type::Char(_) => Type::VARCHAR,
        Type::Varbyte(_) => Type::Varbyte(VARBYTE_MAX),
        Type::Period(period) if period.is_months() => Type::YEAR_TO_MONTH,
        Type::Period(_) => Type::DAY_TO_SECOND,
        _ => ty.clone(),
    }
}
