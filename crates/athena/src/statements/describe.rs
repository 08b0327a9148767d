//! DESCRIBE of a Hive table, a partition, a column or a view, in Hive's layout.

use std::fmt::Display;

use lakeyard_base::{HiveColumn, HiveType, UnixMillis};
use lakeyard_catalog::{Column, Parameters, Partition, Storage, Table, TableDefinition};
use lakeyard_iceberg::is_iceberg;
use lakeyard_sql::ddl::{Describe, Detail};
use lakeyard_store::Snapshot;
use lakeyard_tables::all_values;

use super::information_schema::trino_type;
use super::show::Printed;
use super::views::is_view;
use super::{Job, iceberg};
use crate::failure::{Attempt, Failure};

pub const HEADINGS: &[&str] = &["col_name", "data_type", "comment"];
const BLANK: &str = "\t \t ";

impl Job {
    pub(super) fn describe(&self, snapshot: &Snapshot, describe: Describe) -> Attempt<Printed> {
        let table = self.table(snapshot, &describe.table)?;
        if is_iceberg(&table.definition) {
            return iceberg::show::describe(&self.load(snapshot, table)?, &describe);
        }
        let Describe { detail, partition, path, .. } = describe;
        let Table { database, definition, .. } = &table;
        let find = |spec| -> Attempt<Partition> {
            let (catalog, values) = (&self.athena.catalog, all_values(&table, spec)?);
            Ok(catalog.partition(snapshot, &self.caller, database, &definition.name, &values)?)
        };
        let partition = partition.map(find).transpose()?;
        let own = partition.as_ref().and_then(|partition| partition.definition.storage.clone());
        let storage = own.or_else(|| definition.storage.clone()).unwrap_or_default();
        let keys = &definition.partition_keys;
        if let Some((column, steps)) = path.split_first() {
            return Ok((HEADINGS, part(storage.columns.iter().chain(keys), column, steps)?));
        }
        if is_view(&table) && detail.is_none() {
            return Ok(view(definition));
        }
        let mut lines: Vec<String> = storage.columns.iter().chain(keys).map(of_column).collect();
        if !keys.is_empty() {
            lines.extend(section("Partition Information"));
            lines.extend([line("# col_name", "data_type", "comment"), BLANK.into()]);
            lines.extend(keys.iter().map(of_column));
        }
        match detail {
            None => {}
            Some(Detail::Extended) => {
                lines.extend([BLANK.into(), extended(&table, partition.as_ref(), &storage)]);
            }
            Some(Detail::Formatted) => {
                lines.extend(formatted(&table, partition.as_ref(), &storage));
                lines.extend(formatted_storage(&storage));
            }
        }
        Ok((HEADINGS, lines))
    }
}

pub fn view(view: &TableDefinition) -> Printed {
    let line = |column: &Column| format!("{}\t{}", column.name, trino_type(column));
    (&["column", "type"], view.columns().iter().map(line).collect())
}

fn line(name: &str, ty: &str, comment: &str) -> String {
    format!("{name:20}\t{ty:20}\t{comment:20}")
}

/// What of a comment fits in one cell.
pub fn cell(comment: Option<&str>) -> &str {
    comment.and_then(|text| text.split(['\t', '\n']).next()).unwrap_or_default()
}

fn of_column(column: &Column) -> String {
    line(&column.name, column.ty.as_deref().unwrap_or_default(), cell(column.comment.as_deref()))
}

/// One column or a part of it. A struct is shown as its fields.
fn part<'a>(
    mut columns: impl Iterator<Item = &'a Column>,
    name: &str,
    steps: &[String],
) -> Attempt<Vec<String>> {
    let missing =
        |name: &str| Failure::new("COLUMN_NOT_FOUND", format!("Invalid column reference {name}"));
    let column = columns.find(|column| column.name == name).ok_or_else(|| missing(name))?;
    let ty = column.ty.as_deref().unwrap_or_default().parse();
    let mut ty = ty.map_err(|error| Failure::new("HIVE_INVALID_METADATA", error))?;
    for step in steps {
        ty = match (ty, step.as_str()) {
            (HiveType::Array(inner), "$elem$")
            | (HiveType::Map(inner, _), "$key$")
            | (HiveType::Map(_, inner), "$value$") => *inner,
            (HiveType::Struct(fields), _) => {
                let field = fields.into_iter().find(|field| field.name == *step);
                field.ok_or_else(|| missing(step))?.ty
            }
            _ => return Err(missing(step)),
        };
    }
    let parts = match (ty, steps.last()) {
        (HiveType::Struct(fields), _) => fields,
        (ty, Some(step)) => vec![HiveColumn::new(step, ty)],
        (_, None) => return Ok(vec![of_column(column)]),
    };
    Ok(parts.into_iter().map(|part| of_column(&Column::new(part.name, part.ty))).collect())
}

fn section(title: &str) -> [String; 2] {
    [BLANK.into(), format!("# {title}\t \t ")]
}

fn fact(name: &str, value: impl Display) -> String {
    format!("{:20}\t{value:20}\t ", format!("{name}:"))
}

/// Keeps a value on its line and in its cell.
pub fn escaped(text: &str) -> String {
    text.replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r")
}

fn parameters(title: &str, parameters: &Parameters) -> Vec<String> {
    let pair =
        |(key, value): (&String, &String)| format!("\t{:20}\t{:20}", escaped(key), escaped(value));
    let title = (!parameters.is_empty()).then(|| format!("{title}:\t \t "));
    title.into_iter().chain(parameters.iter().map(pair)).collect()
}

