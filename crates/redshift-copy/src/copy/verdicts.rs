//! What became of one batch's rows: which are rejected, and which values an option changed.

use lakeyard_base::{Finding, FindingKind};

use super::errors::Fault;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    BlankAsNull,
    DateAsNull,
    DigitsCut,
    Filled,
    Replaced,
    Truncated,
}

impl Change {
    pub fn finding(self) -> Finding {
        use FindingKind::{Choice, NullValue};
        let (kind, cause, fix) = match self {
            Self::BlankAsNull => (
                NullValue,
                "An empty or blank value was loaded as NULL",
                "Leave out EMPTYASNULL and BLANKSASNULL to keep it",
            ),
            Self::DateAsNull => (
                NullValue,
                "ACCEPTANYDATE loaded a value that does not fit the format as NULL",
                "Give DATEFORMAT or TIMEFORMAT the value's pattern, or 'auto'",
            ),
            Self::DigitsCut => (
                Choice,
                "A number has more decimals than its column, and they were cut off",
                "Add ROUNDEC to round it, or give the column a larger scale",
            ),
            Self::Filled => (
                Choice,
                "The line ends before this column, and FILLRECORD filled in the rest",
                "Check the delimiter, or leave out FILLRECORD to reject such lines",
            ),
            Self::Replaced => (
                Choice,
                "ACCEPTINVCHARS replaced bytes that are not UTF-8",
                "Name the file's encoding with ENCODING, or convert the file",
            ),
            Self::Truncated => (
                Choice,
                "TRUNCATECOLUMNS cut a value to the length of its column",
                "Widen the column with ALTER TABLE ... ALTER COLUMN ... TYPE",
            ),
        };
        Finding::new(kind, cause).fix(fix)
    }
}

pub struct Changed {
    pub column: usize,
    pub change: Change,
    pub first_row: usize,
    pub count: u64,
}

#[derive(Default)]
pub struct Verdicts {
    /// By row, as far as the last rejected one: the first column at fault.
    pub rejected: Vec<Option<(usize, Fault)>>,
    pub changed: Vec<Changed>,
}

impl Verdicts {
    /// Whether a fault of this column or of an earlier one has rejected the row.
    #[inline]
    pub fn is_rejected_by(&self, row: usize, column: usize) -> bool {
        matches!(self.rejected.get(row), Some(Some((known, _))) if *known <= column)
    }

    pub fn reject(&mut self, row: usize, column: usize, fault: Fault) {
        if !self.is_rejected_by(row, column) {
            self.rejected.resize(self.rejected.len().max(row + 1), None);
            self.rejected[row] = Some((column, fault));
        }
    }

    pub fn change(&mut self, row: usize, column: usize, change: Change) {
        match self.changed.iter_mut().rev().find(|it| (it.column, it.change) == (column, change)) {
            Some(known) => known.count += 1,
            None => self.changed.push(Changed { column, change, first_row: row, count: 1 }),
        }
    }
}
