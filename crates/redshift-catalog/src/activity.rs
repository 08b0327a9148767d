//! What the system views say of sessions, statements, transactions and locks.
//!
//! A regular user sees only their own rows, unless they have unrestricted SYSLOG ACCESS.

use lakeyard_sql::Result;
use lakeyard_warehouse::LockMode;

use crate::host::QueryInfo;
use crate::relation::System;
use crate::rows::{Rows, row};
use crate::scope::Scope;

/// The logs keep a statement's text in pieces of this many bytes.
const PIECE_BYTES: usize = 200;

const TEXT_COLUMNS: &str = "userid int4, xid int8, pid int4, label varchar(320), \
    starttime timestamp, endtime timestamp, sequence int4, type text, text varchar(200)";

pub(crate) const RELATIONS: &[System] = &[
    System::view(
        "stv_sessions",
        "starttime timestamp, process int4, user_name varchar(50), db_name varchar(50), timeout_sec int4",
        sessions,
    ),
    System::view(
        "pg_stat_activity",
        "datid oid, datname name, procpid int4, usesysid int4, usename name, current_query text, \
         query_start timestamptz, application_name text",
        activity,
    ),
    System::view(
        "stv_recents",
        "userid int4, status varchar(20), starttime timestamp, duration int8, user_name varchar(50), \
         db_name varchar(50), query varchar(600), pid int4",
        recents,
    ),
    System::view(
        "stv_inflight",
        "userid int4, slice int4=0, query int4, label varchar(320), xid int8, pid int4, \
         starttime timestamp, text varchar(100), suspended int4=0, insert_pristine int4=0, \
         concurrency_scaling_status int4=0",
        in_flight,
    ),
    System::view(
        "stl_query",
        "userid int4, query int4, label varchar(320), xid int8, pid int4, database varchar(32), \
         querytxt varchar(4000), starttime timestamp, endtime timestamp, aborted int4, \
         insert_pristine int4=0, concurrency_scaling_status int4=0",
        finished,
    ),
    System::view(
        "svl_qlog",
        "userid int4, query int4, xid int8, pid int4, starttime timestamp, endtime timestamp, \
         elapsed int8, aborted int4, label varchar(320), substring varchar(60), source_query int4=",
        short_log,
    ),
    System::view(
        "stl_querytext",
        "userid int4, xid int8, pid int4, query int4, sequence int4, text varchar(200)",
        query_texts,
    ),
    System::view("stl_ddltext", TEXT_COLUMNS, |scope, rows| {
        statement_texts(scope, rows, Some("DDL"))
    }),
    System::view("stl_utilitytext", TEXT_COLUMNS, |scope, rows| {
        statement_texts(scope, rows, Some("UTILITY"))
    }),
    System::view("svl_statementtext", TEXT_COLUMNS, |scope, rows| {
        statement_texts(scope, rows, None)
    }),
    System::view(
        "sys_query_history",
        "user_id int4, query_id int8, query_label varchar(320), transaction_id int8, \
         session_id int4, database_name varchar(128), query_type varchar(32), status varchar(10), \
         result_cache_hit bool=f, start_time timestamp, end_time timestamp, elapsed_time int8, \
         queue_time int8=, execution_time int8, error_message varchar(512), returned_rows int8, \
         query_text varchar(4000), username varchar(128)",
        history,
    ),
    System::view(
        "sys_query_text",
        "user_id int4, query_id int8, start_time timestamp, sequence int4, text varchar(4000)",
        history_texts,
    ),
    System::view(
        "sys_query_detail",
        "user_id int4, query_id int8, step_name varchar(32), table_id int4, table_name varchar(136), \
         start_time timestamp, end_time timestamp, duration int8",
        writes,
    ),
    System::view(
        "svv_transactions",
        "txn_owner text, txn_db text, xid int8, pid int4, txn_start timestamp, lock_mode text, \
         lockable_object_type text, relation int4, granted bool",
        transactions,
    ),
    System::view(
        "stv_locks",
        "table_id int8, last_commit timestamp=, last_update timestamp, lock_owner int8, \
         lock_owner_pid int8, lock_owner_start_ts timestamp, lock_owner_end_ts timestamp=, \
         lock_status varchar(22)",
        table_locks,
    )
    .for_superusers(),
    System::view(
        "pg_locks",
        "relation oid, database oid, transaction int8, pid int4, mode text, granted bool",
        locks,
    ),
];

