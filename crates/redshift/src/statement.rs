//! A parsed statement, and the table from its first words to its parser.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_sql::redshift::{Case, Cursor, Datum, STATEMENT_BYTES_MAX, Variables, split};
use lakeyard_sql::{Error, Result, Type};

use crate::ddl::{
    alter, comment, database, drop, materialized, routines, schema, table, upkeep, view,
};
use crate::outcome::{Description, Outcome};
use crate::secrets::{mask_secrets, without_secrets};
use crate::{Session, activity, cursors, explain, fail, grants, prepared, query};
use crate::{settings, show, transaction, users};

/// As much as Redshift's history keeps of a statement.
const LOGGED_BYTES_MAX: usize = 4000;

/// What decides where a statement may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    /// Refused in a read-only transaction.
    Writes,
    /// Is also a transaction of its own, and so refused by this name in a block.
    Alone(&'static str),
    /// Ends a transaction, even one that has failed.
    Ends,
}

#[async_trait]
pub(crate) trait Command: Send + Sync + 'static {
    fn effect(&self) -> Effect {
        Effect::Writes
    }

    /// Must change nothing.
    async fn describe(
        &self,
        _session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        Ok(Description::new(declared, None))
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome>;
}

pub(crate) type Parsed = Result<Box<dyn Command>>;

