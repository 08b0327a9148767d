//! Regular expressions as Athena and Redshift read them, for SQL and for tables read by a pattern.
//!
//! `translate` rewrites a pattern for one of two engines. The regex crate runs in linear time and
//! is used wherever it can be. Look-around, backreferences, possessive quantifiers and atomic
//! groups need fancy-regex, which backtracks.

mod classes;
#[cfg(test)]
mod tests;
mod translate;

use std::ops::Range;
use std::sync::OnceLock;

use fancy_regex::{CompileError, ParseError};
use regex_automata::{Anchored, Input, MatchKind, meta};
use translate::{Translation, translate};

/// How often one search may backtrack.
const BACKTRACKS_MAX: usize = 10_000_000;

/// Athena has two libraries for Java's syntax, which differ in some escapes and classes. The other
/// two are Redshift's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// `java.util.regex`, which reads tables.
    Java,
    /// That of SQL's functions. `\p{Alpha}` goes beyond ASCII, and `\h` is a plain `h`.
    Joni,
    /// Extended syntax with Perl's escapes. Of the matches that start first, the longest is taken.
    Posix,
    Pcre,
}

impl Dialect {
    /// Whether a class may hold classes and intersections.
    fn nests_classes(self) -> bool {
        matches!(self, Self::Java | Self::Joni)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    #[error("the pattern backtracks too much")]
    GaveUp,
}

pub struct Pattern {
    engine: Engine,
    /// Finds the longest match at a place, where the first that `engine` finds may be shorter.
    longest: Option<meta::Regex>,
    /// Of each group, from the whole match on.
    names: Vec<Option<String>>,
    /// `$` also matches before a line break that ends the text. That takes backtracking, so such
    /// texts get an engine of their own.
    for_final_newline: Option<(Translation, OnceLock<Result<Engine, Error>>)>,
}

enum Engine {
    Linear(regex::Regex),
    Backtracking(fancy_regex::Regex),
}

/// Where a match and its groups lie. It is filled anew by each search of its pattern.
pub struct Found {
    groups: Vec<Option<Range<usize>>>,
    scratch: Option<regex::CaptureLocations>,
}

impl Found {
    pub fn range(&self) -> Range<usize> {
        self.groups[0].clone().unwrap_or_default()
    }

    pub fn group<'t>(&self, number: usize, text: &'t str) -> Option<&'t str> {
        text.get(self.place(number)?)
    }

    pub fn place(&self, group: usize) -> Option<Range<usize>> {
        self.groups.get(group)?.clone()
    }
}

impl Engine {
    fn compile(translation: &Translation) -> Result<Self, Error> {
        let invalid = |cause: String| Error::Invalid(cause.rsplit("error: ").take(1).collect());
        if !translation.backtracks {
            let compiled = regex::Regex::new(&translation.text);
            return compiled.map(Self::Linear).map_err(|error| invalid(error.to_string()));
        }
        match fancy_regex::RegexBuilder::new(&translation.text)
            .backtrack_limit(BACKTRACKS_MAX)
            .build()
        {
            Ok(regex) => Ok(Self::Backtracking(regex)),
            Err(fancy_regex::Error::ParseError(_, ParseError::TargetNotRepeatable)) => {
                Err(Error::Unsupported("a repeated look-around"))
            }
            Err(fancy_regex::Error::CompileError(CompileError::LookBehindNotConst)) => {
                Err(Error::Unsupported("a look-behind of varying length"))
            }
            Err(error) => Err(invalid(error.to_string())),
        }
    }
}

impl Pattern {
    pub fn compile(text: &str, dialect: Dialect) -> Result<Self, Error> {
        Self::with_case(text, dialect, false)
    }

