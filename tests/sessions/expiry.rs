//! The end of a session, by the server's word and by the client's own clock.

use std::time::Duration;

use actix::System;
use actix_zookeeper::{
    Client, ErrorKind, Outcome, SessionEvent, SessionState, WatchEvent,
    config::{ArbiterChoice, OnExpiry},
    messages::{Detach, SaveSession, SetServers},
    watch::EndReason,
};
use actix_zookeeper_testkit::{Proxy, Server, Verdict};
use futures_util::StreamExt;

use crate::{
    common::{config, connect, expire, next, reach, sandbox, soon, until},
    support::{
        Proxied, changes, create_ephemeral, disconnect, failure, is_handshake_reply, next_status,
        outlast_the_session, owner, proxied, restore, starve,
    },
};

const EXPIRED: (ErrorKind, Outcome) = (ErrorKind::SessionExpired, Outcome::NotSent);

#[tokio::test]
async fn the_servers_word_ends_calls_and_watches_and_a_new_session_follows() {
    let Proxied { zk, proxy, witness } = proxied(|_| {}).await;
    create_ephemeral(&zk, "/mine").await;
    let mut watch = zk.watch("/other").await.unwrap();
    let (old, mut events) = (zk.status().session_id, changes(&zk).await);
    disconnect(&zk, &proxy).await;
    let (read, write) = (zk.get("/mine"), zk.create("/meant-for-the-old", ""));
    expire(&zk, Server::shared()).await;
    proxy.accept().unwrap();

    assert_eq!((failure(read.await), failure(write.await)), (EXPIRED, EXPIRED));
    assert_eq!(next(&mut watch).await, WatchEvent::Ended(EndReason::SessionExpired));
    assert_eq!(next_status(&mut events).await.state, SessionState::Disconnected);
    let expired = next_status(&mut events).await;
    assert_eq!((expired.state, expired.session_id, expired.is_final), (SessionState::Expired, old, false));
    assert_eq!(expired.cause.unwrap().detail(), Some("the server has ended it"));
    let between = next_status(&mut events).await;
    assert_eq!((between.state, between.session_id, between.generation), (SessionState::Connecting, None, 1));
    let new = next_status(&mut events).await;
    assert_eq!((new.state, new.generation), (SessionState::Connected, 1));
    assert_ne!(new.session_id, old);

    create_ephemeral(&zk, "/mine").await;
    assert_eq!(owner(&witness, "/mine").await, new.session_id);
    assert_eq!(witness.children("/").await.unwrap(), ["mine"]);
    assert_eq!(zk.counters().await.unwrap().expirations, 1);
    assert_eq!(events.next_ready(), None, "the data is all there");
}

#[tokio::test]
async fn a_call_repeated_at_once_after_an_expiry_uses_the_new_session() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    for generation in 1..=5 {
        disconnect(&zk, &proxy).await;
        let doomed = zk.set("/", "");
        expire(&zk, Server::shared()).await;
        proxy.accept().unwrap();
        assert_eq!(failure(doomed.await), EXPIRED);
        assert_eq!(zk.session().set("/", "").await.unwrap().version, generation);
    }
}

#[tokio::test]
async fn our_own_clock_ends_a_session_that_is_then_resumed_only_to_be_closed() {
    let Proxied { zk, proxy, witness } = proxied(|config| config.session_timeout *= 2).await;
    create_ephemeral(&zk, "/mine").await;
    let (old, mut events) = (zk.status().session_id, changes(&zk).await);
    starve(&proxy);
    let cause = reach(&mut events, SessionState::Expired).await.cause.unwrap();
    assert!(cause.to_string().contains("no server was heard for"), "{cause}");
    assert_eq!(zk.heartbeat().deadline(), None);
    assert_eq!(owner(&witness, "/mine").await, old, "the server still keeps it");

    // Were the old session left to time out, its node would be in the way.
    let again = create_ephemeral(&zk, "/mine");
    restore(&proxy);
    again.await;
    let new = zk.status();
    assert_ne!(new.session_id, old);
    assert_eq!(owner(&witness, "/mine").await, new.session_id);
    assert_eq!(new.timeout, Some(Duration::from_secs(60)), "it asks for the configured timeout");
}

#[tokio::test]
async fn closing_also_closes_a_session_that_our_clock_gave_up() {
    let Proxied { zk, proxy, witness } = proxied(|_| {}).await;
    create_ephemeral(&zk, "/mine").await;
    let mut events = changes(&zk).await;
    starve(&proxy);
    reach(&mut events, SessionState::Expired).await;
    let closed = zk.close();
    restore(&proxy);
    closed.await.unwrap();
    assert_eq!(owner(&witness, "/mine").await, None);
}

