//! The `#names` and `:values` of a request's expressions.

use lakeyard_protocol::wire::Map;

use super::lexer::{self, Class};
use crate::Attribute;
use crate::error::{Result, invalid};

const PLACEHOLDER_LENGTH_MAX: usize = 255;
pub const SUBSTITUTIONS_SIZE_MAX: usize = 2 << 20;
const NAMES: &str = "ExpressionAttributeNames";
const VALUES: &str = "ExpressionAttributeValues";

/// The names and values that a request gives to its expressions, each with whether it was used.
pub struct Placeholders {
    names: Vec<(String, String, bool)>,
    values: Vec<(String, Attribute, bool)>,
}

impl Placeholders {
    /// `expressions` has the request's parameters for expressions, and whether each is set.
    pub fn new(
        names: Option<Map<String>>,
        values: Option<Map<Attribute>>,
        expressions: &[(&str, bool)],
    ) -> Result<Self> {
        let is_set = |(_, is_set): &(&str, bool)| *is_set;
        if names.is_some() && !expressions.iter().any(is_set) {
            return Err(invalid(format!("{NAMES} can only be specified when using expressions")));
        }
        let takers = || expressions.iter().filter(|(name, _)| *name != "ProjectionExpression");
        if values.is_some() && !takers().any(is_set) {
            let takers: Vec<_> = takers().map(|(name, _)| *name).collect();
            let verb = if takers.len() == 1 { "is" } else { "are" };
            return Err(invalid(format!(
                "{VALUES} can only be specified when using expressions: {} {verb} null",
                takers.join(" and ")
            )));
        }
        let names = listed(names, NAMES, Class::NameHolder)?;
        let values = listed(values, VALUES, Class::ValueHolder)?;
        if let Some((key, ..)) = names.iter().find(|(_, name, _)| name.is_empty()) {
            return Err(invalid(format!(
                "{NAMES} contains invalid value: Empty attribute name for key {key}"
            )));
        }
        let sizes = values.iter().map(|(key, value, _)| key.len() + value.value().size());
        let sizes = sizes.chain(names.iter().map(|(key, name, _)| key.len() + name.len()));
        if sizes.sum::<usize>() > SUBSTITUTIONS_SIZE_MAX {
            return Err(invalid(format!(
                "{NAMES} and {VALUES} together exceed the maximum allowed size"
            )));
        }
        Ok(Self { names, values })
    }

    pub(super) fn name(&mut self, key: &str) -> Option<String> {
        take(&mut self.names, key)
    }

    pub(super) fn value(&mut self, key: &str) -> Option<Attribute> {
        take(&mut self.values, key)
    }

    /// Refuses the placeholders that no expression used.
    pub fn finish(self) -> Result<()> {
        check_used(&self.names, NAMES)?;
        check_used(&self.values, VALUES)
    }
}

fn listed<T>(map: Option<Map<T>>, parameter: &str, class: Class) -> Result<Vec<(String, T, bool)>> {
    let Some(map) = map else { return Ok(Vec::new()) };
    if map.is_empty() {
        return Err(invalid(format!("{parameter} must not be empty")));
    }
    for key in map.keys() {
        let fault = match key.len() {
            ..=PLACEHOLDER_LENGTH_MAX if lexer::is_placeholder(key, class) => continue,
            ..=PLACEHOLDER_LENGTH_MAX => format!("Syntax error; key: \"{key}\""),
            size => format!(
                "The expression attribute map contains a key that is too long; size of key: {size}"
            ),
        };
        return Err(invalid(format!("{parameter} contains invalid key: {fault}")));
    }
    Ok(map.into_iter().map(|(key, value)| (key, value, false)).collect())
}

fn take<T: Clone>(given: &mut [(String, T, bool)], key: &str) -> Option<T> {
    let at = given.binary_search_by(|(known, ..)| known.as_str().cmp(key)).ok()?;
    given[at].2 = true;
    Some(given[at].1.clone())
}

fn check_used<T>(given: &[(String, T, bool)], parameter: &str) -> Result<()> {
    let unused: Vec<_> = given.iter().filter(|it| !it.2).map(|(key, ..)| key.as_str()).collect();
    if unused.is_empty() {
        return Ok(());
    }
    let keys = unused.join(", ");
    Err(invalid(format!("Value provided in {parameter} unused in expressions: keys: {{{keys}}}")))
}
