//! A file in its own types, with each field's `field-id`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use lakeyard_base::{HiveColumn, HiveType};

use super::{Container, Schema, schema};
use crate::error::{ErrorKind, Result};
use crate::infer::shape::Rules;
use crate::source::Source;
use crate::typed::tagged::{Read, with_id};
use crate::types::arrow_type;

pub(in crate::typed) fn open(source: Arc<dyn Source>) -> Result<(Fields, Read)> {
    let (columns, fields) = record(Container::open(&source)?.schema.fields())?;
    let read = move |roots: &[usize]| {
        let columns = Vec::from_iter(roots.iter().map(|&at| columns[at].clone()));
        Ok(super::read(&source, 0..source.size(), None, &columns, Default::default())?.0)
    };
    Ok((fields, Box::new(read)))
}

fn record(fields: &[schema::Field]) -> Result<(Vec<HiveColumn>, Fields)> {
    let both = |field: &schema::Field| {
        let (ty, layout) = types(&field.schema, &field.label.name)?;
        let tagged = with_id(Field::new(&field.label.name, layout, true), field.label.id);
        Ok((HiveColumn::new(field.name(), ty), tagged))
    };
    let (columns, fields): (_, Vec<_>) = fields.iter().map(both).collect::<Result<_>>()?;
    Ok((columns, fields.into()))
}

/// The type to decode a value as, and its layout with the ids inside it.
fn types(schema: &Schema, name: &str) -> Result<(HiveType, DataType)> {
    let lacking = |what| ErrorKind::Unsupported.because(format!("Field {name} is {what}"));
    let ty = match schema {
        Schema::Union(branches) => match &branches[..] {
            [only] | [Schema::Null, only] | [only, Schema::Null] => return types(only, name),
            _ => return Err(lacking("a union, which Iceberg does not have")),
        },
        Schema::Record(fields) if !fields.is_empty() => {
            let (columns, fields) = record(fields)?;
            return Ok((HiveType::Struct(columns), DataType::Struct(fields)));
        }
        Schema::Array(items) => {
            let (ty, layout) = types(items, name)?;
            return Ok((HiveType::Array(ty.into()), DataType::new_list(layout, true)));
        }
        Schema::Map(values) => {
            let (ty, layout) = types(values, name)?;
            let (key, value) =
                (Field::new("key", DataType::Utf8View, false), Field::new("value", layout, true));
            let map = Field::new_map(name, "entries", key, value, false, true);
            return Ok((
                HiveType::Map(HiveType::String.into(), ty.into()),
                map.data_type().clone(),
            ));
        }
        Schema::Timestamp(1000) => HiveType::BigInt,
        Schema::Timestamp(_) => return Err(lacking("a timestamp that is not in microseconds")),
        other => other.shape(name)?.hive_type(Rules::Load),
    };
    let layout = arrow_type(&ty);
    Ok((ty, layout))
}
