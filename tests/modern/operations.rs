use std::time::Duration;

use actix_zookeeper::{
    Acl, ErrorKind, Outcome, Perms,
    messages::{
        CountDescendants, Create, GetAcl, GetChildren, GetConfig, GetData, GetEphemerals, Identity, Multi,
        MultiRead, MultiResult, ReadResult, SetAcl, WhoAmI,
    },
};
use actix_zookeeper_testkit::{Server, Version};

use crate::{
    common::{connect, neighbour, sandbox, until},
    support::{create_all, fails},
};

const MOMENT: Duration = Duration::from_millis(1);
const AGES: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_create_returns_the_stat_if_asked() {
    let zk = sandbox().await;
    let plain = |path| Create::new(path, "data");
    for create in [
        plain("/plain"),
        plain("/both-").ephemeral().sequential(),
        plain("/container").container(),
        plain("/ttl-").ttl(AGES).sequential(),
    ] {
        let (path, stat) = zk.send(create.clone().with_stat()).await.unwrap();
        assert!(path.starts_with(create.path()));
        assert_eq!(zk.get(path).await.unwrap(), ("data".into(), stat));
    }
}

#[tokio::test]
async fn containers_and_ttl_nodes_go_by_themselves_also_when_made_in_a_multi() {
    let zk = sandbox().await;
    zk.send(Create::new("/unused", "").container()).await.unwrap();
    zk.send(Create::new("/long-lived", "").ttl(AGES)).await.unwrap();
    zk.send(Create::new("/c1", "").container()).await.unwrap();
    zk.send(Create::new("/t1", "").ttl(MOMENT)).await.unwrap();
    let multi = Multi::new().and(Create::new("/c2", "").container()).and(Create::new("/t2", "").ttl(MOMENT));
    zk.send(multi).await.unwrap();
    for child in ["/c1/child", "/c2/child"] {
        zk.create(child, "").await.unwrap();
        zk.delete(child).await.unwrap();
    }
    until(async || zk.children("/").await.unwrap().len() <= 2).await;
    assert!(
        zk.exists("/unused").await.unwrap().is_some() && zk.exists("/long-lived").await.unwrap().is_some()
    );
}

#[tokio::test]
async fn impossible_kinds_of_node_are_refused_unsent() {
    let zk = sandbox().await;
    let create = || Create::new("/a", "");
    for create in [
        create().ttl(Duration::ZERO),
        create().ttl(Duration::MAX),
        create().container().sequential(),
        create().ephemeral().container(),
        create().ttl(AGES).ephemeral(),
    ] {
        assert_eq!(fails(zk.send(create).await, ErrorKind::BadArguments).outcome(), Outcome::NotSent);
    }
}

#[tokio::test]
async fn a_server_without_ttl_nodes_is_told_apart() {
    let server = Server::builder().property("zookeeper.extendedTypesEnabled", false).start().unwrap();
    let zk = connect(&server.connect_string()).await;
    let error = fails(zk.send(Create::new("/a", "").ttl(AGES)).await, ErrorKind::Unimplemented);
    assert!(error.to_string().contains("extendedTypesEnabled"), "{error}");
    let in_multi = zk.send(Multi::new().and(Create::new("/a", "").ttl(AGES))).await;
    let error = fails(in_multi, ErrorKind::Unimplemented);
    assert!(error.to_string().contains("extendedTypesEnabled"), "{error}");
    zk.create("/a", "").await.unwrap();
    assert_eq!(zk.counters().await.unwrap().reconnects, 0);
}

#[tokio::test]
async fn a_create_in_a_multi_has_its_stat_where_the_server_sends_one() {
    let zk = sandbox().await;
    let results = zk.send(Multi::new().and(Create::new("/a", "").with_stat())).await.unwrap();
    let sends_one = Server::shared().version() >= Version::new(3, 8, 2);
    let stat = zk.exists("/a").await.unwrap().filter(|_| sends_one);
    assert_eq!(results, [MultiResult::Created { path: "/a".into(), stat }]);
}

