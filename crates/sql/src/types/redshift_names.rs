//! The names and aliases of Redshift's types.

use super::redshift::{CHAR_MAX, TEXT_DEFAULT, VARBYTE_DEFAULT, VARBYTE_MAX, VARCHAR_MAX};
use super::{Period, PeriodField, SystemType, Type};
use crate::error::{Error, Result};

/// Types that Redshift or PostgreSQL has, and we lack.
const LACKING: &str = "geometry geography serial serial2 serial4 serial8 smallserial bigserial bit \
    varbit money json jsonb xml uuid inet cidr macaddr point line lseg box path polygon circle \
    tsvector tsquery hstore abstime reltime tinterval tid cid txid_snapshot";

impl Type {
    /// Reads the name of a type in an expression, where text is as long as it may be.
    pub fn parse_redshift(text: &str) -> Result<Self> {
        Name::split(text)?.resolve(false)
    }

    /// Reads the name of a column's type.
    pub fn parse_redshift_column(text: &str) -> Result<Self> {
        match Name::split(text)?.resolve(true)? {
            ty @ (Self::System(_) | Self::Array(_) | Self::Varbinary | Self::Untyped) => {
                Err(ty.not_for_columns())
            }
            Self::Interval => Err(Self::Interval.not_for_columns()),
            ty => Ok(ty),
        }
    }
}

struct Name {
    /// In lower case, with one space between each two.
    words: String,
    /// What was in parentheses.
    sizes: Vec<String>,
    is_array: bool,
}

impl Name {
    fn split(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        let (scalar, is_array) = lower.split_once('[').map_or((&*lower, false), |it| (it.0, true));
        let (before, sizes, after) = match scalar.split_once('(') {
            Some((before, rest)) => {
                let (sizes, after) = rest.split_once(')').ok_or_else(|| unknown(text))?;
                (before, sizes.split(',').map(|size| size.replace(' ', "")).collect(), after)
            }
            None => (scalar, Vec::new(), ""),
        };
        let before = match before.split_once('.') {
            Some((schema, name)) if schema.trim().trim_matches('"') == "pg_catalog" => name,
            _ => before,
        };
        let words = Vec::from_iter(before.split_whitespace().chain(after.split_whitespace()));
        Ok(Self { words: words.join(" "), sizes, is_array })
    }

    fn resolve(&self, is_column: bool) -> Result<Type> {
        let text_bytes = if is_column { TEXT_DEFAULT } else { VARCHAR_MAX };
        let words =
            if self.words == "\"char\"" { &self.words } else { self.words.trim_matches('"') };
        let ty = match words {
            "varchar"
            | "character varying"
            | "char varying"
            | "nvarchar"
            | "nchar varying"
            | "national character varying"
            | "national char varying" => {
                Type::Varchar(Some(self.length("varchar", text_bytes, VARCHAR_MAX)?))
            }
            "text" if is_column || !self.sizes.is_empty() => {
                Type::Varchar(Some(self.length("varchar", TEXT_DEFAULT, VARCHAR_MAX)?))
            }
            "char" | "character" | "nchar" | "national character" | "national char" => {
                Type::Char(self.length("char", 1, CHAR_MAX)?)
            }
            // A `bpchar` keeps all but its trailing blanks, as text does where it is compared.
            "bpchar" if !is_column && self.sizes.is_empty() => Type::VARCHAR,
            "bpchar" => Type::Char(self.length("char", TEXT_DEFAULT, CHAR_MAX)?),
            "varbyte" | "varbinary" | "binary varying" => {
                Type::Varbyte(self.length("varbyte", VARBYTE_DEFAULT, VARBYTE_MAX)?)
            }
            "numeric" | "decimal" | "dec" => self.decimal()?,
            "float" => match self.size()? {
                Some(1..=24) => Type::Real,
                Some(25..=53) | None => Type::Double,
                Some(_) => {
                    return Err(invalid("precision for type float must be from 1 to 53 bits"));
                }
            },
            _ if let Some(qualifier) = words.strip_prefix("interval ") => {
                let (first, last) = qualifier.split_once(" to ").unzip();
                let field = |name| PeriodField::named(name).ok_or_else(|| unknown(words));
                let (first, last) = (field(first.unwrap_or(qualifier))?, last.map(field));
                Type::Period(Period::new(first, last.transpose()?, self.size()?)?)
            }
            _ => {
                let ty = plain(words)?;
                match self.size()? {
                    None => ty,
                    Some(6) if ty.is_temporal() || matches!(ty, Type::Instant | Type::UtcTime) => {
                        ty
                    }
                    Some(_) => {
                        let cause = format!("type {words} does not support a precision");
                        return Err(Error::state("0A000", cause));
                    }
                }
            }
        };
        Ok(if self.is_array { Type::array(ty) } else { ty })
    }

