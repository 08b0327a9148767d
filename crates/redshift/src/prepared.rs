//! PREPARE, EXECUTE and DEALLOCATE. A prepared statement is planned anew each time that it runs.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_sql::redshift::{self, Cursor, Datum, Expression};
use lakeyard_sql::{Error, Result, Type};

use crate::outcome::{Description, Outcome};
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Session, fail, query};

const DIGITS_MAX: i64 = 38;

#[derive(Clone)]
pub(crate) struct Prepared {
    types: Vec<Type>,
    command: Arc<dyn Command>,
}

enum Step {
    /// With the highest `$n` in its text.
    Prepare(String, Prepared, usize),
    Execute(String, Vec<Expression>),
    /// With no name, all.
    Deallocate(Option<String>),
}

pub(crate) fn parse_prepare(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("PREPARE")?;
    let name = cursor.name()?;
    let types = if cursor.sees("(") { cursor.bracketed(Cursor::type_name)? } else { Vec::new() };
    cursor.expect("AS")?;
    let prepared = Prepared { types, command: query::parse(cursor)?.into() };
    Ok(Box::new(Step::Prepare(name, prepared, cursor.parameter_count())))
}

pub(crate) fn parse_execute(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("EXECUTE")?;
    let name = cursor.name()?;
    let values = if cursor.sees("(") { cursor.bracketed(Cursor::expression)? } else { Vec::new() };
    Ok(Box::new(Step::Execute(name, values)))
}

pub(crate) fn parse_deallocate(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("DEALLOCATE")?;
    cursor.take("PREPARE");
    Ok(Box::new(Step::Deallocate((!cursor.take("ALL")).then(|| cursor.name()).transpose()?)))
}

impl Session {
    fn prepared(&self, name: &str) -> Result<Prepared> {
        let missing =
            || Error::state("26000", format!("prepared statement \"{name}\" does not exist"));
        self.prepared.get(name).cloned().ok_or_else(missing)
    }
}

/// The narrowest NUMERIC that holds a number, with fewer places if 38 digits are too few.
pub fn decimal_for(number: &str) -> Type {
    let number = number.trim().trim_start_matches(['+', '-']);
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let exponent = i64::from(exponent.parse::<i32>().unwrap_or(0));
    let (whole, places) = digits.split_once('.').unwrap_or((digits, ""));
    let whole = (whole.trim_start_matches('0').len() as i64 + exponent).clamp(0, DIGITS_MAX);
    let scale = (places.len() as i64 - exponent).clamp(0, DIGITS_MAX - whole);
    Type::Decimal((whole + scale).max(1) as u8, scale as u8)
}

/// As in PostgreSQL, a parameter's type has no length, precision or scale.
fn as_parameter(value: Datum, ty: &Type, session: &redshift::Session) -> Result<Datum> {
    match (&value.ty, ty) {
        (Type::Decimal(..), Type::Decimal(..)) => Ok(value),
        (Type::Untyped | Type::Real | Type::Double, Type::Decimal(..)) if !value.is_null() => {
            let text = value.clone().cast(&Type::VARCHAR, session)?;
            value.assign(&decimal_for(text.value().text()), session)
        }
        (_, Type::Decimal(_, scale)) => value.assign(&Type::Decimal(38, *scale), session),
        (_, Type::Char(_) | Type::Varchar(_)) => value.assign(&Type::VARCHAR, session),
        _ => value.assign(ty, session),
    }
}

impl Prepared {
    async fn describe(&self, session: &mut Session, count: usize) -> Result<Description> {
        let mut declared: Vec<_> = self.types.iter().cloned().map(Some).collect();
        declared.resize(count.max(declared.len()), None);
        self.command.describe(session, &declared).await
    }
}

#[async_trait]
impl Command for Step {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn describe(
        &self,
        session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        let Self::Execute(name, _) = self else { return Ok(Description::new(declared, None)) };
        let prepared = session.prepared(name)?;
        Ok(Description::new(declared, prepared.describe(session, 0).await?.columns))
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        match self {
            Self::Prepare(name, prepared, count) => {
                if session.prepared.contains_key(name) {
                    fail!("42P05", "prepared statement \"{name}\" already exists");
                }
                let types = prepared.describe(session, *count).await?.parameters;
                session.prepared.insert(name.clone(), Prepared { types, ..prepared.clone() });
                Ok(Outcome::done("PREPARE"))
            }
            Self::Execute(name, values) => {
                let Prepared { types, command } = session.prepared(name)?;
                if values.len() != types.len() {
                    let cause =
                        format!("wrong number of parameters for prepared statement \"{name}\"");
                    let detail =
                        format!("Expected {} parameters but got {}.", types.len(), values.len());
                    return Err(Error::state("42601", cause).with_detail(detail));
                }
                session.enter(command.effect())?;
                let (mut positional, planning) = (Vec::new(), session.planning());
                for (value, ty) in values.iter().zip(&types) {
                    let value = session.evaluate(value, arguments).await?;
                    positional.push(as_parameter(value, ty, &planning)?);
                }
                // Places in an error would count in the text of PREPARE.
                let outcome =
                    command.run(session, &Arguments { positional, variables: None }).await;
                outcome.map_err(Error::without_position)
            }
            Self::Deallocate(Some(name)) => {
                session.prepared(name)?;
                session.prepared.remove(name);
                Ok(Outcome::done("DEALLOCATE"))
            }
            Self::Deallocate(None) => {
                session.prepared.clear();
                Ok(Outcome::done("DEALLOCATE ALL"))
            }
        }
    }
}
