//! Commands on whole subtrees.

use actix_zookeeper_testkit::{Proxy, Server, Verdict, opcode};

use crate::running::Place;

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
    assert_eq!(place.ok(&format!("cp --dry-run /t /u {there}")), "would copy 6 nodes\n");
    assert_eq!(other.ok("ls /"), "");
    assert_eq!(place.ok(&format!("cp /t /u {there}")), "copied 6 nodes\n");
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
    assert_eq!(place.ok("deleteall --dry-run /t"), "would delete 6 nodes\n");
    assert_eq!(place.ok("deleteall /t/a"), "deleted 3 nodes\n");
    place.run("deleteall /t/a").fails(1, "does not exist");
    place.ok("deleteall --force /");
    assert_eq!(place.ok("ls /"), "");
}

#[test]
fn a_lagging_server_catches_up_before_work_on_a_whole_subtree() {
    let (place, proxy) = (planted(), Proxy::start(Server::shared().address()).unwrap());
    for (late, (command, sign)) in [
        ("cp /t /u", "copied 7 nodes"),
        ("diff /t /u", "- /late1"),
        ("export /t", "/late2"),
        ("setAcl -R /t world:anyone:cdra", "changed 10 nodes"),
        ("deleteall /t", "deleted 11 nodes"),
    ]
    .into_iter()
    .enumerate()
    {
        let trap = proxy.once(|frame| frame.reply_to == Some(opcode::SYNC), Verdict::Hold);
        let running = place.start(&format!("--server {}{} {command}", proxy.connect_string(), place.root));
        trap.wait().unwrap();
        place.ok(&format!("create /t/late{late}"));
        proxy.release();
        let ended = running.finish();
        assert!(ended.text().contains(sign), "{command}: {ended:?}");
    }
}
