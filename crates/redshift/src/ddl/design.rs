//! A table's physical design: distribution, sort key, encodings and BACKUP.

use std::collections::BTreeSet;

use lakeyard_sql::redshift::{Cursor, Token};
use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::{ColumnId, ColumnType, Distribution, Encoding, Relation, SortKey};

use super::columns::column_named;
use super::{once, yes_or_no};
use crate::fail;

const COMPOUND_COLUMNS_MAX: usize = 400;
const INTERLEAVED_COLUMNS_MAX: usize = 8;

#[derive(Clone)]
pub(super) enum KeyColumn {
    Named(String),
    /// From 1.
    Numbered(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Auto,
    Even,
    Key,
    All,
}

#[derive(Clone)]
pub(super) enum Order {
    Auto,
    None,
    Compound(Vec<KeyColumn>),
    Interleaved(Vec<KeyColumn>),
}

/// What a statement says of a design. The rest stays as it is.
#[derive(Clone, Default)]
pub(super) struct Design {
    pub style: Option<Style>,
    pub key: Option<KeyColumn>,
    pub order: Option<Order>,
    pub is_backed_up: Option<bool>,
    pub encodes_automatically: bool,
}

impl KeyColumn {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        match cursor.peek() {
            Some((Token::Number, _)) => cursor.integer().map(Self::Numbered),
            _ => cursor.name().map(Self::Named),
        }
    }

    fn id(&self, table: &Relation) -> Result<ColumnId> {
        let column = match self {
            Self::Named(name) => column_named(table, name)?,
            Self::Numbered(number) => {
                table.columns.get(number.wrapping_sub(1)).ok_or_else(|| {
                    Error::state("42P10", format!("key position {number} is not in select list"))
                })?
            }
        };
        if matches!(column.ty, ColumnType::Super | ColumnType::HllSketch | ColumnType::Varbyte(_)) {
            fail!(
                "42P16",
                "column \"{}\" of type {} cannot be a distribution key or a sort key",
                column.name,
                column.sql_type().pg_bare_name()
            );
        }
        Ok(column.id)
    }
}

impl Style {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.one_of(&[
            ("AUTO", Self::Auto),
            ("EVEN", Self::Even),
            ("KEY", Self::Key),
            ("ALL", Self::All),
        ])
    }
}

impl Order {
    pub fn comes_next(cursor: &Cursor<'_>) -> bool {
        cursor.sees("SORTKEY") || cursor.sees("COMPOUND|INTERLEAVED SORTKEY")
    }

    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let is_interleaved = !cursor.take("COMPOUND") && cursor.take("INTERLEAVED");
        cursor.expect("SORTKEY")?;
        Ok(if is_interleaved {
            Self::Interleaved(cursor.bracketed(KeyColumn::parse)?)
        } else if cursor.take("AUTO") {
            Self::Auto
        } else if cursor.take("NONE") {
            Self::None
        } else {
            Self::Compound(cursor.bracketed(KeyColumn::parse)?)
        })
    }

    fn sort_key(&self, table: &Relation) -> Result<SortKey> {
        let ids = |columns: &[KeyColumn], most: usize| {
            let ids = columns.iter().map(|it| it.id(table)).collect::<Result<Vec<_>>>()?;
            if ids.len() > most {
                fail!("54011", "this sort key can have at most {most} columns");
            }
            if BTreeSet::from_iter(&ids).len() < ids.len() {
                fail!("42701", "a column appears twice in the sort key of \"{}\"", table.name);
            }
            Ok(ids)
        };
        Ok(match self {
            Self::Auto => SortKey::Auto,
            Self::None => SortKey::None,
            Self::Compound(columns) => SortKey::Compound(ids(columns, COMPOUND_COLUMNS_MAX)?),
            Self::Interleaved(columns) => {
                SortKey::Interleaved(ids(columns, INTERLEAVED_COLUMNS_MAX)?)
            }
        })
    }
}

impl Design {
    /// Reads the attributes that come next, in any order.
    pub fn read(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        loop {
            if cursor.take("DISTSTYLE") {
                once(&mut self.style, Style::parse(cursor)?, "DISTSTYLE")?;
            } else if cursor.take("DISTKEY") {
                cursor.expect("(")?;
                self.set_key(KeyColumn::parse(cursor)?)?;
                cursor.expect(")")?;
            } else if Order::comes_next(cursor) {
                self.set_order(Order::parse(cursor)?)?;
            } else if cursor.take("BACKUP") {
                once(&mut self.is_backed_up, yes_or_no(cursor)?, "BACKUP")?;
            } else if cursor.take("ENCODE AUTO") {
                self.encodes_automatically = true;
            } else {
                return Ok(());
            }
        }
    }

    pub fn set_key(&mut self, key: KeyColumn) -> Result<()> {
        if self.key.replace(key).is_some() {
            fail!("42P16", "multiple distribution keys for a table are not allowed");
        }
        Ok(())
    }

    pub fn set_order(&mut self, order: Order) -> Result<()> {
        if self.order.replace(order).is_some() {
            fail!("42P16", "multiple sortkeys for a table are not allowed");
        }
        Ok(())
    }

    pub fn apply(&self, relation: &mut Relation) -> Result<()> {
        let distribution = match (self.style, &self.key) {
            (None, None) => None,
            (None | Some(Style::Key), Some(key)) => Some(Distribution::Key(key.id(relation)?)),
            (Some(Style::Key), None) => fail!("42P16", "DISTSTYLE KEY requires a DISTKEY column"),
            (Some(_), Some(_)) => {
                fail!("42P16", "Cannot specify DISTKEY when DISTSTYLE is not KEY")
            }
            (Some(Style::Auto), None) => Some(Distribution::Auto),
            (Some(Style::Even), None) => Some(Distribution::Even),
            (Some(Style::All), None) => Some(Distribution::All),
        };
        let sort_key = self.order.as_ref().map(|order| order.sort_key(relation)).transpose()?;
        let table = relation.table.get_or_insert_default();
        table.distribution = distribution.unwrap_or(table.distribution);
        table.sort_key = sort_key.unwrap_or_else(|| table.sort_key.clone());
        table.is_backed_up = self.is_backed_up.unwrap_or(table.is_backed_up);
        table.encodes_automatically |= self.encodes_automatically;
        Ok(())
    }
}

/// Gives the chosen columns the encodings that Redshift picks when none is named.
pub(crate) fn choose_encodings(
    relation: &mut Relation,
    is_temporary: bool,
    is_chosen: impl Fn(ColumnId) -> bool,
) {
    let sorted = relation.table.as_ref().map_or(&[][..], |table| table.sort_key.columns());
    for column in relation.columns.iter_mut().filter(|column| is_chosen(column.id)) {
        column.encoding =
            Encoding::default_for(column.ty, is_temporary || sorted.contains(&column.id));
    }
}
