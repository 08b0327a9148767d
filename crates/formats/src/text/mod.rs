//! Text files to record batches.
//!
//! A `window` moves over the decoded text. `delimited` (over `cells`), `json` or `pattern` reads
//! each block of it into the `column`s of a `batch`. `split` fits byte ranges to rows, and
//! `header` notices columns in another order.

pub(crate) mod batch;
pub(crate) mod cells;
pub(crate) mod column;
pub(crate) mod delimited;
mod header;
pub(crate) mod json;
mod json_lenient;
pub(crate) mod json_path;
pub(crate) mod json_text;
pub(crate) mod pattern;
pub(crate) mod split;
pub(crate) mod window;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use encoding_rs::Encoding;
use lakeyard_base::{Finding, FindingKind, Findings, HiveColumn};

use self::batch::{Batch, Notes, Wanted};
use self::cells::Cells;
use self::column::{Column, Spelling};
use self::header::Reordered;
pub use self::json_path::JsonPath;
use self::json_path::Walk;
pub use self::window::LINE_BYTES_MAX;
use self::window::{Block, Cut, Taken, Window};
use crate::codec::{Codec, Probed};
use crate::error::{ErrorKind, Result};
use crate::format::{Serde, TextFormat};
use crate::infer::DistinctNames;
use crate::service::Service;
use crate::source::{RangeReader, Source};
use crate::types::{arrow_schema, batch_of, is_nested};
use crate::value::{DateOrder, Precision, TimestampPatterns};

/// A batch ends at whichever of these it reaches first.
pub(crate) const BATCH_ROWS_MAX: usize = 8192;
const BATCH_CELLS_MAX: usize = 1 << 20;
pub(crate) const BATCH_TEXT_BYTES: u64 = 8 << 20;

pub fn batch_rows_max(columns: usize) -> usize {
    (BATCH_CELLS_MAX / columns.max(1)).clamp(1, BATCH_ROWS_MAX)
}

/// Reads some columns of a table's text files. Make one for a scan and clone it for each thread.
#[derive(Clone)]
pub struct TextReader(Arc<Plan>);

pub(crate) struct Plan {
    format: TextFormat,
    wanted: Vec<Wanted>,
    /// Those of all columns, to compare a header with.
    names: Vec<String>,
    schema: SchemaRef,
    /// The spellings of NULL.
    nulls: Vec<String>,
    keys: json::Keys,
    matcher: Option<pattern::Matcher>,
    lines_before: split::LinesBefore,
    closing_quotes: split::ClosingQuotes,
}

impl Plan {
    #[inline]
    fn is_null(&self, text: &str) -> bool {
        // The first bytes nearly always differ, which spares the call that compares the rest.
        let first = text.as_bytes().first();
        self.nulls.iter().any(|null| null.as_bytes().first() == first && null == text)
    }
}

impl TextReader {
    /// `columns` are all that the files hold, without partition keys. `projection` lists the ones
    /// to read, in the order wanted. If it is empty, batches have only a number of rows.
    pub fn new(format: &TextFormat, columns: &[HiveColumn], projection: &[usize]) -> Result<Self> {
        let patterns = Arc::new(TimestampPatterns::new(&format.timestamp_formats)?);
        let precision = match format.service {
            Service::Athena => Precision::Millis,
            Service::Spectrum => Precision::Micros,
        };
        let spelling = match (&format.serde, format.decimal_mark) {
            (_, Some(mark)) => Spelling::Human(mark, DateOrder::Ymd, precision),
            _ if format.service == Service::Spectrum => Spelling::Spectrum(patterns),
            (Serde::Csv(_), _) => Spelling::OpenCsv,
            (Serde::Json(json), _) if !json.hive => Spelling::OpenX(patterns),
            _ => Spelling::Hive(patterns),
        };
        let mut wanted = Vec::new();
        for &position in projection {
            let column = columns.get(position).cloned().ok_or_else(|| {
                ErrorKind::InvalidMetadata.because(format!("The table has no column {position}"))
            })?;
            wanted.push(Wanted { column, position, spelling: spelling.clone() });
        }
        let nulls = match &format.serde {
            Serde::Lazy(lazy) => vec![lazy.null.clone()],
            Serde::Csv(_) | Serde::Json(_) | Serde::Pattern(_) => Vec::new(),
        };
        let mut distinct = DistinctNames::default();
        let name =
            |(at, it): (usize, &HiveColumn)| distinct.claim(&header::comparable(&it.name), at);
        Self::planned(format.clone(), wanted, columns.iter().enumerate().map(name).collect(), nulls)
    }

