//! LIKE, ILIKE, SIMILAR TO and `~`. Trailing blanks count in all of them, a CHAR's padding too.

use arrow::array::ArrayRef;
use datafusion::logical_expr::Expr;

use super::regexp::{Options, Searches};
use super::{call, convert};
use crate::error::{Error, Result};
use crate::functions::regexp::{like_as_regex, like_with_escapes};
use crate::ops::Typed;
use crate::ops::kernel::{Batch, Call};
use crate::ops::redshift::{Coercion, can_cast};
use crate::ops::rows::{Row, rows};
use crate::types::Type;
use crate::values::Facts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    Like,
    ILike,
    SimilarTo,
    Regex,
    RegexIgnoringCase,
}
use Matching::*;

pub fn matches(
    kind: Matching,
    value: Typed,
    pattern: Typed,
    escape: Option<Typed>,
    facts: &Facts,
) -> Result<Expr> {
    if [&value, &pattern].iter().any(|it| !can_cast(&it.ty, &Type::VARCHAR, Coercion::Implicit)) {
        let [left, right] = [value, pattern].map(|it| it.ty.pg_bare_name());
        let operator = ["~~", "~~*", "~", "~", "~*"][kind as usize];
        return Err(Error::state(
            "42883",
            format!("operator does not exist: {left} {operator} {right}"),
        ));
    }
    let is_caseless = value.ty.is_caseless() || pattern.ty.is_caseless();
    let value = match *value.ty.uncollated() {
        Type::Char(length) => {
            call("rpad", vec![value, Typed::literal(length, Type::Integer)?], facts)?
        }
        _ => value,
    };
    let operands = [value, pattern].into_iter().chain(escape);
    let as_text = |text: Typed| {
        convert(text, &Type::VARCHAR, facts).map(|it| Typed::new(it.expr, Type::VARCHAR))
    };
    let mut args = operands.map(as_text).collect::<Result<Vec<_>>>()?;
    let matcher = Call::new(format!("{kind:?}_{is_caseless}"), Type::Boolean).strict();
    if matches!(kind, Regex | RegexIgnoringCase) {
        let options = Options { ignores_case: is_caseless || kind != Regex, ..Options::default() };
        return Ok(matcher.batches(args, move |batch| search(batch, options)).expr);
    } else if kind == SimilarTo {
        let pattern = Call::new("similar_pattern", Type::VARCHAR).strict().batches(
            args.split_off(1),
            |batch| {
                rows::<(&str, Option<&str>)>(batch)?.write(|(pattern, escape), out| {
                    similar_as_posix(pattern, escape_of(escape)?, out)
                })
            },
        );
        let options = Options { ignores_case: is_caseless, ..Options::default() };
        return Ok(matcher
            .batches(vec![args.remove(0), pattern], move |batch| search(batch, options))
            .expr);
    }
    if is_caseless {
        args =
            args.into_iter().map(|text| call("lower", vec![text], facts)).collect::<Result<_>>()?;
    }
    // Arrow's LIKE, which pruning understands, is the same where nothing is escaped.
    let plain = args[1]
        .constant()
        .filter(|it| args.len() == 2 && !it.is_null() && !it.text().contains('\\'));
    Ok(match plain {
        Some(_) if kind == Like => args.remove(0).expr.like(args.remove(0).expr),
        Some(_) => ascii_lowercase(args.remove(0)).like(ascii_lowercase(args.remove(0))),
        None => {
            let translate = move |pattern: &str, escape: Option<&str>| {
                like_as_regex(pattern, escape_of(escape)?, kind == ILike, |next| {
                    next.ok_or_else(ends_in_escape)
                })
            };
            matcher.batches(args, move |batch| like_with_escapes(batch, translate)).expr
        }
    })
}

fn ascii_lowercase(text: Typed) -> Expr {
    let lowered = Call::new("ascii_lower", Type::VARCHAR).strict().batches(vec![text], |batch| {
        rows::<&str>(batch)?.write(|text, out| {
            out.push_str(text);
            out.make_ascii_lowercase();
            Ok(())
        })
    });
    lowered.expr
}

fn search(batch: &Batch<'_>, options: Options) -> Result<ArrayRef> {
    let mut searches = Searches::new(batch, 2, options)?;
    rows::<(&str, &str, Row)>(batch)?.map(|(text, pattern, Row(row))| {
        Ok(searches.get(pattern, row)?.0.pattern.is_match(text)?)
    })
}

fn escape_of(written: Option<&str>) -> Result<Option<char>> {
    let too_long = |_| {
        Error::state("22025", "invalid escape string")
            .with_hint("It must be empty or one character.")
    };
    Some(written.unwrap_or("\\"))
        .filter(|it| !it.is_empty())
        .map(str::parse)
        .transpose()
        .map_err(too_long)
}

fn ends_in_escape() -> Error {
    Error::state("22025", "The pattern must not end with its escape character")
}

/// As in PostgreSQL, an escaped letter keeps its meaning in a regular expression.
fn similar_as_posix(pattern: &str, escape: Option<char>, out: &mut String) -> Result<()> {
    let (mut chars, mut depth) = (pattern.chars(), 0_usize);
    out.push_str(r"\A(");
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => match chars.next().ok_or_else(ends_in_escape)? {
                edge @ ('<' | '>') => out.push(edge),
                next => out.extend(['\\', next]),
            },
            '\\' => out.push_str(r"\\"),
            '[' if depth == 0 || chars.as_str().starts_with(':') => {
                depth += 1;
                out.push(c);
            }
            _ if depth > 0 => {
                depth -= usize::from(c == ']' && !out.ends_with('[') && !out.ends_with("[^"));
                out.push(c);
            }
            '%' => out.push_str("(.*)"),
            '_' => out.push('.'),
            '.' | '^' | '$' => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out.push_str(r")\z");
    Ok(())
}
