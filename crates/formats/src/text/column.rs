//! Builds one Arrow column of any catalog type from values spelled as text.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, DecimalType};
use base64::prelude::{BASE64_STANDARD, Engine};
use lakeyard_base::HiveType;

use crate::conform::exact_double;
use crate::error::Result;
use crate::infer::shape::is_integer_beyond_double;
use crate::service::Service;
use crate::types::{arrow_type, entries_field, entry_fields, is_text, item_field, struct_fields};
use crate::value::{
    self, DAY_MILLIS, DateOrder, DecimalMark, Moment, Precision, TimestampPatterns,
};

/// How a column's values are written.
#[derive(Clone, Debug)]
pub enum Spelling {
    /// LazySimpleSerDe and Hive's JSON.
    Hive(Arc<TimestampPatterns>),
    /// Dates are days and timestamps are milliseconds since 1970.
    OpenCsv,
    /// Timestamps may also be ISO 8601 or numbers.
    OpenX(Arc<TimestampPatterns>),
    /// Dates may also begin with their month, and booleans may be `t` and `f`.
    Spectrum(Arc<TimestampPatterns>),
    /// As people write. A value that would be rounded or cut does not fit.
    Human(DecimalMark, DateOrder, Precision),
}

enum Values {
    Boolean(BooleanBuilder),
    TinyInt(Int8Builder),
    SmallInt(Int16Builder),
    Int(Int32Builder),
    BigInt(Int64Builder),
    Float(Float32Builder),
    Double(Float64Builder),
    Decimal(Decimal128Builder, u8, u8),
    Text(StringViewBuilder),
    Binary(BinaryViewBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    /// The offsets are an array's or a map's.
    Nested(NullBufferBuilder, Vec<i32>),
}

pub struct Column<'a> {
    pub ty: &'a HiveType,
    /// An array's items, a map's keys and values, or a struct's fields.
    pub children: Vec<Column<'a>>,
    spelling: &'a Spelling,
    values: Values,
    respelled: String,
}

