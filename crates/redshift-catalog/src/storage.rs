//! What the system views say of sizes, slices, statistics and materialized views.

use lakeyard_sql::Result;
use lakeyard_warehouse::{
    ColumnType, Distribution, Encoding, Figures, Privilege, Relation, SLICES, Schema, SortKey,
    Table,
};

use crate::definitions::dist_style;
use crate::relation::System;
use crate::rows::{Rows, row};
use crate::scope::{Namespace, Scope};

/// Redshift counts sizes in blocks of this many bytes.
const BLOCK_BYTES: u64 = 1 << 20;
/// What `pct_used` is a share of: the storage of one of Redshift's largest nodes.
const CAPACITY_BYTES: f64 = (128_u64 << 40) as f64;

pub(crate) const RELATIONS: &[System] = &[
    System::view(
        "svv_table_info",
        "database text, schema text, table_id oid, table text, encoded text, diststyle text, \
         sortkey1 text, max_varchar int4, sortkey1_enc varchar(32), sortkey_num int4, size int8, \
         pct_used numeric(10,4), empty int8=0, unsorted numeric(5,2), stats_off numeric(5,2), \
         tbl_rows numeric(38,0), skew_sortkey1 numeric(19,2), skew_rows numeric(19,2), \
         estimated_visible_rows numeric(38,0), risk_event text=, \
         vacuum_sort_benefit numeric(12,2)=, create_time timestamp",
        table_info,
    )
    .for_superusers(),
    System::view(
        "stv_tbl_perm",
        "slice int4, id int4, name varchar(72), rows int8, temp int4, db_id int4, backup int4",
        rows_by_slice,
    )
    .for_superusers(),
    System::view(
        "stv_slices",
        "node int4=0, slice int4, localslice int4, type varchar(1)=D",
        |_, rows| {
            (0..SLICES).for_each(|slice| row!(rows, slice, slice));
            Ok(())
        },
    ),
    // AWS's scripts that write a table's DDL learn of BACKUP NO here.
    System::view("pg_conf", "key text, value text=0", |scope, rows| {
        for (schema, it, ..) in tables(scope).filter(|(_, _, table, _)| !table.is_backed_up) {
            row!(rows, format!("pg_class_backup_{}_{}", schema.database, it.oid));
        }
        Ok(())
    }),
    System::view(
        "svv_schema_quota_state",
        "schema_id int4, schema_name varchar(128), schema_owner int4, quota int4, disk_usage int4, \
         disk_usage_pct float8",
        quotas,
    ),
    System::view(
        "pg_stats",
        "schemaname name, tablename name, attname name, null_frac float4, avg_width int4, \
         n_distinct float4, most_common_vals text=, most_common_freqs text=, \
         histogram_bounds text=, correlation float4=",
        statistics,
    ),
    System::view(
        "svv_mv_info",
        "database_name varchar(128), schema_name varchar(128), user_name varchar(128), name varchar(128), \
         is_stale varchar(1), state int4=0, autorewrite varchar(1)=f, autorefresh varchar(1)",
        |scope, rows| materialized(scope, rows, false),
    ),
    System::view(
        "stv_mv_info",
        "db_name varchar(128), schema varchar(128), name varchar(128), is_stale varchar(1), \
         owner_user_name varchar(128), state int4=0, autorewrite varchar(1)=f, autorefresh varchar(1)",
        |scope, rows| materialized(scope, rows, true),
    ),
    System::view(
        "svv_mv_dependency",
        "database_name varchar(128), schema_name varchar(128), name varchar(128), \
         dependent_database_name varchar(128), dependent_schema_name varchar(128), \
         dependent_name varchar(128)",
        materialized_sources,
    ),
    System::view(
        "stv_mv_deps",
        "db_name varchar(128), schema varchar(128), name varchar(128), ref_database_name varchar(128), \
         ref_schema varchar(128), ref_name varchar(128)",
        materialized_sources,
    ),
];

/// Such as `KEY(id)` or `AUTO(ALL)`.
pub(crate) fn distribution(relation: &Relation, table: &Table, now: Distribution) -> String {
    match table.distribution {
        Distribution::Auto => format!("AUTO({})", dist_style(now)),
        Distribution::Key(id) => format!("KEY({})", relation.column(id).map_or("", |it| &it.name)),
        chosen => dist_style(chosen).into(),
    }
}

/// The tables and materialized views of the current database.
fn tables(scope: &Scope) -> impl Iterator<Item = (&Schema, &Relation, &Table, Figures)> {
    scope.relations().filter_map(|(schema, it)| {
        Some((schema, it.as_ref(), it.table.as_ref()?, scope.transaction.figures(it.oid)?))
    })
}

pub(crate) fn bytes_in(scope: &Scope, schema: &Schema) -> u64 {
    let relations = scope.catalog.relations(schema.oid);
    relations.filter_map(|it| scope.transaction.figures(it.oid)).map(|it| it.bytes).sum()
}

