//! LIKE, and the functions on regular expressions.

use std::rc::Rc;

use arrow::array::ArrayRef;
use datafusion::logical_expr::Expr;
use lakeyard_patterns::{Dialect, Found, Pattern};
use regex::Regex;

use super::Kernel::{Expand, Mapped, Strict, Vector};
use super::recent::{Latest, Recent};
use super::{Table, check_length, sized};
use crate::error::{Error, Result, fail};
use crate::ops::Typed;
use crate::ops::kernel::{Args, Batch, Call};
use crate::ops::rows::rows;
use crate::types::Type;
use crate::values::Value;

pub const TABLE: Table = &[
    (
        "regexp_like(varchar, varchar) boolean",
        Vector(|b| {
            let mut latest = Latest::new();
            rows::<(&str, &str)>(b)?
                .map(|(text, pattern)| Ok(latest.get(pattern, compile)?.is_match(text)?))
        }),
    ),
    (
        "regexp_count(varchar, varchar) bigint",
        Vector(|b| {
            let mut latest = Latest::new();
            rows::<(&str, &str)>(b)?.map(|(text, pattern)| {
                let mut count = 0_i64;
                latest.get(pattern, |p| Search::new(p, false))?.each(text, |_| {
                    count += 1;
                    Ok(())
                })?;
                Ok(count)
            })
        }),
    ),
    ("regexp_extract(varchar, varchar, bigint?) $1", Vector(extract)),
    ("regexp_extract_all(varchar, varchar, bigint?) array($1)", Vector(extract_all)),
    ("regexp_split(varchar, varchar) array($1)", Vector(split)),
    ("regexp_position(varchar, varchar, integer?, integer?) integer", Strict(position)),
    ("regexp_replace(varchar, varchar) $1", Vector(replace)),
    (
        "regexp_replace(varchar, varchar, varchar) varchar",
        Expand(|args| {
            let length = |n: &[u128]| n[0] + (n[0] * n[2] / 2).max(n[2]) * (n[0] + 1);
            sized("regexp_replace", args, length, replace)
        }),
    ),
    (
        "regexp_replace(varchar, varchar, fn(array(varchar), varchar)) varchar",
        Mapped(
            |a, emit| {
                let (text, mut search) = (a.text(0), Search::new(a.text(1), true)?);
                let groups = 1..=search.pattern.group_count();
                search.each(text, |found| {
                    emit(&[&groups.clone().map(|group| found.group(group, text)).collect()])
                })
            },
            |a, replacements| {
                if replacements.iter().any(Value::is_null) {
                    return Ok(Value::Null);
                }
                let (mut out, mut replacements) = (String::new(), replacements.iter());
                Search::new(a.text(1), false)?.replace(a.text(0), &mut out, |out, _| {
                    out.extend(replacements.next().map(Value::text));
                    Ok(())
                })?;
                Ok(out.into())
            },
        ),
    ),
];

impl From<lakeyard_patterns::Error> for Error {
    fn from(error: lakeyard_patterns::Error) -> Self {
        match error {
            lakeyard_patterns::Error::Invalid(cause) => {
                Self::argument(format!("Invalid pattern: {cause}"))
            }
            lakeyard_patterns::Error::Unsupported(what) => {
                Self::unsupported(format!("In a pattern, {what}"))
            }
            lakeyard_patterns::Error::GaveUp => {
                Self::new("EXCEEDED_TIME_LIMIT", "The pattern backtracks too much")
            }
        }
    }
}

fn compile(pattern: &str) -> Result<Rc<Pattern>> {
    thread_local!(static PATTERNS: Recent<Pattern> = const { Recent::new() });
    Recent::get(&PATTERNS, pattern, |pattern| Ok(Pattern::compile(pattern, Dialect::Joni)?))
}

/// A pattern, with room for its matches.
pub struct Search {
    pub pattern: Rc<Pattern>,
    pub found: Found,
}

impl Search {
    fn new(pattern: &str, with_groups: bool) -> Result<Self> {
        compile(pattern).map(|pattern| Self::of(pattern, with_groups))
    }

    pub fn of(pattern: Rc<Pattern>, with_groups: bool) -> Self {
        Self { found: pattern.room(with_groups), pattern }
    }

