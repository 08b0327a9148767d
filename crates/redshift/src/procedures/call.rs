//! CALL: chooses among overloads, and runs the one that fits with the rights that it asks for.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use lakeyard_sql::redshift::{Cursor, Datum, Expression, Query, Token};
use lakeyard_sql::{Error, OutputColumn, Result, Type};
use lakeyard_warehouse::{Argument, ArgumentMode, ColumnType, Privilege, Routine, RoutineKind};

use super::compile::compile;
use super::declarations::REFCURSOR;
use super::machine::Machine;
use super::program::{FOUND, Slot, Target};
use super::variables::Frame;
use crate::names::Name;
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Description, Outcome, Rows, Session, fail};

pub struct Call {
    name: Name,
    pub values: Vec<Expression>,
}

pub(crate) fn parse_call(cursor: &mut Cursor<'_>) -> Parsed {
    Ok(Box::new(Call::parse(cursor)?))
}

/// The arguments that do not have this mode, each with its variable.
fn except(routine: &Routine, mode: ArgumentMode) -> impl Iterator<Item = (Slot, &Argument)> {
    (FOUND + 1..).zip(&routine.arguments).filter(move |(_, argument)| argument.mode != mode)
}

fn output_columns(routine: &Routine) -> Vec<OutputColumn> {
    let column = |(at, (_, argument)): (usize, (Slot, &Argument))| OutputColumn {
        name: argument.name.clone().unwrap_or_else(|| format!("column{}", at + 1)),
        is_named: true,
        ty: argument.ty.sql(),
    };
    except(routine, ArgumentMode::In).enumerate().map(column).collect()
}

/// How well a value of one type serves as another, if it does.
fn fit(given: &Type, wanted: ColumnType) -> Option<usize> {
    let (is_exact, ty) = (
        ColumnType::of(given).is_ok_and(|it| it.without_size() == wanted.without_size()),
        wanted.sql(),
    );
    match given {
        Type::Untyped | Type::Unknown => Some(ty.is_text().into()),
        _ if is_exact => Some(3),
        _ if given.is_text() && ty == REFCURSOR => Some(0),
        _ if !given.converts_implicitly(&ty) => None,
        _ => Some(if given.is_text() == ty.is_text() { 2 } else { 0 }),
    }
}

impl Call {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.expect("CALL")?;
        let name = Name::parse(cursor)?;
        let values =
            if cursor.take("( )") { Vec::new() } else { cursor.bracketed(Cursor::expression)? };
        Ok(Self { name, values })
    }

    fn choose(&self, session: &mut Session, types: &[Type]) -> Result<Arc<Routine>> {
        let (scope, mut fitting) = (session.scope(), Vec::<(usize, Arc<Routine>)>::new());
        for schema in scope.schemas_for(&self.name)? {
            for routine in scope.catalog.routines_named(schema.oid, &self.name.name) {
                let wanted = routine.signature();
                let is_hidden = fitting.iter().any(|(_, earlier)| earlier.signature() == wanted);
                if routine.kind == RoutineKind::Procedure
                    && wanted.len() == types.len()
                    && !is_hidden
                {
                    let score: Option<usize> =
                        types.iter().zip(wanted).map(|(given, wanted)| fit(given, wanted)).sum();
                    fitting.extend(score.map(|score| (score, routine.clone())));
                }
            }
        }
        fitting.sort_by_key(|(score, _)| *score);
        let (state, what) = match &fitting[..] {
            [] => ("42883", "does not exist"),
            [.., (second, _), (best, _)] if second == best => ("42725", "is not unique"),
            [.., (_, best)] => {
                return scope.require(Privilege::Execute, best).map(|()| best.clone());
            }
        };
        let types = Vec::from_iter(types.iter().map(Type::pg_bare_name)).join(", ");
        let error = Error::state(state, format!("procedure {}({types}) {what}", self.name));
        Err(error.with_hint("You may need to add explicit type casts."))
    }

    async fn prepare(
        &self,
        session: &mut Session,
        arguments: &Arguments,
    ) -> Result<(Arc<Routine>, Vec<Datum>)> {
        let mut values = Vec::new();
        for value in &self.values {
            values.push(session.evaluate(value, arguments).await?);
        }
        let types = Vec::from_iter(values.iter().map(|value| value.ty.clone()));
        Ok((self.choose(session, &types)?, values))
    }

    /// From within a procedure. Gives each INOUT argument's variable with its new value.
    pub async fn nested<'t>(
        &self,
        session: &mut Session,
        arguments: &Arguments,
        targets: &'t [Option<Target>],
    ) -> Result<Vec<(&'t Target, Datum)>> {
        let (routine, values) = Box::pin(self.prepare(session, arguments)).await?;
        if routine.arguments.iter().any(|argument| argument.mode == ArgumentMode::Out) {
            fail!(
                "0A000",
                "a procedure with OUT arguments cannot be called from another; use INOUT"
            );
        }
        let passed =
            routine.arguments.iter().zip(targets).filter(|(it, _)| it.mode == ArgumentMode::InOut);
        let Some(targets) = passed.map(|(_, target)| target.as_ref()).collect::<Option<Vec<_>>>()
        else {
            fail!(
                "42601",
                "an INOUT argument of a nested CALL must be a variable that is not constant"
            );
        };
        Ok(targets.into_iter().zip(invoke(session, &routine, values).await?).collect())
    }
}

