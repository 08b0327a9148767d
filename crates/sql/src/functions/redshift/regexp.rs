//! The functions on regular expressions, which are POSIX's unless the parameter `p` asks for PCRE.

use std::rc::Rc;

use arrow::array::ArrayRef;
use lakeyard_patterns::{Dialect, Pattern};

use super::Kernel::Vector;
use super::{Table, invalid};
use crate::error::{Error, Result};
use crate::functions::recent::Recent;
use crate::functions::regexp::{Piece, Search};
use crate::functions::string::{cut, length};
use crate::ops::kernel::Batch;
use crate::ops::rows::{Operand, Row, rows};

pub const TABLE: Table = &[
    ("regexp_count(varchar, varchar, integer?, varchar?) integer", Vector(count)),
    (
        "regexp_instr(varchar, varchar, integer?, integer?, integer?, varchar?) integer",
        Vector(place),
    ),
    ("regexp_substr(varchar, varchar, integer?, integer?, varchar?) varchar($1)", Vector(extract)),
    ("regexp_replace(varchar, varchar, varchar?, integer?, varchar?) varchar", Vector(replace)),
    ("substring(varchar, varchar) varchar($1)", Vector(first_match)),
];

/// What a call's parameters say.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub ignores_case: bool,
    pub is_pcre: bool,
    /// Whether the first group stands for the match.
    pub takes_group: bool,
}

impl Options {
    fn with(mut self, parameters: &str) -> Result<Self> {
        for letter in parameters.chars() {
            match letter {
                'c' | 'i' => self.ignores_case = letter == 'i',
                'p' => self.is_pcre = true,
                'e' => self.takes_group = true,
                _ => {
                    return Err(invalid(format!(
                        "invalid regular expression parameter \"{letter}\""
                    )));
                }
            }
        }
        Ok(self)
    }

    fn compile(self, pattern: &str) -> Result<Rc<Pattern>> {
        thread_local!(static PATTERNS: Recent<Pattern> = const { Recent::new() });
        let Self { ignores_case, is_pcre, .. } = self;
        Recent::get(&PATTERNS, &format!("{ignores_case} {is_pcre} {pattern}"), |_| {
            let dialect = if is_pcre { Dialect::Pcre } else { Dialect::Posix };
            Pattern::with_case(pattern, dialect, ignores_case).map_err(|error| match error {
                lakeyard_patterns::Error::Invalid(cause) => {
                    Error::state("2201B", format!("invalid regular expression: {cause}"))
                }
                other => other.into(),
            })
        })
    }
}

/// The search for each row of a batch, which is made again only if its pattern changes.
pub struct Searches<'a> {
    options: Options,
    parameters: <Option<&'a str> as Operand<'a>>::Column,
    latest: Option<((&'a str, &'a str), Search, usize)>,
}

impl<'a> Searches<'a> {
    pub fn new(batch: &'a Batch<'_>, parameters_at: usize, options: Options) -> Result<Self> {
        let options =
            Options { ignores_case: options.ignores_case || batch.is_caseless(), ..options };
        Ok(Self {
            options,
            parameters: <Option<&str>>::column(batch, parameters_at)?,
            latest: None,
        })
    }

    /// Also gives the group that stands for a match.
    #[inline]
    pub fn get(&mut self, pattern: &'a str, row: usize) -> Result<(&mut Search, usize)> {
        let given =
            (pattern, <Option<&str> as Operand>::get(&self.parameters, row).unwrap_or_default());
        self.latest.take_if(|(known, ..)| *known != given);
        let (_, search, group) = match &mut self.latest {
            Some(latest) => latest,
            empty => {
                let options = self.options.with(given.1)?;
                let pattern = options.compile(pattern)?;
                let group = usize::from(options.takes_group && pattern.group_count() > 0);
                empty.insert((given, Search::of(pattern, group > 0), group))
            }
        };
        Ok((search, *group))
    }
}

/// An optional whole number for each row.
fn numbers<'a>(
    batch: &'a Batch<'_>,
    at: usize,
    default: i64,
) -> Result<impl Fn(usize) -> i64 + 'a> {
    let column = <Option<i64>>::column(batch, at)?;
    Ok(move |row| <Option<i64> as Operand>::get(&column, row).unwrap_or(default))
}

/// The text before a position and the text from it on, unless it lies past the end.
#[inline]
fn from_position(text: &str, position: i64) -> Option<(&str, &str)> {
    Some(cut(text, (position - 1).max(0) as usize))
        .filter(|(_, rest)| position <= 1 || !rest.is_empty())
}

/// Moves on to a match, counted from 1.
fn seek(search: &mut Search, text: &str, occurrence: i64) -> Result<bool> {
    let mut start = 0;
    for _ in 0..occurrence {
        if !search.pattern.find_next(text, &mut start, &mut search.found)? {
            return Ok(false);
        }
    }
    Ok(occurrence > 0)
}

fn count(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (mut searches, position) =
        (Searches::new(batch, 3, Options::default())?, numbers(batch, 2, 1)?);
    rows::<(&str, &str, Row)>(batch)?.map(|(text, pattern, Row(row))| {
        let ((search, _), mut count) = (searches.get(pattern, row)?, 0_i64);
        if let Some((_, rest)) = from_position(text, position(row)) {
            search.each(rest, |_| {
                count += 1;
                Ok(())
            })?;
        }
        Ok(count)
    })
}

