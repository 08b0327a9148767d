//! The Data API: statements run in the background, and their results are kept for a day.
//!
//! A statement takes two commits. The first records it, and only then does it start. The second
//! holds its results and final state, together with whatever its SQL changed.
//!
//! - `start` takes requests, and `parameters` numbers their `:names`.
//! - `running` follows a statement to its end, in a session of its own or one that `sessions` keeps.
//! - `history` is what is on disk, and `status` reads it.
//! - `results` writes rows and reads them a page at a time, with `columns` describing them.
//! - `metadata` lists databases, schemas, tables and columns.

mod columns;
mod history;
mod metadata;
mod parameters;
mod results;
mod running;
mod sessions;
mod start;
mod status;

use std::sync::Arc;

use lakeyard_store::Timers;
pub use running::Active;
pub use sessions::Sessions;

use crate::RedshiftApi;
use crate::generated::redshift_data as wire;

impl RedshiftApi {
    pub(crate) fn handle_timers(self: &Arc<Self>, timers: &mut Timers) {
        let api = self.clone();
        timers.on(history::EXPIRE, move |id| api.clone().expire_statement(id));
        let api = self.clone();
        timers.on(sessions::CLOSE, move |id| api.clone().expire_session(id));
    }
}
