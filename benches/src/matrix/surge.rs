//! Callers that have been reading tiny values all turn to 1 MB ones, on a server with a modest heap.

use std::thread::sleep;
use std::time::Duration;

use actix_zookeeper_testkit::Server;
use anyhow::{Context, Result, ensure};

use super::load::{Load, Site};
use crate::nodes::Nodes;
use crate::process::{Process, peak_megabytes};
use crate::rows::{MEGABYTE, SMALL};
use crate::stage::Endpoint;
use crate::trials::{P99, Sample, Trial, repeat_command};
use crate::worker::Call;

pub const HEAP: &str = "heap MiB";
pub const RESIDENT: &str = "resident MB";

const HEAP_MEBIBYTES: u32 = 512;
const CALM: Duration = Duration::from_millis(500);
const POLLING: Duration = Duration::from_millis(5);

/// Picks the fastest peer and each client's runtime, where it cannot harm a server.
pub const REHEARSAL: Load = Load { call: Call::Get, nodes: MEGABYTE, callers: 16, site: Site::Roomy };

#[derive(Clone, Copy)]
pub struct Surge {
    pub clients: usize,
    pub callers: usize,
}

impl Surge {
    /// The figure is 0 if the server runs out of memory.
    pub fn measure(self, trial: &mut Trial) -> Result<Sample> {
        let server = Server::builder().full_jit().heap_megabytes(HEAP_MEBIBYTES);
        let server = server.jvm_option("-XX:+ExitOnOutOfMemoryError").jvm_option("-Xlog:gc").start()?;
        let endpoint = Endpoint::new(server.address());
        [SMALL, MEGABYTE].into_iter().try_for_each(|nodes| trial.stage.fill(&endpoint, nodes))?;
        let mut clients = (0..self.clients).map(|_| trial.process.fresh()).collect::<Result<Vec<_>>>()?;
        for process in &mut clients {
            Trial { process, ..*trial }.open(&endpoint)?;
        }
        let mut resident = 0.0;
        self.read(&server, &mut clients, SMALL, CALM, &mut resident)?;
        let read = self.read(&server, &mut clients, MEGABYTE, trial.time, &mut resident);
        // Its clients may notice the server's end before we do.
        let is_serving = server.mode().is_some();
        let log = server.log();
        let heap = peak_heap(&log);
        let mut notes = vec![(HEAP, heap), (RESIDENT, resident)];
        if log.contains("OutOfMemoryError") {
            return Ok(Sample { figure: 0.0, notes });
        }
        ensure!(is_serving, "the server has stopped answering");
        let figure = read.with_context(|| format!("the server survived, with {heap} MiB of heap"))?;
        let mut worst = 0.0;
        for process in &mut clients {
            worst = Trial { process, ..*trial }.p99()?.1.max(worst);
        }
        notes.push((P99, worst));
        Ok(Sample { figure, notes })
    }

    /// The calls a second of all clients together.
    fn read(
        self,
        server: &Server,
        clients: &mut [Process],
        nodes: Nodes,
        time: Duration,
        resident: &mut f64,
    ) -> Result<f64> {
        let command = repeat_command(Call::Get, nodes, self.callers, time);
        let mut pending = Vec::new();
        for client in clients.iter_mut() {
            pending.push((client.send(&command)?, client));
        }
        let (mut count, mut longest) = (0, Duration::ZERO);
        for (sent, client) in pending {
            let work = loop {
                *resident = server.pid().and_then(peak_megabytes).unwrap_or(*resident);
                ensure!(server.is_running(), "the server has ended");
                match client.poll(&sent)? {
                    Some(work) => break work,
                    None => sleep(POLLING),
                }
            };
            (count, longest) = (count + work.count, longest.max(work.time));
        }
        Ok(count as f64 / longest.as_secs_f64())
    }
}

/// The most that a collection left in use, from lines with `300M->120M(512M)`.
fn peak_heap(log: &str) -> f64 {
    let after = |line: &str| line.split_once("M->")?.1.split_once("M(")?.0.parse().ok();
    log.lines().filter_map(after).fold(0.0, f64::max)
}
