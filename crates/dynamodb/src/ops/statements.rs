//! PartiQL's operations: one statement, a batch, and a transaction.

use lakeyard_base::Caller;

use super::Dynamo;
use super::batch::duplicate_keys;
use super::transact::account;
use crate::capacity::{Bill, Consumed, Direction, read_rate};
use crate::error::{DynamoError, Result, invalid};
use crate::partiql::{self, Session, Statement};
use crate::transaction::{Token, all_or_cancel, has_duplicates};
use crate::write::Verb;
use crate::{Attribute, Item, wire};

serve! {
    wire::ExecuteStatementRequest => execute_statement,
    wire::BatchExecuteStatementRequest => batch_execute_statement,
    wire::ExecuteTransactionRequest => execute_transaction,
}

fn session<'a>(
    dynamo: Dynamo<'a>,
    caller: &'a Caller,
    enclosing: Option<&'static str>,
) -> Session<'a> {
    Session { dynamo, snapshot: dynamo.store.snapshot(), caller, enclosing }
}

fn reports_item(mode: &Option<String>) -> bool {
    mode.as_deref() == Some("ALL_OLD")
}

/// A statement that is not part of a transaction.
fn lone_statement(text: &str, parameters: Option<Vec<Attribute>>) -> Result<Statement> {
    match partiql::statement(text, parameters.unwrap_or_default())? {
        Statement::Change(change) if matches!(change.verb, Verb::Check) => {
            Err(invalid("EXISTS can only be used in ExecuteTransaction write requests."))
        }
        statement => Ok(statement),
    }
}

async fn execute_statement(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    mut request: wire::ExecuteStatementRequest,
) -> Result<wire::ExecuteStatementResponse> {
    let statement = lone_statement(&request.statement, request.parameters.take())?;
    let (name, items, (next_token, last_evaluated_key), consumed) = match statement {
        Statement::Select(select) => {
            let (page, next_token) = select.page(&session(dynamo, caller, None), &request)?;
            (select.table, page.items, (next_token, page.last.map(|(_, key)| key)), page.consumed)
        }
        Statement::Change(_) if request.next_token.is_some() => {
            return Err(invalid("Invalid NextToken"));
        }
        Statement::Change(change) => {
            let (returning, reports_item) =
                (change.returning, reports_item(&request.return_values_on_condition_check_failure));
            let write = change.prepare(&session(dynamo, caller, None), reports_item)?;
            let (write, written) = dynamo.write_one(caller, write).await?;
            let items = Vec::from_iter(write.returned(&written, returning));
            (write.intent.name, items, (None, None), written.consumed)
        }
    };
    Ok(wire::ExecuteStatementResponse {
        items: Some(items),
        next_token,
        consumed_capacity: consumed.into_wire(&name, request.return_consumed_capacity.as_deref()),
        last_evaluated_key,
    })
}

/// What one statement of a batch came to.
type Outcome = Result<(Option<Item>, Consumed)>;

async fn batch_execute_statement(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::BatchExecuteStatementRequest,
) -> Result<wire::BatchExecuteStatementResponse> {
    let session = session(dynamo, caller, Some("BatchExecuteStatement"));
    let (mut outcomes, mut names) = (Vec::<(usize, Outcome)>::new(), Vec::new());
    let (mut reads, mut writes, mut places, mut kinds) =
        (Vec::new(), Vec::new(), Vec::new(), [false; 2]);
    for (at, given) in request.statements.into_iter().enumerate() {
        let (name, prepared) = match lone_statement(&given.statement, given.parameters) {
            Err(error) => (None, Err(error)),
            Ok(Statement::Select(select)) => {
                kinds[0] = true;
                let (name, rate) = (select.table.clone(), read_rate(given.consistent_read));
                (
                    Some(name),
                    select.lookup(&session).map(|lookup| reads.push((at, select, lookup, rate))),
                )
            }
            Ok(Statement::Change(change)) => {
                kinds[1] = true;
                let (name, returning) = (change.table.clone(), change.returning);
                let write = change.prepare(
                    &session,
                    reports_item(&given.return_values_on_condition_check_failure),
                );
                (
                    Some(name),
                    write.map(|write| writes.push(write)).map(|()| places.push((at, returning))),
                )
            }
        };
        names.push(name);
        outcomes.extend(prepared.err().map(|error| (at, Err(error))));
    }
    if kinds == [true; 2] {
        return Err(invalid(
            "Read and write requests together in the same batch is not supported.",
        ));
    }
    let keys = reads.iter().map(|(_, _, it, _)| (&it.target, &it.key));
    if has_duplicates(keys.chain(writes.iter().map(|it| (&it.target, &it.key)))) {
        return Err(duplicate_keys());
    }
    for (at, select, lookup, rate) in reads {
        let found = lookup.run(dynamo, &session.snapshot, caller, rate);
        outcomes.push((at, found.and_then(|(item, consumed)| Ok((select.found(item)?, consumed)))));
    }
    drop(session);
    if !writes.is_empty() {
        for ((write, written), (at, returning)) in
            dynamo.write_each(caller, writes).await?.into_iter().zip(places)
        {
            outcomes.push((
                at,
                written.map(|written| (write.returned(&written, returning), written.consumed)),
            ));
        }
    }
    outcomes.sort_by_key(|(at, _)| *at);
    let mut bill = Bill::default();
    let responses = outcomes
        .into_iter()
        .zip(names)
        .map(|((_, outcome), name)| batch_response(outcome, name, &mut bill));
    let responses = Some(responses.collect::<Result<_>>()?);
    Ok(wire::BatchExecuteStatementResponse {
        responses,
        consumed_capacity: bill.into_wire(request.return_consumed_capacity.as_deref(), None),
    })
}

