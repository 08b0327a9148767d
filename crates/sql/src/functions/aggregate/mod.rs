//! Aggregate functions, each written as an expression over a few accumulators.
//!
//! The accumulators are `total` (a checked sum), `summary` (moments and sketches), `keeper` (which
//! holds on to some rows), and those of DataFusion that mean what Trino's do. All give NULL for no
//! rows, except `count`. `table` has Athena's functions, and `redshift` has Redshift's.

mod dynamic_total;
mod grouped;
mod histograms;
mod keeper;
mod moments;
mod percentile;
pub(super) mod redshift;
mod summary;
mod table;
mod total;

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use arrow::compute::SortOptions;
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::functions_aggregate as native;
use datafusion::logical_expr::{AggregateUDF, EmitTo, Expr, lit};
pub use grouped::accumulator;
use keeper::{Finish, Gives, Keep, unnested};
pub use summary::Summary;
use summary::Takes;
use table::Definition;
pub(super) use table::TABLE;
pub use total::running_totals;

use super::signature::{Argument, Matched, Registry};
use super::{no_lambdas, strict};
use crate::error::Result;
use crate::ops::compare::{fingerprint, key};
use crate::ops::conditional::choose;
use crate::ops::kernel::Call;
use crate::ops::{Typed, vector};
use crate::types::Type;
use crate::values::Value;

pub struct Modifiers {
    pub is_distinct: bool,
    pub order: Vec<(Typed, SortOptions)>,
}

/// One call of an aggregate function.
pub struct Aggregation<'a> {
    pub modifiers: Modifiers,
    /// Adds an accumulator with its operands and whether they are distinct, and gives its result.
    pub emit: &'a mut dyn FnMut(Arc<AggregateUDF>, Vec<Expr>, bool) -> Result<Expr>,
}

static AGGREGATES: LazyLock<Registry<Definition>> = LazyLock::new(|| Registry::new(&[TABLE]));

pub fn exists(name: &str) -> bool {
    AGGREGATES.has(name)
}

/// A call that gives a group's first value that is not NULL.
pub fn first_value(value: Typed) -> Expr {
    Keep::first().function(vec![value.ty], None).0.call(vec![value.expr])
}

/// Puts the better value first. NaN loses in both directions.
pub fn rank(a: &Value<'_>, b: &Value<'_>, is_max: bool) -> Ordering {
    a.is_nan().cmp(&b.is_nan()).then_with(|| if is_max { b.order(a) } else { a.order(b) })
}

/// The position of an operand, which is added if it is new.
fn place(operands: &mut Vec<Typed>, operand: Typed) -> usize {
    operands.iter().position(|known| *known == operand).unwrap_or_else(|| {
        operands.push(operand);
        operands.len() - 1
    })
}

