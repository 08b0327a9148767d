//! Why a request could not be read, and where.

use super::Node;
use crate::{Fault, FaultKind};

/// The faults of a structure's members, in their order. There is at least one.
#[derive(Debug)]
pub struct Invalid(Vec<Breach>);

#[derive(Debug)]
pub struct Breach {
    pub cause: Cause,
    /// The members that lead to the value, innermost first. Places in lists count from 1.
    pub path: Vec<String>,
    in_body: bool,
}

#[derive(Debug)]
pub enum Cause {
    /// The value is not of the member's type, which this describes.
    Type(&'static str),
    /// A constraint, such as "not be null", and the value that breaks it.
    Must(String, Option<Node>),
    Unsupported,
    Other(Fault),
}

impl Invalid {
    pub(super) fn new(cause: Cause) -> Self {
        Self(vec![Breach { cause, path: Vec::new(), in_body: true }])
    }

    pub(super) fn must(constraint: impl Into<String>) -> Self {
        Self::new(Cause::Must(constraint.into(), None))
    }

    pub fn must_be(kind: &'static str) -> Self {
        Self::new(Cause::Type(kind))
    }

    pub fn into_breaches(self) -> Vec<Breach> {
        self.0
    }

    fn each(mut self, change: impl FnMut(&mut Breach)) -> Self {
        self.0.iter_mut().for_each(change);
        self
    }

    pub(super) fn at(self, step: impl ToString) -> Self {
        self.each(|breach| breach.path.push(step.to_string()))
    }

    pub(super) fn outside_body(self) -> Self {
        self.each(|breach| breach.in_body = false)
    }

    pub(super) fn by(mut self, value: Node) -> Self {
        if let Some(Breach { cause: Cause::Must(_, known), .. }) = self.0.first_mut() {
            *known = Some(value);
        }
        self
    }

    pub(super) fn and(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }
}

impl From<Fault> for Invalid {
    fn from(fault: Fault) -> Self {
        Self::new(Cause::Other(fault))
    }
}

/// Names the first breach, and never its value, which may be a secret.
impl From<Invalid> for Fault {
    fn from(mut invalid: Invalid) -> Self {
        invalid.0.swap_remove(0).into()
    }
}

impl From<Breach> for Fault {
    fn from(mut breach: Breach) -> Self {
        breach.path.reverse();
        let path = breach.path.join(".");
        let kind =
            if breach.in_body { FaultKind::InvalidMember } else { FaultKind::InvalidArgument };
        let constraint = match breach.cause {
            Cause::Type(kind) => format!("be {kind}"),
            Cause::Must(constraint, _) => constraint,
            Cause::Unsupported => {
                let message = format!("lakeyard does not support {path}.");
                return FaultKind::UnsupportedOption.because(message);
            }
            Cause::Other(fault) => return fault,
        };
        kind.because(format!(
            "1 validation error detected: Value at '{path}' failed to satisfy constraint: \
             Member must {constraint}"
        ))
    }
}
