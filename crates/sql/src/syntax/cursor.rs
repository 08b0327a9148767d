//! Steps through a statement's tokens, whichever grammar made them.
//!
//! A pattern is words and marks with spaces between, such as `IF NOT EXISTS`, and `FROM|IN` is
//! either word. Nothing here recurses. Each grammar adds the reading of its names and literals.

use std::ops::Range;

use sqlparser::tokenizer::Location;

use crate::error::{Error, Result};

/// What a cursor must ask of the grammar whose tokens it holds.
pub trait Lexicon {
    type Token;

    fn place(piece: &Piece<Self::Token>) -> Location;

    /// The error for finding this spelling, or else the end, where `wanted` should be.
    fn mismatch(found: Option<&str>, wanted: &str) -> Error;

    fn second_statement() -> Error;
}

pub struct Piece<T> {
    pub(crate) token: T,
    start: u32,
    end: u32,
}

impl<T> Piece<T> {
    /// Both grammars refuse a text long before its offsets could overflow.
    pub(crate) fn new(token: T, bytes: Range<usize>) -> Self {
        Self { token, start: bytes.start as u32, end: bytes.end as u32 }
    }

    pub(crate) fn bytes(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub struct Cursor<'a, G: Lexicon> {
    pub text: &'a str,
    pub(crate) grammar: G,
    /// Without spaces, comments and a final `;`.
    pub(crate) pieces: Vec<Piece<G::Token>>,
    pub(crate) at: usize,
    /// Why the tokens stop before the text does.
    pub(crate) broken: Option<Error>,
}

impl<'a, G: Lexicon> Cursor<'a, G> {
    pub(crate) fn spelling(&self, at: usize) -> Option<&'a str> {
        self.text.get(self.pieces.get(at)?.bytes())
    }

    /// Where the pattern ends, if it starts at this token.
    fn match_at(&self, start: usize, pattern: &str) -> Option<usize> {
        pattern.split(' ').try_fold(start, |at, choices| {
            let found = self.spelling(at)?;
            choices.split('|').any(|word| word.eq_ignore_ascii_case(found)).then_some(at + 1)
        })
    }

    pub fn sees(&self, pattern: &str) -> bool {
        self.match_at(self.at, pattern).is_some()
    }

    /// Whether the pattern is anywhere in the statement.
    pub fn has(&self, pattern: &str) -> bool {
        (0..self.pieces.len()).any(|at| self.match_at(at, pattern).is_some())
    }

    pub fn take(&mut self, pattern: &str) -> bool {
        self.match_at(self.at, pattern).map(|end| self.at = end).is_some()
    }

    /// Removes the pattern from the statement's end.
    pub fn take_last(&mut self, pattern: &str) -> bool {
        let start = self.pieces.len().saturating_sub(pattern.split(' ').count()).max(self.at);
        self.match_at(start, pattern).map(|_| self.pieces.truncate(start)).is_some()
    }

    pub fn expect(&mut self, pattern: &str) -> Result<()> {
        for word in pattern.split(' ') {
            if !self.take(word) {
                return Err(self.mismatch(&format!("'{}'", word.replace('|', "', '"))));
            }
        }
        Ok(())
    }

    /// What the next word stands for.
    pub fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        if let Some((_, meaning)) = choices.iter().find(|(word, _)| self.take(word)) {
            return Ok(*meaning);
        }
        let words: Vec<String> = choices.iter().map(|(word, _)| format!("'{word}'")).collect();
        Err(self.mismatch(&words.join(", ")))
    }

    /// Reads a clause, if it is there.
    pub fn after<T>(
        &mut self,
        pattern: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.take(pattern).then(|| read(self)).transpose()
    }

    /// Fails by name if one of these clauses comes next.
    pub fn refuse(&self, statement: &str, clauses: &[&str]) -> Result<()> {
        match clauses.iter().find(|clause| self.sees(clause)) {
            Some(clause) => Err(self.here(Error::unsupported(format!("{statement} ... {clause}")))),
            None => Ok(()),
        }
    }

    pub fn at_end(&self) -> bool {
        self.at >= self.pieces.len()
    }

    /// The bytes of all tokens that are left.
    pub fn rest(&self) -> Result<Range<usize>> {
        match (self.pieces.get(self.at), self.pieces.last(), &self.broken) {
            (.., Some(broken)) => Err(broken.clone()),
            (Some(first), Some(last), None) => Ok(first.bytes().start..last.bytes().end),
            _ => Err(self.mismatch("<query>")),
        }
    }

    pub fn take_rest(&mut self) -> Result<Range<usize>> {
        self.rest().inspect(|_| self.at = self.pieces.len())
    }

    /// Takes the tokens before the first `mark` outside their own brackets, and gives their bytes.
    pub fn until(&mut self, mark: &str) -> Result<Range<usize>> {
        let (first, mut depth) = (self.at, 0_i64);
        while !self.at_end() && (depth > 0 || !self.sees(mark)) {
            depth += i64::from(self.sees("(|[")) - i64::from(self.sees(")|]"));
            if depth < 0 {
                return Err(self.mismatch("<expression>"));
            }
            self.at += 1;
        }
        let taken = &self.pieces[first..self.at];
        let ends = taken.first().zip(taken.last());
        ends.map(|(a, z)| a.bytes().start..z.bytes().end)
            .ok_or_else(|| self.mismatch("<expression>"))
    }

    /// Takes the next token if `read` makes something of it and its spelling.
    pub(crate) fn next<T>(
        &mut self,
        wanted: &str,
        read: impl Fn(&G::Token, &str) -> Option<T>,
    ) -> Result<T> {
        let next = self.pieces.get(self.at).zip(self.spelling(self.at));
        let value = next.and_then(|(piece, spelling)| read(&piece.token, spelling));
        value.ok_or_else(|| self.mismatch(wanted)).inspect(|_| self.at += 1)
    }

    /// One item or more, with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        if self.take(")") { Ok(items) } else { Err(self.mismatch("')', ','")) }
    }

    /// Whether the pattern starts this many tokens after the next.
    pub fn sees_at(&self, ahead: usize, pattern: &str) -> bool {
        self.match_at(self.at + ahead, pattern).is_some()
    }

    pub fn end(&mut self) -> Result<()> {
        if self.sees(";") {
            return Err(self.here(G::second_statement()));
        }
        if self.at_end() && self.broken.is_none() { Ok(()) } else { Err(self.mismatch("<EOF>")) }
    }

    pub(crate) fn place(&self) -> Location {
        self.pieces.get(self.at).or(self.pieces.last()).map_or(Location::new(1, 1), G::place)
    }

    /// Says that an error is at the next token.
    pub fn here(&self, error: Error) -> Error {
        error.at(self.place())
    }

    pub(crate) fn mismatch(&self, wanted: &str) -> Error {
        match (self.spelling(self.at), &self.broken) {
            (None, Some(broken)) => broken.clone(),
            (found, _) => {
                let found = found.map(|found| found.chars().take(80).collect::<String>());
                self.here(G::mismatch(found.as_deref(), wanted))
            }
        }
    }
}
