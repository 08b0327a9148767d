//! Runs a program's steps in a session.

use std::collections::HashMap;

use lakeyard_sql::redshift::{Cursor, Datum, Expression, Query};
use lakeyard_sql::{Error, Result, Type, write_redshift};

use super::declarations::REFCURSOR;
use super::program::{Action, Address, FOUND, Reach, Shape, Slot, Source, Step, Target};
use super::variables::{Frame, Held, Row, convert, null_row};
use crate::{Arguments, Outcome, Rows, Session, Statement, fail, mask_secrets};

/// How many steps run before other connections get a turn.
const STEPS_IN_A_TURN: usize = 32;
const CONTEXT_BYTES_MAX: usize = 1000;

pub struct Machine<'a> {
    session: &'a mut Session,
    name: &'a str,
    frame: Frame,
    /// The names in reach of the step that runs.
    reach: Reach,
    loops: HashMap<Address, Loop>,
    caught: HashMap<Slot, Caught>,
    row_count: u64,
}

struct Loop {
    values: Values,
    has_run: bool,
}

enum Values {
    Range {
        next: i64,
        last: i64,
        step: i64,
    },
    /// A query on tables is the session's cursor of this name, and so ends with the transaction.
    Cursor(String),
    Rows(Rows),
}

struct Caught {
    error: Error,
    may_go_on: bool,
    /// The step after the statement that failed.
    resume: Address,
}

async fn next_row(rows: &mut Rows) -> Result<Option<Row>> {
    let Some(batch) = rows.next(1).await? else { return Ok(None) };
    let cells = rows.columns.iter().zip(batch.columns());
    cells
        .map(|(column, array)| {
            Ok(Some((column.name.clone(), Datum::from_array(array, 0, &column.ty)?)))
        })
        .collect()
}

/// Adds a line to where the error says it happened.
fn within(error: Error, place: String) -> Error {
    let context = error.context().map_or(String::new(), |inner| format!("{inner}\n")) + &place;
    error.without_position().with_context(context)
}

fn in_statement(error: Error, text: &str) -> Error {
    let masked = mask_secrets(text);
    within(
        error,
        format!("SQL statement \"{}\"", &masked[..masked.floor_char_boundary(CONTEXT_BYTES_MAX)]),
    )
}

impl<'a> Machine<'a> {
    pub fn new(session: &'a mut Session, name: &'a str, frame: Frame) -> Self {
        let (loops, caught) = Default::default();
        Self { session, name, frame, reach: None, loops, caught, row_count: 0 }
    }

    pub async fn run(mut self) -> Result<()> {
        self.set_found(false)?;
        let (program, mut at) = (self.frame.program.clone(), 0);
        for turn in 1.. {
            let Some(step) = program.steps.get(at) else { break };
            self.session.check_stopped()?;
            if turn % STEPS_IN_A_TURN == 0 {
                tokio::task::yield_now().await;
            }
            self.reach = step.reach;
            at = match self.step(at, &step.action).await {
                Ok(jump) => jump.unwrap_or(at + 1),
                Err(error) => self.catch(at, step, error)?,
            };
        }
        Ok(())
    }

    /// The first step of the handler that takes the error.
    fn catch(&mut self, at: Address, step: &Step, mut error: Error) -> Result<Address> {
        if !matches!(step.action, Action::EndHandler { .. } | Action::RaiseAgain(_)) {
            let (name, Step { line, kind, .. }) = (self.name, step);
            error = within(error, format!("PL/pgSQL function \"{name}\" line {line} at {kind}"));
        }
        let handler =
            self.frame.program.handlers.iter().find(|handler| handler.covers.contains(&at));
        let Some(handler) = handler.filter(|_| !error.sqlstate().starts_with("57")) else {
            return Err(error);
        };
        for (slot, text) in (handler.state..).zip([error.sqlstate(), error.cause()]) {
            self.frame.put(slot, Held::Scalar(Datum::new(text, Type::VARCHAR)?));
        }
        let (may_go_on, resume) =
            (self.session.roll_back_for_handler()?, step.after.unwrap_or(at + 1));
        self.caught.insert(handler.state, Caught { error, may_go_on, resume });
        Ok(handler.start)
    }

