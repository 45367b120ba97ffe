//! A sync makes a tree equal to another, and a followed one keeps it so.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use actix_zookeeper::{
    Acl, Client, Error, ErrorKind, Perms, Result,
    messages::{Create, Delete, Multi, SetAcl, SetData},
    tree::{self, FollowEvent, Numbering, Sequence, Source, Summary, SyncTree, Target},
};
use actix_zookeeper_testkit::{Server, Verdict};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{
    common::{rig::Rig, *},
    support::*,
};

fn sync<'a>(source: &Client, from: &str, target: &Client, to: &str) -> SyncTree<'a> {
    tree::sync(Source::subtree(source, from), Target::subtree(target, to)).prune(true)
}

fn counts(summary: Summary) -> [u64; 4] {
    [summary.created, summary.changed, summary.deleted, summary.unchanged]
}

/// Follows in a task of its own, so that the work goes on while the test does something else.
fn follow(job: SyncTree<'static>) -> impl Stream<Item = Result<FollowEvent>> + Unpin {
    let (sender, events) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut events = job.follow();
        while events.next().await.is_some_and(|event| sender.send(event).is_ok()) {}
    });
    UnboundedReceiverStream::new(events)
}

/// Passes over events up to the first that `is_wanted`, or up to an error.
async fn wait_for(
    events: &mut (impl Stream<Item = Result<FollowEvent>> + Unpin),
    is_wanted: impl Fn(&FollowEvent) -> bool,
) -> Result<FollowEvent> {
    let mut wanted = events.filter(|event| std::future::ready(event.as_ref().map_or(true, &is_wanted)));
    next(&mut wanted).await
}

fn is_verified(event: &FollowEvent) -> bool {
    matches!(event, FollowEvent::Verified(_))
}

async fn becomes_equal(zk: &Client) {
    let expected = contents(zk, "/a").await;
    let data = async || {
        let nodes: Vec<_> =
            tree::walk(zk, "/b").with_data().filter_map(async |node| node.ok()).collect().await;
        BTreeMap::from_iter(
            nodes.into_iter().map(|it| it.relative_to("/b")).map(|it| (it.path, it.data.unwrap())),
        )
    };
    until(async || data().await == expected).await;
}

