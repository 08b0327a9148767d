//! Skips a value, or encodes a default, by its schema.

use lakeyard_avro::wire::{Input, put_bytes, put_items, put_signed};
use serde_json::Value;

use super::schema::Schema;

/// `None` if they take more than 128 bits.
pub fn decimal_digits(bytes: &[u8]) -> Option<i128> {
    let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
    bytes.iter().try_fold(sign, |value, &byte| Some(value.checked_mul(256)? | i128::from(byte)))
}

pub fn skip(input: &mut Input, schema: &Schema) -> lakeyard_avro::Result<()> {
    match schema {
        Schema::Null => Ok(()),
        Schema::Boolean => input.take(1).map(drop),
        Schema::Float => input.take(4).map(drop),
        Schema::Double => input.take(8).map(drop),
        Schema::Int | Schema::Long | Schema::Enum(_) | Schema::Date | Schema::Timestamp(_) => {
            input.long().map(drop)
        }
        Schema::String => input.bytes(None).map(drop),
        Schema::Bytes(size) | Schema::Decimal { size, .. } => input.bytes(*size).map(drop),
        Schema::Array(items) => input.items(|input| skip(input, items)).map(drop),
        Schema::Map(values) => {
            input.items(|input| input.bytes(None).and_then(|_| skip(input, values))).map(drop)
        }
        Schema::Record(fields) => fields.iter().try_for_each(|it| skip(input, &it.schema)),
        Schema::Union(branches) => input.choice(branches).and_then(|it| skip(input, it)),
    }
}

/// Encodes a field's default, so that it is read like any value. It fails if that does not fit.
pub fn put_default(out: &mut Vec<u8>, schema: &Schema, value: &Value) -> Result<(), ()> {
    match (schema, value) {
        (Schema::Null, Value::Null) => {}
        (Schema::Boolean, &Value::Bool(value)) => out.push(value.into()),
        (Schema::Int | Schema::Long | Schema::Date | Schema::Timestamp(_), _) => {
            put_signed(out, value.as_i64().ok_or(())?);
        }
        (Schema::Float, _) => out.extend((value.as_f64().ok_or(())? as f32).to_le_bytes()),
        (Schema::Double, _) => out.extend(value.as_f64().ok_or(())?.to_le_bytes()),
        (Schema::String, Value::String(text)) => put_bytes(out, text.as_bytes()),
        (Schema::Bytes(size) | Schema::Decimal { size, .. }, Value::String(text)) => {
            let bytes: Vec<_> = text.chars().map(|c| c as u8).collect();
            match *size {
                Some(size) => (size == bytes.len()).then(|| out.extend(bytes)).ok_or(())?,
                None => put_bytes(out, &bytes),
            }
        }
        (Schema::Enum(symbols), Value::String(text)) => {
            put_signed(out, symbols.iter().position(|symbol| symbol == text).ok_or(())? as i64);
        }
        (Schema::Array(items), Value::Array(all)) => {
            put_items(out, all.iter(), |out, item| put_default(out, items, item))?;
        }
        (Schema::Map(values), Value::Object(all)) => put_items(out, all.iter(), |out, entry| {
            put_bytes(out, entry.0.as_bytes());
            put_default(out, values, entry.1)
        })?,
        (Schema::Record(fields), Value::Object(all)) => {
            for field in fields {
                let value = all.get(&field.label.name).or(field.label.default.as_ref());
                put_default(out, &field.schema, value.ok_or(())?)?;
            }
        }
        (Schema::Union(branches), _) => {
            let start = out.len();
            let fits = |(at, branch)| {
                out.truncate(start);
                put_signed(out, at as i64);
                put_default(out, branch, value).is_ok()
            };
            branches.iter().enumerate().any(fits).then_some(()).ok_or(())?;
        }
        _ => return Err(()),
    }
    Ok(())
}
