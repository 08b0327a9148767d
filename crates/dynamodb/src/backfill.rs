//! Enters a table's items into a new global index, or into the order of expiry, while writes go on.
//!
//! Each batch reads and writes in one transaction, so it cannot undo a client's write. The timer
//! for the next batch commits with it and holds the last key, so the work goes on after a restart.

use lakeyard_base::UnixMillis;
use lakeyard_store::{RawRange, Transaction};

use crate::change::Step;
use crate::error::Result;
use crate::spaces::{self, damaged, subject_id};
use crate::table::Table;
use crate::{DynamoDb, Item};

/// Its subject is the table's id, the id of what is filled, and the key to start at, in hex.
pub const TIMER: &str = "dynamodb.backfill";

pub fn start(transaction: &mut Transaction, table_id: u64, id: u64, now: UnixMillis) -> Result<()> {
    Ok(transaction.set_timer(TIMER, &format!("{table_id} {id} "), now)?)
}

pub fn step(dynamo: &DynamoDb, transaction: &mut Transaction, subject: &str) -> Result<()> {
    let [table_id, id, start] = subject.split(' ').collect::<Vec<_>>()[..] else {
        return Err(damaged("a timer").into());
    };
    let (id, start) = (subject_id(id)?, hex::decode(start).map_err(|_| damaged("a timer"))?);
    let Some(mut table) = Table::by_id(transaction, subject_id(table_id)?)? else { return Ok(()) };
    let at = table.indexes.iter().position(|index| index.id == id && index.is_backfilling);
    let expiry = table.expiry.as_ref().filter(|expiry| expiry.id == id);
    if at.is_none() && expiry.is_none() {
        return Ok(());
    }
    let mut entries =
        transaction.raw_entries(spaces::items(table.id()), &RawRange::from(start), true);
    let (batch, now) = (spaces::batch(&mut entries, |entry| entry.value.len())?, dynamo.now());
    drop(entries);
    for entry in &batch {
        let item = Item::stored(entry.value.clone());
        if let Some(expiry) = expiry {
            expiry.add(transaction, &table, entry.key(), &item, now)?;
        }
        // A change from the item to itself is a step only if the entry is missing.
        if let Some(index) = at.map(|at| &table.indexes[at])
            && let Some(step) = Step::of(transaction, &table, index, entry.key(), [Some(&item); 2])?
        {
            step.commit(transaction)?;
        }
    }
    match (batch.last(), at) {
        (Some(last), _) => {
            let start = hex::encode(RawRange::after(last.key()).start);
            Ok(transaction.set_timer(TIMER, &format!("{table_id} {id} {start}"), now)?)
        }
        (None, Some(at)) => {
            table.indexes[at].is_backfilling = false;
            table.save(transaction)
        }
        (None, None) => Ok(()),
    }
}
