//! Functions that look for one text in another.

use arrow::array::ArrayRef;
use memchr::memmem::Finder;

use super::Kernel::{Expand, Strict, Vector};
use super::map::multimap;
use super::recent::Latest;
use super::{Table, check_length, sized};
use crate::error::{Error, Result, fail};
use crate::ops::kernel::{Args, Batch};
use crate::ops::rows::rows;
use crate::values::Value;

pub const TABLE: Table = &[
    (
        "starts_with(varchar, varchar) boolean",
        Vector(|b| rows::<(&str, &str)>(b)?.map(|(text, start)| Ok(text.starts_with(start)))),
    ),
    ("strpos(varchar, varchar, bigint?) bigint", Vector(position)),
    ("index(varchar, varchar) bigint", Vector(position)),
    ("replace(varchar, varchar) $1", Vector(|b| replace(b, true))),
    (
        "replace(varchar, varchar, varchar) varchar",
        Expand(|args| sized("replace", args, |n| n[0] + n[2] * (n[0] + 1), |b| replace(b, true))),
    ),
    ("split(varchar, varchar, bigint?) array($1)", Vector(split)),
    ("split_part(varchar, varchar, bigint) $1", Vector(|b| split_part(b, None))),
    (
        "split_to_map(varchar, varchar, varchar) map(varchar, varchar)",
        Strict(|a| Value::map(split_entries(a)?)),
    ),
    (
        "split_to_multimap(varchar, varchar, varchar) map(varchar, array(varchar))",
        Strict(|a| Ok(multimap(split_entries(a)?))),
    ),
];

fn finder(wanted: &str) -> Result<Finder<'_>> {
    Ok(Finder::new(wanted))
}

/// The parts of a text between a delimiter that is not empty, at most `limit` of them.
#[inline]
fn parts<'t>(
    text: &'t str,
    delimiter: &Finder<'_>,
    mut limit: i64,
) -> impl Iterator<Item = &'t str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        limit -= 1;
        let end = match delimiter.needle() {
            _ if limit == 0 => None,
            // The next one is seldom far enough away for a wider search to pay.
            [only] if text.len() < 64 => text.bytes().position(|byte| byte == *only),
            _ => delimiter.find(text.as_bytes()),
        };
        rest = end.map(|end| &text[end + delimiter.needle().len()..]);
        Some(end.map_or(text, |end| &text[..end]))
    })
}

fn split(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, &str, Option<i64>)>(batch)?.lists(|(text, delimiter, limit), list| {
        if limit.is_some_and(|limit| !(1..=i32::MAX.into()).contains(&limit)) {
            fail!(INVALID_FUNCTION_ARGUMENT, "Limit must be positive and not too large");
        } else if delimiter.is_empty() {
            fail!(INVALID_FUNCTION_ARGUMENT, "The delimiter may not be the empty string");
        }
        list.extend(parts(text, latest.get(delimiter, finder)?, limit.unwrap_or(i64::MAX)));
        Ok(())
    })
}

/// Redshift has a text for `past_end`, and does not split at an empty delimiter.
pub fn split_part(batch: &Batch<'_>, past_end: Option<&str>) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, &str, i64)>(batch)?.map(|(text, delimiter, index)| match (delimiter, index) {
        (_, ..=0) => fail!(INVALID_FUNCTION_ARGUMENT, "Index must be greater than zero"),
        ("", _) if past_end.is_some() => Ok(Some(text).filter(|_| index == 1).or(past_end)),
        ("", _) => Ok(text.split_inclusive(|_| true).nth(index as usize - 1)),
        _ => Ok(parts(text, latest.get(delimiter, finder)?, i64::MAX)
            .nth(index as usize - 1)
            .or(past_end)),
    })
}

/// If it `finds_empty`, the empty text is found before and after each character.
pub fn replace(batch: &Batch<'_>, finds_empty: bool) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, &str, Option<&str>)>(batch)?.write(|(text, old, new), out| {
        let mut append = |before: &str, part: &str| {
            out.push_str(before);
            out.push_str(part);
            check_length(out.len().saturating_sub(text.len()))
        };
        let new = new.unwrap_or_default();
        if old.is_empty() && !finds_empty {
            return append(text, "");
        } else if old.is_empty() {
            return text.split("").skip(1).try_for_each(|part| append(new, part));
        }
        let mut parts = parts(text, latest.get(old, finder)?, i64::MAX).enumerate();
        parts.try_for_each(|(at, part)| append(if at == 0 { "" } else { new }, part))
    })
}

/// Occurrences may overlap. A negative number counts them from the end.
pub fn position(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(&str, &str, Option<i64>)>(batch)?.map(|(text, wanted, instance)| {
        let mut starts =
            text.char_indices().map(|(at, _)| at).filter(|at| text[*at..].starts_with(wanted));
        let found = match instance.unwrap_or(1) {
            0 => {
                fail!(INVALID_FUNCTION_ARGUMENT, "'instance' must be a positive or negative number")
            }
            _ if wanted.is_empty() => Some(0),
            1 => latest.get(wanted, finder)?.find(text.as_bytes()),
            instance @ 2.. => starts.nth(instance as usize - 1),
            instance => starts.nth_back(instance.unsigned_abs() as usize - 1),
        };
        Ok(found.map_or(0, |at| super::string::length(&text[..at]) as i64 + 1))
    })
}

fn split_entries<'a>(args: &Args<'a>) -> Result<Vec<(Value<'a>, Value<'a>)>> {
    let (between, within) = (args.text(1), args.text(2));
    if between.is_empty() || within.is_empty() || between == within {
        fail!(INVALID_FUNCTION_ARGUMENT, "The two delimiters must differ and not be empty");
    }
    let entry = |entry: &'a str| {
        let parts = entry.split_once(within).filter(|(_, value)| !value.contains(within));
        parts.map(|(key, value)| (key.into(), value.into())).ok_or_else(|| {
            Error::argument(format!(
                "Key-value delimiter must appear exactly once in each entry. Bad input: '{entry}'"
            ))
        })
    };
    args.text(0).split_terminator(between).map(entry).collect()
}
