//! Why a query failed: Trino's name for the cause, and Athena's category and type for that name.

use std::fmt::Display;
use std::io;

use datafusion::error::DataFusionError;
use lakeyard_catalog::CatalogError;
use lakeyard_store::StoreError;
use lakeyard_tables::DefineError;
use serde::{Deserialize, Serialize};

use crate::error::AthenaError;
use crate::wire;

pub type Attempt<T> = Result<T, Failure>;

const SYSTEM: i64 = 1;
const USER: i64 = 2;
/// A cause may quote a value, which can be of any size.
const MESSAGE_BYTES_MAX: usize = 8 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub name: String,
    message: String,
}

impl Failure {
    pub fn new(name: &str, message: impl Display) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
        Self { name: name.into(), message }
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new("GENERIC_INTERNAL_ERROR", cause)
    }

    pub fn interrupted() -> Self {
        Self::new("SERVER_SHUTTING_DOWN", "The server stopped before the query finished.")
    }

    /// What IF NOT EXISTS forgives.
    pub fn is_taken_name(&self) -> bool {
        self.name == "TABLE_ALREADY_EXISTS"
    }

    /// What IF EXISTS forgives.
    pub fn is_absent_name(&self) -> bool {
        matches!(&*self.name, "TABLE_NOT_FOUND" | "SCHEMA_NOT_FOUND")
    }

    pub fn reason(&self) -> String {
        format!("{}: {}", self.name, self.message)
    }

    pub fn to_wire(&self) -> wire::AthenaError {
        let (category, kind) = match self.name.as_str() {
            "EXCEEDED_LOCAL_MEMORY_LIMIT" => (SYSTEM, 0),
            "SERVER_SHUTTING_DOWN" => (SYSTEM, 100),
            "GENERIC_INTERNAL_ERROR" => (SYSTEM, 200),
            "EXCEEDED_TIME_LIMIT" => (SYSTEM, 206),
            "ICEBERG_CANNOT_OPEN_SPLIT"
            | "ICEBERG_COMMIT_ERROR"
            | "ICEBERG_INVALID_METADATA"
            | "ICEBERG_MISSING_METADATA" => (SYSTEM, 233),
            "HIVE_WRITER_DATA_ERROR" => (SYSTEM, 401),
            "DIVISION_BY_ZERO" | "HIVE_BAD_DATA" | "HIVE_CURSOR_ERROR" => (USER, 1001),
            "ICEBERG_BAD_DATA" | "ICEBERG_CURSOR_ERROR" => (USER, 1001),
            "TYPE_MISMATCH" => (USER, 1002),
            "HIVE_PARTITION_SCHEMA_MISMATCH" => (USER, 1004),
            "COLUMN_NOT_FOUND" | "SYNTAX_ERROR" => (USER, 1006),
            "INVALID_CAST_ARGUMENT" => (USER, 1100),
            "INVALID_TABLE_PROPERTY" => (USER, 1103),
            "INVALID_FUNCTION_ARGUMENT" => (USER, 1106),
            "INVALID_VIEW" | "VIEW_IS_STALE" | "VIEW_IS_RECURSIVE" => (USER, 1109),
            "NOT_SUPPORTED" | "HIVE_UNSUPPORTED_FORMAT" => (USER, 1200),
            "TABLE_NOT_FOUND" | "SCHEMA_NOT_FOUND" | "CATALOG_NOT_FOUND" => (USER, 1301),
            "FUNCTION_NOT_FOUND" => (USER, 1303),
            "PERMISSION_DENIED" => (USER, 1500),
            _ => (USER, 1000),
        };
        wire::AthenaError {
            error_category: Some(category),
            error_type: Some(kind),
            retryable: Some(matches!(kind, 100 | 401)),
            error_message: Some(self.reason()),
        }
    }
}

impl From<lakeyard_sql::Error> for Failure {
    fn from(error: lakeyard_sql::Error) -> Self {
        Self::new(error.name(), error.message())
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        lakeyard_sql::Error::from(error).into()
    }
}

impl From<lakeyard_iceberg::Error> for Failure {
    fn from(error: lakeyard_iceberg::Error) -> Self {
        match error {
            lakeyard_iceberg::Error::Catalog(cause) => cause.into(),
            other => lakeyard_tables::from_iceberg(other).into(),
        }
    }
}

impl From<DefineError> for Failure {
    fn from(error: DefineError) -> Self {
        match error {
            DefineError::Catalog(cause) => cause.into(),
            DefineError::Statement(cause) => cause.into(),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::internal(error)
    }
}

/// From writing a result file.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new("HIVE_WRITER_DATA_ERROR", error)
    }
}

/// From PREPARE and DEALLOCATE, which share the API's code.
impl From<AthenaError> for Failure {
    fn from(error: AthenaError) -> Self {
        let name = match error {
            AthenaError::Store(cause) => return cause.into(),
            AthenaError::Fault(_) => "PERMISSION_DENIED",
            AthenaError::NoSuchStatement { .. } | AthenaError::NoSuchWorkGroup(_) => "NOT_FOUND",
            _ => "GENERIC_USER_ERROR",
        };
        Self::new(name, error)
    }
}

impl From<CatalogError> for Failure {
    fn from(error: CatalogError) -> Self {
        let name = match error {
            CatalogError::TableNotFound { .. } => "TABLE_NOT_FOUND",
            CatalogError::DatabaseExists(_) => "SCHEMA_ALREADY_EXISTS",
            CatalogError::PartitionExists(_) => "ALREADY_EXISTS",
            CatalogError::PartitionNotFound(_) => "NOT_FOUND",
            _ => return lakeyard_tables::from_catalog(error).into(),
        };
        Self::new(name, error)
    }
}
