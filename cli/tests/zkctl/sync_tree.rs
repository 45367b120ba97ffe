//! `sync-tree`, and the exports and directories that it shares with `import` and `diff`.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    time::{Duration, Instant},
};

use actix_zookeeper_testkit::{Proxy, Server};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    running::{Place, Running, until},
    terminal::Terminal,
};

fn file(place: &Place, name: &str) -> PathBuf {
    place.directory.path().join(name)
}

fn shell(place: &Place, script: &str) -> String {
    Running::start(place.program("sh").args(["-ec", script])).finish().ok()
}

/// The files below `directory`, sorted.
fn files(place: &Place, directory: &str) -> Vec<String> {
    let found = shell(place, &format!("cd {directory}; find . ! -type d | cut -c3- | LC_ALL=C sort"));
    found.lines().map(str::to_owned).collect()
}

/// What a sync has created, changed, deleted and left unchanged.
#[track_caller]
fn counts(place: &Place, arguments: &str) -> [u64; 4] {
    let summary = place.json(&format!("sync-tree {arguments}"));
    ["created", "changed", "deleted", "unchanged"].map(|key| summary[key].as_u64().unwrap())
}

#[test]
fn a_dry_run_shows_what_a_sync_then_does() {
    let place = Place::new();
    place.script(
        "create -p /a/same x\ncreate /a/new n\ncreate /a/acl x world:anyone:rwa\ncreate -b /a/text YQpiCmMK\n\
         create -b /a/bytes /w==\ncreate -p /b/same x\ncreate /b/acl x\ncreate -b /b/text YQp4CmMK\ncreate /b/bytes\n\
         create -p /b/old/er",
    );
    let before = place.ok("export /b");
    let shown = "update /acl (acl)\n  acl -world:anyone:cdrwa\n  acl +world:anyone:rwa\n\
                 update /bytes (data)\n  -(null)\n  +(1 byte, not text)\ncreate /new\n  +n\n\
                 update /text (data)\n   a\n  -x\n  +b\n   c\ndelete /old/er\ndelete /old\n";
    let summary = place.summary("1 to create, 3 to change, 2 to delete, 2 unchanged at /b");
    assert_eq!(place.ok("sync-tree /a /b --prune --dry-run"), format!("{shown}{summary}"));
    let objects = place.ok("--json sync-tree /a /b --dry-run --no-acls");
    assert_eq!(
        serde_json::from_str::<Value>(objects.lines().next().unwrap()).unwrap(),
        json!({ "change": "update", "path": "/bytes", "in": ["data"],
                "old": { "data": null, "acl": null }, "new": { "data_base64": "/w==", "acl": null } })
    );
    assert_eq!(place.ok("export /b"), before);

    let summary = place.summary("1 created, 3 changed, 0 deleted, 2 unchanged, 2 only in the target at /b");
    assert_eq!(place.ok("sync-tree /a /b"), summary);
    assert_eq!(counts(&place, "/a /b --prune"), [0, 0, 2, 6]);
    assert_eq!(place.ok("diff /a /b"), "");
    assert_eq!(place.json("stat /b/same")["stat"]["version"], 0);
}

