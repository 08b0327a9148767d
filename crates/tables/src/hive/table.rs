//! A table of the catalog as queries see it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::logical_expr::Expr;
use lakeyard_base::{HiveColumn, S3Url};
use lakeyard_catalog::{Column, PartitionDefinition, Storage, Table, TableDefinition};
use lakeyard_formats::{Descriptor, Format, SYMLINK_INPUT, Service, arrow_schema};
use lakeyard_sql::{Error, Result, TableColumn};

use super::hidden::Hidden;
use super::partition::folder_of;
use super::plan::Planner;
use super::spectrum;
use crate::Reading;
use crate::error::from_format;
use crate::scan::{Provider, Request, ScanExec, Scannable, filters};

/// Parameters that make a table something other than its files, and what to call that.
const LACKING: [(&str, &str, &str); 6] = [
    ("table_type", "iceberg", "Iceberg tables are"),
    ("table_type", "delta", "Delta Lake tables are"),
    ("spark.sql.sources.provider", "delta", "Delta Lake tables are"),
    ("spark.sql.sources.provider", "hudi", "Hudi tables are"),
    ("transactional", "true", "Hive's transactional tables are"),
    ("presto_view", "true", "Views are"),
];

pub struct HiveTable {
    pub(super) reading: Reading,
    pub(super) record: Table,
    /// With its database's.
    pub(super) name: String,
    pub(super) columns: Vec<HiveColumn>,
    pub(super) keys: Vec<HiveColumn>,
    pub(super) hidden: Vec<Hidden>,
    pub(super) key_schema: SchemaRef,
    /// The columns, the keys and the hidden columns, in that order.
    pub(super) schema: SchemaRef,
}

impl HiveTable {
    pub fn new(reading: Reading, mut record: Table) -> Result<Self> {
        if reading.service == Service::Spectrum {
            spectrum::translate(&mut record.definition.parameters)?;
        }
        let name = format!("{}.{}", record.database, record.definition.name);
        if let Some(what) = lacking(&record.definition) {
            let cause = format!("{what} not supported, so '{name}' cannot be read");
            return Err(Error::new("NOT_SUPPORTED", cause));
        }
        let columns = typed(record.definition.columns(), &name)?;
        let keys = typed(&record.definition.partition_keys, &name)?;
        let hidden = Hidden::of(&record.definition, reading.service);
        let shown = columns.iter().chain(&keys).map(TableColumn::from);
        let schema = fields(shown.chain(hidden.iter().map(|it| it.column())));
        let mut names = HashSet::new();
        if let Some(twice) = schema.fields().iter().find(|it| !names.insert(it.name())) {
            let cause = format!("Table descriptor contains duplicate columns: {}", twice.name());
            return Err(invalid(&name, cause));
        }
        let key_schema = arrow_schema(&keys);
        Ok(Self { reading, record, name, columns, keys, hidden, key_schema, schema })
    }

    pub(super) fn is_crawled(&self) -> bool {
        self.record.definition.parameters.contains_key("UPDATED_BY_CRAWLER")
    }

    /// `own` is a partition's descriptor.
    pub(super) fn format(&self, own: Option<&Storage>) -> Result<Format> {
        let definition = &self.record.definition;
        let serde = |storage: &Storage| storage.serde.clone().filter(|it| it.library.is_some());
        let mut declared = own.into_iter().chain(&definition.storage);
        let Some((storage, serde)) = declared.find_map(|storage| Some((storage, serde(storage)?)))
        else {
            return Err(invalid(&self.name, "It names no SerDe"));
        };
        let mut descriptor = Descriptor {
            serde: serde.library.unwrap_or_default(),
            input_format: storage.input_format.clone().unwrap_or_default(),
            output_format: String::new(),
            serde_parameters: serde.parameters,
            table_parameters: definition.parameters.clone(),
        };
        if self.reading.service == Service::Spectrum {
            spectrum::translate_serde(&mut descriptor);
        }
        Format::from_descriptor(&descriptor).map_err(from_format)
    }

    /// Whether the files of the table, or of a partition with its `own` descriptor, list others.
    pub(super) fn has_symlinks(&self, own: Option<&Storage>) -> bool {
        let mut declared = own.into_iter().chain(&self.record.definition.storage);
        declared.find_map(|storage| storage.input_format.as_deref()) == Some(SYMLINK_INPUT)
    }

    pub(super) fn location(&self) -> Result<S3Url> {
        let own = self.location_in(&self.record.definition.storage);
        own.unwrap_or_else(|| Err(invalid(&self.name, "It has no location")))
    }

    /// A partition that declares no location has its usual folder under the table's.
    pub(super) fn folder(&self, partition: &PartitionDefinition) -> Result<S3Url> {
        match self.location_in(&partition.storage) {
            Some(own) => own,
            None if self.keys.is_empty() => self.location(),
            None => Ok(folder_of(&self.location()?, &self.keys, &partition.values)),
        }
    }

    fn location_in(&self, storage: &Option<Storage>) -> Option<Result<S3Url>> {
        let text = storage.as_ref()?.location.as_deref().filter(|text| !text.is_empty())?;
        Some(text.parse().map_err(|error| invalid(&self.name, error)))
    }

    pub fn into_sql(self) -> lakeyard_sql::Table {
        let columns = self.columns.iter().chain(&self.keys).map(TableColumn::from).collect();
        let hidden = self.hidden.iter().map(|it| it.column()).collect();
        lakeyard_sql::Table { columns, hidden, provider: Arc::new(Provider(Arc::new(self))) }
    }
}

pub fn fields(columns: impl IntoIterator<Item = TableColumn>) -> SchemaRef {
    let field = |TableColumn { name, ty }| Field::new(name, ty.arrow(), true);
    Arc::new(Schema::new(columns.into_iter().map(field).collect::<Vec<_>>()))
}

fn lacking(definition: &TableDefinition) -> Option<&'static str> {
    let is_set = |name: &str, value: &str| {
        let mut parameters = definition.parameters.iter();
        parameters.any(|(k, v)| k.eq_ignore_ascii_case(name) && v.eq_ignore_ascii_case(value))
    };
    if definition.table_type.as_deref().is_some_and(|kind| kind.ends_with("_VIEW")) {
        return Some("Views are");
    }
    LACKING.iter().find(|(name, value, _)| is_set(name, value)).map(|(.., what)| *what)
}

pub(super) fn typed(columns: &[Column], table: &str) -> Result<Vec<HiveColumn>> {
    let parse = |Column { name, ty, .. }: &Column| match ty.as_deref().unwrap_or("").parse() {
        Ok(ty) => Ok(HiveColumn::new(name, ty)),
        Err(error) => Err(invalid(table, format!("Column {name}: {error}"))),
    };
    columns.iter().map(parse).collect()
}

pub(super) fn invalid(table: &str, cause: impl fmt::Display) -> Error {
    let cause = format!("Hive metadata for table {table} is invalid: {cause}");
    Error::new("HIVE_INVALID_METADATA", cause)
}

impl Scannable for HiveTable {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn decides(&self, filter: &Expr) -> bool {
        filters::is_decided_by(filter, &self.key_schema)
    }

    fn scan(self: Arc<Self>, request: Request) -> Result<ScanExec> {
        let Request { projection, filters, threads, cancelled, .. } = request;
        Ok(ScanExec::new(Planner::new(&self, &projection, &filters, cancelled)?.plan()?, threads))
    }
}
