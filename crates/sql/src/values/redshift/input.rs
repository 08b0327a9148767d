//! Reads a value of any of Redshift's types from text, and checks that it fits the type.

use std::borrow::Cow;
use std::num::IntErrorKind;

use super::{Facts, datetime, excerpt, interval};
use crate::error::{Error, Result};
use crate::types::redshift::RECORD_OID;
use crate::types::{SystemType, Type};
use crate::values::{Value, dynamic, number};

/// Types that no value has, but that `regtype` can name.
const PSEUDO_TYPES: [(u32, &str); 4] =
    [(RECORD_OID, "record"), (2275, "cstring"), (2278, "void"), (2279, "trigger")];
const NAME_BYTES_MAX: usize = 127;
/// A decimal of up to this many digits is stored in 64 bits, which cannot hold all that have 19.
const SHORT_DECIMAL_DIGITS: u8 = 19;

/// Reads a value as an assignment to a column of the type does. A SUPER value is given as JSON.
pub fn parse_redshift<'a>(text: &'a str, ty: &Type, facts: &Facts) -> Result<Value<'a>> {
    let invalid = || invalid(text, ty);
    Ok(match ty {
        Type::Varchar(_) | Type::Char(_) | Type::Untyped => {
            fit_text(text, ty, Excess::Fails)?.into()
        }
        Type::Caseless(ty) => parse_redshift(text, ty, facts)?,
        Type::TinyInt | Type::SmallInt | Type::Integer | Type::BigInt => {
            let max = number::integer_max(ty);
            integer(text, ty, -max - 1..=max)?.into()
        }
        Type::Decimal(precision, scale) => {
            let unscaled = number::parse_decimal(text.trim_ascii(), *scale).ok_or_else(invalid)?;
            let fitting = unscaled.and_then(|unscaled| fit_decimal(unscaled, *precision));
            fitting.ok_or_else(|| overflow(ty))?.into()
        }
        Type::Real | Type::Double => float(text, ty)?.into(),
        Type::Boolean => match text.trim_ascii().to_ascii_lowercase().as_str() {
            "t" | "true" | "y" | "yes" | "1" => true.into(),
            "f" | "false" | "n" | "no" | "0" => false.into(),
            _ => return Err(invalid()),
        },
        Type::Date | Type::Time(_) | Type::Timestamp(_) | Type::Instant | Type::UtcTime => {
            datetime::parse(text, ty, facts)?.into()
        }
        Type::Interval => interval::parse(text, None)?.into(),
        Type::Period(period) => interval::parse(text, Some(*period))?.to(ty)?,
        Type::Varbyte(_) | Type::Varbinary => fit_bytes(text.as_bytes(), ty, Excess::Fails)?.into(),
        Type::Super => dynamic::parse(text, facts)?.into(),
        Type::HllSketch => crate::functions::redshift::sketch::checked(text)?.into(),
        Type::Array(element) => {
            let items = array_items(text).ok_or_else(invalid)?.into_iter().map(|item| match item {
                Some(item) => parse_redshift(&item, element, facts).map(Value::into_owned),
                None => Ok(Value::Null),
            });
            items.collect::<Result<_>>()?
        }
        _ if let Some(element) = ty.element() => {
            let items = text.split_ascii_whitespace();
            items.map(|item| parse_redshift(item, &element, facts)).collect::<Result<_>>()?
        }
        Type::System(SystemType::Oid | SystemType::Xid) => {
            (integer(text, ty, i32::MIN.into()..=u32::MAX.into())? as u32).into()
        }
        Type::System(kind) if ty.is_reference() => named(text.trim_ascii(), *kind, facts)?,
        Type::System(_) => fit_text(text, ty, Excess::IsCut)?.into(),
        _ => return Err(invalid()),
    })
}

#[cold]
fn invalid(text: &str, ty: &Type) -> Error {
    let name = match ty {
        _ if ty.is_integral() => "integer".into(),
        _ => format!("type {}", ty.pg_bare_name()),
    };
    Error::state("22P02", format!("invalid input syntax for {name}: {}", excerpt(text)))
}

#[cold]
fn beyond(text: &str, ty: &Type) -> Error {
    let name = ty.pg_bare_name();
    Error::state("22003", format!("value {} is out of range for type {name}", excerpt(text)))
}

/// The error for a number that its type cannot hold.
#[cold]
pub(crate) fn overflow(ty: &Type) -> Error {
    let Type::Decimal(precision, scale) = ty else {
        return Error::state("22003", format!("{} out of range", ty.pg_bare_name()));
    };
    Error::state("22003", "numeric field overflow").with_detail(format!(
        "The absolute value is too large for a field with precision {precision}, scale {scale}."
    ))
}

#[inline]
pub(crate) fn fit_decimal(unscaled: i128, precision: u8) -> Option<i128> {
    let is_too_long = precision == SHORT_DECIMAL_DIGITS && i64::try_from(unscaled).is_err();
    number::fit(unscaled, precision).filter(|_| !is_too_long)
}

#[inline]
fn integer(text: &str, ty: &Type, range: std::ops::RangeInclusive<i64>) -> Result<i64> {
    use IntErrorKind::{NegOverflow, PosOverflow};
    match text.trim_ascii().parse() {
        Ok(integer) if range.contains(&integer) => Ok(integer),
        Err(error) if !matches!(error.kind(), PosOverflow | NegOverflow) => Err(invalid(text, ty)),
        _ => Err(beyond(text, ty)),
    }
}

