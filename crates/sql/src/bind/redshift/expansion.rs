//! Rows from one value: the elements of an array, the attributes of an object, and series.

use std::rc::Rc;

use datafusion::logical_expr::lit;
use sqlparser::ast::{self, TableAlias, TableFactor};

use super::call::function_name;
use super::{Redshift, folded};
use crate::bind::call::plain_argument;
use crate::bind::from::unnest;
use crate::bind::scan::{scan, sequence};
use crate::bind::{Binder, Field, Place, Relation, Step, apply_steps, name_parts};
use crate::error::{Error, Result};
use crate::functions::redshift::no_such_function;
use crate::ops::Typed;
use crate::ops::kernel::{Call, Nulls};
use crate::ops::redshift::{self as ops, Coercion};
use crate::plan::{Rel, new_column};
use crate::syntax::redshift::ATTRIBUTES;
use crate::types::{RowField, Type};
use crate::values::{ELEMENTS_MAX, Value, check_size};

/// Whether a function gives a row for each of several values, also in a select list.
pub fn returns_rows(name: &str) -> bool {
    matches!(name, "generate_series" | "_pg_expandarray")
}

fn is_expanding_call(name: &ast::ObjectName) -> bool {
    matches!(&function_name(name)[..], [name] if name == ATTRIBUTES || name == "unnest")
}

impl Binder<Redshift<'_>> {
    pub(super) fn expands(&mut self, left: &Relation, factor: &TableFactor) -> bool {
        match factor {
            TableFactor::UNNEST { .. } => true,
            TableFactor::Table { name, args: Some(_), .. } => is_expanding_call(name),
            TableFactor::Table { name, .. } => {
                self.in_scope(left.fields.clone(), |b| b.is_array(name))
            }
            _ => false,
        }
    }

    /// Whether a name in FROM leads into a column that is in reach, and so is no table's.
    fn is_array(&self, name: &ast::ObjectName) -> bool {
        let path = folded(&name_parts(name));
        let Ok(Some((field, length))) = self.find(&path) else { return false };
        let is_table = || matches!(self.dialect.context.catalog.relation(&path), Ok(Some(_)));
        let is_named =
            path.len() == 1 && self.named_queries.iter().any(|it| it.contains_key(&path[0]));
        (field.value.ty == Type::Super || field.value.ty.is_nested())
            && !is_named
            && (length > 1 || !is_table())
    }

    /// Expands the rows of `input`, if `factor` is of a kind that does.
    pub(super) fn expansion(
        &mut self,
        factor: &TableFactor,
        input: &Rel,
        keeps_empty: bool,
    ) -> Result<Option<Relation>> {
        let (facts, place) = (self.dialect.facts(), Place::scalar("An array in FROM"));
        // Without names for its columns, an alias names the element.
        let names = |alias: Option<&TableAlias>| match alias {
            Some(it) if it.columns.is_empty() => {
                [&it.name].into_iter().chain(&it.at).cloned().collect()
            }
            _ => Vec::from_iter(alias.iter().flat_map(|it| &it.columns).map(|it| it.name.clone())),
        };
        let (value, alias, is_numbered, is_object) = match factor {
            TableFactor::UNNEST { array_exprs, with_offset, alias, .. } => {
                (self.in_place(place, |b| b.expr(&array_exprs[0]))?, alias, *with_offset, false)
            }
            TableFactor::Table { name, args: Some(given), alias, .. }
                if is_expanding_call(name) =>
            {
                let [argument] = &given.args[..] else { return Ok(None) };
                let value = self.in_place(place, |b| b.expr(plain_argument(argument)?))?;
                (value, alias, false, function_name(name) == [ATTRIBUTES])
            }
            TableFactor::Table { name, args: None, alias, .. } if self.is_array(name) => {
                let is_numbered = alias.as_ref().is_some_and(|alias| alias.at.is_some());
                (self.column(&name_parts(name))?, alias, is_numbered, false)
            }
            _ => return Ok(None),
        };
        let parts = match &value.ty {
            _ if is_object => ops::attributes(value, facts)?,
            Type::Map(..) => entries(value),
            _ => ops::elements(value, facts)?,
        };
        let input = apply_steps(input.clone(), self.take_steps())?;
        let mut rows = unnest(&input, vec![parts], is_numbered, keeps_empty)?;
        if is_object {
            rows.fields.reverse();
        } else if is_numbered && let Some(Field { value, .. }) = rows.fields.last_mut() {
            let offset = new_column();
            rows.rel = rows.rel.extend(vec![(offset.clone(), value.expr.clone() - lit(1_i64))])?;
            value.expr = offset.into();
        }
        let names = names(alias.as_ref());
        if names.len() > rows.fields.len() {
            return Err(Error::state("42P10", "UNNEST has more column aliases than columns"));
        }
        let table = alias.iter().filter(|it| !it.columns.is_empty() && !it.name.value.is_empty());
        let qualifier: Rc<[String]> = table.map(|it| it.name.value.clone()).collect();
        for (at, field) in rows.fields.iter_mut().enumerate() {
            let unnamed = if at == 0 { "unnest" } else { "offset" };
            field.name = Some(names.get(at).map_or(unnamed, |name| &name.value).to_owned());
            field.qualifier = Rc::clone(&qualifier);
        }
        Ok(Some(rows))
    }

    /// Start, stop and step as BIGINT, and the type of the series.
    fn series_bounds(&self, mut args: Vec<Typed>) -> Result<(Vec<Typed>, Type)> {
        let is_whole =
            |arg: &Typed| arg.ty.is_integral() || matches!(arg.ty, Type::Untyped | Type::Unknown);
        if !matches!(args.len(), 2 | 3) || !args.iter().all(is_whole) {
            return Err(no_such_function("generate_series", &args));
        }
        let ty = if args.iter().any(|arg| arg.ty == Type::BigInt) {
            Type::BigInt
        } else {
            Type::Integer
        };
        args.resize(3, Typed::literal(1, Type::BigInt)?);
        let wide = |arg| ops::cast(arg, &Type::BigInt, Coercion::Implicit, self.dialect.facts());
        Ok((args.into_iter().map(wide).collect::<Result<_>>()?, ty))
    }

    /// `generate_series` in FROM. Between constants, its rows are made as they are read, in order.
    pub(super) fn series(&self, one_row: &Rel, args: Vec<Typed>) -> Result<Relation> {
        let (bounds, ty) = self.series_bounds(args)?;
        let constants: Option<Vec<_>> = bounds.iter().map(Typed::constant).collect();
        let mut rows = match constants.as_deref() {
            Some(&[Value::Int(start), Value::Int(stop), Value::Int(step)])
                if step != 0 && (start == stop || (start < stop) == (step > 0)) =>
            {
                let mut rows =
                    scan(&sequence("n", start, stop, step)?, Rc::from(["series".to_owned()]))?;
                rows.fields
                    .push(Field::sort_key(rows.fields[0].value.expr.clone().sort(step > 0, false)));
                rows
            }
            _ => unnest(one_row, vec![series_array(bounds, Type::BigInt)], false, false)?,
        };
        let number = &mut rows.fields[0].value;
        *number = ops::cast(number.clone(), &ty, Coercion::Explicit, self.dialect.facts())?;
        Ok(rows)
    }

    /// A call in a select list that repeats the row for each of its values. Equal calls go in step.
    pub(super) fn expanded_call(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let array = match (name, &args[..]) {
            ("generate_series", _) => {
                self.series_bounds(args).map(|(it, ty)| series_array(it, ty))?
            }
            (_, [array]) => numbered_elements(ops::elements(array.clone(), self.dialect.facts())?),
            _ => return Err(no_such_function(name, &args)),
        };
        let block = &mut self.block;
        let column = match &block.expansion {
            _ if !block.place.allows_windows => {
                return Err(Error::unsupported(format!("{name} in {}", block.place.name)));
            }
            Some((known, column)) if *known == array.expr => column.clone(),
            Some(_) => {
                return Err(Error::unsupported("A second set-returning call in a select list"));
            }
            None => {
                let column = new_column();
                block.steps.push(Step::Compute(vec![(column.clone(), array.expr.clone())]));
                block.steps.push(Step::Expand(column.clone()));
                block.expansion.insert((array.expr, column)).1.clone()
            }
        };
        Ok(Typed::column(&column, array.ty.part(0)))
    }
}

