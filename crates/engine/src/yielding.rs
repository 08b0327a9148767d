//! Makes steps that multiply rows yield, so that their query can be stopped and others can run.
//!
//! DataFusion yields only where rows are read, and a join can work for hours on what it has read.
//! Its `CooperativeExec` will not do: each takes from tokio's budget before it polls its input,
//! so beneath 128 of them nothing ever runs.
//!
//! A nested loop join compares a whole batch with all its other side before it polls again, so
//! it gets its batches in pieces, sized by how long it took over the last. `copies` cuts by size.
//! A cross join makes a batch for each left row and right batch, so small ones are gathered first.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use crate::copies::{self, Copies};

/// How long a step works before it lets others run.
const TURN: Duration = Duration::from_millis(5);
/// Batches are gathered until they reach either.
const GATHERED_ROWS: usize = 2048;
const GATHERED_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub struct YieldingRule;

impl PhysicalOptimizerRule for YieldingRule {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            let batch_rows = copies::batch_rows(&node)?;
            if batch_rows.is_none() && !copies::multiplies(node.as_ref()) {
                return Ok(Transformed::no(node));
            }
            // The other steps take the size from their context.
            if let Some((filter, rows)) = node.downcast_ref::<FilterExec>().zip(batch_rows) {
                return Ok(Transformed::yes(Arc::new(filter.with_batch_size(rows)?) as _));
            }
            let usual_rows = batch_rows.map(|_| config.execution.batch_size.get());
            let inputs = node.children().into_iter().zip(Copies::of(node.as_ref())).enumerate();
            let inputs = inputs.map(|(side, (input, copies))| {
                let cuts = side == 1 && node.is::<NestedLoopJoinExec>();
                let (gathers, input) = (side == 1 && node.is::<CrossJoinExec>(), Arc::clone(input));
                match cuts || gathers || copies.is_some() || usual_rows.is_some() {
                    true => {
                        Arc::new(YieldExec { input, cuts, gathers, copies, batch_rows: usual_rows })
                    }
                    false => input,
                }
            });
            let input = replace_children_if_necessary(Arc::clone(&node), inputs.collect())?;
            Ok(Transformed::yes(Arc::new(YieldExec {
                input,
                cuts: false,
                gathers: false,
                copies: None,
                batch_rows,
            }) as _))
        })
        .data()
    }

    fn name(&self) -> &str {
        "yielding"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Passes its input on, and yields with a batch in hand whenever a turn is over.
#[derive(Clone, Debug)]
struct YieldExec {
    input: Arc<dyn ExecutionPlan>,
    cuts: bool,
    gathers: bool,
    copies: Option<Copies>,
    /// Sets the size of batches for all steps beneath.
    batch_rows: Option<usize>,
}

struct Turns {
    input: SendableRecordBatchStream,
    /// What is left of the input's last batch.
    rest: Option<RecordBatch>,
    /// The rows of a piece, if batches are cut.
    piece: Option<usize>,
    turn_began: Instant,
    piece_given: Instant,
}

impl Turns {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        let was_quick = self.piece_given.elapsed() < TURN;
        let mut batch = match self.rest.take() {
            Some(rest) => rest,
            None => match self.input.try_next().await? {
                Some(batch) => batch,
                None => return Ok(None),
            },
        };
        if let Some(piece) = &mut self.piece {
            *piece = if was_quick { (*piece * 2).min(1 << 16) } else { (*piece / 2).max(16) };
            if batch.num_rows() > *piece {
                self.rest = Some(batch.slice(*piece, batch.num_rows() - *piece));
                batch = batch.slice(0, *piece);
            }
        }
        if self.turn_began.elapsed() > TURN {
            tokio::task::yield_now().await;
            self.turn_began = Instant::now();
        }
        self.piece_given = Instant::now();
        Ok(Some((batch, self)))
    }
}

fn gathered(input: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let schema = input.schema();
    let batches = stream::try_unfold(input.fuse(), |mut input| async {
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < GATHERED_ROWS
            && bytes < GATHERED_BYTES
            && let Some(batch) = input.try_next().await?
        {
            (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
            batches.push(batch);
        }
        Ok(match batches.len() {
            0 | 1 => batches.pop(),
            _ => Some(concat_batches(&input.get_ref().schema(), &batches)?),
        }
        .map(|batch| (batch, input)))
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

impl ExecutionPlan for YieldExec {
    fn name(&self) -> &str {
        "YieldExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        partition: usize,
        mut context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if let Some(rows) = self.batch_rows {
            let config = context.session_config().clone().with_batch_size(rows);
            let resized = TaskContext::default().with_session_config(config);
            context = Arc::new(resized.with_runtime(context.runtime_env()));
        }
        let (mut input, now) = (self.input.execute(partition, context)?, Instant::now());
        if self.gathers {
            input = gathered(input);
        }
        if let Some(copies) = self.copies.clone() {
            let pieces = input.map_ok(move |batch| stream::iter(copies.pieces(batch)));
            input = Box::pin(RecordBatchStreamAdapter::new(self.schema(), pieces.try_flatten()));
        }
        let piece = self.cuts.then_some(32);
        let turns = Turns { input, rest: None, piece, turn_began: now, piece_given: now };
        let batches = stream::try_unfold(turns, Turns::next);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for YieldExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
