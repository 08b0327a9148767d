//! Throttling, and the findings that explain it. All of it lives in memory.
//!
//! Each limit is a bucket that fills at its rate on the service clock. As on AWS, a request is let
//! in while the bucket has anything left, and may leave it in debt.

use std::collections::HashMap;
use std::sync::Arc;

use lakeyard_base::{Caller, Finding, FindingKind, Findings, UnixMillis};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use crate::capacity::Direction;
use crate::error::{DynamoError, Result};
use crate::table::{Index, Scope, Target};
use crate::{DynamoDb, Item};

/// How many seconds of unused capacity are kept.
const PROVISIONED_BURST_SECONDS: f64 = 300.0;
const OTHER_BURST_SECONDS: f64 = 1.0;
/// The reads and writes a second that one of AWS's partitions serves.
const PARTITION_UNITS: [f64; 2] = [3000.0, 1000.0];
const PARTITIONS_TRACKED_MAX: usize = 10_000;
const SPENDERS_TRACKED_MAX: usize = 8;
/// A spender is named if it is known to have had this share of the units.
const NAMED_SHARE: f64 = 0.25;

#[derive(Debug)]
pub struct Throttle {
    pub is_provisioned: bool,
    /// Such as `TableWriteProvisionedThroughputExceeded`.
    pub reason: String,
    pub resource: String,
}

impl Throttle {
    pub fn message(&self) -> &'static str {
        match (self.reason.contains("Provisioned"), self.reason.starts_with("Index")) {
            (true, false) => {
                "The level of configured provisioned throughput for the table was exceeded. \
                 Consider increasing your provisioning level with the UpdateTable API."
            }
            (true, true) => {
                "The level of configured provisioned throughput for one or more global secondary \
                 indexes of the table was exceeded. Consider increasing your provisioning level \
                 for the under-provisioned global secondary indexes with the UpdateTable API"
            }
            _ if self.reason.contains("KeyRange") => {
                "Throughput exceeds the current capacity of your table or index. DynamoDB is \
                 automatically scaling your table or index so please try again shortly. If \
                 exceptions persist, check if you have a hot key."
            }
            _ => "Throughput exceeds the maximum OnDemandThroughput configured on table or index",
        }
    }
}

/// A request's use of a table or an index.
pub struct Draw<'a> {
    pub caller: &'a Caller,
    pub target: &'a Target,
    pub index: &'a Index,
    pub direction: Direction,
    /// The partition's hash, and an item or key of it. `None` for a scan.
    pub partition: Option<(u32, &'a Item)>,
}

/// An index's id, a direction, and for reads the site. Replicas share their write capacity, since
/// each of them takes every write.
type Meter = (u64, Direction, usize);

#[derive(Clone, Copy)]
struct Limit {
    units: f64,
    burst_seconds: f64,
}

impl Draw<'_> {
    /// A local index draws on its table.
    fn payer(&self) -> &Index {
        if self.index.scope == Scope::Local { &self.target.table.primary } else { self.index }
    }

    fn meter(&self) -> Meter {
        let site = if self.direction == Direction::Read { self.target.site } else { 0 };
        (self.payer().id, self.direction, site)
    }

    fn limit(&self) -> Option<Limit> {
        let (payer, at) = (self.payer(), self.direction as usize);
        let site = Some(self.target.site())
            .filter(|_| payer.scope == Scope::Table && self.direction == Direction::Read);
        let (units, burst_seconds) = match payer.throughput.provisioned {
            Some(units) => {
                (site.and_then(|it| it.read_units).unwrap_or(units[at]), PROVISIONED_BURST_SECONDS)
            }
            None => (
                site.and_then(|it| it.read_units_max).or(payer.throughput.on_demand_max[at])?,
                OTHER_BURST_SECONDS,
            ),
        };
        Some(Limit { units: units as f64, burst_seconds })
    }

    /// Who spends, in words.
    fn spender(&self) -> String {
        let Some((_, item)) = self.partition else { return "scans".into() };
        let parts = self.index.keys.partition.iter().filter_map(|attribute| {
            Some(format!("{} = {:?}", attribute.name, item.get(&attribute.name)?.plain()))
        });
        format!("the partition key {}", parts.collect::<Vec<_>>().join(", "))
    }

    /// Such as "Writes to the index by_day of orders".
    fn subject(&self) -> String {
        let verb = if self.direction == Direction::Read { "Reads of" } else { "Writes to" };
        match self.payer() {
            Index { scope: Scope::Global, name, .. } => {
                format!("{verb} the index {name} of {}", self.target.table.name)
            }
            _ => format!("{verb} {}", self.target.table.name),
        }
    }

    fn refusal(&self, limit: &str) -> DynamoError {
        let payer = if self.payer().scope == Scope::Global { "Index" } else { "Table" };
        DynamoError::Throttled(Throttle {
            is_provisioned: self.target.table.is_provisioned,
            reason: format!("{payer}{:?}{limit}ThroughputExceeded", self.direction),
            resource: self.target.index_arn(self.payer()),
        })
    }
}

