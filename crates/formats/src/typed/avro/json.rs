//! A file's records as JSON, for readers that pick values from both by the same rules.
//!
//! A union is its chosen value, an enum its symbol, and a date or timestamp its number. Each byte
//! of a binary value is the character with that code, as in Avro's own JSON.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::datatypes::{Decimal128Type, DecimalType};
use lakeyard_avro::Error::Damaged;
use lakeyard_avro::wire::Input;

use super::values::decimal_digits;
use super::{Container, Schema};
use crate::error::{ErrorKind, Result};
use crate::source::Source;
use crate::text::LINE_BYTES_MAX;

pub struct AvroJson {
    file: Container,
    /// The current block, the place of its next record, and the records that it still has.
    block: Vec<u8>,
    at: usize,
    records_left: u64,
}

impl AvroJson {
    pub fn open(source: &Arc<dyn Source>) -> Result<Self> {
        Ok(Self { file: Container::open(source)?, block: Vec::new(), at: 0, records_left: 0 })
    }

    /// Appends the next record, on one line and without a line break. False at the file's end.
    pub fn append_record(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        while self.records_left == 0 {
            if self.at < self.block.len() {
                return Err(Damaged("a block holds more than its rows").into());
            }
            if self.file.stream.at >= self.file.source.size() {
                return Ok(false);
            }
            let (count, packed) = self.file.stream.block(&self.file.header)?;
            (self.block, self.at) = ((self.file.header.unpack)(packed)?, 0);
            Input::new(&self.block).claim(count)?;
            self.records_left = count;
        }
        let mut input = Input::new(&self.block[self.at..]);
        let end = out.len() + LINE_BYTES_MAX;
        put(out, end, &mut input, &self.file.schema)?;
        self.at = self.block.len() - input.rest.len();
        self.records_left -= 1;
        Ok(true)
    }
}

fn put_string(out: &mut Vec<u8>, text: &str) -> Result<()> {
    Ok(serde_json::to_writer(out, text).map_err(io::Error::from)?)
}

/// Bytes that are not UTF-8 stay as they are, for the reader to refuse or replace.
fn put_text(out: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    out.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            ..b' ' => write!(out, "\\u{byte:04x}")?,
            _ => out.push(byte),
        }
    }
    out.push(b'"');
    Ok(())
}

fn put_float(out: &mut Vec<u8>, value: f64, spelled: &dyn std::fmt::Debug) -> io::Result<()> {
    match value {
        f64::INFINITY => out.write_all(b"\"Infinity\""),
        f64::NEG_INFINITY => out.write_all(b"\"-Infinity\""),
        _ if value.is_nan() => out.write_all(b"\"NaN\""),
        _ => write!(out, "{spelled:?}"),
    }
}

/// Each entry was followed by a comma.
fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

/// Names are repeated for each value, so a few bytes could stand for text far past `end`.
fn put(out: &mut Vec<u8>, end: usize, input: &mut Input, schema: &Schema) -> Result<()> {
    if out.len() > end {
        let cause = format!("A record is larger than {} MiB", LINE_BYTES_MAX >> 20);
        return Err(ErrorKind::BadData.because(cause));
    }
    let entry = |out: &mut Vec<u8>, input: &mut Input, schema| {
        put(out, end, input, schema).map(|()| out.push(b','))
    };
    match schema {
        Schema::Null => out.extend(b"null"),
        Schema::Boolean => write!(out, "{}", input.array()? != [0])?,
        Schema::Int | Schema::Long | Schema::Date | Schema::Timestamp(_) => {
            out.extend(itoa::Buffer::new().format(input.long()?).as_bytes());
        }
        Schema::Float => {
            let value = f32::from_le_bytes(input.array()?);
            put_float(out, value.into(), &value)?;
        }
        Schema::Double => {
            let value = f64::from_le_bytes(input.array()?);
            put_float(out, value, &value)?;
        }
        Schema::String => put_text(out, input.bytes(None)?)?,
        Schema::Bytes(size) => {
            let text: String = input.bytes(*size)?.iter().copied().map(char::from).collect();
            put_string(out, &text)?;
        }
        Schema::Enum(symbols) => put_string(out, input.choice(symbols)?)?,
        &Schema::Decimal { size, scale, .. } => {
            let both = decimal_digits(input.bytes(size)?).zip(i8::try_from(scale).ok());
            let (digits, scale) = both.ok_or(Damaged("a decimal has too many digits"))?;
            out.extend(Decimal128Type::format_decimal(digits, u8::MAX, scale).as_bytes());
        }
        Schema::Array(items) => {
            out.push(b'[');
            input.items(|input| entry(out, input, items))?;
            close(out, b']');
        }
        Schema::Map(values) => {
            out.push(b'{');
            input.items(|input| {
                put_text(out, input.bytes(None)?)?;
                out.push(b':');
                entry(out, input, values)
            })?;
            close(out, b'}');
        }
        Schema::Record(fields) => {
            out.push(b'{');
            for field in fields {
                put_string(out, &field.label.name)?;
                out.push(b':');
                entry(out, input, &field.schema)?;
            }
            close(out, b'}');
        }
        Schema::Union(branches) => {
            let branch = input.choice(branches)?;
            put(out, end, input, branch)?;
        }
    }
    Ok(())
}
