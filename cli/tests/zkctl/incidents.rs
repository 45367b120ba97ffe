//! `status`, `top`, `sessions` and `locks`.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
    time::Duration,
};

use actix_zookeeper::{
    Client,
    recipes::{Election, Mutex, ReadWriteLock, Semaphore},
};
use actix_zookeeper_testkit::{Authority, Ensemble, Server, Tls};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    running::{Place, Running, until},
    terminal::Terminal,
};

pub fn objects(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn column(objects: &[Value], key: &str) -> Value {
    objects.iter().map(|object| object[key].clone()).collect()
}

/// A server that answers each four-letter command as `answer` says.
fn scripted(mut answer: impl FnMut(&str) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut word = [0; 4];
            if stream.read_exact(&mut word).is_ok() {
                let _ = stream.write_all(answer(&String::from_utf8_lossy(&word)).as_bytes());
            }
        }
    });
    address
}

fn summary(role: &str, zxid: u64) -> String {
    format!(
        "Zookeeper version: 3.9.3-x\nLatency min/avg/max: 0/0.5/9\nReceived: 1\nSent: 1\nConnections: 1\n\
         Outstanding: 4\nZxid: {zxid:#x}\nMode: {role}\nNode count: 5\n"
    )
}

#[test]
fn an_ensemble_is_followed_over_tls_until_it_has_no_quorum() {
    let authority = Authority::new().unwrap();
    let ensemble = Ensemble::builder(3).tls(Tls::new(&authority).unwrap()).start().unwrap();
    let (leader, followers) = (ensemble.leader().unwrap(), ensemble.followers().unwrap());
    let identity = authority.client("app").unwrap();
    let (ca, cert, key) = (authority.ca_file(), identity.cert_file(), identity.key_file());
    let place = Place::at([leader, followers[0], followers[1]].map(Server::tls_connect_string).join(","));
    place.write("tls.toml", format!("[tls]\nca_file = {ca:?}\ncert_file = {cert:?}\nkey_file = {key:?}"));
    let run = |arguments: &str| place.run(&format!("--config tls.toml --json {arguments}"));

    let mut owner = place.start("--config tls.toml");
    owner.send("create /l\ncreate -e -s /l/lock- me\n");
    owner.expect("lock-0");
    until(|| column(&objects(&run("status").text()), "lag") == json!([0, 0, 0]), || "no lag".into());
    assert_eq!(column(&objects(&run("status").ok()), "role"), json!(["leader", "follower", "follower"]));
    let holder = &objects(&run("locks /l").ok())[0];
    let listed = run(&format!("sessions -i 100ms {}", holder["session"].as_str().unwrap())).fails(0, "");
    let [session] = &objects(&listed)[..] else { panic!("{listed}") };
    assert_eq!([&session["client"], &session["ephemerals"]], [&holder["client"], &json!([holder["path"]])]);
    assert!(holder["client"].as_str().unwrap().starts_with("127.0.0.1:"));

    // The plain port lists no TLS client, but the session is still seen by its node.
    let plain = Place::at(followers[0].connect_string());
    let unseen = plain.run("--json sessions --discover -i 100ms").fails(0, "to the other client port");
    assert!(objects(&unseen).iter().any(|it| it["session"] == holder["session"] && it["client"].is_null()));
    plain.run("locks /l").fails(0, "a server or port that was not asked");
    plain.run("status").fails(0, "the leader is not among");
    assert_eq!(objects(&plain.ok("--json status --discover")).len(), 3);
    let without_tls = || place.run("--timeout 1s status").errors;
    until(|| without_tls().contains("no answer within 1s; this port speaks TLS"), without_tls);

    followers.into_iter().for_each(Server::kill);
    let roles = || column(&objects(&run("status").fails(3, "are not healthy")), "role");
    until(|| roles() == json!(["not-serving", "unreachable", "unreachable"]), || roles().to_string());
}

#[test]
fn a_silent_server_is_given_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let place = Place::at(silent.local_addr().unwrap().to_string());
    let members = objects(&place.run("--json --timeout 100ms status").fails(3, "1 of 1 servers"));
    assert_eq!([&members[0]["role"], &members[0]["problem"]], ["unreachable", "no answer within 100ms"]);
}

