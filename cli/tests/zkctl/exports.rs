//! `export` and `import`.

use std::os::unix::fs::PermissionsExt;

use actix_zookeeper_testkit::{Proxy, Server, Verdict, opcode};
use nix::sys::signal::Signal;

use crate::running::{Place, until};

const EXPORT: &str = r#"{"format":"zkctl-export","version":1,"root":"/t"}
{"path":"/","data":null,"acl":["world:anyone:cdrwa"]}
{"path":"/binary","data_base64":"/wA=","acl":["world:anyone:r"]}
{"path":"/binary/empty","data":"","acl":["world:anyone:cdrwa"]}
{"path":"/text","data":"ü\r\n","acl":["world:anyone:ra","ip:10.0.0.0/8:w"]}
{"end":{"nodes":4,"ephemeral":0}}
"#;

fn planted() -> Place {
    let place = Place::new();
    place.script(
        "create /t\ncreate -b /t/binary /wA=\ncreate /t/binary/empty ''\nsetAcl /t/binary world:anyone:r\n\
         create -b /t/text w7wNCg== world:anyone:ra,ip:10.0.0.0/8:w",
    );
    place
}

#[test]
fn the_format_is_fixed_and_comes_back_unchanged() {
    assert_eq!(planted().ok("export /t"), EXPORT);
    let windows = format!("\u{feff}{}\r\n", EXPORT.replace('\n', " \r\n"));
    for export in [EXPORT, &windows, &EXPORT.replace('\n', "\r"), EXPORT.trim_end()] {
        let place = Place::new();
        assert_eq!(place.feed("import /t", export).ok(), place.summary("imported 4 nodes"));
        assert_eq!(place.ok("export /t"), EXPORT);
    }
}