/// It starts full.
#[derive(Default)]
struct Bucket {
    /// The units that it lacks.
    spent: f64,
    filled_at: UnixMillis,
    size: f64,
}

impl Bucket {
    /// Whether it has anything left.
    fn fill(&mut self, limit: Limit, now: UnixMillis) -> bool {
        self.spent = (self.spent - now.since(self.filled_at).as_secs_f64() * limit.units).max(0.0);
        self.filled_at = self.filled_at.max(now);
        // If its limit is lowered, it keeps what it has left, as far as that fits.
        let size = limit.units * limit.burst_seconds;
        self.spent = (self.spent - (self.size - size).max(0.0)).max(0.0);
        self.size = size;
        self.spent < size
    }
}

/// Who has spent most since a bucket was last full, by Misra and Gries's count: no spender's share
/// is overstated.
#[derive(Default)]
struct Tally {
    total: f64,
    spenders: Vec<Spender>,
}

struct Spender {
    partition: Option<u32>,
    owner: String,
    words: String,
    units: f64,
}

impl Tally {
    fn add(&mut self, draw: &Draw, units: f64) {
        self.total += units;
        let (partition, owner) =
            (draw.partition.map(|(hash, _)| hash), draw.caller.principal.owner_id());
        match self.spenders.iter_mut().find(|it| it.partition == partition && it.owner == owner) {
            Some(known) => known.units += units,
            None => self.spenders.push(Spender {
                partition,
                owner: owner.into(),
                words: draw.spender(),
                units,
            }),
        }
        if self.spenders.len() > SPENDERS_TRACKED_MAX {
            let least = self.spenders.iter().map(|it| it.units).fold(f64::MAX, f64::min);
            self.spenders.retain_mut(|it| {
                it.units -= least;
                it.units > 0.0
            });
        }
    }

    fn greatest(&self) -> Option<&Spender> {
        let greatest = self.spenders.iter().max_by(|a, b| a.units.total_cmp(&b.units));
        greatest.filter(|it| it.units >= self.total * NAMED_SHARE)
    }
}

type SharedBucket = Arc<Mutex<Bucket>>;

pub struct Meters {
    buckets: Mutex<HashMap<Meter, (Bucket, Tally)>>,
    /// By meter and partition, if hot partitions are modelled.
    partitions: Option<Cache<(Meter, u32), SharedBucket>>,
    /// By table and by owner. They quote keys, so each goes to the one whose requests had them.
    findings: Mutex<HashMap<u64, HashMap<String, Findings>>>,
}

impl Meters {
    pub fn new(has_hot_partitions: bool) -> Self {
        let partitions = has_hot_partitions.then(|| Cache::new(PARTITIONS_TRACKED_MAX));
        Self { buckets: Mutex::default(), partitions, findings: Mutex::default() }
    }

    /// Drops what is known of a table or an index.
    pub fn forget(&self, id: u64) {
        self.buckets.lock().retain(|meter, _| meter.0 != id);
        self.findings.lock().remove(&id);
    }

