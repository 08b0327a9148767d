//! Paths into SUPER values, and into the arrays and rows of the catalogs and of external tables.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, ByteView, make_view};

use super::literal::adopt;
use super::{Coercion, can_cast, cast, settle, unify};
use crate::error::{Error, Result};
use crate::ops::kernel::{Batch, Call, Nulls};
use crate::ops::rows::{Operand, Row, nested as list_parts, rows};
use crate::ops::{Typed, nested};
use crate::types::Type;
use crate::values::dynamic::Item;
use crate::values::redshift::excerpt;
use crate::values::{Facts, Value};

/// `base.name`. The name is as the query wrote it.
pub fn attribute(base: Typed, name: &str, facts: &Facts) -> Result<Typed> {
    match &base.ty {
        Type::Super => {
            let name =
                if facts.is_super_case_sensitive { name.into() } else { name.to_lowercase() };
            Ok(member(base, Typed::literal(name, Type::VARCHAR)?, facts))
        }
        Type::Row(_) => nested::named_field(base, name),
        other => {
            let ty = other.pg_bare_name();
            let cause = format!(
                "column notation .{name} applied to type {ty}, which is not a composite type"
            );
            Err(Error::state("42809", cause))
        }
    }
}

/// What a step finds, which in lax mode may be nothing.
fn found<T>(found: Option<T>, is_lax: bool, what: impl FnOnce() -> String) -> Result<Option<T>> {
    match found {
        None if !is_lax => Err(Error::state("2203A", format!("SUPER value has no {}", what()))),
        _ => Ok(found),
    }
}

/// The part of each value that a step finds. It stays where it is, for a large document may stand
/// in many rows.
fn parts<'a, Step: Operand<'a>>(
    batch: &'a Batch<'a>,
    find: impl Fn(&'a [u8], Step) -> Result<Option<&'a [u8]>>,
) -> Result<ArrayRef> {
    let input = &batch.inputs[0];
    let wholes = input.array.as_binary_view_opt().ok_or_else(|| Error::internal("not SUPER"))?;
    let mut views = vec![0; batch.rows];
    let is_found = rows::<(&[u8], Step, Row)>(batch)?.collect(|(whole, step, Row(row))| {
        let Some(part) = find(whole, step)? else { return Ok(None) };
        // A short value is in its view, and so are its parts, which then ignore the place.
        let place = ByteView::from(wholes.views()[if input.is_constant { 0 } else { row }]);
        let start = (part.as_ptr().addr() - whole.as_ptr().addr()) as u32;
        views[row] = make_view(part, place.buffer_index, place.offset.wrapping_add(start));
        Ok(Some(true))
    })?;
    let (buffers, nulls) = (wholes.data_buffers().to_vec(), is_found.nulls().cloned());
    Ok(Arc::new(BinaryViewArray::try_new(views.into(), buffers, nulls)?))
}

fn member(base: Typed, name: Typed, facts: &Facts) -> Typed {
    let is_lax = facts.navigate_super_null_on_error;
    Call::new("attribute", Type::Super).batches(vec![base, name], move |batch| {
        parts::<&str>(batch, |value, name| {
            let member =
                if let Item::Object(members) = Item::of(value) { members.get(name) } else { None };
            found(member, is_lax, || format!("attribute {}", excerpt(name)))
        })
    })
}

/// `base[index]`.
pub fn subscript(base: Typed, index: Typed, facts: &Facts) -> Result<Typed> {
    if let Type::Map(key, value) = &base.ty {
        let (call, key) = (Call::new("lookup", value.as_ref().clone()), key.clone());
        let args = vec![base, cast(index, &key, Coercion::Implicit, facts)?];
        return Ok(call.batches(args, |batch| nested::lookup(batch, false)));
    }
    if base.ty == Type::Super
        && index.ty.is_text()
        && !crate::ops::parameter::is_unbound(&index.expr)
    {
        return Ok(member(base, settle(index), facts));
    }
    let index = adopt(index, &Type::Integer, facts)?;
    if !can_cast(&index.ty, &Type::BigInt, Coercion::Assignment) {
        return Err(Error::state("42804", "array subscript must have type integer"));
    }
    let index = cast(index, &Type::BigInt, Coercion::Assignment, facts)?;
    if base.ty == Type::Super {
        let is_lax = facts.navigate_super_null_on_error;
        return Ok(Call::new("element", Type::Super).batches(vec![base, index], move |batch| {
            parts::<i64>(batch, |value, index| {
                let element = match (Item::of(value), usize::try_from(index)) {
                    (Item::Array(elements), Ok(index)) => elements.iter().nth(index),
                    _ => None,
                };
                found(element, is_lax, || format!("element {index}"))
            })
        }));
    }
    let Some(element) = base.ty.element() else {
        let cause =
            format!("cannot subscript type {} because it is not an array", base.ty.pg_bare_name());
        return Err(Error::state("42804", cause));
    };
    let first = i64::from(matches!(base.ty, Type::Array(_)));
    Ok(Call::new("element", element).batches(vec![base, index], move |batch| {
        let elements = list_parts(&batch.inputs[0].array)?.1;
        rows::<(Range<usize>, i64)>(batch)?.pick(elements, |(mut span, index)| {
            Ok(usize::try_from(index.saturating_sub(first)).ok().and_then(|at| span.nth(at)))
        })
    }))
}

/// `ARRAY[..]`, which is an array of the catalogs' kind.
pub fn array(elements: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    nested::array(unify(elements, "ARRAY", facts)?.0)
}

/// An array of what FROM iterates over. A SUPER value that is no array has nothing.
pub fn elements(value: Typed, facts: &Facts) -> Result<Typed> {
    if let Some(element) = value.ty.element() {
        return Ok(Typed::new(value.expr, Type::array(element)));
    }
    let (value, is_lax) = (dynamic(value, "unnest")?, facts.navigate_super_null_on_error);
    Ok(Call::new("elements", Type::array(Type::Super)).batches(vec![value], move |batch| {
        rows::<&[u8]>(batch)?.lists(|value, out| {
            let elements =
                if let Item::Array(elements) = Item::of(value) { Some(elements) } else { None };
            out.extend(
                found(elements, is_lax, || "elements".into())?.into_iter().flat_map(|it| it.iter()),
            );
            Ok(())
        })
    }))
}

/// A map of what UNPIVOT iterates over. A SUPER value that is no object has nothing.
pub fn attributes(value: Typed, facts: &Facts) -> Result<Typed> {
    if matches!(value.ty, Type::Map(..)) {
        return Ok(value);
    }
    let (value, is_lax) = (dynamic(value, "unpivot")?, facts.navigate_super_null_on_error);
    let name = Type::Varchar(Some(crate::types::redshift::VARCHAR_MAX));
    Ok(Call::new("attributes", Type::map(name, Type::Super)).batches(vec![value], move |batch| {
        batch.map_rows(Nulls::Propagate, |a| {
            let members =
                if let Item::Object(members) = Item::of(a.bytes(0)) { Some(members) } else { None };
            let members = found(members, is_lax, || "attributes".into())?
                .into_iter()
                .flat_map(|it| it.iter());
            Ok(Value::Map(members.map(|(name, value)| (name.into(), value.into())).collect()))
        })
    }))
}

fn dynamic(value: Typed, verb: &str) -> Result<Typed> {
    match &value.ty {
        Type::Super => Ok(value),
        Type::Unknown => Typed::null(Type::Super),
        other => Err(Error::state(
            "42804",
            format!("cannot {verb} a value of type {}", other.pg_bare_name()),
        )),
    }
}
