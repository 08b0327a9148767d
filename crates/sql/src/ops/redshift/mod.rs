//! Redshift's literals, casts, comparisons and operators.
//!
//! - `coerce` says which types convert and what several have in common. `convert` casts one value,
//!   and `cast` an expression.
//! - `keys` gives the forms by which values are compared, and `compare` the comparisons.
//! - `operators` chooses among `numeric`, `temporal` and `dynamic`, which is SUPER's.
//! - `paths` takes SUPER values, arrays and rows apart.

mod cast;
mod coerce;
mod compare;
mod convert;
pub(crate) mod dynamic;
mod keys;
mod literal;
mod numeric;
mod operators;
mod paths;
mod temporal;

pub use cast::{assign_array, cast, condition, super_from_arrow, try_cast};
pub use coerce::{Coercion, can_cast, collate, common_type, unify};
pub use compare::{any_element, compare, in_list, is_null, is_same};
pub use keys::{grouped, implied_bounds, key, restore};
pub use literal::{days_carried, interval_literal, number, settle, typed_literal, varchar_for};
pub use operators::{binary, unary};
pub use paths::{array, attribute, attributes, elements, subscript};

use crate::error::Error;
use crate::types::Type;

/// `operands` are one or two.
fn no_operator(op: impl std::fmt::Display, operands: &[&Type]) -> Error {
    let mut words = Vec::from_iter(operands.iter().map(|ty| match ty {
        Type::Unknown | Type::Untyped => "\"unknown\"".into(),
        _ => ty.pg_bare_name(),
    }));
    words.insert(words.len() - 1, op.to_string());
    Error::state("42883", format!("operator does not exist: {}", words.join(" "))).with_hint(
        "No operator matches the given name and argument type(s). You may need to add explicit \
         type casts.",
    )
}
