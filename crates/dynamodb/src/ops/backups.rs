//! Backups, and restoring one or a point in time to a new table.

use lakeyard_base::{Caller, UnixMillis};
use lakeyard_store::Snapshot;

use super::{Dynamo, page};
use crate::access::{check_name, parse_arn, resource, table_name};
use crate::backup::{Backup, Loading};
use crate::error::{DynamoError, Result, invalid, invalid_parameter};
use crate::history::{History, Moment};
use crate::table::{Restored, Scope, Table, Target, define, listed, table_arn};
use crate::wire;

/// What is done as the caller to a table that is restored, or to a new replica.
pub const FILLING: [&str; 7] = [
    "dynamodb:Query",
    "dynamodb:Scan",
    "dynamodb:UpdateItem",
    "dynamodb:PutItem",
    "dynamodb:GetItem",
    "dynamodb:DeleteItem",
    "dynamodb:BatchWriteItem",
];

serve! {
    wire::CreateBackupRequest => create_backup,
    wire::DescribeBackupRequest => describe_backup,
    wire::ListBackupsRequest => list_backups,
    wire::DeleteBackupRequest => delete_backup,
    wire::RestoreTableFromBackupRequest => restore_table_from_backup,
    wire::RestoreTableToPointInTimeRequest => restore_table_to_point_in_time,
}

/// As `inspect`, with the refusal that the operations on backups have.
pub fn source_table(
    dynamo: Dynamo,
    snapshot: &Snapshot,
    caller: &Caller,
    action: &'static str,
    given: &str,
) -> Result<Target> {
    let found = dynamo.find(snapshot, caller, action, given, |_| ())?;
    found.ok_or_else(|| {
        DynamoError::Refused("TableNotFoundException", format!("Table not found: {given}"))
    })
}

pub fn history(target: &Target) -> Result<&History> {
    target.site().history.as_ref().ok_or_else(|| {
        let message =
            format!("Point in time recovery is not enabled for table '{}'", target.table.name);
        DynamoError::Refused("PointInTimeRecoveryUnavailableException", message)
    })
}

/// The table at `time`. `code` is that of the refusal of a time that its history does not reach.
pub fn moment(
    snapshot: &Snapshot,
    target: &Target,
    [time, now]: [UnixMillis; 2],
    code: &'static str,
) -> Result<Moment> {
    let history = history(target)?;
    let earliest = history.earliest(now);
    // Many clients send whole seconds.
    if !(earliest.seconds() * 1000..=now.0).contains(&time.0) {
        let message = format!("The time must be from {} to {}.", earliest.utc(), now.utc());
        return Err(DynamoError::Refused(code, message));
    }
    history.moment(snapshot, target.table.id(), time)
}

fn find_backup(
    dynamo: Dynamo,
    snapshot: &Snapshot,
    caller: &Caller,
    action: &'static str,
    arn: &str,
) -> Result<Backup> {
    let (region, _, rest) = parse_arn(arn)?;
    let id = rest.strip_prefix("backup/").ok_or_else(|| invalid("Invalid Backup ARN"))?;
    dynamo.allow(caller, action, arn)?;
    let backup = snapshot.get(&Backup::key(region, id))?.filter(|backup| backup.arn() == arn);
    backup.ok_or_else(|| {
        DynamoError::Refused("BackupNotFoundException", format!("Backup not found: {arn}"))
    })
}

fn in_use(backup: &Backup) -> DynamoError {
    DynamoError::Refused(
        "BackupInUseException",
        format!("Backup is being created or restored: {}", backup.arn()),
    )
}

fn details(backup: &Backup) -> wire::BackupDetails {
    wire::BackupDetails {
        backup_arn: backup.arn(),
        backup_name: backup.name.clone(),
        backup_size_bytes: Some(backup.size),
        backup_status: if backup.is_complete { "AVAILABLE" } else { "CREATING" }.into(),
        backup_type: if backup.expires_at.is_some() { "SYSTEM" } else { "USER" }.into(),
        backup_creation_date_time: backup.created_at,
        backup_expiry_date_time: backup.expires_at,
    }
}

