//! BatchGetItem and BatchWriteItem. What is throttled is handed back, unless everything is.

use lakeyard_base::Caller;
use lakeyard_protocol::wire::Map;

use super::Dynamo;
use super::items::{describe_capacity, describe_projection, projected, projection};
use crate::capacity::{Bill, read_rate};
use crate::error::{DynamoError, Result, invalid};
use crate::read::Lookup;
use crate::table::key_mismatch;
use crate::transaction::has_duplicates;
use crate::wire;
use crate::write::{Intent, Verb, Write, Written};

const KEYS_MAX: usize = 100;
const WRITES_MAX: usize = 25;
const REPLY_SIZE_MAX: usize = 16 << 20;

serve! {
    wire::BatchGetItemRequest => batch_get_item,
    wire::BatchWriteItemRequest => batch_write_item,
}

pub fn duplicate_keys() -> DynamoError {
    invalid("Provided list of item keys contains duplicates")
}

async fn batch_get_item(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::BatchGetItemRequest,
) -> Result<wire::BatchGetItemResponse> {
    if request.request_items.values().map(|wanted| wanted.keys.len()).sum::<usize>() > KEYS_MAX {
        return Err(invalid("Too many items requested for the BatchGetItem call"));
    }
    let (snapshot, mode) = (dynamo.store.snapshot(), request.return_consumed_capacity.as_deref());
    let mut tables = Vec::new();
    for (name, wanted) in &request.request_items {
        let (names, older) =
            (wanted.expression_attribute_names.clone(), wanted.attributes_to_get.clone());
        let projection = projection(wanted.projection_expression.as_deref(), names, older)?;
        let target = dynamo.open(&snapshot, caller, "dynamodb:BatchGetItem", name, |usage| {
            let usage = wanted
                .keys
                .iter()
                .fold(describe_capacity(usage, mode), |usage, key| usage.item(key));
            describe_projection(usage, projection.as_ref());
        })?;
        let lookups =
            wanted.keys.iter().map(|key| Lookup::new(target.clone(), name.clone(), key.clone()));
        tables.push((name, wanted, projection, lookups.collect::<Result<Vec<_>>>()?));
    }
    if has_duplicates(tables.iter().flat_map(|table| &table.3).map(|it| (&it.target, &it.key))) {
        return Err(duplicate_keys());
    }
    let (mut responses, mut unprocessed, mut bill) = (Map::new(), Map::new(), Bill::default());
    let (mut reply_size, mut is_any_read, mut throttle) = (0, false, None);
    for (name, wanted, projection, lookups) in tables {
        let (mut items, mut keys) = (Vec::new(), Vec::new());
        for (lookup, key) in lookups.iter().zip(&wanted.keys) {
            if reply_size > REPLY_SIZE_MAX {
                keys.push(key.clone());
                continue;
            }
            let (item, consumed) =
                match lookup.run(dynamo, &snapshot, caller, read_rate(wanted.consistent_read)) {
                    Err(error @ DynamoError::Throttled(_)) => {
                        throttle = Some(error);
                        keys.push(key.clone());
                        continue;
                    }
                    outcome => outcome?,
                };
            let item = item.map(|item| projected(item, projection.as_ref()));
            reply_size += item.as_ref().map_or(0, |item| item.size());
            if reply_size > REPLY_SIZE_MAX {
                keys.push(key.clone());
                continue;
            }
            is_any_read = true;
            bill.add(name, consumed);
            items.extend(item);
        }
        responses.insert(name.clone(), items);
        if !keys.is_empty() {
            unprocessed.insert(name.clone(), wire::KeysAndAttributes { keys, ..wanted.clone() });
        }
    }
    match throttle {
        Some(throttle) if !is_any_read => Err(throttle),
        _ => Ok(wire::BatchGetItemResponse {
            responses: Some(responses),
            unprocessed_keys: Some(unprocessed),
            consumed_capacity: bill.into_wire(mode, None),
        }),
    }
}

/// The units and the collections of several writes, table by table.
#[derive(Default)]
pub struct Account {
    pub bill: Bill,
    pub metrics: Option<Map<Vec<wire::ItemCollectionMetrics>>>,
}

impl Account {
    /// `mode` is the request's `ReturnItemCollectionMetrics`.
    pub fn add(&mut self, write: &Write, written: Written, mode: Option<&str>) {
        if let Some(metrics) = write.metrics(&written, mode) {
            let known =
                self.metrics.get_or_insert_default().entry(write.intent.name.clone()).or_default();
            known.retain(|it| it.item_collection_key != metrics.item_collection_key);
            known.push(metrics);
        }
        self.bill.add(&write.intent.name, written.consumed);
    }
}

fn batched_writes(
    dynamo: Dynamo,
    caller: &Caller,
    tables: Map<Vec<wire::WriteRequest>>,
    mode: Option<&str>,
) -> Result<Vec<Write>> {
    if tables.values().map(Vec::len).sum::<usize>() > WRITES_MAX {
        return Err(invalid("Too many items requested for the BatchWriteItem call"));
    }
    let (snapshot, mut writes) = (dynamo.store.snapshot(), Vec::new());
    for (name, requests) in tables {
        let intents = requests.into_iter().map(|request| {
            match (request.put_request, request.delete_request) {
                (Some(put), None) => Ok(Intent::new(name.clone(), Verb::Put, put.item)),
                (None, Some(delete)) => Ok(Intent::new(name.clone(), Verb::Delete, delete.key)),
                _ => Err(invalid(
                    "A WriteRequest must have exactly one of PutRequest and DeleteRequest",
                )),
            }
        });
        let intents = intents.collect::<Result<Vec<_>>>()?;
        let target = dynamo.open(&snapshot, caller, "dynamodb:BatchWriteItem", &name, |usage| {
            intents
                .iter()
                .fold(describe_capacity(usage, mode), |usage, intent| usage.item(&intent.subject));
        })?;
        for intent in intents {
            if !target.table.primary.keys.is_in(&intent.subject) {
                return Err(key_mismatch());
            }
            writes.push(intent.against(target.clone())?);
        }
    }
    match has_duplicates(writes.iter().map(|write| (&write.target, &write.key))) {
        true => Err(duplicate_keys()),
        false => Ok(writes),
    }
}

async fn batch_write_item(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::BatchWriteItemRequest,
) -> Result<wire::BatchWriteItemResponse> {
    let mode = request.return_consumed_capacity.as_deref();
    let writes = batched_writes(dynamo, caller, request.request_items, mode)?;
    let (mut account, mut unprocessed) = (Account::default(), Map::<Vec<_>>::new());
    let (mut is_any_written, mut failure) = (false, None);
    for (write, outcome) in dynamo.write_each(caller, writes).await? {
        match outcome {
            Ok(written) => {
                is_any_written = true;
                account.add(&write, written, request.return_item_collection_metrics.as_deref());
            }
            Err(error) => {
                failure = Some(error);
                let Intent { name, verb, subject, .. } = write.intent;
                let (put_request, delete_request) = match verb {
                    Verb::Delete => (None, Some(wire::DeleteRequest { key: subject })),
                    _ => (Some(wire::PutRequest { item: subject }), None),
                };
                unprocessed
                    .entry(name)
                    .or_default()
                    .push(wire::WriteRequest { put_request, delete_request });
            }
        }
    }
    match failure {
        Some(failure) if !is_any_written => Err(failure),
        _ => Ok(wire::BatchWriteItemResponse {
            unprocessed_items: Some(unprocessed),
            item_collection_metrics: account.metrics,
            consumed_capacity: account.bill.into_wire(mode, None),
        }),
    }
}
