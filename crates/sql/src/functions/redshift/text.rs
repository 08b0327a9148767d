//! Functions on text. Positions and lengths count characters from 1, without a CHAR's padding.

use std::ops::Range;

use arrow::array::ArrayRef;

use super::Kernel::{Expand, Strict, Vector};
use super::{Table, call, invalid, regexp};
use crate::error::{Error, Result};
use crate::functions::string::{self, cut, length, lowercase, pad, trim, uppercase};
use crate::functions::{check_length, exactly, string_search};
use crate::ops::Typed;
use crate::ops::kernel::{Args, Batch};
use crate::ops::redshift::binary;
use crate::ops::rows::rows;
use crate::syntax::redshift::{quote_literal, quote_name};
use crate::values::{Facts, Value};

const BLANK: Option<&str> = Some(" ");
/// Soundex's digit for each letter. Vowels are 0, and H and W have none.
const SOUNDS: &[u8; 26] = b"0123012-02245501262301-202";

pub const TABLE: Table = &[
    (
        "len|length|char_length|character_length|textlen(varchar) integer",
        Vector(|b| rows::<&str>(b)?.map(|text| Ok(length(text) as i64))),
    ),
    (
        "octet_length(varchar) integer",
        Vector(|b| rows::<&str>(b)?.map(|text| Ok(text.len() as i64))),
    ),
    ("lower(varchar) varchar($1)", Vector(lowercase)),
    ("upper(varchar) varchar($1)", Vector(uppercase)),
    ("initcap(varchar) varchar($1)", Vector(capitalize)),
    (
        "concat(any, any) any",
        Expand(|args, facts| exactly(args).and_then(|[a, b]| binary("||", a, b, facts))),
    ),
    ("substring|substr(varchar, integer, integer?) varchar($1)", Vector(substring)),
    (
        "left(varchar, integer) varchar($1)",
        Vector(|b| rows::<(&str, i64)>(b)?.map(|(text, n)| Ok(cut(text, part(1, Some(n))?.end).0))),
    ),
    (
        "right(varchar, integer) varchar($1)",
        Vector(|b| {
            rows::<(&str, i64)>(b)?.map(|(text, n)| {
                Ok(cut(text, length(text).saturating_sub(part(1, Some(n))?.end)).1)
            })
        }),
    ),
    ("btrim|trim(varchar, varchar?) varchar($1)", Vector(|b| trim(b, [true, true], BLANK))),
    ("ltrim(varchar, varchar?) varchar($1)", Vector(|b| trim(b, [true, false], BLANK))),
    ("rtrim(varchar, varchar?) varchar($1)", Vector(|b| trim(b, [false, true], BLANK))),
    ("lpad(varchar, integer, varchar?) varchar", Vector(|b| pad(b, true, padded_length))),
    ("rpad(varchar, integer, varchar?) varchar", Vector(|b| pad(b, false, padded_length))),
    ("repeat|replicate(varchar, integer) varchar", Vector(repeat)),
    ("reverse(varchar) varchar($1)", Vector(string::reverse)),
    ("translate(varchar, varchar, varchar) varchar", Vector(string::translate)),
    (
        "replace(varchar, varchar, varchar) varchar",
        Vector(|b| {
            if b.is_caseless() {
                regexp::replace_caseless(b)
            } else {
                string_search::replace(b, false)
            }
        }),
    ),
    (
        "split_part(varchar, varchar, integer) varchar($1)",
        Vector(|b| match b.is_caseless() {
            true => regexp::split_caseless(b),
            false => string_search::split_part(b, Some("")),
        }),
    ),
    ("strpos|position(varchar, varchar) integer", Vector(position)),
    ("charindex(varchar, varchar) integer", Expand(reversed_position)),
    (
        "octetindex(varchar, varchar) integer",
        Vector(|b| {
            rows::<(&str, &str)>(b)?
                .map(|(wanted, text)| Ok(text.find(wanted).map_or(0, |at| at as i64 + 1)))
        }),
    ),
    (
        "ascii(varchar) integer",
        Strict(|a| Ok(a.text(0).chars().next().map_or(0, u32::from).into())),
    ),
    (
        "chr(integer) varchar(4)",
        Strict(|a| {
            let found = u32::try_from(a.int(0)).ok().and_then(char::from_u32);
            Ok(found.map(|c| if c == '\0' { String::new() } else { c.into() }).into())
        }),
    ),
    ("bpcharcmp|bttext_pattern_cmp(varchar, varchar) integer", Strict(compare)),
    ("quote_ident(varchar) varchar", Strict(|a| Ok(quote_name(a.text(0)).into()))),
    ("quote_literal(varchar) varchar", Strict(|a| Ok(quote_literal(a.text(0)).into()))),
    (
        "soundex(varchar) varchar(4)",
        Strict(|a| {
            Ok(String::from_iter(soundex(a.text(0)).into_iter().flatten().map(char::from)).into())
        }),
    ),
    (
        "difference(varchar, varchar) integer",
        Strict(|a| {
            Ok(match [0, 1].map(|at| soundex(a.text(at))) {
                [Some(a), Some(b)] => a.iter().zip(b).filter(|(a, b)| *a == b).count().into(),
                [a, b] => i64::from(a == b).into(),
            })
        }),
    ),
    ("strtol(varchar, integer) bigint", Vector(|b| rows::<(&str, i64)>(b)?.map(parse_in_base))),
];

