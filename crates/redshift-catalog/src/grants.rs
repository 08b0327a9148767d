//! What has been granted: as PostgreSQL's lists of `user=letters/grantor`, and as rows.

use std::collections::BTreeMap;

use lakeyard_sql::Result;
use lakeyard_sql::redshift::quote_name;
use lakeyard_warehouse::Privilege::{self, *};
use lakeyard_warehouse::{Acl, Grant, Grantee, Oid};

use crate::definitions;
use crate::relation::System;
use crate::rows::{Rows, row};
use crate::scope::{Namespace, Scope};

/// What an owner holds.
pub(crate) const OF_RELATIONS: &[Privilege] =
    &[Insert, Select, Update, Delete, References, Drop, Truncate, Alter];
pub(crate) const OF_SCHEMAS: &[Privilege] = &[Usage, Create, Drop, Alter];
pub(crate) const OF_DATABASES: &[Privilege] = &[Usage, Create, Temporary, Alter];
pub(crate) const OF_ROUTINES: &[Privilege] = &[Execute];

/// In the order of their letters in a list.
const PRIVILEGES: [(Privilege, char, &str); 12] = [
    (Insert, 'a', "INSERT"),
    (Select, 'r', "SELECT"),
    (Update, 'w', "UPDATE"),
    (Delete, 'd', "DELETE"),
    (References, 'x', "REFERENCES"),
    (Execute, 'X', "EXECUTE"),
    (Usage, 'U', "USAGE"),
    (Create, 'C', "CREATE"),
    (Temporary, 'T', "TEMP"),
    (Drop, 'D', "DROP"),
    (Truncate, 'P', "TRUNCATE"),
    (Alter, 'A', "ALTER"),
];

pub(crate) const RELATIONS: &[System] = &[
    System::view(
        "svv_relation_privileges",
        "namespace_name text, relation_name text, privilege_type text, identity_id int4, \
         identity_name text, identity_type text, admin_option bool",
        on_relations,
    ),
    System::view(
        "svv_column_privileges",
        "namespace_name text, relation_name text, column_name text, privilege_type text, \
         identity_id int4, identity_name text, identity_type text",
        on_columns,
    ),
    System::view(
        "svv_schema_privileges",
        "namespace_name text, privilege_type text, identity_id int4, identity_name text, \
         identity_type text, admin_option bool, privilege_scope text=SCHEMA",
        on_schemas,
    ),
    System::view(
        "svv_database_privileges",
        "database_name text, privilege_type text, identity_id int4, identity_name text, \
         identity_type text, admin_option bool, privilege_scope text=DATABASE",
        on_databases,
    ),
    System::view(
        "svv_function_privileges",
        "namespace_name text, function_name text, argument_types text, privilege_type text, \
         identity_id int4, identity_name text, identity_type text, admin_option bool",
        on_routines,
    ),
];

pub(crate) fn privilege_name(privilege: Privilege) -> &'static str {
    PRIVILEGES.iter().find(|(known, ..)| *known == privilege).map_or("", |(.., name)| name)
}

pub(crate) fn privilege_named(name: &str) -> Option<Privilege> {
    let name = if name == "TEMPORARY" { "TEMP" } else { name };
    PRIVILEGES.iter().find(|(.., known)| *known == name).map(|(privilege, ..)| *privilege)
}

/// The grants with the owner's own rights, which need none, before them.
pub(crate) fn with_owner(owner: Oid, acl: &Acl, owned: &[Privilege]) -> Acl {
    let grantee = Grantee::User(owner);
    let own = |&privilege| Grant { grantee, privilege, grantor: owner, may_grant: false };
    let is_new = |it: &&Grant| it.grantee != grantee || !owned.contains(&it.privilege);
    Acl(owned.iter().map(own).chain(acl.0.iter().filter(is_new).copied()).collect())
}

