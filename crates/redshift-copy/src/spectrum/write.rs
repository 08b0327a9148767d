//! Rows for an external table, new or old, Hive or Iceberg. All of them appear at once, or none.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use lakeyard_base::{Finding, HiveColumn};
use lakeyard_formats::{Descriptor, Format};
use lakeyard_iceberg::{Partitioning, is_iceberg, properties};
use lakeyard_sql::{Error, Result, TableColumn, Type};
use lakeyard_store::Transaction;
use lakeyard_tables::{
    self as tables, Creation, FileFormat, IcebergWrite, NewIcebergTable, WriteJob, from_format,
    from_iceberg, spectrum_format,
};

use super::syntax::{NewIceberg, NewTable};
use super::types::{as_stored, hive_type, lacking, lake_type, redshift_type};
use super::{ExternalDatabase, ROW_COUNT};
use crate::options::{invalid, refuse_limit};

/// A write that has passed its checks.
pub struct ExternalWrite {
    database: ExternalDatabase,
    table: String,
    /// In the lake's types, each with its place in the batches.
    columns: Vec<(usize, TableColumn)>,
    sink: Sink,
    /// False for a table whose 'write.parallel' is off.
    pub is_parallel: bool,
}

enum Sink {
    Hive(Box<Creation>),
    Iceberg(Box<IcebergWrite>),
}

fn is_parallel(parameters: &lakeyard_catalog::Parameters) -> bool {
    !parameters.get("write.parallel").is_some_and(|value| value.eq_ignore_ascii_case("off"))
}

fn only_parquet_and_text(statement: &str) -> Error {
    Error::unsupported(format!("{statement} with a format other than PARQUET and TEXTFILE"))
}

impl ExternalDatabase {
    /// Redshift's file names start with the time and the query.
    fn job(&self, query: i32) -> WriteJob {
        let now = self.lake.store.clock().now().utc().format("%Y%m%d_%H%M%S_%6f");
        WriteJob { id: format!("{now}_{query}_0000_part"), aws_quotas: false }
    }

    fn writing(
        &self,
        table: &str,
        columns: Vec<(usize, TableColumn)>,
        sink: Sink,
        is_parallel: bool,
    ) -> ExternalWrite {
        ExternalWrite { database: self.clone(), table: table.into(), columns, sink, is_parallel }
    }

    /// CREATE EXTERNAL TABLE AS, for a query with these columns.
    pub fn create_as(
        &self,
        name: &str,
        new: NewTable,
        given: &[TableColumn],
        query: i32,
    ) -> Result<ExternalWrite> {
        let NewTable { key_names, storage, location, mut properties, .. } = new;
        let place = |key: &String| {
            let cause = || format!("Partition column \"{key}\" is not among the query's columns");
            given
                .iter()
                .position(|it| it.name == *key)
                .ok_or_else(|| Error::state("42703", cause()))
        };
        let keys = key_names.iter().map(place).collect::<Result<Vec<_>>>()?;
        let places: Vec<_> =
            (0..given.len()).filter(|at| !keys.contains(at)).chain(keys.clone()).collect();
        let columns = places
            .iter()
            .map(|&at| Ok(HiveColumn::new(&given[at].name, hive_type(&given[at].ty)?)));
        if storage.serde_properties.contains_key("line.delim") {
            return Err(Error::unsupported("CREATE EXTERNAL TABLE AS ... LINES TERMINATED BY"));
        }
        let format = spectrum_format(Descriptor {
            serde: storage.serde,
            input_format: storage.input_format,
            output_format: storage.output_format,
            serde_parameters: storage.serde_properties,
            table_parameters: properties.clone(),
        })?;
        match (&format, properties.get("compression_type").map(|it| it.to_lowercase()).as_deref()) {
            (FileFormat::Typed(..), _) => {
                return Err(only_parquet_and_text("CREATE EXTERNAL TABLE AS"));
            }
            (FileFormat::Parquet(_), Some("gzip")) => {
                return Err(invalid("For PARQUET, 'compression_type' is 'none' or 'snappy'"));
            }
            _ => properties.insert(ROW_COUNT.into(), "0".into()),
        };
        let table = tables::NewTable {
            database: self.name.clone(),
            name: name.into(),
            location: location.as_folder(),
            columns: columns.collect::<Result<_>>()?,
            partitioned_by: key_names,
            format,
            comment: None,
            write_id: self.job(query).id,
            aws_quotas: false,
            replace: false,
        };
        let is_parallel = is_parallel(&properties);
        let creation = self.lake.create_table(&self.caller, table)?.for_spectrum(properties)?;
        let columns = places.into_iter().zip(TableColumn::from_hive(creation.columns())).collect();
        Ok(self.writing(name, columns, Sink::Hive(creation.into()), is_parallel))
    }

