//! Chooses among a function's overloads as Redshift does, and converts the arguments.
//!
//! A signature reads `name|alias(parameter, optional?, repeated...) result`. A parameter is:
//!
//! - a type. An argument of that kind keeps its length, digits and collation, and others are cast;
//! - `any`, which takes an argument as it is, or `value`, which makes an untyped one text;
//! - `array`, for those of the catalogs;
//! - `T`, which stands for the common type of all that it matches.
//!
//! The result `$2` is the type of the second argument, and `varchar($2)` has its length. The
//! overload with the cheapest casts is used, and of equals the first.

use super::no_such_function;
use crate::error::Result;
use crate::functions::signature::{Pattern, Registry};
use crate::ops::Typed;
use crate::ops::redshift::{Coercion, can_cast, cast, common_type, settle};
use crate::types::{SystemType, Type};
use crate::values::Facts;

/// What a cast to another kind of type costs, beyond the place of its target among the preferred.
const FOREIGN_COST: u32 = 100;
/// What an untyped literal becomes, if several overloads would take it.
const PREFERRED: [&str; 4] = ["varchar", "double", "timestamp", "integer"];

pub struct Resolved<'a, K> {
    pub name: &'static str,
    pub kernel: &'a K,
    pub values: Vec<Typed>,
    pub returns: Type,
}

pub fn resolve<'a, K: Clone>(
    registry: &'a Registry<K>,
    name: &str,
    args: Vec<Typed>,
    facts: &Facts,
) -> Result<Resolved<'a, K>> {
    let priced = registry.overloads(name).iter().filter_map(|(signature, kernel)| {
        let parameters = Vec::from_iter(signature.parameters(args.len())?);
        let costs = parameters.iter().zip(&args).map(|(to, arg)| cost(&arg.ty, to.word));
        Some((costs.sum::<Option<u32>>()?, parameters, signature, kernel))
    });
    let Some((_, parameters, signature, kernel)) = priced.min_by_key(|(cost, ..)| *cost) else {
        return Err(no_such_function(name, &args));
    };
    let sharing = parameters.iter().zip(&args).filter(|(to, _)| to.word == "T");
    let common = common_type(sharing.map(|(_, arg)| arg), &name.to_uppercase(), facts)?;
    let convert = |(to, arg): (&&Pattern, Typed)| match (to.word, &arg.ty) {
        ("T", _) => cast(arg, &common, Coercion::Implicit, facts),
        ("value" | "varchar", Type::Untyped) if arg.is_literal() => Ok(settle(arg)),
        ("value", Type::Untyped) => cast(arg, &Type::VARCHAR, Coercion::Implicit, facts),
        (word, ty) if keeps(word, ty) => Ok(arg),
        (word, ty) => {
            let target = target(word, ty);
            cast(arg, &target, Coercion::Implicit, facts)
        }
    };
    let values = parameters.iter().zip(args).map(convert).collect::<Result<Vec<_>>>()?;
    let returns = match result(&signature.returns, &values, common) {
        text if values.iter().any(|value| value.ty.is_caseless()) => text.caseless(),
        other => other,
    };
    Ok(Resolved { name: signature.name, kernel, values, returns })
}

/// Whether an argument of this type is passed as it is.
fn keeps(word: &str, ty: &Type) -> bool {
    match (word, ty.uncollated()) {
        ("any" | "value" | "T", _)
        | ("varchar", Type::Varchar(_) | Type::Char(_))
        | ("char", Type::Char(_))
        | ("decimal", Type::Decimal(..))
        | ("varbyte", Type::Varbyte(_))
        | ("period", Type::Period(_))
        | (
            "array",
            Type::Array(_) | Type::System(SystemType::Int2Vector | SystemType::OidVector),
        ) => true,
        (_, Type::Unknown) => false,
        (word, ty) => *ty == target(word, ty),
    }
}

fn target(word: &str, given: &Type) -> Type {
    match word {
        "boolean" => Type::Boolean,
        "smallint" => Type::SmallInt,
        "integer" => Type::Integer,
        "bigint" => Type::BigInt,
        "real" => Type::Real,
        "double" => Type::Double,
        "decimal" => given.as_decimal().map_or(Type::Decimal(38, 18), |(p, s)| Type::Decimal(p, s)),
        "varchar" => Type::VARCHAR,
        "char" => Type::Char(4096),
        "varbyte" => super::bytes::VARBYTE,
        "date" => Type::Date,
        "time" => Type::TIME,
        "timetz" => Type::UtcTime,
        "timestamp" => Type::TIMESTAMP,
        "timestamptz" => Type::Instant,
        "interval" => Type::Interval,
        "period" => Type::DAY_TO_SECOND,
        "super" => Type::Super,
        "hllsketch" => Type::HllSketch,
        "array" => Type::array(Type::VARCHAR),
        _ => Type::Unknown,
    }
}

/// The kind of a number or a time, and its place in the order in which that kind widens.
fn width(ty: &Type) -> Option<(&'static str, u32)> {
    Some(match ty {
        Type::SmallInt => ("number", 0),
        Type::Integer => ("number", 1),
        Type::BigInt => ("number", 2),
        Type::Decimal(..) => ("number", 3),
        Type::Real => ("number", 4),
        Type::Double => ("number", 5),
        Type::Date => ("day", 0),
        Type::Timestamp(_) => ("day", 1),
        Type::Instant => ("day", 2),
        _ => return None,
    })
}

/// What it costs to pass a value as a parameter, if it can be done.
fn cost(given: &Type, word: &str) -> Option<u32> {
    let preference = PREFERRED.iter().position(|it| *it == word).unwrap_or(PREFERRED.len()) as u32;
    let to = target(word, given);
    match (width(given), width(&to)) {
        _ if matches!(word, "any" | "value" | "T") => Some(1),
        _ if keeps(word, given) => Some(0),
        _ if matches!(given, Type::Unknown | Type::Untyped) => Some(1 + preference),
        _ if matches!(word, "char" | "array") || !can_cast(given, &to, Coercion::Implicit) => None,
        // Of the numbers with a fraction, PostgreSQL prefers the double. A bigint would lose digits.
        _ if *given == Type::BigInt && word == "decimal" => Some(1),
        _ if given.is_integral() && matches!(word, "decimal" | "real") => Some(10),
        (Some((kind, from)), Some((other, to))) if kind == other && from < to => Some(to - from),
        (Some((kind, from)), Some((other, to))) if kind == other => Some(20 + from - to),
        _ => Some(FOREIGN_COST + preference),
    }
}

fn result(pattern: &Pattern, values: &[Typed], common: Type) -> Type {
    let given = |pattern: &Pattern| {
        let place: usize = pattern.word.strip_prefix('$')?.parse().ok()?;
        values.get(place - 1).map(|value| &value.ty)
    };
    match (pattern.word, &pattern.parts[..]) {
        _ if let Some(ty) = given(pattern) => ty.clone(),
        ("T", _) => common,
        ("varchar", [length]) => match given(length).map(Type::uncollated) {
            Some(Type::Varchar(length)) => Type::Varchar(*length),
            Some(Type::Char(length)) => Type::Varchar(Some(*length)),
            _ => Type::Varchar(length.word.parse().ok()),
        },
        (word, _) => target(word, &Type::Unknown),
    }
}
