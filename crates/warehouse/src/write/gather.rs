//! Joins batches of a few rows, as cross joins and selective filters give them. Each holds buffers
//! far larger than its values, and costs the sort and the encoder as much as a thousand rows do.

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use lakeyard_sql::Result;

use super::Batches;
use crate::rows::{joined, size_of_batch};

/// A batch with either of these goes on as it is.
const ENOUGH_ROWS: usize = 1024;
const ENOUGH_BYTES: usize = 1 << 20;
const WAITING_BATCHES_MAX: usize = 64;

/// The same rows in the same order.
pub fn gathered(batches: Batches) -> Batches {
    stream::try_unfold(batches.fuse(), async |mut batches| {
        let (mut waiting, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < ENOUGH_ROWS
            && bytes < ENOUGH_BYTES
            && let Some(batch) = batches.try_next().await?
        {
            (rows, bytes) = (rows + batch.num_rows(), bytes + size_of_batch(&batch));
            waiting.push(batch);
            if waiting.len() == WAITING_BATCHES_MAX {
                waiting = Vec::from_iter(as_one(waiting)?);
            }
        }
        Ok(as_one(waiting)?.map(|batch| (batch, batches)))
    })
    .boxed()
}

fn as_one(mut batches: Vec<RecordBatch>) -> Result<Option<RecordBatch>> {
    match &batches[..] {
        [first, _, ..] => joined(first.schema_ref(), &batches).map(Some),
        _ => Ok(batches.pop()),
    }
}
