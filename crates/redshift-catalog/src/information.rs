//! `information_schema`, which shows users only the objects on which they have some right.

use lakeyard_sql::{Result, Type};
use lakeyard_warehouse::{ArgumentMode, Constraint, Relation, RoutineKind, Volatility};

use crate::classes::{Class, constraints, sizes};
use crate::pg_objects::none;
use crate::relation::System;
use crate::rows::{Narrowing, Rows, row, yes_or_no};
use crate::scope::Scope;
use crate::{definitions, grants};

const TABLE_PRIVILEGES: &str = "grantor text, grantee text, table_catalog text, \
    table_schema name, table_name name, privilege_type text, is_grantable text, \
    with_hierarchy text=NO";

pub(crate) const RELATIONS: &[System] = &[
    System::view("information_schema_catalog_name", "catalog_name text", |scope, rows| {
        row!(rows, scope.database_name());
        Ok(())
    }),
    System::view(
        "schemata",
        "catalog_name text, schema_name text, schema_owner text, \
         default_character_set_catalog text=, default_character_set_schema text=, \
         default_character_set_name text=, sql_path text=",
        schemata,
    ),
    System::view(
        "tables",
        "table_catalog text, table_schema name, table_name name, table_type text, \
         self_referencing_column_name text=, reference_generation text=, \
         user_defined_type_catalog text=, user_defined_type_schema text=, user_defined_name text=",
        tables,
    ),
    System::view(
        "views",
        "table_catalog text, table_schema name, table_name name, view_definition text, \
         check_option text=NONE, is_updatable text=NO, is_insertable_into text=NO",
        views,
    ),
    System::view(
        "columns",
        "table_catalog text, table_schema name, table_name name, column_name text, \
         ordinal_position int4, column_default text, is_nullable text, data_type text, \
         character_maximum_length int4, character_octet_length int4, numeric_precision int4, \
         numeric_precision_radix int4, numeric_scale int4, datetime_precision int4=, \
         interval_type text=, interval_precision text=, character_set_catalog text=, \
         character_set_schema text=, character_set_name text=, collation_catalog text=, \
         collation_schema text=, collation_name text, domain_catalog text=, domain_schema text=, \
         domain_name text=, udt_catalog text, udt_schema text=pg_catalog, udt_name text, \
         scope_catalog text=, scope_schema text=, scope_name text=, maximum_cardinality int4=, \
         dtd_identifier text, is_self_referencing text=NO",
        columns,
    ),
    System::view(
        "table_constraints",
        "constraint_catalog text, constraint_schema text, constraint_name text, \
         table_catalog text, table_schema name, table_name name, constraint_type text, \
         is_deferrable text=NO, initially_deferred text=NO",
        table_constraints,
    ),
    System::view(
        "key_column_usage",
        "constraint_catalog text, constraint_schema text, constraint_name text, \
         table_catalog text, table_schema name, table_name name, column_name text, \
         ordinal_position int4, position_in_unique_constraint int4",
        key_columns,
    ),
    System::view(
        "constraint_column_usage",
        "table_catalog text, table_schema name, table_name name, column_name text, \
         constraint_catalog text, constraint_schema text, constraint_name text",
        constrained_columns,
    ),
    System::view(
        "referential_constraints",
        "constraint_catalog text, constraint_schema text, constraint_name text, \
         unique_constraint_catalog text, unique_constraint_schema text, \
         unique_constraint_name text, match_option text=NONE, update_rule text=NO ACTION, \
         delete_rule text=NO ACTION",
        foreign_keys,
    ),
    System::view(
        "check_constraints",
        "constraint_catalog text, constraint_schema text, constraint_name text, check_clause text",
        none,
    ),
    System::view(
        "view_table_usage",
        "view_catalog text, view_schema text, view_name text, table_catalog text, \
         table_schema name, table_name name",
        tables_of_views,
    ),
    System::view("table_privileges", TABLE_PRIVILEGES, table_privileges),
    System::view("role_table_grants", TABLE_PRIVILEGES, table_privileges),
    System::view(
        "routines",
        "specific_catalog text, specific_schema text, specific_name text, routine_catalog text, \
         routine_schema text, routine_name text, routine_type text, data_type text, \
         routine_body text, routine_definition text, external_language text, \
         is_deterministic text, security_type text",
        routines,
    ),
    System::view(
        "parameters",
        "specific_catalog text, specific_schema text, specific_name text, ordinal_position int4, \
         parameter_mode text, parameter_name text, data_type text, udt_name text",
        parameters,
    ),
];

fn schemata(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.namespaces(scope.database).filter(|it| scope.uses(*it)) {
        row!(rows, scope.database_name(), it.name, scope.user_name(it.owner()));
    }
    Ok(())
}

pub(crate) fn table_type(class: &Class) -> &'static str {
    match class.is_view() {
        true => "VIEW",
        false if class.schema.is_temporary() => "LOCAL TEMPORARY",
        false if class.schema.is_external() => "EXTERNAL TABLE",
        false => "BASE TABLE",
    }
}

/// Redshift gives its intervals their internal names here.
pub(crate) fn data_type(ty: &Type) -> &'static str {
    if let Type::Period(_) = ty { ty.pg().typname } else { ty.pg().sql_name }
}

fn tables(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.accessible(&rows.narrowing) {
        row!(rows, scope.database_name(), it.schema.name, &it.name, table_type(&it));
    }
    Ok(())
}

