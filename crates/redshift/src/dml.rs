//! INSERT, UPDATE, DELETE and MERGE.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlan;
use lakeyard_sql::redshift::{self, ColumnDefault, Cursor, Inserted};
use lakeyard_sql::{DmlKind, Error, Result, Type};
use lakeyard_warehouse::{LockMode, Privilege, Relation};

use crate::names::Name;
use crate::outcome::{Description, Outcome};
use crate::resolver::{Found, Purpose, check_writable};
use crate::scope::Scope;
use crate::statement::{Arguments, Command};
use crate::{Session, spectrum};

pub(crate) struct Insert(pub redshift::Insert);

fn target(found: Found) -> Result<Arc<Relation>> {
    found.target.ok_or_else(|| Error::internal("a write has no table"))
}

impl Insert {
    pub async fn plan(
        &self,
        session: &mut Session,
        arguments: &Arguments,
    ) -> Result<(Inserted, Arc<Relation>)> {
        let purpose = Purpose { privileges: &[Privilege::Insert], within: None };
        let planning =
            session.plan_for(purpose, self.0.text().len(), arguments, |it| self.0.plan(it));
        let (rows, found) = planning.await?;
        Ok((rows, target(found)?))
    }
}

#[async_trait]
impl Command for Insert {
    async fn describe(
        &self,
        session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        let is_external = session.scope().external_schema(&Name::of(self.0.target())?)?.is_some();
        if declared.is_empty() || is_external {
            return Ok(Description::new(declared, None));
        }
        let statement = redshift::Statement::Insert(self.0.clone());
        session.describe_planned(&statement, self.0.text().len(), &[Privilege::Insert], declared)
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        let name = Name::of(self.0.target())?;
        if let Some(schema) = session.scope().external_schema(&name)? {
            return spectrum::insert(session, &schema, &name.name, &self.0, arguments).await;
        }
        let (rows, table) = self.plan(session, arguments).await?;
        session.note_target(&table);
        let (transaction, table) = (session.transaction(), table.oid);
        let count = match rows {
            Inserted::Batch(batch) => transaction.insert_batch(table, batch).await?,
            Inserted::Plan(plan) => {
                let insert = move |run: lakeyard_engine::Session| async move {
                    transaction.insert(table, run.partitions(&plan).await?).await
                };
                Arc::clone(&session.service().engine).run(insert).await??
            }
        };
        Ok(Outcome::counted("INSERT", count))
    }
}

/// UPDATE, DELETE or MERGE.
pub(crate) struct Change {
    change: redshift::Change,
    privileges: Vec<Privilege>,
    /// A DELETE of every row, which needs no scan.
    empties: bool,
}

impl Change {
    pub fn new(change: redshift::Change, cursor: &Cursor<'_>) -> Self {
        let kind = change.kind();
        let merges = |action| {
            kind == DmlKind::Merge && (cursor.has(action) || cursor.has("REMOVE DUPLICATES"))
        };
        let needs = [
            (Privilege::Select, true),
            (Privilege::Update, kind == DmlKind::Update || merges("THEN UPDATE")),
            (Privilege::Delete, kind == DmlKind::Delete || merges("THEN DELETE")),
            (Privilege::Insert, merges("THEN INSERT")),
        ];
        let privileges = needs.into_iter().filter_map(|(it, is_needed)| is_needed.then_some(it));
        let empties = kind == DmlKind::Delete && !cursor.has("WHERE|USING");
        Self { change, privileges: privileges.collect(), empties }
    }

    pub fn command(&self) -> &'static str {
        match self.change.kind() {
            DmlKind::Update => "UPDATE",
            DmlKind::Delete => "DELETE",
            DmlKind::Merge => "MERGE",
        }
    }

    pub async fn plan(
        &self,
        session: &mut Session,
        arguments: &Arguments,
    ) -> Result<(LogicalPlan, Arc<Relation>)> {
        let (change, purpose) =
            (&self.change, Purpose { privileges: &self.privileges, within: None });
        let planning =
            session.plan_for(purpose, change.text().len(), arguments, |it| change.plan(it));
        let (changes, found) = planning.await?;
        Ok((changes.logical, target(found)?))
    }
}

