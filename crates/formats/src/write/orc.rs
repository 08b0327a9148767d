//! Writes ORC, with the first version of its run-length encoding and without indexes.
//!
//! `orc-rust` gives the footers' types. Its own writer has no decimals and no nested types.

use arrow::array::{Array, RecordBatch};
use lakeyard_avro::wire::{put_signed, put_varint};
use lakeyard_base::{HiveColumn, HiveType};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, CompressionKind, stream};
use prost::Message;

use super::{Cell, Encoder, Packing, lacks, pack};
use crate::codec::Codec;
use crate::error::{ErrorKind, Result};

const MAGIC: &str = "ORC";
const STRIPE_BYTES: usize = 64 << 20;
const CHUNK_BYTES: usize = 256 << 10;
/// Timestamps count from 2015.
const EPOCH_SECONDS: i64 = 1_420_070_400;

pub struct OrcEncoder {
    packing: Packing,
    /// Both in pre-order, the rows' own struct first.
    types: Vec<proto::Type>,
    columns: Vec<Column>,
    rows: u64,
    stripes: Vec<proto::StripeInformation>,
    bytes_written: u64,
}

/// What a stripe has gathered for one type.
#[derive(Clone, Default)]
struct Column {
    present: Vec<bool>,
    /// Values that are stored as they are, and booleans and `tinyint`s, one in each byte.
    bytes: Vec<u8>,
    /// Values or lengths, for the run-length encoding.
    numbers: Vec<i64>,
    /// Nanoseconds or scales.
    secondary: Vec<i64>,
}

/// Adds a type and those inside it, and returns its number.
fn add_type(types: &mut Vec<proto::Type>, ty: &HiveType) -> u32 {
    let (at, mut own) = (types.len(), proto::Type::default());
    types.push(own.clone());
    let (kind, children): (_, Vec<&HiveType>) = match ty {
        HiveType::Boolean => (Kind::Boolean, vec![]),
        HiveType::TinyInt => (Kind::Byte, vec![]),
        HiveType::SmallInt => (Kind::Short, vec![]),
        HiveType::Int => (Kind::Int, vec![]),
        HiveType::BigInt => (Kind::Long, vec![]),
        HiveType::Float => (Kind::Float, vec![]),
        HiveType::Double => (Kind::Double, vec![]),
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => (Kind::String, vec![]),
        HiveType::Binary => (Kind::Binary, vec![]),
        HiveType::Date => (Kind::Date, vec![]),
        HiveType::Timestamp => (Kind::Timestamp, vec![]),
        &HiveType::Decimal { precision, scale } => {
            (own.precision, own.scale) = (Some(precision.into()), Some(scale.into()));
            (Kind::Decimal, vec![])
        }
        HiveType::Array(item) => (Kind::List, vec![item]),
        HiveType::Map(key, value) => (Kind::Map, vec![key, value]),
        HiveType::Struct(fields) => {
            own.field_names = fields.iter().map(|field| field.name.clone()).collect();
            (Kind::Struct, fields.iter().map(|field| &field.ty).collect())
        }
    };
    own.set_kind(kind);
    own.subtypes = children.into_iter().map(|child| add_type(types, child)).collect();
    types[at] = own;
    at as u32
}

impl OrcEncoder {
    pub fn new(columns: &[HiveColumn], packing: Packing) -> Self {
        let mut types = Vec::new();
        add_type(&mut types, &HiveType::Struct(columns.to_vec()));
        let columns = vec![Column::default(); types.len()];
        Self { packing, types, columns, rows: 0, stripes: Vec::new(), bytes_written: 0 }
    }

    fn child(&self, parent: usize, at: usize) -> usize {
        self.types[parent].subtypes[at] as usize
    }

