//! The log of logins, refused ones included, which is for superusers.

use std::net::SocketAddr;
use std::sync::Arc;

use lakeyard_base::UnixMillis;
use lakeyard_sql::Result;

use crate::relation::System;
use crate::rows::{Rows, row};
use crate::scope::Scope;

/// A client as it introduced itself. None of this is proof of anything.
#[derive(Debug)]
pub struct Visitor {
    pub peer: SocketAddr,
    pub user: String,
    pub database: String,
    pub application: String,
    pub driver_version: String,
    pub os_version: String,
    pub plugin_name: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Visit {
    Refused,
    Authenticated,
    /// With the session's process id.
    Began(i32),
    /// With that, and when the session began.
    Ended(i32, UnixMillis),
}

#[derive(Clone, Debug)]
pub struct ConnectionEvent {
    pub at: UnixMillis,
    pub visit: Visit,
    pub visitor: Arc<Visitor>,
}

pub(crate) const RELATIONS: &[System] = &[
    System::view(
        "stl_connection_log",
        "event varchar(50), recordtime timestamp, remotehost varchar(45), remoteport varchar(32), \
         pid int4, dbname varchar(50), username varchar(50), authmethod varchar(32)=password, \
         duration int8, application_name varchar(250), driver_version varchar(64), \
         os_version varchar(64), plugin_name varchar(32)",
        events,
    )
    .for_superusers(),
    System::view(
        "sys_connection_log",
        "event varchar(50), record_time timestamp, remote_host varchar(45), \
         remote_port varchar(32), session_id int4, database_name varchar(50), \
         user_name varchar(50), auth_method varchar(32)=password, duration int8, \
         application_name varchar(250), driver_version varchar(64), os_version varchar(64), \
         plugin_name varchar(32)",
        events,
    )
    .for_superusers(),
];

fn events(scope: &Scope, rows: &mut Rows) -> Result<()> {
    for ConnectionEvent { at, visit, visitor } in scope.host.connection_events() {
        let (event, pid, began_at) = match visit {
            Visit::Refused => ("authentication failure", 0, at),
            Visit::Authenticated => ("authenticated", 0, at),
            Visit::Began(pid) => ("initiating session", pid, at),
            Visit::Ended(pid, began_at) => ("disconnecting session", pid, began_at),
        };
        row!(
            rows,
            event,
            at,
            visitor.peer.ip().to_canonical().to_string(),
            visitor.peer.port().to_string(),
            pid,
            &visitor.database,
            &visitor.user,
            at.since(began_at).as_micros() as i64,
            &visitor.application,
            &visitor.driver_version,
            &visitor.os_version,
            &visitor.plugin_name,
        );
    }
    Ok(())
}
