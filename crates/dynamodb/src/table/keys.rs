//! Keys: what AWS demands of them, and bytes that sort as they do.
//!
//! A stored key is a hash of the partition key, then the partition key and the sort key. The hash
//! makes each segment of a parallel scan one range. An index entry's key ends with its item's.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::{Index, Scope, Table};
use crate::error::{DynamoError, Result, invalid, invalid_parameter};
use crate::item::number;
use crate::{Item, Kind, Value};

const HASH_LENGTH: usize = 4;
const PARTITION_KEY_SIZE_MAX: usize = 2048;
pub const SORT_KEY_SIZE_MAX: usize = 1024;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyAttribute {
    pub name: String,
    pub kind: Kind,
}

/// Only a global index has more than one attribute in either part.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct KeySchema {
    pub partition: Vec<KeyAttribute>,
    pub sort: Vec<KeyAttribute>,
}

/// Appends bytes that sort as the scalar does, and that begin no other's. Without `is_whole`, they
/// begin those of just the strings or binary values that begin with it.
pub fn push_part(key: &mut Vec<u8>, value: Value, is_whole: bool) {
    if value.kind() == Kind::Number {
        return number::push_key(key, value.bytes());
    }
    for piece in value.bytes().split_inclusive(|byte| *byte == 0) {
        key.extend_from_slice(piece);
        key.extend(piece.ends_with(&[0]).then_some(0xff));
    }
    if is_whole {
        key.extend([0, 0]);
    }
}

pub fn partition_hash(key: &[u8]) -> u32 {
    key.first_chunk().copied().map_or(0, u32::from_be_bytes)
}

pub fn key_mismatch() -> DynamoError {
    invalid("The provided key element does not match the schema")
}

fn empty_key(kind: Kind) -> String {
    let kind = if kind == Kind::String { "string" } else { "binary" };
    format!("The AttributeValue for a key attribute cannot contain an empty {kind} value.")
}

impl KeyAttribute {
    fn find<'a>(&self, item: &'a Item) -> Option<Value<'a>> {
        item.get(&self.name).filter(|value| value.kind() == self.kind && !value.bytes().is_empty())
    }

    /// Refuses an empty value.
    pub fn check_filled(&self, value: Value) -> Result<()> {
        if !value.bytes().is_empty() {
            return Ok(());
        }
        let (empty, name) = (empty_key(self.kind), &self.name);
        Err(invalid(format!("One or more parameter values are not valid. {empty} Key: {name}")))
    }
}

impl KeySchema {
    pub fn attributes(&self) -> impl Iterator<Item = &KeyAttribute> {
        self.partition.iter().chain(&self.sort)
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.attributes().any(|attribute| attribute.name.as_bytes() == name)
    }

    /// Whether the item has all the attributes, with their types.
    pub fn is_in(&self, item: &Item) -> bool {
        self.attributes().all(|it| item.get(&it.name).is_some_and(|value| value.kind() == it.kind))
    }

    /// The start of the keys in the partition of `item`.
    pub fn partition_prefix(&self, item: &Item) -> Option<Vec<u8>> {
        let mut key = Vec::with_capacity(64);
        key.extend([0; HASH_LENGTH]);
        for attribute in &self.partition {
            push_part(&mut key, attribute.find(item)?, true);
        }
        let hash = XxHash64::oneshot(0, &key[HASH_LENGTH..]).to_be_bytes();
        key[..HASH_LENGTH].copy_from_slice(&hash[..HASH_LENGTH]);
        Some(key)
    }

    /// `None` unless the item has all the attributes, with valid values.
    pub fn encode(&self, item: &Item) -> Option<Vec<u8>> {
        self.check_sizes(item).ok()?;
        let mut key = self.partition_prefix(item)?;
        for attribute in &self.sort {
            push_part(&mut key, attribute.find(item)?, true);
        }
        Some(key)
    }

