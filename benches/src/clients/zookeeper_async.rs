//! The crate `zookeeper-async`.

use std::sync::Arc;

use anyhow::Result;
use zookeeper_async::ZooKeeper;

use crate::nodes::check_value;
use crate::worker::{Client, SESSION_TIMEOUT, Target};

#[derive(Clone)]
pub struct ZookeeperAsync(Arc<ZooKeeper>);

impl Client for ZookeeperAsync {
    type Watch = ();

    async fn connect(target: &Target<'_>) -> Result<Self> {
        Ok(Self(Arc::new(ZooKeeper::connect(target.servers, SESSION_TIMEOUT, |_| {}).await?)))
    }

    async fn get(&self, paths: &[String], size: usize) -> Result<()> {
        check_value(&paths[0], size, &self.0.get_data(&paths[0], false).await?.0)
    }

    async fn set(&self, path: &str, value: &'static [u8]) -> Result<usize> {
        Ok(self.0.set_data(path, value.to_vec(), None).await?.data_length.try_into()?)
    }

    async fn get_and_watch(&self, path: &str, size: usize) -> Result<()> {
        check_value(path, size, &self.0.get_data_w(path, |_| {}).await?.0)
    }

    async fn close(self) -> Result<()> {
        Ok(self.0.close().await?)
    }
}
