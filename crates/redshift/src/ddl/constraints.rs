//! Primary, unique and foreign keys. As on Redshift, they are recorded and never enforced.

use std::collections::{BTreeSet, HashSet};

use lakeyard_sql::Result;
use lakeyard_sql::redshift::{Cursor, NAME_BYTES_MAX};
use lakeyard_warehouse::{ColumnId, Constraint, ConstraintKind, Privilege, Relation};

use super::columns::column_ids;
use crate::names::Name;
use crate::scope::Scope;
use crate::{Session, fail};

const CONSTRAINTS_MAX: usize = 2000;

pub(super) struct ConstraintDefinition {
    name: Option<String>,
    pub kind: Kind,
    pub columns: Vec<String>,
}

pub(super) enum Kind {
    Primary,
    Unique,
    /// With no columns, the table's primary key.
    Foreign(Name, Vec<String>),
}

fn references(cursor: &mut Cursor<'_>) -> Result<Kind> {
    cursor.expect("REFERENCES")?;
    let table = Name::parse(cursor)?;
    let columns = if cursor.sees("(") { cursor.bracketed(Cursor::name)? } else { Vec::new() };
    cursor.take("MATCH SIMPLE");
    while cursor.take("ON DELETE|UPDATE NO ACTION") {}
    cursor.refuse("REFERENCES", &["ON DELETE", "ON UPDATE", "MATCH", "DEFERRABLE"])?;
    Ok(Kind::Foreign(table, columns))
}

pub(super) fn constraints(relation: &Relation) -> &[Constraint] {
    relation.table.as_ref().map_or(&[], |table| &table.constraints)
}

/// Whether a foreign key may refer to these columns because of this constraint.
pub(super) fn is_key_on(constraint: &Constraint, columns: &[ColumnId]) -> bool {
    !matches!(constraint.kind, ConstraintKind::ForeignKey { .. })
        && BTreeSet::from_iter(&constraint.columns) == BTreeSet::from_iter(columns)
}

impl ConstraintDefinition {
    pub fn comes_next(cursor: &Cursor<'_>) -> bool {
        cursor.sees("CONSTRAINT|UNIQUE|CHECK") || cursor.sees("PRIMARY|FOREIGN KEY")
    }

    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let name = cursor.after("CONSTRAINT", Cursor::name)?;
        cursor.refuse("CONSTRAINT", &["CHECK"])?;
        let first = cursor.one_of(&["PRIMARY KEY", "UNIQUE", "FOREIGN KEY"].map(|it| (it, it)))?;
        let columns = cursor.bracketed(Cursor::name)?;
        let kind = match first {
            "PRIMARY KEY" => Kind::Primary,
            "UNIQUE" => Kind::Unique,
            _ => references(cursor)?,
        };
        Ok(Self { name, kind, columns })
    }

    pub fn of_column(cursor: &mut Cursor<'_>, name: Option<String>, column: &str) -> Result<Self> {
        let kind = if cursor.take("PRIMARY KEY") {
            Kind::Primary
        } else if cursor.take("UNIQUE") {
            Kind::Unique
        } else {
            references(cursor)?
        };
        Ok(Self { name, kind, columns: vec![column.into()] })
    }

    pub fn add_to(&self, table: &mut Relation, session: &mut Session) -> Result<()> {
        let (columns, others) = (column_ids(table, &self.columns)?, constraints(table));
        if BTreeSet::from_iter(&columns).len() < columns.len() {
            fail!("42701", "a column appears twice in a constraint of table \"{}\"", table.name);
        }
        if others.len() == CONSTRAINTS_MAX {
            fail!("54000", "a table can have at most {CONSTRAINTS_MAX} constraints");
        }
        let (kind, ending) = match &self.kind {
            Kind::Primary if others.iter().any(|it| it.kind == ConstraintKind::PrimaryKey) => {
                fail!("42P16", "multiple primary keys for table \"{}\" are not allowed", table.name)
            }
            Kind::Primary => (ConstraintKind::PrimaryKey, "pkey".into()),
            Kind::Unique => (ConstraintKind::Unique, format!("{}_key", self.columns[0])),
            Kind::Foreign(name, referred) => {
                let kind = foreign_key(&session.scope(), table, name, referred, columns.len())?;
                (kind, format!("{}_fkey", self.columns[0]))
            }
        };
        let taken: HashSet<&str> = others.iter().map(|other| other.name.as_str()).collect();
        let is_taken = |name: &str| taken.contains(name);
        let name = match &self.name {
            Some(name) if is_taken(name) => {
                fail!(
                    "42710",
                    "constraint \"{name}\" for relation \"{}\" already exists",
                    table.name
                )
            }
            Some(name) => name.clone(),
            None => free_name(&format!("{}_{ending}", table.name), is_taken),
        };
        let constraint =
            Constraint { oid: session.warehouse.new_oid(), name, kind, columns, comment: None };
        table.table.get_or_insert_default().constraints.push(constraint);
        Ok(())
    }
}

fn free_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let (mut ending, mut number) = (String::new(), 0);
    loop {
        let name =
            [&stem[..stem.floor_char_boundary(NAME_BYTES_MAX - ending.len())], &ending].concat();
        if !is_taken(&name) {
            return name;
        }
        number += 1;
        ending = number.to_string();
    }
}

fn foreign_key(
    scope: &Scope,
    table: &Relation,
    name: &Name,
    columns: &[String],
    count: usize,
) -> Result<ConstraintKind> {
    let own_schema = scope.catalog.schema(table.schema).map(|schema| &schema.name);
    let is_own = name.name == table.name && name.schema.iter().all(|it| Some(it) == own_schema);
    let other = (!is_own).then(|| scope.table(name)).transpose()?;
    let referred = other.as_deref().unwrap_or(table);
    scope.require(Privilege::References, referred)?;
    if scope.is_temporary(referred) != scope.is_temporary(table) {
        fail!("42P16", "a foreign key cannot join a temporary table and a permanent one");
    }
    let keys = constraints(referred);
    let columns = match keys.iter().find(|key| key.kind == ConstraintKind::PrimaryKey) {
        _ if !columns.is_empty() => column_ids(referred, columns)?,
        Some(primary) => primary.columns.clone(),
        None => {
            fail!("42704", "there is no primary key for referenced table \"{}\"", referred.name)
        }
    };
    if columns.len() != count {
        fail!("42830", "number of referencing and referenced columns for foreign key disagree");
    }
    if !keys.iter().any(|key| is_key_on(key, &columns)) {
        fail!(
            "42830",
            "there is no unique constraint matching given keys for referenced table \"{}\"",
            referred.name
        );
    }
    Ok(ConstraintKind::ForeignKey { table: referred.oid, columns })
}
