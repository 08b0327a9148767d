//! Transactions and the statements that steer them.
//!
//! An error rolls back at once and frees the locks. A block then stays open but failed, as clients
//! expect, until it is ended.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::{LockMode, Privilege, Relation, Transaction};

use crate::names::Name;
use crate::rights::Securable;
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Outcome, Session, fail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    Open,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Block {
    None,
    /// Several statements that came as one text or batch.
    Implicit,
    Open,
    Failed,
}

pub(crate) struct Work {
    pub transaction: Transaction,
    /// Whether a statement has ended in it.
    pub has_run: bool,
}

impl Session {
    pub fn status(&self) -> TransactionStatus {
        match self.block {
            Block::None | Block::Implicit => TransactionStatus::Idle,
            Block::Open => TransactionStatus::Open,
            Block::Failed => TransactionStatus::Failed,
        }
    }

    /// Says that several statements will run before the next [`Self::sync`].
    pub fn begin_implicit_block(&mut self) {
        if self.block == Block::None {
            self.block = Block::Implicit;
        }
    }

    /// Whether BEGIN is in force.
    pub(crate) fn in_block(&self) -> bool {
        matches!(self.block, Block::Open | Block::Failed)
    }

    fn work(&mut self) -> &mut Work {
        self.work.get_or_insert_with(|| Work {
            transaction: self.connection.begin(self.block == Block::None),
            has_run: false,
        })
    }

    pub(crate) fn transaction(&mut self) -> Transaction {
        self.work().transaction.clone()
    }

    /// Checks that a statement with this effect may run now.
    pub(crate) fn enter(&mut self, effect: Effect) -> Result<()> {
        let (settings, is_nested) = (self.settings(), self.current.nesting > 0);
        let is_one_of_many = self.block != Block::None || is_nested || self.work().has_run;
        let transaction = self.transaction();
        if is_one_of_many {
            transaction.make_block();
        }
        match effect {
            Effect::Ends if is_nested => {
                fail!("0A000", "a transaction cannot be ended by dynamic SQL in a procedure")
            }
            Effect::Ends => return Ok(()),
            Effect::Alone(name) => self.require_alone(name)?,
            Effect::Reads | Effect::Writes => {}
        }
        if effect != Effect::Reads && settings.is_read_only() {
            fail!("25006", "transaction is read-only");
        }
        if transaction.catalog().user(settings.user).is_none() {
            fail!("28000", "user with ID {} does not exist", settings.user);
        }
        Ok(())
    }

    /// For what cannot be rolled back.
    pub(crate) fn require_alone(&mut self, name: &str) -> Result<()> {
        if self.current.nesting > 0 {
            fail!("25001", "{name} cannot be executed from a function or procedure");
        }
        if self.in_block() {
            fail!("25001", "{name} cannot run inside a transaction block");
        }
        if self.block == Block::Implicit || self.work().has_run {
            fail!("25001", "{name} cannot run inside a multiple commands statement");
        }
        Ok(())
    }

    /// Has `write` run in the same store transaction as the commit, if there is one.
    pub fn stage(
        &mut self,
        write: impl FnOnce(&mut lakeyard_store::Transaction) -> Result<()> + Send + 'static,
    ) {
        self.transaction().stage(write);
    }

    /// Tells the history which table the statement writes.
    pub(crate) fn note_target(&self, table: &Relation) {
        if let Some(running) = &mut self.shared.state.lock().running {
            running.target = Some(table.oid);
        }
    }

    /// Leaves a block open.
    pub(crate) async fn commit_and_continue(&mut self) -> Result<()> {
        self.cursors.clear();
        let Some(work) = &self.work else { return Ok(()) };
        let transaction = work.transaction.clone();
        self.shared.is_committing.store(true, Ordering::Relaxed);
        let committed = transaction.commit().await;
        self.shared.is_committing.store(false, Ordering::Relaxed);
        if committed.is_ok() {
            self.work = None;
            self.shared.state.lock().settings.commit(self.block == Block::Open);
        }
        committed.inspect_err(|_| self.rollback_and_continue())
    }

    /// Leaves a block open.
    pub(crate) fn rollback_and_continue(&mut self) {
        self.cursors.clear();
        if let Some(work) = self.work.take() {
            work.transaction.rollback();
        }
        self.shared.is_committing.store(false, Ordering::Relaxed);
        self.shared.state.lock().settings.roll_back();
    }

    /// Finds an object, locks it, and finds it again, since it may have changed during the wait.
    /// `find` checks privileges, so that nobody locks what they may not touch.
    pub(crate) async fn lock_found<T: Securable>(
        &mut self,
        mode: LockMode,
        find: impl Fn(&Scope) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (transaction, mut locked) = (self.transaction(), None);
        loop {
            let Some(found) = find(&self.scope())? else { return Ok(None) };
            if locked.replace(found.oid()) == Some(found.oid()) {
                return Ok(Some(found));
            }
            transaction.lock(found.oid(), mode).await?;
        }
    }

