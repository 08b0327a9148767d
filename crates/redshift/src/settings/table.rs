//! The configuration parameters: their names, defaults and the values that each takes.

use lakeyard_sql::{Error, Result, Zone};

use crate::fail;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Cannot be set.
    Fixed,
    /// A switch that we have in its default position only.
    Pinned,
    Switch,
    Integer(i64, i64),
    Percent,
    /// From 0 to 1.
    Fraction,
    Milliseconds,
    Choice(&'static [&'static str]),
    Text,
    Encoding,
    DateStyle,
    TimeZone,
}
use Kind::*;

pub(super) struct Parameter {
    /// As SHOW spells it. It is matched in any case.
    pub name: &'static str,
    pub default: &'static str,
    pub kind: Kind,
}

const fn parameter(name: &'static str, default: &'static str, kind: Kind) -> Parameter {
    Parameter { name, default, kind }
}

pub(super) const LEVELS: &[&str] = &["debug", "log", "info", "notice", "warning", "error"];
const ISOLATION: Kind =
    Choice(&["serializable", "repeatable read", "read committed", "read uncommitted"]);
const TEXT_BYTES_MAX: usize = 64 << 10;

pub(super) const PARAMETERS: &[Parameter] = &[
    parameter("analyze_threshold_percent", "10", Percent),
    parameter("application_name", "", Text),
    parameter("cast_super_null_on_error", "on", Switch),
    parameter("client_encoding", "UTF8", Encoding),
    parameter("client_min_messages", "notice", Choice(LEVELS)),
    parameter("datashare_break_glass_session_var", "", Text),
    parameter("DateStyle", "ISO, MDY", DateStyle),
    parameter("default_array_search_null_handling", "on", Switch),
    parameter("default_geometry_encoding", "2", Integer(1, 2)),
    parameter("default_transaction_isolation", "serializable", ISOLATION),
    parameter("default_transaction_read_only", "off", Switch),
    parameter("describe_field_name_in_uppercase", "off", Switch),
    parameter("downcase_delimited_identifier", "on", Switch),
    parameter("enable_case_sensitive_identifier", "off", Switch),
    parameter("enable_case_sensitive_super_attribute", "off", Switch),
    parameter("enable_numeric_rounding", "off", Pinned),
    parameter("enable_result_cache_for_session", "on", Switch),
    parameter("enable_spectrum_oid", "on", Switch),
    parameter("enable_vacuum_boost", "off", Switch),
    parameter("error_on_nondeterministic_update", "off", Switch),
    parameter("extra_float_digits", "0", Integer(-15, 3)),
    parameter("integer_datetimes", "on", Fixed),
    parameter(
        "IntervalStyle",
        "postgres",
        Choice(&["postgres", "postgres_verbose", "sql_standard"]),
    ),
    parameter("is_superuser", "off", Fixed),
    parameter("json_parse_dedup_attributes", "off", Switch),
    parameter("json_parse_truncate_strings", "off", Switch),
    parameter("json_serialization_enable", "off", Pinned),
    parameter("json_serialization_parse_nested_strings", "off", Pinned),
    parameter("max_concurrency_scaling_clusters", "1", Integer(0, 10)),
    parameter("max_cursor_result_set_size", "0", Fixed),
    parameter("max_identifier_length", "127", Fixed),
    parameter("max_index_keys", "32", Fixed),
    parameter("max_recursion_rows", "default", Integer(0, i32::MAX as i64)),
    parameter("mv_enable_aqmv_for_session", "on", Switch),
    parameter("navigate_super_null_on_error", "on", Switch),
    parameter("parse_super_null_on_error", "off", Switch),
    parameter("pg_federation_repeatable_read", "on", Switch),
    parameter("query_group", "default", Text),
    parameter("search_path", "$user, public", Text),
    parameter("seed", "unavailable", Fraction),
    parameter("server_encoding", "UTF8", Fixed),
    parameter("server_version", "8.0.2", Fixed),
    parameter("session_authorization", "", Fixed),
    parameter("spectrum_enable_pseudo_columns", "on", Switch),
    parameter("spectrum_query_maxerror", "-1", Integer(-1, -1)),
    // A backslash in a string is always an escape.
    parameter("standard_conforming_strings", "off", Pinned),
    parameter("statement_timeout", "0", Milliseconds),
    parameter(
        "stored_proc_log_min_messages",
        "log",
        Choice(&["log", "info", "notice", "warning", "exception"]),
    ),
    parameter("TimeZone", "UTC", TimeZone),
    parameter("transaction_isolation", "serializable", Fixed),
    parameter("transaction_read_only", "off", Switch),
    parameter("wlm_query_slot_count", "1", Integer(1, 50)),
];

