//! Single values of any type, for the kernels that work a row at a time.
//!
//! A value does not know its SQL type: an `Int` may be a date, a time or an interval. `reader`
//! takes values out of Arrow arrays, `builder` puts them in, and `render` writes them as text.

mod builder;
pub(crate) mod calendar;
pub(crate) mod color;
pub(crate) mod dynamic;
pub(crate) mod ip;
pub(crate) mod json;
pub(crate) mod json_copy;
pub(crate) mod number;
mod reader;
pub(crate) mod redshift;
mod render;
pub(crate) mod time;
pub(crate) mod time_text;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

pub use builder::Builder;
pub(crate) use builder::{BYTES_MAX, ELEMENTS_MAX, check_size};
pub use reader::Reader;
pub use redshift::{Facts, Span};
pub use render::ColumnText;
pub(crate) use render::render;
use time::Zoned;

use crate::error::{Result, fail};

/// `Eq` and `Hash` are SQL's IS NOT DISTINCT FROM.
#[derive(Clone, Debug, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    /// A time or timestamp with a zone, or with more than six digits of a second.
    Zoned(Zoned),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// An array's elements or a row's fields.
    List(Vec<Value<'a>>),
    Map(Vec<(Value<'a>, Value<'a>)>),
}

/// The accessors give a zero for another kind of value, which typing rules out.
impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether it is NULL, or holds one at any depth.
    pub fn has_null(&self) -> bool {
        self.is_null()
            || self.list().iter().any(Self::has_null)
            || self.entries().iter().any(|(_, value)| value.has_null())
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn is_nan(&self) -> bool {
        self.float().is_nan()
    }

    pub fn int(&self) -> i64 {
        if let Self::Int(value) = self { *value } else { 0 }
    }

    pub fn float(&self) -> f64 {
        if let Self::Float(value) = self { *value } else { 0.0 }
    }

    /// An integer, or a decimal's unscaled value.
    pub fn exact(&self) -> i128 {
        if let Self::Decimal(value) = self { *value } else { self.int().into() }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(value) = self { value } else { "" }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(value) = self { value } else { self.text().as_bytes() }
    }

    pub fn list(&self) -> &[Value<'a>] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Value<'a>, Value<'a>)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// A `regclass`, `regproc` or `regtype`.
    pub fn reference(oid: u32, name: &str) -> Self {
        format!("{oid} {name}").into()
    }

    /// The OID of a [`Self::reference`], or of a plain `oid`.
    pub fn oid(&self) -> u32 {
        let written = self.text().split_once(' ').and_then(|(oid, _)| oid.parse().ok());
        written.unwrap_or(self.int() as u32)
    }

    /// A map, whose keys must all differ.
    pub fn map(entries: Vec<(Self, Self)>) -> Result<Self> {
        if entries.iter().any(|(key, _)| key.is_null()) {
            fail!(INVALID_FUNCTION_ARGUMENT, "map key cannot be null");
        }
        let repeats = |at: usize| entries[..at].iter().any(|(key, _)| *key == entries[at].0);
        let has_repeats = match entries.len() {
            count @ ..=8 => (1..count).any(repeats),
            _ => by_key(&entries).windows(2).any(|pair| pair[0].0 == pair[1].0),
        };
        if has_repeats {
            fail!(INVALID_FUNCTION_ARGUMENT, "Duplicate map keys are not allowed");
        }
        Ok(Self::Map(entries))
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Zoned(value) => Value::Zoned(value),
            Self::Text(value) => Value::Text(value.into_owned().into()),
            Self::Bytes(value) => Value::Bytes(value.into_owned().into()),
            Self::List(items) => items.into_iter().map(Self::into_owned).collect(),
            Self::Map(entries) => Value::Map(
                entries.into_iter().map(|(k, v)| (k.into_owned(), v.into_owned())).collect(),
            ),
        }
    }

    /// About how many bytes the value takes up.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::List(items) => items.iter().map(Self::size).sum(),
                Self::Map(entries) => entries.iter().map(|(k, v)| k.size() + v.size()).sum(),
                _ => self.bytes().len(),
            }
    }

    /// SQL's `=`, which is unknown if a NULL keeps the answer open.
    #[inline]
    pub fn equals(&self, other: &Value<'_>) -> Option<bool> {
        match (self, other) {
            (Self::Int(a), Value::Int(b)) => Some(a == b),
            (Self::Text(a), Value::Text(b)) => Some(a == b),
            _ => self.equals_any(other),
        }
    }

    fn equals_any(&self, other: &Value<'_>) -> Option<bool> {
        match (self, other) {
            (Self::Null, _) | (_, Value::Null) => None,
            (Self::Float(a), Value::Float(b)) => Some(a == b),
            (Self::List(a), Value::List(b)) if a.len() == b.len() => {
                all(a.iter().zip(b).map(|(a, b)| a.equals(b)))
            }
            (Self::Map(a), Value::Map(b)) if a.len() == b.len() => {
                let pairs = by_key(a).into_iter().zip(by_key(b));
                all(pairs.map(|(a, b)| if a.0 == b.0 { a.1.equals(&b.1) } else { Some(false) }))
            }
            _ => Some(self.order(other).is_eq()),
        }
    }

    /// A total order, in which NaN follows all numbers and NULL follows everything.
    pub fn order(&self, other: &Value<'_>) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Value::Bool(b)) => a.cmp(b),
            (Self::Int(a), Value::Int(b)) => a.cmp(b),
            (Self::Float(a), Value::Float(b)) => {
                a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Decimal(a), Value::Decimal(b)) => a.cmp(b),
            (Self::Zoned(a), Value::Zoned(b)) => (a.micros, a.picos).cmp(&(b.micros, b.picos)),
            (Self::Text(a), Value::Text(b)) => a.as_ref().cmp(b.as_ref()),
            (Self::Bytes(a), Value::Bytes(b)) => a.as_ref().cmp(b.as_ref()),
            (Self::List(a), Value::List(b)) => {
                let differing = a.iter().zip(b).map(|(a, b)| a.order(b)).find(|o| o.is_ne());
                differing.unwrap_or_else(|| a.len().cmp(&b.len()))
            }
            (Self::Map(a), Value::Map(b)) => {
                let pairs = by_key(a).into_iter().zip(by_key(b));
                let mut orders = pairs.map(|(a, b)| a.0.order(&b.0).then_with(|| a.1.order(&b.1)));
                orders.find(|order| order.is_ne()).unwrap_or_else(|| a.len().cmp(&b.len()))
            }
            _ => self.is_null().cmp(&other.is_null()),
        }
    }
}

