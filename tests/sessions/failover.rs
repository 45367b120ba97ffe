//! A session outlives its links and its servers.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use actix_zookeeper::{
    Client, ErrorKind, Outcome, SessionState,
    messages::{GetData, SaveSession},
};
use actix_zookeeper_testkit::{Direction, Ensemble, Proxy, Server, Verdict, opcode};

use crate::{
    common::{config, connect, new_root, reach, sandbox, until},
    support::{
        Proxied, changes, create_ephemeral, disconnect, grant, is_handshake_reply, next_status, owner,
        proxied,
    },
};

#[tokio::test]
async fn a_lost_link_is_announced_with_its_cause_and_the_session_goes_on() {
    let Proxied { zk, proxy, witness } = proxied(|_| {}).await;
    create_ephemeral(&zk, "/mine").await;
    let (before, pinned, mut events) = (zk.status(), zk.session(), changes(&zk).await);

    disconnect(&zk, &proxy).await;
    let lost = next_status(&mut events).await;
    assert_eq!((lost.state, lost.session_id), (SessionState::Disconnected, before.session_id));
    let cause = lost.cause.unwrap();
    assert_eq!(cause.kind(), ErrorKind::ConnectionLoss);
    assert_eq!(cause.detail().unwrap(), format!("{}: closed the connection", proxy.address()));
    until(async || zk.status().cause.unwrap().to_string().contains("refused")).await;

    proxy.accept().unwrap();
    let mut resumed = before.clone();
    resumed.times_connected += 1;
    assert_eq!(next_status(&mut events).await, resumed, "failed attempts are no events");
    assert_eq!(owner(&pinned, "/mine").await, before.session_id);
    assert_eq!(owner(&witness, "/mine").await, before.session_id);
    let counters = zk.counters().await.unwrap();
    assert_eq!((counters.reconnects, counters.expirations), (1, 0));
}

#[tokio::test]
async fn a_silent_link_is_given_up_by_the_granted_timeout_and_the_session_resumes_elsewhere() {
    let [first, second] = [(); 2].map(|()| Proxy::start(Server::shared().address()).unwrap());
    second.refuse();
    first.intercept(|frame| match is_handshake_reply(frame) {
        true => grant(frame, Duration::from_secs(4)),
        false => Verdict::Pass,
    });
    let mut settings = config(&format!("{},{}{}", first.address(), second.address(), new_root().await));
    // By the requested timeout, the read below would pass its deadline on the silent link.
    (settings.session_timeout, settings.request_timeout) = (Duration::from_secs(60), Duration::from_secs(30));
    let zk = Client::connect(settings).await.unwrap();
    create_ephemeral(&zk, "/mine").await;
    let (session, mut events, sent) = (zk.status().session_id, changes(&zk).await, first.record());

    second.accept().unwrap();
    first.stall(Direction::ToClient);
    assert_eq!(owner(&zk, "/mine").await, session);
    let cause = next_status(&mut events).await.cause.unwrap().to_string();
    assert!(cause.contains(&format!("{}: gave no reply for", first.address())), "{cause}");
    assert_eq!(next_status(&mut events).await.server.unwrap().address, second.address());
    assert!(sent.opcodes().contains(&opcode::PING));
}

#[tokio::test]
async fn the_session_survives_a_caller_that_blocks_its_thread_for_twice_the_timeout() {
    let witness = sandbox().await;
    let mut settings = config(&(Server::shared().connect_string() + witness.root()));
    settings.session_timeout = Duration::from_secs(4);
    let zk = Client::connect(settings).await.unwrap();
    create_ephemeral(&zk, "/mine").await;
    let before = zk.status();
    std::thread::sleep(2 * before.timeout.unwrap());
    assert_eq!(owner(&witness, "/mine").await, before.session_id);
}

#[tokio::test]
async fn replies_that_come_a_byte_at_a_time_are_whole() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    zk.create("/node", "value").await.unwrap();
    proxy.split(1);
    proxy.cut();
    for read in [zk.get("/node"), zk.get("/node"), zk.get("/node")] {
        assert_eq!(read.await.unwrap().0, "value");
    }
}

#[tokio::test]
async fn two_unanswered_handshakes_at_the_only_address_do_not_cost_the_session() {
    let Proxied { zk, proxy, .. } = proxied(|config| config.session_timeout = Duration::from_secs(15)).await;
    create_ephemeral(&zk, "/mine").await;
    let (session, mut events) = (zk.status().session_id, changes(&zk).await);
    let (links, mut verdicts) = (proxy.accepted_connections(), [Verdict::Drop, Verdict::Drop].into_iter());
    proxy.intercept(move |frame| {
        frame.is_handshake.then(|| verdicts.next()).flatten().unwrap_or(Verdict::Pass)
    });
    proxy.cut();
    assert_eq!(next_status(&mut events).await.state, SessionState::Disconnected);
    assert_eq!(next_status(&mut events).await.state, SessionState::Connected);
    assert_eq!(proxy.accepted_connections(), links + 3);
    assert_eq!(owner(&zk, "/mine").await, session);
}

