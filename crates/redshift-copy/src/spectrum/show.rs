//! SHOW EXTERNAL TABLE: the statements that would make a table and its partitions again.

use lakeyard_catalog::{Column, Parameters};
use lakeyard_iceberg::is_iceberg;
use lakeyard_sql::redshift::{quote_literal, quote_name};
use lakeyard_sql::{Error, Result};

use super::{ExternalDatabase, descriptor};

impl ExternalDatabase {
    /// `schema` is the external schema's name.
    pub fn definition(&self, schema: &str, name: &str, with_partitions: bool) -> Result<String> {
        let record = self.existing(&self.lake.store.snapshot(), name)?;
        let table = &record.definition;
        if is_iceberg(table) {
            return Err(Error::unsupported("SHOW EXTERNAL TABLE of an Iceberg table"));
        }
        let (path, own) =
            (format!("{}.{}", quote_name(schema), quote_name(name)), descriptor(table));
        let mut text = format!("CREATE EXTERNAL TABLE {path} ({})", columns(table.columns()));
        if !table.partition_keys.is_empty() {
            text += &format!("\nPARTITIONED BY ({})", columns(&table.partition_keys));
        }
        text += &format!("\nROW FORMAT SERDE {}", quote_literal(&own.serde));
        text += &properties("WITH SERDEPROPERTIES", own.serde_parameters);
        let [input, output, location] =
            [&own.input_format, &own.output_format, table.location().unwrap_or_default()]
                .map(quote_literal);
        text +=
            &format!("\nSTORED AS INPUTFORMAT {input}\nOUTPUTFORMAT {output}\nLOCATION {location}");
        let mut parameters = own.table_parameters;
        parameters.retain(|name, _| name != "EXTERNAL" && name != "transient_lastDdlTime");
        text += &(properties("TABLE PROPERTIES", parameters) + ";");
        for partition in if with_partitions { self.partitions(&record)? } else { Vec::new() } {
            let pairs = table.partition_keys.iter().zip(&partition.values);
            let pairs = pairs
                .map(|(key, value)| format!("{}={}", quote_name(&key.name), quote_literal(value)));
            let (pairs, location) = (
                Vec::from_iter(pairs).join(", "),
                quote_literal(partition.location().unwrap_or_default()),
            );
            text += &format!(
                "\nALTER TABLE {path} ADD IF NOT EXISTS PARTITION ({pairs}) LOCATION {location};"
            );
        }
        Ok(text)
    }
}

fn columns(all: &[Column]) -> String {
    let column = |it: &Column| {
        // Redshift's FLOAT is Hive's double.
        let ty = it.ty.as_deref().map_or("string", |ty| if ty == "float" { "real" } else { ty });
        format!("\n    {} {ty}", quote_name(&it.name))
    };
    Vec::from_iter(all.iter().map(column)).join(",")
}

fn properties(clause: &str, all: Parameters) -> String {
    let pairs = Vec::from_iter(
        all.iter().map(|(name, value)| format!("{}={}", quote_literal(name), quote_literal(value))),
    );
    if pairs.is_empty() { String::new() } else { format!("\n{clause} ({})", pairs.join(", ")) }
}
