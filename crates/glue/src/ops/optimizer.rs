//! The definitions of table optimizers, and what their runs came to.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::arn::ACCOUNT_ID;
use lakeyard_base::{Caller, id};
use lakeyard_catalog::Table;
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_store::{Snapshot, Transaction};

use super::{Choices, bounded, choice, own_catalog, spelled};
use crate::error::{GlueError, Result, invalid, unsupported};
use crate::optimizer::{Kind, Optimizer, Place, Run, Settings};
use crate::wire::*;
use crate::{Glue, roles};

const KINDS: Choices<Kind> = &[
    ("compaction", Kind::Compaction),
    ("retention", Kind::Retention),
    ("orphan_file_deletion", Kind::Orphans),
];
const BIN_PACK: &str = "binpack";
const POSITIVE: RangeInclusive<u32> = 1..=i32::MAX as u32;
const RUN_RATE_HOURS: RangeInclusive<u32> = 3..=168;

/// `None` if the configuration gives none.
fn settings(kind: Kind, given: TableOptimizerConfiguration) -> Result<Option<Settings>> {
    let compaction = given.compaction_configuration.and_then(|it| it.iceberg_configuration);
    let retention = given.retention_configuration.and_then(|it| it.iceberg_configuration);
    let orphans = given.orphan_file_deletion_configuration.and_then(|it| it.iceberg_configuration);
    let rate = |hours| bounded("runRateInHours", hours, RUN_RATE_HOURS);
    let positive = |name, number| bounded(name, number, POSITIVE);
    Ok(Some(match (kind, compaction, retention, orphans) {
        (_, None, None, None) => return Ok(None),
        (Kind::Compaction, Some(given), None, None) => Settings {
            strategy: match given.strategy {
                Some(other) if other != BIN_PACK => {
                    return Err(unsupported(format_args!("the compaction strategy {other}")));
                }
                strategy => strategy,
            },
            min_input_files: positive("minInputFiles", given.min_input_files)?,
            delete_file_threshold: positive("deleteFileThreshold", given.delete_file_threshold)?,
            ..Settings::default()
        },
        (Kind::Retention, None, Some(given), None) => Settings {
            retention_days: positive(
                "snapshotRetentionPeriodInDays",
                given.snapshot_retention_period_in_days,
            )?,
            snapshots_kept: positive(
                "numberOfSnapshotsToRetain",
                given.number_of_snapshots_to_retain,
            )?,
            clean_expired_files: given.clean_expired_files,
            run_rate_hours: rate(given.run_rate_in_hours)?,
            ..Settings::default()
        },
        (Kind::Orphans, None, None, Some(given)) => Settings {
            retention_days: positive(
                "orphanFileRetentionPeriodInDays",
                given.orphan_file_retention_period_in_days,
            )?,
            location: given.location.filter(|location| !location.is_empty()),
            run_rate_hours: rate(given.run_rate_in_hours)?,
            ..Settings::default()
        },
        _ => return Err(invalid("The configuration has settings of another type of optimizer.")),
    }))
}

fn configuration(optimizer: Optimizer) -> TableOptimizerConfiguration {
    let Optimizer { place, role_arn, enabled, settings, .. } = optimizer;
    let mut shown = TableOptimizerConfiguration {
        role_arn: Some(role_arn),
        enabled: Some(enabled),
        ..Default::default()
    };
    let days = settings.retention_days.map(i64::from);
    let run_rate_in_hours = settings.run_rate_hours.map(i64::from);
    match place.kind {
        _ if settings == Settings::default() => {}
        Kind::Compaction => {
            let iceberg_configuration = Some(IcebergCompactionConfiguration {
                strategy: settings.strategy,
                min_input_files: settings.min_input_files.map(i64::from),
                delete_file_threshold: settings.delete_file_threshold.map(i64::from),
            });
            shown.compaction_configuration =
                Some(CompactionConfiguration { iceberg_configuration });
        }
        Kind::Retention => {
            let iceberg_configuration = Some(IcebergRetentionConfiguration {
                snapshot_retention_period_in_days: days,
                number_of_snapshots_to_retain: settings.snapshots_kept.map(i64::from),
                clean_expired_files: settings.clean_expired_files,
                run_rate_in_hours,
            });
            shown.retention_configuration = Some(RetentionConfiguration { iceberg_configuration });
        }
        Kind::Orphans => {
            let iceberg_configuration = Some(IcebergOrphanFileDeletionConfiguration {
                orphan_file_retention_period_in_days: days,
                location: settings.location,
                run_rate_in_hours,
            });
            shown.orphan_file_deletion_configuration =
                Some(OrphanFileDeletionConfiguration { iceberg_configuration });
        }
    }
    shown
}

