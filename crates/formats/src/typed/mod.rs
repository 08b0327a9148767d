//! Avro and ORC: files that state their own types, read into the types that a table declares.

pub(crate) mod avro;
mod orc;
pub(crate) mod tagged;

use std::ops::Range;
use std::sync::Arc;

use lakeyard_base::{Finding, FindingKind, Findings, HiveColumn};

use crate::codec::Probed;
use crate::error::{ErrorKind, Result};
use crate::format::TypedFormat;
use crate::infer::shape::Shape;
use crate::service::Service;
use crate::source::Source;
use crate::{Batches, until_error};

/// Reads some columns of a table's Avro or ORC files.
#[derive(Clone)]
pub struct TypedReader(Arc<Plan>, Service);

struct Plan {
    kind: Kind,
    columns: Vec<HiveColumn>,
}

enum Kind {
    /// With the table's own schema, which gives aliases and defaults.
    Avro(Option<avro::Schema>),
    /// With each column's position, if columns match by position.
    Orc(Option<Vec<usize>>),
}

/// A split's batches, and the places of the wanted columns that its file lacks.
type Opened = (Batches, Vec<usize>);

impl TypedReader {
    /// Each wanted column comes with its position among the table's.
    pub fn new(format: &TypedFormat, wanted: Vec<(usize, HiveColumn)>) -> Result<Self> {
        let (positions, columns) = wanted.into_iter().unzip();
        let kind = match format {
            TypedFormat::Avro { literal } => {
                Kind::Avro(literal.as_deref().map(avro::Schema::of_table).transpose()?)
            }
            TypedFormat::Orc { by_index } => Kind::Orc(by_index.then_some(positions)),
        };
        Ok(Self(Arc::new(Plan { kind, columns }), Service::Athena))
    }

    pub fn read_by(self, service: Service) -> Self {
        Self(self.0, service)
    }

    /// The rows of the blocks or stripes that start in `range`. Errors name the file.
    pub fn read_split(
        &self,
        source: Arc<dyn Source>,
        range: Range<u64>,
        findings: &Findings,
    ) -> Batches {
        let (Plan { kind, columns }, is_first) = (self.0.as_ref(), range.start == 0);
        let opened = match kind {
            Kind::Avro(table) => avro::read(&source, range, table.as_ref(), columns, self.1),
            Kind::Orc(positions) => {
                orc::read(&source, range, positions.as_deref(), columns, self.1)
            }
        };
        let (batches, lacking) =
            opened.unwrap_or_else(|error| (Box::new(std::iter::once(Err(error))), Vec::new()));
        for at in lacking.into_iter().filter(|_| is_first) {
            findings.add(lacks_column(source.name(), &columns[at]));
        }
        until_error(batches.map(move |batch| batch.map_err(|error| error.file(source.name()))))
    }
}

/// The finding for a table's column that a file which names its columns does not have.
pub fn lacks_column(file: &str, column: &HiveColumn) -> Finding {
    Finding::new(FindingKind::NullValue, "The file has no such column, so it is NULL in every row")
        .file(file)
        .column(&column.name)
        .fix("If the file has it under another name, give the table's column that name")
}

/// What an Avro or ORC file says of itself.
pub(crate) struct Described {
    pub format: TypedFormat,
    pub columns: Vec<(String, Shape)>,
    pub rows: u64,
    pub has_fine_timestamps: Vec<bool>,
}

impl Described {
    /// `None` if the file is neither.
    pub fn of(file: &Probed) -> Result<Option<Self>> {
        let described = match file.binary_format()? {
            Some("Avro") => avro::describe(&file.source)?,
            Some("ORC") => orc::describe(&file.source)?,
            _ => return Ok(None),
        };
        match described.columns.is_empty() {
            true => Err(ErrorKind::BadData.because("The file has no columns")),
            false => Ok(Some(described)),
        }
    }
}
