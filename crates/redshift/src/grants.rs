//! GRANT and REVOKE on databases, schemas, relations and routines, to users and PUBLIC.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::Privilege::{self, *};
use lakeyard_warehouse::{Acl, Grant, Grantee, LockMode, Object, Oid, RoutineKind};

use crate::ddl::cascades;
use crate::ddl::routines::{Signature, routine_kind};
use crate::ddl::schema::SchemaName;
use crate::names::Name;
use crate::scope::{Place, Scope};
use crate::statement::{Arguments, Command, Parsed};
use crate::users::user_name;
use crate::{Outcome, Session, fail};

const PRIVILEGES: [(&str, Privilege); 12] = [
    ("SELECT", Select),
    ("INSERT", Insert),
    ("UPDATE", Update),
    ("DELETE", Delete),
    ("REFERENCES", References),
    ("TRUNCATE", Truncate),
    ("DROP", Drop),
    ("ALTER", Alter),
    ("CREATE", Create),
    ("USAGE", Usage),
    ("TEMPORARY|TEMP", Temporary),
    ("EXECUTE", Execute),
];

enum Objects {
    Databases(Vec<String>),
    Schemas(Vec<SchemaName>),
    Relations(Vec<Name>),
    Routines(RoutineKind, Vec<Signature>),
    /// All routines of a kind in these schemas, or with no kind all relations.
    Within(Option<RoutineKind>, Vec<SchemaName>),
}

struct Change {
    is_grant: bool,
    privileges: Vec<Privilege>,
    /// ALL, which a grantor who lacks some may use too.
    is_all: bool,
    objects: Objects,
    /// With no name, PUBLIC.
    grantees: Vec<Option<String>>,
    /// WITH GRANT OPTION, or GRANT OPTION FOR.
    is_about_option: bool,
    cascade: bool,
}

impl Objects {
    fn parse(cursor: &mut Cursor<'_>, verb: &str) -> Result<Self> {
        let refused =
            ["LANGUAGE", "DATASHARE", "MODEL", "EXTERNAL TABLE", "EXTERNAL SCHEMA", "COPY JOB"];
        cursor.refuse(&format!("{verb} ON"), &refused)?;
        Ok(if cursor.take("DATABASE") {
            Self::Databases(cursor.list(Cursor::name)?)
        } else if cursor.take("SCHEMA") {
            Self::Schemas(cursor.list(SchemaName::parse)?)
        } else if cursor.sees("FUNCTION|PROCEDURE") {
            Self::Routines(routine_kind(cursor)?, cursor.list(Signature::parse)?)
        } else if cursor.take("ALL") {
            let (functions, procedures) =
                (Some(RoutineKind::Function), Some(RoutineKind::Procedure));
            let kind = cursor.one_of(&[
                ("TABLES", None),
                ("FUNCTIONS", functions),
                ("PROCEDURES", procedures),
            ])?;
            cursor.expect("IN SCHEMA")?;
            Self::Within(kind, cursor.list(SchemaName::parse)?)
        } else {
            cursor.take("TABLE");
            Self::Relations(cursor.list(Name::parse)?)
        })
    }

    /// Their noun, and the privileges that they have.
    fn kind(&self) -> (&'static str, &'static [Privilege]) {
        match self {
            Self::Databases(_) => ("database", &[Create, Temporary]),
            Self::Schemas(_) => ("schema", &[Create, Usage, Alter, Drop]),
            Self::Relations(_) | Self::Within(None, _) => {
                ("relation", &[Select, Insert, Update, Delete, References, Truncate, Drop, Alter])
            }
            Self::Routines(..) | Self::Within(Some(_), _) => ("function", &[Execute]),
        }
    }

    fn find(&self, scope: &Scope) -> Result<Vec<Oid>> {
        let Self::Within(kind, schemas) = self else {
            return match self {
                Self::Databases(names) => {
                    names.iter().map(|it| Ok(scope.database_named(it)?.oid)).collect()
                }
                Self::Schemas(names) => names.iter().map(|it| Ok(it.find(scope)?.oid)).collect(),
                Self::Relations(names) => names.iter().map(|it| relation(scope, it)).collect(),
                Self::Routines(kind, all) => {
                    all.iter().map(|it| Ok(it.existing(scope, *kind)?.oid)).collect()
                }
                Self::Within(..) => Ok(Vec::new()),
            };
        };
        let mut found = Vec::new();
        for name in schemas {
            let schema = name.find(scope)?;
            scope.require(Usage, &schema)?;
            let routines = scope.catalog.routines(schema.oid).filter(|it| Some(it.kind) == *kind);
            let relations = scope.catalog.relations(schema.oid).filter(|_| kind.is_none());
            found.extend(routines.map(|it| it.oid).chain(relations.map(|it| it.oid)));
        }
        Ok(found)
    }
}

fn relation(scope: &Scope, name: &Name) -> Result<Oid> {
    if let Some(Place::System(_)) = scope.locate(name)? {
        return Err(Error::unsupported(format!("A grant on the system relation \"{name}\"")));
    }
    Ok(scope.existing(name)?.oid)
}

pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Parsed {
    let verb = cursor.one_of(&[("GRANT", "GRANT"), ("REVOKE", "REVOKE")])?;
    let is_grant = verb == "GRANT";
    let mut is_about_option = !is_grant && cursor.take("GRANT OPTION FOR");
    cursor.refuse(verb, &["ROLE", "ASSUMEROLE", "ADMIN OPTION", "SHARE"])?;
    if cursor.has("ON DATASHARE")
        || cursor.has("VIA DATA CATALOG")
        || cursor.sees("USAGE ON DATABASE")
    {
        return Err(Error::unsupported(format!("{verb} for a datashare")));
    }
    if !cursor.has("ON") {
        return Err(Error::unsupported(format!("{verb} of system or scoped permissions")));
    }
    let is_all = cursor.take("ALL PRIVILEGES") || cursor.take("ALL");
    let named =
        if is_all { Vec::new() } else { cursor.list(|cursor| cursor.one_of(&PRIVILEGES))? };
    if cursor.sees("(") {
        return Err(Error::unsupported(format!("{verb} on columns")));
    }
    cursor.expect("ON")?;
    let objects = Objects::parse(cursor, verb)?;
    let (noun, possible) = objects.kind();
    if let Some(odd) = named.iter().find(|privilege| !possible.contains(privilege)) {
        fail!("0LP01", "invalid privilege type {} for {noun}", format!("{odd:?}").to_uppercase());
    }
    cursor.expect(if is_grant { "TO" } else { "FROM" })?;
    let grantees = cursor.list(|cursor| {
        cursor.refuse(
            verb,
            &["GROUP", "ROLE", "IAM_ROLE", "DATASHARE", "NAMESPACE", "ACCOUNT", "RLS POLICY"],
        )?;
        user_name(cursor).map(|name| Some(name).filter(|name| !name.eq_ignore_ascii_case("public")))
    })?;
    is_about_option |= is_grant && cursor.take("WITH GRANT OPTION");
    if is_grant && is_about_option && grantees.contains(&None) {
        fail!("0LP01", "grant options can only be granted to users");
    }
    let privileges = if is_all { possible.to_vec() } else { named };
    let cascade = !is_grant && cascades(cursor);
    Ok(Box::new(Change {
        is_grant,
        privileges,
        is_all,
        objects,
        grantees,
        is_about_option,
        cascade,
    }))
}

fn with_acl(object: &Object, acl: Acl) -> Object {
    let mut object = object.clone();
    match &mut object {
        Object::Database(it) => Arc::make_mut(it).acl = acl,
        Object::Schema(it) => Arc::make_mut(it).acl = acl,
        Object::Relation(it) => Arc::make_mut(it).acl = acl,
        Object::Routine(it) => Arc::make_mut(it).acl = acl,
        Object::User(_) => {}
    }
    object
}

/// The grants that lead back to the owner through a chain of grant options.
fn founded(acl: &Acl, owner: Oid) -> Vec<Grant> {
    let (mut kept, mut rest): (Vec<Grant>, Vec<Grant>) =
        acl.0.iter().partition(|it| it.grantor == owner);
    let mut at = 0;
    while let Some(&held) = kept.get(at) {
        let follows = |it: &mut Grant| {
            held.may_grant
                && it.privilege == held.privilege
                && Grantee::User(it.grantor) == held.grantee
        };
        kept.extend(rest.extract_if(.., follows));
        at += 1;
    }
    kept
}

impl Change {
    /// The object with its new grants. Superusers act as the owner.
    fn applied(&self, scope: &Scope, object: &Object, grantees: &[Grantee]) -> Result<Object> {
        let (owner, acl) =
            object.rights().ok_or_else(|| Error::internal("a user has no grants"))?;
        let may = |privilege: &&Privilege| acl.allows_granting(owner, &scope.user, **privilege);
        let privileges: Vec<_> = self.privileges.iter().filter(may).copied().collect();
        if privileges.is_empty() || (!self.is_all && privileges.len() < self.privileges.len()) {
            fail!("42501", "permission denied for {} {}", self.objects.kind().0, object.name());
        }
        let grantor = if scope.is_superuser() { owner } else { scope.user.oid };
        let mut new = acl.clone();
        if self.is_grant {
            for &grantee in grantees.iter().filter(|grantee| **grantee != Grantee::User(owner)) {
                for &privilege in &privileges {
                    new.grant(Grant {
                        grantee,
                        privilege,
                        grantor,
                        may_grant: self.is_about_option,
                    });
                }
            }
            return Ok(with_acl(object, new));
        }
        new.0.retain_mut(|grant| {
            let is_meant = grantees.contains(&grant.grantee)
                && privileges.contains(&grant.privilege)
                && (grantor == owner || grantor == grant.grantor);
            grant.may_grant &= !is_meant;
            !is_meant || self.is_about_option
        });
        let kept = founded(&new, owner);
        if kept.len() < new.0.len() && !self.cascade {
            let hint = "Use CASCADE to revoke them too.";
            return Err(Error::state("2BP01", "dependent privileges exist").with_hint(hint));
        }
        Ok(with_acl(object, Acl(kept)))
    }
}

#[async_trait]
impl Command for Change {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (scope, transaction) = (session.scope(), session.transaction());
        let grantee = |name: &Option<String>| match name {
            Some(name) => scope.user_named(name).map(|user| Grantee::User(user.oid)),
            None => Ok(Grantee::Public),
        };
        let grantees = self.grantees.iter().map(grantee).collect::<Result<Vec<_>>>()?;
        let changed = |scope: &Scope, oid| {
            scope
                .catalog
                .object(oid)
                .map(|object| self.applied(scope, object, &grantees))
                .transpose()
        };
        for oid in self.objects.find(&scope)? {
            // Checked before the lock too, so that nobody locks what they may not touch.
            changed(&scope, oid)?;
            transaction.lock(oid, LockMode::Write).await?;
            changed(&session.scope(), oid)?.map(|object| transaction.put(object)).transpose()?;
        }
        Ok(Outcome::done(if self.is_grant { "GRANT" } else { "REVOKE" }))
    }
}