/// Creates, sets and deletes nodes below `root`, whose names sort differently as paths and as lists of names.
async fn churn(zk: &Client, root: &str, random: &mut fastrand::Rng, writes: usize) {
    let calls = (0..writes).map(|_| {
        let names = (0..random.usize(1..4)).map(|_| ["/a", "/a-b", "/a.b", "/b"][random.usize(..4)]);
        let (path, data) = (root.to_owned() + &names.collect::<String>(), random.u8(..3).to_string());
        zk.send(match random.u8(..5) {
            0 | 1 => Multi::new().and(Create::new(path, data)),
            2 => Multi::new().and(SetData::new(path, data)),
            _ => Multi::new().and(Delete::new(path)),
        })
    });
    // Many of them are refused, as their nodes or parents are missing.
    futures_util::future::join_all(calls.collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn any_tree_becomes_equal_to_any_other() {
    let (zk, mut random) = (sandbox().await, fastrand::Rng::with_seed(1));
    plant(&zk, &["/a", "/b"]).await;
    for _ in 0..5 {
        churn(&zk, "/a", &mut random, 100).await;
        churn(&zk, "/b", &mut random, 100).await;
        let (new, old) = (contents(&zk, "/a").await, contents(&zk, "/b").await);
        let created = new.keys().filter(|path| !old.contains_key(*path)).count();
        let unchanged = new.iter().filter(|(path, data)| old.get(*path) == Some(data)).count();
        let expected = [created, new.len() - created - unchanged, old.len() + created - new.len(), unchanged];
        let job = || sync(&zk, "/a", &zk, "/b").allow_empty_source(true);
        let planned = job().dry_run(true).await.unwrap();
        assert_eq!(contents(&zk, "/b").await, old);
        assert_eq!((job().await.unwrap(), counts(planned)), (planned, expected.map(|it| it as u64)));
        assert_eq!(contents(&zk, "/b").await, new);
        assert_eq!(job().await.unwrap().changes(), 0);
    }
}

#[tokio::test]
async fn a_change_since_the_comparison_stays() {
    let Rig { zk, other, proxy } = Rig::new().await;
    plant(&other, &["/a", "/a/both", "/a/new"]).await;
    for (name, meddling, kind) in [
        ("both", Multi::new().and(SetData::new("/b/both", "theirs")), ErrorKind::BadVersion),
        ("new", Multi::new().and(Create::new("/b/new", "theirs")), ErrorKind::NodeExists),
        ("old", Multi::new().and(SetData::new("/b/old", "theirs")), ErrorKind::BadVersion),
        ("old", Multi::new().and(Create::new("/b/old/x", "theirs")), ErrorKind::NotEmpty),
    ] {
        plant(&other, &["/b", "/b/both", "/b/old"]).await;
        let trap = proxy.once(is_write_of(&format!("/b/{name}")), Verdict::Hold);
        let meddle = async {
            sprung(&trap).await;
            other.send(meddling).await.unwrap();
            proxy.release();
        };
        let stop = tokio::join!(sync(&other, "/a", &zk, "/b").into_future(), meddle).0.unwrap_err();
        assert!(stop.kind() == kind && stop.to_string().contains("their change stays"), "{stop}");
        assert!(contents(&other, "/b").await.values().any(|data| data == "theirs"));
        tree::delete(&other, "/b").await.unwrap();
    }
}

#[tokio::test]
async fn a_lost_reply_is_made_good_and_locked_nodes_end_up_exact() {
    let Rig { zk, other, proxy } = Rig::new().await;
    plant(&other, &["/a", "/a/both", "/a/new", "/a/new/x", "/b", "/b/both", "/b/old"]).await;
    let locked = [Acl::world(Perms::READ)];
    for path in ["/a/both", "/a/new"] {
        other.send(SetAcl::new(path, locked.clone())).await.unwrap();
    }
    let to_cut = Arc::new(Mutex::new(vec!["/b/new/x", "/b/both", "/b/old"]));
    let left = to_cut.clone();
    proxy.intercept(move |frame| {
        match left.lock().unwrap().extract_if(.., |path| is_write_of(path)(frame)).count() {
            0 => Verdict::Pass,
            _ => Verdict::CutAfter,
        }
    });
    assert_eq!(counts(sync(&other, "/a", &zk, "/b").await.unwrap()), [2, 2, 1, 0]);
    assert!(to_cut.lock().unwrap().is_empty());
    assert_eq!(contents(&other, "/b").await, contents(&other, "/a").await);
    for path in ["/b/both", "/b/new"] {
        assert_eq!(acl_of(&other, path).await, locked);
    }
}

#[tokio::test]
async fn a_stream_that_fails_or_is_no_tree_deletes_nothing() {
    let zk = sandbox().await;
    plant(&zk, &["/b", "/b/a"]).await;
    let failure = Err(Error::not_sent(ErrorKind::Input));
    for last in [failure, Ok(node("/c", None)), Ok(node("/z/orphan", None))] {
        let nodes = stream::iter([Ok(node("/", None)), Ok(node("/x", None)), last]);
        let job = tree::sync(Source::nodes(nodes, None), Target::subtree(&zk, "/b")).prune(true);
        assert_eq!(job.await.unwrap_err().kind(), ErrorKind::Input);
    }
    let far = [("/".into(), Sequence { next: 50_000_000, children: 1 })].into();
    let source = Source::nodes(nodes(&["/".into(), "/0000000007".into()], None), Some(far));
    let stop = tree::sync(source, Target::subtree(&zk, "/b")).prune(true).await.unwrap_err();
    assert_eq!(stop.kind(), ErrorKind::TooManySkips);
    assert_eq!(zk.children("/b").await.unwrap(), ["a"]);
}

#[tokio::test]
async fn a_follower_keeps_up_through_gaps_and_expiries_of_either_end() {
    let (source, mut random) = (Rig::new().await, fastrand::Rng::with_seed(2));
    let (zk, (target, target_proxy)) = (&source.other, proxied(&source.other).await);
    plant(zk, &["/a"]).await;
    let mut events = follow(sync(&source.zk, "/a", &target, "/b").numbering(Numbering::Restart));
    wait_for(&mut events, |event| matches!(event, FollowEvent::Synced(_))).await.unwrap();
    for trouble in 0..5 {
        churn(zk, "/a", &mut random, 100).await;
        match trouble {
            0 => {}
            1 => source.outage(async |zk| churn(zk, "/a", &mut random, 100).await).await,
            2 => expire(&source.zk, Server::shared()).await,
            3 => target_proxy.cut(),
            _ => expire(&target, Server::shared()).await,
        }
        churn(zk, "/a", &mut random, 100).await;
        becomes_equal(zk).await;
    }
    wait_for(&mut events, |event| matches!(event, FollowEvent::Resyncing(_))).await.unwrap();

    // The trees can be equal while a batch still waits. Read after the outage, that would pass deletes on.
    source.zk.exists("/").await.unwrap();
    while let Some(Some(earlier)) = tokio::task::unconstrained(events.next()).now_or_never() {
        earlier.unwrap();
    }
    let is_idle = |event: &FollowEvent| matches!(event, FollowEvent::Lag { lag, .. } if lag.is_zero());
    wait_for(&mut events, is_idle).await.unwrap();

    source.unplug();
    wait_for(&mut events, |event| matches!(event, FollowEvent::Lag { lag, .. } if lag.as_secs() > 0))
        .await
        .unwrap();
    tree::delete(zk, "/a").await.unwrap();
    let before = contents(zk, "/b").await;
    source.proxy.accept().unwrap();
    assert_eq!(wait_for(&mut events, |_| false).await.unwrap_err().kind(), ErrorKind::NoNode);
    assert_eq!(contents(zk, "/b").await, before);
}

#[tokio::test]
async fn a_verified_target_has_the_counters_and_acls_and_is_left_to_its_new_clients() {
    let zk = sandbox().await;
    plant(&zk, &["/a", "/a/locks", "/a/queue", "/a/quiet", "/a/secret"]).await;
    let mut events = follow(sync(&zk, "/a", &zk, "/b"));
    wait_for(&mut events, is_verified).await.unwrap();

    let guarded = [Acl::ip("127.0.0.1", Perms::all())];
    zk.send(SetAcl::new("/a/secret", guarded.clone())).await.unwrap();
    zk.set("/a/secret", "new").await.unwrap();
    until(async || zk.get("/b/secret").await.unwrap().0 == "new").await;
    assert_eq!(acl_of(&zk, "/b/secret").await, guarded);

    zk.send(SetAcl::new("/a/quiet", guarded.clone())).await.unwrap();
    let put = || Create::new("/a/queue/n-", "").sequential();
    let lock = Create::new("/a/locks/n-", "").sequential().ephemeral();
    zk.send(Multi::from_iter([put(), put(), lock]).and(Delete::new("/a/queue/n-0000000001"))).await.unwrap();
    let has_both = |event: &FollowEvent| matches!(event, FollowEvent::Verified(it) if it.counters_equal == 2);
    wait_for(&mut events, has_both).await.unwrap();
    assert_eq!(acl_of(&zk, "/b/quiet").await, guarded);

    let lock = zk.send(Create::new("/b/locks/n-", "").sequential().ephemeral()).await.unwrap();
    let item = zk.send(Create::new("/b/queue/n-", "").sequential()).await.unwrap();
    assert_eq!([&lock, &item], ["/b/locks/n-0000000001", "/b/queue/n-0000000002"]);
    let error = wait_for(&mut events, |_| false).await.unwrap_err();
    assert_eq!((error.kind(), error.path()), (ErrorKind::BadVersion, Some(item.as_str())));
    assert!(zk.exists(&item).await.unwrap().is_some());
}
