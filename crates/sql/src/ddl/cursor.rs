//! The tokens of Athena's statements, and the parts that many of them share.

use lakeyard_base::S3Url;
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::{CATALOG, Properties, TableName};
use crate::error::{Error, Result, fail};
use crate::syntax::Query;
use crate::syntax::cursor::{self, Lexicon, Piece};

pub type Cursor<'a> = cursor::Cursor<'a, Grammar>;

/// Hive quotes names with backticks, and strings with either quote and backslash escapes.
/// Trino quotes names with double quotes, and its strings have no escapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grammar {
    Hive,
    Trino,
}

impl Dialect for Grammar {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_ascii_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_ascii_alphanumeric() || c == '_'
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == if *self == Self::Hive { '`' } else { '"' }
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        *self == Self::Hive
    }

    fn supports_numeric_prefix(&self) -> bool {
        *self == Self::Hive
    }
}

impl Lexicon for Grammar {
    type Token = (Token, Location);

    fn place(piece: &Piece<Self::Token>) -> Location {
        piece.token.1
    }

    fn mismatch(found: Option<&str>, wanted: &str) -> Error {
        let found = found.unwrap_or("<EOF>");
        syntax_error(format!("mismatched input '{found}'. Expecting: {wanted}"))
    }

    fn second_statement() -> Error {
        syntax_error("Only one sql statement is allowed")
    }
}

pub fn syntax_error(cause: impl Into<String>) -> Error {
    Error::new("SYNTAX_ERROR", cause)
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, grammar: Grammar) -> Self {
        let mut tokens = Vec::new();
        let outcome = Tokenizer::new(&grammar, text).tokenize_with_location_into_buf(&mut tokens);
        let broken = outcome.err().map(|error| syntax_error(error.message).at(error.location));

        let (mut characters, mut place, mut offset) = (text.chars(), Location::new(1, 1), 0);
        let mut pieces = Vec::new();
        for token in tokens {
            let start = offset;
            while place < token.span.end
                && let Some(character) = characters.next()
            {
                offset += character.len_utf8();
                place = match character {
                    '\n' => Location::new(place.line + 1, 1),
                    _ => Location::new(place.line, place.column + 1),
                };
            }
            if !matches!(token.token, Token::Whitespace(_)) {
                pieces.push(Piece::new((token.token, token.span.start), start..offset));
            }
        }
        pieces.pop_if(|last| last.token.0 == Token::SemiColon);
        Self { text, grammar, pieces, at: 0, broken }
    }

    /// Whether one of these names, with `|` between them, is anywhere, bare or in quotes.
    pub fn has_name(&self, names: &str) -> bool {
        let is_wanted = |found: &str| names.split('|').any(|name| name.eq_ignore_ascii_case(found));
        let mut tokens = self.pieces.iter().map(|piece| &piece.token.0);
        tokens.any(|token| matches!(token, Token::Word(word) if is_wanted(&word.value)))
    }

    /// Reads all that is left as a query.
    pub fn query(&mut self) -> Result<Query> {
        Query::parse_part(self.text, self.take_rest()?)
    }

    pub fn name(&mut self) -> Result<String> {
        let wanted = match self.grammar {
            Grammar::Hive => "a name, bare or in backticks",
            Grammar::Trino => "a name, bare or in double quotes",
        };
        self.next(wanted, |(token, _), _| match token {
            Token::Word(word) if !word.value.is_empty() => Some(word.value.to_lowercase()),
            _ => None,
        })
    }

    /// The last `count` parts at most of a dotted name. One more must be the catalog.
    fn dotted(&mut self, count: usize) -> Result<Vec<String>> {
        let (place, mut parts) = (self.place(), Vec::new());
        while parts.is_empty() || self.take(".") {
            // Hive also reads `shop.orders` in one pair of backticks as two names.
            let (name, is_hive) = (self.name()?, self.grammar == Grammar::Hive);
            parts.extend(name.split(|c| is_hive && c == '.').map(str::to_owned));
        }
        if parts.len() > count + 1 {
            return Err(syntax_error("Too many dots in a name").at(place));
        }
        if parts.len() > count {
            let catalog = parts.remove(0);
            if catalog != CATALOG {
                fail!(CATALOG_NOT_FOUND, "Catalog '{catalog}' does not exist");
            }
        }
        Ok(parts)
    }

    /// A column, and the fields within it.
    pub fn path(&mut self) -> Result<Vec<String>> {
        let mut path = vec![self.name()?];
        while self.take(".") {
            path.push(self.string().or_else(|_| self.name())?);
        }
        Ok(path)
    }

    pub fn database_name(&mut self) -> Result<String> {
        Ok(self.dotted(1)?.concat())
    }

    pub fn table_name(&mut self) -> Result<TableName> {
        let mut parts = self.dotted(2)?;
        Ok(TableName { name: parts.pop().unwrap_or_default(), database: parts.pop() })
    }

    pub fn string(&mut self) -> Result<String> {
        let grammar = self.grammar;
        self.next("a string", |(token, _), spelling| match (token, grammar) {
            (Token::SingleQuotedString(text), Grammar::Trino) => Some(text.clone()),
            (Token::SingleQuotedString(_) | Token::DoubleQuotedString(_), _) => unescape(spelling),
            _ => None,
        })
    }

    /// A number's text, with its sign.
    pub fn number(&mut self) -> Result<String> {
        let sign = if self.take("-") { "-" } else { "" };
        self.next("a number", |(token, _), _| match token {
            Token::Number(digits, _) => Some([sign, digits].concat()),
            _ => None,
        })
    }

    pub fn string_or_number(&mut self) -> Result<String> {
        self.string().or_else(|no_string| self.number().map_err(|_| no_string))
    }

    pub fn location(&mut self) -> Result<S3Url> {
        let place = self.place();
        let url = self.string()?.parse::<S3Url>();
        url.map_err(|error| Error::new("INVALID_TABLE_PROPERTY", error.to_string()).at(place))
    }

    /// The text of a Hive type, which ends at a comma, bracket or clause outside its own brackets.
    pub fn type_text(&mut self) -> String {
        let (mut text, mut depth, mut end) = (String::new(), 0_i64, 0);
        while let Some((piece, spelling)) = self.pieces.get(self.at).zip(self.spelling(self.at))
            && (depth > 0 || !self.sees(",|)|COMMENT|FIRST|AFTER|CASCADE"))
        {
            // Hive keeps no comment of a struct's field.
            let next = self.pieces.get(self.at + 1).map(|next| &next.token.0);
            if self.sees("COMMENT")
                && matches!(next, Some(Token::SingleQuotedString(_) | Token::DoubleQuotedString(_)))
            {
                self.at += 2;
                continue;
            }
            depth += match piece.token.0 {
                Token::Lt | Token::LParen => 1,
                Token::Gt | Token::RParen => -1,
                Token::ShiftRight => -2,
                _ => 0,
            };
            text.push_str(if text.is_empty() || piece.bytes().start == end { "" } else { " " });
            text.push_str(spelling);
            (end, self.at) = (piece.bytes().end, self.at + 1);
        }
        text
    }

    /// `('key' = 'value', ...)`
    pub fn properties(&mut self) -> Result<Properties> {
        let pairs = self.bracketed(|cursor| {
            let key = cursor.string()?;
            cursor.expect("=")?;
            Ok((key, cursor.string_or_number()?))
        })?;
        Ok(pairs.into_iter().collect())
    }
}

