//! Turns correlated subqueries into joins.
//!
//! The conditions that mention the outer query are lifted out of the subquery to become the
//! join's. An equality passes an aggregation, window or limit by becoming one of its keys.
//! Anything else is settled inside: the subquery is joined with the distinct values of the outer
//! columns that it needs (their *domain*), and what is lifted is equality with those values.
//! That computes the outer query twice. Where two runs may disagree, it is computed once and
//! kept in memory.

use std::cell::OnceCell;
use std::collections::HashSet;

use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use indexmap::IndexSet;

use super::stability::{superset, unstable};
use super::{Computed, Node, Rel, Slice, columns_of, new_column, unchanged};
use crate::error::{Error, Result};
use crate::ops::compare::fingerprint;
use crate::ops::conditional::choose;

/// A relation that no longer mentions the outer query, and the conditions that did.
struct Lifted {
    rel: Rel,
    conditions: Vec<Expr>,
}

struct Outer<'a> {
    rel: &'a Rel,
    columns: HashSet<&'a Column>,
    /// Stands for `rel`, once a domain needs the values of one and the same run.
    shared: OnceCell<Rel>,
}

impl Rel {
    /// Joins with a relation that may use this one's columns. `kind` is not right or full.
    pub fn join_lateral(&self, kind: JoinType, right: &Self, mut on: Vec<Expr>) -> Result<Self> {
        if kind == JoinType::Inner && right.is_one_row() {
            return self.attach(right)?.filter(on);
        }
        let outer = Outer::new(self);
        let lifted = outer.lift(right)?;
        on.extend(lifted.conditions);
        outer.rows().join(kind, &lifted.rel, on)
    }

    /// Adds the columns of a relation that has exactly one row for each of this one's.
    pub fn attach(&self, one_row: &Self) -> Result<Self> {
        let outer = Outer::new(self);
        match &one_row.node {
            Node::OneRow => Ok(self.clone()),
            _ if !outer.is_used_by(one_row) => self.join(JoinType::Inner, one_row, Vec::new()),
            Node::Project(input, computed) => {
                let added = computed.iter().filter(|(column, _)| !input.columns.contains(column));
                self.attach(input)?.extend(added.cloned().collect())
            }
            Node::Aggregate(input, _, calls) => {
                let (lifted, keys) = outer.lift_as_keys(input, one_row)?;
                let inner: Computed =
                    calls.iter().map(|(_, call)| (new_column(), call.clone())).collect();
                // An outer row without a group gets what the aggregate gives for no rows.
                let results = calls.iter().zip(&inner).map(|((column, call), (found, _))| {
                    let found = Expr::from(found.clone());
                    let result = match call {
                        Expr::AggregateFunction(call) if call.func.name() == "count" => {
                            choose(vec![(found.clone().is_not_null(), found)], Some(lit(0_i64)))
                        }
                        _ => found,
                    };
                    (column.clone(), result)
                });
                let results = [unchanged(&self.columns), results.collect()].concat();
                let groups = lifted.rel.aggregate(keys, inner)?;
                outer.rows().join(JoinType::Left, &groups, lifted.conditions)?.project(results)
            }
            _ => Err(Error::internal("a subquery may have several rows")),
        }
    }
}

impl<'a> Outer<'a> {
    fn new(rel: &'a Rel) -> Self {
        Self { rel, columns: rel.columns.iter().collect(), shared: OnceCell::new() }
    }

    /// The outer rows to join with what has been lifted.
    fn rows(&self) -> &Rel {
        self.shared.get().unwrap_or(self.rel)
    }

    fn is_used_by(&self, rel: &Rel) -> bool {
        rel.free.iter().any(|column| self.columns.contains(column))
    }

    fn is_used_in(&self, expr: &Expr) -> bool {
        expr.column_refs().iter().any(|column| self.columns.contains(column))
    }

    fn used_in<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> IndexSet<Column> {
        exprs.into_iter().flat_map(columns_of).filter(|c| self.columns.contains(c)).collect()
    }

    /// All the outer columns that `rel` uses, at any depth.
    fn used_by(&self, rel: &Rel) -> IndexSet<Column> {
        self.rel.columns.iter().filter(|column| rel.free.contains(*column)).cloned().collect()
    }

