//! COMMENT ON.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_sql::Result;
use lakeyard_sql::redshift::Cursor;
use lakeyard_warehouse::{Database, LockMode, Relation, Routine, RoutineKind, Schema};

use super::columns::column_mut;
use super::routines::{Signature, routine_kind};
use super::schema::SchemaName;
use crate::names::Name;
use crate::rights::Securable;
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Parsed};
use crate::{Outcome, Session, fail};

struct Comment(Subject, Option<String>);

enum Subject {
    Relation(Name, Part),
    Database(String),
    Schema(SchemaName),
    Routine(RoutineKind, Signature),
}

enum Part {
    Table,
    View,
    Column(String),
    Constraint(String),
}

pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("COMMENT ON")?;
    let subject = if cursor.take("TABLE") {
        Subject::Relation(Name::parse(cursor)?, Part::Table)
    } else if cursor.take("VIEW") || cursor.take("MATERIALIZED VIEW") {
        Subject::Relation(Name::parse(cursor)?, Part::View)
    } else if cursor.take("COLUMN") {
        let mut parts = cursor.qualified_name()?;
        let Some(column) = parts.pop().filter(|_| !parts.is_empty()) else {
            fail!("42601", "column name must be qualified");
        };
        Subject::Relation(Name::of(&parts)?, Part::Column(column))
    } else if cursor.take("CONSTRAINT") {
        let constraint = cursor.name()?;
        cursor.expect("ON")?;
        Subject::Relation(Name::parse(cursor)?, Part::Constraint(constraint))
    } else if cursor.take("DATABASE") {
        Subject::Database(cursor.name()?)
    } else if cursor.take("SCHEMA") {
        Subject::Schema(SchemaName::parse(cursor)?)
    } else {
        Subject::Routine(routine_kind(cursor)?, Signature::parse(cursor)?)
    };
    cursor.expect("IS")?;
    let text = (!cursor.take("NULL")).then(|| cursor.string()).transpose()?;
    Ok(Box::new(Comment(subject, text.filter(|text| !text.is_empty()))))
}

/// A copy of an object that the user owns, to edit.
async fn owned<T: Securable + Clone>(
    session: &mut Session,
    find: impl Fn(&Scope) -> Result<Arc<T>>,
) -> Result<T> {
    let find = |scope: &Scope| find(scope).and_then(|it| scope.require_owner(&it).map(|()| it));
    session.lock(LockMode::Write, find).await.map(Arc::unwrap_or_clone)
}

impl Part {
    fn comment<'a>(&self, relation: &'a mut Relation) -> Result<&'a mut Option<String>> {
        let name = relation.name.clone();
        Ok(match self {
            Self::Table if relation.table.is_none() => fail!("42809", "\"{name}\" is not a table"),
            Self::View if relation.view.is_none() => fail!("42809", "\"{name}\" is not a view"),
            Self::Table | Self::View => &mut relation.comment,
            Self::Column(column) => &mut column_mut(relation, column)?.comment,
            Self::Constraint(wanted) => {
                let mut all = relation.table.iter_mut().flat_map(|table| &mut table.constraints);
                match all.find(|constraint| constraint.name == *wanted) {
                    Some(constraint) => &mut constraint.comment,
                    None => fail!(
                        "42704",
                        "constraint \"{wanted}\" for table \"{name}\" does not exist"
                    ),
                }
            }
        })
    }
}

#[async_trait]
impl Command for Comment {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (transaction, comment) = (session.transaction(), self.1.clone());
        match &self.0 {
            Subject::Relation(name, part) => {
                let mut relation = owned(session, |scope| scope.existing(name)).await?;
                *part.comment(&mut relation)? = comment;
                transaction.put(relation)?;
            }
            Subject::Database(name) if session.scope().current_database().name != *name => {
                session.notice(
                    "WARNING",
                    "database comments may only be applied to the current database",
                );
            }
            Subject::Database(name) => {
                let database = owned(session, |scope| scope.database_named(name)).await?;
                transaction.put(Database { comment, ..database })?;
            }
            Subject::Schema(name) => {
                transaction
                    .put(Schema { comment, ..owned(session, |scope| name.find(scope)).await? })?;
            }
            Subject::Routine(kind, signature) => {
                let routine = owned(session, |scope| signature.existing(scope, *kind)).await?;
                transaction.put(Routine { comment, ..routine })?;
            }
        }
        Ok(Outcome::done("COMMENT"))
    }
}
