//! Redshift's values as text, in both directions, and the session's settings that bear on them.
//!
//! `input` and `output` know every type. They leave dates and times to `datetime`, intervals to
//! `interval`, the names of zones to `zones`, and SUPER to `values::dynamic`.

mod datetime;
pub(crate) mod input;
pub(crate) mod interval;
pub(crate) mod output;
pub(crate) mod zones;

use std::fmt;
use std::sync::Arc;

pub use input::parse_redshift;
pub use interval::Span;
pub use output::{RedshiftText, write_redshift};

use super::time::{DAY, Zone};
use crate::error::{Error, Result};
use crate::functions::redshift::SeededRandom;
use crate::types::SystemType;

/// The days from 4713 BC to the end of 294276, counted from 1970.
const DAYS: std::ops::RangeInclusive<i64> = -2_440_588..=106_762_939;
/// Timestamps end in 294246, as their microseconds since 1970 fill 64 bits.
const TIMESTAMP_DAYS_MAX: i64 = i64::MAX / DAY - 9;

/// What of a session decides how values are read, written and cast.
#[derive(Clone, Debug)]
pub struct Facts {
    pub zone: Zone,
    /// In microseconds since 1970, as is the next.
    pub statement_start: i64,
    pub transaction_start: i64,
    pub extra_float_digits: i8,
    pub date_order: DateOrder,
    pub date_style: DateStyle,
    pub interval_style: IntervalStyle,
    /// Whether an attribute's name keeps its case even without quotes.
    pub is_super_case_sensitive: bool,
    pub cast_super_null_on_error: bool,
    pub navigate_super_null_on_error: bool,
    pub parse_super_null_on_error: bool,
    pub json_parse_dedup_attributes: bool,
    pub json_parse_truncate_strings: bool,
    /// Whether a search of a SUPER array finds null.
    pub default_array_search_null_handling: bool,
    /// Whether the database's collation is `case_insensitive`, which then wins over the other.
    pub is_database_caseless: bool,
    pub names: Option<Arc<dyn ObjectNames>>,
    /// What `random` draws from after `SET seed`.
    pub random: Option<SeededRandom>,
}

impl Default for Facts {
    fn default() -> Self {
        Self {
            zone: Zone::UTC,
            statement_start: 0,
            transaction_start: 0,
            extra_float_digits: 0,
            date_order: DateOrder::Mdy,
            date_style: DateStyle::Iso,
            interval_style: IntervalStyle::Postgres,
            is_super_case_sensitive: false,
            cast_super_null_on_error: true,
            navigate_super_null_on_error: true,
            parse_super_null_on_error: false,
            json_parse_dedup_attributes: false,
            json_parse_truncate_strings: false,
            default_array_search_null_handling: true,
            is_database_caseless: false,
            names: None,
            random: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    Mdy,
    Dmy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateStyle {
    Iso,
    Sql,
    Postgres,
    German,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalStyle {
    Postgres,
    PostgresVerbose,
    SqlStandard,
}

/// The catalog, as far as casts to `regclass` and `regproc` need it.
pub trait ObjectNames: Send + Sync {
    /// The name is as the user wrote it, perhaps quoted or qualified.
    fn oid(&self, kind: SystemType, name: &str) -> Option<u32>;
    fn name(&self, kind: SystemType, oid: u32) -> Option<String>;
}

impl fmt::Debug for dyn ObjectNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ObjectNames")
    }
}

#[inline]
pub fn check_date(days: i64) -> Result<i64> {
    if DAYS.contains(&days) { Ok(days) } else { Err(out_of_calendar("date")) }
}

#[inline]
pub fn check_timestamp(micros: i64) -> Result<i64> {
    if is_timestamp(micros) { Ok(micros) } else { Err(out_of_calendar("timestamp")) }
}

#[inline]
pub fn is_timestamp(micros: i64) -> bool {
    (DAYS.start() * DAY..TIMESTAMP_DAYS_MAX * DAY).contains(&micros)
}

#[cold]
pub fn out_of_calendar(what: &str) -> Error {
    Error::state("22008", format!("{what} out of range"))
}

/// The start of a user's text, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const BYTES_MAX: usize = 200;
    let kept = &text[..text.floor_char_boundary(BYTES_MAX)];
    format!("\"{kept}{}\"", if kept.len() < text.len() { "..." } else { "" })
}
