//! Finds the records in JSON text, however they are laid out, and each column's value in them.

use std::borrow::Cow;
use std::collections::HashMap;

use lakeyard_formats::JsonPath;
use lakeyard_formats::parts::{Step, as_text, elements, members};
use lakeyard_sql::{Result, Type};
use serde::de::IgnoredAny;

use super::Column;
use super::decoding::Replaced;
use super::grid::{Flaw, Grid, Span, count_lines};
use crate::options::invalid;

/// The length of the value with which the text starts.
pub fn value_length(text: &[u8]) -> serde_json::Result<usize> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next().transpose().map(|_| values.byte_offset())
}

/// Up to `rows_max` records, as rows without fields. A record's line is its last. After a malformed
/// record, the next is looked for at the start of a line.
pub fn split(mut text: &[u8], is_last: bool, rows_max: usize) -> Grid {
    // A number that is cut short would be malformed, and not just incomplete.
    while !is_last && let [before @ .., b'.' | b'-' | b'+' | b'e' | b'E'] = text {
        text = before;
    }
    let (mut grid, opens) = (Grid::default(), |byte: &u8| matches!(byte, b'{' | b'['));
    while grid.rows.len() < rows_max {
        let rest = text[grid.bytes..].trim_ascii_start();
        let start = text.len() - rest.len();
        grid.lines += count_lines(&text[grid.bytes..start]);
        grid.bytes = start;
        let (length, flaw) = match rest.first().map(opens) {
            None => break,
            Some(false) => {
                let end = rest.iter().position(|byte| opens(byte) || *byte == b'\n');
                (end, Some(Flaw::Json))
            }
            Some(true) => match value_length(rest) {
                Ok(length) => (Some(length), None),
                Err(error) if error.is_eof() && !is_last => break,
                Err(_) => {
                    let is_before_record = |&at: &usize| rest.get(at + 1).is_some_and(opens);
                    (memchr::memchr_iter(b'\n', rest).find(is_before_record), Some(Flaw::Json))
                }
            },
        };
        let Some(length) = length.or(is_last.then_some(rest.len())) else { break };
        let record = rest[..length].trim_ascii_end();
        grid.lines += count_lines(record);
        grid.bytes += record.len();
        grid.end_row(Span::new(start, grid.bytes), flaw);
    }
    grid
}

/// The paths of all columns as one tree, so that each object is read once.
#[derive(Default)]
pub struct Selection {
    /// The columns whose path ends here.
    columns: Vec<usize>,
    keys: HashMap<String, Selection>,
    indexes: HashMap<u64, Selection>,
    /// The keys are the columns' names, and this says whether their case is ignored.
    by_name: Option<bool>,
}

/// What one record has for the columns.
struct Found<'a> {
    values: Vec<Option<&'a str>>,
    flaw: Option<Flaw>,
}

impl Selection {
    pub fn by_names(columns: &[Column], ignore_case: bool) -> Self {
        let mut root = Self { by_name: Some(ignore_case), ..Self::default() };
        for (at, Column { name, .. }) in columns.iter().enumerate() {
            let key = if ignore_case { name.to_lowercase() } else { name.clone() };
            root.keys.entry(key).or_default().columns.push(at);
        }
        root
    }

    pub fn whole(columns: &[Column]) -> Result<Self> {
        match columns {
            [Column { ty: Type::Super, .. }] => Ok(Self { columns: vec![0], ..Self::default() }),
            _ => Err(invalid("'noshred' loads exactly one column, of type SUPER")),
        }
    }

