//! Releases differ in the watches that they can remove. None may log an error, or go on sending events for nobody.

use actix_zookeeper::messages::{Exists, GetChildren};
use actix_zookeeper_testkit::Server;

use crate::{
    common::{connect, until},
    support::{create_all, seen},
};

#[tokio::test]
async fn a_recursive_watch_that_is_dropped_beside_another_leaves_no_trace() {
    let server = Server::start().unwrap();
    let logged_at_start = server.log().len();
    for other in ["persistent", "data", "children"] {
        // A client of its own, which has yet to see an event.
        let zk = connect(&server.connect_string()).await;
        let (path, below) = (format!("/{other}"), format!("/{other}/below"));
        create_all(&zk, &[&path, &below]).await;
        let recursive = zk.watch_recursive(&path).await.unwrap();
        let mut kept = match other {
            "persistent" => zk.watch(&path).await.unwrap(),
            "data" => zk.send(Exists::new(&path).watch()).await.unwrap().1,
            _ => zk.send(GetChildren::new(&path).watch()).await.unwrap().1,
        };
        drop(recursive);
        until(async || {
            let before = zk.counters().await.unwrap().events;
            zk.set(&below, "").await.unwrap();
            zk.counters().await.unwrap().events == before
        })
        .await;
        zk.set(&path, "").await.unwrap();
        zk.delete(&below).await.unwrap();
        let (data, children) = (format!("DataChanged {path}"), format!("ChildrenChanged {path}"));
        let expected = match other {
            "persistent" => vec![data, children],
            "data" => vec![data],
            _ => vec![children],
        };
        assert_eq!(seen(&mut kept), expected);
        zk.close().await.unwrap();
    }
    let log = server.log().split_off(logged_at_start);
    assert!(!log.contains("ERROR") && !log.contains("WatcherType"), "{log}");
}
