//! TransactGetItems and TransactWriteItems.

use lakeyard_base::Caller;

use super::Dynamo;
use super::batch::Account;
use super::items::{Order, describe_capacity, describe_projection, intent, projected, projection};
use crate::capacity::Direction;
use crate::error::{Result, invalid};
use crate::read::Lookup;
use crate::transaction::{Token, Transacted, all_or_cancel};
use crate::wire;
use crate::write::{Intent, Verb, Write};

serve! {
    wire::TransactGetItemsRequest => transact_get_items,
    wire::TransactWriteItemsRequest => transact_write_items,
}

async fn transact_get_items(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::TransactGetItemsRequest,
) -> Result<wire::TransactGetItemsResponse> {
    let (snapshot, mode) = (dynamo.store.snapshot(), request.return_consumed_capacity.as_deref());
    let (mut lookups, mut projections) = (Vec::new(), Vec::new());
    for wire::TransactGetItem { get } in request.transact_items {
        let projection =
            projection(get.projection_expression.as_deref(), get.expression_attribute_names, None)?;
        let target =
            dynamo.open(&snapshot, caller, "dynamodb:GetItem", &get.table_name, |usage| {
                describe_capacity(usage, mode).with("EnclosingOperation", Some("TransactGetItems"));
                describe_projection(usage.item(&get.key), projection.as_ref());
            })?;
        lookups.push(Lookup::new(target, get.table_name, get.key));
        projections.push(projection);
    }
    let (items, bill) = dynamo.read_together(&snapshot, caller, &all_or_cancel(lookups)?)?;
    let responses = items.into_iter().zip(projections).map(|(item, projection)| {
        wire::ItemResponse { item: item.map(|item| projected(item, projection.as_ref())) }
    });
    Ok(wire::TransactGetItemsResponse {
        responses: Some(responses.collect()),
        consumed_capacity: bill.into_wire(mode, Some(Direction::Read)),
    })
}

fn action(given: wire::TransactWriteItem) -> Result<Intent> {
    let (name, order, subject, guard) =
        match (given.put, given.update, given.delete, given.condition_check) {
            (Some(it), None, None, None) => {
                (it.table_name, Order::Plain(Verb::Put), it.item, it.guard)
            }
            (None, Some(it), None, None) => {
                (it.table_name, Order::Update(Some(it.update_expression), None), it.key, it.guard)
            }
            (None, None, Some(it), None) => {
                (it.table_name, Order::Plain(Verb::Delete), it.key, it.guard)
            }
            (None, None, None, Some(it)) if it.guard.condition_expression.is_none() => {
                return Err(invalid("A ConditionCheck must have a ConditionExpression"));
            }
            (None, None, None, Some(it)) => {
                (it.table_name, Order::Plain(Verb::Check), it.key, it.guard)
            }
            _ => {
                return Err(invalid(
                    "TransactItems can only contain one of Check, Put, Update or Delete",
                ));
            }
        };
    intent(name, order, subject, guard, wire::Expectation::default())
}

fn actions(
    dynamo: Dynamo,
    caller: &Caller,
    given: Vec<wire::TransactWriteItem>,
    mode: Option<&str>,
) -> Result<Vec<Write>> {
    let (snapshot, mut writes) = (dynamo.store.snapshot(), Vec::new());
    for intent in given.into_iter().map(action).collect::<Result<Vec<_>>>()? {
        let target =
            dynamo.open(&snapshot, caller, intent.verb.action(), &intent.name, |usage| {
                describe_capacity(usage, mode)
                    .with("EnclosingOperation", Some("TransactWriteItems"));
                intent.describe(usage, None);
            })?;
        // A key that does not fit the table cancels the transaction. Other faults refuse the request.
        let fits = target.table.primary.keys.is_in(&intent.subject);
        let write = intent.against(target);
        writes.push(if fits { Ok(write?) } else { write });
    }
    all_or_cancel(writes)
}

async fn transact_write_items(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::TransactWriteItemsRequest,
) -> Result<wire::TransactWriteItemsResponse> {
    let token = Token::new(request.client_request_token, &request.transact_items);
    let mode = request.return_consumed_capacity.as_deref();
    let writes = actions(dynamo, caller, request.transact_items, mode)?;
    let (account, direction) = account(
        dynamo.write_together(caller, writes, token).await?,
        request.return_item_collection_metrics.as_deref(),
    );
    Ok(wire::TransactWriteItemsResponse {
        consumed_capacity: account.bill.into_wire(mode, Some(direction)),
        item_collection_metrics: account.metrics,
    })
}

/// `mode` is the request's `ReturnItemCollectionMetrics`.
pub fn account(transacted: Transacted, mode: Option<&str>) -> (Account, Direction) {
    let mut account = Account::default();
    match transacted {
        Transacted::Repeated(bill) => (Account { bill, ..account }, Direction::Read),
        Transacted::Done(writes) => {
            writes.into_iter().for_each(|(write, written)| account.add(&write, written, mode));
            (account, Direction::Write)
        }
    }
}
