//! The expression language. As on AWS, a syntax error anywhere is reported before any other fault,
//! so the parser notes the first of those and reads on.

use super::functions::{self, Call};
use super::lexer::{self, Class, Token};
use super::reserved::is_reserved;
use super::{
    Action, Comparison, Condition, NESTING_MAX, Operand, Path, Placeholders, Projection, Step,
    Update,
};
use crate::error::{Result, invalid};
use crate::{Attribute, Kind};

const EXPRESSION_LENGTH_MAX: usize = 4096;
const OPERATORS_MAX: usize = 300;
const KEYWORDS: [&str; 8] = ["AND", "OR", "NOT", "BETWEEN", "IN", "SET", "ADD", "DELETE"];

impl Placeholders {
    /// `parameter` is such as `FilterExpression`.
    pub fn condition(&mut self, parameter: &str, text: Option<&str>) -> Result<Option<Condition>> {
        self.parse(parameter, text, false, |parser| parser.disjunction())
    }

    pub fn projection(&mut self, text: Option<&str>) -> Result<Option<Projection>> {
        self.parse("ProjectionExpression", text, false, |parser| {
            let paths = parser.list(Parser::path)?;
            Ok(parser.checked(Projection::of_paths(&paths), Projection::default))
        })
    }

    pub fn update(&mut self, text: Option<&str>) -> Result<Option<Update>> {
        self.parse("UpdateExpression", text, true, |parser| parser.update())
    }

    fn parse<T>(
        &mut self,
        parameter: &str,
        text: Option<&str>,
        is_update: bool,
        rule: impl FnOnce(&mut Parser) -> Parsed<T>,
    ) -> Result<Option<T>> {
        let Some(text) = text else { return Ok(None) };
        let refuse = |cause: String| invalid(format!("Invalid {parameter}: {cause}"));
        if text.is_empty() {
            return Err(refuse("The expression can not be empty;".into()));
        }
        if text.len() > EXPRESSION_LENGTH_MAX {
            return Err(refuse(format!(
                "Expression size has exceeded the maximum allowed size; expression size: {}",
                text.len()
            )));
        }
        let tokens = lexer::tokens(text);
        let (at, depth, operators, fault) = (0, 0, 0, None);
        let mut parser =
            Parser { text, tokens, at, depth, operators, is_update, fault, given: self };
        let parsed = rule(&mut parser).map_err(refuse)?;
        if parser.token().class != Class::End {
            return Err(refuse(parser.unexpected()));
        }
        if parser.operators > OPERATORS_MAX {
            let count = parser.operators;
            parser.note(format!(
                "The expression contains too many operators; operator count: {count}"
            ));
        }
        parser.fault.map_or(Ok(Some(parsed)), |fault| Err(refuse(fault)))
    }
}

/// The error is one of syntax.
type Parsed<T> = Result<T, String>;

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    at: usize,
    depth: usize,
    operators: usize,
    is_update: bool,
    /// The first fault that is not one of syntax.
    fault: Option<String>,
    given: &'a mut Placeholders,
}

