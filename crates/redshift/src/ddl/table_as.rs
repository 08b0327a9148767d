//! CREATE TABLE AS and SELECT INTO.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use lakeyard_sql::redshift::{Cursor, Planned, Query, SelectInto};
use lakeyard_sql::{Error, OutputColumn, Result, Type, assign_array};
use lakeyard_warehouse::{Catalog, Column, Distribution, Relation, SortKey, Table};

use super::columns::check_column_name;
use super::design::{Design, choose_encodings};
use crate::names::Name;
use crate::outcome::{Description, Outcome};
use crate::statement::{Arguments, Command};
use crate::{Session, fail};

pub(crate) struct TableAs {
    name: Name,
    is_temporary: bool,
    if_not_exists: bool,
    column_names: Vec<String>,
    design: Design,
    pub query: Query,
    /// Whether the query may be a plain scan, whose table's design is then inherited.
    is_plain: bool,
}

pub(crate) fn select_into(into: SelectInto) -> Result<TableAs> {
    let [target] = &into.targets[..] else {
        fail!("42601", "SELECT INTO takes one table");
    };
    Ok(TableAs {
        name: Name::of(target)?,
        is_temporary: into.is_temporary,
        if_not_exists: false,
        column_names: Vec::new(),
        design: Design::default(),
        query: into.query,
        is_plain: false,
    })
}

impl TableAs {
    /// From just after the table's name.
    pub(super) fn parse(
        cursor: &mut Cursor<'_>,
        name: Name,
        is_temporary: bool,
        if_not_exists: bool,
    ) -> Result<Self> {
        let column_names =
            if cursor.sees("(") { cursor.bracketed(Cursor::name)? } else { Vec::new() };
        let mut design = Design::default();
        design.read(cursor)?;
        cursor.expect("AS")?;
        let is_plain =
            !cursor.has("GROUP|ORDER|LIMIT|TOP|DISTINCT|JOIN|UNION|INTERSECT|EXCEPT|OVER");
        let query = cursor.query()?;
        Ok(Self { name, is_temporary, if_not_exists, column_names, design, query, is_plain })
    }
}

/// Gives a new relation the columns of a query, the first of them under other names.
pub(super) fn add_columns(
    relation: &mut Relation,
    columns: &[OutputColumn],
    names: &[String],
    type_of: impl Fn(&Type) -> Result<Type>,
) -> Result<()> {
    if names.len() > columns.len() {
        fail!("42601", "more column names are specified than the query has columns");
    }
    for (at, column) in columns.iter().enumerate() {
        let name = names.get(at).unwrap_or(&column.name);
        relation.add_column(Column::typed(name, &type_of(&column.ty)?)?);
    }
    Ok(())
}

/// Keeps the distribution and the sort key of the one table read, as far as their columns come along.
fn inherited(catalog: &Catalog, planned: &Planned, new: &Relation) -> Option<Table> {
    let [read] = &planned.reads.relations[..] else { return None };
    let source = catalog.relation(read.id.try_into().ok()?)?;
    let copy_of = |id: &u32| {
        let origin = Some((read.id, source.column(*id)?.name.clone()));
        Some(new.columns[planned.origins.iter().position(|it| *it == origin)?].id)
    };
    let design = source.table.as_ref()?;
    let distribution = match design.distribution {
        Distribution::Key(id) => copy_of(&id).map_or(Distribution::Auto, Distribution::Key),
        other => other,
    };
    let sorted: Vec<_> = design.sort_key.columns().iter().map_while(copy_of).collect();
    let sort_key = match design.sort_key {
        SortKey::Compound(_) if !sorted.is_empty() => SortKey::Compound(sorted),
        _ => SortKey::Auto,
    };
    Some(Table { distribution, sort_key, ..Table::default() })
}

impl Session {
    /// Adds a query's rows to a table that has a column for each of the query's.
    pub(super) async fn fill(&mut self, table: &Relation, planned: Planned) -> Result<u64> {
        self.note_target(table);
        let (transaction, facts, oid) = (self.transaction(), self.facts(), table.oid);
        let stored = table.columns.iter().map(Column::sql_type);
        let casts: Vec<_> = planned.columns.into_iter().map(|it| it.ty).zip(stored).collect();
        let field = |column: &Column| Field::new(&column.name, column.sql_type().arrow(), true);
        let schema = Arc::new(Schema::new(table.columns.iter().map(field).collect::<Vec<_>>()));
        let fit = Arc::new({
            let schema = schema.clone();
            move |batch: RecordBatch| -> Result<RecordBatch, DataFusionError> {
                let columns = batch.columns().iter().zip(&casts);
                let columns =
                    columns.map(|(array, (from, to))| assign_array(array, from, to, &facts));
                Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
            }
        });
        let insert = move |run: lakeyard_engine::Session| async move {
            let streams = run.partitions(&planned.logical).await?.into_iter().map(|stream| {
                let fit = fit.clone();
                let fitted = stream.map(move |batch| fit(batch?));
                Box::pin(RecordBatchStreamAdapter::new(schema.clone(), fitted)) as _
            });
            let streams = streams.collect();
            transaction.insert(oid, streams).await
        };
        Arc::clone(&self.service().engine).run(insert).await.map_err(Error::from)?
    }
}

#[async_trait]
impl Command for TableAs {
    async fn describe(
        &self,
        session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        if declared.is_empty() {
            return Ok(Description::new(declared, None));
        }
        Ok(Description { columns: None, ..session.describe_query(&self.query, declared)? })
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        let mut table = session.new_relation(&self.name, self.is_temporary)?;
        if session.is_skipped(self.if_not_exists, &table) {
            return Ok(Outcome::done("CREATE TABLE"));
        }
        if let Some(running) = &mut session.shared.state.lock().running
            && session.current.nesting == 0
        {
            running.kind = "CTAS";
        }
        let query = &self.query;
        let planned = session.plan(query.text().len(), arguments, |it| query.plan(it)).await?;
        add_columns(&mut table, &planned.columns, &self.column_names, Type::as_column)?;
        table.columns.iter().try_for_each(|column| check_column_name(&column.name))?;
        let scope = session.scope();
        table.table = inherited(&scope.catalog, &planned, &table).filter(|_| self.is_plain);
        self.design.apply(&mut table)?;
        let is_temporary = scope.is_temporary(&table);
        choose_encodings(&mut table, is_temporary, |_| true);
        session.transaction().put(table.clone())?;
        let count = session.fill(&table, planned).await?;
        session.analyze(table.oid, None, 0.0).await?;
        Ok(Outcome::counted("SELECT", count))
    }
}
