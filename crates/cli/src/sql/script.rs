//! Splits a script at each `;` outside quotes and comments. All other grammar is the server's.

#[derive(Clone, Copy, PartialEq)]
pub enum Grammar {
    Athena,
    /// Has dollar quotes, nested comments, and backslash escapes in every string.
    Redshift,
}

pub struct Script<'a> {
    pub statements: Vec<Statement<'a>>,
    /// Whether the text ends between statements, and not in one or in a comment.
    pub is_complete: bool,
}

pub struct Statement<'a> {
    /// Without the `;`, and without comments before and after.
    pub text: &'a str,
    /// The script's line on which it starts, counted from 1.
    pub line: usize,
}

impl<'a> Script<'a> {
    pub fn split(text: &'a str, grammar: Grammar) -> Self {
        let is_redshift = grammar == Grammar::Redshift;
        let mut statements = Vec::new();
        let (mut at, mut line, mut ends_in_comment) = (0, 1, false);
        // The statement being read: where it starts, and what there is of it.
        let mut open: Option<(usize, Statement)> = None;
        let mut has_escapes = false;
        while let Some(first) = text[at..].chars().next() {
            let rest = &text[at..];
            let (length, is_code) = match first {
                '-' if rest.starts_with("--") => (rest.find('\n').unwrap_or(rest.len()), false),
                '/' if rest.starts_with("/*") => {
                    let length = comment_length(rest, is_redshift);
                    // An endless comment goes to the server, which refuses it.
                    ends_in_comment = length.is_none();
                    (length.unwrap_or(rest.len()), ends_in_comment)
                }
                '\'' | '"' if is_redshift => (quoted_length(rest, first, first == '\''), true),
                '\'' | '"' => (quoted_length(rest, first, has_escapes), true),
                '`' if !is_redshift => (quoted_length(rest, first, false), true),
                '$' if is_redshift && !text[..at].ends_with(is_in_name) => {
                    (dollar_quoted_length(rest), true)
                }
                ';' => {
                    statements.extend(open.take().map(|(_, statement)| statement));
                    has_escapes = false;
                    (1, false)
                }
                _ => (first.len_utf8(), !first.is_whitespace() && first != '\u{feff}'),
            };
            if is_code {
                let (start, statement) = open.get_or_insert_with(|| {
                    has_escapes = is_hive_ddl(rest);
                    (at, Statement { text: "", line })
                });
                statement.text = &text[*start..at + length];
            }
            line += rest[..length].matches('\n').count();
            at += length;
        }
        let is_complete = open.is_none() && !ends_in_comment;
        statements.extend(open.map(|(_, statement)| statement));
        Self { statements, is_complete }
    }
}

impl Statement<'_> {
    /// The name in `USE name`, which Athena leaves to its clients.
    pub fn database_to_use(&self) -> Option<String> {
        let (verb, name) = self.text.split_once(char::is_whitespace)?;
        let name = || name.trim().trim_matches(['"', '`']).to_lowercase();
        verb.eq_ignore_ascii_case("use").then(name)
    }
}

/// In Hive's statements a backslash escapes a quote. In Trino's it is a character like any other.
fn is_hive_ddl(statement: &str) -> bool {
    let words = statement.split(|c: char| c.is_whitespace() || c == ';');
    let mut words = words.filter(|word| !word.is_empty()).map(str::to_ascii_lowercase);
    match words.next().as_deref() {
        Some("alter") => true,
        Some("create") => {
            matches!(words.next().as_deref(), Some("external" | "database" | "schema"))
        }
        _ => false,
    }
}

/// `None` if it has no end.
fn comment_length(text: &str, nests: bool) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match text.as_bytes().get(at..at + 2)? {
            b"*/" => (at + 2, depth - 1),
            b"/*" if nests => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length up to the closing tag, or of all the text. A `$` that opens no quote has length 1.
fn dollar_quoted_length(text: &str) -> usize {
    let after_tag = text[1..].trim_start_matches(is_in_name);
    if !after_tag.starts_with('$') || text[1..].starts_with(|c: char| c.is_ascii_digit()) {
        return 1;
    }
    let (tag, body) = text.split_at(text.len() - after_tag.len() + 1);
    body.find(tag).map_or(text.len(), |end| end + 2 * tag.len())
}

/// The length up to the closing quote, or of all the text. A doubled quote reads as two strings.
fn quoted_length(text: &str, quote: char, has_escapes: bool) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return at + 1;
        }
        if c == '\\' && has_escapes {
            chars.next();
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn texts(script: &str) -> Vec<&str> {
        Script::split(script, Grammar::Athena)
            .statements
            .iter()
            .map(|statement| statement.text)
            .collect()
    }

    #[test]
    fn statements_know_their_lines_and_lose_outer_comments() {
        let script = Script::split(
            "\u{feff}-- a;\r\nUSE `Shop`; ;\n/* ;\n*/ SELECT 1 -- b\n",
            Grammar::Athena,
        );
        let found: Vec<_> = script.statements.iter().map(|one| (one.line, one.text)).collect();
        assert_eq!(found, [(2, "USE `Shop`"), (4, "SELECT 1")]);
        assert_eq!(script.statements[0].database_to_use().as_deref(), Some("shop"));
        assert_eq!(script.statements[1].database_to_use(), None);
    }

    #[test]
    fn a_backslash_escapes_only_in_hive_ddl() {
        assert_eq!(texts(r"SELECT '\'; SELECT 2"), [r"SELECT '\'", "SELECT 2"]);
        let ddl = r"create  EXTERNAL TABLE t COMMENT 'it\'s; \\'";
        assert_eq!(texts(&format!(r"{ddl}; SELECT '\'; x")), [ddl, r"SELECT '\'", "x"]);
    }

    #[test]
    fn redshift_has_dollar_quotes_escapes_and_nested_comments() {
        let statements = ["AS $f$ a; $$; $f$", r"SELECT '\';', a$b$, $1", "SELECT /* /* */ ; */ `"];
        let script = statements.join(";");
        let found = Script::split(&script, Grammar::Redshift).statements;
        assert_eq!(Vec::from_iter(found.iter().map(|one| one.text)), statements);
        assert!(!Script::split("AS $$ BEGIN NULL;", Grammar::Redshift).is_complete);
    }

    #[test]
    fn an_open_statement_quote_or_comment_is_incomplete() {
        for open in ["SELECT 1", "SELECT ';", "SELECT 1; /*/;", "SELECT 1 -- ;"] {
            assert!(!Script::split(open, Grammar::Athena).is_complete, "{open}");
        }
        for complete in ["", " -- a", "SELECT 1; /* a */ -- b"] {
            assert!(Script::split(complete, Grammar::Athena).is_complete, "{complete}");
        }
    }

    #[test]
    fn joined_statements_split_back_and_any_prefix_is_safe() {
        let pieces =
            ["'a;''é'", "\";'\"", "`;`", "/* ;' */", "-- ;'\n", " ", "東", "1 - 2", "3 / 4"];
        let mut rng = StdRng::seed_from_u64(7);
        for _ in 0..300 {
            let mut statement = || {
                let middle: String = (0..6).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
                format!("SELECT {middle} x")
            };
            let statements = [statement(), statement(), statement()];
            let script = statements.join(" ;\n");
            assert_eq!(texts(&script), statements);
            assert!(script.char_indices().all(|(at, _)| texts(&script[..at]).len() <= 3));
        }
    }
}
