//! The SVV views that list databases, schemas, tables and columns, external ones included.
//!
//! `svv_tables` and `svv_columns` are of the current database. The others span all databases.

use lakeyard_sql::Result;
use lakeyard_warehouse::{Database, Routine, RoutineKind};

use crate::classes::{Class, sizes};
use crate::information::{data_type, table_type};
use crate::pg_objects::{result_type, type_name};
use crate::relation::System;
use crate::rows::{Rows, row, yes_or_no};
use crate::scope::{Namespace, Scope};
use crate::{definitions, grants, pg_server};

pub(crate) const DATABASES: &str = "database_name varchar(128), database_owner int4, \
    database_type varchar(32)=local, database_acl text, database_options varchar(128)=, \
    database_isolation_level varchar(128)";
pub(crate) const SCHEMAS: &str = "database_name varchar(128), schema_name varchar(128), \
    schema_owner int4, schema_type varchar(16), schema_acl text, source_database varchar(128), \
    schema_option varchar(256)=";

pub(crate) const RELATIONS: &[System] = &[
    System::view("svv_redshift_databases", DATABASES, databases),
    System::view("svv_all_schemas", SCHEMAS, |scope, rows| {
        scope.catalog.databases().for_each(|database| schemas_of(scope, database, rows));
        Ok(())
    }),
    System::view(
        "svv_redshift_schemas",
        "database_name varchar(128), schema_name varchar(128), schema_owner int4, \
         schema_type varchar(16)=local, schema_acl text, schema_option varchar(128)=",
        local_schemas,
    ),
    System::view(
        "svv_tables",
        "table_catalog text, table_schema name, table_name name, table_type text, remarks text",
        tables,
    ),
    System::view(
        "svv_all_tables",
        "database_name varchar(128), schema_name name, table_name name, table_type varchar(128), \
         table_acl text, remarks text",
        all_tables,
    ),
    System::view(
        "svv_redshift_tables",
        "database_name varchar(128), schema_name name, table_name name, table_type varchar(128), \
         table_acl text, remarks text, table_owner varchar(128)",
        local_tables,
    ),
    System::view(
        "svv_columns",
        "table_catalog text, table_schema name, table_name name, column_name text, \
         ordinal_position int4, column_default text, is_nullable text, data_type text, \
         character_maximum_length int4, numeric_precision int4, numeric_precision_radix int4, \
         numeric_scale int4, datetime_precision int4=, interval_type text=, \
         interval_precision text=, character_set_catalog text=, character_set_schema text=, \
         character_set_name text=, collation_catalog text=, collation_schema text=, \
         collation_name text, domain_name text=, remarks text",
        columns,
    ),
    System::view(
        "svv_all_columns",
        "database_name varchar(128), schema_name name, table_name name, column_name varchar(128), \
         ordinal_position int4, column_default varchar(4000), is_nullable varchar(3), \
         data_type varchar(128), character_maximum_length int4, numeric_precision int4, \
         numeric_scale int4, remarks text",
        all_columns,
    ),
    System::view(
        "svv_redshift_columns",
        "database_name varchar(128), schema_name name, table_name name, column_name varchar(128), \
         ordinal_position int4, data_type varchar(128), column_default varchar(4000), \
         is_nullable varchar(3), encoding varchar(128), distkey bool, sortkey int4, \
         column_acl text, remarks text",
        local_columns,
    ),
    System::view(
        "svv_redshift_functions",
        "database_name varchar(128), schema_name varchar(128), function_name varchar(128), \
         function_type varchar(128), argument_type varchar(512), result_type varchar(128)",
        functions,
    ),
];

pub(crate) fn databases(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.catalog.databases() {
        let acl = grants::as_text(grants::items(scope, it.owner, &it.acl, grants::OF_DATABASES));
        row!(rows, &it.name, it.owner, acl, pg_server::isolation_level(it));
    }
    Ok(())
}

fn listed_schemas<'a>(scope: &'a Scope, database: &Database) -> Vec<Namespace<'a>> {
    let all = scope.namespaces(database.oid);
    let mut schemas: Vec<_> = all.filter(|it| !it.is_temporary() && scope.uses(*it)).collect();
    schemas.sort_by_key(|schema| schema.name);
    schemas
}

pub(crate) fn schemas_of(scope: &Scope, database: &Database, rows: &mut Rows) {
    for it in listed_schemas(scope, database) {
        let source = it.stored.and_then(|it| it.external.as_ref()).map(|it| &it.database);
        let kind = if source.is_some() { "external" } else { "local" };
        let acl = grants::as_text(grants::items_of_schema(scope, it));
        row!(rows, &database.name, it.name, it.owner(), kind, acl, source);
    }
}

fn local_schemas(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for database in scope.catalog.databases() {
        for it in listed_schemas(scope, database).into_iter().filter(|it| !it.is_external()) {
            let acl = grants::as_text(grants::items_of_schema(scope, it));
            row!(rows, &database.name, it.name, it.owner(), acl);
        }
    }
    Ok(())
}

