//! What zkCli mode does where the real zkCli cannot be the judge.

use std::{os::unix::fs::symlink, process::Command};

use actix_zookeeper_testkit::{Port, Proxy, Server};
use nix::sys::signal::Signal;

use crate::{
    running::{Ended, Place, Running, ZKCTL},
    terminal::Terminal,
};

const CONNECTED: &str = "\nWATCHER::\n\nWatchedEvent state:SyncConnected type:None path:null zxid: -1\n";

/// zkctl under another name, in the directory `bin`.
pub fn linked(place: &Place, name: &str) -> Command {
    let link = place.directory.path().join("bin").join(name);
    if !link.exists() {
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(ZKCTL, &link).unwrap();
    }
    let mut command = place.program(link);
    command.env_remove("ZK__SERVERS");
    command
}

fn script(place: &Place, lines: &str) -> Ended {
    place.feed("--zkcli", lines)
}

#[test]
fn a_link_named_zkcli_or_zookeeper_shell_turns_it_on() {
    let place = Place::new();
    place.ok("create /a text");
    let expected = format!("Connecting to {}\n{CONNECTED}text\n", place.servers);
    for (name, options) in
        [("zkCli.sh", &["-server", "replaced:1", "-server"][..]), ("zookeeper-shell.sh", &[])]
    {
        let mut command = linked(&place, name);
        assert_eq!(
            Running::start(command.args(options).args([&place.servers, "get", "/a"])).finish().ok(),
            expected
        );
    }
    Running::start(&mut linked(&place, "zookeeper-shell.sh")).finish().fails(1, "usage: ");
    place.run("--zkcli --json ls /").fails(2, "--json cannot be used");
}

#[test]
fn the_status_is_that_of_the_last_command() {
    let place = Place::new();
    for (lines, status) in [
        ("get /missing\nls /", 0),
        ("ls /\nget /missing", 1),
        ("get /missing\nquit\nls /", 1),
        ("ls /\ntree /", 127),
        ("listquota /a", 0),
        ("close\nls /", 0),
        ("addauth unknown a\nls /\nls /", 1),
        ("connect :\nls /", 1),
    ] {
        assert_eq!(script(&place, lines).status, status, "{lines}");
    }
    let closed = script(&place, "quit").ok();
    assert!(
        closed.ends_with(&format!("{CONNECTED}{}", CONNECTED.replace("SyncConnected", "Closed"))),
        "{closed}"
    );
}

#[test]
fn the_forms_of_older_releases_keep_their_meaning() {
    let place = Place::new();
    let ended =
        script(&place, "create /a 1\ncreate /a/b\nset /a 2 7\ndelete /a/b 7\nset /a 3 0\nget /a\nls2 /a");
    assert_eq!(ended.errors.matches("version No is not valid : /a").count(), 2, "{}", ended.errors);
    assert!(ended.text().contains("\n3\n[b]\ncZxid = "), "{}", ended.text());
    place.run("--zkcli rmr /a").fails(0, "The command 'rmr' has been deprecated.");
    assert_eq!(place.ok("ls /"), "");
}

#[test]
fn a_recursive_set_acl_names_each_node_that_it_leaves_out() {
    let place = Place::new();
    place.script("create -p /a/b\nsetAcl /a world:anyone:cra");
    let output = place.ok("--zkcli setAcl -R -v 1 /a world:anyone:r");
    assert!(output.ends_with(&format!("{CONNECTED}KeeperErrorCode = BadVersion for /a/b\n")), "{output}");
    assert_eq!(place.script("getAcl /a\ngetAcl /a/b"), "world:anyone:r\nworld:anyone:cdrwa\n");
}

#[test]
fn what_cannot_be_undone_or_is_secret_stays_guarded() {
    let place = Place::new();
    let ended = script(
        &place,
        "create /a 1 digest:ann:hunter2:cdrwa\naddauth digest ann:hunter2\nann:hunter2\nhistory",
    );
    assert!(ended.errors.contains("matches nobody") && ended.errors.contains("Acl is not valid : /a\n"));
    assert!(ended.text().ends_with("0 - create\n1 - addauth\n2 - ann\n3 - history\n"), "{}", ended.text());
    assert!(!ended.errors.contains("hunter2"), "{}", ended.errors);

    let slips = script(&place, "create /a 1 digest:ann:ZZZZ\naddauth digest ann:my -ZZZZ");
    assert!(slips.errors.contains("Acl is not valid : /a\n") && slips.errors.contains("Unrecognized option"));
    assert!(!slips.errors.contains('Z'), "{}", slips.errors);

    // The small batches would take some nodes before the root is refused.
    let server = Server::start().unwrap();
    let whole = Place::at(server.connect_string());
    script(&whole, "create /a\ncreate /a/b\ndeleteall / -b 1").fails(0, "Failed to delete some node(s)");
    assert_eq!(whole.ok("ls /a"), "b\n");
}