/// What stands where a condition may start.
enum Term<'a> {
    /// With the name of the function that gave it, if one did.
    Operand(Operand, Option<&'a str>),
    Condition(Condition, Option<&'a str>),
}

fn no_operand() -> Operand {
    Operand::Value(Attribute::null())
}

fn no_condition() -> Condition {
    Condition::All(Vec::new())
}

impl<'a> Parser<'a> {
    fn token(&self) -> Token<'a> {
        self.tokens[self.at]
    }

    fn unexpected(&self) -> String {
        lexer::syntax_error(self.text, &self.tokens, self.at)
    }

    fn accept(&mut self, text: &str) -> bool {
        let is_next = self.token().text.eq_ignore_ascii_case(text);
        self.at += usize::from(is_next);
        is_next
    }

    fn accept_operator(&mut self, text: &str) -> bool {
        let is_next = self.accept(text);
        self.operators += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.accept(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn note(&mut self, fault: String) {
        self.fault.get_or_insert(fault);
    }

    fn checked<T>(&mut self, outcome: Result<T, String>, stand_in: impl FnOnce() -> T) -> T {
        outcome.map_err(|fault| self.note(fault)).unwrap_or_else(|()| stand_in())
    }

    #[recursive::recursive]
    fn nested<T>(&mut self, rule: fn(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == NESTING_MAX {
            return Err("The expression has too many nesting levels".into());
        }
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    fn list<T>(&mut self, rule: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.accept(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    fn name(&mut self) -> Parsed<String> {
        let Token { class, text, .. } = self.token();
        let name = match class {
            Class::Word if KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text)) => {
                return Err(self.unexpected());
            }
            Class::Word if is_reserved(text) => {
                Err(format!("Attribute name is a reserved keyword; reserved keyword: {text}"))
            }
            Class::Word => Ok(text.into()),
            Class::NameHolder => self.given.name(text).ok_or_else(|| {
                format!(
                    "An expression attribute name used in the document path is not defined; \
                     attribute name: {text}"
                )
            }),
            _ => return Err(self.unexpected()),
        };
        self.at += 1;
        Ok(self.checked(name, || text.into()))
    }

    fn path(&mut self) -> Parsed<Path> {
        let mut path = Path::new(self.name()?);
        loop {
            let step = if self.accept(".") {
                Step::Name(self.name()?)
            } else if self.accept("[") {
                let Token { class: Class::Digits, text, .. } = self.token() else {
                    return Err(self.unexpected());
                };
                self.at += 1;
                self.expect("]")?;
                let index = text.parse::<u32>().map_err(|_| {
                    format!("List index is not within the allowable range; index: [{text}]")
                });
                Step::Index(self.checked(index, || 0) as usize)
            } else {
                return Ok(path);
            };
            path.push(step)?;
        }
    }

    fn value(&mut self) -> Parsed<Attribute> {
        let Token { class: Class::ValueHolder, text, .. } = self.token() else {
            return Err(self.unexpected());
        };
        self.at += 1;
        let value = self.given.value(text).ok_or_else(|| {
            format!(
                "An expression attribute value used in expression is not defined; \
                 attribute value: {text}"
            )
        });
        Ok(self.checked(value, Attribute::null))
    }

    fn term(&mut self) -> Parsed<Term<'a>> {
        let Token { class, text, .. } = self.token();
        match class {
            Class::ValueHolder => Ok(Term::Operand(Operand::Value(self.value()?), None)),
            Class::Word if self.tokens[self.at + 1].text == "(" => self.nested(Self::call),
            _ if text == "(" => self.nested(Self::parenthesized),
            _ => Ok(Term::Operand(Operand::Path(self.path()?), None)),
        }
    }

    fn parenthesized(&mut self) -> Parsed<Term<'a>> {
        self.at += 1;
        let first = self.at;
        let term = match self.is_update {
            true => Term::Operand(self.sum()?, None),
            false => self.terms("OR")?,
        };
        if self.tokens[first].text == "(" && self.closing(first) + 1 == self.at {
            self.note("The expression has redundant parentheses;".into());
        }
        self.expect(")").map(|()| term)
    }

    /// The place of the parenthesis that closes the one at `opening`.
    fn closing(&self, opening: usize) -> usize {
        let mut depth = 0;
        let is_closed = |token: &Token| {
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            depth == 0
        };
        opening + self.tokens[opening..].iter().position(is_closed).unwrap_or(0)
    }

    fn call(&mut self) -> Parsed<Term<'a>> {
        let name = self.token().text;
        self.at += 2;
        self.operators += 1;
        let operands = self.list(Self::operand)?;
        self.expect(")")?;
        let is_for_updates = matches!(name, "if_not_exists" | "list_append");
        let call = functions::call(name, operands).and_then(|call| match name {
            "set_add" | "set_delete" => Err(functions::unknown(name)),
            _ if is_for_updates == self.is_update => Ok(call),
            _ => {
                let place = if self.is_update { "an update" } else { "a condition" };
                Err(format!("The function is not allowed in {place} expression; function: {name}"))
            }
        });
        Ok(match self.checked(call, || Call::Value(no_operand())) {
            Call::Value(operand) => Term::Operand(operand, Some(name)),
            Call::Truth(condition) => Term::Condition(condition, Some(name)),
        })
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let term = self.term()?;
        self.as_operand(term)
    }

    fn as_operand(&mut self, term: Term) -> Parsed<Operand> {
        match term {
            Term::Operand(operand, _) => Ok(operand),
            Term::Condition(_, Some(name)) => {
                Ok(self.checked(Err(functions::misplaced(name)), no_operand))
            }
            Term::Condition(_, None) => Err(self.unexpected()),
        }
    }

    fn as_condition(&mut self, term: Term) -> Parsed<Condition> {
        match term {
            Term::Condition(condition, _) => Ok(condition),
            Term::Operand(_, Some(name)) => {
                Ok(self.checked(Err(functions::misplaced(name)), no_condition))
            }
            Term::Operand(_, None) => Err(self.unexpected()),
        }
    }

    fn disjunction(&mut self) -> Parsed<Condition> {
        let term = self.terms("OR")?;
        self.as_condition(term)
    }

    /// What `keyword` joins, which is OR or AND.
    fn terms(&mut self, keyword: &str) -> Parsed<Term<'a>> {
        let mut parts = Vec::new();
        loop {
            let term = if keyword == "OR" { self.terms("AND")? } else { self.predicate()? };
            let is_last = !self.token().text.eq_ignore_ascii_case(keyword);
            if is_last && parts.is_empty() {
                return Ok(term);
            }
            parts.push(self.as_condition(term)?);
            if !self.accept_operator(keyword) {
                let join = if keyword == "OR" { Condition::Any } else { Condition::All };
                return Ok(Term::Condition(join(parts), None));
            }
        }
    }

    fn predicate(&mut self) -> Parsed<Term<'a>> {
        if self.accept_operator("NOT") {
            let term = self.nested(Self::predicate)?;
            return Ok(Term::Condition(self.as_condition(term)?.negated(), None));
        }
        let term = self.term()?;
        let next = self.token().text;
        match Comparison::spelt(next).is_some()
            || ["BETWEEN", "IN"].iter().any(|it| it.eq_ignore_ascii_case(next))
        {
            true => self.comparison(term),
            false => Ok(term),
        }
    }

    fn comparison(&mut self, left: Term) -> Parsed<Term<'a>> {
        let left = self.as_operand(left)?;
        let operator = self.token().text;
        self.accept_operator(operator);
        let condition = if let Some(comparison) = Comparison::spelt(operator) {
            functions::compare(left, comparison, self.operand()?)
        } else if operator.eq_ignore_ascii_case("IN") {
            self.expect("(")?;
            let list = self.list(Self::operand)?;
            self.expect(")")?;
            functions::is_in(left, list)
        } else {
            let low = self.operand()?;
            self.expect("AND")?;
            functions::between(left, low, self.operand()?)
        };
        Ok(Term::Condition(self.checked(condition, no_condition), None))
    }

    fn sum(&mut self) -> Parsed<Operand> {
        let left = self.operand()?;
        let Some(symbol) = ["+", "-"].into_iter().find(|it| self.accept_operator(it)) else {
            return Ok(left);
        };
        let sum = functions::arithmetic(left, symbol, self.operand()?);
        Ok(self.checked(sum, no_operand))
    }

    fn update(&mut self) -> Parsed<Update> {
        let (mut actions, mut sections) = (Vec::new(), Vec::new());
        while sections.is_empty() || self.token().class != Class::End {
            let section = ["SET", "REMOVE", "ADD", "DELETE"].into_iter().find(|it| self.accept(it));
            let section = section.ok_or_else(|| self.unexpected())?;
            if sections.contains(&section) {
                self.note(format!(
                    "The \"{section}\" section can only be used once in an update expression;"
                ));
            }
            sections.push(section);
            loop {
                actions.push((self.path()?, self.action(section)?));
                if !self.accept(",") {
                    break;
                }
            }
        }
        Ok(self.checked(Update::of(actions), Update::default))
    }

    fn action(&mut self, section: &str) -> Parsed<Action> {
        match section {
            "REMOVE" => return Ok(Action::Remove),
            "SET" => return self.expect("=").and_then(|()| self.sum()).map(Action::Set),
            _ => {}
        }
        let value = self.value()?;
        let refused = match value.kind() {
            Kind::Number if section == "DELETE" => "NUMBER",
            Kind::String => "STRING",
            Kind::Binary => "BINARY",
            Kind::Bool => "BOOLEAN",
            Kind::Null => "NULL",
            Kind::List => "LIST",
            Kind::Map => "MAP",
            _ if section == "ADD" => return Ok(Action::Add(value)),
            _ => return Ok(Action::Delete(value)),
        };
        self.note(format!(
            "Incorrect operand type for operator or function; operator: {section}, operand type: \
             {refused}, typeSet: ALLOWED_FOR_{section}_OPERAND"
        ));
        Ok(Action::Remove)
    }
}
