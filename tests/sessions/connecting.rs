//! Getting a first session from lists with dead, silent and unresolvable hosts.

use std::{
    collections::HashSet,
    io,
    net::{Ipv6Addr, SocketAddr, TcpListener},
    sync::{Arc, Mutex},
    time::Duration,
};

use actix_zookeeper::{
    Client, ErrorKind, Outcome, Resolver, SessionState,
    config::ArbiterChoice,
    transports::{BoxedStream, Endpoint, Plaintext, Transport, async_trait},
};
use actix_zookeeper_testkit::{Port, Proxy, Server, Verdict};
use futures_util::future::join_all;

use crate::{
    common::{config, connect, reach, soon, until},
    support::{changes, failure, is_handshake_reply, server_of},
};

/// Knows the name `zk`, never answers for `mute`, and knows no other.
#[derive(Clone, Default)]
struct Names(Arc<Mutex<Vec<SocketAddr>>>);

impl Names {
    fn with(addresses: impl Into<Vec<SocketAddr>>) -> Self {
        Self(Arc::new(Mutex::new(addresses.into())))
    }
}

#[async_trait]
impl Resolver for Names {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        match (host, host.parse()) {
            (_, Ok(ip)) => Ok(vec![SocketAddr::new(ip, port)]),
            ("zk", _) => Ok(self.0.lock().unwrap().clone()),
            ("mute", _) => std::future::pending().await,
            _ => Err(io::Error::other("no such name")),
        }
    }
}

/// Plain TCP, but for one address whose packets vanish.
struct BlackHole(SocketAddr);

#[async_trait]
impl Transport for BlackHole {
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        match endpoint.address == self.0 {
            true => std::future::pending().await,
            false => Plaintext.connect(endpoint).await,
        }
    }
}

/// Leads to the shared server from any address.
struct Tunnel;

#[async_trait]
impl Transport for Tunnel {
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        Plaintext.connect(&Endpoint { address: Server::shared().address(), ..endpoint.clone() }).await
    }
}

type Dialled = Arc<Mutex<Vec<Endpoint>>>;

/// Notes what another transport is asked for.
struct Noting<T>(Dialled, T);

#[async_trait]
impl<T: Transport> Transport for Noting<T> {
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        self.0.lock().unwrap().push(endpoint.clone());
        self.1.connect(endpoint).await
    }
}

#[tokio::test]
async fn the_status_tells_the_server_the_session_and_the_granted_timeout() {
    let server = Server::shared();
    let mut settings = config(&format!("localhost:{}", server.address().port()));
    settings.session_timeout = Duration::from_secs(3600);
    let zk = Client::connect(settings).await.unwrap();
    let status = zk.status();
    assert_eq!(status.state, SessionState::Connected);
    assert_eq!(status.server, Some(Endpoint { host: "localhost".into(), address: server.address() }));
    assert_eq!(status.timeout, Some(Duration::from_secs(60)));
    assert_eq!((status.cause, status.generation, status.is_final), (None, 0, false));
    let listed = format!("sid={:#x}", status.session_id.unwrap());
    assert!(server.four_letter_word("cons").unwrap().contains(&listed));
}

#[tokio::test]
async fn dead_unresolvable_and_vanishing_hosts_do_not_hold_up_a_live_one() {
    let (dead, hole, live) = (Port::reserve().unwrap(), Port::reserve().unwrap(), Server::shared().address());
    let settings = config(&format!("{},unknown,mute,{},{live}", dead.address(), hole.address()));
    // The list is shuffled, so several clients meet it in several orders.
    let clients = (0..12).map(|_| {
        let builder = Client::builder(settings.clone()).resolver(Names::default());
        builder.transport(BlackHole(hole.address())).start()
    });
    for zk in join_all(clients).await {
        let zk = zk.unwrap();
        until(async || {
            let status = zk.status();
            let cause = status.cause.map(|cause| cause.to_string()).unwrap_or_default();
            assert!(!cause.contains("within"), "it waited for a host to time out: {cause}");
            status.state == SessionState::Connected
        })
        .await;
        assert_eq!(server_of(&zk), live);
    }
}

