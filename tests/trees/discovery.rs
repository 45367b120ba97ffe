use std::{collections::BTreeMap, time::Duration};

use actix_zookeeper::{
    Acl, ErrorKind, Perms,
    messages::{Create, SetAcl},
    recipes::{
        Barrier, CacheState, Discovery, Group, NodeState, Observed, Service, ServiceInstance, ServiceType,
        UriSpec,
    },
};
use actix_zookeeper_testkit::Server;

use crate::{
    common::{rig::Rig, *},
    curator::curator,
    support::only,
};

async fn picks(service: &Service, count: usize) -> Vec<(u16, usize)> {
    service.sync().await.unwrap();
    let mut ports = BTreeMap::new();
    for instance in (0..count).filter_map(|_| service.pick()) {
        *ports.entry(instance.port.unwrap()).or_default() += 1;
    }
    ports.into_iter().collect()
}

fn is_invalid<T>(result: actix_zookeeper::Result<T>) -> bool {
    result.is_err_and(|error| matches!(error.kind(), ErrorKind::BadArguments | ErrorKind::InvalidPath(_)))
}

/// An instance of `api` whose id is its port.
fn instance(port: u16) -> ServiceInstance {
    let mut instance = ServiceInstance::new("api", "host", port);
    instance.id = port.to_string();
    instance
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
        [|bad| bad.name = "a//b".into(), |bad| bad.id.clear(), |bad| bad.service_type = ServiceType::Static];
    let mut registration = discovery.register(good.clone(), PATIENCE).await.unwrap();
    for change in changes {
        let mut bad = good.clone();
        change(&mut bad);
        assert!(is_invalid(discovery.register(bad, PATIENCE).await));
        assert!(is_invalid(registration.update(change).await));
    }
    assert!(is_invalid(discovery.publish(&good).await));
    for name in ["", "/", "..", "a/../b"] {
        assert!(is_invalid(discovery.service(name).await), "{name:?}");
    }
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

#[tokio::test]
async fn a_failed_instance_is_passed_over_for_a_while() {
    let discovery = Discovery::new(&sandbox().await, "/services");
    let register = async |port| discovery.register(instance(port), PATIENCE).await.unwrap();
    let (one, two, three) = (register(1).await, register(2).await, register(3).await);
    let service = discovery.service("api").await.unwrap().failure_timeout(Duration::MAX);
    service.clone().report_failure(one.instance());
    assert_eq!(picks(&service, 6).await, [(2, 3), (3, 3)]);
    let four = register(4).await;
    assert_eq!((picks(&service, 6).await, service.instances().len()), (vec![(2, 2), (3, 2), (4, 2)], 4));
    four.close().await.unwrap();

    let brief = Duration::from_millis(100);
    let reported = tokio::time::Instant::now();
    service.clone().failure_timeout(brief).report_failure(two.instance());
    until(async || service.pick().unwrap().port == Some(2)).await;
    assert!(reported.elapsed() >= brief);

    service.report_failure(two.instance());
    service.report_failure(three.instance());
    assert_eq!(picks(&service, 6).await, [(1, 2), (2, 2), (3, 2)], "all have failed");

    // A restarted instance is not blamed for its last run, not even by a late report.
    let mut restarted = instance(1);
    restarted.registration_time = one.instance().registration_time + 1;
    let _restarted = discovery.register(restarted, PATIENCE).await.unwrap();
    until(async || picks(&service, 6).await == [(1, 6)]).await;
    service.report_failure(one.instance());
    assert_eq!(picks(&service, 6).await, [(1, 6)]);
}

#[tokio::test]
async fn a_caller_can_leave_itself_out() {
    let discovery = Discovery::new(&sandbox().await, "/services");
    let own = discovery.register(instance(1), PATIENCE).await.unwrap();
    let all = discovery.service("api").await.unwrap();
    let peers = all.clone().without(&own.instance().id);
    assert_eq!((peers.pick(), next(&mut peers.changes()).await.instances.len()), (None, 0));
    let other = discovery.register(instance(2), PATIENCE).await.unwrap();
    peers.report_failure(other.instance());
    assert_eq!((picks(&peers, 2).await, peers.instances().len()), (vec![(2, 2)], 1));
    assert_eq!(picks(&all, 2).await, [(1, 1), (2, 1)]);
    assert!(peers.without("2").instances().is_empty());
}

#[tokio::test]
async fn a_stale_list_says_so_and_is_still_served() {
    let rig = Rig::new().await;
    let registration = Discovery::new(&rig.other, "/").register(instance(1), PATIENCE).await.unwrap();
    let service = Discovery::new(&rig.zk, "/").service("api").await.unwrap();
    assert!(service.instances().is_current());
    let mut views = service.changes();
    next(&mut views).await;
    rig.unplug();
    until(async || *service.instances().state() == CacheState::Stale).await;
    // The list is stale at once. Its cache must hear of the outage too, or it counts as current on the next link.
    assert_eq!(next(&mut views).await.state, CacheState::Stale);
    registration.close().await.unwrap();
    assert_eq!((service.instances().len(), service.pick().unwrap().port), (1, Some(1)));
    rig.proxy.accept().unwrap();
    until(async || service.instances().is_current()).await;
    assert!(service.instances().is_empty());
}

#[tokio::test]
async fn a_directory_that_turns_unreadable_is_not_called_empty() {
    let zk = sandbox().await;
    zk.create("/api", "").await.unwrap();
    let service = Discovery::new(&zk, "/").service("api").await.unwrap();
    let group = Group::open(&zk, "/api").await.unwrap();
    zk.send(SetAcl::new("/api", [Acl::world(Perms::ALL - Perms::READ)])).await.unwrap();
    let _first = group.join("first", "", PATIENCE).await.unwrap();
    service.sync().await.unwrap();
    assert_eq!((group.members().is_current(), service.instances().is_current()), (false, false));
    assert_eq!(service.state(), CacheState::Stale);
    let told = next(&mut group.changes()).await;
    assert!(matches!(&told, Observed::Failed(error) if error.kind() == ErrorKind::NoAuth), "{told:?}");

    zk.send(SetAcl::new("/api", [Acl::open()])).await.unwrap();
    let _second = group.join("second", "", PATIENCE).await.unwrap();
    assert_eq!((group.members().is_current(), group.members().len()), (true, 2));
}

#[tokio::test]
async fn a_second_registrar_of_an_id_takes_over_and_the_first_learns_of_it() {
    let rig = Rig::new().await;
    rig.proxy.delay(Duration::from_millis(2));
    let mut first = Discovery::new(&rig.other, "/").register(instance(1), PATIENCE).await.unwrap();
    let before = rig.other.exists("/api").await.unwrap().unwrap().cversion;
    let second = Discovery::new(&rig.zk, "/").register(instance(1), PATIENCE).await.unwrap();
    let owner = rig.zk.status().session_id.unwrap();
    until(async || first.state() == NodeState::Occupied { owner }).await;
    assert_eq!(rig.other.exists("/api").await.unwrap().unwrap().cversion, before + 2);

    let refusal = first.update(|instance| instance.port = Some(2)).await.unwrap_err();
    assert_eq!((refusal.kind(), first.instance().port), (ErrorKind::Occupied { owner }, Some(2)));
    second.close().await.unwrap();
    let service = Discovery::new(&rig.other, "/").service("api").await.unwrap();
    until(async || service.pick().as_deref() == Some(first.instance())).await;
}

#[tokio::test]
async fn names_with_several_segments_mean_the_same_as_to_curator() {
    let zk = sandbox().await;
    let (mut java, discovery) = (curator(&zk).await, Discovery::new(&zk, "/services"));
    // These keep the server from removing the containers.
    let mut ours = Vec::new();
    for name in ["shop/eu/orders", "/shop/us/orders", "shop/asia/"] {
        let uri = java.ask(&format!("register {name} DYNAMIC {{name}}")).await;
        let service = discovery.service(name).await.unwrap();
        assert_eq!(service.pick().unwrap().uri(), uri);
        ours.push(discovery.register(ServiceInstance::new(name, "host", 1), PATIENCE).await.unwrap());
        assert_eq!(java.ask(&format!("provide {name}")).await, "[1, 80]");
        discovery
            .remove(name, &service.instances().iter().find(|found| found.port == Some(80)).unwrap().id)
            .await
            .unwrap();
        assert_eq!(picks(&service, 2).await, [(1, 2)]);
    }
    assert_eq!(discovery.names().await.unwrap(), ["shop"]);
}

#[tokio::test]
async fn calls_end_by_the_handles_timeout_and_name_themselves() {
    let rig = Rig::new().await;
    let brief = Duration::from_millis(100);
    let discovery = Discovery::new(&rig.zk.with_timeout(brief), "/");
    let mut registration = discovery.register(instance(1), PATIENCE).await.unwrap();
    let mut fixed = instance(2);
    fixed.service_type = ServiceType::Static;
    rig.proxy.stall_both();
    let began = tokio::time::Instant::now();
    let results = [
        ("publish", discovery.publish(&fixed).await),
        ("remove instance", discovery.remove("api", "2").await),
        ("list services", discovery.names().await.map(drop)),
        ("register", discovery.register(instance(3), brief).await.map(drop)),
        ("set node data", registration.update(|instance| instance.enabled = false).await),
        ("close node", registration.close().await),
    ];
    assert!(began.elapsed() < PATIENCE);
    for (operation, result) in results {
        let error = result.unwrap_err();
        assert_eq!((error.operation(), error.kind()), (operation, ErrorKind::TimedOut), "{error}");
    }
    rig.proxy.resume_both();
    until(async || rig.other.exists("/api/1").await.unwrap().is_none()).await;
}
