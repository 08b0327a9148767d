//! Comparisons, IN and IS NULL.

use std::cmp::Ordering;

use datafusion::logical_expr::{Expr, Operator, binary_expr};
use indexmap::IndexMap;

use super::coerce::{collated, common, is_clock, is_dated, is_oid, is_span};
use super::convert::Converter;
use super::literal::{adopt, widest};
use super::{Coercion, can_cast, cast, key, no_operator};
use crate::error::{Error, Result};
use crate::ops::compare::holds;
use crate::ops::kernel::{Call, Nulls};
use crate::ops::rows::rows;
use crate::ops::{Typed, all_of, any_of, compare as plain, nested};
use crate::types::Type;
use crate::values::time::Zone;
use crate::values::{Facts, Value, all, any, dynamic};

/// The type in which values of two types are compared, which need not be of one kind.
fn compared_as(a: &Type, b: &Type) -> Option<Type> {
    let one_way = |a: &Type, b: &Type| match a {
        Type::Boolean if b.is_integral() => Some(Type::Boolean),
        Type::Decimal(precision, scale) if b.is_text() => {
            Some(Type::Decimal(38, (38 - (precision - scale)).min(18).max(*scale)))
        }
        Type::Super if can_cast(a, b, Coercion::Implicit) => Some(b.clone()),
        Type::Time(_) if is_span(b) => Some(Type::Interval),
        _ if b.is_text() && (a.is_numeric() || is_dated(a) || is_clock(a) || is_oid(a)) => {
            Some(Type::VARCHAR)
        }
        _ => None,
    };
    let ty = common(a, b).or_else(|| one_way(a, b)).or_else(|| one_way(b, a))?;
    (!matches!(ty, Type::HllSketch | Type::Map(..))).then(|| widest(&ty))
}

/// Types the operands that have no type, and gives the type in which they are compared.
fn operands(
    left: Typed,
    op: Operator,
    right: Typed,
    facts: &Facts,
) -> Result<(Typed, Typed, Type)> {
    let left = adopt(left, &right.ty, facts)?;
    let right = adopt(right, &left.ty, facts)?;
    let Some(ty) = compared_as(&left.ty, &right.ty) else {
        return Err(no_operator(op.to_string().replace("!=", "<>"), &[&left.ty, &right.ty]));
    };
    let ty = collated(ty, [&left, &right], facts)?;
    Ok((left, right, ty))
}

/// A CHAR, like any text that was made from another type, has no blanks to lose.
fn key_in(value: Typed, ty: &Type, facts: &Facts) -> Result<Typed> {
    let is_trimmed = *ty == Type::VARCHAR && !matches!(value.ty, Type::Varchar(_));
    let converted = cast(value, ty, Coercion::Implicit, facts)?;
    Ok(if is_trimmed { converted } else { key(converted) })
}

/// The keys of two values, in one type.
fn comparable(left: Typed, right: Typed, facts: &Facts) -> Result<(Typed, Typed)> {
    let (left, right, ty) = operands(left, Operator::Eq, right, facts)?;
    Ok((key_in(left, &ty, facts)?, key_in(right, &ty, facts)?))
}

/// `op` is one of the six comparisons.
pub fn compare(left: Typed, op: Operator, right: Typed, facts: &Facts) -> Result<Expr> {
    if matches!((&left.ty, &right.ty), (Type::Row(_), Type::Row(_))) {
        return compare_rows(left, op, right, facts);
    }
    let (left, right, ty) = operands(left, op, right, facts)?;
    let (left, op, right) = match op.swap() {
        Some(swapped) if left.is_literal() && !right.is_literal() => (right, swapped, left),
        _ => (left, op, right),
    };
    if let Some((op, constant)) = narrowed(&left.ty, op, &right, &ty, facts) {
        return Ok(binary_expr(key(left).expr, op, key(constant).expr));
    }
    if ty == Type::Super && !matches!(op, Operator::Eq | Operator::NotEq) {
        let args = [left, right].map(|side| cast(side, &ty, Coercion::Implicit, facts));
        let call = Call::new(format!("super_{op:?}"), Type::Boolean);
        let ordered = call.batches(args.into_iter().collect::<Result<_>>()?, move |batch| {
            rows::<(&[u8], &[u8])>(batch)?
                .map(|(a, b)| Ok(dynamic::compare(a, b).map(|it| holds(op, it))))
        });
        return Ok(ordered.expr);
    }
    let (left, right) = (key_in(left, &ty, facts)?, key_in(right, &ty, facts)?);
    match ty.element() {
        Some(_) => plain::compare(held(left), op, held(right)),
        None => Ok(binary_expr(left.expr, op, right.expr)),
    }
}

