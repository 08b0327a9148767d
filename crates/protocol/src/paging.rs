//! Pages of a list. A token holds the key of the first item that its page left out.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Fault, FaultKind};

const PAGE_SIZE_DEFAULT: i64 = 100;

pub fn token(key: impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::json!(key).to_string())
}

/// The key at which to resume. `None` on the first page.
pub fn start<K: DeserializeOwned>(token: Option<&str>) -> Result<Option<K>, Fault> {
    let Some(token) = token.filter(|token| !token.is_empty()) else { return Ok(None) };
    let key =
        URL_SAFE_NO_PAD.decode(token).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let unknown = "NextToken is not one that this operation gave.";
    key.map(Some).ok_or_else(|| FaultKind::InvalidMember.because(unknown))
}

/// Takes a page of the items that `keep` accepts, and makes the token if there are more.
pub fn take<T, K: Serialize, E>(
    items: impl Iterator<Item = Result<T, E>>,
    max_results: Option<i64>,
    keep: impl Fn(&T) -> bool,
    key: impl Fn(T) -> K,
) -> Result<(Vec<T>, Option<String>), E> {
    let mut page = Vec::new();
    for item in items {
        let item = item?;
        if !keep(&item) {
            continue;
        }
        if page.len() as i64 >= max_results.unwrap_or(PAGE_SIZE_DEFAULT) {
            return Ok((page, Some(token(key(item)))));
        }
        page.push(item);
    }
    Ok((page, None))
}
