//! Settings, TLS, SASL, outages and `doctor`.

use actix_zookeeper_testkit::{Authority, Ensemble, Mode, Port, Proxy, Server, Tls, Verdict, opcode};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::running::{Place, Running, until};

/// The step at which `doctor` fails.
fn diagnosis(place: &Place, options: &str) -> Value {
    let output = place.run(&format!("--json {options} doctor")).fails(3, "failed a check");
    let reports = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    // `localhost` may also have an IPv6 address, on which nothing listens.
    let mut reports =
        reports.filter(|report| report["address"].as_str().is_some_and(|it| it.starts_with("127.")));
    reports.next().unwrap()["failed"].take()
}

#[test]
fn a_variable_never_redirects_a_file_on_the_command_line() {
    let [file, variable, flag] = ["file", "variable", "flag"].map(|name| {
        let place = Place::new();
        place.ok(&format!("set / {name}"));
        place
    });
    let content = format!("servers = '{}'\narbiter = 'caller'\nconnect_timeout = '60s'", file.servers);
    variable.write("zk.toml", content);
    variable.write("serverless.toml", "arbiter = 'caller'");
    let run = |arguments, name, value| Running::start(variable.command(arguments).env(name, value)).finish();
    assert_eq!(run("--config zk.toml get /", "ZK__SERVERS", file.servers.as_str()).ok(), "file");
    // The other cluster's settings stay away too.
    let pinned = run("--config zk.toml create /a", "ZK__DEFAULT_ACL", "world:anyone:r");
    pinned.fails(0, "zk.toml names other servers than ZK__SERVERS");
    assert_eq!(file.ok("getAcl /a"), "world:anyone:cdrwa\n");

    assert_eq!(run("get /", "ZKCTL_CONFIG", "zk.toml").ok(), "variable");
    assert_eq!(variable.ok("--config serverless.toml get /"), "variable");
    assert_eq!(variable.ok(&format!("--config zk.toml --server {} get /", flag.servers)), "flag");
}

#[test]
fn a_missing_chroot_is_named_with_the_command_that_creates_it() {
    let outer = Place::new();
    outer.ok("create /a");
    let place = Place::at(format!("{}/my shop", outer.servers));
    let mut advice = String::new();
    for command in ["create -p /a/b", "create /a", "ls /", "ls -R /", "set /a x", "export /", "diff /a /b"] {
        let ended = place.run(command);
        assert!(!ended.errors.contains("-p creates"), "{ended:?}");
        advice = ended.errors.split_once("my shop\", run: zkctl").expect(command).1.to_owned();
    }
    let mut copy = outer.command("cp -p /a /a --to-server");
    Running::start(copy.arg(&place.servers)).finish().fails(1, &advice);

    Running::start(place.program("sh").args(["-c", &format!("$ZKCTL {advice}")])).finish().ok();
    place.ok("create -p /a/b");
}

#[test]
fn a_write_without_an_answer_has_a_status_of_its_own() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    let server = format!("--server {}{}", proxy.connect_string(), place.root);
    for (command, opcode) in [
        ("create /a", opcode::CREATE),
        ("set /a x", opcode::SET_DATA),
        ("setAcl /a world:anyone:ra", opcode::SET_ACL),
        ("delete /a", opcode::DELETE),
    ] {
        let _trap = proxy.once(move |frame| frame.reply_to == Some(opcode), Verdict::CutBefore);
        place.run(&format!("{server} {command}")).fails(4, "");
    }
    assert_eq!(place.ok("ls /"), "");
}

#[test]
fn a_refused_connection_names_its_cause() {
    let port = Port::reserve().unwrap();
    let place = Place::at(port.address().to_string());
    assert_eq!(place.run("--timeout 1s ls /").fails(3, "refused"), "");
    assert_eq!(
        place.feed("--timeout 1s --keep-going", "ls /\nversion\nls /").errors.matches("refused").count(),
        2
    );
    assert_eq!(diagnosis(&place, ""), "tcp");
}

