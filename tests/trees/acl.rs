use actix_zookeeper::{Acl, ErrorKind, Outcome, Perms, messages::SetAcl, tree};
use actix_zookeeper_testkit::{Frame, opcode};

use crate::{
    common::{rig::Rig, *},
    support::*,
};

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

#[tokio::test]
async fn a_repeat_leaves_an_acl_that_someone_set_later() {
    let Rig { zk, other, proxy } = Rig::new().await;
    let [ours, theirs] = [Perms::DELETE, Perms::CREATE].map(|less| vec![Acl::world(Perms::all() - less)]);
    for (path, is_applied, is_write) in
        [("/a", true, false), ("/b", false, false), ("/c", true, true), ("/d", false, true)]
    {
        other.create(path, path).await.unwrap();
        let job = match is_write {
            true => tree::write(&zk, nodes(&[path.into()], Some(ours.clone()))).overwrite(true).into_future(),
            false => tree::set_acl(&zk, path, ours.clone()).into_future(),
        };
        let set_later = async || {
            until(async || !is_applied || acl_of(&other, path).await == ours).await;
            other.send(SetAcl::new(path, theirs.clone())).await.unwrap();
        };
        let is_change = |frame: &Frame| frame.opcode == Some(opcode::SET_ACL);
        let stop = with_loss(&proxy, is_change, is_applied, job, set_later).await.unwrap_err();
        assert_eq!(
            (stop.kind(), stop.outcome(), stop.done.uncertain),
            (ErrorKind::BadVersion, Outcome::Unknown, 1)
        );
        assert_eq!(acl_of(&other, path).await, theirs);
    }
}
