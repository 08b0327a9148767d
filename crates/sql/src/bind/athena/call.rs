//! Trino's calls: of the forms that are syntax, of scalar functions with their lambdas, and of aggregates.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::{Athena, Binder, Field, Place, lower};
use crate::bind::call::Written;
use crate::bind::{name_parts, refuse};
use crate::error::{Error, Result, fail};
use crate::functions::{self, Argument, aggregate, sql_json};
use crate::ops::{Typed, conditional, nested};
use crate::syntax::sql_json::is_name as is_sql_json;
use crate::types::Type;

impl Binder<Athena<'_>> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Typed> {
        if let ([name], FunctionArguments::List(list)) = (&name_parts(&call.name)[..], &call.args)
            && is_sql_json(&name.value)
        {
            return self.json_call(&lower(name), &list.args);
        }
        let mut written = Written::new(
            call,
            Vec::from_iter(name_parts(&call.name).into_iter().map(lower)).join("."),
        )?;
        refuse([(
            call.within_group.is_empty() == (written.name == "listagg"),
            "WITHIN GROUP other than with listagg, or listagg without it,",
        )])?;
        if call.over.is_some() || aggregate::exists(&written.name) {
            let reduction = (written.name == "reduce_agg")
                .then(|| written.args.split_off(written.args.len().min(1)));
            let result = match &call.over {
                Some(over) => self.window_call(&written, over, call.null_treatment)?,
                None => self.aggregate_call(&written, |it, args| it.call(&written.name, args))?,
            };
            return match reduction {
                Some(rest) => self.reduce_group(result, &rest),
                None => Ok(result),
            };
        }
        let special = self.special_form(&written.name, &written.args)?;
        if special.is_none() {
            functions::check_exists(&written.name)?;
        }
        written.refuse_modifiers()?;
        if let Some(special) = special {
            return Ok(special);
        }
        let Written { name, args, .. } = written;
        let bind = |arg: &&ast::Expr| match arg {
            ast::Expr::Lambda(lambda) => Ok(Argument::Lambda(lambda.params.len())),
            _ => self.expr(arg).map(Argument::Value),
        };
        let bound = args.iter().map(bind).collect::<Result<_>>()?;
        functions::call_with_lambdas(&name, bound, &mut |at, parameters| {
            self.lambda(args[at], parameters)
        })
    }

    fn json_call(&mut self, name: &str, args: &[FunctionArg]) -> Result<Typed> {
        let mut clauses = Vec::new();
        for clause in args {
            let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = clause else {
                return Err(Error::unsupported("This form of call"));
            };
            clauses.push((name.value.as_str(), self.expr(value)?));
        }
        sql_json::call(name, &sql_json::Clauses(clauses))
    }

    /// The rest of `reduce_agg`, given a group's values. They are reduced in one pass, so the lambda
    /// that would combine two states is only checked.
    fn reduce_group(&mut self, values: Typed, args: &[&ast::Expr]) -> Result<Typed> {
        let is_binary =
            |arg: &ast::Expr| matches!(arg, ast::Expr::Lambda(lambda) if lambda.params.len() == 2);
        let (&[start, step, combine], true) = (args, args.iter().skip(1).all(|arg| is_binary(arg)))
        else {
            fail!(FUNCTION_NOT_FOUND, "Expected: reduce_agg(T, S, fn(S, T, S), fn(S, S, S))");
        };
        let start = self.expr(start)?;
        refuse([(
            start.constant().is_none_or(|start| start.is_null()),
            "A first state of reduce_agg that is NULL or not a constant",
        )])?;
        let args = vec![
            Argument::Value(values),
            Argument::Value(start),
            Argument::Lambda(2),
            Argument::Lambda(1),
        ];
        functions::call_with_lambdas("reduce", args, &mut |_, parameters| match parameters {
            [state] => self.lambda(combine, &[state.clone(), state.clone()]).map(|_| state.clone()),
            _ => self.lambda(step, parameters),
        })
    }

    /// The calls that no signature describes, or that need the query's context.
    fn special_form(&mut self, name: &str, args: &[&ast::Expr]) -> Result<Option<Typed>> {
        let bound = match (name, args) {
            ("row", [_, ..]) => nested::row(self.exprs(args.iter().copied())?),
            ("coalesce", [_, _, ..]) => conditional::coalesce(self.exprs(args.iter().copied())?)?,
            ("nullif", [value, other]) => {
                conditional::null_if(self.expr(value)?, self.expr(other)?)?
            }
            ("if", [condition, then, otherwise @ ..]) if otherwise.len() <= 1 => {
                let branch = (self.expr(condition)?.condition("IF condition")?, self.expr(then)?);
                conditional::case(vec![branch], self.exprs(otherwise.iter().copied())?.pop())?
            }
            ("try", [operand]) => self.expr(operand)?.or_null()?,
            ("typeof", [operand]) => {
                Typed::literal(self.expr(operand)?.ty.to_string(), Type::VARCHAR)?
            }
            ("grouping", [_, ..]) if args.len() < 32 => self.grouping(args)?,
            _ if let Some(value) = self.session_value(name, args)? => value,
            ("row" | "coalesce" | "nullif" | "if" | "try" | "typeof" | "grouping", _) => {
                fail!(INVALID_ARGUMENTS, "Invalid number of arguments for '{name}' function")
            }
            _ if super::window::is_window_function(name) => {
                fail!(MISSING_OVER, "Window function {name} requires an OVER clause")
            }
            _ => return Ok(None),
        };
        Ok(Some(bound))
    }

    fn lambda(&mut self, written: &ast::Expr, parameters: &[Typed]) -> Result<Typed> {
        let ast::Expr::Lambda(lambda) = written else {
            return Err(Error::internal("not a lambda"));
        };
        refuse([(
            lambda.params.iter().any(|p| p.data_type.is_some()),
            "A typed lambda parameter",
        )])?;
        let named = lambda.params.iter().zip(parameters);
        let fields =
            named.map(|(written, value)| Field::new(Some(lower(&written.name)), value.clone()));
        self.in_scope(fields.collect(), |binder| {
            binder.in_place(Place::closed("Lambda expression"), |binder| binder.expr(&lambda.body))
        })
    }
}
