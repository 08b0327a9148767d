//! Names, literals and types, as every one of Redshift's statements writes them.

use std::str::FromStr;

use sqlparser::ast::{DataType, Ident, ObjectName};
use sqlparser::tokenizer::{Location, Span};

use super::lexer::{Lexer, STATEMENT_BYTES_MAX, Token, place_of, string_value};
use super::words::{NAME_BYTES_MAX, is_reserved};
use crate::error::{Error, Result};
use crate::syntax::cursor::{self, Lexicon, Piece};
use crate::types::Type;

/// How deeply rules may call each other. A pair of brackets takes one or two levels.
pub(super) const NESTING_MAX: usize = 400;
/// The height of a tree, which a chain of operators raises without any nesting.
const HEIGHT_MAX: usize = 1500;
const PARAMETERS_MAX: usize = 65_535;

pub type Cursor<'a> = cursor::Cursor<'a, Redshift>;

/// The setting `enable_case_sensitive_identifier`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Case {
    #[default]
    Folded,
    /// A name in quotes keeps its letters.
    Sensitive,
}

/// What the rules remember as they read.
#[derive(Default)]
pub struct Redshift {
    pub(super) case: Case,
    nesting: usize,
    /// Of the highest tree that the current rule has read.
    height: usize,
    pub(super) operands: usize,
    /// Whether the text has a CONNECT BY, once that has been asked.
    pub(super) is_hierarchical: Option<bool>,
    pub(super) into: super::query::IntoClause,
}

impl Lexicon for Redshift {
    type Token = Token;

    fn place(piece: &Piece<Token>) -> Location {
        place_of(piece.bytes().start)
    }

    fn mismatch(found: Option<&str>, _: &str) -> Error {
        match found {
            Some(found) => Error::state("42601", format!("syntax error at or near \"{found}\"")),
            None => Error::state("42601", "syntax error at end of input"),
        }
    }

    fn second_statement() -> Error {
        Error::state("42601", "cannot insert multiple commands into a prepared statement")
    }
}

