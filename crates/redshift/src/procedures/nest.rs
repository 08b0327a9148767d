//! What the procedures around a statement mean for its transaction.
//!
//! Redshift has no subtransactions. An error that a handler catches has therefore rolled back the
//! whole transaction, and only a NONATOMIC procedure may go on after it.

use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::Routine;

use crate::transaction::Block;
use crate::{Session, fail};

const CALLS_MAX: usize = 16;

#[derive(Default)]
pub(crate) struct Nest {
    calls: usize,
    is_nonatomic: bool,
    /// What the session was in before START TRANSACTION.
    before_block: Option<Block>,
    /// What SET clauses have changed, outermost first.
    settings: Vec<Changed>,
    /// How many cursors have been given a made-up name.
    pub(super) portals: usize,
}

struct Changed {
    name: String,
    before: Option<String>,
    value: String,
}

impl Session {
    pub(super) async fn enter_procedure(&mut self, routine: &Routine) -> Result<()> {
        let nest = &mut self.current.procedures;
        if nest.calls >= CALLS_MAX {
            fail!("54001", "procedure calls cannot be nested more than {CALLS_MAX} deep");
        } else if nest.calls > 0 && nest.is_nonatomic != routine.is_nonatomic {
            fail!(
                "0A000",
                "procedures that call each other must all be NONATOMIC, or none of them"
            );
        }
        (nest.calls, nest.is_nonatomic) = (nest.calls + 1, routine.is_nonatomic);
        if nest.calls == 1 {
            // An error that it swallows must not undo the earlier statements of a text or batch.
            self.commit_if_nonatomic().await?;
        }
        for (name, value) in routine.settings.clone() {
            let before = self.setting(&name);
            self.current.procedures.settings.push(Changed { name, before, value });
        }
        self.apply_procedure_settings()
    }

    /// A block that the procedures left open ends with the CALL.
    pub(super) fn leave_procedure(&mut self, routine: &Routine) -> Result<()> {
        self.current.procedures.calls -= 1;
        if self.current.procedures.calls == 0 {
            self.end_own_block();
        }
        let kept = self.current.procedures.settings.len() - routine.settings.len();
        let changed = self.current.procedures.settings.split_off(kept);
        changed.iter().try_for_each(|it| self.set_setting(&it.name, it.before.as_deref()))
    }

    fn each_setting(&mut self, undoes: bool) -> Result<()> {
        let all = std::mem::take(&mut self.current.procedures.settings);
        let done = match undoes {
            true => {
                all.iter().rev().try_for_each(|it| self.set_setting(&it.name, it.before.as_deref()))
            }
            false => all.iter().try_for_each(|it| self.set_setting(&it.name, Some(&it.value))),
        };
        self.current.procedures.settings = all;
        done
    }

    fn apply_procedure_settings(&mut self) -> Result<()> {
        self.each_setting(false)
    }

    pub(crate) fn end_own_block(&mut self) {
        self.block = self.current.procedures.before_block.take().unwrap_or(self.block);
    }

    /// For COMMIT, ROLLBACK and TRUNCATE.
    pub(super) fn check_may_end_transaction(&self, statement: &str) -> Result<()> {
        let nest = &self.current.procedures;
        if nest.is_nonatomic || (!self.in_block() && nest.settings.is_empty()) {
            return Ok(());
        }
        let cause = format!(
            "{statement} cannot be invoked from a procedure that is executing in an atomic context."
        );
        let hint = "Call the procedure outside a transaction block. Neither it nor its callers may have a SET clause.";
        Err(Error::state("2D000", cause).with_hint(hint))
    }

    pub(super) fn start_in_procedure(&mut self) {
        if !self.in_block() {
            self.current.procedures.before_block =
                Some(std::mem::replace(&mut self.block, Block::Open));
        }
    }

    pub(super) async fn end_in_procedure(&mut self, commits: bool) -> Result<()> {
        self.check_may_end_transaction(if commits { "COMMIT" } else { "ROLLBACK" })?;
        self.end_own_block();
        if commits {
            return self.commit_and_continue().await;
        }
        self.rollback_and_continue();
        Ok(())
    }

    /// After each SQL statement.
    pub(super) async fn commit_if_nonatomic(&mut self) -> Result<()> {
        if self.current.procedures.is_nonatomic && !self.in_block() {
            self.commit_and_continue().await?;
        }
        Ok(())
    }

    /// Before a handler. Gives whether the procedure may go on after it, which it may not if the
    /// caller's own block was lost.
    pub(super) fn roll_back_for_handler(&mut self) -> Result<bool> {
        self.end_own_block();
        self.rollback_and_continue();
        self.apply_procedure_settings()?;
        Ok(self.current.procedures.is_nonatomic && !self.in_block())
    }

    /// After a handler whose error goes on. Its work is kept, and the SET clauses are not.
    pub(super) async fn commit_handler(&mut self) -> Result<()> {
        self.each_setting(true)?;
        self.commit_and_continue().await
    }
}
