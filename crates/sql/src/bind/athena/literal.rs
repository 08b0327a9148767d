//! Literals and parameters.

use sqlparser::ast::{self, DataType, DateTimeField, UnaryOperator};

use super::{Athena, Binder, Place};
use crate::error::{Error, Result, fail};
use crate::ops::{Typed, cast};
use crate::syntax::{parse_expression, type_name};
use crate::types::Type;
use crate::values::time::{DAY, HOUR, MINUTE, SECOND};
use crate::values::time_text::{self, Written};
use crate::values::{json, number};

impl Binder<Athena<'_>> {
    pub(super) fn literal(&mut self, value: &ast::Value) -> Result<Typed> {
        match value {
            ast::Value::Null => Typed::null(Type::Unknown),
            ast::Value::Boolean(truth) => Typed::literal(*truth, Type::Boolean),
            ast::Value::Number(text, _) => number(text),
            ast::Value::SingleQuotedString(text) | ast::Value::UnicodeStringLiteral(text) => {
                string(text)
            }
            ast::Value::HexStringLiteral(digits) => match hex::decode(digits.replace(' ', "")) {
                Ok(bytes) => Typed::literal(bytes, Type::Varbinary),
                Err(error) => fail!(INVALID_LITERAL, "Invalid binary literal: {error}"),
            },
            ast::Value::Placeholder(position) => self.parameter(position),
            other => Err(Error::unsupported(format!("The literal {other}"))),
        }
    }

    /// A parameter is bound alone, so it can neither change the query's shape nor see its names.
    /// As on Athena, a text that is no expression, or is a bare name, counts as a string.
    fn parameter(&mut self, position: &str) -> Result<Typed> {
        let text =
            position.parse().ok().and_then(|at: usize| self.dialect.context.parameters.get(at));
        let Some(text) = text else {
            fail!(INVALID_PARAMETER_USAGE, "A parameter cannot contain ?")
        };
        let mut alone = Binder::new(Athena::new(self.dialect.context));
        alone.block.place = Place::closed("A parameter");
        match parse_expression(text).map(|parsed| alone.expr(&parsed)) {
            Ok(Err(error)) if error.name() == "COLUMN_NOT_FOUND" => string(text),
            Ok(bound) => bound,
            Err(_) => string(text),
        }
    }
}

pub fn string(text: &str) -> Result<Typed> {
    Typed::literal(text, Type::Varchar(u32::try_from(text.chars().count()).ok()))
}

/// On Athena, unlike Trino, a number with a point is a double.
pub fn number(text: &str) -> Result<Typed> {
    if let Ok(integer) = text.parse::<i64>() {
        let ty = if i32::try_from(integer).is_ok() { Type::Integer } else { Type::BigInt };
        return Typed::literal(integer, ty);
    }
    match text.parse::<f64>() {
        Ok(float) if text.contains(['.', 'e', 'E']) => Typed::literal(float, Type::Double),
        _ => fail!(INVALID_LITERAL, "Invalid numeric literal: {text}"),
    }
}

/// Such as `DATE '2024-03-09'`.
pub fn typed(literal: &ast::TypedString) -> Result<Typed> {
    let (DataType::Custom(name, _), ast::Value::SingleQuotedString(text)) =
        (&literal.data_type, &literal.value.value)
    else {
        return Err(Error::unsupported(format!("The literal {literal}")));
    };
    let invalid =
        || Error::new("INVALID_LITERAL", format!("'{text}' is not a valid {name} literal"));
    let ty = match type_name::resolve(&literal.data_type)? {
        Type::Decimal(..) => decimal_type(text).ok_or_else(invalid)?,
        Type::Time(_) => match time_text::parse_time(text).ok_or_else(invalid)? {
            Written { digits, zone: Some(_), .. } => Type::TimeTz(digits),
            Written { digits, .. } => Type::Time(digits),
        },
        Type::Timestamp(_) => match time_text::parse_timestamp(text.trim()).ok_or_else(invalid)? {
            // Unlike a cast, a literal cannot name a time that the clocks skip.
            Written { local, digits, zone: Some(zone) } => {
                zone.exactly(local.micros).map(|_| Type::TimestampTz(digits)).ok_or_else(invalid)?
            }
            Written { digits, .. } => Type::Timestamp(digits),
        },
        Type::Char(_) => return string(text)?.cast(&Type::Char(text.chars().count() as u32)),
        Type::Json => {
            let parsed = json::parse(text).map_err(|_| invalid())?;
            return Typed::literal(parsed.to_text(json::Members::Sorted), Type::Json);
        }
        other => other,
    };
    Typed::literal(cast::parse(text, &ty).ok_or_else(invalid)?, ty)
}

