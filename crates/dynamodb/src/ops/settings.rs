//! A table's tags, its time to live and its point-in-time recovery.

use std::time::Duration;

use lakeyard_base::Caller;
use lakeyard_protocol::{Access, check_tags};

use super::Dynamo;
use super::backups::source_table;
use super::tables::check_filled;
use crate::access::{parse_arn, table_not_found};
use crate::error::{DynamoError, Result, invalid};
use crate::expiry::Expiry;
use crate::history::{DAYS_MAX, History};
use crate::table::Target;
use crate::wire;

/// AWS takes this long over a change of the time to live, and refuses another meanwhile.
const EXPIRY_CHANGE: Duration = Duration::from_secs(3600);

serve! {
    wire::TagResourceRequest => tag_resource,
    wire::UntagResourceRequest => untag_resource,
    wire::ListTagsOfResourceRequest => list_tags_of_resource,
    wire::UpdateTimeToLiveRequest => update_time_to_live,
    wire::DescribeTimeToLiveRequest => describe_time_to_live,
    wire::UpdateContinuousBackupsRequest => update_continuous_backups,
    wire::DescribeContinuousBackupsRequest => describe_continuous_backups,
}

fn tagged(
    dynamo: Dynamo,
    caller: &Caller,
    action: &'static str,
    arn: &str,
    change: impl FnOnce(Access) -> Access,
) -> Result<Target> {
    parse_arn(arn)?;
    let found =
        dynamo.find(&dynamo.store.snapshot(), caller, action, arn, |usage| usage.also(change))?;
    found.ok_or_else(|| table_not_found(arn))
}

async fn tag_resource(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::TagResourceRequest,
) -> Result<wire::TagResourceResponse> {
    let tags: Vec<_> = request.tags.into_iter().map(|tag| (tag.key, tag.value)).collect();
    let target = tagged(dynamo, caller, "dynamodb:TagResource", &request.resource_arn, |it| {
        it.with_request_tags(tags.clone())
    })?;
    let altered = dynamo.alter(target, |it| {
        let known = &mut it.table.sites[it.site].tags;
        known.extend(tags);
        check_tags(known).map_err(invalid)
    });
    altered.await.map(|_| wire::TagResourceResponse {})
}

async fn untag_resource(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::UntagResourceRequest,
) -> Result<wire::UntagResourceResponse> {
    let keys = request.tag_keys;
    let target = tagged(dynamo, caller, "dynamodb:UntagResource", &request.resource_arn, |it| {
        it.with_tag_keys(&keys)
    })?;
    let altered = dynamo.alter(target, move |it| {
        it.table.sites[it.site].tags.retain(|key, _| !keys.contains(key));
        Ok(())
    });
    altered.await.map(|_| wire::UntagResourceResponse {})
}

async fn list_tags_of_resource(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ListTagsOfResourceRequest,
) -> Result<wire::ListTagsOfResourceResponse> {
    if request.next_token.is_some_and(|token| !token.is_empty()) {
        return Err(invalid("NextToken is not one that this operation gave."));
    }
    let target =
        tagged(dynamo, caller, "dynamodb:ListTagsOfResource", &request.resource_arn, |it| it)?;
    let tags = target.site().tags.clone().into_iter().map(|(key, value)| wire::Tag { key, value });
    Ok(wire::ListTagsOfResourceResponse { tags: Some(tags.collect()), next_token: None })
}

