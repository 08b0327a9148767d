//! DynamoDB: tables, items, PartiQL, streams, capacity and backups.
//!
//! - `ops` has the operations, a file for each family. They turn a request into a `Read` or into
//!   `Write`s, and `partiql` does the same for a statement.
//! - `item` is the stored form of values, and `expression` the conditions, projections and updates.
//! - `table` is a table's definition and its keys. `key_condition` turns conditions into ranges.
//! - `read` is the one way to read items, and `write` the one way to change them. In the same
//!   transaction, `change` keeps the indexes, `stream`, `history` and `expiry` in step.
//! - `spaces` says where all that is stored, and `log` is the trimmed log of streams and history.
//! - `backfill` builds a new index. `transaction` runs several writes as one, with their token.
//! - `capacity` counts units, and `throttle` refuses what exceeds them and explains why.
//! - `backup` copies whole tables: backups, restores, exports and imports.
//! - `access` opens a table as a caller. `constraints` and `error` word the refusals.
//! - `scan` is a table for the other services, in process.

mod access;
mod backfill;
mod backup;
mod capacity;
mod change;
mod constraints;
mod error;
mod expiry;
mod expression;
mod generated {
    pub mod dynamodb;
    pub mod dynamodbstreams;
}
mod history;
mod item;
mod key_condition;
mod log;
mod ops;
mod partiql;
mod read;
mod scan;
mod spaces;
mod stream;
mod table;
mod throttle;
mod transaction;
mod write;

use std::sync::Arc;

pub use error::DynamoError;
use error::Result;
use generated::dynamodb as wire;
pub use item::{Attribute, Item, Kind, Value};
use lakeyard_base::UnixMillis;
use lakeyard_protocol::wire::Invalid;
use lakeyard_protocol::{Api, ApiError, Authorizer, Service};
use lakeyard_s3::S3;
use lakeyard_store::{Store, Timers, Transaction};
pub use scan::{TableInfo, TableScan};
use tokio::sync::Semaphore;

/// How many backups, restores, exports and imports are at work at once.
const JOBS_MAX: usize = 2;

pub struct DynamoOptions {
    /// Whether the limits that are mere quotas on AWS hold.
    pub aws_quotas: bool,
    /// Whether one partition key is held to the throughput of one of AWS's partitions.
    pub hot_partitions: bool,
}

pub struct DynamoDb {
    store: Store,
    authorizer: Arc<dyn Authorizer>,
    s3: Arc<S3>,
    options: DynamoOptions,
    tables: table::Tables,
    meters: throttle::Meters,
    jobs: Semaphore,
}

impl Service for DynamoDb {
    type Error = DynamoError;

    fn refuse(operation: &'static str, invalid: Invalid) -> ApiError {
        constraints::refuse(operation, invalid)
    }
}

/// The work of a timer, which gets the timer's subject.
type Chore = fn(&DynamoDb, &mut Transaction, &str) -> Result<()>;

const CHORES: [(&str, Chore); 7] = [
    (backfill::TIMER, backfill::step),
    (backup::EXPIRY_TIMER, backup::expire),
    (expiry::TIMER, expiry::sweep),
    (history::TRIM_TIMER, history::trim),
    (stream::END_TIMER, stream::end),
    (stream::TRIM_TIMER, stream::trim),
    (transaction::TOKEN_TIMER, transaction::forget_tokens),
];

impl DynamoDb {
    /// Also takes up or ends the jobs that the last process left running.
    pub async fn start(
        store: Store,
        authorizer: Arc<dyn Authorizer>,
        s3: Arc<S3>,
        options: DynamoOptions,
        timers: &mut Timers,
    ) -> Result<Arc<Self>> {
        let (tables, meters) =
            (table::Tables::new(), throttle::Meters::new(options.hot_partitions));
        let jobs = Semaphore::new(JOBS_MAX);
        let dynamo = Arc::new(Self { store, authorizer, s3, options, tables, meters, jobs });
        for (kind, chore) in CHORES {
            let dynamo = dynamo.clone();
            timers.on(kind, move |subject| {
                let dynamo = dynamo.clone();
                async move {
                    dynamo
                        .write(move |dynamo, transaction| chore(dynamo, transaction, &subject))
                        .await
                }
            });
        }
        dynamo.settle_interrupted_jobs().await?;
        Ok(dynamo)
    }

    /// DynamoDB and DynamoDB Streams, which are signed for one name.
    pub fn api(self: &Arc<Self>) -> Api {
        wire::api(self).with(generated::dynamodbstreams::api(self))
    }

    fn now(&self) -> UnixMillis {
        self.store.clock().now()
    }

    /// Runs `work` as one transaction.
    async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let dynamo = self.clone();
        self.store.write(move |transaction| work(&dynamo, transaction)).await
    }
}
