//! The values of Bind.
//!
//! One whose type the client left open stays untyped, as a quoted literal is, and takes its type
//! from where it is used. A declared type has no size on the wire, so the value gives it one.

use lakeyard_redshift::decimal_for;
use lakeyard_sql::redshift::Datum;
use lakeyard_sql::{Error, Facts, Result, Type, parse_redshift};

use crate::binary;
use crate::link::text;

/// None if the type is left open.
pub(crate) fn declared(oid: u32) -> Result<Option<Type>> {
    match Type::from_oid(oid, -1) {
        Some(Type::Untyped | Type::Unknown) => Ok(None),
        Some(ty) => Ok(Some(ty)),
        None => Err(Error::state("42704", format!("type with OID {oid} does not exist"))),
    }
}

pub(crate) fn type_of(argument: &Datum) -> Option<Type> {
    Some(argument.ty.clone()).filter(|ty| !matches!(ty, Type::Untyped | Type::Unknown))
}

/// `bytes` is None for NULL.
pub(crate) fn from_text(bytes: Option<&[u8]>, ty: Option<&Type>, facts: &Facts) -> Result<Datum> {
    let given = bytes.map(text).transpose()?;
    let Some(ty) = ty else { return Ok(Datum::untyped(given)) };
    let Some(given) = given else { return Datum::null(ty.clone()) };
    let ty = match ty {
        Type::Decimal(..) => decimal_for(given),
        Type::Char(_) => Type::VARCHAR,
        // JSON_PARSE takes text that is longer than any VARCHAR.
        Type::Varchar(Some(bytes_max)) if given.len() > *bytes_max as usize => Type::VARCHAR,
        _ => ty.clone(),
    };
    Datum::new(parse_redshift(given, &ty, facts)?, ty)
}

pub(crate) fn from_binary(
    bytes: &[u8],
    declared: Option<&Type>,
    inferred: Option<&Type>,
) -> Result<Datum> {
    let (ty, facts) = (declared.or(inferred).unwrap_or(&Type::VARCHAR), Facts::default());
    if let Type::Decimal(..) = ty {
        return from_text(Some(binary::numeric_text(bytes, ty)?.as_bytes()), Some(ty), &facts);
    }
    match binary::get(bytes, ty)? {
        Some(value) => Datum::new(value, ty.clone()),
        None if ty.is_text() => from_text(Some(bytes), declared, &facts),
        None => from_text(Some(bytes), Some(ty), &facts),
    }
}