    pub fn each(&mut self, text: &str, mut visit: impl FnMut(&Found) -> Result<()>) -> Result<()> {
        let mut start = 0;
        while self.pattern.find_next(text, &mut start, &mut self.found)? {
            visit(&self.found)?;
        }
        Ok(())
    }

    pub fn replace(
        &mut self,
        text: &str,
        out: &mut String,
        mut write: impl FnMut(&mut String, &Found) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        self.each(text, |found| {
            out.push_str(&text[start..found.range().start]);
            start = found.range().end;
            write(out, found).and_then(|()| check_length(out.len()))
        })?;
        out.push_str(&text[start..]);
        Ok(())
    }
}

fn group(pattern: &Pattern, number: i64) -> Result<usize> {
    let groups = pattern.group_count();
    usize::try_from(number).ok().filter(|number| *number <= groups).ok_or_else(|| {
        Error::argument(format!("Pattern has {groups} groups. Cannot access group {number}"))
    })
}

fn extract(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, &str, Option<i64>)>(batch)?.map(|(text, pattern, number)| {
        let Search { pattern, found } =
            latest.get(pattern, |p| Search::new(p, number.is_some()))?;
        let group = group(pattern, number.unwrap_or(0))?;
        Ok(pattern.find(text, 0, found)?.then(|| found.group(group, text)).flatten())
    })
}

fn extract_all(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, &str, Option<i64>)>(batch)?.lists(|(text, pattern, number), list| {
        let search = latest.get(pattern, |pattern| Search::new(pattern, number.is_some()))?;
        let group = group(&search.pattern, number.unwrap_or(0))?;
        search.each(text, |found| {
            list.push(found.group(group, text));
            Ok(())
        })
    })
}

fn split(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, &str)>(batch)?.lists(|(text, pattern), list| {
        let mut start = 0;
        latest.get(pattern, |pattern| Search::new(pattern, false))?.each(text, |found| {
            list.push(&text[start..found.range().start]);
            start = found.range().end;
            Ok(())
        })?;
        list.push(&text[start..]);
        Ok(())
    })
}

fn replace(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (mut latest, mut last_replacement) = (Latest::new(), "");
    rows::<(&str, &str, Option<&str>)>(batch)?.write(|(text, pattern, replacement), out| {
        let replacement = replacement.unwrap_or_default();
        if std::mem::replace(&mut last_replacement, replacement) != replacement {
            latest = Latest::new();
        }
        let (search, pieces) = latest.get(pattern, |pattern| {
            let search = Search::new(pattern, replacement.contains('$'))?;
            let pieces = pieces(&search.pattern, replacement);
            Ok((search, pieces))
        })?;
        search.replace(text, out, |out, found| {
            // A wrong replacement is an error only where it is used.
            Piece::write_all(pieces.as_ref().map_err(Clone::clone)?, found, text, out);
            Ok(())
        })
    })
}

/// A part of a replacement.
pub enum Piece {
    Char(char),
    Group(usize),
}

impl Piece {
    pub fn write_all(pieces: &[Self], found: &Found, text: &str, out: &mut String) {
        for piece in pieces {
            match piece {
                Self::Char(c) => out.push(*c),
                Self::Group(group) => out.extend(found.group(*group, text)),
            }
        }
    }
}

/// Reads a replacement with its `$1`, `${name}` and backslash escapes.
fn pieces(pattern: &Pattern, replacement: &str) -> Result<Vec<Piece>> {
    let illegal = || Error::argument(format!("Illegal replacement sequence: {replacement}"));
    let (mut chars, mut pieces) = (replacement.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name: String = chars.by_ref().take_while(|c| *c != '}').collect();
                Piece::Group(pattern.names().position(|n| n == Some(&name)).ok_or_else(illegal)?)
            }
            '$' => {
                let digit = |c: &char| c.to_digit(10).map(i64::from);
                let mut number = chars.next().as_ref().and_then(digit).ok_or_else(illegal)?;
                while let Some(longer) = chars.peek().and_then(digit).map(|last| number * 10 + last)
                    && longer <= pattern.group_count() as i64
                {
                    number = longer;
                    chars.next();
                }
                Piece::Group(group(pattern, number)?)
            }
            '\\' => Piece::Char(chars.next().ok_or_else(illegal)?),
            _ => Piece::Char(c),
        });
    }
    Ok(pieces)
}

