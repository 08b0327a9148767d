//! Whole queries: WITH, ORDER BY, OFFSET, LIMIT and FETCH.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, SortExpr, lit};
use sqlparser::ast::{self, LimitClause, OrderByExpr, OrderByKind, SetExpr};

use super::{Binder, Dialect, Field, Place, Relation, apply_steps, refuse};
use crate::error::{Error, Result, fail};
use crate::ops::{Typed, nested, unify};
use crate::plan::{Rel, Slice, new_column};
use crate::types::Type;
use crate::values::{Builder, Value};

/// Whether anything sees the order of a query's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Matters,
    Ignored,
    /// Ignored, and the rows' reader gives their literals a type, as UNION and INSERT do.
    Merged,
    /// The keys become hidden fields, for a reader that only filters and projects to sort by.
    Kept,
}

/// A relation that still has to be sorted by these keys.
pub type Unsorted = (Relation, Vec<SortExpr>);

impl<D: Dialect> Binder<D> {
    pub(super) fn query(&mut self, query: &ast::Query, order: Order) -> Result<Relation> {
        self.named_queries.push(HashMap::new());
        let relation = self.in_block(|binder| binder.query_in_block(query, order));
        self.named_queries.pop();
        let mut relation = relation?;
        if order != Order::Merged {
            for field in &mut relation.fields {
                field.value = self.dialect.settle(field.value.clone());
            }
        }
        Ok(relation)
    }

