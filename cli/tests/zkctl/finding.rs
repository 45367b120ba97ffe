//! `find`, `du`, `ls -l` and `watch --data`.

use actix_zookeeper_testkit::{Frame, Proxy, Server, Verdict, opcode};
use serde_json::json;

use crate::{incidents::objects, running::Place, terminal::Terminal};

fn planted() -> Place {
    let place = Place::new();
    place.script(
        "create -p /t/old/old-a 12345\ncreate /t/old/old-b\ncreate -p /t/older/new 1\ncreate /t/older/old",
    );
    place
}

#[test]
fn find_tests_depth_size_children_and_dates() {
    let place = planted();
    place.feed("set /t/old/old-b -f -", [b'x'; 1025]).ok();
    let mtime = place.json("find /t/old/old-b")["stat"]["mtime"].as_i64().unwrap();
    let changed = jiff::Timestamp::from_millisecond(mtime).unwrap();
    let eastern = changed.display_with_offset(jiff::tz::offset(2));
    for (tests, found) in [
        ("--min-depth 1 -d 1", "/t/old\n/t/older\n"),
        ("--size 5", "/t/old/old-a\n"),
        ("--size +1k", "/t/old/old-b\n"),
        ("--size +0 --size -5", "/t/older/new\n"),
        ("--children +1 --min-depth 1", "/t/old\n/t/older\n"),
        ("--children 0 --size -1", "/t/older/old\n"),
        ("--older 2001-01-01", ""),
        ("--newer 2001-01-01T10:00 -d 0", "/t\n"),
        (&format!("--newer {eastern} --name *b"), "/t/old/old-b\n"),
        (&format!("--older {changed} --name *b"), ""),
    ] {
        assert_eq!(place.ok(&format!("find /t {tests}")), found, "{tests}");
    }
    for wrong in
        ["--size 1.5k", "--size ++1", "--size 3G", "--children 1k", "--older 2027-02-30", "--older 7"]
    {
        place.run(&format!("find /t {wrong}")).fails(2, "expected a");
    }
}

#[test]
fn find_deletes_only_with_consent_and_keeps_the_parents_of_what_stays() {
    let place = planted();
    let (before, picked) = (place.ok("ls -R /"), "/t/old/old-a\n/t/old/old-b\n/t/old\n/t/older/old\n");
    assert_eq!(place.run("find /t --name old* --delete").fails(2, "--yes deletes 4 nodes"), picked);
    assert_eq!(place.run("find /t --name old* --delete --dry-run -y").fails(0, "keeping 1 with"), picked);
    place.feed("", "find /t --name old* --delete\ny\n").fails(2, "nothing was deleted");
    assert_eq!(place.json("find /t --name old* -d 1 --delete -y")["parents_kept"], 2);
    for (slip, cause) in [
        ("--name old*", "required"),
        ("/t/ --name old*", "must not end with '/'"),
        ("/t --content=", "matches every node"),
        ("/ --min-depth 1", "needs a test"),
        ("/ --owner 0x0", "has no owner"),
    ] {
        place.run(&format!("find {slip} --delete -y")).fails(2, cause);
    }
    assert_eq!(place.ok("ls -R /"), before);
    assert_eq!(place.json("find /t --name old* --delete -y")["nodes"], 4);
    assert_eq!(place.ok("ls -R /t"), "/t\n/t/older\n/t/older/new\n");
    assert_eq!(place.ok("find / --newer 1h --delete -y"), place.summary("deleted 3 nodes"));
}

#[test]
fn find_never_deletes_from_the_servers_own_subtree() {
    let servers = Server::shared().connect_string();
    let (top, inside) = (Place::at(servers.clone()), Place::at(servers + "/zookeeper"));
    top.run("find /zookeeper/quota --name x --delete -y").fails(2, "never deleted");
    inside.run("find / --name x --delete -y").fails(2, "never deleted");
    assert_eq!(top.run("find / -d 2 --name quota").text().matches("/zookeeper/quota").count(), 1);
    assert!(!top.run("find / -d 2 --name quota --delete --dry-run").text().contains("/zookeeper"));
}

