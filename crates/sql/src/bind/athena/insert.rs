//! INSERT INTO: fits a query's columns to a table's, by Trino's rules for storing a value.

use std::collections::HashSet;

use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use crate::bind::{Plan, TableColumn};
use crate::error::{Result, fail};
use crate::ops::Typed;
use crate::ops::cast::prefix;
use crate::ops::kernel::{Call, Nulls};
use crate::plan::new_column;
use crate::types::Type;

impl Plan {
    /// These rows as `table`'s columns. They fill those in `names`, or all, and the rest are NULL.
    pub fn fitted_to(self, table: &[TableColumn], names: Option<&[String]>) -> Result<LogicalPlan> {
        let types: Vec<Type> = table.iter().map(|column| column.ty.clone()).collect();
        let targets = match names {
            Some(names) => positions(table, names)?,
            None => (0..table.len()).collect(),
        };
        let given = || self.columns.iter().map(|column| &column.ty);
        let wanted = || targets.iter().map(|at| &types[*at]);
        if given().len() != targets.len()
            || !given().zip(wanted()).all(|(from, to)| is_storable(from, to))
        {
            let (table, query) = (listed(wanted()), listed(given()));
            fail!(
                TYPE_MISMATCH,
                "Insert query has mismatched column types: Table: [{table}], Query: [{query}]"
            );
        }
        let mut values = types.iter().cloned().map(Typed::null).collect::<Result<Vec<_>>>()?;
        for ((at, ty), column) in targets.iter().zip(given()).zip(self.logical.schema().columns()) {
            values[*at] = stored(Typed::column(&column, ty), &types[*at])?;
        }
        let outputs = values.into_iter().map(|value| value.expr.alias(new_column().name));
        Ok(LogicalPlanBuilder::from(self.logical).project(outputs)?.build()?)
    }
}

fn listed<'a>(types: impl Iterator<Item = &'a Type>) -> String {
    types.map(Type::to_string).collect::<Vec<_>>().join(", ")
}

fn positions(table: &[TableColumn], names: &[String]) -> Result<Vec<usize>> {
    let (places, mut seen) = (TableColumn::places(table), HashSet::new());
    let position = |name| match places.get(name) {
        Some(&at) if seen.insert(at) => Ok(at),
        Some(_) => {
            fail!(DUPLICATE_COLUMN_NAME, "Insert column name is specified more than once: {name}")
        }
        None => {
            fail!(COLUMN_NOT_FOUND, "Insert column name does not exist in target table: {name}")
        }
    };
    names.iter().map(position).collect()
}

fn text_length_max(ty: &Type) -> Option<u32> {
    match ty {
        Type::Varchar(length) => *length,
        Type::Char(length) => Some(*length),
        _ => None,
    }
}

/// A value may narrow, except for text inside a nested type, where a cut would go unseen.
pub fn is_storable(from: &Type, to: &Type) -> bool {
    if to.is_nested() && to.contains(&|part| text_length_max(part).is_some()) {
        return from.coerces_to(to);
    }
    from.common(to).is_some()
}

/// A cast, except that text which is too long may lose only spaces.
pub fn stored(value: Typed, to: &Type) -> Result<Typed> {
    let fits =
        |max| value.ty == Type::Unknown || text_length_max(&value.ty).is_some_and(|own| own <= max);
    if text_length_max(to).is_none_or(fits) {
        return value.cast(to);
    }
    let call = Call::new(format!("store_as_{to}"), to.clone());
    Ok(call.rows(vec![value], Nulls::Propagate, |a| {
        let (text, to) = (a.text(0), a.returns);
        let kept = prefix(text, text_length_max(to).unwrap_or(u32::MAX));
        if kept.len() < text.trim_end_matches(' ').len() {
            fail!(
                INVALID_CAST_ARGUMENT,
                "Cannot truncate non-space characters when casting from {} to {to} on INSERT",
                a.types[0]
            );
        }
        Ok(if matches!(to, Type::Char(_)) { kept.trim_end_matches(' ') } else { kept }.into())
    }))
}
