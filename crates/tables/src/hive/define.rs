//! Creates a Hive table's record, as Athena and Spectrum store it in Glue. No file is touched.

use std::collections::HashSet;
use std::fmt::Display;

use lakeyard_base::{Caller, HiveType, S3Url, UnixMillis};
use lakeyard_catalog::{
    Catalog, CatalogError, Column, Parameters, SerDe, Storage, TableDefinition,
};
use lakeyard_formats::{Descriptor, Format};
use lakeyard_sql::Error;
use lakeyard_sql::ddl::{self, CreateTable};
use lakeyard_store::Transaction;

use crate::error::from_format;

/// Glue's limits on a column.
const NAME_LENGTH_MAX: usize = 255;
const COMMENT_LENGTH_MAX: usize = 255;

/// Each service has its own names for what the catalog refuses.
pub enum DefineError {
    Catalog(CatalogError),
    Statement(Error),
}

pub(super) type Defined<T> = Result<T, DefineError>;

impl From<CatalogError> for DefineError {
    fn from(error: CatalogError) -> Self {
        Self::Catalog(error)
    }
}

pub(super) fn refusal(name: &'static str, cause: impl Display) -> DefineError {
    DefineError::Statement(Error::new(name, cause.to_string()))
}

/// Stages one statement's changes to the catalog.
pub struct Definer<'a> {
    pub catalog: &'a Catalog,
    pub caller: &'a Caller,
    pub now: UnixMillis,
}

impl Definer<'_> {
    pub fn create_table(
        &self,
        transaction: &mut Transaction,
        database: &str,
        new: CreateTable,
    ) -> Defined<()> {
        let if_not_exists = new.if_not_exists;
        let definition = self.dated(table_definition(new)?);
        match self.catalog.create_table(transaction, self.caller, database, definition) {
            Err(CatalogError::TableExists { .. }) if if_not_exists => Ok(()),
            created => Ok(created.map(drop)?),
        }
    }

    pub fn dated(&self, mut definition: TableDefinition) -> TableDefinition {
        let seconds = self.now.seconds().to_string();
        definition.parameters.insert("transient_lastDdlTime".into(), seconds);
        definition
    }
}

/// Hive keeps a location without its last slash.
pub fn stored_location(url: &S3Url) -> String {
    let text = url.to_string();
    match text.strip_suffix('/') {
        Some(bare) if !url.key.is_empty() && !bare.ends_with('/') => bare.into(),
        _ => text,
    }
}

pub fn check_distinct<'a>(mut names: impl Iterator<Item = &'a String>) -> Defined<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => {
            let cause = format!("Column name '{name}' specified more than once");
            Err(refusal("DUPLICATE_COLUMN_NAME", cause))
        }
        None => Ok(()),
    }
}

pub fn check_columns(storage: &Storage, keys: &[Column]) -> Defined<()> {
    let is_column = |name: &String| storage.columns.iter().any(|column| column.name == *name);
    if let Some(name) = storage.bucket_columns.iter().find(|name| !is_column(name)) {
        let cause = format!("Bucketing column '{name}' is not among the table's columns");
        return Err(refusal("INVALID_TABLE_PROPERTY", cause));
    }
    check_distinct(storage.columns.iter().chain(keys).map(|column| &column.name))
}

pub fn check_lengths(column: &str, comment: Option<&str>) -> Defined<()> {
    let comment_length = comment.map_or(0, |comment| comment.chars().count());
    if column.chars().count() > NAME_LENGTH_MAX || comment_length > COMMENT_LENGTH_MAX {
        let cause = format!("The name or comment of column '{column}' is over 255 characters");
        return Err(refusal("INVALID_COLUMN_PROPERTY", cause));
    }
    Ok(())
}

pub fn stored_columns(columns: Vec<ddl::Column>) -> Defined<Vec<Column>> {
    let stored = |ddl::Column { name, ty, comment }| {
        check_lengths(&name, comment.as_deref())?;
        Ok(Column { comment, ..Column::new(name, ty) })
    };
    columns.into_iter().map(stored).collect()
}

fn table_definition(new: CreateTable) -> Defined<TableDefinition> {
    let is_nested =
        |ty: &_| matches!(ty, HiveType::Array(_) | HiveType::Map(..) | HiveType::Struct(_));
    if let Some(key) = new.partitioned_by.iter().find(|key| is_nested(&key.ty)) {
        let cause = format!("Partition column '{}' must have a primitive type", key.name);
        return Err(refusal("NOT_SUPPORTED", cause));
    }
    let mut parameters = new.properties;
    if let Some(kind) =
        parameters.get("table_type").filter(|kind| !kind.eq_ignore_ascii_case("hive"))
    {
        return Err(refusal("NOT_SUPPORTED", format!("table_type '{kind}' is not supported")));
    }
    parameters.insert("EXTERNAL".into(), "TRUE".into());
    parameters.extend(new.comment.map(|comment| ("comment".into(), comment)));
    check_readable(&new.storage, &parameters)?;

    let ddl::Storage { serde, serde_properties, input_format, output_format } = new.storage;
    let storage = Storage {
        columns: stored_columns(new.columns)?,
        location: Some(stored_location(&new.location)),
        input_format: Some(input_format),
        output_format: Some(output_format),
        bucket_count: new.bucket_count.map_or(-1, u32::cast_signed),
        bucket_columns: new.bucketed_by,
        serde: Some(SerDe { name: None, library: Some(serde), parameters: serde_properties }),
        ..Default::default()
    };
    let partition_keys = stored_columns(new.partitioned_by)?;
    check_columns(&storage, &partition_keys)?;
    Ok(TableDefinition {
        name: new.table.name,
        owner: Some("hadoop".into()),
        table_type: Some("EXTERNAL_TABLE".into()),
        storage: Some(storage),
        partition_keys,
        parameters,
        ..Default::default()
    })
}

/// A table that no query could read is refused now, and not at its first query.
fn check_readable(storage: &ddl::Storage, parameters: &Parameters) -> Defined<()> {
    let format = Format::from_descriptor(&Descriptor {
        serde: storage.serde.clone(),
        input_format: storage.input_format.clone(),
        output_format: storage.output_format.clone(),
        serde_parameters: storage.serde_properties.clone(),
        table_parameters: parameters.clone(),
    });
    format.map(drop).map_err(|error| DefineError::Statement(from_format(error)))
}
