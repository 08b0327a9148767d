//! The second pass over one file: its rows as batches of the table's columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt8Array, new_null_array};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{CastOptions, cast, cast_with_options, take};
use arrow::datatypes::{DataType, SchemaRef, TimeUnit, TimestampMicrosecondType};
use arrow::util::display::array_value_to_string;
use lakeyard_base::{Finding, FindingKind, Findings, HiveColumn, HiveType};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};

use super::columns::Placement;
use super::examine::{Examined, FileColumn, Stored};
use super::{LoadOptions, LoadTarget};
use crate::conform::{guarded, has_fine_timestamps};
use crate::error::{ErrorKind, FormatError, Result, excerpt};
use crate::format::Serde;
use crate::parquet_file::ParquetSource;
use crate::source::Source;
use crate::text::batch::Wanted;
use crate::text::column::{Column, Spelling};
use crate::text::{BATCH_ROWS_MAX, TextReader};
use crate::{Batches, Precision, Service, TypedReader, arrow_type};

const OTHER_TYPE: &str = "Pass another --type, or the value to --null";
const SAME_TYPE: &str =
    "The table's column has that type, so repair the value, or pass it to --null";

pub struct FilePlan {
    source: Arc<dyn Source>,
    reader: Reader,
    /// For each column that is read, its place in the table.
    targets: Vec<usize>,
    /// For each folder key, its place in the table and its one value.
    constants: Vec<(usize, ArrayRef)>,
    precision: Precision,
    /// Whether the columns' types are those of a table that exists.
    has_table: bool,
}

enum Reader {
    Text(TextReader),
    Parquet(ArrowReaderMetadata, Vec<HiveColumn>),
    Typed(TypedReader),
}

impl FilePlan {
    pub fn new(
        file: Examined,
        mut placed: Vec<Placement>,
        table: &[HiveColumn],
        target: &LoadTarget,
        options: &LoadOptions,
        findings: &Findings,
    ) -> Result<Self> {
        let (precision, has_table) = (target.precision, !target.columns.is_empty());
        let keys = placed.split_off(file.own_columns());
        let constant = |(key, value): (&Placement, &Option<String>)| {
            let array = folder_value(value.as_deref(), key, &table[key.target], precision);
            Ok((key.target, array.map_err(|error| error.file(file.source.name()))?))
        };
        let constants =
            keys.iter().zip(&file.folder_values).map(constant).collect::<Result<_>>()?;
        let targets: Vec<_> = placed.iter().map(|placement| placement.target).collect();
        let columns = targets.iter().map(|&target| table[target].clone());
        let note_cut_digits = |cuts: &mut dyn Iterator<Item = Option<Precision>>| {
            for (column, cut) in columns.clone().zip(cuts) {
                let Some(unit) = cut.map(Precision::unit) else { continue };
                let cause = format!("Digits finer than the {unit}, if any, were cut off");
                let finding = Finding::new(FindingKind::Choice, cause).column(column.name);
                findings.add(finding.file(file.source.name()));
            }
        };
        let reader = match file.stored {
            Stored::Parquet(metadata) => {
                let fields = metadata.schema().fields();
                note_cut_digits(&mut fields.iter().map(|field| match field.data_type() {
                    &DataType::Timestamp(unit, _) if precision == Precision::Micros => {
                        (unit == TimeUnit::Nanosecond).then_some(precision)
                    }
                    ty => has_fine_timestamps(ty).then_some(Precision::Millis),
                }));
                Reader::Parquet(metadata, columns.collect())
            }
            Stored::Typed(described) => {
                let are_fine = described.has_fine_timestamps.into_iter();
                note_cut_digits(&mut are_fine.map(|is_fine| is_fine.then_some(Precision::Millis)));
                // The table's names may differ from the file's.
                let own = |(column, own): (HiveColumn, FileColumn)| {
                    (own.position, HiveColumn::new(own.label, column.ty))
                };
                let wanted = columns.zip(file.columns).map(own).collect();
                Reader::Typed(TypedReader::new(&described.format, wanted)?)
            }
            Stored::Text(mut format) => {
                let mut wanted = Vec::new();
                for (own, Placement { target, mark, order }) in file.columns.into_iter().zip(placed)
                {
                    let column = table[target].clone();
                    if let Serde::Json(json) = &mut format.serde {
                        json.mappings.insert(column.name.clone(), own.label);
                        json.maps_columns_only = true;
                    }
                    let spelling = Spelling::Human(mark, order, precision);
                    wanted.push(Wanted { column, position: own.position, spelling });
                }
                let nulls = options.nulls.iter().cloned().chain([String::new()]).collect();
                Reader::Text(TextReader::planned(format, wanted, Vec::new(), nulls)?)
            }
        };
        Ok(Self { source: file.source, reader, targets, constants, precision, has_table })
    }

    pub fn size(&self) -> u64 {
        self.source.size()
    }

