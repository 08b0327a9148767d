//! Which file a row goes to, what that is called, and when it is full.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use lakeyard_base::{Caller, Findings, HiveColumn, HiveType, S3Url};
use lakeyard_s3::ObjectWriter;
use lakeyard_sql::{Error, Facts, Result, TableColumn, Type};
use lakeyard_tables::partition_path::{DEFAULT_PARTITION, name_of};
use lakeyard_tables::write::{Encoder, Layout, Limits};
use lakeyard_tables::{Lake, from_format};
use lakeyard_warehouse::SLICES;
use parking_lot::Mutex;

use super::syntax::{FILE_MEGABYTES, Format, Unload};
use super::text::{Spelled, TextEncoder};
use crate::gateway::from_s3;
use crate::options::{check_widths, invalid};

/// A file's size is looked at after each slice of a batch, which gives at most this much text.
const SLICE_BYTES: usize = 256 << 10;
/// What a compressor may still hold back then. bzip2's blocks are the largest.
const PACKED_LATE_BYTES: usize = 1 << 20;

/// The files of one UNLOAD.
pub struct Files {
    pub lake: Arc<Lake>,
    pub caller: Caller,
    pub unload: Unload,
    pub facts: Facts,
    pub findings: Findings,
    /// Those in the files, and their places among the query's.
    pub columns: Vec<TableColumn>,
    places: Vec<usize>,
    keys: Vec<(usize, TableColumn)>,
    parquet: Option<SchemaRef>,
    /// How many files each partition has.
    begun: Mutex<HashMap<Vec<String>, usize>>,
}

impl Files {
    /// Refuses columns that the format cannot hold.
    pub fn new(
        lake: Arc<Lake>,
        caller: Caller,
        unload: Unload,
        all: Vec<TableColumn>,
        facts: Facts,
    ) -> Result<Self> {
        let mut keys: Vec<(usize, TableColumn)> = Vec::new();
        for name in &unload.partition_by {
            let mut named = all.iter().enumerate().filter(|(_, column)| column.name == *name);
            let (Some((at, key)), None) = (named.next(), named.next()) else {
                return Err(Error::state(
                    "42703",
                    format!("The query must have exactly one column \"{name}\" for PARTITION BY"),
                ));
            };
            if keys.iter().any(|(known, _)| *known == at) {
                return Err(Error::state(
                    "42701",
                    format!("column \"{name}\" is twice in PARTITION BY"),
                ));
            }
            use Type::{BigInt, Boolean, Date, Decimal, Integer, Real, SmallInt, Timestamp};
            if !(key.ty.is_text()
                || matches!(
                    key.ty,
                    SmallInt
                        | Integer
                        | BigInt
                        | Decimal(..)
                        | Real
                        | Boolean
                        | Date
                        | Timestamp(_)
                ))
            {
                return Err(Error::unsupported(format!(
                    "PARTITION BY a column of type {}",
                    key.ty.pg_bare_name()
                )));
            }
            keys.push((at, key.clone()));
        }
        if keys.len() == all.len() {
            return Err(invalid("UNLOAD needs a column that is not in PARTITION BY"));
        }
        let is_in_files =
            |at: &usize| unload.includes_keys || !keys.iter().any(|(key, _)| key == at);
        let places: Vec<_> = (0..all.len()).filter(is_in_files).collect();
        let columns: Vec<_> = places.iter().map(|&at| all[at].clone()).collect();
        check_columns(&unload.format, &columns)?;
        let parquet = (unload.format == Format::Parquet)
            .then(|| super::parquet::schema(&columns))
            .transpose()?;
        let (findings, begun) = Default::default();
        Ok(Self { lake, caller, unload, facts, findings, columns, places, keys, parquet, begun })
    }

    /// What the names of a partition's files start with.
    pub fn prefix_of(&self, values: &[String]) -> S3Url {
        let keys = self.keys.iter().map(|(_, key)| HiveColumn::new(&key.name, HiveType::String));
        match values {
            [] => self.unload.prefix.clone(),
            _ => self.unload.prefix.join(&name_of(&Vec::from_iter(keys), values)).as_folder(),
        }
    }

    /// Names sort in the order in which their files were begun.
    fn name(&self, number: usize) -> String {
        let Unload { is_parallel, extension, format, codec, .. } = &self.unload;
        let extension = match extension {
            Some(own) => format!(".{}", own.trim_start_matches('.')),
            None if *format == Format::Parquet => ".parquet".into(),
            None => codec.map_or("", |codec| codec.extension()).into(),
        };
        let slice = number.min(SLICES - 1);
        match is_parallel {
            true => format!("{slice:04}_part_{:02}{extension}", number - slice),
            false => format!("{number:03}{extension}"),
        }
    }

