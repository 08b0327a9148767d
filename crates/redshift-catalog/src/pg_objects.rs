//! What `pg_catalog` says of schemas, types, routines and comments.

use lakeyard_sql::{Result, Type, Value};
use lakeyard_warehouse::{ArgumentMode, Routine, RoutineKind, Volatility};

use crate::classes::constraints;
use crate::pg_relations::{BTREE, PG_CLASS, PG_CONSTRAINT};
use crate::pg_server::PG_DATABASE;
use crate::relation::System;
use crate::rows::{Rows, row};
use crate::scope::{ARRAY_IN, PG_CATALOG, Scope};
use crate::{definitions, grants};

pub(crate) const PG_NAMESPACE: u32 = 2615;
pub(crate) const PG_PROC: u32 = 1255;
const VOID: u32 = 2278;
const RECORD: u32 = 2249;
/// What routines return, and no value has.
pub(crate) const PSEUDO_TYPES: [(u32, &str); 3] =
    [(RECORD, "record"), (VOID, "void"), (2279, "trigger")];
const LANGUAGES: [(u32, &str); 2] = [(14, "sql"), (15, "plpgsql")];

macro_rules! routine_columns {
    ($first:literal) => {
        concat!(
            $first,
            " oid, proname name, pronamespace oid, proowner int4, prolang oid, proisagg bool=f, \
             prosecdef bool, proisstrict bool=f, proretset bool=f, provolatile letter, \
             pronargs int2, prorettype oid, proargtypes oidvector, proargnames text[], \
             prosrc text, probin text=, proacl aclitem[], prokind letter, proargmodes letter[], \
             proallargtypes oid[], proiswindow bool=f"
        )
    };
}

pub(crate) const RELATIONS: &[System] = &[
    System::table(
        PG_NAMESPACE,
        "pg_namespace",
        "oid oid, nspname name, nspowner int4, nspacl aclitem[]",
        namespaces,
    ),
    System::table(
        1247,
        "pg_type",
        "oid oid, typname name, typnamespace oid, typowner int4=1, typlen int2, typbyval bool, \
         typtype letter, typisdefined bool=t, typdelim letter=,, typrelid oid=0, typelem oid, \
         typinput regproc, typalign letter=i, typstorage letter, typnotnull bool=f, \
         typbasetype oid=0, typtypmod int4=-1, typndims int4=0, typdefaultbin text=, \
         typdefault text=, typarray oid, typcollation oid=0",
        types,
    ),
    System::table(PG_PROC, "pg_proc", routine_columns!("oid"), routines),
    System::view("pg_proc_info", routine_columns!("prooid"), routines),
    System::table(
        2612,
        "pg_language",
        "oid oid, lanname name, lanispl bool, lanpltrusted bool=t, lanacl aclitem[]=",
        languages,
    ),
    System::table(2601, "pg_am", "oid oid, amname name=btree", |_, rows| {
        row!(rows, BTREE);
        Ok(())
    }),
    System::table(
        2609,
        "pg_description",
        "objoid oid, classoid oid, objsubid int4, description text",
        descriptions,
    ),
    // Clients join these. No such object can be made, so they are truly empty.
    System::table(2611, "pg_inherits", "inhrelid oid, inhparent oid, inhseqno int4", none),
    System::table(
        2620,
        "pg_trigger",
        "oid oid, tgrelid oid, tgname name, tgfoid oid, tgtype int2, tgenabled letter, \
         tgisconstraint bool, tgconstrname name, tgconstrrelid oid, tgisinternal bool",
        none,
    ),
    System::view(
        "pg_rules",
        "schemaname name, tablename name, rulename name, definition text",
        none,
    ),
    System::table(2613, "pg_largeobject", "loid oid, pageno int4, data bytea", none),
    System::table(3456, "pg_collation", "oid oid, collname name, collnamespace oid", none),
    System::table(
        3501,
        "pg_enum",
        "oid oid, enumtypid oid, enumsortorder float4, enumlabel name",
        none,
    ),
    System::table(
        826,
        "pg_default_acl",
        "defacluser int4, defaclnamespace oid, defaclobjtype letter, defaclacl aclitem[], \
         defaclrole oid",
        none,
    ),
];

pub(crate) fn none(_: &Scope, _: &mut Rows) -> Result<()> {
    Ok(())
}

fn namespaces(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.namespaces(scope.database) {
        row!(rows, it.oid, it.name, it.owner(), grants::items_of_schema(scope, it));
    }
    Ok(())
}

