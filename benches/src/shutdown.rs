//! The shutdown of a service that is registered, owns partitions and holds a lock. It runs in the harness's process.

use std::future::pending;
use std::time::{Duration, Instant};

use actix_zookeeper::Client;
use actix_zookeeper::messages::Create;
use actix_zookeeper::recipes::{Discovery, Mutex, Partitions, ServiceInstance, Shutdown};
use actix_zookeeper_testkit::Proxy;
use anyhow::{Result, ensure};
use tokio::runtime::Builder;
use tokio::sync::mpsc;

use crate::trials::{Sample, Trial};

pub const LIMIT: Duration = Duration::from_secs(2);
const PARTITIONS: u32 = 64;
const PATIENCE: Duration = Duration::from_secs(30);

/// With `is_cut_off`, no byte passes from the start of the shutdown on.
pub fn measure(trial: &mut Trial, is_cut_off: bool) -> Result<Sample> {
    let server = trial.stage.plain_server()?.server.address();
    let proxy = Proxy::start(trial.stage.delayed(server, trial.delay)?)?;
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        let zk = Client::connect(proxy.connect_string().parse()?).await?;
        // The nodes of a turn that was cut off stay for a while.
        let zk = zk.chroot(zk.send(Create::new("/shutdown-", "").sequential()).await?)?;
        let shutdown = start_service(&zk).await?;
        if is_cut_off {
            proxy.stall_both();
        }
        let start = Instant::now();
        let result = shutdown.run(LIMIT).await;
        ensure!(result.is_err() == is_cut_off, "the shutdown ended as {result:?}");
        Ok(Sample::new(start.elapsed().as_secs_f64() * 1e3))
    })
}

async fn start_service(zk: &Client) -> Result<Shutdown> {
    let (started, mut starts) = mpsc::unbounded_channel();
    let runner = Partitions::new(zk, "/shards", PARTITIONS).run("only", async move |_, _| {
        let _ = started.send(());
        pending().await
    });
    for _ in 0..PARTITIONS {
        ensure!(tokio::time::timeout(PATIENCE, starts.recv()).await?.is_some(), "{:?}", runner.error());
    }
    let instance = ServiceInstance::new("jobs", "host", 1);
    let registration = Discovery::new(zk, "/services").register(instance, PATIENCE).await?;
    let lock = Mutex::new(zk, "/lock").lock(PATIENCE).await?;
    Ok(Shutdown::new(zk).with(registration).with(runner).with(lock).drain(Duration::ZERO))
}
