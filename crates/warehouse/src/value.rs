//! Single values as records hold them, and their order.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use lakeyard_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::ColumnType;

/// It means something only together with a column's type. The order is that of Arrow's kernels,
/// with NULL last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Value {
    /// Also booleans, dates and times.
    #[serde(rename = "i")]
    Int(i64),
    /// A decimal without its point.
    #[serde(rename = "w")]
    Wide(i128),
    #[serde(rename = "f")]
    Float(f64),
    /// Also text.
    #[serde(rename = "b")]
    Bytes(Bytes),
    #[default]
    #[serde(rename = "n")]
    Null,
}

impl Value {
    pub fn of(array: &dyn Array, row: usize) -> Result<Self> {
        let unfit = || Error::internal(format!("{} cannot be stored", array.data_type()));
        Self::of_scalar(ScalarValue::try_from_array(array, row)?).ok_or_else(unfit)
    }

    pub(crate) fn of_scalar(scalar: ScalarValue) -> Option<Self> {
        use ScalarValue as Scalar;
        Some(match scalar {
            _ if scalar.is_null() => Self::Null,
            Scalar::Boolean(value) => Self::Int(value?.into()),
            Scalar::Int16(value) => Self::Int(value?.into()),
            Scalar::Int32(value) | Scalar::Date32(value) => Self::Int(value?.into()),
            Scalar::Int64(value) | Scalar::TimestampMicrosecond(value, _) => Self::Int(value?),
            Scalar::Decimal128(value, ..) => Self::Wide(value?),
            Scalar::Float32(value) => Self::Float(value?.into()),
            Scalar::Float64(value) => Self::Float(value?),
            Scalar::Utf8View(value) => Self::Bytes(value?.into()),
            Scalar::BinaryView(value) => Self::Bytes(value?.into()),
            _ => return None,
        })
    }

    /// An array of one row.
    pub fn to_array(&self, ty: ColumnType) -> Result<ArrayRef> {
        Ok(self.to_scalar(&ty.arrow())?.to_array()?)
    }

    pub(crate) fn array<'a>(
        values: impl Iterator<Item = &'a Self>,
        ty: &DataType,
    ) -> Result<ArrayRef> {
        let scalars = values.map(|value| value.to_scalar(ty)).collect::<Result<Vec<_>>>()?;
        match scalars.is_empty() {
            true => Ok(new_empty_array(ty)),
            false => Ok(ScalarValue::iter_to_array(scalars)?),
        }
    }

    pub(crate) fn to_scalar(&self, ty: &DataType) -> Result<ScalarValue> {
        use ScalarValue as Scalar;
        Ok(match (self, ty) {
            (Self::Null, _) => Scalar::try_new_null(ty)?,
            (&Self::Int(value), DataType::Boolean) => Scalar::from(value != 0),
            (&Self::Int(value), DataType::Int16) => Scalar::from(value as i16),
            (&Self::Int(value), DataType::Int32) => Scalar::from(value as i32),
            (&Self::Int(value), DataType::Int64) => Scalar::from(value),
            (&Self::Int(value), DataType::Date32) => Scalar::Date32(Some(value as i32)),
            (&Self::Int(value), DataType::Timestamp(_, zone)) => {
                Scalar::TimestampMicrosecond(Some(value), zone.clone())
            }
            (&Self::Wide(value), &DataType::Decimal128(precision, scale)) => {
                Scalar::Decimal128(Some(value), precision, scale)
            }
            (&Self::Float(value), DataType::Float32) => Scalar::from(value as f32),
            (&Self::Float(value), DataType::Float64) => Scalar::from(value),
            (Self::Bytes(bytes), DataType::Utf8View) => {
                Scalar::Utf8View(Some(String::from_utf8(bytes.to_vec()).map_err(Error::internal)?))
            }
            (Self::Bytes(bytes), DataType::BinaryView) => Scalar::BinaryView(Some(bytes.to_vec())),
            _ => return Err(Error::internal(format!("a stored value is not of the type {ty}"))),
        })
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Int(_) => 0,
            Self::Wide(_) => 1,
            Self::Float(_) => 2,
            Self::Bytes(_) => 3,
            Self::Null => 4,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(one), Self::Int(other)) => one.cmp(other),
            (Self::Wide(one), Self::Wide(other)) => one.cmp(other),
            (Self::Float(one), Self::Float(other)) => one.total_cmp(other),
            (Self::Bytes(one), Self::Bytes(other)) => one.cmp(other),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}
