//! Fits a file's schema to a table's columns once, and then decodes rows straight into them.
//!
//! Fields match by name, ignoring case, or by an alias in the table's schema. One that the file
//! lacks has its default there, or is NULL. Types are promoted as Avro's specification allows.

use std::collections::HashMap;

use lakeyard_avro::wire::Input;
use lakeyard_base::{HiveColumn, HiveType};

use super::schema::{Field, Schema};
use super::values::{decimal_digits, put_default, skip};
use crate::error::{ErrorKind, FormatError, Result};
use crate::infer::shape::Rules;
use crate::text::column::Column;
use crate::types::{is_integer, is_text};

pub struct Record {
    /// One for each of the file's fields, in its order.
    held: Vec<Held>,
    /// The columns that the file lacks.
    absent: Vec<(usize, Option<EncodedDefault>)>,
}

type EncodedDefault = (Vec<u8>, Step);

enum Held {
    Skipped(Schema),
    Read(usize, Step),
}

enum Step {
    Null,
    Scalar(Schema, String),
    Union(Vec<Step>),
    Array(Box<Step>),
    Map(Box<Step>),
    Record(Record),
    /// As in Avro, it is an error only once such a value occurs.
    Mismatch(FormatError),
}

fn by_name(fields: &[Field]) -> HashMap<String, usize> {
    fields.iter().enumerate().rev().map(|(at, field)| (field.name(), at)).collect()
}

impl Record {
    /// `path` is what precedes a column's name in messages.
    pub fn new(file: &[Field], table: Option<&Schema>, columns: &[HiveColumn], path: &str) -> Self {
        let table = table.map_or(&[][..], Schema::fields);
        let (mut in_file, in_table) = (by_name(file), by_name(table));
        let (mut held, mut absent) = (HashMap::new(), Vec::new());
        for (place, HiveColumn { name, ty }) in columns.iter().enumerate() {
            let own = in_table.get(&name.to_lowercase()).map(|&at| &table[at]);
            let aliases = own.iter().flat_map(|own| &own.label.aliases);
            let mut names = std::iter::once(name).chain(aliases);
            let step =
                |held| Step::new(held, own.map(|own| &own.schema), ty, &[path, name].concat());
            if let Some(at) = names.find_map(|name| in_file.remove(&name.to_lowercase())) {
                held.insert(at, Held::Read(place, step(&file[at].schema)));
                continue;
            }
            let default = own.and_then(|Field { schema, label }| {
                let (mut bytes, value) = (Vec::new(), label.default.as_ref()?);
                Some(match put_default(&mut bytes, schema, value) {
                    _ if value.is_null() => (Vec::new(), Step::Null),
                    Ok(()) => (bytes, step(schema)),
                    Err(()) => {
                        let cause = format!("The default of field {path}{name} is not of its type");
                        (bytes, Step::Mismatch(ErrorKind::InvalidMetadata.because(cause)))
                    }
                })
            });
            absent.push((place, default));
        }
        let field = |(at, field): (usize, &Field)| {
            held.remove(&at).unwrap_or_else(|| Held::Skipped(field.schema.clone()))
        };
        Self { held: file.iter().enumerate().map(field).collect(), absent }
    }

    /// The places of the columns that are in neither the file nor the table's defaults.
    pub fn lacking(&self) -> Vec<usize> {
        self.absent.iter().filter(|(_, default)| default.is_none()).map(|(at, _)| *at).collect()
    }

    pub fn read(&self, input: &mut Input, columns: &mut [Column]) -> Result<()> {
        for field in &self.held {
            match field {
                Held::Skipped(schema) => skip(input, schema)?,
                Held::Read(at, step) => step.read(input, &mut columns[*at])?,
            }
        }
        for (at, default) in &self.absent {
            match default {
                Some((bytes, step)) => step.read(&mut Input::new(bytes), &mut columns[*at])?,
                None => columns[*at].push_null(),
            }
        }
        Ok(())
    }
}

