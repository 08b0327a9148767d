//! DynamoDB tables in a crawl. Each becomes a table whose location is its ARN, with a column for
//! every attribute that any item has.

use std::collections::BTreeMap;
use std::fmt;

use lakeyard_base::arn;
use lakeyard_catalog::{Column, Parameters, SerDe, Storage, Table, TableDefinition};
use lakeyard_dynamodb::{DynamoError, Kind, TableInfo, Value};

use super::changes::Change;
use super::describe::UPDATED_BY;
use super::publish::Publisher;
use super::{Context, Halt, Result};
use crate::crawler::DynamoTarget;

/// How much is read of a table that is only sampled.
const SAMPLE_BYTES: usize = 1 << 20;
/// How many items are read between two looks at whether the crawl was stopped.
const CHUNK: usize = 4096;
/// Maps with more names than this among them are a `map`, and not a `struct`.
const FIELDS_MAX: usize = 200;
const COLUMNS_MAX: usize = 5000;

/// The narrowest type that holds the values seen so far.
#[derive(Default, PartialEq)]
enum Shape {
    /// Only nulls, or nothing.
    #[default]
    Unknown,
    Boolean,
    Binary,
    String,
    /// By its place in `NUMBERS`.
    Number(usize),
    Set(Box<Shape>),
    List(Box<Shape>),
    Struct(BTreeMap<String, Shape>),
    Map(Box<Shape>),
    Mixed,
}

const NUMBERS: [&str; 3] = ["bigint", "decimal(38,0)", "double"];

impl Shape {
    fn of(value: Value) -> Self {
        let members = || Box::new(value.members().map(Self::of).fold(Self::Unknown, Self::or));
        match value.kind() {
            Kind::Null => Self::Unknown,
            Kind::Bool => Self::Boolean,
            Kind::Binary => Self::Binary,
            Kind::String => Self::String,
            Kind::Number => Self::Number(match value.text() {
                text if text.parse::<i64>().is_ok() => 0,
                text if !text.contains('.') && text.trim_start_matches('-').len() <= 38 => 1,
                _ => 2,
            }),
            Kind::List => Self::List(members()),
            Kind::Map => {
                let mut fields = BTreeMap::new();
                add_fields(&mut fields, named_shapes(value));
                Self::of_fields(fields)
            }
            Kind::StringSet | Kind::NumberSet | Kind::BinarySet => Self::Set(members()),
        }
    }

    fn of_fields(fields: BTreeMap<String, Self>) -> Self {
        match fields.len() {
            ..=FIELDS_MAX => Self::Struct(fields),
            _ => Self::Map(fields.into_values().fold(Self::Unknown, Self::or).into()),
        }
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => known,
            (Self::Number(a), Self::Number(b)) => Self::Number(a.max(b)),
            (Self::Set(a), Self::Set(b)) => Self::Set(a.or(*b).into()),
            (Self::List(a), Self::List(b)) => Self::List(a.or(*b).into()),
            (Self::Map(a), Self::Map(b)) => Self::Map(a.or(*b).into()),
            (Self::Map(values), Self::Struct(fields))
            | (Self::Struct(fields), Self::Map(values)) => {
                Self::Map(fields.into_values().fold(*values, Self::or).into())
            }
            (Self::Struct(mut fields), Self::Struct(more)) => {
                add_fields(&mut fields, more);
                Self::of_fields(fields)
            }
            (a, b) if a == b => a,
            _ => Self::Mixed,
        }
    }
}

/// The catalog's names are in lower case.
fn named_shapes(map: Value) -> impl Iterator<Item = (String, Shape)> {
    map.entries().map(|(name, value)| (name.text().to_lowercase(), Shape::of(value)))
}

fn add_fields(
    fields: &mut BTreeMap<String, Shape>,
    more: impl IntoIterator<Item = (String, Shape)>,
) {
    for (name, shape) in more {
        let known = fields.entry(name).or_default();
        *known = std::mem::take(known).or(shape);
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown | Self::String | Self::Mixed => f.write_str("string"),
            Self::Boolean => f.write_str("boolean"),
            Self::Binary => f.write_str("binary"),
            Self::Number(at) => f.write_str(NUMBERS[*at]),
            Self::Set(member) => write!(f, "set<{member}>"),
            Self::List(member) => write!(f, "array<{member}>"),
            Self::Map(value) => write!(f, "map<string,{value}>"),
            Self::Struct(fields) if fields.is_empty() => f.write_str("map<string,string>"),
            Self::Struct(fields) => {
                let field = |(name, shape): (&String, &Shape)| match name
                    .chars()
                    .all(|it| it.is_alphanumeric() || it == '_')
                {
                    true => format!("{name}:{shape}"),
                    false => format!("`{}`:{shape}", name.replace('`', "_")),
                };
                write!(f, "struct<{}>", fields.iter().map(field).collect::<Vec<_>>().join(","))
            }
        }
    }
}

