//! A piece of text as batches, a column at a time. Rejected rows are logged and left out.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use lakeyard_base::{Finding, FindingKind};
use lakeyard_formats::parts::batch_rows_max;
use lakeyard_sql::{Result, Type};

use super::decoding::{Replaced, repaired};
use super::delimited::Quoting;
use super::errors::{Code, Fault, excerpt, logged};
use super::grid::{Flaw, Grid, Row, Span};
use super::json::value_length;
use super::pieces::{Cutter, Piece, Syntax};
use super::values::{Converter, hex_bytes};
use super::verdicts::{Change, Changed, Verdicts};
use super::workers::{Part, Parts};
use super::{Column, Target};
use crate::log::LoadError;

/// What all pieces of one file share.
pub struct TextFile {
    pub target: Arc<Target>,
    pub syntax: Arc<Syntax>,
    /// Its place among the load's files.
    pub place: usize,
    pub name: String,
}

impl TextFile {
    pub fn parts(self, open: impl FnOnce() -> Result<Cutter, Fault> + Send + 'static) -> Parts {
        let (file, mut open, mut cutter) = (Arc::new(self), Some(open), None);
        Box::new(std::iter::from_fn(move || {
            let ledger = &file.target.ledger;
            let fail = |line, fault: Fault| {
                Some(Err(ledger.fail(file.place, fault.logged(&file.name, line, None))))
            };
            match open.take().map(|open| open()) {
                Some(Err(fault)) => return fail(1, fault),
                Some(Ok(opened)) => cutter = Some(opened),
                None => {}
            }
            let cutter = cutter.as_mut()?;
            match cutter.next(&file.syntax) {
                Err(fault) => fail(cutter.line, fault),
                Ok(Some(piece)) => Some(Ok(file.clone().part(piece))),
                Ok(None) => {
                    ledger.files.lock()[file.place].lines = cutter.line - 1;
                    None
                }
            }
        }))
    }

    /// Nothing is done before its first batch is asked for.
    fn part(self: Arc<Self>, piece: Piece) -> Part {
        Box::new(std::iter::once(piece).flat_map(move |piece| {
            let sheet = Sheet::new(self.clone(), piece);
            let (rows, step) = (sheet.grid.rows.len(), batch_rows_max(self.target.columns.len()));
            // Even a piece without rows gives a batch, so that its worker can be stopped.
            let starts = (0..rows.max(1)).step_by(step);
            starts.map(move |start| sheet.batch(&sheet.grid.rows[start..rows.min(start + step)]))
        }))
    }
}

/// A piece whose fields are known.
struct Sheet {
    file: Arc<TextFile>,
    text: String,
    first_line: u64,
    grid: Grid,
    replaced: Replaced,
}

impl Sheet {
    fn new(file: Arc<TextFile>, Piece { mut text, first_line, grid }: Piece) -> Self {
        let Target { columns, options, .. } = &*file.target;
        let mut grid = grid.unwrap_or_else(|| file.syntax.split(&text, true));
        text.append(&mut grid.unescaped);
        let is_json = matches!(*file.syntax, Syntax::Json(..));
        let breaks_json = |byte: &u8| is_json && matches!(byte, ..b' ' | b'"' | b'\\');
        let stand_in = options.replacement.filter(|it| !breaks_json(it)).unwrap_or(b'?');
        let (mut text, mut replaced) = repaired(text, stand_in, options.replacement.is_some());
        if let Syntax::Json(selection, _) = &*file.syntax {
            selection.pick(&mut text, &mut grid, &mut replaced, columns);
        }
        if options.ignores_blank_lines {
            grid.rows.retain(|row| !row.raw.range().is_empty());
        }
        Self { file, text, first_line, grid, replaced }
    }

    #[inline]
    fn field(&self, row: &Row, at: usize) -> Option<&str> {
        self.text.get(self.grid.field(row, at)?.range())
    }

    fn line(&self, row: &Row) -> u64 {
        self.first_line + u64::from(row.line)
    }

