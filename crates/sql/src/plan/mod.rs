//! Relations as the binder builds them, before they become DataFusion's plan.
//!
//! Every column has a name that no other has. So an expression means the same wherever it is
//! moved, and a subquery is correlated exactly if it uses a column that none of its inputs has.
//! `decorrelate` turns such subqueries into joins, with the help of `stability` and `shared`, and
//! `lower` makes the logical plan. `repeated` runs a recursion of any depth.

mod barrier;
mod decorrelate;
mod lower;
mod repeated;
mod shared;
mod stability;

use std::collections::HashSet;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::{split_binary, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, SortExpr, cast};
use indexmap::IndexSet;
pub use repeated::Limits;

use crate::error::{Result, fail};
use crate::functions::window::{Frame, Function, Window};
use crate::ops::{all_of, any_of};

/// A named query counts each time that it is used.
const NODES_MAX: usize = 20_000;
const DEPTH_MAX: usize = 1000;

/// Columns and the expressions that compute them.
pub type Computed = Vec<(Column, Expr)>;

#[derive(Clone)]
pub struct Rel(Rc<RelData>);

pub struct RelData {
    node: Node,
    pub columns: Vec<Column>,
    /// The columns of enclosing queries that it uses.
    pub free: HashSet<Column>,
    /// Whether two runs agree in every bit: it has nothing random, no LIMIT, which may pick other
    /// rows among ties, and no value that depends on the order of rows.
    is_stable: bool,
    nodes: usize,
    depth: usize,
}

#[derive(Clone)]
enum Node {
    OneRow,
    /// Its fields are the relation's columns.
    Source(LogicalPlan),
    Project(Rel, Computed),
    Filter(Rel, Vec<Expr>),
    Join(JoinType, Rel, Rel, Vec<Expr>),
    Aggregate(Rel, Vec<Column>, Computed),
    Window(Rel, Computed),
    Slice(Rel, Slice),
    /// The inputs' columns match by position, from the last. Those that an input lacks are NULL.
    Union(Vec<Rel>),
    /// Replaces each of these arrays by its elements. The flag keeps rows that have none.
    Unnest(Rel, Vec<Column>, bool),
}

/// ORDER BY, OFFSET and LIMIT.
#[derive(Clone, Default)]
pub struct Slice {
    pub order: Vec<SortExpr>,
    pub skip: usize,
    pub fetch: Option<usize>,
}

pub fn new_column() -> Column {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    Column::from_name(format!("#{}", NEXT.fetch_add(1, Ordering::Relaxed)))
}

/// The columns that an expression reads, in order of appearance and with repeats.
pub fn columns_of(expr: &Expr) -> Vec<Column> {
    let mut columns = Vec::new();
    let _ = expr.apply(|part| {
        columns.extend(part.try_as_col().cloned());
        Ok(TreeNodeRecursion::Continue)
    });
    columns
}