pub(crate) fn by_key<'v, 'a>(
    entries: &'v [(Value<'a>, Value<'a>)],
) -> Vec<&'v (Value<'a>, Value<'a>)> {
    let mut sorted: Vec<_> = entries.iter().collect();
    sorted.sort_by(|a, b| a.0.order(&b.0));
    sorted
}

/// SQL's AND over any number of truths.
pub(crate) fn all(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(true);
    for truth in truths {
        match truth {
            Some(false) => return Some(false),
            None => result = None,
            Some(true) => {}
        }
    }
    result
}

/// SQL's OR over any number of truths.
pub(crate) fn any(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    all(truths.into_iter().map(|truth| truth.map(|truth| !truth))).map(|none| !none)
}

impl AsRef<str> for Value<'_> {
    fn as_ref(&self) -> &str {
        self.text()
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.order(other).is_eq()
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => {}
            Self::Bool(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            Self::Float(value) => number::canonical(*value).to_bits().hash(state),
            Self::Decimal(value) => value.hash(state),
            Self::Zoned(value) => (value.micros, value.picos).hash(state),
            Self::Text(_) | Self::Bytes(_) => self.bytes().hash(state),
            Self::List(items) => items.hash(state),
            Self::Map(entries) => by_key(entries).hash(state),
        }
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident),+) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}
value_from!(bool => Bool, i64 => Int, i32 => Int, u32 => Int, f64 => Float, i128 => Decimal);
value_from!(Zoned => Zoned, &'a str => Text, String => Text, Cow<'a, str> => Text);
value_from!(&'a [u8] => Bytes, Vec<u8> => Bytes);

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
