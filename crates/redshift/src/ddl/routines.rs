//! CREATE FUNCTION, and what functions and procedures share: signatures, ALTER and DROP.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_sql::redshift::{Body, Case, Context, Cursor, Query};
use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::{
    Acl, Argument, ArgumentMode, ColumnType, LockMode, Privilege, Routine, RoutineKind, Volatility,
};

use super::{cascades, once};
use crate::names::Name;
use crate::resolver::{Purpose, Within, declared};
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Parsed};
use crate::users::user_name;
use crate::{Outcome, Session, fail};

/// Of the inputs, and again of the outputs.
const ARGUMENTS_MAX: usize = 32;

fn routine_type(cursor: &mut Cursor<'_>) -> Result<ColumnType> {
    ColumnType::of(&cursor.type_name()?)
}

fn mode(cursor: &mut Cursor<'_>) -> Option<ArgumentMode> {
    let modes = [
        ("INOUT", ArgumentMode::InOut),
        ("IN OUT", ArgumentMode::InOut),
        ("IN", ArgumentMode::In),
        ("OUT", ArgumentMode::Out),
    ];
    modes.into_iter().find(|(words, _)| cursor.take(words)).map(|(_, mode)| mode)
}

/// The mode may stand before or after the name.
fn argument(cursor: &mut Cursor<'_>) -> Result<Argument> {
    let (first_mode, start) = (mode(cursor), cursor.mark());
    let is_alone = cursor.sees_at(1, ",|)");
    let unnamed = routine_type(cursor);
    if is_alone || (unnamed.is_ok() && cursor.sees(",|)")) {
        return Ok(Argument {
            name: None,
            mode: first_mode.unwrap_or(ArgumentMode::In),
            ty: unnamed?,
        });
    }
    cursor.rewind(start);
    let name = Some(cursor.name()?);
    let mode = first_mode.or_else(|| mode(cursor)).unwrap_or(ArgumentMode::In);
    Ok(Argument { name, mode, ty: routine_type(cursor)? })
}

/// A list in brackets, which may be empty.
pub(crate) fn arguments(cursor: &mut Cursor<'_>) -> Result<Vec<Argument>> {
    let arguments = if cursor.take("( )") { Vec::new() } else { cursor.bracketed(argument)? };
    let count = |but| arguments.iter().filter(|argument| argument.mode != but).count();
    if count(ArgumentMode::Out).max(count(ArgumentMode::In)) > ARGUMENTS_MAX {
        fail!("54023", "functions and procedures cannot have more than {ARGUMENTS_MAX} arguments");
    }
    Ok(arguments)
}

/// Names one overload.
pub(crate) struct Signature {
    pub name: Name,
    /// May be left out if the name has one routine.
    types: Option<Vec<ColumnType>>,
}

fn noun(kind: RoutineKind) -> &'static str {
    if kind == RoutineKind::Function { "function" } else { "procedure" }
}

pub(crate) fn routine_kind(cursor: &mut Cursor<'_>) -> Result<RoutineKind> {
    cursor.one_of(&[("FUNCTION", RoutineKind::Function), ("PROCEDURE", RoutineKind::Procedure)])
}

impl Signature {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let name = Name::parse(cursor)?;
        let arguments = cursor.sees("(").then(|| arguments(cursor)).transpose()?;
        let types =
            arguments.map(|arguments| Routine { arguments, ..Routine::default() }.signature());
        Ok(Self { name, types })
    }

    pub fn find(&self, scope: &Scope, kind: RoutineKind) -> Result<Option<Arc<Routine>>> {
        let fits = |routine: &&Arc<Routine>| {
            routine.kind == kind && self.types.as_ref().is_none_or(|it| *it == routine.signature())
        };
        for schema in scope.schemas_for(&self.name)? {
            let named = scope.catalog.routines_named(schema.oid, &self.name.name);
            match named.into_iter().filter(fits).collect::<Vec<_>>()[..] {
                [] => {}
                [only] => return Ok(Some(only.clone())),
                _ => fail!("42725", "{} name \"{}\" is not unique", noun(kind), self.name),
            }
        }
        Ok(None)
    }

    pub fn existing(&self, scope: &Scope, kind: RoutineKind) -> Result<Arc<Routine>> {
        let missing = || Error::state("42883", format!("{} does not exist", self.title(kind)));
        self.find(scope, kind)?.ok_or_else(missing)
    }

    fn title(&self, kind: RoutineKind) -> String {
        let types: Vec<_> = self.types.iter().flatten().map(|ty| ty.sql().pg_bare_name()).collect();
        format!("{} {}({})", noun(kind), self.name, types.join(", "))
    }
}

