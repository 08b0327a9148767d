//! The views of external schemas and tables, which read the Glue catalog as each schema's role.

use lakeyard_redshift_copy::ExternalTable;
use lakeyard_redshift_copy::spectrum::{descriptor, json_of};
use lakeyard_sql::Result;
use lakeyard_warehouse::{ExternalSchema, Schema};

use crate::relation::System;
use crate::rows::{Rows, row};
use crate::scope::{Namespace, Scope};

pub(crate) const RELATIONS: &[System] = &[
    System::view(
        "pg_external_schema",
        "esoid oid, eskind int4=1, esdbname text, esoptions text",
        |scope, rows| {
            externals(scope)
                .for_each(|(schema, it)| row!(rows, schema.oid, &it.database, options(it)));
            Ok(())
        },
    ),
    System::view(
        "svv_external_schemas",
        "esoid oid, eskind int2=1, schemaname name, esowner int4, databasename text, esoptions text",
        |scope, rows| {
            for (schema, it) in externals(scope) {
                row!(rows, schema.oid, &schema.name, schema.owner, &it.database, options(it));
            }
            Ok(())
        },
    ),
    System::view(
        "svv_external_databases",
        "eskind int4=1, esoptions text, databasename text, location text, parameters text",
        databases,
    ),
    System::view(
        "svv_external_tables",
        "redshift_database_name text, schemaname text, tablename text, tabletype text, \
         location text, input_format text, output_format text, serialization_lib text, \
         serde_parameters text, compressed int4, parameters text",
        tables,
    ),
    System::view(
        "svv_external_columns",
        "redshift_database_name text, schemaname text, tablename text, columnname text, \
         external_type text, columnnum int4, part_key int4, is_nullable text=true",
        columns,
    ),
    System::view(
        "svv_external_partitions",
        "schemaname text, tablename text, values text, location text, input_format text, \
         output_format text, serialization_lib text, serde_parameters text, compressed int4, \
         parameters text",
        partitions,
    ),
];

fn externals(scope: &Scope) -> impl Iterator<Item = (&Schema, &ExternalSchema)> {
    scope.schemas().filter_map(|schema| Some((&**schema, schema.external.as_ref()?)))
}

fn options(schema: &ExternalSchema) -> String {
    let region = schema.region.iter().map(|region| ("REGION", region));
    json_of(&std::collections::BTreeMap::from_iter(region.chain([("IAM_ROLE", &schema.iam_role)])))
}

fn databases(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let spectrum = scope.host.spectrum()?;
    for (_, external) in externals(scope).filter(|(schema, _)| scope.uses(Namespace::of(schema))) {
        if let Ok(it) = spectrum.database(external).and_then(|database| database.record()) {
            row!(rows, options(external), &it.name, it.location.as_ref(), json_of(&it.parameters));
        }
    }
    Ok(())
}

/// Those of the schemas that the user may use, and that the query asks for.
fn each_table(
    scope: &Scope,
    rows: &mut Rows,
    mut each: impl FnMut(&mut Rows, &Schema, &ExternalSchema, ExternalTable) -> Result<()>,
) -> Result<()> {
    let (spectrum, wanted) = (scope.host.spectrum()?, rows.narrowing.clone());
    let is_wanted = |name: &Option<String>, own: &String| {
        name.as_ref().is_none_or(|name| name.trim_end() == own)
    };
    for (schema, external) in externals(scope) {
        if is_wanted(&wanted.schema, &schema.name) && scope.uses(Namespace::of(schema)) {
            let tables = spectrum.tables(external)?.into_iter();
            tables
                .filter(|it| is_wanted(&wanted.name, &it.name))
                .try_for_each(|table| each(rows, schema, external, table))?;
        }
    }
    Ok(())
}

fn tables(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_table(scope, rows, |rows, schema, _, table| {
        let (it, own) = (&table.record.definition, descriptor(&table.record.definition));
        let kind = if it.view_original_text.is_some() { "VIEW" } else { "TABLE" };
        let is_compressed = i32::from(it.storage.as_ref().is_some_and(|it| it.compressed));
        row!(
            rows,
            scope.database_name(),
            &schema.name,
            &table.name,
            kind,
            it.location(),
            own.input_format,
            own.output_format,
            own.serde,
            json_of(&own.serde_parameters),
            is_compressed,
            json_of(&it.parameters)
        );
        Ok(())
    })
}

fn columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_table(scope, rows, |rows, schema, _, table| {
        for (it, number) in table.columns.iter().zip(1..) {
            row!(
                rows,
                scope.database_name(),
                &schema.name,
                &table.name,
                &it.name,
                &it.external_type,
                number,
                it.partition_key
            );
        }
        Ok(())
    })
}

fn partitions(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let spectrum = scope.host.spectrum()?;
    each_table(scope, rows, |rows, schema, external, table| {
        for it in spectrum.database(external)?.partitions(&table.record).unwrap_or_default() {
            let storage = it.storage.unwrap_or_default();
            let serde = storage.serde.unwrap_or_default();
            row!(
                rows,
                &schema.name,
                &table.name,
                json_of(&it.values),
                storage.location,
                storage.input_format,
                storage.output_format,
                serde.library,
                json_of(&serde.parameters),
                i32::from(storage.compressed),
                json_of(&it.parameters)
            );
        }
        Ok(())
    })
}
