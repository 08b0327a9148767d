//! GROUP BY, with ROLLUP, CUBE and GROUPING SETS.
//!
//! For several grouping sets, each row is repeated once for each set, with the set's number and
//! with NULL for the keys that the set lacks. One ordinary aggregation then does them all.

use std::collections::{BTreeSet, HashMap, HashSet};

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, lit};
use indexmap::{IndexMap, IndexSet};
use sqlparser::ast::{self, GroupByExpr};

use super::query::ordinal;
use super::{Binder, Dialect, Field, Place, Relation, Step, apply_steps};
use crate::error::{Error, Result, fail};
use crate::ops::conditional::choose;
use crate::ops::{Typed, all_of};
use crate::plan::{Computed, Rel, new_column, substitute};
use crate::syntax::DISTINCT_SETS;
use crate::types::Type;
use crate::values::Value;

const SETS_MAX: usize = 2048;

/// Positions among the keys.
type Set = BTreeSet<usize>;

pub struct Keys {
    values: IndexSet<Typed>,
    sets: Vec<Set>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { values: IndexSet::new(), sets: vec![Set::new()] }
    }
}

impl Keys {
    /// One set of all these.
    pub fn of(values: impl IntoIterator<Item = Typed>) -> Self {
        let values = IndexSet::from_iter(values);
        Self { sets: vec![(0..values.len()).collect()], values }
    }
}

/// The result of an aggregation.
pub struct Groups {
    pub rel: Rel,
    /// Each key as an expression over the input, and over the result.
    keys: HashMap<Expr, Expr>,
    /// The input's columns, which are gone, with their names and those of their tables.
    gone: HashMap<Column, (String, Option<String>)>,
}

impl<D: Dialect> Binder<D> {
    pub(super) fn has_aggregates(&self) -> bool {
        !self.block.aggregates.is_empty() || !self.block.groupings.is_empty()
    }

    /// Binds what is evaluated on the rows that go into the aggregation.
    pub(super) fn before_grouping<T>(
        &mut self,
        place: Place,
        bind: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outputs = self.scopes.pop_if(|scope| scope.is_output);
        std::mem::swap(&mut self.block.steps, &mut self.block.steps_before_grouping);
        let bound = self.in_place(place, bind);
        std::mem::swap(&mut self.block.steps, &mut self.block.steps_before_grouping);
        self.scopes.extend(outputs);
        bound
    }

    pub(super) fn group_by(
        &mut self,
        clause: &GroupByExpr,
        items: &[Field],
    ) -> Result<Option<Keys>> {
        let elements = match clause {
            GroupByExpr::Expressions(elements, modifiers) if modifiers.is_empty() => elements,
            GroupByExpr::All(modifiers) if modifiers.is_empty() => return self.group_by_all(items),
            other => return Err(Error::unsupported(other)),
        };
        let mut keys = Keys::default();
        let is_distinct = matches!(elements.first(), Some(ast::Expr::Value(first))
            if first.value == ast::Value::Placeholder(DISTINCT_SETS.into()));
        for element in &elements[usize::from(is_distinct)..] {
            let choices = match self.item_position(element, items)? {
                Some(at) => {
                    self.evaluate_before_grouping(&items[at].value)?;
                    vec![Set::from([keys.values.insert_full(items[at].value.clone()).0])]
                }
                None => self.before_grouping(Place::scalar("GROUP BY clause"), |binder| {
                    binder.grouping_sets(element, &mut keys.values)
                })?,
            };
            check_set_count(keys.sets.len() * choices.len())?;
            keys.sets =
                keys.sets.iter().flat_map(|set| choices.iter().map(move |c| set | c)).collect();
        }
        if is_distinct {
            keys.sets = IndexSet::<Set>::from_iter(keys.sets).into_iter().collect();
        }
        Ok((!elements.is_empty()).then_some(keys))
    }