#[test]
fn tls_and_sasl_come_from_the_config_file() {
    let (authority, stranger) = (Authority::new().unwrap(), Authority::new().unwrap());
    let server =
        Server::builder().tls(Tls::new(&authority).unwrap()).sasl_user("bob", "secret").enforce_sasl();
    let (server, identity) = (server.start().unwrap(), authority.client("bob").unwrap());
    let place = Place::at(server.tls_connect_string());
    let tls = |authority: &Authority| {
        let (ca, cert, key) = (authority.ca_file(), identity.cert_file(), identity.key_file());
        format!("[tls]\nca_file = {ca:?}\ncert_file = {cert:?}\nkey_file = {key:?}\n")
    };
    let sasl =
        |password| format!("[sasl]\nmechanism = 'digest-md5'\nusername = 'bob'\npassword = '{password}'");
    place.write("good.toml", tls(&authority) + &sasl("secret"));
    place.write("password.toml", tls(&authority) + &sasl("wrong"));
    place.write("anonymous.toml", tls(&authority));
    place.write("stranger.toml", tls(&stranger));

    let identities = place.ok("--config good.toml whoami");
    assert!(identities.contains("sasl: bob") && identities.contains("x509: CN=bob"), "{identities}");
    assert!(place.run("--config good.toml doctor").text().contains("sasl:bob"));
    place.run("--config password.toml ls /").fails(3, "authentication failed");
    place.run("--config anonymous.toml ls /").fails(3, "authenticated");
    for (file, step) in [("password", "auth"), ("anonymous", "auth"), ("stranger", "tls")] {
        assert_eq!(diagnosis(&place, &format!("--config {file}.toml")), step, "{file}");
    }
    assert_eq!(diagnosis(&place, "--timeout 3s"), "handshake");
}

#[test]
fn doctor_tells_role_and_version() {
    let report = Place::new().json("doctor");
    assert_eq!(
        [&report["role"], &report["version"]],
        ["standalone", &Server::shared().version().to_string()]
    );
    assert!(report["failed"].is_null() && report["round_trip_ms"].is_number());
    assert_eq!(diagnosis(&Place::at(Server::shared().connect_string() + "/no-such-root"), ""), "read");
}

#[test]
fn doctor_tells_two_servers_from_two_ways_to_one() {
    let (server, proxy) = (Server::shared(), Proxy::start(Server::shared().address()).unwrap());
    Place::at(format!("{},{}", server.connect_string(), proxy.connect_string())).ok("doctor");
    let other = Server::start().unwrap();
    let report = Place::at(format!("{},{}", server.connect_string(), other.connect_string())).run("doctor");
    assert!(report.fails(3, "1 of 2").contains(&format!("another cluster than {}", server.connect_string())));
}

#[test]
fn watch_reports_events_gaps_and_sessions() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    let server = format!("--server {}{}", proxy.connect_string(), place.root);
    let mut watch = place.start(&format!("{server} watch -R /w"));
    watch.expect("session connected 0x");
    place.script("create -p /w/a\nset /w/a 1\ndelete /w/a");
    for line in ["created /w\n", "created /w/a\n", "changed /w/a\n", "deleted /w/a\n"] {
        watch.expect(line);
    }
    proxy.cut();
    watch.expect("session disconnected");
    watch.expect("gap /w");
    watch.process.signal(Signal::SIGINT);
    assert_eq!(watch.finish().status, 130);

    let mut watch = place.start(&format!("{server} --session-timeout 4s --json watch --data /w"));
    watch.expect("\"connected\"");
    watch.expect("\"value\"");
    proxy.refuse();
    proxy.cut();
    watch.expect("\"expired\"");
    place.ok("set /w unseen");
    proxy.accept().unwrap();
    watch.expect("the watch was set again");
    watch.expect("\"unseen\"");
    place.ok("create /w/b");
    watch.expect("\"children\"");
}