impl<'a> Column<'a> {
    pub fn new(ty: &'a HiveType, spelling: &'a Spelling, rows: usize) -> Self {
        let child = |ty| Self::new(ty, spelling, 0);
        let children = match ty {
            HiveType::Array(item) => vec![child(item)],
            HiveType::Map(key, value) => vec![child(key), child(value)],
            HiveType::Struct(fields) => fields.iter().map(|field| child(&field.ty)).collect(),
            _ => Vec::new(),
        };
        let values = match *ty {
            HiveType::Boolean => Values::Boolean(BooleanBuilder::with_capacity(rows)),
            HiveType::TinyInt => Values::TinyInt(PrimitiveBuilder::with_capacity(rows)),
            HiveType::SmallInt => Values::SmallInt(PrimitiveBuilder::with_capacity(rows)),
            HiveType::Int => Values::Int(PrimitiveBuilder::with_capacity(rows)),
            HiveType::BigInt => Values::BigInt(PrimitiveBuilder::with_capacity(rows)),
            HiveType::Float => Values::Float(PrimitiveBuilder::with_capacity(rows)),
            HiveType::Double => Values::Double(PrimitiveBuilder::with_capacity(rows)),
            HiveType::Decimal { precision, scale } => {
                let builder = PrimitiveBuilder::with_capacity(rows).with_data_type(arrow_type(ty));
                Values::Decimal(builder, precision, scale)
            }
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
                Values::Text(StringViewBuilder::with_capacity(rows))
            }
            HiveType::Binary => Values::Binary(BinaryViewBuilder::with_capacity(rows)),
            HiveType::Date => Values::Date(PrimitiveBuilder::with_capacity(rows)),
            HiveType::Timestamp => Values::Timestamp(PrimitiveBuilder::with_capacity(rows)),
            HiveType::Array(_) | HiveType::Map(..) | HiveType::Struct(_) => {
                Values::Nested(NullBufferBuilder::new(rows), vec![0])
            }
        };
        Self { ty, children, spelling, values, respelled: String::new() }
    }

    /// Appends a scalar. If it does not fit the type, appends nothing and returns false.
    #[inline(always)]
    pub fn push(&mut self, text: &str) -> bool {
        match *self.spelling {
            Spelling::Human(mark, ..) => self.push_human(text, mark),
            _ => self.values.push(text, self.ty, self.spelling).is_some(),
        }
    }

    fn push_human(&mut self, text: &str, mark: DecimalMark) -> bool {
        let is_double = matches!(self.ty, HiveType::Double);
        let mut push = |text| {
            !(is_double && is_integer_beyond_double(text))
                && self.values.push(text, self.ty, self.spelling).is_some()
        };
        match self.ty {
            ty if is_text(ty) || *ty == HiveType::Binary => push(text),
            HiveType::Boolean | HiveType::Date | HiveType::Timestamp => push(text.trim()),
            _ => {
                (mark == DecimalMark::Point && push(text))
                    || (value::respell_number(text, mark, &mut self.respelled).is_some()
                        && push(&self.respelled))
            }
        }
    }

    /// Like [`Self::push`], for a number that is not text. Timestamps take milliseconds.
    #[inline]
    pub fn push_integer(&mut self, value: i64) -> bool {
        let pushed = match &mut self.values {
            Values::TinyInt(values) => value.try_into().map(|it| values.append_value(it)).ok(),
            Values::SmallInt(values) => value.try_into().map(|it| values.append_value(it)).ok(),
            Values::Int(values) => value.try_into().map(|it| values.append_value(it)).ok(),
            Values::Date(values) => value.try_into().map(|it| values.append_value(it)).ok(),
            Values::Timestamp(values) => value.checked_mul(1000).map(|it| values.append_value(it)),
            Values::BigInt(values) => {
                values.append_value(value);
                Some(())
            }
            Values::Decimal(..) => return self.push_decimal(value.into(), 0),
            Values::Double(values) => exact_double(value).map(|it| values.append_value(it)),
            _ => return self.push_float(value as f64),
        };
        pushed.is_some()
    }

    /// A timestamp that counts in `units` to the millisecond.
    pub fn push_timestamp(&mut self, count: i64, units: i64) -> bool {
        let micros = (i128::from(count) * 1000).div_euclid(units.into()).try_into().ok();
        match (&mut self.values, micros.and_then(|it| self.spelling.service().fit_micros(it))) {
            (Values::Timestamp(values), Some(micros)) => values.append_value(micros),
            _ => return false,
        }
        true
    }

    #[inline]
    pub fn push_float(&mut self, value: f64) -> bool {
        match &mut self.values {
            Values::Float(values) => values.append_value(value as f32),
            Values::Double(values) => values.append_value(value),
            _ => return false,
        }
        true
    }

    pub fn push_decimal(&mut self, digits: i128, scale: u8) -> bool {
        match &mut self.values {
            Values::Decimal(values, precision, own) if *own == scale => {
                let fits = Decimal128Type::is_valid_decimal_precision(digits, *precision);
                fits.then(|| values.append_value(digits)).is_some()
            }
            _ => self.push(&format!("{digits}e-{scale}")),
        }
    }

    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> bool {
        match (&mut self.values, str::from_utf8(bytes)) {
            (Values::Binary(values), _) => values.append_value(bytes),
            (_, Ok(text)) => return self.push(text),
            (_, Err(_)) => return self.push(&String::from_utf8_lossy(bytes)),
        }
        true
    }

    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Boolean(values) => values.append_null(),
            Values::TinyInt(values) => values.append_null(),
            Values::SmallInt(values) => values.append_null(),
            Values::Int(values) => values.append_null(),
            Values::BigInt(values) => values.append_null(),
            Values::Float(values) => values.append_null(),
            Values::Double(values) => values.append_null(),
            Values::Decimal(values, ..) => values.append_null(),
            Values::Text(values) => values.append_null(),
            Values::Binary(values) => values.append_null(),
            Values::Date(values) => values.append_null(),
            Values::Timestamp(values) => values.append_null(),
            Values::Nested(nulls, offsets) => {
                nulls.append_null();
                match self.ty {
                    HiveType::Struct(_) => self.children.iter_mut().for_each(Self::push_null),
                    _ => offsets.extend(offsets.last().copied()),
                }
            }
        }
    }

    /// Ends a nested value, for which each child was given `entries` values.
    pub fn close(&mut self, entries: usize) {
        if let Values::Nested(nulls, offsets) = &mut self.values {
            nulls.append_non_null();
            offsets.extend(offsets.last().map(|end| end + entries as i32));
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        let children: Result<Vec<_>> = self.children.into_iter().map(Self::finish).collect();
        Ok(match self.values {
            Values::Boolean(mut values) => Arc::new(values.finish()),
            Values::TinyInt(mut values) => Arc::new(values.finish()),
            Values::SmallInt(mut values) => Arc::new(values.finish()),
            Values::Int(mut values) => Arc::new(values.finish()),
            Values::BigInt(mut values) => Arc::new(values.finish()),
            Values::Float(mut values) => Arc::new(values.finish()),
            Values::Double(mut values) => Arc::new(values.finish()),
            Values::Decimal(mut values, ..) => Arc::new(values.finish()),
            Values::Text(mut values) => Arc::new(values.finish()),
            Values::Binary(mut values) => Arc::new(values.finish()),
            Values::Date(mut values) => Arc::new(values.finish()),
            Values::Timestamp(mut values) => Arc::new(values.finish()),
            Values::Nested(mut nulls, offsets) => {
                let offsets = OffsetBuffer::new(offsets.into());
                nest(self.ty, children?, offsets, nulls.finish())?
            }
        })
    }
}

/// An array, map or struct of `ty` from its children. A struct has no use for the offsets.
pub fn nest(
    ty: &HiveType,
    mut children: Vec<ArrayRef>,
    offsets: OffsetBuffer<i32>,
    nulls: Option<arrow::buffer::NullBuffer>,
) -> Result<ArrayRef> {
    Ok(match ty {
        HiveType::Array(item) => {
            Arc::new(ListArray::try_new(item_field(item), offsets, children.remove(0), nulls)?)
        }
        HiveType::Map(key, value) => {
            let fields = entry_fields(key, value);
            let entries = StructArray::try_new(fields.clone(), children, None)?;
            Arc::new(MapArray::try_new(entries_field(fields), offsets, entries, nulls, false)?)
        }
        HiveType::Struct(fields) => {
            Arc::new(StructArray::try_new(struct_fields(fields), children, nulls)?)
        }
        _ => unreachable!("{ty} has no children"),
    })
}

