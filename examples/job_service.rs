//! A sharded job service on actix-web. `docs/service.md` builds it step by step.
//!
//! ```text
//! scripts/with-server           # or put your own servers in ZK__SERVERS
//! cargo run --example job_service --features actix-web -- 127.0.0.1:8080 &
//! curl 127.0.0.1:8080/results/$(curl -d world 127.0.0.1:8080/jobs/some-key; sleep 1)   # Hello, world!
//! ```

use std::{
    convert::Infallible,
    net::SocketAddr,
    time::{Duration, UNIX_EPOCH},
};

use actix::{Actor, AsyncContext, Context, WrapFuture};
use actix_web::{App, HttpServer, rt, web};
use actix_zookeeper::{
    Client, Config, ErrorKind, Result,
    messages::{Create, Delete, Multi},
    recipes::{
        Discovery, Election, Health, Hold, Live, Partitions, Queue, Service, ServiceInstance, Shutdown,
    },
    tree::{Parents, create_with_parents},
    web::readiness,
};
use rt::signal::unix::{SignalKind, signal};

const SHARDS: u32 = 8;
const RESULTS: &str = "/jobs/results";
const SECOND: Duration = Duration::from_secs(1);

#[derive(serde::Deserialize)]
struct Settings {
    greeting: String,
    work_millis: u64,
    keep_seconds: u64,
}

/// What the handlers and the workers share.
#[derive(Clone)]
struct Jobs {
    zk: Client,
    settings: Live<Settings>,
    queues: Vec<Queue>,
    shards: Partitions,
    peers: Service,
}

async fn submit(jobs: web::Data<Jobs>, key: web::Path<String>, name: String) -> Result<String> {
    let hash = key.bytes().fold(0, |hash: u32, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    jobs.queues[(hash % SHARDS) as usize].put(name).await
}

async fn result(jobs: web::Data<Jobs>, id: web::Path<String>) -> Result<Option<web::Bytes>> {
    match jobs.zk.get(format!("{RESULTS}/{id}")).await {
        Err(error) if matches!(error.kind(), ErrorKind::NoNode | ErrorKind::InvalidPath(_)) => Ok(None),
        found => Ok(Some(found?.0)),
    }
}

async fn work(jobs: Jobs, shard: u32, hold: Hold) -> Result<Infallible> {
    loop {
        let job = jobs.queues[shard as usize].take(Duration::MAX).await?;
        let settings = jobs.settings.get();
        println!("starts {} with token {}", job.id(), hold.token());
        rt::time::sleep(Duration::from_millis(settings.work_millis)).await;
        let text = format!("{}, {}!\n", settings.greeting, String::from_utf8_lossy(job.data()));
        println!("finishes {} with token {}", job.id(), hold.token());
        let write = Multi::new().and(hold.check()).and(Create::new(format!("{RESULTS}/{}", job.id()), text));
        match jobs.zk.send(write).await {
            // A result that exists comes from an earlier attempt, which ended before it could acknowledge.
            Err(error) if error.kind() != ErrorKind::NodeExists => return Err(error),
            _ => job.ack().await?,
        }
    }
}

/// Deletes old results. There is one in the whole service.
struct Sweeper(Jobs, Hold);

impl Actor for Sweeper {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.run_interval(10 * SECOND, |this, ctx| {
            let sweep = sweep(this.0.clone(), this.1.clone());
            ctx.wait(async { sweep.await.unwrap_or_else(|error| eprintln!("{error}")) }.into_actor(this));
        });
    }
}

async fn sweep(Jobs { zk, settings, .. }: Jobs, hold: Hold) -> Result<()> {
    let keep = Duration::from_secs(settings.get().keep_seconds);
    for path in zk.children(RESULTS).await?.iter().map(|id| format!("{RESULTS}/{id}")) {
        let Some(stat) = zk.exists(&path).await? else { continue };
        if (UNIX_EPOCH + Duration::from_millis(stat.ctime as u64)).elapsed().unwrap_or_default() >= keep {
            zk.send(Multi::new().and(hold.check()).and(Delete::new(path))).await?;
        }
    }
    Ok(())
}

