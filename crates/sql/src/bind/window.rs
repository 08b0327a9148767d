//! Windows: their partitions, order and frames, and the calls that are computed over them.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::functions_window::{rank, row_number};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, SortExpr, WindowFrame, WindowUDF, cast};
use sqlparser::ast::{self, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};

use super::{Binder, Dialect, Place, Step};
use crate::error::{Result, fail};
use crate::functions;
use crate::functions::window::{Bound, Frame, Function, Units, Window};
use crate::ops::arithmetic::Arithmetic;
use crate::ops::compare::key;
use crate::ops::kernel::{Call, Nulls};
use crate::ops::{Typed, common_type};
use crate::plan::new_column;
use crate::types::Type;

const INSIDE: Place = Place::grouped("A window function");

/// What stands after OVER.
pub struct Over {
    /// Where the call's operands stand.
    pub place: Place,
    pub is_framed: bool,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    frame: Frame,
    /// The sort keys as the frame compares them, and the frame's offsets.
    keys: Vec<Expr>,
    offsets: Vec<Expr>,
}

impl<D: Dialect> Binder<D> {
    pub(super) fn declare_windows(&mut self, definitions: &[NamedWindowDefinition]) -> Result<()> {
        for NamedWindowDefinition(name, definition) in definitions {
            let spec = match definition {
                NamedWindowExpr::NamedWindow(other) => self.named_window(other)?,
                NamedWindowExpr::WindowSpec(spec) => self.inherit(spec)?,
            };
            if self.block.named_windows.insert(D::name(name), spec).is_some() {
                fail!(DUPLICATE_WINDOW_NAME, "WINDOW name '{name}' specified more than once");
            }
        }
        Ok(())
    }

    fn named_window(&self, name: &ast::Ident) -> Result<WindowSpec> {
        match self.block.named_windows.get(&D::name(name)) {
            Some(spec) => Ok(spec.clone()),
            None => fail!(INVALID_WINDOW_REFERENCE, "Cannot resolve WINDOW name {name}"),
        }
    }

    fn inherit(&self, spec: &WindowSpec) -> Result<WindowSpec> {
        let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
        let mut base = self.named_window(name)?;
        let orders_twice = !spec.order_by.is_empty() && !base.order_by.is_empty();
        if !spec.partition_by.is_empty() || orders_twice || base.window_frame.is_some() {
            fail!(INVALID_WINDOW_REFERENCE, "A window cannot override a part of the window {name}");
        }
        base.order_by.extend_from_slice(&spec.order_by);
        Ok(WindowSpec { window_frame: spec.window_frame.clone(), ..base })
    }

    /// Binds what stands after OVER.
    pub(super) fn window(&mut self, over: &WindowType) -> Result<Over> {
        if !self.block.place.allows_windows {
            fail!(
                EXPRESSION_NOT_SCALAR,
                "{} cannot contain window functions",
                self.block.place.name
            );
        }
        let spec = match over {
            WindowType::NamedWindow(name) => self.named_window(name)?,
            WindowType::WindowSpec(spec) => self.inherit(spec)?,
        };
        let place = Place { allows_aggregates: self.block.place.allows_aggregates, ..INSIDE };
        self.in_place(place, |binder| binder.over(&spec))
    }

    pub(super) fn emit(
        &mut self,
        function: Function,
        mut args: Vec<Expr>,
        ignores_nulls: bool,
        over: &Over,
    ) -> Expr {
        // Without partitions, DataFusion numbers rows as they pass, where we would hold them all.
        let streaming = match function {
            _ if !over.partition_by.is_empty() => None,
            Function::RowNumber => Some(row_number::row_number_udwf()),
            Function::Rank => Some(rank::rank_udwf()),
            Function::DenseRank => Some(rank::dense_rank_udwf()),
            _ => None,
        };
        if let Some(function) = streaming {
            let frame = WindowFrame::new((!over.order_by.is_empty()).then_some(false));
            let number = self.add_window(WindowUDF::clone(&function), args, frame, over);
            return cast(number, DataType::Int64);
        }
        let frame = if function.uses_frame() { over.frame } else { Frame::WHOLE };
        let operand_count = args.len();
        if function.is_ranking() || frame.units != Units::Rows {
            args.extend_from_slice(&over.keys);
        }
        let key_count = args.len() - operand_count;
        if function.uses_frame() {
            args.extend_from_slice(&over.offsets);
        }
        let window = Window { function, ignores_nulls, frame, operand_count, key_count };
        self.add_window(window.into_function(), args, WindowFrame::new(None), over)
    }

    fn add_window(
        &mut self,
        function: WindowUDF,
        args: Vec<Expr>,
        window_frame: WindowFrame,
        over: &Over,
    ) -> Expr {
        let params = WindowFunctionParams {
            args,
            partition_by: over.partition_by.clone(),
            order_by: over.order_by.clone(),
            window_frame,
            filter: None,
            null_treatment: None,
            distinct: false,
        };
        let call = Expr::from(WindowFunction { fun: std::sync::Arc::new(function).into(), params });
        let steps = &mut self.block.steps;
        let column = self.block.windows.entry(call).or_insert_with_key(|call| {
            let computed = (new_column(), call.clone());
            match steps.last_mut() {
                Some(Step::Window(calls)) => calls.push(computed.clone()),
                _ => steps.push(Step::Window(vec![computed.clone()])),
            }
            computed.0
        });
        column.clone().into()
    }

