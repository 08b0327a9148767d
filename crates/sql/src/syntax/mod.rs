//! Reads the text of a query, or of a change of rows (`dml`), into sqlparser's syntax tree.
//!
//! `dialect` bends sqlparser to Trino's grammar, and `limits` refuses a text whose tree would be
//! too deep before any of it is built. `redshift` reads that dialect into the same tree, and
//! `cursor` steps through the tokens of other statements.

pub(crate) mod cursor;
mod deletion;
mod dialect;
pub(crate) mod dml;
mod limits;
pub(crate) mod redshift;
mod signature;
pub(crate) mod sql_json;
mod table_query;
pub(crate) mod time_travel;
pub(crate) mod type_name;

use std::sync::Arc;

use sqlparser::ast;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::error::{Error, Result};
use dialect::Trino;
pub(crate) use dialect::{DISTINCT_SETS, balanced};
pub use dml::{Dml, DmlKind};

/// The caller's stack may be small, and sqlparser's frames are large.
const STACK_BYTES: usize = 128 << 20;

/// A query whose syntax is right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub(crate) tree: Arc<ast::Query>,
    pub(crate) parameter_count: usize,
}

impl Query {
    /// Reads a text that is one query, with or without a final `;`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_part(text, 0..text.len())
    }

    /// Reads the query that fills these bytes of a longer statement. Errors give their line and
    /// column in the whole statement.
    pub fn parse_part(text: &str, bytes: std::ops::Range<usize>) -> Result<Self> {
        let (tree, parameter_count) = parse_part(text, bytes, |parser| parser.parse_query())?;
        Ok(Self { tree: tree.into(), parameter_count })
    }
}

/// What `rule` reads in these bytes of `text`, and the number of its parameters.
fn parse_part<T: Send>(
    text: &str,
    bytes: std::ops::Range<usize>,
    rule: fn(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<(T, usize)> {
    let (Some(before), Some(part)) = (text.get(..bytes.start), text.get(bytes)) else {
        return Err(Error::internal("the query is not within its statement"));
    };
    let blank = before.chars().map(|c| if c == '\n' { c } else { ' ' });
    let mut tokens = tokenize(&blank.chain(part.chars()).collect::<String>())?;
    tokens.pop_if(|last| last.token == Token::SemiColon);
    let mut parameter_count = 0;
    for token in &mut tokens {
        if matches!(&token.token, Token::Placeholder(mark) if mark == "?") {
            token.token = Token::Placeholder(parameter_count.to_string());
            parameter_count += 1;
        }
    }
    let parse = || parse_all(&tokens, rule).map_err(|e| innermost(&tokens, e));
    let tree = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, parse);
        thread.map_err(Error::internal)?.join().map_err(|_| Error::internal("the parser failed"))?
    })?;
    Ok((tree, parameter_count))
}

/// Reads a text that is one expression.
pub(crate) fn parse_expression(text: &str) -> Result<ast::Expr> {
    parse_all(&tokenize(text)?, |parser| parser.parse_expr())
}

fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = Tokenizer::new(&Trino::default(), text)
        .tokenize_with_location()
        .map_err(|error| syntax_error(error.message).at(error.location))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    dialect::check_tokens(&mut tokens)?;
    limits::check_depth(&tokens)?;
    Ok(tokens)
}

fn parse_all<T>(
    tokens: &[TokenWithSpan],
    parse: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T> {
    let end = tokens.last().map_or(Location::new(1, 1), |last| last.span.end);
    let dialect = Trino::for_tokens(tokens.len());
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(limits::RECURSION_MAX)
        .with_tokens_with_locations(tokens.to_vec());
    let parsed = parse(&mut parser).and_then(|parsed| match parser.peek_token() {
        next if next.token == Token::EOF => Ok(parsed),
        next => parser.expected("<EOF>", next),
    });
    parsed.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => limits::too_deep(),
        ParserError::ParserError(text) | ParserError::TokenizerError(text) => reword(&text).at(end),
    })
}

/// sqlparser takes a derived table that has a mistake for a join in brackets, and so fails at its
/// start. This finds the mistake.
fn innermost(tokens: &[TokenWithSpan], error: Error) -> Error {
    let mut open = Vec::new();
    for (at, token) in
        tokens.iter().enumerate().take_while(|(_, t)| Some(t.span.start) < error.place())
    {
        match token.token {
            Token::LParen => open.push(at + 1),
            Token::RParen => drop(open.pop()),
            _ => {}
        }
    }
    let is_query = |first: &TokenWithSpan| {
        matches!(dialect::keyword(&first.token), Keyword::SELECT | Keyword::WITH)
    };
    let Some(inner) = open
        .iter()
        .rev()
        .map(|at| &tokens[*at..])
        .find(|inner| inner.first().is_some_and(is_query))
    else {
        return error;
    };
    let reread = parse_all(inner, |parser| {
        parser.parse_query()?;
        parser.expect_token(&Token::RParen)?;
        while parser.next_token().token != Token::EOF {}
        Ok(())
    });
    match reread {
        Err(later) if later.place() > error.place() => innermost(inner, later),
        _ => error,
    }
}

fn syntax_error(cause: impl Into<String>) -> Error {
    Error::new("SYNTAX_ERROR", cause)
}

/// Turns sqlparser's `Expected: x, found: y at Line: 1, Column: 2` into Trino's wording.
fn reword(text: &str) -> Error {
    let placed = text.rsplit_once(" at Line: ").and_then(|(cause, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((cause, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (cause, place) = placed.unwrap_or((text, Location::empty()));
    let cause = match cause.strip_prefix("Expected: ").and_then(|c| c.split_once(", found: ")) {
        Some((wanted, "EOF")) => format!("mismatched input '<EOF>'. Expecting: {wanted}"),
        Some((wanted, found)) => format!("mismatched input '{found}'. Expecting: {wanted}"),
        None => cause.to_owned(),
    };
    syntax_error(cause).at(place)
}