pub(super) fn too_complex(what: impl std::fmt::Display) -> Error {
    Error::state("54001", format!("statement is too complex: {what}"))
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, case: Case) -> Self {
        let (mut pieces, mut broken) = (Vec::new(), None);
        if text.len() > STATEMENT_BYTES_MAX {
            let cause = format!(
                "Statement is too large. Statement Size: {} bytes. Maximum Allowed: \
                 {STATEMENT_BYTES_MAX} bytes",
                text.len()
            );
            broken = Some(Error::state("42601", cause));
        } else {
            for token in Lexer::new(text) {
                match token {
                    Ok((token, bytes)) => pieces.push(Piece::new(token, bytes)),
                    Err(error) => broken = Some(error),
                }
            }
        }
        while pieces.pop_if(|last| &text[last.bytes()] == ";").is_some() {}
        Self { text, grammar: Redshift { case, ..Redshift::default() }, pieces, at: 0, broken }
    }

    /// The syntax error for the next token.
    pub fn unexpected(&self) -> Error {
        self.mismatch("")
    }

    /// The next token's kind and spelling.
    pub fn peek(&self) -> Option<(Token, &'a str)> {
        self.peek_at(0)
    }

    pub(super) fn peek_at(&self, ahead: usize) -> Option<(Token, &'a str)> {
        self.pieces.get(self.at + ahead).map(|piece| (piece.token, &self.text[piece.bytes()]))
    }

    pub(super) fn is_at(&self, ahead: usize, kind: Token) -> bool {
        self.pieces.get(self.at + ahead).is_some_and(|piece| piece.token == kind)
    }

    pub fn advance(&mut self) -> Option<(Token, &'a str)> {
        self.peek().inspect(|_| self.at += 1)
    }

    /// A position to [`rewind`](Self::rewind) to, or to take the text [`since`](Self::since).
    pub fn mark(&self) -> usize {
        self.at
    }

    pub fn rewind(&mut self, mark: usize) {
        self.at = mark;
    }

    pub fn since(&self, mark: usize) -> &'a str {
        match self.pieces.get(mark..self.at).and_then(|taken| taken.first().zip(taken.last())) {
            Some((first, last)) => &self.text[first.bytes().start..last.bytes().end],
            None => "",
        }
    }

    /// The byte at which the next token starts.
    pub fn offset(&self) -> usize {
        self.pieces.get(self.at).map_or(self.text.len(), |next| next.bytes().start)
    }

    pub(super) fn span(&self) -> Span {
        let end = self.pieces.get(self.at).map_or(self.text.len(), |next| next.bytes().end);
        Span::new(self.place(), place_of(end))
    }

    /// Whether the token this far ahead can be a name.
    pub(super) fn is_name_at(&self, ahead: usize) -> bool {
        match self.peek_at(ahead) {
            Some((Token::Word, word)) => !is_reserved(word),
            other => matches!(other, Some((Token::QuotedName, _))),
        }
    }

    /// Any word or quoted name, as written. It has a quote style only if it is to keep its case.
    pub(super) fn unfolded(&mut self) -> Result<Ident> {
        let (mut value, is_quoted) = match self.peek() {
            Some((Token::Word, word)) => (word.to_owned(), false),
            Some((Token::QuotedName, name)) => {
                (name[1..name.len() - 1].replace("\"\"", "\""), true)
            }
            _ => return Err(self.unexpected()),
        };
        value.truncate(value.floor_char_boundary(NAME_BYTES_MAX));
        let quote_style = (is_quoted && self.grammar.case == Case::Sensitive).then_some('"');
        let span = self.span();
        self.at += 1;
        Ok(Ident { value, quote_style, span })
    }

    /// As [`Self::word`].
    pub(super) fn label(&mut self) -> Result<Ident> {
        self.unfolded().map(folded)
    }

    /// As [`Self::name`].
    pub(super) fn ident(&mut self) -> Result<Ident> {
        if self.is_name_at(0) { self.label() } else { Err(self.unexpected()) }
    }

    /// As [`Self::qualified_name`].
    pub(super) fn dotted(&mut self) -> Result<Vec<Ident>> {
        let mut parts = vec![self.ident()?];
        while self.take(".") {
            if parts.len() == 4 {
                let cause = "improper qualified name (too many dotted names)";
                return Err(self.here(Error::state("42601", cause)));
            }
            parts.push(self.label()?);
        }
        Ok(parts)
    }

    /// A name, folded. A reserved word must be in quotes.
    pub fn name(&mut self) -> Result<String> {
        Ok(self.ident()?.value)
    }

    /// A name or a reserved word, folded.
    pub fn word(&mut self) -> Result<String> {
        Ok(self.label()?.value)
    }

    /// One to four names with dots between.
    pub fn qualified_name(&mut self) -> Result<Vec<String>> {
        Ok(self.dotted()?.into_iter().map(|part| part.value).collect())
    }

    pub fn string(&mut self) -> Result<String> {
        let Some((Token::String, spelling)) = self.peek() else { return Err(self.unexpected()) };
        let value = string_value(spelling).map_err(|error| self.here(error))?;
        self.at += 1;
        Ok(value.into_owned())
    }

    /// A number's text, with its sign.
    pub fn number(&mut self) -> Result<String> {
        let is_signed = self.is_at(1, Token::Number) && self.sees("-|+");
        let sign = if is_signed && self.sees("-") { "-" } else { "" };
        self.at += usize::from(is_signed);
        self.next("", |token, digits| (*token == Token::Number).then(|| [sign, digits].concat()))
    }

    pub fn integer<T: FromStr>(&mut self) -> Result<T> {
        let start = self.at;
        self.number()?.parse().map_err(|_| {
            self.at = start;
            self.unexpected()
        })
    }

    pub fn string_or_number(&mut self) -> Result<String> {
        if self.is_at(0, Token::String) { self.string() } else { self.number() }
    }

    /// The number of a `$n`, if one comes next.
    pub fn parameter(&mut self) -> Option<usize> {
        self.next("", |token, spelling| parameter_number(*token, spelling)).ok()
    }

    /// The highest `$n` in the text.
    pub fn parameter_count(&self) -> usize {
        self.parameters_among(0..self.pieces.len())
    }

    pub(super) fn parameters_among(&self, tokens: std::ops::Range<usize>) -> usize {
        let number =
            |piece: &Piece<Token>| parameter_number(piece.token, &self.text[piece.bytes()]);
        self.pieces[tokens].iter().filter_map(number).max().unwrap_or(0)
    }

    /// A type as a cast means it.
    pub fn type_name(&mut self) -> Result<Type> {
        let place = self.place();
        Type::parse_redshift(&self.type_text()?).map_err(|error| error.at(place))
    }

    /// A type as a column's definition means it.
    pub fn column_type(&mut self) -> Result<Type> {
        let place = self.place();
        Type::parse_redshift_column(&self.type_text()?).map_err(|error| error.at(place))
    }

    /// A type for the tree, where it is one name. The binder looks it up.
    pub(super) fn data_type(&mut self) -> Result<DataType> {
        let span = self.span();
        Ok(written_type(self.type_text()?, span))
    }

    /// A type's tokens, with single spaces between its words.
    pub(super) fn type_text(&mut self) -> Result<String> {
        self.take("pg_catalog .");
        if self.is_at(0, Token::Word) && !self.is_name_at(0) && !self.sees("BINARY") {
            return Err(self.unexpected());
        }
        let mut text = if self.take("\"char\"") { "\"char\"".to_owned() } else { self.word()? };
        let follows: &[&str] = match text.as_str() {
            "double" => &["precision"],
            "national" => &["character", "char", "varying"],
            "character" | "char" | "nchar" | "binary" => &["varying"],
            _ => &[],
        };
        self.append_present(&mut text, follows);
        if text == "interval" {
            self.interval_fields(&mut text)?;
        } else {
            self.type_modifiers(&mut text)?;
        }
        if text.starts_with("time") {
            self.append_present(&mut text, &["with time zone", "without time zone"]);
        }
        if self.take("[ ]") {
            text.push_str("[]");
        }
        Ok(text)
    }

    fn append_present(&mut self, text: &mut String, patterns: &[&str]) {
        for pattern in patterns.iter().filter(|pattern| self.take(pattern)) {
            text.extend([" ", pattern]);
        }
    }

    /// Such as `DAY TO SECOND(3)`, if it is there.
    pub(super) fn interval_fields(&mut self, text: &mut String) -> Result<()> {
        const FIELD: &str = "YEAR|MONTH|DAY|HOUR|MINUTE|SECOND";
        if self.sees(FIELD) {
            text.extend([" ", &self.word()?]);
            if self.sees_at(1, FIELD) && self.take("TO") {
                text.extend([" to ", &self.word()?]);
            }
        }
        self.type_modifiers(text)
    }

    fn type_modifiers(&mut self, text: &mut String) -> Result<()> {
        if self.sees("(") {
            let modifiers =
                self.bracketed(|c| if c.sees("MAX") { c.word() } else { c.number() })?;
            text.extend(["(", &modifiers.join(","), ")"]);
        }
        Ok(())
    }

    /// Runs a rule that may come back to itself, and whose tree is one level above its parts.
    pub(super) fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.grammar.nesting == NESTING_MAX {
            return Err(self.here(too_complex(format!("it nests more than {NESTING_MAX} levels"))));
        }
        let beside = std::mem::take(&mut self.grammar.height);
        self.grammar.nesting += 1;
        let read = stacker::maybe_grow(256 << 10, 4 << 20, || rule(self));
        self.grammar.nesting -= 1;
        let read = read.and_then(|tree| self.raise().map(|()| tree));
        self.grammar.height = self.grammar.height.max(beside);
        read
    }

    /// Notes that a node was put above all that the current rule has read.
    pub(super) fn raise(&mut self) -> Result<()> {
        self.grammar.height += 1;
        if self.grammar.height > HEIGHT_MAX {
            return Err(self.here(too_complex(format!("it chains over {HEIGHT_MAX} operators"))));
        }
        Ok(())
    }
}

pub(super) fn folded(mut name: Ident) -> Ident {
    if name.quote_style.is_none() {
        name.value.make_ascii_lowercase();
    }
    name
}

pub(super) fn written_type(text: String, span: Span) -> DataType {
    DataType::Custom(ObjectName::from(vec![Ident::with_span(span, text)]), Vec::new())
}

fn parameter_number(token: Token, spelling: &str) -> Option<usize> {
    let digits = spelling.get(1..).filter(|_| token == Token::Parameter)?;
    digits.parse().ok().filter(|number| (1..=PARAMETERS_MAX).contains(number))
}