fn batch_response(
    outcome: Outcome,
    table_name: Option<String>,
    bill: &mut Bill,
) -> Result<wire::BatchStatementResponse> {
    let (item, error) = match outcome {
        Ok((item, consumed)) => {
            bill.add(table_name.as_deref().unwrap_or_default(), consumed);
            (item, None)
        }
        Err(error) if error.is_internal() => return Err(error),
        Err(error) => {
            let (code, message) = (Some(error.member_code().into()), Some(error.to_string()));
            (None, Some(wire::BatchStatementError { code, message, item: error.item() }))
        }
    };
    Ok(wire::BatchStatementResponse { error, table_name, item })
}

async fn execute_transaction(
    dynamo: Dynamo<'_>,
    caller: &Caller,
    request: wire::ExecuteTransactionRequest,
) -> Result<wire::ExecuteTransactionResponse> {
    let token = Token::new(request.client_request_token, &request.transact_statements);
    let (session, mode) = (
        session(dynamo, caller, Some("ExecuteTransaction")),
        request.return_consumed_capacity.as_deref(),
    );
    let (mut selects, mut writes) = (Vec::new(), Vec::new());
    for (at, given) in request.transact_statements.into_iter().enumerate() {
        let placed = |error| match error {
            DynamoError::Invalid(cause) => {
                invalid(format!("Validation failed in TransactStatements[{at}]: {cause}"))
            }
            other => other,
        };
        match partiql::statement(&given.statement, given.parameters.unwrap_or_default())
            .map_err(placed)?
        {
            Statement::Select(select) => {
                selects.push((select.lookup(&session).map_err(placed)?, select))
            }
            Statement::Change(change) if change.returning.is_some() => {
                return Err(placed(invalid(
                    "RETURNING clause is not supported in ExecuteTransaction.",
                )));
            }
            Statement::Change(change) => {
                let reports_item = reports_item(&given.return_values_on_condition_check_failure);
                writes.push(change.prepare(&session, reports_item).map_err(placed)?);
            }
        }
    }
    let (responses, bill, direction) = if writes.is_empty() {
        let (lookups, selects): (Vec<_>, Vec<_>) = selects.into_iter().unzip();
        let (items, bill) = dynamo.read_together(&session.snapshot, caller, &lookups)?;
        let rows = all_or_cancel(
            selects.iter().zip(items).map(|(select, item)| select.found(item)).collect(),
        )?;
        (rows.into_iter().map(|item| wire::ItemResponse { item }).collect(), bill, Direction::Read)
    } else if selects.is_empty() {
        drop(session);
        let (account, direction) =
            account(dynamo.write_together(caller, writes, token).await?, None);
        (Vec::new(), account.bill, direction)
    } else {
        return Err(invalid(
            "ExecuteTransaction API does not support both read and write operations in the same request.",
        ));
    };
    Ok(wire::ExecuteTransactionResponse {
        responses: Some(responses),
        consumed_capacity: bill.into_wire(mode, Some(direction)),
    })
}