    /// Gives the next step, unless it is the one that follows.
    async fn step(&mut self, at: Address, action: &Action) -> Result<Option<Address>> {
        match action {
            Action::Jump(to) => return Ok(Some(*to)),
            Action::Return => return Ok(Some(Address::MAX)),
            Action::JumpUnless(test, to) => {
                return Ok(
                    (!self.value_as(test, &Type::Boolean).await?.value().is_true()).then_some(*to)
                );
            }
            Action::Next { of, targets, exit } => {
                return Ok((!self.advance(*of, targets).await?).then_some(*exit));
            }
            Action::EndHandler { state, resumes } => {
                let Caught { error, may_go_on, resume } = self.take_caught(*state)?;
                if may_go_on {
                    return Ok(resumes.then_some(resume));
                }
                self.session.commit_handler().await?;
                return Err(error);
            }
            Action::RaiseAgain(state) => return Err(self.take_caught(*state)?.error),
            Action::CaseNotFound => {
                let hint = "CASE statement is missing ELSE part.";
                return Err(Error::state("20000", "case not found").with_hint(hint));
            }
            Action::Declare(slot, default) => self.declare(*slot, default.as_ref()).await?,
            Action::Assign(target, value) => {
                let value = self.value(value).await?;
                self.assign(target, value)?;
            }
            Action::RowCount(target) => {
                self.assign(target, Datum::new(self.row_count as i64, Type::BigInt)?)?
            }
            Action::Raise { level, pieces, values } => self.raise(level, pieces, values).await?,
            Action::Sql(statement) => self.sql(statement.as_ref().map_err(Clone::clone)?).await?,
            Action::Into(source, targets) => self.fill(source, targets).await?,
            Action::Call(call, targets) => {
                let arguments = self.arguments();
                let outputs = call.nested(self.session, &arguments, targets).await?;
                outputs.into_iter().try_for_each(|(target, value)| self.assign(target, value))?;
            }
            Action::BeginRange { first, last, step } => {
                let values = Values::Range {
                    next: self.bound(first).await?,
                    last: self.bound(last).await?,
                    step: *step,
                };
                self.loops.insert(at, Loop { values, has_run: false });
            }
            Action::BeginRows(source) => {
                let values = match self.rows(source).await? {
                    (rows, true) => Values::Cursor(self.open(None, rows)?),
                    (rows, false) => Values::Rows(rows),
                };
                self.loops.insert(at, Loop { values, has_run: false });
            }
            Action::EndLoop(of) => {
                let ended = self.loops.remove(of);
                if let Some(Loop { values: Values::Cursor(name), .. }) = &ended {
                    self.session.cursors.remove(name);
                }
                self.set_found(ended.is_some_and(|ended| ended.has_run))?;
            }
            Action::Open(slot, source) => {
                let (name, (rows, _)) = (self.cursor_name(*slot).ok(), self.rows(source).await?);
                let name = self.open(name, rows)?;
                self.frame.put(*slot, Held::Scalar(Datum::new(name, REFCURSOR)?));
            }
            Action::Fetch(slot, targets) => {
                let rows = self.session.cursor(&self.cursor_name(*slot)?)?;
                let (row, nulls) = (next_row(rows).await?, null_row(&rows.columns)?);
                self.set_found(row.is_some())?;
                self.assign_row(targets, row.unwrap_or(nulls))?;
            }
            Action::Close(slot) => self.session.close_cursor(&self.cursor_name(*slot)?)?,
            Action::StartTransaction => self.session.start_in_procedure(),
            Action::EndTransaction { commits } => self.session.end_in_procedure(*commits).await?,
        }
        Ok(None)
    }

    fn take_caught(&mut self, state: Slot) -> Result<Caught> {
        self.caught
            .remove(&state)
            .ok_or_else(|| Error::state("0Z002", "the error was already raised again"))
    }

    fn arguments(&self) -> Arguments {
        self.frame.arguments(self.reach)
    }

    async fn value(&mut self, expression: &Expression) -> Result<Datum> {
        let arguments = self.arguments();
        Box::pin(self.session.evaluate(expression, &arguments)).await
    }

