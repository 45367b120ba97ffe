//! Three workers, of which only the elected one works. Each stops the moment that its leadership is in doubt.
//!
//! `cargo run --example leader_worker` runs it on a throwaway server. Add an address to use your own.

use std::{error::Error, time::Duration};

use actix::prelude::*;
use actix_zookeeper::{
    Client, Config,
    messages::{Create, Multi},
    recipes::{Candidate, Election, Hold, Leadership, Observed},
};
use actix_zookeeper_testkit::Server;
use futures_util::StreamExt;

const ELECTION: &str = "/leader-worker";

struct Worker {
    name: &'static str,
    zk: Client,
    candidate: Candidate,
    work: Option<SpawnHandle>,
}

impl Worker {
    async fn hire(name: &'static str, config: Config) -> Result<Client, Box<dyn Error>> {
        let zk = Client::connect(config).await?;
        let candidate = Election::latch(&zk, ELECTION).join(name);
        Self { name, zk: zk.clone(), candidate, work: None }.start();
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
                self.work = Some(ctx.spawn(work(self.name, self.zk.clone(), term).into_actor(self)));
            }
            Leadership::Follower => {}
            Leadership::Failed(error) => println!("{:8} is out: {error}", self.name),
        }
    }
}

async fn work(name: &str, zk: Client, term: Hold) {
    loop {
        // The check makes the server refuse the write of a worker that has been deposed and does not know it yet.
        let result = Create::new(format!("{ELECTION}-result-"), name).ephemeral().sequential();
        match zk.send(Multi::new().and(term.check()).and(result)).await {
            Ok(_) => println!("{name:8} wrote a result"),
            Err(error) => println!("{name:8} wrote none: {}", error.kind()),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn run(config: Config) -> Result<(), Box<dyn Error>> {
    let operator = Client::connect(config.clone()).await?;
    let mut leaders = Election::latch(&operator, ELECTION).leaders();
    let mut workers = Vec::new();
    for name in ["alpha", "beta", "gamma"] {
        workers.push((name, Worker::hire(name, config.clone()).await?));
    }

    let mut term = 0;
    while let Some(observed) = leaders.next().await {
        let leader = match observed {
            Observed::Current(Some(leader)) => leader,
            Observed::Current(None) | Observed::Disconnected => continue,
            Observed::Failed(error) => return Err(error.into()),
        };
        tokio::time::sleep(Duration::from_millis(500)).await;
        term += 1;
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
