//! PIVOT, which is an aggregate for each value, and UNPIVOT, which is a row for each column.

use std::collections::HashSet;

use sqlparser::ast::{self, ExprWithAlias, Ident, PivotValueSource, TableFactor, UnaryOperator};

use super::Redshift;
use super::call::function_name;
use crate::bind::from::unnest;
use crate::bind::grouping::Keys;
use crate::bind::{Binder, Dialect, Field, Place, Relation, Step};
use crate::error::{Error, Result};
use crate::ops::redshift::unify;
use crate::ops::{Typed, nested, not};
use crate::plan::Rel;
use crate::types::Type;
use crate::values::Value;

/// A constant names its column after itself.
fn value_name(value: &ExprWithAlias) -> String {
    match (&value.alias, &value.expr) {
        (Some(alias), _) => alias.value.clone(),
        (_, ast::Expr::Value(literal)) => literal
            .value
            .clone()
            .into_string()
            .unwrap_or_else(|| literal.to_string())
            .to_ascii_lowercase(),
        (_, ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr })
            if matches!(**expr, ast::Expr::Value(_)) =>
        {
            value.expr.to_string()
        }
        (_, other) => Redshift::column_name(other).unwrap_or_else(|| "?column?".into()),
    }
}

impl Binder<Redshift<'_>> {
    pub(super) fn rotated(&mut self, factor: &TableFactor) -> Result<Relation> {
        let (TableFactor::Pivot { table, alias, .. } | TableFactor::Unpivot { table, alias, .. }) =
            factor
        else {
            return Err(Error::internal("not a pivot"));
        };
        let input = self.factor(table, &Rel::one_row()?, false)?;
        let bind = |binder: &mut Self| match factor {
            TableFactor::Pivot {
                aggregate_functions,
                value_column,
                value_source: PivotValueSource::List(values),
                ..
            } => binder.pivot(&input, &aggregate_functions[0], &value_column[0], values),
            TableFactor::Unpivot { value, name, columns, null_inclusion, .. } => {
                binder.unpivot(&input, value, name, columns, null_inclusion.is_some())
            }
            other => Err(Error::unsupported(other)),
        };
        let rows = self.in_scope(input.fields.clone(), |binder| binder.in_block(bind))?;
        rows.renamed()?.aliased::<Redshift>(alias.as_ref())
    }

    fn pivot(
        &mut self,
        input: &Relation,
        aggregate: &ExprWithAlias,
        column: &ast::Expr,
        values: &[ExprWithAlias],
    ) -> Result<Relation> {
        let call = match &aggregate.expr {
            ast::Expr::Function(call)
                if call.over.is_none()
                    && matches!(
                        &*function_name(&call.name).concat(),
                        "count" | "sum" | "min" | "max" | "avg"
                    ) =>
            {
                call
            }
            _ => {
                return Err(Error::unsupported(
                    "PIVOT of anything but a call of COUNT, SUM, MIN, MAX or AVG",
                ));
            }
        };
        let mut cells = Vec::new();
        for value in values {
            if self
                .in_place(Place::closed("PIVOT's IN list"), |b| b.expr(&value.expr))?
                .expr
                .any_column_refs()
            {
                return Err(Error::unsupported("A column in PIVOT's IN list"));
            }
            let filter = ast::Expr::IsNotDistinctFrom(
                Box::new(column.clone()),
                Box::new(value.expr.clone()),
            );
            let call = ast::Function { filter: Some(Box::new(filter)), ..call.clone() };
            let cell = self.in_place(Place::grouped("PIVOT"), |binder| binder.call(&call))?;
            let suffix = aggregate.alias.iter().map(|alias| format!("_{}", alias.value));
            cells.push(Field::new(
                Some([value_name(value)].into_iter().chain(suffix).collect()),
                cell,
            ));
        }
        // The columns that PIVOT does not mention make the groups.
        let pivoted = self.expr(column)?.expr;
        let mut used: HashSet<_> = self
            .block
            .aggregates
            .keys()
            .chain([&pivoted])
            .flat_map(|it| it.column_refs())
            .collect();
        for step in &self.block.steps_before_grouping {
            match step {
                Step::Attach(subquery) => used.extend(&subquery.free),
                Step::Compute(computed) => {
                    used.extend(computed.iter().flat_map(|it| it.1.column_refs()))
                }
                _ => {}
            }
        }
        let is_key =
            |field: &&Field| field.is_listed() && field.value.expr.column_refs().is_disjoint(&used);
        let mut fields: Vec<_> = input.fields.iter().filter(is_key).map(Field::selected).collect();
        let groups = self.aggregate(input, Keys::of(fields.iter().map(|it| it.value.clone())))?;
        for Field { value, .. } in &mut fields {
            value.expr = groups.rewrite(value.expr.clone())?;
        }
        Ok(Relation { rel: groups.rel, fields: [fields, cells].concat() })
    }

    fn unpivot(
        &mut self,
        input: &Relation,
        value_name: &ast::Expr,
        label_name: &Ident,
        columns: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let (mut labels, mut values) = (Vec::new(), Vec::new());
        for ExprWithAlias { expr, alias } in columns {
            let value = self.in_place(Place::closed("UNPIVOT"), |binder| binder.expr(expr))?;
            if !input.fields.iter().any(|field| field.value == value) {
                return Err(Error::state(
                    "42601",
                    "UNPIVOT's IN list must have only columns of its table",
                ));
            }
            let label =
                alias.as_ref().map(|it| it.value.clone()).or_else(|| Redshift::column_name(expr));
            labels.push(label.unwrap_or_default());
            values.push(value);
        }
        let is_kept = |field: &&Field| field.is_listed() && !values.contains(&field.value);
        let kept: Vec<_> = input.fields.iter().filter(is_kept).map(Field::selected).collect();
        let length = labels.iter().map(|label| label.len() as u32).max();
        let labels = Typed::literal(Value::from_iter(labels), Type::array(Type::Varchar(length)))?;
        let values = nested::array(unify(values, "UNPIVOT", self.dialect.facts())?.0)?;
        let Relation { mut rel, mut fields } =
            unnest(&input.rel, vec![labels, values], false, false)?;
        fields[0].name = Some(label_name.value.clone());
        fields[1].name = Redshift::column_name(value_name);
        if !keeps_nulls {
            rel = rel.filter(vec![not(self.dialect.is_null(fields[1].value.clone()))])?;
        }
        Ok(Relation { rel, fields: [kept, fields].concat() })
    }
}
