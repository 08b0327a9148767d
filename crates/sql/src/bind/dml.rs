//! The one planner of UPDATE, DELETE and MERGE: each becomes a query for the rows that go and come.
//!
//! DataFusion's own hooks for these take no part: they drop conditions that have a subquery.

use std::collections::{HashMap, HashSet};

use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use sqlparser::ast::{self, Ident};

use super::{Binder, Dialect, Field, Place, Relation, TableColumn, apply_steps};
use crate::error::{Error, Result};
use crate::ops::conditional::choose;
use crate::ops::{Typed, any_of};
use crate::plan::{Rel, new_column};
use crate::syntax::dml::{Action, Body, DEFAULT, Merge, Tree};

/// A BIGINT field that identifies a row. The provider of a table that can be changed has it
/// beside the table's columns, and no query can name it.
pub const ROW_ID: &str = "$row_id";

#[derive(Clone, Debug)]
pub struct Changes {
    /// A row for each row that the statement affects, with these columns:
    ///
    /// 1. The [`ROW_ID`] of the row that goes. NULL for an inserted row.
    /// 2. Whether a new row comes. NULL for a row that MERGE matched and leaves alone: it neither
    ///    goes nor counts.
    /// 3. The new row, in the table's columns. A DELETE lacks these.
    ///
    /// An id that occurs twice among the rows that go, or twice among those left alone, is the
    /// error MERGE_TARGET_ROW_MULTIPLE_MATCHES, which the reader of this plan must raise.
    pub logical: LogicalPlan,
    /// The whole WHERE of a DELETE over the provider's field names, if it needs only the row.
    pub condition: Option<Expr>,
}

/// The table that is changed.
#[derive(Clone)]
pub struct Target {
    pub name: String,
    pub columns: Vec<TableColumn>,
    /// The fields begin with the table's columns.
    pub rows: Relation,
    pub row_id: Expr,
}

impl Target {
    /// `rows` has the row's id as its last field.
    pub fn new(name: String, columns: Vec<TableColumn>, mut rows: Relation) -> Result<Self> {
        let row_id = rows.fields.pop().ok_or_else(|| Error::internal("no row id"))?.value.expr;
        Ok(Self { name, columns, rows, row_id })
    }
}

fn output(rows: &Rel, values: impl IntoIterator<Item = Expr>) -> Result<Rel> {
    rows.project(values.into_iter().map(|value| (new_column(), value)).collect())
}

/// The positions of the columns that a statement names.
pub fn positions<'n, D: Dialect>(
    table: &str,
    columns: &[TableColumn],
    names: impl Iterator<Item = &'n Ident>,
) -> Result<Vec<usize>> {
    let places: HashMap<_, _> = columns.iter().map(|it| D::fold(&it.name)).zip(0..).collect();
    let mut seen = HashSet::new();
    let position = |written: &Ident| {
        let name = D::name(written);
        let error = match places.get(&name) {
            Some(&at) if seen.insert(at) => return Ok(at),
            Some(_) => {
                let cause = format!("The column '{name}' is assigned more than once");
                Error::new("DUPLICATE_COLUMN_NAME", cause)
                    .in_redshift(format!("column \"{name}\" specified more than once"))
            }
            None => {
                let cause = format!("The target column '{name}' does not exist in the table");
                Error::new("COLUMN_NOT_FOUND", cause).in_redshift(format!(
                    "column \"{name}\" of relation \"{table}\" does not exist"
                ))
            }
        };
        Err(error.at(written.span.start))
    };
    names.map(position).collect()
}

impl<D: Dialect> Binder<D> {
    /// Starts a statement that may have a WITH.
    pub(super) fn declare(&mut self, with: Option<&ast::With>) -> Result<()> {
        self.named_queries.push(HashMap::new());
        with.map_or(Ok(()), |with| self.with(with))
    }

    /// The table of a statement, whose WITH it also binds.
    pub(super) fn target(&mut self, tree: &Tree) -> Result<Target> {
        self.declare(tree.with.as_ref())?;
        let place = |error: Error| tree.target.iter().fold(error, |e, it| e.at(it.span.start));
        let mut target = D::target(self, &tree.target).map_err(place)?;
        target.rows = target.rows.aliased::<D>(tree.alias.as_ref())?;
        Ok(target)
    }

