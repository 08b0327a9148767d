//! UPDATE, DELETE and MERGE in Trino's grammar, which is far narrower than sqlparser's.

use std::ops::Range;
use std::sync::Arc;

use sqlparser::ast::{Expr, Ident, TableAlias, TableWithJoins, With};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::keyword;
use super::time_travel::as_name;
use crate::error::Result;

/// The placeholder that stands for DEFAULT where a value is assigned.
pub const DEFAULT: &str = "DEFAULT";

type Parsed<T> = std::result::Result<T, ParserError>;

/// An UPDATE, DELETE or MERGE whose syntax is right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dml {
    pub(crate) tree: Arc<Tree>,
    pub(crate) parameter_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DmlKind {
    Update,
    Delete,
    Merge,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Tree {
    pub with: Option<With>,
    pub target: Vec<Ident>,
    pub alias: Option<TableAlias>,
    /// The other tables of UPDATE's FROM or of DELETE's USING.
    pub from: Vec<TableWithJoins>,
    pub body: Body,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Body {
    Update(Vec<(Ident, Expr)>, Option<Expr>),
    Delete(Option<Expr>),
    Merge(Box<Merge>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Merge {
    pub source: TableWithJoins,
    pub on: Expr,
    /// None for REMOVE DUPLICATES.
    pub clauses: Vec<(Option<Expr>, Action)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Update(Vec<(Ident, Expr)>),
    Delete,
    /// Without names, the values fill all columns.
    Insert(Vec<Ident>, Vec<Expr>),
}

impl Tree {
    pub fn kind(&self) -> DmlKind {
        match self.body {
            Body::Update(..) => DmlKind::Update,
            Body::Delete(_) => DmlKind::Delete,
            Body::Merge(_) => DmlKind::Merge,
        }
    }
}

impl Dml {
    /// Reads a text that is one statement, with or without a final `;`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_part(text, 0..text.len())
    }

    /// Reads the statement that fills these bytes of a longer one.
    pub fn parse_part(text: &str, bytes: Range<usize>) -> Result<Self> {
        let (tree, parameter_count) = super::parse_part(text, bytes, statement)?;
        Ok(Self { tree: tree.into(), parameter_count })
    }

    pub fn kind(&self) -> DmlKind {
        self.tree.kind()
    }

    /// The database, if it is named, and the table, in lower case.
    pub fn target(&self) -> (Option<String>, String) {
        let mut parts = self.tree.target.iter().rev().map(|part| part.value.to_lowercase());
        let name = parts.next().unwrap_or_default();
        (parts.next(), name)
    }
}

/// Keeps the VALUES of `THEN INSERT` from being read as those of a query.
pub fn mark_inserted_values(tokens: &mut [TokenWithSpan]) {
    let (mut previous, mut is_due) = (Keyword::NoKeyword, false);
    for next in tokens {
        let word = keyword(&next.token);
        is_due |= (previous, word) == (Keyword::THEN, Keyword::INSERT);
        if is_due && word == Keyword::VALUES {
            as_name(next);
            is_due = false;
        }
        previous = word;
    }
}

fn statement(parser: &mut Parser<'_>) -> Parsed<Tree> {
    let verb =
        parser.expect_one_of_keywords(&[Keyword::UPDATE, Keyword::DELETE, Keyword::MERGE])?;
    match verb {
        Keyword::DELETE => parser.expect_keyword_is(Keyword::FROM)?,
        Keyword::MERGE => parser.expect_keyword_is(Keyword::INTO)?,
        _ => {}
    }
    let mut target = vec![parser.parse_identifier()?];
    while parser.consume_token(&Token::Period) {
        target.push(parser.parse_identifier()?);
    }
    let alias = if verb == Keyword::MERGE { parser.maybe_parse_table_alias()? } else { None };
    let body = match verb {
        Keyword::UPDATE => Body::Update(assignments(parser)?, after(parser, Keyword::WHERE)?),
        Keyword::DELETE => Body::Delete(after(parser, Keyword::WHERE)?),
        _ => Body::Merge(Box::new(merge(parser)?)),
    };
    Ok(Tree { with: None, target, alias, from: Vec::new(), body })
}

/// The expression after `word`, if that comes next.
fn after(parser: &mut Parser<'_>, word: Keyword) -> Parsed<Option<Expr>> {
    parser.parse_keyword(word).then(|| parser.parse_expr()).transpose()
}

fn assignments(parser: &mut Parser<'_>) -> Parsed<Vec<(Ident, Expr)>> {
    parser.expect_keyword_is(Keyword::SET)?;
    parser.parse_comma_separated(|parser| {
        let column = parser.parse_identifier()?;
        parser.expect_token(&Token::Eq)?;
        Ok((column, parser.parse_expr()?))
    })
}

fn merge(parser: &mut Parser<'_>) -> Parsed<Merge> {
    parser.expect_keyword_is(Keyword::USING)?;
    let source = parser.parse_table_and_joins()?;
    parser.expect_keyword_is(Keyword::ON)?;
    let on = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::WHEN)?;
    let mut clauses = vec![clause(parser)?];
    while parser.parse_keyword(Keyword::WHEN) {
        clauses.push(clause(parser)?);
    }
    Ok(Merge { source, on, clauses })
}

fn clause(parser: &mut Parser<'_>) -> Parsed<(Option<Expr>, Action)> {
    let is_matched = !parser.parse_keyword(Keyword::NOT);
    parser.expect_keyword_is(Keyword::MATCHED)?;
    let condition = after(parser, Keyword::AND)?;
    parser.expect_keyword_is(Keyword::THEN)?;
    let verbs: &[_] =
        if is_matched { &[Keyword::UPDATE, Keyword::DELETE] } else { &[Keyword::INSERT] };
    let action = match parser.expect_one_of_keywords(verbs)? {
        Keyword::UPDATE => Action::Update(assignments(parser)?),
        Keyword::DELETE => Action::Delete,
        _ => {
            let names = parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
            let word = parser.next_token();
            if !word.to_string().eq_ignore_ascii_case("values") {
                return parser.expected("VALUES", word);
            }
            parser.expect_token(&Token::LParen)?;
            let values = parser.parse_comma_separated(Parser::parse_expr)?;
            parser.expect_token(&Token::RParen)?;
            Action::Insert(names, values)
        }
    };
    Ok((condition, action))
}
