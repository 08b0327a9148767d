//! Casts of single values.

use super::coerce::{is_clock, is_dated, is_oid, is_span};
use super::{Coercion, can_cast};
use crate::error::{Error, Result};
use crate::ops::cast::convert_number;
use crate::types::Type;
use crate::values::dynamic::{self, Item};
use crate::values::number::{rescale, ten_to};
use crate::values::redshift::input::{
    Excess, fit_bytes, fit_decimal, fit_text, overflow, reference,
};
use crate::values::redshift::{Span, check_timestamp, excerpt, parse_redshift, write_redshift};
use crate::values::time::{DAY, Zoned};
use crate::values::{Facts, Value, render};

#[derive(Clone)]
pub(super) struct Converter {
    pub facts: Facts,
    pub excess: Excess,
    /// Whether a decimal loses its last digits without rounding, as a column does in a CAST.
    pub truncates: bool,
}

impl Converter {
    pub fn new(how: Coercion, is_constant: bool, facts: &Facts) -> Self {
        let is_explicit = how == Coercion::Explicit;
        let excess = if is_explicit { Excess::IsCut } else { Excess::Fails };
        Self { facts: facts.clone(), excess, truncates: is_explicit && !is_constant }
    }

    /// Casts between types that allow it.
    pub fn convert<'a>(&self, value: &'a Value<'a>, from: &Type, to: &Type) -> Result<Value<'a>> {
        let (from, to) = (from.uncollated(), to.uncollated());
        Ok(match (value, from, to) {
            (Value::Null, ..) => Value::Null,
            (_, _, Type::Super) => dynamic::build(|writer| writer.value(value, from))?,
            (_, Type::Super, _) => match self.unwrap_super(Item::of(value.bytes()), to) {
                // A string is of the right type even if it is too long, and is not to be lost.
                Err(error)
                    if self.facts.cast_super_null_on_error && error.sqlstate() != "22001" =>
                {
                    Value::Null
                }
                result => result?,
            },
            (Value::Text(text), ..) if from.is_text() && to.is_text() => {
                fit_text(text, to, self.excess)?.into()
            }
            (_, _, Type::Varbyte(_) | Type::Varbinary) => {
                let bytes = match (value, from) {
                    (Value::Int(integer), _) => {
                        integer.to_be_bytes()[8 - from.pg().length as usize..].to_vec()
                    }
                    (Value::Text(text), Type::Char(length)) => {
                        format!("{text:width$}", width = *length as usize).into_bytes()
                    }
                    _ => return Ok(fit_bytes(value.bytes(), to, self.excess)?.into()),
                };
                fit_bytes(&bytes, to, self.excess)?.to_vec().into()
            }
            (Value::Text(text), ..) if from.is_text() => parse_redshift(text, to, &self.facts)?,
            (Value::Bytes(bytes), ..) if to.is_text() => {
                let invalid =
                    |_| Error::state("22021", "invalid byte sequence for encoding \"UTF8\"");
                fit_text(str::from_utf8(bytes).map_err(invalid)?, to, self.excess)?.into()
            }
            (Value::Bytes(bytes), ..) => integer_of(bytes, to)?.into(),
            _ if to.is_text() => {
                let mut text = String::new();
                write_redshift(&mut text, value, from, &self.facts);
                text.truncate(fit_text(&text, to, self.excess)?.len());
                text.into()
            }
            (Value::List(fields), Type::Row(_), _) => {
                let field = |(at, field)| self.convert(field, from.part(at), to.part(at));
                fields.iter().enumerate().map(field).collect::<Result<_>>()?
            }
            (Value::List(items), ..) if let Some((from, to)) = from.element().zip(to.element()) => {
                items.iter().map(|item| self.convert(item, &from, &to)).collect::<Result<_>>()?
            }
            _ if is_oid(to) => {
                if !(i32::MIN.into()..=u32::MAX.into()).contains(&value.int()) {
                    return Err(overflow(to));
                }
                match to {
                    Type::System(kind) if to.is_reference() => {
                        reference(value.oid(), *kind, &self.facts)
                    }
                    _ => value.oid().into(),
                }
            }
            _ if is_oid(from) => self.number(&value.oid().into(), &Type::BigInt, to)?,
            (_, _, Type::Time(_)) if is_span(from) => Span::of(value).micros.rem_euclid(DAY).into(),
            _ if is_span(to) => Span::of_type(value, from).to(to)?,
            _ if is_dated(to) || is_clock(to) => {
                self.moment(Zoned::of(value, from).micros, from, to)?.into()
            }
            _ if from == to && !from.is_numeric() => value.clone(),
            _ => self.number(value, from, to)?,
        })
    }

