//! The templates of TO_CHAR and its inverses, which Redshift has from PostgreSQL 8, and Teradata's.

pub mod number;
pub mod teradata;
#[cfg(test)]
mod tests;
pub mod time;
mod time_input;

const NUMERALS: [(i64, &str); 13] = [
    (1000, "M"),
    (900, "CM"),
    (500, "D"),
    (400, "CD"),
    (100, "C"),
    (90, "XC"),
    (50, "L"),
    (40, "XL"),
    (10, "X"),
    (9, "IX"),
    (5, "V"),
    (4, "IV"),
    (1, "I"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Case {
    Upper,
    Capitalized,
    Lower,
}

impl Case {
    /// Changes the end of a text, which is in ASCII.
    fn apply(self, text: &mut str) {
        match self {
            Self::Upper => text.make_ascii_uppercase(),
            Self::Lower => text.make_ascii_lowercase(),
            Self::Capitalized => {}
        }
    }
}

enum Token<K> {
    Text(char),
    /// With how it was written.
    Keyword(K, Case),
}

/// Splits a template into keywords, of which the first that fits is taken, and other text.
/// A keyword is in capitals or in small letters, and some may be capitalized.
fn tokens<K: Copy>(
    mut rest: &str,
    keywords: &[(&str, K)],
    capitalizes: fn(K) -> bool,
) -> Vec<Token<K>> {
    let (mut tokens, mut is_quoted) = (Vec::new(), false);
    while let Some(first) = rest.chars().next() {
        let written = |(name, keyword): &(&str, K)| {
            let text = rest.get(..name.len()).filter(|text| text.eq_ignore_ascii_case(name))?;
            let case = match text.bytes().rposition(|byte| byte.is_ascii_uppercase()) {
                _ if text == *name => Case::Upper,
                None => Case::Lower,
                Some(0) if capitalizes(*keyword) => Case::Capitalized,
                Some(_) => return None,
            };
            Some((Some(Token::Keyword(*keyword, case)), name.len()))
        };
        let (token, used) = match (first, rest[first.len_utf8()..].chars().next()) {
            ('\\', Some(next)) if is_quoted || next == '"' => {
                (Some(Token::Text(next)), 1 + next.len_utf8())
            }
            ('"', _) => {
                is_quoted = !is_quoted;
                (None, 1)
            }
            _ if !is_quoted && let Some(found) = keywords.iter().find_map(written) => found,
            _ => (Some(Token::Text(first)), first.len_utf8()),
        };
        tokens.extend(token);
        rest = &rest[used..];
    }
    tokens
}

/// What makes an ordinal number of these digits.
fn ordinal_suffix(digits: &str, case: Case) -> &'static str {
    let both = match digits.as_bytes() {
        [.., b'1', _] => ["th", "TH"],
        [.., b'1'] => ["st", "ST"],
        [.., b'2'] => ["nd", "ND"],
        [.., b'3'] => ["rd", "RD"],
        _ => ["th", "TH"],
    };
    both[usize::from(case == Case::Upper)]
}

fn roman(mut number: i64) -> String {
    let mut text = String::new();
    for (value, numeral) in NUMERALS {
        text.push_str(&numeral.repeat((number / value) as usize));
        number %= value;
    }
    text
}
