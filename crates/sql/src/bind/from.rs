//! FROM: derived tables, joins, and rows from arrays.

use datafusion::common::JoinType;
use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor, TableWithJoins};

use super::{
    Binder, Dialect, Field, Meeting, Place, Relation, Scope, Step, apply_steps, name_parts, refuse,
};
use crate::error::{Error, Result, fail};
use crate::ops::conditional::coalesce;
use crate::ops::kernel::{Call, Nulls};
use crate::ops::{Typed, nested};
use crate::plan::{Computed, Rel, new_column};
use crate::types::Type;

/// Each join lists the columns of all before it, so planning takes time quadratic in this.
const RELATIONS_MAX: usize = 100;

impl<D: Dialect> Binder<D> {
    pub(super) fn from(&mut self, items: &[TableWithJoins]) -> Result<Relation> {
        let Some((first, rest)) = items.split_first() else {
            return Ok(Relation { rel: Rel::one_row()?, fields: Vec::new() });
        };
        check_relation_count(items)?;
        let mut left = self.joined(first)?;
        for item in rest {
            left = if item.joins.is_empty() {
                self.join(left, JoinType::Inner, &item.relation, &JoinConstraint::None)?
            } else {
                let right = self.beside(&left, &item.relation, |binder| binder.joined(item))?;
                let rel = left.rel.join_lateral(JoinType::Inner, &right.rel, Vec::new())?;
                Relation { rel, fields: [left.fields, right.fields].concat() }
            };
        }
        Ok(left)
    }

    /// Binds with the columns of `left` in reach, if `factor` is of a kind that may use them.
    fn beside<T>(
        &mut self,
        left: &Relation,
        factor: &TableFactor,
        bind: impl FnOnce(&mut Self) -> T,
    ) -> T {
        if D::expands(self, left, factor)
            || matches!(factor, TableFactor::Derived { lateral: true, .. })
        {
            return self.in_scope(left.fields.clone(), bind);
        }
        bind(self)
    }

