//! The values of one call's variables.

use std::sync::Arc;

use lakeyard_sql::redshift::{self, Datum, Variables};
use lakeyard_sql::{Error, OutputColumn, Result, Type};
use parking_lot::Mutex;

use super::program::{Program, Reach, Shape, Slot, Target};
use crate::{Arguments, fail};

/// A row's columns by name.
pub type Row = Vec<(String, Datum)>;

#[derive(Clone)]
pub enum Held {
    Scalar(Datum),
    /// `None` until it is first given a row.
    Record(Option<Row>),
}

/// Clones share the values.
#[derive(Clone)]
pub struct Frame {
    pub program: Arc<Program>,
    values: Arc<Mutex<Vec<Held>>>,
}

/// A frame as one step sees it.
struct InReach(Frame, Reach);

pub fn null_row(columns: &[OutputColumn]) -> Result<Row> {
    columns
        .iter()
        .map(|column| Ok((column.name.clone(), Datum::null(column.ty.clone())?)))
        .collect()
}

/// PL/pgSQL also converts where SQL would want a cast.
pub fn convert(value: Datum, to: &Type, session: &redshift::Session) -> Result<Datum> {
    match value.clone().assign(to, session) {
        Err(error) if error.sqlstate().starts_with("42") => value.cast(to, session),
        assigned => assigned,
    }
}

impl Frame {
    pub fn new(program: Program) -> Result<Self> {
        let first = program.variables.iter().map(|variable| match &variable.shape {
            Shape::Scalar(ty) => Datum::null(ty.clone()).map(Held::Scalar),
            _ => Ok(Held::Record(None)),
        });
        Ok(Self {
            values: Arc::new(Mutex::new(first.collect::<Result<_>>()?)),
            program: program.into(),
        })
    }

    pub fn arguments(&self, reach: Reach) -> Arguments {
        Arguments {
            positional: Vec::new(),
            variables: Some(Arc::new(InReach(self.clone(), reach))),
        }
    }

    pub fn put(&self, slot: Slot, held: Held) {
        self.values.lock()[slot] = held;
    }

    /// Runs `work` on a scalar variable, or on a field of a record.
    fn with<T>(
        &self,
        slot: Slot,
        field: Option<&str>,
        work: impl FnOnce(&mut Datum) -> Result<T>,
    ) -> Result<T> {
        let name = &self.program.variables[slot].name;
        match (&mut self.values.lock()[slot], field) {
            (Held::Scalar(value), _) => work(value),
            (Held::Record(None), _) => fail!("55000", "record \"{name}\" is not assigned yet"),
            (Held::Record(_), None) => {
                fail!("0A000", "record \"{name}\" can be used only by its fields")
            }
            (Held::Record(Some(row)), Some(field)) => {
                match row.iter_mut().find(|(has, _)| has == field) {
                    Some((_, value)) => work(value),
                    None => fail!("42703", "record \"{name}\" has no field \"{field}\""),
                }
            }
        }
    }

    pub fn get(&self, slot: Slot, field: Option<&str>) -> Result<Datum> {
        self.with(slot, field, |value| Ok(value.clone()))
    }

    pub fn assign(&self, target: &Target, value: Datum, session: &redshift::Session) -> Result<()> {
        let variable = &self.program.variables[target.slot];
        if variable.is_not_null && value.is_null() {
            let name = &variable.name;
            fail!("22004", "NULL cannot be assigned to variable \"{name}\" declared NOT NULL");
        }
        self.with(target.slot, target.field.as_deref(), |held| {
            *held = convert(value, &held.ty, session)?;
            Ok(())
        })
    }

    /// To one record, or to as many variables as the row has columns.
    pub fn assign_row(
        &self,
        targets: &[Target],
        row: Row,
        session: &redshift::Session,
    ) -> Result<()> {
        let mismatch = |wanted: usize| {
            Error::state(
                "42804",
                format!("the query gives {} columns where {wanted} are expected", row.len()),
            )
        };
        if let [Target { slot, field: None }] = targets {
            match (&self.program.variables[*slot].shape, &mut self.values.lock()[*slot]) {
                (Shape::RowOf(_), Held::Record(Some(fields))) if fields.len() != row.len() => {
                    return Err(mismatch(fields.len()));
                }
                (Shape::RowOf(_), Held::Record(Some(fields))) => {
                    for ((_, held), (_, value)) in fields.iter_mut().zip(row) {
                        *held = convert(value, &held.ty, session)?;
                    }
                    return Ok(());
                }
                (_, Held::Record(held)) => {
                    *held = Some(row);
                    return Ok(());
                }
                (_, Held::Scalar(_)) => {}
            }
        }
        if targets.len() != row.len() {
            return Err(mismatch(targets.len()));
        }
        targets
            .iter()
            .zip(row)
            .try_for_each(|(target, (_, value))| self.assign(target, value, session))
    }
}

impl Variables for InReach {
    fn get(&self, name: &[String]) -> Result<Option<Datum>> {
        let Self(frame, reach) = self;
        frame.program.find(*reach, name).map(|(slot, field)| frame.get(slot, field)).transpose()
    }
}
