//! ALTER TABLE, which also renames views and changes their owners, and ALTER MATERIALIZED VIEW.

use async_trait::async_trait;
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result, Type};
use lakeyard_warehouse::{Encoding, LockMode, Privilege, Relation, Vacuum};

use super::append::Append;
use super::columns::{ColumnDefinition, check_column_name, column_mut, column_named, encoding};
use super::constraints::{ConstraintDefinition, Kind, constraints};
use super::design::{Design, KeyColumn, Order, Style};
use super::reshape::{add_column, apply_design, drop_column, drop_constraints, resize};
use super::{cascades, materialized, once, yes_or_no};
use crate::names::Name;
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Parsed};
use crate::users::user_name;
use crate::{Outcome, Session, fail, spectrum};

struct Alter {
    tag: &'static str,
    name: Name,
    /// An external table has another grammar, which only its schema tells. So what follows the
    /// name is kept as text too, and a mistake in it is reported when the statement runs.
    rest: String,
    action: Result<Action>,
}

enum Action {
    Rename(String),
    Owner(String),
    RenameColumn(String, String),
    AutoRefresh(bool),
    AddColumn(Box<ColumnDefinition>),
    DropColumn(String, bool),
    Resize(String, Type),
    AddConstraint(ConstraintDefinition),
    DropConstraint(String, bool),
    Redesign(Design, Vec<(String, Encoding)>),
    Append(Append),
}

pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Parsed {
    let tag = cursor
        .one_of(&["ALTER TABLE", "ALTER VIEW", "ALTER MATERIALIZED VIEW"].map(|it| (it, it)))?;
    let name = Name::parse(cursor)?;
    let rest = cursor.text[cursor.offset()..].to_owned();
    let action = action(cursor, &name).and_then(|action| cursor.end().map(|()| action));
    if name.schema.is_none() {
        action.as_ref().map_err(Error::clone)?;
    }
    while cursor.advance().is_some() {}
    Ok(Box::new(Alter { tag, name, rest, action }))
}

fn action(cursor: &mut Cursor<'_>, table: &Name) -> Result<Action> {
    let refused =
        ["ROW LEVEL SECURITY", "MASKING", "SET SCHEMA", "SET", "PARTITION", "ADD PARTITION"];
    cursor.refuse("ALTER TABLE", &refused)?;
    Ok(if cursor.take("RENAME TO") {
        Action::Rename(cursor.name()?)
    } else if cursor.take("OWNER TO") {
        Action::Owner(user_name(cursor)?)
    } else if cursor.take("RENAME") {
        cursor.take("COLUMN");
        let old = cursor.name()?;
        cursor.expect("TO")?;
        Action::RenameColumn(old, cursor.name()?)
    } else if cursor.take("AUTO REFRESH") {
        Action::AutoRefresh(yes_or_no(cursor)?)
    } else if cursor.take("APPEND FROM") {
        Action::Append(Append::parse(cursor)?)
    } else if cursor.take("DROP CONSTRAINT") {
        Action::DropConstraint(cursor.name()?, cascades(cursor))
    } else if cursor.take("DROP") {
        cursor.take("COLUMN");
        Action::DropColumn(cursor.name()?, cascades(cursor))
    } else if cursor.take("ADD") {
        if ConstraintDefinition::comes_next(cursor) {
            return ConstraintDefinition::parse(cursor).map(Action::AddConstraint);
        }
        cursor.take("COLUMN");
        Action::AddColumn(Box::new(ColumnDefinition::parse(cursor, table)?))
    } else {
        return redesign(cursor);
    })
}

/// Clauses that start with ALTER.
fn redesign(cursor: &mut Cursor<'_>) -> Result<Action> {
    let (mut design, mut encodings, start) = (Design::default(), Vec::new(), cursor.mark());
    while cursor.mark() == start || cursor.take(",") {
        let is_first = cursor.mark() == start;
        cursor.expect("ALTER")?;
        if cursor.sees("DISTSTYLE|DISTKEY") {
            if let Some(style) = cursor.after("DISTSTYLE", Style::parse)? {
                once(&mut design.style, style, "DISTSTYLE")?;
            }
            if cursor.take("DISTKEY") {
                let is_bracketed = cursor.take("(");
                design.set_key(KeyColumn::Named(cursor.name()?))?;
                is_bracketed.then(|| cursor.expect(")")).transpose()?;
            }
        } else if Order::comes_next(cursor) {
            cursor.refuse("ALTER TABLE", &["INTERLEAVED SORTKEY"])?;
            design.set_order(Order::parse(cursor)?)?;
        } else if cursor.take("ENCODE AUTO") {
            design.encodes_automatically = true;
        } else {
            cursor.take("COLUMN");
            let column = cursor.name()?;
            let refused = ["SET DEFAULT", "DROP DEFAULT", "SET NOT NULL", "DROP NOT NULL"];
            cursor.refuse("ALTER COLUMN", &refused)?;
            if is_first && cursor.take("TYPE") {
                return Ok(Action::Resize(column, cursor.column_type()?));
            }
            cursor.expect("ENCODE")?;
            encodings.push((column, encoding(cursor)?));
        }
    }
    Ok(Action::Redesign(design, encodings))
}

