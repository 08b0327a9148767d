//! The functions in FROM that list columns. A query names their own columns itself.

use std::sync::{Arc, LazyLock};

use lakeyard_sql::redshift::Datum;
use lakeyard_sql::{Error, Result, Table};

use crate::classes::Class;
use crate::relation::{Entry, System};
use crate::rows::{Narrowing, Rows, row};
use crate::scope::Scope;

const COLUMNS: &str =
    "view_schema name, view_name name, col_name name, col_type varchar(256), col_num int4";

static FUNCTIONS: LazyLock<[Entry; 2]> = LazyLock::new(|| {
    let late = System::view("pg_get_late_binding_view_cols", COLUMNS, late_binding_columns);
    [late, System::view("pg_get_cols", COLUMNS, columns_of_one)].map(Entry::unlisted)
});

pub(crate) fn has(name: &str) -> bool {
    FUNCTIONS.iter().any(|entry| entry.system.name == name)
}

pub fn table_function(scope: &Arc<Scope>, name: &str, args: &[Datum]) -> Result<Option<Table>> {
    let [late, one] = &*FUNCTIONS;
    match args {
        [] if name == late.system.name => late.table(scope, Narrowing::default()).map(Some),
        [relation] if name == one.system.name && relation.ty.is_text() && !relation.is_null() => {
            let class = scope.class_called(relation.value().text())?;
            let (schema, name) = (Some(class.schema.name.into()), Some(class.name.into()));
            one.table(scope, Narrowing { schema, name, oid: None }).map(Some)
        }
        _ if has(name) => {
            Err(Error::state("42883", format!("wrong arguments for function {name}")))
        }
        _ => Ok(None),
    }
}

fn add(scope: &Scope, class: &Class, rows: &mut Rows) {
    for it in scope.columns_of(class) {
        row!(rows, class.schema.name, &class.name, &it.name, it.ty.pg_name(), it.number);
    }
}

fn late_binding_columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for view in scope.accessible(&rows.narrowing).iter().filter(|it| it.is_late_binding()) {
        add(scope, view, rows);
    }
    Ok(())
}

fn columns_of_one(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for schema in scope.namespaces(scope.database) {
        for class in scope.reachable_in(schema, &rows.narrowing)? {
            add(scope, &class, rows);
        }
    }
    Ok(())
}
