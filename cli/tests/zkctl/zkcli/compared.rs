//! The same input to the real zkCli and to `zkctl --zkcli` must give the same output, errors and exit status.

use std::process::Command;

use actix_zookeeper_testkit::{Ensemble, Port, Server};
use regex::Regex;
use similar::TextDiff;

use super::real::zkcli;
use crate::running::{Ended, Place, Running};

/// `ROOT` stands for each tool's own node. A line that starts with `3.9: ` is for that release and later ones.
const SCRIPT: &str = include_str!("script.txt");
/// Of one length, because some errors give an offset in the path.
const ROOTS: [&str; 2] = ["/by-zkCli", "/by-zkctl"];

fn replace(text: &str, pattern: &str, by: &str) -> String {
    Regex::new(pattern).unwrap().replace_all(text, by).into_owned()
}

/// All that a script can see of a run, without what differs from one run to the next.
fn transcript(ended: &Ended, root: &str) -> String {
    let output = ended.text().replace(root, "ROOT");
    // zkCli prints events from another thread, so they have no fixed place, and it may exit before the
    // session's latest state.
    let event = r"\nWatchedEvent (state:\w+ type:\w+ path:\S+)( zxid: -?\d+)?\n";
    let mut events: Vec<_> =
        Regex::new(event).unwrap().captures_iter(&output).map(|it| it[1].to_owned()).collect();
    events.retain(|event| !event.contains("type:None"));
    events.sort();
    let output = replace(&output, &format!("\nWATCHER::\n|{event}"), "");
    let output = replace(&output, r"(?m)^(.Zxid|ephemeralOwner) = 0x[1-9a-f][0-9a-f]*$", "$1 = ID");
    let output =
        replace(&output, r"(?m)^(.time) = \w{3} \w{3} \d\d \d\d:\d\d:\d\d (\w+) \d{4}$", "$1 = DATE $2");
    let errors = replace(&ended.errors.replace(root, "ROOT"), r"(?m)^(SLF4J: |\tat ).*\n", "");
    // Debian corrects this slip in Apache's text.
    let errors = errors.replace("commmitted", "committed");
    format!("{output}EVENTS\n{}\nERRORS\n{errors}STATUS {}\n", events.join("\n"), ended.status)
}

/// Runs both tools side by side, and returns the transcript.
#[track_caller]
fn compare(place: &Place, arguments: &str, input: &str) -> String {
    let start = |mut command: Command, root| {
        command.args(["-server", &place.servers, "-timeout", "60000"]).env("TZ", "Asia/Tokyo");
        let mut running = Running::start(command.args(arguments.replace("ROOT", root).split_whitespace()));
        running.send(input.replace("ROOT", root));
        (running, root)
    };
    let runs = [start(zkcli(place), ROOTS[0]), start(place.command("--zkcli"), ROOTS[1])];
    let [theirs, ours] = runs.map(|(running, root)| transcript(&running.finish(), root));
    assert!(
        theirs == ours,
        "{}",
        TextDiff::from_lines(&theirs, &ours).unified_diff().header("zkCli", "zkctl")
    );
    ours
}

fn is_3_9(server: &Server) -> bool {
    let version = server.version();
    (version.major, version.minor) >= (3, 9)
}

#[test]
fn every_command_in_a_script() {
    let place = Place::at(Server::shared().connect_string());
    let lines = SCRIPT.lines().filter_map(|line| match line.strip_prefix("3.9: ") {
        Some(newer) => is_3_9(Server::shared()).then_some(newer),
        None => Some(line),
    });
    let seen = compare(&place, "", &(lines.collect::<Vec<_>>().join("\n") + "\n"));
    for wanted in
        ["ctime = DATE JST\n", "type:NodeDeleted path:ROOT/w\n", "Created ROOT/mine\n", "STATUS 1\n"]
    {
        assert!(seen.contains(wanted), "{wanted:?} in {seen}");
    }
}

#[test]
fn a_command_on_the_command_line() {
    let place = Place::new();
    place.script("create /a first\ncreate /a/b");
    assert!(compare(&place, "get -s -w /a", "").contains("\nfirst\ncZxid"));
    assert!(compare(&place, "-unknown delete /a", "").ends_with("Node not empty: /a\nSTATUS 1\n"));
}

#[test]
fn an_uncaught_exception_ends_a_script() {
    let place = Place::new();
    let seen = compare(
        &place,
        "",
        "create ROOT\nsync /\nredo 0\nredo 9\nredo 3\nhistory\ndelete -v x ROOT\ndelete ROOT\n",
    );
    assert!(seen.ends_with("For input string: \"x\"\nSTATUS 1\n"), "{seen}");
    assert_eq!(place.ok("ls /"), "by-zkCli\nby-zkctl\n");
}

#[test]
fn the_members_and_hard_quotas_of_an_ensemble() {
    let ensemble = Ensemble::builder(1)
        .each(|server| server.super_user().property("zookeeper.enforceQuota", true))
        .start()
        .unwrap();
    let (place, member) = (Place::at(ensemble.connect_string()), &ensemble.config_lines()[0]);
    let ports = [(); 3].map(|()| Port::reserve().unwrap());
    let [quorum, election, client] = ports.each_ref().map(|port| port.address().port());
    let refused = format!(
        "config -s\nconfig -c\nreconfig -remove 1\naddauth digest super:test\nreconfig -v 5 -remove 1\n\
         reconfig -remove 1\nreconfig -add nonsense\nreconfig -add 2=127.0.0.1:{quorum}:{election};{client}\n\
         create ROOT\nsetquota -B 1 ROOT\nset ROOT long\ncreate ROOT/a long\nsync /\n"
    );
    let seen = compare(&place, "", &refused);
    for wanted in
        ["\nversion=", "version No is not valid : ", "No quorum of new", "Quota has exceeded : ROOT\n"]
    {
        assert!(seen.contains(wanted), "{wanted:?} in {seen}");
    }

    // Each change has a new version, so the tools take turns.
    place.write("members", member);
    let changes =
        format!("addauth digest super:test\nreconfig -file members\nreconfig -s -members {member}\nsync /\n");
    let [theirs, ours] = [zkcli(&place), place.command("--zkcli")].map(|mut command| {
        let mut running = Running::start(command.args(["-server", &place.servers]).env("TZ", "UTC"));
        running.send(&changes);
        replace(&transcript(&running.finish(), "ROOT"), r"version=\w+", "version=ID")
    });
    assert_eq!(theirs, ours);
    assert_eq!(ours.matches("Committed new configuration:\nserver.1=").count(), 2, "{ours}");
}
