//! Reads what follows DECLARE: variables, aliases and cursors.

use lakeyard_sql::redshift::{Cursor, Expression, Query, quote_literal, quote_name};
use lakeyard_sql::{Result, SystemType, Type};

use super::compile::Compiler;
use super::program::{Action, BoundQuery, Shape, Variable};
use crate::fail;

pub const REFCURSOR: Type = Type::System(SystemType::RefCursor);

impl Compiler<'_> {
    pub fn declaration(&mut self, label: Option<&str>) -> Result<()> {
        let name = self.cursor.word()?;
        if self.cursor.take("ALIAS FOR") {
            let path = Self::path(&mut self.cursor)?;
            let slot = self.variable(&path)?.slot;
            self.name(name, label, slot);
            return self.cursor.expect(";");
        }
        let (variable, default) =
            if self.cursor.take("CURSOR") { self.bound_cursor(name)? } else { self.typed(name)? };
        // Its default sees what the name meant before.
        self.emit(
            "variable initialization",
            Action::Declare(self.program.variables.len(), default),
        );
        self.declare(variable, label)?;
        self.cursor.expect(";")
    }

    fn typed(&mut self, name: String) -> Result<(Variable, Option<Expression>)> {
        let is_constant = self.cursor.take("CONSTANT");
        let shape = self.shape()?;
        let is_not_null = self.cursor.take("NOT NULL");
        let default = self.cursor.after("DEFAULT|:=|=", Cursor::expression)?;
        if is_not_null && default.is_none() {
            fail!("22004", "variable \"{name}\" declared NOT NULL cannot default to NULL");
        } else if shape.has_fields() && default.is_some() {
            fail!("0A000", "a default value for a row or record variable is not supported");
        }
        Ok((Variable { is_constant, is_not_null, ..Variable::new(name, shape) }, default))
    }

    fn shape(&mut self) -> Result<Shape> {
        if self.cursor.take("RECORD") {
            return Ok(Shape::Record);
        }
        let start = self.cursor.mark();
        let Some(path) = Self::path(&mut self.cursor).ok().filter(|_| self.cursor.take("%")) else {
            self.cursor.rewind(start);
            return self.cursor.type_name().map(Shape::Scalar);
        };
        let quoted = Vec::from_iter(path.iter().map(|part| quote_name(part)));
        let select = |column: &str, table: &[String]| {
            Query::parse(&format!("SELECT {column} FROM {}", table.join(".")), self.case)
        };
        match (self.cursor.one_of(&[("ROWTYPE", true), ("TYPE", false)])?, &quoted[..]) {
            (true, table) => select("*", table).map(Shape::RowOf),
            (false, [table @ .., column]) if !table.is_empty() => {
                select(column, table).map(Shape::ColumnOf)
            }
            (false, _) => Ok(self.program.variables[self.variable(&path)?.slot].shape.clone()),
        }
    }

    /// Its value is its own name.
    fn bound_cursor(&mut self, name: String) -> Result<(Variable, Option<Expression>)> {
        let outer = self.reach;
        let parameter = |cursor: &mut Cursor<'_>| {
            Ok(Variable::new(cursor.word()?, Shape::Scalar(cursor.type_name()?)))
        };
        let declared =
            if self.cursor.sees("(") { self.cursor.bracketed(parameter)? } else { Vec::new() };
        let parameters =
            declared.into_iter().map(|it| self.declare(it, None)).collect::<Result<_>>()?;
        self.cursor.expect("FOR|IS")?;
        let query = self.cursor.query()?;
        let bound = Some(BoundQuery {
            query,
            parameters,
            reach: std::mem::replace(&mut self.reach, outer),
        });
        let default = Expression::parse(&quote_literal(&name), self.case)?;
        Ok((Variable { bound, ..Variable::new(name, Shape::Scalar(REFCURSOR)) }, Some(default)))
    }
}