    pub fn with_case(text: &str, dialect: Dialect, ignores_case: bool) -> Result<Self, Error> {
        let translated = |minds_newline| translate(text, dialect, ignores_case, minds_newline);
        let (usual, other) = (translated(false)?, translated(true)?);
        let engine = Engine::compile(&usual)?;
        let longest =
            (dialect == Dialect::Posix && usual.has_choices && !usual.backtracks).then(|| {
                let all = meta::Config::new().match_kind(MatchKind::All);
                let built = meta::Builder::new().configure(all).build(&usual.text);
                built.map_err(|error| Error::Invalid(error.to_string()))
            });
        Ok(Self {
            engine,
            longest: longest.transpose()?,
            for_final_newline: (usual.text != other.text).then(|| (other, OnceLock::new())),
            names: usual.names,
        })
    }

    /// Not counting the whole match.
    pub fn group_count(&self) -> usize {
        self.names.len() - 1
    }

    /// The name of each group, from the whole match on.
    pub fn names(&self) -> impl Iterator<Item = Option<&str>> {
        self.names.iter().map(Option::as_deref)
    }

    fn engine(&self, text: &str) -> Result<&Engine, Error> {
        match self.for_final_newline.as_ref().filter(|_| text.ends_with('\n')) {
            Some((translation, engine)) => {
                engine.get_or_init(|| Engine::compile(translation)).as_ref().map_err(Clone::clone)
            }
            None => Ok(&self.engine),
        }
    }

    pub fn is_match(&self, text: &str) -> Result<bool, Error> {
        match self.engine(text)? {
            Engine::Linear(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(text).map_err(|_| Error::GaveUp),
        }
    }

    /// Room for this pattern's matches. Searching is quicker without their groups.
    pub fn room(&self, with_groups: bool) -> Found {
        Found { groups: vec![None; if with_groups { self.names.len() } else { 1 }], scratch: None }
    }

    /// Whether there is a match from `start` on, the first of which is then in `found`.
    pub fn find(&self, text: &str, start: usize, found: &mut Found) -> Result<bool, Error> {
        let Found { groups, scratch } = found;
        match self.engine(text)? {
            Engine::Linear(regex) if let Some(longest) = &self.longest => {
                let Some(first) = regex.find_at(text, start) else { return Ok(false) };
                let from_there = Input::new(text).range(first.start()..).anchored(Anchored::Yes);
                if let [whole] = &mut groups[..] {
                    *whole = longest.search(&from_there).map(|whole| whole.range());
                } else {
                    let mut places = longest.create_captures();
                    longest.search_captures(&from_there, &mut places);
                    for (at, group) in groups.iter_mut().enumerate() {
                        *group = places.get_group(at).map(|span| span.range());
                    }
                }
            }
            Engine::Linear(regex) if groups.len() == 1 => {
                groups[0] = regex.find_at(text, start).map(|whole| whole.range());
            }
            Engine::Linear(regex) => {
                let places = scratch.get_or_insert_with(|| regex.capture_locations());
                if regex.captures_read_at(places, text, start).is_none() {
                    return Ok(false);
                }
                for (at, group) in groups.iter_mut().enumerate() {
                    *group = places.get(at).map(|(start, end)| start..end);
                }
            }
            Engine::Backtracking(regex) => {
                let captures = regex.captures_from_pos(text, start).map_err(|_| Error::GaveUp)?;
                for (at, group) in groups.iter_mut().enumerate() {
                    *group = captures.as_ref().and_then(|all| Some(all.get(at)?.range()));
                }
            }
        }
        Ok(groups[0].is_some())
    }

    /// As [`Self::find`], and moves `start` on to where the next match may be. Unlike these engines,
    /// Java also finds an empty match right after another match.
    pub fn find_next(
        &self,
        text: &str,
        start: &mut usize,
        found: &mut Found,
    ) -> Result<bool, Error> {
        if *start > text.len() || !self.find(text, *start, found)? {
            return Ok(false);
        }
        let whole = found.range();
        let next = || text[whole.end..].chars().next().map_or(1, char::len_utf8);
        *start = whole.end + if whole.is_empty() { next() } else { 0 };
        Ok(true)
    }
}
