//! Comparisons, IN, and the keys by which values are grouped, joined and sorted.
//!
//! Arrow compares bits. That is right for most types, but not for floats (NaN and negative zero),
//! zoned timestamps (the zone does not count), or arrays, maps and rows (NULLs inside).

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, BooleanArray};
use arrow::datatypes::{Float32Type, Float64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::cast::is_exact_widening;
use super::kernel::{Batch, Call, Nulls};
use super::{Typed, all_of, any_of, common_type, vector};
use crate::error::{Result, fail};
use crate::types::Type;
use crate::values::number::canonical;
use crate::values::time::{Zone, Zoned};
use crate::values::{Value, by_key};

/// `op` is one of the six comparisons.
pub fn compare(left: Typed, op: Operator, right: Typed) -> Result<Expr> {
    let is_equality = matches!(op, Operator::Eq | Operator::NotEq);
    let Some(common) = left.ty.common(&right.ty).filter(|ty| is_equality || ty.is_orderable())
    else {
        let op = if op == Operator::NotEq { "<>".into() } else { op.to_string() };
        fail!(TYPE_MISMATCH, "Cannot apply operator: {} {op} {}", left.ty, right.ty);
    };
    if left.is_literal() && !right.is_literal() {
        return compare(right, op.swap().unwrap_or(op), left);
    }
    if right.constant().is_some_and(|constant| constant.is_null()) {
        return Ok(Typed::null(Type::Boolean)?.expr);
    }
    let (left, right, ty) = match narrowed(&right, &common, &left.ty) {
        Some(constant) => {
            let ty = constant.ty.clone();
            (left, constant, ty)
        }
        None => (left.cast(&common)?, right.cast(&common)?, common),
    };
    if !ty.is_float() && !ty.is_nested() {
        return Ok(binary_expr(key(left).expr, op, key(right).expr));
    }
    // Where Arrow's comparison passes all the right rows, it goes first, for pruning and joins.
    let is_plain_bound = right.constant().is_some_and(|c| c.float().abs() > 0.0);
    let rough = if is_plain_bound && is_equality {
        return Ok(binary_expr(left.expr, op, right.expr));
    } else if is_plain_bound && matches!(left.expr, Expr::Column(_)) {
        Some(binary_expr(left.expr.clone(), op, right.expr.clone()))
    } else if op == Operator::Eq && left.is_cheap_to_copy() && right.is_cheap_to_copy() {
        let has_no_inner_nulls = ty.is_float();
        has_no_inner_nulls.then(|| key(left.clone()).expr.eq(key(right.clone()).expr))
    } else {
        None
    };
    let call = Call::new(format!("{op:?}"), Type::Boolean);
    let exact = match ty.is_float() {
        true => {
            let args = vec![left.cast(&Type::Double)?, right.cast(&Type::Double)?];
            call.batches(args, move |batch| compare_floats(batch, op))
        }
        false => call.batches(vec![left, right], move |batch| {
            batch.map_rows(Nulls::Propagate, |a| compare_nested(&a[0], op, &a[1]))
        }),
    };
    Ok(all_of(rough.into_iter().chain([exact.expr]).collect()))
}

/// The conditions under which two values are equal, for where NULL counts as false.
pub fn join_conditions(left: Typed, right: Typed) -> Result<Vec<Expr>> {
    let mut conditions = vec![compare(left.clone(), Operator::Eq, right.clone())?];
    if let Some(ty) = left.ty.common(&right.ty).filter(Type::is_nested) {
        conditions.push(is_same(left.cast(&ty)?, right.cast(&ty)?)?);
    }
    Ok(conditions)
}

/// A constant in the type of what it is compared with, if that changes no row's answer. The
/// column then needs no cast, and its statistics can prune.
fn narrowed(constant: &Typed, common: &Type, to: &Type) -> Option<Typed> {
    if !constant.is_literal() || common == to {
        return None;
    }
    let wide = constant.clone().cast(common).ok()?;
    let keeps_values_apart = match (to, common) {
        (Type::Real, Type::Double) => true,
        (Type::Date | Type::Timestamp(_), Type::Timestamp(_) | Type::TimestampTz(_)) => true,
        // Near the constant, neighbouring exact numbers must be different doubles.
        (_, Type::Double) => {
            let unscaled = wide.constant()?.float().abs() * 10_f64.powi(to.scale().into());
            to.as_decimal().is_some() && unscaled < 1e15
        }
        _ => is_exact_widening(to, common),
    };
    let instant =
        if matches!(common, Type::TimestampTz(_)) { key(wide.clone()) } else { wide.clone() };
    let narrow = instant.cast(to).ok().filter(|_| keeps_values_apart)?;
    (narrow.clone().cast(common).ok()?.constant()? == wide.constant()?).then_some(narrow)
}

/// Whether a comparison is true of two values that are in this order.
pub fn holds(op: Operator, order: Ordering) -> bool {
    match op {
        Operator::Eq => order.is_eq(),
        Operator::NotEq => order.is_ne(),
        Operator::Lt => order.is_lt(),
        Operator::LtEq => order.is_le(),
        Operator::Gt => order.is_gt(),
        _ => order.is_ge(),
    }
}

fn compare_floats(batch: &Batch<'_>, op: Operator) -> Result<ArrayRef> {
    let (left, right) = (batch.array(0)?, batch.array(1)?);
    let a = vector::primitive::<Float64Type>(&left)?;
    let b = vector::primitive::<Float64Type>(&right)?;
    Ok(Arc::new(match op {
        Operator::Eq => BooleanArray::from_binary(a, b, |a, b| a == b),
        Operator::NotEq => BooleanArray::from_binary(a, b, |a, b| a != b),
        Operator::Lt => BooleanArray::from_binary(a, b, |a, b| a < b),
        Operator::LtEq => BooleanArray::from_binary(a, b, |a, b| a <= b),
        Operator::Gt => BooleanArray::from_binary(a, b, |a, b| a > b),
        _ => BooleanArray::from_binary(a, b, |a, b| a >= b),
    }))
}

fn compare_nested(left: &Value<'_>, op: Operator, right: &Value<'_>) -> Result<Value<'static>> {
    let holds = match op {
        Operator::Eq => return Ok(left.equals(right).into()),
        Operator::NotEq => return Ok(left.equals(right).map(|equal| !equal).into()),
        Operator::Lt => Ordering::is_lt,
        Operator::LtEq => Ordering::is_le,
        Operator::Gt => Ordering::is_gt,
        _ => Ordering::is_ge,
    };
    Ok(nested_order(left, right)?.is_some_and(holds).into())
}

