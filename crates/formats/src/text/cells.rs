//! Cuts a block of delimited text into rows and cells, which are then read a column at a time.
//!
//! Text without quotes is indexed where it lies, 64 bytes a step. Text with quotes is copied
//! without them. Either way one byte lies between two cells, so their starts are all we keep.

use memchr::memchr2;

use super::window::{Block, Taken, after_break, count_lines};
use crate::format::Csv;

/// What is special about a row's quotes. A later variant hides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quotes {
    None,
    /// A quote does not enclose its value, and is kept as text.
    Stray,
    Enclosing,
    AroundLineBreak,
    /// A quote is never closed. The row ends before that value, and the next starts on a new line.
    Unclosed,
}

#[derive(Clone, Copy)]
pub struct Row {
    first: u32,
    count: u32,
    /// Lines before it in the block.
    line: u32,
    pub quotes: Quotes,
}

impl Row {
    pub fn width(&self) -> usize {
        self.count as usize
    }
}

/// Buffers that are used again for each block.
#[derive(Default)]
pub struct Cells {
    starts: Vec<u32>,
    rows: Vec<Row>,
    unquoted: String,
}

/// The rows of one block.
pub struct Grid<'a> {
    text: &'a str,
    starts: &'a [u32],
    first_line: u64,
    pub rows: &'a [Row],
    pub taken: Taken,
}

impl<'a> Grid<'a> {
    #[inline]
    pub fn cell(&self, row: &Row, position: usize) -> Option<&'a str> {
        if position >= row.width() {
            return None;
        }
        let at = row.first as usize + position;
        self.text.get(self.starts[at] as usize..self.starts[at + 1] as usize - 1)
    }

    pub fn cells(&self, row: &Row) -> impl Iterator<Item = &'a str> {
        (0..row.width()).filter_map(|position| self.cell(row, position))
    }

    pub fn line(&self, row: &Row) -> u64 {
        self.first_line + u64::from(row.line)
    }

    /// Nothing but separators and spaces. A lone `""` is how a single column spells no value.
    #[inline]
    pub fn is_empty_row(&self, row: &Row) -> bool {
        (row.quotes == Quotes::None || (row.count > 1 && row.quotes == Quotes::Enclosing))
            && self.cells(row).all(|cell| cell.trim_ascii_start().is_empty())
    }
}

/// One bit for each byte that `wanted` holds for. The compiler turns this into vector code.
#[inline(always)]
pub fn mask(chunk: &[u8; 64], wanted: impl Fn(u8) -> bool) -> u64 {
    let mut hits = [0u8; 64];
    for (hit, &byte) in hits.iter_mut().zip(chunk) {
        *hit = wanted(byte).into();
    }
    let mut mask = 0;
    for (at, eight) in hits.as_chunks().0.iter().enumerate() {
        // The product gathers the low bit of each byte in the top byte.
        mask |= (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * at);
    }
    mask
}

/// The bits that follow an escape. `carry` is the bit that reaches into the next chunk.
fn escaped_bits(mut escapes: u64, carry: &mut u64) -> u64 {
    let mut escaped = std::mem::take(carry);
    escapes &= !escaped;
    while escapes != 0 {
        let lowest = escapes & escapes.wrapping_neg();
        escaped |= lowest << 1;
        *carry = lowest >> 63;
        escapes &= !(lowest | lowest << 1);
    }
    escaped
}

