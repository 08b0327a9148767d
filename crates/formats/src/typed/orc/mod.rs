//! ORC through `orc-rust`, which trusts its input. So a file's types and numbers are checked
//! before it sees them, it cannot read past the file's end, and its panics become errors.

mod runs;
pub(super) mod tagged;

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use bytes::Bytes;
use lakeyard_base::{HiveColumn, HiveType};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::compression::Decompressor;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::{self, column_encoding, stream};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::stripe::Stripe;
use prost::Message;

use super::{Described, Opened};
use crate::Batches;
use crate::conform::{NANOS_AS_DECIMAL, find_field, guarded, has_fine_timestamps};
use crate::error::{ErrorKind, FormatError, Result};
use crate::format::TypedFormat;
use crate::infer::shape::Shape;
use crate::service::Service;
use crate::source::{RangeReader, Source, read_exactly};
use crate::text::batch_rows_max;
use crate::types::{arrow_schema, arrow_type, batch_of};

const DEPTH_MAX: usize = 64;
/// For the footer, and for a stream that is checked.
const CHECKED_BYTES_MAX: u64 = 256 << 20;
/// For one column of one stripe.
const ITEMS_MAX: u128 = 1 << 30;
/// A negative number of nanoseconds reads as more than this, and all valid ones add up to less.
const NANOS_MAX: u128 = 1 << 62;
const CHUNK_BYTES_MAX: u64 = 8 << 20;

fn damaged(cause: impl std::fmt::Display) -> FormatError {
    ErrorKind::BadData.because(format!("Malformed ORC file: {cause}"))
}

/// A failure of the source passes through the library, and says nothing about the file.
fn failed(error: impl std::error::Error + 'static) -> FormatError {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let mut of_source = causes.filter_map(|it| it.downcast_ref::<io::Error>()?.get_ref());
    let of_source = of_source.find_map(|it| it.downcast_ref::<FormatError>());
    of_source.cloned().unwrap_or_else(|| damaged(&error))
}

struct OrcSource(Arc<dyn Source>);

impl ChunkReader for OrcSource {
    type T = Box<dyn Read>;

    fn len(&self) -> u64 {
        self.0.size()
    }

    fn get_read(&self, start: u64) -> io::Result<Self::T> {
        Ok(Box::new(RangeReader::new(&self.0, start..self.len())))
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        match start.checked_add(length).filter(|&end| end <= self.len()) {
            Some(end) => read_exactly(self.0.as_ref(), start..end),
            None => Err(io::Error::other("it points past its own end")),
        }
    }
}

fn open(source: &Arc<dyn Source>) -> Result<FileMetadata> {
    let mut file = OrcSource(source.clone());
    if file.len() < 4 || file.get_bytes(0, 3)? != "ORC" {
        return Err(ErrorKind::BadData.because("Not an ORC file"));
    }
    check_tree(&footer(&file)?.types)?;
    let metadata = read_metadata(&mut file).map_err(failed)?;
    let in_stripes = metadata.stripe_metadatas().iter().map(|it| u128::from(it.number_of_rows()));
    match in_stripes.sum::<u128>() == metadata.number_of_rows().into() {
        true => Ok(metadata),
        false => Err(damaged("its stripes do not add up to its rows")),
    }
}

fn fields_of(file: &FileMetadata) -> Fields {
    file.root_data_type().create_arrow_schema(&Default::default()).fields
}

fn unpack(stream: Decompressor) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    stream.take(CHECKED_BYTES_MAX).read_to_end(&mut plain).map_err(failed)?;
    Ok(plain)
}

fn footer(file: &OrcSource) -> Result<proto::Footer> {
    let mut end = file.len();
    let mut before = |length: u64| {
        end = end.checked_sub(length).ok_or_else(|| damaged("it is cut off"))?;
        Ok::<_, FormatError>(file.get_bytes(end, length)?)
    };
    let length = before(1)?[0];
    let script = proto::PostScript::decode(before(length.into())?).ok();
    let script = script.filter(|it| it.compression_block_size() <= CHUNK_BYTES_MAX);
    let script = script.filter(|it| it.footer_length.is_some());
    let script = script.ok_or_else(|| damaged("it is cut off, or its postscript is invalid"))?;
    let packed = before(script.footer_length())?;
    let plain = unpack(Decompressor::new(packed, compression(script)?, Vec::new()))?;
    proto::Footer::decode(&plain[..]).map_err(damaged)
}

