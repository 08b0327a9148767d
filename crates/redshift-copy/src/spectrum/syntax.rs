//! The grammar of external schemas and tables. It ends in the plain data that Athena's DDL gives.

use std::cmp::Ordering;

use lakeyard_base::{HiveType, S3Url};
use lakeyard_formats::{Descriptor, Format, TextFormat, TypedFormat};
use lakeyard_sql::ddl::{
    Alteration, Column, ColumnChange, Condition, PartitionSpec, Properties, Storage,
};
use lakeyard_sql::redshift::{Cursor, Query, Token};
use lakeyard_sql::{Error, Result, TableColumn};
use lakeyard_tables::from_format;
use lakeyard_warehouse::ExternalSchema;

use crate::gateway::role;
use crate::options::{Given, ascii, invalid, refuse_limit, s3_url};

/// Redshift's names that Hive spells otherwise or takes for another type.
const TYPE_NAMES: [(&str, &str); 11] = [
    ("INT2", "smallint"),
    ("INTEGER|INT4", "int"),
    ("INT8", "bigint"),
    ("NUMERIC", "decimal"),
    ("REAL|FLOAT4", "float"),
    ("DOUBLE PRECISION", "double"),
    ("FLOAT8|FLOAT", "double"),
    ("BOOL", "boolean"),
    ("CHARACTER VARYING", "varchar"),
    ("CHARACTER", "char"),
    ("TIMESTAMP WITHOUT TIME ZONE", "timestamp"),
];

const DELIMITERS: [(&str, &[&str]); 5] = [
    ("FIELDS TERMINATED BY", &["field.delim", "serialization.format"]),
    ("ESCAPED BY", &["escape.delim"]),
    ("COLLECTION ITEMS TERMINATED BY", &["collection.delim"]),
    ("MAP KEYS TERMINATED BY", &["mapkey.delim"]),
    ("LINES TERMINATED BY", &["line.delim"]),
];

pub struct NewSchema {
    pub name: String,
    pub if_not_exists: bool,
    pub external: ExternalSchema,
    pub creates_database: bool,
}

impl NewSchema {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        const STATEMENT: &str = "CREATE EXTERNAL SCHEMA";
        cursor.expect(STATEMENT)?;
        let (if_not_exists, name) = (cursor.take("IF NOT EXISTS"), cursor.name()?);
        let sources = [
            "FROM HIVE METASTORE",
            "FROM POSTGRES",
            "FROM MYSQL",
            "FROM KINESIS",
            "FROM MSK",
            "FROM KAFKA",
            "FROM REDSHIFT",
        ];
        cursor.refuse(STATEMENT, &sources)?;
        cursor.expect("FROM")?;
        cursor.take("DATA CATALOG");
        let (mut given, mut external) = (Given::default(), ExternalSchema::default());
        const CREATES: &str = "CREATE EXTERNAL DATABASE IF NOT EXISTS";
        while !cursor.at_end() {
            cursor.refuse(STATEMENT, &["CATALOG_ROLE", "URI", "SECRET_ARN", "SCHEMA"])?;
            match given
                .take_any(cursor, &["DATABASE", "REGION", "IAM_ROLE", "CATALOG_ID", CREATES])?
            {
                Some("DATABASE") => external.database = cursor.string()?.to_lowercase(),
                Some("REGION") => external.region = Some(cursor.string()?),
                Some("IAM_ROLE") => external.iam_role = role(cursor)?,
                Some("CATALOG_ID") if cursor.string()? != lakeyard_base::arn::ACCOUNT_ID => {
                    return Err(Error::unsupported("CATALOG_ID of another account"));
                }
                Some(_) => {}
                None => return Err(cursor.unexpected()),
            }
        }
        if let Some(missing) = ["DATABASE", "IAM_ROLE"].into_iter().find(|it| !given.has(it)) {
            return Err(Error::state("42601", format!("{STATEMENT} needs {missing}")));
        }
        Ok(Self { name, if_not_exists, external, creates_database: given.has(CREATES) })
    }
}

/// CREATE EXTERNAL TABLE.
#[derive(Clone)]
pub struct NewTable {
    pub name: Vec<String>,
    /// After AS. The columns are then its own, and `key_names` are among them.
    pub query: Option<Query>,
    pub(super) columns: Vec<Column>,
    pub(super) keys: Vec<Column>,
    pub(super) key_names: Vec<String>,
    pub(super) storage: Storage,
    pub(super) location: S3Url,
    pub(super) properties: Properties,
}

