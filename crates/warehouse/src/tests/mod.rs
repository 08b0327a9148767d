//! Tests on a real store. All tables have a BIGINT `k` and a BIGINT `v`.

mod isolation;
mod model;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::memory::MemoryStream;
use lakeyard_sql::Result;
use lakeyard_store::{DataFolder, Store, Timers};

use crate::scan::TableScan;
use crate::*;

const OWNER: Oid = 100;
const DATABASE: Oid = 100_000;
const SCHEMA: Oid = 100_001;

type Row = (i64, i64);

struct Site {
    warehouse: Warehouse,
    timers: Timers,
    store: Store,
    folder: tempfile::TempDir,
}

impl Site {
    async fn new(isolation: Isolation) -> Self {
        let site = Self::open(tempfile::tempdir().unwrap());
        let oids =
            [site.warehouse.new_user_oid(), site.warehouse.new_oid(), site.warehouse.new_oid()];
        assert_eq!(oids, [OWNER, DATABASE, SCHEMA]);
        let (first, name) = (site.begin(), || "it".to_owned());
        first.put(User { oid: OWNER, name: name(), ..User::default() }).unwrap();
        let database = Database { oid: DATABASE, name: name(), owner: OWNER, ..Default::default() };
        first.put(Database { isolation, ..database }).unwrap();
        let schema = Schema { oid: SCHEMA, name: name(), owner: OWNER, ..Schema::default() };
        first.put(Schema { database: DATABASE, ..schema }).unwrap();
        first.commit().await.unwrap();
        site
    }

    fn open(folder: tempfile::TempDir) -> Self {
        let store = Store::open(&DataFolder::lock(folder.path()).unwrap()).unwrap();
        let (all, mut timers) = (Warehouses::new(&store), Timers::new(&store));
        all.handle_timers(&mut timers);
        Self { warehouse: all.open(7).unwrap(), timers, store, folder }
    }

    async fn reopened(self) -> Self {
        let Self { warehouse, timers, store, folder } = self;
        drop(timers);
        // A flush may still be under way.
        while Arc::strong_count(&warehouse.0) > 1 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        drop((warehouse, store));
        Self::open(folder)
    }

    fn begin(&self) -> Transaction {
        self.warehouse.connect(1, OWNER, DATABASE).begin(false)
    }

    fn single(&self) -> Transaction {
        self.warehouse.connect(1, OWNER, DATABASE).begin(true)
    }

    async fn table(&self, sort_key: SortKey, rows: &[Row]) -> Oid {
        let transaction = self.begin();
        let table = create(&transaction, SCHEMA, sort_key);
        insert(&transaction, table, rows).await.unwrap();
        transaction.commit().await.map(|()| table).unwrap()
    }

    async fn insert(&self, table: Oid, rows: &[Row]) {
        let transaction = self.single();
        insert(&transaction, table, rows).await.unwrap();
        transaction.commit().await.unwrap();
    }

    async fn vacuum(&self, table: Oid, kind: VacuumKind, percent: u8) -> Figures {
        let transaction = self.single();
        transaction.vacuum(table, Vacuum { kind, percent }).await.unwrap();
        transaction.commit().await.unwrap();
        self.figures(table)
    }

    fn figures(&self, table: Oid) -> Figures {
        self.begin().figures(table).unwrap()
    }
}

fn create(transaction: &Transaction, schema: Oid, sort_key: SortKey) -> Oid {
    let oid = transaction.warehouse().new_oid();
    let table = Some(Table { sort_key, ..Table::default() });
    let mut relation = Relation {
        oid,
        schema,
        name: format!("t{oid}"),
        owner: OWNER,
        table,
        ..Default::default()
    };
    for name in ["k", "v"] {
        relation.add_column(Column::new(name, ColumnType::BigInt));
    }
    transaction.put(relation).map(|()| oid).unwrap()
}

fn batch(rows: &[Row]) -> RecordBatch {
    let column =
        |of: fn(&Row) -> i64| Arc::new(Int64Array::from_iter_values(rows.iter().map(of))) as _;
    RecordBatch::try_from_iter([("k", column(|row| row.0)), ("v", column(|row| row.1))]).unwrap()
}

fn stream(batches: Vec<RecordBatch>) -> SendableRecordBatchStream {
    Box::pin(MemoryStream::try_new(batches.clone(), batches[0].schema(), None).unwrap())
}

async fn insert(transaction: &Transaction, table: Oid, rows: &[Row]) -> Result<u64> {
    transaction.insert_batch(table, batch(rows)).await
}

/// The columns that are asked for, of rows that may pass. The one after the last is the row id.
async fn scan(
    transaction: &Transaction,
    table: Oid,
    columns: &[usize],
    filters: &[Expr],
) -> Result<Vec<Vec<i64>>> {
    let relation = transaction.locked(table, LockMode::Read).await?;
    let scan = TableScan::of(&transaction.connection().0.window.reading, &relation, columns.into());
    let plan = scan.filtered(filters.into()).over(transaction.read(table)?.segments.values(), 1);
    let batches = datafusion::physical_plan::collect(Arc::new(plan), Arc::<TaskContext>::default());
    let mut rows = Vec::new();
    for batch in batches.await? {
        let columns =
            Vec::from_iter(batch.columns().iter().map(|it| it.as_primitive::<Int64Type>()));
        let row = |row| columns.iter().map(|column| column.value(row)).collect();
        rows.extend((0..batch.num_rows()).map(row));
    }
    Ok(rows)
}

/// In the order in which they are stored.
async fn stored(transaction: &Transaction, table: Oid) -> Result<Vec<Row>> {
    Ok(scan(transaction, table, &[0, 1], &[]).await?.iter().map(|row| (row[0], row[1])).collect())
}

async fn rows(transaction: &Transaction, table: Oid) -> Result<Vec<Row>> {
    let mut rows = stored(transaction, table).await?;
    rows.sort_unstable();
    Ok(rows)
}

/// Deletes the chosen rows, or updates them if there is a new `v`.
async fn change(
    transaction: &Transaction,
    table: Oid,
    is_chosen: impl Fn(i64) -> bool,
    new: Option<i64>,
) -> Result<u64> {
    transaction.acquire(&transaction.catalog(), &[(table, LockMode::Write)]).await?;
    let mut chosen = scan(transaction, table, &[0, 2], &[]).await?;
    chosen.retain(|row| is_chosen(row[0]));
    let column = |at: usize| Int64Array::from_iter_values(chosen.iter().map(|row| row[at]));
    let columns: [(_, ArrayRef); 4] = [
        ("id", Arc::new(column(1))),
        ("comes", Arc::new(BooleanArray::from(vec![new.is_some(); chosen.len()]))),
        ("k", Arc::new(column(0))),
        ("v", Arc::new(Int64Array::from(vec![new; chosen.len()]))),
    ];
    transaction.change(table, vec![stream(vec![RecordBatch::try_from_iter(columns)?])]).await
}

fn numbered(keys: impl IntoIterator<Item = i64>) -> Vec<Row> {
    keys.into_iter().map(|key| (key, -key)).collect()
}
