//! A column's definition, in CREATE TABLE and ALTER TABLE ADD COLUMN.

use lakeyard_sql::redshift::{Context, Cursor, Expression};
use lakeyard_sql::{Error, Result, TableColumn, Type};
use lakeyard_warehouse::{
    Collation, Column, ColumnId, ColumnType, Encoding, Identity, Relation, Value,
};

use super::constraints::ConstraintDefinition;
use super::once;
use crate::fail;
use crate::names::Name;
use crate::resolver::Purpose;
use crate::scope::Scope;

/// Every table has these without saying so.
const SYSTEM_COLUMNS: [&str; 9] =
    ["oid", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "insertxid", "deletexid"];

pub(super) struct ColumnDefinition {
    pub name: String,
    ty: Type,
    not_null: Option<bool>,
    default: Option<Expression>,
    pub identity: Option<Identity>,
    pub encoding: Option<Encoding>,
    collation: Option<Collation>,
    pub is_distribution_key: bool,
    pub is_sort_key: bool,
    pub constraints: Vec<ConstraintDefinition>,
}

pub(super) fn encoding(cursor: &mut Cursor<'_>) -> Result<Encoding> {
    let name = cursor.string().or_else(|_| cursor.word())?;
    let unknown = || Error::state("42704", format!("unrecognized encoding \"{name}\""));
    Encoding::named(&name.to_lowercase()).ok_or_else(unknown)
}

pub(super) fn check_encoding(encoding: Encoding, column: &Column) -> Result<()> {
    if !encoding.suits(column.ty) {
        fail!(
            "42611",
            "invalid encoding type specified for column \"{}\": {} does not suit type {}",
            column.name,
            encoding.name(),
            column.sql_type().pg_name()
        );
    }
    Ok(())
}

pub(super) fn collation(cursor: &mut Cursor<'_>) -> Result<Collation> {
    match cursor.string().or_else(|_| cursor.word())?.to_lowercase().as_str() {
        "case_sensitive" | "cs" => Ok(Collation::CaseSensitive),
        "case_insensitive" | "ci" => Ok(Collation::CaseInsensitive),
        other => fail!("42704", "collation \"{other}\" does not exist"),
    }
}

pub(super) fn check_column_name(name: &str) -> Result<()> {
    if SYSTEM_COLUMNS.contains(&name) {
        fail!("42701", "column name \"{name}\" conflicts with a system column name");
    }
    Ok(())
}

pub(super) fn column_named<'a>(relation: &'a Relation, name: &str) -> Result<&'a Column> {
    let cause = || format!("column \"{name}\" of relation \"{}\" does not exist", relation.name);
    relation.column_named(name).ok_or_else(|| Error::state("42703", cause()))
}

pub(super) fn column_mut<'a>(relation: &'a mut Relation, name: &str) -> Result<&'a mut Column> {
    let id = column_named(relation, name)?.id;
    let column = relation.columns.iter_mut().find(|column| column.id == id);
    column.ok_or_else(|| Error::internal("a column is missing"))
}

pub(super) fn column_ids(relation: &Relation, names: &[String]) -> Result<Vec<ColumnId>> {
    names.iter().map(|name| Ok(column_named(relation, name)?.id)).collect()
}

/// The column's default, evaluated once.
pub(super) fn default_value(scope: &Scope, table: &Relation, column: &Column) -> Result<Value> {
    let (default, ty) = (scope.default_of(table.oid, column)?, column.sql_type());
    let one_value = |context: Context<'_>| default.values(&ty, 1, context);
    Value::of(&scope.plan(Purpose::default(), &[], None, one_value)?.0, 0)
}

fn identity(cursor: &mut Cursor<'_>, by_default: bool) -> Result<Identity> {
    let (mut seed, mut step) = (1, 1);
    if cursor.take("(") {
        seed = cursor.integer()?;
        cursor.expect(",")?;
        step = cursor.integer()?;
        cursor.expect(")")?;
    }
    if step == 0 {
        fail!("22023", "the step of an identity column cannot be zero");
    }
    Ok(Identity { seed, step, by_default })
}

