//! The system information functions, and those with which clients read the catalog.

use std::sync::Arc;

use lakeyard_base::arn::ACCOUNT_ID;
use lakeyard_sql::redshift::{Body, Function};
use lakeyard_sql::{Error, Result, Value};
use lakeyard_warehouse::{Object, Oid};

use crate::classes::{DERIVED, Source};
use crate::host::Signal;
use crate::pg_objects::{result_type, type_name};
use crate::pg_relations::ENCODINGS;
use crate::rows::{Cell, declared_type};
use crate::scope::Scope;
use crate::{arrays, definitions, privileges, renames, storage, table_functions};

/// Clients read the first two words, and look for `Redshift`.
const VERSION: &str =
    concat!("PostgreSQL 8.0.2, Redshift 1.0 on lakeyard ", env!("CARGO_PKG_VERSION"));

type Run = fn(&Scope, &[Value]) -> Result<Value<'static>>;

/// One name's overloads. Their types read `oid -> text | oid, bool -> text`.
#[derive(Clone, Copy)]
pub(crate) struct Builtin {
    name: &'static str,
    overloads: &'static str,
    run: Run,
    is_volatile: bool,
    takes_null: bool,
}

impl Builtin {
    pub const fn new(name: &'static str, overloads: &'static str, run: Run) -> Self {
        Self { name, overloads, run, is_volatile: false, takes_null: false }
    }

    /// It is never run while a statement is merely planned or described.
    const fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }

    const fn taking_null(self) -> Self {
        Self { takes_null: true, ..self }
    }
}

pub(crate) fn give<'a>(cell: impl Cell<'a>) -> Result<Value<'static>> {
    Ok(cell.value().into_owned())
}

/// One that is out of range names nothing.
pub(crate) fn oid(value: &Value) -> Oid {
    value.int().try_into().unwrap_or(0)
}

const SESSION: &[Builtin] = &[
    Builtin::new("version", "-> text", |_, _| give(VERSION)),
    Builtin::new("current_database", "-> name", |scope, _| give(scope.database_name())),
    Builtin::new("current_user", "-> name", |scope, _| give(&scope.user.name)),
    Builtin::new("user", "-> name", |scope, _| give(&scope.user.name)),
    Builtin::new("session_user", "-> name", |scope, _| give(&scope.session_user.name)),
    Builtin::new("current_user_id", "-> int4", |scope, _| give(scope.user.oid)),
    Builtin::new("current_aws_account", "-> text", |_, _| give(ACCOUNT_ID)),
    Builtin::new("current_namespace", "-> text", |scope, _| give(scope.host.namespace_uuid()?)),
    Builtin::new("current_schema", "-> name", |scope, _| {
        give(scope.path(false).first().map(|schema| schema.name))
    }),
    Builtin::new("current_schemas", "bool -> name[]", |scope, args| {
        give(scope.path(args[0].is_true()).iter().map(|schema| schema.name).collect::<Vec<_>>())
    }),
    Builtin::new("db_collation", "-> text", |scope, _| {
        let collation = scope.catalog.database(scope.database).map(|database| database.collation);
        give(if collation == Some(Default::default()) {
            "case_sensitive"
        } else {
            "case_insensitive"
        })
    }),
    Builtin::new("default_iam_role", "-> text", |scope, _| {
        give(scope.host.spectrum()?.0.roles.default)
    }),
    Builtin::new("pg_client_encoding", "-> name", |_, _| give("UTF8")),
    Builtin::new("pg_backend_pid", "-> int4", |scope, _| give(scope.host.pid())),
    Builtin::new("txid_current", "-> int8", |scope, _| give(scope.transaction.id())),
    Builtin::new("pg_last_query_id", "-> int4", |scope, _| give(scope.host.last().query_id)),
    Builtin::new("last_user_query_id", "-> int8", |scope, _| give(scope.host.last().query_id)),
    Builtin::new("pg_last_copy_id", "-> int4", |scope, _| give(scope.host.last().copy_id)),
    Builtin::new("pg_last_copy_count", "-> int8", |scope, _| give(scope.host.last().copy_count)),
    Builtin::new("pg_last_unload_id", "-> int4", |scope, _| give(scope.host.last().unload_id)),
    Builtin::new("pg_last_unload_count", "-> int8", |scope, _| {
        give(scope.host.last().unload_count)
    }),
    Builtin::new("current_setting", "text -> text | text, bool -> text", |scope, args| match scope
        .host
        .setting(args[0].text())
    {
        Err(_) if args.get(1).is_some_and(|must_exist| !must_exist.is_true()) => Ok(Value::Null),
        setting => give(setting?),
    })
    .volatile(),
    Builtin::new("set_config", "text, text, bool -> text", |scope, args| {
        give(scope.host.set_setting(args[0].text(), args[1].text(), args[2].is_true())?)
    })
    .volatile(),
    Builtin::new("pg_cancel_backend", "int8 -> int4", |scope, args| {
        signal(scope, args[0].int(), Signal::Cancel)
    })
    .volatile(),
    Builtin::new("pg_terminate_backend", "int8 -> int4", |scope, args| {
        signal(scope, args[0].int(), Signal::Terminate)
    })
    .volatile(),
];

