//! Making, changing, tagging and deleting secrets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, FaultKind, Operation, check_tags};
use lakeyard_store::Transaction;

use super::access;
use super::values::NewValue;
use crate::error::{Result, SecretsError};
use crate::secret::{PURGE, Secret};
use crate::{Secrets, wire};

const RECOVERY_DAYS: std::ops::RangeInclusive<i64> = 7..=30;

fn tags(given: &[wire::Tag]) -> Result<BTreeMap<String, String>> {
    let pair = |wire::Tag { key, value }: &wire::Tag| {
        let key = key.clone().ok_or_else(|| SecretsError::Parameter("A tag has no key.".into()))?;
        Ok((key, value.clone().unwrap_or_default()))
    };
    given.iter().map(pair).collect()
}

impl Operation<Secrets> for wire::CreateSecretRequest {
    fn access(&self, _: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        let tags = tags(self.tags.as_deref().unwrap_or_default())?;
        let on = |action| access(action, caller, &self.name, None).with_request_tags(&tags);
        let create = on("secretsmanager:CreateSecret")
            .with("secretsmanager:Name", Some(&self.name))
            .with("secretsmanager:Description", self.description.as_ref());
        let tag = (!tags.is_empty()).then(|| on("secretsmanager:TagResource"));
        Ok([create].into_iter().chain(tag).collect())
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        if !self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-/_+=.@!".contains(c)) {
            let cause = "Invalid name. Must be a valid name containing alphanumeric characters, \
                         or any of the following: -/_+=.@!";
            return Err(FaultKind::InvalidMember.because(cause).into());
        }
        let value =
            NewValue::of(self.client_request_token, self.secret_string, self.secret_binary)?;
        let mut secret = Secret::new(&caller.region, self.name, secrets.store.clock().now());
        secret.description = self.description;
        secret.tags = tags(&self.tags.unwrap_or_default())?;
        check_tags(&secret.tags).map_err(SecretsError::Parameter)?;
        let (service, version_id) = (secrets.clone(), value.as_ref().map(|new| new.id.clone()));
        let create = move |transaction: &mut Transaction| {
            if let Some(known) = Secret::get(transaction, &secret.region, &secret.name)? {
                if known.deleted_at.is_some() {
                    let cause = "You can't create this secret because a secret with this name is \
                                 already scheduled for deletion.";
                    return Err(SecretsError::Request(cause.into()));
                } else if let Some(new) = value
                    && known.value(transaction, &service.cipher, &new.id)? == Some(new.value)
                {
                    return Ok(known);
                }
                let cause = format!(
                    "The operation failed because the secret {} already exists.",
                    known.name
                );
                return Err(SecretsError::Exists(cause));
            }
            value.map(|new| new.add(&service, transaction, &mut secret, None)).transpose()?;
            secret.put(transaction).map(|()| secret)
        };
        let Secret { arn, name, .. } = secrets.store.write(create).await?;
        Ok(wire::CreateSecretResponse { arn: Some(arn), name: Some(name), version_id })
    }
}

impl Operation<Secrets> for wire::UpdateSecretRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        let access = secrets.on_secret("secretsmanager:UpdateSecret", caller, &self.secret_id)?;
        Ok(vec![access.with("secretsmanager:Description", self.description.as_ref())])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let value =
            NewValue::of(self.client_request_token, self.secret_string, self.secret_binary)?;
        let version_id = value.as_ref().map(|new| new.id.clone());
        let changed = secrets.change(caller, self.secret_id, |service, transaction, secret| {
            secret.description = self.description.or(secret.description.take());
            value.map_or(Ok(()), |new| new.add(service, transaction, secret, None))
        });
        let Secret { arn, name, .. } = changed.await?;
        Ok(wire::UpdateSecretResponse { arn: Some(arn), name: Some(name), version_id })
    }
}

