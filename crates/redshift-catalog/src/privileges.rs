//! `has_table_privilege` and its kin. Each takes a user if it is not the current one, an object
//! and a list of privileges, of which any will do. Users and objects go by name or by OID.

use lakeyard_sql::redshift::{Case, Cursor};
use lakeyard_sql::{Error, Result, Type, Value};
use lakeyard_warehouse::{Acl, ColumnType, Grant, Oid, Privilege, Routine, User};

use crate::classes::{Class, Source};
use crate::functions::{Builtin, give, oid};
use crate::grants::{self, privilege_named};
use crate::scope::{SYSTEM_USER, Scope, missing, parts};

/// Those with OIDs come first, so that an integer is not taken for a name.
const OVERLOADS: &str = "oid, text -> bool | text, text -> bool | oid, oid, text -> bool \
    | oid, text, text -> bool | text, oid, text -> bool | text, text, text -> bool";

/// An object's owner, and what is granted on it.
type Rights = Option<(Oid, Acl)>;

pub(crate) const FUNCTIONS: &[Builtin] = &[
    Builtin::new("has_table_privilege", OVERLOADS, |scope, args| {
        let rights = |object: &Value| Ok(class(scope, object)?.map(|it| rights_on_class(&it)));
        check(scope, args, grants::OF_RELATIONS, &["RULE", "TRIGGER"], rights)
    }),
    Builtin::new("has_schema_privilege", OVERLOADS, |scope, args| {
        check(scope, args, grants::OF_SCHEMAS, &[], |object| {
            let schema = match object {
                Value::Text(name) => Some(scope.namespace_named(scope.database, name)?),
                _ => scope.namespace_of(oid(object)),
            };
            let built_in = || Acl::public(SYSTEM_USER.0, &[Privilege::Usage]);
            Ok(schema.map(|it| (it.owner(), it.stored.map_or_else(built_in, |it| it.acl.clone()))))
        })
    }),
    Builtin::new("has_database_privilege", OVERLOADS, |scope, args| {
        check(scope, args, grants::OF_DATABASES, &["CONNECT"], |object| {
            let database = match object {
                Value::Text(name) => Some(scope.database_named(name)?),
                _ => scope.catalog.database(oid(object)),
            };
            Ok(database.map(|it| (it.owner, it.acl.clone())))
        })
    }),
    Builtin::new("has_function_privilege", OVERLOADS, |scope, args| {
        check(scope, args, grants::OF_ROUTINES, &[], |object| {
            let routine = match object {
                Value::Text(text) => Some(routine_called(scope, text)?),
                _ => scope.catalog.routine(oid(object)).map(AsRef::as_ref),
            };
            Ok(routine.map(|it| (it.owner, it.acl.clone())))
        })
    }),
];

/// A name that finds nothing is an error, and an OID that finds nothing gives NULL.
pub(crate) fn class<'a>(scope: &'a Scope, object: &Value) -> Result<Option<Class<'a>>> {
    match object {
        Value::Text(name) => scope.class_called(name).map(Some),
        _ => Ok(scope.class(oid(object))),
    }
}

fn rights_on_class(class: &Class) -> (Oid, Acl) {
    let owner = class.owner();
    let acl = match (&class.source, class.schema.stored) {
        (Source::System(entry), _) if !entry.system.is_for_superusers => {
            Acl::public(owner, &[Privilege::Select])
        }
        // Whoever may use an external schema may read its tables.
        (Source::External(_), Some(schema)) => {
            let usages = schema.acl.0.iter().filter(|it| it.privilege == Privilege::Usage);
            Acl(usages.map(|it| Grant { privilege: Privilege::Select, ..*it }).collect())
        }
        _ => class.origin().map(|it| it.acl.clone()).unwrap_or_default(),
    };
    (owner, acl)
}

/// `others` are words that cannot be granted: all may CONNECT, and the rest are the owner's.
fn check(
    scope: &Scope,
    args: &[Value],
    known: &[Privilege],
    others: &[&str],
    rights: impl Fn(&Value) -> Result<Rights>,
) -> Result<Value<'static>> {
    let built_in = User { oid: SYSTEM_USER.0, is_superuser: true, ..User::default() };
    let user = match args {
        [Value::Text(name), _, _] if name == SYSTEM_USER.1 => Some(&built_in),
        [Value::Text(name), _, _] => {
            Some(&**scope.catalog.user_named(name).ok_or_else(|| missing("42704", "user", name))?)
        }
        [user, _, _] if oid(user) == SYSTEM_USER.0 => Some(&built_in),
        [user, _, _] => scope.catalog.user(oid(user)).map(AsRef::as_ref),
        _ => Some(&*scope.user),
    };
    let (Some(user), Some((owner, acl))) = (user, rights(&args[args.len() - 2])?) else {
        return Ok(Value::Null);
    };
    let mut holds_any = false;
    for written in args[args.len() - 1].text().split(',').map(str::trim) {
        let words = written.to_uppercase();
        let granting = words.strip_suffix(" WITH GRANT OPTION");
        let word = granting.unwrap_or(&words);
        holds_any |= match privilege_named(word).filter(|privilege| known.contains(privilege)) {
            Some(privilege) if granting.is_some() => acl.allows_granting(owner, user, privilege),
            Some(privilege) => acl.allows(owner, user, privilege),
            None if others.contains(&word) => {
                word == "CONNECT" || user.is_superuser || user.oid == owner
            }
            None => {
                let cause = format!("unrecognized privilege type: \"{written}\"");
                return Err(Error::state("22023", cause));
            }
        };
    }
    give(holds_any)
}

/// Such as `shop.net(int, varchar)`.
fn routine_called<'a>(scope: &'a Scope, text: &str) -> Result<&'a Routine> {
    let (name, types) = (text.trim_end().strip_suffix(')').and_then(|it| it.split_once('(')))
        .ok_or_else(|| Error::state("22P02", format!("expected argument types in \"{text}\"")))?;
    let mut cursor = Cursor::new(types, Case::Folded);
    let types = if cursor.at_end() { Vec::new() } else { cursor.list(Cursor::type_name)? };
    cursor.end()?;
    let found = routines_like(scope, &parts(name, Case::Folded)?, Some(&types))?;
    found.first().copied().ok_or_else(|| missing("42883", "function", text))
}

/// Those of a name, and with these types if any are given. Those of outputs may be among them.
pub(crate) fn routines_like<'a>(
    scope: &'a Scope,
    name: &[String],
    types: Option<&[Type]>,
) -> Result<Vec<&'a Routine>> {
    let stored = |ty| ColumnType::of(ty).map(ColumnType::without_size);
    let types = types.map(|it| it.iter().map(stored).collect::<Result<Vec<_>>>()).transpose()?;
    let fits = |routine: &&Routine| {
        let all = routine.arguments.iter().map(|argument| argument.ty.without_size());
        types.as_ref().is_none_or(|it| *it == routine.signature() || all.eq(it.iter().copied()))
    };
    Ok(scope.routines_named(name)?.into_iter().map(AsRef::as_ref).filter(fits).collect())
}