const CATALOG: &[Builtin] = &[
    Builtin::new("format_type", "oid, int4 -> text", |_, args| {
        let modifier = if args[1].is_null() { -1 } else { args[1].int() as i32 };
        give((!args[0].is_null()).then(|| type_name(oid(&args[0]), modifier)))
    })
    .taking_null(),
    Builtin::new("oidvectortypes", "oidvector -> text", |_, args| {
        give(args[0].list().iter().map(|it| type_name(oid(it), -1)).collect::<Vec<_>>().join(", "))
    }),
    Builtin::new("format_encoding", "int4 -> text", |_, args| {
        give(ENCODINGS.iter().find(|(code, _)| *code == args[0].int()).map(|(_, it)| it.name()))
    }),
    Builtin::new("pg_encoding_to_char", "int4 -> name", |_, args| {
        give(if args[0].int() == 6 { "UNICODE" } else { "" })
    }),
    Builtin::new("pg_get_userbyid", "oid -> name", |scope, args| {
        let unknown = || format!("unknown (UID={})", args[0].int());
        give(scope.user_name(oid(&args[0])).map_or_else(unknown, String::from))
    }),
    // An expression is kept as its text.
    Builtin::new("pg_get_expr", "text, oid -> text | text, oid, bool -> text", |_, args| {
        give(args[0].text())
    }),
    Builtin::new(
        "pg_get_viewdef",
        "oid -> text | text -> text | oid, bool -> text | text, bool -> text",
        |scope, args| {
            let text = privileges::class(scope, &args[0])?.map(|it| definitions::view(scope, &it));
            give(text.map(|text| text.unwrap_or_else(|| "Not a view".into())))
        },
    ),
    Builtin::new("pg_get_ruledef", "oid -> text | oid, bool -> text", |scope, args| {
        let class = oid(&args[0]).checked_sub(DERIVED).and_then(|view| scope.class(view));
        give(class.and_then(|class| {
            let query = renames::query(scope, class.stored()?.view.as_ref()?);
            let name = scope.shortest_name(&class);
            Some(format!("CREATE RULE \"_RETURN\" AS ON SELECT TO {name} DO INSTEAD {query};"))
        }))
    }),
    Builtin::new("pg_get_triggerdef", "oid -> text | oid, bool -> text", |_, _| Ok(Value::Null)),
    Builtin::new("pg_get_constraintdef", "oid -> text | oid, bool -> text", |scope, args| {
        give(scope.constraint(oid(&args[0])).map(|(table, constraint)| {
            definitions::constraint(scope, table, constraint, |class| scope.shortest_name(class))
        }))
    }),
    Builtin::new("pg_get_indexdef", "oid -> text | oid, int4, bool -> text", index_definition),
    Builtin::new("pg_get_function_arguments", "oid -> text", |scope, args| {
        give(scope.catalog.routine(oid(&args[0])).map(|it| definitions::arguments(it)))
    }),
    Builtin::new("pg_get_function_identity_arguments", "oid -> text", |scope, args| {
        give(scope.catalog.routine(oid(&args[0])).map(|it| definitions::signature(it)))
    }),
    Builtin::new("pg_get_function_result", "oid -> text", |scope, args| {
        give(scope.catalog.routine(oid(&args[0])).map(|it| type_name(result_type(it), -1)))
    }),
    Builtin::new("pg_get_functiondef", "oid -> text", |scope, args| {
        give(scope.catalog.routine(oid(&args[0])).and_then(|it| definitions::routine(scope, it)))
    }),
    Builtin::new("obj_description", "oid -> text | oid, text -> text", description),
    Builtin::new("shobj_description", "oid, text -> text", description),
    Builtin::new("col_description", "oid, int4 -> text", |scope, args| {
        let table = scope.catalog.relation(oid(&args[0]));
        give(table.and_then(|table| table.column(oid(&args[1]))?.comment.as_ref()))
    }),
    Builtin::new("pg_table_is_visible", "oid -> bool", |scope, args| {
        give(scope.class(oid(&args[0])).map(|class| scope.is_visible(&class)))
    }),
    Builtin::new("pg_function_is_visible", "oid -> bool", |scope, args| {
        let is_on_path = |schema| scope.path(true).iter().any(|it| it.oid == schema);
        give(scope.catalog.routine(oid(&args[0])).map(|routine| is_on_path(routine.schema)))
    }),
    Builtin::new("pg_type_is_visible", "oid -> bool", |_, args| {
        give((type_name(oid(&args[0]), -1) != "???").then_some(true))
    }),
    Builtin::new("pg_table_size", "oid -> int8", |scope, args| {
        let bytes = |oid| scope.transaction.figures(oid).map_or(0, |figures| figures.bytes);
        give(scope.class(oid(&args[0])).filter(|it| scope.may_see(it)).map(|it| bytes(it.oid)))
    }),
    Builtin::new("pg_database_size", "text -> int8", |scope, args| {
        let schemas = scope.catalog.schemas(scope.database_named(args[0].text())?.oid);
        give(schemas.map(|schema| storage::bytes_in(scope, schema)).sum::<u64>())
    }),
    Builtin::new("pg_size_pretty", "int8 -> text", |_, args| {
        let (mut size, mut units) =
            (args[0].int() as f64, ["bytes", "kB", "MB", "GB", "TB"].as_slice());
        while size.abs() >= 10_240.0 && units.len() > 1 {
            (size, units) = (size / 1024.0, &units[1..]);
        }
        give(format!("{} {}", size.round(), units[0]))
    }),
];

