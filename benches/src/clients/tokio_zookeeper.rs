//! The crate `tokio-zookeeper`.

use anyhow::{Context, Result};
use tokio_zookeeper::{ZooKeeper, ZooKeeperBuilder};

use crate::nodes::check_value;
use crate::worker::{Client, SESSION_TIMEOUT, Target};

#[derive(Clone)]
pub struct TokioZookeeper(ZooKeeper);

impl Client for TokioZookeeper {
    type Watch = futures_channel::oneshot::Receiver<tokio_zookeeper::WatchedEvent>;

    async fn connect(target: &Target<'_>) -> Result<Self> {
        let mut builder = ZooKeeperBuilder::default();
        builder.set_timeout(SESSION_TIMEOUT);
        let (client, _default_watcher) = builder.connect(&target.servers.parse()?).await?;
        Ok(Self(client))
    }

    async fn get(&self, paths: &[String], size: usize) -> Result<()> {
        check_value(&paths[0], size, &self.0.get_data(&paths[0]).await?.context("no node")?.0)
    }

    async fn set(&self, path: &str, value: &'static [u8]) -> Result<usize> {
        Ok(self.0.set_data(path, None, value).await??.data_length.try_into()?)
    }

    async fn get_and_watch(&self, path: &str, size: usize) -> Result<Self::Watch> {
        let (watch, data, _) = self.0.with_watcher().get_data(path).await?.context("no node")?;
        check_value(path, size, &data).map(|()| watch)
    }

    async fn close(self) -> Result<()> {
        Ok(())
    }
}
