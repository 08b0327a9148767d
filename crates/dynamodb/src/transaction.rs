//! Several reads or writes as one. Reads share a snapshot and writes a turn on the committer, so
//! transactions are serializable and never conflict.

use std::collections::HashSet;
use std::fmt::{self, Debug, Write as _};
use std::sync::Arc;

use lakeyard_base::{Caller, UnixMillis};
use lakeyard_store::{Key, Record, Snapshot, Transaction};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::capacity::{Bill, Consumed, Direction, TRANSACTIONAL};
use crate::error::{DynamoError, Result, invalid};
use crate::read::{self, Lookup};
use crate::table::Target;
use crate::write::{Write, Written, detached};
use crate::{DynamoDb, Item, spaces};

/// Its subject is a window's number.
pub const TOKEN_TIMER: &str = "dynamodb.tokens";
/// How long a token stands for its request.
const TOKEN_WINDOW_MS: i64 = 10 * 60 * 1000;
const SIZE_MAX: usize = 4 << 20;

/// Keyed by the window of time in which it was used, so that one timer forgets a whole window.
#[derive(Serialize, Deserialize)]
struct UsedToken {
    digest: String,
    used_at: UnixMillis,
}

impl Record for UsedToken {
    const SPACE: &'static str = "dynamodb.token";
}

/// Marks a window whose timer is set.
#[derive(Serialize, Deserialize)]
struct Window;

impl Record for Window {
    const SPACE: &'static str = "dynamodb.window";
}

/// A `ClientRequestToken`, and what it was sent with.
pub struct Token {
    text: String,
    digest: String,
}

/// Tells one request from another.
pub fn digest(request: &impl Debug) -> String {
    struct Hashing(Sha256);
    impl fmt::Write for Hashing {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.update(text);
            Ok(())
        }
    }
    let mut hashing = Hashing(Sha256::new());
    _ = write!(hashing, "{request:?}");
    hex::encode(hashing.0.finalize())
}

impl Token {
    pub fn new(text: Option<String>, actions: &impl Debug) -> Option<Self> {
        text.map(|text| Self { text, digest: digest(actions) })
    }

    fn key(&self, window: i64, region: &str) -> Key<UsedToken> {
        Key::new().number(window as u64).text(region).tail(&self.text)
    }

    /// Whether the transaction has been run before.
    fn is_repeated(&self, snapshot: &Snapshot, region: &str, now: UnixMillis) -> Result<bool> {
        for window in [now.0 / TOKEN_WINDOW_MS, now.0 / TOKEN_WINDOW_MS - 1] {
            match snapshot.get(&self.key(window, region))? {
                Some(used) if now.0 - used.used_at.0 >= TOKEN_WINDOW_MS => {}
                Some(used) if used.digest == self.digest => return Ok(true),
                Some(_) => {
                    let message = "The request uses the same client token as a previous, but non-identical request.";
                    return Err(DynamoError::Refused(
                        "IdempotentParameterMismatchException",
                        message.into(),
                    ));
                }
                None => {}
            }
        }
        Ok(false)
    }

    fn save(&self, transaction: &mut Transaction, region: &str, now: UnixMillis) -> Result<()> {
        let window = now.0 / TOKEN_WINDOW_MS;
        let marker = Key::new().number(window as u64);
        if transaction.get(&marker)?.is_none() {
            transaction.put(&marker, &Window)?;
            transaction.set_timer(
                TOKEN_TIMER,
                &window.to_string(),
                UnixMillis((window + 2) * TOKEN_WINDOW_MS),
            )?;
        }
        Ok(transaction.put(
            &self.key(window, region),
            &UsedToken { digest: self.digest.clone(), used_at: now },
        )?)
    }
}

pub fn forget_tokens(_: &DynamoDb, transaction: &mut Transaction, subject: &str) -> Result<()> {
    let window = spaces::subject_id(subject)?;
    transaction.delete(&Key::<Window>::new().number(window));
    Ok(transaction.delete_later(&Key::<UsedToken>::new().number(window))?)
}

/// Whether two of them are of one item.
pub fn has_duplicates<'a>(keys: impl IntoIterator<Item = (&'a Target, &'a Vec<u8>)>) -> bool {
    let mut seen = HashSet::new();
    !keys.into_iter().all(|(target, key)| seen.insert((target.table.id(), key)))
}

