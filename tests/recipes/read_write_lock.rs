use actix_zookeeper::recipes::{HoldState, Loss, ReadWriteLock};

use crate::{
    common::{PATIENCE, neighbour, sandbox, until},
    support::{line, until_children, until_watches},
};

#[tokio::test]
async fn readers_share_and_a_waiting_writer_keeps_later_ones_out() {
    let zk = sandbox().await;
    let lock = ReadWriteLock::new(&zk, "/lock");
    let readers = [lock.read(PATIENCE).await.unwrap(), lock.try_read().await.unwrap().unwrap()];
    assert!(lock.try_write().await.unwrap().is_none());

    let contender = lock.clone();
    let writer = tokio::spawn(async move { contender.write(PATIENCE).await.unwrap() });
    until_children(&zk, "/lock", 3).await;
    assert!(lock.try_read().await.unwrap().is_none());
    let late = [lock.clone(), lock.clone()]
        .map(|lock| tokio::spawn(async move { lock.read(PATIENCE).await.unwrap() }));
    until_children(&zk, "/lock", 5).await;

    let [first, second] = readers;
    second.release().await.unwrap();
    assert!(!writer.is_finished());
    first.release().await.unwrap();
    let writer = writer.await.unwrap();
    assert!(late.iter().all(|reader| !reader.is_finished()));
    let token = writer.token();
    writer.release().await.unwrap();
    for reader in futures_util::future::join_all(late).await {
        assert!(reader.unwrap().token() > token);
    }
}

#[tokio::test]
async fn a_downgrade_keeps_a_waiting_writer_out() {
    let zk = sandbox().await;
    let writer = ReadWriteLock::new(&zk, "/lock").data("me").write(PATIENCE).await.unwrap();
    let rival = neighbour(&zk).await;
    let lock = ReadWriteLock::new(&rival, "/lock");
    let waiter = tokio::spawn(async move { lock.write(PATIENCE).await.unwrap() });
    until_watches(&rival, 1).await;

    let written = writer.hold();
    let reader = writer.downgrade().await.unwrap();
    assert_eq!((written.state(), reader.token()), (HoldState::Lost(Loss::Released), written.token()));
    assert!(line(&zk, "/lock").await[0].ends_with("-__READ__0000000000"));
    assert_eq!(zk.get(reader.path()).await.unwrap().0, "me");
    until(async || rival.counters().await.is_ok_and(|now| now.events == 1 && now.watches == 1)).await;
    assert!(reader.is_held() && !waiter.is_finished());

    reader.release().await.unwrap();
    assert!(waiter.await.unwrap().is_held());
}

#[tokio::test]
async fn a_lost_write_lock_cannot_be_downgraded() {
    let zk = sandbox().await;
    let writer = ReadWriteLock::new(&zk, "/lock").write(PATIENCE).await.unwrap();
    let (deleted, downgraded) = tokio::join!(zk.delete(writer.path()), writer.downgrade());
    deleted.unwrap();
    assert_eq!(crate::guard::cause_of(downgraded.unwrap_err()), Loss::NodeDeleted);
    assert!(line(&zk, "/lock").await.is_empty());
}
