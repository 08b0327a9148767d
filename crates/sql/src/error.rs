//! Errors: a name, a place in the text where there is one, and a cause.
//!
//! Athena reports the name, and Redshift a SQLSTATE, which follows from the name unless it is
//! given. Code that both dialects share words a cause for each where their clients expect it.

use std::borrow::Cow;
use std::fmt;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use sqlparser::tokenizer::Location;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Prints as `NAME: line L:C: cause`. Other crates raise one during execution by converting it
/// into a [`DataFusionError`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    name: Cow<'static, str>,
    cause: String,
    /// Line and column. Redshift's text counts as one line of bytes.
    place: Option<(u64, u64)>,
    fields: Option<Box<Fields>>,
}

/// What only Redshift reports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Fields {
    state: Option<&'static str>,
    cause: Option<String>,
    detail: Option<String>,
    hint: Option<String>,
    context: Option<String>,
}

/// Returns early with an [`Error`] of the given name.
macro_rules! fail {
    ($name:ident, $($cause:tt)+) => {
        return Err($crate::error::Error::new(stringify!($name), format!($($cause)+)).into())
    };
}
pub(crate) use fail;

impl Error {
    pub fn new(name: impl Into<Cow<'static, str>>, cause: impl Into<String>) -> Self {
        Self { name: name.into(), cause: cause.into(), place: None, fields: None }
    }

    /// An error that is known by its SQLSTATE, such as `42P01`.
    pub fn state(code: &'static str, cause: impl Into<String>) -> Self {
        Self::new(code, cause).with_state(code)
    }

    fn with(mut self, change: impl FnOnce(&mut Fields)) -> Self {
        change(self.fields.get_or_insert_default());
        self
    }

    pub fn with_state(self, code: &'static str) -> Self {
        self.with(|fields| fields.state = Some(code))
    }

    /// Gives the cause in Redshift's words too.
    pub(crate) fn in_redshift(self, cause: impl Into<String>) -> Self {
        self.with(|fields| fields.cause = Some(cause.into()))
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        self.with(|fields| fields.detail = Some(detail.into()))
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        self.with(|fields| fields.hint = Some(hint.into()))
    }

    /// Says what was running, such as a line of a procedure.
    pub fn with_context(self, context: impl Into<String>) -> Self {
        self.with(|fields| fields.context = Some(context.into()))
    }

    pub fn sqlstate(&self) -> &str {
        self.fields.as_ref().and_then(|fields| fields.state).unwrap_or_else(|| state_of(&self.name))
    }

    /// The message of Redshift's report.
    pub fn cause(&self) -> &str {
        self.fields.as_ref().and_then(|fields| fields.cause.as_deref()).unwrap_or(&self.cause)
    }

    pub fn detail(&self) -> Option<&str> {
        self.fields.as_ref()?.detail.as_deref()
    }

    pub fn hint(&self) -> Option<&str> {
        self.fields.as_ref()?.hint.as_deref()
    }

    pub fn context(&self) -> Option<&str> {
        self.fields.as_ref()?.context.as_deref()
    }

    /// Where the error is in the text of a Redshift statement, in characters from 1.
    pub fn position(&self, text: &str) -> Option<usize> {
        let (_, column) = self.place?;
        Some(text.get(..usize::try_from(column).ok()?.checked_sub(1)?)?.chars().count() + 1)
    }

    /// For an error in another text than the one that the client sent.
    pub fn without_position(self) -> Self {
        Self { place: None, ..self }
    }

    /// Such as `COLUMN_NOT_FOUND`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The cause, after `line L:C: ` if the place is known.
    pub fn message(&self) -> String {
        match self.place {
            Some((line, column)) => format!("line {line}:{column}: {}", self.cause),
            None => self.cause.clone(),
        }
    }

    /// Whether the text is not a query at all, which Athena refuses before it starts anything.
    pub fn is_syntax(&self) -> bool {
        self.name == "SYNTAX_ERROR"
    }

    /// Says where the error is, unless a more exact place is already known.
    pub fn at(mut self, place: Location) -> Self {
        if place.line > 0 {
            self.place.get_or_insert((place.line, place.column));
        }
        self
    }