fn check_distinct<'a>(keys: impl IntoIterator<Item = (&'a Target, &'a Vec<u8>)>) -> Result<()> {
    match has_duplicates(keys) {
        true => Err(invalid("Transaction request cannot include multiple operations on one item")),
        false => Ok(()),
    }
}

fn check_size<'a>(items: impl Iterator<Item = &'a Item>) -> Result<()> {
    match items.map(Item::size).sum() {
        ..=SIZE_MAX => Ok(()),
        size => Err(invalid(format!(
            "Transaction payload size cannot exceed 4MB. Payload Size: {size}"
        ))),
    }
}

/// The values of all the actions, or else the cancellation that says why each failed.
pub fn all_or_cancel<T>(mut outcomes: Vec<Result<T>>) -> Result<Vec<T>> {
    if let Some(at) =
        outcomes.iter().position(|it| it.as_ref().is_err_and(DynamoError::is_internal))
    {
        outcomes.swap_remove(at)?;
    }
    match outcomes.iter().all(Result::is_ok) {
        true => outcomes.into_iter().collect(),
        false => Err(DynamoError::Cancelled(outcomes.into_iter().map(Result::err).collect())),
    }
}

pub enum Transacted {
    Done(Vec<(Write, Written)>),
    /// Its token had been used for it, so it only cost reads.
    Repeated(Bill),
}

impl DynamoDb {
    pub(crate) fn read_together(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        lookups: &[Lookup],
    ) -> Result<(Vec<Option<Item>>, Bill)> {
        check_distinct(lookups.iter().map(|lookup| (&lookup.target, &lookup.key)))?;
        let outcomes =
            lookups.iter().map(|lookup| lookup.run(self, snapshot, caller, TRANSACTIONAL));
        let (mut items, mut bill) = (Vec::new(), Bill::default());
        for (lookup, (item, consumed)) in lookups.iter().zip(all_or_cancel(outcomes.collect())?) {
            bill.add(&lookup.name, consumed);
            items.push(item);
        }
        check_size(items.iter().flatten()).map(|()| (items, bill))
    }

    pub(crate) async fn write_together(
        self: &Arc<Self>,
        caller: &Caller,
        writes: Vec<Write>,
        token: Option<Token>,
    ) -> Result<Transacted> {
        check_distinct(writes.iter().map(|write| (&write.target, &write.key)))?;
        check_size(writes.iter().map(|write| &write.intent.subject))?;
        if writes.iter().any(|write| {
            write.target.table.is_strongly_consistent && write.target.table.sites.len() > 1
        }) {
            return Err(invalid(
                "Transactions are not supported on a global table with MultiRegionConsistency STRONG",
            ));
        }
        let caller = detached(caller);
        self.write(move |dynamo, transaction| {
            if let Some(token) = &token {
                if token.is_repeated(transaction, &caller.region, dynamo.now())? {
                    return reread(transaction, &writes).map(Transacted::Repeated);
                }
                token.save(transaction, &caller.region, dynamo.now())?;
            }
            let written = dynamo.commit_together(transaction, &caller, &writes)?;
            Ok(Transacted::Done(writes.into_iter().zip(written).collect()))
        })
        .await
    }

    fn commit_together(
        &self,
        transaction: &mut Transaction,
        caller: &Caller,
        writes: &[Write],
    ) -> Result<Vec<Written>> {
        let targets = writes.iter().map(|write| self.tables.current(transaction, &write.target));
        let targets = targets.collect::<Result<Vec<_>>>()?;
        let actions = || writes.iter().zip(&targets);
        let changes = actions()
            .map(|(write, target)| write.plan(self, transaction, caller, target, TRANSACTIONAL));
        let changes = all_or_cancel(changes.collect())?;
        check_size(
            changes
                .iter()
                .filter(|change| !change.steps.is_empty())
                .filter_map(|change| change.new.as_ref()),
        )?;
        let commit = |((write, target), change): ((&Write, _), _)| {
            write.commit(self, transaction, caller, target, (change, TRANSACTIONAL))
        };
        actions().zip(changes).map(commit).collect()
    }
}

fn reread(snapshot: &Snapshot, writes: &[Write]) -> Result<Bill> {
    let mut bill = Bill::default();
    for Write { intent, target, key } in writes {
        let size = read::get(snapshot, target.table.id(), key)?.map_or(0, |item| item.size());
        bill.add(
            &intent.name,
            Consumed::of(&target.table.primary, TRANSACTIONAL * Direction::Read.units(size)),
        );
    }
    Ok(bill)
}