impl Operation<Secrets> for wire::DeleteSecretRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        let access = secrets
            .on_secret("secretsmanager:DeleteSecret", caller, &self.secret_id)?
            .with("secretsmanager:RecoveryWindowInDays", self.recovery_window_in_days)
            .with("secretsmanager:ForceDeleteWithoutRecovery", self.force_delete_without_recovery);
        Ok(vec![access])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let is_forced = self.force_delete_without_recovery == Some(true);
        let days = match self.recovery_window_in_days {
            None if is_forced => 0,
            None => *RECOVERY_DAYS.end(),
            Some(days) if !is_forced && RECOVERY_DAYS.contains(&days) => days,
            Some(_) => {
                let cause = "RecoveryWindowInDays must be between 7 and 30 days (inclusive), and \
                             cannot be used with ForceDeleteWithoutRecovery.";
                return Err(SecretsError::Parameter(cause.into()));
            }
        };
        let (region, now) = (caller.region.clone(), secrets.store.clock().now());
        let due = now + Duration::from_secs(days as u64 * 24 * 3600);
        let delete = move |transaction: &mut Transaction| {
            let found = Secret::get(transaction, &region, &self.secret_id)?;
            let (arn, name) = match found {
                None if is_forced => (None, self.secret_id),
                None => return Err(SecretsError::NoSuchSecret),
                Some(secret) if is_forced => {
                    secret.remove(transaction)?;
                    (Some(secret.arn), secret.name)
                }
                Some(mut secret) => {
                    secret.check_not_deleted()?;
                    (secret.deleted_at, secret.changed_at) = (Some(now), now);
                    transaction.set_timer(PURGE, &secret.arn, due)?;
                    secret.put(transaction)?;
                    (Some(secret.arn), secret.name)
                }
            };
            Ok(wire::DeleteSecretResponse { arn, name: Some(name), deletion_date: Some(due) })
        };
        secrets.store.write(delete).await
    }
}

impl Operation<Secrets> for wire::RestoreSecretRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![secrets.on_secret("secretsmanager:RestoreSecret", caller, &self.secret_id)?])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let (region, changed_at) = (caller.region.clone(), secrets.store.clock().now());
        let restore = move |transaction: &mut Transaction| {
            let found = Secret::find(transaction, &region, &self.secret_id)?;
            let secret = Secret { deleted_at: None, changed_at, ..found };
            transaction.cancel_timer(PURGE, &secret.arn)?;
            secret.put(transaction)?;
            Ok(wire::RestoreSecretResponse { arn: Some(secret.arn), name: Some(secret.name) })
        };
        secrets.store.write(restore).await
    }
}

impl Operation<Secrets> for wire::TagResourceRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        let access = secrets.on_secret("secretsmanager:TagResource", caller, &self.secret_id)?;
        Ok(vec![access.with_request_tags(tags(&self.tags)?)])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let new = tags(&self.tags)?;
        let changed = secrets.change(caller, self.secret_id, |_, _, secret| {
            secret.tags.extend(new);
            check_tags(&secret.tags).map_err(SecretsError::Parameter)
        });
        changed.await.map(|_| wire::TagResourceResponse {})
    }
}

impl Operation<Secrets> for wire::UntagResourceRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        let access = secrets.on_secret("secretsmanager:UntagResource", caller, &self.secret_id)?;
        Ok(vec![access.with_tag_keys(&self.tag_keys)])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let changed = secrets.change(caller, self.secret_id, move |_, _, secret| {
            secret.tags.retain(|key, _| !self.tag_keys.contains(key));
            Ok(())
        });
        changed.await.map(|_| wire::UntagResourceResponse {})
    }
}

/// No policy can be put, so no secret has one. Terraform asks whenever it reads a secret.
impl Operation<Secrets> for wire::GetResourcePolicyRequest {
    fn access(&self, secrets: &Secrets, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![secrets.on_secret("secretsmanager:GetResourcePolicy", caller, &self.secret_id)?])
    }

    async fn run(self, secrets: &Arc<Secrets>, caller: &Caller) -> Result<Self::Response> {
        let secret = Secret::find(&secrets.store.snapshot(), &caller.region, &self.secret_id)?;
        secret.check_not_deleted()?;
        let (arn, name) = (Some(secret.arn), Some(secret.name));
        Ok(wire::GetResourcePolicyResponse { arn, name, resource_policy: None })
    }
}
