//! Serializable isolation: which transactions must come before which, judged by whole tables.
//!
//! One that read a table without seeing another's write to it comes before that other. One whose
//! write was seen, or written over, comes first too. An access that would close a circle is refused.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lakeyard_sql::Result;

use crate::Oid;
use crate::error::not_serializable;

/// While one transaction stays open, this many of the latest commits are remembered singly. Older
/// ones that touched the same tables count as one, which can only refuse more.
const COMMITS_KEPT_APART: usize = 128;

#[derive(Default)]
pub struct Precedence {
    nodes: BTreeMap<u64, Node>,
    /// How many nodes were left by the last tidying.
    tidied: usize,
}

/// The least and the greatest, which differ in a node that stands for several transactions.
type Numbers = (u64, u64);

struct Node {
    /// The last commit that it sees.
    snapshots: Numbers,
    commits: Option<Numbers>,
    reads: BTreeSet<Oid>,
    writes: BTreeSet<Oid>,
}

impl Node {
    fn precedes(&self, other: &Self) -> bool {
        let first = self.commits.map_or(u64::MAX, |(first, _)| first);
        let others_last = other.commits.map_or(u64::MAX, |(_, last)| last);
        (others_last > self.snapshots.0 && !self.reads.is_disjoint(&other.writes))
            || (first <= other.snapshots.1 && !self.writes.is_disjoint(&other.reads))
            || (first < others_last && !self.writes.is_disjoint(&other.writes))
    }
}

impl Precedence {
    pub fn begin(&mut self, transaction: u64, snapshot: u64) {
        let (snapshots, (reads, writes)) = ((snapshot, snapshot), Default::default());
        self.nodes.insert(transaction, Node { snapshots, commits: None, reads, writes });
    }

    /// Does nothing for a transaction that has not begun here.
    pub fn note(&mut self, transaction: u64, table: Oid, is_write: bool) -> Result<()> {
        let Some(node) = self.nodes.get_mut(&transaction) else { return Ok(()) };
        let is_new = if is_write { node.writes.insert(table) } else { node.reads.insert(table) };
        let Some(circle) = is_new.then(|| self.circle(transaction)).flatten() else {
            return Ok(());
        };
        // Its transaction is lost, and must not take others with it.
        self.roll_back(transaction);
        let circle = Vec::from_iter(circle.iter().map(u64::to_string)).join(", ");
        Err(not_serializable(table, format!("transactions forming the cycle are: {circle}")))
    }

    fn circle(&self, first: u64) -> Option<Vec<u64>> {
        let (mut reached_from, mut rest) = (HashMap::new(), vec![first]);
        while let Some(id) = rest.pop() {
            let node = &self.nodes[&id];
            for (&next, _) in self.nodes.iter().filter(|it| *it.0 != id && node.precedes(it.1)) {
                if next == first {
                    let path = std::iter::successors(Some(id), |id| reached_from.get(id).copied());
                    return Some(path.collect());
                }
                reached_from.entry(next).or_insert_with(|| {
                    rest.push(next);
                    id
                });
            }
        }
        None
    }

    /// `number` is that of the first state with its writes.
    pub fn commit(&mut self, transaction: u64, number: u64) {
        if let Some(node) = self.nodes.get_mut(&transaction) {
            node.commits = Some((number, number));
            self.tidy();
        }
    }

    /// Does nothing once it has committed.
    pub fn roll_back(&mut self, transaction: u64) {
        if self.nodes.get(&transaction).is_some_and(|node| node.commits.is_none()) {
            self.nodes.remove(&transaction);
            self.tidy();
        }
    }

    fn tidy(&mut self) {
        if self.nodes.values().all(|node| node.commits.is_some()) {
            *self = Self::default();
        } else if self.nodes.len() > 2 * self.tidied.max(COMMITS_KEPT_APART) {
            self.forget_unreachable();
            self.merge_old();
            self.tidied = self.nodes.len();
        }
    }

    /// An open transaction can come to precede only those that it does not see, and theirs in turn.
    fn forget_unreachable(&mut self) {
        let open = self.nodes.values().filter(|node| node.commits.is_none());
        let horizon = open.map(|node| node.snapshots.0).min().unwrap_or(u64::MAX);
        let is_old = |node: &Node| node.commits.is_some_and(|(_, last)| last <= horizon);
        let mut old = Vec::from_iter(self.nodes.extract_if(.., |_, node| is_old(node)));
        let mut rest = Vec::from_iter(self.nodes.keys().copied());
        while let Some(id) = rest.pop() {
            let node = &self.nodes[&id];
            let reached = Vec::from_iter(old.extract_if(.., |(_, other)| node.precedes(other)));
            rest.extend(reached.iter().map(|(id, _)| id));
            self.nodes.extend(reached);
        }
    }

    fn merge_old(&mut self) {
        let Some(&recent) = self.nodes.keys().nth_back(COMMITS_KEPT_APART) else { return };
        let hull = |(a, b): (Numbers, Numbers)| (a.0.min(b.0), a.1.max(b.1));
        let mut merged: HashMap<_, (u64, Node)> = HashMap::new();
        for (id, node) in self.nodes.extract_if(..recent, |_, node| node.commits.is_some()) {
            let tables = (node.reads.clone(), node.writes.clone());
            let (snapshots, commits) = (node.snapshots, node.commits);
            let (_, all) = merged.entry(tables).or_insert((id, node));
            all.snapshots = hull((all.snapshots, snapshots));
            all.commits = all.commits.zip(commits).map(hull);
        }
        self.nodes.extend(merged.into_values());
    }
}