fn types(_: &Scope, rows: &mut Rows) -> Result<()> {
    let real = Type::pg_types().into_iter().map(|ty| {
        let pg = ty.pg();
        let input = if let Type::Array(_) = ty { ARRAY_IN } else { (0, "-") };
        (pg.oid, pg.typname, pg.length, "b", pg.element_oid, input, pg.array_oid)
    });
    let pseudo = PSEUDO_TYPES.map(|(oid, name)| (oid, name, 4, "p", 0, (0, "-"), 0));
    for (oid, name, length, kind, element, input, array) in real.chain(pseudo) {
        let (is_small, storage) = ((1..=8).contains(&length), if length < 0 { "x" } else { "p" });
        let input = Value::reference(input.0, input.1);
        row!(
            rows,
            oid,
            name,
            PG_CATALOG.oid,
            length,
            is_small,
            kind,
            element,
            input,
            storage,
            array
        );
    }
    Ok(())
}

/// The OID of what it gives: a procedure's one output, a record of several, or void.
pub(crate) fn result_type(routine: &Routine) -> u32 {
    let mut outputs = routine.arguments.iter().filter(|it| it.mode != ArgumentMode::In);
    match (routine.returns.or(outputs.next().map(|it| it.ty)), outputs.next()) {
        (None, _) => VOID,
        (Some(ty), None) => ty.sql().pg().oid,
        (Some(_), Some(_)) => RECORD,
    }
}

/// `format_type`. Without a modifier the name has no size.
pub(crate) fn type_name(oid: u32, modifier: i32) -> String {
    match (Type::from_oid(oid, modifier), PSEUDO_TYPES.iter().find(|(known, _)| *known == oid)) {
        _ if oid == 0 => "-".into(),
        (_, Some((_, name))) => (*name).into(),
        (Some(ty), _) if modifier < 0 => ty.pg_bare_name(),
        (Some(ty), _) => ty.pg_name(),
        (None, None) => "???".into(),
    }
}

fn routines(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, it) in scope.routines(scope.database) {
        let (inputs, arguments) = (it.signature(), it.arguments.iter());
        let has_outputs = arguments.clone().any(|argument| argument.mode != ArgumentMode::In);
        let has_names = arguments.clone().any(|argument| argument.name.is_some());
        let names = arguments.clone().map(|argument| argument.name.as_deref().unwrap_or(""));
        let modes = arguments.clone().map(|argument| match argument.mode {
            ArgumentMode::In => "i",
            ArgumentMode::Out => "o",
            ArgumentMode::InOut => "b",
        });
        row!(
            rows,
            it.oid,
            &it.name,
            schema.oid,
            it.owner,
            LANGUAGES.iter().find(|(_, name)| *name == it.language).map(|(oid, _)| *oid),
            it.runs_as_owner,
            match it.volatility {
                Volatility::Volatile => "v",
                Volatility::Stable => "s",
                Volatility::Immutable => "i",
            },
            inputs.len(),
            result_type(it),
            inputs.iter().map(|ty| ty.sql().pg().oid).collect::<Vec<_>>(),
            has_names.then(|| names.collect::<Vec<_>>()),
            definitions::body(scope, it),
            grants::items(scope, it.owner, &it.acl, grants::OF_ROUTINES),
            if it.kind == RoutineKind::Function { "f" } else { "p" },
            has_outputs.then(|| modes.collect::<Vec<_>>()),
            has_outputs.then(|| arguments.map(|it| it.ty.sql().pg().oid).collect::<Vec<_>>()),
        );
    }
    Ok(())
}

fn languages(_: &Scope, rows: &mut Rows) -> Result<()> {
    for (oid, name) in LANGUAGES {
        row!(rows, oid, name, name != "sql");
    }
    Ok(())
}

fn descriptions(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let mut add = |oid: u32, class: u32, column: u32, comment: &Option<String>| {
        if let Some(comment) = comment {
            row!(rows, oid, class, column, comment);
        }
    };
    scope.catalog.databases().for_each(|it| add(it.oid, PG_DATABASE, 0, &it.comment));
    scope.schemas().for_each(|it| add(it.oid, PG_NAMESPACE, 0, &it.comment));
    scope.routines(scope.database).for_each(|(_, it)| add(it.oid, PG_PROC, 0, &it.comment));
    for (_, relation) in scope.relations() {
        add(relation.oid, PG_CLASS, 0, &relation.comment);
        relation.columns.iter().for_each(|it| add(relation.oid, PG_CLASS, it.id, &it.comment));
        constraints(relation).for_each(|it| add(it.oid, PG_CONSTRAINT, 0, &it.comment));
    }
    Ok(())
}
