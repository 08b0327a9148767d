//! What planning a Redshift statement takes and what it gives.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, lit};

use crate::bind::{OutputColumn, Table};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::redshift::{Coercion, cast};
use crate::syntax::redshift::{Case, Expression, Query};
use crate::types::Type;
use crate::values::redshift::Facts;
use crate::values::{Builder, Value};

#[derive(Clone, Debug)]
pub struct Session {
    pub user: String,
    pub database: String,
    pub case: Case,
    pub facts: Facts,
    pub error_on_nondeterministic_update: bool,
    pub max_recursion_rows: Option<usize>,
}

impl Default for Session {
    fn default() -> Self {
        Self {
            user: String::new(),
            database: "dev".into(),
            case: Case::Folded,
            facts: Facts::default(),
            error_on_nondeterministic_update: false,
            max_recursion_rows: None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'a dyn Catalog,
    pub session: &'a Session,
    pub parameters: &'a [Parameter],
    pub variables: Option<&'a dyn Variables>,
}

impl<'a> Context<'a> {
    pub fn new(catalog: &'a dyn Catalog, session: &'a Session) -> Self {
        Self { catalog, session, parameters: &[], variables: None }
    }
}

/// One value with its type.
#[derive(Clone, Debug, PartialEq)]
pub struct Datum {
    pub ty: Type,
    /// Laid out as [`Type::arrow`].
    pub scalar: ScalarValue,
}

impl Datum {
    pub fn new<'v>(value: impl Into<Value<'v>>, ty: Type) -> Result<Self> {
        Self::from_array(&Builder::array(&ty, [&value.into()])?, 0, &ty)
    }

    pub fn null(ty: Type) -> Result<Self> {
        Self::new(Value::Null, ty)
    }

    /// Text that takes its type from where it is used, as a literal in quotes does.
    pub fn untyped(text: Option<&str>) -> Self {
        Self { ty: Type::Untyped, scalar: ScalarValue::Utf8View(text.map(str::to_owned)) }
    }

    pub fn from_array(array: &dyn Array, row: usize, ty: &Type) -> Result<Self> {
        Ok(Self { ty: ty.clone(), scalar: ScalarValue::try_from_array(array, row)? })
    }

    pub fn value(&self) -> Value<'static> {
        self.clone().typed().constant().unwrap_or_default()
    }

    pub fn is_null(&self) -> bool {
        self.scalar.is_null()
    }

    /// As `::` does.
    pub fn cast(self, to: &Type, session: &Session) -> Result<Self> {
        Self::of(cast(self.typed(), to, Coercion::Explicit, &session.facts)?)
    }

    /// As storing it in a column does.
    pub fn assign(self, to: &Type, session: &Session) -> Result<Self> {
        Self::of(cast(self.typed(), to, Coercion::Assignment, &session.facts)?)
    }

    pub(super) fn typed(self) -> Typed {
        Typed::new(lit(self.scalar), self.ty)
    }

