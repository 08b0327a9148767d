//! Finds a catalog's columns among a Parquet file's, by name or by position.

use std::sync::Arc;

use arrow::array::ArrayRef;
use lakeyard_base::{Finding, FindingKind, Findings, HiveColumn, HiveType};
use lakeyard_formats::{FormatError, Service, find_field, lacks_column};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::{DataFile, FileColumn, Held, ParquetFile, Shared, Wanted};

pub struct ParquetReader {
    by_index: bool,
    columns: Vec<Arc<Column>>,
}

struct Column {
    wanted: Wanted,
    /// The column as the partition declares it, if that has another type than the table's.
    narrower: Option<HiveColumn>,
    /// A crawler made the table, and calls a column double if some files have integers.
    widens: bool,
    service: Service,
}

impl FileColumn for Column {
    fn name(&self) -> &str {
        &self.wanted.column.name
    }

    fn convert(&self, array: &ArrayRef) -> Result<ArrayRef, FormatError> {
        let column = &self.wanted.column;
        let conform = if self.widens { Service::conform_widening } else { Service::conform };
        match &self.narrower {
            Some(narrower) if !(self.widens && column.ty == HiveType::Double) => {
                self.service.coerce(&conform(self.service, array, narrower)?, column)
            }
            _ => conform(self.service, array, column),
        }
    }

    /// Dropping a `char`'s padding changes the order of its values, and so can a change of type.
    fn keeps_order(&self) -> bool {
        self.narrower.is_none() && !matches!(self.wanted.column.ty, HiveType::Char(_))
    }
}

impl ParquetReader {
    pub fn new(
        by_index: bool,
        held: &[HiveColumn],
        wanted: Vec<Wanted>,
        widens: bool,
        service: Service,
    ) -> Self {
        let column = |wanted: Wanted| {
            let narrower = held.get(wanted.position).filter(|held| held.ty != wanted.column.ty);
            Arc::new(Column { narrower: narrower.cloned(), wanted, widens, service })
        };
        Self { by_index, columns: wanted.into_iter().map(column).collect() }
    }

    /// The place of a column among the file's fields.
    fn field_of(&self, column: &Column, footer: &ArrowReaderMetadata) -> Option<usize> {
        let fields = footer.schema().fields();
        match self.by_index {
            true => Some(column.wanted.position).filter(|&position| position < fields.len()),
            false => find_field(fields, &column.wanted.column.name),
        }
    }

    /// The file, and the place among its columns of each wanted one that it has.
    pub fn open(
        &self,
        file: &DataFile,
        shared: &Shared,
    ) -> Result<(ParquetFile, Vec<Option<usize>>), FormatError> {
        let mut parquet = ParquetFile::open(file.open(), shared)?;
        let place = |column: &Arc<Column>| {
            let root = self.field_of(column, &parquet.footer)?;
            parquet.columns.push(Held { root, column: column.clone() });
            Some(parquet.columns.len() - 1)
        };
        let places = self.columns.iter().map(place).collect();
        Ok((parquet, places))
    }

    pub fn report(&self, file: &DataFile, footer: &ArrowReaderMetadata, findings: &Findings) {
        for column in &self.columns {
            let declared = column.narrower.as_ref().unwrap_or(&column.wanted.column);
            match self.field_of(column, footer).map(|at| footer.schema().field(at).data_type()) {
                None => {
                    let rows = footer.metadata().file_metadata().num_rows();
                    let rows = u64::from(rows.try_into().unwrap_or(u32::MAX));
                    findings.add(lacks_column(&file.name, &column.wanted.column).count(rows));
                }
                Some(held)
                    if column.widens && held.is_integer() && declared.ty == HiveType::Double =>
                {
                    let cause = "The file's integers were read as doubles, which AWS may refuse";
                    let finding = Finding::new(FindingKind::DiffersFromAws, cause);
                    findings.add(finding.file(&*file.name).column(&declared.name));
                }
                Some(_) => {}
            }
        }
    }
}
