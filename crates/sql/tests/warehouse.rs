//! Runs the cases in `redshift/`, each file in a warehouse of its own that is held in memory.
//!
//! Beside queries and writes it knows CREATE TABLE, CREATE VIEW, CREATE FUNCTION and SET.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Int64Type, Schema};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use lakeyard_sql::redshift::{
    Body, Case, Catalog, ColumnDefault, Context, Cursor, Datum, Function, Inserted, Query,
    Relation, Rows, Session, Statement, Target, View,
};
use lakeyard_sql::{
    DateOrder, DateStyle, Error, IntervalStyle, ROW_ID, RedshiftText, Result, Table, TableColumn,
    Type, Zone,
};
use sqllogictest::{DBOutput, DefaultColumnType};

use crate::harness::Lake;

/// 2024-03-09 07:05:01.250 UTC.
const NOW: i64 = 1_709_967_901_250_000;

#[derive(Clone, Default)]
struct Stored {
    columns: Vec<TableColumn>,
    defaults: Vec<ColumnDefault>,
    batches: Vec<RecordBatch>,
}

impl Stored {
    /// Half of each batch goes to each of two partitions. Row ids count from 1.
    fn table(&self) -> Table {
        let id = TableColumn::new(ROW_ID, Type::BigInt);
        let fields =
            self.columns.iter().chain([&id]).map(|it| Field::new(&it.name, it.ty.arrow(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let (mut partitions, mut ids) = (vec![Vec::new(), Vec::new()], 1..);
        for batch in &self.batches {
            let (rows, mut arrays) = (batch.num_rows(), batch.columns().to_vec());
            arrays.push(Arc::new(Int64Array::from_iter_values(ids.by_ref().take(rows))));
            let batch = RecordBatch::try_new(Arc::clone(&schema), arrays).unwrap();
            partitions[0].push(batch.slice(0, rows / 2));
            partitions[1].push(batch.slice(rows / 2, rows - rows / 2));
        }
        let provider = Arc::new(MemTable::try_new(schema, partitions).unwrap());
        Table { columns: self.columns.clone(), hidden: Vec::new(), provider }
    }

    /// Takes the rows of a plan of changes.
    fn apply(&mut self, changes: &[RecordBatch]) -> Result<()> {
        let mut gone = HashSet::new();
        let mut ids =
            changes.iter().flat_map(|it| it.column(0).as_primitive::<Int64Type>()).flatten();
        if !ids.all(|id| gone.insert(id)) {
            return Err(Error::state("21000", "Found multiple matches to update the same tuple."));
        }
        let mut ids = 1..;
        for batch in &mut self.batches {
            let stays = ids.by_ref().take(batch.num_rows()).map(|id| Some(!gone.contains(&id)));
            *batch = filter_record_batch(batch, &BooleanArray::from_iter(stays))?;
        }
        for batch in changes.iter().filter(|batch| batch.num_columns() > 2) {
            let rows = batch.project(&Vec::from_iter(2..batch.num_columns()))?;
            self.batches.push(filter_record_batch(&rows, batch.column(1).as_boolean())?);
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Warehouse {
    lake: Lake,
    pub session: Session,
    tables: HashMap<String, Stored>,
    views: HashMap<String, Query>,
    /// Each one's name, parameters, result and body.
    functions: Vec<(String, Vec<Type>, Type, Query)>,
}

/// All is in the schema `public` of the database `dev`.
fn full_name(name: &[String]) -> Option<Vec<String>> {
    let path = vec!["dev".into(), "public".into(), name.last()?.clone()];
    path.ends_with(name).then_some(path)
}

impl Catalog for Warehouse {
    fn relation(&self, name: &[String]) -> Result<Option<Relation<'_>>> {
        let Some(path) = full_name(name) else { return Ok(None) };
        let view =
            |query: &Query| View { query: query.clone(), columns: Vec::new(), catalog: None };
        let table = self.tables.get(&path[2]).map(|stored| Rows::Table(stored.table()));
        let rows = table.or_else(|| self.views.get(&path[2]).map(view).map(Rows::View));
        Ok(rows.map(|rows| Relation { id: id_of(&path[2]), path, rows }))
    }

    fn functions(&self, name: &[String]) -> Result<Vec<Function<'_>>> {
        let named = self.functions.iter().filter(|it| Some(&it.0) == name.last());
        Ok(named.map(sql_function).collect())
    }

    /// `listing()` gives the rows of the table `listed`.
    fn table_function(&self, name: &[String], _: &[Datum]) -> Result<Option<Table>> {
        Ok((name == ["listing"]).then(|| self.tables.get("listed").map(Stored::table)).flatten())
    }

    fn target(&self, name: &[String]) -> Result<Option<Target>> {
        Ok(full_name(name).and_then(|path| {
            let stored = self.tables.get(&path[2])?;
            let (id, defaults) = (id_of(&path[2]), stored.defaults.clone());
            Some(Target { path, id, table: stored.table(), defaults })
        }))
    }
}

fn sql_function(
    (name, parameters, returns, query): &(String, Vec<Type>, Type, Query),
) -> Function<'static> {
    let body = Body::Sql { query: query.clone(), catalog: None };
    Function { id: id_of(name), parameters: parameters.clone(), returns: returns.clone(), body }
}

/// Counts from 1.
fn identity() -> ColumnDefault {
    let last = AtomicI64::new(0);
    let next =
        move |count| Ok((0..count).map(|_| last.fetch_add(1, Ordering::Relaxed) + 1).collect());
    ColumnDefault::Identity { is_overridable: false, next: Arc::new(next) }
}

pub fn id_of(name: &str) -> u64 {
    name.bytes().fold(0, |id: u64, byte| id.wrapping_mul(257).wrapping_add(byte.into()))
}

impl Warehouse {
    pub fn new() -> Self {
        let mut session = Session::default();
        (session.facts.statement_start, session.facts.transaction_start) = (NOW, NOW);
        Self {
            lake: Lake::new(),
            session,
            tables: HashMap::new(),
            views: HashMap::new(),
            functions: Vec::new(),
        }
    }

    pub fn context(&self) -> Context<'_> {
        Context::new(self, &self.session)
    }

    pub fn logical(&self, sql: &str) -> LogicalPlan {
        Query::parse(sql, self.session.case).unwrap().plan(self.context()).unwrap().logical
    }

    pub fn explain(&self, sql: &str) -> String {
        let plan = LogicalPlanBuilder::new(self.logical(sql)).explain(false, false);
        let batches = self.lake.execute(plan.unwrap().build().unwrap()).unwrap();
        arrow::util::display::array_value_to_string(batches[0].column(1), 1).unwrap()
    }

    pub fn rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let mut cursor = Cursor::new(sql, self.session.case);
        if cursor.take("CREATE TABLE") {
            self.create_table(&mut cursor)?;
        } else if cursor.take("CREATE VIEW") {
            let name = cursor.name()?;
            cursor.expect("AS")?;
            self.views.insert(name, cursor.query()?);
        } else if cursor.take("CREATE FUNCTION") {
            let (name, parameters) = (cursor.name()?, cursor.bracketed(Cursor::type_name)?);
            cursor.expect("RETURNS")?;
            let returns = cursor.type_name()?;
            cursor.expect("AS")?;
            let function =
                (name, parameters, returns, Query::parse(&cursor.string()?, self.session.case)?);
            sql_function(&function).check(self.context())?;
            self.functions.push(function);
        } else if cursor.take("SET") {
            self.set(&mut cursor)?;
        } else {
            return self.statement(&Statement::parse(sql, self.session.case)?);
        }
        cursor.end().map(|()| Vec::new())
    }

    fn statement(&mut self, statement: &Statement) -> Result<Vec<Vec<String>>> {
        let table_of = |name: &[String]| name[name.len() - 1].clone();
        match statement {
            Statement::Query(query) => {
                let planned = query.plan(self.context())?;
                self.show(planned.logical, planned.columns.into_iter().map(|it| it.ty).collect())
            }
            Statement::Insert(insert) => {
                let batches = match insert.plan(self.context())? {
                    Inserted::Batch(batch) => vec![batch],
                    Inserted::Plan(plan) => self.lake.execute(plan)?,
                };
                self.tables.entry(table_of(insert.target())).or_default().batches.extend(batches);
                Ok(Vec::new())
            }
            Statement::Change(change) => {
                let changes = self.lake.execute(change.plan(self.context())?.logical)?;
                self.tables.entry(table_of(change.target())).or_default().apply(&changes)?;
                Ok(Vec::new())
            }
            Statement::SelectInto(_) => Err(Error::unsupported("SELECT INTO")),
        }
    }

    pub fn show(&self, plan: LogicalPlan, types: Vec<Type>) -> Result<Vec<Vec<String>>> {
        let cell = |array: &ArrayRef, ty, row| {
            let mut text = String::new();
            match RedshiftText::new(array, ty, &self.session.facts).unwrap().append(row, &mut text)
            {
                true if text.is_empty() => "(empty)".into(),
                true => text,
                false => "NULL".into(),
            }
        };
        let mut rows = Vec::new();
        for batch in self.lake.execute(plan)? {
            for row in 0..batch.num_rows() {
                rows.push(
                    batch
                        .columns()
                        .iter()
                        .zip(&types)
                        .map(|(array, ty)| cell(array, ty, row))
                        .collect(),
                );
            }
        }
        Ok(rows)
    }

    fn create_table(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let (name, mut stored) = (cursor.name()?, Stored::default());
        if cursor.take("AS") {
            let planned = cursor.query()?.plan(self.context())?;
            for column in planned.columns {
                stored.columns.push(TableColumn::new(column.name, column.ty.as_column()?));
                stored.defaults.push(ColumnDefault::Null);
            }
            stored.batches = self.lake.execute(planned.logical)?;
        } else {
            let columns = cursor.bracketed(|cursor| {
                let (name, ty) = (cursor.name()?, cursor.column_type()?);
                let ty = if cursor.take("COLLATE case_insensitive") { ty.caseless() } else { ty };
                let default = cursor.after("DEFAULT", Cursor::default_expression)?;
                Ok((
                    TableColumn::new(name, ty),
                    match default {
                        _ if cursor.take("IDENTITY") => identity(),
                        default => default.map_or(ColumnDefault::Null, ColumnDefault::Expression),
                    },
                ))
            })?;
            (stored.columns, stored.defaults) = columns.into_iter().unzip();
        }
        self.tables.insert(name, stored);
        Ok(())
    }

    /// A value is one word, number or string.
    fn set(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let name = cursor.word()?;
        cursor.expect("TO|=")?;
        let value = cursor.string_or_number().or_else(|_| cursor.word())?;
        let (facts, is_on) = (&mut self.session.facts, value == "on" || value == "true");
        match (name.as_str(), value.as_str()) {
            ("timezone", _) => facts.zone = Zone::redshift_setting(&value)?,
            ("extra_float_digits", _) => facts.extra_float_digits = value.parse().unwrap(),
            ("datestyle", "mdy") => facts.date_order = DateOrder::Mdy,
            ("datestyle", "dmy") => facts.date_order = DateOrder::Dmy,
            ("datestyle", "ymd") => facts.date_order = DateOrder::Ymd,
            ("datestyle", "iso") => facts.date_style = DateStyle::Iso,
            ("datestyle", "sql") => facts.date_style = DateStyle::Sql,
            ("datestyle", "german") => facts.date_style = DateStyle::German,
            ("datestyle", "postgres") => facts.date_style = DateStyle::Postgres,
            ("intervalstyle", "postgres") => facts.interval_style = IntervalStyle::Postgres,
            ("intervalstyle", "postgres_verbose") => {
                facts.interval_style = IntervalStyle::PostgresVerbose
            }
            ("intervalstyle", "sql_standard") => facts.interval_style = IntervalStyle::SqlStandard,
            ("enable_case_sensitive_super_attribute", _) => facts.is_super_case_sensitive = is_on,
            ("cast_super_null_on_error", _) => facts.cast_super_null_on_error = is_on,
            ("navigate_super_null_on_error", _) => facts.navigate_super_null_on_error = is_on,
            ("parse_super_null_on_error", _) => facts.parse_super_null_on_error = is_on,
            ("json_parse_dedup_attributes", _) => facts.json_parse_dedup_attributes = is_on,
            ("error_on_nondeterministic_update", _) => {
                self.session.error_on_nondeterministic_update = is_on
            }
            ("enable_case_sensitive_identifier", _) => {
                self.session.case = if is_on { Case::Sensitive } else { Case::Folded };
            }
            _ => return Err(Error::unsupported(format!("SET {name} TO {value}"))),
        }
        Ok(())
    }
}

impl sqllogictest::DB for Warehouse {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    /// A row is its cells with ` | ` between them. An error reads `SQLSTATE: cause`.
    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let rows = self.rows(sql).map_err(|it| Error::new(it.sqlstate().to_owned(), it.cause()))?;
        let rows = rows.into_iter().map(|row| vec![row.join(" | ")]).collect();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Text], rows })
    }
}

/// Tests run in their crate's folder.
#[test]
fn redshift_slt_files() {
    let mut failures = Vec::new();
    for file in std::fs::read_dir("tests/redshift").unwrap() {
        let mut runner = sqllogictest::Runner::new(|| async { Ok(Warehouse::new()) });
        for record in sqllogictest::parse_file(file.unwrap().path()).unwrap() {
            failures.extend(runner.run(record).err().map(|error| error.to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
