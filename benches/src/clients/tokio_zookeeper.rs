//! The crate `tokio-zookeeper`.

use anyhow::{Context, Result, bail};
use tokio_zookeeper::{Acl, CreateMode, ZooKeeper, ZooKeeperBuilder};

use crate::nodes::check_value;
use crate::worker::{Call, Client, Kept, SESSION_TIMEOUT, Target, keep};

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

    async fn operate(&self, call: Call, path: &str, value: &'static [u8], kept: &mut Kept) -> Result<usize> {
        let zk = &self.0;
        let create = async |mode| {
            anyhow::Ok(zk.create(path, value, Acl::open_unsafe(), mode).await??.starts_with(path))
        };
        Ok(match call {
            Call::Exists => zk.exists(path).await?.context("no node")?.data_length.try_into()?,
            Call::Children => zk.get_children(path).await?.context("no node")?.len(),
            Call::GetAcl => zk.get_acl(path).await??.0.len(),
            Call::SetAcl => zk.set_acl(path, Acl::open_unsafe(), None).await??.data_length.try_into()?,
            Call::SetRefused => zk.set_data(path, Some(i32::MAX), value).await?.is_err().into(),
            Call::Create => create(CreateMode::Persistent).await?.into(),
            Call::CreateSequential => create(CreateMode::PersistentSequential).await?.into(),
            Call::CreateEphemeral => create(CreateMode::Ephemeral).await?.into(),
            Call::Delete => zk.delete(path, None).await?.map(|()| 1)?,
            Call::Multi => {
                zk.multi().check(path, -1).set_data(path, None, value).run().await?.iter().flatten().count()
            }
            Call::ExistsWatch => {
                let (watch, stat) = zk.with_watcher().exists(path).await?;
                keep(kept, watch, stat.context("no node")?.data_length.try_into()?)
            }
            Call::ChildrenWatch => {
                let (watch, names) = zk.with_watcher().get_children(path).await?.context("no node")?;
                keep(kept, watch, names.len())
            }
            _ => bail!("this client has no {call:?}"),
        })
    }

    async fn close(self) -> Result<()> {
        Ok(())
    }
}
