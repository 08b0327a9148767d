//! The definitions of crawlers. Running them is in `crawler_run`.

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_base::arn::ACCOUNT_ID;
use lakeyard_base::{UnixMillis, id};
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_store::Transaction;

use super::{Choices, bounded, choice, own_catalog, spelled, tags};
use crate::classifier::Classifier;
use crate::configuration::Configuration;
use crate::crawler::{
    self, Crawler, DynamoTarget, OnChange, OnDelete, Target, crawler_arn, target_url,
};
use crate::error::{GlueError, Result, invalid, unsupported};
use crate::exclusions::Exclusions;
use crate::wire::{self, *};
use crate::{Glue, roles};

const SAMPLE_SIZE_MAX: u32 = 249;
const TRAVERSAL_DEPTH_MAX: u32 = 20;
const SCAN_RATES: std::ops::RangeInclusive<f64> = 0.1..=1.5;

const ON_CHANGE: Choices<OnChange> =
    &[("UPDATE_IN_DATABASE", OnChange::Update), ("LOG", OnChange::Log)];
const ON_DELETE: Choices<OnDelete> = &[
    ("DEPRECATE_IN_DATABASE", OnDelete::Deprecate),
    ("DELETE_FROM_DATABASE", OnDelete::Delete),
    ("LOG", OnDelete::Log),
];
const NEW_FOLDERS_ONLY: Choices<bool> =
    &[("CRAWL_EVERYTHING", false), ("CRAWL_NEW_FOLDERS_ONLY", true)];

/// An action on a crawler, with the tags that it has if it exists.
pub fn on_crawler(
    glue: &Glue,
    caller: &Caller,
    action: &'static str,
    name: &str,
) -> Result<Access> {
    let found = glue.store.snapshot().get(&Crawler::key(&caller.region, name))?;
    let tags = found.map(|crawler| crawler.tags).unwrap_or_default();
    Ok(Access::new(action, crawler_arn(&caller.region, name)).with_resource_tags(&tags))
}

fn assumable_role(glue: &Glue, caller: &Caller, name: &str, role: &str) -> Result<String> {
    let arn = glue.role_arn(role)?;
    roles::check_trust(glue.assume_crawler_role(&caller.region, name, &arn))?;
    Ok(arn)
}

fn s3_target(S3Target { path, exclusions, sample_size }: S3Target) -> Result<Target> {
    let (path, exclusions) = (path.unwrap_or_default(), exclusions.unwrap_or_default());
    let sample_size = bounded("SampleSize", sample_size, 1..=SAMPLE_SIZE_MAX)?;
    target_url(&path)?;
    Exclusions::new(&exclusions)?;
    Ok(Target { path, exclusions, sample_size: sample_size.map(|size| size as usize) })
}

fn iceberg_target(given: IcebergTarget) -> Result<crawler::IcebergTarget> {
    let paths = given.paths.filter(|paths| !paths.is_empty());
    let paths = paths.ok_or_else(|| invalid("An Iceberg target needs at least one path."))?;
    paths.iter().try_for_each(|path| target_url(path).map(drop))?;
    let exclusions = given.exclusions.unwrap_or_default();
    Exclusions::new(&exclusions)?;
    let depth = given.maximum_traversal_depth;
    let depth = bounded("MaximumTraversalDepth", depth, 1..=TRAVERSAL_DEPTH_MAX)?;
    Ok(crawler::IcebergTarget { paths, exclusions, depth_max: depth.map(|depth| depth as usize) })
}

fn dynamo_target(given: DynamoDBTarget) -> Result<DynamoTarget> {
    let path = given.path.filter(|path| !path.is_empty());
    let path =
        path.ok_or_else(|| invalid("A DynamoDB target needs a table's name as its path."))?;
    if given.scan_rate.is_some_and(|rate| !SCAN_RATES.contains(&rate)) {
        return Err(invalid("scanRate must be from 0.1 to 1.5."));
    }
    Ok(DynamoTarget { path, scans_all: given.scan_all, scan_rate: given.scan_rate })
}

type Targets = (Vec<Target>, Vec<crawler::IcebergTarget>, Vec<DynamoTarget>);

