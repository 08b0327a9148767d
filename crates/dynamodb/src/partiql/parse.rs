//! The grammar of statements. Parameters are put in as they are met.

use super::lexer::{Token, malformed, tokens};
use super::{Change, Select, Statement};
use crate::error::{DynamoError, Result, invalid};
use crate::expression::functions::{self, Call};
use crate::expression::{
    Action, Comparison, Condition, NESTING_MAX, Operand, Path, Projection, Step, Update,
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

/// What may follow IS, beside MISSING.
const TYPES: [(&str, Kind); 10] = [
    ("NULL", Kind::Null),
    ("STRING", Kind::String),
    ("NUMBER", Kind::Number),
    ("DECIMAL", Kind::Number),
    ("BOOL", Kind::Bool),
    ("BOOLEAN", Kind::Bool),
    ("BLOB", Kind::Binary),
    ("LIST", Kind::List),
    ("MAP", Kind::Map),
    ("TUPLE", Kind::Map),
];

pub fn statement(text: &str, parameters: Vec<Attribute>) -> Result<Statement> {
    let tokens = tokens(text)?;
    if tokens.iter().filter(|token| **token == Token::Symbol("?")).count() != parameters.len() {
        return Err(invalid("Number of parameters in request and statement don't match."));
    }
    let mut parser = Parser { tokens, at: 0, depth: 0, parameters: parameters.into_iter() };
    let statement = parser.statement()?;
    parser.accept(";");
    if *parser.token() == Token::End { Ok(statement) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    at: usize,
    depth: usize,
    parameters: std::vec::IntoIter<Attribute>,
}

impl<'a> Parser<'a> {
    fn token(&self) -> &Token<'a> {
        &self.tokens[self.at]
    }

    fn unexpected(&self) -> DynamoError {
        match self.token() {
            Token::End => malformed("Unexpected end of the statement"),
            Token::Word(text) | Token::Symbol(text) | Token::Number(text) => {
                malformed(format_args!("Unexpected token: {text}"))
            }
            Token::Name(text) => malformed(format_args!("Unexpected name: \"{text}\"")),
            Token::Text(text) => malformed(format_args!("Unexpected string: '{text}'")),
        }
    }

    fn accept(&mut self, wanted: &str) -> bool {
        let is_next = matches!(self.token(), Token::Word(text) | Token::Symbol(text) if text.eq_ignore_ascii_case(wanted));
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.accept(wanted) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn list<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.accept(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    /// A list that may be empty, and the mark that ends it.
    fn until<T>(&mut self, end: &str, rule: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.accept(end) {
            return Ok(Vec::new());
        }
        let items = self.list(rule)?;
        self.expect(end).map(|()| items)
    }

    fn nested<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        self.deeper()?;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    fn deeper(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > NESTING_MAX {
            Err(malformed("The statement nests too deeply"))
        } else {
            Ok(())
        }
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
        if matches!(verb, Verb::Delete) && returning.is_some_and(|mode| mode != "ALL_OLD") {
            return Err(invalid(
                "Invalid returning clause: only RETURNING ALL OLD * is allowed in DELETE statements.",
            ));
        }
        Ok(Statement::Change(Change { table, verb, item: None, condition, returning }))
    }

    fn select(&mut self) -> Result<Select> {
        let columns = if self.accept("*") { None } else { Some(self.list(Self::column)?) };
        let paths: Vec<_> = columns.iter().flatten().flat_map(Operand::paths).cloned().collect();
        Projection::of_paths(&paths).map_err(invalid)?;
        self.expect("FROM")?;
        let table = self.name()?;
        let index = self.accept(".").then(|| self.name()).transpose()?;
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

    fn name(&mut self) -> Result<String> {
        let name = match self.token() {
            Token::Word(word) if !KEYWORDS.iter().any(|it| it.eq_ignore_ascii_case(word)) => {
                word.to_string()
            }
            Token::Name(name) if !name.is_empty() => name.clone(),
            _ => return Err(self.unexpected()),
        };
        self.at += 1;
        Ok(name)
    }

    fn path(&mut self) -> Result<Path> {
        let mut path = Path::new(self.name()?);
        loop {
            let step = if self.accept(".") {
                Step::Name(self.name()?)
            } else if self.accept("[") {
                let key = self.constant()?;
                self.expect("]")?;
                match (key.kind(), key.value().text()) {
                    (Kind::String, name) if !name.is_empty() => Step::Name(name.into()),
                    (Kind::Number, index) if let Ok(index) = index.parse::<u32>() => {
                        Step::Index(index as usize)
                    }
                    _ => {
                        return Err(invalid(
                            "A path's step must be a name or an index that is not negative",
                        ));
                    }
                }
            } else {
                return Ok(path);
            };
            path.push(step).map_err(invalid)?;
        }
    }

    fn constant(&mut self) -> Result<Attribute> {
        let sign = if self.accept("-") { "-" } else { "" };
        let has_sign = !sign.is_empty() || self.accept("+");
        let constant = match self.token() {
            Token::Number(number) => Attribute::number(&[sign, number].concat())?,
            _ if has_sign => return Err(self.unexpected()),
            Token::Text(text) => Attribute::string(text),
            Token::Word(word) if word.eq_ignore_ascii_case("NULL") => Attribute::null(),
            Token::Word(word) if let Ok(truth) = word.to_ascii_lowercase().parse() => {
                Attribute::bool(truth)
            }
            Token::Symbol("?") => self.parameters.next().unwrap_or_default(),
            _ => return self.nested(Self::collection),
        };
        self.at += 1;
        Ok(constant)
    }

    fn collection(&mut self) -> Result<Attribute> {
        if self.accept("[") {
            return Ok(Attribute::list(
                self.until("]", Self::constant)?.iter().map(Attribute::value),
            ));
        }
        if self.accept("{") {
            return Attribute::map(self.until("}", |parser| {
                let name = Some(parser.constant()?).filter(|name| name.kind() == Kind::String);
                let name = name.ok_or_else(|| invalid("A tuple's keys must be strings"))?;
                parser.expect(":")?;
                Ok((name.value().text().into(), parser.constant()?))
            })?);
        }
        self.expect("<<")?;
        let members = self.until(">>", Self::constant)?;
        let fits = |set: &Kind| members.iter().all(|member| set.member() == Some(member.kind()));
        let kind = [Kind::StringSet, Kind::NumberSet, Kind::BinarySet].into_iter().find(fits);
        let mixed = || {
            invalid(
                "Unsupported data type in Bag. DynamoDB only supports either numbers or strings in bags",
            )
        };
        Attribute::set(kind.ok_or_else(mixed)?, &members)
    }

    fn condition(&mut self) -> Result<Option<Condition>> {
        self.accept("WHERE").then(|| self.disjunction().map(truth)).transpose()
    }

    fn operand(&mut self) -> Result<Operand> {
        self.sum().and_then(value)
    }

    fn disjunction(&mut self) -> Result<Call> {
        self.chain("OR", Condition::Any, |parser| {
            parser.chain("AND", Condition::All, Self::predicate)
        })
    }

    fn chain(
        &mut self,
        keyword: &str,
        join: fn(Vec<Condition>) -> Condition,
        rule: fn(&mut Self) -> Result<Call>,
    ) -> Result<Call> {
        let first = rule(self)?;
        if !self.accept(keyword) {
            return Ok(first);
        }
        let mut parts = vec![truth(first), truth(rule(self)?)];
        while self.accept(keyword) {
            parts.push(truth(rule(self)?));
        }
        Ok(Call::Truth(join(parts)))
    }

    fn predicate(&mut self) -> Result<Call> {
        if self.accept("NOT") {
            return Ok(Call::Truth(truth(self.nested(Self::predicate)?).negated()));
        }
        let left = self.sum()?;
        self.test(left)
    }

    /// What follows `left`, if it is a test of it.
    fn test(&mut self, left: Call) -> Result<Call> {
        if let Token::Symbol(symbol) = self.token()
            && let Some(comparison) = Comparison::spelt(if *symbol == "!=" { "<>" } else { symbol })
        {
            self.at += 1;
            return functions::compare(value(left)?, comparison, self.operand()?)
                .map(Call::Truth)
                .map_err(invalid);
        }
        let (is_about_type, is_negated) = (self.accept("IS"), self.accept("NOT"));
        let condition = if is_about_type && self.accept("MISSING") {
            Ok(Condition::Exists(value(left)?).negated())
        } else if is_about_type {
            let (_, kind) =
                TYPES.iter().find(|it| self.accept(it.0)).ok_or_else(|| self.unexpected())?;
            Ok(Condition::HasType(value(left)?, Operand::Value(Attribute::string(kind.name()))))
        } else if self.accept("BETWEEN") {
            let low = self.operand()?;
            self.expect("AND")?;
            functions::between(value(left)?, low, self.operand()?)
        } else if self.accept("IN") {
            let end = if self.accept("[") { "]" } else { self.expect("(").map(|()| ")")? };
            let list = self.list(Self::operand)?;
            self.expect(end)?;
            functions::is_in(value(left)?, list)
        } else {
            return if is_negated { Err(self.unexpected()) } else { Ok(left) };
        };
        let condition = condition.map_err(invalid)?;
        Ok(Call::Truth(if is_negated { condition.negated() } else { condition }))
    }

    fn sum(&mut self) -> Result<Call> {
        let (mut left, depth) = (self.primary()?, self.depth);
        while let Some(symbol) = ["+", "-"].into_iter().find(|it| self.accept(it)) {
            self.deeper()?;
            left = Call::Value(
                functions::arithmetic(value(left)?, symbol, value(self.primary()?)?)
                    .map_err(invalid)?,
            );
        }
        self.depth = depth;
        Ok(left)
    }

    fn primary(&mut self) -> Result<Call> {
        let is_constant =
            |word: &str| ["NULL", "TRUE", "FALSE"].iter().any(|it| it.eq_ignore_ascii_case(word));
        match (self.token(), self.tokens.get(self.at + 1)) {
            (Token::Symbol("("), _) => {
                self.at += 1;
                let inner = self.nested(Self::disjunction)?;
                self.expect(")").map(|()| inner)
            }
            (Token::Word(_), Some(Token::Symbol("("))) => self.nested(Self::call),
            (Token::Word(word), _) if !is_constant(word) => {
                self.path().map(Operand::Path).map(Call::Value)
            }
            (Token::Name(_), _) => self.path().map(Operand::Path).map(Call::Value),
            _ => self.constant().map(Operand::Value).map(Call::Value),
        }
    }

    fn call(&mut self) -> Result<Call> {
        let name = self.name()?.to_ascii_lowercase();
        self.at += 1;
        functions::call(&name, self.until(")", Self::operand)?).map_err(invalid)
    }
}

fn value(call: Call) -> Result<Operand> {
    match call {
        Call::Value(operand) => Ok(operand),
        Call::Truth(_) => {
            Err(invalid("Unsupported operation: a condition stands where a value is needed"))
        }
    }
}

/// A value stands for the test that it is true.
fn truth(call: Call) -> Condition {
    match call {
        Call::Truth(condition) => condition,
        Call::Value(operand) => {
            Condition::Compare(operand, Comparison::Equal, Operand::Value(Attribute::bool(true)))
        }
    }
}