/// The value of a Hive string, given with its quotes. `None` if it has half a character.
fn unescape(spelling: &str) -> Option<String> {
    let mut rest = spelling.chars();
    let quote = rest.next()?;
    rest.next_back();
    let mut value = String::new();
    while let Some(character) = rest.next() {
        if character == quote {
            rest.next();
        }
        if character != '\\' {
            value.push(character);
            continue;
        }
        let after = rest.as_str();
        let code = |digits: Option<&str>, radix| {
            let digits = digits.filter(|digits| digits.chars().all(|c| c.is_digit(radix)))?;
            u16::from_str_radix(digits, radix).ok()
        };
        // These are UTF-16 units, so a character may take two.
        let unit = |at, mark| code(after.get(at..)?.strip_prefix(mark)?.get(..4), 16);
        let units = [unit(0, "u"), unit(5, "\\u")].into_iter().map_while(|unit| unit);
        let unicode = char::decode_utf16(units).next().transpose().ok()?;
        let octal = code(after.get(..3), 8).and_then(|code| char::from_u32(code.into()));
        let (meant, length) = match (unicode, octal, after.chars().next()?) {
            (Some(meant), ..) => (meant, 6 * meant.len_utf16() - 1),
            (_, Some(meant), '0' | '1') => (meant, 3),
            (.., '0') => ('\0', 1),
            (.., 'b') => ('\u{8}', 1),
            (.., 'n') => ('\n', 1),
            (.., 'r') => ('\r', 1),
            (.., 't') => ('\t', 1),
            (.., 'Z') => ('\u{1a}', 1),
            (.., '%' | '_') => ('\\', 0),
            (.., other) => (other, other.len_utf8()),
        };
        value.push(meant);
        rest = after.get(length..)?.chars();
    }
    Some(value)
}
