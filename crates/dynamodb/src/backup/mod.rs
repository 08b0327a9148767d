//! Copies of whole tables. A job reads one snapshot on a thread of its own, and commits in batches.
//!
//! Backups and restores are here. `export` and `import` go to and from S3.
//!
//! A restore's source is stored, so it starts again after a restart. Any other job that a stop cut
//! short has lost its snapshot or its caller: a backup is removed, and an export or import fails.

pub mod export;
pub mod import;

use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::{UnixMillis, id};
use lakeyard_protocol::FaultKind;
use lakeyard_s3::S3Error;
use lakeyard_store::{Key, Record, Snapshot, Transaction};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::change::Change;
use crate::error::{DynamoError, Result, not_found};
use crate::history::{self, DAYS_MAX, Moment};
use crate::spaces::{self, Totals, damaged};
use crate::table::{Table, Target};
use crate::{DynamoDb, Item, read};

/// Its subject is a backup's region and its id, with a space between.
pub const EXPIRY_TIMER: &str = "dynamodb.backup.expire";
/// How long a request waits for its job, so that small tables are done when it is answered.
const WAIT_MAX: Duration = Duration::from_secs(2);

/// What a new table is being filled from.
#[derive(Clone, Serialize, Deserialize)]
pub enum Loading {
    Restore(Moment),
    Import,
}

/// The last part of a job's ARN. They sort by time.
pub fn job_id(now: UnixMillis) -> String {
    format!("{:014}-{:08x}", now.0, id::resource() as u32)
}

/// Keyed by its region and its id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Backup {
    pub id: String,
    pub name: String,
    /// The table as it was, with the one site.
    pub table: Table,
    /// The id of its items.
    pub items: u64,
    pub count: i64,
    pub size: i64,
    pub created_at: UnixMillis,
    /// Set for a deleted table's backup, which the service made.
    pub expires_at: Option<UnixMillis>,
    pub is_complete: bool,
}

impl Record for Backup {
    const SPACE: &'static str = "dynamodb.backup";
}

impl Backup {
    pub fn new(
        snapshot: &Snapshot,
        target: &Target,
        name: String,
        now: UnixMillis,
    ) -> Result<Self> {
        let Totals { count, size } = Totals::of(snapshot, target.table.id())?;
        let table = Table { sites: vec![target.site().clone()], ..Table::clone(&target.table) };
        let (id, items) = (job_id(now), id::resource());
        Ok(Self {
            id,
            name,
            table,
            items,
            count,
            size,
            created_at: now,
            expires_at: None,
            is_complete: false,
        })
    }

    pub fn key(region: &str, id: &str) -> Key<Self> {
        Key::new().text(region).tail(id)
    }

    fn own_key(&self) -> Key<Self> {
        Self::key(&self.table.sites[0].region, &self.id)
    }

    pub fn target(&self) -> Target {
        Target { table: self.table.clone().into(), site: 0 }
    }

    pub fn arn(&self) -> String {
        format!("{}/backup/{}", self.target().arn(), self.id)
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        Ok(transaction.put(&self.own_key(), self)?)
    }

    pub fn is_being_restored(&self, snapshot: &Snapshot) -> Result<bool> {
        Ok(restores(snapshot)?.iter().any(|(_, source)| source.items == self.items))
    }

    pub fn remove(&self, transaction: &mut Transaction) -> Result<()> {
        transaction.delete(&self.own_key());
        spaces::clear(transaction, self.items, &[spaces::items])
    }

    /// Copies the items from `snapshot`, in which its table was as it says.
    pub fn copy(mut self, job: &Job, snapshot: &Snapshot) -> Result<()> {
        let mut entries = Moment { items: self.table.id(), before: None }.entries(snapshot);
        let space = spaces::items(self.items);
        let copied = job.in_batches(&mut entries, move |transaction, batch| {
            batch.into_iter().try_for_each(|(key, item)| {
                Ok(transaction.put_raw(space, &key, item.raw().clone())?)
            })
        });
        self.is_complete = copied.is_ok();
        job.write(move |_, transaction| match self.is_complete {
            true => Totals::add(transaction, self.items, self.count, self.size)
                .and(self.save(transaction)),
            false => self.remove(transaction),
        })?;
        copied
    }
}

