//! WITH RECURSIVE: the parts of such a query, and the meaning of its own name inside it.

use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::{Binder, Dialect, Relation};
use crate::error::{Result, fail};

/// The query of WITH RECURSIVE that is being bound.
pub(super) struct Recursion {
    name: String,
    /// The position of its WITH among those in reach.
    with: usize,
    /// The rows of the level before, until the step has used them.
    previous: Option<Relation>,
}

impl<D: Dialect> Binder<D> {
    /// Binds a query that may use its own name.
    pub(super) fn recursive_query(&mut self, named: &ast::Cte) -> Result<Relation> {
        if self.recursion.is_some() {
            fail!(NESTED_RECURSIVE, "nested recursive WITH query");
        }
        let (name, with) = (D::name(&named.alias.name), self.named_queries.len() - 1);
        self.recursion = Some(Recursion { name, with, previous: None });
        let relation = D::recursive_query(self, named);
        self.recursion = None;
        relation
    }

    /// The rows that `name` stands for, if it is the recursive query's own.
    pub(super) fn previous_level(&mut self, name: &str) -> Result<Option<Relation>> {
        let is_meant = |recursion: &&mut Recursion| {
            let mut inner = self.named_queries.iter().skip(recursion.with + 1);
            recursion.name == name && !inner.any(|named| named.contains_key(name))
        };
        match self.recursion.as_mut().filter(is_meant).map(|found| found.previous.take()) {
            Some(None) => fail!(
                INVALID_RECURSIVE_REFERENCE,
                "'{name}' may refer to itself only once, in the last part of a UNION that has no \
                 WITH, ORDER BY or LIMIT"
            ),
            found => found.flatten().map(Relation::renamed).transpose(),
        }
    }

    /// Sets the rows that the query's own name stands for, and gives any that were not used.
    pub(super) fn offer(&mut self, rows: Option<Relation>) -> Option<Relation> {
        std::mem::replace(&mut self.recursion.as_mut()?.previous, rows)
    }
}

/// The sides of a query that is a UNION and nothing more, and whether that has ALL.
pub fn base_and_step(query: &ast::Query) -> Option<(&SetExpr, &SetExpr, bool)> {
    let is_bare = matches!(query, ast::Query {
        with: None, order_by: None, limit_clause: None, fetch: None, for_clause: None, locks, ..
    } if locks.is_empty());
    match query.body.as_ref() {
        SetExpr::Query(inner) if is_bare => base_and_step(inner),
        SetExpr::SetOperation {
            left,
            op: SetOperator::Union,
            set_quantifier:
                kind @ (SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None),
            right,
        } if is_bare => Some((left, right, *kind == SetQuantifier::All)),
        _ => None,
    }
}
