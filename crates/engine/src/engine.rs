//! The threads that queries run on, and the queue in front of them.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::LogicalPlan;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

use crate::direct::Direct;
use crate::memory::Budget;
use crate::rules;
use crate::session::Session;

/// Planning recurses over a query's depth. Only the pages that it touches take up memory.
const STACK_BYTES: usize = 256 << 20;

#[derive(Clone, Debug)]
pub struct EngineConfig {
    /// What all running queries may hold together. Past it, they spill or fail.
    pub memory_bytes: usize,
    /// Where they spill. The engine makes and removes its own folder inside.
    pub spill_dir: PathBuf,
    pub threads: usize,
    /// How many queries run at once. The rest wait in order of arrival.
    pub running_max: usize,
}

impl EngineConfig {
    /// Uses every core.
    pub fn new(memory_bytes: usize, spill_dir: PathBuf) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { memory_bytes, spill_dir, threads, running_max: (2 * threads).max(8) }
    }
}

/// Clones share everything. No thread starts before the first query.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    config: EngineConfig,
    admission: Arc<Semaphore>,
    budget: Budget,
    started: Mutex<Option<(Runtime, Direct)>>,
}

impl Engine {
    pub fn new(config: EngineConfig) -> Self {
        let admission = Arc::new(Semaphore::new(config.running_max.max(1)));
        let budget = Budget::new(config.memory_bytes);
        Self(Arc::new(Shared { config, admission, budget, started: Mutex::new(None) }))
    }

    /// Waits for a turn, then runs `job` on the engine's threads, as it does any task that the job
    /// spawns. Dropping the future cancels the job, and a panic in the job becomes an error.
    pub async fn run<T, F>(&self, job: impl FnOnce(Session) -> F + Send + 'static) -> Result<T>
    where
        F: Future<Output = T> + Send + 'static,
        T: Send + 'static,
    {
        let admission = Arc::clone(&self.0.admission);
        let turn =
            admission.acquire_owned().await.map_err(|e| DataFusionError::External(e.into()))?;
        let (threads, Direct { state, .. }) = self.start()?;
        let session = Session::new(state, self.0.budget.clone());
        let task = threads.spawn(async move {
            let _turn = turn;
            job(session).await
        });
        AbortOnDropHandle::new(task).await.map_err(stopped)
    }

    /// The plan's rows if it is a mere lookup, and `None` if it needs [`Self::run`]. Its scan must
    /// be cheap to plan and have no effects, since it may then be planned again.
    pub async fn direct(&self, plan: &LogicalPlan) -> Option<RecordBatch> {
        self.start().ok()?.1.run(plan).await.ok()?
    }

    fn start(&self) -> Result<(Handle, Direct)> {
        let mut started = self.0.started.lock();
        let (runtime, direct) = match &mut *started {
            Some(started) => started,
            empty => {
                let state = Arc::new(rules::session_state(&self.0.config, self.0.budget.clone())?);
                let runtime = Builder::new_multi_thread()
                    .worker_threads(self.0.config.threads.max(1))
                    .thread_name("query")
                    .thread_stack_size(STACK_BYTES)
                    .enable_all()
                    .build()?;
                empty.insert((runtime, Direct { context: state.task_ctx(), state }))
            }
        };
        Ok((runtime.handle().clone(), direct.clone()))
    }
}

pub(crate) fn stopped(error: JoinError) -> DataFusionError {
    DataFusionError::Execution(format!("the query stopped unexpectedly: {error}"))
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some((runtime, _)) = self.started.get_mut().take() {
            runtime.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    fn one_at_a_time(folder: &tempfile::TempDir) -> Engine {
        let config = EngineConfig::new(1 << 20, folder.path().into());
        Engine::new(EngineConfig { running_max: 1, ..config })
    }

    #[tokio::test]
    async fn a_panic_fails_its_query_alone() {
        let folder = tempfile::tempdir().unwrap();
        let engine = one_at_a_time(&folder);
        let failed: Result<()> = engine.run(|_| async { panic!("broken kernel") }).await;
        assert!(failed.unwrap_err().to_string().contains("broken kernel"));
        let thread = engine.run(|_| async { std::thread::current().name().map(str::to_owned) });
        assert_eq!(thread.await.unwrap().as_deref(), Some("query"));
    }

    #[tokio::test]
    async fn dropping_a_query_stops_it_and_admits_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let engine = one_at_a_time(&folder);
        let (alive, stopped) = oneshot::channel::<()>();
        let mut endless = Box::pin(engine.run(|_| async move {
            let _alive = alive;
            std::future::pending::<()>().await;
        }));
        assert!((&mut endless).now_or_never().is_none());
        let mut next = Box::pin(engine.run(|_| async { 7 }));
        assert!((&mut next).now_or_never().is_none());
        assert_eq!(engine.0.admission.available_permits(), 0);
        drop(endless);
        assert!(stopped.await.is_err());
        assert_eq!(next.await.unwrap(), 7);
    }
}