/// As on Redshift, a table without rows is not listed.
fn table_info(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, relation, table, it) in tables(scope) {
        if it.rows == 0 && relation.view.is_none() {
            continue;
        }
        let key = table.sort_key.columns();
        let first = key.first().and_then(|id| relation.column(*id));
        let is_encoded = relation.columns.iter().any(|column| column.encoding != Encoding::Raw);
        let automatic = if table.encodes_automatically { ", AUTO(ENCODE)" } else { "" };
        let varchars = relation.columns.iter().filter_map(|column| match column.ty {
            ColumnType::Varchar(bytes) => Some(bytes),
            _ => None,
        });
        row!(
            rows,
            scope.database_name(),
            &schema.name,
            relation.oid,
            &relation.name,
            format!("{}{automatic}", if is_encoded { "Y" } else { "N" }),
            distribution(relation, table, it.distribution),
            match table.sort_key {
                SortKey::Auto => Some("AUTO(SORTKEY)"),
                SortKey::Interleaved(_) => Some("INTERLEAVED"),
                SortKey::None | SortKey::Compound(_) => first.map(|column| column.name.as_str()),
            },
            varchars.max().unwrap_or(0),
            first.map(|column| column.encoding.name()),
            key.len(),
            it.bytes.div_ceil(BLOCK_BYTES).max(1),
            100.0 * it.bytes as f64 / CAPACITY_BYTES,
            first.map(|_| 100.0 * it.unsorted_rows as f64 / it.rows.max(1) as f64),
            it.stats_off,
            it.rows,
            it.sort_key_skew,
            row_skew(scope, relation, table)?,
            it.visible_rows,
            relation.created_at,
        );
    }
    Ok(())
}

/// The fullest slice's rows over the emptiest's. It is 100 if a slice has none.
fn row_skew(scope: &Scope, relation: &Relation, table: &Table) -> Result<Option<f64>> {
    let Distribution::Key(_) = table.distribution else { return Ok(None) };
    let slices = scope.transaction.rows_per_slice(relation.oid)?.into_iter();
    Ok(slices.clone().max().zip(slices.min()).map(|(most, fewest)| match fewest {
        0 => 100.0,
        _ => most as f64 / fewest as f64,
    }))
}

fn rows_by_slice(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, relation, table, _) in tables(scope) {
        let is_temporary = u8::from(Namespace::of(schema).is_temporary());
        let (name, backup) = (&relation.name, u8::from(table.is_backed_up));
        for (count, slice) in scope.transaction.rows_per_slice(relation.oid)?.into_iter().zip(0..) {
            row!(rows, slice, relation.oid, name, count, is_temporary, schema.database, backup);
        }
    }
    Ok(())
}

fn quotas(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for schema in scope.schemas().filter(|schema| scope.owns(schema.owner)) {
        if let Some(quota) = schema.quota_megabytes {
            let used = bytes_in(scope, schema).div_ceil(BLOCK_BYTES);
            let share = 100.0 * used as f64 / quota.max(1) as f64;
            row!(rows, schema.oid, &schema.name, schema.owner, quota, used, share);
        }
    }
    Ok(())
}

/// Only for those who may read the table.
fn statistics(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, table) in scope.relations() {
        let is_readable = table.acl.allows(table.owner, &scope.user, Privilege::Select)
            && scope.uses(Namespace::of(schema));
        let Some(found) = scope.transaction.statistics(table.oid).filter(|_| is_readable) else {
            continue;
        };
        for (column, it) in
            found.columns.iter().filter_map(|(id, it)| Some((table.column(*id)?, it)))
        {
            // A count that grows with the table is given as a negative share of its rows.
            let share = it.distinct as f64 / found.rows.max(1) as f64;
            let distinct = if share > 0.1 { -share.min(1.0) } else { it.distinct as f64 };
            let (nulls, width) = (it.null_share, it.average_bytes);
            row!(rows, &schema.name, &table.name, &column.name, nulls, width, distinct);
        }
    }
    Ok(())
}

/// Of all databases, each with the names of its database and schema.
fn materialized_views(scope: &Scope) -> Vec<(&str, &str, &Relation)> {
    let mut views = Vec::new();
    for database in scope.catalog.databases() {
        for schema in scope.catalog.schemas(database.oid) {
            let own = scope.catalog.relations(schema.oid).filter(|it| scope.owns(it.owner));
            let found = own.filter(|it| it.table.is_some() && it.view.is_some());
            views.extend(found.map(|it| (database.name.as_str(), schema.name.as_str(), &**it)));
        }
    }
    views
}

/// State 0 says that a refresh computes the view anew.
fn materialized(scope: &Scope, rows: &mut Rows, has_owner_later: bool) -> Result<()> {
    let letter = |truth| if truth { "t" } else { "f" };
    for (database, schema, it) in materialized_views(scope) {
        let refresh = it.view.as_ref().and_then(|view| view.refresh.as_ref());
        let is_automatic = letter(refresh.is_some_and(|refresh| refresh.is_automatic));
        let (owner, is_stale) = (scope.user_name(it.owner), letter(scope.transaction.is_stale(it)));
        match has_owner_later {
            true => row!(rows, database, schema, &it.name, is_stale, owner, is_automatic),
            false => row!(rows, database, schema, owner, &it.name, is_stale, is_automatic),
        }
    }
    Ok(())
}

/// The materialized views that each is built on.
fn materialized_sources(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (database, schema, view) in materialized_views(scope) {
        let read =
            view.view.iter().flat_map(|it| &it.bindings).filter_map(|it| scope.class(it.oid));
        for it in read.filter(|class| class.is_view() && class.design().is_some()) {
            let there = it.schema.stored.and_then(|schema| scope.catalog.database(schema.database));
            row!(
                rows,
                database,
                schema,
                &view.name,
                there.map(|it| &it.name),
                it.schema.name,
                &it.name
            );
        }
    }
    Ok(())
}
