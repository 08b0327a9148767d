//! Values as the text of Redshift's results.

use std::fmt::Write;

use arrow::array::Array;

use super::{DateOrder, DateStyle, Facts, Span, interval};
use crate::error::Result;
use crate::types::{SystemType, Type};
use crate::values::calendar::{Civil, MONTHS, WEEKDAYS, weekday};
use crate::values::time::{DAY, HOUR, MINUTE, SECOND};
use crate::values::time_text::write_padded;
use crate::values::{Reader, Value, dynamic, number, render};

/// One column of a batch of results, ready to be written a row at a time.
pub struct RedshiftText<'a> {
    reader: Reader<'a>,
    ty: &'a Type,
    facts: &'a Facts,
}

impl<'a> RedshiftText<'a> {
    pub fn new(array: &'a dyn Array, ty: &'a Type, facts: &'a Facts) -> Result<Self> {
        Ok(Self { reader: Reader::new(array, ty)?, ty: ty.uncollated(), facts })
    }

    /// Appends the value's text and returns true, or returns false for a NULL.
    #[inline]
    pub fn append(&self, row: usize, out: &mut String) -> bool {
        let value = self.reader.get(row);
        write_redshift(out, &value, self.ty, self.facts);
        !value.is_null()
    }
}

/// Writes nothing for a NULL.
pub fn write_redshift(out: &mut String, value: &Value<'_>, ty: &Type, facts: &Facts) {
    match (value, ty) {
        (Value::Null, _) => {}
        (Value::Bool(truth), _) => out.push(if *truth { 't' } else { 'f' }),
        (Value::Int(days), Type::Date) => write_moment(out, *days, None, None, facts),
        (Value::Int(micros), Type::Timestamp(_) | Type::Instant) => {
            let instant = (*ty == Type::Instant).then_some(*micros);
            let local = instant.map_or(*micros, |instant| facts.zone.local_at(instant));
            write_moment(out, local.div_euclid(DAY), Some(local.rem_euclid(DAY)), instant, facts);
        }
        (Value::Int(micros), Type::Time(_) | Type::UtcTime) => {
            write_clock(out, *micros);
            out.push_str(if *ty == Type::UtcTime { "+00" } else { "" });
        }
        (Value::Zoned(zoned), _) => {
            write_redshift(out, &zoned.micros.into(), &Type::Instant, facts);
        }
        (_, Type::Interval | Type::Period(_)) => {
            interval::write(out, Span::of_type(value, ty), facts.interval_style);
        }
        (Value::Float(float), _) => {
            let digits = if *ty == Type::Real { 6 } else { 15 };
            write_float(out, *float, (digits + i32::from(facts.extra_float_digits)).max(1));
        }
        (Value::Decimal(unscaled), _) => number::write_decimal(out, *unscaled, ty.scale()),
        (Value::Text(text), _) if ty.is_reference() => {
            out.push_str(text.split_once(' ').map_or(text, |(_, name)| name));
        }
        (Value::Bytes(bytes), Type::Super) => dynamic::super_to_json(out, bytes),
        (Value::Bytes(bytes), _) => {
            out.push_str(if *ty == Type::Varbinary { "\\x" } else { "" });
            data_encoding::HEXLOWER.encode_append(bytes, out);
        }
        (Value::List(items), Type::System(SystemType::Int2Vector | SystemType::OidVector)) => {
            for (at, item) in items.iter().enumerate() {
                let _ = write!(out, "{}{}", if at == 0 { "" } else { " " }, item.int());
            }
        }
        (Value::List(items), _) if ty.pg().element_oid != 0 => {
            write_array(out, items, ty.part(0), facts)
        }
        (Value::List(fields), _) if ty.is_record() => write_record(out, fields, ty, facts),
        // Clients are told that other nested values are SUPER.
        (Value::List(_) | Value::Map(_), _) => {
            let held = dynamic::build(|writer| writer.value(value, ty)).unwrap_or_default();
            dynamic::super_to_json(out, held.bytes());
        }
        _ => render(out, value, ty.uncollated()),
    }
}

/// As `{a,"b c",NULL}`.
fn write_array(out: &mut String, items: &[Value<'_>], element: &Type, facts: &Facts) {
    out.push('{');
    for (at, item) in items.iter().enumerate() {
        let mut text = String::new();
        write_redshift(&mut text, item, element, facts);
        let is_special = |c: char| c.is_whitespace() || "{},\"\\".contains(c);
        out.push_str(if at == 0 { "" } else { "," });
        if item.is_null() {
            out.push_str("NULL");
        } else if text.is_empty() || text.contains(is_special) || text.eq_ignore_ascii_case("null")
        {
            out.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\""]);
        } else {
            out.push_str(&text);
        }
    }
    out.push('}');
}