/// The places, from 0, of a substring. Those before the start count towards its length.
#[inline]
pub fn part(start: i64, count: Option<i64>) -> Result<Range<usize>> {
    let place = |position: i64| (position - 1).max(0) as usize;
    match count {
        Some(..0) => Err(Error::state("22011", "negative substring length not allowed")),
        _ => Ok(place(start)..count.map_or(usize::MAX, |count| place(start + count))),
    }
}

fn substring(batch: &Batch<'_>) -> Result<ArrayRef> {
    rows::<(&str, i64, Option<i64>)>(batch)?.map(|(text, start, count)| {
        let places = part(start, count)?;
        Ok(cut(cut(text, places.start).1, places.len()).0)
    })
}

fn padded_length(size: i64, _: &[u8]) -> Result<usize> {
    let size = size.max(0) as usize;
    check_length(size).map(|()| size)
}

fn repeat(batch: &Batch<'_>) -> Result<ArrayRef> {
    rows::<(&str, i64)>(batch)?.write(|(text, count), out| {
        let count = if text.is_empty() { 0 } else { count.max(0) as usize };
        check_length(text.len().saturating_mul(count))?;
        out.push_str(&text.repeat(count));
        Ok(())
    })
}

fn capitalize(batch: &Batch<'_>) -> Result<ArrayRef> {
    rows::<&str>(batch)?.write(|text, out| {
        let mut is_in_word = false;
        out.extend(text.chars().map(|c| {
            match std::mem::replace(&mut is_in_word, c.is_alphanumeric()) {
                true => string::lower(c),
                false => string::upper(c),
            }
        }));
        Ok(())
    })
}

fn folded(text: &str) -> String {
    text.chars().map(string::lower).collect()
}

fn position(batch: &Batch<'_>) -> Result<ArrayRef> {
    if !batch.is_caseless() {
        return string_search::position(batch);
    }
    rows::<(&str, &str)>(batch)?.map(|(text, wanted)| {
        let text = folded(text);
        Ok(text.find(&folded(wanted)).map_or(0, |at| length(&text[..at]) as i64 + 1))
    })
}

fn reversed_position(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    call("strpos", args.into_iter().rev().collect(), facts)
}

fn compare<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    let [a, b] = [0, 1].map(|at| args.text(at).trim_end_matches(' '));
    let is_caseless = args.types.iter().any(|ty| ty.is_caseless());
    Ok((if is_caseless { folded(a).cmp(&folded(b)) } else { a.cmp(b) } as i64).into())
}

/// American Soundex, of the English letters alone.
fn soundex(text: &str) -> Option<[u8; 4]> {
    let mut letters =
        text.bytes().filter(u8::is_ascii_alphabetic).map(|it| it.to_ascii_uppercase());
    let sound = |letter: u8| SOUNDS[usize::from(letter - b'A')];
    let first = letters.next()?;
    let mut last = sound(first);
    let mut digits = letters.map(sound).filter(|digit| {
        *digit != b'-' && std::mem::replace(&mut last, *digit) != *digit && *digit != b'0'
    });
    Some(std::array::from_fn(|at| if at == 0 { first } else { digits.next().unwrap_or(b'0') }))
}

fn parse_in_base((text, base): (&str, i64)) -> Result<i64> {
    if !(2..=36).contains(&base) {
        return Err(invalid(format!("The base must be between 2 and 36, not {base}")));
    }
    let number = text.split('\0').next().unwrap_or_default().trim_ascii();
    let (sign, digits) = number.split_at(usize::from(number.starts_with(['+', '-'])));
    let unmarked = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).filter(|_| base == 16);
    let digits = unmarked.unwrap_or(digits);
    if number.is_empty() {
        return Ok(0);
    } else if digits.is_empty() || !digits.chars().all(|c| c.is_digit(base as u32)) {
        return Err(invalid(format!(
            "The input {text} was not valid to be converted to base {base}"
        )));
    }
    i64::from_str_radix(&[sign, digits].concat(), base as u32).map_err(|_| {
        Error::state("22003", format!("The input {text} is out of range for a bigint"))
    })
}
