//! The root keys, the warehouse password and the key of Secrets Manager: from the environment, or
//! made once and kept.

use anyhow::{Context, Result, bail, ensure};
use lakeyard_base::id;
use lakeyard_store::DataFolder;
use serde::{Deserialize, Serialize};

const FILE: &str = "keys.json";
/// Apart from the others, since those may be deleted to get new ones.
const SECRETS_KEY_FILE: &str = "secrets.key";
const SECRETS_KEY_LENGTH_MIN: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub db_password: String,
}

impl Keys {
    pub fn find(folder: &DataFolder) -> Result<Self> {
        let mut keys = Self::generated(folder)?;
        match (variable("LAKEYARD_ACCESS_KEY_ID"), variable("LAKEYARD_SECRET_ACCESS_KEY")) {
            (Some(id), Some(secret)) => {
                let fits_a_signature = |c: char| c.is_ascii_graphic() && !"/,:".contains(c);
                ensure!(
                    id.chars().all(fits_a_signature),
                    "LAKEYARD_ACCESS_KEY_ID cannot hold spaces or any of / , :"
                );
                (keys.access_key_id, keys.secret_access_key) = (id, secret);
            }
            (None, None) => {}
            _ => {
                bail!("set both LAKEYARD_ACCESS_KEY_ID and LAKEYARD_SECRET_ACCESS_KEY, or neither")
            }
        }
        keys.db_password = variable("LAKEYARD_DB_PASSWORD").unwrap_or(keys.db_password);
        Ok(keys)
    }

    fn generated(folder: &DataFolder) -> Result<Self> {
        if let Some(text) = DataFolder::read_private(folder.path(), FILE)? {
            let damaged = || {
                format!(
                    "{} is damaged; delete it to get new keys",
                    folder.path().join(FILE).display()
                )
            };
            return serde_json::from_str(&text).with_context(damaged);
        }
        let keys = Self {
            access_key_id: format!("AKIA{}", id::capitals(16)),
            secret_access_key: id::secret(40),
            db_password: id::secret(24),
        };
        folder.write_private(FILE, &serde_json::to_string_pretty(&keys)?)?;
        Ok(keys)
    }
}

/// The key that encrypts secrets.
pub fn secrets_key(folder: &DataFolder) -> Result<String> {
    let kept = || DataFolder::read_private(folder.path(), SECRETS_KEY_FILE).transpose();
    let Some(key) = variable("LAKEYARD_SECRETS_KEY").map(Ok).or_else(kept).transpose()? else {
        let key = id::secret(44);
        folder.write_private(SECRETS_KEY_FILE, &key)?;
        return Ok(key);
    };
    ensure!(
        key.trim().len() >= SECRETS_KEY_LENGTH_MIN,
        "the key in LAKEYARD_SECRETS_KEY or {SECRETS_KEY_FILE} must have at least \
         {SECRETS_KEY_LENGTH_MIN} characters"
    );
    Ok(key.trim().into())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
