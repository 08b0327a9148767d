//! External schemas and tables in a session. What a schema's role may do is IAM's to say. Among
//! database users, USAGE on the schema lets one read its tables, and its owner may change them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use lakeyard_base::Findings;
use lakeyard_base::arn::DEFAULT_REGION;
use lakeyard_redshift_copy::Spectrum;
use lakeyard_redshift_copy::log::{Author, Log, Transfer};
use lakeyard_redshift_copy::spectrum::{
    Change, ExternalDatabase, ExternalWrite, NewIceberg, NewSchema, NewTable,
};
use lakeyard_sql::redshift::{
    self, Catalog, ColumnDefault, Context, Cursor, Datum, Function, Insert, Inserted, Target,
};
use lakeyard_sql::{Error, Plan, Result, Table, Type};
use lakeyard_warehouse::{Privilege, Schema};

use crate::copy::{columns_of, streams_of};
use crate::ddl::schema::check_schema_name;
use crate::names::Name;
use crate::outcome::{Description, Rows, text_columns};
use crate::resolver::UNLISTED;
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Outcome, Session, fail};

pub(crate) fn of(scope: &Scope) -> Result<Spectrum> {
    scope.gateway().map(Spectrum)
}

fn database(scope: &Scope, schema: &Schema) -> Result<ExternalDatabase> {
    match &schema.external {
        Some(external) => of(scope)?.database(external),
        None => fail!("42809", "schema \"{}\" is not an external schema", schema.name),
    }
}

/// For a statement that changes the catalog or the lake, which no rollback undoes.
fn database_to_change(
    session: &mut Session,
    schema: &Arc<Schema>,
    statement: &'static str,
) -> Result<ExternalDatabase> {
    session.require_alone(statement)?;
    let scope = session.scope();
    scope.require_owner(schema)?;
    database(&scope, schema)
}

fn schema_of(session: &mut Session, name: &Name) -> Result<Arc<Schema>> {
    match &name.schema {
        Some(schema) => session.scope().schema_named(name.database.as_deref(), schema),
        None => fail!("3F000", "an external table's name needs its external schema: \"{name}\""),
    }
}

pub(crate) fn table(scope: &Scope, schema: &Arc<Schema>, name: &str) -> Result<Option<Table>> {
    let findings = scope.shared.state.lock().findings.get_or_insert_default().clone();
    database(scope, schema)?.table(name, &findings)
}

