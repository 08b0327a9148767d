//! DECLARE, FETCH and CLOSE. A cursor lasts until its transaction ends.

use arrow::array::RecordBatch;
use async_trait::async_trait;
use lakeyard_sql::redshift::{Cursor, Query, Token};
use lakeyard_sql::{Error, Result, Type};

use crate::outcome::{Description, Outcome, Rows};
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::transaction::Block;
use crate::{Session, fail};

pub(crate) struct OpenCursor {
    rows: Rows,
    /// The row that it stands on.
    current: Option<RecordBatch>,
}

fn no_cursor(name: &str) -> Error {
    Error::state("34000", format!("cursor \"{name}\" does not exist"))
}

impl Session {
    pub(crate) fn open_cursor(&mut self, name: &str, rows: Rows) -> Result<()> {
        if self.cursors.contains_key(name) {
            fail!("42P03", "cursor \"{name}\" already exists");
        }
        if self.service().aws_quotas && !self.cursors.is_empty() {
            fail!(
                "0A000",
                "opening multiple cursors from within the same client connection is not allowed."
            );
        }
        self.cursors.insert(name.into(), OpenCursor { rows, current: None });
        Ok(())
    }

    pub(crate) fn cursor(&mut self, name: &str) -> Result<&mut Rows> {
        self.cursors.get_mut(name).map(|cursor| &mut cursor.rows).ok_or_else(|| no_cursor(name))
    }

    pub(crate) fn close_cursor(&mut self, name: &str) -> Result<()> {
        self.cursors.remove(name).map(drop).ok_or_else(|| no_cursor(name))
    }
}

impl OpenCursor {
    async fn fetch(&mut self, count: Option<usize>) -> Result<Rows> {
        let mut batches = Vec::new();
        let Some(mut left) = count else {
            self.current = None;
            return Ok(self.rows.take_rest("FETCH"));
        };
        if left == 0 {
            batches.extend(self.current.clone());
        }
        while left > 0 {
            let next = self.rows.next(left).await?;
            self.current = next.as_ref().map(|batch| batch.slice(batch.num_rows() - 1, 1));
            let Some(batch) = next else { break };
            left -= batch.num_rows();
            batches.push(batch);
        }
        Ok(Rows::ready("FETCH", self.rows.columns.to_vec(), batches))
    }
}

enum Step {
    Declare(String, Query),
    /// With no count, all rows.
    Fetch(String, Option<usize>),
    Close(String),
}

pub(crate) fn parse_declare(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("DECLARE")?;
    let name = cursor.name()?;
    cursor.refuse("DECLARE", &["BINARY", "SCROLL"])?;
    cursor.take("INSENSITIVE");
    cursor.take("NO SCROLL");
    cursor.expect("CURSOR")?;
    cursor.refuse("DECLARE", &["WITH HOLD"])?;
    cursor.take("WITHOUT HOLD");
    cursor.expect("FOR")?;
    Ok(Box::new(Step::Declare(name, cursor.query()?)))
}

pub(crate) fn parse_fetch(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("FETCH")?;
    cursor.refuse("FETCH", &["BACKWARD", "PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE"])?;
    cursor.take("NEXT|FORWARD");
    if cursor.sees("-") {
        return Err(Error::unsupported("FETCH with a negative count"));
    }
    let count = match cursor.peek() {
        Some((Token::Number, _)) => Some(cursor.integer()?),
        _ => (!cursor.take("ALL")).then_some(1),
    };
    cursor.take("FROM|IN");
    Ok(Box::new(Step::Fetch(cursor.name()?, count)))
}

pub(crate) fn parse_close(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("CLOSE")?;
    Ok(Box::new(Step::Close(cursor.name()?)))
}

#[async_trait]
impl Command for Step {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn describe(
        &self,
        session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        Ok(match self {
            Self::Declare(_, query) => {
                Description { columns: None, ..session.describe_query(query, declared)? }
            }
            Self::Fetch(name, _) => {
                Description::new(declared, Some(session.cursor(name)?.columns.clone()))
            }
            Self::Close(_) => Description::new(declared, None),
        })
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        match self {
            Self::Declare(..) if session.block == Block::None && session.current.nesting == 0 => {
                fail!("25P01", "DECLARE CURSOR may only be used in transaction blocks")
            }
            Self::Declare(name, query) => {
                let rows = session.query(query, arguments).await?;
                session.open_cursor(name, rows).map(|()| Outcome::done("DECLARE CURSOR"))
            }
            Self::Fetch(name, count) => {
                let cursor = session.cursors.get_mut(name).ok_or_else(|| no_cursor(name))?;
                cursor.fetch(*count).await.map(Outcome::Rows)
            }
            Self::Close(name) => session.close_cursor(name).map(|()| Outcome::done("CLOSE CURSOR")),
        }
    }
}