    /// Evaluates an expression that reads no column.
    pub(super) fn of(value: Typed) -> Result<Self> {
        let ty = value.ty.clone();
        match value.expr.as_literal() {
            Some(scalar) => Ok(Self { ty, scalar: scalar.clone() }),
            None => Self::from_array(&super::evaluate(value, 1)?, 0, &ty),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Parameter {
    /// To describe a statement: the type that the client gave, or none for it to be inferred.
    Unbound(Option<Type>),
    Value(Datum),
}

/// A procedure's variables. One of them wins over a column of the same name.
pub trait Variables {
    /// Is asked for names such as `["x"]`, `["record", "field"]` and `["$1"]`.
    fn get(&self, name: &[String]) -> Result<Option<Datum>>;
}

/// Resolves a statement's names, which come as they were written, folded.
pub trait Catalog {
    fn relation(&self, name: &[String]) -> Result<Option<Relation<'_>>>;

    /// The table that a statement writes.
    fn target(&self, name: &[String]) -> Result<Option<Target>> {
        Err(Error::unsupported(format!("Writing to \"{}\" here", name.join("."))))
    }

    /// All overloads of a function that is not built in. `pg_catalog.` is left out of the name.
    fn functions(&self, _name: &[String]) -> Result<Vec<Function<'_>>> {
        Ok(Vec::new())
    }

    /// The rows of a call in FROM.
    fn table_function(&self, _name: &[String], _args: &[Datum]) -> Result<Option<Table>> {
        Ok(None)
    }
}

pub struct Relation<'a> {
    /// Database, schema and name. Any suffix qualifies a column, as does the name that was written.
    pub path: Vec<String>,
    /// The caller's own, which comes back in [`Reads`].
    pub id: u64,
    pub rows: Rows<'a>,
}

pub enum Rows<'a> {
    Table(Table),
    /// The table's columns show under these names. That is how a view follows renames.
    Renamed(Table, Vec<String>),
    View(View<'a>),
}

pub struct View<'a> {
    pub query: Query,
    /// Names for its first columns.
    pub columns: Vec<String>,
    /// Resolves its names, if not the catalog that gave it.
    pub catalog: Option<Box<dyn Catalog + 'a>>,
}

#[derive(Clone)]
pub struct Target {
    pub path: Vec<String>,
    pub id: u64,
    /// Except for INSERT, its provider also has the field [`crate::ROW_ID`].
    pub table: Table,
    /// One for each column.
    pub defaults: Vec<ColumnDefault>,
}

/// Gives that many new values of an IDENTITY column.
pub type NextValues = Arc<dyn Fn(usize) -> Result<Vec<i64>> + Send + Sync>;

#[derive(Clone)]
pub enum ColumnDefault {
    Null,
    Expression(Expression),
    /// One that is GENERATED BY DEFAULT may be overridden.
    Identity {
        is_overridable: bool,
        next: NextValues,
    },
}

pub struct Function<'a> {
    /// Comes back in [`Reads`], unless it is 0.
    pub id: u64,
    /// [`Type::Unknown`] takes any argument as it is.
    pub parameters: Vec<Type>,
    pub returns: Type,
    pub body: Body<'a>,
}

pub type NativeFn = Arc<dyn Fn(&[Value<'_>]) -> Result<Value<'static>> + Send + Sync>;

pub enum Body<'a> {
    /// A SELECT of one expression over `$1`, `$2` ..., which is inlined.
    Sql { query: Query, catalog: Option<Box<dyn Catalog + 'a>> },
    /// A strict one gives NULL for any NULL. One that is not volatile may run during planning.
    Native { run: NativeFn, is_strict: bool, is_volatile: bool },
}

/// What a statement's own text uses. What its views and functions use in turn is left out.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub relations: Vec<Read>,
    pub functions: Vec<u64>,
    /// Whether it has something random, or reads the clock.
    pub is_volatile: bool,
}

#[derive(Clone, Debug)]
pub struct Read {
    /// As written.
    pub name: Vec<String>,
    pub id: u64,
    /// Those that it names, also by `*`.
    pub columns: Vec<String>,
    /// The bytes of each mention in the cursor's text.
    pub places: Vec<Range<usize>>,
}

#[derive(Clone, Debug)]
pub struct Planned {
    /// Its fields match `columns` by position.
    pub logical: LogicalPlan,
    pub columns: Vec<OutputColumn>,
    /// For each column that is just a stored one, that one's relation and name.
    pub origins: Vec<Option<(u64, String)>>,
    pub reads: Reads,
}

#[derive(Clone, Debug)]
pub struct Description {
    pub parameters: Vec<Type>,
    /// Of a query's result.
    pub columns: Option<Vec<OutputColumn>>,
}

/// New rows, in all of their table's columns by position. NULLs have not been checked.
#[derive(Clone, Debug)]
pub enum Inserted {
    Batch(RecordBatch),
    Plan(LogicalPlan),
}
