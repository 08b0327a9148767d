//! Functions on VARBYTE.

use std::fmt::Write;

use base64::Engine;
use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};

use super::Kernel::{Strict, Vector};
use super::{Table, invalid, text};
use crate::error::{Error, Result};
use crate::functions::binary::{STANDARD, encode};
use crate::ops::rows::rows;
use crate::types::Type;
use crate::values::Value;

pub const VARBYTE: Type = Type::Varbyte(16_777_216);

pub const TABLE: Table = &[
    (
        "len|length|octet_length(varbyte) integer",
        Vector(|b| rows::<&[u8]>(b)?.map(|bytes| Ok(bytes.len() as i64))),
    ),
    (
        "substring|substr(varbyte, integer, integer?) $1",
        Vector(|b| {
            rows::<(&[u8], i64, Option<i64>)>(b)?.map(|(bytes, start, count)| {
                let places = text::part(start, count)?;
                Ok(&bytes[places.start.min(bytes.len())..places.end.min(bytes.len())])
            })
        }),
    ),
    ("to_hex(integer) varchar(8)", Strict(|a| Ok(format!("{:x}", a.int(0) as i32).into()))),
    ("to_hex(bigint) varchar(16)", Strict(|a| Ok(format!("{:x}", a.int(0)).into()))),
    ("to_hex(varbyte) varchar", Vector(|b| encode(b, &HEXLOWER))),
    ("from_hex(varchar) varbyte", Strict(|a| decode(a.text(0), "hex"))),
    ("to_varbyte(varchar, varchar) varbyte", Strict(|a| decode(a.text(0), a.text(1)))),
    ("from_varbyte(varbyte, varchar) varchar", Vector(|b| rows::<(&[u8], &str)>(b)?.write(write))),
    (
        "getbit(varbyte, integer) integer",
        Vector(|b| {
            rows::<(&[u8], i64)>(b)?.map(|(bytes, index)| {
                let byte = usize::try_from(index).ok().and_then(|at| bytes.iter().nth_back(at / 8));
                let last = bytes.len() as i64 * 8 - 1;
                let outside = || {
                    Error::state("2202E", format!("index {index} out of valid range, 0..{last}"))
                };
                Ok(i64::from(byte.ok_or_else(outside)? >> (index % 8) & 1))
            })
        }),
    ),
];

#[derive(Clone, Copy)]
enum Format {
    Hex,
    Binary,
    Utf8,
    Base64,
}

fn format_named(name: &str) -> Result<Format> {
    use Format::*;
    let all =
        [("hex", Hex), ("binary", Binary), ("utf8", Utf8), ("utf-8", Utf8), ("base64", Base64)];
    let found = all.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let unknown =
        || invalid(format!("The format must be hex, binary, utf8 or base64, not \"{name}\""));
    Ok(found.ok_or_else(unknown)?.1)
}

/// Digits that do not fill their first byte are given zeros in front.
fn decode<'a>(text: &'a str, format: &str) -> Result<Value<'a>> {
    let filled = |width: usize| "0".repeat(text.len().next_multiple_of(width) - text.len()) + text;
    let bytes = match format_named(format)? {
        Format::Utf8 => return Ok(text.as_bytes().into()),
        Format::Hex => HEXLOWER_PERMISSIVE.decode(filled(2).as_bytes()).ok(),
        Format::Base64 => STANDARD.decode(text).ok(),
        Format::Binary => {
            let add =
                |byte: u8, digit: &u8| Some(byte << 1 | char::from(*digit).to_digit(2)? as u8);
            filled(8).as_bytes().chunks(8).map(|bits| bits.iter().try_fold(0, add)).collect()
        }
    };
    Ok(bytes
        .ok_or_else(|| Error::state("22P02", format!("The text is not valid {format}")))?
        .into())
}

fn write((bytes, format): (&[u8], &str), out: &mut String) -> Result<()> {
    match format_named(format)? {
        Format::Hex => HEXLOWER.encode_append(bytes, out),
        Format::Base64 => STANDARD.encode_string(bytes, out),
        Format::Binary => {
            bytes.iter().try_for_each(|byte| write!(out, "{byte:08b}")).map_err(Error::internal)?
        }
        Format::Utf8 => {
            let not_text = |_| Error::state("22021", "invalid byte sequence for encoding \"UTF8\"");
            out.push_str(str::from_utf8(bytes).map_err(not_text)?);
        }
    }
    Ok(())
}