impl Aggregation<'_> {
    pub fn call(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let args: Vec<_> = args.into_iter().map(Argument::Value).collect();
        let Matched { name, kernel, values, returns, .. } =
            AGGREGATES.resolve(name, &args, &mut no_lambdas)?;
        // Trino drops an ORDER BY here, so it settles no tie.
        if matches!(name, "arbitrary|any_value" | "min" | "max" | "min_by" | "max_by" | "map_union")
        {
            self.modifiers.order.clear();
        }
        match *kernel {
            Definition::Expand(expand) => expand(self, values),
            Definition::Kept(keep, finish) => {
                strict(name, vec![self.keep(values, keep())?], returns, finish)
            }
            Definition::Statistic(summary, read) => {
                let summary = self.accumulate(summary(Takes::Rows), values, Type::Varbinary)?;
                Ok(Call::new(name, returns).batches(vec![summary], read))
            }
            Definition::Idempotent(function) => self.emit(function(), values, returns),
        }
    }

    /// Adds an accumulator that sees every row, whatever the modifiers say.
    fn emit(&mut self, function: Arc<AggregateUDF>, args: Vec<Typed>, ty: Type) -> Result<Typed> {
        let args = args.into_iter().map(|arg| arg.expr).collect();
        Ok(Typed::new((self.emit)(function, args, false)?, ty))
    }

    /// With DISTINCT, the different rows are kept first, and then go through the accumulator.
    fn accumulate(
        &mut self,
        function: Arc<AggregateUDF>,
        args: Vec<Typed>,
        returns: Type,
    ) -> Result<Typed> {
        if !self.modifiers.is_distinct {
            return self.emit(function, args, returns);
        }
        let (arity, rows) = (args.len(), self.keep(args, Keep::ALL)?);
        let call = Call::new(format!("distinct_{}", function.name()), returns);
        Ok(call.batches(vec![rows], move |batch| {
            let (columns, owners) = unnested(&batch.array(0)?)?;
            let mut groups = accumulator(&function, &columns[..arity])?;
            groups.update_batch(&columns[..arity], &owners, None, batch.rows)?;
            Ok(groups.evaluate(EmitTo::All)?)
        }))
    }

    /// The kept rows may have more fields than `args`. Those in `keep.identity` are compared as keys.
    fn keep(&mut self, args: Vec<Typed>, keep: Keep) -> Result<Typed> {
        self.keep_and_finish(args, keep, None)
    }

    fn keep_and_finish(
        &mut self,
        mut args: Vec<Typed>,
        mut keep: Keep,
        finish: Option<Finish>,
    ) -> Result<Typed> {
        if self.modifiers.is_distinct && keep.identity.is_empty() && keep.limit != Some(1) {
            keep.identity = Vec::from_iter(0..args.len());
        }
        for at in &mut keep.identity {
            let compared = key(args[*at].clone());
            *at = place(&mut args, compared);
        }
        for (value, options) in &self.modifiers.order {
            keep.order.push((place(&mut args, key(value.clone())), *options));
        }
        let (function, returns) =
            keep.function(args.iter().map(|arg| arg.ty.clone()).collect(), finish);
        self.emit(function, args, returns)
    }

    /// Keeps a row for each value: the value, its count, and the other operands.
    fn tally(&mut self, mut args: Vec<Typed>) -> Result<Typed> {
        args.insert(1, Typed::literal(1, Type::BigInt)?);
        let tally = (!self.modifiers.is_distinct).then_some(1);
        self.keep(args, Keep { identity: vec![0], tally, ..Keep::present(Gives::Rows) })
    }

    /// Keeps the values of the rows with the greatest or least keys.
    fn best(&mut self, value: Typed, by: Typed, is_max: bool, keep: Keep) -> Result<Typed> {
        let by = if by.ty.is_float() { ordered(by, !is_max)? } else { key(by) };
        let mut args = vec![value];
        let at = place(&mut args, by);
        let order = vec![(at, SortOptions::new(is_max, is_max))];
        self.keep(args, Keep { required: Some(at), order, ..keep })
    }

    fn count(&mut self, value: Option<Typed>, is_distinct: bool) -> Result<Typed> {
        let operand = match value {
            Some(value) if is_distinct && value.ty.is_nested() => {
                let bytes = fingerprint(vec![key(value.clone()).expr]);
                choose(vec![(value.expr.is_not_null(), bytes)], None)
            }
            Some(value) if is_distinct => key(value).expr,
            Some(value) => value.expr,
            None => lit(1_i64),
        };
        Ok(Typed::new(
            (self.emit)(native::count::count_udaf(), vec![operand], is_distinct)?,
            Type::BigInt,
        ))
    }

    fn extreme(&mut self, value: Typed, is_max: bool, is_nan_greatest: bool) -> Result<Typed> {
        let ty = value.ty.clone();
        let function = match (ty != Type::Boolean, is_max) {
            _ if ty.is_nested() || ty == Type::Unknown => {
                return self.best(value.clone(), value, is_max, Keep::first());
            }
            (true, true) => native::min_max::max_udaf(),
            (true, false) => native::min_max::min_udaf(),
            (false, true) => native::bool_and_or::bool_or_udaf(),
            (false, false) => native::bool_and_or::bool_and_udaf(),
        };
        if !ty.is_float() {
            return self.emit(function, vec![value], ty);
        }
        let best = self.emit(function, vec![ordered(value, is_nan_greatest)?], Type::BigInt)?;
        let restored = Call::new("unordered", Type::Double).batches(vec![best], move |batch| {
            vector::map::<Int64Type, Float64Type>(batch, |v| f64::from_bits(flip(v) as u64))
        });
        restored.cast(&ty)
    }
}

fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// Floats as integers of the same order, with NaN at one end.
fn ordered(float: Typed, is_nan_greatest: bool) -> Result<Typed> {
    let nan = if is_nan_greatest { i64::MAX } else { i64::MIN };
    let call = Call::new(format!("ordered_{is_nan_greatest}"), Type::BigInt);
    Ok(call.batches(vec![float.cast(&Type::Double)?], move |batch| {
        vector::map::<Float64Type, Int64Type>(batch, |v| {
            if v.is_nan() { nan } else { flip(v.to_bits() as i64) }
        })
    }))
}