impl Step {
    fn new(file: &Schema, table: Option<&Schema>, ty: &HiveType, name: &str) -> Self {
        let inner = |file, ty| Box::new(Self::new(file, table.and_then(Schema::items), ty, name));
        match (file, ty) {
            (Schema::Null, _) => Self::Null,
            (Schema::Union(branches), _) => {
                Self::Union(branches.iter().map(|it| Self::new(it, table, ty, name)).collect())
            }
            (Schema::Array(items), HiveType::Array(ty)) => Self::Array(inner(items, ty)),
            (Schema::Map(values), HiveType::Map(key, ty)) if is_text(key) => {
                Self::Map(inner(values, ty))
            }
            (Schema::Record(fields), HiveType::Struct(columns)) => {
                Self::Record(Record::new(fields, table, columns, &format!("{name}.")))
            }
            _ if promotes(file, ty) => Self::Scalar(file.clone(), name.into()),
            _ => Self::Mismatch(file.shape(name).map_or_else(
                |unsupported| unsupported,
                |held| crate::conform::incompatible(name, &held.hive_type(Rules::Load), ty),
            )),
        }
    }

    fn read(&self, input: &mut Input, column: &mut Column) -> Result<()> {
        match self {
            Self::Null => column.push_null(),
            Self::Scalar(schema, name) => {
                if !scalar(schema, input, column)? {
                    let cause = format!("A value of field {name} is no valid {}", column.ty);
                    return Err(ErrorKind::BadData.because(cause));
                }
            }
            Self::Union(branches) => input.choice(branches)?.read(input, column)?,
            Self::Array(items) => {
                let count = input.items(|input| items.read(input, &mut column.children[0]))?;
                column.close(count);
            }
            Self::Map(values) => {
                let count = input.items(|input| {
                    column.children[0].push_bytes(input.bytes(None)?);
                    values.read(input, &mut column.children[1])
                })?;
                column.close(count);
            }
            Self::Record(record) => {
                record.read(input, &mut column.children)?;
                column.close(1);
            }
            Self::Mismatch(error) => return Err(error.clone()),
        }
        Ok(())
    }
}

fn promotes(file: &Schema, ty: &HiveType) -> bool {
    use HiveType as T;
    match (file, ty) {
        (Schema::Int | Schema::Date, _) if is_integer(ty) => true,
        (Schema::String | Schema::Bytes(_) | Schema::Enum(_), _) => is_text(ty) || *ty == T::Binary,
        (Schema::Boolean, T::Boolean)
        | (Schema::Int | Schema::Date, T::Date)
        | (Schema::Long | Schema::Timestamp(_), T::BigInt | T::Timestamp)
        | (Schema::Int | Schema::Long | Schema::Float, T::Float | T::Double)
        | (Schema::Double, T::Double)
        | (Schema::Int | Schema::Long | Schema::Decimal { .. }, T::Decimal { .. }) => true,
        _ => false,
    }
}

/// False if the value does not fit the column.
#[inline]
fn scalar(schema: &Schema, input: &mut Input, column: &mut Column) -> Result<bool> {
    Ok(match schema {
        Schema::Boolean => column.push(if input.array()? == [0] { "false" } else { "true" }),
        Schema::Float => column.push_float(f32::from_le_bytes(input.array()?).into()),
        Schema::Double => column.push_float(f64::from_le_bytes(input.array()?)),
        Schema::String => column.push_bytes(input.bytes(None)?),
        Schema::Bytes(size) => column.push_bytes(input.bytes(*size)?),
        Schema::Enum(symbols) => column.push_bytes(input.choice(symbols)?.as_bytes()),
        &Schema::Decimal { size, scale, .. } => {
            decimal_digits(input.bytes(size)?).is_some_and(|it| column.push_decimal(it, scale))
        }
        &Schema::Timestamp(units) if *column.ty == HiveType::Timestamp => {
            column.push_timestamp(input.long()?, units)
        }
        _ => column.push_integer(input.long()?),
    })
}
