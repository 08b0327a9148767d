//! Window functions, and Redshift's rules for what may stand after OVER.

use std::sync::LazyLock;

use datafusion::logical_expr::Expr;

use super::overloads::{Resolved, resolve};
use super::{convert, is_aggregate, is_scalar};
use crate::error::{Error, Result};
use crate::functions::aggregate::{Aggregation, Modifiers};
use crate::functions::signature::Registry;
use crate::functions::strict;
use crate::functions::window::{Function, Units};
use crate::ops::Typed;
use crate::types::Type;
use crate::values::Facts;

/// `None` is the one function that is written in terms of an aggregate.
pub const TABLE: &[(&str, Option<Function>)] = &[
    ("row_number() bigint", Some(Function::RowNumber)),
    ("rank() bigint", Some(Function::Rank)),
    ("dense_rank() bigint", Some(Function::DenseRank)),
    ("percent_rank() double", Some(Function::PercentRank)),
    ("cume_dist() double", Some(Function::CumeDist)),
    ("ntile(bigint) bigint", Some(Function::Ntile)),
    ("lag(value, bigint?) $1", Some(Function::Lag)),
    ("lead(value, bigint?) $1", Some(Function::Lead)),
    ("first_value(value) $1", Some(Function::Nth)),
    ("nth_value(value, bigint) $1", Some(Function::Nth)),
    ("last_value(value) $1", Some(Function::Last)),
    ("ratio_to_report(double) double", None),
];

static WINDOWS: LazyLock<Registry<Option<Function>>> = LazyLock::new(|| Registry::new(&[TABLE]));

/// What was written after OVER, and between the call's brackets.
pub struct Over {
    pub is_ordered: bool,
    pub frame: Option<Units>,
    pub is_distinct: bool,
    pub has_null_treatment: bool,
}

/// Whether the function needs OVER.
pub fn is_window(name: &str) -> bool {
    WINDOWS.has(name)
}

pub fn check_window(name: &str, over: &Over) -> Result<()> {
    let is_shift = matches!(name, "lag" | "lead");
    let is_pick = matches!(name, "first_value" | "last_value" | "nth_value");
    let takes_partition =
        matches!(name, "listagg" | "median" | "ratio_to_report") || name.starts_with("percentile_");
    let takes_frame = !takes_partition && (is_pick || is_aggregate(name));
    let is_only_grouped =
        name.starts_with("approximate ") || name.starts_with("hll") || name == "any_value";
    let (code, cause) = match over {
        _ if is_only_grouped || (is_scalar(name) && !is_aggregate(name)) => {
            ("42809", format!("OVER specified, but {name} is not a window function"))
        }
        _ if !is_window(name) && !is_aggregate(name) => return Ok(()),
        Over { is_distinct: true, .. } if name != "listagg" => {
            ("0A000", format!("DISTINCT is not supported in the window function {name}"))
        }
        Over { has_null_treatment: true, .. } if !is_shift && !is_pick => (
            "42601",
            format!(
                "IGNORE NULLS and RESPECT NULLS are not allowed for the window function {name}"
            ),
        ),
        Over { frame: Some(Units::Range(_) | Units::Groups), .. } => {
            ("0A000", "RANGE and GROUPS frames are not supported: use ROWS".into())
        }
        Over { frame: Some(_), .. } if !takes_frame => (
            "42601",
            format!("Frame clause should not be specified for the window function {name}"),
        ),
        Over { is_ordered: true, .. } if takes_partition => {
            ("42601", format!("ORDER BY should not be specified in the window of {name}"))
        }
        Over { is_ordered: true, frame: None, .. } if takes_frame => (
            "42601",
            "Aggregate window functions with an ORDER BY clause require a frame clause".into(),
        ),
        Over { is_ordered: false, .. } if is_shift => {
            ("42601", format!("The window function {name} requires an ORDER BY clause"))
        }
        _ => return Ok(()),
    };
    Err(Error::state(code, cause))
}

/// Any call with OVER. `emit` adds a function with its operands, and gives its result.
pub fn window(
    name: &str,
    args: Vec<Typed>,
    modifiers: Modifiers,
    facts: &Facts,
    emit: &mut dyn FnMut(Function, Vec<Expr>) -> Expr,
) -> Result<Typed> {
    if is_aggregate(name) {
        let mut emit = |function, args, _| Ok(emit(Function::Aggregate(function), args));
        let mut aggregation = Aggregation { modifiers, emit: &mut emit };
        return aggregation.call_redshift(name, args, facts);
    }
    let given = args.first().cloned();
    let Resolved { kernel, mut values, returns, .. } = resolve(&WINDOWS, name, args, facts)?;
    if !modifiers.order.is_empty() {
        return Err(Error::state("42809", format!("{name} cannot have WITHIN GROUP")));
    }
    let Some(function) = kernel.clone() else {
        // Exact numbers are summed exactly, so that those which cancel out give no ratio.
        let summed = given.filter(|it| it.ty.is_numeric()).unwrap_or_else(|| values[0].clone());
        let total = window("sum", vec![summed], modifiers, facts, emit)?;
        values.push(convert(total, &Type::Double, facts)?);
        return strict("ratio", values, returns, |a| {
            Ok((a.float(1) != 0.0).then(|| a.float(0) / a.float(1)).into())
        });
    };
    if values.len() == 1 && matches!(function, Function::Lag | Function::Lead | Function::Nth) {
        values.push(Typed::literal(1, Type::BigInt)?);
    }
    Ok(Typed::new(emit(function, values.into_iter().map(|value| value.expr).collect()), returns))
}
