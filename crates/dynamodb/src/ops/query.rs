//! Query and Scan.

use lakeyard_base::Caller;
use lakeyard_protocol::wire::Map;
use lakeyard_store::Snapshot;

use super::Dynamo;
use super::items::{describe_capacity, projected};
use crate::Item;
use crate::capacity::read_rate;
use crate::error::{Result, invalid, invalid_parameter};
use crate::expression::{Condition, Placeholders, Projection, legacy};
use crate::key_condition;
use crate::read::{Read, Span, check_consistency};
use crate::table::{Index, Scope, Target, key_mismatch};
use crate::wire::{self, Selection};

serve! {
    wire::QueryRequest => query,
    wire::ScanRequest => scan,
}

/// A Query's key condition, as an expression or in the older form.
type KeyParameters = (Option<String>, Option<Map<wire::Condition>>);

/// A Query or a Scan whose expressions have been read.
struct Search {
    given: Selection,
    /// `None` for a Scan.
    keys: Option<Condition>,
    filter: Option<Condition>,
    projection: Option<Projection>,
}

impl Search {
    fn new(
        mut given: Selection,
        keys: Option<KeyParameters>,
        older_filter: Option<Map<wire::Condition>>,
    ) -> Result<Self> {
        let is_query = keys.is_some();
        let (key_expression, older_keys) = keys.unwrap_or_default();
        let expressions = [
            ("ProjectionExpression", given.projection_expression.is_some()),
            ("FilterExpression", given.filter_expression.is_some()),
            ("KeyConditionExpression", key_expression.is_some()),
        ];
        let expressions = &expressions[..2 + usize::from(is_query)];
        let older = [
            ("AttributesToGet", given.attributes_to_get.is_some()),
            (if is_query { "QueryFilter" } else { "ScanFilter" }, older_filter.is_some()),
            ("ConditionalOperator", given.conditional_operator.is_some()),
            ("KeyConditions", older_keys.is_some()),
        ];
        legacy::check_unmixed(&older, expressions)?;
        let no_keys = || {
            invalid(
                "Either the KeyConditions or KeyConditionExpression parameter must be specified in the request.",
            )
        };
        if is_query && key_expression.is_none() && older_keys.as_ref().is_none_or(Map::is_empty) {
            return Err(no_keys());
        }
        let (names, values) =
            (given.expression_attribute_names.take(), given.expression_attribute_values.take());
        let mut placeholders = Placeholders::new(names, values, expressions)?;
        let keys = placeholders.condition("KeyConditionExpression", key_expression.as_deref())?;
        let filter =
            placeholders.condition("FilterExpression", given.filter_expression.as_deref())?;
        let projection = placeholders.projection(given.projection_expression.as_deref())?;
        placeholders.finish()?;
        let search = Self {
            keys: keys.or(legacy::filter(older_keys, None)?),
            filter: filter.or(legacy::filter(older_filter, given.conditional_operator.as_deref())?),
            projection: projection.or(legacy::projection(given.attributes_to_get.take())?),
            given,
        };
        search.check_select().map(|()| search)
    }

    fn select(&self) -> &str {
        self.given.select.as_deref().unwrap_or(match (&self.projection, &self.given.index_name) {
            (Some(_), _) => "SPECIFIC_ATTRIBUTES",
            (None, Some(_)) => "ALL_PROJECTED_ATTRIBUTES",
            (None, None) => "ALL_ATTRIBUTES",
        })
    }

    fn check_select(&self) -> Result<()> {
        let parameter = if self.given.projection_expression.is_some() {
            "ProjectionExpression"
        } else {
            "AttributesToGet"
        };
        Err(invalid(match (self.select(), &self.projection) {
            ("SPECIFIC_ATTRIBUTES", Some(_)) => return Ok(()),
            ("SPECIFIC_ATTRIBUTES", None) => {
                "Must specify the AttributesToGet or ProjectionExpression when choosing to get SPECIFIC_ATTRIBUTES".into()
            }
            ("COUNT", Some(_)) => format!("Cannot specify the {parameter} when choosing to get only the Count"),
            (select, Some(_)) => format!("Cannot specify the {parameter} when choosing to get {select}"),
            ("ALL_PROJECTED_ATTRIBUTES", None) if self.given.index_name.is_none() => {
                "ALL_PROJECTED_ATTRIBUTES can be used only when Querying using an IndexName".into()
            }
            _ => return Ok(()),
        }))
    }

    fn open(
        &self,
        dynamo: Dynamo,
        snapshot: &Snapshot,
        caller: &Caller,
        action: &'static str,
    ) -> Result<Target> {
        let index = self.given.index_name.as_deref();
        dynamo.open(snapshot, caller, action, &self.given.table_name, |usage| {
            describe_capacity(usage, self.given.return_consumed_capacity.as_deref())
                .index(index)
                .with("Select", Some(self.select()))
                .attributes(self.projection.iter().flat_map(Projection::attributes))
                .condition(self.filter.as_ref())
                .condition(self.keys.as_ref());
            if let Some(keys) = &self.keys {
                usage.partitions(index, keys);
            }
        })
    }

    /// The stored key of the ExclusiveStartKey.
    fn start(&self, target: &Target, index: &Index) -> Result<Option<Vec<u8>>> {
        let (Some(start), table) = (&self.given.exclusive_start_key, &target.table) else {
            return Ok(None);
        };
        let key = table
            .primary
            .keys
            .encode(start)
            .filter(|_| table.key_attributes(index, start) == *start);
        match key.and_then(|key| table.entry_key(index, &key, start)) {
            None => {
                Err(invalid(format!("The provided starting key is invalid: {}", key_mismatch())))
            }
            key => Ok(key),
        }
    }

