//! Trino's window functions, and aggregates over windows.

use datafusion::logical_expr::Expr;
use sqlparser::ast::{self, WindowType};

use super::{Athena, Binder};
use crate::bind::call::Written;
use crate::bind::refuse;
use crate::error::{Error, Result, fail};
use crate::functions;
use crate::functions::aggregate::{self, Aggregation};
use crate::functions::window::Function;
use crate::ops::Typed;
use crate::types::Type;

fn function(name: &str) -> Option<Function> {
    Some(match name {
        "row_number" => Function::RowNumber,
        "rank" => Function::Rank,
        "dense_rank" => Function::DenseRank,
        "percent_rank" => Function::PercentRank,
        "cume_dist" => Function::CumeDist,
        "ntile" => Function::Ntile,
        "lag" => Function::Lag,
        "lead" => Function::Lead,
        "first_value" | "nth_value" => Function::Nth,
        "last_value" => Function::Last,
        _ => return None,
    })
}

pub fn is_window_function(name: &str) -> bool {
    function(name).is_some()
}

impl Binder<Athena<'_>> {
    pub(super) fn window_call(
        &mut self,
        written: &Written<'_>,
        over: &WindowType,
        nulls: Option<ast::NullTreatment>,
    ) -> Result<Typed> {
        let over = self.window(over)?;
        let name = written.name.as_str();
        if nulls.is_some()
            && !matches!(name, "lag" | "lead" | "first_value" | "last_value" | "nth_value")
        {
            fail!(
                NULL_TREATMENT_NOT_ALLOWED,
                "Cannot specify null treatment clause for {name} function"
            );
        }
        if let Some(function) = function(name) {
            written.refuse_modifiers()?;
            if matches!(name, "lag" | "lead") && over.is_framed {
                fail!(INVALID_WINDOW_FRAME, "Cannot specify window frame for {name} function");
            }
            let ignores_nulls = nulls == Some(ast::NullTreatment::IgnoreNulls);
            let args =
                self.in_place(over.place, |binder| binder.exprs(written.args.iter().copied()))?;
            let (operands, ty) = operands(name, args)?;
            return Ok(Typed::new(self.emit(function, operands, ignores_nulls, &over), ty));
        }
        if !aggregate::exists(name) {
            functions::check_exists(name)?;
            fail!(FUNCTION_NOT_WINDOW, "Not a window function: {name}");
        }
        refuse([
            (written.is_distinct, "DISTINCT in a window function"),
            (written.filter.is_some(), "FILTER in a window function"),
            (!written.order.is_empty(), "ORDER BY among a window function's arguments"),
        ])?;
        let (args, modifiers, _) =
            self.in_place(over.place, |binder| binder.aggregate_operands(written))?;
        let mut emit =
            |function, args, _| Ok(self.emit(Function::Aggregate(function), args, false, &over));
        Aggregation { modifiers, emit: &mut emit }.call(name, args)
    }
}

/// A window function's operands as `Function` describes them, and the type of its result.
fn operands(name: &str, mut args: Vec<Typed>) -> Result<(Vec<Expr>, Type)> {
    if matches!((name, args.len()), ("first_value" | "lag" | "lead", 1)) {
        args.push(Typed::literal(1, Type::BigInt)?);
    } else if name == "first_value" {
        args.clear();
    }
    let is_count = |count: &Typed| count.ty.coerces_to(&Type::BigInt);
    let ty = match (name, args.as_slice()) {
        ("row_number" | "rank" | "dense_rank", []) => Type::BigInt,
        ("percent_rank" | "cume_dist", []) => Type::Double,
        ("ntile", [buckets]) if is_count(buckets) => Type::BigInt,
        ("last_value", [value]) => value.ty.clone(),
        ("first_value" | "nth_value" | "lag" | "lead", [value, count]) if is_count(count) => {
            value.ty.clone()
        }
        ("lag" | "lead", [value, count, default])
            if let Some(common) = value.ty.common(&default.ty).filter(|_| is_count(count)) =>
        {
            common
        }
        _ => fail!(FUNCTION_NOT_FOUND, "Unexpected parameters for function {name}"),
    };
    let types = [&ty, &Type::BigInt, &ty];
    let operands = args.into_iter().zip(types).map(|(arg, ty)| Ok(arg.cast(ty)?.expr));
    Ok((operands.collect::<Result<_, Error>>()?, ty))
}
