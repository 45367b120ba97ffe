use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms, Stat,
    messages::{Create, SetAcl},
    tree,
};
use actix_zookeeper_testkit::{Verdict, opcode};

use crate::{
    common::{rig::Rig, *},
    support::*,
};

#[tokio::test]
async fn it_deletes_in_batches_and_reports_progress() {
    let zk = sandbox().await;
    let all = paths("/t", &[3, 4, 250]);
    plant(&zk, &all).await;
    plant(&zk, &["/t2"]).await;
    assert_eq!(tree::delete(&zk, "/t").dry_run(true).await.unwrap().nodes, all.len() as u64);

    let (zk, proxy) = proxied(&zk).await;
    let (recording, mut seen) = (proxy.record(), Vec::new());
    let done = tree::delete(&zk, "/t").on_progress(|done| seen.push(done.nodes)).await.unwrap();
    assert_eq!(done.nodes, all.len() as u64);
    assert!(seen.len() > 2 && seen.is_sorted() && seen.last() == Some(&done.nodes));
    let writes =
        recording.opcodes().into_iter().filter(|code| [opcode::MULTI, opcode::DELETE].contains(code));
    assert!(writes.count() < all.len() / 30);
    assert_eq!(zk.children("/").await.unwrap(), ["t2"]);
    assert_eq!(tree::delete(&zk, "/t").await.unwrap_err().kind(), ErrorKind::NoNode);
}

#[tokio::test]
async fn a_dry_run_counts_bytes_and_ephemeral_nodes() {
    let zk = sandbox().await;
    zk.create("/t", "root").await.unwrap();
    zk.send(Create::new("/t/e", "abc").ephemeral()).await.unwrap();
    // Enough large values that the walk stops downloading them.
    for path in &paths("/t", &[120])[1..] {
        zk.create(path, vec![0; 300_000]).await.unwrap();
    }
    let done = tree::delete(&zk, "/t").keep_root().dry_run(true).await.unwrap();
    assert_eq!((done.nodes, done.ephemeral, done.bytes), (121, 1, 3 + 120 * 300_000));
    assert_eq!(tree::delete(&zk, "/t").await.unwrap().nodes, 122);
}

#[tokio::test]
async fn a_repeat_spares_a_node_that_took_the_place_of_a_deleted_one() {
    let Rig { zk, other, proxy } = Rig::new().await;
    for (job, path) in [(tree::delete(&zk, "/t").keep_root(), "/t/a"), (tree::delete(&zk, "/u"), "/u")] {
        tree::create_with_parents(&other, Create::new(path, ""), tree::Parents::Persistent).await.unwrap();
        let recreate = async || until(async || other.create(path, "new").await.is_ok()).await;
        let done = with_loss(&proxy, is_write_of(path), true, job, recreate).await.unwrap();
        assert_eq!((done.nodes, other.get(path).await.unwrap().0), (1, "new".into()));
    }
}

async fn with_stats(zk: &Client, paths: &[&str]) -> Vec<(String, Stat)> {
    let read = paths.iter().map(async |path| (path.to_string(), zk.exists(path).await.unwrap().unwrap()));
    futures_util::future::join_all(read).await
}

#[tokio::test]
async fn a_conditional_delete_stops_at_a_changed_node_or_reports_each() {
    let zk = sandbox().await;
    let all = ["/t", "/t/gone", "/t/large", "/t/replaced", "/t/same", "/t/same/x", "/t/set"];
    plant(&zk, &all).await;
    zk.set("/t/large", vec![0; 5000]).await.unwrap();
    let nodes = with_stats(&zk, &all).await;
    zk.delete("/t/gone").await.unwrap();
    zk.delete("/t/replaced").await.unwrap();
    plant(&zk, &["/t/replaced"]).await;
    zk.set("/t/set", "theirs").await.unwrap();

    let stop = tree::delete_unchanged(&zk, nodes.clone()).await.unwrap_err();
    assert_eq!(
        (stop.kind(), stop.cause.path(), stop.done.nodes),
        (ErrorKind::BadVersion, Some("/t/replaced"), 1)
    );
    let mut refused = Vec::new();
    let job = tree::delete_unchanged(&zk, nodes).on_refusal(|error| {
        refused.push(format!("{} {:?}", error.path().unwrap(), error.kind()));
        Ok(())
    });
    assert_eq!(job.await.unwrap().nodes, 2);
    assert_eq!(refused, ["/t/replaced BadVersion", "/t/set BadVersion", "/t NotEmpty"]);
    assert_eq!(contents(&zk, "/t").await.len(), 3);
}

