//! Everything that has columns, under one name: `pg_class` calls them classes.
//!
//! Clients expect a few objects that are not stored, and their OIDs derive from those that are:
//! an index for each primary or unique key, a rule for each view, and a table behind each
//! materialized view.

use std::borrow::Cow;
use std::sync::Arc;

use lakeyard_redshift_copy::ExternalTable;
use lakeyard_sql::{Result, Type};
use lakeyard_warehouse::{
    Column, ColumnId, Constraint, ConstraintKind, Distribution, Encoding, Oid, Relation, SortKey,
    Table,
};

use crate::relation::{ENTRIES, Entry};
use crate::rows::Narrowing;
use crate::scope::{Namespace, SYSTEM_USER, Scope};

/// Is added to the OID of a key to give its index's, and to a view's to give its rule's.
pub(crate) const DERIVED: Oid = 1 << 30;
/// Is added to the OID of a materialized view to give its table's.
const BEHIND: Oid = 1 << 29;

pub(crate) struct Class<'a> {
    pub oid: Oid,
    pub schema: Namespace<'a>,
    pub name: Cow<'a, str>,
    pub source: Source<'a>,
}

pub(crate) enum Source<'a> {
    System(&'static Entry),
    Stored(&'a Arc<Relation>),
    Index(&'a Relation, &'a Constraint),
    /// Where a materialized view keeps its rows. dbt reads the keys from it.
    Behind(&'a Relation),
    /// In Glue, and so not in `pg_class`.
    External(Box<ExternalTable>),
}

pub(crate) struct Attribute<'a> {
    pub number: ColumnId,
    pub name: Cow<'a, str>,
    pub ty: Type,
    pub stored: Option<&'a Column>,
    pub is_dist_key: bool,
    /// Its place in the sort key, or 0. In an interleaved key the odd places are negative.
    pub sort_place: i32,
}

impl<'a> Class<'a> {
    pub fn of(schema: Namespace<'a>, relation: &'a Arc<Relation>) -> Self {
        let name = relation.name.as_str().into();
        Self { oid: relation.oid, schema, name, source: Source::Stored(relation) }
    }

    pub fn system(entry: &'static Entry) -> Self {
        let name = entry.system.name.into();
        Self { oid: entry.oid, schema: entry.schema, name, source: Source::System(entry) }
    }

    pub fn stored(&self) -> Option<&'a Arc<Relation>> {
        match self.source {
            Source::Stored(relation) => Some(relation),
            _ => None,
        }
    }

    /// The stored relation that it is, or that it derives from.
    pub fn origin(&self) -> Option<&'a Relation> {
        match self.source {
            Source::Stored(relation) => Some(relation),
            Source::Index(relation, _) | Source::Behind(relation) => Some(relation),
            Source::System(_) | Source::External(_) => None,
        }
    }

    /// How its rows are laid out, if it has any of its own.
    pub fn design(&self) -> Option<&'a Table> {
        self.origin().filter(|_| !matches!(self.source, Source::Index(..)))?.table.as_ref()
    }

    /// `pg_class.relkind`. The table behind a view cannot be queried, so it passes for TOAST.
    pub fn kind(&self) -> &'static str {
        match &self.source {
            Source::System(entry) if entry.is_view() => "v",
            Source::Stored(relation) if relation.view.is_some() => "v",
            Source::System(_) | Source::Stored(_) | Source::External(_) => "r",
            Source::Index(..) => "i",
            Source::Behind(_) => "t",
        }
    }

    pub fn is_view(&self) -> bool {
        self.kind() == "v"
    }

    pub fn is_late_binding(&self) -> bool {
        self.stored().and_then(|it| it.view.as_ref()).is_some_and(|view| view.is_late_binding)
    }

    pub fn owner(&self) -> Oid {
        match self.source {
            Source::System(_) => SYSTEM_USER.0,
            _ => self.origin().map_or(self.schema.owner(), |relation| relation.owner),
        }
    }

    pub fn comment(&self) -> Option<&'a str> {
        self.stored()?.comment.as_deref()
    }

    /// The columns that `pg_attribute` has for it. A late-binding view has none there.
    pub fn attributes(&self) -> Vec<Attribute<'a>> {
        let column = |column: &'a Column| Attribute::of(column, self.design());
        match &self.source {
            Source::Stored(_) if self.is_late_binding() => Vec::new(),
            Source::Stored(relation) => relation.columns.iter().map(column).collect(),
            Source::Behind(relation) => relation.columns.iter().map(column).collect(),
            Source::Index(relation, key) => numbered(
                (key.columns.iter().filter_map(|id| relation.column(*id)))
                    .map(|column| (column.name.as_str().into(), column.ty.sql())),
            ),
            Source::System(entry) => numbered(
                (entry.shape().into_iter().flat_map(|shape| &shape.columns).skip(entry.hidden()))
                    .map(|column| (column.name.as_str().into(), column.ty.clone())),
            ),
            Source::External(table) => {
                numbered(table.columns.iter().map(|it| (it.name.clone().into(), it.ty.clone())))
            }
        }
    }

    /// What derives from it.
    fn companions(&self) -> impl Iterator<Item = Self> + use<'a> {
        let (schema, relation) = (self.schema, self.stored());
        let indexes = relation.into_iter().flat_map(move |relation| {
            keys(relation).map(move |key| Self {
                oid: key.oid + DERIVED,
                schema,
                name: key.name.as_str().into(),
                source: Source::Index(relation, key),
            })
        });
        let materialized = relation.filter(|it| it.table.is_some() && it.view.is_some());
        indexes.chain(materialized.map(|view| Self {
            oid: view.oid + BEHIND,
            schema,
            name: format!("mv_tbl__{}__0", view.name).into(),
            source: Source::Behind(view),
        }))
    }
}

