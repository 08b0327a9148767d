//! A service's list: what we serve of its model. Each line is a keyword and its words, an
//! indented line continues the one before, and `#` starts a comment.
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `service PATH` | The type that implements `Service`. |
//! | `errors INVALID INTERNAL` | The codes of a broken constraint and of a 500. |
//! | `serve OPERATION...` | The operations that get types and handlers. |
//! | `refuse MEMBER...` | Members left out of the types, and so refused by name in requests. `Shape.Member` means that shape's alone. |
//! | `plain SHAPE...` | Shapes read as any text, which the handler checks. |
//! | `pattern SHAPE REGEX` | A pattern that AWS enforces, and the model lacks. |
//! | `own TYPE SHAPE...` | Shapes that a type of the service reads and writes itself. |
//! | `group NAME MEMBER...` | Members that become one field wherever they all occur. |
//! | `root OPERATION ELEMENT` | The root of an XML response, which the model lacks. |
//! | `namespace URL` | The namespace of XML or of errors in JSON 1.0, where the model lacks it. |

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;

use crate::model::Model;

#[derive(Default)]
pub struct Spec {
    pub service: String,
    pub errors: [String; 2],
    pub served: Vec<String>,
    refused: Vec<String>,
    pub plain: Vec<String>,
    pub patterns: IndexMap<String, String>,
    /// The type of each such shape.
    pub own: IndexMap<String, String>,
    pub groups: IndexMap<String, Vec<String>>,
    pub roots: IndexMap<String, String>,
    pub namespace: Option<String>,
}

impl Spec {
    pub fn parse(text: &str, model: &Model) -> Result<Self> {
        let lines: Vec<_> = text.lines().filter_map(|line| line.split('#').next()).collect();
        let mut spec = Self { namespace: model.metadata.xml_namespace.clone(), ..Self::default() };
        for line in lines.join("\n").replace("\n ", " ").lines() {
            let words: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
            let Some((keyword, words)) = words.split_first() else { continue };
            match (keyword.as_str(), words) {
                ("service", [path]) => spec.service.clone_from(path),
                ("errors", [invalid, internal]) => {
                    spec.errors = [invalid.clone(), internal.clone()]
                }
                ("serve", _) => spec.served.extend_from_slice(words),
                ("refuse", _) => spec.refused.extend_from_slice(words),
                ("plain", _) => spec.plain.extend_from_slice(words),
                ("pattern", [shape, regex]) => {
                    _ = spec.patterns.insert(shape.clone(), regex.clone())
                }
                ("own", [path, shapes @ ..]) => {
                    spec.own.extend(shapes.iter().map(|shape| (shape.clone(), path.clone())))
                }
                ("group", [name, members @ ..]) => {
                    _ = spec.groups.insert(name.clone(), members.to_vec())
                }
                ("root", [operation, root]) => {
                    _ = spec.roots.insert(operation.clone(), root.clone())
                }
                ("namespace", [url]) => spec.namespace = Some(url.clone()),
                _ => bail!("cannot read the line '{line}'"),
            }
        }
        spec.served.sort();
        for name in &spec.served {
            ensure!(model.operations.contains_key(name), "the model has no operation {name}");
        }
        for name in &spec.refused {
            let (owner, member) = name.split_once('.').unwrap_or(("", name));
            let mut shapes =
                model.shapes.iter().filter(|(shape, _)| owner.is_empty() || *shape == owner);
            ensure!(
                shapes.any(|(_, shape)| shape.members.contains_key(member)),
                "the model has no member {name}"
            );
        }
        Ok(spec)
    }

    pub fn refuses(&self, shape: &str, member: &str) -> bool {
        self.refused.iter().any(|name| name == member || *name == format!("{shape}.{member}"))
    }
}