impl Session {
    /// Gives the routine its place and owner. Everybody may run a new function, but not a procedure.
    pub(crate) async fn define_routine(
        &mut self,
        name: &Name,
        routine: Routine,
        or_replace: bool,
    ) -> Result<()> {
        let scope = self.scope();
        let (schema, owner) = (scope.schema_for_new(name)?.oid, scope.user.oid);
        let find = |scope: &Scope| {
            let mut named = scope.catalog.routines_named(schema, &name.name).into_iter();
            let old = named.find(|old| or_replace && old.signature() == routine.signature());
            old.map(|old| scope.require_owner(old).map(|()| old.clone())).transpose()
        };
        let old = self.lock_found(LockMode::Exclusive, find).await?;
        let routine = Routine { schema, name: name.name.clone(), ..routine };
        let outputs = |it: &Routine| {
            let outputs = it.arguments.iter().filter(|argument| argument.mode != ArgumentMode::In);
            Vec::from_iter(outputs.map(|it| it.ty).chain(it.returns).map(ColumnType::without_size))
        };
        let routine = match old {
            Some(old) if old.kind != routine.kind => {
                fail!("42809", "\"{name}\" is a {}", noun(old.kind))
            }
            Some(old) if outputs(&old) != outputs(&routine) => {
                fail!("42P13", "cannot change return type of existing {}", noun(old.kind))
            }
            Some(old) => {
                let Routine { oid, owner, acl, comment, .. } = Routine::clone(&old);
                Routine { oid, owner, acl, comment, ..routine }
            }
            None if routine.kind == RoutineKind::Function => {
                let acl = Acl::public(owner, &[Privilege::Execute]);
                Routine { oid: self.warehouse.new_oid(), owner, acl, ..routine }
            }
            None => Routine { oid: self.warehouse.new_oid(), owner, ..routine },
        };
        self.transaction().put(routine)
    }
}

struct CreateFunction {
    name: Name,
    or_replace: bool,
    function: Routine,
    query: Query,
}

pub(crate) fn parse_create(cursor: &mut Cursor<'_>) -> Parsed {
    if cursor.has("LANGUAGE PLPYTHONU") {
        return Err(Error::unsupported("CREATE FUNCTION ... LANGUAGE plpythonu"));
    }
    cursor.expect("CREATE")?;
    let or_replace = cursor.take("OR REPLACE");
    cursor.expect("FUNCTION")?;
    let (name, arguments) = (Name::parse(cursor)?, arguments(cursor)?);
    cursor.expect("RETURNS")?;
    cursor.refuse("CREATE FUNCTION", &["SETOF", "TABLE"])?;
    let returns = Some(routine_type(cursor)?);
    let (mut volatility, mut body, mut language) = (None, None, None);
    while !cursor.at_end() {
        cursor.refuse("CREATE FUNCTION", &["STRICT", "SECURITY", "RETURNS NULL"])?;
        if cursor.take("AS") {
            once(&mut body, cursor.string()?, "AS")?;
        } else if cursor.take("LANGUAGE") {
            once(
                &mut language,
                cursor.string().or_else(|_| cursor.word())?.to_lowercase(),
                "LANGUAGE",
            )?;
        } else {
            let kinds = [
                ("VOLATILE", Volatility::Volatile),
                ("STABLE", Volatility::Stable),
                ("IMMUTABLE", Volatility::Immutable),
            ];
            once(&mut volatility, cursor.one_of(&kinds)?, "volatility")?;
        }
    }
    let Some((body, language)) = body.zip(language) else {
        fail!("42P13", "a function needs a body and a language");
    };
    if language != "sql" {
        return Err(Error::unsupported(format!("CREATE FUNCTION ... LANGUAGE {language}")));
    }
    let Some(volatility) = volatility else {
        fail!(
            "42P13",
            "Create function must specify volatility attribute (IMMUTABLE|STABLE|VOLATILE)"
        );
    };
    if arguments.iter().any(|argument| argument.mode != ArgumentMode::In) {
        fail!("42P13", "a function cannot have OUT or INOUT arguments");
    }
    let query = Query::parse(&body, Case::Folded).map_err(Error::without_position)?;
    let function = Routine { arguments, returns, language, volatility, body, ..Routine::default() };
    Ok(Box::new(CreateFunction { name, or_replace, function, query }))
}

