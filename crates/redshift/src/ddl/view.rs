//! CREATE VIEW.
//!
//! A view keeps its text. A bound view also keeps what each name in the text meant, so it follows
//! its tables and columns through renames.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_sql::redshift::{Case, Cursor, Planned, Query};
use lakeyard_sql::{Error, Result, Type};
use lakeyard_warehouse::{Binding, BoundColumn, Catalog, Column, LockMode, Relation, View};

use super::table_as::add_columns;
use crate::names::Name;
use crate::resolver::{Found, Purpose, UNLISTED, Within, unqualified};
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Parsed};
use crate::{Outcome, Session, fail};

struct CreateView {
    name: Name,
    or_replace: bool,
    is_temporary: bool,
    column_names: Vec<String>,
    query: Query,
    is_late_binding: bool,
}

pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("CREATE")?;
    let or_replace = cursor.take("OR REPLACE");
    let is_temporary = cursor.take("LOCAL TEMP|TEMPORARY") || cursor.take("TEMP|TEMPORARY");
    cursor.expect("VIEW")?;
    let name = Name::parse(cursor)?;
    let column_names = if cursor.sees("(") { cursor.bracketed(Cursor::name)? } else { Vec::new() };
    cursor.expect("AS")?;
    let is_late_binding = cursor.take_last("WITH NO SCHEMA BINDING");
    let query = cursor.query()?;
    Ok(Box::new(CreateView {
        name,
        or_replace,
        is_temporary,
        column_names,
        query,
        is_late_binding,
    }))
}

impl Session {
    fn unbound_view(&self, query: &Query) -> View {
        let is_case_sensitive = self.case() == Case::Sensitive;
        View { sql: query.text().into(), is_case_sensitive, ..View::default() }
    }

    /// Plans a view's query, and records what its names mean now.
    pub(super) async fn bind_view(&mut self, query: &Query) -> Result<(View, Planned, Found)> {
        let (arguments, bytes) = (Arguments::default(), query.text().len());
        let planning = self.plan_for(Purpose::default(), bytes, &arguments, |it| query.plan(it));
        let (planned, found) = planning.await?;
        let catalog = self.scope().catalog;
        let called = found
            .routines
            .iter()
            .filter(|(_, oid)| planned.reads.functions.contains(&(*oid).into()));
        let mut routines: Vec<Binding> = Vec::new();
        for (name, oid) in called {
            let binding = Binding { name: name.clone(), oid: *oid, ..Binding::default() };
            routines.extend((!routines.contains(&binding)).then_some(binding));
        }
        let view = View {
            bindings: bindings(&catalog, &planned, query.offset()),
            routines,
            ..self.unbound_view(query)
        };
        Ok((view, planned, found))
    }
}

fn bindings(catalog: &Catalog, planned: &Planned, offset: usize) -> Vec<Binding> {
    let listed = planned.reads.relations.iter().filter(|read| read.id != UNLISTED);
    let bindings = listed.filter_map(|read| {
        let relation = catalog.relation(read.id.try_into().ok()?)?;
        let bound = |column: &Column| BoundColumn {
            id: column.id,
            name: column.name.clone(),
            is_used: read.columns.contains(&column.name),
        };
        let columns = relation.columns.iter().map(bound).collect();
        let places = read
            .places
            .iter()
            .map(|it| it.start.saturating_sub(offset)..it.end.saturating_sub(offset));
        Some(Binding {
            name: read.name.clone(),
            oid: relation.oid,
            places: places.collect(),
            columns,
        })
    });
    bindings.collect()
}