    /// The select item that a position stands for, or an alias that is no column's name.
    fn item_position(&self, key: &ast::Expr, items: &[Field]) -> Result<Option<usize>> {
        let (ast::Expr::Identifier(name), true) = (key, D::RULES.has_lateral_aliases) else {
            return ordinal(key, items.len(), "GROUP BY");
        };
        let name = D::name(name);
        if self.scopes.last().is_some_and(|own| !matches!(own.find(&[], &name), Ok(None))) {
            return Ok(None);
        }
        let mut named = (0..items.len()).filter(|at| items[*at].name.as_ref() == Some(&name));
        Ok(named.next().filter(|first| named.all(|at| items[at].value == items[*first].value)))
    }

    /// Groups by each select item that has no aggregate or window function.
    fn group_by_all(&mut self, items: &[Field]) -> Result<Option<Keys>> {
        let later = self.later_columns();
        let mut keys = Vec::new();
        for Field { value, .. } in items.iter().filter(|item| !item.value.is_literal()) {
            if !value.expr.column_refs().iter().any(|column| later.contains(*column)) {
                self.evaluate_before_grouping(value)?;
                keys.push(value.clone());
            }
        }
        Ok((!keys.is_empty()).then(|| Keys::of(keys)))
    }

    /// The results of aggregates, window functions and `grouping`.
    fn later_columns(&self) -> HashSet<Column> {
        let groupings = self.block.groupings.iter().map(|(column, _)| column);
        let calls = self.block.aggregates.values().chain(self.block.windows.values());
        calls.chain(groupings).cloned().collect()
    }

    /// Moves the subqueries of a select item that has turned out to be a key.
    fn evaluate_before_grouping(&mut self, item: &Typed) -> Result<()> {
        let block = &mut self.block;
        let mut needed: HashSet<_> = item.expr.column_refs().into_iter().cloned().collect();
        let (mut moved, mut kept) = (Vec::new(), Vec::new());
        for step in std::mem::take(&mut block.steps).into_iter().rev() {
            match &step {
                Step::Attach(rel) if rel.columns.iter().any(|column| needed.contains(column)) => {
                    if !rel.free.is_empty() {
                        self.dialect.check_correlation("in GROUP BY")?;
                    }
                    needed.extend(rel.free.iter().cloned());
                    moved.push(step);
                }
                Step::Compute(computed) if computed.iter().any(|(c, _)| needed.contains(c)) => {
                    needed.extend(computed.iter().flat_map(|(_, e)| e.column_refs()).cloned());
                    moved.push(step);
                }
                _ => kept.push(step),
            }
        }
        block.steps.extend(kept.into_iter().rev());
        block.steps_before_grouping.extend(moved.into_iter().rev());
        if !self.later_columns().is_disjoint(&needed) {
            fail!(
                EXPRESSION_NOT_SCALAR,
                "GROUP BY clause cannot contain aggregations, window functions or grouping operations"
            );
        }
        Ok(())
    }

