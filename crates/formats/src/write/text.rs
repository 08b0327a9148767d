//! Writes LazySimpleSerDe's text, OpenCSVSerde's, and JSON lines, spelled as Hive spells them.

use std::io::{self, Write};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{Decimal128Type, DecimalType};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, TimeDelta};
use lakeyard_base::{Finding, FindingKind, Findings, HiveColumn};

use super::{Cell, Encoder, Packer, Packing};
use crate::error::{ErrorKind, FormatError, Result};
use crate::format::{Csv, Json, Lazy, Serde, TextFormat};
use crate::types::is_nested;
use crate::value::{DAY_MILLIS, DecimalMark};

pub struct TextEncoder {
    serde: Serde,
    names: Vec<String>,
    /// Text that is not yet compressed.
    text: Vec<u8>,
    packer: Packer,
    findings: Findings,
}

fn unsupported(what: &str) -> FormatError {
    ErrorKind::Unsupported.because(format!("Writing to a table with {what} is not supported"))
}

impl TextEncoder {
    pub fn new(
        format: &TextFormat,
        columns: &[HiveColumn],
        packing: Packing,
        findings: &Findings,
    ) -> Result<Self> {
        let serde = &format.serde;
        let (separator, lacking) = match serde {
            Serde::Lazy(lazy) => (Some(lazy.field), None),
            Serde::Csv(csv) => {
                let is_nested = columns.iter().any(|column| is_nested(&column.ty));
                (Some(csv.separator), is_nested.then_some("OpenCSVSerde and a nested column"))
            }
            Serde::Json(Json { path, .. }) => {
                (None, path.as_ref().filter(|path| !path.is_root()).map(|_| "a jsonPath"))
            }
            Serde::Pattern(_) => (None, Some("RegexSerDe or GrokSerDe")),
        };
        let headers_max = usize::from(separator.is_some());
        let unreadable = [
            (format.header_lines > headers_max, "this skip.header.line.count"),
            (format.footer_lines > 0, "skip.footer.line.count"),
            (format.encoding != encoding_rs::UTF_8, "a serialization.encoding other than UTF-8"),
            (format.decimal_mark == Some(DecimalMark::Comma), "a decimal comma"),
            (format.decimal_mark.is_some() && matches!(serde, Serde::Json(_)), "a decimal mark"),
        ];
        if let Some(what) = lacking.or(unreadable.iter().find(|it| it.0).map(|it| it.1)) {
            return Err(unsupported(what));
        }
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        let header = separator.filter(|_| format.header_lines == 1).map(|separator| {
            names.join(&char::from(separator).to_string()).replace(['\n', '\r'], " ") + "\n"
        });
        let (text, packer) = (header.unwrap_or_default().into_bytes(), Packer::new(packing)?);
        Ok(Self { serde: serde.clone(), names, text, packer, findings: findings.clone() })
    }

    fn put_row(&mut self, columns: &[ArrayRef], row: usize, garbled: &mut [u64]) -> Result<()> {
        let out = &mut self.text;
        match &self.serde {
            Serde::Json(json) => {
                put_object(out, json, self.names.iter().map(String::as_str), columns, row)?;
            }
            Serde::Csv(csv) => separated(out, csv.separator, columns, |out, column| {
                put_quoted(out, *csv, Cell::of(column, row))
            })?,
            Serde::Lazy(lazy) => {
                separated(
                    out,
                    lazy.field,
                    columns.iter().zip(garbled),
                    |out, (column, garbled)| LazyValue { lazy, garbled }.put(out, column, row, 1),
                )?;
            }
            Serde::Pattern(_) => return Err(unsupported("RegexSerDe or GrokSerDe")),
        }
        out.push(b'\n');
        Ok(())
    }
}

