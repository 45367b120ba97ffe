//! The crate `zookeeper-client`.

use std::fs::read_to_string;

use anyhow::{Result, bail, ensure};
use futures_util::{StreamExt, stream};
use zookeeper_client::{
    Acls, AddWatchMode, CreateMode, EventType, LockOptions, LockPrefix, MultiReadResult, OneshotWatcher,
    SaslOptions, TlsOptions,
};

use crate::locks::Contest;
use crate::nodes::check_value;
use crate::trees::jobs;
use crate::worker::{Client, Events, SESSION_TIMEOUT, Target};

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

    async fn contend(&self, contest: &Contest, session: usize) -> Result<()> {
        let parents = CreateMode::Container.with_acls(Acls::anyone_all());
        let options = LockOptions::new(Acls::anyone_all()).with_ancestor_options(parents)?;
        while contest.goes_on() {
            let prefix = LockPrefix::new_curator(&contest.path, "lock-")?;
            let _guard = self.0.lock(prefix, &[], options.clone()).await?;
            contest.take_turn(session)?;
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
