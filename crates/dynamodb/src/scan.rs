//! A table for the other services. Each call is checked as the same request would be, but
//! consumes no capacity.

use lakeyard_base::Caller;
use lakeyard_store::Snapshot;

use crate::access::table_not_found;
use crate::error::Result;
use crate::history::Moment;
use crate::spaces::Totals;
use crate::{DynamoDb, Item, Kind};

pub struct TableInfo {
    pub name: String,
    pub arn: String,
    /// The partition key, and the sort key if there is one.
    pub keys: Vec<(String, Kind)>,
    pub item_count: u64,
    pub size_bytes: u64,
}

/// A table's items at one moment. It holds a snapshot, so drop it soon.
pub struct TableScan {
    snapshot: Snapshot,
    moment: Moment,
}

impl TableScan {
    /// It waits for the disk, so use it away from the threads that serve requests.
    pub fn items(&self) -> impl Iterator<Item = Result<Item>> {
        self.moment.entries(&self.snapshot).map(|entry| entry.map(|(_, item)| item))
    }
}

impl DynamoDb {
    /// `table` is a name or an ARN in the caller's region. It needs `dynamodb:DescribeTable`.
    pub fn table_info(&self, caller: &Caller, table: &str) -> Result<TableInfo> {
        let snapshot = self.store.snapshot();
        let target = self.inspect(&snapshot, caller, "dynamodb:DescribeTable", table)?;
        let totals = Totals::of(&snapshot, target.table.id())?;
        Ok(TableInfo {
            name: target.table.name.clone(),
            arn: target.arn(),
            keys: target
                .table
                .primary
                .keys
                .attributes()
                .map(|it| (it.name.clone(), it.kind))
                .collect(),
            item_count: totals.count as u64,
            size_bytes: totals.size as u64,
        })
    }

    /// It needs `dynamodb:Scan` of all attributes.
    pub fn scan(&self, caller: &Caller, table: &str) -> Result<TableScan> {
        let snapshot = self.store.snapshot();
        let found = self.find(&snapshot, caller, "dynamodb:Scan", table, |usage| {
            usage.with("Select", Some("ALL_ATTRIBUTES"));
        })?;
        let target =
            found.filter(|it| it.table.loading.is_none()).ok_or_else(|| table_not_found(table))?;
        Ok(TableScan { snapshot, moment: Moment { items: target.table.id(), before: None } })
    }
}