    /// The rows that start in `range`, with the table's columns at these `places`.
    pub fn read(
        self: Arc<Self>,
        range: Range<u64>,
        schema: SchemaRef,
        places: Arc<[usize]>,
    ) -> Batches {
        let is_wanted = |&at: &usize| places.contains(&self.targets[at]);
        let wanted = Vec::from_iter((0..self.targets.len()).filter(is_wanted));
        let own = self
            .own_batches(range, &wanted)
            .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        Box::new(own.map(move |batch| {
            let batch = batch.and_then(|batch| self.spread(&batch, &wanted, &schema));
            let batch = batch.and_then(|batch| Ok(batch.project(&places)?));
            batch.map_err(|error| error.file(self.source.name()))
        }))
    }

    /// `wanted` are places among the file's own columns.
    fn own_batches(&self, range: Range<u64>, wanted: &[usize]) -> Result<Batches> {
        let source = self.source.clone();
        match &self.reader {
            Reader::Text(reader) => {
                let fix = if self.has_table { SAME_TYPE } else { OTHER_TYPE };
                let reword = move |error: FormatError| match error.kind {
                    ErrorKind::BadData => error.fix(fix),
                    _ => error,
                };
                // The first pass has said all there is to say.
                let batches = reader.only(wanted)?.read_split(source, range, &Findings::default());
                Ok(Box::new(batches.map(move |batch| batch.map_err(reword))))
            }
            Reader::Typed(reader) => {
                let batches = reader.read_split(source, range, &Findings::default());
                let wanted = wanted.to_vec();
                Ok(Box::new(batches.map(move |batch| Ok(batch?.project(&wanted)?))))
            }
            Reader::Parquet(metadata, _) => {
                // Row groups count as evenly spread over the file.
                let (groups, size) = (metadata.metadata().num_row_groups(), source.size());
                let group =
                    |at: u64| (u128::from(at) * groups as u128).div_ceil(size.into()) as usize;
                let mask = ProjectionMask::roots(metadata.parquet_schema(), wanted.to_vec());
                let (source, metadata) = (ParquetSource(source), metadata.clone());
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source, metadata)
                    .with_row_groups((group(range.start)..group(range.end)).collect())
                    .with_projection(mask);
                let mut reader =
                    guarded("Parquet", || Ok(builder.with_batch_size(BATCH_ROWS_MAX).build()?))?;
                let next =
                    move || guarded("Parquet", || Ok(reader.next().transpose()?)).transpose();
                Ok(Box::new(std::iter::from_fn(next)))
            }
        }
    }

    /// Puts the file's columns in their places, with NULLs for those that it lacks.
    fn spread(
        &self,
        own: &RecordBatch,
        wanted: &[usize],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; schema.fields().len()];
        for (array, &at) in own.columns().iter().zip(wanted) {
            arrays[self.targets[at]] = Some(match &self.reader {
                Reader::Parquet(_, columns) => self.converted(array, &columns[at])?,
                Reader::Text(_) | Reader::Typed(_) => array.clone(),
            });
        }
        for (target, value) in &self.constants {
            arrays[*target] = Some(take(value, &UInt8Array::from_value(0, own.num_rows()), None)?);
        }
        let arrays = arrays.into_iter().zip(schema.fields()).map(|(array, field)| {
            array.unwrap_or_else(|| new_null_array(field.data_type(), own.num_rows()))
        });
        Ok(RecordBatch::try_new(schema.clone(), arrays.collect())?)
    }

    fn converted(&self, array: &ArrayRef, column: &HiveColumn) -> Result<ArrayRef> {
        let (held, to) = (array.data_type(), arrow_type(&column.ty));
        match (held, &column.ty) {
            (DataType::Timestamp(_, zone), HiveType::Timestamp)
                if self.precision == Precision::Micros =>
            {
                let checked = CastOptions { safe: false, ..CastOptions::default() };
                let micros = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
                let micros = cast_with_options(array, &micros, &checked)?;
                let micros = micros.as_primitive::<TimestampMicrosecondType>().clone();
                Ok(Arc::new(micros.with_data_type(to)))
            }
            _ if self.has_table && held.is_numeric() && to.is_numeric() && *held != to => {
                exactly(array, column)
            }
            _ => Service::Athena.conform_widening(array, column),
        }
    }
}

/// Numbers as another type of number, if none of them changes.
fn exactly(array: &ArrayRef, HiveColumn { name, ty }: &HiveColumn) -> Result<ArrayRef> {
    let converted = cast(array, &arrow_type(ty))?;
    let changed = distinct(array, &cast(&converted, array.data_type())?)?;
    let Some(row) = changed.values().set_indices().next() else { return Ok(converted) };
    let value = array_value_to_string(array, row)?;
    Err(ErrorKind::BadData.because(format!("Column {name} is {ty}, which cannot hold {value}")))
}

fn folder_value(
    value: Option<&str>,
    key: &Placement,
    HiveColumn { name, ty }: &HiveColumn,
    precision: Precision,
) -> Result<ArrayRef> {
    let spelling = Spelling::Human(key.mark, key.order, precision);
    let mut values = Column::new(ty, &spelling, 1);
    match value {
        None => values.push_null(),
        Some(text) if values.push(text) => {}
        Some(text) => {
            let cause = format!("The folder's value {} for {name} is no valid {ty}", excerpt(text));
            return Err(ErrorKind::BadData.because(cause).fix(OTHER_TYPE));
        }
    }
    values.finish()
}
