//! The logs of COPY and UNLOAD. Each user sees their own statements, and a superuser all.

use lakeyard_redshift_copy::log::{Author, Kind, LoadError, Log, Transfer};
use lakeyard_sql::Result;

use crate::relation::System;
use crate::rows::{Rows, row};
use crate::scope::Scope;

pub(crate) const RELATIONS: &[System] = &[
    System::view(
        "stl_load_errors",
        "userid int4, slice int4=0, tbl int4, starttime timestamp, session int4, query int4, \
         filename char(256), line_number int8, colname char(127), type char(10), \
         col_length char(10), position int4, raw_line char(1024), raw_field_value char(1024), \
         err_code int4, err_reason char(100), is_partial int4=0, start_offset int8=0, \
         copy_job_id int8=0",
        load_errors,
    ),
    System::view(
        "stl_loaderror_detail",
        "userid int4, slice int4=0, session int4, query int4, filename char(256), \
         line_number int8, field int4, colname char(127), value char(1024), is_null int4, \
         type char(10), col_length char(10)",
        error_fields,
    ),
    System::view(
        "stl_replacements",
        "userid int4, slice int4=0, tbl int4, starttime timestamp, session int4, query int4, \
         filename char(256), line_number int8, colname char(127), raw_line char(1024)",
        replacements,
    ),
    System::view(
        "stl_load_commits",
        "userid int4, query int4, slice int4=0, name char(256), filename char(256), \
         byte_offset int4=0, lines_scanned int4, errors int4, curtime timestamp, status int4=1, \
         file_format char(16), is_partial int4=0, start_offset int8=0, copy_job_id int8=0",
        load_commits,
    ),
    System::view(
        "sys_load_error_detail",
        "user_id int4, query_id int8, transaction_id int8, session_id int4, \
         database_name char(64), table_id int4, start_time timestamp, file_name char(256), \
         line_number int8, column_name char(127), column_type char(10), column_length char(10), \
         position int4, error_code int4, error_message char(512)",
        error_details,
    ),
    System::view(
        "sys_load_history",
        "user_id int4, query_id int8, transaction_id int8, session_id int4, database_name text, \
         status text, table_name text, start_time timestamp, end_time timestamp, duration int8, \
         data_source text, file_format text, loaded_rows int8, loaded_bytes int8, \
         source_file_count int4, source_file_bytes int8, file_count_scanned int4, \
         file_bytes_scanned int8, error_count int8, copy_job_id int8=0",
        load_history,
    ),
    System::view(
        "stl_unload_log",
        "userid int4, query int4, slice int4=0, pid int4, path char(1280), start_time timestamp, \
         end_time timestamp, line_count int8, transfer_size int8, file_format char(10)",
        unload_log,
    ),
    System::view(
        "sys_unload_history",
        "user_id int4, query_id int8, transaction_id int8, session_id int4, database_name text, \
         status text, start_time timestamp, end_time timestamp, duration int8, file_format text, \
         compression_type text, unloaded_location text, unloaded_rows int8, \
         unloaded_files_count int8, unloaded_files_size int8, error_message text=''",
        unload_history,
    ),
];

fn each_transfer(scope: &Scope, kind: Kind, mut each: impl FnMut(&Transfer)) -> Result<()> {
    for transfer in Log(scope.namespace).transfers(&scope.host.store().snapshot()) {
        let transfer = transfer?;
        if transfer.kind == kind && scope.sees_rows_of(transfer.author.user) {
            each(&transfer);
        }
    }
    Ok(())
}

/// `each` is given the table's OID. A replacement is logged as an error without a code.
fn each_error(
    scope: &Scope,
    replacements: bool,
    mut each: impl FnMut(&Author, u32, &LoadError),
) -> Result<()> {
    let (log, snapshot) = (Log(scope.namespace), scope.host.store().snapshot());
    for transfer in log.transfers(&snapshot) {
        let transfer = transfer?;
        let Transfer { author, table: Some((table, _)), error_count: 1.., .. } = &transfer else {
            continue;
        };
        for error in log.errors(&snapshot, &transfer).filter(|_| scope.sees_rows_of(author.user)) {
            let error = error?;
            if (error.code == 0) == replacements {
                each(author, *table, &error);
            }
        }
    }
    Ok(())
}

