//! The snippets about partitions.

use std::{future::pending, time::Duration};

use actix_zookeeper::recipes;
use snippet::snippet;

use crate::{
    common::{sandbox, soon, until},
    printed::printed,
};

#[tokio::test]
async fn working_on_a_share() {
    snippet!("docs/partitions.md", 1);
    async fn consume(shard: u32, _token: i64) {
        println!("{shard}");
        pending().await
    }
    async fn shutdown_signal() {
        until(async || printed().len() == 64).await;
    }
    let zk = sandbox().await;
    soon(serve(&zk)).await.unwrap();
    assert_eq!(Partitions::new(&zk, "/shards", 64).owners().await.unwrap(), vec![None; 64]);
}

#[tokio::test]
async fn seeing_the_owners() -> actix_zookeeper::Result<()> {
    use recipes::Partitions;
    let zk = sandbox().await;
    snippet!("docs/partitions.md", 2);
    let shown = crate::blocks::blocks(include_str!("../../docs/partitions.md"), "json").next().unwrap();
    zk.create("/shown", shown).await?;
    assert_eq!(Partitions::new(&zk, "/shown", 4).owners().await?.len(), 4);

    let _runner = shards.run("host-7", async |_, _| pending().await);
    until(async || shards.owners().await.unwrap().iter().all(Option::is_some)).await;
    snippet!("docs/partitions.md", 3);
    assert_eq!(printed()[63], r#"63: Some("host-7")"#);
    Ok(())
}
