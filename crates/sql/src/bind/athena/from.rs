//! The items of Trino's FROM.

use sqlparser::ast::{self, TableFactor};

use super::{Athena, Binder, Place, Relation, lower};
use crate::bind::call::plain_argument;
use crate::bind::from::unnest;
use crate::bind::{apply_steps, name_parts, refuse};
use crate::error::{Error, Result};
use crate::plan::Rel;

impl Binder<Athena<'_>> {
    /// UNNEST expands the rows of `input`. Other factors ignore it.
    pub(super) fn factor(
        &mut self,
        factor: &TableFactor,
        input: &Rel,
        keeps_empty: bool,
    ) -> Result<Relation> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse([
                    (
                        (args.is_some() || *with_ordinality) && !is_unnest(factor),
                        "A table function",
                    ),
                    (!with_hints.is_empty() || !index_hints.is_empty(), "A table hint"),
                    (version.is_some() && args.is_some(), "Time travel in UNNEST"),
                    (!partitions.is_empty() || json_path.is_some(), "This form of table name"),
                    (sample.is_some() && args.is_some(), "TABLESAMPLE of UNNEST"),
                ])?;
                if let Some(ast::TableFunctionArgs { args, settings: None }) = args {
                    let args = args.iter().map(plain_argument).collect::<Result<Vec<_>>>()?;
                    let operands = self.in_place(Place::scalar("UNNEST"), |b| b.exprs(args))?;
                    let input = apply_steps(input.clone(), self.take_steps())?;
                    return unnest(&input, operands, *with_ordinality, keeps_empty)?
                        .aliased::<Athena>(alias.as_ref());
                }
                let path = name_parts(name);
                let place = path.first().map(|first| first.span.start);
                let table =
                    self.table(&path.into_iter().map(lower).collect::<Vec<_>>(), version.as_ref());
                let table = table.map_err(|error| place.into_iter().fold(error, Error::at))?;
                self.sampled(table.aliased::<Athena>(alias.as_ref())?, sample.as_ref())
            }
            TableFactor::Derived { sample, .. } => {
                let rows = self.shared_factor(factor)?;
                self.sampled(rows, sample.as_ref())
            }
            TableFactor::TableFunction { expr, alias } => {
                self.table_function(expr)?.aliased::<Athena>(alias.as_ref())
            }
            TableFactor::MatchRecognize { .. } => Err(Error::unsupported("MATCH_RECOGNIZE")),
            other => self.shared_factor(other),
        }
    }
}

/// sqlparser reads UNNEST as a table function.
pub fn is_unnest(factor: &TableFactor) -> bool {
    matches!(factor, TableFactor::Table { name, args: Some(args), .. }
        if !args.args.is_empty() && name.to_string().eq_ignore_ascii_case("unnest"))
}
