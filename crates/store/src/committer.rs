//! Group commit. One thread runs the waiting transactions in turn and syncs them together.
//!
//! The order is: run, write and sync, publish, reply. So nothing is visible or acknowledged
//! before it is durable, and whoever gets a reply reads what they wrote. A refused transaction
//! also waits for the sync, since its reason may be an earlier member's write.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::snapshot::Committed;
use crate::store::Shared;
use crate::transaction::Effects;
use crate::{StoreError, Transaction};

const GROUP_MEMBERS_MAX: usize = 1024;
const GROUP_BYTES_MAX: usize = 4 << 20;
const IDLE: Duration = Duration::from_secs(1);

pub(crate) enum Order {
    Commit(Box<dyn Job>),
    Stop,
}

pub(crate) trait Job: Send {
    /// Returns whether the writes stand.
    fn run(&mut self, transaction: &mut Transaction) -> bool;
    fn reply(self: Box<Self>, written: &Result<(), StoreError>);
}

struct Closure<F, T, E> {
    work: Option<F>,
    outcome: Option<Result<T, E>>,
    reply: oneshot::Sender<Result<T, E>>,
}

pub(crate) fn job<F, T, E>(work: F) -> (Order, oneshot::Receiver<Result<T, E>>)
where
    F: FnOnce(&mut Transaction) -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: From<StoreError> + Send + 'static,
{
    let (reply, replied) = oneshot::channel();
    (Order::Commit(Box::new(Closure { work: Some(work), outcome: None, reply })), replied)
}

impl<F, T, E> Job for Closure<F, T, E>
where
    F: FnOnce(&mut Transaction) -> Result<T, E> + Send,
    T: Send,
    E: From<StoreError> + Send,
{
    fn run(&mut self, transaction: &mut Transaction) -> bool {
        let guarded = |work: F| catch_unwind(AssertUnwindSafe(|| work(transaction))).ok();
        self.outcome = self.work.take().and_then(guarded);
        matches!(self.outcome, Some(Ok(_)))
    }

    fn reply(self: Box<Self>, written: &Result<(), StoreError>) {
        let outcome = match (written, self.outcome) {
            (Err(error), _) => Err(error.clone().into()),
            (Ok(()), None) => Err(StoreError::Panicked.into()),
            (Ok(()), Some(outcome)) => outcome,
        };
        let _may_have_left = self.reply.send(outcome);
    }
}

pub(crate) fn run(shared: &Shared, orders: &Receiver<Order>) {
    let mut health = Ok(());
    loop {
        let first = match orders.recv_timeout(IDLE) {
            Ok(order) => order,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                // A fresh snapshot lets the key-value store drop what it has since compacted.
                if health.is_ok() {
                    publish(shared, Effects::default());
                }
                continue;
            }
        };
        let mut transaction = Transaction::new(shared.snapshot());
        let (mut group, mut stop) = (Vec::new(), false);
        for order in std::iter::once(first).chain(orders.try_iter()).take(GROUP_MEMBERS_MAX) {
            let Order::Commit(mut job) = order else {
                stop = true;
                break;
            };
            transaction.member(|transaction| job.run(transaction));
            group.push(job);
            if transaction.effects.bytes >= GROUP_BYTES_MAX {
                break;
            }
        }
        let sequels = std::mem::take(&mut transaction.sequels);
        // After a failed sync the disk's state is unknown, so only a restart may write again.
        health = health.and_then(|()| write(shared, transaction));
        sequels.into_iter().filter(|_| health.is_ok()).for_each(|sequel| sequel());
        group.into_iter().for_each(|job| job.reply(&health));
        if stop {
            return;
        }
    }
}

fn write(shared: &Shared, transaction: Transaction) -> Result<(), StoreError> {
    if transaction.view.pending.is_empty() {
        return Ok(());
    }
    if let Err(error) = shared.disk.write_records(transaction.view.pending) {
        shared.ledger.lock().in_doubt = true;
        tracing::error!(%error, "a commit failed, and writes are refused until a restart");
        return Err(error);
    }
    publish(shared, transaction.effects);
    Ok(())
}

fn publish(shared: &Shared, effects: Effects) {
    let number = shared.latest.read().number + 1;
    let committed = Committed::new(number, shared.disk.records(), &shared.ledger);
    let mut ledger = shared.ledger.lock();
    for (id, counted) in effects.counted {
        if counted {
            ledger.loose.remove(&id);
        } else {
            ledger.loose.insert(id, number);
        }
    }
    let replaced = std::mem::replace(&mut *shared.latest.write(), committed);
    // Snapshots and pins lock the ledger as they go.
    drop(ledger);
    drop((replaced, effects.pins));
    if effects.timer_set {
        shared.timer_set.notify_one();
    }
}