/// An `aclitem[]`. It is NULL while nothing has been granted.
pub(crate) fn items(
    scope: &Scope,
    owner: Oid,
    acl: &Acl,
    owned: &[Privilege],
) -> Option<Vec<String>> {
    acl.0.first()?;
    let mut letters = BTreeMap::<_, String>::new();
    let acl = with_owner(owner, acl, owned);
    for (privilege, letter, _) in PRIVILEGES {
        for grant in acl.0.iter().filter(|grant| grant.privilege == privilege) {
            let is_other = grant.grantee != Grantee::User(owner);
            let held = letters.entry((is_other, grant.grantee, grant.grantor)).or_default();
            held.push(letter);
            held.extend(grant.may_grant.then_some('*'));
        }
    }
    let name = |user| scope.user_name(user).map(quote_name).unwrap_or_default();
    let item = |((_, grantee, grantor), letters)| match grantee {
        Grantee::Public => format!("={letters}/{}", name(grantor)),
        Grantee::User(user) => format!("{}={letters}/{}", name(user), name(grantor)),
    };
    Some(letters.into_iter().map(item).collect())
}

pub(crate) fn items_of_schema(scope: &Scope, schema: Namespace) -> Option<Vec<String>> {
    schema.stored.and_then(|it| items(scope, it.owner, &it.acl, OF_SCHEMAS))
}

/// The SVV views and SHOW give a list as text.
pub(crate) fn as_text(items: Option<Vec<String>>) -> Option<String> {
    items.map(|items| items.join("~"))
}

/// A grant as the views show it.
pub(crate) struct Held<'a> {
    pub privilege: &'static str,
    pub id: Oid,
    pub name: &'a str,
    pub kind: &'static str,
    pub may_grant: bool,
    pub grantor: Option<&'a str>,
}

/// Those that the user may know of: all on what they own, and elsewhere their own and the public's.
pub(crate) fn held<'a>(scope: &'a Scope, owner: Oid, acl: &Acl) -> Vec<Held<'a>> {
    let seen = acl.0.iter().filter_map(|grant| {
        let (id, name, kind) = match grant.grantee {
            Grantee::Public => (0, "public", "public"),
            Grantee::User(user)
                if [owner, user, grant.grantor].iter().any(|it| scope.owns(*it)) =>
            {
                (user, scope.user_name(user)?, "user")
            }
            Grantee::User(_) => return None,
        };
        let (privilege, grantor) =
            (privilege_name(grant.privilege), scope.user_name(grant.grantor));
        Some(Held { privilege, id, name, kind, may_grant: grant.may_grant, grantor })
    });
    seen.collect()
}

fn on_relations(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, on) in scope.relations() {
        for it in held(scope, on.owner, &on.acl) {
            row!(rows, &schema.name, &on.name, it.privilege, it.id, it.name, it.kind, it.may_grant);
        }
    }
    Ok(())
}

fn on_columns(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, table) in scope.relations() {
        for on in &table.columns {
            for it in held(scope, table.owner, &on.acl) {
                row!(
                    rows,
                    &schema.name,
                    &table.name,
                    &on.name,
                    it.privilege,
                    it.id,
                    it.name,
                    it.kind
                );
            }
        }
    }
    Ok(())
}

fn on_schemas(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for on in scope.schemas() {
        for it in held(scope, on.owner, &on.acl) {
            row!(rows, &on.name, it.privilege, it.id, it.name, it.kind, it.may_grant);
        }
    }
    Ok(())
}

fn on_databases(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for on in scope.catalog.databases() {
        for it in held(scope, on.owner, &on.acl) {
            row!(rows, &on.name, it.privilege, it.id, it.name, it.kind, it.may_grant);
        }
    }
    Ok(())
}

fn on_routines(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for (schema, on) in scope.routines(scope.database) {
        for it in held(scope, on.owner, &on.acl) {
            let (name, types) = (&on.name, definitions::signature(on));
            row!(
                rows,
                &schema.name,
                name,
                types,
                it.privilege,
                it.id,
                it.name,
                it.kind,
                it.may_grant
            );
        }
    }
    Ok(())
}
