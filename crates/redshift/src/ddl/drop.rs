//! DROP TABLE, DROP VIEW and DROP MATERIALIZED VIEW.

use async_trait::async_trait;
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::{LockMode, Oid, Privilege};

use super::cascades;
use crate::names::Name;
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Parsed};
use crate::{Outcome, Session, fail, spectrum};

struct DropRelations {
    tag: &'static str,
    /// As `Relation::noun` has it.
    noun: &'static str,
    if_exists: bool,
    names: Vec<Name>,
    cascade: bool,
}

pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Parsed {
    let kinds = [
        ("DROP TABLE", "table"),
        ("DROP VIEW", "view"),
        ("DROP MATERIALIZED VIEW", "materialized view"),
    ];
    let (tag, noun) = cursor.one_of(&kinds.map(|kind| (kind.0, kind)))?;
    let (if_exists, names) = (cursor.take("IF EXISTS"), cursor.list(Name::parse)?);
    Ok(Box::new(DropRelations { tag, noun, if_exists, names, cascade: cascades(cursor) }))
}

impl Session {
    /// Tells of all that CASCADE took along.
    pub(super) async fn drop_objects(&mut self, objects: &[Oid], cascade: bool) -> Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        for other in self.transaction().drop_objects(objects, cascade).await? {
            self.notice("NOTICE", format!("drop cascades to {} {}", other.noun(), other.name()));
        }
        Ok(())
    }

    /// `title` is such as `Table "sales"`.
    pub(crate) fn missing(
        &mut self,
        if_exists: bool,
        state: &'static str,
        title: &str,
    ) -> Result<()> {
        if !if_exists {
            return Err(Error::state(state, format!("{title} does not exist")));
        }
        self.notice("INFO", format!("{title} does not exist and will be skipped"));
        Ok(())
    }
}

impl DropRelations {
    /// Whether there is such a relation. An external table is dropped at once.
    async fn find(&self, session: &mut Session, name: &Name, found: &mut Vec<Oid>) -> Result<bool> {
        match session.scope().external_schema(name) {
            Err(error) if self.if_exists && error.sqlstate() == "3F000" => return Ok(false),
            Ok(Some(schema)) if self.noun == "table" => {
                return spectrum::drop_table(session, &schema, &name.name).await;
            }
            Ok(Some(_)) => return Ok(false),
            other => other?,
        };
        let find = |scope: &Scope| {
            let Some(relation) = scope.relation(name)? else { return Ok(None) };
            if relation.noun() != self.noun {
                let (name, kind) = (&relation.name, relation.noun());
                let hint = format!("Use DROP {} to remove a {kind}.", kind.to_uppercase());
                let cause = format!("\"{name}\" is not a {}", self.noun);
                return Err(Error::state("42809", cause).with_hint(hint));
            }
            let schema = scope.catalog.schema(relation.schema);
            if schema.is_none_or(|schema| scope.require_owner(schema).is_err()) {
                scope.require_owner_or(Privilege::Drop, &relation)?;
            }
            Ok(Some(relation))
        };
        let relation = session.lock_found(LockMode::Exclusive, find).await?;
        found.extend(relation.as_ref().map(|relation| relation.oid));
        Ok(relation.is_some())
    }
}

#[async_trait]
impl Command for DropRelations {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (scope, mut found) = (session.scope(), Vec::new());
        let is_external = |name: &Name| matches!(scope.external_schema(name), Ok(Some(_)));
        if self.names.len() > 1 && self.names.iter().any(is_external) {
            fail!("0A000", "an external table cannot be dropped together with other tables");
        }
        for name in &self.names {
            if !self.find(session, name, &mut found).await? {
                let (first, rest) = self.noun.split_at(1);
                let title = format!("{}{rest} \"{}\"", first.to_uppercase(), name.name);
                session.missing(self.if_exists, "42P01", &title)?;
            }
        }
        session.drop_objects(&found, self.cascade).await?;
        Ok(Outcome::done(self.tag))
    }
}