#[tokio::test]
async fn the_next_round_does_not_wait_for_the_hosts_that_hang() {
    let (hole, nowhere) = (Port::reserve().unwrap(), Port::reserve().unwrap());
    let late = Proxy::start(nowhere.address()).unwrap();
    let mut settings = config(&format!("mute,{},{}", hole.address(), late.address()));
    settings.session_timeout = Duration::from_secs(3600);
    let (dialled, builder) = (Dialled::default(), Client::builder(settings).resolver(Names::default()));
    let transport = Noting(dialled.clone(), BlackHole(hole.address()));
    let zk = builder.transport(transport).start().await.unwrap();
    until(async || late.accepted_connections() >= 3).await;
    late.set_target(Server::shared().address());
    soon(zk.connected()).await.unwrap();
    assert_eq!(dialled.lock().unwrap().iter().filter(|to| to.address == hole.address()).count(), 1);
}

#[tokio::test]
async fn a_host_that_accepts_and_stays_silent_costs_only_its_share() {
    let live = Proxy::start(Server::shared().address()).unwrap();
    let silent = Proxy::start(Server::shared().address()).unwrap();
    silent.stall_both();
    live.refuse();
    let mut settings = config(&format!("{},{}", silent.address(), live.address()));
    settings.session_timeout = Duration::from_secs(2);
    let zk = Client::builder(settings).start().await.unwrap();
    until(async || silent.accepted_connections() > 0).await;
    live.accept().unwrap();
    assert_eq!(soon(zk.connected()).await.unwrap().server.unwrap().address, live.address());
    silent.refuse();
    silent.resume_both();
    until(async || silent.open_connections() == 0).await;
}

#[tokio::test]
async fn every_address_of_a_name_is_tried_before_a_pause() {
    let dead: Vec<_> = (0..4).map(|_| Port::reserve().unwrap()).collect();
    let live = Server::shared().address();
    let names = Names::with(dead.iter().map(Port::address).chain([live]).collect::<Vec<_>>());
    for _ in 0..10 {
        let dialled = Dialled::default();
        let builder = Client::builder(config("zk")).resolver(names.clone());
        let zk = builder.transport(Noting(dialled.clone(), Plaintext)).connect().await.unwrap();
        assert_eq!(server_of(&zk), live);
        let dialled = dialled.lock().unwrap();
        let before: Vec<_> = dialled.iter().take_while(|to| to.address != live).collect();
        assert_eq!(before.iter().collect::<HashSet<_>>().len(), before.len(), "one had a second turn first");
    }
}

#[tokio::test]
async fn a_name_is_resolved_again_for_each_attempt() {
    let [old, new] = [(); 2].map(|()| Proxy::start(Server::shared().address()).unwrap());
    let names = Names::with([old.address()]);
    let zk = Client::builder(config("zk")).resolver(names.clone()).connect().await.unwrap();
    let (before, mut events) = (zk.status(), changes(&zk).await);
    old.refuse();
    old.cut();
    reach(&mut events, SessionState::Disconnected).await;
    *names.0.lock().unwrap() = vec![new.address()];
    let after = reach(&mut events, SessionState::Connected).await;
    assert_eq!((after.server.unwrap().address, after.session_id), (new.address(), before.session_id));
}

#[tokio::test]
async fn ipv6_addresses_and_the_default_port_reach_the_transport() {
    Server::shared();
    for (servers, port) in [("[::1]:2999", 2999), ("[::1]", 2181), (" [::1] , ,/", 2181)] {
        let dialled = Dialled::default();
        let zk = Client::builder(config(servers))
            .transport(Noting(dialled.clone(), Tunnel))
            .connect()
            .await
            .unwrap();
        let endpoint = Endpoint { host: "::1".into(), address: (Ipv6Addr::LOCALHOST, port).into() };
        assert_eq!(zk.status().server.as_ref(), Some(&endpoint));
        assert_eq!(*dialled.lock().unwrap(), [endpoint]);
    }
}

#[tokio::test]
async fn ipv6_loopback_carries_a_session_or_is_passed_over() {
    let live = Server::shared().address();
    let Ok(listener) = tokio::net::TcpListener::bind("[::1]:0").await else {
        let zk = connect(&format!("[::1]:{},{live}", live.port())).await;
        return assert_eq!(server_of(&zk), live);
    };
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (mut client, _) = listener.accept().await?;
        tokio::io::copy_bidirectional(&mut client, &mut tokio::net::TcpStream::connect(live).await?).await
    });
    let zk = connect(&address.to_string()).await;
    assert_eq!(server_of(&zk), address);
    assert!(zk.exists("/").await.unwrap().is_some());
}

