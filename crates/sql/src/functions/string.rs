//! Functions that measure, cut, join and convert text. Positions and lengths count code points,
//! from 1.

use arrow::array::ArrayRef;
use datafusion::common::HashMap;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use super::Kernel::{Expand, Strict, Vector};
use super::{Table, check_length};
use crate::error::{Result, fail};
use crate::ops::Typed;
use crate::ops::kernel::{Args, Batch, Call};
use crate::ops::rows::{Operand, Row, rows};
use crate::types::Type;
use crate::values::Value;

pub const TABLE: Table = &[
    ("length(varchar) bigint", Vector(|b| rows::<&str>(b)?.map(|text| Ok(length(text) as i64)))),
    ("length(char) bigint", Strict(|a| Ok(char_length(&a.types[0]).into()))),
    ("lower(varchar) $1", Vector(lowercase)),
    ("lower(char) $1", Vector(lowercase)),
    ("upper(varchar) $1", Vector(uppercase)),
    ("upper(char) $1", Vector(uppercase)),
    ("concat(varchar, varchar...) varchar", Vector(concat)),
    ("concat(char, varchar) char", Expand(concat_chars)),
    ("concat(varchar, char) char", Expand(concat_chars)),
    ("concat(char, char) char", Expand(concat_chars)),
    (
        "concat_ws(varchar, array(varchar)) varchar",
        Expand(|args| super::call("array_join", args.into_iter().rev().collect())),
    ),
    (
        "concat_ws(varchar, varchar...) varchar",
        Expand(|args| Ok(Call::new("concat_ws", Type::VARCHAR).batches(args, concat_separated))),
    ),
    ("substr|substring(varchar, bigint, bigint?) $1", Vector(substring)),
    (
        "substr|substring(char, bigint, bigint?) varchar",
        Expand(|mut args| {
            args[0] = args[0].clone().cast(&Type::Varchar(Some(char_length(&args[0].ty))))?;
            super::call("substr", args)
        }),
    ),
    ("trim(varchar, varchar?) $1", Vector(|b| trim(b, [true, true], None))),
    ("ltrim(varchar, varchar?) $1", Vector(|b| trim(b, [true, false], None))),
    ("rtrim(varchar, varchar?) $1", Vector(|b| trim(b, [false, true], None))),
    ("trim(char, varchar?) varchar", Expand(|args| unpadded("trim", args))),
    ("ltrim(char, varchar?) varchar", Expand(|args| unpadded("ltrim", args))),
    ("rtrim(char, varchar?) varchar", Expand(|args| unpadded("rtrim", args))),
    (
        "char2hexint(varchar) varchar",
        Strict(|a| {
            Ok(a.text(0)
                .encode_utf16()
                .map(|unit| format!("{unit:04X}"))
                .collect::<String>()
                .into())
        }),
    ),
    ("normalize(varchar, varchar?) varchar", Strict(normalize)),
    ("lpad(varchar, bigint, varchar) varchar", Vector(|b| pad(b, true, padded_length))),
    ("rpad(varchar, bigint, varchar) varchar", Vector(|b| pad(b, false, padded_length))),
    ("reverse(varchar) $1", Vector(reverse)),
    (
        "chr(bigint) varchar(1)",
        Strict(|a| match u32::try_from(a.int(0)).ok().and_then(char::from_u32) {
            Some(c) => Ok(c.to_string().into()),
            None => {
                fail!(INVALID_FUNCTION_ARGUMENT, "Not a valid Unicode code point: {}", a.int(0))
            }
        }),
    ),
    (
        "codepoint(varchar) integer",
        Strict(|a| match a.text(0).parse::<char>() {
            Ok(c) => Ok(u32::from(c).into()),
            Err(_) => {
                fail!(INVALID_FUNCTION_ARGUMENT, "Input string must be a single character string")
            }
        }),
    ),
    ("translate(varchar, varchar, varchar) varchar", Vector(translate)),
];

