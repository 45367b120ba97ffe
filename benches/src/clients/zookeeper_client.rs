//! The crate `zookeeper-client`.

use std::fs::read_to_string;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream};
use zookeeper_client::{
    Acls, AddWatchMode, CreateMode, EventType, LockOptions, LockPrefix, MultiReadResult, OneshotWatcher,
    SaslOptions, TlsOptions,
};

use crate::nodes::check_value;
use crate::recipes::Contest;
use crate::trees::jobs;
use crate::worker::{Call, Client, Events, Kept, SESSION_TIMEOUT, Target, keep};

/// With a `BATCH` above 1, reads go through the multi-reader.
#[derive(Clone)]
pub struct ZookeeperClient<const BATCH: usize>(pub zookeeper_client::Client);

impl<const BATCH: usize> Client for ZookeeperClient<BATCH> {
    const BATCH: usize = BATCH;

    type Watch = OneshotWatcher;

    async fn connect(target: &Target<'_>) -> Result<Self> {
        let mut connector = zookeeper_client::Client::connector().with_session_timeout(SESSION_TIMEOUT);
        if let [Some(ca), Some(cert), Some(key)] = ["ca", "cert", "key"].map(|key| target.option(key)) {
            // The crate uses the process default, and there is none when two providers are linked.
            let _already_installed = rustls::crypto::aws_lc_rs::default_provider().install_default();
            let tls = TlsOptions::new().with_pem_ca(&read_to_string(ca)?)?;
            connector =
                connector.with_tls(tls.with_pem_identity(&read_to_string(cert)?, &read_to_string(key)?)?);
        }
        if let [Some(user), Some(password)] = ["user", "password"].map(|key| target.option(key)) {
            connector = connector.with_sasl(SaslOptions::digest_md5(user.to_owned(), password.to_owned()));
        }
        let client = match target.option("ca") {
            Some(_) => connector.secure_connect(target.servers).await?,
            None => connector.connect(target.servers).await?,
        };
        Ok(Self(client))
    }

    async fn get(&self, paths: &[String], size: usize) -> Result<()> {
        if let [path] = paths {
            return check_value(path, size, &self.0.get_data(path).await?.0);
        }
        let mut reader = self.0.new_multi_reader();
        paths.iter().try_for_each(|path| reader.add_get_data(path))?;
        let results = reader.commit().await?;
        ensure!(results.len() == paths.len(), "wrong number of results");
        paths.iter().zip(results).try_for_each(|(path, result)| match result {
            MultiReadResult::Data { data, .. } => check_value(path, size, &data),
            other => bail!("wrong result for {path}: {other:?}"),
        })
    }

    async fn set(&self, path: &str, value: &'static [u8]) -> Result<usize> {
        Ok(self.0.set_data(path, value, None).await?.data_length.try_into()?)
    }

    async fn get_and_watch(&self, path: &str, size: usize) -> Result<OneshotWatcher> {
        let (data, _, watch) = self.0.get_and_watch_data(path).await?;
        check_value(path, size, &data).map(|()| watch)
    }

    async fn operate(&self, call: Call, path: &str, value: &'static [u8], kept: &mut Kept) -> Result<usize> {
        let zk = &self.0;
        let create = async |mode: CreateMode| {
            let (stat, _) = zk.create(path, value, &mode.with_acls(Acls::anyone_all())).await?;
            anyhow::Ok(usize::from(usize::try_from(stat.data_length)? == value.len()))
        };
        Ok(match call {
            Call::Exists => zk.check_stat(path).await?.context("no node")?.data_length.try_into()?,
            Call::Children => zk.list_children(path).await?.len(),
            Call::ChildrenStat => zk.get_children(path).await?.0.len(),
            Call::GetAcl => zk.get_acl(path).await?.0.len(),
            Call::SetAcl => zk.set_acl(path, &Acls::anyone_all(), None).await?.data_length.try_into()?,
            Call::SetRefused => matches!(
                zk.set_data(path, value, Some(i32::MAX)).await,
                Err(zookeeper_client::Error::BadVersion)
            )
            .into(),
            Call::Create => create(CreateMode::Persistent).await?,
            Call::CreateSequential => create(CreateMode::PersistentSequential).await?,
            Call::CreateEphemeral => create(CreateMode::Ephemeral).await?,
            Call::CreateContainer => create(CreateMode::Container).await?,
            Call::Delete => zk.delete(path, None).await.map(|()| 1)?,
            Call::Multi => {
                let mut writer = zk.new_multi_writer();
                writer.add_check_version(path, -1)?;
                writer.add_set_data(path, value, None)?;
                writer.commit().await?.len()
            }
            Call::MultiRead => {
                let mut reader = zk.new_multi_reader();
                reader.add_get_data(path)?;
                reader.add_get_children(path)?;
                match &reader.commit().await?[..] {
                    [MultiReadResult::Data { data, .. }, MultiReadResult::Children { children }] => {
                        check_value(path, value.len(), data).map(|()| children.len())?
                    }
                    other => bail!("wrong results {other:?}"),
                }
            }
            Call::Sync => zk.sync(path).await.map(|()| 1)?,
            Call::ExistsWatch => {
                let (stat, watch) = zk.check_and_watch_stat(path).await?;
                keep(kept, watch, stat.context("no node")?.data_length.try_into()?)
            }
            Call::ChildrenWatch => {
                let (names, watch) = zk.list_and_watch_children(path).await?;
                keep(kept, watch, names.len())
            }
            Call::AddDropWatch => zk.watch(path, AddWatchMode::Persistent).await.map(|_watch| 1)?,
            #[expect(deprecated, reason = "its only way to wait for the removal")]
            Call::AddRemoveWatch => {
                zk.watch(path, AddWatchMode::Persistent).await?.remove().await.map(|()| 1)?
            }
            Call::CountDescendants => zk.count_descendants_number(path).await?,
            Call::Ephemerals => zk.list_ephemerals(path).await?.len(),
            Call::WhoAmI => zk.list_auth_users().await?.len(),
            Call::GetConfig => (zk.get_config().await?.1.data_length > 0).into(),
            _ => bail!("{call:?} has a method of its own"),
        })
    }

    async fn tree(&self, kept: &mut jobs::Kept, job: &str, root: &str) -> Result<u64> {
        jobs::zookeeper_client(&self.0, kept, job, root).await
    }

    async fn watch_persistently(&self, path: &str) -> Result<Events> {
        let watch = self.0.watch(path, AddWatchMode::Persistent).await?;
        let events = stream::unfold((watch, path.to_owned()), |(mut watch, path)| async move {
            let event = watch.changed().await;
            let checked = match event.event_type == EventType::NodeDataChanged && event.path == path {
                true => Ok(()),
                false => Err(anyhow::anyhow!("wrong event {event:?}")),
            };
            Some((checked, (watch, path)))
        });
        Ok(events.boxed())
    }

    async fn contend(sessions: &[Self], number: usize, contest: &Contest) -> Result<()> {
        let parents = CreateMode::Container.with_acls(Acls::anyone_all());
        let options = LockOptions::new(Acls::anyone_all()).with_ancestor_options(parents)?;
        for _ in contest.turns() {
            let prefix = LockPrefix::new_curator(&contest.path, "lock-")?;
            let _guard = sessions[number].0.lock(prefix, &[], options.clone()).await?;
            contest.take_turn(number)?;
        }
        Ok(())
    }

    async fn close(self) -> Result<()> {
        let mut state = self.0.state_watcher();
        drop(self);
        while !state.peek_state().is_terminated() {
            state.changed().await;
        }
        Ok(())
    }
}
