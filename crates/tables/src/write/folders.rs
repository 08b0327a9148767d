//! Hive's layout: a folder for each partition, whose keys the files do not hold. A bucket counts as
//! one more key, and has one file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use lakeyard_base::{Caller, Findings, HiveColumn, HiveType, S3Url};
use lakeyard_formats::{Service, arrow_schema, arrow_type, batch_of};
use lakeyard_s3::{NewObject, ObjectWriter, S3};
use lakeyard_sql::{Error, Result};
use lakeyard_store::Store;
use parking_lot::Mutex;

use super::{Buckets, Encoder, FileFormat, Layout, Limits, write_files};
use crate::error::{from_format, from_s3};
use crate::hive::partition::{Values, values_of_row};

/// How large a write's files get, and what they are called.
#[derive(Clone, Copy)]
pub struct Files {
    pub bytes_max: usize,
    /// Spectrum numbers them with two digits, and ends Parquet's names with `.parquet`.
    pub service: Service,
}

impl Default for Files {
    fn default() -> Self {
        Self { bytes_max: 256 << 20, service: Service::Athena }
    }
}

/// Where the files of one partition go, and as what.
#[derive(Clone, PartialEq)]
pub struct Destination {
    pub folder: S3Url,
    pub format: FileFormat,
}

pub type Destinations = Box<dyn Fn(&Values) -> Result<Destination> + Send + Sync>;

pub struct Target {
    pub store: Store,
    pub s3: Arc<S3>,
    pub caller: Caller,
    /// Asked once for each partition. Without keys, all rows are in the one that has no values.
    pub destinations: Destinations,
    /// The columns of the files. In a batch, the partition keys follow them.
    pub columns: Vec<HiveColumn>,
    pub partition_keys: Vec<HiveColumn>,
    pub buckets: Option<Buckets>,
    pub findings: Findings,
    /// The start of each file's name.
    pub write_id: String,
    pub files: Files,
    /// Each bucket of a partition counts.
    pub partitions_max: Option<usize>,
}

/// What a write has made.
pub struct Output {
    pub rows: u64,
    /// In the order of their URLs.
    pub files: Vec<NewObject>,
    pub partitions: BTreeMap<Values, Destination>,
}

struct Folders {
    target: Target,
    schema: SchemaRef,
    /// The partition keys, and then the bucket.
    keys: Vec<HiveColumn>,
    files_begun: AtomicU64,
    partitions: Mutex<BTreeMap<Values, Destination>>,
}

pub async fn write(target: Target, streams: Vec<SendableRecordBatchStream>) -> Result<Output> {
    let mut keys = target.partition_keys.clone();
    keys.extend(target.buckets.as_ref().map(|_| HiveColumn::new("$bucket", HiveType::Int)));
    let (schema, (files_begun, partitions)) = (arrow_schema(&target.columns), Default::default());
    let folders = Arc::new(Folders { target, schema, keys, files_begun, partitions });
    let (rows, files) = write_files(folders.clone(), folders.target.store.clone(), streams).await?;
    let partitions = std::mem::take(&mut *folders.partitions.lock());
    Ok(Output { rows, files: files.into_iter().map(|file| file.object).collect(), partitions })
}

impl Layout for Folders {
    type Partition = Values;
    type Tally = ();

    fn limits(&self) -> Limits {
        let file_bytes = self.target.buckets.is_none().then_some(self.target.files.bytes_max);
        Limits { file_bytes, partitions: self.target.partitions_max }
    }

    fn split(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<ArrayRef>)> {
        let Target { columns, partition_keys, buckets, .. } = &self.target;
        let pairs = batch.columns().iter().zip(columns.iter().chain(partition_keys));
        let arrays = pairs.map(|(array, column)| cast(array, &arrow_type(&column.ty)));
        let mut arrays: Vec<_> = arrays.collect::<Result<_, _>>()?;
        let mut keys = arrays.split_off(columns.len().min(arrays.len()));
        keys.extend(buckets.as_ref().map(|buckets| buckets.of(&arrays, batch.num_rows())));
        Ok((batch_of(&self.schema, arrays, batch.num_rows()).map_err(from_format)?, keys))
    }

    fn partition(&self, keys: &[ArrayRef], row: usize) -> Result<Values> {
        values_of_row(&self.keys, keys, row)
    }

    fn begin(&self, values: &Values) -> Result<(S3Url, Encoder<ObjectWriter>)> {
        let Target { s3, caller, columns, partition_keys, write_id, findings, .. } = &self.target;
        let (partition, bucket) = values.split_at(partition_keys.len());
        let known = self.partitions.lock().get(partition).cloned();
        let destination =
            known.map_or_else(|| (self.target.destinations)(&partition.to_vec()), Ok)?;
        self.partitions.lock().insert(partition.to_vec(), destination.clone());
        let Destination { folder, format } = destination;
        let is_spectrum = self.target.files.service == Service::Spectrum;
        let number = match bucket.first() {
            Some(bucket) => format!("bucket-{bucket:0>5}"),
            None if is_spectrum => format!("{:02}", self.files_begun.fetch_add(1, Relaxed)),
            None => format!("{:05}", self.files_begun.fetch_add(1, Relaxed)),
        };
        let extension = match format {
            FileFormat::Parquet(_) if is_spectrum => ".parquet",
            _ => format.extension(),
        };
        let url = folder.join(&format!("{write_id}_{number}{extension}"));
        let object = s3.writer(caller, url.clone()).map_err(|error| from_s3(error, &url))?;
        Ok((url, Encoder::new(&format, columns, object, findings)?))
    }

    fn too_many_open(&self, max: usize) -> Error {
        let cause = format!("Exceeded limit of {max} open writers for partitions/buckets");
        Error::new("HIVE_TOO_MANY_OPEN_PARTITIONS", cause)
    }
}
