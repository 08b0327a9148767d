//! COPY and UNLOAD in a session: the table or the query, the user's rights, and the log.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};
use lakeyard_base::Finding;
use lakeyard_base::arn::{self, DEFAULT_REGION};
use lakeyard_redshift_copy::copy::{Column, Copy, Loaded};
use lakeyard_redshift_copy::log::{Author, LoadError, Log, Transfer};
use lakeyard_redshift_copy::unload::Unload;
use lakeyard_redshift_copy::{Gateway, Roles};
use lakeyard_sql::redshift::{Case, Cursor, Query};
use lakeyard_sql::{Error, Plan, Result, TableColumn};
use lakeyard_tables::write::in_parallel;
use lakeyard_warehouse::{LockMode, Privilege, Relation};

use crate::ddl::design::choose_encodings;
use crate::dml::Completer;
use crate::names::Name;
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Outcome, Session, fail};

/// A first load of more rows leaves its statistics to the background, unless STATUPDATE is on.
const ANALYZED_ROWS_MAX: u64 = 100_000;

pub(crate) fn parse_copy(cursor: &mut Cursor<'_>) -> Parsed {
    Ok(Box::new(Copy::parse(cursor)?))
}

pub(crate) fn parse_unload(cursor: &mut Cursor<'_>) -> Parsed {
    let unload = Unload::parse(cursor)?;
    Query::parse(&unload.query, Case::Folded).map_err(Error::without_position)?;
    Ok(Box::new(unload))
}

impl Scope {
    /// With the namespace's roles as they are now.
    pub fn gateway(&self) -> Result<Gateway> {
        let service = self.service();
        let namespace = service.existing_namespace(&self.shared.namespace_name)?;
        let resource = format!("namespace/{}", namespace.uuid);
        let roles = Roles {
            source_arn: arn::regional("redshift-serverless", DEFAULT_REGION, resource),
            region: DEFAULT_REGION.into(),
            associated: namespace.iam_roles,
            default: namespace.default_iam_role,
        };
        let (lake, dynamodb) = (service.lake.clone(), service.dynamodb.clone());
        Ok(Gateway { lake, dynamodb, authorizer: service.authorizer.clone(), roles })
    }
}

impl Session {
    /// Logs the running statement's transfer, whatever becomes of its transaction.
    pub(crate) async fn log(
        &mut self,
        transfer: Transfer,
        errors: Vec<LoadError>,
        findings: Vec<Finding>,
    ) -> Result<()> {
        let scope = self.scope();
        let author = Author {
            user: scope.user.oid,
            process: self.process_id(),
            transaction: scope.transaction.id(),
            query: self.query_id(),
            database: scope.current_database().name.clone(),
            started_at: scope.started_at,
        };
        let (log, store) = (Log(self.shared.namespace), &scope.service().store);
        log.add(store, DEFAULT_REGION.into(), Transfer { author, ..transfer }, errors, findings)
            .await
    }
}

/// The places in the table of the columns that the files have.
fn loaded_places(copy: &Copy, table: &Relation) -> Result<Vec<usize>> {
    let is_generated = |at: &usize| table.columns[*at].identity.is_some_and(|it| !it.by_default);
    let (all, mut places) = (0..table.columns.len(), Vec::new());
    for name in copy.columns.iter().flatten() {
        match table.columns.iter().position(|column| column.name == *name) {
            None => {
                fail!("42703", "column \"{name}\" of relation \"{}\" does not exist", table.name)
            }
            Some(at) if places.contains(&at) => {
                fail!("42701", "column \"{name}\" specified more than once")
            }
            Some(at) => places.push(at),
        }
    }
    if copy.columns.is_none() {
        places.extend(all.clone().filter(|at| copy.explicit_ids || !is_generated(at)));
    }
    for at in all {
        let (column, is_loaded) = (&table.columns[at], places.contains(&at));
        let name = &column.name;
        match (is_generated(&at), is_loaded) {
            (true, true) if !copy.explicit_ids => {
                fail!(
                    "0A000",
                    "cannot set the identity column \"{name}\" to a value without EXPLICIT_IDS"
                )
            }
            (true, false) if copy.explicit_ids => {
                fail!(
                    "0A000",
                    "EXPLICIT_IDS needs the identity column \"{name}\" in the column list"
                )
            }
            (_, false)
                if column.not_null && column.default.is_none() && column.identity.is_none() =>
            {
                fail!(
                    "23502",
                    "NOT NULL column \"{name}\" without DEFAULT must be included in column list"
                )
            }
            _ => {}
        }
    }
    if places.is_empty() {
        fail!("0A000", "COPY needs a column that is not an identity column");
    }
    Ok(places)
}