/// Redshift logs statements in three places.
fn log_of(query: &QueryInfo) -> &'static str {
    match query.kind {
        "DDL" => "DDL",
        "UTILITY" | "OTHER" => "UTILITY",
        _ => "QUERY",
    }
}

fn queries(scope: &Scope) -> impl Iterator<Item = QueryInfo> {
    scope.host.queries().into_iter().filter(|query| scope.sees_rows_of(query.user_id))
}

fn finished_queries(scope: &Scope) -> impl Iterator<Item = QueryInfo> {
    queries(scope).filter(|query| query.ended_at.is_some() && log_of(query) == "QUERY")
}

fn elapsed_micros(scope: &Scope, query: &QueryInfo) -> i64 {
    let end = query.ended_at.unwrap_or_else(|| scope.host.store().clock().now());
    end.since(query.started_at).as_micros() as i64
}

fn aborted(query: &QueryInfo) -> i32 {
    (query.error.is_some() || query.is_canceled).into()
}

/// Numbered from 0.
fn pieces(mut text: &str, bytes_max: usize) -> impl Iterator<Item = (&str, i32)> {
    let next = move || {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(bytes_max));
        (!piece.is_empty()).then_some(piece)
    };
    std::iter::from_fn(next).zip(0..)
}

fn sessions(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.host.sessions().iter().filter(|it| scope.sees_rows_of(it.user_id)) {
        let timeout = scope.catalog.user(it.user_id).and_then(|user| user.session_timeout_seconds);
        row!(rows, it.started_at, it.pid, &it.user, &it.database, timeout.unwrap_or(0));
    }
    Ok(())
}

fn activity(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let running: Vec<_> = queries(scope).filter(|query| query.ended_at.is_none()).collect();
    for it in scope.host.sessions().iter().filter(|it| scope.sees_rows_of(it.user_id)) {
        let query = running.iter().find(|query| query.pid == it.pid);
        row!(
            rows,
            scope.catalog.database_named(&it.database).map(|database| database.oid),
            &it.database,
            it.pid,
            it.user_id,
            &it.user,
            query.map_or("<IDLE>", |query| &query.text),
            query.map(|query| query.started_at),
            &it.application,
        );
    }
    Ok(())
}

fn recents(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in queries(scope) {
        let (status, pid) = if it.ended_at.is_some() { ("Done", -1) } else { ("Running", it.pid) };
        let (start, duration) = (it.started_at, elapsed_micros(scope, &it));
        row!(rows, it.user_id, status, start, duration, &it.user, &it.database, &*it.text, pid);
    }
    Ok(())
}

fn in_flight(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in queries(scope).filter(|query| query.ended_at.is_none()) {
        row!(rows, it.user_id, it.id, &it.label, it.xid, it.pid, it.started_at, &*it.text);
    }
    Ok(())
}

fn finished(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in finished_queries(scope) {
        let (user, text, start, end) = (it.user_id, &*it.text, it.started_at, it.ended_at);
        row!(
            rows,
            user,
            it.id,
            &it.label,
            it.xid,
            it.pid,
            &it.database,
            text,
            start,
            end,
            aborted(&it)
        );
    }
    Ok(())
}

fn short_log(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in finished_queries(scope) {
        let (start, end, elapsed) = (it.started_at, it.ended_at, elapsed_micros(scope, &it));
        let (user, text) = (it.user_id, &*it.text);
        row!(rows, user, it.id, it.xid, it.pid, start, end, elapsed, aborted(&it), &it.label, text);
    }
    Ok(())
}