    fn batch(&self, rows: &[Row]) -> Result<RecordBatch> {
        let Target { columns, options, facts, schema, .. } = &*self.file.target;
        let mut verdicts = Verdicts::default();
        for (at, row) in rows.iter().enumerate() {
            if row.width as usize != columns.len() || row.flaw.is_some() {
                self.judge_shape(at, row, &mut verdicts);
            }
            if !self.replaced.0.is_empty() {
                self.judge_bytes(at, row, &mut verdicts);
            }
        }
        let null = options.null.as_deref();
        let null_length = null.map_or(usize::MAX, str::len);
        let is_padded = matches!(*self.file.syntax, Syntax::FixedWidth(_));
        let is_null = |text: &str| {
            let text = if is_padded { text.trim_end_matches(' ') } else { text };
            // The first bytes nearly always differ, which spares the call that compares the rest.
            text.len() == null_length
                && null
                    .is_some_and(|null| text.bytes().next() == null.bytes().next() && text == null)
        };
        let (mut fields, mut arrays) = (Vec::with_capacity(rows.len()), Vec::new());
        for (place, column) in columns.iter().enumerate() {
            let filler = Some("").filter(|_| is_varchar(column) && options.fills_records);
            fields.clear();
            fields.extend(
                rows.iter().map(|row| self.field(row, place).or(filler).filter(|it| !is_null(it))),
            );
            if let Syntax::Json(selection, _) = &*self.file.syntax
                && selection.is_by_name()
                && fields.iter().all(Option::is_none)
            {
                self.note_absent(rows, column);
            }
            let verdicts = &mut verdicts;
            arrays.push(Converter { column, place, options, facts, verdicts }.convert(&fields)?);
        }
        self.without_rejected(RecordBatch::try_new(schema.clone(), arrays)?, rows, verdicts)
    }

    #[cold]
    fn judge_shape(&self, at: usize, row: &Row, verdicts: &mut Verdicts) {
        let Target { columns, options, .. } = &*self.file.target;
        let (width, count) = (row.width as usize, columns.len());
        // Redshift takes a delimiter after the last field, but not in CSV.
        let is_terminated = width == count + 1
            && matches!(&*self.file.syntax, Syntax::Delimited(it, _) if !matches!(it.quoting, Quoting::Csv(_)))
            && self.field(row, count) == Some("");
        match row.flaw {
            Some(flaw) => verdicts.reject(at, width, self.fault_of(flaw, row)),
            None if is_terminated => {}
            None if width > count => {
                verdicts.reject(at, count, Fault::new(Code::ExtraColumns, "Extra column(s) found"))
            }
            None if options.fills_records => verdicts.change(at, width, Change::Filled),
            None => {
                verdicts.reject(at, width - 1, Fault::new(Code::Delimiter, "Delimiter not found"))
            }
        }
    }

    fn fault_of(&self, flaw: Flaw, row: &Row) -> Fault {
        let raw = &self.text[row.raw.range()];
        match flaw {
            Flaw::CsvQuote => Fault::new(Code::Delimiter, "Invalid quote formatting for CSV"),
            Flaw::NoEndQuote => Fault::new(Code::Delimiter, "Delimited value missing end quote"),
            Flaw::Return(at) => {
                let next = raw.as_bytes().get(at as usize + 1).unwrap_or(&b'\r');
                Fault::new(
                    Code::Line,
                    format!(
                        "Missing newline: Unexpected character {next:#04x} found at location {at}"
                    ),
                )
            }
            Flaw::Json => match value_length(raw.as_bytes()) {
                Err(error) => {
                    Fault::new(Code::Line, format!("Invalid JSON: {error} of the record"))
                }
                Ok(_) => Fault::new(
                    Code::Line,
                    "Invalid JSON: expected an object or an array, with valid strings",
                ),
            },
            Flaw::NoObject => {
                Fault::new(Code::Line, "Invalid JSONPath format: Member is not an object.")
            }
            Flaw::NoElement => Fault::new(
                Code::Line,
                "Invalid JSONPath format: Not an array or index out of range.",
            ),
        }
    }

