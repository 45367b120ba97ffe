//! An actix actor that follows a node, and then many calls at once on a batched handle.
//!
//! `scripts/demo` runs it on a throwaway server; `scripts/demo ADDRESS` or `scripts/demo CONFIG_FILE` on your own.

use std::{collections::HashSet, error::Error, path::Path, time::Instant};

use actix::prelude::*;
use actix_zookeeper::{
    Client, Config, WatchEvent,
    messages::{Create, GetData, SetData},
};
use actix_zookeeper_testkit::Server;
use futures_util::future::try_join_all;
use tokio::sync::mpsc;

const NODES: usize = 5000;

/// Follows one node, and reports each value that it sees.
struct Follower {
    zk: Client,
    path: String,
    seen: mpsc::UnboundedSender<actix_zookeeper::Result<String>>,
}

impl Follower {
    /// Reads the node and sets a one-shot watch in one call, so that no change can fall between the two.
    fn read(&self, ctx: &mut Context<Self>) {
        let read = self.zk.send(GetData::new(&self.path).watch());
        ctx.spawn(read.into_actor(self).map(|reply, follower, ctx| {
            let value = reply.map(|((data, stat), watch)| {
                ctx.add_stream(watch);
                format!("{:?} at version {}", String::from_utf8_lossy(&data), stat.version)
            });
            let _ = follower.seen.send(value);
        }));
    }
}

impl Actor for Follower {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.read(ctx);
    }
}

impl StreamHandler<WatchEvent> for Follower {
    fn handle(&mut self, event: WatchEvent, ctx: &mut Context<Self>) {
        match event {
            WatchEvent::Node(change) => {
                println!("event    {:?} on {}", change.kind, change.path);
                self.read(ctx);
            }
            WatchEvent::Gap(_) => self.read(ctx),
            WatchEvent::Ended(_) => ctx.stop(),
        }
    }

    // The default stops the actor, but a one-shot watch ends after each event.
    fn finished(&mut self, _: &mut Context<Self>) {}
}

/// Calls that are made before any is awaited share requests on a batched handle.
async fn many_at_once(zk: &Client) -> actix_zookeeper::Result<()> {
    let parent = zk.send(Create::new("/quickstart-", "").sequential()).await?;
    let paths: Vec<_> = (0..NODES).map(|number| format!("{parent}/{number}")).collect();
    let batched = zk.batched();

    let start = Instant::now();
    try_join_all(paths.iter().map(|path| batched.send(Create::new(path, "value").ephemeral()))).await?;
    println!("batched  {NODES} creates in {:.0?}", start.elapsed());

    let start = Instant::now();
    let nodes = try_join_all(paths.iter().map(|path| batched.get(path))).await?;
    let (elapsed, counters) = (start.elapsed(), zk.counters().await?);
    let requests = counters.reads_sent - counters.reads_merged + counters.merged_requests;
    let transactions: HashSet<_> = nodes.iter().map(|(_, stat)| stat.czxid).collect();
    println!("batched  {NODES} reads in {elapsed:.0?}");
    println!("         the server saw {} transactions and {requests} read requests", transactions.len());

    try_join_all(paths.iter().map(|path| batched.delete(path))).await?;
    zk.delete(parent).await
}

async fn run(config: Config) -> Result<(), Box<dyn Error>> {
    let zk = Client::connect(config).await?;
    println!("connected to {}", zk.config().servers);

    let path = zk.send(Create::new("/quickstart-", "red").ephemeral().sequential()).await?;
    println!("created  {path}");

    let (seen, mut values) = mpsc::unbounded_channel();
    let _follower = Follower { zk: zk.clone(), path: path.clone(), seen }.start();
    println!("read     {}", values.recv().await.ok_or("the follower stopped")??);

    // Through the handle...
    zk.set(&path, "green").await?;
    println!("read     {}", values.recv().await.ok_or("the follower stopped")??);

    // ...or as a plain actix message.
    zk.addr().send(SetData::new(&path, "blue").version(1)).await??;
    println!("read     {}", values.recv().await.ok_or("the follower stopped")??);

    many_at_once(&zk).await?;

    zk.close().await?;
    println!("closed; the ephemeral node is gone");
    Ok(())
}

fn demo() -> Result<(), Box<dyn Error>> {
    let throwaway;
    let config = match std::env::args().nth(1) {
        Some(file) if Path::new(&file).is_file() || file.ends_with(".toml") => Config::load(file)?,
        Some(address) => address.parse()?,
        None => {
            throwaway = Server::start()?;
            println!("started a throwaway ZooKeeper {}", throwaway.version());
            throwaway.connect_string().parse()?
        }
    };
    System::new().block_on(run(config))
}

fn main() -> std::process::ExitCode {
    match demo() {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            std::process::ExitCode::FAILURE
        }
    }
}
