//! Stored procedures in PL/pgSQL.
//!
//! A body is kept as text. Each call compiles it into a flat `program` of steps and jumps, so that
//! however deep its blocks go, running it takes no stack.
//!
//! - CREATE PROCEDURE is here, and `call` is CALL.
//! - `compile` reads blocks and control flow, `declarations` what follows DECLARE, and `actions`
//!   all other statements.
//! - `machine` runs a program on its `variables`, and `nest` has the rules of transactions.

mod actions;
mod call;
mod compile;
mod declarations;
mod machine;
mod nest;
mod program;
mod variables;

use async_trait::async_trait;
pub(crate) use call::parse_call;
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::{Routine, RoutineKind};
pub(crate) use nest::Nest;

use crate::ddl::routines::arguments;
use crate::names::Name;
use crate::statement::{Arguments, Command, Parsed};
use crate::{Outcome, Session, fail};

const BODY_BYTES_MAX: usize = 2 << 20;

struct Create {
    name: Name,
    or_replace: bool,
    routine: Routine,
}

pub(crate) fn parse_create(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("CREATE")?;
    let or_replace = cursor.take("OR REPLACE");
    cursor.expect("PROCEDURE")?;
    let name = Name::parse(cursor)?;
    let mut routine = Routine {
        kind: RoutineKind::Procedure,
        name: name.name.clone(),
        arguments: arguments(cursor)?,
        ..Routine::default()
    };
    let mut body = None;
    while !cursor.at_end() {
        if body.is_none() && cursor.take("AS") {
            body = Some(cursor.string()?);
        } else if cursor.take("LANGUAGE") {
            routine.language = cursor.string().or_else(|_| cursor.word())?.to_lowercase();
        } else if cursor.take("NONATOMIC") {
            routine.is_nonatomic = true;
        } else if cursor.take("SECURITY") {
            routine.runs_as_owner = cursor.one_of(&[("DEFINER", true), ("INVOKER", false)])?;
        } else {
            cursor.expect("SET")?;
            let (setting, value) = crate::settings::assignment(cursor)?;
            routine.settings.extend(value.map(|value| (setting, value)));
        }
    }
    routine.body = body.ok_or_else(|| Error::state("42P13", "no procedure body specified"))?;
    check(&routine)?;
    Ok(Box::new(Create { name, or_replace, routine }))
}

fn check(routine: &Routine) -> Result<()> {
    if routine.language.is_empty() {
        fail!("42P13", "no language specified");
    } else if routine.language != "plpgsql" {
        fail!("0A000", "stored procedures in language \"{}\" are not supported", routine.language);
    } else if routine.is_nonatomic && (routine.runs_as_owner || !routine.settings.is_empty()) {
        fail!("0A000", "SECURITY DEFINER and SET are not supported in a NONATOMIC procedure");
    } else if routine.body.len() > BODY_BYTES_MAX {
        fail!("54000", "the source code of a procedure cannot be larger than 2 MB");
    }
    Ok(())
}

#[async_trait]
impl Command for Create {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        compile::compile(&self.routine, session.case())?;
        let mut settings = (*session.settings()).clone();
        self.routine.settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        session.define_routine(&self.name, self.routine.clone(), self.or_replace).await?;
        Ok(Outcome::done("CREATE PROCEDURE"))
    }
}
