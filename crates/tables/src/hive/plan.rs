//! Finds the files that one scan of a Hive table reads.
//!
//! Partitions are ruled out by their values before anything is listed, and files by their paths
//! before anything is opened. So the caller needs no permission for what the filters exclude.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use lakeyard_base::{Finding, FindingKind};
use lakeyard_catalog::{PartitionDefinition, PartitionEntry};
use lakeyard_s3::ObjectInfo;
use lakeyard_sql::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::hidden::Hidden;
use super::layout::Layouts;
use super::partition::{Values, name_of, typed_values};
use super::registered::Registered;
use super::table::fields;
use super::unregistered::Read;
use super::{HiveTable, listing, projection, spectrum, symlinks};
use crate::error::{from_catalog, from_s3};
use crate::scan::filters::Sieve;
use crate::scan::{DataFile, Origin, Pruning, Scan};

/// How many partitions are put to the filters at once.
const CHUNK: usize = 1024;

enum Candidate {
    /// Its record is decoded only if it passes the filters.
    Registered(Values, PartitionEntry),
    Projected(Box<PartitionDefinition>),
}

impl Candidate {
    fn values(&self) -> &Values {
        match self {
            Self::Registered(values, _) => values,
            Self::Projected(partition) => &partition.values,
        }
    }
}

pub struct Planner<'a> {
    table: &'a HiveTable,
    layouts: Layouts<'a>,
    filters: &'a [Expr],
    read: Read,
    partition_sieve: Sieve,
    /// Those that the scan wants. In each file, their values follow the partition keys'.
    hidden: Vec<Hidden>,
    file_sieve: Sieve,
    file_schema: SchemaRef,
    cancelled: CancellationToken,
    scan: Scan,
}

impl<'a> Planner<'a> {
    pub fn new(
        table: &'a HiveTable,
        projection: &[usize],
        filters: &'a [Expr],
        cancelled: CancellationToken,
    ) -> Result<Self> {
        let (mut wanted, mut hidden, mut origins) = (Vec::new(), Vec::new(), Vec::new());
        for &field in projection {
            origins.push(match field.checked_sub(table.columns.len()) {
                None => {
                    wanted.push(field);
                    Origin::File(wanted.len() - 1)
                }
                Some(key) if key < table.keys.len() => Origin::Constant(key),
                Some(beyond) => {
                    hidden.push(table.hidden[beyond - table.keys.len()]);
                    Origin::Constant(table.keys.len() + hidden.len() - 1)
                }
            });
        }
        let file_schema = fields(hidden.iter().map(|it| it.column()));
        Ok(Self {
            table,
            layouts: Layouts::new(table, wanted),
            filters,
            read: Read::default(),
            partition_sieve: Sieve::new(filters, &table.key_schema)?,
            hidden,
            file_sieve: Sieve::new(filters, &file_schema)?,
            file_schema,
            cancelled,
            scan: Scan {
                table: table.name.clone(),
                schema: Arc::new(table.schema.project(projection)?),
                origins,
                files: Vec::new(),
                pruning: Pruning::new(filters, &table.schema),
                shared: table.reading.shared.clone(),
            },
        })
    }

    pub fn plan(mut self) -> Result<Scan> {
        let (table, filters) = (self.table, self.filters);
        if table.record.definition.parameters.contains_key("DEPRECATED_BY_CRAWLER") {
            self.scan.shared.findings.add(self.deprecated());
        }
        if table.keys.is_empty() {
            self.add_folder(&PartitionDefinition::default(), Arc::default())?;
            return Ok(self.scan);
        }
        let is_projected = projection::is_enabled(&table.record.definition.parameters);
        let registered = Registered::new(table, filters);
        let mut chunk = Vec::new();
        let mut gather = |partition| {
            chunk.push(partition);
            if chunk.len() < CHUNK { Ok(()) } else { self.add_partitions(take(&mut chunk)) }
        };
        match is_projected {
            true => projection::visit(table, filters, &mut |it| {
                gather(Candidate::Projected(it.into()))
            })?,
            false => {
                registered.visit(|values, entry| gather(Candidate::Registered(values, entry)))?
            }
        }
        self.add_partitions(chunk)?;
        self.read.files = self.scan.files.len();
        let finding = match is_projected {
            true => self.nothing_projected(),
            false if self.read.values.is_empty() && registered.is_empty()? => {
                Some(self.no_partitions())
            }
            false => self.read.unregistered(table, &registered.pinned(), &self.partition_sieve),
        };
        finding.into_iter().for_each(|finding| self.scan.shared.findings.add(finding));
        Ok(self.scan)
    }

    /// Adds those that pass the filters.
    fn add_partitions(&mut self, chunk: Vec<Candidate>) -> Result<()> {
        self.check_cancelled()?;
        let values =
            typed_values(self.table, &Vec::from_iter(chunk.iter().map(Candidate::values)))?;
        for row in self.partition_sieve.passes(&values)?.set_indices() {
            let value = |column: &ArrayRef| ScalarValue::try_from_array(column, row);
            let values = values.columns().iter().map(value).collect::<Result<_, _>>()?;
            match &chunk[row] {
                Candidate::Projected(partition) => self.add_folder(partition, values)?,
                Candidate::Registered(_, entry) => {
                    self.add_folder(&entry.definition().map_err(from_catalog)?, values)?;
                }
            }
        }
        Ok(())
    }

