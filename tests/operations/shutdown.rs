use std::{future::pending, time::Duration};

use actix_zookeeper::{
    Client, ErrorKind, Outcome,
    recipes::{Discovery, Election, Group, Hold, Mutex, ReadWriteLock, ServiceInstance, Shutdown},
};
use actix_zookeeper_testkit::{MemoryServer, Server, model::Settings};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep},
};

use crate::common::{PATIENCE, connect, neighbour, sandbox, soon, until};

const LIMIT: Duration = Duration::from_secs(4);
const PARENTS: [&str; 5] = ["/services/orders", "/group", "/election", "/lock", "/table"];

/// One of each kind, added in the wrong order. The receiver ends when the runner's work is dropped.
async fn service(zk: &Client) -> (Shutdown, Hold, mpsc::Receiver<()>) {
    let lock = Mutex::new(zk, "/lock").lock(PATIENCE).await.unwrap();
    let table = ReadWriteLock::new(zk, "/table").write(PATIENCE).await.unwrap();
    let (working, mut work) = mpsc::channel(1);
    let runner = Election::latch(zk, "/election").run("me", async move |_| {
        working.send(()).await.unwrap();
        pending().await
    });
    work.recv().await.unwrap();
    let member = Group::open(zk, "/group").await.unwrap().join("me", "", PATIENCE).await.unwrap();
    let instance = ServiceInstance::new("orders", "host", 1);
    let registration = Discovery::new(zk, "/services").register(instance, PATIENCE).await.unwrap();
    let hold = lock.hold();
    (Shutdown::new(zk).with(lock).with(table).with(runner).with(member).with(registration), hold, work)
}

/// How many nodes each of [`PARENTS`] has.
async fn nodes(zk: &Client) -> Vec<usize> {
    zk.quorum_sync().await.unwrap();
    let children = futures_util::future::join_all(PARENTS.map(|path| zk.children(path))).await;
    children.into_iter().map(|children| children.map_or(0, |names| names.len())).collect()
}

#[tokio::test]
async fn it_withdraws_then_stops_work_then_releases_then_closes() {
    let zk = sandbox().await;
    let (observer, (shutdown, hold, mut work)) = (neighbour(&zk).await, service(&zk).await);
    let (stop, stopped) = oneshot::channel();
    let running = tokio::spawn(shutdown.with_work(async || stopped.await.unwrap()).run(10 * PATIENCE));

    assert_eq!(soon(work.recv()).await, None);
    assert_eq!(nodes(&observer).await[..2], [0, 0], "work was stopped before the withdrawal");
    until(async || nodes(&observer).await == [0, 0, 0, 1, 1]).await;
    assert!(hold.is_held(), "a lock lasts for as long as any work does");
    stop.send(()).unwrap();
    running.await.unwrap().unwrap();
    assert_eq!(nodes(&observer).await, [0; 5]);
    assert!(zk.status().is_final);
}

#[tokio::test]
async fn it_stops_the_work_when_the_server_is_gone() {
    let server = Server::start().unwrap();
    let zk = connect(&server.connect_string()).await;
    let (shutdown, hold, mut work) = service(&zk).await;
    server.kill();
    let (stop, stopped) = oneshot::channel();
    let shutdown = shutdown.with_work(async || stop.send(()).unwrap());
    let error = soon(shutdown.run(Duration::from_millis(400))).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::TimedOut, Outcome::Unknown));
    assert!(
        error.to_string().starts_with("shut down: gave up waiting: withdrawing took too long"),
        "{error}"
    );
    assert_eq!((soon(stopped).await, soon(work.recv()).await, hold.is_held()), (Ok(()), None, false));
    until(async || zk.status().is_final).await;
}

#[tokio::test(start_paused = true)]
async fn without_a_quorum_it_keeps_its_deadline_and_its_own_work_gets_time() {
    for is_silent in [false, true] {
        let server = MemoryServer::start_with(Settings::default().members(3));
        let zk = server.client().await.unwrap();
        let (shutdown, hold, mut work) = service(&zk).await;
        match is_silent {
            true => server.isolate(&zk),
            false => server.with(|model| (0..2).for_each(|member| model.stop(member))),
        }
        let ((stop, mut stopped), started) = (oneshot::channel(), Instant::now());
        let shutdown = shutdown.drain(PATIENCE).with_work(async || {
            sleep(LIMIT / 5).await;
            stop.send(()).unwrap()
        });
        assert_eq!(shutdown.run(LIMIT).await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(started.elapsed() <= LIMIT, "{:?}", started.elapsed());
        assert_eq!((stopped.try_recv(), work.recv().await, hold.is_held()), (Ok(()), None, false));
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_does_not_stop_keeps_the_locks_until_the_session_times_out() {
    let server = MemoryServer::start();
    let (zk, observer) = (server.client().await.unwrap(), server.client().await.unwrap());
    let (shutdown, hold, _) = service(&zk).await;
    let error = shutdown.with_work(pending).run(LIMIT).await.unwrap_err();
    assert_eq!(error.detail(), Some("stopping work took too long"));
    assert!(zk.status().is_final && !hold.is_held());
    sleep(Duration::from_secs(1)).await;
    assert_eq!(nodes(&observer).await, [0, 0, 0, 1, 1]);
    until(async || nodes(&observer).await == [0; 5]).await;
}

#[tokio::test(start_paused = true)]
async fn it_drains_only_if_it_has_withdrawn_or_is_told_to() {
    let server = MemoryServer::start();
    let client = async || server.client().await.unwrap();
    for (shutdown, millis) in [
        (Shutdown::new(&client().await), 0),
        (Shutdown::new(&client().await).drain(Duration::from_secs(7)), 7000),
        (service(&client().await).await.0, 500),
    ] {
        let started = Instant::now();
        shutdown.run(Duration::MAX).await.unwrap();
        assert!((millis..millis + 50).contains(&started.elapsed().as_millis()), "{:?}", started.elapsed());
    }
}

#[tokio::test]
async fn a_failed_step_is_reported_and_stops_no_other() {
    let zk = sandbox().await;
    let (observer, (shutdown, hold, _)) = (neighbour(&zk).await, service(&zk).await);
    observer.delete(hold.path()).await.unwrap();
    let error = shutdown.drain(Duration::ZERO).run(10 * PATIENCE).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::HoldLost);
    assert_eq!(nodes(&observer).await, [0; 5]);
    assert!(zk.status().is_final);
}
