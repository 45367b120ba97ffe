//! The client on a server with the [habits](crate::habits) of ClickHouse Keeper.

use std::time::Duration;

use actix_zookeeper::{
    Acl, Client, ErrorKind, Outcome, Perms, Result, SessionState, WatchEvent,
    messages::{
        AddWatch, CheckWatches, CountDescendants, Create, Detach, GetChildren, GetData, GetEphemerals, Multi,
        MultiRead, ReadResult, Reconfig, RemoveWatches, WhoAmI,
    },
    recipes::Mutex,
    tree,
    watch::EndReason,
};
use actix_zookeeper_testkit::{Proxy, Recording, Server, Verdict, opcode::*};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{
    common::{PATIENCE, connect, freeze, next, reach, sandbox, soon, until},
    habits::{Habits, is_empty_multi},
    support::{Rig, fails, seen},
};

/// A client that has known no other server than one with these habits, and all that it has sent.
async fn keeper(habits: Habits) -> (Rig, Recording) {
    let (other, proxy) = (sandbox().await, Proxy::start(Server::shared().address()).unwrap());
    habits.give_to(&proxy);
    let recording = proxy.record();
    (Rig { zk: connect(&(proxy.connect_string() + other.root())).await, other, proxy }, recording)
}

fn lacking(opcode: i32) -> Habits {
    Habits { lacks: vec![opcode], ..Habits::default() }
}

/// Every habit at once. It still has `multiRead`.
fn all_habits() -> Habits {
    let lacks = operations().map(|(opcode, _)| opcode).into_iter().filter(|opcode| *opcode != MULTI_READ);
    Habits { bare_errors: true, forgets_sessions: true, lacks: lacks.chain([SET_WATCHES2]).collect() }
}

type Attempt = fn(&Client) -> BoxFuture<'static, Result<()>>;

macro_rules! attempt {
    ($request:expr) => {
        |zk| zk.send($request).map(|result| result.map(drop)).boxed()
    };
}

/// A call for each opcode that came after ZooKeeper 3.4.
fn operations() -> [(i32, Attempt); 12] {
    [
        (CHECK_WATCHES, attempt!(CheckWatches::new("/"))),
        (MULTI_READ, attempt!(MultiRead::new().and(GetData::new("/")))),
        (WHO_AM_I, attempt!(WhoAmI)),
        (ADD_WATCH, attempt!(AddWatch::recursive("/quiet"))),
        (GET_EPHEMERALS, attempt!(GetEphemerals::new("/"))),
        (GET_ALL_CHILDREN_NUMBER, attempt!(CountDescendants::new("/"))),
        (REMOVE_WATCHES, attempt!(RemoveWatches::new("/quiet"))),
        (CREATE2, attempt!(Create::new("/new", "").with_stat())),
        (CREATE_CONTAINER, attempt!(Create::new("/new", "").container())),
        (CREATE_CONTAINER, attempt!(Multi::new().and(Create::new("/new", "").container()))),
        (CREATE_TTL, attempt!(Create::new("/new", "").ttl(Duration::from_secs(600)))),
        (RECONFIG, attempt!(Reconfig::change([], [9]))),
    ]
}

fn is_unsupported(result: &Result<()>) -> bool {
    result.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Unsupported { .. }))
}

#[tokio::test]
async fn a_code_in_the_header_of_a_merged_result_is_the_error_of_that_read() {
    for habits in [Habits { bare_errors: true, ..Habits::default() }, all_habits()] {
        let (Rig { zk, other, proxy: _proxy }, _) = keeper(habits).await;
        other.create("/there", "data").await.unwrap();
        other.send(Create::new("/secret", "").acl([Acl::world(Perms::WRITE)])).await.unwrap();

        let reads = MultiRead::from_iter(["/missing", "/there", "/secret"].map(GetData::new));
        let results = zk.send(reads.and(GetChildren::new("/missing"))).await.unwrap();
        let [missing, there, secret, last] = results.try_into().unwrap();
        fails(missing, ErrorKind::NoNode);
        assert!(matches!(there, Ok(ReadResult::Data(data, _)) if data == "data"));
        fails(secret, ErrorKind::NoAuth);
        fails(last, ErrorKind::NoNode);

        let (batched, frozen) = (zk.batched(), freeze(&zk));
        let round = |n| {
            let missing = format!("/missing-{n}");
            (batched.get(&missing), batched.get("/there"), batched.children(missing), batched.get("/secret"))
        };
        let rounds: Vec<_> = (0..500).map(round).collect();
        drop(frozen);
        for (missing, there, unlisted, secret) in rounds {
            fails(missing.await, ErrorKind::NoNode);
            assert_eq!(there.await.unwrap().0, "data");
            fails(unlisted.await, ErrorKind::NoNode);
            fails(secret.await, ErrorKind::NoAuth);
        }
        let counters = zk.counters().await.unwrap();
        assert!(counters.reads_merged > 0 && counters.reconnects == 0, "{counters:?}");
    }
}