impl NewTable {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.expect("CREATE EXTERNAL TABLE")?;
        cursor.refuse("CREATE EXTERNAL TABLE", &["IF NOT EXISTS"])?;
        let name = cursor.qualified_name()?;
        let (has_columns, mut columns, mut keys, mut key_names) =
            (cursor.sees("("), vec![], vec![], vec![]);
        if has_columns {
            columns = cursor.bracketed(column)?;
            keys = cursor.after("PARTITIONED BY", |it| it.bracketed(column))?.unwrap_or_default();
        } else if cursor.take("PARTITIONED BY") {
            key_names = cursor.bracketed(Cursor::name)?;
        }
        if !has_columns {
            cursor.refuse("CREATE EXTERNAL TABLE AS", &["ROW FORMAT SERDE"])?;
        }
        let storage = storage(cursor)?;
        cursor.expect("LOCATION")?;
        let location = s3_url(&cursor.string()?)?;
        let properties = cursor.after("TABLE PROPERTIES", properties)?.unwrap_or_default();
        let mut query = None;
        if !has_columns {
            cursor.expect("AS")?;
            refuse_limit(query.insert(cursor.query()?).text())?;
        }
        Ok(Self { name, query, columns, keys, key_names, storage, location, properties })
    }
}

/// CREATE TABLE ... USING ICEBERG.
#[derive(Clone)]
pub struct NewIceberg {
    pub name: Vec<String>,
    pub if_not_exists: bool,
    /// After AS.
    pub query: Option<Query>,
    pub(super) columns: Vec<TableColumn>,
    /// For the query's columns.
    pub(super) names: Vec<String>,
    pub(super) location: S3Url,
    /// As Athena spells each field, such as `day(at)`.
    pub(super) partitioning: Vec<String>,
    pub(super) properties: Properties,
}

impl NewIceberg {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        const STATEMENT: &str = "CREATE TABLE ... USING ICEBERG";
        cursor.expect("CREATE TABLE")?;
        let (if_not_exists, name) = (cursor.take("IF NOT EXISTS"), cursor.qualified_name()?);
        let (mut columns, mut names) = (Vec::new(), Vec::new());
        if cursor.sees("(") && cursor.sees_at(2, ",|)") {
            names = cursor.bracketed(Cursor::name)?;
        } else if cursor.sees("(") {
            columns = cursor.bracketed(|cursor| {
                let name = cursor.name()?;
                let ty = if cursor.take("STRING") {
                    lakeyard_sql::Type::VARCHAR
                } else {
                    cursor.column_type()?
                };
                cursor.refuse(
                    STATEMENT,
                    &["NOT NULL", "DEFAULT", "PRIMARY KEY", "UNIQUE", "IDENTITY", "ENCODE"],
                )?;
                Ok(TableColumn::new(name, ty))
            })?;
        }
        cursor.expect("USING ICEBERG")?;
        let location = cursor.after("LOCATION", |it| s3_url(&it.string()?))?;
        let location = location.ok_or_else(|| invalid(format!("{STATEMENT} needs a LOCATION")))?;
        let fields = |it: &mut Cursor<'_>| {
            if it.sees("(") { it.bracketed(partition_field) } else { it.list(partition_field) }
        };
        let partitioning = cursor.after("PARTITIONED BY", fields)?.unwrap_or_default();
        let properties = cursor.after("TABLE PROPERTIES", properties)?.unwrap_or_default();
        let query = columns
            .is_empty()
            .then(|| cursor.expect("AS").and_then(|()| cursor.query()))
            .transpose()?;
        Ok(Self { name, if_not_exists, query, columns, names, location, partitioning, properties })
    }
}

fn partition_field(cursor: &mut Cursor<'_>) -> Result<String> {
    let quoted = |name: String| format!("\"{}\"", name.to_lowercase().replace('"', "\"\""));
    if !cursor.sees_at(1, "(") {
        return cursor.name().map(quoted);
    }
    let transform = cursor.word()?;
    let arguments = cursor.bracketed(|it| it.number().or_else(|_| it.name().map(quoted)))?;
    Ok(if transform == "identity" {
        arguments.join(", ")
    } else {
        format!("{transform}({})", arguments.join(", "))
    })
}

