//! A table whose rows are those of a base, then those of a step over the base, then those of the
//! step over its own last rows, until there are none.
//!
//! The step is planned afresh for each level, so no operator has to be able to run twice. One that
//! only filters and computes, as a series of numbers or dates does, is evaluated without a plan.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{concat_batches, filter};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::Result as Ran;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{TryStreamExt, stream};

use super::{Node, Rel};
use crate::error::{Error, Result};
use crate::ops::body::Body;
use crate::ops::{Typed, all_of};
use crate::types::Type;

const PREVIOUS: &str = "previous level";
/// Levels are gathered into batches of about this many rows.
const BATCH_ROWS: usize = 1024;
/// A step without a plan is cheap enough for this many times the levels of one with.
const DIRECT_LEVELS_FACTOR: usize = 10;

#[derive(Debug)]
pub struct Limits {
    pub rows: usize,
    pub too_many: Error,
    pub levels: usize,
    pub too_deep: Error,
}

fn source(name: &str, table: Arc<dyn TableProvider>) -> Result<Rel> {
    let scan = LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()?;
    let scanned = scan.schema().columns();
    Rel::source(scan, scanned)
}

fn schema_of(types: impl Iterator<Item = DataType>) -> SchemaRef {
    let fields = types.enumerate().map(|(at, ty)| Field::new(format!("c{at}"), ty, true));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

impl Rel {
    /// Stands for the rows of the level before, in a step that is to be [`repeated`](Self::repeated).
    pub fn previous_level(types: impl Iterator<Item = DataType>) -> Result<Self> {
        source(PREVIOUS, Arc::new(Repeated { schema: schema_of(types), recipe: None }))
    }

    /// These rows, and those that `step` makes of each level, which it reads as `previous`.
    pub fn repeated(&self, previous: &Self, step: &Self, mut limits: Limits) -> Result<Self> {
        if !self.free.is_empty() || !step.free.is_empty() {
            return Err(Error::unsupported("Recursion in a correlated subquery"));
        }
        let (base, mut stages) = (self.lower()?, Vec::new());
        let schema = schema_of(base.schema().fields().iter().map(|it| it.data_type().clone()));
        let step = if direct(step, previous, &mut stages)? {
            limits.levels *= DIRECT_LEVELS_FACTOR;
            Step::Direct(stages)
        } else {
            Step::Planned(Box::new(step.lower()?))
        };
        let recipe = Some(Arc::new(Recipe { base, step, limits }));
        source("recursion", Arc::new(Repeated { schema, recipe }))
    }
}

enum Step {
    Planned(Box<LogicalPlan>),
    Direct(Vec<Stage>),
}

enum Stage {
    Filter(Box<Body>),
    Project(Vec<Body>),
}

/// Whether `rel` only filters and projects `previous`. If so, it has added the stages.
fn direct(rel: &Rel, previous: &Rel, stages: &mut Vec<Stage>) -> Result<bool> {
    let (Node::Filter(input, _) | Node::Project(input, _)) = &rel.node else {
        return Ok(Rc::ptr_eq(&rel.0, &previous.0));
    };
    if !direct(input, previous, stages)? {
        return Ok(false);
    }
    let body = |expr| Ok(Body::new(&input.columns, Typed::new(expr, Type::Unknown))?.0);
    let exprs = rel.node.exprs().into_iter().cloned();
    stages.push(match rel.node {
        Node::Filter(..) => Stage::Filter(Box::new(body(all_of(exprs.collect()))?)),
        _ => Stage::Project(exprs.map(body).collect::<Result<_>>()?),
    });
    Ok(true)
}

fn evaluate(stages: &[Stage], batch: &RecordBatch) -> Result<RecordBatch> {
    let (mut columns, mut rows) = (batch.columns().to_vec(), batch.num_rows());
    for stage in stages {
        columns = match stage {
            _ if rows == 0 => return Ok(RecordBatch::new_empty(batch.schema())),
            Stage::Project(bodies) => {
                bodies.iter().map(|it| it.evaluate(columns.clone(), rows)).collect::<Result<_>>()?
            }
            Stage::Filter(condition) => {
                let kept = condition.evaluate(columns.clone(), rows)?;
                rows = kept.as_boolean().true_count();
                let filtered = |column: &ArrayRef| Ok(filter(column, kept.as_boolean())?);
                columns.iter().map(filtered).collect::<Result<_>>()?
            }
        };
    }
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

struct Recipe {
    base: LogicalPlan,
    step: Step,
    limits: Limits,
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.limits.fmt(f)
    }
}

#[derive(Debug)]
struct Repeated {
    schema: SchemaRef,
    /// None for the stand-in of the level before, which is replaced before it is read.
    recipe: Option<Arc<Recipe>>,
}

#[async_trait]
impl TableProvider for Repeated {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Ran<Arc<dyn ExecutionPlan>> {
        let (Some(recipe), Some(state)) =
            (&self.recipe, session.as_any().downcast_ref::<SessionState>())
        else {
            return Err(Error::unsupported("This use of a recursive query's own name").into());
        };
        let levels = Levels {
            schema: self.schema(),
            recipe: Arc::clone(recipe),
            state: Arc::new(state.clone()),
        };
        let levels = vec![Arc::new(levels) as _];
        Ok(Arc::new(StreamingTableExec::try_new(
            self.schema(),
            levels,
            projection,
            [],
            false,
            limit,
        )?))
    }
}

#[derive(Clone, Debug)]
struct Levels {
    schema: SchemaRef,
    recipe: Arc<Recipe>,
    state: Arc<SessionState>,
}

impl PartitionStream for Levels {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let memory =
            MemoryConsumer::new("the levels of a recursion").register(context.memory_pool());
        let run = Run { levels: self.clone(), context, memory, last: None, level: 0, rows: 0 };
        let batches = stream::try_unfold(run, |mut run| async move {
            let batches = run.next_levels().await?;
            Ran::<_>::Ok(
                (!batches.is_empty()).then(|| (stream::iter(batches.into_iter().map(Ok)), run)),
            )
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches.try_flatten()))
    }
}