    fn add(&mut self, id: usize, array: &dyn Array, row: usize) -> Result<()> {
        let Column { present, bytes, numbers, secondary } = &mut self.columns[id];
        present.push(array.is_valid(row));
        let mut with_length = |value: &[u8]| {
            numbers.push(value.len() as i64);
            bytes.extend_from_slice(value);
        };
        match Cell::of(array, row) {
            Cell::Null => {}
            Cell::Text(text) => with_length(text.as_bytes()),
            Cell::Binary(value) => with_length(value),
            Cell::Boolean(value) => bytes.push(value.into()),
            Cell::Integer(value) if self.types[id].kind() == Kind::Byte => bytes.push(value as u8),
            Cell::Integer(value) => numbers.push(value),
            Cell::Date(days) => numbers.push(days.into()),
            Cell::Float(value) => bytes.extend(value.to_le_bytes()),
            Cell::Double(value) => bytes.extend(value.to_le_bytes()),
            Cell::Decimal(digits, scale) => {
                put_signed(bytes, digits);
                secondary.push(scale.into());
            }
            // Seconds are rounded towards 1970, so this one has lost its sign.
            Cell::Timestamp(-999..0, _) => {
                let cause = "ORC cannot hold a timestamp within the last second of 1969";
                return Err(ErrorKind::BadData.because(cause));
            }
            Cell::Timestamp(millis, _) => {
                numbers.push(millis / 1000 - EPOCH_SECONDS);
                // The low bits say that six zeros were dropped from the nanoseconds.
                secondary.push(millis.rem_euclid(1000) << 3 | 5);
            }
            Cell::Array(items, rows) => {
                numbers.push(rows.len() as i64);
                rows.into_iter().try_for_each(|row| self.add(self.child(id, 0), items, row))?;
            }
            Cell::Map(keys, values, rows) => {
                numbers.push(rows.len() as i64);
                for row in rows {
                    self.add(self.child(id, 0), keys, row)?;
                    self.add(self.child(id, 1), values, row)?;
                }
            }
            Cell::Struct(fields) => {
                for (at, field) in fields.columns().iter().enumerate() {
                    self.add(self.child(id, at), field, row)?;
                }
            }
        }
        Ok(())
    }

    /// Appends a stream or a footer in compressed chunks, and returns their length.
    fn put(&mut self, out: &mut Vec<u8>, plain: &[u8]) -> Result<u64> {
        let start = out.len();
        for chunk in plain.chunks(CHUNK_BYTES) {
            let packed = self.packing.map(|packing| pack(chunk, packing)).transpose()?;
            let smaller = packed.as_deref().filter(|packed| packed.len() < chunk.len());
            let stored = smaller.unwrap_or(chunk);
            if packed.is_some() {
                let header = (stored.len() as u32) << 1 | u32::from(smaller.is_none());
                out.extend(&header.to_le_bytes()[..3]);
            }
            out.extend_from_slice(stored);
        }
        let length = (out.len() - start) as u64;
        self.bytes_written += length;
        Ok(length)
    }
}

impl Column {
    fn size(&self) -> usize {
        self.present.len() + self.bytes.len() + 8 * (self.numbers.len() + self.secondary.len())
    }

    fn into_streams(self, kind: Kind) -> Vec<(stream::Kind, Vec<u8>)> {
        use stream::Kind::{Data, Length, Present, Secondary};
        let Self { present, bytes, numbers, secondary } = self;
        let unsigned = |all: &[i64]| runs(all, &[0], |out, value| put_varint(out, value as u128));
        let signed = |all: &[i64]| runs(all, &[0], put_signed);
        let mut streams = match kind {
            Kind::Boolean => vec![(Data, bits(&bytes))],
            Kind::Byte => vec![(Data, runs(&bytes, &[], Vec::push))],
            Kind::Short | Kind::Int | Kind::Long | Kind::Date => vec![(Data, signed(&numbers))],
            Kind::Float | Kind::Double => vec![(Data, bytes)],
            Kind::String | Kind::Binary => vec![(Data, bytes), (Length, unsigned(&numbers))],
            Kind::Decimal => vec![(Data, bytes), (Secondary, signed(&secondary))],
            Kind::Timestamp => vec![(Data, signed(&numbers)), (Secondary, unsigned(&secondary))],
            Kind::List | Kind::Map => vec![(Length, unsigned(&numbers))],
            _ => Vec::new(),
        };
        if present.contains(&false) {
            streams.insert(0, (Present, bits(&present)));
        }
        streams
    }
}

fn bits<T: Copy + Into<u8>>(all: &[T]) -> Vec<u8> {
    let byte = |eight: &[T]| eight.iter().zip((0..8).rev()).map(|(&it, at)| it.into() << at).sum();
    runs(&all.chunks(8).map(byte).collect::<Vec<u8>>(), &[], Vec::push)
}

