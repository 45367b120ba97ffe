//! Commands piped in.

use actix_zookeeper_testkit::{Proxy, Server, Verdict};
use nix::sys::signal::Signal;

use crate::running::{Place, Running, ZKCTL, until};

/// Without the times at the start of event lines.
fn untimed(output: &str) -> Vec<&str> {
    output.lines().map(|line| line.split_once("Z ").map_or(line, |(_, event)| event)).collect()
}

#[test]
fn a_script_stops_at_its_first_failure() {
    let place = Place::new();
    place.script("create /source only\ncreate /taken");
    for (line, status, cause) in [
        ("cp /source /taken", 1, "already exists"),
        ("cpp /source /copy", 2, "unrecognized subcommand"),
        ("export /source -f nowhere/backup", 2, "cannot write"),
        ("diff /source /taken", 1, "line 1: ended with status 1"),
        ("lock /lock -- false", 1, "line 1: ended with status 1"),
    ] {
        let ended = place.feed("", format!("{line}\ndeleteall /source"));
        ended.fails(status, cause);
        ended.fails(status, "the script stops here");
    }
    assert_eq!(place.ok("get /source"), "only");
}

#[test]
fn a_script_runs_with_any_line_ends() {
    for end in ["\n", "\r\n", "\r"] {
        let script = ["# comment", "create /a b", "", "get /a", "get /missing", ""].join(end);
        assert_eq!(Place::new().feed("", script).fails(1, "line 5: "), "/a\nb", "{end:?}");
    }
}

#[test]
fn a_no_break_space_is_text_only_between_quotes() {
    let place = Place::new();
    place.feed("", "create /a\u{a0}data").fails(2, "U+00A0");
    assert_eq!(place.script("create /b 'x\u{a0}y'\nget /b\nls /"), "/b\nx\u{a0}y\nb\n");
}

#[test]
fn a_script_has_one_session_and_can_go_on_after_a_failure() {
    let place = Place::new();
    let script = "\u{feff}# comment\r\ncreate -e /e {\"k\":\"v\"}\r\n\r\nget /missing\r\nnonsense\r\nget /e\r\n\
                  getEphemerals\r\nquit\r\ncreate /never\r\n";
    let ended = place.attempt(script);
    assert_eq!(ended.fails(1, "line 4: get \"/missing\""), "/e\n{\"k\":\"v\"}\n/e\n");
    ended.fails(1, "line 5: unrecognized subcommand");
    assert_eq!(place.ok("ls /"), "");
}

#[test]
fn relative_paths_are_refused_after_a_failed_cd() {
    let place = Place::new();
    let script = "create -p /a/b\ncd /a\ncreate 'c d'\nls ..\ncd typo\ndeleteall b\ncd /a\nls";
    assert_eq!(place.attempt(script).fails(1, "the last cd failed"), "/a/b\n/a/c d\na\nb\nc d\n");
}

#[test]
fn a_faulty_cd_or_connect_does_not_leave_the_script_where_it_was() {
    let place = Place::new();
    place.ok("create /a");
    for faulty in ["cd", "cd /a/", "cd /my app", "cd '/app", "connect other:port", "connect one two"] {
        place.attempt(format!("{faulty}\ndeleteall a")).fails(2, "line 2: ");
        assert_eq!(place.ok("ls /"), "a\n", "{faulty}");
    }
}

#[test]
fn events_follow_the_command_that_caused_them() {
    let script = "create /a 1\nget -w /a\nstat -w /a --json\nls -w /a\nset /a 2\nset /a 3\ncreate /a/b\n\
                  addWatch /a\nset /a/b 1\nprintwatches off\nset /a/b 2\nprintwatches on\nremovewatches /a\n\
                  set /a/b 3\nls -R -w /a\nremovewatches -c /a\ncreate /a/b/c\nremovewatches /a";
    let output = Place::new().feed("", script).fails(1, "line 18: \"/a\": there is no such watch");
    let mut lines = untimed(&output);
    lines.remove(2);
    let expected = [
        "/a",
        "1",
        "changed /a",
        "/a/b",
        "children /a",
        "changed /a/b",
        "/a",
        "/a/b",
        "/a/b/c",
        "children /a/b",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn credentials_reach_neither_the_history_nor_an_error() {
    let script = "addauth digest bob:hunter2\naddauth digest bob hunter2\naddAuth digest bob:hunter2\n\
                  adauth digest bob:hunter2\naddauth bob:hunter2\n--json addauth digest bob:hunter2\n\
                  whoami\nredo 6\nredo 0\ndigest bob hunter2\ndigest bob:hunter2\nhistory";
    let ended = Place::new().attempt(script);
    assert!(!(ended.text() + &ended.errors).contains("hunter2"), "{ended:?}");
    assert_eq!(ended.text().matches("digest: bob").count(), 2);
    assert!(ended.text().contains("0 - addauth\n") && ended.text().contains("7 - whoami\n"));
}

#[test]
fn a_password_in_an_acl_reaches_neither_the_history_nor_an_error() {
    let script = "addauth digest bob:hunter2\ncreate /a x auth:bob:hunter2:cdrwa\n\
                  setAcl /a world:anyone:r,digest:bob:hunter2:cdrwa\nsetAcl /a extra auth:bob:hunter2:cdrwa\n\
                  setAcl /a auth::cdrwa\nhistory";
    let ended = Place::new().attempt(script);
    assert!(!(ended.text() + &ended.errors).contains("hunter2"), "{ended:?}");
    assert!(ended.text().ends_with("3 - setAcl\n4 - setAcl /a auth::cdrwa\n5 - history\n"), "{ended:?}");
    assert!(ended.errors.contains("line 4: wrong arguments"), "{ended:?}");
}

#[test]
fn close_and_connect_change_the_session() {
    let (place, other) = (Place::new(), Place::new());
    let script =
        format!("create -e /e\nclose\nls /\nconnect\nls /\nconnect {}\ncreate /there", other.servers);
    assert_eq!(place.attempt(script).fails(3, "line 3: the session is closed"), "/e\n/there\n");
    assert_eq!(other.ok("ls /"), "there\n");
}

#[test]
fn a_close_that_no_server_confirms_is_a_failure() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    let cut_off = Place::at(proxy.connect_string() + &place.root);
    let mut script = cut_off.start("");
    script.send("create -e /e\n");
    script.expect("/e");
    let links = proxy.accepted_connections();
    proxy.intercept(|_| Verdict::CutBefore);
    proxy.cut();
    until(|| proxy.accepted_connections() > links, || "an attempt to reconnect".into());
    script.send("close\n");
    script.finish().fails(3, "no server confirmed");
    assert_eq!(place.ok("ls /"), "e\n");
}

#[test]
fn a_signal_closes_the_session() {
    let place = Place::new();
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // The tests themselves may run under nohup.
        let mut script = Running::start(place.program("env").args(["--default-signal", ZKCTL]));
        script.send("create -e /e\n");
        script.expect("/e");
        script.process.signal(signal);
        assert_eq!(script.process.status(), 128 + signal as i32);
        assert_eq!(place.ok("ls /"), "");
    }
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let place = Place::new();
    let mut script = Running::start(place.program("nohup").arg(ZKCTL));
    script.send("create -e /e\n");
    script.expect("/e");
    script.process.signal(Signal::SIGHUP);
    script.send("lock /l -- sh -c 'kill -HUP $$; echo survived'\ngetEphemerals\n");
    assert_eq!(script.finish().ok(), "/e\nsurvived\n/e\n");
}