#[tokio::test]
async fn an_approved_delete_spares_a_node_that_changes_after_its_last_check() {
    let Rig { zk, other, proxy } = Rig::new().await;
    plant(&other, &["/t", "/t/a", "/t/b"]).await;
    let approval = tree::Approval::default();
    let job = || tree::delete(&zk, "/t").approval(approval.clone());
    assert_eq!(job().dry_run(true).await.unwrap().nodes, 3);
    let trap = proxy.once(is_write_of("/t/"), Verdict::Hold);
    let meddle = async {
        sprung(&trap).await;
        other.set("/t/b", "theirs").await.unwrap();
        proxy.release();
    };
    let stop = soon(async { tokio::join!(job().into_future(), meddle).0 }).await.unwrap_err();
    assert_eq!((stop.kind(), stop.cause.path(), stop.done.nodes), (ErrorKind::BadVersion, Some("/t/b"), 1));
    assert_eq!(other.children("/t").await.unwrap(), ["b"]);
}

#[tokio::test]
async fn the_root_can_stay() {
    let zk = sandbox().await;
    plant(&zk, &paths("/t", &[2, 2])).await;
    assert_eq!(tree::delete(&zk, "/t").keep_root().await.unwrap().nodes, 6);
    assert_eq!(contents(&zk, "/t").await.len(), 1);
}

#[tokio::test]
async fn long_paths_stay_below_the_request_limit() {
    let zk = sandbox().await;
    let root = format!("/{}", "x".repeat(3000));
    plant(&zk, &paths(&root, &[500])).await;
    let zk = zk.chroot(&root).unwrap();
    assert_eq!(tree::delete(&zk, "/").await.unwrap().nodes, 500);
}

#[tokio::test]
async fn nodes_may_come_and_go_meanwhile() {
    let other = sandbox().await;
    plant(&other, &paths("/t", &[3, 3])).await;
    let (zk, proxy) = proxied(&other).await;
    let trap = proxy.once(is_write_of("/t/"), Verdict::Hold);
    let meddle = async {
        sprung(&trap).await;
        other.delete("/t/n00000/n00001").await.unwrap();
        plant(&other, &["/t/n00001/n00001/new", "/t/newer"]).await;
        proxy.release();
    };
    let (done, ()) = tokio::join!(tree::delete(&zk, "/t").into_future(), meddle);
    assert_eq!(done.unwrap().nodes, 13 - 1 + 2);
    assert_eq!(other.exists("/t").await.unwrap(), None);
}

#[tokio::test]
async fn a_lost_request_or_reply_is_made_good() {
    let direct = sandbox().await;
    let (zk, proxy) = proxied(&direct).await;
    for reply in [false, true] {
        let all = paths("/t", &[2, 800]);
        plant(&direct, &all).await;
        let trap = lose(&proxy, opcode::MULTI, 2, reply);
        let done = soon(tree::delete(&zk, "/t").into_future()).await.unwrap();
        assert!(trap.has_sprung());
        assert_eq!((done.nodes, done.uncertain), (all.len() as u64, 0));
        assert_eq!(direct.exists("/t").await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_failure_says_what_was_done() {
    let zk = sandbox().await;
    let all = paths("/t", &[3, 900]);
    plant(&zk, &all).await;
    zk.send(SetAcl::new("/t/n00001", [Acl::world(Perms::READ)])).await.unwrap();
    let stop = tree::delete(&zk, "/t").await.unwrap_err();
    assert_eq!(stop.kind(), ErrorKind::NoAuth);
    assert!(stop.to_string().contains("/t/n00001/n00000"), "{stop}");
    assert_eq!(stop.done.nodes as usize, all.len() - contents(&zk, "/t").await.len());
}
