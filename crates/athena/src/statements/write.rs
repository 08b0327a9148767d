//! The statements that write rows. Their files become visible with the query's end.

use std::io::Write as _;
use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan};
use lakeyard_base::{Findings, HiveColumn, S3Url};
use lakeyard_engine::Session;
use lakeyard_sql::ddl::{CreateTableAs, Insert, TableOptions, Unload, Write, WriteOptions};
use lakeyard_sql::{Changes, Dml, OutputColumn, Plan, TableColumn, Type};
use lakeyard_tables::{
    Creation, FileFormat, IcebergWrite, IcebergWritten, NewIcebergTable, NewTable, check_distinct,
    check_lengths,
};

use super::sources::{Inputs, Sources, check_reachable};
use super::{Change, Effects, Job, Outcome, publish, refuse_view};
use crate::failure::{Attempt, Failure};
use crate::results::{Column, Manifest, Results};

const MANIFEST: &str = "-manifest.csv";

/// A write that has passed its checks.
pub struct Planned {
    pub rows: LogicalPlan,
    sink: Sink,
    /// False for WITH NO DATA.
    has_rows: bool,
}

enum Sink {
    /// The table exists, and the statement allows that.
    Nothing,
    Hive(Creation),
    Append(IcebergWrite),
    /// With the condition of a DELETE that may drop whole files unread.
    Change(IcebergWrite, Option<Expr>),
}

/// A write whose files are ready.
#[derive(Default)]
pub struct Done {
    pub rows: u64,
    /// For the manifest, which Athena does not write for an Iceberg table.
    files: Option<Vec<S3Url>>,
    pub effects: Effects,
}

impl From<IcebergWritten> for Done {
    fn from(written: IcebergWritten) -> Self {
        Self { rows: written.rows, files: None, effects: Effects::committing(written.commit) }
    }
}

impl Job {
    pub(super) async fn plan_write(&self, write: Write) -> Attempt<(Planned, Inputs)> {
        let sources = Sources::new(self);
        let has_rows = !matches!(&write, Write::CreateTableAs(ctas) if !ctas.with_data);
        let (sink, rows) = match write {
            Write::CreateTableAs(ctas) => {
                let plan = self.plan(&sources, &ctas.query)?;
                self.create_table_as(&ctas, plan).await?
            }
            Write::Insert(insert) => self.insert(&sources, insert)?,
            Write::Unload(unload) => self.unload(&sources, *unload)?,
            Write::Change(dml) => self.change(&sources, &dml)?,
        };
        Ok((Planned { rows, sink, has_rows }, sources.into_inputs()))
    }

    async fn create_table_as(
        &self,
        ctas: &CreateTableAs,
        plan: Plan,
    ) -> Attempt<(Sink, LogicalPlan)> {
        check_reachable(self.database_of(&ctas.table), &ctas.table.name)?;
        let columns = named_columns(&plan.columns, ctas.column_names.as_deref())?;
        let created = match &ctas.options {
            TableOptions::Hive(options) => self.hive_table(ctas, options, columns).map(Sink::Hive),
            TableOptions::Iceberg(options) => {
                let table = NewIcebergTable {
                    columns: columns.into_iter().map(|column| (column, None)).collect(),
                    must_be_empty: true,
                    ..self.new_iceberg(&ctas.table, ctas.comment.clone(), options)?
                };
                self.begin_iceberg(table).await.map(Sink::Append)
            }
        };
        Ok(match created {
            Ok(Sink::Append(write)) => appending(write, plan, None)?,
            Err(failure) if ctas.if_not_exists && failure.is_taken_name() => {
                (Sink::Nothing, plan.logical)
            }
            sink => (sink?, plan.logical),
        })
    }

    fn hive_table(
        &self,
        ctas: &CreateTableAs,
        options: &WriteOptions,
        columns: Vec<TableColumn>,
    ) -> Attempt<Creation> {
        let new = NewTable {
            database: self.database_of(&ctas.table).into(),
            name: ctas.table.name.clone(),
            location: options.location.as_ref().unwrap_or(&self.result_file).as_folder(),
            columns: hive_columns(columns)?,
            partitioned_by: options.partitioned_by.clone(),
            format: file_format(options)?,
            comment: ctas.comment.clone(),
            write_id: self.id.clone(),
            aws_quotas: self.athena.options.aws_quotas,
            replace: false,
        };
        let creation = self.athena.lake.create_table(&self.caller, new)?;
        if options.bucketed_by.is_empty() {
            return Ok(creation);
        }
        Ok(creation.bucketed(options.bucketed_by.clone(), options.bucket_count)?)
    }

    fn insert(&self, sources: &Sources<'_>, insert: Insert) -> Attempt<(Sink, LogicalPlan)> {
        let Insert { table, column_names, query } = insert;
        let plan = self.plan(sources, &query)?;
        refuse_view(self.table(&self.athena.store.snapshot(), &table)?)?;
        if let Some(write) = self.iceberg_write(sources, &table)? {
            return appending(write, plan, column_names.as_deref());
        }
        let (database, has_quotas) = (self.database_of(&table), self.athena.options.aws_quotas);
        let reading = self.athena.lake.reading(&self.caller, &Findings::default());
        let creation = reading.insert_into(database, &table.name, &self.id, has_quotas)?;
        let columns = TableColumn::from_hive(creation.columns());
        let rows = plan.fitted_to(&columns, column_names.as_deref())?;
        Ok((Sink::Hive(creation), rows))
    }

