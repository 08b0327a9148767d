//! Cuts a file's text into pieces of whole rows, which any thread can then read.
//!
//! One thread at a time cuts, so a row's line is always known, a quoted line break is never taken
//! for the end of a row, and a compressed file is read in parallel too. Where each line is a row,
//! cutting only counts the lines.

use std::io::Read;
use std::sync::mpsc::Receiver;

use lakeyard_formats::AvroJson;
use memchr::memrchr;

use super::decoding::{Input, unreadable};
use super::delimited::{Delimited, split_fixed};
use super::errors::{Code, Fault};
use super::grid::{Grid, Span, count_lines};
use super::items::Lines;
use super::json::{self, Selection};
use crate::options::ROW_BYTES_MAX;

/// Small enough for the text and its fields to stay in a core's cache.
pub const PIECE_BYTES: usize = 1 << 20;

/// What makes rows and fields of a text.
pub enum Syntax {
    /// With the spelling of NULL.
    Delimited(Delimited, String),
    FixedWidth(Vec<usize>),
    /// With the most records in a piece.
    Json(Selection, usize),
}

impl Syntax {
    pub fn split(&self, text: &[u8], is_last: bool) -> Grid {
        match self {
            Self::Delimited(format, null) => format.split(text, is_last, null.as_bytes()),
            Self::FixedWidth(widths) => split_fixed(text, widths),
            Self::Json(_, rows_max) => json::split(text, is_last, *rows_max),
        }
    }

    fn has_plain_lines(&self, text: &[u8]) -> bool {
        match self {
            Self::Delimited(format, _) => format.has_plain_lines(text),
            Self::FixedWidth(_) => true,
            Self::Json(..) => false,
        }
    }
}

pub struct Piece {
    pub text: Vec<u8>,
    pub first_line: u64,
    /// Its rows, if cutting had to find them.
    pub grid: Option<Grid>,
}

pub enum Supply {
    Text {
        input: Input,
        rest: Vec<u8>,
        has_ended: bool,
    },
    /// Each record counts as a line.
    Avro(Box<AvroJson>, usize),
    Items(Receiver<Lines>),
}

pub struct Cutter {
    pub supply: Supply,
    /// The number of the next line.
    pub line: u64,
    /// Less than the longest row.
    pub piece_bytes: usize,
}

impl Cutter {
    pub fn next(&mut self, syntax: &Syntax) -> Result<Option<Piece>, Fault> {
        let cut = match &mut self.supply {
            Supply::Avro(records, rows_max) => cut_avro(records, *rows_max, self.piece_bytes)?,
            Supply::Items(lines) => lines.recv().map_err(unreadable)??.map(|text| (text, None)),
            Supply::Text { input, rest, has_ended } => {
                cut_text(input, rest, has_ended, syntax, self.piece_bytes)?
            }
        };
        Ok(cut.map(|(text, grid)| {
            let first_line = self.line;
            self.line += grid.as_ref().map_or_else(|| count_lines(&text), |grid| grid.lines);
            Piece { text, first_line, grid }
        }))
    }
}

type Cut = Option<(Vec<u8>, Option<Grid>)>;

fn cut_text(
    input: &mut Input,
    rest: &mut Vec<u8>,
    has_ended: &mut bool,
    syntax: &Syntax,
    mut wanted: usize,
) -> Result<Cut, Fault> {
    let mut text = std::mem::take(rest);
    loop {
        if !*has_ended && text.len() < wanted {
            let missing = wanted - text.len();
            text.reserve(missing + 1);
            *has_ended =
                input.take(missing as u64).read_to_end(&mut text).map_err(unreadable)? < missing;
            if *has_ended && text.last().is_some_and(|last| *last != b'\n') {
                text.push(b'\n');
            }
        }
        if text.is_empty() {
            return Ok(None);
        }
        let end = match syntax {
            Syntax::Json(..) => text.len(),
            _ => memrchr(b'\n', &text).map_or(0, |at| at + 1),
        };
        let whole = &text[..end];
        let grid = (!syntax.has_plain_lines(whole)).then(|| syntax.split(whole, *has_ended));
        let taken = grid.as_ref().map_or(end, |grid| grid.bytes);
        if taken > 0 {
            *rest = text[taken..].to_vec();
            // The places of unescaped values count from the end of what was split.
            text.truncate(if matches!(syntax, Syntax::Json(..)) { taken } else { end });
            text[taken..].fill(b' ');
            return Ok(Some((text, grid)));
        }
        if text.len() > ROW_BYTES_MAX || *has_ended {
            return Err(too_long());
        }
        wanted = (2 * text.len()).min(ROW_BYTES_MAX + 1);
    }
}

fn cut_avro(records: &mut AvroJson, rows_max: usize, piece_bytes: usize) -> Result<Cut, Fault> {
    let (mut text, mut grid) = (Vec::new(), Grid::default());
    while grid.rows.len() < rows_max
        && text.len() < piece_bytes
        && records.append_record(&mut text).map_err(unreadable)?
    {
        if text.len() - grid.bytes > ROW_BYTES_MAX {
            return Err(too_long());
        }
        grid.end_row(Span::new(grid.bytes, text.len()), None);
        (grid.bytes, grid.lines) = (text.len(), grid.lines + 1);
    }
    Ok((!text.is_empty()).then_some((text, Some(grid))))
}

fn too_long() -> Fault {
    Fault::new(Code::Line, "A row is longer than 4 MB. Check its line breaks, quotes and brackets")
}