/// Takes the cursor at the statement's first token.
type Parser = fn(&mut Cursor<'_>) -> Parsed;

/// The first that matches wins.
const PARSERS: &[(&str, Parser)] = &[
    ("SELECT|WITH|(|INSERT|UPDATE|DELETE|MERGE", query::parse),
    ("BEGIN|START", transaction::parse_begin),
    ("COMMIT|END|ROLLBACK|ABORT", transaction::parse_end),
    ("LOCK", transaction::parse_lock),
    ("SET TRANSACTION", transaction::parse_modes),
    ("SET SESSION CHARACTERISTICS", transaction::parse_modes),
    ("SET", settings::parse_set),
    ("RESET", settings::parse_reset),
    ("SHOW EXTERNAL TABLE", crate::spectrum::parse_show),
    ("SHOW", show::parse),
    ("USE", settings::parse_use),
    ("DECLARE", cursors::parse_declare),
    ("FETCH", cursors::parse_fetch),
    ("CLOSE", cursors::parse_close),
    ("PREPARE", prepared::parse_prepare),
    ("EXECUTE", prepared::parse_execute),
    ("DEALLOCATE", prepared::parse_deallocate),
    ("EXPLAIN", explain::parse),
    ("CANCEL", activity::parse_cancel),
    ("CREATE TEMP|TEMPORARY VIEW", view::parse),
    ("CREATE TABLE|TEMP|TEMPORARY|LOCAL", table::parse),
    ("ALTER TABLE|VIEW", alter::parse),
    ("DROP TABLE|VIEW|MATERIALIZED", drop::parse),
    ("COPY", crate::copy::parse_copy),
    ("UNLOAD", crate::copy::parse_unload),
    ("CREATE EXTERNAL SCHEMA", crate::spectrum::parse_schema),
    ("CREATE EXTERNAL TABLE", crate::spectrum::parse_table),
    ("TRUNCATE", upkeep::parse_truncate),
    ("VACUUM", upkeep::parse_vacuum),
    ("ANALYZE|ANALYSE", upkeep::parse_analyze),
    ("CREATE VIEW", view::parse),
    ("CREATE OR REPLACE VIEW|TEMP|TEMPORARY", view::parse),
    ("CREATE MATERIALIZED VIEW", materialized::parse_create),
    ("ALTER MATERIALIZED VIEW", alter::parse),
    ("REFRESH", materialized::parse_refresh),
    ("CREATE SCHEMA", schema::parse_create),
    ("ALTER SCHEMA", schema::parse_alter),
    ("DROP SCHEMA", schema::parse_drop),
    ("CREATE DATABASE", database::parse_create),
    ("ALTER DATABASE", database::parse_alter),
    ("DROP DATABASE", database::parse_drop),
    ("CREATE FUNCTION", routines::parse_create),
    ("CREATE OR REPLACE FUNCTION", routines::parse_create),
    ("CREATE PROCEDURE", crate::procedures::parse_create),
    ("CREATE OR REPLACE PROCEDURE", crate::procedures::parse_create),
    ("CALL", crate::procedures::parse_call),
    ("ALTER FUNCTION|PROCEDURE", routines::parse_alter),
    ("DROP FUNCTION|PROCEDURE", routines::parse_drop),
    ("COMMENT", comment::parse),
    ("CREATE USER", users::parse_create),
    ("ALTER USER", users::parse_alter),
    ("DROP USER", users::parse_drop),
    ("GRANT|REVOKE", grants::parse),
];

/// Statements of Redshift that we lack, and of PostgreSQL that Redshift lacks.
const REFUSED: &[&str] = &[
    "CREATE|ALTER|DROP GROUP|ROLE|DATASHARE|MODEL|LIBRARY|TEMPLATE",
    "CREATE|ALTER|DROP|ATTACH|DETACH RLS|MASKING POLICY",
    "CREATE|ALTER|DROP IDENTITY PROVIDER",
    "CREATE|ALTER|DROP EXTERNAL FUNCTION|MODEL|VIEW",
    "CREATE OR REPLACE EXTERNAL FUNCTION|VIEW",
    "CREATE OR REPLACE LIBRARY|RULE|TEMPLATE",
    "ALTER EXTERNAL SCHEMA",
    "ALTER DEFAULT PRIVILEGES",
    "ALTER SYSTEM",
    "DESC|DESCRIBE DATASHARE",
    "DESC|DESCRIBE IDENTITY PROVIDER",
    "CREATE|ALTER|DROP INDEX|SEQUENCE|TRIGGER|TYPE|DOMAIN|RULE|TABLESPACE|AGGREGATE|EXTENSION",
    "CREATE UNIQUE INDEX",
    "SAVEPOINT|RELEASE|LISTEN|UNLISTEN|NOTIFY|MOVE|CLUSTER|REINDEX|CHECKPOINT|DISCARD",
];

/// What the history calls a statement, by its first words.
const KINDS: &[(&str, &str)] = &[
    ("SELECT|WITH|(", "SELECT"),
    ("INSERT", "INSERT"),
    ("UPDATE", "UPDATE"),
    ("DELETE", "DELETE"),
    ("COPY", "COPY"),
    ("UNLOAD", "UNLOAD"),
    ("MERGE", "OTHER"),
    ("CREATE|ALTER|DROP", "DDL"),
];

#[derive(Clone, Default)]
pub struct Arguments {
    /// For `$1` and on.
    pub positional: Vec<Datum>,
    /// Those of a stored procedure.
    pub variables: Option<Arc<dyn Variables + Send + Sync>>,
}

/// Parsed once, and run any number of times.
#[derive(Clone)]
pub struct Statement(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    text: String,
    /// The start of the text, with its secrets masked.
    pub logged: Arc<str>,
    pub kind: &'static str,
    pub parameter_count: usize,
    pub command: Box<dyn Command>,
}

impl Statement {
    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub(crate) fn parse_all(text: &str, case: Case) -> Result<Vec<Self>> {
        if text.len() > STATEMENT_BYTES_MAX {
            fail!(
                "54000",
                "Statement is too large. Statement Size: {} bytes. Maximum Allowed: \
                 {STATEMENT_BYTES_MAX} bytes",
                text.len()
            );
        }
        let parse = |text| Self::parse(text, case).map_err(|error| without_secrets(error, text));
        query::off_thread(text.len(), || split(text).into_iter().map(parse).collect())
    }

    fn parse(text: &str, case: Case) -> Result<Self> {
        let mut cursor = Cursor::new(text, case);
        let kind = KINDS.iter().find(|(words, _)| cursor.sees(words));
        let kind = kind.map_or("UTILITY", |(_, kind)| kind);
        let parameter_count = if cursor.sees("PREPARE") { 0 } else { cursor.parameter_count() };
        let command = command(&mut cursor)?;
        cursor.end()?;
        let logged = mask_secrets(text[..text.floor_char_boundary(LOGGED_BYTES_MAX)].trim()).into();
        Ok(Self(Arc::new(Inner { text: text.into(), logged, kind, parameter_count, command })))
    }
}

pub(crate) fn command(cursor: &mut Cursor<'_>) -> Parsed {
    if let Some((_, parse)) = PARSERS.iter().find(|(words, _)| cursor.sees(words)) {
        return parse(cursor);
    }
    let start = cursor.mark();
    if REFUSED.iter().any(|words| cursor.take(words)) {
        return Err(Error::unsupported(format!("SQL command \"{}\"", words_since(cursor, start))));
    }
    cursor.take("CREATE|ALTER|DROP");
    Err(cursor.unexpected())
}

/// Key words that were taken, as messages spell them.
pub(crate) fn words_since(cursor: &Cursor<'_>, start: usize) -> String {
    cursor.since(start).to_uppercase().split_whitespace().collect::<Vec<_>>().join(" ")
}