    /// The target's rows, joined with those of FROM or USING.
    pub(super) fn candidates(&mut self, target: &Target, tree: &Tree) -> Result<Relation> {
        if tree.from.is_empty() {
            return Ok(target.rows.clone());
        }
        let others = self.from(&tree.from)?;
        let rel = target.rows.rel.join(JoinType::Inner, &others.rel, Vec::new())?;
        Ok(Relation { rel, fields: [target.rows.fields.clone(), others.fields].concat() })
    }

    /// `rows` are the [`Self::candidates`].
    pub(super) fn changes(
        &mut self,
        target: &Target,
        rows: Relation,
        tree: &Tree,
    ) -> Result<Changes> {
        let (is_joined, id) = (!tree.from.is_empty(), target.row_id.clone());
        let (rel, condition) = match &tree.body {
            Body::Update(set, condition) => {
                let mut chosen = self.chosen(&rows, condition.as_ref())?;
                if is_joined && self.dialect.updates_once() {
                    let (all, number) = chosen.numbered(vec![id.clone()], Vec::new())?;
                    chosen = all.filter(vec![number.eq(lit(1_i64))])?;
                }
                self.block.place = Place::scalar("UPDATE");
                let values = self.in_scope(rows.fields, |binder| binder.updated(target, set))?;
                let chosen = apply_steps(chosen, self.take_steps())?;
                (output(&chosen, [id, lit(true)].into_iter().chain(values))?, None)
            }
            Body::Delete(condition) if is_joined => {
                let ids = output(&self.chosen(&rows, condition.as_ref())?, [id])?;
                let ids = ids.aggregate(ids.columns.clone(), Vec::new())?;
                (output(&ids, [ids.columns[0].clone().into(), lit(false)])?, None)
            }
            Body::Delete(condition) => {
                let rel = output(&self.chosen(&rows, condition.as_ref())?, [id, lit(false)])?;
                (rel, self.row_condition(target, condition.as_ref()))
            }
            Body::Merge(merge) => (self.merge(target, merge)?, None),
        };
        Ok(Changes { logical: rel.lower()?, condition })
    }

    fn chosen(&mut self, rows: &Relation, condition: Option<&ast::Expr>) -> Result<Rel> {
        let Relation { rel, fields } = rows.clone();
        self.in_scope(fields, |b| b.filter_all(rel, Vec::from_iter(condition), "WHERE clause"))
    }

    fn row_condition(&mut self, target: &Target, condition: Option<&ast::Expr>) -> Option<Expr> {
        let Some(condition) = condition else { return Some(lit(true)) };
        let own = |(field, column): (&Field, &TableColumn)| Field {
            value: Typed::column(&Column::from_name(&column.name), &column.ty),
            ..field.clone()
        };
        let scope = target.rows.fields.iter().zip(&target.columns).map(own).collect();
        self.block.place = Place::closed("WHERE clause");
        let bound = self.in_scope(scope, |b| b.condition(condition, "WHERE clause")).ok()?;
        (self.take_steps().is_empty() && !bound.is_volatile()).then_some(bound)
    }

    fn updated(&mut self, target: &Target, set: &[(Ident, ast::Expr)]) -> Result<Vec<Expr>> {
        let old = target.rows.fields.iter().take(target.columns.len());
        let mut row: Vec<_> = old.map(|field| field.value.expr.clone()).collect();
        let places = positions::<D>(&target.name, &target.columns, set.iter().map(|it| &it.0))?;
        for (at, (name, value)) in places.into_iter().zip(set) {
            row[at] = self.assigned(target, at, Some(value)).map_err(|e| e.at(name.span.start))?;
        }
        Ok(row)
    }

    fn inserted(
        &mut self,
        target: &Target,
        names: &[Ident],
        values: &[ast::Expr],
    ) -> Result<Vec<Expr>> {
        let wanted = if names.is_empty() { target.columns.len() } else { names.len() };
        if wanted != values.len() {
            let cause = format!(
                "Number of merge columns ({wanted}) isn't equal to number of expressions ({})",
                values.len()
            );
            return Err(Error::new("INVALID_ARGUMENTS", cause).with_state("42601"));
        }
        let places = positions::<D>(&target.name, &target.columns, names.iter())?;
        let mut given = vec![(None, None); target.columns.len()];
        for (at, value) in values.iter().enumerate() {
            given[places.get(at).copied().unwrap_or(at)] = (names.get(at), Some(value));
        }
        let stored = |(at, (name, value)): (usize, (Option<&Ident>, _))| {
            let place = |error| name.iter().fold(error, |e: Error, it| e.at(it.span.start));
            self.assigned(target, at, value).map_err(place)
        };
        given.into_iter().enumerate().map(stored).collect()
    }