fn targets(given: CrawlerTargets) -> Result<Targets> {
    let s3: Vec<_> =
        given.s3_targets.into_iter().flatten().map(s3_target).collect::<Result<_>>()?;
    let iceberg = given.iceberg_targets.into_iter().flatten().map(iceberg_target);
    let iceberg: Vec<_> = iceberg.collect::<Result<_>>()?;
    let dynamo = given.dynamo_db_targets.into_iter().flatten().map(dynamo_target);
    let dynamo: Vec<_> = dynamo.collect::<Result<_>>()?;
    match s3.is_empty() && iceberg.is_empty() && dynamo.is_empty() {
        true => Err(invalid("A crawler needs at least one target.")),
        false => Ok((s3, iceberg, dynamo)),
    }
}

/// An empty expression removes the schedule.
pub fn schedule(expression: String) -> Option<crawler::Schedule> {
    (!expression.is_empty()).then_some(crawler::Schedule { expression, active: true })
}

/// Sets the options that are given, checks the whole, and saves it as the next version.
fn define(
    glue: &Glue,
    transaction: &mut Transaction,
    caller: &Caller,
    mut crawler: Crawler,
    options: CrawlerOptions,
) -> Result<()> {
    let set = |field: &mut Option<String>, given: Option<String>| {
        *field = given.or(field.take()).filter(|text| !text.is_empty());
    };
    set(&mut crawler.database, options.database_name);
    set(&mut crawler.description, options.description);
    set(&mut crawler.table_prefix, options.table_prefix);
    set(&mut crawler.configuration, options.configuration);
    Configuration::parse(crawler.configuration.as_deref())?;

    if let Some(names) = options.classifiers {
        for name in &names {
            if transaction.get(&Classifier::key(&caller.region, name))?.is_none() {
                return Err(invalid(format!("The classifier {name} does not exist.")));
            }
        }
        crawler.classifiers = names;
    }
    let lineage = options.lineage_configuration.and_then(|given| given.crawler_lineage_settings);
    if lineage.as_deref() == Some("ENABLE") {
        return Err(unsupported("CrawlerLineageSettings ENABLE"));
    }
    if let Some(behavior) = options.recrawl_policy.and_then(|policy| policy.recrawl_behavior) {
        let only_new = choice(NEW_FOLDERS_ONLY, Some(behavior.clone()));
        crawler.new_folders_only = only_new.ok_or_else(|| unsupported(behavior))?;
    }
    if crawler.new_folders_only {
        (crawler.on_change, crawler.on_delete) = (OnChange::Log, OnDelete::Log);
    }
    let policy = options.schema_change_policy.unwrap_or_default();
    crawler.on_change = choice(ON_CHANGE, policy.update_behavior).unwrap_or(crawler.on_change);
    crawler.on_delete = choice(ON_DELETE, policy.delete_behavior).unwrap_or(crawler.on_delete);
    if crawler.new_folders_only
        && (crawler.on_change, crawler.on_delete) != (OnChange::Log, OnDelete::Log)
    {
        return Err(invalid(
            "With CRAWL_NEW_FOLDERS_ONLY, UpdateBehavior and DeleteBehavior must be LOG.",
        ));
    }

    crawler.version += 1;
    crawler.updated_at = glue.store.clock().now();
    crawler.owner = glue.owner_of_findings(caller, &crawler);
    crawler.plan_next_crawl(transaction, crawler.updated_at)?;
    crawler.save(transaction)
}

