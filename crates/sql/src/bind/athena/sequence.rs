//! `TABLE(sequence(..))`, the one table function.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::{Athena, Binder, Place, Relation, lower};
use crate::bind::call::plain_argument;
use crate::bind::scan::sequence;
use crate::error::{Error, Result, fail};

const COLUMN: &str = "sequential_number";
const PARAMETERS: [&str; 3] = ["start", "stop", "step"];

impl Binder<Athena<'_>> {
    pub(super) fn table_function(&mut self, call: &ast::Expr) -> Result<Relation> {
        let list = match call {
            ast::Expr::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                filter: None,
                over: None,
                ..
            }) if name.to_string().eq_ignore_ascii_case("sequence")
                && list.clauses.is_empty()
                && list.duplicate_treatment.is_none() =>
            {
                list
            }
            _ => return Err(Error::unsupported("A table function other than sequence")),
        };
        let mut given = [None; 3];
        for (position, arg) in list.args.iter().enumerate() {
            let (at, value) = match arg {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    (PARAMETERS.iter().position(|known| *known == lower(name)), value)
                }
                _ => (Some(position), plain_argument(arg)?),
            };
            let Some(slot @ None) = at.and_then(|at| given.get_mut(at)) else {
                fail!(INVALID_FUNCTION_ARGUMENT, "Unexpected argument of sequence: {arg}")
            };
            let bound = self.in_place(Place::closed("sequence"), |binder| binder.expr(value))?;
            match bound.constant().filter(|it| bound.ty.is_integral() && !it.is_null()) {
                Some(number) => *slot = Some(number.int()),
                None => fail!(INVALID_FUNCTION_ARGUMENT, "{value} is not a constant bigint"),
            }
        }
        let [start, Some(stop), step] = given else {
            fail!(MISSING_ARGUMENT, "Missing argument: STOP")
        };
        let (start, step) = (start.unwrap_or(0), step.unwrap_or(1));
        if start != stop && step.signum() != stop.cmp(&start) as i64 {
            let sign = if start < stop { "positive" } else { "negative" };
            fail!(INVALID_FUNCTION_ARGUMENT, "Step must be {sign} for sequence [{start}, {stop}]");
        }
        let table = sequence(COLUMN, start, stop, step)?;
        super::table::scan(&table, "system".into(), "sequence".into())
    }
}
