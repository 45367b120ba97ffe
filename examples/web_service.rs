//! An actix-web service that takes its settings live from ZooKeeper, and registers itself for others to find.
//!
//! ```text
//! scripts/with-server           # or put your own servers in ZK__SERVERS
//! cargo run --example web_service -- "$ZK__SERVERS" 127.0.0.1:8080 &
//! curl 127.0.0.1:8080/          # Hello, world!
//! zkctl set /greeter/settings '{"greeting": "Moin"}'
//! curl 127.0.0.1:8080/          # Moin, world!
//! curl 127.0.0.1:8080/peers     # every instance that is running
//! ```

use std::{error::Error, time::Duration};

use actix_web::{
    App, HttpResponse, HttpServer, Responder,
    error::ErrorInternalServerError,
    rt::{
        signal::unix::{SignalKind, signal},
        time::sleep,
    },
    web,
};
use actix_zookeeper::{
    Client, ErrorKind,
    messages::Create,
    recipes::{Cache, Discovery, Service, ServiceInstance},
    tree::{self, Parents},
};
use serde::{Deserialize, Serialize};

const SETTINGS: &str = "/greeter/settings";

/// How long the service goes on serving once it has deregistered, so that its callers hear of that first.
const DRAIN: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct Settings {
    greeting: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { greeting: "Hello".into() }
    }
}

/// The cache answers from memory, also while ZooKeeper is out of reach.
async fn greet(cache: web::Data<Cache>) -> actix_web::Result<String> {
    let settings: Settings = cache.get_json(SETTINGS).map_err(ErrorInternalServerError)?.unwrap_or_default();
    Ok(format!("{}, world!\n", settings.greeting))
}

async fn peers(greeters: web::Data<Service>) -> impl Responder {
    web::Json(greeters.instances().iter().map(|instance| instance.uri()).collect::<Vec<_>>())
}

async fn health(cache: web::Data<Cache>) -> HttpResponse {
    if cache.is_current() { HttpResponse::Ok().finish() } else { HttpResponse::ServiceUnavailable().finish() }
}

async fn serve(servers: &str, listen: &str) -> Result<(), Box<dyn Error>> {
    let zk = Client::connect(servers.parse()?).await?;
    let defaults = Create::new(SETTINGS, serde_json::to_vec(&Settings::default())?);
    match tree::create_with_parents(&zk, defaults, Parents::Persistent).await {
        Err(error) if error.kind() != ErrorKind::NodeExists => return Err(error.into()),
        _ => {}
    }

    let discovery = Discovery::new(&zk, "/services");
    let settings = web::Data::new(Cache::node(&zk, SETTINGS).await?);
    let greeters = web::Data::new(discovery.service("greeter").await?);
    let app = move || {
        App::new()
            .app_data(settings.clone())
            .app_data(greeters.clone())
            .route("/", web::get().to(greet))
            .route("/peers", web::get().to(peers))
            .route("/health", web::get().to(health))
    };
    let server = HttpServer::new(app).bind(listen)?;

    let address = *server.addrs().first().ok_or("no address to listen on")?;
    let instance = ServiceInstance::spring("greeter", address.ip().to_string(), address.port());
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let registration = discovery.register(instance, Duration::from_secs(30)).await?;
    println!("serving at {}", registration.instance().uri());

    // The server stops listening only when this ends, so no caller is sent to a closed port.
    let shutdown = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        if let Err(error) = registration.close().await {
            eprintln!("{error}");
        }
        sleep(DRAIN).await;
    };
    server.shutdown_signal(shutdown).run().await?;
    Ok(zk.close().await?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let servers = arguments.next().unwrap_or_else(|| "localhost:2181".into());
    let listen = arguments.next().unwrap_or_else(|| "127.0.0.1:8080".into());
    actix_web::rt::System::new().block_on(serve(&servers, &listen))
}
