//! Our own operations on the test clock and on findings.

use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::{Caller, Finding, UnixMillis};
use lakeyard_dynamodb::DynamoDb;
use lakeyard_protocol::wire::{ANY, Place, Rule};
use lakeyard_protocol::{
    Access, Api, ApiError, FaultKind, Operation, Request, Route, Service, structure,
};
use lakeyard_store::{Report, Store, Timers};

pub const ROUTES: [Route; 2] = [
    Route::new(AdvanceClock::NAME, "POST", &["_lakeyard", "clock"]),
    Route::new(GetFindings::NAME, "GET", &["_lakeyard", "findings", "{id}"]),
];

/// The clock stays within a thousand years of real time, so that every date can be written.
const OFFSET_MAX_SECONDS: i64 = 1000 * 365 * 24 * 3600;
static SECONDS: Rule = Rule { min: 0, max: OFFSET_MAX_SECONDS, ..Rule::NONE };

pub struct Admin {
    pub store: Store,
    pub dynamodb: Arc<DynamoDb>,
    /// The timers, if the clock may be moved.
    pub test_clock: Option<Arc<Timers>>,
}

impl Service for Admin {
    type Error = ApiError;
}

impl Admin {
    pub fn register(self, api: &mut Api) {
        let admin = Arc::new(self);
        api.add::<_, AdvanceClock>(&admin);
        api.add::<_, GetFindings>(&admin);
    }
}

structure! { AdvanceClock {
    seconds: f64 = ("advance_seconds", Place::Body, SECONDS),
} }

structure! { ClockTime {
    now: UnixMillis = ("now", Place::Body, ANY),
} }

impl Request for AdvanceClock {
    type Response = ClockTime;
    const NAME: &str = "AdvanceClock";
}

impl Operation<Admin> for AdvanceClock {
    /// No policy can grant it.
    fn access(&self, _: &Admin, caller: &Caller) -> Result<Vec<Access>, ApiError> {
        caller
            .is_root()
            .then(Vec::new)
            .ok_or_else(|| FaultKind::Denied.because("Only root may move the clock.").into())
    }

    async fn run(self, admin: &Arc<Admin>, _: &Caller) -> Result<ClockTime, ApiError> {
        let refuse = |message| ApiError::from(FaultKind::BadRequest.because(message));
        let timers = admin
            .test_clock
            .as_ref()
            .ok_or_else(|| refuse("The server was not started with --test-clock."))?;
        if admin.store.clock().offset_ms() / 1000 + self.seconds as i64 > OFFSET_MAX_SECONDS {
            return Err(refuse("The clock cannot move more than a thousand years in all."));
        }
        timers
            .advance_clock(Duration::from_secs_f64(self.seconds.abs()))
            .await
            .map_err(ApiError::internal)?;
        Ok(ClockTime { now: admin.store.clock().now() })
    }
}

structure! { GetFindings {
    id: String = ("id", Place::Path("id"), ANY),
} }

structure! { FindingList {
    findings: Vec<FindingItem> = ("findings", Place::Body, ANY),
} }

structure! { FindingItem {
    kind: Option<String> = ("kind", Place::Body, ANY),
    cause: String = ("cause", Place::Body, ANY),
    file: Option<String> = ("file", Place::Body, ANY),
    line: Option<i64> = ("line", Place::Body, ANY),
    column: Option<String> = ("column", Place::Body, ANY),
    fix: Option<String> = ("fix", Place::Body, ANY),
    count: i64 = ("count", Place::Body, ANY),
} }

impl From<Finding> for FindingItem {
    fn from(Finding { kind, cause, file, line, column, fix, count }: Finding) -> Self {
        let kind = serde_json::json!(kind).as_str().map(str::to_owned);
        Self {
            kind,
            cause,
            file,
            line: line.map(|line| line as i64),
            column,
            fix,
            count: count as i64,
        }
    }
}

impl Request for GetFindings {
    type Response = FindingList;
    const NAME: &str = "GetFindings";
}

impl Operation<Admin> for GetFindings {
    /// A report goes to its owner and root, whatever the policies say.
    fn access(&self, _: &Admin, _: &Caller) -> Result<Vec<Access>, ApiError> {
        Ok(Vec::new())
    }

    async fn run(self, admin: &Arc<Admin>, caller: &Caller) -> Result<FindingList, ApiError> {
        let (id, region) = (&self.id, &caller.region);
        let report =
            admin.store.snapshot().get(&Report::key(region, id)).map_err(ApiError::internal)?;
        let of_work = report.filter(|report| report.is_visible_to(caller)).map(|it| it.findings);
        let found = [of_work, admin.dynamodb.findings(caller, id)?];
        if found.iter().all(Option::is_none) {
            let message = format!(
                "'{id}' is no finished query, load or crawl of yours in {region}, and no DynamoDB \
                 table with findings for you."
            );
            return Err(ApiError::new(404, "ResourceNotFoundException", message));
        }
        Ok(FindingList {
            findings: found.into_iter().flatten().flatten().map(Into::into).collect(),
        })
    }
}
