//! zkctl on a pseudo-terminal.

use std::{fs::File, io::Write, os::unix::fs::PermissionsExt};

use nix::sys::signal::Signal;

use crate::{
    running::{Place, Process, until},
    terminal::Terminal,
};

#[test]
fn commands_and_paths_are_completed() {
    let place = Place::new();
    place.script("create -p '/apps/my db/url' jdbc\ncreate /other");
    let mut shell = Terminal::shell(&place);
    assert!(shell.enter("getAllC\t/ap\t").contains("2\r\n"));
    assert!(shell.enter("get /ap\tm\t\t").contains("jdbc\r\n"));
    shell.press("cd ap\t\r", "] /apps> ");
    let summary = shell.enter("du --summ\t");
    assert!(summary.contains("/apps\r\n") && !summary.contains("my db"), "{summary}");
    shell.press("close\r", "[no session] /apps> ");
    shell.press("\x04", "\n");
    assert_eq!(shell.process.status(), 0);
}

#[test]
fn the_history_is_kept_without_credentials() {
    let place = Place::new();
    let mut shell = Terminal::shell(&place);
    shell.enter("addauth digest bob:hunter2");
    shell.enter("create /a private auth::cdrwa");
    assert!(!shell.enter("history").contains("hunter2"));
    shell.enter("getAcl /a");
    shell.press("\x04", "\n");
    shell.process.status();
    let history = place.read(".zkctl_history");
    assert!(history.contains("\naddauth\n") && !history.contains("hunter2"), "{history}");
    let mode = place.directory.path().join(".zkctl_history").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert!(Terminal::shell(&place).enter("\x1b[A").contains("does not allow"));
}

#[test]
fn events_appear_at_the_prompt_and_ctrl_c_ends_only_the_command() {
    let place = Place::new();
    let mut shell = Terminal::shell(&place);
    shell.enter("create -e /e");
    shell.enter("ls -w /");
    place.ok("create /new");
    shell.screen.expect("children /");
    shell.press("watch /\r", "session connected");
    shell.press("\x03", "] /> ");
    assert!(shell.enter("getEphemerals").contains("/e\r\n"));
    shell.press("version\rpwd\rquit\r", "zkctl ");
    assert_eq!(shell.process.status(), 0);
    assert_eq!(place.ok("ls /"), "new\n");
}

#[test]
fn a_hangup_ends_the_shell_and_its_session() {
    let place = Place::new();
    for (keys, shown) in [("", ""), ("watch /\r", "session connected")] {
        let mut shell = Terminal::shell(&place);
        shell.enter("create -e /e");
        shell.press(keys, shown);
        shell.process.signal(Signal::SIGHUP);
        assert_eq!(shell.process.status(), 129);
        assert_eq!(place.ok("ls /"), "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn closing_the_terminal_closes_the_session() {
    use nix::{fcntl::OFlag, pty};

    let place = Place::new();
    // No child may inherit this end, or it would stay open.
    let mut keyboard = pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
    pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
    let script = r#"exec env --default-signal "$ZKCTL" <>"$0" >&0 2>&0"#;
    // The first terminal that the leader of a session opens becomes its controlling one.
    let mut command = place.program("setsid");
    command.args(["sh", "-c", script, &pty::ptsname_r(&keyboard).unwrap()]).env("TERM", "xterm");
    let mut shell = Process(command.spawn().unwrap());
    keyboard.write_all(b"create -e /e\r").unwrap();
    until(|| place.run("stat /e").status == 0, || "the ephemeral node".into());
    drop(keyboard);
    shell.status();
    assert_eq!(place.ok("ls /"), "");
}

#[test]
fn a_history_that_is_endless_or_huge_is_left_alone() {
    let place = Place::new();
    let history = place.directory.path().join(".zkctl_history");
    nix::unistd::mkfifo(&history, nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(Terminal::shell(&place).enter("version").contains("zkctl "));

    std::fs::remove_file(&history).unwrap();
    File::create(&history).unwrap().set_len(1 << 30).unwrap();
    let mut shell = Terminal::open(&place, &[]);
    shell.screen.expect("is larger than 16 MiB");
    shell.screen.expect(" connected] /> ");
    assert!(shell.enter("version").contains("zkctl "));
    assert_eq!(history.metadata().unwrap().len(), 1 << 30);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let place = Place::new();
    place.feed("create /a\u{202e} -f -", "\x1b]0;title\x07\u{9b}\x7f").ok();
    for (arguments, shown) in [
        (&["get", "/a\u{202e}"][..], r"\x1b]0;title\x07\u{9b}\x7f"),
        (&["--json", "get", "/a\u{202e}"], r"\u001b]0;title\u0007\u009b\u007f"),
        (&["export", "/"], r"\u001b]0;title\u0007\u009b\u007f"),
        (&["tree", "/"], r"a\u{202e}"),
        (&["get", "/\x1b"], r"\u{1b}"),
    ] {
        let before = Terminal::open(&place, arguments).screen.expect(shown);
        assert!(!before.contains(['\x1b', '\u{202e}']), "{before:?}");
    }
}

#[test]
fn a_locked_command_can_use_the_terminal() {
    let place = Place::new();
    let mut shell = Terminal::shell(&place);
    shell.press("lock /l -- sh -c 'echo $((6*7)); read line; echo got $line'\r", "42\r\n");
    shell.press("this\r", "got this");
    shell.screen.expect("] /> ");
    assert!(shell.enter("version").contains("zkctl "));
}
