//! `lock`.

use std::thread;

use actix_zookeeper_testkit::{Ensemble, Proxy, Server};
use nix::sys::signal::Signal;

use crate::running::{Place, Running, until};

/// Holds standard output open, so a test that sees the output's end has seen the end of this too.
const STUBBORN: &str = "(trap '' TERM; echo started; exec sleep 300) & wait";

fn locked(place: &Place, options: &str, script: &str) -> Running {
    Running::start(place.command(&format!("lock {options} /lock --")).args(["sh", "-c", script]))
}

#[test]
fn holders_take_turns_with_rising_tokens() {
    let place = Place::new();
    let mut first = locked(&place, "", "echo $ZK_FENCING_TOKEN; read line; touch done; exit 7");
    let token: i64 = first.expect("\n").parse().unwrap();
    let node = place.ok("ls /lock");
    assert!(node.starts_with("_c_") && node.ends_with("-lock-0000000000\n"), "{node}");
    assert_eq!(locked(&place, "--no-wait", "echo ran").finish().fails(75, "someone else holds"), "");
    assert_eq!(locked(&place, "--wait 1s", "echo ran").finish().fails(75, "gave up waiting"), "");
    assert_eq!(locked(&place, "-n -E 9", "echo ran").finish().fails(9, "someone else holds"), "");
    assert_eq!(locked(&place, "-n -E 0", "echo ran").finish().ok(), "");

    let second = locked(&place, "", "test -e done && echo $ZK_FENCING_TOKEN");
    until(|| place.ok("ls /lock").lines().count() == 2, || "a second contender".into());
    assert_eq!(first.finish().status, 7);
    assert!(second.finish().ok().trim().parse::<i64>().unwrap() > token);
    place.run("lock /lock -- no-such-program").fails(127, "no-such-program");
}

#[test]
fn its_own_failures_differ_from_those_of_the_command() {
    let place = Place::new();
    for status in [1, 2, 3] {
        assert_eq!(locked(&place, "", &format!("exit {status}")).finish().status, status);
    }
    place.run("lock /a//b -- true").fails(125, "/a//b");
    place.run("--config missing.toml lock /lock -- true").fails(125, "missing.toml");
    place.ok("create /closed data world:anyone:r");
    place.run("lock /closed -- true").fails(125, "the ACL does not allow this");
}

#[test]
fn only_an_interrupted_command_has_the_rest_of_its_group_stopped() {
    let place = Place::new();
    let daemon = "(until test -e go; do sleep 0.01; done; touch alive) >/dev/null 2>&1 &";
    locked(&place, "", daemon).finish().ok();
    place.write("go", "");
    until(|| place.directory.path().join("alive").exists(), || "the daemon".into());

    let mut holder = locked(&place, "--session-timeout 10s", STUBBORN);
    holder.expect("started");
    holder.process.signal(Signal::SIGTERM);
    assert_eq!(holder.finish().status, 128 + Signal::SIGTERM as i32);
}

/// Each holder's command outlasts TERM, and holds a file lock that ends with its last process. Its successor, on the
/// leader, fails if it finds that file locked.
#[test]
fn the_command_is_dead_before_the_lock_passes() {
    let ensemble = Ensemble::builder(3)
        .partitionable()
        .each(|server| server.config("tickTime=2000").config("syncLimit=10"))
        .start()
        .unwrap();
    let (leader, follower) = (ensemble.leader().unwrap(), ensemble.followers().unwrap()[0]);
    let place = Place::at(leader.connect_string());
    let start = |name: &str, server: &Server, session_timeout: &str, script: &str| {
        let options = format!("--server {} --session-timeout {session_timeout}", server.connect_string());
        let arguments = format!("lock {options} /{name} -- flock -n {name}");
        Running::start(place.command(&arguments).args(["sh", "-c", script]))
    };
    let contest = |name: &str, server: &Server, strike: &dyn Fn(&Running)| {
        let mut holder = start(name, server, "8s", STUBBORN);
        holder.expect("started");
        // With a short session, a stall just after the grant would stop the successor's command too.
        let successor = start(name, leader, "60s", "echo alone");
        strike(&holder);
        assert_eq!(successor.finish().ok(), "alone\n", "{name}");
        holder
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            let holder = contest("cut-off", follower, &|_| ensemble.block(follower, leader));
            holder.finish().fails(124, "the command was stopped");
        });
        scope.spawn(|| {
            let holder = contest("stopped", leader, &|holder| holder.process.signal(Signal::SIGSTOP));
            holder.process.signal(Signal::SIGCONT);
            holder.finish().fails(124, "the command was stopped");
        });
        contest("killed", leader, &|holder| holder.process.signal(Signal::SIGKILL)).finish();
    });
}

#[test]
fn a_command_that_kills_zkctl_at_its_very_start_is_stopped() {
    let place = Place::new();
    assert_eq!(locked(&place, "", "kill -KILL $PPID; exec sleep 300").finish().status, -9);
}

#[test]
fn signals_reach_the_whole_group() {
    let place = Place::new();
    for signal in [Signal::SIGTERM, Signal::SIGUSR1] {
        let mut holder = locked(&place, "", "sleep 300 & echo started; wait");
        holder.expect("started");
        holder.process.signal(signal);
        assert_eq!(holder.finish().status, 128 + signal as i32);
    }
    assert_eq!(place.ok("find / --ephemeral"), "");
}

#[test]
fn a_lost_lock_stops_the_whole_group() {
    let place = Place::new();
    let mut holder = locked(&place, "--session-timeout 10s", STUBBORN);
    holder.expect("started");
    place.ok(&format!("delete /lock/{}", place.ok("ls /lock")));
    holder.finish().fails(124, "its node was deleted; the command was stopped");
}

#[test]
fn a_short_outage_is_survived_and_a_long_one_stops_the_group() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    let server = format!("--server {}{}", proxy.connect_string(), place.root);
    let mut holder = locked(&place, &server, "echo started; read line");
    holder.expect("started");
    proxy.cut();
    until(|| proxy.accepted_connections() > 1, || "a new link".into());
    holder.send("\n");
    holder.finish().ok();

    let mut holder = locked(&place, &format!("{server} --session-timeout 6s"), STUBBORN);
    holder.expect("started");
    proxy.stall_both();
    holder.finish().fails(124, "the command was stopped");
}
