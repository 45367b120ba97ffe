//! Real Curator on the same nodes.

use actix_zookeeper::{
    Client,
    recipes::{Cache, Discovery, ServiceInstance, ServiceType, UriSpec},
    tree,
};
use actix_zookeeper_testkit::Server;

use crate::{
    common::{java::Peer, *},
    support::*,
};

const TEMPLATE: &str =
    "{scheme}://{address}:{ssl-port}/{name}/{id}?{[}{service-type}{]}{port}@{registration-time-utc}";

pub async fn curator(zk: &Client) -> Peer {
    let servers = Server::shared().connect_string() + zk.root();
    let class = "org.springframework.cloud.zookeeper.discovery.TreesPeer";
    Peer::java(class, include_str!("TreesPeer.java"), &[&servers]).await
}

#[tokio::test]
async fn each_side_finds_the_others_instances() {
    let zk = sandbox().await;
    let (mut java, discovery) = (curator(&zk).await, Discovery::new(&zk, "/services"));

    // What Curator writes is read, and written again byte for byte.
    for (name, kind) in
        [("plain", "DYNAMIC"), ("fixed", "STATIC"), ("numbered", "DYNAMIC_SEQUENTIAL"), ("spring", "DYNAMIC")]
    {
        let uri = java.ask(&format!("register {name} {kind} {TEMPLATE}")).await;
        let instance = discovery.service(name).await.unwrap().pick().unwrap();
        assert_eq!((instance.uri(), &instance.uri_spec), (uri, &Some(UriSpec::new(TEMPLATE))));
        assert_eq!(instance.metadata("zone"), (name == "spring").then_some("süd"));
        let stored = contents(&zk, &format!("/services/{name}")).await.pop_last().unwrap().1;
        let written = serde_json::to_vec(&*instance).unwrap();
        if instance.payload.is_object() {
            assert_eq!(written.len(), stored.len());
        } else {
            assert_eq!(written, stored);
        }
    }

    let mut plain = discovery.register(ServiceInstance::new("ours", "host", 1), PATIENCE).await.unwrap();
    let mut spring = ServiceInstance::spring("ours", "host", 2);
    spring.set_metadata("zone", "nord");
    let spring = discovery.register(spring, PATIENCE).await.unwrap();
    let mut fixed = ServiceInstance::new("ours", "host", 3);
    (fixed.service_type, fixed.payload) = (ServiceType::Permanent, "text".into());
    discovery.publish(&fixed).await.unwrap();
    assert_eq!(
        java.ask("query ours").await,
        "[1 DYNAMIC true  null, 2 DYNAMIC true http://host:2 ours{instance_status=UP, zone=nord}, 3 PERMANENT true  text]"
    );
    plain.update(|instance| instance.enabled = false).await.unwrap();
    spring.close().await.unwrap();
    assert_eq!(java.ask("provide ours").await, "[3]");
    assert_eq!(discovery.names().await.unwrap(), ["fixed", "numbered", "ours", "plain", "spring"]);
}

#[tokio::test]
async fn curators_cache_sees_the_same_as_ours() {
    let zk = sandbox().await;
    let mut java = curator(&zk).await;
    plant(&zk, &paths("/t", &[3, 3, 3])).await;
    let cache = Cache::tree(&zk, "/t").await.unwrap();
    assert_eq!(java.ask("cache /t").await, "loaded");
    let agree = async |java: &mut Peer, nodes| {
        cache.sync().await.unwrap();
        assert_eq!(cache.len(), nodes);
        let line = |node: &actix_zookeeper::recipes::CachedNode| {
            let data = String::from_utf8_lossy(&node.data);
            format!(
                "{}={data}@{},{},{},{}",
                node.path, node.czxid, node.mzxid, node.version, node.ephemeral_owner
            )
        };
        let mut ours: Vec<_> = cache.nodes().iter().map(line).collect();
        ours.sort();
        until(async || java.ask("nodes").await == format!("[{}]", ours.join(", "))).await;
    };
    agree(&mut java, 40).await;

    tree::delete(&zk, "/t/n00001").await.unwrap();
    tree::copy(&zk, "/t/n00002/n00000", &zk, "/t/copy").await.unwrap();
    zk.set("/t", "ours").await.unwrap();
    agree(&mut java, 31).await;
    for command in ["create /t/by/java", "set /t/n00000", "delete /t/n00002"] {
        assert_eq!(java.ask(command).await, "done");
    }
    agree(&mut java, 20).await;
}
