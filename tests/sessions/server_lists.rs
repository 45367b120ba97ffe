//! Replacing the server list by hand, and following the ensemble's configuration.

use std::net::SocketAddr;

use actix_zookeeper::{
    Client, ConnectString, ErrorKind, EventKind, SessionState, WatchEvent,
    config::Host,
    messages::{AddAuth, GetConfig, Reconfig, SetServers},
};
use actix_zookeeper_testkit::{Direction, Ensemble, Proxy, Server, Verdict, opcode};
use futures_util::future::join_all;

use crate::{
    common::{config, connect, next, reach, sandbox, until},
    support::{
        Proxied, changes, create_ephemeral, disconnect, failure, next_status, owner, proxied, server_of,
    },
};

fn list(addresses: impl IntoIterator<Item = SocketAddr>) -> SetServers {
    SetServers(ConnectString { hosts: addresses.into_iter().map(Host::from).collect(), chroot: None })
}

#[tokio::test]
async fn leaving_a_server_that_is_no_longer_listed_costs_no_call() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    create_ephemeral(&zk, "/mine").await;
    let (session, mut events) = (zk.status().session_id, changes(&zk).await);
    proxy.stall(Direction::ToClient);
    let mut writes: Vec<_> = (0..10).map(|_| zk.set("/mine", "")).collect();
    zk.send(list([Server::shared().address()])).await.unwrap();
    writes.extend((0..10).map(|_| zk.set("/mine", "")));
    proxy.resume(Direction::ToClient);
    for (version, write) in (1..).zip(writes) {
        assert_eq!(write.await.unwrap().version, version);
    }
    let moved = next_status(&mut events).await;
    assert_eq!((moved.state, moved.session_id), (SessionState::Connected, session));
    assert_eq!(moved.server.unwrap().address, Server::shared().address());
    until(async || proxy.open_connections() == 0).await;
}

#[tokio::test]
async fn a_new_list_rescues_a_disconnected_client() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    create_ephemeral(&zk, "/mine").await;
    let session = zk.status().session_id;
    disconnect(&zk, &proxy).await;
    zk.send(list([Server::shared().address()])).await.unwrap();
    assert_eq!(owner(&zk, "/mine").await, session);
}

#[tokio::test]
async fn a_longer_list_moves_a_part_of_the_fleet_and_the_same_list_nobody() {
    let [old, added] = [(); 2].map(|()| Proxy::start(Server::shared().address()).unwrap());
    let servers = old.connect_string();
    let fleet = join_all((0..40).map(|_| connect(&servers))).await;
    let mut moved = Vec::new();
    for _ in 0..2 {
        for zk in &fleet {
            zk.send(list([old.address(), added.address()])).await.unwrap();
            zk.exists("/").await.unwrap();
        }
        moved.push(fleet.iter().filter(|zk| server_of(zk) == added.address()).count());
    }
    // Half are expected, and chance leaves this range once in five million runs.
    assert!((5..=35).contains(&moved[0]), "{moved:?}");
    assert_eq!((moved[1], added.accepted_connections()), (moved[0], moved[0]));
}

#[tokio::test]
async fn a_list_that_cannot_be_used_is_refused_and_the_old_one_stays() {
    let zk = sandbox().await;
    let malformed = ConnectString { hosts: vec![Host::new("two words", 0)], chroot: None };
    let other_chroot = (Server::shared().connect_string() + "/elsewhere").parse().unwrap();
    for (servers, cause) in
        [(list([]), "no server"), (SetServers(malformed), "two words"), (SetServers(other_chroot), "chroot")]
    {
        let error = zk.send(servers).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadArguments);
        assert!(error.to_string().contains(cause), "{error}");
    }
    zk.send(SetServers(zk.config().servers.clone())).await.unwrap();
    zk.exists("/").await.unwrap();
    assert_eq!(zk.counters().await.unwrap().reconnects, 0);
}

