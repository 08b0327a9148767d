//! Splits a text into tokens and statements, and gives the values of strings.

use std::borrow::Cow;
use std::ops::Range;

use sqlparser::tokenizer::Location;

use crate::error::{Error, Result};

pub const STATEMENT_BYTES_MAX: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Word,
    QuotedName,
    String,
    Number,
    /// `$1`
    Parameter,
    /// An operator or punctuation.
    Mark,
}

/// Stops after its first error.
pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

pub fn place_of(offset: usize) -> Location {
    Location::new(1, offset as u64 + 1)
}

fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

pub fn is_operator_part(byte: u8) -> bool {
    b"~!@#^&|`?+-*/%<>=".contains(&byte)
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// Zero past the end.
    fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn skip_while(&mut self, test: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|byte| test(**byte)).count();
    }

    fn unterminated(&mut self, what: &str, start: usize) -> Error {
        self.at = self.text.len();
        // The text itself is left out: it may be a password.
        Error::state("42601", format!("unterminated {what}")).at(place_of(start))
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            match (self.byte(0), self.byte(1)) {
                (byte, _) if byte.is_ascii_whitespace() => self.at += 1,
                (b'-', b'-') => self.skip_while(|byte| byte != b'\n' && byte != b'\r'),
                (b'/', b'*') => self.skip_comment()?,
                _ => return Ok(()),
            }
        }
    }

    fn skip_comment(&mut self) -> Result<()> {
        let (start, mut depth) = (self.at, 0_usize);
        while self.at < self.text.len() {
            match (self.byte(0), self.byte(1)) {
                (b'/', b'*') => (depth, self.at) = (depth + 1, self.at + 2),
                (b'*', b'/') => (depth, self.at) = (depth - 1, self.at + 2),
                _ => self.at += 1,
            }
            if depth == 0 {
                return Ok(());
            }
        }
        Err(self.unterminated("/* comment", start))
    }

    fn string(&mut self) -> Result<Token> {
        let start = self.at;
        self.at += 1;
        while let Some(length) = memchr::memchr2(b'\'', b'\\', self.rest()) {
            self.at += length + 1;
            if self.text.as_bytes()[self.at - 1] == b'\\' || self.byte(0) == b'\'' {
                self.at += 1;
                continue;
            }
            // A string goes on in one that starts on a later line.
            let gap = self.rest().iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            if self.byte(gap) != b'\'' || !self.rest()[..gap].contains(&b'\n') {
                return Ok(Token::String);
            }
            self.at += gap + 1;
        }
        Err(self.unterminated("quoted string", start))
    }

    fn quoted_name(&mut self) -> Result<Token> {
        let start = self.at;
        while self.byte(0) == b'"' {
            self.at += 1;
            let Some(length) = memchr::memchr(b'"', self.rest()) else {
                return Err(self.unterminated("quoted identifier", start));
            };
            self.at += length + 1;
        }
        if self.at == start + 2 {
            self.at = self.text.len();
            let cause = "zero-length delimited identifier at or near \"\"\"\"";
            return Err(Error::state("42601", cause).at(place_of(start)));
        }
        Ok(Token::QuotedName)
    }

    fn after_dollar(&mut self) -> Result<Token> {
        let start = self.at;
        self.at += 1;
        if self.byte(0).is_ascii_digit() {
            self.skip_while(|byte| byte.is_ascii_digit());
            return Ok(Token::Parameter);
        }
        self.skip_while(|byte| starts_word(byte) || byte.is_ascii_digit());
        if self.byte(0) != b'$' {
            self.at = start + 1;
            return Ok(Token::Mark);
        }
        self.at += 1;
        let tag = &self.text.as_bytes()[start..self.at];
        let Some(length) = memchr::memmem::find(self.rest(), tag) else {
            return Err(self.unterminated("dollar-quoted string", start));
        };
        self.at += length + tag.len();
        Ok(Token::String)
    }

    fn number(&mut self) -> Token {
        self.skip_while(|byte| byte.is_ascii_digit());
        if self.byte(0) == b'.' && self.byte(1) != b'.' {
            self.at += 1;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
        let first_digit = 1 + usize::from(matches!(self.byte(1), b'+' | b'-'));
        if matches!(self.byte(0), b'e' | b'E') && self.byte(first_digit).is_ascii_digit() {
            self.at += first_digit;
            self.skip_while(|byte| byte.is_ascii_digit());
        }
        Token::Number
    }

    /// Whether a temporary table's name, such as `#t`, starts here. In `a#b` it is an operator.
    fn is_hash_name(&self) -> bool {
        let before = self.at.checked_sub(1).map_or(b' ', |at| self.text.as_bytes()[at]);
        let ends_operand = starts_word(before) || before.is_ascii_digit() || before == b')';
        self.byte(0) == b'#' && starts_word(self.byte(1)) && !ends_operand
    }

    fn operator(&mut self) -> Token {
        /// No operator is longer, and the bound keeps a long run of signs linear.
        const LENGTH_MAX: usize = 8;
        let start = self.at;
        self.at += 1;
        while is_operator_part(self.byte(0))
            && self.at - start < LENGTH_MAX
            && !matches!(self.rest(), [b'-', b'-', ..] | [b'/', b'*', ..])
            && !self.is_hash_name()
        {
            self.at += 1;
        }
        // The sign in `a=-1` is not part of the operator.
        let run = &self.text[start..self.at];
        if run.bytes().all(|byte| b"+-*/<>=".contains(&byte)) {
            self.at = start + run.trim_end_matches(['+', '-']).len().max(1);
        }
        Token::Mark
    }

    fn token(&mut self) -> Result<Token> {
        Ok(match (self.byte(0), self.byte(1)) {
            (b'\'', _) => self.string()?,
            (b'e' | b'E' | b'n' | b'N', b'\'') => {
                self.at += 1;
                self.string()?
            }
            (b'"', _) => self.quoted_name()?,
            (b'$', _) => self.after_dollar()?,
            (b'0'..=b'9', _) | (b'.', b'0'..=b'9') => self.number(),
            (b':', b':' | b'=') | (b'.', b'.') => {
                self.at += 2;
                Token::Mark
            }
            (first, _) if starts_word(first) || (first == b'#' && self.is_hash_name()) => {
                self.at += 1;
                self.skip_while(|byte| starts_word(byte) || byte.is_ascii_digit() || byte == b'$');
                Token::Word
            }
            (first, _) if is_operator_part(first) => self.operator(),
            _ => {
                self.at += 1;
                Token::Mark
            }
        })
    }
}

