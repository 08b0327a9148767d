//! What holds in every catalog. It is checked when a definition changes, and again at its commit,
//! against what others have committed meanwhile.

use std::collections::HashSet;

use lakeyard_sql::{Error, ROW_ID, Result};

use super::{Catalog, ColumnId, ColumnType, ConstraintKind, Distribution, Name, Object, Oid};
use super::{Relation, SortKey, Table, referred_to};
use crate::error::concurrent_change;
use crate::slices::SLICE;

const COLUMNS_MAX: usize = 1600;
const COMPOUND_COLUMNS_MAX: usize = 400;
const INTERLEAVED_COLUMNS_MAX: usize = 8;

impl Catalog {
    /// Before an object is inserted.
    pub(crate) fn check_name(&self, object: &Object) -> Result<()> {
        if self.names.get(&Name::of(object)).is_none_or(|holder| *holder == object.oid()) {
            return Ok(());
        }
        let (noun, name) = (object.noun(), object.name());
        let exists = |noun| format!("{noun} \"{name}\" already exists");
        Err(match object {
            Object::User(_) => Error::state("42710", exists(noun)),
            Object::Database(_) => Error::state("42P04", exists(noun)),
            Object::Schema(_) => Error::state("42P06", exists("Schema")),
            Object::Relation(_) => Error::state("42P07", exists("Relation")),
            Object::Routine(_) => Error::state("42723", exists(noun) + " with same argument types"),
        })
    }

    /// After an object is inserted: what it refers to exists, and so does what refers to its parts.
    pub(crate) fn check_references(&self, object: &Object) -> Result<()> {
        let (noun, name) = (object.noun(), object.name());
        for oid in referred_to(object) {
            let Some(other) = self.object(oid) else {
                let cause = format!("{noun} {name} refers to object {oid}, which has been dropped");
                return Err(concurrent_change(cause));
            };
            if self.is_temporary(other) && !self.is_temporary(object) {
                let cause = format!(
                    "permanent {noun} \"{name}\" cannot depend on temporary {} \"{}\"",
                    other.noun(),
                    other.name()
                );
                return Err(Error::state("42P16", cause));
            }
            if let (Object::Relation(user), Object::Relation(used)) = (object, other) {
                check_use(user, used)?;
            }
        }
        let Object::Relation(used) = object else { return Ok(()) };
        self.dependents(used.oid).chain([object]).try_for_each(|dependent| match dependent {
            Object::Relation(user) => check_use(user, used),
            _ => Ok(()),
        })
    }

    /// After an object is removed.
    pub(crate) fn check_unused(&self, oid: Oid) -> Result<()> {
        self.dependents(oid).next().map_or(Ok(()), |dependent| {
            let (noun, name) = (dependent.noun(), dependent.name());
            Err(concurrent_change(format!("{noun} {name} now depends on dropped object {oid}")))
        })
    }
}

fn check_use(user: &Relation, used: &Relation) -> Result<()> {
    let bindings = user.view.iter().flat_map(|view| &view.bindings);
    let bound = bindings.filter(|it| it.oid == used.oid).flat_map(|binding| &binding.columns);
    let mut columns = Vec::from_iter(bound.filter(|it| it.is_used).map(|column| column.id));
    for (_, key) in user.foreign_keys().filter(|(table, _)| *table == used.oid) {
        if let ConstraintKind::ForeignKey { columns: referred, .. } = &key.kind {
            columns.extend(referred);
        }
    }
    if columns.iter().all(|id| used.column(*id).is_some()) {
        return Ok(());
    }
    let (noun, name) = (used.noun(), &used.name);
    let cause = format!("cannot drop a column of {noun} {name} because other objects depend on it");
    Err(Error::state("2BP01", cause).with_detail(format!(
        "{} {} depends on it",
        user.noun(),
        user.name
    )))
}

impl Relation {
    /// `before` is the definition that this one replaces.
    pub(crate) fn check(&self, before: Option<&Self>) -> Result<()> {
        if self.columns.len() > COLUMNS_MAX {
            let cause = format!("tables can have at most {COLUMNS_MAX} columns");
            return Err(Error::state("54011", cause));
        }
        let mut names = HashSet::new();
        if let Some(column) = self.columns.iter().find(|column| !names.insert(&column.name)) {
            return Err(Error::state("42701", format!("column \"{}\" duplicated", column.name)));
        }
        if !self.columns.is_sorted_by(|a, b| a.id < b.id) {
            return Err(Error::internal("columns are not in the order of their ids"));
        }
        if before.is_some_and(|before| before.table.is_some() != self.table.is_some()) {
            return Err(Error::state("42809", format!("\"{}\" cannot change its kind", self.name)));
        }
        let Some(table) = &self.table else { return Ok(()) };
        if self.columns.is_empty() {
            return Err(Error::state("42P16", "a table must have at least one column"));
        }
        for column in &self.columns {
            if [ROW_ID, SLICE].contains(&column.name.as_str()) {
                let cause =
                    format!("column name \"{}\" conflicts with a system column name", column.name);
                return Err(Error::state("42701", cause));
            }
            if let ColumnType::Catalog(_) = column.ty {
                let (name, ty) = (&column.name, column.ty.sql().pg_name());
                let cause = format!("Column \"{name}\" has unsupported type \"{ty}\".");
                return Err(Error::state("0A000", cause));
            }
            // Stored rows are read as they were written.
            let old = before.and_then(|before| before.column(column.id)).map(|old| old.ty);
            if old.is_some_and(|old| old.arrow() != column.ty.arrow()) {
                return Err(Error::unsupported(format!("Changing the type of {}", column.name)));
            }
        }
        self.check_keys(table)
    }

    fn check_keys(&self, table: &Table) -> Result<()> {
        let (kind, max) = match table.sort_key {
            SortKey::Interleaved(_) => ("an interleaved", INTERLEAVED_COLUMNS_MAX),
            _ => ("a compound", COMPOUND_COLUMNS_MAX),
        };
        if table.sort_key.columns().len() > max {
            let cause = format!("{kind} sort key can have at most {max} columns");
            return Err(Error::state("54011", cause));
        }
        let distribution = match &table.distribution {
            Distribution::Key(id) => Some(id),
            _ => None,
        };
        let constrained = table.constraints.iter().flat_map(|constraint| &constraint.columns);
        let mut keys = table.sort_key.columns().iter().chain(distribution).chain(constrained);
        match keys.all(|id: &ColumnId| self.column(*id).is_some()) {
            true => Ok(()),
            false => Err(Error::state("42703", "a column named in a key does not exist")),
        }
    }
}