#[tokio::test]
async fn the_session_survives_a_restart_of_its_only_server() {
    let server = Server::start().unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    let zk = connect(&proxy.connect_string()).await;
    create_ephemeral(&zk, "/mine").await;
    let (session, mut events) = (zk.status().session_id, changes(&zk).await);
    // A server that is starting may take a connection and never answer it, which would cost this test ten seconds.
    proxy.refuse();
    server.kill();
    reach(&mut events, SessionState::Disconnected).await;
    let write = zk.set("/mine", "later");
    server.restart().unwrap();
    proxy.accept().unwrap();
    assert_eq!(Some(write.await.unwrap().ephemeral_owner), session);
}

/// One writer counts up while the client's server and then the leader are killed.
#[tokio::test]
async fn an_ensemble_loses_servers_and_the_session_loses_nothing() {
    let ensemble = Ensemble::start(3).unwrap();
    let zk = connect(&ensemble.connect_string()).await.session();
    create_ephemeral(&zk, "/mine").await;
    let session = zk.status().session_id;

    // The least and the most writes that may have been applied.
    let applied = Arc::new(Mutex::new((0, 0)));
    let writer = zk.spawn({
        let (zk, applied) = (zk.clone(), applied.clone());
        async move {
            loop {
                let written = zk.set("/mine", "").await;
                let (least, most) = &mut *applied.lock().unwrap();
                match written {
                    Ok(stat) => {
                        assert!((*least + 1..=*most + 1).contains(&stat.version), "lost or sent twice");
                        (*least, *most) = (stat.version, stat.version);
                    }
                    Err(error) if error.kind() == ErrorKind::Closed => return,
                    Err(error) => {
                        assert!(error.is_transient(), "{error}");
                        *most += i32::from(error.outcome() == Outcome::Unknown);
                    }
                }
            }
        }
    });
    let progress = async || {
        let start = applied.lock().unwrap().0;
        until(async || applied.lock().unwrap().0 > start + 20).await;
    };

    progress().await;
    let own = ensemble.member_at(zk.status().server.unwrap().address).unwrap();
    own.kill();
    progress().await;
    assert_ne!(zk.status().server.unwrap().address, own.address());
    own.restart().unwrap();
    ensemble.leader().unwrap().kill();
    progress().await;

    assert!(!writer.is_finished());
    assert_eq!(owner(&zk, "/mine").await, session);
    assert_eq!(zk.counters().await.unwrap().expirations, 0);
}

/// A new leader reports a zxid that names no transaction, and its followers stay behind it until one comes.
#[tokio::test]
async fn after_an_election_a_follower_is_taken_neither_for_stale_nor_for_wiped() {
    // Local sessions begin and end without a transaction.
    let ensemble = Ensemble::builder(2).read_only_mode().start().unwrap();
    let proxy = Proxy::start(ensemble.leader().unwrap().address()).unwrap();
    let zk = connect(&proxy.connect_string()).await;
    create_ephemeral(&zk, "/mine").await;
    disconnect(&zk, &proxy).await;
    ensemble.followers().unwrap()[0].restart().unwrap();
    let (leader, follower) = (ensemble.leader().unwrap(), ensemble.followers().unwrap()[0]);
    proxy.set_target(leader.address());
    proxy.accept().unwrap();
    let local = connect(&proxy.connect_string()).await;
    for client in [&zk, &local] {
        client.get("/mine").await.unwrap();
        let seen = client.send(SaveSession).await.unwrap().last_zxid();
        assert_eq!(seen & 0xffff_ffff, 0, "{seen:#x} names a transaction");
    }
    let (_, mut watch) = zk.send(GetData::new("/mine").watch()).await.unwrap();
    let (session, mut events) = (zk.status().session_id, changes(&local).await);

    proxy.set_target(follower.address());
    proxy.cut();
    reach(&mut events, SessionState::Expired).await;
    assert_eq!(next_status(&mut events).await.state, SessionState::Connecting);
    assert_eq!(next_status(&mut events).await.state, SessionState::Connected);
    assert_eq!(owner(&zk, "/mine").await, session);
    assert_eq!((zk.status().session_id, watch.next_ready()), (session, None));
}