#[test]
fn a_file_is_private_and_ephemeral_nodes_are_counted() {
    let place = planted();
    let _owner = place.session("create -e /t/e");
    place.write("out", "older");
    assert_eq!(place.ok("export /t -f out"), "exported 4 nodes, 1 ephemeral left out\n");
    assert_eq!(place.read("out"), EXPORT.replace("\"ephemeral\":0", "\"ephemeral\":1"));
    assert_eq!(place.directory.path().join("out").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(place.ok("import -p /deep/er -f out"), place.summary("imported 4 nodes"));
}

#[test]
fn what_cannot_be_read_in_full_fails_the_export_and_spares_the_file() {
    let hash = "digest:bob:fN8GGY8+Fe3mC6Mc7lTOQOyBgvY=:cdrwa";
    for (acl, cause) in [(hash.to_owned(), "does not allow"), (format!("{hash},world:anyone:r"), "ADMIN")] {
        let place = planted();
        place.ok(&format!("create /t/secret x {acl}"));
        place.write("out", "older");
        place.run("export /t -f out").fails(1, "stopped after 3 nodes; out was not written");
        assert_eq!(place.read("out"), "older");
        assert_eq!(place.directory.path().read_dir().unwrap().count(), 1);
        assert!(!place.run("export /t").fails(1, cause).contains("\"end\""));
    }
}

#[test]
fn an_interrupted_export_leaves_no_file() {
    let (place, proxy) = (planted(), Proxy::start(Server::shared().address()).unwrap());
    let trap = proxy.once(|frame| frame.reply_to == Some(opcode::GET_ACL), Verdict::Hold);
    let export = place.start(&format!("--server {}{} export /t -f out", proxy.connect_string(), place.root));
    trap.wait().unwrap();
    let files = || place.directory.path().read_dir().unwrap().count();
    assert_eq!(files(), 1);
    export.process.signal(Signal::SIGINT);
    until(|| files() == 0, || "the removal of the draft".into());
    proxy.release();
    assert_eq!(export.finish().status, 130);
}

#[test]
fn a_faulty_export_writes_nothing() {
    let place = Place::new();
    let without = |line: &str| EXPORT.lines().filter(|it| !it.contains(line)).collect::<Vec<_>>().join("\n");
    for (export, cause) in [
        (String::new(), "the input is empty"),
        (without("\"end\""), "line 6: the export is truncated"),
        (EXPORT[..EXPORT.len() - 50].to_owned(), "line 5: the export is truncated"),
        (without("/text"), "counts 4 nodes, and there are 3"),
        (without("base64"), "must follow its parent"),
        (without("format"), "not the header"),
        (EXPORT.repeat(2), "more after the end marker"),
        (EXPORT.replace("\"version\":1", "\"version\":2"), "format version 2"),
        (EXPORT.replace("ip:10.0.0.0/8", "digest:bob:x"), "matches nobody"),
        (EXPORT.replace("world:anyone:r\"]", "digest:ann:hunter2:r\"]"), "--force restores it"),
        (EXPORT.replace(",\"acl\":[\"world:anyone:r\"]", ""), "needs `path`, `acl`"),
        (EXPORT.replace("\"data\":\"\",", ""), "either `data` or `data_base64`"),
        (EXPORT.replace("/text", "/../text"), "'..'"),
        (EXPORT.replace("/text", "/binary"), "comes twice"),
        (EXPORT.replace("/binary/empty", "/other").replace("/text", "/binary"), "comes twice"),
    ] {
        let ended = place.feed("import /t", export);
        ended.fails(2, cause);
        ended.fails(2, "nothing was imported");
    }
    place.feed("import /t", b"\xff\xfe{\0").fails(2, "not UTF-8");
    assert_eq!(place.ok("ls /"), "");
}

#[test]
fn an_entry_that_matches_nobody_is_restored_beside_another_or_by_force() {
    let place = Place::new();
    let beside = EXPORT.replace("ip:10.0.0.0/8", "digest:ann:hunter2");
    place.feed("import /t", &beside).ok();
    assert_eq!(place.ok("export /t"), beside);
    place.feed("import --force /u", beside.replace("\"world:anyone:ra\",", "")).ok();
    place.run("get /u/text").fails(1, "does not allow");
}

#[test]
fn an_import_overwrites_only_when_told_to() {
    let place = Place::new();
    place.write("in", EXPORT);
    assert_eq!(place.ok("import /t -f in --dry-run"), place.summary("would import 4 nodes"));
    place.script("create /t mine\ncreate /t/other");
    place.run("import /t -f in").fails(1, "already exists; 0 nodes done");
    assert_eq!(place.script("get /t\nls /t"), "mine\nother\n");
    assert_eq!(place.ok("import /t -f in --overwrite"), place.summary("imported 4 nodes, 1 there before"));
    assert_eq!(place.ok("ls /t"), "binary\nother\ntext\n");
}

#[test]
fn an_ephemeral_node_is_never_overwritten() {
    let place = Place::new();
    place.write("in", EXPORT);
    place.script("create /t\ncreate -p /u/text copied");
    let _owner = place.session("create -e /t/text theirs");
    for command in ["import /t -f in --dry-run", "import /t -f in", "cp /u /t", "cp --no-acls /u /t"] {
        let refused = place.run(&format!("{command} --overwrite"));
        refused.fails(1, "it is ephemeral");
        assert!(!refused.errors.contains("--sequences"), "{}", refused.errors);
    }
    assert_eq!(place.ok("get /t/text"), "theirs");
}

#[test]
fn a_queue_goes_on_from_its_number_after_cp_and_import() {
    let place = Place::new();
    let taken: String = [0, 1, 2, 3, 4, 5, 6, 10].map(|n| format!("delete /q/log-{n:010}\n")).concat();
    place.script(&format!("create /q\n{}{taken}", "create -s /q/log-\n".repeat(11)));
    let export = place.ok("export /q");
    let counters = r#","sequences":{"/":{"next":11,"children":3}}"#;
    assert!(export.contains(counters), "{export}");
    place.ok("cp /q /copied");
    place.feed("import /imported", &export).ok();
    place.feed("import /guessed", export.replace(counters, "")).ok();
    place.ok("cp /q /restarted --sequences restart");
    assert_eq!(place.script("diff /q /copied\ndiff /q /imported"), "");
    assert_eq!(place.run("diff /q /restarted").fails(1, ""), "~ / (sequence)\n");
    for (copy, next) in [("copied", 11), ("imported", 11), ("guessed", 10), ("restarted", 3)] {
        let created = place.ok(&format!("create -s /{copy}/log-"));
        assert!(created.contains(&format!("/{copy}/log-{next:010}")), "{created}");
    }

    let far = export.replace("\"next\":11", "\"next\":50000000");
    place.feed("import /far", &far).fails(1, "--sequences continue");
    place.run("stat /far").fails(1, "does not exist");
    place.feed("import /far --sequences restart", &far).ok();
    let old = place.feed("import /old", export.replace(counters, "").replace("0000000009", "0050000009"));
    assert!(old.status == 0 && old.errors.contains("no sequence counters"), "{}", old.errors);
}

#[test]
fn an_empty_queue_goes_on_from_its_number_whatever_its_acl() {
    let place = Place::new();
    place.script(
        "create -p /t/q\ncreate -s /t/q/n-\ncreate -s /t/q/n-\ndelete /t/q/n-0000000000\ndelete /t/q/n-0000000001\n\
         setAcl /t/q world:anyone:cra\nexport /t -f out",
    );
    let counters = r#","sequences":{"/q":{"next":2,"children":0}}"#;
    assert!(place.read("out").contains(counters), "{}", place.read("out"));
    place.write("old", place.read("out").replace(counters, ""));
    for (command, queue, next) in [
        ("cp /t /copied", "/copied/q", 2),
        ("import /imported -f out", "/imported/q", 2),
        ("import /part -f out --part /q", "/part", 2),
        ("sync-tree file:out /synced", "/synced/q", 2),
        ("import /restarted -f out --sequences restart", "/restarted/q", 0),
        ("import /old -f old", "/old/q", 0),
    ] {
        place.ok(command);
        assert_eq!(place.ok(&format!("diff /t/q {queue}")), "", "{command}");
        assert_eq!(place.ok(&format!("create -s {queue}/n-")), format!("{queue}/n-{next:010}\n"));
    }

    let busy = place.feed("import /busy", place.read("out").replace(r#""next":2,"#, r#""next":50000000,"#));
    assert!(busy.status == 0 && busy.errors.contains("below 1 empty node,"), "{}", busy.errors);
    assert_eq!(place.ok("diff /t /busy"), "");
}