/// Replaces the outermost parts of an expression for which `replacement` has something.
pub fn substitute(expr: Expr, mut replacement: impl FnMut(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match replacement(&part) {
            Some(other) => Transformed::new(other, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    Ok(replaced?.data)
}

pub fn unchanged<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Computed {
    columns.into_iter().map(|column| (column.clone(), column.clone().into())).collect()
}

fn names(computed: &Computed) -> impl Iterator<Item = Column> {
    computed.iter().map(|(column, _)| column.clone())
}

impl Deref for Rel {
    type Target = RelData;

    fn deref(&self) -> &RelData {
        &self.0
    }
}

impl Node {
    fn inputs(&self) -> Vec<&Rel> {
        match self {
            Self::OneRow | Self::Source(_) => Vec::new(),
            Self::Join(_, left, right, _) => vec![left, right],
            Self::Union(inputs) => inputs.iter().collect(),
            Self::Project(input, _)
            | Self::Filter(input, _)
            | Self::Aggregate(input, ..)
            | Self::Window(input, _)
            | Self::Slice(input, _)
            | Self::Unnest(input, ..) => vec![input],
        }
    }

    fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::OneRow | Self::Source(_) | Self::Union(_) | Self::Unnest(..) => Vec::new(),
            Self::Filter(_, conditions) | Self::Join(.., conditions) => conditions.iter().collect(),
            Self::Slice(_, slice) => slice.order.iter().map(|key| &key.expr).collect(),
            Self::Project(_, computed)
            | Self::Aggregate(.., computed)
            | Self::Window(_, computed) => computed.iter().map(|(_, expr)| expr).collect(),
        }
    }
}

impl Rel {
    fn new(node: Node, columns: Vec<Column>) -> Result<Self> {
        let (inputs, exprs) = (node.inputs(), node.exprs());
        let given: HashSet<_> = inputs.iter().flat_map(|input| &input.columns).collect();
        let used = exprs.iter().flat_map(|expr| expr.column_refs());
        let mut free: HashSet<_> = used.filter(|column| !given.contains(column)).cloned().collect();
        free.extend(inputs.iter().flat_map(|input| input.free.iter().cloned()));
        let picks_any_rows = matches!(node, Node::Slice(..)) && !columns.is_empty();
        let is_stable = !picks_any_rows
            && inputs.iter().all(|input| input.is_stable)
            && !exprs.iter().any(|expr| expr.is_volatile() || stability::depends_on_order(expr));
        let nodes = 1 + inputs.iter().map(|input| input.nodes).sum::<usize>();
        let depth = 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0);
        if nodes > NODES_MAX || depth > DEPTH_MAX {
            fail!(
                QUERY_HAS_TOO_MANY_STAGES,
                "The query's plan has more than {NODES_MAX} steps, or more than {DEPTH_MAX} in a row"
            );
        }
        Ok(Self(Rc::new(RelData { node, columns, free, is_stable, nodes, depth })))
    }

    pub fn one_row() -> Result<Self> {
        Self::new(Node::OneRow, Vec::new())
    }

    /// These fields of a scan, as new columns.
    pub fn source(scan: LogicalPlan, fields: Vec<Column>) -> Result<Self> {
        let computed: Computed = fields.into_iter().map(|f| (new_column(), f.into())).collect();
        let columns = names(&computed).collect();
        Self::new(Node::Source(lower::project(scan, computed)?), columns)
    }

    /// The same rows, computed once however often the result is used. It is not correlated.
    fn shared(&self) -> Result<Self> {
        Ok(Self(Rc::new(RelData {
            node: Node::Source(shared::share(self.lower()?)?),
            columns: self.columns.clone(),
            free: HashSet::new(),
            is_stable: true,
            // Each use is still planned by itself.
            ..*self.0
        })))
    }

    /// These rows in a form that gives the same ones each time it is read, if there is one.
    pub fn for_rereading(&self) -> Result<Option<Self>> {
        match self.is_stable {
            true => Ok(Some(self.clone())),
            false => self.free.is_empty().then(|| self.shared()).transpose(),
        }
    }

    pub fn project(&self, computed: Computed) -> Result<Self> {
        let columns = names(&computed).collect();
        Self::new(Node::Project(self.clone(), computed), columns)
    }

    /// Adds columns to those that it has.
    pub fn extend(&self, computed: Computed) -> Result<Self> {
        if computed.is_empty() {
            return Ok(self.clone());
        }
        self.project([unchanged(&self.columns), computed].concat())
    }

    pub fn filter(&self, conditions: Vec<Expr>) -> Result<Self> {
        if conditions.is_empty() {
            return Ok(self.clone());
        }
        let (random, fixed): (Vec<_>, _) =
            conjuncts(conditions).into_iter().partition(Expr::is_volatile);
        if random.is_empty() {
            return Self::new(Node::Filter(self.clone(), fixed), self.columns.clone());
        }
        // As a filter, a random condition would be pushed below joins and aggregations.
        let drawn = new_column();
        let rel = self.filter(fixed)?.extend(vec![(drawn.clone(), all_of(random))])?;
        rel.filter(vec![drawn.into()])?.project(unchanged(&self.columns))
    }

    pub fn join(&self, kind: JoinType, right: &Self, conditions: Vec<Expr>) -> Result<Self> {
        if conditions.iter().any(Expr::is_volatile) {
            fail!(NOT_SUPPORTED, "A random condition in an outer join is not supported");
        }
        let mut columns = self.columns.clone();
        if !matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            columns.extend_from_slice(&right.columns);
        }
        Self::new(Node::Join(kind, self.clone(), right.clone(), conjuncts(conditions)), columns)
    }

    /// Keeps the rows that have a match in `right`, which is not correlated. The test goes below
    /// inner joins, to the one input that it concerns.
    pub fn semi_join_early(&self, right: &Self, conditions: Vec<Expr>) -> Result<Self> {
        let concerns = |input: &Self| {
            let mut used = conditions.iter().flat_map(Expr::column_refs);
            used.all(|column| input.columns.contains(column) || right.columns.contains(column))
        };
        match &self.node {
            Node::Filter(input, kept) => {
                input.semi_join_early(right, conditions)?.filter(kept.clone())
            }
            Node::Join(JoinType::Inner, first, second, on) if concerns(first) => {
                first.semi_join_early(right, conditions)?.join(JoinType::Inner, second, on.clone())
            }
            Node::Join(JoinType::Inner, first, second, on) if concerns(second) => {
                first.join(JoinType::Inner, &second.semi_join_early(right, conditions)?, on.clone())
            }
            _ => self.join(JoinType::LeftSemi, right, conditions),
        }
    }

    /// Groups by the bits of `keys`. Without keys there is always one row.
    pub fn aggregate(&self, keys: Vec<Column>, calls: Computed) -> Result<Self> {
        let columns = keys.iter().cloned().chain(names(&calls)).collect();
        Self::new(Node::Aggregate(self.clone(), keys, calls), columns)
    }

    pub fn window(&self, calls: Computed) -> Result<Self> {
        let columns = self.columns.iter().cloned().chain(names(&calls)).collect();
        Self::new(Node::Window(self.clone(), calls), columns)
    }

    /// Numbers from 1, as BIGINT, the rows that agree in `keys`.
    pub fn numbered(&self, keys: Vec<Expr>, order: Vec<SortExpr>) -> Result<(Self, Expr)> {
        // DataFusion's function streams, but is slow over many small partitions.
        let ours = Window {
            function: Function::RowNumber,
            ignores_nulls: false,
            frame: Frame::WHOLE,
            operand_count: 0,
            key_count: 0,
        };
        let function =
            if keys.is_empty() { row_number_udwf() } else { ours.into_function().into() };
        let (number, mut call) = (new_column(), WindowFunction::new(function, Vec::new()));
        (call.params.partition_by, call.params.order_by) = (keys, order);
        Ok((
            self.window(vec![(number.clone(), call.into())])?,
            cast(number.into(), DataType::Int64),
        ))
    }

    /// The keys that it has just been sorted by.
    pub fn order(&self) -> &[SortExpr] {
        if let Node::Slice(_, slice) = &self.node { &slice.order } else { &[] }
    }

    pub fn slice(&self, slice: Slice) -> Result<Self> {
        if slice.order.is_empty() && slice.skip == 0 && slice.fetch.is_none() {
            return Ok(self.clone());
        }
        Self::new(Node::Slice(self.clone(), slice), self.columns.clone())
    }

    /// UNION ALL, with these names for its columns.
    pub fn union(inputs: Vec<Self>, columns: Vec<Column>) -> Result<Self> {
        Self::new(Node::Union(inputs), columns)
    }

    /// Adds a row that has these values, and NULL in all other columns.
    pub fn with_extra_row(&self, values: Computed) -> Result<Self> {
        Self::union(vec![self.clone(), Self::one_row()?.project(values)?], self.columns.clone())
    }

    /// Arrays of different lengths are padded with NULLs.
    pub fn unnest(&self, arrays: Vec<Column>, keeps_empty: bool) -> Result<Self> {
        Self::new(Node::Unnest(self.clone(), arrays, keeps_empty), self.columns.clone())
    }

    /// Whether it has exactly one row, whatever the data.
    pub fn is_one_row(&self) -> bool {
        match &self.node {
            Node::OneRow => true,
            Node::Aggregate(_, keys, _) => keys.is_empty(),
            Node::Project(input, _) => input.is_one_row(),
            _ => false,
        }
    }
}

fn conjuncts(conditions: Vec<Expr>) -> Vec<Expr> {
    conditions.into_iter().flat_map(split_conjunction_owned).flat_map(factored).collect()
}

/// Takes out of an OR the equalities that all its branches have, so that a join can use them.
fn factored(condition: Expr) -> Vec<Expr> {
    let branches: Vec<_> =
        split_binary(&condition, Operator::Or).into_iter().map(split_conjunction).collect();
    let [first, others @ ..] = &branches[..] else { return vec![condition] };
    let is_equality = |part: &&Expr| {
        matches!(part, Expr::BinaryExpr(binary) if binary.op == Operator::Eq) && !part.is_volatile()
    };
    let mut common: IndexSet<&Expr> = first.iter().copied().filter(is_equality).collect();
    for branch in others {
        common = branch.iter().copied().filter(|part| common.contains(part)).collect();
    }
    if common.is_empty() || others.is_empty() {
        return vec![condition];
    }
    let rest = |branch: &Vec<&Expr>| {
        all_of(branch.iter().copied().filter(|part| !common.contains(part)).cloned().collect())
    };
    common.iter().copied().cloned().chain([any_of(branches.iter().map(rest).collect())]).collect()
}
