//! What the ordinary case costs in requests and round trips.

use actix_zookeeper::recipes::{AtomicLong, Barrier, Discovery, PersistentNode, ServiceInstance};
use actix_zookeeper_testkit::{
    Direction, Recording, Verdict,
    opcode::{CREATE, CREATE2, DELETE, EXISTS, GET_DATA, MULTI, PING, SET_DATA, SYNC},
};

use crate::{
    common::{PATIENCE, rig::Rig, soon, until},
    support::until_watches,
};

fn requests(recording: &Recording) -> Vec<i32> {
    recording.opcodes().into_iter().filter(|&code| code != PING).collect()
}

/// Asserts that `call` sends all of `first` before it has any reply, then `rest`, and no more.
async fn costs<T>(rig: &Rig, first: &[i32], rest: &[i32], call: impl Future<Output = T>) -> T {
    let sent = rig.proxy.record();
    rig.proxy.stall(Direction::ToClient);
    let answer = async {
        until(async || requests(&sent).len() >= first.len()).await;
        assert_eq!(requests(&sent), first);
        rig.proxy.resume(Direction::ToClient);
    };
    let (output, ()) = soon(async { tokio::join!(call, answer) }).await;
    // Behind any request that the call has left to the background.
    rig.zk.sync("/").await.unwrap();
    let mut sent = requests(&sent);
    sent.remove(sent.iter().rposition(|&code| code == SYNC).unwrap());
    assert_eq!(sent, [first, rest].concat());
    output
}

/// Runs `start` to its end with the first reply alone, and waits for the watch.
async fn starts_with_one_create<T>(rig: &Rig, start: impl Future<Output = T>) -> T {
    let sent = rig.proxy.record();
    let look = rig.proxy.once(|frame| frame.opcode == Some(EXISTS), Verdict::Hold);
    let started = soon(start).await;
    until(async || {
        rig.proxy.release();
        look.has_sprung() && rig.zk.counters().await.unwrap().watches == 1
    })
    .await;
    assert_eq!(requests(&sent), [CREATE2, EXISTS]);
    // The watch is counted before the node's task has it. A close in between drops it, which costs a request.
    // Answers come in order, and so do the turns of the client's tasks.
    rig.zk.sync("/").await.unwrap();
    rig.zk.spawn(async {}).await.unwrap();
    started
}

#[tokio::test]
async fn a_persistent_node_and_a_registration() {
    let rig = Rig::new().await;
    rig.zk.create("/db", "").await.unwrap();
    let node = PersistentNode::builder(&rig.zk, "/node", "").start(PATIENCE);
    let node = starts_with_one_create(&rig, node).await.unwrap();
    costs(&rig, &[SYNC, EXISTS], &[DELETE], node.close()).await.unwrap();
    until_watches(&rig.zk, 0).await;

    let discovery = Discovery::new(&rig.zk, "/");
    let registration = discovery.register(ServiceInstance::new("db", "host", 1), PATIENCE);
    let registration = starts_with_one_create(&rig, registration).await.unwrap();
    costs(&rig, &[SYNC, EXISTS], &[DELETE], registration.close()).await.unwrap();
}

#[tokio::test]
async fn a_barrier() {
    let rig = Rig::new().await;
    let barrier = Barrier::new(&rig.zk, "/gate");
    costs(&rig, &[MULTI, EXISTS, EXISTS], &[CREATE], barrier.set()).await.unwrap();
    costs(&rig, &[MULTI, EXISTS], &[DELETE], barrier.remove()).await.unwrap();

    rig.other.create("/gate", "").await.unwrap();
    let remove = async {
        until_watches(&rig.zk, 1).await;
        rig.other.delete("/gate").await.unwrap();
    };
    tokio::join!(costs(&rig, &[MULTI, EXISTS], &[], barrier.wait(PATIENCE)), remove).0.unwrap();
}

#[tokio::test]
async fn a_counter() {
    let rig = Rig::new().await;
    let counter = AtomicLong::new(&rig.zk, "/count");
    counter.set(1).await.unwrap();
    costs(&rig, &[SYNC, GET_DATA], &[SET_DATA], counter.add(1)).await.unwrap();
}
