//! The forms by which values are compared, joined, grouped and sorted.
//!
//! Arrow compares bits. In Redshift, blanks at the end of text do not count, nor does case under
//! one collation; a month equals 30 days; and NaN equals itself and follows all numbers. Almost no
//! text ends in a blank, so its key is nearly always the same array after one look at each value.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, StringViewArray};
use arrow::datatypes::{Decimal128Type, Int32Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};

use crate::error::{Error, Result};
use crate::ops::kernel::{Batch, Call, Nulls};
use crate::ops::rows::{Cell, rows};
use crate::ops::{Typed, any_of, compare, nested, vector};
use crate::types::Type;
use crate::values::Value;
use crate::values::dynamic::{is_null, write_key};
use crate::values::redshift::Span;

const TRIMMED: &str = "trimmed";
/// A longer list prunes by its least and greatest values alone.
const BOUNDED_ITEMS_MAX: usize = 20;

/// Whether [`key`] changes values of this type.
fn needs_key(ty: &Type) -> bool {
    match ty {
        Type::Varchar(_) | Type::Untyped | Type::Caseless(_) | Type::Super | Type::Interval => true,
        Type::Row(fields) => fields.iter().any(|field| needs_key(&field.ty)),
        _ => ty.is_reference() || compare::needs_key(ty),
    }
}

/// A form of the value whose bits are equal when the values are not distinct, and which Arrow sorts
/// as Redshift does.
pub fn key(value: Typed) -> Typed {
    match &value.ty {
        Type::Varchar(_) | Type::Untyped => {
            Call::new(TRIMMED, Type::VARCHAR).batches(vec![value], trim)
        }
        Type::Caseless(_) => Call::new("folded", Type::VARCHAR).batches(vec![value], |batch| {
            rows::<&str>(batch)?.write(|text, out| {
                match text.trim_end_matches(' ') {
                    ascii if ascii.is_ascii() => out.push_str(ascii),
                    other => out.extend(other.chars().flat_map(char::to_lowercase)),
                }
                out.make_ascii_lowercase();
                Ok(())
            })
        }),
        Type::Super => Call::new("super_key", Type::Varbinary).batches(vec![value], |batch| {
            let (mut keys, mut key) = (<&[u8]>::builder(batch.rows), Vec::new());
            batch.each_row(1, |a| {
                key.clear();
                write_key(&mut key, a.bytes(0));
                (!is_null(a.bytes(0))).then_some(key.as_slice()).push(&mut keys)
            })?;
            Ok(<&[u8]>::finish(keys))
        }),
        Type::Interval => Call::new("length", Type::Decimal(38, 0)).batches(vec![value], |batch| {
            vector::map::<Decimal128Type, Decimal128Type>(batch, Span::key)
        }),
        ty if ty.is_reference() => {
            Call::new("oid", Type::OID)
                .rows(vec![value], Nulls::Propagate, |a| Ok(a[0].oid().into()))
        }
        Type::Row(fields) if needs_key(&value.ty) => {
            nested::row((0..fields.len()).map(|at| key(nested::field(value.clone(), at))).collect())
        }
        _ => compare::key(value),
    }
}

fn texts<'a>(batch: &'a Batch<'_>) -> Result<&'a StringViewArray> {
    batch.inputs[0].array.as_string_view_opt().ok_or_else(|| Error::internal("not text"))
}

fn has_blank_end(texts: &StringViewArray) -> bool {
    const INLINE_BYTES_MAX: usize = 12;
    let buffers = texts.data_buffers();
    let last_byte = |view: &u128| match *view as u32 as usize {
        // Before an empty text's bytes comes its length, which is no blank.
        length @ ..=INLINE_BYTES_MAX => view.to_le_bytes()[3 + length],
        length => buffers[(view >> 64) as u32 as usize][(view >> 96) as usize + length - 1],
    };
    texts.views().iter().fold(false, |found, view| found | (last_byte(view) == b' '))
}

fn trim(batch: &Batch<'_>) -> Result<ArrayRef> {
    if !has_blank_end(texts(batch)?) {
        return Ok(Arc::clone(&batch.inputs[0].array));
    }
    rows::<&str>(batch)?.map(|text| Ok(text.trim_end_matches(' ')))
}

