//! Materialized views. A refresh computes the whole view again, as the view's owner.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lakeyard_sql::redshift::{Context, Cursor, Query};
use lakeyard_sql::{Error, Result, Type};
use lakeyard_warehouse::{
    Binding, Distribution, LockMode, Oid, REFRESH_TIMER, Refresh, Relation, Table, Volatility,
};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::design::{Design, choose_encodings};
use super::table_as::add_columns;
use super::{cascades, yes_or_no};
use crate::names::Name;
use crate::resolver::{Found, Purpose, Within, query_of};
use crate::scope::Scope;
use crate::service::stored;
use crate::settings::Settings;
use crate::statement::{Arguments, Command, Parsed};
use crate::{Outcome, Redshift, Session, fail};

const TIMER_WAIT_MAX: Duration = Duration::from_secs(5);
const LOCK_WAIT_MAX: Duration = Duration::from_secs(1);
/// Stands for a truncated view's own version, and equals no real one.
const EMPTIED: u64 = u64::MAX;

struct Create {
    name: Name,
    design: Design,
    is_automatic: bool,
    query: Query,
}

pub(crate) fn parse_create(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("CREATE MATERIALIZED VIEW")?;
    let (name, mut design) = (Name::parse(cursor)?, Design::default());
    design.read(cursor)?;
    let is_automatic = cursor.after("AUTO REFRESH", yes_or_no)?.unwrap_or(false);
    design.read(cursor)?;
    cursor.expect("AS")?;
    let start = cursor.mark();
    let query = cursor.query()?;
    let end = cursor.mark();
    cursor.rewind(start);
    refuse_ordering(cursor)?;
    cursor.rewind(end);
    Ok(Box::new(Create { name, design, is_automatic, query }))
}

/// Looks at the outermost query, which may lie in brackets.
fn refuse_ordering(cursor: &mut Cursor<'_>) -> Result<()> {
    while cursor.take("(") {}
    let mut depth = 0;
    while !cursor.at_end() {
        if depth <= 0 {
            cursor.refuse("CREATE MATERIALIZED VIEW", &["ORDER BY", "LIMIT", "OFFSET"])?;
        }
        depth += i64::from(cursor.sees("(")) - i64::from(cursor.sees(")"));
        cursor.advance();
    }
    Ok(())
}

fn refresh_of(view: &Relation) -> Result<Refresh> {
    let refresh = view.view.as_ref().and_then(|view| view.refresh.clone());
    refresh.ok_or_else(|| {
        Error::state("42809", format!("\"{}\" is not a materialized view", view.name))
    })
}

fn check_automatic(scope: &Scope, bindings: &[Binding], refresh: &Refresh) -> Result<()> {
    let mut read = bindings.iter().filter_map(|binding| scope.catalog.relation(binding.oid));
    if refresh.is_automatic && (refresh.reads_unversioned || read.any(|it| it.view.is_some())) {
        fail!(
            "0A000",
            "Auto-refresh is not supported for materialized views on mutable functions, external \
             tables or other materialized views"
        );
    }
    Ok(())
}

/// For ALTER MATERIALIZED VIEW. Changes made while it was off are caught up with.
pub(super) fn set_automatic(
    session: &mut Session,
    view: &mut Relation,
    is_automatic: bool,
) -> Result<()> {
    let refresh = Refresh { is_automatic, ..refresh_of(view)? };
    let definition = view.view.get_or_insert_default();
    check_automatic(&session.scope(), &definition.bindings, &refresh)?;
    definition.refresh = Some(refresh);
    if is_automatic {
        let subject = format!("{} {}", session.shared.namespace, view.oid);
        let now = session.service().store.clock().now();
        session
            .transaction()
            .stage(move |write| stored(write.set_timer(REFRESH_TIMER, &subject, now)));
    }
    Ok(())
}

/// The view as one that the next refresh must compute, whatever its tables hold.
pub(super) fn outdated(view: &Relation) -> Relation {
    let mut view = view.clone();
    let refresh = view.view.get_or_insert_default().refresh.get_or_insert_default();
    refresh.versions.insert(view.oid, EMPTIED);
    view
}

impl Session {
    /// Notes the versions of the tables that a plan reads.
    fn mark_fresh(&mut self, view: &mut Relation, found: &Found, refresh: Refresh) {
        let (scope, transaction) = (self.scope(), self.transaction());
        let read = found.locks.iter().filter_map(|(oid, _)| scope.catalog.relation(*oid));
        let tables = read.filter(|relation| relation.table.is_some());
        let versions =
            tables.map(|table| (table.oid, transaction.data_version(table.oid))).collect();
        let refresh = Refresh { versions, refreshed_at: scope.started_at, ..refresh };
        view.view.get_or_insert_default().refresh = Some(refresh);
    }

