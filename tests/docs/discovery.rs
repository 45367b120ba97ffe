//! The snippets about discovery and groups.

use actix_zookeeper::recipes;
use parking_lot::Mutex;
use snippet::snippet;

use crate::{
    common::{PATIENCE, sandbox},
    printed::printed,
};

#[tokio::test]
async fn registering() {
    snippet!("docs/discovery.md", 1);
    let zk = sandbox().await;
    let registered = async || zk.children("/services/orders").await.unwrap_or_default().len();
    serve(&zk, async { assert_eq!(registered().await, 1) }).await.unwrap();
    assert_eq!(registered().await, 0);
}

#[tokio::test]
async fn calling_a_service() {
    snippet!("docs/discovery.md", 2);
    let discovery = recipes::Discovery::new(&sandbox().await, "/services");
    let register = |host| discovery.register(recipes::ServiceInstance::new("billing", host, 80), PATIENCE);
    let _registrations = tokio::try_join!(register("dead"), register("alive")).unwrap();
    let (billing, called) =
        (discovery.service("billing").await.unwrap().failure_timeout(PATIENCE), Mutex::new(Vec::new()));
    let send = async |uri: String| {
        called.lock().push(uri.clone());
        uri == "http://alive:80"
    };
    for _ in 0..4 {
        assert!(call(&billing, &send).await);
    }
    assert_eq!(called.lock().len(), 5, "the dead instance is called once");
}

#[tokio::test]
async fn joining_a_group() {
    snippet!("docs/discovery.md", 3);
    count_workers(&sandbox().await).await.unwrap();
    assert_eq!(printed(), ["workers: 1"]);
}
