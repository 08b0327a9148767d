//! Cuts delimited text, CSV and fixed-width text into fields.
//!
//! A line ends in LF or CRLF. The text is indexed 64 bytes a step, and only a field with a quote or
//! an escape is read byte by byte. A flawed row ends with the line that its flaw is on.

use lakeyard_formats::parts::mask;
use memchr::{memchr, memchr_iter};

use super::grid::{Flaw, Grid, Span, count_lines};

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    None,
    /// This quote encloses anything, and is doubled inside.
    Csv(u8),
    /// REMOVEQUOTES: either quote encloses delimiters, up to the one that ends the field.
    Removed,
}

#[derive(Clone, Copy)]
pub struct Delimited {
    pub delimiter: u8,
    pub quoting: Quoting,
    pub escapes: bool,
}

/// The places of the bytes that end a field or make it special.
struct Marks<'a> {
    text: &'a [u8],
    wanted: [u8; 4],
    /// `bits` are those of the 64 bytes before this place.
    end: usize,
    bits: u64,
}

impl Marks<'_> {
    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            let rest = self.text.get(self.end..).filter(|rest| !rest.is_empty())?;
            let [a, b, c, d] = self.wanted;
            let is_mark =
                |it| (it == a) | (it == b) | (it == c) | (it == d) | (it == b'\n') | (it == b'\r');
            self.bits = match rest.first_chunk() {
                Some(chunk) => mask(chunk, is_mark),
                None => rest.iter().rev().fold(0, |bits, &it| bits << 1 | u64::from(is_mark(it))),
            };
            self.end += 64;
        }
        let at = self.end - 64 + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(at)
    }

    /// The next mark is the first from `at` on.
    #[inline]
    fn seek(&mut self, at: usize) {
        match self.end.checked_sub(at) {
            Some(left @ 1..=64) => self.bits &= u64::MAX << (64 - left),
            _ => (self.end, self.bits) = (at, 0),
        }
    }
}

/// How reading a special field ends.
enum Field {
    /// With the place of the delimiter or line break after it.
    Read(Span, usize),
    Flawed(Flaw, usize),
    /// The text ends first.
    Cut,
}

impl Delimited {
    /// The bytes that may make a field special. The delimiter fills the places that are left.
    fn specials(self) -> [u8; 3] {
        let escape = if self.escapes { b'\\' } else { self.delimiter };
        match self.quoting {
            Quoting::None => [escape; 3],
            Quoting::Csv(quote) => [quote; 3],
            Quoting::Removed => [b'"', b'\'', escape],
        }
    }

    pub fn is_special(self, byte: u8) -> bool {
        (self.escapes && byte == b'\\')
            || self.quoting == Quoting::Csv(byte)
            || (self.quoting == Quoting::Removed && matches!(byte, b'"' | b'\''))
    }

    /// Whether each line of the text is a row.
    pub fn has_plain_lines(self, text: &[u8]) -> bool {
        match self.quoting {
            Quoting::Csv(quote) => memchr(quote, text).is_none(),
            _ => !self.escapes || memchr(b'\\', text).is_none(),
        }
    }

    /// The whole rows of a text that ends in a line feed. `null` is not unescaped.
    pub fn split(self, text: &[u8], is_last: bool, null: &[u8]) -> Grid {
        let [a, b, c] = self.specials();
        let mut marks = Marks { text, wanted: [self.delimiter, a, b, c], end: 0, bits: 0 };
        let mut grid = Grid { spans: Vec::with_capacity(text.len() / 8), ..Grid::default() };
        let (mut start, mut is_plain) = (0, true);
        while let Some(mut at) = marks.next() {
            if text[at] == self.delimiter {
                grid.spans.push(Span::new(start, at));
                start = at + 1;
                continue;
            }
            let mut field = Field::Read(Span::new(start, at), at);
            if !matches!(text[at], b'\n' | b'\r') {
                is_plain = false;
                field = match self.quoting {
                    Quoting::Csv(quote) => {
                        self.csv_field(text, start..at, quote, is_last, &mut grid)
                    }
                    _ => self.escaped_field(text, start, is_last, null, &mut grid),
                };
            }
            let flaw = match field {
                Field::Cut => break,
                Field::Read(_, end) if text[end] == b'\r' && text[end + 1] != b'\n' => {
                    at = end;
                    Some(Flaw::Return((end - grid.bytes) as u32))
                }
                Field::Read(span, end) => {
                    grid.spans.push(span);
                    at = end;
                    None
                }
                Field::Flawed(flaw, place) => {
                    at = place;
                    Some(flaw)
                }
            };
            if flaw.is_some() || text[at] != self.delimiter {
                if text[at] != b'\n' {
                    at += memchr(b'\n', &text[at..]).unwrap_or(0);
                }
                let row = &text[grid.bytes..=at];
                grid.end_row(line_span(text, grid.bytes, at), flaw);
                grid.lines += if is_plain { 1 } else { count_lines(row) };
                (grid.bytes, is_plain) = (at + 1, true);
            }
            start = at + 1;
            marks.seek(start);
        }
        grid
    }