#[test]
fn ephemeral_nodes_stay_until_the_session_expires_unless_it_is_closed() {
    let place = Place::new();
    place.run("--zkcli -timeout 60000 create -e /stays").fails(0, "Created /stays\n");
    script(&place, "create -e /goes\nquit").fails(0, "Created /goes\n");
    let mut interrupted = place.start("--zkcli");
    interrupted.send("create -e /interrupted\n");
    interrupted.expect_note("Created");
    interrupted.process.signal(Signal::SIGTERM);
    assert_eq!(interrupted.process.status(), 143);
    assert_eq!(place.ok("ls /"), "stays\n");
}

#[test]
fn events_come_while_a_script_waits_for_its_next_line() {
    let place = Place::new();
    let mut waiting = place.start("--zkcli");
    waiting.send("addWatch /\nsync /\n");
    waiting.expect("Sync is OK\n");
    place.ok("create /a");
    assert_eq!(
        waiting.expect(" zxid: "),
        "\nWATCHER::\n\nWatchedEvent state:SyncConnected type:NodeCreated path:/a"
    );
}

#[test]
fn without_a_server_each_call_loses_its_connection() {
    let port = Port::reserve().unwrap();
    let place = Place::at(port.address().to_string());
    let ended = place.feed("--zkcli --timeout 200ms", "ls /a\nsync /\nconfig");
    assert!(ended.fails(1, "could not connect").ends_with("disabled\nSync has failed. rc=-4\n"));
    let lost = "KeeperErrorCode = ConnectionLoss for";
    // The cause is told again only if it differs, as when an attempt ends before it hears the refusal.
    let (causes, calls): (Vec<_>, Vec<_>) = ended.errors.lines().partition(|it| it.starts_with("zkctl: "));
    assert_eq!(calls, [format!("{lost} /a"), format!("{lost} /zookeeper/config")]);
    assert!(ended.errors.starts_with("zkctl: ") && causes.windows(2).all(|it| it[0] != it[1]), "{causes:?}");
    place.run("--zkcli -timeout 400 -waitforconnection version").fails(1, "java.io.IOException");
}

#[test]
fn a_script_reaches_a_server_that_starts_late_with_its_credentials() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    place.script("addauth digest ann:secret\ncreate /a private auth::cdrwa");
    proxy.refuse();
    let mut command = place.command(&format!("--zkcli -server {}{}", proxy.connect_string(), place.root));
    let mut early = Running::start(command.env("ZK__CONNECT_TIMEOUT", "300ms"));
    early.send("addauth digest ann:secret\nget /a\n");
    early.expect_note("KeeperErrorCode = ConnectionLoss for /a\n");
    proxy.accept().unwrap();
    // On a loaded machine, some attempts may take too long.
    early.send("get /a\n".repeat(200));
    let output = early.finish().fails(0, "");
    assert!(output.contains(&format!("{CONNECTED}private\n")), "{output}");
}

#[test]
fn the_shell_has_the_prompt_of_zkcli_and_keeps_the_terminal_and_its_history_safe() {
    let place = Place::new();
    place.feed("create /a -f -", "\x1b[2J").ok();
    let mut terminal = Terminal::open(&place, &["--zkcli"]);
    terminal.screen.expect(&format!("[zk: {}(CONNECTED) 0] ", place.servers));
    assert!(terminal.press("get -w /a\r", " 1] ").contains("\\x1b[2J\r\n"));
    terminal.press("addauth digest ann:hunter2\r", " 2] ");
    assert!(terminal.press("redo x\r", " 3] ").contains("NumberFormatException"));
    place.ok("set /a b");
    terminal.screen.expect("type:NodeDataChanged path:/a");
    terminal.press("close\r", "(CLOSED) 4] ");
    terminal.press("quit\r", "\n");
    assert_eq!(terminal.process.status(), 0);
    assert!(place.read(".zkctl_history").contains("get -w /a\naddauth\n"));
}

#[test]
fn the_example_of_the_manual_prints_what_it_shows() {
    let place = Place::new();
    let page = include_str!("../../../../docs/from-zkcli.md").replace("zk1:2181", &place.servers);
    let block = |language: &str| page.split_once(language).unwrap().1.split_once("```").unwrap().0;
    let mut bash = place.program("bash");
    bash.args(["-eo", "pipefail", "-c", &format!("PATH=${{ZKCTL%/*}}:$PATH\n{}", block("```sh\n"))]);
    let output = Running::start(&mut bash).finish().fails(0, "Created /app/mode\n");
    assert!(output.ends_with(&format!("\nactive\n{}", block("```text\n"))), "{output}");
}
