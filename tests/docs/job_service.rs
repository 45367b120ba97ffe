//! The job service, in memory and as three processes on an ensemble.

#[allow(dead_code)]
#[path = "../../examples/job_service.rs"]
mod example;

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use actix_web::{App, test::TestRequest};
use actix_zookeeper::Client;
use actix_zookeeper_testkit::{Ensemble, MemoryServer, Proxy, Server, Verdict, model::Settings, opcode};
use nix::sys::signal::Signal;
use tokio::task::LocalSet;

use crate::{
    blocks::blocks,
    common::{PATIENCE, connect, new_root, until},
    examples::Example,
};

const SHARDS: usize = 8;

/// Consecutive letters fall into different shards.
fn keys() -> impl Iterator<Item = char> {
    ('a'..).take(SHARDS)
}

fn settings(greeting: &str, work_millis: u64, keep_seconds: u64) -> String {
    serde_json::json!({ "greeting": greeting, "work_millis": work_millis, "keep_seconds": keep_seconds })
        .to_string()
}

/// The owner of each shard, if all have one.
fn owners(json: &str) -> Vec<String> {
    serde_json::from_str(json).unwrap_or_default()
}

fn is_shared_by(json: &str, ids: &[&str]) -> bool {
    BTreeSet::from_iter(owners(json).iter().map(String::as_str)) == BTreeSet::from_iter(ids.iter().copied())
}

