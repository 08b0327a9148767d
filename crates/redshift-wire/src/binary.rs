//! PostgreSQL's binary formats, and Redshift's for its two kinds of interval.
//!
//! A plain INTERVAL goes out as in PostgreSQL 8.0, without a count of days, which is what AWS's
//! drivers read. It may come in with one.
//!
//! A type without one here, such as SUPER, travels as its text.

use std::fmt::Write;

use bytes::{Buf, BufMut, BytesMut};
use lakeyard_sql::{Error, Facts, Result, Span, SystemType, Type, Value, write_redshift};

use crate::link;

/// The wire counts from 2000, and we from 1970.
const EPOCH_DAYS: i64 = 10_957;
const DAY_MICROS: i64 = 86_400_000_000;
/// From the first day of 4713 BC to the last of 294276, counted from 2000.
const DAYS: std::ops::Range<i64> = -2_451_545..106_751_983;
const NEGATIVE: u16 = 0x4000;

/// Appends a value with its length.
pub(crate) fn put(out: &mut BytesMut, value: &Value, ty: &Type, facts: &Facts, text: &mut String) {
    out.put_i32(-1);
    if value.is_null() {
        return;
    }
    let start = out.len();
    match (ty, value) {
        (Type::Boolean, Value::Bool(truth)) => out.put_u8(u8::from(*truth)),
        (Type::SmallInt, _) => out.put_i16(value.int() as i16),
        (Type::Integer | Type::System(SystemType::Oid | SystemType::Xid), _) => {
            out.put_i32(value.int() as i32);
        }
        (Type::System(SystemType::RegClass | SystemType::RegProc | SystemType::RegType), _) => {
            out.put_u32(value.oid());
        }
        (Type::Period(period), _) if period.is_months() => out.put_i32(value.int() as i32),
        (Type::BigInt | Type::Time(_) | Type::Period(_), _) => out.put_i64(value.int()),
        (Type::Real, _) => out.put_f32(value.float() as f32),
        (Type::Double, _) => out.put_f64(value.float()),
        (Type::Decimal(_, scale), Value::Decimal(unscaled)) => put_numeric(out, *unscaled, *scale),
        (Type::Date, _) => out.put_i32((value.int() - EPOCH_DAYS) as i32),
        (Type::Timestamp(_) | Type::Instant, _) => {
            out.put_i64(value.int().saturating_sub(EPOCH_DAYS * DAY_MICROS));
        }
        (Type::UtcTime, _) => {
            out.put_i64(value.int());
            out.put_i32(0);
        }
        (Type::Interval, _) => {
            let Span { months, micros } = Span::of(value);
            out.put_i64(micros);
            out.put_i32(months);
        }
        (Type::Varbyte(_) | Type::Varbinary, Value::Bytes(bytes)) => out.put_slice(bytes),
        (_, Value::List(elements)) => {
            let (element, first) = match ty {
                Type::Array(element) => (element.as_ref(), 1),
                Type::System(SystemType::OidVector) => (&Type::OID, 0),
                _ => (&Type::SmallInt, 0),
            };
            out.put_i32((!elements.is_empty()).into());
            out.put_i32(elements.iter().any(Value::is_null).into());
            out.put_u32(element.pg().oid);
            if !elements.is_empty() {
                out.put_i32(elements.len() as i32);
                out.put_i32(first);
            }
            elements.iter().for_each(|value| put(out, value, element, facts, text));
        }
        _ => {
            text.clear();
            write_redshift(text, value, ty, facts);
            out.put_slice(text.as_bytes());
        }
    }
    let length = (out.len() - start) as i32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

/// Digits in base 10,000, without leading or trailing zeros, and the power of the first.
fn put_numeric(out: &mut BytesMut, unscaled: i128, scale: u8) {
    let (mut digits, mut count, mut rest) = ([0; 12], 0, unscaled.unsigned_abs());
    // The lowest digit is filled up with zeros, so that the point falls between two.
    let mut size = [10_000, 10, 100, 1000][usize::from(scale % 4)];
    while rest > 0 {
        digits[count] = (rest % size * (10_000 / size)) as i16;
        (rest, size, count) = (rest / size, 10_000, count + 1);
    }
    let zeros = digits[..count].iter().take_while(|digit| **digit == 0).count();
    out.put_i16((count - zeros) as i16);
    out.put_i16(if count == 0 { 0 } else { count as i16 - 1 - i16::from(scale.div_ceil(4)) });
    out.put_u16(if unscaled < 0 { NEGATIVE } else { 0 });
    out.put_i16(scale.into());
    digits[zeros..count].iter().rev().for_each(|digit| out.put_i16(*digit));
}

/// None if the type travels as its text. A number of NUMERIC is read by [`numeric_text`].
pub(crate) fn get<'a>(mut bytes: &'a [u8], ty: &Type) -> Result<Option<Value<'a>>> {
    let within = |value: i64, range: std::ops::Range<i64>| match range.contains(&value) {
        true => Ok(value),
        false => Err(Error::state("22008", format!("{} out of range", ty.pg_bare_name()))),
    };
    Ok(Some(match (ty, bytes.len()) {
        (Type::Boolean, 1) => Value::Bool(bytes[0] != 0),
        (Type::SmallInt, 2) => Value::Int(bytes.get_i16().into()),
        (Type::Integer, 4) => Value::Int(bytes.get_i32().into()),
        (Type::BigInt, 8) => Value::Int(bytes.get_i64()),
        (Type::System(SystemType::Oid | SystemType::Xid), 4) => Value::Int(bytes.get_u32().into()),
        (Type::Real, 4) => Value::Float(bytes.get_f32().into()),
        (Type::Double, 8) => Value::Float(bytes.get_f64()),
        (Type::Date, 4) => Value::Int(within(bytes.get_i32().into(), DAYS)? + EPOCH_DAYS),
        (Type::Timestamp(_) | Type::Instant, 8) => {
            let epoch = EPOCH_DAYS * DAY_MICROS;
            Value::Int(within(bytes.get_i64(), DAYS.start * DAY_MICROS..i64::MAX - epoch)? + epoch)
        }
        (Type::Time(_), 8) => Value::Int(within(bytes.get_i64(), 0..DAY_MICROS + 1)?),
        (Type::UtcTime, 12) => {
            let local = within(bytes.get_i64(), 0..DAY_MICROS + 1)?;
            let seconds_west = within(bytes.get_i32().into(), -57_599..57_600)?;
            Value::Int((local + seconds_west * 1_000_000).rem_euclid(DAY_MICROS))
        }
        (Type::Interval, 12) => Span { micros: bytes.get_i64(), months: bytes.get_i32() }.into(),
        (Type::Interval, 16) => {
            let (micros, days, months) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
            let micros =
                i64::try_from(i128::from(days) * i128::from(DAY_MICROS) + i128::from(micros))
                    .map_err(|_| Error::state("22008", "interval out of range"))?;
            Span { months, micros }.into()
        }
        (Type::Period(period), 4) if period.is_months() => Value::Int(bytes.get_i32().into()),
        (Type::Period(period), 8) if !period.is_months() => Value::Int(bytes.get_i64()),
        (Type::Varbyte(_) | Type::Varbinary, _) => bytes.into(),
        (Type::Array(element), _) => {
            elements(bytes, element).unwrap_or_else(|| Err(malformed(ty)))?
        }
        (Type::Super | Type::HllSketch | Type::System(SystemType::RefCursor), _) => {
            return Ok(None);
        }
        _ if ty.is_text() => return Ok(None),
        _ => return Err(malformed(ty)),
    }))
}