impl Iterator for Lexer<'_> {
    type Item = Result<(Token, Range<usize>)>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(error) = self.skip_blanks() {
            return Some(Err(error));
        }
        let start = self.at;
        (start < self.text.len()).then(|| self.token().map(|token| (token, start..self.at)))
    }
}

/// The statements of a text, with the comments before them and without their `;`.
pub fn split(text: &str) -> Vec<&str> {
    let (mut statements, mut start, mut is_empty) = (Vec::new(), 0, true);
    for token in Lexer::new(text) {
        match token {
            Ok((Token::Mark, bytes)) if &text[bytes.clone()] == ";" => {
                if !is_empty {
                    statements.push(text[start..bytes.start].trim_ascii());
                }
                (start, is_empty) = (bytes.end, true);
            }
            _ => is_empty = false,
        }
    }
    if !is_empty {
        statements.push(text[start..].trim_ascii());
    }
    statements
}

/// The value of a string token.
pub fn string_value(spelling: &str) -> Result<Cow<'_, str>> {
    if let Some(rest) = spelling.strip_prefix('$') {
        let tag = rest.find('$').map_or(0, |end| end + 2);
        return Ok(spelling[tag..spelling.len() - tag].into());
    }
    let inner = spelling.split_once('\'').map_or("", |(_, rest)| &rest[..rest.len() - 1]);
    if memchr::memchr2(b'\'', b'\\', inner.as_bytes()).is_none() {
        return Ok(inner.into());
    }
    let (mut value, mut rest) = (Vec::with_capacity(inner.len()), inner.bytes().peekable());
    while let Some(byte) = rest.next() {
        match (byte, if matches!(byte, b'\'' | b'\\') { rest.next() } else { None }) {
            (_, None) | (b'\'', Some(b'\'')) => value.push(byte),
            (b'\'', _) => drop(rest.find(|next| *next == b'\'')),
            (_, Some(first @ b'0'..=b'7')) => {
                let more = std::iter::from_fn(|| rest.next_if(|next| matches!(next, b'0'..=b'7')));
                value.push(more.take(2).fold(first - b'0', |code, next| code << 3 | (next - b'0')));
            }
            (_, Some(letter)) => value.push(match letter {
                b'b' => 8,
                b'f' => 12,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                other => other,
            }),
        }
    }
    let invalid = |_| Error::state("22021", "invalid byte sequence for encoding \"UTF8\"");
    String::from_utf8(value).map(Cow::Owned).map_err(invalid)
}
