//! The ensemble's faults, as a client meets them. A tick lasts 2 s, and `syncLimit` is 10 s.

use actix_zookeeper::{Outcome, messages::Create, recipes::Mutex};
use actix_zookeeper_testkit::model::{Code, Machine::Member, Role};
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_lagging_follower_shows_old_data_until_a_sync() {
    let server = three_members();
    let (reader, writer) = (client_of(&server, 0).await, client_of(&server, 1).await);
    writer.create("/value", "old").await.unwrap();
    server.with(|model| model.set_delay(Member(LEADER), Member(0), seconds(1)));
    writer.set("/value", "new").await.unwrap();
    assert_eq!(reader.get("/value").await.unwrap().0, "old");
    reader.sync("/value").await.unwrap();
    assert_eq!(reader.get("/value").await.unwrap().0, "new");
}

#[tokio::test(start_paused = true)]
async fn a_follower_that_the_leader_cannot_hear_serves_a_session_that_is_about_to_expire() {
    let server = three_members();
    let mut config = server.config_for([0]);
    config.session_timeout = seconds(4);
    let zk = server.client_with(config).await.unwrap();
    let id = session(&zk);
    server.with(|model| model.stall(Member(0), Member(LEADER)));
    sleep(seconds(3)).await;
    server.with(|model| model.stall(Member(LEADER), Member(0)));
    sleep(seconds(4)).await;
    assert!(!is_alive(&server, id));
    assert!(zk.exists("/").await.unwrap().is_some());
    assert_eq!(session(&zk), id);

    sleep(seconds(7)).await;
    assert_eq!(server.with(|model| model.role(0)), Role::Looking);
    assert!(!zk.status().state.is_connected());
    server.heal();
    assert_eq!(server.with(|model| model.role(0)), Role::Follower(LEADER));
}

#[tokio::test(start_paused = true)]
async fn the_leader_hears_of_a_followers_session_only_in_answer_to_its_ping() {
    let server = three_members();
    let zk = client_of(&server, 0).await;
    let expiry = || server.with(|model| model.session_expiry(session(&zk)).unwrap());
    server.isolate(&zk);
    sleep(millis(4_100)).await;
    let before = expiry();
    assert_eq!(before, seconds(12), "ten seconds, rounded up to the next tick");
    server.heal();
    zk.create("/forwarded", "").await.unwrap();
    assert_eq!(expiry(), before);
    sleep(seconds(1)).await;
    assert_eq!(expiry(), seconds(16));
}

#[tokio::test(start_paused = true)]
async fn a_deposed_leader_answers_reads_and_syncs_with_old_data_and_commits_nothing() {
    let server = three_members();
    let zk = client_of(&server, LEADER).await;
    zk.create("/value", "old").await.unwrap();
    assert_eq!(server.with(|model| model.depose_leader()), Some(LEADER));
    client_of(&server, 0).await.set("/value", "new").await.unwrap();

    zk.sync("/value").await.unwrap();
    assert_eq!(zk.get("/value").await.unwrap().0, "old");
    assert_eq!(zk.create("/lost", "").await.unwrap_err().outcome(), Outcome::Unknown);
    sleep(seconds(10)).await;
    server.heal();
    server.with(|model| {
        assert_eq!(model.role(LEADER), Role::Follower(model.leader().unwrap()));
        assert_eq!(model.tree_of(LEADER).node("/value").unwrap().bytes(), b"new");
        assert!(model.tree_of(LEADER).node("/lost").is_none());
    });
}

#[tokio::test(start_paused = true)]
async fn a_paused_leader_is_replaced_and_gives_up_soon_after_it_wakes() {
    let server = three_members();
    server.with(|model| model.pause(LEADER));
    sleep(seconds(9)).await;
    assert_eq!(server.with(|model| model.create("/node", "")), Err(Code::ConnectionLoss));
    sleep(seconds(2)).await;
    server.with(|model| {
        model.create("/node", "").unwrap();
        model.resume(LEADER);
        assert_eq!((model.leader(), model.role(LEADER)), (Some(1), Role::Leader));
    });
    sleep(seconds(1)).await;
    assert_eq!(server.with(|model| model.role(LEADER)), Role::Follower(1));
}

#[tokio::test(start_paused = true)]
async fn sessions_outlast_a_lost_quorum_and_their_timers_start_afresh() {
    let server = three_members();
    let zk = client_of(&server, 0).await;
    zk.send(Create::new("/mine", "").ephemeral()).await.unwrap();
    let id = session(&zk);
    server.isolate(&zk);
    server.with(|model| [1, 2].map(|member| model.stop(member)));
    assert!(timeout(seconds(10), server.client()).await.is_err());
    sleep(seconds(60)).await;

    server.with(|model| model.restart(1));
    sleep(seconds(10)).await;
    assert_eq!(server.with(|model| model.tree().node("/mine").unwrap().owner()), Some(id));
    sleep(seconds(3)).await;
    assert!(server.with(|model| model.tree().node("/mine").is_none()));
}

#[tokio::test(start_paused = true)]
async fn a_client_moves_to_another_member_with_its_session() {
    let server = three_members();
    let zk = server.client().await.unwrap();
    let id = session(&zk);
    for round in 0..6 {
        let member = server.with(|model| model.connections()[0].member);
        server.with(|model| model.stop(member));
        sleep(seconds(5)).await;
        zk.create(format!("/round-{round}"), "").await.unwrap();
        server.with(|model| model.restart(member));
    }
    assert_eq!(session(&zk), id);
}

#[tokio::test(start_paused = true)]
async fn a_write_takes_the_round_trips_to_the_member_and_to_the_quorum() {
    let server = three_members();
    let zk = client_of(&server, 0).await;
    server.with(|model| {
        model.set_distance(server.machine(&zk), millis(2));
        model.set_distance(Member(LEADER), millis(10));
    });
    let start = Instant::now();
    zk.exists("/").await.unwrap();
    assert_eq!(start.elapsed(), millis(4));
    zk.create("/node", "").await.unwrap();
    assert_eq!(start.elapsed(), millis(4 + 4 + 40));
}

#[tokio::test(start_paused = true)]
async fn a_hold_on_a_slow_ensemble_is_not_granted_just_before_a_doubt() {
    // A write takes 240 ms. How much is proven at the grant depends on how long the session was idle.
    for idle in (2000..3400).step_by(50) {
        let server = three_members();
        let mut config = server.config_for([0]);
        config.session_timeout = seconds(4);
        let zk = server.client_with(config).await.unwrap();
        for machine in [server.machine(&zk), Member(LEADER)] {
            server.with(|model| model.set_distance(machine, millis(40)));
        }
        zk.create("/lock", "").await.unwrap();
        sleep(millis(idle)).await;
        let guard = Mutex::new(&zk, "/lock").lock(seconds(10)).await.unwrap();
        assert_eq!(guard.run(sleep(seconds(2))).await, Ok(()), "after {idle} ms");
    }
}