    /// The reading of `span`, which has been moved past the starting key.
    fn read<'a>(
        &'a self,
        target: &'a Target,
        index: &'a Index,
        span: Span,
        is_forward: bool,
    ) -> Result<Read<'a>> {
        check_consistency(index, self.given.consistent_read)?;
        let wants_all = self.select() == "ALL_ATTRIBUTES" && index.included.is_some();
        if wants_all && index.scope == Scope::Global {
            return Err(invalid_parameter(format_args!(
                "Select type ALL_ATTRIBUTES is not supported for global secondary index {} because \
                 its projection type is not ALL",
                index.name
            )));
        }
        let wanted = self.projection.iter().flat_map(Projection::attributes);
        Ok(Read {
            target,
            index,
            spans: vec![span],
            is_forward,
            filter: self.filter.as_ref(),
            limit: self.given.limit,
            fetches_items: target.table.needs_items(index, wanted)? || wants_all,
            rate: read_rate(self.given.consistent_read),
        })
    }

    fn row(&self, item: Item) -> Result<Item> {
        Ok(projected(item, self.projection.as_ref()))
    }

    fn reply(&self, page: crate::read::Page) -> wire::QueryResponse {
        let (name, mode) = (&self.given.table_name, self.given.return_consumed_capacity.as_deref());
        wire::QueryResponse {
            count: Some(page.items.len() as i64),
            items: (self.select() != "COUNT").then_some(page.items),
            scanned_count: Some(page.scanned),
            last_evaluated_key: page.last.map(|(_, key)| key),
            consumed_capacity: page.consumed.into_wire(name, mode),
        }
    }
}

async fn query(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::QueryRequest,
) -> Result<wire::QueryResponse> {
    let (is_expression, is_forward) =
        (request.key_condition_expression.is_some(), request.scan_index_forward != Some(false));
    let keys = (request.key_condition_expression, request.key_conditions);
    let search = Search::new(request.selection, Some(keys), request.query_filter)?;
    let tests =
        search.keys.as_ref().map(|keys| key_condition::tests(keys, is_expression)).transpose()?;
    let snapshot = dynamo.store.snapshot();
    let target = search.open(dynamo, &snapshot, caller, "dynamodb:Query")?;
    let index = target.table.index(search.given.index_name.as_deref())?;
    check_consistency(index, search.given.consistent_read)?;
    let start = search.start(&target, index)?;
    let mut span = key_condition::query_span(&tests.unwrap_or_default(), &index.keys)?;
    let mut filtered = search.filter.iter().flat_map(Condition::paths).map(|path| path.attribute());
    if let Some(name) = filtered.find(|name| index.keys.has(name.as_bytes())) {
        let filter = if is_expression { "Filter Expression" } else { "QueryFilter" };
        return Err(invalid(format!(
            "{filter} can only contain non-primary key attributes: Primary key attribute: {name}"
        )));
    }
    target.table.check_query_filter(index, search.filter.as_ref())?;
    if let Some(start) = start {
        if !span.range.contains(&start) {
            let partition =
                span.partition.as_ref().and_then(|key| index.keys.partition_prefix(key));
            return Err(invalid(
                match partition.is_some_and(|prefix| start.starts_with(&prefix)) {
                    true => "The provided starting key does not match the range key predicate",
                    false => {
                        "The provided starting key is outside query boundaries based on provided conditions"
                    }
                },
            ));
        }
        span.resume_after(start, is_forward);
    }
    let read = search.read(&target, index, span, is_forward)?;
    Ok(search.reply(read.run(dynamo, &snapshot, caller, |item| search.row(item))?))
}

fn segment(segment: Option<i64>, total: Option<i64>) -> Result<Span> {
    let missing = "parameter is required but was not present in the request when";
    Err(invalid(match (segment, total) {
        (None, None) => return Ok(Span::default()),
        (Some(segment), Some(total)) if segment < total => {
            return Ok(Span::segment(segment as u64, total as u64));
        }
        (Some(_), None) => format!("The TotalSegments {missing} Segment parameter is present"),
        (None, Some(_)) => format!("The Segment {missing} parameter TotalSegments is present"),
        (Some(segment), Some(total)) => format!(
            "The Segment parameter is zero-based and must be less than parameter TotalSegments: \
             Segment: {segment} is not less than TotalSegments: {total}"
        ),
    }))
}

async fn scan(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ScanRequest,
) -> Result<wire::ScanResponse> {
    let search = Search::new(request.selection, None, request.scan_filter)?;
    let mut span = segment(request.segment, request.total_segments)?;
    let snapshot = dynamo.store.snapshot();
    let target = search.open(dynamo, &snapshot, caller, "dynamodb:Scan")?;
    let index = target.table.index(search.given.index_name.as_deref())?;
    if let Some(start) = search.start(&target, index)? {
        if !span.range.contains(&start) {
            return Err(invalid(
                "The provided starting key is invalid: Invalid ExclusiveStartKey. Please use \
                 ExclusiveStartKey with correct Segment.",
            ));
        }
        span.resume_after(start, true);
    }
    let read = search.read(&target, index, span, true)?;
    let page = read.run(dynamo, &snapshot, caller, |item| search.row(item))?;
    let wire::QueryResponse { items, count, scanned_count, last_evaluated_key, consumed_capacity } =
        search.reply(page);
    Ok(wire::ScanResponse { items, count, scanned_count, last_evaluated_key, consumed_capacity })
}
