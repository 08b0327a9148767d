//! Calls of the built-in scalar, aggregate and window functions.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::logical_expr::AggregateUDF;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, NullTreatment};

use super::{Redshift, folded};
use crate::bind::call::Written;
use crate::bind::query::Order;
use crate::bind::{Binder, name_parts};
use crate::error::{Error, Result, fail};
use crate::functions::aggregate::{Aggregation, Modifiers};
use crate::functions::redshift as functions;
use crate::functions::window::Units;
use crate::ops::Typed;
use crate::types::Type;

/// A function's name, without the schema of the built-in ones.
pub fn function_name(written: &ast::ObjectName) -> Vec<String> {
    let mut path = folded(&name_parts(written));
    if path.len() == 2 && matches!(path[0].as_str(), "pg_catalog" | "information_schema") {
        path.remove(0);
    }
    path
}

impl Binder<Redshift<'_>> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Typed> {
        if let FunctionArguments::Subquery(query) = &call.args {
            return self.array_of(query);
        }
        let (path, facts) = (function_name(&call.name), self.dialect.facts());
        let written = Written::new(call, path.join("."))?;
        let name = written.name.as_str();
        check_syntax(call, &written)?;
        if let Some(over) = &call.over {
            return self.window_call(&written, over, call.null_treatment);
        } else if functions::is_aggregate(name) {
            let mut order = std::mem::take(&mut self.block.sort_order);
            let result = self.aggregate_call(&written, |aggregation, args| {
                functions::check_sort_order(&mut order, name, &args, &aggregation.modifiers)?;
                functions::aggregate(aggregation, name, args, facts)
            });
            self.block.sort_order = order;
            return result;
        } else if functions::is_window(name) {
            fail!(MISSING_OVER, "window function {name} requires an OVER clause");
        } else if written.is_distinct {
            fail!(
                FUNCTION_NOT_AGGREGATE,
                "DISTINCT specified, but {name} is not an aggregate function"
            );
        } else if matches!((name, written.args.len()), ("grouping" | "grouping_id", 1..32)) {
            return self.grouping(&written.args);
        } else if name == "slice_num" && written.args.is_empty() {
            return self.slice_number();
        }
        let args = self.exprs(written.args.iter().copied())?;
        match super::expansion::returns_rows(name) {
            true => self.expanded_call(name, args),
            false => self.scalar_call(&path, args),
        }
    }

    pub(super) fn scalar_call(&mut self, path: &[String], args: Vec<Typed>) -> Result<Typed> {
        let name = path.join(".");
        let result = match functions::is_scalar(&name) {
            true => functions::call(&name, args, self.dialect.facts())?,
            false => self.routine(path, args)?,
        };
        self.dialect.is_volatile |= functions::reads_clock(&name) || result.expr.is_volatile_node();
        Ok(result)
    }

    fn window_call(
        &mut self,
        written: &Written<'_>,
        over: &ast::WindowType,
        nulls: Option<NullTreatment>,
    ) -> Result<Typed> {
        let is_ordered = matches!(over, ast::WindowType::WindowSpec(it) if !it.order_by.is_empty());
        let (over, facts) = (self.window(over)?, self.dialect.facts());
        let clauses = functions::Over {
            is_ordered,
            frame: over.is_framed.then_some(Units::Rows),
            is_distinct: written.is_distinct,
            has_null_treatment: nulls.is_some(),
        };
        functions::check_window(&written.name, &clauses)?;
        let (args, modifiers, _) = self.in_place(over.place, |b| b.aggregate_operands(written))?;
        let ignores_nulls = nulls == Some(NullTreatment::IgnoreNulls);
        let mut emit = |function, args| self.emit(function, args, ignores_nulls, &over);
        functions::window(&written.name, args, modifiers, facts, &mut emit)
    }

    /// `ARRAY(query)`, which the catalogs' clients use. It keeps the query's order.
    fn array_of(&mut self, query: &ast::Query) -> Result<Typed> {
        self.check_subqueries_allowed()?;
        let rows = self.query(query, Order::Matters)?;
        let [value] = <[_; 1]>::try_from(rows.values())
            .map_err(|_| Error::state("42601", "subquery must return only one column"))?;
        let (rel, position) = rows.rel.numbered(Vec::new(), rows.rel.order().to_vec())?;
        let order = vec![(Typed::new(position, Type::BigInt), SortOptions::default())];
        let mut emit = |function: Arc<AggregateUDF>, args, _| {
            self.attach_aggregates(&rel, [function.call(args)]).map(|[result]| result)
        };
        let modifiers = Modifiers { is_distinct: false, order };
        Aggregation { modifiers, emit: &mut emit }.call("array_agg", vec![value])
    }

    /// The slice of the row of FROM's first table, or else the leader node's number.
    fn slice_number(&self) -> Result<Typed> {
        const LEADER: i32 = 10_000;
        let fields = self.scopes.last().map_or(&[][..], |scope| scope.fields());
        match fields.iter().find(|field| field.is_hidden && field.name.as_deref() == Some("$slice"))
        {
            Some(slice) => Ok(slice.value.clone()),
            None if fields.is_empty() => Typed::literal(LEADER, Type::Integer),
            None => Err(Error::unsupported("slice_num() over anything but a warehouse table")),
        }
    }

    /// The facts of a session that need no catalog.
    pub(super) fn session_value(&self, name: &str) -> Option<Result<Typed>> {
        let session = self.dialect.context.session;
        let text = match name {
            "current_user" | "session_user" | "user" => &session.user,
            "current_database" => &session.database,
            _ => return None,
        };
        Some(Typed::literal(text.as_str(), Type::NAME))
    }
}

fn check_syntax(call: &ast::Function, written: &Written<'_>) -> Result<()> {
    let name = written.name.trim_start_matches("approximate ");
    let has_star = matches!(&call.args, FunctionArguments::List(list)
        if list.args == [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
    if has_star && name != "count" {
        fail!(FUNCTION_NOT_AGGREGATE, "{name}(*) is not allowed: only count takes *");
    } else if name == "count" && !has_star && written.args.is_empty() {
        fail!(FUNCTION_NOT_AGGREGATE, "count(*) must be used to count rows");
    } else if !written.order.is_empty()
        && !matches!(name, "listagg" | "percentile_cont" | "percentile_disc")
    {
        fail!(FUNCTION_NOT_AGGREGATE, "WITHIN GROUP is not allowed with {name}");
    }
    Ok(())
}
