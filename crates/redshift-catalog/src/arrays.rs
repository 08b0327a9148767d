//! PostgreSQL's functions on the one-dimensional arrays of the catalog's columns.

use lakeyard_sql::{Error, Result, Value};

use crate::functions::{Builtin, give};

const VECTORS: &str = "int2vector, int4 -> int4 | oidvector, int4 -> int4";

pub(crate) const FUNCTIONS: &[Builtin] = &[
    Builtin::new("array_to_string", "any, text -> text", |_, args| {
        let text = |element: &Value| match element {
            Value::Null => None,
            Value::Text(text) => Some(Ok(text.to_string())),
            Value::Int(number) => Some(Ok(number.to_string())),
            _ => Some(Err(Error::unsupported("array_to_string of other than text or integers"))),
        };
        let texts = elements(&args[0])?.iter().filter_map(text).collect::<Result<Vec<_>>>()?;
        give(texts.join(args[1].text()))
    }),
    Builtin::new("array_length", "any, int4 -> int4", |_, args| give(length(args)?)),
    // Arrays count from 1, and vectors from 0.
    Builtin::new("array_lower", VECTORS, |_, args| give(length(args)?.map(|_| 0))),
    Builtin::new("array_upper", VECTORS, |_, args| give(length(args)?.map(|length| length - 1))),
    Builtin::new("array_lower", "any, int4 -> int4", |_, args| give(length(args)?.map(|_| 1))),
    Builtin::new("array_upper", "any, int4 -> int4", |_, args| give(length(args)?)),
];

fn elements<'a>(array: &'a Value) -> Result<&'a [Value<'a>]> {
    match array {
        Value::List(elements) => Ok(elements),
        _ => Err(Error::state("42883", "the function takes an array of the system catalog")),
    }
}

/// An empty array has no dimension.
fn length(args: &[Value]) -> Result<Option<usize>> {
    Ok(Some(elements(&args[0])?.len()).filter(|length| *length > 0 && args[1].int() == 1))
}
