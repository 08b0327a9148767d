//! Reads the statements of a body that are one step each.

use lakeyard_sql::redshift::{self, Cursor, Query};
use lakeyard_sql::{Error, Result};

use super::call::Call;
use super::compile::{Compiler, is_cursor};
use super::program::{Action, Slot, Source, Target};
use crate::{Statement, fail};

const LEVELS: [&str; 6] = ["EXCEPTION", "WARNING", "NOTICE", "INFO", "LOG", "DEBUG"];

impl Compiler<'_> {
    pub fn action(&mut self) -> Result<()> {
        let start = self.cursor.mark();
        if let Ok(path) = Self::path(&mut self.cursor)
            && self.cursor.take(":=|=")
        {
            let action = Action::Assign(self.target(&path)?, self.cursor.expression()?);
            self.emit("assignment", action);
            return Ok(());
        }
        self.cursor.rewind(start);
        let (kind, action) = if self.cursor.take("NULL") {
            return Ok(());
        } else if self.cursor.take("RAISE") {
            ("raise", self.raise()?)
        } else if self.cursor.take("EXECUTE") {
            let source = Source::Dynamic(self.cursor.expression()?);
            let targets = if self.cursor.take("INTO") { self.targets()? } else { Vec::new() };
            self.cursor.refuse("EXECUTE", &["USING"])?;
            ("execute statement", Action::Into(source, targets))
        } else if self.cursor.take("PERFORM") {
            let rest = &self.cursor.text[self.cursor.until(";")?];
            let query = Query::parse(&format!("SELECT {rest}"), self.case)?;
            ("perform", Action::Into(Source::Query(query), Vec::new()))
        } else if self.cursor.take("GET DIAGNOSTICS") {
            let path = Self::path(&mut self.cursor)?;
            self.cursor.expect(":=|= ROW_COUNT")?;
            ("get diagnostics", Action::RowCount(self.target(&path)?))
        } else if self.cursor.sees("CALL") {
            let call = Call::parse(&mut self.cursor)?;
            let targets = call.values.iter().map(|value| self.assignable(value.text())).collect();
            ("call", Action::Call(call, targets))
        } else if self.cursor.take("OPEN") {
            ("open", self.open()?)
        } else if self.cursor.take("FETCH") {
            self.cursor.take("NEXT");
            self.cursor.take("FROM|IN");
            let slot = self.cursor_variable()?;
            self.cursor.expect("INTO")?;
            ("fetch", Action::Fetch(slot, self.targets()?))
        } else if self.cursor.take("CLOSE") {
            ("close", Action::Close(self.cursor_variable()?))
        } else if self.cursor.sees("COMMIT|ROLLBACK") {
            let commits = self.cursor.one_of(&[("COMMIT", true), ("ROLLBACK", false)])?;
            self.cursor.take("WORK|TRANSACTION");
            (if commits { "commit" } else { "rollback" }, Action::EndTransaction { commits })
        } else if self.cursor.take("START TRANSACTION") {
            if !self.is_nonatomic {
                fail!("0A000", "START TRANSACTION is supported only in a NONATOMIC procedure");
            }
            ("start transaction", Action::StartTransaction)
        } else {
            ("SQL statement", self.sql()?)
        };
        self.emit(kind, action);
        Ok(())
    }

    /// A variable's name, which may be a reserved word or `$n`.
    pub fn path(cursor: &mut Cursor<'_>) -> Result<Vec<String>> {
        if let Some(number) = cursor.parameter() {
            return Ok(vec![format!("${number}")]);
        }
        let mut path = vec![cursor.word()?];
        while cursor.take(".") {
            path.push(cursor.word()?);
        }
        Ok(path)
    }

    pub fn variable(&self, path: &[String]) -> Result<Target> {
        let Some((slot, field)) = self.program.find(self.reach, path) else {
            fail!("42601", "\"{}\" is not a known variable", path.join("."));
        };
        Ok(Target { slot, field: field.map(str::to_owned) })
    }

    pub fn target(&self, path: &[String]) -> Result<Target> {
        let target = self.variable(path)?;
        if self.program.variables[target.slot].is_constant {
            fail!("22005", "\"{}\" is declared CONSTANT", path.join("."));
        }
        Ok(target)
    }

    fn targets(&mut self) -> Result<Vec<Target>> {
        self.cursor.list(Self::path)?.iter().map(|path| self.target(path)).collect()
    }

    /// Where an argument of CALL can take a value back.
    fn assignable(&self, argument: &str) -> Option<Target> {
        let mut cursor = Cursor::new(argument, self.case);
        self.target(&Self::path(&mut cursor).ok().filter(|_| cursor.at_end())?).ok()
    }

    fn cursor_variable(&mut self) -> Result<Slot> {
        let path = Self::path(&mut self.cursor)?;
        let slot = self.variable(&path)?.slot;
        if !is_cursor(&self.program.variables[slot]) {
            fail!("42804", "\"{}\" must be of type cursor or refcursor", path.join("."));
        }
        Ok(slot)
    }

    fn open(&mut self) -> Result<Action> {
        let slot = self.cursor_variable()?;
        let variable = &self.program.variables[slot];
        let Some(bound) = &variable.bound else {
            self.cursor.expect("FOR")?;
            let dynamic = self.cursor.after("EXECUTE", Cursor::expression)?.map(Source::Dynamic);
            return Ok(Action::Open(
                slot,
                dynamic.map_or_else(|| self.cursor.query().map(Source::Query), Ok)?,
            ));
        };
        let values = if self.cursor.sees("(") {
            self.cursor.bracketed(Cursor::expression)?
        } else {
            Vec::new()
        };
        if values.len() != bound.parameters.len() {
            fail!(
                "42601",
                "cursor \"{}\" takes {} arguments",
                variable.name,
                bound.parameters.len()
            );
        }
        Ok(Action::Open(slot, Source::Bound(slot, values)))
    }

    fn raise(&mut self) -> Result<Action> {
        if self.cursor.sees(";") {
            let cause = "RAISE without parameters is valid only in an exception handler of a NONATOMIC procedure";
            let state = self.handled().filter(|_| self.is_nonatomic);
            return state.map(Action::RaiseAgain).ok_or_else(|| Error::state("0Z002", cause));
        }
        let level = LEVELS.into_iter().find(|level| self.cursor.take(level)).unwrap_or("EXCEPTION");
        let (format, mut pieces, mut piece) = (self.cursor.string()?, Vec::new(), String::new());
        let mut chars = format.chars().peekable();
        while let Some(c) = chars.next() {
            if c == '%' && chars.next_if_eq(&'%').is_none() {
                pieces.push(std::mem::take(&mut piece));
            } else {
                piece.push(c);
            }
        }
        pieces.push(piece);
        let values =
            self.cursor.after(",", |cursor| cursor.list(Cursor::expression))?.unwrap_or_default();
        self.cursor.refuse("RAISE", &["USING"])?;
        if values.len() + 1 != pieces.len() {
            let how = if values.len() < pieces.len() { "few" } else { "many" };
            fail!("42601", "too {how} parameters specified for RAISE");
        }
        Ok(Action::Raise { level, pieces, values })
    }

    fn sql(&mut self) -> Result<Action> {
        let (may_fill_variables, is_refused) = (
            self.cursor.sees("SELECT|WITH|("),
            self.cursor.sees("PREPARE|DECLARE") || self.cursor.sees("SET LOCAL"),
        );
        if is_refused {
            fail!("0A000", "PREPARE, DECLARE and SET LOCAL are not supported in a procedure");
        }
        let text = &self.cursor.text[self.cursor.until(";")?];
        if may_fill_variables
            && let Ok(redshift::Statement::SelectInto(into)) =
                redshift::Statement::parse(text, self.case)
            && !into.is_temporary
        {
            let targets =
                into.targets.iter().map(|path| self.target(path)).collect::<Result<_>>()?;
            return Ok(Action::Into(Source::Query(into.query), targets));
        }
        match Statement::parse_all(text, self.case).map(|mut all| all.pop()).transpose() {
            None => Err(self.cursor.unexpected()),
            Some(Err(error)) if error.sqlstate() == "42601" => Err(error),
            Some(parsed) => Ok(Action::Sql(parsed)),
        }
    }
}
