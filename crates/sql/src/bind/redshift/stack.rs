//! Lets planning start on any thread.
//!
//! Binding recurses as deep as a statement may be, and so do DataFusion's expressions. Most
//! statements are short enough for the caller's stack. One that turns out not to be, perhaps only
//! at a view, starts again on a stack of its own.

use std::cell::Cell;
use std::rc::Rc;

use crate::error::{Error, Result};

/// What one token can cost, with room to spare.
const BYTES_PER_TOKEN: usize = if cfg!(debug_assertions) { 24 << 10 } else { 8 << 10 };
/// For the calls that do not recurse, the catalog's among them.
const RESERVE_BYTES: usize = 512 << 10;
/// Holds the deepest text that the grammar allows.
const ONE_TEXT_BYTES: usize = 96 << 20;
const LARGE_BYTES: usize = 256 << 20;

pub struct Stack {
    /// How many more tokens it holds. None if it is large.
    tokens_left: Option<Cell<usize>>,
    is_outgrown: Cell<bool>,
}

impl Stack {
    /// Runs `plan`, and once more if the stack was too small for it.
    pub fn run<T>(plan: impl Fn(Rc<Self>) -> Result<T>) -> Result<T> {
        let new = |tokens_left| Rc::new(Self { tokens_left, is_outgrown: Cell::new(false) });
        let bytes = stacker::remaining_stack().unwrap_or(0);
        if bytes >= 2 * ONE_TEXT_BYTES {
            return plan(new(None));
        }
        let small = new(Some(Cell::new(bytes.saturating_sub(RESERVE_BYTES) / BYTES_PER_TOKEN)));
        match plan(Rc::clone(&small)) {
            Err(_) if small.is_outgrown.get() => stacker::grow(LARGE_BYTES, || plan(new(None))),
            planned => planned,
        }
    }

    /// Must come before a text of this many tokens is bound.
    pub fn reserve(&self, tokens: usize) -> Result<()> {
        let fits = match &self.tokens_left {
            Some(left) => left.get().checked_sub(tokens).map(|rest| left.set(rest)).is_some(),
            None => stacker::remaining_stack().is_none_or(|bytes| bytes >= ONE_TEXT_BYTES),
        };
        self.is_outgrown.set(self.is_outgrown.get() || !fits);
        let too_deep =
            || Error::state("54001", "statement is too complex: its views nest too deeply");
        fits.then_some(()).ok_or_else(too_deep)
    }

    /// Binds a text of which nothing is kept but a value, so that its room is free again.
    pub fn briefly<T>(&self, tokens: usize, bind: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.tokens_left.as_ref().map(|left| (left, left.get()));
        let bound = self.reserve(tokens).and_then(|()| bind());
        before.into_iter().for_each(|(left, tokens)| left.set(tokens));
        bound
    }
}