#[test]
fn a_prune_spares_excluded_and_ephemeral_nodes_and_asks_first() {
    let place = Place::new();
    place.script(
        "create -p /a/x\ncreate /a/secret s world:anyone:a\ncreate -p /b/gone/x\ncreate -p /b/deep/lock-1/x\n\
         create -p /b/held/x\ncreate /b/secret t world:anyone:a",
    );
    let _owner = place.session("create -e /b/held/e\ncreate -e /a/e");
    place.run("sync-tree /a /b --prune").fails(1, "/secret");
    place.run("sync-tree /a /b --prune --exclude /b/secret").fails(2, "write \"/secret\"");
    let arguments = "sync-tree /a /b --prune --exclude /secret --exclude lock-*";
    for (keys, status) in [("n\r", 1), ("y\r", 0)] {
        assert_eq!(place.ok("ls /b"), "deep\ngone\nheld\nsecret\n");
        let mut terminal = Terminal::open(&place, &Vec::from_iter(arguments.split(' ')));
        terminal
            .screen
            .expect(&format!("Delete 3 nodes, overwrite 0 and create 1 at /b on {}?", place.servers));
        terminal.press(keys, "");
        assert_eq!(terminal.process.status(), status);
    }
    assert_eq!(place.script("ls /b\nls /b/held\nls /b/deep/lock-1"), "deep\nheld\nsecret\nx\ne\nx\n");
    assert!(!place.run("export /b --exclude secret --exclude /deep/*").text().contains("lock-1"));
    place.ok("create -p /a/held/e");
    place.run(arguments).fails(1, "it is ephemeral");
}

/// Runs a sync on a terminal, and says yes after `meanwhile`.
fn agree(place: &Place, arguments: &str, question: &str, meanwhile: impl FnOnce()) -> Terminal {
    let mut terminal = Terminal::open(place, &Vec::from_iter(format!("sync-tree {arguments}").split(' ')));
    terminal.screen.expect(question);
    terminal.screen.expect("[y/N] ");
    meanwhile();
    terminal.press("y\r", "");
    terminal
}

#[test]
fn a_yes_covers_only_the_nodes_that_were_counted() {
    let place = Place::new();
    place.script(
        "create -p /a/dropped\ncreate /a/edited\ncreate /a/same\ncp /a /b\ncreate /a/fresh\ncreate /b/gone\n\
         create /b/set\ncreate /b/replaced\ncreate /b/parent",
    );
    let mut terminal = agree(&place, "/a /b --prune", "Delete 4 nodes, overwrite 0 and create 1", || {
        place.script(
            "delete /a/dropped\nset /b/edited theirs\ncreate /b/new\nset /b/set theirs\ndelete /b/replaced\n\
             create /b/replaced\ncreate /b/parent/child",
        );
    });
    terminal.screen.expect("\"/b/dropped\"");
    terminal.screen.expect("or has changed since, so it stays with 5 more; 2 nodes done");
    assert_eq!(terminal.process.status(), 1);
    assert_eq!(place.ok("ls /b").replace('\n', " "), "dropped edited fresh new parent replaced same set ");
    assert_eq!(place.script("get /b/edited\nls /b/parent"), "theirs\nchild\n");

    shell(&place, "$ZKCTL sync-tree /a dir:d; touch d/gone d/set");
    let mut terminal = agree(&place, "/a dir:d --prune", "Delete 2 nodes", || {
        shell(&place, "touch d/new; echo theirs >d/set");
    });
    assert_eq!(terminal.process.status(), 1);
    assert_eq!(["gone", "new", "set"].map(|name| file(&place, "d").join(name).exists()), [false, true, true]);

    place.script("create /c\ncreate /c/url old");
    shell(&place, "mkdir e; echo new >e/url");
    let mut terminal = agree(&place, "dir:e /c", "overwrite 1", || place.write("e/url", ""));
    terminal.screen.expect("is blank");
    assert_eq!((terminal.process.status(), place.ok("get /c/url").as_str()), (2, "old"));
}

#[test]
fn a_follower_starts_by_deleting_only_what_was_counted_or_what_the_source_has_lost() {
    let place = Place::new();
    place.script("create -p /a/taken\ncreate /a/x\ncp /a /b\ncreate /b/gone");
    let mut terminal = agree(&place, "/a /b --prune --follow", "Delete 1 node", || {
        place.script("delete /a/taken\nset /a/x 1\ncreate /b/new");
    });
    terminal.screen.expect("\"/b/new\"");
    assert_eq!(terminal.process.status(), 1);
    assert_eq!(place.script("ls /b\nget /b/x"), "new\nx\n1");

    let mut terminal = agree(&place, "/a /b --prune --follow", "Delete 1 node", || {});
    terminal.screen.expect("synced 0 created, 0 changed, 1 deleted");
    place.ok("create /a/later");
    until(|| place.ok("ls /b") == "later\nx\n", || "the new node".into());
    place.ok("delete /a/later");
    until(|| place.ok("ls /b") == "x\n", || "the delete".into());
}

