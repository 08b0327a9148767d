//! The name of an object in a schema, as it was written.

use std::fmt;

use lakeyard_sql::Result;
use lakeyard_sql::redshift::Cursor;

use crate::fail;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub name: String,
}

impl Name {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        Self::of(&cursor.qualified_name()?)
    }

    pub fn of(parts: &[String]) -> Result<Self> {
        let mut from_last = parts.iter().rev().cloned();
        let (name, schema, database) = (from_last.next(), from_last.next(), from_last.next());
        match (name, from_last.next()) {
            (Some(name), None) => Ok(Self { database, schema, name }),
            _ => fail!(
                "42601",
                "improper qualified name (too many dotted names): {}",
                parts.join(".")
            ),
        }
    }

    /// Whether the name alone makes a new relation temporary.
    pub fn is_temporary(&self) -> bool {
        self.name.starts_with('#') || self.schema.as_deref() == Some("pg_temp")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for qualifier in [&self.database, &self.schema].into_iter().flatten() {
            write!(f, "{qualifier}.")?;
        }
        f.write_str(&self.name)
    }
}
