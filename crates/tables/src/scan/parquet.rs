//! Reads the row groups of a split: only the groups and pages that can match, and only the wanted
//! columns.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use lakeyard_formats::{FormatError, Source};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::page_index::offset_index::PageLocation;

use super::chunks::{Chunks, chunk_range};
use super::{BATCH_ROWS, Decoded, Decoding, OpenFile, Pruning, Shared};

/// A batch of wide rows has fewer of them, so that it takes about this much.
const BATCH_BYTES: u64 = 16 << 20;

type Result<T> = std::result::Result<T, FormatError>;

/// A table's column, as one file holds it.
pub trait FileColumn: Send + Sync {
    /// As filters name it.
    fn name(&self) -> &str;

    /// The file's values in the table's type.
    fn convert(&self, array: &ArrayRef) -> Result<ArrayRef>;

    /// Whether the file's bounds are still bounds once they are converted.
    fn keeps_order(&self) -> bool;
}

pub struct Held {
    /// The place among the file's fields.
    pub root: usize,
    pub column: Arc<dyn FileColumn>,
}

pub struct ParquetFile {
    source: Arc<OpenFile>,
    shared: Shared,
    pub footer: ArrowReaderMetadata,
    /// What is to be read.
    pub columns: Vec<Held>,
}

/// Some rows of one row group.
struct Choice {
    /// With the page index, if pages are left out.
    footer: ArrowReaderMetadata,
    rows: Vec<Range<u64>>,
    selection: Option<RowSelection>,
}

impl ParquetFile {
    pub fn open(source: OpenFile, shared: &Shared) -> Result<Self> {
        let source = Arc::new(source);
        let footer = shared.footers.get(&source)?;
        Ok(Self { source, shared: shared.clone(), footer, columns: Vec::new() })
    }

    /// The row groups that start in a range of bytes.
    pub fn read(self, range: Range<u64>, pruning: Option<Pruning>) -> Decoding {
        let size = self.source.size();
        self.read_groups(|group| range.contains(&start_of(group, size)), 0..u64::MAX, pruning)
    }

    /// The rows at a range of positions.
    pub fn read_rows(self, rows: Range<u64>, pruning: Option<Pruning>) -> Decoding {
        self.read_groups(|_| true, rows, pruning)
    }

    fn read_groups(
        self,
        is_ours: impl Fn(&RowGroupMetaData) -> bool,
        rows: Range<u64>,
        pruning: Option<Pruning>,
    ) -> Decoding {
        let all = self.footer.metadata().row_groups();
        let spans = Vec::from_iter(all.iter().scan(0_u64, |next, group| {
            let end = next.saturating_add(group.num_rows().unsigned_abs());
            Some(std::mem::replace(next, end)..end)
        }));
        let is_wanted = |&at: &usize| is_ours(&all[at]) && !overlap(&spans[at], &rows).is_empty();
        let mut groups: Vec<_> = (0..all.len()).filter(is_wanted).collect();
        if let Some(pruning) = pruning.as_ref().filter(|_| !groups.is_empty()) {
            pruning.retain(&mut groups, &self);
        }
        let file = Arc::new(self);
        Box::new(groups.into_iter().flat_map(move |group| {
            let (first, wanted) = (spans[group].start, overlap(&spans[group], &rows));
            let choice = file.choose(group, wanted.start - first..wanted.end - first, &pruning);
            let rows = file.read_group(group, first, choice);
            rows.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        }))
    }

    fn choose(&self, at: usize, wanted: Range<u64>, pruning: &Option<Pruning>) -> Choice {
        let group = self.footer.metadata().row_group(at);
        let all = 0..u64::try_from(group.num_rows()).unwrap_or(0);
        let is_indexed = group.columns().iter().any(|it| it.column_index_offset().is_some());
        let pruning = pruning.as_ref().filter(|_| is_indexed && all.end > BATCH_ROWS as u64);
        let wanted = overlap(&wanted, &all);
        // A file can be read without its index, so a damaged one is no error.
        let paged = (pruning.is_some() || wanted != all)
            .then(|| self.shared.footers.with_pages(&self.source, &self.footer).ok())
            .flatten();
        let by_pages = || pruning?.pages(&self.columns, paged.as_ref()?, at);
        let runs = by_pages().unwrap_or_else(|| vec![all.clone()]);
        let rows = runs.iter().map(|run| overlap(run, &wanted)).filter(|run| !run.is_empty());
        let rows = Vec::from_iter(rows);
        if rows.first() == Some(&all) {
            return Choice { footer: self.footer.clone(), rows, selection: None };
        }
        let runs = rows.iter().map(|run| run.start as usize..run.end as usize);
        let selection = Some(RowSelection::from_consecutive_ranges(runs, all.end as usize));
        Choice { footer: paged.unwrap_or_else(|| self.footer.clone()), rows, selection }
    }

