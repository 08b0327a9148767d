//! Shares a load's work among streams, whatever its source.
//!
//! A source is a list of [`Parts`], such as one for each file. A worker begins the next of those
//! while there is one, and then helps with the parts of those that others began.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream;
use lakeyard_sql::Result;
use parking_lot::Mutex;

use super::Target;

/// Batches of the loaded columns, made as they are asked for.
pub type Part = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Asked by one thread at a time, so it leaves all the work that it can to its parts.
pub type Parts = Box<dyn Iterator<Item = Result<Part>> + Send>;

/// `None` once it has ended, which frees its buffers.
type Begun = Arc<Mutex<Option<Parts>>>;

struct Queue {
    waiting: VecDeque<Parts>,
    begun: VecDeque<Begun>,
}

struct Worker {
    target: Arc<Target>,
    queue: Arc<Mutex<Queue>>,
    working: Arc<AtomicUsize>,
    parts: Option<Begun>,
    part: Option<Part>,
}

pub fn streams(
    target: &Arc<Target>,
    all: Vec<Parts>,
    count: usize,
) -> Vec<SendableRecordBatchStream> {
    let queue = Arc::new(Mutex::new(Queue { waiting: all.into(), begun: VecDeque::new() }));
    let working = Arc::new(AtomicUsize::new(count));
    let stream = |_| -> SendableRecordBatchStream {
        let (queue, working) = (queue.clone(), working.clone());
        let worker = Worker { target: target.clone(), queue, working, parts: None, part: None };
        let batches = stream::try_unfold(worker, |mut worker| async move {
            while let Some(batch) = worker.next()? {
                tokio::task::yield_now().await;
                if batch.num_rows() > 0 {
                    return Ok(Some((batch, worker)));
                }
            }
            Ok(None)
        });
        Box::pin(RecordBatchStreamAdapter::new(target.schema.clone(), batches))
    };
    (0..count).map(stream).collect()
}

impl Worker {
    /// After too many errors each worker still ends its part, which may hold an earlier one. The
    /// last to end fails.
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.part.as_mut().and_then(Iterator::next).transpose()? {
                self.target.ledger.rows.fetch_add(batch.num_rows() as u64, Relaxed);
                return Ok(Some(batch));
            }
            self.part = if self.target.ledger.has_failed() { None } else { self.next_part()? };
            if self.part.is_none() {
                let (ledger, is_last) =
                    (&self.target.ledger, self.working.fetch_sub(1, SeqCst) == 1);
                return if is_last && ledger.has_failed() {
                    Err(ledger.failure())
                } else {
                    Ok(None)
                };
            }
        }
    }

    fn next_part(&mut self) -> Result<Option<Part>> {
        loop {
            if let Some(begun) = &self.parts {
                let mut parts = begun.lock();
                match parts.as_mut().and_then(Iterator::next) {
                    Some(Ok(part)) => return Ok(Some(part)),
                    end => {
                        *parts = None;
                        end.transpose()?;
                    }
                }
            }
            let mut queue = self.queue.lock();
            if let Some(ended) = self.parts.take() {
                queue.begun.retain(|it| !Arc::ptr_eq(it, &ended));
            }
            let new = queue.waiting.pop_front().map(|parts| Arc::new(Mutex::new(Some(parts))));
            let Some(next) = new.or_else(|| queue.begun.pop_front()) else { return Ok(None) };
            queue.begun.push_back(next.clone());
            self.parts = Some(next);
        }
    }
}