    pub(super) fn joined(&mut self, item: &TableWithJoins) -> Result<Relation> {
        let mut left = D::factor(self, &item.relation, &Rel::one_row()?, false)?;
        for join in &item.joins {
            let (kind, constraint) = match &join.join_operator {
                _ if join.global => return Err(Error::unsupported("GLOBAL JOIN")),
                JoinOperator::CrossJoin(none) => (JoinType::Inner, none),
                JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinType::Inner, on),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, on),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, on),
                JoinOperator::FullOuter(on) => (JoinType::Full, on),
                _ => return Err(Error::unsupported(format!("The join in '{join}'"))),
            };
            let is_cross = matches!(join.join_operator, JoinOperator::CrossJoin(_));
            refuse([
                (
                    *constraint == JoinConstraint::Natural && !D::RULES.has_standard_joins,
                    "NATURAL JOIN",
                ),
                (*constraint == JoinConstraint::None && !is_cross, "JOIN without ON or USING"),
            ])?;
            left = self.join(left, kind, &join.relation, constraint)?;
        }
        Ok(left)
    }

    fn join(
        &mut self,
        left: Relation,
        kind: JoinType,
        factor: &TableFactor,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let is_on_true = matches!(constraint, JoinConstraint::On(ast::Expr::Value(value))
            if value.value == ast::Value::Boolean(true));
        let is_direct = D::expands(self, &left, factor)
            && !matches!(constraint, JoinConstraint::Using(_) | JoinConstraint::Natural)
            && (kind == JoinType::Inner || (kind == JoinType::Left && is_on_true));
        let input = if is_direct { left.rel.clone() } else { Rel::one_row()? };
        let keeps_empty = is_direct && kind == JoinType::Left;
        let right =
            self.beside(&left, factor, |binder| D::factor(binder, factor, &input, keeps_empty))?;
        let is_lateral = left.rel.columns.iter().any(|column| right.rel.free.contains(column));
        refuse([(
            is_lateral && matches!(kind, JoinType::Right | JoinType::Full),
            "A RIGHT or FULL join with a relation that uses the left one's columns",
        )])?;
        let on = match constraint {
            JoinConstraint::Using(written) => {
                let name = |written| match name_parts(written)[..] {
                    [name] => Ok(name.value.clone()),
                    _ => Err(Error::unsupported(written)),
                };
                let names = written.iter().map(name).collect::<Result<_>>()?;
                return self.join_using(left, kind, right, names);
            }
            JoinConstraint::Natural => {
                let names = |side: &Relation| {
                    let listed = side.fields.iter().filter(|field| field.is_listed());
                    Vec::from_iter(listed.filter_map(|field| field.name.clone()))
                };
                let (mut shared, others) = (names(&left), names(&right));
                shared.retain(|name| others.contains(name));
                return self.join_using(left, kind, right, shared);
            }
            JoinConstraint::On(on) => Some(on),
            _ => None,
        };
        match on {
            Some(on) if !is_direct => self.join_on(left, kind, right, on),
            _ => {
                let mut rel = if is_direct {
                    right.rel
                } else {
                    left.rel.join_lateral(kind, &right.rel, Vec::new())?
                };
                let fields = [left.fields, right.fields].concat();
                if let Some(on) = on {
                    rel = self.in_scope(fields.clone(), |b| b.filter(rel, on, "JOIN clause"))?;
                }
                Ok(Relation { rel, fields })
            }
        }
    }

    pub(super) fn join_on(
        &mut self,
        left: Relation,
        kind: JoinType,
        right: Relation,
        on: &ast::Expr,
    ) -> Result<Relation> {
        let fields = [left.fields, right.fields].concat();
        let (mut left, mut right, scope) = (left.rel, right.rel, fields.clone());
        if kind == JoinType::Inner {
            let rel = left.join_lateral(kind, &right, Vec::new())?;
            let rel = self.in_scope(scope, |binder| binder.filter(rel, on, "JOIN clause"))?;
            return Ok(Relation { rel, fields });
        }
        self.block.place = Place::scalar("JOIN clause");
        let conditions = vec![self.in_scope(scope, |b| b.condition(on, "JOIN ON clause"))?];
        for step in self.take_steps() {
            if matches!(&step, Step::Attach(subquery) if !subquery.free.is_empty()) {
                self.dialect.check_correlation("in the ON clause of an outer join")?;
            }
            let uses = |side: &Rel| match &step {
                Step::Expand(_) | Step::Filter(_) => false,
                Step::Attach(rel) => side.columns.iter().any(|column| rel.free.contains(column)),
                Step::Compute(computed) | Step::Window(computed) => computed
                    .iter()
                    .flat_map(|(_, e)| e.column_refs())
                    .any(|c| side.columns.contains(c)),
            };
            refuse([(
                uses(&left) && uses(&right),
                "A subquery that uses both sides of an outer join",
            )])?;
            let side = if uses(&right) { &mut right } else { &mut left };
            *side = apply_steps(side.clone(), vec![step])?;
        }
        Ok(Relation { rel: left.join_lateral(kind, &right, conditions)?, fields })
    }

    /// The named columns come first, once each and without a qualifier.
    fn join_using(
        &self,
        left: Relation,
        kind: JoinType,
        right: Relation,
        names: Vec<String>,
    ) -> Result<Relation> {
        let scopes = [("left", &left), ("right", &right)]
            .map(|(side, rows)| (side, Scope::new::<D>(rows.fields.clone())));
        let (mut conditions, mut merged, mut used) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            let [a, b] =
                scopes.each_ref().map(|(side, scope)| match scope.find(&[], &D::fold(&name))? {
                    Some(field) if !used.contains(&field.value) => {
                        Ok::<_, Error>(field.value.clone())
                    }
                    Some(_) => fail!(
                        DUPLICATE_COLUMN_NAME,
                        "Column '{name}' appears multiple times in USING clause"
                    ),
                    None => {
                        let cause = format!("Column '{name}' is missing from {side} side of join");
                        Err(Error::new("COLUMN_NOT_FOUND", cause).in_redshift(format!(
                        "column \"{name}\" specified in USING clause does not exist in {side} table"
                    )))
                    }
                });
            let (a, b) = (a?, b?);
            conditions.extend(self.dialect.join_conditions(a.clone(), b.clone())?);
            used.extend([a.clone(), b.clone()]);
            let (mut both, _) = self.unify(vec![a, b], Meeting::Using)?;
            let keeps_left = matches!(kind, JoinType::Inner | JoinType::Left);
            merged.push(Field::new(
                Some(name),
                if keeps_left { both.remove(0) } else { coalesce(both)? },
            ));
        }
        let others = left.fields.into_iter().chain(right.fields).filter_map(|field| {
            let is_merged = field.is_merged || used.contains(&field.value);
            (!is_merged || D::RULES.has_standard_joins).then_some(Field { is_merged, ..field })
        });
        let rel = left.rel.join_lateral(kind, &right.rel, conditions)?;
        Relation { rel, fields: merged.into_iter().chain(others).collect() }.renamed()
    }

    /// A query or a join in brackets.
    pub(super) fn shared_factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        match factor {
            TableFactor::Derived { subquery, alias, .. } => {
                self.query(subquery, D::RULES.inner_order)?.renamed()?.aliased::<D>(alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.joined(table_with_joins)?.aliased::<D>(alias.as_ref())
            }
            other => Err(Error::unsupported(format!("The relation '{other}'"))),
        }
    }
}

