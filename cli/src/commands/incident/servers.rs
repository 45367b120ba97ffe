//! Sends four-letter commands. They need no session, so they work without a quorum.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Display,
    io,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use actix_zookeeper::{
    Config, Resolver, SystemResolver,
    config::Host,
    messages::GetConfig,
    transports::{BoxedStream, Endpoint, Transport},
};
use futures_util::future::join_all;
use indicatif::HumanBytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::answers::{self, Connection, Fault, Summary, Word};
use crate::{context::Context, failure::Result, output};

/// The option that says which servers to ask.
#[derive(clap::Args)]
pub struct Reach {
    /// Also ask the members that the ensemble's configuration names; this needs a session
    #[arg(long)]
    discover: bool,
}

impl Reach {
    pub async fn servers(&self, cx: &mut Context) -> Result<Servers> {
        let config = cx.settings.load()?;
        let mut servers = Servers {
            hosts: config.servers.hosts.clone(),
            transport: config.transport()?,
            timeout: timeout(&config),
            dump_timeout: config.request_timeout,
        };
        if self.discover {
            match members(cx, servers.transport.is_encrypted()).await {
                Ok(hosts) if hosts.is_empty() => output::note(
                    "no member was discovered: the configuration names no client port of this kind",
                ),
                Ok(hosts) => servers.hosts.extend(hosts),
                Err(failure) => output::note(failure.at("no member was discovered")),
            }
        }
        Ok(servers)
    }
}

async fn members(cx: &mut Context, tls: bool) -> Result<Vec<Host>> {
    let (ensemble, _) = cx.client().await?.send(GetConfig).await?;
    Ok(ensemble.client_hosts(tls))
}

/// How long one server may take for one step.
pub fn timeout(config: &Config) -> Duration {
    config.connect_timeout.unwrap_or(config.request_timeout)
}

pub async fn within<T>(timeout: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {timeout:?}"));
    tokio::time::timeout(timeout, step).await.map_err(silent)?
}

/// Sends `word`, and reads until the server hangs up. The parsers tell whether an answer is whole.
pub async fn exchange(mut stream: BoxedStream, word: Word) -> io::Result<String> {
    stream.write_all(word.name().as_bytes()).await?;
    stream.flush().await?;
    let mut answer = Vec::new();
    match stream.take(word.limit() + 1).read_to_end(&mut answer).await {
        Err(error) if answer.is_empty() => Err(error),
        _ if answer.len() as u64 > word.limit() => Err(io::Error::other(format!(
            "the answer to `{}` is longer than {}",
            word.name(),
            HumanBytes(word.limit())
        ))),
        _ => Ok(String::from_utf8(answer)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())),
    }
}

/// `zk1:2181 (10.0.0.1:2181)`, or the name alone if the address adds nothing.
pub fn title(server: &str, address: Option<SocketAddr>) -> String {
    match address.map(|address| address.to_string()) {
        Some(address) if address != server => format!("{server} ({address})"),
        _ => server.to_owned(),
    }
}

/// One address of a listed name.
#[derive(Clone)]
pub struct Server {
    host: Host,
    address: Result<SocketAddr, Fault>,
}

impl Server {
    pub fn name(&self) -> String {
        self.host.to_string()
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.address.as_ref().ok().copied()
    }

    pub fn title(&self) -> String {
        title(&self.name(), self.address())
    }
}

pub struct Servers {
    hosts: Vec<Host>,
    transport: Arc<dyn Transport>,
    timeout: Duration,
    dump_timeout: Duration,
}

impl Servers {
    /// Runs `ask` for every address, side by side. Names are resolved each time, since servers move.
    pub async fn each<T>(&self, ask: impl AsyncFn(Server) -> T) -> Vec<T> {
        let resolve = async |host: &Host| {
            let addresses = match within(self.timeout, SystemResolver.resolve(&host.name, host.port)).await {
                Ok(addresses) => addresses.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(Fault::Unreachable(error.to_string()))],
            };
            addresses.into_iter().map(|address| Server { host: host.clone(), address }).collect::<Vec<_>>()
        };
        let mut seen = HashSet::new();
        let servers = join_all(self.hosts.iter().map(resolve)).await.into_iter().flatten();
        let servers = servers.filter(|server| seen.insert(server.address().ok_or_else(|| server.name())));
        join_all(servers.map(|server| ask(server))).await
    }

    pub async fn summary(&self, server: &Server) -> Result<Summary, Fault> {
        Summary::parse(&self.ask(server, Word::Srvr).await?)
    }

    /// The connections to the port that is asked, by `cons` or `stat`.
    pub async fn connections(&self, server: &Server, word: Word) -> Result<Vec<Connection>, Fault> {
        Connection::parse_all(word, &self.ask(server, word).await?)
    }

    pub async fn ephemerals(
        &self,
        server: &Server,
        version: &str,
    ) -> Result<BTreeMap<i64, Vec<String>>, Fault> {
        answers::ephemerals(&self.ask(server, Word::Dump).await?, version)
    }

    async fn ask(&self, server: &Server, word: Word) -> Result<String, Fault> {
        let endpoint = Endpoint { host: server.host.name.clone(), address: server.address.clone()? };
        let answer = within(if word == Word::Dump { self.dump_timeout } else { self.timeout }, async {
            let answer = exchange(self.transport.connect(&endpoint).await?, word).await;
            let is_text = |text: &String| text.starts_with(|first: char| !first.is_control());
            if answer.as_ref().is_ok_and(is_text) {
                return answer;
            }
            match (self.transport.explain_hangup(&endpoint).await, answer) {
                (Some(reason), _) => Err(io::Error::other(reason)),
                (None, Ok(text)) if text.is_empty() => Err(io::Error::other(
                    "the server hung up without an answer, as it does above maxClientCnxns",
                )),
                (None, answer) => answer,
            }
        });
        // A TLS port takes the four bytes for the start of a record, and hangs up only after ten seconds.
        let mut reason = None;
        let probe = async {
            tokio::time::sleep(self.timeout / 2).await;
            reason = self.transport.explain_hangup(&endpoint).await;
            std::future::pending().await
        };
        let answer = tokio::select! {
            answer = answer => answer,
            never = probe, if word == Word::Srvr => never,
        };
        answer.map_err(|error| match reason {
            Some(reason) if error.kind() == io::ErrorKind::TimedOut => {
                Fault::Unreachable(format!("{error}; {reason}"))
            }
            _ => Fault::Unreachable(error.to_string()),
        })
    }
}

/// A line for each distinct remark, with the servers that it is about.
pub fn by_remark<'a>(remarks: impl IntoIterator<Item = (&'a Server, impl Display)>) -> Vec<String> {
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for (server, remark) in remarks {
        servers.entry(remark.to_string()).or_default().push(server.title());
    }
    servers.into_iter().map(|(remark, titles)| format!("{}: {remark}", titles.join(", "))).collect()
}
