//! What the system views say of databases, users and settings. No password's hash is in any.

use std::sync::{Arc, LazyLock};

use lakeyard_sql::Result;
use lakeyard_warehouse::{Database, Isolation, User};

use crate::grants;
use crate::pg_objects::none;
use crate::relation::System;
use crate::rows::{Rows, row};
use crate::scope::{SYSTEM_USER, Scope};

pub(crate) const PG_DATABASE: u32 = 1262;

macro_rules! database_columns {
    ($first:literal) => {
        concat!(
            $first,
            " oid, datname name, datdba int4, encoding int4=6, datistemplate bool=f, \
             datallowconn bool=t, datlastsysoid oid=99999, dattablespace oid=1663, \
             datconfig text[]=, datacl aclitem[], datconnlimit text, datcollate name=C, \
             datctype name=C"
        )
    };
}

const USER_COLUMNS: &str = "usename name, usesysid int4, usecreatedb bool, usesuper bool, \
    usecatupd bool=f, passwd text=********, valuntil timestamptz, useconfig text[]";
const USER_INFO_COLUMNS: &str = "usename name, usesysid int4, usecreatedb bool, usesuper bool, \
    usecatupd bool=f, passwd text=********, valuntil timestamptz, useconfig text[], \
    useconnlimit text, syslogaccess text, sessiontimeout int4, external_id text";

pub(crate) const RELATIONS: &[System] = &[
    System::table(PG_DATABASE, "pg_database", database_columns!("oid"), databases),
    System::view("pg_database_info", database_columns!("datid"), databases),
    System::view(
        "stv_db_isolation_level",
        "db_name varchar(128), isolation_level varchar(20)",
        levels,
    )
    .for_superusers(),
    System::table(
        1213,
        "pg_tablespace",
        "oid oid, spcname name=pg_default, spcowner int4=1",
        |_, rows| {
            row!(rows, 1663);
            Ok(())
        },
    ),
    System::view("pg_user", USER_COLUMNS, users),
    System::table(1260, "pg_shadow", USER_COLUMNS, users).for_superusers(),
    System::view("pg_user_info", USER_INFO_COLUMNS, user_details),
    System::view("svl_user_info", USER_INFO_COLUMNS, user_details).for_superusers(),
    System::view(
        "svv_user_info",
        "user_name text, user_id int4, createdb bool, superuser bool, catalog_update bool=f, \
         connection_limit text, syslog_access text, session_timeout int4, external_user_id text",
        own_details,
    ),
    System::view(
        "pg_roles",
        "rolname name, rolsuper bool, rolinherit bool=t, rolcreaterole bool, rolcreatedb bool, \
         rolcanlogin bool=t, rolreplication bool=f, rolconnlimit int4, \
         rolpassword text=********, rolvaliduntil timestamptz, oid oid",
        roles,
    ),
    // No group can be made, so these are truly empty.
    System::table(1261, "pg_group", "groname name, grosysid int4, grolist int4[]", none),
    System::view("pg_auth_members", "roleid oid, member oid, grantor oid, admin_option bool", none),
    System::view("pg_settings", "name text, setting text", settings),
];

pub(crate) fn isolation_level(database: &Database) -> &'static str {
    match database.isolation {
        Isolation::Snapshot => "Snapshot Isolation",
        Isolation::Serializable => "Serializable",
    }
}

fn limit(limit: Option<u32>) -> String {
    limit.map_or("UNLIMITED".into(), |limit| limit.to_string())
}

fn databases(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.catalog.databases() {
        let acl = grants::items(scope, it.owner, &it.acl, grants::OF_DATABASES);
        row!(rows, it.oid, &it.name, it.owner, acl, limit(it.connection_limit));
    }
    Ok(())
}

fn levels(scope: &Scope, rows: &mut Rows) -> Result<()> {
    scope.catalog.databases().for_each(|it| row!(rows, &it.name, isolation_level(it)));
    Ok(())
}

/// With the one who owns what is built in, to whom clients join `pg_class`.
fn all_users(scope: &Scope) -> impl Iterator<Item = &Arc<User>> {
    static SYSTEM: LazyLock<Arc<User>> = LazyLock::new(|| {
        let (oid, name) = (SYSTEM_USER.0, SYSTEM_USER.1.into());
        User { oid, name, is_superuser: true, creates_databases: true, ..User::default() }.into()
    });
    [&*SYSTEM].into_iter().chain(scope.catalog.users())
}

fn config(user: &User) -> Option<Vec<String>> {
    let settings = user.settings.iter().map(|(name, value)| format!("{name}={value}"));
    (!user.settings.is_empty()).then(|| settings.collect())
}

fn log_access(user: &User) -> &'static str {
    if user.sees_all_logs { "UNRESTRICTED" } else { "RESTRICTED" }
}

fn users(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in all_users(scope) {
        let (creates, until) = (it.creates_databases, it.valid_until);
        row!(rows, &it.name, it.oid, creates, it.is_superuser, until, config(it));
    }
    Ok(())
}

fn user_details(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in all_users(scope) {
        row!(
            rows,
            &it.name,
            it.oid,
            it.creates_databases,
            it.is_superuser,
            it.valid_until,
            config(it),
            limit(it.connection_limit),
            log_access(it),
            it.session_timeout_seconds.unwrap_or(0),
            it.external_id.as_ref(),
        );
    }
    Ok(())
}

fn own_details(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.catalog.users().filter(|user| scope.owns(user.oid)) {
        row!(
            rows,
            &it.name,
            it.oid,
            it.creates_databases,
            it.is_superuser,
            limit(it.connection_limit),
            log_access(it),
            it.session_timeout_seconds.unwrap_or(0),
            it.external_id.as_ref(),
        );
    }
    Ok(())
}

fn roles(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for it in scope.catalog.users() {
        let (is_super, limit) = (it.is_superuser, it.connection_limit.map_or(-1, i64::from));
        row!(
            rows,
            &it.name,
            is_super,
            is_super,
            it.creates_databases,
            limit,
            it.valid_until,
            it.oid
        );
    }
    Ok(())
}

fn settings(scope: &Scope, rows: &mut Rows) -> Result<()> {
    let mut settings = scope.host.settings();
    // JDBC counts up to this to list a foreign key's columns.
    if settings.iter().all(|(name, _)| name != "max_index_keys") {
        settings.push(("max_index_keys".into(), "32".into()));
    }
    settings.sort();
    settings.into_iter().for_each(|(name, value)| row!(rows, name, value));
    Ok(())
}
