//! The latest logins and their ends, as the protocol reports them.

use std::collections::VecDeque;
use std::sync::Arc;

use lakeyard_base::UnixMillis;
use lakeyard_redshift_catalog::{ConnectionEvent, Visit, Visitor};
use parking_lot::Mutex;

use crate::Redshift;

const EVENTS_MAX: usize = 10_000;

/// With the name of the namespace, oldest first.
#[derive(Default)]
pub(crate) struct ConnectionLog(Mutex<VecDeque<(String, ConnectionEvent)>>);

impl ConnectionLog {
    pub fn events(&self, namespace: &str) -> Vec<ConnectionEvent> {
        let events = self.0.lock();
        events.iter().filter(|(of, _)| of == namespace).map(|(_, event)| event.clone()).collect()
    }
}

impl Redshift {
    /// Gives the time that was recorded.
    pub fn log_visit(&self, namespace: &str, visitor: &Arc<Visitor>, visit: Visit) -> UnixMillis {
        let (at, mut events) = (self.store.clock().now(), self.activity.connections.0.lock());
        if events.len() == EVENTS_MAX {
            events.pop_front();
        }
        events
            .push_back((namespace.into(), ConnectionEvent { at, visit, visitor: visitor.clone() }));
        at
    }
}