fn float(text: &str, ty: &Type) -> Result<f64> {
    let bare = text.trim_ascii();
    let parsed = if *ty == Type::Real { bare.parse::<f32>().map(f64::from) } else { bare.parse() };
    let float = parsed.map_err(|_| invalid(text, ty))?;
    let has_digit =
        || bare.bytes().take_while(|b| !b"eE".contains(b)).any(|b| (b'1'..=b'9').contains(&b));
    if (float.is_infinite() || float == 0.0) && has_digit() {
        return Err(beyond(text, ty));
    }
    Ok(if float.is_nan() { f64::NAN } else { float })
}

/// What becomes of text or bytes that are too long for their type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Excess {
    /// Unless it is only blanks.
    Fails,
    IsCut,
}

/// The text as a value of a text type: cut to its bytes, and without blanks at the end of a CHAR.
#[inline]
pub(crate) fn fit_text<'a>(text: &'a str, ty: &Type, excess: Excess) -> Result<&'a str> {
    let (bytes_max, excess) = match ty {
        Type::Varchar(Some(bytes)) | Type::Char(bytes) => (*bytes as usize, excess),
        Type::System(SystemType::Name) => (NAME_BYTES_MAX, Excess::IsCut),
        Type::System(SystemType::Char) => (1, Excess::IsCut),
        _ => return Ok(text),
    };
    let (kept, rest) = text.split_at(text.floor_char_boundary(bytes_max));
    let is_char = matches!(ty, Type::Char(_));
    if is_char && !text.as_bytes()[..text.len().min(bytes_max)].is_ascii() {
        let cause = "only ASCII characters are allowed in fixed length strings";
        return Err(Error::state("22021", format!("{cause}: {}", excerpt(text))));
    }
    if excess == Excess::Fails && rest.bytes().any(|byte| byte != b' ') {
        return Err(too_long(ty));
    }
    Ok(if is_char { kept.trim_end_matches(' ') } else { kept })
}

pub(crate) fn fit_bytes<'a>(bytes: &'a [u8], ty: &Type, excess: Excess) -> Result<&'a [u8]> {
    match ty {
        Type::Varbyte(max) if bytes.len() > *max as usize => match excess {
            Excess::Fails => Err(too_long(ty)),
            Excess::IsCut => Ok(&bytes[..*max as usize]),
        },
        _ => Ok(bytes),
    }
}

#[cold]
pub(crate) fn too_long(ty: &Type) -> Error {
    Error::state("22001", format!("value too long for type {}", ty.pg_name()))
}

/// The elements of `{a,"b c",NULL}`.
fn array_items(text: &str) -> Option<Vec<Option<Cow<'_, str>>>> {
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut items = Vec::new();
    while !rest.is_empty() {
        if !items.is_empty() {
            rest = rest.strip_prefix(',')?.trim_start();
        }
        if let Some(quoted) = rest.strip_prefix('"') {
            let (mut item, mut chars) = (String::new(), quoted.chars());
            loop {
                match chars.next()? {
                    '"' => break,
                    '\\' => item.push(chars.next()?),
                    other => item.push(other),
                }
            }
            items.push(Some(item.into()));
            rest = chars.as_str().trim_start();
        } else {
            let item;
            (item, rest) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            let item = Some(item.trim()).filter(|it| !it.is_empty() && !it.contains(['{', '}']))?;
            items.push((!item.eq_ignore_ascii_case("null")).then_some(item.into()));
        }
    }
    Some(items)
}

/// A `regclass` or one of its kin, from a name or an OID.
fn named(name: &str, kind: SystemType, facts: &Facts) -> Result<Value<'static>> {
    let oid = match (name.parse(), kind) {
        (Ok(oid), _) => Some(oid),
        _ if name == "-" => Some(0),
        (_, SystemType::RegType) => {
            let bare = name.strip_prefix("pg_catalog.").unwrap_or(name);
            match PSEUDO_TYPES.iter().find(|(_, pseudo)| *pseudo == bare) {
                Some((oid, _)) => Some(*oid),
                None => Some(Type::parse_redshift(name)?.pg().oid),
            }
        }
        _ => facts.names.as_ref().and_then(|names| names.oid(kind, name)),
    };
    let (state, what) = match kind {
        SystemType::RegClass => ("42P01", "relation"),
        _ => ("42883", "function"),
    };
    let missing = || Error::state(state, format!("{what} {} does not exist", excerpt(name)));
    Ok(reference(oid.ok_or_else(missing)?, kind, facts))
}

pub(crate) fn reference(oid: u32, kind: SystemType, facts: &Facts) -> Value<'static> {
    let name = match kind {
        _ if oid == 0 => Some("-".into()),
        SystemType::RegType => match PSEUDO_TYPES.iter().find(|(own, _)| *own == oid) {
            Some((_, name)) => Some(name.to_string()),
            None => Type::from_oid(oid, -1).map(|ty| ty.pg_bare_name()),
        },
        _ => facts.names.as_ref().and_then(|names| names.name(kind, oid)),
    };
    Value::reference(oid, &name.unwrap_or_else(|| oid.to_string()))
}
