//! Does what a statement says, up to its commit. Nothing here is visible before that.
//!
//! `query`, `write` and `explain` run on the engine, over the `sources`: tables, `views`, and
//! `information_schema`, which is a `listing` of the catalog. `reuse` can spare a query its run.
//! The rest needs no turn there: `define`, `alter` and `partitions` change the catalog, and `show`,
//! `describe` and `show_create` print it. `iceberg` has what differs for Iceberg tables.

mod alter;
mod define;
mod describe;
mod explain;
mod iceberg;
mod information_schema;
mod listing;
mod partitions;
mod query;
mod reuse;
mod show;
mod show_create;
mod sources;
mod views;
mod write;

use std::io::{self, Write as _};
use std::sync::Arc;

use lakeyard_base::{Caller, S3Url, UnixMillis};
use lakeyard_catalog::Table;
use lakeyard_iceberg::{Commit, is_iceberg};
use lakeyard_s3::ObjectWriter;
use lakeyard_sql::Query;
use lakeyard_sql::ddl::{CATALOG, Statement, TableName, Write};
use lakeyard_store::{Snapshot, Transaction};
use lakeyard_tables::from_s3;
pub use reuse::Reusable;

use crate::Athena;
use crate::failure::{Attempt, Failure};
use crate::prepared::{self, Prepared};
use crate::results::{Column, Layout, Results, metadata};
use crate::running::Progress;

/// A part of the transaction that ends a query well. An error undoes all the parts.
pub type Change = Box<dyn FnOnce(&mut Transaction) -> Attempt<()> + Send>;

pub struct Outcome {
    pub results: Results,
    pub effects: Effects,
    pub excuse: Option<Box<Excuse>>,
}

/// How a statement ends if its commit loses a race that IF EXISTS or IF NOT EXISTS allows for.
pub struct Excuse {
    pub covers: fn(&Failure) -> bool,
    pub outcome: Outcome,
}

/// All that becomes visible with a query's end, in this order.
#[derive(Default)]
pub struct Effects {
    pub commits: Vec<Commit>,
    pub changes: Vec<Change>,
}

impl Effects {
    fn committing(commits: impl IntoIterator<Item = Commit>) -> Self {
        Self { commits: commits.into_iter().collect(), changes: Vec::new() }
    }

    fn changing(changes: Vec<Change>) -> Self {
        Self { commits: Vec::new(), changes }
    }
}

impl Outcome {
    fn new(results: Results, changes: Vec<Change>) -> Self {
        Self { results, effects: Effects::changing(changes), excuse: None }
    }

    /// A table's changes come first: they may check that a folder with the results in it is empty.
    fn after(mut self, mut first: Effects) -> Self {
        first.commits.append(&mut self.effects.commits);
        first.changes.append(&mut self.effects.changes);
        Self { effects: first, ..self }
    }
}

pub struct Job {
    pub athena: Arc<Athena>,
    /// As other services see it, through Athena.
    pub caller: Caller,
    pub id: String,
    pub catalog: Option<String>,
    pub database: String,
    pub workgroup: String,
    pub workgroup_id: u64,
    pub scanned_bytes_max: Option<u64>,
    pub reuse_minutes: Option<u64>,
    /// For EXECUTE, the text of the prepared statement.
    pub sql: String,
    pub parameters: Vec<String>,
    /// The parameters as a query, if they come from EXECUTE ... USING.
    pub arguments: Option<Query>,
    pub submitted_at: UnixMillis,
    pub result_file: S3Url,
    pub progress: Arc<Progress>,
}

/// The result file's name within the output location.
pub fn result_name(statement: &Statement, id: &str) -> String {
    match statement {
        Statement::Query(_) | Statement::Write(Write::Change(_)) | Statement::Vacuum(_) => {
            format!("{id}.csv")
        }
        Statement::Write(Write::CreateTableAs(_)) => format!("tables/{id}"),
        Statement::Write(_) => id.into(),
        _ => format!("{id}.txt"),
    }
}

