//! Turns a logical plan into streams of batches.
//!
//! A hash join cannot spill. If memory runs out before the first batch, which is while such joins
//! build their tables, the plan runs again with sort-merge joins, which can.

use std::sync::Arc;
use std::time::Duration;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{execute_stream, execute_stream_partitioned};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use crate::engine::stopped;
use crate::memory::Budget;
use crate::planner::has_join;

const RELEASE_WAIT_MS: usize = 2000;

/// One query's access to the engine. Dropping a stream stops the work behind it.
pub struct Session {
    state: Arc<SessionState>,
    budget: Budget,
}

#[derive(Clone, Copy)]
enum Output {
    Merged,
    Partitioned,
}

impl Session {
    pub(crate) fn new(state: Arc<SessionState>, budget: Budget) -> Self {
        Self { state, budget }
    }

    /// All rows, in the plan's order if it has one. Returns once the first batch is ready.
    pub async fn stream(&self, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
        let stream = self.execute(plan, Output::Merged).await?.pop();
        stream.ok_or_else(|| DataFusionError::Internal("a plan has no output".into()))
    }

    /// The rows in as many streams as run in parallel, or in one if the plan has an order.
    /// Consume them all at the same time, each in its own task.
    pub async fn partitions(&self, plan: &LogicalPlan) -> Result<Vec<SendableRecordBatchStream>> {
        self.execute(plan, Output::Partitioned).await
    }

    /// The plan as the optimizer leaves it, before its joins are ordered.
    pub fn optimized(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.state.optimize(plan)
    }

    async fn execute(
        &self,
        plan: &LogicalPlan,
        output: Output,
    ) -> Result<Vec<SendableRecordBatchStream>> {
        let budget = Arc::new(self.budget.clone());
        match start(&self.state, &budget, plan, output).await {
            Err(error)
                if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
                    && has_join(plan)? =>
            {
                // The first attempt's tasks stop in the background, and each holds the budget.
                for _ in 0..RELEASE_WAIT_MS {
                    if Arc::strong_count(&budget) > 1 {
                        tokio::time::sleep(Duration::from_millis(1)).await;
                    }
                }
                let mut state = SessionState::clone(&self.state);
                state.config_mut().options_mut().optimizer.prefer_hash_join = false;
                start(&state, &budget, plan, output).await
            }
            started => started,
        }
    }
}

async fn start(
    state: &SessionState,
    budget: &Arc<Budget>,
    plan: &LogicalPlan,
    output: Output,
) -> Result<Vec<SendableRecordBatchStream>> {
    let physical = state.create_physical_plan(plan).await?;
    let runtime = RuntimeEnv {
        memory_pool: Arc::clone(budget) as _,
        ..RuntimeEnv::clone(state.runtime_env())
    };
    let context = Arc::new(TaskContext::from(state).with_runtime(Arc::new(runtime)));
    let streams = match output {
        Output::Merged => vec![execute_stream(physical, context)?],
        Output::Partitioned => execute_stream_partitioned(physical, context)?,
    };
    let tasks = streams.into_iter().map(|stream| async {
        AbortOnDropHandle::new(tokio::spawn(await_first(stream))).await.map_err(stopped)?
    });
    try_join_all(tasks).await
}

async fn await_first(mut batches: SendableRecordBatchStream) -> Result<SendableRecordBatchStream> {
    let schema = batches.schema();
    let all = match batches.try_next().await? {
        Some(first) => stream::iter([Ok(first)]).chain(batches).boxed(),
        None => stream::empty().boxed(),
    };
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, all)))
}
