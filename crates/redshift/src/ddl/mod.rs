//! Statements that define objects, each with its grammar and its work.
//!
//! All follow one course: find the object and check the right to it, lock it, and put an edited
//! copy of its record into the transaction.
//!
//! - `database`, `schema`, `view`, `materialized` and `routines`: one kind of object each.
//! - `table`, `table_as`, `alter`, `reshape` and `append`, with the parts that they share: `columns`,
//!   `constraints` and `design`.
//! - `drop`, `comment`, and `upkeep` for TRUNCATE, VACUUM and ANALYZE.

pub(crate) mod alter;
mod append;
mod columns;
pub(crate) mod comment;
mod constraints;
pub(crate) mod database;
pub(crate) mod design;
pub(crate) mod drop;
pub(crate) mod materialized;
mod reshape;
pub(crate) mod routines;
pub(crate) mod schema;
pub(crate) mod table;
pub(crate) mod table_as;
pub(crate) mod upkeep;
pub(crate) mod view;

use lakeyard_sql::Result;
use lakeyard_sql::redshift::Cursor;
use lakeyard_warehouse::{Privilege, Relation};

use crate::names::Name;
use crate::{Session, fail};

/// Reads an optional CASCADE or RESTRICT.
pub(crate) fn cascades(cursor: &mut Cursor<'_>) -> bool {
    !cursor.take("RESTRICT") && cursor.take("CASCADE")
}

fn yes_or_no(cursor: &mut Cursor<'_>) -> Result<bool> {
    cursor.one_of(&[("YES", true), ("NO", false)])
}

/// What follows CONNECTION LIMIT.
pub(crate) fn connection_limit(cursor: &mut Cursor<'_>) -> Result<Option<u32>> {
    cursor.take("=");
    (!cursor.take("UNLIMITED")).then(|| cursor.integer()).transpose()
}

/// Sets an option that may be given once.
fn once<T>(option: &mut Option<T>, value: T, what: &str) -> Result<()> {
    if option.replace(value).is_some() {
        fail!("42601", "conflicting or redundant options: {what}");
    }
    Ok(())
}

impl Session {
    /// An empty relation of the current user's, in the schema where the name puts it.
    fn new_relation(&mut self, name: &Name, is_temporary: bool) -> Result<Relation> {
        let scope = self.scope();
        let schema = if is_temporary || name.is_temporary() {
            if name.schema.as_ref().is_some_and(|schema| schema != "pg_temp") {
                fail!("42P16", "temporary tables may not specify a schema name");
            }
            let database = &self.shared.database;
            let database = scope.catalog.database(database.oid).unwrap_or(database);
            if scope.require(Privilege::Temporary, database).is_err() {
                fail!(
                    "42501",
                    "permission denied to create temporary tables in database \"{}\"",
                    database.name
                );
            }
            self.transaction().temporary_schema()?
        } else {
            scope.schema_for_new(name)?
        };
        Ok(Relation {
            oid: self.warehouse.new_oid(),
            schema: schema.oid,
            name: name.name.clone(),
            owner: scope.user.oid,
            created_at: scope.started_at,
            ..Relation::default()
        })
    }

    /// Says so if IF NOT EXISTS finds the name taken.
    fn is_skipped(&mut self, if_not_exists: bool, new: &Relation) -> bool {
        let is_skipped =
            if_not_exists && self.scope().catalog.relation_named(new.schema, &new.name).is_some();
        if is_skipped {
            self.notice(
                "INFO",
                format!("Relation \"{}\" already exists and will be skipped", new.name),
            );
        }
        is_skipped
    }
}