impl ColumnDefinition {
    pub fn parse(cursor: &mut Cursor<'_>, table: &Name) -> Result<Self> {
        let (name, start) = (cursor.name()?, cursor.mark());
        let ty = cursor.column_type().map_err(|error| {
            if error.sqlstate() != "0A000" {
                return error;
            }
            let (table, ty) = (&table.name, cursor.since(start).to_lowercase());
            let cause = format!("Column \"{table}.{name}\" has unsupported type \"{ty}\".");
            Error::state("0A000", cause).with_detail(error.cause())
        })?;
        let mut column = Self {
            name,
            ty,
            not_null: None,
            default: None,
            identity: None,
            encoding: None,
            collation: None,
            is_distribution_key: false,
            is_sort_key: false,
            constraints: Vec::new(),
        };
        while column.attribute(cursor)? {}
        Ok(column)
    }

    /// Reads one attribute or constraint, if one comes next.
    fn attribute(&mut self, cursor: &mut Cursor<'_>) -> Result<bool> {
        let constraint_name = cursor.after("CONSTRAINT", Cursor::name)?;
        cursor.refuse("CREATE TABLE", &["CHECK", "GENERATED ALWAYS"])?;
        if cursor.sees("NOT NULL") || cursor.sees("NULL") {
            let not_null = cursor.take("NOT");
            cursor.expect("NULL")?;
            if self.not_null.replace(not_null) == Some(!not_null) {
                fail!(
                    "42601",
                    "conflicting NULL/NOT NULL declarations for column \"{}\"",
                    self.name
                );
            }
        } else if cursor.take("DEFAULT") {
            once(&mut self.default, cursor.default_expression()?, "DEFAULT")?;
        } else if cursor.sees("IDENTITY|GENERATED") {
            let forms = [("IDENTITY", false), ("GENERATED BY DEFAULT AS IDENTITY", true)];
            let by_default = cursor.one_of(&forms)?;
            once(&mut self.identity, identity(cursor, by_default)?, "IDENTITY")?;
        } else if cursor.take("ENCODE") {
            once(&mut self.encoding, encoding(cursor)?, "ENCODE")?;
        } else if cursor.take("COLLATE") {
            once(&mut self.collation, collation(cursor)?, "COLLATE")?;
        } else if cursor.take("DISTKEY") {
            self.is_distribution_key = true;
        } else if cursor.take("SORTKEY") {
            self.is_sort_key = true;
        } else if cursor.sees("UNIQUE|PRIMARY|REFERENCES") || constraint_name.is_some() {
            let constraint = ConstraintDefinition::of_column(cursor, constraint_name, &self.name)?;
            self.constraints.push(constraint);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Its encoding is RAW unless one was given.
    pub fn build(&self, scope: &Scope) -> Result<Column> {
        let name = &self.name;
        check_column_name(name)?;
        let mut column = Column::typed(name, &self.ty)?;
        let collation = self.collation.unwrap_or(scope.current_database().collation);
        if self.ty.is_text() || column.ty == ColumnType::Super {
            column.collation = collation;
        } else if self.collation.is_some() {
            fail!("42804", "collations are not supported by type {}", self.ty.pg_bare_name());
        }
        if column.ty == ColumnType::Super && collation == Collation::CaseInsensitive {
            fail!("0A000", "SUPER column is not supported in case insensitive database.");
        }
        if self.identity.is_some() {
            if !matches!(column.ty, ColumnType::Integer | ColumnType::BigInt) {
                fail!("42611", "Identity column \"{name}\" must be of type int or bigint");
            }
            if self.default.is_some() {
                fail!("42601", "multiple default values specified for column \"{name}\"");
            }
        }
        if let Some(encoding) = self.encoding {
            check_encoding(encoding, &column)?;
            column.encoding = encoding;
        }
        if let Some(default) = &self.default {
            let typed = TableColumn::new(name, column.sql_type());
            let check = |context: Context<'_>| default.check_default(&typed, context);
            if !scope.plan(Purpose::default(), &[], None, check)?.0.functions.is_empty() {
                fail!("0A000", "cannot use a user-defined function in a default expression");
            }
            column.default = Some(default.text().into());
        }
        column.not_null = self.not_null == Some(true) || self.identity.is_some();
        Ok(Column { identity: self.identity, ..column })
    }
}