    fn change(&self, sources: &Sources<'_>, dml: &Dml) -> Attempt<(Sink, LogicalPlan)> {
        let Changes { logical, condition } =
            self.plan_with(sources, |context| dml.plan(context))?;
        let write = self.only_iceberg_write(sources, &dml.into(), "Changing rows")?;
        Ok((Sink::Change(write, condition), logical))
    }

    fn unload(&self, sources: &Sources<'_>, unload: Unload) -> Attempt<(Sink, LogicalPlan)> {
        let plan = self.plan(sources, &unload.query)?;
        let unload = lakeyard_tables::Unload {
            location: unload.location.as_folder(),
            columns: hive_columns(named_columns(&plan.columns, None)?)?,
            format: file_format(&unload.options)?,
            partitioned_by: unload.options.partitioned_by,
            write_id: self.id.clone(),
            aws_quotas: self.athena.options.aws_quotas,
        };
        Ok((Sink::Hive(self.athena.lake.unload(&self.caller, unload)?), plan.logical))
    }

    pub(super) async fn write(self: Arc<Self>, session: Session, write: Write) -> Attempt<Outcome> {
        let update_type = Some(write.update_type().into());
        let (planned, _) = self.plan_write(write).await?;
        // Opened first, so that a caller who may not write results fails before the work.
        let mut file = self.writer(self.beside(MANIFEST))?;
        let done = planned.carry_out(&session, &self.progress.findings).await?;
        let (mut manifest, mut changes) = (None, Vec::new());
        if let Some(urls) = done.files {
            urls.iter().try_for_each(|url| writeln!(file, "{url}"))?;
            manifest = Some(Manifest { location: self.beside(MANIFEST).to_string() });
            changes.push(publish(file)?);
        }
        let results = Results {
            columns: vec![Column::new("rows", &Type::BigInt)],
            update_count: Some(done.rows),
            update_type,
            manifest,
            rows: Some(done.rows),
            ..Results::default()
        };
        Ok(self.outcome(results, changes)?.after(done.effects))
    }
}

impl Planned {
    pub async fn carry_out(self, session: &Session, findings: &Findings) -> Attempt<Done> {
        let Self { rows, sink, has_rows } = self;
        let streams = async |is_needed| match is_needed {
            true => session.partitions(&rows).await,
            false => Ok(Vec::new()),
        };
        match sink {
            Sink::Nothing => Ok(Done { files: Some(Vec::new()), ..Done::default() }),
            Sink::Hive(creation) => {
                let written = creation.write(streams(has_rows).await?).await?;
                written.findings().into_iter().for_each(|finding| findings.add(finding));
                let (rows, files) = (written.rows(), Some(written.files()));
                let commit: Change = Box::new(|transaction| Ok(written.commit(transaction)?));
                Ok(Done { rows, files, effects: Effects::changing(vec![commit]) })
            }
            Sink::Append(write) => Ok(write.append(streams(has_rows).await?).await?.into()),
            Sink::Change(mut write, condition) => {
                let must_scan = match &condition {
                    Some(condition) => write.drop_matching(condition).await?,
                    None => true,
                };
                Ok(write.change(streams(must_scan).await?).await?.into())
            }
        }
    }
}

fn appending(
    write: IcebergWrite,
    plan: Plan,
    names: Option<&[String]>,
) -> Attempt<(Sink, LogicalPlan)> {
    let rows = plan.fitted_to(write.columns(), names)?;
    Ok((Sink::Append(write), rows))
}

fn hive_columns(columns: Vec<TableColumn>) -> Attempt<Vec<HiveColumn>> {
    let column = |TableColumn { name, ty }| match ty {
        // An Iceberg table's timestamps are the usual cause.
        Type::Timestamp(4..) => {
            let cause = format!(
                "Incorrect timestamp precision for {ty}; the configured precision is \
                 MILLISECONDS; column name: {name}"
            );
            Err(Failure::new("NOT_SUPPORTED", cause))
        }
        _ => Ok(HiveColumn::new(name, ty.hive()?)),
    };
    columns.into_iter().map(column).collect()
}

fn file_format(options: &WriteOptions) -> Attempt<FileFormat> {
    let WriteOptions { format, compression, compression_level, field_delimiter, .. } = options;
    Ok(FileFormat::chosen(
        format.as_deref(),
        compression.as_deref(),
        *compression_level,
        field_delimiter.as_deref(),
    )?)
}

/// awswrangler recognises these mistakes by their wording.
pub fn named_columns(
    columns: &[OutputColumn],
    names: Option<&[String]>,
) -> Attempt<Vec<TableColumn>> {
    if let Some(names) = names.filter(|names| names.len() != columns.len()) {
        let (named, given) = (names.len(), columns.len());
        let cause =
            format!("Column alias list has {named} entries but the query has {given} columns");
        return Err(Failure::new("MISMATCHED_COLUMN_ALIASES", cause));
    }
    let mut stored = Vec::new();
    for (at, column) in columns.iter().enumerate() {
        let alias = names.and_then(|names| names.get(at));
        let Some(name) = alias.or(column.is_named.then_some(&column.name)) else {
            let cause = format!("Column name not specified at position {}", at + 1);
            return Err(Failure::new("MISSING_COLUMN_NAME", cause));
        };
        if column.ty == Type::Unknown {
            let cause = format!("Column type is unknown: {name}");
            return Err(Failure::new("COLUMN_TYPE_UNKNOWN", cause));
        }
        check_lengths(name, None)?;
        stored.push(TableColumn::new(name.to_lowercase(), column.ty.clone()));
    }
    check_distinct(stored.iter().map(|column| &column.name))?;
    Ok(stored)
}