/// No DPUs are reported, since none are used.
fn shown_run(
    kind: Kind,
    Run { started_at, ended_at, error, removed, .. }: Run,
) -> TableOptimizerRun {
    let event = match (ended_at, &error) {
        (None, _) => "in_progress",
        (_, None) => "completed",
        (_, Some(_)) => "failed",
    };
    let hours = ended_at.map(|end| end.since(started_at).as_secs_f64() / 3600.0);
    let (files, is_complete) = (Some(removed.files as i64), hours.is_some() && error.is_none());
    let mut shown = TableOptimizerRun {
        event_type: Some(event.into()),
        start_timestamp: Some(started_at),
        end_timestamp: ended_at,
        compaction_strategy: (kind == Kind::Compaction).then(|| BIN_PACK.into()),
        error,
        ..Default::default()
    };
    match kind {
        _ if !is_complete => {}
        Kind::Compaction => {
            let iceberg_metrics = Some(IcebergCompactionMetrics {
                number_of_bytes_compacted: Some(removed.bytes as i64),
                number_of_files_compacted: files,
                job_duration_in_hour: hours,
                ..Default::default()
            });
            shown.compaction_metrics = Some(CompactionMetrics { iceberg_metrics });
            shown.metrics = Some(RunMetrics {
                number_of_bytes_compacted: Some(removed.bytes.to_string()),
                number_of_files_compacted: Some(removed.files.to_string()),
                job_duration_in_hour: hours.map(|hours| hours.to_string()),
                ..Default::default()
            });
        }
        Kind::Retention => {
            let iceberg_metrics = Some(IcebergRetentionMetrics {
                number_of_data_files_deleted: files,
                number_of_manifest_files_deleted: Some(removed.manifests as i64),
                number_of_manifest_lists_deleted: Some(removed.manifest_lists as i64),
                job_duration_in_hour: hours,
                ..Default::default()
            });
            shown.retention_metrics = Some(RetentionMetrics { iceberg_metrics });
        }
        Kind::Orphans => {
            let iceberg_metrics = Some(IcebergOrphanFileDeletionMetrics {
                number_of_orphan_files_deleted: files,
                job_duration_in_hour: hours,
                ..Default::default()
            });
            shown.orphan_file_deletion_metrics =
                Some(OrphanFileDeletionMetrics { iceberg_metrics });
        }
    }
    shown
}

fn shown(snapshot: &Snapshot, optimizer: Optimizer) -> Result<TableOptimizer> {
    let kind = optimizer.place.kind;
    Ok(TableOptimizer {
        r#type: spelled(KINDS, kind),
        last_run: optimizer.last_run(snapshot)?.map(|run| shown_run(kind, run)),
        configuration: Some(configuration(optimizer)),
        configuration_source: Some("table".into()),
    })
}

