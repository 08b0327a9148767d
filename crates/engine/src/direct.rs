//! Answers a lookup on the caller's thread, since optimizing its plan and handing it to another
//! thread would take several times as long as the work itself.
//!
//! It takes only a chain of filters, projections, sorts and limits over a scan that pruning has
//! left few rows. Whatever it declines, or fails on, runs in the ordinary way and answers there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::Field;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType, TableScan};
use datafusion::physical_expr::{LexOrdering, create_physical_expr, create_physical_sort_exprs};
use datafusion::physical_plan::sorts::sort::sort_batch;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use futures::TryStreamExt;

use crate::short_circuited;

const STEPS_MAX: usize = 12;
/// The caller's stack is small.
const DEPTH_MAX: usize = 12;
/// The most rows that a scan may give, and that anything but a filter may work on.
const SCANNED_ROWS_MAX: usize = 16 << 10;
const KEPT_ROWS_MAX: usize = 512;

#[derive(Clone)]
pub struct Direct {
    pub state: Arc<SessionState>,
    pub context: Arc<TaskContext>,
}

/// A step, and the columns that those above it use.
type Step<'a> = (&'a LogicalPlan, HashSet<Column>);

struct Rows {
    batch: RecordBatch,
    schema: DFSchema,
}

/// The plan's steps from its source up, if it is a chain that we take.
fn chain(plan: &LogicalPlan) -> Option<Vec<Step<'_>>> {
    let (mut node, mut steps) = (plan, Vec::new());
    let mut used: HashSet<_> = plan.schema().columns().into_iter().collect();
    while steps.len() < STEPS_MAX {
        steps.push((node, used.clone()));
        let (input, exprs): (_, Vec<&Expr>) = match node {
            LogicalPlan::Projection(step) => {
                let (outputs, above) = (step.schema.columns(), std::mem::take(&mut used));
                let needed = step.expr.iter().zip(outputs).filter(|(_, it)| above.contains(it));
                (&step.input, needed.map(|(expr, _)| expr).collect())
            }
            LogicalPlan::Filter(step) => (&step.input, vec![&step.predicate]),
            LogicalPlan::Sort(step) => (&step.input, step.expr.iter().map(|it| &it.expr).collect()),
            LogicalPlan::Limit(step) => (&step.input, Vec::new()),
            LogicalPlan::TableScan(_) | LogicalPlan::EmptyRelation(_) => {
                steps.reverse();
                return Some(steps);
            }
            _ => return None,
        };
        if !exprs.iter().all(|expr| is_shallow(expr, DEPTH_MAX) && !expr.is_volatile()) {
            return None;
        }
        used.extend(exprs.into_iter().flat_map(Expr::column_refs).cloned());
        node = input;
    }
    None
}

fn is_shallow(expr: &Expr, depth_max: usize) -> bool {
    let visit = |child: &Expr| match depth_max > 0 && is_shallow(child, depth_max - 1) {
        true => Ok(TreeNodeRecursion::Continue),
        false => Ok(TreeNodeRecursion::Stop),
    };
    expr.apply_children(visit).is_ok_and(|end| end == TreeNodeRecursion::Continue)
}