#[test]
fn a_pattern_that_repeats_the_directory_the_exported_node_or_the_part_is_refused() {
    let place = Place::new();
    place.script("create -p /t/db/url\ncreate -p /b/local\nexport /t -f t.jsonl");
    shell(&place, "mkdir -p d/d; touch d/local d/d/local");
    for arguments in [
        "/t dir:d --exclude d/local",
        "/t dir:./d/ --exclude d/local",
        "/t dir:./d --exclude ./d/local",
        "file:t.jsonl /b --part /db --exclude /db/local",
        "file:t.jsonl /b --exclude /t/local",
        "file:t.jsonl /b --part /db --exclude /t/db/local",
    ] {
        place.run(&format!("sync-tree --prune {arguments}")).fails(2, "write \"/local\"");
    }
    assert_eq!(place.ok("ls /b"), "local\n");
    place.ok("sync-tree /t dir:d --prune --exclude /d/local");
    assert_eq!(files(&place, "d"), [".zkdata", "d/local", "db/.zkdata", "db/url/.zkkeep"]);
}

#[test]
fn a_bad_source_leaves_the_target_alone() {
    let place = Place::new();
    place.script("create -p /a/x/y 1\ncreate /empty\ncreate /b old\ncreate /b/keep 1\nexport /a -f a.jsonl");
    shell(
        &place,
        "mkdir empty linked twins large; ln -s ../a.jsonl linked/x; touch twins/a twins/%61; truncate -s 2M large/x
         head -n 3 a.jsonl >short; gzip -k a.jsonl; head -c -4 a.jsonl.gz >short.gz",
    );
    let before = place.ok("export /");
    for (arguments, status, cause) in [
        ("/missing /b", 1, "no persistent node"),
        ("/empty /b", 2, "--allow-empty"),
        ("dir:empty /b --force", 2, "--allow-empty"),
        ("/a /b --exclude x", 2, "--allow-empty"),
        ("dir:missing /b", 2, "no such directory"),
        ("dir:linked /b", 2, "symbolic link"),
        ("dir:twins /b", 2, "the same node"),
        ("dir:large /b", 2, "limits.request_size"),
        ("dir: /b", 2, "lacks its name"),
        ("file:short /b", 2, "truncated"),
        ("file:short.gz /b", 2, "cannot be read"),
        ("file:- /b", 2, "the input is empty"),
        ("file:a.jsonl /b --part /a", 2, "no node \"/a\""),
        ("a.jsonl /b", 2, "file:FILE"),
        ("/a/ /b", 2, "must not end"),
        ("/b/keep /b", 2, "inside the other"),
        ("/b /b", 2, "the same node"),
        ("/a /no/parent", 1, "the parent of the target"),
        ("/a /no/parent --follow", 1, "the parent of the target"),
        ("/a dir:.git", 2, "git's own files"),
        ("dir:~/twins dir:.", 2, "inside the other"),
        ("dir:empty /b --follow", 2, "--follow needs"),
    ] {
        place.run(&format!("sync-tree --prune {arguments}")).fails(status, cause);
    }
    assert_eq!(place.ok("export /"), before);
    assert_eq!(counts(&place, "/empty /b --prune --allow-empty"), [0, 1, 1, 0]);
}

