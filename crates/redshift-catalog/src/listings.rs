//! What SHOW lists. AWS's drivers answer their metadata calls from these, by column name.

use arrow::array::{RecordBatch, StringViewArray};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::comparison::like;
use lakeyard_sql::{Error, OutputColumn, Result, Type};
use lakeyard_warehouse::{
    Constraint, ConstraintKind, Object, Relation, Routine, RoutineKind, SortKey,
};

use crate::classes::{Class, Sizes, Source, constraints, keys, sizes};
use crate::discovery::{self, result_name, short_type, table_acl};
use crate::information::mode_name;
use crate::privileges::routines_like;
use crate::rows::{Narrowing, Rows, Shape, row, yes_or_no};
use crate::scope::{Namespace, Scope, missing};
use crate::{definitions, listed_grants, storage};

/// One form of SHOW.
pub struct Listing {
    /// What follows SHOW, as a pattern of the token cursor.
    pub words: &'static str,
    /// The most parts that the name after them may have. With 0 none follows.
    pub name_parts: usize,
    columns: &'static str,
    /// The column that LIKE applies to, if the form has LIKE.
    pub filtered: Option<usize>,
    fill: Fill,
}

type Fill = fn(&Scope, &Subject, &mut Rows) -> Result<()>;

/// What follows a listing's words.
#[derive(Default)]
pub struct Subject {
    pub name: Vec<String>,
    /// A routine's argument types.
    pub types: Option<Vec<Type>>,
    /// The user, or `public`, to whose grants the list is cut.
    pub grantee: Option<String>,
    pub like: Option<String>,
    pub limit: Option<usize>,
}

impl Listing {
    pub(crate) const fn new(
        words: &'static str,
        name_parts: usize,
        columns: &'static str,
        fill: Fill,
    ) -> Self {
        Self { words, name_parts, columns, filtered: None, fill }
    }

    pub(crate) const fn like(self, column: usize) -> Self {
        Self { filtered: Some(column), ..self }
    }

    /// No listing's words are the start of a later one's.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        LISTINGS.iter().chain(listed_grants::LISTINGS)
    }

    pub fn is_of_routine(&self) -> bool {
        self.words.ends_with("FUNCTION") || self.words.ends_with("PROCEDURE")
    }

    pub fn is_of_grants(&self) -> bool {
        self.words.contains("GRANTS ON")
    }

    pub fn columns(&self) -> Result<Vec<OutputColumn>> {
        let columns = Shape::parse(self.columns)?.columns.into_iter();
        // The titles of definitions have spaces, which a declaration writes as `~`.
        Ok(columns
            .map(|it| OutputColumn { name: it.name.replace('~', " "), is_named: true, ty: it.ty })
            .collect())
    }

    pub fn run(&self, scope: &Scope, subject: &Subject) -> Result<RecordBatch> {
        let shape = Shape::parse(self.columns)?;
        let all: Vec<_> = (0..shape.columns.len()).collect();
        // Drivers ask each schema in turn for a table, and expect no rows where it is not.
        let is_list = self.words.contains(" FROM ") || self.words.starts_with("COLUMN GRANTS");
        let fill = |rows: &mut Rows| match (self.fill)(scope, subject, rows) {
            Err(error) if is_list && ["3F000", "42P01", "42501"].contains(&error.sqlstate()) => {
                Ok(())
            }
            filled => filled,
        };
        let mut batch = Rows::build(&shape, &all, Narrowing::default(), fill)?;
        if let Some((column, pattern)) = self.filtered.zip(subject.like.as_ref()) {
            let kept = like(batch.column(column), &StringViewArray::new_scalar(pattern))?;
            batch = filter_record_batch(&batch, &kept)?;
        }
        Ok(batch.slice(0, batch.num_rows().min(subject.limit.unwrap_or(usize::MAX))))
    }
}

const FOREIGN_KEYS: &str = "pk_database_name varchar(128), pk_schema_name varchar(128), \
    pk_table_name varchar(128), pk_column_name varchar(128), fk_database_name varchar(128), \
    fk_schema_name varchar(128), fk_table_name varchar(128), fk_column_name varchar(128), \
    key_seq int2, fk_name varchar(128), pk_name varchar(128), update_rule int2=, \
    delete_rule int2=, deferrability int2=";

