//! `lock`.

use actix_zookeeper_testkit::{Proxy, Server};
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
    assert_eq!(locked(&place, "--no-wait", "echo ran").finish().fails(1, "someone else holds"), "");
    assert_eq!(locked(&place, "--wait 50ms", "echo ran").finish().fails(1, "gave up waiting"), "");

    let second = locked(&place, "", "test -e done && echo $ZK_FENCING_TOKEN");
    until(|| place.ok("ls /lock").lines().count() == 2, || "a second contender".into());
    assert_eq!(first.finish().status, 7);
    assert!(second.finish().ok().trim().parse::<i64>().unwrap() > token);
    place.run("lock /lock -- no-such-program").fails(127, "no-such-program");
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
    holder.finish().fails(1, "its node was deleted; the command was stopped");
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
    holder.finish().fails(3, "the command was stopped");
}
