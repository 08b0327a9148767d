//! Athena's functions: for each family, a table from signatures to kernels.
//!
//! The registry starts empty, so a function that is not listed fails by name. `signature` explains
//! how the tables are written. Redshift's are in `redshift`, and use many of these kernels.

pub mod aggregate;
mod array;
mod array_sets;
mod binary;
mod color;
mod datetime;
mod distribution;
mod format;
mod hash;
mod json;
mod lambda;
#[cfg(test)]
mod listing;
mod map;
mod math;
mod recent;
pub mod redshift;
mod regexp;
mod signature;
pub mod sketch;
pub mod sql_json;
mod string;
mod string_search;
mod time_format;
mod time_items;
mod time_parse;
mod units;
mod url;
pub mod window;
mod words;

use std::sync::LazyLock;

pub use regexp::like;
pub use signature::Argument;
use signature::{BindLambda, Matched, Registry};

use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::kernel::{Batch, Call, Nulls, RowFn};
use crate::types::Type;

#[derive(Clone, Copy)]
enum Kernel {
    /// Works a row at a time, and gives NULL if any argument is NULL.
    Strict(RowFn),
    /// Works a row at a time, NULLs included.
    Lenient(RowFn),
    /// As `Strict`, with another result at each call.
    Random(RowFn),
    /// Works on whole arrays, and gives NULL if any argument is NULL.
    Vector(fn(&Batch<'_>) -> Result<arrow::array::ArrayRef>),
    /// Is written in terms of other expressions, or chooses its own result type.
    Expand(fn(Vec<Typed>) -> Result<Typed>),
    /// Calls a lambda for the elements of an array.
    Elements(lambda::Combine),
    /// Calls a lambda for the parts of its arguments.
    Mapped(lambda::Spread, lambda::Gather),
    Reduce,
    Sort,
}

/// Keeps its keys in the order in which they came, and hashes them quickly.
type OrderedMap<K, V> = indexmap::IndexMap<K, V, datafusion::common::hash_utils::RandomState>;

type Table = &'static [(&'static str, Kernel)];

/// The tables, under the headings that the manual gives them.
const FAMILIES: &[(&str, &[Table])] = &[
    ("Numbers", &[math::TABLE, distribution::TABLE]),
    ("Text", &[string::TABLE, string_search::TABLE, words::TABLE]),
    ("Bytes", &[binary::TABLE, hash::TABLE]),
    ("Patterns", &[regexp::TABLE]),
    ("Dates and times", &[datetime::TABLE, time_format::TABLE]),
    ("Arrays", &[array::TABLE, array_sets::TABLE]),
    ("Maps", &[map::TABLE]),
    ("With lambdas", &[lambda::TABLE]),
    ("JSON", &[json::TABLE]),
    ("URLs and addresses", &[url::TABLE]),
    ("Sketches", &[sketch::TABLE]),
    ("Formatting", &[format::TABLE, units::TABLE, color::TABLE]),
];

static SCALARS: LazyLock<Registry<Kernel>> = LazyLock::new(|| {
    Registry::new(&Vec::from_iter(FAMILIES.iter().flat_map(|(_, tables)| *tables).copied()))
});

/// Functions that Athena has and we lack, besides the geospatial ones.
const LACKING: &str = "qdigest_agg quantile_at_value";

/// Checks that there is a scalar function of this name.
pub fn check_exists(name: &str) -> Result<()> {
    if SCALARS.has(name) {
        Ok(())
    } else if LACKING.split(' ').any(|lacking| lacking == name) || name.starts_with("st_") {
        Err(Error::unsupported(format!("The function {name}")))
    } else {
        Err(Error::new("FUNCTION_NOT_FOUND", format!("Function '{name}' not registered")))
    }
}

pub fn call(name: &str, args: Vec<Typed>) -> Result<Typed> {
    call_with_lambdas(name, args.into_iter().map(Argument::Value).collect(), &mut no_lambdas)
}

pub fn call_with_lambdas(
    name: &str,
    args: Vec<Argument>,
    bind: &mut BindLambda<'_>,
) -> Result<Typed> {
    let Matched { name, kernel, values, lambdas, returns } = SCALARS.resolve(name, &args, bind)?;
    let call = Call::new(name, returns);
    match *kernel {
        Kernel::Strict(compute) => Ok(call.rows(values, Nulls::Propagate, compute)),
        Kernel::Lenient(compute) => Ok(call.rows(values, Nulls::Accept, compute)),
        Kernel::Random(compute) => Ok(call.volatile().rows(values, Nulls::Propagate, compute)),
        Kernel::Vector(compute) => Ok(call.strict().batches(values, compute)),
        Kernel::Expand(expand) => expand(values),
        Kernel::Elements(combine) => lambda::elements(call, values, lambdas, combine),
        Kernel::Mapped(spread, gather) => lambda::mapped(call, values, lambdas, spread, gather),
        Kernel::Sort => lambda::sort(call, values, lambdas),
        Kernel::Reduce => lambda::reduce(call, values, lambdas),
    }
}

fn no_lambdas(_: usize, _: &[Typed]) -> Result<Typed> {
    Err(Error::internal("a lambda was not expected"))
}

/// The arguments of a kernel whose signature has exactly `N`.
fn exactly<const N: usize>(args: Vec<Typed>) -> Result<[Typed; N]> {
    args.try_into().map_err(|_| Error::internal("a kernel does not match its signature"))
}

/// A strict kernel under a name of its own, for `Expand`.
fn strict(name: &str, args: Vec<Typed>, returns: Type, compute: RowFn) -> Result<Typed> {
    Ok(Call::new(name, returns).rows(args, Nulls::Propagate, compute))
}

/// A kernel that gives a varchar whose length follows from those of its arguments.
fn sized(
    name: &str,
    args: Vec<Typed>,
    length: fn(&[u128]) -> u128,
    compute: fn(&Batch<'_>) -> Result<arrow::array::ArrayRef>,
) -> Result<Typed> {
    const UNBOUNDED: u128 = i32::MAX as u128;
    let lengths = args.iter().map(|arg| match arg.ty {
        Type::Varchar(Some(length)) => length.into(),
        _ => UNBOUNDED,
    });
    let length = length(&Vec::from_iter(lengths));
    let returns = Type::Varchar((length < UNBOUNDED).then_some(length as u32));
    Ok(Call::new(name, returns).strict().batches(args, compute))
}

/// Refuses a string or array that would be too long, before it is made.
#[inline]
fn check_length(length: usize) -> Result<()> {
    const LENGTH_MAX: usize = 1 << 25;
    if length > LENGTH_MAX {
        return Err(Error::argument(format!("The result would be longer than {LENGTH_MAX}")));
    }
    Ok(())
}
