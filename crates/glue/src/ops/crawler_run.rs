//! Starting, stopping and scheduling crawlers, and what their crawls came to.

use std::cmp::Ordering;
use std::sync::Arc;

use chrono::DateTime;
use lakeyard_base::Caller;
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_store::Snapshot;
use serde_json::{Map, json};

use super::crawler::{crawler_page, on_crawler, schedule};
use crate::Glue;
use crate::crawler::{Counts, Crawl, Crawler, Outcome};
use crate::error::{GlueError, Result, invalid, unsupported};
use crate::wire::*;

/// The median runtime is of this many crawls.
const RECENT_CRAWLS: usize = 25;

impl Crawl {
    fn error_message(&self) -> Option<String> {
        match &self.end {
            Some((_, Outcome::Failed(cause))) => Some(cause.clone()),
            _ => None,
        }
    }

    fn runtime_seconds(&self) -> f64 {
        self.end.as_ref().map_or(0.0, |(ended_at, _)| ended_at.since(self.started_at).as_secs_f64())
    }

    /// As on AWS, a JSON object whose innermost values are JSON in strings.
    fn summary(&self) -> String {
        let changes = |Counts { created, updated, deleted }| -> Map<_, _> {
            let counts = [("ADD", created), ("UPDATE", updated), ("DELETE", deleted)].into_iter();
            let made = counts.filter(|(_, count)| *count > 0);
            made.map(|(verb, count)| (verb.into(), json!({ "Count": count }).to_string().into()))
                .collect()
        };
        let kinds =
            [("TABLE", changes(self.tables)), ("PARTITION", changes(self.partitions))].into_iter();
        let changed = kinds.filter(|(_, changes)| !changes.is_empty());
        json!(changed.map(|(kind, changes)| (kind.into(), changes.into())).collect::<Map<_, _>>())
            .to_string()
    }

    fn state(&self) -> &'static str {
        match self.end {
            None => "RUNNING",
            Some((_, Outcome::Succeeded)) => "COMPLETED",
            Some((_, Outcome::Cancelled)) => "STOPPED",
            Some((_, Outcome::Failed(_))) => "FAILED",
        }
    }
}

impl From<Crawl> for LastCrawlInfo {
    fn from(crawl: Crawl) -> Self {
        let status = crawl.end.as_ref().map(|(_, outcome)| match outcome {
            Outcome::Succeeded => "SUCCEEDED",
            Outcome::Cancelled => "CANCELLED",
            Outcome::Failed(_) => "FAILED",
        });
        Self {
            status: status.map(String::from),
            error_message: crawl.error_message(),
            start_time: Some(crawl.started_at),
            message_prefix: Some(crawl.id),
            ..Self::default()
        }
    }
}

impl From<Crawl> for CrawlerHistory {
    fn from(crawl: Crawl) -> Self {
        Self {
            crawl_id: Some(crawl.id.clone()),
            state: Some(crawl.state().into()),
            start_time: Some(crawl.started_at),
            end_time: crawl.end.as_ref().map(|(ended_at, _)| *ended_at),
            summary: Some(crawl.summary()),
            error_message: crawl.error_message(),
            message_prefix: Some(crawl.id),
            ..Self::default()
        }
    }
}

fn metrics(snapshot: &Snapshot, crawler: Crawler) -> Result<CrawlerMetrics> {
    let recent = crawler.history(snapshot, u64::MAX).take(RECENT_CRAWLS);
    let mut runtimes =
        recent.map(|crawl| Ok(crawl?.runtime_seconds())).collect::<Result<Vec<_>>>()?;
    runtimes.sort_by(f64::total_cmp);
    let tables = crawler.last.as_ref().map(|last| last.tables).unwrap_or_default();
    Ok(CrawlerMetrics {
        crawler_name: Some(crawler.name),
        time_left_seconds: Some(0.0),
        still_estimating: Some(crawler.running.is_some()),
        last_runtime_seconds: Some(crawler.last.as_ref().map_or(0.0, Crawl::runtime_seconds)),
        median_runtime_seconds: Some(runtimes.get(runtimes.len() / 2).copied().unwrap_or(0.0)),
        tables_created: Some(tables.created),
        tables_updated: Some(tables.updated),
        tables_deleted: Some(tables.deleted),
        ..CrawlerMetrics::default()
    })
}

type CrawlTest = Box<dyn Fn(&Crawl) -> bool>;

fn crawl_test(filter: CrawlsFilter) -> Result<CrawlTest> {
    let value = filter.field_value.ok_or_else(|| invalid("A filter needs a FieldValue."))?;
    let holds = match filter.filter_operator.as_deref() {
        Some("GT") => Ordering::is_gt,
        Some("GE") => Ordering::is_ge,
        Some("LT") => Ordering::is_lt,
        Some("LE") => Ordering::is_le,
        Some("NE") => Ordering::is_ne,
        _ => Ordering::is_eq,
    };
    let millis = value
        .parse()
        .ok()
        .or_else(|| Some(DateTime::parse_from_rfc3339(&value).ok()?.timestamp_millis()));
    Ok(match (filter.field_name.as_deref(), millis) {
        (Some("CRAWL_ID"), _) => Box::new(move |crawl| holds(crawl.id.cmp(&value))),
        (Some("STATE"), _) => Box::new(move |crawl| holds(crawl.state().cmp(&value))),
        (Some("START_TIME"), Some(time)) => {
            Box::new(move |crawl| holds(crawl.started_at.0.cmp(&time)))
        }
        (Some("END_TIME"), Some(time)) => Box::new(move |crawl| {
            crawl.end.as_ref().is_some_and(|(end, _)| holds(end.0.cmp(&time)))
        }),
        (Some("DPU_HOUR"), _) => return Err(unsupported("a filter on DPU_HOUR")),
        (Some(_), _) => {
            return Err(invalid(format!("{value} is not a time in milliseconds or RFC 3339.")));
        }
        (None, _) => return Err(invalid("A filter needs a FieldName.")),
    })
}