macro_rules! routine_columns {
    ($name:literal, $($rest:literal),+) => {
        concat!("database_name varchar(128), schema_name varchar(128), ", $name, " varchar(128), ", $($rest),+)
    };
    (routines $name:literal) => {
        routine_columns!($name, "number_of_arguments int4, argument_list text, ", "return_type varchar(128), remarks text")
    };
    (parameters $name:literal) => {
        routine_columns!(
            $name,
            "parameter_name varchar(128), ordinal_position int4, parameter_type varchar(16), ",
            "data_type varchar(128), character_maximum_length int4, numeric_precision int4, ",
            "numeric_scale int4"
        )
    };
}

const LISTINGS: &[Listing] = &[
    Listing::new("DATABASES", 0, discovery::DATABASES, |scope, _, rows| {
        discovery::databases(scope, rows)
    })
    .like(0),
    Listing::new("SCHEMAS FROM DATABASE", 1, discovery::SCHEMAS, |scope, subject, rows| {
        discovery::schemas_of(scope, scope.database_named(&subject.name.join("."))?, rows);
        Ok(())
    })
    .like(1),
    Listing::new(
        "TABLES FROM SCHEMA",
        2,
        "database_name varchar(128), schema_name varchar(128), table_name varchar(128), \
         table_type varchar(128), table_acl text, remarks text, owner varchar(128), \
         last_altered_time timestamp, last_modified_time timestamp, dist_style text, \
         table_subtype varchar(128)",
        tables,
    )
    .like(2),
    Listing::new(
        "COLUMNS FROM TABLE",
        3,
        "database_name varchar(128), schema_name varchar(128), table_name varchar(128), \
         column_name varchar(128), ordinal_position int4, column_default varchar(4000), \
         is_nullable varchar(3), data_type varchar(128), character_maximum_length int4, \
         numeric_precision int4, numeric_scale int4, remarks text, sort_key_type varchar(16), \
         sort_key int4, dist_key int4, encoding varchar(128), collation varchar(128)",
        columns,
    )
    .like(3),
    Listing::new(
        "CONSTRAINTS PRIMARY KEYS FROM TABLE",
        3,
        "database_name varchar(128), schema_name varchar(128), table_name varchar(128), \
         pk_name varchar(128), column_name varchar(128), key_seq int2",
        primary_key,
    ),
    Listing::new("CONSTRAINTS FOREIGN KEYS FROM TABLE", 3, FOREIGN_KEYS, |scope, subject, rows| {
        let table = visible_class(scope, subject)?.origin();
        table
            .into_iter()
            .for_each(|it| constraints(it).for_each(|key| foreign_key(scope, it, key, rows)));
        Ok(())
    }),
    Listing::new("CONSTRAINTS FOREIGN KEYS EXPORTED FROM TABLE", 3, FOREIGN_KEYS, exported_keys),
    Listing::new(
        "FUNCTIONS FROM SCHEMA",
        2,
        routine_columns!(routines "function_name"),
        |scope, subject, rows| routines(scope, subject, RoutineKind::Function, rows),
    )
    .like(2),
    Listing::new(
        "PROCEDURES FROM SCHEMA",
        2,
        routine_columns!(routines "procedure_name"),
        |scope, subject, rows| routines(scope, subject, RoutineKind::Procedure, rows),
    )
    .like(2),
    Listing::new(
        "PARAMETERS OF FUNCTION",
        3,
        routine_columns!(parameters "function_name"),
        |scope, subject, rows| {
            parameters(scope, routine(scope, subject, RoutineKind::Function)?, rows)
        },
    )
    .like(3),
    Listing::new(
        "PARAMETERS OF PROCEDURE",
        3,
        routine_columns!(parameters "procedure_name"),
        |scope, subject, rows| {
            parameters(scope, routine(scope, subject, RoutineKind::Procedure)?, rows)
        },
    )
    .like(3),
    Listing::new("TABLE", 3, "Show~Table~DDL~statement text", |scope, subject, rows| {
        let class = visible_class(scope, subject)?;
        let table = class.origin().zip(class.design()).filter(|_| !class.is_view());
        let (relation, table) = table.ok_or_else(|| wrong_kind(&class, "local table"))?;
        row!(rows, definitions::table(scope, class.schema, relation, table));
        Ok(())
    }),
    Listing::new("VIEW", 3, "Show~View~DDL~statement text", |scope, subject, rows| {
        let class = visible_class(scope, subject)?;
        row!(rows, definitions::view(scope, &class).ok_or_else(|| wrong_kind(&class, "view"))?);
        Ok(())
    }),
    Listing::new("PROCEDURE", 3, "Stored~Procedure~Definition text", |scope, subject, rows| {
        let found = routine(scope, subject, RoutineKind::Procedure)?;
        let denied = || Error::state("42501", format!("must be owner of procedure {}", found.name));
        row!(rows, definitions::routine(scope, found).ok_or_else(denied)?);
        Ok(())
    }),
];

