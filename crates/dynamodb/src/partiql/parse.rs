//! The grammar of statements. Parameters are put in as they are met.

use super::lexer::{Token, malformed, tokens};
use super::{Change, Select, Statement};
use crate::error::{DynamoError, Result, invalid};
use crate::expression::{
    Action, NESTING_MAX, Operand, Operator, Projection, SUBSTITUTIONS_SIZE_MAX, Update,
};
use crate::item::{DEPTH_MAX, too_deep};
use crate::write::Verb;
use crate::{Attribute, Item, Kind};

/// The words that are names only in double quotes.
const KEYWORDS: [&str; 27] = [
    "AND",
    "AS",
    "ASC",
    "BETWEEN",
    "BY",
    "DELETE",
    "DESC",
    "DISTINCT",
    "FROM",
    "GROUP",
    "IN",
    "INSERT",
    "INTO",
    "IS",
    "JOIN",
    "LIKE",
    "LIMIT",
    "MISSING",
    "NOT",
    "OR",
    "ORDER",
    "REMOVE",
    "RETURNING",
    "SELECT",
    "SET",
    "UPDATE",
    "WHERE",
];

pub fn statement(text: &str, parameters: Vec<Attribute>) -> Result<Statement> {
    let tokens = tokens(text)?;
    if tokens.iter().filter(|token| **token == Token::Symbol("?")).count() != parameters.len() {
        return Err(invalid("Number of parameters in request and statement don't match."));
    }
    if parameters.iter().map(|it| it.value().size()).sum::<usize>() > SUBSTITUTIONS_SIZE_MAX {
        return Err(invalid("The parameters together exceed the maximum allowed size"));
    }
    let parameters = parameters.into_iter();
    let mut parser = Parser { tokens, at: 0, depth: 0, sums: 0, parameters };
    let statement = parser.statement()?;
    parser.accept(";");
    if *parser.token() == Token::End { Ok(statement) } else { Err(parser.unexpected()) }
}

pub fn too_nested() -> DynamoError {
    malformed("The statement nests too deeply")
}

pub struct Parser<'a> {
    pub tokens: Vec<Token<'a>>,
    pub at: usize,
    depth: usize,
    /// The pluses and minuses so far. Each makes an operand one level deeper.
    pub sums: usize,
    pub parameters: std::vec::IntoIter<Attribute>,
}

