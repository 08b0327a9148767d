//! Reads Avro's data files. `schema` parses the header's schema, and `resolve` fits it to a table,
//! with the help of `values`. Each block's number of rows is checked. `json` spells whole records.

pub(crate) mod json;
mod resolve;
mod schema;
pub(super) mod tagged;
mod values;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lakeyard_avro::Error::{self, Damaged};
use lakeyard_avro::container::{Header, MARKER_BYTES, Stream};
use lakeyard_avro::wire::Input;
use lakeyard_base::HiveColumn;

use self::resolve::Record;
pub use self::schema::{Schema, schema_for};
use super::{Described, Opened};
use crate::error::{ErrorKind, FormatError, Result};
use crate::format::TypedFormat;
use crate::service::Service;
use crate::source::{RangeReader, Source, read_exactly};
use crate::text::column::{Column, Spelling};
use crate::text::{BATCH_TEXT_BYTES, batch_rows_max};
use crate::types::{arrow_schema, batch_of};

const SEARCH_BYTES: u64 = 256 << 10;

impl From<Error> for FormatError {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Io(error) => return error.into(),
            Error::NotAvro | Error::TooLarge => ErrorKind::BadData,
            Damaged(_) => ErrorKind::Cursor,
            Error::Codec(_) => ErrorKind::Unsupported,
        };
        kind.because(error.to_string())
    }
}

struct Container {
    source: Arc<dyn Source>,
    stream: Stream<RangeReader>,
    header: Header,
    schema: Schema,
}

fn stream(source: &Arc<dyn Source>, at: u64) -> Stream<RangeReader> {
    Stream { reader: RangeReader::new(source, at..source.size()), at, size: source.size() }
}

impl Container {
    fn open(source: &Arc<dyn Source>) -> Result<Self> {
        let mut stream = stream(source, 0);
        let header = stream.header()?;
        let schema = Schema::parse(&header.schema).map_err(|cause| {
            ErrorKind::BadData.because(format!("The file's Avro schema cannot be read: {cause}"))
        })?;
        Ok(Self { source: source.clone(), stream, header, schema })
    }

    /// Moves to the first block that starts in `range`, or else to the range's end.
    fn seek(&mut self, range: &Range<u64>) -> Result<()> {
        if range.start <= self.stream.at {
            return Ok(());
        }
        let mut found = range.end;
        for start in (range.start..range.end).step_by(SEARCH_BYTES as usize) {
            let searched = start - MARKER_BYTES..range.end.min(start + SEARCH_BYTES);
            let bytes = read_exactly(self.source.as_ref(), searched)?;
            if let Some(at) = memchr::memmem::find(&bytes, &self.header.marker) {
                found = start + at as u64;
                break;
            }
        }
        self.stream = stream(&self.source, found);
        Ok(())
    }
}

pub(super) fn describe(source: &Arc<dyn Source>) -> Result<Described> {
    let (mut file, mut rows) = (Container::open(source)?, 0_u64);
    while file.stream.at < source.size() {
        rows = rows.saturating_add(file.stream.block(&file.header)?.0);
    }
    let fields = file.schema.fields().iter();
    let columns = fields.clone().map(|it| Ok((it.name(), it.schema.shape(&it.label.name)?)));
    let mut is_fine = |schema: &Schema, _| matches!(schema, Schema::Timestamp(2..));
    Ok(Described {
        format: TypedFormat::Avro { literal: None },
        columns: columns.collect::<Result<_>>()?,
        rows,
        has_fine_timestamps: fields.map(|it| it.schema.any(0, &mut is_fine)).collect(),
    })
}

pub(super) fn read(
    source: &Arc<dyn Source>,
    range: Range<u64>,
    table: Option<&Schema>,
    columns: &[HiveColumn],
    service: Service,
) -> Result<Opened> {
    let mut file = Container::open(source)?;
    file.seek(&range)?;
    let record = Record::new(file.schema.fields(), table, columns, "");
    let lacking = record.lacking();
    let (schema, columns, block) = (arrow_schema(columns), columns.to_vec(), Vec::new());
    // No value is parsed from text, except booleans and decimals that change their scale.
    let spelling = match service {
        Service::Athena => Spelling::OpenCsv,
        Service::Spectrum => Spelling::Spectrum(Arc::default()),
    };
    let mut rows = Rows {
        file,
        end: range.end,
        spelling,
        record,
        columns,
        schema,
        block,
        at: 0,
        rows_left: 0,
    };
    Ok((Box::new(std::iter::from_fn(move || rows.next_batch().transpose())), lacking))
}

struct Rows {
    file: Container,
    end: u64,
    spelling: Spelling,
    record: Record,
    columns: Vec<HiveColumn>,
    schema: SchemaRef,
    /// The current block, the place of its next row, and the rows that it still has.
    block: Vec<u8>,
    at: usize,
    rows_left: u64,
}

impl Rows {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let column = |it| Column::new(it, &self.spelling, 0);
        let mut columns: Vec<_> = self.columns.iter().map(|it| column(&it.ty)).collect();
        let (mut rows, mut bytes, rows_max) = (0, 0, batch_rows_max(columns.len()));
        while rows < rows_max && bytes < BATCH_TEXT_BYTES as usize {
            if self.rows_left == 0 {
                if self.at < self.block.len() {
                    return Err(Damaged("a block holds more than its rows").into());
                }
                if self.file.stream.at >= self.end {
                    break;
                }
                let (count, packed) = self.file.stream.block(&self.file.header)?;
                (self.block, self.at, self.rows_left) =
                    ((self.file.header.unpack)(packed)?, 0, count);
                Input::new(&self.block).claim(count)?;
            }
            let mut input = Input::new(&self.block[self.at..]);
            let count = self.rows_left.min((rows_max - rows) as u64);
            (0..count).try_for_each(|_| self.record.read(&mut input, &mut columns))?;
            let used = self.block.len() - self.at - input.rest.len();
            (self.at, self.rows_left) = (self.at + used, self.rows_left - count);
            (rows, bytes) = (rows + count as usize, bytes + used + input.items as usize);
        }
        let arrays = columns.into_iter().map(Column::finish).collect::<Result<_>>()?;
        (rows > 0).then(|| batch_of(&self.schema, arrays, rows)).transpose()
    }
}
