//! GetItem, PutItem, UpdateItem and DeleteItem, and the parts that batches and transactions share.

use lakeyard_base::Caller;
use lakeyard_protocol::wire::Map;

use super::Dynamo;
use crate::Item;
use crate::access::Usage;
use crate::capacity::read_rate;
use crate::error::{Result, invalid};
use crate::expression::{Placeholders, Projection, legacy};
use crate::read::Lookup;
use crate::wire::{self, Expectation, Guard, Returns};
use crate::write::{Intent, Verb};

serve! {
    wire::GetItemRequest => get_item,
    wire::PutItemRequest => put_item,
    wire::UpdateItemRequest => update_item,
    wire::DeleteItemRequest => delete_item,
}

/// The projection of a read by key.
pub fn projection(
    expression: Option<&str>,
    names: Option<Map<String>>,
    older: Option<Vec<String>>,
) -> Result<Option<Projection>> {
    let expressions = [("ProjectionExpression", expression.is_some())];
    legacy::check_unmixed(&[("AttributesToGet", older.is_some())], &expressions)?;
    let mut placeholders = Placeholders::new(names, None, &expressions)?;
    let projection = placeholders.projection(expression)?.or(legacy::projection(older)?);
    placeholders.finish().map(|()| projection)
}

pub fn describe_projection(usage: &mut Usage, projection: Option<&Projection>) {
    let select = if projection.is_some() { "SPECIFIC_ATTRIBUTES" } else { "ALL_ATTRIBUTES" };
    usage
        .with("Select", Some(select))
        .attributes(projection.into_iter().flat_map(Projection::attributes));
}

pub fn describe_capacity<'a, 'b>(
    usage: &'a mut Usage<'b>,
    mode: Option<&str>,
) -> &'a mut Usage<'b> {
    usage.with("ReturnConsumedCapacity", mode.or(Some("NONE")))
}

pub fn projected(item: Item, projection: Option<&Projection>) -> Item {
    match projection {
        Some(projection) => projection.project(&item),
        None => item,
    }
}

async fn get_item(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::GetItemRequest,
) -> Result<wire::GetItemResponse> {
    let expression = request.projection_expression.as_deref();
    let projection =
        projection(expression, request.expression_attribute_names, request.attributes_to_get)?;
    let (snapshot, mode) = (dynamo.store.snapshot(), request.return_consumed_capacity.as_deref());
    let target =
        dynamo.open(&snapshot, caller, "dynamodb:GetItem", &request.table_name, |usage| {
            describe_projection(
                describe_capacity(usage, mode).item(&request.key),
                projection.as_ref(),
            );
        })?;
    let lookup = Lookup::new(target, request.table_name, request.key)?;
    let (item, consumed) =
        lookup.run(dynamo, &snapshot, caller, read_rate(request.consistent_read))?;
    Ok(wire::GetItemResponse {
        item: item.map(|item| projected(item, projection.as_ref())),
        consumed_capacity: consumed.into_wire(&lookup.name, mode),
    })
}

/// What is to be done, before its expressions are read.
pub enum Order {
    Plain(Verb),
    /// An UpdateExpression, or else AttributeUpdates.
    Update(Option<String>, Option<Map<wire::AttributeValueUpdate>>),
}

pub fn intent(
    name: String,
    order: Order,
    subject: Item,
    guard: Guard,
    older: Expectation,
) -> Result<Intent> {
    let (has_expression, has_updates) = match &order {
        Order::Update(expression, updates) => (expression.is_some(), updates.is_some()),
        Order::Plain(_) => (false, false),
    };
    let expressions = [
        ("UpdateExpression", has_expression),
        ("ConditionExpression", guard.condition_expression.is_some()),
    ];
    let expressions = &expressions[usize::from(matches!(order, Order::Plain(_)))..];
    let older_parameters = [
        ("AttributeUpdates", has_updates),
        ("Expected", older.expected.is_some()),
        ("ConditionalOperator", older.conditional_operator.is_some()),
    ];
    legacy::check_unmixed(&older_parameters, expressions)?;
    let mut placeholders = Placeholders::new(
        guard.expression_attribute_names,
        guard.expression_attribute_values,
        expressions,
    )?;
    let verb = match order {
        Order::Plain(verb) => verb,
        Order::Update(expression, updates) => Verb::Update(
            placeholders
                .update(expression.as_deref())?
                .map_or_else(|| legacy::update(updates), Ok)?,
        ),
    };
    let condition =
        placeholders.condition("ConditionExpression", guard.condition_expression.as_deref())?;
    let condition = condition.or(legacy::expectation(older)?);
    let reports_item = guard.return_values_on_condition_check_failure.as_deref() == Some("ALL_OLD");
    placeholders.finish().map(|()| Intent { name, verb, subject, condition, reports_item })
}

/// The replies of all three writes have these members.
type Reply = (Option<Item>, Option<wire::ConsumedCapacity>, Option<wire::ItemCollectionMetrics>);

async fn write(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    intent: Intent,
    returns: Returns,
) -> Result<Reply> {
    let (values, mode) =
        (returns.return_values.as_deref(), returns.return_consumed_capacity.as_deref());
    if !matches!(
        (&intent.verb, values),
        (Verb::Update(_), _) | (_, None | Some("NONE" | "ALL_OLD"))
    ) {
        return Err(invalid("ReturnValues can only be ALL_OLD or NONE"));
    }
    let target = dynamo.open(
        &dynamo.store.snapshot(),
        caller,
        intent.verb.action(),
        &intent.name,
        |usage| {
            intent.describe(describe_capacity(usage, mode), values);
        },
    )?;
    let (write, written) = dynamo.write_one(caller, intent.against(target)?).await?;
    let returned = write.returned(&written, values);
    let metrics = write.metrics(&written, returns.return_item_collection_metrics.as_deref());
    Ok((returned, written.consumed.into_wire(&write.intent.name, mode), metrics))
}

async fn put_item(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::PutItemRequest,
) -> Result<wire::PutItemResponse> {
    let intent = intent(
        request.table_name,
        Order::Plain(Verb::Put),
        request.item,
        request.guard,
        request.expectation,
    )?;
    let (attributes, consumed_capacity, item_collection_metrics) =
        write(dynamo, caller, intent, request.returns).await?;
    Ok(wire::PutItemResponse { attributes, consumed_capacity, item_collection_metrics })
}

async fn update_item(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::UpdateItemRequest,
) -> Result<wire::UpdateItemResponse> {
    let order = Order::Update(request.update_expression, request.attribute_updates);
    let intent =
        intent(request.table_name, order, request.key, request.guard, request.expectation)?;
    let (attributes, consumed_capacity, item_collection_metrics) =
        write(dynamo, caller, intent, request.returns).await?;
    Ok(wire::UpdateItemResponse { attributes, consumed_capacity, item_collection_metrics })
}

async fn delete_item(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::DeleteItemRequest,
) -> Result<wire::DeleteItemResponse> {
    let intent = intent(
        request.table_name,
        Order::Plain(Verb::Delete),
        request.key,
        request.guard,
        request.expectation,
    )?;
    let (attributes, consumed_capacity, item_collection_metrics) =
        write(dynamo, caller, intent, request.returns).await?;
    Ok(wire::DeleteItemResponse { attributes, consumed_capacity, item_collection_metrics })
}
