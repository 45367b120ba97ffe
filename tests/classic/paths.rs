use actix_zookeeper::{
    Acl, ErrorKind, Outcome,
    messages::{Check, Create, Exists, GetAcl, GetChildren, GetData, Multi, MultiResult, SetAcl},
    path::PathError,
};
use actix_zookeeper_testkit::{Server, opcode};

use crate::{
    common::{connect, sandbox},
    support::{Rig, fails, seen, sorted},
};

#[tokio::test]
async fn no_returned_path_holds_the_chroot() {
    let Rig { zk, proxy, .. } = Rig::new().await;
    let (_, mut root_watch) = zk.send(GetChildren::new("/").watch()).await.unwrap();
    assert_eq!(zk.send(Create::new("/", "").sequential()).await.unwrap(), "/0000000000");
    assert_eq!(zk.send(Create::new("/n-", "").sequential()).await.unwrap(), "/n-0000000001");
    let created = zk.send(Multi::new().and(Create::new("/m-", "").sequential())).await.unwrap();
    assert_eq!(created, [MultiResult::Created { path: "/m-0000000002".into(), stat: None }]);
    assert_eq!(root_watch.path(), "/");
    assert_eq!(seen(&mut root_watch), ["ChildrenChanged /"]);
    assert_eq!(fails(zk.get("/no").await, ErrorKind::NoNode).path(), Some("/no"));

    let recording = proxy.record();
    zk.sync("/x").await.unwrap();
    let sync = recording.frames().into_iter().find(|frame| frame.opcode == Some(opcode::SYNC)).unwrap();
    assert!(sync.contains(format!("{}/x", zk.root())));

    let outside = connect(&Server::shared().connect_string()).await;
    let names = sorted(outside.children(zk.root()).await.unwrap());
    assert_eq!(names, ["0000000000", "m-0000000002", "n-0000000001"]);
}

#[tokio::test]
async fn a_path_that_repeats_the_chroot_is_stripped_once() {
    let zk = sandbox().await;
    let path = zk.root();
    let (_, mut watch) = zk.send(Exists::new(path).watch()).await.unwrap();
    assert_eq!(zk.create(path, "").await.unwrap(), path);
    assert_eq!(seen(&mut watch), [format!("Created {path}")]);
}

#[tokio::test]
async fn a_missing_chroot_can_be_created_as_the_root() {
    let parent = sandbox().await;
    let zk = connect(&format!("{}{}/app", Server::shared().connect_string(), parent.root())).await;
    assert_eq!(zk.exists("/").await.unwrap(), None);
    assert_eq!(zk.create("/", "mine").await.unwrap(), "/");
    assert_eq!(parent.get("/app").await.unwrap().0, "mine");
}

#[tokio::test]
async fn bad_paths_are_refused_before_anything_is_sent() {
    let zk = sandbox().await;
    for (path, fault) in [
        ("a", PathError::NotAbsolute),
        ("", PathError::NotAbsolute),
        ("/a/", PathError::TrailingSlash),
        ("/a//b", PathError::EmptySegment),
        ("/a/../b", PathError::RelativeSegment),
        ("/a\0", PathError::ForbiddenCharacter('\0')),
        ("/😀", PathError::ForbiddenCharacter('😀')),
    ] {
        for result in [
            zk.create(path, "").await.map(drop),
            zk.delete(path).await,
            zk.exists(path).await.map(drop),
            zk.get(path).await.map(drop),
            zk.set(path, "").await.map(drop),
            zk.children(path).await.map(drop),
            zk.sync(path).await,
            zk.watch(path).await.map(drop),
            zk.chroot(path).map(drop),
            zk.send(GetData::new(path).watch()).await.map(drop),
            zk.send(GetAcl::new(path)).await.map(drop),
            zk.send(SetAcl::new(path, [Acl::open()])).await.map(drop),
            zk.send(Multi::new().and(Check::new(path))).await.map(drop),
        ] {
            let error = fails(result, ErrorKind::InvalidPath(fault));
            assert_eq!((error.path(), error.outcome()), (Some(path), Outcome::NotSent));
        }
    }
    assert_eq!(zk.counters().await.unwrap().calls_sent, 0);
}