#[async_trait]
impl Command for Alter {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        if let Some(schema) = session.scope().external_schema(&self.name)? {
            let mut cursor = Cursor::new(&self.rest, session.case());
            let altered = spectrum::alter_table(session, &schema, &self.name.name, &mut cursor);
            return altered.await.map_err(Error::without_position);
        }
        let action = self.action.as_ref().map_err(Error::clone)?;
        match action {
            Action::Append(append) => return append.run(session, &self.name).await,
            Action::Resize(..) => session.require_alone("ALTER TABLE ALTER COLUMN")?,
            _ => {}
        }
        let find = |scope: &Scope| {
            let relation = scope.existing(&self.name)?;
            scope.require_owner_or(Privilege::Alter, &relation)?;
            action.check_kind(&relation)?;
            Ok(relation)
        };
        let before = session.lock(LockMode::Exclusive, find).await?;
        let mut relation = Relation::clone(&before);
        action.apply(session, &mut relation).await?;
        let sort_key = |it: &Relation| it.table.as_ref().map(|it| it.sort_key.columns().to_vec());
        let needs_sorting = sort_key(&relation) != sort_key(&before);
        session.transaction().put(relation)?;
        if needs_sorting {
            session.vacuum(before.oid, Vacuum::FULL).await?;
        }
        Ok(Outcome::done(self.tag))
    }
}

impl Action {
    fn check_kind(&self, relation: &Relation) -> Result<()> {
        let (name, is_view) = (&relation.name, relation.view.is_some());
        let is_materialized = is_view && relation.table.is_some();
        match self {
            Self::Rename(_) | Self::Owner(_) | Self::RenameColumn(..) => Ok(()),
            Self::AutoRefresh(_) | Self::Redesign(..) if is_materialized => Ok(()),
            Self::AutoRefresh(_) => fail!("42809", "\"{name}\" is not a materialized view"),
            _ if is_view => fail!("42809", "\"{name}\" is not a table"),
            _ => Ok(()),
        }
    }

    async fn apply(&self, session: &mut Session, relation: &mut Relation) -> Result<()> {
        let scope = session.scope();
        match self {
            Self::Rename(name) => {
                if name.starts_with('#') && !scope.is_temporary(relation) {
                    fail!(
                        "42602",
                        "a permanent table cannot be given the temporary name \"{name}\""
                    );
                }
                if *name == relation.name {
                    fail!("42P07", "relation \"{name}\" already exists");
                }
                relation.name = name.clone();
            }
            Self::Owner(user) => {
                scope.require_owner(relation)?;
                scope.hand_over(&mut relation.owner, &mut relation.acl, user)?;
            }
            Self::RenameColumn(old, new) => {
                check_column_name(new)?;
                column_mut(relation, old)?.name = new.clone();
            }
            Self::AutoRefresh(is_on) => materialized::set_automatic(session, relation, *is_on)?,
            Self::AddColumn(column) => add_column(session, relation, column).await?,
            Self::DropColumn(name, cascade) => {
                drop_column(session, relation, name, *cascade).await?
            }
            Self::Resize(name, ty) => resize(session, relation, name, ty).await?,
            Self::AddConstraint(constraint) => {
                for name in
                    constraint.columns.iter().filter(|_| matches!(constraint.kind, Kind::Primary))
                {
                    if !column_named(relation, name)?.not_null {
                        fail!("42P16", "can not make a nullable column a primary key");
                    }
                }
                constraint.add_to(relation, session)?;
            }
            Self::DropConstraint(name, cascade) => {
                if !constraints(relation).iter().any(|constraint| constraint.name == *name) {
                    fail!("42704", "constraint \"{name}\" does not exist");
                }
                let title = format!("constraint {name} on table {}", relation.name);
                drop_constraints(session, relation, &title, *cascade, |it| it.name == *name)
                    .await?;
            }
            Self::Redesign(design, encodings) => apply_design(&scope, relation, design, encodings)?,
            Self::Append(_) => {}
        }
        Ok(())
    }
}
