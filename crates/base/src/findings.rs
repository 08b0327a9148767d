//! Findings: surprises that AWS's replies have no place for, such as a value read as NULL.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The most findings of one kind that one query, load or crawl keeps apart.
const PER_KIND_MAX: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// A value did not fit its column and was read as NULL.
    NullValue,
    /// A file under the location was not read.
    SkippedFile,
    /// Lines of a file were not read as data.
    SkippedRows,
    /// A crawl or a load had to choose, for example whether a first row is a header.
    Choice,
    /// A partitioned table has no partition to read.
    NoPartitions,
    /// The work succeeded here and would give another result on AWS.
    DiffersFromAws,
    /// Requests were refused for want of capacity.
    Throttled,
    /// A statement read a whole table.
    FullScan,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub cause: String,
    pub file: Option<String>,
    /// The line of the first occurrence, counted from 1.
    pub line: Option<u64>,
    pub column: Option<String>,
    /// The statement, option or step that changes the outcome.
    pub fix: Option<String>,
    /// How often it occurred.
    pub count: u64,
}

impl Finding {
    pub fn new(kind: FindingKind, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self { kind, cause, file: None, line: None, column: None, fix: None, count: 1 }
    }

    pub fn file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    pub fn line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn column(self, column: impl Into<String>) -> Self {
        Self { column: Some(column.into()), ..self }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn count(self, count: u64) -> Self {
        Self { count, ..self }
    }

    /// Bad values in one column of one file are one finding, whatever each of them was.
    fn repeats(&self, other: &Self) -> bool {
        (self.kind, &self.file, &self.column) == (other.kind, &other.file, &other.column)
            && (self.kind == FindingKind::NullValue || self.cause == other.cause)
    }
}

/// Collects the findings of one query, load or crawl in bounded memory. Clones share the list.
#[derive(Clone, Debug, Default)]
pub struct Findings(Arc<Mutex<Vec<Finding>>>);

impl Findings {
    /// Adds a finding, or folds it into an equal one, keeping the earliest line.
    pub fn add(&self, mut finding: Finding) {
        let mut all = self.0.lock();
        let apart = all.iter().filter(|known| known.kind == finding.kind).count();
        if apart >= PER_KIND_MAX && !all.iter().any(|known| known.repeats(&finding)) {
            finding = Finding::new(finding.kind, "more of this kind, not listed one by one")
                .count(finding.count);
        }
        let Some(known) = all.iter_mut().find(|known| known.repeats(&finding)) else {
            return all.push(finding);
        };
        let count = known.count + finding.count;
        if finding.line.is_some_and(|line| known.line.is_none_or(|known| line < known)) {
            *known = finding;
        }
        known.count = count;
    }

    pub fn to_vec(&self) -> Vec<Finding> {
        self.0.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_fold_into_the_earliest_and_the_list_is_bounded() {
        let findings = Findings::default();
        let bad = |line| Finding::new(FindingKind::NullValue, format!("at {line}")).line(line);
        findings.add(bad(9).file("a"));
        findings.add(bad(4).file("a").count(2));
        assert_eq!(findings.to_vec(), [bad(4).file("a").count(3)]);

        for file in 0..1000 {
            findings.add(bad(1).file(file.to_string()));
        }
        let all = findings.to_vec();
        assert_eq!(all.len(), PER_KIND_MAX + 1);
        assert_eq!(all.iter().map(|finding| finding.count).sum::<u64>(), 1003);
    }
}
