//! Applies an update. Every operand and every list index refers to the item as it was.

use std::cell::Cell;

use super::evaluate::{Found, missing, too_large};
use super::{Operand, Operator, Path, Projection, Tree};
use crate::error::{Result, invalid};
use crate::item::{DEPTH_MAX, ITEM_SIZE_MAX, push_value, too_deep};
use crate::{Attribute, Item, Kind, Value};

#[derive(Clone, Debug)]
pub enum Action {
    Set(Operand),
    Remove,
    /// To a number or a set. With the older parameters, also to a list.
    Add(Attribute),
    /// From a set.
    Delete(Attribute),
}

#[derive(Clone, Debug, Default)]
pub struct Update {
    pub actions: Tree<Action>,
    /// The paths that its operands read.
    pub reads: Vec<Path>,
    /// Whether it makes an item where there is none.
    pub creates_item: bool,
    /// The paths that it changes, each with whether it removes it.
    paths: Vec<(Path, bool)>,
}

impl Update {
    pub fn of(actions: Vec<(Path, Action)>) -> Result<Self, String> {
        let (paths, actions): (Vec<_>, Vec<_>) = actions.into_iter().unzip();
        let reads = actions.iter().flat_map(|action| match action {
            Action::Set(operand) => operand.paths(),
            _ => Vec::new(),
        });
        let reads = reads.cloned().collect();
        let is_removal = actions.iter().map(|action| matches!(action, Action::Remove));
        let is_removal: Vec<_> = is_removal.collect();
        let actions = Tree::of(&paths, actions)?;
        Ok(Self {
            actions,
            reads,
            creates_item: true,
            paths: paths.into_iter().zip(is_removal).collect(),
        })
    }

    /// What its paths lead to in the old or the new item. In the new one, another member of a list
    /// may have taken a removed one's place, and is left out.
    pub fn touched(&self, item: &Item, is_new: bool) -> Item {
        let paths = self.paths.iter().filter(|(_, is_removal)| !(is_new && *is_removal));
        let projection =
            Projection::of_paths(&paths.map(|(path, _)| path.clone()).collect::<Vec<_>>());
        projection.map(|projection| projection.project(item)).unwrap_or_default()
    }

    pub fn apply(&self, old: &Item) -> Result<Item> {
        let work = Work { old, added: Cell::new(0) };
        let new = Item::of_body(&work.body(&self.actions, old.value(), 1)?);
        if new.size() > ITEM_SIZE_MAX { Err(too_large()) } else { Ok(new) }
    }
}

struct Work<'a> {
    old: &'a Item,
    /// The size of the new values so far, which ends the work before it can grow far past the limit.
    added: Cell<usize>,
}

impl<'a> Work<'a> {
    /// The new body of the map or list `parent`, whose members are at `depth`.
    fn body(&self, tree: &'a Tree<Action>, parent: Value<'a>, depth: usize) -> Result<Vec<u8>> {
        let mut body = Vec::with_capacity(parent.bytes().len() + 64);
        let mut push =
            |name: Option<Value>, tree: Option<&'a Tree<Action>>, old: Option<Value<'a>>| {
                let new = match tree {
                    Some(tree) => self.change(tree, old, depth)?,
                    None => old.map(Found::Given),
                };
                if let Some(new) = new {
                    name.into_iter().for_each(|name| push_value(&mut body, name));
                    push_value(&mut body, new.value());
                }
                Ok::<_, crate::DynamoError>(())
            };
        match (tree, parent.kind()) {
            (Tree::Map(children), Kind::Map) => {
                let mut entries = parent.entries().peekable();
                for (name, child) in children {
                    while let Some((name, value)) =
                        entries.next_if(|it| it.0.bytes() < name.as_bytes())
                    {
                        push(Some(name), None, Some(value))?;
                    }
                    let old = entries.next_if(|it| it.0.bytes() == name.as_bytes());
                    push(Some(Value::string(name)), Some(child), old.map(|(_, value)| value))?;
                }
                entries.try_for_each(|(name, value)| push(Some(name), None, Some(value)))?;
            }
            (Tree::List(children), Kind::List) => {
                let mut length = 0;
                for member in parent.members() {
                    push(None, children.get(&length), Some(member))?;
                    length += 1;
                }
                // What is set past the end is appended.
                children
                    .range(length..)
                    .try_for_each(|(_, child)| push(None, Some(child), None))?;
            }
            _ => return Err(bad_path()),
        }
        Ok(body)
    }

    fn change(
        &self,
        tree: &'a Tree<Action>,
        old: Option<Value<'a>>,
        depth: usize,
    ) -> Result<Option<Found<'a>>> {
        let Tree::Leaf(action) = tree else {
            let old = old.ok_or_else(bad_path)?;
            let body = self.body(tree, old, depth + 1)?;
            return Ok(Some(Found::Made(Value::new(old.kind(), &body).owned())));
        };
        let new = match (action, old) {
            (Action::Remove, _) | (Action::Delete(_), None) => None,
            (Action::Set(operand @ Operand::Binary(Operator::SetDelete, _)), _) => {
                operand.find(self.old)?
            }
            (Action::Set(operand), _) => Some(operand.find(self.old)?.ok_or_else(missing)?),
            (Action::Add(added), None) => Some(Found::Given(added.value())),
            (Action::Add(added), Some(old)) => {
                let operator = match added.kind() {
                    Kind::Number => Operator::Add,
                    Kind::List => Operator::ListAppend,
                    _ => Operator::SetAdd,
                };
                operator.apply(old, added.value())?.map(Found::Made)
            }
            (Action::Delete(members), Some(old)) => {
                Operator::SetDelete.apply(old, members.value())?.map(Found::Made)
            }
        };
        if let Some(value) = new.as_ref().map(Found::value) {
            if depth - 1 + value.depth() > DEPTH_MAX {
                return Err(too_deep());
            }
            self.added.set(self.added.get() + value.size());
            if self.added.get() > ITEM_SIZE_MAX {
                return Err(too_large());
            }
        }
        Ok(new)
    }
}

fn bad_path() -> crate::DynamoError {
    invalid("The document path provided in the update expression is invalid for update")
}