fn held(value: Typed) -> Typed {
    Typed { ty: value.ty.held_as().unwrap_or(value.ty), ..value }
}

/// The same comparison with the constant in the type of what it is compared with, which then needs
/// no cast, so that its statistics can prune. `day < noon` becomes `day <= that day`.
fn narrowed(
    to: &Type,
    op: Operator,
    constant: &Typed,
    common: &Type,
    facts: &Facts,
) -> Option<(Operator, Typed)> {
    let converter = Converter::new(Coercion::Assignment, true, facts);
    let given = constant.constant().filter(|_| to != common && !common.is_text())?;
    let wide = converter.convert(&given, &constant.ty, common).ok()?;
    let keeps_order = match (to, common) {
        (Type::Real, Type::Double) | (Type::Date, Type::Timestamp(_) | Type::Instant) => true,
        (Type::Timestamp(..=6), Type::Timestamp(_)) => true,
        (Type::Timestamp(..=6), Type::Instant) => facts.zone == Zone::UTC,
        // Near the constant, neighbouring exact numbers must be different doubles.
        (_, Type::Double) => {
            to.as_decimal().is_some() && wide.float().abs() * 10_f64.powi(to.scale().into()) < 1e14
        }
        _ => to.as_decimal().and(common.as_decimal()).is_some() || *to == Type::OID,
    };
    let narrow = converter.convert(&wide, common, to).ok().filter(|_| keeps_order)?;
    let back = converter.convert(&narrow, to, common).ok()?;
    let op = match (back.order(&wide), op) {
        (Ordering::Equal, _) => op,
        (_, Operator::Eq | Operator::NotEq) => return None,
        _ if *to == Type::OID => return None,
        (Ordering::Less, Operator::Lt | Operator::LtEq) => Operator::LtEq,
        (Ordering::Less, _) => Operator::Gt,
        (Ordering::Greater, Operator::Lt | Operator::LtEq) => Operator::Lt,
        (Ordering::Greater, _) => Operator::GtEq,
    };
    Some((op, Typed::literal(narrow.clone(), to.clone()).ok()?))
}

fn field_pairs(left: &Typed, right: &Typed) -> Result<Vec<(Typed, Typed)>> {
    let count = left.ty.parts().len();
    if count != right.ty.parts().len() {
        return Err(Error::state("42601", "unequal number of entries in row expressions"));
    }
    Ok((0..count)
        .map(|at| (nested::field(left.clone(), at), nested::field(right.clone(), at)))
        .collect())
}

fn compare_rows(left: Typed, op: Operator, right: Typed, facts: &Facts) -> Result<Expr> {
    let pairs = field_pairs(&left, &right)?;
    let each = |op| {
        let compared = pairs.iter().map(|(a, b)| compare(a.clone(), op, b.clone(), facts));
        compared.collect::<Result<Vec<_>>>()
    };
    let strict = match op {
        Operator::Eq => return each(op).map(all_of),
        Operator::NotEq => return each(op).map(any_of),
        Operator::Lt | Operator::LtEq => Operator::Lt,
        _ => Operator::Gt,
    };
    // A stretch of fields decides by its first half, or by its second if the first is equal.
    let stretches = each(strict)?.into_iter().zip(each(Operator::Eq)?).collect();
    let joined = crate::syntax::balanced(
        stretches,
        |(first, first_equal): (Expr, Expr), (second, second_equal)| {
            (first.or(first_equal.clone().and(second)), first_equal.and(second_equal))
        },
    );
    let (decides, equal) = joined.ok_or_else(|| Error::internal("a row without fields"))?;
    Ok(if op == strict { decides } else { decides.or(equal) })
}

