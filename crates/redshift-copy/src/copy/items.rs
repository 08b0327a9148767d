//! COPY from DynamoDB: one snapshot of a table, as JSON records that have the columns' names.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use lakeyard_base::Caller;
use lakeyard_dynamodb::{DynamoError, Item, Kind, TableScan};
use lakeyard_formats::parts::batch_rows_max;
use lakeyard_sql::{Result, Type};

use super::decoding::unreadable;
use super::errors::{Code, Fault};
use super::json::Selection;
use super::pieces::{Cutter, PIECE_BYTES, Supply, Syntax};
use super::text::TextFile;
use super::workers::Parts;
use super::{Column, Target};
use crate::Gateway;
use crate::gateway::failure;
use crate::log::TransferredFile;

/// Whole lines, or `None` after the last, so that a scan that broke off cannot pass for complete.
pub type Lines = Result<Option<Vec<u8>>, Fault>;

pub struct Items {
    scan: TableScan,
    pub logged: TransferredFile,
}

impl Items {
    pub fn open(gateway: &Gateway, caller: &Caller, table: &str) -> Result<Self> {
        let url = format!("dynamodb://{table}");
        let refused = |error: DynamoError| {
            let failure = failure(format!("{url}: {error}"));
            match error {
                DynamoError::NotFound(_) => failure.with_hint(format!(
                    "If the table is not in {}, name its REGION.",
                    caller.region
                )),
                _ => failure,
            }
        };
        let bytes = gateway.dynamodb.table_info(caller, table).map_err(refused)?.size_bytes;
        let scan = gateway.dynamodb.scan(caller, table).map_err(refused)?;
        Ok(Self { scan, logged: TransferredFile { url, bytes, ..TransferredFile::default() } })
    }

    /// A scan cannot change threads, so it gets its own, which ends when the parts are dropped.
    pub fn parts(self, target: &Arc<Target>) -> Parts {
        let (Self { scan, logged }, columns) = (self, target.columns.clone());
        let selection = Selection::by_names(&columns, false);
        let syntax = Arc::new(Syntax::Json(selection, batch_rows_max(columns.len())));
        TextFile { target: target.clone(), syntax, place: 0, name: logged.url }.parts(move || {
            let (sender, receiver) = sync_channel(1);
            tokio::task::spawn_blocking(move || send_all(&scan, &columns, &sender));
            Ok(Cutter { supply: Supply::Items(receiver), line: 1, piece_bytes: PIECE_BYTES })
        })
    }
}

fn send_all(scan: &TableScan, columns: &[Column], sender: &SyncSender<Lines>) -> Option<()> {
    let places = columns.iter().enumerate().map(|(at, it)| (it.name.to_lowercase(), at)).collect();
    let (rows_max, mut items) = (batch_rows_max(columns.len()), scan.items());
    let (mut text, mut rows) = (Vec::new(), 0);
    let end = loop {
        let record = |item: Result<_, _>| record(&item.map_err(unreadable)?, columns, &places);
        match items.next().map(record).transpose() {
            Ok(Some(record)) => text.extend(record),
            end => break end,
        }
        rows += 1;
        if rows % rows_max == 0 || text.len() >= PIECE_BYTES {
            sender.send(Ok(Some(std::mem::take(&mut text)))).ok()?;
        }
    };
    sender.send(Ok(Some(text))).ok()?;
    sender.send(end).ok()
}

fn record(
    item: &Item,
    columns: &[Column],
    places: &HashMap<String, usize>,
) -> Result<Vec<u8>, Fault> {
    let mut values = vec![None; columns.len()];
    for (name, value) in item.value().entries() {
        let name = name.text();
        let Some(&at) = places.get(&name.to_lowercase()) else { continue };
        let reason = match (value.kind(), values[at].replace(value)) {
            (Kind::String | Kind::Number, None) => continue,
            (_, Some(_)) => format!("Attribute {name} differs from another only in case"),
            (kind, _) => format!(
                "Unsupported Data Type: Current Version only supports Strings and Numbers. \
                 Attribute {name} is {}",
                kind.name()
            ),
        };
        return Err(Fault::new(Code::DataType, reason));
    }
    let mut text = Vec::new();
    let quote = |text: &mut Vec<u8>, it: &str| serde_json::to_writer(text, it).map_err(unreadable);
    for (column, value) in columns.iter().zip(values) {
        text.push(if text.is_empty() { b'{' } else { b',' });
        quote(&mut text, &column.name)?;
        text.push(b':');
        match value {
            Some(value) if value.kind() == Kind::Number => text.extend(value.text().as_bytes()),
            Some(value) => quote(&mut text, &value.text())?,
            None if matches!(column.ty.uncollated(), Type::Varchar(_) | Type::Char(_)) => {
                quote(&mut text, "")?;
            }
            None => text.extend(b"null"),
        }
    }
    text.extend(b"}\n");
    Ok(text)
}