#[inline]
pub fn length(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

/// A text's first `count` characters, and the rest.
#[inline]
pub fn cut(text: &str, count: usize) -> (&str, &str) {
    let end = match text.as_bytes().get(..count) {
        None => text.len(),
        Some(start) if start.is_ascii() => count,
        Some(_) => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
    };
    text.split_at(end)
}

fn char_length(ty: &Type) -> u32 {
    if let Type::Char(length) = ty { *length } else { 0 }
}

/// A varchar counts as a char of its length, and each operand keeps its padding.
fn concat_chars(args: Vec<Typed>) -> Result<Typed> {
    let (mut length, mut padded) = (0, Vec::new());
    for arg in args {
        let ty = arg.ty.common(&Type::Char(0)).unwrap_or(Type::Char(0));
        length += char_length(&ty);
        padded.push(arg.cast(&ty)?.cast(&Type::VARCHAR)?);
    }
    if length > 65_536 {
        fail!(INVALID_FUNCTION_ARGUMENT, "CHAR length must be in range [0, 65536], got {length}");
    }
    super::call("concat", padded)?.cast(&Type::Char(length))
}

pub fn lowercase(batch: &Batch<'_>) -> Result<ArrayRef> {
    change_case(batch, str::make_ascii_lowercase, lower)
}

pub fn uppercase(batch: &Batch<'_>) -> Result<ArrayRef> {
    change_case(batch, str::make_ascii_uppercase, upper)
}

fn change_case(
    batch: &Batch<'_>,
    of_ascii: impl Fn(&mut str),
    of_any: fn(char) -> char,
) -> Result<ArrayRef> {
    rows::<&str>(batch)?.write(|text, out| {
        if text.is_ascii() {
            out.push_str(text);
            of_ascii(out);
        } else {
            out.extend(text.chars().map(of_any));
        }
        Ok(())
    })
}

/// Java maps each code point to exactly one.
pub fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub fn upper(c: char) -> char {
    // Greek letters with an iota beneath have a capital that keeps it there.
    let shift = match c {
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => 8,
        'ᾳ' | 'ῃ' | 'ῳ' => 9,
        _ => return c.to_uppercase().next().filter(|_| c.to_uppercase().len() == 1).unwrap_or(c),
    };
    char::from_u32(u32::from(c) + shift).unwrap_or(c)
}

fn texts<'a>(batch: &'a Batch<'_>) -> Result<Vec<<&'a str as Operand<'a>>::Column>> {
    (0..batch.inputs.len()).map(|at| <&str>::column(batch, at)).collect()
}

fn concat(batch: &Batch<'_>) -> Result<ArrayRef> {
    let parts = texts(batch)?;
    rows::<Row>(batch)?.write(|Row(row), out| {
        parts.iter().try_for_each(|part| {
            out.push_str(<&str as Operand>::get(part, row));
            check_length(out.len())
        })
    })
}

/// Leaves out the parts that are NULL.
fn concat_separated(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (parts, separators) =
        (texts(batch)?, Batch { inputs: batch.inputs[..1].to_vec(), ..*batch });
    rows::<(&str, Row)>(&separators)?.write(|(separator, Row(row)), out| {
        let all = batch.inputs.iter().zip(&parts).skip(1);
        let present =
            all.filter(|(input, _)| input.array.is_valid(if input.is_constant { 0 } else { row }));
        present.enumerate().try_for_each(|(at, (_, part))| {
            out.extend([if at == 0 { "" } else { separator }, <&str as Operand>::get(part, row)]);
            check_length(out.len())
        })
    })
}

/// A negative start counts from the end. The result is empty if the start is outside.
fn substring(batch: &Batch<'_>) -> Result<ArrayRef> {
    rows::<(&str, i64, Option<i64>)>(batch)?.map(|(text, start, count)| {
        let skipped = match start {
            0 => None,
            1.. => Some(start as usize - 1),
            _ => length(text).checked_sub(start.unsigned_abs() as usize),
        };
        let rest = skipped.map_or("", |skipped| cut(text, skipped).1);
        Ok(count.map_or(rest, |count| cut(rest, count.max(0) as usize).0))
    })
}

