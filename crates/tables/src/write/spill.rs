//! Rows that wait on disk because their partition has no open file. Their blobs are never
//! committed, so they go when the write ends.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::datatypes::DataType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use indexmap::IndexMap;
use lakeyard_sql::Result;
use lakeyard_store::{BlobWriter, Body};

use crate::error::internal;

pub type Spilled<P> = IndexMap<P, Vec<Run>>;

/// One batch of one partition.
pub struct Run {
    body: Arc<Body>,
    range: Range<u64>,
    pub rows: usize,
}

/// Writes the runs of one gathering into one blob.
pub struct Spill<P> {
    blob: BlobWriter,
    size: u64,
    runs: Vec<(P, Range<u64>, usize)>,
}

impl<P: Eq + Hash> Spill<P> {
    pub fn new(blob: BlobWriter) -> Self {
        Self { blob, size: 0, runs: Vec::new() }
    }

    pub fn add(&mut self, partition: P, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().map(compacted).collect::<Result<_>>()?;
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&RecordBatch::try_new(batch.schema(), columns)?)?;
        let (bytes, start) = (writer.into_inner()?, self.size);
        self.blob.write(&bytes).map_err(internal)?;
        self.size += bytes.len() as u64;
        self.runs.push((partition, start..self.size, batch.num_rows()));
        Ok(())
    }

    pub fn finish(self, spilled: &mut Spilled<P>) -> Result<()> {
        let body = Arc::new(self.blob.finish().map_err(internal)?);
        for (partition, range, rows) in self.runs {
            spilled.entry(partition).or_default().push(Run { body: body.clone(), range, rows });
        }
        Ok(())
    }
}

impl Run {
    pub fn read(&self) -> Result<RecordBatch> {
        let bytes = self.body.read_blocking(self.range.clone()).map_err(internal)?;
        let batch = StreamReader::try_new(bytes.as_ref(), None)?.next();
        Ok(batch.ok_or_else(|| internal("Spilled rows are missing"))??)
    }
}

/// Without the bytes of other rows, which views share.
pub fn compacted(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        ty if ty.is_nested() => {
            let data = array.to_data();
            let children = data.child_data().iter().cloned().map(make_array);
            let children = children.map(|child| Ok(compacted(&child)?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array.clone(),
    })
}
