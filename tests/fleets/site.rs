//! A server behind a link of one gigabit a second, and the bound on its heap.

use std::time::Duration;

use actix_zookeeper::Client;
use actix_zookeeper_testkit::{Proxy, Server};
use futures_util::future::{join_all, try_join_all};

use crate::{
    common::{config, connect},
    heap::{self, Gauge},
    layout::Layout,
};

/// Only a hang takes this long, though a fleet moves gigabytes.
const PATIENCE: Duration = Duration::from_secs(300);
const MOST_RUNS: u32 = 6;
/// How many of its latest writes a server keeps copies of.
const WRITES_KEPT: usize = 500;

pub fn gigabit_link(server: &Server) -> Proxy {
    let proxy = Proxy::start(server.address()).unwrap();
    proxy.limit_bandwidth(125_000_000);
    proxy
}

pub async fn fleet(servers: &str, clients: usize, merge_reads: bool) -> Vec<Client> {
    let mut config = config(servers);
    (config.merge_reads, config.request_timeout) = (merge_reads, PATIENCE);
    config.session_timeout = Duration::from_secs(60);
    try_join_all((0..clients).map(|_| Client::connect(config.clone()))).await.unwrap()
}

/// Fails the test as soon as one of the servers is dead.
pub async fn surviving<T>(servers: &[Server], work: impl Future<Output = T>) -> T {
    let death = async {
        loop {
            match servers.iter().find(|server| server.pid().is_none()) {
                Some(server) => return server.log(),
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::select! {
        biased;
        log = death => panic!("a server has died: {}", log.lines().last().unwrap_or_default()),
        result = tokio::time::timeout(PATIENCE, work) => result.expect("the fleet hangs"),
    }
}

pub struct Site {
    /// Goes straight to the server.
    pub writer: Client,
    proxy: Proxy,
    server: [Server; 1],
}

impl Site {
    pub async fn new(heap_mebibytes: u32, layout: &Layout) -> Self {
        let server = heap::measurable(heap::limited(Server::builder(), heap_mebibytes)).start().unwrap();
        let writer = connect(&server.connect_string()).await;
        let site = Self { writer, proxy: gigabit_link(&server), server: [server] };
        surviving(&site.server, layout.create(&site.writer)).await;
        site
    }

    /// Asserts that the server survives `load`, with a peak heap within 1.25 times that of the same load unmerged
    /// plus 3 MB a client.
    ///
    /// Merging is random and its bound is on the average, so one run may be above it. The mean of the runs must
    /// come within it. The server must survive every run.
    pub async fn assert_bounded(&self, clients: usize, load: impl AsyncFn(&[Client])) {
        let unmerged = self.run(clients, false, &load).await;
        let (bound, mut peaks) = (1.25 * unmerged + 3.0 * clients as f64, Vec::new());
        for runs in 1..=MOST_RUNS {
            peaks.push(self.run(clients, true, &load).await);
            println!("peak heap in MB: {unmerged:.0} unmerged, {peaks:.0?} merged, {bound:.0} allowed");
            if peaks.iter().sum::<f64>() / f64::from(runs) <= bound {
                return;
            }
        }
        panic!("merging takes too much of the server's heap");
    }

    /// Asserts that the server survives `load` by new clients, and returns its peak heap in megabytes.
    pub async fn run(&self, clients: usize, merge_reads: bool, load: impl AsyncFn(&[Client])) -> f64 {
        surviving(&self.server, async {
            // The copies of large writes would raise the unmerged peak, and with it the bound.
            try_join_all((0..=WRITES_KEPT).map(|_| self.writer.set("/", ""))).await.unwrap();
            let fleet = fleet(&self.proxy.connect_string(), clients, merge_reads).await;
            let gauge = Gauge::start(&self.server[0]).await;
            load(&fleet).await;
            join_all(fleet.iter().map(Client::close)).await;
            gauge.peak_megabytes()
        })
        .await
    }
}