/// `None` if a NaN decides.
pub fn nested_order(left: &Value<'_>, right: &Value<'_>) -> Result<Option<Ordering>> {
    match (left, right) {
        (Value::Null, _) | (_, Value::Null) => {
            fail!(
                NOT_SUPPORTED,
                "Comparison is not supported for arrays or rows with null elements"
            )
        }
        (Value::Float(a), Value::Float(b)) => Ok(a.partial_cmp(b)),
        (Value::List(a), Value::List(b)) => {
            let mut orders = a.iter().zip(b).map(|(a, b)| nested_order(a, b));
            let differing = orders.find(|order| *order != Ok(Some(Ordering::Equal)));
            differing.unwrap_or(Ok(Some(a.len().cmp(&b.len()))))
        }
        _ => Ok(Some(left.order(right))),
    }
}

/// IS NOT DISTINCT FROM.
pub fn is_same(left: Typed, right: Typed) -> Result<Expr> {
    let Some(ty) = left.ty.common(&right.ty) else {
        fail!(TYPE_MISMATCH, "Cannot apply operator: {} IS DISTINCT FROM {}", left.ty, right.ty);
    };
    let is_native = !ty.is_nested() && (left.is_literal() || right.is_literal());
    let (left, right) = (key(left.cast(&ty)?).expr, key(right.cast(&ty)?).expr);
    // As a join key, DataFusion's operator would change how the join's other keys treat NULL.
    Ok(match is_native {
        true => binary_expr(left, Operator::IsNotDistinctFrom, right),
        false => fingerprint(vec![left]).eq(fingerprint(vec![right])),
    })
}