#[test]
fn a_part_of_a_gzipped_export_is_synced_imported_and_compared() {
    let place = Place::new();
    place.script(
        "create -p /t/q\ncreate -s /t/q/n-\ncreate -s /t/q/n-\ndelete /t/q/n-0000000001\ncreate /t/p 1",
    );
    shell(&place, "$ZKCTL export /t | gzip >t.gz");
    assert_eq!(counts(&place, "file:t.gz /synced --part /q"), [2, 0, 0, 0]);
    place.feed("import /imported --part /q", fs::read(file(&place, "t.gz")).unwrap()).ok();
    for copy in ["/synced", "/imported"] {
        assert_eq!(place.ok(&format!("diff file:t.gz {copy} --part /q")), "");
        assert_eq!(place.ok(&format!("create -s {copy}/n-")), format!("{copy}/n-0000000002\n"));
    }
    let differences = place.run("diff file:t.gz /synced --part /q").fails(1, "");
    assert_eq!(differences, "+ /n-0000000002\n~ / (sequence)\n");

    // The format allows siblings in any order.
    place.write("unsorted", place.ok("export /t").replace("\"/p\"", "\"/z\""));
    assert_eq!(counts(&place, "file:unsorted /t --prune"), [1, 0, 1, 3]);
}

#[test]
fn any_tree_comes_back_from_a_directory() {
    let (place, long) = (Place::new(), "é".repeat(200));
    place.script(&format!(
        "create /t root\ncreate /t/null\ncreate /t/empty ''\ncreate /t/both b\ncreate -b /t/both/bytes /wANCg==\n\
         create -p /t/.git/.zkdata x\ncreate /t/Case 1\ncreate /t/case 2\ncreate /t/a%41 3\n\
         create /t/{long}1 4\ncreate -p /t/{long}2/x 5"
    ));
    assert_eq!(counts(&place, "/t dir:d"), [13, 0, 0, 0]);
    let (plain, shortened): (Vec<_>, Vec<_>) =
        files(&place, "d").into_iter().partition(|it| !it.contains("%~"));
    assert_eq!(
        plain.join(" "),
        "%2Egit/%2Ezkdata %2Egit/.zkdata %63%61%73%65 .zkdata Case a%2541 both/.zkdata both/bytes empty null/.zkkeep"
    );
    assert_eq!(shortened.len(), 5, "{shortened:?}");
    assert_eq!(counts(&place, "/t dir:d"), [0, 0, 0, 13]);
    assert_eq!(counts(&place, "dir:d /back"), [13, 0, 0, 0]);
    assert_eq!(place.script("diff /t /back\ndiff dir:d /t"), "");

    // The files do not depend on how the tree came to be.
    place.script(&format!(
        "delete /t/both/bytes\ncreate /t/Case/x 1\nset /t/null 1\ndelete /t/empty\ncreate /t/empty\n\
         deleteall /t/.git\ndeleteall /t/{long}2"
    ));
    assert_eq!(counts(&place, "/t dir:d --prune --sequences restart"), [1, 2, 5, 6]);
    assert_eq!(counts(&place, "/t dir:fresh"), [9, 0, 0, 0]);
    shell(&place, "diff -r d fresh");
}