    pub(crate) fn planned(
        format: TextFormat,
        wanted: Vec<Wanted>,
        names: Vec<String>,
        nulls: Vec<String>,
    ) -> Result<Self> {
        let columns: Vec<_> = wanted.iter().map(|wanted| wanted.column.clone()).collect();
        let nested = columns.iter().find(|column| is_nested(&column.ty));
        let keys = match (&format.serde, nested) {
            (Serde::Csv(_) | Serde::Pattern(_), Some(HiveColumn { name, ty })) => {
                let cause = format!("The table's SerDe cannot hold column {name} of type {ty}");
                return Err(ErrorKind::Unsupported.because(cause));
            }
            (Serde::Json(json), _) => json::Keys::of_fields(columns.iter(), json, true),
            _ => json::Keys::default(),
        };
        let matcher = match &format.serde {
            Serde::Pattern(pattern) => Some(pattern::Matcher::new(pattern, &wanted)?),
            _ => None,
        };
        let (schema, (lines_before, closing_quotes)) = (arrow_schema(&columns), Default::default());
        Ok(Self(Arc::new(Plan {
            format,
            wanted,
            names,
            schema,
            nulls,
            keys,
            matcher,
            lines_before,
            closing_quotes,
        })))
    }

    /// A reader of the columns at these places among its own.
    pub(crate) fn only(&self, places: &[usize]) -> Result<Self> {
        let Plan { format, wanted, names, nulls, .. } = self.0.as_ref();
        if places.iter().copied().eq(0..wanted.len()) {
            return Ok(self.clone());
        }
        let wanted = places.iter().map(|&at| wanted[at].clone()).collect();
        Self::planned(format.clone(), wanted, names.clone(), nulls.clone())
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// The rows of a whole file. Nothing is read before the first batch is asked for.
    pub fn read(&self, source: Arc<dyn Source>, findings: &Findings) -> TextBatches {
        let size = source.size();
        self.read_split(source, 0..size, findings)
    }

    /// The rows whose lines start in `range`. Ranges that cover a file give each row once.
    ///
    /// The source is also asked for the file's first bytes and for a little past `range`, and for
    /// what precedes `range` if a finding or an error needs its line number.
    pub fn read_split(
        &self,
        source: Arc<dyn Source>,
        range: Range<u64>,
        findings: &Findings,
    ) -> TextBatches {
        let (plan, findings) = (self.0.clone(), findings.clone());
        TextBatches { plan, source, range, findings, reading: None, done: false }
    }
}

/// Batches of up to 8,192 rows. Nothing follows an error.
pub struct TextBatches {
    plan: Arc<Plan>,
    source: Arc<dyn Source>,
    range: Range<u64>,
    findings: Findings,
    reading: Option<Reading>,
    done: bool,
}

struct Reading {
    window: Window,
    cells: Cells,
    walk: Walk,
    /// The wanted columns where this file has them, if not where the table does.
    moved: Option<Vec<Wanted>>,
}

impl Iterator for TextBatches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.done {
            return None;
        }
        let mut notes = Notes::default();
        let batch = self.next_batch(&mut notes);
        self.done = !matches!(batch, Ok(Some(_)));
        for finding in notes.into_findings() {
            let line = self.line_in_file(finding.line);
            self.findings.add(Finding { line, ..finding.file(self.source.name()) });
        }
        let place = |mut error: crate::FormatError| {
            error.line = self.line_in_file(error.line);
            error.file(self.source.name())
        };
        batch.map_err(place).transpose()
    }
}

impl TextBatches {
    fn line_in_file(&self, line: Option<u64>) -> Option<u64> {
        Some(line? + self.plan.lines_before.count(&self.source, self.range.start).ok()?)
    }

