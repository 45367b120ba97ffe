use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use actix::System;
use actix_zookeeper::{Client, config::ArbiterChoice};
use actix_zookeeper_testkit::Server;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;

use crate::common::{config, until};

#[derive(Default)]
struct Values(Mutex<HashMap<String, Arc<AtomicU64>>>);

impl Values {
    fn cell(&self, name: &str) -> Arc<AtomicU64> {
        self.0.lock().entry(name.to_owned()).or_default().clone()
    }

    fn counter(&self, name: &str) -> u64 {
        self.cell(name).load(Ordering::SeqCst)
    }

    fn gauge(&self, name: &str) -> f64 {
        f64::from_bits(self.counter(name))
    }
}

impl Recorder for Values {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        assert!(key.labels().any(|label| label.key() == "client"));
        Counter::from_arc(self.cell(key.name()))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key.name()))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn the_counters_are_published_while_the_client_runs_and_when_it_stops() {
    let values = Values::default();
    let _recording = metrics::set_default_local_recorder(&values);
    System::new().block_on(async {
        let mut config = config(&Server::shared().connect_string());
        config.arbiter = ArbiterChoice::Caller;
        let zk = Client::connect(config).await.unwrap();
        let _watch = zk.watch("/published").await.unwrap();
        until(async || values.gauge("zookeeper_watches") == 1.0).await;
        assert!(values.gauge("zookeeper_round_trip_seconds") > 0.0);

        zk.get("/").await.unwrap();
        zk.close().await.unwrap();
        until(async || values.gauge("zookeeper_watches") == 0.0).await;
        assert_eq!(values.counter("zookeeper_calls_sent_total"), 2);
        assert_eq!(values.counter("zookeeper_reads_sent_total"), 1);
    });
    let manual = include_str!("../../docs/observability.md");
    assert!(values.0.lock().keys().all(|name| manual.contains(name)));
}
