//! Redshift's errors for what goes wrong here.

use std::fmt::Display;

use lakeyard_sql::{Error, Result};
use lakeyard_store::StoreError;

use crate::Oid;

/// An error on its way out of a store transaction.
pub struct Refusal(pub Error);

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self(from_store(error))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

pub fn from_store(error: StoreError) -> Error {
    match error {
        StoreError::DiskFull => Error::state("53100", "Disk Full").with_detail(error.to_string()),
        _ => Error::internal(error),
    }
}

/// Redshift gives a number as the message, and the cause as its detail.
fn numbered(number: u32, cause: impl Into<String>) -> Error {
    Error::state("XX000", number.to_string()).with_detail(cause)
}

pub fn not_serializable(table: Oid, cause: impl Display) -> Error {
    numbered(1023, format!("Serializable isolation violation on table - {table}, {cause}"))
}

pub fn newer_than_snapshot(table: Oid) -> Error {
    numbered(1018, format!("Relation {table} does not exist"))
        .with_hint("It was created after this transaction took its snapshot.")
}

pub fn no_table(table: Oid) -> Error {
    Error::state("42P01", format!("relation with OID {table} does not exist"))
}

pub fn concurrent_change(cause: impl Into<String>) -> Error {
    Error::state("XX000", "could not complete because of conflict with concurrent transaction")
        .with_detail(cause)
}

pub fn ended<T>() -> Result<T> {
    Err(Error::state("25P01", "the transaction has ended"))
}
