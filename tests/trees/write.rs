use actix_zookeeper::{
    Acl, Bytes, Client, Error, ErrorKind, Outcome, Perms,
    messages::Create,
    tree::{self, Node},
};
use actix_zookeeper_testkit::{Server, Verdict, opcode};
use futures_util::{StreamExt, stream};

use crate::{
    common::{rig::Rig, *},
    support::*,
};

async fn assert_acls(owner: &Client, paths: &[String], acl: &[Acl]) {
    for shown in futures_util::future::join_all(paths.iter().map(|path| acl_of(owner, path))).await {
        assert_eq!(shown, acl);
    }
}

#[tokio::test]
async fn it_stops_at_a_node_in_the_way_unless_it_may_overwrite() {
    let zk = sandbox().await;
    let all = paths("/t", &[2, 600]);
    zk.create("/t", "old").await.unwrap();
    zk.send(Create::new("/t/n00001", "old").acl([Acl::world(Perms::all() - Perms::DELETE)])).await.unwrap();
    let before = contents(&zk, "/").await;
    let write = || tree::write(&zk, nodes(&all, Some(vec![Acl::open()])));

    for dry_run in [true, false] {
        let stop = write().dry_run(dry_run).await.unwrap_err();
        assert_eq!(stop.to_string(), r#"write "/t": the node already exists; 0 nodes done"#);
    }
    let planned = write().overwrite(true).dry_run(true).await.unwrap();
    assert_eq!(contents(&zk, "/").await, before);

    let done = write().overwrite(true).await.unwrap();
    assert_eq!((done.nodes, done.existing, done), (all.len() as u64, 2, planned));
    let written = contents(&zk, "/").await;
    assert!(all.iter().all(|path| written[path] == path));
    assert_eq!(acl_of(&zk, "/t/n00001").await, [Acl::open()]);

    assert_eq!(write().overwrite(true).await.unwrap().existing, all.len() as u64);
    let stat = zk.exists("/t/n00001").await.unwrap().unwrap();
    assert_eq!((stat.version, stat.aversion), (1, 1));
}

#[tokio::test]
async fn a_root_is_passed_over_only_if_it_is_as_it_should_be() {
    let zk = sandbox().await;
    let root = |acl| Node { path: "/".into(), data: None, acl: Some(acl) };
    let write = |acl| tree::write(&zk, stream::iter([root(acl), node("/a", None), node("/b", None)]).map(Ok));
    let cause = write(only("ann")).await.unwrap_err().cause;
    assert_eq!((cause.kind(), cause.path()), (ErrorKind::NodeExists, Some("/")));
    zk.create("/b", "mine").await.unwrap();
    let stop = write(vec![Acl::open()]).await.unwrap_err();
    assert_eq!(stop.to_string(), r#"write "/b": the node already exists; 2 nodes done, 1 there before"#);
    assert_eq!(zk.get("/b").await.unwrap().0, "mine");
}

#[tokio::test]
async fn acls_that_lock_the_writer_out_end_up_exact_and_are_never_open() {
    let ann = sandbox().await;
    log_in(&ann, "ann").await;
    for (root, user) in [("/anonymous", None), ("/bob", Some("bob"))] {
        let (zk, proxy) = proxied(&ann).await;
        if let Some(user) = user {
            log_in(&zk, user).await;
        }
        let (all, recording) = (paths(root, &[3, 3, 150]), proxy.record());
        assert_eq!(tree::write(&zk, nodes(&all, Some(only("ann")))).await.unwrap().nodes, all.len() as u64);
        assert_acls(&ann, &all, &only("ann")).await;
        assert!(!recording.frames().iter().any(|frame| frame.contains("anyone")));
    }
}

#[tokio::test]
async fn overwriting_can_lock_the_writer_out_too() {
    let zk = sandbox().await;
    let all = paths("/t", &[2, 2]);
    plant(&zk, &all[..3]).await;
    zk.set("/t", "old").await.unwrap();
    tree::write(&zk, nodes(&all, Some(only("ann")))).overwrite(true).await.unwrap();
    log_in(&zk, "ann").await;
    assert_acls(&zk, &all, &only("ann")).await;
    assert_eq!(zk.get("/t").await.unwrap().0, "/t");
}

#[tokio::test]
async fn acls_are_exact_after_bad_input_and_after_a_drop() {
    let zk = sandbox().await;
    let ann = neighbour(&zk).await;
    log_in(&ann, "ann").await;
    let all = paths("/t", &[1, 1, 1]);
    let broken = nodes(&all, Some(only("ann")))
        .chain(stream::iter([Err(Error::not_sent(ErrorKind::Input).with_source("cut short"))]));
    assert_eq!(
        tree::write(&zk, broken).await.unwrap_err().to_string(),
        "the input failed: cut short; 4 nodes done"
    );
    assert_acls(&ann, &all, &only("ann")).await;

    let endless = nodes(&paths("/u", &[1500]), Some(only("ann"))).chain(stream::pending());
    tokio::select! {
        _ = tree::write(&zk, endless).into_future() => unreachable!(),
        () = until(async || ann.exists("/u/n00000").await.unwrap().is_some()) => {}
    }
    until(async || acl_of(&ann, "/u").await == only("ann")).await;
}

#[tokio::test]
async fn a_lost_request_or_reply_is_made_good() {
    let ann = sandbox().await;
    log_in(&ann, "ann").await;
    let (zk, proxy) = proxied(&ann).await;
    for (opcode, number) in
        [(opcode::CREATE, 1), (opcode::MULTI, 2), (opcode::MULTI, 3), (opcode::SET_ACL, 1)]
    {
        for reply in [false, true] {
            let all = paths(&format!("/t-{opcode}-{number}-{reply}"), &[2, 510]);
            let trap = lose(&proxy, opcode, number, reply);
            let done = soon(tree::write(&zk, nodes(&all, Some(only("ann")))).into_future()).await.unwrap();
            assert!(trap.has_sprung());
            assert_eq!((done.nodes, done.existing, done.uncertain), (all.len() as u64, 0, 0));
            assert_eq!(contents(&ann, &all[0]).await.len(), all.len());
            assert_acls(&ann, &[0, 1, 2, 512, 1022].map(|index| all[index].clone()), &only("ann")).await;
        }
    }
}

#[tokio::test]
async fn a_lost_request_does_not_make_someone_elses_node_ours() {
    let other = sandbox().await;
    let (zk, proxy) = proxied(&other).await;
    let trap = proxy.once(is_write_of("/t"), Verdict::Drop);
    let meddle = async {
        sprung(&trap).await;
        other.create("/t", "theirs").await.unwrap();
        proxy.cut();
    };
    let (result, ()) = tokio::join!(tree::write(&zk, nodes(&paths("/t", &[2]), None)).into_future(), meddle);
    assert_eq!(result.unwrap_err().kind(), ErrorKind::NodeExists);
    assert_eq!(contents(&other, "/t").await.into_values().collect::<Vec<_>>(), ["theirs"]);
}

#[tokio::test]
async fn a_repeat_leaves_data_that_someone_wrote_later() {
    let Rig { zk, other, proxy } = Rig::new().await;
    for (path, exists, is_applied) in
        [("/n1", true, true), ("/n2", true, false), ("/n3", false, true), ("/n4", false, false)]
    {
        if exists {
            other.create(path, "old").await.unwrap();
        }
        let write_later = async || {
            until(async || !is_applied || other.get(path).await.is_ok_and(|(data, _)| data == path)).await;
            tree::update(&other, path, |_| Some("later")).await.unwrap();
        };
        let job = tree::write(&zk, nodes(&[path.into()], None)).overwrite(true);
        let stop = with_loss(&proxy, is_write_of(path), is_applied, job, write_later).await.unwrap_err();
        assert_eq!((stop.done.uncertain, other.get(path).await.unwrap().0), (1, "later".into()));
        let error = Error::from(stop);
        assert_eq!(
            (error.kind(), error.outcome(), error.path()),
            (ErrorKind::BadVersion, Outcome::Unknown, Some(path))
        );
    }
}

#[tokio::test]
async fn a_node_that_changes_before_the_first_attempt_is_overwritten() {
    let Rig { zk, other, proxy } = Rig::new().await;
    other.create("/t", "old").await.unwrap();
    let trap = proxy.once(is_write_of("/t\0"), Verdict::Hold);
    let meddle = async {
        sprung(&trap).await;
        other.set("/t", "meanwhile").await.unwrap();
        proxy.release();
    };
    let job = tree::write(&zk, nodes(&["/t".into()], None)).overwrite(true);
    tokio::join!(job.into_future(), meddle).0.unwrap();
    assert_eq!(other.get("/t").await.unwrap().0, "/t");
}

#[tokio::test]
async fn an_approved_write_spares_a_node_that_changes_before_the_first_attempt() {
    let Rig { zk, other, proxy } = Rig::new().await;
    other.create("/t", "old").await.unwrap();
    let approval = tree::Approval::default();
    let job = || tree::write(&zk, nodes(&["/t".into()], None)).overwrite(true).approval(approval.clone());
    assert_eq!(job().dry_run(true).await.unwrap().existing, 1);
    let trap = proxy.once(is_write_of("/t\0"), Verdict::Hold);
    let meddle = async {
        sprung(&trap).await;
        other.set("/t", "meanwhile").await.unwrap();
        proxy.release();
    };
    let stop = soon(async { tokio::join!(job().into_future(), meddle).0 }).await.unwrap_err();
    assert_eq!((stop.kind(), other.get("/t").await.unwrap().0), (ErrorKind::BadVersion, "meanwhile".into()));
}

#[tokio::test]
async fn a_writer_known_only_by_an_ipv6_address_can_fill_read_only_nodes() {
    let Rig { zk, other, proxy } = Rig::new().await;
    // The server's answer over `[::1]`, so that the test needs no IPv6 on this machine.
    proxy.intercept(|frame| match frame.reply_to {
        Some(opcode::WHO_AM_I) => Verdict::Replace(
            [&frame.bytes[..16], b"\0\0\0\x01\0\0\0\x02ip\0\0\0\x0f0:0:0:0:0:0:0:1"].concat(),
        ),
        _ => Verdict::Pass,
    });
    let (all, read_only) = (paths("/t", &[2, 2]), vec![Acl::world(Perms::READ)]);
    assert_eq!(tree::write(&zk, nodes(&all, Some(read_only.clone()))).await.unwrap().nodes, 7);
    assert_acls(&other, &all, &read_only).await;
    // The caller's session has gained no identity.
    let refused = zk.send(Create::new("/mine", "").acl([Acl::auth(Perms::all())])).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidAcl);
    until(async || proxy.open_connections() == 1).await;

    let mixed = [node("/u", Some(read_only)), node("/u/mine", Some(vec![Acl::auth(Perms::all())]))];
    assert_eq!(
        tree::write(&zk, stream::iter(mixed).map(Ok)).await.unwrap_err().kind(),
        ErrorKind::InvalidAcl
    );

    // The second session writes nothing more once the caller's has ended.
    let (pinned, read_only) = (zk.session(), Some(vec![Acl::world(Perms::READ)]));
    let (expired, has_expired) = tokio::sync::oneshot::channel();
    let late = stream::once(has_expired).map(|_| Ok(node("/v/late", None)));
    let input = nodes(&["/v".into(), "/v/early".into()], read_only.clone()).chain(late);
    let end_session = async {
        until(async || other.exists("/v").await.unwrap().is_some()).await;
        expire(&zk, Server::shared()).await;
        until(async || pinned.status().is_final).await;
        expired.send(()).unwrap();
    };
    let (written, ()) = tokio::join!(tree::write(&pinned, input).into_future(), end_session);
    assert_eq!(written.unwrap_err().kind(), ErrorKind::SessionExpired);
    assert_eq!(other.exists("/v/late").await.unwrap(), None);
    assert_eq!(Some(acl_of(&other, "/v").await), read_only);
}

#[tokio::test]
async fn the_largest_data_that_a_node_can_hold_is_written() {
    let zk = sandbox().await;
    zk.create("/probe", "").await.unwrap();
    let most = zk.config().limits.request_size - 20 - zk.root().len() - "/t/big".len();
    zk.set("/probe", vec![1; most]).await.unwrap();
    let sized =
        |path: &str, size| Node { data: Some(Bytes::from(vec![1; size])), ..node(path, Some(only("ann"))) };
    let all =
        [node("/t", None), sized("/t/mid", most - 120), sized("/t/big", most), sized("/t/too", most + 1)];
    let stop = tree::write(&zk, stream::iter(all).map(Ok)).await.unwrap_err();
    assert!(matches!(stop.kind(), ErrorKind::RequestTooLarge { .. }), "{stop}");
    log_in(&zk, "ann").await;
    let sizes: Vec<_> = contents(&zk, "/t").await.values().map(Bytes::len).collect();
    assert_eq!((sizes, stop.done.nodes), (vec![2, most, most - 120], 3));
    assert_eq!(acl_of(&zk, "/t/big").await, only("ann"));
}

#[tokio::test]
async fn missing_parents_and_bad_acls_are_errors() {
    let zk = sandbox().await;
    let all = paths("/x/y/t", &[2]);
    for dry_run in [true, false] {
        let stop = tree::write(&zk, nodes(&all, None)).dry_run(dry_run).await.unwrap_err();
        assert_eq!(stop.kind(), ErrorKind::NoNode);
    }
    assert_eq!(tree::write(&zk, nodes(&all, None)).create_parents(true).await.unwrap().nodes, 3);
    for acl in [vec![], vec![Acl::new("nonsense", "a", Perms::READ)]] {
        for root in ["/bad", "/x"] {
            let stop = tree::write(&zk, nodes(&paths(root, &[1]), Some(acl.clone()))).overwrite(true).await;
            assert_eq!(stop.unwrap_err().kind(), ErrorKind::InvalidAcl);
        }
    }
    assert_eq!((zk.exists("/bad").await.unwrap(), acl_of(&zk, "/x").await), (None, vec![Acl::open()]));
}