    pub fn note(&self, target: &Target, owner: &str, finding: Finding) {
        let mut findings = self.findings.lock();
        findings
            .entry(target.table.id())
            .or_default()
            .entry(owner.into())
            .or_default()
            .add(finding);
    }

    fn partition(&self, draw: &Draw) -> Option<(SharedBucket, Limit)> {
        let (partitions, (hash, _)) = (self.partitions.as_ref()?, draw.partition?);
        let bucket =
            partitions.get_or_insert_with(&(draw.meter(), hash), || Ok::<_, ()>(Arc::default()));
        let units = PARTITION_UNITS[draw.direction as usize];
        Some((bucket.ok()?, Limit { units, burst_seconds: OTHER_BURST_SECONDS }))
    }

    pub fn admit(&self, draw: &Draw, now: UnixMillis) -> Result<()> {
        let owner = draw.caller.principal.owner_id();
        if let Some(limit) = draw.limit() {
            let mut buckets = self.buckets.lock();
            let (bucket, tally) = buckets.entry(draw.meter()).or_default();
            if !bucket.fill(limit, now) {
                let is_provisioned = draw.target.table.is_provisioned;
                let kind =
                    if is_provisioned { "provisioned capacity" } else { "on-demand maximum" };
                let cause = format!(
                    "{} were throttled at its {kind} of {} units a second",
                    draw.subject(),
                    limit.units
                );
                let raise = format!("Raise the {kind} with UpdateTable");
                let (owner, cause, fix) = match tally.greatest() {
                    Some(Spender { owner, words, partition, .. }) => {
                        let other =
                            if partition.is_some() { "spare that key" } else { "query by key" };
                        (
                            &**owner,
                            format!("{cause}; {words} took the largest share"),
                            format!("{raise}, or {other}."),
                        )
                    }
                    None => (owner, format!("{cause}; no one key stands out"), raise + "."),
                };
                self.note(draw.target, owner, Finding::new(FindingKind::Throttled, cause).fix(fix));
                return Err(draw.refusal(if is_provisioned {
                    "Provisioned"
                } else {
                    "MaxOnDemand"
                }));
            }
        }
        if let Some((bucket, limit)) = self.partition(draw)
            && !bucket.lock().fill(limit, now)
        {
            let (subject, spender, units) = (draw.subject(), draw.spender(), limit.units);
            let cause = format!(
                "{subject} were throttled: {spender} is hot, and one partition serves {units} units a second"
            );
            let fix = "Spread these requests over more partition keys.";
            self.note(draw.target, owner, Finding::new(FindingKind::Throttled, cause).fix(fix));
            return Err(draw.refusal("KeyRange"));
        }
        Ok(())
    }

    pub fn spend(&self, draw: &Draw, units: f64, now: UnixMillis) {
        if let Some(limit) = draw.limit() {
            let mut buckets = self.buckets.lock();
            let (bucket, tally) = buckets.entry(draw.meter()).or_default();
            bucket.fill(limit, now);
            if bucket.spent == 0.0 {
                *tally = Tally::default();
            }
            bucket.spent += units;
            tally.add(draw, units);
        }
        if let Some((bucket, limit)) = self.partition(draw) {
            let mut bucket = bucket.lock();
            bucket.fill(limit, now);
            bucket.spent += units;
        }
    }
}

impl DynamoDb {
    /// The findings since the server started that the caller may see of the table `name`. `None` if
    /// there is no such table, or if the caller has none and is not root.
    pub fn findings(&self, caller: &Caller, name: &str) -> Result<Option<Vec<Finding>>> {
        let Some(target) = self.tables.find(&self.store.snapshot(), &caller.region, name)? else {
            return Ok(None);
        };
        let all = self.meters.findings.lock();
        let owners = all.get(&target.table.id()).into_iter().flatten();
        let own =
            owners.filter(|(owner, _)| caller.is_root() || *owner == caller.principal.owner_id());
        let findings: Vec<_> = own.flat_map(|(_, findings)| findings.to_vec()).collect();
        Ok((caller.is_root() || !findings.is_empty()).then_some(findings))
    }
}