#[test]
fn a_directory_keeps_what_is_not_a_node_and_says_what_it_cannot_hold() {
    let place = Place::new();
    let mut owner =
        place.session("addauth digest ann:pw\ncreate -p /t/open 1\ncreate /t/secret s auth::cdrwa");
    shell(
        &place,
        "mkdir -p d/.git d/sub/.git outside; touch d/.git/HEAD d/sub/.git/HEAD d/sub/x d/old d/README outside/x",
    );
    symlink("../outside", file(&place, "d/link")).unwrap();
    place.run("sync-tree /t dir:d --prune --exclude secret").fails(2, "d/link: it is a symbolic link");
    owner.send("sync-tree /t dir:d --prune --exclude README --exclude link\n");
    owner.expect("2 created, 1 changed, 2 deleted, 0 unchanged, 1 only in the target in d");
    owner.expect_note("1 ACL and 0 sequence counters are left out");
    assert_eq!(files(&place, "d").join(" "), ".git/HEAD .zkdata README link open secret sub/.git/HEAD");
    assert_eq!(files(&place, "outside"), ["x"]);
    assert_eq!(file(&place, "d/secret").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_directory_loosens_no_acl_and_breaks_no_value() {
    let place = Place::new();
    let guarded = "ip:127.0.0.1:cdrwa,world:anyone:r";
    place.script(&format!("create /t\ncreate /t/limits {{\"rate\":5}} {guarded}\nsetAcl /t {guarded}"));
    shell(&place, "mkdir -p d/new; echo 1 >d/new/leaf; echo '{\"rate\":' >d/limits");
    place.run("sync-tree dir:d /t").fails(2, "is not JSON");
    place.write("d/limits", "");
    place.run("sync-tree dir:d /t").fails(2, "is blank");
    assert_eq!(place.ok("ls /t"), "limits\n");

    place.write("d/limits", "{\"rate\":6}\r\n");
    assert_eq!(counts(&place, "dir:d /t"), [2, 1, 0, 1]);
    assert_eq!(place.ok("get /t/limits"), "{\"rate\":6}\r\n");
    place.write("d/.env", "");
    place.run("sync-tree dir:d /t/far/below -p").fails(0, "left out 1 dot file");
    for path in ["limits", "new", "new/leaf", "far", "far/below/new/leaf"] {
        assert_eq!(place.ok(&format!("getAcl /t/{path}")), place.ok("getAcl /t"), "{path}");
    }
}

#[test]
fn a_rate_holds_the_work_back() {
    let place = Place::new();
    place.script(&format!("create /t\n{}", "create -s /t/n\n".repeat(19)));
    for command in ["export /t", "sync-tree /t /u --sequences restart"] {
        let start = Instant::now();
        place.ok(&format!("{command} --rate 50"));
        assert!(start.elapsed() >= Duration::from_millis(400), "{command}");
    }
    assert_eq!(place.ok("diff /t /u"), "");
}

#[test]
fn following_says_when_the_two_are_equal() {
    let (place, other) = (Place::new(), Place::new());
    place.script("create -p /t/q\ncreate -s /t/q/n-\ndelete /t/q/n-0000000000");
    let there = format!("/t /t --follow --to-server {}", other.servers);
    let (mut cluster, mut directory) = (
        place.start(&format!("sync-tree {there}")),
        place.start("--json sync-tree /t dir:d --follow --prune"),
    );
    cluster.expect("synced 2 created, 0 changed, 0 deleted, 0 unchanged, 1 counter advanced");
    cluster.expect("verified equal: 2 nodes and 1 sequence counter\n");
    directory.expect(r#""event":"verified""#);
    // One change at a time, as a follower may verify between any two.
    place.ok("create /t/new 1");
    cluster.expect("verified equal: 3 nodes");
    directory.expect(r#""event":"verified""#);
    place.ok("delete /t/q");
    cluster.expect("changed (");
    cluster.expect("unequal (1 node only in the target");
    directory.expect(r#""event":"verified""#);
    assert_eq!(files(&place, "d"), [".zkdata", "new"]);
    for follower in [cluster, directory] {
        follower.process.signal(Signal::SIGINT);
        assert_eq!(follower.finish().status, 130);
    }
    assert!(
        place.ok(&format!("sync-tree {there} --prune --until-equal")).contains("verified equal: 2 nodes")
    );
    assert_eq!(other.script("ls /t\nget /t/new"), "new\n1");
}

#[test]
fn a_change_of_a_verified_target_stays_although_the_follower_was_cut_off() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    place.script("create -p /a/x 1");
    let there = format!("{}{}", proxy.connect_string(), place.root);
    let mut follower = place.start(&format!("sync-tree /a /b --follow --prune --to-server {there}"));
    follower.expect("verified equal");
    proxy.cut();
    follower.expect("verified equal");

    proxy.refuse();
    proxy.cut();
    place.ok("create /b/theirs 2");
    proxy.accept().unwrap();
    follower.finish().fails(1, "someone else has changed the target");
    assert_eq!(place.ok("get /b/theirs"), "2");
}