impl OptimizerScope {
    fn kind(&self) -> Result<Kind> {
        let kind = choice(KINDS, Some(self.r#type.clone()));
        kind.ok_or_else(|| invalid("The type of optimizer is required."))
    }

    /// The table, if the caller is allowed `action` on it, and the place of its optimizer.
    fn place(
        &self,
        glue: &Glue,
        snapshot: &Snapshot,
        caller: &Caller,
        action: &'static str,
    ) -> Result<(Table, Place)> {
        let Self { database_name: database, table_name: name, .. } = self;
        let table = glue.catalog.table_for(snapshot, caller, action, database, name)?;
        let place = Place::new(&caller.region, &table, self.kind()?);
        Ok((table, place))
    }

    fn find(
        &self,
        glue: &Glue,
        snapshot: &Snapshot,
        caller: &Caller,
        action: &'static str,
    ) -> Result<(Table, Optimizer)> {
        let (table, place) = self.place(glue, snapshot, caller, action)?;
        let found = Optimizer::of(snapshot, &place, &table)?;
        Ok((table, found.ok_or_else(|| GlueError::NotFound("Table optimizer", self.name()))?))
    }

    fn name(&self) -> String {
        format!("{} of {}.{}", self.r#type, self.database_name, self.table_name)
    }

    fn access(&self) -> Result<Vec<Access>> {
        own_catalog(&Some(self.catalog_id.clone()))
    }
}

impl From<OptimizerScope> for TableScope {
    fn from(OptimizerScope { catalog_id, database_name, table_name, .. }: OptimizerScope) -> Self {
        Self { catalog_id: Some(catalog_id), database_name, table_name }
    }
}

/// Sets what is given, checks the whole, and gives the optimizer a turn at once. Whoever directs
/// the role must be allowed to pass it, even if it stays the same.
fn define(
    glue: &Glue,
    transaction: &mut Transaction,
    caller: &Caller,
    (table, mut optimizer): (Table, Optimizer),
    mut given: TableOptimizerConfiguration,
) -> Result<()> {
    if let Some(role) = given.role_arn.take() {
        optimizer.role_arn = glue.role_arn(&role)?;
    }
    glue.authorizer.authorize(caller, &roles::passing(&optimizer.role_arn))?;
    optimizer.enabled = given.enabled.unwrap_or(optimizer.enabled);
    optimizer.settings = settings(optimizer.place.kind, given)?.unwrap_or(optimizer.settings);
    if optimizer.enabled {
        roles::check_trust(glue.assume_optimizer_role(&optimizer.place, &optimizer.role_arn))?;
    }
    if optimizer.settings.location.is_some() {
        optimizer.orphan_folder(table.definition.location().unwrap_or_default())?;
    }
    (optimizer.failures, optimizer.compact_version) = (0, None);
    optimizer.plan_turn(transaction, glue.store.clock().now())?;
    optimizer.save(transaction)
}

impl Operation<Glue> for CreateTableOptimizerRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        self.optimizer_scope.access()
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<CreateTableOptimizerResponse> {
        let Self { optimizer_scope: scope, table_optimizer_configuration: given } = self;
        if given.role_arn.is_none() || given.enabled.is_none() {
            return Err(invalid("A new optimizer's configuration needs roleArn and enabled."));
        }
        if scope.kind()? == Kind::Orphans {
            // It spares the files that are older than itself, and S3 keeps whole seconds.
            let into_second = glue.store.clock().now().0.rem_euclid(1000) as u64;
            tokio::time::sleep(Duration::from_millis(1001 - into_second)).await;
        }
        glue.write(caller, move |glue, transaction, caller| {
            let (table, place) =
                scope.place(glue, transaction, caller, "glue:CreateTableOptimizer")?;
            if !lakeyard_iceberg::is_iceberg(&table.definition) {
                return Err(invalid(format!("{} is not an Iceberg table.", place.table)));
            }
            match transaction.get(&place.key())? {
                Some(old) if old.table_id == table.id => {
                    return Err(GlueError::Exists("Table optimizer", scope.name()));
                }
                Some(of_dropped_table) => of_dropped_table.delete(transaction)?,
                None => {}
            }
            let optimizer = Optimizer {
                id: id::resource(),
                place,
                table_id: table.id,
                created_at: glue.store.clock().now(),
                role_arn: String::new(),
                enabled: false,
                settings: Settings::default(),
                failures: 0,
                compact_version: None,
            };
            define(glue, transaction, caller, (table, optimizer), given)
        })
        .await?;
        Ok(CreateTableOptimizerResponse {})
    }
}

impl Operation<Glue> for UpdateTableOptimizerRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        self.optimizer_scope.access()
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<UpdateTableOptimizerResponse> {
        let Self { optimizer_scope: scope, table_optimizer_configuration: given } = self;
        glue.write(caller, move |glue, transaction, caller| {
            let found = scope.find(glue, transaction, caller, "glue:UpdateTableOptimizer")?;
            define(glue, transaction, caller, found, given)
        })
        .await?;
        Ok(UpdateTableOptimizerResponse {})
    }
}

impl Operation<Glue> for DeleteTableOptimizerRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        self.optimizer_scope.access()
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<DeleteTableOptimizerResponse> {
        let scope = self.optimizer_scope;
        glue.write(caller, move |glue, transaction, caller| {
            scope
                .find(glue, transaction, caller, "glue:DeleteTableOptimizer")?
                .1
                .delete(transaction)
        })
        .await?;
        Ok(DeleteTableOptimizerResponse {})
    }
}