/// The conditions on the scan's own fields, from the filters that have only renamings below them.
fn scan_filters(steps: &[Step<'_>], scanned: &DFSchema) -> Result<Vec<Expr>> {
    let own = |column: Column| (column.clone(), Column::new_unqualified(column.name));
    let mut fields: HashMap<_, _> = scanned.columns().into_iter().map(own).collect();
    let mut filters = Vec::new();
    for (step, _) in steps {
        match step {
            LogicalPlan::Projection(step) => {
                let field = |expr: &Expr| match expr {
                    Expr::Alias(alias) => fields.get(alias.expr.try_as_col()?).cloned(),
                    other => fields.get(other.try_as_col()?).cloned(),
                };
                let renamed = step.schema.columns().into_iter().zip(&step.expr);
                fields =
                    renamed.filter_map(|(column, expr)| Some((column, field(expr)?))).collect();
            }
            LogicalPlan::Filter(step) => {
                for condition in split_conjunction(&step.predicate) {
                    if condition.column_refs().iter().all(|column| fields.contains_key(column)) {
                        let rename = |expr: Expr| match expr.try_as_col() {
                            Some(column) => Ok(Transformed::yes(fields[column].clone().into())),
                            None => Ok(Transformed::no(expr)),
                        };
                        filters.push(condition.clone().transform_up(rename)?.data);
                    }
                }
            }
            _ => break,
        }
    }
    Ok(filters)
}

impl Direct {
    pub async fn run(&self, plan: &LogicalPlan) -> Result<Option<RecordBatch>> {
        let steps = chain(plan).unwrap_or_default();
        let mut rows = match steps.split_first() {
            Some(((LogicalPlan::TableScan(scan), used), above)) if scan.filters.is_empty() => {
                let Some(rows) = self.scan(scan, used, above).await? else { return Ok(None) };
                rows
            }
            Some(((LogicalPlan::EmptyRelation(source), _), _)) if source.produce_one_row => {
                Rows::new(Vec::new(), Vec::new(), 1)?
            }
            _ => return Ok(None),
        };
        for (step, used) in &steps[1..] {
            let Some(next) = self.step(step, used, rows)? else { return Ok(None) };
            rows = next;
        }
        Ok(Some(rows.batch))
    }

    async fn scan(
        &self,
        scan: &TableScan,
        used: &HashSet<Column>,
        above: &[Step<'_>],
    ) -> Result<Option<Rows>> {
        let all = scan.projected_schema.columns().into_iter().enumerate();
        let (places, columns): (Vec<_>, Vec<_>) = all.filter(|(_, it)| used.contains(it)).unzip();
        let place = |at: usize| scan.projection.as_ref().map_or(at, |places| places[at]);
        let projection = places.into_iter().map(place).collect();
        let filters = scan_filters(above, &scan.projected_schema)?;
        let provider = source_as_provider(&scan.source)?;
        let source = provider.scan(&*self.state, Some(&projection), &filters, None).await?;
        let estimate = StatisticsContext::new().compute(source.as_ref(), &StatisticsArgs::new())?;
        if estimate.num_rows.get_value().is_none_or(|rows| *rows > SCANNED_ROWS_MAX) {
            return Ok(None);
        }
        let mut batches = Vec::new();
        for partition in 0..source.properties().partitioning.partition_count() {
            let stream = source.execute(partition, self.context.clone())?;
            batches.append(&mut stream.try_collect().await?);
        }
        let all = concat_batches(&source.schema(), &batches)?;
        Rows::new(columns, all.columns().to_vec(), all.num_rows()).map(Some)
    }

    fn step(&self, step: &LogicalPlan, used: &HashSet<Column>, rows: Rows) -> Result<Option<Rows>> {
        let (Rows { batch, schema }, props) = (rows, self.state.execution_props());
        let is_few = batch.num_rows() <= KEPT_ROWS_MAX;
        let evaluate = |expr: &Expr| {
            let expr =
                short_circuited(&create_physical_expr(expr, &schema, props, &Default::default())?)?;
            expr.evaluate(&batch)?.into_array(batch.num_rows())
        };
        let batch = match step {
            LogicalPlan::Filter(step) => {
                filter_record_batch(&batch, as_boolean_array(&evaluate(&step.predicate)?)?)?
            }
            LogicalPlan::Projection(step) => {
                let outputs = step.schema.columns().into_iter().zip(&step.expr);
                let (columns, exprs): (_, Vec<_>) =
                    outputs.filter(|(it, _)| used.contains(it)).unzip();
                let is_renaming = |expr: &&Expr| match expr {
                    Expr::Alias(alias) => alias.expr.try_as_col().is_some(),
                    other => other.try_as_col().is_some(),
                };
                if !is_few && !exprs.iter().all(is_renaming) {
                    return Ok(None);
                }
                let arrays = exprs.into_iter().map(evaluate).collect::<Result<_>>()?;
                return Rows::new(columns, arrays, batch.num_rows()).map(Some);
            }
            LogicalPlan::Sort(step) if is_few => {
                let order = LexOrdering::new(create_physical_sort_exprs(
                    &step.expr,
                    &schema,
                    props,
                    &Default::default(),
                )?);
                let Some(order) = order else { return Ok(None) };
                sort_batch(&batch, &order, step.fetch)?
            }
            LogicalPlan::Limit(step) => match (step.get_skip_type()?, step.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => {
                    let start = skip.min(batch.num_rows());
                    batch.slice(start, fetch.unwrap_or(usize::MAX).min(batch.num_rows() - start))
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Rows { batch, schema }))
    }
}

impl Rows {
    fn new(columns: Vec<Column>, arrays: Vec<ArrayRef>, count: usize) -> Result<Self> {
        let fields = columns.into_iter().zip(&arrays).map(|(column, array)| {
            (column.relation, Arc::new(Field::new(column.name, array.data_type().clone(), true)))
        });
        let schema = DFSchema::new_with_metadata(fields.collect(), HashMap::new())?;
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let batch = RecordBatch::try_new_with_options(schema.inner().clone(), arrays, &options)?;
        Ok(Self { batch, schema })
    }
}