    fn grouping_sets(
        &mut self,
        element: &ast::Expr,
        keys: &mut IndexSet<Typed>,
    ) -> Result<Vec<Set>> {
        let mut set = |written: &Vec<ast::Expr>| -> Result<Set> {
            written.iter().map(|key| Ok(keys.insert_full(self.expr(key)?).0)).collect()
        };
        let merged = |sets: &mut dyn Iterator<Item = &Set>| sets.flatten().copied().collect();
        match element {
            ast::Expr::GroupingSets(lists) => lists.iter().map(set).collect(),
            ast::Expr::Rollup(lists) => {
                check_set_count(lists.len() + 1)?;
                let parts = lists.iter().map(set).collect::<Result<Vec<_>>>()?;
                Ok((0..=parts.len()).rev().map(|n| merged(&mut parts.iter().take(n))).collect())
            }
            ast::Expr::Cube(lists) => {
                check_set_count(1 << lists.len().min(30))?;
                // In a cube, unlike a rollup, Trino counts a repeated part once.
                let parts = lists.iter().map(set).collect::<Result<IndexSet<_>>>()?;
                let subset = |mask: usize| {
                    let chosen = parts.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 1);
                    merged(&mut chosen.map(|(_, part)| part))
                };
                Ok((0..1 << parts.len()).rev().map(subset).collect())
            }
            ast::Expr::Tuple(list) => Ok(vec![set(list)?]),
            single => Ok(vec![set(&vec![single.clone()])?]),
        }
    }

    /// Groups rows whose `keys` are not distinct. Also gives each key's value in the result.
    pub(super) fn group(
        &self,
        input: &Rel,
        keys: Vec<Typed>,
        mut calls: Computed,
    ) -> Result<(Rel, Vec<Typed>)> {
        let (mut computed, mut results) = (Computed::new(), Vec::new());
        for value in keys {
            let column = new_column();
            let (key, result) = self.dialect.grouped(value, &column, &mut calls);
            computed.push((column, key));
            results.push(result);
        }
        let columns = computed.iter().map(|(column, _)| column.clone()).collect();
        Ok((input.extend(computed)?.aggregate(columns, calls)?, results))
    }

    pub(super) fn aggregate(&mut self, input: &Relation, keys: Keys) -> Result<Groups> {
        let mut rel =
            apply_steps(input.rel.clone(), std::mem::take(&mut self.block.steps_before_grouping))?;
        let name = |field: &Field| {
            let names = (field.name.clone()?, field.qualifier.last().cloned());
            Some((field.value.expr.try_as_col()?.clone(), names))
        };
        let mut gone: HashMap<_, _> =
            rel.columns.iter().map(|c| (c.clone(), ("?".into(), None))).collect();
        gone.extend(input.fields.iter().filter_map(name));

        let mut calls: Computed =
            self.block.aggregates.drain(..).map(|(call, c)| (c, call)).collect();
        let mut values: Vec<_> = keys.values.iter().cloned().collect();
        if keys.sets.len() > 1 {
            (rel, values) = repeat_for_sets(&rel, &keys, &mut calls)?;
        }
        let (rel, results) = self.group(&rel, values, calls)?;

        let mut added = Computed::new();
        for (column, operands) in std::mem::take(&mut self.block.groupings) {
            let number = results.get(keys.values.len()).map_or(lit(0_i32), |set| set.expr.clone());
            added.push((column, grouping_bits(&keys, &operands, number)?));
        }
        let pairs =
            keys.values.into_iter().zip(results).map(|(key, result)| (key.expr, result.expr));
        let keys: IndexMap<_, _> = pairs.filter(|(key, _)| key.as_literal().is_none()).collect();
        // Subqueries know a key that is a plain column by its old name.
        for (key, result) in &keys {
            if let Some((column, _)) = key.try_as_col().and_then(|column| gone.remove_entry(column))
            {
                added.push((column, result.clone()));
            }
        }
        Ok(Groups { rel: rel.extend(added)?, keys: keys.into_iter().collect(), gone })
    }
}

impl Groups {
    /// Makes an expression over the input into one over the groups.
    pub fn rewrite(&self, expr: Expr) -> Result<Expr> {
        let expr = substitute(expr, |part| self.keys.get(part).cloned())?;
        self.check(expr.column_refs())?;
        Ok(expr)
    }

    pub fn apply(&self, rel: Rel, mut steps: Vec<Step>) -> Result<Rel> {
        for step in &mut steps {
            match step {
                Step::Expand(_) => {}
                Step::Filter(conditions) => {
                    for condition in conditions {
                        *condition = self.rewrite(std::mem::take(condition))?;
                    }
                }
                Step::Attach(subquery) => self.check(&subquery.free)?,
                Step::Compute(computed) | Step::Window(computed) => {
                    for (_, expr) in computed {
                        *expr = self.rewrite(std::mem::take(expr))?;
                    }
                }
            }
        }
        apply_steps(rel, steps)
    }

