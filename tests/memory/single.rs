//! One server: its faults, what a test can look at, and what it refuses.

use actix_zookeeper::{
    Config, ErrorKind, EventKind, Outcome, WatchEvent,
    config::{SaslConfig, TlsConfig},
    messages::{Create, Reconfig},
    recipes::Mutex,
};
use actix_zookeeper_testkit::{
    MemoryServer, Version,
    model::{ChangeKind, Code, ServiceTime, Settings, WatchMode, WatchTable},
    opcode,
};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_lock_passes_to_its_successor_when_the_holders_session_is_expired() {
    let server = MemoryServer::start();
    let (first, second) = (server.client().await.unwrap(), server.client().await.unwrap());
    let guard = Mutex::new(&first, "/lock").lock(seconds(5)).await.unwrap();
    let id = session(&first);
    server.expire(&first).unwrap();
    let successor = Mutex::new(&second, "/lock").lock(seconds(5)).await.unwrap();
    guard.lost().await;
    assert!(successor.token() > guard.token());
    assert_eq!(server.expire_session(id), Err(Code::SessionExpired));
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_reply_is_lost_is_applied_once() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    server.lose_next_reply(&zk, opcode::is_create);
    assert!(zk.exists("/order").await.unwrap().is_none());
    assert_eq!(zk.create("/order", "").await.unwrap_err().outcome(), Outcome::Unknown);
    assert_eq!(zk.create("/order", "").await.unwrap_err().kind(), ErrorKind::NodeExists);
}

#[tokio::test(start_paused = true)]
async fn a_cut_link_and_a_restart_keep_the_session_and_its_watches() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    let (id, _watch) = (session(&zk), zk.watch_recursive("/tree").await.unwrap());
    let mut seen = Vec::new();
    for fault in [&(|| server.cut(&zk)) as &dyn Fn(), &|| server.with(|model| model.restart(0))] {
        fault();
        assert!(server.with(|model| model.connections().is_empty()));
        sleep(seconds(5)).await;
        let connection = server.with(|model| model.connections().remove(0));
        assert_eq!(connection.session, Some(id));
        assert_eq!(connection.watches, [("/tree".into(), WatchTable::Data, WatchMode::Recursive)]);
        assert!(!seen.contains(&connection.id));
        seen.push(connection.id);
    }
}

#[tokio::test(start_paused = true)]
async fn a_direct_write_fires_watches_and_is_recorded() {
    let server = MemoryServer::start_with(Settings::default().record(true));
    let zk = server.client().await.unwrap();
    let mut watch = zk.watch("/node").await.unwrap();
    server.with(|model| {
        model.create("/node", "one").unwrap();
        model.set("/node", "two").unwrap();
        model.delete("/node").unwrap();
        assert_eq!(model.set("/node", "three"), Err(Code::NoNode));
        let changes = model.history().iter().filter(|change| change.path == "/node");
        let kinds = Vec::from_iter(changes.map(|change| change.kind));
        assert_eq!(kinds, [ChangeKind::Created, ChangeKind::DataSet, ChangeKind::Deleted]);
        assert_eq!(model.request_counts()[&opcode::ADD_WATCH], 1);
        assert_eq!(model.requests().last().unwrap().session, session(&zk));
    });
    for kind in [EventKind::Created, EventKind::DataChanged, EventKind::Deleted] {
        assert!(matches!(watch.next().await, Some(WatchEvent::Node(event)) if event.kind == kind));
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_server_makes_other_clients_wait() {
    let server = MemoryServer::start();
    let (lister, other) = (server.client().await.unwrap(), server.client().await.unwrap());
    server.with(|model| {
        model.create("/large", "").unwrap();
        (0..100).for_each(|child| model.create(&format!("/large/{child}"), "").unwrap());
        model.set_service_time(0, ServiceTime { per_request: millis(5), per_child: millis(10) });
    });
    let start = Instant::now();
    let listing = lister.children("/large");
    sleep(millis(1)).await;
    other.exists("/").await.unwrap();
    assert_eq!(start.elapsed(), millis(5 + 1000 + 5));
    let names = listing.await.unwrap();
    assert!(names.len() == 100 && !names.is_sorted());
}

#[tokio::test(start_paused = true)]
async fn large_values_pass_a_link_that_was_stalled() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    server.isolate(&zk);
    let writes = Vec::from_iter((0..4).map(|node| zk.create(format!("/{node}"), vec![node; 1_000_000])));
    sleep(seconds(1)).await;
    server.heal();
    for (write, node) in writes.into_iter().zip(0..) {
        assert_eq!(zk.get(write.await.unwrap()).await.unwrap().0, vec![node; 1_000_000]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_ttl_node_goes_with_the_first_sweep_after_its_time() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    zk.send(Create::new("/ttl", "").ttl(seconds(90))).await.unwrap();
    sleep(seconds(119)).await;
    assert!(zk.exists("/ttl").await.unwrap().is_some());
    sleep(seconds(2)).await;
    assert!(zk.exists("/ttl").await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn an_application_config_keeps_its_chroot_and_loses_its_servers() {
    let server = MemoryServer::start();
    server.with(|model| model.create("/app", "")).unwrap();
    let zk = server.client_with("zk1.invalid,zk2.invalid/app".parse().unwrap()).await.unwrap();
    zk.create("/node", "").await.unwrap();
    assert!(server.with(|model| model.tree().node("/app/node").is_some()));
}

#[tokio::test(start_paused = true)]
async fn an_old_release_lacks_the_newer_operations() {
    let server = MemoryServer::start_with(Settings::default().release(Version::new(3, 4, 13)));
    let zk = server.client().await.unwrap();
    assert!(matches!(zk.watch("/").await.unwrap_err().kind(), ErrorKind::Unsupported { .. }));
    assert!(zk.exists("/zookeeper/config").await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn what_it_lacks_is_refused_by_name() {
    let server = MemoryServer::start();
    let (mut tls, mut sasl) = (Config::default(), Config::default());
    tls.tls = Some(TlsConfig::default());
    sasl.sasl = Some(SaslConfig::digest_md5("app", "secret"));
    for (config, feature) in [(tls, "has no TLS"), (sasl, "has no SASL")] {
        let error = server.client_with(config).await.unwrap_err().to_string();
        assert!(error.contains(feature), "{error}");
    }
    let error = server.client_with(server.config_for([1])).await.unwrap_err().to_string();
    assert!(error.contains("has no member 1"), "{error}");
    assert!(server.listen().await.unwrap_err().to_string().contains("clock is paused"));

    let zk = server.client().await.unwrap();
    assert_eq!(zk.create("/zookeeper/quota/app", "").await.unwrap_err().kind(), ErrorKind::Unimplemented);
    assert_eq!(zk.send(Reconfig::change([], [1])).await.unwrap_err().kind(), ErrorKind::Unimplemented);
    assert_eq!(server.with(|model| model.refusals().to_vec()), ["quotas", "reconfig"]);
}