/// ALTER TABLE of an external table.
#[derive(Clone)]
pub enum Change {
    AsInAthena(Alteration),
    RenameColumn(String, String),
    DropColumn(String),
    SetFormat(Storage),
}

impl Change {
    /// The cursor is just after the table's name.
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let location = |cursor: &mut Cursor<'_>| s3_url(&cursor.string()?);
        let lacking = [
            "RENAME TO",
            "OWNER TO",
            "ALTER",
            "APPEND",
            "ADD CONSTRAINT",
            "ADD PRIMARY",
            "DROP CONSTRAINT",
        ];
        cursor.refuse("ALTER TABLE of an external table", &lacking)?;
        let alteration = if cursor.sees("PARTITION") || cursor.sees("SET LOCATION") {
            let partition = cursor.sees("PARTITION").then(|| partition(cursor)).transpose()?;
            cursor.expect("SET LOCATION")?;
            Alteration::SetLocation { partition, location: location(cursor)? }
        } else if cursor.take("SET TABLE PROPERTIES") {
            Alteration::SetProperties(properties(cursor)?)
        } else if cursor.take("SET FILE FORMAT") {
            return file_format(cursor).map(Self::SetFormat);
        } else if cursor.sees("ADD IF NOT EXISTS") || cursor.sees("ADD PARTITION (") {
            cursor.expect("ADD")?;
            let (if_not_exists, mut partitions) = (cursor.take("IF NOT EXISTS"), Vec::new());
            while partitions.is_empty() || cursor.sees("PARTITION") {
                let spec = partition(cursor)?;
                cursor.expect("LOCATION")?;
                partitions.push((spec, Some(location(cursor)?)));
            }
            Alteration::AddPartitions { if_not_exists, partitions }
        } else if cursor.sees("DROP IF EXISTS") || cursor.sees("DROP PARTITION (") {
            cursor.expect("DROP")?;
            let if_exists = cursor.take("IF EXISTS");
            let equal = |(key, value)| Condition { key, accepts: &[Ordering::Equal], value };
            Alteration::DropPartitions {
                if_exists,
                filters: vec![partition(cursor)?.into_iter().map(equal).collect()],
            }
        } else if cursor.take("ADD COLUMN") || cursor.take("ADD") {
            Alteration::Columns {
                partition: None,
                change: ColumnChange::Add(vec![(Vec::new(), column(cursor)?)]),
            }
        } else if cursor.take("DROP COLUMN") || cursor.take("DROP") {
            return Ok(Self::DropColumn(cursor.name()?.to_lowercase()));
        } else {
            cursor.expect("RENAME")?;
            cursor.take("COLUMN");
            let old = cursor.name()?.to_lowercase();
            cursor.expect("TO")?;
            return Ok(Self::RenameColumn(old, column_name(cursor)?));
        };
        Ok(Self::AsInAthena(alteration))
    }
}

fn partition(cursor: &mut Cursor<'_>) -> Result<PartitionSpec> {
    cursor.expect("PARTITION")?;
    cursor.bracketed(|cursor| {
        let key = cursor.word()?.to_lowercase();
        cursor.expect("=")?;
        Ok((
            key,
            if cursor.sees("TRUE|FALSE") { cursor.word()? } else { cursor.string_or_number()? },
        ))
    })
}

fn properties(cursor: &mut Cursor<'_>) -> Result<Properties> {
    let pairs = cursor.bracketed(|cursor| {
        let name = cursor.string()?;
        cursor.expect("=")?;
        Ok((name, cursor.string_or_number()?))
    })?;
    Ok(pairs.into_iter().collect())
}

fn column_name(cursor: &mut Cursor<'_>) -> Result<String> {
    match cursor.name()?.to_lowercase() {
        name if name == "$path" || name == "$size" => {
            Err(Error::state("42701", format!("column name \"{name}\" is that of a pseudocolumn")))
        }
        name => Ok(name),
    }
}

fn column(cursor: &mut Cursor<'_>) -> Result<Column> {
    Ok(Column { name: column_name(cursor)?, ty: column_type(cursor)?, comment: None })
}