pub(super) fn find(name: &str) -> Option<&'static Parameter> {
    PARAMETERS.iter().find(|parameter| parameter.name.eq_ignore_ascii_case(name))
}

pub(super) fn check_length(name: &str, value: &str) -> Result<()> {
    if value.len() > TEXT_BYTES_MAX {
        fail!("22023", "the value of \"{name}\" is longer than {TEXT_BYTES_MAX} bytes");
    }
    Ok(())
}

impl Parameter {
    /// The value as SHOW will give it. DateStyle keeps the half of `before` that is not given.
    pub fn accept(&self, value: &str, before: &str) -> Result<String> {
        let (name, word) = (self.name, value.trim().to_ascii_lowercase());
        check_length(name, value)?;
        let invalid = || {
            Error::state("22023", format!("invalid value for parameter \"{name}\": \"{value}\""))
        };
        Ok(match self.kind {
            Fixed => fail!("55P02", "parameter \"{name}\" cannot be changed"),
            Switch | Pinned => {
                let position = match word.as_str() {
                    "on" | "true" | "t" | "yes" | "y" | "1" => "on",
                    "off" | "false" | "f" | "no" | "n" | "0" => "off",
                    _ => fail!("22023", "parameter \"{name}\" requires a Boolean value"),
                };
                if matches!(self.kind, Pinned) && position != self.default {
                    return Err(Error::unsupported(format!("SET {name} TO {position}")));
                }
                position.into()
            }
            Integer(least, most) => match word.parse::<i64>() {
                Ok(number) if (least..=most).contains(&number) => number.to_string(),
                Ok(number) if least == most => {
                    return Err(Error::unsupported(format!("SET {name} TO {number}")));
                }
                Ok(number) => fail!(
                    "22023",
                    "{number} is outside the valid range for parameter \"{name}\" ({least} .. {most})"
                ),
                Err(_) => fail!("22023", "parameter \"{name}\" requires an integer value"),
            },
            Percent | Fraction => {
                let most = if matches!(self.kind, Percent) { 100.0 } else { 1.0 };
                let number = word.parse::<f64>().ok().filter(|it| (0.0..=most).contains(it));
                number.ok_or_else(invalid)?.to_string()
            }
            Milliseconds => milliseconds(&word).ok_or_else(invalid)?.to_string(),
            Choice(choices) if choices.contains(&word.as_str()) => word,
            Choice(_) => return Err(invalid()),
            Text => value.into(),
            Encoding => match word.trim_matches('\'').replace(['-', '_'], "").as_str() {
                "utf8" | "unicode" => "UTF8".into(),
                "sqlascii" => "SQL_ASCII".into(),
                _ => return Err(Error::unsupported(format!("client_encoding \"{value}\""))),
            },
            DateStyle => date_style(&word, before).ok_or_else(invalid)?,
            TimeZone => Zone::redshift_setting(value).map(|_| value.into())?,
        })
    }
}

fn milliseconds(text: &str) -> Option<i32> {
    let (count, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000)];
    let (_, size) = units.into_iter().find(|(name, _)| *name == unit.trim())?;
    count.parse::<i32>().ok()?.checked_mul(size)
}

fn date_style(words: &str, before: &str) -> Option<String> {
    let (mut style, order_before) = before.split_once(", ")?;
    let mut order = None;
    for word in words.split(',').map(str::trim) {
        match word {
            "iso" => style = "ISO",
            "sql" => style = "SQL",
            "postgres" => style = "Postgres",
            "german" => (style, order) = ("German", order.or(Some("DMY"))),
            "mdy" | "us" | "noneuro" | "noneuropean" => order = Some("MDY"),
            "dmy" | "euro" | "european" => order = Some("DMY"),
            "ymd" => order = Some("YMD"),
            _ => return None,
        }
    }
    Some(format!("{style}, {}", order.unwrap_or(order_before)))
}
