//! The API of DynamoDB Streams.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lakeyard_base::{Caller, UnixMillis};
use lakeyard_store::{Key, Snapshot};

use super::{Dynamo, page};
use crate::access::{resource, table_name, table_not_found};
use crate::error::{DynamoError, Result, invalid};
use crate::generated::dynamodbstreams as wire;
use crate::log::{Head, LogEntry};
use crate::spaces::damaged;
use crate::stream::{Stream, StreamRecord};
use crate::table::table_arn;

const ITERATOR_LIFE: Duration = Duration::from_secs(15 * 60);
const RECORDS_MAX: i64 = 1000;
const RECORDS_SIZE_MAX: usize = 1 << 20;
const STREAMS_MAX: i64 = 100;
/// Sequence numbers have at least 21 digits, and some clients drop leading zeros.
const SEQUENCE_BASE: u128 = 10_u128.pow(20);

serve! {
    wire::ListStreamsRequest => list_streams,
    wire::DescribeStreamRequest => describe_stream,
    wire::GetShardIteratorRequest => get_shard_iterator,
    wire::GetRecordsRequest => get_records,
}

fn sequence_number(number: u64) -> String {
    (SEQUENCE_BASE + u128::from(number)).to_string()
}

fn shard_id(stream: &Stream) -> String {
    format!("shardId-{:020}-{:08x}", stream.created_at.0, stream.id as u32)
}

/// The table's name and the stream's label.
fn parse_stream_arn<'a>(arn: &'a str, caller: &Caller) -> Result<(&'a str, &'a str)> {
    let (name, rest) = resource(arn, caller)?;
    Ok((name, rest.strip_prefix("stream/").ok_or_else(|| invalid("Invalid StreamArn"))?))
}

fn open(
    dynamo: Dynamo,
    snapshot: &Snapshot,
    caller: &Caller,
    action: &'static str,
    arn: &str,
) -> Result<(Stream, Head)> {
    let (name, label) = parse_stream_arn(arn, caller)?;
    dynamo.allow(caller, action, arn)?;
    let missing =
        || DynamoError::NotFound(format!("Requested resource not found: Stream: {arn} not found"));
    let stream = Stream::find(snapshot, &caller.region, name, label)?.ok_or_else(missing)?;
    let head = stream.log().head(snapshot)?.ok_or_else(|| damaged("a stream"))?;
    Ok((stream, head))
}

async fn list_streams(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ListStreamsRequest,
) -> Result<wire::ListStreamsResponse> {
    dynamo.allow(
        caller,
        "dynamodb:ListStreams",
        &(table_arn(&caller.region, "*") + "/stream/*"),
    )?;
    let (snapshot, mut prefix) =
        (dynamo.store.snapshot(), Key::<Stream>::new().text(&caller.region));
    if let Some(given) = &request.table_name {
        let name = table_name(given, caller)?;
        prefix = prefix.text(name);
        if snapshot.entries(&prefix, &prefix).next().is_none()
            && dynamo.tables.find(&snapshot, &caller.region, name)?.is_none()
        {
            return Err(table_not_found(name));
        }
    }
    let start = request
        .exclusive_start_stream_arn
        .as_ref()
        .map(|arn| parse_stream_arn(arn, caller))
        .transpose()?;
    let start = start
        .map_or(prefix.clone(), |(name, label)| Stream::key(&caller.region, name, label).next());
    let streams = snapshot.entries(&prefix, &start).map(|entry| entry?.record());
    let (streams, has_more) =
        page(streams, request.limit.map(|limit| limit.min(STREAMS_MAX)), STREAMS_MAX as usize)?;
    let listed = streams.iter().map(|stream| wire::Stream {
        stream_arn: Some(stream.arn()),
        table_name: Some(stream.table_name.clone()),
        stream_label: Some(stream.label.clone()),
    });
    Ok(wire::ListStreamsResponse {
        streams: Some(listed.collect()),
        last_evaluated_stream_arn: streams.last().filter(|_| has_more).map(Stream::arn),
    })
}

async fn describe_stream(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DescribeStreamRequest,
) -> Result<wire::DescribeStreamResponse> {
    let (stream, head) = open(
        dynamo,
        &dynamo.store.snapshot(),
        caller,
        "dynamodb:DescribeStream",
        &request.stream_arn,
    )?;
    let shard = wire::Shard {
        shard_id: Some(shard_id(&stream)),
        sequence_number_range: Some(wire::SequenceNumberRange {
            starting_sequence_number: Some(sequence_number(1)),
            ending_sequence_number: stream.closed_at.map(|_| sequence_number(head.next)),
        }),
        parent_shard_id: None,
    };
    // The only filter asks for a shard's children, and the one shard has none.
    let is_listed =
        request.shard_filter.is_none() && request.exclusive_start_shard_id < shard.shard_id;
    let elements = stream
        .keys
        .elements()
        .map(|(attribute_name, key_type)| wire::KeySchemaElement { attribute_name, key_type });
    let description = wire::StreamDescription {
        stream_arn: Some(stream.arn()),
        stream_label: Some(stream.label.clone()),
        stream_status: Some(if stream.closed_at.is_some() { "DISABLED" } else { "ENABLED" }.into()),
        stream_view_type: Some(stream.view.name().into()),
        creation_request_date_time: Some(stream.created_at),
        table_name: Some(stream.table_name.clone()),
        key_schema: Some(elements.collect()),
        shards: Some(Vec::from_iter(is_listed.then_some(shard))),
        last_evaluated_shard_id: None,
    };
    Ok(wire::DescribeStreamResponse { stream_description: Some(description) })
}