    /// The caller holds the view's write lock. Gives whether there was anything to do.
    async fn refresh(&mut self, view: &Arc<Relation>) -> Result<bool> {
        let (refresh, transaction) = (refresh_of(view)?, self.transaction());
        let query = query_of(&view.view.clone().unwrap_or_default())?;
        let (within, arguments) = (Within::View(view.clone()), Arguments::default());
        let purpose = Purpose { privileges: &[], within: Some(&within) };
        let plan = |context: Context<'_>| query.plan(context);
        // The system's functions too must answer to the owner, and not to whoever refreshes.
        let user = self.act_as(view.owner);
        let planned = self.plan_for(purpose, query.text().len(), &arguments, plan).await;
        self.act_as(user);
        let (planned, found) = planned?;
        // Rows that are newer than the snapshot would be left in place, beside those that come.
        transaction.require_current(view.oid)?;
        // A function may have been replaced, which no version tells.
        if !transaction.is_stale(view) && found.routines.is_empty() {
            return Ok(false);
        }
        if planned.columns.len() != view.columns.len() {
            fail!(
                "42P16",
                "Materialized view {} is unrefreshable as its columns have changed",
                view.name
            );
        }
        let mut view = Relation::clone(view);
        transaction.clear(view.oid).await?;
        self.fill(&view, planned).await?;
        self.mark_fresh(&mut view, &found, refresh);
        transaction.put(view).map(|()| true)
    }
}

#[async_trait]
impl Command for Create {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let mut relation = session.new_relation(&self.name, false)?;
        let (view, planned, found) = session.bind_view(&self.query).await?;
        let scope = session.scope();
        let mut read = found.locks.iter().filter_map(|(oid, _)| scope.catalog.relation(*oid));
        let refused = [
            (found.reads_system, "system tables or views"),
            (read.clone().any(|it| it.table.is_none()), "regular or late binding views"),
            (
                scope.is_temporary(&relation) || read.any(|it| scope.is_temporary(it)),
                "temporary tables",
            ),
        ];
        if let Some((_, what)) = refused.iter().find(|(is_read, _)| *is_read) {
            fail!("0A000", "Materialized views can not be created on {what}");
        }
        let mut called = view.routines.iter().filter_map(|it| scope.catalog.routine(it.oid));
        let calls_mutable = called.any(|function| function.volatility != Volatility::Immutable);
        let refresh = Refresh {
            is_automatic: self.is_automatic,
            reads_unversioned: found.reads_external || planned.reads.is_volatile || calls_mutable,
            ..Refresh::default()
        };
        check_automatic(&scope, &view.bindings, &refresh)?;
        add_columns(&mut relation, &planned.columns, &[], Type::as_column)?;
        relation.table = Some(Table { distribution: Distribution::Even, ..Table::default() });
        relation.view = Some(view);
        self.design.apply(&mut relation)?;
        choose_encodings(&mut relation, false, |_| true);
        session.mark_fresh(&mut relation, &found, refresh);
        session.transaction().put(relation.clone())?;
        session.fill(&relation, planned).await?;
        Ok(Outcome::done("CREATE MATERIALIZED VIEW"))
    }
}

struct RefreshView {
    name: Name,
    /// Whether the materialized views that it reads are refreshed first.
    cascade: bool,
}

pub(crate) fn parse_refresh(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("REFRESH MATERIALIZED VIEW")?;
    Ok(Box::new(RefreshView { name: Name::parse(cursor)?, cascade: cascades(cursor) }))
}

/// The materialized views under this one, each after all that it reads.
fn underlying(scope: &Scope, view: &Relation) -> Vec<Oid> {
    let (mut found, mut waiting) = (BTreeSet::new(), vec![view]);
    while let Some(view) = waiting.pop() {
        let bindings = view.view.iter().flat_map(|view| &view.bindings);
        let read = bindings.filter_map(|binding| scope.catalog.relation(binding.oid));
        waiting
            .extend(read.filter(|it| it.view.is_some() && found.insert(it.oid)).map(Arc::as_ref));
    }
    // A view is made after those that it reads, so it has a higher number.
    found.into_iter().collect()
}