pub struct FoundItems {
    pub arn: String,
    /// `None` if DynamoDB has no such table.
    table: Option<(TableInfo, Vec<Column>)>,
}

pub fn table_of(context: &Context, target: &DynamoTarget) -> Result<FoundItems> {
    let failed = |error: DynamoError| Halt::Failed(error.to_string());
    let (dynamodb, role, path) = (&context.glue.dynamodb, &context.role, &target.path);
    let info = match dynamodb.table_info(role, path) {
        Err(DynamoError::NotFound(_)) => {
            let name = path.rsplit('/').next().unwrap_or_default();
            let arn = arn::regional("dynamodb", &role.region, format_args!("table/{name}"));
            return Ok(FoundItems { arn, table: None });
        }
        info => info.map_err(failed)?,
    };
    let (mut fields, mut bytes) = (BTreeMap::new(), 0);
    for (count, item) in dynamodb.scan(role, path).map_err(failed)?.items().enumerate() {
        if count % CHUNK == 0 {
            context.check_stopped()?;
        }
        let item = item.map_err(failed)?;
        add_fields(&mut fields, named_shapes(item.value()));
        if fields.len() > COLUMNS_MAX {
            return Err(Halt::Failed(format!("{path} has more than {COLUMNS_MAX} attributes.")));
        }
        bytes += item.size();
        if target.scans_all == Some(false) && bytes >= SAMPLE_BYTES {
            break;
        }
    }
    let keys = info.keys.iter().map(|(name, kind)| {
        let shape = match kind {
            Kind::Number => Shape::Number(0),
            Kind::Binary => Shape::Binary,
            _ => Shape::String,
        };
        (name.to_lowercase(), shape)
    });
    add_fields(&mut fields, keys.clone());
    let mut ordered: Vec<_> = keys.filter_map(|(name, _)| fields.remove_entry(&name)).collect();
    ordered.extend(fields);
    for (name, _) in ordered.iter().filter(|(_, shape)| *shape == Shape::Mixed) {
        let cause = format!("The attribute {name} has values of several types, so it is a string");
        context.chose(&info.arn, cause, "Give it one type in all items");
    }
    let columns = ordered.iter().map(|(name, shape)| Column::new(name, shape)).collect();
    Ok(FoundItems { arn: info.arn.clone(), table: Some((info, columns)) })
}

fn definition(
    name: String,
    crawler: &str,
    info: &TableInfo,
    columns: &[Column],
) -> TableDefinition {
    let keys = ["hashKey", "rangeKey"].into_iter().zip(info.keys.iter().map(|key| key.0.clone()));
    let parameters = [
        (UPDATED_BY, crawler.into()),
        ("classification", "dynamodb".into()),
        ("typeOfData", "table".into()),
        ("compressionType", "none".into()),
        ("recordCount", info.item_count.to_string()),
        ("sizeKey", info.size_bytes.to_string()),
        ("averageRecordSize", (info.size_bytes / info.item_count.max(1)).to_string()),
    ];
    let parameters: Parameters =
        parameters.into_iter().chain(keys).map(|(name, value)| (name.into(), value)).collect();
    let storage = Storage {
        columns: columns.into(),
        location: Some(info.arn.clone()),
        bucket_count: -1,
        serde: Some(SerDe::default()),
        parameters: parameters.clone(),
        ..Storage::default()
    };
    TableDefinition {
        name,
        owner: Some("owner".into()),
        table_type: Some("EXTERNAL_TABLE".into()),
        parameters,
        storage: Some(storage),
        ..TableDefinition::default()
    }
}

impl Publisher<'_> {
    /// A target that names no table fails the crawl, unless an earlier crawl found it.
    pub(super) fn check_dynamodb_table(&self, found: &FoundItems) -> Result<()> {
        let is_known = |table: &Table| table.definition.location() == Some(&found.arn);
        match found.table.is_some() || self.unclaimed.values().any(is_known) {
            true => Ok(()),
            false => Err(Halt::Failed(format!("DynamoDB has no table {}.", found.arn))),
        }
    }

    pub(super) fn dynamodb_table(&mut self, found: &FoundItems) -> Result<()> {
        let is_same = |table: &Table| table.definition.location() == Some(&found.arn);
        let Some((name, old)) = self.claim(&found.arn, is_same) else { return Ok(()) };
        let new = found
            .table
            .as_ref()
            .map(|(info, columns)| definition(name, &self.context.crawler.name, info, columns));
        match (old, new) {
            (None, Some(new)) => self.changes.push(Change::CreateTable(new.into())),
            (Some(old), Some(new)) => {
                let table = self.revised(&old.definition, &new, self.context.policy(), false);
                match table == old.definition {
                    true => Ok(()),
                    false => self.changes.push(Change::UpdateTable(table.into(), old.version)),
                }
            }
            (Some(old), None) if self.is_own(&old) => self.table_is_gone(old),
            (_, None) => Ok(()),
        }
    }
}