fn completed(given: SendableRecordBatchStream, completer: Completer) -> SendableRecordBatchStream {
    let schema = completer.schema();
    let whole = given.map(move |batch| Ok(completer.complete(batch?)?));
    Box::pin(RecordBatchStreamAdapter::new(schema, whole))
}

/// COMPUPDATE: an empty table gets the encodings that its types would get.
async fn update_encodings(session: &mut Session, name: &Name) -> Result<()> {
    let find = |scope: &Scope| scope.table(name);
    let mut table = Relation::clone(&*session.lock(LockMode::Exclusive, find).await?);
    let is_temporary = session.scope().is_temporary(&table);
    choose_encodings(&mut table, is_temporary, |_| true);
    session.transaction().put(table)
}

#[async_trait]
impl Command for Copy {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let name = Name::of(&self.table)?;
        let table = session.table_to_write(&name, Privilege::Insert).await?;
        let (scope, transaction, oid) = (session.scope(), session.transaction(), table.oid);
        let is_owner = scope.require_owner(&table);
        if self.updates_statistics == Some(true) {
            is_owner.clone()?;
        }
        let was_empty = transaction.figures(oid).is_none_or(|figures| figures.rows == 0);
        let places = loaded_places(self, &table)?;
        let completer = session.completer(&table, &places)?;
        let column = |&at: &usize| {
            let own = &table.columns[at];
            Column {
                name: own.name.clone(),
                ty: own.sql_type(),
                not_null: own.not_null || own.identity.is_some(),
            }
        };
        let (copy, gateway, facts) = (self.clone(), scope.gateway()?, session.facts());
        let (table_name, columns) = (table.name.clone(), places.iter().map(column).collect());
        let begin = move || copy.begin(&gateway, &table_name, columns, facts);
        let (load, streams) =
            tokio::task::spawn_blocking(begin).await.map_err(Error::internal)??;
        session.set_last_copy(0);

        let (only_checks, statistics) = (self.only_checks, self.updates_statistics);
        let write = move |_| async move {
            if only_checks {
                let drain = |rows: SendableRecordBatchStream| async {
                    Ok(rows.try_for_each(async |_| Ok(())).await?)
                };
                return in_parallel(streams.into_iter().map(drain).collect(), usize::MAX)
                    .await
                    .map(drop);
            }
            let whole = streams.into_iter().map(|rows| completed(rows, completer.clone()));
            let rows = transaction.insert(oid, whole.collect()).await?;
            if statistics.unwrap_or(was_empty && rows <= ANALYZED_ROWS_MAX) {
                transaction.analyze(oid, None, 0.0).await?;
            }
            Ok(())
        };
        let written: Result<()> = Arc::clone(&session.service().engine).run(write).await?;
        let Loaded { transfer, errors, findings, notices } =
            load.finish(written.is_err(), !only_checks);
        let rows = transfer.rows;
        let logged = session
            .log(Transfer { table: Some((oid, table.name.clone())), ..transfer }, errors, findings)
            .await;
        written.and(logged)?;
        if self.chooses_encodings && was_empty && !only_checks && is_owner.is_ok() {
            update_encodings(session, &name).await?;
        }
        notices.into_iter().for_each(|notice| session.notice("INFO", notice));
        session.set_last_copy(rows);
        Ok(Outcome::counted("COPY", rows))
    }
}

pub(crate) fn columns_of(plan: &Plan) -> Vec<TableColumn> {
    plan.columns.iter().map(|column| TableColumn::new(&column.name, column.ty.clone())).collect()
}

/// The plan's rows, in one stream if they are to be written one after another.
pub(crate) async fn streams_of(
    run: &lakeyard_engine::Session,
    plan: &datafusion::logical_expr::LogicalPlan,
    is_parallel: bool,
) -> Result<Vec<SendableRecordBatchStream>> {
    Ok(if is_parallel { run.partitions(plan).await? } else { vec![run.stream(plan).await?] })
}

#[async_trait]
impl Command for Unload {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let query = Query::parse(&self.query, session.case())?;
        let (unload, gateway, facts) = (self.clone(), session.scope().gateway()?, session.facts());
        let write = move |run, plan: Plan| async move {
            let unloading = unload.begin(&gateway, columns_of(&plan), facts)?;
            unloading.write(streams_of(&run, &plan.logical, unload.is_parallel).await?).await
        };
        // The query is a string, so it has no parameters, and its places are not the statement's.
        let written = session.with_plan(&query, &Arguments::default(), write).await;
        let (transfer, findings) = written.map_err(Error::without_position)?;
        let rows = transfer.rows;
        session.log(transfer, Vec::new(), findings).await?;
        session
            .notice("INFO", format!("UNLOAD completed, {rows} record(s) unloaded successfully."));
        session.set_last_unload(rows);
        Ok(Outcome::done("UNLOAD"))
    }
}
