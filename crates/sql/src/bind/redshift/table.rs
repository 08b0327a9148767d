//! The items of FROM, and the names among them: WITH queries, tables, views and table functions.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use sqlparser::ast::{self, Ident, TableAlias, TableFactor};

use super::api::{self, Datum, Read, Rows};
use super::call::function_name;
use super::expr::resolve;
use super::{Redshift, folded};
use crate::bind::call::plain_argument;
use crate::bind::query::Order;
use crate::bind::scan::scan;
use crate::bind::scope::Origin;
use crate::bind::{Binder, Field, Place, Relation, Table, apply_steps, name_parts};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::redshift::{Coercion, cast, settle};
use crate::plan::Rel;

/// A table or a view that the statement has named.
pub struct Known {
    id: u64,
    qualifier: Rc<[String]>,
    rows: Stored,
    /// One for each field.
    origins: Vec<Rc<Origin>>,
    places: Vec<Range<usize>>,
}

enum Stored {
    Table(Table),
    View(Relation),
}

impl Known {
    pub fn read(&self, name: &[String]) -> Read {
        let used = self.origins.iter().filter(|origin| origin.is_used.get());
        let columns = used.map(|origin| origin.column.clone()).collect();
        Read { name: name.to_vec(), id: self.id, columns, places: self.places.clone() }
    }

    pub fn is_catalog(&self) -> bool {
        matches!(&*self.qualifier, [.., schema, _] if schema == "pg_catalog" || schema == "information_schema")
    }

    fn relation(&self) -> Result<Relation> {
        let mut relation = match &self.rows {
            Stored::Table(table) => scan(table, Rc::clone(&self.qualifier))?,
            Stored::View(rows) => rows.clone().renamed()?,
        };
        for (field, origin) in relation.fields.iter_mut().zip(&self.origins) {
            field.qualifier = Rc::clone(&self.qualifier);
            (field.name, field.origin) = (Some(origin.column.clone()), Some(Rc::clone(origin)));
        }
        Ok(relation)
    }
}

/// `path`, with its last parts as they were written.
pub fn qualifier(path: &[String], written: &[String]) -> Rc<[String]> {
    path[..path.len().saturating_sub(written.len())].iter().chain(written).cloned().collect()
}

pub fn no_such_relation(name: &[String]) -> Error {
    Error::state("42P01", format!("relation \"{}\" does not exist", name.join(".")))
}

