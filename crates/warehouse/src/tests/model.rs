//! Random interleavings of transactions, vacuums and restarts, against maps of rows.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;

use super::*;

/// Keys are unique, and each version of a row has its own `v`.
type Tables = BTreeMap<Oid, BTreeMap<i64, i64>>;

struct Session {
    transaction: Transaction,
    /// The snapshot, and the same with its changes.
    seen: Option<(Tables, Tables)>,
    writes: BTreeSet<Oid>,
}

struct Run {
    site: Site,
    committed: Tables,
    sessions: Vec<Session>,
    next: i64,
    rng: StdRng,
}

impl Run {
    fn is_free(&self, table: Oid, but_for: usize) -> bool {
        let mut sessions = self.sessions.iter().enumerate();
        sessions.all(|(at, session)| at == but_for || !session.writes.contains(&table))
    }

    fn new_rows(&mut self) -> Vec<Row> {
        let count = *[1, 1, 1, 2, 40, 900, 1100].choose(&mut self.rng).unwrap();
        self.next += count;
        let mut rows = numbered(self.next - count..self.next);
        if self.rng.random() {
            rows.shuffle(&mut self.rng);
        }
        rows
    }

    async fn step(&mut self) {
        let table = *self.committed.keys().choose(&mut self.rng).unwrap();
        let is_free = self.is_free(table, usize::MAX);
        match self.rng.random_range(0..20) {
            0..3 if self.sessions.len() < 4 => {
                let transaction = self.site.begin();
                self.sessions.push(Session { transaction, seen: None, writes: BTreeSet::new() });
            }
            3..6 if is_free => {
                let rows = self.new_rows();
                self.site.insert(table, &rows).await;
                self.committed.get_mut(&table).unwrap().extend(rows);
            }
            6..8 if is_free => {
                use VacuumKind::*;
                let kind = *[Full, SortOnly, DeleteOnly, Reindex].choose(&mut self.rng).unwrap();
                let figures = self.site.vacuum(table, kind, 100).await;
                assert_eq!(figures.visible_rows, self.committed[&table].len() as u64);
                assert!(kind == DeleteOnly || figures.unsorted_rows == 0, "{kind:?} {figures:?}");
                assert!(kind == SortOnly || figures.rows == figures.visible_rows, "{kind:?}");
            }
            8 if self.sessions.iter().all(|session| session.writes.is_empty()) => {
                self.site.timers.advance_clock(Duration::from_secs(3600)).await.unwrap();
            }
            _ => {
                if let Some(at) = (0..self.sessions.len()).choose(&mut self.rng) {
                    self.statement(at, table).await;
                }
            }
        }
    }

    async fn statement(&mut self, at: usize, table: Oid) {
        let action = self.rng.random_range(0..10);
        if action < 3 {
            return self.end(at, action > 0).await;
        }
        let may_write = self.is_free(table, at);
        let new_rows = self.new_rows();
        let (modulus, rest) = (self.rng.random_range(1..60), self.rng.random_range(0..3));
        let new = self.rng.random_bool(0.5).then_some(self.next);
        let Session { transaction, seen, writes } = &mut self.sessions[at];
        let (_, view) =
            seen.get_or_insert_with(|| (self.committed.clone(), self.committed.clone()));
        let view = view.get_mut(&table).unwrap();
        match action {
            3..5 if may_write => {
                writes.insert(table);
                insert(transaction, table, &new_rows).await.unwrap();
                view.extend(new_rows);
            }
            5..9 if may_write => {
                writes.insert(table);
                let is_chosen = |key: i64| key % modulus == rest;
                let outcome = change(transaction, table, is_chosen, new).await;
                let (snapshot, view) = seen.as_mut().unwrap();
                let (snapshot, view) = (&snapshot[&table], view.get_mut(&table).unwrap());
                let chosen = Vec::from_iter(view.keys().copied().filter(|key| is_chosen(*key)));
                let is_lost = |key| {
                    snapshot.get(key) == view.get(key)
                        && self.committed[&table].get(key) != view.get(key)
                };
                if chosen.iter().any(is_lost) {
                    assert_eq!(outcome.unwrap_err().message(), "1023");
                    return self.end(at, false).await;
                }
                assert_eq!(outcome.unwrap(), chosen.len() as u64);
                for key in chosen {
                    view.remove(&key);
                    view.extend(new.map(|new| (key, new)));
                }
            }
            _ => assert!(rows(transaction, table).await.unwrap() == Vec::from_iter(view.clone())),
        }
    }

    async fn end(&mut self, at: usize, commits: bool) {
        let Session { transaction, seen, .. } = self.sessions.remove(at);
        let Some((snapshot, view)) = seen.filter(|_| commits) else { return };
        transaction.commit().await.unwrap();
        for (table, rows) in &mut self.committed {
            let (before, after) = (&snapshot[table], &view[table]);
            rows.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
            rows.extend(after.iter().filter(|(key, value)| before.get(key) != Some(value)));
        }
    }
}

#[tokio::test]
async fn transactions_match_a_model_through_vacuums_and_restarts() {
    let site = Site::new(Isolation::Snapshot).await;
    let mut committed = Tables::new();
    for key in [SortKey::None, SortKey::Compound(vec![1]), SortKey::Interleaved(vec![1, 2])] {
        committed.insert(site.table(key, &[]).await, BTreeMap::new());
    }
    let rng = StdRng::seed_from_u64(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let mut run = Run { site, committed, sessions: Vec::new(), next: 1, rng };
    for _ in 0..6 {
        for _ in 0..120 {
            run.step().await;
        }
        run.sessions.clear();
        assert!(run.site.warehouse.locks().is_empty());
        let figures =
            Vec::from_iter(run.committed.keys().map(|table| run.site.figures(*table).rows));
        run.site = run.site.reopened().await;
        for ((table, expected), count) in run.committed.iter_mut().zip(figures) {
            let transaction = run.site.begin();
            assert!(rows(&transaction, *table).await.unwrap() == Vec::from_iter(expected.clone()));
            assert_eq!(run.site.figures(*table).rows, count);
            if expected.len() > 3000 {
                transaction.truncate(*table).await.unwrap();
                transaction.commit().await.unwrap();
                expected.clear();
            }
        }
    }
}