    async fn value_as(&mut self, expression: &Expression, ty: &Type) -> Result<Datum> {
        let value = self.value(expression).await?;
        if value.ty == *ty { Ok(value) } else { convert(value, ty, &self.session.planning()) }
    }

    async fn bound(&mut self, expression: &Expression) -> Result<i64> {
        let value = self.value_as(expression, &Type::Integer).await?;
        if value.is_null() {
            fail!("22004", "a bound of a FOR loop cannot be NULL");
        }
        Ok(value.value().int())
    }

    fn assign(&mut self, target: &Target, value: Datum) -> Result<()> {
        self.frame.assign(target, value, &self.session.planning())
    }

    fn assign_row(&mut self, targets: &[Target], row: Row) -> Result<()> {
        self.frame.assign_row(targets, row, &self.session.planning())
    }

    fn set_found(&self, is_found: bool) -> Result<()> {
        self.frame.put(FOUND, Held::Scalar(Datum::new(is_found, Type::Boolean)?));
        Ok(())
    }

    async fn declare(&mut self, slot: Slot, default: Option<&Expression>) -> Result<()> {
        let default = match default {
            Some(default) => Some(self.value(default).await?),
            None => None,
        };
        let mut row_of =
            |query| null_row(&self.session.describe_query(query, &[])?.columns.unwrap_or_default());
        let first = match &self.frame.program.variables[slot].shape {
            Shape::Scalar(ty) => Held::Scalar(Datum::null(ty.clone())?),
            Shape::Any => default.clone().map_or(Held::Record(None), Held::Scalar),
            Shape::Record => Held::Record(None),
            Shape::ColumnOf(query) => {
                row_of(query)?.pop().map_or(Held::Record(None), |(_, null)| Held::Scalar(null))
            }
            Shape::RowOf(query) => Held::Record(Some(row_of(query)?)),
        };
        self.frame.put(slot, first);
        default.map_or(Ok(()), |value| self.assign(&Target { slot, field: None }, value))
    }

    async fn raise(
        &mut self,
        level: &'static str,
        pieces: &[String],
        values: &[Expression],
    ) -> Result<()> {
        let mut message = pieces[0].clone();
        for (value, piece) in values.iter().zip(&pieces[1..]) {
            match self.value(value).await? {
                value if value.is_null() => message += "<NULL>",
                value => {
                    write_redshift(&mut message, &value.value(), &value.ty, &self.session.facts())
                }
            }
            message += piece;
        }
        if level == "EXCEPTION" {
            return Err(Error::state("P0001", message));
        }
        self.session.notice(level, message);
        Ok(())
    }

    /// Runs a statement, and counts the rows that it changed.
    async fn execute(&mut self, statement: &Statement, arguments: &Arguments) -> Result<Outcome> {
        let run = async {
            if Cursor::new(statement.text(), self.session.case()).sees("TRUNCATE") {
                self.session.check_may_end_transaction("TRUNCATE")?;
            }
            self.session.run_nested(statement, arguments).await
        };
        let outcome = Box::pin(run).await.map_err(|error| in_statement(error, statement.text()))?;
        if let Outcome::Done(tag) = &outcome {
            self.row_count = tag.count.unwrap_or(0);
        }
        Ok(outcome)
    }

    async fn sql(&mut self, statement: &Statement) -> Result<()> {
        let Outcome::Done(tag) = self.execute(statement, &self.arguments()).await? else {
            let hint = "If you want to discard the results, use PERFORM instead.";
            return Err(Error::state("42601", "SELECT query has no destination for result data")
                .with_hint(hint));
        };
        if matches!(tag.command, "INSERT" | "UPDATE" | "DELETE" | "MERGE") {
            self.set_found(self.row_count > 0)?;
        }
        self.session.commit_if_nonatomic().await
    }

    async fn dynamic_text(&mut self, text: &Expression) -> Result<String> {
        let text = self.value_as(text, &Type::VARCHAR).await?;
        if text.is_null() {
            fail!("22004", "cannot EXECUTE a null querystring");
        }
        Ok(text.value().text().into())
    }

    /// The rows, and whether they come from tables rather than from the catalog alone.
    async fn query(&mut self, query: &Query, arguments: &Arguments) -> Result<(Rows, bool)> {
        let run = self.session.rows(query.text().len(), arguments, |it| query.plan(it));
        Box::pin(run).await.map_err(|error| in_statement(error, query.text()))
    }

