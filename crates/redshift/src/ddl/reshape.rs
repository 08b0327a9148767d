//! The changes of ALTER TABLE that must look at more than the table's own record.

use std::sync::Arc;

use lakeyard_sql::redshift::{Case, Query, quote_name};
use lakeyard_sql::{Error, Result, Type};
use lakeyard_warehouse::{
    Column, ColumnId, ColumnType, Constraint, ConstraintKind, Distribution, Encoding, LockMode,
    Object, Relation, SortKey, Value,
};

use super::columns::{ColumnDefinition, check_encoding, column_mut, column_named, default_value};
use super::constraints::{constraints, is_key_on};
use super::design::{Design, Order, Style, choose_encodings};
use crate::scope::Scope;
use crate::{Arguments, Session, fail};

pub(super) async fn add_column(
    session: &mut Session,
    table: &mut Relation,
    new: &ColumnDefinition,
) -> Result<()> {
    let attributes = [
        (new.identity.is_some(), "IDENTITY"),
        (new.is_distribution_key, "DISTKEY"),
        (new.is_sort_key, "SORTKEY"),
        (!new.constraints.is_empty(), "UNIQUE, PRIMARY KEY or REFERENCES"),
    ];
    if let Some((_, attribute)) = attributes.iter().find(|(is_given, _)| *is_given) {
        return Err(Error::unsupported(format!("ALTER TABLE ADD COLUMN with {attribute}")));
    }
    if table.column_named(&new.name).is_some() {
        fail!("42701", "column \"{}\" of relation \"{}\" already exists", new.name, table.name);
    }
    let scope = session.scope();
    let column = new.build(&scope)?;
    let backfill = default_value(&scope, table, &column)?;
    if column.not_null && backfill == Value::Null {
        fail!(
            "42601",
            "ALTER TABLE ADD COLUMN defined as NOT NULL must have a non-null default expression"
        );
    }
    let id = table.add_column(Column { backfill, ..column });
    let is_temporary = scope.is_temporary(table);
    choose_encodings(table, is_temporary, |it| it == id && new.encoding.is_none());
    Ok(())
}

/// The views that read a column.
fn readers(scope: &Scope, table: &Relation, column: ColumnId) -> Vec<Arc<Relation>> {
    let reads = |other: &Relation| {
        let bindings = other.view.iter().flat_map(|view| &view.bindings);
        let mut columns = bindings.filter(|it| it.oid == table.oid).flat_map(|it| &it.columns);
        columns.any(|it| it.id == column && it.is_used)
    };
    relations_on(scope, table).filter(|other| reads(other)).collect()
}

fn relations_on<'a>(
    scope: &'a Scope,
    table: &Relation,
) -> impl Iterator<Item = Arc<Relation>> + use<'a> {
    let own = table.oid;
    scope.catalog.dependents(own).filter_map(move |object| match object {
        Object::Relation(other) if other.oid != own => Some(other.clone()),
        _ => None,
    })
}

fn still_needed(title: &str) -> Error {
    Error::state("2BP01", format!("cannot drop {title} because other objects depend on it"))
        .with_hint("Use DROP ... CASCADE to drop the dependent objects too.")
}

pub(super) async fn drop_column(
    session: &mut Session,
    table: &mut Relation,
    name: &str,
    cascade: bool,
) -> Result<()> {
    let (id, design) = (column_named(table, name)?.id, table.table.clone().unwrap_or_default());
    if design.distribution == Distribution::Key(id) {
        fail!("0A000", "cannot drop distkey column \"{name}\"");
    }
    if design.sort_key.columns().contains(&id) {
        fail!("0A000", "cannot drop sortkey column \"{name}\"");
    }
    if table.columns.len() == 1 {
        fail!("0A000", "cannot drop the last column of table \"{}\"", table.name);
    }
    let title = format!("table {} column {name}", table.name);
    let views: Vec<_> = readers(&session.scope(), table, id).iter().map(|view| view.oid).collect();
    let has_column = |constraint: &Constraint| constraint.columns.contains(&id);
    let is_in_wide_key = design.constraints.iter().any(|it| has_column(it) && it.columns.len() > 1);
    if !cascade && (is_in_wide_key || !views.is_empty()) {
        return Err(still_needed(&title));
    }
    session.drop_objects(&views, true).await?;
    drop_constraints(session, table, &title, cascade, has_column).await?;
    table.columns.retain(|column| column.id != id);
    Ok(())
}

