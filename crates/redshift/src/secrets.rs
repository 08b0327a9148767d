//! Finds the passwords and keys in a statement's text.
//!
//! It reads the bytes and not the tokens, since the text may be malformed, and a secret may lie in
//! a statement inside a string.

use std::ops::Range;

use lakeyard_sql::Error;

/// What follows one of these words is a secret.
const WORDS: [&str; 7] = [
    "password",
    "credentials",
    "access_key_id",
    "secret_access_key",
    "session_token",
    "master_symmetric_key",
    "kms_key_id",
];
const MASK: &str = "***";

pub fn mask_secrets(sql: &str) -> String {
    let (mut masked, mut end) = (String::with_capacity(sql.len()), 0);
    for secret in secrets(sql) {
        masked.extend([&sql[end..secret.start], MASK]);
        end = secret.end;
    }
    masked + &sql[end..]
}

/// A syntax error quotes the text where it lies, which may be a secret.
pub(crate) fn without_secrets(error: Error, sql: &str) -> Error {
    let quoted = error.cause().split_once('"').map_or("", |(_, rest)| rest);
    let quoted = quoted.trim_matches(['"', '\'', '$']);
    let is_shown = |secret: Range<usize>| {
        let secret = &sql[secret];
        !secret.is_empty() && (quoted.contains(secret) || secret.contains(quoted))
    };
    if quoted.is_empty() || !secrets(sql).any(is_shown) {
        return error;
    }
    Error::state("42601", format!("syntax error at or near \"{MASK}\""))
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn secrets(sql: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (sql.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            let start = at + bytes[at..].iter().position(|byte| is_in_word(*byte))?;
            at = start + run(&bytes[start..], is_in_word);
            if !WORDS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(&bytes[start..at])) {
                continue;
            }
            at = skip_filler(sql, at);
            if let Some(secret) = literal(sql, at).or_else(|| unquoted_password(sql, at)) {
                at = secret.end;
                return Some(secret);
            }
        }
    })
}

fn run(bytes: &[u8], is_wanted: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| is_wanted(**byte)).count()
}

/// Passes spaces, comments and AS.
fn skip_filler(sql: &str, start: usize) -> usize {
    let mut rest = sql[start..].trim_start();
    loop {
        let after = |end| rest.split_once(end).map_or("", |(_, after)| after);
        let is_as = run(rest.as_bytes(), is_in_word) == 2 && rest[..2].eq_ignore_ascii_case("as");
        rest = match rest.as_bytes() {
            [b'-', b'-', ..] => after("\n"),
            [b'/', b'*', ..] => after("*/"),
            _ if is_as => &rest[2..],
            _ => return sql.len() - rest.len(),
        }
        .trim_start();
    }
}

/// The word here, where CREATE USER or ALTER USER forgot its quotes.
fn unquoted_password(sql: &str, start: usize) -> Option<Range<usize>> {
    let is_about_a_user = sql.split_whitespace().nth(1)?.eq_ignore_ascii_case("user");
    let word = sql[start..].split([' ', '\t', '\r', '\n', ';']).next()?;
    let is_secret = is_about_a_user && !word.is_empty() && !word.eq_ignore_ascii_case("disable");
    is_secret.then_some(start..start + word.len())
}

/// The inside of the literal that starts here. One that is never closed runs to the end.
fn literal(sql: &str, start: usize) -> Option<Range<usize>> {
    let start = start + usize::from(matches!(sql.as_bytes()[start..], [b'e' | b'E', b'\'', ..]));
    let bytes = &sql.as_bytes()[start..];
    let opening = match bytes {
        // Inside a string, each quote is doubled or escaped.
        [b'\'', ..] => run(bytes, |byte| byte == b'\''),
        [b'\\', b'\'', ..] => 2,
        [b'"', ..] => 1,
        [b'$', tag @ ..] if tag.get(run(tag, is_in_word)) == Some(&b'$') => {
            run(tag, is_in_word) + 2
        }
        _ => return None,
    };
    let (mark, inside) = (&sql[start..start + opening], start + opening);
    let mut end = inside;
    while end < sql.len() {
        match &sql.as_bytes()[end..] {
            [b'\\', _, ..] | [b'\'', b'\'', ..] if mark == "'" => end += 2,
            rest if rest.starts_with(mark.as_bytes()) => break,
            _ => end += 1,
        }
    }
    Some(inside..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_quoting_is_masked() {
        for (sql, masked) in [
            ("create user u password 'a''b\\'c' createdb", "create user u password '***' createdb"),
            ("CREDENTIALS AS /* x */ E'é' csv", "CREDENTIALS AS /* x */ E'***' csv"),
            ("alter user u password Bare-1;", "alter user u password ***;"),
            ("password $t$a$b$t$;", "password $t$***$t$;"),
            ("execute 'alter user u password ''p'''", "execute 'alter user u password ''***'''"),
            ("session_token 'never closed é\\é", "session_token '***"),
            ("select password, my_password 'x', $1", "select password, my_password 'x', $1"),
        ] {
            assert_eq!(mask_secrets(sql), masked);
        }
    }
}