    /// `given` are the columns of its query, if it has one.
    pub async fn create_iceberg(
        &self,
        name: &str,
        new: NewIceberg,
        given: Option<Vec<TableColumn>>,
        query: i32,
    ) -> Result<ExternalWrite> {
        let mut columns = given.unwrap_or(new.columns);
        if new.names.len() > columns.len() {
            return Err(Error::state("42601", "CREATE TABLE AS specifies too many column names"));
        }
        columns.iter_mut().zip(new.names).for_each(|(column, name)| column.name = name);
        let column = |it: &TableColumn| {
            Ok((TableColumn::new(it.name.to_lowercase(), lake_type(&it.ty)?), None))
        };
        let field = |text: &String| {
            let Partitioning { column, transform } = text.parse().map_err(from_iceberg)?;
            Ok((column, transform))
        };
        let property = |(name, value): (&String, &String)| match name.as_str() {
            "compression_type" => {
                properties::from_athena("write_compression", value).map_err(from_iceberg)
            }
            _ => Err(Error::unsupported(format!("The property '{name}' of an Iceberg table"))),
        };
        let table = NewIcebergTable {
            database: self.name.clone(),
            name: name.into(),
            location: new.location,
            columns: columns.iter().map(column).collect::<Result<_>>()?,
            partitioning: new.partitioning.iter().map(field).collect::<Result<_>>()?,
            properties: new.properties.iter().map(property).collect::<Result<_>>()?,
            must_be_empty: true,
        };
        super::checked(tables::check_distinct(table.columns.iter().map(|(it, _)| &it.name)))?;
        Ok(self
            .appending(name, self.lake.create_iceberg(&self.caller, table, self.job(query)).await?))
    }

    fn appending(&self, name: &str, write: IcebergWrite) -> ExternalWrite {
        let columns = write.columns().iter().cloned().enumerate().collect();
        self.writing(name, columns, Sink::Iceberg(write.into()), true)
    }

    /// The batches have [`ExternalWrite::columns`].
    pub fn insert_into(&self, name: &str, query: i32) -> Result<ExternalWrite> {
        let (record, reading) =
            (self.existing(&self.lake.store.snapshot(), name)?, self.reading(&Default::default()));
        let write = if is_iceberg(&record.definition) {
            let write = reading.iceberg_write(&self.name, name, self.job(query))?;
            self.appending(name, write.ok_or_else(|| self.no_table(name))?)
        } else {
            if let Format::Typed(_) =
                Format::from_descriptor(&super::descriptor(&record.definition))
                    .map_err(from_format)?
            {
                return Err(only_parquet_and_text("INSERT into an external table"));
            }
            let parameters = record.definition.parameters;
            let (creation, is_parallel) = (
                reading.insert_into(&self.name, name, &self.job(query).id, false)?,
                is_parallel(&parameters),
            );
            let columns =
                TableColumn::from_hive(creation.columns()).into_iter().enumerate().collect();
            self.writing(
                name,
                columns,
                Sink::Hive(creation.for_spectrum(parameters)?.into()),
                is_parallel,
            )
        };
        match write.columns.iter().find(|(_, it)| it.ty.arrow().is_nested() || it.ty == Type::Uuid)
        {
            Some((_, column)) => Err(lacking(&column.ty)),
            None => Ok(write),
        }
    }

    /// Keeps a table's count of rows, if it has one.
    fn count_rows(&self, transaction: &mut Transaction, name: &str, added: u64) -> Result<()> {
        let mut record = self.existing(transaction, name)?;
        let Some(count) = record.definition.parameters.get_mut(ROW_COUNT) else { return Ok(()) };
        *count = count.parse::<u64>().unwrap_or(0).saturating_add(added).to_string();
        super::checked(self.definer().update_table(transaction, record))
    }
}

impl ExternalWrite {
    /// In Redshift's types.
    pub fn columns(&self) -> Vec<TableColumn> {
        let ty = |own: &Type| match own {
            // Reading gives such a column a length, but it holds any text.
            Type::Varchar(None) => Type::Varchar(Some(65_535)),
            _ => redshift_type(own),
        };
        self.columns.iter().map(|(_, it)| TableColumn::new(&it.name, ty(&it.ty))).collect()
    }

    /// Refuses an INSERT into a Hive table whose query ends in LIMIT, as Redshift does.
    pub fn check_text(&self, insert: &str) -> Result<()> {
        if matches!(self.sink, Sink::Hive(_)) { refuse_limit(insert) } else { Ok(()) }
    }

    /// Writes each stream in a task of its own, and commits. Gives the number of rows.
    pub async fn write(
        self,
        streams: Vec<SendableRecordBatchStream>,
    ) -> Result<(u64, Vec<Finding>)> {
        let streams = streams.into_iter().map(|stream| self.stored(stream)).collect();
        let Self { database, table, sink, .. } = self;
        match sink {
            Sink::Hive(creation) => {
                let written = creation.write(streams).await?;
                let (rows, findings) = (written.rows(), written.findings());
                let commit = move |database: &ExternalDatabase, transaction: &mut Transaction| {
                    written.commit(transaction)?;
                    database.count_rows(transaction, &table, rows)
                };
                database.change(commit).await.map(|()| (rows, findings))
            }
            Sink::Iceberg(write) => {
                let written = write.append(streams).await?;
                if let Some(commit) = written.commit {
                    database
                        .lake
                        .iceberg
                        .commit(&database.caller, commit)
                        .await
                        .map_err(from_iceberg)?;
                }
                Ok((written.rows, Vec::new()))
            }
        }
    }

    fn stored(&self, batches: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let columns = self.columns.clone();
        let fields = columns.iter().map(|(_, it)| Field::new(&it.name, it.ty.arrow(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let own = schema.clone();
        let convert = move |batch: RecordBatch| {
            let array = |(at, column): &(usize, TableColumn)| match batch.column(*at) {
                // A bare NULL has a layout of its own.
                nulls if nulls.null_count() == nulls.len() => {
                    Ok(arrow::array::new_null_array(&column.ty.arrow(), nulls.len()))
                }
                array => as_stored(array, &column.ty),
            };
            Ok(RecordBatch::try_new(
                own.clone(),
                columns.iter().map(array).collect::<Result<_>>()?,
            )?)
        };
        Box::pin(RecordBatchStreamAdapter::new(schema, batches.map(move |batch| convert(batch?))))
    }
}
