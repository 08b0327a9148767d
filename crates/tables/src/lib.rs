//! Tables: one scan, one writer, and the commit that makes written files a table's.
//!
//! - [`Lake`] is the catalog's tables over S3. All its errors have Athena's names.
//! - [`Lake::reading`] gives one query's [`Reading`], in which `sql` finds tables.
//! - [`Lake::create_table`] checks a [`NewTable`], [`Creation::write`] writes its files, and
//!   [`Written::commit`] makes them, the table and its partitions visible in one transaction.
//!   [`Reading::insert_into`] and [`Lake::unload`] give a [`Creation`] too, and
//!   [`Creation::bucketed`] gives a new table Hive's buckets.
//! - [`Lake::create_iceberg`] and [`Reading::iceberg_write`] give an [`IcebergWrite`], which ends
//!   in a commit for `lakeyard_iceberg`. [`Lake::migrate`] makes a Hive table an Iceberg table.
//! - [`FileFormat::chosen`] turns the WITH properties of a CTAS or an UNLOAD into the format of its
//!   files. An INSERT has that of its table, or of the partition that it adds to.
//! - [`Definer`] creates and alters a Hive table's record and its partitions.
//! - [`partition_path`] converts between a partition's values and its folders.
//!
//! Inside, `scan` reads a list of files and `write` makes one, whatever the kind of table. The
//! files of a `hive` table are what S3 lists under the catalog's locations, and those of an
//! `iceberg` table are what its manifests list. `changes` takes the DML planner's rows apart.

pub mod changes;
mod error;
mod hive;
mod iceberg;
mod lake;
pub mod partition_path;
pub mod scan;
pub mod write;

pub use self::iceberg::types::{iceberg_type, instant, is_current, sql_type, zoned};
pub use self::iceberg::write::{
    Compaction, IcebergWrite, IcebergWritten, Migrated, NewIcebergTable, WriteJob,
    check_write_properties,
};
pub use error::{from_catalog, from_format, from_iceberg, from_s3};
pub use hive::{
    Creation, DefineError, Definer, Loading, NewTable, Unload, Written, all_values, check_distinct,
    check_lengths, check_partitioned, check_spectrum_properties, is_folder_marker, is_hidden,
    location_of, manifest, new_partition, spectrum_format, stored_location,
};
pub use lake::{Lake, Reading};
pub use scan::BodySource;
pub use write::{Compression, FileFormat};
