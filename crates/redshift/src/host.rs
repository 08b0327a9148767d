//! What the system's views and functions ask of the service.

use std::sync::Arc;

use lakeyard_redshift_catalog::{ConnectionEvent, Host, Last, QueryInfo, SessionInfo, Signal};
use lakeyard_redshift_copy::Spectrum;
use lakeyard_sql::{Result, TableColumn};
use lakeyard_store::Store;
use lakeyard_warehouse::{Relation, Warehouse};

use crate::resolver::{Purpose, Within, query_of};
use crate::scope::Scope;

impl Host for Scope {
    fn pid(&self) -> i32 {
        self.shared.process_id
    }

    fn settings(&self) -> Vec<(String, String)> {
        self.settings.all(&self.catalog)
    }

    fn setting(&self, name: &str) -> Result<String> {
        let settings = self.shared.state.lock().settings.current.clone();
        settings.show(name, &self.catalog)
    }

    fn set_setting(&self, name: &str, value: &str, is_local: bool) -> Result<String> {
        self.shared.state.lock().settings.set(name, Some(value), is_local)?;
        self.setting(name)
    }

    fn last(&self) -> Last {
        self.shared.state.lock().last
    }

    fn sessions(&self) -> Vec<SessionInfo> {
        let sessions = self.service().activity.sessions(self.shared.namespace).into_iter();
        let info = sessions.map(|session| SessionInfo {
            pid: session.process_id,
            user_id: session.login.oid,
            user: session.login.name.clone(),
            database: session.database.name.clone(),
            started_at: session.started_at,
            application: session.state.lock().settings.current.text("application_name").into(),
        });
        info.collect()
    }

    fn queries(&self) -> Vec<QueryInfo> {
        self.service().activity.queries(self.shared.namespace)
    }

    fn connection_events(&self) -> Vec<ConnectionEvent> {
        self.service().activity.connections.events(&self.shared.namespace_name)
    }

    fn signal(&self, pid: i32, signal: Signal) -> bool {
        let session = self.service().activity.session(self.shared.namespace, pid);
        match (&session, signal) {
            (Some(session), Signal::Cancel) => session.cancel(None),
            (Some(session), Signal::Terminate) => session.terminate(),
            (None, _) => {}
        }
        session.is_some()
    }

    fn view_columns(&self, relation: &Arc<Relation>) -> Result<Vec<TableColumn>> {
        let Some(view) = &relation.view else { return Ok(Vec::new()) };
        let (query, within) = (query_of(view)?, Within::View(relation.clone()));
        let purpose = Purpose { privileges: &[], within: Some(&within) };
        let (planned, _) = self.plan(purpose, &[], None, |context| query.plan(context))?;
        let columns = planned.columns.into_iter().enumerate().map(|(at, column)| {
            let ty = column.ty.as_column().unwrap_or(column.ty);
            TableColumn::new(view.column_names.get(at).unwrap_or(&column.name), ty)
        });
        Ok(columns.collect())
    }

    fn warehouse(&self) -> &Warehouse {
        &self.shared.warehouse
    }

    fn namespace_uuid(&self) -> Result<String> {
        Ok(self.service().existing_namespace(&self.shared.namespace_name)?.uuid)
    }

    fn spectrum(&self) -> Result<Spectrum> {
        crate::spectrum::of(self)
    }

    fn store(&self) -> &Store {
        &self.service().store
    }
}
