//! Calls of our kernels as DataFusion expressions.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Index;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Datum, UInt32Array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use super::Typed;
use crate::error::Result;
use crate::types::Type;
use crate::values::time::Zoned;
use crate::values::{Builder, Reader, Value};

/// One argument's values. A constant's array has one row, which stands for all.
#[derive(Clone)]
pub struct Input {
    pub array: ArrayRef,
    pub is_constant: bool,
}

impl Datum for Input {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_constant)
    }
}

/// What a kernel is given.
pub struct Batch<'a> {
    pub inputs: Vec<Input>,
    pub rows: usize,
    pub types: &'a [Type],
    pub returns: &'a Type,
    /// Whether a row that fails on its values may become NULL, as under TRY.
    pub is_tolerant: bool,
}

/// What a kernel that works a row at a time is given.
pub struct Args<'a> {
    pub values: &'a [Value<'a>],
    pub types: &'a [Type],
    pub returns: &'a Type,
}

pub type RowFn = for<'a> fn(&'a Args<'a>) -> Result<Value<'a>>;

/// What a NULL argument does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    /// It makes the result NULL, and the kernel is not called.
    Propagate,
    Accept,
}

impl<'a> Args<'a> {
    pub fn int(&self, at: usize) -> i64 {
        self[at].int()
    }

    pub fn float(&self, at: usize) -> f64 {
        self[at].float()
    }

    pub fn text(&self, at: usize) -> &'a str {
        self.values.get(at).map_or("", Value::text)
    }

    pub fn bytes(&self, at: usize) -> &'a [u8] {
        self.values.get(at).map_or(&[], Value::bytes)
    }

    pub fn list(&self, at: usize) -> &'a [Value<'a>] {
        self.values.get(at).map_or(&[], Value::list)
    }

    pub fn entries(&self, at: usize) -> &'a [(Value<'a>, Value<'a>)] {
        self.values.get(at).map_or(&[], Value::entries)
    }

    pub fn instant(&self, at: usize) -> Zoned {
        Zoned::of(&self[at], &self.types[at])
    }

    /// An argument that the call may leave out.
    pub fn optional(&self, at: usize) -> Option<&'a Value<'a>> {
        self.values.get(at)
    }

    pub fn int_or(&self, at: usize, default: i64) -> i64 {
        self.optional(at).map_or(default, Value::int)
    }
}

impl<'a> Index<usize> for Args<'a> {
    type Output = Value<'a>;

    fn index(&self, at: usize) -> &Value<'a> {
        self.values.get(at).unwrap_or(&Value::Null)
    }
}

impl Batch<'_> {
    /// An argument with a value in every row.
    pub fn array(&self, at: usize) -> Result<ArrayRef> {
        let Input { array, is_constant } = &self.inputs[at];
        if *is_constant {
            return Ok(take(array, &UInt32Array::from_value(0, self.rows), None)?);
        }
        Ok(Arc::clone(array))
    }

    /// Whether an argument is text that compares without regard to case.
    pub fn is_caseless(&self) -> bool {
        self.types.iter().any(Type::is_caseless)
    }

    /// The same rows without the first argument.
    pub fn rest(&self) -> Self {
        Self { inputs: self.inputs[1..].to_vec(), types: &self.types[1..], ..*self }
    }

    /// Visits each row's first `count` arguments.
    pub fn each_row(
        &self,
        count: usize,
        mut visit: impl FnMut(&Args<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut values, mut varying) = (Vec::new(), Vec::new());
        for (at, (input, ty)) in self.inputs.iter().zip(self.types).take(count).enumerate() {
            let reader = Reader::new(&input.array, ty)?;
            values.push(if input.is_constant { reader.get(0) } else { Value::Null });
            if !input.is_constant {
                varying.push((at, reader));
            }
        }
        for row in 0..self.rows {
            for (at, reader) in &varying {
                reader.read(row, &mut values[*at]);
            }
            visit(&Args { values: &values, types: self.types, returns: self.returns })?;
        }
        Ok(())
    }

    pub fn map_rows(
        &self,
        nulls: Nulls,
        compute: impl for<'a> Fn(&'a Args<'a>) -> Result<Value<'a>>,
    ) -> Result<ArrayRef> {
        let mut results = Builder::new(self.returns, self.rows);
        self.each_row(self.inputs.len(), |args| {
            if nulls == Nulls::Propagate && args.values.iter().any(Value::is_null) {
                return results.push(&Value::Null);
            }
            match &compute(args) {
                Ok(value) => results.push(value),
                Err(error) if self.is_tolerant && error.is_about_a_value() => {
                    results.push(&Value::Null)
                }
                Err(error) => Err(error.clone()),
            }
        })?;
        results.finish()
    }
}

/// A call being put together. The optimizer takes calls for equal if all of this is equal, so the
/// name and the types must settle what the kernel does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    name: String,
    types: Vec<Type>,
    returns: Type,
    bodies: Vec<Expr>,
    signature: Signature,
    is_strict: bool,
    is_tolerant: bool,
}

