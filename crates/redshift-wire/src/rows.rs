//! Results as RowDescription and DataRow messages.

use arrow::array::{Array, AsArray, RecordBatch, StringViewArray};
use bytes::{BufMut, BytesMut};
use lakeyard_sql::{Error, Facts, OutputColumn, RedshiftText, Result, Type, ValueReader};
use pgwire::messages::data::{FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, RowDescription};

use crate::binary;
use crate::link::{WRITE_BYTES, violation};

/// The format codes of Bind: none for all text, one for all values, or one for each.
#[derive(Default)]
pub(crate) struct Formats(Vec<i16>);

impl Formats {
    pub fn new(codes: Vec<i16>) -> Result<Self> {
        match codes.iter().find(|code| !matches!(code, 0 | 1)) {
            Some(code) => Err(Error::state("22023", format!("unsupported format code: {code}"))),
            None => Ok(Self(codes)),
        }
    }

    pub fn check(&self, what: &str, values: usize) -> Result<()> {
        match self.0.len() {
            codes if codes <= 1 || codes == values => Ok(()),
            codes => Err(violation(format!(
                "bind message has {codes} {what} formats but there are {values} values"
            ))),
        }
    }

    pub fn is_binary(&self, at: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { at }) == Some(&1)
    }
}

pub(crate) fn description(columns: &[OutputColumn], formats: &Formats) -> Result<RowDescription> {
    formats.check("result", columns.len())?;
    if i16::try_from(columns.len()).is_err() {
        return Err(Error::state("54011", format!("a result may have {} columns", i16::MAX)));
    }
    let field = |(at, column): (usize, &OutputColumn)| {
        let (ty, format) = (column.ty.pg(), formats.is_binary(at).into());
        FieldDescription::new(column.name.clone(), 0, 0, ty.oid, ty.length, ty.modifier, format)
    };
    Ok(RowDescription::new(columns.iter().enumerate().map(field).collect()))
}

/// Appends rows from `first` on, until the buffer is worth writing. Gives the next row.
pub(crate) fn encode(
    buffer: &mut BytesMut,
    batch: &RecordBatch,
    first: usize,
    columns: &[OutputColumn],
    formats: &Formats,
    facts: &Facts,
) -> Result<usize> {
    let encoders = (batch.columns().iter().zip(columns).enumerate())
        .map(|(at, (array, column))| Encoder::new(array, &column.ty, formats.is_binary(at), facts))
        .collect::<Result<Vec<_>>>()?;
    let mut scratch = String::new();
    for row in first..batch.num_rows() {
        buffer.put_u8(MESSAGE_TYPE_BYTE_DATA_ROW);
        let start = buffer.len();
        buffer.put_i32(0);
        buffer.put_i16(encoders.len() as i16);
        for encoder in &encoders {
            encoder.put(buffer, row, &mut scratch);
        }
        let Ok(length) = i32::try_from(buffer.len() - start) else {
            buffer.truncate(start - 1);
            return Err(Error::state("54000", "a row of the result has more than 2 GiB"));
        };
        buffer[start..start + 4].copy_from_slice(&length.to_be_bytes());
        if buffer.len() >= WRITE_BYTES {
            return Ok(row + 1);
        }
    }
    Ok(batch.num_rows())
}

/// How one column's cells are written, which is chosen once for many rows.
enum Encoder<'a> {
    /// Strings that go as they are, in both formats.
    Verbatim(&'a StringViewArray),
    Text(RedshiftText<'a>),
    Binary(ValueReader<'a>, &'a Type, &'a Facts),
}

impl<'a> Encoder<'a> {
    fn new(array: &'a dyn Array, ty: &'a Type, is_binary: bool, facts: &'a Facts) -> Result<Self> {
        Ok(match (ty.uncollated(), array.as_string_view_opt()) {
            (Type::Varchar(_), Some(strings)) => Self::Verbatim(strings),
            _ if is_binary => Self::Binary(ValueReader::new(array, ty)?, ty, facts),
            _ => Self::Text(RedshiftText::new(array, ty, facts)?),
        })
    }

    fn put(&self, buffer: &mut BytesMut, row: usize, scratch: &mut String) {
        let text = match self {
            Self::Verbatim(strings) => strings.is_valid(row).then(|| strings.value(row)),
            Self::Text(column) => {
                scratch.clear();
                column.append(row, scratch).then_some(scratch.as_str())
            }
            Self::Binary(reader, ty, facts) => {
                return binary::put(buffer, &reader.get(row), ty, facts, scratch);
            }
        };
        buffer.put_i32(text.map_or(-1, |text| text.len() as i32));
        buffer.extend_from_slice(text.unwrap_or_default().as_bytes());
    }
}