impl Job {
    pub async fn run(self, statement: Statement) -> Attempt<Outcome> {
        if let Some(other) =
            self.catalog.as_ref().filter(|name| !name.eq_ignore_ascii_case(CATALOG))
        {
            let cause = format!("Catalog '{other}' does not exist");
            return Err(Failure::new("CATALOG_NOT_FOUND", cause));
        }
        let takes_parameters = matches!(
            statement,
            Statement::Query(_)
                | Statement::Write(_)
                | Statement::Explain(..)
                | Statement::ExplainWrite(..)
                | Statement::Refused(..)
        );
        if !takes_parameters && !self.parameters.is_empty() {
            let cause = "Only a query, or a statement that writes rows, can have parameters";
            return Err(Failure::new("INVALID_PARAMETER_USAGE", cause));
        }
        let (engine, job) = (self.athena.engine.clone(), Arc::new(self));
        match statement {
            Statement::Query(query) => engine.run(|session| job.select(session, query)).await?,
            Statement::Write(write) => engine.run(|session| job.write(session, write)).await?,
            Statement::Explain(explanation, query) => {
                engine.run(move |session| job.explain(session, explanation, query)).await?
            }
            Statement::ExplainWrite(explanation, write) => {
                engine.run(move |session| job.explain_write(session, explanation, write)).await?
            }
            Statement::CreateIceberg(new) => job.create_iceberg(*new).await,
            Statement::Optimize(table, rows) => engine.run(|_| job.optimize(table, rows)).await?,
            Statement::Vacuum(table) => job.read(move |job, at| job.vacuum(at, &table)).await,
            Statement::CreateView(new) => engine.run(|_| async { job.create_view(new) }).await?,
            Statement::DropView { view, if_exists } => {
                job.define(move |job, at| job.drop_table(at, &view, if_exists, views::refuse_table))
            }
            Statement::Prepare { name, sql } => job.define(|job, at| {
                let new = Prepared { name, sql, description: None, modified_at: job.submitted_at };
                Ok(job.athena.prepare(at, &job.caller, &job.workgroup, &new)?)
            }),
            Statement::Deallocate(name) => job.define(move |job, at| {
                job.athena.allow(prepared::DELETE, &job.caller, &job.workgroup)?;
                Ok(Prepared::delete(at, &job.caller, &job.workgroup, &name)?)
            }),
            Statement::Execute { .. } => Err(Failure::internal("EXECUTE was not resolved")),
            Statement::AlterDatabase(name, properties) => {
                job.define(move |job, at| job.alter_database(at, &name, properties))
            }
            Statement::CreateDatabase(new) => job.define(|job, at| job.create_database(at, new)),
            Statement::DropDatabase { name, if_exists, cascade } => {
                let work = move |job: Arc<Self>, at: &Snapshot| {
                    let drops = if cascade { job.iceberg_drops(at, &name)? } else { Vec::new() };
                    job.define(move |job, at| job.drop_database(at, &name, if_exists, cascade))
                        .map(|outcome| outcome.after(Effects::committing(drops)))
                };
                job.read(work).await
            }
            Statement::CreateTable(new) => job.define(|job, at| job.create_table(at, *new)),
            Statement::DropTable { table, if_exists } => match job.iceberg_record(&table) {
                Some(record) => job.drop_iceberg(record, if_exists),
                None => job.define(move |job, at| job.drop_table(at, &table, if_exists, only_hive)),
            },
            Statement::AlterTable(table, alteration) => match job.iceberg_record(&table) {
                Some(record) => job.read(|job, at| job.alter_iceberg(at, record, alteration)).await,
                None => job.define(move |job, at| job.alter_table(at, &table, alteration)),
            },
            Statement::Repair(table) => job.read(move |job, at| job.repair(at, &table)).await,
            Statement::Show(show) => job.read(|job, at| job.show(at, show)).await,
            Statement::Refused(_, error) => Err(error.into()),
        }
    }

