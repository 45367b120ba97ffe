use std::time::Duration;

use actix_zookeeper::{
    ErrorKind, Outcome,
    messages::Create,
    tree::{self, Parents},
};
use actix_zookeeper_testkit::{Verdict, opcode};
use futures_util::future::join_all;

use crate::{common::*, support::*};

#[tokio::test]
async fn concurrent_updates_all_count() {
    let zk = sandbox().await;
    let add = || tree::update_json(&zk, "/count", |old: Option<u32>| Some(old.unwrap_or(0) + 1));
    let mut written: Vec<_> =
        join_all((0..20).map(|_| add())).await.into_iter().flat_map(Result::unwrap).collect();
    written.sort_unstable();
    assert_eq!(written, Vec::from_iter(1..=20));
    assert_eq!(tree::update(&zk, "/count", |_| None::<Vec<u8>>).await.unwrap(), None);
    let (count, stat) = tree::get_json::<u32>(&zk, "/count").await.unwrap();
    assert_eq!((count, stat.version), (20, 19));
}

#[tokio::test]
async fn an_update_whose_reply_is_lost_is_not_repeated() {
    let (zk, proxy) = proxied(&sandbox().await).await;
    zk.create("/log", "a").await.unwrap();
    lose(&proxy, opcode::SET_DATA, 1, true);
    let result = tree::update(&zk, "/log", |old| Some([old?, b"b"].concat())).await;
    assert!(matches!(result, Err(error) if error.outcome() == Outcome::Unknown));
    assert_eq!(zk.get("/log").await.unwrap().0, "ab");
}

#[tokio::test]
async fn an_update_that_always_loses_backs_off_and_ends_by_the_handles_deadline() {
    let zk = sandbox().await;
    zk.create("/hot", "").await.unwrap();
    let (hasty, mut attempts) = (zk.with_timeout(Duration::from_millis(500)), 0);
    let outrun = |_: Option<&[u8]>| {
        attempts += 1;
        drop(zk.set("/hot", "theirs"));
        Some("ours")
    };
    let error = soon(tree::update(&hasty, "/hot", outrun)).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::BadVersion | ErrorKind::RequestTimeout), "{error}");
    assert!(attempts < 30, "{attempts}");
}

#[tokio::test]
async fn json_errors_name_the_node_and_change_nothing() {
    let zk = sandbox().await;
    tree::create_json(&zk, "/a", &[1, 2]).await.unwrap();
    tree::set_json(&zk, "/a", "text").await.unwrap();
    let error = tree::update_json(&zk, "/a", |_| Some(1)).await.unwrap_err();
    assert!(
        error.to_string().starts_with(r#"read JSON "/a": the data is not valid: invalid type"#),
        "{error}"
    );
    assert_eq!(zk.get("/a").await.unwrap().0, r#""text""#);
    zk.set("/a", "\u{feff} [3]\r\n").await.unwrap();
    assert_eq!(tree::get_json::<Vec<u8>>(&zk, "/a").await.unwrap().0, [3]);
}

#[tokio::test]
async fn parents_are_containers_unless_asked_otherwise() {
    let (zk, proxy) = proxied(&sandbox().await).await;
    for (prefix, parents, containers) in
        [("/a/b/", Parents::Container, true), ("/c/d/", Parents::Persistent, false)]
    {
        let recording = proxy.record();
        let created = tree::create_with_parents(&zk, Create::new(prefix, "").sequential(), parents).await;
        assert_eq!(created.unwrap(), format!("{prefix}0000000000"));
        assert_eq!(recording.opcodes().contains(&opcode::CREATE_CONTAINER), containers);
    }
    let rootless = zk.chroot("/none").unwrap();
    let error = tree::create_with_parents(&rootless, Create::new("/a/b", ""), Parents::Container).await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::NoNode);
}

#[tokio::test]
async fn a_parent_that_is_removed_meanwhile_is_made_again() {
    let other = sandbox().await;
    let (zk, proxy) = proxied(&other).await;
    let trap = proxy.once(nth(2, |frame| frame.contains("/a/b/c") && frame.opcode.is_some()), Verdict::Hold);
    let reap = async {
        sprung(&trap).await;
        tree::delete(&other, "/a").await.unwrap();
        proxy.release();
    };
    let create = tree::create_with_parents(&zk, Create::new("/a/b/c", "").with_stat(), Parents::Container);
    assert_eq!(tokio::join!(create, reap).0.unwrap().0, "/a/b/c");
}
