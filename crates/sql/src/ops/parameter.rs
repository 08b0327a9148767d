//! A parameter that has no value yet, and that learns its type from the first cast applied to it.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::types::Type;

/// Where a parameter's type is noted.
pub type Inferred = Arc<OnceLock<Type>>;

/// An expression that is laid out as text and is always NULL.
pub fn unbound(inferred: &Inferred) -> Expr {
    let signature = Signature::nullary(Volatility::Immutable);
    ScalarUDF::new_from_impl(Unbound { inferred: Arc::clone(inferred), signature }).call(Vec::new())
}

fn as_unbound(expr: &Expr) -> Option<&Unbound> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.func.inner().downcast_ref()
}

pub fn is_unbound(expr: &Expr) -> bool {
    as_unbound(expr).is_some()
}

/// Notes that `expr`, if it is such a parameter, is wanted as a value of this type.
pub fn infer(expr: &Expr, ty: &Type) {
    if let Some(parameter) = as_unbound(expr) {
        parameter.inferred.get_or_init(|| ty.clone());
    }
}

#[derive(Debug)]
struct Unbound {
    inferred: Inferred,
    signature: Signature,
}

impl PartialEq for Unbound {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.inferred, &other.inferred)
    }
}

impl Eq for Unbound {}

impl Hash for Unbound {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.inferred).hash(state);
    }
}

impl ScalarUDFImpl for Unbound {
    fn name(&self) -> &str {
        "parameter"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8View)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Scalar(ScalarValue::Utf8View(None)))
    }
}