/// A table with point-in-time recovery leaves its items behind as a backup.
pub fn keep_deleted(transaction: &mut Transaction, target: &Target, now: UnixMillis) -> Result<()> {
    let (name, expires_at) =
        (format!("{}$DeletedTableBackup", target.table.name), now + history::days(DAYS_MAX));
    let backup = Backup::new(transaction, target, name, now)?;
    transaction.set_timer(
        EXPIRY_TIMER,
        &format!("{} {}", target.site().region, backup.id),
        expires_at,
    )?;
    Backup { items: target.table.id(), expires_at: Some(expires_at), is_complete: true, ..backup }
        .save(transaction)
}

pub fn expire(_: &DynamoDb, transaction: &mut Transaction, subject: &str) -> Result<()> {
    let (region, id) = subject.split_once(' ').ok_or_else(|| damaged("a timer"))?;
    transaction.get(&Backup::key(region, id))?.map_or(Ok(()), |backup| backup.remove(transaction))
}

/// Work on a thread that may wait.
pub struct Job {
    pub dynamo: Arc<DynamoDb>,
    runtime: Handle,
}

type Entry = (Vec<u8>, Item);

impl Job {
    pub fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&DynamoDb, &mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.runtime.block_on(self.dynamo.write(work))
    }

    fn in_batches(
        &self,
        entries: &mut impl Iterator<Item = Result<Entry>>,
        work: impl Fn(&mut Transaction, Vec<Entry>) -> Result<()> + Copy + Send + 'static,
    ) -> Result<()> {
        loop {
            let batch = spaces::batch(entries, |(_, item)| item.raw().len())?;
            if batch.is_empty() {
                return Ok(());
            }
            self.write(move |_, transaction| work(transaction, batch))?;
        }
    }

    /// Puts items into a table that is loading, and so has no stream and no history yet.
    fn fill(&self, table_id: u64, entries: &mut impl Iterator<Item = Result<Entry>>) -> Result<()> {
        let now = self.dynamo.now();
        self.in_batches(entries, move |transaction, batch| {
            let table = Table::by_id(transaction, table_id)?.ok_or_else(not_found)?;
            batch.into_iter().try_for_each(|(key, item)| {
                let old = read::get(transaction, table_id, &key)?;
                Change::new(transaction, &table, &key, old, Some(item))?.commit(transaction, now)
            })
        })
    }

    pub fn restore(&self, table_id: u64, source: Moment, snapshot: &Snapshot) -> Result<()> {
        let filled = match source.is_whole(snapshot)? {
            true => self.fill(table_id, &mut source.entries(snapshot)),
            false => Err(not_found()),
        };
        let is_kept = filled.is_ok();
        self.write(move |dynamo, transaction| end_loading(dynamo, transaction, table_id, is_kept))
            .and(filled)
    }
}

/// Opens the table to its users, or drops it.
fn end_loading(
    dynamo: &DynamoDb,
    transaction: &mut Transaction,
    table_id: u64,
    is_kept: bool,
) -> Result<()> {
    let Some(mut table) = Table::by_id(transaction, table_id)? else { return Ok(()) };
    if is_kept {
        table.loading = None;
        return table.save(transaction);
    }
    table.remove_site(transaction, 0, dynamo.now())?;
    spaces::clear(transaction, table_id, &[spaces::items])
}