/// The library hands out a codec only with a file's metadata, so it is shown an empty file.
fn compression(script: proto::PostScript) -> Result<Option<orc_rust::compression::Compression>> {
    if script.compression() == proto::CompressionKind::None {
        return Ok(None);
    }
    let root = proto::Type { kind: Some(proto::r#type::Kind::Struct.into()), ..Default::default() };
    let footer = proto::Footer { types: vec![root], ..Default::default() }.encode_to_vec();
    let footer = [&[footer.len() as u8 * 2 + 1, 0, 0], &footer[..]].concat();
    let (footer_length, metadata_length) = (Some(footer.len() as u64), Some(0));
    let script = proto::PostScript { footer_length, metadata_length, ..script }.encode_to_vec();
    let mut file = Bytes::from([footer, script.clone(), vec![script.len() as u8]].concat());
    Ok(read_metadata(&mut file).map_err(failed)?.compression())
}

/// The library follows the types recursively, so a cycle would overflow the stack.
fn check_tree(types: &[proto::Type]) -> Result<()> {
    let mut depths = vec![0; types.len()];
    for (parent, ty) in types.iter().enumerate() {
        let depth = depths[parent] + 1;
        for &child in &ty.subtypes {
            match depths.get_mut(child as usize) {
                Some(own @ 0) if child as usize > parent && depth <= DEPTH_MAX => *own = depth,
                _ => return Err(damaged(format!("its types are no tree of {DEPTH_MAX} levels"))),
            }
        }
    }
    Ok(())
}

/// The library allocates whatever lengths claim, and a failed allocation would end the process.
/// It also takes a timestamp's negative fraction for a positive one of centuries.
fn check_numbers(stripe: &Stripe) -> Result<()> {
    use column_encoding::Kind::{DictionaryV2, DirectV2};
    use orc_rust::schema::DataType::{List, Map, Timestamp, TimestampWithLocalTimezone};
    let mut columns = stripe.columns().to_vec();
    while let Some(column) = columns.pop() {
        let exceeds = |kind, max| {
            let stream = unpack(stripe.stream_map().get(&column, kind))?;
            let is_version_2 = matches!(column.encoding().kind(), DirectV2 | DictionaryV2);
            Ok::<_, FormatError>(runs::sum(&stream, is_version_2).is_none_or(|sum| sum > max))
        };
        let is_too_large = match column.data_type() {
            List { .. } | Map { .. } => exceeds(stream::Kind::Length, ITEMS_MAX)?,
            Timestamp { .. } | TimestampWithLocalTimezone { .. }
                if exceeds(stream::Kind::Secondary, NANOS_MAX)? =>
            {
                let cause = "a timestamp's fraction is negative, as pyarrow writes it before 1970";
                return Err(damaged(cause).fix("Drop such fractions, or write Parquet"));
            }
            _ => column.dictionary_size() as u128 > ITEMS_MAX,
        };
        if is_too_large {
            return Err(damaged(format!("a column of a stripe has more than {ITEMS_MAX} values")));
        }
        columns.extend(column.children());
    }
    Ok(())
}

pub(super) fn describe(source: &Arc<dyn Source>) -> Result<Described> {
    let file = guarded("ORC", || open(source))?;
    let fields = fields_of(&file);
    let is_fine = |field: &FieldRef| has_fine_timestamps(field.data_type());
    Ok(Described {
        format: TypedFormat::Orc { by_index: false },
        columns: Shape::of_fields(&fields)?,
        rows: file.number_of_rows(),
        has_fine_timestamps: fields.iter().map(is_fine).collect(),
    })
}

pub(super) fn read(
    source: &Arc<dyn Source>,
    range: Range<u64>,
    positions: Option<&[usize]>,
    columns: &[HiveColumn],
    service: Service,
) -> Result<Opened> {
    let file = guarded("ORC", || open(source))?;
    let held = fields_of(&file);
    let field = |(at, column): (usize, &HiveColumn)| match positions {
        Some(positions) => Some(positions[at]).filter(|&position| position < held.len()),
        None => find_field(&held, &column.name),
    };
    let fields: Vec<_> = columns.iter().enumerate().map(field).collect();
    let lacking = (0..fields.len()).filter(|&at| fields[at].is_none()).collect();

    // The reader gives the fields in the file's order.
    let mut roots: Vec<_> = fields.iter().flatten().copied().collect();
    roots.sort_unstable();
    roots.dedup();
    let mut batches = decode(source, file, range, &roots);

    let (schema, columns) = (arrow_schema(columns), columns.to_vec());
    let convert = move |batch: RecordBatch| {
        let array = |(column, field): (&HiveColumn, &Option<usize>)| match field
            .and_then(|field| roots.binary_search(&field).ok())
        {
            Some(place) => as_declared(batch.column(place), column, service),
            None => Ok(new_null_array(&arrow_type(&column.ty), batch.num_rows())),
        };
        let arrays = columns.iter().zip(&fields).map(array).collect::<Result<_>>()?;
        batch_of(&schema, arrays, batch.num_rows())
    };
    let mut next = move || batches.next().transpose()?.map(&convert).transpose();
    Ok((Box::new(std::iter::from_fn(move || guarded("ORC", &mut next).transpose())), lacking))
}

/// The fields in the places `roots`, which ascend, of the stripes that start in `range`.
fn decode(
    source: &Arc<dyn Source>,
    file: FileMetadata,
    range: Range<u64>,
    roots: &[usize],
) -> Batches {
    let held = fields_of(&file);
    let root = file.root_data_type();
    let ids = roots.iter().map(|&at| root.children()[at].data_type().column_index());
    let root = root.project(&ProjectionMask::roots(root, ids));
    let decoded: Fields = roots.iter().map(|&at| with_wide_timestamps(&held[at])).collect();
    let (decoded, mut source) = (Arc::new(Schema::new(decoded)), OrcSource(source.clone()));
    let mut stripes = file.stripe_metadatas().to_vec();
    // A stripe that claims to be beyond the end is the last split's, which then fails.
    stripes.retain(|stripe| range.contains(&stripe.offset().min(source.len() - 1)));
    let decode = move |stripe| {
        let stripe = Stripe::new(&mut source, &file, &root, &stripe).map_err(failed)?;
        check_numbers(&stripe)?;
        let rows_max = batch_rows_max(decoded.fields().len());
        NaiveStripeDecoder::new(stripe, decoded.clone(), rows_max).map_err(failed)
    };
    Box::new(stripes.into_iter().map(decode).flat_map(|stripe| {
        let failure = stripe.as_ref().err().cloned().map(Err);
        stripe.into_iter().flatten().map(|batch| batch.map_err(failed)).chain(failure)
    }))
}

/// Nanoseconds end in 2262, and the library refuses to drop digits for a coarser unit.
fn with_wide_timestamps(field: &FieldRef) -> FieldRef {
    let ty = match field.data_type() {
        DataType::Timestamp(..) => NANOS_AS_DECIMAL,
        DataType::List(item) => DataType::List(with_wide_timestamps(item)),
        DataType::Map(entries, sorted) => DataType::Map(with_wide_timestamps(entries), *sorted),
        DataType::Struct(all) => DataType::Struct(all.iter().map(with_wide_timestamps).collect()),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}

/// ORC encodes all integers alike, so unlike Parquet's, a `bigint` can be read as an `int`.
fn as_declared(array: &ArrayRef, column: &HiveColumn, service: Service) -> Result<ArrayRef> {
    let checked = CastOptions { safe: false, ..CastOptions::default() };
    match (array.data_type(), &column.ty) {
        (DataType::Int64, HiveType::Int | HiveType::SmallInt) => {
            service.conform_widening(&cast_with_options(array, &DataType::Int32, &checked)?, column)
        }
        _ => service.conform_widening(array, column),
    }
}
