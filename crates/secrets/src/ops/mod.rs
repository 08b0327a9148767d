//! The operations of Secrets Manager's API, a file for each family.

mod listing;
mod password;
mod secrets;
mod values;

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_protocol::Access;
use lakeyard_store::Transaction;

use crate::Secrets;
use crate::error::Result;
use crate::secret::{Secret, arn_start};

/// An action on the secret that a request's `id` found, or on the one that it would name.
fn access(action: &'static str, caller: &Caller, id: &str, found: Option<&Secret>) -> Access {
    let access = match found {
        Some(secret) => secret.tags.iter().fold(
            Access::new(action, &secret.arn).with_resource_tags(&secret.tags),
            |access, (key, value)| {
                access.with(&format!("secretsmanager:ResourceTag/{key}"), Some(value))
            },
        ),
        None if id.starts_with("arn:") => Access::new(action, id),
        None => Access::new(action, format!("{}{id}-??????", arn_start(&caller.region))),
    };
    access.with("secretsmanager:SecretId", Some(id))
}

impl Secrets {
    fn on_secret(&self, action: &'static str, caller: &Caller, id: &str) -> Result<Access> {
        let found = Secret::get(&self.store.snapshot(), &caller.region, id)?;
        Ok(access(action, caller, id, found.as_ref()))
    }

    /// Changes a secret that is not marked for deletion, and returns it as it then is.
    async fn change(
        self: &Arc<Self>,
        caller: &Caller,
        id: String,
        change: impl FnOnce(&Self, &mut Transaction, &mut Secret) -> Result<()> + Send + 'static,
    ) -> Result<Secret> {
        let (service, region) = (self.clone(), caller.region.clone());
        let work = move |transaction: &mut Transaction| {
            let mut secret = Secret::find(transaction, &region, &id)?;
            secret.check_not_deleted()?;
            secret.changed_at = service.store.clock().now();
            change(&service, transaction, &mut secret)?;
            secret.put(transaction).map(|()| secret)
        };
        self.store.write(work).await
    }
}
