//! Files that are read as a catalog declares them: in a SerDe's format, by name or by position.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::new_null_array;
use arrow::datatypes::SchemaRef;
use datafusion::common::{ScalarValue, Statistics};
use lakeyard_base::{HiveColumn, HiveType};
use lakeyard_formats::{
    Format, FormatError, Service, TextFormat, TextReader, TypedReader, guarded,
};
use lakeyard_sql::Result;
use lakeyard_store::Body;

use super::named::ParquetReader;
use super::{
    Decoding, FileSet, OpenFile, Output, Pruning, Rows, Shared, assemble, numbered, statistics,
};
use crate::error::from_format;

/// A file that the caller may read.
pub struct DataFile {
    pub name: Arc<str>,
    pub body: Body,
    pub(super) reader: Arc<Reader>,
    pub constants: Arc<[ScalarValue]>,
    /// What the file's splits have read of it together.
    bytes_read: Arc<AtomicU64>,
}

impl DataFile {
    /// `constants` are the values that all its rows have.
    pub fn new(
        name: Arc<str>,
        body: Body,
        reader: Arc<Reader>,
        constants: Arc<[ScalarValue]>,
    ) -> Self {
        Self { name, body, reader, constants, bytes_read: Arc::default() }
    }

    pub(super) fn open(&self) -> OpenFile {
        OpenFile::new(self.name.clone(), self.body.clone())
    }

    /// Runs a decoder, and names the file in its error.
    pub(super) fn decoding<T>(&self, decode: impl FnOnce() -> Result<T, FormatError>) -> Result<T> {
        let format = if let Decoder::Parquet(_) = self.reader.decoder { "Parquet" } else { "data" };
        guarded(format, decode).map_err(|error| from_format(error.file(&self.name)))
    }
}

/// A column that a scan reads from files.
#[derive(Clone)]
pub struct Wanted {
    /// As the table declares it.
    pub column: HiveColumn,
    /// Its place among the columns that the files are declared to hold.
    pub position: usize,
}

/// Reads the wanted columns from files of one format and one list of columns.
pub struct Reader {
    pub(super) decoder: Decoder,
    /// For each column that the scan wants, its place in the decoder's batches, if it has one.
    pub(super) places: Vec<Option<usize>>,
}

pub(super) enum Decoder {
    Text(TextReader, Box<TextFormat>),
    Parquet(ParquetReader),
    /// With the table's columns, which may be wider than those that it reads.
    Typed(TypedReader, Arc<[HiveColumn]>, Service),
}

impl Reader {
    /// `held` are the columns that the files are declared to hold. A `None` is read as NULL.
    /// A crawler's definition is to read its files right, also where Athena would not.
    pub fn new(
        format: &Format,
        held: &[HiveColumn],
        wanted: Vec<Option<Wanted>>,
        is_crawled: bool,
        service: Service,
    ) -> Result<Self> {
        let mut next = 0..;
        let places = wanted.iter().map(|it| it.as_ref().and_then(|_| next.next())).collect();
        let decoder = Decoder::new(
            format,
            held,
            wanted.into_iter().flatten().collect(),
            is_crawled,
            service,
        )?;
        Ok(Self { decoder, places })
    }
}

impl Decoder {
    fn new(
        format: &Format,
        held: &[HiveColumn],
        wanted: Vec<Wanted>,
        is_crawled: bool,
        service: Service,
    ) -> Result<Self> {
        let text = match format {
            Format::Text(text) if is_crawled => Box::new(text.following_header().read_by(service)),
            Format::Text(text) => Box::new(text.read_by(service)),
            Format::Typed(format) => {
                let as_held = |it: &Wanted| {
                    // The reader itself makes doubles of integers, and only if they stay exact.
                    let is_widened = is_crawled && it.column.ty == HiveType::Double;
                    let own = held.get(it.position).filter(|_| !is_widened);
                    (it.position, own.unwrap_or(&it.column).clone())
                };
                let reader = TypedReader::new(format, wanted.iter().map(as_held).collect());
                let columns = wanted.into_iter().map(|wanted| wanted.column).collect();
                return Ok(Self::Typed(
                    reader.map_err(from_format)?.read_by(service),
                    columns,
                    service,
                ));
            }
            &Format::Parquet { by_index } => {
                return Ok(Self::Parquet(ParquetReader::new(
                    by_index, held, wanted, is_crawled, service,
                )));
            }
        };
        // Text has no types of its own, so it is parsed straight into the table's.
        let mut columns = held.to_vec();
        let mut positions = Vec::new();
        for Wanted { column, position } in wanted {
            columns.iter_mut().skip(position).take(1).for_each(|held| *held = column.clone());
            positions.push(position);
        }
        let reader = TextReader::new(&text, &columns, &positions).map_err(from_format)?;
        Ok(Self::Text(reader, text))
    }
}

