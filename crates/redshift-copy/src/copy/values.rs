//! Fields as a column's values, under COPY's conversion options.
//!
//! Each type has a quick way for its usual spelling, straight into an Arrow builder. What that does
//! not take goes the careful way, which knows all options and says why a value is refused.

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveBuilder, StringViewBuilder};
use arrow::datatypes::*;
use lakeyard_formats::parts::{Numeral, parse_decimal, parse_integer, plain_date};
use lakeyard_sql::{Facts, Result, Type, Value, ValueBuilder, parse_redshift};

use super::Column;
use super::errors::{Code, Fault};
use super::times::{DAY_MICROS, TimeFormat, offset};
use super::verdicts::{Change, Verdicts};
use crate::options::Given;

#[derive(Clone)]
pub struct Conversion {
    pub null: Option<String>,
    pub dates: TimeFormat,
    pub timestamps: TimeFormat,
    /// ACCEPTINVCHARS.
    pub replacement: Option<u8>,
    pub accepts_any_date: bool,
    pub blanks_as_null: bool,
    pub empty_as_null: bool,
    pub fills_records: bool,
    pub ignores_blank_lines: bool,
    pub rounds: bool,
    pub serializes: bool,
    pub trims_blanks: bool,
    pub truncates: bool,
}

impl Default for Conversion {
    fn default() -> Self {
        Self {
            null: None,
            dates: TimeFormat::usual_dates(),
            timestamps: TimeFormat::usual_timestamps(),
            replacement: None,
            accepts_any_date: false,
            blanks_as_null: false,
            empty_as_null: false,
            fills_records: false,
            ignores_blank_lines: false,
            rounds: false,
            serializes: false,
            trims_blanks: false,
            truncates: false,
        }
    }
}

impl Conversion {
    pub fn set_switches(&mut self, given: &Given) {
        self.accepts_any_date = given.has("ACCEPTANYDATE");
        self.blanks_as_null = given.has("BLANKSASNULL");
        self.empty_as_null = given.has("EMPTYASNULL");
        self.fills_records = given.has("FILLRECORD");
        self.ignores_blank_lines = given.has("IGNOREBLANKLINES");
        self.rounds = given.has("ROUNDEC");
        self.serializes = given.has("SERIALIZETOJSON");
        self.trims_blanks = given.has("TRIMBLANKS");
        self.truncates = given.has("TRUNCATECOLUMNS");
    }
}

/// Makes one column of a batch.
pub struct Converter<'a> {
    pub column: &'a Column,
    /// Its place among the loaded columns.
    pub place: usize,
    pub options: &'a Conversion,
    pub facts: &'a Facts,
    pub verdicts: &'a mut Verdicts,
}

type Read<'a> = Result<(Value<'a>, Option<Change>), Fault>;

fn kept<'a>(value: impl Into<Value<'a>>) -> Read<'a> {
    Ok((value.into(), None))
}