async fn update_time_to_live(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::UpdateTimeToLiveRequest,
) -> Result<wire::UpdateTimeToLiveResponse> {
    let target = dynamo.inspect(
        &dynamo.store.snapshot(),
        caller,
        "dynamodb:UpdateTimeToLive",
        &request.table_name,
    )?;
    let wire::TimeToLiveSpecification { enabled, attribute_name } =
        request.time_to_live_specification.clone();
    let altered = dynamo.alter(target, move |it| {
        let (now, id) = (it.dynamo.now(), it.table.id());
        check_filled(it.table)?;
        let is_recent = it
            .table
            .expiry_changed_at
            .replace(now)
            .is_some_and(|then| now.since(then) < EXPIRY_CHANGE);
        match (it.table.expiry.take(), enabled) {
            (Some(known), _) if known.attribute != attribute_name => Err(invalid(format!(
                "TimeToLive is active on a different AttributeName: current AttributeName is {}",
                known.attribute
            ))),
            (Some(_), true) => Err(invalid("TimeToLive is already enabled")),
            (None, false) => Err(invalid("TimeToLive is already disabled")),
            (None, true) if it.table.is_strongly_consistent => Err(invalid(
                "A global table with MultiRegionConsistency STRONG can have no time to live",
            )),
            _ if is_recent && it.dynamo.options.aws_quotas => Err(invalid(
                "Time to live has been modified multiple times within a fixed interval",
            )),
            (Some(known), false) => known.end(it.transaction, id),
            (None, true) => {
                it.table.expiry = Some(Expiry::start(it.transaction, id, attribute_name, now)?);
                Ok(())
            }
        }
    });
    altered.await?;
    Ok(wire::UpdateTimeToLiveResponse {
        time_to_live_specification: Some(request.time_to_live_specification),
    })
}

async fn describe_time_to_live(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DescribeTimeToLiveRequest,
) -> Result<wire::DescribeTimeToLiveResponse> {
    let target = dynamo.inspect(
        &dynamo.store.snapshot(),
        caller,
        "dynamodb:DescribeTimeToLive",
        &request.table_name,
    )?;
    Ok(wire::DescribeTimeToLiveResponse {
        time_to_live_description: Some(target.table.time_to_live()),
    })
}

fn continuous_backups(
    dynamo: Dynamo,
    target: &Target,
) -> Option<wire::ContinuousBackupsDescription> {
    let (history, now) = (target.site().history.as_ref(), dynamo.now());
    Some(wire::ContinuousBackupsDescription {
        continuous_backups_status: "ENABLED".into(),
        point_in_time_recovery_description: Some(wire::PointInTimeRecoveryDescription {
            point_in_time_recovery_status: Some(
                if history.is_some() { "ENABLED" } else { "DISABLED" }.into(),
            ),
            recovery_period_in_days: history.map(|history| history.days as i64),
            earliest_restorable_date_time: history.map(|history| history.earliest(now)),
            latest_restorable_date_time: history.map(|_| now),
        }),
    })
}

async fn update_continuous_backups(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::UpdateContinuousBackupsRequest,
) -> Result<wire::UpdateContinuousBackupsResponse> {
    let target = source_table(
        dynamo,
        &dynamo.store.snapshot(),
        caller,
        "dynamodb:UpdateContinuousBackups",
        &request.table_name,
    )?;
    let wanted = request.point_in_time_recovery_specification;
    let altered = dynamo.alter(target, move |it| {
        if it.table.loading.is_some() {
            let message = format!(
                "Backups are being enabled for the table: {}. Please retry later",
                it.table.name
            );
            return Err(DynamoError::Refused("ContinuousBackupsUnavailableException", message));
        }
        let history = &mut it.table.sites[it.site].history;
        match (wanted.point_in_time_recovery_enabled, wanted.recovery_period_in_days) {
            (false, Some(_)) => Err(invalid(
                "RecoveryPeriodInDays cannot be set when point-in-time recovery is disabled",
            )),
            (false, None) => history.take().map_or(Ok(()), |history| history.end(it.transaction)),
            (true, days) => {
                let days = days
                    .map(|days| days as u64)
                    .or(history.as_ref().map(|it| it.days))
                    .unwrap_or(DAYS_MAX);
                *history =
                    Some(History::keep(it.transaction, history.as_ref(), days, it.dynamo.now())?);
                Ok(())
            }
        }
    });
    Ok(wire::UpdateContinuousBackupsResponse {
        continuous_backups_description: continuous_backups(dynamo, &altered.await?),
    })
}

async fn describe_continuous_backups(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DescribeContinuousBackupsRequest,
) -> Result<wire::DescribeContinuousBackupsResponse> {
    let target = source_table(
        dynamo,
        &dynamo.store.snapshot(),
        caller,
        "dynamodb:DescribeContinuousBackups",
        &request.table_name,
    )?;
    Ok(wire::DescribeContinuousBackupsResponse {
        continuous_backups_description: continuous_backups(dynamo, &target),
    })
}
