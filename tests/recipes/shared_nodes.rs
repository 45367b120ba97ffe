//! Writes to nodes that others write too: a repeat must not undo what they did in between.

use actix_zookeeper::{
    Acl, Client, ErrorKind, Outcome, Perms,
    messages::{Create, SetAcl},
    recipes::{Barrier, Discovery, DoubleBarrier, ServiceInstance, ServiceType},
    tree,
};
use actix_zookeeper_testkit::{Frame, Server, Verdict, opcode};

use crate::{
    common::{PATIENCE, expire, rig::Rig, sandbox, soon, until},
    support::is_quorum_sync,
};

const INSTANCE: &str = "/db/main";

fn instance(port: u16) -> ServiceInstance {
    let mut instance = ServiceInstance::new("db", "host", port);
    (instance.id, instance.service_type) = ("main".into(), ServiceType::Permanent);
    instance
}

async fn publish(zk: &Client, port: u16) -> actix_zookeeper::Result<()> {
    Discovery::new(zk, "/").publish(&instance(port)).await
}

async fn port(zk: &Client) -> Option<u16> {
    zk.exists(INSTANCE).await.unwrap()?;
    tree::get_json::<ServiceInstance>(zk, INSTANCE).await.unwrap().0.port
}

fn is_write(code: Option<i32>) -> bool {
    code.is_some_and(|code| {
        opcode::is_create(code) || [opcode::DELETE, opcode::SET_DATA, opcode::MULTI].contains(&code)
    })
}

fn write_request(frame: &Frame) -> bool {
    is_write(frame.opcode) && !is_quorum_sync(frame)
}

fn write_reply(frame: &Frame) -> bool {
    is_write(frame.reply_to) && !is_quorum_sync(frame)
}

/// Holds the first frame of `call` that `matches`, lets `meanwhile` happen, and then loses the frame.
async fn losing<T>(
    rig: &Rig,
    matches: impl FnMut(&Frame) -> bool + Send + 'static,
    call: impl IntoFuture<Output = T>,
    meanwhile: impl AsyncFnOnce(),
) -> T {
    let trap = rig.proxy.once(matches, Verdict::Hold);
    let interfere = async {
        until(async || trap.has_sprung()).await;
        meanwhile().await;
        rig.proxy.cut();
    };
    soon(async { tokio::join!(call.into_future(), interfere) }).await.0
}

#[track_caller]
fn assert_unknown(result: actix_zookeeper::Result<()>) {
    assert!(matches!(&result, Err(error) if error.outcome() == Outcome::Unknown), "{result:?}");
}

#[tokio::test]
async fn a_barrier_that_was_taken_down_is_not_put_up_again() {
    let rig = Rig::new().await;
    let remove = async || rig.other.delete("/gate").await.unwrap();
    let result = losing(&rig, write_reply, Barrier::new(&rig.zk, "/gate").set(), remove).await;
    assert_eq!(rig.other.exists("/gate").await.unwrap(), None);
    assert_unknown(result);
}

#[tokio::test]
async fn a_removal_spares_the_next_instance() {
    let rig = Rig::new().await;
    publish(&rig.other, 1).await.unwrap();
    let again = async || publish(&rig.other, 2).await.unwrap();
    losing(&rig, write_reply, Discovery::new(&rig.zk, "/").remove("db", "main"), again).await.unwrap();
    assert_eq!(port(&rig.other).await, Some(2));
}

#[tokio::test]
async fn publishing_undoes_neither_a_later_removal_nor_a_later_update() {
    let rig = Rig::new().await;
    rig.other.create("/db", "").await.unwrap();
    let remove = async || rig.other.delete(INSTANCE).await.unwrap();
    let result = losing(&rig, write_reply, publish(&rig.zk, 1), remove).await;
    assert_eq!(port(&rig.other).await, None);
    assert_unknown(result);

    publish(&rig.other, 1).await.unwrap();
    let update = async || publish(&rig.other, 3).await.unwrap();
    let result = losing(&rig, write_reply, publish(&rig.zk, 2), update).await;
    assert_eq!(port(&rig.other).await, Some(3));
    assert_unknown(result);
}

#[tokio::test]
async fn publishing_spares_a_registration_that_takes_the_path_after_its_look() {
    for (is_ours, is_removed_first) in [(true, false), (true, true), (false, false)] {
        let rig = Rig::new().await;
        rig.other.create("/db", "").await.unwrap();
        if is_ours {
            publish(&rig.other, 1).await.unwrap();
        } else {
            rig.other.create(INSTANCE, "{}").await.unwrap();
        }
        let trap = rig.proxy.once(write_request, Verdict::Hold);
        let zk = rig.zk.clone();
        let publishing = tokio::spawn(async move { publish(&zk, 2).await });
        until(async || trap.has_sprung()).await;
        if is_removed_first {
            rig.other.delete(INSTANCE).await.unwrap();
        }
        let mut dynamic = instance(3);
        dynamic.service_type = ServiceType::Dynamic;
        let _registration = Discovery::new(&rig.other, "/").register(dynamic, PATIENCE).await.unwrap();
        until(async || {
            rig.proxy.release();
            publishing.is_finished()
        })
        .await;
        assert_eq!(port(&rig.other).await, Some(3));
        assert!(matches!(publishing.await.unwrap().unwrap_err().kind(), ErrorKind::Occupied { .. }));
    }
}

