//! INSERT, UPDATE, DELETE and MERGE.

use std::ops::Range;

use sqlparser::ast::{Expr, Ident, Query, TableAlias, TableWithJoins, Value, With};
use sqlparser::tokenizer::Location;

use super::lexer::place_of;
use super::{Cursor, Token};
use crate::error::{Error, Result};
use crate::syntax::dml::{Action, Body, DEFAULT, Merge, Tree};

pub struct InsertTree {
    pub with: Option<With>,
    pub target: Vec<Ident>,
    pub columns: Vec<Ident>,
    pub rows: Rows,
}

pub enum Rows {
    Query(Box<Query>),
    /// The cells of all rows, one row after the other. DEFAULT VALUES is one row of none.
    Values {
        cells: Vec<Cell>,
        rows: usize,
    },
}

/// A value of an INSERT, kept as its place in the text: a tree of millions would fill the memory.
pub struct Cell {
    pub kind: CellKind,
    start: u32,
    end: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CellKind {
    Default,
    Null,
    Number,
    String,
    Expression,
    /// An expression that has one.
    Subquery,
}

impl Cell {
    pub fn place(&self) -> Location {
        place_of(self.start as usize)
    }

    pub fn bytes(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Cursor<'_> {
    pub(super) fn insert(&mut self, with: Option<With>) -> Result<InsertTree> {
        self.expect("INSERT INTO")?;
        let target = self.dotted()?;
        let has_columns = self.sees("(") && !self.sees_at(1, "(|SELECT|WITH");
        let columns = if has_columns { self.bracketed(Self::ident)? } else { Vec::new() };
        let rows = if !has_columns && self.take("DEFAULT VALUES") {
            Rows::Values { cells: Vec::new(), rows: 1 }
        } else if self.take("VALUES") {
            self.values()?
        } else {
            Rows::Query(self.inner_query()?)
        };
        self.refuse("INSERT", &["RETURNING", "ON CONFLICT"])?;
        Ok(InsertTree { with, target, columns, rows })
    }

    fn values(&mut self) -> Result<Rows> {
        let (mut cells, mut rows, mut width) = (Vec::new(), 0, 0);
        while rows == 0 || self.take_mark(",") {
            let place = self.place();
            self.expect("(")?;
            cells.push(self.cell()?);
            while self.take_mark(",") {
                cells.push(self.cell()?);
            }
            self.expect(")")?;
            rows += 1;
            if rows == 1 {
                width = cells.len();
            } else if cells.len() != rows * width {
                let cause = "VALUES lists must all be the same length";
                return Err(Error::state("42601", cause).at(place));
            }
        }
        Ok(Rows::Values { cells, rows })
    }

    fn take_mark(&mut self, mark: &str) -> bool {
        let is_there = self.peek() == Some((Token::Mark, mark));
        self.at += usize::from(is_there);
        is_there
    }

    fn cell(&mut self) -> Result<Cell> {
        let (mark, start) = (self.at, self.offset());
        let is_negative = self.peek() == Some((Token::Mark, "-"))
            && self.text.as_bytes().get(start + 1).is_some_and(u8::is_ascii_digit);
        let length = 1 + usize::from(is_negative);
        let mut kind = match (self.peek_at(length - 1), self.peek_at(length)) {
            (Some((token, spelling)), Some((Token::Mark, "," | ")"))) => match token {
                Token::Number => CellKind::Number,
                Token::String => CellKind::String,
                _ if spelling.eq_ignore_ascii_case("NULL") => CellKind::Null,
                _ if spelling.eq_ignore_ascii_case("DEFAULT") => CellKind::Default,
                _ => CellKind::Expression,
            },
            _ => CellKind::Expression,
        };
        if kind == CellKind::Expression {
            self.grammar.operands = 0;
            self.expr()?;
            if (mark..self.at)
                .any(|at| self.spelling(at).is_some_and(|it| it.eq_ignore_ascii_case("SELECT")))
            {
                kind = CellKind::Subquery;
            }
        } else {
            self.at += length;
        }
        Ok(Cell { kind, start: start as u32, end: (start + self.since(mark).len()) as u32 })
    }

    pub(super) fn change(&mut self, with: Option<With>) -> Result<Tree> {
        if with.is_some() && self.sees("MERGE") {
            return Err(self.here(Error::unsupported("WITH before MERGE")));
        }
        let verb = self.word()?;
        match verb.as_str() {
            "merge" => self.expect("INTO")?,
            "delete" => drop(self.take("FROM")),
            _ => {}
        }
        self.take("ONLY");
        let target = self.dotted()?;
        let alias = if self.sees("SET") { None } else { self.plain_alias()? };
        let (body, from) = match verb.as_str() {
            "merge" => (Body::Merge(Box::new(self.merge()?)), None),
            "delete" => {
                let using = self.after("USING", Self::tables)?;
                (Body::Delete(self.after("WHERE", Self::expr)?), using)
            }
            _ => {
                let (set, from) = (self.assignments()?, self.after("FROM", Self::tables)?);
                (Body::Update(set, self.after("WHERE", Self::expr)?), from)
            }
        };
        self.refuse(&verb.to_uppercase(), &["RETURNING"])?;
        Ok(Tree { with, target, alias, from: from.unwrap_or_default(), body })
    }

    fn plain_alias(&mut self) -> Result<Option<TableAlias>> {
        let is_there = self.take("AS") || (self.is_name_at(0) && !self.sees("RETURNING"));
        let alias = |name| TableAlias { explicit: true, name, columns: Vec::new(), at: None };
        is_there.then(|| self.ident().map(alias)).transpose()
    }

    fn assignments(&mut self) -> Result<Vec<(Ident, Expr)>> {
        self.expect("SET")?;
        self.list(|cursor| {
            let column = cursor.ident()?;
            cursor.expect("=")?;
            Ok((column, cursor.assigned()?))
        })
    }

    fn assigned(&mut self) -> Result<Expr> {
        match self.take("DEFAULT") {
            true => Ok(Expr::value(Value::Placeholder(DEFAULT.into()))),
            false => self.expr(),
        }
    }

    fn merge(&mut self) -> Result<Merge> {
        self.expect("USING")?;
        let source = TableWithJoins { relation: self.factor()?, joins: Vec::new() };
        self.expect("ON")?;
        let (on, mut clauses) = (self.expr()?, Vec::new());
        if self.take("REMOVE DUPLICATES") {
            return Ok(Merge { source, on, clauses });
        }
        self.expect("WHEN MATCHED")?;
        self.refuse("MERGE ... WHEN MATCHED", &["AND"])?;
        self.expect("THEN")?;
        let is_update = self.one_of(&[("UPDATE", true), ("DELETE", false)])?;
        let action = if is_update { Action::Update(self.assignments()?) } else { Action::Delete };
        clauses.push((None, action));
        self.expect("WHEN NOT MATCHED THEN INSERT")?;
        let names = if self.sees("(") { self.bracketed(Self::ident)? } else { Vec::new() };
        self.expect("VALUES")?;
        clauses.push((None, Action::Insert(names, self.bracketed(Self::assigned)?)));
        Ok(Merge { source, on, clauses })
    }
}
