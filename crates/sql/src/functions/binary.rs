//! Functions on bytes: encodings, hashes and UUIDs.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use base64::Engine;
use base64::alphabet::{self, Alphabet};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use data_encoding::{
    BASE32, BASE32_NOPAD, BASE64, BASE64URL, Encoding, HEXUPPER, HEXUPPER_PERMISSIVE,
    Specification, SpecificationError,
};
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::{Sha256, Sha512};

use super::Kernel::{Random, Strict, Vector};
use super::{Table, check_length};
use crate::error::{Error, Result, fail};
use crate::ops::kernel::{Args, Batch};
use crate::ops::rows::rows;
use crate::values::Value;

pub const STANDARD: GeneralPurpose = base64(&alphabet::STANDARD);
const URL_SAFE: GeneralPurpose = base64(&alphabet::URL_SAFE);

/// Does not mind what the last digit has beyond the last byte.
static LENIENT_BASE32: LazyLock<Result<Encoding, SpecificationError>> = LazyLock::new(|| {
    Specification { check_trailing_bits: false, ..BASE32_NOPAD.specification() }.encoding()
});

pub const TABLE: Table = &[
    ("length(varbinary) bigint", Vector(|b| rows::<&[u8]>(b)?.map(|bytes| Ok(bytes.len() as i64)))),
    (
        "concat(varbinary, varbinary...) varbinary",
        Strict(|a| {
            let parts: Vec<_> = a.values.iter().map(Value::bytes).collect();
            check_length(parts.iter().map(|part| part.len()).sum())?;
            Ok(parts.concat().into())
        }),
    ),
    (
        "substr(varbinary, bigint, bigint?) varbinary",
        Strict(|a| {
            let (bytes, start) = (a.bytes(0), a.int(1));
            let start =
                usize::try_from(if start > 0 { start - 1 } else { bytes.len() as i64 + start });
            let rest = start.ok().and_then(|start| bytes.get(start..)).unwrap_or_default();
            Ok(rest[..a.int_or(2, i64::MAX).clamp(0, rest.len() as i64) as usize].into())
        }),
    ),
    (
        "reverse(varbinary) varbinary",
        Strict(|a| Ok(Vec::from_iter(a.bytes(0).iter().rev().copied()).into())),
    ),
    (
        "to_utf8(varchar) varbinary",
        Vector(|b| Ok(Arc::new(b.array(0)?.as_string_view().clone().to_binary_view()))),
    ),
    ("from_utf8(varbinary) varchar", Strict(|a| Ok(repaired(a.bytes(0), "\u{fffd}")))),
    (
        "from_utf8(varbinary, varchar) varchar",
        Strict(|a| {
            if a.text(1).chars().count() > 1 {
                fail!(
                    INVALID_FUNCTION_ARGUMENT,
                    "Replacement character string must empty or a single character"
                );
            }
            Ok(repaired(a.bytes(0), a.text(1)))
        }),
    ),
    (
        "from_utf8(varbinary, bigint) varchar",
        Strict(|a| {
            let replacement = u32::try_from(a.int(1)).ok().and_then(char::from_u32);
            let replacement =
                replacement.ok_or_else(|| Error::argument("Invalid replacement character"))?;
            Ok(repaired(a.bytes(0), &replacement.to_string()))
        }),
    ),
    (
        "lpad(varbinary, bigint, varbinary) varbinary",
        Strict(|a| pad(a).map(|(kept, padding)| [&padding, kept].concat().into())),
    ),
    (
        "rpad(varbinary, bigint, varbinary) varbinary",
        Strict(|a| pad(a).map(|(kept, padding)| [kept, &padding].concat().into())),
    ),
    ("to_base32(varbinary) varchar", Vector(|b| encode(b, &BASE32))),
    (
        "from_base32(encoded) varbinary",
        Strict(|a| {
            let padding = a.bytes(0).iter().rev().take_while(|byte| **byte == b'=').count();
            let digits = &a.bytes(0)[..a.bytes(0).len() - padding];
            Ok(LENIENT_BASE32
                .as_ref()
                .map_err(Error::internal)?
                .decode(digits)
                .map_err(Error::argument)?
                .into())
        }),
    ),
    ("to_hex(varbinary) varchar", Vector(|b| encode(b, &HEXUPPER))),
    (
        "from_hex(encoded) varbinary",
        Strict(|a| Ok(HEXUPPER_PERMISSIVE.decode(a.bytes(0)).map_err(Error::argument)?.into())),
    ),
    ("to_base64(varbinary) varchar", Vector(|b| encode(b, &BASE64))),
    (
        "from_base64(encoded) varbinary",
        Strict(|a| Ok(STANDARD.decode(a.bytes(0)).map_err(Error::argument)?.into())),
    ),
    ("to_base64url(varbinary) varchar", Vector(|b| encode(b, &BASE64URL))),
    (
        "from_base64url(encoded) varbinary",
        Strict(|a| Ok(URL_SAFE.decode(a.bytes(0)).map_err(Error::argument)?.into())),
    ),
    (
        "to_big_endian_32(integer) varbinary",
        Strict(|a| Ok((a.int(0) as i32).to_be_bytes().to_vec().into())),
    ),
    ("from_big_endian_32(varbinary) integer", Strict(|a| Ok(i32::from_be_bytes(sized(a)?).into()))),
    ("to_big_endian_64(bigint) varbinary", Strict(|a| Ok(a.int(0).to_be_bytes().to_vec().into()))),
    ("from_big_endian_64(varbinary) bigint", Strict(|a| Ok(i64::from_be_bytes(sized(a)?).into()))),
    (
        "to_ieee754_32(real) varbinary",
        Strict(|a| Ok((one_nan(a.float(0)) as f32).to_be_bytes().to_vec().into())),
    ),
    (
        "from_ieee754_32(varbinary) real",
        Strict(|a| Ok(f64::from(f32::from_be_bytes(sized(a)?)).into())),
    ),
    (
        "to_ieee754_64(double) varbinary",
        Strict(|a| Ok(one_nan(a.float(0)).to_be_bytes().to_vec().into())),
    ),
    ("from_ieee754_64(varbinary) double", Strict(|a| Ok(f64::from_be_bytes(sized(a)?).into()))),
    (
        "crc32(varbinary) bigint",
        Strict(|a| {
            Ok((crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32IsoHdlc, a.bytes(0)) as i64).into())
        }),
    ),
    ("md5(varbinary) varbinary", Strict(digest::<Md5>)),
    ("sha1(varbinary) varbinary", Strict(digest::<Sha1>)),
    ("sha256(varbinary) varbinary", Strict(digest::<Sha256>)),
    ("sha512(varbinary) varbinary", Strict(digest::<Sha512>)),
    ("hmac_md5(varbinary, varbinary) varbinary", Strict(authenticate::<Hmac<Md5>>)),
    ("hmac_sha1(varbinary, varbinary) varbinary", Strict(authenticate::<Hmac<Sha1>>)),
    ("hmac_sha256(varbinary, varbinary) varbinary", Strict(authenticate::<Hmac<Sha256>>)),
    ("hmac_sha512(varbinary, varbinary) varbinary", Strict(authenticate::<Hmac<Sha512>>)),
    ("uuid() uuid", Random(|_| Ok(uuid::Uuid::new_v4().as_bytes().to_vec().into()))),
];

