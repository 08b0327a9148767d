//! The tokens of the expression language.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A name or a keyword.
    Word,
    /// `#name`
    NameHolder,
    /// `:value`
    ValueHolder,
    Digits,
    /// An operator, a mark, or a character that has no place in the language.
    Symbol,
    End,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub start: usize,
}

/// The last token is the end.
pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (mut tokens, mut rest) = (Vec::with_capacity(16), text.trim_ascii_start());
    while let Some(first) = rest.chars().next() {
        let run = |test: &dyn Fn(&u8) -> bool| rest.bytes().skip(1).take_while(test).count() + 1;
        let (class, length) = match rest.as_bytes() {
            [b'a'..=b'z' | b'A'..=b'Z', ..] => (Class::Word, run(&is_word)),
            [b'#', next, ..] if is_word(next) => (Class::NameHolder, run(&is_word)),
            [b':', next, ..] if is_word(next) => (Class::ValueHolder, run(&is_word)),
            [b'0'..=b'9', ..] => (Class::Digits, run(&u8::is_ascii_digit)),
            [b'<', b'>' | b'=', ..] | [b'>', b'=', ..] => (Class::Symbol, 2),
            _ => (Class::Symbol, first.len_utf8()),
        };
        tokens.push(Token { class, text: &rest[..length], start: text.len() - rest.len() });
        rest = rest[length..].trim_ascii_start();
    }
    tokens.push(Token { class: Class::End, text: "", start: text.len() });
    tokens
}

/// Whether `text` is one placeholder of the class, and nothing else.
pub fn is_placeholder(text: &str, class: Class) -> bool {
    matches!(tokens(text)[..], [only, _] if only.class == class && only.text == text)
}

/// AWS's message for the token at `at`, which quotes its neighbours too.
pub fn syntax_error(text: &str, tokens: &[Token], at: usize) -> String {
    let (before, after) = (tokens[at.saturating_sub(1)], tokens[(at + 1).min(tokens.len() - 1)]);
    let near = text[before.start..after.start + after.text.len()].trim_ascii_end();
    let token = if tokens[at].class == Class::End { "<EOF>" } else { tokens[at].text };
    format!("Syntax error; token: \"{token}\", near: \"{near}\"")
}
