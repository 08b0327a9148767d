//! Batches to bytes: delimited text and JSON (`text`), `avro` and `orc`. Each takes a batch's
//! values one at a time, as [`Cell`]s. Parquet has its own crate's writer.

mod avro;
mod cell;
mod orc;
mod packer;
mod text;

use std::io::{self, Write};

use arrow::array::RecordBatch;
use lakeyard_base::{Findings, HiveColumn};

pub use self::cell::Cell;
pub use self::packer::Packer;
use crate::codec::Codec;
use crate::error::{ErrorKind, FormatError, Result};
use crate::format::{TextFormat, TypedFormat};

/// Makes the bytes of one file, which it appends to `out` as they are ready.
pub trait Encoder: Send {
    /// The batch has the [`arrow_type`](crate::arrow_type)s of the columns.
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()>;

    /// Encodes the rows that are held in memory.
    fn flush(&mut self, out: &mut Vec<u8>) -> Result<()>;

    fn finish(self: Box<Self>, out: &mut Vec<u8>) -> Result<()>;
}

/// A codec, with the level that counts for Zstandard.
pub type Packing = Option<(Codec, i32)>;

impl TextFormat {
    /// Refuses a format whose files would not read back. A value that does not gives a finding.
    pub fn encoder(
        &self,
        columns: &[HiveColumn],
        packing: Packing,
        findings: &Findings,
    ) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(text::TextEncoder::new(self, columns, packing, findings)?))
    }
}

impl TypedFormat {
    /// Refuses columns that the format cannot hold.
    pub fn encoder(&self, columns: &[HiveColumn], packing: Packing) -> Result<Box<dyn Encoder>> {
        Ok(match self {
            Self::Avro { .. } => Box::new(avro::AvroEncoder::new(columns, packing)?),
            Self::Orc { .. } => Box::new(orc::OrcEncoder::new(columns, packing)),
        })
    }
}

fn lacks(format: &str, codec: Codec) -> FormatError {
    ErrorKind::Unsupported.because(format!("{format} cannot be written with {}", codec.name()))
}

/// One block of Avro or ORC, which frame their blocks themselves.
fn pack(plain: &[u8], (codec, level): (Codec, i32)) -> io::Result<Vec<u8>> {
    match codec {
        Codec::Deflate | Codec::Gzip => {
            let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
            encoder.write_all(plain).and_then(|()| encoder.finish())
        }
        Codec::Bzip2 => {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(plain).and_then(|()| encoder.finish())
        }
        Codec::Zstd => zstd::bulk::compress(plain, level),
        Codec::Lz4 => Ok(lz4_flex::block::compress(plain)),
        Codec::Lzo => lzokay_native::compress(plain).map_err(io::Error::other),
        Codec::Snappy => Ok(snap::raw::Encoder::new().compress_vec(plain)?),
    }
}