    fn check<'a>(&self, used: impl IntoIterator<Item = &'a Column>) -> Result<()> {
        let Some((name, table)) = used.into_iter().filter_map(|it| self.gone.get(it)).min() else {
            return Ok(());
        };
        let cause =
            format!("'{name}' must be an aggregate expression or appear in GROUP BY clause");
        let table = table.iter().flat_map(|table| [table, "."]).collect::<String>();
        Err(Error::new("EXPRESSION_NOT_AGGREGATE", cause).in_redshift(format!(
            "column \"{table}{name}\" must appear in the GROUP BY clause or be used in an \
             aggregate function"
        )))
    }
}

fn check_set_count(count: usize) -> Result<()> {
    if count > SETS_MAX {
        fail!(TOO_MANY_GROUPING_SETS, "GROUP BY has more than {SETS_MAX} grouping sets");
    }
    Ok(())
}

/// Gives the repeated rows, and their keys followed by the set's number.
fn repeat_for_sets(input: &Rel, keys: &Keys, calls: &mut Computed) -> Result<(Rel, Vec<Typed>)> {
    let numbers = |wanted: &dyn Fn(&Set) -> bool| {
        keys.sets
            .iter()
            .zip(0_i32..)
            .filter(|(set, _)| wanted(set))
            .map(|(_, at)| at)
            .collect::<Vec<_>>()
    };
    let array = |numbers: Vec<i32>| {
        Ok::<_, Error>(Typed::literal(Value::from_iter(numbers), Type::array(Type::Integer))?.expr)
    };
    let (set, is_real) = (new_column(), new_column());
    let mut rel = input.extend(vec![(set.clone(), array(numbers(&|_| true))?)])?;
    // An empty set has its group even without input, so it gets a row that aggregates skip.
    let empty = numbers(&Set::is_empty);
    if !empty.is_empty() {
        let stand_in = vec![(set.clone(), array(empty)?), (is_real.clone(), lit(false))];
        rel = rel.extend(vec![(is_real.clone(), lit(true))])?.with_extra_row(stand_in)?;
        for (_, call) in calls {
            if let Expr::AggregateFunction(call) = call {
                let filter = call.params.filter.take().into_iter().map(|filter| *filter);
                let filter = all_of([is_real.clone().into()].into_iter().chain(filter).collect());
                call.params.filter = Some(Box::new(filter));
            }
        }
    }
    let number = Typed::column(&set, &Type::Integer);
    let masked = keys.values.iter().enumerate().map(|(at, value)| {
        let sets = numbers(&|set| set.contains(&at)).into_iter().map(lit).collect();
        let is_in_set = number.expr.clone().in_list(sets, false);
        Typed::new(choose(vec![(is_in_set, value.expr.clone())], None), value.ty.clone())
    });
    let values = masked.chain([number.clone()]).collect();
    Ok((rel.unnest(vec![set], false)?, values))
}

/// `grouping(operands)`: a bit for each operand, set if the group's set lacks it.
fn grouping_bits(keys: &Keys, operands: &[Expr], set_number: Expr) -> Result<Expr> {
    let position = |operand: &Expr| keys.values.iter().position(|key| key.expr == *operand);
    let Some(positions) = operands.iter().map(position).collect::<Option<Vec<_>>>() else {
        fail!(
            INVALID_ARGUMENTS,
            "The arguments to GROUPING() must be expressions referenced by the GROUP BY"
        );
    };
    let bits =
        |set: &Set| positions.iter().fold(0, |bits, at| bits << 1 | i32::from(!set.contains(at)));
    let branches = keys
        .sets
        .iter()
        .zip(0_i32..)
        .map(|(set, at)| (set_number.clone().eq(lit(at)), lit(bits(set))));
    Ok(choose(branches.collect(), None))
}
