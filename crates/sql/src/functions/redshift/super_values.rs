//! Functions on SUPER values. An argument of the wrong dynamic type gives NULL, or false in a test.

use arrow::array::ArrayRef;

use super::Kernel::{Expand, Lenient, Strict, Vector};
use super::Table;
use crate::error::{Error, Result};
use crate::functions::exactly;
use crate::functions::math::{round_float, to_digits};
use crate::ops::Typed;
use crate::ops::kernel::{Args, Batch, Call, Nulls};
use crate::ops::redshift::{Coercion, can_cast, cast, collate};
use crate::ops::rows::rows;
use crate::types::Type;
use crate::types::redshift::VARCHAR_MAX;
use crate::values::dynamic::{self, Item, Writer, build, precision, super_to_json};
use crate::values::number::{divide_rounding, fit, ten_to};
use crate::values::redshift::input::too_long;
use crate::values::{Facts, Value};

macro_rules! is {
    ($pattern:pat $(if $guard:expr)?) => {
        Lenient(|a| Ok(matches!(Item::of(a.bytes(0)), $pattern $(if $guard)?).into()))
    };
}

pub const TABLE: Table = &[
    ("json_parse(varchar) super", Expand(parse)),
    ("json_parse(varbyte) super", Expand(parse)),
    ("can_json_parse(varchar) boolean", Expand(can_parse)),
    ("can_json_parse(varbyte) boolean", Expand(can_parse)),
    ("json_serialize(super) varchar(65535)", Vector(serialize)),
    ("json_serialize_to_varbyte(super) varbyte", Strict(|a| Ok(json(a).into_bytes().into()))),
    ("json_size|size(super) integer", Strict(|a| Ok(json(a).len().into()))),
    ("json_typeof(super) varchar(7)", Strict(|a| Ok(Item::of(a.bytes(0)).kind().into()))),
    ("is_array(super) boolean", is!(Item::Array(_))),
    ("is_object(super) boolean", is!(Item::Object(_))),
    (
        "is_scalar(super) boolean",
        is!(Item::Bool(_) | Item::Exact(..) | Item::Float(_) | Item::Text(_)),
    ),
    ("is_boolean(super) boolean", is!(Item::Bool(_))),
    ("is_smallint(super) boolean", is!(Item::Exact(whole, 0) if i16::try_from(whole).is_ok())),
    ("is_integer(super) boolean", is!(Item::Exact(whole, 0) if i32::try_from(whole).is_ok())),
    ("is_bigint(super) boolean", is!(Item::Exact(whole, 0) if i64::try_from(whole).is_ok())),
    ("is_decimal(super) boolean", is!(Item::Exact(..))),
    ("is_float(super) boolean", is!(Item::Float(_))),
    ("is_char(super) boolean", is!(Item::Text(text) if text.is_ascii())),
    ("is_varchar(super) boolean", is!(Item::Text(_))),
    ("decimal_precision(super) integer", Strict(|a| Ok(digits(a, precision)))),
    ("decimal_scale(super) integer", Strict(|a| Ok(digits(a, |_, scale| scale)))),
    (
        "abs(super) super",
        Strict(|a| on_number(a, |exact, scale| Some((exact.abs(), scale)), f64::abs)),
    ),
    (
        "sign(super) super",
        Strict(|a| {
            let sign = |float: f64| if float == 0.0 { 0.0 } else { float.signum() };
            on_number(a, |exact, _| Some((exact.signum(), 0)), sign)
        }),
    ),
    (
        "floor(super) super",
        Strict(|a| {
            on_number(a, |exact, scale| Some((exact.div_euclid(ten_to(scale)), 0)), f64::floor)
        }),
    ),
    (
        "ceil|ceiling(super) super",
        Strict(|a| {
            on_number(a, |exact, scale| Some((-(-exact).div_euclid(ten_to(scale)), 0)), f64::ceil)
        }),
    ),
    ("round(super, bigint?) super", Strict(|a| cut(a, divide_rounding, round_float))),
    (
        "trunc(super, bigint?) super",
        Strict(|a| cut(a, |exact, unit| exact / unit, super::math::truncate_float)),
    ),
    ("array() super", Expand(|args, facts| compose("array", args, facts))),
    ("array(any...) super", Expand(|args, facts| compose("array", args, facts))),
    ("object() super", Expand(|args, facts| compose("object", args, facts))),
    ("object(any...) super", Expand(|args, facts| compose("object", args, facts))),
    ("collate(any, varchar) any", Expand(by_collation)),
];

fn by_collation(args: Vec<Typed>, _: &Facts) -> Result<Typed> {
    let [value, collation] = exactly(args)?;
    match collation.constant() {
        Some(name) => collate(value, name.text()),
        None => Err(super::invalid("the name of a collation must be a constant")),
    }
}

