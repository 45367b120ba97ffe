use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms, SessionState,
    config::{AuthConfig, Secret},
    messages::{AddAuth, Create},
};
use actix_zookeeper_testkit::{Proxy, Server, Verdict, opcode};
use tempfile::TempDir;

use crate::{common::*, *};

#[tokio::test]
async fn a_credentials_file_is_read_again_for_every_link() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("credential");
    replace(&file, "first:1\n");
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    let mut config = config(&proxy.connect_string());
    config.auth = vec![AuthConfig::new("digest", Secret::file(&file)), AuthConfig::digest("fixed", "0")];
    let zk = Client::connect(config).await.unwrap();
    assert_eq!(identities(&zk).await, ["digest:first", "digest:fixed"]);

    // Cut short, the text would become a user's name that the server shows and logs.
    replace(&file, "second");
    let mut events = cut(&zk, &proxy).await;
    held_up_by(&zk, "user:password").await;
    replace(&file, "second:2\r\n");
    assert_eq!(reach(&mut events, SessionState::Connected).await.generation, 0);
    assert_eq!(identities(&zk).await, ["digest:fixed", "digest:second"]);
}

#[tokio::test]
async fn an_unknown_scheme_in_the_config_fails_the_connect() {
    for server in [Server::shared(), &OFFERING] {
        let mut config = config(&server.connect_string());
        config.auth = vec![AuthConfig::digest("fine", "1"), AuthConfig::new("nonsense", "x")];
        let error = refusal(config, ErrorKind::AuthFailed).await;
        assert!(error.to_string().contains("[[auth]]"), "{error}");
    }
}

#[tokio::test]
async fn an_unknown_scheme_at_run_time_fails_that_call_alone() {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    let zk = connect(&(proxy.connect_string() + &new_root().await)).await;
    let before = (zk.send(AddAuth::digest("kept", "1")), zk.send(Create::new("/before", "").ephemeral()));
    let refused = zk.send(AddAuth::new("nonsense", "x"));
    let after = zk.create("/after", "");
    assert_eq!(refused.await.unwrap_err().kind(), ErrorKind::AuthFailed);
    tokio::try_join!(before.0, before.1, after).unwrap();

    reach(&mut cut(&zk, &proxy).await, SessionState::Connected).await;
    assert_eq!(identities(&zk).await, ["digest:kept"]);
    assert!(zk.exists("/before").await.unwrap().is_some());
}

#[tokio::test]
async fn a_credential_takes_effect_in_call_order() {
    let zk = sandbox().await;
    let acl = [Acl::digest("late", "1", Perms::ALL)];
    zk.send(Create::new("/guarded", "").acl(acl)).await.unwrap();
    let before: Vec<_> = (0..50).map(|_| zk.set("/guarded", "early")).collect();
    let (added, after) = (zk.send(AddAuth::digest("late", "1")), zk.set("/guarded", "late"));
    for call in before {
        assert_eq!(call.await.unwrap_err().kind(), ErrorKind::NoAuth);
    }
    assert_eq!(tokio::try_join!(added, after).unwrap().1.version, 1);
}

#[tokio::test]
async fn a_credential_that_is_cut_off_is_sent_again_and_kept_once() {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    let zk = connect(&proxy.connect_string()).await;
    let trap = proxy.once(|frame| frame.opcode == Some(opcode::AUTH), Verdict::CutAfter);
    for _ in 0..3 {
        zk.send(AddAuth::digest("bob", "1")).await.unwrap();
    }
    assert!(trap.has_sprung());

    let recording = proxy.record();
    reach(&mut cut(&zk, &proxy).await, SessionState::Connected).await;
    assert_eq!(recording.opcodes().iter().filter(|sent| **sent == opcode::AUTH).count(), 1);
    assert_eq!(identities(&zk).await, ["digest:bob"]);
}

#[tokio::test]
async fn a_server_that_demands_a_credential_takes_the_configs() {
    let builder = Server::builder().config("enforce.auth.enabled=true").config("enforce.auth.schemes=digest");
    let server = builder.start().unwrap();
    let mut config = config(&server.connect_string());
    refusal(config.clone(), ErrorKind::AuthRequired).await;
    config.auth.push(AuthConfig::digest("bob", "1"));
    assert_eq!(identities(&Client::connect(config).await.unwrap()).await, ["digest:bob"]);
}