fn place(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut searches = Searches::new(batch, 5, Options::default())?;
    let (position, occurrence, at_end) =
        (numbers(batch, 2, 1)?, numbers(batch, 3, 1)?, numbers(batch, 4, 0)?);
    rows::<(&str, &str, Row)>(batch)?.map(|(text, pattern, Row(row))| {
        let (search, group) = searches.get(pattern, row)?;
        let Some((before, rest)) = from_position(text, position(row)) else { return Ok(0) };
        let found = seek(search, rest, occurrence(row))?.then(|| search.found.place(group));
        Ok(found.flatten().map_or(0, |found| {
            let edge = if at_end(row) == 0 { found.start } else { found.end };
            length(&text[..before.len() + edge]) as i64 + 1
        }))
    })
}

/// No match is the empty text, but an occurrence that cannot be is NULL.
fn extract(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut searches = Searches::new(batch, 4, Options::default())?;
    let (position, occurrence) = (numbers(batch, 2, 1)?, numbers(batch, 3, 1)?);
    rows::<(&str, &str, Row)>(batch)?.map(|(text, pattern, Row(row))| {
        let ((search, group), occurrence) = (searches.get(pattern, row)?, occurrence(row));
        if occurrence < 1 || (occurrence > 1 && occurrence > length(text) as i64) {
            return Ok(None);
        }
        let Some((_, rest)) = from_position(text, position(row)) else { return Ok(Some("")) };
        let found = seek(search, rest, occurrence)?.then(|| search.found.group(group, rest));
        Ok(found.flatten().or(Some("")))
    })
}

/// PostgreSQL's `substring(text FROM pattern)`.
fn first_match(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut searches =
        Searches::new(batch, 2, Options { takes_group: true, ..Options::default() })?;
    rows::<(&str, &str, Row)>(batch)?.map(|(text, pattern, Row(row))| {
        let (search, group) = searches.get(pattern, row)?;
        Ok(seek(search, text, 1)?.then(|| search.found.group(group, text)).flatten())
    })
}

fn replace(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (mut searches, position) =
        (Searches::new(batch, 4, Options::default())?, numbers(batch, 3, 1)?);
    let (replacements, mut known, mut parsed) = (<Option<&str>>::column(batch, 2)?, "", Vec::new());
    rows::<(&str, &str, Row)>(batch)?.write(|(text, pattern, Row(row)), out| {
        let replacement = <Option<&str> as Operand>::get(&replacements, row).unwrap_or_default();
        if std::mem::replace(&mut known, replacement) != replacement {
            parsed = pieces(replacement);
            searches.options.takes_group = parsed.iter().any(|it| matches!(it, Piece::Group(1..)));
            searches.latest = None;
        }
        let (search, _) = searches.get(pattern, row)?;
        let Some((before, rest)) = from_position(text, position(row)) else {
            out.push_str(text);
            return Ok(());
        };
        out.push_str(before);
        search.replace(rest, out, |out, found| {
            Piece::write_all(&parsed, found, rest, out);
            Ok(())
        })
    })
}

/// Reads a replacement as Perl does, with `\1`, `$1`, `${1}` and `$&` for groups.
fn pieces(mut rest: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let group = |digits: &str| Piece::Group(digits.parse().unwrap_or(usize::MAX));
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let (piece, used) = match (c, rest.chars().next()) {
            ('\\', Some('0'..='9')) => (group(&rest[..1]), 1),
            ('\\', Some(next)) => {
                let control = "tnvfr".find(next).map(|at| char::from(b'\t' + at as u8));
                (Piece::Char(control.unwrap_or(next)), next.len_utf8())
            }
            ('$', Some('0'..='9')) => (group(&rest[..digits(rest)]), digits(rest)),
            ('$', Some('{'))
                if let end @ 2.. = 1 + digits(&rest[1..])
                    && rest[end..].starts_with('}') =>
            {
                (group(&rest[1..end]), end + 1)
            }
            ('$', Some('&')) => (Piece::Group(0), 1),
            ('$', Some('$')) => (Piece::Char('$'), 1),
            _ => (Piece::Char(c), 0),
        };
        pieces.push(piece);
        rest = &rest[used..];
    }
    pieces
}

/// The parts of a text between a delimiter in any case. An empty one is found nowhere.
fn caseless_parts<'t>(text: &'t str, delimiter: &str) -> Result<Vec<&'t str>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    if !delimiter.is_empty() {
        let options = Options { ignores_case: true, is_pcre: true, takes_group: false };
        Search::of(options.compile(&regex::escape(delimiter))?, false).each(text, |found| {
            parts
                .push(&text[std::mem::replace(&mut start, found.range().end)..found.range().start]);
            Ok(())
        })?;
    }
    parts.push(&text[start..]);
    Ok(parts)
}

pub fn replace_caseless(batch: &Batch<'_>) -> Result<ArrayRef> {
    rows::<(&str, &str, &str)>(batch)?.write(|(text, old, new), out| {
        let parts = caseless_parts(text, old)?;
        crate::functions::check_length(parts.len().saturating_mul(new.len()))?;
        out.push_str(&parts.join(new));
        Ok(())
    })
}

pub fn split_caseless(batch: &Batch<'_>) -> Result<ArrayRef> {
    rows::<(&str, &str, i64)>(batch)?.map(|(text, delimiter, index)| match index {
        1.. => Ok(caseless_parts(text, delimiter)?.get(index as usize - 1).copied().unwrap_or("")),
        _ => Err(invalid("Index must be greater than zero")),
    })
}