fn description(backup: &Backup, details: wire::BackupDetails) -> Option<wire::BackupDescription> {
    let (table, site, request) = (&backup.table, &backup.table.sites[0], backup.table.definition());
    let local = request.local_secondary_indexes.into_iter().flatten().map(|it| {
        wire::LocalSecondaryIndexInfo {
            index_name: Some(it.index_name),
            key_schema: Some(it.key_schema),
            projection: Some(it.projection),
        }
    });
    let global = request.global_secondary_indexes.into_iter().flatten().map(|it| {
        wire::GlobalSecondaryIndexInfo {
            index_name: Some(it.index_name),
            key_schema: Some(it.key_schema),
            projection: Some(it.projection),
            provisioned_throughput: it.provisioned_throughput,
            on_demand_throughput: it.on_demand_throughput,
        }
    });
    Some(wire::BackupDescription {
        backup_details: Some(details),
        source_table_details: Some(wire::SourceTableDetails {
            table_name: table.name.clone(),
            table_id: site.uuid.clone(),
            table_arn: Some(table_arn(&site.region, &table.name)),
            table_size_bytes: Some(backup.size),
            key_schema: table.primary.keys.to_wire(),
            table_creation_date_time: site.created_at,
            provisioned_throughput: table.primary.throughput.units(),
            on_demand_throughput: request.on_demand_throughput,
            item_count: Some(backup.count),
            billing_mode: request.billing_mode,
        }),
        source_table_feature_details: Some(wire::SourceTableFeatureDetails {
            local_secondary_indexes: listed(local.collect()),
            global_secondary_indexes: listed(global.collect()),
            stream_description: site.stream_specification(),
            time_to_live_description: table.expiry.as_ref().map(|_| table.time_to_live()),
            sse_description: table.encryption(&site.region),
        }),
    })
}

async fn create_backup(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::CreateBackupRequest,
) -> Result<wire::CreateBackupResponse> {
    let snapshot = dynamo.store.snapshot();
    let target =
        source_table(dynamo, &snapshot, caller, "dynamodb:CreateBackup", &request.table_name)?;
    if target.table.loading.is_some() {
        return Err(DynamoError::Refused(
            "TableInUseException",
            format!("Table is being created: {}", target.table.name),
        ));
    }
    let backup = Backup::new(&snapshot, &target, request.backup_name, dynamo.now())?;
    let (key, saved, copied) =
        (Backup::key(&caller.region, &backup.id), backup.clone(), backup.clone());
    dynamo.write(move |_, transaction| saved.save(transaction)).await?;
    dynamo.run_job(move |job| copied.copy(job, &snapshot)).await;
    let backup = dynamo.store.snapshot().get(&key)?.unwrap_or(backup);
    Ok(wire::CreateBackupResponse { backup_details: Some(details(&backup)) })
}

async fn describe_backup(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DescribeBackupRequest,
) -> Result<wire::DescribeBackupResponse> {
    resource(&request.backup_arn, caller)?;
    let backup = find_backup(
        dynamo,
        &dynamo.store.snapshot(),
        caller,
        "dynamodb:DescribeBackup",
        &request.backup_arn,
    )?;
    Ok(wire::DescribeBackupResponse { backup_description: description(&backup, details(&backup)) })
}

