//! Locks on objects, which transactions hold until they end.
//!
//! Requests are granted in the order of their arrival, so a stream of readers cannot starve a DROP.
//! A request that would close a circle of waits is refused at once.

use std::collections::{HashMap, HashSet};

use lakeyard_base::UnixMillis;
use lakeyard_sql::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Oid;
use crate::error::ended;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockMode {
    Read,
    /// Only adds rows. Statements that do nothing else and commit by themselves share it, and for
    /// all others it is `Write`.
    Insert,
    /// Lets rows be read and added, but not deleted.
    Vacuum,
    Write,
    /// LOCK and DDL.
    Exclusive,
}

impl LockMode {
    /// As Redshift's system views name it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "AccessShareLock",
            Self::Insert => "RowExclusiveLock",
            Self::Vacuum => "ShareUpdateExclusiveLock",
            Self::Write => "ShareRowExclusiveLock",
            Self::Exclusive => "AccessExclusiveLock",
        }
    }

    fn conflicts_with(self, other: Self) -> bool {
        match (self.min(other), self.max(other)) {
            (_, Self::Exclusive) => true,
            (Self::Read, _) | (Self::Insert, Self::Insert | Self::Vacuum) => false,
            _ => true,
        }
    }

    /// Whether its holder has no need of `other`.
    fn covers(self, other: Self) -> bool {
        self >= other && (self, other) != (Self::Vacuum, Self::Insert)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LockInfo {
    pub object: Oid,
    pub transaction: u64,
    pub process_id: i32,
    pub mode: LockMode,
    pub is_granted: bool,
    pub since: UnixMillis,
}

#[derive(Default)]
pub struct Locks(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    /// Granted or waiting, in the order of their arrival.
    by_object: HashMap<Oid, Vec<Request>>,
    /// Only transactions that are open are here.
    by_transaction: HashMap<u64, HashSet<Oid>>,
}

struct Request {
    lock: LockInfo,
    /// `None` once it is granted.
    wake: Option<oneshot::Sender<()>>,
    /// Whether it waits for earlier requests too, and not only for holders.
    keeps_order: bool,
}

/// Withdraws a request whose wait is given up.
struct Waiting<'a>(&'a Locks, LockInfo);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let LockInfo { object, transaction, mode, .. } = self.1;
        let is_ours = |it: &LockInfo| (it.transaction, it.mode) == (transaction, mode);
        self.0.0.lock().withdraw(object, |lock| is_ours(lock) && !lock.is_granted);
    }
}

impl Locks {
    pub fn admit(&self, transaction: u64) {
        self.0.lock().by_transaction.insert(transaction, HashSet::new());
    }

    pub async fn acquire(&self, lock: LockInfo) -> Result<()> {
        let Some(woken) = self.0.lock().request(lock)? else { return Ok(()) };
        let _waiting = Waiting(self, lock);
        woken.await.or_else(|_| ended())
    }

    pub fn release(&self, transaction: u64) {
        let mut queues = self.0.lock();
        for object in queues.by_transaction.remove(&transaction).unwrap_or_default() {
            queues.withdraw(object, |lock| lock.transaction == transaction);
        }
    }

    pub fn list(&self) -> Vec<LockInfo> {
        let queues = self.0.lock();
        let mut all = Vec::from_iter(queues.by_object.values().flatten().map(|it| it.lock));
        all.sort_by_key(|lock| (lock.transaction, lock.object, lock.mode));
        all
    }
}

impl Queues {
    /// Gives what to wait for, unless the lock is held.
    fn request(&mut self, lock: LockInfo) -> Result<Option<oneshot::Receiver<()>>> {
        let LockInfo { object, transaction, mode, process_id, .. } = lock;
        let Some(objects) = self.by_transaction.get_mut(&transaction) else { return ended() };
        objects.insert(object);
        let queue = self.by_object.entry(object).or_default();
        if held_by(queue, transaction).any(|held| held.covers(mode)) {
            return Ok(None);
        }
        // Earlier requests may be waiting for this very transaction.
        let keeps_order = held_by(queue, transaction).next().is_none();
        queue.push(Request { lock, wake: None, keeps_order });
        let at = queue.len() - 1;
        if blockers(queue, at).next().is_none() {
            queue[at].lock.is_granted = true;
            return Ok(None);
        }
        let (wake, woken) = oneshot::channel();
        queue[at].wake = Some(wake);
        if !self.waits_for_itself(transaction) {
            return Ok(Some(woken));
        }
        // A circle that is only due to the order of arrival is broken by giving up that order.
        for queue in self.by_object.values_mut() {
            queue.iter_mut().for_each(|request| request.keeps_order = false);
            grant(queue);
        }
        if !self.waits_for_itself(transaction) {
            return Ok(Some(woken));
        }
        self.withdraw(object, |lock| lock.transaction == transaction && !lock.is_granted);
        Err(Error::state("40P01", "deadlock detected").with_detail(format!(
            "Process {process_id} waits for {} on relation {object}; blocked by a process that \
             waits for it.",
            mode.name()
        )))
    }

    fn waits_for_itself(&self, first: u64) -> bool {
        let (mut seen, mut rest) = (HashSet::new(), vec![first]);
        while let Some(transaction) = rest.pop() {
            let objects = self.by_transaction.get(&transaction).into_iter().flatten();
            for queue in objects.filter_map(|object| self.by_object.get(object)) {
                let waits = |it: &Request| it.lock.transaction == transaction && it.wake.is_some();
                let Some(at) = queue.iter().position(waits) else { continue };
                rest.extend(blockers(queue, at).filter(|other| seen.insert(*other)));
            }
            if seen.contains(&first) {
                return true;
            }
        }
        false
    }

    fn withdraw(&mut self, object: Oid, goes: impl Fn(&LockInfo) -> bool) {
        let Some(queue) = self.by_object.get_mut(&object) else { return };
        queue.retain(|request| !goes(&request.lock));
        grant(queue);
        if queue.is_empty() {
            self.by_object.remove(&object);
        }
    }
}

fn held_by(queue: &[Request], transaction: u64) -> impl Iterator<Item = LockMode> {
    let locks = queue.iter().map(|request| &request.lock);
    locks.filter(move |it| it.is_granted && it.transaction == transaction).map(|lock| lock.mode)
}

/// The transactions that a request must wait for.
fn blockers(queue: &[Request], at: usize) -> impl Iterator<Item = u64> {
    let LockInfo { transaction, mode, .. } = queue[at].lock;
    let blocks = move |(place, other): &(usize, &Request)| {
        other.lock.transaction != transaction
            && other.lock.mode.conflicts_with(mode)
            && (other.lock.is_granted || (queue[at].keeps_order && *place < at))
    };
    queue.iter().enumerate().filter(blocks).map(|(_, other)| other.lock.transaction)
}

fn grant(queue: &mut [Request]) {
    for at in 0..queue.len() {
        if !queue[at].lock.is_granted && blockers(queue, at).next().is_none() {
            queue[at].lock.is_granted = true;
            let _may_have_left = queue[at].wake.take().map(|wake| wake.send(()));
        }
    }
}
