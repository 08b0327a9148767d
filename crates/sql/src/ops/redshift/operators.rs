//! Chooses an operator by its operands' types. Those on text, bytes and bits are here.

use super::coerce::{collated, common, is_oid};
use super::literal::{adopt, text_bytes};
use super::{Coercion, can_cast, cast, dynamic, no_operator, numeric, temporal, unify};
use crate::error::{Error, Result};
use crate::functions;
use crate::ops::Typed;
use crate::ops::arithmetic::{Arithmetic, negate};
use crate::ops::kernel::{Call, Nulls};
use crate::ops::rows::rows;
use crate::types::Type;
use crate::types::redshift::{VARBYTE_MAX, VARCHAR_MAX};
use crate::values::Facts;
use crate::values::redshift::input::too_long;

/// Any operator between two values but the comparisons and the patterns.
pub fn binary(op: &str, left: Typed, right: Typed, facts: &Facts) -> Result<Typed> {
    match op {
        "+" => arithmetic(Arithmetic::Add, left, right, facts),
        "-" => arithmetic(Arithmetic::Subtract, left, right, facts),
        "*" => arithmetic(Arithmetic::Multiply, left, right, facts),
        "/" => arithmetic(Arithmetic::Divide, left, right, facts),
        "%" => arithmetic(Arithmetic::Modulus, left, right, facts),
        "^" => by_function(op, "power", vec![left, right], facts),
        "||" => concatenate(op, left, right, facts),
        "&" | "|" | "#" | "<<" | ">>" => on_bits(op, left, right, facts),
        _ => Err(no_operator(op, &[&left.ty, &right.ty])),
    }
}

pub fn unary(op: &str, operand: Typed, facts: &Facts) -> Result<Typed> {
    let name = match op {
        "@" => Some("abs"),
        "|/" => Some("sqrt"),
        "||/" => Some("cbrt"),
        _ => None,
    };
    if let Some(name) = name {
        return by_function(op, name, vec![operand], facts);
    }
    let operand =
        adopt(operand, if op == "~" { &Type::Integer } else { &Type::Decimal(18, 0) }, facts)?;
    let ty = operand.ty.clone();
    match (op, &ty) {
        ("+" | "-", Type::Super) => {
            let factor = Typed::literal(if op == "-" { -1 } else { 1 }, Type::Integer)?;
            dynamic::arithmetic(Arithmetic::Multiply, operand, factor, facts)
        }
        ("+", _) if ty.is_numeric() => Ok(operand),
        ("-", _) if ty.is_numeric() => negate(operand),
        ("-", Type::Interval | Type::Period(_)) => temporal::negated(operand),
        ("~", _) if ty.is_integral() => Ok(Call::new("~", ty)
            .batches(vec![operand], |batch| rows::<i64>(batch)?.map(|bits| Ok(!bits)))),
        ("~", Type::Varbyte(_)) => {
            Ok(Call::new("~", ty).rows(vec![operand], Nulls::Propagate, |a| {
                Ok(Vec::from_iter(a.bytes(0).iter().map(|byte| !byte)).into())
            }))
        }
        _ => Err(no_operator(op, &[&ty])),
    }
}

fn by_function(op: &str, name: &str, args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    if !args.iter().all(|arg| can_cast(&arg.ty, &Type::Double, Coercion::Implicit)) {
        return Err(no_operator(op, &Vec::from_iter(args.iter().map(|arg| &arg.ty))));
    }
    functions::redshift::call(name, args, facts)
}

fn arithmetic(op: Arithmetic, left: Typed, right: Typed, facts: &Facts) -> Result<Typed> {
    let types = [&left.ty, &right.ty];
    let is_open = |ty: &Type| matches!(ty, Type::Unknown | Type::Untyped);
    let is_string = |ty: &Type| ty.is_text() || matches!(ty, Type::Varbyte(_));
    if types.iter().any(|ty| temporal::is_temporal(ty)) {
        return temporal::arithmetic(op, left, right, facts);
    }
    if types.contains(&&Type::Super) {
        return dynamic::arithmetic(op, left, right, facts);
    }
    if op == Arithmetic::Add
        && types.iter().any(|ty| is_string(ty))
        && types.iter().all(|ty| is_string(ty) || is_open(ty))
    {
        return concatenate("+", left, right, facts);
    }
    if !types.iter().all(|ty| ty.is_numeric() || is_oid(ty) || is_open(ty)) {
        return Err(no_operator(op, &types));
    }
    let [left, right] = [left, right].map(|side| match is_oid(&side.ty) {
        true => cast(side, &Type::BigInt, Coercion::Implicit, facts),
        false => Ok(side),
    });
    let (left, right) = (left?, right?);
    let left =
        adopt(left, if is_open(&right.ty) { &Type::Decimal(18, 0) } else { &right.ty }, facts)?;
    let right = adopt(right, &left.ty, facts)?;
    numeric::arithmetic(op, left, right)
}