impl Encoder for TextEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let mut garbled = vec![0; self.names.len()];
        (0..batch.num_rows())
            .try_for_each(|row| self.put_row(batch.columns(), row, &mut garbled))?;
        for (name, count) in self.names.iter().zip(garbled).filter(|(_, count)| *count > 0) {
            let cause = "A value holds a separator or a line break, or spells NULL. As on AWS, it \
                was written as it is, and its row will not read back the same";
            let fix = "Choose another field_delimiter, or a format such as JSON or PARQUET";
            let finding = Finding::new(FindingKind::Choice, cause).column(name).count(count);
            self.findings.add(finding.fix(fix));
        }
        self.flush(out)
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        Ok(self.packer.write(&std::mem::take(&mut self.text), out)?)
    }

    fn finish(mut self: Box<Self>, out: &mut Vec<u8>) -> Result<()> {
        self.flush(out)?;
        Ok(out.write_all(&self.packer.finish()?)?)
    }
}

fn separated<T>(
    out: &mut Vec<u8>,
    separator: u8,
    parts: impl IntoIterator<Item = T>,
    mut put: impl FnMut(&mut Vec<u8>, T) -> Result<()>,
) -> Result<()> {
    parts.into_iter().enumerate().try_for_each(|(at, part)| {
        out.extend((at > 0).then_some(separator));
        put(out, part)
    })
}

/// A value that is neither NULL nor nested, without quotes or escapes.
fn put_plain(out: &mut Vec<u8>, cell: &Cell) -> Result<()> {
    let moment = |millis| {
        let too_far = || ErrorKind::BadData.because("A date is too far away to be written as text");
        DateTime::from_timestamp_millis(millis).map(|it| it.naive_utc()).ok_or_else(too_far)
    };
    match *cell {
        Cell::Boolean(value) => write!(out, "{value}"),
        Cell::Integer(value) => out.write_all(itoa::Buffer::new().format(value).as_bytes()),
        Cell::Float(value) => put_float(out, value),
        Cell::Double(value) => put_float(out, value),
        Cell::Decimal(digits, scale) => {
            out.write_all(Decimal128Type::format_decimal(digits, 38, scale).as_bytes())
        }
        Cell::Text(text) => out.write_all(text.as_bytes()),
        Cell::Binary(bytes) => out.write_all(BASE64_STANDARD.encode(bytes).as_bytes()),
        Cell::Date(days) => write!(out, "{}", moment(i64::from(days) * DAY_MILLIS)?.date()),
        Cell::Timestamp(millis, micros) => {
            write!(out, "{}", moment(millis)? + TimeDelta::microseconds(micros.into()))
        }
        Cell::Null | Cell::Array(..) | Cell::Map(..) | Cell::Struct(_) => {
            return Err(unsupported("text and a nested map key"));
        }
    }?;
    Ok(())
}

/// As Java prints it: `1.0`, `1.0E7`, `Infinity`.
fn put_float<T>(out: &mut Vec<u8>, value: T) -> io::Result<()>
where
    T: Copy + Into<f64> + std::fmt::Debug + std::fmt::UpperExp,
{
    match value.into() {
        f64::INFINITY => out.write_all(b"Infinity"),
        f64::NEG_INFINITY => out.write_all(b"-Infinity"),
        it if it == 0.0 || it.is_nan() || (1e-3..1e7).contains(&it.abs()) => {
            write!(out, "{value:?}")
        }
        _ => match format!("{value:E}") {
            text if text.contains('.') => out.write_all(text.as_bytes()),
            text => out.write_all(text.replace('E', ".0E").as_bytes()),
        },
    }
}

/// Puts before each byte from `start` on what `escape` gives for it.
fn escape_from(out: &mut Vec<u8>, start: usize, escape: impl Fn(u8) -> Option<u8>) {
    if out[start..].iter().any(|&byte| escape(byte).is_some()) {
        for byte in out.split_off(start) {
            out.extend(escape(byte).into_iter().chain([byte]));
        }
    }
}

fn put_quoted(out: &mut Vec<u8>, csv: Csv, cell: Cell) -> Result<()> {
    let cell = match cell {
        Cell::Null => return Ok(()),
        Cell::Date(days) => Cell::Integer(days.into()),
        Cell::Timestamp(millis, _) => Cell::Integer(millis),
        other => other,
    };
    out.push(csv.quote);
    let start = out.len();
    put_plain(out, &cell)?;
    escape_from(out, start, |byte| (byte == csv.quote || Some(byte) == csv.escape).then_some(byte));
    out.push(csv.quote);
    Ok(())
}