/// Changes a crawler's schedule, which may happen while it runs.
async fn reschedule(
    glue: &Arc<Glue>,
    caller: &Caller,
    name: String,
    change: impl FnOnce(&mut Crawler) -> Result<()> + Send + 'static,
) -> Result<()> {
    glue.write(caller, move |glue, transaction, caller| {
        let mut crawler = Crawler::find(transaction, &caller.region, &name)?;
        change(&mut crawler)?;
        crawler.plan_next_crawl(transaction, glue.store.clock().now())?;
        crawler.save(transaction)
    })
    .await
}

impl Operation<Glue> for StartCrawlerRequest {
    fn access(&self, glue: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![on_crawler(glue, caller, "glue:StartCrawler", &self.name)?])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<StartCrawlerResponse> {
        let started = glue
            .write(caller, move |glue, transaction, caller| {
                let crawler = Crawler::find_ready(transaction, &caller.region, &self.name)?;
                let owner = glue.owner_of_findings(caller, &crawler);
                glue.begin_crawl(transaction, crawler, owner)
            })
            .await?;
        tokio::spawn(glue.clone().run_crawl(started));
        Ok(StartCrawlerResponse {})
    }
}

impl Operation<Glue> for StopCrawlerRequest {
    fn access(&self, glue: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![on_crawler(glue, caller, "glue:StopCrawler", &self.name)?])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<StopCrawlerResponse> {
        glue.write(caller, move |_, transaction, caller| {
            match Crawler::find(transaction, &caller.region, &self.name)? {
                Crawler { running: None, .. } => Err(GlueError::CrawlerNotRunning(self.name)),
                Crawler { stopping: true, .. } => Err(GlueError::CrawlerStopping(self.name)),
                crawler => Crawler { stopping: true, ..crawler }.save(transaction),
            }
        })
        .await?;
        Ok(StopCrawlerResponse {})
    }
}

impl Operation<Glue> for GetCrawlerMetricsRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:GetCrawlerMetrics", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetCrawlerMetricsResponse> {
        let names = self.crawler_name_list.unwrap_or_default();
        let named = |crawler: &Crawler| names.is_empty() || names.contains(&crawler.name);
        let (page, next_token) =
            crawler_page(glue, caller, self.next_token, self.max_results, named)?;
        let snapshot = glue.store.snapshot();
        let list =
            page.into_iter().map(|crawler| metrics(&snapshot, crawler)).collect::<Result<_>>()?;
        Ok(GetCrawlerMetricsResponse { crawler_metrics_list: Some(list), next_token })
    }
}

impl Operation<Glue> for ListCrawlsRequest {
    fn access(&self, glue: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![on_crawler(glue, caller, "glue:ListCrawls", &self.crawler_name)?])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<ListCrawlsResponse> {
        let newest = paging::start(self.next_token.as_deref())?.unwrap_or(u64::MAX);
        let tests =
            self.filters.into_iter().flatten().map(crawl_test).collect::<Result<Vec<_>>>()?;
        let snapshot = glue.store.snapshot();
        let crawler = Crawler::find(&snapshot, &caller.region, &self.crawler_name)?;
        let running = crawler.running.clone().filter(|crawl| crawl.number <= newest);
        let crawls = running.map(Ok).into_iter().chain(crawler.history(&snapshot, newest));
        let wanted = |crawl: &Crawl| tests.iter().all(|test| test(crawl));
        let (page, next_token) =
            paging::take(crawls, self.max_results, wanted, |next| next.number)?;
        Ok(ListCrawlsResponse { crawls: Some(crate::convert::all(page)), next_token })
    }
}

impl Operation<Glue> for UpdateCrawlerScheduleRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:UpdateCrawlerSchedule", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<UpdateCrawlerScheduleResponse> {
        reschedule(glue, caller, self.crawler_name, |crawler| {
            crawler.schedule = self.schedule.and_then(schedule);
            Ok(())
        })
        .await?;
        Ok(UpdateCrawlerScheduleResponse {})
    }
}

impl Operation<Glue> for StartCrawlerScheduleRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:StartCrawlerSchedule", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<StartCrawlerScheduleResponse> {
        reschedule(glue, caller, self.crawler_name, |crawler| {
            let schedule = crawler
                .schedule
                .as_mut()
                .ok_or_else(|| GlueError::NoSchedule(crawler.name.clone()))?;
            match std::mem::replace(&mut schedule.active, true) {
                true => Err(GlueError::SchedulerRunning(crawler.name.clone())),
                false => Ok(()),
            }
        })
        .await?;
        Ok(StartCrawlerScheduleResponse {})
    }
}

impl Operation<Glue> for StopCrawlerScheduleRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:StopCrawlerSchedule", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<StopCrawlerScheduleResponse> {
        reschedule(glue, caller, self.crawler_name, |crawler| {
            match crawler.schedule.as_mut().map(|schedule| std::mem::take(&mut schedule.active)) {
                Some(true) => Ok(()),
                _ => Err(GlueError::SchedulerNotRunning(crawler.name.clone())),
            }
        })
        .await?;
        Ok(StopCrawlerScheduleResponse {})
    }
}
