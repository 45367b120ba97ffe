//! Closing and dropping a client.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use actix::System;
use actix_zookeeper::{
    Client, ErrorKind, Outcome, SessionState, Watch, WatchEvent,
    config::{ArbiterChoice, AuthConfig, OnExpiry},
    messages::{Close, Create, Detach, Exists, GetData, SaveSession, SetServers},
    transports::{BoxedStream, Endpoint, Plaintext, Transport, async_trait},
    watch::EndReason,
};
use actix_zookeeper_testkit::{Direction, Port, Server, Verdict, opcode};
use futures_util::{
    FutureExt, StreamExt,
    future::{join, join_all},
};

use crate::{
    common::{PATIENCE, config, expire, neighbour, next, sandbox, soon, until},
    support::{
        Proxied, changes, create_ephemeral, disconnect, failure, next_status, outlast_the_session, owner,
        proxied,
    },
};

const CLOSED: (ErrorKind, Outcome) = (ErrorKind::Closed, Outcome::NotSent);

/// Runs `test` once for each choice, in an actix system.
fn on_both_arbiters(test: impl AsyncFn(ArbiterChoice)) {
    for arbiter in [ArbiterChoice::Own, ArbiterChoice::Caller] {
        System::new().block_on(test(arbiter));
    }
}

#[test]
fn close_finishes_the_calls_ends_the_streams_and_removes_ephemeral_nodes() {
    on_both_arbiters(async |arbiter| {
        let Proxied { zk, proxy, witness } =
            proxied(|config| (config.arbiter, config.limits.calls_in_flight) = (arbiter, 100)).await;
        create_ephemeral(&zk, "/mine").await;
        let (mut watch, mut events) = (zk.watch("/quiet").await.unwrap(), changes(&zk).await);
        let writes: Vec<_> = (0..300).map(|_| zk.set("/", "")).collect();
        let (first, second, late) = (zk.close(), zk.clone().close(), zk.get("/"));
        first.await.unwrap();

        assert_eq!(owner(&witness, "/mine").await, None);
        assert!(join_all(writes).await.iter().all(Result::is_ok));
        assert_eq!(next(&mut watch).await, WatchEvent::Ended(EndReason::Closed));
        let last = next_status(&mut events).await;
        assert_eq!((last.state, last.is_final), (SessionState::Closed, true));
        assert_eq!((soon(watch.next()).await, soon(events.next()).await), (None, None));
        assert_eq!(zk.status(), last);

        second.await.unwrap();
        zk.close().await.unwrap();
        assert_eq!(failure(late.await), CLOSED);
        assert_eq!(failure(zk.clone().set("/", "").await), CLOSED);
        assert_eq!(failure(zk.connected().await), CLOSED);
        assert_eq!(failure(zk.send(SaveSession).await), CLOSED);
        assert_eq!(failure(zk.send(SetServers(zk.config().servers.clone())).await), CLOSED);
        let plain = zk.addr().send(GetData::new("/")).await.map_err(Into::into).flatten();
        assert_eq!(failure(plain).0, ErrorKind::Closed);
        until(async || proxy.open_connections() == 0).await;
    });
}

#[tokio::test]
async fn close_waits_for_the_servers_reply() {
    let Proxied { zk, proxy, witness } = proxied(|_| {}).await;
    create_ephemeral(&zk, "/mine").await;
    let trap = proxy.once(|frame| frame.opcode == Some(opcode::CLOSE_SESSION), Verdict::Hold);
    let mut closed = Box::pin(zk.addr().send(Close));
    until(async || trap.has_sprung()).await;
    assert!(owner(&witness, "/mine").await.is_some());
    assert!((&mut closed).now_or_never().is_none());
    proxy.release();
    closed.await.unwrap().unwrap();
    assert_eq!(owner(&witness, "/mine").await, None);
}

#[tokio::test]
async fn close_opens_no_further_link() {
    struct Counting(Arc<AtomicUsize>);

    #[async_trait]
    impl Transport for Counting {
        async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
            self.0.fetch_add(1, Ordering::Relaxed);
            Plaintext.connect(endpoint).await
        }
    }

    let dials = Arc::new(AtomicUsize::new(0));
    let builder = Client::builder(config(&Server::shared().connect_string()));
    let zk = builder.transport(Counting(dials.clone())).connect().await.unwrap();
    let before = dials.load(Ordering::Relaxed);
    zk.close().await.unwrap();
    assert_eq!(dials.load(Ordering::Relaxed), before);
}

