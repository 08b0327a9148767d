//! HLLSKETCH, whose values are text: JSON while a sketch is sparse, and Base64 once it is dense.

use super::Kernel::{Expand, Strict};
use super::Table;
use crate::error::Result;
use crate::functions::aggregate::Summary;
use crate::functions::sketch::{HyperLogLog, bytes_of};
use crate::functions::strict;
use crate::ops::Typed;
use crate::ops::kernel::{Call, Nulls};
use crate::types::Type;

/// The bits that choose a bucket.
pub const BITS: u32 = 15;

pub const TABLE: Table = &[
    ("hll_cardinality(hllsketch) bigint", Expand(|args, _| Ok(cardinality(read(args)?)))),
    (
        "hll_combine_sketches(hllsketch, hllsketch) hllsketch",
        Strict(|a| {
            let mut set = HyperLogLog::from_text(a.text(0), BITS)?;
            set.merge(HyperLogLog::from_text(a.text(1), BITS)?)?;
            Ok(set.to_text().into())
        }),
    ),
];

/// A sketch's text as Redshift would print it, if it is valid.
pub fn checked(text: &str) -> Result<String> {
    Ok(HyperLogLog::from_text(text, BITS)?.to_text())
}

/// From a sketch to the bytes that the accumulator works on.
pub fn read(sketch: Vec<Typed>) -> Result<Typed> {
    strict("read_sketch", sketch, Type::Varbinary, |a| {
        Ok(bytes_of(HyperLogLog::from_text(a.text(0), BITS)?))
    })
}

/// The reverse of [`read`]. If it `fills`, NULL becomes the empty sketch.
pub fn written(bytes: Typed, fills: bool) -> Typed {
    let nulls = if fills { Nulls::Accept } else { Nulls::Propagate };
    Call::new("write_sketch", Type::HllSketch).rows(vec![bytes], nulls, |a| {
        let set =
            if a[0].is_null() { HyperLogLog::new(BITS) } else { HyperLogLog::read(a.bytes(0))? };
        Ok(set.to_text().into())
    })
}

pub fn cardinality(bytes: Typed) -> Typed {
    Call::new("cardinality", Type::BigInt)
        .strict()
        .batches(vec![bytes], crate::functions::sketch::cardinality)
}
