//! What is stored: assignment casts, defaults, the rows of INSERT, and the table of other changes.

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{Field as ArrowField, Schema};
use sqlparser::ast::{Expr as Ast, Ident, JoinOperator, TableFactor};

use super::api::{self, ColumnDefault, Datum, Inserted};
use super::outer_join::{factors, marks, own_expressions};
use super::statement::lowered;
use super::table::{no_such_relation, qualifier};
use super::{Redshift, evaluate, folded};
use crate::bind::dml::{Target, positions};
use crate::bind::query::Order;
use crate::bind::scan::scan;
use crate::bind::{
    Binder, Changes, Dialect, Field, Place, ROW_ID, Relation, TableColumn, apply_steps, name_parts,
};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::kernel::Call;
use crate::ops::redshift::{self as ops, Coercion, can_cast, cast};
use crate::plan::Rel;
use crate::syntax::dml::{Body, Tree};
use crate::syntax::redshift::{Cell, CellKind, Insert, Rows, string_value};
use crate::types::Type;
use crate::values::redshift::parse_redshift;
use crate::values::{Builder, Reader, Value};

impl Binder<Redshift<'_>> {
    fn written_table(&mut self, name: &[String]) -> Result<api::Target> {
        let found = self.dialect.context.catalog.target(name)?;
        let mut target = found.ok_or_else(|| no_such_relation(name))?;
        target.defaults.resize(target.table.columns.len(), ColumnDefault::Null);
        self.dialect.defaults = std::mem::take(&mut target.defaults);
        Ok(target)
    }

    pub(super) fn changed_table(&mut self, name: &[Ident]) -> Result<Target> {
        let name = folded(&Vec::from_iter(name));
        let api::Target { path, mut table, .. } = self.written_table(&name)?;
        table.hidden.retain(|column| column.name != ROW_ID);
        table.hidden.push(TableColumn::new(ROW_ID, Type::BigInt));
        let rows = scan(&table, qualifier(&path, &name))?;
        Target::new(name.last().cloned().unwrap_or_default(), table.columns, rows)
    }

    pub(super) fn change(&mut self, tree: &Tree) -> Result<Changes> {
        let (target, name) = (self.target(tree)?, folded(&Vec::from_iter(&tree.target)));
        let is_target = |factor: &TableFactor| matches!(factor, TableFactor::Table { name: it, args: None, .. } if folded(&name_parts(it)) == name);
        self.dialect.is_merge = matches!(tree.body, Body::Merge(_));
        match &tree.body {
            Body::Merge(merge) if is_target(&merge.source.relation) => {
                return Err(Error::state(
                    "42601",
                    "Source and target of MERGE cannot be the same table.",
                ));
            }
            Body::Update(_, Some(it)) | Body::Delete(Some(it)) if !marks(it).is_empty() => {
                return Err(no_equijoin());
            }
            Body::Update(..)
                if tree.alias.is_none()
                    && factors(&tree.from).filter(|it| is_target(it)).count() == 1 =>
            {
                if let Some(changes) = self.update_through_from(&target, name, tree)? {
                    return Ok(changes);
                }
            }
            _ => {}
        }
        let rows = self.candidates(&target, tree)?;
        self.changes(&target, rows, tree)
    }

    /// Where FROM names the updated table again, and nothing else refers to that table, the two are
    /// one. None if something does.
    fn update_through_from(
        &mut self,
        target: &Target,
        name: Vec<String>,
        tree: &Tree,
    ) -> Result<Option<Changes>> {
        if is_qualifier_in(tree, &target.name) {
            return Ok(None);
        }
        let mut rows = target.rows.clone();
        // A join with USING keeps only what is a field.
        let id = Typed::new(target.row_id.clone(), Type::BigInt);
        rows.fields.push(Field { is_hidden: true, ..Field::new(None, id) });
        self.dialect.updated = Some((name, rows));
        let joined = self.from(&tree.from)?;
        let is_kept = self.dialect.updated.take().is_none()
            && target.row_id.try_as_col().is_some_and(|id| joined.rel.columns.contains(id));
        if !is_kept {
            return Ok(None);
        }
        let changes = match self.in_block(|binder| binder.changes(target, joined, tree)) {
            Err(error) if error.sqlstate().starts_with("42") => return Ok(None),
            changes => changes?,
        };
        let mut joins = tree.from.iter().flat_map(|item| &item.joins);
        if joins.any(|it| {
            !matches!(it.join_operator, JoinOperator::Inner(_) | JoinOperator::CrossJoin(_))
        }) {
            return Err(no_equijoin());
        }
        Ok(Some(changes))
    }

    /// The assignment cast. `what` names the value in the error.
    pub(super) fn assignable(
        &self,
        column: &TableColumn,
        value: Typed,
        what: &str,
    ) -> Result<Typed> {
        if !can_cast(&value.ty, &column.ty, Coercion::Assignment) {
            let (name, wanted, found) =
                (&column.name, column.ty.pg_bare_name(), value.ty.pg_bare_name());
            let cause =
                format!("column \"{name}\" is of type {wanted} but {what} is of type {found}");
            return Err(Error::state("42804", cause)
                .with_hint("You will need to rewrite or cast the expression."));
        }
        cast(value, &column.ty, Coercion::Assignment, self.dialect.facts())
    }

    pub(super) fn default_value(
        &mut self,
        default: &ColumnDefault,
        column: &TableColumn,
    ) -> Result<Typed> {
        let value = match default {
            ColumnDefault::Null => return Typed::null(column.ty.clone()),
            ColumnDefault::Expression(written) => {
                self.stored_text(None, written.tokens(), |binder| {
                    binder.in_place(Place::closed("DEFAULT"), |binder| binder.expr(written.tree()))
                })?
            }
            ColumnDefault::Identity { next, .. } => {
                let (next, call) = (
                    Arc::clone(next),
                    Call::new(format!("identity_{}", column.name), Type::BigInt),
                );
                call.volatile().batches(Vec::new(), move |batch| {
                    Ok(Arc::new(Int64Array::from(next(batch.rows)?)))
                })
            }
        };
        self.assignable(column, value, "default expression")
    }

    fn check_settable(&self, at: usize) -> Result<()> {
        match self.dialect.defaults[at] {
            ColumnDefault::Identity { is_overridable: false, .. } => {
                Err(Error::state("0A000", "cannot set an identity column to a value"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn stored(
        &mut self,
        (at, column): (usize, &TableColumn),
        value: Option<Typed>,
    ) -> Result<Typed> {
        match value {
            Some(value) => {
                self.check_settable(at).and_then(|()| self.assignable(column, value, "expression"))
            }
            None => self.default_value(&self.dialect.defaults[at].clone(), column),
        }
    }

    /// For each of the table's columns, the position of its value in a row of this width.
    fn sources(
        &self,
        insert: &Insert,
        columns: &[TableColumn],
        width: usize,
    ) -> Result<Vec<Option<usize>>> {
        let (names, table) =
            (&insert.tree().columns, insert.target().last().map_or("", String::as_str));
        let mut places = positions::<Redshift>(table, columns, names.iter())?;
        if names.is_empty() {
            places.extend(0..columns.len().min(width));
        }
        if places.len() != width {
            let cause = match places.len() < width {
                true => "INSERT has more expressions than target columns",
                false => "INSERT has more target columns than expressions",
            };
            return Err(Error::state("42601", cause));
        }
        let mut sources = vec![None; columns.len()];
        places.into_iter().enumerate().for_each(|(source, at)| sources[at] = Some(source));
        Ok(sources)
    }

    pub(super) fn insert(&mut self, insert: &Insert) -> Result<Inserted> {
        let (tree, stack) = (insert.tree(), Rc::clone(&self.dialect.stack));
        let place = |error: Error| tree.target.iter().fold(error, |e, it| e.at(it.span.start));
        let columns = self.written_table(insert.target()).map_err(place)?.table.columns;
        let needs_plan = match &tree.rows {
            Rows::Values { cells, .. } => cells.iter().any(|cell| cell.kind == CellKind::Subquery),
            Rows::Query(_) => true,
        };
        if needs_plan || tree.with.is_some() {
            stack.reserve(insert.tokens())?;
        }
        self.declare(tree.with.as_ref())?;
        let (rel, mut given) = match &tree.rows {
            Rows::Values { cells, rows } if !needs_plan => {
                return self.batch(insert, &columns, cells, *rows);
            }
            Rows::Values { cells, rows: 1 } => {
                let given =
                    cells.iter().map(|cell| self.cell(insert, cell)).collect::<Result<Vec<_>>>()?;
                (apply_steps(Rel::one_row()?, self.take_steps())?, given)
            }
            Rows::Values { .. } => {
                return Err(Error::unsupported("A subquery in a multi-row INSERT ... VALUES"));
            }
            Rows::Query(query) => {
                let rows = self.query(query, Order::Merged)?;
                (rows.rel.clone(), rows.values().into_iter().map(Some).collect())
            }
        };
        let mut fields = Vec::new();
        for (column, source) in
            columns.iter().enumerate().zip(self.sources(insert, &columns, given.len())?)
        {
            fields.push(Field::new(
                None,
                self.stored(column, source.and_then(|at| given[at].take()))?,
            ));
        }
        lowered(Relation { rel, fields }).map(Inserted::Plan)
    }

    /// None for DEFAULT.
    fn cell(&mut self, insert: &Insert, cell: &Cell) -> Result<Option<Typed>> {
        let value = match cell.kind {
            CellKind::Default => return Ok(None),
            CellKind::Number => ops::number(insert.cell_text(cell)),
            _ => self
                .in_place(Place::scalar("VALUES"), |binder| binder.expr(&insert.cell_tree(cell)?)),
        };
        value.map(Some).map_err(|error| error.without_position().at(cell.place()))
    }

    /// Evaluates the rows now, a column at a time.
    fn batch(
        &mut self,
        insert: &Insert,
        columns: &[TableColumn],
        cells: &[Cell],
        rows: usize,
    ) -> Result<Inserted> {
        let width = cells.len() / rows;
        let mut arrays = Vec::new();
        for (column, source) in
            columns.iter().enumerate().zip(self.sources(insert, columns, width)?)
        {
            let own: Vec<_> =
                source.iter().flat_map(|at| cells[*at..].iter().step_by(width)).collect();
            arrays.push(self.column_of(insert, column, &own, rows)?);
        }
        let field = |column: &TableColumn| ArrowField::new(&column.name, column.ty.arrow(), true);
        let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))));
        Ok(Inserted::Batch(RecordBatch::try_new(schema, arrays)?))
    }

    fn column_of(
        &mut self,
        insert: &Insert,
        column: (usize, &TableColumn),
        cells: &[&Cell],
        rows: usize,
    ) -> Result<ArrayRef> {
        let (ty, facts, stack) =
            (&column.1.ty, self.dialect.facts(), Rc::clone(&self.dialect.stack));
        let is_described = self.dialect.inferred.is_some();
        let given = cells.iter().filter(|cell| cell.kind != CellKind::Default).count();
        let defaults = stack.briefly(0, || match rows - given {
            count if count == 0 || is_described => {
                Ok(arrow::array::new_null_array(&ty.arrow(), count))
            }
            count => evaluate(self.stored(column, None)?, count),
        })?;
        if given == 0 {
            return Ok(defaults);
        }
        self.check_settable(column.0)?;
        let (mut values, defaults, mut taken) =
            (Builder::new(ty, rows), Reader::new(&defaults, ty)?, 0..);
        for cell in cells {
            let text = insert.cell_text(cell);
            // The budget is for one value: the time for all of them grows only with the text.
            self.expressions = 0;
            match cell.kind {
                CellKind::Default => values.push(&defaults.get(taken.next().unwrap_or(0)))?,
                CellKind::Null => values.push(&Value::Null)?,
                CellKind::Number if is_plain_number(text, ty) => {
                    values.push(&parse_redshift(text, ty, facts)?)?
                }
                CellKind::String if *ty != Type::Super && !text.contains("\\0") => {
                    values.push(&parse_redshift(&string_value(text)?, ty, facts)?)?;
                }
                _ => {
                    let value = stack.briefly(text.len(), || {
                        let value = self.cell(insert, cell)?;
                        let value = self.stored(column, value)?;
                        if is_described { Ok(Value::Null) } else { Ok(Datum::of(value)?.value()) }
                    })?;
                    values.push(&value)?;
                }
            }
        }
        values.finish()
    }
}

/// Whether an UPDATE qualifies a column with its table's name, which FROM does not also provide.
fn is_qualifier_in(tree: &Tree, table: &str) -> bool {
    let Body::Update(set, condition) = &tree.body else { return false };
    let is_provided = factors(&tree.from).any(|factor| {
        matches!(factor, TableFactor::Table { name, alias: None, .. }
            if name_parts(name).last().is_some_and(|last| Redshift::name(last) == table))
    });
    let is_path = |expr: &Ast| matches!(expr, Ast::CompoundIdentifier(_));
    let mut paths =
        set.iter().map(|it| &it.1).chain(condition).flat_map(|it| own_expressions(it, is_path));
    !is_provided
        && paths.any(
            |it| matches!(it, Ast::CompoundIdentifier(path) if Redshift::name(&path[0]) == table),
        )
}

fn no_equijoin() -> Error {
    Error::state("0A000", "Target table must be part of an equijoin predicate")
}

/// Whether reading a number's text as this type gives what casting the number would.
fn is_plain_number(text: &str, ty: &Type) -> bool {
    match ty {
        Type::Decimal(..) => !text.contains(['e', 'E']),
        Type::Double => true,
        _ => ty.is_integral() && !text.contains(['.', 'e', 'E']),
    }
}
