//! Commands on whole subtrees.

use actix_zookeeper_testkit::{Ensemble, Mode, Proxy, Verdict, opcode};

use crate::running::{Place, until};

fn planted() -> Place {
    let place = Place::new();
    place.script("create -p /t/a/x 'db.one'\ncreate /t/a/y dbxone\ncreate /t/a-b 1234\ncreate /t/c");
    place
}

#[test]
fn a_subtree_is_listed_drawn_and_measured() {
    let place = planted();
    assert_eq!(place.ok("ls /t"), "a\na-b\nc\n");
    assert_eq!(place.ok("ls -R /t"), "/t\n/t/a\n/t/a/x\n/t/a/y\n/t/a-b\n/t/c\n");
    assert_eq!(place.ok("tree /t"), "/t\n├── a\n│   ├── x\n│   └── y\n├── a-b\n└── c\n");
    assert_eq!(place.ok("tree -d 1 /t"), "/t\n├── a\n├── a-b\n└── c\n");
    assert_eq!(place.ok("du /t"), "12\t3\t/t/a\n4\t1\t/t/a-b\n0\t1\t/t/c\n16\t6\t/t\n");
    assert_eq!(place.ok("du -s /t"), "16\t6\t/t\n");
    assert_eq!(place.ok("getAllChildrenNumber /t"), "5\n");
}

#[test]
fn find_applies_every_test() {
    let place = planted();
    let _owner = place.session("create -e /t/c/e");
    let owner = place.json("stat /t/c/e")["stat"]["ephemeral_owner"].as_str().unwrap().to_owned();
    for (tests, found) in [
        ("--name a*", "/t/a\n/t/a-b\n"),
        ("--content db.one", "/t/a/x\n"),
        ("--regex ^db.one$", "/t/a/x\n/t/a/y\n"),
        ("--regex db --name y --newer 1h", "/t/a/y\n"),
        ("--older 1h", ""),
        ("--ephemeral", "/t/c/e\n"),
        (&format!("--owner {owner}"), "/t/c/e\n"),
        ("--owner 0xff00000000000001", ""),
    ] {
        assert_eq!(place.ok(&format!("find /t {tests}")), found, "{tests}");
    }
}

#[test]
fn an_unreadable_node_is_reported_and_the_walk_goes_on() {
    let place = planted();
    place.ok("setAcl /t/a world:anyone:a");
    assert_eq!(place.run("ls -R /t").fails(1, "\"/t/a\""), "/t\n/t/a-b\n/t/c\n");
    assert_eq!(place.run("du -s /t").fails(1, "\"/t/a\""), "4\t3\t/t\n");
}

#[test]
fn a_copy_is_the_same_until_it_is_changed() {
    let (place, other) = (planted(), Place::new());
    let there = format!("--to-server {}", other.servers);
    assert_eq!(place.ok(&format!("cp --dry-run /t /u {there}")), other.summary("would copy 6 nodes"));
    assert_eq!(other.ok("ls /"), "");
    assert_eq!(place.ok(&format!("cp /t /u {there}")), other.summary("copied 6 nodes"));
    assert_eq!(place.ok(&format!("diff /t /u {there}")), "");

    other.script("delete /u/a/y\nset /u/c ''\nsetAcl /u/a-b world:anyone:ra\ncreate /u/a/z");
    place.write("other.toml", format!("servers = '{}'\nconnect_timeout = '60s'", other.servers));
    let differences = place.run("diff /t /u --to-config other.toml").fails(1, "");
    assert_eq!(differences, "- /a/y\n+ /a/z\n~ /a-b (acl)\n~ /c (data)\n");
    place.run(&format!("cp /t /u {there}")).fails(1, "--overwrite");
    place.ok(&format!("cp --overwrite /t /u {there}"));
    assert_eq!(place.run(&format!("diff /t /u {there}")).fails(1, ""), "+ /a/z\n");
    place.run("cp /t /t/a/inside").fails(2, "inside the other");
}

#[test]
fn deleteall_counts_what_it_deletes() {
    let place = planted();
    let _owner = place.session("create -e /t/e 123");
    assert_eq!(
        place.ok("deleteall --dry-run /t"),
        place.summary("would delete 7 nodes (1 ephemeral, 19 B of data)")
    );
    let counts = place.json("deleteall --dry-run /t");
    assert_eq!([&counts["nodes"], &counts["ephemeral"], &counts["bytes"]], [7, 1, 19]);
    assert_eq!(place.ok("deleteall /t/a"), place.summary("deleted 3 nodes"));
    place.run("deleteall /t/a").fails(1, "does not exist");
    place.ok("deleteall --force /");
    assert_eq!(place.ok("ls /"), "");
}

#[test]
fn diff_has_status_1_only_for_a_difference() {
    let place = planted();
    place.script("create /unreadable x world:anyone:a\ncreate /other");
    assert_eq!(place.run("diff /t/c /t/a-b").fails(1, ""), "~ / (data)\n");
    place.run("diff /t /missing").fails(2, "does not exist");
    place.run("diff /unreadable /other").fails(2, "does not allow");
}

#[test]
fn a_deposed_leader_hides_no_write() {
    let ensemble = Ensemble::start(3).unwrap();
    let (deposed, followers) = (ensemble.leader().unwrap(), ensemble.followers().unwrap());
    let proxy = Proxy::start(deposed.address()).unwrap();
    let others = Place::at(followers.iter().map(|it| it.connect_string()).collect::<Vec<_>>().join(","));
    others.script("create -p /t/a old\ncp /t /before");
    let commands = [
        ("export /t", r#""data":"new""#),
        ("cp /t /copy\nget /copy/a", "new"),
        ("diff /before /t", "~ /a (data)"),
        ("deleteall --dry-run /t", "would delete 3 nodes"),
        ("sync\nget /t/a", "new"),
    ];
    let first = Place::at(proxy.connect_string());
    let scripts = commands.map(|_| first.session("sync"));

    deposed.pause().unwrap();
    until(|| followers.iter().any(|it| it.mode() == Some(Mode::Leader)), || "a new leader".into());
    others.script("set /t/a new\ncreate /t/b");
    // The requests lie in the old leader's sockets when it wakes, so it handles them before it learns its fate.
    let scripts = scripts.into_iter().zip(commands).map(|(mut script, (command, _))| {
        let sent =
            proxy.once(|frame| frame.reply_to.is_none() && frame.opcode != Some(opcode::PING), Verdict::Pass);
        script.send(format!("{command}\n"));
        sent.wait().unwrap();
        script
    });
    let scripts: Vec<_> = scripts.collect();
    deposed.resume().unwrap();

    for (script, (command, sign)) in scripts.into_iter().zip(commands) {
        let ended = script.finish();
        assert!(ended.text().contains(sign), "{command}: {ended:?}");
    }
}