impl Cells {
    /// Up to `rows_max` rows without regard to quotes. Escapes stay in the cells.
    pub fn split_plain<'a>(
        &'a mut self,
        block: Block<'a>,
        separator: u8,
        escape: Option<u8>,
        rows_max: usize,
    ) -> Grid<'a> {
        self.reset();
        let Self { starts, rows, .. } = self;
        let text = block.text.as_bytes();
        let (chunks, tail) = text.as_chunks::<64>();
        let mut padded = [0x80; 64];
        padded[..tail.len()].copy_from_slice(tail);
        let (mut first, mut carry) = (0, 0);
        for (number, chunk) in chunks.iter().chain([&padded]).enumerate() {
            let base = number as u32 * 64;
            let mut breaks = mask(chunk, |byte| (byte == b'\n') | (byte == b'\r'));
            let mut ends = mask(chunk, |byte| byte == separator);
            if let Some(escape) = escape {
                ends &= !escaped_bits(mask(chunk, |byte| byte == escape), &mut carry);
            }
            ends |= breaks;
            while breaks != 0 {
                let bit = breaks.trailing_zeros();
                let next = starts.len() as u32 + (ends & ((1 << bit) - 1)).count_ones();
                if !text[..=(base + bit) as usize].ends_with(b"\r\n") {
                    let (count, line) = (next - first, rows.len() as u32);
                    rows.push(Row { first, count, line, quotes: Quotes::None });
                }
                first = next;
                breaks &= breaks - 1;
            }
            starts.extend((0..ends.count_ones()).map(|_| {
                let start = base + ends.trailing_zeros() + 1;
                ends &= ends - 1;
                start
            }));
            if rows.len() >= rows_max {
                rows.truncate(rows_max);
                break;
            }
        }
        let end = |row: &Row| starts[(row.first + row.count) as usize] as usize - 1;
        let bytes = rows.last().map_or(0, |row| after_break(text, end(row)));
        let taken = Taken { bytes, lines: rows.len() as u64 };
        Grid { text: block.text, starts, first_line: block.line, rows, taken }
    }

    /// Up to `rows_max` rows with their quotes and escapes resolved.
    pub fn split_quoted<'a>(&'a mut self, block: Block<'a>, csv: Csv, rows_max: usize) -> Grid<'a> {
        let escape = csv.escape.unwrap_or(csv.quote);
        if !csv.skip_spaces && memchr2(csv.quote, escape, block.text.as_bytes()).is_none() {
            return self.split_plain(block, csv.separator, None, rows_max);
        }
        self.reset();
        let mut taken = Taken::default();
        while taken.bytes < block.text.len() && self.rows.len() < rows_max {
            let first = self.starts.len() as u32 - 1;
            let Some((end, quotes)) = self.copy_row(block, taken.bytes, csv) else { break };
            let count = self.starts.len() as u32 - 1 - first;
            self.rows.push(Row { first, count, line: taken.lines as u32, quotes });
            taken.lines += match quotes >= Quotes::AroundLineBreak {
                true => count_lines(&block.text.as_bytes()[taken.bytes..end]),
                false => 1,
            };
            taken.bytes = end;
        }
        let Self { starts, rows, unquoted } = self;
        Grid { text: unquoted, starts, first_line: block.line, rows, taken }
    }

    fn reset(&mut self) {
        self.starts.clear();
        self.starts.push(0);
        self.rows.clear();
        self.unquoted.clear();
    }

    /// Copies the row at `at` and returns where the next starts, or `None` if the block cuts it.
    fn copy_row(&mut self, block: Block, mut at: usize, csv: Csv) -> Option<(usize, Quotes)> {
        let (text, bytes) = (block.text, block.text.as_bytes());
        let is_end = |byte: &u8| *byte == csv.separator || *byte == b'\n' || *byte == b'\r';
        let cell_end = |from: usize| Some(from + bytes[from..].iter().position(is_end)?);
        let is_space = |byte: &&u8| **byte == b' ' && csv.separator != b' ';
        let mut quotes = Quotes::None;
        loop {
            let cell_start = self.unquoted.len();
            let opening = at + bytes[at..].iter().take_while(is_space).count();
            if csv.skip_spaces {
                at = opening;
            }
            let mut plain_from = Some(at);
            if bytes.get(opening) == Some(&csv.quote) {
                let closed = self.copy_enclosed(text, opening + 1, csv);
                if closed.is_none() && !block.last {
                    return None;
                }
                let line_break =
                    memchr2(b'\n', b'\r', &bytes[opening..closed.unwrap_or(text.len())]);
                let after =
                    closed.map(|end| end + bytes[end..].iter().take_while(is_space).count());
                if let Some(end) = after.filter(|&end| bytes.get(end).is_some_and(is_end)) {
                    let kind = line_break.map_or(Quotes::Enclosing, |_| Quotes::AroundLineBreak);
                    (quotes, at, plain_from) = (quotes.max(kind), end, None);
                } else {
                    self.unquoted.truncate(cell_start);
                    if let Some(line_break) = line_break {
                        return Some((after_break(bytes, opening + line_break), Quotes::Unclosed));
                    }
                    plain_from = closed;
                }
            }
            if let Some(from) = plain_from {
                let end = cell_end(from)?;
                if self.copy_plain(&text[at..end], csv) {
                    quotes = quotes.max(Quotes::Stray);
                }
                at = end;
            }
            self.unquoted.push('\n');
            self.starts.push(self.unquoted.len() as u32);
            if bytes[at] != csv.separator {
                return Some((after_break(bytes, at), quotes));
            }
            at += 1;
        }
    }

    /// Copies up to the closing quote, and returns the position after it.
    fn copy_enclosed(&mut self, text: &str, mut at: usize, csv: Csv) -> Option<usize> {
        let bytes = text.as_bytes();
        loop {
            let mark = at + memchr2(csv.quote, csv.escape.unwrap_or(csv.quote), &bytes[at..])?;
            self.unquoted.push_str(&text[at..mark]);
            at = mark + 1;
            let next = *bytes.get(at)?;
            if next == csv.quote || next == bytes[mark] {
                self.unquoted.push(next.into());
                at += 1;
            } else if bytes[mark] == csv.quote {
                return Some(at);
            }
        }
    }

    /// Copies a value that no quotes enclose, and returns whether it has a bare quote.
    /// As in OpenCSV, an escape before anything but a quote or itself is dropped.
    fn copy_plain(&mut self, cell: &str, csv: Csv) -> bool {
        let (quote, escape) = (csv.quote, csv.escape.unwrap_or(csv.quote));
        if !cell.bytes().any(|byte| byte == quote || byte == escape) {
            self.unquoted.push_str(cell);
            return false;
        }
        let (quote, escape) = (char::from(quote), csv.escape.map(char::from));
        let mut chars = cell.chars().peekable();
        let mut has_quote = false;
        while let Some(c) = chars.next() {
            has_quote |= c == quote;
            self.unquoted.extend(match Some(c) == escape {
                true => chars.next_if(|&next| next == quote || next == c),
                false => Some(c),
            });
        }
        has_quote
    }
}