#[test]
fn the_guide_shows_the_example_as_it_is() {
    let example = include_str!("../../examples/job_service.rs");
    assert!(example.lines().count() < 200);
    let words = |code: &str| Vec::from_iter(code.split_whitespace()).join(" ");
    let blocks = Vec::from_iter(blocks(include_str!("../../docs/service.md"), "rust"));
    assert!(!blocks.is_empty());
    for block in blocks {
        assert!(words(example).contains(&words(block)), "the example lacks{block}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_works_in_memory() {
    LocalSet::new().run_until(run_in_memory()).await;
}

async fn run_in_memory() {
    let server = MemoryServer::start_with(Settings::default().members(3));
    let start = async |address: &str| {
        let zk = server.client().await.unwrap();
        let (routes, shutdown) = example::start(&zk, address.parse().unwrap()).await.unwrap();
        let app = actix_web::test::init_service(App::new().configure(routes)).await;
        let call = async move |request: TestRequest| {
            let response = actix_web::test::call_service(&app, request.to_request()).await;
            let status = response.status().as_u16();
            (status, String::from_utf8(actix_web::test::read_body(response).await.into()).unwrap())
        };
        (zk, call, shutdown)
    };
    let ids = ["127.0.0.1:1", "127.0.0.1:2"];
    let ((zk, one, first), (other_zk, two, second)) = (start(ids[0]).await, start(ids[1]).await);
    let get = TestRequest::with_uri;
    let run_jobs = async |expected: &str| {
        let mut results = Vec::new();
        for key in keys() {
            let (status, id) =
                one(TestRequest::post().uri(&format!("/jobs/{key}")).set_payload("world")).await;
            assert_eq!(status, 200);
            let result = format!("/results/{id}");
            until(async || one(get(&result)).await.0 == 200).await;
            assert_eq!(one(get(&result)).await.1, expected);
            results.push(result);
        }
        results
    };
    until(async || is_shared_by(&one(get("/owners")).await.1, &ids)).await;
    assert_eq!(two(get("/ready")).await, (200, "ready\n".into()));
    assert_eq!(one(get("/results/none")).await.0, 404);
    let results = run_jobs("Hello, world!\n").await;

    // A setting that does not parse changes nothing, and takes no instance out of service.
    zk.create("/jobs/settings", settings("Moin", 0, 3600)).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    zk.set("/jobs/settings", "{").await.unwrap();
    run_jobs("Moin, world!\n").await;
    assert_eq!(two(get("/ready")).await.0, 200);

    server.isolate(&other_zk);
    run_jobs("Moin, world!\n").await;
    assert!(is_shared_by(&one(get("/owners")).await.1, &ids[..1]));
    assert_eq!(two(get("/ready")).await, (503, "not ready: session, settings, registration\n".into()));
    server.heal();
    until(async || two(get("/ready")).await.0 == 200).await;
    until(async || is_shared_by(&one(get("/owners")).await.1, &ids)).await;

    second.run(PATIENCE).await.unwrap();
    zk.set("/jobs/settings", settings("Moin", 0, 0)).await.unwrap();
    until(async || one(get(&results[0])).await.0 == 404).await;
    first.run(PATIENCE).await.unwrap();
    assert!(server.with(|model| model.tree().nodes().values().all(|node| node.owner().is_none())));
}

struct Instance {
    program: Example,
    address: String,
}

impl Instance {
    fn start(servers: &str, session_timeout: &str) -> Self {
        let settings = [("ZK__SERVERS", servers), ("ZK__SESSION_TIMEOUT", session_timeout)];
        let program = Example::start_with("job_service", &["127.0.0.1:0"], &settings);
        let address = std::iter::from_fn(|| program.line())
            .find_map(|line| Some(line.strip_prefix("serves at ")?.to_owned()));
        Self { address: address.expect("it has ended"), program }
    }

    /// The body, if the status is 200.
    fn call(&self, request: &str, body: &str) -> Option<String> {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.set_read_timeout(Some(2 * PATIENCE)).unwrap();
        let request = format!("{request} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        head.starts_with("HTTP/1.0 200").then(|| body.to_owned())
    }

    /// Repeats a call until it succeeds, since on a busy machine any session may expire.
    async fn fetch(&self, request: &str, body: &str) -> String {
        let mut response = None;
        until(async || {
            response = self.call(request, body);
            response.is_some()
        })
        .await;
        response.unwrap()
    }

    /// Puts a job into each shard.
    async fn submit(&self) -> Vec<String> {
        let mut ids = Vec::new();
        for key in keys() {
            ids.push(self.fetch(&format!("POST /jobs/{key}"), "world").await);
        }
        ids
    }

    async fn expect_results(&self, ids: Vec<String>) {
        for id in ids {
            assert_eq!(self.fetch(&format!("GET /results/{id}"), "").await, "Moin, world!\n");
        }
    }

    async fn until_shared_by(&self, instances: &[&Self]) {
        let ids = Vec::from_iter(instances.iter().map(|instance| instance.address.as_str()));
        until(async || {
            // Each question costs the ensemble a write.
            tokio::time::sleep(Duration::from_millis(50)).await;
            is_shared_by(&self.fetch("GET /owners", "").await, &ids)
        })
        .await;
    }
}

fn token(line: &str) -> i64 {
    line.rsplit_once("with token ").unwrap().1.parse().unwrap()
}

async fn session_of(zk: &Client, instance: &Instance) -> Option<i64> {
    let node = zk.exists(format!("/services/jobs/{}", instance.address)).await;
    node.ok().flatten().map(|stat| stat.ephemeral_owner)
}

#[tokio::test]
async fn three_processes_lose_no_job_to_a_kill_a_pause_and_an_expiry() {
    let ensemble = Ensemble::start(3).unwrap();
    let (servers, proxy) =
        (ensemble.connect_string(), Proxy::start(ensemble.members()[0].address()).unwrap());
    let zk = connect(&servers).await;
    zk.create("/jobs", "").await.unwrap();
    zk.create("/jobs/settings", settings("Moin", 500, 3600)).await.unwrap();
    let [killed, paused, cut_off] =
        [&servers, &servers, &proxy.connect_string()].map(|servers| Instance::start(servers, "4s"));
    cut_off.until_shared_by(&[&killed, &paused, &cut_off]).await;

    // Both are struck in the middle of their jobs.
    let jobs = cut_off.submit().await;
    assert!(paused.program.line().unwrap().starts_with("starts "));
    paused.program.signal(Signal::SIGSTOP);
    drop(killed);
    cut_off.until_shared_by(&[&cut_off]).await;
    cut_off.expect_results(jobs).await;
    let successors_token = cut_off.program.printed().iter().map(|line| token(line)).max().unwrap();

    paused.program.printed();
    paused.program.signal(Signal::SIGCONT);
    cut_off.until_shared_by(&[&paused, &cut_off]).await;
    until(async || cut_off.call("GET /peer", "") == Some(format!("http://{}", paused.address))).await;

    let session = session_of(&zk, &cut_off).await;
    proxy.stall_both();
    let jobs = paused.submit().await;
    until(async || cut_off.call("GET /ready", "").is_none()).await;
    paused.until_shared_by(&[&paused]).await;
    paused.expect_results(jobs).await;
    proxy.resume_both();
    assert_eq!(cut_off.fetch("GET /ready", "").await, "ready\n");
    paused.until_shared_by(&[&paused, &cut_off]).await;
    assert_ne!(session_of(&zk, &cut_off).await, session);

    let resumed = paused.program.printed();
    let is_new = |line: &String| token(line) > successors_token;
    assert!(!resumed.is_empty() && resumed.iter().all(is_new), "it worked on after its pause: {resumed:#?}");
}

#[tokio::test]
async fn it_serves_for_as_long_as_it_is_registered() {
    let (root, proxy) = (new_root().await, Proxy::start(Server::shared().address()).unwrap());
    let zk = connect(&(Server::shared().connect_string() + &root)).await;
    let instance = Instance::start(&(proxy.connect_string() + &root), "30s");
    instance.until_shared_by(&[&instance]).await;
    assert!(session_of(&zk, &instance).await.is_some());

    let deregistration = proxy.once(|frame| frame.opcode == Some(opcode::DELETE), Verdict::Hold);
    instance.program.signal(Signal::SIGTERM);
    until(async || deregistration.has_sprung()).await;
    until(async || instance.call("GET /ready", "").is_none()).await;
    assert!(session_of(&zk, &instance).await.is_some(), "it answers while it is still registered");
    until(async || {
        proxy.release();
        session_of(&zk, &instance).await.is_none()
    })
    .await;
    instance.program.finish();
}