fn load_errors(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_error(scope, false, |by, table, it| {
        let column = it.column.clone().unwrap_or_default();
        row!(
            rows,
            by.user,
            table,
            by.started_at,
            by.process,
            by.query,
            &it.file,
            it.line,
            column.name,
            column.ty,
            column.length,
            it.position,
            &it.raw_line,
            &it.raw_value,
            it.code,
            &it.reason
        );
    })
}

fn error_fields(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_error(scope, false, |by, _, it| {
        for (at, (column, value)) in it.fields.iter().enumerate() {
            let (text, is_null) =
                (value.as_deref().unwrap_or_default(), i32::from(value.is_none()));
            row!(
                rows,
                by.user,
                by.process,
                by.query,
                &it.file,
                it.line,
                at,
                &column.name,
                text,
                is_null,
                &column.ty,
                &column.length
            );
        }
    })
}

fn replacements(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_error(scope, true, |by, table, it| {
        let column = it.column.as_ref().map(|column| &column.name);
        row!(
            rows,
            by.user,
            table,
            by.started_at,
            by.process,
            by.query,
            &it.file,
            it.line,
            column,
            &it.raw_line
        );
    })
}

fn error_details(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_error(scope, false, |by, table, it| {
        let column = it.column.clone().unwrap_or_default();
        row!(
            rows,
            by.user,
            by.query,
            by.transaction,
            by.process,
            &by.database,
            table,
            by.started_at,
            &it.file,
            it.line,
            column.name,
            column.ty,
            column.length,
            it.position,
            it.code,
            &it.reason
        );
    })
}

fn load_commits(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_transfer(scope, Kind::Load, |it| {
        let table = it.table.as_ref().map(|(_, name)| name);
        for file in it.files.iter().filter(|_| !it.has_failed) {
            row!(
                rows,
                it.author.user,
                it.author.query,
                table,
                &file.url,
                int4(file.lines),
                int4(file.errors),
                it.ended_at,
                &it.format
            );
        }
    })
}

fn int4(count: u64) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

fn micros(transfer: &Transfer) -> u64 {
    transfer.ended_at.since(transfer.author.started_at).as_micros() as u64
}

fn load_history(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_transfer(scope, Kind::Load, |it| {
        let (by, table) = (&it.author, it.table.as_ref().map(|(_, name)| name));
        let status = if it.has_failed { "aborted" } else { "completed" };
        let (loaded, count, bytes) =
            (if it.rows > 0 { it.file_bytes } else { 0 }, int4(it.file_count), it.file_bytes);
        row!(
            rows,
            by.user,
            by.query,
            by.transaction,
            by.process,
            &by.database,
            status,
            table,
            by.started_at,
            it.ended_at,
            micros(it),
            &it.location,
            &it.format,
            it.rows,
            loaded,
            count,
            bytes,
            count,
            bytes,
            it.rejected_rows
        );
    })
}

fn unload_log(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_transfer(scope, Kind::Unload, |it| {
        let by = &it.author;
        for file in &it.files {
            row!(
                rows,
                by.user,
                by.query,
                by.process,
                &file.url,
                by.started_at,
                it.ended_at,
                file.lines,
                file.bytes,
                &it.format
            );
        }
    })
}

fn unload_history(scope: &Scope, rows: &mut Rows) -> Result<()> {
    each_transfer(scope, Kind::Unload, |it| {
        let (by, compression) = (&it.author, it.compression.as_deref().unwrap_or("none"));
        row!(
            rows,
            by.user,
            by.query,
            by.transaction,
            by.process,
            &by.database,
            "completed",
            by.started_at,
            it.ended_at,
            micros(it),
            &it.format,
            compression,
            &it.location,
            it.rows,
            it.file_count,
            it.file_bytes
        );
    })
}