/// An array of one dimension or none. None if it is anything else.
fn elements<'a>(mut bytes: &'a [u8], ty: &Type) -> Option<Result<Value<'a>>> {
    let [dimensions, _has_nulls, _oid] = [(); 3].map(|()| bytes.try_get_i32().ok());
    let count = match dimensions? {
        0 => 0,
        1 => (bytes.try_get_i32().ok()?, bytes.try_get_i32().ok()?).0,
        _ => return None,
    };
    let mut values = Vec::new();
    for _ in 0..count {
        let Ok(length) = usize::try_from(bytes.try_get_i32().ok()?) else {
            values.push(Ok(Value::Null));
            continue;
        };
        let element = bytes.split_off(..length)?;
        values.push(
            get(element, ty).transpose().unwrap_or_else(|| link::text(element).map(Value::from)),
        );
    }
    bytes.is_empty().then(|| values.into_iter().collect())
}

/// A binary NUMERIC, written out with as many places as it says it has.
pub(crate) fn numeric_text(mut bytes: &[u8], ty: &Type) -> Result<String> {
    if bytes.len() < 8 {
        return Err(malformed(ty));
    }
    let (count, weight, sign, scale) =
        (bytes.get_u16(), i32::from(bytes.get_i16()), bytes.get_u16(), bytes.get_u16());
    let digits: Vec<_> = bytes.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair)).collect();
    if bytes.len() != usize::from(count) * 2
        || !matches!(sign, 0 | NEGATIVE)
        || digits.iter().any(|digit| *digit > 9999)
    {
        return Err(malformed(ty));
    }
    // Eight bytes can stand for 100,000 zeros, and no more than 38 digits would be kept.
    let (weight_max, scale) = (10, scale.min(80));
    if weight > weight_max && count > 0 {
        return Err(Error::state("22003", "numeric field overflow"));
    }
    let mut text = String::from(if sign == NEGATIVE { "-" } else { "" });
    for power in (-i32::from(scale.div_ceil(4))..=weight.clamp(0, weight_max)).rev() {
        let digit = usize::try_from(weight - power).ok().and_then(|at| digits.get(at));
        let point = if power == -1 { "." } else { "" };
        let _cannot_fail = write!(text, "{point}{:04}", digit.unwrap_or(&0));
    }
    text.truncate(text.len() - usize::from(scale.next_multiple_of(4) - scale));
    Ok(text)
}

fn malformed(ty: &Type) -> Error {
    Error::state("22P03", format!("incorrect binary data format for type {}", ty.pg_bare_name()))
}