pub fn encode(batch: &Batch<'_>, encoding: &Encoding) -> Result<ArrayRef> {
    rows::<&[u8]>(batch)?.write(|bytes, out| {
        encoding.encode_append(bytes, out);
        Ok(())
    })
}

/// Java does not require padding.
const fn base64(alphabet: &Alphabet) -> GeneralPurpose {
    let config = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(alphabet, config)
}

/// Text in which `replacement` stands for each sequence that is not UTF-8. Such a sequence is as
/// long as its first byte says, if that many continuation bytes follow.
fn repaired<'a>(mut bytes: &'a [u8], replacement: &str) -> Value<'a> {
    let mut text = String::new();
    while let Some(chunk) = bytes.utf8_chunks().next() {
        if text.is_empty() && chunk.invalid().is_empty() {
            return chunk.valid().into();
        }
        text.push_str(chunk.valid());
        let Some((first, rest)) = bytes[chunk.valid().len()..].split_first() else { break };
        let promised = if *first < 0xfe { first.leading_ones() as usize - 1 } else { 0 };
        bytes =
            &rest[rest.iter().take(promised).take_while(|byte| byte.leading_ones() == 1).count()..];
        text.push_str(replacement);
    }
    text.into()
}

/// The bytes that fit the wanted length, and the padding that fills the rest.
fn pad<'a>(args: &Args<'a>) -> Result<(&'a [u8], Vec<u8>)> {
    let size = super::string::padded_length(args.int(1), args.bytes(2))?;
    let kept = &args.bytes(0)[..size.min(args.bytes(0).len())];
    Ok((kept, args.bytes(2).iter().cycle().take(size - kept.len()).copied().collect()))
}

/// Java writes every NaN alike.
pub fn one_nan(float: f64) -> f64 {
    if float.is_nan() { f64::NAN } else { float }
}

fn sized<const N: usize>(args: &Args<'_>) -> Result<[u8; N]> {
    let wrong = |_| {
        Error::argument(format!(
            "expected {N}-byte input, but got instead: {}",
            args.bytes(0).len()
        ))
    };
    args.bytes(0).try_into().map_err(wrong)
}

fn digest<'a, D: Digest>(args: &'a Args<'a>) -> Result<Value<'a>> {
    Ok(D::digest(args.bytes(0)).to_vec().into())
}

fn authenticate<'a, M: Mac + KeyInit>(args: &'a Args<'a>) -> Result<Value<'a>> {
    if args.bytes(1).is_empty() {
        fail!(INVALID_FUNCTION_ARGUMENT, "Empty key");
    }
    let mac = M::new_from_slice(args.bytes(1)).map_err(Error::argument)?;
    Ok(mac.chain_update(args.bytes(0)).finalize().into_bytes().to_vec().into())
}