fn wrong_kind(class: &Class, noun: &str) -> Error {
    Error::state("42809", format!("\"{}\" is not a {noun}", class.name))
}

pub(crate) fn database_of<'a>(scope: &'a Scope, schema: Namespace) -> &'a str {
    let database = schema.stored.and_then(|schema| scope.catalog.database(schema.database));
    database.map_or(scope.database_name(), |database| &database.name)
}

/// As it was written, since every database has the built-in schemas.
fn named_database<'a>(
    scope: &'a Scope,
    subject: &'a Subject,
    parts: usize,
    at: Namespace,
) -> &'a str {
    if subject.name.len() == parts { &subject.name[0] } else { database_of(scope, at) }
}

pub(crate) fn schema<'a>(scope: &'a Scope, subject: &Subject) -> Result<Namespace<'a>> {
    let found = scope.places(&subject.name)?.pop();
    found.ok_or_else(|| missing("3F000", "schema", &subject.name.join(".")))
}

fn visible_class<'a>(scope: &'a Scope, subject: &Subject) -> Result<Class<'a>> {
    let class = scope.class_named(&subject.name)?;
    if !scope.uses(class.schema) || !scope.may_see(&class) {
        return Err(Error::state(
            "42501",
            format!("permission denied for relation {}", class.name),
        ));
    }
    Ok(class)
}

pub(crate) fn routine<'a>(
    scope: &'a Scope,
    subject: &Subject,
    kind: RoutineKind,
) -> Result<&'a Routine> {
    let mut found = routines_like(scope, &subject.name, subject.types.as_deref())?;
    found.retain(|routine| routine.kind == kind);
    let noun = if kind == RoutineKind::Function { "function" } else { "procedure" };
    let name = subject.name.join(".");
    match found.as_slice() {
        [] => Err(missing("42883", noun, &name)),
        [first, second, ..] if subject.types.is_none() && first.schema == second.schema => {
            let cause = format!("{noun} name \"{name}\" is not unique");
            Err(Error::state("42725", cause).with_hint("Give the types of its arguments."))
        }
        [first, ..] => Ok(first),
    }
}

fn tables(scope: &Scope, subject: &Subject, rows: &mut Rows) -> Result<()> {
    let schema = schema(scope, subject)?;
    let database = named_database(scope, subject, 2, schema);
    for it in
        scope.reachable_in(schema, &Narrowing::default())?.iter().filter(|_| scope.uses(schema))
    {
        let figures = it.design().and_then(|_| scope.transaction.figures(it.oid));
        let style = || {
            Some(storage::distribution(it.origin()?, it.design()?, figures.as_ref()?.distribution))
        };
        let subtype = match (it.is_view(), it.design()) {
            _ if it.stored().is_none() => None,
            (false, _) => Some("REGULAR TABLE"),
            (true, Some(_)) => Some("MATERIALIZED VIEW"),
            (true, None) if it.is_late_binding() => Some("LATE BINDING VIEW"),
            (true, None) => Some("REGULAR VIEW"),
        };
        let system = if let Source::System(_) = it.source { "SYSTEM " } else { "" };
        row!(
            rows,
            database,
            schema.name,
            &it.name,
            format!("{system}{}", short_type(it)),
            table_acl(scope, it),
            it.comment(),
            scope.user_name(it.owner()),
            it.stored().map(|relation| relation.altered_at),
            figures.as_ref().and_then(|figures| figures.changed_at),
            style(),
            subtype,
        );
    }
    Ok(())
}