#[tokio::test]
async fn a_new_server_list_does_not_cancel_the_closing_of_a_session_that_our_clock_gave_up() {
    let Proxied { zk, proxy, witness } = proxied(|_| {}).await;
    create_ephemeral(&zk, "/mine").await;
    let mut events = changes(&zk).await;
    starve(&proxy);
    reach(&mut events, SessionState::Expired).await;
    let resuming = proxy.once(is_handshake_reply, Verdict::Hold);
    proxy.cut();
    until(async || resuming.has_sprung()).await;
    let servers = Server::shared().connect_string().parse().unwrap();
    zk.send(SetServers(servers)).await.unwrap();
    reach(&mut events, SessionState::Connected).await;
    assert_eq!(owner(&witness, "/mine").await, None);
}

#[test]
fn on_expiry_stop_is_final_whoever_ends_the_session() {
    for (by_the_server, arbiter) in [(true, ArbiterChoice::Own), (false, ArbiterChoice::Caller)] {
        System::new().block_on(async {
            let Proxied { zk, proxy, .. } =
                proxied(|config| (config.on_expiry, config.arbiter) = (OnExpiry::Stop, arbiter)).await;
            let (mut watch, mut events) = (zk.watch("/").await.unwrap(), changes(&zk).await);
            match by_the_server {
                true => expire(&zk, Server::shared()).await,
                false => outlast_the_session(&zk, &proxy).await,
            }
            assert!(reach(&mut events, SessionState::Expired).await.is_final);
            proxy.accept().unwrap();
            assert_eq!(soon(events.next()).await, None);
            let last = soon(watch.by_ref().collect::<Vec<_>>()).await.pop();
            assert_eq!(last, Some(WatchEvent::Ended(EndReason::SessionExpired)));
            assert_eq!(failure(zk.get("/").await), EXPIRED);
            assert_eq!(failure(zk.connected().await), EXPIRED);
            until(async || proxy.open_connections() == 0).await;
            zk.close().await.unwrap();
            assert_eq!(zk.status().state, SessionState::Expired);
        });
    }
}

#[tokio::test]
async fn a_pinned_handle_ends_with_its_session() {
    let zk = sandbox().await;
    let pinned = zk.session();
    let (derived, mut pinned_events) = (pinned.chroot("/").unwrap().session(), changes(&pinned).await);
    let mut events = changes(&zk).await;
    expire(&zk, Server::shared()).await;
    reach(&mut events, SessionState::Expired).await;
    let coming = zk.session();
    reach(&mut events, SessionState::Connected).await;

    for stale in [&pinned, &derived, &pinned.session()] {
        assert_eq!(failure(stale.get("/").await), EXPIRED);
        assert_eq!(failure(stale.create("/never", "").await), EXPIRED);
        assert_eq!(failure(stale.connected().await), EXPIRED);
        assert_eq!(failure(stale.send(SaveSession).await), EXPIRED);
        assert_eq!(failure(stale.send(Detach).await), EXPIRED);
        assert_eq!((stale.status().state, stale.status().is_final), (SessionState::Expired, true));
        assert_eq!(stale.heartbeat().deadline(), None);
    }
    assert!(reach(&mut pinned_events, SessionState::Expired).await.is_final);
    assert_eq!(soon(pinned_events.next()).await, None);
    assert!(coming.children("/").await.unwrap().is_empty());
    assert_eq!(coming.status(), zk.status());
}

#[tokio::test]
async fn wiped_data_ends_the_session_and_is_announced() {
    let server = Server::start().unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    let zk = connect(&proxy.connect_string()).await;
    for _ in 0..20 {
        zk.set("/", "old").await.unwrap();
    }
    let saved = zk.send(SaveSession).await.unwrap();
    let mut events = changes(&zk).await;
    // The link that brings a short timeout is the last to reach the old data.
    starve(&proxy);
    reach(&mut events, SessionState::Expired).await;
    // A server that is starting may take a connection and never answer it.
    proxy.refuse();
    server.wipe_data().unwrap();
    server.restart().unwrap();
    restore(&proxy);
    proxy.accept().unwrap();

    assert_eq!(next_status(&mut events).await.state, SessionState::Connecting);
    assert_eq!(next(&mut events).await, SessionEvent::DataReset);
    assert_eq!(next_status(&mut events).await.timeout, Some(zk.config().session_timeout));
    assert_eq!(zk.get("/").await.unwrap().0, "");
    proxy.cut();
    assert_eq!(next_status(&mut events).await.state, SessionState::Disconnected);
    assert_eq!(next_status(&mut events).await.generation, 1, "the old zxid is forgotten");

    // The server hangs up on a session from before, since that has seen a later zxid.
    let mut settings = config(&server.connect_string());
    settings.connect_timeout = Some(Duration::from_secs(1));
    let error = Client::builder(settings).resume(saved).connect().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectFailed, "{error}");
}