#[tokio::test]
async fn each_read_of_a_multi_read_succeeds_or_fails_alone() {
    let zk = sandbox().await;
    zk.create("/a", "data").await.unwrap();
    zk.send(Create::new("/a/secret", "").acl([Acl::world(Perms::WRITE)])).await.unwrap();
    let reads = MultiRead::from_iter(["/missing", "/a", "/a/secret"].map(GetData::new));
    let results = zk.addr().send(reads.and(GetChildren::new("/a"))).await.unwrap().unwrap();
    let [missing, data, secret, children] = results.try_into().unwrap();
    assert_eq!(fails(missing, ErrorKind::NoNode).path(), Some("/missing"));
    assert_eq!(data.unwrap(), ReadResult::Data("data".into(), zk.exists("/a").await.unwrap().unwrap()));
    assert_eq!(fails(secret, ErrorKind::NoAuth).multi_index(), Some(2));
    assert_eq!(children.unwrap(), ReadResult::Children(vec!["secret".into()]));
    assert_eq!(zk.send(MultiRead::new()).await.unwrap(), []);
}

#[tokio::test]
async fn ephemerals_are_this_sessions_and_match_on_whole_segments() {
    let top = sandbox().await;
    create_all(&top, &["/app", "/app/e1", "/app2"]).await;
    for path in ["/app/e1/b", "/app/e1/a", "/app/e12", "/app2/x"] {
        top.send(Create::new(path, "").ephemeral()).await.unwrap();
    }
    let other = neighbour(&top).await;
    other.send(Create::new("/app/theirs", "").ephemeral()).await.unwrap();
    let zk = top.chroot("/app").unwrap();
    assert_eq!(zk.send(GetEphemerals::new("/")).await.unwrap(), ["/e1/a", "/e1/b", "/e12"]);
    assert_eq!(zk.send(GetEphemerals::new("/e1")).await.unwrap(), ["/e1/a", "/e1/b"]);
    assert_eq!(zk.send(GetEphemerals::new("/e12")).await.unwrap(), ["/e12"]);
}

#[tokio::test]
async fn descendants_are_counted_at_all_depths() {
    let zk = sandbox().await;
    create_all(&zk, &["/a", "/a/b", "/a/b/c", "/ab"]).await;
    for (path, count) in [("/", 4), ("/a", 2), ("/ab", 0)] {
        assert_eq!(zk.send(CountDescendants::new(path)).await.unwrap(), count);
    }
    fails(zk.send(CountDescendants::new("/missing")).await, ErrorKind::NoNode);
}

#[tokio::test]
async fn who_am_i_lists_the_address() {
    let identities = sandbox().await.send(WhoAmI).await.unwrap();
    assert_eq!(identities, [Identity { scheme: "ip".into(), user: "127.0.0.1".into() }]);
}

#[tokio::test]
async fn the_config_of_a_standalone_server_is_empty() {
    let (config, stat) = sandbox().await.send(GetConfig).await.unwrap();
    assert_eq!((config.members.len(), stat.data_length), (0, 0));
}

#[tokio::test]
async fn an_acl_entry_that_was_read_and_then_changed_is_checked() {
    let zk = sandbox().await;
    let legacy = Acl::parse_stored("digest:ann:secret:r").unwrap();
    zk.send(Create::new("/a", "").acl([Acl::open(), legacy])).await.unwrap();
    let (stored, _) = zk.send(GetAcl::new("/a")).await.unwrap();
    zk.send(SetAcl::new("/a", stored.clone())).await.unwrap();
    for mut entry in stored {
        (entry.scheme, entry.id) = ("digest".into(), "ann:hunter2".into());
        assert_eq!(zk.send(SetAcl::new("/a", [entry])).await.unwrap_err().kind(), ErrorKind::InvalidAcl);
    }
}