    /// The result has the columns of `rel`, and those that its conditions need.
    fn lift(&self, rel: &Rel) -> Result<Lifted> {
        if !self.is_used_by(rel) {
            return Ok(Lifted { rel: rel.clone(), conditions: Vec::new() });
        }
        let Lifted { rel: lifted, conditions } = match &rel.node {
            Node::Filter(input, conditions) => {
                self.lift_conditions(self.lift(input)?, conditions)?
            }
            Node::Join(JoinType::Inner, left, right, on) => {
                let (left, right) = (self.lift(left)?, self.lift(right)?);
                let rel = left.rel.join(JoinType::Inner, &right.rel, Vec::new())?;
                let conditions = [left.conditions, right.conditions].concat();
                self.lift_conditions(Lifted { rel, conditions }, on)?
            }
            Node::Join(JoinType::Right | JoinType::Full, ..) | Node::OneRow | Node::Source(_) => {
                return Err(Error::unsupported("A RIGHT or FULL join in a correlated subquery"));
            }
            Node::Join(kind, left, right, on) => {
                let mut needed = self.used_by(right);
                needed.extend(self.used_in(on));
                let left = self.provide(self.lift(left)?, needed)?;
                Lifted { rel: left.rel.join_lateral(*kind, right, on.clone())?, ..left }
            }
            Node::Project(input, computed) => {
                let input = self.provide(self.lift(input)?, self.used_in(rel.node.exprs()))?;
                let added =
                    computed.iter().filter(|(column, _)| !input.rel.columns.contains(column));
                Lifted { rel: input.rel.extend(added.cloned().collect())?, ..input }
            }
            Node::Unnest(input, arrays, keeps_empty) => {
                let input = self.lift(input)?;
                Lifted { rel: input.rel.unnest(arrays.clone(), *keeps_empty)?, ..input }
            }
            Node::Aggregate(_, keys, _) if keys.is_empty() => {
                let domain = self.domain(self.used_by(rel))?;
                Lifted { rel: domain.rel.attach(rel)?, ..domain }
            }
            Node::Aggregate(input, keys, calls) => {
                let (input, more) = self.lift_as_keys(input, rel)?;
                Lifted {
                    rel: input.rel.aggregate([more, keys.clone()].concat(), calls.clone())?,
                    ..input
                }
            }
            Node::Window(input, calls) => {
                let (input, keys) = self.lift_as_keys(input, rel)?;
                let mut calls = calls.clone();
                for (_, call) in &mut calls {
                    if let Expr::WindowFunction(call) = call {
                        call.params.partition_by.extend(keys.iter().cloned().map(Expr::from));
                    }
                }
                Lifted { rel: input.rel.window(calls)?, ..input }
            }
            Node::Slice(input, slice) => {
                let (input, keys) = self.lift_as_keys(input, rel)?;
                Lifted { rel: slice_each(&input.rel, keys, slice)?, ..input }
            }
            Node::Union(inputs) => self.lift_union(rel, inputs)?,
        };
        // A domain's columns have the outer query's names, and must not be seen from there.
        let used = conditions.iter().flat_map(Expr::column_refs);
        let inner = used.filter(|c| !self.columns.contains(c) && lifted.columns.contains(c));
        let kept: IndexSet<_> = rel.columns.iter().chain(inner).collect();
        Ok(Lifted { rel: lifted.project(unchanged(kept))?, conditions })
    }

    fn lift_conditions(&self, mut input: Lifted, conditions: &[Expr]) -> Result<Lifted> {
        let (lifted, kept): (Vec<_>, _) =
            conditions.iter().cloned().partition(|c| self.is_used_in(c));
        input.conditions.extend(lifted);
        Ok(Lifted { rel: input.rel.filter(kept)?, ..input })
    }

