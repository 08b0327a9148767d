//! Redshift over HTTP. SQL runs in ordinary sessions of `lakeyard_redshift`.
//!
//! - `serverless` has the calls for workgroups, namespaces and temporary passwords.
//! - `data` is the Data API.
//! - `login` turns a caller, or a secret, into a database user for both.

mod data;
mod error;
mod generated {
    #[path = "redshift-data.rs"]
    pub mod redshift_data;
    #[path = "redshift-serverless.rs"]
    pub mod redshift_serverless;
}
mod login;
mod serverless;

use std::sync::Arc;

pub use error::RedshiftApiError;
use generated::{redshift_data, redshift_serverless};
use lakeyard_protocol::{Api, Authorizer, Service};
use lakeyard_redshift::Redshift;
use lakeyard_secrets::Secrets;
use lakeyard_store::{Store, Timers};

#[derive(Clone, Debug)]
pub struct RedshiftApiOptions {
    /// The host name or address at which clients reach the warehouse.
    pub host: String,
    pub port: u16,
    /// Whether AWS's quotas on the size of statements and results apply.
    pub aws_quotas: bool,
}

pub struct RedshiftApi {
    store: Store,
    authorizer: Arc<dyn Authorizer>,
    redshift: Arc<Redshift>,
    secrets: Arc<Secrets>,
    options: RedshiftApiOptions,
    active: data::Active,
    sessions: data::Sessions,
}

impl Service for RedshiftApi {
    type Error = RedshiftApiError;
}

impl RedshiftApi {
    pub fn new(
        store: Store,
        authorizer: Arc<dyn Authorizer>,
        redshift: Arc<Redshift>,
        secrets: Arc<Secrets>,
        options: RedshiftApiOptions,
        timers: &mut Timers,
    ) -> Arc<Self> {
        let (active, sessions) = Default::default();
        let service =
            Arc::new(Self { store, authorizer, redshift, secrets, options, active, sessions });
        service.handle_timers(timers);
        service
    }

    pub fn apis(self: &Arc<Self>) -> [Api; 2] {
        [redshift_data::api(self), redshift_serverless::api(self)]
    }
}
