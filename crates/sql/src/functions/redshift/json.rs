//! Functions on JSON that is held as text. All of the text must be valid, not only what is read.

use arrow::array::ArrayRef;

use super::Kernel::{Expand, Strict, Vector};
use super::{Table, no_such_function};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::kernel::{Args, Batch, Call, Nulls};
use crate::ops::redshift::{Coercion, can_cast, cast};
use crate::ops::rows::rows;
use crate::types::Type;
use crate::values::json::{Cursor, Json, mended};
use crate::values::redshift::excerpt;
use crate::values::{Facts, Value};

const PATH_STEPS_MAX: usize = 5;

pub const TABLE: Table = &[
    ("is_valid_json(varchar) boolean", Vector(|batch| is_valid(batch, b'{'))),
    ("is_valid_json_array(varchar) boolean", Vector(|batch| is_valid(batch, b'['))),
    (
        "json_array_length(varchar, boolean?) integer",
        Strict(|a| match count(a.text(0), b'[') {
            Some(count) => Ok(count.into()),
            None if a.text(0).is_empty() => Ok(0.into()),
            None => invalid(a.text(0), "array", a[1].is_true()),
        }),
    ),
    ("json_extract_array_element_text(varchar, bigint, boolean?) varchar($1)", Strict(element)),
    ("json_extract_path_text(varchar, any...) varchar($1)", Expand(path)),
];

/// The count of the members or elements, if the text is JSON that starts with `mark`.
fn count(text: &str, mark: u8) -> Option<usize> {
    let mut cursor = Cursor(text);
    cursor.peek().filter(|first| *first == mark)?;
    cursor.skip().filter(|_| cursor.peek().is_none())
}

fn is_valid(batch: &Batch<'_>, mark: u8) -> Result<ArrayRef> {
    rows::<&str>(batch)?.map(|text| Ok(count(text, mark).is_some()))
}

fn invalid(text: &str, wanted: &str, gives_null: bool) -> Result<Value<'static>> {
    if gives_null {
        return Ok(Value::Null);
    }
    let detail = format!("invalid json {wanted} {}", excerpt(text));
    Err(Error::state("22P02", "JSON parsing error").with_detail(detail))
}

/// The first value of valid JSON: a string without its quotes, or else the text without its spaces.
fn first_value(json: &str) -> Value<'_> {
    let mut cursor = Cursor(json);
    if let Some(b'"' | b'n') = cursor.peek() {
        return match cursor.value() {
            Some(Json::Text(text)) => text.into(),
            Some(Json::Broken(units)) => mended(&units).into(),
            _ => Value::Null,
        };
    }
    let start = cursor.0;
    cursor.skip();
    let written = &start[..start.len() - cursor.0.len()];
    if !written.contains([' ', '\t', '\n', '\r']) {
        return written.into();
    }
    let (mut is_quoted, mut is_escaped) = (false, false);
    let kept = written.chars().filter(|c| {
        is_quoted ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        is_quoted || !c.is_ascii_whitespace()
    });
    String::from_iter(kept).into()
}

fn element<'a>(a: &'a Args<'a>) -> Result<Value<'a>> {
    let (text, index) = (a.text(0), a.int(1));
    match count(text, b'[') {
        None if !text.is_empty() => invalid(text, "array", a[2].is_true()),
        Some(count) if (0..count as i64).contains(&index) => {
            let mut cursor = Cursor(text);
            cursor.take(b'[');
            for _ in 0..index {
                cursor.skip();
                cursor.take(b',');
            }
            Ok(first_value(cursor.0))
        }
        _ => Ok("".into()),
    }
}

/// The arguments are the text, the names, and perhaps whether invalid JSON gives NULL.
fn path(mut args: Vec<Typed>, facts: &Facts) -> Result<Typed> {
    let unknown = no_such_function("json_extract_path_text", &args);
    let lenient = args.pop_if(|last| last.ty == Type::Boolean);
    let is_name = |arg: &Typed| can_cast(&arg.ty, &Type::VARCHAR, Coercion::Implicit);
    if !(2..=PATH_STEPS_MAX + 1).contains(&args.len()) || !args.iter().all(is_name) {
        return Err(unknown);
    }
    let ty = match args[0].ty.uncollated() {
        Type::Char(bytes) => Type::Varchar(Some(*bytes)),
        _ => args[0].ty.clone(),
    };
    let texts = args.into_iter().map(|arg| cast(arg, &Type::VARCHAR, Coercion::Implicit, facts));
    let lenient = lenient.map_or_else(|| Typed::literal(false, Type::Boolean), Ok);
    let args = [lenient].into_iter().chain(texts).collect::<Result<_>>()?;
    Ok(Call::new("json_extract_path_text", ty).rows(args, Nulls::Propagate, |a| {
        let (text, mut found) = (a.text(1), None);
        let (mut cursor, names) = (Cursor(text), &a.values[2..]);
        let is_valid = matches!(cursor.peek(), Some(b'{' | b'['))
            && cursor.locate(names, &mut found).is_some()
            && cursor.peek().is_none();
        if !is_valid && !text.is_empty() {
            return invalid(text, "object", a[0].is_true());
        }
        Ok(found.map_or(Value::Null, first_value))
    }))
}