fn columns(scope: &Scope, subject: &Subject, rows: &mut Rows) -> Result<()> {
    let class = visible_class(scope, subject)?;
    let is_interleaved =
        class.design().is_some_and(|it| matches!(it.sort_key, SortKey::Interleaved(_)));
    for it in scope.columns_of(&class) {
        let sizes = sizes(&it.ty);
        row!(
            rows,
            named_database(scope, subject, 3, class.schema),
            class.schema.name,
            &class.name,
            &it.name,
            it.number,
            it.default(class.oid),
            yes_or_no(!it.is_not_null()),
            it.ty.pg().sql_name,
            sizes.length,
            sizes.precision,
            sizes.scale,
            it.comment(),
            (it.sort_place != 0).then_some(if is_interleaved { "INTERLEAVED" } else { "COMPOUND" }),
            it.sort_place,
            it.is_dist_key.then_some(1),
            class.design().map(|_| it.encoding().name()),
            it.collation(),
        );
    }
    Ok(())
}

fn primary_key(scope: &Scope, subject: &Subject, rows: &mut Rows) -> Result<()> {
    let class = visible_class(scope, subject)?;
    let (Some(table), database) = (class.origin(), database_of(scope, class.schema)) else {
        return Ok(());
    };
    for key in keys(table).filter(|key| key.kind == ConstraintKind::PrimaryKey) {
        for (column, place) in key.columns.iter().filter_map(|id| table.column(*id)).zip(1..) {
            row!(rows, database, class.schema.name, &table.name, &key.name, &column.name, place);
        }
    }
    Ok(())
}

fn exported_keys(scope: &Scope, subject: &Subject, rows: &mut Rows) -> Result<()> {
    let class = visible_class(scope, subject)?;
    let others = scope.catalog.dependents(class.oid).filter_map(|object| match object {
        Object::Relation(table) if table.oid != class.oid => Some(table),
        _ => None,
    });
    for table in class.stored().into_iter().chain(others) {
        for (_, key) in table.foreign_keys().filter(|(target, _)| *target == class.oid) {
            foreign_key(scope, table, key, rows);
        }
    }
    Ok(())
}

fn foreign_key(scope: &Scope, table: &Relation, key: &Constraint, rows: &mut Rows) {
    let Some((target, columns, primary)) = scope.referenced(key) else { return };
    let Some((here, there)) =
        scope.namespace_of(table.schema).zip(scope.namespace_of(target.schema))
    else {
        return;
    };
    for ((from, to), place) in key.columns.iter().zip(columns).zip(1..) {
        row!(
            rows,
            database_of(scope, there),
            there.name,
            &target.name,
            target.column(*to).map(|column| &column.name),
            database_of(scope, here),
            here.name,
            &table.name,
            table.column(*from).map(|column| &column.name),
            place,
            &key.name,
            primary.map(|primary| &primary.name),
        );
    }
}

fn routines(scope: &Scope, subject: &Subject, kind: RoutineKind, rows: &mut Rows) -> Result<()> {
    let schema = schema(scope, subject)?;
    let all = scope.catalog.routines(schema.oid).filter(|it| it.kind == kind && scope.uses(schema));
    for it in all.filter(|it| scope.has_any_right(it.owner, &it.acl)) {
        let (database, count) = (database_of(scope, schema), it.signature().len());
        let (types, comment) = (definitions::signature(it), it.comment.as_ref());
        row!(rows, database, schema.name, &it.name, count, types, result_name(it), comment);
    }
    Ok(())
}

/// A function's result comes first, at place 0.
fn parameters(scope: &Scope, routine: &Routine, rows: &mut Rows) -> Result<()> {
    let Some(schema) = scope.namespace_of(routine.schema) else { return Ok(()) };
    let result = routine.returns.map(|ty| (None, 0, "RETURN", ty));
    let arguments = routine.arguments.iter().zip(1..);
    let arguments =
        arguments.map(|(it, place)| (it.name.as_ref(), place, mode_name(it.mode), it.ty));
    for (name, place, mode, ty) in result.into_iter().chain(arguments) {
        // As on Redshift, a function's arguments show no declared size.
        let is_sized = routine.kind == RoutineKind::Procedure || ty.sql().pg().modifier < 0;
        let sizes = if is_sized { sizes(&ty.sql()) } else { Sizes::default() };
        row!(
            rows,
            database_of(scope, schema),
            schema.name,
            &routine.name,
            name.map_or("", String::as_str),
            place,
            mode,
            ty.sql().pg().sql_name,
            sizes.length,
            sizes.precision,
            sizes.scale,
        );
    }
    Ok(())
}