    /// `first` is the position of the group's first row.
    fn read_group(self: &Arc<Self>, at: usize, first: u64, choice: Choice) -> Result<Decoding> {
        let Choice { footer, rows, selection } = choice;
        if rows.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        // The reader gives the fields in the file's order.
        let mut roots: Vec<_> = self.columns.iter().map(|held| held.root).collect();
        roots.sort_unstable();
        roots.dedup();
        let mask = ProjectionMask::roots(footer.parquet_schema(), roots.iter().copied());

        let group = footer.metadata().row_group(at);
        let (mut ranges, mut bytes) = (Vec::new(), 0_u64);
        for (leaf, chunk) in group.columns().iter().enumerate() {
            if mask.leaf_included(leaf) {
                let whole = chunk_range(chunk, self.source.size())?;
                let pages = footer.metadata().offset_index().and_then(|it| it.get(at)?.get(leaf));
                match selection.as_ref().zip(pages) {
                    Some((rows, pages)) => {
                        ranges.extend(parts(whole, pages.page_locations(), rows))
                    }
                    None => ranges.push(whole),
                }
                bytes = bytes.saturating_add(chunk.uncompressed_size().unsigned_abs());
            }
        }
        let row_bytes = bytes / group.num_rows().unsigned_abs().max(1);
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS as u64);
        let chunks = Chunks::new(self.source.clone(), ranges, self.shared.bytes_scanned.clone());
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, footer)
            .with_row_groups(vec![at])
            .with_projection(mask)
            .with_batch_size(batch_rows as usize)
            // The other policies decode the rows that they leave out.
            .with_row_selection_policy(RowSelectionPolicy::Selectors);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection);
        }

        let in_file =
            |run: &Range<u64>| first.saturating_add(run.start)..first.saturating_add(run.end);
        let (file, mut left) = (self.clone(), rows.iter().map(in_file).collect());
        Ok(Box::new(builder.build()?.map(move |batch| {
            let batch = batch?;
            let column = |Held { root, column }: &Held| {
                column.convert(batch.column(roots.partition_point(|other| other < root)))
            };
            let columns = file.columns.iter().map(column).collect::<Result<_>>()?;
            Ok(Decoded { columns, positions: take_front(&mut left, batch.num_rows() as u64)? })
        })))
    }
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// A byte of the file that stands for the row group. Whatever the footer says, there is one.
fn start_of(group: &RowGroupMetaData, file_size: u64) -> u64 {
    let offset = group.columns().first().map_or(0, |chunk| chunk.data_page_offset());
    u64::try_from(offset).unwrap_or(0).min(file_size.saturating_sub(1))
}

/// The bytes of a chunk that the chosen rows need: its dictionary, and their pages.
fn parts(chunk: Range<u64>, pages: &[PageLocation], rows: &RowSelection) -> Vec<Range<u64>> {
    let dictionary = chunk.start..pages.first().map_or(chunk.end, |page| page.offset as u64);
    let mut parts: Vec<Range<u64>> = Vec::new();
    for part in std::iter::once(dictionary).chain(rows.scan_ranges(pages)) {
        let part = part.start.max(chunk.start)..part.end.min(chunk.end);
        match parts.last_mut() {
            _ if part.is_empty() => {}
            Some(last) if last.end == part.start => last.end = part.end,
            _ => parts.push(part),
        }
    }
    parts
}

fn take_front(runs: &mut VecDeque<Range<u64>>, mut rows: u64) -> Result<Vec<Range<u64>>> {
    let mut taken = Vec::new();
    while rows > 0 {
        let beyond = || ParquetError::General("a row group has more rows than it says".into());
        let run = runs.pop_front().ok_or_else(beyond)?;
        let end = run.end.min(run.start.saturating_add(rows));
        if end < run.end {
            runs.push_front(end..run.end);
        }
        rows -= end - run.start;
        taken.push(run.start..end);
    }
    Ok(taken)
}