impl Values {
    #[inline(always)]
    fn push(&mut self, text: &str, ty: &HiveType, spelling: &Spelling) -> Option<()> {
        let may_change = !matches!(spelling, Spelling::Human(..));
        match self {
            Self::Boolean(values) => values.append_value(
                value::parse_boolean(text).or_else(|| spelling.unusual_boolean(text))?,
            ),
            Self::TinyInt(values) => push_integer(values, text, spelling)?,
            Self::SmallInt(values) => push_integer(values, text, spelling)?,
            Self::Int(values) => push_integer(values, text, spelling)?,
            Self::BigInt(values) => push_integer(values, text, spelling)?,
            Self::Float(values) => values.append_value(value::parse_float(text)?),
            Self::Double(values) => values.append_value(value::parse_float(text)?),
            Self::Decimal(values, precision, scale) => {
                let (value, exact) = value::parse_decimal(text, *precision, *scale)?;
                (exact || may_change).then(|| values.append_value(value))?
            }
            Self::Text(values) if matches!(ty, HiveType::String) => values.append_value(text),
            Self::Text(values) => {
                let kept = spelling.service().fit_text(text, ty);
                let fits = may_change || text[kept.len()..].trim_ascii().is_empty();
                fits.then(|| values.append_value(kept))?
            }
            Self::Binary(values) => match BASE64_STANDARD.decode(text) {
                Ok(decoded) if may_change => values.append_value(decoded),
                _ => values.append_value(text),
            },
            Self::Date(values) => values.append_value(spelling.days(text)?),
            Self::Timestamp(values) => values.append_value(spelling.micros(text)?),
            Self::Nested(..) => return None,
        }
        Some(())
    }
}

#[inline(always)]
fn push_integer<T>(values: &mut PrimitiveBuilder<T>, text: &str, spelling: &Spelling) -> Option<()>
where
    T: ArrowPrimitiveType<Native: TryFrom<i64>>,
{
    let value = value::parse_integer(text).or_else(|| spelling.unusual_integer(text))?;
    values.append_value(value.try_into().ok()?);
    Some(())
}

impl Spelling {
    #[inline]
    fn service(&self) -> Service {
        if matches!(self, Self::Spectrum(_)) { Service::Spectrum } else { Service::Athena }
    }

    fn unusual_boolean(&self, text: &str) -> Option<bool> {
        match (self, text) {
            (Self::Spectrum(_), "t" | "T" | "1") => Some(true),
            (Self::Spectrum(_), "f" | "F" | "0") => Some(false),
            _ => None,
        }
    }

    #[cold]
    fn unusual_integer(&self, text: &str) -> Option<i64> {
        match self {
            Self::Hive(_) | Self::OpenCsv => None,
            Self::OpenX(_) | Self::Spectrum(_) | Self::Human(..) => {
                match value::parse_decimal(text, 19, 0)? {
                    (whole, true) => whole.try_into().ok(),
                    (_, false) => None,
                }
            }
        }
    }

    #[inline]
    fn days(&self, text: &str) -> Option<i32> {
        let days = match self {
            Self::Hive(_) => return value::parse_date(text),
            Self::OpenCsv => value::parse_integer(text)?,
            Self::OpenX(_) => {
                value::parse_date(text).map(i64::from).or(value::parse_integer(text))?
            }
            Self::Spectrum(_) => self.millis(text)?.div_euclid(DAY_MILLIS),
            Self::Human(..) => self.millis(text).filter(|at| at % DAY_MILLIS == 0)? / DAY_MILLIS,
        };
        days.try_into().ok()
    }

    fn micros(&self, text: &str) -> Option<i64> {
        match *self {
            Self::Human(_, order, precision) => Some(Moment::parse(text, order)?.micros(precision)),
            Self::Spectrum(ref patterns) => match patterns.parse(text) {
                Some(millis) => millis.checked_mul(1000),
                None => Some(Moment::parse(text, DateOrder::Mdy)?.micros(Precision::Micros)),
            },
            _ => self.millis(text)?.checked_mul(1000),
        }
    }

    fn millis(&self, text: &str) -> Option<i64> {
        let moment = |order| Moment::parse(text, order).map(|moment| moment.millis);
        match self {
            Self::Hive(patterns) => patterns.parse(text).or_else(|| value::parse_timestamp(text)),
            Self::OpenCsv => value::parse_integer(text),
            Self::OpenX(patterns) => (patterns.parse(text))
                .or_else(|| moment(DateOrder::Ymd).filter(|_| text.find('-') == Some(4)))
                .or_else(|| value::parse_epoch(text)),
            Self::Spectrum(_) => moment(DateOrder::Mdy),
            Self::Human(_, order, _) => moment(*order),
        }
    }
}