pub fn in_list(value: Typed, list: Vec<Typed>) -> Result<Expr> {
    let common = common_type(list.iter().chain([&value]), "IN value and list items")?;
    if common.is_nested() || list.len() == 1 || !list.iter().all(Typed::is_literal) {
        let any = value.share(|value| {
            let equalities =
                list.into_iter().map(|item| compare(value.clone(), Operator::Eq, item));
            Ok(Typed::boolean(any_of(equalities.collect::<Result<_>>()?)))
        });
        return Ok(any?.expr);
    }
    let narrow: Option<Vec<_>> = list.iter().map(|i| narrowed(i, &common, &value.ty)).collect();
    let (value, mut list) = match narrow {
        Some(list) => (value, list),
        None => (
            value.cast(&common)?,
            list.into_iter().map(|i| i.cast(&common)).collect::<Result<_>>()?,
        ),
    };
    if value.ty.is_float() {
        list.retain(|item| !item.constant().is_some_and(|item| item.is_nan()));
        if list.is_empty() {
            return compare(value, Operator::Eq, Typed::literal(f64::NAN, Type::Double)?);
        }
    }
    Ok(key(value).expr.in_list(list.into_iter().map(|item| key(item).expr).collect(), false))
}

/// Whether [`key`] changes values of this type.
pub fn needs_key(ty: &Type) -> bool {
    ty.contains(&|part| part.is_float() || part.has_zone() || matches!(part, Type::Map(..)))
}

/// A form of the value whose bits are equal when the values are not distinct, and which Arrow
/// sorts as Trino does.
pub fn key(value: Typed) -> Typed {
    if !needs_key(&value.ty) {
        return value;
    }
    Call::new("key", key_type(&value.ty)).batches(vec![value], |batch| match batch.returns {
        Type::Double => vector::map::<Float64Type, Float64Type>(batch, canonical),
        Type::Real => vector::map::<Float32Type, Float32Type>(batch, |v| {
            if v.is_nan() { f32::NAN } else { v + 0.0 }
        }),
        _ => batch.map_rows(Nulls::Propagate, |a| Ok(key_value(&a[0]))),
    })
}

fn key_type(ty: &Type) -> Type {
    match ty {
        Type::Array(element) => Type::array(key_type(element)),
        Type::Map(key, value) => Type::array(Type::tuple([key_type(key), key_type(value)])),
        Type::Row(fields) => Type::tuple(fields.iter().map(|field| key_type(&field.ty))),
        _ => ty.clone(),
    }
}

fn key_value<'a>(value: &Value<'a>) -> Value<'a> {
    match value {
        Value::Float(float) => canonical(*float).into(),
        Value::Zoned(zoned) => Zoned { zone: Zone::UTC, ..*zoned }.into(),
        Value::List(items) => items.iter().map(key_value).collect(),
        Value::Map(entries) => {
            let entry = |(key, value): &(_, _)| Value::List(vec![key_value(key), key_value(value)]);
            by_key(entries).into_iter().map(entry).collect()
        }
        _ => value.clone(),
    }
}

/// Bytes, never NULL, that are equal exactly when all of `parts` have the same bits.
pub fn fingerprint(parts: Vec<Expr>) -> Expr {
    let args = parts.into_iter().map(|part| Typed::new(part, Type::Unknown)).collect();
    let call = Call::new("fingerprint", Type::Varbinary).batches(args, |batch| {
        let arrays =
            (0..batch.inputs.len()).map(|at| batch.array(at)).collect::<Result<Vec<_>>>()?;
        let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(&arrays)?;
        Ok(Arc::new(BinaryViewArray::from_iter_values(rows.iter().map(|row| row.data()))))
    });
    call.expr
}