impl CreateView {
    async fn bound(&self, session: &mut Session) -> Result<(Relation, Found)> {
        let (view, planned, found) = session.bind_view(&self.query).await?;
        let scope = session.scope();
        let read =
            || view.bindings.iter().filter_map(|binding| scope.catalog.relation(binding.oid));
        let reads_temporary = read().any(|relation| scope.is_temporary(relation));
        let is_late =
            |it: &Arc<Relation>| it.view.as_ref().is_some_and(|view| view.is_late_binding);
        let mut relation =
            session.new_relation(&self.name, self.is_temporary || reads_temporary)?;
        let database =
            |it: &Relation| scope.catalog.schema(it.schema).map(|schema| schema.database);
        let is_elsewhere = |it: &Arc<Relation>| {
            database(it).is_some_and(|it| it != database(&relation).unwrap_or(it))
        };
        if found.reads_external || read().any(is_late) || read().any(is_elsewhere) {
            let cause = if read().any(is_late) { "Late-binding views" } else { "External tables" };
            let hint =
                "Please use late binding view and add 'with no schema binding' at the query end.";
            let cause = format!("{cause} are not supported in views");
            return Err(Error::state("0A000", cause).with_hint(hint));
        }
        if reads_temporary && !self.is_temporary && !self.name.is_temporary() {
            session
                .notice("NOTICE", format!("view \"{}\" will be a temporary view", relation.name));
        }
        let shown = |ty: &Type| Ok(ty.as_column().unwrap_or_else(|_| ty.clone()));
        add_columns(&mut relation, &planned.columns, &self.column_names, shown)?;
        Ok((Relation { view: Some(view), ..relation }, found))
    }

    /// What it names need not exist yet, but its schemas must, and be named.
    fn late(&self, session: &mut Session) -> Result<(Relation, Found)> {
        let view = View {
            is_late_binding: true,
            column_names: self.column_names.clone(),
            ..session.unbound_view(&self.query)
        };
        let relation =
            Relation { view: Some(view), ..session.new_relation(&self.name, self.is_temporary)? };
        let scope = session.scope();
        for name in self.query.relation_names() {
            let name = Name::of(&name)?;
            name.schema.as_ref().ok_or_else(unqualified)?;
            match scope.locate(&name) {
                Err(error) if error.sqlstate() != "42501" => return Err(error),
                _ => {}
            }
        }
        let within = Within::View(Arc::new(relation.clone()));
        let purpose = Purpose { privileges: &[], within: Some(&within) };
        let may_mend =
            |error: &Error| ["42P01", "42703", "42883", "42501"].contains(&error.sqlstate());
        match scope.plan(purpose, &[], None, |context| self.query.plan(context)) {
            Err(error) if !may_mend(&error) => Err(error),
            _ => Ok((relation, Found::default())),
        }
    }
}

/// The new definition in the old view's place, with its owner, grants and comments.
fn replacing(old: &Relation, new: Relation, found: &Found, catalog: &Catalog) -> Result<Relation> {
    if found.locks.iter().any(|(read, _)| *read == old.oid) {
        fail!("42P17", "infinite recursion detected in rules for relation \"{}\"", old.name);
    }
    let is_late = |it: &Relation| it.view.as_ref().is_some_and(|view| view.is_late_binding);
    if is_late(old) || is_late(&new) {
        if catalog.dependents(old.oid).next().is_some() {
            fail!(
                "2BP01",
                "cannot change the binding of view \"{}\" because other objects depend on it",
                old.name
            );
        }
        let Relation { view, columns, last_column_id, .. } = new;
        return Ok(Relation { view, columns, last_column_id, ..old.clone() });
    }
    if old.columns.len() != new.columns.len() {
        fail!("42P16", "cannot change number of columns in view");
    }
    for (old, new) in old.columns.iter().zip(&new.columns) {
        if old.name != new.name {
            fail!("42P16", "cannot change name of view column \"{}\"", old.name);
        }
        if old.ty != new.ty {
            fail!("42P16", "cannot change data type of view column \"{}\"", old.name);
        }
    }
    Ok(Relation { view: new.view, ..old.clone() })
}

#[async_trait]
impl Command for CreateView {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (mut view, found) =
            if self.is_late_binding { self.late(session)? } else { self.bound(session).await? };
        let find = |scope: &Scope| {
            let old = scope.catalog.relation_named(view.schema, &view.name);
            let Some(old) = old.filter(|_| self.or_replace) else { return Ok(None) };
            if old.table.is_some() {
                fail!("42809", "\"{}\" is not a view", old.name);
            }
            scope.require_owner(old).map(|()| Some(old.clone()))
        };
        if let Some(old) = session.lock_found(LockMode::Exclusive, find).await? {
            view = replacing(&old, view, &found, &session.scope().catalog)?;
        }
        session.transaction().put(view)?;
        Ok(Outcome::done("CREATE VIEW"))
    }
}