fn shown(crawler: Crawler, now: UnixMillis) -> wire::Crawler {
    let target = |target: Target| S3Target {
        path: Some(target.path),
        exclusions: Some(target.exclusions),
        sample_size: target.sample_size.map(|size| size as i64),
    };
    let iceberg_target = |target: crawler::IcebergTarget| IcebergTarget {
        paths: Some(target.paths),
        exclusions: Some(target.exclusions),
        maximum_traversal_depth: target.depth_max.map(|depth| depth as i64),
    };
    let dynamo_target = |target: DynamoTarget| DynamoDBTarget {
        path: Some(target.path),
        scan_all: target.scans_all,
        scan_rate: target.scan_rate,
    };
    let (state, elapsed_ms) = match &crawler.running {
        Some(crawl) if crawler.stopping => ("STOPPING", now.0 - crawl.started_at.0),
        Some(crawl) => ("RUNNING", now.0 - crawl.started_at.0),
        None => ("READY", 0),
    };
    wire::Crawler {
        name: Some(crawler.name),
        // As on AWS, it is the role's path and name, however it was given.
        role: crawler.role_arn.split_once(":role/").map(|(_, name)| name.into()),
        targets: Some(CrawlerTargets {
            s3_targets: Some(crawler.targets.into_iter().map(target).collect()),
            dynamo_db_targets: Some(
                crawler.dynamo_targets.into_iter().map(dynamo_target).collect(),
            ),
            iceberg_targets: Some(
                crawler.iceberg_targets.into_iter().map(iceberg_target).collect(),
            ),
        }),
        state: Some(state.into()),
        schedule: crawler.schedule.map(|schedule| Schedule {
            state: Some(if schedule.active { "SCHEDULED" } else { "NOT_SCHEDULED" }.into()),
            schedule_expression: Some(schedule.expression),
        }),
        crawl_elapsed_time: Some(elapsed_ms),
        creation_time: Some(crawler.created_at),
        last_updated: Some(crawler.updated_at),
        last_crawl: crawler.last.map(Into::into),
        version: Some(crawler.version),
        crawler_options: CrawlerOptions {
            database_name: crawler.database,
            description: crawler.description,
            classifiers: Some(crawler.classifiers),
            table_prefix: crawler.table_prefix,
            schema_change_policy: Some(SchemaChangePolicy {
                update_behavior: spelled(ON_CHANGE, crawler.on_change),
                delete_behavior: spelled(ON_DELETE, crawler.on_delete),
            }),
            recrawl_policy: Some(RecrawlPolicy {
                recrawl_behavior: spelled(NEW_FOLDERS_ONLY, crawler.new_folders_only),
            }),
            lineage_configuration: Some(LineageConfiguration {
                crawler_lineage_settings: Some("DISABLE".into()),
            }),
            configuration: crawler.configuration,
            catalog_id: Some(ACCOUNT_ID.into()),
        },
    }
}

impl Operation<Glue> for CreateCrawlerRequest {
    fn access(&self, glue: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.crawler_options.catalog_id)?;
        let (arn, new) =
            (crawler_arn(&caller.region, &self.name), self.tags.clone().unwrap_or_default());
        let mut needed = vec![
            Access::new("glue:CreateCrawler", &arn).with_request_tags(&new),
            roles::passing(&glue.role_arn(&self.role)?),
        ];
        needed.extend(tags::on_new(arn, &new));
        Ok(needed)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<CreateCrawlerResponse> {
        let role_arn = assumable_role(glue, caller, &self.name, &self.role)?;
        let (targets, iceberg_targets, dynamo_targets) = targets(self.targets)?;
        let crawler = Crawler {
            id: id::resource(),
            region: caller.region.to_string(),
            created_at: glue.store.clock().now(),
            role_arn,
            name: self.name,
            targets,
            iceberg_targets,
            dynamo_targets,
            schedule: self.schedule.and_then(schedule),
            tags: tags::checked(self.tags.unwrap_or_default())?,
            ..Crawler::default()
        };
        glue.write(caller, move |glue, transaction, caller| {
            match transaction.get(&Crawler::key(&caller.region, &crawler.name))? {
                Some(_) => Err(GlueError::Exists("Crawler", crawler.name)),
                None => define(glue, transaction, caller, crawler, self.crawler_options),
            }
        })
        .await?;
        Ok(CreateCrawlerResponse {})
    }
}

