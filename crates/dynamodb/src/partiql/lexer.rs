//! The tokens of a statement.

use crate::error::{DynamoError, Result, invalid};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, or a name without quotes.
    Word(&'a str),
    /// In double quotes.
    Name(String),
    /// In single quotes.
    Text(String),
    Number(&'a str),
    Symbol(&'a str),
    End,
}

const PAIRS: [&str; 6] = ["<<", ">>", "<=", ">=", "<>", "!="];

pub fn malformed(cause: impl std::fmt::Display) -> DynamoError {
    invalid(format!("Statement wasn't well formed, can't be processed: {cause}"))
}

/// The last token is the end.
pub fn tokens(mut rest: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        let run = |test: fn(&u8) -> bool| rest.bytes().take_while(test).count();
        let (token, length) = match rest.as_bytes() {
            [] => break,
            [b'-', b'-', ..] => (None, rest.find('\n').unwrap_or(rest.len())),
            [b'/', b'*', ..] => {
                (None, rest[2..].find("*/").ok_or_else(|| malformed("Unterminated comment"))? + 4)
            }
            [quote @ (b'\'' | b'"'), ..] => {
                let (text, length) = quoted(rest, char::from(*quote))?;
                (Some(if *quote == b'"' { Token::Name(text) } else { Token::Text(text) }), length)
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                let length = number_length(rest.as_bytes());
                (Some(Token::Number(&rest[..length])), length)
            }
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', ..] => {
                let length =
                    run(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$'));
                (Some(Token::Word(&rest[..length])), length)
            }
            _ => {
                let is_pair = PAIRS.iter().any(|pair| rest.starts_with(pair));
                let length =
                    if is_pair { 2 } else { rest.chars().next().map_or(1, char::len_utf8) };
                (Some(Token::Symbol(&rest[..length])), length)
            }
        };
        tokens.extend(token);
        rest = &rest[length..];
    }
    tokens.push(Token::End);
    Ok(tokens)
}

/// The text between the quotes, in which a doubled quote is one, and the length with the quotes.
fn quoted(source: &str, quote: char) -> Result<(String, usize)> {
    let (mut text, mut rest) = (String::new(), &source[1..]);
    loop {
        let (part, after) =
            rest.split_once(quote).ok_or_else(|| malformed("Unterminated quotes"))?;
        text += part;
        let Some(more) = after.strip_prefix(quote) else {
            return Ok((text, source.len() - after.len()));
        };
        text.push(quote);
        rest = more;
    }
}

fn number_length(bytes: &[u8]) -> usize {
    let digits =
        |at: usize| at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = digits(0);
    let end = if bytes.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
    match bytes[end..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(end + 2),
        [b'e' | b'E', b'0'..=b'9', ..] => digits(end + 1),
        _ => end,
    }
}
