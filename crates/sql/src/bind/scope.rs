//! Relations with the names of their columns, and the lookup of a name among them.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use arrow::compute::SortOptions;
use datafusion::logical_expr::SortExpr;
use sqlparser::ast::{Ident, TableAlias};

use super::{Binder, Dialect, refuse};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::plan::{Rel, new_column};
use crate::types::Type;

/// Of the expressions around an alias, each of which may have come from another.
const ALIAS_DEPTH_MAX: usize = 2000;
/// What each use of an alias takes from the budget of expressions. A few aliases can double the work.
const ALIAS_COST: usize = 50;

#[derive(Clone)]
pub struct Field {
    /// The catalog, schema and table, or the alias, folded.
    pub qualifier: Rc<[String]>,
    /// As written.
    pub name: Option<String>,
    pub is_hidden: bool,
    /// Whether USING has merged it with another, so that only its qualified name finds it.
    pub is_merged: bool,
    pub origin: Option<Rc<Origin>>,
    /// Marks a hidden field, of no type, that is a key of the order in which the rows are meant.
    pub sorts: Option<SortOptions>,
    pub value: Typed,
}

/// The stored column whose values a field has.
pub struct Origin {
    pub relation: u64,
    pub column: String,
    pub is_used: Cell<bool>,
}

#[derive(Clone)]
pub struct Relation {
    pub rel: Rel,
    pub fields: Vec<Field>,
}

pub struct Scope {
    fields: Vec<Field>,
    by_name: HashMap<String, Vec<usize>>,
    /// Whether these are the select list's names, which ORDER BY sees outside of aggregates.
    pub is_output: bool,
}

impl Field {
    pub fn new(name: Option<String>, value: Typed) -> Self {
        Self {
            qualifier: Rc::new([]),
            name,
            is_hidden: false,
            is_merged: false,
            origin: None,
            sorts: None,
            value,
        }
    }

    pub fn sort_key(key: SortExpr) -> Self {
        let sorts = Some(SortOptions::new(!key.asc, key.nulls_first));
        Self { is_hidden: true, sorts, ..Self::new(None, Typed::new(key.expr, Type::Unknown)) }
    }

    /// Whether `*` stands for it.
    pub fn is_listed(&self) -> bool {
        !self.is_hidden && !self.is_merged
    }

    /// Notes that the query reads it.
    pub fn used(&self) -> &Self {
        self.origin.iter().for_each(|origin| origin.is_used.set(true));
        self
    }

    /// The same field as a column of a query's result.
    pub fn selected(&self) -> Self {
        let origin = self.used().origin.clone();
        Self { origin, ..Self::new(self.name.clone(), self.value.clone()) }
    }
}

impl Relation {
    pub fn values(&self) -> Vec<Typed> {
        self.fields.iter().map(|field| field.value.clone()).collect()
    }

    /// Removes the fields that are sort keys, and gives those keys.
    pub fn take_order(&mut self) -> Vec<SortExpr> {
        let keys = self.fields.extract_if(.., |field| field.sorts.is_some());
        let key = |it: Field| it.sorts.map(|by| it.value.expr.sort(!by.descending, by.nulls_first));
        keys.filter_map(key).collect()
    }

    /// The same rows in new columns, exactly one for each field.
    pub fn renamed(mut self) -> Result<Self> {
        let rename = |field: &mut Field| {
            let column = new_column();
            (column.clone(), std::mem::replace(&mut field.value.expr, column.into()))
        };
        let computed = self.fields.iter_mut().map(rename).collect();
        Ok(Self { rel: self.rel.project(computed)?, ..self })
    }

    pub fn aliased<D: Dialect>(mut self, alias: Option<&TableAlias>) -> Result<Self> {
        let Some(TableAlias { name, columns, at, explicit: _ }) = alias else { return Ok(self) };
        let has_types = columns.iter().any(|column| column.data_type.is_some());
        refuse([
            (at.is_some(), "AT after an alias"),
            (has_types, "A type in a column alias list"),
        ])?;
        self.fields.retain(|field| !field.is_merged);
        let visible = self.fields.iter().filter(|field| !field.is_hidden).count();
        let may_be_fewer = columns.is_empty() || D::RULES.takes_fewer_aliases;
        if columns.len() > visible || (columns.len() < visible && !may_be_fewer) {
            let cause = format!(
                "Column alias list has {} entries but '{}' has {visible} columns available",
                columns.len(),
                name.value
            );
            let error = Error::new("MISMATCHED_COLUMN_ALIASES", cause).in_redshift(format!(
                "table \"{}\" has {visible} columns available but {} columns specified",
                name.value,
                columns.len()
            ));
            return Err(error.at(name.span.start));
        }
        let (qualifier, mut names) = (Rc::from([D::name(name)]), columns.iter());
        for field in &mut self.fields {
            field.qualifier = Rc::clone(&qualifier);
            if !field.is_hidden
                && let Some(column) = names.next()
            {
                // The list goes by position, so it depends on each column that it passes.
                field.used();
                field.name = Some(column.name.value.clone());
            }
        }
        Ok(self)
    }
}

