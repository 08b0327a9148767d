//! Conversions by a template: TO_CHAR, its inverses, and Teradata's casts.

use arrow::array::ArrayRef;

use super::Kernel::{Expand, Vector};
use super::template::number::NumberTemplate;
use super::template::teradata::{self, Rounding};
use super::template::time::TimeTemplate;
use super::{Table, constant, convert, invalid};
use crate::error::{Error, Result};
use crate::functions::recent::Latest;
use crate::ops::Typed;
use crate::ops::kernel::{Batch, Call, Nulls};
use crate::ops::rows::{Row, rows};
use crate::types::Type;
use crate::values::number::fit;
use crate::values::time::{DAY, Zone, Zoned};
use crate::values::{Facts, Reader};

pub const TABLE: Table = &[
    ("to_char(timestamp, varchar) varchar", Vector(|b| write_times(b, Zone::UTC))),
    (
        "to_char(timestamptz, varchar) varchar",
        Expand(|args, facts| {
            let (zone, call) =
                (facts.zone, Call::new(format!("to_char {:?}", facts.zone), Type::VARCHAR));
            Ok(call.strict().batches(args, move |batch| write_times(batch, zone)))
        }),
    ),
    ("to_char(bigint, varchar) varchar", Vector(write_numbers)),
    ("to_char(decimal, varchar) varchar", Vector(write_numbers)),
    ("to_char(real, varchar) varchar", Vector(write_numbers)),
    ("to_char(double, varchar) varchar", Vector(write_numbers)),
    ("to_date(varchar, varchar, boolean?) date", Vector(|b| read_times(b, DAY))),
    (
        "to_timestamp(varchar, varchar, boolean?) timestamptz",
        Expand(|args, facts| {
            let call = Call::new("to_timestamp", Type::TIMESTAMP).strict();
            convert(call.batches(args, |batch| read_times(batch, 1)), &Type::Instant, facts)
        }),
    ),
    ("to_number(varchar, varchar) decimal", Expand(read_numbers)),
    (
        "text_to_int_alt(varchar, varchar?) integer",
        Vector(|b| {
            rows::<(&str, Option<&str>)>(b)?.map(|(text, format)| {
                let whole = teradata::read(text, format, 0, Rounding::Down)?
                    .and_then(|it| i32::try_from(it).ok());
                whole.map(i64::from).ok_or_else(|| overflow(text))
            })
        }),
    ),
    ("text_to_numeric_alt(varchar, varchar?) decimal", Expand(cast_as_teradata)),
    ("text_to_numeric_alt(varchar, integer, integer) decimal", Expand(cast_as_teradata)),
    ("text_to_numeric_alt(varchar, varchar, integer, integer) decimal", Expand(cast_as_teradata)),
];

fn overflow(text: &str) -> Error {
    Error::state("22003", format!("numeric field overflow: \"{text}\""))
}

fn write_times(batch: &Batch<'_>, zone: Zone) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    rows::<(i64, &str)>(batch)?.write(|(micros, template), out| {
        latest.get(template, |it| Ok(TimeTemplate::new(it)))?.write(Zoned::new(micros, zone), out)
    })
}

/// Gives what the clocks show, in units of so many microseconds.
fn read_times(batch: &Batch<'_>, unit: i64) -> Result<ArrayRef> {
    let mut latest = Latest::new();
    let strictness = batch.inputs.get(2).map(|_| batch.array(2)).transpose()?;
    let strictness = strictness.as_ref().map(|it| Reader::new(it, &Type::Boolean)).transpose()?;
    rows::<(&str, &str, Row)>(batch)?.map(|(text, template, Row(row))| {
        let is_strict = strictness.as_ref().is_some_and(|it| it.get(row).is_true());
        let (midnight, time) =
            latest.get(template, |it| Ok(TimeTemplate::new(it)))?.read(text, is_strict)?;
        Ok(if unit == DAY { midnight / DAY } else { midnight + time })
    })
}

fn write_numbers(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (mut latest, ty) = (Latest::new(), &batch.types[0]);
    let numbers = Reader::new(&batch.inputs[0].array, ty)?;
    rows::<(usize, &str)>(batch)?.write(|(at, template), out| {
        latest.get(template, NumberTemplate::new)?.write(&numbers.get(at), ty, out);
        Ok(())
    })
}

/// The template gives the result its digits.
fn read_numbers(mut args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    let text = constant(args.remove(1), "format of TO_NUMBER")?.and_then(|it| it.constant());
    let Some(text) = text.filter(|text| !text.is_null()) else {
        return Typed::null(Type::Decimal(38, 0));
    };
    let template = NumberTemplate::new(text.text())?;
    let (precision, scale) = template.digits()?;
    let call = Call::new(format!("to_number {}", text.text()), Type::Decimal(precision, scale));
    Ok(call.strict().batches(args, move |batch| {
        batch.map_rows(Nulls::Propagate, |a| {
            let unscaled = template.read(a.text(0), scale)?.and_then(|it| fit(it, precision));
            Ok(unscaled.ok_or_else(|| overflow(a.text(0)))?.into())
        })
    }))
}

fn cast_as_teradata(mut args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    let mut digits = [38, 0];
    if args.len() > 2 {
        for (given, digits) in args.split_off(args.len() - 2).into_iter().zip(&mut digits) {
            *digits = constant(given, "precision or scale")?
                .and_then(|it| it.constant())
                .map_or(*digits, |it| it.int());
        }
    }
    let (precision, scale) = match digits {
        [precision @ 1..=38, scale @ 0..=37] if scale <= precision => {
            (precision as u8, scale as u8)
        }
        _ => return Err(invalid("The precision must be from 1 to 38, and the scale no larger")),
    };
    let call = Call::new("text_to_numeric_alt", Type::Decimal(precision, scale));
    Ok(call.strict().batches(args, move |batch| {
        batch.map_rows(Nulls::Propagate, |a| {
            let format = a.optional(1).map(|format| format.text());
            let unscaled = teradata::read(a.text(0), format, scale, Rounding::HalfEven)?;
            Ok(unscaled
                .and_then(|it| fit(it, precision))
                .ok_or_else(|| overflow(a.text(0)))?
                .into())
        })
    }))
}
