//! A table's segments as the one scan of `lakeyard_tables` reads them.
//!
//! `spans` cuts each segment down to the positions that can pass, and those are dealt out in
//! pieces. `decode` reads a piece: from memory, through the cache of `blocks`, or from Parquet.

mod blocks;
mod decode;
mod spans;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{BooleanArray, BooleanBufferBuilder};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::logical_expr::Expr;
use lakeyard_formats::batch_of;
use lakeyard_sql::{ROW_ID, Result};
use lakeyard_tables::from_format;
use lakeyard_tables::scan::{Decoded, FileSet, Footers, Output, Pruning, Rows, ScanExec, Shared};
use lakeyard_tables::scan::{has_useful_bounds, sized};
use roaring::RoaringBitmap;

pub use self::blocks::Blocks;
use self::spans::Span;
use crate::rows::{Bounds, Data, Segment};
use crate::slices::{distribution, slices, slices_of_keys};
use crate::write::GROUP_ROWS;
use crate::{Column, Distribution, Relation, TableStatistics};

/// What the scans of one connection share.
#[derive(Clone)]
pub struct Reading {
    pub shared: Shared,
    blocks: Arc<Blocks>,
}

impl Reading {
    pub fn new(footers: Arc<Footers>, blocks: Arc<Blocks>) -> Self {
        let (findings, bytes_scanned, rows_scanned) = Default::default();
        Self { shared: Shared { footers, findings, bytes_scanned, rows_scanned }, blocks }
    }
}

pub struct TableScan {
    reading: Reading,
    relation: Arc<Relation>,
    /// Places among the relation's columns. After the last come the row id and the slice.
    projection: Vec<usize>,
    schema: SchemaRef,
    filters: Vec<Expr>,
    spans: Vec<Span>,
    /// It takes longer to make than a lookup takes.
    pruning: OnceLock<Option<Pruning>>,
    statistics: Option<Arc<TableStatistics>>,
    distribution: Distribution,
    keeps_deleted: bool,
    pieces: Vec<Piece>,
}

struct Piece {
    /// The segment's among all that the scan was given.
    place: usize,
    /// The rows of those before it.
    rows_before: u64,
    segment: Segment,
    rows: Range<u32>,
    is_cached: bool,
}

impl TableScan {
    pub fn new(
        reading: &Reading,
        relation: &Arc<Relation>,
        projection: Vec<usize>,
        schema: SchemaRef,
    ) -> Self {
        Self {
            reading: reading.clone(),
            relation: relation.clone(),
            projection,
            schema,
            filters: Vec::new(),
            spans: Vec::new(),
            pruning: OnceLock::new(),
            statistics: None,
            distribution: Distribution::All,
            keeps_deleted: false,
            pieces: Vec::new(),
        }
    }

    /// For a reader that has no plan.
    pub fn of(reading: &Reading, relation: &Arc<Relation>, projection: Vec<usize>) -> Self {
        let field = |at: &usize| match relation.columns.get(*at) {
            Some(column) => Field::new(&column.name, column.ty.arrow(), true),
            None => Field::new(ROW_ID, arrow::datatypes::DataType::Int64, true),
        };
        let schema = Schema::new(Vec::from_iter(projection.iter().map(field)));
        Self::new(reading, relation, projection, schema.into())
    }

    /// Rows that fail may still come.
    pub fn filtered(self, filters: Vec<Expr>) -> Self {
        Self { spans: Span::all_of(&filters, &self.relation), filters, ..self }
    }

    /// For a scan of all the table's segments.
    pub fn of_table(mut self, rows: &crate::rows::Rows) -> Self {
        if self.place_of_slice().is_some() {
            self.distribution = distribution(&self.relation, rows);
        }
        Self { statistics: rows.statistics.clone(), ..self }
    }

    fn place_of_slice(&self) -> Option<usize> {
        self.projection.iter().position(|at| *at > self.relation.columns.len())
    }

    pub fn with_deleted(self, keeps_deleted: bool) -> Self {
        Self { keeps_deleted, ..self }
    }

    /// With one thread, the rows come in their order.
    pub fn over<'a>(
        mut self,
        segments: impl IntoIterator<Item = &'a Segment>,
        threads: usize,
    ) -> ScanExec {
        let rows = self.cut(segments);
        // A second thread costs more than a few blocks do.
        ScanExec::new(self, threads.min(rows.div_ceil(GROUP_ROWS as usize / 2)))
    }

    /// For a thread that may block.
    pub fn batches<'a>(mut self, segments: impl IntoIterator<Item = &'a Segment>) -> Rows {
        self.cut(segments);
        let scan = Arc::new(self);
        Box::new((0..scan.pieces.len()).flat_map(move |piece| {
            let rows = scan.clone().read(piece, 0..0);
            rows.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        }))
    }

    /// Makes the pieces, and gives the number of their rows.
    fn cut<'a>(&mut self, segments: impl IntoIterator<Item = &'a Segment>) -> usize {
        let (mut rows_in_all, mut end) = (0, 0);
        for (place, segment) in segments.into_iter().enumerate() {
            let (mut rows, rows_before) = (0..segment.rows(), end);
            end += u64::from(segment.rows());
            for span in &self.spans {
                let passing = span.rows_of(segment, &self.relation.columns[span.column]);
                rows = rows.start.max(passing.start)..rows.end.min(passing.end);
            }
            if rows.is_empty() || (segment.visible_rows() == 0 && !self.keeps_deleted) {
                continue;
            }
            rows_in_all += rows.len();
            let is_cached = segment.file().is_some_and(|file| decode::suits_cache(file, &rows));
            while !rows.is_empty() {
                let end = rows.end.min((rows.start / GROUP_ROWS + 1) * GROUP_ROWS);
                let piece = std::mem::replace(&mut rows.start, end)..end;
                self.pieces.push(Piece {
                    place,
                    rows_before,
                    segment: segment.clone(),
                    rows: piece,
                    is_cached,
                });
            }
        }
        rows_in_all
    }

    /// Of all pieces, if all have them.
    fn bounds(&self, column: &Column) -> Option<Bounds> {
        let mut all = Bounds::default();
        for Piece { segment, .. } in &self.pieces {
            match (segment.place_of(column.id), &segment.data) {
                (Some(at), Data::File(file)) => {
                    all.include(file.facts.columns[at].bounds.as_ref()?)
                }
                (Some(at), Data::Held(held)) => {
                    for batch in &held.batches {
                        all.include(&Bounds::of(batch.column(at)).ok()?);
                    }
                }
                (None, _) => {
                    let value = segment.constant(column.id, &column.backfill);
                    all.include(&Bounds(value.clone(), value.clone()));
                }
            }
        }
        (!all.0.is_null()).then_some(all)
    }
}

