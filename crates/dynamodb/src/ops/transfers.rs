//! Exports to S3 and imports from it. Both use S3 as the caller.

use std::time::Duration;

use lakeyard_base::{Caller, UnixMillis, arn};
use lakeyard_protocol::FaultKind;
use lakeyard_store::{Key, Record, Snapshot};

use super::backups::{history, moment, source_table};
use super::{Dynamo, page};
use crate::access::{check_name, parse_arn, resource};
use crate::backup::export::{Export, Increment, Source};
use crate::backup::import::Import;
use crate::backup::{Loading, Progress};
use crate::error::{DynamoError, Result, invalid};
use crate::table::{Table, Target, define, table_arn};
use crate::transaction::digest;
use crate::wire;

const SERVICE: &str = "dynamodb.amazonaws.com";
/// How long after its end a job's token stands for it.
const TOKEN_LIFE: Duration = Duration::from_secs(8 * 3600);
const INCREMENT_MIN: Duration = Duration::from_secs(15 * 60);
const INCREMENT_MAX: Duration = Duration::from_secs(24 * 3600);
const PAGE_SIZE: usize = 25;

serve! {
    wire::ExportTableToPointInTimeRequest => export_table,
    wire::DescribeExportRequest => describe_export,
    wire::ListExportsRequest => list_exports,
    wire::ImportTableRequest => import_table,
    wire::DescribeImportRequest => describe_import,
    wire::ListImportsRequest => list_imports,
}

