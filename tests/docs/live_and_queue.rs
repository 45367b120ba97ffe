//! The snippets about live values and the work queue.

use actix_zookeeper::recipes;
use snippet::snippet;

use crate::{
    common::{PATIENCE, sandbox},
    printed::printed,
};

#[tokio::test]
async fn a_live_value() {
    snippet!("docs/live.md", 1);
    raise_limit(&sandbox().await).await.unwrap();
    assert_eq!(printed(), ["at first: 100", "now: 200"]);
}

#[tokio::test]
async fn a_live_map() {
    snippet!("docs/live.md", 2);
    show_quotas(&sandbox().await).await.unwrap();
    assert_eq!(printed(), ["acme: 50"]);
}

#[tokio::test]
async fn putting_and_taking() {
    snippet!("docs/queue.md", 1);
    put_and_take(&sandbox().await).await.unwrap();
    assert_eq!(printed(), [r#"attempt 1: b"resize photo 7""#]);
}

#[tokio::test]
async fn scheduling() {
    snippet!("docs/queue.md", 2);
    let queue = recipes::Queue::new(&sandbox().await, "/jobs");
    schedule(&queue).await.unwrap();
    assert_eq!(queue.take(PATIENCE).await.unwrap().data(), "reset password");
}

#[tokio::test]
async fn requeueing() {
    snippet!("docs/queue.md", 3);
    let queue = recipes::Queue::new(&sandbox().await, "/jobs").max_attempts(1);
    queue.put("job").await.unwrap();
    queue.take(PATIENCE).await.unwrap().retry(PATIENCE).await.unwrap();
    requeue_dead_letters(&queue).await.unwrap();
    assert_eq!(printed(), [r#"requeueing b"job""#]);
    assert_eq!(queue.take(PATIENCE).await.unwrap().attempt(), 1);
}
