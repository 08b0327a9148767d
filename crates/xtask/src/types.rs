//! The structures that the served operations reach, as `structure!` declarations.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use crate::model::{Member, Model, Shape, snake_case};
use crate::rules::Rules;
use crate::spec::Spec;

const KEYWORDS: [&str; 6] = ["type", "match", "in", "ref", "use", "where"];

pub struct Types {
    pub code: String,
    /// The members of requests that are refused.
    pub refused: BTreeSet<String>,
}

struct Generator<'a> {
    model: &'a Model,
    spec: &'a Spec,
    rules: Rules,
    structures: BTreeMap<String, String>,
    refused: BTreeSet<String>,
    in_request: bool,
}

/// A member's name in the model, and its line in a declaration.
type Field = (String, String);

pub fn generate(model: &Model, spec: &Spec) -> Result<Types> {
    let (rules, structures, refused) = Default::default();
    let mut generator = Generator { model, spec, rules, structures, refused, in_request: true };
    let mut code = String::new();
    // Requests come first, so that a shape which they share with responses lists its refusals.
    for name in &spec.served {
        code += &generator
            .top_level(&format!("{name}Request"), model.operations[name].input.as_ref())?;
        let root = spec.roots.get(name).map(|root| format!(" const XML_ROOT: &str = {root:?};"));
        code += &format!(
            "impl Request for {name}Request {{ type Response = {name}Response; const NAME: &str = {name:?};{} }}\n",
            root.unwrap_or_default()
        );
    }
    generator.in_request = false;
    for name in &spec.served {
        code += &generator
            .top_level(&format!("{name}Response"), model.operations[name].output.as_ref())?;
    }
    code.extend(generator.structures.into_values());
    Ok(Types { code: code + "\n" + &generator.rules.code(), refused: generator.refused })
}

impl Generator<'_> {
    fn top_level(&mut self, name: &str, member: Option<&Member>) -> Result<String> {
        match member {
            Some(member) => self.structure(name, &member.shape),
            None => Ok(declaration(name, &[], &[])),
        }
    }

    fn structure(&mut self, name: &str, shape_name: &str) -> Result<String> {
        let shape = &self.model.shapes[shape_name];
        let (mut fields, mut refused): (Vec<Field>, _) = (Vec::new(), Vec::new());
        for (member_name, member) in &shape.members {
            let place = place(member_name, member, shape);
            if self.spec.refuses(shape_name, member_name) {
                if self.in_request {
                    self.refused.insert(member_name.clone());
                    refused.extend(member.location.as_ref().map(|_| place));
                }
            } else if member_name == "ChecksumCRC32" {
                let line = format!("checksum: Option<Checksum> = (\"Checksum\", {place}, ANY)");
                fields.push(("Checksum".into(), line));
            } else if !is_checksum_value(member_name) {
                fields.push((member_name.clone(), self.field(member_name, member, shape, &place)?));
            }
        }
        for (group, members) in &self.spec.groups {
            if members.iter().all(|member| fields.iter().any(|(name, _)| name == member)) {
                let grouped: Vec<_> =
                    fields.extract_if(.., |(name, _)| members.contains(name)).collect();
                self.structures
                    .entry(group.clone())
                    .or_insert_with(|| declaration(group, &grouped, &[]));
                let line =
                    format!("{}: {group} = ({group:?}, Place::Inline, ANY)", snake_case(group));
                fields.push((group.clone(), line));
            }
        }
        Ok(declaration(name, &fields, &refused))
    }

    fn field(&mut self, name: &str, member: &Member, owner: &Shape, place: &str) -> Result<String> {
        let rust_type = match self.rust_type(&member.shape)? {
            _ if member.streaming => if self.in_request { "Upload" } else { "Download" }.into(),
            inner if owner.required.iter().any(|required| required == name) => inner,
            inner => format!("Option<{inner}>"),
        };
        let field = snake_case(name);
        let raw = if KEYWORDS.contains(&field.as_str()) { "r#" } else { "" };
        let wire =
            member.location_name.as_deref().filter(|_| member.location.is_none()).unwrap_or(name);
        let rule = self.rules.of(&member.shape, self.model, self.spec);
        Ok(format!("{raw}{field}: {rust_type} = ({wire:?}, {place}, {rule})"))
    }

    fn rust_type(&mut self, name: &str) -> Result<String> {
        let shape = &self.model.shapes[name];
        let inner = shape.member.as_ref().or(shape.value.as_ref());
        Ok(match (shape.kind.as_str(), inner) {
            _ if self.spec.plain.iter().any(|plain| plain == name) => "String".into(),
            _ if self.spec.own.contains_key(name) => self.spec.own[name].clone(),
            ("string", _) => "String".into(),
            ("boolean", _) => "bool".into(),
            ("integer" | "long", _) => "i64".into(),
            ("double" | "float", _) => "f64".into(),
            ("timestamp", _) => "UnixMillis".into(),
            ("blob", _) => "bytes::Bytes".into(),
            ("list", Some(item)) => format!("Vec<{}>", self.rust_type(&item.shape)?),
            ("map", Some(value)) => format!("Map<{}>", self.rust_type(&value.shape)?),
            ("structure", _) if shape.document => "serde_json::Value".into(),
            ("structure", _) => {
                if !self.structures.contains_key(name) {
                    self.structures.insert(name.into(), String::new());
                    let code = self.structure(name, name)?;
                    self.structures.insert(name.into(), code);
                }
                name.into()
            }
            (kind, _) => bail!("{name} is a {kind}, which has no Rust type"),
        })
    }
}

/// Whether it is one of S3's `ChecksumSHA256` and the like, which one field stands for.
fn is_checksum_value(member: &str) -> bool {
    member
        .strip_prefix("Checksum")
        .is_some_and(|rest| rest.len() > 2 && rest == rest.to_uppercase())
}

fn place(name: &str, member: &Member, owner: &Shape) -> String {
    let wire = member.location_name.as_deref().unwrap_or(name);
    match member.location.as_deref() {
        Some("uri") => format!("Place::Path({wire:?})"),
        Some("querystring") => format!("Place::Query({wire:?})"),
        Some("header") => format!("Place::Header({:?})", wire.to_lowercase()),
        Some("headers") => format!("Place::Headers({wire:?})"),
        _ if owner.payload.as_deref() == Some(name) => "Place::Payload".into(),
        _ => "Place::Body".into(),
    }
}

fn declaration(name: &str, fields: &[Field], refused: &[String]) -> String {
    let lines: String = fields.iter().map(|(_, line)| format!("    {line},\n")).collect();
    let derives = match () {
        () if lines.contains(": Upload =") => "",
        () if lines.contains(": Download =") => "#[derive(Default)] ",
        () => "#[derive(Clone, Debug, Default, PartialEq)] ",
    };
    let refuses = if refused.is_empty() {
        String::new()
    } else {
        format!(" refuses [{}]", refused.join(", "))
    };
    format!("\nstructure! {{ {derives}{name} {{\n{lines}}}{refuses} }}\n")
}
