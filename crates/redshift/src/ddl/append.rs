//! ALTER TABLE APPEND, which moves one table's files to another.

use std::sync::Arc;

use lakeyard_sql::Result;
use lakeyard_sql::redshift::{Case, Cursor, quote_name};
use lakeyard_warehouse::{Column, ColumnId, Distribution, LockMode, Privilege, Relation, Value};

use super::columns::default_value;
use crate::names::Name;
use crate::scope::Scope;
use crate::{Arguments, Outcome, Session, fail, query};

pub(super) struct Append {
    source: Name,
    ignores_extra: bool,
    fills_target: bool,
}

fn permanent(scope: &Scope, name: &Name, privileges: &[Privilege]) -> Result<Arc<Relation>> {
    let table = scope.table(name)?;
    privileges.iter().try_for_each(|privilege| scope.require(*privilege, &table))?;
    if scope.is_temporary(&table) {
        fail!("0A000", "ALTER TABLE APPEND needs permanent tables, and \"{name}\" is temporary");
    }
    Ok(table)
}

/// The distribution and the sort key, by the names of their columns.
fn layout(relation: &Relation) -> impl PartialEq {
    let table = relation.table.clone().unwrap_or_default();
    let name = |id: &ColumnId| relation.column(*id).map(|column| column.name.clone());
    let key = match &table.distribution {
        Distribution::Key(id) => name(id),
        _ => None,
    };
    let sorted: Vec<_> = table.sort_key.columns().iter().map(name).collect();
    let style = (!sorted.is_empty()).then(|| std::mem::discriminant(&table.sort_key));
    (std::mem::discriminant(&table.distribution), key, style, sorted)
}

fn check_alike(target: &Column, source: &Column) -> Result<()> {
    let attributes = |it: &Column| (it.ty, it.collation, it.encoding, it.not_null);
    if attributes(target) != attributes(source) {
        fail!(
            "42804",
            "Columns don't match. Column \"{}\" has different attributes in the source table and \
             the target table. Columns with the same name must have the same attributes in both \
             tables.",
            target.name
        );
    }
    if target.identity.is_some_and(|identity| !identity.by_default) {
        fail!("0A000", "Identity column \"{}\" cannot be appended", target.name);
    }
    Ok(())
}

impl Append {
    /// From just after APPEND FROM.
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let (source, ignores_extra) = (Name::parse(cursor)?, cursor.take("IGNOREEXTRA"));
        Ok(Self {
            source,
            ignores_extra,
            fills_target: !ignores_extra && cursor.take("FILLTARGET"),
        })
    }

    pub async fn run(&self, session: &mut Session, target: &Name) -> Result<Outcome> {
        session.require_alone("ALTER TABLE APPEND")?;
        let find_target = |scope: &Scope| permanent(scope, target, &[Privilege::Insert]);
        let find_source =
            |scope: &Scope| permanent(scope, &self.source, &[Privilege::Select, Privilege::Delete]);
        let target = session.lock(LockMode::Exclusive, find_target).await?;
        let source = session.lock(LockMode::Exclusive, find_source).await?;
        if target.oid == source.oid {
            fail!("0A000", "a table cannot be appended to itself");
        }
        if layout(&target) != layout(&source) {
            fail!(
                "42P16",
                "The source table and the target table must have the same distribution and sort key."
            );
        }
        let extra = source.columns.iter().find(|it| target.column_named(&it.name).is_none());
        if let Some(extra) = extra.filter(|_| !self.ignores_extra) {
            fail!(
                "42804",
                "Columns don't match. Column \"{}\" exists in the source table but not in the \
                 target table. Use the IGNOREEXTRA option to ignore it.",
                extra.name
            );
        }
        let (scope, mut fill, mut needs_identities) = (session.scope(), Vec::new(), false);
        for column in &target.columns {
            match source.column_named(&column.name) {
                Some(other) => check_alike(column, other)?,
                None if !self.fills_target => fail!(
                    "42804",
                    "Columns don't match. Column \"{}\" exists in the target table but not in the \
                     source table. Use the FILLTARGET option to fill it.",
                    column.name
                ),
                None if column.identity.is_some() => needs_identities = true,
                None => match default_value(&scope, &target, column)? {
                    Value::Null if column.not_null => {
                        fail!("23502", "Cannot insert a NULL value into column {}", column.name)
                    }
                    value => fill.push((column.id, value)),
                },
            }
        }
        session.note_target(&target);
        let count = if needs_identities {
            copy_rows(session, &target, &source).await?
        } else {
            let (transaction, oids) = (session.transaction(), (target.oid, source.oid));
            let append = move |_| async move { transaction.append(oids.0, oids.1, &fill).await };
            Arc::clone(&session.service().engine).run(append).await??
        };
        session.commit_and_continue().await?;
        let names =
            format!("\"{}\" is complete, moved {count} rows from \"{}\"", target.name, source.name);
        session.notice("INFO", format!("ALTER TABLE APPEND {names}"));
        Ok(Outcome::done("ALTER TABLE APPEND and COMMIT TRANSACTION"))
    }
}

/// Files cannot move when each row needs a value of its own.
async fn copy_rows(session: &mut Session, target: &Relation, source: &Relation) -> Result<u64> {
    let shared = source.columns.iter().filter(|it| target.column_named(&it.name).is_some());
    let columns = shared.map(|column| quote_name(&column.name)).collect::<Vec<_>>().join(", ");
    let [into, from] = [target, source].map(|table| session.scope().quoted_path(table));
    let text = format!("INSERT INTO {into} ({columns}) SELECT {columns} FROM {from}");
    let insert = query::parse(&mut Cursor::new(&text, Case::Sensitive))?;
    let outcome = insert.run(session, &Arguments::default()).await?;
    session.transaction().truncate(source.oid).await?;
    Ok(if let Outcome::Done(tag) = outcome { tag.count.unwrap_or(0) } else { 0 })
}