    fn assigned(&mut self, target: &Target, at: usize, value: Option<&ast::Expr>) -> Result<Expr> {
        let is_default = |value: &ast::Expr| matches!(value, ast::Expr::Value(it) if it.value == ast::Value::Placeholder(DEFAULT.into()));
        let value = value.filter(|it| !is_default(it)).map(|it| self.expr(it)).transpose()?;
        D::stored(self, (at, &target.columns[at]), value)
    }

    fn merge(&mut self, target: &Target, merge: &Merge) -> Result<Rel> {
        let source = self.from(std::slice::from_ref(&merge.source))?;
        if merge.clauses.is_empty() {
            return self.replace(target, source, &merge.on);
        }
        let inserts = merge.clauses.iter().any(|(_, action)| matches!(action, Action::Insert(..)));
        let kind = if inserts { JoinType::Left } else { JoinType::Inner };
        let Relation { rel, fields } =
            self.join_on(source, kind, target.rows.clone(), &merge.on)?;
        self.block.place = Place::scalar("MERGE");
        self.in_scope(fields, |binder| binder.apply_clauses(target, rel, merge))
    }

    /// REMOVE DUPLICATES: each source row comes once, and all the rows that it matches go.
    fn replace(&mut self, target: &Target, mut source: Relation, on: &ast::Expr) -> Result<Rel> {
        let listed = Vec::from_iter(source.fields.iter().filter(|field| field.is_listed()));
        if listed.len() != target.columns.len() {
            let cause =
                "With REMOVE DUPLICATES, source and target must have the same number of columns";
            return Err(Error::state("42601", cause));
        }
        let mut values = Vec::new();
        for (column, field) in target.columns.iter().enumerate().zip(listed) {
            values.push(D::stored(self, column, Some(field.used().value.clone()))?);
        }
        let source_row;
        (source.rel, source_row) = source.rel.numbered(Vec::new(), Vec::new())?;
        let joined = self.join_on(source, JoinType::Left, target.rows.clone(), on)?;
        let (rows, copy) = joined.rel.numbered(vec![source_row], Vec::new())?;
        output(&rows, [target.row_id.clone(), copy.eq(lit(1_i64))].into_iter().chain(values))
    }

    /// Each joined row takes the first clause that holds for it.
    fn apply_clauses(&mut self, target: &Target, joined: Rel, merge: &Merge) -> Result<Rel> {
        let is_matched = target.row_id.clone().is_not_null();
        let mut choices = Vec::new();
        for (at, (condition, action)) in merge.clauses.iter().enumerate() {
            let number = lit(at as u64);
            let applies = match action {
                Action::Insert(..) => target.row_id.clone().is_null(),
                _ => is_matched.clone(),
            };
            choices.push(match condition {
                Some(it) => (applies.and(self.condition(it, "WHEN clause")?), number.clone()),
                None => (applies, number),
            });
        }
        let column = new_column();
        let taken = Expr::from(column.clone());
        let rows = apply_steps(joined, self.take_steps())?
            .extend(vec![(column, choose(choices, None))])?;

        let (mut comes, mut branches) = (Vec::new(), vec![Vec::new(); target.columns.len()]);
        for (at, (_, action)) in merge.clauses.iter().enumerate() {
            let is_taken = taken.clone().eq(lit(at as u64));
            let row = match action {
                Action::Update(set) => self.updated(target, set)?,
                Action::Insert(names, values) => self.inserted(target, names, values)?,
                Action::Delete => continue,
            };
            branches.iter_mut().zip(row).for_each(|(to, it)| to.push((is_taken.clone(), it)));
            comes.push(is_taken);
        }
        let rows = apply_steps(rows, self.take_steps())?
            .filter(vec![is_matched.or(taken.clone().is_not_null())])?;
        let comes = choose(vec![(taken.is_not_null(), any_of(comes))], None);
        let values = branches.into_iter().zip(nulls(target)?).map(|(branches, null)| {
            if branches.is_empty() { null } else { choose(branches, None) }
        });
        output(&rows, [target.row_id.clone(), comes].into_iter().chain(values))
    }
}

fn nulls(target: &Target) -> Result<Vec<Expr>> {
    target.columns.iter().map(|column| Ok(Typed::null(column.ty.clone())?.expr)).collect()
}