fn signal(scope: &Scope, pid: i64, signal: Signal) -> Result<Value<'static>> {
    let Some(session) = scope.host.sessions().into_iter().find(|it| i64::from(it.pid) == pid)
    else {
        return give(0);
    };
    if !scope.owns(session.user_id) {
        let cause = "must be superuser to signal the sessions of other users";
        return Err(Error::state("42501", cause));
    }
    give(i32::from(scope.host.signal(session.pid, signal)))
}

/// With a place other than 0, that column's name alone.
fn index_definition(scope: &Scope, args: &[Value]) -> Result<Value<'static>> {
    let Some(class) = scope.class(oid(&args[0])) else { return Ok(Value::Null) };
    let Source::Index(table, key) = class.source else { return Ok(Value::Null) };
    give(match args.get(1).map_or(0, |place| oid(place) as usize) {
        0 => definitions::index(class.schema, table, key),
        place => definitions::column_list(table, key.columns.get(place - 1..place).unwrap_or(&[])),
    })
}

/// No two objects share an OID, so the catalog's name is not needed.
fn description(scope: &Scope, args: &[Value]) -> Result<Value<'static>> {
    give(match scope.catalog.object(oid(&args[0])) {
        Some(Object::Database(it)) => it.comment.as_ref(),
        Some(Object::Schema(it)) => it.comment.as_ref(),
        Some(Object::Relation(it)) => it.comment.as_ref(),
        Some(Object::Routine(it)) => it.comment.as_ref(),
        Some(Object::User(_)) => None,
        None => scope.constraint(oid(&args[0])).and_then(|(_, it)| it.comment.as_ref()),
    })
}

fn named(name: &str) -> impl Iterator<Item = &Builtin> {
    let all = [SESSION, CATALOG, privileges::FUNCTIONS, arrays::FUNCTIONS];
    all.into_iter().flatten().filter(move |builtin| builtin.name == name)
}

/// It needs no [`Scope`], so ask it first. Functions in FROM count too.
pub fn is_system_function(name: &str) -> bool {
    named(name).next().is_some() || table_functions::has(name)
}

/// The overloads of a function in `pg_catalog`.
pub fn functions(scope: &Arc<Scope>, name: &str) -> Result<Vec<Function<'static>>> {
    let overload = |(builtin, types): (&Builtin, &str)| {
        let Builtin { run, is_volatile, takes_null, .. } = *builtin;
        let (parameters, returns) = types.split_once("->").unwrap_or(("", types));
        let parameters = parameters.split(',').map(str::trim).filter(|name| !name.is_empty());
        let scope = scope.clone();
        let run = Arc::new(move |args: &[Value<'_>]| run(&scope, args));
        Ok(Function {
            id: 0,
            parameters: parameters.map(declared_type).collect::<Result<_>>()?,
            returns: declared_type(returns.trim())?,
            body: Body::Native { run, is_strict: !takes_null, is_volatile },
        })
    };
    let all = named(name).flat_map(|it| it.overloads.split('|').map(move |types| (it, types)));
    all.map(overload).collect()
}
