//! An actix actor that creates, watches, changes and reads nodes.
//!
//! `scripts/demo` runs it on a throwaway server; `scripts/demo ADDRESS` or `scripts/demo CONFIG_FILE` on your own.

use std::{error::Error, path::Path};

use actix::prelude::*;
use actix_zookeeper::{
    Client, Config, WatchEvent,
    messages::{Create, GetData, SetData},
};
use actix_zookeeper_testkit::Server;
use tokio::sync::mpsc;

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