#[async_trait]
impl Command for CreateFunction {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let scope = session.scope();
        let schema = scope.schema_for_new(&self.name)?.oid;
        let within = Within::Function(Arc::new(Routine { schema, ..self.function.clone() }));
        let check = |context: Context<'_>| {
            let body = Body::Sql { query: self.query.clone(), catalog: None };
            declared(&self.function, body).check(context).map_err(Error::without_position)
        };
        scope.plan(Purpose { privileges: &[], within: Some(&within) }, &[], None, check)?;
        session.define_routine(&self.name, self.function.clone(), self.or_replace).await?;
        Ok(Outcome::done("CREATE FUNCTION"))
    }
}

struct Change {
    kind: RoutineKind,
    signature: Signature,
    action: Action,
}

enum Action {
    Rename(String),
    Owner(String),
    Drop { if_exists: bool, cascade: bool },
}

pub(crate) fn parse_alter(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("ALTER")?;
    let (kind, signature) = (routine_kind(cursor)?, Signature::parse(cursor)?);
    let action = match cursor.one_of(&[("RENAME TO", true), ("OWNER TO", false)])? {
        true => Action::Rename(cursor.name()?),
        false => Action::Owner(user_name(cursor)?),
    };
    Ok(Box::new(Change { kind, signature, action }))
}

pub(crate) fn parse_drop(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("DROP")?;
    let (kind, if_exists) = (routine_kind(cursor)?, cursor.take("IF EXISTS"));
    let signature = Signature::parse(cursor)?;
    let action = Action::Drop { if_exists, cascade: cascades(cursor) };
    Ok(Box::new(Change { kind, signature, action }))
}

#[async_trait]
impl Command for Change {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let find = |scope: &Scope| {
            let found = self.signature.find(scope, self.kind)?;
            found.map(|routine| scope.require_owner(&routine).map(|()| routine)).transpose()
        };
        let found = session.lock_found(LockMode::Exclusive, find).await?;
        match (found.map(Arc::unwrap_or_clone), &self.action) {
            (None, action) => {
                let if_exists = matches!(action, Action::Drop { if_exists: true, .. });
                session.missing(if_exists, "42883", &self.signature.title(self.kind))?;
            }
            (Some(routine), Action::Rename(name)) => {
                session.transaction().put(Routine { name: name.clone(), ..routine })?;
            }
            (Some(mut routine), Action::Owner(user)) => {
                session.scope().hand_over(&mut routine.owner, &mut routine.acl, user)?;
                session.transaction().put(routine)?;
            }
            (Some(routine), Action::Drop { cascade, .. }) => {
                session.drop_objects(&[routine.oid], *cascade).await?;
            }
        }
        Ok(Outcome::done(match (&self.action, self.kind) {
            (Action::Drop { .. }, RoutineKind::Function) => "DROP FUNCTION",
            (Action::Drop { .. }, RoutineKind::Procedure) => "DROP PROCEDURE",
            (_, RoutineKind::Function) => "ALTER FUNCTION",
            (_, RoutineKind::Procedure) => "ALTER PROCEDURE",
        }))
    }
}