    fn over(&mut self, spec: &WindowSpec) -> Result<Over> {
        let partitions =
            self.exprs(&spec.partition_by)?.into_iter().filter(|value| !value.is_literal());
        let keys = self.exprs(spec.order_by.iter().map(|key| &key.expr))?;
        let sorted =
            keys.iter().zip(&spec.order_by).map(|(value, key)| self.sort_key(value.clone(), key));
        let order_by = sorted.collect::<Result<Vec<_>>>()?;
        let order = order_by.first().map(|key| SortOptions::new(!key.asc, key.nulls_first));
        let (frame, offsets) = self.frame(spec.window_frame.as_ref(), order)?;
        let mut over = Over {
            place: self.block.place,
            is_framed: spec.window_frame.is_some(),
            partition_by: partitions.map(|value| self.dialect.key(value).expr).collect(),
            keys: order_by.iter().map(|key| key.expr.clone()).collect(),
            order_by,
            frame,
            offsets: Vec::new(),
        };
        over.offsets = match (frame.units, &keys[..]) {
            _ if offsets.is_empty() => Vec::new(),
            (Units::Range(_) | Units::Groups, []) => {
                fail!(MISSING_ORDER_BY, "A RANGE or GROUPS frame with an offset requires ORDER BY")
            }
            (Units::Range(order), [sorted]) => {
                let mut bounds = range_bounds(sorted, order, offsets)?;
                over.keys = Vec::from_iter(bounds.pop());
                bounds
            }
            (Units::Range(_), _) => {
                fail!(INVALID_ORDER_BY, "A RANGE frame with an offset requires a single sort item")
            }
            _ => offsets.into_iter().map(|(_, offset)| row_count(offset)).collect::<Result<_>>()?,
        };
        Ok(over)
    }

    /// Also gives the offsets of the bounds that have one.
    fn frame(
        &mut self,
        written: Option<&ast::WindowFrame>,
        order: Option<SortOptions>,
    ) -> Result<(Frame, Vec<(Bound, Typed)>)> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let range = Units::Range(order.unwrap_or_default());
        let Some(ast::WindowFrame { units, start_bound, end_bound }) = written else {
            let frame = Frame { units: range, bounds: [Bound::Unbounded, Bound::Current] };
            return Ok((frame, Vec::new()));
        };
        let bounds = [start_bound, end_bound.as_ref().unwrap_or(&CurrentRow)];
        if matches!(
            bounds,
            [Following(None), _]
                | [_, Preceding(None)]
                | [CurrentRow | Following(_), Preceding(_)]
                | [Following(_), CurrentRow]
        ) {
            fail!(INVALID_WINDOW_FRAME, "A window frame cannot end before it starts");
        }
        let bounds = bounds.map(|bound| match bound {
            CurrentRow => (Bound::Current, None),
            Preceding(None) | Following(None) => (Bound::Unbounded, None),
            Preceding(offset) => (Bound::Preceding, offset.as_deref()),
            Following(offset) => (Bound::Following, offset.as_deref()),
        });
        let mut offsets = Vec::new();
        for (bound, offset) in bounds {
            offsets.extend(self.exprs(offset)?.pop().map(|offset| (bound, offset)));
        }
        let units = match units {
            ast::WindowFrameUnits::Rows => Units::Rows,
            ast::WindowFrameUnits::Groups => Units::Groups,
            ast::WindowFrameUnits::Range => range,
        };
        Ok((Frame { units, bounds: bounds.map(|(bound, _)| bound) }, offsets))
    }
}

/// The same offset, which fails in the rows where it is not valid.
fn checked(offset: Typed) -> Typed {
    Call::new("frame_offset", offset.ty.clone()).rows(vec![offset], Nulls::Accept, |a| {
        if a[0].is_null() || a[0].is_nan() || a[0].exact() < 0 || a.float(0) < 0.0 {
            fail!(INVALID_WINDOW_FRAME, "Window frame offset value must not be negative or null");
        }
        Ok(a[0].clone())
    })
}

fn row_count(offset: Typed) -> Result<Expr> {
    let offset = match offset.ty.as_decimal() {
        _ if offset.ty.is_integral() => offset.cast(&Type::BigInt)?,
        Some((_, 0)) => {
            let most = Typed::literal(i64::MAX, Type::BigInt)?;
            functions::call("least", vec![offset, most])?.cast(&Type::BigInt)?
        }
        _ => fail!(
            TYPE_MISMATCH,
            "Window frame offset must be of an exact numeric type with scale 0 (actual {})",
            offset.ty
        ),
    };
    Ok(checked(offset).expr)
}

/// The value of the sort key at each bound, and then the key itself, all in one type.
fn range_bounds(
    sorted: &Typed,
    order: SortOptions,
    offsets: Vec<(Bound, Typed)>,
) -> Result<Vec<Expr>> {
    let mut bounds = Vec::new();
    for (bound, offset) in offsets {
        let is_span = |ty: &Type| ty.is_numeric() || ty.is_interval();
        if !is_span(&offset.ty) || offset.ty.is_numeric() != sorted.ty.is_numeric() {
            fail!(
                TYPE_MISMATCH,
                "Window frame RANGE value type ({}) not compatible with sort item type ({})",
                offset.ty,
                sorted.ty
            );
        }
        let adds = (bound == Bound::Following) != order.descending;
        let operator = if adds { Arithmetic::Add } else { Arithmetic::Subtract };
        bounds.push(operator.apply(sorted.clone(), checked(offset))?);
    }
    bounds.push(sorted.clone());
    let ty = common_type(&bounds, "A RANGE frame's key and bounds")?;
    bounds.into_iter().map(|bound| Ok(key(bound.cast(&ty)?).expr)).collect()
}