    /// Fits the range to lines and opens it. `None` if another range reads these bytes.
    fn open(&mut self) -> Result<Option<Reading>> {
        let (format, source) = (&self.plan.format, &self.source);
        if self.range.is_empty() {
            return Ok(None);
        }
        let file = Probed::new(source.clone(), format.compression)?;
        if let Some(name) = file.binary_format()? {
            let cause = format!("The file is {name}, but the table is text");
            let fix =
                format!("Declare the table STORED AS {}, or move the file", name.to_uppercase());
            return Err(ErrorKind::BadData.because(cause).fix(fix));
        }
        let encoding = Encoding::for_bom(&file.head).map_or(format.encoding, |(marked, _)| marked);
        // In other encodings, a quote or an escape may be the second byte of some character.
        let has_plain_marks = encoding == encoding_rs::UTF_8 || encoding.is_single_byte();
        let mut window = if format.is_splittable(source.name())
            && file.codec.is_none()
            && encoding.is_ascii_compatible()
            && (has_plain_marks || !matches!(format.serde, Serde::Csv(_)))
        {
            let row_start = |offset| match format.serde {
                Serde::Csv(csv) => self.plan.closing_quotes.row_start(source, offset, csv),
                _ => split::line_start(source, offset),
            };
            let start = row_start(self.range.start)?;
            self.range = start..row_start(self.range.end)?;
            let decoder = match start {
                0 => encoding.new_decoder(),
                _ => encoding.new_decoder_without_bom_handling(),
            };
            Window::new(Box::new(RangeReader::new(source, self.range.clone())), decoder)
        } else if self.range.start == 0 {
            Window::new(file.open()?, encoding.new_decoder())
        } else {
            return Ok(None);
        };
        if file.codec != Codec::of_file_name(source.name()) && file.codec != format.compression {
            let cause = "The file was decompressed although its name does not say that it is \
                compressed. AWS would read its bytes as text";
            let finding = Finding::new(FindingKind::DiffersFromAws, cause).file(source.name());
            self.findings.add(finding.fix("Give it its codec's extension, in lower case"));
        }
        let mut reordered = None;
        if self.range.start == 0 {
            reordered = Reordered::find(&self.plan, &mut window)?;
            let findings = reordered.iter().flat_map(|it| it.findings(&self.plan, source.name()));
            findings.for_each(|finding| self.findings.add(finding));
            window.skip_lines(format.header_lines)?;
        } else if format.follows_header && format.header_lines > 0 {
            let header = RangeReader::new(source, 0..split::line_start(source, 1)?);
            let mut header = Window::new(Box::new(header), encoding.new_decoder());
            reordered = Reordered::find(&self.plan, &mut header)?;
        }
        let moved = reordered.filter(|_| format.follows_header).map(|it| it.wanted);
        window.footer_lines = format.footer_lines;
        Ok(Some(Reading { window, cells: Cells::default(), walk: Walk::default(), moved }))
    }

    fn next_batch(&mut self, notes: &mut Notes) -> Result<Option<RecordBatch>> {
        if self.reading.is_none() {
            self.reading = self.open()?;
        }
        let Some(Reading { window, cells, walk, moved }) = &mut self.reading else {
            return Ok(None);
        };
        let plan = self.plan.as_ref();
        let rows_max = batch_rows_max(plan.wanted.len());
        let rows_likely = rows_max.min(self.source.size() as usize / 8);
        let wanted = moved.as_ref().unwrap_or(&plan.wanted);
        let columns = (wanted.iter())
            .map(|wanted| Column::new(&wanted.column.ty, &wanted.spelling, rows_likely));
        let mut batch = Batch { wanted, columns: columns.collect(), rows: 0, rows_max, notes };
        let cut = match &plan.format.serde {
            Serde::Json(json) if json.path.is_some() => Cut::Token,
            _ => Cut::Line,
        };
        let bytes_end = window.bytes_taken + BATCH_TEXT_BYTES;
        while batch.rows == 0 || (batch.room() > 0 && window.bytes_taken < bytes_end) {
            let take = |block: Block| match &plan.format.serde {
                Serde::Lazy(lazy) => delimited::take_lazy(plan, lazy, cells, block, &mut batch),
                Serde::Csv(csv) => delimited::take_csv(plan, *csv, cells, block, &mut batch),
                Serde::Json(json) => json::take(plan, json, walk, block, &mut batch),
                Serde::Pattern(_) => plan
                    .matcher
                    .as_ref()
                    .map_or(Ok(Taken::default()), |it| it.take(block, &mut batch)),
            };
            if !window.step(cut, take)? {
                walk.finish(window.line)?;
                break;
            }
        }
        if let Some(line) = window.garbled_line.take() {
            batch.notes.add("garbled", line, || garbled(window.encoding()));
        }
        if batch.rows == 0 {
            return Ok(None);
        }
        let arrays = batch.columns.into_iter().map(Column::finish).collect::<Result<_>>()?;
        batch_of(&plan.schema, arrays, batch.rows).map(Some)
    }
}

pub(crate) fn garbled(encoding: &'static Encoding) -> Finding {
    let cause = format!("Bytes that are not {} were read as U+FFFD", encoding.name());
    Finding::new(FindingKind::Choice, cause).fix(
        "Name the file's encoding, as in SERDEPROPERTIES ('serialization.encoding' = 'windows-1252')",
    )
}