pub(crate) fn constraints(relation: &Relation) -> impl Iterator<Item = &Constraint> {
    relation.table.iter().flat_map(|table| &table.constraints)
}

/// The primary and unique keys.
pub(crate) fn keys(relation: &Relation) -> impl Iterator<Item = &Constraint> {
    constraints(relation).filter(|it| !matches!(it.kind, ConstraintKind::ForeignKey { .. }))
}

fn numbered<'a>(columns: impl Iterator<Item = (Cow<'a, str>, Type)>) -> Vec<Attribute<'a>> {
    let attribute = |((name, ty), number)| Attribute {
        number,
        name,
        ty,
        stored: None,
        is_dist_key: false,
        sort_place: 0,
    };
    columns.zip(1..).map(attribute).collect()
}

impl<'a> Attribute<'a> {
    fn of(column: &'a Column, design: Option<&Table>) -> Self {
        let sort_place = |key: &SortKey| {
            let place = key.columns().iter().position(|id| *id == column.id)? as i32 + 1;
            Some(if matches!(key, SortKey::Interleaved(_)) && place % 2 == 1 {
                -place
            } else {
                place
            })
        };
        Self {
            number: column.id,
            name: column.name.as_str().into(),
            ty: column.ty.sql(),
            stored: Some(column),
            is_dist_key: design.is_some_and(|it| it.distribution == Distribution::Key(column.id)),
            sort_place: design.and_then(|it| sort_place(&it.sort_key)).unwrap_or(0),
        }
    }

    pub fn is_not_null(&self) -> bool {
        self.stored.is_some_and(|column| column.not_null)
    }

    pub fn comment(&self) -> Option<&'a str> {
        self.stored?.comment.as_deref()
    }

    pub fn encoding(&self) -> Encoding {
        self.stored.map_or(Encoding::Raw, |column| column.encoding)
    }

    /// Redshift writes IDENTITY as a default, and drivers look for these words.
    pub fn default(&self, table: Oid) -> Option<Cow<'a, str>> {
        let column = self.stored?;
        let Some(identity) = column.identity else {
            return column.default.as_deref().map(Cow::from);
        };
        let function = if identity.by_default { "default_identity" } else { "\"identity\"" };
        let (place, seed, step) = (column.id - 1, identity.seed, identity.step);
        Some(format!("{function}({table}, {place}, '{seed},{step}'::text)").into())
    }

    pub fn collation(&self) -> Option<&'static str> {
        let is_caseless = self.ty.is_caseless()
            || self.stored.is_some_and(|it| it.collation != Default::default());
        self.ty.is_text().then_some(if is_caseless { "case_insensitive" } else { "case_sensitive" })
    }
}

/// A type's sizes, as `information_schema` gives them.
#[derive(Default)]
pub(crate) struct Sizes {
    pub length: Option<u32>,
    pub precision: Option<u8>,
    pub radix: Option<u8>,
    pub scale: Option<u8>,
}

pub(crate) fn sizes(ty: &Type) -> Sizes {
    let number = |precision, radix, scale| Sizes {
        length: None,
        precision: Some(precision),
        radix: Some(radix),
        scale,
    };
    match *ty.uncollated() {
        Type::Char(length) | Type::Varchar(Some(length)) | Type::Varbyte(length) => {
            Sizes { length: Some(length), ..Sizes::default() }
        }
        Type::SmallInt => number(16, 2, Some(0)),
        Type::Integer => number(32, 2, Some(0)),
        Type::BigInt => number(64, 2, Some(0)),
        Type::Real => number(24, 2, None),
        Type::Double => number(53, 2, None),
        Type::Decimal(precision, scale) => number(precision, 10, Some(scale)),
        _ => Sizes::default(),
    }
}

impl Narrowing {
    fn keeps_schema(&self, schema: Namespace) -> bool {
        self.schema.as_ref().is_none_or(|name| name == schema.name)
    }

    fn keeps(&self, class: &Class) -> bool {
        self.name.as_ref().is_none_or(|name| *name == class.name)
            && self.oid.is_none_or(|oid| oid == i64::from(class.oid))
    }
}

impl Scope {
    /// The tables and views of a schema that are not in Glue.
    fn local_classes<'a>(&'a self, schema: Namespace<'a>) -> impl Iterator<Item = Class<'a>> {
        let system =
            ENTRIES.iter().filter(move |it| it.schema.oid == schema.oid).map(Class::system);
        let system = schema.stored.is_none().then_some(system).into_iter().flatten();
        system.chain(self.catalog.relations(schema.oid).map(move |it| Class::of(schema, it)))
    }

