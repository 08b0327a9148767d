//! Document paths, and trees of paths that do not overlap.

use std::collections::BTreeMap;
use std::fmt;

use crate::item::{DEPTH_MAX, push_value};
use crate::{Item, Kind, Value};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Name(String),
    Index(usize),
}

/// Its first step is the name of an attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(Vec<Step>);

impl Path {
    pub fn new(name: impl Into<String>) -> Self {
        Self(vec![Step::Name(name.into())])
    }

    pub fn push(&mut self, step: Step) -> Result<(), String> {
        self.0.push(step);
        match self.0.len() {
            ..=DEPTH_MAX => Ok(()),
            levels => Err(format!(
                "The document path has too many nesting levels; nesting levels: {levels}"
            )),
        }
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn attribute(&self) -> &str {
        match &self.0[0] {
            Step::Name(name) => name,
            Step::Index(_) => "",
        }
    }

    pub fn is_nested(&self) -> bool {
        self.0.len() > 1
    }

    pub fn find<'a>(&self, item: &'a Item) -> Option<Value<'a>> {
        self.0.iter().try_fold(item.value(), |value, step| match step {
            Step::Name(name) => value.get(name),
            Step::Index(index) if value.kind() == Kind::List => value.members().nth(*index),
            Step::Index(_) => None,
        })
    }
}

/// As AWS's messages spell it: `[a, [0], b]`.
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let steps = self.0.iter().map(|step| match step {
            Step::Name(name) => name.clone(),
            Step::Index(index) => format!("[{index}]"),
        });
        write!(f, "[{}]", steps.collect::<Vec<_>>().join(", "))
    }
}

/// Paths with a `T` at the end of each. The root is a map's.
#[derive(Clone, Debug)]
pub enum Tree<T> {
    Leaf(T),
    Map(BTreeMap<String, Tree<T>>),
    List(BTreeMap<usize, Tree<T>>),
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        Self::Map(BTreeMap::new())
    }
}

impl<T> Tree<T> {
    /// Refuses paths of which one leads through the other, or that take one value for both a map
    /// and a list.
    pub fn of(paths: &[Path], leaves: impl IntoIterator<Item = T>) -> Result<Self, String> {
        let mut tree = Self::default();
        for (at, (path, leaf)) in paths.iter().zip(leaves).enumerate() {
            if !tree.insert(path.steps(), leaf) {
                let mut clashes = paths[..at].iter().filter_map(|earlier| clash(earlier, path));
                return Err(clashes.next().unwrap_or_default());
            }
        }
        Ok(tree)
    }

    fn insert(&mut self, steps: &[Step], leaf: T) -> bool {
        fn below<K: Ord, T>(
            children: &mut BTreeMap<K, Tree<T>>,
            key: K,
            rest: &[Step],
            leaf: T,
        ) -> bool {
            let empty = match rest.first() {
                None => return children.insert(key, Tree::Leaf(leaf)).is_none(),
                Some(Step::Name(_)) => Tree::Map(BTreeMap::new()),
                Some(Step::Index(_)) => Tree::List(BTreeMap::new()),
            };
            children.entry(key).or_insert(empty).insert(rest, leaf)
        }
        match (self, steps) {
            (Self::Map(children), [Step::Name(name), rest @ ..]) => {
                below(children, name.clone(), rest, leaf)
            }
            (Self::List(children), [Step::Index(index), rest @ ..]) => {
                below(children, *index, rest, leaf)
            }
            _ => false,
        }
    }

    /// The attributes that its paths start with.
    pub fn attributes(&self) -> impl Iterator<Item = &str> {
        let children = if let Self::Map(children) = self { Some(children) } else { None };
        children.into_iter().flat_map(BTreeMap::keys).map(String::as_str)
    }

    /// The parts of `item` that its paths lead to, with the maps and lists around them.
    pub fn project(&self, item: &Item) -> Item {
        Item::of_body(&self.projected_body(item.value()))
    }

    fn projected_body(&self, value: Value) -> Vec<u8> {
        let mut body = Vec::new();
        let mut push = |name: Option<Value>, child: &Self, value: Value| {
            let inner = child.projected_body(value);
            let part = match child {
                Self::Leaf(_) => value,
                _ if inner.is_empty() => return,
                _ => Value::new(value.kind(), &inner),
            };
            name.into_iter().chain([part]).for_each(|value| push_value(&mut body, value));
        };
        match self {
            Self::Map(children) => {
                for (name, value) in value.entries() {
                    if let Some(child) = children.get(&*name.text()) {
                        push(Some(name), child, value);
                    }
                }
            }
            Self::List(children) if value.kind() == Kind::List => {
                for (index, value) in value.members().enumerate() {
                    if let Some(child) = children.get(&index) {
                        push(None, child, value);
                    }
                }
            }
            _ => {}
        }
        body
    }
}

pub type Projection = Tree<()>;

impl Projection {
    pub fn of_paths(paths: &[Path]) -> Result<Self, String> {
        Self::of(paths, std::iter::repeat(()))
    }
}

fn clash(one: &Path, two: &Path) -> Option<String> {
    let how = match one.steps().iter().zip(two.steps()).find(|(a, b)| a != b) {
        None => "overlap",
        Some((Step::Name(_), Step::Index(_)) | (Step::Index(_), Step::Name(_))) => "conflict",
        Some(_) => return None,
    };
    Some(format!(
        "Two document paths {how} with each other; must remove or rewrite one of these paths; \
         path one: {one}, path two: {two}"
    ))
}
