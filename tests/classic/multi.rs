use actix_zookeeper::{
    Acl, ErrorKind, Outcome, Perms,
    messages::{Check, Create, Delete, Multi, MultiOp, SetData},
    path::PathError,
};

use crate::{
    common::sandbox,
    support::{create_all, fails},
};

#[tokio::test]
async fn a_failure_names_its_operation_and_nothing_is_applied() {
    let zk = sandbox().await;
    create_all(&zk, &["/p", "/p/c"]).await;
    zk.send(Create::new("/locked", "").acl([Acl::world(Perms::READ)])).await.unwrap();
    let failures: [(MultiOp, _, _, _); 7] = [
        (Create::new("/p", "").into(), "create", "/p", ErrorKind::NodeExists),
        (Create::new("/no/c", "").into(), "create", "/no/c", ErrorKind::NoNode),
        (SetData::new("/p", "").version(9).into(), "set", "/p", ErrorKind::BadVersion),
        (SetData::new("/locked", "").into(), "set", "/locked", ErrorKind::NoAuth),
        (Delete::new("/p").into(), "delete", "/p", ErrorKind::NotEmpty),
        (Check::new("/no").into(), "check", "/no", ErrorKind::NoNode),
        (Check::new("/p").version(9).into(), "check", "/p", ErrorKind::BadVersion),
    ];
    for (failing, name, path, kind) in failures {
        for index in 0..3 {
            let mut operations = vec![Create::new("/new", "").into(), SetData::new("/p/c", "x").into()];
            operations.insert(index, failing.clone());
            let error = fails(zk.send(Multi::from_iter(operations)).await, kind);
            assert_eq!(
                (error.multi_index(), error.operation(), error.path()),
                (Some(index), name, Some(path))
            );
            assert_eq!(error.outcome(), Outcome::Refused);
        }
    }
    assert_eq!(zk.exists("/new").await.unwrap(), None);
    assert_eq!(zk.get("/p/c").await.unwrap().1.version, 0);
}

#[tokio::test]
async fn an_empty_multi_succeeds_with_no_results() {
    assert_eq!(sandbox().await.send(Multi::new()).await.unwrap(), []);
}

#[tokio::test]
async fn a_bad_path_is_found_with_its_index_before_anything_is_sent() {
    let multi = Multi::new().and(Create::new("/a", "")).and(Delete::new("/b/")).and(Delete::new("c"));
    let error = fails(sandbox().await.send(multi).await, ErrorKind::InvalidPath(PathError::TrailingSlash));
    assert_eq!(
        (error.multi_index(), error.path(), error.outcome()),
        (Some(1), Some("/b/"), Outcome::NotSent)
    );
}

#[tokio::test]
async fn all_operations_share_one_zxid() {
    let zk = sandbox().await;
    zk.send(Multi::from_iter(["/a", "/a/b"].map(|path| Create::new(path, "")))).await.unwrap();
    assert_eq!(zk.get("/a").await.unwrap().1.czxid, zk.get("/a/b").await.unwrap().1.czxid);
}
