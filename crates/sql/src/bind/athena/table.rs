//! A name in FROM: a WITH query, a view, or a table as it is or as it was.

use std::rc::Rc;

use sqlparser::ast::TableVersion;

use super::{AsOf, Athena, Binder, Place, Relation, Table};
use crate::ddl::CATALOG;
use crate::error::{Error, Result, fail};
use crate::ops::Typed;
use crate::syntax::time_travel::{Pointer, pointer};
use crate::types::Type;
use crate::values::Value;
use crate::values::time::Zoned;

impl Binder<Athena<'_>> {
    pub(super) fn table(
        &mut self,
        path: &[String],
        version: Option<&TableVersion>,
    ) -> Result<Relation> {
        let as_of = version.map(|version| self.as_of(version)).transpose()?;
        let present = |rows| match as_of {
            Some(_) => Err(Error::unsupported("Time travel in a view or a WITH query")),
            None => Ok(rows),
        };
        if let [name] = path
            && let Some(rows) = self.named_query(name)?
        {
            return present(rows);
        }
        let (schema, name) = self.qualified(path)?;
        if !self.dialect.tables.contains_key(&(schema.clone(), name.clone(), as_of.clone()))
            && let Some(view) = self.view(&schema, &name)?
        {
            return present(view);
        }
        scan(&self.stored_table(&schema, &name, as_of)?, schema, name)
    }

    /// The database and the name.
    pub(super) fn qualified(&self, path: &[String]) -> Result<(String, String)> {
        Ok(match path {
            [name] => (self.dialect.context.database.to_lowercase(), name.clone()),
            [schema, name] => (schema.clone(), name.clone()),
            [catalog, schema, name] if catalog == CATALOG => (schema.clone(), name.clone()),
            [catalog, _, _] => fail!(CATALOG_NOT_FOUND, "Catalog '{catalog}' does not exist"),
            _ => fail!(TABLE_NOT_FOUND, "Too many dots in table name: {}", path.join(".")),
        })
    }

    pub(super) fn stored_table(
        &mut self,
        schema: &str,
        name: &str,
        as_of: Option<AsOf>,
    ) -> Result<Table> {
        let key = (schema.to_owned(), name.to_owned(), as_of);
        if let Some(known) = self.dialect.tables.get(&key) {
            return Ok(known.clone());
        }
        let found = match &key.2 {
            Some(as_of) => self.dialect.context.tables.table_as_of(schema, name, as_of)?,
            None => self.dialect.context.tables.table(schema, name)?,
        };
        let Some(table) = found else {
            fail!(TABLE_NOT_FOUND, "Table '{CATALOG}.{schema}.{name}' does not exist")
        };
        self.dialect.tables.insert(key, table.clone());
        Ok(table)
    }

    fn as_of(&mut self, version: &TableVersion) -> Result<AsOf> {
        let pointer = pointer(version)?;
        let (Pointer::Timestamp(written) | Pointer::Version(written)) = pointer;
        let bound = self.in_place(Place::closed("AS OF"), |binder| binder.expr(written))?;
        let is_time = matches!(bound.ty, Type::Date | Type::Timestamp(_) | Type::TimestampTz(_));
        match (pointer, bound.constant()) {
            (_, None) => fail!(EXPRESSION_NOT_CONSTANT, "AS OF needs a constant, not {written}"),
            (_, Some(Value::Null)) => fail!(INVALID_ARGUMENTS, "Pointer value cannot be NULL"),
            (Pointer::Timestamp(_), Some(value)) if is_time => {
                let micros = Zoned::of(&value, &bound.ty).micros;
                if micros.div_euclid(1000) > self.dialect.context.started_at.0 {
                    fail!(INVALID_ARGUMENTS, "Pointer value '{written}' is not in the past");
                }
                Ok(AsOf::Timestamp(micros))
            }
            (Pointer::Timestamp(_), _) => fail!(
                TYPE_MISMATCH,
                "Type {} invalid. Temporal pointers must be of type Timestamp, Timestamp with \
                 Time Zone, or Date.",
                bound.ty
            ),
            (_, Some(Value::Int(id))) if bound.ty.is_integral() => Ok(AsOf::Version(id)),
            (_, Some(Value::Text(name))) => Ok(AsOf::Name(name.into())),
            _ => fail!(NOT_SUPPORTED, "Unsupported type for table version: {}", bound.ty),
        }
    }
}

pub fn scan(table: &Table, schema: String, name: String) -> Result<Relation> {
    let mut relation =
        crate::bind::scan::scan(table, Rc::from([CATALOG.to_owned(), schema, name]))?;
    for value in relation.fields.iter_mut().map(|field| &mut field.value) {
        if let Type::Char(_) = value.ty {
            // Files may hold the padding.
            *value = Typed::new(value.expr.clone(), Type::VARCHAR).cast(&value.ty)?;
        }
    }
    let is_plain = relation.fields.iter().all(|field| field.value.expr.try_as_col().is_some());
    if is_plain { Ok(relation) } else { relation.renamed() }
}
