//! A piece of text as rows of fields. Fields are places in the text, so most are never copied.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// It lies in no text.
    pub const NULL: Self = Self { start: u32::MAX, end: 0 };

    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Why a row has no fields after those that it lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    CsvQuote,
    NoEndQuote,
    /// A carriage return that no line feed follows, this far into the row.
    Return(u32),
    Json,
    NoObject,
    NoElement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// Without its line break.
    pub raw: Span,
    /// Counted from the piece's first line, which is 0.
    pub line: u32,
    pub first: u32,
    pub width: u32,
    pub flaw: Option<Flaw>,
}

#[derive(Default)]
pub struct Grid {
    pub rows: Vec<Row>,
    pub spans: Vec<Span>,
    /// Values that differ from their spelling. Their spans count as if this followed the text.
    pub unescaped: Vec<u8>,
    /// How much of the text the rows take up. The rest is the start of a row.
    pub bytes: usize,
    pub lines: u64,
}

impl Grid {
    /// Ends a row, whose fields are the spans after the last row's.
    #[inline]
    pub fn end_row(&mut self, raw: Span, flaw: Option<Flaw>) {
        let first = self.rows.last().map_or(0, |row| row.first + row.width);
        let (line, width) = (self.lines as u32, self.spans.len() as u32 - first);
        self.rows.push(Row { raw, line, first, width, flaw });
    }

    #[inline]
    pub fn field(&self, row: &Row, at: usize) -> Option<Span> {
        (at < row.width as usize).then(|| self.spans[row.first as usize + at])
    }
}

pub fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
