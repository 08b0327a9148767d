//! One crawl, on a thread of its own and with the permissions of the crawler's role.
//!
//! 1. `survey` lists a target and classifies its files, keeping one inference for each folder.
//!    A crawl of new folders leaves out what is `known`.
//! 2. `grouping` decides which folders are tables and which are partitions, and `schema` which
//!    files are alike and what columns they have together.
//! 3. `describe` and `naming` turn that into definitions.
//! 4. `publish` compares them with the catalog, and `changes` commits the difference in batches.
//!
//! An Iceberg target takes a shorter way: `iceberg` finds its tables, and `register` publishes them.
//! So does a `dynamodb` target.
//! Nothing is written until every target has been read, so a target that fails changes nothing.

mod changes;
mod describe;
mod dynamodb;
mod grouping;
mod iceberg;
mod known;
mod naming;
mod publish;
mod register;
mod schema;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;

use lakeyard_base::{Caller, Finding, FindingKind, Findings};
use lakeyard_catalog::CatalogError;
use lakeyard_formats::Classifier;
use lakeyard_protocol::Fault;
use lakeyard_store::StoreError;
use tokio_util::sync::CancellationToken;

use self::changes::Changes;
use self::publish::Publisher;
use crate::configuration::Configuration;
use crate::crawler::{Counts, Crawler, Outcome, target_url};
use crate::{Glue, GlueError, classifier};

/// What a crawl has committed.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub tables: Counts,
    pub partitions: Counts,
}

/// Why a crawl ends early.
#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error("The crawl was stopped.")]
    Stopped,
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Glue(#[from] GlueError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Result<T> = std::result::Result<T, Halt>;

struct Context<'a> {
    glue: &'a Arc<Glue>,
    crawler: &'a Crawler,
    findings: &'a Findings,
    abandoned: &'a CancellationToken,
    role: Caller,
    database: String,
    configuration: Configuration,
    classifiers: Vec<Classifier>,
}

/// Locations of folders, each of which ends in a slash, and of files.
#[derive(Default)]
struct Locations(BTreeSet<String>);

impl Locations {
    /// Whether one of them is `location` or lies in that folder.
    fn any_within(&self, location: &str) -> bool {
        let folder = as_folder(location);
        let first = self.0.range(folder.clone()..).next();
        self.0.contains(location) || first.is_some_and(|first| first.starts_with(&folder))
    }

    fn any_around(&self, location: &str) -> bool {
        ancestry(location).any(|folder| self.0.contains(folder))
    }
}

fn as_folder(location: &str) -> String {
    [location, if location.ends_with('/') { "" } else { "/" }].concat()
}

/// The folders that `location` lies in, and itself.
fn ancestry(location: &str) -> impl Iterator<Item = &str> {
    location.match_indices('/').map(|(slash, _)| &location[..=slash]).chain([location])
}

/// `s3://bucket/a/` and `b.csv`, of `s3://bucket/a/b.csv`.
fn split_name(location: &str) -> (&str, &str) {
    location.split_at(location.rfind('/').map_or(0, |slash| slash + 1))
}

pub fn run(
    glue: &Arc<Glue>,
    crawler: &Crawler,
    findings: &Findings,
    abandoned: &CancellationToken,
) -> (Outcome, Tally) {
    let mut tally = Tally::default();
    let outcome = match Context::new(glue, crawler, findings, abandoned)
        .and_then(|context| context.crawl(&mut tally))
    {
        Ok(()) => Outcome::Succeeded,
        Err(Halt::Stopped) => Outcome::Cancelled,
        Err(halt) => Outcome::Failed(halt.to_string()),
    };
    (outcome, tally)
}

impl<'a> Context<'a> {
    fn new(
        glue: &'a Arc<Glue>,
        crawler: &'a Crawler,
        findings: &'a Findings,
        abandoned: &'a CancellationToken,
    ) -> Result<Self> {
        let (snapshot, region) = (glue.store.snapshot(), &crawler.region);
        let compile =
            |name: &String| classifier::Classifier::find(&snapshot, region, name)?.rule.compile();
        Ok(Self {
            glue,
            crawler,
            findings,
            abandoned,
            role: glue.assume_crawler_role(region, &crawler.name, &crawler.role_arn)?,
            database: crawler.database.as_deref().unwrap_or("default").to_lowercase(),
            configuration: Configuration::parse(crawler.configuration.as_deref())?,
            classifiers: crawler.classifiers.iter().map(compile).collect::<crate::Result<_>>()?,
        })
    }

    fn crawl(&self, tally: &mut Tally) -> Result<()> {
        let publisher = Publisher::new(self, Changes::new(self, tally))?;
        let (known, in_catalog) = (publisher.known()?, publisher.iceberg_locations());
        let (mut tables, mut unreadable) = (Vec::new(), Locations::default());
        for target in &self.crawler.targets {
            tables.extend(survey::tables_of(self, target, &known, &in_catalog, &mut unreadable)?);
        }
        let mut icebergs = Vec::new();
        for target in &self.crawler.iceberg_targets {
            for path in &target.paths {
                let root = target_url(path)?.as_folder();
                icebergs.extend(iceberg::tables_of(self, target, &root, &mut unreadable)?);
            }
        }
        // Targets may overlap.
        let mut seen = BTreeSet::new();
        tables.retain(|table| seen.insert(table.location.clone()));
        icebergs.retain(|table| seen.insert(table.folder.clone()));
        let targets = self.crawler.dynamo_targets.iter();
        let mut items =
            targets.map(|it| dynamodb::table_of(self, it)).collect::<Result<Vec<_>>>()?;
        items.retain(|table| seen.insert(table.arn.clone()));
        let count = seen.len();
        if let Some(threshold) = self.configuration.table_threshold().filter(|most| count > *most) {
            let cause =
                format!("The crawl found {count} tables, and TableThreshold allows {threshold}.");
            return Err(Halt::Failed(cause));
        }
        publisher.publish(tables, icebergs, items, &unreadable)
    }

    fn check_stopped(&self) -> Result<()> {
        let Crawler { region, name, .. } = self.crawler;
        match self.abandoned.is_cancelled()
            || Crawler::find(&self.glue.store.snapshot(), region, name)?.stopping
        {
            true => Err(Halt::Stopped),
            false => Ok(()),
        }
    }

    fn chose(&self, location: &str, cause: impl Into<String>, fix: impl Into<String>) {
        self.findings.add(Finding::new(FindingKind::Choice, cause).file(location).fix(fix));
    }
}
