//! Parquet and ORC. Columns match by position, and the first value that does not fit fails the load.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Fields, TimeUnit};
use arrow::json::writer::{EncoderOptions, make_encoder};
use lakeyard_base::{HiveColumn, HiveType};
use lakeyard_formats::parts::batch_rows_max;
use lakeyard_formats::{
    Batches, FormatError, NANOS_AS_DECIMAL, ParquetSource, Service, Source, TaggedFile, guarded,
};
use lakeyard_sql::{Error, Result, Type, super_from_json};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::ConvertedType;

use super::decoding::repaired;
use super::errors::{Code, Fault};
use super::verdicts::Change;
use super::workers::{Part, Parts};
use super::{Column, Target};

pub struct ColumnarFile {
    pub target: Arc<Target>,
    /// Its place among the load's files.
    pub place: usize,
    pub source: Arc<dyn Source>,
    /// Parquet or ORC.
    pub format: &'static str,
}

/// A column of the file.
struct Held {
    field: FieldRef,
    /// Its text is JSON, as UNLOAD marks a SUPER column.
    is_json: bool,
}

/// What is wrong with a column, in words that follow its name.
type Converted = Result<ArrayRef, String>;

impl ColumnarFile {
    pub fn parts(self) -> Parts {
        Box::new(std::iter::once(Arc::new(self)).flat_map(|file| match file.open() {
            Ok(parts) => parts.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    fn fail(&self, column: Option<&Column>, reason: String) -> Error {
        let error = Fault::new(Code::Scan, reason).logged(self.source.name(), 0, column);
        self.target.ledger.fail(self.place, error)
    }

    fn damaged(&self, error: FormatError) -> Error {
        self.fail(
            None,
            format!(
                "File '{}' is no valid {} file. {}",
                self.source.name(),
                self.format,
                error.cause
            ),
        )
    }

    /// A part is a Parquet file's row group, or a whole ORC file.
    fn open(self: &Arc<Self>) -> Result<Vec<Part>> {
        let opened = if self.format == "ORC" { self.open_orc() } else { self.open_parquet() };
        let (held, parts) = opened.map_err(|error| self.damaged(error))?;
        let (count, wanted) = (held.len(), self.target.columns.len());
        if count > wanted || (count < wanted && !self.target.options.fills_records) {
            let reason = format!(
                "Unmatched number of columns between table and file. Table columns: {wanted}, Data columns: {count}, File name: {}",
                self.source.name()
            );
            return Err(self.fail(None, reason));
        }
        let held = Arc::new(held);
        let part = |mut batches: Batches| -> Part {
            let (file, held) = (self.clone(), held.clone());
            Box::new(std::iter::from_fn(move || {
                let batch = guarded(file.format, || batches.next().transpose()).transpose()?;
                Some(
                    batch
                        .map_err(|error| file.damaged(error))
                        .and_then(|it| file.convert(&held, &it)),
                )
            }))
        };
        Ok(parts.into_iter().map(part).collect())
    }

    fn open_orc(&self) -> Result<(Vec<Held>, Vec<Batches>), FormatError> {
        guarded("ORC", || {
            let file = TaggedFile::orc(self.source.clone())?;
            let held = held(&file.fields, |_| false);
            let batches = file.read(&Vec::from_iter(0..held.len()))?;
            Ok((held, vec![batches]))
        })
    }

    fn open_parquet(&self) -> Result<(Vec<Held>, Vec<Batches>), FormatError> {
        let source = ParquetSource(self.source.clone());
        let footer = source.metadata()?;
        let roots = footer.parquet_schema().root_schema().get_fields();
        let is_json =
            |at: usize| roots[at].get_basic_info().converted_type() == ConvertedType::JSON;
        let held = held(footer.schema().fields(), is_json);
        let rows_max = batch_rows_max(held.len());
        let group = |group| -> Batches {
            let reader =
                ParquetRecordBatchReaderBuilder::new_with_metadata(source.clone(), footer.clone());
            let reader = reader.with_row_groups(vec![group]).with_batch_size(rows_max);
            Box::new(std::iter::once(reader).flat_map(|reader| -> Batches {
                match reader.build() {
                    Ok(batches) => Box::new(batches.map(|batch| Ok(batch?))),
                    Err(error) => Box::new(std::iter::once(Err(error.into()))),
                }
            }))
        };
        Ok((held, (0..footer.metadata().num_row_groups()).map(group).collect()))
    }

    fn convert(&self, held: &[Held], batch: &RecordBatch) -> Result<RecordBatch> {
        let Target { columns, schema, ledger, .. } = &*self.target;
        let array = |(at, column): (usize, &Column)| {
            let array = match held.get(at) {
                Some(held) => self.column(batch.column(at), held, column),
                None => Ok(new_null_array(&column.ty.arrow(), batch.num_rows())),
            };
            let array = array.and_then(|array| match column.not_null && array.null_count() > 0 {
                true => Err("is NOT NULL, and the file has a NULL for it".into()),
                false => Ok(array),
            });
            let name = self.source.name();
            array.map_err(|what| {
                self.fail(
                    Some(column),
                    format!("Column '{}' {what}, in file '{name}'", column.name),
                )
            })
        };
        let arrays = columns.iter().enumerate().map(array).collect::<Result<_>>()?;
        ledger.files.lock()[self.place].lines += batch.num_rows() as u64;
        Ok(RecordBatch::try_new(schema.clone(), arrays)?)
    }

    /// A type is widened if no value can change, and otherwise it must be the column's.
    fn column(&self, array: &ArrayRef, held: &Held, column: &Column) -> Converted {
        use DataType as T;
        let (from, ty) = (array.data_type(), column.ty.uncollated());
        let is_bytes =
            from.is_string() || matches!(from, T::Binary | T::BinaryView | T::FixedSizeBinary(_));
        let is_timestamp = matches!(held.field.data_type(), T::Timestamp(..));
        let serializes = self.target.options.serializes;
        match (from, ty) {
            (T::Null, _) => Ok(new_null_array(&ty.arrow(), array.len())),
            (_, Type::Super) if held.is_json => supers(&cast(array, &T::Utf8View)?),
            (_, Type::Super) if is_timestamp => supers(&json_texts(&timestamps(array)?)?),
            (_, Type::Super) => supers(&json_texts(array)?),
            (_, Type::Varchar(_)) if from.is_nested() && serializes => {
                self.texts(&json_texts(array)?, column)
            }
            (_, Type::Varchar(_) | Type::Char(_)) if is_bytes => self.texts(array, column),
            (_, Type::Varbyte(length)) if is_bytes => {
                let bytes = cast(&cast(array, &T::Binary)?, &T::BinaryView)?;
                check_length(bytes.as_binary_view().lengths(), *length).map(|()| bytes)
            }
            (T::Timestamp(..) | &NANOS_AS_DECIMAL, Type::Timestamp(_) | Type::Instant)
                if is_timestamp =>
            {
                timestamps(array)
            }
            (T::Time32(_) | T::Time64(_), Type::Time(_) | Type::UtcTime) => {
                cast(&cast(array, &T::Time64(TimeUnit::Microsecond))?, &T::Int64)
            }
            (
                T::Decimal32(_, own)
                | T::Decimal64(_, own)
                | T::Decimal128(_, own)
                | T::Decimal256(_, own),
                &Type::Decimal(precision, scale),
            ) if *own <= scale as i8 && !is_timestamp => {
                let numbers = cast(array, &ty.arrow())?;
                let fits =
                    numbers.as_primitive::<Decimal128Type>().validate_decimal_precision(precision);
                fits.map_err(unfit).map(|()| numbers)
            }
            (T::Boolean, Type::Boolean)
            | (
                T::Int8 | T::Int16 | T::Int32 | T::UInt8 | T::UInt16,
                Type::SmallInt | Type::Integer | Type::BigInt,
            )
            | (T::Int64 | T::UInt32 | T::UInt64, Type::BigInt)
            | (T::Float16 | T::Float32, Type::Real | Type::Double)
            | (T::Float64, Type::Double)
            | (T::Date32, Type::Date) => cast(array, &ty.arrow()),
            _ => Err(format!(
                "has an incompatible {} schema. Column type: {}, {0} schema: {} {}{}",
                self.format,
                ty.pg_name(),
                held.field.data_type(),
                held.field.name(),
                if from.is_nested() {
                    ". A nested column needs SUPER and SERIALIZETOJSON"
                } else {
                    ""
                },
            )),
        }
    }

    fn texts(&self, array: &ArrayRef, column: &Column) -> Converted {
        let ty = column.ty.uncollated();
        let array = match (cast(array, &DataType::Utf8View), self.target.options.replacement, ty) {
            (Err(_), Some(stand_in), Type::Varchar(_)) => {
                let finding = Change::Replaced.finding().file(self.source.name());
                self.target.ledger.findings.add(finding.column(&column.name));
                let bytes = cast(array, &DataType::Binary)?;
                let text = |bytes: Option<&[u8]>| Some(repaired(bytes?.to_vec(), stand_in, true).0);
                Arc::new(bytes.as_binary::<i32>().iter().map(text).collect::<StringViewArray>())
            }
            (texts, ..) => texts?,
        };
        let texts = array.as_string_view();
        let (array, length): (ArrayRef, _) = match *ty {
            Type::Char(_) if !texts.is_ascii() => {
                return Err("is CHAR, which takes no multibyte characters".into());
            }
            Type::Char(length) => {
                let trimmed = texts.iter().map(|text| Some(text?.trim_end_matches(' ')));
                (Arc::new(trimmed.collect::<StringViewArray>()), length)
            }
            Type::Varchar(Some(length)) => (array, length),
            _ => return Ok(array),
        };
        let lengths = array.as_string_view().iter().flatten().map(|text| text.len() as u32);
        check_length(lengths, length).map(|()| array)
    }
}

fn held(fields: &Fields, is_json: impl Fn(usize) -> bool) -> Vec<Held> {
    fields
        .iter()
        .enumerate()
        .map(|(at, it)| Held { field: it.clone(), is_json: is_json(at) })
        .collect()
}

fn unfit(error: impl std::fmt::Display) -> String {
    format!("cannot hold a value: {error}")
}

fn cast(array: &ArrayRef, to: &DataType) -> Converted {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(unfit)
}

fn timestamps(array: &ArrayRef) -> Converted {
    Service::Spectrum.conform(array, &HiveColumn::new("", HiveType::Timestamp)).map_err(unfit)
}

fn check_length(lengths: impl Iterator<Item = u32>, most: u32) -> Result<(), String> {
    match lengths.max().filter(|longest| *longest > most) {
        Some(longest) => Err(format!(
            "has data that is longer than the length defined in the table. Table: {most}, Data: {longest}"
        )),
        None => Ok(()),
    }
}

fn json_texts(array: &ArrayRef) -> Converted {
    let field = Arc::new(Field::new("value", array.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, array, &options).map_err(unfit)?;
    let (mut texts, mut json) = (StringViewBuilder::with_capacity(array.len()), Vec::new());
    for row in 0..array.len() {
        json.clear();
        let is_valid = !encoder.is_null(row);
        if is_valid {
            encoder.encode(row, &mut json);
        }
        texts.append_option(is_valid.then(|| String::from_utf8_lossy(&json)));
    }
    Ok(Arc::new(texts.finish()))
}

fn supers(texts: &ArrayRef) -> Converted {
    let values = texts.as_string_view().iter().map(|text| text.map(super_from_json).transpose());
    let values = values.collect::<Result<BinaryViewArray>>();
    Ok(Arc::new(values.map_err(|error| unfit(error.cause()))?))
}
