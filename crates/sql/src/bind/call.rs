//! What calls have in common: their parts, and the gathering of aggregates.

use arrow::compute::SortOptions;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::AggregateFunction;
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, OrderByExpr,
};

use super::{Binder, Dialect, Place, refuse};
use crate::error::{Error, Result, fail};
use crate::functions::aggregate::{Aggregation, Modifiers};
use crate::ops::Typed;
use crate::plan::new_column;
use crate::types::Type;

const AGGREGATION: Place = Place::scalar("An aggregation");

/// A call, with what stands between its brackets taken apart.
pub struct Written<'a> {
    pub name: String,
    pub args: Vec<&'a ast::Expr>,
    pub is_distinct: bool,
    pub order: &'a [OrderByExpr],
    pub filter: Option<&'a ast::Expr>,
    /// The filler of `listagg`'s ON OVERFLOW TRUNCATE, and whether a count follows it.
    truncation: Option<(Option<&'a ast::Expr>, bool)>,
}

impl<'a> Written<'a> {
    pub fn new(call: &'a ast::Function, name: String) -> Result<Self> {
        let ast::Function {
            name: _,
            uses_odbc_syntax,
            parameters,
            args,
            filter,
            null_treatment,
            over,
            within_group,
        } = call;
        refuse([
            (*uses_odbc_syntax || *parameters != FunctionArguments::None, "This form of call"),
            (null_treatment.is_some() && over.is_none(), "IGNORE NULLS without OVER"),
        ])?;
        let filter = filter.as_deref();
        let mut written = Self {
            name,
            args: Vec::new(),
            is_distinct: false,
            order: within_group,
            filter,
            truncation: None,
        };
        let list = match args {
            FunctionArguments::None => return Ok(written),
            FunctionArguments::Subquery(_) => {
                return Err(Error::unsupported("A bare query as an argument"));
            }
            FunctionArguments::List(list) => list,
        };
        written.is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        if list.args != [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] || written.is_distinct {
            written.args = list.args.iter().map(plain_argument).collect::<Result<_>>()?;
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) if within_group.is_empty() => {
                    written.order = order
                }
                FunctionArgumentClause::OnOverflow(ast::ListAggOnOverflow::Error)
                    if written.name == "listagg" => {}
                FunctionArgumentClause::OnOverflow(ast::ListAggOnOverflow::Truncate {
                    filler,
                    with_count,
                }) if written.name == "listagg" => {
                    written.truncation = Some((filler.as_deref(), *with_count));
                }
                other => return Err(Error::unsupported(format!("'{other}' in a call"))),
            }
        }
        Ok(written)
    }

    pub fn refuse_modifiers(&self) -> Result<()> {
        if self.is_distinct || !self.order.is_empty() || self.filter.is_some() {
            fail!(
                FUNCTION_NOT_AGGREGATE,
                "DISTINCT, ORDER BY and FILTER are only valid for aggregation functions, which {} is not",
                self.name
            );
        }
        Ok(())
    }
}

pub fn plain_argument(argument: &FunctionArg) -> Result<&ast::Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
        other => Err(Error::unsupported(format!("The argument '{other}'"))),
    }
}

impl<D: Dialect> Binder<D> {
    pub(super) fn grouping(&mut self, args: &[&ast::Expr]) -> Result<Typed> {
        self.check_aggregates_allowed()?;
        let operands =
            self.before_grouping(Place::closed("GROUPING"), |b| b.exprs(args.iter().copied()))?;
        let operands: Vec<_> = operands.into_iter().map(|operand| operand.expr).collect();
        let known = self.block.groupings.iter().find(|(_, known)| *known == operands);
        let column = known.map(|(column, _)| column.clone()).unwrap_or_else(|| {
            let column = new_column();
            self.block.groupings.push((column.clone(), operands));
            column
        });
        Ok(Typed::new(column, Type::Integer))
    }

    fn check_aggregates_allowed(&self) -> Result<()> {
        let Place { name, allows_aggregates, .. } = self.block.place;
        if name == AGGREGATION.name {
            let cause = "Cannot nest aggregations inside an aggregation";
            return Err(Error::new("NESTED_AGGREGATION", cause).in_redshift(
                "aggregate function calls may not have nested aggregate or window function",
            ));
        } else if !allows_aggregates {
            let cause = format!("{name} cannot contain aggregations or grouping operations");
            return Err(Error::new("EXPRESSION_NOT_SCALAR", cause)
                .in_redshift(format!("aggregates not allowed in {name}")));
        }
        Ok(())
    }

    /// `define` writes the function in terms of accumulators.
    pub(super) fn aggregate_call(
        &mut self,
        written: &Written<'_>,
        define: impl FnOnce(&mut Aggregation<'_>, Vec<Typed>) -> Result<Typed>,
    ) -> Result<Typed> {
        self.check_aggregates_allowed()?;
        let (args, modifiers, filter) =
            self.before_grouping(AGGREGATION, |binder| binder.aggregate_operands(written))?;
        let mut emit = |function, args, distinct| {
            let call = AggregateFunction::new_udf(
                function,
                args,
                distinct,
                filter.clone(),
                Vec::new(),
                None,
            );
            let call = self.block.aggregates.entry(Expr::AggregateFunction(call));
            Ok(call.or_insert_with(new_column).clone().into())
        };
        define(&mut Aggregation { modifiers, emit: &mut emit }, args)
    }

    pub(super) fn aggregate_operands(
        &mut self,
        written: &Written<'_>,
    ) -> Result<(Vec<Typed>, Modifiers, Option<Box<Expr>>)> {
        let mut args = self.exprs(written.args.iter().copied())?;
        if written.name == "listagg" && args.len() > 2 {
            fail!(FUNCTION_NOT_FOUND, "listagg takes a value and a separator");
        } else if let Some((filler, with_count)) = written.truncation {
            args.resize(2, Typed::literal("", Type::VARCHAR)?);
            args.push(filler.map_or(Typed::literal("...", Type::VARCHAR), |text| self.expr(text))?);
            args.push(Typed::literal(with_count, Type::Boolean)?);
        }
        let mut order = Vec::new();
        for key in written.order {
            let value = self.expr(&key.expr)?;
            if written.is_distinct && !args.contains(&value) && !D::RULES.sorts_distinct_freely {
                fail!(
                    EXPRESSION_NOT_IN_DISTINCT,
                    "For aggregate function with DISTINCT, ORDER BY expressions must appear in arguments"
                );
            }
            let sorted = self.sort_key(value.clone(), key)?;
            order.push((value, SortOptions::new(!sorted.asc, sorted.nulls_first)));
        }
        let filter = written.filter.map(|filter| self.condition(filter, "FILTER")).transpose()?;
        Ok((args, Modifiers { is_distinct: written.is_distinct, order }, filter.map(Box::new)))
    }
}
