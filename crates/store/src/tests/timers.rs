use std::sync::Arc;
use std::time::Duration;

use lakeyard_base::{Clock, UnixMillis};
use parking_lot::Mutex;

use super::records::Count;
use super::sim_disk::SimDisk;
use crate::{Key, StoreError, Timers};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn timers_survive_a_restart_fire_in_due_order_and_are_retried() {
    let disk = SimDisk::default();
    let store = disk.open();
    let now = store.clock().now();
    let set = store.write(move |transaction| {
        for (subject, hours) in [("moved", 1), ("b", 3), ("a", 2), ("gone", 2), ("moved", 4)] {
            transaction.set_timer("test", subject, now + HOUR * hours)?;
        }
        transaction.set_timer("test", "flaky", now + HOUR * 9)?;
        transaction.cancel_timer("test", "gone")
    });
    set.await.unwrap();
    Timers::new(&store).advance_clock(HOUR).await.unwrap();

    let store = disk.reboot(|| false).open();
    let (mut timers, fired) = (Timers::new(&store), Arc::new(Mutex::new(Vec::new())));
    let log = fired.clone();
    timers.on("test", move |subject| {
        log.lock().push(subject);
        std::future::ready(if log.lock().len() == 4 { Err("not now") } else { Ok(()) })
    });
    timers.advance_clock(HOUR * 3).await.unwrap();
    assert_eq!(*fired.lock(), ["a", "b", "moved"]);
    for _ in 0..3 {
        timers.advance_clock(HOUR * 5).await.unwrap();
    }
    assert_eq!(fired.lock()[3..], ["flaky", "flaky"]);
}

#[tokio::test]
async fn a_prefix_is_reaped_whole_and_its_neighbours_stay() {
    let store = SimDisk::default().open();
    let fill = store.write(|transaction| -> Result<(), StoreError> {
        for (owner, count) in [(1, 1), (2, 4500), (3, 1)] {
            for number in 0..count {
                transaction.put(&Key::new().number(owner).number(number), &Count(owner))?;
            }
        }
        transaction.delete_later(&Key::<Count>::new().number(2))
    });
    fill.await.unwrap();
    Timers::new(&store).advance_clock(Duration::ZERO).await.unwrap();
    let left: Result<Vec<Count>, _> = store.snapshot().scan(&Key::new()).collect();
    assert_eq!(left.unwrap(), [Count(1), Count(3)]);
}

#[tokio::test]
async fn a_jump_of_the_clock_ages_only_what_came_before_it() {
    const HOUR_MS: i64 = 3_600_000;
    let store = SimDisk::default().open();
    let start = Clock::real_now();
    Timers::new(&store).advance_clock(HOUR * 10).await.unwrap();
    let end = Clock::real_now();
    let at = |hours: i64| {
        let time = UnixMillis(end.0 + hours * HOUR_MS);
        store.snapshot().real_time_at(time).unwrap()
    };
    assert_eq!(at(-1).0, end.0 - HOUR_MS);
    assert!((start..=end).contains(&at(5)));
    assert_eq!(at(11).0, end.0 + HOUR_MS);
}

#[tokio::test]
async fn a_change_made_while_its_timer_fires_gets_a_further_firing() {
    let store = SimDisk::default().open();
    let change = async |store: crate::Store| {
        let due = store.clock().now() + HOUR;
        store.write(move |transaction| transaction.fire_by("test", "it", due)).await
    };
    let (mut timers, fired) = (Timers::new(&store), Arc::new(Mutex::new(0)));
    let (count, shared) = (fired.clone(), store.clone());
    timers.on("test", move |_| {
        *count.lock() += 1;
        let (is_first, store) = (*count.lock() == 1, shared.clone());
        async move { if is_first { change(store).await } else { Ok(()) } }
    });
    change(store.clone()).await.unwrap();
    for expected in [1, 2, 2] {
        timers.advance_clock(HOUR * 2).await.unwrap();
        assert_eq!(*fired.lock(), expected);
    }
}