    /// What `pg_class` has, which all users see.
    pub(crate) fn classes(&self, narrowing: &Narrowing) -> Vec<Class<'_>> {
        let schemas = self.namespaces(self.database).filter(|it| narrowing.keeps_schema(*it));
        (schemas.flat_map(|schema| self.local_classes(schema)))
            .flat_map(|class| {
                let companions = class.companions();
                [class].into_iter().chain(companions)
            })
            .filter(|class| narrowing.keeps(class))
            .collect()
    }

    /// The local tables and views in one schema on which the user has any right.
    pub(crate) fn accessible_in<'a>(
        &'a self,
        schema: Namespace<'a>,
        narrowing: &Narrowing,
    ) -> Vec<Class<'a>> {
        if !narrowing.keeps_schema(schema) || (schema.is_temporary() && !self.uses(schema)) {
            return Vec::new();
        }
        self.local_classes(schema).filter(|it| narrowing.keeps(it) && self.may_see(it)).collect()
    }

    /// The same for the current database.
    pub(crate) fn accessible(&self, narrowing: &Narrowing) -> Vec<Class<'_>> {
        self.namespaces(self.database).flat_map(|it| self.accessible_in(it, narrowing)).collect()
    }

    /// The same with the tables in Glue.
    pub(crate) fn reachable_in<'a>(
        &'a self,
        schema: Namespace<'a>,
        narrowing: &Narrowing,
    ) -> Result<Vec<Class<'a>>> {
        let mut classes = self.accessible_in(schema, narrowing);
        if narrowing.keeps_schema(schema) {
            classes.extend(
                self.external_classes(schema)?.into_iter().filter(|it| narrowing.keeps(it)),
            );
        }
        Ok(classes)
    }

    pub(crate) fn may_see(&self, class: &Class) -> bool {
        match &class.source {
            Source::System(entry) => self.user.is_superuser || !entry.system.is_for_superusers,
            _ => class.origin().is_none_or(|it| {
                self.has_any_right(it.owner, &it.acl)
                    || it.columns.iter().any(|column| self.has_any_right(it.owner, &column.acl))
            }),
        }
    }

    /// None unless it is an external schema that the user may use.
    pub(crate) fn external_classes<'a>(&self, schema: Namespace<'a>) -> Result<Vec<Class<'a>>> {
        let external = schema.stored.and_then(|it| it.external.as_ref());
        let Some(glue) = external.filter(|_| self.uses(schema)) else { return Ok(Vec::new()) };
        let class = |table: ExternalTable| Class {
            oid: 0,
            schema,
            name: table.name.clone().into(),
            source: Source::External(table.into()),
        };
        Ok(self.host.spectrum()?.tables(glue)?.into_iter().map(class).collect())
    }

    pub(crate) fn class(&self, oid: Oid) -> Option<Class<'_>> {
        if let Some(relation) = self.catalog.relation(oid) {
            return Some(Class::of(self.namespace_of(relation.schema)?, relation));
        }
        let origin = match oid {
            ..BEHIND => return ENTRIES.iter().find(|entry| entry.oid == oid).map(Class::system),
            BEHIND..DERIVED => oid - BEHIND,
            DERIVED.. => self.constraint(oid - DERIVED)?.0.oid,
        };
        self.catalog.relation(origin)?;
        self.class(origin)?.companions().find(|class| class.oid == oid)
    }

    pub(crate) fn constraint(&self, oid: Oid) -> Option<(&Relation, &Constraint)> {
        let tables = self.tables_of_constraints.get_or_init(|| {
            let relations = self.schemas().flat_map(|schema| self.catalog.relations(schema.oid));
            relations.flat_map(|it| constraints(it).map(|key| (key.oid, it.oid))).collect()
        });
        let relation = self.catalog.relation(*tables.get(&oid)?)?;
        Some((relation, constraints(relation).find(|constraint| constraint.oid == oid)?))
    }

    /// Its columns now. A late-binding view that cannot be bound has none.
    pub(crate) fn columns_of<'a>(&self, class: &Class<'a>) -> Vec<Attribute<'a>> {
        match class.stored().filter(|_| class.is_late_binding()) {
            Some(view) => numbered(
                (self.host.view_columns(view).into_iter().flatten())
                    .map(|column| (column.name.into(), column.ty.as_column().unwrap_or(column.ty))),
            ),
            None => class.attributes(),
        }
    }

    /// The table that a foreign key refers to, the columns there, and the key that they are.
    pub(crate) fn referenced<'a>(
        &'a self,
        foreign: &'a Constraint,
    ) -> Option<(&'a Relation, &'a [ColumnId], Option<&'a Constraint>)> {
        let ConstraintKind::ForeignKey { table, columns } = &foreign.kind else { return None };
        let table = self.catalog.relation(*table)?;
        let is_same = |key: &&Constraint| {
            key.columns.len() == columns.len() && key.columns.iter().all(|id| columns.contains(id))
        };
        Some((table, columns, keys(table).find(is_same)))
    }
}