#[tokio::test]
async fn a_standalone_server_lists_no_members_and_cannot_be_reconfigured() {
    let Proxied { zk, proxy, .. } = proxied(|config| config.follow_reconfig = true).await;
    assert_eq!(zk.send(GetConfig).await.unwrap().0.members, []);
    assert_eq!(failure(zk.send(Reconfig::change([], [1])).await).0, ErrorKind::ReconfigDisabled);
    until(async || zk.counters().await.unwrap().watches == 1).await;
    let mut events = changes(&zk).await;
    proxy.cut();
    assert_eq!(reach(&mut events, SessionState::Connected).await.server.unwrap().address, proxy.address());
}

/// The kit's ensembles listen on loopback only, so a proxy puts this text in place of a server's.
#[tokio::test]
async fn a_wildcard_means_the_members_host_and_no_quorum_port_is_dialled() {
    let [target, quorum] = [(); 2].map(|()| Proxy::start(Server::shared().address()).unwrap());
    let (member, port) =
        (format!("{}:{}", quorum.address(), quorum.address().port()), target.address().port());
    let text =
        format!("server.1={member}:participant;0.0.0.0:{port}\nserver.2={member}:participant\nversion=1");
    let entry = Proxy::start(Server::shared().address()).unwrap();
    entry.intercept(move |frame| match frame.reply_to {
        Some(opcode::GET_DATA) => {
            let (header, stat) = (&frame.bytes[..16], &frame.bytes[frame.bytes.len() - 68..]);
            Verdict::Replace([header, &(text.len() as u32).to_be_bytes(), text.as_bytes(), stat].concat())
        }
        _ => Verdict::Pass,
    });
    let mut settings = config(&entry.connect_string());
    settings.follow_reconfig = true;
    let zk = Client::connect(settings).await.unwrap();
    until(async || server_of(&zk) == target.address()).await;
    assert_eq!(quorum.accepted_connections(), 0);
}

#[tokio::test]
async fn the_configuration_is_read_watched_changed_and_followed_under_a_chroot() {
    let ensemble = Ensemble::start(3).unwrap();
    let (leader, leaving) = (ensemble.leader().unwrap(), ensemble.followers().unwrap()[0]);
    let id = leaving.member_id().unwrap();
    let admin = connect(&leader.connect_string()).await;
    admin.create("/zoo", "").await.unwrap();

    // It starts from an address that the configuration does not list.
    let entry = Proxy::start(leaving.address()).unwrap();
    let mut settings = config(&(entry.connect_string() + "/zoo"));
    settings.follow_reconfig = true;
    let follower = Client::connect(settings).await.unwrap();
    until(async || ensemble.member_at(server_of(&follower)).is_some()).await;
    create_ephemeral(&follower, "/mine").await;
    let session = follower.status().session_id;
    follower.send(list([leaving.address()])).await.unwrap();
    until(async || server_of(&follower) == leaving.address()).await;

    let watcher = connect(&(leader.connect_string() + "/zoo")).await;
    let ((before, _), mut changed) = watcher.send(GetConfig.watch()).await.unwrap();
    let lines: Vec<_> = before.members.iter().map(ToString::to_string).collect();
    assert_eq!(lines, ensemble.config_lines());

    let removal = Reconfig::change([], [id as i64]);
    assert_eq!(failure(admin.send(removal.clone()).await).0, ErrorKind::NoAuth);
    admin.send(AddAuth::new("digest", Server::SUPER_USER)).await.unwrap();
    let stale = removal.clone().version(before.version + 1);
    assert_eq!(failure(admin.send(stale).await).0, ErrorKind::BadVersion);
    assert_eq!(failure(admin.send(Reconfig::replace(["nonsense".into()])).await).0, ErrorKind::BadArguments);
    let (after, _) = admin.send(removal.version(before.version)).await.unwrap();
    assert!(after.version > before.version);
    assert!(after.members.len() == 2 && after.members.iter().all(|member| member.id != id as i64));

    let WatchEvent::Node(event) = next(&mut changed).await else { panic!("the watch has ended") };
    assert_eq!((event.kind, &*event.path), (EventKind::DataChanged, "/zookeeper/config"));
    assert_eq!(watcher.send(GetConfig).await.unwrap().0, after);
    until(async || server_of(&follower) != leaving.address()).await;
    assert_eq!(owner(&follower, "/mine").await, session);
    assert_eq!(owner(&admin, "/zoo/mine").await, session);
}
