//! A server without a quorum, and the move to one that has it.

use std::time::Duration;

use actix_zookeeper::{
    Client, Config, ErrorKind, Outcome, SessionEvent, SessionState, WatchEvent,
    config::{OnExpiry, TlsConfig},
    watch::EndReason,
};
use actix_zookeeper_testkit::{Authority, ClientAuth, Ensemble, Mode, Proxy, Server, Tls};

use crate::{
    common::{config, next, reach, soon, until},
    support::{changes, create_ephemeral, failure, next_status, owner, restore, starve},
};

fn allowing_read_only(servers: &str) -> Config {
    let mut settings = config(servers);
    settings.allow_read_only = true;
    settings
}

/// Starting an ensemble is dear, so one test goes through its whole story.
#[tokio::test]
async fn a_lone_member_serves_reads_until_a_writable_one_is_found() {
    let authority = Authority::new().unwrap();
    let tls = Tls::new(&authority).unwrap().client_auth(ClientAuth::None);
    let ensemble = Ensemble::builder(3).read_only_mode().tls(tls).start().unwrap();
    let [lone, second, third] = ensemble.members() else { unreachable!() };
    let mut patient = config(&lone.connect_string());
    (patient.session_timeout, patient.allow_read_only) = (Duration::from_secs(60), true);
    let writer = Client::connect(patient).await.unwrap();
    writer.create("/settings", "value").await.unwrap();
    create_ephemeral(&writer, "/writer").await;
    let (writers_session, mut writer_events) = (writer.status().session_id, changes(&writer).await);
    // The lone member resumes neither a local session nor one with ephemeral nodes.
    let local = Client::connect(allowing_read_only(&lone.connect_string())).await.unwrap();
    let proxy = Proxy::start(lone.address()).unwrap();
    let given_up = Client::connect(allowing_read_only(&proxy.connect_string())).await.unwrap();
    create_ephemeral(&given_up, "/given-up").await;
    starve(&proxy);
    until(async || given_up.status().generation == 1).await;
    proxy.refuse();
    proxy.cut();
    restore(&proxy);
    // A leader goes last. Otherwise the two that are left could elect another, and give `local` one session more.
    let doomed = if second.mode() == Some(Mode::Leader) { [third, second] } else { [second, third] };
    doomed.into_iter().for_each(Server::kill);
    lone.wait_for_mode(Mode::ReadOnly).unwrap();
    reach(&mut writer_events, SessionState::Disconnected).await;
    proxy.accept().unwrap();
    for zk in [local, given_up] {
        until(async || zk.status().state == SessionState::ReadOnly).await;
        assert_eq!(zk.status().generation, 1);
        reads_work_and_writes_do_not(&zk).await;
    }

    let mut strict = config(&lone.connect_string());
    strict.connect_timeout = Some(Duration::from_millis(300));
    assert_eq!(failure(Client::connect(strict).await).0, ErrorKind::ConnectFailed);

    // The lone member stays without a quorum, while a writable server appears behind another address.
    let tls = Tls::new(&authority).unwrap().client_auth(ClientAuth::None);
    let writable = Server::builder().tls(tls).start().unwrap();
    for encrypted in [false, true] {
        let address = if encrypted { Server::tls_address } else { Server::address };
        let elsewhere = Proxy::start(address(&writable)).unwrap();
        elsewhere.refuse();
        let mut settings =
            allowing_read_only(&format!("{},{},{}", address(lone), address(second), elsewhere.address()));
        settings.on_expiry = OnExpiry::Stop;
        settings.tls = encrypted.then(|| {
            let mut tls = TlsConfig::default();
            tls.ca_file = Some(authority.ca_file().into());
            tls
        });
        let zk = Client::connect(settings).await.unwrap();
        reads_work_and_writes_do_not(&zk).await;
        let (before, mut events) = (zk.status(), changes(&zk).await);
        let (pinned, mut watch) = (zk.session(), zk.watch("/settings").await.unwrap());

        elsewhere.accept().unwrap();
        let ended = next_status(&mut events).await;
        assert_eq!((ended.state, ended.is_final), (SessionState::Expired, false));
        assert!(ended.cause.unwrap().to_string().contains("read-only server"));
        let after = reach(&mut events, SessionState::Connected).await;
        assert_eq!(after.server.unwrap().address, elsewhere.address());
        assert_ne!(after.session_id, before.session_id);
        assert_eq!(next(&mut watch).await, WatchEvent::Ended(EndReason::SessionExpired));
        assert_eq!(failure(pinned.get("/").await).0, ErrorKind::SessionExpired);
        zk.set("/", "written").await.unwrap();
    }

    let closing = Client::connect(allowing_read_only(&lone.connect_string())).await.unwrap();
    soon(closing.close()).await.unwrap();

    // When the quorum returns, the lone member becomes the writable one.
    let zk = Client::connect(allowing_read_only(&ensemble.connect_string())).await.unwrap();
    reads_work_and_writes_do_not(&zk).await;
    let mut events = changes(&zk).await;
    second.restart().unwrap();
    loop {
        match next(&mut events).await {
            SessionEvent::State(status) if status.state == SessionState::Connected => break,
            event => assert_ne!(event, SessionEvent::DataReset),
        }
    }
    until(async || zk.set("/settings", "new").await.is_ok()).await;
    assert_eq!(owner(&writer, "/writer").await, writers_session);
    assert_eq!(writer.status().generation, 0, "an ordinary session waits for the quorum");
}

async fn reads_work_and_writes_do_not(zk: &Client) {
    assert_eq!(zk.connected().await.unwrap().state, SessionState::ReadOnly);
    let (before, write, sync, after) =
        (zk.get("/settings"), zk.set("/settings", "never"), zk.sync("/"), zk.get("/settings"));
    assert_eq!(failure(write.await), (ErrorKind::NotReadOnly, Outcome::NotSent));
    assert_eq!(failure(sync.await).0, ErrorKind::NotReadOnly);
    assert_eq!((before.await.unwrap().0, after.await.unwrap().0), ("value".into(), "value".into()));
    assert_eq!(zk.heartbeat().deadline(), None, "a read-only server vouches for no session");
}
