//! The child process of a Rust contender: it runs the commands of `README.md` with one client.

mod call;
mod client;
pub mod jobs;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::runtime::Builder;
use tokio::task::JoinHandle;

pub use self::call::{CHILDREN, Call, Kept, keep, word};
pub use self::client::{Client, Events, SESSION_TIMEOUT, Target};
use crate::nodes::Nodes;
use crate::recipes;

/// Where the calling tasks run.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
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
        last: Default::default(),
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
    last: jobs::Done,
}

impl<C: Client> Worker<C> {
    /// Runs one command and returns how many calls or events it completed.
    async fn run(&mut self, words: &[&str]) -> Result<u64> {
        if let ["connect", servers, options @ ..] = words {
            self.client = Some(C::connect(&Target { servers, options }).await?);
            return Ok(0);
        }
        if let ["sessions", servers, count, options @ ..] = words {
            self.sessions = recipes::open(&Target { servers, options }, count.parse()?).await?;
            return Ok(0);
        }
        let (client, runtime) = (self.client.clone().context("not connected")?, self.runtime);
        match *words {
            ["tree", job, root] => client.tree(&mut self.trees, job, root).await,
            ["call", path, size] => jobs::call(&client, path, size.parse()?).await,
            ["repeat", call, parent, count, size, outstanding, millis] => {
                let nodes = Nodes { parent, count: count.parse()?, size: size.parse()? };
                let (outstanding, time) = (outstanding.parse()?, Duration::from_millis(millis.parse()?));
                self.last = jobs::repeat(parse(call)?, client, runtime, nodes, outstanding, time).await?;
                Ok(self.last.count)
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
            ["recipe", recipe, path, millis] => {
                let time = Duration::from_millis(millis.parse()?);
                self.last = recipes::contend(&self.sessions, runtime, parse(recipe)?, path, time).await?;
                Ok(self.last.count)
            }
            ["p99"] => Ok(self.last.p99()?.as_nanos().try_into()?),
            ["span"] => Ok(self.last.span.as_nanos().try_into()?),
            ["close"] => {
                for session in self.sessions.drain(..) {
                    session.close().await?;
                }
                self.client = None;
                client.close().await?;
                self.watches.clear();
                self.last = Default::default();
                Ok(0)
            }
            _ => bail!("unknown command {words:?}"),
        }
    }
}

fn parse<T: ValueEnum>(word: &str) -> Result<T> {
    T::from_str(word, false).map_err(anyhow::Error::msg)
}