impl DynamoDb {
    fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&Job) -> Result<()> + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let (dynamo, job) =
            (self.clone(), Job { dynamo: self.clone(), runtime: Handle::current() });
        tokio::spawn(async move {
            let _turn = dynamo.jobs.acquire().await;
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || work(&job)).await {
                tracing::warn!(%error, "a copy of a DynamoDB table failed");
            }
        })
    }

    /// Returns when the work is done, or after a short wait.
    pub(crate) async fn run_job(
        self: &Arc<Self>,
        work: impl FnOnce(&Job) -> Result<()> + Send + 'static,
    ) {
        _ = tokio::time::timeout(WAIT_MAX, self.spawn(work)).await;
    }

    /// The present, and a snapshot with every change that is dated up to it. A change is dated
    /// before it is synced, so the latest snapshot may lack some.
    pub(crate) async fn present(self: &Arc<Self>) -> Result<(Snapshot, UnixMillis)> {
        let now = self.now();
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.write(|_, _| Ok(())).await?;
        Ok((self.store.snapshot(), now))
    }

    pub(crate) async fn settle_interrupted_jobs(self: &Arc<Self>) -> Result<()> {
        let settled = self.write(|dynamo, transaction| {
            export::fail_interrupted(transaction, dynamo.now())?;
            import::fail_interrupted(dynamo, transaction)?;
            let unfinished = unfinished(transaction, |backup: &Backup| !backup.is_complete)?;
            unfinished.iter().try_for_each(|backup| backup.remove(transaction))
        });
        settled.await?;
        for (id, source) in restores(&self.store.snapshot())? {
            let snapshot = self.store.snapshot();
            self.spawn(move |job| job.restore(id, source, &snapshot));
        }
        Ok(())
    }
}

/// The tables that are being restored, by id, with their sources.
fn restores(snapshot: &Snapshot) -> Result<Vec<(u64, Moment)>> {
    let loading = unfinished(snapshot, |table: &Table| table.loading.is_some())?;
    let source = |table: Table| match table.loading {
        Some(Loading::Restore(source)) => Some((table.id(), source)),
        _ => None,
    };
    Ok(loading.into_iter().filter_map(source).collect())
}

fn unfinished<R: Record>(snapshot: &Snapshot, is_unfinished: fn(&R) -> bool) -> Result<Vec<R>> {
    let records = snapshot
        .scan(&Key::<R>::new())
        .filter(|record| record.as_ref().map_or(true, is_unfinished));
    Ok(records.collect::<Result<_, _>>()?)
}

/// How an export or an import stands.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub id: String,
    pub region: String,
    pub table_arn: String,
    pub table_uuid: String,
    /// Its `ClientToken`, and the digest of its request.
    pub token: Option<String>,
    pub digest: String,
    pub started_at: UnixMillis,
    pub ended_at: Option<UnixMillis>,
    /// A code and a message.
    pub failure: Option<(String, String)>,
    pub count: i64,
    pub size: i64,
}

impl Progress {
    pub fn new(target: &Target, token: Option<String>, digest: String, now: UnixMillis) -> Self {
        let (region, table_uuid) = (target.site().region.clone(), target.site().uuid.clone());
        Self {
            id: job_id(now),
            region,
            table_arn: target.arn(),
            table_uuid,
            token,
            digest,
            started_at: now,
            ..Self::default()
        }
    }

    pub fn key<R: Record>(&self) -> Key<R> {
        Key::new().text(&self.region).tail(&self.id)
    }

    pub fn status(&self) -> String {
        match (self.ended_at, &self.failure) {
            (None, _) => "IN_PROGRESS",
            (_, Some(_)) => "FAILED",
            _ => "COMPLETED",
        }
        .into()
    }

    fn end(&mut self, failure: Option<&DynamoError>, now: UnixMillis) {
        self.ended_at = Some(now);
        self.failure = failure.map(|error| match error {
            DynamoError::S3(S3Error::NoSuchBucket(_)) => {
                ("S3NoSuchBucket".into(), error.to_string())
            }
            DynamoError::S3(S3Error::Fault(fault)) if fault.kind == FaultKind::Denied => {
                ("S3AccessDenied".into(), error.to_string())
            }
            DynamoError::S3(S3Error::Store(_)) | DynamoError::Store(_) => {
                ("InternalServerError".into(), "The server's log has the cause.".into())
            }
            DynamoError::Refused(code, message) => (code.to_string(), message.clone()),
            _ => ("ValidationError".into(), error.to_string()),
        });
    }
}

fn interrupted() -> DynamoError {
    DynamoError::Refused(
        "InternalServerError",
        "The server stopped before the work was done.".into(),
    )
}
