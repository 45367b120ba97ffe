//! Partitions among members that come, go, disagree and are cut off.

use std::{cell::RefCell, collections::BTreeSet, future::pending, rc::Rc, time::Duration};

use actix::{Actor, Context};
use actix_zookeeper::{
    Client, ErrorKind,
    messages::Multi,
    recipes::{Election, Hold, Partitions, Runner},
};
use actix_zookeeper_testkit::{MemoryServer, Server};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    common::{PATIENCE, expire, neighbour, sandbox, soon, until},
    crew::{Crew, Shift, moved},
    support::{line, until_children, until_watches},
};

const DELAY: Duration = Duration::from_secs(20);

fn shards(zk: &Client, count: u32) -> Partitions {
    Partitions::new(zk, "/shards", count)
}

async fn stored(zk: &Client) -> Value {
    serde_json::from_slice(&zk.get("/shards").await.unwrap().0).unwrap()
}

async fn error_of(runner: &Runner) -> actix_zookeeper::Error {
    until(async || runner.error().is_some()).await;
    runner.error().unwrap()
}

/// Members that join in this order, each with a client of its own.
async fn members<const N: usize>(
    server: &MemoryServer,
    crew: &Crew,
    delay: Duration,
    ids: [&str; N],
) -> [(Client, Runner); N] {
    let mut members = Vec::new();
    for id in ids {
        let zk = server.client().await.unwrap();
        members.push((zk.clone(), crew.join(&shards(&zk, 12).return_delay(delay), id)));
        until(async || !crew.share_of(id).is_empty()).await;
    }
    crew.settled(12, &ids).await;
    members.try_into().unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_join_a_leave_and_an_expiry_move_only_that_members_share() {
    let (zk, crew) = (sandbox().await, Crew::default());
    let (zk_b, zk_c) = (neighbour(&zk).await, neighbour(&zk).await);
    assert_eq!(shards(&zk, 12).owners().await.unwrap(), vec![None; 12]);
    let a = crew.join(&shards(&zk, 12), "a");
    crew.settled(12, &["a"]).await;
    let b = crew.join(&shards(&zk_b, 12), "host-b:80 ü");
    let two = crew.settled(12, &["a", "host-b:80 ü"]).await;
    let c = crew.join(&shards(&zk_c, 12), "c");
    let three = crew.settled(12, &["a", "host-b:80 ü", "c"]).await;
    assert_eq!(moved(&two, &three), crew.share_of("c"));

    let owners = shards(&neighbour(&zk).await, 12).owners().await.unwrap().into_iter().flatten();
    assert!(owners.map(|owner| (owner.id, owner.token)).eq(three.values().cloned()));
    assert_eq!(three.values().map(|(_, token)| token).collect::<BTreeSet<_>>().len(), 12);

    // The first to join is also the coordinator.
    let share = crew.share_of("a");
    a.close().await.unwrap();
    assert_eq!(crew.share_of("a"), BTreeSet::new());
    let left = crew.settled(12, &["host-b:80 ü", "c"]).await;
    assert_eq!(moved(&three, &left), share);
    assert!(share.iter().all(|number| left[number].1 > three[number].1));
    until_watches(&zk, 0).await;

    // A session that is closed from outside ends before its deadline, so its member first has to be alone.
    b.close().await.unwrap();
    let alone = crew.settled(12, &["c"]).await;
    expire(&zk_c, Server::shared()).await;
    until(async || moved(&alone, &crew.working()).len() == 12).await;
    assert_eq!(c.error(), None);
    c.close().await.unwrap();
    assert_eq!(line(&zk, "/shards/members").await, [""; 0]);
    assert_eq!(shards(&zk, 12).owners().await.unwrap(), vec![None; 12]);
}

#[tokio::test]
async fn the_nodes_are_as_documented_and_a_former_owner_is_fenced() {
    let (zk, crew) = (sandbox().await, Crew::default());
    // Someone has prepared the path, say with an ACL.
    zk.create("/shards", "").await.unwrap();
    let (sender, mut holds) = tokio::sync::mpsc::unbounded_channel();
    let _a = shards(&zk, 2).run("a", async move |partition: u32, hold: Hold| {
        sender.send((partition, hold)).unwrap();
        pending().await
    });
    let mut holds = [soon(holds.recv()).await.unwrap(), soon(holds.recv()).await.unwrap()];
    holds.sort_by_key(|(partition, _)| *partition);
    let _b = crew.join(&shards(&neighbour(&zk).await, 2), "b");
    crew.settled(1, &["b"]).await;

    let fenced =
        async |hold: &Hold| zk.send(Multi::new().and(hold.check())).await.err().map(|error| error.kind());
    assert_eq!((fenced(&holds[0].1).await, fenced(&holds[1].1).await), (None, Some(ErrorKind::Fenced)));
    assert_eq!(
        stored(&zk).await,
        json!({"format": 1, "count": 2, "members": {"a": [0], "b": [1]}, "away": []})
    );
    let names = line(&zk, "/shards/members").await;
    assert_eq!(names.iter().map(|name| &name[40..]).collect::<Vec<_>>(), ["a-0000000000", "b-0000000001"]);
    assert_eq!(Election::latch(&zk, "/shards/owners/1").leader().await.unwrap().unwrap().id, "b");
}

#[tokio::test]
async fn a_member_with_another_count_takes_no_part() {
    let (zk, crew) = (sandbox().await, Crew::default());
    // Not a container, which the server could remove before the test does.
    zk.create("/shards", "").await.unwrap();
    let right = crew.join(&shards(&zk, 4), "right");
    let before = crew.settled(4, &["right"]).await;
    let wrong = crew.join(&shards(&neighbour(&zk).await, 8), "wrong");
    let error = error_of(&wrong).await;
    assert!(error.to_string().contains("has 4 partitions, and this client was given 8"), "{error}");
    assert_eq!(shards(&zk, 8).owners().await.unwrap_err(), error);
    assert_eq!((crew.working(), line(&zk, "/shards/members").await.len()), (before, 1));

    // This is how the count is changed.
    right.close().await.unwrap();
    actix_zookeeper::tree::delete(&zk, "/shards").await.unwrap();
    crew.settled(8, &["wrong"]).await;
    assert_eq!(wrong.error(), None);
}

#[tokio::test(start_paused = true)]
async fn of_two_first_members_with_different_counts_one_wins() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let (a, b) = (server.client().await.unwrap(), server.client().await.unwrap());
    let runners = [crew.join(&shards(&a, 3), "3"), crew.join(&shards(&b, 5), "5")];
    sleep(DELAY).await;
    let count = stored(&a).await["count"].as_u64().unwrap() as usize;
    crew.settled(count, &[count.to_string()]).await;
    assert_eq!(runners.map(|runner| runner.error().is_some()), [count != 3, count != 5]);
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_and_foreign_data_are_refused_with_the_cause() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let (zk, long) = (server.client().await.unwrap(), "x".repeat(256));
    for (path, count, id, cause) in [
        ("/shards", 0, "a", "1 to 10000 partitions, not 0"),
        ("/shards", u32::MAX, "a", "1 to 10000 partitions"),
        ("/shards", 1, "", "is empty"),
        ("/shards", 1, "a/b", "holds a '/'"),
        ("/shards", 1, &long, "longer than 255 bytes"),
        ("/shards/", 1, "a", "\"/shards/\""),
    ] {
        let runner = crew.join(&Partitions::new(&zk, path, count), id);
        let error = error_of(&runner).await;
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(runner.close().await, Err(error));
    }
    assert_eq!(zk.exists("/shards").await, Ok(None));

    zk.create("/shards", "").await.unwrap();
    for (data, cause) in [
        ("settings", "no assignment of partitions"),
        (r#"{"format":2,"count":2,"members":{},"away":[]}"#, "format 2"),
        (r#"{"format":1,"count":2,"members":{"a":[1],"b":[1]},"away":[]}"#, "partition 1 is assigned twice"),
        (r#"{"format":1,"count":2,"members":{"a":[2]},"away":[]}"#, "partition 2"),
    ] {
        zk.set("/shards", data).await.unwrap();
        let error = error_of(&crew.join(&shards(&zk, 2), "a")).await;
        assert!(error.kind() == ErrorKind::InvalidData && error.to_string().contains(cause), "{error}");
        assert_eq!(zk.get("/shards").await.unwrap().0, data);
    }
    assert_eq!(crew.starts(), 0);
}

#[tokio::test]
async fn a_partition_waits_for_its_last_owner_whatever_the_assignment_says() {
    let (zk, crew) = (sandbox().await, Crew::default());
    let last = Election::latch(&zk, "/shards/owners/1").campaign("last", PATIENCE).await.unwrap();
    let _a = crew.join(&shards(&neighbour(&zk).await, 2), "a");
    until_children(&zk, "/shards/owners/1", 2).await;
    until(async || crew.share_of("a") == [0].into()).await;
    assert_eq!(shards(&zk, 2).owners().await.unwrap()[1].as_ref().unwrap().id, "last");
    last.release().await.unwrap();
    crew.settled(2, &["a"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_cut_off_has_stopped_before_its_partitions_move() {
    for cut_off in 0..3 {
        let (server, crew, ids) = (MemoryServer::start(), Crew::default(), ["a", "b", "c"]);
        let members = members(&server, &crew, Duration::ZERO, ids).await;
        let (before, share) = (crew.working(), crew.share_of(ids[cut_off]));
        server.isolate(&members[cut_off].0);
        let others: Vec<_> = ids.into_iter().filter(|id| *id != ids[cut_off]).collect();
        let without = crew.settled(12, &others).await;
        assert_eq!(moved(&before, &without), share);
        server.heal();
        assert_eq!(moved(&without, &crew.settled(12, &ids).await), crew.share_of(ids[cut_off]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_back_within_the_delay_keeps_what_it_had() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let [(zk, a), _b, _c] = members(&server, &crew, DELAY, ["a", "b", "c"]).await;
    let (before, share) = (crew.working(), crew.share_of("a"));
    a.close().await.unwrap();
    sleep(DELAY - Duration::from_secs(1)).await;
    assert_eq!((crew.working().len(), &stored(&zk).await["away"]), (8, &json!(["a"])));

    let _a = crew.join(&shards(&zk, 12).return_delay(DELAY), "a");
    sleep(DELAY).await;
    assert_eq!((moved(&before, &crew.working()), crew.share_of("a")), (share.clone(), share));
    assert_eq!(stored(&zk).await["away"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn the_delay_runs_on_when_the_coordinator_changes() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let [(zk, a), _b, (_, c)] = members(&server, &crew, DELAY, ["a", "b", "c"]).await;
    c.close().await.unwrap();
    let gone = Instant::now();
    sleep(DELAY / 2).await;
    a.close().await.unwrap();
    sleep(DELAY / 4).await;
    let _a = crew.join(&shards(&zk, 12).return_delay(DELAY), "a");
    crew.settled(12, &["a", "b"]).await;
    assert!((DELAY..DELAY + Duration::from_secs(1)).contains(&gone.elapsed()), "{:?}", gone.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_restarted_process_takes_over_from_its_namesake_and_nothing_else_moves() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let [_a, (crashed, _b)] = members(&server, &crew, Duration::ZERO, ["a", "b"]).await;
    let (before, share) = (crew.working(), crew.share_of("b"));
    server.isolate(&crashed);
    let _restarted = crew.join(&shards(&server.client().await.unwrap(), 12), "b");
    until(async || moved(&before, &crew.working()) == share).await;
    sleep(DELAY).await;
    assert_eq!((moved(&before, &crew.working()), crew.share_of("b")), (share.clone(), share));
}

#[tokio::test(start_paused = true)]
async fn members_recover_from_the_deletion_of_any_of_their_nodes() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let [(zk, _a), _b] = members(&server, &crew, Duration::ZERO, ["a", "b"]).await;
    for (directory, index) in [("/shards/members", 1), ("/shards/members", 0), ("/shards/owners/3", 0)] {
        let names = line(&zk, directory).await;
        zk.delete(format!("{directory}/{}", names[index])).await.unwrap();
        sleep(DELAY).await;
        assert_eq!(line(&zk, directory).await.len(), names.len());
        crew.settled(12, &["a", "b"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_partitions_on_fifty_members_cost_a_few_requests_each() {
    let (server, crew) = (MemoryServer::start(), Crew::default());
    let clients = join_all((0..51).map(async |_| server.client().await.unwrap())).await;
    let ids: Vec<_> = (0..51).map(|number| format!("host-{number}")).collect();
    let requests = || server.with(|model| model.request_counts().values().sum::<u64>());
    let join = |number: usize| crew.join(&shards(&clients[number], 1000), &ids[number]);

    let (at_first, mut runners) = (requests(), Vec::new());
    for number in 0..50 {
        runners.push(join(number));
        sleep(Duration::from_millis(10)).await;
    }
    let before = crew.settled(1000, &ids[..50]).await;
    sleep(Duration::from_millis(100)).await;
    let settled = requests();
    assert_eq!(crew.starts(), 1000);
    assert!(settled - at_first < 8000, "{} requests", settled - at_first);

    let _last = join(50);
    assert_eq!(moved(&before, &crew.settled(1000, &ids).await).len(), 19);
    sleep(Duration::from_millis(100)).await;
    assert!(requests() - settled < 400, "{} requests", requests() - settled);
}

#[test]
fn each_partition_can_have_an_actor_that_is_not_send() {
    struct Shard(#[expect(dead_code, reason = "it counts as work until it is dropped")] Shift);

    impl Actor for Shard {
        type Context = Context<Self>;
    }

    actix::System::new().block_on(async {
        let (zk, crew, created) = (sandbox().await, Crew::default(), Rc::new(RefCell::new(Vec::new())));
        let (shared, noted) = (crew.clone(), created.clone());
        let _actors = shards(&zk, 4).run_actor("actors", move |partition, hold, _| {
            noted.borrow_mut().push(partition);
            Shard(shared.begin("actors", partition, &hold))
        });
        crew.settled(4, &["actors"]).await;
        let _tasks = crew.join(&shards(&neighbour(&zk).await, 4), "tasks");
        crew.settled(4, &["actors", "tasks"]).await;
        assert_eq!(created.borrow().len(), 4);
    });
}