impl FileSet for TableScan {
    fn table(&self) -> &str {
        &self.relation.name
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn shared(&self) -> &Shared {
        &self.reading.shared
    }

    fn sizes(&self) -> Vec<(u64, bool)> {
        self.pieces.iter().map(|piece| (piece.rows.len() as u64, false)).collect()
    }

    fn estimate(&self) -> Statistics {
        let visible = |Piece { segment, rows, .. }: &Piece| {
            rows.len() as u64 - segment.deleted.range_cardinality(rows.clone())
        };
        let mut statistics =
            sized(&self.schema, self.pieces.iter().map(visible).sum::<u64>() as f64);
        let columns = statistics.column_statistics.iter_mut().zip(self.schema.fields());
        for ((known, field), at) in columns.zip(&self.projection) {
            let Some(column) = self.relation.columns.get(*at) else { continue };
            let ty = field.data_type();
            if has_useful_bounds(ty)
                && let Some(Bounds(least, greatest)) = self.bounds(column)
                && let (Ok(least), Ok(greatest)) = (least.to_scalar(ty), greatest.to_scalar(ty))
            {
                known.min_value = Precision::Inexact(least);
                known.max_value = Precision::Inexact(greatest);
            }
            if let Some(analyzed) =
                self.statistics.as_ref().and_then(|it| it.columns.get(&column.id))
            {
                known.distinct_count = Precision::Inexact(analyzed.distinct as usize);
            }
        }
        statistics
    }

    fn read(self: Arc<Self>, piece: usize, _: Range<u64>) -> Result<Rows> {
        let piece = &self.pieces[piece];
        let (segment, mut stored, mut outputs) = (&piece.segment, Vec::new(), Vec::new());
        let (slice, distribution, rows_before) =
            (self.place_of_slice(), self.distribution, piece.rows_before);
        // A slice is read as what decides it: the row's key, or its id.
        let decider = match distribution {
            Distribution::Key(id) => self.relation.place_of(id),
            _ => None,
        };
        for (nth, at) in self.projection.iter().enumerate() {
            let at = decider.as_ref().filter(|_| slice == Some(nth)).unwrap_or(at);
            outputs.push(match self.relation.columns.get(*at) {
                None => Output::RowId(piece.place),
                Some(column) => match segment.place_of(column.id) {
                    Some(place) => {
                        stored.push((*at, place));
                        Output::Decoded(stored.len() - 1)
                    }
                    None => {
                        let value = segment.constant(column.id, &column.backfill);
                        Output::Constant(value.to_array(column.ty)?)
                    }
                },
            });
        }
        let deleted = Some(segment.deleted.clone()).filter(|_| !self.keeps_deleted);
        let (decoding, schema) = (self.decode(piece, &stored)?, self.schema.clone());
        Ok(Box::new(decoding.map(move |decoded| {
            let decoded = decoded.map_err(from_format)?;
            let arrays = outputs.iter_mut().map(|output| output.array(&decoded));
            let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
            if let Some(at) = slice {
                let places = decoded.positions.iter().cloned().flatten().map(|it| rows_before + it);
                arrays[at] = match distribution {
                    Distribution::Key(_) => slices_of_keys(&arrays[at])?,
                    Distribution::Even => slices(places),
                    Distribution::All | Distribution::Auto => slices(places.map(|_| 0)),
                };
            }
            let batch = batch_of(&schema, arrays, decoded.rows()).map_err(from_format)?;
            match deleted.as_deref().and_then(|deleted| staying(&decoded, deleted)) {
                Some(stays) => Ok(filter_record_batch(&batch, &stays)?),
                None => Ok(batch),
            }
        })))
    }
}

/// `None` if all rows stay.
fn staying(decoded: &Decoded, deleted: &RoaringBitmap) -> Option<BooleanArray> {
    let runs = || decoded.positions.iter().map(|run| run.start as u32..run.end as u32);
    if runs().all(|run| deleted.range_cardinality(run) == 0) {
        return None;
    }
    let mut stays = BooleanBufferBuilder::new(decoded.rows());
    for run in runs() {
        let first = stays.len();
        stays.append_n(run.len(), true);
        for position in deleted.range(run.clone()) {
            stays.set_bit(first + (position - run.start) as usize, false);
        }
    }
    Some(stays.finish().into())
}
