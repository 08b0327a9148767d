//! Writes Avro's container files, with the schema of [`schema_for`].

use std::convert::Infallible;

use arrow::array::{Array, RecordBatch};
use lakeyard_avro::container::{checksum, header, put_block};
use lakeyard_avro::wire::{put_bytes, put_items, put_signed};
use lakeyard_base::HiveColumn;

use super::{Cell, Encoder, Packing, lacks, pack};
use crate::codec::Codec;
use crate::error::Result;
use crate::typed::avro::schema_for;

const BLOCK_BYTES: usize = 256 << 10;

pub struct AvroEncoder {
    packing: Packing,
    /// Empty once it is written.
    header: Vec<u8>,
    marker: [u8; 16],
    block: Vec<u8>,
    rows: i64,
}

impl AvroEncoder {
    pub fn new(columns: &[HiveColumn], packing: Packing) -> Result<Self> {
        let schema = schema_for(columns)?;
        let codec = match packing.map(|(codec, _)| codec) {
            None => "null",
            Some(Codec::Zstd) => "zstandard",
            Some(codec @ (Codec::Deflate | Codec::Snappy | Codec::Bzip2)) => codec.name(),
            Some(codec) => return Err(lacks("Avro", codec)),
        };
        let marker: [u8; 16] = rand::random();
        let header = header(&[("avro.schema", schema.as_str()), ("avro.codec", codec)], &marker);
        Ok(Self { packing, header, marker, block: Vec::new(), rows: 0 })
    }
}

impl Encoder for AvroEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        for row in 0..batch.num_rows() {
            for column in batch.columns() {
                let Ok(()) = put(&mut self.block, column, row);
            }
            self.rows += 1;
            if self.block.len() >= BLOCK_BYTES {
                self.flush(out)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        out.append(&mut self.header);
        if self.rows == 0 {
            return Ok(());
        }
        let plain = std::mem::take(&mut self.block);
        let packed = match self.packing {
            Some(snappy @ (Codec::Snappy, _)) => {
                [pack(&plain, snappy)?, checksum(&plain).into()].concat()
            }
            Some(packing) => pack(&plain, packing)?,
            None => plain,
        };
        put_block(out, std::mem::take(&mut self.rows), &packed, &self.marker);
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut Vec<u8>) -> Result<()> {
        self.flush(out)
    }
}

/// Every value is a union of NULL and its type.
fn put(out: &mut Vec<u8>, array: &dyn Array, row: usize) -> Result<(), Infallible> {
    put_signed(out, array.is_valid(row));
    match Cell::of(array, row) {
        Cell::Null => {}
        Cell::Boolean(value) => out.push(value.into()),
        Cell::Integer(value) | Cell::Timestamp(value, _) => put_signed(out, value),
        Cell::Date(days) => put_signed(out, days),
        Cell::Float(value) => out.extend(value.to_le_bytes()),
        Cell::Double(value) => out.extend(value.to_le_bytes()),
        Cell::Decimal(digits, _) => {
            let sign_bits = digits.leading_zeros().max(digits.leading_ones());
            put_bytes(out, &digits.to_be_bytes()[(sign_bits as usize - 1) / 8..]);
        }
        Cell::Text(text) => put_bytes(out, text.as_bytes()),
        Cell::Binary(bytes) => put_bytes(out, bytes),
        Cell::Array(items, rows) => put_items(out, rows, |out, row| put(out, items, row))?,
        Cell::Map(keys, values, rows) => put_items(out, rows, |out, row| {
            if let Cell::Text(key) = Cell::of(keys, row) {
                put_bytes(out, key.as_bytes());
            }
            put(out, values, row)
        })?,
        Cell::Struct(fields) => fields.columns().iter().try_for_each(|it| put(out, it, row))?,
    }
    Ok(())
}