type Run = dyn Fn(&Batch<'_>) -> Result<ArrayRef> + Send + Sync;

struct Kernel {
    call: Call,
    run: Arc<Run>,
}

impl Call {
    pub fn new(name: impl Into<String>, returns: Type) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable);
        Self {
            name: name.into(),
            types: Vec::new(),
            returns,
            bodies: Vec::new(),
            signature,
            is_strict: false,
            is_tolerant: false,
        }
    }

    /// Marks a kernel whose result differs from call to call.
    pub fn volatile(mut self) -> Self {
        self.signature.volatility = Volatility::Volatile;
        self
    }

    /// Marks a kernel that gives NULL if any argument is NULL.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Declares an expression that the kernel evaluates itself.
    pub fn with_body(mut self, body: &Expr) -> Self {
        let mut hasher = DefaultHasher::new();
        body.hash(&mut hasher);
        self.name = format!("{}_{:x}", self.name, hasher.finish());
        self.bodies.push(body.clone());
        if body.is_volatile() { self.volatile() } else { self }
    }

    /// Applies a kernel that takes whole arrays. A call on literals is evaluated now, unless it is
    /// volatile, or fails: that error belongs to the rows that reach it.
    pub fn batches(
        mut self,
        args: Vec<Typed>,
        run: impl Fn(&Batch<'_>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Typed {
        let (exprs, types): (Vec<_>, _) = args.into_iter().map(|arg| (arg.expr, arg.ty)).unzip();
        self.types = types;
        let ty = self.returns.clone();
        let kernel = Kernel { call: self, run: Arc::new(run) };
        let literal = |expr: &Expr| Some(ColumnarValue::Scalar(expr.as_literal()?.clone()));
        if kernel.call.signature.volatility != Volatility::Volatile
            && exprs.iter().all(|expr| expr.as_literal().is_some())
            && let Ok(ColumnarValue::Scalar(value)) =
                kernel.invoke(exprs.iter().filter_map(literal).collect(), 1)
        {
            return Typed::new(lit(value), ty);
        }
        Typed::new(ScalarUDF::new_from_impl(kernel).call(exprs), ty)
    }

    /// Applies a kernel that takes one row's values.
    pub fn rows(self, args: Vec<Typed>, nulls: Nulls, compute: RowFn) -> Typed {
        let call = Self { is_strict: nulls == Nulls::Propagate, ..self };
        call.batches(args, move |batch| batch.map_rows(nulls, compute))
    }
}

impl Kernel {
    fn invoke(&self, args: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        let Call { ref types, ref returns, ref signature, is_tolerant, .. } = self.call;
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&returns.arrow())));
        }
        let input = |arg: ColumnarValue| {
            let is_constant = matches!(arg, ColumnarValue::Scalar(_));
            Ok(Input { array: arg.into_array(1)?, is_constant })
        };
        let inputs = args.into_iter().map(input).collect::<Result<Vec<_>>>()?;
        if signature.volatility == Volatility::Volatile || inputs.iter().any(|i| !i.is_constant) {
            return Ok(ColumnarValue::Array((self.run)(&Batch {
                inputs,
                rows,
                types,
                returns,
                is_tolerant,
            })?));
        }
        let result = (self.run)(&Batch { inputs, rows: 1, types, returns, is_tolerant })?;
        Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?))
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.call.name
    }

    /// Every projected expression has an alias, and a full name would cost time at each level.
    fn schema_name(&self, _: &[Expr]) -> datafusion::error::Result<String> {
        Ok(self.call.name.clone())
    }

    fn signature(&self) -> &Signature {
        &self.call.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> datafusion::error::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.call.returns.arrow())
    }

    fn invoke_with_args(
        &self,
        args: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        Ok(self.invoke(args.args, args.number_rows)?)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call.fmt(f)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.call == other.call
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.call.name.hash(state);
    }
}

/// Whether a function holds an expression besides its arguments.
pub fn has_body(function: &ScalarUDF) -> bool {
    function.inner().downcast_ref::<Kernel>().is_some_and(|kernel| !kernel.call.bodies.is_empty())
}

/// Lets the outermost strict calls give NULL where they would fail. Such a NULL passes through all
/// of them to the result, so under TRY it means the same as the error, and costs much less.
pub fn tolerant(expr: Expr) -> Expr {
    let Expr::ScalarFunction(called) = expr else { return expr };
    match called.func.inner().downcast_ref() {
        Some(Kernel { call, run }) if call.is_strict => {
            let kernel =
                Kernel { call: Call { is_tolerant: true, ..call.clone() }, run: Arc::clone(run) };
            ScalarUDF::new_from_impl(kernel).call(called.args.into_iter().map(tolerant).collect())
        }
        _ => Expr::ScalarFunction(called),
    }
}