    /// The same, for an object that must exist.
    pub(crate) async fn lock<T: Securable>(
        &mut self,
        mode: LockMode,
        find: impl Fn(&Scope) -> Result<T>,
    ) -> Result<T> {
        let found = self.lock_found(mode, |scope| find(scope).map(Some)).await?;
        found.ok_or_else(|| Error::internal("a locked object is missing"))
    }
}

/// Whether READ ONLY or READ WRITE is given. Redshift takes any isolation level, and runs every
/// transaction at its database's.
fn modes(cursor: &mut Cursor<'_>) -> Result<Option<bool>> {
    let mut is_read_only = None;
    while !cursor.at_end() {
        if cursor.take("ISOLATION LEVEL") {
            let levels = ["SERIALIZABLE", "REPEATABLE READ", "READ COMMITTED|UNCOMMITTED"];
            cursor.one_of(&levels.map(|level| (level, ())))?;
        } else {
            is_read_only = Some(cursor.one_of(&[("READ ONLY", true), ("READ WRITE", false)])?);
        }
        cursor.take(",");
    }
    Ok(is_read_only)
}

enum Steer {
    Begin(&'static str, Option<bool>),
    /// SET TRANSACTION, or with `true` SET SESSION CHARACTERISTICS.
    Modes(bool, Option<bool>),
    Commit,
    Rollback,
}

pub(crate) fn parse_begin(cursor: &mut Cursor<'_>) -> Parsed {
    let tag = cursor.one_of(&[("BEGIN", "BEGIN"), ("START TRANSACTION", "START TRANSACTION")])?;
    if tag == "BEGIN" {
        cursor.take("WORK|TRANSACTION");
    }
    Ok(Box::new(Steer::Begin(tag, modes(cursor)?)))
}

pub(crate) fn parse_modes(cursor: &mut Cursor<'_>) -> Parsed {
    let forms = [("SET TRANSACTION", false), ("SET SESSION CHARACTERISTICS AS TRANSACTION", true)];
    Ok(Box::new(Steer::Modes(cursor.one_of(&forms)?, modes(cursor)?)))
}

pub(crate) fn parse_end(cursor: &mut Cursor<'_>) -> Parsed {
    let commits = cursor.one_of(&[("COMMIT|END", true), ("ROLLBACK|ABORT", false)])?;
    cursor.take("WORK|TRANSACTION");
    if !commits && cursor.sees("TO") {
        return Err(Error::unsupported("SQL command \"ROLLBACK TO SAVEPOINT\""));
    }
    Ok(Box::new(if commits { Steer::Commit } else { Steer::Rollback }))
}

#[async_trait]
impl Command for Steer {
    fn effect(&self) -> Effect {
        match self {
            Self::Begin(..) | Self::Modes(..) => Effect::Reads,
            Self::Commit | Self::Rollback => Effect::Ends,
        }
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let (tag, is_for_session, is_read_only) = match *self {
            Self::Commit => return session.end(true).await,
            Self::Rollback => return session.end(false).await,
            Self::Modes(is_for_session, mode) => ("SET", is_for_session, mode),
            Self::Begin(..) if session.current.nesting > 0 => {
                fail!("0A000", "a transaction block cannot be started in a procedure")
            }
            Self::Begin(tag, mode) => {
                if std::mem::replace(&mut session.block, Block::Open) == Block::Open {
                    session.notice("WARNING", "there is already a transaction in progress");
                }
                session.transaction().make_block();
                (tag, false, mode)
            }
        };
        if let Some(is_read_only) = is_read_only {
            let name = if is_for_session {
                "default_transaction_read_only"
            } else {
                "transaction_read_only"
            };
            session.set_setting(name, Some(if is_read_only { "on" } else { "off" }))?;
        }
        Ok(Outcome::done(tag))
    }
}

impl Session {
    async fn end(&mut self, commits: bool) -> Result<Outcome> {
        let after = if self.block == Block::Implicit { Block::Implicit } else { Block::None };
        let before = std::mem::replace(&mut self.block, after);
        if before == after {
            self.notice("WARNING", "there is no transaction in progress");
        }
        if commits && before != Block::Failed {
            self.commit_and_continue().await?;
            return Ok(Outcome::done("COMMIT"));
        }
        self.rollback_and_continue();
        Ok(Outcome::done("ROLLBACK"))
    }
}

struct Lock(Vec<Name>);

pub(crate) fn parse_lock(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("LOCK")?;
    cursor.take("TABLE");
    let names = cursor.list(Name::parse)?;
    cursor.take("IN ACCESS EXCLUSIVE MODE");
    cursor.refuse("LOCK", &["IN", "NOWAIT"])?;
    Ok(Box::new(Lock(names)))
}

#[async_trait]
impl Command for Lock {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        for name in &self.0 {
            let find = |scope: &Scope| {
                let table = scope.table(name)?;
                let may = |privilege| scope.require(privilege, &table);
                may(Privilege::Update).or_else(|_| may(Privilege::Delete))?;
                Ok(table)
            };
            session.lock(LockMode::Exclusive, find).await?;
        }
        Ok(Outcome::done("LOCK TABLE"))
    }
}