pub fn in_list(value: Typed, list: Vec<Typed>, facts: &Facts) -> Result<Expr> {
    let test = |value: Typed| {
        // The constants, under each form of the value that they are compared with.
        let (mut constants, mut others) = (IndexMap::<Expr, Vec<Expr>>::new(), Vec::new());
        for item in list {
            match compare(value.clone(), Operator::Eq, item, facts)? {
                Expr::BinaryExpr(it)
                    if it.op == Operator::Eq && it.right.as_literal().is_some() =>
                {
                    constants.entry(*it.left).or_default().push(*it.right);
                }
                other => others.push(other),
            }
        }
        let lists = constants.into_iter().map(|(form, mut items)| match items.len() {
            1 => form.eq(items.remove(0)),
            _ => form.in_list(items, false),
        });
        Ok(Typed::boolean(any_of(lists.chain(others).collect())))
    };
    Ok(value.share(test)?.expr)
}

/// IS NOT DISTINCT FROM.
pub fn is_same(left: Typed, right: Typed, facts: &Facts) -> Result<Expr> {
    if matches!((&left.ty, &right.ty), (Type::Row(_), Type::Row(_))) {
        let pairs = field_pairs(&left, &right)?.into_iter();
        return pairs.map(|(a, b)| is_same(a, b, facts)).collect::<Result<_>>().map(all_of);
    }
    let (left, right) = comparable(left, right, facts)?;
    plain::is_same(held(left), held(right))
}

/// SUPER has a null of its own, which counts too.
pub fn is_null(value: Typed) -> Expr {
    if value.ty != Type::Super {
        return super::settle(value).expr.is_null();
    }
    let call = Call::new("is_super_null", Type::Boolean);
    call.rows(vec![value], Nulls::Accept, |a| Ok(dynamic::is_null(a.bytes(0)).into())).expr
}

/// `value op ANY (array)`, or the same with ALL.
pub fn any_element(
    value: Typed,
    op: Operator,
    array: Typed,
    is_all: bool,
    facts: &Facts,
) -> Result<Expr> {
    let array = match value.ty {
        Type::Unknown => adopt(array, &Type::array(Type::VARCHAR), facts)?,
        _ => adopt(array, &Type::array(widest(value.ty.uncollated())), facts)?,
    };
    let Some(element) = array.ty.element() else {
        return Err(Error::state("42809", "op ANY/ALL (array) requires array on right side"));
    };
    let (value, _, ty) = operands(value, op, Typed::null(element)?, facts)?;
    if ty.is_caseless() || matches!(ty, Type::Super | Type::Interval) {
        return Err(Error::unsupported(format!("ANY or ALL on an array of {ty}")));
    }
    let ty = if ty.is_reference() { Type::OID } else { ty };
    let array = cast(array, &Type::array(ty.clone()), Coercion::Implicit, facts)?;
    let args = vec![cast(value, &ty, Coercion::Implicit, facts)?, array];
    let call = Call::new(format!("{op:?}_{}", if is_all { "all" } else { "any" }), Type::Boolean);
    let tested = call.batches(args, move |batch| {
        batch.map_rows(Nulls::Accept, |a| {
            let truths = a.list(1).iter().map(|element| match (&a[0], element) {
                (Value::Null, _) | (_, Value::Null) => None,
                (Value::Text(a), Value::Text(b)) => {
                    Some(holds(op, a.trim_end_matches(' ').cmp(b.trim_end_matches(' '))))
                }
                (a, b) => Some(holds(op, a.order(b))),
            });
            Ok(if is_all { all(truths) } else { any(truths) }.filter(|_| !a[1].is_null()).into())
        })
    });
    Ok(tested.expr)
}
