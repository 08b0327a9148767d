//! The units that requests consume, and how replies report them.

use lakeyard_protocol::wire::Map;

use crate::table::{Index, Scope};
use crate::wire;

const READ_UNIT_BYTES: usize = 4096;
const WRITE_UNIT_BYTES: usize = 1024;

/// What an operation costs against a strongly consistent read or a plain write.
pub const EVENTUAL: f64 = 0.5;
pub const PLAIN: f64 = 1.0;
pub const TRANSACTIONAL: f64 = 2.0;

/// As a number, its place in a pair of throughputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Read,
    Write,
}

impl Direction {
    /// Even nothing costs a unit.
    pub fn units(self, bytes: usize) -> f64 {
        let unit = if self == Self::Read { READ_UNIT_BYTES } else { WRITE_UNIT_BYTES };
        bytes.div_ceil(unit).max(1) as f64
    }
}

pub fn read_rate(is_consistent: Option<bool>) -> f64 {
    if is_consistent == Some(true) { PLAIN } else { EVENTUAL }
}

/// The units of one table.
#[derive(Default)]
pub struct Consumed {
    table: f64,
    indexes: Vec<(Scope, String, f64)>,
}

impl Consumed {
    pub fn of(index: &Index, units: f64) -> Self {
        let mut consumed = Self::default();
        consumed.add(index, units);
        consumed
    }

    pub fn add(&mut self, index: &Index, units: f64) {
        match index.scope {
            Scope::Table => self.table += units,
            scope => self.indexes.push((scope, index.name.clone(), units)),
        }
    }

    fn report(
        self,
        name: &str,
        mode: &str,
        direction: Option<Direction>,
    ) -> wire::ConsumedCapacity {
        let capacity = |units: f64| wire::Capacity {
            capacity_units: Some(units),
            read_capacity_units: (direction == Some(Direction::Read)).then_some(units),
            write_capacity_units: (direction == Some(Direction::Write)).then_some(units),
        };
        let of_scope = |scope: Scope| {
            let mut sums = Map::<f64>::new();
            for (_, name, units) in
                self.indexes.iter().filter(|it| it.0 == scope && mode == "INDEXES")
            {
                *sums.entry(name.clone()).or_default() += units;
            }
            (!sums.is_empty())
                .then(|| sums.into_iter().map(|(name, sum)| (name, capacity(sum))).collect())
        };
        let total = capacity(self.indexes.iter().fold(self.table, |sum, index| sum + index.2));
        wire::ConsumedCapacity {
            table_name: Some(name.into()),
            capacity_units: total.capacity_units,
            read_capacity_units: total.read_capacity_units,
            write_capacity_units: total.write_capacity_units,
            table: (mode == "INDEXES").then(|| capacity(self.table)),
            local_secondary_indexes: of_scope(Scope::Local),
            global_secondary_indexes: of_scope(Scope::Global),
        }
    }

    /// `mode` is the request's `ReturnConsumedCapacity`, and `name` the table as the request gave it.
    pub fn into_wire(self, name: &str, mode: Option<&str>) -> Option<wire::ConsumedCapacity> {
        mode.filter(|mode| *mode != "NONE").map(|mode| self.report(name, mode, None))
    }
}

/// The units of a batch or a transaction, table by table.
#[derive(Default)]
pub struct Bill(Vec<(String, Consumed)>);

impl Bill {
    pub fn add(&mut self, name: &str, consumed: Consumed) {
        let Some((_, known)) = self.0.iter_mut().find(|(known, _)| known == name) else {
            return self.0.push((name.into(), consumed));
        };
        known.table += consumed.table;
        known.indexes.extend(consumed.indexes);
    }

    /// A transaction's report also says in which `direction` the units went.
    pub fn into_wire(
        self,
        mode: Option<&str>,
        direction: Option<Direction>,
    ) -> Option<Vec<wire::ConsumedCapacity>> {
        let mode = mode.filter(|mode| *mode != "NONE")?;
        Some(
            self.0
                .into_iter()
                .map(|(name, consumed)| consumed.report(&name, mode, direction))
                .collect(),
        )
    }
}
