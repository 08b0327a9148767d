//! How the files of one storage descriptor give the table's columns.
//!
//! A partition has its own SerDe and its own columns, which match the table's by name. As on
//! Athena, table properties such as `skip.header.line.count` are always the table's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lakeyard_base::{Finding, FindingKind, HiveColumn, HiveType};
use lakeyard_catalog::Storage;
use lakeyard_formats::Format;
use lakeyard_sql::{Error, Result};

use super::HiveTable;
use super::table::typed;
use crate::scan::{Reader, Wanted};

/// Makes the readers of one scan: one for all partitions that are declared alike.
pub struct Layouts<'a> {
    table: &'a HiveTable,
    /// The table's columns that the scan reads from files.
    wanted: Vec<usize>,
    readers: HashMap<(Format, Vec<HiveColumn>), Arc<Reader>>,
    /// The next partition is likely declared like the last, and parsing a format can take long.
    last: Option<(Option<Storage>, Arc<Reader>)>,
}

fn layout_of(storage: &Storage) -> impl PartialEq {
    (&storage.columns, &storage.serde, &storage.input_format)
}

impl<'a> Layouts<'a> {
    pub fn new(table: &'a HiveTable, wanted: Vec<usize>) -> Self {
        Self { table, wanted, readers: HashMap::new(), last: None }
    }

    /// `own` is the descriptor of the partition that `partition` names.
    pub fn reader(
        &mut self,
        own: Option<&Storage>,
        partition: &dyn Fn() -> String,
    ) -> Result<Arc<Reader>> {
        let HiveTable { record, name, columns, .. } = self.table;
        let own = own.filter(|own| own.serde.is_some() || !own.columns.is_empty());
        if let Some((declared, reader)) = &self.last
            && declared.as_ref().map(layout_of) == own.map(layout_of)
        {
            return Ok(reader.clone());
        }
        let held = match own.filter(|own| !own.columns.is_empty()) {
            Some(own) if own.columns != record.definition.columns() => typed(&own.columns, name)?,
            _ => columns.clone(),
        };
        let layout = (self.table.format(own)?, held);
        let reader = match self.readers.get(&layout) {
            Some(known) => known.clone(),
            None => Arc::new(self.new_reader(&layout.0, &layout.1, &partition())?),
        };
        self.readers.insert(layout, reader.clone());
        self.last = Some((own.cloned(), reader.clone()));
        Ok(reader)
    }

    fn new_reader(&self, format: &Format, held: &[HiveColumn], partition: &str) -> Result<Reader> {
        let HiveTable { name: table, columns, reading, .. } = self.table;
        let is_crawled = self.table.is_crawled();
        let positions = positions(columns, held, format);
        for HiveColumn { name, ty } in columns {
            if let Some(own) = positions.get(name).map(|&at| &held[at].ty)
                && !is_coercible(own, ty)
            {
                let cause = format!(
                    "There is a mismatch between the table and partition schemas. The types are \
                     incompatible and cannot be coerced. The column '{name}' in table '{table}' is \
                     declared as type '{ty}', but partition '{partition}' declared column \
                     '{name}' as type '{own}'."
                );
                return Err(Error::new("HIVE_PARTITION_SCHEMA_MISMATCH", cause));
            }
        }
        let want = |&at: &usize| {
            let column = columns[at].clone();
            let position = match (positions.get(&column.name), format) {
                (Some(&position), _) => position,
                // The file names its columns itself, and may have one that its partition lacks.
                (None, format) if format.matches_by_name() => held.len(),
                (None, _) => {
                    let cause = format!("Partition {partition} of {table} has no such column");
                    let finding = Finding::new(FindingKind::NullValue, cause).column(column.name);
                    let fix =
                        "If its files have the column, give the partition the table's columns";
                    reading.shared.findings.add(finding.fix(fix));
                    return None;
                }
            };
            Some(Wanted { column, position })
        };
        Reader::new(
            format,
            held,
            self.wanted.iter().map(want).collect(),
            is_crawled,
            reading.service,
        )
    }
}

/// Where each of the table's columns is among those that a partition holds. Where files do not
/// name their columns, a name that stands in the place of one which the table has lost is a rename.
fn positions<'a>(
    columns: &'a [HiveColumn],
    held: &'a [HiveColumn],
    format: &Format,
) -> HashMap<&'a String, usize> {
    let mut positions: HashMap<_, _> =
        held.iter().enumerate().map(|(at, it)| (&it.name, at)).collect();
    let names: HashSet<_> = columns.iter().map(|column| &column.name).collect();
    for (at, (column, own)) in columns.iter().zip(held).enumerate() {
        if format.is_positional() && !names.contains(&own.name) {
            positions.entry(&column.name).or_insert(at);
        }
    }
    positions
}

/// Whether a partition's column of type `from` can be read as the table's.
fn is_coercible(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::*;
    match (from, to) {
        (Array(from), Array(to)) => is_coercible(from, to),
        (Map(key, value), Map(to_key, to_value)) => {
            is_coercible(key, to_key) && is_coercible(value, to_value)
        }
        // Fields may come and go at the end alone.
        (Struct(from), Struct(to)) => from.iter().zip(to).all(|(from, to)| {
            from.name.eq_ignore_ascii_case(&to.name) && is_coercible(&from.ty, &to.ty)
        }),
        (TinyInt | SmallInt | Int | BigInt, Double | Decimal { .. })
        | (Float | Double | Decimal { .. }, Float | Double | Decimal { .. })
        | (Decimal { .. } | Timestamp, String | Varchar(_))
        | (String | Varchar(_), TinyInt | SmallInt | Int | BigInt | Timestamp) => true,
        _ => match (integer_bytes(from), integer_bytes(to)) {
            (Some(from), Some(to)) => from <= to,
            (bytes, _) => from == to || (is_text(to) && (bytes.is_some() || is_text(from))),
        },
    }
}

fn integer_bytes(ty: &HiveType) -> Option<u8> {
    match ty {
        HiveType::TinyInt => Some(1),
        HiveType::SmallInt => Some(2),
        HiveType::Int => Some(4),
        HiveType::BigInt => Some(8),
        _ => None,
    }
}

fn is_text(ty: &HiveType) -> bool {
    matches!(ty, HiveType::String | HiveType::Varchar(_) | HiveType::Char(_))
}
