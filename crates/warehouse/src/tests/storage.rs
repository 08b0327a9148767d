//! Files, their order, and what is left on disk.

use datafusion::prelude::{col, lit};
use rand::prelude::*;

use super::*;

fn blobs(site: &Site) -> usize {
    let shards = std::fs::read_dir(site.folder.path().join("blobs")).unwrap();
    shards.map(|shard| std::fs::read_dir(shard.unwrap().path()).unwrap().count()).sum()
}

#[tokio::test]
async fn a_load_beyond_memory_is_sorted_whole_and_a_lookup_reads_only_its_rows() {
    let site = Site::new(Isolation::Snapshot).await;
    let (table, mut rng) =
        (site.table(SortKey::Compound(vec![1]), &[]).await, StdRng::seed_from_u64(1));
    // Half of the rows share a key, and more than a file's share of them.
    let mut all = Vec::from_iter((0..300_000).map(|n| (if n % 2 == 0 { 777 } else { n }, n)));
    all.shuffle(&mut rng);
    let streams = all.chunks(150_000).map(|rows| stream(rows.chunks(5000).map(batch).collect()));
    let load = site.begin();
    load.insert(table, streams.collect()).await.unwrap();
    load.commit().await.unwrap();
    let figures = site.figures(table);
    assert!(figures.files > 1 && figures.unsorted_rows == 0, "{figures:?}");

    let reader = site.begin();
    let mut found = stored(&reader, table).await.unwrap();
    assert!(found.is_sorted_by_key(|row| row.0));
    found.sort_unstable();
    all.sort_unstable();
    assert!(found == all);
    for key in (0..40).map(|_| rng.random_range(778..300_100)) {
        let found = scan(&reader, table, &[1, 0], &[col("k").eq(lit(key))]).await.unwrap();
        assert_eq!(found, Vec::from_iter((key % 2 == 1 && key < 300_000).then(|| vec![key, key])));
    }
    let cold = site.begin();
    scan(&cold, table, &[0, 1], &[col("k").eq(lit(1_i64))]).await.unwrap();
    let (rows, bytes) = cold.connection().scanned();
    assert!(rows == 1 && bytes < figures.bytes / 10, "{rows} rows, {bytes} bytes");
    let range = [col("k").gt_eq(lit(200_000_i64)), col("k").lt(lit(260_000_i64))];
    let found = scan(&reader, table, &[0], &range).await.unwrap();
    assert_eq!(found.iter().filter(|row| (200_000..260_000).contains(&row[0])).count(), 30_000);
    assert!(found.len() < 30_000 + 2 * 8192);
}

#[tokio::test]
async fn an_interleaved_key_prunes_by_either_column() {
    let site = Site::new(Isolation::Snapshot).await;
    let all = Vec::from_iter((0..140_000).map(|n| (n / 400, n % 400 * 1_000_000)));
    let table = site.table(SortKey::Interleaved(vec![1, 2]), &all).await;
    for (at, name, value, count) in [(0, "k", 30_i64, 400), (1, "v", 30_000_000, 350)] {
        let found = scan(&site.begin(), table, &[0, 1], &[col(name).eq(lit(value))]).await.unwrap();
        assert_eq!(found.iter().filter(|row| row[at] == value).count(), count);
        assert!(found.len() < all.len() * 6 / 10, "{name}: {}", found.len());
    }
}

#[tokio::test]
async fn many_single_rows_make_few_files() {
    let site = Site::new(Isolation::Snapshot).await;
    let table = site.table(SortKey::None, &[]).await;
    for first in (0..10_000).step_by(100) {
        let one = async |key| site.insert(table, &[(key, -key)]).await;
        futures::future::join_all((first..first + 100).map(one)).await;
    }
    let site = site.reopened().await;
    assert_eq!(site.figures(table).files, 1);
    assert!(rows(&site.begin(), table).await.unwrap() == numbered(0..10_000));
}

#[tokio::test]
async fn files_go_when_nobody_can_read_them_any_more() {
    let site = Site::new(Isolation::Snapshot).await;
    let mut rng = StdRng::seed_from_u64(1);
    let noise = Vec::from_iter((0..10_000).map(|key| (key, rng.random())));
    let table = site.table(SortKey::None, &noise).await;
    let (reader, session) = (site.begin(), site.begin());
    rows(&reader, table).await.unwrap();
    let temporary = create(&session, session.temporary_schema().unwrap().oid, SortKey::None);
    insert(&session, temporary, &noise).await.unwrap();
    session.commit().await.unwrap();

    let deleter = site.begin();
    deleter.clear(table).await.unwrap();
    deleter.commit().await.unwrap();
    assert_eq!(site.vacuum(table, VacuumKind::DeleteOnly, 95).await.files, 0);
    drop(session);
    for (left, holder) in [(1, Some(reader)), (0, None)] {
        while blobs(&site) > left {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        if let Some(reader) = holder {
            assert!(rows(&reader, table).await.unwrap() == noise);
        }
    }
    assert!(site.warehouse.catalog().relation(temporary).is_none());
}