#[tokio::test]
async fn close_reconnects_when_its_request_or_its_reply_is_lost() {
    for direction in [Direction::ToServer, Direction::ToClient] {
        let Proxied { zk, proxy, witness } = proxied(|_| {}).await;
        create_ephemeral(&zk, "/mine").await;
        let trap = proxy.once(
            move |frame| {
                frame.direction == direction && frame.opcode.or(frame.reply_to) == Some(opcode::CLOSE_SESSION)
            },
            Verdict::CutBefore,
        );
        zk.close().await.unwrap();
        assert!(trap.has_sprung());
        assert_eq!(owner(&witness, "/mine").await, None);
    }
}

#[tokio::test]
async fn close_needs_no_room_and_no_server_and_says_what_may_stay() {
    for silent in [false, true] {
        let Proxied { zk, proxy, witness } = proxied(|config| {
            (config.limits.calls_in_flight, config.limits.calls_waiting) = (1, 1);
            config.request_timeout = Duration::from_millis(300);
        })
        .await;
        let zk = zk.with_timeout(Duration::MAX);
        create_ephemeral(&zk, "/mine").await;
        let mut in_flight = None;
        if silent {
            proxy.stall_both();
            in_flight = Some(zk.set("/", ""));
            until(async || zk.counters().await.unwrap().calls_in_flight == 1).await;
        } else {
            disconnect(&zk, &proxy).await;
        }
        let waiting = zk.set("/", "");
        assert_eq!(failure(zk.get("/").await).0, ErrorKind::QueueFull);

        let error = soon(zk.close()).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::ConnectionLoss, Outcome::Unknown));
        assert!(error.to_string().contains("ephemeral nodes may stay"), "{error}");
        assert!(owner(&witness, "/mine").await.is_some());
        assert_eq!(failure(waiting.await), CLOSED);
        if let Some(write) = in_flight {
            assert_eq!(failure(write.await), (ErrorKind::Closed, Outcome::Unknown));
        }
        assert_eq!(zk.status().state, SessionState::Closed);
    }
}

#[tokio::test]
async fn close_before_any_session_ends_those_who_wait_for_one() {
    let dead = Port::reserve().unwrap();
    let mut settings = config(&dead.address().to_string());
    settings.connect_timeout = None;
    let zk = Client::builder(settings).start().await.unwrap();
    let (connected, closed) = soon(join(zk.connected(), async { zk.close().await })).await;
    closed.unwrap();
    assert_eq!(failure(connected), CLOSED);
}

#[tokio::test]
async fn a_client_that_is_dropped_as_it_starts_still_sends_its_calls() {
    let witness = sandbox().await;
    let zk = Client::builder(witness.config().clone()).start().await.unwrap();
    let (kept, ephemeral) = (zk.create("/kept", ""), zk.send(Create::new("/mine", "").ephemeral()));
    drop(zk);
    kept.await.unwrap();
    ephemeral.await.unwrap();
    until(async || witness.children("/").await.unwrap() == ["kept"]).await;
}

#[test]
fn only_the_last_handle_or_address_ends_the_session() {
    on_both_arbiters(async |arbiter| {
        let Proxied { zk, proxy: _proxy, witness } = proxied(|config| config.arbiter = arbiter).await;
        create_ephemeral(&zk, "/mine").await;
        let (mut watch, addr) = (zk.watch("/quiet").await.unwrap(), zk.addr().clone());
        drop(zk);
        addr.send(GetData::new("/mine")).await.unwrap().unwrap();
        drop(addr);
        assert_eq!(next(&mut watch).await, WatchEvent::Ended(EndReason::Closed));
        assert_eq!(owner(&witness, "/mine").await, None);
    });
}

#[test]
fn the_client_outlives_the_runtime_that_made_it_and_is_dropped_without_one() {
    let (zk, witness) = System::new().block_on(async {
        let zk = sandbox().await;
        let witness = neighbour(&zk).await;
        (zk, witness)
    });
    System::new().block_on(create_ephemeral(&zk, "/mine"));
    drop(zk);
    System::new().block_on(until(async || owner(&witness, "/mine").await.is_none()));
}

