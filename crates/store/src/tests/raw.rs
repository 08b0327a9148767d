use std::collections::BTreeMap;
use std::time::Duration;

use futures::executor::block_on;
use rand::prelude::*;

use crate::{DataFolder, RawRange, RawSpace, Snapshot, Store, StoreError, Timers};

fn any_key(rng: &mut StdRng) -> Vec<u8> {
    (0..rng.random_range(0..4)).map(|_| *[0, 1, 0xff].choose(rng).unwrap()).collect()
}

fn keys(snapshot: &Snapshot, space: RawSpace, range: &RawRange, is_forward: bool) -> Vec<Vec<u8>> {
    snapshot.raw_entries(space, range, is_forward).map(|it| it.unwrap().key().to_vec()).collect()
}

#[test]
fn a_raw_space_is_a_sorted_map_in_both_directions_within_a_transaction_and_after_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&DataFolder::lock(folder.path()).unwrap()).unwrap();
    let (space, neighbour) = (RawSpace::new(0, u64::MAX), RawSpace::new(1, 0));
    let (mut model, mut rng) = (BTreeMap::new(), StdRng::seed_from_u64(6));
    for _ in 0..100 {
        let (put, deleted) = (any_key(&mut rng), any_key(&mut rng));
        model.insert(put.clone(), ());
        model.remove(&deleted);
        let range = match rng.random() {
            true => RawRange::within(any_key(&mut rng)),
            false => RawRange { start: any_key(&mut rng), end: Some(any_key(&mut rng)) },
        };
        let expected: Vec<_> = model.keys().filter(|key| range.contains(key)).cloned().collect();
        let check = move |snapshot: &Snapshot| {
            assert_eq!(keys(snapshot, space, &range, true), expected);
            assert!(keys(snapshot, space, &range, false).iter().eq(expected.iter().rev()));
        };
        let within = check.clone();
        block_on(store.write(move |transaction| {
            transaction.put_raw(space, &put, "value".into())?;
            transaction.put_raw(neighbour, &put, "other".into())?;
            transaction.delete_raw(space, &deleted);
            within(transaction);
            Ok::<_, StoreError>(())
        }))
        .unwrap();
        check(&store.snapshot());
    }
}

#[tokio::test]
async fn a_space_of_large_values_is_cleared_in_several_turns() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&DataFolder::lock(folder.path()).unwrap()).unwrap();
    let (cleared, kept) = (RawSpace::new(0, 1), RawSpace::new(0, 2));
    let filled = store.write(move |transaction| {
        (0..10)
            .try_for_each(|key| transaction.put_raw(cleared, &[key], vec![0; 1 << 20].into()))?;
        transaction.put_raw(kept, &[], "value".into())?;
        transaction.clear_later(cleared)
    });
    filled.await.unwrap();
    Timers::new(&store).advance_clock(Duration::ZERO).await.unwrap();
    let counts =
        [cleared, kept].map(|it| keys(&store.snapshot(), it, &RawRange::default(), true).len());
    assert_eq!(counts, [0, 1]);
}