impl<'a> Parser<'a> {
    pub fn token(&self) -> &Token<'a> {
        &self.tokens[self.at]
    }

    pub fn unexpected(&self) -> DynamoError {
        match self.token() {
            Token::End => malformed("Unexpected end of the statement"),
            Token::Word(text) | Token::Symbol(text) | Token::Number(text) => {
                malformed(format_args!("Unexpected token: {text}"))
            }
            Token::Name(text) => malformed(format_args!("Unexpected name: \"{text}\"")),
            Token::Text(text) => malformed(format_args!("Unexpected string: '{text}'")),
        }
    }

    pub fn accept(&mut self, wanted: &str) -> bool {
        let is_next = matches!(self.token(), Token::Word(text) | Token::Symbol(text) if text.eq_ignore_ascii_case(wanted));
        self.at += usize::from(is_next);
        is_next
    }

    pub fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.accept(wanted) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn list<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.accept(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    /// A list that may be empty, and the mark that ends it.
    pub fn until<T>(&mut self, end: &str, rule: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.accept(end) {
            return Ok(Vec::new());
        }
        let items = self.list(rule)?;
        self.expect(end).map(|()| items)
    }

    #[recursive::recursive]
    pub fn nested<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == NESTING_MAX {
            return Err(too_nested());
        }
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    fn statement(&mut self) -> Result<Statement> {
        if self.accept("SELECT") {
            return self.select().map(Statement::Select);
        }
        if self.accept("INSERT") {
            return self.insert();
        }
        let (table, verb) = if self.accept("UPDATE") {
            (self.written_table()?, Verb::Update(self.actions()?))
        } else if self.accept("DELETE") {
            self.expect("FROM")?;
            (self.written_table()?, Verb::Delete)
        } else if self.accept("EXISTS") {
            return self.exists();
        } else {
            return Err(malformed("Expected data manipulation"));
        };
        let (condition, returning) = (self.condition()?, self.returning()?);
        if let (Verb::Delete, Some(mode)) = (&verb, returning.filter(|mode| *mode != "ALL_OLD")) {
            return Err(invalid(format!(
                "Invalid returning clause: RETURNING {} *. Only RETURNING ALL OLD * is allowed in \
                 DELETE statements.",
                mode.replace("UPDATED", "MODIFIED").replace('_', " ")
            )));
        }
        Ok(Statement::Change(Change { table, verb, item: None, condition, returning }))
    }

    fn select(&mut self) -> Result<Select> {
        let columns = if self.accept("*") { None } else { Some(self.list(Self::column)?) };
        // With each part of an item in one column at most, a row holds at most one copy of it.
        let copied = columns.iter().flatten().filter(|column| {
            !matches!(
                column,
                Operand::Size(_) | Operand::Binary(Operator::Add | Operator::Subtract, _)
            )
        });
        let paths: Vec<_> = copied.flat_map(Operand::paths).cloned().collect();
        Projection::of_paths(&paths).map_err(invalid)?;
        self.expect("FROM")?;
        let table = self.name()?;
        let index = self.accept(".").then(|| self.name()).transpose()?;
        if self.accept(".") {
            return Err(invalid("A path may contain at most 2 components in the FROM clause"));
        }
        let (condition, mut order) = (self.condition()?, Vec::new());
        if self.accept("ORDER") {
            self.expect("BY")?;
            order = self.list(|parser| {
                Ok((parser.name()?, parser.accept("ASC") || !parser.accept("DESC")))
            })?;
        }
        Ok(Select { table, index, columns, condition, order })
    }

    fn column(&mut self) -> Result<Operand> {
        let column = Some(self.operand()?).filter(|column| !column.paths().is_empty());
        column.ok_or_else(|| invalid("Unexpected path component: a column must name an attribute"))
    }

    fn exists(&mut self) -> Result<Statement> {
        self.expect("(")?;
        self.expect("SELECT")?;
        let Select { table, index: None, condition, .. } = self.select()? else {
            return Err(invalid("EXISTS cannot be used on an index"));
        };
        self.expect(")")?;
        Ok(Statement::Change(Change {
            table,
            verb: Verb::Check,
            item: None,
            condition,
            returning: None,
        }))
    }

    fn insert(&mut self) -> Result<Statement> {
        self.expect("INTO")?;
        let table = self.written_table()?;
        self.expect("VALUE")?;
        let item = Some(self.constant()?).filter(|item| item.kind() == Kind::Map);
        let item = item.ok_or_else(|| {
            invalid("Unsupported operation: the VALUE of an INSERT must be one tuple")
        })?;
        if item.value().depth() > DEPTH_MAX + 1 {
            return Err(too_deep());
        }
        let item = Some(Item::of_body(item.value().bytes()));
        Ok(Statement::Change(Change {
            table,
            verb: Verb::Insert,
            item,
            condition: None,
            returning: None,
        }))
    }

    fn written_table(&mut self) -> Result<String> {
        let table = self.name()?;
        if self.accept(".") {
            Err(invalid("This operation is not supported on an index"))
        } else {
            Ok(table)
        }
    }

    fn actions(&mut self) -> Result<Update> {
        let mut actions = Vec::new();
        loop {
            if self.accept("SET") {
                actions.extend(self.list(|parser| {
                    let path = parser.path()?;
                    parser.expect("=")?;
                    Ok((path, Action::Set(parser.operand()?)))
                })?);
            } else if self.accept("REMOVE") {
                actions.extend(self.list(|parser| Ok((parser.path()?, Action::Remove)))?);
            } else if actions.is_empty() {
                return Err(self.unexpected());
            } else {
                return Update::of(actions).map_err(invalid);
            }
        }
    }

    /// The clause as `ReturnValues` spells it.
    fn returning(&mut self) -> Result<Option<&'static str>> {
        if !self.accept("RETURNING") {
            return Ok(None);
        }
        let is_all = self.accept("ALL") || self.expect("MODIFIED").map(|()| false)?;
        let is_old = self.accept("OLD") || self.expect("NEW").map(|()| false)?;
        self.expect("*")?;
        Ok(Some(
            [["UPDATED_NEW", "UPDATED_OLD"], ["ALL_NEW", "ALL_OLD"]][usize::from(is_all)]
                [usize::from(is_old)],
        ))
    }

    pub fn name(&mut self) -> Result<String> {
        let name = match self.token() {
            Token::Word(word) if !KEYWORDS.iter().any(|it| it.eq_ignore_ascii_case(word)) => {
                word.to_string()
            }
            Token::Name(name) if name.is_empty() => {
                return Err(invalid("Path component cannot be an empty string"));
            }
            Token::Name(name) => name.clone(),
            _ => return Err(self.unexpected()),
        };
        self.at += 1;
        Ok(name)
    }
}
