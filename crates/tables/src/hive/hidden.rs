//! The columns that describe a row's file, which a query must name to get.

use datafusion::common::ScalarValue;
use lakeyard_catalog::TableDefinition;
use lakeyard_formats::Service;
use lakeyard_s3::ObjectInfo;
use lakeyard_sql::{Error, Result, TableColumn, Type};

use crate::iceberg::types::zoned;

#[derive(Clone, Copy, PartialEq)]
pub enum Hidden {
    Path,
    FileSize,
    /// The same, under Spectrum's name.
    Size,
    FileModified,
    /// Of a partitioned table.
    Partition,
    /// Of a bucketed table, with its number of buckets.
    Bucket(i32),
}

impl Hidden {
    pub fn of(table: &TableDefinition, service: Service) -> Vec<Self> {
        if service == Service::Spectrum {
            return vec![Self::Path, Self::Size];
        }
        let bucketed = table.storage.as_ref().filter(|it| !it.bucket_columns.is_empty());
        let mut all = vec![Self::Path, Self::FileSize, Self::FileModified];
        all.extend((!table.partition_keys.is_empty()).then_some(Self::Partition));
        all.extend(bucketed.map(|it| it.bucket_count).filter(|count| *count > 0).map(Self::Bucket));
        all
    }

    pub fn column(self) -> TableColumn {
        let (name, ty) = match self {
            Self::Path => ("$path", Type::VARCHAR),
            Self::FileSize => ("$file_size", Type::BigInt),
            Self::Size => ("$size", Type::BigInt),
            Self::FileModified => ("$file_modified_time", Type::TimestampTz(3)),
            Self::Partition => ("$partition", Type::VARCHAR),
            Self::Bucket(_) => ("$bucket", Type::Integer),
        };
        TableColumn { name: name.into(), ty }
    }

    /// Its value for the file `at` among all `files` of the partition with this name.
    pub fn value(self, partition: &str, files: &[ObjectInfo], at: usize) -> Result<ScalarValue> {
        let file = &files[at];
        Ok(match self {
            Self::Path => ScalarValue::Utf8View(Some(file.url.to_string())),
            Self::FileSize | Self::Size => ScalarValue::Int64(Some(file.size as i64)),
            Self::FileModified => {
                ScalarValue::Decimal128(Some(zoned(file.modified.0.saturating_mul(1000))), 38, 0)
            }
            Self::Partition => ScalarValue::Utf8View(Some(partition.into())),
            Self::Bucket(count) => {
                // Files whose names do not say are the buckets in order, if there are as many.
                let by_order = (files.len() == count as usize).then_some(at as i32);
                let bucket = bucket_in(&file.url.key).or(by_order).filter(|it| *it < count);
                ScalarValue::Int32(Some(bucket.ok_or_else(|| {
                    let cause = format!(
                        "File {} is not named for one of the table's {count} buckets",
                        file.url
                    );
                    Error::new("HIVE_INVALID_BUCKET_FILES", cause)
                })?))
            }
        })
    }
}

/// From Athena's `ID_bucket-00003`, Spark's `part-0-ID_00003.c000` or Hive's `000003_0`.
fn bucket_in(key: &str) -> Option<i32> {
    let name = key.rsplit('/').next()?;
    let athena = || name.rsplit_once("_bucket-")?.1.split(['-', '_', '.']).next();
    let spark = || Some(name.strip_prefix("part-")?.split_once(".c0")?.0.rsplit_once('_')?.1);
    let hive = || {
        let (bucket, attempt) = name.split_once('_')?;
        attempt.starts_with(|c: char| c.is_ascii_digit()).then_some(bucket)
    };
    let digits = athena().or_else(spark).or_else(hive)?;
    digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
}
