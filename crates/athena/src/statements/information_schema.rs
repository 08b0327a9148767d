//! `information_schema`: the part of the catalog that the caller may list, as four tables.

use lakeyard_base::{HiveColumn, HiveType};
use lakeyard_catalog::{CatalogError, Column, Table};
use lakeyard_iceberg::{hive_name, is_iceberg};
use lakeyard_protocol::FaultKind;
use lakeyard_sql::ddl::CATALOG;
use lakeyard_sql::{Result, Type};
use lakeyard_store::Snapshot;
use lakeyard_tables::is_current;
use lakeyard_tables::{from_catalog, sql_type};

use super::listing::Listing;
use super::views::{StoredView, is_view};
use super::{Job, iceberg};

pub const NAME: &str = "information_schema";

/// Each table, the names of its columns, and what adds its rows for one of the catalog's tables.
type Described = (&'static str, &'static str, Option<AddRows>);
type AddRows = fn(&Job, &Snapshot, &Table, &mut Listing);

const TABLES: [Described; 4] = [
    (
        "columns",
        "table_catalog table_schema table_name column_name ordinal_position column_default \
         is_nullable data_type comment extra_info",
        Some(columns),
    ),
    ("schemata", "catalog_name schema_name", None),
    ("tables", "table_catalog table_schema table_name table_type", Some(tables)),
    ("views", "table_catalog table_schema table_name view_definition", Some(views)),
];

fn add<const N: usize>(rows: &mut Listing, table: &Table, values: [Option<&str>; N]) {
    rows.add(
        [CATALOG, &table.database, &table.definition.name].map(Some).into_iter().chain(values),
    );
}

pub fn table(job: &Job, snapshot: &Snapshot, name: &str) -> Result<Option<lakeyard_sql::Table>> {
    let Some((_, names, add_rows)) = TABLES.into_iter().find(|(own, ..)| *own == name) else {
        return Ok(None);
    };
    let column = |name| {
        let ty = if name == "ordinal_position" { HiveType::BigInt } else { HiveType::String };
        HiveColumn::new(name, ty)
    };
    let mut rows = Listing::new(names.split(' ').map(column).collect());
    let (catalog, caller) = (&job.athena.catalog, &job.caller);
    for database in catalog.databases(snapshot, caller, "").map_err(from_catalog)? {
        let database = database.map_err(from_catalog)?.definition.name;
        let Some(add_rows) = add_rows else {
            rows.add([Some(CATALOG), Some(&*database)]);
            continue;
        };
        match catalog.tables(snapshot, caller, &database, "") {
            Err(CatalogError::Fault(fault)) if fault.kind == FaultKind::Denied => {}
            tables => {
                for table in tables.map_err(from_catalog)? {
                    add_rows(job, snapshot, &table.map_err(from_catalog)?, &mut rows);
                }
            }
        }
    }
    if add_rows.is_none() {
        rows.add([Some(CATALOG), Some(NAME)]);
    }
    rows.finish().map(Some)
}

fn tables(_: &Job, _: &Snapshot, table: &Table, rows: &mut Listing) {
    add(rows, table, [Some(if is_view(table) { "VIEW" } else { "BASE TABLE" })]);
}

/// One view that cannot be read does not hide the others.
fn views(_: &Job, _: &Snapshot, table: &Table, rows: &mut Listing) {
    if is_view(table) {
        let stored = StoredView::of(table).ok().flatten();
        add(rows, table, [stored.as_ref().map(|stored| &*stored.original_sql)]);
    }
}

/// An Iceberg table's metadata has more exact types than Glue, which serves if that cannot be read.
fn columns(job: &Job, snapshot: &Snapshot, table: &Table, rows: &mut Listing) {
    let mut count = 0;
    let mut add_column = |name: &str, ty: String, comment: Option<&str>, extra: Option<&str>| {
        count += 1;
        let position = count.to_string();
        add(
            rows,
            table,
            [Some(name), Some(&position), None, Some("YES"), Some(&ty), comment, extra],
        );
    };
    if is_iceberg(&table.definition)
        && let Ok(loaded) = job.load(snapshot, table.clone())
    {
        for field in iceberg::show::fields(&loaded) {
            let ty = &field.field_type;
            let ty = sql_type(ty).map_or_else(|_| hive_name(ty), |ty| ty.to_string());
            add_column(&field.name.to_lowercase(), ty, field.doc.as_deref(), None);
        }
        return;
    }
    let in_files = table.definition.columns().iter().map(|column| (column, None));
    let keys = table.definition.partition_keys.iter().map(|key| (key, Some("partition key")));
    for (column, extra) in in_files.chain(keys).filter(|(column, _)| is_current(column)) {
        add_column(&column.name, trino_type(column), column.comment.as_deref(), extra);
    }
}

/// A type that is not Hive's is shown as it was declared.
pub fn trino_type(column: &Column) -> String {
    let declared = column.ty.as_deref().unwrap_or_default();
    declared.parse::<HiveType>().map_or_else(|_| declared.into(), |ty| Type::from(&ty).to_string())
}