#[test]
fn lag_is_counted_across_epochs() {
    let members = [
        ("leader", 0x3_0000_0009),
        ("follower", 0x3_0000_0002),
        ("observer", 0x3_0000_000a),
        ("follower", 0x2_0000_0500),
        ("leader", 0x2_0000_0400),
        ("standalone", 0x7),
    ];
    let place = Place::at(members.map(|(role, zxid)| scripted(move |_| summary(role, zxid))).join(","));
    let members = objects(&place.run("--json status").fails(3, "2 of 6"));
    assert_eq!(column(&members, "lag"), json!([0, 7, 0, 9, 9, null]));
    assert_eq!(column(&members, "lag_is_minimum"), json!([false, false, false, true, true, null]));
    assert!(place.run("status").fails(3, "deposed").contains(">=9"));
}

#[test]
fn what_a_server_prints_is_bounded_and_stays_text() {
    Place::at(scripted(|_| "x".repeat(70_000))).run("status").fails(3, "longer than 64.00 KiB");
    Place::at(scripted(|_| "HTTP/1.1 400\r\n".into())).run("status").fails(3, "not ZooKeeper's");
    let place = Place::at(scripted(|word| match word {
        "srvr" => summary("\x1b]0;title", 1),
        _ => " /\x1b[5m:1[1](queued=0,recved=2,sent=2,sid=0x1)\n\n".into(),
    }));
    let mut top = Terminal::open(&place, &["top"]);
    top.screen.expect("\\x1b]0;title");
    top.screen.expect("\\x1b[5m:1");
    top.press("\x03", "");
    assert_eq!(top.process.status(), 130);
}

#[test]
fn the_busiest_client_is_the_one_that_sends_most_now() {
    let mut samples = 0;
    let place = Place::at(scripted(move |word| match word {
        "srvr" => summary("standalone", 1),
        "stat" => {
            samples += 1;
            let line = |port, count| format!(" /10.0.0.9:{port}[1](queued=0,recved={count},sent={count})\n");
            format!("Clients:\n{}{}\n", line(1, 1_000_000), line(2, samples * 1000))
        }
        "cons" => "cons is not executed because it is not in the whitelist.\n".into(),
        _ => panic!("top sent {word}"),
    }));
    let reports = objects(&place.ok("--json top -n 2 -i 100ms"));
    let [_, report] = &reports[..] else { panic!("{reports:?}") };
    let clients = report["clients"].as_array().unwrap();
    assert_eq!(column(clients, "client"), json!(["10.0.0.9:2", "10.0.0.9:1"]));
    assert!((1.0..=10_000.0).contains(&clients[0]["requests_per_second"].as_f64().unwrap()));
    assert_eq!(clients[1]["requests_per_second"], 0.0);
    assert!(report["notes"][0].as_str().unwrap().contains("sessions are missing"));
}

#[test]
fn a_default_whitelist_gives_what_it_can_and_is_named() {
    let server = Server::builder().property("zookeeper.4lw.commands.whitelist", "srvr").start().unwrap();
    let place = Place::at(server.connect_string());
    let _owner = place.session("create /l\ncreate -e -s /l/lock- me");
    let advice = |word| format!("`{word}` is refused; add it to 4lw.commands.whitelist");
    assert_eq!(place.json("status")["role"], "standalone");
    let top = place.ok("top -n 1 -i 100ms");
    assert!(top.contains("standalone") && top.contains(&advice("cons")), "{top}");
    let sessions = place.run("sessions -i 100ms");
    sessions.fails(1, &advice("cons"));
    sessions.fails(1, &advice("dump"));
    assert!(place.run("locks /l").fails(0, &advice("cons")).ends_with("lock-0000000000  me\n"));
}

#[test]
fn sessions_list_their_ephemeral_nodes() {
    let place = Place::new();
    let _owner = place.session("create -e /b\ncreate -e '/a ü:'");
    let session = place.json("stat /b")["stat"]["ephemeral_owner"].as_str().unwrap().to_owned();
    let listed = place.run(&format!("sessions -i 100ms {session}")).fails(0, "");
    assert!(listed.ends_with(&format!(" 2\n  {0}/a ü:\n  {0}/b\n", place.root)), "{listed}");
    place.run("sessions -i 100ms 0x1").fails(1, "no connection");
    place.run("top -i 1ms").fails(2, "between 100 ms");
    let mut top = place.start("top -i 100ms --clients 1000");
    top.expect(&session);
    top.process.signal(Signal::SIGINT);
    assert_eq!(top.finish().status, 130);
}

