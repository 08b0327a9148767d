//! A relation's columns as they are declared, and the rows that fill them.
//!
//! A declaration reads `relname name, relam oid=0, reloptions text[]=`. A column with `=` has that
//! value in every row, or NULL if none follows, and a row gives only the other columns. `letter` is
//! PostgreSQL's `"char"`. Only the cells that a query reads are computed.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use lakeyard_base::UnixMillis;
use lakeyard_sql::{
    Error, Facts, Result, SystemType, TableColumn, Type, Value, ValueBuilder, parse_redshift,
};

/// Adds a row, whose cells are any expressions that give a [`Cell`].
macro_rules! row {
    ($rows:expr, $($cell:expr),+ $(,)?) => {{
        $(if $rows.wants_next() {
            $rows.put($crate::rows::Cell::value($cell));
        })+
        $rows.end_row();
    }};
}
pub(crate) use row;

pub(crate) struct Shape {
    pub columns: Vec<TableColumn>,
    constants: Vec<Option<Value<'static>>>,
    pub schema: SchemaRef,
}

impl Shape {
    pub fn parse(declaration: &'static str) -> Result<Self> {
        let (mut columns, mut constants) = (Vec::new(), Vec::new());
        for column in declaration.split(", ") {
            let (name, rest) = column.split_once(' ').unwrap_or((column, ""));
            let (ty, constant) = rest.split_once('=').map_or((rest, None), |(a, b)| (a, Some(b)));
            let ty = declared_type(ty)?;
            constants.push(match constant {
                None => None,
                Some("") => Some(Value::Null),
                Some("''") => Some("".into()),
                Some(text) => Some(parse_redshift(text, &ty, &Facts::default())?),
            });
            columns.push(TableColumn::new(name, ty));
        }
        let fields = columns.iter().map(|it| Field::new(&it.name, it.ty.arrow(), true));
        Ok(Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns, constants })
    }
}

pub(crate) fn declared_type(name: &str) -> Result<Type> {
    match name {
        "any" => Ok(Type::Unknown),
        "letter" => Ok(Type::System(SystemType::Char)),
        "letter[]" => Ok(Type::array(Type::System(SystemType::Char))),
        _ => Type::parse_redshift(name),
    }
}

/// What a query's conditions say of the relations whose rows it will keep. Leaving out the others
/// only saves time, since the conditions are still applied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Narrowing {
    pub schema: Option<String>,
    pub name: Option<String>,
    pub oid: Option<i64>,
}

pub(crate) struct Rows<'a> {
    shape: &'a Shape,
    /// The places of the columns that rows give.
    given: Vec<usize>,
    /// One for each column, if it is wanted.
    builders: Vec<Option<ValueBuilder>>,
    next: usize,
    count: usize,
    failure: Option<Error>,
    pub narrowing: Narrowing,
}

impl<'a> Rows<'a> {
    /// Fills the columns at these places, in this order.
    pub fn build(
        shape: &'a Shape,
        wanted: &[usize],
        narrowing: Narrowing,
        fill: impl FnOnce(&mut Rows) -> Result<()>,
    ) -> Result<RecordBatch> {
        let places = 0..shape.columns.len();
        let builder =
            |at| wanted.contains(&at).then(|| ValueBuilder::new(&shape.columns[at].ty, 0));
        let mut rows = Self {
            shape,
            given: places.clone().filter(|at| shape.constants[*at].is_none()).collect(),
            builders: places.map(builder).collect(),
            next: 0,
            count: 0,
            failure: None,
            narrowing,
        };
        fill(&mut rows)?;
        rows.failure.map_or(Ok(()), Err)?;

        let mut arrays = Vec::new();
        for (builder, constant) in rows.builders.into_iter().zip(&shape.constants) {
            let finish = |mut builder: ValueBuilder| {
                if let Some(constant) = constant {
                    (0..rows.count).try_for_each(|_| builder.push(constant))?;
                }
                builder.finish()
            };
            arrays.push(builder.map(finish).transpose()?);
        }
        let arrays = wanted.iter().filter_map(|at| arrays[*at].clone()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows.count));
        let schema = Arc::new(shape.schema.project(wanted)?);
        Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
    }

    /// Moves on to the row's next cell.
    pub fn wants_next(&mut self) -> bool {
        self.next += 1;
        self.given.get(self.next - 1).is_some_and(|at| self.builders[*at].is_some())
    }

    pub fn put(&mut self, value: Value) {
        let at = self.given[self.next - 1];
        let value = fitted(value, &self.shape.columns[at].ty);
        if let Some(Err(error)) = self.builders[at].as_mut().map(|builder| builder.push(&value)) {
            self.failure = Some(error);
        }
    }

    pub fn end_row(&mut self) {
        if self.next != self.given.len() {
            let (found, wanted) = (self.next, self.given.len());
            self.failure = Some(Error::internal(format!("a row has {found} of {wanted} cells")));
        }
        (self.next, self.count) = (0, self.count + 1);
    }
}

/// Numbers take the column's kind, and text is cut to its length, as in Redshift's logs.
fn fitted<'a>(value: Value<'a>, ty: &Type) -> Value<'a> {
    match (value, ty) {
        (Value::Int(whole), Type::Real | Type::Double) => Value::Float(whole as f64),
        (Value::Int(whole), Type::Decimal(_, scale)) => {
            Value::Decimal(i128::from(whole) * 10_i128.pow((*scale).into()))
        }
        (Value::Float(number), Type::Decimal(_, scale)) => {
            Value::Decimal((number * 10_f64.powi((*scale).into())).round() as i128)
        }
        (Value::Text(text), Type::Char(bytes) | Type::Varchar(Some(bytes))) => {
            let cut = &text[..text.floor_char_boundary(*bytes as usize)];
            let cut = if let Type::Char(_) = ty { cut.trim_end_matches(' ') } else { cut };
            Value::Text(if cut.len() == text.len() { text } else { cut.to_owned().into() })
        }
        (value, _) => value,
    }
}

/// What can stand in a row.
pub(crate) trait Cell<'a> {
    fn value(self) -> Value<'a>;
}

macro_rules! cells {
    ($($($ty:ty),+ => |$it:ident| $value:expr;)+) => {$($(
        impl<'a> Cell<'a> for $ty {
            fn value(self) -> Value<'a> {
                let $it = self;
                $value
            }
        }
    )+)+};
}

cells! {
    Value<'a> => |it| it;
    bool => |it| Value::Bool(it);
    u8, i16, u16, i32, u32, i64, u64, usize => |it| Value::Int(it as i64);
    f64 => |it| Value::Float(it);
    &'a str, &'a String, String => |it| Value::Text(it.into());
    Cow<'a, str> => |it| Value::Text(it);
    &'a Cow<'_, str> => |it| Value::Text(Cow::Borrowed(it));
    UnixMillis => |it| Value::Int(it.0.saturating_mul(1000));
}

impl<'a, T: Cell<'a>> Cell<'a> for Option<T> {
    fn value(self) -> Value<'a> {
        self.map_or(Value::Null, Cell::value)
    }
}

impl<'a, T: Cell<'a>> Cell<'a> for Vec<T> {
    fn value(self) -> Value<'a> {
        Value::List(self.into_iter().map(Cell::value).collect())
    }
}

pub(crate) fn yes_or_no(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}
