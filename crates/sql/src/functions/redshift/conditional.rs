//! Functions that choose one of their arguments.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::kernels::{cmp, zip::zip};
use datafusion::logical_expr::Operator;

use super::Kernel::Expand;
use super::{Table, convert};
use crate::error::Result;
use crate::functions::exactly;
use crate::ops::conditional::{case, coalesce};
use crate::ops::kernel::{Batch, Call};
use crate::ops::redshift::{compare, is_null, is_same, key, settle, unify};
use crate::ops::{Typed, not};
use crate::types::Type;
use crate::values::Facts;

pub const TABLE: Table = &[
    ("coalesce|nvl(T...) T", Expand(first_present)),
    ("isnull(T, T) T", Expand(first_present)),
    ("nvl2(any, any, any) any", Expand(by_presence)),
    ("nullif(any, any) any", Expand(null_if)),
    ("decode(any, any, any...) any", Expand(decode)),
    ("greatest(T...) T", Expand(|args, _| Ok(extreme("greatest", args)))),
    ("least(T...) T", Expand(|args, _| Ok(extreme("least", args)))),
];

/// SUPER's own null is passed over too.
fn first_present(args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    let without_null = |value: Typed| match value.ty {
        Type::Super => value.share(|value| case(vec![(not(is_null(value.clone())), value)], None)),
        _ => Ok(value),
    };
    coalesce(args.into_iter().map(without_null).collect::<Result<_>>()?)
}

/// Of a text and something else, the first result decides the type.
fn by_presence(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let [tested, present, absent] = exactly(args)?;
    let absent = match (present.ty.is_text(), absent.ty.is_text()) {
        (true, false) if absent.ty.is_numeric() => convert(absent, &Type::VARCHAR, facts)?,
        (false, true) if present.ty.is_numeric() => convert(absent, &present.ty, facts)?,
        _ => absent,
    };
    let [present, absent] = exactly(unify(vec![present, absent], "NVL2", facts)?.0)?;
    case(vec![(not(is_null(tested)), present)], Some(absent))
}

fn null_if(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let [value, other] = match exactly(args)? {
        [value, other] if value.ty == Type::Untyped => {
            exactly(unify(vec![value, other], "NULLIF", facts)?.0)?
        }
        typed => typed,
    };
    value.share(|value| {
        let is_equal = compare(value.clone(), Operator::Eq, other, facts)?;
        case(vec![(is_equal, Typed::null(value.ty.clone())?)], Some(settle(value)))
    })
}

/// Unlike in CASE, NULL finds NULL.
fn decode(mut args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let value = args.remove(0);
    let default = if args.len() % 2 == 1 { args.pop() } else { None };
    let (pairs, _) = args.as_chunks::<2>();
    let results = pairs.iter().map(|[_, result]| result.clone()).chain(default).collect();
    let mut results = unify(results, "DECODE", facts)?.0.into_iter();
    value.share(|value| {
        let mut branches = Vec::new();
        for ([wanted, _], result) in pairs.iter().zip(results.by_ref()) {
            let condition = match wanted.constant() {
                Some(constant) if constant.is_null() => is_null(value.clone()),
                Some(_) => compare(value.clone(), Operator::Eq, wanted.clone(), facts)?,
                None => is_same(value.clone(), wanted.clone(), facts)?,
            };
            branches.push((condition, result));
        }
        case(branches, results.next())
    })
}

/// The kernel is given the values, and then their keys if those have another order.
fn extreme(name: &str, mut args: Vec<Typed>) -> Typed {
    let (ty, count, is_max) = (args[0].ty.clone(), args.len(), name == "greatest");
    if ty.is_caseless() || ty == Type::Super {
        args.extend(args.clone().into_iter().map(key));
    }
    Call::new(format!("{name}_of_{count}"), ty)
        .batches(args, move |batch| pick_extreme(batch, count, is_max))
}

/// NULLs are passed over.
fn pick_extreme(batch: &Batch<'_>, count: usize, is_max: bool) -> Result<ArrayRef> {
    let first_key = batch.inputs.len() - count;
    let (mut best, mut best_key) = (batch.array(0)?, batch.array(first_key)?);
    for at in 1..count {
        let next_key = batch.array(first_key + at)?;
        let beats = if is_max { cmp::gt } else { cmp::lt }(&next_key, &best_key)?;
        let mut wins = beats.values().clone();
        if let Some(present) = best_key.nulls() {
            wins = &wins | &!present.inner();
        }
        if let Some(present) = next_key.nulls() {
            wins = &wins & present.inner();
        }
        let wins = BooleanArray::new(wins, None);
        best = zip(&wins, &batch.inputs[at], &best)?;
        best_key =
            if first_key == 0 { Arc::clone(&best) } else { zip(&wins, &next_key, &best_key)? };
    }
    Ok(best)
}
