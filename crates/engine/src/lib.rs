//! Runs plans on threads of their own, so that a heavy query cannot stall anything else.
//!
//! - [`Engine`]: the threads, the admission queue and the one memory budget. [`Engine::run`] takes
//!   a query's whole job, from planning to its last batch, and cancels it when dropped.
//! - [`Session`]: what that job executes plans with.
//! - `direct`: answers lookups with no plan, turn or thread.
//! - `memory`: who may take how much of the budget.
//! - `rules`: DataFusion's settings and the optimizer rules that we trust.
//! - `planner`: the order and the sides of joins, from estimates of their sizes.
//! - `short_circuit`: keeps AND and OR from failing on rows that their other side decides.
//! - `copies`: keeps batches small where a step repeats arrays or maps.
//! - `windows`: gives window functions whole partitions, several at a time.
//! - `yielding`: lets a query be stopped in the middle of a join.

mod copies;
mod direct;
mod engine;
mod memory;
mod planner;
mod rules;
mod session;
mod short_circuit;
mod windows;
mod yielding;

pub use engine::{Engine, EngineConfig};
pub use session::Session;
pub use short_circuit::short_circuited;
