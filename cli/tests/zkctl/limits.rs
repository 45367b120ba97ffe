//! Each limit on zkctl's input, just below and far above, with capped memory and CPU time.

#[path = "../../../tests/limits/caps.rs"]
mod caps;

use std::fs::OpenOptions;

use actix_zookeeper_testkit::Server;
use nix::{
    sys::{signal::Signal, stat::Mode},
    unistd::mkfifo,
};

use crate::running::{Ended, Place, Running};

const MIB: usize = 1 << 20;

/// Runs `line` in a Unix shell, where `zkctl` is capped.
fn capped(place: &Place, label: &str, line: &str) -> Ended {
    let script = line.replace("zkctl", r#""$@" "$ZKCTL""#);
    let label = format!("zkctl {label}");
    let ended =
        Running::start(place.program("sh").args(["-c", &script, "sh"]).args(caps::caps(&label))).finish();
    assert!(ended.errors.len() < 20_000, "{label}: an error repeats its input");
    ended
}

/// An export of `/` and `/a`, in which the line of `/a` has `data` and is filled with spaces up to `size`.
fn export(data: &str, size: usize) -> String {
    let node =
        |path: &str, data: &str| format!(r#"{{"path":"{path}","data":{data},"acl":["world:anyone:cdrwa"]}}"#);
    let filling = " ".repeat(size.saturating_sub(node("/a", data).len() + 1));
    let (root, line) = (node("/", "null"), node("/a", &(filling + data)));
    let (header, end) = (r#"{"format":"zkctl-export","version":1}"#, r#"{"end":{"nodes":2}}"#);
    format!("{header}\n{root}\n{line}\n{end}\n")
}

#[test]
fn data_from_a_file_or_standard_input() {
    let place = Place::new();
    capped(&place, "data below", "head -c 1048000 /dev/zero | zkctl set / -f -").ok();
    capped(&place, "base64 below", "head -c 1048000 /dev/zero | base64 | zkctl set -b / -f -").ok();
    for line in [
        "zkctl set / -f /dev/zero",
        "yes | zkctl set / -f -",
        "yes | zkctl create -b /a -f -",
        "zkctl reconfig --file /dev/zero",
    ] {
        capped(&place, "data above", line).fails(2, "limits.request_size");
    }
    assert_eq!((place.ok("get /").len(), place.ok("ls /").as_str()), (1_048_000, ""));
}

#[test]
fn an_edited_text_that_is_too_large_is_kept() {
    let place = Place::new();
    place.ok("set / old");
    let ended = capped(&place, "edit above", "export EDITOR='truncate -s 8G'; zkctl edit /");
    ended.fails(2, "limits.request_size");
    let kept = ended.errors.split_once("is kept in ").unwrap().1.trim();
    assert_eq!(std::fs::metadata(kept).unwrap().len(), 8 << 30);
    assert_eq!(place.ok("get /"), "old");
}

#[test]
fn a_named_pipe_is_waited_for_until_it_is_written_or_a_signal_comes() {
    let place = Place::new();
    let pipe = place.directory.path().join("pipe");
    mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    let setting = place.start("set / -f pipe");
    place.write("pipe", "piped");
    setting.finish().ok();

    for arguments in ["set / -f pipe", "import /new -f pipe"] {
        let waiting = place.start(arguments);
        let _silent = OpenOptions::new().write(true).open(&pipe).unwrap();
        waiting.process.signal(Signal::SIGINT);
        assert_eq!(waiting.finish().status, 130);
    }
    assert_eq!(place.ok("get /"), "piped");
}

#[test]
fn a_line_of_a_script() {
    let place = Place::new();
    place.write("script", format!("create /a{}x\n", " ".repeat(4 * MIB - 11)));
    assert_eq!(capped(&place, "script line below", "zkctl < script").ok(), "/a\n");
    let endless = "{ echo 'set /a y'; cat /dev/zero; } | zkctl";
    capped(&place, "script line above", endless)
        .fails(2, "line 2: is longer than 4 MiB; the script stops here");
    assert_eq!(place.ok("get /a"), "y");
}

#[test]
fn long_lines_of_nonsense() {
    let place = Place::new();
    for (label, line, cause) in [
        ("many words", format!("ls{}", " a".repeat(500_000)), "unexpected argument"),
        ("one word", "a".repeat(100_000), "unrecognized subcommand"),
        ("long glob", format!("find --name {}", "{".repeat(1_000_000)), "may have 4096 bytes"),
        ("deep glob", format!("find --name {}a{}", "{a,".repeat(1000), "}".repeat(1000)), "--name"),
        ("deep regex", format!("find --regex {}", "(".repeat(100_000)), "unclosed group"),
    ] {
        place.write("script", line);
        capped(&place, label, "zkctl < script").fails(2, cause);
    }
    let glob = "?".repeat(4096);
    assert_eq!(capped(&place, "glob below", &format!("zkctl find --name '{glob}'")).ok(), "");
}

#[test]
fn paths_of_many_segments() {
    let place = Place::new();
    for (label, line, status, cause) in [
        ("path below", format!("get {}", "/a".repeat(500_000)), 1, "the node does not exist"),
        ("path above", format!("get {}", "/a".repeat(1_000_000)), 2, "limits.request_size"),
        ("parents above", format!("create -p {}", "/a".repeat(100_000)), 2, "more than 1000 ancestors"),
    ] {
        place.write("script", line);
        capped(&place, label, "zkctl < script").fails(status, cause);
    }
    assert_eq!(place.ok("ls /"), "");
}

#[test]
fn the_history_of_a_script_keeps_only_its_latest_long_lines() {
    let place = Place::new();
    place.write("script", format!("set / {}\n", "x".repeat(1_000_000)).repeat(18) + "redo 2\nredo 1");
    capped(&place, "history above", "zkctl < script").fails(2, "line 20: the history has no line 1");
    assert_eq!(place.json("stat /")["stat"]["version"], 19);
}

#[test]
fn a_line_of_an_export() {
    let place = Place::new();
    for (label, line, cause) in [
        ("export line above", "zkctl import /new -f /dev/zero", "line 1: is longer than 64 MiB"),
        ("export line piped", "cat /dev/zero | zkctl import /new", "line 1: is longer than 64 MiB"),
        ("export endless", "yes | zkctl import /new", "not the header"),
    ] {
        capped(&place, label, line).fails(2, cause);
    }
    for (label, data, cause) in [
        ("export nested", "[".repeat(1_000_000), "line 3: invalid type"),
        ("export node above", format!("\"{}\"", "x".repeat(2 * MIB)), "limits.request_size"),
    ] {
        place.write("export", export(&data, 0));
        let ended = capped(&place, label, "zkctl import /new -f export");
        ended.fails(2, cause);
        ended.fails(2, "nothing was imported");
    }
    assert_eq!(place.ok("ls /"), "");

    place.write("export", export("\"x\"", 64 * MIB));
    capped(&place, "export line below", "zkctl import /new -f export").ok();
    assert_eq!(place.ok("get /new/a"), "x");
}

#[test]
fn the_sources_and_patterns_of_a_sync() {
    let place = Place::new();
    let deep = format!("zkctl sync-tree / dir:d --exclude '{}a{}'", "{a,".repeat(1000), "}".repeat(1000));
    let long = format!("zkctl export / --exclude {}", "a".repeat(100_000));
    for (label, line, cause) in [
        ("gzipped line above", "gzip -1 </dev/zero | zkctl sync-tree file:- /new", "is longer than 64 MiB"),
        ("file above", "mkdir big; truncate -s 8G big/a; zkctl sync-tree dir:big /new", "more than 64 MiB"),
        ("named pipe", "mkdir pipes; mkfifo pipes/a; zkctl sync-tree dir:pipes /new", "a special file"),
        ("deep pattern", &deep, "--exclude"),
        ("pattern above", &long, "may have 4096 bytes"),
    ] {
        capped(&place, label, line).fails(2, cause);
    }
    assert_eq!(place.ok("ls /"), "");
    capped(&place, "file below", "truncate -s 64M big/a; zkctl sync-tree dir:big dir:copy").ok();
    assert_eq!(place.directory.path().join("copy/a").metadata().unwrap().len(), 64 << 20);
}

#[test]
fn the_export_of_a_node_comes_back_wherever_the_node_fits() {
    let server = Server::builder().property("jute.maxbuffer", 12 * MIB).start().unwrap();
    let place = Place::at(server.connect_string());
    place.write("zk.toml", format!("limits.request_size = {}", 12 * MIB));
    // Each of these bytes takes six in the export.
    place.feed("--config zk.toml create /old -f -", vec![0; 11 * MIB]).ok();
    place.ok("export /old -f export");
    capped(&place, "export of a large node", "zkctl --config zk.toml import /new -f export").ok();
    assert_eq!(place.ok("diff /old /new"), "");
}
