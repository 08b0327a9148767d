//! Finds the records that a JSON path selects in a series of documents, however they are laid out.
//!
//! Only one record has to fit in memory: the arrays and objects along the path are walked as they
//! stream by. A selected array stands for its elements, so `$` and `$[*]` select the same records.

use std::fmt;
use std::str::FromStr;

use super::json_text::{as_text, first_value, malformed, not_an_object};
use super::window::{Block, Taken, count_lines};
use crate::error::{ErrorKind, FormatError, Result, excerpt};

const STEPS_MAX: usize = 64;

/// The part of JsonPath that Glue's classifiers take: `$`, `.name`, `['name']`, `[2]` and `*`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JsonPath {
    text: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Key(String),
    Index(u64),
    Any,
}

impl JsonPath {
    /// Each document is a record, or an array of them.
    pub(crate) fn root(is_array: bool) -> Self {
        Self { text: if is_array { "$[*]" } else { "$" }.into(), steps: Vec::new() }
    }

    /// Without a last `[*]`.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub(crate) fn is_root(&self) -> bool {
        self.steps.is_empty()
    }
}

impl FromStr for JsonPath {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self> {
        let steps = parse_steps(text.trim()).ok_or_else(|| {
            let cause = format!("The JSON path {} is not supported", excerpt(text));
            ErrorKind::Unsupported.because(cause).fix("Use $, .name, ['name'], [2] and [*] only")
        })?;
        Ok(Self { text: text.into(), steps })
    }
}

fn parse_steps(text: &str) -> Option<Vec<Step>> {
    let mut rest = text.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() && !matches!(rest, "[*]" | ".[*]") {
        let step;
        if let Some(inner) = rest.strip_prefix('[').or(rest.strip_prefix(".[")) {
            let selector;
            (selector, rest) = inner.split_once(']')?;
            let quoted = |quote: char| {
                let name = selector.strip_prefix(quote)?.strip_suffix(quote);
                name.filter(|name| !name.contains(quote))
            };
            step = match quoted('\'').or(quoted('"')) {
                Some(name) => Step::Key(name.into()),
                None if selector == "*" => Step::Any,
                None => Step::Index(selector.parse().ok()?),
            };
        } else {
            let (name, after) = (rest.strip_prefix('.')?, &rest[1..]);
            let name = name.split(['.', '[']).next().filter(|name| !name.is_empty())?;
            rest = &after[name.len()..];
            step = if name == "*" { Step::Any } else { Step::Key(name.into()) };
        }
        steps.push(step);
    }
    (steps.len() <= STEPS_MAX).then_some(steps)
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// An array or object that the walk is inside.
struct Open {
    is_array: bool,
    entries: u64,
}

#[derive(Default)]
pub struct Walk {
    open: Vec<Open>,
    last_record_line: u64,
    /// The first line that is not one whole record, as AWS's SerDes need it.
    pub unlike_lines: Option<u64>,
    pub saw_array: bool,
}

/// The block ends before the next entry does.
struct Incomplete;

enum Stop {
    Incomplete,
    Failed(FormatError),
}

impl From<Incomplete> for Stop {
    fn from(_: Incomplete) -> Self {
        Self::Incomplete
    }
}

impl Walk {
    /// Hands up to `records_max` records to `each`, with their lines.
    pub fn take<'a>(
        &mut self,
        path: &JsonPath,
        block: Block<'a>,
        mut records_max: usize,
        mut each: impl FnMut(&'a str, u64) -> Result<()>,
    ) -> Result<Taken> {
        let mut at = Position { block, rest: block.text, line: block.line };
        while records_max > 0 {
            at.advance(0);
            let mut next = at;
            match self.entry(path, &mut next) {
                Ok(None) => {}
                Ok(Some((record, line))) => {
                    each(record, line)?;
                    records_max -= 1;
                }
                Err(Stop::Incomplete) if block.last && !at.rest.is_empty() => {
                    return Err(cut_off(at.line));
                }
                Err(Stop::Incomplete) => break,
                Err(Stop::Failed(error)) => return Err(error),
            }
            at = next;
        }
        Ok(Taken { bytes: block.text.len() - at.rest.len(), lines: at.line - block.line })
    }

    /// To be called at the end of the file, with the line after its last.
    pub fn finish(&self, line: u64) -> Result<()> {
        if self.open.is_empty() { Ok(()) } else { Err(cut_off(line - 1)) }
    }

    /// Passes one closing bracket, or one entry up to its value's opening bracket or end.
    /// Nothing changes unless it succeeds.
    fn entry<'a>(
        &mut self,
        path: &JsonPath,
        at: &mut Position<'a>,
    ) -> Result<Option<(&'a str, u64)>, Stop> {
        let depth = self.open.len();
        let mut selected = true;
        if let Some(open) = self.open.last() {
            if at.take(if open.is_array { ']' } else { '}' })? {
                self.open.pop();
                return Ok(None);
            }
            if open.entries > 0 {
                at.expect(',')?;
            }
            let key = if open.is_array { None } else { Some(at.key()?) };
            selected = match path.steps.get(depth - 1) {
                Some(Step::Key(name)) => key.and_then(as_text).is_some_and(|key| key == *name),
                Some(Step::Index(index)) => open.is_array && open.entries == *index,
                Some(Step::Any) | None => true,
            };
        }
        let line = at.line;
        let is_array = selected && depth <= path.steps.len() && at.take('[')?;
        let enters = is_array || (selected && depth < path.steps.len() && at.take('{')?);
        let value = if enters { None } else { Some(at.value()?) };
        if let Some(open) = self.open.last_mut() {
            open.entries += 1;
        }
        if enters {
            self.open.push(Open { is_array, entries: 0 });
            self.saw_array |= is_array;
        }
        let spans_lines = value.is_some_and(|value| value.contains(['\n', '\r']));
        if enters || spans_lines || line == std::mem::replace(&mut self.last_record_line, line) {
            self.unlike_lines.get_or_insert(line);
        }
        Ok(value.filter(|_| selected && depth >= path.steps.len()).map(|record| (record, line)))
    }
}

