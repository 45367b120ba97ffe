//! The child process of a Rust contender: it runs the commands of `docs/performance.md` with one client.

mod client;
pub mod jobs;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::runtime::Builder;
use tokio::task::JoinHandle;

pub use self::client::{Client, Events, SESSION_TIMEOUT, Target};
use crate::locks;
use crate::nodes::Nodes;

/// Where the calling tasks run.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Runtime {
    CurrentThread,
    MultiThread,
    Actix,
}

impl Runtime {
    pub fn spawn<T: Send + 'static>(self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        match self {
            Self::Actix => actix::spawn(task),
            Self::CurrentThread | Self::MultiThread => tokio::spawn(task),
        }
    }
}

/// Answers commands until standard input ends.
pub fn serve<C: Client>(runtime: Runtime) -> Result<()> {
    let commands = answer_commands::<C>(runtime);
    match runtime {
        Runtime::CurrentThread => Builder::new_current_thread().enable_all().build()?.block_on(commands),
        Runtime::MultiThread => Builder::new_multi_thread().enable_all().build()?.block_on(commands),
        Runtime::Actix => actix::System::new().block_on(commands),
    }
}

async fn answer_commands<C: Client>(runtime: Runtime) -> Result<()> {
    let mut worker = Worker::<C> {
        runtime,
        client: None,
        trees: Default::default(),
        watches: Vec::new(),
        sessions: Vec::new(),
    };
    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        match worker.run(&line.split('\t').collect::<Vec<_>>()).await {
            Ok(count) => println!("ok\t{count}"),
            Err(error) => println!("error\t{}", format!("{error:#}").replace('\n', " ")),
        }
    }
    Ok(())
}

struct Worker<C: Client> {
    runtime: Runtime,
    client: Option<C>,
    trees: crate::trees::jobs::Kept,
    watches: Vec<Vec<C::Watch>>,
    sessions: Vec<C>,
}

impl<C: Client> Worker<C> {
    /// Runs one command and returns how many calls or events it completed.
    async fn run(&mut self, words: &[&str]) -> Result<u64> {
        if let ["connect", servers, options @ ..] = words {
            self.client = Some(C::connect(&Target { servers, options }).await?);
            return Ok(0);
        }
        if let ["sessions", servers, count] = words {
            self.sessions = locks::open(servers, count.parse()?).await?;
            return Ok(0);
        }
        let (client, runtime) = (self.client.clone().context("not connected")?, self.runtime);
        match *words {
            ["tree", job, root] => client.tree(&mut self.trees, job, root).await,
            ["call", path, size] => jobs::call(&client, path, size.parse()?).await,
            [job @ ("get" | "set"), parent, count, size, outstanding, millis] => {
                let nodes = Nodes { parent, count: count.parse()?, size: size.parse()? };
                let (outstanding, time) = (outstanding.parse()?, Duration::from_millis(millis.parse()?));
                let call = if job == "get" { jobs::Call::Get } else { jobs::Call::Set };
                jobs::repeat(call, client, runtime, nodes, outstanding, time).await
            }
            ["watch", parent, count, size, outstanding] => {
                let nodes = Nodes { parent, count: count.parse()?, size: size.parse()? };
                self.watches = jobs::watch(client, runtime, nodes, outstanding.parse()?).await?;
                Ok(self.watches.iter().map(|watches| watches.len() as u64).sum())
            }
            ["events", path, burst, millis] => {
                jobs::events(client, runtime, path, burst.parse()?, Duration::from_millis(millis.parse()?))
                    .await
            }
            ["lock", path, millis] => {
                locks::contend(&self.sessions, runtime, path, Duration::from_millis(millis.parse()?)).await
            }
            ["close"] => {
                for session in self.sessions.drain(..) {
                    session.close().await?;
                }
                self.client = None;
                client.close().await?;
                self.watches.clear();
                Ok(0)
            }
            _ => bail!("unknown command {words:?}"),
        }
    }
}