    fn is_space(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.delimiter
    }

    /// The first place from `at` on that is no space, and whether a field may end there.
    #[inline]
    fn past_spaces(self, text: &[u8], mut at: usize) -> (usize, bool) {
        while self.is_space(text[at]) {
            at += 1;
        }
        (at, text[at] == self.delimiter || matches!(text[at], b'\n' | b'\r'))
    }

    /// `before` is the field up to its first quote.
    #[inline]
    fn csv_field(
        self,
        text: &[u8],
        before: std::ops::Range<usize>,
        quote: u8,
        is_last: bool,
        grid: &mut Grid,
    ) -> Field {
        let opening = before.end;
        if !text[before].iter().all(|&byte| self.is_space(byte)) {
            return Field::Flawed(Flaw::CsvQuote, opening);
        }
        let (mut from, copied) = (opening + 1, grid.unescaped.len());
        let closing = loop {
            match memchr(quote, &text[from..]).map(|found| from + found) {
                None if is_last => return Field::Flawed(Flaw::CsvQuote, opening),
                None => return Field::Cut,
                Some(at) if text[at + 1] != quote => break at,
                Some(at) => {
                    grid.unescaped.extend(&text[from..=at]);
                    from = at + 2;
                }
            }
        };
        let (end, ends_field) = self.past_spaces(text, closing + 1);
        if !ends_field {
            return Field::Flawed(Flaw::CsvQuote, end);
        }
        if from == opening + 1 {
            return Field::Read(Span::new(from, closing), end);
        }
        grid.unescaped.extend(&text[from..closing]);
        Field::Read(unescaped_span(text, copied, grid), end)
    }

    fn escaped_field(
        self,
        text: &[u8],
        start: usize,
        is_last: bool,
        null: &[u8],
        grid: &mut Grid,
    ) -> Field {
        let first = self.past_spaces(text, start).0;
        let quote =
            Some(text[first]).filter(|it| self.quoting == Quoting::Removed && b"\"'".contains(it));
        let (from, copied) =
            (if quote.is_some() { first + 1 } else { start }, grid.unescaped.len());
        let mut at = from;
        let end = loop {
            match text[at] {
                b'\\' if self.escapes && at + 2 < text.len() => at += 1,
                b'\\' if self.escapes && !is_last => return Field::Cut,
                b'\n' if quote.is_some() => return Field::Flawed(Flaw::NoEndQuote, at),
                byte if Some(byte) == quote => {
                    if let (end, true) = self.past_spaces(text, at + 1) {
                        break end;
                    }
                }
                b'\n' | b'\r' if quote.is_none() => break at,
                byte if byte == self.delimiter && quote.is_none() => break at,
                _ => {}
            }
            grid.unescaped.push(text[at]);
            at += 1;
        };
        if at - from == grid.unescaped.len() - copied || &text[from..at] == null {
            grid.unescaped.truncate(copied);
            return Field::Read(Span::new(from, at), end);
        }
        Field::Read(unescaped_span(text, copied, grid), end)
    }
}

/// The line feed keeps the bytes of two values from joining into a character.
fn unescaped_span(text: &[u8], copied: usize, grid: &mut Grid) -> Span {
    let span = Span::new(text.len() + copied, text.len() + grid.unescaped.len());
    grid.unescaped.push(b'\n');
    span
}

/// The line from `start` to the line feed at `feed`, without a carriage return.
fn line_span(text: &[u8], start: usize, feed: usize) -> Span {
    Span::new(start, feed - usize::from(text[start..feed].ends_with(b"\r")))
}

/// Widths count characters. A line's last field may be short, and what is left over is one more.
pub fn split_fixed(text: &[u8], widths: &[usize]) -> Grid {
    let mut grid = Grid::default();
    for feed in memchr_iter(b'\n', text) {
        let raw = line_span(text, grid.bytes, feed);
        let (mut at, end) = (grid.bytes, raw.end as usize);
        let is_ascii = text[at..end].is_ascii();
        for &width in widths {
            let mut starts = (at..end).filter(|&it| text[it] & 0xc0 != 0x80);
            let next =
                if is_ascii { end.min(at + width) } else { starts.nth(width).unwrap_or(end) };
            grid.spans.push(Span::new(at, next));
            at = next;
            if at == end {
                break;
            }
        }
        if !text[at..end].trim_ascii().is_empty() {
            grid.spans.push(Span::new(at, end));
        }
        let stray = memchr(b'\r', &text[raw.range()]);
        grid.end_row(raw, stray.map(|at| Flaw::Return(at as u32)));
        (grid.bytes, grid.lines) = (feed + 1, grid.lines + 1);
    }
    grid
}