    /// The batch in slices that cannot take a file past MAXFILESIZE.
    pub fn slices(&self, batch: RecordBatch) -> Vec<RecordBatch> {
        /// The most that a value of a fixed size takes, with its marks.
        const VALUE_BYTES: usize = 48;
        if self.unload.file_bytes.is_none() {
            return vec![batch];
        }
        let framing = match &self.unload.format {
            Format::FixedWidth(widths) => widths.iter().sum(),
            _ => self.columns.iter().map(|column| column.name.len() + VALUE_BYTES).sum(),
        };
        let mut row_bytes: Vec<usize> = vec![framing; batch.num_rows()];
        for array in batch.columns() {
            let views = array.as_string_view_opt().map(|it| it.views());
            let views = views.or(array.as_binary_view_opt().map(|it| it.views()));
            // A view starts with its length, and escapes may double that.
            row_bytes
                .iter_mut()
                .zip(views.into_iter().flatten())
                .for_each(|(sum, view)| *sum += 2 * (*view as u32 as usize));
        }
        let (mut slices, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (row, own) in row_bytes.into_iter().enumerate() {
            if bytes + own > SLICE_BYTES && row > start {
                slices.push(batch.slice(start, row - start));
                (start, bytes) = (row, 0);
            }
            bytes += own;
        }
        slices.push(batch.slice(start, batch.num_rows() - start));
        slices
    }
}

fn check_columns(format: &Format, columns: &[TableColumn]) -> Result<()> {
    let name = match format {
        Format::Delimited { .. } | Format::Csv { .. } => return Ok(()),
        Format::FixedWidth(widths) => {
            return check_widths(widths, columns.len()).and(only_text(columns, "FIXEDWIDTH"));
        }
        Format::Json => "JSON",
        Format::Parquet => "PARQUET",
    };
    let mut names = HashSet::new();
    match columns.iter().find(|column| !names.insert(&column.name)) {
        Some(twice) => Err(Error::state(
            "42701",
            format!("column name \"{}\" is duplicated, which {name} cannot hold", twice.name),
        )),
        None => only_text(columns, name),
    }
}

fn only_text(columns: &[TableColumn], format: &str) -> Result<()> {
    match columns.iter().find(|column| matches!(column.ty, Type::Varbyte(_) | Type::HllSketch)) {
        Some(it) => Err(Error::unsupported(format!(
            "UNLOAD of a column of type {} as {format}",
            it.ty.pg_bare_name()
        ))),
        None => Ok(()),
    }
}

pub struct Shared(pub Arc<Files>);

impl Layout for Shared {
    type Partition = Vec<String>;
    type Tally = u64;

    fn limits(&self) -> Limits {
        let Unload { file_bytes, codec, .. } = self.0.unload;
        let most = file_bytes.unwrap_or((*FILE_MEGABYTES.end() as usize) << 20);
        let margin = SLICE_BYTES + codec.map_or(0, |_| PACKED_LATE_BYTES);
        Limits { file_bytes: Some(most - margin), partitions: None }
    }

    fn split(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<ArrayRef>)> {
        let Files { columns, places, keys, parquet, .. } = &*self.0;
        let held = match parquet {
            Some(schema) => super::parquet::converted(&batch.project(places)?, columns, schema)?,
            None => batch.project(places)?,
        };
        Ok((held, keys.iter().map(|(at, _)| batch.column(*at).clone()).collect()))
    }

    fn partition(&self, keys: &[ArrayRef], row: usize) -> Result<Vec<String>> {
        let value = |(array, (_, key)): (&ArrayRef, &(usize, TableColumn))| {
            let (spelled, mut scratch) = (Spelled::new(array, &key.ty, &self.0)?, String::new());
            Ok(String::from(match spelled.get(row, &mut scratch) {
                None | Some("") => DEFAULT_PARTITION,
                Some("t") if key.ty == Type::Boolean => "true",
                Some("f") if key.ty == Type::Boolean => "false",
                Some(text) => text,
            }))
        };
        keys.iter().zip(&self.0.keys).map(value).collect()
    }

    fn begin(&self, values: &Vec<String>) -> Result<(S3Url, Encoder<ObjectWriter>)> {
        let Files { lake, caller, unload, columns, parquet, begun, .. } = &*self.0;
        let number = *begun.lock().entry(values.clone()).and_modify(|last| *last += 1).or_default();
        let mut url = self.0.prefix_of(values);
        url.key.push_str(&self.0.name(number));
        let object = lake.s3.writer(caller, url.clone()).map_err(|error| from_s3(error, &url))?;
        let encoder = match parquet {
            Some(schema) => {
                super::parquet::encoder(columns, schema, unload.row_group_bytes, object)?
            }
            None => Encoder::other(
                Box::new(TextEncoder::new(self.0.clone()).map_err(from_format)?),
                object,
            ),
        };
        Ok((url, encoder))
    }

    fn tally(&self, rows: &mut u64, batch: &RecordBatch) {
        *rows += batch.num_rows() as u64;
    }

    fn too_many_open(&self, max: usize) -> Error {
        Error::internal(format!("UNLOAD has more than {max} partitions"))
    }
}