/// Runs of 3 to 130 equal values, and up to 128 others in between. A run of numbers has a `step`.
fn runs<T: Copy + Eq>(mut all: &[T], step: &[u8], put: impl Fn(&mut Vec<u8>, T)) -> Vec<u8> {
    let mut out = Vec::new();
    while let Some(&first) = all.first() {
        let mut count = all.iter().take(130).take_while(|&&value| value == first).count();
        if count >= 3 {
            out.push(count as u8 - 3);
            out.extend(step);
            put(&mut out, first);
        } else {
            let next_run = all.windows(3).take(128).position(|it| it[0] == it[1] && it[1] == it[2]);
            count = next_run.unwrap_or(all.len().min(128));
            out.push((count as u8).wrapping_neg());
            all[..count].iter().for_each(|&value| put(&mut out, value));
        }
        all = &all[count..];
    }
    out
}

impl Encoder for OrcEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        for (at, array) in batch.columns().iter().enumerate() {
            (0..array.len()).try_for_each(|row| self.add(self.child(0, at), array, row))?;
        }
        self.rows += batch.num_rows() as u64;
        match self.columns.iter().map(Column::size).sum::<usize>() >= STRIPE_BYTES {
            true => self.flush(out),
            false => Ok(()),
        }
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.bytes_written == 0 {
            out.extend(MAGIC.as_bytes());
            self.bytes_written = MAGIC.len() as u64;
        }
        if self.rows == 0 {
            return Ok(());
        }
        let (offset, mut streams) = (self.bytes_written, Vec::new());
        for id in 0..self.types.len() {
            let column = std::mem::take(&mut self.columns[id]);
            for (kind, bytes) in column.into_streams(self.types[id].kind()) {
                let (column, length) = (Some(id as u32), Some(self.put(out, &bytes)?));
                streams.push(proto::Stream { kind: Some(kind.into()), column, length });
            }
        }
        let kind = Some(proto::column_encoding::Kind::Direct.into());
        let footer = proto::StripeFooter {
            streams,
            columns: vec![proto::ColumnEncoding { kind, ..Default::default() }; self.types.len()],
            writer_timezone: Some("GMT".into()),
            ..Default::default()
        };
        let stripe = proto::StripeInformation {
            offset: Some(offset),
            index_length: Some(0),
            data_length: Some(self.bytes_written - offset),
            footer_length: Some(self.put(out, &footer.encode_to_vec())?),
            number_of_rows: Some(std::mem::take(&mut self.rows)),
            ..Default::default()
        };
        self.stripes.push(stripe);
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut Vec<u8>) -> Result<()> {
        self.flush(out)?;
        let footer = proto::Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.bytes_written),
            number_of_rows: Some(self.stripes.iter().map(|it| it.number_of_rows()).sum()),
            stripes: std::mem::take(&mut self.stripes),
            types: std::mem::take(&mut self.types),
            row_index_stride: Some(0),
            calendar: Some(proto::CalendarKind::ProlepticGregorian.into()),
            ..Default::default()
        };
        let compression = match self.packing {
            None => CompressionKind::None,
            Some((Codec::Deflate | Codec::Gzip, _)) => CompressionKind::Zlib,
            Some((Codec::Snappy, _)) => CompressionKind::Snappy,
            Some((Codec::Zstd, _)) => CompressionKind::Zstd,
            Some((Codec::Lz4, _)) => CompressionKind::Lz4,
            Some((codec @ (Codec::Bzip2 | Codec::Lzo), _)) => return Err(lacks("ORC", codec)),
        };
        let script = proto::PostScript {
            footer_length: Some(self.put(out, &footer.encode_to_vec())?),
            compression: Some(compression.into()),
            compression_block_size: Some(CHUNK_BYTES as u64),
            version: vec![0, 12],
            metadata_length: Some(0),
            // Readers work around the faults of writers before this version.
            writer_version: Some(6),
            magic: Some(MAGIC.into()),
            ..Default::default()
        };
        out.extend(script.encode_to_vec());
        out.push(script.encoded_len() as u8);
        Ok(())
    }
}
