//! Hashes of text, bytes and numbers.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use crc_fast::CrcAlgorithm;
use data_encoding::HEXLOWER;
use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::Kernel::{Expand, Strict, Vector};
use super::Table;
use crate::error::{Error, Result};
use crate::ops::kernel::{Args, Batch};
use crate::ops::rows::rows;
use crate::types::Type;
use crate::values::Value;
use crate::values::time::DAY;

const FNV_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x0100_0000_01b3;
/// PostgreSQL counts from 2000, which is this many days after 1970.
const EPOCH_DAYS: i64 = 10_957;

pub const TABLE: Table = &[
    ("md5(varchar) varchar(32)", Vector(digests::<Md5>)),
    ("md5(varbyte) varchar(32)", Vector(digests::<Md5>)),
    ("sha|sha1|func_sha1(varchar) varchar(40)", Vector(digests::<Sha1>)),
    ("sha|sha1|func_sha1(varbyte) varchar(40)", Vector(digests::<Sha1>)),
    ("sha2(varchar, integer) varchar(128)", Strict(sha2)),
    ("sha2(varbyte, integer) varchar(128)", Strict(sha2)),
    (
        "crc32(varchar) varchar(8)",
        Strict(|a| {
            Ok(format!("{:08x}", crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, a.bytes(0))).into())
        }),
    ),
    ("checksum(integer) integer", Strict(checksum)),
    ("checksum(bigint) integer", Strict(checksum)),
    ("checksum(decimal) integer", Strict(checksum)),
    ("checksum(varchar) integer", Expand(|_, _| Err(Error::unsupported("CHECKSUM of text")))),
    ("farmfingerprint64(varchar) bigint", Strict(fingerprint)),
    ("farmfingerprint64(varbyte) bigint", Strict(fingerprint)),
    ("fnv_hash(value, bigint?) bigint", Strict(fnv)),
    ("murmur3_32_hash(value, integer?) integer", Strict(murmur)),
];

fn digests<D: Digest>(batch: &Batch<'_>) -> Result<ArrayRef> {
    let write = |bytes: &[u8], out: &mut String| {
        HEXLOWER.encode_append(&D::digest(bytes), out);
        Ok(())
    };
    match batch.types[0] {
        Type::Varbyte(_) => rows::<&[u8]>(batch)?.write(write),
        _ => rows::<&str>(batch)?.write(|text, out| write(text.as_bytes(), out)),
    }
}

/// Any other count of bits gives the empty text.
fn sha2<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    let bytes = args.bytes(0);
    Ok(Value::from(match args.int(1) {
        224 => HEXLOWER.encode(&Sha224::digest(bytes)),
        0 | 256 => HEXLOWER.encode(&Sha256::digest(bytes)),
        384 => HEXLOWER.encode(&Sha384::digest(bytes)),
        512 => HEXLOWER.encode(&Sha512::digest(bytes)),
        _ => String::new(),
    }))
}

/// A number's digits without their point. What becomes of larger ones is not documented.
fn checksum<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    let too_large = |_| Error::unsupported("CHECKSUM of a number beyond 32 bits");
    Ok(i32::try_from(args[0].exact()).map_err(too_large)?.into())
}

fn fingerprint<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    Ok((farmhash::fingerprint64(args.bytes(0)) as i64).into())
}

/// The bytes of a text, with its padding.
fn stored_text<'a>(args: &'a Args<'a>, function: &str) -> Result<Cow<'a, [u8]>> {
    match args.types[0].uncollated() {
        Type::Char(length) => {
            Ok(format!("{:1$}", args.text(0), *length as usize).into_bytes().into())
        }
        ty if ty.is_text() || matches!(ty, Type::Varbyte(_)) => Ok(args.bytes(0).into()),
        ty => Err(Error::unsupported(format!("{function} of {}", ty.pg_bare_name()))),
    }
}

/// FNV-1a, of as many bytes as the type has.
fn fnv<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    let hash = |bytes: &[u8]| {
        let add = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(FNV_PRIME);
        Ok((bytes.iter().fold(args.int_or(1, FNV_BASIS as i64) as u64, add) as i64).into())
    };
    let (number, width) = match args.types[0] {
        Type::Boolean => (args[0].is_true().into(), 1),
        Type::SmallInt => (args[0].exact(), 2),
        Type::Integer => (args[0].exact(), 4),
        Type::BigInt | Type::Decimal(..=19, _) | Type::Time(_) | Type::UtcTime => {
            (args[0].exact(), 8)
        }
        Type::Decimal(..) => (args[0].exact(), 16),
        Type::Real => ((args.float(0) as f32).to_bits().into(), 4),
        Type::Double => (args.float(0).to_bits().into(), 8),
        Type::Date => ((args.int(0) - EPOCH_DAYS).into(), 4),
        Type::Timestamp(_) | Type::Instant => (args[0].exact() - i128::from(EPOCH_DAYS * DAY), 8),
        _ => return hash(&stored_text(args, "FNV_HASH")?),
    };
    hash(&i128::to_le_bytes(number)[..width])
}

/// Of the bytes that Iceberg hashes for a bucket.
fn murmur<'a>(args: &'a Args<'a>) -> Result<Value<'a>> {
    let hash = |mut bytes: &[u8]| {
        let hash = murmur3::murmur3_32(&mut bytes, args.int_or(1, 0) as u32);
        Ok((hash.map_err(Error::internal)? as i32).into())
    };
    match args[0] {
        Value::Bool(truth) => hash(&i64::from(truth).to_le_bytes()),
        Value::Int(integer) => hash(&integer.to_le_bytes()),
        Value::Float(float) => hash(&crate::values::number::canonical(float).to_le_bytes()),
        Value::Decimal(unscaled) if args.types[0].is_numeric() => {
            let repeated_signs = (unscaled ^ (unscaled >> 127)).leading_zeros() - 1;
            hash(&unscaled.to_be_bytes()[repeated_signs as usize / 8..])
        }
        _ if args.types[0].is_text() => hash(args.bytes(0)),
        _ => hash(&stored_text(args, "MURMUR3_32_HASH")?),
    }
}
