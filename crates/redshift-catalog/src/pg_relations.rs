//! What `pg_catalog` says of relations, their columns and their keys.
//!
//! Each table has the columns of PostgreSQL 8.0, then Redshift's, then those of later versions
//! that psql and the drivers ask for whatever version the server names.

use lakeyard_sql::Result;
use lakeyard_warehouse::{ConstraintKind, Distribution, Encoding};

use crate::classes::{Class, DERIVED, Source, constraints, keys};
use crate::pg_objects::{PG_NAMESPACE, PG_PROC};
use crate::relation::System;
use crate::rows::{Narrowing, Rows, row};
use crate::scope::Scope;
use crate::{definitions, grants};

pub(crate) const PG_CLASS: u32 = 1259;
pub(crate) const PG_CONSTRAINT: u32 = 2606;
pub(crate) const PG_REWRITE: u32 = 2618;
pub(crate) const BTREE: u32 = 403;
const PAGE_BYTES: u64 = 8192;

/// The numbers in `pg_attribute.attencodingtype`.
pub(crate) const ENCODINGS: [(i64, Encoding); 13] = [
    (0, Encoding::Raw),
    (1, Encoding::ByteDict),
    (2, Encoding::Delta),
    (3, Encoding::Lzo),
    (4, Encoding::RunLength),
    (5, Encoding::Delta32k),
    (7, Encoding::Text255),
    (15, Encoding::Mostly8),
    (16, Encoding::Mostly16),
    (17, Encoding::Mostly32),
    (18, Encoding::Text32k),
    (19, Encoding::Zstd),
    (20, Encoding::Az64),
];

macro_rules! class_columns {
    ($first:literal) => {
        concat!(
            $first,
            " oid, relname name, relnamespace oid, reltype oid=0, relowner int4, relam oid, \
             relfilenode oid=0, reltablespace oid=0, relpages int4, reltuples float4, \
             reltoastrelid oid=0, reltoastidxid oid=0, relhasindex bool, relisshared bool=f, \
             relkind letter, relnatts int2, relexternid oid=0, relisreplicated bool=f, \
             relispinned bool=f, reldiststyle int2, relprojbaseid oid=0, relchecks int2=0, \
             reltriggers int2=0, relukeys int2=0, relfkeys int2=0, relrefs int2=0, \
             relhasoids bool=f, relhaspkey bool, relhasrules bool, relhassubclass bool=f, \
             relacl aclitem[], releffectivediststyle int2, relcreationtime timestamp, \
             relhastriggers bool, reloftype oid=0, relpersistence letter, reloptions text[]=, \
             relispartition bool=f, relrowsecurity bool=f"
        )
    };
}

macro_rules! attribute_columns {
    () => {
        "attrelid oid, attname name, atttypid oid, attstattarget int4=-1, attlen int2, \
         attnum int2, attndims int4, attcacheoff int4=-1, atttypmod int4, attbyval bool, \
         attstorage letter, attalign letter=i, attnotnull bool, atthasdef bool, \
         attisdropped bool=f, attislocal bool=t, attinhcount int4=0, attisdistkey bool, \
         attispreloaded bool=f, attsortkeyord int4, attencodingtype int2, \
         attencrypttype int2=0, attacl aclitem[], attcollation oid=0, attidentity letter='', \
         attgenerated letter='', attoptions text[]="
    };
}

