//! PostgreSQL's functions on arrays, which drivers call on the columns of the catalogs.

use super::Kernel::{Expand, Strict};
use super::{Table, convert};
use crate::error::Result;
use crate::functions::strict;
use crate::ops::Typed;
use crate::ops::kernel::Args;
use crate::types::Type;
use crate::values::{Facts, Value};

pub const TABLE: Table = &[
    ("array_to_string(array, varchar) varchar", Expand(join)),
    (
        "string_to_array(varchar, varchar) array",
        Strict(|a| {
            Ok(match (a.text(0), a.text(1)) {
                ("", _) => Value::Null,
                (text, "") => [text].into_iter().collect(),
                (text, delimiter) => text.split(delimiter).collect(),
            })
        }),
    ),
    (
        "array_lower(array, integer) integer",
        Strict(|a| Ok(bounds(a).map(|[first, _]| first).into())),
    ),
    ("array_upper(array, integer) integer", Strict(|a| Ok(bounds(a).map(|[_, last]| last).into()))),
    (
        "array_length(array, integer) integer",
        Strict(|a| Ok(bounds(a).map(|_| a.list(0).len()).into())),
    ),
    (
        "array_dims(array) varchar",
        Strict(|a| Ok(bounds(a).map(|[first, last]| format!("[{first}:{last}]")).into())),
    ),
];

/// The first and last subscripts of the one dimension. A vector's start from 0.
fn bounds(args: &Args<'_>) -> Option<[i64; 2]> {
    let (first, count) =
        (i64::from(matches!(args.types[0], Type::Array(_))), args.list(0).len() as i64);
    (count > 0 && args.int_or(1, 1) == 1).then_some([first, first + count - 1])
}

fn join(mut args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    args[0] = convert(args[0].clone(), &Type::array(Type::VARCHAR), facts)?;
    strict("array_to_string", args, Type::VARCHAR, |a| {
        let texts = a.list(0).iter().filter(|it| !it.is_null()).map(Value::text);
        Ok(Vec::from_iter(texts).join(a.text(1)).into())
    })
}
