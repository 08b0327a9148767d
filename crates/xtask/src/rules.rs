//! The constraints of shapes, as `Rule` statics.

use std::collections::BTreeMap;

use crate::model::{Model, snake_case};
use crate::spec::Spec;

#[derive(Default)]
pub struct Rules(BTreeMap<String, String>);

impl Rules {
    /// The name of the shape's rule, which is declared if it is new.
    pub fn of(&mut self, name: &str, model: &Model, spec: &Spec) -> String {
        let (shape, mut settings) = (&model.shapes[name], String::new());
        let rule = format!("{}_RULE", snake_case(name).to_uppercase());
        if spec.plain.iter().any(|plain| plain == name) || spec.own.contains_key(name) {
            return "ANY".into();
        }
        let mut declarations = String::new();
        for (bound, value) in [("min", shape.min), ("max", shape.max)] {
            settings.extend(value.map(|value| format!("{bound}: {}, ", value as i64)));
        }
        let pattern = spec.patterns.get(name).or(shape.pattern.as_ref());
        if let Some(pattern) = pattern.and_then(|pattern| translate(pattern)) {
            declarations = format!("static {rule}_PATTERN: Pattern = Pattern::new({pattern:?});\n");
            settings += &format!("pattern: Some(&{rule}_PATTERN), ");
        }
        if !shape.one_of.is_empty() {
            settings += &format!("one_of: &{:?}, ", shape.one_of);
        }
        for (part, member) in [("item", &shape.member), ("item", &shape.value), ("key", &shape.key)]
        {
            let inner = member.as_ref().map(|member| self.of(&member.shape, model, spec));
            settings.extend(
                inner.filter(|rule| rule != "ANY").map(|rule| format!("{part}: Some(&{rule}), ")),
            );
        }
        let item_name = shape.member.as_ref().and_then(|member| member.location_name.as_ref());
        if shape.flattened || item_name.is_some() {
            settings += &format!("item_name: {:?}, ", item_name.filter(|_| !shape.flattened));
        }
        if settings.is_empty() {
            return "ANY".into();
        }
        declarations += &format!("static {rule}: Rule = Rule {{ {settings}..Rule::NONE }};\n");
        self.0.insert(rule.clone(), declarations);
        rule
    }

    pub fn code(self) -> String {
        self.0.into_values().collect()
    }
}

/// Java's pattern in Rust's syntax. One that has no equivalent is not enforced.
fn translate(pattern: &str) -> Option<String> {
    let pattern = pattern
        .replace(r"\uD800\uDC00-\uDBFF\uDFFF", r"\u{10000}-\u{10FFFF}")
        .replace(r"\uD800\uDBFF-\uDC00\uDFFF", r"\u{10000}-\u{10FFFF}")
        .replace(r"\w", "[0-9A-Za-z_]")
        .replace(r"\d", "[0-9]");
    regex::Regex::new(&format!("^(?:{pattern})$")).is_ok().then_some(pattern)
}
