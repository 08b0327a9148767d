//! The record of a namespace's loads and unloads, for the system views and `lakeyard why`.
//!
//! It is written in a store transaction of its own, so it outlives a rollback. Each write also
//! drops the oldest entries, by age, number and size.

use std::time::Duration;

use lakeyard_base::{Finding, Findings, UnixMillis, arn::ACCOUNT_ID};
use lakeyard_sql::{Error, Result};
use lakeyard_store::{Key, Record, Report, Snapshot, Store, StoreError, Transaction};
use serde::{Deserialize, Serialize};

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const TRANSFERS_MAX: u64 = 10_000;
const BYTES_MAX: u64 = 128 << 20;
/// Of one transfer.
const FILES_MAX: usize = 10_000;

/// Whose statement it was.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Author {
    pub user: u32,
    pub process: i32,
    pub transaction: u64,
    pub query: i32,
    pub database: String,
    pub started_at: UnixMillis,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Load,
    Unload,
    /// A statement that met something in an external table. It is kept for its findings alone.
    #[default]
    External,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Transfer {
    pub kind: Kind,
    pub author: Author,
    /// The table that was loaded.
    pub table: Option<(u32, String)>,
    pub location: String,
    pub format: String,
    pub compression: Option<String>,
    pub has_failed: bool,
    pub ended_at: UnixMillis,
    pub rows: u64,
    pub rejected_rows: u64,
    pub file_count: u64,
    pub file_bytes: u64,
    pub files: Vec<TransferredFile>,
    /// These three are set when it is stored.
    pub number: u64,
    pub stored_bytes: u64,
    pub error_count: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TransferredFile {
    pub url: String,
    pub bytes: u64,
    pub lines: u64,
    pub errors: u64,
}

/// A row that could not be loaded, or with code 0, a value in which characters were replaced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoadError {
    pub file: String,
    pub line: u64,
    pub column: Option<LoggedColumn>,
    /// The bytes of the line before the field.
    pub position: u32,
    pub raw_line: String,
    pub raw_value: String,
    pub code: u16,
    pub reason: String,
    /// For a load's first errors: the row's fields, up to the one that failed.
    pub fields: Vec<(LoggedColumn, Option<String>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoggedColumn {
    pub name: String,
    pub ty: String,
    pub length: String,
}

impl LoadError {
    pub(crate) fn size(&self) -> usize {
        const OVERHEAD: usize = 200;
        let texts = [&self.file, &self.raw_line, &self.raw_value, &self.reason].into_iter();
        let fields = self.fields.iter().filter_map(|(_, value)| value.as_ref());
        (1 + self.fields.len()) * OVERHEAD + texts.chain(fields).map(String::len).sum::<usize>()
    }
}

/// What a namespace's log holds in all.
#[derive(Default, Serialize, Deserialize)]
struct Totals {
    oldest: u64,
    next: u64,
    bytes: u64,
}

impl Record for Transfer {
    const SPACE: &'static str = "redshift.transfer";
}

impl Record for LoadError {
    const SPACE: &'static str = "redshift.load_error";
}

impl Record for Totals {
    const SPACE: &'static str = "redshift.transfer_totals";
}

/// A namespace's log.
#[derive(Clone, Copy)]
pub struct Log(pub u64);

impl Log {
    fn key<R: Record>(self, transfer: u64) -> Key<R> {
        Key::new().number(self.0).number(transfer)
    }

    /// The oldest first.
    pub fn transfers(self, at: &Snapshot) -> impl Iterator<Item = Result<Transfer>> {
        at.scan(&Key::new().number(self.0)).map(|found| found.map_err(Error::internal))
    }

    pub fn errors<'a>(
        self,
        at: &'a Snapshot,
        of: &Transfer,
    ) -> impl Iterator<Item = Result<LoadError>> + use<'a> {
        at.scan(&self.key(of.number)).map(|found| found.map_err(Error::internal))
    }

    /// Findings quote the data, and a database user is nobody to IAM, so only root sees them.
    pub async fn add(
        self,
        store: &Store,
        region: String,
        mut transfer: Transfer,
        errors: Vec<LoadError>,
        findings: Vec<Finding>,
    ) -> Result<()> {
        transfer.ended_at = store.clock().now();
        transfer.file_count = transfer.files.len() as u64;
        transfer.file_bytes = transfer.files.iter().map(|file| file.bytes).sum();
        transfer.files.truncate(FILES_MAX);
        let files = transfer.files.iter().map(|file| file.url.len() + size_of::<TransferredFile>());
        transfer.stored_bytes =
            files.chain(errors.iter().map(LoadError::size)).sum::<usize>() as u64;
        transfer.error_count = errors.len() as u64;
        let work = move |transaction: &mut Transaction| {
            let totals_key = Key::<Totals>::new().number(self.0);
            let mut totals = transaction.get(&totals_key)?.unwrap_or_default();
            totals.bytes += transfer.stored_bytes;
            self.drop_oldest(transaction, &mut totals, &region, transfer.ended_at)?;
            transfer.number = totals.next;
            totals.next += 1;
            for (at, error) in (0..).zip(&errors) {
                transaction.put(&self.key(transfer.number).number(at), error)?;
            }
            // A procedure's statements share the id of its CALL.
            let (key, all) = (report_key(&region, &transfer), Findings::default());
            let earlier = transaction.get(&key)?.into_iter().flat_map(|report| report.findings);
            earlier.chain(findings).for_each(|finding| all.add(finding));
            transaction.put(&key, &Report { owner: ACCOUNT_ID.into(), findings: all.to_vec() })?;
            transaction.put(&self.key(transfer.number), &transfer)?;
            transaction.put(&totals_key, &totals)
        };
        store.write(work).await.map_err(Error::internal)
    }

    fn drop_oldest(
        self,
        transaction: &mut Transaction,
        totals: &mut Totals,
        region: &str,
        now: UnixMillis,
    ) -> Result<(), StoreError> {
        while let Some(old) = transaction.get::<Transfer>(&self.key(totals.oldest))?
            && (now.since(old.ended_at) > KEPT_FOR
                || totals.next - totals.oldest >= TRANSFERS_MAX
                || totals.bytes > BYTES_MAX)
        {
            for at in 0..old.error_count {
                transaction.delete(&self.key::<LoadError>(old.number).number(at));
            }
            transaction.delete(&report_key(region, &old));
            transaction.delete(&self.key::<Transfer>(old.number));
            totals.bytes -= old.stored_bytes;
            totals.oldest += 1;
        }
        Ok(())
    }
}

fn report_key(region: &str, transfer: &Transfer) -> Key<Report> {
    Report::key(region, &transfer.author.query.to_string())
}
