//! What the servers and their clients have done between two samples of their counters.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    answers::{Connection, Fault, Summary, Word},
    servers::{Server, Servers, by_remark},
};
use crate::output::{Table, counted, hex, or_dash};

/// Each sample costs a server a pass over its connections.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

pub fn interval(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        interval if (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&interval) => Ok(interval),
        _ => Err("must be between 100 ms and a day".into()),
    }
}

/// One server's counters at one time.
pub struct Sample {
    pub server: Server,
    pub summary: Result<Summary, Fault>,
    summarized: Instant,
    /// `None` if the server would not list them.
    connections: Option<Vec<Connection>>,
    listed: Instant,
    /// Why `cons` failed on a server that serves.
    pub fault: Option<Fault>,
}

impl Sample {
    async fn take(servers: &Servers, server: Server) -> Self {
        let summary = servers.summary(&server).await;
        let summarized = Instant::now();
        let (mut connections, mut fault) = (None, None);
        if summary.is_ok() {
            match servers.connections(&server, Word::Cons).await {
                Ok(listed) => connections = Some(listed),
                Err(cause) => fault = Some(cause),
            }
        }
        if let Some(Fault::Refused(_)) = fault {
            connections = servers.connections(&server, Word::Stat).await.ok();
        }
        Self { server, summary, summarized, connections, listed: Instant::now(), fault }
    }

    /// The summary counts the connections to both client ports, and the list has those to one.
    fn unlisted(&self) -> Option<u64> {
        Some(self.summary.as_ref().ok()?.connections.saturating_sub(self.connections.as_ref()?.len() as u64))
    }
}

/// `None` if the counter was reset meanwhile.
fn rate((before, start): (u64, Instant), (after, end): (u64, Instant)) -> Option<f64> {
    Some((after.checked_sub(before)? as f64 / (end - start).as_secs_f64() * 10.0).round() / 10.0)
}

#[derive(Default)]
pub struct Activity {
    earlier: Vec<Sample>,
    pub latest: Vec<Sample>,
}

impl Activity {
    pub async fn sample(&mut self, servers: &Servers) {
        let samples = servers.each(async |server| Sample::take(servers, server).await).await;
        self.earlier = std::mem::replace(&mut self.latest, samples);
    }

    fn before(&self, sample: &Sample) -> Option<&Sample> {
        self.earlier.iter().find(|earlier| earlier.server.address() == sample.server.address())
    }

    /// A server's requests and transactions in a second.
    pub fn rates(&self, sample: &Sample) -> (Option<f64>, Option<f64>) {
        let Some(earlier) = self.before(sample) else { return (None, None) };
        let (Ok(old), Ok(new)) = (&earlier.summary, &sample.summary) else { return (None, None) };
        let between = |before, after| rate((before, earlier.summarized), (after, sample.summarized));
        let writes = between(old.counter().into(), new.counter().into());
        (between(old.received, new.received), writes.filter(|_| old.epoch() == new.epoch()))
    }

    /// The clients of all servers, the busiest first.
    pub fn clients(&self) -> Vec<Client<'_>> {
        let mut clients = Vec::new();
        for sample in &self.latest {
            let earlier = self.before(sample).and_then(|earlier| {
                let counts =
                    earlier.connections.as_ref()?.iter().map(|it| ((&it.address, it.session), it.received));
                Some((counts.collect::<HashMap<_, _>>(), earlier.listed))
            });
            for connection in sample.connections.iter().flatten().filter(|connection| connection.is_client())
            {
                let rate = earlier.as_ref().and_then(|(counts, listed)| {
                    // All that a new connection has sent falls between the samples.
                    let before = counts.get(&(&connection.address, connection.session)).copied().unwrap_or(0);
                    rate((before, *listed), (connection.received, sample.listed))
                });
                clients.push(Client {
                    session: connection.session,
                    link: Some((&sample.server, connection)),
                    rate,
                });
            }
        }
        // A server with two addresses has listed its clients twice.
        let mut seen = HashSet::new();
        clients.retain(|client| seen.insert((client.session, client.connection().map(|it| &it.address))));
        let load = |client: &Client| (client.rate.unwrap_or(0.0), client.connection().map(|it| it.received));
        clients.sort_by(|a, b| load(b).0.total_cmp(&load(a).0).then(load(b).1.cmp(&load(a).1)));
        clients
    }

    /// Which clients of the servers that serve are missing, and why.
    pub fn remarks(&self) -> Vec<String> {
        by_remark(self.latest.iter().filter_map(|sample| {
            let remark = match (&sample.fault, &sample.connections) {
                (Some(fault), Some(_)) => format!("the clients' sessions are missing: {fault}"),
                (Some(fault), None) => format!("the clients are missing: {fault}"),
                // Connections that come and go can make the two numbers differ once.
                (None, _) => match sample.unlisted()?.min(self.before(sample)?.unlisted()?) {
                    0 => return None,
                    count => format!(
                        "about {} to the other client port, plain or TLS, can only be listed there",
                        counted(count, "connection")
                    ),
                },
            };
            Some((&sample.server, remark))
        }))
    }
}

pub struct Client<'a> {
    /// `stat` does not tell it.
    pub session: Option<i64>,
    link: Option<(&'a Server, &'a Connection)>,
    rate: Option<f64>,
}

impl<'a> Client<'a> {
    /// A session whose connection no server has listed.
    pub fn unconnected(session: i64) -> Self {
        Self { session: Some(session), link: None, rate: None }
    }

    fn connection(&self) -> Option<&'a Connection> {
        self.link.map(|(_, connection)| connection)
    }

    pub fn json(&self) -> Value {
        let connection = self.connection();
        json!({
            "session": self.session.map(hex),
            "client": connection.map(|it| &it.address),
            "server": self.link.map(|(server, _)| server.name()),
            "address": self.link.and_then(|(server, _)| server.address()),
            "requests_per_second": self.rate,
            "requests": connection.map(|it| it.received),
            "queued": connection.map(|it| it.queued),
            "last_operation": connection.and_then(|it| it.last_operation.as_ref()),
            "timeout_ms": connection.and_then(|it| it.timeout_ms),
        })
    }

    pub fn table(clients: &[Self]) -> Table {
        let column = |cell: &dyn Fn(&Connection) -> String| {
            clients.iter().map(|client| or_dash(client.connection().map(cell))).collect::<Vec<_>>()
        };
        Table::default()
            .left("SESSION", clients.iter().map(|client| or_dash(client.session.map(hex))))
            .left("CLIENT", column(&|it| it.address.clone()))
            .left(
                "SERVER",
                clients.iter().map(|client| or_dash(client.link.map(|(server, _)| server.title()))),
            )
            .right("REQUESTS/S", clients.iter().map(|client| rate_cell(client.rate)))
            .right("QUEUED", column(&|it| it.queued.to_string()))
            .left("LAST", column(&|it| or_dash(it.last_operation.as_ref())))
            .right("TIMEOUT MS", column(&|it| or_dash(it.timeout_ms)))
    }
}

pub fn rate_cell(rate: Option<f64>) -> String {
    or_dash(rate.map(|rate| format!("{rate:.1}")))
}