impl Session {
    /// Keeps what the statement that has just ended found in external tables, for `lakeyard why`.
    pub(crate) fn keep_findings(&self, findings: Option<Findings>) {
        let findings = findings.map_or_else(Vec::new, |findings| findings.to_vec());
        let (false, Ok(runtime)) = (findings.is_empty(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let author = Author { query: self.query_id(), ..Author::default() };
        let (log, store) = (Log(self.shared.namespace), self.service().store.clone());
        runtime.spawn(async move {
            let transfer = Transfer { author, ..Transfer::default() };
            if let Err(error) =
                log.add(&store, DEFAULT_REGION.into(), transfer, Vec::new(), findings).await
            {
                tracing::warn!(%error, "a query's findings were not kept");
            }
        });
    }

    fn note_written(&self, (rows, findings): (u64, Vec<lakeyard_base::Finding>)) -> u64 {
        let all = self.shared.state.lock().findings.get_or_insert_default().clone();
        findings.into_iter().for_each(|finding| all.add(finding));
        rows
    }
}

pub(crate) fn parse_schema(cursor: &mut Cursor<'_>) -> Parsed {
    Ok(Box::new(NewSchema::parse(cursor)?))
}

#[async_trait]
impl Command for NewSchema {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (scope, name) = (session.scope(), &self.name);
        if scope.catalog.schema_named(scope.database, name).is_some() {
            if !self.if_not_exists {
                fail!("42P06", "Schema \"{name}\" already exists");
            }
            session.notice("INFO", format!("Schema \"{name}\" already exists and will be skipped"));
            return Ok(Outcome::done("CREATE SCHEMA"));
        }
        scope.require(Privilege::Create, scope.current_database())?;
        check_schema_name(name)?;
        let (database, glue_name) =
            (of(&scope)?.database(&self.external)?, &self.external.database);
        if self.creates_database {
            session.require_alone("CREATE EXTERNAL DATABASE")?;
            let outcome =
                if database.create_if_missing().await? { "created" } else { "already exists" };
            session.notice("INFO", format!("External database \"{glue_name}\" {outcome}"));
        } else if let Err(error) = database.record() {
            session.notice(
                "WARNING",
                format!("External database \"{glue_name}\" cannot be read: {}", error.cause()),
            );
        }
        session.transaction().put(Schema {
            oid: session.warehouse.new_oid(),
            database: scope.database,
            name: name.clone(),
            owner: scope.user.oid,
            external: Some(self.external.clone()),
            ..Schema::default()
        })?;
        Ok(Outcome::done("CREATE SCHEMA"))
    }
}

pub(crate) fn parse_table(cursor: &mut Cursor<'_>) -> Parsed {
    Ok(Box::new(NewTable::parse(cursor)?))
}

#[async_trait]
impl Command for NewTable {
    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        const STATEMENT: &str = "CREATE EXTERNAL TABLE";
        let (name, new, id) = (Name::of(&self.name)?, self.clone(), session.query_id());
        let schema = schema_of(session, &name)?;
        let database = database_to_change(session, &schema, STATEMENT)?;
        let Some(query) = &self.query else {
            return database.create_table(&name.name, new).await.map(|()| Outcome::done(STATEMENT));
        };
        let write = move |run, plan: Plan| async move {
            let write = database.create_as(&name.name, new, &columns_of(&plan), id)?;
            let streams = streams_of(&run, &plan.logical, write.is_parallel).await?;
            write.write(streams).await
        };
        let written = session.with_plan(query, arguments, write).await?;
        let rows = session.note_written(written);
        session.notice("INFO", format!("{rows} record(s) inserted into external table."));
        Ok(Outcome::done(STATEMENT))
    }
}

pub(crate) fn parse_iceberg(cursor: &mut Cursor<'_>) -> Parsed {
    Ok(Box::new(NewIceberg::parse(cursor)?))
}

#[async_trait]
impl Command for NewIceberg {
    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        let (name, new, id) = (Name::of(&self.name)?, self.clone(), session.query_id());
        let schema = schema_of(session, &name)?;
        let database = database_to_change(session, &schema, "CREATE TABLE ... USING ICEBERG")?;
        if database.has_table(&name.name)? {
            if !self.if_not_exists {
                fail!("42P07", "relation \"{}\" already exists", name.name);
            }
            session.notice(
                "INFO",
                format!("Relation \"{}\" already exists and will be skipped", name.name),
            );
            return Ok(Outcome::done("CREATE TABLE"));
        }
        let Some(query) = &self.query else {
            database.create_iceberg(&name.name, new, None, id).await?.write(Vec::new()).await?;
            return Ok(Outcome::done("CREATE TABLE"));
        };
        let write = move |run, plan: Plan| async move {
            let write =
                database.create_iceberg(&name.name, new, Some(columns_of(&plan)), id).await?;
            write.write(streams_of(&run, &plan.logical, true).await?).await
        };
        Ok(Outcome::counted("SELECT", session.with_plan(query, arguments, write).await?.0))
    }
}

/// The session's names, with an external table as the one that is written.
struct Writing<'a> {
    names: &'a dyn Catalog,
    table: &'a Table,
}