/// Gives the output arguments. It is boxed since it may come to call itself.
fn invoke<'a>(
    session: &'a mut Session,
    routine: &'a Routine,
    values: Vec<Datum>,
) -> futures::future::BoxFuture<'a, Result<Vec<Datum>>> {
    Box::pin(async move {
        let frame = Frame::new(compile(routine, session.case())?)?;
        for ((slot, _), value) in except(routine, ArgumentMode::Out).zip(values) {
            frame.assign(&Target { slot, field: None }, value, &session.planning())?;
        }
        // The caller is fixed too, since the body may roll back their SET SESSION AUTHORIZATION.
        let user = if routine.runs_as_owner { routine.owner } else { session.scope().user.oid };
        session.enter_procedure(routine).await?;
        let caller = session.act_as(user);
        let ran = Machine::new(session, &routine.name, frame.clone()).run().await;
        session.act_as(caller);
        ran.and(session.leave_procedure(routine))?;
        except(routine, ArgumentMode::In).map(|(slot, _)| frame.get(slot, None)).collect()
    })
}

#[async_trait]
impl Command for Call {
    /// Each of its statements answers for itself.
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn describe(
        &self,
        session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        let (mut known, mut types, mut open) = (declared.to_vec(), Vec::new(), Vec::new());
        for (at, value) in self.values.iter().enumerate() {
            let mut cursor = Cursor::new(value.text(), session.case());
            let is_string =
                matches!(cursor.peek(), Some((Token::String, text)) if text == value.text());
            let number = cursor.parameter().filter(|_| cursor.at_end());
            let undeclared =
                number.filter(|number| declared.get(number.wrapping_sub(1)) == Some(&None));
            open.extend(undeclared.map(|number| (at, number - 1)));
            types.push(
                if is_string || undeclared.is_some() || value.text().eq_ignore_ascii_case("null") {
                    Type::Untyped
                } else {
                    let query = Query::parse(&format!("SELECT {}", value.text()), session.case())?;
                    let Description { parameters, columns } =
                        session.describe_query(&query, declared)?;
                    let own = Cursor::new(value.text(), session.case()).parameter_count();
                    known
                        .iter_mut()
                        .zip(parameters)
                        .take(own)
                        .skip(own.saturating_sub(1))
                        .for_each(|(it, ty)| *it = Some(ty));
                    columns
                        .iter()
                        .flat_map(|all| all.first())
                        .next()
                        .map_or(Type::Unknown, |it| it.ty.clone())
                },
            );
        }
        let routine = self.choose(session, &types)?;
        let inputs = Vec::from_iter(except(&routine, ArgumentMode::Out));
        open.into_iter().for_each(|(at, number)| known[number] = Some(inputs[at].1.ty.sql()));
        let columns = Some(output_columns(&routine)).filter(|columns| !columns.is_empty());
        Ok(Description::new(&known, columns.map(Into::into)))
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        let (routine, values) = self.prepare(session, arguments).await?;
        let outputs = invoke(session, &routine, values).await?;
        if outputs.is_empty() {
            return Ok(Outcome::done("CALL"));
        }
        let arrays = outputs
            .iter()
            .enumerate()
            .map(|(at, value)| Ok((at.to_string(), value.scalar.to_array()?)));
        let batch = RecordBatch::try_from_iter(arrays.collect::<Result<Vec<_>>>()?)?;
        Ok(Outcome::Rows(Rows::ready("CALL", output_columns(&routine), vec![batch])))
    }
}