#[tokio::test]
async fn a_removal_spares_a_registration_that_takes_the_path_after_its_look() {
    let rig = Rig::new().await;
    publish(&rig.other, 1).await.unwrap();
    let (trap, discovery) = (rig.proxy.once(write_request, Verdict::Hold), Discovery::new(&rig.zk, "/"));
    let removing = tokio::spawn(async move { discovery.remove("db", "main").await });
    until(async || trap.has_sprung()).await;
    let mut dynamic = instance(3);
    dynamic.service_type = ServiceType::Dynamic;
    let _registration = Discovery::new(&rig.other, "/").register(dynamic, PATIENCE).await.unwrap();
    let before = rig.other.exists(INSTANCE).await.unwrap();
    until(async || {
        rig.proxy.release();
        removing.is_finished()
    })
    .await;
    removing.await.unwrap().unwrap();
    assert_eq!(rig.other.exists(INSTANCE).await.unwrap(), before);
}

#[tokio::test]
async fn publishing_shows_watchers_no_other_node() {
    let zk = sandbox().await;
    publish(&zk, 1).await.unwrap();
    let mut watch = zk.send(actix_zookeeper::messages::AddWatch::recursive("/db")).await.unwrap();
    publish(&zk, 2).await.unwrap();
    let events: Vec<_> = std::iter::from_fn(|| watch.next_ready()).collect();
    assert_eq!((events.len(), zk.exists(INSTANCE).await.unwrap().unwrap().cversion), (1, 0), "{events:?}");
}

#[tokio::test]
async fn publishing_needs_no_more_rights_than_a_create_or_a_write() {
    let zk = sandbox().await;
    zk.create("/db", "").await.unwrap();
    publish(&zk.with_default_acl([Acl::world(Perms::READ | Perms::ADMIN)]), 1).await.unwrap();
    assert_eq!(port(&zk).await, Some(1));
    zk.send(SetAcl::new(INSTANCE, [Acl::world(Perms::READ | Perms::WRITE)])).await.unwrap();
    publish(&zk, 2).await.unwrap();
    assert_eq!(port(&zk).await, Some(2));
}

#[tokio::test]
async fn a_path_that_cannot_be_created_fails_at_once_and_says_why() {
    let zk = sandbox().await;
    zk.send(Create::new("/ephemeral", "").ephemeral()).await.unwrap();
    let rootless = zk.chroot("/missing").unwrap();
    for (zk, path, kind) in [
        (&zk, "/ephemeral/gate", ErrorKind::NoChildrenForEphemerals),
        (&zk, "/ephemeral/a/gate", ErrorKind::NoChildrenForEphemerals),
        (&rootless, "/gate", ErrorKind::NoNode),
        (&rootless, "/a/b/gate", ErrorKind::NoNode),
    ] {
        assert_eq!(Barrier::new(zk, path).set().await.unwrap_err().kind(), kind, "{path}");
    }
}

#[tokio::test]
async fn a_leaver_spares_the_signal_of_the_next_round() {
    let rig = Rig::new().await;
    rig.other.create("/round", "").await.unwrap();
    let member = DoubleBarrier::new(&rig.zk, "/round", 1).enter(PATIENCE).await.unwrap();
    let mut deletes = 0;
    let second_delete = move |frame: &Frame| {
        deletes += usize::from(frame.reply_to == Some(opcode::DELETE));
        deletes == 2
    };
    let mut next = None;
    let enter = async || next = DoubleBarrier::new(&rig.other, "/round", 1).enter(PATIENCE).await.ok();
    losing(&rig, second_delete, member.leave(PATIENCE), enter).await.unwrap();
    assert!(next.is_some() && rig.other.exists("/round/ready").await.unwrap().is_some());
}

#[tokio::test]
async fn a_recursive_delete_spares_the_tree_that_follows_it() {
    let rig = Rig::new().await;
    let plant = async || {
        tree::create_with_parents(&rig.other, Create::new("/t/a", ""), tree::Parents::Persistent)
            .await
            .unwrap();
    };
    plant().await;
    // The child goes first, so the second write deletes the root.
    let mut writes = 0;
    let last_reply = move |frame: &Frame| {
        writes += u32::from(write_reply(frame));
        writes == 2
    };
    let done = losing(&rig, last_reply, tree::delete(&rig.zk, "/t"), plant).await.unwrap();
    assert!(rig.other.exists("/t/a").await.unwrap().is_some());
    assert_eq!(done.nodes, 2);
}

#[tokio::test]
async fn left_alone_they_ride_out_lost_requests_lost_replies_and_expiry() {
    let is_first: fn(&Frame) -> bool = |frame| frame.opcode.is_some_and(|code| code != opcode::PING);
    for (matches, expires) in [
        (is_first, true),
        (write_request, true),
        (write_reply, true),
        (write_request, false),
        (write_reply, false),
    ] {
        let rig = Rig::new().await;
        let (barrier, discovery) = (Barrier::new(&rig.zk, "/gate"), Discovery::new(&rig.zk, "/"));
        let meanwhile = async || {
            if expires {
                expire(&rig.zk, Server::shared()).await;
            }
        };
        losing(&rig, matches, barrier.set(), meanwhile).await.unwrap();
        assert!(rig.other.exists("/gate").await.unwrap().is_some());
        losing(&rig, matches, barrier.remove(), meanwhile).await.unwrap();
        assert_eq!(rig.other.exists("/gate").await.unwrap(), None);
        rig.other.create("/db", "").await.unwrap();
        for number in [1, 2] {
            losing(&rig, matches, publish(&rig.zk, number), meanwhile).await.unwrap();
            assert_eq!(port(&rig.other).await, Some(number));
        }
        assert_eq!(losing(&rig, is_first, discovery.names(), meanwhile).await.unwrap(), ["db"]);
        losing(&rig, matches, discovery.remove("db", "main"), meanwhile).await.unwrap();
        assert_eq!(port(&rig.other).await, None);
    }
}