#[test]
fn a_client_whose_callers_arbiter_has_ended_reports_closed() {
    let dead = Port::reserve().unwrap();
    let mut settings = config(&dead.address().to_string());
    settings.arbiter = ArbiterChoice::Caller;
    let (zk, waiting, mut events) = System::new().block_on(async {
        let zk = Client::builder(settings).start().await.unwrap();
        (zk.clone(), zk.get("/"), changes(&zk).await)
    });
    System::new().block_on(async {
        assert_eq!(failure(soon(waiting).await), CLOSED);
        assert_eq!(failure(soon(zk.get("/")).await), CLOSED);
        assert_eq!(next_status(&mut events).await.state, SessionState::Closed);
        assert_eq!((zk.status().state, zk.status().is_final), (SessionState::Closed, true));
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn calls_that_race_with_close_all_end() {
    for _ in 0..20 {
        let zk = Client::connect(config(&Server::shared().connect_string())).await.unwrap();
        let callers = [zk.clone(), zk.clone()].map(|zk| {
            tokio::spawn(async move {
                let mut refusals = 0;
                while refusals < 200 {
                    if let Err(error) = zk.exists("/").await {
                        assert_eq!((error.kind(), error.outcome()), CLOSED);
                        refusals += 1;
                    }
                }
            })
        });
        zk.close().await.unwrap();
        soon(join_all(callers)).await.into_iter().for_each(Result::unwrap);
    }
}

#[test]
fn close_after_a_final_expiry_by_our_clock_is_ok_only_if_it_removes_the_nodes() {
    for is_reachable in [true, false] {
        System::new().block_on(async {
            let Proxied { zk, proxy, witness } = proxied(|config| {
                (config.on_expiry, config.arbiter) = (OnExpiry::Stop, ArbiterChoice::Caller)
            })
            .await;
            create_ephemeral(&zk, "/mine").await;
            outlast_the_session(&zk, &proxy).await;
            until(async || zk.status().is_final).await;
            assert!(owner(&witness, "/mine").await.is_some());
            if is_reachable {
                proxy.accept().unwrap();
            }
            let closed = soon(zk.close()).await;
            assert_eq!(closed.is_ok(), is_reachable, "{closed:?}");
            assert_eq!(owner(&witness, "/mine").await.is_none(), is_reachable);
            assert_eq!(zk.close().await, closed);
        });
    }
}

#[tokio::test]
async fn close_after_a_refused_login_says_whether_nodes_may_stay() {
    let witness = sandbox().await;
    let first = neighbour(&witness).await;
    create_ephemeral(&first, "/mine").await;
    let mut settings = witness.config().clone();
    settings.auth = vec![AuthConfig::new("no-such-scheme", "secret")];

    let resuming = Client::builder(settings.clone()).resume(first.send(Detach).await.unwrap());
    let zk = resuming.start().await.unwrap();
    assert_eq!(failure(zk.connected().await).0, ErrorKind::AuthFailed);
    let error = zk.close().await.unwrap_err();
    assert!(error.to_string().contains("ephemeral nodes may stay"), "{error}");
    assert!(owner(&witness, "/mine").await.is_some());

    let zk = Client::builder(settings).start().await.unwrap();
    assert_eq!(failure(zk.connected().await).0, ErrorKind::AuthFailed);
    zk.close().await.expect("a session that never served a call has no nodes");
}

#[tokio::test]
async fn every_watch_has_ended_by_the_time_that_the_status_says_so() {
    for reason in [EndReason::Closed, EndReason::SessionExpired] {
        let zk = sandbox().await;
        // So many that ending them takes a while.
        let calls: Vec<_> = (0..2000).map(|n| zk.send(Exists::new(format!("/{n}")).watch())).collect();
        let mut watches: Vec<_> = join_all(calls).await.into_iter().map(|call| call.unwrap().1).collect();
        let (session, start) = (zk.session(), Instant::now());
        let observer = tokio::task::spawn_blocking(move || {
            while !session.status().is_final && start.elapsed() < PATIENCE {
                std::thread::yield_now();
            }
            // A gap comes first if the client got back to its session while that was being ended.
            let last = |watch: &mut Watch| std::iter::from_fn(|| watch.next_ready()).last();
            watches.iter_mut().all(|watch| last(watch) == Some(WatchEvent::Ended(reason)))
        });
        match reason {
            EndReason::Closed => zk.close().await.unwrap(),
            _ => expire(&zk, Server::shared()).await,
        }
        assert!(observer.await.unwrap(), "{reason:?}");
    }
}

#[test]
fn the_address_of_a_narrowed_handle_keeps_the_session_too() {
    on_both_arbiters(async |arbiter| {
        let Proxied { zk, proxy: _proxy, witness } = proxied(|config| config.arbiter = arbiter).await;
        create_ephemeral(&zk, "/mine").await;
        let (mut watch, addr) =
            (zk.watch("/quiet").await.unwrap(), zk.chroot("/mine").unwrap().addr().clone());
        drop(zk);
        addr.send(GetData::new("/")).await.unwrap().unwrap();
        assert!(owner(&witness, "/mine").await.is_some());
        drop(addr);
        assert_eq!(next(&mut watch).await, WatchEvent::Ended(EndReason::Closed));
        assert_eq!(owner(&witness, "/mine").await, None);
    });
}
