//! A partition's path within its table, such as `year=2024/city=Oslo`, for statements that name one.

use lakeyard_base::{HiveColumn, HiveType};
use lakeyard_catalog::Table;
use percent_encoding::percent_decode_str;

use crate::hive::partition::Values;
pub use crate::hive::partition::{DEFAULT_PARTITION, name_of};

pub fn path_of(table: &Table, values: &[String]) -> String {
    let keys = table.definition.partition_keys.iter();
    let keys: Vec<_> = keys.map(|key| HiveColumn::new(&key.name, HiveType::String)).collect();
    name_of(&keys, values)
}

/// The partition that an object's path within the table is in, and the part that names it.
pub fn values_in<'a>(table: &Table, path: &'a str) -> Option<(Values, &'a str)> {
    let (mut values, mut rest) = (Values::new(), path);
    for key in &table.definition.partition_keys {
        let (folder, after) = rest.split_once('/')?;
        let (name, value) = key_and_value(folder)?;
        if name != key.name || value.is_empty() {
            return None;
        }
        values.push(value);
        rest = after;
    }
    Some((values, path.strip_suffix(rest)?))
}

/// The `key=value` folders in an object's path. NULL is an empty value.
pub fn keys_in(path: &str) -> Vec<(String, String)> {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
    let keys = folders.split('/').filter_map(key_and_value).filter(|(key, _)| !key.is_empty());
    let spelled = |value: String| if value == DEFAULT_PARTITION { String::new() } else { value };
    keys.map(|(key, value)| (key, spelled(value))).collect()
}

fn key_and_value(folder: &str) -> Option<(String, String)> {
    let unescape =
        |text: &str| percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into();
    folder.split_once('=').map(|(key, value)| (unescape(key), unescape(value)))
}