pub fn check_relation_count(items: &[TableWithJoins]) -> Result<()> {
    if items.iter().map(relation_count).sum::<usize>() > RELATIONS_MAX {
        fail!(QUERY_HAS_TOO_MANY_STAGES, "One FROM joins more than {RELATIONS_MAX} relations");
    }
    Ok(())
}

fn relation_count(item: &TableWithJoins) -> usize {
    let count = |factor: &TableFactor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => relation_count(table_with_joins),
        _ => 1,
    };
    count(&item.relation) + item.joins.iter().map(|join| count(&join.relation)).sum::<usize>()
}

/// An array gives one column, also if it holds rows, and a map gives two.
pub fn unnest(
    input: &Rel,
    operands: Vec<Typed>,
    is_numbered: bool,
    keeps_empty: bool,
) -> Result<Relation> {
    let (mut computed, mut arrays) = (Computed::new(), Vec::new());
    for Typed { expr, ty } in operands {
        let column = new_column();
        let operand = Typed::column(&column, &ty);
        computed.push((column, expr));
        match ty {
            Type::Array(_) => arrays.push(operand),
            Type::Map(..) => arrays.extend([0, 1].map(|at| nested::map_part(operand.clone(), at))),
            other => fail!(INVALID_FUNCTION_ARGUMENT, "Cannot unnest type: {other}"),
        }
    }
    if is_numbered {
        let call = Call::new("ordinality", Type::array(Type::BigInt));
        arrays.push(call.rows(arrays.clone(), Nulls::Accept, |a| {
            Ok((1..=a.values.iter().map(|array| array.list().len()).max().unwrap_or(0)).collect())
        }));
    }
    let columns: Vec<_> = arrays.iter().map(|_| new_column()).collect();
    let field =
        |(column, array): (_, &Typed)| Field::new(None, Typed::column(column, array.ty.part(0)));
    let fields = columns.iter().zip(&arrays).map(field).collect();
    let arrays = columns.iter().cloned().zip(arrays.into_iter().map(|array| array.expr)).collect();
    Ok(Relation {
        rel: input.extend(computed)?.extend(arrays)?.unnest(columns, keeps_empty)?,
        fields,
    })
}