#[tokio::test]
async fn a_new_session_in_answer_to_a_resume_means_that_ours_has_expired() {
    for habits in [Habits { forgets_sessions: true, ..Habits::default() }, all_habits()] {
        let (Rig { zk, proxy, .. }, _) = keeper(habits).await;
        let (first, mut events) = (zk.session(), zk.events().await.unwrap());
        let (_, mut watch) = zk.send(GetData::new("/").watch()).await.unwrap();
        let before = reach(&mut events, SessionState::Connected).await.session_id;
        proxy.cut();
        reach(&mut events, SessionState::Expired).await;
        assert_ne!(reach(&mut events, SessionState::Connected).await.session_id, before);
        assert_eq!(seen(&mut watch), ["Ended(SessionExpired)"]);
        fails(first.get("/").await, ErrorKind::SessionExpired);
        zk.create("/next", "").await.unwrap();
        assert_eq!(proxy.accepted_connections(), 2);
    }
}

#[tokio::test]
async fn a_saved_session_is_not_swapped_for_a_new_one() {
    let (Rig { zk, proxy: _proxy, .. }, _) = keeper(all_habits()).await;
    let saved = zk.send(Detach).await.unwrap();
    fails(Client::builder(zk.config().clone()).resume(saved).connect().await, ErrorKind::SessionExpired);
}

#[tokio::test]
async fn a_close_needs_no_reply() {
    for habits in [Habits { forgets_sessions: true, ..Habits::default() }, all_habits()] {
        let (Rig { zk, other, proxy }, _) = keeper(habits).await;
        zk.send(Create::new("/mine", "").ephemeral()).await.unwrap();
        zk.close().await.unwrap();
        assert!(other.exists("/mine").await.unwrap().is_none());
        assert_eq!(proxy.accepted_connections(), 2, "one more link shows that the session is gone");
    }
}

#[tokio::test]
async fn no_empty_multi_is_ever_sent() {
    for habits in [Habits::default(), lacking(MULTI_READ), lacking(CREATE_CONTAINER)] {
        let (Rig { zk, proxy, .. }, recording) = keeper(habits).await;
        for zk in [zk.batched(), zk.clone()] {
            assert!(zk.send(Multi::new()).await.unwrap().is_empty());
            assert!(zk.send(MultiRead::new()).await.unwrap().is_empty());
            zk.quorum_sync().await.unwrap();
        }
        Mutex::new(&zk, "/lock").lock(PATIENCE).await.unwrap().release().await.unwrap();
        (0..100).for_each(|_| drop(zk.batched().get("/unwanted")));
        zk.create("/leaf", "").await.unwrap();
        tree::delete(&zk, "/leaf").await.unwrap();
        proxy.cut();
        zk.get("/").await.unwrap();
        zk.close().await.unwrap();
        assert_eq!(recording.frames().into_iter().find(is_empty_multi), None);
    }
}