impl Converter<'_> {
    /// A field that is refused gives a NULL, and a verdict on its row.
    pub fn convert(&mut self, fields: &[Option<&str>]) -> Result<ArrayRef> {
        let (column, options) = (self.column, self.options);
        Ok(match *column.ty.uncollated() {
            Type::SmallInt => self.integers::<Int16Type>(fields),
            Type::Integer => self.integers::<Int32Type>(fields),
            Type::BigInt => self.integers::<Int64Type>(fields),
            Type::Real => {
                self.primitives::<Float32Type>(fields, ordinary_float, |it| it.float() as f32)
            }
            Type::Double => self.primitives::<Float64Type>(fields, ordinary_float, Value::float),
            Type::Decimal(precision, scale) => {
                let exact =
                    |text: &str| Some(parse_decimal(text, precision, scale).filter(|it| it.1)?.0);
                self.primitives::<Decimal128Type>(fields, exact, Value::exact)
            }
            Type::Date => {
                let is_plain = options.dates.takes_plain_dates();
                let quick = |text: &str| {
                    let is_usual = is_plain && text.len() == 10 && !text.starts_with("0000");
                    Some(plain_date(text.as_bytes()).filter(|_| is_usual)?.0)
                };
                self.primitives::<Date32Type>(fields, quick, |it| it.int() as i32)
            }
            Type::Timestamp(_) => {
                let quick = |text: &str| {
                    Some(options.timestamps.read(text).filter(|it| it.1.is_empty())?.0)
                };
                self.primitives::<TimestampMicrosecondType>(fields, quick, Value::int)
            }
            Type::Varchar(Some(length)) => self.texts(fields, length as usize, false),
            Type::Char(length) => self.texts(fields, length as usize, true),
            _ => {
                let mut values = ValueBuilder::new(&column.ty, fields.len());
                for (row, field) in fields.iter().enumerate() {
                    values.push(&self.careful(row, *field))?;
                }
                values.finish()?
            }
        })
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
        &mut self,
        fields: &[Option<&str>],
    ) -> ArrayRef {
        let quick = |text: &str| parse_integer(text)?.try_into().ok();
        self.primitives::<T>(fields, quick, |it| it.int().try_into().unwrap_or_default())
    }

    #[inline]
    fn primitives<'a, T: ArrowPrimitiveType>(
        &mut self,
        fields: &[Option<&'a str>],
        quick: impl Fn(&str) -> Option<T::Native>,
        native: impl Fn(&Value<'a>) -> T::Native,
    ) -> ArrayRef {
        let mut values = PrimitiveBuilder::<T>::with_capacity(fields.len())
            .with_data_type(self.column.ty.arrow());
        for (row, field) in fields.iter().enumerate() {
            match field.and_then(&quick) {
                Some(value) => values.append_value(value),
                None => match self.careful(row, *field) {
                    Value::Null => values.append_null(),
                    value => values.append_value(native(&value)),
                },
            }
        }
        Arc::new(values.finish())
    }

    fn texts(&mut self, fields: &[Option<&str>], length: usize, is_char: bool) -> ArrayRef {
        /// A shorter value lies in its view.
        const INLINE_BYTES: usize = 12;
        let long = fields.iter().flatten().map(|text| text.len()).filter(|it| *it > INLINE_BYTES);
        let block = long.map(|it| it.min(length)).sum::<usize>().max(1) as u32;
        let mut values =
            StringViewBuilder::with_capacity(fields.len()).with_fixed_block_size(block);
        let keeps_blanks = !(is_char || self.options.trims_blanks || self.options.blanks_as_null);
        let is_plain = |text: &&str| {
            text.len() <= length
                && text.as_bytes().last().is_some_and(|last| keeps_blanks || *last > b' ')
                && (!is_char || text.is_ascii())
        };
        for (row, field) in fields.iter().enumerate() {
            match field.filter(is_plain) {
                Some(text) => values.append_value(text),
                None => match self.careful(row, *field) {
                    Value::Null => values.append_null(),
                    value => values.append_value(value.text()),
                },
            }
        }
        Arc::new(values.finish())
    }

    #[inline(never)]
    fn careful<'a>(&mut self, row: usize, field: Option<&'a str>) -> Value<'a> {
        if self.verdicts.is_rejected_by(row, self.place) {
            return Value::Null;
        }
        let fault = match field.map_or(Ok((Value::Null, None)), |text| self.read(text)) {
            Ok((Value::Null, _)) if self.column.not_null => {
                Fault::new(Code::NotNull, "Missing data for not-null field")
            }
            Ok((value, change)) => {
                change.into_iter().for_each(|change| self.verdicts.change(row, self.place, change));
                return value;
            }
            Err(fault) => fault,
        };
        self.verdicts.reject(row, self.place, fault);
        Value::Null
    }

    fn read<'a>(&self, field: &'a str) -> Read<'a> {
        let (ty, text) = (self.column.ty.uncollated(), field.trim_ascii());
        let cast = |code, reason: Option<&'static str>| match parse_redshift(text, ty, self.facts) {
            Ok(value) => kept(value),
            Err(error) => Err(reason.map_or_else(
                || Fault::new(code, error.cause().to_owned()),
                |it| Fault::new(code, it),
            )),
        };
        match *ty {
            Type::Varchar(length) => self.text(field, length.unwrap_or(u32::MAX) as usize, false),
            Type::Char(length) => self.text(field, length as usize, true),
            _ if text.is_empty() => kept(Value::Null),
            Type::SmallInt => integer(text, "Short", i16::MAX.into()),
            Type::Integer => integer(text, "Integer", i32::MAX.into()),
            Type::BigInt => integer(text, "Long", i64::MAX),
            Type::Decimal(precision, scale) => self.decimal(text, precision, scale),
            Type::Real | Type::Double => cast(Code::Float, None).map_err(|fault| {
                let name = if *ty == Type::Real { "Float" } else { "Double" };
                invalid_digit(text, name, b".eE+-").unwrap_or(fault)
            }),
            Type::Boolean => cast(Code::Boolean, Some("Unknown boolean format")),
            Type::Date | Type::Timestamp(_) | Type::Instant => self.moment(text, ty),
            Type::Time(_) | Type::UtcTime => cast(Code::Timestamp, None),
            Type::Varbyte(length) => match hex::decode(text) {
                Ok(bytes) if bytes.len() <= length as usize => kept(bytes),
                Ok(_) => Err(Fault::new(Code::OutOfRange, "Varbyte length exceeds DDL length")),
                Err(error) => {
                    Err(Fault::new(Code::Hex, format!("Invalid hexadecimal value: {error}")))
                }
            },
            Type::Super => cast(Code::Json, None),
            _ => cast(Code::DataType, None),
        }
    }

    fn text<'a>(&self, mut text: &'a str, length: usize, is_char: bool) -> Read<'a> {
        let options = self.options;
        if options.blanks_as_null && text.trim_ascii().is_empty() {
            return Ok((Value::Null, Some(Change::BlankAsNull)));
        }
        if options.trims_blanks && !is_char {
            text = text.trim_ascii_end();
        }
        if options.empty_as_null && text.is_empty() {
            return Ok((Value::Null, Some(Change::BlankAsNull)));
        }
        if let Some(wide) = text.chars().find(|c| is_char && !c.is_ascii()) {
            let bytes = hex_bytes(wide.encode_utf8(&mut [0; 4]).bytes());
            let reason = format!(
                "Multibyte character not supported for CHAR (Hint: try using VARCHAR). Invalid char: {bytes}"
            );
            return Err(Fault::new(Code::Utf8, reason));
        }
        let (within, surplus) = text.split_at(text.floor_char_boundary(length));
        let value = if is_char { within.trim_end_matches(' ') } else { within };
        match (surplus.bytes().all(|byte| byte == b' '), is_char) {
            (true, _) => kept(value),
            _ if options.truncates => Ok((value.into(), Some(Change::Truncated))),
            (_, true) => Err(Fault::new(Code::OutOfRange, "Char length exceeds DDL length")),
            (_, false) => Err(Fault::new(Code::OutOfRange, "String length exceeds DDL length")),
        }
    }

    fn decimal<'a>(&self, text: &str, precision: u8, scale: u8) -> Read<'a> {
        let Some(numeral) = Numeral::parse(text) else {
            let malformed = Fault::new(Code::Decimal, "Invalid decimal format");
            return Err(invalid_digit(text, "Decimal", b".").unwrap_or(malformed));
        };
        let fits = |(digits, _): &(i128, bool)| {
            Decimal128Type::is_valid_decimal_precision(*digits, precision)
        };
        match numeral.scaled(scale, self.options.rounds).filter(fits) {
            Some((digits, is_exact)) => Ok((
                digits.into(),
                (!is_exact && !self.options.rounds).then_some(Change::DigitsCut),
            )),
            None => Err(Fault::new(
                Code::OutOfRange,
                format!("Overflow for NUMERIC({precision},{scale})"),
            )),
        }
    }

    fn moment<'a>(&self, text: &'a str, ty: &Type) -> Read<'a> {
        let options = self.options;
        let format = if *ty == Type::Date { &options.dates } else { &options.timestamps };
        let value = match (format, ty) {
            (TimeFormat::Auto, _) => parse_redshift(text, ty, self.facts).ok().map(|it| it.int()),
            (_, Type::Date) => format.read(text).and_then(|(micros, rest)| {
                matches!(rest, [] | [b' ' | b'T', b'0'..=b'9', ..])
                    .then(|| micros.div_euclid(DAY_MICROS))
            }),
            (TimeFormat::Pattern { .. }, Type::Instant) => {
                format.read(text).and_then(|(local, rest)| match rest {
                    [] => Some(self.facts.zone.at_local(local).micros),
                    _ => Some(local - offset(rest)?),
                })
            }
            _ => format.read(text).filter(|(_, rest)| rest.is_empty()).map(|(micros, _)| micros),
        };
        let (code, what) =
            if *ty == Type::Date { (Code::Date, "date") } else { (Code::Timestamp, "timestamp") };
        match value {
            Some(value) => kept(value),
            None if options.accepts_any_date => Ok((Value::Null, Some(Change::DateAsNull))),
            None => {
                Err(Fault::new(code, format!("Invalid {what} format or value [{}]", format.name())))
            }
        }
    }
}

