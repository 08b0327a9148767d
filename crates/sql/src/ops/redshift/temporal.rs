//! Arithmetic on dates, times and intervals.

use arrow::datatypes::{Decimal128Type, Int64Type, TimestampMicrosecondType};

use super::coerce::{common, is_clock, is_dated, is_span};
use super::literal::{literal_text, widest};
use super::{Coercion, cast, no_operator};
use crate::error::Result;
use crate::ops::arithmetic::{Arithmetic, division_by_zero};
use crate::ops::kernel::{Args, Call, Nulls, RowFn};
use crate::ops::rows::rows;
use crate::ops::{Typed, vector};
use crate::types::Type;
use crate::values::redshift::{Span, check_date, check_timestamp, out_of_calendar};
use crate::values::time::{DAY, Zone};
use crate::values::{Facts, Value};
use Arithmetic::*;

pub(super) fn is_temporal(ty: &Type) -> bool {
    is_dated(ty) || is_clock(ty) || is_span(ty)
}

/// The type that a NULL or an untyped value has beside a date, a time or an interval.
fn assumed(op: Arithmetic, value: &Typed, other: &Type) -> Type {
    let is_count = literal_text(value).is_none_or(|text| text.trim().parse::<i32>().is_ok());
    match (&value.ty, op) {
        (Type::Unknown | Type::Untyped, Multiply | Divide) => Type::Double,
        (Type::Unknown | Type::Untyped, Add) if *other == Type::Date && is_count => Type::Integer,
        (Type::Unknown | Type::Untyped, Add) if !is_span(other) => Type::Interval,
        (Type::Unknown | Type::Untyped, _) => widest(other),
        (Type::Timestamp(_), _) => Type::TIMESTAMP,
        (Type::TimestampTz(_), _) => Type::Instant,
        (own, _) => own.clone(),
    }
}

pub(super) fn arithmetic(
    op: Arithmetic,
    left: Typed,
    right: Typed,
    facts: &Facts,
) -> Result<Typed> {
    let (a, b) = (assumed(op, &left, &right.ty), assumed(op, &right, &left.ty));
    let to = |value, ty: &Type| cast(value, ty, Coercion::Implicit, facts);
    let (left, right) = (to(left, &a)?, to(right, &b)?);
    let call = |ty| Call::new(format!("{op:?}"), ty);
    let by_rows = |ty, args, compute: RowFn| Ok(call(ty).rows(args, Nulls::Propagate, compute));
    let sign = if op == Subtract { -1 } else { 1 };
    match op {
        Add if !is_dated(&a) && is_dated(&b) || is_span(&a) && is_clock(&b) => {
            arithmetic(op, right, left, facts).map_err(|_| no_operator(op, &[&a, &b]))
        }
        Multiply if a.is_numeric() && is_span(&b) => arithmetic(op, right, left, facts),
        Add | Subtract if a == Type::Date && b.is_integral() => {
            Ok(call(a).batches(vec![left, right], move |batch| {
                rows::<(i64, i64)>(batch)?.map(|(days, count)| {
                    check_date(days.saturating_add(count.saturating_mul(sign)))
                })
            }))
        }
        Add | Subtract if is_dated(&a) && b.is_integral() => {
            let day = Typed::literal(Span::micros(DAY), Type::Interval)?;
            arithmetic(op, left, arithmetic(Multiply, day, right, facts)?, facts)
        }
        Add if a == Type::Date && is_clock(&b) => {
            let ty = if b == Type::UtcTime { Type::Instant } else { Type::TIMESTAMP };
            by_rows(ty, vec![left, right], |a| {
                Ok(check_timestamp(a.int(0).saturating_mul(DAY).saturating_add(a.int(1)))?.into())
            })
        }
        Subtract if a == Type::Date && b == Type::Date => Ok(call(Type::Integer)
            .batches(vec![left, right], |batch| {
                rows::<(i64, i64)>(batch)?.map(|(end, start)| Ok(end - start))
            })),
        Subtract
            if !is_span(&a)
                && let Some(ty) = common(&a, &b).filter(is_temporal) =>
        {
            by_rows(Type::Interval, vec![to(left, &ty)?, to(right, &ty)?], |a| {
                let micros = a.int(0).checked_sub(a.int(1));
                Ok(Span::micros(micros.ok_or_else(|| out_of_calendar("interval"))?).into())
            })
        }
        Add | Subtract if is_dated(&a) && (is_span(&b) || b == Type::TIME) => {
            let ty = if a == Type::Date { Type::TIMESTAMP } else { a };
            let span = to(right, &Type::Interval)?;
            let span = if op == Subtract { negated(span)? } else { span };
            let zone = if ty == Type::Instant { facts.zone } else { Zone::UTC };
            Ok(moved(to(left, &ty)?, span, zone))
        }
        Add | Subtract if is_clock(&a) && is_span(&b) => {
            Ok(call(a).batches(vec![left, to(right, &Type::Interval)?], move |batch| {
                vector::binary::<Int64Type, Decimal128Type, Int64Type>(
                    batch,
                    |clock, span| {
                        Some(
                            clock
                                .wrapping_add(Span::unpack(span).micros % DAY * sign)
                                .rem_euclid(DAY),
                        )
                    },
                    |_, _| out_of_calendar("time"),
                )
            }))
        }
        Add | Subtract
            if is_span(&a)
                && let Some(ty) = common(&a, &b) =>
        {
            let right = if op == Subtract { negated(right)? } else { right };
            by_rows(ty, vec![left, right], |a| span(a, 0).plus(span(a, 1))?.to(a.returns))
        }
        Multiply if is_span(&a) && b.is_integral() => {
            by_rows(a, vec![left, right], |a| span(a, 0).times(a.int(1))?.to(a.returns))
        }
        Multiply | Divide if is_span(&a) && (b.is_numeric() || b == Type::Super) => {
            let args = vec![left, to(right, &Type::Double)?];
            by_rows(widest(&a), args, if op == Multiply { multiply } else { divide })
        }
        _ => Err(no_operator(op, &[&a, &b])),
    }
}

fn span(args: &Args<'_>, at: usize) -> Span {
    Span::of_type(&args[at], &args.types[at])
}

fn multiply<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    span(a, 0).scaled(|part| part * a.float(1))?.to(a.returns)
}

fn divide<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    if a.float(1) == 0.0 {
        return Err(division_by_zero());
    }
    span(a, 0).scaled(|part| part / a.float(1))?.to(a.returns)
}

pub(super) fn negated(interval: Typed) -> Result<Typed> {
    let call = Call::new("negate", interval.ty.clone());
    Ok(call.rows(vec![interval], Nulls::Propagate, |a| span(a, 0).times(-1)?.to(a.returns)))
}

/// Months are those of the zone's calendar. The rest is time that passes.
fn moved(point: Typed, interval: Typed, zone: Zone) -> Typed {
    Call::new("add_interval", point.ty.clone()).batches(vec![point, interval], move |batch| {
        let add = |point: i64, packed: i128| {
            let Span { months, micros } = Span::unpack(packed);
            let point = match months {
                0 => point,
                _ => zone.instant_of(Span { months, micros: 0 }.add_to(zone.local_at(point)).ok()?),
            };
            Span::micros(micros).add_to(point).ok()
        };
        vector::binary::<TimestampMicrosecondType, Decimal128Type, TimestampMicrosecondType>(
            batch,
            add,
            |_, _| out_of_calendar("timestamp"),
        )
    })
}