/// Drops some constraints, and with `cascade` the foreign keys that rest on them.
pub(super) async fn drop_constraints(
    session: &mut Session,
    table: &mut Relation,
    title: &str,
    cascade: bool,
    goes: impl Fn(&Constraint) -> bool,
) -> Result<()> {
    let (own, all) = (table.oid, constraints(table).to_vec());
    let (_, kept): (Vec<_>, Vec<_>) = all.into_iter().partition(goes);
    let is_orphan = |constraint: &Constraint| match &constraint.kind {
        ConstraintKind::ForeignKey { table, columns } if *table == own => {
            !kept.iter().any(|key| is_key_on(key, columns))
        }
        _ => false,
    };
    let has_orphan = |other: &Arc<Relation>| constraints(other).iter().any(is_orphan);
    let others: Vec<_> = relations_on(&session.scope(), table).filter(has_orphan).collect();
    if !cascade && (!others.is_empty() || kept.iter().any(is_orphan)) {
        return Err(still_needed(title));
    }
    for other in others {
        let find = |scope: &Scope| Ok(scope.catalog.relation(other.oid).cloned());
        if let Some(other) = session.lock_found(LockMode::Exclusive, find).await? {
            let mut other = Relation::clone(&other);
            other.table.get_or_insert_default().constraints.retain(|it| !is_orphan(it));
            session.transaction().put(other)?;
        }
    }
    let kept = kept.iter().filter(|constraint| !is_orphan(constraint));
    table.table.get_or_insert_default().constraints = kept.cloned().collect();
    Ok(())
}

pub(super) async fn resize(
    session: &mut Session,
    table: &mut Relation,
    name: &str,
    ty: &Type,
) -> Result<()> {
    let (scope, column, new) = (session.scope(), column_named(table, name)?, ColumnType::of(ty)?);
    let refuse = |why: &str| {
        let cause = format!("cannot alter column \"{name}\" of relation \"{}\", {why}", table.name);
        Err(Error::state("0A000", cause))
    };
    let (old_bytes, new_bytes) = match (column.ty, new) {
        (ColumnType::Varchar(old), ColumnType::Varchar(new))
        | (ColumnType::Varbyte(old), ColumnType::Varbyte(new)) => (old, new),
        _ => return refuse(&format!("target data type \"{}\" is not supported", ty.pg_name())),
    };
    let fixed = [Encoding::ByteDict, Encoding::RunLength, Encoding::Text255, Encoding::Text32k];
    if fixed.contains(&column.encoding) {
        return refuse(&format!("encode type \"{}\" is not supported", column.encoding.name()));
    }
    if column.default.is_some() {
        return refuse("which has a default value");
    }
    if constraints(table).iter().any(|constraint| constraint.columns.contains(&column.id)) {
        return refuse("which is in a UNIQUE, PRIMARY KEY or FOREIGN KEY constraint");
    }
    if !readers(&scope, table, column.id).is_empty() {
        fail!("0A000", "cannot alter type of a column used by a view or rule");
    }
    if new_bytes == old_bytes {
        return refuse("target column size should be different");
    }
    if new_bytes < old_bytes && has_longer(session, &scope, table, name, new_bytes).await? {
        return refuse(
            "target column size should be greater or equal to current maximum column size",
        );
    }
    column_mut(table, name)?.ty = new;
    Ok(())
}

async fn has_longer(
    session: &mut Session,
    scope: &Scope,
    table: &Relation,
    column: &str,
    bytes: u32,
) -> Result<bool> {
    let path = scope.quoted_path(table);
    let text = format!(
        "SELECT 1 FROM {path} WHERE octet_length({}) > {bytes} LIMIT 1",
        quote_name(column)
    );
    let mut rows =
        session.query(&Query::parse(&text, Case::Sensitive)?, &Arguments::default()).await?;
    Ok(rows.next(1).await?.is_some())
}

pub(super) fn apply_design(
    scope: &Scope,
    table: &mut Relation,
    design: &Design,
    encodings: &[(String, Encoding)],
) -> Result<()> {
    let (before, is_temporary) =
        (table.table.clone().unwrap_or_default(), scope.is_temporary(table));
    let redistributes = design.style.is_some() || design.key.is_some();
    let stays_interleaved = matches!(before.sort_key, SortKey::Interleaved(_))
        && matches!(design.order, None | Some(Order::Auto));
    if stays_interleaved && (redistributes || !encodings.is_empty()) {
        fail!(
            "0A000",
            "cannot alter the distribution or encodings of a table with an interleaved sort key"
        );
    }
    if is_temporary && matches!(design.style, Some(Style::All | Style::Even)) {
        fail!("0A000", "cannot alter the distribution style of a temporary table");
    }
    // AUTO keeps the key that there is.
    let order = design.order.clone();
    let order =
        order.filter(|it| !matches!(it, Order::Auto) || before.sort_key.columns().is_empty());
    Design { order, ..design.clone() }.apply(table)?;
    let after = table.table.clone().unwrap_or_default();
    if after.sort_key != before.sort_key {
        let was_sorted =
            |id| before.encodes_automatically && before.sort_key.columns().contains(&id);
        choose_encodings(table, is_temporary, |id| {
            after.sort_key.columns().contains(&id) || was_sorted(id)
        });
    }
    for (at, (name, encoding)) in encodings.iter().enumerate() {
        let column = column_mut(table, name)?;
        check_encoding(*encoding, column)?;
        if encodings[..at].iter().any(|(earlier, _)| earlier == name) {
            fail!("42701", "cannot alter the encoding of column \"{name}\" more than once");
        }
        if std::mem::replace(&mut column.encoding, *encoding) == *encoding {
            fail!("0A000", "column \"{name}\" already has encoding {}", encoding.name());
        }
        table.table.get_or_insert_default().encodes_automatically = false;
    }
    Ok(())
}