#[async_trait]
impl Command for Change {
    async fn describe(
        &self,
        session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        if declared.is_empty() {
            return Ok(Description::new(declared, None));
        }
        let statement = redshift::Statement::Change(self.change.clone());
        session.describe_planned(&statement, self.change.text().len(), &self.privileges, declared)
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        let (plan, table) = self.plan(session, arguments).await?;
        session.note_target(&table);
        let (transaction, table) = (session.transaction(), table.oid);
        if self.empties {
            return Ok(Outcome::counted("DELETE", transaction.clear(table).await?));
        }
        let change = move |run: lakeyard_engine::Session| async move {
            transaction.change(table, run.partitions(&plan).await?).await
        };
        match Arc::clone(&session.service().engine).run(change).await? {
            Err(error) if error.name() == "MERGE_TARGET_ROW_MULTIPLE_MATCHES" => {
                Err(Error::state("21000", "Found multiple matches to update the same tuple."))
            }
            count => Ok(Outcome::counted(self.command(), count?)),
        }
    }
}

/// Makes whole rows of a table from some of its columns, with defaults and IDENTITY values.
#[derive(Clone)]
pub(crate) struct Completer {
    scope: Scope,
    schema: SchemaRef,
    sources: Arc<[Source]>,
}

enum Source {
    /// A place among the given columns.
    Given(usize),
    Default(ColumnDefault, Type),
}

impl Completer {
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn complete(&self, given: RecordBatch) -> Result<RecordBatch> {
        let column = |source: &Source| match source {
            Source::Given(at) => Ok(given.column(*at).clone()),
            Source::Default(default, ty) => {
                let values = |it: redshift::Context<'_>| default.values(ty, given.num_rows(), it);
                Ok(self.scope.plan(Purpose::default(), &[], None, values)?.0)
            }
        };
        let columns = self.sources.iter().map(column).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

impl Session {
    /// Finds a table, checks the privilege, and takes the lock for adding rows.
    pub(crate) async fn table_to_write(
        &mut self,
        name: &Name,
        privilege: Privilege,
    ) -> Result<Arc<Relation>> {
        let transaction = self.transaction();
        loop {
            let scope = self.scope();
            let table = scope.existing(name)?;
            check_writable(&table)?;
            scope.require(privilege, &table)?;
            if transaction.acquire(&scope.catalog, &[(table.oid, LockMode::Insert)]).await? {
                self.note_target(&table);
                return Ok(table);
            }
        }
    }

    /// `given` has the places in the table of the columns that batches will have.
    pub(crate) fn completer(
        &mut self,
        table: &Arc<Relation>,
        given: &[usize],
    ) -> Result<Completer> {
        let (scope, mut fields, mut sources) = (self.scope(), Vec::new(), Vec::new());
        for (place, column) in table.columns.iter().enumerate() {
            let ty = column.sql_type();
            fields.push(Field::new(&column.name, ty.arrow(), true));
            sources.push(match given.iter().position(|at| *at == place) {
                Some(at) => Source::Given(at),
                None => Source::Default(scope.default_of(table.oid, column)?, ty),
            });
        }
        Ok(Completer { scope, schema: Arc::new(Schema::new(fields)), sources: sources.into() })
    }

    pub(crate) fn set_last_copy(&mut self, rows: u64) {
        let (id, last) = (self.query_id().into(), &mut self.shared.state.lock().last);
        (last.query_id, last.copy_id, last.copy_count) = (id, id, rows as i64);
    }

    pub(crate) fn set_last_unload(&mut self, rows: u64) {
        let (id, last) = (self.query_id().into(), &mut self.shared.state.lock().last);
        (last.query_id, last.unload_id, last.unload_count) = (id, id, rows as i64);
    }
}