/// As `(a,"b c",)`.
fn write_record(out: &mut String, fields: &[Value<'_>], ty: &Type, facts: &Facts) {
    out.push('(');
    for (at, field) in fields.iter().enumerate() {
        let mut text = String::new();
        write_redshift(&mut text, field, ty.part(at), facts);
        let is_special = |c: char| c.is_whitespace() || "(),\"\\".contains(c);
        let quote = if text.is_empty() && !field.is_null() || text.contains(is_special) {
            "\""
        } else {
            ""
        };
        let escaped = text.replace('\\', "\\\\").replace('"', "\"\"");
        out.extend([if at == 0 { "" } else { "," }, quote, &escaped, quote]);
    }
    out.push(')');
}

/// C's `%.*g`.
fn write_float(out: &mut String, value: f64, digits: i32) {
    if !value.is_finite() {
        return number::write_scientific(out, value, &Type::Double);
    }
    if value.fract() == 0.0 && value != 0.0 && value.abs() < 10_f64.powi(digits.min(15)) {
        return out.push_str(itoa::Buffer::new().format(value as i64));
    }
    out.push_str(if value.is_sign_negative() { "-" } else { "" });
    let start = out.len();
    let _ = write!(out, "{:.*e}", digits as usize - 1, value.abs());
    let mark = out.rfind('e').unwrap_or(start);
    let exponent: i32 = out[mark + 1..].parse().unwrap_or_default();
    let kept = out[start + 1..mark].trim_end_matches('0').trim_end_matches('.').len();
    out.truncate(start + 1 + kept);
    if exponent < -4 || exponent >= digits {
        let _ = write!(out, "e{exponent:+03}");
        return;
    }
    if kept > 0 {
        out.remove(start + 1);
    }
    match usize::try_from(exponent).map(|exponent| start + exponent + 1) {
        Ok(point) if point < out.len() => out.insert(point, '.'),
        Ok(point) => out.extend(std::iter::repeat_n('0', point - out.len())),
        Err(_) => out.insert_str(start, &"0.000"[..1 + exponent.unsigned_abs() as usize]),
    }
}

pub(super) fn write_clock(out: &mut String, micros: i64) {
    write_padded(out, micros / HOUR, 2);
    for part in [micros / MINUTE % 60, micros / SECOND % 60] {
        out.push(':');
        write_padded(out, part, 2);
    }
    write_fraction(out, micros % SECOND);
}

/// A part of a second, without the zeros at its end.
pub(super) fn write_fraction(out: &mut String, micros: i64) {
    if micros != 0 {
        out.push('.');
        write_padded(out, micros, 6);
        out.truncate(out.trim_end_matches('0').len());
    }
}

/// A date with an optional clock, and with the session's zone if the instant is given.
fn write_moment(
    out: &mut String,
    days: i64,
    clock: Option<i64>,
    instant: Option<i64>,
    facts: &Facts,
) {
    let Civil { year: signed_year, month, day } = Civil::of(days);
    let year = if signed_year > 0 { signed_year } else { 1 - signed_year };
    let is_day_first = facts.date_order == DateOrder::Dmy;
    let local_order = match is_day_first {
        true => [(day, 2), (month, 2), (year, 4)],
        false => [(month, 2), (day, 2), (year, 4)],
    };
    let (parts, mark) = match facts.date_style {
        DateStyle::Iso => ([(year, 4), (month, 2), (day, 2)], '-'),
        DateStyle::German => ([(day, 2), (month, 2), (year, 4)], '.'),
        DateStyle::Sql => (local_order, '/'),
        DateStyle::Postgres => (local_order, '-'),
    };
    if let (DateStyle::Postgres, Some(clock)) = (facts.date_style, clock) {
        let weekday = &WEEKDAYS[weekday(days) as usize - 1][..3];
        let month = &MONTHS[month as usize - 1][..3];
        let _ = match is_day_first {
            true => write!(out, "{weekday} {day:02} {month} "),
            false => write!(out, "{weekday} {month} {day:02} "),
        };
        write_clock(out, clock);
        let _ = write!(out, " {year:04}");
    } else {
        for (at, (part, width)) in parts.into_iter().enumerate() {
            out.extend((at > 0).then_some(mark));
            write_padded(out, part, width);
        }
        if let Some(clock) = clock {
            out.push(' ');
            write_clock(out, clock);
        }
    }
    if let Some(instant) = instant {
        write_zone(out, instant, facts);
    }
    out.push_str(if signed_year > 0 { "" } else { " BC" });
}

fn write_zone(out: &mut String, instant: i64, facts: &Facts) {
    if facts.date_style != DateStyle::Iso {
        out.push(' ');
        if let Ok(name) = facts.zone.short_name(instant) {
            return out.push_str(&name);
        }
    }
    let offset = facts.zone.offset_at(instant);
    out.push(if offset < 0 { '-' } else { '+' });
    write_padded(out, offset.abs() / HOUR, 2);
    for (unit, larger) in [(MINUTE, HOUR), (SECOND, MINUTE)] {
        if offset % larger != 0 {
            out.push(':');
            write_padded(out, offset.abs() % larger / unit, 2);
        }
    }
}
