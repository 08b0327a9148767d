//! Encodes batches as files, and gathers the facts for their records.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use lakeyard_base::id;
use lakeyard_sql::Result;
use lakeyard_store::{BlobWriter, Body, Store};
use lakeyard_tables::write::{Compression, Encoder, parquet_properties};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{self, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use crate::error::from_store;
use crate::rows::{BLOCK_ROWS, Bounds, Columns, Facts, File, FileColumn, Order, size_of_batch};
use crate::{SortKey, Value};

/// The rows of a row group, and so of one thread's piece of a scan.
pub const GROUP_ROWS: u32 = 16 * BLOCK_ROWS;
/// A file ends at whichever of these it passes first. Bytes are counted before encoding.
const FILE_ROWS: u32 = 16 * GROUP_ROWS;
const FILE_BYTES: u64 = 512 << 20;
/// A lookup decodes a column's dictionary as well as its page.
const DICTIONARY_BYTES: usize = 32 << 10;

/// What the files of one write have in common.
#[derive(Clone)]
pub struct Design {
    pub store: Store,
    /// A further column of the batches is the old id of each row.
    pub columns: Columns,
    pub key: SortKey,
    /// The run of files whose rows come in the order of the key. `None` if they do not.
    pub run: Option<u64>,
}

pub struct NewFile {
    pub file: File,
    pub origins: Body,
}

impl Design {
    pub fn in_order(self) -> Self {
        Self { run: self.run.or_else(|| Some(id::resource())), ..self }
    }

    /// Where the key's columns are, if all are here.
    pub fn key_places(&self) -> Option<Vec<usize>> {
        let place = |id: &_| self.columns.iter().position(|(other, _)| other == id);
        self.key.columns().iter().map(place).collect()
    }

    /// Whole numbers are packed as differences, which is quicker than any codec and smaller.
    fn properties(&self) -> Result<WriterProperties> {
        let mut all = parquet_properties(Compression::None)?
            .set_max_row_group_row_count(Some(GROUP_ROWS as usize))
            .set_data_page_row_count_limit(BLOCK_ROWS as usize)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_dictionary_enabled(false)
            .set_encoding(Encoding::PLAIN);
        for ((id, ty), field) in self.columns.iter().zip(self.columns.schema.fields()) {
            let path = || ColumnPath::from(field.name().as_str());
            all = match field.data_type() {
                DataType::Boolean => all,
                DataType::Utf8View | DataType::BinaryView => {
                    let is_key = ty.has_bounds() && self.key.columns().contains(id);
                    let bounds =
                        if is_key { EnabledStatistics::Page } else { EnabledStatistics::None };
                    all.set_column_dictionary_enabled(path(), true)
                        .set_column_statistics_enabled(path(), bounds)
                        .set_column_compression(path(), basic::Compression::LZ4_RAW)
                }
                DataType::Float32 | DataType::Float64 | DataType::Decimal128(19.., _) => {
                    all.set_column_compression(path(), basic::Compression::LZ4_RAW)
                }
                _ => all.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED),
            };
        }
        Ok(all.build())
    }
}

/// Writes one file after another. Its methods wait for the disk.
pub struct Files {
    design: Arc<Design>,
    open: Option<OpenFile>,
    done: Vec<NewFile>,
}

struct OpenFile {
    encoder: Encoder<BlobWriter>,
    origins: BlobWriter,
    facts: Facts,
}

impl Files {
    pub fn new(design: Arc<Design>) -> Self {
        Self { design, open: None, done: Vec::new() }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut first = 0;
        while first < batch.num_rows() {
            let mut file = self.open.take().map_or_else(|| OpenFile::new(&self.design), Ok)?;
            // Cut where blocks end, so that pages end there too.
            let room = (BLOCK_ROWS - file.facts.rows % BLOCK_ROWS) as usize;
            let part = batch.slice(first, room.min(batch.num_rows() - first));
            first += part.num_rows();
            file.write(&self.design, part)?;
            match file.facts.rows >= FILE_ROWS || file.facts.decoded_bytes >= FILE_BYTES {
                true => self.done.push(file.finish()?),
                false => self.open = Some(file),
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<NewFile>> {
        self.done.extend(self.open.map(OpenFile::finish).transpose()?);
        Ok(self.done)
    }
}

impl OpenFile {
    fn new(design: &Design) -> Result<Self> {
        let Design { store, columns, key, run } = design;
        let options = ArrowWriterOptions::new().with_properties(design.properties()?);
        let encoder = Encoder::parquet(columns.schema.clone(), options, store.blob_writer())?;
        let columns = columns.iter().map(|&(id, ty)| FileColumn {
            id,
            bytes: 0,
            bounds: ty.has_bounds().then(Bounds::default),
        });
        let order = run.map(|run| {
            let (first, last, fences) = Default::default();
            Order { key: key.clone(), run, first, last, fences }
        });
        let facts = Facts { columns: columns.collect(), order, ..Facts::default() };
        Ok(Self { encoder, origins: store.blob_writer(), facts })
    }

    /// The rows lie in one block.
    fn write(&mut self, design: &Design, batch: RecordBatch) -> Result<()> {
        let (_, mut arrays, rows) = batch.into_parts();
        for origins in arrays.split_off(design.columns.len()) {
            let origins = origins.as_primitive::<Int64Type>().values().iter();
            let bytes = Vec::from_iter(origins.flat_map(|origin| origin.to_le_bytes()));
            self.origins.write(&bytes).map_err(from_store)?;
        }
        for (column, array) in self.facts.columns.iter_mut().zip(&arrays) {
            if let Some(bounds) = &mut column.bounds {
                bounds.include(&Bounds::of(array)?);
            }
        }
        if let Some(order @ Order { key: SortKey::Compound(_), .. }) = &mut self.facts.order {
            let places = design.key_places().unwrap_or_default();
            let key = |row| -> Result<_> {
                places.iter().map(|at| Value::of(&arrays[*at], row)).collect()
            };
            order.extend(self.facts.rows, key(0)?, key(rows - 1)?);
        }
        let batch = RecordBatch::try_new(design.columns.schema.clone(), arrays)?;
        self.facts.rows += rows as u32;
        self.facts.decoded_bytes += size_of_batch(&batch) as u64;
        self.encoder.write(&batch)
    }

    fn finish(mut self) -> Result<NewFile> {
        let (blob, groups) = self.encoder.finish()?;
        for group in &groups {
            for (column, chunk) in self.facts.columns.iter_mut().zip(group.columns()) {
                column.bytes += chunk.compressed_size().unsigned_abs();
            }
        }
        let file = File::new(blob.finish().map_err(from_store)?, self.facts);
        Ok(NewFile { file, origins: self.origins.finish().map_err(from_store)? })
    }
}

impl Order {
    /// Adds rows of one block, from `position` on.
    fn extend(&mut self, position: u32, first: Vec<Value>, last: Vec<Value>) {
        let leading = |key: &[Value]| key.first().cloned().unwrap_or_default();
        let fence = Bounds::new(leading(&first), leading(&last));
        match self.fences.last_mut() {
            Some(open) if !position.is_multiple_of(BLOCK_ROWS) => open.1 = fence.1,
            _ => self.fences.push(fence),
        }
        if position == 0 {
            self.first = first;
        }
        self.last = last;
    }
}