fn concatenate(op: &str, left: Typed, right: Typed, facts: &Facts) -> Result<Typed> {
    let mismatch = no_operator(op, &[&left.ty, &right.ty]);
    if left.ty.element().or(right.ty.element()).is_some() {
        let listed = |side: Typed| match side.ty.element().is_some() || side.ty == Type::Unknown {
            true => Ok(side),
            false => super::array(vec![side], facts),
        };
        return functions::call(
            "concat",
            unify(vec![listed(left)?, listed(right)?], "ARRAY", facts)?.0,
        );
    }
    let is_bytes = [&left, &right].iter().any(|side| matches!(side.ty, Type::Varbyte(_)));
    let whole = if is_bytes { Type::Varbyte(VARBYTE_MAX) } else { Type::VARCHAR };
    if ![&left, &right].iter().all(|side| can_cast(&side.ty, &whole, Coercion::Implicit)) {
        return Err(mismatch);
    }
    let bytes = text_bytes(&left).zip(text_bytes(&right)).map(|(a, b)| a.saturating_add(b).max(1));
    let ty = match is_bytes {
        true => Type::Varbyte(bytes.unwrap_or(VARBYTE_MAX).min(VARBYTE_MAX)),
        false => {
            collated(Type::Varchar(bytes.filter(|it| *it <= VARCHAR_MAX)), [&left, &right], facts)?
        }
    };
    let args = [left, right].map(|side| cast(side, &whole, Coercion::Implicit, facts));
    let (call, args) = (Call::new("||", ty), args.into_iter().collect::<Result<_>>()?);
    Ok(match is_bytes {
        true => call.rows(args, Nulls::Propagate, |a| match a.bytes(0).len() + a.bytes(1).len() {
            length if length > VARBYTE_MAX as usize => Err(too_long(a.returns)),
            _ => Ok([a.bytes(0), a.bytes(1)].concat().into()),
        }),
        false => call.batches(args, |batch| {
            rows::<(&str, &str)>(batch)?.write(|(first, second), out| {
                if first.len() + second.len() > VARBYTE_MAX as usize {
                    return Err(too_long(&Type::Varchar(Some(VARCHAR_MAX))));
                }
                out.extend([first, second]);
                Ok(())
            })
        }),
    })
}

/// A shift counts modulo the width of its left operand, as the processor's does.
fn on_bits(op: &str, left: Typed, right: Typed, facts: &Facts) -> Result<Typed> {
    let mismatch = no_operator(op, &[&left.ty, &right.ty]);
    let is_open = matches!(right.ty, Type::Unknown | Type::Untyped);
    let left = adopt(left, if is_open { &Type::Integer } else { &right.ty }, facts)?;
    let right = adopt(right, &left.ty, facts)?;
    let is_shift = op.len() == 2;
    let compute: fn(i64, i64) -> i64 = match op {
        "&" => |a, b| a & b,
        "|" => |a, b| a | b,
        "#" => |a, b| a ^ b,
        "<<" => |a, b| a << b,
        _ => |a, b| a >> b,
    };
    match common(&left.ty, &right.ty) {
        Some(ty) if left.ty.is_integral() && right.ty.is_integral() => {
            let ty = if is_shift { left.ty.clone() } else { ty };
            let unused = 64 - 8 * ty.pg().length;
            let mask = if !is_shift {
                -1
            } else if unused == 0 {
                63
            } else {
                31
            };
            Ok(Call::new(op, ty).batches(vec![left, right], move |batch| {
                rows::<(i64, i64)>(batch)?
                    .map(|(a, b)| Ok(compute(a, b & mask) << unused >> unused))
            }))
        }
        Some(ty @ Type::Varbyte(_)) if !is_shift => {
            Ok(Call::new(op, ty).batches(vec![left, right], move |batch| {
                batch.map_rows(Nulls::Propagate, |a| {
                    if a.bytes(0).len() != a.bytes(1).len() {
                        let cause = "the operands of a bitwise operator must have the same length";
                        return Err(Error::state("22026", cause));
                    }
                    let pairs = a.bytes(0).iter().zip(a.bytes(1));
                    Ok(Vec::from_iter(pairs.map(|(a, b)| compute((*a).into(), (*b).into()) as u8))
                        .into())
                })
            }))
        }
        _ => Err(mismatch),
    }
}
