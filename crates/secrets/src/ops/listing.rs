//! Describing and listing secrets and their versions, without their values.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, FaultKind, Operation, paging};

use crate::error::{Result, SecretsError};
use crate::secret::Secret;
use crate::{Secrets, wire};

pub struct Order {
    time: fn(&Secret) -> i64,
    is_descending: bool,
}

impl Default for Order {
    fn default() -> Self {
        Self { time: |secret| secret.created_at.0, is_descending: false }
    }
}

/// A value matches the start of a text. One that begins with `!` must not match.
fn passes(secret: &Secret, filter: &wire::Filter) -> bool {
    let key = filter.key.as_deref().unwrap_or("all");
    let is_asked = |field| key == field || key == "all";
    let mut texts = Vec::from_iter(is_asked("name").then_some(&secret.name));
    texts.extend(secret.description.iter().filter(|_| is_asked("description")));
    texts.extend(secret.tags.keys().filter(|_| is_asked("tag-key")));
    texts.extend(secret.tags.values().filter(|_| is_asked("tag-value")));
    let has = |value: &str| match key {
        "all" => value.to_lowercase().split_whitespace().all(|word| {
            texts.iter().map(|text| text.to_lowercase()).any(|text| {
                text.starts_with(word)
                    || text.split(|c: char| !c.is_alphanumeric()).any(|part| part.starts_with(word))
            })
        }),
        "description" => {
            texts.iter().any(|text| text.to_lowercase().starts_with(&value.to_lowercase()))
        }
        _ => texts.iter().any(|text| text.starts_with(value)),
    };
    let mut values = filter.values.iter().flatten();
    values.any(|value| value.strip_prefix('!').map_or_else(|| has(value), |value| !has(value)))
}

impl Secrets {
    pub(super) fn list(
        &self,
        caller: &Caller,
        filters: &[wire::Filter],
        order: Order,
        with_deleted: bool,
        size: Option<i64>,
        token: Option<String>,
    ) -> Result<(Vec<Secret>, Option<String>)> {
        let start = paging::start(token.as_deref()).map_err(|_| SecretsError::BadPageToken)?;
        let snapshot = self.store.snapshot();
        let mut all = snapshot.scan(&Secret::all(&caller.region)).collect::<Result<Vec<_>, _>>()?;
        let key = |secret: &Secret| ((order.time)(secret), secret.name.clone());
        let directed = |by: std::cmp::Ordering| if order.is_descending { by.reverse() } else { by };
        all.sort_by(|one, other| directed(key(one).cmp(&key(other))));
        let wanted = |secret: &Secret| {
            start.as_ref().is_none_or(|start| directed(key(secret).cmp(start)).is_ge())
                && (with_deleted || secret.deleted_at.is_none())
                && filters.iter().all(|filter| passes(secret, filter))
        };
        paging::take(all.into_iter().map(Ok), size, wanted, |next| key(&next))
    }
}

fn to_wire(secret: Secret) -> wire::SecretListEntry {
    let tags = secret.tags.into_iter();
    let tags = tags.map(|(key, value)| wire::Tag { key: Some(key), value: Some(value) });
    let labelled = secret.versions.into_iter().filter(|version| !version.labels.is_empty());
    wire::SecretListEntry {
        arn: Some(secret.arn),
        name: Some(secret.name),
        description: secret.description,
        rotation_enabled: None,
        last_changed_date: Some(secret.changed_at),
        deleted_date: secret.deleted_at,
        tags: Some(Vec::from_iter(tags)).filter(|tags| !tags.is_empty()),
        secret_versions_to_stages: Some(
            labelled.map(|version| (version.id, version.labels)).collect(),
        ),
        created_date: Some(secret.created_at),
    }
}

impl Operation<Secrets> for wire::ListSecretsRequest {
    fn access(&self, _: &Secrets, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("secretsmanager:ListSecrets", "*")])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let time: fn(&Secret) -> i64 = match self.sort_by.as_deref() {
            None | Some("created-date") => Order::default().time,
            Some("last-changed-date") => |secret| secret.changed_at.0,
            Some("name") => |_| 0,
            Some(other) => {
                let cause = format!("lakeyard does not support sorting by {other}.");
                return Err(FaultKind::UnsupportedOption.because(cause).into());
            }
        };
        let (page, next_token) = secrets.list(
            caller,
            &self.filters.unwrap_or_default(),
            Order { time, is_descending: self.sort_order.as_deref() == Some("desc") },
            self.include_planned_deletion == Some(true),
            self.max_results,
            self.next_token,
        )?;
        let secret_list = Some(page.into_iter().map(to_wire).collect());
        Ok(wire::ListSecretsResponse { secret_list, next_token })
    }
}

impl Operation<Secrets> for wire::DescribeSecretRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![secrets.on_secret("secretsmanager:DescribeSecret", caller, &self.secret_id)?])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let entry =
            to_wire(Secret::find(&secrets.store.snapshot(), &caller.region, &self.secret_id)?);
        Ok(wire::DescribeSecretResponse {
            arn: entry.arn,
            name: entry.name,
            description: entry.description,
            rotation_enabled: entry.rotation_enabled,
            last_changed_date: entry.last_changed_date,
            deleted_date: entry.deleted_date,
            tags: entry.tags,
            version_ids_to_stages: entry.secret_versions_to_stages,
            created_date: entry.created_date,
        })
    }
}

impl Operation<Secrets> for wire::ListSecretVersionIdsRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![secrets.on_secret(
            "secretsmanager:ListSecretVersionIds",
            caller,
            &self.secret_id,
        )?])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let start: Option<String> =
            paging::start(self.next_token.as_deref()).map_err(|_| SecretsError::BadPageToken)?;
        let secret = Secret::find(&secrets.store.snapshot(), &caller.region, &self.secret_id)?;
        let versions = secret.versions.into_iter().rev();
        let versions =
            versions.skip_while(|version| start.as_ref().is_some_and(|id| *id != version.id));
        let (page, next_token) = paging::take(
            versions.map(Ok::<_, SecretsError>),
            self.max_results,
            |version| self.include_deprecated == Some(true) || !version.labels.is_empty(),
            |next| next.id,
        )?;
        let entries = page.into_iter().map(|version| wire::SecretVersionsListEntry {
            version_id: Some(version.id),
            version_stages: Some(version.labels).filter(|labels| !labels.is_empty()),
            created_date: Some(version.created_at),
        });
        let (arn, name) = (Some(secret.arn), Some(secret.name));
        Ok(wire::ListSecretVersionIdsResponse {
            versions: Some(entries.collect()),
            next_token,
            arn,
            name,
        })
    }
}