#[test]
fn a_hard_quota_is_refused_where_it_would_be_ignored() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    // As a server before 3.7 answers: the xid, the zxid and "unimplemented".
    proxy.intercept(|frame| match frame.reply_to {
        Some(opcode::WHO_AM_I) => Verdict::Replace([&frame.bytes[..12], &(-6i32).to_be_bytes()].concat()),
        _ => Verdict::Pass,
    });
    let (old, root) = (Place::at(proxy.connect_string()), &place.root);
    for limits in ["-N 5", "-n 1 -B 5"] {
        old.run(&format!("setquota {limits} {root}")).fails(1, "needs ZooKeeper 3.7");
    }
    old.run(&format!("listquota {root}")).fails(1, "has no quota");
    old.script(&format!("setquota -n 5 {root}\ndelquota {root}"));
}

#[test]
fn the_ensemble_is_shown_and_changed() {
    let ensemble = Ensemble::start(3).unwrap();
    let (leader, leaving) =
        (ensemble.leader().unwrap(), ensemble.followers().unwrap()[0].member_id().unwrap());
    let place = Place::at(leader.connect_string());
    let before = place.json("config");
    assert_eq!(
        place.ok(&format!("--server {} doctor", ensemble.connect_string())).matches("cluster    ok").count(),
        3
    );
    let stranger = Server::shared().connect_string();
    let mixed = place.run(&format!("--json --server {stranger},{} doctor", ensemble.connect_string()));
    let reports = mixed.fails(3, "1 of 4 servers");
    assert!(reports.lines().next().unwrap().contains("belongs to another cluster"), "{reports}");
    assert!(place.ok("config -c").contains(&leader.connect_string()));
    place.run(&format!("reconfig -remove {leaving}")).fails(1, "does not allow");

    place.write("zk.toml", format!("[[auth]]\nscheme = 'digest'\ncredential = '{}'", Server::SUPER_USER));
    place.write("members", format!("\u{feff}# all\r\n{}", place.ok("config").replace('\n', "\r\n")));
    place.run(&format!("--config zk.toml reconfig -v 1 -remove {leaving}")).fails(1, "version");
    let version = before["version"].as_str().unwrap();
    let after = place.json(&format!("--config zk.toml reconfig -v {version} -remove {leaving}"));
    assert_eq!(after["members"].as_array().unwrap().len(), 2);
    // It is refused while the member that left is on its way back to the leader.
    let rejoin = || place.run("--config zk.toml reconfig -file members").status == 0;
    until(rejoin, || "the third member".into());
    assert_eq!(place.json("config")["members"], before["members"]);
}

#[test]
fn a_server_without_a_quorum_is_used_only_when_asked_for() {
    let ensemble = Ensemble::builder(2).read_only_mode().start().unwrap();
    let [survivor, other] = ensemble.members() else { panic!("expected two members") };
    let place = Place::at(survivor.connect_string());
    place.ok("create /a kept");
    other.kill();
    survivor.wait_for_mode(Mode::ReadOnly).unwrap();

    assert_eq!(place.ok("--read-only get /a"), "kept");
    assert!(place.ok("--read-only export /a").contains("\"kept\""));
    assert_eq!(place.ok("--read-only diff /a /a"), "");
    place.write("service.toml", "allow_read_only = true");
    for command in ["export /a", "diff /a /a"] {
        assert_eq!(place.run(&format!("--config service.toml {command}")).fails(3, "may be stale"), "");
    }
    place.run("--read-only deleteall /a").fails(1, "read-only");
    place.run("--read-only lock --no-wait /l -- true").fails(125, "a lock needs a server with a quorum");
    place.run("--read-only lock --wait 50ms /l -- true").fails(125, "with a quorum; gave up waiting");
    place.start("--read-only lock /l -- true").expect_note("with a quorum; waiting for one");
    place.run("--timeout 1s get /a").fails(3, "could not connect");
}
