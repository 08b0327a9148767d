//! The rows of a table, and of a sequence of numbers, which are made as they are read.

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{self, DataType, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{Column, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;

use super::{Field, Relation, Table, TableColumn};
use crate::error::Result;
use crate::ops::Typed;
use crate::plan::Rel;
use crate::types::Type;

/// The fields are the table's columns, and then its hidden ones.
pub fn scan(table: &Table, qualifier: Rc<[String]>) -> Result<Relation> {
    let name = match &*qualifier {
        [.., schema, name] => TableReference::partial(schema.as_str(), name.as_str()),
        short => TableReference::bare(short.concat()),
    };
    let source = provider_as_source(Arc::clone(&table.provider));
    let scan = LogicalPlanBuilder::scan(name.clone(), source, None)?.build()?;
    let all = || table.columns.iter().chain(&table.hidden);
    let rel = Rel::source(scan, all().map(|c| Column::new(Some(name.clone()), &c.name)).collect())?;
    let field = |(at, (declared, column)): (usize, (&TableColumn, _))| Field {
        qualifier: Rc::clone(&qualifier),
        is_hidden: at >= table.columns.len(),
        ..Field::new(Some(declared.name.clone()), Typed::column(column, &declared.ty))
    };
    Ok(Relation { fields: all().zip(&rel.columns).enumerate().map(field).collect(), rel })
}

/// One BIGINT column, from `start` towards `stop`. Both are in the direction of `step`.
pub fn sequence(column: &str, start: i64, stop: i64, step: i64) -> Result<Table> {
    let schema = Arc::new(Schema::new(vec![datatypes::Field::new(column, DataType::Int64, true)]));
    let last = start.abs_diff(stop) / step.unsigned_abs().max(1);
    let order = vec![Expr::from(Column::from_name(column)).sort(step > 0, false)];
    let rows = Arc::new(Sequence { schema: Arc::clone(&schema), start, step, last });
    Ok(Table {
        columns: vec![TableColumn::new(column, Type::BigInt)],
        hidden: Vec::new(),
        provider: Arc::new(StreamingTable::try_new(schema, vec![rows])?.with_sort_order(order)),
    })
}

#[derive(Clone, Debug)]
struct Sequence {
    schema: SchemaRef,
    start: i64,
    step: i64,
    /// The number of the last row, from 0.
    last: u64,
}

impl PartitionStream for Sequence {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Self { schema, start, step, last } = self.clone();
        let size = context.session_config().batch_size();
        let batches = (0..=last).step_by(size).map(move |first| {
            let rows = first..=last.min(first.saturating_add(size as u64 - 1));
            let values = rows.map(|row| start.wrapping_add(step.wrapping_mul(row.cast_signed())));
            let column = Arc::new(Int64Array::from_iter_values(values));
            Ok(RecordBatch::try_new(Arc::clone(&schema), vec![column])?)
        });
        let batches = futures::stream::iter(batches);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
