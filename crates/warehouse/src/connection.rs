//! A session's hold on a namespace: its temporary relations, and its one transaction at a time.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arrow::datatypes::{Field, Schema, SchemaRef};
use lakeyard_sql::{ROW_ID, Result, Table, TableColumn, Type};
use lakeyard_tables::scan::{Provider, Request, ScanExec, Scannable};
use parking_lot::Mutex;

use crate::error::ended;
use crate::scan::{Reading, TableScan};
use crate::slices::SLICE;
use crate::transaction::Open;
use crate::{Object, Oid, Relation, Transaction, Warehouse};

/// Clones are one connection. Its temporary relations go with the last.
#[derive(Clone)]
pub struct Connection(pub(crate) Arc<Link>);

pub(crate) struct Link {
    pub warehouse: Warehouse,
    pub process_id: i32,
    pub user: Oid,
    pub database: Oid,
    pub has_temporary_schema: AtomicBool,
    pub window: Arc<Window>,
}

/// What plans hold of a connection. They do not keep it or its transaction open.
pub(crate) struct Window {
    current: Mutex<Weak<Open>>,
    pub reading: Reading,
}

impl Warehouse {
    /// Checks nothing: the user and the database are for the lists of transactions and locks, the
    /// isolation level and the temporary schema.
    pub fn connect(&self, process_id: i32, user: Oid, database: Oid) -> Connection {
        Connection(Arc::new(Link {
            warehouse: self.clone(),
            process_id,
            user,
            database,
            has_temporary_schema: false.into(),
            window: Arc::new(Window { current: Mutex::default(), reading: self.reading() }),
        }))
    }
}

impl Connection {
    pub fn warehouse(&self) -> &Warehouse {
        &self.0.warehouse
    }

    /// `is_single` says that it is one statement, which commits by itself.
    pub fn begin(&self, is_single: bool) -> Transaction {
        let transaction = Transaction::new(self.clone(), is_single);
        *self.0.window.current.lock() = Arc::downgrade(&transaction.0);
        transaction
    }

    /// A table for the planner. It reads what the transaction sees that is open when the physical
    /// plan is made, so a logical plan serves for as long as the catalog has the same version.
    pub fn table(&self, relation: &Arc<Relation>, with_row_id: bool) -> Table {
        let columns = relation.columns.iter().map(|it| TableColumn::new(&it.name, it.sql_type()));
        let columns = Vec::from_iter(columns);
        let mut hidden =
            vec![TableColumn::new(ROW_ID, Type::BigInt), TableColumn::new(SLICE, Type::Integer)];
        let fields =
            columns.iter().chain(&hidden).map(|it| Field::new(&it.name, it.ty.arrow(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        hidden.retain(|column| with_row_id || column.name != ROW_ID);
        let table = Seen { window: self.0.window.clone(), relation: relation.clone(), schema };
        Table { columns, hidden, provider: Arc::new(Provider(Arc::new(table))) }
    }

    /// The rows that its scans have given so far, and the bytes that they have read of files.
    pub fn scanned(&self) -> (u64, u64) {
        let shared = &self.0.window.reading.shared;
        (shared.rows_scanned.get(), shared.bytes_scanned.get())
    }

    /// Rolls back, and drops the temporary relations.
    pub fn close(&self) {
        let current = self.0.window.current.lock().upgrade();
        current.into_iter().for_each(|open| Transaction(open).rollback());
        self.0.drop_temporary_schema();
    }
}

impl Link {
    fn drop_temporary_schema(&self) {
        if !self.has_temporary_schema.swap(false, Relaxed) {
            return;
        }
        let Self { process_id, database, .. } = *self;
        self.warehouse.0.store.write_unawaited(self.warehouse.amendment(None, move |state, _| {
            if let Some(schema) = state.catalog.temporary_schema(database, process_id) {
                let inside = state.catalog.dependents(schema.oid).map(Object::oid);
                for oid in Vec::from_iter(inside.chain([schema.oid])) {
                    state.catalog.remove(oid);
                    state.tables.remove_mut(&oid);
                }
            }
            Ok(())
        }));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.drop_temporary_schema();
    }
}

struct Seen {
    window: Arc<Window>,
    relation: Arc<Relation>,
    schema: SchemaRef,
}

impl Scannable for Seen {
    fn name(&self) -> &str {
        &self.relation.name
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn is_slow_to_plan(&self) -> bool {
        false
    }

    fn scan(self: Arc<Self>, request: Request) -> Result<ScanExec> {
        let Some(open) = self.window.current.lock().upgrade() else { return ended() };
        let rows = Transaction(open).read(self.relation.oid)?;
        let Request { projection, filters, threads, .. } = request;
        let schema = Arc::new(self.schema.project(&projection)?);
        let scan = TableScan::new(&self.window.reading, &self.relation, projection, schema);
        Ok(scan.filtered(filters).of_table(&rows).over(rows.segments.values(), threads))
    }
}
