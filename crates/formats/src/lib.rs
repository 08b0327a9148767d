//! Bytes to Arrow and back, and schema inference. Everything is synchronous, and the only I/O is the
//! caller's [`Source`].
//!
//! Reading a table as Athena's SerDes do:
//! - [`arrow_type`] and [`arrow_schema`]: the one Arrow layout of each catalog type.
//! - [`Format`], from and to a Glue [`Descriptor`]: how a table's files are read.
//! - [`TextReader`]: delimited text, JSON and logs, whole or by byte range, with any [`Codec`].
//! - [`TypedReader`]: Avro and ORC, by byte range. [`TaggedFile`]: the same, by [`field_id`].
//! - [`ParquetSource`], [`find_field`], [`conform()`] and [`guarded`]:
//!   what a scan needs around the `parquet` crate's reader.
//! - [`parquet_columns`] types a footer, and [`Service::coerce`] gives a partition's column its
//!   table's type. [`Service`] has what Redshift Spectrum reads otherwise.
//!
//! For Redshift's COPY and UNLOAD: [`unpacked`], [`AvroJson`], [`Packer`] and the [`parts`].
//!
//! Writing: [`TextFormat::encoder`] and [`TypedFormat::encoder`] give the [`Encoder`] of one file.
//!
//! Finding out how to read files:
//! - [`classify`], with [`Classifier`]s, gives a crawler the [`Inference`] of one file, which
//!   merges with others.
//! - [`Load`], with [`LoadOptions`], types whole files for `lakeyard load` and reads them.
//!
//! Inside, `value` parses numbers and dates for all of these, `text` cuts rows for all of them,
//! and `infer` is what the crawler and `load` share.

mod codec;
mod coerce;
mod conform;
mod crawl;
mod descriptor;
mod error;
mod format;
mod infer;
mod load;
mod parquet_file;
mod service;
mod source;
mod text;
mod typed;
mod types;
mod value;
mod write;

pub use codec::{Codec, unpacked};
pub use conform::{NANOS_AS_DECIMAL, conform, find_field, guarded};
pub use crawl::{Classifier, CsvClassifier, CsvSerde, GrokClassifier, Inference, classify};
pub use descriptor::{Descriptor, SYMLINK_INPUT};
pub use error::{ErrorKind, FormatError};
pub use format::{Format, TextFormat, TypedFormat};
pub use load::{Load, LoadFile, LoadOptions, LoadTarget};
pub use parquet_file::{ParquetSource, parquet_columns};
pub use service::Service;
pub use source::{MemorySource, Source};
pub use text::{JsonPath, LINE_BYTES_MAX, TextBatches, TextReader};
pub use typed::avro::json::AvroJson;
pub use typed::tagged::{TaggedFile, field_id};
pub use typed::{TypedReader, lacks_column};
pub use types::{arrow_schema, arrow_type, batch_of};
pub use value::{DateOrder, DecimalMark, Precision};
pub use write::{Cell, Encoder, Packer, Packing};

/// The pieces of our text readers, for a loader whose rules are not a SerDe's.
pub mod parts {
    pub use crate::text::batch_rows_max;
    pub use crate::text::cells::mask;
    pub use crate::text::json_path::Step;
    pub use crate::text::json_text::{as_text, elements, members};
    pub use crate::value::{Numeral, parse_decimal, parse_integer, plain_date};
}

/// Nothing follows an error.
pub type Batches = Box<dyn Iterator<Item = error::Result<arrow::array::RecordBatch>> + Send>;

fn until_error(
    batches: impl Iterator<Item = error::Result<arrow::array::RecordBatch>> + Send + 'static,
) -> Batches {
    // A reader that has failed is not asked again.
    let mut batches = Some(batches);
    Box::new(std::iter::from_fn(move || {
        let batch = batches.as_mut()?.next();
        batches.take_if(|_| !matches!(batch, Some(Ok(_))));
        batch
    }))
}
