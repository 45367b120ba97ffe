//! Detaching from a session, and resuming it.

use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind, Outcome, Result, SessionState,
    messages::{Create, Detach, SaveSession, SavedSession},
};
use actix_zookeeper_testkit::{Port, Server};

use crate::{
    common::{config, neighbour, sandbox},
    support::{Proxied, child_input, create_ephemeral, disconnect, failure, owner, proxied, run_in_child},
};

async fn resume(root: &str, session: SavedSession) -> Result<Client> {
    Client::builder(config(&(Server::shared().connect_string() + root))).resume(session).connect().await
}

#[tokio::test]
async fn another_process_resumes_a_detached_session() {
    if let Some(input) = child_input() {
        let (servers, saved): (String, SavedSession) = serde_json::from_str(&input).unwrap();
        let zk = Client::builder(config(&servers)).resume(saved.clone()).connect().await.unwrap();
        assert_eq!(zk.status().session_id, Some(saved.session_id()));
        create_ephemeral(&zk, "/childs").await;
        zk.send(Detach).await.unwrap();
        return;
    }
    let zk = sandbox().await;
    let witness = neighbour(&zk).await;
    let (session, unawaited) = (zk.status().session_id, zk.send(Create::new("/parents", "").ephemeral()));
    let saved = zk.send(Detach).await.unwrap();
    unawaited.await.unwrap();
    assert_eq!((Some(saved.session_id()), saved.timeout()), (session, Duration::from_secs(30)));
    assert!(saved.last_zxid() >= witness.get("/parents").await.unwrap().1.czxid);
    assert_eq!(format!("{saved:?}"), format!("SavedSession({:#x})", saved.session_id()));
    assert_eq!(failure(zk.get("/").await), (ErrorKind::Closed, Outcome::NotSent));
    assert_eq!(zk.status().state, SessionState::Closed);
    assert_eq!(failure(zk.close().await), (ErrorKind::Closed, Outcome::Unknown), "its node is still there");

    run_in_child(&serde_json::to_string(&(zk.config().servers.to_string(), &saved)).unwrap());
    assert_eq!((owner(&witness, "/parents").await, owner(&witness, "/childs").await), (session, session));
    resume(zk.root(), saved).await.unwrap().close().await.unwrap();
    assert!(witness.children("/").await.unwrap().is_empty());
}

#[tokio::test]
async fn detaching_needs_no_server() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    create_ephemeral(&zk, "/mine").await;
    disconnect(&zk, &proxy).await;
    let waiting = zk.delete("/mine");
    let saved = zk.send(Detach).await.unwrap();
    assert_eq!(failure(waiting.await), (ErrorKind::Closed, Outcome::NotSent));
    let resumed = resume(zk.root(), saved.clone()).await.unwrap();
    assert_eq!(owner(&resumed, "/mine").await, Some(saved.session_id()));
}

#[tokio::test]
async fn resuming_never_falls_back_to_a_new_session() {
    let zk = sandbox().await;
    let saved = zk.send(Detach).await.unwrap();
    let wrong_password = SavedSession::new(saved.session_id(), [7; 16], saved.timeout(), 0);
    assert_eq!(failure(resume("/", wrong_password).await).0, ErrorKind::SessionExpired);
    resume("/", saved.clone()).await.unwrap().close().await.unwrap();
    assert_eq!(failure(resume("/", saved).await).0, ErrorKind::SessionExpired);
}

#[tokio::test]
async fn the_id_that_asks_for_a_new_session_cannot_be_resumed() {
    let error = resume("/", SavedSession::new(0, [0; 16], Duration::from_secs(30), 0)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
}

#[tokio::test]
async fn there_is_nothing_to_save_before_the_first_session() {
    let dead = Port::reserve().unwrap();
    let zk = Client::builder(config(&dead.address().to_string())).start().await.unwrap();
    for error in [zk.send(SaveSession).await.unwrap_err(), zk.send(Detach).await.unwrap_err()] {
        assert_eq!(error.detail(), Some("there is no session yet"));
    }
}
