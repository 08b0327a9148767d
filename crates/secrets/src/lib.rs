//! Secrets Manager. Values are encrypted before they reach the store; names and tags are not.
//!
//! - [`Secrets::text`] gives another service a secret's current text, as its caller.
//! - `ops` has the operations of the API, a file for each family.
//! - `secret` is what is on disk, with the rules of versions and staging labels.
//! - `cipher` encrypts values.

mod cipher;
mod error;
mod generated {
    pub mod secretsmanager;
}
mod ops;
mod secret;

use std::sync::Arc;

use cipher::Cipher;
use error::Result;
pub use error::SecretsError;
use generated::secretsmanager as wire;
use lakeyard_base::Caller;
use lakeyard_protocol::{Api, Authorizer, Service};
use lakeyard_store::{Store, Timers};

pub struct Secrets {
    store: Store,
    authorizer: Arc<dyn Authorizer>,
    cipher: Cipher,
}

impl Service for Secrets {
    type Error = SecretsError;
}

impl Secrets {
    /// `key` is a long random text. Values can be read only with the key that wrote them.
    pub fn new(
        store: Store,
        authorizer: Arc<dyn Authorizer>,
        key: &str,
        timers: &mut Timers,
    ) -> Arc<Self> {
        let for_timer = store.clone();
        timers.on(secret::PURGE, move |arn| secret::purge(for_timer.clone(), arn));
        Arc::new(Self { store, authorizer, cipher: Cipher::new(key) })
    }

    pub fn api(self: &Arc<Self>) -> Api {
        wire::api(self)
    }

    /// The current text of the secret with this name or ARN, if the caller may read it.
    pub fn text(&self, caller: &Caller, id: &str) -> Result<String> {
        let binary = || SecretsError::Request(format!("The secret {id} holds bytes, not text."));
        self.read_allowed(caller, id, None, None)?.secret_string.ok_or_else(binary)
    }
}
