//! Rows as Parquet, with Redshift's types for them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use lakeyard_s3::ObjectWriter;
use lakeyard_sql::{Error, Result, TableColumn, Type, super_to_json};
use lakeyard_tables::write::{Compression, Encoder, parquet_properties};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type as Node};

pub fn schema(columns: &[TableColumn]) -> Result<SchemaRef> {
    let field = |TableColumn { name, ty }: &TableColumn| {
        let held = match ty {
            Type::Super | Type::Unknown => DataType::Utf8View,
            Type::Time(_) | Type::UtcTime => DataType::Time64(TimeUnit::Microsecond),
            Type::Interval | Type::Period(_) | Type::Array(_) | Type::Row(_) | Type::Map(..) => {
                return Err(Error::unsupported(format!(
                    "UNLOAD of a column of type {} as PARQUET",
                    ty.pg_bare_name()
                )));
            }
            _ => ty.arrow(),
        };
        Ok(Field::new(name, held, true))
    };
    Ok(Arc::new(Schema::new(columns.iter().map(field).collect::<Result<Vec<_>>>()?)))
}

pub fn converted(
    batch: &RecordBatch,
    columns: &[TableColumn],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let array = |at: usize| -> Result<ArrayRef> {
        let (array, held) = (batch.column(at), schema.field(at).data_type());
        Ok(match columns[at].ty {
            Type::Unknown => new_null_array(held, array.len()),
            Type::Super => {
                let json = |value: Option<&[u8]>| {
                    let mut text = String::new();
                    super_to_json(&mut text, value?);
                    Some(text)
                };
                Arc::new(array.as_binary_view().iter().map(json).collect::<StringViewArray>())
            }
            _ => cast(array, held)?,
        })
    };
    Ok(RecordBatch::try_new(schema.clone(), (0..columns.len()).map(array).collect::<Result<_>>()?)?)
}

pub fn encoder(
    columns: &[TableColumn],
    schema: &SchemaRef,
    row_group_bytes: usize,
    sink: ObjectWriter,
) -> Result<Encoder<ObjectWriter>> {
    let properties = parquet_properties(Compression::Snappy)?
        .set_max_row_group_row_count(None)
        .set_max_row_group_bytes(Some(row_group_bytes));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_parquet_schema(descriptor(columns, schema).map_err(Error::internal)?);
    Encoder::parquet(schema.clone(), options, sink)
}

/// Marks SUPER's text as JSON, by which COPY knows it again.
fn descriptor(columns: &[TableColumn], schema: &Schema) -> Result<SchemaDescriptor, ParquetError> {
    let plain = ArrowSchemaConverter::new().with_coerce_types(true).convert(schema)?;
    let node = |(node, column): (&Arc<Node>, &TableColumn)| match column.ty {
        Type::Super => Node::primitive_type_builder(&column.name, Physical::BYTE_ARRAY)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(Some(LogicalType::Json))
            .build()
            .map(Arc::new),
        _ => Ok(node.clone()),
    };
    let nodes = plain.root_schema().get_fields().iter().zip(columns).map(node);
    let root = Node::group_type_builder("schema").with_fields(nodes.collect::<Result<_, _>>()?);
    Ok(SchemaDescriptor::new(Arc::new(root.build()?)))
}