/// Respells the type's words as Hive's, whose parser then reads the whole.
fn column_type(cursor: &mut Cursor<'_>) -> Result<HiveType> {
    let (mut text, mut depth) = (String::new(), 0_i64);
    while let Some((token, spelling)) = cursor.peek()
        && (depth > 0 || !cursor.sees(",|)"))
    {
        if token == Token::QuotedName || cursor.sees_at(1, ":") {
            text += &format!("`{}`", cursor.word()?);
        } else if cursor.take("VARBYTE|VARBINARY") {
            cursor.after("(", |it| it.number().and_then(|_| it.expect(")")))?;
            text += "binary";
        } else {
            let known =
                TYPE_NAMES.iter().find(|(words, _)| cursor.take(words)).map(|(_, own)| *own);
            let word = known.map_or_else(
                || cursor.advance().map(|_| spelling.to_lowercase()),
                |it| Some(it.into()),
            );
            let word = word.unwrap_or_default();
            depth +=
                word.matches(['<', '(']).count() as i64 - word.matches(['>', ')']).count() as i64;
            text += match word.as_str() {
                "varchar" if cursor.take("( MAX )") => "varchar(65535)",
                "varchar" | "text" if !cursor.sees("(") => "varchar(256)",
                "char" if !cursor.sees("(") => "char(1)",
                "decimal" if !cursor.sees("(") => "decimal(18,0)",
                "super" | "timestamptz" | "time" | "timetz" | "interval" | "geometry"
                | "hllsketch" => {
                    return Err(Error::unsupported(format!(
                        "The type {word} in an external table"
                    )));
                }
                other => other,
            };
            text += if token == Token::Word && matches!(cursor.peek(), Some((Token::Word, _))) {
                " "
            } else {
                ""
            };
        }
    }
    text.parse().map_err(|error| {
        Error::state("42704", format!("invalid type for an external table: {error}"))
    })
}

/// ROW FORMAT and STORED AS.
fn storage(cursor: &mut Cursor<'_>) -> Result<Storage> {
    let (mut serde, mut own) = (None, Properties::new());
    if cursor.take("ROW FORMAT DELIMITED") {
        while let Some((clause, names)) = DELIMITERS.iter().find(|(clause, _)| cursor.take(clause))
        {
            let mark = char::from(ascii(&cursor.string()?.replace("\\n", "\n"), clause)?);
            own.extend(names.iter().map(|name| (name.to_string(), mark.to_string())));
        }
        own.extend(
            cursor
                .after("NULL DEFINED AS", Cursor::string)?
                .map(|it| ("serialization.null.format".into(), it)),
        );
    } else if cursor.take("ROW FORMAT SERDE") {
        serde = Some(cursor.string()?);
        own = cursor.after("WITH SERDEPROPERTIES", properties)?.unwrap_or_default();
    }
    let mut storage = match cursor.after("STORED AS", file_format)? {
        Some(storage) => storage,
        None => storage_of(&textfile()?),
    };
    storage.serde_properties.extend(own);
    Ok(Storage { serde: serde.unwrap_or(storage.serde), ..storage })
}

fn textfile() -> Result<Format> {
    Ok(Format::Text(TextFormat::delimited('\u{1}').map_err(from_format)?.into()))
}

fn storage_of(format: &Format) -> Storage {
    let Descriptor { serde, input_format, output_format, .. } = format.to_descriptor();
    let serde_properties = [("serialization.format".into(), "1".into())].into();
    Storage { serde, serde_properties, input_format, output_format }
}

fn file_format(cursor: &mut Cursor<'_>) -> Result<Storage> {
    cursor.refuse("STORED AS", &["RCFILE", "SEQUENCEFILE", "ION"])?;
    let formats = [
        ("TEXTFILE", textfile()?),
        ("PARQUET", Format::Parquet { by_index: false }),
        ("ORC", Format::Typed(TypedFormat::Orc { by_index: true })),
        ("AVRO", Format::Typed(TypedFormat::Avro { literal: None })),
    ];
    if let Some((_, format)) = formats.iter().find(|(word, _)| cursor.take(word)) {
        return Ok(storage_of(format));
    }
    cursor.expect("INPUTFORMAT")?;
    let input_format = cursor.string()?;
    cursor.expect("OUTPUTFORMAT")?;
    let mut usual = formats.iter().map(|(_, format)| storage_of(format));
    let usual =
        usual.find(|it| it.input_format == input_format).unwrap_or(storage_of(&formats[0].1));
    Ok(Storage { input_format, output_format: cursor.string()?, ..usual })
}
