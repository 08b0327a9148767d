//! Rows as delimited text, CSV, fixed-width text or JSON lines.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use lakeyard_base::{Finding, FindingKind};
use lakeyard_formats::{Encoder, ErrorKind, FormatError, Packer};
use lakeyard_sql::{RedshiftText, Result, TableColumn, Type};

use super::Files;
use super::syntax::Format;

const ZSTD_LEVEL: i32 = 3;

pub struct TextEncoder {
    files: Arc<Files>,
    /// Each column's name in JSON, with its colon.
    keys: Vec<String>,
    /// Text that is not yet compressed.
    text: Vec<u8>,
    packer: Packer,
}

/// A column's values as Redshift prints them, but CHAR without its padding.
pub enum Spelled<'a> {
    Text(&'a StringViewArray),
    Other(RedshiftText<'a>),
}

impl<'a> Spelled<'a> {
    pub fn new(array: &'a ArrayRef, ty: &'a Type, files: &'a Files) -> Result<Self> {
        match array.as_string_view_opt().filter(|_| ty.is_text()) {
            Some(texts) => Ok(Self::Text(texts)),
            None => RedshiftText::new(array, ty, &files.facts).map(Self::Other),
        }
    }

    #[inline]
    pub fn get<'b>(&'b self, row: usize, scratch: &'b mut String) -> Option<&'b str> {
        match self {
            Self::Text(texts) => texts.is_valid(row).then(|| texts.value(row)),
            Self::Other(values) => {
                scratch.clear();
                values.append(row, scratch).then_some(scratch)
            }
        }
    }
}

fn refusal(cause: impl Into<String>) -> FormatError {
    FormatError { kind: ErrorKind::BadData, cause: cause.into(), file: None, line: None, fix: None }
}

impl TextEncoder {
    pub fn new(files: Arc<Files>) -> Result<Self, FormatError> {
        let (unload, mut text) = (&files.unload, Vec::new());
        if unload.has_header {
            for (at, column) in files.columns.iter().enumerate() {
                put_field(&mut text, &unload.format, at, &column.name);
            }
            text.push(b'\n');
        }
        let keys =
            files.columns.iter().map(|it| format!("{}:", serde_json::Value::from(&*it.name)));
        let packer = Packer::new(unload.codec.map(|codec| (codec, ZSTD_LEVEL)))?;
        Ok(Self { keys: keys.collect(), files, text, packer })
    }

    /// False if the value will not read back.
    #[inline]
    fn put(
        &mut self,
        at: usize,
        column: &TableColumn,
        value: Option<&str>,
    ) -> Result<bool, FormatError> {
        let (out, unload) = (&mut self.text, &self.files.unload);
        // SUPER has a null of its own.
        let value = value.or((column.ty == Type::Super).then_some("null"));
        match (&unload.format, value) {
            (Format::Json, _) => {
                out.push(if at == 0 { b'{' } else { b',' });
                out.extend(self.keys[at].as_bytes());
                put_json(out, &column.ty, value)?;
                out.extend((at + 1 == self.keys.len()).then_some(b'}'));
            }
            (Format::FixedWidth(widths), _) => {
                let fits = |text: &str| widths[at].checked_sub(text.chars().count());
                let has_room = column.ty.is_text() || fits(&unload.null).is_some();
                let text = value.unwrap_or(if has_room { &unload.null } else { "" });
                let padding = fits(text).ok_or_else(|| {
                    let (name, width) = (&column.name, widths[at]);
                    refusal(format!(
                        "A value of column \"{name}\" is wider than its FIXEDWIDTH of {width}"
                    ))
                })?;
                out.extend(text.as_bytes());
                out.resize(out.len() + padding, b' ');
                return Ok(!text.contains(['\n', '\r']));
            }
            (&Format::Delimited { delimiter, adds_quotes, .. }, None) => {
                let unescaped = Format::Delimited { delimiter, adds_quotes, escapes: false };
                put_field(out, &unescaped, at, &unload.null);
            }
            (format, _) => return Ok(put_field(out, format, at, value.unwrap_or(&unload.null))),
        }
        Ok(true)
    }
}

/// One field of CSV or delimited text. False if it will not read back.
#[inline]
fn put_field(out: &mut Vec<u8>, format: &Format, at: usize, text: &str) -> bool {
    let (&Format::Csv { delimiter } | &Format::Delimited { delimiter, .. }) = format else {
        return true;
    };
    let has = |wanted: &[u8; 4]| {
        let is_wanted = |byte| wanted.iter().fold(false, |is, own| is | (*own == byte));
        text.bytes().fold(false, |has, byte| has | is_wanted(byte))
    };
    out.extend((at > 0).then_some(delimiter));
    let (is_quoted, is_whole) = match *format {
        Format::Delimited { adds_quotes, escapes: true, .. } => (adds_quotes, true),
        Format::Delimited { adds_quotes: true, .. } => (true, !has(b"\n\r\"\"")),
        Format::Delimited { .. } => (false, !has(&[b'\n', b'\r', delimiter, delimiter])),
        _ => (has(&[b'\n', b'\r', b'"', delimiter]), true),
    };
    out.extend(is_quoted.then_some(b'"'));
    match *format {
        Format::Csv { .. } if is_quoted => {
            text.bytes().for_each(|byte| {
                out.extend((byte == b'"').then_some(byte).into_iter().chain([byte]))
            });
        }
        Format::Delimited { escapes: true, .. }
            if is_quoted || has(&[b'\n', b'\r', b'\\', delimiter]) =>
        {
            for byte in text.bytes() {
                let is_special = matches!(byte, b'\n' | b'\r' | b'\\') || byte == delimiter;
                out.extend(
                    (is_special || (is_quoted && matches!(byte, b'"' | b'\''))).then_some(b'\\'),
                );
                out.push(byte);
            }
        }
        _ => out.extend(text.as_bytes()),
    }
    out.extend(is_quoted.then_some(b'"'));
    is_whole
}

fn put_json(out: &mut Vec<u8>, ty: &Type, value: Option<&str>) -> std::io::Result<()> {
    use Type::{BigInt, Decimal, Double, Integer, Real, SmallInt, Super};
    match (ty, value) {
        (_, None) => out.extend(b"null"),
        (SmallInt | Integer | BigInt | Decimal(..) | Super, Some(text)) => {
            out.extend(text.as_bytes())
        }
        (Real | Double, Some(text)) if text.ends_with(|c: char| c.is_ascii_digit()) => {
            out.extend(text.as_bytes())
        }
        (_, Some(text)) => serde_json::to_writer(out, text)?,
    }
    Ok(())
}

impl Encoder for TextEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), FormatError> {
        let files = self.files.clone();
        let spelled = batch
            .columns()
            .iter()
            .zip(&files.columns)
            .map(|(array, it)| Spelled::new(array, &it.ty, &files));
        let spelled = spelled.collect::<Result<Vec<_>>>().map_err(|it| refusal(it.cause()))?;
        let (mut garbled, mut scratch) = (vec![0; spelled.len()], String::new());
        for row in 0..batch.num_rows() {
            for (at, (values, column)) in spelled.iter().zip(&files.columns).enumerate() {
                garbled[at] += u64::from(!self.put(at, column, values.get(row, &mut scratch))?);
            }
            self.text.push(b'\n');
        }
        for (column, count) in files.columns.iter().zip(garbled).filter(|(_, count)| *count > 0) {
            let cause = "A value holds the delimiter, a quote or a line break. As on AWS, it was \
                written as it is, and its row may not read back the same";
            let finding =
                Finding::new(FindingKind::Choice, cause).column(&column.name).count(count);
            files.findings.add(finding.fix("Add ESCAPE, or unload as CSV or PARQUET"));
        }
        self.flush(out)
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<(), FormatError> {
        self.packer.write(&self.text, out)?;
        self.text.clear();
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut Vec<u8>) -> Result<(), FormatError> {
        self.flush(out)?;
        out.extend(self.packer.finish()?);
        Ok(())
    }
}
