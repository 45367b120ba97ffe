//! One script, run by zkCli.sh and by zkctl in its own mode, must leave the same nodes.

use actix_zookeeper_testkit::Server;

use super::real::zkcli;
use crate::running::{Place, Running};

/// `ROOT` stands for each tool's own node.
const SCRIPT: &str = r#"create ROOT
create ROOT/null
create ROOT/empty ""
create ROOT/json {"k":"v\n"}
create ROOT/quoted 'a "b"  c\\d'
create -s ROOT/seq- one
create -s ROOT/ two
create -e ROOT/ephemeral gone
create -e -s ROOT/ephemeral- gone
create -c ROOT/container kept
create -t 3600000 ROOT/ttl kept
create -s -t 3600000 ROOT/ttl- kept
create ROOT/acl data world:anyone:ra,ip:10.0.0.0/8:cw
create ROOT/versions a
set ROOT/versions b
set -s -v 1 ROOT/versions "c d"
set -v 0 ROOT/versions refused
delete -v 0 ROOT/versions
create ROOT/deleted
delete -v 0 ROOT/deleted
create ROOT/older
delete ROOT/older 0
get ROOT/json true
ls ROOT/json true
stat ROOT/json true
create ROOT/tree
create ROOT/tree/a
create ROOT/tree/a/b
create ROOT/tree/c
create ROOT/tree/c/d
delete ROOT/tree/a
deleteall ROOT/tree/a -b 10
setAcl -R ROOT/tree world:anyone:cra
setAcl -v 5 ROOT/null world:anyone:r
setAcl -s -v 0 ROOT/empty world:anyone:rwa
addauth digest bob:secret
create ROOT/mine data auth::cdrwa
sync ROOT
setquota -n 5 ROOT/tree
setquota -b 100 ROOT/tree
setquota -N 7 ROOT/tree
setquota -B 200 ROOT/tree
setquota -n 1 ROOT/tree/c
setquota -n 1 ROOT
setquota -n 1 ROOT/missing
setquota -n 3 ROOT/json
setquota -B 30 ROOT/json
delquota -n ROOT/json
setquota -b 9 ROOT/quoted
delquota ROOT/quoted
listquota ROOT/tree
quit
"#;

#[test]
fn commands_have_the_effects_of_zkcli() {
    let place = Place::at(Server::shared().connect_string());
    let mut zkcli = Running::start(zkcli(&place).args(["-server", &place.servers]));
    zkcli.send(SCRIPT.replace("ROOT", "/theirs"));
    let ours = place.attempt(SCRIPT.replace("ROOT", "/ours"));
    assert_eq!(ours.errors.lines().count(), 7, "{}", ours.errors);
    assert!(ours.text().contains("nodes: 3 used, soft limit 5, hard limit 7\n"), "{}", ours.text());
    zkcli.finish();

    let compared =
        "addauth digest bob:secret\ndiff --no-ephemerals /theirs /ours\ngetAllChildrenNumber /ours";
    assert_eq!(place.script(compared), "15\n");
    assert_eq!(place.ok("ls /zookeeper/quota/ours"), "json\ntree\n");
    assert_eq!(place.ok("ls /zookeeper/quota/theirs"), "json\ntree\n");
    for node in ["json", "tree"] {
        let quota = |root| place.ok(&format!("listquota /{root}/{node}"));
        assert_eq!(quota("ours"), quota("theirs"));
    }
    let limits = |root| place.ok(&format!("get /zookeeper/quota/{root}/tree/zookeeper_limits"));
    assert_eq!(limits("ours"), limits("theirs"));
}

#[test]
fn the_options_of_zkcli_are_taken_or_refused_with_the_cause() {
    let (place, other) = (Place::new(), Place::new());
    other.ok("create /there");
    for options in [
        "-server SERVERS -waitforconnection",
        "-waitforconnection -r -timeout 30000 -server SERVERS",
        "--timeout 1m -server SERVERS --read-only",
    ] {
        assert_eq!(place.ok(&format!("{} ls /", options.replace("SERVERS", &other.servers))), "there\n");
    }
    assert_eq!(place.ok(&format!("{} ls /", other.servers)), "there\n");
    place.run("-client-configuration client.properties ls /").fails(2, "client.properties");
    place.run("-server").fails(2, "-server needs a value");
    place.run("get /my app").fails(2, "takes one path");
}