impl Catalog for Writing<'_> {
    fn relation(&self, name: &[String]) -> Result<Option<redshift::Relation<'_>>> {
        self.names.relation(name)
    }

    fn target(&self, name: &[String]) -> Result<Option<Target>> {
        let defaults = self.table.columns.iter().map(|_| ColumnDefault::Null).collect();
        Ok(Some(Target { path: name.to_vec(), id: UNLISTED, table: self.table.clone(), defaults }))
    }

    fn functions(&self, name: &[String]) -> Result<Vec<Function<'_>>> {
        self.names.functions(name)
    }

    fn table_function(&self, name: &[String], arguments: &[Datum]) -> Result<Option<Table>> {
        self.names.table_function(name, arguments)
    }
}

pub(crate) async fn insert(
    session: &mut Session,
    schema: &Arc<Schema>,
    name: &str,
    insert: &Insert,
    arguments: &Arguments,
) -> Result<Outcome> {
    let database = database_to_change(session, schema, "INSERT into an external table")?;
    let write: ExternalWrite = database.insert_into(name, session.query_id())?;
    write.check_text(insert.text())?;
    let found = database.table(name, &Findings::default())?;
    let table = Table {
        columns: write.columns(),
        ..found.ok_or_else(|| Error::internal("the table is gone"))?
    };
    let plan = |context: Context<'_>| {
        insert.plan(Context {
            catalog: &Writing { names: context.catalog, table: &table },
            ..context
        })
    };
    let rows = session.plan(insert.text().len(), arguments, plan).await?;
    let job = move |run| async move {
        let streams: Vec<SendableRecordBatchStream> = match rows {
            Inserted::Plan(plan) => streams_of(&run, &plan, write.is_parallel).await?,
            Inserted::Batch(batch) => {
                vec![Box::pin(RecordBatchStreamAdapter::new(
                    batch.schema(),
                    futures::stream::iter([Ok(batch)]),
                ))]
            }
        };
        write.write(streams).await
    };
    let written = Arc::clone(&session.service().engine).run(job).await??;
    Ok(Outcome::counted("INSERT", session.note_written(written)))
}

/// Whether there was such a table.
pub(crate) async fn drop_table(
    session: &mut Session,
    schema: &Arc<Schema>,
    name: &str,
) -> Result<bool> {
    database_to_change(session, schema, "DROP EXTERNAL TABLE")?.drop_table(name).await
}

/// The cursor is just after the table's name.
pub(crate) async fn alter_table(
    session: &mut Session,
    schema: &Arc<Schema>,
    name: &str,
    cursor: &mut Cursor<'_>,
) -> Result<Outcome> {
    let change = Change::parse(cursor)?;
    cursor.end()?;
    database_to_change(session, schema, "ALTER EXTERNAL TABLE")?.alter_table(name, change).await?;
    Ok(Outcome::done("ALTER TABLE"))
}

pub(crate) async fn drop_database(
    session: &mut Session,
    schema: &Arc<Schema>,
    cascade: bool,
) -> Result<()> {
    database(&session.scope(), schema)?.drop_database(cascade).await
}

struct ShowTable {
    name: Name,
    with_partitions: bool,
}

const SHOWN: &[&str] = &["Show External Table DDL statement"];

pub(crate) fn parse_show(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("SHOW EXTERNAL TABLE")?;
    Ok(Box::new(ShowTable {
        name: Name::parse(cursor)?,
        with_partitions: cursor.take("PARTITION"),
    }))
}

#[async_trait]
impl Command for ShowTable {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn describe(&self, _: &mut Session, declared: &[Option<Type>]) -> Result<Description> {
        Ok(Description::new(declared, Some(text_columns(SHOWN).into())))
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (schema, scope) = (schema_of(session, &self.name)?, session.scope());
        scope.require(Privilege::Usage, &schema)?;
        let text = database(&scope, &schema)?.definition(
            &schema.name,
            &self.name.name,
            self.with_partitions,
        )?;
        Rows::texts("SHOW", SHOWN, vec![vec![Some(text)]]).map(Outcome::Rows)
    }
}