fn get(glue: &Glue, caller: &Caller, scope: &OptimizerScope) -> Result<TableOptimizer> {
    let snapshot = glue.store.snapshot();
    shown(&snapshot, scope.find(glue, &snapshot, caller, "glue:GetTableOptimizer")?.1)
}

impl Operation<Glue> for GetTableOptimizerRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        self.optimizer_scope.access()
    }

    async fn run(self, glue: &Arc<Glue>, caller: &Caller) -> Result<GetTableOptimizerResponse> {
        let scope = self.optimizer_scope;
        Ok(GetTableOptimizerResponse {
            table_optimizer: Some(get(glue, caller, &scope)?),
            table_scope: scope.into(),
        })
    }
}

impl Operation<Glue> for BatchGetTableOptimizerRequest {
    /// Each entry is checked by itself.
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        Ok(Vec::new())
    }

    async fn run(
        self,
        glue: &Arc<Glue>,
        caller: &Caller,
    ) -> Result<BatchGetTableOptimizerResponse> {
        glue.read(caller, move |glue, _, caller| {
            let (mut found, mut failures) = (Vec::new(), Vec::new());
            for entry in self.entries {
                let BatchGetTableOptimizerEntry { catalog_id, database_name, table_name, r#type } =
                    entry;
                let scope = OptimizerScope {
                    catalog_id: catalog_id.clone().unwrap_or(ACCOUNT_ID.into()),
                    database_name: database_name.clone().unwrap_or_default(),
                    table_name: table_name.clone().unwrap_or_default(),
                    r#type: r#type.clone().unwrap_or_default(),
                };
                match scope.access().and_then(|_| get(glue, caller, &scope)) {
                    Ok(optimizer) => found.push(BatchTableOptimizer {
                        catalog_id,
                        database_name,
                        table_name,
                        table_optimizer: Some(optimizer),
                    }),
                    Err(error) => failures.push(BatchGetTableOptimizerError {
                        error: Some(error.into()),
                        catalog_id,
                        database_name,
                        table_name,
                        r#type,
                    }),
                }
            }
            Ok(BatchGetTableOptimizerResponse {
                table_optimizers: Some(found),
                failures: Some(failures),
            })
        })
        .await
    }
}

impl Operation<Glue> for ListTableOptimizerRunsRequest {
    fn access(&self, _: &Glue, _: &Caller) -> Result<Vec<Access>> {
        self.optimizer_scope.access()
    }

    async fn run(
        self,
        glue: &Arc<Glue>,
        caller: &Caller,
    ) -> Result<ListTableOptimizerRunsResponse> {
        let (scope, snapshot) = (self.optimizer_scope, glue.store.snapshot());
        let (_, optimizer) = scope.find(glue, &snapshot, caller, "glue:ListTableOptimizerRuns")?;
        bounded("MaxResults", self.max_results, POSITIVE)?;
        let newest = paging::start(self.next_token.as_deref())?.unwrap_or(u64::MAX);
        let history = optimizer.history(&snapshot, newest);
        let (page, next_token) =
            paging::take(history, self.max_results, |_| true, |next| next.number)?;
        let runs = page.into_iter().map(|run| shown_run(optimizer.place.kind, run));
        Ok(ListTableOptimizerRunsResponse {
            table_optimizer_runs: Some(runs.collect()),
            next_token,
            table_scope: scope.into(),
        })
    }
}
