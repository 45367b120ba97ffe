//! Measures a server's live heap from the log of its collector.

use std::process::Command;

use actix_zookeeper_testkit::{Server, ServerBuilder};

use crate::common::until;

/// These keep the old generation barely larger than what is alive, so that the heap cannot grow without a full
/// collection, which logs what is alive. A peak can hide only in the 8 MiB of the young generation.
const TIGHT_HEAP: &[&str] = &[
    "-Xms16m",
    "-Xmn8m",
    "-XX:MinHeapFreeRatio=1",
    "-XX:MaxHeapFreeRatio=2",
    "-XX:-ShrinkHeapInSteps",
    "-XX:MarkSweepAlwaysCompactCount=1",
    "-Xlog:gc",
    // With this, SIGQUIT starts a full collection.
    "-XX:+PrintClassHistogram",
];

/// A server that exits when it needs more than this many mebibytes.
pub fn limited(server: ServerBuilder, mebibytes: u32) -> ServerBuilder {
    server.heap_megabytes(mebibytes).jvm_option("-XX:+ExitOnOutOfMemoryError")
}

/// A server that a [`Gauge`] can read.
pub fn measurable(server: ServerBuilder) -> ServerBuilder {
    TIGHT_HEAP.iter().fold(server, |server, option| server.jvm_option(*option))
}

/// The live heap of a server from one moment on.
pub struct Gauge<'a> {
    server: &'a Server,
    log_offset: usize,
}

impl<'a> Gauge<'a> {
    /// Has the server collect its garbage, so that nothing earlier counts.
    pub async fn start(server: &'a Server) -> Self {
        let (before, pid) = (server.log().len(), server.pid().expect("the server is down"));
        assert!(Command::new("sh").args(["-c", &format!("kill -s QUIT {pid}")]).status().unwrap().success());
        let collection = || server.log()[before..].find("Pause Full (Heap Inspection");
        until(async || collection().is_some()).await;
        Self { server, log_offset: before + collection().unwrap() }
    }

    /// The most that a full collection has left, from lines like `Pause Full (cause) 300M->120M(512M)`.
    pub fn peak_megabytes(&self) -> f64 {
        let left = |line: &str| {
            line.split_once("Pause Full")?.1.split_once("M->")?.1.split_once("M(")?.0.parse::<u32>().ok()
        };
        let mebibytes = self.server.log()[self.log_offset..].lines().filter_map(left).max();
        f64::from(mebibytes.expect("the log shows no collection")) * 1.048_576
    }
}