#[tokio::test]
async fn clients_spread_over_the_list() {
    let proxies = [(); 2].map(|()| Proxy::start(Server::shared().address()).unwrap());
    let servers = format!("{},{}", proxies[0].address(), proxies[1].address());
    until(async || {
        connect(&servers).await.close().await.unwrap();
        proxies.iter().all(|proxy| proxy.accepted_connections() > 0)
    })
    .await;
}

#[tokio::test]
async fn missing_the_first_session_is_a_connect_error_with_the_cause_of_each_host() {
    let (dead, nowhere) = (Port::reserve().unwrap(), Port::reserve().unwrap());
    let hangs_up = Proxy::start(nowhere.address()).unwrap();
    let mut settings = config(&format!("{},unknown:1,zk:2,{}", dead.address(), hangs_up.address()));
    let causes = [
        (dead.address().to_string(), "Connection refused"),
        (hangs_up.connect_string(), "closed the connection before the handshake"),
        ("unknown:1".into(), "the name was not resolved: no such name"),
        ("zk:2".into(), "the name has no address"),
    ];
    let patient = Client::builder(settings.clone()).resolver(Names::default()).start().await.unwrap();
    until(async || {
        let told = patient.status().cause.map(|cause| cause.to_string()).unwrap_or_default();
        causes.iter().all(|(host, cause)| told.contains(&format!("{host}: {cause}")))
    })
    .await;
    patient.close().await.unwrap();

    settings.connect_timeout = Some(Duration::from_secs(2));
    let accepted = hangs_up.accepted_connections();
    let zk = Client::builder(settings).resolver(Names::default()).start().await.unwrap();
    let waiting = zk.create("/early", "");
    let error = soon(zk.connected()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectFailed);
    assert!(causes.iter().all(|(host, _)| error.to_string().contains(host)), "{error}");
    assert_eq!(failure(waiting.await), (ErrorKind::ConnectFailed, Outcome::NotSent));
    let status = zk.status();
    assert_eq!((status.state, status.is_final, status.cause), (SessionState::Closed, true, Some(error)));
    assert!(hangs_up.accepted_connections() < accepted + 30, "it does not pause between rounds");
}

#[tokio::test]
async fn a_silent_host_is_named_in_the_connect_error() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut settings = config(&silent.local_addr().unwrap().to_string());
    settings.connect_timeout = Some(Duration::from_secs(1));
    let error = Client::connect(settings).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectFailed);
    let text = error.to_string();
    assert!(text.contains(&silent.local_addr().unwrap().to_string()) && text.contains("handshake"), "{text}");
}

#[tokio::test]
async fn without_a_connect_timeout_it_outwaits_the_session_timeout_and_shows_the_last_error() {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    proxy.intercept(|_| Verdict::CutBefore);
    let mut settings = config(&proxy.connect_string());
    (settings.connect_timeout, settings.session_timeout) = (None, Duration::from_millis(200));
    let zk = Client::builder(settings).start().await.unwrap();
    let early = zk.exists("/");
    // The pauses of this many rounds add up to more than twice the timeout.
    until(async || proxy.accepted_connections() > 30).await;
    let status = zk.status();
    assert_eq!((status.state, status.generation), (SessionState::Connecting, 0));
    assert!(status.cause.unwrap().to_string().contains(&proxy.connect_string()));

    // The session itself gets a timeout that a loaded machine cannot trip.
    proxy.intercept(|frame| match frame.is_handshake && !is_handshake_reply(frame) {
        true => {
            Verdict::Replace([&frame.bytes[..12], &30_000_i32.to_be_bytes(), &frame.bytes[16..]].concat())
        }
        false => Verdict::Pass,
    });
    assert!(early.await.unwrap().is_some());
}

#[tokio::test]
async fn a_host_that_is_no_zookeeper_is_passed_over() {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    let trap = proxy.once(is_handshake_reply, Verdict::Replace(vec![b'?'; 300]));
    let zk = connect(&proxy.connect_string()).await;
    assert!(trap.has_sprung());
    assert!(zk.exists("/").await.unwrap().is_some());
}

#[tokio::test]
async fn the_callers_arbiter_is_refused_where_there_is_none() {
    let mut settings = config(&Server::shared().connect_string());
    settings.arbiter = ArbiterChoice::Caller;
    let error = Client::connect(settings).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.to_string().contains("arbiter"), "{error}");
}