fn series_array(bounds: Vec<Typed>, ty: Type) -> Typed {
    Call::new("generate_series", Type::array(ty)).rows(bounds, Nulls::Propagate, |a| {
        let [start, stop, step] = [0, 1, 2].map(|at| i128::from(a.int(at)));
        if step == 0 {
            return Err(Error::state("22023", "step size cannot equal zero"));
        }
        let count = ((stop - start + step) / step).max(0);
        check_size(usize::try_from(count).unwrap_or(usize::MAX), ELEMENTS_MAX)?;
        Ok((0..count).map(|at| (start + at * step) as i64).collect())
    })
}

/// An external table's map as an array of rows of `key` and `value`.
fn entries(map: Typed) -> Typed {
    let row = row_of([("key", map.ty.part(0).clone()), ("value", map.ty.part(1).clone())]);
    Call::new("entries", Type::array(row)).rows(vec![map], Nulls::Propagate, |a| {
        Ok(a.entries(0)
            .iter()
            .map(|(key, value)| Value::List(vec![key.clone(), value.clone()]))
            .collect())
    })
}

fn row_of(fields: [(&str, Type); 2]) -> Type {
    Type::Row(fields.map(|(name, ty)| RowField { name: Some(name.into()), ty }).into())
}

/// Each element as `x`, with its position from 1 as `n`.
fn numbered_elements(array: Typed) -> Typed {
    let row = row_of([("x", array.ty.part(0).clone()), ("n", Type::Integer)]);
    Call::new("expand_array", Type::array(row)).rows(vec![array], Nulls::Propagate, |a| {
        let pair = |(element, n): (&Value<'_>, i64)| {
            Value::List(vec![element.clone().into_owned(), n.into()])
        };
        Ok(a.list(0).iter().zip(1..).map(pair).collect())
    })
}
