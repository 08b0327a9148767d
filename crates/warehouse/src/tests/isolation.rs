//! What the order of waits and commits allows. Expected outcomes are those of Redshift's guide,
//! "Managing concurrent write operations".

use futures::FutureExt;

use super::*;

#[tokio::test]
async fn a_reader_that_can_come_first_is_serializable_however_much_follows() {
    let site = Site::new(Isolation::Serializable).await;
    let (a, b) = (site.table(SortKey::None, &[]).await, site.table(SortKey::None, &[]).await);
    let (reader, late) = (site.begin(), site.begin());
    rows(&reader, a).await.unwrap();
    rows(&late, a).await.unwrap();
    for key in 0..400 {
        let writer = site.begin();
        scan(&writer, a, &[], &[]).await.unwrap();
        insert(&writer, a, &[(key, 0)]).await.unwrap();
        writer.commit().await.unwrap();
    }
    insert(&reader, b, &[(1, 1)]).await.unwrap();
    reader.commit().await.unwrap();
    assert_eq!(insert(&late, a, &[(1, 1)]).await.unwrap_err().message(), "1023");
}

#[tokio::test]
async fn a_reader_that_would_see_an_impossible_order_is_refused() {
    let site = Site::new(Isolation::Serializable).await;
    let (a, b) = (site.table(SortKey::None, &[]).await, site.table(SortKey::None, &[]).await);
    let (first, reader) = (site.begin(), site.begin());
    rows(&first, a).await.unwrap();
    site.insert(a, &[(1, 1)]).await;
    assert_eq!(rows(&reader, a).await.unwrap(), [(1, 1)]);
    insert(&first, b, &[(2, 2)]).await.unwrap();
    first.commit().await.unwrap();
    for _ in 0..2 {
        assert_eq!(rows(&reader, b).await.unwrap_err().message(), "1023");
    }
    assert_eq!(reader.commit().await.unwrap_err().message(), "1023");
}

#[tokio::test]
async fn waits_keep_their_order_unless_that_would_deadlock() {
    let site = Site::new(Isolation::Snapshot).await;
    let [holder, dropper, reader] = [(); 3].map(|()| site.begin());
    holder.lock(1, LockMode::Read).await.unwrap();
    let mut exclusive = Box::pin(dropper.lock(1, LockMode::Exclusive));
    let mut read = Box::pin(reader.lock(1, LockMode::Read));
    assert!((&mut exclusive).now_or_never().is_none());
    assert!((&mut read).now_or_never().is_none());
    drop(exclusive);
    read.await.unwrap();

    let mut exclusive = Box::pin(dropper.lock(1, LockMode::Exclusive));
    assert!((&mut exclusive).now_or_never().is_none());
    holder.lock(1, LockMode::Write).await.unwrap();
    let mut write = Box::pin(reader.lock(1, LockMode::Write));
    assert!((&mut write).now_or_never().is_none());
    assert_eq!(holder.lock(1, LockMode::Exclusive).await.unwrap_err().sqlstate(), "40P01");
    holder.rollback();
    write.await.unwrap();
    reader.rollback();
    exclusive.await.unwrap();
}

#[tokio::test]
async fn of_two_definitions_that_clash_the_later_commit_is_refused() {
    let site = Site::new(Isolation::Snapshot).await;
    let [first, second, dropper] = [(); 3].map(|()| site.begin());
    for transaction in [&first, &second] {
        let (oid, name) = (site.warehouse.new_oid(), "same".into());
        let schema = Schema { oid, name, database: DATABASE, owner: OWNER, ..Schema::default() };
        transaction.put(schema).unwrap();
    }
    first.commit().await.unwrap();
    assert_eq!(second.commit().await.unwrap_err().sqlstate(), "42P06");

    dropper.drop_objects(&[SCHEMA], false).await.unwrap();
    let table = site.table(SortKey::None, &[(1, 1)]).await;
    assert!(dropper.commit().await.unwrap_err().message().contains("concurrent transaction"));
    assert_eq!(rows(&site.begin(), table).await.unwrap(), [(1, 1)]);
}
