//! kazoo and Curator on an in-memory ensemble, over loopback.

use actix_zookeeper::{Client, recipes::Mutex};
use actix_zookeeper_testkit::{Loopback, MemoryServer};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    common::{PATIENCE, config, java::Peer, until},
    support::{LEADER, three_members},
};

async fn listening() -> (MemoryServer, Loopback, Client) {
    let server = three_members();
    let loopback = server.listen().await.unwrap();
    let zk = server.client_with(config("unused.invalid")).await.unwrap();
    (server, loopback, zk)
}

#[tokio::test]
async fn kazoo() {
    let (_server, loopback, zk) = listening().await;
    let mut kazoo = Peer::python(include_str!("kazoo.py"), &[&loopback.connect_string()]);
    assert_eq!(
        kazoo.hear().await,
        "['/a/b/n-0000000000', 'NotEmptyError', 'CHILD', 'DELETED', ['RolledBackError', 'BadVersionError'], \
         'NoAuthError', b'hidden', 5, b'job', True, True]"
    );
    let mutex = Mutex::new(&zk, "/lock");
    assert!(mutex.try_lock().await.unwrap().is_none());
    kazoo.tell("release");
    assert!(mutex.lock(PATIENCE).await.unwrap().is_held());
}

#[tokio::test]
async fn curator() {
    let (server, loopback, zk) = listening().await;
    let source = include_str!("../recipes/Recipes.java");
    let mut curator = Peer::java("Recipes", source, &[&loopback.connect_string()]).await;
    for (command, answer) in [
        ("mutex /lock 60000", "true"),
        ("write /shared 60000", "true"),
        ("lease /leases 60000", "true"),
        ("add /total 5", "5"),
        ("set-count /count 3", "ok"),
        ("latch /latch java", "ok"),
        ("node /node payload", "true"),
        ("join /group payload", "ok"),
    ] {
        assert_eq!(curator.ask(command).await, answer, "{command}");
    }
    until(async || curator.ask("leads /latch").await == "true java").await;
    let mutex = Mutex::new(&zk, "/lock");
    assert!(mutex.try_lock().await.unwrap().is_none());

    // Curator resumes its session under a new leader, and restores its watches.
    let owner = || server.with(|model| model.tree().node("/node").and_then(|node| node.owner()));
    let first_session = owner().unwrap();
    server.with(|model| model.stop(LEADER));
    until(async || server.with(|model| model.create("/group/direct", "late")).is_ok()).await;
    until(async || curator.ask("members /group").await == "{direct=late, java=payload}").await;
    assert_eq!(owner(), Some(first_session));

    server.expire_session(first_session).unwrap();
    assert!(mutex.lock(PATIENCE).await.unwrap().is_held());
    until(async || owner().is_some_and(|session| session != first_session)).await;
}

#[tokio::test]
async fn four_letter_words_tell_the_roles() {
    let (_server, loopback, _) = listening().await;
    for (member, word, answer) in [
        (0, "srvr", "Mode: follower"),
        (LEADER, "srvr", "Mode: leader"),
        (0, "ruok", "imok"),
        (0, "dump", "whitelist"),
    ] {
        let (mut socket, mut text) =
            (TcpStream::connect(loopback.addresses()[member]).await.unwrap(), String::new());
        socket.write_all(word.as_bytes()).await.unwrap();
        socket.shutdown().await.unwrap();
        socket.read_to_string(&mut text).await.unwrap();
        assert!(text.contains(answer), "{word}: {text}");
    }
}