struct LazyValue<'a> {
    lazy: &'a Lazy,
    /// How many values will not read back.
    garbled: &'a mut u64,
}

impl LazyValue<'_> {
    /// `level` picks the separator between the parts of a nested value.
    fn put(
        &mut self,
        out: &mut Vec<u8>,
        array: &dyn Array,
        row: usize,
        level: usize,
    ) -> Result<()> {
        let lazy = self.lazy;
        match Cell::of(array, row) {
            Cell::Null => Ok(out.write_all(lazy.null.as_bytes())?),
            Cell::Array(items, rows) => separated(out, lazy.separator(level)?, rows, |out, row| {
                self.put(out, items, row, level + 1)
            }),
            Cell::Map(keys, values, rows) => {
                let (between, within) = (lazy.separator(level)?, lazy.separator(level + 1)?);
                separated(out, between, rows, |out, row| {
                    separated(out, within, [keys, values], |out, part| {
                        self.put(out, part, row, level + 2)
                    })
                })
            }
            Cell::Struct(fields) => {
                separated(out, lazy.separator(level)?, fields.columns(), |out, field| {
                    self.put(out, field, row, level + 1)
                })
            }
            scalar => {
                let start = out.len();
                put_plain(out, &scalar)?;
                let separates = |byte| lazy.separators().take(level).any(|it| it == byte);
                if let Some(escape) = lazy.escape {
                    escape_from(out, start, |it| (it == escape || separates(it)).then_some(escape));
                }
                let breaks = |&it: &u8| {
                    it == b'\n' || it == b'\r' || (lazy.escape.is_none() && separates(it))
                };
                let text = &out[start..];
                *self.garbled += u64::from(text.iter().any(breaks) || text == lazy.null.as_bytes());
                Ok(())
            }
        }
    }
}

fn put_string(out: &mut Vec<u8>, text: &str) -> Result<()> {
    Ok(serde_json::to_writer(out, text).map_err(io::Error::from)?)
}

fn put_object<'a>(
    out: &mut Vec<u8>,
    json: &'a Json,
    names: impl Iterator<Item = &'a str>,
    values: &[ArrayRef],
    row: usize,
) -> Result<()> {
    out.push(b'{');
    separated(out, b',', names.zip(values), |out, (name, value)| {
        put_string(out, json.mappings.get(name).map_or(name, String::as_str))?;
        out.push(b':');
        put_json(out, json, value, row)
    })?;
    out.push(b'}');
    Ok(())
}

fn put_as_string(out: &mut Vec<u8>, cell: &Cell) -> Result<()> {
    if let Cell::Text(text) = cell {
        return put_string(out, text);
    }
    out.push(b'"');
    put_plain(out, cell)?;
    out.push(b'"');
    Ok(())
}

fn put_json(out: &mut Vec<u8>, json: &Json, array: &dyn Array, row: usize) -> Result<()> {
    match Cell::of(array, row) {
        Cell::Null => out.extend(b"null"),
        Cell::Array(items, rows) => {
            out.push(b'[');
            separated(out, b',', rows, |out, row| put_json(out, json, items, row))?;
            out.push(b']');
        }
        Cell::Map(keys, values, rows) => {
            out.push(b'{');
            separated(out, b',', rows, |out, row| {
                put_as_string(out, &Cell::of(keys, row))?;
                out.push(b':');
                put_json(out, json, values, row)
            })?;
            out.push(b'}');
        }
        Cell::Struct(it) => {
            put_object(out, json, it.fields().iter().map(|it| &**it.name()), it.columns(), row)?;
        }
        bare @ (Cell::Boolean(_) | Cell::Integer(_) | Cell::Decimal(..)) => put_plain(out, &bare)?,
        Cell::Float(value) if value.is_finite() => put_float(out, value)?,
        Cell::Double(value) if value.is_finite() => put_float(out, value)?,
        other => put_as_string(out, &other)?,
    }
    Ok(())
}