    fn check_cancelled(&self) -> Result<()> {
        match self.cancelled.is_cancelled() {
            true => Err(Error::new("USER_CANCELED", "The query was cancelled")),
            false => Ok(()),
        }
    }

    /// What a partition does not declare, it has from its table.
    fn add_folder(
        &mut self,
        partition: &PartitionDefinition,
        values: Arc<[ScalarValue]>,
    ) -> Result<()> {
        let HiveTable { reading, keys, .. } = self.table;
        let location = self.table.folder(partition)?;
        self.read.values.insert(partition.values.clone());
        self.read.folders.insert(location.as_folder().to_string());
        let partition_name = || name_of(keys, &partition.values);
        let reader = self.layouts.reader(partition.storage.as_ref(), &partition_name)?;
        let is_crawled = self.table.is_crawled();
        let mut objects = match spectrum::files_in_manifest(self.table, &location)? {
            Some(files) => files,
            None => listing::data_objects(reading, &location, is_crawled)?
                .map(|object| self.check_cancelled().and(object))
                .collect::<Result<_>>()?,
        };
        if self.table.has_symlinks(partition.storage.as_ref()) {
            for list in take(&mut objects) {
                for target in symlinks::targets(reading, &list)? {
                    objects.push(self.check_cancelled().and(target)?);
                }
            }
        }
        for (object, hidden) in self.sift(&partition.values, &objects)? {
            self.check_cancelled()?;
            let body = reading.lake.s3.open(&reading.snapshot, &reading.caller, object);
            let body = body.map_err(|error| from_s3(error, &object.url))?;
            let constants = match hidden.is_empty() {
                true => values.clone(),
                false => values.iter().cloned().chain(hidden).collect(),
            };
            let name = object.url.to_string().into();
            self.scan.files.push(DataFile::new(name, body, reader.clone(), constants));
        }
        Ok(())
    }

    /// The objects that the conditions on the hidden columns leave, with those columns' values.
    fn sift<'o>(
        &self,
        partition: &Values,
        objects: &'o [ObjectInfo],
    ) -> Result<Vec<(&'o ObjectInfo, Vec<ScalarValue>)>> {
        let name = name_of(&self.table.keys, partition);
        let described = |(at, object)| {
            let values = self.hidden.iter().map(|hidden| hidden.value(&name, objects, at));
            Ok((object, values.collect::<Result<Vec<_>>>()?))
        };
        let mut all = objects.iter().enumerate().map(described).collect::<Result<Vec<_>>>()?;
        if self.file_sieve.is_empty() || all.is_empty() {
            return Ok(all);
        }
        let column = |at: usize| ScalarValue::iter_to_array(all.iter().map(|it| it.1[at].clone()));
        let columns = (0..self.hidden.len()).map(column).collect::<Result<_, _>>()?;
        let passes =
            self.file_sieve.passes(&RecordBatch::try_new(self.file_schema.clone(), columns)?)?;
        let mut passes = passes.iter();
        all.retain(|_| passes.next().unwrap_or(true));
        Ok(all)
    }

    fn nothing_projected(&self) -> Option<Finding> {
        let (name, count) = (&self.table.name, self.read.folders.len());
        let cause = match count {
            _ if self.read.files > 0 => return None,
            0 => format!("The filters leave none of the partitions that table {name} projects"),
            _ => format!("None of the {count} projected partitions of table {name} has a file"),
        };
        let fix = "Check the projection's ranges and formats, and storage.location.template";
        let file = self.read.folders.iter().min().cloned();
        Some(Finding { file, ..Finding::new(FindingKind::NoPartitions, cause).fix(fix) })
    }

    fn deprecated(&self) -> Finding {
        let HiveTable { name, record, .. } = self.table;
        let cause = format!(
            "Table {name} is DEPRECATED_BY_CRAWLER: its files are gone or now make other tables, \
             so its definition may misread them"
        );
        let fix = "Query the tables of the last crawl, or repair the files and crawl again";
        let file = record.definition.location().map(Into::into);
        Finding { file, ..Finding::new(FindingKind::Choice, cause).fix(fix) }
    }

    fn no_partitions(&self) -> Finding {
        let HiveTable { name, keys, record, .. } = self.table;
        let cause = format!("Table {name} is partitioned and has no partitions, so it has no rows");
        let values: Vec<_> = keys.iter().map(|key| format!("{} = '...'", key.name)).collect();
        let fix = format!(
            "Run MSCK REPAIR TABLE {name} if its folders are named key=value, or else ALTER TABLE \
             {name} ADD PARTITION ({}) LOCATION 's3://...'",
            values.join(", ")
        );
        let file = record.definition.location().map(Into::into);
        Finding { file, ..Finding::new(FindingKind::NoPartitions, cause).fix(fix) }
    }
}
