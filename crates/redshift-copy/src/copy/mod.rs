//! COPY: a source's rows as parallel streams of a table's columns, in bounded memory.
//!
//! - `syntax`: the statement. `files`: what it names in S3, `items`: in DynamoDB. Each gives
//!   `workers` its parts.
//! - Text and Avro: `decoding` gives UTF-8, `pieces` cuts it, `delimited` and `json` find a
//!   piece's `grid` of fields, and `text` makes batches of that through `values` and `times`.
//! - `columnar`: Parquet and ORC.
//! - `verdicts` are those on one batch's rows, and `errors` those of the whole load.

mod columnar;
mod decoding;
mod delimited;
mod errors;
mod files;
mod grid;
mod items;
mod json;
mod pieces;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod times;
mod values;
mod verdicts;
mod workers;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use lakeyard_base::{Finding, FindingKind, Findings};
use lakeyard_sql::{Facts, Result, Type};
use lakeyard_tables::write::cores;

use self::errors::Ledger;
use self::files::Finder;
use self::items::Items;
pub use self::syntax::Copy;
use self::syntax::Source;
use self::values::Conversion;
use crate::Gateway;
use crate::log::{Kind, LoadError, Transfer, TransferredFile};

/// Fewer bytes than this are not worth a further thread.
const BYTES_PER_WORKER: u64 = 256 << 10;

/// A column that the source has values for.
#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub not_null: bool,
}

/// What all threads of a load share.
struct Target {
    columns: Vec<Column>,
    schema: SchemaRef,
    options: Conversion,
    facts: Facts,
    ledger: Ledger,
}

impl Target {
    fn new(columns: Vec<Column>, options: Conversion, facts: Facts, ledger: Ledger) -> Arc<Self> {
        let fields = columns.iter().map(|it| Field::new(&it.name, it.ty.arrow(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        Arc::new(Self { columns, schema, options, facts, ledger })
    }
}

/// A load that has begun. It outlives its streams, to tell how they ended.
pub struct Load {
    target: Arc<Target>,
    transfer: Transfer,
}

/// What is to be logged of a load.
pub struct Loaded {
    pub transfer: Transfer,
    pub errors: Vec<LoadError>,
    pub findings: Vec<Finding>,
    /// For the client, if the load succeeded.
    pub notices: Vec<String>,
}

impl Copy {
    /// Finds the files and checks the rights to them, for which it may wait for the disk. The
    /// streams give the rows of `columns`, and one of them fails if the load does.
    pub fn begin(
        &self,
        gateway: &Gateway,
        table: &str,
        columns: Vec<Column>,
        facts: Facts,
    ) -> Result<(Load, Vec<SendableRecordBatchStream>)> {
        let findings = Findings::default();
        let target = |logged, columns, findings| {
            let ledger = Ledger::new(table.into(), self.errors_limit, logged, findings);
            Target::new(columns, self.conversion.clone(), facts, ledger)
        };
        let (location, format, parts, target) = match &self.source {
            Source::S3 { url, is_manifest } => {
                let caller = gateway.caller(&self.authorization, None)?;
                let snapshot = gateway.lake.store.snapshot();
                let finder = Finder { gateway, snapshot, caller, copy: self, findings: &findings };
                let (syntax, files) = (finder.syntax(&columns)?, finder.files(url, *is_manifest)?);
                let logged = files.iter().map(|file| TransferredFile {
                    url: file.name().into(),
                    bytes: file.size(),
                    ..TransferredFile::default()
                });
                let target = target(logged.collect(), columns, findings);
                let parts = files::parts(self, &target, syntax, files);
                (url.to_string(), self.format_name, parts, target)
            }
            Source::DynamoDb(name) => {
                let caller = gateway.caller(&self.authorization, self.region.as_deref())?;
                let items = Items::open(gateway, &caller, name)?;
                let target = target(vec![items.logged.clone()], columns, findings);
                (items.logged.url.clone(), "DYNAMODB", vec![items.parts(&target)], target)
            }
        };
        let bytes: u64 = target.ledger.files.lock().iter().map(|file| file.bytes).sum();
        let streams =
            workers::streams(&target, parts, cores().min(1 + (bytes / BYTES_PER_WORKER) as usize));
        let transfer = Transfer {
            kind: Kind::Load,
            location,
            format: format.to_lowercase(),
            compression: self.reading.codec.map(|codec| codec.name().into()),
            ..Transfer::default()
        };
        Ok((Load { target, transfer }, streams))
    }
}

impl Load {
    /// `is_loaded` is false for NOLOAD.
    pub fn finish(self, has_failed: bool, is_loaded: bool) -> Loaded {
        let ledger = &self.target.ledger;
        let (table, rejected, errors) = (&ledger.table, ledger.rejected(), ledger.take_errors());
        let rows = if is_loaded && !has_failed { ledger.rows.load(Relaxed) } else { 0 };
        let mut notices = vec![format!(
            "Load into table '{table}' completed, {rows} record(s) loaded successfully."
        )];
        if let Some(first) = errors.first().filter(|_| rejected > 0) {
            notices.push(format!(
                "Load into table '{table}' completed, {rejected} record(s) could not be loaded.  \
                 Check 'stl_load_errors' system table for details."
            ));
            let finding = Finding::new(
                FindingKind::SkippedRows,
                format!("Rows were rejected. The first: {}", first.reason),
            )
            .fix("See stl_load_errors for each of them")
            .file(&first.file);
            let column = first.column.as_ref().map(|column| column.name.clone());
            ledger.findings.add(Finding { column, ..finding.line(first.line).count(rejected) });
        }
        if let replaced @ 1.. = ledger.rows_with_replacements.load(Relaxed) {
            notices.push(format!(
                "Load into table '{table}' completed, {replaced} record(s) were loaded with \
                 replacements made for ACCEPTINVCHARS. Check 'stl_replacements' system table for details."
            ));
        }
        let files = ledger.files.lock().clone();
        let transfer =
            Transfer { has_failed, rows, rejected_rows: rejected, files, ..self.transfer };
        Loaded { transfer, errors, findings: ledger.findings.to_vec(), notices }
    }
}