#[async_trait]
impl Command for RefreshView {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let owned = |scope: &Scope, view: Arc<Relation>| {
            refresh_of(&view)?;
            scope.require_owner(&view).map(|()| view)
        };
        let find = |scope: &Scope| owned(scope, scope.existing(&self.name)?);
        let view = session.lock(LockMode::Write, find).await?;
        let mut views = Vec::new();
        for oid in if self.cascade { underlying(&session.scope(), &view) } else { Vec::new() } {
            let find = |scope: &Scope| {
                scope.catalog.relation(oid).map(|it| owned(scope, it.clone())).transpose()
            };
            views.extend(session.lock_found(LockMode::Write, find).await?);
        }
        for view in views.iter().chain([&view]) {
            let state = match session.refresh(view).await? {
                true => "was recomputed successfully",
                false => "is already up to date",
            };
            session.notice("INFO", format!("Materialized view {} {state}.", view.name));
        }
        Ok(Outcome::done("REFRESH"))
    }
}

/// The automatic refreshes that outlasted their timer's turn, by its subject.
pub(crate) type SlowRefreshes = Arc<Mutex<HashMap<String, JoinHandle<Result<()>>>>>;

/// Handles the timer that a change to a base table sets. Timers fire one at a time, so a slow
/// refresh goes on in the background, and its timer fails and comes again until it is done.
pub(crate) async fn refresh_when_due(
    service: Arc<Redshift>,
    slow: SlowRefreshes,
    subject: String,
) -> Result<()> {
    let earlier = slow.lock().remove(&subject).filter(|refresh| !refresh.is_finished());
    let refresh = match earlier {
        Some(earlier) => earlier,
        None => {
            let mut refresh = tokio::spawn(refresh_automatically(service, subject.clone()));
            match tokio::time::timeout(TIMER_WAIT_MAX, &mut refresh).await {
                Ok(ended) => return ended.map_err(Error::internal)?,
                Err(_) => refresh,
            }
        }
    };
    slow.lock().insert(subject, refresh);
    fail!("55006", "the materialized view is still being refreshed")
}

/// A failure is tried again later, unless it lies in the view itself, such as a division by zero
/// or a right that was revoked.
async fn refresh_automatically(service: Arc<Redshift>, subject: String) -> Result<()> {
    let ids = subject
        .split_once(' ')
        .and_then(|(id, oid)| id.parse::<u64>().ok().zip(oid.parse::<Oid>().ok()));
    let (id, oid) = ids.ok_or_else(|| Error::internal("a refresh timer has no view"))?;
    let Some(namespace) = service.namespaces()?.into_iter().find(|it| it.id == id) else {
        return Ok(());
    };
    let catalog = service.warehouses.open(id)?.catalog();
    let home = catalog.relation(oid).and_then(|view| catalog.schema(view.schema));
    let database = home.and_then(|schema| catalog.database(schema.database));
    let Some((admin, database)) = catalog.user_named(&namespace.admin).zip(database) else {
        return Ok(());
    };
    let owner = catalog.relation(oid).map_or(admin.oid, |view| view.owner);
    let settings = Settings::new(owner, database.oid);
    let mut session = Session::open(&service, &namespace, admin, database, settings)?;
    let shared = session.shared.clone();
    let refresh = async {
        let find = |scope: &Scope| Ok(scope.catalog.relation(oid).cloned());
        // Timers fire one at a time, so this one does not wait long behind a user's transaction.
        let locking = async {
            let Some(view) = session.lock_found(LockMode::Write, find).await? else {
                return Ok(None);
            };
            for binding in view.view.iter().flat_map(|view| &view.bindings) {
                session.transaction().lock(binding.oid, LockMode::Read).await?;
            }
            Ok::<_, Error>(Some(view))
        };
        let Ok(view) = tokio::time::timeout(LOCK_WAIT_MAX, locking).await else {
            fail!("55P03", "the materialized view or one of its tables is locked");
        };
        // Asked under the lock: the timer of an ALTER may fire before its change can be seen.
        let is_automatic = |view: &Arc<Relation>| refresh_of(view).is_ok_and(|it| it.is_automatic);
        if let Some(view) = view?.filter(is_automatic) {
            session.refresh(&view).await?;
        }
        session.sync().await
    };
    match shared.unless_stopped(None, refresh).await {
        Err(error) if error.sqlstate().starts_with("22") || error.sqlstate().starts_with("42") => {
            tracing::warn!(view = oid, %error, "a materialized view cannot be refreshed");
            Ok(())
        }
        other => other,
    }
}
