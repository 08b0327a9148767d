//! One durable index of work that falls due, on the service clock.
//!
//! A timer is a kind and a subject, and setting it again moves it. It is removed only after its
//! handler has succeeded, so it fires at least once. A recurring job sets its next time from the
//! clock's present, and missed turns thereby coalesce.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakeyard_base::{Clock, UnixMillis, id};
use serde::{Deserialize, Serialize};

use crate::{Key, Record, Snapshot, Store, StoreError, Transaction, jumps};

const RETRY_AFTER: Duration = Duration::from_secs(30);
/// The system's clock can jump, as after a laptop's sleep, so no wait is longer.
const WAIT_MAX: Duration = Duration::from_secs(10);
const REAP: &str = "store.reap";
const REAP_BATCH_MAX: usize = 2000;
const REAP_BYTES_MAX: usize = 4 << 20;

/// Keyed by kind and subject.
#[derive(Clone, Serialize, Deserialize)]
struct Timer {
    kind: String,
    subject: String,
    due: UnixMillis,
    /// Tells this setting from a later one with the same time.
    setting: u64,
    /// When it fires once more.
    #[serde(default)]
    again: Option<UnixMillis>,
}

impl Record for Timer {
    const SPACE: &'static str = "store.timer";
}

/// The same timer, keyed by its time.
#[derive(Serialize, Deserialize)]
struct Due(Timer);

impl Record for Due {
    const SPACE: &'static str = "store.due";
}

#[derive(Serialize, Deserialize)]
struct ClockOffset(i64);

impl Record for ClockOffset {
    const SPACE: &'static str = "store.clock";
}

fn timer_key(kind: &str, subject: &str) -> Key<Timer> {
    Key::new().text(kind).text(subject)
}

fn due_key(timer: &Timer) -> Key<Due> {
    Key::new().number(timer.due.0.max(0) as u64).number(timer.setting)
}

pub(crate) fn clock_offset_ms(snapshot: &Snapshot) -> Result<i64, StoreError> {
    Ok(snapshot.get(&Key::<ClockOffset>::new())?.map_or(0, |offset| offset.0))
}

impl Transaction {
    pub fn set_timer(
        &mut self,
        kind: &str,
        subject: &str,
        due: UnixMillis,
    ) -> Result<(), StoreError> {
        self.cancel_timer(kind, subject)?;
        let setting = id::resource();
        let timer = Timer { kind: kind.into(), subject: subject.into(), due, setting, again: None };
        self.effects.timer_set = true;
        self.put(&timer_key(kind, subject), &timer)?;
        self.put(&due_key(&timer), &Due(timer))
    }

    /// Makes sure of a firing that sees this transaction, by about `due`, and never puts one off.
    /// So a stream of changes gets a steady beat of firings, and few of them write anything.
    pub fn fire_by(
        &mut self,
        kind: &str,
        subject: &str,
        due: UnixMillis,
    ) -> Result<(), StoreError> {
        let key = timer_key(kind, subject);
        match self.get(&key)? {
            Some(timer) if timer.due > due => self.set_timer(kind, subject, due),
            Some(Timer { again: Some(again), .. }) if again <= due => Ok(()),
            // Its handler may be running already.
            Some(timer) => self.put(&key, &Timer { again: Some(due), ..timer }),
            None => self.set_timer(kind, subject, due),
        }
    }

    pub fn cancel_timer(&mut self, kind: &str, subject: &str) -> Result<(), StoreError> {
        let key = timer_key(kind, subject);
        if let Some(timer) = self.get(&key)? {
            self.delete(&key);
            self.delete(&due_key(&timer));
        }
        Ok(())
    }

    /// Deletes all records under `prefix` in the background. They must refer to no blobs, and
    /// the prefix must hold an id that is never used again.
    pub fn delete_later<R: Record>(&mut self, prefix: &Key<R>) -> Result<(), StoreError> {
        self.set_timer(REAP, &hex::encode(&prefix.bytes), UnixMillis(0))
    }
}

