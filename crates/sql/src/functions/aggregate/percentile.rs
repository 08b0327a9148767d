//! Exact percentiles. A group's values are kept unsorted, and the one or two that matter selected.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::SortOptions;
use arrow::datatypes::i256;

use super::keeper::{Finish, Gives, Keep};
use super::redshift::spans;
use super::{Aggregation, flip};
use crate::error::{Error, Result};
use crate::functions::exactly;
use crate::functions::redshift::{constant, convert, invalid};
use crate::ops::Typed;
use crate::ops::redshift::number;
use crate::ops::rows::nested;
use crate::types::Type;
use crate::values::number::{canonical, fit, rescale, ten_to};
use crate::values::{Builder, Facts, Reader, Value};

/// The most digits of a percentile that count.
const DIGITS_MAX: u8 = 18;

#[derive(Clone, Debug)]
struct Percentile {
    /// The fraction, times ten to the power of `digits`.
    unscaled: i128,
    digits: u8,
    is_descending: bool,
    interpolates: bool,
    given: Type,
    returns: Type,
}

pub fn median(aggregation: &mut Aggregation<'_>, args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let [value] = exactly(args)?;
    aggregation.modifiers.order = vec![(value, SortOptions::default())];
    continuous(aggregation, vec![number("0.5")?], facts)
}

pub fn continuous(
    aggregation: &mut Aggregation<'_>,
    args: Vec<Typed>,
    facts: &Facts,
) -> Result<Typed> {
    percentile(aggregation, args, true, facts)
}

pub fn discrete(
    aggregation: &mut Aggregation<'_>,
    args: Vec<Typed>,
    facts: &Facts,
) -> Result<Typed> {
    percentile(aggregation, args, false, facts)
}

fn fraction(args: Vec<Typed>, facts: &Facts) -> Result<(i128, u8)> {
    let [given] = exactly(args)?;
    let given =
        if given.ty.as_decimal().is_some() { given } else { convert(given, &Type::Double, facts)? };
    let Some(mut given) = constant(given, "percentile")? else { return Ok((0, DIGITS_MAX)) };
    if let Some(Value::Float(float @ 0.0..=1.0)) = given.constant() {
        given = number(&float.to_string())?;
    }
    let (scale, digits) = (given.ty.scale(), given.ty.scale().min(DIGITS_MAX));
    let exact = given.constant().filter(|it| !it.is_null() && !given.ty.is_float());
    match exact.and_then(|it| rescale(it.exact(), scale, digits)) {
        Some(unscaled) if (0..=ten_to(digits)).contains(&unscaled) => Ok((unscaled, digits)),
        _ => Err(invalid("The percentile must be between 0 and 1")),
    }
}

fn percentile(
    aggregation: &mut Aggregation<'_>,
    args: Vec<Typed>,
    interpolates: bool,
    facts: &Facts,
) -> Result<Typed> {
    let (unscaled, digits) = fraction(args, facts)?;
    let (value, order) = aggregation.modifiers.order.remove(0);
    let value = match &value.ty {
        ty if ty.is_text() || matches!(ty, Type::Unknown | Type::Super) => {
            convert(value, &Type::Double, facts)?
        }
        ty if ty.is_numeric()
            || ty.is_temporal()
            || matches!(ty, Type::Instant | Type::UtcTime | Type::Period(_)) =>
        {
            value
        }
        ty => {
            return Err(Error::state(
                "42883",
                format!("There is no percentile of {}", ty.pg_bare_name()),
            ));
        }
    };
    let returns = match value.ty.as_decimal() {
        Some((precision, scale)) if interpolates => {
            let more = digits.min(38 - precision);
            Type::Decimal(precision + more, scale + more)
        }
        _ if interpolates && value.ty.is_float() => Type::Double,
        _ => value.ty.clone(),
    };
    let (is_descending, given) = (order.descending, value.ty.clone());
    let wanted = Percentile {
        unscaled,
        digits,
        is_descending,
        interpolates,
        given,
        returns: returns.clone(),
    };
    let name = format!("{wanted:?}");
    let finish = Finish { name, returns, run: Arc::new(move |lists| wanted.of_each(lists)) };
    aggregation.keep_and_finish(vec![value], Keep::present(Gives::Values), Some(finish))
}

impl Percentile {
    fn of_each(&self, lists: &dyn Array) -> Result<ArrayRef> {
        let (offsets, values) = nested(lists)?;
        let (values, mut results) =
            (Reader::new(values, &self.given)?, Builder::new(&self.returns, lists.len()));
        let ordered = |at: usize| match values.get(at) {
            Value::Float(float) => flip(canonical(float).to_bits() as i64).into(),
            exact => exact.exact(),
        };
        let mut group = Vec::new();
        for span in spans(offsets) {
            group.clear();
            group.extend(span.map(ordered));
            results.push(&if group.is_empty() { Value::Null } else { self.of(&mut group)? })?;
        }
        results.finish()
    }

    /// Floats are given as integers of the same order.
    fn of(&self, group: &mut [i128]) -> Result<Value<'static>> {
        let (unit, last) = (ten_to(self.digits), group.len() as i128 - 1);
        let place = match self.interpolates {
            true => self.unscaled * last,
            false => (self.unscaled * (last + 1) - 1).max(0) / unit * unit,
        };
        let place = if self.is_descending { last * unit - place } else { place };
        let (_, &mut low, later) = group.select_nth_unstable((place / unit) as usize);
        let beyond = place % unit;
        let high = if beyond == 0 { low } else { later.iter().copied().min().unwrap_or(low) };
        if self.given.is_float() {
            let [low, high] = [low, high].map(|it| f64::from_bits(flip(it as i64) as u64));
            let share = beyond as f64 / unit as f64;
            return Ok(if low == high { low } else { (1.0 - share) * low + share * high }.into());
        }
        let wide = i256::from_i128;
        let weighted = wide(low) * wide(unit - beyond) + wide(high) * wide(beyond);
        let dropped = ten_to(self.digits - (self.returns.scale() - self.given.scale()));
        let result = (weighted / wide(dropped)).as_i128();
        Ok(match self.returns {
            Type::Decimal(precision, _) => fit(result, precision).into(),
            _ => (result as i64).into(),
        })
    }
}
