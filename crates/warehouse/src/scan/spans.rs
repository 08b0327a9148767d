//! What a query's simplest conditions say of single columns.
//!
//! That rules out files, blocks and rows in microseconds, and opens nothing. Parquet's statistics
//! are asked about all conditions later, where much is left to read.

use std::ops::Range;

use arrow::array::ArrayRef;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Operator};
use lakeyard_sql::Result;

use crate::rows::{BLOCK_ROWS, Bounds, Segment};
use crate::{Column, Relation, Value};

/// All rows that pass have a value from `low` to `high`, both included.
pub struct Span {
    /// The column's place in the relation.
    pub column: usize,
    low: Option<Value>,
    high: Option<Value>,
}

impl Span {
    /// At most one for each column.
    pub fn all_of<'a>(
        filters: impl IntoIterator<Item = &'a Expr>,
        relation: &Relation,
    ) -> Vec<Self> {
        let mut spans = Vec::<Self>::new();
        for span in filters.into_iter().flat_map(|filter| Self::implied_by(filter, relation)) {
            match spans.iter_mut().find(|other| other.column == span.column) {
                Some(other) => {
                    other.low = other.low.take().max(span.low);
                    other.high = other.high.take().into_iter().chain(span.high).min();
                }
                None => spans.push(span),
            }
        }
        spans
    }

    #[recursive::recursive]
    fn implied_by(filter: &Expr, relation: &Relation) -> Vec<Self> {
        match filter {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                Self::all_of([&**left, &**right], relation)
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                let others = Self::implied_by(right, relation);
                let either = |Self { column, low, high }| {
                    let other = others.iter().find(|other| other.column == column)?;
                    let high = high.zip(other.high.clone()).map(|(one, other)| one.max(other));
                    Some(Self { column, low: low.min(other.low.clone()), high })
                };
                Self::implied_by(left, relation).into_iter().filter_map(either).collect()
            }
            _ => Vec::from_iter(Self::of(filter, relation)),
        }
    }

    fn of(condition: &Expr, relation: &Relation) -> Option<Self> {
        let (subject, lows, highs): (&Expr, Vec<&Expr>, Vec<&Expr>) = match condition {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (subject, op, bound) = match **left {
                    Expr::Literal(..) => (right, op.swap()?, left),
                    _ => (left, *op, right),
                };
                match op {
                    Operator::Eq => (subject, vec![bound], vec![bound]),
                    Operator::Gt | Operator::GtEq => (subject, vec![bound], Vec::new()),
                    Operator::Lt | Operator::LtEq => (subject, Vec::new(), vec![bound]),
                    _ => return None,
                }
            }
            Expr::Between(Between { expr, negated: false, low, high }) => {
                (expr, vec![low], vec![high])
            }
            Expr::InList(list) if !list.negated => {
                (&list.expr, list.list.iter().collect(), list.list.iter().collect())
            }
            _ => return None,
        };
        let name = &subject.try_as_col()?.name;
        let column = relation.columns.iter().position(|column| column.name == *name)?;
        let ty = relation.columns[column].ty;
        let ty = ty.has_bounds().then(|| ty.arrow())?;
        let value = |bound: &Expr| {
            let literal = bound.as_literal().filter(|literal| literal.data_type() == ty)?;
            // Kernels differ on whether the two zeros are equal.
            Value::of_scalar(literal.clone()).filter(|it| !matches!(it, Value::Float(0.0)))
        };
        let values = |bounds: Vec<&Expr>| bounds.into_iter().map(value).collect::<Option<Vec<_>>>();
        let (low, high) = (values(lows)?.into_iter().min(), values(highs)?.into_iter().max());
        Some(Self { column, low, high })
    }

    fn is_above(&self, value: &Value) -> bool {
        self.low.as_ref().is_some_and(|low| low > value)
    }

    fn is_below(&self, value: &Value) -> bool {
        value.is_null() || self.high.as_ref().is_some_and(|high| high < value)
    }

    /// The positions that can pass.
    pub fn rows_of(&self, segment: &Segment, column: &Column) -> Range<u32> {
        let all = 0..segment.rows();
        let (least, greatest) = match (segment.place_of(column.id), segment.file()) {
            (None, _) => {
                let value = segment.constant(column.id, &column.backfill);
                (value, value)
            }
            (Some(at), Some(file)) => match &file.facts.columns[at].bounds {
                Some(Bounds(least, greatest)) => (least, greatest),
                None => return all,
            },
            (Some(_), None) => return all,
        };
        if self.is_below(least) || self.is_above(greatest) {
            return 0..0;
        }
        let Some(fences) = fences(segment, column) else { return all };
        let first = fences.partition_point(|Bounds(_, last)| self.is_above(last)) as u32;
        let end = fences.partition_point(|Bounds(first, _)| !self.is_below(first)) as u32;
        first * BLOCK_ROWS..all.end.min(end * BLOCK_ROWS)
    }

    /// The rows of a sorted array that pass.
    pub fn rows_of_sorted(&self, array: &ArrayRef) -> Result<Range<usize>> {
        let first_where = |holds: &dyn Fn(&Value) -> bool| {
            let (mut low, mut high) = (0, array.len());
            while low < high {
                let middle = low.midpoint(high);
                match holds(&Value::of(array, middle)?) {
                    true => high = middle,
                    false => low = middle + 1,
                }
            }
            Result::<usize>::Ok(low)
        };
        let first = first_where(&|value| !self.is_above(value))?;
        Ok(first..first_where(&|value| self.is_below(value))?.max(first))
    }
}

/// Those of a file that is sorted by this column.
pub fn fences<'a>(segment: &'a Segment, column: &Column) -> Option<&'a [Bounds]> {
    let order = segment.file()?.facts.order.as_ref()?;
    let leads = order.key.columns().first() == Some(&column.id) && !order.fences.is_empty();
    leads.then_some(&order.fences)
}
