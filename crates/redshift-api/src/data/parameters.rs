//! Turns each `:name` into the `$n` that SQL has, as a driver does. Values stay apart from the text.

use std::collections::HashMap;

use lakeyard_sql::redshift::{Case, Cursor, Token};

use crate::error::{Result, invalid};

/// A text, and the values of its `$1`, `$2` and so on.
pub struct Bound {
    pub sql: String,
    pub values: Vec<String>,
}

/// Each parameter must be given once, and be used by one of the texts at least.
pub fn bind(texts: &[String], parameters: &[(String, String)]) -> Result<Vec<Bound>> {
    let mut given = HashMap::new();
    for (name, value) in parameters {
        if given.insert(name.as_str(), (value, false)).is_some() {
            return invalid(format!("The parameter {name} is given more than once."));
        }
    }
    let mut all = Vec::new();
    for text in texts {
        let (mut sql, mut values, mut copied) = (String::new(), Vec::new(), 0);
        let mut numbers = HashMap::new();
        for (at, name) in markers(text).filter(|_| !parameters.is_empty()) {
            let Some((value, is_used)) = given.get_mut(name) else {
                return invalid(format!("Can't find the parameter {name} in Parameters."));
            };
            *is_used = true;
            let number = *numbers.entry(name).or_insert_with(|| {
                values.push(value.to_string());
                values.len()
            });
            sql += &format!("{}${number}", &text[copied..at]);
            copied = at + 1 + name.len();
        }
        all.push(Bound { sql: sql + &text[copied..], values });
    }
    match parameters.iter().find(|(name, _)| !given[name.as_str()].1) {
        Some((name, _)) => invalid(format!("The parameter {name} is not used by the SQL.")),
        None => Ok(all),
    }
}

/// The offset of each colon that a name follows at once, outside quotes and comments.
fn markers(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut cursor = Cursor::new(text, Case::Folded);
    let tokens = std::iter::from_fn(move || Some((cursor.offset(), cursor.advance()?)));
    tokens.filter(|(_, token)| *token == (Token::Mark, ":")).filter_map(|(at, _)| {
        let name = text[at + 1..].split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
        (!name.is_empty()).then_some((at, name))
    })
}