    /// For a statement whose whole work is in its commit.
    fn define(
        self: Arc<Self>,
        change: impl FnOnce(&Self, &mut Transaction) -> Attempt<()> + Send + 'static,
    ) -> Attempt<Outcome> {
        self.progress.start();
        let mut outcome = self.printed(&[], &[])?;
        outcome.effects.changes.push(Box::new(move |transaction| change(&self, transaction)));
        Ok(outcome)
    }

    /// For a statement that may read a great many records.
    async fn read(
        self: Arc<Self>,
        work: impl FnOnce(Arc<Self>, &Snapshot) -> Attempt<Outcome> + Send + 'static,
    ) -> Attempt<Outcome> {
        self.progress.start();
        let snapshot = self.athena.store.snapshot();
        let task = tokio::task::spawn_blocking(move || work(self, &snapshot));
        task.await.map_err(Failure::internal)?
    }

    fn database_of<'a>(&'a self, table: &'a TableName) -> &'a str {
        table.database.as_ref().unwrap_or(&self.database)
    }

    fn table(&self, snapshot: &Snapshot, table: &TableName) -> Attempt<Table> {
        Ok(self.athena.catalog.table(
            snapshot,
            &self.caller,
            self.database_of(table),
            &table.name,
        )?)
    }

    /// The location of the result file, with an ending added.
    fn beside(&self, ending: &str) -> S3Url {
        S3Url::new(&self.result_file.bucket, [&self.result_file.key, ending].concat())
    }

    fn writer(&self, url: S3Url) -> Attempt<ObjectWriter> {
        Ok(self
            .athena
            .s3
            .writer(&self.caller, url.clone())
            .map_err(|error| from_s3(error, &url))?)
    }

    fn file(&self, url: S3Url, bytes: &[u8]) -> Attempt<Change> {
        let mut writer = self.writer(url)?;
        writer.write_all(bytes)?;
        publish(writer)
    }

    /// Adds the `.metadata` file, which a result has if it has columns.
    fn outcome(&self, results: Results, mut changes: Vec<Change>) -> Attempt<Outcome> {
        if !results.columns.is_empty() {
            changes
                .push(self.file(self.beside(".metadata"), &metadata::encode(&self.id, &results))?);
        }
        Ok(Outcome::new(results, changes))
    }

    /// A result that is lines of text.
    fn printed(&self, columns: &[&str], lines: &[String]) -> Attempt<Outcome> {
        self.lines(columns.iter().map(|name| Column::text(name)).collect(), &lines.join("\n"))
    }

    fn lines(&self, columns: Vec<Column>, text: &str) -> Attempt<Outcome> {
        let results = Results {
            layout: (!columns.is_empty()).then_some(Layout::Lines),
            update_count: (!columns.is_empty()).then_some(0),
            columns,
            ..Results::default()
        };
        self.outcome(results, vec![self.file(self.beside(""), text.as_bytes())?])
    }
}

/// Finishes a file, which the change then makes visible.
fn publish(writer: ObjectWriter) -> Attempt<Change> {
    let object = writer.finish().map_err(io::Error::other)?;
    let url = object.url().clone();
    Ok(Box::new(move |transaction| {
        object.commit(transaction).map(drop).map_err(|error| from_s3(error, &url).into())
    }))
}

fn iceberg_only(what: &str) -> Failure {
    Failure::new("NOT_SUPPORTED", format!("{what} is supported only for Iceberg tables"))
}

fn refuse_view(table: Table) -> Attempt<Table> {
    if views::is_view(&table) {
        let cause = format!("{}.{} is a view, not a table", table.database, table.definition.name);
        return Err(Failure::new("NOT_SUPPORTED", cause));
    }
    Ok(table)
}

/// For the commit of a statement that began when the name was not an Iceberg table's.
fn only_hive(table: Table) -> Attempt<Table> {
    if is_iceberg(&table.definition) {
        let cause = format!("Table {} was replaced meanwhile", table.definition.name);
        return Err(Failure::new("ICEBERG_COMMIT_ERROR", cause));
    }
    refuse_view(table)
}
