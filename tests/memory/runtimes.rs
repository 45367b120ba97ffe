//! A client connects in two lines under each test attribute.

use std::time::Duration;

use actix_zookeeper::{Client, messages::Create};
use actix_zookeeper_testkit::{MemoryServer, model::Settings};
use tokio::time::sleep;

async fn write_and_read(server: &MemoryServer) -> Client {
    let zk = server.client().await.unwrap();
    zk.send(Create::new("/node", "value").ephemeral()).await.unwrap();
    assert_eq!(zk.get("/node").await.unwrap().0, "value");
    zk
}

async fn pings_keep_the_session_and_silence_ends_it(server: MemoryServer) {
    let zk = write_and_read(&server).await;
    let exists = || server.with(|model| model.tree().node("/node").is_some());
    sleep(Duration::from_secs(600)).await;
    assert!(exists());
    server.isolate(&zk);
    sleep(Duration::from_secs(14)).await;
    assert!(!exists());
}

#[tokio::test(start_paused = true)]
async fn under_a_paused_tokio_test() {
    pings_keep_the_session_and_silence_ends_it(MemoryServer::start()).await;
}

#[tokio::test(start_paused = true)]
async fn on_an_ensemble() {
    pings_keep_the_session_and_silence_ends_it(MemoryServer::start_with(Settings::default().members(3)))
        .await;
}

#[test]
fn under_an_actix_system() {
    actix::System::new().block_on(async {
        tokio::time::pause();
        pings_keep_the_session_and_silence_ends_it(MemoryServer::start()).await;
    });
}

#[tokio::test]
async fn under_a_running_clock() {
    write_and_read(&MemoryServer::start()).await.close().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn on_several_threads() {
    let server = MemoryServer::start();
    tokio::spawn(async move { write_and_read(&server).await.close().await }).await.unwrap().unwrap();
}

#[test]
#[should_panic = "needs a runtime"]
fn without_a_runtime() {
    MemoryServer::start();
}
