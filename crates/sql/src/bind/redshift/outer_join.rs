//! A FROM list, and the outer joins that WHERE makes of it with Oracle's mark `(+)`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::ControlFlow;

use datafusion::common::JoinType;
use sqlparser::ast::{
    self, BinaryOperator, Expr as Ast, TableFactor, TableWithJoins, Visit, Visitor,
};

use super::Redshift;
use crate::bind::from::check_relation_count;
use crate::bind::subquery::conjuncts;
use crate::bind::{Binder, Dialect, Place, Relation, name_parts};
use crate::error::{Error, Result};

/// The expressions in `node` that pass the test, but for those in its subqueries.
pub fn own_expressions(node: &impl Visit, test: fn(&Ast) -> bool) -> Vec<Ast> {
    struct Search {
        test: fn(&Ast) -> bool,
        depth: usize,
        found: Vec<Ast>,
    }
    impl Visitor for Search {
        type Break = ();

        fn pre_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &Ast) -> ControlFlow<()> {
            self.found.extend((self.depth == 0 && (self.test)(expr)).then(|| expr.clone()));
            ControlFlow::Continue(())
        }
    }
    let mut search = Search { test, depth: 0, found: Vec::new() };
    let _ = node.visit(&mut search);
    search.found
}

pub fn marks(condition: &Ast) -> Vec<Ast> {
    own_expressions(condition, |expr| matches!(expr, Ast::OuterJoin(_)))
}

pub fn factors(items: &[TableWithJoins]) -> impl Iterator<Item = &TableFactor> {
    items
        .iter()
        .flat_map(|it| [&it.relation].into_iter().chain(it.joins.iter().map(|join| &join.relation)))
}

fn check_names_differ(items: &[TableWithJoins]) -> Result<()> {
    let mut seen = HashSet::new();
    for factor in factors(items) {
        let path = match factor {
            TableFactor::Table { name, alias: None, .. } => name_parts(name),
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. } => {
                vec![&alias.name]
            }
            _ => continue,
        };
        if let Some(last) = path.last().filter(|last| !last.value.is_empty())
            && !seen.insert(super::folded(&path))
        {
            let cause = format!("table name \"{}\" specified more than once", Redshift::name(last));
            return Err(Error::state("42712", cause).at(last.span.start));
        }
    }
    Ok(())
}

fn misuse(cause: &str) -> Error {
    Error::state("42601", cause)
}

/// A table that an outer join may fill with NULLs.
#[derive(Default)]
struct Optional<'s> {
    conditions: Vec<&'s Ast>,
    /// The positions of the tables that it is joined to.
    partners: BTreeSet<usize>,
}

impl Binder<Redshift<'_>> {
    /// The rows of FROM, and the conditions of WHERE that made no outer join.
    pub(super) fn marked_joins<'s>(
        &mut self,
        select: &'s ast::Select,
    ) -> Result<(Relation, Vec<&'s Ast>)> {
        let items = &select.from;
        let is_joined = factors(items).nth(1).is_some();
        let all = select.selection.iter().flat_map(conjuncts);
        let (marked, mut plain): (Vec<_>, Vec<_>) =
            all.partition(|it| is_joined && !marks(it).is_empty());
        check_names_differ(items)?;
        if marked.is_empty() {
            return Ok((self.from(items)?, plain));
        } else if items.iter().any(|item| !item.joins.is_empty()) {
            return Err(misuse(
                "Outer join operator (+) not allowed with JOIN in the FROM clause.",
            ));
        }
        check_relation_count(items)?;
        let tables = items.iter().map(|item| self.joined(item)).collect::<Result<Vec<_>>>()?;
        let fields: Vec<_> = tables.iter().flat_map(|table| table.fields.clone()).collect();
        let mut optional: BTreeMap<usize, Optional<'_>> = BTreeMap::new();
        for condition in marked {
            match self.in_scope(fields.clone(), |binder| binder.sides(condition, &tables))? {
                Some((own, partners)) => {
                    let join = optional.entry(own).or_default();
                    join.conditions.push(condition);
                    join.partners.extend(partners);
                }
                None => plain.push(condition),
            }
        }
        for (_, lone) in optional.extract_if(.., |_, join| join.partners.is_empty()) {
            plain.extend(lone.conditions);
        }
        if optional.values().any(|join| join.partners.len() > 1) {
            return Err(misuse("A table may be outer joined to at most one other table."));
        }
        let mut rows = self.from(&[])?;
        for (_, table) in tables.iter().enumerate().filter(|(at, _)| !optional.contains_key(at)) {
            rows.rel = match rows.fields.is_empty() {
                true => table.rel.clone(),
                false => rows.rel.join(JoinType::Inner, &table.rel, Vec::new())?,
            };
            rows.fields.extend(table.fields.clone());
        }
        while !optional.is_empty() {
            let is_ready =
                |join: &Optional<'_>| join.partners.iter().all(|it| !optional.contains_key(it));
            let next = optional.iter().find(|(_, join)| is_ready(join)).map(|(at, _)| *at);
            let Some((at, join)) = next.and_then(|at| optional.remove_entry(&at)) else {
                return Err(misuse("Two tables cannot be outer joined to each other."));
            };
            let both = |a, b| Ast::BinaryOp {
                left: Box::new(a),
                op: BinaryOperator::And,
                right: Box::new(b),
            };
            let on = crate::syntax::balanced(join.conditions.into_iter().cloned().collect(), both);
            let on = on.ok_or_else(|| Error::internal("a join without a condition"))?;
            rows = self.join_on(rows, JoinType::Left, tables[at].clone(), &on)?;
        }
        Ok((Relation { rel: rows.rel, fields }, plain))
    }

    /// The table whose columns a condition marks, and the others that it uses.
    fn sides(
        &mut self,
        condition: &Ast,
        tables: &[Relation],
    ) -> Result<Option<(usize, BTreeSet<usize>)>> {
        let is_choice = |expr: &Ast| {
            matches!(
                expr,
                Ast::InList { .. }
                    | Ast::InSubquery { .. }
                    | Ast::BinaryOp { op: BinaryOperator::Or, .. }
            )
        };
        if !own_expressions(condition, is_choice).is_empty() {
            return Err(misuse("Outer join operator (+) not allowed in operand of OR or IN."));
        }
        let mut used_by = |exprs: &[Ast]| {
            let values =
                self.in_place(Place::closed("A condition with (+)"), |b| b.exprs(exprs))?;
            let columns: HashSet<_> = values.iter().flat_map(|it| it.expr.column_refs()).collect();
            let is_used =
                |at: &usize| tables[*at].rel.columns.iter().any(|it| columns.contains(it));
            Ok::<BTreeSet<_>, Error>((0..tables.len()).filter(is_used).collect())
        };
        let (marked, all) =
            (used_by(&marks(condition))?, used_by(std::slice::from_ref(condition))?);
        if marked.len() > 1 {
            return Err(misuse("A predicate may reference only one outer-joined table."));
        }
        Ok(marked.first().map(|own| (*own, &all - &marked)))
    }
}