#[tokio::test]
async fn a_missing_opcode_is_unsupported_and_harms_no_call_before_it() {
    for (opcode, attempt) in operations() {
        let (Rig { zk, other, proxy }, _) = keeper(lacking(opcode)).await;
        let mut events = zk.events().await.unwrap();
        reach(&mut events, SessionState::Connected).await;
        let (_, mut watch) = zk.send(GetChildren::new("/").watch()).await.unwrap();

        let frozen = freeze(&zk);
        let calls =
            || (0..10).map(|_| (zk.set("/", ""), zk.get("/"), zk.batched().get("/"))).collect::<Vec<_>>();
        let (before, result, after) = (calls(), attempt(&zk), calls());
        drop(frozen);
        let result = soon(result).await;
        assert!(is_unsupported(&result), "opcode {opcode}: {result:?}");
        // A write was cut off for all that the client knew then, so it has held back the writes behind it.
        let (holds_back, mut version) = (is_create(opcode) || opcode == RECONFIG, 0);
        for (index, (write, read, batched)) in before.into_iter().chain(after).enumerate() {
            if holds_back && index >= 10 {
                fails(write.await, ErrorKind::EarlierWriteFailed);
            } else {
                version += 1;
                assert_eq!(write.await.unwrap().version, version, "opcode {opcode}");
            }
            assert_eq!(read.await.unwrap().1.version, version);
            batched.await.unwrap();
        }

        let links = proxy.accepted_connections();
        let again = attempt(&zk).await;
        assert!(is_unsupported(&again) && again.unwrap_err().outcome() == Outcome::NotSent);
        zk.create("/child", "").await.unwrap();
        assert_eq!(other.children("/").await.unwrap(), ["child"]);
        assert_eq!(seen(&mut watch), ["ChildrenChanged /"]);
        assert_eq!((events.next_ready(), proxy.accepted_connections()), (None, links), "opcode {opcode}");
    }
}

#[tokio::test]
async fn a_missing_opcode_says_nothing_about_the_others() {
    for missing in [CHECK_WATCHES, MULTI_READ, WHO_AM_I, CREATE2] {
        let (Rig { zk, other, proxy: _proxy }, _) = keeper(lacking(missing)).await;
        for (opcode, attempt) in operations() {
            let result = soon(attempt(&zk)).await;
            assert_eq!(is_unsupported(&result), opcode == missing, "{opcode} without {missing}: {result:?}");
            assert!(!result.is_err_and(|error| error.is_transient()));
            let _ = other.delete("/new").await;
        }
    }
}

#[tokio::test]
async fn a_hang_up_by_chance_on_a_first_write_is_not_taken_for_a_refusal() {
    let Rig { zk, other, proxy } = Rig::new().await;
    proxy.once(|frame| frame.reply_to == Some(CREATE2), Verdict::CutBefore);
    let create = Create::new("/job-", "").sequential().with_stat();
    assert_eq!(fails(zk.send(create.clone()).await, ErrorKind::ConnectionLoss).outcome(), Outcome::Unknown);
    zk.send(create).await.unwrap();
    assert_eq!(other.children("/").await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_watch_that_cannot_be_removed_is_left_to_fire() {
    let (Rig { zk, proxy: _proxy, .. }, _) = keeper(lacking(REMOVE_WATCHES)).await;
    let session = zk.session();
    for version in 1..=10 {
        drop(zk.send(GetData::new("/").watch()).await.unwrap());
        zk.counters().await.unwrap();
        assert_eq!(session.set("/", "").await.unwrap().version, version);
    }
    assert!(zk.counters().await.unwrap().reconnects <= 3);
}

#[tokio::test]
async fn a_persistent_watch_that_cannot_be_restored_ends_and_the_session_goes_on() {
    let (Rig { zk, proxy, .. }, _) = keeper(lacking(SET_WATCHES2)).await;
    let (session, mut persistent) = (zk.session(), zk.watch("/").await.unwrap());
    let (_, mut one_shot) = zk.send(GetData::new("/").watch()).await.unwrap();
    proxy.cut();
    assert_eq!(next(&mut persistent).await, WatchEvent::Ended(EndReason::Unsupported));
    session.set("/", "").await.unwrap();
    assert_eq!(seen(&mut one_shot), ["DataChanged /"]);
}

/// Here each hang-up costs the session, so the call that met it fails for that reason.
#[tokio::test]
async fn with_every_habit_a_missing_opcode_costs_one_visible_session() {
    for (opcode, attempt) in operations().into_iter().filter(|(opcode, _)| *opcode != MULTI_READ) {
        let (Rig { zk, other, proxy: _proxy }, recording) = keeper(all_habits()).await;
        let error = soon(attempt(&zk)).await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::SessionExpired | ErrorKind::ConnectionLoss), "{error}");
        until(async || zk.status().generation > 0 && zk.status().state.is_connected()).await;
        let result = soon(attempt(&zk)).await;
        assert!(is_unsupported(&result), "opcode {opcode}: {result:?}");
        assert_eq!(zk.counters().await.unwrap().expirations, 1);
        assert!(other.children("/").await.unwrap().is_empty());
        zk.close().await.unwrap();
        assert_eq!(recording.frames().into_iter().find(is_empty_multi), None);
    }
}