pub(crate) const RELATIONS: &[System] = &[
    System::table(PG_CLASS, "pg_class", class_columns!("oid"), classes),
    System::view("pg_class_info", class_columns!("reloid"), classes),
    System::table(1249, "pg_attribute", attribute_columns!(), attributes),
    System::view("pg_attribute_info", attribute_columns!(), attributes),
    System::table(2604, "pg_attrdef", "adrelid oid, adnum int2, adbin text, adsrc text", defaults),
    System::table(
        PG_CONSTRAINT,
        "pg_constraint",
        "oid oid, conname name, connamespace oid, contype letter, condeferrable bool=f, \
         condeferred bool=f, conrelid oid, contypid oid=0, confrelid oid, confupdtype letter, \
         confdeltype letter, confmatchtype letter, conkey int2[], confkey int2[], conbin text=, \
         consrc text=, conindid oid, convalidated bool=t",
        constraint_rows,
    ),
    System::table(
        2610,
        "pg_index",
        "indexrelid oid, indrelid oid, indkey int2vector, indnatts int2, indisunique bool=t, \
         indisprimary bool, indisclustered bool=f, indexprs text=, indpred text=, \
         indisvalid bool=t",
        indexes,
    ),
    System::table(
        PG_REWRITE,
        "pg_rewrite",
        "oid oid, rulename name=_RETURN, ev_class oid, ev_attr int2=-1, ev_type letter=1, \
         is_instead bool=t, ev_enabled letter=O",
        rules,
    ),
    System::table(
        2608,
        "pg_depend",
        "classid oid, objid oid, objsubid int4=0, refclassid oid, refobjid oid, \
         refobjsubid int4, deptype letter",
        dependencies,
    ),
    System::view(
        "pg_tables",
        "schemaname name, tablename name, tableowner name, tablespace name=, hasindexes bool, \
         hasrules bool=f, hastriggers bool=f",
        tables,
    ),
    System::view(
        "pg_views",
        "schemaname name, viewname name, viewowner name, definition text",
        views,
    ),
    System::view(
        "pg_indexes",
        "schemaname name, tablename name, indexname name, tablespace name=, indexdef text",
        index_definitions,
    ),
    System::view(
        "pg_table_def",
        "schemaname name, tablename name, column name, type text, encoding varchar(32), \
         distkey bool, sortkey int4, notnull bool",
        table_definitions,
    ),
];

fn style_number(distribution: Distribution) -> i16 {
    match distribution {
        Distribution::Even => 0,
        Distribution::Key(_) => 1,
        Distribution::All => 8,
        Distribution::Auto => 9,
    }
}

fn classes(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for class in scope.classes(&rows.narrowing) {
        let (stored, design) = (class.stored(), class.design());
        let keys = || stored.into_iter().flat_map(|relation| keys(relation));
        let figures = || design.and_then(|_| scope.transaction.figures(class.origin()?.oid));
        let effective_style = || match design?.distribution {
            Distribution::Auto if figures()?.distribution == Distribution::All => Some(10),
            Distribution::Auto => Some(11),
            chosen => Some(style_number(chosen)),
        };
        // psql looks for foreign keys only where it finds triggers.
        let has_foreign_keys = || {
            stored.is_some_and(|it| it.foreign_keys().next().is_some()) || keys().next().is_some()
        };
        row!(
            rows,
            class.oid,
            &class.name,
            class.schema.oid,
            class.owner(),
            if class.kind() == "i" { BTREE } else { 0 },
            figures().map_or(0, |it| it.bytes.div_ceil(PAGE_BYTES).min(i32::MAX as u64)),
            figures().map_or(0, |it| it.visible_rows),
            keys().next().is_some(),
            class.kind(),
            class.attributes().len(),
            design.map_or(0, |design| style_number(design.distribution)),
            keys().any(|key| key.kind == ConstraintKind::PrimaryKey),
            class.is_view(),
            stored.and_then(|it| grants::items(scope, it.owner, &it.acl, grants::OF_RELATIONS)),
            effective_style(),
            class.origin().map(|relation| relation.created_at),
            has_foreign_keys(),
            if class.schema.is_temporary() { "t" } else { "p" },
        );
    }
    Ok(())
}

fn attributes(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for class in scope.classes(&rows.narrowing) {
        for it in class.attributes() {
            let ty = it.ty.pg();
            row!(
                rows,
                class.oid,
                &it.name,
                ty.oid,
                ty.length,
                it.number,
                i32::from(ty.element_oid != 0),
                ty.modifier,
                (1..=8).contains(&ty.length),
                if ty.length < 0 { "x" } else { "p" },
                it.is_not_null(),
                it.default(class.oid).is_some(),
                it.is_dist_key,
                it.sort_place,
                ENCODINGS.iter().find(|(_, known)| *known == it.encoding()).map(|(code, _)| *code),
                it.stored.and_then(|column| grants::items(scope, class.owner(), &column.acl, &[])),
            );
        }
    }
    Ok(())
}

fn defaults(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for class in scope.classes(&rows.narrowing).iter().filter(|it| it.stored().is_some()) {
        for attribute in class.attributes() {
            if let Some(default) = attribute.default(class.oid) {
                row!(rows, class.oid, attribute.number, &default, &default);
            }
        }
    }
    Ok(())
}

