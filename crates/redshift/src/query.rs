//! SELECT, and the planning that all statements with a query share.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_sql::redshift::{self, Context, Cursor, Datum, Expression, Parameter, Planned, Query};
use lakeyard_sql::{Error, OutputColumn, Plan, Result, Type};
use lakeyard_warehouse::Privilege;

use crate::ddl::table_as;
use crate::outcome::{Description, Outcome, Rows};
use crate::resolver::{Found, Purpose};
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Session, dml};

/// A longer text takes long enough to parse or plan that other connections would notice.
const SHORT_TEXT_BYTES: usize = 8 << 10;
const UPPER_CASE_NAMES: &str = "describe_field_name_in_uppercase";

/// Hands the thread's other tasks to another thread first, if the text is long.
pub(crate) fn off_thread<T>(text_bytes: usize, work: impl FnOnce() -> T) -> T {
    if text_bytes > SHORT_TEXT_BYTES { tokio::task::block_in_place(work) } else { work() }
}

struct Select(Query);

/// Any statement of the planner's grammar.
pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Parsed {
    match cursor.statement()? {
        redshift::Statement::Query(query) => Ok(Box::new(Select(query))),
        redshift::Statement::SelectInto(into) => Ok(Box::new(table_as::select_into(into)?)),
        redshift::Statement::Insert(insert) => Ok(Box::new(dml::Insert(insert))),
        redshift::Statement::Change(change) => Ok(Box::new(dml::Change::new(change, cursor))),
    }
}

#[async_trait]
impl Command for Select {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn describe(
        &self,
        session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        session.describe_query(&self.0, declared)
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        session.query(&self.0, arguments).await.map(Outcome::Rows)
    }
}

impl Session {
    pub(crate) fn describe_query(
        &mut self,
        query: &Query,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        let statement = redshift::Statement::Query(query.clone());
        self.describe_planned(&statement, query.text().len(), &[], declared)
    }

    pub(crate) fn describe_planned(
        &mut self,
        statement: &redshift::Statement,
        text_bytes: usize,
        privileges: &[Privilege],
        declared: &[Option<Type>],
    ) -> Result<Description> {
        let parameters: Vec<_> = declared.iter().cloned().map(Parameter::Unbound).collect();
        let (scope, purpose) = (self.scope(), Purpose { privileges, within: None });
        let describe = || scope.plan(purpose, &parameters, None, |it| statement.describe(it));
        let (described, _) = off_thread(text_bytes, describe)?;
        let columns = described.columns.map(|columns| self.as_shown(columns).into());
        Ok(Description { parameters: described.parameters, columns })
    }

    fn as_shown(&self, mut columns: Vec<OutputColumn>) -> Vec<OutputColumn> {
        if self.settings().is_on(UPPER_CASE_NAMES) {
            columns.iter_mut().for_each(|column| column.name = column.name.to_uppercase());
        }
        columns
    }

    /// Plans and takes the locks that the plan needs, again if what it names changed meanwhile.
    pub(crate) async fn plan_for<T>(
        &mut self,
        purpose: Purpose<'_>,
        text_bytes: usize,
        arguments: &Arguments,
        plan: impl Fn(Context<'_>) -> Result<T>,
    ) -> Result<(T, Found)> {
        let parameters = Vec::from_iter(arguments.positional.iter().cloned().map(Parameter::Value));
        let transaction = self.transaction();
        loop {
            let scope = self.scope();
            let (planned, found) = off_thread(text_bytes, || {
                let variables = arguments.variables.as_deref().map(|variables| variables as _);
                scope.plan(purpose, &parameters, variables, &plan)
            })?;
            if transaction.acquire(&scope.catalog, &found.locks).await? {
                if !found.locks.is_empty() || found.reads_external {
                    self.shared.state.lock().last.query_id = self.query_id().into();
                }
                return Ok((planned, found));
            }
        }
    }

    /// The same, for what only reads.
    pub(crate) async fn plan<T>(
        &mut self,
        text_bytes: usize,
        arguments: &Arguments,
        plan: impl Fn(Context<'_>) -> Result<T>,
    ) -> Result<T> {
        Ok(self.plan_for(Purpose::default(), text_bytes, arguments, plan).await?.0)
    }

    pub(crate) async fn query(&mut self, query: &Query, arguments: &Arguments) -> Result<Rows> {
        let (mut rows, _) = self.rows(query.text().len(), arguments, |it| query.plan(it)).await?;
        if self.settings().is_on(UPPER_CASE_NAMES) {
            rows.columns = self.as_shown(rows.columns.to_vec()).into();
        }
        Ok(rows)
    }

    /// Plans and starts a query. Also gives whether it reads tables, and not the catalog alone.
    pub(crate) async fn rows(
        &mut self,
        text_bytes: usize,
        arguments: &Arguments,
        plan: impl Fn(Context<'_>) -> Result<Planned>,
    ) -> Result<(Rows, bool)> {
        let (planned, found) =
            self.plan_for(Purpose::default(), text_bytes, arguments, plan).await?;
        let (engine, reads_tables) =
            (&self.service().engine, !found.locks.is_empty() || found.reads_external);
        if !found.reads_external
            && let Some(batch) = engine.direct(&planned.logical).await
        {
            return Ok((Rows::ready("SELECT", planned.columns, vec![batch]), reads_tables));
        }
        Ok((Rows::start(engine, planned.logical, planned.columns).await?, reads_tables))
    }

    /// Plans the query, and runs `job` in one turn on the engine's threads.
    pub(crate) async fn with_plan<T, F>(
        &mut self,
        query: &Query,
        arguments: &Arguments,
        job: impl FnOnce(lakeyard_engine::Session, Plan) -> F + Send + 'static,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: Send + 'static,
    {
        let planned = self.plan(query.text().len(), arguments, |it| query.plan(it)).await?;
        let plan = Plan { logical: planned.logical, columns: planned.columns };
        Arc::clone(&self.service().engine).run(|run| job(run, plan)).await?
    }

    /// Needs the engine only for a subquery.
    pub(crate) async fn evaluate(
        &mut self,
        expression: &Expression,
        arguments: &Arguments,
    ) -> Result<Datum> {
        let text_bytes = expression.text().len();
        if let Some(value) = self.plan(text_bytes, arguments, |it| expression.evaluate(it)).await? {
            return Ok(value);
        }
        let (mut rows, _) = self.rows(text_bytes, arguments, |it| expression.plan(it)).await?;
        let batch =
            rows.next(1).await?.ok_or_else(|| Error::internal("an expression has no row"))?;
        Datum::from_array(batch.column(0), 0, &rows.columns[0].ty)
    }
}
