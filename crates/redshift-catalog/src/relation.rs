//! The system relations: how one is declared, found and scanned.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::scalar::ScalarValue;
use lakeyard_sql::{Error, Result, Table};
use lakeyard_warehouse::Oid;

use crate::rows::{Narrowing, Rows, Shape};
use crate::scope::{INFORMATION_SCHEMA, Namespace, PG_CATALOG, Scope};
use crate::{
    activity, connections, discovery, external, grants, information, lacking, loads, pg_objects,
    pg_relations, pg_server, storage,
};

/// PostgreSQL fixes the OIDs of its tables. Ours for the views count from here.
const FIRST_VIEW: Oid = 10_000;

type Fill = fn(&Scope, &mut Rows) -> Result<()>;

/// The declaration of a system relation. [`crate::rows`] says how its columns are written.
#[derive(Clone, Copy)]
pub(crate) struct System {
    pub name: &'static str,
    columns: &'static str,
    fill: Fill,
    /// A view has none.
    table_oid: Option<Oid>,
    pub is_for_superusers: bool,
}

impl System {
    pub const fn view(name: &'static str, columns: &'static str, fill: Fill) -> Self {
        Self { name, columns, fill, table_oid: None, is_for_superusers: false }
    }

    /// If its first column is `oid`, then `*` leaves that out.
    pub const fn table(oid: Oid, name: &'static str, columns: &'static str, fill: Fill) -> Self {
        Self { table_oid: Some(oid), ..Self::view(name, columns, fill) }
    }

    pub const fn for_superusers(self) -> Self {
        Self { is_for_superusers: true, ..self }
    }
}

pub(crate) struct Entry {
    pub oid: Oid,
    pub schema: Namespace<'static>,
    pub system: System,
    shape: OnceLock<Result<Shape>>,
}

impl Entry {
    pub fn is_view(&self) -> bool {
        self.system.table_oid.is_none()
    }

    pub fn shape(&self) -> Result<&Shape> {
        self.shape.get_or_init(|| Shape::parse(self.system.columns)).as_ref().map_err(Clone::clone)
    }

    /// How many of the first columns `*` leaves out.
    pub fn hidden(&self) -> usize {
        (!self.is_view() && self.system.columns.starts_with("oid ")).into()
    }

    pub fn table(&'static self, scope: &Arc<Scope>, narrowing: Narrowing) -> Result<Table> {
        let shape = self.shape()?;
        let (hidden, columns) = shape.columns.split_at(self.hidden());
        let provider = Arc::new(Scan { entry: self, shape, scope: scope.clone(), narrowing });
        Ok(Table { columns: columns.to_vec(), hidden: hidden.to_vec(), provider })
    }

    /// For the rows of a function in FROM.
    pub fn unlisted(system: System) -> Self {
        Self { oid: 0, schema: PG_CATALOG, system, shape: OnceLock::new() }
    }
}

/// In the order of their schemas and names.
pub(crate) static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let own = [
        pg_relations::RELATIONS,
        pg_objects::RELATIONS,
        pg_server::RELATIONS,
        discovery::RELATIONS,
        grants::RELATIONS,
        storage::RELATIONS,
        activity::RELATIONS,
        connections::RELATIONS,
        loads::RELATIONS,
        external::RELATIONS,
    ];
    let own = own.into_iter().flatten().map(|system| (PG_CATALOG, *system));
    let standard = information::RELATIONS.iter().map(|system| (INFORMATION_SCHEMA, *system));
    let mut all: Vec<_> = own.chain(standard).collect();
    all.sort_by_key(|(schema, system)| (schema.name, system.name));
    let entry = |((schema, system), oid): ((_, System), _)| Entry {
        oid: system.table_oid.unwrap_or(oid),
        schema,
        system,
        shape: OnceLock::new(),
    };
    all.into_iter().zip(FIRST_VIEW..).map(entry).collect()
});

pub(crate) fn find(schema: &str, name: &str) -> Option<&'static Entry> {
    static BY_NAME: LazyLock<HashMap<&str, Vec<&Entry>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        ENTRIES.iter().for_each(|entry| by_name.entry(entry.system.name).or_default().push(entry));
        by_name
    });
    BY_NAME.get(name)?.iter().copied().find(|entry| entry.schema.name == schema)
}

/// Whether Redshift has such a relation, even if we do not. It needs no [`Scope`], so ask it first.
pub fn is_system_relation(schema: &str, name: &str) -> bool {
    find(schema, name).is_some() || lacking::has(schema, name)
}

/// A relation of `pg_catalog` or `information_schema`. Its rows are made when it is scanned.
pub fn relation(scope: &Arc<Scope>, schema: &str, name: &str) -> Result<Option<Table>> {
    match find(schema, name) {
        Some(entry) if entry.system.is_for_superusers && !scope.user.is_superuser => {
            Err(Error::state("42501", format!("permission denied for relation {name}")))
        }
        Some(entry) => entry.table(scope, Narrowing::default()).map(Some),
        None if lacking::has(schema, name) => {
            Err(Error::unsupported(format!("the system relation {schema}.{name}")))
        }
        None => Ok(None),
    }
}

struct Scan {
    entry: &'static Entry,
    shape: &'static Shape,
    scope: Arc<Scope>,
    narrowing: Narrowing,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.entry.system.name)
    }
}

#[async_trait]
impl TableProvider for Scan {
    fn schema(&self) -> SchemaRef {
        self.shape.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> FusionResult<Vec<TableProviderFilterPushDown>> {
        let answer = |filter: &&Expr| match narrow(&mut Narrowing::default(), filter) {
            Some(()) => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(answer).collect())
    }

    async fn scan(
        &self,
        _state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> FusionResult<Arc<dyn ExecutionPlan>> {
        let wanted = projection.cloned().unwrap_or_else(|| (0..self.shape.columns.len()).collect());
        let mut narrowing = self.narrowing.clone();
        for filter in filters {
            narrow(&mut narrowing, filter);
        }
        let fill = |rows: &mut Rows| (self.entry.system.fill)(&self.scope, rows);
        let batch = Rows::build(self.shape, &wanted, narrowing, fill)?;
        let schema = batch.schema();
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], schema, None)?)
    }
}

/// Notes `column = constant`, for the columns that name a relation or its schema.
fn narrow(narrowing: &mut Narrowing, filter: &Expr) -> Option<()> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = filter else {
        return None;
    };
    let (Expr::Column(column), Expr::Literal(constant, _)) = (left.as_ref(), right.as_ref()) else {
        return None;
    };
    let text = || Some(constant.try_as_str()??.to_owned());
    match (column.name.as_str(), constant) {
        ("table_name" | "tablename" | "relname" | "view_name", _) => narrowing.name = Some(text()?),
        ("table_schema" | "schemaname" | "schema_name", _) => narrowing.schema = Some(text()?),
        ("attrelid" | "adrelid", ScalarValue::Int64(Some(oid))) => narrowing.oid = Some(*oid),
        _ => return None,
    }
    Some(())
}