fn constraint_rows(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, relation) in scope.relations() {
        for it in constraints(relation) {
            let target = scope.referenced(it);
            let if_foreign = |letter| if target.is_some() { letter } else { " " };
            let key = target.map_or(Some(it), |(.., key)| key);
            row!(
                rows,
                it.oid,
                &it.name,
                schema.oid,
                definitions::constraint_type(it)[..1].to_lowercase(),
                relation.oid,
                target.map_or(0, |(table, ..)| table.oid),
                if_foreign("a"),
                if_foreign("a"),
                if_foreign("u"),
                it.columns.clone(),
                target.map(|(_, columns, _)| columns.to_vec()),
                key.map_or(0, |key| key.oid + DERIVED),
            );
        }
    }
    Ok(())
}

fn indexes(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (_, relation) in scope.relations() {
        for key in keys(relation) {
            let (columns, is_primary) = (&key.columns, key.kind == ConstraintKind::PrimaryKey);
            row!(rows, key.oid + DERIVED, relation.oid, columns.clone(), columns.len(), is_primary);
        }
    }
    Ok(())
}

fn rules(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (_, view) in scope.relations().filter(|(_, relation)| relation.view.is_some()) {
        row!(rows, view.oid + DERIVED, view.oid);
    }
    Ok(())
}

/// A view depends on what it reads through its rule, and a key's index on the key.
fn dependencies(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, relation) in scope.relations() {
        let (oid, rule) = (relation.oid, relation.oid + DERIVED);
        row!(rows, PG_CLASS, oid, PG_NAMESPACE, schema.oid, 0, "n");
        if let Some(view) = &relation.view {
            row!(rows, PG_REWRITE, rule, PG_CLASS, oid, 0, "i");
            for binding in &view.bindings {
                let used = binding.columns.iter().filter(|column| column.is_used);
                let whole = used.clone().next().is_none().then_some(0);
                for column in used.map(|column| column.id).chain(whole) {
                    row!(rows, PG_REWRITE, rule, PG_CLASS, binding.oid, column, "n");
                }
            }
            for routine in &view.routines {
                row!(rows, PG_REWRITE, rule, PG_PROC, routine.oid, 0, "n");
            }
        }
        for it in constraints(relation) {
            for column in &it.columns {
                row!(rows, PG_CONSTRAINT, it.oid, PG_CLASS, oid, *column, "a");
            }
            let Some((table, columns, key)) = scope.referenced(it) else {
                row!(rows, PG_CLASS, it.oid + DERIVED, PG_CONSTRAINT, it.oid, 0, "i");
                continue;
            };
            let index = key.map(|key| (key.oid + DERIVED, 0));
            for (target, column) in columns.iter().map(|id| (table.oid, *id)).chain(index) {
                row!(rows, PG_CONSTRAINT, it.oid, PG_CLASS, target, column, "n");
            }
        }
    }
    for (schema, routine) in scope.routines(scope.database) {
        row!(rows, PG_PROC, routine.oid, PG_NAMESPACE, schema.oid, 0, "n");
    }
    Ok(())
}

fn tables(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for class in scope.classes(&rows.narrowing).iter().filter(|class| class.kind() == "r") {
        let has_keys = class.stored().is_some_and(|it| keys(it).next().is_some());
        row!(rows, class.schema.name, &class.name, scope.user_name(class.owner()), has_keys);
    }
    Ok(())
}

fn views(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for class in scope.classes(&rows.narrowing).iter().filter(|class| class.is_view()) {
        let owner = scope.user_name(class.owner());
        row!(rows, class.schema.name, &class.name, owner, definitions::view(scope, class));
    }
    Ok(())
}

fn index_definitions(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for Class { schema, source, .. } in scope.classes(&Narrowing::default()) {
        if let Source::Index(table, key) = source {
            row!(rows, schema.name, &table.name, &key.name, definitions::index(schema, table, key));
        }
    }
    Ok(())
}

/// Only what the search path finds.
fn table_definitions(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let classes = scope.classes(&rows.narrowing);
    for class in classes.iter().filter(|it| it.kind() != "t" && scope.is_visible(it)) {
        for it in class.attributes() {
            row!(
                rows,
                class.schema.name,
                &class.name,
                &it.name,
                it.ty.pg_name(),
                it.encoding().name(),
                it.is_dist_key,
                it.sort_place,
                it.is_not_null(),
            );
        }
    }
    Ok(())
}
