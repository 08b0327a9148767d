//! Columns as JDBC describes them, which is how the Data API does, and values as its fields.

use lakeyard_sql::Type;
use serde::{Deserialize, Serialize};

use super::wire;

#[derive(Clone, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// As in `pg_type`.
    type_name: String,
    precision: i64,
    scale: i64,
    is_case_sensitive: bool,
    is_signed: bool,
}

impl Column {
    pub fn new(name: &str, ty: &Type) -> Self {
        let (precision, scale) = match ty.uncollated() {
            Type::Boolean => (1, 0),
            Type::SmallInt => (5, 0),
            Type::Integer => (10, 0),
            Type::BigInt => (19, 0),
            Type::Real => (8, 8),
            Type::Double => (17, 17),
            Type::Decimal(precision, scale) => ((*precision).into(), (*scale).into()),
            Type::Varchar(Some(length)) | Type::Char(length) | Type::Varbyte(length) => {
                ((*length).into(), 0)
            }
            Type::Date => (13, 0),
            Type::Time(_) => (15, 6),
            Type::UtcTime => (21, 6),
            Type::Timestamp(_) => (29, 6),
            Type::Instant => (35, 6),
            _ => (i32::MAX.into(), 0),
        };
        let type_name = ty.pg().typname;
        Self {
            name: name.into(),
            type_name: type_name.into(),
            precision,
            scale,
            is_case_sensitive: ty.is_text() && !ty.is_caseless(),
            is_signed: matches!(
                type_name,
                "int2" | "int4" | "int8" | "float4" | "float8" | "numeric"
            ),
        }
    }

    pub fn to_wire(&self) -> wire::ColumnMetadata {
        wire::ColumnMetadata {
            is_case_sensitive: Some(self.is_case_sensitive),
            is_currency: Some(false),
            is_signed: Some(self.is_signed),
            label: Some(self.name.clone()),
            name: Some(self.name.clone()),
            nullable: Some(1),
            precision: Some(self.precision),
            scale: Some(self.scale),
            schema_name: Some(String::new()),
            table_name: Some(String::new()),
            type_name: Some(self.type_name.clone()),
            length: Some(0),
            column_default: None,
        }
    }

    /// `text` is what psql would show. JSON has no number for NaN and the infinities.
    pub fn field(&self, text: Option<&str>) -> wire::Field {
        let mut field = wire::Field::default();
        match (text, self.type_name.as_str()) {
            (None, _) => field.is_null = Some(true),
            (Some(text), "bool") => field.boolean_value = Some(text == "t"),
            (Some(text), "int2" | "int4" | "int8" | "oid") => field.long_value = text.parse().ok(),
            (Some(text), "float4" | "float8") if text.parse().is_ok_and(f64::is_finite) => {
                field.double_value = text.parse().ok();
            }
            (Some(text), "varbyte") => field.blob_value = hex::decode(text).ok().map(Into::into),
            (Some(text), _) => field.string_value = Some(text.into()),
        }
        field
    }

    pub fn csv_text<'a>(&self, text: &'a str) -> &'a str {
        match (self.type_name.as_str(), text) {
            ("bool", "t") => "true",
            ("bool", _) => "false",
            _ => text,
        }
    }
}
