//! A HyperLogLog in Redshift's text forms: JSON for a sparse one, and for a dense one Base64 of
//! six bits for each bucket.

use serde_json::{Value as Json, json};

use super::hyperloglog::{HyperLogLog, PREFIX_BITS, Store, ZEROS_BITS};
use crate::error::{Error, Result};

/// Base64's digits, each of which is six bits.
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

impl HyperLogLog {
    pub fn to_text(&self) -> String {
        match &self.store {
            Store::Dense(buckets) => {
                buckets.iter().map(|it| char::from(DIGITS[usize::from(*it).min(63)])).collect()
            }
            Store::Sparse(entries) => {
                let indices = Vec::from_iter(entries.iter().map(|entry| entry >> ZEROS_BITS));
                let values =
                    Vec::from_iter(entries.iter().map(|entry| entry % (1 << ZEROS_BITS) + 1));
                let sparse = json!({"indices": indices, "values": values});
                json!({"version": 1, "logm": self.bits, "sparse": sparse}).to_string()
            }
        }
    }

    pub fn from_text(text: &str, bits: u32) -> Result<Self> {
        let read =
            if text.trim_start().starts_with('{') { Self::from_json } else { Self::from_digits };
        let invalid = || {
            let detail = format!(
                "A sketch is JSON with logm {bits} and sparse indices and values, or Base64."
            );
            Error::state("22P02", "invalid input syntax for type hllsketch").with_detail(detail)
        };
        read(text, bits).ok_or_else(invalid)
    }

    fn from_digits(text: &str, bits: u32) -> Option<Self> {
        let digits = Some(text).filter(|text| text.len() == 1 << bits)?.bytes();
        let buckets =
            digits.map(|digit| DIGITS.iter().position(|it| *it == digit).map(|at| at as u8));
        Some(Self { bits, store: Store::Dense(buckets.collect::<Option<_>>()?) })
    }

    fn from_json(text: &str, bits: u32) -> Option<Self> {
        let json: Json = serde_json::from_str(text).ok()?;
        let (indices, values) =
            (json["sparse"]["indices"].as_array()?, json["sparse"]["values"].as_array()?);
        if json["logm"] != bits
            || json.get("version").is_some_and(|it| it != 1)
            || indices.len() != values.len()
        {
            return None;
        }
        let mut set = Self::new(bits);
        for (index, value) in indices.iter().zip(values) {
            let index = index.as_u64().filter(|index| index >> PREFIX_BITS == 0)?;
            let zeros = value
                .as_u64()?
                .checked_sub(1)
                .filter(|zeros| *zeros <= u64::from(64 - PREFIX_BITS))?;
            set.add_entry((index << ZEROS_BITS | zeros) as u32);
        }
        Some(set)
    }
}
