//! This project's client, in each of the ways that it can be used.

use actix_zookeeper::config::{ArbiterChoice, SaslConfig, TlsConfig};
use actix_zookeeper::messages::*;
use actix_zookeeper::{Acl, Config, ErrorKind, EventKind, Request, Watch, WatchEvent};
use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::nodes::check_value;
use crate::recipes::{self, Contest};
use crate::trees::jobs;
use crate::worker::{Call, Client, Events, Kept, SESSION_TIMEOUT, Target, keep};

#[derive(Clone)]
pub struct Ours<const THROUGH_ADDRESS: bool>(actix_zookeeper::Client);

pub type Handle = Ours<false>;
pub type Address = Ours<true>;

impl<const THROUGH_ADDRESS: bool> Ours<THROUGH_ADDRESS> {
    async fn send<R: Request>(&self, request: R) -> Result<R::Output> {
        Ok(match THROUGH_ADDRESS {
            true => self.0.addr().send(request).await??,
            false => self.0.send(request).await?,
        })
    }
}

impl<const THROUGH_ADDRESS: bool> Client for Ours<THROUGH_ADDRESS> {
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
        if target.option("arbiter") == Some("caller") {
            config.arbiter = ArbiterChoice::Caller;
        }
        if let Some(level) = target.option("log") {
            // It fails for every session of the process but the first.
            let _ = tracing_subscriber::registry().with(level.parse::<LevelFilter>()?).try_init();
        }
        let is_batched = target.option("batched") == Some("on");
        ensure!(!(is_batched && THROUGH_ADDRESS), "the address has no batched calls");
        let zk = actix_zookeeper::Client::connect(config).await?;
        Ok(Self(if is_batched { zk.batched() } else { zk }))
    }

    async fn get(&self, paths: &[String], size: usize) -> Result<()> {
        let path = &paths[0];
        check_value(path, size, &self.send(GetData::new(path)).await?.0)
    }

    async fn set(&self, path: &str, value: &'static [u8]) -> Result<usize> {
        Ok(self.send(SetData::new(path, value)).await?.data_length.try_into()?)
    }

    async fn get_and_watch(&self, path: &str, size: usize) -> Result<Watch> {
        let ((data, _), watch) = self.send(GetData::new(path).watch()).await?;
        check_value(path, size, &data).map(|()| watch)
    }

    async fn operate(&self, call: Call, path: &str, value: &'static [u8], kept: &mut Kept) -> Result<usize> {
        let create = || Create::new(path, value);
        Ok(match call {
            Call::Exists => self.send(Exists::new(path)).await?.context("no node")?.data_length.try_into()?,
            Call::Children => self.send(GetChildren::new(path)).await?.len(),
            Call::ChildrenStat => self.send(GetChildren::new(path).with_stat()).await?.0.len(),
            Call::GetAcl => self.send(GetAcl::new(path)).await?.0.len(),
            Call::SetAcl => self.send(SetAcl::new(path, [Acl::open()])).await?.data_length.try_into()?,
            Call::SetRefused => {
                let result = self.0.send(SetData::new(path, value).version(i32::MAX)).await;
                result.is_err_and(|error| error.kind() == ErrorKind::BadVersion).into()
            }
            Call::Create => (self.send(create()).await? == path).into(),
            Call::CreateSequential => self.send(create().sequential()).await?.starts_with(path).into(),
            Call::CreateEphemeral => (self.send(create().ephemeral()).await? == path).into(),
            Call::CreateContainer => (self.send(create().container()).await? == path).into(),
            Call::Delete => self.send(Delete::new(path)).await.map(|()| 1)?,
            Call::Multi => {
                self.send(Multi::new().and(Check::new(path)).and(SetData::new(path, value))).await?.len()
            }
            Call::MultiRead => {
                match &self.send(MultiRead::new().and(GetData::new(path)).and(GetChildren::new(path))).await?
                    [..]
                {
                    [Ok(ReadResult::Data(data, _)), Ok(ReadResult::Children(names))] => {
                        check_value(path, value.len(), data).map(|()| names.len())?
                    }
                    other => bail!("wrong results {other:?}"),
                }
            }
            Call::Sync => self.send(SyncPath::new(path)).await.map(|()| 1)?,
            Call::ExistsWatch => {
                let (stat, watch) = self.send(Exists::new(path).watch()).await?;
                keep(kept, watch, stat.context("no node")?.data_length.try_into()?)
            }
            Call::ChildrenWatch => {
                let (names, watch) = self.send(GetChildren::new(path).watch()).await?;
                keep(kept, watch, names.len())
            }
            Call::AddDropWatch => self.send(AddWatch::persistent(path)).await.map(|_watch| 1)?,
            Call::AddRemoveWatch => {
                let _watch = self.send(AddWatch::persistent(path)).await?;
                self.send(RemoveWatches::new(path)).await.map(|()| 1)?
            }
            Call::CountDescendants => self.send(CountDescendants::new(path)).await?,
            Call::Ephemerals => self.send(GetEphemerals::new(path)).await?.len(),
            Call::WhoAmI => self.send(WhoAmI).await?.len(),
            Call::GetConfig => (self.send(GetConfig).await?.1.data_length > 0).into(),
            _ => bail!("{call:?} has a method of its own"),
        })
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

    async fn contend(sessions: &[Self], number: usize, contest: &Contest) -> Result<()> {
        let sessions: Vec<_> = sessions.iter().map(|session| &session.0).collect();
        recipes::ours::contend(&sessions, number, contest).await
    }

    async fn close(self) -> Result<()> {
        Ok(self.0.close().await?)
    }
}
