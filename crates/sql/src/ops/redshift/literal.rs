//! Literals, and the types that untyped ones take.

use super::{Coercion, cast};
use crate::error::Result;
use crate::ops::Typed;
use crate::types::{Period, Type};
use crate::values::redshift::{interval, parse_redshift};
use crate::values::{Facts, number};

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
    let precision = crate::values::dynamic::precision(unscaled, scale as u8);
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
    crate::ops::parameter::infer(
        &value.expr,
        &Type::Varchar(Some(crate::types::redshift::VARCHAR_MAX)),
    );
    Typed { ty, ..value }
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
        Type::Varbyte(_) => Type::Varbyte(crate::types::redshift::VARBYTE_MAX),
        Type::Period(period) if period.is_months() => Type::YEAR_TO_MONTH,
        Type::Period(_) => Type::DAY_TO_SECOND,
        _ => ty.clone(),
    }
}