fn parsed(text: &Value<'_>, facts: &Facts) -> Result<Vec<u8>> {
    match text {
        Value::Text(text) => dynamic::parse(text, facts),
        _ => {
            let invalid = |_| Error::state("22021", "invalid byte sequence for encoding \"UTF8\"");
            dynamic::parse(str::from_utf8(text.bytes()).map_err(invalid)?, facts)
        }
    }
}

fn parse(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let facts = facts.clone();
    Ok(Call::new("json_parse", Type::Super).batches(args, move |batch| {
        batch.map_rows(Nulls::Propagate, |a| match parsed(&a[0], &facts) {
            Err(_) if facts.parse_super_null_on_error => Ok(Value::Null),
            result => result.map(Value::from),
        })
    }))
}

fn can_parse(args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let facts = facts.clone();
    Ok(Call::new("can_json_parse", Type::Boolean).batches(args, move |batch| {
        batch.map_rows(Nulls::Propagate, |a| Ok(parsed(&a[0], &facts).is_ok().into()))
    }))
}

fn json(args: &Args<'_>) -> String {
    let mut text = String::new();
    super_to_json(&mut text, args.bytes(0));
    text
}

fn serialize(batch: &Batch<'_>) -> Result<ArrayRef> {
    rows::<&[u8]>(batch)?.write(|value, out| {
        super_to_json(out, value);
        if out.len() > VARCHAR_MAX as usize { Err(too_long(batch.returns)) } else { Ok(()) }
    })
}

fn digits(args: &Args<'_>, count: fn(i128, u8) -> u8) -> Value<'static> {
    match Item::of(args.bytes(0)) {
        Item::Exact(unscaled, scale) => i64::from(count(unscaled, scale)).into(),
        _ => Value::Null,
    }
}

/// `on_exact` takes and gives an unscaled number and its scale.
fn on_number(
    args: &Args<'_>,
    on_exact: impl Fn(i128, u8) -> Option<(i128, u8)>,
    on_float: impl Fn(f64) -> f64,
) -> Result<Value<'static>> {
    let mut writer = Writer::default();
    match Item::of(args.bytes(0)) {
        Item::Exact(unscaled, scale) => {
            let result =
                on_exact(unscaled, scale).filter(|(unscaled, _)| fit(*unscaled, 38).is_some());
            let (unscaled, scale) =
                result.ok_or_else(|| Error::state("22003", "Numeric data overflow"))?;
            writer.exact(unscaled, scale);
        }
        Item::Float(float) => writer.float(on_float(float)),
        _ => return Ok(Value::Null),
    }
    writer.finish().map(Value::from)
}

fn cut(
    args: &Args<'_>,
    divide: fn(i128, i128) -> i128,
    on_float: fn(f64, f64) -> f64,
) -> Result<Value<'static>> {
    let digits = args.int_or(1, 0).clamp(-99, 99);
    let on_exact = |unscaled, scale: u8| {
        let kept = digits.clamp(0, scale.into()) as u8;
        Some((to_digits(unscaled, scale, digits, divide)? / ten_to(scale - kept), kept))
    };
    on_number(args, on_exact, |float| on_float(float, 10_f64.powi(digits as i32)))
}

/// ARRAY of some values, or OBJECT of some names and values in turn.
fn compose(name: &'static str, args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let is_object = name == "object";
    if is_object && args.len() % 2 == 1 {
        return Err(super::invalid("OBJECT takes an even number of arguments"));
    }
    let is_name = move |at: usize| is_object && at.is_multiple_of(2);
    let convert = |(at, arg): (usize, Typed)| match is_name(at) {
        true if arg.ty.is_text() || matches!(arg.ty, Type::Super | Type::Unknown) => {
            cast(arg, &Type::VARCHAR, Coercion::Implicit, facts)
        }
        true => Err(Error::state("42804", "the keys of OBJECT must be strings")),
        false => to_super(name, arg, facts),
    };
    let args = args.into_iter().enumerate().map(convert).collect::<Result<_>>()?;
    Ok(Call::new(name, Type::Super).batches(args, move |batch| {
        batch.map_rows(Nulls::Accept, |a| {
            build(|writer| {
                if is_object { writer.begin_object() } else { writer.begin_array() }?;
                for (at, value) in a.values.iter().enumerate() {
                    match (is_name(at), value) {
                        (true, Value::Null) => {
                            return Err(Error::state("22004", "a key of OBJECT is null"));
                        }
                        (true, _) => writer.text(value.text()),
                        (false, _) => writer.copy(value.bytes())?,
                    }
                }
                writer.end()
            })
        })
    }))
}

pub(super) fn to_super(function: &str, value: Typed, facts: &Facts) -> Result<Typed> {
    if !can_cast(&value.ty, &Type::Super, Coercion::Explicit) {
        let (function, ty) = (function.to_uppercase(), value.ty.pg_bare_name());
        return Err(Error::state(
            "42846",
            format!("{function} could not convert type {ty} to super"),
        ));
    }
    cast(value, &Type::Super, Coercion::Explicit, facts)
}
