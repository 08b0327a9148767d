//! Why rows are rejected, and what a load keeps of that in bounded memory.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lakeyard_base::Findings;
use lakeyard_sql::{Error, Type};
use parking_lot::Mutex;

use super::Column;
use crate::gateway::failure;
use crate::log::{LoadError, LoggedColumn, TransferredFile};

/// Of one load. Past it, rejected rows are only counted.
const LOGGED_BYTES_MAX: usize = 32 << 20;
/// Redshift details 20 errors and logs 100 replacements on each slice.
const DETAILED_MAX: usize = 20 * lakeyard_warehouse::SLICES;
const REPLACEMENTS_MAX: usize = 100 * lakeyard_warehouse::SLICES;
/// What the system views hold of a line or a value.
const EXCERPT_BYTES: usize = 1024;

/// From Redshift's load error reference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    /// No error: characters were replaced.
    Replaced = 0,
    Unknown = 1200,
    ExtraColumns = 1202,
    OutOfRange = 1204,
    Date = 1205,
    Timestamp = 1206,
    Digit = 1207,
    Float = 1208,
    Decimal = 1209,
    Boolean = 1210,
    NotNull = 1213,
    Delimiter = 1214,
    Line = 1216,
    Hex = 1219,
    Utf8 = 1220,
    Encoding = 1221,
    Overflow = 1222,
    DataType = 1223,
    Json = 1224,
    /// Spectrum's, which reads Parquet and ORC for Redshift.
    Scan = 15007,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub code: Code,
    pub reason: Cow<'static, str>,
}

impl Fault {
    pub fn new(code: Code, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { code, reason: reason.into() }
    }

    pub fn logged(self, file: &str, line: u64, column: Option<&Column>) -> LoadError {
        let (code, reason, column) = (self.code as u16, excerpt(&self.reason), column.map(logged));
        LoadError { file: file.into(), line, column, code, reason, ..LoadError::default() }
    }
}

pub fn excerpt(text: &str) -> String {
    text[..text.floor_char_boundary(EXCERPT_BYTES)].replace('\0', " ")
}

pub fn logged(Column { name, ty, .. }: &Column) -> LoggedColumn {
    let length = match ty.uncollated() {
        Type::Varchar(Some(length)) | Type::Char(length) | Type::Varbyte(length) => {
            length.to_string()
        }
        Type::Decimal(precision, scale) => format!("{precision}, {scale}"),
        _ => "0".into(),
    };
    LoggedColumn { name: name.clone(), ty: ty.pg().typname.replace("bpchar", "char"), length }
}

/// The option whose lack is the usual cause.
fn hint(LoadError { column, code, reason, raw_line, raw_value, .. }: &LoadError) -> Option<&str> {
    let names_column = column.as_ref().is_some_and(|it| it.name.eq_ignore_ascii_case(raw_value));
    let is_split_wrongly = [Code::Delimiter as u16, Code::ExtraColumns as u16].contains(code);
    Some(match () {
        _ if names_column => "If the file starts with a header, add IGNOREHEADER 1.",
        _ if is_split_wrongly && raw_line.is_empty() => "To skip it, add IGNOREBLANKLINES.",
        _ if is_split_wrongly => "Check DELIMITER: it is a comma with CSV, and | without.",
        _ if reason.ends_with("not an object.") && raw_line.starts_with('[') => {
            "Records must follow each other without an array around them."
        }
        _ => return None,
    })
}

#[derive(Default)]
struct Kept {
    /// Each with the place of its file.
    errors: Vec<(usize, LoadError)>,
    bytes: usize,
    replacements: Vec<LoadError>,
}

/// What the threads of one load count together.
pub struct Ledger {
    pub table: String,
    pub findings: Findings,
    pub rows: AtomicU64,
    pub rows_with_replacements: AtomicU64,
    pub files: Mutex<Vec<TransferredFile>>,
    rejected: AtomicU64,
    /// The load fails at this many rejected rows.
    limit: u64,
    kept: Mutex<Kept>,
}

impl Ledger {
    pub fn new(table: String, limit: u64, files: Vec<TransferredFile>, findings: Findings) -> Self {
        let (rows, rows_with_replacements, rejected, kept) = Default::default();
        Self {
            table,
            findings,
            rows,
            rows_with_replacements,
            files: files.into(),
            rejected,
            limit,
            kept,
        }
    }

    /// `describe` is told whether to list the row's fields.
    pub fn reject(&self, file: usize, describe: impl FnOnce(bool) -> LoadError) {
        self.rejected.fetch_add(1, Relaxed);
        self.files.lock()[file].errors += 1;
        let mut kept = self.kept.lock();
        if kept.bytes < LOGGED_BYTES_MAX {
            let error = describe(kept.errors.len() < DETAILED_MAX);
            kept.bytes += error.size();
            kept.errors.push((file, error));
        }
    }

    pub fn replace(&self, describe: impl FnOnce() -> LoadError) {
        self.rows_with_replacements.fetch_add(1, Relaxed);
        let replacements = &mut self.kept.lock().replacements;
        replacements.extend((replacements.len() < REPLACEMENTS_MAX).then(describe));
    }

    pub fn rejected(&self) -> u64 {
        self.rejected.load(Relaxed).min(self.limit)
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn has_failed(&self) -> bool {
        self.rejected() == self.limit
    }

    /// Logs what ends the load, whatever MAXERROR says.
    pub fn fail(&self, file: usize, error: LoadError) -> Error {
        let failure = self.failure_at(&error);
        self.rejected.fetch_add(1, Relaxed);
        self.kept.lock().errors.push((file, error));
        failure
    }

    /// The error of a load that rejected too many rows.
    pub fn failure(&self) -> Error {
        let kept = self.kept.lock();
        let first = kept.errors.iter().min_by_key(|(file, error)| (*file, error.line));
        self.failure_at(first.map_or(&LoadError::default(), |(_, error)| error))
    }

    fn failure_at(&self, error: &LoadError) -> Error {
        let LoadError { file, line, column, reason, code, .. } = error;
        if *code == Code::Scan as u16 {
            return failure(format!("Spectrum Scan Error: {reason}"))
                .with_detail(format!("code: {code}, file: {file}"));
        }
        let table = &self.table;
        let column = column.as_ref().map_or(String::new(), |it| format!(", column {}", it.name));
        let failure = failure(format!(
            "Load into table '{table}' failed.  Check 'stl_load_errors' system table for details."
        ))
        .with_detail(format!("{file}, line {line}{column}: {reason}"));
        hint(error).into_iter().fold(failure, Error::with_hint)
    }

    /// In the files' order, without those that threads found after the limit. Replacements follow.
    pub fn take_errors(&self) -> Vec<LoadError> {
        let Kept { mut errors, replacements, .. } = std::mem::take(&mut *self.kept.lock());
        errors.sort_by_key(|(file, error)| (*file, error.line));
        let errors = errors.into_iter().map(|(_, error)| error);
        errors.take(self.limit.try_into().unwrap_or(usize::MAX)).chain(replacements).collect()
    }
}