    /// Only VARCHAR takes replaced bytes, and only with ACCEPTINVCHARS.
    #[cold]
    fn judge_bytes(&self, at: usize, row: &Row, verdicts: &mut Verdicts) {
        let Target { columns, options, ledger, .. } = &*self.file.target;
        let mut first_replaced = None;
        for (place, column) in columns.iter().enumerate().take(row.width as usize) {
            let Span { start, end } = self.grid.field(row, place).unwrap_or(Span::NULL);
            let bytes = self.replaced.within(start..end);
            if bytes.is_empty() {
                continue;
            }
            if options.replacement.is_some() && is_varchar(column) {
                verdicts.change(at, place, Change::Replaced);
                first_replaced.get_or_insert(place);
                continue;
            }
            let bytes = hex_bytes(bytes.iter().map(|(_, byte)| *byte));
            let reason = format!(
                "String contains invalid or unsupported UTF8 codepoints. Bad UTF8 hex sequence: {bytes}"
            );
            return verdicts.reject(at, place, Fault::new(Code::Utf8, reason));
        }
        if let Some(place) = first_replaced {
            ledger.replace(|| self.describe(row, place, Fault::new(Code::Replaced, ""), false));
        }
    }

    /// A key in another letter case is the usual reason why a column stays empty.
    #[cold]
    fn note_absent(&self, rows: &[Row], column: &Column) {
        let Some(first) = rows.iter().find(|row| row.flaw.is_none()) else { return };
        let cause = "The records have no value under the column's name, so it was loaded as NULL";
        let finding = Finding::new(FindingKind::NullValue, cause)
            .fix("If the key is spelled otherwise, use 'auto ignorecase' or a JSONPaths file")
            .file(&self.file.name)
            .column(&column.name);
        self.file
            .target
            .ledger
            .findings
            .add(finding.line(self.line(first)).count(rows.len() as u64));
    }

    fn without_rejected(
        &self,
        batch: RecordBatch,
        rows: &[Row],
        verdicts: Verdicts,
    ) -> Result<RecordBatch> {
        let Target { columns, ledger, .. } = &*self.file.target;
        for Changed { column, change, first_row, count } in verdicts.changed {
            let finding = change.finding().file(&self.file.name).column(&columns[column].name);
            ledger.findings.add(finding.line(self.line(&rows[first_row])).count(count));
        }
        if verdicts.rejected.is_empty() {
            return Ok(batch);
        }
        let is_kept = |at| verdicts.rejected.get(at).is_none_or(Option::is_none);
        let kept = BooleanArray::from(Vec::from_iter((0..rows.len()).map(is_kept)));
        let rejected = rows.iter().zip(verdicts.rejected).filter_map(|(row, it)| Some((row, it?)));
        for (row, (place, fault)) in rejected.take(ledger.limit().try_into().unwrap_or(usize::MAX))
        {
            ledger.reject(self.file.place, |in_detail| self.describe(row, place, fault, in_detail));
        }
        Ok(filter_record_batch(&batch, &kept)?)
    }

    fn describe(&self, row: &Row, place: usize, fault: Fault, in_detail: bool) -> LoadError {
        let columns = &self.file.target.columns;
        let is_json = matches!(*self.file.syntax, Syntax::Json(..));
        let column = columns.get(place).filter(|_| !is_json || row.flaw.is_none());
        let within = |at: &u32| (row.raw.start..row.raw.end + u32::from(!is_json)).contains(at);
        let after_last =
            || Some(self.grid.field(row, place.checked_sub(1)?)?.end + 1).filter(within);
        let start =
            self.grid.field(row, place).map(|it| it.start).filter(within).or_else(after_last);
        let fields = columns.iter().enumerate().take(if in_detail { place + 1 } else { 0 });
        LoadError {
            position: start.map_or(0, |start| start - row.raw.start),
            raw_line: excerpt(&self.text[row.raw.range()]),
            raw_value: excerpt(self.field(row, place).unwrap_or_default()),
            fields: fields.map(|(at, it)| (logged(it), self.field(row, at).map(excerpt))).collect(),
            ..fault.logged(&self.file.name, self.line(row), column)
        }
    }
}

fn is_varchar(column: &Column) -> bool {
    matches!(column.ty.uncollated(), Type::Varchar(_))
}