/// Words, and numbers too large or too small for the type, go the careful way.
#[inline]
fn ordinary_float<T: std::str::FromStr + Copy + Into<f64>>(text: &str) -> Option<T> {
    let is_zero = || text.bytes().all(|byte| b"0.-".contains(&byte));
    text.parse::<T>().ok().filter(|&value| value.into().is_normal() || is_zero())
}

fn integer<'a>(text: &str, name: &str, max: i64) -> Read<'a> {
    match parse_integer(text).filter(|value| (-max - 1..=max).contains(value)) {
        Some(value) => kept(value),
        None => Err(invalid_digit(text, name, b"").unwrap_or_else(|| {
            Fault::new(
                Code::Overflow,
                format!("Overflow ({name} valid range {} to {max})", -max - 1),
            )
        })),
    }
}

/// The first character that is no digit, no leading sign and none of `also`.
fn invalid_digit(text: &str, name: &str, also: &[u8]) -> Option<Fault> {
    let is_sign = |at, c| at == 0 && text.len() > 1 && matches!(c, '+' | '-');
    let is_valid = |at, c: char| {
        c.is_ascii_digit() || is_sign(at, c) || (c.is_ascii() && also.contains(&(c as u8)))
    };
    let (at, c) = text.char_indices().find(|&(at, c)| !is_valid(at, c))?;
    Some(Fault::new(Code::Digit, format!("Invalid digit, Value '{c}', Pos {at}, Type: {name}")))
}

pub fn hex_bytes(bytes: impl Iterator<Item = u8>) -> String {
    bytes.take(4).map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}
