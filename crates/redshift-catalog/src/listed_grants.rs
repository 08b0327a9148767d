//! SHOW GRANTS. An owner's own rights need no grant, and are not listed.

use lakeyard_sql::Result;
use lakeyard_warehouse::{Acl, Oid, RoutineKind};

use crate::grants::{self, Held};
use crate::listings::{self, Listing, Subject, database_of};
use crate::rows::{Rows, row};
use crate::scope::{Namespace, Scope, missing};

const OF_OBJECT: &str = "database_name varchar(128), schema_name varchar(128), \
    object_name varchar(128), object_type varchar(16), privilege_type varchar(16), \
    identity_id int4, identity_name varchar(128), identity_type varchar(16), admin_option bool, \
    privilege_scope varchar(16), grantor_name varchar(128)";

pub(crate) const LISTINGS: &[Listing] = &[
    Listing::new(
        "GRANTS ON DATABASE",
        1,
        "database_name varchar(128), privilege_type varchar(16), identity_id int4, \
         identity_name varchar(128), identity_type varchar(16), admin_option bool, \
         privilege_scope varchar(16)=DATABASE, grantor_name varchar(128)",
        |scope, subject, rows| {
            let on = scope.database_named(&subject.name.join("."))?;
            for it in held(scope, subject, on.owner, &on.acl)? {
                row!(
                    rows,
                    &on.name,
                    it.privilege,
                    it.id,
                    it.name,
                    it.kind,
                    it.may_grant,
                    it.grantor
                );
            }
            Ok(())
        },
    ),
    Listing::new("GRANTS ON SCHEMA", 2, OF_OBJECT, |scope, subject, rows| {
        let schema = listings::schema(scope, subject)?;
        let Some(on) = schema.stored else { return Ok(()) };
        add(scope, schema, (None, "SCHEMA"), held(scope, subject, on.owner, &on.acl)?, rows);
        Ok(())
    }),
    Listing::new("GRANTS ON FUNCTION", 3, OF_OBJECT, |scope, subject, rows| {
        on_routine(scope, subject, RoutineKind::Function, rows)
    }),
    Listing::new("GRANTS ON PROCEDURE", 3, OF_OBJECT, |scope, subject, rows| {
        on_routine(scope, subject, RoutineKind::Procedure, rows)
    }),
    Listing::new("GRANTS ON TABLE", 3, OF_OBJECT, on_table),
    Listing::new("GRANTS ON", 3, OF_OBJECT, on_table),
    Listing::new("GRANTS FOR", 1, OF_OBJECT, for_user),
    Listing::new(
        "COLUMN GRANTS ON TABLE",
        3,
        "database_name varchar(128), schema_name varchar(128), table_name varchar(128), \
         column_name varchar(128), object_type varchar(16)=COLUMN, privilege_type varchar(16), \
         identity_id int4, identity_name varchar(128), identity_type varchar(16), \
         admin_option bool, privilege_scope varchar(16)=COLUMN, grantor_name varchar(128)",
        on_columns,
    )
    .like(3),
];

fn held<'a>(scope: &'a Scope, subject: &Subject, owner: Oid, acl: &Acl) -> Result<Vec<Held<'a>>> {
    let mut held = grants::held(scope, owner, acl);
    if let Some(name) = &subject.grantee {
        let id = match scope.catalog.user_named(name) {
            _ if name == "public" => 0,
            user => user.ok_or_else(|| missing("42704", "user", name))?.oid,
        };
        held.retain(|it| it.id == id);
    }
    Ok(held)
}

fn add(
    scope: &Scope,
    schema: Namespace,
    object: (Option<&str>, &str),
    held: Vec<Held>,
    rows: &mut Rows,
) {
    let (database, (name, noun)) = (database_of(scope, schema), object);
    for Held { privilege, id, name: to, kind, may_grant, grantor } in held {
        row!(
            rows,
            database,
            schema.name,
            name,
            noun,
            privilege,
            id,
            to,
            kind,
            may_grant,
            noun,
            grantor
        );
    }
}

fn on_table(scope: &Scope, subject: &Subject, rows: &mut Rows) -> Result<()> {
    let class = scope.class_named(&subject.name)?;
    if let Some(on) = class.origin() {
        let held = held(scope, subject, on.owner, &on.acl)?;
        add(scope, class.schema, (Some(&on.name), "TABLE"), held, rows);
    }
    Ok(())
}

fn on_routine(scope: &Scope, subject: &Subject, kind: RoutineKind, rows: &mut Rows) -> Result<()> {
    let on = listings::routine(scope, subject, kind)?;
    if let Some(schema) = scope.namespace_of(on.schema) {
        let held = held(scope, subject, on.owner, &on.acl)?;
        add(scope, schema, (Some(&on.name), "FUNCTION"), held, rows);
    }
    Ok(())
}

fn on_columns(scope: &Scope, subject: &Subject, rows: &mut Rows) -> Result<()> {
    let class = scope.class_named(&subject.name)?;
    let (database, schema, table) =
        (database_of(scope, class.schema), class.schema.name, &class.name);
    for on in class.origin().into_iter().flat_map(|table| &table.columns) {
        for it in held(scope, subject, class.owner(), &on.acl)? {
            let Held { privilege, id, name, kind, may_grant, grantor } = it;
            row!(
                rows, database, schema, table, &on.name, privilege, id, name, kind, may_grant,
                grantor
            );
        }
    }
    Ok(())
}

/// In the current database.
fn for_user(scope: &Scope, subject: &Subject, rows: &mut Rows) -> Result<()> {
    let subject = Subject { grantee: subject.name.first().cloned(), ..Subject::default() };
    let held = |owner, acl| held(scope, &subject, owner, acl);
    if let Some(on) = scope.catalog.database(scope.database) {
        for Held { privilege, id, name, kind, may_grant, grantor } in held(on.owner, &on.acl)? {
            let (none, noun) = (None::<&str>, "DATABASE");
            row!(
                rows, &on.name, none, none, noun, privilege, id, name, kind, may_grant, noun,
                grantor
            );
        }
    }
    for schema in scope.schemas() {
        let at = Namespace::of(schema);
        add(scope, at, (None, "SCHEMA"), held(schema.owner, &schema.acl)?, rows);
        for on in scope.catalog.relations(schema.oid) {
            add(scope, at, (Some(&on.name), "TABLE"), held(on.owner, &on.acl)?, rows);
        }
        for on in scope.catalog.routines(schema.oid) {
            add(scope, at, (Some(&on.name), "FUNCTION"), held(on.owner, &on.acl)?, rows);
        }
    }
    Ok(())
}
