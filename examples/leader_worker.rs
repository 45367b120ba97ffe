//! Three workers, of which only the elected one works. Each stops the moment that its leadership is in doubt.
//!
//! `cargo run --example leader_worker` runs it on a throwaway server. Add an address to use your own.

use std::{error::Error, time::Duration};

use actix::prelude::*;
use actix_zookeeper::{
    Client, Config,
    messages::{Create, Multi},
    recipes::{Candidate, Election, Hold, Leadership},
};
use actix_zookeeper_testkit::Server;
use tokio::sync::mpsc;

const ELECTION: &str = "/leader-worker";

/// Takes the fencing token of each result that is written.
type Reports = mpsc::UnboundedSender<i64>;

struct Worker {
    name: &'static str,
    zk: Client,
    candidate: Candidate,
    reports: Reports,
    work: Option<SpawnHandle>,
}

impl Worker {
    async fn hire(name: &'static str, config: Config, reports: Reports) -> Result<Client, Box<dyn Error>> {
        let zk = Client::connect(config).await?;
        let candidate = Election::latch(&zk, ELECTION).join(name);
        Self { name, zk: zk.clone(), candidate, reports, work: None }.start();
        Ok(zk)
    }
}

impl Actor for Worker {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.add_stream(self.candidate.changes());
    }
}

impl StreamHandler<Leadership> for Worker {
    fn handle(&mut self, leadership: Leadership, ctx: &mut Context<Self>) {
        if let Some(work) = self.work.take() {
            ctx.cancel_future(work);
            println!("{:8} stops working", self.name);
        }
        match leadership {
            Leadership::Leader(term) => {
                println!("{:8} leads, with token {}", self.name, term.token());
                let work = work(self.name, self.zk.clone(), term.clone(), self.reports.clone());
                // After a stop of the process, the work could be polled before the message that ends it is handled.
                // `run` checks the term's deadline before every poll.
                let work = async move { _ = term.run(work).await };
                self.work = Some(ctx.spawn(work.into_actor(self)));
            }
            Leadership::Follower => {}
            Leadership::Failed(error) => println!("{:8} cannot stand: {error}", self.name),
        }
    }
}

async fn work(name: &str, zk: Client, term: Hold, reports: Reports) {
    loop {
        // The check makes the server refuse the write of a worker that has been deposed and does not know it yet.
        let result = Create::new(format!("{ELECTION}-result-"), name).ephemeral().sequential();
        match zk.send(Multi::new().and(term.check()).and(result)).await {
            Ok(_) => {
                println!("{name:8} wrote a result");
                let _ = reports.send(term.token());
            }
            Err(error) => println!("{name:8} wrote none: {}", error.kind()),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn run(config: Config) -> Result<(), Box<dyn Error>> {
    let operator = Client::connect(config.clone()).await?;
    let (reports, mut tokens) = mpsc::unbounded_channel();
    let mut workers = Vec::new();
    for name in ["alpha", "beta", "gamma"] {
        workers.push((name, Worker::hire(name, config.clone(), reports.clone()).await?));
    }

    let (mut term, mut highest_token) = (0, 0);
    while let Some(token) = tokens.recv().await {
        // A higher token means that a new leader is at work.
        if token <= highest_token {
            continue;
        }
        (term, highest_token) = (term + 1, token);
        let leader = Election::latch(&operator, ELECTION).leader().await?.ok_or("nobody leads")?;
        match workers.iter().find(|(name, _)| *name == leader.id) {
            Some(_) if term == 1 => {
                println!("operator deletes the node of {}", leader.id);
                operator.delete(leader.path).await?;
            }
            Some((name, zk)) if term == 2 => {
                println!("operator ends the session of {name}");
                zk.close().await?;
            }
            _ => break,
        }
    }
    futures_util::future::try_join_all(workers.iter().map(|(_, zk)| zk.close())).await?;
    Ok(operator.close().await?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let throwaway;
    let servers = match std::env::args().nth(1) {
        Some(address) => address,
        None => {
            throwaway = Server::start()?;
            throwaway.connect_string()
        }
    };
    System::new().block_on(run(servers.parse()?))
}