#[test]
fn find_spares_what_changes_while_it_asks_and_what_it_may_not_read() {
    let place = planted();
    place.script(
        "create /t/old-c\ncreate /t/old-d\ncreate -p /t/old-e/old\nsetAcl /t/old-e/old world:anyone:a",
    );
    let mut terminal = Terminal::open(&place, &["find", "/t", "--name", "old*", "--delete"]);
    terminal.screen.expect("Delete 6 nodes (0 ephemeral, 5 B of data) at /t");
    place.script("set /t/old/old-a 2\ndelete /t/old-c\ncreate /t/old-c\ncreate /t/old-d/new");
    terminal.press("y\r", "4 nodes could not be deleted");
    assert_eq!(terminal.process.status(), 1);
    assert_eq!(place.ok("ls /t"), "old\nold-c\nold-d\nold-e\nolder\n");
    assert_eq!(place.script("ls /t/old\nls /t/older"), "old-a\nnew\n");
}

#[test]
fn find_deletes_in_batches_and_survives_a_lost_reply() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    place.script(&format!("create /q\n{}", "create -s /q/n-\n".repeat(200)));
    let mut deleting = Terminal::open(
        &place,
        &["--server", &(proxy.connect_string() + &place.root), "find", "/q", "--min-depth", "1", "--delete"],
    );
    deleting.screen.expect("Delete 200 nodes");
    let is_batch = |frame: &Frame| frame.reply_to == Some(opcode::MULTI) && frame.bytes.len() > 100;
    let trap = proxy.once(is_batch, Verdict::CutBefore);
    deleting.press("y\r", "deleted 200 nodes");
    assert!(trap.has_sprung());
    assert_eq!(deleting.process.status(), 0);
    assert_eq!(place.ok("ls /q"), "");
}

#[test]
fn du_counts_paths_and_ranks_subtrees() {
    let place = planted();
    let stored = |paths: &[&str]| paths.iter().map(|path| place.root.len() + path.len()).sum::<usize>();
    let older = stored(&["/t/older", "/t/older/new", "/t/older/old"]);
    assert_eq!(
        place.json("du -s /t/older"),
        json!({ "path": "/t/older", "bytes": 1, "path_bytes": older, "nodes": 3 })
    );
    let ranked =
        |arguments| objects(&place.ok(arguments)).iter().map(|it| it["path"].clone()).collect::<Vec<_>>();
    assert_eq!(ranked("--json du -d 2 --top 3 /t"), ["/t/old", "/t/older", "/t/old/old-a", "/t"]);
    let words = place.ok("du -l -s /t/older").split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words, format!("TOTAL DATA PATHS NODES PATH {} 1 {older} 3 /t/older", older + 1));
    Terminal::open(&place, &["du", "/t"]).screen.expect("PATHS");
}

#[test]
fn ls_sorts_by_sequence_number_on_request() {
    let place = Place::new();
    let names = ["z-0000000002", "b-0000000010", "c-2147483647", "a--2147483648", "a"];
    place.script(&names.map(|name| format!("create /{name} 123\n")).concat());
    assert_eq!(place.ok("ls --sort sequence /").lines().collect::<Vec<_>>(), names);
    let long = place.ok("ls -l --sort sequence /");
    let rows: Vec<Vec<_>> = long.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        rows.iter().map(|row| [row[0], row[1], row[3], row[4]]).collect::<Vec<_>>(),
        names.map(|name| ["3", "0", "-", name])
    );
    assert_eq!(objects(&place.ok("--json ls -l /"))[0]["path"], "/a");
    assert_eq!(place.ok("ls -lR /").lines().count(), 6);
}

#[test]
fn the_last_value_that_watch_shows_is_the_present_one() {
    let (place, proxy) = (Place::new(), Proxy::start(Server::shared().address()).unwrap());
    place.ok("create /w first");
    let server = format!("--server {}{}", proxy.connect_string(), place.root);
    let mut watch = place.start(&format!("{server} watch -R --data /w"));
    watch.expect("value /w = first\n");
    place.script(&(1..=100).map(|number| format!("set /w {number}\n")).collect::<String>());
    watch.expect("changed /w = 100\n");
    place.feed("create /w/a -f -", b"two\nlines\xff").ok();
    watch.expect("created /w/a = two\\x0alines\\xff\n");
    place.ok("create /w/b 1");
    watch.expect("created /w/b = 1\n");

    proxy.refuse();
    proxy.cut();
    place.script("set /w/b 2\ndelete /w/a");
    proxy.accept().unwrap();
    watch.expect("gap /w");
    watch.expect("deleted /w/a\n");
    watch.expect("value /w/b = 2\n");

    let mut watch = place.start("--json watch --data /w/b");
    watch.expect("\"data\":\"2\"");
}