    fn number(&self, at: usize) -> Result<Option<u64>> {
        let wrong = |size| Error::state("42601", format!("invalid type modifier \"{size}\""));
        self.sizes.get(at).map(|size| size.parse().map_err(|_| wrong(size))).transpose()
    }

    /// The one number in parentheses.
    fn size(&self) -> Result<Option<u64>> {
        self.check_count(1).and_then(|()| self.number(0))
    }

    fn check_count(&self, max: usize) -> Result<()> {
        if self.sizes.len() > max {
            return Err(Error::state(
                "42601",
                format!("too many modifiers for type {}", self.words),
            ));
        }
        Ok(())
    }

    fn length(&self, name: &str, default: u32, max: u32) -> Result<u32> {
        if self.sizes == ["max"] {
            return Ok(max);
        }
        match self.size()?.unwrap_or(default.into()) {
            0 => Err(invalid(format!("length for type {name} must be at least 1"))),
            bytes if bytes <= max.into() => Ok(bytes as u32),
            _ => Err(invalid(format!("length for type {name} cannot exceed {max}"))),
        }
    }

    fn decimal(&self) -> Result<Type> {
        self.check_count(2)?;
        match (self.number(0)?.unwrap_or(18), self.number(1)?.unwrap_or(0)) {
            (precision @ (0 | 39..), _) => {
                Err(invalid(format!("NUMERIC precision {precision} must be between 1 and 38")))
            }
            (precision, scale) if scale > precision.min(37) => Err(invalid(format!(
                "NUMERIC scale {scale} must be between 0 and {}",
                precision.min(37)
            ))),
            (precision, scale) => Ok(Type::Decimal(precision as u8, scale as u8)),
        }
    }
}

/// A type that has no length.
fn plain(name: &str) -> Result<Type> {
    Ok(match name {
        "smallint" => Type::SmallInt,
        "integer" | "int" => Type::Integer,
        "bigint" => Type::BigInt,
        "real" => Type::Real,
        "double precision" => Type::Double,
        "boolean" => Type::Boolean,
        "time without time zone" => Type::TIME,
        "time with time zone" => Type::UtcTime,
        "timestamp without time zone" | "datetime" => Type::TIMESTAMP,
        "timestamp with time zone" => Type::Instant,
        "\"char\"" => Type::System(SystemType::Char),
        "regprocedure" => Type::System(SystemType::RegProc),
        "information_schema.sql_identifier" | "information_schema.character_data" => Type::VARCHAR,
        "information_schema.cardinal_number" => Type::Integer,
        _ if name == "bit varying" || LACKING.split(' ').any(|lacking| lacking == name) => {
            return Err(Error::state("0A000", format!("type \"{name}\" is not supported")));
        }
        _ => Type::from_typname(name).ok_or_else(|| unknown(name))?,
    })
}

fn unknown(name: &str) -> Error {
    Error::state("42704", format!("type \"{name}\" does not exist"))
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::state("22023", cause.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_comes_back_from_its_name_and_from_its_oid() {
        let sized =
            ["char(7)", "nvarchar(max)", "varbyte(9)", "dec(5, 2)", "interval hour to second(3)"];
        let sized = sized.map(|name| Type::parse_redshift(name).unwrap());
        for ty in Type::pg_types().into_iter().chain(sized) {
            assert_eq!(Type::from_oid(ty.pg().oid, ty.pg().modifier).as_ref(), Some(&ty));
            let named = Type::parse_redshift(&ty.pg_name()).unwrap();
            assert_eq!(named.pg().oid, ty.pg().oid, "{ty}");
            assert!(named == ty || ty.is_nested(), "{ty}");
        }
    }
}
