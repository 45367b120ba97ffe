//! What zkctl asks and tells a user at a terminal.

use crate::{running::Place, terminal::Terminal};

fn open(place: &Place, arguments: &str) -> Terminal {
    Terminal::open(place, &arguments.split(' ').collect::<Vec<_>>())
}

#[test]
fn what_cannot_be_undone_is_done_only_after_a_yes() {
    let place = Place::new();
    place.script("create -p /new/a 1\ncreate /new/b\nexport /new -f backup");
    for (command, question) in [
        ("deleteall /t", "Delete 2 nodes (0 ephemeral, 3 B of data) at /t"),
        ("cp --overwrite /new /t", "Overwrite 2 nodes and create 1 at /t"),
        ("import --overwrite /t -f backup", "Overwrite 2 nodes and create 1 at /t"),
        (
            "setAcl -R /t world:anyone:cdr",
            "only a super user can undo this. Replace the ACL of 2 nodes at /t",
        ),
    ] {
        let question = format!("{question} on {}? [y/N] ", place.servers);
        place.ok("create -p /t/a old");
        let before = place.ok("export /t");
        for (keys, status) in [("\r", 1), ("no\r", 1), ("\x04", 1), ("\x03", 130), ("Y\r", 0)] {
            assert_eq!(place.ok("export /t"), before, "{command}");
            let mut terminal = open(&place, command);
            terminal.screen.expect(&question);
            terminal.press(keys, "");
            assert_eq!(terminal.process.status(), status, "{command}, {keys:?}");
        }
        assert_ne!(place.run("export /t").text(), before, "{command}");
        place.run("deleteall /t");
    }
    let mut terminal = open(&place, "reconfig -remove 3");
    terminal.screen.expect(&format!("Remove server.3 from {}?", place.servers));
    terminal.press("n\r", "not confirmed");
}

#[test]
fn a_yes_covers_only_the_nodes_that_were_counted() {
    let place = Place::new();
    place.script("create -p /new/a 1\ncreate /new/b 2\nexport /new -f backup");
    let meddle = |command: &str, meddling: &str, told: &str| {
        place.script("create -p /t/a old\ncreate /t/c old");
        let mut terminal = open(&place, command);
        terminal.screen.expect("[y/N] ");
        place.script(meddling);
        terminal.press("y\r", told);
        terminal.screen.expect("was not among the nodes that were counted, or has changed since");
        assert_eq!(terminal.process.status(), 1, "{command}");
    };
    for (meddling, path) in [
        ("create /t/b theirs", "/t/b"),
        ("set /t/a theirs", "/t/a"),
        ("delete /t/a\ncreate /t/a theirs", "/t/a"),
    ] {
        for command in ["cp --overwrite /new /t", "import --overwrite /t -f backup", "deleteall /t"] {
            meddle(command, meddling, &format!("{path:?}"));
            assert_eq!(place.ok(&format!("get {path}")), "theirs", "{command}");
            assert_eq!(place.ok("ls /t").contains('c'), command != "deleteall /t", "{command}");
            place.ok("deleteall /t");
        }
    }
    let before = place.ok("getAcl /new");
    meddle("setAcl -R /t world:anyone:cdra", "create /t/b\nset /t/a other", "\"/t/b\"");
    assert_eq!(place.ok("getAcl /t/b"), before);
    assert_eq!(place.script("getAcl /t\ngetAcl /t/a"), "world:anyone:cdra\n".repeat(2));
}

#[test]
fn nothing_is_asked_after_yes_or_when_nothing_is_lost() {
    let place = Place::new();
    place.ok("create -p /t/a");
    for command in ["cp --overwrite /t /u", "deleteall --dry-run /t", "deleteall --yes /t"] {
        assert_eq!(open(&place, command).process.status(), 0, "{command}");
    }
    assert_eq!(place.ok("ls /"), "u\n");
}

#[test]
fn a_background_job_is_refused_and_not_left_waiting() {
    let place = Place::new();
    place.ok("create /t");
    let mut terminal =
        Terminal::run(&place, "sh", &["-c", "timeout 100 $ZKCTL deleteall /t; echo status $?"]);
    assert!(terminal.screen.expect("status 2").contains("Add --yes"));
}

#[test]
fn a_change_of_one_node_names_its_cluster() {
    let place = Place::new();
    for command in ["set /a x", "setAcl /a world:anyone:cdrwa", "delete /a"] {
        place.run("create /a");
        open(&place, command).screen.expect(&format!("/a on {}\r\n", place.servers));
        place.run("create /a");
        assert_eq!(place.json(command)["cluster"], place.servers);
    }
}

#[test]
fn the_shell_goes_on_after_ctrl_c_at_a_question_and_stops_pasted_lines_at_a_failure() {
    let place = Place::new();
    place.script("create /source\ncreate /taken");
    let mut shell = Terminal::shell(&place);
    shell.press("deleteall /source\r", "[y/N] ");
    shell.press("\x03", "] /> ");
    shell.press("\x1b[200~cp /source /taken\ndelete /source\n\x1b[201~\r", "skipped 1 pasted line");
    assert_eq!(place.ok("ls /"), "source\ntaken\n");
}

#[test]
fn a_password_is_asked_for_and_never_shown() {
    let place = Place::new();
    let id = place.feed("digest ann", "hunter2").ok();
    place.ok(&format!("create /c secret {}:r", id.trim()));
    let mut shell = Terminal::shell(&place);
    shell.press("digest ann\r", "Password: ");
    shell.press("hunter2\r", "Once more: ");
    shell.press("hunter3\r", "the two passwords differ");
    shell.screen.expect("] /> ");
    shell.press("digest ann\r", "Password: ");
    shell.press("hunter2\r", "Once more: ");
    shell.press("hunter2\r", id.trim());
    shell.screen.expect("] /> ");
    shell.press("addauth digest ann\r", "Password: ");
    shell.press("hunter2\r", "] /> ");
    assert!(shell.enter("get /c").contains("secret"));
    assert!(!(shell.screen.text() + &place.read(".zkctl_history")).contains("hunter"));
}
