//! The functions in FROM that list time zones.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::MemTable;

use crate::bind::{Table, TableColumn};
use crate::error::Result;
use crate::types::Type;
use crate::values::redshift::{Span, zones};
use crate::values::{Builder, Value};

/// The rows of `pg_timezone_names` or `pg_timezone_abbrevs` at an instant.
pub fn listed(function: &str, now: i64) -> Result<Option<Table>> {
    let (listings, skipped) = match function {
        "pg_timezone_names" => (zones::regions(now), 0),
        "pg_timezone_abbrevs" => (zones::abbreviations(), 1),
        _ => return Ok(None),
    };
    let row = |it: zones::Listing| -> [Value<'_>; 4] {
        [
            it.name.into(),
            it.abbreviation.into(),
            Span::micros(it.offset).into(),
            it.is_daylight.into(),
        ]
    };
    let rows = Vec::from_iter(listings.into_iter().map(row));
    let all = [
        ("name", Type::VARCHAR),
        ("abbrev", Type::VARCHAR),
        ("utc_offset", Type::Interval),
        ("is_dst", Type::Boolean),
    ];
    let (mut columns, mut arrays) = (Vec::new(), Vec::new());
    for (at, (name, ty)) in all.into_iter().enumerate().skip(skipped) {
        arrays.push((name, Builder::array(&ty, rows.iter().map(|row| &row[at]))?, true));
        columns.push(TableColumn::new(name, ty));
    }
    let batch = RecordBatch::try_from_iter_with_nullable(arrays)?;
    let provider = Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?);
    Ok(Some(Table { columns, hidden: Vec::new(), provider }))
}
