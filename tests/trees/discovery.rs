use std::collections::BTreeMap;

use actix_zookeeper::{
    Acl, ErrorKind, Perms,
    messages::Create,
    recipes::{Barrier, CacheState, Discovery, NodeState, Service, ServiceInstance, ServiceType, UriSpec},
};
use actix_zookeeper_testkit::Server;

use crate::{common::*, support::only};

async fn picks(service: &Service, count: usize) -> Vec<(u16, usize)> {
    service.sync().await.unwrap();
    let mut ports = BTreeMap::new();
    for instance in (0..count).filter_map(|_| service.pick()) {
        *ports.entry(instance.port.unwrap()).or_default() += 1;
    }
    ports.into_iter().collect()
}

#[tokio::test]
async fn available_instances_take_turns() {
    let zk = sandbox().await;
    let discovery = Discovery::new(&zk, "/services");
    assert!(discovery.names().await.unwrap().is_empty());
    let service = discovery.service("api").await.unwrap();
    assert_eq!(service.pick(), None);

    let register =
        async |port| discovery.register(ServiceInstance::spring("api", "host", port), PATIENCE).await;
    let (mut one, mut two, three) =
        (register(1).await.unwrap(), register(2).await.unwrap(), register(3).await.unwrap());
    zk.create("/services/api/junk", "{").await.unwrap();
    assert_eq!(picks(&service, 6).await, [(1, 2), (2, 2), (3, 2)]);
    assert_eq!(discovery.names().await.unwrap(), ["api"]);

    one.update(|instance| instance.enabled = false).await.unwrap();
    assert_eq!(picks(&service, 6).await, [(2, 3), (3, 3)]);
    two.update(|instance| instance.set_metadata("instance_status", "OUT_OF_SERVICE")).await.unwrap();
    assert_eq!((picks(&service, 6).await, service.instances().len()), (vec![(3, 6)], 3));
    three.close().await.unwrap();
    assert_eq!(picks(&service, 6).await, []);
    drop((one, two));
    until(async || service.instances().is_empty()).await;
}

#[tokio::test]
async fn an_instance_comes_back_as_last_updated_after_expiry() {
    let zk = sandbox().await;
    let discovery = Discovery::new(&zk, "/services");
    let mut views = discovery.service("api").await.unwrap().changes();
    let first = next(&mut views).await;
    assert_eq!((first.instances.len(), first.state), (0, CacheState::Current));
    let mut registration =
        discovery.register(ServiceInstance::new("api", "host", 1), PATIENCE).await.unwrap();
    assert_eq!(*next(&mut views).await.instances[0], *registration.instance());
    registration.update(|instance| instance.port = Some(2)).await.unwrap();
    assert_eq!(next(&mut views).await.instances[0].port, Some(2));

    let before = registration.state();
    expire(&zk, Server::shared()).await;
    until(async || matches!(registration.state(), state @ NodeState::Present { .. } if state != before))
        .await;
    let service = discovery.service("api").await.unwrap();
    assert_eq!(*service.pick().unwrap(), *registration.instance());
    registration.close().await.unwrap();
    while !matches!(next(&mut views).await, view if view.instances.is_empty() && view.state == CacheState::Current)
    {
    }
}

#[tokio::test]
async fn a_published_instance_outlives_its_session() {
    let zk = sandbox().await;
    let (publisher, discovery) = (neighbour(&zk).await, Discovery::new(&zk, "/services"));
    let mut instance = ServiceInstance::new("db", "host", 1);
    instance.service_type = ServiceType::Permanent;
    for port in [1, 2] {
        instance.port = Some(port);
        Discovery::new(&publisher, "/services").publish(&instance).await.unwrap();
    }
    publisher.close().await.unwrap();
    let service = discovery.service("db").await.unwrap();
    assert_eq!(picks(&service, 1).await, [(2, 1)]);
    for _ in 0..2 {
        discovery.remove("db", &instance.id).await.unwrap();
    }
    assert_eq!(picks(&service, 1).await, []);
}

