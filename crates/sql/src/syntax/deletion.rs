//! A DELETE made from a table's name and a condition, for statements that pick rows as it does.

use std::ops::Range;

use sqlparser::ast::Ident;

use super::dml::{Body, Dml, Tree};
use crate::error::Result;

impl Dml {
    /// `bytes` are those of the condition within `text`.
    pub fn deletion(
        database: Option<&str>,
        name: &str,
        text: &str,
        bytes: Range<usize>,
    ) -> Result<Self> {
        let (condition, parameter_count) =
            super::parse_part(text, bytes, |parser| parser.parse_expr())?;
        let target = database.into_iter().chain([name]).map(Ident::new).collect();
        let tree = Tree {
            with: None,
            alias: None,
            from: Vec::new(),
            target,
            body: Body::Delete(Some(condition)),
        };
        Ok(Self { tree: tree.into(), parameter_count })
    }
}