/// An export or an import.
trait Transfer: Record {
    /// As its ARN has it, and the codes for an unknown ARN and a reused token.
    const WORDS: [&'static str; 3];

    fn progress(&self) -> &Progress;

    fn find(dynamo: Dynamo, caller: &Caller, action: &'static str, arn: &str) -> Result<Self> {
        let ([kind, code, _], (name, rest)) = (Self::WORDS, resource(arn, caller)?);
        let id = rest.strip_prefix(kind).and_then(|rest| rest.strip_prefix('/'));
        let id = id.ok_or_else(|| invalid(format!("Invalid {kind} ARN: {arn}")))?;
        dynamo.allow(caller, action, arn)?;
        let found =
            dynamo.store.snapshot().get(&Key::<Self>::new().text(&caller.region).tail(id))?;
        let found = found.filter(|it| it.progress().table_arn == table_arn(&caller.region, name));
        found.ok_or_else(|| DynamoError::Refused(code, format!("The {kind} was not found: {arn}")))
    }

    /// The earlier one that `new` repeats, by its token.
    fn repeated(snapshot: &Snapshot, new: &Progress) -> Result<Option<Self>> {
        let is_live = |known: &Progress| {
            known.ended_at.is_none_or(|end| new.started_at.since(end) < TOKEN_LIFE)
        };
        for known in
            snapshot.scan(&Key::<Self>::new().text(&new.region)).filter(|_| new.token.is_some())
        {
            let known = known?;
            if known.progress().token == new.token && is_live(known.progress()) {
                let conflict = || {
                    DynamoError::Refused(
                        Self::WORDS[2],
                        "The ClientToken was used with other parameters.".into(),
                    )
                };
                return if known.progress().digest == new.digest {
                    Ok(Some(known))
                } else {
                    Err(conflict())
                };
            }
        }
        Ok(None)
    }

    /// A page of those of one table or of all, and the token of the next.
    fn list(
        dynamo: Dynamo,
        caller: &Caller,
        action: &'static str,
        (table, token, limit): (Option<String>, Option<String>, Option<i64>),
    ) -> Result<(Vec<Self>, Option<String>)> {
        table.as_deref().map(parse_arn).transpose()?;
        dynamo.allow(
            caller,
            action,
            &table.clone().unwrap_or_else(|| table_arn(&caller.region, "*")),
        )?;
        let (snapshot, all) = (dynamo.store.snapshot(), Key::<Self>::new().text(&caller.region));
        let start = match token.map(hex::decode) {
            None => all.clone(),
            Some(Ok(id)) if id.len() <= TOKEN_ID_LENGTH => all.clone().tail(id.trim_ascii()).next(),
            Some(_) => return Err(invalid("NextToken is not one that this operation gave.")),
        };
        let is_wanted =
            |it: &Self| table.as_ref().is_none_or(|arn| *arn == it.progress().table_arn);
        let found = snapshot
            .entries(&all, &start)
            .map(|entry| entry?.record())
            .filter(|it| it.as_ref().map_or(true, is_wanted));
        let (found, has_more) = page(found, limit, PAGE_SIZE)?;
        let token = found
            .last()
            .filter(|_| has_more)
            .map(|it| hex::encode(format!("{:TOKEN_ID_LENGTH$}", it.progress().id)));
        Ok((found, token))
    }
}

/// A page's token is the last id, padded and in hex, as the model of ListImports has 112 digits or more.
const TOKEN_ID_LENGTH: usize = 56;

impl Transfer for Export {
    const WORDS: [&'static str; 3] =
        ["export", "ExportNotFoundException", "ExportConflictException"];

    fn progress(&self) -> &Progress {
        &self.progress
    }
}

impl Transfer for Import {
    const WORDS: [&'static str; 3] =
        ["import", "ImportNotFoundException", "ImportConflictException"];

    fn progress(&self) -> &Progress {
        &self.progress
    }
}

fn check_owner(bucket_owner: Option<&str>) -> Result<()> {
    match bucket_owner {
        None | Some(arn::ACCOUNT_ID) => Ok(()),
        Some(other) => Err(FaultKind::Denied
            .because(format!("The bucket is not owned by the account {other}."))
            .into()),
    }
}

fn export_description(export: Export) -> Option<wire::ExportDescription> {
    let (progress, is_complete) =
        (export.progress.clone(), export.progress.status() == "COMPLETED");
    let (failure_code, failure_message) = progress.failure.clone().unzip();
    Some(wire::ExportDescription {
        export_arn: Some(export.arn()),
        export_status: Some(progress.status()),
        start_time: Some(progress.started_at),
        end_time: progress.ended_at,
        export_manifest: is_complete.then(|| export.key("manifest-summary.json")),
        table_arn: Some(progress.table_arn),
        table_id: Some(progress.table_uuid),
        export_time: export.increment.is_none().then_some(export.time),
        client_token: progress.token,
        s3_sse_algorithm: Some("AES256".into()),
        failure_code,
        failure_message,
        export_format: Some(export.format().into()),
        billed_size_bytes: is_complete.then_some(progress.size),
        item_count: is_complete.then_some(progress.count),
        export_type: Some(export.kind().into()),
        incremental_export_specification: export.increment.map(|it| {
            wire::IncrementalExportSpecification {
                export_from_time: Some(it.from),
                export_to_time: Some(export.time),
                export_view_type: Some(it.view().into()),
            }
        }),
        s3_bucket: Some(export.bucket),
        s3_bucket_owner: export.bucket_owner,
        s3_prefix: export.prefix,
    })
}

/// The moment to export, and for an incremental export the start of its period.
fn period(
    request: &wire::ExportTableToPointInTimeRequest,
    now: UnixMillis,
) -> Result<(UnixMillis, Option<Increment>)> {
    let is_incremental = request.export_type.as_deref() == Some("INCREMENTAL_EXPORT");
    match (is_incremental, &request.incremental_export_specification, request.export_time) {
        (false, None, time) => Ok((time.unwrap_or(now), None)),
        (
            true,
            Some(
                given @ wire::IncrementalExportSpecification {
                    export_from_time: Some(from), ..
                },
            ),
            None,
        ) => {
            let to = given.export_to_time.unwrap_or(now);
            if !(INCREMENT_MIN..=INCREMENT_MAX).contains(&to.since(*from)) {
                let message =
                    "The period of an incremental export must be from 15 minutes to 24 hours.";
                return Err(DynamoError::Refused("InvalidExportTimeException", message.into()));
            }
            Ok((
                to,
                Some(Increment {
                    from: *from,
                    has_old_images: given.export_view_type.as_deref() != Some("NEW_IMAGE"),
                }),
            ))
        }
        _ => Err(invalid(
            "An INCREMENTAL_EXPORT needs an IncrementalExportSpecification with an ExportFromTime \
             and takes no ExportTime, and a FULL_EXPORT takes no IncrementalExportSpecification.",
        )),
    }
}

async fn export_table(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ExportTableToPointInTimeRequest,
) -> Result<wire::ExportTableToPointInTimeResponse> {
    parse_arn(&request.table_arn)?;
    if request.s3_sse_algorithm.as_deref() == Some("KMS") {
        return Err(FaultKind::UnsupportedOption
            .because("lakeyard does not support the S3SseAlgorithm KMS.")
            .into());
    }
    let (snapshot, now) = dynamo.present().await?;
    let target = source_table(
        dynamo,
        &snapshot,
        caller,
        "dynamodb:ExportTableToPointInTime",
        &request.table_arn,
    )?;
    history(&target)?;
    check_owner(request.s3_bucket_owner.as_deref())?;
    let (time, increment) = period(&request, now)?;
    let at = |time| moment(&snapshot, &target, [time, now], "InvalidExportTimeException");
    // A period has its start and not its end.
    let before = |time: UnixMillis| {
        at(time).and_then(|_| {
            history(&target)?.moment(&snapshot, target.table.id(), UnixMillis(time.0 - 1))
        })
    };
    let earlier = increment.map(|it| before(it.from)).transpose()?;
    let moment = if increment.is_some() { before(time)? } else { at(time)? };
    let source = Source { snapshot, keys: target.table.primary.keys.clone(), moment, earlier };
    let export = Export {
        progress: Progress::new(&target, request.client_token.clone(), digest(&request), now),
        bucket: request.s3_bucket,
        bucket_owner: request.s3_bucket_owner,
        prefix: request.s3_prefix,
        is_ion: request.export_format.as_deref() == Some("ION"),
        time,
        increment,
    };
    let (saved, started) = (export.clone(), export.clone());
    let earlier =
        dynamo.write(move |_, transaction| match Export::repeated(transaction, &saved.progress)? {
            None => Ok(transaction.put(&saved.progress.key(), &saved).map(|()| None)?),
            earlier => Ok(earlier),
        });
    let earlier = earlier.await?;
    if earlier.is_none() {
        let caller = caller.via(SERVICE);
        dynamo.run_job(move |job| started.run(job, &caller, &source)).await;
    }
    Ok(wire::ExportTableToPointInTimeResponse {
        export_description: export_description(earlier.unwrap_or(export)),
    })
}

async fn describe_export(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DescribeExportRequest,
) -> Result<wire::DescribeExportResponse> {
    let export = Export::find(dynamo, caller, "dynamodb:DescribeExport", &request.export_arn)?;
    Ok(wire::DescribeExportResponse { export_description: export_description(export) })
}

async fn list_exports(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ListExportsRequest,
) -> Result<wire::ListExportsResponse> {
    let wanted = (request.table_arn, request.next_token, request.max_results);
    let (exports, next_token) = Export::list(dynamo, caller, "dynamodb:ListExports", wanted)?;
    let summaries = exports.iter().map(|export| wire::ExportSummary {
        export_arn: Some(export.arn()),
        export_status: Some(export.progress.status()),
        export_type: Some(export.kind().into()),
    });
    Ok(wire::ListExportsResponse { export_summaries: Some(summaries.collect()), next_token })
}

fn import_description(import: Import) -> wire::ImportTableDescription {
    let (import_arn, definition, progress) =
        (Some(import.arn()), import.table.definition(), import.progress);
    let (failure_code, failure_message) = progress.failure.clone().unzip();
    let csv = wire::CsvOptions { delimiter: import.delimiter, header_list: import.header };
    wire::ImportTableDescription {
        import_arn,
        import_status: Some(progress.status()),
        table_arn: Some(progress.table_arn),
        table_id: Some(progress.table_uuid),
        client_token: progress.token,
        s3_bucket_source: Some(wire::S3BucketSource {
            s3_bucket_owner: import.bucket_owner,
            s3_bucket: import.bucket,
            s3_key_prefix: import.prefix,
        }),
        error_count: Some(import.errors),
        cloud_watch_log_group_arn: None,
        input_format: Some(import.format),
        input_format_options: (csv != wire::CsvOptions::default())
            .then_some(wire::InputFormatOptions { csv: Some(csv) }),
        input_compression_type: Some(import.compression),
        table_creation_parameters: Some(wire::TableCreationParameters {
            table_name: definition.table_name,
            attribute_definitions: definition.attribute_definitions.unwrap_or_default(),
            key_schema: definition.key_schema.unwrap_or_default(),
            billing_mode: definition.billing_mode,
            provisioned_throughput: definition.provisioned_throughput,
            on_demand_throughput: definition.on_demand_throughput,
            sse_specification: definition.sse_specification,
            global_secondary_indexes: definition.global_secondary_indexes,
        }),
        start_time: Some(progress.started_at),
        end_time: progress.ended_at,
        processed_size_bytes: Some(progress.size),
        processed_item_count: Some(progress.count),
        imported_item_count: Some(import.imported),
        failure_code,
        failure_message,
    }
}

async fn import_table(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ImportTableRequest,
) -> Result<wire::ImportTableResponse> {
    let (digest, now) = (digest(&request), dynamo.now());
    let (given, source) = (request.table_creation_parameters, request.s3_bucket_source);
    let name = check_name(&given.table_name, "tableName")?;
    dynamo.allow(caller, "dynamodb:ImportTable", &table_arn(&caller.region, name))?;
    check_owner(source.s3_bucket_owner.as_deref())?;
    let csv = request.input_format_options.and_then(|options| options.csv);
    if csv.is_some() && request.input_format != "CSV" {
        return Err(invalid(format!(
            "Invalid Request: Unsupported InputFormatOptions for the given input format: {}.",
            request.input_format
        )));
    }
    let definition = wire::CreateTableRequest {
        attribute_definitions: Some(given.attribute_definitions),
        key_schema: Some(given.key_schema),
        billing_mode: given.billing_mode,
        provisioned_throughput: given.provisioned_throughput,
        on_demand_throughput: given.on_demand_throughput,
        sse_specification: given.sse_specification,
        global_secondary_indexes: given.global_secondary_indexes,
        ..Default::default()
    };
    let table = Table {
        loading: Some(Loading::Import),
        ..define::table(&definition, name, &caller.region, now)?
    };
    let wire::CsvOptions { delimiter, header_list: header } = csv.unwrap_or_default();
    let import = Import {
        progress: Progress::new(
            &Target { table: table.clone().into(), site: 0 },
            request.client_token,
            digest,
            now,
        ),
        table,
        bucket: source.s3_bucket,
        bucket_owner: source.s3_bucket_owner,
        prefix: source.s3_key_prefix,
        format: request.input_format,
        compression: request.input_compression_type.unwrap_or("NONE".into()),
        delimiter,
        header,
        imported: 0,
        errors: 0,
    };
    let (saved, started) = (import.clone(), import.clone());
    let earlier = dynamo.write(move |dynamo, transaction| {
        let earlier = Import::repeated(transaction, &saved.progress)?;
        if earlier.is_none() {
            dynamo.add_table(transaction, &saved.table, DynamoError::InUse)?;
            transaction.put(&saved.progress.key(), &saved)?;
        }
        Ok(earlier)
    });
    let earlier = earlier.await?;
    if earlier.is_none() {
        let caller = caller.via(SERVICE);
        dynamo.run_job(move |job| started.run(job, &caller)).await;
    }
    Ok(wire::ImportTableResponse {
        import_table_description: import_description(earlier.unwrap_or(import)),
    })
}

async fn describe_import(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DescribeImportRequest,
) -> Result<wire::DescribeImportResponse> {
    let import = Import::find(dynamo, caller, "dynamodb:DescribeImport", &request.import_arn)?;
    Ok(wire::DescribeImportResponse { import_table_description: import_description(import) })
}

async fn list_imports(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ListImportsRequest,
) -> Result<wire::ListImportsResponse> {
    let wanted = (request.table_arn, request.next_token, request.page_size);
    let (imports, next_token) = Import::list(dynamo, caller, "dynamodb:ListImports", wanted)?;
    let summaries = imports.into_iter().map(import_description).map(|it| wire::ImportSummary {
        import_arn: it.import_arn,
        import_status: it.import_status,
        table_arn: it.table_arn,
        s3_bucket_source: it.s3_bucket_source,
        cloud_watch_log_group_arn: None,
        input_format: it.input_format,
        start_time: it.start_time,
        end_time: it.end_time,
    });
    Ok(wire::ListImportsResponse { import_summary_list: Some(summaries.collect()), next_token })
}