fn time(at: Option<UnixMillis>) -> String {
    at.map_or("UNKNOWN".into(), |at| at.utc().format("%a %b %d %T UTC %Y").to_string())
}

fn or_null(text: &Option<String>) -> String {
    text.as_deref().map_or("null".into(), escaped)
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    format!("[{}]", items.join(", "))
}

fn sort_columns(storage: &Storage) -> String {
    let sorts = storage.sort_columns.iter();
    list(
        sorts.map(|sort| format!("Order(col:{}, order:{})", sort.column, u8::from(sort.ascending))),
    )
}

fn formatted(table: &Table, partition: Option<&Partition>, storage: &Storage) -> Vec<String> {
    let Table { database, definition, .. } = table;
    let (database, location) =
        (fact("Database", database), fact("Location", or_null(&storage.location)));
    let mut lines = Vec::new();
    if let Some(Partition { created_at, definition: own }) = partition {
        lines.extend(section("Detailed Partition Information"));
        lines.extend([
            fact("Partition Value", list(&own.values)),
            database,
            fact("Table", &definition.name),
            fact("CreateTime", time(Some(*created_at))),
            fact("LastAccessTime", time(own.last_accessed)),
            fact("Protect Mode", "None"),
            location,
        ]);
        lines.extend(parameters("Partition Parameters", &own.parameters));
    } else {
        lines.extend(section("Detailed Table Information"));
        lines.extend([
            database,
            fact("Owner", or_null(&definition.owner)),
            fact("CreateTime", time(Some(table.created_at))),
            fact("LastAccessTime", time(definition.last_accessed)),
            fact("Protect Mode", "None"),
            fact("Retention", definition.retention),
            location,
            fact("Table Type", or_null(&definition.table_type)),
        ]);
        lines.extend(parameters("Table Parameters", &definition.parameters));
    }
    lines
}

fn formatted_storage(storage: &Storage) -> Vec<String> {
    let serde = storage.serde.clone().unwrap_or_default();
    let mut lines = Vec::from(section("Storage Information"));
    lines.extend([
        fact("SerDe Library", or_null(&serde.library)),
        fact("InputFormat", or_null(&storage.input_format)),
        fact("OutputFormat", or_null(&storage.output_format)),
        fact("Compressed", if storage.compressed { "Yes" } else { "No" }),
        fact("Num Buckets", storage.bucket_count),
        fact("Bucket Columns", list(&storage.bucket_columns)),
        fact("Sort Columns", sort_columns(storage)),
    ]);
    lines.extend(parameters("Storage Desc Params", &serde.parameters));
    lines
}

/// The whole record on one line, as Hive's metastore prints it.
fn extended(table: &Table, partition: Option<&Partition>, storage: &Storage) -> String {
    let Table { database, definition, .. } = table;
    let (name, storage) = (&definition.name, extended_storage(storage));
    let times = |created: UnixMillis, accessed: Option<UnixMillis>| {
        let accessed = accessed.map_or(0, UnixMillis::seconds);
        format!("createTime:{}, lastAccessTime:{accessed}", created.seconds())
    };
    match partition {
        Some(Partition { created_at, definition: own }) => format!(
            "Detailed Partition Information\tPartition(values:{}, dbName:{database}, \
             tableName:{name}, {}, sd:{storage}, parameters:{})\t",
            list(&own.values),
            times(*created_at, own.last_accessed),
            map(&own.parameters),
        ),
        None => format!(
            "Detailed Table Information\tTable(tableName:{name}, dbName:{database}, owner:{}, {}, \
             retention:{}, sd:{storage}, partitionKeys:{}, parameters:{}, viewOriginalText:{}, \
             viewExpandedText:{}, tableType:{})\t",
            or_null(&definition.owner),
            times(table.created_at, definition.last_accessed),
            definition.retention,
            fields(&definition.partition_keys),
            map(&definition.parameters),
            or_null(&definition.view_original_text),
            or_null(&definition.view_expanded_text),
            or_null(&definition.table_type),
        ),
    }
}

fn extended_storage(storage: &Storage) -> String {
    let serde = storage.serde.clone().unwrap_or_default();
    format!(
        "StorageDescriptor(cols:{}, location:{}, inputFormat:{}, outputFormat:{}, compressed:{}, \
         numBuckets:{}, serdeInfo:SerDeInfo(name:{}, serializationLib:{}, parameters:{}), \
         bucketCols:{}, sortCols:{}, parameters:{}, storedAsSubDirectories:{})",
        fields(&storage.columns),
        or_null(&storage.location),
        or_null(&storage.input_format),
        or_null(&storage.output_format),
        storage.compressed,
        storage.bucket_count,
        or_null(&serde.name),
        or_null(&serde.library),
        map(&serde.parameters),
        list(&storage.bucket_columns),
        sort_columns(storage),
        map(&storage.parameters),
        storage.stored_as_sub_directories,
    )
}

fn fields(columns: &[Column]) -> String {
    list(columns.iter().map(|Column { name, ty, comment, .. }| {
        format!("FieldSchema(name:{name}, type:{}, comment:{})", or_null(ty), or_null(comment))
    }))
}

fn map(parameters: &Parameters) -> String {
    let pairs: Vec<_> = parameters.iter().map(|(key, value)| format!("{key}={value}")).collect();
    format!("{{{}}}", escaped(&pairs.join(", ")))
}
