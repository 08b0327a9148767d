//! CREATE TABLE with a list of columns.

use std::collections::BTreeSet;

use async_trait::async_trait;
use lakeyard_sql::Result;
use lakeyard_sql::redshift::{Cursor, Query};
use lakeyard_warehouse::{Acl, Column, Distribution, Privilege, Relation, SortKey, Table, Value};

use super::columns::{ColumnDefinition, column_mut};
use super::constraints::{ConstraintDefinition, Kind};
use super::design::{Design, KeyColumn, Order, choose_encodings};
use super::table_as::TableAs;
use crate::names::Name;
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Parsed};
use crate::{Outcome, Session, fail};

/// Checked while parsing, so that a huge list is refused quickly. The catalog has the exact rule.
const ELEMENTS_MAX: usize = 5000;

struct CreateTable {
    name: Name,
    is_temporary: bool,
    if_not_exists: bool,
    elements: Vec<Element>,
    design: Design,
}

enum Element {
    Column(Box<ColumnDefinition>),
    Constraint(ConstraintDefinition),
    Like { parent: Name, with_defaults: bool },
}

/// Up to the table's name: that, whether it is temporary, and IF NOT EXISTS.
fn heading(cursor: &mut Cursor<'_>) -> Result<(Name, bool, bool)> {
    cursor.expect("CREATE")?;
    let is_temporary = cursor.take("LOCAL TEMP|TEMPORARY") || cursor.take("TEMP|TEMPORARY");
    cursor.expect("TABLE")?;
    let if_not_exists = cursor.take("IF NOT EXISTS");
    Ok((Name::parse(cursor)?, is_temporary, if_not_exists))
}

/// Reads a whole CREATE TABLE AS, for EXPLAIN.
pub(crate) fn query_of_table_as(cursor: &mut Cursor<'_>) -> Result<Query> {
    let (name, is_temporary, if_not_exists) = heading(cursor)?;
    Ok(TableAs::parse(cursor, name, is_temporary, if_not_exists)?.query)
}

pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Parsed {
    if cursor.has("USING ICEBERG") {
        return crate::spectrum::parse_iceberg(cursor);
    }
    let (name, is_temporary, if_not_exists) = heading(cursor)?;
    let has_bare_names = cursor.sees("(") && cursor.sees_at(2, ",|)");
    if has_bare_names || !cursor.sees("(") {
        return Ok(Box::new(TableAs::parse(cursor, name, is_temporary, if_not_exists)?));
    }
    let elements = cursor.bracketed(|cursor| element(cursor, &name))?;
    if elements.len() > ELEMENTS_MAX {
        fail!("54011", "tables can have at most 1600 columns");
    }
    let mut design = Design::default();
    for element in &elements {
        let Element::Column(column) = element else { continue };
        let key = || KeyColumn::Named(column.name.clone());
        if column.is_distribution_key {
            design.set_key(key())?;
        }
        if column.is_sort_key {
            design.set_order(Order::Compound(vec![key()]))?;
        }
    }
    design.read(cursor)?;
    let Design { style, key, order, is_backed_up, .. } = &design;
    let is_designed = style.is_some() || key.is_some() || order.is_some() || is_backed_up.is_some();
    if is_designed && elements.iter().any(|element| matches!(element, Element::Like { .. })) {
        fail!("0A000", "a table made with LIKE inherits its distribution, sort key and BACKUP");
    }
    cursor
        .refuse("CREATE TABLE", &["INHERITS", "PARTITION BY", "TABLESPACE", "WITH", "ON COMMIT"])?;
    Ok(Box::new(CreateTable { name, is_temporary, if_not_exists, elements, design }))
}

fn element(cursor: &mut Cursor<'_>, table: &Name) -> Result<Element> {
    if cursor.take("LIKE") {
        let parent = Name::parse(cursor)?;
        let with_defaults = !cursor.take("EXCLUDING DEFAULTS") && cursor.take("INCLUDING DEFAULTS");
        return Ok(Element::Like { parent, with_defaults });
    }
    if ConstraintDefinition::comes_next(cursor) {
        return ConstraintDefinition::parse(cursor).map(Element::Constraint);
    }
    ColumnDefinition::parse(cursor, table).map(|column| Element::Column(Box::new(column)))
}

/// Adds the parent's columns, and takes over its design.
fn copy_columns(
    scope: &Scope,
    parent: &Name,
    with_defaults: bool,
    to: &mut Relation,
) -> Result<()> {
    let parent = scope.existing(parent)?;
    scope.require(Privilege::Select, &parent)?;
    let Some(design) = &parent.table else {
        fail!("42809", "inherited relation \"{}\" is not a table", parent.name);
    };
    let first_id = to.last_column_id + 1;
    for column in &parent.columns {
        to.add_column(Column {
            default: column.default.clone().filter(|_| with_defaults),
            identity: column.identity.filter(|_| with_defaults),
            backfill: Value::Null,
            comment: None,
            acl: Acl::default(),
            ..column.clone()
        });
    }
    let moved = |id: &u32| first_id + parent.place_of(*id).unwrap_or(0) as u32;
    let distribution = match design.distribution {
        Distribution::Key(id) => Distribution::Key(moved(&id)),
        other => other,
    };
    let sort_key = match &design.sort_key {
        SortKey::Compound(ids) => SortKey::Compound(ids.iter().map(moved).collect()),
        SortKey::Interleaved(ids) => SortKey::Interleaved(ids.iter().map(moved).collect()),
        other => other.clone(),
    };
    to.table = Some(Table { distribution, sort_key, constraints: Vec::new(), ..design.clone() });
    Ok(())
}

#[async_trait]
impl Command for CreateTable {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let mut table = session.new_relation(&self.name, self.is_temporary)?;
        if session.is_skipped(self.if_not_exists, &table) {
            return Ok(Outcome::done("CREATE TABLE"));
        }
        let (scope, mut unencoded, mut constraints) =
            (session.scope(), BTreeSet::new(), Vec::new());
        for element in &self.elements {
            match element {
                Element::Column(column) => {
                    let id = table.add_column(column.build(&scope)?);
                    match column.encoding {
                        Some(_) => {
                            table.table.get_or_insert_default().encodes_automatically = false
                        }
                        None => _ = unencoded.insert(id),
                    }
                    constraints.extend(&column.constraints);
                }
                Element::Constraint(constraint) => constraints.push(constraint),
                Element::Like { parent, with_defaults } => {
                    copy_columns(&scope, parent, *with_defaults, &mut table)?;
                }
            }
        }
        if table.columns.is_empty() {
            fail!("42P16", "a table must have at least one column");
        }
        self.design.apply(&mut table)?;
        let is_temporary = scope.is_temporary(&table);
        choose_encodings(&mut table, is_temporary, |id| unencoded.contains(&id));
        // A foreign key may refer to a key of the same table that is declared after it.
        constraints.sort_by_key(|constraint| matches!(constraint.kind, Kind::Foreign(..)));
        for constraint in constraints {
            constraint.add_to(&mut table, session)?;
            for name in
                constraint.columns.iter().filter(|_| matches!(constraint.kind, Kind::Primary))
            {
                column_mut(&mut table, name)?.not_null = true;
            }
        }
        session.transaction().put(table)?;
        Ok(Outcome::done("CREATE TABLE"))
    }
}