/// Takes off the listed characters, or else the `usual` ones, or else what Java calls whitespace.
pub fn trim(
    batch: &Batch<'_>,
    [at_start, at_end]: [bool; 2],
    usual: Option<&str>,
) -> Result<ArrayRef> {
    let is_caseless = batch.is_caseless();
    rows::<(&str, Option<&str>)>(batch)?.map(|(text, listed)| {
        let goes = |c: char| match (listed.or(usual), c) {
            (Some(listed), _) if is_caseless => listed.chars().any(|one| lower(one) == lower(c)),
            (Some(listed), _) => listed.chars().any(|one| one == c),
            (None, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}') => false,
            (None, _) => c.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&c),
        };
        let text = if at_start { text.trim_start_matches(goes) } else { text };
        Ok(if at_end { text.trim_end_matches(goes) } else { text })
    })
}

/// `checked` gives the length to pad to, from the one asked for and the padding.
pub fn pad(
    batch: &Batch<'_>,
    at_start: bool,
    checked: fn(i64, &[u8]) -> Result<usize>,
) -> Result<ArrayRef> {
    rows::<(&str, i64, Option<&str>)>(batch)?.write(|(text, size, padding), out| {
        let padding = padding.unwrap_or(" ");
        let size = checked(size, padding.as_bytes())?;
        let text = cut(text, size).0;
        out.push_str(if at_start { "" } else { text });
        out.extend(padding.chars().cycle().take(size - length(text)));
        out.push_str(if at_start { text } else { "" });
        Ok(())
    })
}

pub fn padded_length(size: i64, padding: &[u8]) -> Result<usize> {
    let Some(size) = usize::try_from(size).ok().filter(|_| !padding.is_empty()) else {
        fail!(INVALID_FUNCTION_ARGUMENT, "The length must not be negative, nor the padding empty");
    };
    check_length(size).map(|()| size)
}

pub fn reverse(batch: &Batch<'_>) -> Result<ArrayRef> {
    let mut bytes = Vec::new();
    rows::<&str>(batch)?.write(|text, out| {
        bytes.clear();
        bytes.extend(text.bytes().rev());
        match str::from_utf8(&bytes).ok().filter(|_| text.is_ascii()) {
            Some(reversed) => out.push_str(reversed),
            None => out.extend(text.chars().rev()),
        }
        Ok(())
    })
}

pub fn translate(batch: &Batch<'_>) -> Result<ArrayRef> {
    let is_caseless = batch.is_caseless();
    let (mut known, mut replacements) = (("", ""), HashMap::new());
    rows::<(&str, &str, &str)>(batch)?.write(|(text, from, to), out| {
        if known != (from, to) {
            known = (from, to);
            replacements.clear();
            let mut to = to.chars();
            for from in from.chars() {
                let to = to.next();
                for from in if is_caseless { [lower(from), upper(from)] } else { [from; 2] } {
                    replacements.entry(from).or_insert(to);
                }
            }
        }
        out.extend(text.chars().filter_map(|c| *replacements.get(&c).unwrap_or(&Some(c))));
        Ok(())
    })
}

/// Trims a char's text. Spaces that end the result count as padding.
fn unpadded(name: &str, mut args: Vec<Typed>) -> Result<Typed> {
    args[0].ty = Type::Varchar(Some(char_length(&args[0].ty)));
    let trimmed = super::call(name, args)?;
    super::call("rtrim", vec![trimmed, Typed::literal(" ", Type::VARCHAR)?])
}

fn normalize<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    let text = args.text(0);
    Ok(Value::Text(match args.optional(1).map_or("NFC", Value::text) {
        "NFC" => ComposingNormalizerBorrowed::new_nfc().normalize(text),
        "NFKC" => ComposingNormalizerBorrowed::new_nfkc().normalize(text),
        "NFD" => DecomposingNormalizerBorrowed::new_nfd().normalize(text),
        "NFKD" => DecomposingNormalizerBorrowed::new_nfkd().normalize(text),
        _ => fail!(
            INVALID_FUNCTION_ARGUMENT,
            "Normalization form must be one of [NFD, NFC, NFKD, NFKC]"
        ),
    }))
}
