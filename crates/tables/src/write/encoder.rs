//! Encodes the batches of one file into its sink.

use std::fmt::Display;
use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lakeyard_base::{Findings, HiveColumn};
use lakeyard_formats::{self as formats, FormatError, arrow_schema};
use lakeyard_sql::{Error, Result};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{self, GzipLevel, ZstdLevel};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use super::{Compression, FileFormat};

/// A row group ends at whichever of these it reaches first. It is held in memory until then, and
/// it is the least that a thread of a scan can take.
const ROW_GROUP_ROWS: usize = 256 << 10;
const ROW_GROUP_BYTES: usize = 64 << 20;
/// A column with more distinct values than fit gains little, and hashing them is slow.
const DICTIONARY_BYTES: usize = 128 << 10;

pub enum Encoder<W: Write + Send> {
    Parquet(Box<ArrowWriter<W>>),
    Other(Box<dyn formats::Encoder>, Sink<W>),
}

pub struct Sink<W> {
    inner: W,
    bytes_written: usize,
}

impl<W: Write> Sink<W> {
    fn take(&mut self, encode: impl FnOnce(&mut Vec<u8>) -> Result<(), FormatError>) -> Result<()> {
        let mut bytes = Vec::new();
        encode(&mut bytes).map_err(failed)?;
        self.bytes_written += bytes.len();
        self.inner.write_all(&bytes).map_err(failed)
    }
}

impl<W: Write + Send> Encoder<W> {
    /// Refuses columns that the format cannot hold.
    pub fn new(
        format: &FileFormat,
        columns: &[HiveColumn],
        sink: W,
        findings: &Findings,
    ) -> Result<Self> {
        let encoder = match format {
            FileFormat::Parquet(compression) => {
                let properties = parquet_properties(*compression)?.build();
                let options = ArrowWriterOptions::new().with_properties(properties);
                return Self::parquet(arrow_schema(columns), options, sink);
            }
            FileFormat::Typed(typed, _) => typed.encoder(columns, format.packing()),
            FileFormat::Text(text, _) => text.encoder(columns, format.packing(), findings),
        };
        let encoder = encoder.map_err(|error| Error::new("NOT_SUPPORTED", error.to_string()))?;
        Ok(Self::other(encoder, sink))
    }

    pub fn other(encoder: Box<dyn formats::Encoder>, sink: W) -> Self {
        Self::Other(encoder, Sink { inner: sink, bytes_written: 0 })
    }

    pub fn parquet(schema: SchemaRef, options: ArrowWriterOptions, sink: W) -> Result<Self> {
        // With our Arrow schema in the footer, pyarrow would read `string_view` and not `string`.
        let options = options.with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(sink, schema, options).map_err(failed)?;
        Ok(Self::Parquet(writer.into()))
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Parquet(writer) => writer.write(batch).map_err(failed),
            Self::Other(encoder, sink) => sink.take(|out| encoder.write(batch, out)),
        }
    }

    /// Writes out the rows that are held in memory.
    pub fn flush(&mut self) -> Result<()> {
        match self {
            Self::Parquet(writer) => writer.flush().map_err(failed),
            Self::Other(encoder, sink) => sink.take(|out| encoder.flush(out)),
        }
    }

    /// Whether the file has this size. The size of rows in memory is only known once they are out.
    pub fn has_reached(&mut self, bytes: usize) -> Result<bool> {
        match self {
            Self::Parquet(writer) => {
                if writer.bytes_written() + writer.in_progress_size() >= bytes {
                    writer.flush().map_err(failed)?;
                }
                Ok(writer.bytes_written() >= bytes)
            }
            Self::Other(_, sink) => Ok(sink.bytes_written >= bytes),
        }
    }

    /// The sink, and what a Parquet file's footer says of its rows.
    pub fn finish(self) -> Result<(W, Vec<RowGroupMetaData>)> {
        match self {
            Self::Parquet(mut writer) => {
                writer.flush().map_err(failed)?;
                let groups = writer.flushed_row_groups().to_vec();
                Ok((writer.into_inner().map_err(failed)?, groups))
            }
            Self::Other(encoder, mut sink) => {
                sink.take(|out| encoder.finish(out)).map(|()| (sink.inner, Vec::new()))
            }
        }
    }
}

pub fn parquet_properties(compression: Compression) -> Result<WriterPropertiesBuilder> {
    let codec = match compression {
        Compression::Gzip => basic::Compression::GZIP(GzipLevel::default()),
        Compression::Snappy => basic::Compression::SNAPPY,
        Compression::Zstd(level) => {
            basic::Compression::ZSTD(ZstdLevel::try_new(level).map_err(failed)?)
        }
        Compression::Lz4 => basic::Compression::LZ4,
        Compression::None => basic::Compression::UNCOMPRESSED,
        Compression::Bzip2 => return Err(failed("Parquet has no BZIP2")),
    };
    Ok(WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_coerce_types(true))
}

fn failed(error: impl Display) -> Error {
    Error::new("HIVE_WRITER_DATA_ERROR", format!("A file could not be written: {error}"))
}
