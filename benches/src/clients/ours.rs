//! This project's client, in each of the ways that it can be used.

use std::marker::PhantomData;

use actix_zookeeper::config::{ArbiterChoice, SaslConfig, TlsConfig};
use actix_zookeeper::messages::{GetData, SetData};
use actix_zookeeper::{Config, EventKind, Watch, WatchEvent};
use anyhow::{Result, bail};
use futures_util::StreamExt;

use crate::locks::Contest;
use crate::nodes::check_value;
use crate::trees::jobs;
use crate::worker::{Client, Events, SESSION_TIMEOUT, Target};

/// How a contender departs from the handle with default settings.
pub trait Style: Clone + Send + Sync + 'static {
    const THROUGH_ADDRESS: bool = false;

    fn configure(_config: &mut Config) {}
}

#[derive(Clone)]
pub struct Handle;

impl Style for Handle {}

#[derive(Clone)]
pub struct Address;

impl Style for Address {
    const THROUGH_ADDRESS: bool = true;
}

#[derive(Clone)]
pub struct CallersArbiter;

impl Style for CallersArbiter {
    fn configure(config: &mut Config) {
        config.arbiter = ArbiterChoice::Caller;
    }
}

#[derive(Clone)]
pub struct Unmerged;

impl Style for Unmerged {
    fn configure(config: &mut Config) {
        config.merge_reads = false;
    }
}

#[derive(Clone)]
pub struct Ours<S>(actix_zookeeper::Client, PhantomData<S>);

impl<S: Style> Client for Ours<S> {
    type Watch = Watch;

    async fn connect(target: &Target<'_>) -> Result<Self> {
        let mut config: Config = target.servers.parse()?;
        config.session_timeout = SESSION_TIMEOUT;
        if target.option("merge") == Some("off") {
            config.merge_reads = false;
        }
        if let Some(ca) = target.option("ca") {
            let tls = config.tls.insert(TlsConfig::default());
            tls.ca_file = Some(ca.into());
            tls.cert_file = target.option("cert").map(Into::into);
            tls.key_file = target.option("key").map(Into::into);
        }
        if let [Some(user), Some(password)] = ["user", "password"].map(|key| target.option(key)) {
            config.sasl = Some(SaslConfig::digest_md5(user, password));
        }
        S::configure(&mut config);
        Ok(Self(actix_zookeeper::Client::connect(config).await?, PhantomData))
    }

    async fn get(&self, paths: &[String], size: usize) -> Result<()> {
        let path = &paths[0];
        let (data, _) = match S::THROUGH_ADDRESS {
            true => self.0.addr().send(GetData::new(path)).await??,
            false => self.0.get(path).await?,
        };
        check_value(path, size, &data)
    }

    async fn set(&self, path: &str, value: &'static [u8]) -> Result<usize> {
        let stat = match S::THROUGH_ADDRESS {
            true => self.0.addr().send(SetData::new(path, value)).await??,
            false => self.0.set(path, value).await?,
        };
        Ok(stat.data_length.try_into()?)
    }

    async fn get_and_watch(&self, path: &str, size: usize) -> Result<Watch> {
        let ((data, _), watch) = self.0.send(GetData::new(path).watch()).await?;
        check_value(path, size, &data).map(|()| watch)
    }

    async fn tree(&self, kept: &mut jobs::Kept, job: &str, root: &str) -> Result<u64> {
        jobs::ours(&self.0, kept, job, root).await
    }

    async fn watch_persistently(&self, path: &str) -> Result<Events> {
        let (watch, path) = (self.0.watch(path).await?, path.to_owned());
        let events = watch.map(move |event| match event {
            WatchEvent::Node(event) if event.kind == EventKind::DataChanged && event.path == path => Ok(()),
            other => bail!("wrong event {other:?}"),
        });
        Ok(events.boxed())
    }

    async fn contend(&self, contest: &Contest, session: usize) -> Result<()> {
        let mutex = actix_zookeeper::recipes::Mutex::new(&self.0, &contest.path);
        while contest.goes_on() {
            let _guard = mutex.lock(SESSION_TIMEOUT).await?;
            contest.take_turn(session)?;
        }
        Ok(())
    }

    async fn close(self) -> Result<()> {
        Ok(self.0.close().await?)
    }
}