async fn list_backups(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ListBackupsRequest,
) -> Result<wire::ListBackupsResponse> {
    dynamo.allow(
        caller,
        "dynamodb:ListBackups",
        &(table_arn(&caller.region, "*") + "/backup/*"),
    )?;
    let name = request.table_name.as_deref().map(|given| table_name(given, caller)).transpose()?;
    let (snapshot, all) = (dynamo.store.snapshot(), Backup::key(&caller.region, ""));
    let start =
        request.exclusive_start_backup_arn.as_deref().and_then(|arn| arn.rsplit('/').next());
    let start = start.map_or(all.clone(), |id| all.clone().tail(id).next());
    let kind = request.backup_type.as_deref().unwrap_or("USER");
    let is_wanted = |backup: &Backup| {
        name.is_none_or(|name| name == backup.table.name)
            && (kind == "ALL" || kind == details(backup).backup_type)
            && request.time_range_lower_bound.is_none_or(|bound| bound <= backup.created_at)
            && request.time_range_upper_bound.is_none_or(|bound| backup.created_at < bound)
    };
    let backups = snapshot
        .entries(&all, &start)
        .map(|entry| entry?.record())
        .filter(|it| it.as_ref().map_or(true, is_wanted));
    let (backups, has_more) = page(backups, request.limit, 100)?;
    let summaries = backups.iter().map(|backup| {
        let details = details(backup);
        wire::BackupSummary {
            table_name: Some(backup.table.name.clone()),
            table_id: Some(backup.table.sites[0].uuid.clone()),
            table_arn: Some(table_arn(&caller.region, &backup.table.name)),
            backup_arn: Some(details.backup_arn),
            backup_name: Some(details.backup_name),
            backup_creation_date_time: Some(details.backup_creation_date_time),
            backup_expiry_date_time: details.backup_expiry_date_time,
            backup_status: Some(details.backup_status),
            backup_type: Some(details.backup_type),
            backup_size_bytes: details.backup_size_bytes,
        }
    });
    Ok(wire::ListBackupsResponse {
        backup_summaries: Some(summaries.collect()),
        last_evaluated_backup_arn: backups.last().filter(|_| has_more).map(Backup::arn),
    })
}

async fn delete_backup(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DeleteBackupRequest,
) -> Result<wire::DeleteBackupResponse> {
    resource(&request.backup_arn, caller)?;
    let backup = find_backup(
        dynamo,
        &dynamo.store.snapshot(),
        caller,
        "dynamodb:DeleteBackup",
        &request.backup_arn,
    )?;
    if backup.expires_at.is_some() {
        return Err(invalid(
            "Invalid Request: User is not allowed to delete the system backup. It will expire automatically.",
        ));
    }
    if !backup.is_complete {
        return Err(in_use(&backup));
    }
    let backup_description = description(
        &backup,
        wire::BackupDetails { backup_status: "DELETED".into(), ..details(&backup) },
    );
    let removed =
        dynamo.write(move |_, transaction| match backup.is_being_restored(transaction)? {
            true => Err(in_use(&backup)),
            false => backup.remove(transaction),
        });
    removed.await?;
    Ok(wire::DeleteBackupResponse { backup_description })
}

/// The request that would create the restored table. Its indexes are among those of `source`.
fn overridden(source: &Table, overrides: wire::Overrides) -> Result<wire::CreateTableRequest> {
    let mut request = source.definition();
    if overrides.billing_mode_override.is_some()
        && overrides.billing_mode_override != request.billing_mode
    {
        request.billing_mode = overrides.billing_mode_override;
        (request.provisioned_throughput, request.on_demand_throughput) = (None, None);
        for index in request.global_secondary_indexes.iter_mut().flatten() {
            (index.provisioned_throughput, index.on_demand_throughput) = (None, None);
        }
    }
    request.provisioned_throughput =
        overrides.provisioned_throughput_override.or(request.provisioned_throughput);
    request.on_demand_throughput =
        overrides.on_demand_throughput_override.or(request.on_demand_throughput);
    request.sse_specification = overrides.sse_specification_override.or(request.sse_specification);
    request.local_secondary_indexes =
        overrides.local_secondary_index_override.map_or(request.local_secondary_indexes, listed);
    request.global_secondary_indexes =
        overrides.global_secondary_index_override.map_or(request.global_secondary_indexes, listed);
    let local = request
        .local_secondary_indexes
        .iter()
        .flatten()
        .map(|it| (Scope::Local, &it.index_name, &it.key_schema));
    let global = request
        .global_secondary_indexes
        .iter()
        .flatten()
        .map(|it| (Scope::Global, &it.index_name, &it.key_schema));
    let mut keys = vec![&source.primary.keys];
    for (scope, name, elements) in local.chain(global) {
        let known =
            source.indexes_of(scope).find(|it| it.name == *name && it.keys.to_wire() == *elements);
        keys.push(
            &known
                .ok_or_else(|| {
                    invalid_parameter(format_args!(
                        "Index {name} does not match an index of the source table"
                    ))
                })?
                .keys,
        );
    }
    if let Some(definitions) = &mut request.attribute_definitions {
        definitions.retain(|it| keys.iter().any(|keys| keys.has(it.attribute_name.as_bytes())));
    }
    Ok(request)
}

