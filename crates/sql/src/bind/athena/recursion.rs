//! WITH RECURSIVE.
//!
//! As in Trino, the step is written out once for each level, over the rows of the level before.
//! One level more must be empty. UNION removes repeated rows at the end, so it ends no cycle.

use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{Expr, lit};
use sqlparser::ast::{self, SetOperator};

use super::{Athena, Binder, Field, Relation};
use crate::bind::query::Order;
use crate::bind::recursion::base_and_step;
use crate::bind::set::union;
use crate::error::{Result, fail};
use crate::functions::aggregate::first_value;
use crate::ops::Typed;
use crate::ops::kernel::{Call, Nulls};
use crate::plan::new_column;
use crate::types::Type;

const DEPTH_MAX: usize = 10;

impl Binder<Athena<'_>> {
    pub(super) fn levels(&mut self, ast::Cte { alias, query, .. }: &ast::Cte) -> Result<Relation> {
        let Some((base, step, keeps_all)) = base_and_step(query) else {
            return self.query(query, Order::Ignored);
        };
        let mut levels = vec![self.set_expr(base)?.aliased::<Athena>(Some(alias))?];
        for depth in 0..=DEPTH_MAX {
            self.offer(Some(levels[depth].clone()));
            let next = self.set_expr(step)?;
            if self.offer(None).is_some() {
                levels.push(next);
                levels = self.with_common_types(levels, SetOperator::Union)?;
                break;
            } else if alias.columns.is_empty() {
                fail!(MISSING_COLUMN_ALIASES, "missing column aliases in recursive WITH query");
            }
            let next = like_base(next, &levels[0])?;
            levels.push(if depth < DEPTH_MAX { next } else { must_be_empty(next)? });
        }
        if keeps_all { union(levels) } else { self.distinct(union(levels)?) }
    }
}

/// The base alone settles the columns' names and types.
fn like_base(step: Relation, base: &Relation) -> Result<Relation> {
    let (wanted, found) = (base.fields.len(), step.fields.len());
    if wanted != found {
        fail!(
            TYPE_MISMATCH,
            "base and step relations of recursion have different number of fields: {wanted}, {found}"
        );
    }
    let mut fields = Vec::new();
    for (Field { value, .. }, model) in step.fields.into_iter().zip(&base.fields) {
        if !value.ty.coerces_to(&model.value.ty) {
            fail!(
                TYPE_MISMATCH,
                "recursion step relation output type ({}) is not coercible to recursion base \
                 relation output type ({}) at column {}",
                value.ty,
                model.value.ty,
                fields.len() + 1
            );
        }
        fields.push(Field { value: value.cast(&model.value.ty)?, ..model.clone() });
    }
    Ok(Relation { rel: step.rel, fields })
}

/// Fails at the first row. The test is in an aggregation, so that no later filter gets before it.
fn must_be_empty(mut level: Relation) -> Result<Relation> {
    let failure = Call::new("too_deep", Type::BigInt).rows(
        vec![Typed::boolean(lit(true))],
        Nulls::Accept,
        |_| fail!(NOT_SUPPORTED, "Recursion depth limit exceeded ({DEPTH_MAX})"),
    );
    let rows = new_column();
    let mut calls = vec![(rows.clone(), count(failure.expr))];
    for Field { value, .. } in &mut level.fields {
        let column = new_column();
        calls.push((column.clone(), first_value(value.clone())));
        value.expr = column.into();
    }
    let rel = level.rel.aggregate(Vec::new(), calls)?;
    Ok(Relation { rel: rel.filter(vec![Expr::from(rows).gt(lit(0_i64))])?, ..level })
}
