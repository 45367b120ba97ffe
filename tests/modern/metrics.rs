use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use actix::System;
use actix_zookeeper::{
    Client,
    config::ArbiterChoice,
    recipes::{self, Cache},
};
use actix_zookeeper_testkit::{Proxy, Server};
use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;

use crate::common::{PATIENCE, config, new_root, until};

/// Each series by its name and its labels' values, less the client's. A histogram is its number of samples.
#[derive(Default)]
struct Values {
    cells: Mutex<HashMap<String, Arc<AtomicU64>>>,
    described: Mutex<BTreeSet<String>>,
}

impl Values {
    fn cell(&self, name: &str) -> Arc<AtomicU64> {
        self.cells.lock().entry(name.to_owned()).or_default().clone()
    }

    fn register(&self, key: &Key) -> Arc<AtomicU64> {
        let mut labels = key.labels();
        assert_eq!(labels.next().unwrap().key(), "client");
        self.cell(&labels.fold(key.name().to_owned(), |name, label| format!("{name} {}", label.value())))
    }

    fn describe(&self, name: KeyName) {
        self.described.lock().insert(name.as_str().to_owned());
    }

    fn counter(&self, name: &str) -> u64 {
        self.cell(name).load(Ordering::SeqCst)
    }

    fn gauge(&self, name: &str) -> f64 {
        f64::from_bits(self.counter(name))
    }

    async fn until_all_are(&self, value: f64, gauges: &[&str]) {
        until(async || gauges.iter().all(|name| self.gauge(&format!("zookeeper_{name}")) == value)).await;
    }

    fn assert_all_are_documented(&self) {
        for series in self.cells.lock().keys() {
            let name = series.split(' ').next().unwrap();
            assert!(include_str!("../../docs/observability.md").contains(name), "{name}");
            assert!(self.described.lock().contains(name), "{name}");
        }
    }
}

struct Samples(Arc<AtomicU64>);

impl HistogramFn for Samples {
    fn record(&self, seconds: f64) {
        self.0.fetch_add((seconds > 0.0).into(), Ordering::SeqCst);
    }
}

impl Recorder for Values {
    fn describe_counter(&self, name: KeyName, _: Option<Unit>, _: SharedString) {
        self.describe(name);
    }

    fn describe_gauge(&self, name: KeyName, _: Option<Unit>, _: SharedString) {
        self.describe(name);
    }

    fn describe_histogram(&self, name: KeyName, _: Option<Unit>, _: SharedString) {
        self.describe(name);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.register(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.register(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(Samples(self.register(key))))
    }
}

/// The recorder is this thread's, so the client must run here.
async fn connect_here(servers: &str) -> Client {
    let mut config = config(servers);
    config.arbiter = ArbiterChoice::Caller;
    Client::connect(config).await.unwrap()
}

#[test]
fn the_counters_are_published_while_the_client_runs_and_when_it_stops() {
    let values = Values::default();
    let _recording = metrics::set_default_local_recorder(&values);
    System::new().block_on(async {
        let zk = connect_here(&Server::shared().connect_string()).await;
        let _watch = zk.watch("/published").await.unwrap();
        values.until_all_are(1.0, &["watches"]).await;
        assert!(values.gauge("zookeeper_round_trip_seconds") > 0.0);

        zk.get("/").await.unwrap();
        zk.get("/published").await.unwrap_err();
        zk.get("no slash").await.unwrap_err();
        zk.close().await.unwrap();
        values.until_all_are(0.0, &["watches", "state connected"]).await;
        for (name, count) in [
            ("calls_sent_total", 3),
            ("reads_sent_total", 2),
            ("call_duration_seconds get", 3),
            ("errors_total NoNode", 1),
            ("errors_total InvalidPath", 1),
        ] {
            assert_eq!(values.counter(&format!("zookeeper_{name}")), count, "{name}");
        }
    });
    values.assert_all_are_documented();
}

#[test]
fn a_client_that_is_cut_off_shows_it_with_its_holds_and_caches() {
    let values = Values::default();
    let _recording = metrics::set_default_local_recorder(&values);
    System::new().block_on(async {
        let proxy = Proxy::start(Server::shared().address()).unwrap();
        let zk = connect_here(&(proxy.connect_string() + &new_root().await)).await;
        let lock = recipes::Mutex::new(&zk, "/lock").lock(PATIENCE).await.unwrap();
        let cache = Cache::node(&zk, "/").await.unwrap();
        let well = ["state connected", "holds held", "caches current", "cached_nodes"];
        let unwell = ["state disconnected", "holds in_doubt", "caches stale"];
        values.until_all_are(1.0, &well).await;

        proxy.refuse();
        proxy.cut();
        values.until_all_are(1.0, &unwell).await;
        values.until_all_are(0.0, &well[..3]).await;
        assert!(values.counter("zookeeper_hold_interruptions_total in_doubt") >= 1);

        drop((lock, cache));
        values
            .until_all_are(0.0, &["holds in_doubt", "caches stale", "caches stopped", "cached_nodes"])
            .await;
    });
    values.assert_all_are_documented();
}