#[tokio::test]
async fn bad_instances_are_refused() {
    let zk = sandbox().await;
    let discovery = Discovery::new(&zk, "/services");
    let good = ServiceInstance::new("api", "host", 1);
    let changes: [fn(&mut ServiceInstance); 3] =
        [|bad| bad.name = "a/b".into(), |bad| bad.id.clear(), |bad| bad.service_type = ServiceType::Static];
    let mut registration = discovery.register(good.clone(), PATIENCE).await.unwrap();
    for change in changes {
        let mut bad = good.clone();
        change(&mut bad);
        assert!(
            matches!(discovery.register(bad, PATIENCE).await, Err(error) if matches!(error.kind(), ErrorKind::BadArguments | ErrorKind::InvalidPath(_)))
        );
        assert!(
            matches!(registration.update(change).await, Err(error) if matches!(error.kind(), ErrorKind::BadArguments | ErrorKind::InvalidPath(_)))
        );
    }
    assert!(
        matches!(discovery.publish(&good).await, Err(error) if matches!(error.kind(), ErrorKind::BadArguments | ErrorKind::InvalidPath(_)))
    );
    assert!(
        matches!(discovery.service("..").await, Err(error) if matches!(error.kind(), ErrorKind::BadArguments | ErrorKind::InvalidPath(_)))
    );
    assert_eq!(*registration.instance(), good);
}

#[tokio::test]
async fn what_is_left_out_is_named_with_the_reason() {
    let zk = sandbox().await;
    zk.create("/api", "").await.unwrap();
    for (id, ports) in [("good", r#""port":65535"#), ("high", r#""port":65536"#), ("low", r#""sslPort":-1"#)]
    {
        zk.create(format!("/api/{id}"), format!(r#"{{"name":"api","id":"{id}",{ports}}}"#)).await.unwrap();
    }
    zk.send(Create::new("/api/secret", "").acl(only("ann"))).await.unwrap();
    let service = Discovery::new(&zk, "/").service("api").await.unwrap();
    assert_eq!(picks(&service, 2).await, [(65535, 2)]);
    let left_out = service.left_out();
    assert!(left_out.keys().eq(["/api/high", "/api/low", "/api/secret"]), "{left_out:?}");
    for (reason, cause) in left_out.values().zip(["port 65536 is not", "port -1 is not", "cannot be read"]) {
        assert!(reason.contains(cause), "{reason}");
    }

    zk.delete("/api/high").await.unwrap();
    service.sync().await.unwrap();
    assert_eq!(service.left_out().len(), 2);
}

#[test]
fn sparse_json_is_read_and_uris_are_usable() {
    let mut instance: ServiceInstance =
        serde_json::from_str(r#"{"name":"a","id":"1","address":"::1","port":80,"serviceType":null,"new":0}"#)
            .unwrap();
    assert!(instance.is_available());
    assert_eq!(instance.uri(), "http://[::1]:80");
    instance.ssl_port = Some(443);
    assert_eq!(instance.uri(), "https://[::1]:443");
    assert_eq!(UriSpec::new("{[}{ name }{nothing}{]}{id").build(&instance), "{a}{id");
}

#[tokio::test]
async fn a_template_cannot_blow_a_small_node_up() {
    let zk = sandbox().await;
    let discovery = Discovery::new(&zk, "/");
    let instance = |id: &str, variables| {
        let mut instance = ServiceInstance::new("api", "a".repeat(16 << 10), 80);
        (instance.id, instance.service_type) = (id.into(), ServiceType::Static);
        instance.uri_spec = Some(UriSpec::new(&"{address}".repeat(variables)));
        instance
    };
    discovery.publish(&instance("fits", 1024)).await.unwrap();
    let refusal = discovery.publish(&instance("huge", 1025)).await.unwrap_err();
    assert!(refusal.to_string().contains("more than 16 MiB"), "{refusal}");
    zk.create("/api/huge", serde_json::to_vec(&instance("huge", 1025)).unwrap()).await.unwrap();
    let service = discovery.service("api").await.unwrap();
    assert_eq!((service.instances()[0].uri().len(), service.left_out().len()), (16 << 20, 1));
}

#[tokio::test]
async fn a_node_that_may_not_be_read_is_removed_and_counts_as_a_barrier() {
    let zk = sandbox().await;
    zk.create("/api", "").await.unwrap();
    zk.send(Create::new("/api/hidden", "").acl([Acl::world(Perms::WRITE)])).await.unwrap();
    Barrier::new(&zk, "/api/hidden").set().await.unwrap();
    Discovery::new(&zk, "/").remove("api", "hidden").await.unwrap();
    assert!(zk.children("/api").await.unwrap().is_empty());
}