    pub fn check_sizes(&self, item: &Item) -> Result<()> {
        if item.size() <= SORT_KEY_SIZE_MAX {
            return Ok(());
        }
        let size = |part: &[KeyAttribute]| -> usize {
            part.iter().filter_map(|attribute| attribute.find(item)).map(Value::size).sum()
        };
        if size(&self.partition) > PARTITION_KEY_SIZE_MAX {
            return Err(invalid_parameter(
                "Size of hashkey has exceeded the maximum size limit of2048 bytes",
            ));
        }
        if size(&self.sort) > SORT_KEY_SIZE_MAX {
            return Err(invalid_parameter(
                "Aggregated size of all range keys has exceeded the size limit of 1024 bytes",
            ));
        }
        Ok(())
    }

    /// The stored key of an item that is to be put.
    pub fn key_of_item(&self, item: &Item) -> Result<Vec<u8>> {
        if let Some(key) = self.encode(item) {
            return Ok(key);
        }
        for attribute @ KeyAttribute { name, kind } in self.attributes() {
            let Some(value) = item.get(name) else {
                return Err(invalid_parameter(format_args!("Missing the key {name} in the item")));
            };
            if value.kind() != *kind {
                let (expected, actual) = (kind.name(), value.kind().name());
                return Err(invalid_parameter(format_args!(
                    "Type mismatch for key {name} expected: {expected} actual: {actual}"
                )));
            }
            attribute.check_filled(value)?;
        }
        self.check_sizes(item).and(Err(key_mismatch()))
    }

    /// The stored key for a request's `Key`, which has the key's attributes and no others.
    pub fn key(&self, key: &Item) -> Result<Vec<u8>> {
        if key.value().entries().count() != self.attributes().count() || !self.is_in(key) {
            return Err(key_mismatch());
        }
        self.key_of_item(key)
    }
}

impl Table {
    /// The stored key of the entry that `index` has for `item`, whose own stored key is `key`.
    pub fn entry_key(&self, index: &Index, key: &[u8], item: &Item) -> Option<Vec<u8>> {
        let mut entry_key = match index.scope {
            Scope::Table => Vec::new(),
            _ => index.keys.encode(item)?,
        };
        entry_key.extend_from_slice(key);
        Some(entry_key)
    }

    /// What `index` keeps of `item`.
    pub fn entry(&self, index: &Index, item: &Item) -> Item {
        match index.included {
            None => item.clone(),
            Some(_) => item.only(|name| self.projects(index, name)),
        }
    }

    /// The attributes that tell `item` from all others in `index`.
    pub fn key_attributes(&self, index: &Index, item: &Item) -> Item {
        item.only(|name| self.is_key(index, name))
    }

    /// Refuses values that cannot be keys of the indexes. An index that was added later leaves out
    /// the items that had such values, and an update may leave them as they are.
    pub fn check_index_keys(&self, item: &Item, updated: Option<&Item>) -> Result<()> {
        for Index { name: index, keys, .. } in &self.indexes {
            let is_kept = |name: &str| updated.is_some_and(|old| old.get(name) == item.get(name));
            for KeyAttribute { name, kind } in keys.attributes() {
                let Some(value) = item.get(name).filter(|_| !is_kept(name)) else { continue };
                if value.kind() != *kind {
                    let (expected, actual) = (kind.name(), value.kind().name());
                    return Err(invalid_parameter(format_args!(
                        "Type mismatch for Index Key {name} Expected: {expected} Actual: {actual} \
                         IndexName: {index}"
                    )));
                }
                if value.bytes().is_empty() {
                    return Err(invalid(format!(
                        "One or more parameter values are not valid. A value specified for a \
                         secondary index key is not supported. {} IndexName: {index}, IndexKey: {name}",
                        empty_key(*kind)
                    )));
                }
                keys.check_sizes(item)?;
            }
        }
        Ok(())
    }
}
