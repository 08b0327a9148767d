//! Crawlers and their crawls as they are stored.

use lakeyard_base::{S3Url, UnixMillis, arn};
use lakeyard_catalog::Parameters;
use lakeyard_store::{Key, Record, Report, Snapshot, Transaction};
use serde::{Deserialize, Serialize};

use crate::cron::Cron;
use crate::error::{GlueError, Result, invalid};

/// Its subject is a region and, after a space, a crawler's name.
pub const SCHEDULE_TIMER: &str = "glue.schedule";

/// A crawler's history keeps this many crawls.
pub const HISTORY_MAX: u64 = 1000;

/// Keyed by region and name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Crawler {
    pub id: u64,
    pub region: String,
    pub name: String,
    pub version: i64,
    pub created_at: UnixMillis,
    pub updated_at: UnixMillis,
    /// The last to define it who could pass its role, and so owns its scheduled crawls' findings.
    pub owner: String,
    pub role_arn: String,
    pub description: Option<String>,
    pub database: Option<String>,
    pub targets: Vec<Target>,
    #[serde(default)]
    pub iceberg_targets: Vec<IcebergTarget>,
    #[serde(default)]
    pub dynamo_targets: Vec<DynamoTarget>,
    pub classifiers: Vec<String>,
    pub table_prefix: Option<String>,
    pub on_change: OnChange,
    pub on_delete: OnDelete,
    pub new_folders_only: bool,
    /// JSON, as it was given.
    pub configuration: Option<String>,
    pub schedule: Option<Schedule>,
    pub tags: Parameters,
    pub running: Option<Crawl>,
    pub stopping: bool,
    pub last: Option<Crawl>,
}

impl Record for Crawler {
    const SPACE: &'static str = "glue.crawler";
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub path: String,
    pub exclusions: Vec<String>,
    /// How many files of each folder are read.
    pub sample_size: Option<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct IcebergTarget {
    pub paths: Vec<String>,
    pub exclusions: Vec<String>,
    /// How many folders below a path a table's `metadata/` may be.
    pub depth_max: Option<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DynamoTarget {
    /// A table's name or ARN.
    pub path: String,
    pub scans_all: Option<bool>,
    /// Only reported back: a crawl consumes no capacity.
    pub scan_rate: Option<f64>,
}

/// Glue also takes a path without its scheme.
pub fn target_url(path: &str) -> Result<S3Url> {
    let scheme = if path.contains("://") { "" } else { "s3://" };
    format!("{scheme}{path}").parse().map_err(invalid)
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum OnChange {
    #[default]
    Update,
    Log,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum OnDelete {
    #[default]
    Deprecate,
    Delete,
    Log,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Schedule {
    pub expression: String,
    pub active: bool,
}

/// Once it has ended, it is also keyed by its crawler's id, newest first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Crawl {
    pub id: String,
    /// Counts a crawler's crawls from 0.
    pub number: u64,
    /// Who may read its findings.
    pub owner: String,
    pub started_at: UnixMillis,
    pub end: Option<(UnixMillis, Outcome)>,
    pub tables: Counts,
    pub partitions: Counts,
}

impl Record for Crawl {
    const SPACE: &'static str = "glue.crawl";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
    Cancelled,
    Failed(String),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub created: i64,
    pub updated: i64,
    pub deleted: i64,
}

pub fn crawler_arn(region: &str, name: &str) -> String {
    arn::regional("glue", region, format_args!("crawler/{name}"))
}

impl Crawler {
    pub fn key(region: &str, name: &str) -> Key<Self> {
        Key::new().text(region).tail(name)
    }

    /// Where the last crawl's findings are kept under the crawler's name. A name that is spelled
    /// like an id has no such place, since it could be that of somebody's query.
    pub fn report_key(&self) -> Option<Key<Report>> {
        let is_id = self.name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && self.name.chars().all(|it| it == '-' || it.is_ascii_hexdigit());
        (!is_id).then(|| Report::key(&self.region, &self.name))
    }

    pub fn find(snapshot: &Snapshot, region: &str, name: &str) -> Result<Self> {
        let found = snapshot.get(&Self::key(region, name))?;
        found.ok_or_else(|| GlueError::NotFound("Crawler", name.into()))
    }

    /// The crawler, unless it is running.
    pub fn find_ready(snapshot: &Snapshot, region: &str, name: &str) -> Result<Self> {
        let crawler = Self::find(snapshot, region, name)?;
        match crawler.running {
            Some(_) => Err(GlueError::CrawlerRunning(crawler.name)),
            None => Ok(crawler),
        }
    }

    /// A region's crawlers in order of name, from the name `start` on.
    pub fn all<'a>(
        snapshot: &'a Snapshot,
        region: &str,
        start: &str,
    ) -> impl Iterator<Item = Result<Self>> + use<'a> {
        let entries = snapshot.entries(&Self::key(region, ""), &Self::key(region, start));
        entries.map(|entry| Ok(entry?.record()?))
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        Ok(transaction.put(&Self::key(&self.region, &self.name), self)?)
    }

    /// Sets the timer to the schedule's first time after `now`, or cancels it.
    pub fn plan_next_crawl(&self, transaction: &mut Transaction, now: UnixMillis) -> Result<()> {
        let subject = format!("{} {}", self.region, self.name);
        let schedule = self.schedule.as_ref().filter(|schedule| schedule.active);
        let cron = schedule.map(|schedule| Cron::parse(&schedule.expression)).transpose()?;
        match cron.and_then(|cron| cron.next_after(now)) {
            Some(due) => Ok(transaction.set_timer(SCHEDULE_TIMER, &subject, due)?),
            None => Ok(transaction.cancel_timer(SCHEDULE_TIMER, &subject)?),
        }
    }

    pub fn crawl_key(&self, number: u64) -> Key<Crawl> {
        Key::new().number(self.id).number(!number)
    }

    /// The crawls that have ended, from the number `newest` down.
    pub fn history<'a>(
        &self,
        snapshot: &'a Snapshot,
        newest: u64,
    ) -> impl Iterator<Item = Result<Crawl>> + use<'a> {
        let entries = snapshot.entries(&Key::new().number(self.id), &self.crawl_key(newest));
        entries.map(|entry| Ok(entry?.record()?))
    }

    /// Deletes the crawls from the number `newest` down, with their findings.
    pub fn forget_crawls(&self, transaction: &mut Transaction, newest: u64) -> Result<()> {
        for crawl in self.history(transaction, newest).collect::<Result<Vec<_>>>()? {
            transaction.delete(&self.crawl_key(crawl.number));
            transaction.delete(&Report::key(&self.region, &crawl.id));
        }
        Ok(())
    }
}