fn query_texts(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in finished_queries(scope) {
        for (piece, number) in pieces(&it.text.replace('\n', "\\n"), PIECE_BYTES) {
            row!(rows, it.user_id, it.xid, it.pid, it.id, number, piece);
        }
    }
    Ok(())
}

fn statement_texts(scope: &Scope, rows: &mut Rows, only: Option<&str>) -> Result<()> {
    let ended = queries(scope).filter(|query| query.ended_at.is_some());
    for it in ended.filter(|query| only.is_none_or(|log| log == log_of(query))) {
        let (start, end, log) = (it.started_at, it.ended_at, log_of(&it));
        for (piece, number) in pieces(&it.text.replace('\n', "\\n"), PIECE_BYTES) {
            row!(rows, it.user_id, it.xid, it.pid, &it.label, start, end, number, log, piece);
        }
    }
    Ok(())
}

fn history(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in queries(scope) {
        let status = match (&it.ended_at, &it.error) {
            (None, _) => "running",
            _ if it.is_canceled => "canceled",
            (_, Some(_)) => "failed",
            (_, None) => "success",
        };
        row!(
            rows,
            it.user_id,
            it.id,
            &it.label,
            it.xid,
            it.pid,
            &it.database,
            it.kind,
            status,
            it.started_at,
            it.ended_at,
            elapsed_micros(scope, &it),
            elapsed_micros(scope, &it),
            it.error.as_ref(),
            if it.kind == "SELECT" { it.rows } else { 0 },
            &*it.text,
            &it.user,
        );
    }
    Ok(())
}

fn history_texts(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in queries(scope) {
        for (piece, number) in pieces(&it.text, 4000) {
            row!(rows, it.user_id, it.id, it.started_at, number, piece);
        }
    }
    Ok(())
}

/// Of a plan's steps, only the one that writes is kept. dbt dates a table's rows by it.
fn writes(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in finished_queries(scope).filter(|query| aborted(query) == 0) {
        let Some(table) = it.target else { continue };
        let step = if it.kind == "DELETE" { "delete" } else { "insert" };
        let name = scope.class(table).map(|class| class.schema.qualify(&class.name));
        let (start, end, duration) = (it.started_at, it.ended_at, elapsed_micros(scope, &it));
        row!(rows, it.user_id, it.id, step, table, name, start, end, duration);
    }
    Ok(())
}

fn transactions(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let (locks, open) = (scope.host.warehouse().locks(), scope.host.warehouse().transactions());
    for it in open.iter().filter(|it| scope.sees_rows_of(it.user) && it.process_id != 0) {
        let database = scope.catalog.database(it.database).map(|database| &database.name);
        let own = locks.iter().filter(|lock| lock.transaction == it.id);
        let own =
            own.map(|lock| (lock.mode.name(), "relation", Some(lock.object), lock.is_granted));
        for (mode, kind, table, is_granted) in
            own.chain([("ExclusiveLock", "transactionid", None, true)])
        {
            let (user, pid) = (scope.user_name(it.user), it.process_id);
            row!(rows, user, database, it.id, pid, it.started_at, mode, kind, table, is_granted);
        }
    }
    Ok(())
}

/// Those of writers.
fn table_locks(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let locks = scope.host.warehouse().locks();
    for it in locks.iter().filter(|lock| lock.mode != LockMode::Read) {
        let status = if it.is_granted { "Holding write lock" } else { "Waiting for write lock" };
        row!(rows, it.object, it.since, it.transaction, it.process_id, it.since, status);
    }
    Ok(())
}

fn locks(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let open = scope.host.warehouse().transactions();
    for it in scope.host.warehouse().locks() {
        let database = open.iter().find(|open| open.id == it.transaction).map(|open| open.database);
        row!(
            rows,
            it.object,
            database,
            it.transaction,
            it.process_id,
            it.mode.name(),
            it.is_granted
        );
    }
    Ok(())
}
