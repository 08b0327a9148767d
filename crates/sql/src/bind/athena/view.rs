//! Views: stored queries, each bound once, apart from the query that names it.

use std::collections::HashMap;
use std::mem::take;
use std::rc::Rc;

use super::{Athena, Binder, Context, Field, Relation};
use crate::bind::query::Order;
use crate::ddl::CATALOG;
use crate::error::{Error, Result, fail};
use crate::syntax::Query;
use crate::types::Type;

const NESTING_MAX: usize = 32;
/// A stack holds the deepest query allowed, but not one of those at each level of views.
const STACK_BYTES_MAX: usize = 32 << 20;
/// Of the expressions around a view, through all the views above it.
const EXPRESSION_DEPTH_MAX: usize = 2000;
/// These already say which view or permission is at fault.
const PASSED_ON: [&str; 4] =
    ["INVALID_VIEW", "VIEW_IS_STALE", "VIEW_IS_RECURSIVE", "PERMISSION_DENIED"];

#[derive(Clone, Debug)]
pub struct View {
    pub sql: String,
    /// The database of the tables that it names without one.
    pub database: String,
    /// The names and types that its query had when it was stored.
    pub columns: Vec<(String, String)>,
}

#[derive(Default)]
pub(super) struct Views {
    bound: HashMap<Rc<[String]>, Relation>,
    /// Those being bound, outermost first, each with the stack's position at its start.
    open: Vec<(Rc<[String]>, usize)>,
}

impl Binder<Athena<'_>> {
    /// The rows of the view of this name, if there is one.
    pub(super) fn view(&mut self, schema: &str, name: &str) -> Result<Option<Relation>> {
        let path: Rc<[String]> = Rc::from([CATALOG, schema, name].map(str::to_owned));
        if let Some(known) = self.dialect.views.bound.get(&path) {
            return known.clone().renamed().map(Some);
        }
        let Some(view) = self.dialect.context.tables.view(schema, name)? else { return Ok(None) };
        let (title, position) = (path.join("."), std::ptr::from_ref(&view).addr());
        let open = &mut self.dialect.views.open;
        if open.iter().any(|(outer, _)| *outer == path) {
            fail!(VIEW_IS_RECURSIVE, "View '{title}' is recursive");
        }
        let stack_bytes = open.first().map_or(0, |(_, start)| start.abs_diff(position));
        let is_deep = self.expression_depth > EXPRESSION_DEPTH_MAX;
        if open.len() == NESTING_MAX || is_deep || stack_bytes > STACK_BYTES_MAX {
            fail!(
                INVALID_VIEW,
                "View '{title}' lies under more than {NESTING_MAX} views, or too deep in their queries"
            );
        }
        open.push((Rc::clone(&path), position));
        let relation =
            self.stored_query(&view).and_then(|relation| as_stored(relation, &view, &path));
        self.dialect.views.open.pop();
        let relation = relation.map_err(|error| {
            if PASSED_ON.contains(&error.name()) {
                return error;
            }
            Error::new(
                "INVALID_VIEW",
                format!("Failed analyzing stored view '{title}': {}", error.message()),
            )
        })?;
        self.dialect.views.bound.insert(path, relation.clone());
        relation.renamed().map(Some)
    }

    /// Shares the tables, views and budget of this binder, and none of its names.
    fn stored_query(&mut self, view: &View) -> Result<Relation> {
        let query = Query::parse(&view.sql)?;
        let Athena { context, tables, views } = &mut self.dialect;
        let context = Context { database: &view.database, parameters: &[], ..*context };
        let inner = Athena { context, tables: take(tables), views: take(views) };
        let (relation, tables, views) = self.apart(inner, |binder| {
            let relation = binder.query(&query.tree, Order::Ignored);
            (relation, take(&mut binder.dialect.tables), take(&mut binder.dialect.views))
        });
        (self.dialect.tables, self.dialect.views) = (tables, views);
        relation
    }
}

/// Gives each column its stored type. A view whose tables have changed beyond that is stale.
fn as_stored(relation: Relation, view: &View, path: &Rc<[String]>) -> Result<Relation> {
    let stale = |cause: String| {
        Error::new(
            "VIEW_IS_STALE",
            format!("View '{}' is stale or in invalid state: {cause}", path.join(".")),
        )
    };
    let (stored, found) = (view.columns.len(), relation.fields.len());
    if stored != found {
        return Err(stale(format!(
            "stored view column count ({stored}) does not match column count derived from the view query analysis ({found})"
        )));
    }
    let mut fields = Vec::new();
    for (Field { name: given, value, .. }, (name, ty)) in
        relation.fields.into_iter().zip(&view.columns)
    {
        let (given, ty) = (given.unwrap_or_default(), Type::from_signature(ty)?);
        if given.to_lowercase() != name.to_lowercase() || !value.ty.coerces_to(&ty) {
            return Err(stale(format!(
                "its query gives column [{given}] of type {} where [{name}] of type {ty} is stored",
                value.ty
            )));
        }
        fields.push(Field {
            qualifier: Rc::clone(path),
            ..Field::new(Some(name.clone()), value.cast(&ty)?)
        });
    }
    Relation { rel: relation.rel, fields }.renamed()
}