fn position<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    let (start, occurrence) = (a.int_or(2, 1), a.int_or(3, 1));
    if start < 1 || occurrence < 1 {
        fail!(INVALID_FUNCTION_ARGUMENT, "start position and occurrence cannot be smaller than 1");
    }
    let (text, Search { pattern, mut found }) = (a.text(0), Search::new(a.text(1), false)?);
    let mut from = text.char_indices().nth(start as usize - 1).map_or(usize::MAX, |(at, _)| at);
    for _ in 0..occurrence {
        if !pattern.find_next(text, &mut from, &mut found)? {
            return Ok((-1).into());
        }
    }
    Ok((1 + text[..found.range().start].chars().count()).into())
}

pub fn like(value: Typed, pattern: Typed, escape: Option<Typed>) -> Result<Expr> {
    let text = |operand: Typed| match operand.ty {
        Type::Varchar(_) | Type::Char(_) | Type::Unknown => operand.cast(&Type::VARCHAR),
        other => {
            fail!(TYPE_MISMATCH, "An operand of LIKE must evaluate to a varchar (actual: {other})")
        }
    };
    let (value, pattern) = (text(value)?, text(pattern)?);
    // Arrow's LIKE is the same but for taking a backslash as an escape.
    if escape.is_none()
        && pattern.constant().is_some_and(|p| !p.is_null() && !p.text().contains('\\'))
    {
        return Ok(value.expr.like(pattern.expr));
    }
    let args = [value, pattern].into_iter().chain(escape).collect();
    let call = Call::new("like", Type::Boolean).strict();
    Ok(call.batches(args, |batch| like_with_escapes(batch, trino_like)).expr)
}

fn trino_like(pattern: &str, escape: Option<&str>) -> Result<String> {
    let Ok(escape) = escape.map(str::parse).transpose() else {
        fail!(INVALID_FUNCTION_ARGUMENT, "Escape string must be a single character");
    };
    like_as_regex(pattern, escape, false, |next| {
        next.filter(|next| ['%', '_'].contains(next) || Some(*next) == escape).ok_or_else(|| {
            Error::argument(
                "Escape character must be followed by '%', '_' or the escape character itself",
            )
        })
    })
}

/// `translate` makes a regular expression of a pattern and its escape.
pub fn like_with_escapes(
    batch: &Batch<'_>,
    translate: impl Fn(&str, Option<&str>) -> Result<String>,
) -> Result<ArrayRef> {
    thread_local!(static PATTERNS: Recent<Regex> = const { Recent::new() });
    let (mut latest, mut last_escape) = (Latest::new(), None);
    rows::<(&str, &str, Option<&str>)>(batch)?.map(|(text, pattern, escape)| {
        if std::mem::replace(&mut last_escape, escape) != escape {
            latest = Latest::new();
        }
        let regex = latest.get(pattern, |pattern| {
            let regex = translate(pattern, escape)?;
            Recent::get(&PATTERNS, &regex, |regex| Regex::new(regex).map_err(Error::argument))
        })?;
        Ok(regex.is_match(text))
    })
}

/// `escaped` checks what follows the escape. Only ASCII's letters can match in either case.
pub fn like_as_regex(
    pattern: &str,
    escape: Option<char>,
    ignores_case: bool,
    escaped: impl Fn(Option<char>) -> Result<char>,
) -> Result<String> {
    let (mut regex, mut chars) = (String::from("(?s)^"), pattern.chars());
    while let Some(c) = chars.next() {
        let literal = match c {
            _ if Some(c) == escape => escaped(chars.next())?,
            '%' | '_' => {
                regex.push_str(if c == '%' { ".*" } else { "." });
                continue;
            }
            _ => c,
        };
        if ignores_case && literal.is_ascii_alphabetic() {
            regex.extend(['[', literal.to_ascii_lowercase(), literal.to_ascii_uppercase(), ']']);
            continue;
        } else if literal.is_ascii_punctuation() && !"<>".contains(literal) {
            regex.push('\\');
        }
        regex.push(literal);
    }
    Ok(regex + "$")
}