fn cut_off(line: u64) -> FormatError {
    not_an_object("the file ends inside a value").line(line)
}

#[derive(Clone, Copy)]
struct Position<'a> {
    block: Block<'a>,
    rest: &'a str,
    line: u64,
}

impl<'a> Position<'a> {
    /// Passes `bytes` and the white space after them.
    fn advance(&mut self, bytes: usize) {
        let rest = self.rest[bytes..].trim_ascii_start();
        self.line += count_lines(&self.rest.as_bytes()[..self.rest.len() - rest.len()]);
        self.rest = rest;
    }

    fn take(&mut self, mark: char) -> Result<bool, Incomplete> {
        let found = self.rest.chars().next().ok_or(Incomplete)? == mark;
        if found {
            self.advance(1);
        }
        Ok(found)
    }

    fn expect(&mut self, mark: char) -> Result<(), Stop> {
        match self.take(mark)? {
            true => Ok(()),
            false => {
                Err(Stop::Failed(not_an_object(&format!("expected `{mark}`")).line(self.line)))
            }
        }
    }

    fn key(&mut self) -> Result<&'a str, Stop> {
        let mut ahead = *self;
        ahead.expect('"')?;
        let key = self.value()?;
        self.expect(':')?;
        Ok(key)
    }

    fn value(&mut self) -> Result<&'a str, Stop> {
        match first_value(self.rest) {
            Ok(value) => {
                self.advance(value.len());
                Ok(value)
            }
            Err(error) if error.is_eof() && (!self.block.last || self.rest.is_empty()) => {
                Err(Stop::Incomplete)
            }
            Err(error) if error.is_eof() => Err(Stop::Failed(cut_off(self.line))),
            Err(error) => Err(Stop::Failed(malformed(&error, self.line))),
        }
    }
}