    fn query_in_block(&mut self, query: &ast::Query, order: Order) -> Result<Relation> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse([
            (!locks.is_empty() || for_clause.is_some(), "A FOR clause"),
            (settings.is_some() || format_clause.is_some(), "SETTINGS or FORMAT"),
            (!pipe_operators.is_empty(), "The pipe operator"),
        ])?;
        if let Some(with) = with {
            self.with(with)?;
        }
        let keys = match order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(other) => return Err(Error::unsupported(other)),
        };
        let (mut relation, keys) = match body.as_ref() {
            SetExpr::Select(select) => self.select(select, keys)?,
            SetExpr::Query(inner) if keys.is_empty() => {
                let is_kept = D::RULES.inner_order == Order::Kept && order != Order::Merged;
                let mut rows = self.query(inner, if is_kept { Order::Kept } else { order })?;
                let keys = rows.take_order();
                (rows, keys)
            }
            other => {
                let relation = self.set_expr(other)?;
                let scope = relation.fields.clone();
                let keys = self.in_place(Place::scalar("ORDER BY"), |binder| {
                    binder.in_scope(scope, |binder| binder.order_by(keys, &relation.fields))
                })?;
                (Relation { rel: apply_steps(relation.rel, self.take_steps())?, ..relation }, keys)
            }
        };
        let mut slice = Slice { order: keys, ..self.limit(limit_clause.as_ref())? };
        if let Some(ast::Fetch { with_ties, percent, quantity }) = fetch {
            refuse([(*percent, "FETCH PERCENT"), (slice.fetch.is_some(), "LIMIT with FETCH")])?;
            let count = quantity.as_ref().map_or(Ok(1), |count| self.row_count(count, 1))?;
            if count == 0 {
                fail!(NUMERIC_VALUE_OUT_OF_RANGE, "FETCH FIRST row count must be positive");
            } else if *with_ties {
                relation.rel = with_ties_up_to(&relation.rel, &slice, count)?;
            } else {
                slice.fetch = Some(count);
            }
        }
        if order == Order::Kept {
            relation.fields.extend(slice.order.iter().cloned().map(Field::sort_key));
        }
        if order == Order::Matters || slice.skip > 0 || slice.fetch.is_some() {
            relation.rel = relation.rel.slice(slice)?;
        }
        Ok(relation)
    }

    pub(super) fn with(&mut self, with: &ast::With) -> Result<()> {
        for written in &with.cte_tables {
            let ast::Cte { alias, query, from, materialized, closing_paren_token: _ } = written;
            refuse([(from.is_some(), "FROM in WITH"), (materialized.is_some(), "MATERIALIZED")])?;
            let relation = match with.recursive {
                true => self.recursive_query(written).map_err(|e| e.at(alias.name.span.start)),
                false => self.query(query, D::RULES.inner_order),
            };
            let relation = relation?.aliased::<D>(Some(alias))?;
            let (name, named) = (D::name(&alias.name), self.named_queries.last_mut());
            if named.and_then(|named| named.insert(name.clone(), relation)).is_some() {
                let cause = format!("WITH query name '{name}' specified more than once");
                let error = Error::new("DUPLICATE_NAMED_QUERY", cause)
                    .in_redshift(format!("WITH query name \"{name}\" specified more than once"));
                return Err(error.at(alias.name.span.start));
            }
        }
        Ok(())
    }

    /// The rows of the WITH query of this name, if one is in reach.
    pub(super) fn named_query(&mut self, name: &str) -> Result<Option<Relation>> {
        if let Some(rows) = self.previous_level(name)? {
            return Ok(Some(rows));
        }
        let found = self.named_queries.iter().rev().find_map(|named| named.get(name));
        found.cloned().map(Relation::renamed).transpose()
    }

    fn limit(&mut self, clause: Option<&LimitClause>) -> Result<Slice> {
        match clause {
            None => Ok(Slice::default()),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                let skip =
                    offset.as_ref().map_or(Ok(0), |offset| self.row_count(&offset.value, 0))?;
                let fetch =
                    limit.as_ref().map(|limit| self.row_count(limit, i64::MAX)).transpose()?;
                Ok(Slice { order: Vec::new(), skip, fetch })
            }
            Some(other) => Err(Error::unsupported(other)),
        }
    }

    fn row_count(&mut self, count: &ast::Expr, if_null: i64) -> Result<usize> {
        let bound = self.in_place(Place::closed("A row count"), |binder| binder.expr(count))?;
        let bound = self.dialect.row_count(bound, if_null)?;
        match bound.constant() {
            Some(Value::Int(rows @ 0..)) if bound.ty.is_integral() => {
                Ok(rows.min(1 << 60) as usize)
            }
            _ => fail!(TYPE_MISMATCH, "A row count must be a whole number from 0 up, not {count}"),
        }
    }

    /// A whole number among `keys` is a position in `outputs`.
    pub(super) fn order_by(
        &mut self,
        keys: &[OrderByExpr],
        outputs: &[Field],
    ) -> Result<Vec<SortExpr>> {
        let bind = |written: &OrderByExpr| {
            let value = match ordinal(&written.expr, outputs.len(), "ORDER BY")? {
                Some(at) => outputs[at].value.clone(),
                None => {
                    let is_name = matches!(written.expr, ast::Expr::Identifier(_));
                    let is_unseen = D::RULES.has_lateral_aliases && !is_name;
                    let unseen = self.scopes.pop_if(|scope| scope.is_output && is_unseen);
                    let value = self.expr(&written.expr);
                    self.scopes.extend(unseen);
                    value?
                }
            };
            self.sort_key(value, written)
        };
        keys.iter().map(bind).collect()
    }

    pub(super) fn sort_key(&self, value: Typed, written: &OrderByExpr) -> Result<SortExpr> {
        let OrderByExpr { options, with_fill, expr: _ } = written;
        refuse([(with_fill.is_some(), "WITH FILL")])?;
        if !value.ty.is_orderable() {
            fail!(
                TYPE_MISMATCH,
                "Type {} is not orderable, and therefore cannot be used for sorting",
                value.ty
            );
        }
        let ascends = options.asc.unwrap_or(true);
        let nulls_first = options.nulls_first.unwrap_or(D::RULES.nulls_sort_high && !ascends);
        Ok(self.dialect.key(value).expr.sort(ascends, nulls_first))
    }

    pub(super) fn values(&mut self, values: &ast::Values) -> Result<Relation> {
        refuse([(values.explicit_row || values.value_keyword, "This form of VALUES")])?;
        let mut columns: Vec<Vec<Typed>> = Vec::new();
        let mut names = Vec::new();
        // Each row is one expression here: `syntax` has put brackets around it.
        for written in values.rows.iter().flat_map(|row| row.iter()) {
            let row = self.in_place(Place::scalar("VALUES"), |binder| binder.expr(written))?;
            let cells = match &row.ty {
                Type::Row(fields) => {
                    names = fields.iter().map(|field| field.name.clone()).collect();
                    (0..fields.len()).map(|at| nested::field(row.clone(), at)).collect()
                }
                _ => vec![row],
            };
            if !columns.is_empty() && columns.len() != cells.len() {
                fail!(
                    TYPE_MISMATCH,
                    "Values rows have mismatched sizes: {} vs {}",
                    columns.len(),
                    cells.len()
                );
            }
            columns.resize(cells.len(), Vec::new());
            columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        }
        let columns = columns.into_iter().map(|cells| unify(cells, "Values rows"));
        let (columns, types): (Vec<_>, Vec<_>) = columns.collect::<Result<_>>()?;
        let rel = values_rel(&columns, &types, apply_steps(Rel::one_row()?, self.take_steps())?)?;
        let field = |(at, (column, ty))| {
            Field::new(names.get(at).cloned().flatten(), Typed::column(column, ty))
        };
        Ok(Relation {
            fields: rel.columns.iter().zip(&types).enumerate().map(field).collect(),
            rel,
        })
    }
}

