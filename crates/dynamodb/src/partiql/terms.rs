//! The grammar of paths, constants, operands and conditions.

use super::lexer::Token;
use super::parse::{Parser, too_nested};
use crate::error::{Result, invalid};
use crate::expression::functions::{self, Call};
use crate::expression::{Comparison, Condition, NESTING_MAX, Operand, Path, Step};
use crate::{Attribute, Kind};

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

impl Parser<'_> {
    pub fn path(&mut self) -> Result<Path> {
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

    pub fn constant(&mut self) -> Result<Attribute> {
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

    pub fn condition(&mut self) -> Result<Option<Condition>> {
        self.accept("WHERE").then(|| self.disjunction().map(truth)).transpose()
    }

    pub fn operand(&mut self) -> Result<Operand> {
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
        let mut left = self.primary()?;
        while let Some(symbol) = ["+", "-"].into_iter().find(|it| self.accept(it)) {
            self.sums += 1;
            if self.sums > NESTING_MAX {
                return Err(too_nested());
            }
            left = Call::Value(
                functions::arithmetic(value(left)?, symbol, value(self.primary()?)?)
                    .map_err(invalid)?,
            );
        }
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