    fn lift_union(&self, union: &Rel, inputs: &[Rel]) -> Result<Lifted> {
        let needed = self.used_by(union);
        let (key, values) =
            (new_column(), fingerprint(needed.iter().cloned().map(Expr::from).collect()));
        let branch = |input: &Rel| {
            let lifted = self.provide(self.lift(input)?, needed.clone())?;
            let keys = lifted.conditions.iter().filter_map(|c| self.inner_side(c).cloned());
            let keys = keys.map(|key| (new_column(), key)).collect();
            lifted.rel.project([unchanged(&input.columns), keys].concat())
        };
        let branches = inputs.iter().map(branch).collect::<Result<_>>()?;
        let columns = union.columns.iter().chain([&key]).cloned().collect();
        Ok(Lifted {
            rel: Rel::union(branches, columns)?,
            conditions: vec![Expr::from(key).eq(values)],
        })
    }

    /// Lifts the input of `parent`, so that the conditions use no inner columns but those returned.
    fn lift_as_keys(&self, input: &Rel, parent: &Rel) -> Result<(Lifted, Vec<Column>)> {
        let lifted = self.lift(input)?;
        let mut needed = self.used_in(parent.node.exprs());
        if !lifted.conditions.iter().all(|c| self.is_all_outer(c) || self.inner_side(c).is_some()) {
            needed.extend(self.used_in(&lifted.conditions));
        }
        let Lifted { rel, mut conditions } = self.provide(lifted, needed)?;
        let mut keys = Computed::new();
        for condition in &mut conditions {
            if let Some(inner) = self.inner_side(condition).cloned()
                && let Expr::BinaryExpr(BinaryExpr { left, right, .. }) = condition
            {
                let key = new_column();
                **(if **left == inner { left } else { right }) = key.clone().into();
                keys.push((key, inner));
            }
        }
        let columns = super::names(&keys).collect();
        Ok((Lifted { rel: rel.extend(keys)?, conditions }, columns))
    }

    fn is_all_outer(&self, expr: &Expr) -> bool {
        !expr.is_volatile() && expr.column_refs().iter().all(|column| self.columns.contains(column))
    }

    /// The inner side of `inner = outer` or `outer = inner`.
    fn inner_side<'e>(&self, condition: &'e Expr) -> Option<&'e Expr> {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
            return None;
        };
        let mut sides = [(left, right), (right, left)].into_iter();
        let found =
            sides.find(|(inner, outer)| !self.is_used_in(inner) && self.is_all_outer(outer));
        found.map(|(inner, _)| inner.as_ref())
    }

    /// Makes the `needed` outer columns available inside, which leaves a single condition.
    fn provide(&self, input: Lifted, mut needed: IndexSet<Column>) -> Result<Lifted> {
        if needed.is_empty() {
            return Ok(input);
        }
        needed.extend(self.used_in(&input.conditions));
        let domain = self.domain(needed)?;
        Ok(Lifted {
            rel: domain.rel.join_lateral(JoinType::Inner, &input.rel, input.conditions)?,
            ..domain
        })
    }

    fn domain(&self, mut columns: IndexSet<Column>) -> Result<Lifted> {
        columns.sort_by_cached_key(|column| self.rel.columns.iter().position(|own| own == column));
        let (key, values) =
            (new_column(), fingerprint(columns.iter().cloned().map(Expr::from).collect()));
        let rows = match superset(self.rows()) {
            Ok(rows) if columns.iter().all(|column| rows.columns.contains(column)) => rows,
            _ if !self.rel.free.is_empty() => return Err(unstable()),
            _ => {
                let shared = self.rel.shared()?;
                self.shared.get_or_init(|| shared).clone()
            }
        };
        let keyed =
            rows.project([unchanged(&columns), vec![(key.clone(), values.clone())]].concat())?;
        let rel = keyed.aggregate(keyed.columns.clone(), Vec::new())?;
        Ok(Lifted { rel, conditions: vec![Expr::from(key).eq(values)] })
    }
}

/// Applies OFFSET and LIMIT to each group of rows with equal `keys`.
fn slice_each(input: &Rel, keys: Vec<Column>, slice: &Slice) -> Result<Rel> {
    let keys = keys.into_iter().map(Expr::from).collect();
    let (rows, number) = input.numbered(keys, slice.order.clone())?;
    let mut bounds = vec![number.clone().gt(lit(slice.skip as i64))];
    bounds.extend(
        slice.fetch.map(|fetch| number.lt_eq(lit(slice.skip.saturating_add(fetch) as i64))),
    );
    rows.filter(bounds)
}