/// A table in memory if all cells are constants, and otherwise a union of rows over `one_row`.
fn values_rel(columns: &[Vec<Typed>], types: &[Type], one_row: Rel) -> Result<Rel> {
    let names: Vec<_> = columns.iter().map(|_| new_column()).collect();
    let constants = columns.iter().map(|cells| cells.iter().map(Typed::constant).collect());
    let Some(constants) = constants.collect::<Option<Vec<Vec<_>>>>() else {
        let row = |at: usize| {
            one_row.project(
                columns.iter().map(|cells| (new_column(), cells[at].expr.clone())).collect(),
            )
        };
        let mut rows =
            (0..columns.first().map_or(0, Vec::len)).map(row).collect::<Result<Vec<_>>>()?;
        return if rows.len() == 1 { Ok(rows.remove(0)) } else { Rel::union(rows, names) };
    };
    let arrays = constants.iter().zip(types).map(|(cells, ty)| Builder::array(ty, cells));
    let arrays = names.iter().map(|column| &column.name).zip(arrays.collect::<Result<Vec<_>>>()?);
    let batch =
        RecordBatch::try_from_iter_with_nullable(arrays.map(|(name, array)| (name, array, true)))?;
    let table = provider_as_source(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?));
    let scan = LogicalPlanBuilder::scan("values", table, None)?.build()?;
    let scanned = scan.schema().columns();
    Rel::source(scan, scanned)
}

/// The rows whose rank is within OFFSET plus `count`.
fn with_ties_up_to(rel: &Rel, slice: &Slice, count: usize) -> Result<Rel> {
    if slice.order.is_empty() {
        fail!(MISSING_ORDER_BY, "FETCH FIRST WITH TIES clause requires ORDER BY");
    }
    let (rank, mut call) = (new_column(), WindowFunction::new(rank_udwf(), Vec::new()));
    call.params.order_by = slice.order.clone();
    let is_within = Expr::from(rank.clone()).lt_eq(lit((slice.skip + count) as u64));
    rel.window(vec![(rank, call.into())])?.filter(vec![is_within])
}

/// The position, from 0, that a whole number in GROUP BY or ORDER BY stands for.
pub fn ordinal(expr: &ast::Expr, outputs: usize, clause: &str) -> Result<Option<usize>> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(text, _), span }) = expr
    else {
        return Ok(None);
    };
    match text.parse::<usize>() {
        Ok(position) if (1..=outputs).contains(&position) => Ok(Some(position - 1)),
        Ok(_) => {
            let cause = format!("{clause} position {text} is not in select list");
            Err(Error::new("INVALID_COLUMN_REFERENCE", cause).at(span.start))
        }
        Err(_) => Ok(None),
    }
}
