//! A table of any kind as DataFusion asks for it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as PlanResult;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lakeyard_sql::{Result, implied_bounds};
use tokio_util::sync::CancellationToken;

use super::ScanExec;
use crate::error::internal;

/// What a query wants of a table.
pub struct Request {
    pub projection: Vec<usize>,
    pub filters: Vec<Expr>,
    pub threads: usize,
    pub memory: Arc<dyn MemoryPool>,
    pub cancelled: CancellationToken,
}

pub trait Scannable: Send + Sync + 'static {
    fn name(&self) -> &str;

    fn schema(&self) -> SchemaRef;

    /// Whether all rows of a scan pass this filter, if the scan was given it.
    fn decides(&self, _filter: &Expr) -> bool {
        false
    }

    /// Whether [`Self::scan`] may block, as it does to list files.
    fn is_slow_to_plan(&self) -> bool {
        true
    }

    fn scan(self: Arc<Self>, request: Request) -> Result<ScanExec>;
}

pub struct Provider(pub Arc<dyn Scannable>);

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.0.decides(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    /// A limit needs nothing here: the scan reads only as far as it is polled.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let all = || (0..self.0.schema().fields().len()).collect();
        // Redshift compares text without its trailing blanks, which statistics cannot judge.
        let implied = filters.iter().map(implied_bounds).filter(|it| !filters.contains(it));
        let request = Request {
            projection: projection.cloned().unwrap_or_else(all),
            filters: filters.iter().cloned().chain(implied).collect(),
            threads: session.config().target_partitions(),
            memory: Arc::clone(&session.runtime_env().memory_pool),
            cancelled: CancellationToken::new(),
        };
        if !self.0.is_slow_to_plan() {
            return Ok(Arc::new(Arc::clone(&self.0).scan(request)?));
        }
        let _cancels_when_dropped = request.cancelled.clone().drop_guard();
        // Listing a large table takes a while, and other queries need this thread meanwhile.
        let table = Arc::clone(&self.0);
        let planned = tokio::task::spawn_blocking(move || table.scan(request));
        Ok(Arc::new(planned.await.map_err(internal)??))
    }
}
