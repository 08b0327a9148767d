//! Writing and reading values, and moving their staging labels.

use std::sync::Arc;

use bytes::Bytes;
use lakeyard_base::{Caller, id};
use lakeyard_protocol::{Access, Operation};
use lakeyard_store::Transaction;

use super::access;
use super::listing::Order;
use crate::error::{Result, SecretsError};
use crate::secret::{CURRENT, Secret, Value, Version};
use crate::{Secrets, wire};

const VALUE_BYTES_MAX: usize = 65_536;
const BATCH_MAX: i64 = 20;

pub struct NewValue {
    pub id: String,
    pub value: Value,
}

impl NewValue {
    pub fn of(
        token: Option<String>,
        text: Option<String>,
        bytes: Option<Bytes>,
    ) -> Result<Option<Self>> {
        let value = match (text, bytes) {
            (None, None) => return Ok(None),
            (Some(text), None) => Value { is_text: true, bytes: text.into() },
            (None, Some(bytes)) => Value { is_text: false, bytes },
            (Some(_), Some(_)) => {
                let cause = "You can't specify both a binary secret value and a string secret \
                             value in the same secret.";
                return Err(SecretsError::Parameter(cause.into()));
            }
        };
        if value.bytes.len() > VALUE_BYTES_MAX {
            let cause = format!("A secret value has at most {VALUE_BYTES_MAX} bytes.");
            return Err(SecretsError::Parameter(cause));
        }
        Ok(Some(Self { id: token.unwrap_or_else(id::uuid), value }))
    }

    pub fn add(
        self,
        secrets: &Secrets,
        transaction: &mut Transaction,
        secret: &mut Secret,
        labels: Option<Vec<String>>,
    ) -> Result<()> {
        let labels = labels.unwrap_or_else(|| vec![CURRENT.into()]);
        let version = Version { id: self.id, labels, created_at: secret.changed_at };
        secret.add_version(transaction, &secrets.cipher, version, &self.value)
    }
}

impl Secrets {
    /// The right is checked on the very secret that is read.
    pub(crate) fn read_allowed(
        &self,
        caller: &Caller,
        id: &str,
        version_id: Option<&str>,
        label: Option<&str>,
    ) -> Result<wire::SecretValueEntry> {
        let snapshot = self.store.snapshot();
        let found = Secret::get(&snapshot, &caller.region, id)?;
        let label = label.or(version_id.is_none().then_some(CURRENT));
        let wanted = access("secretsmanager:GetSecretValue", caller, id, found.as_ref())
            .with("secretsmanager:VersionId", version_id)
            .with("secretsmanager:VersionStage", label);
        self.authorizer.authorize(caller, &wanted)?;
        let secret = found.ok_or(SecretsError::NoSuchSecret)?;
        secret.check_not_deleted()?;
        let missing = |what: &str, name: &str| SecretsError::NoSuchValue(format!("{what}: {name}"));
        let by_id = version_id.map(|id| secret.version(id).ok_or_else(|| missing("VersionId", id)));
        let by_label = label
            .map(|label| secret.labelled(label).ok_or_else(|| missing("staging label", label)));
        let version = match (by_id.transpose()?, by_label.transpose()?) {
            (Some(one), Some(other)) if one.id != other.id => None,
            (one, other) => one.or(other),
        };
        let version = version.ok_or_else(|| {
            let cause =
                "You provided a VersionStage that is not associated to the provided VersionId.";
            SecretsError::Request(cause.into())
        })?;
        let value = secret.value(&snapshot, &self.cipher, &version.id)?;
        let Value { is_text, bytes } = value.ok_or_else(|| missing("VersionId", &version.id))?;
        Ok(wire::SecretValueEntry {
            version_id: Some(version.id.clone()),
            version_stages: Some(version.labels.clone()).filter(|labels| !labels.is_empty()),
            created_date: Some(version.created_at),
            secret_string: is_text.then(|| String::from_utf8_lossy(&bytes).into_owned()),
            secret_binary: (!is_text).then_some(bytes),
            arn: Some(secret.arn),
            name: Some(secret.name),
        })
    }
}