impl Binder<Redshift<'_>> {
    pub(super) fn factor(
        &mut self,
        factor: &TableFactor,
        input: &Rel,
        keeps_empty: bool,
    ) -> Result<Relation> {
        if let Some(rows) = self.expansion(factor, input, keeps_empty)? {
            return Ok(rows);
        }
        match factor {
            TableFactor::Table { name, alias, args, .. } => {
                let path = name_parts(name);
                let rows = match args {
                    Some(given) => self.table_function(name, &given.args, alias.as_ref()),
                    None => {
                        self.named(&path).and_then(|rows| rows.aliased::<Redshift>(alias.as_ref()))
                    }
                };
                rows.map_err(|error| path.iter().fold(error, |e, part| e.at(part.span.start)))
            }
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => self.rotated(factor),
            other => self.shared_factor(other),
        }
    }

    fn named(&mut self, path: &[&Ident]) -> Result<Relation> {
        let name = folded(path);
        if let [only] = &name[..]
            && let Some(rows) = self.named_query(only)?
        {
            return Ok(rows);
        }
        // Only the statement's own FROM can mean the updated rows: a subquery's has them in reach.
        let is_own = self.scopes.is_empty() && self.named_queries.len() == 1;
        if let Some((_, rows)) = self.dialect.updated.take_if(|(it, _)| is_own && *it == name) {
            return Ok(rows);
        }
        if !self.dialect.relations.contains_key(&name) {
            let known = self.resolved(&name)?;
            self.dialect.relations.insert(name.clone(), known);
        }
        let known = &mut self.dialect.relations[&name];
        let offset =
            |place: sqlparser::tokenizer::Location| place.column.saturating_sub(1) as usize;
        let ends = path.first().zip(path.last());
        known
            .places
            .extend(ends.map(|(first, last)| offset(first.span.start)..offset(last.span.end)));
        known.relation()
    }

    fn resolved(&mut self, name: &[String]) -> Result<Known> {
        let catalog = self.dialect.context.catalog;
        let found = if name.len() > 3 { None } else { catalog.relation(name)? };
        let api::Relation { path, id, rows } = found.ok_or_else(|| no_such_relation(name))?;
        let (rows, given) = match rows {
            Rows::Table(table) => (Stored::Table(table), Vec::new()),
            Rows::Renamed(table, names) => (Stored::Table(table), names),
            Rows::View(api::View { query, columns, catalog }) => {
                let rows = self.stored_text(catalog.as_deref(), query.tokens(), |binder| {
                    binder.query(query.tree(), Order::Kept)
                })?;
                (Stored::View(rows), columns)
            }
        };
        let own: Vec<_> = match &rows {
            Stored::Table(it) => {
                it.columns.iter().chain(&it.hidden).map(|c| c.name.as_str()).collect()
            }
            Stored::View(it) => it
                .fields
                .iter()
                .filter(|f| !f.is_hidden)
                .map(|f| f.name.as_deref().unwrap_or("?column?"))
                .collect(),
        };
        let origin = |(at, own): (usize, &str)| {
            let column = given.get(at).map_or(own, String::as_str).to_owned();
            Rc::new(Origin { relation: id, column, is_used: Cell::new(false) })
        };
        let origins = own.into_iter().enumerate().map(origin).collect();
        Ok(Known { id, qualifier: qualifier(&path, name), rows, origins, places: Vec::new() })
    }

    /// The rows of a call, if the catalog has such a table function.
    pub(super) fn supplied_rows(
        &self,
        path: &[String],
        args: &[Typed],
    ) -> Result<Option<Relation>> {
        if args.iter().any(|arg| arg.expr.any_column_refs() || arg.expr.is_volatile()) {
            return Ok(None);
        }
        let args = args.iter().cloned().map(Datum::of).collect::<Result<Vec<_>>>()?;
        let now = self.dialect.facts().transaction_start;
        let table = match super::zones::listed(&path.join("."), now)?.filter(|_| args.is_empty()) {
            None => self.dialect.context.catalog.table_function(path, &args)?,
            zones => zones,
        };
        table.map(|table| scan(&table, path.last().into_iter().cloned().collect())).transpose()
    }

    /// A function that gives rows, or any other as one row.
    fn table_function(
        &mut self,
        written: &ast::ObjectName,
        args: &[ast::FunctionArg],
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let (path, place) = (function_name(written), Place::scalar("A function in FROM"));
        let (name, exprs) = (path.join("."), args.iter().map(plain_argument));
        let exprs = exprs.collect::<Result<Vec<_>>>()?;
        let values = self.in_place(place, |binder| binder.exprs(exprs))?;
        let one_row = apply_steps(Rel::one_row()?, self.take_steps())?;
        let own: Rc<[String]> = path.last().into_iter().cloned().collect();
        let mut rows = match self.supplied_rows(&path, &values)? {
            Some(rows) => rows,
            None => {
                let mut rows = match name.as_str() {
                    "generate_series" => self.series(&one_row, values)?,
                    _ => {
                        let value = settle(self.scalar_call(&path, values)?);
                        Relation { rel: one_row, fields: vec![Field::new(None, value)] }
                    }
                };
                rows.fields[0].name = alias.map(|it| &it.name.value).or(path.last()).cloned();
                rows.fields[0].qualifier = own;
                rows
            }
        };
        let mut alias = alias.cloned();
        let mut written = alias.iter_mut().flat_map(|alias| &mut alias.columns);
        for Field { value, .. } in &mut rows.fields {
            if let Some(ty) = written.next().and_then(|column| column.data_type.take()) {
                *value =
                    cast(value.clone(), &resolve(&ty)?, Coercion::Explicit, self.dialect.facts())?;
            }
        }
        rows.renamed()?.aliased::<Redshift>(alias.as_ref())
    }
}
