//! A secret on disk, and the rules of its versions and their staging labels.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use lakeyard_base::{UnixMillis, arn, id};
use lakeyard_store::{Key, Record, Snapshot, Store, Transaction};
use serde::{Deserialize, Serialize};

use crate::cipher::{Cipher, Sealed};
use crate::error::{Result, SecretsError};

pub const CURRENT: &str = "AWSCURRENT";
const PREVIOUS: &str = "AWSPREVIOUS";
/// The timer that ends a recovery window. Its subject is the secret's ARN.
pub const PURGE: &str = "secrets.purge";
const LABELS_MAX: usize = 20;
/// Past this many, versions without a label go once they are a day old.
const VERSIONS_KEPT: usize = 100;
const VERSIONS_MAX: usize = 150;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A hyphen and six letters end each ARN, so that it names no later secret of the same name.
const SUFFIX_LENGTH: usize = 7;

/// Keyed by region and name.
#[derive(Serialize, Deserialize)]
pub struct Secret {
    pub region: String,
    pub name: String,
    pub arn: String,
    pub description: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub created_at: UnixMillis,
    pub changed_at: UnixMillis,
    /// When its deletion was asked for.
    pub deleted_at: Option<UnixMillis>,
    /// Oldest first.
    pub versions: Vec<Version>,
}

impl Record for Secret {
    const SPACE: &'static str = "secrets.secret";
}

#[derive(Serialize, Deserialize)]
pub struct Version {
    pub id: String,
    pub labels: Vec<String>,
    pub created_at: UnixMillis,
}

/// Keyed by the secret's ARN and the version's id.
#[derive(Serialize, Deserialize)]
struct Stored {
    is_text: bool,
    sealed: Sealed,
}

impl Record for Stored {
    const SPACE: &'static str = "secrets.value";
}

#[derive(PartialEq)]
pub struct Value {
    pub is_text: bool,
    pub bytes: Bytes,
}

impl Secret {
    pub fn new(region: &str, name: String, now: UnixMillis) -> Self {
        Self {
            arn: format!("{}{name}-{}", arn_start(region), id::secret(SUFFIX_LENGTH - 1)),
            region: region.into(),
            name,
            description: None,
            tags: BTreeMap::new(),
            created_at: now,
            changed_at: now,
            deleted_at: None,
            versions: Vec::new(),
        }
    }

    pub fn all(region: &str) -> Key<Self> {
        Key::new().text(region)
    }

    /// By name, by ARN, or by an ARN without its suffix.
    pub fn get(snapshot: &Snapshot, region: &str, id: &str) -> Result<Option<Self>> {
        let named = |name| snapshot.get(&Self::all(region).text(name));
        let Some(rest) = id.strip_prefix(&arn_start(region)) else { return Ok(named(id)?) };
        let name = rest.get(..rest.len().saturating_sub(SUFFIX_LENGTH)).unwrap_or_default();
        match named(name)?.filter(|secret| secret.arn == id) {
            Some(secret) => Ok(Some(secret)),
            None => Ok(named(rest)?),
        }
    }

    pub fn find(snapshot: &Snapshot, region: &str, id: &str) -> Result<Self> {
        Self::get(snapshot, region, id)?.ok_or(SecretsError::NoSuchSecret)
    }

    pub fn check_not_deleted(&self) -> Result<()> {
        let cause =
            "You can't perform this operation on the secret because it was marked for deletion.";
        self.deleted_at.map_or(Ok(()), |_| Err(SecretsError::Request(cause.into())))
    }

    pub fn put(&self, transaction: &mut Transaction) -> Result<()> {
        if self.versions.iter().map(|version| version.labels.len()).sum::<usize>() > LABELS_MAX {
            let cause = format!("A secret has at most {LABELS_MAX} staging labels.");
            return Err(SecretsError::Limit(cause));
        }
        Ok(transaction.put(&Self::all(&self.region).text(&self.name), self)?)
    }

    pub fn remove(&self, transaction: &mut Transaction) -> Result<()> {
        self.versions.iter().for_each(|version| transaction.delete(&self.value_key(&version.id)));
        transaction.delete(&Self::all(&self.region).text(&self.name));
        Ok(transaction.cancel_timer(PURGE, &self.arn)?)
    }

    fn value_key(&self, version_id: &str) -> Key<Stored> {
        Key::new().text(&self.arn).text(version_id)
    }

    pub fn version(&self, id: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.id == id)
    }

    pub fn labelled(&self, label: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.labels.iter().any(|has| has == label))
    }

    pub fn value(&self, snapshot: &Snapshot, cipher: &Cipher, id: &str) -> Result<Option<Value>> {
        let open = |Stored { is_text, sealed }| {
            Ok(Value { is_text, bytes: cipher.open(&format!("{} {id}", self.arn), sealed)?.into() })
        };
        snapshot.get(&self.value_key(id))?.map(open).transpose()
    }

    /// A version never changes: its id may come again only with the same value.
    pub fn add_version(
        &mut self,
        transaction: &mut Transaction,
        cipher: &Cipher,
        mut version: Version,
        value: &Value,
    ) -> Result<()> {
        if let Some(known) = self.value(transaction, cipher, &version.id)? {
            let cause = "You can't modify an existing version, you can only create a new version.";
            return if known == *value { Ok(()) } else { Err(SecretsError::Exists(cause.into())) };
        }
        self.drop_old_versions(transaction, version.created_at)?;
        let (id, mut labels) = (version.id.clone(), std::mem::take(&mut version.labels));
        if self.versions.is_empty() {
            labels.push(CURRENT.into());
        }
        let sealed = cipher.seal(&format!("{} {id}", self.arn), &value.bytes)?;
        transaction.put(&self.value_key(&id), &Stored { is_text: value.is_text, sealed })?;
        self.versions.push(version);
        labels.iter().for_each(|label| self.move_label(label, Some(&id)));
        Ok(())
    }

    fn drop_old_versions(&mut self, transaction: &mut Transaction, now: UnixMillis) -> Result<()> {
        let is_old =
            |version: &Version| version.labels.is_empty() && version.created_at + DAY < now;
        while self.versions.len() >= VERSIONS_KEPT
            && let Some(oldest) = self.versions.iter().position(is_old)
        {
            let id = self.versions.remove(oldest).id;
            transaction.delete(&self.value_key(&id));
        }
        if self.versions.len() >= VERSIONS_MAX {
            let cause = "You exceeded the maximum number of secret versions allowed in a day.";
            return Err(SecretsError::Limit(cause.into()));
        }
        Ok(())
    }

    /// Gives the label to one version alone. The one that loses AWSCURRENT gains AWSPREVIOUS.
    pub fn move_label(&mut self, label: &str, to: Option<&str>) {
        let from = self.labelled(label).map(|version| version.id.clone());
        for version in &mut self.versions {
            version.labels.retain(|has| has != label);
            version.labels.extend((Some(version.id.as_str()) == to).then(|| label.into()));
        }
        if label == CURRENT && from.is_some() && from.as_deref() != to {
            self.move_label(PREVIOUS, from.as_deref());
        }
    }
}

pub fn arn_start(region: &str) -> String {
    arn::regional("secretsmanager", region, "secret:")
}

pub async fn purge(store: Store, arn: String) -> Result<()> {
    let work = move |transaction: &mut Transaction| {
        let region = arn.split(':').nth(3).unwrap_or_default();
        match Secret::get(transaction, region, &arn)? {
            Some(secret) if secret.arn == arn && secret.deleted_at.is_some() => {
                secret.remove(transaction)
            }
            _ => Ok(()),
        }
    };
    store.write(work).await
}
