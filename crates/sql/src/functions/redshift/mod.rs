//! Redshift's functions: for each family, a table from signatures to kernels.
//!
//! The registry starts empty, so a function that is not listed fails by name. `overloads` explains
//! how the tables are written. The aggregates are beside their accumulators, in `aggregate`.

mod bytes;
mod catalog_arrays;
mod clock;
mod conditional;
mod date_parts;
mod datetime;
mod formatting;
mod hash;
mod json;
mod lacking;
mod matching;
mod math;
pub(super) mod overloads;
mod random;
mod regexp;
pub mod sketch;
mod super_arrays;
mod super_objects;
mod super_values;
mod template;
mod text;
mod window;

use std::sync::LazyLock;

use arrow::array::ArrayRef;
pub use clock::reads_clock;
pub use lacking::no_such_function;
pub use matching::{Matching, matches};
use overloads::Resolved;
pub use random::SeededRandom;
pub use window::{Over, check_window, is_window, window};

pub use super::aggregate::redshift::{aggregate, check_sort_order, is_aggregate};
use super::signature::Registry;
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::kernel::{Batch, Call, Nulls, RowFn};
use crate::ops::redshift::{Coercion, cast};
use crate::types::Type;
use crate::values::Facts;

#[derive(Clone, Copy)]
pub enum Kernel {
    /// Works a row at a time, and gives NULL if any argument is NULL.
    Strict(RowFn),
    /// Works a row at a time, NULLs included.
    Lenient(RowFn),
    /// Works on whole arrays, and gives NULL if any argument is NULL.
    Vector(fn(&Batch<'_>) -> Result<ArrayRef>),
    /// Is written in terms of other expressions, or chooses its own result type.
    Expand(fn(Vec<Typed>, &Facts) -> Result<Typed>),
}

pub type Table = &'static [(&'static str, Kernel)];

/// The tables, under the headings that the manual gives them.
pub(super) const FAMILIES: &[(&str, &[Table])] = &[
    ("Conditions", &[conditional::TABLE]),
    ("Numbers", &[math::TABLE, random::TABLE]),
    ("Text", &[text::TABLE]),
    ("Patterns", &[regexp::TABLE]),
    ("Bytes", &[bytes::TABLE]),
    ("Hashes", &[hash::TABLE]),
    ("Dates and times", &[datetime::TABLE, date_parts::TABLE, clock::TABLE]),
    ("Formatting", &[formatting::TABLE]),
    ("SUPER", &[super_values::TABLE, super_arrays::TABLE, super_objects::TABLE]),
    ("JSON as text", &[json::TABLE]),
    ("Sketches", &[sketch::TABLE]),
    ("Arrays of the catalogs", &[catalog_arrays::TABLE]),
];

#[cfg(test)]
pub(super) use window::TABLE as WINDOW_TABLE;

static SCALARS: LazyLock<Registry<Kernel>> = LazyLock::new(|| {
    Registry::new(&Vec::from_iter(FAMILIES.iter().flat_map(|(_, tables)| *tables).copied()))
});

pub fn is_scalar(name: &str) -> bool {
    SCALARS.has(name)
}

pub fn call(name: &str, args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let Resolved { name, kernel, values, returns } =
        overloads::resolve(&SCALARS, name, args, facts)?;
    let call = Call::new(name, returns);
    match *kernel {
        Kernel::Strict(compute) => Ok(call.rows(values, Nulls::Propagate, compute)),
        Kernel::Lenient(compute) => Ok(call.rows(values, Nulls::Accept, compute)),
        Kernel::Vector(compute) => Ok(call.strict().batches(values, compute)),
        Kernel::Expand(expand) => expand(values, facts),
    }
}

/// Whether a bare word as the first argument names a date part, and not a column.
pub fn takes_date_part(name: &str) -> bool {
    matches!(name, "dateadd" | "date_add" | "datediff" | "date_diff")
        || matches!(name, "date_part" | "datepart" | "pgdate_part")
}

/// What a result column is called that is a call of this function and has no alias.
pub fn column_name(name: &str) -> &str {
    match name {
        "dateadd" => "date_add",
        "datediff" => "date_diff",
        "date_part" | "datepart" => "pgdate_part",
        "extract" => "date_part",
        "nvl" | "isnull" => "coalesce",
        "decode" | "nvl2" => "case",
        "trim" => "btrim",
        "current_date" => "date",
        "sysdate" | "localtimestamp" => "timestamp",
        "current_timestamp" => "timestamptz",
        "current_time" => "timetz",
        "localtime" => "time",
        other => other.strip_prefix("approximate ").unwrap_or(other),
    }
}

pub(super) fn convert(value: Typed, to: &Type, facts: &Facts) -> Result<Typed> {
    cast(value, to, Coercion::Explicit, facts)
}

/// The value of a parameter that is the same for all rows. While a statement is only described,
/// `$1` has none.
pub(super) fn constant(parameter: Typed, what: &str) -> Result<Option<Typed>> {
    let (was_literal, folded) = (parameter.is_literal(), parameter.folded());
    match folded.constant() {
        Some(value) => Ok((was_literal || !value.is_null()).then_some(folded)),
        None => Err(Error::state("42P10", format!("The {what} must be a constant"))),
    }
}

pub(super) fn invalid(cause: impl Into<String>) -> Error {
    Error::state("22023", cause)
}