async fn owners(jobs: web::Data<Jobs>) -> Result<web::Json<Vec<Option<String>>>> {
    Ok(web::Json(jobs.shards.owners().await?.into_iter().map(|owner| Some(owner?.id)).collect()))
}

/// Names another instance that accepts connections.
async fn peer(jobs: web::Data<Jobs>) -> Option<String> {
    for _ in 0..3 {
        let peer = jobs.peers.pick()?;
        match rt::time::timeout(SECOND, rt::net::TcpStream::connect(&peer.id)).await {
            Ok(Ok(_)) => return Some(peer.uri()),
            _ => jobs.peers.report_failure(&peer),
        }
    }
    None
}

/// Joins the service as the instance at `address`. Returns its routes, and what ends it.
pub async fn start(
    zk: &Client,
    address: SocketAddr,
) -> Result<(impl Fn(&mut web::ServiceConfig) + Clone + Send + use<>, Shutdown)> {
    match create_with_parents(zk, Create::new(RESULTS, ""), Parents::Persistent).await {
        Err(error) if error.kind() != ErrorKind::NodeExists => return Err(error),
        _ => {}
    }
    let (id, discovery) = (address.to_string(), Discovery::new(zk, "/services"));
    let defaults = Settings { greeting: "Hello".into(), work_millis: 0, keep_seconds: 3600 };
    let jobs = Jobs {
        zk: zk.clone(),
        settings: Live::new(zk, "/jobs/settings", defaults),
        queues: (0..SHARDS).map(|shard| Queue::new(zk, format!("/jobs/queues/{shard}"))).collect(),
        shards: Partitions::new(zk, "/jobs/shards", SHARDS).return_delay(2 * SECOND),
        peers: discovery.service("jobs").await?.without(&id),
    };
    jobs.settings.loaded(30 * SECOND).await?;

    let shared = jobs.clone();
    let workers = jobs.shards.run(&id, async |shard, hold| {
        let Err(error) = work(shared, shard, hold).await;
        eprintln!("shard {shard} starts again: {error}");
    });
    let shared = jobs.clone();
    let sweeper = Election::latch(zk, "/jobs/sweeper").run_actor(&id, |hold, _| Sweeper(shared, hold));

    let mut instance = ServiceInstance::spring("jobs", address.ip().to_string(), address.port());
    instance.id = id;
    let registration = discovery.register(instance, 30 * SECOND).await?;

    let health = Health::new(zk)
        .with("settings", &jobs.settings)
        .with("workers", &workers)
        .with("registration", &registration);
    let routes = move |app: &mut web::ServiceConfig| {
        app.app_data(web::Data::new(jobs.clone()))
            .route("/jobs/{key}", web::post().to(submit))
            .route("/results/{id}", web::get().to(result))
            .route("/owners", web::get().to(owners))
            .route("/peer", web::get().to(peer))
            .route("/ready", readiness(health.clone()));
    };
    Ok((routes, Shutdown::new(zk).with(registration).with(workers).with(sweeper)))
}

async fn serve(listen: &str) -> Result<(), Box<dyn std::error::Error>> {
    let zk = Client::connect(Config::from_env()?).await?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = std::net::TcpListener::bind(listen)?;
    let address = listener.local_addr()?;
    let (routes, shutdown) = start(&zk, address).await?;
    let server = HttpServer::new(move || App::new().configure(&routes)).listen(listener)?;
    let server = server.disable_signals().shutdown_timeout(4).run();
    let handle = server.handle();
    rt::spawn(server);
    println!("serves at {address}");

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(shutdown.with_work(move || handle.stop(true)).run(20 * SECOND).await?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listen = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
    rt::System::new().block_on(serve(&listen))
}