/// Of the current database.
fn near_classes<'a>(scope: &'a Scope, rows: &Rows) -> Result<Vec<Class<'a>>> {
    let mut classes = Vec::new();
    for schema in scope.namespaces(scope.database) {
        classes.extend(scope.reachable_in(schema, &rows.narrowing)?);
    }
    Ok(classes)
}

/// Of all databases, each with the name of its own.
fn far_classes<'a>(
    scope: &'a Scope,
    rows: &Rows,
    with_external: bool,
) -> Result<Vec<(&'a str, Class<'a>)>> {
    let mut classes = Vec::new();
    for database in scope.catalog.databases() {
        let temporary = scope.catalog.temporary_schema(database.oid, scope.host.pid());
        let temporary = temporary.map(|schema| Namespace::of(schema));
        let schemas = listed_schemas(scope, database).into_iter().chain(temporary);
        for schema in schemas.filter(|it| with_external || !it.is_external()) {
            let found = scope.reachable_in(schema, &rows.narrowing)?;
            classes.extend(found.into_iter().map(|class| (database.name.as_str(), class)));
        }
    }
    Ok(classes)
}

pub(crate) fn short_type(class: &Class) -> &'static str {
    match table_type(class) {
        "BASE TABLE" | "LOCAL TEMPORARY" => "TABLE",
        other => other,
    }
}

pub(crate) fn table_acl(scope: &Scope, class: &Class) -> Option<String> {
    let relation = class.stored()?;
    grants::as_text(grants::items(scope, relation.owner, &relation.acl, grants::OF_RELATIONS))
}

fn tables(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in near_classes(scope, rows)? {
        row!(rows, scope.database_name(), it.schema.name, &it.name, table_type(&it), it.comment());
    }
    Ok(())
}

fn all_tables(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (database, it) in far_classes(scope, rows, true)? {
        let (schema, kind) = (it.schema.name, short_type(&it));
        row!(rows, database, schema, &it.name, kind, table_acl(scope, &it), it.comment());
    }
    Ok(())
}

fn local_tables(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (database, it) in far_classes(scope, rows, false)? {
        let (schema, kind, owner) = (it.schema.name, short_type(&it), scope.user_name(it.owner()));
        row!(rows, database, schema, &it.name, kind, table_acl(scope, &it), it.comment(), owner);
    }
    Ok(())
}

fn columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let database = scope.database_name();
    for class in near_classes(scope, rows)? {
        for it in scope.columns_of(&class) {
            let sizes = sizes(&it.ty);
            row!(
                rows,
                database,
                class.schema.name,
                &class.name,
                &it.name,
                it.number,
                it.default(class.oid),
                yes_or_no(!it.is_not_null()),
                data_type(&it.ty),
                sizes.length,
                sizes.precision,
                sizes.radix,
                sizes.scale,
                it.collation(),
                it.comment(),
            );
        }
    }
    Ok(())
}

fn all_columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (database, class) in far_classes(scope, rows, true)? {
        for it in scope.columns_of(&class) {
            let sizes = sizes(&it.ty);
            row!(
                rows,
                database,
                class.schema.name,
                &class.name,
                &it.name,
                it.number,
                it.default(class.oid),
                yes_or_no(!it.is_not_null()),
                it.ty.pg().sql_name,
                sizes.length,
                sizes.precision,
                sizes.scale,
                it.comment(),
            );
        }
    }
    Ok(())
}

fn local_columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (database, class) in far_classes(scope, rows, false)? {
        for it in scope.columns_of(&class) {
            let acl = it.stored.and_then(|it| grants::items(scope, class.owner(), &it.acl, &[]));
            row!(
                rows,
                database,
                class.schema.name,
                &class.name,
                &it.name,
                it.number,
                it.ty.pg_name(),
                it.default(class.oid),
                yes_or_no(!it.is_not_null()),
                it.encoding().name(),
                it.is_dist_key,
                it.sort_place,
                grants::as_text(acl),
                it.comment(),
            );
        }
    }
    Ok(())
}

pub(crate) fn result_name(routine: &Routine) -> Option<String> {
    Some(type_name(result_type(routine), -1)).filter(|name| name != "void")
}

fn functions(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for database in scope.catalog.databases() {
        let routines = scope.routines(database.oid);
        for (schema, it) in routines.filter(|(_, it)| scope.has_any_right(it.owner, &it.acl)) {
            let is_function = it.kind == RoutineKind::Function;
            let kind = if is_function { "REGULAR FUNCTION" } else { "STORED PROCEDURE" };
            let types = definitions::signature(it);
            row!(rows, &database.name, &schema.name, &it.name, kind, types, result_name(it));
        }
    }
    Ok(())
}