impl Operation<Glue> for UpdateCrawlerRequest {
    fn access(&self, glue: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        own_catalog(&self.crawler_options.catalog_id)?;
        let mut needed = vec![on_crawler(glue, caller, "glue:UpdateCrawler", &self.name)?];
        if let Some(role) = &self.role {
            needed.push(roles::passing(&glue.role_arn(role)?));
        }
        Ok(needed)
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<UpdateCrawlerResponse> {
        let role_arn =
            self.role.map(|role| assumable_role(glue, caller, &self.name, &role)).transpose()?;
        let targets = self.targets.map(targets).transpose()?;
        glue.write(caller, move |glue, transaction, caller| {
            let old = Crawler::find_ready(transaction, &caller.region, &self.name)?;
            let recrawl = self.crawler_options.recrawl_policy.clone().unwrap_or_default();
            let stays_incremental = old.new_folders_only
                && choice(NEW_FOLDERS_ONLY, recrawl.recrawl_behavior) != Some(false);
            if stays_incremental && targets.as_ref().is_some_and(|(new, ..)| *new != old.targets) {
                return Err(invalid("With CRAWL_NEW_FOLDERS_ONLY, the targets cannot change."));
            }
            let (targets, iceberg_targets, dynamo_targets) =
                targets.unwrap_or((old.targets, old.iceberg_targets, old.dynamo_targets));
            let crawler = Crawler {
                role_arn: role_arn.unwrap_or(old.role_arn),
                targets,
                iceberg_targets,
                dynamo_targets,
                schedule: self.schedule.map_or(old.schedule, schedule),
                ..old
            };
            define(glue, transaction, caller, crawler, self.crawler_options)
        })
        .await?;
        Ok(UpdateCrawlerResponse {})
    }
}

impl Operation<Glue> for DeleteCrawlerRequest {
    fn access(&self, glue: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![on_crawler(glue, caller, "glue:DeleteCrawler", &self.name)?])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<DeleteCrawlerResponse> {
        glue.write(caller, move |glue, transaction, caller| {
            let crawler = Crawler {
                schedule: None,
                ..Crawler::find_ready(transaction, &caller.region, &self.name)?
            };
            crawler.plan_next_crawl(transaction, glue.store.clock().now())?;
            crawler.forget_crawls(transaction, u64::MAX)?;
            if let Some(key) = crawler.report_key() {
                transaction.delete(&key);
            }
            transaction.delete(&Crawler::key(&caller.region, &self.name));
            Ok(DeleteCrawlerResponse {})
        })
        .await
    }
}

impl Operation<Glue> for GetCrawlerRequest {
    fn access(&self, glue: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![on_crawler(glue, caller, "glue:GetCrawler", &self.name)?])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetCrawlerResponse> {
        let crawler = Crawler::find(&glue.store.snapshot(), &caller.region, &self.name)?;
        Ok(GetCrawlerResponse { crawler: Some(shown(crawler, glue.store.clock().now())) })
    }
}

impl Operation<Glue> for BatchGetCrawlersRequest {
    fn access(&self, glue: &Glue, caller: &Caller) -> Result<Vec<Access>> {
        let access = |name: &String| on_crawler(glue, caller, "glue:BatchGetCrawlers", name);
        self.crawler_names.iter().map(access).collect()
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<BatchGetCrawlersResponse> {
        let (snapshot, mut found, mut missing) = (glue.store.snapshot(), Vec::new(), Vec::new());
        for name in self.crawler_names {
            match snapshot.get(&Crawler::key(&caller.region, &name))? {
                Some(crawler) => found.push(shown(crawler, glue.store.clock().now())),
                None => missing.push(name),
            }
        }
        Ok(BatchGetCrawlersResponse { crawlers: Some(found), crawlers_not_found: Some(missing) })
    }
}

/// A page of the region's crawlers that `keep` accepts.
pub fn crawler_page(
    glue: &Glue,
    caller: &Caller,
    token: Option<String>,
    max_results: Option<i64>,
    keep: impl Fn(&Crawler) -> bool,
) -> Result<(Vec<Crawler>, Option<String>)> {
    let start: String = paging::start(token.as_deref())?.unwrap_or_default();
    let snapshot = glue.store.snapshot();
    paging::take(Crawler::all(&snapshot, &caller.region, &start), max_results, keep, |next| {
        next.name
    })
}

impl Operation<Glue> for GetCrawlersRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:GetCrawlers", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetCrawlersResponse> {
        let (page, next_token) =
            crawler_page(glue, caller, self.next_token, self.max_results, |_| true)?;
        let crawlers = page.into_iter().map(|crawler| shown(crawler, glue.store.clock().now()));
        Ok(GetCrawlersResponse { crawlers: Some(crawlers.collect()), next_token })
    }
}

impl Operation<Glue> for ListCrawlersRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(vec![Access::new("glue:ListCrawlers", "*")])
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<ListCrawlersResponse> {
        let tagged = |crawler: &Crawler| {
            self.tags.iter().flatten().all(|(key, value)| crawler.tags.get(key) == Some(value))
        };
        let (page, next_token) =
            crawler_page(glue, caller, self.next_token, self.max_results, tagged)?;
        let crawler_names = Some(page.into_iter().map(|crawler| crawler.name).collect());
        Ok(ListCrawlersResponse { crawler_names, next_token })
    }
}