    async fn rows(&mut self, source: &Source) -> Result<(Rows, bool)> {
        match source {
            Source::Query(query) => self.query(query, &self.arguments()).await,
            Source::Dynamic(text) => {
                let text = self.dynamic_text(text).await?;
                let query = Query::parse(&text, self.session.case())
                    .map_err(|error| in_statement(error, &text))?;
                self.query(&query, &Arguments::default()).await
            }
            Source::Bound(slot, values) => {
                let program = self.frame.program.clone();
                let bound = program.variables[*slot]
                    .bound
                    .as_ref()
                    .ok_or_else(|| Error::internal("a cursor is not bound"))?;
                for (&slot, value) in bound.parameters.iter().zip(values) {
                    let value = self.value(value).await?;
                    self.assign(&Target { slot, field: None }, value)?;
                }
                self.query(&bound.query, &self.frame.arguments(bound.reach)).await
            }
        }
    }

    /// SELECT INTO, PERFORM and EXECUTE.
    async fn fill(&mut self, source: &Source, targets: &[Target]) -> Result<()> {
        if let Source::Dynamic(text) = source {
            let (text, mut has_rows) = (self.dynamic_text(text).await?, false);
            for statement in
                self.session.parse_nested(&text).map_err(|error| in_statement(error, &text))?
            {
                if let Outcome::Rows(rows) = self.execute(&statement, &Arguments::default()).await?
                {
                    self.take_rows(rows, targets).await?;
                    has_rows = true;
                }
            }
            if !has_rows && !targets.is_empty() {
                fail!("42601", "INTO used with a command that cannot return data");
            }
        } else {
            let (rows, _) = self.rows(source).await?;
            self.take_rows(rows, targets).await?;
            self.set_found(self.row_count > 0)?;
        }
        self.session.commit_if_nonatomic().await
    }

    /// Gives the targets the first row. Without targets, all rows are computed and counted.
    async fn take_rows(&mut self, mut rows: Rows, targets: &[Target]) -> Result<()> {
        if targets.is_empty() {
            while rows.next(usize::MAX).await?.is_some() {}
        } else {
            let row = next_row(&mut rows).await?;
            self.assign_row(targets, row.map_or_else(|| null_row(&rows.columns), Ok)?)?;
        }
        self.row_count = rows.given();
        Ok(())
    }

    /// Whether the loop has another turn.
    async fn advance(&mut self, of: Address, targets: &[Target]) -> Result<bool> {
        let running =
            self.loops.get_mut(&of).ok_or_else(|| Error::internal("a loop has not begun"))?;
        let rows = match &mut running.values {
            Values::Range { next, last, step } if (*last - *next) * *step < 0 => return Ok(false),
            Values::Range { next, step, .. } => {
                self.frame.put(targets[0].slot, Held::Scalar(Datum::new(*next, Type::Integer)?));
                (*next, running.has_run) = (*next + *step, true);
                return Ok(true);
            }
            Values::Cursor(name) => self.session.cursor(name)?,
            Values::Rows(rows) => rows,
        };
        let (row, has_row) = match next_row(rows).await? {
            Some(row) => (row, true),
            None if running.has_run => return Ok(false),
            None => (null_row(&rows.columns)?, false),
        };
        running.has_run = has_row;
        self.assign_row(targets, row).map(|()| has_row)
    }

    fn cursor_name(&self, slot: Slot) -> Result<String> {
        let name = self.frame.get(slot, None)?;
        if name.is_null() {
            fail!(
                "22004",
                "cursor variable \"{}\" is NULL",
                self.frame.program.variables[slot].name
            );
        }
        Ok(name.value().text().into())
    }

    /// Gives the cursor's name, which is made up if there is none.
    fn open(&mut self, name: Option<String>, rows: Rows) -> Result<String> {
        let name = name.unwrap_or_else(|| {
            self.session.current.procedures.portals += 1;
            format!(
                "<unnamed portal {}.{}>",
                self.session.query_id(),
                self.session.current.procedures.portals
            )
        });
        self.session.open_cursor(&name, rows).map(|()| name)
    }
}
