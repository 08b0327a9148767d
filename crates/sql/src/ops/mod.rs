//! Typed expressions, and the operators and casts that make them.
//!
//! DataFusion's own operators appear only where they mean exactly what Trino's do, which keeps
//! them visible to pruning and join planning. All else is a call of one of our kernels.

pub mod arithmetic;
pub mod body;
pub mod cast;
pub mod compare;
pub mod conditional;
pub mod elements;
pub mod kernel;
pub mod nested;
pub mod parameter;
mod quick_cast;
pub mod redshift;
pub mod rows;
pub mod vector;

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, lit};

use crate::error::{Result, fail};
use crate::syntax::balanced;
use crate::types::Type;
use crate::values::{Builder, Reader, Value};

/// An expression whose values lie in Arrow as `ty` says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
}

impl Typed {
    pub fn new(expr: impl Into<Expr>, ty: Type) -> Self {
        Self { expr: expr.into(), ty }
    }

    pub fn column(column: &Column, ty: &Type) -> Self {
        Self::new(column.clone(), ty.clone())
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, Type::Boolean)
    }

    pub fn literal<'a>(value: impl Into<Value<'a>>, ty: Type) -> Result<Self> {
        let scalar = ScalarValue::try_from_array(&Builder::array(&ty, [&value.into()])?, 0)?;
        Ok(Self::new(lit(scalar), ty))
    }

    pub fn null(ty: Type) -> Result<Self> {
        Self::literal(Value::Null, ty)
    }

    pub fn is_literal(&self) -> bool {
        matches!(self.expr, Expr::Literal(..))
    }

    /// The value of a literal. Calls on literals become literals as they are made.
    pub fn constant(&self) -> Option<Value<'static>> {
        let Expr::Literal(scalar, _) = &self.expr else { return None };
        let array = scalar.to_array().ok()?;
        Some(Reader::new(&array, &self.ty).ok()?.get(0).into_owned())
    }

    /// The expression as a condition of `clause`.
    pub fn condition(self, clause: &str) -> Result<Expr> {
        if !self.ty.coerces_to(&Type::Boolean) {
            fail!(TYPE_MISMATCH, "{clause} must evaluate to a boolean: actual type {}", self.ty);
        }
        Ok(self.expr)
    }
}

/// The type that all of `values` convert to. `what` names them in the error.
pub fn common_type<'a>(values: impl IntoIterator<Item = &'a Typed>, what: &str) -> Result<Type> {
    values.into_iter().try_fold(Type::Unknown, |common, Typed { ty, .. }| match common.common(ty) {
        Some(common) => Ok(common),
        None => fail!(
            TYPE_MISMATCH,
            "{what} must be the same type or coercible to a common type. Cannot find common type \
             between {common} and {ty}"
        ),
    })
}

/// Converts `values` to their common type.
pub fn unify(values: Vec<Typed>, what: &str) -> Result<(Vec<Typed>, Type)> {
    let ty = common_type(&values, what)?;
    Ok((values.into_iter().map(|value| value.cast(&ty)).collect::<Result<_>>()?, ty))
}

/// NOT, in a form that pruning understands where there is one.
pub fn not(condition: Expr) -> Expr {
    match condition {
        Expr::Not(inner) => *inner,
        Expr::InList(list) => Expr::InList(InList { negated: !list.negated, ..list }),
        Expr::Like(like) => Expr::Like(Like { negated: !like.negated, ..like }),
        Expr::BinaryExpr(binary) if let Some(op) = binary.op.negate() => {
            Expr::BinaryExpr(BinaryExpr { op, ..binary })
        }
        other => Expr::Not(Box::new(other)),
    }
}

pub fn all_of(conditions: Vec<Expr>) -> Expr {
    balanced(conditions, Expr::and).unwrap_or(lit(true))
}

pub fn any_of(conditions: Vec<Expr>) -> Expr {
    balanced(conditions, Expr::or).unwrap_or(lit(false))
}
