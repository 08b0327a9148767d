//! SHOW of the catalog's objects. The forms and their rows are `lakeyard_redshift_catalog`'s.
//!
//! AWS's drivers give names, types and patterns here as parameters, which no other statement allows.

use async_trait::async_trait;
use lakeyard_redshift_catalog::{Listing, Subject};
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result, Type};

use crate::statement::{Command, Effect, Parsed};
use crate::{Arguments, Description, Outcome, Rows, Session, settings};

const LIMIT_MAX: usize = 10_000;

enum Given<T> {
    Written(T),
    /// Counts from 1.
    Parameter(usize),
}

struct Show {
    listing: &'static Listing,
    name: Vec<Given<String>>,
    types: Option<Vec<Given<Type>>>,
    grantee: Option<String>,
    like: Option<Given<String>>,
    limit: Option<usize>,
}

pub(crate) fn parse(cursor: &mut Cursor) -> Parsed {
    let Some(listing) = Listing::all().find(|listing| cursor.sees_at(1, listing.words)) else {
        return settings::parse_show(cursor);
    };
    cursor.expect("SHOW")?;
    cursor.expect(listing.words)?;
    if listing.words == "GRANTS FOR" {
        cursor.refuse("SHOW GRANTS FOR", &["ROLE"])?;
    }
    let mut name = Vec::new();
    while name.len() < listing.name_parts && (name.is_empty() || cursor.take(".")) {
        name.push(given(cursor, Cursor::word)?);
    }
    let types = match listing.is_of_routine() && cursor.sees("(") {
        true if cursor.take("( )") => Some(Vec::new()),
        true => Some(cursor.bracketed(|cursor| given(cursor, argument_type))?),
        false => None,
    };
    let mut grantee = None;
    if listing.is_of_grants() && cursor.take("FOR") {
        cursor.refuse("SHOW GRANTS FOR", &["ROLE"])?;
        grantee = Some(cursor.word()?);
    }
    let like = match listing.filtered {
        Some(_) => cursor.after("LIKE", |cursor| given(cursor, Cursor::string))?,
        None => None,
    };
    cursor.refuse("SHOW", &["FROM DATABASE", "FROM DATA CATALOG", "WHERE"])?;
    let limit = cursor.after("LIMIT", Cursor::integer)?;
    if limit.is_some_and(|limit| limit > LIMIT_MAX) {
        return Err(Error::state("22023", format!("LIMIT of SHOW must be 0 to {LIMIT_MAX}")));
    }
    Ok(Box::new(Show { listing, name, types, grantee, like, limit }))
}

fn given<'a, T>(
    cursor: &mut Cursor<'a>,
    read: fn(&mut Cursor<'a>) -> Result<T>,
) -> Result<Given<T>> {
    match cursor.parameter() {
        Some(number) => Ok(Given::Parameter(number)),
        None => read(cursor).map(Given::Written),
    }
}

/// Reads `[name] [mode] type`, with the first two in either order.
fn argument_type(cursor: &mut Cursor) -> Result<Type> {
    cursor.take("IN|OUT|INOUT");
    let start = cursor.mark();
    match cursor.type_name() {
        Ok(ty) if cursor.sees(",") || cursor.sees(")") => return Ok(ty),
        _ => cursor.rewind(start),
    }
    cursor.word()?;
    cursor.take("IN|OUT|INOUT");
    cursor.type_name()
}

impl<T: Clone> Given<T> {
    fn value(&self, arguments: &Arguments, read: fn(&str) -> Result<T>) -> Result<T> {
        let number = match self {
            Self::Written(value) => return Ok(value.clone()),
            Self::Parameter(number) => *number,
        };
        match arguments.positional.get(number.wrapping_sub(1)) {
            Some(datum) if datum.ty.is_text() && !datum.is_null() => read(datum.value().text()),
            Some(_) => Err(Error::state("42804", format!("parameter ${number} must be a string"))),
            None => Err(Error::state("42P02", format!("there is no parameter ${number}"))),
        }
    }
}

#[async_trait]
impl Command for Show {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn describe(&self, _: &mut Session, declared: &[Option<Type>]) -> Result<Description> {
        Ok(Description::new(declared, Some(self.listing.columns()?.into())))
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        let text = |given: &Given<String>| given.value(arguments, |text| Ok(text.to_owned()));
        let ty = |given: &Given<Type>| given.value(arguments, Type::parse_redshift);
        let subject = Subject {
            name: self.name.iter().map(text).collect::<Result<_>>()?,
            types: self.types.as_ref().map(|types| types.iter().map(ty).collect()).transpose()?,
            grantee: self.grantee.clone(),
            like: self.like.as_ref().map(text).transpose()?,
            limit: self.limit,
        };
        let batch = self.listing.run(&session.scope().system(), &subject)?;
        Ok(Outcome::Rows(Rows::ready("SHOW", self.listing.columns()?, vec![batch])))
    }
}