    /// From the microseconds of a date, a time or a timestamp.
    #[inline]
    pub fn moment(&self, micros: i64, from: &Type, to: &Type) -> Result<i64> {
        let zone = self.facts.zone;
        let offset_now = || zone.offset_at(self.facts.transaction_start);
        let local = match (from, to) {
            (Type::Instant | Type::TimestampTz(_), Type::Instant) => return Ok(micros),
            (Type::Instant | Type::UtcTime, Type::UtcTime) => return Ok(micros.rem_euclid(DAY)),
            (Type::Time(_), Type::Time(_)) => return Ok(micros),
            (Type::Instant | Type::TimestampTz(_), _) => zone.local_at(micros),
            (Type::UtcTime, _) => micros + offset_now(),
            _ => micros,
        };
        match to {
            Type::Date => Ok(local.div_euclid(DAY)),
            Type::Time(_) => Ok(local.rem_euclid(DAY)),
            Type::UtcTime => Ok((local - offset_now()).rem_euclid(DAY)),
            Type::Instant => check_timestamp(zone.instant_of(local)),
            _ => check_timestamp(local),
        }
    }

    #[inline]
    pub fn rescale(&self, unscaled: i128, from: u8, to: u8) -> Option<i128> {
        match (self.truncates && to < from, i64::try_from(unscaled)) {
            (true, Ok(short)) if from - to <= 18 => Some((short / ten_to(from - to) as i64).into()),
            (true, _) => Some(unscaled / ten_to(from - to)),
            (false, _) => rescale(unscaled, from, to),
        }
    }

    fn number(&self, value: &Value<'_>, from: &Type, to: &Type) -> Result<Value<'static>> {
        let converted = match (value, to) {
            (Value::Float(float), _) if to.is_integral() => {
                convert_number(&float.round_ties_even().into(), from, to)
            }
            // Only the digits that a float is sure of count.
            (Value::Float(float), Type::Decimal(..)) => {
                let digits = if *from == Type::Real { 5 } else { 14 };
                let text = format!("{float:.digits$e}");
                parse_redshift(&text, to, &self.facts).ok().map(Value::into_owned)
            }
            (Value::Float(float), Type::Real) => convert_number(value, from, to).filter(|real| {
                let real = real.float();
                real.is_infinite() == float.is_infinite() && (real == 0.0) == (*float == 0.0)
            }),
            (Value::Int(_) | Value::Decimal(_), Type::Decimal(precision, scale)) => {
                let unscaled = self.rescale(value.exact(), from.scale(), *scale);
                unscaled.and_then(|it| fit_decimal(it, *precision)).map(Value::from)
            }
            (Value::Decimal(unscaled), _) if to.is_integral() => {
                let whole = self.rescale(*unscaled, from.scale(), 0);
                whole.and_then(|it| convert_number(&it.into(), &Type::Decimal(38, 0), to))
            }
            _ => convert_number(value, from, to),
        };
        converted.ok_or_else(|| overflow(to))
    }

    /// A scalar converts as a value of its static type would.
    fn unwrap_super<'a>(&self, item: Item<'a>, to: &Type) -> Result<Value<'a>> {
        match item.typed() {
            _ if matches!(item, Item::Null) => Ok(Value::Null),
            Some(_)
                if let Item::Text(text) = item
                    && to.is_text() =>
            {
                Ok(fit_text(text, to, self.excess)?.into())
            }
            Some((value, ty)) if can_cast(&ty, to, Coercion::Explicit) => {
                self.convert(&value, &ty, to).map(Value::into_owned)
            }
            _ => {
                let cause = format!("cannot cast a SUPER {} to {}", item.kind(), to.pg_bare_name());
                Err(Error::state("22018", cause))
            }
        }
    }
}

/// Big-endian, and with a sign if it has all of the type's bytes.
fn integer_of(bytes: &[u8], to: &Type) -> Result<i64> {
    let width = to.pg().length as usize;
    if bytes.len() > width {
        let mut text = String::new();
        render(&mut text, &bytes[..bytes.len().min(16)].into(), &Type::Varbinary);
        let cause = format!("{} has too many bytes for {}", excerpt(&text), to.pg_bare_name());
        return Err(Error::state("22003", cause));
    }
    let unused = 64 - 8 * width;
    Ok(bytes.iter().fold(0, |sum: i64, byte| sum << 8 | i64::from(*byte)) << unused >> unused)
}
