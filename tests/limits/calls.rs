//! What a caller hands to the client.

use actix_zookeeper::{
    Client, ConnectString, ErrorKind, Outcome, Reply, WatchEvent,
    messages::{Check, Create, Multi, SetData, SetServers},
    tree::{Parents, create_with_parents},
    watch::GapCause,
};
use actix_zookeeper_testkit::{Port, Proxy, Server, Verdict, opcode};

use crate::{
    MIB,
    common::{PATIENCE, config, connect, new_root},
    judge, try_sizes,
};

const REQUEST_SIZE: usize = MIB - 1;

async fn no_chroot(_: usize) -> (String, ()) {
    (Server::shared().connect_string(), ())
}

async fn chroot(_: usize) -> (String, ()) {
    (Server::shared().connect_string() + &new_root().await, ())
}

pub async fn assert_link_is_unharmed(zk: &Client) {
    assert!(zk.exists("/").await.unwrap().is_some());
    assert_eq!(zk.counters().await.unwrap().reconnects, 0);
}

#[test]
fn request_size() {
    try_sizes(&[REQUEST_SIZE, REQUEST_SIZE + 1, 100 * MIB], chroot, async |size, servers| {
        let zk = connect(servers).await;
        // The xid, the opcode, the path with its chroot, the data and the version.
        let data = vec![1; size - (4 + 4 + (4 + zk.root().len()) + 4 + 4)];
        let (write, read) = (zk.set("/", &data), zk.get("/"));
        let cause = format!("{size} bytes, and limits.request_size is {REQUEST_SIZE} (not sent)");
        let written = judge(size <= REQUEST_SIZE, write.await, &cause).map_or(&[][..], |_| &data);
        assert!(read.await.unwrap().0 == written);
        assert_link_is_unharmed(&zk).await;
    });
}

#[test]
fn operations_in_a_multi() {
    try_sizes(&[40_000, 1_000_000], chroot, async |count, servers| {
        let zk = connect(servers).await;
        let multi = Multi::from_iter((1..count).map(|_| Check::new("/"))).and(Create::new("/last", ""));
        let results = judge(count == 40_000, zk.send(multi).await, "limits.request_size");
        assert_eq!(zk.exists("/last").await.unwrap().map(|_| count), results.map(|results| results.len()));
        assert_link_is_unharmed(&zk).await;
    });
}

#[test]
fn segments_of_a_path() {
    try_sizes(&[500_000, 5_000_000], chroot, async |count, servers| {
        let zk = connect(servers).await;
        let stat = judge(count == 500_000, zk.exists("/a".repeat(count)).await, "limits.request_size");
        assert_eq!(stat.flatten(), None);
        assert_link_is_unharmed(&zk).await;
    });
}

#[test]
fn missing_ancestors() {
    try_sizes(&[1000, 1001, 100_000], chroot, async |count, servers| {
        let (zk, path) = (connect(servers).await, "/a".repeat(count + 1));
        let created = create_with_parents(&zk, Create::new(&path, ""), Parents::Persistent).await;
        if judge(count <= 1000, created, "more than 1000 ancestors").is_some() {
            // The limit is on those that are missing, not on the depth.
            create_with_parents(&zk, Create::new(path + "/b/c", ""), Parents::Persistent).await.unwrap();
        } else {
            assert!(zk.children("/").await.unwrap().is_empty());
        }
    });
}

/// Makes `count` calls during an outage. The first `room` must wait and then be answered, and the rest be refused.
async fn overfill<T>(
    servers: &str,
    count: usize,
    room: usize,
    limit: &str,
    call: impl Fn(&Client) -> Reply<T>,
) {
    let closed = Port::reserve().unwrap();
    let mut config = config(&closed.address().to_string());
    (config.connect_timeout, config.request_timeout) = (None, 5 * PATIENCE);
    let zk = Client::builder(config).start().await.unwrap();
    let mut admitted: Vec<_> = (0..count).map(|_| call(&zk)).collect();
    for refused in admitted.drain(room..) {
        let error = refused.await.err().unwrap();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::QueueFull, Outcome::NotSent));
        assert_eq!(error.detail(), Some(limit));
    }
    assert_eq!(zk.counters().await.unwrap().calls_waiting, room);
    zk.send(SetServers(servers.parse().unwrap())).await.unwrap();
    for answered in admitted {
        assert_eq!(answered.await.err().unwrap().kind(), ErrorKind::NoNode);
    }
}

#[test]
#[ignore = "slow, and tests/sessions tries a lower setting"]
fn calls_waiting() {
    try_sizes(&[1_000_000, 2_000_000], no_chroot, async |count, servers| {
        overfill(servers, count, 1_000_000, "limits.calls_waiting is 1000000", |zk| zk.get("/absent")).await;
    });
}

#[test]
fn bytes_waiting() {
    // A server keeps its latest requests in memory, so it gets them without their data.
    let prepare = async |_| {
        let proxy = Proxy::start(Server::shared().address()).unwrap();
        proxy.intercept(|frame| match frame.opcode {
            Some(opcode::SET_DATA) => {
                Verdict::Replace([&frame.bytes[..12 + "/absent".len()], &[0; 8]].concat())
            }
            _ => Verdict::Pass,
        });
        (proxy.connect_string(), proxy)
    };
    try_sizes(&[268, 1000], prepare, async |count, servers| {
        let data = vec![0; 1_000_000];
        overfill(servers, count, 268, "limits.bytes_waiting is 268435456", |zk| zk.set("/absent", &data))
            .await;
    });
}

#[test]
fn events_that_nobody_reads() {
    const BUFFER: usize = 65_536;
    try_sizes(&[BUFFER, 4 * BUFFER], chroot, async |count, servers| {
        let zk = connect(servers).await;
        let mut watch = zk.watch("/").await.unwrap();
        for _ in 0..count / 1024 {
            zk.send(Multi::from_iter((0..1024).map(|_| SetData::new("/", "")))).await.unwrap();
        }
        for _ in 0..BUFFER {
            assert!(matches!(watch.next_ready(), Some(WatchEvent::Node(_))));
        }
        assert_eq!(watch.next_ready(), (count > BUFFER).then_some(WatchEvent::Gap(GapCause::Overflow)));
        zk.set("/", "").await.unwrap();
        assert!(matches!(watch.next_ready(), Some(WatchEvent::Node(_))));
    });
}

#[test]
fn servers_in_a_connect_string() {
    try_sizes(&[1000, 1_000_000], no_chroot, async |count, server| {
        let parsed = vec![server; count].join(",").parse::<ConnectString>();
        if let Some(servers) = judge(count == 1000, parsed, "more than 1000 servers") {
            assert_link_is_unharmed(&connect(&servers.to_string()).await).await;
        }
    });
}