    /// Names any failure of planning or execution. An external error keeps its name if it is an
    /// [`Error`] or prints as `NAME: cause`.
    pub fn from_execution(error: &DataFusionError) -> Self {
        if let Some(ours) = find_cause::<Self>(error) {
            return ours.clone();
        }
        match error.find_root() {
            DataFusionError::External(external) => {
                let text = external.to_string();
                match text.split_once(": ") {
                    Some((name, cause)) if is_error_name(name) => Self::new(name.to_owned(), cause),
                    _ => Self::internal(text),
                }
            }
            DataFusionError::ResourcesExhausted(cause) => Self::new(
                "EXCEEDED_LOCAL_MEMORY_LIMIT",
                format!("Query exhausted resources at this scale factor: {cause}"),
            ),
            DataFusionError::NotImplemented(cause) => Self::new("NOT_SUPPORTED", cause.clone()),
            other => Self::internal(other.strip_backtrace()),
        }
    }

    pub(crate) fn place(&self) -> Option<Location> {
        self.place.map(|(line, column)| Location::new(line, column))
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new("GENERIC_INTERNAL_ERROR", cause.to_string())
    }

    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::new("NOT_SUPPORTED", format!("{what} is not supported"))
    }

    pub(crate) fn argument(cause: impl fmt::Display) -> Self {
        Self::new("INVALID_FUNCTION_ARGUMENT", cause.to_string())
    }

    pub(crate) fn out_of_range(cause: impl fmt::Display) -> Self {
        Self::new("NUMERIC_VALUE_OUT_OF_RANGE", cause.to_string())
    }

    /// Whether `TRY` turns this error into NULL.
    pub(crate) fn is_about_a_value(&self) -> bool {
        matches!(
            self.name(),
            "DIVISION_BY_ZERO"
                | "INVALID_CAST_ARGUMENT"
                | "INVALID_FUNCTION_ARGUMENT"
                | "NUMERIC_VALUE_OUT_OF_RANGE"
        ) || self.name.starts_with("22")
    }
}

/// The SQLSTATE that is nearest to one of Trino's names.
fn state_of(name: &str) -> &'static str {
    match name {
        "NOT_SUPPORTED" => "0A000",
        "SUBQUERY_MULTIPLE_ROWS" | "MERGE_TARGET_ROW_MULTIPLE_MATCHES" => "21000",
        "NUMERIC_VALUE_OUT_OF_RANGE" => "22003",
        "DIVISION_BY_ZERO" => "22012",
        "INVALID_FUNCTION_ARGUMENT" | "INVALID_ARGUMENTS" => "22023",
        "INVALID_CAST_ARGUMENT" | "INVALID_LITERAL" => "22P02",
        "CONSTRAINT_VIOLATION" => "23502",
        "CATALOG_NOT_FOUND" => "3D000",
        "SCHEMA_NOT_FOUND" => "3F000",
        "PERMISSION_DENIED" => "42501",
        "SYNTAX_ERROR" => "42601",
        "DUPLICATE_COLUMN_NAME" => "42701",
        "AMBIGUOUS_NAME" => "42702",
        "COLUMN_NOT_FOUND" => "42703",
        "DUPLICATE_NAMED_QUERY" => "42712",
        "EXPRESSION_NOT_AGGREGATE" | "EXPRESSION_NOT_SCALAR" | "NESTED_AGGREGATION" => "42803",
        "TYPE_MISMATCH" => "42804",
        "FUNCTION_NOT_AGGREGATE" | "FUNCTION_NOT_WINDOW" | "MISSING_OVER" => "42809",
        "FUNCTION_NOT_FOUND" => "42883",
        "TABLE_NOT_FOUND" => "42P01",
        "INVALID_COLUMN_REFERENCE" | "EXPRESSION_NOT_IN_DISTINCT" | "MISMATCHED_COLUMN_ALIASES" => {
            "42P10"
        }
        "INVALID_RECURSIVE_REFERENCE" | "NESTED_RECURSIVE" => "42P19",
        "INVALID_WINDOW_FRAME" | "MISSING_ORDER_BY" | "INVALID_ORDER_BY" => "42P20",
        "EXCEEDED_LOCAL_MEMORY_LIMIT" => "53200",
        "QUERY_TEXT_TOO_LARGE" | "QUERY_HAS_TOO_MANY_STAGES" | "TOO_MANY_GROUPING_SETS" => "54001",
        _ => "XX000",
    }
}

/// The error of type `E` that `error` wraps, however deeply.
pub fn find_cause<E: std::error::Error + 'static>(error: &DataFusionError) -> Option<&E> {
    let first: &(dyn std::error::Error + 'static) = error;
    std::iter::successors(Some(first), |error| error.source()).find_map(|e| e.downcast_ref())
}

fn is_error_name(text: &str) -> bool {
    text.len() > 3 && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.message())
    }
}

impl std::error::Error for Error {}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::from_execution(&error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}