/// It grants nothing: GetRecords checks its own caller.
fn iterator(stream: &Stream, number: u64, now: UnixMillis) -> String {
    format!("{}|1|{}", stream.arn(), BASE64_URL_SAFE_NO_PAD.encode(format!("{number} {}", now.0)))
}

/// The stream's ARN, the number of the next record, and when the iterator was made.
fn parse_iterator(iterator: &str) -> Option<(&str, u64, UnixMillis)> {
    let (arn, place) = iterator.split_once("|1|")?;
    let place = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(place).ok()?).ok()?;
    let (number, made_at) = place.split_once(' ')?;
    Some((arn, number.parse().ok()?, UnixMillis(made_at.parse().ok()?)))
}

fn check_kept(number: u64, head: &Head) -> Result<()> {
    if number >= head.first {
        return Ok(());
    }
    let message = "The operation attempted to read past the oldest stream record in a shard.";
    Err(DynamoError::Refused("TrimmedDataAccessException", message.into()))
}

async fn get_shard_iterator(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::GetShardIteratorRequest,
) -> Result<wire::GetShardIteratorResponse> {
    let snapshot = dynamo.store.snapshot();
    let (stream, head) =
        open(dynamo, &snapshot, caller, "dynamodb:GetShardIterator", &request.stream_arn)?;
    if request.shard_id != shard_id(&stream) {
        return Err(DynamoError::NotFound(
            "Requested resource not found: Shard does not exist".into(),
        ));
    }
    let kind = request.shard_iterator_type.as_str();
    let number = match (kind, &request.sequence_number, request.timestamp) {
        ("TRIM_HORIZON", None, None) => head.first,
        ("LATEST", None, None) => head.next,
        ("AT_TIMESTAMP", None, Some(time)) => {
            stream.log().first_after(&snapshot, UnixMillis(time.0 - 1))?
        }
        ("AT_SEQUENCE_NUMBER" | "AFTER_SEQUENCE_NUMBER", Some(given), None) => {
            let number = given.parse::<u128>().ok().and_then(|it| it.checked_sub(SEQUENCE_BASE));
            let number =
                number.filter(|it| (1..=u128::from(head.next)).contains(it)).ok_or_else(|| {
                    invalid(format!("Invalid SequenceNumber for shard: {}", request.shard_id))
                })?;
            head.next.min(number as u64 + u64::from(kind == "AFTER_SEQUENCE_NUMBER"))
        }
        _ => {
            return Err(invalid(
                "Must either specify (1) AT_SEQUENCE_NUMBER or AFTER_SEQUENCE_NUMBER and a \
                 SequenceNumber, (2) AT_TIMESTAMP and a Timestamp, or (3) TRIM_HORIZON or LATEST \
                 and neither",
            ));
        }
    };
    check_kept(number, &head)?;
    Ok(wire::GetShardIteratorResponse {
        shard_iterator: Some(iterator(&stream, number, dynamo.now())),
    })
}

fn record(stream: &Stream, entry: &LogEntry, record: StreamRecord) -> wire::Record {
    wire::Record {
        event_id: Some(format!("{:016x}{:016x}", stream.id, entry.number)),
        event_name: Some(record.event.into()),
        event_version: Some("1.1".into()),
        event_source: Some("aws:dynamodb".into()),
        aws_region: Some(stream.region.clone()),
        user_identity: record.is_expiry.then(|| wire::Identity {
            principal_id: Some("dynamodb.amazonaws.com".into()),
            r#type: Some("Service".into()),
        }),
        dynamodb: Some(wire::StreamRecord {
            approximate_creation_date_time: Some(UnixMillis(entry.time.seconds() * 1000)),
            size_bytes: Some(record.size() as i64),
            keys: record.keys,
            new_image: record.new,
            old_image: record.old,
            sequence_number: Some(sequence_number(entry.number)),
            stream_view_type: Some(stream.view.name().into()),
        }),
    }
}

async fn get_records(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::GetRecordsRequest,
) -> Result<wire::GetRecordsResponse> {
    let (snapshot, now, limit) =
        (dynamo.store.snapshot(), dynamo.now(), request.limit.unwrap_or(RECORDS_MAX));
    if limit > RECORDS_MAX {
        return Err(DynamoError::LimitExceeded(format!(
            "GetRecords takes a Limit of at most {RECORDS_MAX}"
        )));
    }
    let (arn, mut next, made_at) =
        parse_iterator(&request.shard_iterator).ok_or_else(|| invalid("Invalid ShardIterator"))?;
    let (stream, head) = open(dynamo, &snapshot, caller, "dynamodb:GetRecords", arn)?;
    if now.since(made_at) > ITERATOR_LIFE {
        let message = "Iterator expired. A shard iterator is valid for 15 minutes.";
        return Err(DynamoError::Refused("ExpiredIteratorException", message.into()));
    }
    check_kept(next, &head)?;
    let (mut records, mut size) = (Vec::new(), 0);
    for entry in stream.log().entries(&snapshot, next).take(limit as usize) {
        let entry = entry?;
        let found = StreamRecord::of(&entry)?;
        size += found.size();
        if size > RECORDS_SIZE_MAX && !records.is_empty() {
            break;
        }
        next = entry.number + 1;
        records.push(record(&stream, &entry, found));
    }
    let has_ended = stream.closed_at.is_some() && next >= head.next;
    Ok(wire::GetRecordsResponse {
        records: Some(records),
        next_shard_iterator: (!has_ended).then(|| iterator(&stream, next, now)),
    })
}