/// Where a column of a scan's output comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    /// The column at this place among those that the scan wants from files.
    File(usize),
    /// The value at this place among the file's constants.
    Constant(usize),
}

/// All that one mention of a table reads.
pub struct Scan {
    pub table: String,
    pub schema: SchemaRef,
    /// One for each field of the schema.
    pub origins: Vec<Origin>,
    pub files: Vec<DataFile>,
    pub pruning: Option<Pruning>,
    pub shared: Shared,
}

impl Scan {
    /// The rows of a split, and the place in them of each of the decoder's columns.
    fn decode(
        &self,
        file: &DataFile,
        range: Range<u64>,
    ) -> Result<(Decoding, Vec<Option<usize>>), FormatError> {
        let Shared { findings, bytes_scanned, .. } = &self.shared;
        let counted = || file.open().counted(&file.bytes_read, bytes_scanned);
        let in_order = (0..file.reader.places.len()).map(Some).collect();
        Ok(match &file.reader.decoder {
            Decoder::Text(reader, _) => {
                (numbered(Box::new(reader.read_split(counted(), range, findings))), in_order)
            }
            &Decoder::Typed(ref reader, ref columns, service) => {
                let (rows, columns) =
                    (reader.read_split(counted(), range, findings), columns.clone());
                let rows = numbered(rows).map(move |rows| {
                    rows?.convert(|at, array| service.coerce(array, &columns[at]))
                });
                (Box::new(rows), in_order)
            }
            Decoder::Parquet(reader) => {
                let (parquet, places) = reader.open(file, &self.shared)?;
                if range.start == 0 {
                    reader.report(file, &parquet.footer, findings);
                }
                (parquet.read(range, self.pruning.clone()), places)
            }
        })
    }
}

impl FileSet for Scan {
    fn table(&self) -> &str {
        &self.table
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn shared(&self) -> &Shared {
        &self.shared
    }

    fn sizes(&self) -> Vec<(u64, bool)> {
        let can_be_cut = |file: &DataFile| match &file.reader.decoder {
            Decoder::Text(_, format) => format.is_splittable(&file.name),
            _ => true,
        };
        self.files.iter().map(|file| (file.body.size(), can_be_cut(file))).collect()
    }

    /// Reads a little of a few files.
    fn estimate(&self) -> Statistics {
        statistics::estimate(self)
    }

    fn read(self: Arc<Self>, at: usize, range: Range<u64>) -> Result<Rows> {
        let file = &self.files[at];
        let (mut decoding, places) = file.decoding(|| self.decode(file, range))?;
        let mut outputs = Vec::with_capacity(self.origins.len());
        for (origin, field) in self.origins.iter().zip(self.schema.fields()) {
            outputs.push(match *origin {
                Origin::Constant(at) => Output::Constant(file.constants[at].to_array()?),
                Origin::File(at) => match file.reader.places[at].and_then(|at| places[at]) {
                    Some(place) => Output::Decoded(place),
                    None => Output::Constant(new_null_array(field.data_type(), 1)),
                },
            });
        }
        let mut next = move || {
            let rows = self.files[at].decoding(|| decoding.next().transpose())?;
            rows.map(|rows| assemble(&self.schema, &mut outputs, &rows)).transpose()
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}
