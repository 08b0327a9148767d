//! TABLESAMPLE. Both methods draw each row by itself: SYSTEM's segments are single rows.

use datafusion::logical_expr::lit;
use sqlparser::ast::{
    TableSample, TableSampleKind, TableSampleMethod, TableSampleModifier, TableSampleQuantity,
};

use super::{Athena, Binder, Place, Relation};
use crate::error::{Error, Result, fail};
use crate::functions;
use crate::types::Type;

impl Binder<Athena<'_>> {
    pub(super) fn sampled(
        &mut self,
        relation: Relation,
        sample: Option<&TableSampleKind>,
    ) -> Result<Relation> {
        let Some(
            TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample),
        ) = sample
        else {
            return Ok(relation);
        };
        let TableSample {
            modifier: TableSampleModifier::TableSample,
            name: Some(TableSampleMethod::Bernoulli | TableSampleMethod::System),
            quantity: Some(TableSampleQuantity { parenthesized: true, value, unit: None }),
            seed: None,
            bucket: None,
            offset: None,
        } = sample.as_ref()
        else {
            return Err(Error::unsupported(sample));
        };
        let bound = self.in_place(Place::closed("Sample percentage"), |b| b.expr(value))?;
        if !bound.ty.coerces_to(&Type::Double) {
            fail!(TYPE_MISMATCH, "Sample percentage should be a numeric expression");
        }
        let Some(percentage) = bound.cast(&Type::Double)?.constant() else {
            fail!(EXPRESSION_NOT_CONSTANT, "Sample percentage must be a constant");
        };
        if percentage.is_null() || !(0.0..=100.0).contains(&percentage.float()) {
            fail!(NUMERIC_VALUE_OUT_OF_RANGE, "Sample percentage must be from 0 to 100");
        }
        let draw = functions::call("random", Vec::new())?.expr;
        let rel = relation.rel.filter(vec![draw.lt(lit(percentage.float() / 100.0))])?;
        Ok(Relation { rel, ..relation })
    }
}
