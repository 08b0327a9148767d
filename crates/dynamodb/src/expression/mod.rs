//! Conditions, projections and updates. The expression language, the older parameters and PartiQL
//! all become these types, so that each has one meaning.
//!
//! - `parse` reads the expression language, on the tokens of `lexer` and with `placeholders`.
//!   `legacy` reads the older parameters. `functions` checks calls and operands for all of them.
//! - `paths` merges document paths into a tree, which is a projection or, in `update`, an update.
//! - `evaluate` decides a condition for an item.

mod evaluate;
pub mod functions;
pub mod legacy;
mod lexer;
mod parse;
mod paths;
mod placeholders;
mod reserved;
#[cfg(test)]
mod tests;
mod update;

use std::cmp::Ordering;

pub use paths::{Path, Projection, Step, Tree};
pub use placeholders::{Placeholders, SUBSTITUTIONS_SIZE_MAX};
pub use update::{Action, Update};

use crate::Attribute;

/// The deepest nesting of parentheses, calls and NOT. An expression has at most 300 operators.
pub const NESTING_MAX: usize = 300;

#[derive(Clone, Debug)]
pub enum Operand {
    Path(Path),
    Value(Attribute),
    Size(Box<Operand>),
    Binary(Operator, Box<[Operand; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    IfNotExists,
    ListAppend,
    SetAdd,
    SetDelete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    const SYMBOLS: [(&str, Self); 6] = [
        ("=", Self::Equal),
        ("<>", Self::NotEqual),
        ("<", Self::Less),
        ("<=", Self::LessOrEqual),
        (">", Self::Greater),
        (">=", Self::GreaterOrEqual),
    ];

    pub fn spelt(symbol: &str) -> Option<Self> {
        Self::SYMBOLS.iter().find(|(known, _)| *known == symbol).map(|(_, found)| *found)
    }

    pub fn symbol(self) -> &'static str {
        Self::SYMBOLS[self as usize].0
    }

    /// The comparison that means the same with its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            same => same,
        }
    }

    fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Condition {
    Compare(Operand, Comparison, Operand),
    Between(Box<[Operand; 3]>),
    In(Operand, Vec<Operand>),
    Exists(Operand),
    /// The second operand is a type's name, such as `SS`.
    HasType(Operand, Operand),
    BeginsWith(Operand, Operand),
    Contains(Operand, Operand),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Operand {
    fn add_paths<'a>(&'a self, paths: &mut Vec<&'a Path>) {
        match self {
            Self::Path(path) => paths.push(path),
            Self::Value(_) => {}
            Self::Size(operand) => operand.add_paths(paths),
            Self::Binary(_, operands) => operands.iter().for_each(|one| one.add_paths(paths)),
        }
    }

    /// The paths that it reads.
    pub fn paths(&self) -> Vec<&Path> {
        let mut paths = Vec::new();
        self.add_paths(&mut paths);
        paths
    }
}

impl Condition {
    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// `join` is `All` or `Any`.
    pub fn joined(mut parts: Vec<Self>, join: fn(Vec<Self>) -> Self) -> Self {
        if parts.len() == 1 { parts.remove(0) } else { join(parts) }
    }

    /// The conditions that AND joins at its top.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            other => vec![other],
        }
    }

    /// The paths that it reads.
    pub fn paths(&self) -> Vec<&Path> {
        match self {
            Self::Compare(left, _, right)
            | Self::HasType(left, right)
            | Self::BeginsWith(left, right)
            | Self::Contains(left, right) => [left.paths(), right.paths()].concat(),
            Self::Between(operands) => operands.iter().flat_map(Operand::paths).collect(),
            Self::In(operand, list) => {
                list.iter().chain([operand]).flat_map(Operand::paths).collect()
            }
            Self::Exists(operand) => operand.paths(),
            Self::Not(condition) => condition.paths(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::paths).collect(),
        }
    }
}