fn decimal_type(text: &str) -> Option<Type> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let precision = (whole.trim_start_matches('0').len() + fraction.len()).max(1);
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|digit| digit.is_ascii_digit());
    (is_plain && precision <= 38).then_some(Type::Decimal(precision as u8, fraction.len() as u8))
}

/// An interval's fields: each one's length in months or microseconds, and the mark before it.
const MONTH_FIELDS: &[(DateTimeField, i64, char)] =
    &[(DateTimeField::Year, 12, ' '), (DateTimeField::Month, 1, '-')];
const TIME_FIELDS: &[(DateTimeField, i64, char)] = &[
    (DateTimeField::Day, DAY, ' '),
    (DateTimeField::Hour, HOUR, ' '),
    (DateTimeField::Minute, MINUTE, ':'),
    (DateTimeField::Second, SECOND, ':'),
];

pub fn interval(interval: &ast::Interval) -> Result<Typed> {
    let invalid = || Error::new("INVALID_LITERAL", format!("{interval} is not a valid interval"));
    let (sign, written) = match interval.value.as_ref() {
        ast::Expr::UnaryOp { op, expr } => {
            (if *op == UnaryOperator::Minus { -1 } else { 1 }, expr.as_ref())
        }
        unsigned => (1, unsigned),
    };
    let ast::Expr::Value(ast::ValueWithSpan {
        value: ast::Value::SingleQuotedString(text), ..
    }) = written
    else {
        return Err(invalid());
    };
    let first = interval.leading_field.as_ref();
    let range = |fields: &'static [(DateTimeField, i64, char)]| {
        let position = |wanted| fields.iter().position(|(field, ..)| Some(field) == wanted);
        fields.get(position(first)?..=position(interval.last_field.as_ref().or(first))?)
    };
    let (fields, ty, unit) = match (range(MONTH_FIELDS), range(TIME_FIELDS)) {
        (Some(fields), _) => (fields, Type::IntervalYearToMonth, 1),
        (_, Some(fields)) => (fields, Type::IntervalDayToSecond, 1000),
        _ => return Err(invalid()),
    };
    let length = interval_length(text, fields).ok_or_else(invalid)? / unit * sign;
    Typed::literal(i64::try_from(length).map_err(|_| invalid())?, ty)
}

fn interval_length(text: &str, fields: &[(DateTimeField, i64, char)]) -> Option<i128> {
    let mut rest = Some(text.strip_prefix(['-', '+']).unwrap_or(text));
    let mut length = 0;
    for (at, (field, unit, _)) in fields.iter().enumerate() {
        let Some(written) = rest else { break };
        let split = fields.get(at + 1).and_then(|(.., mark)| written.split_once(*mark));
        let part = split.map_or(written, |(part, _)| part);
        rest = split.map(|(_, rest)| rest);
        let (whole, fraction) = match part.split_once('.') {
            Some(parts) if *field == DateTimeField::Second => parts,
            _ => (part, "0"),
        };
        length += i128::from(time_text::number(whole, 1, 18)?) * i128::from(*unit);
        length +=
            number::rescale(time_text::number(fraction, 1, 6)?.into(), fraction.len() as u8, 6)?;
    }
    rest.is_none().then_some(if text.starts_with('-') { -length } else { length })
}
