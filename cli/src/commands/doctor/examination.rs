//! The steps of a connection to one server, taken one at a time.

use std::{
    fmt::Display,
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use actix_zookeeper::{
    Client, Config, Error, ErrorKind, Resolver, SystemResolver,
    config::Host,
    messages::WhoAmI,
    transports::{Endpoint, Plaintext, Transport, async_trait},
};
use futures_util::future::join_all;
use serde::Serialize;

use crate::commands::incident::{
    answers::{Fault, Summary, Word},
    servers::{self, exchange, within},
};

#[derive(Clone, Default, Serialize)]
pub struct Report {
    pub server: String,
    pub address: Option<SocketAddr>,
    /// The step that failed, which is the last.
    pub failed: Option<&'static str>,
    pub steps: Vec<Step>,
    pub round_trip_ms: Option<f64>,
    pub role: Option<String>,
    pub version: Option<String>,
    /// Kept open to compare the server with the others.
    #[serde(skip)]
    pub session: Option<Client>,
}

#[derive(Clone, Serialize)]
pub struct Step {
    pub step: &'static str,
    pub ok: bool,
    pub detail: String,
}

impl Report {
    pub fn title(&self) -> String {
        servers::title(&self.server, self.address)
    }

    pub fn pass(&mut self, step: &'static str, detail: impl Display) {
        self.steps.push(Step { step, ok: true, detail: detail.to_string() });
    }

    pub fn fail<T>(&mut self, step: &'static str, why: impl Display) -> Option<T> {
        self.steps.push(Step { step, ok: false, detail: why.to_string() });
        self.failed = Some(step);
        None
    }

    fn check<T>(&mut self, step: &'static str, result: io::Result<T>) -> Option<T> {
        result.inspect(|_| self.pass(step, "")).map_or_else(|error| self.fail(step, error), Some)
    }
}

/// One report for each address of `host`.
pub async fn examine(config: &Config, transport: &dyn Transport, host: &Host) -> Vec<Report> {
    let timeout = servers::timeout(config);
    let mut named = Report { server: host.to_string(), ..Report::default() };
    let resolved = within(timeout, SystemResolver.resolve(&host.name, host.port)).await;
    let Some(addresses) = named.check("name", resolved) else { return vec![named] };
    let reports = addresses.into_iter().map(async |address| {
        let mut report = Report { address: Some(address), ..named.clone() };
        let endpoint = Endpoint { host: host.name.clone(), address };
        Examination { config, transport, endpoint, timeout }.run(&mut report).await;
        report
    });
    join_all(reports).await
}

struct Examination<'a> {
    config: &'a Config,
    transport: &'a dyn Transport,
    endpoint: Endpoint,
    timeout: Duration,
}

impl Examination<'_> {
    async fn run(&self, report: &mut Report) -> Option<()> {
        let mut stream =
            report.check("tcp", within(self.timeout, Plaintext.connect(&self.endpoint)).await)?;
        if self.transport.is_encrypted() {
            stream =
                report.check("tls", within(self.timeout, self.transport.connect(&self.endpoint)).await)?;
        }
        let (answer, session) =
            tokio::join!(within(self.timeout, exchange(stream, Word::Srvr)), self.open_session());
        let asked = answer.map(|text| Summary::parse(&text));
        if let Ok(Ok(summary)) = &asked {
            (report.role, report.version) = (Some(summary.role.clone()), Some(summary.version.clone()));
        }
        match (session, asked) {
            (Ok(zk), _) => {
                let granted = zk.status().timeout.unwrap_or_default();
                report.pass("handshake", format!("session timeout {granted:?}"));
                report.session = Some(zk.clone());
                use_session(&zk, report).await
            }
            (Err(error), _) if is_about_credentials(&error) => {
                report.pass("handshake", "");
                report.fail("auth", error)
            }
            // Under TLS 1.3, the refusal of our certificate comes with the first read.
            (Err(_), Err(error)) if self.transport.is_encrypted() && is_refusal(&error) => {
                report.steps.pop();
                report.fail("tls", error)
            }
            (Err(_), Ok(Err(fault @ Fault::NotServing))) => report.fail("handshake", fault),
            (Err(error), _) => {
                report.fail("handshake", error.detail().map_or(error.to_string(), str::to_owned))
            }
        }
    }

    async fn open_session(&self) -> Result<Client, Error> {
        let mut config = self.config.clone();
        config.servers.hosts = vec![Host::new(&self.endpoint.host, self.endpoint.address.port())];
        config.connect_timeout = Some(self.timeout);
        config.request_timeout = self.timeout;
        config.follow_reconfig = false;
        Client::builder(config).resolver(Only(self.endpoint.address)).connect().await
    }
}

/// A server that enforces authentication says so only at the first call.
async fn use_session(zk: &Client, report: &mut Report) -> Option<()> {
    let mut fastest = Duration::MAX;
    for _ in 0..3 {
        let sent = Instant::now();
        match zk.exists("/").await {
            Err(error) if is_about_credentials(&error) => return report.fail("auth", error),
            Err(error) if error.kind() != ErrorKind::NoAuth => return report.fail("read", error),
            Ok(None) => return report.fail("read", format!("the chroot {:?} does not exist", zk.root())),
            _ => fastest = fastest.min(sent.elapsed()),
        }
    }
    // Servers before 3.7 do not say.
    let identities = zk.send(WhoAmI).await.unwrap_or_default();
    let identities: Vec<_> = identities.iter().map(|id| format!("{}:{}", id.scheme, id.user)).collect();
    report.pass("auth", identities.join(" "));
    report.round_trip_ms = Some(fastest.as_micros() as f64 / 1000.0);
    Some(())
}

fn is_about_credentials(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::AuthFailed | ErrorKind::AuthRequired)
}

fn is_refusal(error: &io::Error) -> bool {
    !matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::UnexpectedEof)
}

/// Keeps a client to one of a name's addresses.
struct Only(SocketAddr);

#[async_trait]
impl Resolver for Only {
    async fn resolve(&self, _: &str, _: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(vec![self.0])
    }
}
