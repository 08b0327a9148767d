//! Glue's API: the Data Catalog, crawlers and table optimizers.
//!
//! - `ops` has the operations, a file for each family. Those of the catalog are thin: the rules
//!   and the permission checks are in the `catalog` crate, and `convert` maps its records.
//! - `expression` is the filter of GetPartitions.
//! - `crawler` and `classifier` are the stored definitions. `configuration`, `cron` and
//!   `exclusions` read the small languages inside them.
//! - `runs` starts, stops and schedules crawls, and `crawl` is the work of one.
//! - `optimizer` keeps Iceberg tables in shape. It and the crawls act as one of the `roles`.
//! - `open_format` is Glue's spelling of Iceberg's metadata, and `snapshots` has our own [`ROUTES`].

mod classifier;
mod configuration;
mod convert;
mod crawl;
mod crawler;
mod cron;
mod error;
mod exclusions;
mod expression;
mod generated {
    pub mod glue;
}
mod open_format;
mod ops;
mod optimizer;
mod roles;
mod runs;
mod snapshots;

use std::sync::Arc;
use std::time::Duration;

pub use error::GlueError;
use error::Result;
use generated::glue as wire;
use lakeyard_base::Caller;
use lakeyard_catalog::Catalog;
use lakeyard_dynamodb::DynamoDb;
use lakeyard_engine::Engine;
use lakeyard_protocol::{Api, Authorizer, FaultKind, Service};
use lakeyard_s3::S3;
use lakeyard_store::{Snapshot, Store, Timers, Transaction};
use lakeyard_tables::Lake;
pub use snapshots::ROUTES;

/// Moving the test clock waits for the work that it starts, but so do all other timers.
const SCHEDULED_WAIT_MAX: Duration = Duration::from_secs(5);

pub struct Glue {
    store: Store,
    authorizer: Arc<dyn Authorizer>,
    catalog: Arc<Catalog>,
    s3: Arc<S3>,
    dynamodb: Arc<DynamoDb>,
    lake: Arc<Lake>,
    engine: Arc<Engine>,
    /// Held by the optimizer that is at work.
    optimizing: tokio::sync::Mutex<()>,
}

impl Service for Glue {
    type Error = GlueError;
}

impl Glue {
    /// Also ends the crawls and the optimizers' runs that the last process left running.
    pub async fn start(
        authorizer: Arc<dyn Authorizer>,
        lake: Arc<Lake>,
        dynamodb: Arc<DynamoDb>,
        engine: Arc<Engine>,
        timers: &mut Timers,
    ) -> Result<Arc<Self>> {
        let (store, catalog, s3) = (lake.store.clone(), lake.catalog.clone(), lake.s3.clone());
        let optimizing = Default::default();
        let glue =
            Arc::new(Self { store, authorizer, catalog, s3, dynamodb, lake, engine, optimizing });
        glue.end_interrupted_crawls().await?;
        glue.end_interrupted_runs().await?;
        let scheduler = glue.clone();
        timers.on(crawler::SCHEDULE_TIMER, move |subject| {
            scheduler.clone().crawl_on_schedule(subject)
        });
        let scheduler = glue.clone();
        timers.on(optimizer::TIMER, move |subject| scheduler.clone().optimize_on_schedule(subject));
        Ok(glue)
    }

    pub fn api(self: &Arc<Self>) -> Api {
        wire::api(self)
    }

    /// Runs `work` as one transaction.
    async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        caller: &Caller,
        work: impl FnOnce(&Self, &mut Transaction, &Caller) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (glue, caller) = (self.clone(), caller.clone());
        self.store.write(move |transaction| work(&glue, transaction, &caller)).await
    }

    /// Runs a read that may be long, away from the threads that serve requests.
    async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        caller: &Caller,
        work: impl FnOnce(&Self, &Snapshot, &Caller) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (glue, caller) = (self.clone(), caller.clone());
        let reading =
            tokio::task::spawn_blocking(move || work(&glue, &glue.store.snapshot(), &caller));
        reading.await.map_err(|panic| FaultKind::Internal.because(panic))?
    }

    async fn iceberg_table(
        self: &Arc<Self>,
        caller: &Caller,
        database: &str,
        name: &str,
    ) -> Result<lakeyard_iceberg::Table> {
        let (database, name) = (database.to_owned(), name.to_owned());
        self.read(caller, move |glue, snapshot, caller| {
            Ok(glue.lake.iceberg.table(snapshot, caller, &database, &name)?)
        })
        .await
    }
}

/// Starts work that a timer found due, which goes on by itself if it is slow.
async fn see_through(work: impl Future<Output = ()> + Send + 'static) {
    _ = tokio::time::timeout(SCHEDULED_WAIT_MAX, tokio::spawn(work)).await;
}