struct Run {
    levels: Levels,
    context: Arc<TaskContext>,
    /// For the level that is being made.
    memory: MemoryReservation,
    /// None before the base has run.
    last: Option<Vec<RecordBatch>>,
    level: usize,
    rows: usize,
}

impl Run {
    /// Empty at the end.
    async fn next_levels(&mut self) -> Ran<Vec<RecordBatch>> {
        let (mut small, before) = (Vec::new(), self.rows);
        while self.last.as_ref().is_none_or(|last| !last.is_empty()) {
            tokio::task::coop::consume_budget().await;
            let level = self.next_level().await?;
            self.last = Some(level.clone());
            if self.rows - before >= BATCH_ROWS {
                let joined = concat_batches(&self.levels.schema, &small)?;
                return Ok([joined].into_iter().chain(level).collect());
            }
            small.extend(level);
        }
        let joined = (!small.is_empty()).then(|| concat_batches(&self.levels.schema, &small));
        Ok(Vec::from_iter(joined.transpose()?))
    }

    async fn next_level(&mut self) -> Ran<Vec<RecordBatch>> {
        let (recipe, mut level) = (Arc::clone(&self.levels.recipe), Vec::new());
        self.memory.free();
        self.level += 1;
        let plan = match (self.last.take(), &recipe.step) {
            (None, _) => recipe.base.clone(),
            (Some(last), Step::Planned(step)) => self.over(step, last)?,
            (Some(last), Step::Direct(stages)) => {
                last.iter()
                    .try_for_each(|batch| self.keep(&evaluate(stages, batch)?, &mut level))?;
                return Ok(level);
            }
        };
        let plan = self.levels.state.create_physical_plan(&plan).await?;
        let mut batches = execute_stream(plan, Arc::clone(&self.context))?;
        while let Some(batch) = batches.try_next().await? {
            self.keep(&batch, &mut level)?;
        }
        Ok(level)
    }

    fn keep(&mut self, batch: &RecordBatch, level: &mut Vec<RecordBatch>) -> Ran<()> {
        let limits = &self.levels.recipe.limits;
        self.rows += batch.num_rows();
        if batch.num_rows() == 0 {
            return Ok(());
        } else if self.rows > limits.rows {
            return Err(limits.too_many.clone().into());
        } else if self.level > limits.levels {
            return Err(limits.too_deep.clone().into());
        }
        self.memory.try_grow(get_record_batch_memory_size(batch))?;
        level
            .push(RecordBatch::try_new(Arc::clone(&self.levels.schema), batch.columns().to_vec())?);
        Ok(())
    }

    /// The step, reading these rows.
    fn over(&self, step: &LogicalPlan, last: Vec<RecordBatch>) -> Ran<LogicalPlan> {
        let rows = provider_as_source(Arc::new(MemTable::try_new(
            Arc::clone(&self.levels.schema),
            vec![last],
        )?));
        let replaced = step.clone().transform_up(|node| match node {
            LogicalPlan::TableScan(mut scan) if scan.table_name.to_string() == PREVIOUS => {
                scan.source = Arc::clone(&rows);
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            other => Ok(Transformed::no(other)),
        });
        Ok(replaced?.data)
    }
}