/// The subject is the prefix, and after a space the key that the last batch ended with.
fn reap(transaction: &mut Transaction, subject: &str) -> Result<(), StoreError> {
    let (prefix, start) = subject.split_once(' ').unwrap_or((subject, subject));
    let bytes = |text| hex::decode(text).map_err(|error| StoreError::Corrupt(error.to_string()));
    let (mut keys, mut size, mut is_full) = (Vec::new(), 0, false);
    for pair in transaction.pairs(&bytes(prefix)?, &bytes(start)?) {
        let (key, value) = pair?;
        keys.push(key);
        size += value.len();
        is_full = keys.len() == REAP_BATCH_MAX || size >= REAP_BYTES_MAX;
        if is_full {
            break;
        }
    }
    keys.iter().for_each(|key| transaction.change(key, None));
    match keys.last().filter(|_| is_full) {
        Some(last) => {
            transaction.set_timer(REAP, &format!("{prefix} {}", hex::encode(last)), UnixMillis(0))
        }
        None => Ok(()),
    }
}

type Handler = Box<dyn Fn(String) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

pub struct Timers {
    store: Store,
    handlers: HashMap<&'static str, Handler>,
    firing: tokio::sync::Mutex<()>,
}

impl Timers {
    pub fn new(store: &Store) -> Self {
        let mut timers =
            Self { store: store.clone(), handlers: HashMap::new(), firing: Default::default() };
        let store = store.clone();
        timers.on(REAP, move |subject| {
            let store = store.clone();
            async move { store.write(move |transaction| reap(transaction, &subject)).await }
        });
        timers
    }

    /// Names the handler of a kind. It gets the subject. Timers fire one at a time.
    pub fn on<F, E>(
        &mut self,
        kind: &'static str,
        handler: impl Fn(String) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        let boxed = move |subject| {
            handler(subject).map(|done| done.map_err(|error| error.to_string())).boxed()
        };
        self.handlers.insert(kind, Box::new(boxed));
    }

    /// Fires timers as they fall due, for as long as it is polled.
    pub async fn run(&self) {
        loop {
            let wait = self.fire_due().await.unwrap_or_else(|error| {
                tracing::error!(%error, "timers cannot run");
                RETRY_AFTER
            });
            let _ = tokio::time::timeout(wait, self.store.shared.timer_set.notified()).await;
        }
    }

    /// Moves the service clock forward for good, and returns when the work that fell due is done.
    pub async fn advance_clock(&self, span: Duration) -> Result<(), StoreError> {
        let firing = self.firing.lock().await;
        let offset = UnixMillis(self.store.clock().offset_ms()) + span;
        let jump = move |transaction: &mut Transaction| {
            jumps::record(transaction, Clock::real_now(), offset.0)?;
            transaction.put(&Key::new(), &ClockOffset(offset.0))
        };
        self.store.write(jump).await?;
        self.store.clock().set_offset_ms(offset.0);
        drop(firing);
        self.store.shared.timer_set.notify_one();
        self.fire_due().await.map(drop)
    }

    /// Returns how long to wait before looking again.
    async fn fire_due(&self) -> Result<Duration, StoreError> {
        let _firing = self.firing.lock().await;
        loop {
            let first = self.store.snapshot().scan(&Key::<Due>::new()).next().transpose()?;
            let Some(Due(timer)) = first else { return Ok(WAIT_MAX) };
            match timer.due.since(self.store.clock().now()) {
                Duration::ZERO => self.fire(timer).await?,
                wait => return Ok(wait.min(WAIT_MAX)),
            }
        }
    }

    async fn fire(&self, timer: Timer) -> Result<(), StoreError> {
        let done = match self.handlers.get(timer.kind.as_str()) {
            Some(handler) => {
                let task = tokio::spawn(handler(timer.subject.clone()));
                task.await.unwrap_or_else(|panic| Err(panic.to_string()))
            }
            None => Err("nothing handles this kind".into()),
        };
        if let Err(error) = &done {
            tracing::warn!(timer.kind, timer.subject, error, "a timer failed and will be retried");
        }
        let retry_at = self.store.clock().now() + RETRY_AFTER;
        let settle = move |transaction: &mut Transaction| {
            let Timer { kind, subject, .. } = &timer;
            let stored = transaction.get(&timer_key(kind, subject))?;
            let Some(stored) = stored.filter(|stored| stored.setting == timer.setting) else {
                return Ok(());
            };
            match done.map_or(Some(retry_at), |()| stored.again) {
                Some(due) => transaction.set_timer(kind, subject, due),
                None => transaction.cancel_timer(kind, subject),
            }
        };
        self.store.write(settle).await
    }
}