/// The key to group by, and what the key leaves out. The greatest of the latter in a group lets
/// [`restore`] give one of the group's values.
pub fn grouped(value: Typed) -> (Typed, Option<Typed>) {
    let residue = match value.ty {
        // The count of the blanks, negated so that the value with the fewest stands for its group.
        Type::Varchar(_) | Type::Untyped => {
            Some(Call::new("blanks", Type::Integer).batches(vec![value.clone()], |batch| {
                let texts = texts(batch)?;
                let count =
                    |text: &[u8]| text.iter().rev().take_while(|byte| **byte == b' ').count();
                Ok(Arc::new(match has_blank_end(texts) {
                    true => texts.bytes_iter().map(|text| -(count(text) as i32)).collect(),
                    false => Int32Array::from_value(0, batch.rows),
                }))
            }))
        }
        _ if needs_key(&value.ty) && !value.ty.is_float() => Some(value.clone()),
        _ => None,
    };
    (key(value), residue)
}

pub fn restore(key: Typed, residue: Option<Typed>, ty: &Type) -> Typed {
    match (residue, ty) {
        (Some(blanks), Type::Varchar(_) | Type::Untyped) => Call::new("padded", ty.clone())
            .batches(vec![key, blanks], |batch| {
                let counts = vector::primitive::<Int32Type>(&batch.inputs[1].array)?;
                if counts.iter().all(|count| count.unwrap_or(0) == 0) {
                    return batch.array(0);
                }
                batch.map_rows(Nulls::Accept, |a| {
                    let blanks = " ".repeat(a.int(1).unsigned_abs() as usize);
                    Ok(if a[0].is_null() {
                        Value::Null
                    } else {
                        [a.text(0), &blanks].concat().into()
                    })
                })
            }),
        (residue, _) => Typed::new(residue.unwrap_or(key).expr, ty.clone()),
    }
}

/// A condition that holds wherever `filter` does, in which the keys of columns have given way to
/// the bare columns that statistics describe. It is for pruning only.
pub fn implied_bounds(filter: &Expr) -> Expr {
    let implied = match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            Some(binary_expr(implied_bounds(left), *op, implied_bounds(right)))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            match (left.as_literal(), right.as_literal()) {
                (_, Some(constant)) => bound(left, *op, constant),
                (Some(constant), _) => op.swap().and_then(|op| bound(right, op, constant)),
                _ => None,
            }
        }
        Expr::InList(list) if !list.negated => list
            .list
            .iter()
            .map(Expr::as_literal)
            .collect::<Option<_>>()
            .and_then(|items| bounds_of_list(&list.expr, items)),
        _ => None,
    };
    implied.unwrap_or_else(|| filter.clone())
}

fn bounds_of_list(key: &Expr, mut items: Vec<&ScalarValue>) -> Option<Expr> {
    items.retain(|item| !item.is_null());
    let each = items.iter().map(|item| bound(key, Operator::Eq, item)).collect::<Option<_>>()?;
    if items.len() <= BOUNDED_ITEMS_MAX {
        return Some(any_of(each));
    }
    items.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    Some(bound(key, Operator::GtEq, items[0])?.and(bound(key, Operator::LtEq, items.last()?)?))
}

fn bound(key: &Expr, op: Operator, constant: &ScalarValue) -> Option<Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let Expr::ScalarFunction(call) = key else { return None };
    let [column @ Expr::Column(_)] = &call.args[..] else { return None };
    let against = |op, constant| binary_expr(column.clone(), op, lit(constant));
    let float = match constant {
        ScalarValue::Utf8View(Some(text)) if call.name() == TRIMMED => {
            // The mark follows the blank, so all that trims to the text comes before this.
            let above = || against(Lt, ScalarValue::Utf8View(Some(format!("{text}!"))));
            return match op {
                Eq => Some(against(GtEq, constant.clone()).and(above())),
                Gt | GtEq => Some(against(op, constant.clone())),
                Lt | LtEq if text.bytes().all(|byte| byte >= b' ') => Some(above()),
                _ => None,
            };
        }
        ScalarValue::Float64(Some(float)) => *float,
        ScalarValue::Float32(Some(float)) => f64::from(*float),
        _ => return None,
    };
    // Statistics leave out NaN, which is above any number, and may tell the two zeros apart.
    let is_sound = call.name() == "key" && float.abs() > 0.0 && matches!(op, Eq | Lt | LtEq);
    is_sound.then(|| against(op, constant.clone()))
}