struct Restore<'a> {
    source: &'a Table,
    moment: Moment,
    summary: Restored,
    name: String,
    overrides: wire::Overrides,
}

impl Restore<'_> {
    async fn start(
        self,
        dynamo: Dynamo<'_>,
        caller: &Caller,
        snapshot: Snapshot,
    ) -> Result<Option<wire::TableDescription>> {
        let (name, moment) = (check_name(&self.name, "targetTableName")?, self.moment);
        for action in FILLING {
            dynamo.allow(caller, action, &table_arn(&caller.region, name))?;
        }
        let table = define::table(
            &overridden(self.source, self.overrides)?,
            name,
            &caller.region,
            dynamo.now(),
        )?;
        let table = Table {
            loading: Some(Loading::Restore(moment)),
            restored: Some(self.summary),
            ..table
        };
        let id = table.id();
        let created = dynamo.write(move |dynamo, transaction| {
            dynamo.add_table(transaction, &table, |message| {
                DynamoError::Refused("TableAlreadyExistsException", message)
            })?;
            Target { table: table.into(), site: 0 }.describe(transaction, None, dynamo.now())
        });
        let description = created.await?;
        dynamo.run_job(move |job| job.restore(id, moment, &snapshot)).await;
        Ok(Some(description))
    }
}

async fn restore_table_from_backup(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::RestoreTableFromBackupRequest,
) -> Result<wire::RestoreTableFromBackupResponse> {
    let (snapshot, action) = (dynamo.store.snapshot(), "dynamodb:RestoreTableFromBackup");
    let backup = find_backup(dynamo, &snapshot, caller, action, &request.backup_arn)?;
    if !backup.is_complete {
        return Err(in_use(&backup));
    }
    let restore = Restore {
        source: &backup.table,
        moment: Moment { items: backup.items, before: None },
        summary: Restored {
            backup_arn: Some(backup.arn()),
            table_arn: backup.target().arn(),
            time: backup.created_at,
        },
        name: request.target_table_name,
        overrides: request.overrides,
    };
    Ok(wire::RestoreTableFromBackupResponse {
        table_description: restore.start(dynamo, caller, snapshot).await?,
    })
}

async fn restore_table_to_point_in_time(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::RestoreTableToPointInTimeRequest,
) -> Result<wire::RestoreTableToPointInTimeResponse> {
    let ((snapshot, now), action) = (dynamo.present().await?, "dynamodb:RestoreTableToPointInTime");
    let (there, given) = match (&request.source_table_name, &request.source_table_arn) {
        (Some(name), None) => (caller.clone(), name),
        (None, Some(arn)) => (Caller { region: parse_arn(arn)?.0.into(), ..caller.clone() }, arn),
        _ => {
            return Err(invalid(
                "Exactly one of SourceTableArn and SourceTableName must be specified",
            ));
        }
    };
    let time = match (request.use_latest_restorable_time == Some(true), request.restore_date_time) {
        (true, None) => now,
        (false, Some(time)) => time,
        _ => {
            return Err(invalid(
                "Exactly one of RestoreDateTime and UseLatestRestorableTime must be specified",
            ));
        }
    };
    let source = source_table(dynamo, &snapshot, &there, action, given)?;
    let restore = Restore {
        source: &source.table,
        moment: moment(&snapshot, &source, [time, now], "InvalidRestoreTimeException")?,
        summary: Restored { backup_arn: None, table_arn: source.arn(), time },
        name: request.target_table_name,
        overrides: request.overrides,
    };
    Ok(wire::RestoreTableToPointInTimeResponse {
        table_description: restore.start(dynamo, caller, snapshot).await?,
    })
}