fn views(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.accessible(&rows.narrowing).iter().filter(|class| class.is_view()) {
        row!(rows, scope.database_name(), it.schema.name, &it.name, definitions::view(scope, it));
    }
    Ok(())
}

fn columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let database = scope.database_name();
    for class in scope.accessible(&rows.narrowing) {
        for it in class.attributes() {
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
                sizes.length,
                sizes.precision,
                sizes.radix,
                sizes.scale,
                it.collation(),
                database,
                it.ty.pg().typname,
                it.number.to_string(),
            );
        }
    }
    Ok(())
}

/// Each with its table and that table's schema.
fn visible_constraints(scope: &Scope) -> Vec<(&str, &Relation, &Constraint)> {
    let classes = scope.accessible(&Narrowing::default());
    let tables = classes.iter().filter_map(|class| Some((class.schema.name, class.origin()?)));
    tables.flat_map(|(schema, it)| constraints(it).map(move |key| (schema, it, key))).collect()
}

fn schema_of<'a>(scope: &'a Scope, relation: &Relation) -> Option<&'a str> {
    scope.namespace_of(relation.schema).map(|schema| schema.name)
}

fn table_constraints(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let database = scope.database_name();
    for (schema, table, it) in visible_constraints(scope) {
        let kind = definitions::constraint_type(it);
        row!(rows, database, schema, &it.name, database, schema, &table.name, kind);
    }
    Ok(())
}

fn key_columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let database = scope.database_name();
    for (schema, table, it) in visible_constraints(scope) {
        for (at, id) in it.columns.iter().enumerate() {
            let column = table.column(*id).map(|column| &column.name);
            let there = scope.referenced(it).and_then(|(_, columns, key)| {
                Some(key?.columns.iter().position(|id| Some(id) == columns.get(at))? + 1)
            });
            let name = &table.name;
            row!(rows, database, schema, &it.name, database, schema, name, column, at + 1, there);
        }
    }
    Ok(())
}

/// For a foreign key, the columns that it refers to.
fn constrained_columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let database = scope.database_name();
    for (schema, table, it) in visible_constraints(scope) {
        let (table, columns, _) = scope.referenced(it).unwrap_or((table, &it.columns, None));
        for column in columns.iter().filter_map(|id| table.column(*id)) {
            let place = schema_of(scope, table);
            row!(rows, database, place, &table.name, &column.name, database, schema, &it.name);
        }
    }
    Ok(())
}

fn foreign_keys(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let database = scope.database_name();
    for (schema, _, it) in visible_constraints(scope) {
        if let Some((table, _, key)) = scope.referenced(it) {
            let key = key.map(|key| &key.name);
            row!(rows, database, schema, &it.name, database, schema_of(scope, table), key);
        }
    }
    Ok(())
}

fn tables_of_views(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let database = scope.database_name();
    for (schema, view) in scope.relations() {
        let mut read: Vec<_> =
            view.view.iter().flat_map(|it| &it.bindings).map(|it| it.oid).collect();
        read.sort_unstable();
        read.dedup();
        let tables = read.into_iter().filter_map(|oid| scope.class(oid));
        for it in tables.filter(|table| scope.owns(table.owner())) {
            row!(rows, database, &schema.name, &view.name, database, it.schema.name, &it.name);
        }
    }
    Ok(())
}

fn table_privileges(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let database = scope.database_name();
    for (schema, on) in scope.relations() {
        let acl = grants::with_owner(on.owner, &on.acl, grants::OF_RELATIONS);
        for it in grants::held(scope, on.owner, &acl) {
            let grantee = if it.id == 0 { "PUBLIC" } else { it.name };
            let may_grant = yes_or_no(it.may_grant || it.id == on.owner);
            row!(
                rows,
                it.grantor,
                grantee,
                database,
                &schema.name,
                &on.name,
                it.privilege,
                may_grant
            );
        }
    }
    Ok(())
}

fn routines(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let (database, all) = (scope.database_name(), scope.routines(scope.database));
    for (schema, it) in all.filter(|(_, it)| scope.has_any_right(it.owner, &it.acl)) {
        row!(
            rows,
            database,
            &schema.name,
            format!("{}_{}", it.name, it.oid),
            database,
            &schema.name,
            &it.name,
            if it.kind == RoutineKind::Function { "FUNCTION" } else { "PROCEDURE" },
            it.returns.map(|ty| data_type(&ty.sql())),
            if it.language == "sql" { "SQL" } else { "EXTERNAL" },
            definitions::body(scope, it),
            it.language.to_uppercase(),
            yes_or_no(it.volatility == Volatility::Immutable),
            if it.runs_as_owner { "DEFINER" } else { "INVOKER" },
        );
    }
    Ok(())
}

pub(crate) fn mode_name(mode: ArgumentMode) -> &'static str {
    match mode {
        ArgumentMode::In => "IN",
        ArgumentMode::Out => "OUT",
        ArgumentMode::InOut => "INOUT",
    }
}

fn parameters(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let (database, all) = (scope.database_name(), scope.routines(scope.database));
    for (schema, routine) in all.filter(|(_, it)| scope.has_any_right(it.owner, &it.acl)) {
        for (it, place) in routine.arguments.iter().zip(1..) {
            row!(
                rows,
                database,
                &schema.name,
                format!("{}_{}", routine.name, routine.oid),
                place,
                mode_name(it.mode),
                it.name.as_ref(),
                data_type(&it.ty.sql()),
                it.ty.sql().pg().typname,
            );
        }
    }
    Ok(())
}
