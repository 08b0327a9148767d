//! A compiled body: steps, the variables that they name, and the handlers of their errors.

use std::ops::Range;

use lakeyard_sql::redshift::{Expression, Query};
use lakeyard_sql::{Result, Type};

use super::call::Call;
use crate::Statement;

/// A step's place in the program.
pub type Address = usize;
/// A variable's place in the program, and its value's in a call.
pub type Slot = usize;
/// The latest of the names in reach. Each leads to the one before.
pub type Reach = Option<usize>;

/// The arguments follow it, in their order.
pub const FOUND: Slot = 0;

#[derive(Default)]
pub struct Program {
    pub steps: Vec<Step>,
    pub variables: Vec<Variable>,
    pub names: Vec<Binding>,
    /// Inner ones first.
    pub handlers: Vec<Handler>,
}

pub struct Step {
    pub action: Action,
    pub reach: Reach,
    pub line: usize,
    /// What an error's context calls it.
    pub kind: &'static str,
    /// The step after its whole statement.
    pub after: Option<Address>,
}

pub struct Variable {
    pub name: String,
    pub shape: Shape,
    pub is_constant: bool,
    pub is_not_null: bool,
    /// The query of a bound cursor.
    pub bound: Option<BoundQuery>,
}

#[derive(Clone)]
pub enum Shape {
    Scalar(Type),
    /// Takes the type of what it is given.
    Any,
    Record,
    /// `%TYPE`: as the one column of this query.
    ColumnOf(Query),
    /// `%ROWTYPE`: as the rows of this query.
    RowOf(Query),
}

pub struct BoundQuery {
    pub query: Query,
    pub parameters: Vec<Slot>,
    pub reach: Reach,
}

pub struct Binding {
    pub name: String,
    /// Of its block or loop, which may qualify it.
    pub label: Option<String>,
    pub slot: Slot,
    pub before: Reach,
}

pub struct Handler {
    pub covers: Range<Address>,
    pub start: Address,
    /// SQLSTATE's. SQLERRM has the next.
    pub state: Slot,
}

/// A variable, or a field of one.
pub struct Target {
    pub slot: Slot,
    pub field: Option<String>,
}

pub enum Source {
    Query(Query),
    /// A text that is put together as the procedure runs.
    Dynamic(Expression),
    /// A bound cursor's query, with these arguments.
    Bound(Slot, Vec<Expression>),
}

/// A FOR loop goes by the address of its first step, and a handler by the slot of its SQLSTATE.
pub enum Action {
    Declare(Slot, Option<Expression>),
    Assign(Target, Expression),
    /// One that we refuse fails only when it is reached.
    Sql(Result<Statement>),
    /// With no targets, it is PERFORM.
    Into(Source, Vec<Target>),
    Call(Call, Vec<Option<Target>>),
    RowCount(Target),
    Raise {
        level: &'static str,
        pieces: Vec<String>,
        values: Vec<Expression>,
    },
    CaseNotFound,
    Jump(Address),
    JumpUnless(Expression, Address),
    BeginRange {
        first: Expression,
        last: Expression,
        step: i64,
    },
    BeginRows(Source),
    /// Gives the targets the loop's next values, or jumps.
    Next {
        of: Address,
        targets: Vec<Target>,
        exit: Address,
    },
    EndLoop(Address),
    Open(Slot, Source),
    Fetch(Slot, Vec<Target>),
    Close(Slot),
    StartTransaction,
    EndTransaction {
        commits: bool,
    },
    /// `RAISE;`
    RaiseAgain(Slot),
    EndHandler {
        state: Slot,
        resumes: bool,
    },
    Return,
}

impl Program {
    /// The variable that a name of up to three parts begins with, and its field if it names one.
    pub fn find<'a>(&self, reach: Reach, path: &'a [String]) -> Option<(Slot, Option<&'a str>)> {
        let mut names = std::iter::successors(reach.map(|at| &self.names[at]), |binding| {
            binding.before.map(|at| &self.names[at])
        });
        names.find_map(|Binding { name, label, slot, .. }| {
            let has_fields = self.variables[*slot].shape.has_fields();
            let labelled = path.split_first().filter(|(first, _)| Some(*first) == label.as_ref());
            [Some(path), labelled.map(|(_, rest)| rest)].into_iter().find_map(|path| match path? {
                [only] if only == name => Some((*slot, None)),
                [first, field] if first == name && has_fields => {
                    Some((*slot, Some(field.as_str())))
                }
                _ => None,
            })
        })
    }
}

impl Shape {
    pub fn has_fields(&self) -> bool {
        matches!(self, Self::Record | Self::RowOf(_))
    }
}

impl Variable {
    pub fn new(name: impl Into<String>, shape: Shape) -> Self {
        Self { name: name.into(), shape, is_constant: false, is_not_null: false, bound: None }
    }
}