impl Scope {
    pub fn new<D: Dialect>(fields: Vec<Field>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (at, field) in fields.iter().enumerate() {
            if let Some(name) = &field.name {
                by_name.entry(D::fold(name)).or_default().push(at);
            }
        }
        Self { fields, by_name, is_output: false }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn find(&self, qualifier: &[String], name: &str) -> Result<Option<&Field>> {
        let named = self.by_name.get(name).into_iter().flatten().map(|at| &self.fields[*at]);
        let mut found = named.filter(|field| {
            field.qualifier.ends_with(qualifier) && !(field.is_merged && qualifier.is_empty())
        });
        let first = found.next();
        if found.any(|other| !self.is_output || first.is_some_and(|f| f.value != other.value)) {
            return Err(ambiguous(name));
        }
        Ok(first.map(Field::used))
    }
}

impl<D: Dialect> Binder<D> {
    /// The field that the longest prefix of `names` stands for, and that prefix's length.
    pub(super) fn find(&self, names: &[String]) -> Result<Option<(&Field, usize)>> {
        for (at, name) in names.iter().enumerate().take(4).rev() {
            for scope in self.scopes.iter().rev() {
                if let Some(field) = scope.find(&names[..at], name)? {
                    return Ok(Some((field, at + 1)));
                }
            }
        }
        Ok(None)
    }

    /// Resolves `column`, `table.column` or `column.field` and their longer forms.
    pub(super) fn column(&mut self, path: &[&Ident]) -> Result<Typed> {
        let names: Vec<_> = path.iter().map(|part| D::name(part)).collect();
        let (value, length) = self.named_value(&names)?.ok_or_else(|| self.unresolved(&names))?;
        path[length..].iter().try_fold(value, |base, name| self.dialect.attribute(base, name))
    }

    fn named_value(&mut self, names: &[String]) -> Result<Option<(Typed, usize)>> {
        for length in (1..=names.len().min(3)).rev() {
            if let Some(value) = self.dialect.variable(&names[..length])? {
                return Ok(Some((value, length)));
            }
        }
        if let Some((field, length)) = self.find(names)? {
            return Ok(Some((field.value.clone(), length)));
        }
        Ok(self.lateral_alias(&names[0])?.map(|value| (value, 1)))
    }

    /// Binds again the expression that has this alias. That sees only the aliases before its own.
    fn lateral_alias(&mut self, name: &str) -> Result<Option<Typed>> {
        let (aliases, in_reach) = self.block.aliases.clone();
        let mut found = aliases[..in_reach].iter().enumerate().filter(|(_, it)| it.0 == name);
        let Some((at, (_, expr))) = found.next() else { return Ok(None) };
        if found.any(|(_, (_, other))| other != expr) {
            return Err(ambiguous(name));
        } else if self.expression_depth > ALIAS_DEPTH_MAX {
            return Err(Error::state("54001", "statement is too complex: aliases nest too deeply"));
        }
        self.block.aliases.1 = at;
        self.expressions += ALIAS_COST;
        let value = self.expr(expr);
        self.block.aliases.1 = in_reach;
        value.map(Some)
    }

    fn unresolved(&self, names: &[String]) -> Error {
        let path = names.join(".");
        let error = Error::new("COLUMN_NOT_FOUND", format!("Column '{path}' cannot be resolved"));
        let mut qualifiers = self.scopes.iter().flat_map(|it| &it.fields).map(|it| &it.qualifier);
        match names.split_last() {
            Some((_, [])) | None => error.in_redshift(format!("column \"{path}\" does not exist")),
            Some((_, table))
                if qualifiers.any(|known| table.iter().any(|it| known.last() == Some(it))) =>
            {
                error.in_redshift(format!("column {path} does not exist"))
            }
            Some((_, table)) => error
                .in_redshift(format!("relation \"{}\" does not exist", table.join(".")))
                .with_state("42P01"),
        }
    }
}

fn ambiguous(name: &str) -> Error {
    Error::new("AMBIGUOUS_NAME", format!("Column '{name}' is ambiguous"))
        .in_redshift(format!("column reference \"{name}\" is ambiguous"))
}