    /// From a JSONPaths file. As on Redshift, one that has another key means 'auto'.
    pub fn by_paths(file: &[u8], columns: &[Column]) -> Result<Option<Self>> {
        let malformed = |what: String| invalid(format!("Invalid JSONPaths file: {what}"));
        let json: serde_json::Map<_, _> =
            serde_json::from_slice(file).map_err(|error| malformed(error.to_string()))?;
        let Some(paths) = json.get("jsonpaths") else { return Ok(None) };
        let paths =
            paths.as_array().ok_or_else(|| malformed("\"jsonpaths\" is no array".into()))?;
        if paths.len() != columns.len() {
            return Err(invalid(format!(
                "Number of jsonpaths and the number of columns should match. JSONPath size: {}, \
                 Number of columns in table or column list: {}",
                paths.len(),
                columns.len()
            )));
        }
        let mut root = Self::default();
        for (column, path) in paths.iter().enumerate() {
            let text = path.as_str().filter(|text| !text.ends_with("[*]"));
            let parsed = text.and_then(|text| text.parse::<JsonPath>().ok());
            let leaf = parsed.and_then(|parsed| {
                parsed.steps().iter().try_fold(&mut root, |node, step| match step {
                    Step::Key(key) => Some(node.keys.entry(key.clone()).or_default()),
                    Step::Index(index) => Some(node.indexes.entry(*index).or_default()),
                    Step::Any => None,
                })
            });
            let cause = || {
                format!("Invalid JSONPath format: {:.200} names no single value", path.to_string())
            };
            leaf.ok_or_else(|| invalid(cause()))?.columns.push(column);
        }
        Ok(Some(root))
    }

    pub fn is_by_name(&self) -> bool {
        self.by_name.is_some()
    }

    /// It recurses no deeper than a path is long.
    fn visit<'a>(&self, value: &'a str, found: &mut Found<'a>) {
        if value == "null" {
            return;
        }
        self.columns.iter().for_each(|&column| found.values[column] = Some(value));
        if !self.keys.is_empty() {
            let read = members(value, |key, inner| {
                let is_folded = self.by_name == Some(true) && key.chars().any(char::is_uppercase);
                let key = if is_folded { key.to_lowercase().into() } else { key };
                self.keys.get(&*key).into_iter().for_each(|node| node.visit(inner, found));
            });
            if read.is_err() {
                found.flaw = Some(if value.starts_with('{') { Flaw::Json } else { Flaw::NoObject });
            }
        }
        if !self.indexes.is_empty() {
            let (mut index, mut met) = (0, 0);
            let read = elements(value, |inner| {
                if let Some(node) = self.indexes.get(&index) {
                    node.visit(inner, found);
                    met += 1;
                }
                index += 1;
            });
            if read.is_err() || met < self.indexes.len() {
                found.flaw = Some(Flaw::NoElement);
            }
        }
    }

    /// Gives each record one field for each column, and appends to `text` those that it lacks.
    pub fn pick(
        &self,
        text: &mut String,
        grid: &mut Grid,
        replaced: &mut Replaced,
        columns: &[Column],
    ) {
        let (mut extra, mut found) = (String::new(), Found { values: Vec::new(), flaw: None });
        let span_of = |part: &str| {
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            Span::new(start, start + part.len())
        };
        for row in grid.rows.iter_mut().filter(|row| row.flaw.is_none()) {
            found.values.clear();
            found.values.resize(columns.len(), None);
            self.visit(&text[row.raw.range()], &mut found);
            row.first = grid.spans.len() as u32;
            for (value, column) in found.values.iter().zip(columns) {
                let Some(value) = value else {
                    grid.spans.push(Span::NULL);
                    continue;
                };
                let own = span_of(value);
                grid.spans.push(match as_text_for(value, column) {
                    Some(Cow::Borrowed(part)) => span_of(part),
                    Some(Cow::Owned(unescaped)) => {
                        let start = text.len() + extra.len();
                        let first = replaced.within(own.start..own.end).first().copied();
                        replaced.0.extend(first.map(|(_, byte)| (start as u32, byte)));
                        extra.push_str(&unescaped);
                        Span::new(start, start + unescaped.len())
                    }
                    None => {
                        found.flaw = Some(Flaw::Json);
                        Span::NULL
                    }
                });
            }
            row.flaw = found.flaw.take();
            row.width = if row.flaw.is_some() { 0 } else { columns.len() as u32 };
        }
        text.push_str(&extra);
    }
}

fn as_text_for<'a>(value: &'a str, column: &Column) -> Option<Cow<'a, str>> {
    if column.ty == Type::Super { Some(value.into()) } else { as_text(value) }
}