/// The state, kind and data of each contender.
fn line(place: &Place, path: &str) -> String {
    let contenders = objects(&place.run(&format!("--json locks {path}")).text());
    let words = |it: &Value| ["state", "kind", "data"].map(|key| it[key].as_str().unwrap_or("-")).join(" ");
    contenders.iter().map(words).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn await_line(place: &Place, path: &str, expected: &str) {
    until(|| line(place, path) == expected, || format!("{expected:?}, and not {:?}", line(place, path)));
}

#[test]
fn our_locks_show_their_holders_and_waiters() {
    const EVER: Duration = Duration::MAX;
    let (place, runtime) = (Place::new(), tokio::runtime::Runtime::new().unwrap());
    let mut config: actix_zookeeper::Config = place.servers.parse().unwrap();
    config.session_timeout = Duration::from_secs(60);
    let zk = runtime.block_on(Client::connect(config)).unwrap();
    for (path, contenders) in [
        ("/mutex", &["holds lock a", "waits lock b", "waits lock c"][..]),
        ("/rw", &["holds read a", "holds read b", "waits write c", "waits read d"]),
        ("/semaphore", &["holds lease a", "holds lease b", "waits lease c", "waits lease "]),
        ("/election", &["holds latch a", "waits latch b"]),
    ] {
        for (index, contender) in contenders.iter().enumerate() {
            let [_, kind, data] = contender.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            let zk = zk.clone();
            runtime.spawn(async move {
                let _held: Box<dyn Send> = match kind {
                    "lock" => Box::new(Mutex::new(&zk, path).data(data).lock(EVER).await),
                    "read" => Box::new(ReadWriteLock::new(&zk, path).data(data).read(EVER).await),
                    "write" => Box::new(ReadWriteLock::new(&zk, path).data(data).write(EVER).await),
                    "lease" => Box::new(Semaphore::new(&zk, path, 2).data(data).acquire(EVER).await),
                    _ => Box::new(Election::latch(&zk, path).join(data)),
                };
                std::future::pending::<()>().await;
            });
            await_line(&place, path, &contenders[..=index].join(", "));
        }
    }
    assert_eq!(line(&place, "/semaphore/leases"), line(&place, "/semaphore"));
}

#[test]
fn kazoos_locks_show_their_holders_and_waiters() {
    const PROGRAM: &str = "
import sys, threading
from kazoo.client import KazooClient
zk = KazooClient(sys.argv[1], timeout=60)
zk.start(60)
for line in sys.stdin:
    threading.Thread(target=eval('zk.' + line).acquire, daemon=True).start()";
    let place = Place::new();
    let mut kazoo = Running::start(place.program("/usr/bin/python3").args(["-c", PROGRAM, &place.servers]));
    for (recipe, path, expected) in [
        ("ReadLock('/l', 'a')", "/l", "holds read a"),
        ("WriteLock('/l', 'b')", "/l", "holds read a, waits lock b"),
        ("ReadLock('/l', 'c')", "/l", "holds read a, waits lock b, waits read c"),
        ("Semaphore('/s', 'a')", "/s", "holds lease a"),
        ("Semaphore('/s')", "/s", "holds lease a, waits lease "),
    ] {
        kazoo.send(format!("{recipe}\n"));
        await_line(&place, path, expected);
    }
}

#[test]
fn unusual_lock_nodes_are_not_guessed_at() {
    let place = Place::new();
    for (path, names, expected, note) in [
        (
            "/a",
            "z-lock-0000000001 a-lock-0000000002 leases",
            "holds lock 0, waits lock 1",
            "such as \"/a/leases\"",
        ),
        ("/b", "__WRIT__0000000001 __READ__0000000001", "holds write 0, holds read 1", ""),
        (
            "/c",
            "__lock__0000000001 lock-0000000002 lock-0000000003",
            "holds lock 0, unknown lock 1, waits lock 2",
            "different recipes",
        ),
        (
            "/d",
            "z-lock-2147483647 lock--2147483648 a-lock-2147483647",
            "unknown lock 0, unknown lock 1, unknown lock 2",
            "overflowed",
        ),
        ("/f", "lock-0000000001 .keep", "unknown lock 0", "Curator waits until"),
        ("/e", "n_0000000001", "", "no holder"),
    ] {
        let creates =
            names.split(' ').enumerate().map(|(index, name)| format!("create -p {path}/{name} {index}\n"));
        place.script(&creates.collect::<String>());
        assert_eq!(line(&place, path), expected);
        place.run(&format!("locks {path}")).fails(0, note);
    }
    assert_eq!(line(&place, "/e --marker n_"), "holds lock 0");
    place.ok("setAcl /a/z-lock-0000000001 world:anyone:a");
    assert_eq!(line(&place, "/a"), "holds lock -, waits lock 1");
    place.feed("set /e/n_0000000001 -f -", "a\n\x1b[2J").ok();
    assert!(place.ok("locks /e --marker n_").ends_with("a\\x0a\\x1b[2J\n"));
    place.run("locks /missing").fails(1, "does not exist");
}
