use actix_zookeeper::{ErrorKind, tree};
use actix_zookeeper_testkit::opcode;

use crate::{common::*, support::*};

#[tokio::test]
async fn it_reaches_every_node_though_it_locks_us_out_and_a_reply_is_lost() {
    let ann = sandbox().await;
    let all = paths("/t", &[3, 3, 3]);
    plant(&ann, &all).await;
    let (zk, proxy) = proxied(&ann).await;
    let trap = lose(&proxy, opcode::SET_ACL, 5, true);
    assert_eq!(tree::set_acl(&zk, "/t", only("ann")).await.unwrap().nodes, all.len() as u64);
    assert!(trap.has_sprung());
    log_in(&ann, "ann").await;
    for path in &all {
        assert_eq!(acl_of(&ann, path).await, only("ann"));
    }
    let stop = tree::set_acl(&zk, "/t", only("bob")).await.unwrap_err();
    assert_eq!((stop.kind(), stop.done.nodes), (ErrorKind::NoAuth, 0));
}