impl Operation<Secrets> for wire::GetSecretValueRequest {
    fn access(&self, _: &Secrets, _: &Caller) -> Result<Vec<Access>> {
        Ok(Vec::new())
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let (version_id, label) = (self.version_id.as_deref(), self.version_stage.as_deref());
        let entry = secrets.read_allowed(caller, &self.secret_id, version_id, label)?;
        Ok(wire::GetSecretValueResponse {
            arn: entry.arn,
            name: entry.name,
            version_id: entry.version_id,
            secret_binary: entry.secret_binary,
            secret_string: entry.secret_string,
            version_stages: entry.version_stages,
            created_date: entry.created_date,
        })
    }
}

impl Operation<Secrets> for wire::BatchGetSecretValueRequest {
    fn access(&self, _: &Secrets, _: &Caller) -> Result<Vec<Access>> {
        let list = self.filters.as_ref().map(|_| "secretsmanager:ListSecrets");
        let actions = ["secretsmanager:BatchGetSecretValue"].into_iter().chain(list);
        Ok(actions.map(|action| Access::new(action, "*")).collect())
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let (ids, next_token) = match (self.secret_id_list, self.filters) {
            (Some(ids), None) if self.max_results.is_none() => (ids, None),
            (None, Some(filters)) => {
                let size = self.max_results.or(Some(BATCH_MAX));
                let (page, next_token) = secrets.list(
                    caller,
                    &filters,
                    Order::default(),
                    false,
                    size,
                    self.next_token,
                )?;
                (page.into_iter().map(|secret| secret.arn).collect(), next_token)
            }
            _ => {
                let cause =
                    "Give either SecretIdList or Filters, and MaxResults only with Filters.";
                return Err(SecretsError::Parameter(cause.into()));
            }
        };
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for id in ids {
            match secrets.read_allowed(caller, &id, None, None) {
                Ok(value) => values.push(value),
                Err(error) => errors.push(wire::APIErrorType {
                    secret_id: Some(id),
                    error_code: Some(error.code()?.into()),
                    message: Some(error.to_string()),
                }),
            }
        }
        let (secret_values, errors) = (Some(values), Some(errors));
        Ok(wire::BatchGetSecretValueResponse { secret_values, next_token, errors })
    }
}

impl Operation<Secrets> for wire::PutSecretValueRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![secrets.on_secret("secretsmanager:PutSecretValue", caller, &self.secret_id)?])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let new = NewValue::of(self.client_request_token, self.secret_string, self.secret_binary)?;
        let none = "You must provide either SecretString or SecretBinary.";
        let new = new.ok_or_else(|| SecretsError::Request(none.into()))?;
        let version_id = new.id.clone();
        let changed = secrets.change(caller, self.secret_id, |service, transaction, secret| {
            new.add(service, transaction, secret, self.version_stages)
        });
        let secret = changed.await?;
        Ok(wire::PutSecretValueResponse {
            version_stages: secret.version(&version_id).map(|version| version.labels.clone()),
            version_id: Some(version_id),
            arn: Some(secret.arn),
            name: Some(secret.name),
        })
    }
}

impl Operation<Secrets> for wire::UpdateSecretVersionStageRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        let action = "secretsmanager:UpdateSecretVersionStage";
        let access = secrets.on_secret(action, caller, &self.secret_id)?;
        Ok(vec![access.with("secretsmanager:VersionStage", Some(&self.version_stage))])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let (label, from, to) =
            (self.version_stage, self.remove_from_version_id, self.move_to_version_id);
        let changed = secrets.change(caller, self.secret_id, move |_, _, secret| {
            let holder = secret.labelled(&label).map(|version| version.id.clone());
            let cause = match (&from, &to) {
                (_, Some(to)) if secret.version(to).is_none() => {
                    return Err(SecretsError::NoSuchValue(format!("VersionId: {to}")));
                }
                (None, None) => "Give MoveToVersionId, RemoveFromVersionId or both.".into(),
                (_, None) if label == CURRENT => {
                    format!("You can only move the staging label {CURRENT} to another version.")
                }
                _ if from == holder || (from.is_none() && to == holder) => {
                    secret.move_label(&label, to.as_deref());
                    return Ok(());
                }
                _ => format!(
                    "RemoveFromVersionId must name the version that has the staging label {label}: {}",
                    holder.as_deref().unwrap_or("none has it")
                ),
            };
            Err(SecretsError::Parameter(cause))
        });
        let Secret { arn, name, .. } = changed.await?;
        Ok(wire::UpdateSecretVersionStageResponse { arn: Some(arn), name: Some(name) })
    }
}
