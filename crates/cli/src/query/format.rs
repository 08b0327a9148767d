//! Rows as text, a page at a time. Raw CSV and JSON keep every value exactly.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{IsTerminal, stdout};

use lakeyard_base::csv_row;
use serde_json::Value;
use serde_json::value::RawValue;

use super::page::{Column, Row};
use super::table::Table;
use crate::terminal::{is_unsafe, printable_lines};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    Table,
    /// A header, then rows. NULL is an empty field, and empty text is "". A formula gets a ' before it
    Csv,
    /// The same, with formulas as they are
    RawCsv,
    /// An array with an object for each row
    Json,
}

pub struct Printer {
    format: Format,
    columns: Vec<Column>,
    table: Table,
    is_first_page: bool,
    has_rows: bool,
}

impl Printer {
    pub fn new(format: Format, columns: Vec<Column>) -> Self {
        Self { format, columns, table: Table::default(), is_first_page: true, has_rows: false }
    }

    pub fn render(&mut self, rows: &[Row], is_last_page: bool) -> String {
        let text = match self.format {
            Format::Table => self.table.render(&self.columns, rows),
            Format::Csv | Format::RawCsv => self.csv(rows),
            Format::Json => self.json(rows, is_last_page),
        };
        self.is_first_page = false;
        if matches!(self.format, Format::Csv | Format::RawCsv)
            && stdout().is_terminal()
            && !text.is_empty()
        {
            return printable_lines(&text) + "\n";
        }
        text
    }

    fn csv(&self, rows: &[Row]) -> String {
        let (mut text, guards) = (String::new(), self.format == Format::Csv);
        if self.is_first_page {
            csv_line(
                &mut text,
                self.columns.iter().map(|column| Some(column.name.as_str())),
                guards,
            );
        }
        rows.iter().for_each(|row| csv_line(&mut text, row.iter().map(Option::as_deref), guards));
        text
    }

    fn json(&mut self, rows: &[Row], is_last_page: bool) -> String {
        let keys = json_keys(&self.columns);
        let mut text = String::from(if self.is_first_page { "[" } else { "" });
        for row in rows {
            text += if self.has_rows { ",\n{" } else { "\n{" };
            self.has_rows = true;
            for (index, (key, (column, value))) in
                keys.iter().zip(self.columns.iter().zip(row)).enumerate()
            {
                text.extend([if index > 0 { "," } else { "" }, key, ":"]);
                match value.as_deref() {
                    None => text += "null",
                    Some(value) if is_json_already(column, value) => text += value,
                    Some(value) => text += &json_string(value),
                }
            }
            text += "}";
        }
        if is_last_page {
            text += if self.has_rows { "\n]\n" } else { "]\n" };
        }
        escape_unsafe(text)
    }
}

fn csv_line<'a>(text: &mut String, values: impl Iterator<Item = Option<&'a str>>, guards: bool) {
    let guarded = |value: &'a str| match guards && is_formula(value) {
        true => Cow::Owned(format!("'{value}")),
        false => Cow::Borrowed(value),
    };
    csv_row(text, values.map(|value| value.map(guarded)));
    *text += "\n";
}

/// Whether a spreadsheet could run it. Signed numbers and phone numbers name nothing to run.
fn is_formula(value: &str) -> bool {
    let value = value.trim_start();
    let names_something = || value.contains(char::is_alphabetic) && value.parse::<f64>().is_err();
    value.starts_with('=') || (value.starts_with(['+', '-', '@']) && names_something())
}

/// The quoted names. A repeated one gets a number, since JSON readers keep one value of a key.
fn json_keys(columns: &[Column]) -> Vec<String> {
    let names: HashSet<_> = columns.iter().map(|column| &column.name).collect();
    let mut seen = HashSet::new();
    let key = |(index, column): (usize, &Column)| {
        let mut key = column.name.clone();
        if !seen.insert(key.clone()) {
            while names.contains(&key) {
                key += &format!("_{}", index + 1);
            }
        }
        json_string(&key)
    };
    columns.iter().enumerate().map(key).collect()
}

/// Numbers are copied digit for digit. `NaN` and `Infinity` are not JSON, and become text.
fn is_json_already(column: &Column, value: &str) -> bool {
    (column.is_number() || matches!(column.type_name.as_str(), "boolean" | "json"))
        && serde_json::from_str::<&RawValue>(value).is_ok()
}

/// JSON lets the unsafe characters beyond ASCII's first 32 stand bare, and only within strings.
fn escape_unsafe(json: String) -> String {
    let is_bare = |c: char| c >= ' ' && is_unsafe(c);
    if !json.contains(is_bare) {
        return json;
    }
    let mut escaped = String::new();
    for c in json.chars() {
        if is_bare(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    escaped
}

fn json_string(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printer(format: Format, columns: &[(&str, &str)]) -> Printer {
        let column =
            |&(name, kind): &(&str, &str)| Column { name: name.into(), type_name: kind.into() };
        Printer::new(format, columns.iter().map(column).collect())
    }

    fn row<const N: usize>(values: [Option<&str>; N]) -> Row {
        values.map(|value| value.map(String::from)).to_vec()
    }

    #[test]
    fn json_is_one_array_across_pages_and_keeps_types_digits_and_repeated_names() {
        let columns = [("n", "decimal"), ("n", "double"), ("n_2", "varchar")];
        let mut json = printer(Format::Json, &columns);
        let text = json.render(&[], false)
            + &json
                .render(&[row([Some("12345678901234567890.10"), Some("NaN"), Some("7")])], false)
            + &json.render(&[row([None, Some("1.0E10"), Some("\"")])], true);
        let first = r#"{"n":12345678901234567890.10,"n_2_2":"NaN","n_2":"7"}"#;
        let second = r#"{"n":null,"n_2_2":1.0E10,"n_2":"\""}"#;
        assert_eq!(text, format!("[\n{first},\n{second}\n]\n"));
        assert_eq!(printer(Format::Json, &columns).render(&[], true), "[]\n");
    }

    #[test]
    fn json_escapes_what_could_drive_a_terminal() {
        let mut json = printer(Format::Json, &[("\u{9b}", "varchar"), ("j", "json")]);
        let text = json.render(&[row([Some("\x1b\x7fé"), Some("[\"\u{202e}\"]")])], true);
        assert_eq!(text.lines().nth(1), Some(r#"{"\u009b":"\u001b\u007fé","j":["\u202e"]}"#));
    }

    #[test]
    fn csv_tells_null_from_empty_text() {
        let mut csv = printer(Format::Csv, &[("a,b", "varchar"), ("c", "varchar")]);
        let text = csv.render(&[row([None, Some("")])], false)
            + &csv.render(&[row([Some("x\"\ny"), Some("z")])], true);
        assert_eq!(text, "\"a,b\",c\n,\"\"\n\"x\"\"\ny\",z\n");
    }

    #[test]
    fn a_table_repeats_its_header_only_when_a_page_widens_it() {
        let mut table = printer(Format::Table, &[("city", "varchar"), ("n", "bigint")]);
        let first =
            table.render(&[row([Some("東京都"), Some("7")]), row([Some("NULL"), None])], false);
        assert_eq!(first, "city   |    n\n-------+-----\n東京都 |    7\n'NULL' | NULL\n");
        assert_eq!(table.render(&[row([Some("a\n"), Some("12")])], false), "a\\n    |   12\n");
        let wider = table.render(&[row([Some("b"), Some("12345")])], true);
        assert_eq!(wider, "\ncity   |     n\n-------+------\nb      | 12345\n");
    }
}
